/* uprobes. The file is not trusted, so only the worker reads it. */
#include <string.h>

#include "common/near.h"
#include "daemon/events/probes/place.h"
#include "daemon/symbols/debug-file.h"

/* The kernel's own number, which it lets out here. */
#define KERNEL_ENOTSUPP 524

static int ask(const Placing *placing, RequestType type, WorkerCall call, void *reply, size_t size) {
        g_autoptr(GBytes) bytes = NULL;

        call.request = (Request){ type, SOURCE_ELF, (uintptr_t) placing };
        int r = worker_call(placing->worker, &call, &bytes);
        if (r < 0)
                return r;
        if (g_bytes_get_size(bytes) != size)
                return -EBADMSG;

        memcpy(reply, g_bytes_get_data(bytes, NULL), size);
        return 0;
}

static int offer_debug_file(void *placing, int fd) {
        OpenReply reply;

        return ask(placing, REQUEST_COMPANION, (WorkerCall){ .fds = { fd }, .n_fds = 1 }, &reply, sizeof(reply)) ?:
                       reply.header.error == 0;
}

/* Only the host's debug files. One that a container wrote could put a breakpoint anywhere in a file that it
 * shares with others. */
static int add_debug_file(Placing *placing, OpenReply *wish) {
        const char *path = placing->spec->place;
        g_autofree Locator *binary = g_malloc0(sizeof(Locator) + strlen(path) + 1);

        memcpy(binary->path, path, strlen(path) + 1);
        wish->wanted_build_id[sizeof(wish->wanted_build_id) - 1] = '\0';
        wish->wanted_name[sizeof(wish->wanted_name) - 1] = '\0';
        return debug_file_search(binary, true, wish, NULL, offer_debug_file, placing);
}

static int search_file(Placing *placing, FindReply *ret) {
        uint64_t name[WORKER_PLACES_MAX] = {};
        size_t length = g_strlcpy((char *) name, placing->spec->symbol, sizeof(name));
        OpenReply opened;

        _cleanup_close_ int fd = fd_reopen(placing->site->file_fd);
        if (fd < 0)
                return fd;

        int r = ask(placing, REQUEST_OPEN, (WorkerCall){ .fds = { fd }, .n_fds = 1 }, &opened,
                    sizeof(opened));
        if (r < 0 || opened.header.error != 0)
                return r ?: -ENOEXEC;

        r = add_debug_file(placing, &opened);
        if (r >= 0)
                r = ask(placing, REQUEST_FIND,
                        (WorkerCall){ .places = name, .n_places = length / sizeof(*name) + 1 }, ret,
                        sizeof(*ret));
        ask(placing, REQUEST_CLOSE, (WorkerCall){}, &(ReplyHeader){}, sizeof(ReplyHeader));
        return r;
}

static int find_function(Placing *placing, uint64_t *ret_offset, Error *error) {
        const char *path = placing->spec->place, *symbol = placing->spec->symbol;
        FindReply found;

        int r = search_file(placing, &found);
        if (r == -ENOEXEC)
                return error_set(error, r, "%s is not an ELF program or library of this machine", path);
        if (r == -EOWNERDEAD)
                return error_set(error, r, "perfd-worker died or hung over %s", path);
        if (r < 0)
                return error_set(error, r, "cannot read the symbols of %s: %m", path);

        found.names[sizeof(found.names) - 1] = '\0';
        const char *intro = found.names[0] ? NEAR_NAMES_INTRO : "";

        switch (found.header.error) {
        case 0:
                break;
        case -ENOTUNIQ:
                return error_set(
                        error, ENOTUNIQ,
                        "%s has several functions named %s; give the full name or the offset of one: %s",
                        path, symbol, found.names);
        case -EREMOTE:
                return error_set(
                        error, EOPNOTSUPP,
                        "%s in %s only chooses among versions when the file is loaded; probe the one that "
                        "a profile shows%s%s",
                        symbol, path, intro, found.names);
        case -EFAULT:
                return error_set(error, ENOENT, "no function of %s is known to start at %s", path, symbol);
        default:
                return error_set(error, ENOENT, "%s has no function %s%s%s", path, symbol,
                                 *intro ? intro : "; it may have been inlined, or the file stripped",
                                 found.names);
        }

        if (found.has_go && placing->spec->kind == PROBE_URETPROBE)
                return error_set(
                        error, EOPNOTSUPP,
                        "%s holds Go code, which a return probe would crash, since Go moves its stacks; use "
                        "uprobe:",
                        path);
        *ret_offset = found.offset;
        return 0;
}

int place_uprobe(Placing *placing, Tap **ret, Error *error) {
        const ProbeSpec *spec = placing->spec;
        /* The very file that was searched, wherever its path leads by now. */
        g_autofree char *link = g_strdup_printf("/proc/self/fd/%d", placing->site->file_fd);
        TapSpec tap = placing->tap;
        uint64_t offset;

        int r = probe_pmu_select("uprobe", spec->kind == PROBE_URETPROBE, &tap.attr, error);
        if (r >= 0)
                r = find_function(placing, &offset, error);
        if (r < 0)
                return r;

        tap.attr.uprobe_path = (uintptr_t) link;
        tap.attr.probe_offset = offset;
        r = tap_open(&tap, ret, error);
        if (r == -EACCES)
                return error_set(error, r,
                                 "the kernel refuses uprobes: %m. perfd needs CAP_SYS_ADMIN for them");
        if (r == -EOPNOTSUPP || r == -KERNEL_ENOTSUPP)
                return error_set(error, EOPNOTSUPP, "the kernel cannot probe the first instruction of %s",
                                 spec->symbol);
        return r;
}
