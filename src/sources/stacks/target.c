#include "sources/stacks/target.h"

#include <sys/syscall.h>

#include "base/process/descriptors.h"
#include "base/text.h"
#include "sources/stacks/memory.h"

#define THREADS_PERIOD_NS (500 * NS_PER_MS)
#define PYTHON_STATE_PERIOD_NS (5 * NS_PER_S)

/* A thread that has launched nothing for this long, while another has, is no longer sampled. */
#define LAUNCHER_LASTS_NS (2 * NS_PER_S)

/* With no record for this long, and no thread waiting for the GPU, the host has stalled. */
#define STALL_NS (LOOK_PERIOD_NS / 2)

/* The GIL's condition variable and mutex lie within this many bytes of its start. */
enum { GIL_LOCKS_BYTES = 128 };

static bool read_slots(const struct target *target, struct wire_thread *slots, size_t count)
{
    return memory_read(target->memory, target->offer.header + offsetof(struct wire_header, threads),
                       slots, count * sizeof(*slots));
}

static struct sampled_thread take_thread(struct target *target, int32_t id)
{
    struct sampled_thread taken = {.id = id};
    for (size_t i = 0; i < target->thread_count; i++) {
        if (target->threads[i].id == id) {
            taken = target->threads[i];
            target->threads[i] = target->threads[--target->thread_count];
            return taken;
        }
    }
    task_open(&taken.task, target->peer.pid, id);
    return taken;
}

static void replace_threads(struct target *target, const struct sampled_thread *threads,
                            size_t count)
{
    for (size_t i = 0; i < target->thread_count; i++)
        task_close(&target->threads[i].task);
    for (size_t i = 0; i < count; i++)
        target->threads[i] = threads[i];
    target->thread_count = count;
}

static void choose_launchers(struct target *target, int64_t now_ns)
{
    struct wire_thread slots[WIRE_THREADS];
    target->threads_read_ns = now_ns;
    if (!read_slots(target, slots, WIRE_THREADS))
        return;
    int64_t latest_ns = 0;
    target->slots_in_use = 0;
    for (size_t i = 0; i < WIRE_THREADS; i++) {
        uint32_t launches = slots[i].id > 0 ? slots[i].launches : 0;
        if (launches != target->slots[i].launches)
            target->slots[i].launched_ns = launches ? now_ns : 0;
        target->slots[i].launches = launches;
        target->slots_in_use = slots[i].id > 0 ? i + 1 : target->slots_in_use;
        latest_ns = max_i64(latest_ns, target->slots[i].launched_ns);
    }
    struct sampled_thread chosen[TARGET_THREADS_MAX];
    size_t count = 0;
    for (size_t i = 0; i < target->slots_in_use && count < TARGET_THREADS_MAX; i++) {
        if (!target->slots[i].launches ||
            latest_ns - target->slots[i].launched_ns > LAUNCHER_LASTS_NS)
            continue;
        chosen[count] = take_thread(target, slots[i].id);
        chosen[count].inside_address = slots[i].inside_address;
        chosen[count++].call_address = slots[i].call_address;
    }
    replace_threads(target, chosen, count);
}

static bool any_thread_waits(const struct target *target)
{
    struct wire_thread slots[WIRE_THREADS];
    size_t count = read_slots(target, slots, target->slots_in_use) ? target->slots_in_use : 0;
    for (size_t i = 0; i < count; i++) {
        if (slots[i].id > 0 && slots[i].wait_start_ns)
            return true;
    }
    return false;
}

/* Beside a thread that runs bytecode, each launch waits 5 ms for the GIL, so records never stop. */
static bool is_short_of_gil(struct target *target)
{
    struct python_gil gil = target->python ? python_gil(target->python) : (struct python_gil){0};
    uint64_t rival = target->thread_count ? gil.holder : 0;
    for (size_t i = 0; i < target->thread_count; i++) {
        if (!target->threads[i].python_state || target->threads[i].python_state == gil.holder)
            rival = 0;
    }
    target->rival_is_hog = rival && rival == target->gil_rival;
    target->gil_rival = rival;
    return rival && (gil.has_waiters || target->rival_is_hog);
}

static enum urgency look_at_api_server(struct target *target)
{
    if (!target->thread_count)
        replace_threads(target, (struct sampled_thread[]){take_thread(target, target->peer.pid)},
                        1);
    bool is_busy = target->python && python_gil(target->python).holder;
    target->is_collecting = is_busy && python_is_collecting(target->python);
    return target->is_collecting ? URGENCY_STALLED : is_busy ? URGENCY_BUSY : URGENCY_STEADY;
}

enum urgency target_look(struct target *target, const struct gpu_outlook *outlook, int64_t now_ns)
{
    if (!target->identity)
        return look_at_api_server(target);
    uint64_t heads[WIRE_SUBRINGS] = {0};
    memory_read(target->memory, target->offer.heads, heads, sizeof(heads));
    uint64_t records = heads[WIRE_SHARED] + heads[WIRE_SOLO];
    bool is_new = records != target->records;
    target->records = records;
    target->recorded_ns = is_new ? now_ns : target->recorded_ns;
    if (now_ns - target->threads_read_ns >= THREADS_PERIOD_NS || (is_new && !target->thread_count))
        choose_launchers(target, now_ns);

