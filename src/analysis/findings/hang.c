/* Work was pending and none finished. The probe's reports of a stalled stream tell what each rank
 * launched last, and are stored as they come, so they outlive the process. A capture without them
 * shows a hang as time in which the GPU is occupied and nothing starts. */
#include <inttypes.h>
#include <stdlib.h>

#include "analysis/explain/kernels.h"
#include "analysis/explain/peers.h"
#include "analysis/explain/stalls.h"
#include "analysis/findings/findings.h"

#define LEAST_HANG_NS (2 * NS_PER_S)
#define LEAST_IN_STARTUP_NS (10 * NS_PER_S)
#define REPORT_LAG_NS (2 * NS_PER_S) /* how old the last report of a hang that goes on can be */

enum { RANKS_LISTED = 8, MOST_HANGS = 16 };

struct job {
    struct rank_state ranks[PEERS_MAX + 1]; /* the first is stalled */
    size_t count;
};

static struct job job_in(const struct explain_context *context, const struct subject *subject,
                         struct window window)
{
    struct peers peers = peers_at_hand(context, subject);
    struct job job = {.ranks = {rank_state_in(context, subject, window)}, .count = 1};
    for (size_t i = 0; i < peers.count; i++)
        job.ranks[job.count++] = rank_state_in(context, peers.items[i], window);
    return job;
}

static void blame_kernel(struct finding *finding, const char *kernel)
{
    finding_action(finding,
                   "Find out why %s does not end: a collective that ranks entered in "
                   "different orders, a kernel that spins on a flag, or a fault of the GPU "
                   "(look for Xid in dmesg). If it goes on, restart the engine.",
                   kernel);
}

static void blame_host(struct finding *finding, const char *rank)
{
    finding_action(
        finding,
        "Look at the host of %s: 'warpwatch stacks --during all' shows where its thread is, and "
        "its log whether it failed.",
        rank);
}

/* A rank with nothing pending never launched what the others wait in. */
static bool name_absent_rank(struct explain_context *context, struct finding *finding,
                             const struct job *job, const char *length)
{
    const struct rank_state *waiter = job->ranks, *absent = waiter + 1, *end = waiter + job->count;
    while (absent < end && absent->stall)
        absent++;
    if (absent == end || (!waiter->in_collective && !peers_in_job(context, waiter->subject).count))
        return false;
    struct formatted name = subject_name(context, absent->subject);
    finding_summary(finding, "no work finished for %s: %s waits for %s, which did not arrive",
                    length, subject_name(context, waiter->subject).text, name.text);
    finding_remark(finding, "absent_rank",
                   "%s has nothing pending: it never launched what the others wait in", name.text);
    if (explain_sum(context, absent->subject, finding->window, READ_SIGNALS)
            .signals[METRIC_PROCESS_STOPPED]
            .sum > 0)
        finding_remark(finding, "process_stopped", "a signal or a debugger had stopped %s",
                       name.text);
    blame_host(finding, name.text);
    return true;
}

/* Both ranks wait, but not in the same launch. */
static void name_lagging_rank(const struct explain_context *context, struct finding *finding,
                              const struct rank_state *ahead, const struct rank_state *behind,
                              const char *length)
{
    struct formatted first = subject_name(context, ahead->subject),
                     second = subject_name(context, behind->subject);
    struct formatted kernel = kernel_name(context, behind->stall->detail);
    if (behind->in_collective)
        finding_summary(
            finding,
            "no work finished for %s: %s waits in %s without %s, which waits in a later "
            "collective that %s never launched",
            length, second.text, kernel.text, first.text, second.text);
    else
        finding_summary(finding,
                        "no work finished for %s: %s waits in %s for %s, which has not got past %s",
                        length, first.text, kernel_name(context, ahead->stall->detail).text,
                        second.text, kernel.text);
    if (rank_stopped_short_of(behind, ahead))
        finding_remark(finding, "absent_rank",
                       "%s waits in launch %" PRId64 ", and the last of %s is the one before",
                       first.text, behind->last->count + 1, second.text);
    finding_action(
        finding,
        "The ranks are out of step. The stack of %s shows why it launches no more, and "
        "NCCL_DEBUG=INFO what the collective waits for. If it goes on, restart the engine.",
        second.text);
}

static bool name_rank_behind(const struct explain_context *context, struct finding *finding,
                             const struct job *job, const char *length)
{
    const struct rank_state *end = job->ranks + job->count;
    for (const struct rank_state *ahead = job->ranks; ahead < end; ahead++) {
        for (const struct rank_state *behind = job->ranks; ahead->in_collective && behind < end;
             behind++) {
            if (behind->stall && (!behind->in_collective || rank_stopped_short_of(behind, ahead))) {
                name_lagging_rank(context, finding, ahead, behind, length);
                return true;
            }
        }
    }
    return false;
}

static struct finding *open_hang(struct explain_context *context, struct change *change)
{
    change->changed = true;
    struct finding *finding = finding_open(context, FINDING_HANG, CATEGORIES, change);
    if (finding)
        finding->lost_ns = (double)window_overlap(change->window, context->out->scope->window);
    return finding;
}

/* One stream may wait for long while the others go on with their steps. */
static bool stops_the_process(struct explain_context *context, const struct subject *subject,
                              struct window window)
{
    int64_t edge_ns = window_length(window) / 4;
    struct window middle = {window.from_ns + edge_ns, window.to_ns - edge_ns};
    struct aggregate aggregate = explain_sum(context, subject, middle, READ_BUCKETS);
    return aggregate_steps(&aggregate, ALL_FORMS) < 2 * LEAST_STEPS ||
           explain_align(context, subject, &middle) > edge_ns;
}

