/* Where each GPU-second went. The parts add up to the time that was observed. */
#pragma once

#include "analysis/advice/efficiency.h"

/* X(constant, JSON key, words) */
#define GPU_TIME_PARTS(X)                                                                          \
    X(FLOOR, "floor", "the hardware's floor")                                                      \
    X(ABOVE_FLOOR, "above_floor", "kernels above the floor")                                       \
    X(KERNELS, "kernels", "kernels") /* both of those, where there is no floor */                  \
    X(PADDING, "padding", "padding to graph sizes")                                                \
    X(COMMUNICATION, "communication", "communication")                                             \
    X(HOST, "host", "waiting for the host")                                                        \
    X(REDONE, "redone", "redone after preemption")                                                 \
    X(QUEUED, "queued", "queued, but not running")                                                 \
    X(NO_WORK, "no_work", "no work")

enum gpu_time_part {
#define X(constant, key, words) GPU_TIME_##constant,
    GPU_TIME_PARTS(X)
#undef X
        GPU_TIME_PART_COUNT
};

const char *gpu_time_key(enum gpu_time_part part);
const char *gpu_time_words(enum gpu_time_part part);

struct gpu_time {
    int64_t observed_ns;
    int64_t parts_ns[GPU_TIME_PART_COUNT];
};

/* `redone_ns` is for one GPU. */
struct gpu_time gpu_time_split(const struct usage *usage, const struct efficiency *efficiency,
                               size_t tracks, double redone_ns);

static inline double gpu_time_share(const struct gpu_time *time, enum gpu_time_part part)
{
    return ratio((double)time->parts_ns[part], (double)time->observed_ns);
}
