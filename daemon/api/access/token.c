#include <gnutls/gnutls.h>
#include <string.h>
#include <sys/random.h>

#include "daemon/api/access/token.h"
#include "daemon/status/status.h"

#define TOKEN_LENGTH_MIN 16

static int token_read(const char *path, char **ret, Error *error) {
        g_autoptr(GError) failure = NULL;
        g_autofree char *text = NULL;

        if (!g_file_get_contents(path, &text, NULL, &failure))
                return error_set(error, EIO, "cannot read the token: %s", failure->message);
        if (!g_regex_match_simple("^[!-~]{" G_STRINGIFY(TOKEN_LENGTH_MIN) ",512}$", g_strstrip(text),
                                  G_REGEX_RAW, 0))
                return error_set(
                        error, EINVAL,
                        "the token in %s must be %d to 512 ASCII characters without spaces. Remove the "
                        "file, and perfd makes a new token.",
                        path, TOKEN_LENGTH_MIN);

        *ret = g_steal_pointer(&text);
        return 0;
}

static int token_create(const char *state_dir, const char *path, char **ret, Error *error) {
        g_autoptr(GError) failure = NULL;
        uint64_t random[4];

        if (getentropy(random, sizeof(random)) < 0)
                return error_set(error, errno, "cannot make a token: %m");

        GString *token = g_string_new(NULL);
        FOREACH_ARRAY (word, random, G_N_ELEMENTS(random))
                g_string_append_printf(token, "%016" G_GINT64_MODIFIER "x", *word);

        g_autofree char *line = g_strconcat(token->str, "\n", NULL);
        (void) g_mkdir_with_parents(state_dir, 0700);
        if (!g_file_set_contents_full(path, line, -1,
                                      G_FILE_SET_CONTENTS_CONSISTENT | G_FILE_SET_CONTENTS_DURABLE, 0600,
                                      &failure))
                status_feature_off("lasting_token", "%s. The token will change at the next start.",
                                   failure->message);

        *ret = g_string_free(token, false);
        return 0;
}

int token_load(const char *state_dir, char **ret, Error *error) {
        const char *directories[] = { g_getenv("CREDENTIALS_DIRECTORY") ?: state_dir, state_dir };
        g_autofree char *path = NULL;

        FOREACH_ARRAY (directory, directories, G_N_ELEMENTS(directories)) {
                g_free(path);
                path = g_build_filename(*directory, "token", NULL);
                if (g_file_test(path, G_FILE_TEST_EXISTS))
                        return token_read(path, ret, error);
        }
        return token_create(state_dir, path, ret, error);
}

/* Compares digests, so that the time taken tells nothing of the token, not even its length. */
static bool token_equal(const char *token, const char *offered) {
        g_autofree char *a = g_compute_checksum_for_string(G_CHECKSUM_SHA256, token, -1);
        g_autofree char *b = g_compute_checksum_for_string(G_CHECKSUM_SHA256, offered, -1);

        return gnutls_memcmp(a, b, strlen(a)) == 0;
}

bool token_matches(const char *token, const char *authorization) {
        g_auto(GStrv) words = g_strsplit(authorization, " ", 2);
        size_t size;

        if (g_strv_length(words) != 2)
                return false;
        if (g_ascii_strcasecmp(words[0], "Bearer") == 0)
                return token_equal(token, g_strstrip(words[1]));
        if (g_ascii_strcasecmp(words[0], "Basic") != 0)
                return false;

        g_autofree unsigned char *decoded = g_base64_decode(words[1], &size);
        g_autofree char *pair = g_strndup((const char *) decoded, size);
        const char *colon = pair ? strchr(pair, ':') : NULL;
        return colon && token_equal(token, colon + 1);
}
