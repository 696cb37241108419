#pragma once

/* x0 to x30, sp and pc. DWARF and perf number them alike. */
#define ARCH_REGISTER_COUNT 33

/* All of them: hand-written code keeps its return address in any register, and 32-bit code has its own in
 * the first fifteen. */
#define ARCH_PERF_REGISTERS ((UINT64_C(1) << ARCH_REGISTER_COUNT) - 1)
