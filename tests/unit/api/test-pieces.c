/* Parts of the server, each by itself. */
#include <netinet/in.h>
#include <semaphore.h>
#include <stdlib.h>

#include "daemon/api/access/origin.h"
#include "daemon/api/access/token.h"
#include "daemon/api/encode/number.h"
#include "daemon/api/http/lane.h"
#include "tests/unit/test.h"

static void test_decimals(void **state) {
        const struct {
                double number;
                const char *text;
        } cases[] = {
                { 0, "0" },
                { -1e-9, "0" },
                { 0.05, "0.05" },
                { -2.5, "-2.5" },
                { 0.9999999, "1" },
                { 1.000001, "1.000001" },
                { 1e18, "1000000000000000000" },
                { 1798912800.25, "1798912800.25" },
        };
        g_autoptr(GString) text = g_string_new(NULL);
        g_autoptr(GRand) random = g_rand_new_with_seed(1);

        FOREACH_ARRAY (one, cases, G_N_ELEMENTS(cases)) {
                string_append_decimal(g_string_truncate(text, 0), one->number);
                assert_string_equal(text->str, one->text);
        }
        for (int i = 0; i < 100000; i++) {
                double number =
                        g_rand_double_range(random, -1, 1) * pow(10, g_rand_int_range(random, -7, 8));

                string_append_decimal(g_string_truncate(text, 0), number);
                assert_true(fabs(strtod(text->str, NULL) - number) < 5.1e-7);
        }
}

static void test_token_forms(void **state) {
        const char *right[] = { "Bearer secret", "bearer  secret",
                                "Basic OnNlY3JldA==", "BASIC bWU6c2VjcmV0", NULL };
        const char *wrong[] = { "",
                                "Bearer",
                                "Bearer ",
                                "Bearer secre",
                                "Bearer secrets",
                                "secret",
                                "Digest secret",
                                "Basic secret",
                                "Basic ",
                                "Basic c2VjcmV0",
                                "Basic c2VjcmV0Og==",
                                "Basic \xff",
                                NULL };

        STRV_FOREACH (header, right)
                assert_true(token_matches("secret", *header));
        STRV_FOREACH (header, wrong)
                assert_false(token_matches("secret", *header));
}

static void test_hosts_and_origins(void **state) {
        char *allowed[] = { (char *) "perf.example", NULL };
        const char *ours[] = { "localhost",  "LOCALHOST:9100",   "127.0.0.1:1", "127.8.8.8",
                               "[::1]:9100", "perf.example:443", NULL };
        const char *theirs[] = { "",
                                 "evil.example",
                                 "localhost.evil.example",
                                 "127.0.0.1.evil.example",
                                 "evil.example@localhost",
                                 "localhost@evil.example",
                                 "localhost/x",
                                 "192.0.2.77",
                                 "[2001:db8::77]",
                                 "x.perf.example",
                                 "perfd",
                                 NULL };

        STRV_FOREACH (host, ours)
                assert_true(host_is_ours(*host, TRANSPORT_LOOPBACK, allowed));
        STRV_FOREACH (host, theirs)
                assert_false(host_is_ours(*host, TRANSPORT_LOOPBACK, allowed));
        assert_true(host_is_ours(g_get_host_name(), TRANSPORT_LOOPBACK, allowed));
        assert_true(host_is_ours("perfd", TRANSPORT_UNIX, allowed));
        assert_false(host_is_ours("evil.example", TRANSPORT_UNIX, allowed));

        assert_true(origin_is_ours("http://localhost:9100", allowed));
        assert_true(origin_is_ours("https://perf.example", allowed));
        assert_false(origin_is_ours("null", allowed));
        assert_false(origin_is_ours("http://localhost.evil.example", allowed));
}

static uid_t peer_uid(int fd, const struct sockaddr_storage *address) {
        Peer peer;

        peer_init(&peer, fd, address);
        assert_int_equal(peer.transport, TRANSPORT_LOOPBACK);
        return peer.uid;
}

static void test_only_an_established_peer_has_an_owner(void **state) {
        struct sockaddr_in own = { AF_INET, 0, { htonl(INADDR_LOOPBACK) } };
        struct sockaddr_storage theirs;
        _cleanup_close_ int listener = socket(AF_INET, SOCK_STREAM, 0),
                            client = socket(AF_INET, SOCK_STREAM, 0);

        assert_int_equal(bind(listener, &own, sizeof(own)), 0);
        assert_int_equal(listen(listener, 1), 0);
        assert_int_equal(getsockname(listener, &own, &(socklen_t){ sizeof(own) }), 0);
        assert_int_equal(connect(client, &own, sizeof(own)), 0);
        _cleanup_close_ int fd =
                accept(listener, (struct sockaddr *) &theirs, &(socklen_t){ sizeof(theirs) });
        assert_int_equal(peer_uid(fd, &theirs), geteuid());

        /* The kernel would name root. */
        client = fd_close(client);
        assert_int_equal(peer_uid(fd, &theirs), UID_UNKNOWN);

        /* The kernel would name the owner of the listener on that port. */
        ((struct sockaddr_in *) &theirs)->sin_port = own.sin_port;
        assert_int_equal(peer_uid(fd, &theirs), UID_UNKNOWN);
}

static void wait_for(void *semaphore) {
        sem_wait(semaphore);
}

static void announce(void *semaphore) {
        sem_post(semaphore);
}

static void test_lane_is_fair_and_bounded(void **state) {
        Lane *lane =
                lane_new((LaneLimits){ .threads = 2, .threads_an_owner = 1, .jobs = 5, .jobs_an_owner = 3 });
        sem_t gate, done;
        int left;

        sem_init(&gate, 0, 0);
        sem_init(&done, 0, 0);
        for (int i = 0; i < 3; i++)
                assert_int_equal(lane_submit(lane, 1, false, wait_for, &gate), 0);
        assert_int_equal(lane_submit(lane, 1, false, wait_for, &gate), -EBUSY);

        /* Another owner passes the three that are stuck. */
        assert_int_equal(lane_submit(lane, 2, false, announce, &done), 0);
        sem_wait(&done);

        assert_int_equal(lane_submit(lane, 3, true, wait_for, &gate), 0);
        assert_int_equal(lane_submit(lane, 4, true, wait_for, &gate), 0);
        assert_int_equal(lane_submit(lane, 5, false, wait_for, &gate), -EBUSY);

        for (int i = 0; i < 5; i++)
                sem_post(&gate);
        lane_free(lane);
        sem_getvalue(&gate, &left);
        assert_int_equal(left, 0);
}

int main(void) {
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(test_decimals),
                cmocka_unit_test(test_token_forms),
                cmocka_unit_test(test_hosts_and_origins),
                cmocka_unit_test(test_only_an_established_peer_has_an_owner),
                cmocka_unit_test(test_lane_is_fair_and_bounded),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
