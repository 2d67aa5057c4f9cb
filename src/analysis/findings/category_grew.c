/* A category of kernels takes more time in each step than it did at that load. Its share does not
 * count: shares move whenever anything else does. */
#include <stdlib.h>
#include <string.h>

#include "analysis/explain/kernels.h"
#include "analysis/explain/load.h"
#include "analysis/explain/neighbours.h"
#include "analysis/explain/prefills.h"
#include "analysis/findings/findings.h"

#define LEAST_GROWTH 1.15
#define LEAST_SHARE_OF_STEP 0.06

#define MUCH_OF_STEP 0.3            /* growth that counts even where more load accounts for it */
#define LEAST_COLLECTIVE_GROWTH 1.3 /* a collective holds every delay of any rank */
#define LEAST_PREFILL_GROWTH 1.25   /* of all GPU time, at the same tokens */

enum { KERNELS_NAMED = 3 };

static const char *advice_for(enum category category)
{
    switch (category) {
    case CATEGORY_ATTENTION:
    case CATEGORY_KV_CACHE:
        return "Its time follows the tokens in context, summed over the batch. If contexts grew, "
               "cap them, quantize the KV cache or give long requests replicas of their own; if "
               "not, see whether the attention backend changed.";
    case CATEGORY_MATMUL:
    case CATEGORY_MOE:
        return "Its time follows the tokens in a step. If the batch grew, lower the largest batch "
               "or add replicas; if not, look for a new kernel, lower clocks or another process on "
               "the GPU.";
    case CATEGORY_COMMUNICATION:
        return "A collective lasts until the last rank joins it. Compare the ranks with 'warpwatch "
               "report --group-by rank', then check the links with 'nvidia-smi nvlink -e'.";
    case CATEGORY_SAMPLING:
        return "Look for requests that began to ask for log-probabilities, penalties, top-p or "
               "structured output.";
    case CATEGORY_MEMORY:
        return "Look for KV cache offloading, swapping or adapter loads that began then.";
    default:
        return "Compare the time before and after with 'warpwatch diff' to see every kernel that "
               "came, went or grew.";
    }
}

/* What the category would take in a step if only the load had changed. */
static double expected_ns(const struct explain_context *context, const struct change *change)
{
    struct aggregate alike;
    if (load_alike_before(context, change, &alike))
        return measure_value(&change->measure, &alike);
    return change_before(change, change->measure) * fmax(load_throughput_ratio(change), 1);
}

/* Time that only moved between categories, as when a graph is first attributed, is no growth. */
static bool costs_time(const struct explain_context *context, const struct change *change)
{
    struct explain_measure whole = {gpu_per_step, ALL_CATEGORIES, change->measure.forms};
    double step_ns = change_before(change, whole),
           growth_ns = change_growth(change, change->measure);
    double after_ns = change_after(change, change->measure),
           at_load_ns = expected_ns(context, change);
    bool beyond_load =
        after_ns >= LEAST_GROWTH * at_load_ns &&
        after_ns - at_load_ns >= LEAST_SHARE_OF_STEP * step_ns &&
        !(change->measure.which == CATEGORY_ATTENTION && load_contexts_by_chance(change));
    bool felt = growth_ns >= MUCH_OF_STEP * step_ns &&
                window_length(change->window) >= 2 * LEAST_EPISODE_NS;
    return growth_ns >= LEAST_SHARE_OF_STEP * step_ns &&
           change_growth(change, whole) >= growth_ns / 2 && (beyond_load || felt);
}

/* Time a step in the category's kernels of one short name, which may be several variants. */
static double time_of(const struct kernel_uses *uses, const struct kernel_class *class,
                      double steps)
{
    double time_ns = 0;
    for (size_t i = 0; i < uses->count; i++) {
        const struct kernel_class *other = &uses->items[i].kernel->class;
        if (other->category == class->category && strcmp(other->short_name, class->short_name) == 0)
            time_ns += uses->items[i].time_ns;
    }
    return time_ns / steps;
}

static void name_kernel(struct finding *finding, const char *name, struct evidence evidence)
{
    if (evidence.before > 0)
        finding_evidence(finding, evidence, "%s grew from %s to %s a step", name,
                         format_duration(evidence.before).text,
                         format_duration(evidence.after).text);
    else
        finding_evidence(finding, evidence, "%s is new, at %s a step", name,
                         format_duration(evidence.after).text);
}

