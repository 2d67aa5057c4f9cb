#include "analysis/advice/workload.h"

#include <math.h>
#include <stdlib.h>

static double known_or(double value, double otherwise)
{
    return isnan(value) ? otherwise : value;
}

static struct load_point point_of(const struct load_sums *load, size_t tracks)
{
    const struct step_sums *sums = &load->sums;
    struct load_point point = {.load = load->load,
                               .count = (double)sums->count / (double)tracks,
                               .tokens = step_sums_mean(sums, STEP_TOKENS),
                               .requests = step_sums_mean(sums, STEP_REQUESTS),
                               .prompt_tokens = step_sums_mean(sums, STEP_PROMPT_TOKENS),
                               .context_tokens = step_sums_mean(sums, STEP_CONTEXT_TOKENS),
                               .duration_ns = (double)sums->duration_ns / (double)sums->count,
                               .gpu_ns = step_sums_mean(sums, STEP_GPU_NS),
                               .matmul_ns = step_sums_mean(sums, STEP_MATMUL_NS),
                               .attention_ns = step_sums_mean(sums, STEP_ATTENTION_NS)};
    point.real_tokens = point.tokens;
    double decodes = point.tokens - point.prompt_tokens;
    point.prompts = isnan(decodes + point.requests) ? NAN : fmax(point.requests - decodes, 1);
    if (point.load.phase == PHASE_DECODE) {
        point.prompt_tokens = 0;
        /* More tokens out than requests means drafts, which cannot be told from padding. */
        bool drafts = step_sums_mean(sums, STEP_GENERATED_TOKENS) > 1.02 * point.requests;
        if (!drafts && point.requests >= 1)
            point.real_tokens = fmin(point.tokens, point.requests);
        point.requests = known_or(point.requests, point.tokens);
    } else {
        point.requests = fmax(known_or(point.requests, 1), 1);
        double rest = point.tokens - (point.requests - 1);
        point.prompt_tokens = fmax(fmin(known_or(point.prompt_tokens, rest), point.tokens), 1);
    }
    return point;
}

double load_point_decodes(const struct load_point *point)
{
    if (point->load.phase == PHASE_DECODE)
        return point->requests;
    return fmax(fmin(point->requests - 1, point->tokens - point->prompt_tokens), 0);
}

static int by_tokens(const void *left, const void *right)
{
    const struct curve_point *a = left, *b = right;
    return (a->tokens > b->tokens) - (a->tokens < b->tokens);
}

/* Pools neighbours until the time rises with the tokens, and the tokens by a tenth. */
static void smooth_curve(struct workload *workload)
{
    struct curve_point *points = workload->curve.items;
    size_t count = 0;
    if (workload->curve.count > 1)
        qsort(points, workload->curve.count, sizeof(*points), by_tokens);
    for (size_t i = 0; i < workload->curve.count; i++) {
        struct curve_point next = points[i];
        while (count > 0 && (next.gpu_ns < points[count - 1].gpu_ns ||
                             next.tokens < 1.1 * points[count - 1].tokens)) {
            struct curve_point last = points[--count];
            double share = last.weight / (last.weight + next.weight);
            next = (struct curve_point){next.tokens + (last.tokens - next.tokens) * share,
                                        next.gpu_ns + (last.gpu_ns - next.gpu_ns) * share,
                                        last.weight + next.weight};
        }
        points[count++] = next;
    }
    workload->curve.count = count;
}

double workload_token_ns(const struct workload *workload, double tokens)
{
    const struct curve_point *points = workload->curve.items;
    size_t count = workload->curve.count, above = 0;
    while (above < count && points[above].tokens < tokens)
        above++;
    if (count == 0)
        return NAN;
    if (above == 0)
        return points[0].gpu_ns;
    const struct curve_point *low = &points[above - 1], *high = &points[above];
    if (above == count) { /* go on as over the last doubling */
        high = low;
        while (low > points && low->tokens > high->tokens / 2)
            low--;
    }
    double slope = low == high ? 0 : (high->gpu_ns - low->gpu_ns) / (high->tokens - low->tokens);
    return high->gpu_ns + slope * (tokens - high->tokens);
}

double workload_host_ns(const struct workload *workload)
{
    return (workload->decode_ns - workload->decode_gpu_ns) / workload->decode_steps;
}

bool workload_shows_traffic(const struct workload *workload)
{
    return workload->decode_steps + workload->prefill_steps >= LEAST_DECODE_STEPS &&
           workload->decode_ns + workload->prefill_ns >= LEAST_TRAFFIC_NS;
}

double workload_attention_ns(const struct workload *workload, double requests)
{
    return workload->attention_ns_per_step + workload->attention_ns_per_request * requests;
}

double workload_decode_ns(const struct workload *workload, double requests)
{
    return workload_token_ns(workload, requests * workload->tokens_per_request) +
           workload_attention_ns(workload, requests) + workload_host_ns(workload);
}

double workload_rate(const struct workload *workload, double requests)
{
    return requests / (workload_decode_ns(workload, requests) +
                       requests * workload->prefill_extra_ns / workload->decodes);
}

