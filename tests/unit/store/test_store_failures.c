/* The local store among other processes, on bad disks, and at its limits. */
#include "support/test.h"

#include <errno.h>
#include <libgen.h>
#include <limits.h>
#include <signal.h>
#include <sqlite3.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support/store_model.h"

#define MINUTE ((struct window){MODEL_EPOCH_NS, MODEL_EPOCH_NS + NS_PER_MIN})

enum { NOBODY = 65534, CELLS = 40, STRIDE_BUCKETS = 50 };

struct fixture {
    struct model model;
    char folder[256];
    struct store *store;
    struct store_writer *writer;
};

static void prepare(struct fixture *fixture)
{
    *fixture = (struct fixture){0};
    model_init(&fixture->model, 1);
    snprintf(fixture->folder, sizeof(fixture->folder), "%s/new/a store?#%%", test_folder());
}

static void start_writing(struct fixture *fixture)
{
    assert_ok(store_open(fixture->folder, STORE_WRITE, &fixture->store, &err));
    fixture->writer = model_open_writer(&fixture->model, fixture->store, 0);
}

static void stop(struct fixture *fixture)
{
    store_writer_close(fixture->writer);
    store_close(fixture->store);
    fixture->writer = NULL;
    fixture->store = NULL;
}

static void start_reading(struct fixture *fixture)
{
    stop(fixture);
    assert_ok(store_open(fixture->folder, STORE_READ, &fixture->store, &err));
}

static void end(struct fixture *fixture)
{
    stop(fixture);
    model_free(&fixture->model);
}

static const char *file_of(const struct fixture *fixture, const char *name)
{
    static char path[PATH_MAX];
    snprintf(path, sizeof(path), "%s/%s", fixture->folder, name);
    return path;
}

/* Runs a statement behind the store's back, and gives its first value. */
static int64_t sql(const struct fixture *fixture, const char *text)
{
    sqlite3 *db;
    sqlite3_stmt *statement;
    assert_int_equal(sqlite3_open(file_of(fixture, "store.db"), &db), SQLITE_OK);
    assert_int_equal(sqlite3_prepare_v2(db, text, -1, &statement, NULL), SQLITE_OK);
    assert_in_range(sqlite3_step(statement), SQLITE_ROW, SQLITE_DONE);
    int64_t value = sqlite3_column_int64(statement, 0);
    sqlite3_finalize(statement);
    sqlite3_close(db);
    return value;
}

static int64_t folder_bytes(const struct fixture *fixture)
{
    static const char *const files[] = {"store.db", "store.db-wal", "store.db-shm", "writers.lock"};
    int64_t bytes = 0;
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        struct stat info;
        assert_int_equal(stat(file_of(fixture, files[i]), &info), 0);
        assert_int_equal(info.st_mode & 0777, 0600);
        bytes += info.st_size;
    }
    return bytes;
}

/* Half a second of noisy buckets, each of which counts one observed nanosecond. */
static void append_stride(struct fixture *fixture, int64_t stride)
{
    struct batch batch = {0};
    int64_t start_ns = MODEL_EPOCH_NS + stride * STRIDE_BUCKETS * BUCKET_NS;
    for (int64_t i = 0; i < STRIDE_BUCKETS; i++) {
        struct cell cells[CELLS];
        for (uint32_t cell = 0; cell < CELLS; cell++)
            cells[cell] = (struct cell){1 + cell / 4,
                                        cell % 4,
                                        MARK_NONE,
                                        (int64_t)(test_random(&fixture->model.seed) >> 24),
                                        1,
                                        0};
        batch_add_bucket(&batch, 1,
                         &(struct bucket){start_ns + i * BUCKET_NS, BUCKET_NS, .totals = {1},
                                          .cells = cells, .cell_count = CELLS});
    }
    assert_ok(store_append(fixture->writer, &batch, &err));
    assert_ok(store_maintain(fixture->writer, start_ns, &err));
    batch_clear(&batch);
}

static int64_t strides_stored(struct fixture *fixture)
{
    struct bucket_sum sum = model_sum(&fixture->model, fixture->store);
    assert_int_equal(sum.observed_ns % STRIDE_BUCKETS, 0);
    assert_int_equal(sum.count, sum.observed_ns * CELLS);
    return sum.observed_ns / STRIDE_BUCKETS;
}

