/* How a scope's step time follows its load, and how much load there was. All is for one GPU. */
#pragma once

#include "analysis/steps/steps.h"

/* To judge an engine and its traffic by. */
enum { LEAST_DECODE_STEPS = 100, LEAST_PREFILL_STEPS = 10 };
#define LEAST_TRAFFIC_NS (3 * NS_PER_S) /* in steps */

/* The means of one load class. NaN where its steps did not say. */
struct load_point {
    struct load_class load;
    double count;
    double tokens;      /* as launched */
    double real_tokens; /* without padding; as launched if that cannot be told */
    double requests, prompt_tokens, context_tokens;
    double prompts; /* that its prompt tokens belong to */
    double duration_ns, gpu_ns, matmul_ns, attention_ns;
};

struct curve_point {
    double tokens, gpu_ns, weight;
};

struct workload {
    ARRAY(struct load_point) points; /* those whose tokens and phase are known */
    ARRAY(struct curve_point) curve; /* GPU time outside attention, by tokens; it never falls */
    double unknown_share;            /* of all step time, in steps that are not among the points */

    double decode_steps, prefill_steps;
    double decode_ns, decode_gpu_ns, prefill_ns; /* in all */
    double decodes;                              /* one for each request in each step */
    double most_requests;                        /* in a decode step */
    double tokens_per_request;                   /* in a decode step: above 1 under speculation */
    double attention_ns_per_step;                /* whatever its load */
    double attention_ns_per_request;             /* that decodes in it */
    double attention_ns_per_prompt_token;
    double prompt_tokens;
    /* With padding, and with tokens that are computed again, which an engine may not report. */
    double launched_prompt_tokens;
    double prefill_extra_ns;     /* that prefill steps took beyond the decodes in them */
    double prefill_extra_gpu_ns; /* the same in GPU time */
    double token_latency_ns;     /* the mean over the decodes */
};

/* `request_read_ns` is the least time to read one request's KV cache, or NaN. False when memory
 * runs out. Always call workload_free(). */
bool workload_build(struct workload *workload, const struct step_totals *totals, size_t tracks,
                    double request_read_ns);
void workload_free(struct workload *workload);

/* Whether it has enough steps to tell what is usual. */
bool workload_shows_traffic(const struct workload *workload);

/* The GPU time in attention of a step in which so many requests decode, without its prompts'. */
double workload_attention_ns(const struct workload *workload, double requests);

/* The GPU time outside attention of a step with so many tokens. */
double workload_token_ns(const struct workload *workload, double tokens);

/* The mean time in a decode step that the GPU waited for the host. */
double workload_host_ns(const struct workload *workload);

/* The duration of a decode step with so many requests, at this scope's contexts. */
double workload_decode_ns(const struct workload *workload, double requests);

/* Decodes a nanosecond with so many requests always running, each with its share of prefill. */
double workload_rate(const struct workload *workload, double requests);

/* How many requests of a point decode. */
double load_point_decodes(const struct load_point *point);
