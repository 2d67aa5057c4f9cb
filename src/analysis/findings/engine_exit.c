/* The command, or one of its GPU processes, died. Being asked to stop is no fault, and neither is
 * a server that kills its own workers as it shuts down. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "analysis/findings/findings.h"

#define SHUTDOWN_NS (30 * NS_PER_S)
#define LAST_READINGS_NS (1500 * NS_PER_MS)
#define STILL_SHUTTING_DOWN_NS (3 * NS_PER_S)

enum { SHELL_SIGNAL_BASE = 128, LAST_SIGNAL = 31 };

/* A shell reports its child's signal in its own status. 0 for none. */
static int signal_of(const struct event *exit)
{
    int64_t number = exit->code < 0 ? -exit->code : exit->code - SHELL_SIGNAL_BASE;
    return number > 0 && number <= LAST_SIGNAL ? (int)number : 0;
}

static bool was_asked_to(const struct event *exit)
{
    int number = signal_of(exit);
    return exit->code == 0 || number == SIGTERM || number == SIGINT || number == SIGHUP ||
           number == SIGPIPE;
}

static const struct event *next_event(const struct explain_context *context,
                                      const struct subject *subject, enum event_kind kind,
                                      size_t *at)
{
    return journal_next(&context->now.journal, &(struct subject){.recording = subject->recording},
                        KIND(kind), at);
}

static const struct event *error_near(const struct explain_context *context,
                                      const struct subject *subject, const struct event *exit)
{
    const struct event *error;
    for (size_t at = 0; (error = next_event(context, subject, EVENT_ENGINE_ERROR, &at));) {
        if (llabs(error->time_ns - exit->time_ns) <= SHUTDOWN_NS)
            break;
    }
    return error;
}

static const struct subject *process_of(const struct scope_data *now, const struct subject *subject,
                                        int32_t pid)
{
    for (size_t i = 0; i < now->subjects.count; i++) {
        const struct subject *other = &now->subjects.items[i];
        if (other->recording == subject->recording && other->track && other->track->pid == pid)
            return other;
    }
    return NULL;
}

/* The command's own exit is the recording's last event. */
static bool is_the_command(const struct subject *subject, const struct event *exit)
{
    return exit->time_ns >= subject->recording->span.to_ns - NS_PER_S;
}

/* The fact is absent while the command runs, and from stores of format 1. */
static bool has_ended(const struct subject *subject, const char *how)
{
    const char *ended = labels_get(&subject->recording->facts, "ended");
    return ended && strcmp(ended, how) == 0;
}

/* vLLM reports a dead engine as it shuts down too, so an error proves less without that fact. */
static bool was_a_surprise(const struct explain_context *context, const struct subject *subject,
                           const struct event *exit)
{
    struct window before = {exit->time_ns - 2 * NS_PER_S, exit->time_ns};
    return error_near(context, subject, exit) &&
           (has_ended(subject, "by_itself") ||
            history_sum(&context->now.history, subject, before).signals[METRIC_RUNNING].sum > 0);
}

static bool is_part_of_a_shutdown(const struct explain_context *context,
                                  const struct subject *subject, const struct event *exit)
{
    const struct event *last = exit, *later;
    for (size_t at = 0; (later = next_event(context, subject, EVENT_PROCESS_EXIT, &at));)
        last = later->time_ns > last->time_ns ? later : last;
    if (has_ended(subject, "on_request") &&
        subject->recording->span.to_ns - exit->time_ns <= SHUTDOWN_NS)
        return true;
    if (signal_of(exit) != SIGKILL || was_a_surprise(context, subject, exit))
        return false;
    if (snapshot_is_live(context->now.scope->snapshot, subject->recording) &&
        context->now.scope->snapshot->now_ns - exit->time_ns < STILL_SHUTTING_DOWN_NS &&
        process_of(&context->now, subject, last->pid))
        return true;
    if (last == exit)
        return context->now.asked.to_ns < subject->recording->span.to_ns &&
               subject->recording->span.to_ns - exit->time_ns <= STILL_SHUTTING_DOWN_NS &&
               !is_the_command(subject, exit);
    return was_asked_to(last) && last->time_ns - exit->time_ns <= SHUTDOWN_NS;
}

/* Before Linux 6.15 a worker's status is lost once its parent has taken it, and vLLM then ends with
 * 0. An engine that is told to stop has no requests left, or says that it was told. */
