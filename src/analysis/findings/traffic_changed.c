/* The clients sent much longer prompts or many more requests, or asked for much longer answers, and
 * it cost them. A change that costs nothing counts only if it is large and lasts. Going from idle
 * to work is no change, and neither are bursts that come again and again, or the backlog after a
 * stall. */
#include "analysis/explain/load.h"
#include "analysis/explain/prefills.h"
#include "analysis/explain/symptoms.h"
#include "analysis/findings/findings.h"

#define LEAST_FELT_NS (2 * NS_PER_S)
#define LEAST_UNFELT_NS (6 * NS_PER_S)
#define LEAST_BACKLOG_NS (10 * NS_PER_S) /* how far back a surplus may have been held up */
#define MORE_WORK 1.3
#define FAR_LONGER 4 /* than the prompts of a calm second */
#define MUCH_MORE 1.8
#define BEYOND_CHANCE 3.5 /* deviations, since the busiest of many stretches is chosen */
#define MORE_PREFILL 0.1  /* of the time */

enum { LEAST_REQUESTS_BEFORE = 15, LEAST_SPIKES = 3, USUAL_COLUMNS = 8 };

static struct mean rate_while_serving(const struct aggregate *aggregate,
                                      const struct explain_measure *measure)
{
    struct mean rate = arrival_rate(aggregate, measure);
    bool serving = aggregate->signals[METRIC_RUNNING].sum > 0 || rate.sum > 0;
    return serving ? rate : (struct mean){0};
}

static struct mean batch_while_serving(const struct aggregate *aggregate,
                                       const struct explain_measure *measure)
{
    struct mean batch = batch_size(aggregate, measure);
    return batch.sum > 0 ? (struct mean){mean_value(batch), 1} : (struct mean){0};
}

static const struct explain_measure rate = {.of = arrival_rate};

static double prefill_share(const struct aggregate *aggregate, enum step_form decode)
{
    return aggregate_gpu_ns(aggregate, ALL_FORMS & ~FORM(decode), ALL_CATEGORIES) /
           aggregate->totals[TOTAL_OBSERVED_NS];
}

/* Where prefill and decode steps look alike, the GPU's side cannot speak against it. */
static bool prefills_take_more(struct explain_context *context, const struct change *change)
{
    (void)context;
    enum step_form decode = aggregate_decode_form(&change->before);
    return decode != STEP_GRAPH || !(prefill_share(&change->after, decode) <
                                     prefill_share(&change->before, decode) + MORE_PREFILL);
}

static bool begins_in_other_trouble(const struct explain_context *context,
                                    const struct change *change)
{
    for (size_t i = 0; i < context->out->findings.count; i++) {
        const struct finding *finding = &context->out->findings.items[i];
        if (finding->changed && finding->severity > SEVERITY_INFO &&
            finding->kind != FINDING_TRAFFIC_CHANGED &&
            finding->recording == change->subject->recording &&
            !finding_may_cause(FINDING_TRAFFIC_CHANGED, finding) &&
            change->window.from_ns >= finding->window.from_ns &&
            change->window.from_ns <= finding->window.to_ns + LEAST_EPISODE_NS &&
            change->window.to_ns <=
                finding->window.to_ns +
                    max_i64(2 * window_length(finding->window), LEAST_BACKLOG_NS))
            return true;
    }
    return false;
}

/* Requests that were held up come all at once, but then fewer came just before. */
static bool more_arrive(struct explain_context *context, const struct change *change)
{
    double usual = change_before(change, rate);
    if (begins_in_other_trouble(context, change))
        return false;
    if (isnan(usual))
        return load_throughput_ratio(change) >= MORE_WORK;
    int64_t back_ns = max_i64(window_length(change->window), LEAST_BACKLOG_NS);
    struct window before = {max_i64(change->window.from_ns - back_ns, change->earlier.from_ns),
                            change->window.from_ns};
    struct aggregate sum = history_sum(&context->now.history, change->subject, before);
    struct mean earlier = arrival_rate(&sum, NULL), now = arrival_rate(&change->after, NULL);
    double surplus = now.sum - usual * now.weight, shortfall = usual * earlier.weight - earlier.sum;
    /* Of a count of random arrivals. The usual rate is such a count too. */
    double variance =
        usual * now.weight * (1 + now.weight / arrival_rate(&change->before, NULL).weight);
    return mean_value(now) >= MORE_WORK * usual && shortfall < surplus / 2 &&
           surplus > BEYOND_CHANCE * sqrt(variance);
}

