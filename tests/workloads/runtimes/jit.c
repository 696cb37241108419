/* Usage: jit map|dump|none
 * A JIT with two functions: the outer one calls the inner one, which calls spin(). It prints its pid and
 * where they are. Each line of input then renames the inner one to that line, as if its place had been
 * re-used. */

#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define SLOT_SIZE 64

/* Keeps a frame pointer, and calls its first argument with its second as the first. */
#ifdef __aarch64__
static const uint32_t code[] = { 0xa9bf7bfd, 0x910003fd, 0xaa0003e2, 0xaa0103e0,
                                 0xd63f0040, 0xa8c17bfd, 0xd65f03c0 };
#else
static const uint8_t code[] = { 0x55, 0x48, 0x89, 0xe5, 0x48, 0x89, 0xf8,
                                0x48, 0x89, 0xf7, 0xff, 0xd0, 0x5d, 0xc3 };
#endif

static volatile unsigned sink;
static int map_fd = -1, dump_fd = -1;

static void put(const void *bytes, size_t size) {
        if (write(dump_fd, bytes, size) != (ssize_t) size)
                abort();
}

static void announce(const char *start, const char *name) {
        struct {
                uint32_t type, size;
                uint64_t time;
                uint32_t pid, tid;
                uint64_t address, start, code_size, index;
        } load = { .size = sizeof(load) + strlen(name) + 1 + sizeof(code),
                   .address = (uintptr_t) start,
                   .start = (uintptr_t) start,
                   .code_size = sizeof(code) };

        if (map_fd >= 0)
                dprintf(map_fd, "%" PRIxPTR " %zx %s\n", (uintptr_t) start, sizeof(code), name);
        if (dump_fd >= 0) {
                put(&load, sizeof(load));
                put(name, strlen(name) + 1);
                put(code, sizeof(code));
        }
}

static int create(const char *prefix, const char *suffix) {
        char path[64];

        snprintf(path, sizeof(path), "/tmp/%s-%d.%s", prefix, getpid(), suffix);
        return open(path, O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);
}

static void start_dump(void) {
        const uint32_t header[10] = { 0x4a695444, 1, sizeof(header) };

        dump_fd = create("jit", "dump");
        put(header, sizeof(header));
        if (mmap(NULL, sizeof(header), PROT_READ | PROT_EXEC, MAP_PRIVATE, dump_fd, 0) == MAP_FAILED)
                abort();
}

static void spin(void) {
        for (unsigned i = 0; i < 5000000; i++)
                sink++;
}

int main(int argc, char *argv[]) {
        char *outer =
                mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        char *inner = outer + SLOT_SIZE, name[256];

        if (argc != 2 || outer == MAP_FAILED)
                return EXIT_FAILURE;
        if (strcmp(argv[1], "map") == 0)
                map_fd = create("perf", "map");
        if (strcmp(argv[1], "dump") == 0)
                start_dump();

        memcpy(outer, code, sizeof(code));
        memcpy(inner, code, sizeof(code));
        __builtin___clear_cache(outer, inner + SLOT_SIZE);
        announce(outer, "jit outer");
        announce(inner, "jit inner");
        dprintf(STDOUT_FILENO, "%d %p %p\n", getpid(), outer, inner);

        for (;;) {
                ((void (*)(void *, void (*)(void))) outer)(inner, spin);
                if (poll(&(struct pollfd){ STDIN_FILENO, POLLIN }, 1, 0) > 0 &&
                    scanf(" %255[^\n]", name) == 1)
                        announce(inner, name);
        }
}
