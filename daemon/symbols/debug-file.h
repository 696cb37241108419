/* Looks for a binary's separate debug file: in its own container first, then on the host, then
 * among the downloads. Can block. */
#pragma once

#include "daemon/symbols/locate.h"
#include "daemon/worker/protocol.h"

/* Calls offer() with each candidate, open for reading, until it returns something other than 0. Returns
 * that, or 0. wish comes from the worker, and is not trusted. download_folder may be NULL. */
int debug_file_search(const Locator *binary,
                      bool on_host_only,
                      const OpenReply *wish,
                      const char *download_folder,
                      int (*offer)(void *userdata, int fd),
                      void *userdata);

bool build_id_is_valid(const char *text);
