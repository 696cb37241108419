#include "daemon/runtimes/python/python.h"
#include "daemon/runtimes/runtime.h"

extern const RuntimeModule hotspot_module;
extern const RuntimeModule v8_module;

const RuntimeModule *const runtime_modules[] = {
        &hotspot_module,
        &python_module,
        &v8_module,
        NULL,
};
