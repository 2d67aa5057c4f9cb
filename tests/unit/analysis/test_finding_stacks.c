/* The stacks that each kind of finding carries, and what `stacks` says when there are none. */
#include "support/test.h"

#include <math.h>
#include <stdio.h>

#include "base/text.h"
#include "sources/stacks/tree.h"
#include "support/asking.h"

#define SCHEDULER "sglang/srt/managers/scheduler.py"
#define DETOKENIZER "sglang/srt/managers/detokenizer_manager.py"
#define ALL_REDUCE "ncclDevKernel_AllReduce_Sum_bf16"
#define IN_DRIVER "cuEventSynchronize:" FRAME_DRIVER_FILE " "

enum { SAMPLE_MS = 20, API_SERVER = 8, DETOKENIZING = 9 };

static struct story story;
static struct stack_tree *tree;

static int begin(void **state)
{
    (void)state;
    story_open(&story);
    story_record(&story, "run", NULL);
    return !(tree = stack_tree_new());
}

static int end(void **state)
{
    (void)state;
    stack_tree_free(tree);
    story_close(&story);
    return 0;
}

/* `stack` is "FUNCTION:FILE FUNCTION:FILE", innermost first; "tap:" and "gc:" are those frames. */
static void stay_in(uint64_t track, int64_t from_ms, int64_t to_ms, enum thread_state state,
                    enum gpu_queue_state gpu, const char *stack)
{
    static struct frames frames;
    char text[512], *rest = text;
    text_copy(text, sizeof(text), stack);
    frames.count = 0;
    for (char *file; (file = strsep(&rest, " "));) {
        const char *function = strsep(&file, ":");
        const char *special = strcmp(function, "tap") == 0 ? FRAME_TAP : FRAME_COLLECTION;
        struct frame frame = frame_of(*file ? function : special, file);
        frame.line = strstr(file, ".py") ? 88 : 0;
        frames_add(&frames, frame);
    }
    for (int64_t ms = from_ms + SAMPLE_MS / 2; ms < to_ms; ms += SAMPLE_MS) {
        struct stack_sample sample = {
            track, 0, STORY_START_NS + ms * NS_PER_MS, SAMPLE_MS * NS_PER_MS, state, gpu};
        sample.node = stack_tree_add(tree, &frames, track, sample.time_ns, &story.batch);
        batch_add_stack_sample(&story.batch, &sample);
    }
}

static void decode(uint64_t track, int64_t from_ms, int64_t to_ms)
{
    story_stretch(&story, (struct stretch){track, from_ms, to_ms, "gemm", 0.95, STEP_GRAPH, 10});
    stay_in(track, from_ms, to_ms, THREAD_RUNNING, GPU_WAITS, "usual:a.py");
}

/* The GPU has nothing from 8 s to 9 s, while requests are running. */
static void pause_in(enum thread_state state, const char *stack)
{
    story_track(&story, 1, "GPU-a", RANK_NONE);
    story_gauge(&story, "engine.running", 0, 16000, 8);
    decode(1, 0, 8000);
    story_stretch(&story, (struct stretch){1, 8000, 9000, NULL, 0, STEP_NONE, 0});
    stay_in(1, 8000, 9000, state, GPU_WAITS, stack);
    decode(1, 9000, 16000);
}

static void expect(const char *kind, const char *words)
{
    story_store(&story);
    story_ask(&story, "explain");
    assert_says(&story, "/findings/0/kind", kind);
    assert_contains(story_string(&story, "/findings/0/summary"), words);
}

TEST(a_host_stall_names_the_code_around_the_library)
{
    pause_in(THREAD_SLEEPING, "get:python3.12/queue.py apply_grammar_bitmask:vllm/utils.py");
    expect("host_stall", "100% of the wait is in apply_grammar_bitmask (utils.py:88), and 100% is "
                         "grammar");
    assert_says(&story, "/findings/0/stacks/0/state", "sleeping");
    assert_int_equal(story_length(&story, "/findings/0/stacks"), 1);
}

TEST(a_method_that_the_tap_wraps_keeps_its_own_activity)
{
    pause_in(THREAD_RUNNING, "process_batch_result:" SCHEDULER " tap: event_loop:" SCHEDULER);
    expect("host_stall", "process_batch_result (scheduler.py:88), and 100% is processing outputs");
}

TEST(a_thread_that_still_waits_for_an_idle_gpu_is_slow_to_wake)
{
    pause_in(THREAD_WAITING_FOR_CPU, IN_DRIVER "get_output:a.py");
    expect("host_stall", "the thread had yet to wake from its own wait in get_output (a.py:88)");
}

TEST(a_host_that_waits_for_the_gpu_is_not_called_the_limit)
{
    story_track(&story, 1, "GPU-a", RANK_NONE);
    story_stretch(&story, (struct stretch){1, 0, 16000, "gemm", 0.4, STEP_GRAPH, 10});
    stay_in(1, 0, 16000, THREAD_RUNNING, GPU_WAITS, IN_DRIVER "get_output:a.py");
    expect("host_bound", "the host was still waiting for it, in get_output");
    assert_contains(story_string(&story, "/findings/0/action"), "another process");
}

