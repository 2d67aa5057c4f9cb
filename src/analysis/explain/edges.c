/* Reads the store anew around the edges of a change, to place them exactly. */
#include "analysis/explain/change.h"
#include "analysis/explain/samples.h"

enum { ZOOM_COLUMNS = 256, READING_COLUMNS = 2000, MOST_ZOOMS = 3 };

/* Looks closer at the time around one edge, and returns how fine that look was. */
static int64_t move_edge(struct explain_context *context, const struct change *change,
                         int64_t *edge_ns, int64_t doubt_ns)
{
    const struct explain_measure *measure = &change->measure;
    struct window all = searched_window(&context->now, change->subject);
    struct window around = {max_i64(*edge_ns - doubt_ns, all.from_ns),
                            min_i64(*edge_ns + doubt_ns, all.to_ns)};
    bool is_start = edge_ns == &change->window.from_ns;
    if (!is_start)
        around.from_ns = max_i64(around.from_ns, change->window.from_ns);
    struct history history;
    struct samples samples = {0};
    if (explain_zoom(context, change->subject, around, measure_grain_ns(measure), ZOOM_COLUMNS,
                     measure->forms ? READ_BUCKETS : READ_ALL, &history))
        samples_add(context, &samples, &history, change->subject, measure, history.axis.window);
    struct trend trend = samples_trend(&samples, 0);
    struct run run = trend_best_run(&trend, (struct run){0, trend.count}, change->threshold);
    struct window found = samples_window(&samples, run);
    if (context->rc == 0 && run.from < run.to && found.from_ns < change->window.to_ns)
        *edge_ns = is_start ? found.from_ns : found.to_ns;
    samples_free(&samples);
    history_free(&history);
    return history.axis.interval_ns;
}

/* What a reading first shows began, on average, halfway since the reading before. */
static void start_between_readings(struct explain_context *context, struct change *change)
{
    int64_t from_ns = change->window.from_ns, last_ns = 0;
    struct window around = {from_ns - SLOWEST_READING_NS, from_ns + READING_NS};
    struct history history;
    bool read = explain_zoom(context, change->subject, around, 10 * BUCKET_NS, READING_COLUMNS,
                             READ_ALL, &history);
    for (size_t i = 0; read && i < history.axis.count; i++) {
        const struct aggregate *aggregate = history_at(&history, change->subject, i);
        struct window column = axis_window(&history.axis, i);
        if (!(change->measure.of(aggregate, &change->measure).weight > 0))
            continue;
        if (column.from_ns >= from_ns) {
            change->window.from_ns = last_ns ? last_ns + (column.from_ns - last_ns) / 2 : from_ns;
            break;
        }
        last_ns = column.to_ns;
    }
    history_free(&history);
}

void change_refine(struct explain_context *context, struct change *change)
{
    int64_t column_ns = context->now.history.axis.interval_ns;
    int64_t grain_ns = measure_grain_ns(&change->measure);
    bool has_start = change->changed && !change->gradual && !change_spans_restart(change);
    if (change->measure.of && column_ns > grain_ns) {
        int64_t doubt_ns = column_ns;
        for (int zooms = 0; has_start && zooms < MOST_ZOOMS && doubt_ns > grain_ns; zooms++)
            doubt_ns = move_edge(context, change, &change->window.from_ns, doubt_ns);
        if (!change->ongoing)
            move_edge(context, change, &change->window.to_ns, column_ns);
    }
    if (column_ns > BUCKET_NS && change->changed) {
        change->after = explain_sum(context, change->subject, change->window, READ_ALL);
        /* It lies between columns, and that sum has only one. */
        change->after.signals[QUANTITY_HELD_GROWTH] =
            history_sum(&context->now.history, change->subject, change->window)
                .signals[QUANTITY_HELD_GROWTH];
    }
    if (change->measure.of && has_start && grain_ns == READING_NS)
        start_between_readings(context, change);
}
