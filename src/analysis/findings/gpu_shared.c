/* Every kernel became slower alike, at the same clock and load: the GPU is giving time to another
 * process. More load would slow only the kernels that follow it, and would decode more tokens. */
#include "analysis/explain/load.h"
#include "analysis/explain/neighbours.h"
#include "analysis/explain/peers.h"
#include "analysis/explain/prefills.h"
#include "analysis/findings/findings.h"

#define LEAST_SLOWDOWN 1.2
#define CLEAR_SLOWDOWN 1.4
#define MOST_GAIN 1.6 /* in tokens a second, which arrivals stray by */
#define LEAST_OF_EACH 1.15
#define LEAST_SHARE_OF_STEP 0.1
#define ALIKE 4 /* one part may grow this many times as much as another: samples are coarse */

/* Below this batch a dense model's matrix products are bound by reading the weights. */
enum { MOST_FLAT_BATCH = 64 };

static const struct rise_test slower = {LEAST_SLOWDOWN, LEAST_SHARE_OF_STEP, LEAST_STEPS,
                                        .repeats = NEVER_USUAL};

/* Times for each step, before and after. */
struct slowdown {
    struct evidence whole, largest, rest;
    enum category category;  /* the largest */
    struct aggregate before; /* of decode steps */
    bool in_prefills;
};

static struct evidence compare(const struct aggregate *before, const struct change *change,
                               const char *signal, int category)
{
    struct explain_measure measure = {gpu_per_step, category, change->measure.forms};
    return (struct evidence){signal, "ns", measure_value(&measure, before),
                             change_after(change, measure), ""};
}

static double ratio_of(struct evidence evidence)
{
    return evidence.after / evidence.before;
}

static bool parts_are_alike(struct slowdown *out, double step_ns)
{
    out->rest =
        (struct evidence){"other_time_per_step", "ns", out->whole.before - out->largest.before,
                          out->whole.after - out->largest.after, ""};
    double least = fmin(ratio_of(out->largest), ratio_of(out->rest));
    double most = fmax(ratio_of(out->largest), ratio_of(out->rest));
    return out->largest.before > 0 && out->rest.before > 0 &&
           ratio_of(out->whole) >= LEAST_SLOWDOWN &&
           out->whole.after - out->whole.before >= LEAST_SHARE_OF_STEP * step_ns &&
           least >= LEAST_OF_EACH && ALIKE * (least - 1) >= most - 1;
}

/* One category may have grown for a reason of its own at the same time. */
static void leave_out_outlier(const struct aggregate *before, const struct change *change,
                              struct slowdown *slowdown)
{
    struct evidence outlier = {0};
    double ratio = ratio_of(slowdown->largest);
    for (int category = 0; category < CATEGORIES; category++) {
        struct evidence part = compare(before, change, "", category);
        if (category != CATEGORY_COMMUNICATION && category != (int)slowdown->category &&
            part.after - ratio * part.before > outlier.after - ratio * outlier.before)
            outlier = part;
    }
    slowdown->whole.before -= outlier.before;
    slowdown->whole.after -= outlier.after;
}

static bool all_are_slower_than(const struct aggregate *before, const struct change *change,
                                struct slowdown *out)
{
    out->before = *before;
    out->whole = compare(before, change, "gpu_time_per_step", ALL_BUT_COMMUNICATION);
    out->largest.before = 0;
    for (int category = 0; category < CATEGORIES; category++) {
        struct evidence part = compare(before, change, "category_time_per_step", category);
        if (category != CATEGORY_COMMUNICATION && part.before > out->largest.before) {
            out->largest = part;
            out->category = category;
        }
    }
    double step_ns = compare(before, change, "", ALL_CATEGORIES).before;
    if (parts_are_alike(out, step_ns))
        return true;
    leave_out_outlier(before, change, out);
    return ratio_of(out->largest) >= CLEAR_SLOWDOWN && !change->gradual &&
           !(load_throughput_ratio(change) > MOST_GAIN) && parts_are_alike(out, step_ns);
}

/* The times that had a batch like this one may be those of earlier trouble. */
static bool all_are_slower(struct explain_context *context, const struct change *change,
                           struct slowdown *out)
{
    struct aggregate alike;
    bool comparable = load_alike_before(context, change, &alike) ||
                      (mean_value(batch_size(&change->after, NULL)) <= MOST_FLAT_BATCH &&
                       aggregate_gpu_ns(&change->after, ALL_FORMS, CATEGORY_MOE) == 0);
    return (comparable && all_are_slower_than(&alike, change, out)) ||
           (all_are_slower_than(&change->before, change, out) &&
            load_slowed_at_once(context, change));
}

