/* Times each endpoint and format beside the query beneath it, on a small and a large generated store.
 *
 * Usage: bench-endpoints [MINUTES]    how much history the large store has (10)
 *
 * The query is called directly. The endpoint is asked over the Unix socket, by a client that reads the whole
 * reply. The ratio is of median CPU times, so that a busy machine disturbs it little. The reply's is that of
 * all the server's threads.
 */
#include <ftw.h>
#include <malloc.h>
#include <stdlib.h>
#include <sys/un.h>

#include "common/log.h"
#include "common/parse.h"
#include "daemon/api/server.h"
#include "daemon/status/status.h"
#include "daemon/store/head.h"
#include "tests/generator/generator.h"

#define PAUSE_USEC 500
#define RUNS_MIN 5
#define RUNS_MAX 101
#define TIME_A_CASE NSEC_PER_SEC
#define PROFILE_TYPE "process_cpu:cpu:nanoseconds:cpu:nanoseconds"

typedef enum QueryKind {
        QUERY_NONE,
        QUERY_GROUPS,
        QUERY_PROFILE,
        QUERY_PPROF,
        QUERY_SERIES,
        QUERY_DIFF,
        QUERY_COUNTERS,
        QUERY_VALUES,
} QueryKind;

typedef struct Case {
        const char *target; /* a path, or the name of a Connect call */
        QueryKind kind;
        const char *selection; /* of the query, as the endpoint makes it */
        size_t max_nodes;
        const char *coding;
        const char *fields; /* of a Connect call: JSON, or protobuf's bytes without the times */
        bool json;
} Case;

#define ALL "limit=1000000"
#define TYPE_FIELD "\x0a\x2b" PROFILE_TYPE
#define TYPE_AND_TIMES "\"profileTypeID\":\"" PROFILE_TYPE "\",TIMES"

static const Case cases[] = {
        { "/healthz" },
        { "/" },
        { "/status" },
        { "/labels" },
        { "/metrics" },
        { "/samples?", QUERY_GROUPS, "" },
        { "/samples?", QUERY_GROUPS, "", .coding = "gzip" },
        { "/samples?top=0", QUERY_GROUPS, "top=0" },
        { "/samples?by=pid", QUERY_GROUPS, "by=pid" },
        { "/labels/container?", QUERY_VALUES, "" },
        { "/targets?", QUERY_GROUPS, "by=container,host&top=0&" ALL },
        { "/counters?", QUERY_COUNTERS, ALL },
        { "/counters?by=cgroup", QUERY_COUNTERS, "by=cgroup" },
        { "/series?by=container&step=10s", QUERY_SERIES, "by=container" },
        { "/diff?base_match={container!=\"web-1\"}", QUERY_DIFF, "base_match={container!=\"web-1\"}",
          16384 },
        { "/profile?", QUERY_PROFILE, "", 16384 },
        { "/profile?", QUERY_PROFILE, "", 16384, "zstd" },
        { "/profile?", QUERY_PROFILE, "", 16384, "gzip" },
        { "/profile?max_nodes=0", QUERY_PROFILE, "" },
        { "/profile?format=html", QUERY_PROFILE, "by=comm", 16384 },
        { "/profile?format=folded", QUERY_PROFILE, "by=comm&" ALL },
        { "/profile?format=folded", QUERY_PROFILE, "by=comm&" ALL, 0, "zstd" },
        { "/profile?format=pprof", QUERY_PPROF, "by=cgroup,comm,service_name&lines=true&" ALL },
        { "SelectMergeStacktraces", QUERY_PROFILE, "", 16384, .fields = TYPE_FIELD },
        { "SelectMergeStacktraces", QUERY_PROFILE, "", 16384, "gzip", .fields = TYPE_FIELD },
        { "SelectMergeStacktraces", QUERY_PROFILE, "", 16384, .json = true, .fields = TYPE_AND_TIMES },
        { "Diff", QUERY_DIFF, "base_match={container!=\"web-1\"}", 16384, .json = true,
          .fields = "\"left\":{" TYPE_AND_TIMES
                    ",\"labelSelector\":\"{container!='web-1'}\"},\"right\":{" TYPE_AND_TIMES "}" },
        { "SelectMergeProfile", QUERY_PPROF, "lines=true", .fields = TYPE_FIELD },
        { "SelectSeries", QUERY_SERIES, "by=container", .json = true,
          .fields = TYPE_AND_TIMES ",\"step\":10,\"groupBy\":[\"container\"]" },
        { "ProfileTypes", .fields = "" },
        { "GetProfileStats", .fields = "" },
        { "LabelNames", .fields = "" },
        { "LabelValues", QUERY_VALUES, "",
          .fields = "\x0a\x09"
                    "container" },
        { "Series", QUERY_GROUPS, "by=service_name&top=0&" ALL,
          .fields = "\x12\x0c"
                    "service_name" },
};

