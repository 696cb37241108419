/* Each calls the function that it is given, from a frame that is hard in a way of its own. */

.macro function name
        .globl \name
        .type \name, %function
\name:
.endm

        .text
        .balign 4
/* No rules, no size, and x29 is not a frame pointer. */
function asm_bare
        sub sp, sp, #48
        stp x30, x19, [sp, #16]
        str x29, [sp, #40]
        mov x29, x0
        blr x29
        ldr x29, [sp, #40]
        ldp x30, x19, [sp, #16]
        add sp, sp, #48
        ret

/* No rules, and the caller's sp is kept on an aligned stack. */
function asm_aligned
        stp x29, x30, [sp, #-16]!
        mov x9, sp
        sub x10, sp, #100
        and sp, x10, #-64
        str x9, [sp, #16]
        mov x29, #0
        blr x0
        ldr x9, [sp, #16]
        mov sp, x9
        ldp x29, x30, [sp], #16
        ret
        .size asm_aligned, . - asm_aligned

/* The frame's size is computed, and x29 is still the caller's. */
function asm_unknowable
        stp x19, x30, [sp, #-16]!
        mov x19, #16
        lsl x19, x19, #2
        sub sp, sp, x19
        blr x0
        add sp, sp, x19
        ldp x19, x30, [sp], #16
        ret
        .size asm_unknowable, . - asm_unknowable

/* Its rules know nothing of its frame. */
function asm_careless
        .cfi_startproc
        stp x19, x30, [sp, #-32]!
        blr x0
        ldp x19, x30, [sp], #32
        ret
        .cfi_endproc
        .size asm_careless, . - asm_careless

/* Its rules say that it is its own caller. */
function asm_looping
        .cfi_startproc
        stp x19, x30, [sp, #-16]!
        .cfi_register x30, x30
        blr x0
        ldp x19, x30, [sp], #16
        ret
        .cfi_endproc
        .size asm_looping, . - asm_looping

        .section .note.GNU-stack, "", %progbits
