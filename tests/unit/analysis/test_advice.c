/* Each piece of advice is followed on the simulated engine, and must give what it promised. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "support/batching_engine.h"
#include "support/test.h"
#include "surfaces/api/tuning_gauges.h"

static const struct served_traffic chat = {
    .clients = 48, .prompt_tokens = 400, .output_tokens = 300, .seconds = 30};

static struct story story;

static struct served advise_on(struct server_flags flags, struct served_traffic traffic,
                               const char *request)
{
    if (story.kernels)
        story_close(&story);
    story_open(&story);
    struct served served = serve_traffic(&story, flags, traffic);
    story_ask(&story, request);
    return served;
}

/* The number after the flag in the first piece of advice. */
static double advised(const char *kind, const char *change)
{
    assert_says(&story, "/advice/0/kind", kind);
    const char *text = story_string(&story, "/advice/0/change");
    assert_contains(text, change);
    return strtod(strstr(text, change) + strlen(change), NULL);
}

static void assert_promised(double gain)
{
    assert_true(gain > 0.04);
    assert_in_range(llround(1000 * gain),
                    llround(1000 * story_number(&story, "/advice/0/expected_gain/low")),
                    llround(1000 * story_number(&story, "/advice/0/expected_gain/high")));
}

static void assert_faster_as_promised(struct served before, struct server_flags flags,
                                      struct served_traffic traffic)
{
    assert_promised(
        serve_traffic(NULL, flags, traffic).tokens_per_second / before.tokens_per_second - 1);
}

TEST(a_well_tuned_engine_has_nothing_worth_changing)
{
    struct served served = advise_on((struct server_flags){0}, chat, "advise");
    assert_int_equal(story_length(&story, "/advice"), 0);
    assert_says(&story, "/nothing_worth_changing", "true");
    assert_says(&story, "/efficiency/decode/bound_by", "memory");
    assert_says(&story, "/efficiency/prefill/bound_by", "compute");
    /* 15.0 GB at 3.35 TB/s, and a cache that the simulation reads at 2.7 TB/s. */
    assert_near(&story, "/efficiency/decode/matmul/floor_ns", 4.4804e6);
    assert_in_range(
        llround(100 * story_number(&story, "/efficiency/decode/attention/share_of_limit")), 70, 81);
    assert_near(&story, "/gpu_time/tokens_per_gpu_second", served.tokens_per_second);

    double sum_ns = 0;
    for (size_t i = 0; i < story_length(&story, "/gpu_time/parts"); i++) {
        char pointer[64];
        snprintf(pointer, sizeof(pointer), "/gpu_time/parts/%zu/time_ns", i);
        sum_ns += story_number(&story, pointer);
    }
    assert_true(sum_ns == 30e9);
    assert_contains(story_show(&story, "advise"), "Nothing worth changing.");
    assert_contains(story_show(&story, "report"), "of the GPU's limit");
}

TEST(graphs_that_are_off)
{
    struct served before = advise_on((struct server_flags){.eager = true}, chat, "advise");
    advised("graphs_off", "Remove --enforce-eager");
    assert_faster_as_promised(before, (struct server_flags){0}, chat);
}

TEST(graphs_that_are_too_small)
{
    struct served before = advise_on((struct server_flags){.largest_graph = 16}, chat, "advise");
    int size = (int)advised("graphs_too_small", "--max-cudagraph-capture-size ");
    assert_faster_as_promised(before, (struct server_flags){.largest_graph = size}, chat);
}

TEST(padding_to_one_large_graph)
{
    struct served before = advise_on((struct server_flags){.only_graph = 512}, chat, "advise");
    advised("padding", "--cudagraph-capture-sizes 1 2 4 8 16 32 48");
    assert_faster_as_promised(before, (struct server_flags){0}, chat);
}

