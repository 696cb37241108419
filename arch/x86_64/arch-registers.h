#pragma once

#define ARCH_REGISTER_COUNT 17

/* ax to ip, and r8 to r15. The kernel refuses the segment registers in between. */
#define ARCH_PERF_REGISTERS UINT64_C(0xff01ff)
