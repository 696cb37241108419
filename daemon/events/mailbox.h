/* Hands work from any thread to the collector's, which never waits for the sender. */
#pragma once

#include "daemon/events/host.h"

typedef struct Mailbox Mailbox;

/* on_mail runs on the collector's thread, outside any drain or job. destroy frees letters never taken. */
int mailbox_new(sd_event *loop,
                void (*on_mail)(void *userdata),
                void *userdata,
                GDestroyNotify destroy,
                Mailbox **ret);
void mailbox_free(Mailbox *mailbox);

/* Takes the letter, even where it fails with -EBUSY because too many are waiting. */
int mailbox_post(Mailbox *mailbox, void *letter, Error *error);
/* Has on_mail called, with no letter. */
void mailbox_ring(Mailbox *mailbox);
/* The oldest letter, or NULL. */
void *mailbox_take(Mailbox *mailbox);
