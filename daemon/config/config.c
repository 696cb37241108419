#include <ini.h>
#include <string.h>

#include "daemon/config/keys.h"
#include "daemon/config/probe-spec.h"

#define CONFIG_SIZE_MAX (256 * KIB)
#define CONFIG_LINE_MAX 4096

/* One source of settings: the file, or the command line. */
typedef struct Source {
        Config *config;
        GHashTable *seen; /* of ConfigKey */
        char **lines;
        unsigned line, failed_line;
        Error error;
} Source;

static void key_reset(const ConfigKey *key, Config *config) {
        config_key_clear(key, config);
        if (key->type == VALUE_LIST || key->type == VALUE_PAIRS)
                G_STRUCT_MEMBER(char **, config, key->offset) = g_new0(char *, 1);
}

Config *config_new(void) {
        Config *config = g_new0(Config, 1);

        for (const ConfigKey *key = config_keys; key->section; key++) {
                key_reset(key, config);
                if (key->name)
                        config_key_assign(key, config, key->name, key->fallback, NULL);
        }
        config->listen_is_default = true;
        return config;
}

void config_free(Config *config) {
        for (const ConfigKey *key = config_keys; key->section; key++)
                config_key_clear(key, config);
        g_free(config);
}

/* Letter case, spaces around a name, and - for _ make no difference. */
static char *name_normalize(const char *name) {
        return g_strdelimit(g_strstrip(g_ascii_strdown(name, -1)), "-", '_');
}

static int key_find(const char *section, const char *name, const ConfigKey **ret, Error *error) {
        g_autoptr(GString) sections = g_string_new(NULL), names = g_string_new(NULL);
        const char *home = NULL;

        for (const ConfigKey *key = config_keys; key->section; key++) {
                bool in_section = g_str_equal(key->section, section);

                if (in_section && (!key->name || g_str_equal(key->name, name))) {
                        *ret = key;
                        return 0;
                }
                if (in_section)
                        g_string_append_printf(names, " %s", key->name);
                if (g_strcmp0(key->name, name) == 0)
                        home = key->section;
                if (key == config_keys || !g_str_equal(key->section, key[-1].section))
                        g_string_append_printf(sections, " [%s]", key->section);
        }

        if (home)
                return error_set(error, EINVAL, "%s belongs under [%s]", name, home);
        if (names->len > 0)
                return error_set(error, EINVAL, "[%s] has no setting \"%s\"; it has:%s", section, name,
                                 names->str);
        return error_set(error, EINVAL, "\"%s\" is not in a known section; the sections are:%s", name,
                         sections->str);
}

static int source_assign(Source *source, const char *section, const char *name, const char *value) {
        const ConfigKey *key;

        int r = key_find(section, name, &key, &source->error);
        if (r < 0)
                return r;

        /* Repeats add up to one list, which replaces that of the source before. */
        if (g_hash_table_add(source->seen, (void *) key))
                key_reset(key, source->config);
        else if (key->type != VALUE_LIST && key->type != VALUE_PAIRS && source->lines)
                return error_set(&source->error, EINVAL, "%s is set twice", name);

        if (key->offset == offsetof(Config, listen))
                source->config->listen_is_default = false;
        return config_key_assign(key, source->config, name, value, &source->error);
}

/* Not inih's inline comments, which would also start inside quotes. */
static char *value_unquote(const char *value) {
        g_autoptr(GRegex) syntax =
                g_regex_new("^(?|\"([^\"]*)\"|'([^']*)'|(.*?))(?:(?:^|\\s+)[#;].*)?$", 0, 0, NULL);
        g_autoptr(GMatchInfo) match = NULL;

        g_regex_match(syntax, value, 0, &match);
        return g_match_info_fetch(match, 1) ?: g_strdup(value);
}

static int on_setting(void *userdata, const char *raw_section, const char *raw_name, const char *raw_value) {
        g_autofree char *section = name_normalize(raw_section), *name = name_normalize(raw_name);
        g_autofree char *value = value_unquote(raw_value);
        Source *source = userdata;

        if (source_assign(source, section, name, value) >= 0)
                return true;
        source->failed_line = source->line;
        return false;
}

