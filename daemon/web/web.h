/* The web page. Its files are read-only data in the binary, so they cost no memory until they are served. */
#pragma once

#include "common/macro.h"

typedef struct WebAsset {
        const char *path;
        const char *content_type;
        const char *data; /* followed by a NUL that size leaves out */
        size_t size;
} WebAsset;

/* "/" is the page, which has no inline script or style. NULL if there is no such file. */
const WebAsset *web_asset_find(const char *url_path);

/* A flame graph in one file: what goes before and after a JSON reply of /profile that has no "<". Its script
 * and style are inline, and it carries a Content-Security-Policy that allows those two alone. */
char *web_standalone_begin(const char *title);
#define WEB_STANDALONE_END "</script>\n</html>\n"
