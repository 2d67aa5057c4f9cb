/* A measure of a subject over time, as trend.h takes it. */
#pragma once

#include "analysis/explain/context.h"
#include "analysis/explain/trend.h"

#define SLOWEST_READING_NS (15 * NS_PER_S)

/* A zeroed one is empty. Always call samples_free(). */
struct samples {
    ARRAY(struct mean) points;
    ARRAY(struct window) windows;
};

/* The shortest time for which a measure has a value. */
int64_t measure_grain_ns(const struct explain_measure *measure);

/* Adds a point for each column in the window, or for each second if the measure needs that. */
void samples_add(struct explain_context *context, struct samples *samples,
                 const struct history *history, const struct subject *subject,
                 const struct explain_measure *measure, struct window window);

/* The same for all that the data has of the subject after its start-up. */
void samples_add_all(struct explain_context *context, struct samples *samples,
                     const struct scope_data *data, const struct subject *subject,
                     const struct explain_measure *measure);

struct trend samples_trend(const struct samples *samples, size_t baseline);
struct window samples_window(const struct samples *samples, struct run run);
void samples_free(struct samples *samples);
