#include "sources/tap/engine_series.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "model/metric_writer.h"
#include "sources/tap/numbers.h"

enum { SCHEDULERS_MAX = 256 };

/* Bounds run from 1 ms to 750 s and then infinity. They include most of the engines' own. */
static const int bound_digits[] = {100, 150, 200, 250, 300, 400, 500, 750};
enum { DECADES = 6, BOUNDS = DECADES * COUNT_OF(bound_digits) + 1 };

static const enum metric counters[] = {
    METRIC_PROMPT_TOKENS, METRIC_GENERATED_TOKENS, METRIC_PREEMPTIONS, METRIC_CACHE_HITS,
    METRIC_CACHE_QUERIES, METRIC_PREFILLS,         METRIC_REQUESTS};
static const enum metric histograms[] = {METRIC_FIRST_TOKEN, METRIC_TOKEN_LATENCY,
                                         METRIC_END_TO_END, METRIC_QUEUE_TIME};

struct scheduler {
    uint32_t server;
    uint16_t index;
    unsigned label; /* its index, unless another server's scheduler has that */
    double reported_s;
    struct tap_load load;
};

struct histogram {
    double counts[BOUNDS], count, seconds;
    uint32_t bucket_series[BOUNDS], count_series, sum_series; /* 0 until first written */
};

struct engine_series {
    struct names *names;
    struct scheduler schedulers[SCHEDULERS_MAX];
    size_t scheduler_count;
    double increases[METRIC_COUNT];
    struct histogram histograms[COUNT_OF(histograms)];
    int64_t counters_from_ns, histograms_from_ns; /* 0 before a run */
};

struct engine_series *engine_series_new(struct names *names)
{
    struct engine_series *series = calloc(1, sizeof(*series));
    if (series)
        series->names = names;
    return series;
}

void engine_series_free(struct engine_series *series)
{
    free(series);
}

static bool label_is_taken(const struct engine_series *series, unsigned label)
{
    for (size_t i = 0; i < series->scheduler_count; i++) {
        if (series->schedulers[i].label == label)
            return true;
    }
    return false;
}

static double known_or_nan(int64_t value, double unit)
{
    return value == TAP_ABSENT ? NAN : (double)value * unit;
}

void engine_series_set_load(struct engine_series *series, uint32_t server,
                            const struct tap_record *report)
{
    const struct tap_load *load = &report->load;
    uint16_t scheduler = report->scheduler;
    struct scheduler *found = series->schedulers, *end = found + series->scheduler_count;
    while (found < end && (found->server != server || found->index != scheduler))
        found++;
    if (found == series->schedulers + SCHEDULERS_MAX)
        return;
    if (found == end) {
        unsigned label = scheduler;
        while (label_is_taken(series, label))
            label++;
        *found = (struct scheduler){.server = server, .index = scheduler, .label = label};
        series->scheduler_count++;
    }
    if (report->time < found->reported_s)
        return;
    found->reported_s = report->time;
    found->load = (struct tap_load){known_or_nan(tap_count(load->running), 1),
                                    known_or_nan(tap_count(load->waiting), 1),
                                    known_or_nan(tap_share_ppm(load->kv_use), 1e-6)};
}

void engine_series_forget(struct engine_series *series, uint32_t server)
{
    for (size_t i = series->scheduler_count; i-- > 0;) {
        if (series->schedulers[i].server == server)
            series->schedulers[i] = series->schedulers[--series->scheduler_count];
    }
}

void engine_series_count(struct engine_series *series, enum metric counter, int64_t increase)
{
    series->increases[counter] += (double)max_i64(increase, 0);
}

static int64_t bound_ns(size_t bound)
{
    int64_t unit_ns = 10 * NS_PER_US;
    for (size_t decade = 0; decade < bound / COUNT_OF(bound_digits); decade++)
        unit_ns *= 10;
    return bound_digits[bound % COUNT_OF(bound_digits)] * unit_ns;
}

void engine_series_observe(struct engine_series *series, enum metric histogram, int64_t duration_ns,
                           int64_t count)
{
    if (duration_ns < 0 || count < 0)
        return;
    struct histogram *sums = series->histograms;
    while (histograms[sums - series->histograms] != histogram)
        sums++;
    size_t bound = 0;
    while (bound + 1 < BOUNDS && duration_ns > bound_ns(bound))
        bound++;
    sums->counts[bound] += (double)count;
    sums->count += (double)count;
    sums->seconds += (double)count * (double)duration_ns / NS_PER_S;
}

