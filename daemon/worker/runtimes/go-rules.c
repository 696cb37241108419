/* A frame that is `depth` bytes deep:
 *
 *   x86-64                                   arm64
 *   sp + depth + 8   the caller's sp         sp + depth   the caller's sp
 *   sp + depth       return address          sp           return address
 *   sp + depth - 8   the caller's fp  ← fp   sp - 8       the caller's fp  ← fp
 *
 * At depth 0 nothing is saved, and on arm64 the return address is in the link register. */

#include "daemon/worker/runtimes/go-rules.h"

#define WORD ((int32_t) sizeof(uint64_t))
#define DEPTH_MAX (1 << 30)

/* On arm64, where a signal handler keeps the link register when it makes a thread call a function. */
#define INJECTED_FRAME_SIZE 16

typedef enum Role {
        ROLE_PLAIN,
        ROLE_OUTERMOST,
        ROLE_INJECTED, /* its caller was interrupted by a signal */
        ROLE_SWITCHES, /* may be on another stack than its frame is, and only fp leads back */
} Role;

static const struct {
        const char *name;
        Role role;
} roles[] = {
        { "runtime.goexit", ROLE_OUTERMOST },
        { "runtime.mstart", ROLE_OUTERMOST },
        { "runtime.rt0_go", ROLE_OUTERMOST },

        /* The scheduler starts afresh on the thread's own stack, and the goroutine that it left may by now
         * be running elsewhere. */
        { "runtime.mcall", ROLE_OUTERMOST },
        { "runtime.morestack", ROLE_OUTERMOST },
        { "gogo", ROLE_OUTERMOST },
        { "runtime.gogo", ROLE_OUTERMOST },

        /* Signals are handled by a goroutine of their own. */
        { "runtime.sigtramp", ROLE_OUTERMOST },
        { "runtime.sigreturn", ROLE_OUTERMOST },
        { "runtime.sigreturn__sigaction", ROLE_OUTERMOST },

        { "runtime.asyncPreempt", ROLE_INJECTED },
        { "runtime.sigpanic", ROLE_INJECTED },

        { "runtime.asmcgocall", ROLE_SWITCHES },
        { "runtime.nanotime1", ROLE_SWITCHES },
        { "runtime.systemstack", ROLE_SWITCHES },
        { "runtime.walltime1", ROLE_SWITCHES },

        /* Both write sp. The first lays out a true frame on either stack, and the second moves only the new
         * thread. */
        { "runtime.cgocallback", ROLE_PLAIN },
        { "runtime.clone", ROLE_PLAIN },
};

/* What a prologue or an epilogue is about to do. */
typedef enum Stage {
        STAGE_BODY,
        STAGE_SAVING_FP,
        STAGE_FP_ELSEWHERE, /* the caller's fp is saved, but fp does not point at it */
} Stage;

typedef struct Instruction {
        uint32_t mask, bits; /* of its first four bytes */
        Stage stage;
} Instruction;

struct GoMachine {
        uint16_t elf_machine;
        uint8_t link_register; /* 0 where a call pushes the return address */
        Instruction instructions[4];
};

static const GoMachine machines[] = {
        { EM_X86_64,
          0,
          {
                  { 0xff3fffff, 0x242c8948, STAGE_SAVING_FP },    /* mov %rbp, N(%rsp) */
                  { 0xff3fffff, 0x242c8d48, STAGE_FP_ELSEWHERE }, /* lea N(%rsp), %rbp */
                  { 0x00ffffff, 0x00e58948, STAGE_FP_ELSEWHERE }, /* mov %rsp, %rbp */
                  { 0x00fffdff, 0x00c48148, STAGE_FP_ELSEWHERE }, /* add $N, %rsp */
          } },
        { EM_AARCH64,
          30,
          {
                  { 0xffffffff, 0xf81f83fd, STAGE_SAVING_FP },    /* stur x29, [sp, #-8] */
                  { 0xffffffff, 0xd10023fd, STAGE_FP_ELSEWHERE }, /* sub x29, sp, #8 */
                  { 0xff8003ff, 0x910003ff, STAGE_FP_ELSEWHERE }, /* add sp, sp, #N */
                  { 0xffe00fff, 0xf84007fe, STAGE_FP_ELSEWHERE }, /* ldr x30, [sp], #N */
          } },
};

