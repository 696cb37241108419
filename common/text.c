#include "common/text.h"
#include "common/macro.h"

char *text_printable(const char *text) {
        g_autofree char *valid = g_utf8_make_valid(text, -1);
        GString *printable = g_string_new(NULL);

        for (const char *p = valid; *p; p = g_utf8_next_char(p)) {
                gunichar c = g_utf8_get_char(p);

                switch (g_unichar_type(c)) {
                case G_UNICODE_CONTROL:
                        g_string_append_printf(printable, "\\x%02x", c);
                        break;
                case G_UNICODE_FORMAT:
                case G_UNICODE_LINE_SEPARATOR:
                case G_UNICODE_PARAGRAPH_SEPARATOR:
                        g_string_append_printf(printable, "\\u%04x", c);
                        break;
                default:
                        g_string_append_unichar(printable, c);
                }
        }

        return g_string_free(printable, false);
}
