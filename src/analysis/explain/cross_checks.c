#include "analysis/explain/cross_checks.h"

#include <stdio.h>
#include <string.h>

#include "analysis/explain/finding.h"

enum unit { UNIT_NS, UNIT_SECONDS, UNIT_RATIO, UNIT_COUNT, UNIT_RATE, UNIT_HERTZ, UNIT_CELSIUS };

struct check {
    const char *signal, *words;
    struct explain_measure measure;
    enum unit unit;
    double least_move;    /* relative to the smaller value */
    double least_level;   /* the larger value is at least this, for a move to matter */
    double healthy_below; /* what needs no comparison to be harmless; 0 if nothing does */
    const char *suspect;  /* the cause that it rules out by staying, or NULL */
};

#define LEVEL(signal)                                                                              \
    {                                                                                              \
        .of = quantity_level, .which = (signal)                                                    \
    }

static const struct check cross_checks[] = {
    {"token_latency", "ITL", LEVEL(METRIC_TOKEN_LATENCY), UNIT_SECONDS, 0.05, 0, 0, NULL},
    {"time_to_first_token", "TTFT", {.of = first_token_time}, UNIT_SECONDS, 0.2, 0, 0, NULL},
    {"request_latency", "request latency", LEVEL(QUANTITY_REQUEST_LATENCY), UNIT_SECONDS, 0.15, 0,
     0, NULL},
    {"step_time", "the time of a step", {wall_per_step, 0, ALL_FORMS}, UNIT_NS, 0.05, 0, 0, NULL},
    {"gpu_time_per_step",
     "GPU time a step",
     {gpu_per_step, ALL_CATEGORIES, ALL_FORMS},
     UNIT_NS,
     0.05,
     0,
     0,
     "slower kernels"},
    {"host_time_per_step",
     "time a step with nothing queued",
     {starved_per_step, 0, ALL_FORMS},
     UNIT_NS,
     0.5,
     2e5,
     0,
     "a slower host"},
    {"prompt_tokens",
     "mean uncached prompt length in tokens",
     {prompt_length, 0, 0},
     UNIT_COUNT,
     0.25,
     0,
     0,
     "longer prompts"},
    {"output_tokens",
     "mean output length in tokens",
     {.of = output_length},
     UNIT_COUNT,
     0.75,
     0,
     0,
     NULL},
    {"running", "the number of requests running", LEVEL(METRIC_RUNNING), UNIT_COUNT, 0.25, 1, 0,
     "more load"},
    {"waiting", "the number of requests waiting", LEVEL(METRIC_WAITING), UNIT_COUNT, 0.5, 1, 0,
     NULL},
    {"queue_time", "queue time", LEVEL(METRIC_QUEUE_TIME), UNIT_SECONDS, 0.5, 0.02, 0, NULL},
    {"kv_use", "KV cache use", {.of = cache_use}, UNIT_RATIO, 0.25, 0.2, 0.9, "a full KV cache"},
    {"preemptions", "the rate of preemptions", LEVEL(METRIC_PREEMPTIONS), UNIT_RATE, 0.5, 0.01, 0,
     NULL},
    {"sm_clock", "the SM clock", LEVEL(METRIC_GPU_SM_CLOCK), UNIT_HERTZ, 0.05, 0, 0, "throttling"},
    {"temperature", "the GPU's temperature", LEVEL(METRIC_GPU_TEMPERATURE), UNIT_CELSIUS, 0.1, 75,
     0, NULL},
    {"nvlink_load",
     "NVLink load",
     {link_load, METRIC_GPU_NVLINK_TX, 0},
     UNIT_RATIO,
     0.25,
     0.3,
     0.6,
     "a full NVLink"},
    {"pcie_load",
     "PCIe load",
     {link_load, METRIC_GPU_PCIE_TX, 0},
     UNIT_RATIO,
     0.25,
     0.3,
     0.6,
     "a full PCIe link"},
    {"run_queue_delay", "the launching threads' wait for a CPU", LEVEL(METRIC_LAUNCH_DELAY),
     UNIT_RATIO, 0.5, 0.05, 0.05, "a busy CPU"},
    {"cpu_quota", "time throttled by the CPU quota", LEVEL(METRIC_CGROUP_THROTTLED), UNIT_RATIO,
     0.5, 0.02, 0.02, "the CPU quota"},
    {"launch_cpu", "the launching threads' CPU use", LEVEL(METRIC_LAUNCH_CPU), UNIT_RATIO, 0.25,
     0.9, 0, NULL},
    {"api_server_delay", "the API server's wait for a CPU", LEVEL(METRIC_API_SERVER_DELAY),
     UNIT_RATIO, 0.5, 0.1, 0, NULL},
    {"api_server_cpu", "the API server's CPU use", LEVEL(METRIC_API_SERVER_CPU), UNIT_RATIO, 0.25,
     0.9, 0, NULL},
};

