/* Scenarios that behave like an inference engine. Their options:
 *
 * steps=N or seconds=N   how long to go on      gpu=N           which GPU
 * layers=N               the size of a step     attention_us=N  the time of each attention kernel
 * host_us=N              idle between steps     hold=1          a checkpoint before the exit */
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

#include "standins/cuda/workload/workload.h"

uint64_t run_steps(struct lane *lane, const struct replayable *graph)
{
    long seconds = option("seconds", 0), steps = option("steps", 100);
    int64_t end_ns = now_ns() + seconds * 1000 * MILLISECOND;
    for (long step = 0; seconds ? now_ns() < end_ns : step < steps; step++) {
        if (graph)
            lane_replay(lane, graph);
        else
            launch_layers(lane);
        lane_finish(lane);
        sleep_us(option("host_us", 0));
    }
    return lane->expected;
}

void capture_step(struct lane *lane, struct replayable *out, unsigned long long flags)
{
    lane_begin_capture(lane, out);
    launch_layers(lane);
    lane_end_capture(lane, out);
    CU(cuGraphInstantiateWithFlags(&out->executable, out->graph, flags));
}

static uint64_t eager(void)
{
    struct lane lane = lane_open((int)option("gpu", 0));
    return run_steps(&lane, NULL);
}

static uint64_t decode(void)
{
    struct lane lane = lane_open((int)option("gpu", 0));
    struct replayable step;
    capture_step(&lane, &step, 0);
    CU(cuGraphDestroy(step.graph));
    return run_steps(&lane, &step);
}

/* After its steps, a collective that takes hang_ms, with work queued behind it. */
static uint64_t hang(void)
{
    struct lane lane = lane_open((int)option("gpu", 0));
    run_steps(&lane, NULL);
    lane_launch(&lane, ALL_REDUCE, option("hang_ms", 3600000) * 1000);
    lane_launch(&lane, NORM, 10);
    if (option("stop", 0))
        raise(SIGSTOP);
    return lane_finish(&lane);
}

/* After its steps, it stops with timed work under way. */
static uint64_t stops(void)
{
    struct lane lane = lane_open(0);
    run_steps(&lane, NULL);
    for (int i = 0; i < 3; i++)
        lane_launch(&lane, ALL_REDUCE, 20000);
    raise(SIGSTOP);
    return lane_finish(&lane);
}

/* For each line "NAME COUNT" of its input, launches that kernel so many times, and prints the
 * stamps so far. */
static uint64_t on_demand(void)
{
    struct lane lane = lane_open(0);
    char name[64], count[16];
    while (scanf("%63s %15s", name, count) == 2) {
        cu_handle function;
        CU(cuModuleGetFunction(&function, lane.module, name));
        for (long left = strtol(count, NULL, 10); left-- > 0;) {
            lane_launch_function(&lane, function, option("kernel_us", 100));
            if (left % 16 == 0)
                lane_finish(&lane);
        }
        printf("stamps %" PRIu64 "\n", standin_stamps());
        fflush(stdout);
    }
    return lane.expected;
}

const struct scenario engine_scenarios[] = {{"eager", eager},         {"decode", decode},
                                            {"hang", hang},           {"stops", stops},
                                            {"on_demand", on_demand}, {0}};