static bool has_ended(struct explain_context *context, const struct subject *subject,
                      struct window window)
{
    const struct history *history = &context->now.history;
    struct window rest = {window.to_ns + history->axis.interval_ns, history->axis.window.to_ns};
    struct aggregate after = history_sum(history, subject, rest);
    struct window closely = {window.to_ns + 2 * BUCKET_NS, rest.to_ns};
    if (after.operations == 0 && window_length(closely) > 0 &&
        explain_align(context, subject, &closely) == BUCKET_NS)
        after = explain_sum(context, subject, closely, READ_BUCKETS);
    return after.operations > 0 || after.totals[TOTAL_QUIET_NS] > REPORT_LAG_NS;
}

/* A window in the past may end inside a stall that the store knows to have been short. What has
 * arrived since the catalog was read proves nothing: it may be the work that a kill left undone. */
static bool ended_later(struct explain_context *context, const struct change *change)
{
    struct window next = {
        change->window.to_ns + 2 * BUCKET_NS,
        min_i64(change->window.to_ns + REPORT_LAG_NS, change->subject->recording->span.to_ns)};
    return window_length(next) > 0 && explain_align(context, change->subject, &next) == BUCKET_NS &&
           explain_sum(context, change->subject, next, READ_BUCKETS).operations > 0;
}

static void report_stall(struct explain_context *context, const struct subject *subject,
                         const struct event *stall)
{
    struct change change = change_over(context, subject, event_window(stall));
    change.ongoing = !has_ended(context, subject, change.window);
    bool before_serving = stall->time_ns < subject->steady_ns &&
                          subject->steady_ns < context->now.history.axis.window.to_ns;
    int64_t least_ns = before_serving ? LEAST_IN_STARTUP_NS : LEAST_HANG_NS;
    if ((stall->duration_ns < least_ns && (!change.ongoing || ended_later(context, &change))) ||
        !(window_concerns(change.window, context->now.examined) ||
          (change.ongoing && stall->time_ns < context->now.asked.to_ns)) ||
        !stops_the_process(context, subject, change.window))
        return;
    struct job job = job_in(context, subject, change.window);
    struct finding *finding = job.ranks[0].stall ? open_hang(context, &change) : NULL;
    if (!finding)
        return;
    for (size_t i = 0; i < job.count && i < RANKS_LISTED; i++) {
        if (job.ranks[i].stall)
            rank_describe(context, finding, &job.ranks[i]);
    }
    const struct event *wait = rank_open_wait(context, job.ranks);
    if (wait)
        finding_remark(finding, "open_wait", "thread %" PRId64 " entered %s and did not leave it",
                       wait->code, wait->subject);
    struct formatted length = format_duration((double)stall->duration_ns);
    if (!name_absent_rank(context, finding, &job, length.text) &&
        !name_rank_behind(context, finding, &job, length.text)) {
        struct formatted kernel = kernel_name(context, job.ranks[0].stall->detail);
        finding_summary(finding, "no work finished for %s; the first that is pending is %s",
                        length.text, kernel.text);
        blame_kernel(finding, kernel.text);
    }
    finding_close(context, finding, &change);
}

static struct mean is_stuck(const struct aggregate *aggregate,
                            const struct explain_measure *measure)
{
    (void)measure;
    double observed_ns = aggregate->totals[TOTAL_OBSERVED_NS];
    return vote(observed_ns > 0, aggregate->operations == 0 &&
                                     aggregate->totals[TOTAL_BUSY_NS] > 0.99 * observed_ns);
}

static void report_unreported(struct explain_context *context, struct change change)
{
    const struct subject *subject = change.subject;
    change_refine(context, &change);
    change.measure.of = NULL;
    if (change.after.operations * LEAST_HANG_NS > (double)window_length(change.window))
        return;
    struct kernel_uses uses =
        kernel_uses_read(context, subject, change.window, ALL_FORMS | FORM(STEP_NONE));
    const struct kernel_use *longest = uses.items;
    for (size_t i = 1; i < uses.count; i++)
        longest = uses.items[i].time_ns > longest->time_ns ? &uses.items[i] : longest;
    struct finding *finding = uses.count ? open_hang(context, &change) : NULL;
    if (finding) {
        const char *name = longest->kernel->class.short_name;
        struct formatted length = format_duration((double)window_length(change.window));
        finding_summary(finding, "no work finished for %s while %s ran", length.text, name);
        finding_remark(finding, "stalled", "%s was busy with %s, and nothing else started",
                       subject_name(context, subject).text, name);
        blame_kernel(finding, name);
        finding_close(context, finding, &change);
    }
    free(uses.items);
}

static void find(struct explain_context *context, const struct subject *subject)
{
    struct window seen[MOST_HANGS];
    size_t count = 0;
    for (const struct event *stall;
         count < MOST_HANGS && (stall = longest_stall_outside(context, subject, seen, count));) {
        seen[count++] = event_window(stall);
        report_stall(context, subject, stall);
    }
    if (count)
        return;
    struct episodes episodes = find_episodes(
        context, subject, (struct explain_measure){is_stuck, 0, ALL_FORMS}, LEAST_HANG_NS);
    for (struct change change; episodes_next(context, &episodes, &change);)
        report_unreported(context, change);
}

const struct finding_type hang_finding = {
    .name = "hang",
    .reach = EACH_GPU,
    .severity = SEVERITY_CRITICAL,
    .effects = OF(ENGINE_STUCK) | OF(STRAGGLER) | OF(HOST_STALL) | OF(HOST_BOUND) |
               OF(CATEGORY_GREW) | OF(KV_PRESSURE) | OF(QUEUEING),
    .lists_events = true,
    .stops_progress = true,
    .lanes = {"gpu", "events"},
    .find = find,
};
