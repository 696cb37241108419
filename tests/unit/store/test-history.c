/* What history does when time passes, and when things go wrong. */
#include <fcntl.h>
#include <glib/gstdio.h>
#include <sched.h>
#include <signal.h>
#include <sqlite3.h>
#include <sys/mount.h>
#include <sys/wait.h>

#include "tests/unit/store/fixture.h"

/* So that a range's length tells how many samples it must have. */
#define PER_SECOND 10
#define STEADY_HOST                                                                                         \
        ((HostModel){ .seed = 5, .n_cpus = 1, .busy_cpus = 1, .frequency = PER_SECOND, .n_containers = 4 })

#define HOUR 3600

static void feed(Fixture *fixture, int64_t from, int64_t until) {
        g_autoptr(Generator) generator = generator_new(STEADY_HOST);

        generator_feed(generator, fixture->store, AT(from), AT(until));
        store_settle(fixture->store);
}

static void assert_holds_seconds(Fixture *fixture, int64_t seconds) {
        Extent extent = fixture_extent(fixture, "");

        assert_int_equal(extent.covered / NSEC_PER_SEC, seconds);
        assert_int_equal(extent.total.samples, seconds * PER_SECOND);
}

static void assert_history_is_off(const char *why) {
        g_autofree char *reason = status_reason("history");

        assert_contains(reason, why);
}

static void assert_history_is_on(void) {
        g_autofree char *reason = status_reason("history");

        assert_string_equal(reason ?: "", "");
}

/* The first value that the SQL gives. */
static int64_t run_sql(Fixture *fixture, const char *sql) {
        g_autofree char *path = fixture_path(fixture, "history.db");
        sqlite3_stmt *statement;
        sqlite3 *database;

        assert_int_equal(sqlite3_open(path, &database), SQLITE_OK);
        assert_int_equal(sqlite3_prepare_v2(database, sql, -1, &statement, NULL), SQLITE_OK);
        int64_t value = sqlite3_step(statement) == SQLITE_ROW ? sqlite3_column_int64(statement, 0) : 0;
        assert_int_equal(sqlite3_finalize(statement), SQLITE_OK);
        sqlite3_close(database);
        return value;
}

/* Sums the sizes of the files with that in their names, and checks that each is private. */
static int64_t size_of_files(Fixture *fixture, const char *part) {
        g_autoptr(GDir) directory = g_dir_open(fixture->config->state_dir, 0, NULL);
        int64_t size = 0;

        for (const char *name; (name = g_dir_read_name(directory));) {
                g_autofree char *path = fixture_path(fixture, name);
                struct stat st;

                assert_int_equal(stat(path, &st), 0);
                assert_int_equal(st.st_mode & 077, 0);
                size += strstr(name, part) ? st.st_size : 0;
        }
        return size;
}

static GBytes *read_database(Fixture *fixture) {
        g_autofree char *path = fixture_path(fixture, "history.db");
        char *data;
        size_t size;

        assert_true(g_file_get_contents(path, &data, &size, NULL));
        return g_bytes_new_take(data, size);
}

static void test_restarts_lose_nothing(void **state) {
        Fixture *fixture = *state;
        g_autoptr(Generator) generator = generator_new(STEADY_HOST);

        umask(0);
        for (int64_t start = 0; start < 1400; start += 175) {
                fixture_open(fixture);
                assert_holds_seconds(fixture, start);
                generator_feed(generator, fixture->store, AT(start), AT(start + 175));
        }
        assert_true(size_of_files(fixture, "history.db") > 0);
}

static void test_expiry(void **state) {
        Fixture *fixture = *state;
        const char *gone = "SELECT count(*) FROM names WHERE instr(data, CAST('short_lived' AS BLOB))";

        fixture->config->retention = 5 * NSEC_PER_HOUR;
        fixture_open(fixture);
        fixture_add(fixture, (Samples){ .stack = "short_lived", .cgroup.path = "/short_lived" });
        feed(fixture, 0, 4 * HOUR);
        assert_int_equal(run_sql(fixture, gone), 2);
        int64_t before = size_of_files(fixture, "history.db");

        fixture->config->retention = 30 * NSEC_PER_MINUTE;
        store_reload(fixture->store, fixture->config);
        store_settle(fixture->store);
        assert_int_equal(query_oldest(fixture->store), AT(3 * HOUR + 1500));
        assert_holds_seconds(fixture, HOUR - 1500);
        assert_int_equal(run_sql(fixture, gone), 0);
        assert_int_equal(
                run_sql(fixture, "SELECT count(*) FROM blocks WHERE id >> 32 NOT IN (SELECT id FROM parts)"),
                0);
        assert_true(size_of_files(fixture, "history.db") < before * 2 / 3);

        /* Names that are still in use have stayed. */
        g_autofree char *folded = fixture_folded(fixture, "", 0);
        assert_contains(folded, "main;");
}