typedef struct Bench {
        Store *store;
        int fd;
        int64_t from, until; /* Unix seconds */
} Bench;

static void check(bool succeeded, const char *message) {
        if (!succeeded) {
                log_error("%s", message);
                exit(EXIT_FAILURE);
        }
}

static int
query_run(const Case *one, Store *store, Selection *selection, const Selection *base, Error *error) {
        g_autoptr(Groups) groups = NULL;
        g_autoptr(Profile) profile = NULL;
        g_autoptr(Series) series = NULL;
        g_autoptr(Diff) diff = NULL;
        g_autoptr(Counters) counters = NULL;
        g_auto(GStrv) values = NULL;

        selection->binaries = one->kind == QUERY_PPROF;
        switch (one->kind) {
        case QUERY_GROUPS:
                return query_groups(store, selection, &groups, error);
        case QUERY_SERIES:
                return query_series(store, selection, 10 * NSEC_PER_SEC, &series, error);
        case QUERY_DIFF:
                return query_diff(store, selection, base, one->max_nodes, &diff, error);
        case QUERY_COUNTERS:
                return query_counters(store, selection, &counters, error);
        case QUERY_VALUES:
                return query_label_values(store, selection, "container", &values, error);
        default:
                return query_profile(store, selection, one->max_nodes, &profile, error);
        }
}

static void bench_query(const Bench *bench, const Case *one) {
        g_autofree char *text =
                g_strdup_printf("from=%jd&until=%jd&%s", bench->from, bench->until, one->selection);
        g_auto(GStrv) pairs = g_strsplit(text, "&", -1);
        g_autoptr(Selection) selection = NULL, base = NULL;
        Parameter parameters[8];
        size_t n = 0;
        Error error;

        STRV_FOREACH (pair, pairs) {
                char *value = *pair;

                if (*value) {
                        strsep(&value, "=");
                        parameters[n++] = (Parameter){ *pair, value };
                }
        }

        nsec_t now = clock_now(CLOCK_REALTIME);
        int r = one->kind == QUERY_DIFF ?
                        selection_parse_pair(bench->store, parameters, n, now, &selection, &base, &error) :
                        selection_parse(bench->store, parameters, n, now, &selection, &error);
        check(r >= 0 && query_run(one, bench->store, selection, base, &error) >= 0, error.message);
}

static void body_append_varint(GString *body, char tag, uint64_t number) {
        g_string_append_c(body, tag);
        for (; number >= 0x80; number >>= 7)
                g_string_append_c(body, (char) (number | 0x80));
        g_string_append_c(body, (char) number);
}

