#include <string.h>

#include "daemon/status/status.h"
#include "daemon/symbols/bpf-programs.h"
#include "daemon/symbols/kallsyms.h"
#include "daemon/symbols/kernel.h"

/* No record tells of modules, so samples in them have the list checked this often. */
#define MODULES_CHECK_INTERVAL NSEC_PER_SEC
#define FRAMES_MAX 8192
#define RECENT_BITS 12
#define READ_BUFFER_SIZE (64 * KIB)

#define KERNEL_FILE "[kernel]"

typedef struct Landmark {
        uint64_t start, end;
        KernelActivity activity;
} Landmark;

typedef struct RecentAddress {
        uint64_t address;
        const Frame *frame;
} RecentAddress;

struct Kernel {
        Offload *offload;
        Kallsyms *kallsyms; /* NULL if they cannot be had */
        GArray *landmarks;
        BpfPrograms *programs;
        GHashTable *by_symbol; /* of Frame */
        Frame *unnamed;

        uint64_t modules_key;
        nsec_t checked;
        bool reading;

        RecentAddress recent[1 << RECENT_BITS];
};

typedef struct ReadJob {
        Job job;
        Kernel *kernel;
        bool first;
        nsec_t began;
        uint64_t modules_key;
        Kallsyms *kallsyms;
        BpfPrograms *programs;
} ReadJob;

static const struct {
        const char *function;
        KernelActivity activity;
} landmark_functions[] = {
        { "cpu_startup_entry", KERNEL_IDLE },
        { "do_idle", KERNEL_IDLE },
        { "__do_softirq", KERNEL_INTERRUPT_WORK },
        { "handle_softirqs", KERNEL_INTERRUPT_WORK },
        { "do_exit", KERNEL_NO_USER_STACK },
        { "load_elf_binary", KERNEL_NO_USER_STACK },
        /* On arm64 a chain that starts in a leaf function lacks its caller, so the callers of those count
           too. */
        { "do_group_exit", KERNEL_NO_USER_STACK },
        { "__arm64_sys_exit", KERNEL_NO_USER_STACK },
};

/* ext4 987136 1 - Live 0xffffffffc0123000, of which the use count comes and goes. */
static uint64_t read_modules_key(void) {
        g_autoptr(FILE) file = fopen("/proc/modules", "re");
        g_autofree char *line = NULL;
        size_t allocated = 0;
        uint64_t key = 0;

        while (file && getline(&line, &allocated, file) > 0) {
                const char *address = strstr(line, " 0x") ?: "";

                key = key_of_bytes(address, strlen(address), key_of_bytes(line, strcspn(line, " "), key));
        }
        return key;
}

static void read_run(Job *job) {
        ReadJob *read = (ReadJob *) job;
        uint64_t key = read_modules_key();

        if (!read->first && key == read->modules_key)
                return;
        read->modules_key = key;

        g_autofree char *buffer =
                g_malloc(READ_BUFFER_SIZE); /* stdio would read /proc a kilobyte at a time. */
        g_autoptr(FILE) file = fopen("/proc/kallsyms", "re");
        if (file)
                setvbuf(file, buffer, _IOFBF, READ_BUFFER_SIZE);
        if (file && kallsyms_read(file, &read->kallsyms) >= 0)
                status_feature_on("kernel_names");
        else
                status_feature_off("kernel_names", "/proc/kallsyms is hidden or shows no addresses. It "
                                                   "takes CAP_SYSLOG, and kernel.kptr_restrict below 2.");

        if (read->first && read->kallsyms)
                read->programs = bpf_programs_list(read->kallsyms->bpf_names);
}

static void forget_frames(Kernel *kernel) {
        memset(kernel->recent, 0, sizeof(kernel->recent));
        g_hash_table_remove_all(kernel->by_symbol);
}

static void use_kallsyms(Kernel *kernel, Kallsyms *kallsyms) {
        g_clear_pointer(&kernel->kallsyms, kallsyms_free);
        kernel->kallsyms = kallsyms;
        forget_frames(kernel);

        if (kernel->landmarks->len > 0)
                return;
        FOREACH_ARRAY (symbol, (KernelSymbol *) kallsyms->symbols->data, kallsyms->symbols->len)
                FOREACH_ARRAY (row, landmark_functions, G_N_ELEMENTS(landmark_functions))
                        if (strcmp(kallsyms->texts->str + symbol->name, row->function) == 0) {
                                Landmark landmark = { symbol->address, symbol->address + symbol->size,
                                                      row->activity };

                                g_array_append_val(kernel->landmarks, landmark);
                        }
}

static void read_finish(Job *job) {
        g_autofree ReadJob *read = (ReadJob *) job;
        Kernel *kernel = read->kernel;

        if (read->kallsyms)
                use_kallsyms(kernel, read->kallsyms);
        if (read->programs)
                bpf_programs_absorb(kernel->programs, read->programs);
        kernel->modules_key = read->modules_key;
        kernel->checked = read->began;
        kernel->reading = false;
}

static void read_start(Kernel *kernel) {
        ReadJob *read = g_new(ReadJob, 1);

        *read = (ReadJob){
                .job = { .lane = LANE(LANE_KERNEL, 0),
                         .routine = true,
                         .run = read_run,
                         .finish = read_finish },
                .kernel = kernel,
                .first = kernel->checked == 0,
                .began = clock_now(CLOCK_MONOTONIC),
                .modules_key = kernel->modules_key,
        };
        kernel->reading = true;
        offload_submit(kernel->offload, &read->job);
}