/* Whatever slows the steps makes the batch larger too, so it takes more arrivals to match. */
static bool arrivals_fill_batch(struct explain_context *context, const struct change *change)
{
    struct explain_measure batch = {.of = batch_size};
    double needed = fmin(sqrt(change_ratio(change, batch)), MUCH_MORE);
    return more_arrive(context, change) &&
           !(change_after(change, rate) < needed * change_before(change, rate));
}

/* For an engine that counts no requests. */
static struct mean prompt_rate(const struct aggregate *aggregate,
                               const struct explain_measure *measure)
{
    bool counts_requests = request_rate(aggregate, measure).weight > 0;
    struct mean tokens = aggregate->signals[METRIC_PROMPT_TOKENS];
    bool serving = aggregate->signals[METRIC_RUNNING].sum > 0 || tokens.sum > 0;
    return serving && !counts_requests ? tokens : (struct mean){0};
}

static bool more_prompts_come(struct explain_context *context, const struct change *change)
{
    return !begins_in_other_trouble(context, change) && prefills_take_more(context, change);
}

/* When arrivals fall off, those that still run only seem to be longer. A cache that cannot hold
 * longer answers is the finding itself, with their length as evidence. */
static bool more_is_generated(struct explain_context *context, const struct change *change)
{
    struct explain_measure tokens = {.of = quantity_level, .which = METRIC_GENERATED_TOKENS};
    for (size_t i = 0; i < context->out->findings.count; i++) {
        const struct finding *finding = &context->out->findings.items[i];
        if (finding->kind == FINDING_KV_PRESSURE && window_overlap(finding->window, change->window))
            return false;
    }
    return change_after(change, tokens) >= MORE_WORK * change_before(change, tokens) &&
           !begins_in_other_trouble(context, change);
}

#define LONG_PREFILLS_ADVICE                                                                       \
    "Long prefills hold up every other request. Find the client that sends them; lower the "       \
    "tokens of a step (vLLM's --max-num-batched-tokens, SGLang's --chunked-prefill-size, "         \
    "llama.cpp's --batch-size), or give long prompts replicas of their own."

static const struct aspect {
    const char *signal, *unit, *words;
    struct explain_measure measure;
    struct rise_test test;
    bool (*is_real)(struct explain_context *context, const struct change *change);
    const char *advice;
    double unfelt_ratio; /* from which it counts though it cost nothing */
} aspects[] = {
    {"prompt_tokens",
     "count",
     "mean uncached prompt length in tokens",
     {.of = prompt_length},
     {2, 32, 2, LEAST_FELT_NS, OFTEN_IS_USUAL},
     prefills_take_more,
     LONG_PREFILLS_ADVICE,
     3},
    {"prompt_rate",
     "per_second",
     "the number of prompt tokens a second",
     {.of = prompt_rate},
     {4, 256, 0.6, LEAST_FELT_NS, OFTEN_IS_USUAL},
     more_prompts_come,
     LONG_PREFILLS_ADVICE,
     5},
    {"request_rate",
     "per_second",
     "the number of requests a second",
     {.of = rate_while_serving},
     {1.8, 0.5, 0.6, LEAST_FELT_NS, OFTEN_IS_USUAL},
     more_arrive,
     NULL,
     3},
    {"running",
     "count",
     "the number of requests running",
     {.of = batch_while_serving},
     {1.8, 3, 0.6, LEAST_FELT_NS, OFTEN_IS_USUAL},
     arrivals_fill_batch,
     NULL,
     3},
    {"output_tokens",
     "count",
     "mean output length in tokens",
     {.of = output_length},
     {2, 32, 2, LEAST_UNFELT_NS, OFTEN_IS_USUAL},
     more_is_generated,
     "Requests stay longer, so more run at once. Find the client that changed, or a prompt or "
     "model that no longer stops; cap max_tokens, or add capacity if it is to stay.",
     2},
};