    target->waits_for_gpu = !is_new && any_thread_waits(target);
    target->is_collecting = target->python && python_is_collecting(target->python);
    bool is_held_up = is_short_of_gil(target) || now_ns - target->recorded_ns >= STALL_NS;
    bool has_stalled = is_held_up && !target->waits_for_gpu && !outlook->has_no_requests;
    if (has_stalled || target->is_collecting)
        return URGENCY_STALLED;
    return outlook->is_host_bound ? URGENCY_BUSY : URGENCY_STEADY;
}

static bool is_driver_function(const char *name, size_t room)
{
    size_t size = strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789");
    return size < room && !name[size] && text_starts_with(name, "cu");
}

/* A call that the probe passes on by its fast path leaves no name; it is a launch or a copy. Once a
 * thread has ended, its pointer may lead to a prompt, so a name must lie in the probe's image. */
static void add_driver_call(const struct target *target, const struct sampled_thread *thread,
                            struct source_files *files, struct frames *frames)
{
    if (!memory_number(target->memory, thread->inside_address, 1))
        return;
    char name[64] = "";
    uint64_t address = memory_number(target->memory, thread->call_address, 8);
    if (address > target->offer.image && address < target->offer.heads &&
        memory_read(target->memory, address, name, sizeof(name) - 1) &&
        is_driver_function(name, sizeof(name) - 1))
        frames_add(frames,
                   frame_of(names_text(files->texts, names_intern_string(files->texts, name)),
                            FRAME_DRIVER_FILE));
    else
        frames_add(frames, frame_of(FRAME_LAUNCH, ""));
}

static void add_native_frames(struct target *target, const struct blocked_task *blocked,
                              struct source_files *files, struct frames *frames)
{
    if (!target->native)
        target->native = native_unwinder_new(target->peer.pid, target->memory, files->texts);
    struct native_bounds bounds = {.after_probe = frames->count > 0,
                                   .until_python = target->offer.python.runtime != 0};
    if (target->native)
        native_add_frames(target->native, blocked, bounds, frames);
}

/* A waiter wakes every 5 ms to ask for the GIL. So it may be ready to run; and where the kernel
 * does not show the futex, that tells it from other sleepers. */
static bool waits_for_gil(const struct python_gil *gil, const struct blocked_task *blocked,
                          bool may_have_run)
{
    if (blocked)
        return blocked->call == SYS_futex && blocked->argument - gil->address < GIL_LOCKS_BYTES;
    return gil->has_waiters && may_have_run;
}

bool target_sample(struct target *target, struct sampled_thread *thread, int64_t now_ns,
                   int64_t weight_ns, struct source_files *files, struct frames *frames,
                   enum thread_state *state)
{
    struct python *python = target->python;
    if (python && now_ns - thread->python_state_ns >=
                      (thread->python_state ? PYTHON_STATE_PERIOD_NS : NS_PER_S)) {
        uint64_t found = python_find_thread(python, thread->id);
        bool is_lost = !found && thread->python_state; /* maybe as the list changed under us */
        thread->python_state = is_lost ? python_find_thread(python, thread->id) : found;
        thread->python_state_ns = now_ns;
    }
    bool has_run;
    *state = task_state(&thread->task, weight_ns, &has_run);
    struct blocked_task blocked;
    bool is_asleep = *state == THREAD_SLEEPING || *state == THREAD_UNINTERRUPTIBLE;
    bool is_blocked = is_asleep && task_blocked(&thread->task, &blocked);
    struct python_gil gil = thread->python_state ? python_gil(python) : (struct python_gil){0};
    bool holds_gil = gil.holder && gil.holder == thread->python_state;
    /* The kernel often gives a hog the CPU of the thread that has just let go of the GIL. */
    bool is_displaced =
        *state == THREAD_WAITING_FOR_CPU && target->rival_is_hog && gil.holder == target->gil_rival;
    bool wants_gil = gil.holder && !holds_gil && *state != THREAD_STOPPED &&
                     (is_displaced ||
                      waits_for_gil(&gil, is_blocked ? &blocked : NULL, has_run || !is_asleep)) &&
                     !memory_number(target->memory, thread->inside_address, 1);

    frames->count = 0;
    if ((holds_gil || wants_gil) && target->is_collecting && *state != THREAD_STOPPED) {
        frames_add(frames, frame_of(FRAME_COLLECTION, ""));
        *state = THREAD_COLLECTING;
    } else if (wants_gil) {
        *state = THREAD_WAITING_FOR_GIL;
    }
    if (wants_gil) {
        python_add_frames(python, gil.holder, now_ns, frames);
        frames_add(frames, frame_of(FRAME_GIL, ""));
    } else if (*state != THREAD_COLLECTING) {
        add_driver_call(target, thread, files, frames);
        if (is_blocked && !(thread->python_state && (frames->count || target->spares_native)))
            add_native_frames(target, &blocked, files, frames);
    }
    if (thread->python_state && !python_add_frames(python, thread->python_state, now_ns, frames))
        return false;
    if (!frames->count)
        frames_add(frames, frame_of(FRAME_NATIVE, ""));
    /* A process that has ended has no memory, and must not pass for one in native code. */
    uint64_t known = target->identity ? target->offer.header : target->offer.python.runtime;
    return frames->count > 1 || memory_read(target->memory, known, &(char){0}, 1);
}

void target_close(struct target *target)
{
    replace_threads(target, NULL, 0);
    python_free(target->python);
    native_unwinder_free(target->native);
    descriptor_close(&target->memory);
    descriptor_close(&target->socket);
}
