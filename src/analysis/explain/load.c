#include "analysis/explain/load.h"

#include <math.h>

#include "analysis/explain/symptoms.h"

#define SAME_BATCH 1.15
#define MUCH_SLOWER 1.3
#define ONSET_NS (500 * NS_PER_MS)
#define LEAST_SLOWED_NS (3 * NS_PER_S)
#define LARGEST_ALIKE 1.6
#define CHANCE_OF_CONTEXTS 3 /* 3.5 deviations, where lengths stray by 85% of their mean */

enum {
    LEAST_ALIKE_STEPS = 20,
    /* Where decode has no graph, the first steps of a sudden slowdown pass for prefills. */
    MISTAKEN_PREFILLS = 48,
};

static const struct explain_measure batch = {.of = batch_size};

static bool has_more_prefills(const struct explain_context *context, const struct subject *subject,
                              struct window window, unsigned forms)
{
    struct change change = change_over(context, subject, window);
    double usual = aggregate_steps(&change.before, FORM(STEP_PREFILL)) /
                   aggregate_steps(&change.before, forms) * aggregate_steps(&change.after, forms);
    return aggregate_steps(&change.after, FORM(STEP_PREFILL)) > 1.2 * usual + MISTAKEN_PREFILLS;
}

struct episodes find_decode_rises(struct explain_context *context, const struct subject *subject,
                                  int category, struct rise_test test)
{
    const struct aggregate *all = searched_sum(&context->now, subject);
    enum step_form form = aggregate_decode_form(all);
    struct explain_measure measure = {gpu_per_step, ALL_CATEGORIES, FORM(form)};
    if (subject->miscounts_steps || !(aggregate_gpu_ns(all, ALL_FORMS, category) > 0))
        return (struct episodes){.subject = subject};
    /* The mean step may be mostly a slow one, so this only spares the search of small kernels. */
    test.least_growth *= fmax(measure_value(&measure, all), 0) / 4;
    measure.which = category;
    if (form != STEP_GRAPH) {
        measure.forms |= FORM(STEP_PREFILL);
        struct episodes rises = find_rises(context, subject, measure, test);
        if (rises.count &&
            !has_more_prefills(context, subject, rises.items[0].window, measure.forms))
            return rises;
        measure.forms = FORM(form);
    }
    return find_rises(context, subject, measure, test);
}

static struct mean gpu_per_request(const struct aggregate *aggregate,
                                   const struct explain_measure *measure)
{
    struct mean time = gpu_per_step(aggregate, measure);
    double size = measure_value(&batch, aggregate);
    return size > 0 ? (struct mean){time.sum / size, time.weight} : (struct mean){0};
}

struct episodes find_rises_by_request(struct explain_context *context,
                                      const struct episodes *by_step)
{
    struct explain_measure measure = by_step->measure;
    measure.of = gpu_per_request;
    struct rise_test test = {LONGER_CONTEXTS, 0, LEAST_ALIKE_STEPS, .repeats = NEVER_USUAL};
    return find_rises(context, by_step->subject, measure, test);
}

void load_date_by_request(struct explain_context *context, struct episodes rises,
                          struct change *change)
{
    for (struct change rise; episodes_next(context, &rises, &rise);) {
        struct window swell = {change->window.from_ns, rise.window.from_ns};
        if (window_length(swell) < NS_PER_S ||
            2 * window_overlap(rise.window, change->window) < window_length(rise.window))
            continue;
        struct change later = change_over(context, change->subject,
                                          (struct window){swell.to_ns, change->window.to_ns});
        struct aggregate early = history_sum(&context->now.history, change->subject, swell);
        double early_ns = measure_value(&change->measure, &early);
        bool batch_accounts = measure_value(&rises.measure, &early) <=
                              SAME_BATCH * change_before(change, rises.measure);
        if (!batch_accounts || !(change_after(&later, change->measure) >= MUCH_SLOWER * early_ns))
            continue;
        later.measure = change->measure;
        later.threshold = MUCH_SLOWER * early_ns;
        later.gradual = rise.gradual;
        later.ongoing = change->ongoing;
        *change = later;
        return;
    }
}

bool load_alike_before(const struct explain_context *context, const struct change *change,
                       struct aggregate *out)
{
    double wanted = change_after(change, batch);
    *out = change->before;
    if (!(wanted > SAME_BATCH * change_before(change, batch)))
        return true;

    const struct subject *subject = change->earlier_subject;
    const struct scope_data *data = explain_data(context, subject);
    const struct axis *axis = &data->history.axis;
    struct window all = searched_window(data, subject);
    struct aggregate alike = {0};
    for (size_t i = axis_column(axis, all.from_ns); i < axis->count; i++) {
        struct window column = axis_window(axis, i);
        if (column.to_ns > change->earlier.to_ns)
            break;
        const struct aggregate *aggregate = history_at(&data->history, subject, i);
        double size = measure_value(&batch, aggregate);
        if (size * SAME_BATCH >= wanted && size <= LARGEST_ALIKE * wanted &&
            !symptoms_overlap(context, subject, column))
            aggregate_add(&alike, aggregate);
    }
    if (aggregate_steps(&alike, FORM(aggregate_decode_form(&change->before))) < LEAST_ALIKE_STEPS)
        return false;
    *out = alike;
    return true;
}

double load_throughput_ratio(const struct change *change)
{
    static const struct explain_measure step_time = {.of = wall_per_step, .forms = ALL_FORMS};
    return change_ratio(change, batch) / change_ratio(change, step_time);
}

static double cache_use_per_request(const struct aggregate *aggregate)
{
    return aggregate_quantity(aggregate, METRIC_KV_USE) /
           aggregate_quantity(aggregate, METRIC_RUNNING);
}

double load_context_ratio(const struct change *change)
{
    double ratio = cache_use_per_request(&change->after) / cache_use_per_request(&change->before);
    return isinf(ratio) ? NAN : ratio;
}

static double requests_seen(const struct aggregate *aggregate)
{
    const struct mean *ended = &aggregate->signals[METRIC_REQUESTS];
    return ended->weight > 0 ? ended->sum + aggregate_quantity(aggregate, METRIC_RUNNING) : NAN;
}

bool load_contexts_by_chance(const struct change *change)
{
    struct explain_measure use = {.of = cache_use};
    double ratio = change_ratio(change, use);
    double spread = sqrt(1 / requests_seen(&change->before) + 1 / requests_seen(&change->after));
    return !load_slowed_without_gain(change) &&
           load_context_ratio(change) < 1 + CHANCE_OF_CONTEXTS * spread &&
           change_after(change, change->measure) <=
               SAME_BATCH * ratio * change_before(change, change->measure);
}

bool load_slowed_without_gain(const struct change *change)
{
    struct explain_measure step_time = {wall_per_step, 0, change->measure.forms};
    return change_after(change, step_time) >= MUCH_SLOWER * change_before(change, step_time) &&
           window_length(change->window) >= LEAST_SLOWED_NS &&
           load_throughput_ratio(change) <= LARGEST_ALIKE;
}

bool load_slowed_at_once(struct explain_context *context, const struct change *change)
{
    if (change->gradual || !(load_throughput_ratio(change) <= LARGEST_ALIKE))
        return false;
    struct change onset = *change;
    change_refine(context, &onset);
    onset.window.to_ns = onset.window.from_ns + ONSET_NS;
    onset.after = explain_sum(context, change->subject, onset.window, READ_ALL);
    double load = fmax(change_ratio(&onset, batch), 1);
    return change_after(&onset, onset.measure) >=
           SAME_BATCH * load * change_before(&onset, onset.measure);
}