/* In the child, a failed assertion ends the process instead of going on with the next test. */
static pid_t fork_helper(void)
{
    pid_t pid = fork();
    assert_true(pid >= 0);
    if (pid == 0) {
        setenv("CMOCKA_TEST_ABORT", "1", 1);
        alarm(170);
    }
    return pid;
}

static int status_of(pid_t pid)
{
    int status;
    assert_int_equal(waitpid(pid, &status, 0), pid);
    return WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status);
}

/* Has a child append from that stride on until it is killed, a moment after its first append.
 * Gives the number of appends that it saw succeed. */
static int64_t write_and_be_killed(struct fixture *fixture, int64_t first_stride, int64_t moment_ns)
{
    int ends[2];
    assert_int_equal(pipe(ends), 0);
    pid_t pid = fork_helper();
    if (pid == 0) {
        start_writing(fixture);
        for (int64_t stride = first_stride;; stride += 7) {
            append_stride(fixture, stride);
            assert_int_equal(write(ends[1], "", 1), 1);
        }
    }
    close(ends[1]);
    char mark;
    int64_t appends = read(ends[0], &mark, 1);
    clock_sleep_ns(moment_ns);
    kill(pid, SIGKILL);
    assert_int_equal(status_of(pid), -SIGKILL);
    while (read(ends[0], &mark, 1) == 1)
        appends++;
    close(ends[0]);
    return appends;
}

TEST(a_kill_at_any_moment_loses_no_append_and_splits_none)
{
    struct fixture fixture;
    prepare(&fixture);
    int64_t stored = 0;
    for (uint64_t seed = 1, kills = 0; kills < 30; kills++) {
        int64_t appends = write_and_be_killed(&fixture, 7 * stored,
                                              test_random_between(&seed, 0, 30 * NS_PER_MS));
        start_reading(&fixture);
        int64_t now_stored = strides_stored(&fixture);
        assert_in_range(now_stored - stored, appends, appends + 1);
        stored = now_stored;
        stop(&fixture);
    }
    end(&fixture);
}

TEST(a_killed_import_is_never_seen_and_is_cleared_away)
{
    struct fixture fixture;
    prepare(&fixture);
    fixture.model.recordings[0].imported = true;
    write_and_be_killed(&fixture, 0, 0);
    start_reading(&fixture);
    assert_int_equal(strides_stored(&fixture), 0);
    assert_int_equal(sql(&fixture, "SELECT count(*) FROM recordings"), 1);
    stop(&fixture);

    recording_init(&fixture.model.recordings[0], true);
    start_writing(&fixture);
    assert_int_equal(sql(&fixture, "SELECT count(*) FROM drafts"), 0);
    append_stride(&fixture, 0);
    /* An import that is under way is left alone. */
    store_writer_close(model_open_writer(&fixture.model, fixture.store, 1));
    assert_ok(store_writer_finish(fixture.writer, &err));
    assert_int_equal(strides_stored(&fixture), 1);
    end(&fixture);
}

TEST(writers_make_and_fill_one_store_at_once_while_it_is_read)
{
    enum { WRITERS = 3, STRIDES = 30 };
    struct fixture fixture;
    prepare(&fixture);
    pid_t writers[WRITERS];
    for (size_t i = 0; i < WRITERS; i++) {
        if ((writers[i] = fork_helper()) != 0)
            continue;
        start_writing(&fixture);
        for (int64_t stride = 0; stride < STRIDES; stride++)
            append_stride(&fixture, 3 * stride);
        _exit(0);
    }
    struct error err;
    for (int rc; (rc = store_open(fixture.folder, STORE_READ, &fixture.store, &err)) != 0;) {
        if (rc != -ENOENT)
            fail_msg("%s", err.text);
        clock_sleep_ns(NS_PER_MS);
    }
    for (size_t i = 0; i < WRITERS; i++) {
        for (size_t reads = 0; reads < 5; reads++)
            strides_stored(&fixture);
        assert_int_equal(status_of(writers[i]), 0);
    }
    assert_int_equal(strides_stored(&fixture), WRITERS * STRIDES);
    end(&fixture);
}

