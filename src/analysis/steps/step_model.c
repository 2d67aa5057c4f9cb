/* Each load class that was learnt is a point: its mean tokens and mean times. Other loads are read
 * off the line between the points on either side, or off a power law past the last. Decode's
 * attention is then moved along one slope over the context, which is fitted to all decodes. */
#include "analysis/steps/step_model.h"

#include <math.h>
#include <stdlib.h>

enum part { PART_DURATION, PART_GPU, PART_MATMUL, PART_ATTENTION, PART_COMMUNICATION, PARTS };

enum {
    COMPUTE_BOUND_TOKENS = 256, /* from about here a step's time is in proportion to its tokens */
};

#define LEAST_CONTEXT_SPREAD 0.1 /* its deviation over its mean, for a slope to be believed */

/* Sums for a line through (x, y), weighted by steps. */
struct moments {
    double weight, x, y, xx, xy, yy;
};

struct learnt_class {
    struct step_sums sums;
    struct moments gpu; /* GPU time over context; x is 0 where that is unknown */
};

struct step_model {
    struct learnt_class classes[STEP_PHASES][STEP_FORMS][LOAD_SIZES];
    struct moments attention; /* of decodes, over their context */
};

struct model_point {
    double tokens, context, spread;
    double ns[PARTS];
    bool scaled_up;
};

struct step_model *step_model_new(void)
{
    return calloc(1, sizeof(struct step_model));
}

void step_model_free(struct step_model *model)
{
    free(model);
}

static void add_moments(struct moments *moments, double weight, double x, double y)
{
    moments->weight += weight;
    moments->x += weight * x;
    moments->y += weight * y;
    moments->xx += weight * x * x;
    moments->xy += weight * x * y;
    moments->yy += weight * y * y;
}

static double covariance(double weight, double a, double b, double ab)
{
    return ab / weight - a / weight * (b / weight);
}

void step_model_learn(struct step_model *model, const struct load_sums *healthy)
{
    const struct step_sums *sums = &healthy->sums;
    struct load_class load = healthy->load;
    double gpu_ns = step_sums_mean(sums, STEP_GPU_NS);
    if (sums->count <= 0 || isnan(gpu_ns))
        return;
    struct learnt_class *learnt = &model->classes[load.phase][load.form][load.size];
    step_sums_merge(&learnt->sums, sums);
    double context = load.phase == PHASE_DECODE ? step_sums_mean(sums, STEP_CONTEXT_TOKENS) : NAN;
    double attention_ns = step_sums_mean(sums, STEP_ATTENTION_NS);
    add_moments(&learnt->gpu, (double)sums->count, isnan(context) ? 0 : context, gpu_ns);
    if (!isnan(context) && !isnan(attention_ns))
        add_moments(&model->attention, (double)sums->count, context, attention_ns);
}

/* Nanoseconds of attention for a token of context; NaN if the contexts were too much alike. */
static double context_slope(const struct step_model *model)
{
    const struct moments *m = &model->attention;
    if (m->weight <= 0)
        return NAN;
    double variance = covariance(m->weight, m->x, m->x, m->xx);
    if (!(variance > pow(LEAST_CONTEXT_SPREAD * m->x / m->weight, 2)))
        return NAN;
    return fmax(covariance(m->weight, m->x, m->y, m->xy) / variance, 0);
}

static struct model_point point_of(const struct learnt_class *learnt, double slope)
{
    const struct step_sums *sums = &learnt->sums;
    const struct moments *m = &learnt->gpu;
    struct model_point point = {
        .tokens = step_sums_mean(sums, STEP_TOKENS),
        .context = step_sums_mean(sums, STEP_CONTEXT_TOKENS),
        .ns = {(double)sums->duration_ns / (double)sums->count, step_sums_mean(sums, STEP_GPU_NS),
               step_sums_mean(sums, STEP_MATMUL_NS), step_sums_mean(sums, STEP_ATTENTION_NS),
               step_sums_mean(sums, STEP_COMMUNICATION_NS)}};
    double variance = covariance(m->weight, m->y, m->y, m->yy);
    if (!isnan(slope))
        variance = fmin(variance, variance - 2 * slope * covariance(m->weight, m->x, m->y, m->xy) +
                                      slope * slope * covariance(m->weight, m->x, m->x, m->xx));
    point.spread = point.ns[PART_GPU] > 0 ? sqrt(fmax(variance, 0)) / point.ns[PART_GPU] : 0;
    return point;
}

static double mix(double a, double b, double share)
{
    return a + (b - a) * share;
}

static struct model_point between(struct model_point low, struct model_point high, double tokens)
{
    double share =
        high.tokens > low.tokens ? (tokens - low.tokens) / (high.tokens - low.tokens) : 0;
    struct model_point point = {
        tokens, mix(low.context, high.context, share), fmax(low.spread, high.spread), {0}, false};
    for (enum part part = 0; part < PARTS; part++)
        point.ns[part] = mix(low.ns[part], high.ns[part], share);
    return point;
}

/* From the point at one end of what was learnt. `inner` has at most half its tokens or at least
 * twice, or is NULL. A prompt's attention can grow with the square of its tokens. */