static void sum_decodes(struct workload *workload)
{
    double requests = 0, tokens = 0;
    for (size_t i = 0; i < workload->points.count; i++) {
        const struct load_point *point = &workload->points.items[i];
        if (point->load.phase != PHASE_DECODE)
            continue;
        workload->decode_steps += point->count;
        workload->decode_ns += point->count * point->duration_ns;
        workload->decode_gpu_ns += point->count * point->gpu_ns;
        workload->most_requests = fmax(workload->most_requests, point->requests);
        requests += point->count * point->requests;
        tokens += point->count * point->real_tokens;
    }
    workload->tokens_per_request = requests > 0 ? fmax(tokens / requests, 1) : 1;
}

/* With short contexts, most of attention's time does not grow with the batch. What a further
 * request adds lies between reading its cache and the mean for a request. Batches of several sizes
 * show where; without those, it is taken to be the geometric mean of the two. */
static void fit_attention(struct workload *workload, double request_read_ns)
{
    double steps = 0, requests = 0, squares = 0, time_ns = 0, products = 0;
    for (size_t i = 0; i < workload->points.count; i++) {
        const struct load_point *point = &workload->points.items[i];
        if (point->load.phase != PHASE_DECODE || isnan(point->attention_ns))
            continue;
        steps += point->count;
        requests += point->count * point->requests;
        squares += point->count * point->requests * point->requests;
        time_ns += point->count * point->attention_ns;
        products += point->count * point->requests * point->attention_ns;
    }
    if (steps == 0)
        return;
    double batch = requests / steps, variance = squares / steps - batch * batch;
    double most_ns = time_ns / requests,
           least_ns = fmin(known_or(request_read_ns, most_ns), most_ns);
    double each_ns = sqrt(least_ns * most_ns);
    if (variance > 0.04 * batch * batch)
        each_ns = fmin(fmax((products - batch * time_ns) / steps / variance,
                            known_or(request_read_ns, most_ns / 4)),
                       most_ns);
    workload->attention_ns_per_request = each_ns;
    workload->attention_ns_per_step = time_ns / steps - batch * each_ns;
}

static void fit_prompt_attention(struct workload *workload)
{
    double tokens = 0, time_ns = 0;
    for (size_t i = 0; i < workload->points.count; i++) {
        const struct load_point *point = &workload->points.items[i];
        if (point->load.phase != PHASE_PREFILL || isnan(point->attention_ns))
            continue;
        double decodes_ns = workload_attention_ns(workload, load_point_decodes(point));
        tokens += point->count * point->prompt_tokens;
        time_ns += point->count * fmax(point->attention_ns - decodes_ns, 0);
    }
    workload->attention_ns_per_prompt_token = tokens > 0 ? time_ns / tokens : 0;
}

static void sum_prefills(struct workload *workload)
{
    double latency_ns = 0;
    for (size_t i = 0; i < workload->points.count; i++) {
        const struct load_point *point = &workload->points.items[i];
        double decodes = load_point_decodes(point);
        workload->decodes += point->count * decodes;
        latency_ns += point->count * decodes * point->duration_ns;
        if (point->load.phase == PHASE_DECODE)
            continue;
        double own_ns = decodes >= 1 ? known_or(workload_decode_ns(workload, decodes), 0) : 0;
        workload->prefill_steps += point->count;
        workload->prefill_ns += point->count * point->duration_ns;
        workload->prefill_extra_ns += point->count * fmax(point->duration_ns - own_ns, 0);
        double own_gpu_ns = own_ns > 0 ? own_ns - workload_host_ns(workload) : 0;
        workload->prefill_extra_gpu_ns += point->count * fmax(point->gpu_ns - own_gpu_ns, 0);
        workload->prompt_tokens += point->count * point->prompt_tokens;
        workload->launched_prompt_tokens += point->count * (point->tokens - decodes);
    }
    workload->token_latency_ns = latency_ns / workload->decodes;
}

bool workload_build(struct workload *workload, const struct step_totals *totals, size_t tracks,
                    double request_read_ns)
{
    *workload = (struct workload){0};
    if (!array_reserve(&workload->points, totals->loads.count) ||
        !array_reserve(&workload->curve, totals->loads.count))
        return false;
    for (size_t i = 0; tracks > 0 && i < totals->loads.count; i++) {
        const struct load_sums *load = &totals->loads.items[i];
        struct load_point point = point_of(load, tracks);
        if (load->load.phase != PHASE_UNKNOWN && point.tokens >= 1 && point.gpu_ns > 0)
            workload->points.items[workload->points.count++] = point;
        else
            workload->unknown_share +=
                (double)load->sums.duration_ns / (double)totals->all.duration_ns;
    }
    sum_decodes(workload);
    fit_attention(workload, request_read_ns);
    fit_prompt_attention(workload);
    for (size_t i = 0; i < workload->points.count; i++) {
        const struct load_point *point = &workload->points.items[i];
        double attention_ns =
            known_or(point->attention_ns,
                     workload_attention_ns(workload, load_point_decodes(point)) +
                         point->prompt_tokens * workload->attention_ns_per_prompt_token);
        workload->curve.items[workload->curve.count++] = (struct curve_point){
            point->tokens, fmax(point->gpu_ns - attention_ns, 0), point->count};
    }
    smooth_curve(workload);
    sum_prefills(workload);
    return true;
}

void workload_free(struct workload *workload)
{
    free(workload->points.items);
    free(workload->curve.items);
    *workload = (struct workload){0};
}
