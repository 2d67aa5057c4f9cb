#include "sources/stacks/stacks_source.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/stat.h>

#include "base/process/descriptors.h"
#include "base/procfs.h"
#include "base/text.h"
#include "base/ticker.h"
#include "model/coverage_limit.h"
#include "net/local_socket.h"
#include "sources/stacks/calibration.h"
#include "sources/stacks/memory.h"
#include "sources/stacks/target.h"
#include "sources/stacks/tree.h"

#define CHORES_PERIOD_NS (200 * NS_PER_MS)

/* A sample waits this long at most to learn what the GPU was doing. */
#define OVERDUE_NS (2 * NS_PER_S)

enum { TARGETS_MAX = 64, TEXTS_MAX = 1 << 16, TEXTS_MAX_BYTES = 4 << 20 };

struct pending_sample {
    struct stack_sample sample;
    bool has_gpu;
};

struct stacks_source {
    struct ticker ticker;
    struct sink *sink;
    int listener;
    _Atomic bool paused;

    struct target *targets[TARGETS_MAX];
    size_t target_count;
    struct calibrations calibrations;
    bool is_connecting; /* some target has yet to send its offer, or to be calibrated */
    const char *said;   /* the last reason why a process has no stacks */

    struct source_files files;
    struct frames frames;
    struct stack_tree *tree;
    bool has_served;
    struct gpu_history *history;
    ARRAY(struct pending_sample) pending;
    struct batch batch;

    struct sampling_budget budget;
    int64_t ticked_ns, chores_ns, cpu_ns;
    unsigned jitter;
};

/* All ranks of an engine have the same reason, so it is given once. */
static void explain(struct stacks_source *source, const struct target *target, const char *sentence)
{
    if (source->said != sentence)
        coverage_limit_add_notice(&source->batch, COVERAGE_LIMIT_BEGINS, target->peer.pid,
                                  sentence);
    source->said = sentence;
}

static void explain_interpreter(struct stacks_source *source, const struct target *target)
{
    explain(source, target,
            "Python stacks are not recorded: they need CPython 3.10 to 3.14, with its GIL "
            "and ctypes, run as a program named python.");
}

static void add_api_server_track(struct stacks_source *source, struct target *target)
{
    struct track track = {.pid = target->peer.pid, .rank = RANK_NONE};
    track.key = target->track = XXH3_64bits(&target->offer, sizeof(target->offer)) | 1;
    struct buffer name = {0};
    bool detokenizes = procfs_read(track.pid, "comm", &name) && strstr(name.data, "::detoken");
    buffer_free(&name);
    text_copy(track.process, sizeof(track.process),
              detokenizes ? DETOKENIZER_TITLE : API_SERVER_TITLE);
    batch_add_track(&source->batch, &track);
}

/* gVisor may name the asker in place of the peer. */
static bool identify_by_pid(struct target *target, pid_t pid)
{
    char path[32];
    struct stat process;
    snprintf(path, sizeof(path), "/proc/%d", pid);
    if (stat(path, &process) < 0)
        return false;
    target->peer = (struct ucred){pid, process.st_uid, process.st_gid};
    return true;
}

/* An offer can outlive its process, which then is no reason for a notice. A process that has ended
 * or called exec loses its memory first, which reads as an empty file, and its socket later. */
static bool is_withdrawn(const struct target *target)
{
    return pread(target->memory, &(char){0}, 1, 0) == 0 ||
           poll(&(struct pollfd){target->socket, POLLRDHUP, 0}, 1, 0) > 0;
}

