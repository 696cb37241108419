/* Linked only under ThreadSanitizer. It cannot see GLib's atomic reference counts, and so is told that what
 * a thread did before letting go comes before what the last holder does. */

#include <glib.h>
#include <sanitizer/tsan_interface.h>

/* The names that the linker's --wrap gives. */
void real_box_release(void *box, GDestroyNotify clear) __asm__("__real_g_atomic_rc_box_release_full");
void wrap_box_release(void *box, GDestroyNotify clear) __asm__("__wrap_g_atomic_rc_box_release_full");
void real_array_unref(GArray *array) __asm__("__real_g_array_unref");
void wrap_array_unref(GArray *array) __asm__("__wrap_g_array_unref");
void real_pointers_unref(GPtrArray *array) __asm__("__real_g_ptr_array_unref");
void wrap_pointers_unref(GPtrArray *array) __asm__("__wrap_g_ptr_array_unref");

static void *hand_over(void *object) {
        __tsan_release(object);
        __tsan_acquire(object);
        return object;
}

void wrap_box_release(void *box, GDestroyNotify clear) {
        real_box_release(hand_over(box), clear);
}

void wrap_array_unref(GArray *array) {
        real_array_unref(hand_over(array));
}

void wrap_pointers_unref(GPtrArray *array) {
        real_pointers_unref(hand_over(array));
}