static char *on_read_line(char *buffer, int size, void *userdata) {
        Source *source = userdata;
        const char *line = source->lines[source->line];

        if (!line)
                return NULL;

        source->line++;
        if (g_strlcpy(buffer, line, size) >= (size_t) size)
                error_format(&source->error, 0,
                             "the line is longer than %d bytes; repeat the key to go on with a list",
                             size - 1);
        else if (g_regex_match_simple("^[\\s\ufeff]*\\[[^]]*]\\s*[^\\s#;]", line, 0, 0))
                error_format(&source->error, 0, "a [section] needs a line to itself");
        else
                return buffer;

        source->failed_line = source->line;
        return NULL;
}

static int read_text(const char *path, char **ret, Error *error) {
        g_autoptr(FILE) file = fopen(path, "re");
        g_autofree char *text = g_malloc(CONFIG_SIZE_MAX + 1);
        const char *end;

        size_t size = file ? fread(text, 1, CONFIG_SIZE_MAX + 1, file) : 0;
        if (!file || ferror(file))
                return error_set(error, errno, "Cannot read %s: %m", path);
        if (size > CONFIG_SIZE_MAX)
                return error_set(error, EFBIG, "%s is larger than the limit of %d KiB", path,
                                 (int) (CONFIG_SIZE_MAX / KIB));
        if (!g_utf8_validate_len(text, size, &end)) {
                unsigned line = 1;

                for (const char *p = text; p < end; p++)
                        line += *p == '\n';
                return error_set(error, EILSEQ, "%s:%u: this is not UTF-8 text; save the file as UTF-8",
                                 path, line);
        }

        *ret = g_strndup(text, size);
        return 0;
}

static int config_read_file(Config *config, const char *path, Error *error) {
        g_autofree char *text = NULL;

        int r = read_text(path, &text, error);
        if (r < 0)
                return r;

        /* No-break spaces come with settings that are copied from a web page. */
        g_autoptr(GString) plain = g_string_new(text);
        g_string_replace(plain, "\u00a0", " ", 0);

        g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
        g_auto(GStrv) lines = g_regex_split_simple("\r\n?|\n", plain->str, 0, 0);
        Source source = { .config = config, .seen = seen, .lines = lines };

        ini_allow_multiline = false; /* An indented key is still a key. */
        ini_allow_inline_comments = false;
        ini_max_line = CONFIG_LINE_MAX;
        ini_stop_on_first_error = true;

        r = ini_parse_stream(on_read_line, &source, on_setting, &source);
        if (source.failed_line > 0)
                return error_set(error, EINVAL, "%s:%u: %s", path, source.failed_line, source.error.message);
        if (r != 0)
                return error_set(error, EINVAL, "%s:%d: expected [section] or key = value", path, r);
        return 0;
}

int config_load(const char *path, const ConfigFlag *flags, size_t n_flags, Config **ret, Error *error) {
        g_autoptr(Config) config = config_new();
        g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
        Source source = { .config = config, .seen = seen };

        int r = config_read_file(config, path ?: CONFIG_DEFAULT_PATH, error);
        if (r < 0 && (path || r != -ENOENT))
                return r;

        FOREACH_ARRAY (flag, flags, n_flags)
                if (source_assign(&source, flag->section, flag->key, flag->value) < 0)
                        return error_set(error, EINVAL, "%s: %s", flag->flag, source.error.message);

        if (config->listen_tls[0] && (!config->tls_certificate || !config->tls_key))
                return error_set(error, EINVAL, "listen_tls needs both tls_certificate and tls_key");

        g_autoptr(GPtrArray) probes = NULL;
        r = probe_specs_from_config(config, &probes, &source.error);
        if (r < 0)
                return error_set(error, r, "%s: %s", path ?: CONFIG_DEFAULT_PATH, source.error.message);

        *ret = g_steal_pointer(&config);
        return 0;
}
