/* Keeps the running totals of tally.h. They are brought up to date from the heads by whoever asks for them,
 * and by the writer before a head leaves memory, so they cost the collector nothing. */
#pragma once

#include "daemon/store/shelf.h"

Ledger *ledger_new(void);
void ledger_free(Ledger *ledger);

/* Adds what it has not seen of a head. */
void ledger_catch_up(Ledger *ledger, const HeadView *view, Second now);
