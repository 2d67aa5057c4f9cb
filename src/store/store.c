/* Picks the kind of store that a location names, and checks what is handed to any of them. */
#include "store/store.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "store/backend.h"
#include "store/bundle/bundle.h"
#include "store/clickhouse/fleet.h"
#include "store/signals/signal.h"
#include "store/sqlite/local.h"

/* The default store, or a folder inside it. */
static int state_folder(const char *inside, char folder[PATH_MAX], struct error *err)
{
    const char *state = text_variable("XDG_STATE_HOME"), *home = text_variable("HOME");
    if (!state && !home)
        return error_set(err, -ENOENT, "HOME is not set: name a folder with %s",
                         *inside ? "WARPWATCH_SPOOL" : "--store");
    snprintf(folder, PATH_MAX, "%s%s/warpwatch%s", state ? state : home,
             state ? "" : "/.local/state", inside);
    return 0;
}

static int open_url(const char *url, enum store_mode mode, struct store **out, struct error *err)
{
    char folder[PATH_MAX] = "";
    const char *spool = text_variable("WARPWATCH_SPOOL");
    int rc = spool || mode == STORE_READ ? 0 : state_folder("/spool", folder, err);
    return rc < 0 ? rc : fleet_open(url, mode, spool ? spool : folder, out, err);
}

int store_open(const char *location, enum store_mode mode, struct store **out, struct error *err)
{
    if (!location)
        location = text_variable("WARPWATCH_STORE");
    if (location && (!*location || strstr(location, "://")))
        return open_url(location, mode, out, err);
    if (location && mode == STORE_READ && bundle_is_at(location))
        return bundle_open(location, out, err);
    char folder[PATH_MAX];
    int rc = location ? 0 : state_folder("", folder, err);
    if (rc == 0 && !location)
        local_keep_hosts_apart(folder);
    return rc < 0 ? rc : local_open(location ? location : folder, mode, out, err);
}

int store_open_scratch(struct store **out, struct error *err)
{
    return local_open(NULL, STORE_WRITE, out, err);
}

void store_close(struct store *store)
{
    if (store)
        store->backend->close(store);
}

int store_writer_open(struct store *store, const struct recording *recording, struct names *kernels,
                      struct names *series, struct store_writer **out, struct error *err)
{
    struct store_writer *writer;
    int rc = store->backend->writer_open(store, recording, &writer, err);
    if (rc < 0)
        return rc;
    writer->names[SIGNAL_BUCKETS] = kernels;
    writer->names[SIGNAL_SERIES] = series;
    for (enum signal signal = 0; signal < SIGNALS; signal++) {
        const struct naming *naming = &signal_types[signal]->naming;
        if (naming->max_count &&
            !(writer->names[signal] = names_new(naming->max_count, naming->max_bytes))) {
            store_writer_close(writer);
            return error_set(err, -ENOMEM, "no memory to write a recording");
        }
    }
    *out = writer;
    return 0;
}

static bool is_time(int64_t time_ns)
{
    return time_ns >= 0 && time_ns < TIME_LIMIT_NS;
}

static int refuse(const char *what, int64_t time_ns, struct error *err)
{
    return error_set(err, -EINVAL, "cannot store %s at %" PRId64 " ns: it is out of range", what,
                     time_ns);
}

static bool is_shifted_time(int64_t time_ns, int64_t shift_ns)
{
    return is_time(time_ns) && is_time(time_ns + shift_ns);
}

static int check_batch(const struct batch *batch, int64_t shift_ns, struct error *err)
{
    if (batch->failed)
        return error_set(err, -ENOMEM, "memory ran out while a batch was filled");
    for (enum signal signal = 0; signal < SIGNALS; signal++) {
        const struct signal_type *type = signal_types[signal];
        for (size_t i = 0, count = type->count(batch); i < count; i++) {
            struct item_place place;
            if (!type->place(batch, i, &place) || !is_shifted_time(place.time_ns, shift_ns))
                return refuse(type->noun, place.time_ns, err);
        }
    }
    for (size_t i = 0; i < batch->events.count; i++) {
        const struct event *event = &batch->events.items[i];
        if (!is_shifted_time(event->time_ns, shift_ns) || !is_time(event->duration_ns) ||
            !is_shifted_time(event->time_ns + event->duration_ns, shift_ns) ||
            event->kind >= EVENT_KINDS)
            return refuse("an event", event->time_ns, err);
    }
    return 0;
}

