/* What the files of the local store share.
 *
 * Numbers are kept in blocks, each of one partition and tier. A new block is a draft. Sealing
 * merges the drafts of one span of time into final blocks, and in the same transaction adds
 * their sums to the next tier as a new draft. So at any moment a tier is whole together with the
 * drafts of the tiers below it, and late data is just another draft. */
#pragma once

#include "store/rows/block.h"
#include "store/rows/block_cache.h"
#include "store/settings.h"
#include "store/sqlite/database.h"
#include "store/sqlite/files.h"
#include "store/sqlite/local.h"
#include "store/sqlite/stamp.h"

struct local {
    struct store store;
    struct database db;
    char *folder;            /* NULL for a scratch store */
    const char *memory_name; /* while a store in memory is being opened */
    struct window bundled;   /* what it holds, if it is a bundle */
    struct block_cache decoded;
    bool is_spool;
    bool writable;    /* and only then are the fields below set */
    int lock;         /* the lock file, or negative */
    bool made;        /* this handle found no database, and set out to make one */
    size_t made_from; /* the length of the path of the first folder that it made, or 0 */
    bool connected;   /* to these files */
    struct file_identity files[STORE_FILES];
    struct stamp stamp;
    int64_t untrimmed_bytes;    /* of the log, which readers kept from being emptied */
    struct retention given;     /* by the environment */
    struct retention retention; /* as limits_load() last found them */
    struct block_encoder *encoder;
    struct buffer encoded;
};

/* The rows of a signal that are filed together: see enum partitioning. */
struct partition {
    int64_t recording;
    enum signal signal;
    int64_t number; /* a track's key; for BY_NAME, place / NAMES_PER_PARTITION; else 0 */
};

struct local_recording {
    int64_t id; /* 0 if the store has none of that name */
    struct retained_from retained;
};

/* What a recording's items age from, in SQL: the given time, or when it was imported. */
#define AGED_SQL(recording, time)                                                                  \
    "(SELECT iif(imported, created_ns, " time ") FROM recordings WHERE id = " recording ")"

/* What a row of `recordings` ages from. An index has this text, so it never changes. */
#define RECORDING_AGED_SQL "CASE WHEN imported THEN created_ns ELSE coalesce(to_ns, created_ns) END"

/* folder.c */

int folder_connect(struct local *local, struct error *err);

/* Also removes a store that this handle made, if it stayed empty and no other writer has it open.
 */
void folder_disconnect(struct local *local);

/* -ESTALE if the folder no longer holds the files that this writer has open. */
int folder_check(struct local *local, struct error *err);

/* Outside a transaction: empty the write-ahead log, if readers let them; the second only when it
 * is too large. */
void folder_empty_log(struct local *local);
void folder_trim_log(struct local *local);
int64_t folder_log_allowance_bytes(const struct local *local);

/* limits.c: inside a write transaction */

/* False while the limits are only a guess, by which nothing should be deleted for its age. */
bool limits_load(struct local *local);

/* Makes what the environment gives the store's own limits, and ends the guessing. */
void limits_save(struct local *local);
bool limits_are_given(const struct local *local);

/* For a store of format 1, which did not keep its limits. */
void limits_guess(struct database *db);

/* catalog.c */

struct local_recording catalog_find(struct database *db, const char *name);
int64_t catalog_put_recording(struct database *db, const struct recording *recording);
void catalog_put_labels(struct database *db, int64_t recording, const struct labels *labels,
                        const struct labels *facts);
void catalog_put_track(struct database *db, int64_t recording, const struct track *track);
void catalog_raise_retained_from(struct database *db, int64_t recording, enum resolution resolution,
                                 int64_t from_ns);
void catalog_read_one(struct database *db, int64_t id, struct stored_recording *out);
void catalog_read(struct local *local, const struct catalog_filter *filter, struct catalog *out);
void catalog_describe(struct database *db, int64_t id, struct stored_recording *out);

/* dictionary.c: the numbers that stand for names in a recording's blocks */

/* Adds the name if it is new. For a signal BY_NAME the number is a place. */
int64_t dictionary_number(struct database *db, int64_t recording, enum signal signal,
                          const char *name);

/* The name of a number in a partition's keys. It lasts until the next call. */
const char *dictionary_name(struct database *db, struct partition partition, uint32_t number);

/* spool.c: in a spool, an append notes the change, then each thing that it changed */

void spool_note_change(struct local *local, int64_t recording);
void spool_note_rows(struct local *local, struct partition partition, size_t tier,
                     struct window window);
void spool_note_event(struct local *local, int64_t recording, int64_t id, int64_t time_ns);

/* events.c */

#define LONG_EVENT_NS (10 * NS_PER_S)

void events_visit_one(struct database *db, int64_t id, size_t recording, event_visitor *visit,
                      void *context);
int64_t events_put(struct database *db, int64_t recording, const struct event *event); /* its id */
void events_read(struct database *db, const struct store_query *query, uint32_t kinds, size_t limit,
                 event_visitor *visit, void *context);

/* activity.c */

int local_list_tracks(struct store *store, const struct store_query *query,
                      track_key_visitor *visit, void *context, struct error *err);

/* seal.c: each does a bounded piece, and tells whether there may be more to do */

bool seal_due(struct local *local, int64_t now_ns);
bool seal_recording(struct local *local, int64_t recording);

/* expire.c: likewise */

bool expire_by_age(struct local *local, int64_t now_ns);
bool expire_by_size(struct local *local, int64_t now_ns);
void expire_abandoned_imports(struct local *local);

/* writer.c and reader.c: the backend's functions */

int local_writer_open(struct store *store, const struct recording *recording,
                      struct store_writer **out, struct error *err);
int local_append(struct store_writer *writer, const struct append *append, struct error *err);
int local_maintain(struct store_writer *writer, struct upkeep_time now, struct error *err);
int local_writer_finish(struct store_writer *writer, struct error *err);
void local_writer_close(struct store_writer *writer);

int local_read_sums(struct store *store, const struct row_read *read, struct error *err);
int local_read_singles(struct store *store, const struct row_read *read, struct error *err);
int local_find_longest(struct store *store, const struct row_read *read, struct longest *longest,
                       struct error *err);