static void test_size_limit_takes_time_last(void **state) {
        Fixture *fixture = *state;
        int64_t dropped = status_figure("history", "hours_dropped");
        int64_t hour = 0;

        fixture->config->max_size = MIB;
        fixture_open(fixture);
        for (; status_figure("history", "hours_dropped") < dropped + 2; hour++) {
                assert_true(hour < 60);
                feed(fixture, hour * HOUR, (hour + 1) * HOUR);
                assert_in_range(size_of_files(fixture, "history.db"), 1, MIB);
        }

        Extent extent = fixture_extent(fixture, "");
        assert_int_equal(extent.resolution, 10 * NSEC_PER_SEC);
        assert_holds_seconds(fixture, (AT(hour * HOUR) - query_oldest(fixture->store)) / NSEC_PER_SEC);

        g_autoptr(Groups) groups = fixture_groups(fixture, "by=pid");
        assert_int_equal(groups->extent.total.samples, extent.total.samples);
        assert_true(groups->extent.unattributed > 0);
        assert_contains(groups->extent.notice, "given up their stacks");
}

static void test_stepped_clock(void **state) {
        Fixture *fixture = *state;
        int64_t year = 365 * 24 * HOUR;

        fixture_open(fixture);
        feed(fixture, 0, 700);
        feed(fixture, year, year + 700);
        fixture_open(fixture);
        feed(fixture, year + 700, year + 1400);
        feed(fixture, -year, -year + 700);
        feed(fixture, 350, 1050);
        assert_holds_seconds(fixture, 3500);

        /* Time that was lived twice has twice the samples, over twice the coverage. */
        Extent twice = fixture_extent(fixture, "from=now+400&until=now+500");
        assert_int_equal(twice.total.samples, 200 * PER_SECOND);
        assert_int_equal(twice.covered, 200 * NSEC_PER_SEC);

        /* A jump that lasts is believed. */
        feed(fixture, year + 1400, year + 2 * HOUR);
        assert_holds_seconds(fixture, 2 * HOUR);
}

static void test_brief_jumps_of_the_clock_wipe_nothing(void **state) {
        Fixture *fixture = *state;
        int64_t month = 30 * 24 * HOUR;

        fixture->config->retention = 2 * NSEC_PER_HOUR;
        fixture_open(fixture);
        feed(fixture, 0, 4000);
        for (int64_t jump = 1; jump <= 3; jump++) {
                feed(fixture, jump * month, jump * month + 10);
                fixture_open(fixture);
                feed(fixture, 3900 + jump * 100, 4000 + jump * 100);
                assert_holds_seconds(fixture, 4000 + jump * 110);
        }
}

static void test_an_early_roll_up_leaves_recent_ranges_exact(void **state) {
        Fixture *fixture = *state;
        g_autoptr(Generator) generator = generator_new(
                (HostModel){ 1, .n_cpus = 4, .busy_cpus = 4, .frequency = 100, .n_containers = 8 });
        int64_t dropped = status_figure("history", "details_dropped"), second = 0;

        fixture->config->max_size = MIB;
        fixture_open(fixture);
        for (; status_figure("history", "details_dropped") == dropped; second += 100) {
                assert_true(second < HOUR - 200);
                generator_feed(generator, fixture->store, AT(second), AT(second + 100));
                store_settle(fixture->store);
        }
        generator_feed(generator, fixture->store, AT(second), AT(second + 20));

        fixture->now = AT(second + 20);
        g_autoptr(Groups) groups = fixture_groups(fixture, "from=-5s&until=now");
        assert_int_equal(groups->extent.until - groups->extent.from, 5 * NSEC_PER_SEC);
}

static void test_second_store_is_refused(void **state) {
        Fixture *fixture = *state;
        Store *second;

        fixture_open(fixture);
        feed(fixture, 0, 400);
        assert_int_equal(store_open(fixture->config, &second, &fixture->error), -EBUSY);
        assert_contains(fixture->error.message, "another perfd");
        assert_holds_seconds(fixture, 400);
}

