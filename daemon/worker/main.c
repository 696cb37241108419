/* perfd-worker reads the files of profiled processes, which may be hostile, with nothing to lose. */

#include <libelf.h>
#include <malloc.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#include "common/log.h"
#include "daemon/worker/elf/exports.h"
#include "daemon/worker/find.h"
#include "daemon/worker/sandbox.h"
#include "daemon/worker/source.h"

static GHashTable *sources;

static void source_free(void *source) {
        ((Source *) source)->type->free(source);
}

static void append(GByteArray *reply, const void *bytes, size_t size) {
        g_byte_array_append(reply, bytes, size);
}

/* Frees the answer's strings. */
static void append_answer(GByteArray *reply, const Answer *answer) {
        append(reply, &answer->span, sizeof(answer->span));
        append(reply, answer->steps, answer->span.rule.n_steps * sizeof(RuleStep));

        FOREACH_ARRAY (frame, answer->frames, answer->span.n_frames) {
                WireFrame wire = { frame->line, strnlen(frame->name ?: "", WORKER_TEXT_MAX),
                                   strnlen(frame->source ?: "", WORKER_TEXT_MAX) };

                append(reply, &wire, sizeof(wire));
                append(reply, frame->name, wire.name_length);
                append(reply, frame->source, wire.source_length);
                g_free(frame->name);
                g_free(frame->source);
        }
}

static ReplyHeader look_up(Source *source, const uint64_t *places, size_t n_places, GByteArray *reply) {
        const size_t answer_max =
                sizeof(Answer) + WORKER_FRAMES_MAX * (sizeof(WireFrame) + 2 * (size_t) WORKER_TEXT_MAX);
        uint64_t answered_until = 0;
        uint32_t i = 0;

        for (; i < n_places && reply->len + answer_max <= WORKER_REPLY_MAX; i++) {
                Answer answer;

                if (places[i] < answered_until)
                        continue;
                answer.span = (WireSpan){ .end = UINT64_MAX, .function = places[i] };
                source->type->look_up(source, places[i], &answer);
                append_answer(reply, &answer);
                answered_until = answer.span.end;
        }
        if (source->type->rest)
                source->type->rest(source);
        return (ReplyHeader){ .n_places = i };
}

static int open_source(const Request *request, Source *previous, const int *fds, OpenReply *opened) {
        Source *source;

        const SourceType *type = source_type_of(request->kind);
        if (!type)
                return -EINVAL;

        int r = type->open(previous && previous->type == type ? previous : NULL, fds[0], fds[1], &source,
                           opened);
        if (r >= 0 && source != previous)
                g_hash_table_insert(sources, GSIZE_TO_POINTER(request->source), source);
        return r;
}

static void handle(const Request *request, size_t n_places, const int *fds, GByteArray *reply) {
        Source *source = g_hash_table_lookup(sources, GSIZE_TO_POINTER(request->source));
        OpenReply opened = { .header.error = -ESTALE };

        if (request->type == REQUEST_EXPORTS) {
                exports_answer(fds[0], (const char *) (request + 1), reply);
                return;
        }
        if (request->type == REQUEST_FIND && source && source->type->offer_functions) {
                FindReply found;

                function_find(source, (const char *) (request + 1), &found);
                append(g_byte_array_set_size(reply, 0), &found, sizeof(found));
                return;
        }
        g_byte_array_set_size(reply, sizeof(ReplyHeader));

        if (request->type == REQUEST_OPEN)
                opened.header.error = open_source(request, source, fds, &opened);
        else if (request->type == REQUEST_COMPANION && source && source->type->add_companion)
                opened.header.error = source->type->add_companion(source, fds[0], fds[1], &opened);
        else if (request->type == REQUEST_LOOK_UP && source)
                opened.header = look_up(source, (const uint64_t *) (request + 1), n_places, reply);
        else if (request->type == REQUEST_CLOSE) {
                g_hash_table_remove(sources, GSIZE_TO_POINTER(request->source));
                malloc_trim(0);
                opened.header.error = 0;
        }

        if (request->type == REQUEST_OPEN || request->type == REQUEST_COMPANION)
                append(g_byte_array_set_size(reply, 0), &opened, sizeof(opened));
        else
                memcpy(reply->data, &opened.header, sizeof(opened.header));
}

/* Returns false when perfd has gone. */
static bool serve_one(GByteArray *reply) {
        uint64_t buffer[sizeof(Request) / sizeof(uint64_t) + WORKER_PLACES_MAX];
        int fds[WORKER_FDS_MAX] = { -EBADF, -EBADF };
        alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(fds))];
        struct msghdr message = {
                .msg_iov = &(struct iovec){ buffer, sizeof(buffer) },
                .msg_iovlen = 1,
                .msg_control = control,
                .msg_controllen = sizeof(control),
        };

        ssize_t size = TEMP_FAILURE_RETRY(recvmsg(WORKER_SOCKET_FD, &message, MSG_CMSG_CLOEXEC));
        if (size < (ssize_t) sizeof(Request))
                return false;

        const struct cmsghdr *rights = CMSG_FIRSTHDR(&message);
        if (rights)
                memcpy(fds, CMSG_DATA(rights), rights->cmsg_len - CMSG_LEN(0));

        handle((const Request *) buffer, (size - sizeof(Request)) / sizeof(uint64_t), fds, reply);
        FOREACH_ARRAY (fd, fds, WORKER_FDS_MAX)
                fd_close(*fd);

        return send(WORKER_SOCKET_FD, reply->data, reply->len, MSG_NOSIGNAL) >= 0;
}

int main(int argc, char *argv[]) {
        Error error;

        /* A mapped file that is truncated ends the worker, which is no finding for a sanitizer. */
        signal(SIGBUS, SIG_DFL);

        if (sandbox_enter(argc > 1 && g_str_equal(argv[1], "--background"), &error) < 0) {
                log_error("%s", error.message);
                return EXIT_FAILURE;
        }

        elf_version(EV_CURRENT);
        mallopt(M_MMAP_THRESHOLD,
                128 * KIB); /* Fixed, so that a closed file's tables go back to the kernel. */
        sources = g_hash_table_new_full(NULL, NULL, NULL, source_free);

        /* An empty header says that the sandbox is in place. */
        GByteArray *reply = g_byte_array_new();
        send(WORKER_SOCKET_FD, &(ReplyHeader){}, sizeof(ReplyHeader), MSG_NOSIGNAL);
        while (serve_one(reply))
                continue;
        _exit(EXIT_SUCCESS); /* Exit handlers may need what the sandbox forbids. */
}
