/* Writes arrays of records as compressed columns, and reads them back. docs/format.md has the layout. */
#pragma once

#include <zstd.h>

#include "daemon/store/varint.h"

/* The most records in one array, and the most bytes in one chunk. */
#define CODEC_RECORDS_MAX (1u << 24)
#define CODEC_CHUNK_MAX (1u << 28)

/* One column: an unsigned member of a struct. */
typedef struct Field {
        uint8_t offset, width;
        bool delta; /* stored as the difference from the record before */
} Field;

#define FIELD_PLAIN(Type, member) { offsetof(Type, member), sizeof(((Type *) NULL)->member), false }
#define FIELD_DELTA(Type, member) { offsetof(Type, member), sizeof(((Type *) NULL)->member), true }

typedef struct Layout {
        size_t stride;
        Field fields[12]; /* up to the first of width 0 */
} Layout;

static inline uint64_t zigzag(uint64_t difference) {
        return difference << 1 ^ -(difference >> 63);
}

static inline uint64_t unzigzag(uint64_t code) {
        return code >> 1 ^ -(code & 1);
}

typedef struct Encoder {
        Bytes out;
        int level; /* zstd's */
        ZSTD_CCtx *zstd;
        Bytes plain, packed;
} Encoder;

void encoder_clear(Encoder *encoder);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Encoder, encoder_clear)

void encoder_begin(Encoder *encoder);
void encoder_number(Encoder *encoder, uint64_t number);
void encoder_chunk(Encoder *encoder, Span bytes);
void encoder_records(Encoder *encoder, const Layout *layout, const void *records, size_t n);
/* Adds the checksum. The bytes last until the next encoder_begin(). */
Span encoder_finish(Encoder *encoder);

/* A failure shows in in.failed, and leaves any values in what was being read. */
typedef struct Decoder {
        Cursor in;
        ZSTD_DCtx *zstd;
        Bytes plain;
} Decoder;

void decoder_clear(Decoder *decoder);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Decoder, decoder_clear)

/* Takes the checksum off, and returns whether it was right. Apart from the decoders so that a fuzzer's input
 * reaches them. */
bool checksum_strip(Span *bytes);

void decoder_begin(Decoder *decoder, Span bytes);
/* Reads a number. One past max fails, and gives 0. */
uint64_t decoder_number(Decoder *decoder, uint64_t max);
/* The bytes last until the next call. */
Span decoder_chunk(Decoder *decoder);
/* Members that the layout does not name are zeroed. */
void decoder_records(Decoder *decoder, const Layout *layout, void *records, size_t n);
/* -EBADMSG unless all went well, valid is true and nothing is left over. */
int decoder_finish(Decoder *decoder, bool valid);

/* A count, then the records. */
#define encoder_vector(encoder, layout, vector)                                                             \
        (encoder_number(encoder, (vector)->n),                                                              \
         encoder_records(encoder, layout, (vector)->items, (vector)->n))

#define decoder_vector(decoder, layout, vector)                                                             \
        ({                                                                                                  \
                vector_resize(vector, decoder_number(decoder, CODEC_RECORDS_MAX));                          \
                decoder_records(decoder, layout, (vector)->items, (vector)->n);                             \
        })
