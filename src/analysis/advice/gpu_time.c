#include "analysis/advice/gpu_time.h"

static const struct {
    const char *key, *words;
} names[] = {
#define X(constant, key, words) {key, words},
    GPU_TIME_PARTS(X)
#undef X
};

const char *gpu_time_key(enum gpu_time_part part)
{
    return names[part].key;
}

const char *gpu_time_words(enum gpu_time_part part)
{
    return names[part].words;
}

/* Moves an estimate out of what is left, and never more than is left. */
static int64_t take(int64_t *left_ns, double wanted_ns)
{
    int64_t taken_ns = wanted_ns > 0 ? llround(fmin(wanted_ns, (double)*left_ns)) : 0;
    taken_ns = min_i64(taken_ns, *left_ns);
    *left_ns -= taken_ns;
    return taken_ns;
}

struct gpu_time gpu_time_split(const struct usage *usage, const struct efficiency *efficiency,
                               size_t tracks, double redone_ns)
{
    const struct work *work = &usage->work;
    struct gpu_time time = {.observed_ns = usage->time.observed_ns};
    int64_t *parts = time.parts_ns, left_ns = time.observed_ns;
    int64_t working_ns = take(&left_ns, (double)usage->time.queued_ns);
    parts[GPU_TIME_HOST] = take(&left_ns, (double)usage->time.starved_ns);
    parts[GPU_TIME_NO_WORK] = left_ns;
    parts[GPU_TIME_QUEUED] = take(&working_ns, (double)(working_ns - usage->time.busy_ns));

    double communication_share =
        ratio(work->categories[CATEGORY_COMMUNICATION].wall_ns, work_time_ns(work));
    parts[GPU_TIME_COMMUNICATION] =
        take(&working_ns, communication_share * (double)usage->time.busy_ns);
    parts[GPU_TIME_PADDING] = take(&working_ns, efficiency->padding_ns * (double)tracks);
    parts[GPU_TIME_REDONE] = take(&working_ns, redone_ns * (double)tracks);

    double floor_ns = 0;
    for (enum step_phase phase = PHASE_DECODE; phase < STEP_PHASES; phase++) {
        const struct phase_efficiency *result = &efficiency->phases[phase];
        if (result->steps == 0)
            continue;
        double step_ns =
            isnan(result->whole.floor_ns) ? result->least_floor_ns : result->whole.floor_ns;
        double redone_share = phase == PHASE_PREFILL
                                  ? fmin(redone_ns / (result->steps * result->whole.gpu_ns), 1)
                                  : 0;
        floor_ns += result->steps * step_ns * (1 - redone_share);
    }
    parts[GPU_TIME_FLOOR] = take(&working_ns, floor_ns * (double)tracks);
    parts[floor_ns > 0 ? GPU_TIME_ABOVE_FLOOR : GPU_TIME_KERNELS] = working_ns;
    return time;
}
