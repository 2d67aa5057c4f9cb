/* How much more traffic of the same mix the engine could serve.
 *
 * At f times the traffic, each second brings f times the prefill work, which leaves less time for
 * decode steps. By Little's law the batch is the rate of decodes times the token latency, and the
 * latency is the recording's own step time at that batch, stretched by the prefills between. */
#pragma once

#include "analysis/advice/workload.h"

enum room_limit { LIMIT_COMPUTE, LIMIT_HOST, LIMIT_KV_CACHE, LIMIT_BATCH, LIMIT_API_SERVER };

const char *room_limit_key(enum room_limit limit);
const char *room_limit_words(enum room_limit limit);

struct room_point {
    double factor; /* times the window's traffic */
    double batch, token_latency_ns;
    bool extrapolated; /* no decode step of the window had such a batch */
};

enum { ROOM_POINTS = 24 };

struct room {
    bool known;
    double token_latency_limit_ns;
    struct room_point now, most; /* `most` is where the first limit is reached */
    enum room_limit limit;
    struct room_point curve[ROOM_POINTS]; /* from little traffic up to `most` */
};

/* NaN for each that is not known. */
struct room_bounds {
    double token_latency_ns;
    double cache_requests; /* of this window's size, that the KV cache holds */
    double batch_limit;
    double api_server_cpu; /* the share of its cores that it uses now */
    double queue_share;    /* requests that wait, for each that runs */
};

/* `observed_ns` is for one GPU. */
struct room room_find(const struct workload *workload, double observed_ns,
                      struct room_bounds bounds);
