#include "analysis/explain/chains.h"

#include <math.h>
#include <stdlib.h>

#include "base/format.h"
#include "base/text.h"

/* Signals are read once a second, and clocks of hosts may differ by another. */
#define MOMENT_NS (2500 * NS_PER_MS)
#define LEAST_NOTED_TAIL_NS (500 * NS_PER_MS)

enum { LEFT_OUT = -1 }; /* as a chain */

/* Ranks of one job may be in several recordings. */
static bool share_a_place(const struct finding *a, const struct finding *b)
{
    return a->recording == b->recording || a->others || b->others || a->kind == FINDING_STRAGGLER ||
           b->kind == FINDING_STRAGGLER;
}

static bool explains(const struct finding *cause, const struct finding *effect, int64_t near_ns)
{
    bool swells_batch =
        cause->kind == effect->kind && effect->follows_batch && !cause->follows_batch;
    if (!(swells_batch || finding_may_cause(cause->kind, effect)) || !share_a_place(cause, effect))
        return false;
    /* What held all along does not explain what is new, nor the other way round. */
    if (!cause->changed || !effect->changed)
        return cause->changed == effect->changed;
    bool of_clients = cause->kind == FINDING_TRAFFIC_CHANGED ||
                      (cause->kind == FINDING_FRONT_END_SLOW && !cause->pause_count &&
                       effect->window.from_ns < cause->window.to_ns - near_ns);
    bool starts_at_once = of_clients && !cause->gradual && !finding_type(effect->kind)->builds_up &&
                          !effect->follows_batch &&
                          !(cause->longer_contexts && effect->longer_contexts);
    int64_t latest_ns =
        starts_at_once ? cause->window.from_ns + 2 * near_ns : cause->window.to_ns + near_ns;
    int64_t doubt_ns = cause->gradual || effect->gradual ? window_length(cause->window) / 4 : 0;
    return effect->window.from_ns >= cause->window.from_ns - near_ns - doubt_ns &&
           effect->window.from_ns <= latest_ns + doubt_ns;
}

/* A cause is as bad as its effects. Steps date a change better than readings a second apart. */
static void inherit(struct finding *cause, const struct finding *effect, int64_t near_ns)
{
    cause->lost_ns = fmax(cause->lost_ns, effect->lost_ns);
    cause->severity = effect->severity > cause->severity ? effect->severity : cause->severity;
    if (finding_type(cause->kind)->rests_on_readings && effect->track && effect->changed &&
        !effect->gradual && !effect->follows_batch &&
        effect->window.from_ns <= cause->window.from_ns + NS_PER_S &&
        !finding_type(effect->kind)->rests_on_readings &&
        effect->window.from_ns < cause->window.to_ns &&
        llabs(effect->window.from_ns - cause->window.from_ns) <= near_ns)
        cause->window.from_ns = effect->window.from_ns;
}

/* The nearest cause is the one that stands last in the list of kinds. One of the effect's own kind
 * serves only where there is no other. */
static int nearness(const struct finding *cause, const struct finding *effect)
{
    return cause->kind == effect->kind ? -1 : (int)cause->kind;
}

static void find_causes(struct finding *findings, size_t count, int64_t near_ns)
{
    for (int kind = FINDING_KINDS - 1; kind >= 0; kind--) {
        for (struct finding *effect = findings; effect < findings + count; effect++) {
            for (size_t i = 0; (int)effect->kind == kind && i < count; i++) {
                if (!explains(&findings[i], effect, near_ns))
                    continue;
                inherit(&findings[i], effect, near_ns);
                if (effect->cause < 0 ||
                    nearness(&findings[i], effect) > nearness(&findings[effect->cause], effect))
                    effect->cause = (int)i;
            }
        }
    }
}

static double cost_of(const struct finding *finding)
{
    if (!isnan(finding->lost_ns))
        return finding->lost_ns;
    return finding->kind == FINDING_GPU_ERROR ? INFINITY : -1;
}

/* 2 for what began in the window or still goes on, 1 for the tail of something earlier. */
static int freshness(const struct finding *finding, struct window asked)
{
    bool is_tail = finding->window.from_ns < asked.from_ns - MOMENT_NS && !finding->ongoing;
    return finding->changed ? 2 - is_tail : 0;
}

static bool comes_before(const struct finding *a, const struct finding *b, struct window asked)
{
    if (a->severity != b->severity)
        return a->severity > b->severity;
    if (freshness(a, asked) != freshness(b, asked))
        return freshness(a, asked) > freshness(b, asked);
    if (cost_of(a) != cost_of(b))
        return cost_of(a) > cost_of(b);
    return a->kind != b->kind ? a->kind < b->kind : a->window.from_ns < b->window.from_ns;
}

