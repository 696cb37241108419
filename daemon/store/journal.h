/* Journal records: what a head gained between two moments, as bytes. They make a head outlive a crash, and
 * shrink one that has to wait for a disk. */
#pragma once

#include "daemon/store/codec.h"
#include "daemon/store/head.h"

/* The most bytes in one of a head's arrays. */
#define JOURNAL_CAPACITY_MAX (160 * MIB)

Span journal_encode(Encoder *encoder, const HeadView *view, const HeadSize *from);

/* Adds a record, less its checksum, to the head that the records before it built. The first starts from a
 * zeroed view. A pure function of the bytes: anything wrong with them is -EBADMSG. */
int journal_decode(Decoder *decoder, Span record, int64_t id, HeadView *view);

HeadView journal_pack(const HeadView *view);
/* A new reference to the head with its arrays, whether or not it was packed. */
HeadView journal_unpack(const HeadView *view);
