#include <pthread.h>

#include "daemon/web/assets.h"

/* What standalone.js needs, each after those that it imports. They become one module, so no two may have a
 * top-level name in common. */
static const char *const standalone_modules[] = {
        "/dom.js",   "/format.js", "/theme.js",    "/state.js",    "/tree.js",
        "/flame.js", "/table.js",  "/readings.js", "/explorer.js", "/standalone.js",
};

const WebAsset *web_asset_find(const char *url_path) {
        if (g_str_equal(url_path, "/"))
                url_path = "/index.html";

        FOREACH_ARRAY (asset, web_assets, n_web_assets)
                if (g_str_equal(asset->path, url_path))
                        return asset;

        return NULL;
}

static char *standalone_script(void) {
        g_autoptr(GRegex) imports = g_regex_new("^import [^;]*;$", G_REGEX_MULTILINE, 0, NULL);
        g_autoptr(GString) joined = g_string_new(NULL);

        FOREACH_ARRAY (path, standalone_modules, G_N_ELEMENTS(standalone_modules))
                g_string_append(joined, web_asset_find(*path)->data);

        return g_regex_replace_literal(imports, joined->str, -1, 0, "", 0, NULL);
}

static char *policy_hash(const char *text) {
        g_autoptr(GChecksum) checksum = g_checksum_new(G_CHECKSUM_SHA256);
        uint8_t digest[32];
        size_t size = sizeof(digest);

        g_checksum_update(checksum, (const uint8_t *) text, -1);
        g_checksum_get_digest(checksum, digest, &size);
        return g_base64_encode(digest, size);
}

static char *page_parts[2]; /* around the title */

static void page_setup(void) {
        const char *style = web_asset_find("/style.css")->data;
        g_autofree char *script = standalone_script();
        g_autofree char *script_hash = policy_hash(script);
        g_autofree char *style_hash = policy_hash(style);

        page_parts[0] = g_strdup_printf(
                "<!DOCTYPE html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n"
                "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; "
                "script-src 'sha256-%s'; style-src 'sha256-%s'\">\n"
                "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n<title>",
                script_hash, style_hash);
        page_parts[1] = g_strdup_printf("</title>\n<style>%s</style>\n<script type=\"module\">%s</script>\n"
                                        "<script type=\"application/json\" id=\"profile\">",
                                        style, script);
}

char *web_standalone_begin(const char *title) {
        static pthread_once_t once = PTHREAD_ONCE_INIT;
        g_autofree char *valid_title = g_utf8_make_valid(title, -1);
        g_autofree char *escaped_title = g_markup_escape_text(valid_title, -1);

        pthread_once(&once, page_setup);
        return g_strconcat(page_parts[0], escaped_title, page_parts[1], NULL);
}
