#include "cli/reply.h"

void json_write_printable(const char *text, FILE *file) {
        g_autofree char *valid = g_utf8_make_valid(text, -1);

        for (const char *p = valid; *p; p = g_utf8_next_char(p)) {
                gunichar c = g_utf8_get_char(p);

                if (c < 0x7f || (g_unichar_isprint(c) && c != 0x2028 && c != 0x2029)) {
                        fwrite_unlocked(p, 1, g_utf8_next_char(p) - p, file);
                        continue;
                }

                g_autofree gunichar2 *units = g_ucs4_to_utf16(&c, 1, NULL, NULL, NULL);
                for (const gunichar2 *unit = units; unit && *unit; unit++)
                        fprintf(file, "\\u%04x", *unit);
        }
        if (!g_str_has_suffix(valid, "\n"))
                fputc('\n', file);
}
