#include "analysis/explain/change.h"

#include <math.h>
#include <stdlib.h>

#include "analysis/explain/rises.h"
#include "analysis/explain/samples.h"
#include "analysis/explain/symptoms.h"

#define LEAST_PAST_NS NS_PER_S /* before an episode, for it to be known that it began */
#define BLIP_NS NS_PER_S       /* shorter is no change, unless it is much of the window */
#define AMPLE_PAST_NS NS_PER_MIN
#define LONGEST_BURST_NS (5 * NS_PER_S)
#define LONGEST_DIP_NS (6 * NS_PER_S)
#define BEYOND_ANY_BURST 10 /* a ratio that differences of load do not reach */
#define OFTEN 0.15          /* of the time */
#define MOST_VOTES 0.6

enum {
    LEAST_BURSTS = 4,
    BLIPS_IN_WINDOW = 10,
    LEAST_DIP_POINTS = 3,
    AMPLE_CALM_COLUMNS = 8,
    MOST_CALM_COLUMNS = 300,
};

/* The latest stretch of some length in which clients felt nothing; else the longest; else all. */
static struct window last_calm(const struct explain_context *context, const struct subject *subject,
                               struct window window)
{
    const struct axis *axis = &context->now.history.axis;
    int64_t ample_ns = AMPLE_CALM_COLUMNS * max_i64(axis->interval_ns, NS_PER_S);
    int64_t most_ns = MOST_CALM_COLUMNS * max_i64(axis->interval_ns, NS_PER_S);
    struct window best = {0}, calm = {window.to_ns, window.to_ns};
    while (calm.from_ns > window.from_ns && window_length(calm) < most_ns) {
        struct window column = axis_window(axis, axis_column(axis, calm.from_ns - 1));
        calm.from_ns = max_i64(min_i64(column.from_ns, calm.from_ns - 1), window.from_ns);
        if (!symptoms_overlap(context, subject, column))
            best = window_length(calm) > window_length(best) ? calm : best;
        else if (window_length(best) >= ample_ns)
            break;
        else
            calm.to_ns = calm.from_ns;
    }
    return window_length(best) >= min_i64(ample_ns, window_length(window)) / 2 ? best : window;
}

/* The process before a restart serves where the subject has no past of its own. */
static void choose_earlier(const struct explain_context *context, struct change *change,
                           int64_t usual_from_ns)
{
    const struct scope_data *now = &context->now;
    const struct subject *subject = change->subject;
    struct window own = searched_window(now, subject);
    own.to_ns = max_i64(change->window.from_ns, own.from_ns);
    bool after_restart =
        subject->previous && window_length(searched_window(now, subject->previous)) > 0 &&
        window_length(own) < max_i64(3 * now->history.axis.interval_ns, LEAST_PAST_NS);
    own.from_ns = max_i64(own.from_ns, min_i64(usual_from_ns, own.to_ns));
    /* The last column before a change holds some of it. */
    if (window_length(own) > 4 * now->history.axis.interval_ns)
        own.to_ns -= now->history.axis.interval_ns;
    change->earlier_subject = after_restart ? subject->previous : subject;
    change->earlier = last_calm(context, change->earlier_subject,
                                after_restart ? searched_window(now, subject->previous) : own);
    change->before = history_sum(&now->history, change->earlier_subject, change->earlier);
}

static struct change change_since(const struct explain_context *context,
                                  const struct subject *subject, struct window window,
                                  int64_t usual_from_ns)
{
    struct change change = {.subject = subject,
                            .window = window,
                            .ongoing =
                                window.to_ns >= searched_window(&context->now, subject).to_ns,
                            .after = history_sum(&context->now.history, subject, window),
                            .earlier_subject = explain_counterpart(context, subject)};
    if (change.earlier_subject) {
        change.earlier = steady_window(&context->baseline, change.earlier_subject);
        change.before = *steady_sum(&context->baseline, change.earlier_subject);
    } else {
        choose_earlier(context, &change, usual_from_ns);
    }
    change.changed = window_length(change.earlier) > 0;
    return change;
}

struct change change_over(const struct explain_context *context, const struct subject *subject,
                          struct window window)
{
    return change_since(context, subject, window, 0);
}

struct change change_standing(const struct explain_context *context, const struct subject *subject)
{
    return (struct change){.subject = subject,
                           .window = steady_window(&context->now, subject),
                           .ongoing = true,
                           .after = *steady_sum(&context->now, subject),
                           .earlier_subject = subject};
}

/* The last points may be partial or empty, so a little after a run does not end it. */
static struct episode episode_of(const struct samples *samples, struct run run, double slack)
{
    struct trend trend = samples_trend(samples, 0);
    struct run rest = {run.to, trend.count};
    struct episode episode = {.window = samples_window(samples, run)};
    episode.ongoing =
        trend_sum(&trend, rest).weight <= slack &&
        window_length(samples_window(samples, rest)) <=
            max_i64(SLOWEST_READING_NS, window_length(samples->windows.items[run.from]));
    return episode;
}