static void test_newer_format_is_left_alone(void **state) {
        Fixture *fixture = *state;

        fixture_open(fixture);
        feed(fixture, 0, 400);
        fixture_close(fixture);
        run_sql(fixture, "PRAGMA user_version = 2");

        g_autoptr(GBytes) before = read_database(fixture);
        fixture_open(fixture);
        feed(fixture, 400, 1000);
        assert_history_is_off("newer perfd");
        assert_holds_seconds(fixture, 600);

        g_autoptr(Groups) groups = fixture_groups(fixture, "");
        assert_contains(groups->extent.notice, "memory alone");
        fixture_close(fixture);

        g_autoptr(GBytes) after = read_database(fixture);
        assert_true(g_bytes_equal(before, after));
        assert_int_equal(size_of_files(fixture, ""), g_bytes_get_size(before));
}

/* Whatever byte is hit, the answer is the right one or an error, and never another. */
static void test_damage_is_set_aside(void **state) {
        Fixture *fixture = *state;
        g_autoptr(GRand) random = g_rand_new_with_seed(1);
        g_autofree char *path = fixture_path(fixture, "history.db");
        unsigned n_set_aside = 0;

        fixture_open(fixture);
        feed(fixture, 0, 700);
        g_autofree char *right = fixture_folded(fixture, "", 0);
        fixture_close(fixture);
        g_autoptr(GBytes) whole = read_database(fixture);
        size_t size = g_bytes_get_size(whole);

        for (unsigned round = 0; round < 40; round++) {
                g_autofree char *damaged = g_memdup2(g_bytes_get_data(whole, NULL), size);
                int64_t kept_before = size_of_files(fixture, "damaged");
                size_t at = round == 0 ? 0 : g_rand_int_range(random, 100, size - 16);

                memset(damaged + at, 0x55, 16);
                assert_true(g_file_set_contents_full(path, damaged, round == 1 ? size / 2 : size, 0, 0600,
                                                     NULL));
                fixture_open(fixture);

                g_autoptr(Selection) selection = fixture_select(fixture, "");
                g_autoptr(Profile) profile = NULL;
                store_settle(fixture->store);
                query_profile(fixture->store, selection, 0, &profile, NULL);
                store_settle(fixture->store);

                g_autofree char *folded = fixture_folded(fixture, "", 0),
                                *reason = status_reason("earlier_history");
                if (reason) {
                        n_set_aside++;
                        assert_true(size_of_files(fixture, "damaged") >= kept_before + (int64_t) size / 2);
                } else
                        assert_true(g_str_equal(folded, right));

                assert_history_is_on();
                fixture_close(fixture);
        }
        assert_true(n_set_aside >= 10);
}

static ssize_t fail_to_read(int fd, void *buffer, size_t size, off_t offset) {
        errno = EIO;
        return offset > 16 * (off_t) KIB ? -1 : pread(fd, buffer, size, offset);
}

static void test_a_failed_read_is_no_damage(void **state) {
        Fixture *fixture = *state;
        sqlite3_vfs *system = sqlite3_vfs_find(NULL);
        g_autoptr(Profile) profile = NULL;

        fixture_open(fixture);
        feed(fixture, 0, 700);
        fixture_open(fixture);
        store_settle(fixture->store);

        g_autoptr(Selection) selection = fixture_select(fixture, "");
        assert_int_equal(system->xSetSystemCall(system, "pread64", (sqlite3_syscall_ptr) fail_to_read),
                         SQLITE_OK);
        assert_int_equal(query_profile(fixture->store, selection, 0, &profile, &fixture->error), -EIO);
        assert_contains(fixture->error.message, "Input/output error");
        feed(fixture, 700, 1000);
        system->xSetSystemCall(system, "pread64", NULL);

        fixture_open(fixture);
        assert_holds_seconds(fixture, 1000);
        assert_int_equal(size_of_files(fixture, "damaged"), 0);
}

static void test_backup_put_back_while_running(void **state) {
        Fixture *fixture = *state;
        g_autofree char *path = fixture_path(fixture, "history.db");

        fixture_open(fixture);
        feed(fixture, 0, 600);
        feed(fixture, 600, 601);
        fixture_close(fixture);
        g_autoptr(GBytes) backup = read_database(fixture);

        fixture_open(fixture);
        feed(fixture, 601, 1500);
        feed(fixture, 1500, 1510);
        assert_true(g_file_set_contents_full(path, g_bytes_get_data(backup, NULL), g_bytes_get_size(backup),
                                             G_FILE_SET_CONTENTS_CONSISTENT, 0600, NULL));
        store_settle(fixture->store);
        fixture_open(fixture);
        assert_holds_seconds(fixture, 601 + 10);
        assert_int_equal(run_sql(fixture, "SELECT integrity_check = 'ok' FROM pragma_integrity_check"), 1);
}

