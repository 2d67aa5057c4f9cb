/* Stored steps: what is answered of them, and the model of their times. */
#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "analysis/steps/step_model.h"
#include "support/asking.h"
#include "support/test.h"

#define GEMM "sm90_gemm_bf16"

static struct step step_of(int64_t start_ms, enum step_phase phase, int64_t tokens,
                           int64_t duration_ns)
{
    struct step step = step_blank();
    step.start_ns = STORY_START_NS + start_ms * NS_PER_MS;
    step.duration_ns = step.values[STEP_GPU_NS] = duration_ns;
    step.form = phase == PHASE_DECODE ? STEP_GRAPH : STEP_EAGER;
    step.phase = phase;
    step.values[STEP_TOKENS] = tokens;
    return step;
}

TEST(every_count_of_tokens_lies_within_its_size)
{
    for (int64_t tokens = 1; tokens <= 1 << 20; tokens += 1 + tokens / 300) {
        uint32_t size = load_size_of(tokens);
        assert_in_range(tokens, load_size_most_tokens(size - 1) + 1, load_size_most_tokens(size));
    }
    assert_int_equal(load_size_of(STEP_ABSENT), 0);
    assert_int_equal(load_size_of(INT64_MAX), LOAD_SIZES - 1);
}

static int descending(const void *left, const void *right)
{
    int64_t a = *(const int64_t *)left, b = *(const int64_t *)right;
    return (a < b) - (a > b);
}

/* Two GPUs for three hours, so that the search for gaps has to narrow down twice. */
TEST(sums_and_extremes_are_those_of_the_single_steps)
{
    enum { STEPS = 3000, APART_MS = 3600 };
    static int64_t durations_ns[STEPS], gaps_ns[STEPS];
    struct story story;
    story_open(&story);
    story_record(&story, "run", NULL);
    for (uint64_t track = 1; track <= 2; track++) {
        story_track(&story, track, track == 1 ? "GPU-aaaa" : "GPU-bbbb", (int32_t)track - 1);
        story_stretch(&story, (struct stretch){track, 0, 10, GEMM, 1, STEP_GRAPH, 10});
        story_stretch(&story,
                      (struct stretch){track, (int64_t)STEPS * APART_MS,
                                       (int64_t)STEPS * APART_MS + 10, GEMM, 1, STEP_GRAPH, 10});
    }
    uint64_t seed = 1;
    int64_t prefills = 0, prefill_ns = 0;
    for (int64_t i = 0; i < STEPS; i++) {
        bool prefill = i % 7 == 0;
        struct step step = step_of(i * APART_MS, prefill ? PHASE_PREFILL : PHASE_DECODE,
                                   test_random_between(&seed, 1, 5000),
                                   test_random_between(&seed, 1000, NS_PER_S));
        durations_ns[i] = step.duration_ns;
        gaps_ns[i] = step.values[STEP_GAP_NS] = test_random_between(&seed, 0, NS_PER_S);
        prefills += prefill;
        prefill_ns += prefill ? step.duration_ns : 0;
        batch_add_step(&story.batch, 1 + (uint64_t)i % 2, &step);
    }
    story_store(&story);
    qsort(durations_ns, STEPS, sizeof(int64_t), descending);
    qsort(gaps_ns, STEPS, sizeof(int64_t), descending);

    story_ask(&story, "steps?top=30");
    assert_int_equal(story_number(&story, "/count"), STEPS);
    assert_says(&story, "/listed", "slowest");
    assert_int_equal(story_length(&story, "/steps"), 30);
    assert_says(&story, "/phases/1/phase", "prefill");
    assert_int_equal(story_number(&story, "/phases/1/count"), prefills);
    assert_int_equal(story_number(&story, "/phases/1/time_ns"), prefill_ns);
    assert_false(story_has(&story, "/steps/0/requests") ||
                 story_has(&story, "/by_load/0/requests"));
    for (int i = 0; i < 10; i++) {
        char slow[40], gap[40];
        snprintf(slow, sizeof(slow), "/slowest/%d/duration_ns", i);
        snprintf(gap, sizeof(gap), "/gaps/%d/duration_ns", i);
        assert_int_equal(story_number(&story, slow), durations_ns[i]);
        assert_int_equal(story_number(&story, gap), gaps_ns[i]);
    }
    assert_int_equal(story_try(&story, "steps?at=%2B2s", NULL), -ENOENT);
    story_close(&story);
}