/* Each burst of traffic has a load of its own, so a burst says no more than one step does. */
static double weight_of_burst(const struct scope_data *data, const struct subject *subject,
                              double weight)
{
    struct window steady = searched_window(data, subject);
    const double *totals = searched_sum(data, subject)->totals;
    double bursts = 1, working_ns = totals[TOTAL_OBSERVED_NS] - totals[TOTAL_QUIET_NS];
    int64_t resumed_ns = 0;
    const struct event *gap;
    for (size_t at = 0; (gap = journal_next(&data->journal, subject, KIND(EVENT_GAP), &at));) {
        bursts += gap->time_ns > max_i64(resumed_ns, steady.from_ns);
        resumed_ns = event_window(gap).to_ns;
    }
    return bursts < LEAST_BURSTS ? 0 : weight / fmax(bursts, working_ns / LONGEST_BURST_NS);
}

static int64_t point_width_ns(const struct explain_context *context,
                              const struct explain_measure *measure)
{
    return max_i64(context->now.history.axis.interval_ns, measure_grain_ns(measure));
}

static size_t most_dip(int64_t point_ns)
{
    return (size_t)max_i64(LONGEST_DIP_NS / point_ns, LEAST_DIP_POINTS);
}

static struct rise_rule rule_of(const struct explain_context *context,
                                const struct subject *subject, const struct trend *trend,
                                int64_t point_ns, struct rise_test test)
{
    double weight = trend_sum(trend, (struct run){trend->baseline, trend->count}).weight;
    bool follows_load = test.least_ratio < BEYOND_ANY_BURST && test.repeats != NEVER_USUAL;
    double burst = follows_load ? weight_of_burst(&context->now, subject, weight) : 0;
    int64_t points =
        min_i64(BLIP_NS / point_ns, (int64_t)(trend->count - trend->baseline) / BLIPS_IN_WINDOW);
    return (struct rise_rule){
        .least_ratio = test.least_ratio,
        .least_growth = test.least_growth,
        .least_weight = test.least_weight,
        .burst_weight = burst,
        .usual_share = test.repeats == NEVER_USUAL      ? 1
                       : test.repeats == OFTEN_IS_USUAL ? OFTEN
                                                        : 0,
        .least_points = (size_t)max_i64(max_i64(points, 2), test.least_ns / point_ns),
        .ample_points = (size_t)max_i64(AMPLE_PAST_NS / point_ns, AMPLE_CALM_COLUMNS),
        .most_dip = most_dip(point_ns)};
}

struct episodes find_rises(struct explain_context *context, const struct subject *subject,
                           struct explain_measure measure, struct rise_test test)
{
    struct episodes episodes = {subject, measure, .are_rises = true};
    struct samples samples = {0};
    const struct subject *counterpart = explain_counterpart(context, subject);
    const struct subject *other = counterpart ? counterpart : subject->previous;
    if (other)
        samples_add_all(context, &samples, explain_data(context, other), other, &measure);
    size_t own = samples.points.count;
    samples_add_all(context, &samples, &context->now, subject, &measure);

    struct trend trend = samples_trend(&samples, counterpart ? own : 0);
    struct rise_rule rule =
        rule_of(context, subject, &trend, point_width_ns(context, &measure), test);
    struct rise rises[MOST_EPISODES];
    bool comparable = context->rc == 0 && trend.count > own && (own || !counterpart);
    size_t count = comparable ? rises_find(&trend, &rule, rises, MOST_EPISODES) : 0;
    if (count == SIZE_MAX)
        explain_out_of_memory(context);
    for (const struct rise *rise = rises; context->rc == 0 && rise < rises + count; rise++) {
        /* What began well before a restart is the earlier process's. */
        if (rise->after.to <= own || rise->after.from + LEAST_DIP_POINTS < own)
            continue;
        struct run run = {rise->after.from > own ? rise->after.from : own, rise->after.to};
        struct episode *episode = &episodes.items[episodes.count++];
        *episode = episode_of(&samples, run, test.least_weight);
        episode->usual_from_ns = samples_window(&samples, rise->before).from_ns;
        episode->threshold = rise->threshold;
        episode->gradual = rise->gradual;
    }
    samples_free(&samples);
    return episodes;
}

/* After a calm that outlasted all episodes so far, the next is told from that calm alone. */
static void set_off_from_earlier(struct episodes *episodes)
{
    for (struct episode *late = episodes->items; late < episodes->items + episodes->count; late++) {
        int64_t held_ns = 0, ended_ns = 0;
        for (size_t i = 0; i < episodes->count; i++) {
            struct window early = episodes->items[i].window;
            if (early.to_ns > late->window.from_ns)
                continue;
            held_ns += window_length(early);
            ended_ns = max_i64(ended_ns, early.to_ns);
        }
        if (late->window.from_ns - ended_ns >= max_i64(held_ns, LONGEST_DIP_NS))
            late->usual_from_ns = ended_ns;
    }
}