TEST(a_pinned_reader_sees_one_state_and_its_log_is_emptied_once_it_leaves)
{
    enum { LOG_ALLOWANCE = 16 << 20 };
    struct fixture fixture;
    struct store *pinned;
    struct stat log = {0};
    prepare(&fixture);
    start_writing(&fixture);
    append_stride(&fixture, 0);
    assert_ok(store_open(fixture.folder, STORE_READ, &pinned, &err));
    store_pin(pinned);
    int64_t strides = 1, seen_ns = model_sum(&fixture.model, pinned).observed_ns;
    assert_int_equal(seen_ns, STRIDE_BUCKETS);
    for (; log.st_size < LOG_ALLOWANCE * 3 / 4; stat(file_of(&fixture, "store.db-wal"), &log))
        append_stride(&fixture, strides++);
    assert_int_equal(model_sum(&fixture.model, pinned).observed_ns, seen_ns);
    assert_int_equal(strides_stored(&fixture), strides);

    store_close(pinned);
    for (int i = 0; i < 2; i++)
        append_stride(&fixture, strides++);
    assert_int_equal(stat(file_of(&fixture, "store.db-wal"), &log), 0);
    assert_in_range(log.st_size, 0, LOG_ALLOWANCE / 2);
    end(&fixture);
}

static void assert_readable_without_writing(struct fixture *fixture, int64_t strides)
{
    assert_int_equal(chmod(fixture->folder, 0555), 0);
    pid_t pid = fork_helper();
    if (pid == 0) {
        assert_true(geteuid() != 0 || setuid(NOBODY) == 0);
        assert_ok(store_open(fixture->folder, STORE_READ, &fixture->store, &err));
        _exit(strides_stored(fixture) != strides);
    }
    assert_int_equal(status_of(pid), 0);
    assert_int_equal(chmod(fixture->folder, 0700), 0);
}

TEST(another_user_reads_a_folder_that_cannot_be_written)
{
    struct fixture fixture;
    prepare(&fixture);
    write_and_be_killed(&fixture, 0, 0);
    assert_true(folder_bytes(&fixture) > 0);
    start_reading(&fixture);
    int64_t strides = strides_stored(&fixture);
    stop(&fixture);

    char path[PATH_MAX];
    snprintf(path, sizeof(path), "%s", fixture.folder);
    while (strstr(dirname(path), "warpwatch-test-"))
        assert_int_equal(chmod(path, 0755), 0);
    static const char *const files[] = {"store.db-shm", "store.db-wal", "store.db"};
    for (size_t i = 0; i < COUNT_OF(files); i++)
        assert_int_equal(chmod(file_of(&fixture, files[i]), 0444), 0);
    assert_readable_without_writing(&fixture, strides);
    assert_int_equal(unlink(file_of(&fixture, "store.db-shm")), 0);
    assert_readable_without_writing(&fixture, strides);

    for (size_t i = 1; i < COUNT_OF(files); i++)
        assert_int_equal(chmod(file_of(&fixture, files[i]), 0644), 0);
    start_writing(&fixture);
    stop(&fixture);
    for (size_t i = 0; i < 2; i++)
        assert_int_equal(unlink(file_of(&fixture, files[i])), 0);
    assert_readable_without_writing(&fixture, strides);
    end(&fixture);
}

/* The disk fills up at the Nth write, and stays full. */
static unsigned writes_left;
static bool disk_was_full;

static ssize_t failing_pwrite(int fd, const void *bytes, size_t size, off_t offset)
{
    if (writes_left > 0) {
        writes_left--;
        return pwrite(fd, bytes, size, offset);
    }
    disk_was_full = true;
    errno = ENOSPC;
    return -1;
}

static void fill_disk_after(unsigned writes)
{
    sqlite3_vfs *vfs = sqlite3_vfs_find(NULL);
    writes_left = writes;
    disk_was_full = false;
    assert_int_equal(vfs->xSetSystemCall(vfs, "pwrite64", (sqlite3_syscall_ptr)failing_pwrite),
                     SQLITE_OK);
}

static bool free_disk(void)
{
    sqlite3_vfs *vfs = sqlite3_vfs_find(NULL);
    vfs->xSetSystemCall(vfs, "pwrite64", NULL);
    return disk_was_full;
}

