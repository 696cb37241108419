#include <inttypes.h>
#include <signal.h>

#include "cli/window.h"
#include "common/parse.h"

#define TICK_USEC (100 * 1000UL)
#define SETTLE_TICKS_MAX 50
#define BAR_WIDTH 24

static volatile sig_atomic_t interrupted;

static void on_interrupt(int number) {
        interrupted = true;
}

static void query_set_range(Query *query, int64_t from, int64_t until) {
        g_autofree char *from_text = g_strdup_printf("%" PRIi64, from);
        g_autofree char *until_text = g_strdup_printf("%" PRIi64, until);

        query_set(query, "from", from_text);
        query_set(query, "until", until_text);
}

static void progress_draw(nsec_t elapsed, int64_t seconds) {
        int64_t done = MAX(elapsed, 0) / NSEC_PER_MSEC * BAR_WIDTH / (seconds * 1000);
        g_autofree char *bar = g_strnfill(done, '#');

        fprintf(stderr, "\rSampling [%-*s] %" PRIi64 "/%" PRIi64 " s (Ctrl-C ends early)", BAR_WIDTH, bar,
                MAX(elapsed, 0) / NSEC_PER_SEC, seconds);
}

/* The seconds that have passed, which are fewer after an interrupt. */
static int64_t sleep_through(int64_t from, int64_t seconds) {
        struct sigaction action = { .sa_handler = on_interrupt, .sa_flags = SA_RESETHAND }, earlier;
        bool on_terminal = isatty(STDERR_FILENO);
        nsec_t elapsed;

        sigaction(SIGINT, &action, &earlier);
        while ((elapsed = clock_now(CLOCK_REALTIME) - from * NSEC_PER_SEC) < seconds * NSEC_PER_SEC) {
                if (interrupted)
                        seconds = MIN(seconds, MAX(elapsed, 0) / NSEC_PER_SEC + 1);
                if (on_terminal)
                        progress_draw(elapsed, seconds);
                g_usleep(TICK_USEC);
        }
        sigaction(SIGINT, &earlier, NULL);

        if (on_terminal)
                fputs("\r\033[K", stderr);
        return seconds;
}

/* perfd's answers are a moment behind. If it never catches up, the reply will say what it covers. */
static void settle(Client *client, int64_t until) {
        g_autoptr(Query) next_second = query_new();

        query_set_range(next_second, until, until + 1);
        query_set(next_second, "top", "0");
        query_set(next_second, "limit", "1");

        for (unsigned i = 0; i < SETTLE_TICKS_MAX; i++) {
                g_autoptr(json_object) reply = NULL;

                if (client_get(client, "/samples", next_second, &reply, NULL) < 0 ||
                    json_number(reply, "covered_seconds") > 0)
                        return;
                g_usleep(TICK_USEC);
        }
}

int window_wait(const Invocation *invocation, const char *path, Error *error) {
        const char *text = query_get(invocation->settings, "seconds");
        Query *query = invocation->query;
        g_autoptr(GString) trial = NULL;
        nsec_t length;

        if (!text)
                return 0;
        if (parse_duration(text, &length) < 0 || length < NSEC_PER_SEC || length > NSEC_PER_DAY ||
            length % NSEC_PER_SEC != 0)
                return error_set(
                        error, EINVAL,
                        "--seconds takes whole seconds from 1 to a day, such as 30 or 5m, not \"%s\"", text);
        if (query_get(query, "from") || query_get(query, "until"))
                return error_set(error, EINVAL,
                                 "--seconds starts now, so it goes with neither --from nor --until");

        /* So that a mistake is reported now, not after the wait. */
        query_set(query, "from", "-1s");
        int r = client_call(invocation->client, (Call){ .path = path, .query = query }, &trial, error);
        if (r < 0)
                return r;

        /* perfd counts in whole seconds, and the one under way holds samples from before now. */
        int64_t from = clock_now(CLOCK_REALTIME) / NSEC_PER_SEC + 1;
        int64_t until = from + sleep_through(from, length / NSEC_PER_SEC);

        settle(invocation->client, until);
        query_set_range(query, from, until);
        return 0;
}