TEST(a_kv_cache_that_is_too_small)
{
    struct served before = advise_on((struct server_flags){.cache_bytes = 1e9}, chat, "advise");
    double bytes = advised("kv_cache_too_small", "--kv-cache-memory-bytes ");
    assert_says(&story, "/advice/0/changes_answers", "false");
    assert_faster_as_promised(before, (struct server_flags){.cache_bytes = bytes}, chat);
}

TEST(a_full_gpu_can_only_quantize_its_cache)
{
    struct served_traffic documents = {
        .clients = 200, .prompt_tokens = 4000, .output_tokens = 800, .seconds = 60};
    advise_on((struct server_flags){.cache_bytes = 60e9}, documents, "advise?token-latency=1s");
    advised("kv_cache_too_small", "--kv-cache-dtype fp8");
    assert_says(&story, "/advice/0/changes_answers", "true");
}

/* Ten seconds of steps of 40 ms. Every fourth holds a prompt, of so many times 256 tokens. */
static void record_steps(void (*change)(struct step *step), int64_t prompt_factor)
{
    story_close(&story);
    story_open(&story);
    story_record(&story, "run", NULL);
    story_track(&story, 1, "GPU-1", RANK_NONE);
    story_stretch(&story, (struct stretch){1, 0, 10000, "gemm", 0.5, STEP_GRAPH, 40});
    for (int64_t i = 0; i < 250; i++) {
        bool prefill = i % 4 == 0, is_long = i % 16 == 0;
        struct step step = step_blank();
        step.start_ns = STORY_START_NS + i * 40 * NS_PER_MS;
        step.form = prefill ? STEP_EAGER : STEP_GRAPH;
        step.phase = prefill ? PHASE_PREFILL : PHASE_DECODE;
        step.duration_ns = (prefill ? 40 : 5) * NS_PER_MS;
        step.values[STEP_GPU_NS] = (prefill ? 9 : 5) * NS_PER_MS;
        step.values[STEP_TOKENS] = 8 + (is_long ? 256 * prompt_factor : prefill ? 256 : 0);
        step.values[STEP_REQUESTS] = 8 + prefill;
        step.values[STEP_CONTEXT_TOKENS] = 8000;
        if (change && is_long)
            change(&step);
        batch_add_step(&story.batch, 1, &step);
    }
}

/* Half of the prompt tokens are new, and each prompt adds 4 ms of kernels and 31 ms of launches. */
TEST(work_that_is_redone_is_a_part_of_the_prefills_kernels)
{
    record_steps(NULL, 1);
    story_counter(&story, "engine.preemptions", 0, 10000, 5);
    story_counter(&story, "engine.prompt_tokens", 0, 10000, 6.3 * 128);
    story_store(&story);
    story_ask(&story, "advise");
    assert_says(&story, "/gpu_time/parts/2/part", "redone");
    assert_near(&story, "/gpu_time/parts/2/time_ns", 63 * 4e6 / 2);
}

static void compute_for_long(struct step *step)
{
    step->duration_ns = step->values[STEP_GPU_NS] = 400 * NS_PER_MS;
    step->values[STEP_MATMUL_NS] = 150 * NS_PER_MS;
    step->values[STEP_ATTENTION_NS] = NS_PER_MS;
}

static void wait_for_a_rank(struct step *step)
{
    compute_for_long(step);
    step->values[STEP_MATMUL_NS] = 8 * NS_PER_MS;
}

TEST(a_step_that_is_slow_for_another_reason_needs_no_smaller_chunks)
{
    record_steps(compute_for_long, 16);
    story_store(&story);
    assert_contains(story_show(&story, "advise"), "prefill chunks");
    record_steps(wait_for_a_rank, 16);
    story_store(&story);
    assert_null(strstr(story_show(&story, "advise"), "prefill chunks"));
}

TEST(work_that_is_queued_and_does_not_run_is_no_kernels_time)
{
    record_steps(NULL, 1);
    for (size_t i = 0; i < story.batch.buckets.count; i++)
        story.batch.buckets.items[i].bucket.totals[TOTAL_QUEUED_NS] = BUCKET_NS;
    story_store(&story);
    story_ask(&story, "advise");
    assert_says(&story, "/gpu_time/parts/0/part", "kernels");
    assert_near(&story, "/gpu_time/parts/0/share", 0.5);
    assert_says(&story, "/gpu_time/parts/1/part", "queued");
}