void engine_series_cover(struct engine_series *series, int64_t from_ns)
{
    if (!series->counters_from_ns)
        series->counters_from_ns = series->histograms_from_ns = from_ns;
}

static void write_gauges(const struct engine_series *series, struct metric_writer writer)
{
    struct tap_load total = {0};
    for (size_t i = 0; i < series->scheduler_count; i++) {
        const struct scheduler *scheduler = &series->schedulers[i];
        total.running += scheduler->load.running;
        total.waiting += scheduler->load.waiting;
        total.kv_use += scheduler->load.kv_use / (double)series->scheduler_count;
        if (series->scheduler_count == 1)
            continue;
        char label[16];
        snprintf(label, sizeof(label), "%u", scheduler->label);
        struct metric_writer own = {writer.batch, writer.series, writer.time_ns, "engine", label};
        metric_write_gauge(&own, METRIC_SCHEDULER_RUNNING, scheduler->load.running);
        metric_write_gauge(&own, METRIC_SCHEDULER_WAITING, scheduler->load.waiting);
        metric_write_gauge(&own, METRIC_SCHEDULER_KV_USE, scheduler->load.kv_use);
    }
    if (series->scheduler_count == 0)
        return;
    metric_write_gauge(&writer, METRIC_RUNNING, total.running);
    metric_write_gauge(&writer, METRIC_WAITING, total.waiting);
    metric_write_gauge(&writer, METRIC_KV_USE, total.kv_use);
}

/* The label keeps these buckets apart from a scrape's, which have other bounds. */
static void name_histogram(struct names *names, const char *name, struct histogram *sums)
{
    char key[160], bound[32];
    for (size_t i = 0; i < BOUNDS; i++) {
        snprintf(bound, sizeof(bound), "%g", (double)bound_ns(i) / NS_PER_S);
        snprintf(key, sizeof(key), "%s_bucket{le=\"%s\",source=\"tap\"}", name,
                 i + 1 < BOUNDS ? bound : "+Inf");
        sums->bucket_series[i] = names_intern_string(names, key);
    }
    snprintf(key, sizeof(key), "%s_count", name);
    sums->count_series = names_intern_string(names, key);
    snprintf(key, sizeof(key), "%s_sum", name);
    sums->sum_series = names_intern_string(names, key);
}

static void empty_histogram(struct histogram *sums)
{
    memset(sums->counts, 0, sizeof(sums->counts));
    sums->count = sums->seconds = 0;
}

static void write_histogram(struct histogram *sums, struct sample sample, struct batch *out)
{
    for (size_t i = 0; sums->count > 0 && i < BOUNDS; i++) {
        sample.series = sums->bucket_series[i];
        sample.value += sums->counts[i];
        batch_add_sample(out, &sample);
    }
    sample.series = sums->count_series;
    batch_add_sample(out, &sample);
    sample.series = sums->sum_series;
    sample.value = sums->seconds;
    batch_add_sample(out, &sample);
    empty_histogram(sums);
}

void engine_series_write(struct engine_series *series, int64_t to_ns, bool last, struct batch *out)
{
    if (!series->counters_from_ns)
        return;
    to_ns = max_i64(to_ns, series->counters_from_ns + 1);
    struct metric_writer writer = {out, series->names, to_ns, NULL, NULL};
    write_gauges(series, writer);
    for (size_t i = 0; i < COUNT_OF(counters); i++) {
        metric_write_increase(&writer, counters[i], series->increases[counters[i]],
                              to_ns - series->counters_from_ns);
        series->increases[counters[i]] = 0;
    }
    series->counters_from_ns = to_ns;

    int64_t span_ns = to_ns - series->histograms_from_ns;
    if (!last && span_ns < NS_PER_S - 50 * NS_PER_MS)
        return;
    for (size_t i = 0; i < COUNT_OF(histograms); i++) {
        struct histogram *sums = &series->histograms[i];
        if (!sums->count_series)
            name_histogram(series->names, metrics[histograms[i]].name, sums);
        write_histogram(sums, (struct sample){.time_ns = to_ns, .span_ns = span_ns}, out);
    }
    series->histograms_from_ns = to_ns;
    if (last)
        engine_series_discard(series);
}

void engine_series_discard(struct engine_series *series)
{
    memset(series->increases, 0, sizeof(series->increases));
    for (size_t i = 0; i < COUNT_OF(histograms); i++)
        empty_histogram(&series->histograms[i]);
    series->counters_from_ns = series->histograms_from_ns = 0;
}
