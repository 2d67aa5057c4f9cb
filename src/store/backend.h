/* What a kind of store implements. The functions mean what their namesakes in store.h and signal.h
 * do; store.c has checked their arguments, and hands on only reads that can hold something. */
#pragma once

#include "store/rows/longest.h"
#include "store/signals/signal.h"
#include "store/store.h"

/* Both come first in a backend's own structs. */
struct store {
    const struct backend *backend;
};

struct store_writer {
    const struct backend *backend;
    struct names *names[SIGNALS]; /* number the names in each signal's keys; set by store.c */
    int64_t shift_ns;
};

/* Rows from a bundle. Their keys are numbered as those of a batch's would be. */
struct loose_rows {
    enum signal signal;
    enum resolution resolution;
    uint64_t track;                /* or 0 */
    const struct row_buffer *rows; /* for BY_NAME, each has one entry */
};

struct append {
    const struct batch *batch;
    struct names *const *names;     /* by signal */
    int64_t shift_ns;               /* to add to each time */
    const struct loose_rows *loose; /* or NULL */
};

/* Rolling up goes by the times in the store, and expiry by one that a wrong clock cannot advance.
 */
struct upkeep_time {
    int64_t rollup_ns, expiry_ns;
};

typedef int track_key_visitor(void *context, size_t recording, uint64_t track);

struct backend {
    void (*close)(struct store *store);

    int (*writer_open)(struct store *store, const struct recording *recording,
                       struct store_writer **out, struct error *err);
    int (*append)(struct store_writer *writer, const struct append *append, struct error *err);
    int (*maintain)(struct store_writer *writer, struct upkeep_time now, struct error *err);
    int (*writer_finish)(struct store_writer *writer, struct error *err);
    void (*writer_close)(struct store_writer *writer);

    void (*pin)(struct store *store); /* if it has transactions */
    int (*catalog)(struct store *store, const struct catalog_filter *filter, struct catalog *out,
                   struct error *err);
    int (*describe)(struct store *store, struct stored_recording *stored,
                    struct error *err); /* if it lists briefly */

    /* Visits the tracks that have rows or events in the window, and maybe others, maybe twice. */
    int (*list_tracks)(struct store *store, const struct store_query *query,
                       track_key_visitor *visit, void *context, struct error *err);

    /* Fills in one item of `out`, which comes zeroed, for each selected recording. */
    int (*retained)(struct store *store, const struct selection *selection,
                    struct retained_from *out, struct error *err);
    int (*read_sums)(struct store *store, const struct row_read *read, struct error *err);
    int (*read_singles)(struct store *store, const struct row_read *read, struct error *err);

    /* Offers at least the rows that belong among the longest. */
    int (*find_longest)(struct store *store, const struct row_read *read, struct longest *longest,
                        struct error *err);
    int (*read_events)(struct store *store, const struct store_query *query, uint32_t kinds,
                       size_t limit, event_visitor *visit, void *context, struct error *err);
    int (*read_conclusion)(struct store *store, const char *key, struct buffer *out,
                           struct error *err); /* if it can be a bundle */
};

/* Whether a read takes in the events of this track, or with 0 those of the whole recording. */
bool selection_has_track(const struct selection *selection, size_t recording, uint64_t track);

/* The tracks or recordings that a read of a signal goes through, by their index. */
struct read_owner {
    size_t recording;
    int64_t partition; /* a track's key, else 0 */
};

size_t read_owner_count(const struct row_read *read);
struct read_owner read_owner_at(const struct row_read *read, size_t index);