TEST(a_batch_limit_that_binds)
{
    struct served before = advise_on((struct server_flags){.batch_limit = 8}, chat, "advise");
    int limit = (int)advised("batch_limit", "--max-num-seqs ");
    assert_faster_as_promised(before, (struct server_flags){.batch_limit = limit}, chat);
}

TEST(a_host_that_does_not_overlap)
{
    struct served before = advise_on((struct server_flags){.serial_host = true}, chat, "advise");
    advised("host_bound", "Remove --no-async-scheduling");
    assert_faster_as_promised(before, (struct server_flags){0}, chat);
}

TEST(prefill_chunks_that_stall_decodes)
{
    struct served_traffic documents = {
        .clients = 12, .prompt_tokens = 9000, .output_tokens = 200, .seconds = 50};
    struct served before =
        advise_on((struct server_flags){.chunk_tokens = 16384}, documents, "advise");
    int chunk = (int)advised("prefill_chunks", "--max-num-batched-tokens ");
    struct served after =
        serve_traffic(NULL, (struct server_flags){.chunk_tokens = chunk}, documents);
    assert_promised(1 - after.p99_gap_ns / before.p99_gap_ns);
    assert_true(after.tokens_per_second > 0.95 * before.tokens_per_second);
}

TEST(the_load_at_a_latency_is_foretold_from_half_of_it)
{
    struct served_traffic traffic = {
        .requests_per_second = 40, .prompt_tokens = 500, .output_tokens = 200, .seconds = 60};
    char request[64];
    snprintf(request, sizeof(request), "advise?token-latency=%.0fus",
             serve_traffic(NULL, (struct server_flags){0}, traffic).mean_gap_ns / 1e3);
    traffic.requests_per_second = 20;
    advise_on((struct server_flags){0}, traffic, request);
    assert_in_range(llround(story_number(&story, "/room/most/requests_per_second")), 34, 46);
    assert_says(&story, "/room/most/extrapolated", "true");
    assert_says(&story, "/room/runs_out_first", "compute");

    advise_on((struct server_flags){.cache_bytes = 7e9}, traffic, request);
    assert_says(&story, "/room/runs_out_first", "kv_cache");
}

TEST(a_window_with_a_long_queue_has_no_room)
{
    struct server_flags flags = {.batch_limit = 32};
    struct served_traffic traffic = {
        .clients = 96, .prompt_tokens = 500, .output_tokens = 200, .seconds = 25};
    advise_on(flags, traffic, "advise");
    traffic = (struct served_traffic){0, 2, 500, 200, .seconds = 45, .first_second = 25};
    serve_traffic(&story, flags, traffic);
    story_ask(&story, "advise?last=70s");
    assert_float_equal(story_number(&story, "/room/most/factor"), 1, 0.01);
    assert_says(&story, "/room/runs_out_first", "batch_limit");
    story_ask(&story, "advise?last=30s");
    assert_true(story_number(&story, "/room/most/factor") > 3);
}

TEST(a_restarted_engine_is_one_replica)
{
    struct served_traffic traffic = {
        .requests_per_second = 5, .prompt_tokens = 500, .output_tokens = 200, .seconds = 35};
    advise_on((struct server_flags){0}, traffic, "advise");
    double factor = story_number(&story, "/room/most/factor");
    traffic.first_second = traffic.seconds;
    serve_traffic(&story, (struct server_flags){0}, traffic);
    story_ask(&story, "advise?last=70s");
    assert_float_equal(story_number(&story, "/room/most/factor"), factor, 0.05 * factor);
    assert_int_equal(story_length(&story, "/advice"), 0);
}

