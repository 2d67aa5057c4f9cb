/* Which recordings and tracks a question is about, as the user typed it. */
#pragma once

#include "analysis/query/snapshot.h"

enum { FILTER_VALUES_MAX = 32 };

struct filter_values {
    const char *items[FILTER_VALUES_MAX];
    size_t count;
};

/* Each kind that is given must hold. Several values of one kind, or of one label, are choices. */
struct filter {
    struct filter_values recordings; /* ids, or their unique beginnings */
    struct filter_values labels;     /* KEY=VALUE */
    struct filter_values gpus;       /* ids, their beginnings, or places within a recording */
    struct filter_values ranks;
};

/* -EINVAL for a malformed value; -ENOENT, saying what there is, unless some recording passes.
 * Loads what the filter needs to know of the recordings, so it comes before the calls below. */
int filter_check(const struct filter *filter, struct store_snapshot *snapshot, struct error *err);

bool filter_takes_recording(const struct filter *filter, const struct catalog *catalog,
                            const struct stored_recording *stored);

/* A filter, for the tracks of one recording. */
struct track_filter {
    const struct filter *filter;
    const char *gpus[FILTER_VALUES_MAX]; /* the UUID at each place that the filter gives, or NULL */
};

struct track_filter filter_for_tracks(const struct filter *filter,
                                      const struct stored_recording *stored);
bool filter_takes_track(const struct track_filter *tracks, const struct track *track);

static inline bool filter_picks_tracks(const struct filter *filter)
{
    return filter->gpus.count > 0 || filter->ranks.count > 0;
}

/* A UUID names one GPU everywhere; a trace's device number does so only within its file. */
bool gpu_is_uuid(const char *gpu);

/* Whether both are known to name one GPU, which takes a UUID. */
bool gpus_are_the_same(const char *a, const char *b);