static void test_removed_directory(void **state) {
        Fixture *fixture = *state;
        g_autofree char *moved = g_build_filename(fixture->directory, "moved", NULL);

        g_free(fixture->config->state_dir);
        fixture->config->state_dir = g_build_filename(fixture->directory, "state", NULL);
        fixture_open(fixture);
        feed(fixture, 0, 400);
        assert_int_equal(rename(fixture->config->state_dir, moved), 0);
        assert_holds_seconds(fixture, 100);

        feed(fixture, 400, 700);
        fixture_open(fixture);
        assert_holds_seconds(fixture, 400);
}

static void mount_disk(Fixture *fixture, unsigned long flags) {
        assert_return_code(mount("tmpfs", fixture->directory, "tmpfs", flags, "size=4m,mode=700"), errno);
}

static void unmount_disk(Fixture *fixture) {
        fixture_close(fixture);
        assert_return_code(umount(fixture->directory), errno);
}

static void fill_disk(const char *path, size_t room) {
        static const char zeros[4096];
        _cleanup_close_ int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);

        while (write(fd, zeros, sizeof(zeros)) > 0)
                continue;
        assert_int_equal(errno, ENOSPC);
        assert_return_code(ftruncate(fd, lseek(fd, 0, SEEK_CUR) - room), errno);
}

/* The disk fills at every stage in turn: at the start, in the journal, in a seal and in a roll-up. */
static void test_full_disk(void **state) {
        Fixture *fixture = *state;
        g_autofree char *filler = fixture_path(fixture, "filler");

        for (size_t room = 0; room <= 240 * KIB; room += 40 * KIB) {
                mount_disk(fixture, 0);
                if (room == 0)
                        fill_disk(filler, 0);
                fixture_open(fixture);
                feed(fixture, 2400, 3700);
                if (room > 0)
                        fill_disk(filler, room - 40 * KIB);

                feed(fixture, 3700, 6000);
                assert_history_is_off("space");
                assert_holds_seconds(fixture, 3600);

                assert_return_code(unlink(filler), errno);
                store_settle(fixture->store);
                assert_history_is_on();
                fixture_open(fixture);
                assert_holds_seconds(fixture, 3600);
                assert_int_equal(size_of_files(fixture, "damaged"), 0);
                unmount_disk(fixture);
        }
}

/* Leaves 400 seconds on the disk, and the next 700 in memory. */
static void feed_onto_read_only_disk(Fixture *fixture) {
        mount_disk(fixture, 0);
        fixture_open(fixture);
        feed(fixture, 0, 400);
        fixture_close(fixture);

        mount_disk(fixture, MS_REMOUNT | MS_RDONLY);
        fixture_open(fixture);
        feed(fixture, 400, 1100);
}

static void test_read_only_disk(void **state) {
        Fixture *fixture = *state;

        feed_onto_read_only_disk(fixture);
        assert_history_is_off("Read-only");
        assert_holds_seconds(fixture, 700);

        mount_disk(fixture, MS_REMOUNT);
        store_settle(fixture->store);
        assert_history_is_on();
        assert_holds_seconds(fixture, 1100);
        fixture_open(fixture);
        assert_holds_seconds(fixture, 1100);
        unmount_disk(fixture);
}

static void test_stop_just_after_the_disk_is_back(void **state) {
        Fixture *fixture = *state;

        feed_onto_read_only_disk(fixture);
        mount_disk(fixture, MS_REMOUNT);
        fixture_open(fixture);
        assert_holds_seconds(fixture, 1100);
        unmount_disk(fixture);
}

static void test_memory_is_bounded_without_a_disk(void **state) {
        Fixture *fixture = *state;
        g_autoptr(Generator) generator = generator_new(
                (HostModel){ 1, .n_cpus = 2, .busy_cpus = 2, .frequency = 50, .n_containers = 4 });

        fixture->config->history = false;
        fixture_open(fixture);
        generator_feed(generator, fixture->store, AT(0), AT(2 * HOUR));
        store_settle(fixture->store);

        Extent extent = fixture_extent(fixture, "");
        assert_in_range(status_figure("store", "waiting_bytes"), 1, status_figure("store", "budget_bytes"));
        assert_in_range(extent.covered / NSEC_PER_SEC, 600, HOUR);
        assert_in_range(extent.total.samples / 100, extent.covered / NSEC_PER_SEC - 1,
                        extent.covered / NSEC_PER_SEC + 1);
        assert_int_equal(size_of_files(fixture, ""), 0);
}

