/* The parts of the stack sampler that need no other process. */
#include "support/test.h"

#include <math.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "analysis/stacks/stacks.h"
#include "model/metric.h"
#include "sources/stacks/gpu_history.h"
#include "sources/stacks/pacing.h"
#include "sources/stacks/python.h"
#include "sources/stacks/tree.h"

#define START_NS (20000 * NS_PER_DAY)

TEST(a_name_is_kept_only_if_its_file_has_it)
{
    const char *folder = test_folder();
    char path[PATH_MAX], absent[PATH_MAX];
    test_put(folder, "site-packages/vllm/core.py", "class Core:\n    def step_once(self): pass\n");
    snprintf(path, sizeof(path), "%s/site-packages/vllm/core.py", folder);
    snprintf(absent, sizeof(absent), "%s/Core.py", folder);
    struct source_files files = {.texts = names_new(64, 4096)};

    struct frame frame = source_files_frame(&files, path, "Core.step_once.<locals>.<lambda>");
    assert_string_equal(frame.function, "Core.step_once.<locals>.<lambda>");
    assert_string_equal(frame.file, "vllm/core.py");
    char command[PATH_MAX], notes[PATH_MAX];
    snprintf(command, sizeof(command), "%s/serve", folder);
    snprintf(notes, sizeof(notes), "%s/notes", folder);
    test_put(folder, "serve", "#!/usr/bin/env python3\ndef main(): pass\n");
    test_put(folder, "notes", "python main\n");
    assert_string_equal(source_files_frame(&files, command, "main").function, "main");

    const char *const refused[][2] = {
        {notes, "main"},       {path, "secret"}, {path, "step"},
        {path, "Core.secret"}, {path, ""},       {path, "class Core"},
        {path, "<secret>"},    {absent, "Core"}, {"<template>", "Core"},
        {"/dev/zero", "Core"}};
    for (size_t i = 0; i < COUNT_OF(refused); i++) {
        frame = source_files_frame(&files, refused[i][0], refused[i][1]);
        assert_string_equal(frame.function, FRAME_GENERATED);
        assert_string_equal(frame.file, "");
    }
    source_files_free(&files);
    names_free(files.texts);
}

TEST(lines_are_read_from_both_kinds_of_table)
{
    const uint8_t pairs[] = {4, 1, 6, 2, 2, 128, 4, 0xff};
    const int32_t lines[] = {11, 11, 13, 13, 13, 13, 12, 12};
    for (size_t i = 0; i < COUNT_OF(lines); i++)
        assert_int_equal(python_line(10, pairs, sizeof(pairs), 10, 2 * (int64_t)i), lines[i]);

    /* One unit on the same line, two on the next, and one 40 lines back. */
    const uint8_t entries[] = {0x80, 0, 0xd9, 4, 8, 0xe8, 0x51, 0x01};
    const int32_t later[] = {100, 101, 101, 61};
    for (size_t i = 0; i < COUNT_OF(later); i++)
        assert_int_equal(python_line(12, entries, sizeof(entries), 100, 2 * (int64_t)i), later[i]);
}

/* The address of a word in the second page. */
static uint64_t at(uint64_t word)
{
    return 4096 + 8 * word;
}

TEST(a_thread_is_not_taken_for_one_that_it_is_starting)
{
    enum { RUNTIME = 1, INTERPRETER, NEW = 4, OLD = 6, PTHREAD = 8, THREAD_ID = 77 };
    const uint64_t words[512] = {
        [RUNTIME] = at(INTERPRETER), [INTERPRETER] = at(NEW), [NEW] = at(OLD),
        [NEW + 1] = at(PTHREAD),     [OLD + 1] = at(PTHREAD), [PTHREAD] = THREAD_ID};
    struct python_process process = {
        memfd_create("memory", 0), {.runtime = at(RUNTIME)}, {.thread_pthread = 8}};
    assert_int_equal(pwrite(process.memory, words, sizeof(words), 4096), sizeof(words));
    struct python *python = python_new(&process, NULL);
    assert_int_equal(python_find_thread(python, THREAD_ID), at(OLD));
    assert_int_equal(python_find_thread(python, THREAD_ID + 1), 0);
    python_free(python);
    close(process.memory);
}

