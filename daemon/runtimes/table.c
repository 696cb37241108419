#include "daemon/runtimes/runtime.h"

const RuntimeModule *const runtime_modules[] = {
        NULL,
};
