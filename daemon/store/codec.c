#include <endian.h>
#include <xxhash.h>

#include "daemon/store/codec.h"

/* Below this, zstd's own header and tables outweigh what it saves. */
#define COMPRESS_SIZE_MIN 48

void encoder_clear(Encoder *encoder) {
        g_clear_pointer(&encoder->zstd, ZSTD_freeCCtx);
        vector_clear(&encoder->out);
        vector_clear(&encoder->plain);
        vector_clear(&encoder->packed);
}

void encoder_begin(Encoder *encoder) {
        encoder->out.n = 0;
}

void encoder_number(Encoder *encoder, uint64_t number) {
        bytes_append_varint(&encoder->out, number);
}

/* Returns 0 if that gains nothing. */
static size_t compress(Encoder *encoder, Span bytes) {
        if (bytes.size < COMPRESS_SIZE_MIN)
                return 0;

        if (!encoder->zstd)
                encoder->zstd = ZSTD_createCCtx();
        if (!encoder->zstd)
                return 0;

        size_t room = ZSTD_compressBound(bytes.size);
        size_t size = ZSTD_compressCCtx(encoder->zstd, vector_resize(&encoder->packed, room), room,
                                        bytes.data, bytes.size, encoder->level ?: 1);
        return ZSTD_isError(size) || size >= bytes.size ? 0 : size;
}

void encoder_chunk(Encoder *encoder, Span bytes) {
        size_t packed = compress(encoder, bytes);

        encoder_number(encoder, bytes.size << 1 | (packed > 0));
        if (packed > 0) {
                encoder_number(encoder, packed);
                bytes = (Span){ encoder->packed.items, packed };
        }
        bytes_append(&encoder->out, bytes.data, bytes.size);
}

static inline uint64_t member_get(const char *member, size_t width) {
        return width == 4 ? *(const uint32_t *) member :
               width == 8 ? *(const uint64_t *) member :
                            *(const uint16_t *) member;
}

static inline void member_set(char *member, size_t width, uint64_t value) {
        if (width == 4)
                *(uint32_t *) member = value;
        else if (width == 8)
                *(uint64_t *) member = value;
        else
                *(uint16_t *) member = value;
}

static uint64_t gcd(uint64_t a, uint64_t b) {
        while (b != 0) {
                uint64_t rest = a % b;

                a = b;
                b = rest;
        }
        return a;
}

static void encode_column(Encoder *encoder, Field field, const char *column, size_t stride, size_t n) {
        uint64_t first = member_get(column, field.width), scale = first, previous = 0;
        bool constant = true;

        for (size_t i = 1; i < n && (constant || scale != 1); i++) {
                uint64_t value = member_get(column + i * stride, field.width);

                if (value != first) {
                        constant = false;
                        scale = gcd(value, scale);
                }
        }

        encoder_number(encoder, constant ? 0 : scale);
        if (constant) {
                encoder_number(encoder, first);
                return;
        }

        uint8_t *start = vector_resize(&encoder->plain, n * VARINT_SIZE_MAX), *next = start;
        for (size_t i = 0; i < n; i++) {
                uint64_t value = member_get(column + i * stride, field.width);

                if (scale > 1)
                        value /= scale;
                next = varint_put(next, field.delta ? zigzag(value - previous) : value);
                previous = value;
        }
        encoder_chunk(encoder, (Span){ start, next - start });
}

void encoder_records(Encoder *encoder, const Layout *layout, const void *records, size_t n) {
        for (const Field *field = layout->fields; n > 0 && field->width > 0; field++)
                encode_column(encoder, *field, (const char *) records + field->offset, layout->stride, n);
}

static uint32_t checksum_of(Span bytes) {
        return htole32(XXH3_64bits(bytes.data, bytes.size));
}

Span encoder_finish(Encoder *encoder) {
        uint32_t checksum = checksum_of(bytes_span(&encoder->out));

        bytes_append(&encoder->out, &checksum, sizeof(checksum));
        return bytes_span(&encoder->out);
}

bool checksum_strip(Span *bytes) {
        if (bytes->size < sizeof(uint32_t))
                return false;

        bytes->size -= sizeof(uint32_t);
        uint32_t checksum = checksum_of(*bytes);
        return memcmp(bytes->data + bytes->size, &checksum, sizeof(checksum)) == 0;
}

void decoder_clear(Decoder *decoder) {
        g_clear_pointer(&decoder->zstd, ZSTD_freeDCtx);
        vector_clear(&decoder->plain);
}

void decoder_begin(Decoder *decoder, Span bytes) {
        decoder->in = (Cursor){ bytes };
}

uint64_t decoder_number(Decoder *decoder, uint64_t max) {
        uint64_t number = cursor_varint(&decoder->in);

        decoder->in.failed |= number > max;
        return decoder->in.failed ? 0 : number;
}

Span decoder_chunk(Decoder *decoder) {
        uint64_t header = decoder_number(decoder, 2 * CODEC_CHUNK_MAX), size = header >> 1;

        if (!(header & 1))
                return cursor_take(&decoder->in, size);

        Span packed = cursor_take(&decoder->in, cursor_varint(&decoder->in));
        if (!decoder->zstd && !(decoder->zstd = ZSTD_createDCtx()))
                g_error("Out of memory");

        if (decoder->in.failed || ZSTD_decompressDCtx(decoder->zstd, vector_resize(&decoder->plain, size),
                                                      size, packed.data, packed.size) != size) {
                decoder->in.failed = true;
                return (Span){};
        }
        return bytes_span(&decoder->plain);
}

/* Inlined for each sort of field, as this loop is most of what a long query does. */
static inline __attribute__((always_inline)) bool
decode_values(Span bytes, uint64_t scale, size_t width, bool delta, char *member, size_t stride, size_t n) {
        Cursor cursor = { bytes };
        bool all_short = bytes.size == n;
        uint64_t value = 0;

        for (size_t i = 0; i < n; i++, member += stride) {
                uint64_t code = all_short ? bytes.data[i] : cursor_varint(&cursor);

                value = delta ? value + unzigzag(code) : code;
                member_set(member, width, value * scale);
        }
        return all_short || (!cursor.failed && cursor.rest.size == 0);
}

static void decode_column(Decoder *decoder, Field field, char *column, size_t stride, size_t n) {
        uint64_t scale = cursor_varint(&decoder->in);

        if (scale == 0) {
                uint64_t value = cursor_varint(&decoder->in);

                for (size_t i = 0; value != 0 && i < n; i++)
                        member_set(column + i * stride, field.width, value);
                return;
        }

        Span bytes = decoder_chunk(decoder);
        if (bytes.size < n)
                decoder->in.failed = true;
        else if (field.width != 4)
                decoder->in.failed |=
                        !decode_values(bytes, scale, field.width, field.delta, column, stride, n);
        else if (field.delta)
                decoder->in.failed |= !decode_values(bytes, scale, 4, true, column, stride, n);
        else
                decoder->in.failed |= !decode_values(bytes, scale, 4, false, column, stride, n);
}

void decoder_records(Decoder *decoder, const Layout *layout, void *records, size_t n) {
        if (n == 0)
                return;

        memset(records, 0, n * layout->stride);
        for (const Field *field = layout->fields; field->width > 0 && !decoder->in.failed; field++)
                decode_column(decoder, *field, (char *) records + field->offset, layout->stride, n);
}

int decoder_finish(Decoder *decoder, bool valid) {
        return valid && !decoder->in.failed && decoder->in.rest.size == 0 ? 0 : -EBADMSG;
}
