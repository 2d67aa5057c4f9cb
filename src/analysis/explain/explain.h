/* What changed or is wrong in a scope, why, and what to do about it. */
#pragma once

#include "analysis/explain/kinds.h"
#include "analysis/query/scope.h"
#include "analysis/stacks/stacks.h"

enum {
    FINDINGS_MAX = 16,
    EVIDENCE_MAX = 18,
    RULED_OUT_MAX = 8,
    PAUSES_MAX = 32,
    FINDING_STACKS_MAX = 16,
    FINDING_FRAMES_MAX = 8,
    SENTENCE_SIZE = 320
};

/* One piece of evidence. */
struct evidence {
    const char *signal;   /* what it is about, as a stable name */
    const char *unit;     /* NULL if it has no figures */
    double before, after; /* NaN where there is none; for a rank or replica, its peers and itself */
    char text[SENTENCE_SIZE];
};

/* A function that the host was in, with its commonest stack; or a rank's last stack. */
struct finding_stack {
    struct stack_frame blamed, frames[FINDING_FRAMES_MAX]; /* those around it, outermost first */
    size_t frame_count;
    const struct track *track; /* of a last stack; else NULL */
    enum thread_state state;
    enum host_activity activity;
    int64_t time_ns;
    double share; /* of the sampled time */
};

/* Texts may hold names from outside, so they need escaping. */
struct finding {
    enum finding_kind kind;
    enum severity severity;
    enum category category; /* for FINDING_CATEGORY_GREW */
    struct window window;   /* from when it began until it ended, or the data does */
    bool changed;           /* its start was seen, or it is absent from the baseline */
    bool ongoing;           /* it had not ended where the data does */
    bool gradual;           /* it grew over its window, so its start is an estimate */
    bool may_be_idle;       /* a stall that rests on a gauge which may be stale */
    uint64_t not_from;      /* kinds that can cause its kind, but not this one */
    bool follows_batch;     /* a larger batch would do this, so all that slows requests can */
    bool longer_contexts;   /* it brings them or follows from them, as requests turn over */
    double lost_ns;         /* wall time, at least that of its effects; NaN if unknown */

    /* Where it was measured. These last as long as the snapshot. */
    const struct recording *recording;
    const struct track *track; /* NULL for the engine as a whole */
    size_t others;             /* further GPUs or engines on which it showed at that moment */
    char where[SENTENCE_SIZE]; /* in words; empty if the scope has only one place */

    int chain; /* findings that share a moment have the same number, from 1 */
    int cause; /* the index of the finding that explains this one, or -1 */

    char summary[SENTENCE_SIZE], action[2 * SENTENCE_SIZE];
    struct evidence evidence[EVIDENCE_MAX];
    char ruled_out[RULED_OUT_MAX][SENTENCE_SIZE / 2];
    struct window pauses[PAUSES_MAX]; /* if it is made of pauses: the longest, in time order */
    struct finding_stack stacks[FINDING_STACKS_MAX];
    size_t evidence_count, ruled_out_count, pause_count, stack_count;
};

static inline bool finding_may_cause(enum finding_kind cause, const struct finding *effect)
{
    return (effect->follows_batch && cause < effect->kind) ||
           (finding_kind_can_cause(cause, effect->kind) && !(effect->not_from >> cause & 1));
}

/* A bundle carries these: bundle/findings_codec.c passes each field that an answer shows. */
struct explanation {
    const struct scope *scope, *baseline;
    ARRAY(struct finding) findings; /* causes before their effects; at most FINDINGS_MAX */
    bool sampled;                   /* some GPU times are estimates */
    bool judged;                    /* there were enough steps to look for a change in them */
    bool unexplained;               /* something got slower or failed, and no finding says why */
    double steps;                   /* after start-up, on the GPU with the most */
    double observed_share;          /* of the window, on the GPU with the most */
    int64_t startup_end_ns; /* of the last process that served in the window; 0 if none did */
    struct serving_times serving_times; /* set only by explain_outages() */
    bool brief;
    struct names *stack_texts; /* of the findings' stacks */
    struct notes missing;      /* what could not be judged, and why */
};

/* Without a baseline, the scope's own past is the baseline. Both outlive the explanation. Open the
 * scope with_peers, so that replicas can be compared. Always call explanation_free(). */
int explain(struct explanation *out, const struct scope *scope, const struct scope *baseline,
            struct error *err);

/* The same, but findings of the kinds in the set get no stacks, which are costly to read. */
int explain_without_stacks(struct explanation *out, const struct scope *scope,
                           const struct scope *baseline, uint64_t kinds, struct error *err);

/* Finds only when start-up ended, what stopped all progress, and exits, which costs far less. */
int explain_outages(struct explanation *out, const struct scope *scope, struct error *err);
void explanation_free(struct explanation *explanation);

/* Whether some finding is at least this severe. */
bool explanation_reaches(const struct explanation *explanation, enum severity severity);