int store_append(struct store_writer *writer, const struct batch *batch, struct error *err)
{
    int rc = check_batch(batch, writer->shift_ns, err);
    struct append append = {batch, writer->names, writer->shift_ns, NULL};
    return rc < 0 || batch_is_empty(batch) ? rc : writer->backend->append(writer, &append, err);
}

void store_writer_shift(struct store_writer *writer, int64_t shift_ns)
{
    writer->shift_ns = shift_ns;
}

int store_maintain(struct store_writer *writer, int64_t now_ns, struct error *err)
{
    struct upkeep_time now = {now_ns + writer->shift_ns, now_ns + min_i64(writer->shift_ns, 0)};
    return writer->backend->maintain(writer, now, err);
}

int store_writer_finish(struct store_writer *writer, struct error *err)
{
    return writer->backend->writer_finish(writer, err);
}

void store_writer_close(struct store_writer *writer)
{
    if (!writer)
        return;
    for (enum signal signal = 0; signal < SIGNALS; signal++) {
        if (signal_types[signal]->naming.max_count)
            names_free(writer->names[signal]);
    }
    writer->backend->writer_close(writer);
}

int store_catalog(struct store *store, struct catalog *out, struct error *err)
{
    return store_catalog_some(store, &(struct catalog_filter){0}, out, err);
}

void store_pin(struct store *store)
{
    if (store->backend->pin)
        store->backend->pin(store);
}

int store_catalog_some(struct store *store, const struct catalog_filter *filter,
                       struct catalog *out, struct error *err)
{
    *out = (struct catalog){0};
    int rc = store->backend->catalog(store, filter, out, err);
    if (rc < 0)
        catalog_free(out);
    return rc;
}

int store_describe(struct store *store, struct stored_recording *stored, struct error *err)
{
    int rc = stored->is_brief ? store->backend->describe(store, stored, err) : 0;
    stored->is_brief &= rc != 0;
    return rc;
}

void catalog_free(struct catalog *catalog)
{
    for (size_t i = 0; i < catalog->count; i++) {
        recording_free(&catalog->items[i].recording);
        free(catalog->items[i].tracks.items);
    }
    free(catalog->items);
    *catalog = (struct catalog){0};
}

bool selection_has_track(const struct selection *selection, size_t recording, uint64_t track)
{
    for (size_t i = 0; track && i < selection->tracks.count; i++) {
        const struct selected_track *selected = &selection->tracks.items[i];
        if (selected->recording == recording && selected->track->key == track)
            return true;
    }
    return track == 0;
}

int store_resolution(struct store *store, const struct selection *selection, struct window window,
                     int64_t *resolution_ns, struct error *err)
{
    size_t count = selection->recordings.count;
    struct retained_from *retained = calloc(count + 1, sizeof(*retained));
    if (!retained)
        return error_set(err, -ENOMEM, "no memory to read the store");
    int rc = count ? store->backend->retained(store, selection, retained, err) : 0;

    *resolution_ns = BUCKET_NS;
    for (size_t i = 0; rc == 0 && i < count; i++) {
        int64_t from_ns = max_i64(window.from_ns, selection->recordings.items[i]->span.from_ns);
        if (from_ns < window.to_ns)
            *resolution_ns = max_i64(*resolution_ns, retained_resolution(&retained[i], from_ns));
    }
    free(retained);
    return rc;
}

int store_reach(struct store *store, const struct selection *selection, struct reach *out,
                struct error *err)
{
    _Static_assert(COUNT_OF(out->from_ns) == RESOLUTIONS, "one time for each resolution");
    size_t count = selection->recordings.count;
    struct retained_from *retained = calloc(count + 1, sizeof(*retained));
    if (!retained)
        return error_set(err, -ENOMEM, "no memory to read the store");
    int rc = count ? store->backend->retained(store, selection, retained, err) : 0;
    for (size_t i = 0; i < count; i++) {
        struct window span = selection->recordings.items[i]->span;
        for (enum resolution resolution = 0; resolution < RESOLUTIONS; resolution++)
            out[i].from_ns[resolution] = min_i64(
                max_i64(retained_whole_from(&retained[i], resolution), span.from_ns), span.to_ns);
    }
    free(retained);
    return rc;
}

/* Cuts a query down to the times that can be stored. False if nothing is left to read. */
static bool narrow(const struct store_query *query, struct store_query *out)
{
    *out = *query;
    out->window.from_ns = max_i64(query->window.from_ns, 0);
    out->window.to_ns = min_i64(query->window.to_ns, TIME_LIMIT_NS);
    out->interval_ns = min_i64(max_i64(query->interval_ns, 0), TIME_LIMIT_NS);
    return out->window.from_ns < out->window.to_ns && query->selection->recordings.count > 0;
}

