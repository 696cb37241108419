/* gzip and zstd, set for speed. */
#pragma once

#include "common/macro.h"

typedef enum Coding {
        CODING_GZIP,
        CODING_ZSTD,
} Coding;

typedef struct Compressor Compressor;

Compressor *compressor_new(Coding coding);
void compressor_write(Compressor *compressor, const void *data, size_t size);
/* Frees the compressor. */
GBytes *compressor_finish(Compressor *compressor);

GBytes *bytes_compress(GBytes *bytes, Coding coding);
