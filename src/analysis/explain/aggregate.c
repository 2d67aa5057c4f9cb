#include "analysis/explain/aggregate.h"

#include <math.h>

/* Prefills can outnumber the decode steps that run as whole graphs, though not by far. */
#define LEAST_GRAPH_SHARE 0.2

_Static_assert(METRIC_GPU_PCIE_CAPACITY == METRIC_GPU_PCIE_TX + 2 &&
                   METRIC_GPU_NVLINK_CAPACITY == METRIC_GPU_NVLINK_TX + 2,
               "a link's metrics are sent, received, capacity");

double mean_value(struct mean mean)
{
    return mean.weight > 0 ? mean.sum / mean.weight : NAN;
}

void aggregate_add(struct aggregate *to, const struct aggregate *more)
{
    for (int i = 0; i < TOTALS; i++)
        to->totals[i] += more->totals[i];
    for (int form = 0; form < STEP_FORMS; form++) {
        for (int i = 0; i < CATEGORIES; i++)
            to->gpu_ns[form][i] += more->gpu_ns[form][i];
    }
    to->operations += more->operations;
    for (int i = 0; i < QUANTITY_COUNT; i++) {
        to->signals[i].sum += more->signals[i].sum;
        to->signals[i].weight += more->signals[i].weight;
    }
}

static double over_forms(const double *by_form, unsigned forms)
{
    double sum = 0;
    for (int form = 0; form < STEP_FORMS; form++)
        sum += forms & FORM(form) ? by_form[form] : 0;
    return sum;
}

double aggregate_steps(const struct aggregate *aggregate, unsigned forms)
{
    return over_forms(aggregate->totals + TOTAL_STEP_PARTS, forms) / PARTS_PER_STEP;
}

double aggregate_wall_ns(const struct aggregate *aggregate, unsigned forms)
{
    return over_forms(aggregate->totals + TOTAL_STEP_NS, forms);
}

static double in_category(const double *by_category, int category)
{
    if (category >= 0)
        return by_category[category];
    double sum = category == ALL_BUT_COMMUNICATION ? -by_category[CATEGORY_COMMUNICATION] : 0;
    for (int i = 0; i < CATEGORIES; i++)
        sum += by_category[i];
    return sum;
}

double aggregate_gpu_ns(const struct aggregate *aggregate, unsigned forms, int category)
{
    double sum = 0;
    for (int form = 0; form < STEP_FORMS; form++)
        sum += forms & FORM(form) ? in_category(aggregate->gpu_ns[form], category) : 0;
    return sum;
}

double aggregate_quantity(const struct aggregate *aggregate, int signal)
{
    return mean_value(aggregate->signals[signal]);
}

double aggregate_starved_ns(const struct aggregate *aggregate)
{
    const double *totals = aggregate->totals;
    return fmax(totals[TOTAL_OBSERVED_NS] - totals[TOTAL_QUEUED_NS] - totals[TOTAL_QUIET_NS], 0);
}

enum step_form aggregate_decode_form(const struct aggregate *aggregate)
{
    const double *parts = aggregate->totals + TOTAL_STEP_PARTS;
    if (parts[STEP_GRAPH] >= LEAST_GRAPH_SHARE * over_forms(parts, ALL_FORMS))
        return STEP_GRAPH;
    return parts[STEP_PIECEWISE] > parts[STEP_EAGER] ? STEP_PIECEWISE : STEP_EAGER;
}

double measure_value(const struct explain_measure *measure, const struct aggregate *aggregate)
{
    return mean_value(measure->of(aggregate, measure));
}

struct mean gpu_per_step(const struct aggregate *aggregate, const struct explain_measure *measure)
{
    double steps = aggregate_steps(aggregate, measure->forms);
    return (struct mean){aggregate_gpu_ns(aggregate, measure->forms, measure->which), steps};
}

struct mean wall_per_step(const struct aggregate *aggregate, const struct explain_measure *measure)
{
    return (struct mean){aggregate_wall_ns(aggregate, measure->forms),
                         aggregate_steps(aggregate, measure->forms)};
}

struct mean starved_per_step(const struct aggregate *aggregate,
                             const struct explain_measure *measure)
{
    return (struct mean){aggregate_starved_ns(aggregate),
                         aggregate_steps(aggregate, measure->forms)};
}

struct mean starved_share(const struct aggregate *aggregate, const struct explain_measure *measure)
{
    (void)measure;
    double starved_ns = aggregate_starved_ns(aggregate);
    return (struct mean){starved_ns, starved_ns + aggregate->totals[TOTAL_QUEUED_NS]};
}

struct mean quantity_level(const struct aggregate *aggregate, const struct explain_measure *measure)
{
    return aggregate->signals[measure->which];
}

/* Kernels on several streams can add up to more than a step, so the idle time of the other forms is
 * taken from the whole instead of trusting that of these. */
