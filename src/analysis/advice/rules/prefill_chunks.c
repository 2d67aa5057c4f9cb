/* Long prefill steps hold up the requests that decode beside or between them. */
#include "analysis/advice/rule.h"

/* What a smaller chunk may cost for each token. The first that some chunk meets counts. */
static const struct {
    double most;
    const char *words;
} losses[] = {{1.1, "Long prompts get their first token up to a tenth later."},
              {1.25, "Long prompts get their first token up to a quarter later."}};

/* Of a step. With less in matmul and attention, it waits for the host or a rank, at any size. */
#define LEAST_COMPUTE_SHARE 0.1

enum { LEAST_CHUNK = 512, LEAST_SLOW_STEPS = 3 };

/* A short prefill without a graph waits for its launches. */
static double waited_ns(const struct workload *workload, double tokens)
{
    double steps = 0, sum_ns = 0;
    for (size_t i = 0; i < workload->points.count; i++) {
        const struct load_point *point = &workload->points.items[i];
        if (point->load.phase == PHASE_PREFILL && fabs(log2(point->tokens / tokens)) < 0.5) {
            steps += point->count;
            sum_ns += point->count * (point->duration_ns - point->gpu_ns);
        }
    }
    return steps > 0 ? sum_ns / steps : 0;
}

static double chunk_ns(const struct workload *workload, double tokens)
{
    return workload_token_ns(workload, tokens) + workload->attention_ns_per_step +
           tokens * workload->attention_ns_per_prompt_token + waited_ns(workload, tokens);
}

/* The class of the step that the slowest hundredth of tokens wait for at least. */
static const struct load_point *tail_step(const struct workload *workload)
{
    const struct load_point *points = workload->points.items, *tail = NULL;
    for (size_t i = 0; i < workload->points.count; i++) {
        const struct load_point *point = &points[i];
        double tokens = 0, steps = 0;
        for (size_t other = 0; other < workload->points.count; other++) {
            if (points[other].duration_ns < point->duration_ns)
                continue;
            tokens += points[other].count * load_point_decodes(&points[other]);
            steps += points[other].count;
        }
        if (tokens >= 0.01 * workload->decodes && steps >= LEAST_SLOW_STEPS &&
            (!tail || point->duration_ns > tail->duration_ns))
            tail = point;
    }
    return tail;
}

/* The smallest that loses no more than so much, and has at most half the tokens; else 0. */
static double choose_chunk(const struct assessment *assessment, double tokens, double most_loss)
{
    const struct workload *workload = &assessment->workload;
    /* vLLM refuses to start with fewer tokens in a step than requests. */
    double batch_limit = setting_number(&assessment->setup.settings, KNOB_BATCH_LIMIT, 0);
    double chunk =
        fmax(LEAST_CHUNK, next_power_of_two(fmax(4 * workload->most_requests, batch_limit)));
    double most_ns = most_loss * chunk_ns(workload, tokens) / tokens;
    while (chunk <= tokens / 2 && chunk_ns(workload, chunk) / chunk > most_ns)
        chunk *= 2;
    return chunk <= tokens / 2 ? chunk : 0;
}

bool advise_prefill_chunks(const struct assessment *assessment, struct advice *out)
{
    const struct workload *workload = &assessment->workload;
    const struct load_point *tail = tail_step(workload);
    if (!tail || tail->load.phase != PHASE_PREFILL ||
        tail->duration_ns <= assessment->room.token_latency_limit_ns ||
        tail->matmul_ns + tail->attention_ns < LEAST_COMPUTE_SHARE * tail->duration_ns)
        return false;

    double chunk = 0;
    for (size_t i = 0; !chunk && i < COUNT_OF(losses); i++) {
        chunk = choose_chunk(assessment, tail->tokens, losses[i].most);
        out->cost = losses[i].words;
    }
    if (!chunk)
        return false;

    double step_ns =
        chunk_ns(workload, chunk) + load_point_decodes(tail) * workload->attention_ns_per_request;
    out->gain = (struct gain){GAIN_TAIL_LATENCY, fmax(1 - 1.6 * step_ns / tail->duration_ns, 0),
                              1 - 0.8 * step_ns / tail->duration_ns};
    advice_write(out->summary, "Large prefill chunks stall the requests that are decoding.");
    advice_write(out->evidence,
                 "One token in a hundred waits for a step of %s tokens or more, which takes %s. A "
                 "decode step takes %s.",
                 format_number(tail->tokens).text, format_duration(tail->duration_ns).text,
                 format_duration(workload->decode_ns / workload->decode_steps).text);
    char value[32];
    snprintf(value, sizeof(value), "%.0f", chunk);
    advice_set(out, assessment, KNOB_CHUNK_TOKENS, "the most tokens in a step", value);
    /* Without chunking, a lower limit would refuse the long prompts. */
    if (!advice_remove(out, assessment, KNOB_CHUNKS_OFF))
        advice_turn_on(out, assessment, KNOB_CHUNKS_ON);
    return true;
}
