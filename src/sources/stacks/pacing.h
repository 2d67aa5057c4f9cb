/* When to sample. The source looks at each process about 50 times a second, which costs a read or
 * two, and samples its stacks at some of those looks: few while all is well, and more while the GPU
 * waits, as far as a budget of CPU time allows. Looks give way before the few samples do.
 *
 * Each look's time is owed to the next sample of the same urgency, so that sampling one kind of
 * moment more often does not make it weigh more. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/clock.h"

#define LOOK_PERIOD_NS (20 * NS_PER_MS)

enum urgency {
    URGENCY_STEADY,  /* 10 samples a second */
    URGENCY_BUSY,    /* the host holds the GPU back a little all the time: at each look */
    URGENCY_STALLED, /* every 4 ms at first, and less often as the stall goes on */
    URGENCIES
};

/* The CPU time that the sampler may still use. */
struct sampling_budget {
    int64_t left_ns;
    int64_t samples; /* since it was last charged */
};

struct sampling_budget sampling_budget_full(void);

/* So much time has passed, in which the sampler has used so much CPU time. */
void sampling_budget_charge(struct sampling_budget *budget, int64_t passed_ns, int64_t used_ns);

/* Whether it no longer pays for a sample at each look. */
bool sampling_budget_is_short(const struct sampling_budget *budget);

/* Of one process. A zeroed one has not been looked at. */
struct pace {
    int64_t looked_ns;
    int64_t stalled_since_ns; /* or 0 */
    int64_t owed_ns[URGENCIES];
};

/* Notes a look. Gives the time that a sample taken now stands for, or 0 if none is due. */
int64_t pace_look(struct pace *pace, enum urgency urgency, int64_t now_ns,
                  struct sampling_budget *budget);

/* The time to the next look, before jitter. */
int64_t pace_wait_ns(const struct pace *pace, const struct sampling_budget *budget);
