/* Turns the figures of all taps into the engine.* and scheduler.* series that a scrape would give.
 * Gauges and counters are written at each call, and histograms each second. */
#pragma once

#include "model/batch.h"
#include "model/metric.h"
#include "wire/tap.h"

struct engine_series;

struct engine_series *engine_series_new(struct names *names);
void engine_series_free(struct engine_series *series);

/* A scheduler's gauges hold until a later report, or until its server is forgotten. Several API
 * servers share its reports between them, so those come in any order. */
void engine_series_set_load(struct engine_series *series, uint32_t server,
                            const struct tap_record *report);
void engine_series_forget(struct engine_series *series, uint32_t server);

/* Both pass over a negative amount, which stands for an absent one. */
void engine_series_count(struct engine_series *series, enum metric counter, int64_t increase);
void engine_series_observe(struct engine_series *series, enum metric histogram, int64_t duration_ns,
                           int64_t count);

/* Says that the figures since the last write reach back at least to this time. */
void engine_series_cover(struct engine_series *series, int64_t from_ns);

/* Adds the samples up to `to_ns`. The last call of a run of them also writes the histograms. */
void engine_series_write(struct engine_series *series, int64_t to_ns, bool last, struct batch *out);

/* Drops what has been counted, and ends the run without writing. */
void engine_series_discard(struct engine_series *series);
