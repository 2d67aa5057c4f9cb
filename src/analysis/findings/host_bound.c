/* In every step the GPU runs out of work before the host has queued more: either since some moment,
 * or throughout. Long gaps do not count, so an idle server is not host-bound, and neither is one
 * that spends its time waiting for the GPU. Decode and prefill steps are judged apart, since a
 * prefill has far more launches, and more of them are only more traffic. */
#include "analysis/explain/load.h"
#include "analysis/findings/findings.h"

#define BOUND_SHARE 0.25
#define LEAST_GROWTH 1.5 /* a host's speed drifts by a fifth on its own */
#define LEAST_PREFILL_GROWTH 2.5
#define LEAST_SHARE_OF_STEP 0.15
#define LEAST_WORKING_SHARE 0.2
#define WAITS_FOR_CPU 0.25 /* of the time */
#define LEAST_RUNNING 0.25
#define BEYOND_LOAD 4 /* times the earlier step, grown with the batch */
#define CRAWL 10      /* times the usual step */
#define LEAST_CRAWL_NS NS_PER_S

enum { LEAST_OPERATIONS = 50 };

static const struct explain_measure idle_share = {starved_share, 0, ALL_FORMS};

static bool has_work(const struct aggregate *aggregate)
{
    double observed_ns = aggregate->totals[TOTAL_OBSERVED_NS];
    return aggregate->operations >= LEAST_OPERATIONS &&
           observed_ns - aggregate->totals[TOTAL_QUIET_NS] >= LEAST_WORKING_SHARE * observed_ns &&
           !(aggregate_quantity(aggregate, METRIC_RUNNING) < LEAST_RUNNING);
}

static double lost_ns(const struct change *change, struct explain_measure idle)
{
    return change_growth(change, idle) * aggregate_steps(&change->after, idle.forms);
}

static bool costs_time(const struct change *change)
{
    struct explain_measure idle = change->measure, step_time = {wall_per_step, 0, idle.forms};
    double wall_ns = aggregate_wall_ns(&change->after, ALL_FORMS), lost = lost_ns(change, idle);
    return has_work(&change->after) && lost >= LEAST_SHARE_OF_STEP * (wall_ns - lost) &&
           change_growth(change, step_time) >= change_growth(change, idle) / 2;
}

/* The host's work in a step grows with the batch at most. */
static bool outgrows_the_batch(const struct change *change)
{
    struct explain_measure batch = {.of = batch_size},
                           step_time = {wall_per_step, 0, change->measure.forms};
    return change_growth(change, change->measure) >=
           BEYOND_LOAD * fmax(change_ratio(change, batch), 1) * change_before(change, step_time);
}

static void add_launches(struct finding *finding, const struct aggregate *after)
{
    double steps = aggregate_steps(after, ALL_FORMS);
    double launches = after->totals[TOTAL_EAGER_LAUNCHES] / steps;
    if (steps >= 1)
        finding_evidence(
            finding, (struct evidence){"eager_launches_per_step", "count", NAN, launches, ""},
            "launches in a step: %s eager, %s of a graph", format_number(launches).text,
            format_number(after->totals[TOTAL_GRAPH_LAUNCHES] / steps).text);
}

static void add_share(struct finding *finding, const struct change *change)
{
    struct evidence evidence = {"starved_share", "ratio",
                                change->changed ? change_before(change, idle_share) : NAN,
                                change_after(change, idle_share), ""};
    const double *totals = change->after.totals;
    finding_evidence(
        finding, evidence,
        "nothing was queued for %s of the time with work to do; the GPU was busy for %s",
        format_percent(evidence.after).text,
        format_percent(totals[TOTAL_BUSY_NS] / totals[TOTAL_OBSERVED_NS]).text);
}

