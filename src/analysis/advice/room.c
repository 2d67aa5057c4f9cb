#include "analysis/advice/room.h"

#include <math.h>

enum { ITERATIONS = 2000, HALVINGS = 40 };

#define MOST_FACTOR 10000.0
#define MOST_BATCH 16384.0
#define LONG_QUEUE 0.5

static const char *const names[][2] = {[LIMIT_COMPUTE] = {"compute", "the GPU's time"},
                                       [LIMIT_HOST] = {"host", "the host's loop"},
                                       [LIMIT_KV_CACHE] = {"kv_cache", "the KV cache"},
                                       [LIMIT_BATCH] = {"batch_limit", "the batch limit"},
                                       [LIMIT_API_SERVER] = {"api_server", "the API server's CPU"}};

const char *room_limit_key(enum room_limit limit)
{
    return names[limit][0];
}

const char *room_limit_words(enum room_limit limit)
{
    return names[limit][1];
}

struct traffic {
    const struct workload *workload;
    double decodes_per_ns, prefill_share;
};

/* Its latency is infinite if the engine cannot keep up. */
static struct room_point settle(const struct traffic *traffic, double factor)
{
    struct room_point point = {factor, 1, INFINITY, true};
    double decode_share = 1 - factor * traffic->prefill_share;
    for (int i = 0; decode_share > 0 && i < ITERATIONS && point.batch < MOST_BATCH; i++) {
        /* A request waits for the others' prefills, and not between its own tokens for its own. */
        double others = 1 - 1 / point.batch;
        double latency_ns = workload_decode_ns(traffic->workload, point.batch) /
                            (1 - others * factor * traffic->prefill_share);
        double batch = fmax(1, factor * traffic->decodes_per_ns * latency_ns);
        if (batch < point.batch * (1 + 1e-6)) {
            point.token_latency_ns = latency_ns;
            point.extrapolated = batch > 1.1 * traffic->workload->most_requests;
            break;
        }
        point.batch = batch;
    }
    return point;
}

static bool reaches_limit(const struct traffic *traffic, struct room_bounds bounds,
                          struct room_point point, enum room_limit *limit)
{
    const struct workload *workload = traffic->workload;
    /* Random arrivals take the batch about two standard deviations above its mean. */
    double busy_batch = point.batch + 2 * sqrt(point.batch);
    bool keeps_up = isfinite(point.token_latency_ns);
    if (keeps_up && busy_batch > bounds.cache_requests)
        *limit = LIMIT_KV_CACHE;
    else if (keeps_up && point.batch > bounds.batch_limit)
        *limit = LIMIT_BATCH;
    else if (point.factor * bounds.api_server_cpu > 1 && point.factor > 1)
        *limit = LIMIT_API_SERVER;
    else if (point.token_latency_ns > bounds.token_latency_ns)
        *limit =
            keeps_up && workload_host_ns(workload) > workload_decode_ns(workload, point.batch) / 2
                ? LIMIT_HOST
                : LIMIT_COMPUTE;
    else
        return false;
    return true;
}

struct room room_find(const struct workload *workload, double observed_ns,
                      struct room_bounds bounds)
{
    struct room room = {.token_latency_limit_ns = bounds.token_latency_ns};
    if (!workload_shows_traffic(workload) || workload->decode_steps < LEAST_DECODE_STEPS ||
        workload->prefill_steps < LEAST_PREFILL_STEPS || workload->unknown_share > 0.2)
        return room;
    struct traffic traffic = {workload, workload->decodes / observed_ns,
                              workload->prefill_extra_ns / observed_ns};
    double low = 0, high = MOST_FACTOR;
    for (int i = 0; i < HALVINGS; i++) {
        double middle = (low + high) / 2;
        *(reaches_limit(&traffic, bounds, settle(&traffic, middle), &room.limit) ? &high : &low) =
            middle;
    }
    /* The model spreads the traffic evenly, and knows only of the requests that were served. */
    if (bounds.queue_share >= LONG_QUEUE)
        low = fmin(low, 1);
    room.known = true;
    room.now = (struct room_point){1, traffic.decodes_per_ns * workload->token_latency_ns,
                                   workload->token_latency_ns, false};
    room.most = settle(&traffic, low);
    for (int i = 0; i < ROOM_POINTS; i++)
        room.curve[i] = settle(&traffic, low * (i + 1) / ROOM_POINTS);
    return room;
}
