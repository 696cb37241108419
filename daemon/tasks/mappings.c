#include <string.h>

#include "daemon/tasks/mappings.h"

#define DELETED_SUFFIX " (deleted)"

static bool is_anonymous(const MmapRecord *mmap) {
        static const char *const shared_memory[] = { "/dev/zero", "/SYSV", "/anon_hugepage", NULL };

        STRV_FOREACH (prefix, shared_memory)
                if (g_str_has_prefix(mmap->path, *prefix))
                        return true;
        return mmap->path[0] == '/' ? mmap->inode == 0 : !g_str_equal(mmap->path, "[vdso]");
}

char *path_without_deleted(const char *path) {
        return g_strndup(
                path, strlen(path) - (g_str_has_suffix(path, DELETED_SUFFIX) ? strlen(DELETED_SUFFIX) : 0));
}

MappedFile *mapped_file_new(const MmapRecord *mmap, nsec_t mapped_at) {
        if (is_anonymous(mmap))
                return NULL;

        g_autofree char *cut =
                g_str_has_suffix(mmap->path, DELETED_SUFFIX) ? path_without_deleted(mmap->path) : NULL;
        MappedFile *file = g_new(MappedFile, 1);

        *file = (MappedFile){ mmap->dev, mmap->inode, mapped_at,
                              .path = g_ref_string_new_intern(cut ?: mmap->path) };
        return mapped_file_ref(file);
}

MappedFile *mapped_file_ref(MappedFile *file) {
        if (file)
                file->n_refs++;
        return file;
}

void mapped_file_unref(MappedFile *file) {
        if (!file || --file->n_refs > 0)
                return;

        attachment_clear(&file->attachment);
        g_ref_string_release(file->path);
        g_free(file);
}

Mappings *mappings_new(void) {
        return mappings_ref(g_new0(Mappings, 1));
}

Mappings *mappings_ref(Mappings *mappings) {
        mappings->n_refs++;
        return mappings;
}

void mappings_unref(Mappings *mappings) {
        if (--mappings->n_refs > 0)
                return;

        FOREACH_ARRAY (mapping, mappings->items, mappings->n)
                mapped_file_unref(mapping->file);
        g_free(mappings->items);
        g_free(mappings);
}

static Mappings *mappings_unshare(Mappings *shared) {
        if (shared->n_refs == 1)
                return shared;

        Mappings *own = mappings_new();
        own->n = own->capacity = shared->n;
        own->items = g_memdup2(shared->items, shared->n * sizeof(Mapping));
        FOREACH_ARRAY (mapping, own->items, own->n)
                mapped_file_ref(mapping->file);

        shared->n_refs--;
        return own;
}

static unsigned first_ending_after(const Mappings *mappings, uint64_t address) {
        return PARTITION_POINT(i, mappings->n, mappings->items[i].end <= address);
}

const Mapping *mappings_find(const Mappings *mappings, uint64_t address) {
        unsigned i = first_ending_after(mappings, address);

        return i < mappings->n && mappings->items[i].start <= address ? &mappings->items[i] : NULL;
}

static Mapping mapping_part(const Mapping *whole, uint64_t start, uint64_t end) {
        return (Mapping){ start, end, whole->offset + (start - whole->start), mapped_file_ref(whole->file) };
}

/* A JIT makes its pages executable one by one, over and over. Joining them keeps the list short. */
static void join_anonymous_neighbours(const Mappings *mappings, Mapping *added) {
        const Mapping *before = mappings_find(mappings, added->start - 1),
                      *after = mappings_find(mappings, added->end);

        if (before && !before->file && added->start > 0)
                added->start = before->start;
        if (after && !after->file)
                added->end = after->end;
}

bool mappings_add(Mappings **p, const Mapping *mapping) {
        Mapping added = *mapping, parts[3];
        unsigned n_parts = 0;

        if (added.start >= added.end)
                return true;

        Mappings *mappings = *p = mappings_unshare(*p);
        if (!added.file)
                join_anonymous_neighbours(mappings, &added);

        unsigned first = first_ending_after(mappings, added.start), last = first;
        while (last < mappings->n && mappings->items[last].start < added.end)
                last++;

        bool has_room = mappings->n - (last - first) + G_N_ELEMENTS(parts) <= MAPPINGS_MAX;
        if (has_room && last > first && mappings->items[first].start < added.start)
                parts[n_parts++] =
                        mapping_part(&mappings->items[first], mappings->items[first].start, added.start);
        if (has_room)
                parts[n_parts++] = mapping_part(&added, added.start, added.end);
        if (has_room && last > first && mappings->items[last - 1].end > added.end)
                parts[n_parts++] =
                        mapping_part(&mappings->items[last - 1], added.end, mappings->items[last - 1].end);

        for (unsigned i = first; i < last; i++)
                mapped_file_unref(mappings->items[i].file);

        unsigned n_after = mappings->n - last, n = first + n_parts + n_after;
        if (n > mappings->capacity || !mappings->items) {
                mappings->capacity = n + n / 4 + 8;
                mappings->items = g_renew(Mapping, mappings->items, mappings->capacity);
        }
        memmove(mappings->items + first + n_parts, mappings->items + last, n_after * sizeof(Mapping));
        memcpy(mappings->items + first, parts, n_parts * sizeof(Mapping));
        mappings->n = n;
        return has_room;
}

void mappings_mend(Mappings **mappings, uint64_t address, const char *path) {
        const Mapping *hole = mappings_find(*mappings, address);
        if (!hole || hole->file)
                return;

        const Mapping *before = mappings_find(*mappings, hole->start - 1),
                      *after = mappings_find(*mappings, hole->end);
        if (!before || !after || !before->file || !after->file ||
            before->file->inode != after->file->inode ||
            before->start - before->offset != after->start - after->offset ||
            !g_str_equal(before->file->path, path))
                return;

        Mapping whole = mapping_part(before, before->start, after->end);
        mappings_add(mappings, &whole);
        mapped_file_unref(whole.file);
}
