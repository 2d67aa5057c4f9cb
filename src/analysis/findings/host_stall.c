/* The host stopped launching while there was work to do. A pause alone does not show that, since
 * servers idle; it takes requests waiting at the time, or a loop that otherwise never pauses. */
#include "analysis/findings/findings.h"

#define LONG_STALL_NS NS_PER_S
#define LEAST_WARNING_NS (250 * NS_PER_MS)
#define LEAST_SHARE_UNPROVEN 0.05 /* of the window, without the engine's word */
#define MOST_SHARE_UNPROVEN 0.6
#define SAME_BATCH 0.1 /* how far GPU time a step may differ across a stall */

enum { MOST_UNPROVEN = 2, STEPS_AROUND = 5, MOST_STEPS_A_PAUSE = 3, LEAST_STUTTERS = 4 };

/* Decode went on after the pause just as it was before it. */
static bool interrupts_a_batch(struct explain_context *context, const struct subject *subject,
                               struct window pause)
{
    static const struct explain_measure work = {gpu_per_step, ALL_CATEGORIES, ALL_FORMS};
    struct aggregate before = explain_sum(
        context, subject, (struct window){pause.from_ns - NS_PER_S, pause.from_ns}, READ_BUCKETS);
    struct aggregate after = explain_sum(
        context, subject, (struct window){pause.to_ns, pause.to_ns + NS_PER_S}, READ_BUCKETS);
    return fmin(aggregate_steps(&before, ALL_FORMS), aggregate_steps(&after, ALL_FORMS)) >=
               STEPS_AROUND &&
           fabs(measure_value(&work, &after) / measure_value(&work, &before) - 1) < SAME_BATCH;
}

static bool is_likely_a_stall(struct explain_context *context, const struct subject *subject,
                              const struct pauses *pauses, const struct pause *pause)
{
    double asked_ns = (double)window_length(steady_window(&context->now, subject));
    double all_ns = (double)window_length(searched_window(&context->now, subject));
    bool rare =
        pauses->count <= MOST_UNPROVEN && (double)pauses->total_ns < MOST_SHARE_UNPROVEN * all_ns;
    return rare && window_length(pause->window) < LONG_STALL_NS && !(pause->never_idle < 1) &&
           (pause->never_idle == 1 || (double)pauses->total_ns > LEAST_SHARE_UNPROVEN * asked_ns) &&
           interrupts_a_batch(context, subject, pause->window);
}

/* While the API server stands still, the core finishes what it has, and no gauge says so. */
static bool was_starved_of_requests(const struct explain_context *context,
                                    const struct subject *subject, const struct pause *pause)
{
    const struct finding *delay =
        finding_during(context, OF(FRONT_END_SLOW), subject, pause->window);
    bool in_a_delay = delay && !delay->pause_count;
    for (size_t i = 0; delay && i < delay->pause_count; i++)
        in_a_delay |=
            2 * window_overlap(delay->pauses[i], pause->window) > window_length(pause->window);
    return in_a_delay && !pause->demand.spanned;
}

/* A request that wakes an idle engine takes a while to reach the GPU. */
static bool is_stall(struct explain_context *context, const struct subject *subject,
                     const struct pauses *pauses, const struct pause *pause)
{
    if (window_overlap(pause->window, context->now.examined) <= 0 ||
        finding_during(context, OF(ENGINE_STUCK), subject, pause->window) ||
        finding_has_pause(context, OF(GC_PAUSE), subject, pause->window) ||
        was_starved_of_requests(context, subject, pause) ||
        (pause->compile && finding_during(context, OF(COMPILE_STALL), subject, pause->window)))
        return false;
    if (pause->demand.demand == DEMAND_UNKNOWN)
        return pause->demand.stopped ||
               (!pause->compile && is_likely_a_stall(context, subject, pauses, pause));
    bool doubtful = pause->began_idle || pause->demand.demand == DEMAND_CLAIMED;
    return pause->demand.demand != DEMAND_NONE &&
           (!doubtful || window_length(pause->window) >= LONG_STALL_NS);
}

static void advise(struct finding *finding, struct gap_demand demand)
{
    if (demand.stopped)
        finding_action(finding, "Find what stopped the process: a SIGSTOP, a debugger, or a "
                                "profiler that pauses it.");
    else
        finding_action(
            finding, "The launching thread was doing something else: garbage collection, blocking "
                     "I/O, swapping and a wait for another process are the usual causes. "
                     "'warpwatch stacks' for this window shows where it was.");
}

static void summarize(struct finding *finding, const struct pause_group *group,
                      struct gap_demand demand)
{
    struct formatted longest = format_duration((double)window_length(group->longest));
    const char *when = demand.demand == DEMAND_WAITING ? "while requests were running"
                       : demand.stopped                ? "while its process was stopped"
                                                       : "in the middle of steady steps";
    if (demand.demand == DEMAND_CLAIMED)
        finding_summary(
            finding,
            "the GPU ran nothing for %s while the engine's gauge showed %s requests running: "
            "either its host loop is stalled, or it is idle and the gauge is stale",
            longest.text, format_number(demand.running).text);
    else if (group->count == 1)
        finding_summary(finding, "the host launched nothing for %s %s", longest.text, when);
    else
        finding_summary(finding, "the host paused %zu times, for up to %s, %s", group->count,
                        longest.text, when);
    finding_list_pauses(finding, group);
    if (demand.stopped)
        finding_remark(finding, "process_stopped",
                       "a signal or a debugger had stopped the process");
    if (demand.demand == DEMAND_CLAIMED)
        finding_remark(finding, "running",
                       "some engines keep their last gauges when all requests are "
                       "cancelled, and nothing else that was recorded tells the two apart");
    else if (demand.demand == DEMAND_UNKNOWN && !demand.stopped)
        finding_remark(finding, "pause",
                       "the steps after it match those before, but no engine reading "
                       "confirms that requests were waiting");
}

