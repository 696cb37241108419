/* Each calls the function that it is given, from a frame that is hard in a way of its own. */

.macro function name
        .globl \name
        .type \name, @function
\name:
.endm

        .text
/* No rules, no size, and rbp is not a frame pointer. */
function asm_bare
        push %rbp
        push %rbx
        sub $40, %rsp
        mov %rdi, %rbp
        call *%rbp
        add $40, %rsp
        pop %rbx
        pop %rbp
        ret

/* No rules, and the caller's sp is kept on an aligned stack. */
function asm_aligned
        mov %rsp, %rax
        push %rbp
        sub $100, %rsp
        and $-64, %rsp
        mov %rax, 16(%rsp)
        xor %ebp, %ebp
        call *%rdi
        mov 16(%rsp), %rsi
        mov -8(%rsi), %rbp
        lea (%rsi), %rsp
        ret
        .size asm_aligned, . - asm_aligned

/* The frame's size is computed, and rbp is still the caller's. */
function asm_unknowable
        push %rbx
        mov $16, %ebx
        shl $2, %rbx
        sub %rbx, %rsp
        call *%rdi
        add %rbx, %rsp
        pop %rbx
        ret
        .size asm_unknowable, . - asm_unknowable

/* Its rules know nothing of its frame. */
function asm_careless
        .cfi_startproc
        push %rbx
        sub $16, %rsp
        call *%rdi
        add $16, %rsp
        pop %rbx
        ret
        .cfi_endproc
        .size asm_careless, . - asm_careless

/* Its rules say that it is its own caller. */
function asm_looping
        .cfi_startproc
        push %rbx
        .cfi_def_cfa_offset 0
        .cfi_same_value %rip
        call *%rdi
        pop %rbx
        ret
        .cfi_endproc
        .size asm_looping, . - asm_looping

        .section .note.GNU-stack, "", @progbits