const GoMachine *go_machine_of_elf(uint16_t elf_machine) {
        FOREACH_ARRAY (machine, machines, G_N_ELEMENTS(machines))
                if (machine->elf_machine == elf_machine && arch_abi_of_elf(elf_machine, WORD))
                        return machine;
        return NULL;
}

static Role role_of(const Pclntab *table, const GoFunction *function) {
        /* A wrapper between the two calling conventions has the name of what it calls. */
        if (go_function_is_generated(table, function))
                return ROLE_PLAIN;

        FOREACH_ARRAY (known, roles, G_N_ELEMENTS(roles))
                if (go_function_is(table, function, known->name))
                        return known->role;
        return go_function_writes_sp(table, function) ? ROLE_SWITCHES : ROLE_PLAIN;
}

static Stage stage_at(const GoMachine *machine, const Pclntab *table, uint64_t address) {
        uint32_t code = view_u32(go_module_at(table->module, address), 0);

        FOREACH_ARRAY (instruction, machine->instructions, G_N_ELEMENTS(machine->instructions))
                if ((code & instruction->mask) == instruction->bits)
                        return instruction->stage;
        return STAGE_BODY;
}

/* Whether fp, and not sp, tells where the frame of a function that switches stacks is. */
static bool is_found_by_fp(const GoMachine *machine,
                           const Pclntab *table,
                           const GoFunction *function,
                           const GoRun *depth,
                           uint64_t address) {
        GoRun next;

        if (depth->value > 0)
                return stage_at(machine, table, address) == STAGE_BODY;

        /* Before Go 1.21 some have no frame at all on x86-64. Then fp is still their caller's, whose own
         * return address is out of reach: the walk goes on without that one frame. */
        return !machine->link_register && address > function->start && depth->start == function->start &&
               !go_function_depth(table, function, depth->end, &next);
}

static void
set_rule(const GoMachine *machine, Role role, bool by_fp, bool saved_fp, int32_t depth, Answer *answer) {
        const Abi *abi = arch_abi_of_elf(machine->elf_machine, WORD);
        uint8_t base = by_fp ? abi->fp : abi->sp, link = machine->link_register;
        int32_t record = by_fp ? 0 : link ? -WORD : depth - WORD;
        int32_t caller_sp = link ? record + WORD + depth : record + 2 * WORD;
        bool restores_link = link && role == ROLE_INJECTED;

        answer_add_step(answer, RULE_PUSH_REGISTER, 0, base,
                        caller_sp + (restores_link ? INJECTED_FRAME_SIZE : 0));
        if (link && depth == 0)
                answer_add_step(answer, RULE_RESTORE_VALUE, abi->pc, link, 0);
        else
                answer_add_step(answer, RULE_RESTORE_SAVED, abi->pc, base, record + WORD);
        if (saved_fp)
                answer_add_step(answer, RULE_RESTORE_SAVED, abi->fp, base, record);
        if (restores_link)
                answer_add_step(answer, RULE_RESTORE_SAVED, link, base, caller_sp);

        answer->span.rule.kind = role == ROLE_INJECTED ? RULE_SIGNAL : RULE_CALL;
        answer->span.rule.return_register = abi->pc;
        answer->span.rule.has_frame_record = saved_fp;
}

void go_rule_look_up(const GoMachine *machine,
                     const Pclntab *table,
                     const GoFunction *function,
                     const GoRun *depth,
                     uint64_t address,
                     Answer *answer) {
        Role role = role_of(table, function);

        answer_narrow(answer, depth->start, depth->end);
        if (role == ROLE_OUTERMOST) {
                answer->span.rule.kind = RULE_OUTERMOST;
                return;
        }
        if (depth->value < 0 || depth->value > DEPTH_MAX)
                return;

        bool saved_fp = depth->value > 0, by_fp = false;

        /* Most prologues move sp first, and save fp with the next instruction. */
        if (saved_fp && stage_at(machine, table, depth->start) == STAGE_SAVING_FP) {
                saved_fp = address > depth->start;
                answer_narrow(answer, depth->start + saved_fp, saved_fp ? depth->end : address + 1);
        }
        if (role == ROLE_SWITCHES) {
                by_fp = is_found_by_fp(machine, table, function, depth, address);
                answer_narrow(answer, address, address + 1);
        }
        set_rule(machine, role, by_fp, saved_fp || by_fp, depth->value, answer);
}