TEST(a_collection_is_no_host_stall)
{
    pause_in(THREAD_COLLECTING, "gc: schedule:" SCHEDULER);
    expect("gc_pause", "for a garbage collection, begun in schedule (scheduler.py:88)");
    assert_int_equal(story_length(&story, "/findings"), 1);
}

TEST(a_compile_stall_names_the_caller_of_the_compiler)
{
    pause_in(THREAD_SLEEPING, "wait:python3.12/subprocess.py compile:triton/compiler/compiler.py "
                              "top_k:vllm/v1/sample/ops.py");
    story_event(&story, 8990, (struct event){.kind = EVENT_MODULE_LOAD, .track = 1, .count = 1});
    expect("compile_stall", "100% of the wait is in top_k (ops.py:88), and 100% is compiling");
}

TEST(a_kernel_that_is_loaded_after_a_collection_is_no_compile_stall)
{
    pause_in(THREAD_COLLECTING, "gc: schedule:" SCHEDULER);
    story_event(&story, 8990, (struct event){.kind = EVENT_MODULE_LOAD, .track = 1, .count = 1});
    expect("gc_pause", "for a garbage collection");
    assert_int_equal(story_length(&story, "/findings"), 1);
}

/* The GPU has nothing from 8 s to 12 s, and then a module is loaded. */
static void stop_in_a_pause(int64_t from_ms, int64_t to_ms)
{
    story_track(&story, 1, "GPU-a", RANK_NONE);
    story_gauge(&story, "engine.running", 0, 20000, 8);
    story_gauge(&story, "process.stopped_ratio{pid=\"7\"}", from_ms, to_ms, 1);
    decode(1, 0, 8000);
    story_stretch(&story, (struct stretch){1, 8000, 12000, NULL, 0, STEP_NONE, 0});
    story_event(&story, 11990, (struct event){.kind = EVENT_MODULE_LOAD, .track = 1, .count = 1});
    decode(1, 12000, 20000);
}

TEST(a_kernel_that_is_loaded_after_a_stop_is_no_compile_stall)
{
    stop_in_a_pause(8000, 12000);
    expect("host_stall", "launched nothing for 4 s");
    assert_int_equal(story_length(&story, "/findings"), 1);
}

TEST(a_brief_stop_does_not_hide_a_compile_stall)
{
    stop_in_a_pause(9000, 10000);
    expect("compile_stall", "waited 4 s");
}

TEST(a_host_bound_engine_is_not_blamed_on_the_cause_of_a_pause)
{
    story_track(&story, 1, "GPU-a", RANK_NONE);
    story_gauge(&story, "engine.running", 0, 19000, 8);
    for (int64_t ms = 0; ms < 19000; ms += 11000) {
        story_stretch(&story, (struct stretch){1, ms, ms + 8000, "gemm", 0.5, STEP_GRAPH, 10});
        stay_in(1, ms, ms + 8000, THREAD_RUNNING, GPU_WAITS, "usual:a.py");
    }
    story_stretch(&story, (struct stretch){1, 8000, 11000, NULL, 0, STEP_NONE, 0});
    stay_in(1, 8000, 11000, THREAD_SLEEPING, GPU_WAITS, "once:a.py");
    expect("host_stall", "100% of the wait is in once");
    assert_says(&story, "/findings/1/kind", "host_bound");
    assert_contains(story_string(&story, "/findings/1/summary"), "100% of the wait is in usual");
}

TEST(a_straggler_has_the_stacks_of_its_own_rank)
{
    story_gauge(&story, "engine.running", 0, 12000, 8);
    for (uint64_t track = 1; track <= 3; track++) {
        bool lags = track == 2;
        story_track(&story, track, (char[]){'G', (char)('0' + track), 0}, (int32_t)track - 1);
        for (int64_t ms = 0; ms < 12000; ms += 20) {
            story_stretch(&story, (struct stretch){track, ms, ms + 10, "gemm", 1, STEP_GRAPH, 20});
            story_stretch(&story, (struct stretch){track, ms + 10, ms + 20, ALL_REDUCE,
                                                   lags ? 0.1 : 1, STEP_GRAPH, 20});
        }
        stay_in(track, 0, 12000, THREAD_RUNNING, GPU_WAITS, lags ? "only_here:a.py" : "usual:a.py");
    }
    expect("straggler", "its host is slow; 100% of the wait is in only_here (a.py:88)");
}

