/* Whether an engine had requests to serve while its GPU was empty: the difference between a stall
 * and an idle server. */
#pragma once

#include "analysis/query/scope.h"

enum demand {
    DEMAND_UNKNOWN,
    DEMAND_NONE,
    DEMAND_CLAIMED, /* only by a gauge that an idle engine may have left behind */
    DEMAND_WAITING,
};

/* A recording's readings and requests around some of its gaps. */
struct demand_log;

/* Covers the gap, and those in the minute after it. The caller owns *out. */
int demand_log_read(struct store_snapshot *snapshot, const struct recording *recording,
                    struct window gap, struct demand_log **out, struct error *err);
void demand_log_free(struct demand_log *log); /* accepts NULL */
bool demand_log_covers(const struct demand_log *log, const struct recording *recording,
                       struct window gap);

struct gap_demand {
    enum demand demand;
    int64_t since_ns;   /* when requests began to wait: the gap's start, unless it began idle */
    double running;     /* the most that a gauge showed in it; NaN without a reading */
    bool spanned;       /* by a request that the core went on with afterwards */
    bool stopped;       /* by a signal or a debugger */
    int64_t stopped_ns; /* about how long any process of the engine was */
    bool open;          /* no work followed, as far as the recording goes */
};

/* For a whole gap of the process `pid`, as its event gives it. */
struct gap_demand demand_in_gap(const struct demand_log *log, struct window gap, int32_t pid);