/* By a finding that more traffic would not bring about. */
static bool has_another_cause(const struct explain_context *context, const struct symptom *symptom)
{
    for (size_t i = 0; i < context->out->findings.count; i++) {
        const struct finding *finding = &context->out->findings.items[i];
        if (finding->changed && !finding_may_cause(FINDING_TRAFFIC_CHANGED, finding) &&
            finding_covers(context, finding, symptom))
            return true;
    }
    return false;
}

static bool begins_in(const struct explain_context *context, struct window effect,
                      struct window cause)
{
    int64_t near_ns = LEAST_EPISODE_NS + context->now.history.axis.interval_ns;
    return effect.from_ns >= cause.from_ns - near_ns && effect.from_ns < cause.to_ns;
}

/* What the change cost clients the most, or NULL. */
static const struct symptom *worst_symptom(const struct explain_context *context,
                                           const struct change *change)
{
    const struct symptom *worst = NULL;
    for (size_t i = 0; i < context->symptoms.count; i++) {
        const struct symptom *symptom = &context->symptoms.items[i];
        if (symptom->subject == change->subject && symptom->notable &&
            begins_in(context, symptom->window, change->window) &&
            !has_another_cause(context, symptom) &&
            (!worst || symptom->after_ns / symptom->before_ns > worst->after_ns / worst->before_ns))
            worst = symptom;
    }
    return worst;
}

static bool has_an_effect(const struct explain_context *context, const struct change *change)
{
    for (size_t i = 0; i < context->out->findings.count; i++) {
        const struct finding *finding = &context->out->findings.items[i];
        if (finding->changed && finding->recording == change->subject->recording &&
            finding_may_cause(FINDING_TRAFFIC_CHANGED, finding) &&
            begins_in(context, finding->window, change->window))
            return true;
    }
    return false;
}

/* A brief flood of short prompts outweighs all the usual ones around it, so that its end looks like
 * a rise. Seconds are counted here, and not requests. */
static bool returns_to_usual(struct explain_context *context, const struct aspect *aspect,
                             const struct change *change)
{
    struct explain_measure length = aspects[0].measure;
    int64_t back_ns = max_i64(NS_PER_MIN, USUAL_COLUMNS * context->now.history.axis.interval_ns);
    struct window past = {change->window.from_ns - back_ns, change->window.from_ns};
    return aspect == aspects && !context->baseline.subjects.count &&
           change_after(change, length) <
               MORE_WORK * measure_quantile_in(context, change->subject, length, 0.75, past);
}

