/* A thread's shortcuts for calls that it has made before.
 *
 * An engine's own code pushes ours out of the nearest caches between two launches, so a launch
 * costs by the lines and pages that it touches, of code as of data. The full path, which looks up
 * the stream, the function and the site, therefore leaves a shortcut: the finished record, and how
 * many launches may use it before the next one is to be timed. Taking it calls nothing but the
 * driver.
 *
 * Engines repeat themselves. Shortcuts lie in the order in which they were left, and each names the
 * one that came after it last time, which is fetched while the engine prepares that launch. */
#pragma once

#include "probe/cuda_abi.h"
#include "probe/ring_writer.h"
#include "probe/state/threads.h"

enum { SHORTCUT_MOST_USES = UINT16_MAX };

struct shortcut {
    uint64_t key;    /* 0 for a free one */
    uint32_t trace;  /* for thread_extend_history(), or 0 */
    uint16_t uses;   /* left */
    int16_t to_next; /* in shortcuts */
    union {
        struct wire_launch launch; /* has no ticket, so that holds its type, device and stream */
        uint32_t event;
    };
};

/* `work` is a hash of all else that decides the record. */
static inline uint64_t shortcut_key(uint64_t work, uintptr_t stream)
{
    uint64_t scope = (uintptr_t)this_thread.context + relaxed_get(&launch_path.epoch);
    return work * HASH_FACTOR + 2 * stream + scope;
}

static inline void shortcut_arrive(struct shortcut *shortcut)
{
    this_thread.last_shortcut = shortcut;
    this_thread.next_shortcut = shortcut + shortcut->to_next;
    __builtin_prefetch(this_thread.next_shortcut, 1);
}

/* Takes one use of the shortcut that is expected next. NULL if that does not serve this key, which
 * is then left in the thread's route. */
static inline struct shortcut *shortcut_take_next(uint64_t key)
{
    struct shortcut *shortcut = this_thread.next_shortcut;
    if (unlikely(!shortcut || shortcut->key != key || !shortcut->uses)) {
        this_thread.route.key = key;
        return NULL;
    }
    shortcut->uses--;
    shortcut_arrive(shortcut);
    return shortcut;
}

/* Looks for a shortcut for the thread's route. True if one is now expected that serves it;
 * otherwise the call must take the full path. */
bool shortcut_reroute(void);

/* Records a call that the driver has taken, leaves the hook, and returns CU_OK. */
cu_result shortcut_finish(const struct shortcut *shortcut);

/* Leaves a shortcut for the next `uses` calls on the thread's route, if it has one. Launches are
 * counted at their site at once. */
void shortcut_leave(const struct wire_record *record, uint32_t trace, uint32_t uses);

/* Removes the used-up shortcut of the thread's route, if there is one. */
void shortcut_remove(void);

/* Takes back the launches that the thread's expired shortcuts were counted for. Otherwise each of
 * their sites would stand at its next sample, and soon seem old. */
void shortcuts_drop_expired(void);

/* Frees the thread's own, and the ring's solo lane if it has that. */
void shortcuts_free(void);

/* Ends every thread's shortcuts, since a handle or a stream's state may now mean something else. */
static inline void shortcuts_expire(void)
{
    atomic_fetch_add(&launch_path.epoch, hash_mix(0, 1));
}