TEST(a_flag_that_was_changed_since_is_not_advised_on)
{
    struct served_traffic traffic = chat;
    traffic.seconds = 5;
    advise_on((struct server_flags){.serial_host = true}, traffic, "advise");
    traffic.first_second = traffic.seconds;
    serve_traffic(&story, (struct server_flags){0}, traffic);
    story_ask(&story, "advise?last=10s");
    assert_int_equal(story_length(&story, "/advice"), 0);
    assert_says(&story, "/nothing_worth_changing", "false");
    assert_contains(story_string(&story, "/missing/0"), "the engine's flags");
}

TEST(start_up_is_left_out)
{
    story_close(&story);
    story_open(&story);
    story_record(&story, "20250615-150700-engine20", NULL);
    story_track(&story, 1, "GPU-1", RANK_NONE);
    story_stretch(&story, (struct stretch){1, 0, 20000, "fill", 0.1, STEP_EAGER, 0});
    story_store(&story);
    struct served_traffic traffic = chat;
    traffic.first_second = 20;
    serve_traffic(&story, (struct server_flags){0}, traffic);
    assert_contains(story_show(&story, "advise"), "start-up is left out");
    story_ask(&story, "advise");
    assert_in_range(llround(story_number(&story, "/gpu_time/observed_ns") / 1e9), 20, 30);
}

/* An engine that warms up with eager steps for so long, and has no metrics yet. */
static void start_up(const char *id, int first_second, int seconds)
{
    story_record(&story, id, NULL);
    labels_set(&story.recording.facts, "engine", "vLLM");
    story_track(&story, 1, "GPU-1", RANK_NONE);
    int64_t from_ms = first_second * INT64_C(1000), to_ms = from_ms + seconds * INT64_C(1000);
    story_stretch(&story, (struct stretch){1, from_ms, to_ms, "gemm", 0.1, STEP_EAGER, 50});
    for (int64_t at_ms = from_ms; at_ms < to_ms; at_ms += 50) {
        struct step step = step_blank();
        step.start_ns = STORY_START_NS + at_ms * NS_PER_MS;
        step.duration_ns = 50 * NS_PER_MS;
        step.form = STEP_EAGER;
        step.phase = PHASE_DECODE;
        step.values[STEP_GPU_NS] = 5 * NS_PER_MS;
        step.values[STEP_TOKENS] = 1;
        batch_add_step(&story.batch, 1, &step);
    }
    story_store(&story);
}

static void restart(struct server_flags flags, int first_second, int seconds)
{
    char id[RECORDING_ID_SIZE];
    snprintf(id, sizeof(id), "20250615-150700-engine%d", first_second + 10);
    start_up(id, first_second, 10);
    struct served_traffic traffic = chat;
    traffic.first_second = first_second + 10;
    traffic.seconds = seconds;
    serve_traffic(&story, flags, traffic);
}

TEST(a_start_up_in_mid_window_is_left_out_and_one_alone_gets_no_figures)
{
    struct served_traffic traffic = chat;
    traffic.seconds = 15;
    advise_on((struct server_flags){0}, traffic, "advise");
    restart((struct server_flags){0}, 15, 6);
    story_ask(&story, "advise?last=31s");
    assert_near(&story, "/gpu_time/observed_ns", 15e9);
    assert_says(&story, "/nothing_worth_changing", "true");

    story_ask(&story, "advise?from=%2B1s&to=%2B7s");
    assert_int_equal(story_length(&story, "/advice"), 0);
    assert_false(story_has(&story, "/efficiency/decode"));
    assert_contains(story_string(&story, "/missing/0"), "was starting");

    restart((struct server_flags){.batch_limit = 8}, 31, 6);
    story_ask(&story, "advise?last=47s");
    advised("batch_limit", "--max-num-seqs ");
}

