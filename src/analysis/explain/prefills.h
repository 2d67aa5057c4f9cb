/* Judges prefill steps by their tokens. Under much traffic a slower GPU puts a prefill into every
 * step, and leaves no decode steps to judge it by. */
#pragma once

#include "analysis/explain/change.h"

/* Sums over some steps: what they took, and what steps of their loads took before the change. */
struct time_at_load {
    double actual_ns, expected_ns;
};

struct prefills_at_load {
    double count; /* of the change's prefill steps that could be judged; 0 without records */
    struct time_at_load gpu, matmul, attention;
};

static inline struct evidence per_prefill(const char *signal, struct time_at_load time,
                                          double count)
{
    return (struct evidence){signal, "ns", time.expected_ns / count, time.actual_ns / count, ""};
}

enum prefill_loads {
    LOADS_SEEN,
    LOADS_SCALED_UP, /* also larger ones, for which `matmul` is expected at its most */
};

struct prefills_at_load prefills_compare(struct explain_context *context,
                                         const struct change *change, enum prefill_loads loads);

/* Whether enough of them took that many times their usual GPU time. The slower, the fewer do. */
bool prefills_are_slower(const struct prefills_at_load *prefills, double least_ratio);

/* The times in which prefill steps took the place of nearly all decode steps. */
struct episodes find_prefills_alone(struct explain_context *context, const struct subject *subject);

/* Gives such a time's start to a finding that decode steps showed only once they were back. NULL
 * if there is none. */
struct finding *prefills_date_finding(struct explain_context *context, const struct change *alone,
                                      enum finding_kind kind, enum category category);