static GString *request_text(const Bench *bench, const Case *one) {
        GString *text = g_string_new(NULL);
        g_autoptr(GString) body = g_string_new(NULL);

        if (one->json) {
                g_autofree char *times =
                        g_strdup_printf("\"start\":%jd000,\"end\":%jd000", bench->from, bench->until);

                g_string_printf(body, "{%s}", one->fields);
                g_string_replace(body, "TIMES", times, 0);
        } else if (one->fields && *one->fields) {
                /* start and end are fields 3 and 4 of every call here. */
                body_append_varint(g_string_append(body, one->fields), 3 << 3, bench->from * 1000);
                body_append_varint(body, 4 << 3, bench->until * 1000);
        }

        if (one->fields)
                g_string_printf(text, "POST /querier.v1.QuerierService/%s", one->target);
        else if (one->kind == QUERY_NONE)
                g_string_printf(text, "GET %s", one->target);
        else
                g_string_printf(text, "GET %s&from=%jd&until=%jd", one->target, bench->from, bench->until);

        g_string_append_printf(text,
                               " HTTP/1.1\r\nHost: localhost\r\nAccept-Encoding: %s\r\n"
                               "Content-Type: application/%s\r\nContent-Length: %zu\r\n\r\n",
                               one->coding ?: "identity", one->json ? "json" : "proto", body->len);
        return g_string_append_len(text, body->str, body->len);
}

static void bench_skip(FILE *stream, size_t size) {
        static char buffer[256 * KIB];

        for (size_t n; size > 0; size -= n)
                check((n = fread(buffer, 1, MIN(size, sizeof(buffer)), stream)) > 0,
                      "the reply was cut short");
}

/* Returns the size of the body. */
static size_t bench_request(const Bench *bench, FILE *stream, const GString *request) {
        size_t size = 0, chunk;
        bool chunked = false;
        char line[1024];

        check(write(bench->fd, request->str, request->len) == (ssize_t) request->len, "cannot send");
        check(fgets(line, sizeof(line), stream) && g_str_has_prefix(line, "HTTP/1.1 200"), request->str);
        while (fgets(line, sizeof(line), stream) && line[0] != '\r') {
                chunked |= g_str_has_prefix(line, "Transfer-Encoding:");
                if (g_str_has_prefix(line, "Content-Length:"))
                        size = strtoul(strchr(line, ' '), NULL, 10);
        }

        bench_skip(stream, size);
        while (chunked && fgets(line, sizeof(line), stream)) {
                size += chunk = strtoul(line, NULL, 16);
                bench_skip(stream, chunk + 2);
                chunked = chunk > 0;
        }
        return size;
}

static int time_compare(const void *a, const void *b) {
        return CMP(*(const nsec_t *) a, *(const nsec_t *) b);
}

static double median_ms(nsec_t *times, size_t n) {
        qsort(times, n, sizeof(*times), time_compare);
        nsec_t median = times[n / 2];
        return (double) median / NSEC_PER_MSEC;
}

static nsec_t server_cpu(void) {
        nsec_t own = clock_now(CLOCK_THREAD_CPUTIME_ID);

        return clock_now(CLOCK_PROCESS_CPUTIME_ID) - own;
}

static void bench_case(const Bench *bench, FILE *stream, const Case *one) {
        g_autoptr(GString) request = request_text(bench, one);
        g_autofree char *name = g_strdup_printf(
                "%.*s%s%s%s", (int) strlen(one->target) - g_str_has_suffix(one->target, "?"), one->target,
                one->json ? ", JSON" : "", one->coding ? ", " : "", one->coding ?: "");
        nsec_t deadline = clock_now(CLOCK_MONOTONIC) + TIME_A_CASE, fastest = INT64_MAX;
        nsec_t queries[RUNS_MAX], replies[RUNS_MAX], cpu = server_cpu();
        size_t n = 0, size = 0;

        for (; n < RUNS_MIN || (n < RUNS_MAX && clock_now(CLOCK_MONOTONIC) < deadline); n++) {
                status_heartbeat();

                nsec_t start = clock_now(CLOCK_THREAD_CPUTIME_ID);
                if (one->kind != QUERY_NONE)
                        bench_query(bench, one);
                queries[n] = clock_now(CLOCK_THREAD_CPUTIME_ID) - start;

                start = clock_now(CLOCK_MONOTONIC);
                size = bench_request(bench, stream, request);
                nsec_t wait = clock_now(CLOCK_MONOTONIC) - start;
                fastest = MIN(fastest, wait);

                /* The server's threads end their work meanwhile, and their time is brought up to date. */
                g_usleep(PAUSE_USEC);
                nsec_t cpu_before = cpu;
                cpu = server_cpu();
                replies[n] = cpu - cpu_before;
        }

        double reply = median_ms(replies, n), query = median_ms(queries, n);
        printf("%-40s %9zu %8.2f %9.2f", name, size, fastest / 1e6, reply);
        if (one->kind != QUERY_NONE)
                printf(" %9.2f %6.2f%s", query, reply / query, reply > 2 * query ? "  over 2" : "");
        putchar('\n');
        fflush(stdout);
}