/* Feeds for ever, and reports each time up to which all has been committed. */
static void run_victim(Fixture *fixture, int64_t second, int report_fd) {
        g_autoptr(Generator) generator = generator_new(STEADY_HOST);

        if (store_open_sized(fixture->config, 2, &fixture->store, NULL) < 0)
                _exit(1);
        for (;;) {
                generator_feed(generator, fixture->store, AT(second), AT(second + 50));
                store_settle(fixture->store);
                second += 50;
                if (write(report_fd, &second, sizeof(second)) < 0)
                        _exit(1);
        }
}

/* Time runs thousands of times too fast, so the kills fall in recovery, seals, roll-ups and folds. */
static void test_hundred_kills(void **state) {
        Fixture *fixture = *state;
        g_autoptr(GRand) random = g_rand_new_with_seed(2);
        int64_t held = 0;

        fixture->config->max_size = 2 * MIB;
        for (unsigned round = 0; round < 100; round++) {
                int64_t committed = held;
                int pipe_fds[2], status;

                assert_return_code(pipe2(pipe_fds, O_CLOEXEC), errno);
                pid_t pid = fork();
                if (pid == 0)
                        run_victim(fixture, held, pipe_fds[1]);
                close(pipe_fds[1]);

                for (int n = g_rand_int_range(random, 0, 12); n > 0; n--)
                        assert_int_equal(read(pipe_fds[0], &committed, sizeof(committed)),
                                         sizeof(committed));
                g_usleep(g_rand_int_range(random, 0, 15000));
                kill(pid, SIGKILL);
                assert_int_equal(waitpid(pid, &status, 0), pid);
                assert_true(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
                while (read(pipe_fds[0], &committed, sizeof(committed)) > 0)
                        continue;
                close(pipe_fds[0]);

                /* A head may have been closed within a second, which then is not whole. */
                fixture_open(fixture);
                Extent all = fixture_extent(fixture, "");
                assert_in_range(all.covered / NSEC_PER_SEC, committed, committed + 50);
                assert_in_range(all.total.samples, committed * PER_SECOND,
                                all.covered / NSEC_PER_SEC * PER_SECOND);
                held = all.covered / NSEC_PER_SEC;

                /* So it is made up, which keeps every later round exact. */
                for (uint64_t n = all.total.samples; n < (uint64_t) held * PER_SECOND; n++)
                        fixture_add(fixture, (Samples){ .time = AT(held - 1) });
                assert_true(held * PER_SECOND - all.total.samples <= PER_SECOND);
                fixture_close(fixture);
        }

        fixture_open(fixture);
        g_autoptr(Groups) groups = fixture_groups(fixture, "by=pid");
        assert_int_equal(groups->extent.total.samples, held * PER_SECOND);
        assert_true(held > 6 * HOUR);
        assert_int_equal(size_of_files(fixture, "damaged"), 0);
        assert_int_equal(run_sql(fixture, "SELECT integrity_check = 'ok' FROM pragma_integrity_check"), 1);
}

int main(void) {
        const struct CMUnitTest tests[] = {
                FIXTURE_TEST(test_restarts_lose_nothing),
                FIXTURE_TEST(test_expiry),
                FIXTURE_TEST(test_size_limit_takes_time_last),
                FIXTURE_TEST(test_stepped_clock),
                FIXTURE_TEST(test_brief_jumps_of_the_clock_wipe_nothing),
                FIXTURE_TEST(test_an_early_roll_up_leaves_recent_ranges_exact),
                FIXTURE_TEST(test_second_store_is_refused),
                FIXTURE_TEST(test_newer_format_is_left_alone),
                FIXTURE_TEST(test_damage_is_set_aside),
                FIXTURE_TEST(test_a_failed_read_is_no_damage),
                FIXTURE_TEST(test_backup_put_back_while_running),
                FIXTURE_TEST(test_removed_directory),
                FIXTURE_TEST(test_full_disk),
                FIXTURE_TEST(test_read_only_disk),
                FIXTURE_TEST(test_stop_just_after_the_disk_is_back),
                FIXTURE_TEST(test_memory_is_bounded_without_a_disk),
                FIXTURE_TEST(test_hundred_kills),
        };

        /* The disks that fill are mounted where no other process sees them. */
        if (unshare(CLONE_NEWNS) < 0 || mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0) {
                perror("These tests need root, for a mount namespace");
                return 1;
        }
        return cmocka_run_group_tests(tests, NULL, NULL);
}
