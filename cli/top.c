/* perfctl top: the screen and the keys. */
#include <curses.h>

#include "cli/command.h"
#include "cli/describe.h"
#include "cli/top-model.h"
#include "common/parse.h"
#include "common/text.h"

#define KEY_ESCAPE 27

enum {
        LINE_SUMMARY,
        LINE_PATH,
        LINE_MESSAGE,
        LINE_TITLES,
        LINE_FIRST_ROW,
};

static const nsec_t windows[] = {
        2 * NSEC_PER_SEC, 5 * NSEC_PER_SEC,    10 * NSEC_PER_SEC,    30 * NSEC_PER_SEC,
        NSEC_PER_MINUTE,  5 * NSEC_PER_MINUTE, 15 * NSEC_PER_MINUTE, NSEC_PER_HOUR,
};

typedef struct View {
        Top *top;
        nsec_t delay;
        nsec_t due; /* the next refresh; 0 asks for one at once, even while paused */
        bool paused;
        Error failure; /* of the last refresh */
} View;

static size_t page_rows(void) {
        return MAX(LINES - LINE_FIRST_ROW - 1, 1);
}

/* Lines are drawn from the top, so each wipes out whatever of the one above has wrapped. */
static void draw_line(int y, attr_t attributes, const char *text) {
        g_autofree char *printable = text_printable(text);

        if (move(y, 0) == ERR)
                return;
        clrtobot();
        attrset(attributes);
        hline(' ' | attributes, COLS);
        addstr(printable);
        attrset(A_NORMAL);
}

static const char *view_message(const View *view) {
        const Level *level = top_level(view->top);

        if (view->failure.message[0])
                return view->failure.message;
        if (json_get(level->reply, "hint"))
                return json_string(level->reply, "hint");
        if (json_number(level->reply, "lost") > 0)
                return "Samples were lost. `perfctl status` says why.";
        return level_count_rows(level) == 0 ? "No samples in this window. + makes it longer." : "";
}

static void draw_heading(const View *view) {
        const Level *level = top_level(view->top);
        g_autofree char *extent = level->reply ? extent_describe(level->reply) : NULL;
        g_autofree char *summary = g_strdup_printf(
                "Last %s%s  %s", duration_words((double) view->top->window / NSEC_PER_SEC).text,
                view->paused ? " (paused)" : "", extent ?: "");
        g_autoptr(GString) path = g_string_new(NULL);

        FOREACH_POINTER (Level, each, view->top->levels)
                g_string_append_printf(path, "%s > ", each->title);
        g_string_append_printf(path, "by %s", level->by ?: "function");

        draw_line(LINE_SUMMARY, A_NORMAL, summary);
        draw_line(LINE_PATH, A_BOLD, path->str);
        draw_line(LINE_MESSAGE, A_NORMAL, view_message(view));
}

static void view_draw(const View *view) {
        Level *level = top_level(view->top);
        g_autoptr(Table) table = level_table(level);
        g_auto(GStrv) lines = table_format(table, COLS);
        size_t n_rows = g_strv_length(lines) - 1, page = page_rows();

        level->scroll = MIN(level->scroll, MAX(n_rows, page) - page);
        level->scroll = CLAMP(level->scroll, MAX(level->cursor + 1, page) - page, level->cursor);

        draw_heading(view);
        draw_line(LINE_TITLES, A_BOLD | A_UNDERLINE, lines[0]);
        for (size_t i = 0; i < page; i++) {
                size_t row = level->scroll + i;

                draw_line(LINE_FIRST_ROW + (int) i,
                          row < n_rows && row == level->cursor ? A_REVERSE : A_NORMAL,
                          row < n_rows ? lines[row + 1] : "");
        }
        draw_line(LINES - 1, A_DIM,
                  "Enter open  Esc back  f functions  b group by  +/- window  Space pause  q quit");
        refresh();
}

static void level_move_cursor(Level *level, ptrdiff_t rows) {
        ptrdiff_t last = (ptrdiff_t) level_count_rows(level) - 1;

        level->cursor = MAX(MIN((ptrdiff_t) level->cursor + rows, last), 0);
}