static void report(struct explain_context *context, const struct aspect *aspect,
                   struct change *change)
{
    const struct symptom *symptom = worst_symptom(context, change);
    struct finding *finding = finding_open(context, FINDING_TRAFFIC_CHANGED, CATEGORIES, change);
    if (!finding)
        return;
    struct evidence evidence = {aspect->signal, aspect->unit,
                                change_before(change, aspect->measure),
                                change_after(change, aspect->measure), ""};
    finding_summary(finding, "traffic changed: %s went from %s to %s", aspect->words,
                    format_number(evidence.before).text, format_number(evidence.after).text);
    finding_evidence(finding, evidence, "%s is %s times what it was", aspect->words,
                     format_number(evidence.after / evidence.before).text);
    finding->longer_contexts =
        aspect->measure.of == prompt_length || aspect->measure.of == output_length;
    enum step_form decode = aggregate_decode_form(&change->before);
    struct evidence prefills = {"prefill_share", "ratio", prefill_share(&change->before, decode),
                                prefill_share(&change->after, decode), ""};
    if (prefills.after >= prefills.before + MORE_PREFILL && decode == STEP_GRAPH)
        finding_evidence(finding, prefills,
                         "steps with prompts in them took %s of the time, up from %s",
                         format_percent(prefills.after).text, format_percent(prefills.before).text);
    struct prefills_at_load at_load = prefills_compare(context, change, LOADS_SEEN);
    if (at_load.gpu.actual_ns < MORE_WORK * at_load.gpu.expected_ns)
        finding_ruled_out(finding,
                          "slower prefills: they take %s times what their tokens took before",
                          format_number(at_load.gpu.actual_ns / at_load.gpu.expected_ns).text);
    if (symptom)
        finding->severity = SEVERITY_WARNING;
    if (symptom || prefills.after >= prefills.before + MORE_PREFILL) {
        finding->lost_ns =
            (double)window_length(change->window) * fmax(prefills.after - prefills.before, 0);
    }
    finding_action(finding, "%s",
                   aspect->advice
                       ? aspect->advice
                       : "This comes from the clients, not the engine. Find the one that "
                         "changed, or add capacity if the new load is to stay.");
    finding_close(context, finding, change);
}

/* SGLang's /metrics counts a prompt's tokens at the request's end, so a burst alone moves the
 * tokens for each first token. Only longer prompts also raise the tokens for each request that
 * ended. */
static bool more_tokens_by_end(const struct change *change)
{
    struct explain_measure tokens = {.of = quantity_level, .which = METRIC_PROMPT_TOKENS};
    struct explain_measure ends = {.of = quantity_level, .which = METRIC_REQUESTS};
    return change->after.signals[METRIC_PREFILLS].weight > 0 ||
           !(change_after(change, tokens) / change_after(change, ends) <
             MORE_WORK * change_before(change, tokens) / change_before(change, ends));
}

static bool is_large(const struct aspect *aspect, const struct change *change, double least_ratio)
{
    double before = change_before(change, aspect->measure);
    double requests = fmax(request_rate(&change->before, NULL).sum,
                           change->before.signals[QUANTITY_REQUEST_LATENCY].weight);
    bool counts_requests = requests > 0 || !isnan(change_before(change, rate));
    return change->changed && before > 0 &&
           (requests >= LEAST_REQUESTS_BEFORE || !counts_requests) &&
           change_after(change, aspect->measure) >= least_ratio * before &&
           change_growth(change, aspect->measure) >= aspect->test.least_growth &&
           (aspect != aspects || more_tokens_by_end(change));
}

static void find_changes(struct explain_context *context, const struct subject *subject,
                         const struct aspect *aspect)
{
    struct rise_test test = aspect->test;
    struct episodes rises = find_rises(context, subject, aspect->measure, test);
    for (struct change change; episodes_next(context, &rises, &change);) {
        if (is_large(aspect, &change, test.least_ratio) && aspect->is_real(context, &change) &&
            (worst_symptom(context, &change) || has_an_effect(context, &change)) &&
            !returns_to_usual(context, aspect, &change))
            report(context, aspect, &change);
    }
    test.least_ratio = aspect->unfelt_ratio;
    test.least_ns = LEAST_UNFELT_NS;
    test.repeats = ONCE_IS_USUAL;
    rises = find_rises(context, subject, aspect->measure, test);
    for (struct change change; episodes_next(context, &rises, &change);) {
        if (is_large(aspect, &change, test.least_ratio) &&
            window_length(change.window) >= LEAST_UNFELT_NS &&
            window_length(change.earlier) >= LEAST_UNFELT_NS &&
            (aspect == aspects || aspect->is_real(context, &change)) &&
            !returns_to_usual(context, aspect, &change))
            report(context, aspect, &change);
    }
}

