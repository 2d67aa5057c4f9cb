/* One process that has handed over its memory: which of its threads to sample, how urgently, and
 * what each is doing. */
#pragma once

#include <sys/socket.h>

#include "sources/stacks/gpu_history.h"
#include "sources/stacks/native.h"
#include "sources/stacks/pacing.h"
#include "sources/stacks/python.h"
#include "sources/stacks/task.h"
#include "wire/ring.h"

enum { TARGET_THREADS_MAX = 4 };

struct sampled_thread {
    int32_t id;
    uint64_t inside_address, call_address; /* as in struct wire_thread */
    uint64_t python_state;
    int64_t python_state_ns; /* when it was looked for */
    struct task task;
};

struct target {
    int socket;
    int memory; /* -1 until the offer has come, and if the process cannot be sampled */
    struct ucred peer;
    struct stacks_offer offer;
    int calibration; /* the index of the one that it waits for, or -1 */
    struct python *python;
    struct native_unwinder *native; /* NULL until a thread is first seen blocked */
    uint64_t identity;              /* of its ring; 0 for an API server */
    uint64_t track;
    struct pace pace;
    bool spares_native; /* frames, which can cost milliseconds, where it has Python's */

    /* The threads that launch, or an API server's main thread. */
    struct sampled_thread threads[TARGET_THREADS_MAX];
    size_t thread_count;
    int64_t threads_read_ns;
    size_t slots_in_use;
    struct {
        uint32_t launches;
        int64_t launched_ns;
    } slots[WIRE_THREADS];

    uint64_t records;    /* at the last look */
    int64_t recorded_ns; /* when they were last seen to grow */
    bool waits_for_gpu, is_collecting;

    /* The state of a thread that launches nothing and had the GIL at the last look, or 0. It is a
     * hog if it also had it at the look before. */
    uint64_t gil_rival;
    bool rival_is_hog;
};

/* Looks at the process in a read or two. */
enum urgency target_look(struct target *target, const struct gpu_outlook *outlook, int64_t now_ns);

/* What one of its threads is doing. False if that could not be read. */
bool target_sample(struct target *target, struct sampled_thread *thread, int64_t now_ns,
                   int64_t weight_ns, struct source_files *files, struct frames *frames,
                   enum thread_state *state);

/* Closes what it holds. */
void target_close(struct target *target);