static bool ended_in_the_middle(struct explain_context *context, const struct subject *subject,
                                const struct event *exit)
{
    const struct store_snapshot *snapshot = context->now.scope->snapshot;
    if (snapshot_is_live(snapshot, subject->recording) &&
        snapshot->now_ns - exit->time_ns < SHUTDOWN_NS && !error_near(context, subject, exit))
        return false;
    struct window before = {exit->time_ns - LAST_READINGS_NS, exit->time_ns};
    struct aggregate last = explain_sum(context, subject, before, READ_SIGNALS);
    return aggregate_quantity(&last, QUANTITY_NEVER_IDLE) == 1;
}

static bool is_death(struct explain_context *context, const struct subject *subject,
                     const struct event *exit)
{
    const struct subject *process = process_of(&context->now, subject, exit->pid);
    bool matters =
        is_the_command(subject, exit) || (process && (process->leads || process->ran_a_model));
    return matters && exit->time_ns >= context->now.asked.from_ns && !was_asked_to(exit) &&
           !is_part_of_a_shutdown(context, subject, exit) &&
           (exit->code != EXIT_UNKNOWN || (process && ended_in_the_middle(context, subject, exit)));
}

static struct formatted in_words(const struct event *exit)
{
    struct formatted words;
    const char *name = exit->code < 0 && signal_of(exit) ? sigabbrev_np(signal_of(exit)) : NULL;
    const char *title = exit->subject[0] ? exit->subject : "the process";
    if (name)
        snprintf(words.text, sizeof(words.text), "%.56s died of SIG%.12s", title, name);
    else if (exit->code == EXIT_UNKNOWN)
        snprintf(words.text, sizeof(words.text), "%.48s ended unexpectedly", title);
    else
        snprintf(words.text, sizeof(words.text), "%.48s ended with %s %lld", title,
                 exit->code < 0 ? "signal" : "status", llabs(exit->code));
    return words;
}

static const char *advice_for(const struct event *exit, const struct event *error)
{
    if (error && strcmp(error->subject, "out_of_memory") == 0)
        return "It ran out of GPU memory. Leave more free (vLLM's --gpu-memory-utilization, "
               "SGLang's --mem-fraction-static), or lower the largest batch.";
    if (signal_of(exit) == SIGKILL)
        return "Something killed it. Look for the kernel's OOM killer in dmesg or the pod's "
               "status, and for a failed liveness probe.";
    if (signal_of(exit))
        return "It crashed in native code. Run it with PYTHONFAULTHANDLER=1, or keep a core dump, "
               "to see where.";
    if (exit->code == EXIT_UNKNOWN && !error)
        return "Requests were running, and only its parent saw its exit status. Read the end of "
               "the log, and look for the OOM killer or a segfault in dmesg.";
    return "Read the end of its log; 'warpwatch events' lists the errors that were recognised.";
}

static void report(struct explain_context *context, const struct subject *subject,
                   const struct event *exit)
{
    struct change change =
        change_over(context, subject, (struct window){exit->time_ns, exit->time_ns + BUCKET_NS});
    change.changed = true;
    struct finding *finding = finding_open(context, FINDING_ENGINE_EXIT, CATEGORIES, &change);
    if (!finding)
        return;
    const struct event *error = error_near(context, subject, exit), *other;
    finding_summary(finding, "%s%s%s", in_words(exit).text, error ? " with " : "",
                    error ? error->subject : "");
    for (size_t at = 0; finding->evidence_count < 4 &&
                        (other = next_event(context, subject, EVENT_PROCESS_EXIT, &at));) {
        if (other->time_ns >= exit->time_ns && other->time_ns - exit->time_ns <= SHUTDOWN_NS)
            finding_remark(finding, "process_exit", "%s at %s (pid %d)", in_words(other).text,
                           format_clock(other->time_ns, NS_PER_S).text, other->pid);
    }
    finding_action(finding, "%s", advice_for(exit, error));
    change.after = (struct aggregate){0};
    finding_close(context, finding, &change);
}

/* The processes that follow the first one down are part of the same finding. */
static void find(struct explain_context *context, const struct subject *subject)
{
    int64_t reported_ns = 0;
    const struct event *exit;
    for (size_t at = 0; (exit = next_event(context, subject, EVENT_PROCESS_EXIT, &at));) {
        if (exit->time_ns - reported_ns <= SHUTDOWN_NS || !is_death(context, subject, exit))
            continue;
        report(context, subject, exit);
        reported_ns = exit->time_ns;
    }
}

const struct finding_type engine_exit_finding = {
    .name = "engine_exit",
    .reach = EACH_ENGINE,
    .severity = SEVERITY_CRITICAL,
    .causes = OF(GPU_ERROR),
    .effects = OF(HANG) | OF(ENGINE_STUCK) | OF(STRAGGLER) | OF(HOST_STALL) | OF(QUEUEING),
    .lists_events = true,
    .lanes = {"events"},
    .find = find,
};
