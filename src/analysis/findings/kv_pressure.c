/* The KV cache was too small for the load: requests were preempted, or waited while it was full. A
 * full cache that holds nobody up is only well used. Data-parallel engines each have their own. */
#include "analysis/explain/load.h"
#include "analysis/findings/findings.h"

#define FULL 0.9
#define LEAST_PREEMPTIONS 0.1 /* a second */

static double fullest_use(const struct aggregate *aggregate)
{
    return mean_value(cache_use(aggregate, NULL));
}

static struct mean is_short(const struct aggregate *aggregate,
                            const struct explain_measure *measure)
{
    (void)measure;
    double use = fullest_use(aggregate),
           preemptions = aggregate_quantity(aggregate, METRIC_PREEMPTIONS);
    return vote(!isnan(use), use >= FULL || preemptions >= LEAST_PREEMPTIONS);
}

static struct mean preempts(const struct aggregate *aggregate,
                            const struct explain_measure *measure)
{
    (void)measure;
    double preemptions = aggregate_quantity(aggregate, METRIC_PREEMPTIONS);
    return vote(!isnan(preemptions), preemptions >= LEAST_PREEMPTIONS);
}

/* The caches of data-parallel engines over some time. */
struct caches {
    size_t count, full;
    char fullest[16];
    double highest, highest_with_room;
};

static int add_cache(void *context, size_t recording, const char *key, const struct point *point)
{
    (void)recording;
    struct caches *caches = context;
    double use = point->sum / (double)point->count;
    caches->count++;
    if (use > caches->highest) {
        series_label(key, "engine", caches->fullest, sizeof(caches->fullest));
        double was = caches->highest;
        caches->highest = use;
        use = was;
    }
    caches->full += use >= FULL;
    if (use < FULL)
        caches->highest_with_room = fmax(caches->highest_with_room, use);
    return 0;
}

static struct caches read_caches(struct explain_context *context, const struct subject *subject,
                                 struct window window)
{
    struct caches caches = {.full = 1};
    const struct recording *recording = subject->recording;
    struct selection selection = {.recordings = {&recording, 1, 1}};
    explain_align(context, subject, &window);
    if (context->rc == 0)
        explain_check(context, store_read_series(explain_snapshot(context, subject)->store,
                                                 &(struct store_query){&selection, window, 0},
                                                 metrics[METRIC_SCHEDULER_KV_USE].name, add_cache,
                                                 &caches, context->err));
    return caches;
}

static void describe_imbalance(struct finding *finding, const struct caches *caches)
{
    size_t others = caches->count - caches->full;
    finding_summary(finding, "the KV cache of engine %s is %s full, while %zu other%s room",
                    caches->fullest, format_percent(caches->highest).text, others,
                    others == 1 ? " has" : "s have");
    finding_evidence(
        finding,
        (struct evidence){"kv_use", "ratio", caches->highest_with_room, caches->highest, ""},
        "engine %s uses %s of its cache; those with room use at most %s", caches->fullest,
        format_percent(caches->highest).text, format_percent(caches->highest_with_room).text);
    finding_action(finding,
                   "The load is uneven. Route by KV cache use and queue length, not by turn "
                   "or by prefix alone.");
}

/* Slower steps keep each request longer, and so fill the cache in proportion. Longer contexts fill
 * it too, and they slow attention on the side. */
static void rule_out_slower_steps(struct finding *finding, const struct change *change)
{
    struct explain_measure step_time = {wall_per_step, 0, ALL_FORMS};
    double slower = change_ratio(change, step_time);
    double fuller = change_ratio(change, (struct explain_measure){.of = cache_use});
    if (!(load_context_ratio(change) >= LONGER_CONTEXTS && slower < sqrt(fuller)))
        return;
    finding->not_from = OF(GPU_SHARED) | OF(THROTTLED) | OF(CPU_THROTTLED) | OF(LEFT_GRAPH_PATH) |
                        OF(STRAGGLER) | OF(HOST_BOUND) | OF(CATEGORY_GREW);
    finding_ruled_out(finding, "slower steps: they take %s times as long, for %s times the use",
                      format_number(slower).text, format_number(fuller).text);
}

static void report(struct explain_context *context, struct change *change)
{
    struct caches caches = read_caches(context, change->subject, change->window);
    struct finding *finding = finding_open(context, FINDING_KV_PRESSURE, CATEGORIES, change);
    if (!finding)
        return;
    double preempted = change->after.signals[METRIC_PREEMPTIONS].sum;
    if (preempted > 0)
        finding_summary(finding, "the KV cache ran out, and %s request%s had to be preempted",
                        format_count(llround(preempted)).text, plural(llround(preempted)));
    else
        finding_summary(finding, "the KV cache is %s full, and requests wait for room",
                        format_percent(fullest_use(&change->after)).text);
    finding_action(finding, "Give the cache more memory or quantize it, or admit fewer or shorter "
                            "requests at once. Preempted requests are computed again.");
    if (caches.count > caches.full && caches.highest - caches.highest_with_room > 1 - FULL)
        describe_imbalance(finding, &caches);
    rule_out_slower_steps(finding, change);
    finding_close(context, finding, change);
}

static void find(struct explain_context *context, const struct subject *subject)
{
    bool has_use = !isnan(fullest_use(searched_sum(&context->now, subject)));
    struct episodes episodes = find_episodes(
        context, subject, (struct explain_measure){.of = has_use ? is_short : preempts},
        LEAST_EPISODE_NS);
    for (struct change change; episodes_next(context, &episodes, &change);) {
        if (change.after.signals[METRIC_PREEMPTIONS].sum > 0 ||
            aggregate_quantity(&change.after, METRIC_WAITING) >= 1)
            report(context, &change);
    }
}

const struct finding_type kv_pressure_finding = {
    .name = "kv_pressure",
    .reach = EACH_ENGINE,
    .severity = SEVERITY_WARNING,
    .effects = OF(QUEUEING),
    .builds_up = true,
    .lanes = {"kv"},
    .find = find,
};