/* The gauges for /metrics, so many seconds into the story. */
static const char *gauges_at(int second)
{
    struct store_snapshot snapshot = {0};
    struct error err;
    assert_int_equal(snapshot_open(&snapshot, story.folder, story.rules, &err), 0);
    snapshot.now_ns = STORY_START_NS + second * NS_PER_S;
    buffer_clear(&story.text);
    assert_int_equal(tuning_gauges_write(&snapshot, &story.text, &err), 0);
    snapshot_close(&snapshot);
    return buffer_text(&story.text);
}

TEST(the_gauges_leave_start_up_out)
{
    story_close(&story);
    story_open(&story);
    start_up("20250615-150700-engine4", 0, 4);
    assert_string_equal(gauges_at(4), "");

    struct served_traffic traffic = chat;
    traffic.first_second = 4;
    traffic.seconds = 5;
    serve_traffic(&story, (struct server_flags){0}, traffic);
    story_ask(&story, "advise?from=%2B6s");
    double share = story_number(&story, "/efficiency/decode/share_of_limit");
    const char *limit = strstr(gauges_at(9), "warpwatch_limit_ratio{phase=\"decode\"");
    assert_non_null(limit);
    assert_float_equal(strtod(strchr(limit, ' '), NULL), share, 0.01);
    assert_null(strstr(gauges_at(9), "warpwatch_advice"));
}

TEST(one_second_gives_no_room_and_no_advice_on_traffic)
{
    struct served_traffic documents = {
        .clients = 12, .prompt_tokens = 9000, .output_tokens = 200, .seconds = 8};
    advise_on((struct server_flags){.chunk_tokens = 16384}, documents, "advise");
    advised("prefill_chunks", "--max-num-batched-tokens ");
    for (int second = 1; second < 8; second++) {
        char request[64];
        snprintf(request, sizeof(request), "advise?from=%%2B%ds&to=%%2B%ds", second, second + 1);
        story_ask(&story, request);
        assert_int_equal(story_length(&story, "/advice"), 0);
        assert_false(story_has(&story, "/room"));
        assert_contains(story_string(&story, "/missing"), "at least 100 steps and 3 s");
    }
}

TEST(a_cpu_quota_that_binds_is_raised_above_what_it_is)
{
    static const struct {
        double quota;
        const char *change;
    } cases[] = {{0, "Double its CPU quota"}, {1, "to 4 (it is 1)"}, {8, "to 11 (it is 8)"}};
    struct served_traffic traffic = {
        .clients = 2, .prompt_tokens = 100, .output_tokens = 200, .seconds = 5};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        advise_on((struct server_flags){.serial_host = true, .recorded = "--port=8000"}, traffic,
                  "advise");
        story_counter(&story, "host.throttled_seconds", 0, 5000, 0.2);
        if (cases[i].quota)
            story_gauge(&story, "host.cpu_quota", 0, 5000, cases[i].quota);
        story_store(&story);
        story_ask(&story, "advise");
        advised("too_few_cpus", cases[i].change);
    }
}