TEST(a_full_disk_at_any_write_loses_only_that_append)
{
    struct fixture fixture;
    prepare(&fixture);
    start_writing(&fixture);
    struct model *model = &fixture.model;
    unsigned nth = 0;
    for (bool fired = true; fired; nth++) {
        struct batch batch = {0};
        model_invent(model, MINUTE, &batch);
        struct error cause;
        fill_disk_after(nth);
        int rc = store_append(fixture.writer, &batch, &cause);
        int upkeep_rc = store_maintain(fixture.writer, MINUTE.to_ns + NS_PER_HOUR, NULL);
        fired = free_disk();

        assert_true(rc == 0 || (rc == -ENOSPC && strstr(cause.text, "the disk is full")));
        assert_true(upkeep_rc == 0 || upkeep_rc == -ENOSPC);
        if (rc == 0)
            batch_move(&model->kept[0], &batch);
        batch_clear(&batch);
        if (nth % 8 == 0)
            model_check(model, fixture.store, ALL_TIME, 0);
        assert_ok(store_maintain(fixture.writer, MINUTE.to_ns + NS_PER_HOUR, &err));
        assert_true(nth < 500);
    }
    assert_true(nth > 20);
    start_reading(&fixture);
    model_check_randomly(model, fixture.store, MINUTE, 10);
    end(&fixture);
}

TEST(a_store_that_could_not_be_made_is_made_later)
{
    for (unsigned nth = 0;; nth += 3) {
        struct fixture fixture;
        prepare(&fixture);
        fill_disk_after(nth);
        int rc = store_open(fixture.folder, STORE_WRITE, &fixture.store, NULL);
        free_disk();
        stop(&fixture);
        start_writing(&fixture);
        append_stride(&fixture, 0);
        assert_int_equal(strides_stored(&fixture), 1);
        assert_int_equal(sql(&fixture, "PRAGMA auto_vacuum"), 2);
        end(&fixture);
        if (rc == 0)
            break;
    }
}

static int import_one_batch(struct fixture *fixture)
{
    struct model *model = &fixture->model;
    model->recordings[0].imported = true;
    struct batch batch = {0};
    model_invent(model, MINUTE, &batch);
    int rc = store_open(fixture->folder, STORE_WRITE, &fixture->store, NULL);
    if (rc == 0)
        rc = store_writer_open(fixture->store, &model->recordings[0], model->kernels, model->series,
                               &fixture->writer, NULL);
    if (rc == 0)
        rc = store_append(fixture->writer, &batch, NULL);
    if (rc == 0)
        rc = store_writer_finish(fixture->writer, NULL);
    batch_clear(&batch);
    return rc;
}

TEST(an_import_that_meets_a_full_disk_at_any_write_makes_no_store)
{
    for (int nth = 0, rc = -1; rc != 0; nth += 1 + nth / 16) {
        struct fixture fixture;
        prepare(&fixture);
        fill_disk_after((unsigned)nth);
        rc = import_one_batch(&fixture);
        end(&fixture);
        assert_true(free_disk() || nth > 50);
        assert_int_equal(access(dirname(fixture.folder), F_OK), rc == 0 ? 0 : -1);
    }
}

TEST(an_empty_store_goes_with_its_maker_unless_another_has_it_open)
{
    struct fixture fixture;
    struct store *maker;
    prepare(&fixture);
    assert_ok(store_open(fixture.folder, STORE_WRITE, &maker, &err));
    store_close(maker);
    assert_int_equal(access(fixture.folder, F_OK), -1);

    assert_ok(store_open(fixture.folder, STORE_WRITE, &maker, &err));
    assert_ok(store_open(fixture.folder, STORE_WRITE, &fixture.store, &err));
    store_close(maker);
    fixture.writer = model_open_writer(&fixture.model, fixture.store, 0);
    append_stride(&fixture, 0);
    start_reading(&fixture);
    assert_int_equal(strides_stored(&fixture), 1);
    end(&fixture);
}