static struct model_point beyond(struct model_point edge, const struct model_point *inner,
                                 double tokens, enum step_phase phase)
{
    bool prefill = phase == PHASE_PREFILL;
    bool proportional = prefill && edge.tokens >= COMPUTE_BOUND_TOKENS;
    double factor = (proportional ? fmax(tokens, COMPUTE_BOUND_TOKENS) : tokens) / edge.tokens;
    struct model_point point = edge;
    for (enum part part = PART_GPU; part < PARTS; part++) {
        double power =
            inner ? log(edge.ns[part] / inner->ns[part]) / log(edge.tokens / inner->tokens) : 0;
        double most = prefill && part == PART_ATTENTION ? 2 : 1;
        point.ns[part] *= pow(factor, fmin(fmax(power, proportional), most));
    }
    if (prefill && !proportional && tokens > COMPUTE_BOUND_TOKENS) {
        for (enum part part = PART_GPU; part < PARTS; part++) {
            if (point.ns[part] < edge.ns[part] * tokens / COMPUTE_BOUND_TOKENS)
                point.ns[part] = edge.ns[part] * tokens / COMPUTE_BOUND_TOKENS;
        }
    }
    /* The host's part of a step does not grow with its tokens, and runs beside the GPU's. */
    double change_ns = point.ns[PART_GPU] - edge.ns[PART_GPU];
    point.ns[PART_DURATION] = phase == PHASE_DECODE
                                  ? edge.ns[PART_DURATION] + change_ns
                                  : fmax(edge.ns[PART_DURATION], point.ns[PART_GPU]);
    point.scaled_up = proportional && tokens > edge.tokens;
    point.tokens = tokens;
    return point;
}

/* The learnt points of a phase and form whose tokens are known, by their tokens. */
struct curve {
    struct model_point points[LOAD_SIZES];
    size_t count;
};

static void draw_curve(struct curve *curve, const struct learnt_class classes[LOAD_SIZES],
                       double slope)
{
    curve->count = 0;
    for (size_t size = 1; size < LOAD_SIZES; size++) {
        if (classes[size].sums.count > 0 && classes[size].sums.sums[STEP_TOKENS] > 0 &&
            classes[size].sums.counts[STEP_TOKENS] > 0)
            curve->points[curve->count++] = point_of(&classes[size], slope);
    }
}

static struct model_point read_curve(const struct curve *curve, double tokens,
                                     enum step_phase phase, bool *extrapolated)
{
    const struct model_point *points = curve->points, *last = points + curve->count - 1;
    const struct model_point *above = points;
    while (above <= last && above->tokens < tokens)
        above++;
    if (above <= last && (above > points || above->tokens == tokens))
        return between(above > points ? above[-1] : *above, *above, tokens);

    const struct model_point *edge = above > last ? last : points, *inner = NULL;
    for (size_t i = 1; i < curve->count && !inner; i++) {
        const struct model_point *other = above > last ? last - i : points + i;
        inner = fabs(log2(other->tokens / edge->tokens)) >= 1 ? other : NULL;
    }
    *extrapolated |= load_size_of(llround(tokens)) != load_size_of(llround(edge->tokens));
    return beyond(*edge, inner, tokens, phase);
}

/* Steps of another form do the same work on the GPU, so they serve where this form has none. */
static bool find_point(const struct step_model *model, const struct load_sums *steps, double slope,
                       struct model_point *point, bool *extrapolated)
{
    struct load_class load = steps->load;
    const struct learnt_class *own = &model->classes[load.phase][load.form][load.size];
    double tokens = step_sums_mean(&steps->sums, STEP_TOKENS);
    if (own->sums.count > 0 &&
        (!(tokens > 0) || tokens == step_sums_mean(&own->sums, STEP_TOKENS))) {
        *point = point_of(own, slope);
        return true;
    }
    if (!(tokens > 0))
        return false;
    struct curve curve;
    draw_curve(&curve, model->classes[load.phase][load.form], slope);
    for (enum step_form form = STEP_EAGER; !curve.count && form >= STEP_GRAPH; form--) {
        draw_curve(&curve, model->classes[load.phase][form], slope);
        *extrapolated = true;
    }
    if (curve.count)
        *point = read_curve(&curve, tokens, load.phase, extrapolated);
    return curve.count > 0;
}

bool step_model_expect(const struct step_model *model, const struct load_sums *steps,
                       struct step_expectation *out)
{
    double slope = steps->load.phase == PHASE_DECODE ? context_slope(model) : NAN;
    struct model_point point;
    bool extrapolated = false;
    if (steps->sums.count <= 0 || !find_point(model, steps, slope, &point, &extrapolated))
        return false;

    double context = step_sums_mean(&steps->sums, STEP_CONTEXT_TOKENS);
    double more_ns = slope * (context - point.context);
    bool knows_context = !isnan(more_ns) && !isnan(point.ns[PART_ATTENTION]);
    more_ns = knows_context ? fmax(more_ns, -point.ns[PART_ATTENTION]) : 0;
    double count = (double)steps->sums.count;
    *out = (struct step_expectation){
        .duration_ns = count * (point.ns[PART_DURATION] + more_ns),
        .gpu_ns = count * (point.ns[PART_GPU] + more_ns),
        .matmul_ns = count * point.ns[PART_MATMUL],
        .attention_ns = count * (point.ns[PART_ATTENTION] + more_ns),
        .communication_ns = count * point.ns[PART_COMMUNICATION],
        .spread = point.spread,
        .extrapolated = extrapolated,
        .scaled_up = point.scaled_up,
        .knows_context = knows_context,
    };
    return true;
}
