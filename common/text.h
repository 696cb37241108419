/* Names from profiled processes are arbitrary bytes. They become valid UTF-8 where they enter perfd
 * (g_utf8_make_valid), and each output escapes what its own syntax needs. */
#pragma once

/* A copy that is safe on a terminal and in a log: control and direction characters are written \xNN or
 * \uNNNN. */
char *text_printable(const char *text);