/* What was over before the window stays only as the cause of something in it. */
static size_t leave_out_the_past(struct finding *findings, size_t count, struct window asked)
{
    size_t kept = 0;
    for (size_t i = 0; i < count; i++)
        findings[i].chain = LEFT_OUT;
    for (size_t i = 0; i < count; i++) {
        bool concerns = window_concerns(findings[i].window, asked) ||
                        findings[i].window.from_ns >= asked.from_ns;
        for (size_t pause = 0; pause < findings[i].pause_count; pause++)
            concerns |= window_concerns(findings[i].pauses[pause], asked);
        for (int at = (int)i; concerns && at >= 0 && findings[at].chain;
             at = findings[at].cause, kept++)
            findings[at].chain = 0;
    }
    return kept;
}

/* Trouble whose tail is too short to be listed still forbids an all-clear. */
static void note_tail(struct explanation *out, struct window asked)
{
    for (size_t i = 0; i < out->findings.count; i++) {
        const struct finding *finding = &out->findings.items[i];
        int64_t tail_ns = window_overlap(finding->window, asked);
        if (finding->cause >= 0 || finding->severity == SEVERITY_INFO || finding->pause_count ||
            tail_ns < LEAST_NOTED_TAIL_NS)
            continue;
        out->unexplained = true;
        notes_add(&out->missing,
                  "The window begins with the last %s of an earlier finding (%s); to see it, give "
                  "--from %s.",
                  format_duration((double)tail_ns).text, finding_kind_name(finding->kind),
                  format_instant(time_floor(finding->window.from_ns, NS_PER_S)).text);
        return;
    }
}

struct sorter {
    struct finding *findings; /* `chain` is set once one has been placed or left out */
    size_t count;
    struct window asked;
    int64_t near_ns;
    struct finding *sorted;
    size_t placed, causes_left;
    int chains;
};

/* Causes that begin together share a chain, though neither explains the other. */
static int chain_of_cause(struct sorter *sorter, const struct finding *cause)
{
    for (size_t i = 0; i < sorter->placed; i++) {
        const struct finding *other = &sorter->sorted[i];
        if (other->changed && cause->changed && share_a_place(other, cause) &&
            llabs(other->window.from_ns - cause->window.from_ns) <= sorter->near_ns)
            return other->chain;
    }
    return ++sorter->chains;
}

/* Places the effects of the finding at `cause`, which went to `place`; -1 for those without one.
 * Where room is short, effects give way to the causes that are still to come. */
static void place_effects(struct sorter *sorter, int cause, int place)
{
    while (sorter->placed + (cause < 0 ? 0 : sorter->causes_left) < FINDINGS_MAX) {
        struct finding *next = NULL;
        for (struct finding *at = sorter->findings; at < sorter->findings + sorter->count; at++) {
            if (!at->chain && at->cause == cause &&
                (!next || comes_before(at, next, sorter->asked)))
                next = at;
        }
        if (!next)
            return;
        next->chain = cause < 0 ? chain_of_cause(sorter, next) : sorter->sorted[place].chain;
        sorter->causes_left -= cause < 0;
        struct finding *copy = &sorter->sorted[sorter->placed++];
        *copy = *next;
        copy->cause = place;
        const char *advice = finding_type(copy->kind)->advice_as_effect;
        if (copy->follows_batch)
            advice = "Each step has more requests in it, which follows from the cause above; deal "
                     "with that first.";
        if (cause >= 0 && advice)
            text_copy(copy->action, sizeof(copy->action), advice);
        place_effects(sorter, (int)(next - sorter->findings), (int)sorter->placed - 1);
    }
}

void chains_link(struct explain_context *context)
{
    struct explanation *out = context->out;
    if (!out->findings.count)
        return;
    const struct scope *scope = out->scope;
    struct sorter sorter = {
        out->findings.items, out->findings.count, scope->window,
        scope->resolution_ns +
            min_i64(MOMENT_NS, window_length(context->now.history.axis.window) / 4),
        .sorted = calloc(FINDINGS_MAX, sizeof(struct finding))};
    if (!sorter.sorted) {
        explain_out_of_memory(context);
        return;
    }
    find_causes(sorter.findings, sorter.count, sorter.near_ns);
    size_t kept = leave_out_the_past(sorter.findings, sorter.count, sorter.asked);
    if (kept == 0)
        note_tail(out, sorter.asked);
    for (size_t i = 0; i < sorter.count; i++)
        sorter.causes_left += sorter.findings[i].cause < 0 && !sorter.findings[i].chain;
    place_effects(&sorter, -1, -1);
    if (sorter.placed < kept)
        notes_add(&out->missing, "%zu effects and findings of less cost are left out.",
                  kept - sorter.placed);
    free(out->findings.items);
    out->findings.items = sorter.sorted;
    out->findings.count = sorter.placed;
    out->findings.capacity = FINDINGS_MAX;
}
