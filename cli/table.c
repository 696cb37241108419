#include <string.h>
#include <sys/ioctl.h>

#include "cli/table.h"
#include "common/text.h"

#define GAP 2
#define ELLIPSIS ".."
#define CUT_WIDTH_GOOD 24
#define CUT_WIDTH_MIN 8

typedef struct Column {
        ColumnKind kind;
        GPtrArray *cells;     /* the title first; NULL for an empty one */
        size_t width;         /* 0 while every row's cell is empty */
        size_t optional_rank; /* 0 if it must stay */
} Column;

struct Table {
        GPtrArray *columns;
        size_t n_rows;
        size_t n_optional;
};

static size_t char_width(const char *p) {
        gunichar c = g_utf8_get_char(p);

        return g_unichar_iszerowidth(c) ? 0 : 1 + g_unichar_iswide(c);
}

static size_t text_width(const char *text) {
        size_t width = 0;

        for (const char *p = text; *p; p = g_utf8_next_char(p))
                width += char_width(p);
        return width;
}

static void column_free(void *p) {
        Column *column = p;

        g_ptr_array_unref(column->cells);
        g_free(column);
}

Table *table_new(void) {
        Table *table = g_new0(Table, 1);

        table->columns = g_ptr_array_new_with_free_func(column_free);
        return table;
}

void table_free(Table *table) {
        g_ptr_array_unref(table->columns);
        g_free(table);
}

void table_start_row(Table *table) {
        table->n_rows++;
}

static Column *table_ensure_column(Table *table, const char *title, ColumnKind kind) {
        g_autofree char *upper = g_ascii_strup(title, -1);
        g_autofree char *printable = text_printable(upper);

        FOREACH_POINTER (Column, column, table->columns)
                if (g_str_equal(column->cells->pdata[0], printable))
                        return column;

        Column *added = g_new(Column, 1);
        *added = (Column){ kind, g_ptr_array_new_with_free_func(g_free) };
        g_ptr_array_add(added->cells, g_steal_pointer(&printable));
        g_ptr_array_add(table->columns, added);
        return added;
}

void table_set(Table *table, const char *title, ColumnKind kind, const char *text) {
        Column *column = table_ensure_column(table, title, kind);

        if (!text || !*text || column->cells->len > table->n_rows)
                return;

        char *printable = text_printable(text);
        g_ptr_array_set_size(column->cells, (int) table->n_rows);
        g_ptr_array_add(column->cells, printable);
        column->width = MAX(column->width, MAX(text_width(printable), strlen(title)));
}

void table_setf(Table *table, const char *title, ColumnKind kind, const char *format, ...) {
        va_list arguments;

        va_start(arguments, format);
        g_autofree char *text = g_strdup_vprintf(format, arguments);
        va_end(arguments);
        table_set(table, title, kind, text);
}

void table_make_optional(Table *table, const char *title) {
        table_ensure_column(table, title, COLUMN_TEXT)->optional_rank = ++table->n_optional;
}

/* Gives the columns' widths with no text wider than cap, and returns the table's. */
static size_t table_measure(const Table *table, size_t cap, size_t n_left_out, size_t *widths) {
        size_t total = 0;

        for (size_t i = 0; i < table->columns->len; i++) {
                const Column *column = table->columns->pdata[i];

                widths[i] = column->kind == COLUMN_NUMBER ? column->width : MIN(column->width, cap);
                if (column->optional_rank > 0 && column->optional_rank <= n_left_out)
                        widths[i] = 0;
                if (widths[i] > 0)
                        total += widths[i] + (total > 0 ? GAP : 0);
        }
        return total;
}

static size_t *table_fit(const Table *table, size_t width) {
        size_t *widths = g_new0(size_t, table->columns->len);
        size_t n_left_out = 0, cap = width > 0 ? width : SIZE_MAX, room = cap;

        while (n_left_out < table->n_optional &&
               table_measure(table, CUT_WIDTH_GOOD, n_left_out, widths) > room)
                n_left_out++;
        while (table_measure(table, cap, n_left_out, widths) > room && cap > CUT_WIDTH_MIN)
                cap--;
        return widths;
}

static char *text_cut(const char *text, ColumnKind kind, size_t width) {
        const char *start = text, *end = text + strlen(text);
        size_t left = text_width(text);

        if (left <= width)
                return g_strdup(text);

        while (left > 0 && left + strlen(ELLIPSIS) > width)
                if (kind == COLUMN_PATH) {
                        left -= char_width(start);
                        start = g_utf8_next_char(start);
                } else {
                        end = g_utf8_prev_char(end);
                        left -= char_width(end);
                }

        if (kind == COLUMN_PATH)
                return g_strconcat(ELLIPSIS, start, NULL);
        return g_strdup_printf("%.*s" ELLIPSIS, (int) (end - start), start);
}

static char *table_format_row(const Table *table, size_t row, const size_t *widths) {
        GString *line = g_string_new(NULL);

        for (size_t i = 0; i < table->columns->len; i++) {
                const Column *column = table->columns->pdata[i];
                const char *cell = row < column->cells->len ? column->cells->pdata[row] : NULL;

                if (widths[i] == 0)
                        continue;

                g_autofree char *text = text_cut(cell ?: "", column->kind, widths[i]);
                int padding = (int) (widths[i] - text_width(text));
                int before = column->kind == COLUMN_NUMBER ? padding : 0;

                g_string_append_printf(line, "%*s%s%*s", before, "", text, padding - before + GAP, "");
        }
        return g_strchomp(g_string_free(line, false));
}

char **table_format(const Table *table, size_t width) {
        g_autofree size_t *widths = table_fit(table, width);
        char **lines = g_new0(char *, table->n_rows + 2);

        for (size_t row = 0; row <= table->n_rows; row++)
                lines[row] = table_format_row(table, row, widths);
        return lines;
}

void table_print(const Table *table, FILE *file) {
        struct winsize size = {};

        if (table->n_rows == 0)
                return;

        bool is_terminal = ioctl(fileno(file), TIOCGWINSZ, &size) == 0;
        bool bold = is_terminal && !g_getenv("NO_COLOR") && g_strcmp0(g_getenv("TERM"), "dumb") != 0;
        g_auto(GStrv) lines = table_format(table, size.ws_col);

        STRV_FOREACH (line, lines)
                fprintf(file, bold && line == lines ? "\033[1m%s\033[0m\n" : "%s\n", *line);
}

void print_line(FILE *file, const char *format, ...) {
        va_list arguments;

        va_start(arguments, format);
        g_autofree char *text = g_strdup_vprintf(format, arguments);
        va_end(arguments);

        g_autofree char *printable = text_printable(text);
        fprintf(file, "%s\n", printable);
}
