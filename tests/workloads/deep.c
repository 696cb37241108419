/* deep SECONDS FRAMES BYTES [thread]: burns CPU under that many frames of that size, mostly never touched.
 */

#include <alloca.h>
#include <pthread.h>

#include "burn.h"

static double seconds;
static int n_frames, frame_size;

FRAME static void bottom(void) {
        BURN(seconds);
}

FRAME static void descend(int left) {
        char *unused = alloca(frame_size);

        if (left > 1)
                descend(left - 1);
        else
                bottom();
        __asm__ volatile("" : : "r"(unused) : "memory");
}

FRAME static void *top(void *unused) {
        descend(n_frames);
        NO_TAIL_CALL();
        return NULL;
}

int main(int argc, char *argv[]) {
        pthread_t thread;

        seconds = atof(argv[1]);
        n_frames = atoi(argv[2]);
        frame_size = atoi(argv[3]);
        if (argc > 4)
                return pthread_create(&thread, NULL, top, NULL) || pthread_join(thread, NULL);
        top(NULL);
        return 0;
}
