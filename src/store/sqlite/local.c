/* Opens and closes a local store, and fills in its table of functions. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "store/sqlite/internal.h"
#include "store/sqlite/locks.h"

static void local_close(struct store *store)
{
    struct local *local = (struct local *)store;
    folder_disconnect(local);
    block_encoder_free(local->encoder);
    buffer_free(&local->encoded);
    block_cache_free(&local->decoded);
    free(local->folder);
    free(local);
}

static struct database *begin_reading(struct store *store, struct error *err)
{
    struct database *db = &((struct local *)store)->db;
    database_begin(db, ACCESS_READ, err);
    return db;
}

static void local_pin(struct store *store)
{
    ((struct local *)store)->db.pinned = true;
}

static int local_catalog(struct store *store, const struct catalog_filter *filter,
                         struct catalog *out, struct error *err)
{
    struct database *db = begin_reading(store, err);
    catalog_read((struct local *)store, filter, out);
    return database_end(db);
}

static int local_describe(struct store *store, struct stored_recording *stored, struct error *err)
{
    struct database *db = begin_reading(store, err);
    catalog_describe(db, catalog_find(db, stored->recording.id).id, stored);
    return database_end(db);
}

static int local_retained_from(struct store *store, const struct selection *selection,
                               struct retained_from *out, struct error *err)
{
    struct database *db = begin_reading(store, err);
    for (size_t i = 0; i < selection->recordings.count; i++)
        out[i] = catalog_find(db, selection->recordings.items[i]->id).retained;
    return database_end(db);
}

static int local_read_events(struct store *store, const struct store_query *query, uint32_t kinds,
                             size_t limit, event_visitor *visit, void *context, struct error *err)
{
    struct database *db = begin_reading(store, err);
    events_read(db, query, kinds, limit, visit, context);
    return database_end(db);
}

static int local_read_conclusion(struct store *store, const char *key, struct buffer *out,
                                 struct error *err)
{
    if (!((struct local *)store)->bundled.to_ns)
        return 0;
    struct database *db = begin_reading(store, err);
    sqlite3_stmt *find =
        with_text(QUERY(db, "SELECT bytes FROM conclusions WHERE key = ?2", 0), 2, key);
    bool found = false;
    for (; database_next(db, find); found = true)
        buffer_append(out, sqlite3_column_blob(find, 0), (size_t)sqlite3_column_bytes(find, 0));
    database_check(db, out->failed ? -ENOMEM : 0);
    int rc = database_end(db);
    return rc < 0 ? rc : found;
}

static const struct backend local_backend = {
    .close = local_close,
    .writer_open = local_writer_open,
    .append = local_append,
    .maintain = local_maintain,
    .writer_finish = local_writer_finish,
    .writer_close = local_writer_close,
    .pin = local_pin,
    .catalog = local_catalog,
    .describe = local_describe,
    .list_tracks = local_list_tracks,
    .retained = local_retained_from,
    .read_sums = local_read_sums,
    .read_singles = local_read_singles,
    .find_longest = local_find_longest,
    .read_events = local_read_events,
    .read_conclusion = local_read_conclusion,
};

static int set_up(struct local *local, const char *folder, struct error *err)
{
    if ((folder && !(local->folder = strdup(folder))) ||
        (local->writable && !(local->encoder = block_encoder_new())))
        return error_set(err, -ENOMEM, "no memory to open a store");
    local->db.name = folder               ? local->folder
                     : local->memory_name ? "in memory"
                                          : "in temporary files";
    int rc = folder && local->writable ? retention_from_environment(&local->given, err) : 0;
    return rc < 0 ? rc : folder_connect(local, err);
}

static int open_local(const char *folder, const char *memory_name, enum store_mode mode,
                      struct store **out, struct error *err)
{
    struct local *local = calloc(1, sizeof(*local));
    if (!local)
        return error_set(err, -ENOMEM, "no memory to open a store");
    local->store.backend = &local_backend;
    local->lock = -1;
    local->memory_name = memory_name;
    local->writable = mode == STORE_WRITE;

    int rc = set_up(local, folder, err);
    local->memory_name = NULL;
    if (rc < 0)
        local_close(&local->store);
    else
        *out = &local->store;
    return rc;
}

int local_open(const char *folder, enum store_mode mode, struct store **out, struct error *err)
{
    return open_local(folder, NULL, mode, out, err);
}

int local_open_memory(const char *name, struct store **out, struct error *err)
{
    int rc = open_local(NULL, name ? name : "bundle", STORE_WRITE, out, err);
    if (rc < 0)
        return rc;
    struct local *local = (struct local *)*out;
    struct database *db = begin_reading(*out, err);
    local->bundled.from_ns =
        database_pragma(db, "SELECT value FROM settings WHERE name = 'bundled_from_ns'");
    local->bundled.to_ns =
        database_pragma(db, "SELECT value FROM settings WHERE name = 'bundled_to_ns'");
    local->writable = local->bundled.to_ns == 0;
    rc = database_end(db);
    if (rc == 0 && local->writable) {
        database_begin(db, ACCESS_WRITE, err);
        database_script(
            db, "CREATE TABLE IF NOT EXISTS conclusions (key TEXT PRIMARY KEY, bytes BLOB)");
        rc = database_end(db);
    }
    if (rc < 0) {
        local_close(*out);
        *out = NULL;
        return rc;
    }
    return !local->writable;
}

int local_add_conclusion(struct store *store, const char *key, const void *bytes, size_t size,
                         struct error *err)
{
    struct database *db = &((struct local *)store)->db;
    database_begin(db, ACCESS_WRITE, err);
    sqlite3_stmt *put = with_text(QUERY(db, "REPLACE INTO conclusions VALUES (?2, ?3)", 0), 2, key);
    if (put)
        sqlite3_bind_blob64(put, 3, bytes, size, SQLITE_STATIC);
    database_run(db, put);
    return database_end(db);
}

int local_seal_as_bundle(struct store *store, struct window window, struct error *err)
{
    struct local *local = (struct local *)store;
    database_begin(&local->db, ACCESS_WRITE, err);
    RUN(&local->db, "INSERT INTO settings VALUES ('bundled_from_ns', ?1), ('bundled_to_ns', ?2)",
        window.from_ns, window.to_ns);
    local->bundled = window;
    local->writable = false;
    return database_end(&local->db);
}

void local_keep_hosts_apart(char folder[PATH_MAX])
{
    char host[HOST_NAME_MAX + 1] = "", own[PATH_MAX];
    gethostname(host, sizeof(host) - 1);
    if (snprintf(own, sizeof(own), "%s/hosts/%s", folder, host) < PATH_MAX &&
        (access(own, F_OK) == 0 || locks_has_other_host(folder)))
        memcpy(folder, own, PATH_MAX);
}
