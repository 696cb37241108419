#include <stdlib.h>
#include <string.h>

#include "daemon/symbols/exports.h"

static int export_compare(const void *a, const void *b) {
        return strcmp(((const Export *) a)->name, ((const Export *) b)->name);
}

Exports *exports_new(GBytes *reply) {
        size_t size;
        const ExportsReply *header = g_bytes_get_data(reply, &size);

        if (size < sizeof(*header))
                return NULL;

        g_autoptr(GArray) items = g_array_new(false, false, sizeof(Export));
        for (const char *next = (const char *) (header + 1), *end = (const char *) header + size;
             next < end;) {
                const char *name = next + MIN(sizeof(WireExport), (size_t) (end - next));
                const char *name_end = memchr(name, '\0', end - name);
                WireExport wire;

                if (!name_end)
                        return NULL;
                memcpy(&wire, next, sizeof(wire));
                g_array_append_vals(items, &(Export){ name, wire.address, wire.size, wire.value }, 1);
                next = name_end + 1;
        }
        if (items->len == 0)
                return NULL;
        g_array_sort(items, export_compare);

        Exports *exports = g_rc_box_new0(Exports);
        exports->dynamic = header->dynamic;
        memcpy(exports->segments, header->segments, sizeof(exports->segments));
        exports->reply = g_bytes_ref(reply);
        exports->items = g_array_steal(items, &exports->n);
        return exports;
}

Exports *exports_ref(Exports *exports) {
        return g_rc_box_acquire(exports);
}

static void exports_clear(void *p) {
        Exports *exports = p;

        attachment_clear(&exports->attachment);
        g_bytes_unref(exports->reply);
        g_free(exports->items);
        g_free(exports->path);
}

void exports_unref(Exports *exports) {
        g_rc_box_release_full(exports, exports_clear);
}

const Export *exports_find(const Exports *exports, const char *name) {
        return bsearch(&(Export){ name }, exports->items, exports->n, sizeof(Export), export_compare);
}

bool exports_bias(const Exports *exports, const Mapping *mapping, uint64_t *ret) {
        /* A page at either end may be shared with a neighbour. */
        uint64_t length = mapping->end - mapping->start, most = 0;

        FOREACH_ARRAY (segment, exports->segments, EXPORTS_SEGMENTS_MAX) {
                uint64_t start = MAX(segment->offset, mapping->offset);
                uint64_t end = MIN(segment->offset + segment->size, mapping->offset + length);

                if (end > start && end - start > most) {
                        most = end - start;
                        *ret = mapping->start - mapping->offset + segment->offset - segment->address;
                }
        }
        return most > 0;
}
