#include "analysis/advice/assessment.h"

#include <errno.h>

#include "base/format.h"

#define DEFAULT_TOKEN_LATENCY_NS (50 * NS_PER_MS)

/* Of the prompt tokens in steps. A preempted request computes its context again, but the youngest
 * go first and a cache may hold some, so it is at most what the new prompts leave unexplained. */
static double redone_share(const struct assessment *out, double context)
{
    const struct workload *workload = &out->workload;
    double preemptions = assessment_measure(out, METRIC_PREEMPTIONS).total / out->setup.replicas;
    double share = preemptions * context / workload->prompt_tokens;
    double new_tokens = assessment_measure(out, METRIC_PROMPT_TOKENS).total -
                        fmax(assessment_measure(out, METRIC_CACHE_HITS).total, 0);
    double most = 1 - fmax(new_tokens, 0) / out->setup.replicas / workload->launched_prompt_tokens;
    return share > 0 ? fmax(fmin(share, most), 0) : 0;
}

static void note_gaps(struct assessment *out, const struct step_totals *totals)
{
    if (out->setup.is_mixed)
        return;
    if (totals->all.count == 0 && out->profile->usage.time.busy_ns == 0)
        notes_add(&out->missing, "No GPU work was recorded in this window.");
    else if (totals->all.count == 0)
        notes_add(&out->missing, "No record of an engine step lies in this window. A store that "
                                 "version 0.1 wrote has none.");
    else if (out->workload.unknown_share > 0.05)
        notes_add(&out->missing, "The load is not known for %s of the time in steps.",
                  format_percent(out->workload.unknown_share).text);
    else if (!workload_shows_traffic(&out->workload))
        notes_add(&out->missing,
                  "The steps in this window number %s, and take %s. The room for more, and advice "
                  "that depends on the traffic, need at least %d steps and %s.",
                  format_number(out->workload.decode_steps + out->workload.prefill_steps).text,
                  format_duration(out->workload.decode_ns + out->workload.prefill_ns).text,
                  LEAST_DECODE_STEPS, format_duration(LEAST_TRAFFIC_NS).text);
    else if (!out->room.known)
        notes_add(&out->missing,
                  "To tell the room for more, a window needs at least %d prefill steps and %d "
                  "decode steps.",
                  LEAST_PREFILL_STEPS, LEAST_DECODE_STEPS);
    if (totals->all.count > 0 && !assessment_measure(out, METRIC_WAITING).present)
        notes_add(&out->missing, "Without the engine's metrics, its queue and KV cache cannot be "
                                 "judged.");
}

struct assessment assessment_blank(const struct overview *overview)
{
    return (struct assessment){.scope = overview->profile.scope,
                               .profile = &overview->profile,
                               .measures = &overview->measures,
                               .tokens_per_gpu_second = NAN,
                               .requests_per_second = NAN,
                               .cache_bytes = NAN};
}

/* Without the flag, only a batch that stays at one size while requests wait shows the limit. */
static double batch_limit(const struct assessment *out)
{
    struct measure running = assessment_measure(out, METRIC_RUNNING);
    bool binds = running.mean >= 0.95 * running.max &&
                 assessment_measure(out, METRIC_WAITING).mean >= 1 &&
                 !(assessment_measure(out, METRIC_KV_USE).max >= 0.9);
    return setting_number(
        &out->setup.settings, KNOB_BATCH_LIMIT,
        binds ? running.max / setting_number(&out->setup.settings, KNOB_EXPERT_SHARERS, 1) : NAN);
}

int assessment_make(struct assessment *out, const struct overview *overview,
                    struct assessment_options options, struct error *err)
{
    const struct profile *profile = &overview->profile;
    *out = assessment_blank(overview);
    struct setup *setup = &out->setup;
    setup_find(setup, profile, options.hints, &out->missing);

    struct step_totals totals;
    int rc = step_totals_read(&totals, out->scope, err);
    const struct step_sums *decode = &totals.phases[PHASE_DECODE];
    double prompt_length = request_mean(&overview->requests.totals, REQUEST_PROMPT_TOKENS);
    double batch = step_sums_mean(decode, STEP_REQUESTS);
    double context = step_sums_mean(decode, STEP_CONTEXT_TOKENS) / batch;
    double request_bytes = setup->has_model && context > 0
                               ? kv_bytes_of_request(&setup->model, setup->parts, context)
                               : NAN;
    double request_read_ns =
        setup->has_floors ? request_bytes / setup->gpu->gigabytes_per_second : NAN;
    if (rc == 0 && !workload_build(&out->workload, &totals, setup->is_mixed ? 0 : setup->tracks,
                                   request_read_ns))
        rc = error_set(err, -ENOMEM, "no memory for the steps");

    double kv_use = step_sums_mean(decode, STEP_KV_USE_PPM) / 1e6;
    double cache_requests = kv_use > 0 ? batch / kv_use
                                       : ratio(assessment_measure(out, METRIC_RUNNING).mean,
                                               assessment_measure(out, METRIC_KV_USE).mean);
    out->cache_bytes = cache_requests * request_bytes;
    efficiency_find(&out->efficiency, setup, &out->workload, prompt_length, &out->missing);
    out->redone_share = redone_share(out, isnan(context) ? prompt_length : context);
    out->time = gpu_time_split(&profile->usage, &out->efficiency, setup->tracks,
                               out->redone_share * out->workload.prefill_extra_gpu_ns);

    /* An engine may come back on another GPU, and two ranks may share one. */
    double at_once =
        ceil(ratio(profile->usage.time.observed_ns, window_length(out->scope->window)));
    double gpus = fmin((double)profile->usage.gpu_count, fmax((double)setup->tracks, at_once));
    double observed_ns = ratio(profile->usage.time.observed_ns, gpus);
    double limit_ns = options.token_latency_limit_ns
                          ? (double)options.token_latency_limit_ns
                          : fmax(DEFAULT_TOKEN_LATENCY_NS, 2 * out->workload.token_latency_ns);
    out->batch_limit = batch_limit(out);
    double queue_share = assessment_measure(out, METRIC_WAITING).mean /
                         fmax(assessment_measure(out, METRIC_RUNNING).mean, 2);
    out->room =
        room_find(&out->workload, observed_ns,
                  (struct room_bounds){limit_ns, cache_requests, out->batch_limit,
                                       assessment_measure(out, METRIC_API_SERVER_CPU).per_second /
                                           setting_number(&setup->settings, KNOB_API_SERVERS, 1) /
                                           (double)setup->replicas,
                                       queue_share});

    double tokens = assessment_measure(out, METRIC_GENERATED_TOKENS).per_second;
    out->tokens_per_gpu_second = ratio(tokens, gpus);
    if (isnan(tokens) && out->workload.decodes > 0 && setup->has_floors)
        out->tokens_per_gpu_second = out->workload.decodes * NS_PER_S / observed_ns /
                                     (setup->parts.tensor * setup->parts.pipeline);
    out->requests_per_second = assessment_measure(out, METRIC_REQUESTS).per_second;
    note_gaps(out, &totals);
    step_totals_free(&totals);
    return rc;
}
