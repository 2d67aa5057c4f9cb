/* The folder of a local store: making it, connecting to its database, and leaving it. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "store/sqlite/internal.h"
#include "store/sqlite/locks.h"
#include "store/sqlite/schema.h"

enum { BUSY_TIMEOUT_MS = 20000, RETIRE_TIMEOUT_MS = 200, PAGE_BYTES = 4096, SET_UP_TRIES = 16 };

/* Where readers overlap, emptying the log waits for two answers in turn, of up to a second each. */
enum { TRIM_TIMEOUT_MS = 2000 };

#define COPY_PAUSE_NS (200 * NS_PER_MS)
enum { COPY_PAUSES = 3000 };

int64_t folder_log_allowance_bytes(const struct local *local)
{
    return min_i64(local->retention.max_bytes / 4, 16 << 20);
}

void folder_empty_log(struct local *local)
{
    if (folder_check(local, NULL) < 0)
        return;
    sqlite3_busy_timeout(local->db.handle, TRIM_TIMEOUT_MS);
    sqlite3_wal_checkpoint_v2(local->db.handle, NULL, SQLITE_CHECKPOINT_TRUNCATE, NULL, NULL);
    sqlite3_busy_timeout(local->db.handle, BUSY_TIMEOUT_MS);
}

static int64_t size_of_log(const struct local *local)
{
    struct stat info;
    return stat(files_path(local->folder, FILE_LOG).text, &info) == 0 ? info.st_size : 0;
}

/* A reader that has been stopped is not waited for again until the log has grown some more. */
void folder_trim_log(struct local *local)
{
    int64_t bytes = size_of_log(local), allowance = folder_log_allowance_bytes(local);
    local->untrimmed_bytes = min_i64(local->untrimmed_bytes, bytes);
    if (bytes <= max_i64(allowance * 3 / 4, local->untrimmed_bytes + allowance / 8))
        return;
    folder_empty_log(local);
    local->untrimmed_bytes = size_of_log(local);
}

int folder_check(struct local *local, struct error *err)
{
    for (enum store_file file = FILE_DATABASE; local->folder && file < STORE_FILES; file++) {
        if (!files_is_same(local->folder, file, local->files[file]))
            return error_set(err, -ESTALE, "store %s: %s was deleted or replaced", local->folder,
                             files_name(file));
    }
    if (local->folder && !stamp_is_intact(&local->stamp, &local->db))
        return error_set(err, -ESTALE, "store %s: " DATABASE_FILE " was deleted or replaced",
                         local->folder);
    return 0;
}

