/* A working GPU ran well below its highest clock. A healthy one touches its power cap and loses a
 * few percent, and an idle one lowers its clock by design; neither counts. */
#include "analysis/explain/samples.h"
#include "analysis/findings/findings.h"

#define LEAST_DROP 0.15
#define LEAST_DROP_UNEXPLAINED 0.3
#define LEAST_BUSY 0.2
#define LEAST_BUSY_UNEXPLAINED 0.7
#define SAME_LIMIT 0.97
#define MUCH_PREFILL 0.3 /* of the time */
#define REASON_HOLDS 0.3 /* of the readings */

static const struct reason {
    enum metric metric;
    const char *words, *advice;
} reasons[] = {
    {METRIC_GPU_TOO_HOT, "heat",
     "Check the GPU's cooling and airflow, and move traffic away until it is fixed."},
    {METRIC_GPU_BRAKED, "the hardware's brake",
     "Check the power supply and the temperature of the machine; drain it if this goes on."},
    {METRIC_GPU_POWER_CAPPED, "its power cap",
     "Compare the power limit with its default in 'nvidia-smi -q -d POWER', and raise it if it was "
     "lowered."},
};

static const struct reason *reason_in(const struct aggregate *aggregate)
{
    for (size_t i = 0; i < COUNT_OF(reasons); i++) {
        if (aggregate_quantity(aggregate, reasons[i].metric) >= REASON_HOLDS)
            return &reasons[i];
    }
    return NULL;
}

static double clock_drop(const struct aggregate *aggregate)
{
    return 1 - aggregate_quantity(aggregate, METRIC_GPU_SM_CLOCK) /
                   aggregate_quantity(aggregate, METRIC_GPU_SM_CLOCK_MAX);
}

static struct mean is_throttled(const struct aggregate *aggregate,
                                const struct explain_measure *measure)
{
    (void)measure;
    const struct reason *reason = reason_in(aggregate);
    double busy = aggregate->totals[TOTAL_BUSY_NS] / aggregate->totals[TOTAL_OBSERVED_NS];
    double drop = clock_drop(aggregate);
    if (!isfinite(drop))
        return vote(busy >= LEAST_BUSY && aggregate->signals[METRIC_GPU_TOO_HOT].weight > 0,
                    reason && reason->metric != METRIC_GPU_POWER_CAPPED);
    return vote(busy >= LEAST_BUSY,
                reason ? drop >= LEAST_DROP
                       : drop >= LEAST_DROP_UNEXPLAINED && busy >= LEAST_BUSY_UNEXPLAINED);
}

/* An episode reaches across idle time, whose clock says nothing. This sums the rest, and gives
 * its length. */
static int64_t sum_throttled_time(struct explain_context *context, const struct change *change,
                                  struct aggregate *sum)
{
    const struct history *history = &context->now.history;
    struct samples votes = {0};
    samples_add(context, &votes, history, change->subject, &change->measure, change->window);
    int64_t time_ns = 0;
    for (size_t i = 0; i < votes.points.count; i++) {
        if (!(votes.points.items[i].sum > 0))
            continue;
        struct aggregate part = history_sum(history, change->subject, votes.windows.items[i]);
        aggregate_add(sum, &part);
        time_ns += window_length(votes.windows.items[i]);
    }
    samples_free(&votes);
    return time_ns;
}

static void advise(struct finding *finding, const struct aggregate *after,
                   const struct reason *reason, bool may_be_work)
{
    struct evidence prefills = {
        "prefill_share", "ratio", NAN,
        aggregate_gpu_ns(after, ALL_FORMS & ~FORM(STEP_GRAPH), ALL_CATEGORIES) /
            after->totals[TOTAL_OBSERVED_NS],
        ""};
    if (may_be_work && aggregate_decode_form(after) == STEP_GRAPH &&
        prefills.after >= MUCH_PREFILL && clock_drop(after) < LEAST_DROP_UNEXPLAINED) {
        finding_evidence(finding, prefills, "steps with prompts in them took %s of the time",
                         format_percent(prefills.after).text);
        finding_action(finding,
                       "Prefills draw the most power, and so many reach the cap by design. "
                       "See in 'warpwatch requests --sort first_token' how long the prompts are; "
                       "shorten or cache them, or give them replicas of their own.");
        return;
    }
    finding_action(finding, "%s%s",
                   may_be_work ? "Heavy work, such as long prompts, reaches the cap by design, so "
                                 "first see in 'warpwatch steps' whether the load grew. "
                               : "",
                   reason ? reason->advice
                          : "See whether its clocks are locked, in 'nvidia-smi -q -d CLOCK'.");
}

static void report(struct explain_context *context, struct change *change)
{
    struct aggregate held = {0};
    if (sum_throttled_time(context, change, &held) < LEAST_EPISODE_NS)
        return;
    struct finding *finding = finding_open(context, FINDING_THROTTLED, CATEGORIES, change);
    if (!finding)
        return;
    const struct reason *reason = reason_in(&held);
    double drop = clock_drop(&held);
    if (isfinite(drop))
        finding_summary(finding, "the GPU runs %s below its highest clock, held down by %s",
                        format_percent(drop).text,
                        reason ? reason->words : "something that it does not report");
    else
        finding_summary(finding, "the GPU is slowed by %s",
                        reason ? reason->words : "its hardware");
    if (reason) {
        double share = aggregate_quantity(&change->after, reason->metric);
        finding_evidence(finding, (struct evidence){"throttle_reason", "ratio", NAN, share, ""},
                         "the driver named %s in %s of its readings", reason->words,
                         format_percent(share).text);
    }
    double power = aggregate_quantity(&held, METRIC_GPU_POWER);
    double limit = aggregate_quantity(&held, METRIC_GPU_POWER_LIMIT);
    if (power > 0 && limit > 0)
        finding_evidence(finding, (struct evidence){"power", "watts", NAN, power, ""},
                         "it draws %.0f W of a limit of %.0f W", power, limit);
    /* Heavier work draws more power, but it does not lower the limit or break the cooling. */
    bool may_be_work =
        reason && reason->metric == METRIC_GPU_POWER_CAPPED &&
        !(limit < SAME_LIMIT * aggregate_quantity(&change->before, METRIC_GPU_POWER_LIMIT));
    if (!may_be_work)
        finding->not_from = OF(TRAFFIC_CHANGED) | OF(GPU_SHARED);
    /* Decode is bound by memory, so only the steps themselves tell what a lower clock costs. */
    struct explain_measure work = {gpu_per_step, ALL_BUT_COMMUNICATION,
                                   FORM(aggregate_decode_form(&change->before))};
    if (change->changed)
        finding->lost_ns =
            change_growth(change, work) * aggregate_steps(&change->after, work.forms);
    advise(finding, &held, reason, may_be_work);
    finding_close(context, finding, change);
}

static void find(struct explain_context *context, const struct subject *subject)
{
    struct episodes episodes = find_episodes(
        context, subject, (struct explain_measure){.of = is_throttled}, LEAST_EPISODE_NS);
    for (struct change change; episodes_next(context, &episodes, &change);)
        report(context, &change);
}

const struct finding_type throttled_finding = {
    .name = "throttled",
    .reach = EACH_GPU,
    .severity = SEVERITY_WARNING,
    .effects =
        OF(STRAGGLER) | OF(SLOW_REPLICA) | OF(CATEGORY_GREW) | OF(KV_PRESSURE) | OF(QUEUEING),
    .rests_on_readings = true,
    .lanes = {"clock", "throttling"},
    .builds_up = true,
    .advice_as_effect = "The lower clock follows from its cause above; deal with that first.",
    .find = find,
};