/* Those that grew most, each by a tenth of the whole at least. */
static void name_kernels(struct explain_context *context, struct finding *finding,
                         const struct change *change)
{
    unsigned forms = change->measure.forms;
    struct kernel_uses was =
        kernel_uses_read(context, change->earlier_subject, change->earlier, forms);
    struct kernel_uses is = kernel_uses_read(context, change->subject, change->window, forms);
    struct aggregate before =
        explain_sum(context, change->earlier_subject, change->earlier, READ_BUCKETS);
    double steps_before = aggregate_steps(&before, forms),
           steps = aggregate_steps(&change->after, forms);
    double least_ns = change_growth(change, change->measure) / 10;
    for (int named = 0; named < KERNELS_NAMED; named++) {
        const char *name = NULL;
        struct evidence most = {"kernel", "ns", 0, least_ns, ""};
        for (size_t i = 0; i < is.count; i++) {
            const struct kernel_class *class = &is.items[i].kernel->class;
            if (class->category != finding->category ||
                is.items[i].time_ns / steps < least_ns / 100)
                continue;
            double before_ns = time_of(&was, class, steps_before),
                   after_ns = time_of(&is, class, steps);
            if (after_ns - before_ns > most.after - most.before) {
                name = class->short_name;
                most.before = before_ns;
                most.after = after_ns;
            }
        }
        if (!name)
            break;
        name_kernel(finding, name, most);
        for (size_t i = 0; i < is.count; i++) {
            if (strcmp(is.items[i].kernel->class.short_name, name) == 0)
                is.items[i].time_ns = 0;
        }
    }
    free(was.items);
    free(is.items);
}

static void rule_out_the_rest(struct finding *finding, const struct change *change)
{
    struct explain_measure whole = {gpu_per_step, ALL_CATEGORIES, change->measure.forms};
    double before_ns = change_before(change, whole) - change_before(change, change->measure);
    double after_ns = change_after(change, whole) - change_after(change, change->measure);
    if (before_ns > 0 && after_ns < before_ns * 1.05)
        finding_ruled_out(finding, "a slower GPU: all other kernels took %s a step and take %s",
                          format_duration(before_ns).text, format_duration(after_ns).text);
}

static void describe_ramp(const struct explain_context *context, struct finding *finding,
                          const struct change *change)
{
    int64_t last_ns =
        max_i64(window_length(change->window) / 8, context->now.history.axis.interval_ns);
    struct aggregate end =
        history_sum(&context->now.history, change->subject,
                    (struct window){change->window.to_ns - last_ns, change->window.to_ns});
    double end_ns = measure_value(&change->measure, &end);
    if (end_ns > change_after(change, change->measure))
        finding_summary(finding, "%s ramped from %s to %s a step, over %s",
                        category_name(finding->category),
                        format_duration(change_before(change, change->measure)).text,
                        format_duration(end_ns).text,
                        format_duration((double)window_length(change->window)).text);
}

static void advise(struct finding *finding, const struct change *change)
{
    double ratio = load_context_ratio(change);
    if (finding->category != CATEGORY_ATTENTION || !(ratio >= LONGER_CONTEXTS)) {
        finding_action(finding, "%s", advice_for(finding->category));
        return;
    }
    finding->longer_contexts = true;
    finding_remark(finding, "kv_use",
                   "contexts grew: each running request holds %s times as much of the KV cache",
                   format_number(ratio).text);
    finding_action(
        finding, "Attention reads every token in context, and contexts grew. Cap or shorten them, "
                 "quantize the KV cache, or give long conversations replicas of their own.");
}

/* Whether the category takes no more for each request in a step than it did. */
static bool follows_batch(const struct change *change)
{
    static const struct explain_measure batch = {.of = batch_size};
    double ratio = change_ratio(change, batch);
    return ratio >= LONGER_CONTEXTS &&
           change_after(change, change->measure) <=
               LONGER_CONTEXTS * ratio * change_before(change, change->measure);
}

