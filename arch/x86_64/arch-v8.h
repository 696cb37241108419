/* What V8's code and frames look like on this CPU. */
#pragma once

#define ARCH_V8_CODE_ALIGNMENT 64

/* What the frame through which C++ enters JavaScript holds above its return address. */
#define ARCH_V8_ENTRY_SAVED_SIZE 0

/* Where code that has built no frame has its return address, from the registers by DWARF number. */
#define ARCH_V8_LEAF_RETURN(registers, top_of_stack) (top_of_stack)
