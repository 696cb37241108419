#include "daemon/runtimes/hotspot/counters.h"

#define COUNTERS_MAX 1024

uint64_t jvm_counter_find(const Layout *layout, Target *target, const char *name) {
        uint64_t prologue = layout_variable(layout, target, VARIABLE_COUNTERS);
        uint64_t n = layout_fetch(layout, target, prologue, FIELD_COUNTERS_COUNT);
        uint64_t counter = prologue + layout_fetch(layout, target, prologue, FIELD_COUNTERS_FIRST_AT);
        uint8_t header[STRUCT_SIZE_MAX];
        char found[64];

        for (uint64_t i = 0; i < MIN(n, COUNTERS_MAX); i++) {
                if (!target_read(target, counter, header, layout->sizes[TYPE_COUNTER]))
                        break;

                jvm_read_string(target, counter + layout_get(layout, header, FIELD_COUNTER_NAME_AT), found,
                                sizeof(found));
                if (g_str_equal(found, name))
                        return counter + layout_get(layout, header, FIELD_COUNTER_VALUE_AT);
                counter += layout_get(layout, header, FIELD_COUNTER_SIZE);
        }
        return 0;
}