/* Stalls take a fifth of the time and get most of the samples. */
TEST(dense_sampling_neither_biases_the_time_nor_passes_the_budget)
{
    for (int64_t cost_ns = 20 * NS_PER_US; cost_ns < NS_PER_MS; cost_ns *= 4) {
        struct sampling_budget budget = sampling_budget_full();
        struct pace pace = {0};
        int64_t weights_ns[URGENCIES] = {0}, used_ns = 0, samples = 0, now_ns = START_NS;
        while (now_ns < START_NS + 600 * NS_PER_S) {
            enum urgency urgency = now_ns / (400 * NS_PER_MS) % 5 ? URGENCY_BUSY : URGENCY_STALLED;
            int64_t weight_ns = pace_look(&pace, urgency, now_ns, &budget);
            int64_t wait_ns = pace_wait_ns(&pace, &budget), spent_ns = weight_ns ? cost_ns : 0;
            weights_ns[urgency] += weight_ns;
            samples += weight_ns > 0;
            used_ns += spent_ns;
            sampling_budget_charge(&budget, wait_ns, spent_ns);
            now_ns += wait_ns;
        }
        assert_in_range(weights_ns[URGENCY_STALLED] / NS_PER_S, 108, 126);
        assert_in_range(weights_ns[URGENCY_BUSY] / NS_PER_S, 470, 490);
        assert_true(used_ns < 5 * NS_PER_S && samples < 600 * 80);
    }
}

/* An engine and its API server, both busy, in a virtual machine that is slow to wake a thread. */
TEST(costly_looks_leave_steady_samples_of_like_weight)
{
    for (int64_t look_ns = 20 * NS_PER_US; look_ns < 200 * NS_PER_US; look_ns *= 2) {
        struct sampling_budget budget = sampling_budget_full();
        struct pace paces[2] = {0};
        int64_t used_ns = 0, now_ns = START_NS;
        double sum = 0, squares = 0;
        while (now_ns < START_NS + 600 * NS_PER_S) {
            int64_t spent_ns = look_ns;
            for (size_t i = 0; i < COUNT_OF(paces); i++) {
                double weight_ns = (double)pace_look(&paces[i], URGENCY_BUSY, now_ns, &budget);
                spent_ns += weight_ns > 0 ? 200 * NS_PER_US : 0;
                sum += i ? 0 : weight_ns;
                squares += i ? 0 : weight_ns * weight_ns;
            }
            int64_t wait_ns = pace_wait_ns(paces, &budget);
            sampling_budget_charge(&budget, wait_ns, spent_ns);
            used_ns += spent_ns;
            now_ns += wait_ns;
        }
        /* As many samples of equal weight would give shares as exact. */
        assert_true(sum * sum / squares >= 600 * 8);
        assert_in_range(llround(sum / NS_PER_S), 595, 601);
        assert_true(used_ns < 5 * NS_PER_S);
    }
}

TEST(ever_new_stacks_cannot_fill_the_store)
{
    static struct frames frames = {.count = 20};
    struct stack_tree *tree = stack_tree_new();
    uint64_t seed = 1;
    size_t nodes = 0;
    for (int64_t i = 0; i < 20000; i++) {
        struct batch batch = {0};
        for (size_t place = 0; place < frames.count; place++) {
            frames.items[place] = frame_of("f", "a.py");
            frames.items[place].line = (int32_t)test_random_between(&seed, 1, 1000);
        }
        assert_true(stack_tree_add(tree, &frames, 1, START_NS + i * 20 * NS_PER_MS, &batch));
        nodes += batch.stack_nodes.count;
        batch_clear(&batch);
    }
    assert_in_range(nodes, 12000, 13000);
    stack_tree_free(tree);
}

static int discard(struct sink *sink, struct batch *batch, struct error *err)
{
    (void)sink, (void)err;
    batch_clear(batch);
    return 0;
}

static int resolved(struct gpu_history *history, int64_t at_ms, bool overdue)
{
    struct stack_sample sample = {0x101, .time_ns = START_NS + at_ms * NS_PER_MS, .gpu = GPU_QUIET};
    return gpu_history_resolve(history, &sample, true, overdue) ? (int)sample.gpu : -1;
}