/* NaN without readings. */
static double clock_slowdown(const struct change *change)
{
    static const enum metric clocks[] = {METRIC_GPU_SM_CLOCK, METRIC_GPU_MEMORY_CLOCK};
    double most = NAN;
    for (size_t i = 0; i < COUNT_OF(clocks); i++)
        most = fmax(most, aggregate_quantity(&change->before, clocks[i]) /
                              aggregate_quantity(&change->after, clocks[i]));
    return most;
}

static void add_evidence(struct finding *finding, const struct change *change,
                         const struct slowdown *slowdown, const struct neighbours *neighbours)
{
    finding_evidence(
        finding, slowdown->whole, "a %s step's kernels took %s at this load, and take %s",
        slowdown->in_prefills ? "prefill" : "decode", format_duration(slowdown->whole.before).text,
        format_duration(slowdown->whole.after).text);
    finding_evidence(
        finding, slowdown->largest, "%s takes %s times as long, and all other kernels %s times",
        category_name(slowdown->category), format_number(ratio_of(slowdown->largest)).text,
        format_number(ratio_of(slowdown->rest)).text);
    if (neighbours->count)
        finding_remark(finding, "gpu_process", "the GPU was also open to %s", neighbours->names);
    else
        finding_remark(finding, "gpu_process",
                       "no other process on the GPU was recorded; in a "
                       "container NVML may not show one");
    struct evidence memory = {"gpu_memory", "bytes",
                              aggregate_quantity(&change->before, METRIC_GPU_MEMORY_USED),
                              aggregate_quantity(&change->after, METRIC_GPU_MEMORY_USED), ""};
    if (memory.after - memory.before >= 100 << 20)
        finding_evidence(finding, memory, "the GPU's memory in use rose by %s",
                         format_bytes(memory.after - memory.before).text);
}

/* Kernels are seldom sampled where the host is the limit. Until they are, the other process's turns
 * show only as time that no sample explains. */
static void date_by_unattributed_time(struct explain_context *context, struct finding *finding,
                                      const struct change *change)
{
    struct episodes rises =
        find_decode_rises(context, change->subject, CATEGORY_UNATTRIBUTED, slower);
    for (struct change rise; episodes_next(context, &rises, &rise);) {
        if (rise.window.from_ns >= change->window.from_ns ||
            rise.window.to_ns < change->window.from_ns)
            continue;
        change_refine(context, &rise);
        finding->window.from_ns = min_i64(finding->window.from_ns, rise.window.from_ns);
    }
}

static void describe(struct explain_context *context, struct finding *finding,
                     const struct change *change, struct slowdown slowdown,
                     const struct neighbours *neighbours)
{
    finding->lost_ns = aggregate_gpu_ns(&change->after, ALL_FORMS, ALL_BUT_COMMUNICATION) *
                       (1 - 1 / ratio_of(slowdown.whole));
    finding_summary(finding, "every kernel takes %s times as long at the same clock and load: %s%s",
                    format_number(ratio_of(slowdown.whole)).text,
                    neighbours->count > 1 && !neighbours->are_recorded
                        ? "the GPU is shared with one or more of "
                    : neighbours->count ? "the GPU is shared with "
                                        : "another process is likely using the GPU",
                    neighbours->names);
    finding->evidence_count = finding->ruled_out_count = 0;
    add_evidence(finding, change, &slowdown, neighbours);
    finding_action(finding,
                   "Find the other process with 'nvidia-smi pmon' on the host and move it, or "
                   "keep the GPU for the engine (compute mode EXCLUSIVE_PROCESS, or MIG).");
    finding_close(context, finding, change);
}

static void report(struct explain_context *context, struct change *change, struct slowdown slowdown,
                   const struct neighbours *neighbours)
{
    struct finding *finding = finding_open(context, FINDING_GPU_SHARED, CATEGORIES, change);
    if (!finding)
        return;
    struct slowdown exact = {0};
    if (!slowdown.in_prefills && all_are_slower_than(&slowdown.before, change, &exact))
        slowdown = exact;
    date_by_unattributed_time(context, finding, change);
    describe(context, finding, change, slowdown, neighbours);
}