static const char *const unit_names[] = {"ns",         "seconds", "ratio",  "count",
                                         "per_second", "hertz",   "celsius"};

static struct formatted in_words(double value, enum unit unit)
{
    static const char *const suffixes[] = {
        [UNIT_COUNT] = "", [UNIT_RATE] = " a second", [UNIT_HERTZ] = " MHz", [UNIT_CELSIUS] = " C"};
    if (unit == UNIT_NS || unit == UNIT_SECONDS)
        return format_duration(unit == UNIT_NS ? value : value * NS_PER_S);
    if (unit == UNIT_RATIO)
        return format_percent(value);
    struct formatted formatted;
    snprintf(formatted.text, sizeof(formatted.text), "%.40s%s",
             format_number(unit == UNIT_HERTZ ? value / 1e6 : value).text, suffixes[unit]);
    return formatted;
}

static bool has_evidence(const struct finding *finding, const char *signal)
{
    for (size_t i = 0; i < finding->evidence_count; i++) {
        if (strcmp(finding->evidence[i].signal, signal) == 0)
            return true;
    }
    return false;
}

static void compare(struct finding *finding, const struct check *check, double before, double after,
                    bool preempts)
{
    struct evidence evidence = {check->signal, unit_names[check->unit], before, after, ""};
    struct formatted was = in_words(before, check->unit), is = in_words(after, check->unit);
    bool fall_harms = check->unit == UNIT_HERTZ;
    double worse = fall_harms ? before : after, better = fall_harms ? after : before;
    /* Time a step leaves pauses out, so it cannot speak for the host beside them. */
    if (finding->pause_count && finding->track && check->measure.of == starved_per_step &&
        after <= before * (1 + check->least_move) + check->least_level)
        return;
    /* A cache that preempts was full, however low its mean use. */
    bool healthy = after < check->healthy_below && !(preempts && check->measure.of == cache_use);
    if (!healthy && worse >= check->least_level && worse > better * (1 + check->least_move))
        finding_evidence(finding, evidence, "%s %s from %s to %s", check->words,
                         fall_harms ? "fell" : "rose", was.text, is.text);
    else if (healthy)
        finding_ruled_out(finding, "%s: %s is %s", check->suspect, check->words, is.text);
    else if (check->healthy_below > 0 ||
             (isnan(before) && !check->suspect && after >= check->least_level))
        finding_evidence(finding, evidence, "%s is %s", check->words, is.text);
    else if (!isnan(before) && check->suspect)
        finding_ruled_out(finding, "%s: %s was %s and is %s", check->suspect, check->words,
                          was.text, is.text);
}

void cross_checks_compare(struct finding *finding, const struct change *change)
{
    for (const struct check *check = cross_checks; check < cross_checks + COUNT_OF(cross_checks);
         check++) {
        struct mean after = check->measure.of(&change->after, &check->measure);
        /* What is left of a step at the edge of a pause says nothing about steps. */
        bool too_few = check->measure.forms && after.weight < 2;
        if (after.weight > 0 && !too_few && !has_evidence(finding, check->signal))
            compare(finding, check, change->changed ? change_before(change, check->measure) : NAN,
                    mean_value(after), change->after.signals[METRIC_PREEMPTIONS].sum > 0);
    }
}