static void report_rise(struct explain_context *context, struct change *change, bool in_prefill)
{
    struct finding *finding = finding_open(context, FINDING_HOST_BOUND, CATEGORIES, change);
    if (!finding)
        return;
    finding->lost_ns = lost_ns(change, change->measure);
    if (outgrows_the_batch(change))
        finding->not_from = OF(TRAFFIC_CHANGED);
    finding_summary(finding, "the GPU waits for the host %s a %sstep, up from %s",
                    format_duration(change_after(change, change->measure)).text,
                    in_prefill ? "prefill " : "",
                    format_duration(change_before(change, change->measure)).text);
    add_share(finding, change);
    add_launches(finding, &change->after);
    if (aggregate_quantity(&change->after, METRIC_LAUNCH_DELAY) >= WAITS_FOR_CPU)
        finding_action(finding, "The launching threads wait for a CPU. Find what else runs on the "
                                "engine's cores, and give it cores of its own.");
    else
        finding_action(finding,
                       "Something between launches got slower: a sleep, a lock, logging, another "
                       "Python thread or slower scheduling. 'warpwatch stacks' for this window "
                       "shows where its thread was.");
    finding_close(context, finding, change);
}

static void find_in_forms(struct explain_context *context, const struct subject *subject,
                          unsigned forms, bool in_prefill)
{
    struct explain_measure idle = {starved_in_step, 0, forms},
                           step_time = {wall_per_step, 0, forms};
    double step_ns = measure_quantile(context, subject, step_time, 0.25);
    struct rise_test test = {in_prefill ? LEAST_PREFILL_GROWTH : LEAST_GROWTH,
                             LEAST_SHARE_OF_STEP * step_ns / 2, LEAST_STEPS,
                             .repeats = OFTEN_IS_USUAL};
    struct episodes rises = find_rises(context, subject, idle, test);
    for (struct change change; episodes_next(context, &rises, &change);) {
        if (costs_time(&change))
            report_rise(context, &change, in_prefill);
    }
    if (in_prefill)
        return;
    test = (struct rise_test){LEAST_GROWTH, step_ns / 2, LEAST_STEPS, .repeats = NEVER_USUAL};
    rises = find_rises(context, subject, idle, test);
    for (struct change change; episodes_next(context, &rises, &change);) {
        if (costs_time(&change) && load_slowed_without_gain(&change))
            report_rise(context, &change, false);
    }
}

/* The slower the host, the fewer steps there are to show a rise. So a level stands in for it. A
 * crawl that ends a milder episode is part of that. */
static void find_crawls(struct explain_context *context, const struct subject *subject)
{
    struct explain_measure idle = {starved_in_step, 0, ALL_FORMS},
                           step_time = {wall_per_step, 0, ALL_FORMS};
    double level = fmax(CRAWL * measure_quantile(context, subject, step_time, 0.25), LONG_GAP_NS);
    struct episodes crawls = find_above(context, subject, idle, level, LEAST_CRAWL_NS);
    for (struct change change; episodes_next(context, &crawls, &change);) {
        struct window just_before = {change.window.from_ns - LEAST_EPISODE_NS,
                                     change.window.from_ns};
        if (change.changed && costs_time(&change) && outgrows_the_batch(&change) &&
            !finding_during(context, OF(HOST_BOUND), subject, just_before))
            report_rise(context, &change, false);
    }
}

static double busy_share_of(const struct aggregate *aggregate, unsigned forms)
{
    return fmin(aggregate_gpu_ns(aggregate, forms, ALL_CATEGORIES) /
                    aggregate_wall_ns(aggregate, forms),
                1);
}

