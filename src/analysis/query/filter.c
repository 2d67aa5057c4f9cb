#include "analysis/query/filter.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/buffer.h"
#include "base/text.h"

enum { CHOICES_BYTES = 300, NUMBER_DIGITS_MAX = 6 };

static bool is_number(const char *text)
{
    size_t digits = strspn(text, "0123456789");
    return digits > 0 && digits <= NUMBER_DIGITS_MAX && text[digits] == '\0';
}

bool gpu_is_uuid(const char *gpu)
{
    return text_starts_with(gpu, "GPU-") || text_starts_with(gpu, "MIG-");
}

bool gpus_are_the_same(const char *a, const char *b)
{
    return gpu_is_uuid(a) && strcmp(a, b) == 0;
}

static bool precedes(const struct track *a, const struct track *b)
{
    int order = a->rank != b->rank ? (a->rank < b->rank ? -1 : 1) : strcmp(a->gpu, b->gpu);
    if ((a->rank == RANK_NONE) != (b->rank == RANK_NONE))
        order = -order;
    return order != 0 ? order < 0 : a < b;
}

/* The GPU at a place, from 0, among the recording's in order of rank. NULL if there is none. */
static const char *gpu_at_place(const struct stored_recording *stored, long place)
{
    enum { PLACES_MAX = 1024 };
    const char *earlier[PLACES_MAX];
    for (long found = 0; place < PLACES_MAX; found++) {
        const struct track *first = NULL;
        for (size_t i = 0; i < stored->tracks.count; i++) {
            const struct track *track = &stored->tracks.items[i];
            bool leads = track->gpu[0] && (!first || precedes(track, first));
            for (long j = 0; leads && j < found; j++)
                leads = strcmp(earlier[j], track->gpu) != 0;
            first = leads ? track : first;
        }
        if (!first || found == place)
            return first ? first->gpu : NULL;
        earlier[found] = first->gpu;
    }
    return NULL;
}

struct track_filter filter_for_tracks(const struct filter *filter,
                                      const struct stored_recording *stored)
{
    struct track_filter tracks = {.filter = filter};
    for (size_t i = 0; i < filter->gpus.count; i++) {
        if (is_number(filter->gpus.items[i]))
            tracks.gpus[i] = gpu_at_place(stored, strtol(filter->gpus.items[i], NULL, 10));
    }
    return tracks;
}

static bool names_gpu(const char *value, const char *at_place, const struct track *track)
{
    if (!gpu_is_uuid(track->gpu))
        return strcmp(track->gpu, value) == 0;
    if (is_number(value))
        return at_place && strcmp(track->gpu, at_place) == 0;
    return text_starts_with(track->gpu, value) || text_starts_with(track->gpu + 4, value);
}

bool filter_takes_track(const struct track_filter *tracks, const struct track *track)
{
    const struct filter *filter = tracks->filter;
    bool gpu = filter->gpus.count == 0, rank = filter->ranks.count == 0;
    for (size_t i = 0; i < filter->gpus.count; i++)
        gpu |= names_gpu(filter->gpus.items[i], tracks->gpus[i], track);
    for (size_t i = 0; i < filter->ranks.count; i++)
        rank |= track->rank == strtol(filter->ranks.items[i], NULL, 10);
    return gpu && rank;
}

static bool has_label(const struct recording *recording, const char *pair)
{
    char key[LABEL_KEY_MAX_BYTES + 2];
    size_t key_size = strcspn(pair, "=");
    snprintf(key, sizeof(key), "%.*s", (int)key_size, pair);
    const char *value = labels_get(&recording->labels, key);
    return value && strcmp(value, pair + key_size + 1) == 0;
}

static bool has_labels(const struct recording *recording, const struct filter_values *pairs)
{
    for (size_t i = 0; i < pairs->count; i++) {
        size_t key_size = strcspn(pairs->items[i], "=") + 1;
        bool found = false;
        for (size_t j = 0; j < pairs->count; j++) {
            found |= strncmp(pairs->items[i], pairs->items[j], key_size) == 0 &&
                     has_label(recording, pairs->items[j]);
        }
        if (!found)
            return false;
    }
    return true;
}

/* A whole id names only its own recording, even if others begin with it. */
static bool names_recording(const char *value, const struct catalog *catalog, const char *id)
{
    if (!text_starts_with(id, value))
        return false;
    for (size_t i = 0; i < catalog->count; i++) {
        if (strcmp(catalog->items[i].recording.id, value) == 0)
            return strcmp(id, value) == 0;
    }
    return true;
}

bool filter_takes_recording(const struct filter *filter, const struct catalog *catalog,
                            const struct stored_recording *stored)
{
    bool named = filter->recordings.count == 0, has_track = !filter_picks_tracks(filter);
    for (size_t i = 0; i < filter->recordings.count; i++)
        named |= names_recording(filter->recordings.items[i], catalog, stored->recording.id);
    if (named && !has_track) {
        struct track_filter tracks = filter_for_tracks(filter, stored);
        for (size_t i = 0; !has_track && i < stored->tracks.count; i++)
            has_track = filter_takes_track(&tracks, &stored->tracks.items[i]);
    }
    return named && has_track && has_labels(&stored->recording, &filter->labels);
}

