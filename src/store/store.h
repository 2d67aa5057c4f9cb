/* Where recordings live. One interface over every kind of store; reads come back aggregated.
 *
 * A store handle belongs to one thread at a time. Any number of handles and processes may read
 * and write one store. */
#pragma once

#include "base/buffer.h"
#include "model/batch.h"

struct store;

enum store_mode { STORE_READ, STORE_WRITE };

/* `location` is a folder, a URL or, to read, a bundle; NULL means $WARPWATCH_STORE, else
 * $XDG_STATE_HOME/warpwatch. STORE_WRITE creates the store, and closing removes it again if it was
 * left empty. STORE_READ gives -ENOENT if there is none, and changes nothing. */
int store_open(const char *location, enum store_mode mode, struct store **out, struct error *err);

/* A private store that vanishes when closed, for questions about files. */
int store_open_scratch(struct store **out, struct error *err);
void store_close(struct store *store); /* accepts NULL */

/* Writing. Each call gives -ESTALE once the store's files have been deleted or replaced: close the
 * writer and the store, and open them anew. -EBUSY says that another process keeps them locked. */

struct store_writer;

/* Creates the recording, or continues the one with that id. The tables of names give the meaning
 * of the numbers in batches; they and the store outlive the writer. An imported recording is
 * invisible until store_writer_finish() succeeds, and leaves no trace without it. */
int store_writer_open(struct store *store, const struct recording *recording, struct names *kernels,
                      struct names *series, struct store_writer **out, struct error *err);

/* All or nothing, and readable at once. Buckets are BUCKET_NS wide and add to any already there;
 * one of a second or a minute lowers the resolution of all up to its end. A track comes in the same
 * batch as its first bucket, or an earlier one. Adjoining gaps of a track are joined. Times before
 * 1970 or after 2112 give -EINVAL. After a failure the writer can be used again. */
int store_append(struct store_writer *writer, const struct batch *batch, struct error *err);

/* Adds so much, a multiple of BUCKET_NS, to the times of all later calls on this writer: the host's
 * clock was stepped, or the host was suspended. Nothing expires sooner for it. */
void store_writer_shift(struct store_writer *writer, int64_t shift_ns);

/* Rolls up, compacts, and applies retention and the size cap, a bounded piece each call. A
 * recorder calls it every few seconds; answers are right whether or not it has run. */
int store_maintain(struct store_writer *writer, int64_t now_ns, struct error *err);

int store_writer_finish(struct store_writer *writer, struct error *err);
void store_writer_close(struct store_writer *writer); /* accepts NULL */

/* Reading */

/* Has all later reads of a STORE_READ handle see the store as the first of them does. Its log
 * cannot be emptied meanwhile, so close it soon. ClickHouse cannot do this: there, each read sees
 * what has arrived by then. */
void store_pin(struct store *store);

/* Whether a writer has the recording open. Only a local store can tell, and only of a recording
 * that ends later than a moment ago does it try. */
enum writer_state { WRITER_UNKNOWN, WRITER_OPEN, WRITER_GONE };

struct stored_recording {
    struct recording recording;
    ARRAY(struct track) tracks;
    bool is_brief; /* its labels, facts and tracks are not loaded yet */
    bool has_gpu;
    enum writer_state writer;
};

struct catalog {
    struct stored_recording *items; /* oldest first; a local store goes by no clock for that */
    size_t count, capacity;
    struct window bundled; /* all that a bundle holds of them; empty for other stores */
};

/* Which recordings to list. A zeroed filter lists all, in full. */
struct catalog_filter {
    const char *run;        /* only the recording with this id, and those that continue it */
    int64_t ended_after_ns; /* only those that end later, and the newest */
    bool brief;             /* the store may leave details to store_describe() */
};

int store_catalog(struct store *store, struct catalog *out, struct error *err);
int store_catalog_some(struct store *store, const struct catalog_filter *filter,
                       struct catalog *out, struct error *err);

/* Loads what a brief entry lacks. */
int store_describe(struct store *store, struct stored_recording *stored, struct error *err);
void catalog_free(struct catalog *catalog);

/* What to read. Visitors are told of recordings and tracks by their index in these lists. */
struct selected_track {
    size_t recording; /* index into selection.recordings */
    const struct track *track;
};

struct selection {
    ARRAY(const struct recording *) recordings;
    ARRAY(struct selected_track) tracks;
};

/* The window is cut into intervals of interval_ns, counted from the epoch, and each is summed. An
 * interval of 0 sums the whole window. Intervals that hold nothing are left out. For all but
 * events, a window that is no multiple of store_resolution() is widened to one. An interval that is
 * a multiple of 100 ms, 1 s, 10 s, 1 min or 10 min is read from sums of that width, so round
 * intervals are the cheapest. */
struct store_query {
    const struct selection *selection;
    struct window window;
    int64_t interval_ns;
};

/* The width of the finest buckets still kept for all of the window: 10 ms, 1 s or 1 min. Give
 * store_read_buckets() a window and interval that are multiples of it. */
int store_resolution(struct store *store, const struct selection *selection, struct window window,
                     int64_t *resolution_ns, struct error *err);

