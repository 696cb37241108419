/* The web page's files, and so every path that is nothing else. */
#include "daemon/api/endpoints/endpoints.h"
#include "daemon/web/web.h"

#define POLICY                                                                                              \
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src "       \
        "'self'; "                                                                                          \
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"

int serve_page(Request *request, void *userdata, Error *error) {
        g_autofree char *path = g_strconcat("/", request_path_tail(request), NULL);
        const WebAsset *asset = web_asset_find(path);

        if (!asset)
                return error_set(
                        error, ENOENT,
                        "there is no %s: try /samples, /profile, /series, /diff, /counters, /labels, "
                        "/metrics or /status",
                        path);

        request_set_header(request, "Content-Security-Policy", POLICY);
        return request_reply(request, asset->content_type, g_bytes_new_static(asset->data, asset->size));
}
