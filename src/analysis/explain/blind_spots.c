#include "analysis/explain/blind_spots.h"

#include "analysis/explain/finding.h"

#define MOSTLY_OBSERVED 0.9
#define LONG_PAST_NS NS_PER_MIN
#define SHUTDOWN_NS (3 * NS_PER_S)
#define MUCH_UNATTRIBUTED 0.2

enum { STEPS_TO_JUDGE = 12 };

static void note_steps(struct explain_context *context, const struct aggregate *all,
                       const struct aggregate *steady)
{
    struct explanation *out = context->out;
    if (all->totals[TOTAL_OBSERVED_NS] == 0)
        notes_add(&out->missing,
                  "No GPU was observed in this window, so nothing is known of its work.");
    else if (all->operations == 0)
        notes_add(&out->missing, "The GPU ran nothing in this window.");
    else if (steady->operations == 0)
        notes_add(&out->missing,
                  "The window holds only start-up and warm-up, which are not judged; "
                  "record a few seconds of steady work.");
    else if (!out->judged)
        notes_add(&out->missing,
                  "Found %.0f engine step%s; a change in their time shows only from %d on.",
                  out->steps, plural(lround(out->steps)), STEPS_TO_JUDGE);

    double share = aggregate_gpu_ns(steady, ALL_FORMS, CATEGORY_UNATTRIBUTED) /
                   aggregate_gpu_ns(steady, ALL_FORMS, ALL_CATEGORIES);
    if (share > MUCH_UNATTRIBUTED)
        notes_add(
            &out->missing,
            "%s of GPU time is not attributed to kernels; 'warpwatch report --full' says why.",
            format_percent(share).text);
    if (out->observed_share > 0 && out->observed_share < MOSTLY_OBSERVED)
        notes_add(&out->missing,
                  "The GPUs were observed for %s of the window; the rest is unknown.",
                  format_percent(out->observed_share).text);
}

static void note_startup(struct explanation *out)
{
    if (out->startup_end_ns && out->steps > 0)
        notes_add(&out->missing,
                  "Start-up and warm-up are not judged; to leave them out of a report's figures "
                  "too, give --from %s.",
                  format_instant(out->startup_end_ns).text);
}

static void note_bundle(struct explanation *out, const struct scope_data *now)
{
    const struct scope *scope = out->scope;
    int64_t first_ns = scope->snapshot->catalog.bundled.from_ns;
    for (size_t i = 0; !out->baseline && i < now->subjects.count; i++) {
        const struct subject *subject = &now->subjects.items[i];
        if (subject->recording->span.from_ns < first_ns && subject->steady_ns < first_ns &&
            !subject->recording->imported && scope->window.from_ns - first_ns < LOOKBACK_NS)
            notes_add(&out->missing,
                      "This bundle has nothing from before %s to compare with. The findings "
                      "for its whole window were made with the earlier minutes too.",
                      format_clock(first_ns, NS_PER_S).text);
    }
}

/* An exception is evidence for a finding, but none by itself. */
static void note_engine_error(struct explain_context *context)
{
    const struct journal *journal = &context->now.journal;
    for (size_t i = journal->entries.count; context->out->findings.count == 0 && i-- > 0;) {
        const struct event *event = &journal->entries.items[i].event;
        if (event->kind == EVENT_ENGINE_ERROR && event->time_ns >= context->now.asked.from_ns) {
            int64_t end_ns = journal->entries.items[i].recording->span.to_ns;
            /* Had it ended the engine, that would be a finding; so it was part of shutting down. */
            context->out->unexplained |= end_ns - event->time_ns > SHUTDOWN_NS;
            notes_add(&context->out->missing,
                      "The engine reported %s at %s, and no recorded signal explains it; see "
                      "'warpwatch events'.",
                      event->subject, format_time(event->time_ns, NS_PER_S).text);
            return;
        }
    }
}

static void note_signals(struct explanation *out, const struct aggregate *all, bool only_traces)
{
    if (only_traces) {
        notes_add(&out->missing, "A trace has no engine, GPU or host metrics, so traffic, queues, "
                                 "clocks, links and CPU limits were not checked.");
        return;
    }
    const char *interval =
        labels_get(&out->scope->selection.recordings.items[0]->facts, "scrape_interval_s");
    if (all->signals[METRIC_RUNNING].weight == 0 && interval)
        notes_add(&out->missing,
                  "The engine's metrics are read every %.12s s and none came in this window, "
                  "so traffic, queues and the KV cache were not checked.",
                  interval);
    else if (all->signals[METRIC_RUNNING].weight == 0)
        notes_add(&out->missing, "No engine metrics, so traffic, queues and the KV cache were not "
                                 "checked; see 'warpwatch run --metrics-url'.");
    if (all->signals[METRIC_GPU_SM_CLOCK].weight == 0)
        notes_add(&out->missing,
                  "No GPU metrics, so clocks, links and GPU errors were not checked; "
                  "see 'warpwatch doctor'.");
    if (all->signals[METRIC_LAUNCH_DELAY].weight + all->signals[METRIC_CGROUP_THROTTLED].weight ==
        0)
        notes_add(&out->missing, "No scheduler figures, so a busy or limited CPU was not checked.");
}

