#define ZLIB_CONST
#include <zlib.h>
#include <zstd.h>

#include "daemon/api/encode/compress.h"

#define GZIP_WRAPPER 16 /* added to zlib's window bits */

struct Compressor {
        ZSTD_CCtx *zstd; /* NULL for gzip */
        z_stream gzip;
        GString *output;
        unsigned char buffer[32 * KIB];
};

/* Both libraries fail only for want of memory, which ends perfd as it does in GLib. */
Compressor *compressor_new(Coding coding) {
        Compressor *compressor = g_new0(Compressor, 1);

        compressor->output = g_string_new(NULL);
        if (coding == CODING_ZSTD) {
                compressor->zstd = ZSTD_createCCtx();
                g_assert(compressor->zstd);
                ZSTD_CCtx_setParameter(compressor->zstd, ZSTD_c_compressionLevel, 1);
        } else if (deflateInit2(&compressor->gzip, Z_BEST_SPEED, Z_DEFLATED, MAX_WBITS + GZIP_WRAPPER, 8,
                                Z_DEFAULT_STRATEGY) != Z_OK)
                g_assert_not_reached();
        return compressor;
}

static void zstd_feed(Compressor *compressor, const void *data, size_t size, bool last) {
        ZSTD_inBuffer input = { data, size };
        size_t left;

        do {
                ZSTD_outBuffer output = { compressor->buffer, sizeof(compressor->buffer) };

                left = ZSTD_compressStream2(compressor->zstd, &output, &input,
                                            last ? ZSTD_e_end : ZSTD_e_continue);
                g_assert(!ZSTD_isError(left));
                g_string_append_len(compressor->output, output.dst, output.pos);
        } while (last ? left > 0 : input.pos < size);
}

static void gzip_feed(Compressor *compressor, const void *data, size_t size, bool last) {
        z_stream *stream = &compressor->gzip;

        g_assert(size <= UINT_MAX);
        stream->next_in = data;
        stream->avail_in = size;
        do {
                stream->next_out = compressor->buffer;
                stream->avail_out = sizeof(compressor->buffer);
                deflate(stream, last ? Z_FINISH : Z_NO_FLUSH);
                g_string_append_len(compressor->output, (const char *) compressor->buffer,
                                    stream->next_out - compressor->buffer);
        } while (stream->avail_out == 0);
}

void compressor_write(Compressor *compressor, const void *data, size_t size) {
        (compressor->zstd ? zstd_feed : gzip_feed)(compressor, data, size, false);
}

GBytes *compressor_finish(Compressor *compressor) {
        GString *output = compressor->output;

        if (compressor->zstd) {
                zstd_feed(compressor, NULL, 0, true);
                ZSTD_freeCCtx(compressor->zstd);
        } else {
                gzip_feed(compressor, NULL, 0, true);
                deflateEnd(&compressor->gzip);
        }
        g_free(compressor);
        return g_string_free_to_bytes(output);
}

GBytes *bytes_compress(GBytes *bytes, Coding coding) {
        Compressor *compressor = compressor_new(coding);

        compressor_write(compressor, g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes));
        return compressor_finish(compressor);
}