static int make_folders(struct local *local)
{
    struct path path = files_folder(local->folder);
    for (char *slash = strchr(path.text + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        if (mkdir(path.text, 0700) == 0)
            local->made_from = local->made_from ? local->made_from : (size_t)(slash - path.text);
        else if (errno != EEXIST)
            return -errno;
        *slash = '/';
    }
    return 0;
}

static void remove_made_folders(const struct local *local)
{
    struct path path = files_folder(local->folder);
    char *slash;
    while ((slash = strrchr(path.text, '/')) && slash >= path.text + local->made_from) {
        *slash = '\0';
        rmdir(path.text); /* fails if another has put something there */
    }
}

/* Starts again if the maker of an empty store removed it meanwhile. */
static int lock_for_set_up(struct local *local)
{
    int rc = -ENOENT;
    for (int tries = 0; rc == -ENOENT && tries < SET_UP_TRIES; tries++) {
        rc = make_folders(local);
        rc = rc < 0 ? rc : locks_open_for_set_up(local->folder);
        struct stat info;
        if (rc >= 0 && fstat(rc, &info) == 0 && info.st_nlink == 0) {
            close(rc);
            rc = -ENOENT;
        }
    }
    return rc;
}

/* A log and an index that have outlived their database must not pass for those of a new one.
 * SQLite gives its other files the mode of the database. mknod() opens no descriptor, whose
 * closing would drop the locks of other connections in this process. */
static int make_database(struct local *local, const char *path)
{
    struct stat info;
    local->made = lstat(path, &info) < 0 && errno == ENOENT;
    if (!local->made)
        return 0;
    files_remove(local->folder, FILE_LOG);
    files_remove(local->folder, FILE_INDEX);
    if (mknod(path, S_IFREG | 0600, 0) == 0)
        return 0;
    local->made = errno != EEXIST;
    return local->made ? -errno : 0;
}

static void open_handle(struct database *db, const char *path, int flags, const char *vfs)
{
    if (sqlite3_open_v2(path, &db->handle, flags | SQLITE_OPEN_NOMUTEX, vfs) != SQLITE_OK) {
        database_fail_sqlite(db);
        return;
    }
    sqlite3_busy_timeout(db->handle, BUSY_TIMEOUT_MS);
    sqlite3_db_config(db->handle, SQLITE_DBCONFIG_TRUSTED_SCHEMA, 0, NULL);
    sqlite3_db_config(db->handle, SQLITE_DBCONFIG_ENABLE_FKEY, 1, NULL);
    /* Those who may not write to the folder can read only while the log's files exist. */
    int persist = 1;
    sqlite3_file_control(db->handle, "main", SQLITE_FCNTL_PERSIST_WAL, &persist);
}

static int check_schema(struct database *db, enum access access)
{
    database_begin(db, access, db->err);
    schema_prepare(db, access);
    return database_end(db);
}

static int prepare_to_write(struct local *local)
{
    struct database *db = &local->db;
    /* Commits are not synced: they outlive the process, and a power cut loses only the last. */
    database_script(db, "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;"
                        "PRAGMA secure_delete = OFF; PRAGMA cache_size = -1024;"
                        "PRAGMA temp_store = MEMORY");
    database_begin(db, ACCESS_WRITE, db->err);
    schema_prepare(db, ACCESS_WRITE);
    limits_load(local);
    int rc = database_end(db);
    if (rc < 0)
        return rc;
    int64_t log_bytes = folder_log_allowance_bytes(local) / 4;
    char script[128];
    snprintf(script, sizeof(script),
             "PRAGMA wal_autocheckpoint = %d; PRAGMA journal_size_limit = %d",
             (int)(log_bytes / PAGE_BYTES), (int)log_bytes * 2);
    database_script(db, script);
    return stamp_begin_watching(&local->stamp, db);
}

/* After a failure the lock for set-up is kept, so that what was made is still ours to remove. */
static int connect_to_write(struct local *local)
{
    struct database *db = &local->db;
    struct path path = files_path(local->folder, FILE_DATABASE);
    int lock = local->lock = lock_for_set_up(local);
    int rc = lock < 0                              ? lock
             : locks_has_other_host(local->folder) ? -EREMOTE
                                                   : make_database(local, path.text);
    if (rc == 0)
        rc = locks_join_writers(lock);
    if (rc == 0)
        rc = locks_join_host(lock);
    if (rc < 0)
        return error_set(db->err, rc, "cannot write a store in %s: %s", local->folder,
                         locks_explain(rc));

    open_handle(db, path.text, SQLITE_OPEN_READWRITE, NULL);
    rc = check_schema(db, ACCESS_READ);
    if (rc == -ENOENT)
        database_script(db, "PRAGMA page_size = 4096; PRAGMA auto_vacuum = INCREMENTAL");
    if (rc == 0 || rc == -ENOENT)
        rc = prepare_to_write(local);
    if (rc < 0)
        return rc;
    for (enum store_file file = FILE_DATABASE; file < STORE_FILES; file++)
        local->files[file] = files_identify(local->folder, file);
    local->connected = true;
    locks_end_set_up(lock);
    return 0;
}

/* A copy without its index of the log, in a folder where none can be made, has no writer. SQLite
 * reads it when told not to lock, and to keep that index in memory. */
static int connect_to_copy(struct local *local)
{
    struct path log = files_path(local->folder, FILE_LOG),
                path = files_path(local->folder, FILE_DATABASE);
    bool has_log = access(log.text, F_OK) == 0;
    struct buffer uri = {0};
    buffer_puts(&uri, "file:");
    for (const char *c = path.text; *c; c++)
        buffer_printf(&uri, "%%%02x", (unsigned char)*c);
    buffer_puts(&uri, has_log ? "" : "?immutable=1");

    if (database_check(&local->db, uri.failed ? -ENOMEM : 0))
        open_handle(&local->db, uri.data, SQLITE_OPEN_READONLY | SQLITE_OPEN_URI, "unix-none");
    buffer_free(&uri);
    database_script(&local->db, "PRAGMA locking_mode = EXCLUSIVE");
    return check_schema(&local->db, ACCESS_READ);
}

static int connect_to_read(struct local *local)
{
    struct database *db = &local->db;
    struct path path = files_path(local->folder, FILE_DATABASE),
                index = files_path(local->folder, FILE_INDEX);
    if (faccessat(AT_FDCWD, path.text, R_OK, AT_EACCESS) < 0) {
        if (errno == ENOENT)
            return error_set(db->err, -ENOENT, "there is no store in %s", local->folder);
        return error_set(db->err, -errno, "cannot read a store in %s: %s", local->folder,
                         strerror(errno));
    }
    if (locks_has_other_host(local->folder))
        return error_set(db->err, -EREMOTE, "cannot read a store in %s: %s", local->folder,
                         locks_explain(-EREMOTE));
    if (access(index.text, F_OK) < 0 && faccessat(AT_FDCWD, local->folder, W_OK, AT_EACCESS) < 0)
        return connect_to_copy(local);
    open_handle(db, path.text, SQLITE_OPEN_READONLY, NULL);
    return check_schema(db, ACCESS_READ);
}

int folder_connect(struct local *local, struct error *err)
{
    local->db.err = err;
    if (local->memory_name) {
        open_handle(&local->db, local->memory_name, SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE,
                    "memdb");
        database_script(&local->db, "PRAGMA temp_store = MEMORY");
        int rc = check_schema(&local->db, ACCESS_READ);
        return rc == -ENOENT ? check_schema(&local->db, ACCESS_WRITE) : rc;
    }
    if (!local->folder) {
        open_handle(&local->db, "", SQLITE_OPEN_READWRITE, NULL);
        return check_schema(&local->db, ACCESS_WRITE);
    }
    if (strlen(local->folder) >= PATH_MAX - FILE_NAME_MAX)
        return error_set(err, -ENAMETOOLONG, "the store's path is too long");
    struct stat info;
    if (stat(local->folder, &info) == 0 && !S_ISDIR(info.st_mode))
        return error_set(err, -ENOTDIR,
                         "%s is a file, and a store is the folder that holds " DATABASE_FILE,
                         local->folder);
    return local->writable ? connect_to_write(local) : connect_to_read(local);
}

static bool still_has(const struct local *local, enum store_file file)
{
    return files_is_same(local->folder, file, local->files[file]);
}

/* If so, no other can open it to write until the lock's descriptor is closed. With no other writer,
 * an import that is not visible has failed. */
static bool is_alone_and_empty(struct local *local)
{
    if (locks_begin_set_up(local->lock) < 0 || !locks_shut_out_writers(local->lock) ||
        folder_check(local, NULL) < 0)
        return false;
    database_begin(&local->db, ACCESS_READ, NULL);
    int64_t count = database_pragma(&local->db, "SELECT count(*) FROM recordings WHERE visible");
    return database_end(&local->db) == 0 && count == 0;
}

/* A copy that is still being written must not be opened: it would look damaged, or blank. */
static void wait_for_copy(const struct local *local)
{
    struct path path = files_path(local->folder, FILE_DATABASE);
    struct stat before = {0}, now;
    for (int i = 0;
         i < COPY_PAUSES && stat(path.text, &now) == 0 && (i == 0 || now.st_size != before.st_size);
         i++) {
        before = now;
        clock_sleep_ns(COPY_PAUSE_NS);
    }
}

/* When a database and its log have been parted, the database gets what the log holds, wherever
 * either now is, unless it was overwritten. What is left of the log goes, or it would be applied
 * to the wrong database. */
static void retire_log(struct local *local, bool overwritten)
{
    sqlite3_busy_timeout(local->db.handle, RETIRE_TIMEOUT_MS);
    sqlite3_db_config(local->db.handle, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, overwritten, NULL);
    if (!overwritten)
        sqlite3_wal_checkpoint_v2(local->db.handle, NULL, SQLITE_CHECKPOINT_FULL, NULL, NULL);
    locks_begin_set_up(local->lock);
    if (still_has(local, FILE_LOG))
        files_remove(local->folder, FILE_LOG);
    if (still_has(local, FILE_INDEX))
        files_remove(local->folder, FILE_INDEX);
    if (overwritten)
        wait_for_copy(local);
}

void folder_disconnect(struct local *local)
{
    bool overwritten = local->connected && !stamp_is_intact(&local->stamp, &local->db);
    if (overwritten ||
        (local->connected && !(still_has(local, FILE_DATABASE) && still_has(local, FILE_LOG))))
        retire_log(local, overwritten);
    bool unwanted =
        local->made && (!local->connected || (!local->is_spool && is_alone_and_empty(local)));
    database_close(&local->db);
    for (enum store_file file = 0; unwanted && file < STORE_FILES; file++)
        files_remove(local->folder, file);
    if (local->made_from && (unwanted || local->lock < 0))
        remove_made_folders(local);
    if (local->lock >= 0)
        close(local->lock);
}