TEST(a_slow_front_end_names_the_busy_process_and_not_the_idle_one)
{
    story_track(&story, 1, "GPU-a", RANK_NONE);
    story_track(&story, API_SERVER, "", RANK_NONE);
    story_track(&story, DETOKENIZING, "", RANK_NONE);
    story_gauge(&story, "engine.running", 0, 20000, 8);
    story_counter(&story, "host.api_server_delay_seconds", 0, 10000, 0.01);
    story_counter(&story, "host.api_server_delay_seconds", 10000, 20000, 0.9);
    decode(1, 0, 20000);
    stay_in(API_SERVER, 0, 20000, THREAD_SLEEPING, GPU_HAS_WORK,
            "run:uvloop/__init__.py cmd:vllm/entrypoints/cli/serve.py");
    stay_in(DETOKENIZING, 0, 12000, THREAD_SLEEPING, GPU_HAS_WORK,
            "recv:zmq/socket.py sock_recv:sglang/io_struct.py event_loop:" DETOKENIZER);
    stay_in(DETOKENIZING, 12000, 20000, THREAD_RUNNING, GPU_HAS_WORK,
            "_grouped_batch_decode:" DETOKENIZER " tap: event_loop:" DETOKENIZER);
    expect("front_end_slow", "100% of its time is in _grouped_batch_decode "
                             "(detokenizer_manager.py:88), and 100% is detokenizing");
}

static void hang(uint64_t track, int32_t rank, int64_t sampled_until_ms, const char *stack)
{
    story_track(&story, track, (char[]){'G', (char)('0' + track), 0}, rank);
    story_stretch(&story, (struct stretch){track, 0, 8000, ALL_REDUCE, 0.95, STEP_GRAPH, 10});
    stay_in(track, 0, 8000, THREAD_RUNNING, GPU_HAS_WORK, "usual:a.py");
    stay_in(track, 8000, sampled_until_ms, THREAD_SLEEPING, GPU_HAS_WORK, stack);
    bool waits = text_starts_with(stack, IN_DRIVER);
    story_stretch(&story, (struct stretch){track, 8000, 20000, waits ? ALL_REDUCE : NULL, waits,
                                           STEP_NONE, 0});
    if (waits)
        story_event(&story, 8000,
                    (struct event){.kind = EVENT_STALLED,
                                   .track = track,
                                   .duration_ns = 12 * NS_PER_S,
                                   .count = 1,
                                   .subject = "gemm",
                                   .detail = ALL_REDUCE});
}

/* SIGKILL took the last samples of two ranks with it. */
TEST(a_hang_has_each_rank_s_last_stack_and_the_absent_rank_first)
{
    hang(1, 0, 20000, IN_DRIVER "get_output:a.py");
    hang(2, 1, 17500, "load_adapter:a.py");
    hang(3, 2, 9000, IN_DRIVER "sample:a.py");
    expect("hang", "; rank 1 was last in load_adapter (a.py:88)");
    assert_int_equal(story_length(&story, "/findings/0/stacks"), 3);
    assert_says(&story, "/findings/0/stacks/1/function", "get_output");
    assert_says(&story, "/findings/0/stacks/2/function", "sample");
    assert_near(&story, "/findings/0/stacks/2/rank", 2);
}

TEST(a_hang_without_ranks_speaks_of_the_host)
{
    hang(1, RANK_NONE, 20000, IN_DRIVER "get_output:a.py");
    expect("hang", "; the host was last in get_output (a.py:88)");
}

TEST(an_answer_without_samples_says_why)
{
    static const char *const cases[][2] = {{NULL, "traces have none"},
                                           {"on", "Sampling is on"},
                                           {"off", "--host-stacks off"},
                                           {"agent", "by 'warpwatch agent'"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char id[8], request[64];
        snprintf(id, sizeof(id), "run%zu", i);
        story_record(&story, id, NULL);
        if (cases[i][0])
            labels_set(&story.recording.facts, STACKS_FACT, cases[i][0]);
        story_track(&story, 1, "GPU-a", RANK_NONE);
        story_stretch(&story, (struct stretch){1, 0, 1000, "gemm", 0.95, STEP_GRAPH, 10});
        story_store(&story);
        snprintf(request, sizeof(request), "stacks?recording=%s", id);
        story_ask(&story, request);
        assert_contains(story_string(&story, "/why_empty"), cases[i][1]);
    }
}

#define STORY(name) cmocka_unit_test_setup_teardown(name, begin, end)

int main(void)
{
    const struct CMUnitTest tests[] = {
        STORY(a_host_stall_names_the_code_around_the_library),
        STORY(a_method_that_the_tap_wraps_keeps_its_own_activity),
        STORY(a_thread_that_still_waits_for_an_idle_gpu_is_slow_to_wake),
        STORY(a_host_that_waits_for_the_gpu_is_not_called_the_limit),
        STORY(a_collection_is_no_host_stall),
        STORY(a_compile_stall_names_the_caller_of_the_compiler),
        STORY(a_kernel_that_is_loaded_after_a_collection_is_no_compile_stall),
        STORY(a_kernel_that_is_loaded_after_a_stop_is_no_compile_stall),
        STORY(a_brief_stop_does_not_hide_a_compile_stall),
        STORY(a_host_bound_engine_is_not_blamed_on_the_cause_of_a_pause),
        STORY(a_straggler_has_the_stacks_of_its_own_rank),
        STORY(a_slow_front_end_names_the_busy_process_and_not_the_idle_one),
        STORY(a_hang_has_each_rank_s_last_stack_and_the_absent_rank_first),
        STORY(a_hang_without_ranks_speaks_of_the_host),
        STORY(an_answer_without_samples_says_why),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