TEST(a_sample_learns_what_the_gpu_had_queued_at_its_instant)
{
    struct sink next = {.series = names_new(16, 1024), .submit = discard};
    struct gpu_history *history = gpu_history_new(&next);
    struct sink *sink = gpu_history_sink(history);
    struct batch batch = {0};
    batch_add_track(&batch, &(struct track){.key = 0x101});
    for (int64_t i = 0; i < 30; i++) {
        struct bucket bucket = {START_NS + i * BUCKET_NS, BUCKET_NS,
                                .queued_bits = i ? 0 : UINT32_MAX};
        bucket.totals[TOTAL_OBSERVED_NS] = BUCKET_NS;
        bucket.totals[i ? TOTAL_QUIET_NS : TOTAL_QUEUED_NS] = i ? BUCKET_NS : BUCKET_NS / 2;
        batch_add_bucket(&batch, 0x101, &bucket);
    }
    sink->submit(sink, &batch, NULL);
    assert_int_equal(resolved(history, 4, false), GPU_HAS_WORK);
    assert_int_equal(resolved(history, 6, false), GPU_QUIET); /* the engine may be starting */
    assert_int_equal(resolved(history, 50, false), GPU_QUIET);
    assert_int_equal(resolved(history, 400, false), -1);

    uint32_t running = names_intern_string(next.series, metrics[METRIC_RUNNING].name);
    for (int64_t i = 0; i < 3; i++)
        batch_add_sample(&batch,
                         &(struct sample){running, START_NS + i * 100 * NS_PER_MS, 0, i < 2});
    sink->submit(sink, &batch, NULL);
    assert_int_equal(resolved(history, 50, false), GPU_WAITS);
    assert_int_equal(resolved(history, 6, false), GPU_WAITS);
    assert_int_equal(resolved(history, 150, false), GPU_NO_REQUESTS);
    assert_int_equal(resolved(history, 250, false), -1);
    assert_int_equal(resolved(history, 250, true), GPU_NO_REQUESTS);
    gpu_history_free(history);
    names_free(next.series);
}

TEST(frames_of_real_engines_have_their_activities)
{
    static const struct {
        const char *function, *file;
        enum host_activity activity;
    } cases[] = {
        {"Scheduler.schedule", "vllm/v1/core/sched/scheduler.py", HOST_SCHEDULING},
        {"GPUModelRunner._prepare_inputs", "vllm/v1/worker/gpu_model_runner.py",
         HOST_PREPARING_INPUTS},
        {"Sampler.forward", "vllm/v1/sample/sampler.py", HOST_SAMPLING},
        {"apply_grammar_bitmask", "vllm/v1/structured_output/utils.py", HOST_GRAMMAR},
        {"FastIncrementalDetokenizer.decode_next", "vllm/v1/engine/detokenizer.py",
         HOST_DETOKENIZING},
        {"EngineCoreProc._process_input_queue", "vllm/v1/engine/core.py", HOST_IDLE},
        {"Qwen2Model.forward", "vllm/model_executor/models/qwen2.py", HOST_LAUNCHING},
        {"Scheduler.get_next_batch_to_run", "sglang/srt/managers/scheduler.py", HOST_SCHEDULING},
        {"compile", "triton/compiler/compiler.py", HOST_COMPILING},
        {"CompiledKernel.launch_metadata", "triton/compiler/compiler.py", HOST_OTHER},
        {"Logger.info", "python3.12/logging/__init__.py", HOST_LOGGING},
        {"server_context::update_slots", "llama-server", HOST_SCHEDULING},
        {FRAME_COLLECTION, "", HOST_COLLECTING},
        {"run_method", "vllm/v1/serial_utils.py", HOST_OTHER},
        {"cuEventSynchronize", FRAME_DRIVER_FILE, HOST_WAITING_FOR_GPU},
        {"run_busy_loop", "vllm/v1/engine/core.py", HOST_OTHER},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct stack_frame frame = {cases[i].function, cases[i].file, 1, 0};
        assert_string_equal(host_activity_name(frame_meaning_of(&frame).activity),
                            host_activity_name(cases[i].activity));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_name_is_kept_only_if_its_file_has_it),
        cmocka_unit_test(lines_are_read_from_both_kinds_of_table),
        cmocka_unit_test(a_thread_is_not_taken_for_one_that_it_is_starting),
        cmocka_unit_test(dense_sampling_neither_biases_the_time_nor_passes_the_budget),
        cmocka_unit_test(costly_looks_leave_steady_samples_of_like_weight),
        cmocka_unit_test(ever_new_stacks_cannot_fill_the_store),
        cmocka_unit_test(a_sample_learns_what_the_gpu_had_queued_at_its_instant),
        cmocka_unit_test(frames_of_real_engines_have_their_activities),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
