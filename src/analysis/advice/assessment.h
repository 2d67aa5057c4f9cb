/* All that is measured and derived of a scope before any advice is given. */
#pragma once

#include "analysis/advice/gpu_time.h"
#include "analysis/advice/room.h"
#include "analysis/profile/overview.h"

struct assessment {
    const struct scope *scope;
    const struct profile *profile;
    const struct measures *measures;

    struct setup setup;
    struct workload workload;
    struct efficiency efficiency;
    struct gpu_time time;
    struct room room;
    double tokens_per_gpu_second, requests_per_second; /* NaN where not known */
    double cache_bytes;  /* of the KV cache on one GPU, by the steps' use of it; NaN if not known */
    double batch_limit;  /* of one engine; NaN if not known */
    double redone_share; /* of the work on prompts, which was done again after preemption */
    struct notes missing;
};

struct assessment_options {
    struct setup_hints hints;
    int64_t token_latency_limit_ns; /* 0 for 50 ms, or twice the present one if that is more */
};

/* One that knows nothing. */
struct assessment assessment_blank(const struct overview *overview);

/* The overview outlives it. Always free its workload. */
int assessment_make(struct assessment *out, const struct overview *overview,
                    struct assessment_options options, struct error *err);

/* An engine's or a host's metric over the whole window. */
static inline struct measure assessment_measure(const struct assessment *assessment,
                                                enum metric metric)
{
    return measures_pool(assessment->measures, metric);
}