TEST(a_writer_notices_that_its_store_was_overwritten_in_place)
{
    static const char *const changes[] = {
        "DELETE FROM recordings", "UPDATE recordings SET name = 'another'",
        "UPDATE recordings SET to_ns = to_ns - 1", /* an earlier copy */
    };
    for (size_t i = 0; i < COUNT_OF(changes); i++) {
        struct fixture fixture;
        prepare(&fixture);
        start_writing(&fixture);
        append_stride(&fixture, 0);
        sql(&fixture, changes[i]);
        struct batch batch = {0};
        model_invent(&fixture.model, MINUTE, &batch);
        assert_int_equal(store_append(fixture.writer, &batch, NULL), -ESTALE);
        batch_clear(&batch);
        end(&fixture);
    }
}

TEST(the_size_cap_takes_the_oldest_fine_data_and_keeps_the_totals)
{
    enum { STRIDES = 250, CAP_BYTES = 1 << 20 };
    struct fixture fixture;
    prepare(&fixture);
    start_writing(&fixture);
    for (int64_t stride = 0; stride < STRIDES / 2; stride++)
        append_stride(&fixture, stride);
    stop(&fixture);
    assert_true(folder_bytes(&fixture) > CAP_BYTES);

    setenv("WARPWATCH_STORE_MAX_SIZE", "1MiB", 1);
    start_writing(&fixture);
    unsetenv("WARPWATCH_STORE_MAX_SIZE");
    for (int64_t stride = STRIDES / 2; stride < STRIDES; stride++) {
        append_stride(&fixture, stride);
        assert_in_range(folder_bytes(&fixture), 1, CAP_BYTES);
    }
    assert_int_equal(strides_stored(&fixture), STRIDES);
    struct window last = {MODEL_EPOCH_NS + (STRIDES / 2 - 10) * NS_PER_S, INT64_MAX};
    assert_int_equal(model_resolution(&fixture.model, fixture.store, last), BUCKET_NS);
    assert_int_equal(model_resolution(&fixture.model, fixture.store, MINUTE), NS_PER_S);
    end(&fixture);
}

TEST(a_flood_of_events_stays_under_the_cap)
{
    struct fixture fixture;
    prepare(&fixture);
    setenv("WARPWATCH_STORE_MAX_SIZE", "1MiB", 1);
    start_writing(&fixture);
    unsetenv("WARPWATCH_STORE_MAX_SIZE");
    static char detail[1000];
    memset(detail, 'x', sizeof(detail) - 1);
    for (int64_t second = 0; second < 100; second++) {
        struct batch batch = {0};
        for (int64_t i = 0; i < 30; i++)
            batch_add_event(&batch, &(struct event){MODEL_EPOCH_NS + second * NS_PER_S,
                                                    .kind = EVENT_NOTICE, .detail = detail});
        assert_ok(store_append(fixture.writer, &batch, &err));
        assert_ok(store_maintain(fixture.writer, MODEL_EPOCH_NS + second * NS_PER_S, &err));
        assert_in_range(folder_bytes(&fixture), 1, 1 << 20);
        batch_clear(&batch);
    }
    assert_int_equal(sql(&fixture, "SELECT max(time_ns) FROM events"),
                     MODEL_EPOCH_NS + 99 * NS_PER_S);
    end(&fixture);
}

TEST(retention_follows_the_environment)
{
    static const char *const wrong[] = {"6", "-1h", "6 hours", "nan", "h"};
    struct fixture fixture;
    prepare(&fixture);
    for (size_t i = 0; i < COUNT_OF(wrong); i++) {
        struct error err;
        setenv("WARPWATCH_KEEP_1S", wrong[i], 1);
        assert_int_equal(store_open(fixture.folder, STORE_WRITE, &fixture.store, &err), -EINVAL);
        assert_non_null(strstr(err.text, "WARPWATCH_KEEP_1S must be a duration"));
    }
    setenv("WARPWATCH_KEEP_1S", "1.5h", 1);
    start_writing(&fixture);
    unsetenv("WARPWATCH_KEEP_1S");
    append_stride(&fixture, 0);
    assert_ok(store_maintain(fixture.writer, MODEL_EPOCH_NS + 89 * NS_PER_MIN, &err));
    assert_int_equal(model_resolution(&fixture.model, fixture.store, MINUTE), BUCKET_NS);
    assert_ok(store_maintain(fixture.writer, MODEL_EPOCH_NS + 91 * NS_PER_MIN, &err));
    assert_int_equal(model_resolution(&fixture.model, fixture.store, MINUTE), NS_PER_MIN);
    assert_int_equal(strides_stored(&fixture), 1);
    end(&fixture);
}

