/* A program that profiles itself twice as PyTorch does, and fails unless its profiler gets exactly
 * the kernels that ran meanwhile, in its own clock. Its options:
 *
 * - subscribe=1: it subscribes first, and unsubscribes and finalises after each profile
 * - clock=0: it gives CUPTI no clock
 * - flush=0: it does not ask for its last records, and waits for them
 * - chained=1: with flush=0, the callback for a profile's last records begins the next one
 * - first=1: it has begun to profile before its first GPU work
 * - by_handle=1: it reaches CUPTI through dlsym(), past every preloaded library */
#include <dlfcn.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "probe/exact/library.h"
#include "standins/cuda/workload/workload.h"

enum { BUFFER_BYTES = 1 << 20, LAUNCHES = 100, OVERHEAD_KIND = 17, RESOURCE_DOMAIN = 3 };

static struct cupti own;
static void *subscriber;
static _Atomic int64_t began, records, callbacks, buffers;
static _Atomic bool chaining;

static uint64_t ticks(void)
{
    struct timespec wall;
    clock_gettime(CLOCK_REALTIME, &wall);
    return option("clock", 1) ? 3 * (uint64_t)now_ns()
                              : (uint64_t)(wall.tv_sec * 1000 * MILLISECOND + wall.tv_nsec);
}

static void lend(uint8_t **buffer, size_t *size, size_t *most_records)
{
    *buffer = malloc(*size = BUFFER_BYTES);
    *most_records = 0;
    buffers++;
}

static bool is_profiled(const uint8_t *record)
{
    const char *name;
    int64_t start;
    memcpy(&name, record + CUPTI_NAME_AT, sizeof(name));
    memcpy(&start, record + CUPTI_START_AT, sizeof(start));
    return record[0] == CUPTI_KERNEL && strstr(name, "gemm") &&
           start > began - 1000 * MILLISECOND && start < (int64_t)ticks() + 1000 * MILLISECOND;
}

/* Like NVIDIA's samples, it frees whatever it is given. */
static void take_back(void *context, uint32_t stream, uint8_t *buffer, size_t size, size_t used)
{
    for (uint8_t *record = NULL; own.next_record(buffer, used, &record) == CUPTI_OK;)
        records += is_profiled(record);
    free(buffer);
    if (atomic_exchange(&chaining, false))
        EXPECT(CUPTI_OK, own.enable(CUPTI_KERNEL));
}

static void on_callback(void *data, int domain, uint32_t id, const void *details)
{
    callbacks += data == &own;
}

static void start_profile(void)
{
    began = (int64_t)ticks();
    records = callbacks = 0;
    if (option("subscribe", 0)) {
        EXPECT(CUPTI_OK, own.subscribe(&subscriber, on_callback, &own));
        EXPECT(CUPTI_OK, own.enable_callback(1, subscriber, RESOURCE_DOMAIN, 1));
        EXPECT(1, (int)callbacks);
    }
    if (option("clock", 1))
        EXPECT(CUPTI_OK, own.set_clock(ticks));
    EXPECT(CUPTI_OK, own.set_buffers(lend, take_back));
    EXPECT(CUPTI_OK, own.enable(CUPTI_KERNEL));
    EXPECT(CUPTI_OK, own.enable(OVERHEAD_KIND));
}

static void stop_profile(void)
{
    if (option("disable", 1)) {
        EXPECT(CUPTI_OK, own.disable(CUPTI_KERNEL));
        EXPECT(CUPTI_OK, own.disable(OVERHEAD_KIND));
    }
    if (option("flush", 1))
        EXPECT(CUPTI_OK, own.flush(CUPTI_FLUSH_FORCED));
    while (!option("flush", 1) && records < LAUNCHES)
        sleep_us(10000);
    if (!option("by_handle", 0)) /* or a flush of the probe's may be under way */
        EXPECT(LAUNCHES, (int)records);
    if (option("subscribe", 0)) {
        EXPECT(CUPTI_OK, own.unsubscribe(subscriber));
        EXPECT(CUPTI_OK, own.finalize());
    }
}

static void run_phase(struct lane *lane, enum kernel kernel)
{
    for (int i = 0; i < LAUNCHES; i++) {
        lane_launch(lane, kernel, 2000);
        lane_finish(lane);
    }
}

/* Launches now and then until a line comes, by which the test says that it has seen one. */
static void await_recording(struct lane *lane, enum kernel kernel)
{
    do
        lane_launch(lane, kernel, 1000);
    while (poll(&(struct pollfd){STDIN_FILENO, POLLIN, 0}, 1, 20) == 0);
    lane_finish(lane);
    EXPECT('\n', getchar());
    puts("seen");
    fflush(stdout);
}

static void await_chained_profile(struct lane *lane)
{
    records = buffers = 0;
    for (uint64_t time = 0; !buffers || time < (uint64_t)began; own.timestamp(&time)) {
        lane_launch(lane, ACTIVATION, 1000);
        lane_finish(lane);
    }
}

static void *find(void *library, const char *symbol)
{
    void *first = option("by_handle", 0) ? NULL : dlsym(RTLD_DEFAULT, symbol);
    return first ? first : dlsym(library, symbol);
}

static uint64_t profiler(void)
{
    void *library = dlopen("libcupti.so.13", RTLD_NOW);
#define X(field, symbol, parameters) own.field = find(library, symbol);
    CUPTI_FUNCTIONS(X)
    if (option("first", 0))
        start_profile();
    struct lane lane = lane_open(0);
    await_recording(&lane, NORM);
    for (int round = 0; round < 2; round++) {
        if (round > 0 && option("chained", 0))
            await_chained_profile(&lane);
        else if (round > 0 || !option("first", 0))
            start_profile();
        run_phase(&lane, GEMM);
        chaining = round == 0 && option("chained", 0);
        stop_profile();
    }
    await_recording(&lane, ACTIVATION);
    run_phase(&lane, ATTENTION);
    return lane.expected;
}

const struct scenario profiler_scenarios[] = {{"profiler", profiler}, {0}};