static void report(struct explain_context *context, const struct subject *subject,
                   const struct pauses *pauses, const struct pause_group *group)
{
    const struct pause *longest = pauses->items;
    while (longest + 1 < pauses->items + pauses->count &&
           longest->window.from_ns < group->longest.from_ns)
        longest++;
    struct change change = change_over(context, subject, group->window);
    struct window last = group->first[group->count - 1];
    change.changed = true;
    change.ongoing |= longest->demand.open && last.to_ns == longest->window.to_ns;
    struct finding *finding = finding_open(context, FINDING_HOST_STALL, CATEGORIES, &change);
    if (!finding)
        return;
    summarize(finding, group, longest->demand);
    finding->may_be_idle = longest->demand.demand == DEMAND_CLAIMED;
    bool is_outage =
        window_length(group->longest) >= (change.ongoing ? LEAST_EPISODE_NS : OUTAGE_NS);
    if (is_outage && longest->demand.demand != DEMAND_CLAIMED)
        finding->severity = SEVERITY_CRITICAL;
    else if (group->total_ns < LEAST_WARNING_NS)
        finding->severity = SEVERITY_INFO;
    if (subject->track->capture != CAPTURE_TRACE && !longest->compile)
        finding_ruled_out(finding, "a compilation: no module was loaded and no graph built in it");
    advise(finding, longest->demand);
    finding_close(context, finding, &change);
}

static struct mean quiet_per_step(const struct aggregate *aggregate,
                                  const struct explain_measure *measure)
{
    return (struct mean){aggregate->totals[TOTAL_QUIET_NS],
                         aggregate_steps(aggregate, measure->forms)};
}

/* A request takes many steps in a row, so a pause after every step or two is not idleness. */
static void report_if_stutter(struct explain_context *context, const struct pauses *pauses,
                              struct change *change)
{
    double count = 0;
    for (size_t i = 0; i < pauses->count; i++)
        count += window_overlap(pauses->items[i].window, change->window) > 0;
    if (count < LEAST_STUTTERS ||
        aggregate_steps(&change->after, ALL_FORMS) > MOST_STEPS_A_PAUSE * count ||
        aggregate_quantity(&change->after, QUANTITY_NEVER_IDLE) < 0.9 ||
        change->after.totals[TOTAL_QUIET_NS] > count * NS_PER_S)
        return;
    struct finding *finding = finding_open(context, FINDING_HOST_STALL, CATEGORIES, change);
    if (!finding)
        return;
    finding->lost_ns = change->after.totals[TOTAL_QUIET_NS];
    finding_summary(finding, "the host now pauses for %s between steps",
                    format_duration(finding->lost_ns / count).text);
    finding_evidence(finding, (struct evidence){"pause", "ns", NAN, finding->lost_ns / count, ""},
                     "%.0f pauses in %.0f steps", count,
                     aggregate_steps(&change->after, ALL_FORMS));
    advise(finding, (struct gap_demand){0});
    finding_close(context, finding, change);
}

static void find_stutters(struct explain_context *context, const struct subject *subject,
                          const struct pauses *pauses)
{
    static const struct explain_measure quiet = {quiet_per_step, 0, ALL_FORMS};
    struct episodes rises =
        find_rises(context, subject, quiet, (struct rise_test){10, .least_weight = LEAST_STEPS});
    for (struct change change; episodes_next(context, &rises, &change);) {
        change_refine(context, &change);
        change.measure.of = NULL;
        report_if_stutter(context, pauses, &change);
    }
}

static void find(struct explain_context *context, const struct subject *subject)
{
    const struct aggregate *all = searched_sum(&context->now, subject);
    /* A helper process says nothing about the requests. */
    if (!subject->leads && !(aggregate_gpu_ns(all, ALL_FORMS, CATEGORY_COMMUNICATION) > 0))
        return;
    const struct pauses *pauses = pauses_of(context, subject);
    size_t known = context->out->findings.count;
    if (pauses->count > MOST_UNPROVEN && !subject->miscounts_steps)
        find_stutters(context, subject, pauses);

    struct pause_groups stalls = {0};
    bool paused = false;
    for (const struct pause *pause = pauses->items; pause && pause < pauses->items + pauses->count;
         pause++) {
        paused |= window_overlap(pause->window, context->now.asked) > 0 && !pause->compile;
        if (is_stall(context, subject, pauses, pause))
            pause_groups_add(context, &stalls, pause->window);
    }
    pause_groups_make(context, &stalls);
    for (size_t i = 0; context->rc == 0 && pauses->items && i < stalls.groups.count; i++)
        report(context, subject, pauses, &stalls.groups.items[i]);
    if (paused && !stalls.groups.count && known == context->out->findings.count &&
        all->operations > 0 &&
        all->signals[METRIC_RUNNING].weight + all->signals[QUANTITY_REQUEST_LATENCY].weight == 0)
        notes_add(&context->out->missing,
                  "The GPU had pauses, which count as idle: without engine metrics, "
                  "nothing shows whether requests were waiting in them.");
    pause_groups_free(&stalls);
}

const struct finding_type host_stall_finding = {
    .name = "host_stall",
    .reach = EACH_GPU,
    .severity = SEVERITY_WARNING,
    .effects = OF(HOST_BOUND) | OF(CATEGORY_GREW) | OF(KV_PRESSURE) | OF(QUEUEING),
    .lists_events = true,
    .stops_progress = true,
    .lanes = {"gpu"},
    .find = find,
};
