#include "daemon/runtimes/hotspot/hotspot.h"
#include "daemon/runtimes/runtime.h"

extern const RuntimeModule v8_module;

const RuntimeModule *const runtime_modules[] = {
        &v8_module,
        &hotspot_module,
        NULL,
};
