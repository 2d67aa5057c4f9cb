/* Finds each time that a measure of a subject rose, or that a condition held: first in the columns
 * of the whole history, then, for what becomes a finding, as exactly as the store allows. */
#pragma once

#include "analysis/explain/context.h"

struct change {
    const struct subject *subject;
    struct window window;
    bool changed, ongoing, gradual; /* as in struct finding */
    struct aggregate after;         /* in the window */

    /* What it is compared with, if it changed: the last calm time before it, or the baseline. */
    const struct subject *earlier_subject;
    struct window earlier;
    struct aggregate before;

    /* What places its edges; `measure.of` is NULL if they are exact. */
    struct explain_measure measure;
    double threshold;
};

/* What counts as a rise. */
struct rise_test {
    double least_ratio, least_growth;
    double least_weight; /* from which a level means something */
    int64_t least_ns;    /* 0 for a second or two, or a tenth of a short trace */

    /* Load comes and goes, so a level that the measure often has is no change. A measure that load
     * does not move, or whose caller allows for the load, may rise as often as it likes. */
    enum { OFTEN_IS_USUAL, ONCE_IS_USUAL, NEVER_USUAL } repeats;
};

enum { MOST_EPISODES = 24 };

struct episodes {
    const struct subject *subject;
    struct explain_measure measure;
    bool are_rises;
    size_t count, next;
    struct episode {
        struct window window;
        int64_t usual_from_ns; /* where the time that it was told from begins */
        double threshold;
        bool ongoing, gradual;
    } items[MOST_EPISODES]; /* about the largest first; some may lie before the window */
};

/* The rises that are new and stand clear of the noise. They are sought across a restart. */
struct episodes find_rises(struct explain_context *context, const struct subject *subject,
                           struct explain_measure measure, struct rise_test test);

/* The times of least_ns or more in which a measure mostly lay above a level. */
struct episodes find_above(struct explain_context *context, const struct subject *subject,
                           struct explain_measure measure, double level, int64_t least_ns);

/* The same for a condition, which holds where most votes are for it. */
struct episodes find_episodes(struct explain_context *context, const struct subject *subject,
                              struct explain_measure votes, int64_t least_ns);

/* Gives the next episode that concerns the examined window. */
bool episodes_next(struct explain_context *context, struct episodes *episodes, struct change *out);

/* A change whose window is known. */
struct change change_over(const struct explain_context *context, const struct subject *subject,
                          struct window window);

/* What holds in all of the window that was asked about. */
struct change change_standing(const struct explain_context *context, const struct subject *subject);

/* Narrows the window and reads `after` anew. */
void change_refine(struct explain_context *context, struct change *change);

/* Whether it is compared with the process that ran before a restart. */
static inline bool change_spans_restart(const struct change *change)
{
    return change->changed && change->earlier_subject == change->subject->previous;
}

/* The median of a measure's columns, or another quantile; NaN without any. */
double measure_quantile(struct explain_context *context, const struct subject *subject,
                        struct explain_measure measure, double share);
double measure_quantile_in(struct explain_context *context, const struct subject *subject,
                           struct explain_measure measure, double share, struct window window);

static inline double change_before(const struct change *change, struct explain_measure measure)
{
    return measure_value(&measure, &change->before);
}

static inline double change_after(const struct change *change, struct explain_measure measure)
{
    return measure_value(&measure, &change->after);
}

static inline double change_growth(const struct change *change, struct explain_measure measure)
{
    return change_after(change, measure) - change_before(change, measure);
}

static inline double change_ratio(const struct change *change, struct explain_measure measure)
{
    return change_after(change, measure) / change_before(change, measure);
}