/* A rank that waits in a collective takes turns on the GPU from any other rank that is there. */
static bool shares_gpu_with_a_peer(const struct explain_context *context,
                                   const struct subject *subject)
{
    struct peers peers = peers_in_job(context, subject);
    for (size_t i = 0; i < peers.count; i++) {
        if (gpus_are_the_same(peers.items[i]->track->gpu, subject->track->gpu))
            return true;
    }
    return false;
}

static void report_unless_explained(struct explain_context *context, struct change *change,
                                    struct slowdown slowdown)
{
    const struct subject *subject = change->subject;
    double by_clock = clock_slowdown(change);
    if (by_clock - 1 >= (ratio_of(slowdown.whole) - 1) / 2)
        return;
    /* Another process may have other kernels, and an unknown clock may have dropped. */
    struct neighbours neighbours = neighbours_on_gpu(context, subject, change->window);
    if (!neighbours.are_recorded && !neighbours.one_is_new &&
        shares_gpu_with_a_peer(context, subject))
        return;
    bool same_process = change->earlier_subject->track &&
                        change->earlier_subject->track->key == subject->track->key;
    if (neighbours.count || (same_process && !isnan(by_clock)))
        report(context, change, slowdown, &neighbours);
}

static void find_by(struct explain_context *context, const struct subject *subject, int category)
{
    struct episodes rises = find_decode_rises(context, subject, category, slower);
    for (struct change change; episodes_next(context, &rises, &change);) {
        struct slowdown slowdown = {0};
        const struct finding *known =
            finding_during(context, OF(GPU_SHARED), subject, change.window);
        if (!(known && known->track == subject->track) &&
            all_are_slower(context, &change, &slowdown))
            report_unless_explained(context, &change, slowdown);
    }
}

/* Long prompts slow attention and, through the power cap, the clock. So matrix products decide. */
static bool all_prefills_are_slower(struct explain_context *context, const struct change *change,
                                    struct slowdown *out)
{
    struct prefills_at_load prefills = prefills_compare(context, change, LOADS_SCALED_UP);
    *out = (struct slowdown){
        .whole = per_prefill("gpu_time_per_step", prefills.gpu, prefills.count),
        .largest = per_prefill("category_time_per_step", prefills.matmul, prefills.count),
        .category = CATEGORY_MATMUL,
        .in_prefills = true};
    return prefills_are_slower(&prefills, CLEAR_SLOWDOWN) &&
           ratio_of(out->largest) >= CLEAR_SLOWDOWN * fmax(clock_slowdown(change), 1) &&
           prefills.attention.actual_ns >= LEAST_OF_EACH * prefills.attention.expected_ns &&
           parts_are_alike(out, out->whole.before);
}

static void find_in_prefills(struct explain_context *context, const struct subject *subject)
{
    struct episodes alone = find_prefills_alone(context, subject);
    for (struct change change; episodes_next(context, &alone, &change);) {
        struct slowdown slowdown;
        if (!change.changed || !all_prefills_are_slower(context, &change, &slowdown))
            continue;
        struct finding *known =
            prefills_date_finding(context, &change, FINDING_GPU_SHARED, CATEGORIES);
        if (!known) {
            report_unless_explained(context, &change, slowdown);
        } else if (ratio_of(slowdown.whole) >= CLEAR_SLOWDOWN * ratio_of(known->evidence[0])) {
            /* Its decode steps were mostly those of the backlog, after the worst was over. */
            struct neighbours neighbours = neighbours_on_gpu(context, subject, change.window);
            describe(context, known, &change, slowdown, &neighbours);
        }
    }
}

/* Matrix products date it best, since contexts do not move them. */
static void find(struct explain_context *context, const struct subject *subject)
{
    find_by(context, subject, CATEGORY_MATMUL);
    find_by(context, subject, ALL_BUT_COMMUNICATION);
    find_in_prefills(context, subject);
}

const struct finding_type gpu_shared_finding = {
    .name = "gpu_shared",
    .reach = EACH_GPU,
    .severity = SEVERITY_WARNING,
    .effects = OF(THROTTLED) | OF(STRAGGLER) | OF(SLOW_REPLICA) | OF(LEFT_GRAPH_PATH) |
               OF(CATEGORY_GREW) | OF(KV_PRESSURE) | OF(QUEUEING),
    .lanes = {"gpu", "steps"},
    .find = find,
};
