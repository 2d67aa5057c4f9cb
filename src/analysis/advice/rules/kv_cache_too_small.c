/* Requests wait or are preempted, because the KV cache is full. */
#include "analysis/advice/kv_cache.h"

#define LEAST_GROWTH 1.15

static bool halve_the_values(const struct assessment *assessment, struct advice *out)
{
    struct setting format = setting_to_use(&assessment->setup.settings, KNOB_KV_FORMAT);
    if (!format.value[0] || !assessment->setup.has_model || assessment->setup.model.kv_bits < 16)
        return false;
    advice_set(out, assessment, KNOB_KV_FORMAT, "", format.value);
    out->changes_answers = true;
    out->cost = "Keys and values lose precision, so check the answers' quality.";
    return true;
}

/* Writes the change, and gives the cache's growth. */
static double grow(const struct assessment *assessment, double wanted, struct advice *out)
{
    double most = kv_cache_most_growth(assessment);
    out->cost = "GPU memory, and some ITL as batches grow.";
    if (most >= LEAST_GROWTH) {
        advice_resize_kv_cache(out, assessment, fmin(wanted, most));
        return fmin(wanted, most);
    }
    if (isnan(most) || !halve_the_values(assessment, out))
        advice_write(out->change, "Double the KV cache: give it more memory, or add a GPU");
    return 2;
}

bool advise_kv_cache_too_small(const struct assessment *assessment, struct advice *out)
{
    struct measure use = assessment_measure(assessment, METRIC_KV_USE);
    double running = assessment_measure(assessment, METRIC_RUNNING).mean;
    double waiting = assessment_measure(assessment, METRIC_WAITING).mean;
    double preemptions = assessment_measure(assessment, METRIC_PREEMPTIONS).total;
    if (!(use.max >= 0.9 && running >= 0.5 &&
          (preemptions > 0 || (waiting >= 0.5 && use.mean >= 0.7))))
        return false;

    /* Requests in flight vary, and the cache must hold the busier moments too. */
    double growth = grow(assessment, 1.5 * (running + waiting) / running, out);
    double redone_ns = assessment->redone_share * assessment->workload.prefill_extra_ns;
    struct gain saved = gain_of_saving(assessment, redone_ns / 2, redone_ns);
    out->gain = gain_of_batch(assessment, running, fmin(running * growth, running + waiting));
    out->gain.low += saved.low;
    out->gain.high = (1 + out->gain.high) * (1 + saved.high) - 1;
    advice_write(out->summary, "The KV cache is too small for this traffic.");
    advice_write(out->evidence,
                 "It was %s full on average, with %s requests running and %s waiting. There were "
                 "%s preemptions.",
                 format_percent(use.mean).text, format_number(running).text,
                 format_number(waiting).text, format_number(preemptions).text);
    return true;
}
