/* All that is known of one GPU process, and of the engine and host around it, over some time.
 * Aggregates add up, and every quantity that findings use is a weighted mean taken from one. */
#pragma once

#include "kernels/category.h"
#include "model/bucket.h"
#include "model/metric.h"

struct mean {
    double sum, weight;
};

/* NaN without weight, so that every comparison with a missing value is false. */
double mean_value(struct mean mean);

/* Signals are the metrics, and these. */
enum {
    QUANTITY_PROMPT_LENGTH = METRIC_COUNT, /* tokens that no cache held, by request */
    QUANTITY_REQUEST_LATENCY,              /* seconds, by request, as are the next two */
    QUANTITY_REQUEST_FIRST_TOKEN,
    QUANTITY_OUTSIDE_CORE,   /* not in the engine's queue, prefill or decode */
    QUANTITY_NEVER_IDLE,     /* 1 where every reading had requests running */
    QUANTITY_FULLEST_KV,     /* the highest use among data-parallel engines */
    QUANTITY_HELD_GROWTH,    /* of the requests that run or wait, since the reading before */
    QUANTITY_PEER_WAIT,      /* see straggler.c */
    QUANTITY_RECORDED_STEPS, /* 1 for a prefill and 0 for another, by step that has a record */
    QUANTITY_DECODE_TOKENS,  /* by step, as are the next four */
    QUANTITY_PREFILL_TOKENS,
    QUANTITY_DECODE_NS,
    QUANTITY_PREFILL_NS,
    QUANTITY_DECODE_IN_GRAPH, /* 1 for a decode step that ran as a whole graph */
    QUANTITY_DECODE_GPU_NS,   /* by step that is not known to be a prefill */
    QUANTITY_HAS_LONG_STEP,   /* 1 for a column with a step of LONG_GAP_NS or more */
    QUANTITY_COUNT
};

struct aggregate {
    double totals[TOTALS];
    double gpu_ns[STEP_FORMS][CATEGORIES];
    double operations;
    struct mean signals[QUANTITY_COUNT]; /* a gauge's level, a counter's rate, a histogram's mean */
};

void aggregate_add(struct aggregate *to, const struct aggregate *more);

/* Sets of step forms. */
#define FORM(form) (1U << (form))
#define ALL_FORMS (FORM(STEP_FORMS) - FORM(STEP_GRAPH))

enum { ALL_CATEGORIES = -1, ALL_BUT_COMMUNICATION = -2 };

double aggregate_steps(const struct aggregate *aggregate, unsigned forms);
double aggregate_wall_ns(const struct aggregate *aggregate, unsigned forms);
double aggregate_gpu_ns(const struct aggregate *aggregate, unsigned forms, int category);
double aggregate_quantity(const struct aggregate *aggregate, int signal);

/* Time with nothing queued, outside long gaps. */
double aggregate_starved_ns(const struct aggregate *aggregate);

/* The form that decode steps have. */
enum step_form aggregate_decode_form(const struct aggregate *aggregate);

/* One quantity of an aggregate. */
struct explain_measure {
    struct mean (*of)(const struct aggregate *aggregate, const struct explain_measure *measure);
    int which;      /* a category or a signal */
    unsigned forms; /* 0 for a quantity that rests on signals, which come once a second */
};

double measure_value(const struct explain_measure *measure, const struct aggregate *aggregate);

struct mean gpu_per_step(const struct aggregate *aggregate, const struct explain_measure *measure);
struct mean wall_per_step(const struct aggregate *aggregate, const struct explain_measure *measure);
struct mean starved_per_step(const struct aggregate *aggregate,
                             const struct explain_measure *measure);
struct mean starved_share(const struct aggregate *aggregate, const struct explain_measure *measure);
struct mean quantity_level(const struct aggregate *aggregate,
                           const struct explain_measure *measure);

/* Time with nothing queued, in each step of `forms` alone. */
struct mean starved_in_step(const struct aggregate *aggregate,
                            const struct explain_measure *measure);

/* Tokens for each request that had to be computed. */
struct mean prompt_length(const struct aggregate *aggregate, const struct explain_measure *measure);

/* Tokens generated for each request that began. */
struct mean output_length(const struct aggregate *aggregate, const struct explain_measure *measure);

/* Seconds. */
struct mean first_token_time(const struct aggregate *aggregate,
                             const struct explain_measure *measure);

/* The tokens of a decode step, or else the requests running. */
struct mean batch_size(const struct aggregate *aggregate, const struct explain_measure *measure);

/* Of the fullest KV cache. */
struct mean cache_use(const struct aggregate *aggregate, const struct explain_measure *measure);

/* Requests a second, counted at their prefill or first token, or else at their end. */
struct mean request_rate(const struct aggregate *aggregate, const struct explain_measure *measure);

/* The same, but while requests wait, also those that only join the queue. */
struct mean arrival_rate(const struct aggregate *aggregate, const struct explain_measure *measure);

/* The busier direction's share of the capacity; `which` is the link's metric of bytes sent. */
struct mean link_load(const struct aggregate *aggregate, const struct explain_measure *measure);

/* For measures of a condition: one vote, if it can be told whether the condition holds. */
static inline struct mean vote(bool known, bool holds)
{
    return (struct mean){known && holds, known};
}