/* For each selected recording: from when on it still has each resolution, of 10 ms, 1 s and 1 min.
 * That is the end of its span for a resolution that is gone. */
struct reach {
    int64_t from_ns[3];
};

int store_reach(struct store *store, const struct selection *selection, struct reach *out,
                struct error *err);

/* Sets active[i] for each selected track that may have something in the window, at a cost that
 * follows the window and not the tracks. The query's interval is its store_resolution(). */
int store_find_active_tracks(struct store *store, const struct store_query *query, bool *active,
                             struct error *err);

/* Visitors return 0 to go on; anything else ends the read and is returned. What they are handed
 * lasts only for the call. Each track's buckets, and each series' points, come in time order. */
typedef int bucket_visitor(void *context, size_t track, const struct bucket *bucket);
typedef int point_visitor(void *context, size_t recording, const char *key,
                          const struct point *point);
typedef int event_visitor(void *context, size_t recording, const struct event *event);

/* Cells are numbered by `kernels`, to which new names are added. */
int store_read_buckets(struct store *store, const struct store_query *query, struct names *kernels,
                       bucket_visitor *visit, void *context, struct error *err);

/* The series whose key starts with `prefix`. */
int store_read_series(struct store *store, const struct store_query *query, const char *prefix,
                      point_visitor *visit, void *context, struct error *err);

/* The same for several prefixes, which costs a fleet little more than one. NULL ends the list, and
 * none starts with another. */
int store_read_series_of(struct store *store, const struct store_query *query,
                         const char *const *prefixes, point_visitor *visit, void *context,
                         struct error *err);

/* The latest `limit` events that overlap the window and whose kind's bit (1 << kind) is in `kinds`,
 * oldest first. Events of tracks that are not selected are left out. */
int store_read_events(struct store *store, const struct store_query *query, uint32_t kinds,
                      size_t limit, event_visitor *visit, void *context, struct error *err);

/* Appends what a bundle holds as concluded under this key, and gives 1; or gives 0. */
int store_read_conclusion(struct store *store, const char *key, struct buffer *out,
                          struct error *err);

/* `sum` adds up `count` samples that are alike. */
typedef int stack_sum_visitor(void *context, size_t track, const struct stack_sample *sum,
                              int64_t count);
typedef int stack_node_visitor(void *context, const struct stack_node *node);

int store_read_stacks(struct store *store, const struct store_query *query,
                      stack_sum_visitor *visit, void *context, struct error *err);

/* The nodes of those samples and their callers, among others; some come more than once. */
int store_read_stack_nodes(struct store *store, const struct store_query *query,
                           stack_node_visitor *visit, void *context, struct error *err);

/* The requests of all selected recordings that ended in one interval. */
struct request_totals {
    int64_t start_ns, count;
    int64_t duration_sum_ns, duration_max_ns;
    int64_t duration_p50_ns, duration_p99_ns;             /* within 2% */
    int64_t sums[REQUEST_VALUES], counts[REQUEST_VALUES]; /* over the requests that have each */
};

typedef int request_totals_visitor(void *context, const struct request_totals *totals);
typedef int request_visitor(void *context, size_t recording, const struct request *request);

int store_read_request_totals(struct store *store, const struct store_query *query,
                              request_totals_visitor *visit, void *context, struct error *err);

/* The `limit` longest requests that ended in the window, longest first. Where the resolution is no
 * longer 10 ms, they are drawn from the 25 longest of each second or minute. */
int store_read_slowest(struct store *store, const struct store_query *query, size_t limit,
                       request_visitor *visit, void *context, struct error *err);

/* Every request that ended in the window, in time order within a recording. Where the resolution is
 * no longer 10 ms, only those longest ones are left. */
int store_read_requests(struct store *store, const struct store_query *query,
                        request_visitor *visit, void *context, struct error *err);

/* The steps of one track that started in one interval. */
struct step_interval {
    int64_t start_ns;
    const struct load_sums *loads; /* one for each class that has steps */
    size_t load_count;
    int64_t longest_step_ns, longest_gap_ns; /* rounded down to microseconds */
};

typedef int step_sums_visitor(void *context, size_t track, const struct step_interval *interval);
typedef int step_visitor(void *context, size_t track, const struct step *step);
typedef int sequence_visitor(void *context, size_t track, const char *text);

int store_read_step_sums(struct store *store, const struct store_query *query,
                         step_sums_visitor *visit, void *context, struct error *err);

/* The steps that started in the window: all, in time order within a track, or the `limit` longest,
 * longest first. Where the resolution is no longer 10 ms, only a track's 2 longest of each second,
 * or 25 of each minute, are left. */
int store_read_steps(struct store *store, const struct store_query *query, step_visitor *visit,
                     void *context, struct error *err);
int store_read_slowest_steps(struct store *store, const struct store_query *query, size_t limit,
                             step_visitor *visit, void *context, struct error *err);

/* The texts of model/sequence.h that were stored in the window. They are added to `texts`. */
int store_read_sequences(struct store *store, const struct store_query *query, struct names *texts,
                         sequence_visitor *visit, void *context, struct error *err);