TEST(each_engine_is_told_all_that_a_change_takes_in_its_own_terms)
{
    static const struct {
        struct server_flags flags;
        const char *change;
    } cases[] = {
        {{.batch_limit = 4,
          .cache_bytes = 4e9,
          .engine = "llama.cpp",
          .recorded = "-c=32768 -np=4"},
         "Set -np 61 (it is 4), and set -c 499712 (it is 32768)"},
        {{.batch_limit = 4, .cache_bytes = 4e9, .engine = "llama.cpp", .recorded = "-c=8192"},
         "Set --parallel 61, and set -c 124928 (it is 8192), and add --kv-unified"},
        {{.batch_limit = 4, .engine = "llama.cpp", .recorded = "--parallel=4"},
         "Set --parallel 64 (it is 4), and add --kv-unified"},
        {{.eager = true, .engine = "TensorRT-LLM", .recorded = "--port=8000"},
         "Set cuda_graph_config.enable_padding to true in the YAML options"},
        {{.largest_graph = 16,
          .engine = "TensorRT-LLM",
          .recorded =
              "--cuda-graph-config.max_batch_size=16 --cuda-graph-config.enable_padding=true"},
         "Set cuda_graph_config.max_batch_size to 64 in the YAML options (it is 16)"},
        {{.cache_bytes = 1e9,
          .engine = "TensorRT-LLM",
          .recorded = "--free-gpu-memory-fraction=0.3"},
         "Set --kv_cache_free_gpu_memory_fraction 0.90 (it is 0.3)"},
        {{.cache_bytes = 1e9,
          .engine = "TensorRT-LLM",
          .recorded = "--kv-cache-config.free_gpu_memory_fraction=0.3"},
         "Set kv_cache_config.free_gpu_memory_fraction to 0.90 in the YAML options (it is 0.3)"},
        {{.cache_bytes = 1e9, .engine = "TensorRT-LLM", .recorded = "--port=8000"},
         "Set kv_cache_config.dtype to fp8 in the YAML options"},
        {{.serial_host = true,
          .engine = "TensorRT-LLM",
          .recorded = "--disable-overlap-scheduler=true"},
         "Remove disable_overlap_scheduler from the YAML options"},
        {{.largest_graph = 4, .recorded = "--cudagraph-capture-sizes=1"},
         "Set --max-cudagraph-capture-size 512, and remove --cudagraph-capture-sizes"}};
    struct served_traffic traffic = chat;
    traffic.seconds = 5;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        advise_on(cases[i].flags, traffic, "advise");
        assert_says(&story, "/advice/0/change", cases[i].change);
    }
}

TEST(a_format_that_is_not_known_gives_no_floor)
{
    struct served_traffic traffic = chat;
    traffic.seconds = 2;
    advise_on((struct server_flags){.recorded = "--kv-cache-dtype=?"}, traffic, "advise");
    assert_false(story_has(&story, "/efficiency/decode/floor_ns"));
    assert_contains(story_string(&story, "/missing/0"), "quantize");
}

TEST(attention_that_takes_long_to_start_is_not_charged_to_each_request)
{
    struct server_flags flags = {.batch_limit = 4, .attention_start_ns = 1e6};
    struct served before = advise_on(flags, chat, "advise");
    flags.batch_limit = (int)advised("batch_limit", "--max-num-seqs ");
    assert_faster_as_promised(before, flags, chat);
}

TEST(smaller_chunks_come_with_what_the_engine_needs_for_them)
{
    struct served_traffic documents = {
        .clients = 12, .prompt_tokens = 9000, .output_tokens = 200, .seconds = 20};
    struct server_flags flags = {.chunk_tokens = 16384,
                                 .recorded = "--max-num-seqs=2048 --no-enable-chunked-prefill"};
    advise_on(flags, documents, "advise");
    advised("prefill_chunks", "tokens 2048, and remove --no-enable-chunked-prefill");
    flags.engine = "TensorRT-LLM";
    flags.recorded = "--port=8000";
    advise_on(flags, documents, "advise");
    advised("prefill_chunks", ", and add --enable_chunked_prefill");
}

TEST(an_older_vllm_is_told_to_turn_overlap_on)
{
    struct server_flags flags = {
        .serial_host = true, .version = "0.12.0", .recorded = "--port=8000"};
    advise_on(flags, chat, "advise");
    assert_says(&story, "/advice/0/change", "Add --async-scheduling");
    flags.recorded = "--async-scheduling";
    advise_on(flags, chat, "advise");
    assert_int_equal(story_length(&story, "/advice"), 0);
}

TEST(a_share_of_memory_at_its_most_is_not_set_again)
{
    advise_on(
        (struct server_flags){.cache_bytes = 1e9, .recorded = "--gpu-memory-utilization=0.95"},
        chat, "advise");
    advised("kv_cache_too_small", "--kv-cache-dtype fp8");
}

TEST(one_gpu_is_not_told_to_halve_its_tensor_parallel_size)
{
    struct served_traffic traffic = {
        .requests_per_second = 2, .prompt_tokens = 500, .output_tokens = 200, .seconds = 70};
    advise_on((struct server_flags){0}, traffic, "advise?tensor-parallel=8");
    assert_int_equal(story_length(&story, "/advice"), 0);
}