static void note_unrecorded(struct explain_context *context)
{
    const struct journal *journal = &context->now.journal;
    for (size_t i = 0; i < journal->entries.count; i++) {
        const struct event *event = &journal->entries.items[i].event;
        if (event->kind == EVENT_NOT_RECORDED) {
            notes_add(&context->out->missing, "The GPU process %s was not recorded: %s",
                      event->subject, event->detail);
            break;
        }
    }
    if (journal->full)
        notes_add(&context->out->missing,
                  "The window has too many events; the oldest stalls and errors may be missed.");
}

static double baseline_steps(const struct scope_data *baseline)
{
    double steps = 0;
    for (size_t i = 0; i < baseline->subjects.count; i++)
        steps = fmax(steps, aggregate_steps(&baseline->steady[i], ALL_FORMS));
    return steps;
}

/* Of the asked window, start-up included. */
static struct aggregate asked_sum(const struct scope_data *now, const struct subject *subject)
{
    return subject->steady_ns <= now->asked.from_ns
               ? *steady_sum(now, subject)
               : history_sum(&now->history, subject, now->asked);
}

/* Of a subject's GPU, with the processes that it followed. */
static double observed_ns(const struct scope_data *now, const struct subject *subject)
{
    double sum_ns = 0;
    for (; subject; subject = subject->previous)
        sum_ns += asked_sum(now, subject).totals[TOTAL_OBSERVED_NS];
    return sum_ns;
}

static void note_restart(struct explain_context *context)
{
    const struct scope_data *now = &context->now;
    for (size_t i = now->subjects.count; !context->out->baseline && i-- > 0;) {
        const struct subject *later = &now->subjects.items[i];
        if (!later->previous || later->previous->recording == later->recording)
            continue;
        notes_add(&context->out->missing,
                  "The engine was started again at %s, and only large changes across that are "
                  "findings; 'warpwatch diff %s %s' shows all.",
                  format_time(later->recording->span.from_ns, NS_PER_S).text,
                  later->previous->recording->id, later->recording->id);
        return;
    }
}

/* What changed before the history began looks usual in it. */
static void note_unread_past(struct explain_context *context)
{
    struct explanation *out = context->out;
    struct window read = context->now.history.axis.window;
    if (out->judged && !out->findings.count && !out->baseline &&
        out->scope->recorded.from_ns < read.from_ns - LONG_PAST_NS)
        notes_add(&out->missing,
                  "Changes were sought from %s on; a longer window shows an earlier one that still "
                  "lasts.",
                  format_time(read.from_ns, NS_PER_S).text);
}

void blind_spots_note(struct explain_context *context)
{
    struct explanation *out = context->out;
    const struct scope_data *now = &context->now;
    struct aggregate all = {0}, steady = {0}, searched = {0};
    double most_observed_ns = 0;
    bool only_traces = true;
    for (size_t i = 0; i < now->subjects.count; i++) {
        const struct subject *subject = &now->subjects.items[i];
        struct aggregate own = asked_sum(now, subject);
        aggregate_add(&all, &own);
        aggregate_add(&searched, &now->searched[i]);
        aggregate_add(&steady, &now->steady[i]);
        most_observed_ns = fmax(most_observed_ns, observed_ns(now, subject));
        out->steps = fmax(out->steps, aggregate_steps(&now->steady[i], ALL_FORMS));
        out->sampled |= subject->track && subject->track->capture == CAPTURE_SAMPLED;
        only_traces &= subject->recording->imported && all.signals[METRIC_RUNNING].weight == 0;
    }
    out->observed_share = most_observed_ns / (double)window_length(out->scope->window);
    out->judged = out->steps >= (out->baseline ? STEPS_TO_JUDGE / 2.0 : STEPS_TO_JUDGE) - 0.5;
    note_steps(context, &all, &steady);
    if (out->judged && out->baseline && baseline_steps(&context->baseline) < STEPS_TO_JUDGE / 2.0) {
        out->judged = false;
        notes_add(&out->missing,
                  "The baseline has too few engine steps after start-up to compare with.");
    }
    note_startup(out);
    note_bundle(out, now);
    note_restart(context);
    note_unread_past(context);
    note_engine_error(context);
    aggregate_add(&searched, &all);
    note_signals(out, &searched, only_traces);
    note_unrecorded(context);
}
