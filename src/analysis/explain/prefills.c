#include "analysis/explain/prefills.h"

#include <math.h>

#include "analysis/steps/step_model.h"

#define NEARLY_ALL 0.85 /* of the time in steps */
#define CRAWL 4         /* times the usual time */
#define LEAST_ALONE_NS NS_PER_S
#define BACK_WITHIN_NS NS_PER_S

enum { LEAST_STEPS_LEARNT = 20, LEAST_PREFILLS = 6, LEAST_CRAWLING_PREFILLS = 2 };

static struct step_totals read_totals(struct explain_context *context,
                                      const struct subject *subject, struct window window)
{
    struct step_totals totals = {0};
    struct scope view;
    if (subject_scope(context, subject, window, &view))
        explain_check(context, step_totals_read(&totals, &view, context->err));
    subjects_unselect(&view.selection);
    return totals;
}

static void add_time(struct time_at_load *time, const struct step_sums *sums, enum step_value value,
                     double expected_ns)
{
    if (isnan(expected_ns) || sums->counts[value] != sums->count)
        return;
    time->actual_ns += (double)sums->sums[value];
    time->expected_ns += expected_ns;
}

struct prefills_at_load prefills_compare(struct explain_context *context,
                                         const struct change *change, enum prefill_loads loads)
{
    struct prefills_at_load out = {0};
    if (change->before.signals[QUANTITY_RECORDED_STEPS].sum < LEAST_STEPS_LEARNT ||
        change->after.signals[QUANTITY_RECORDED_STEPS].sum == 0)
        return out;
    struct step_model *model = step_model_new();
    if (!model)
        explain_out_of_memory(context);
    struct step_totals before = read_totals(context, change->earlier_subject, change->earlier);
    struct step_totals after = read_totals(context, change->subject, change->window);
    for (size_t i = 0; context->rc == 0 && i < before.loads.count; i++)
        step_model_learn(model, &before.loads.items[i]);
    for (size_t i = 0; context->rc == 0 && i < after.loads.count; i++) {
        const struct load_sums *load = &after.loads.items[i];
        struct step_expectation expected;
        if (load->load.phase != PHASE_PREFILL || !load->load.size ||
            !step_model_expect(model, load, &expected) ||
            (expected.extrapolated && !(loads == LOADS_SCALED_UP && expected.scaled_up)))
            continue;
        out.count += (double)load->sums.count;
        add_time(&out.gpu, &load->sums, STEP_GPU_NS, expected.gpu_ns);
        add_time(&out.matmul, &load->sums, STEP_MATMUL_NS, expected.matmul_ns);
        add_time(&out.attention, &load->sums, STEP_ATTENTION_NS, expected.attention_ns);
    }
    step_totals_free(&before);
    step_totals_free(&after);
    step_model_free(model);
    return out;
}

bool prefills_are_slower(const struct prefills_at_load *prefills, double least_ratio)
{
    double ratio = prefills->gpu.actual_ns / prefills->gpu.expected_ns;
    return ratio >= least_ratio &&
           prefills->count >= (ratio >= CRAWL ? LEAST_CRAWLING_PREFILLS : LEAST_PREFILLS);
}

static struct mean share_of_forms(const struct aggregate *aggregate,
                                  const struct explain_measure *measure)
{
    return (struct mean){aggregate_wall_ns(aggregate, measure->forms),
                         aggregate_wall_ns(aggregate, ALL_FORMS)};
}

struct episodes find_prefills_alone(struct explain_context *context, const struct subject *subject)
{
    if (subject->miscounts_steps)
        return (struct episodes){.subject = subject};
    bool has_graphs = aggregate_decode_form(searched_sum(&context->now, subject)) == STEP_GRAPH;
    struct explain_measure share = {
        share_of_forms, 0, has_graphs ? ALL_FORMS & ~FORM(STEP_GRAPH) : FORM(STEP_PREFILL)};
    return find_above(context, subject, share, NEARLY_ALL, LEAST_ALONE_NS);
}

struct finding *prefills_date_finding(struct explain_context *context, const struct change *alone,
                                      enum finding_kind kind, enum category category)
{
    int64_t latest_ns =
        alone->window.to_ns + BACK_WITHIN_NS + context->now.history.axis.interval_ns;
    for (size_t i = 0; i < context->out->findings.count; i++) {
        struct finding *finding = &context->out->findings.items[i];
        if (finding->kind != kind || finding->category != category || !finding->changed ||
            finding->track != alone->subject->track || finding->window.from_ns > latest_ns ||
            finding->window.to_ns <= alone->window.from_ns)
            continue;
        struct change exact = *alone;
        change_refine(context, &exact);
        finding->window.from_ns = min_i64(finding->window.from_ns, exact.window.from_ns);
        return finding;
    }
    return NULL;
}
