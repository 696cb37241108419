/* The executable mappings of one address space. */
#pragma once

#include "daemon/perf/record.h"

/* What a later stage hangs on an object, and frees with it. */
typedef struct Attachment {
        void *data;
        GDestroyNotify destroy;
} Attachment;

static inline void attachment_clear(Attachment *attachment) {
        if (attachment->data)
                attachment->destroy(g_steal_pointer(&attachment->data));
}

/* A file as the kernel described it when it was mapped. Counted. */
typedef struct MappedFile {
        uint64_t dev, inode; /* 0 for the vDSO */
        nsec_t mapped_at;    /* Unix time; a file that changed later is no longer this one */
        nsec_t since;        /* the time of its record; 0 if it was read from /proc */
        Attachment attachment;
        char *path; /* interned: most processes map the same few */
        unsigned n_refs;
} MappedFile;

/* A copy, less the note that the kernel adds to the path of an unlinked file. */
char *path_without_deleted(const char *path);

/* NULL for anonymous memory. */
MappedFile *mapped_file_new(const MmapRecord *mmap, nsec_t mapped_at);
MappedFile *mapped_file_ref(MappedFile *file);
void mapped_file_unref(MappedFile *file);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(MappedFile, mapped_file_unref)

static inline bool mapped_file_is_vdso(const MappedFile *file) {
        return file->path[0] == '[';
}

typedef struct Mapping {
        uint64_t start, end, offset;
        MappedFile *file;
} Mapping;

static inline bool mapping_holds(const Mapping *mapping, uint64_t address) {
        return address - mapping->start < mapping->end - mapping->start;
}

/* Counted, and copied on write: a fork shares its parent's, and a waiting sample keeps that of its own time.
 */
typedef struct Mappings {
        unsigned n_refs, n, capacity;
        Mapping *items; /* by address */
} Mappings;

#define MAPPINGS_MAX 16384

Mappings *mappings_new(void);
Mappings *mappings_ref(Mappings *mappings);
void mappings_unref(Mappings *mappings);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Mappings, mappings_unref)

/* The kernel reports no unmapping, so a new mapping cuts away whatever it overlaps. At MAPPINGS_MAX it still
 * cuts, but is not kept, and false is returned. */
bool mappings_add(Mappings **p, const Mapping *mapping);

/* Programs copy their code to anonymous huge pages. If the address is in such a hole in the file, gives it
 * back to the file. */
void mappings_mend(Mappings **mappings, uint64_t address, const char *path);

const Mapping *mappings_find(const Mappings *mappings, uint64_t address);
