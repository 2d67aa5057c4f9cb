#include "sources/stacks/pacing.h"

#include <math.h>

#define STEADY_PERIOD_NS (100 * NS_PER_MS)
#define DENSE_PERIOD_NS (4 * NS_PER_MS)

/* However little is left of the budget. With its jitter, a look comes within a steady period. */
#define LONGEST_PERIOD_NS NS_PER_S
#define LONGEST_LOOK_PERIOD_NS (80 * NS_PER_MS)

/* 0.8% of a core, to take samples and to store them. */
#define BUDGET_NS_PER_S (8 * NS_PER_MS)
#define BUDGET_FULL_NS (160 * NS_PER_MS)
#define SAMPLE_STORING_NS (25 * NS_PER_US)

/* A sample costs the store some bytes however quick it was. This allows 75 a second. */
#define SAMPLE_LEAST_COST_NS (BUDGET_NS_PER_S / 75)

/* The share of the budget that is left when each begins to thin out. Waking costs several times
 * more in some virtual machines, and there the looks alone would use up the budget. */
#define BUSY_THINS_FROM 0.75
#define LOOKS_THIN_FROM 0.5
#define STEADY_THINS_FROM 0.25

/* Within a stall, the period is this part of its age. */
enum { STALL_PARTS = 16 };

struct sampling_budget sampling_budget_full(void)
{
    return (struct sampling_budget){.left_ns = BUDGET_FULL_NS};
}

void sampling_budget_charge(struct sampling_budget *budget, int64_t passed_ns, int64_t used_ns)
{
    int64_t earned_ns = passed_ns / (NS_PER_S / BUDGET_NS_PER_S);
    int64_t cost_ns = max_i64(used_ns + budget->samples * SAMPLE_STORING_NS,
                              budget->samples * SAMPLE_LEAST_COST_NS);
    int64_t left_ns = budget->left_ns + earned_ns - cost_ns;
    *budget = (struct sampling_budget){
        .left_ns = max_i64(min_i64(left_ns, BUDGET_FULL_NS), -BUDGET_FULL_NS)};
}

bool sampling_budget_is_short(const struct sampling_budget *budget)
{
    return (double)budget->left_ns < BUSY_THINS_FROM * BUDGET_FULL_NS;
}

/* Goes from one period to the other over a quarter of the budget. A jump would mix light samples
 * with heavy ones, and the heavy few would decide each share. */
static int64_t thinned_ns(const struct sampling_budget *budget, double from, int64_t short_ns,
                          int64_t long_ns)
{
    double part = fmin(fmax(4 * (from - (double)budget->left_ns / BUDGET_FULL_NS), 0), 1);
    return short_ns + llround(part * (double)(long_ns - short_ns));
}

static int64_t look_period_ns(const struct sampling_budget *budget)
{
    return thinned_ns(budget, LOOKS_THIN_FROM, LOOK_PERIOD_NS, LONGEST_LOOK_PERIOD_NS);
}

/* As the budget runs down, busy moments are thinned out first, and stalls last. */
static int64_t period_ns(const struct pace *pace, enum urgency urgency,
                         const struct sampling_budget *budget)
{
    int64_t left_ns = budget->left_ns;
    int64_t steady_ns = thinned_ns(budget, STEADY_THINS_FROM, STEADY_PERIOD_NS, LONGEST_PERIOD_NS);
    if (urgency == URGENCY_BUSY)
        return thinned_ns(budget, BUSY_THINS_FROM, 0, steady_ns);
    if (urgency == URGENCY_STEADY)
        return steady_ns;
    int64_t least_ns = left_ns > BUDGET_FULL_NS / 2 ? DENSE_PERIOD_NS
                       : left_ns > 0                ? LOOK_PERIOD_NS
                                                    : STEADY_PERIOD_NS;
    int64_t age_ns = pace->looked_ns - pace->stalled_since_ns;
    return left_ns < -BUDGET_FULL_NS / 2
               ? LONGEST_PERIOD_NS
               : min_i64(max_i64(age_ns / STALL_PARTS, least_ns), STEADY_PERIOD_NS);
}

int64_t pace_look(struct pace *pace, enum urgency urgency, int64_t now_ns,
                  struct sampling_budget *budget)
{
    /* Nothing is known of a time in which the recorder itself did not run. */
    int64_t passed_ns = pace->looked_ns ? now_ns - pace->looked_ns : LOOK_PERIOD_NS;
    bool stall_begins = urgency == URGENCY_STALLED && !pace->stalled_since_ns;
    pace->looked_ns = now_ns;
    if (urgency != URGENCY_STALLED) {
        pace->stalled_since_ns = 0;
        pace->owed_ns[URGENCY_STALLED] = 0;
    } else if (stall_begins) {
        pace->stalled_since_ns = now_ns;
    }

    int64_t owed_ns = pace->owed_ns[urgency] += min_i64(passed_ns, STEADY_PERIOD_NS);
    int64_t due_ns = stall_begins && budget->left_ns > 0 ? 0 : period_ns(pace, urgency, budget);
    if (owed_ns < max_i64(due_ns - min_i64(due_ns, look_period_ns(budget)) / 2, NS_PER_MS))
        return 0;
    pace->owed_ns[urgency] %= NS_PER_MS;
    budget->samples++;
    return owed_ns - pace->owed_ns[urgency];
}

int64_t pace_wait_ns(const struct pace *pace, const struct sampling_budget *budget)
{
    int64_t look_ns = look_period_ns(budget);
    return pace->stalled_since_ns ? min_i64(period_ns(pace, URGENCY_STALLED, budget), look_ns)
                                  : look_ns;
}