static void describe_prefills(struct finding *finding, const struct aggregate *after,
                              double prefill_ns)
{
    unsigned forms = ALL_FORMS & ~FORM(STEP_GRAPH);
    double steps = round(aggregate_steps(after, forms));
    finding_summary(
        finding, "the host is the limit in prefill: the GPU has nothing queued for %s of the time",
        format_percent(measure_value(&idle_share, after)).text);
    finding_evidence(finding, (struct evidence){"prefill_starved", "ns", NAN, prefill_ns, ""},
                     "%s of the loss is inside %.0f prefill step%s, in which the GPU is %s busy; "
                     "decode is %s busy",
                     format_duration(prefill_ns).text, steps, plural((int64_t)steps),
                     format_percent(busy_share_of(after, forms)).text,
                     format_percent(busy_share_of(after, FORM(STEP_GRAPH))).text);
    finding_action(finding,
                   "Prefills are launched kernel by kernel, more slowly than the GPU runs them. "
                   "Capture piecewise CUDA graphs up to their size (vLLM's "
                   "--max-cudagraph-capture-size), batch more prompt tokens into a step, or use a "
                   "faster CPU.");
}

static void report_standing(struct explain_context *context, struct change *change)
{
    struct finding *finding = finding_open(context, FINDING_HOST_BOUND, CATEGORIES, change);
    if (!finding)
        return;
    const struct aggregate *after = &change->after;
    struct explain_measure prefills = {starved_in_step, 0, ALL_FORMS & ~FORM(STEP_GRAPH)};
    bool has_graphs =
        aggregate_steps(after, ALL_FORMS) >= 1 && aggregate_decode_form(after) == STEP_GRAPH;
    double prefill_ns = starved_in_step(after, &prefills).sum;
    finding->severity = SEVERITY_INFO;
    finding->lost_ns = aggregate_starved_ns(after);
    finding_summary(finding, "the host is the limit: the GPU has nothing queued for %s of the time",
                    format_percent(change_after(change, idle_share)).text);
    add_share(finding, change);
    if (has_graphs && prefill_ns > 2 * finding->lost_ns / 3) {
        describe_prefills(finding, after, prefill_ns);
    } else {
        add_launches(finding, after);
        finding_action(finding,
                       has_graphs
                           ? "Decode already runs as graphs, so the rest is the engine's own work "
                             "between steps. Overlap it with the GPU (asynchronous scheduling), "
                             "raise the batch size or use a faster CPU."
                           : "Run decode as CUDA graphs (in vLLM, drop --enforce-eager), or give "
                             "each step more work with a larger batch.");
    }
    finding_close(context, finding, change);
}

/* Whether what was found already may be why the whole window looks host-bound. */
static bool had_an_episode(const struct explain_context *context, const struct subject *subject)
{
    uint64_t kinds = OF(HOST_BOUND) | OF(STRAGGLER) | OF(LEFT_GRAPH_PATH) | OF(CPU_THROTTLED);
    for (size_t i = 0; i < context->out->findings.count; i++) {
        const struct finding *finding = &context->out->findings.items[i];
        if (finding->changed && (kinds >> finding->kind & 1) &&
            finding->recording == subject->recording &&
            window_overlap(finding->window, context->now.asked) > 0)
            return true;
    }
    return false;
}

static void find(struct explain_context *context, const struct subject *subject)
{
    enum step_form decode = aggregate_decode_form(searched_sum(&context->now, subject));
    if (!subject->miscounts_steps) {
        find_in_forms(context, subject, decode == STEP_GRAPH ? FORM(STEP_GRAPH) : ALL_FORMS, false);
        if (decode == STEP_GRAPH)
            find_in_forms(context, subject, ALL_FORMS & ~FORM(STEP_GRAPH), true);
        find_crawls(context, subject);
    }
    struct change change = change_standing(context, subject);
    if (has_work(&change.after) && change_after(&change, idle_share) > BOUND_SHARE &&
        !had_an_episode(context, subject))
        report_standing(context, &change);
}

const struct finding_type host_bound_finding = {
    .name = "host_bound",
    .reach = EACH_GPU,
    .severity = SEVERITY_WARNING,
    .effects = OF(KV_PRESSURE) | OF(QUEUEING),
    .lanes = {"gpu"},
    .find = find,
};