/* Whether it grew by far more than a shared GPU and the larger batch account for. */
static bool outgrows_the_rest(const struct change *change)
{
    struct explain_measure whole = {gpu_per_step, ALL_CATEGORIES, change->measure.forms};
    double before_ns = change_before(change, change->measure),
           after_ns = change_after(change, change->measure);
    double rest =
        (change_after(change, whole) - after_ns) / (change_before(change, whole) - before_ns);
    return after_ns >= 2 * rest * rest * before_ns &&
           after_ns >= MUCH_OF_STEP * change_after(change, whole);
}

/* Another process's turn on the GPU counts as time of the kernel that it interrupts. That
 * evens out over the kernels in a few seconds, but unattributed time is no kernel's. */
static void note_neighbours(struct explain_context *context, struct finding *finding,
                            const struct change *change)
{
    if (change->subject->track->capture != CAPTURE_SAMPLED ||
        (window_length(change->window) >= 2 * LEAST_EPISODE_NS &&
         finding->category != CATEGORY_UNATTRIBUTED))
        return;
    struct neighbours neighbours = neighbours_on_gpu(context, change->subject, change->window);
    if (!neighbours.count)
        return;
    finding_remark(finding, "gpu_process",
                   "the GPU was also open to %s, whose turns can pass for these kernels' time",
                   neighbours.names);
    if (finding->category == CATEGORY_UNATTRIBUTED)
        finding_action(finding, "See with 'nvidia-smi pmon' whether the other processes work on "
                                "this GPU, and move them if so.");
}

static void report(struct explain_context *context, enum category category, struct change *change)
{
    struct finding *finding = finding_open(context, FINDING_CATEGORY_GREW, category, change);
    if (!finding)
        return;
    struct evidence evidence = {"category_time_per_step", "ns",
                                change_before(change, change->measure),
                                change_after(change, change->measure), ""};
    double steps = aggregate_steps(&change->after, change->measure.forms);
    finding->lost_ns = (evidence.after - evidence.before) * steps;
    finding_summary(finding, "%s grew from %s to %s a step", category_name(category),
                    format_duration(evidence.before).text, format_duration(evidence.after).text);
    finding->follows_batch = category != CATEGORY_COMMUNICATION && follows_batch(change);
    if (change->gradual)
        describe_ramp(context, finding, change);
    if (category != CATEGORY_COMMUNICATION && category != CATEGORY_MEMORY)
        finding->not_from = OF(LINK_SATURATED) | OF(HOST_STALL) | OF(GC_PAUSE);
    if (category != CATEGORY_COMMUNICATION && !finding->follows_batch && outgrows_the_rest(change))
        finding->not_from |= OF(GPU_SHARED) | OF(THROTTLED) | OF(CPU_THROTTLED);
    finding_evidence(
        finding, evidence, "%s took %s a step over %s steps, and then %s over %s",
        category_name(category), format_duration(evidence.before).text,
        format_count(llround(aggregate_steps(&change->before, change->measure.forms))).text,
        format_duration(evidence.after).text, format_count(llround(steps)).text);
    name_kernels(context, finding, change);
    rule_out_the_rest(finding, change);
    advise(finding, change);
    note_neighbours(context, finding, change);
    finding_close(context, finding, change);
}