static double highest_before(const struct explain_context *context, const struct change *change)
{
    const struct history *history = &context->now.history;
    double highest = 0;
    for (size_t i = 0; axis_window(&history->axis, i).to_ns <= change->window.from_ns - READING_NS;
         i++)
        highest =
            fmax(highest, measure_value(&change->measure, history_at(history, change->subject, i)));
    return highest;
}

/* A few very long prompts among usual ones leave most seconds as they were, but each stops all
 * other requests for as long as its prefill takes. */
static void find_scattered_prompts(struct explain_context *context, const struct subject *subject)
{
    struct explain_measure length = aspects[0].measure;
    double level = FAR_LONGER * measure_quantile(context, subject, length, 0.25);
    struct episodes spikes = find_above(context, subject, length, level, 0);
    struct pause_groups groups = {0};
    for (size_t i = 0; i < spikes.count; i++)
        pause_groups_add(context, &groups, spikes.items[i].window);
    pause_groups_make(context, &groups);
    for (size_t i = 0; context->rc == 0 && i < groups.groups.count; i++) {
        const struct pause_group *group = &groups.groups.items[i];
        struct change change = change_over(context, subject, group->window);
        change.measure = length;
        change.threshold = level;
        enum step_form decode = aggregate_decode_form(&change.before);
        double more_ns =
            (prefill_share(&change.after, decode) - prefill_share(&change.before, decode)) *
            (double)window_length(change.window);
        struct aggregate longest = history_sum(&context->now.history, subject, group->longest);
        if (group->total_ns >= LEAST_SPIKES * context->now.history.axis.interval_ns &&
            group->total_ns >= LEAST_SPIKES * READING_NS &&
            window_concerns(change.window, context->now.examined) &&
            is_large(aspects, &change, MORE_WORK) && more_ns >= LEAST_SPIKES * LONG_GAP_NS &&
            level >= FAR_LONGER * change_before(&change, length) / 2 &&
            measure_value(&length, &longest) >= 2 * highest_before(context, &change))
            report(context, aspects, &change);
    }
    pause_groups_free(&groups);
}

/* Traffic that is too ragged to show a rise by itself can still be what a symptom came with. */
static void account_for(struct explain_context *context, struct symptom *symptom)
{
    struct change change = change_over(context, symptom->subject, symptom->window);
    for (const struct aspect *aspect = aspects; aspect < aspects + COUNT_OF(aspects); aspect++) {
        if (!is_large(aspect, &change, symptom->notable ? aspect->test.least_ratio : MORE_WORK) ||
            !aspect->is_real(context, &change) ||
            (symptom->notable && returns_to_usual(context, aspect, &change)))
            continue;
        if (symptom->notable)
            report(context, aspect, &change);
        symptom->follows_load = true;
        return;
    }
    symptom->follows_load = !symptom->notable && load_throughput_ratio(&change) >= MORE_WORK;
}

static void find(struct explain_context *context, const struct subject *subject)
{
    find_scattered_prompts(context, subject);
    for (const struct aspect *aspect = aspects; aspect < aspects + COUNT_OF(aspects); aspect++)
        find_changes(context, subject, aspect);
    for (size_t i = 0; i < context->symptoms.count; i++) {
        struct symptom *symptom = &context->symptoms.items[i];
        if (symptom->subject == subject &&
            window_concerns(symptom->window, context->now.examined) &&
            !has_another_cause(context, symptom))
            account_for(context, symptom);
    }
}

const struct finding_type traffic_changed_finding = {
    .name = "traffic_changed",
    .reach = EACH_ENGINE,
    .severity = SEVERITY_INFO,
    .effects = OF(THROTTLED) | OF(CATEGORY_GREW) | OF(LEFT_GRAPH_PATH) | OF(LINK_SATURATED) |
               OF(HOST_BOUND) | OF(KV_PRESSURE) | OF(QUEUEING),
    .looks_last = true,
    .lanes = {"load"},
    .find = find,
};