/* False if the process has gone, or has sent nonsense. */
static bool receive(struct stacks_source *source, struct target *target)
{
    struct stacks_offer offer;
    int memory;
    ssize_t size = local_socket_receive(target->socket, &offer, sizeof(offer), &memory);
    if (size != sizeof(offer) || offer.version != STACKS_VERSION || target->offer.version) {
        descriptor_close(&memory);
        return size == -EAGAIN;
    }
    target->offer = offer;
    target->memory = memory;
    if (target->peer.pid == getpid() && !identify_by_pid(target, offer.pid))
        return false;
    if (offer.header)
        target->identity = memory_number(
            memory, offer.header + offsetof(struct wire_header, identity), sizeof(uint64_t));
    bool is_readable = memory >= 0 && (!offer.header || target->identity);
    if (is_readable && offer.python.runtime)
        target->calibration = calibrations_start(&source->calibrations, target->peer.pid,
                                                 target->peer.uid, target->peer.gid);
    if (memory >= 0 && is_withdrawn(target))
        return false;
    if (!is_readable) {
        descriptor_close(&target->memory);
        explain(source, target,
                "Host stacks are not recorded: the process may not read its own memory "
                "through /proc/self/mem.");
    } else if (offer.python.runtime && target->calibration < 0) {
        explain_interpreter(source, target);
    }
    return true;
}

static void take_calibration(struct stacks_source *source, struct target *target)
{
    const struct calibration *calibration = &source->calibrations.all.items[target->calibration];
    if (calibration->child)
        return;
    target->calibration = -1;
    struct python_process process = {target->memory, target->offer.python, calibration->layout};
    if (calibration->succeeded && process.symbols.code_type - process.symbols.runtime ==
                                      (uint64_t)process.layout.runtime_to_code_type)
        target->python = python_new(&process, &source->files);
    if (!target->python)
        explain_interpreter(source, target);
}

static void admit(struct stacks_source *source)
{
    struct ucred peer;
    for (int fd; source->target_count < TARGETS_MAX &&
                 (fd = local_socket_accept(source->listener, true, &peer)) >= 0;) {
        struct target *target = malloc(sizeof(*target));
        if (!target) {
            close(fd);
            return;
        }
        *target = (struct target){.socket = fd, .memory = -1, .calibration = -1, .peer = peer};
        source->targets[source->target_count++] = target;
    }
}

static void dismiss(struct stacks_source *source, size_t index)
{
    target_close(source->targets[index]);
    free(source->targets[index]);
    source->targets[index] = source->targets[--source->target_count];
}

static void tend_targets(struct stacks_source *source)
{
    admit(source);
    calibrations_poll(&source->calibrations);
    source->is_connecting = false;
    for (size_t i = source->target_count; i-- > 0;) {
        struct target *target = source->targets[i];
        if (!receive(source, target)) {
            dismiss(source, i);
            continue;
        }
        if (target->calibration >= 0)
            take_calibration(source, target);
        source->is_connecting |= target->calibration >= 0;
    }
}

static void deliver(struct stacks_source *source, int64_t overdue_before_ns)
{
    size_t kept = 0;
    for (size_t i = 0; i < source->pending.count; i++) {
        struct pending_sample *pending = &source->pending.items[i];
        if (gpu_history_resolve(source->history, &pending->sample, pending->has_gpu,
                                pending->sample.time_ns < overdue_before_ns))
            batch_add_stack_sample(&source->batch, &pending->sample);
        else
            source->pending.items[kept++] = *pending;
    }
    source->pending.count = kept;
    if (!batch_is_empty(&source->batch))
        source->sink->submit(source->sink, &source->batch, NULL);
}

/* Threads that launch side by side share the time. */
static void sample(struct stacks_source *source, struct target *target, int64_t weight_ns)
{
    for (size_t i = 0; i < target->thread_count; i++) {
        struct stack_sample taken = {.track = target->track,
                                     .time_ns = clock_timeline_ns(),
                                     .weight_ns = weight_ns / (int64_t)target->thread_count,
                                     .gpu = target->waits_for_gpu ? GPU_HAS_WORK : GPU_QUIET};
        if (!target_sample(target, &target->threads[i], taken.time_ns, weight_ns, &source->files,
                           &source->frames, &taken.state))
            continue;
        taken.node = stack_tree_add(source->tree, &source->frames, taken.track, taken.time_ns,
                                    &source->batch);
        struct pending_sample *pending = array_push(&source->pending);
        if (pending)
            *pending = (struct pending_sample){taken, target->identity != 0};
    }
}