/* Four seconds without engine metrics: first at one token and 5 ms a step, and then at 32. */
static void record_run(struct story *story, const char *id, int64_t from_ms, int64_t light_ms,
                       int64_t busy_step_ms)
{
    int64_t change_ms = from_ms + light_ms, to_ms = from_ms + 4000;
    story_record(story, id, NULL);
    story_track(story, 1, "GPU-aaaa", 0);
    story_stretch(story, (struct stretch){1, from_ms, change_ms, GEMM, 1, STEP_GRAPH, 5});
    story_stretch(story,
                  (struct stretch){1, change_ms, to_ms, GEMM, 1, STEP_GRAPH, (double)busy_step_ms});
    for (int64_t at_ms = from_ms, step_ms; at_ms < to_ms; at_ms += step_ms) {
        step_ms = at_ms < change_ms ? 5 : busy_step_ms;
        struct step step =
            step_of(at_ms, PHASE_DECODE, at_ms < change_ms ? 1 : 32, step_ms * NS_PER_MS);
        batch_add_step(&story->batch, 1, &step);
    }
    story_store(story);
}

static void ask_about_request(struct story *story, int64_t from_ms, int64_t prefill_ms,
                              int64_t to_ms)
{
    struct request request = {STORY_START_NS + from_ms * NS_PER_MS,
                              STORY_START_NS + to_ms * NS_PER_MS,
                              {[REQUEST_FIRST_TOKEN_NS] = prefill_ms * NS_PER_MS,
                               [REQUEST_PREFILL_NS] = prefill_ms * NS_PER_MS,
                               [REQUEST_DECODE_NS] = (to_ms - from_ms - prefill_ms) * NS_PER_MS,
                               [REQUEST_PROMPT_TOKENS] = 2000}};
    batch_add_request(&story->batch, &request);
    story_store(story);
    story_ask(story, "requests");
}

TEST(a_request_is_charged_only_what_prompts_added_to_its_steps)
{
    /* The batch outgrows the graphs. A prompt adds 10 ms to every third step. */
    struct story story;
    story_open(&story);
    story_record(&story, "run", NULL);
    story_track(&story, 1, "GPU-aaaa", 0);
    story_stretch(&story, (struct stretch){1, 0, 1000, GEMM, 1, STEP_GRAPH, 5});
    story_stretch(&story, (struct stretch){1, 1000, 5000, GEMM, 0.2, STEP_EAGER, 33});
    for (int64_t at_ms = 0, step_ms; at_ms < 5000; at_ms += step_ms) {
        bool prefill = at_ms >= 1000 && at_ms % 100 == 60;
        step_ms = at_ms < 1000 ? 5 : prefill ? 40 : 30;
        struct step step =
            step_of(at_ms, prefill ? PHASE_PREFILL : PHASE_DECODE, 64, step_ms * NS_PER_MS);
        step.form = at_ms < 1000 ? STEP_GRAPH : STEP_EAGER;
        batch_add_step(&story.batch, 1, &step);
    }
    ask_about_request(&story, 500, 0, 4000);
    assert_near(&story, "/requests/slowest/0/breakdown/other_prefill_ns", 30 * 10 * NS_PER_MS);
    story_close(&story);

    /* Each step holds two such prompts, and the request's time touches two steps. */
    story_open(&story);
    story_record(&story, "run", NULL);
    story_track(&story, 1, "GPU-aaaa", 0);
    story_stretch(&story, (struct stretch){1, 0, 2000, GEMM, 1, STEP_PREFILL, 100});
    for (int64_t at_ms = 0; at_ms < 2000; at_ms += 100) {
        struct step step = step_of(at_ms, PHASE_PREFILL, 4000, 100 * NS_PER_MS);
        batch_add_step(&story.batch, 1, &step);
    }
    ask_about_request(&story, 1005, 100, 1105);
    assert_near(&story, "/requests/slowest/0/breakdown/own_prefill_ns", 50 * NS_PER_MS);
    story_close(&story);
}

/* Half of the steps are prefills. Buckets mark them so only where decode has no graph. */
static void record_half_prefills(struct story *story, const char *id, int64_t from_ms,
                                 enum step_form decode, enum step_form prefill)
{
    story_record(story, id, NULL);
    story_track(story, 1, "GPU-aaaa", 0);
    for (int64_t i = 0; i < 200; i++) {
        int64_t at_ms = from_ms + 10 * i;
        story_stretch(
            story, (struct stretch){1, at_ms, at_ms + 10, GEMM, 1, i % 2 ? prefill : decode, 10});
        struct step step = step_of(at_ms, i % 2 ? PHASE_PREFILL : PHASE_DECODE, 64, 10 * NS_PER_MS);
        step.form = i % 2 ? STEP_EAGER : decode;
        batch_add_step(&story->batch, 1, &step);
    }
    story_store(story);
}

