#include "sources/tap/collector.h"

#include "sources/tap/numbers.h"

bool tap_collector_init(struct tap_collector *collector, struct names *series)
{
    *collector = (struct tap_collector){.series = engine_series_new(series)};
    return collector->series;
}

void tap_collector_free(struct tap_collector *collector)
{
    engine_series_free(collector->series);
    request_join_free(&collector->join);
    batch_clear(&collector->batch);
}

/* A process in another time namespace has another CLOCK_MONOTONIC; its records are dated now. */
static int64_t record_time_ns(const struct tap_record *record, int64_t offset_ns, int64_t now_ns)
{
    double age_ns = (double)(now_ns - offset_ns) - record->time * NS_PER_S;
    return age_ns >= 0 && age_ns <= NS_PER_HOUR ? now_ns - llround(age_ns) : now_ns;
}

static void take_counts(struct engine_series *series, const struct tap_counts *counts)
{
    engine_series_count(series, METRIC_PROMPT_TOKENS, tap_count(counts->prompt_tokens));
    engine_series_count(series, METRIC_GENERATED_TOKENS, tap_count(counts->generated_tokens));
    engine_series_count(series, METRIC_PREEMPTIONS, tap_count(counts->preemptions));
    engine_series_count(series, METRIC_CACHE_HITS, tap_count(counts->cache_hits));
    engine_series_count(series, METRIC_CACHE_QUERIES, tap_count(counts->cache_queries));
}

static void take_gaps(struct engine_series *series, const struct tap_gaps *gaps)
{
    if (gaps->count > 0)
        engine_series_observe(series, METRIC_TOKEN_LATENCY, tap_duration_ns(gaps->seconds),
                              tap_count(gaps->count));
}

static void take_step(struct batch *batch, const struct tap_record *record, int64_t time_ns)
{
    const struct tap_step *step = &record->step;
    batch_add_step_report(
        batch, &(struct step_report){.time_ns = time_ns,
                                     .prompt_tokens = tap_count(step->prompt_tokens),
                                     .generated_tokens = tap_count(step->generated_tokens),
                                     .requests = tap_count(step->requests),
                                     .context_tokens = tap_count(step->context_tokens),
                                     .kv_use_ppm = tap_share_ppm(step->kv_use),
                                     .data_parallel_index = record->scheduler});
}

void tap_collector_read(struct tap_collector *collector, struct tap_reader *reader,
                        int64_t offset_ns, int64_t now_ns)
{
    struct engine_series *series = collector->series;
    for (struct tap_record record; tap_reader_take(reader, &record);) {
        int64_t time_ns = record_time_ns(&record, offset_ns, now_ns);
        engine_series_cover(series, time_ns);
        switch (record.kind) {
        case TAP_LOAD:
            engine_series_set_load(series, reader->server, &record);
            break;
        case TAP_STEP:
            take_step(&collector->batch, &record, time_ns);
            take_gaps(series, &record.step.gaps);
            break;
        case TAP_COUNTS:
            take_counts(series, &record.counts);
            break;
        case TAP_GAPS:
            take_gaps(series, &record.gaps);
            break;
        case TAP_PREFILL:
            engine_series_count(series, METRIC_PREFILLS, 1);
            engine_series_observe(series, METRIC_FIRST_TOKEN,
                                  tap_duration_ns(record.prefill.first_token), 1);
            request_join_add_prefill(&collector->join, &record.prefill, time_ns);
            break;
        case TAP_REQUEST:
            collector->batch.failed |=
                !request_join_add_end(&collector->join, &record.request, time_ns);
            break;
        default:
            reader->lost++;
        }
    }
}

static void take_request(void *context, const struct request *request, bool first_token_is_new)
{
    struct tap_collector *collector = context;
    struct engine_series *series = collector->series;
    batch_add_request(&collector->batch, request);
    engine_series_count(series, METRIC_REQUESTS, 1);
    engine_series_observe(series, METRIC_END_TO_END, request->end_ns - request->start_ns, 1);
    engine_series_observe(series, METRIC_QUEUE_TIME, request->values[REQUEST_QUEUE_NS], 1);
    if (first_token_is_new)
        engine_series_observe(series, METRIC_FIRST_TOKEN, request->values[REQUEST_FIRST_TOKEN_NS],
                              1);
}

void tap_collector_finish(struct tap_collector *collector, enum tap_poll poll, int64_t to_ns)
{
    request_join_finish(&collector->join, poll == TAP_POLL_LAST, take_request, collector);
    if (poll == TAP_POLL_PARTIAL)
        engine_series_discard(collector->series);
    else
        engine_series_write(collector->series, to_ns, poll == TAP_POLL_LAST, &collector->batch);
}
