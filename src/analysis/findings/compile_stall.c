/* After start-up, the GPU sat empty until a module had been loaded or a graph built. Compiling a
 * kernel makes no CUDA call; what shows is the pause, and the load that ends it. */
#include <stdlib.h>

#include "analysis/findings/findings.h"

/* A longer pause is taken for idleness, unless the engine says that requests were running. */
#define LONGEST_UNPROVEN_NS (30 * NS_PER_S)
#define NEAR_NS (10 * NS_PER_S)

enum { FEW_PAUSES = 2 };

/* A server that often idles also loads modules as it wakes, so without the engine's word a pause
 * counts only where others are rare. */
static bool holds_up_work(const struct explain_context *context, const struct subject *subject,
                          const struct pause *pause, size_t ordinary_pauses)
{
    /* A request that wakes an idle engine may be the first of its kind, and load a kernel. */
    if (pause->demand.demand != DEMAND_UNKNOWN)
        return pause->demand.demand >= DEMAND_CLAIMED &&
               window_length(pause->window) >= (pause->began_idle ? 3 : 1) * LONG_GAP_NS;
    bool busy = isnan(pause->never_idle) ? ordinary_pauses <= FEW_PAUSES : pause->never_idle == 1;
    return busy && window_length(pause->window) <= LONGEST_UNPROVEN_NS &&
           pause->window.from_ns > searched_window(&context->now, subject).from_ns;
}

/* Among pauses as long without a load, the load is by the way. */
static bool has_plain_twin(const struct pauses *pauses, const struct pause *pause)
{
    for (const struct pause *other = pauses->items; other < pauses->items + pauses->count;
         other++) {
        if (!other->compile && other->demand.demand == DEMAND_WAITING && !other->began_idle &&
            llabs(other->window.from_ns - pause->window.from_ns) <= NEAR_NS &&
            3 * window_length(other->window) >= 2 * window_length(pause->window))
            return true;
    }
    return false;
}

/* Requests pile up in any pause, and the larger batch that follows may need a new kernel. */
static bool has_another_cause(const struct explain_context *context, const struct subject *subject,
                              const struct pause *pause)
{
    return 2 * pause->demand.stopped_ns > window_length(pause->window) ||
           finding_has_pause(context, OF(GC_PAUSE), subject, pause->window);
}

static void report(struct explain_context *context, const struct subject *subject,
                   const struct pauses *pauses, const struct pause_group *group)
{
    const struct pause *longest = pauses->items;
    while (!longest->compile || longest->window.from_ns < group->longest.from_ns)
        longest++;
    struct change change = change_over(context, subject, group->window);
    change.changed = true;
    struct finding *finding = finding_open(context, FINDING_COMPILE_STALL, CATEGORIES, &change);
    if (!finding)
        return;
    const struct event *compile = longest->compile;
    bool graph = compile->kind == EVENT_GRAPH_BUILD;
    double longest_ns = (double)window_length(longest->window);
    finding_summary(finding, "the GPU waited %s for %s", format_duration(longest_ns).text,
                    graph ? "a CUDA graph to be captured" : "a kernel to be compiled and loaded");
    finding_remark(
        finding, event_kind_name(compile->kind), "%s %s into the pause",
        graph ? "a graph was built" : "a module was loaded",
        format_duration((double)max_i64(compile->time_ns - longest->window.from_ns, 0)).text);
    finding_list_pauses(finding, group);
    finding_action(
        finding, graph ? "Capture graphs for every batch size at start-up."
                       : "Warm up with every shape and sampling option before taking traffic, "
                         "and keep TRITON_CACHE_DIR and the torch.compile cache across restarts.");
    finding_close(context, finding, &change);
}

static void find(struct explain_context *context, const struct subject *subject)
{
    const struct pauses *pauses = pauses_of(context, subject);
    size_t ordinary = 0;
    for (size_t i = 0; i < pauses->count; i++)
        ordinary += !pauses->items[i].compile;
    struct pause_groups stalls = {0};
    for (size_t i = 0; i < pauses->count; i++) {
        const struct pause *pause = &pauses->items[i];
        if (pause->compile && window_overlap(pause->window, context->now.examined) > 0 &&
            holds_up_work(context, subject, pause, ordinary) && !has_plain_twin(pauses, pause) &&
            !has_another_cause(context, subject, pause))
            pause_groups_add(context, &stalls, pause->window);
    }
    pause_groups_make(context, &stalls);
    for (size_t i = 0; context->rc == 0 && i < stalls.groups.count; i++) {
        if (stalls.groups.items[i].total_ns >= LONG_GAP_NS)
            report(context, subject, pauses, &stalls.groups.items[i]);
    }
    pause_groups_free(&stalls);
}

const struct finding_type compile_stall_finding = {
    .name = "compile_stall",
    .reach = EACH_GPU,
    .severity = SEVERITY_WARNING,
    .effects = OF(HOST_BOUND) | OF(CATEGORY_GREW) | OF(KV_PRESSURE) | OF(QUEUEING),
    .lists_events = true,
    .stops_progress = true,
    .lanes = {"gpu", "events"},
    .find = find,
};