/* Gives the time to its next look, or INT64_MAX while it cannot be sampled. */
static int64_t look_at(struct stacks_source *source, struct target *target, int64_t now_ns)
{
    if (target->memory < 0 || target->calibration >= 0 || (!target->identity && !target->python))
        return INT64_MAX;
    struct gpu_outlook outlook = gpu_history_outlook(source->history, target->identity);
    if (outlook.has_requests && !source->has_served)
        stack_tree_renew_allowance(source->tree);
    source->has_served |= outlook.has_requests;
    if (target->identity)
        target->track = outlook.track;
    else if (!target->track)
        add_api_server_track(source, target);
    if (!target->track)
        return INT64_MAX;
    enum urgency urgency = target_look(target, &outlook, now_ns);
    int64_t weight_ns = pace_look(&target->pace, urgency, now_ns, &source->budget);
    target->spares_native = urgency != URGENCY_STALLED && sampling_budget_is_short(&source->budget);
    if (weight_ns)
        sample(source, target, weight_ns);
    return pace_wait_ns(&target->pace, &source->budget);
}

static void charge_budget(struct stacks_source *source, int64_t now_ns)
{
    int64_t cpu_ns = clock_thread_cpu_ns();
    sampling_budget_charge(&source->budget, now_ns - source->ticked_ns, cpu_ns - source->cpu_ns);
    source->ticked_ns = now_ns;
    source->cpu_ns = cpu_ns;
}

static int64_t tick(void *context)
{
    struct stacks_source *source = context;
    bool is_idle = !source->target_count && !source->pending.count;
    if (is_idle) {
        struct pollfd wanted[] = {{source->listener, POLLIN, 0},
                                  {source->ticker.stop_fd, POLLIN, 0}};
        poll(wanted, COUNT_OF(wanted), -1);
    }
    int64_t now_ns = clock_timeline_ns();
    charge_budget(source, now_ns);
    int64_t wait_ns = pace_wait_ns(&(struct pace){0}, &source->budget);
    for (size_t i = 0; !source->paused && i < source->target_count; i++)
        wait_ns = min_i64(wait_ns, look_at(source, source->targets[i], now_ns));
    if (is_idle || source->is_connecting || now_ns - source->chores_ns >= CHORES_PERIOD_NS) {
        source->chores_ns = now_ns;
        tend_targets(source);
        deliver(source, now_ns - OVERDUE_NS);
    }
    /* A steady period could fall into step with the engine's. */
    return wait_ns * (768 + rand_r(&source->jitter) % 512) / 1024;
}

static void destroy(struct stacks_source *source)
{
    while (source->target_count)
        dismiss(source, 0);
    calibrations_free(&source->calibrations);
    source_files_free(&source->files);
    names_free(source->files.texts);
    stack_tree_free(source->tree);
    gpu_history_free(source->history);
    free(source->pending.items);
    free(source);
}

int stacks_source_start(int listener, struct sink *sink, struct stacks_source **out,
                        struct error *err)
{
    /* This also keeps the user's other processes from taking the descriptors out of ours. */
    if (prctl(PR_SET_DUMPABLE, 0) < 0)
        return error_set(err, -errno, "cannot turn off core dumps: %s", strerror(errno));
    struct stacks_source *source = calloc(1, sizeof(*source));
    if (!source)
        return error_set(err, -ENOMEM, "no memory to sample stacks");
    source->ticker = (struct ticker){.tick = tick, .context = source};
    source->sink = sink;
    source->listener = listener;
    source->budget = sampling_budget_full();
    source->ticked_ns = clock_timeline_ns();
    source->files.texts = names_new(TEXTS_MAX, TEXTS_MAX_BYTES);
    source->tree = stack_tree_new();
    source->history = gpu_history_new(sink);
    int rc = source->files.texts && source->tree && source->history
                 ? ticker_start(&source->ticker, "stacks", err)
                 : error_set(err, -ENOMEM, "no memory to sample stacks");
    if (rc < 0)
        destroy(source);
    else
        *out = source;
    return rc;
}

struct sink *stacks_source_sink(struct stacks_source *source)
{
    return gpu_history_sink(source->history);
}

void stacks_source_set_paused(struct stacks_source *source, bool paused)
{
    if (source)
        source->paused = paused;
}

void stacks_source_stop(struct stacks_source *source)
{
    if (!source)
        return;
    ticker_stop(&source->ticker);
    deliver(source, INT64_MAX);
    destroy(source);
}
