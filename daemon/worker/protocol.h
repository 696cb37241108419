/* What perfd and perfd-worker say to each other over a SOCK_SEQPACKET pair: one reply to each request.
 * Places in an ELF file are file offsets, and places in a JIT's map are addresses. */
#pragma once

#include "daemon/unwind/rule.h"

#define WORKER_SOCKET_FD 3
#define WORKER_PLACES_MAX 512
#define WORKER_REPLY_MAX (128 * KIB)
#define WORKER_FRAMES_MAX 32 /* at one place */
#define WORKER_TEXT_MAX 1024 /* a name or a path */
#define WORKER_FDS_MAX 2

typedef enum SourceKind {
        SOURCE_ELF,      /* rules and function names */
        SOURCE_DWARF,    /* inlined calls and lines; a second descriptor is a scratch file */
        SOURCE_PERF_MAP, /* names of JIT code */
        SOURCE_JITDUMP,
} SourceKind;

typedef enum RequestType {
        REQUEST_OPEN,      /* with the file; answered by OpenReply */
        REQUEST_COMPANION, /* with a candidate for the debug file that was asked for; answered by OpenReply
                            */
        REQUEST_LOOK_UP,   /* answered by spans, for as many places as fit */
        REQUEST_FIND,      /* with the name of a function in the room of the places; answered by FindReply */
        REQUEST_CLOSE,
        REQUEST_EXPORTS, /* with a file, and names in the room of the places; answered by ExportsReply */
} RequestType;

/* A look-up is followed by its places, which ascend. */
typedef struct Request {
        uint32_t type;
        uint32_t kind;
        uint64_t source; /* a number that perfd chooses */
} Request;

/* Every reply opens with this. */
typedef struct ReplyHeader {
        int32_t error;     /* -ESTALE for a source that is not open */
        uint32_t n_places; /* that this reply answers */
} ReplyHeader;

#define BUILD_ID_HEX_SIZE 129

typedef struct OpenReply {
        ReplyHeader header;
        char build_id[BUILD_ID_HEX_SIZE];
        uint8_t has_dwarf;
        /* The debug file that would tell more; both empty if none would. */
        char wanted_build_id[BUILD_ID_HEX_SIZE];
        char wanted_name[256];
} OpenReply;

/* An executable segment. Linkers differ in how far its file offsets are from its addresses. */
typedef struct Segment {
        uint64_t offset, address, size;
} Segment;

#define EXPORTS_SEGMENTS_MAX 4

/* Followed by a WireExport for each symbol that was found. */
typedef struct ExportsReply {
        ReplyHeader header;
        uint64_t dynamic;
        Segment segments[EXPORTS_SEGMENTS_MAX];
} ExportsReply;

/* Followed by its name, with a terminator. */
typedef struct WireExport {
        uint64_t address, size, value;
} WireExport;

/* The error is -ENOENT, -ENOTUNIQ, -EREMOTE for an indirect function, or -EFAULT for a name written 0xOFFSET
 * where no function starts. */
typedef struct FindReply {
        ReplyHeader header;
        uint64_t offset;
        uint8_t has_go;
        char names[767]; /* the functions that share the name, else those with a name near it */
} FindReply;

/* What holds for all places in [start, end). Followed by its RuleSteps, then its frames, innermost first. */
typedef struct WireSpan {
        uint64_t start, end;
        uint64_t function; /* where it starts, which names it if nothing else does */
        UnwindRule rule;
        uint8_t n_frames;
        uint8_t reserved[2];
} WireSpan;

/* Followed by the two texts, with no terminators. */
typedef struct WireFrame {
        uint32_t line;
        uint16_t name_length, source_length;
} WireFrame;
