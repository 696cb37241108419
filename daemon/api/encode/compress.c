#include <isa-l/igzip_lib.h>
#include <zstd.h>

#include "daemon/api/encode/compress.h"

/* Each page of a larger window would be a fault, in a reply that is mostly small. */
#define ZSTD_WINDOW_BITS 17

struct Compressor {
        ZSTD_CCtx *zstd;          /* NULL for gzip */
        struct isal_zstream gzip; /* ISA-L takes a quarter of zlib's time */
        alignas(uint64_t) uint8_t gzip_tables[ISAL_DEF_LVL1_SMALL];
        GString *output;
        unsigned char buffer[32 * KIB];
};

/* Both libraries fail only for want of memory, which ends perfd as it does in GLib. */
Compressor *compressor_new(Coding coding) {
        Compressor *compressor = g_new(Compressor, 1);

        compressor->zstd = NULL;
        compressor->output = g_string_new(NULL);
        if (coding == CODING_ZSTD) {
                compressor->zstd = ZSTD_createCCtx();
                g_assert(compressor->zstd);
                ZSTD_CCtx_setParameter(compressor->zstd, ZSTD_c_compressionLevel, 1);
                ZSTD_CCtx_setParameter(compressor->zstd, ZSTD_c_windowLog, ZSTD_WINDOW_BITS);
        } else {
                isal_deflate_init(&compressor->gzip);
                compressor->gzip.gzip_flag = IGZIP_GZIP;
                compressor->gzip.level = 1;
                compressor->gzip.level_buf = compressor->gzip_tables;
                compressor->gzip.level_buf_size = sizeof(compressor->gzip_tables);
        }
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
        struct isal_zstream *stream = &compressor->gzip;

        g_assert(size <= UINT_MAX);
        stream->next_in = (uint8_t *) data;
        stream->end_of_stream = last;
        stream->avail_in = size;
        do {
                stream->next_out = compressor->buffer;
                stream->avail_out = sizeof(compressor->buffer);
                if (isal_deflate(stream) != COMP_OK)
                        g_assert_not_reached();
                g_string_append_len(compressor->output, (const char *) compressor->buffer,
                                    stream->next_out - compressor->buffer);
        } while (last ? stream->internal_state.state != ZSTATE_END : stream->avail_in > 0);
}

void compressor_write(Compressor *compressor, const void *data, size_t size) {
        (compressor->zstd ? zstd_feed : gzip_feed)(compressor, data, size, false);
}

GBytes *compressor_finish(Compressor *compressor) {
        GString *output = compressor->output;

        if (compressor->zstd) {
                zstd_feed(compressor, NULL, 0, true);
                ZSTD_freeCCtx(compressor->zstd);
        } else
                gzip_feed(compressor, "", 0, true);
        g_free(compressor);
        return g_string_free_to_bytes(output);
}

GBytes *bytes_compress(GBytes *bytes, Coding coding) {
        Compressor *compressor = compressor_new(coding);

        compressor_write(compressor, g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes));
        return compressor_finish(compressor);
}