TEST(too_little_or_a_waiting_gpu_is_not_called_well_tuned)
{
    struct served_traffic traffic = chat;
    traffic.seconds = 1;
    advise_on((struct server_flags){0}, traffic, "advise");
    assert_says(&story, "/nothing_worth_changing", "false");
    assert_true(story_try(&story, "advise?token-latency=0s", NULL) < 0);
    assert_contains(buffer_text(&story.text), "more than 0");

    traffic = (struct served_traffic){
        .clients = 2, .prompt_tokens = 100, .output_tokens = 200, .seconds = 10};
    advise_on((struct server_flags){.serial_host = true, .recorded = "--port=8000"}, traffic,
              "advise");
    assert_says(&story, "/nothing_worth_changing", "false");
    assert_contains(story_string(&story, "/missing/0"), "waits for the host");
}

TEST(the_api_cannot_make_it_read_a_file)
{
    advise_on((struct server_flags){0}, chat, "advise");
    assert_true(story_try(&story, "advise?model-config=/etc/passwd", NULL) < 0);
    assert_contains(buffer_text(&story.text), "only a command");
}

static int close_story(void **state)
{
    (void)state;
    story_close(&story);
    return 0;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_well_tuned_engine_has_nothing_worth_changing),
        cmocka_unit_test(graphs_that_are_off),
        cmocka_unit_test(graphs_that_are_too_small),
        cmocka_unit_test(padding_to_one_large_graph),
        cmocka_unit_test(a_kv_cache_that_is_too_small),
        cmocka_unit_test(a_full_gpu_can_only_quantize_its_cache),
        cmocka_unit_test(work_that_is_redone_is_a_part_of_the_prefills_kernels),
        cmocka_unit_test(a_step_that_is_slow_for_another_reason_needs_no_smaller_chunks),
        cmocka_unit_test(work_that_is_queued_and_does_not_run_is_no_kernels_time),
        cmocka_unit_test(a_batch_limit_that_binds),
        cmocka_unit_test(a_host_that_does_not_overlap),
        cmocka_unit_test(prefill_chunks_that_stall_decodes),
        cmocka_unit_test(the_load_at_a_latency_is_foretold_from_half_of_it),
        cmocka_unit_test(a_window_with_a_long_queue_has_no_room),
        cmocka_unit_test(a_restarted_engine_is_one_replica),
        cmocka_unit_test(a_flag_that_was_changed_since_is_not_advised_on),
        cmocka_unit_test(start_up_is_left_out),
        cmocka_unit_test(a_start_up_in_mid_window_is_left_out_and_one_alone_gets_no_figures),
        cmocka_unit_test(the_gauges_leave_start_up_out),
        cmocka_unit_test(one_second_gives_no_room_and_no_advice_on_traffic),
        cmocka_unit_test(a_cpu_quota_that_binds_is_raised_above_what_it_is),
        cmocka_unit_test(each_engine_is_told_all_that_a_change_takes_in_its_own_terms),
        cmocka_unit_test(a_format_that_is_not_known_gives_no_floor),
        cmocka_unit_test(attention_that_takes_long_to_start_is_not_charged_to_each_request),
        cmocka_unit_test(smaller_chunks_come_with_what_the_engine_needs_for_them),
        cmocka_unit_test(an_older_vllm_is_told_to_turn_overlap_on),
        cmocka_unit_test(a_share_of_memory_at_its_most_is_not_set_again),
        cmocka_unit_test(one_gpu_is_not_told_to_halve_its_tensor_parallel_size),
        cmocka_unit_test(too_little_or_a_waiting_gpu_is_not_called_well_tuned),
        cmocka_unit_test(the_api_cannot_make_it_read_a_file),
    };
    return cmocka_run_group_tests(tests, NULL, close_story);
}
