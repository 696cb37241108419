/* pointing FILE: a thread sleeps with the register of Go's goroutine pointing into FILE, which it has mapped
 * and never touched. At the end of its input, prints whether that page is in memory. */

#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#ifdef __x86_64__
register void *goroutine __asm__("r14");
#else
register void *goroutine __asm__("x28");
#endif

static void *point(void *page) {
        goroutine = page;
        pause();
        return NULL;
}

int main(int argc, char *argv[]) {
        int fd = open(argv[1], O_RDWR | O_CREAT | O_CLOEXEC, 0600);
        void *page = mmap(NULL, 1, PROT_READ, MAP_SHARED, fd, 0);
        unsigned char resident;
        pthread_t thread;

        if (page == MAP_FAILED || ftruncate(fd, getpagesize()) < 0 ||
            pthread_create(&thread, NULL, point, page))
                return EXIT_FAILURE;
        while (getchar() != EOF)
                continue;
        return mincore(page, 1, &resident) < 0 || printf("%d\n", resident & 1) < 0;
}