static void assert_refused(struct fixture *fixture, int rc, const char *message)
{
    for (enum store_mode mode = STORE_READ; mode <= STORE_WRITE; mode++) {
        struct error err;
        assert_int_equal(store_open(fixture->folder, mode, &fixture->store, &err), rc);
        assert_non_null(strstr(err.text, message));
    }
}

TEST(newer_and_foreign_databases_are_refused)
{
    struct fixture fixture;
    prepare(&fixture);
    start_writing(&fixture);
    stop(&fixture);
    sql(&fixture, "PRAGMA user_version = 99");
    assert_refused(&fixture, -EPROTONOSUPPORT, "version 99");
    sql(&fixture, "PRAGMA application_id = 0");
    assert_refused(&fixture, -EBADMSG, "another program");
    FILE *file = fopen(file_of(&fixture, "store.db"), "w");
    fputs("some notes, long enough to be taken for a database's header", file);
    fclose(file);
    assert_refused(&fixture, -EBADMSG, "is no store");
    end(&fixture);
}

static int ignore_bucket(void *context, size_t track, const struct bucket *bucket)
{
    (void)context, (void)track, (void)bucket;
    return 0;
}

TEST(a_damaged_block_is_reported_and_does_not_stop_upkeep)
{
    struct fixture fixture;
    prepare(&fixture);
    start_writing(&fixture);
    for (int64_t stride = 0; stride < 3; stride++)
        append_stride(&fixture, stride);
    sql(&fixture, "UPDATE drafts SET data = substr(data, 1, 99) WHERE id = 2");

    struct error cause;
    struct store_query query = {&fixture.model.selection, MINUTE, 0};
    assert_int_equal(store_read_buckets(fixture.store, &query, fixture.model.kernels, ignore_bucket,
                                        NULL, &cause),
                     -EBADMSG);
    assert_non_null(strstr(cause.text, "damaged"));
    assert_ok(store_writer_finish(fixture.writer, &err));
    assert_int_equal(strides_stored(&fixture), 2);
    end(&fixture);
}

TEST(a_scratch_store_keeps_everything)
{
    struct fixture fixture;
    prepare(&fixture);
    assert_ok(store_open_scratch(&fixture.store, &err));
    fixture.writer = model_open_writer(&fixture.model, fixture.store, 0);
    model_append(&fixture.model, fixture.writer, 0, MINUTE);
    assert_ok(store_maintain(fixture.writer, MINUTE.to_ns + 200 * NS_PER_DAY, &err));
    model_check(&fixture.model, fixture.store, MINUTE, BUCKET_NS);
    end(&fixture);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_kill_at_any_moment_loses_no_append_and_splits_none),
        cmocka_unit_test(a_killed_import_is_never_seen_and_is_cleared_away),
        cmocka_unit_test(writers_make_and_fill_one_store_at_once_while_it_is_read),
        cmocka_unit_test(a_pinned_reader_sees_one_state_and_its_log_is_emptied_once_it_leaves),
        cmocka_unit_test(another_user_reads_a_folder_that_cannot_be_written),
        cmocka_unit_test(a_full_disk_at_any_write_loses_only_that_append),
        cmocka_unit_test(a_store_that_could_not_be_made_is_made_later),
        cmocka_unit_test(an_import_that_meets_a_full_disk_at_any_write_makes_no_store),
        cmocka_unit_test(an_empty_store_goes_with_its_maker_unless_another_has_it_open),
        cmocka_unit_test(a_writer_notices_that_its_store_was_overwritten_in_place),
        cmocka_unit_test(the_size_cap_takes_the_oldest_fine_data_and_keeps_the_totals),
        cmocka_unit_test(a_flood_of_events_stays_under_the_cap),
        cmocka_unit_test(retention_follows_the_environment),
        cmocka_unit_test(newer_and_foreign_databases_are_refused),
        cmocka_unit_test(a_damaged_block_is_reported_and_does_not_stop_upkeep),
        cmocka_unit_test(a_scratch_store_keeps_everything),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