struct track_index {
    struct indexed_track {
        size_t recording;
        uint64_t key;
        bool *active;
    } * items; /* in order */
    size_t count;
};

static int by_recording_and_key(const void *left, const void *right)
{
    const struct indexed_track *a = left, *b = right;
    if (a->recording != b->recording)
        return a->recording < b->recording ? -1 : 1;
    return (a->key > b->key) - (a->key < b->key);
}

static int mark_active(void *context, size_t recording, uint64_t key)
{
    const struct track_index *index = context;
    struct indexed_track wanted = {recording, key, NULL};
    const struct indexed_track *found =
        bsearch(&wanted, index->items, index->count, sizeof(wanted), by_recording_and_key);
    if (found)
        *found->active = true;
    return 0;
}

int store_find_active_tracks(struct store *store, const struct store_query *query, bool *active,
                             struct error *err)
{
    const struct selection *selection = query->selection;
    struct track_index index = {calloc(selection->tracks.count + 1, sizeof(*index.items)),
                                selection->tracks.count};
    if (!index.items)
        return error_set(err, -ENOMEM, "no memory to read the store");
    for (size_t i = 0; i < index.count; i++) {
        const struct selected_track *selected = &selection->tracks.items[i];
        /* An import has few tracks, and its rows are not indexed by their own times. */
        active[i] = selection->recordings.items[selected->recording]->imported;
        index.items[i] =
            (struct indexed_track){selected->recording, selected->track->key, &active[i]};
    }
    qsort(index.items, index.count, sizeof(*index.items), by_recording_and_key);
    struct store_query narrowed;
    int rc = narrow(query, &narrowed)
                 ? store->backend->list_tracks(store, &narrowed, mark_active, &index, err)
                 : 0;
    free(index.items);
    return rc;
}

size_t read_owner_count(const struct row_read *read)
{
    const struct selection *selection = read->query->selection;
    return signal_types[read->signal]->partitioning == BY_TRACK ? selection->tracks.count
                                                                : selection->recordings.count;
}

struct read_owner read_owner_at(const struct row_read *read, size_t index)
{
    if (signal_types[read->signal]->partitioning != BY_TRACK)
        return (struct read_owner){index, 0};
    const struct selected_track *selected = &read->query->selection->tracks.items[index];
    return (struct read_owner){selected->recording, (int64_t)selected->track->key};
}

struct narrowed_read {
    struct row_read read;
    struct store_query query;
};

static bool narrow_read(const struct row_read *read, struct narrowed_read *out)
{
    out->read = *read;
    out->read.query = &out->query;
    return narrow(read->query, &out->query) && read_owner_count(read) > 0;
}

int store_read_sums(struct store *store, const struct row_read *read, struct error *err)
{
    struct narrowed_read narrowed;
    int rc =
        narrow_read(read, &narrowed) ? store->backend->read_sums(store, &narrowed.read, err) : 0;
    if (rc == 0 && read->names && names_ran_out(read->names))
        return error_set(err, -ENOMEM, "no memory for the names in the store");
    return rc;
}

int store_read_singles(struct store *store, const struct row_read *read, struct error *err)
{
    struct narrowed_read narrowed;
    if (!narrow_read(read, &narrowed))
        return 0;
    return store->backend->read_singles(store, &narrowed.read, err);
}

int store_read_longest(struct store *store, const struct row_read *read, size_t limit,
                       struct error *err)
{
    struct narrowed_read narrowed;
    if (!narrow_read(read, &narrowed) || limit == 0)
        return 0;
    struct longest longest = {.limit = limit};
    int rc = store->backend->find_longest(store, &narrowed.read, &longest, err);
    longest_settle(&longest);
    for (size_t i = 0; rc == 0 && i < longest.count; i++)
        rc = read->visit(read->context, longest.items[i].owner, &longest.items[i].row);
    longest_free(&longest);
    return rc;
}

int store_read_events(struct store *store, const struct store_query *query, uint32_t kinds,
                      size_t limit, event_visitor *visit, void *context, struct error *err)
{
    struct store_query narrowed;
    if (!narrow(query, &narrowed) || limit == 0)
        return 0;
    return store->backend->read_events(store, &narrowed, kinds, limit, visit, context, err);
}

int store_read_conclusion(struct store *store, const char *key, struct buffer *out,
                          struct error *err)
{
    const struct backend *backend = store->backend;
    return backend->read_conclusion ? backend->read_conclusion(store, key, out, err) : 0;
}