struct mean starved_in_step(const struct aggregate *aggregate,
                            const struct explain_measure *measure)
{
    unsigned others = ALL_FORMS & ~measure->forms;
    double own_ns = aggregate_wall_ns(aggregate, measure->forms) -
                    aggregate_gpu_ns(aggregate, measure->forms, ALL_CATEGORIES);
    double others_ns =
        aggregate_wall_ns(aggregate, others) - aggregate_gpu_ns(aggregate, others, ALL_CATEGORIES);
    double starved_ns = aggregate_starved_ns(aggregate),
           steps = aggregate_steps(aggregate, measure->forms);
    double idle_ns = own_ns > 0 ? fmin(own_ns, starved_ns) : starved_ns - fmax(others_ns, 0);
    return (struct mean){steps > 0 ? fmax(idle_ns, 0) : 0, steps};
}

/* SGLang's tap learns of a first token only at the request's end, with its generated tokens. */
static struct mean first_token_rate(const struct aggregate *aggregate)
{
    const struct mean *signals = aggregate->signals;
    bool has_histograms =
        signals[METRIC_FIRST_TOKEN].weight + signals[METRIC_TOKEN_LATENCY].weight > 0;
    return (struct mean){has_histograms ? signals[METRIC_FIRST_TOKEN].weight
                                        : signals[METRIC_REQUESTS].sum,
                         signals[METRIC_REQUESTS].weight};
}

/* Not where a scrape stood in for the tap for a part of the time. */
static bool counts_prefills(const struct aggregate *aggregate)
{
    double seconds = aggregate->signals[METRIC_PREFILLS].weight;
    return seconds > 0 && seconds >= aggregate->signals[METRIC_PROMPT_TOKENS].weight;
}

/* The counters know of a prompt at its first token, and its request only at its end. */
struct mean prompt_length(const struct aggregate *aggregate, const struct explain_measure *measure)
{
    const struct mean *signals = aggregate->signals;
    double requests = request_rate(aggregate, measure).sum;
    if (signals[METRIC_PROMPT_TOKENS].weight == 0 ||
        (!counts_prefills(aggregate) && signals[METRIC_FIRST_TOKEN].weight == 0 &&
         signals[QUANTITY_PROMPT_LENGTH].weight > 0))
        return signals[QUANTITY_PROMPT_LENGTH];
    double tokens = fmax(signals[METRIC_PROMPT_TOKENS].sum - signals[METRIC_CACHE_HITS].sum, 0);
    return (struct mean){requests > 0 ? tokens : 0, requests};
}

struct mean output_length(const struct aggregate *aggregate, const struct explain_measure *measure)
{
    (void)measure;
    struct mean tokens = aggregate->signals[METRIC_GENERATED_TOKENS];
    double requests = first_token_rate(aggregate).sum;
    return tokens.weight > 0 && requests > 0 ? (struct mean){tokens.sum, requests}
                                             : (struct mean){0};
}

struct mean first_token_time(const struct aggregate *aggregate,
                             const struct explain_measure *measure)
{
    (void)measure;
    const struct mean *signals = aggregate->signals;
    bool has_histograms = signals[METRIC_FIRST_TOKEN].weight > 0;
    return signals[has_histograms ? METRIC_FIRST_TOKEN : QUANTITY_REQUEST_FIRST_TOKEN];
}

struct mean batch_size(const struct aggregate *aggregate, const struct explain_measure *measure)
{
    (void)measure;
    const struct mean *signals = aggregate->signals;
    return signals[signals[QUANTITY_DECODE_TOKENS].weight > 0 ? QUANTITY_DECODE_TOKENS
                                                              : METRIC_RUNNING];
}

struct mean cache_use(const struct aggregate *aggregate, const struct explain_measure *measure)
{
    (void)measure;
    const struct mean *signals = aggregate->signals;
    return signals[signals[QUANTITY_FULLEST_KV].weight > 0 ? QUANTITY_FULLEST_KV : METRIC_KV_USE];
}

struct mean request_rate(const struct aggregate *aggregate, const struct explain_measure *measure)
{
    (void)measure;
    return counts_prefills(aggregate) ? aggregate->signals[METRIC_PREFILLS]
                                      : first_token_rate(aggregate);
}

/* What arrived has ended or is still held. Aborted requests are in neither count. */
struct mean arrival_rate(const struct aggregate *aggregate, const struct explain_measure *measure)
{
    const struct mean *signals = aggregate->signals;
    struct mean rate = request_rate(aggregate, measure);
    double growth = signals[QUANTITY_HELD_GROWTH].sum;
    /* While a queue drains, more requests begin than arrive. */
    if (rate.weight > 0 && aggregate_quantity(aggregate, METRIC_WAITING) >= 1)
        rate.sum = fmax(growth < 0 ? 0 : rate.sum, signals[METRIC_REQUESTS].sum + growth);
    return rate;
}

struct mean link_load(const struct aggregate *aggregate, const struct explain_measure *measure)
{
    int sent = measure->which;
    double load =
        fmax(aggregate_quantity(aggregate, sent), aggregate_quantity(aggregate, sent + 1)) /
        aggregate_quantity(aggregate, sent + 2);
    return isfinite(load) ? (struct mean){load, 1} : (struct mean){0, 0};
}