static bool is_core(const Kallsyms *kallsyms, uint64_t address) {
        return (address >= kallsyms->text_start && address < kallsyms->text_end) ||
               (address >= kallsyms->init_start && address < kallsyms->init_end);
}

bool kernel_is_ready(Kernel *kernel, CallChain chain, nsec_t time) {
        if (!kernel->kallsyms || time <= kernel->checked)
                return kernel->checked > 0 || chain.length == 0;

        FOREACH_ARRAY (address, chain.addresses, chain.length) {
                if (is_core(kernel->kallsyms, *address) ||
                    bpf_programs_find(kernel->programs, *address, time))
                        continue;
                /* An address with no symbol may be in a module that has just been loaded. */
                if (time < kernel->checked + MODULES_CHECK_INTERVAL &&
                    kernel_symbols_search(kernel->kallsyms->symbols, *address))
                        continue;

                if (!kernel->reading)
                        read_start(kernel);
                return false;
        }
        return true;
}

KernelActivity kernel_activity(const Kernel *kernel, CallChain chain) {
        KernelActivity activity = 0;

        FOREACH_ARRAY (landmark, (const Landmark *) kernel->landmarks->data, kernel->landmarks->len)
                FOREACH_ARRAY (address, chain.addresses, chain.length)
                        if (*address > landmark->start && *address <= landmark->end)
                                activity |= landmark->activity;
        return activity;
}

static const Frame *frame_of_symbol(Kernel *kernel, const KernelSymbol *symbol) {
        Frame *frame = g_hash_table_lookup(kernel->by_symbol, symbol);

        if (!frame) {
                const char *name = kernel->kallsyms->texts->str + symbol->name,
                           *module = strchr(name, '\0') + 1;
                g_autofree char *text = g_utf8_make_valid(name, -1),
                                *file = g_utf8_make_valid(*module ? module : KERNEL_FILE, -1);

                frame = frame_copy(
                        &(Frame){ .name = text, .file = file, .kind = FRAME_KERNEL, .named = true });
                g_hash_table_insert(kernel->by_symbol, (void *) symbol, frame);
        }
        return frame;
}

static RecentAddress *recent_slot(Kernel *kernel, uint64_t address) {
        return &kernel->recent[hash_index(address, RECENT_BITS)];
}

static const Frame *frame_at(Kernel *kernel, uint64_t address, nsec_t time) {
        RecentAddress *recent = recent_slot(kernel, address);
        const Frame *frame = recent->address == address ? recent->frame :
                                                          bpf_programs_find(kernel->programs, address, time);
        if (frame)
                return frame;

        const KernelSymbol *symbol =
                kernel->kallsyms ? kernel_symbols_search(kernel->kallsyms->symbols, address) : NULL;
        if (!symbol)
                return kernel->unnamed;

        frame = frame_of_symbol(kernel, symbol);
        if (is_core(kernel->kallsyms, address))
                *recent = (RecentAddress){ address, frame };
        return frame;
}

/* The code that takes an interrupt or a fault, on x86 and on Arm. What it interrupted made no call. */
static bool is_entry_code(const Frame *frame) {
        return strncmp(frame->name, "asm_", 4) == 0 || strncmp(frame->name, "el1h_64_", 8) == 0;
}

size_t kernel_name_chain(Kernel *kernel, CallChain chain, nsec_t time, const Frame **frames) {
        size_t n = 0;

        if (g_hash_table_size(kernel->by_symbol) > FRAMES_MAX)
                forget_frames(kernel);

        /* Lets the misses of the cache overlap. */
        FOREACH_ARRAY (address, chain.addresses, chain.length)
                __builtin_prefetch(recent_slot(kernel, *address - 1)->frame);

        FOREACH_ARRAY (address, chain.addresses, chain.length) {
                const Frame *frame =
                        frame_at(kernel, *address - (n > 0 && !is_entry_code(frames[n - 1])), time);

                if (n == 0 || frame != kernel->unnamed || frames[n - 1] != frame)
                        frames[n++] = frame;
        }
        return n;
}

void kernel_follow(Kernel *kernel, const Record *record) {
        if (record->ksymbol.removed)
                bpf_programs_remove(kernel->programs, record->ksymbol.address, record->time);
        else
                bpf_programs_add(kernel->programs, record->ksymbol.address, record->ksymbol.size,
                                 record->ksymbol.name, record->time);
}

Kernel *kernel_new(Offload *offload) {
        Kernel *kernel = g_new(Kernel, 1);

        *kernel = (Kernel){
                .offload = offload,
                .landmarks = g_array_new(false, false, sizeof(Landmark)),
                .programs = bpf_programs_new(),
                .by_symbol = g_hash_table_new_full(NULL, NULL, NULL, g_free),
                .unnamed = frame_copy(
                        &(Frame){ .name = KERNEL_FILE, .file = KERNEL_FILE, .kind = FRAME_KERNEL }),
        };
        read_start(kernel);
        return kernel;
}

void kernel_free(Kernel *kernel) {
        g_clear_pointer(&kernel->kallsyms, kallsyms_free);
        g_array_unref(kernel->landmarks);
        bpf_programs_free(kernel->programs);
        g_hash_table_unref(kernel->by_symbol);
        g_free(kernel->unnamed);
        g_free(kernel);
}