TEST(diff_counts_prefills_however_they_were_launched)
{
    struct story story;
    story_open(&story);
    record_half_prefills(&story, "graphs", 0, STEP_GRAPH, STEP_EAGER);
    record_half_prefills(&story, "eager", 2000, STEP_EAGER, STEP_PREFILL);
    story_ask(&story, "diff");
    assert_contains(story_string(&story, "/warnings"), "graph steps were");
    assert_null(strstr(story_string(&story, "/warnings"), "prefill steps were"));
    story_close(&story);
}

TEST(diff_matches_steps_by_their_tokens)
{
    struct story story;
    story_open(&story);
    record_run(&story, "before", 0, 3000, 10);
    record_run(&story, "busier", 4000, 1000, 10);
    story_ask(&story, "diff");
    assert_says(&story, "/matched_by", "form_and_load");
    assert_near(&story, "/step_time/change_ns", 0);

    record_run(&story, "slower", 8000, 1000, 20);
    story_ask(&story, "diff");
    assert_near(&story, "/step_time/change_ns", 0.6 * 10 * NS_PER_MS);
    story_close(&story);
}

/* Matmul is flat up to 200 tokens, and a decode's attention follows its context. */
static struct load_sums modelled(enum step_phase phase, int64_t tokens, int64_t context)
{
    int64_t matmul_ns = 20000 * max_i64(tokens, 200),
            attention_ns = phase == PHASE_DECODE ? 100000 + 30 * context : tokens * tokens / 4;
    struct step step = step_of(0, phase, tokens, matmul_ns + attention_ns);
    step.values[STEP_MATMUL_NS] = matmul_ns;
    step.values[STEP_ATTENTION_NS] = attention_ns;
    step.values[STEP_CONTEXT_TOKENS] = context;
    struct load_sums load = {.load = load_class_of(&step)};
    step_sums_add(&load.sums, &step);
    return load;
}

static struct step_expectation expect_within(const struct step_model *model, struct load_sums load,
                                             double share)
{
    struct step_expectation expected;
    assert_true(step_model_expect(model, &load, &expected));
    assert_float_equal(expected.gpu_ns / (double)load.sums.sums[STEP_GPU_NS], 1, share);
    assert_float_equal(expected.duration_ns / (double)load.sums.duration_ns, 1, share);
    return expected;
}

TEST(the_model_tells_more_work_from_slower_work)
{
    struct step_model *model = step_model_new();
    struct load_sums prompt = modelled(PHASE_PREFILL, 1500, STEP_ABSENT);
    assert_false(step_model_expect(model, &prompt, &(struct step_expectation){0}));
    uint64_t seed = 1;
    for (int i = 0; i < 500; i++) {
        int64_t requests = 8 * test_random_between(&seed, 1, 4);
        struct load_sums decode =
            modelled(PHASE_DECODE, requests, requests * test_random_between(&seed, 300, 900));
        struct load_sums prefill =
            modelled(PHASE_PREFILL, test_random_between(&seed, 50, 2000), STEP_ABSENT);
        step_model_learn(model, &decode);
        step_model_learn(model, &prefill);
    }
    assert_false(expect_within(model, prompt, 0.01).extrapolated);
    assert_true(expect_within(model, modelled(PHASE_PREFILL, 8192, STEP_ABSENT), 0.1).extrapolated);
    struct step_expectation long_context =
        expect_within(model, modelled(PHASE_DECODE, 16, 120000), 0.01);
    assert_true(long_context.knows_context);
    assert_float_equal(long_context.spread, 0, 0.001);
    step_model_free(model);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_count_of_tokens_lies_within_its_size),
        cmocka_unit_test(sums_and_extremes_are_those_of_the_single_steps),
        cmocka_unit_test(a_request_is_charged_only_what_prompts_added_to_its_steps),
        cmocka_unit_test(diff_counts_prefills_however_they_were_launched),
        cmocka_unit_test(diff_matches_steps_by_their_tokens),
        cmocka_unit_test(the_model_tells_more_work_from_slower_work),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