static nsec_t window_step(nsec_t window, bool longer) {
        nsec_t shorter = window;

        FOREACH_ARRAY (step, windows, G_N_ELEMENTS(windows)) {
                if (longer && *step > window)
                        return *step;
                if (!longer && *step < window)
                        shorter = *step;
        }
        return shorter;
}

static ptrdiff_t key_to_rows(int key) {
        switch (key) {
        case KEY_DOWN:
        case 'j':
                return 1;
        case KEY_UP:
        case 'k':
                return -1;
        case KEY_NPAGE:
                return (ptrdiff_t) page_rows();
        case KEY_PPAGE:
                return -(ptrdiff_t) page_rows();
        case KEY_END:
                return INT_MAX;
        case KEY_HOME:
                return -INT_MAX;
        default:
                return 0;
        }
}

static void view_press(View *view, int key) {
        switch (key) {
        case '\n':
        case KEY_ENTER:
        case KEY_RIGHT:
        case 'l':
        case 'f':
                top_enter(view->top, key == 'f');
                break;
        case KEY_ESCAPE:
        case KEY_BACKSPACE:
        case KEY_LEFT:
        case 'h':
                top_leave(view->top);
                break;
        case 'b':
                top_regroup(view->top);
                break;
        case '+':
        case '-':
                view->top->window = window_step(view->top->window, key == '+');
                break;
        case ' ':
                view->paused = !view->paused;
                return;
        default:
                level_move_cursor(top_level(view->top), key_to_rows(key));
                return;
        }
        view->due = 0;
}

static void view_run(View *view) {
        for (;;) {
                if (view->due == 0 || (!view->paused && clock_now(CLOCK_MONOTONIC) >= view->due)) {
                        view->failure = (Error){};
                        top_refresh(view->top, &view->failure);
                        view->due = clock_now(CLOCK_MONOTONIC) + view->delay;
                }
                view_draw(view);

                nsec_t wait = MAX(view->due - clock_now(CLOCK_MONOTONIC), 0);
                timeout(view->paused ? -1 : (int) (wait / NSEC_PER_MSEC) + 1);

                int key = getch();
                /* A terminal that has hung up fails every read at once, and is no longer a tty. */
                if (key == 'q' || (key == ERR && !isatty(STDIN_FILENO)))
                        return;
                view_press(view, key);
        }
}

static int setting_duration(const Invocation *invocation, const char *name, nsec_t *value, Error *error) {
        const char *text = query_get(invocation->settings, name);

        if (text && (parse_duration(text, value) < 0 || *value < NSEC_PER_SEC || *value > NSEC_PER_DAY))
                return error_set(error, EINVAL, "--%s takes a time from 1s to 1d, not \"%s\"", name, text);
        return 0;
}

static int run_top(const Invocation *invocation, Error *error) {
        nsec_t window = 10 * NSEC_PER_SEC, delay = 2 * NSEC_PER_SEC;

        int r = setting_duration(invocation, "window", &window, error);
        if (r >= 0)
                r = setting_duration(invocation, "delay", &delay, error);
        if (r < 0)
                return r;
        if (!isatty(STDIN_FILENO) || !isatty(STDOUT_FILENO))
                return error_set(error, EINVAL,
                                 "top needs a terminal. In a script, use: perfctl samples --by container");

        /* Before the screen is taken, so that a mistake stays in view. */
        g_autoptr(Top) top = top_new(invocation->client, invocation->query, window);
        r = top_refresh(top, error);
        if (r < 0)
                return r;

        SCREEN *screen = newterm(NULL, stdout, stdin);
        if (!screen)
                return error_set(error, EIO, "the terminal type \"%s\" is not known here. Try TERM=xterm.",
                                 g_getenv("TERM") ?: "");

        cbreak();
        noecho();
        keypad(stdscr, true);
        set_escdelay(50);
        curs_set(0);
        view_run(&(View){ top, delay, clock_now(CLOCK_MONOTONIC) + delay });
        endwin();
        delscreen(screen);
        return 0;
}

const Command command_top = {
        .name = "top",
        .summary = "A live view of containers, their processes and their functions",
        .example = "perfctl top --k8s-namespace shop --window 30s",
        .options = OPTIONS_SELECT | OPTIONS_STACKS | OPTIONS_GROUP | OPTIONS_LIVE,
        .run = run_top,
};
