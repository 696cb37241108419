#include <string.h>

#include "daemon/runtimes/hotspot/scopes.h"

#define INLINE_DEPTH_MAX 128
#define SCOPE_NONE 0

/* A copy of the end of the nmethod: the addresses of the methods, the scopes, and the table of pcs. */
typedef struct Scopes {
        const Blob *blob;
        const Layout *layout;
        Target *target;
        const uint8_t *metadata, *scopes, *pcs;
        size_t n_pcs;
        MethodFinder find_method;
        void *userdata;
} Scopes;

static int64_t pc_field(const Scopes *scopes, size_t i, JvmField field) {
        return (int32_t) layout_get(scopes->layout, scopes->pcs + i * scopes->layout->sizes[TYPE_PC], field);
}

/* A scope opens with that of its caller, its method and its place in the bytecode. The last two count from
 * one. Returns 0 if they make no sense. */
static size_t decode_frames(const Scopes *scopes, uint64_t at, const MethodFrame **frames) {
        size_t n_methods = (scopes->scopes - scopes->metadata) / sizeof(uint64_t), n = 0;

        while (at != SCOPE_NONE) {
                if (n == INLINE_DEPTH_MAX || at >= (size_t) (scopes->pcs - scopes->scopes))
                        return 0;

                NumberStream stream = { scopes->scopes + at, scopes->pcs, scopes->layout->version };
                at = number_stream_unsigned(&stream);
                uint32_t index = number_stream_unsigned(&stream) - 1;
                uint32_t bytecode = number_stream_unsigned(&stream) - 1;
                uint64_t address;

                if (stream.overrun || index >= n_methods)
                        return 0;
                memcpy(&address, scopes->metadata + index * sizeof(address), sizeof(address));

                Method *method = scopes->find_method(scopes->userdata, address);
                if (!method)
                        return 0;
                frames[n++] = method_frame(method, bytecode, at != SCOPE_NONE);
        }
        return n;
}

/* A pc is recorded after a call, and speaks for the code that leads up to it. That of a loop's safepoint
 * also speaks for the rest of the loop. */
static int64_t site_end(const Scopes *scopes, size_t i) {
        int64_t pc = pc_field(scopes, i, FIELD_PC_OFFSET);
        uint8_t code[LOOP_TAIL_MAX];

        if (i + 1 == scopes->n_pcs ||
            !target_read(scopes->target, scopes->blob->start + pc, code, sizeof(code)))
                return pc;

        int64_t end = pc + (int64_t) arch_hotspot->loop_tail(code);
        return end < pc_field(scopes, i + 1, FIELD_PC_OFFSET) ? end : pc;
}

static Site *site_new(const Scopes *scopes, uint32_t offset) {
        size_t next = PARTITION_POINT(i, scopes->n_pcs, pc_field(scopes, i, FIELD_PC_OFFSET) <= offset);
        int64_t start = next > 0 ? site_end(scopes, next - 1) : 0;
        const MethodFrame *frames[INLINE_DEPTH_MAX];

        if (offset < start) {
                next--;
                start = next > 0 ? site_end(scopes, next - 1) : 0;
        }

        bool is_recorded = next < scopes->n_pcs;
        int64_t end = is_recorded ? site_end(scopes, next) : UINT32_MAX;
        size_t n = is_recorded ? decode_frames(scopes, pc_field(scopes, next, FIELD_PC_SCOPE), frames) : 0;
        if (n == 0)
                frames[n++] = method_frame(scopes->blob->method, BYTECODE_UNKNOWN, false);

        Site *site = g_malloc(sizeof(Site) + n * sizeof(*frames));
        *site = (Site){
                .start = CLAMP(start, 0, offset),
                .end = MAX(end, offset + 1),
                .safepoint = is_recorded ? pc_field(scopes, next, FIELD_PC_OFFSET) : 0,
                .n_frames = n,
        };
        for (size_t i = 0; i < n; i++) {
                site->frames[i] = frames[i];
                method_ref(frames[i]->method);
        }
        return site;
}

static void insert_site(Blob *blob, uint32_t offset, Site *site) {
        size_t at = PARTITION_POINT(i, blob->n_sites, blob->sites[i].start <= offset);

        /* Whatever the table says, sites do not overlap. */
        if (at > 0)
                site->start = MAX(site->start, blob->sites[at - 1].site->end);
        if (at < blob->n_sites)
                site->end = MIN(site->end, blob->sites[at].start);

        blob->sites = g_renew(SiteKey, blob->sites, blob->n_sites + 1);
        memmove(blob->sites + at + 1, blob->sites + at, (blob->n_sites++ - at) * sizeof(SiteKey));
        blob->sites[at] = (SiteKey){ site->start, site };
        entry_account(&blob->entry, sizeof(SiteKey) + sizeof(Site) + site->n_frames * sizeof(void *));
}

void scopes_add_sites(Blob *blob,
                      const Layout *layout,
                      Target *target,
                      const uint64_t *addresses,
                      size_t n_addresses,
                      MethodFinder find_method,
                      void *userdata) {
        const Nmethod *nmethod = &blob->nmethod;
        size_t size = nmethod->pcs_end - nmethod->metadata;
        g_autofree uint8_t *bytes = g_malloc(size + 1);

        if (!target_read(target, nmethod->metadata, bytes, size))
                return;

        const Scopes scopes = {
                .blob = blob,
                .layout = layout,
                .target = target,
                .metadata = bytes,
                .scopes = bytes + (nmethod->scopes - nmethod->metadata),
                .pcs = bytes + (nmethod->pcs - nmethod->metadata),
                .n_pcs = (nmethod->pcs_end - nmethod->pcs) / layout->sizes[TYPE_PC],
                .find_method = find_method,
                .userdata = userdata,
        };

        FOREACH_ARRAY (address, addresses, n_addresses) {
                uint32_t offset = *address - blob->start;

                if (!blob_find_site(blob, offset))
                        insert_site(blob, offset, site_new(&scopes, offset));
        }
}
