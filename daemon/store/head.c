#include <sys/mman.h>

#include "daemon/store/head.h"
#include "daemon/store/names.h"

#define HEAD_ARRAYS 8

Head *head_new(int64_t id, size_t capacity) {
        Head *head = g_atomic_rc_box_new0(Head);

        capacity = (capacity / (64 * KIB) + 1) * 64 * KIB;

        /* Only the pages that get used cost memory, as long as they are not huge ones. */
        uint8_t *memory = mmap(NULL, HEAD_ARRAYS * capacity, PROT_READ | PROT_WRITE,
                               MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
        if (memory == MAP_FAILED)
                g_error("Cannot reserve memory for samples: %s", g_strerror(errno));
        madvise(memory, HEAD_ARRAYS * capacity, MADV_NOHUGEPAGE);

        head->id = id;
        head->journaled = HEAD_SIZE_EMPTY;
        head->capacity = capacity;
        head->text = memory;
        head->name_ends = (void *) (memory + 1 * capacity);
        head->locations = (void *) (memory + 2 * capacity);
        head->nodes = (void *) (memory + 3 * capacity);
        head->tasks = (void *) (memory + 4 * capacity);
        head->ticks = (void *) (memory + 5 * capacity);
        head->cells = (void *) (memory + 6 * capacity);
        head->functions = (void *) (memory + 7 * capacity);
        return head;
}

Head *head_new_packed(int64_t id, GBytes *record) {
        Head *head = g_atomic_rc_box_new0(Head);

        head->id = id;
        head->packed = record;
        return head;
}

Head *head_ref(Head *head) {
        return g_atomic_rc_box_acquire(head);
}

static void head_clear(void *p) {
        Head *head = p;

        if (head->packed)
                g_bytes_unref(head->packed);
        else
                munmap(head->text, HEAD_ARRAYS * head->capacity);
}

static void head_unref(Head *head) {
        g_atomic_rc_box_release_full(head, head_clear);
}

void head_key_location(Head *head, uint32_t location) {
        Frame frame = {};

        if (name_decode_frame(head_name(head, head->locations[location].function), NAME_FUNCTION, &frame) &&
            name_decode_frame(head_name(head, head->locations[location].module), NAME_MODULE, &frame))
                head->functions[location] = frame_function_key(&frame);
}

size_t head_view_bytes(const HeadView *view) {
        const HeadSize *size = &view->size;

        if (view->head->packed)
                return g_bytes_get_size(view->head->packed);

        return view->head->name_ends[size->names - 1] + size->names * sizeof(uint32_t) +
               size->locations * (sizeof(Location) + sizeof(uint64_t)) + size->nodes * sizeof(Node) +
               size->tasks * sizeof(Task) + size->ticks * sizeof(Tick) + size->cells * sizeof(Cell);
}

void head_view_clear(HeadView *view) {
        g_clear_pointer(&view->head, head_unref);
}