static int remove_entry(const char *path, const struct stat *st, int type, struct FTW *walk) {
        return remove(path);
}

/* Where it ends. A range within the open head is the quickest to query, and so the hardest to keep up with.
 */
static int64_t first_minute_of_head(void) {
        /* The head must also stay open for the half minute that the small store takes. */
        while ((second_of(clock_now(CLOCK_REALTIME)) + 30) % HEAD_PERIOD < 90)
                sleep(1);
        return second_floor(second_of(clock_now(CLOCK_REALTIME)), HEAD_PERIOD) + 60;
}

static void bench_store(const char *directory, HostModel model, uint64_t minutes) {
        const ConfigFlag flags[] = {
                { "", "server", "listen", "" },
                { "", "server", "socket", "socket" },
                { "", "history", "state_dir", directory },
        };
        const struct sockaddr_un address = { AF_UNIX, "socket" };
        g_autoptr(Generator) generator = generator_new(model);
        g_autoptr(Config) config = NULL;
        g_autoptr(Store) store = NULL;
        g_autoptr(Server) server = NULL;
        Error error;

        check(config_load("/dev/null", flags, G_N_ELEMENTS(flags), &config, &error) >= 0 &&
                      store_open(config, &store, &error) >= 0 &&
                      server_start(config, store, NULL, &server, &error) >= 0,
              error.message);

        int64_t until = first_minute_of_head();
        Bench bench = { store, socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0),
                        until - 60 * (int64_t) minutes, until };
        generator_feed(generator, store, bench.from * NSEC_PER_SEC, until * NSEC_PER_SEC);
        /* Up to now, so that /metrics has something to read. */
        generator_feed(generator, store, until * NSEC_PER_SEC, clock_now(CLOCK_REALTIME));

        check(connect(bench.fd, &address, sizeof(address)) == 0, "cannot connect");
        g_autoptr(FILE) stream = fdopen(bench.fd, "r");

        printf("\n%g busy CPUs at %u Hz, %u containers, %ju minutes\n", model.busy_cpus, model.frequency,
               model.n_containers, minutes);
        printf("%-40s %9s %8s %9s %9s %6s\n", "times in ms", "bytes", "fastest", "reply CPU", "query CPU",
               "ratio");
        FOREACH_ARRAY (one, cases, G_N_ELEMENTS(cases))
                bench_case(&bench, stream, one);
}

int main(int argc, char **argv) {
        g_autofree char *directory = NULL;
        uint64_t minutes = 10;

        check(argc == 1 || (argc == 2 && parse_unsigned(argv[1], 1, 10000, &minutes) >= 0),
              "Usage: bench-endpoints [MINUTES]");
        check(geteuid() == 0,
              "Run this as root, since perfd shows stacks to nobody else without the token.");
        directory = g_dir_make_tmp("perfd-bench-XXXXXX", NULL);
        check(directory && chdir(directory) == 0, "cannot make a directory");

        /* As in perfd. */
        mallopt(M_ARENA_MAX, 2);
        mallopt(M_TRIM_THRESHOLD, 2 * MIB);

        bench_store("small", HOST_MODEL_SMALL, 1);
        bench_store("large",
                    (HostModel){ 1, .n_cpus = 64, .busy_cpus = 32, .frequency = 49, .n_containers = 200 },
                    minutes);
        return nftw(directory, remove_entry, 8, FTW_DEPTH | FTW_PHYS) == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
