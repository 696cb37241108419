#include <string.h>

#include "common/near.h"

#define LENGTH_MAX 255
#define PART_LENGTH_MIN 3

/* How many letters must be added, dropped or changed, whatever their case. */
static size_t edit_distance(const char *a, const char *b, size_t b_length) {
        size_t row[LENGTH_MAX + 1];

        for (size_t j = 0; j <= b_length; j++)
                row[j] = j;
        for (; *a; a++) {
                size_t diagonal = row[0]++;

                for (size_t j = 1; j <= b_length; j++) {
                        size_t changed = diagonal + (g_ascii_tolower(*a) != g_ascii_tolower(b[j - 1]));

                        diagonal = row[j];
                        row[j] = MIN(changed, MIN(row[j], row[j - 1]) + 1);
                }
        }
        return row[b_length];
}

/* SIZE_MAX if it is not near. Slips of the finger come before longer names that hold the one wanted. */
static size_t name_distance(const char *wanted, const char *name) {
        size_t n_wanted = strlen(wanted), n = strlen(name), tolerance = MIN(1 + n_wanted / 4, 4);

        if (n > LENGTH_MAX || n + tolerance < n_wanted)
                return SIZE_MAX;

        size_t distance = n <= n_wanted + tolerance ? edit_distance(wanted, name, n) : SIZE_MAX;
        if (distance <= tolerance)
                return distance;
        return n_wanted >= PART_LENGTH_MIN && strcasestr(name, wanted) ? n - n_wanted : SIZE_MAX;
}

void near_names_offer(NearNames *near, const char *name) {
        size_t distance = name_distance(near->wanted, name), i = 0;

        if (distance == SIZE_MAX)
                return;
        for (; i < NEAR_NAMES_MAX && near->best[i].name && near->best[i].distance <= distance; i++)
                if (g_str_equal(near->best[i].name, name))
                        return;
        if (i == NEAR_NAMES_MAX)
                return;

        g_free(near->best[NEAR_NAMES_MAX - 1].name);
        memmove(near->best + i + 1, near->best + i, (NEAR_NAMES_MAX - 1 - i) * sizeof(*near->best));
        near->best[i].name = g_strdup(name);
        near->best[i].distance = distance;
}

char *near_names_finish(NearNames *near) {
        GString *text = g_string_new(NULL);

        for (size_t i = 0; i < NEAR_NAMES_MAX && near->best[i].name; i++) {
                g_string_append_printf(text, "%s%s", i > 0 ? ", " : "", near->best[i].name);
                g_clear_pointer(&near->best[i].name, g_free);
        }
        return g_string_free(text, false);
}
