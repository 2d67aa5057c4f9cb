#include "analysis/explain/neighbours.h"

#include <stdio.h>
#include <string.h>

#include "base/text.h"

#define LISTING_LAG_NS (6 * NS_PER_S) /* NVML is asked every 5 s */

enum { MOST_NAMED = 3, MOST_LISTED = 64, MOST_EVENTS = 2000 };

struct listing {
    const struct subject *subject;
    struct window window;
    size_t count;
    struct listed {
        int64_t pid, since_ns;
        char name[32];
    } processes[MOST_LISTED]; /* on the GPU in the window, the oldest first */
};

static void add_name(struct neighbours *neighbours, const char *name, int64_t pid)
{
    size_t used = strlen(neighbours->names), room = sizeof(neighbours->names) - used;
    if (neighbours->count++ < MOST_NAMED)
        snprintf(neighbours->names + used, room, "%s%.24s%spid %lld%s", used ? ", " : "", name,
                 name[0] ? " (" : "", (long long)pid, name[0] ? ")" : "");
}

static int add_event(void *context, size_t recording, const struct event *event)
{
    (void)recording;
    struct listing *listing = context;
    bool came = event->count > 0;
    if (strcmp(event->detail, listing->subject->track->gpu) != 0 ||
        (!came && event->time_ns >= listing->window.from_ns))
        return 0;
    size_t kept = 0;
    for (size_t i = 0; i < listing->count; i++) {
        if (listing->processes[i].pid != event->code)
            listing->processes[kept++] = listing->processes[i];
    }
    listing->count = kept;
    if (came && kept < MOST_LISTED) {
        struct listed *process = &listing->processes[listing->count++];
        *process = (struct listed){event->code, event->time_ns, ""};
        text_copy(process->name, sizeof(process->name), event->subject);
    }
    return 0;
}

/* How many of the recording's own processes on the GPU have this pid, or any pid for 0. */
static size_t count_own(const struct scope_data *now, const struct subject *subject, int64_t pid)
{
    size_t count = 0;
    for (size_t i = 0; i < now->subjects.count; i++) {
        const struct subject *other = &now->subjects.items[i];
        count += other->recording == subject->recording && other->track &&
                 strcmp(other->track->gpu, subject->track->gpu) == 0 &&
                 (!pid || other->track->pid == pid);
    }
    return count;
}

/* Where NVML gives pids of another namespace, the engine's own are taken to be the oldest. */
static void add_listed(const struct scope_data *now, const struct listing *listing,
                       struct neighbours *out)
{
    const struct subject *subject = listing->subject;
    bool same_pids = false;
    for (size_t i = 0; i < listing->count; i++)
        same_pids |= count_own(now, subject, listing->processes[i].pid) > 0;
    size_t own = count_own(now, subject, 0);
    for (size_t i = listing->count; i-- > 0;) {
        const struct listed *process = &listing->processes[i];
        size_t named = out->count;
        if (same_pids && !count_own(now, subject, process->pid))
            add_name(out, process->name, process->pid);
        else if (!same_pids && i >= own && process->since_ns > listing->processes[0].since_ns)
            add_name(out, "", process->pid);
        else if (!same_pids && i == own && out->count++ == 0)
            text_copy(out->names, sizeof(out->names),
                      "a process whose pid is of another namespace");
        out->one_is_new |=
            out->count > named && process->since_ns >= listing->window.from_ns - LISTING_LAG_NS;
    }
}

static void add_recorded(const struct scope_data *now, const struct subject *subject,
                         struct window window, struct neighbours *out)
{
    for (size_t i = 0; i < now->subjects.count; i++) {
        const struct subject *other = &now->subjects.items[i];
        if (other == subject || !other->track ||
            !gpus_are_the_same(other->track->gpu, subject->track->gpu) ||
            aggregate_gpu_ns(searched_sum(now, other), ALL_FORMS, CATEGORY_COMMUNICATION) > 0)
            continue;
        struct aggregate sum = history_sum(&now->history, other, window);
        if (sum.totals[TOTAL_BUSY_NS] > 0.1 * (double)window_length(window))
            add_name(out, other->track->process, other->track->pid);
    }
}

static void add_from_nvml(struct explain_context *context, const struct subject *subject,
                          struct window window, struct neighbours *out)
{
    struct listing listing = {.subject = subject, .window = window};
    const struct recording *recording = subject->recording;
    struct selection selection = {.recordings = {&recording, 1, 1}};
    struct store_query query = {
        &selection, {recording->span.from_ns, window.to_ns + LISTING_LAG_NS}, 0};
    explain_check(context, store_read_events(explain_snapshot(context, subject)->store, &query,
                                             KIND(EVENT_GPU_PROCESS), MOST_EVENTS, add_event,
                                             &listing, context->err));
    add_listed(&context->now, &listing, out);
}

struct neighbours neighbours_on_gpu(struct explain_context *context, const struct subject *subject,
                                    struct window window)
{
    struct neighbours neighbours = {0};
    add_recorded(&context->now, subject, window, &neighbours);
    neighbours.are_recorded = neighbours.count > 0;
    if (!neighbours.count && context->rc == 0)
        add_from_nvml(context, subject, window, &neighbours);
    size_t used = strlen(neighbours.names);
    if (neighbours.count > MOST_NAMED)
        snprintf(neighbours.names + used, sizeof(neighbours.names) - used, " and %zu more",
                 neighbours.count - MOST_NAMED);
    return neighbours;
}