struct episodes find_above(struct explain_context *context, const struct subject *subject,
                           struct explain_measure measure, double level, int64_t least_ns)
{
    struct episodes episodes = {subject, measure, .are_rises = false};
    struct samples samples = {0};
    samples_add_all(context, &samples, &context->now, subject, &measure);
    struct trend trend = samples_trend(&samples, 0);
    struct run runs[MOST_EPISODES];
    size_t count =
        runs_above(&trend, level, most_dip(point_width_ns(context, &measure)), runs, MOST_EPISODES);
    if (count == SIZE_MAX)
        explain_out_of_memory(context);
    for (size_t i = 0; context->rc == 0 && i < count; i++) {
        struct episode episode = episode_of(&samples, runs[i], 0);
        episode.threshold = level;
        if (window_length(episode.window) >= least_ns)
            episodes.items[episodes.count++] = episode;
    }
    set_off_from_earlier(&episodes);
    samples_free(&samples);
    return episodes;
}

struct episodes find_episodes(struct explain_context *context, const struct subject *subject,
                              struct explain_measure votes, int64_t least_ns)
{
    return find_above(context, subject, votes, MOST_VOTES, least_ns);
}

/* A condition that comes and goes may have held in the time that an episode is compared with. */
static bool was_mostly_absent(const struct explain_context *context,
                              const struct episodes *episodes, int64_t until_ns)
{
    struct window past = {searched_window(&context->now, episodes->subject).from_ns, until_ns};
    int64_t held_ns = 0, first_ns = until_ns;
    for (size_t i = 0; i < episodes->count; i++) {
        held_ns += window_overlap(episodes->items[i].window, past);
        first_ns = min_i64(first_ns, episodes->items[i].window.from_ns);
    }
    return !context->baseline.subjects.count && held_ns > 0 &&
           2 * held_ns < first_ns - past.from_ns;
}

/* A blip or two can tip the vote on the sum of a calm time, though not on most of its columns. */
static bool has_begun(struct explain_context *context, const struct episodes *episodes,
                      const struct change *change)
{
    if (window_length(change->earlier) < LEAST_PAST_NS)
        return false;
    if (change_before(change, change->measure) < change->threshold ||
        was_mostly_absent(context, episodes, change->window.from_ns))
        return true;
    return !context->baseline.subjects.count && window_length(change->earlier) >= LONGEST_DIP_NS &&
           measure_quantile_in(context, change->earlier_subject, change->measure, 1 - OFTEN,
                               change->earlier) < change->threshold;
}

bool episodes_next(struct explain_context *context, struct episodes *episodes, struct change *out)
{
    while (context->rc == 0 && episodes->next < episodes->count) {
        const struct episode *episode = &episodes->items[episodes->next++];
        struct window window = episode->window;
        if (episode->ongoing)
            window.to_ns = searched_window(&context->now, episodes->subject).to_ns;
        if (!window_concerns(window, context->now.examined))
            continue;
        *out = change_since(context, episodes->subject, window, episode->usual_from_ns);
        out->ongoing = episode->ongoing;
        out->gradual = episode->gradual;
        out->measure = episodes->measure;
        out->threshold = episode->threshold;
        if (!episodes->are_rises)
            out->changed = has_begun(context, episodes, out);
        if (!out->changed && !window_concerns(window, context->now.asked))
            continue;
        if (!out->changed) {
            out->window.from_ns = max_i64(window.from_ns, context->now.asked.from_ns);
            out->after = history_sum(&context->now.history, out->subject, out->window);
        }
        return true;
    }
    return false;
}

static int by_level(const void *a, const void *b)
{
    double x = ((const struct mean *)a)->sum, y = ((const struct mean *)b)->sum;
    return (x > y) - (x < y);
}

double measure_quantile(struct explain_context *context, const struct subject *subject,
                        struct explain_measure measure, double share)
{
    return measure_quantile_in(context, subject, measure, share,
                               (struct window){INT64_MIN, INT64_MAX});
}

double measure_quantile_in(struct explain_context *context, const struct subject *subject,
                           struct explain_measure measure, double share, struct window window)
{
    struct samples samples = {0};
    samples_add_all(context, &samples, &context->now, subject, &measure);
    struct mean *points = samples.points.items;
    size_t count = 0;
    for (size_t i = 0; i < samples.points.count; i++) {
        if (points[i].weight > 0 && window_overlap(samples.windows.items[i], window) > 0)
            points[count++] = (struct mean){mean_value(points[i]), 1};
    }
    if (count)
        qsort(points, count, sizeof(*points), by_level);
    double level = count ? points[(size_t)(share * (double)(count - 1))].sum : NAN;
    samples_free(&samples);
    return level;
}