static int check_recording(const char *value, const struct catalog *catalog, struct error *err)
{
    size_t matches = 0;
    for (size_t i = 0; i < catalog->count; i++)
        matches += names_recording(value, catalog, catalog->items[i].recording.id);
    if (matches == 0)
        return error_set(err, -ENOENT,
                         "there is no recording '%.80s'; 'warpwatch recordings' lists them", value);
    if (matches > 1)
        return error_set(err, -EINVAL, "%zu recordings begin with '%s'; give more of the id",
                         matches, value);
    return 0;
}

static bool has_empty(const struct filter_values *values)
{
    for (size_t i = 0; i < values->count; i++) {
        if (!values->items[i][0])
            return true;
    }
    return false;
}

static int check_values(const struct filter *filter, struct error *err)
{
    /* As from a shell variable that is not set; it would be the beginning of every id. */
    if (has_empty(&filter->recordings) || has_empty(&filter->gpus))
        return error_set(err, -EINVAL, "the id of a recording or GPU cannot be empty");
    for (size_t i = 0; i < filter->labels.count; i++) {
        const char *pair = filter->labels.items[i];
        if (pair[0] == '=' || !strchr(pair, '='))
            return error_set(err, -EINVAL, "a label is KEY=VALUE, not '%.80s'", pair);
    }
    for (size_t i = 0; i < filter->ranks.count; i++) {
        if (!is_number(filter->ranks.items[i]))
            return error_set(err, -EINVAL, "a rank is a whole number, not '%.80s'",
                             filter->ranks.items[i]);
    }
    return 0;
}

static void offer(struct buffer *choices, const char *kind, const char *joint, const char *value)
{
    char choice[128];
    snprintf(choice, sizeof(choice), " %s%s%.60s,", kind, joint, value);
    if (choices->size < CHOICES_BYTES && !strstr(buffer_text(choices), choice))
        buffer_puts(choices, choice);
}

static void offer_choices(struct buffer *choices, const struct filter *filter,
                          const struct stored_recording *stored)
{
    const struct labels *labels = &stored->recording.labels;
    for (size_t i = 0; filter->labels.count > 0 && i < labels->count; i++)
        offer(choices, labels->items[i].key, "=", labels->items[i].value);
    for (size_t i = 0; i < stored->tracks.count; i++) {
        const struct track *track = &stored->tracks.items[i];
        char rank[16];
        snprintf(rank, sizeof(rank), "%d", track->rank);
        if (filter->gpus.count > 0 && track->gpu[0])
            offer(choices, "gpu", " ", track->gpu);
        if (filter->ranks.count > 0 && track->rank != RANK_NONE)
            offer(choices, "rank", " ", rank);
    }
}

static int explain_no_match(const struct filter *filter, const struct catalog *catalog,
                            struct error *err)
{
    struct filter by_id = {.recordings = filter->recordings};
    struct buffer choices = {0};
    for (size_t i = catalog->count; i-- > 0;) {
        if (filter_takes_recording(&by_id, catalog, &catalog->items[i]))
            offer_choices(&choices, filter, &catalog->items[i]);
    }
    if (choices.size > 0)
        error_write(err, "nothing matches the filters; there is%.*s", (int)choices.size - 1,
                    choices.data);
    else
        error_write(err, "nothing matches the filters: what is stored has no %s",
                    filter->labels.count  ? "labels"
                    : filter->ranks.count ? "ranks"
                                          : "GPUs");
    buffer_free(&choices);
    return -ENOENT;
}

static int load_details(const struct filter *filter, struct store_snapshot *snapshot,
                        struct error *err)
{
    const struct catalog *catalog = &snapshot->catalog;
    struct filter by_id = {.recordings = filter->recordings};
    int rc = 0;
    for (size_t i = 0; rc == 0 && i < catalog->count; i++) {
        const struct stored_recording *stored = &catalog->items[i];
        if ((filter->labels.count > 0 || (filter_picks_tracks(filter) && stored->has_gpu)) &&
            filter_takes_recording(&by_id, catalog, stored))
            rc = snapshot_describe(snapshot, stored, err);
    }
    return rc;
}

int filter_check(const struct filter *filter, struct store_snapshot *snapshot, struct error *err)
{
    const struct catalog *catalog = &snapshot->catalog;
    int rc = check_values(filter, err);
    if (rc == 0 && catalog->count == 0)
        return error_set(err, -ENOENT, "the store is empty; " HOW_TO_RECORD);
    for (size_t i = 0; rc == 0 && i < filter->recordings.count; i++)
        rc = check_recording(filter->recordings.items[i], catalog, err);
    if (rc == 0)
        rc = load_details(filter, snapshot, err);
    if (rc < 0)
        return rc;
    for (size_t i = 0; i < catalog->count; i++) {
        if (filter_takes_recording(filter, catalog, &catalog->items[i]))
            return 0;
    }
    return explain_no_match(filter, catalog, err);
}
