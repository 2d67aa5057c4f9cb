/* Requests waited to be admitted for seconds on end. A burst that drains at once does not count. */
#include "analysis/findings/findings.h"

#define LEAST_WAITING 1
#define LEAST_SHARE_OF_RUNNING 0.1

static struct mean has_queue(const struct aggregate *aggregate,
                             const struct explain_measure *measure)
{
    (void)measure;
    double waiting = aggregate_quantity(aggregate, METRIC_WAITING);
    return vote(!isnan(waiting), waiting >= LEAST_WAITING);
}

static void report(struct explain_context *context, struct change *change)
{
    struct finding *finding = finding_open(context, FINDING_QUEUEING, CATEGORIES, change);
    if (!finding)
        return;
    double waiting = aggregate_quantity(&change->after, METRIC_WAITING);
    double running = fmax(aggregate_quantity(&change->after, METRIC_RUNNING), 0);
    /* The part of the time that the average request spent in the queue. */
    finding->lost_ns = (double)window_length(change->window) * waiting / (waiting + running);
    /* What did not fill the cache did not make the queue behind it. */
    const struct finding *full_cache =
        finding_during(context, OF(KV_PRESSURE), change->subject, change->window);
    if (full_cache)
        finding->not_from = full_cache->not_from;
    finding_summary(finding, "requests queue up: %s wait on average while %s run",
                    format_number(waiting).text, format_number(running).text);
    finding_action(finding,
                   "Requests arrive faster than they finish. If the GPU and the KV cache have "
                   "room, raise the largest batch; otherwise add replicas or shed load.");
    finding_close(context, finding, change);
}

static void find(struct explain_context *context, const struct subject *subject)
{
    struct episodes episodes = find_episodes(
        context, subject, (struct explain_measure){.of = has_queue}, LEAST_EPISODE_NS);
    for (struct change change; episodes_next(context, &episodes, &change);) {
        double running = aggregate_quantity(&change.after, METRIC_RUNNING);
        if (!(aggregate_quantity(&change.after, METRIC_WAITING) <
              LEAST_SHARE_OF_RUNNING * running) &&
            !finding_during(context, OF(ENGINE_STUCK), subject, change.window))
            report(context, &change);
    }
}

const struct finding_type queueing_finding = {
    .name = "queueing",
    .reach = EACH_ENGINE,
    .severity = SEVERITY_WARNING,
    .builds_up = true,
    .lanes = {"load"},
    .advice_as_effect =
        "The queue follows from its cause above, and drains once that is dealt with.",
    .find = find,
};
