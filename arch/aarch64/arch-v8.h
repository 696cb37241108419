/* What V8's code and frames look like on this CPU. */
#pragma once

#define ARCH_V8_CODE_ALIGNMENT 32

/* What the frame through which C++ enters JavaScript holds above its return address: x19 to x28, and d8 to
 * d15. */
#define ARCH_V8_ENTRY_SAVED_SIZE 144

/* Where code that has built no frame has its return address, from the registers by DWARF number. */
#define ARCH_V8_LEAF_RETURN(registers, top_of_stack) ((registers)[30])
