#include <fcntl.h>
#include <string.h>

#include "cli/output.h"
#include "cli/table.h"

static const char *output_path(const Invocation *invocation) {
        const char *path = query_get(invocation->settings, "output");

        return g_strcmp0(path, "-") == 0 ? NULL : path;
}

static int refuse_path(const char *path, Error *error) {
        return error_set(error, EIO, "cannot write %s: %s", path, g_strerror(errno));
}

static bool format_suits(const Format *format, const char *name, const char *path) {
        if (name)
                return g_str_equal(format->name, name);

        STRV_FOREACH (suffix, format->suffixes + 0)
                if (g_str_has_suffix(path, *suffix))
                        return true;
        return false;
}

int output_choose_format(const Invocation *invocation,
                         const Format *formats,
                         size_t n_formats,
                         const Format **ret,
                         Error *error) {
        const char *name = query_get(invocation->settings, "format"), *path = output_path(invocation);
        g_autoptr(GString) choices = g_string_new(NULL);
        const Format *chosen = NULL;

        if (query_get(invocation->settings, "json")) {
                if (name && !g_str_equal(name, "json"))
                        return error_set(error, EINVAL, "--json and --format %s contradict each other",
                                         name);
                name = "json";
        }
        if (!name && !path)
                name = formats[0].name;

        FOREACH_ARRAY (format, formats, n_formats) {
                g_string_append_printf(choices, "%s%s (%s)", choices->len > 0 ? ", " : "", format->name,
                                       format->suffixes[0]);
                if (format_suits(format, name, path))
                        chosen = format;
        }

        if (!chosen && name)
                return error_set(error, EINVAL, "\"%s\" is not a format. They are %s.", name, choices->str);
        if (!chosen)
                return error_set(
                        error, EINVAL,
                        "the name %s tells no format. Give --format, or use one of their endings: %s.", path,
                        choices->str);
        if (chosen->not_for_terminal && !path && isatty(STDOUT_FILENO))
                return error_set(error, EINVAL, "%s is not for a terminal. Write it to a file: -o FILE%s",
                                 chosen->name, chosen->suffixes[0]);

        /* Now, since the answer may be long in coming. */
        g_autofree char *folder = g_path_get_dirname(path ?: "");
        if (path && access(path, W_OK) < 0 && (errno != ENOENT || access(folder, W_OK) < 0))
                return refuse_path(path, error);

        *ret = chosen;
        return 0;
}

int output_open(const Invocation *invocation, Error *error) {
        const char *path = output_path(invocation);

        if (!path)
                return 0;

        _cleanup_close_ int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_NOCTTY | O_CLOEXEC, 0666);
        if (fd < 0 || dup2(fd, STDOUT_FILENO) < 0)
                return refuse_path(path, error);
        return 0;
}

static void write_lines(char *text) {
        for (char *line; (line = strsep(&text, "\n"));)
                if (*line)
                        print_line(stdout, "%s", line);
}

int output_relay(const Invocation *invocation, const char *path, const Format *format, Error *error) {
        g_autoptr(GString) body = NULL;

        int r = client_call(invocation->client, (Call){ .path = path, .query = invocation->query }, &body,
                            error);
        if (r >= 0)
                r = output_open(invocation, error);
        if (r < 0)
                return r;

        if (format->not_for_terminal && isatty(STDOUT_FILENO))
                return error_set(error, EINVAL, "%s is not for a terminal", format->name);

        if (format->encoding == ENCODING_JSON)
                json_write_printable(body->str, stdout);
        else if (format->encoding == ENCODING_LINES)
                write_lines(body->str);
        else
                fwrite(body->str, 1, body->len, stdout);
        return 0;
}
