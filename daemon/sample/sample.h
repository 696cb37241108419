/* What the collector hands to the store: a sample with its labels and its named frames.
 *
 * Strings are valid UTF-8, may hold any character, and are NULL where not known. Times are Unix time.
 * Frames and label sets carry a key, a hash of all their other fields, so that the store can tell that it
 * already has one without reading it. Keys are seeded at random and mean nothing in another run. */
#pragma once

#include "common/clock.h"
#include "common/macro.h"

/* The most frames in one stack. A deeper one loses its outer end and is marked as truncated. */
#define STACK_DEPTH_MAX 8192

typedef enum FrameKind {
        FRAME_NATIVE,
        FRAME_KERNEL,
        FRAME_MANAGED,  /* JIT-compiled or interpreted application code */
        FRAME_PLUMBING, /* an interpreter's own machinery, hidden unless asked for */
} FrameKind;

typedef struct Frame {
        uint64_t key;
        const char *name;     /* Never NULL: the function, else FILE+0xOFFSET or a word in brackets. */
        const char *file;     /* The binary's path as its process sees it, or a word such as [kernel]. */
        const char *build_id; /* in hex */
        const char *source;
        uint32_t line; /* 0 if not known */
        FrameKind kind;
        bool named;   /* name is a function's */
        bool inlined; /* into the next frame outwards */
} Frame;

/* What stat() gives for a namespace or a cgroup. An inode of 0 means not known. */
typedef struct Identity {
        uint64_t dev;
        uint64_t inode;
        nsec_t started; /* Tells apart two namespaces that had one inode number. 0 for cgroups. */
} Identity;

/* In the order of the kernel's PERF_RECORD_NAMESPACES. */
typedef enum NamespaceKind {
        NAMESPACE_NET,
        NAMESPACE_UTS,
        NAMESPACE_IPC,
        NAMESPACE_PID,
        NAMESPACE_USER,
        NAMESPACE_MNT,
        NAMESPACE_CGROUP,
        NAMESPACE_KIND_COUNT,
} NamespaceKind;

#define ID_UNKNOWN UINT32_MAX

typedef struct TaskLabels {
        uint64_t key;
        uint32_t pid, nspid, uid; /* or ID_UNKNOWN */
        nsec_t started;           /* Of the process. Tells apart two that had one pid. */
        const char *comm;
        const char *thread;
        const char *exe;
        Identity namespaces[NAMESPACE_KIND_COUNT];
} TaskLabels;

typedef struct CgroupLabels {
        uint64_t key;
        Identity id;
        const char *path; /* from the hierarchy's root */
        const char *unit;
        const char *container; /* its name, else its short id */
        const char *container_id;
        const char *container_path; /* the container's own cgroup: path, or one above it */
        const char *image;
        const char *image_id;
        const char *pod;
        const char *k8s_namespace;
        const char *workload;
        const char *service_name; /* NULL where the cgroup gives none, and the process's comm serves */
} CgroupLabels;

/* A stack that the store has been given ahead of its sample. Zero for none. */
typedef struct StoredStack {
        uint32_t head, node;
} StoredStack;

typedef struct Sample {
        nsec_t time;
        unsigned event; /* from store_add_event() */
        uint32_t cpu;
        uint64_t value; /* in the event's unit: for cpu, the nanoseconds that the sample stands for */
        const TaskLabels *task;
        const CgroupLabels *cgroup;
        const Frame *const *frames; /* innermost first, so kernel frames lead */
        size_t n_frames;
        bool in_kernel;
        bool truncated;     /* the stack did not reach its thread's entry point */
        StoredStack stored; /* instead of the frames */
} Sample;

/* What one counter gained in the interval that ends at time, on one CPU or in one cgroup. */
typedef struct CounterReading {
        nsec_t time;
        const char *event;          /* as perf names it */
        const CgroupLabels *cgroup; /* NULL for a reading by CPU */
        uint32_t cpu;
        uint64_t raw;
        uint64_t value; /* raw, scaled by enabled over running; meaningless while running is 0 */
        nsec_t enabled, running;
        bool estimated;
} CounterReading;

/* How much a cgroup was held back in the interval that ends at time. A negative field is not known. */
typedef struct CgroupUsage {
        nsec_t time;
        const CgroupLabels *cgroup;
        int64_t limit_millicores; /* the tightest limit of the cgroup and those above it; 0 for none */
        nsec_t throttled;
        nsec_t pressure;
} CgroupUsage;

/* A key of the same kind for anything else. key_so_far is 0, or the key of the bytes before. */
uint64_t key_of_bytes(const void *bytes, size_t size, uint64_t key_so_far);

/* Each sets the key, once the other fields are final. */
void frame_seal(Frame *frame);
void task_labels_seal(TaskLabels *labels);
void cgroup_labels_seal(CgroupLabels *labels);

/* A sealed copy that owns its strings, in one allocation for g_free(). */
Frame *frame_copy(const Frame *frame);
TaskLabels *task_labels_copy(const TaskLabels *labels);
CgroupLabels *cgroup_labels_copy(const CgroupLabels *labels);