/* A prefill's time follows its tokens, so it takes the records of steps to see that it grew. */
static void find_in_prefills(struct explain_context *context, struct change change,
                             enum prefill_loads loads)
{
    struct prefills_at_load prefills = prefills_compare(context, &change, loads);
    double lost_ns = prefills.gpu.actual_ns - prefills.gpu.expected_ns;
    bool in_attention = prefills.attention.actual_ns - prefills.attention.expected_ns >
                        prefills.matmul.actual_ns - prefills.matmul.expected_ns;
    struct time_at_load time = in_attention ? prefills.attention : prefills.matmul;
    enum category category = in_attention ? CATEGORY_ATTENTION : CATEGORY_MATMUL;
    if (!prefills_are_slower(&prefills, LEAST_PREFILL_GROWTH) ||
        time.actual_ns - time.expected_ns < lost_ns / 2 ||
        lost_ns < LEAST_SHARE_OF_STEP * (double)window_length(change.window))
        return;
    /* Attention can outgrow any scale, so in larger prefills it only dates what decode showed. */
    if (loads == LOADS_SCALED_UP &&
        (prefills_date_finding(context, &change, FINDING_CATEGORY_GREW, category) || in_attention))
        return;
    struct finding *finding = finding_open(context, FINDING_CATEGORY_GREW, category, &change);
    if (!finding)
        return;
    struct evidence evidence = per_prefill("category_time_per_step", time, prefills.count);
    finding->lost_ns = lost_ns;
    finding->not_from = OF(LINK_SATURATED) | OF(HOST_STALL);
    finding_summary(finding, "%s grew from %s to %s a prefill step, at the same tokens",
                    category_name(category), format_duration(evidence.before).text,
                    format_duration(evidence.after).text);
    finding_evidence(finding, evidence,
                     "%s prefill steps took %s times the GPU time that their tokens took before",
                     format_count(llround(prefills.count)).text,
                     format_number(prefills.gpu.actual_ns / prefills.gpu.expected_ns).text);
    finding_action(finding,
                   in_attention
                       ? "A prefill attends to all that precedes it, cached or not. Look for "
                         "longer histories, or a change of attention backend."
                       : "Prefill is bound by compute: look for a lower clock, new adapters or "
                         "new kernels with 'warpwatch report --phase prefill'.");
    finding_close(context, finding, &change);
}

/* Sampled capture sees inside a graph only now and then, and one look may catch anything. */
static bool rests_on_one_sample(struct explain_context *context, struct change change)
{
    if (change.subject->track->capture != CAPTURE_SAMPLED ||
        window_length(change.window) >= LEAST_EPISODE_NS)
        return false;
    change_refine(context, &change);
    return window_length(change.window) < NS_PER_S;
}

static void find_in_decodes(struct explain_context *context, const struct subject *subject,
                            enum category category, struct rise_test test)
{
    struct episodes rises = find_decode_rises(context, subject, category, test);
    struct episodes by_request = {0};
    if (category == CATEGORY_ATTENTION && rises.count)
        by_request = find_rises_by_request(context, &rises);
    for (struct change change; episodes_next(context, &rises, &change);) {
        load_date_by_request(context, by_request, &change);
        bool apart = category == CATEGORY_COMMUNICATION || outgrows_the_rest(&change);
        if (costs_time(context, &change) && !rests_on_one_sample(context, change) &&
            (test.repeats != NEVER_USUAL ||
             (load_slowed_without_gain(&change) && !follows_batch(&change))) &&
            !finding_during(context, OF(HANG) | (apart ? 0 : OF(GPU_SHARED)), subject,
                            change.window))
            report(context, category, &change);
    }
}

static void find(struct explain_context *context, const struct subject *subject)
{
    for (int category = 0; category < CATEGORIES; category++) {
        bool collective = category == CATEGORY_COMMUNICATION;
        struct rise_test test = {collective ? LEAST_COLLECTIVE_GROWTH : LEAST_GROWTH,
                                 LEAST_SHARE_OF_STEP, LEAST_STEPS, .repeats = OFTEN_IS_USUAL};
        find_in_decodes(context, subject, category, test);
        test.least_growth = 1;
        test.repeats = NEVER_USUAL;
        if (!collective)
            find_in_decodes(context, subject, category, test);
    }
    struct episodes alone = find_prefills_alone(context, subject);
    for (struct change change; episodes_next(context, &alone, &change);) {
        if (change.changed &&
            !finding_during(context, OF(HANG) | OF(GPU_SHARED), subject, change.window))
            find_in_prefills(context, change, LOADS_SCALED_UP);
    }
    for (size_t i = 0; i < context->symptoms.count; i++) {
        const struct symptom *symptom = &context->symptoms.items[i];
        if (symptom->subject == subject &&
            window_concerns(symptom->window, context->now.examined) &&
            !finding_during(context, OF(HANG) | OF(GPU_SHARED) | OF(CATEGORY_GREW), subject,
                            symptom->window))
            find_in_prefills(context, change_over(context, subject, symptom->window), LOADS_SEEN);
    }
}

const struct finding_type category_grew_finding = {
    .name = "category_grew",
    .reach = EACH_GPU,
    .severity = SEVERITY_WARNING,
    .effects = OF(KV_PRESSURE) | OF(QUEUEING),
    .lanes = {"gpu"},
    .find = find,
};
