/* Incidents in a server under random traffic, where batches and latencies follow from the cause. */
#include "support/test.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "support/busy_server.h"

static struct outcome outcome;

/* The kinds of the changes that nothing else explains, in time order. */
static const char *causes(void)
{
    static char text[FINDINGS_MAX * 24];
    const struct finding *first = outcome.explanation.findings.items;
    size_t count = outcome.explanation.findings.count;
    *text = '\0';
    for (int64_t after_ns = 0;;) {
        const struct finding *next = NULL;
        for (const struct finding *at = first; count && at < first + count; at++) {
            if (at->changed && at->cause < 0 && at->window.from_ns > after_ns &&
                (!next || at->window.from_ns < next->window.from_ns))
                next = at;
        }
        if (!next)
            return text + (*text == ' ');
        size_t used = strlen(text);
        snprintf(text + used, sizeof(text) - used, " %s", finding_kind_name(next->kind));
        after_ns = next->window.from_ns;
    }
}

static const struct finding *expect(struct busy_server server, const char *kinds)
{
    outcome_free(&outcome);
    server.seconds = server.seconds ? server.seconds : 32;
    busy_server_explain(&server, &outcome);
    assert_string_equal(causes(), kinds);
    return outcome.explanation.findings.items;
}

/* Most incidents last from second 20 to 29. */
static bool during(double t)
{
    return t >= 20 && t < 29;
}

static const struct finding *expect_at_20(struct busy_server server, const char *kind)
{
    const struct finding *found = expect(server, kind);
    assert_float_equal(finding_since(found), 20, 2);
    return found;
}

CAUSES(healthy)
{
    (void)now;
}

CAUSES(short_pause)
{
    now->paused = t >= 20 && t < 20.3;
    now->rate = t > 19 && t < 20 ? 8 : now->rate;
}

TEST(without_requests_the_steps_tell_a_stall_from_idleness)
{
    for (uint64_t seed = 1; seed <= 2; seed++)
        expect(
            (struct busy_server){
                .seconds = 40, .script = healthy, .shape = FEW_SLOTS, .seed = seed},
            "");
    expect_at_20((struct busy_server){.script = short_pause, .shape = FEW_SLOTS}, "host_stall");
}

CAUSES(slow_host)
{
    now->host_ms = during(t) ? 40 : 0;
}

TEST(the_larger_batch_behind_a_slow_host_is_its_effect)
{
    const struct finding *found =
        expect_at_20((struct busy_server){.script = slow_host}, "host_bound");
    assert_int_equal(found[1].kind, FINDING_CATEGORY_GREW);
    assert_non_null(strstr(found[1].action, "more requests"));
}

CAUSES(bursts)
{
    double turn = fmod(t, 7.3);
    now->rate = t < 8 ? 8 : turn < 3.3 ? 16 : 1;
}

/* SGLang counts a request's prompt and its first token at different ends of its life. */
TEST(requests_that_end_later_than_they_begin_are_no_longer_prompts)
{
    const int shapes[] = {PREFILL_FIRST, PREFILL_FIRST_SCRAPED};
    for (size_t i = 0; i < COUNT_OF(shapes); i++) {
        expect((struct busy_server){.seconds = 150, .script = bursts, .shape = shapes[i]}, "");
        for (int second = 128; second < 136; second++) {
            char from[16];
            snprintf(from, sizeof(from), "+%ds", second);
            outcome_ask(&outcome, from, NULL);
            assert_string_equal(causes(), "");
        }
    }
    for (uint64_t seed = 1; seed <= 6; seed++)
        expect_at_20(
            (struct busy_server){.script = slow_host, .shape = PREFILL_FIRST, .seed = seed},
            "host_bound");
}

CAUSES(crowded_cpu)
{
    now->run_queue_delay = during(t) ? 0.95 : 0;
}

TEST(the_last_seconds_of_an_incident_forbid_an_all_clear)
{
    expect_at_20((struct busy_server){.seconds = 45, .script = slow_host}, "host_bound");
    outcome_ask(&outcome, "+28s", "+38s");
    assert_string_equal(outcome_kinds(&outcome), "");
    assert_true(outcome.explanation.unexplained);
    assert_non_null(strstr(outcome.explanation.missing.items[0], "host_bound"));
    outcome_ask(&outcome, "+33s", "+43s");
    assert_false(outcome.explanation.unexplained);
}

TEST(a_crowded_cpu_is_the_cause_of_long_pauses)
{
    const struct finding *found = expect_at_20(
        (struct busy_server){.script = crowded_cpu, .shape = PREFILL_FIRST}, "cpu_throttled");
    assert_int_equal(found[1].kind, FINDING_HOST_STALL);
    assert_false(finding_rules_out(&found[1], "a slower host"));
}

CAUSES(long_prompts)
{
    now->long_prompts = during(t) ? 1.8 : 0;
}

CAUSES(few_long_prompts)
{
    now->long_prompts = during(t) && fmod(t, 4) < 0.2 ? 0.01 : 0;
}

CAUSES(long_answers)
{
    now->output *= t >= 20 ? 4 : 1;
}

TEST(traffic_changes_in_several_ways)
{
    assert_non_null(
        strstr(expect_at_20((struct busy_server){.script = long_prompts, .shape = FEW_SLOTS},
                            "traffic_changed")
                   ->summary,
               "prompt tokens a second"));
    assert_non_null(
        strstr(expect((struct busy_server){.script = long_answers}, "traffic_changed")->summary,
               "output length"));
    assert_true(finding_shows(
        expect((struct busy_server){.script = long_answers, .cache_tokens = 12000}, "kv_pressure"),
        "preempt"));
}

/* The fewest that count. One of them can drown in a second with many usual prompts. */
TEST(three_long_prompts_are_mostly_found)
{
    struct busy_server server = {.seconds = 32, .script = few_long_prompts};
    int found = 0;
    for (server.seed = 0; server.seed < 10; server.seed++) {
        outcome_free(&outcome);
        busy_server_explain(&server, &outcome);
        found += strcmp(causes(), "traffic_changed") == 0 &&
                 fabs(finding_since(outcome.explanation.findings.items) - 20) <= 2;
    }
    assert_in_range(found, 8, 10);
}

static bool amid_long_answers(double t, struct causes *now)
{
    now->rate = 4;
    now->output = 800;
    return t >= 38.96 && t < 46.96;
}

CAUSES(histories_amid_long_answers)
{
    now->history = amid_long_answers(t, now) ? 6000 : 0;
}

CAUSES(longer_prompts_amid_long_answers)
{
    now->prompt *= amid_long_answers(t, now) ? 6 : 1;
}

/* The first seed has a swell of the batch before the incident. In the second, attention grows seven
 * seconds after the prompts do. */
TEST(long_answers_blur_neither_the_start_nor_the_cause)
{
    struct busy_server server = {.seconds = 50, .script = histories_amid_long_answers, .seed = 1};
    assert_float_equal(finding_since(expect(server, "category_grew")), 39, 2);
    server.script = longer_prompts_amid_long_answers;
    server.seed = 11;
    expect(server, "traffic_changed");
    assert_string_equal(outcome_kinds(&outcome), "traffic_changed category_grew");
}

CAUSES(few_very_long_answers)
{
    now->rate = 1.5;
    now->output = 1500;
}

/* In these seeds, the tokens in context drift far by chance. */
TEST(contexts_that_grow_by_chance_are_no_change)
{
    struct busy_server server = {.seconds = 90, .script = few_very_long_answers, .seed = 31};
    expect(server, "");
    server.seed = 60;
    expect(server, "");
}

CAUSES(slow_attention)
{
    now->attention = during(t) ? 80 : 1;
}

TEST(slower_steps_are_blamed_for_a_full_cache_only_if_they_account_for_it)
{
    struct busy_server server = {.script = long_answers, .cache_tokens = 12000};
    assert_true(finding_rules_out(expect(server, "kv_pressure"), "slower steps"));
    server.script = slow_attention;
    expect_at_20(server, "category_grew");
    assert_string_equal(outcome_kinds(&outcome), "category_grew kv_pressure queueing");
}

CAUSES(long_answers_after_a_flood_of_short_prompts)
{
    bool floods = t >= 15 && t < 23;
    now->rate = floods ? 45 : 6;
    now->prompt = floods ? 16 : 220;
    now->output = floods ? 70 : t >= 35.5 && t < 47 ? 640 : 160;
}

SCRIPT(cache_that_is_full_now_and_then)
{
    now->host_ms = during(t) ? 20 : now->host_ms;
    now->kv_use = during(t) ? 0.8 : 0.3;
    now->preemptions = during(t) ? 5 : 0;
}

TEST(a_cache_that_preempts_is_not_ruled_out)
{
    outcome_free(&outcome);
    scenario_explain(&(struct scenario){.seconds = 32, .script = cache_that_is_full_now_and_then},
                     &outcome);
    const struct finding *found = outcome.explanation.findings.items;
    while (found->kind != FINDING_HOST_BOUND)
        found++;
    assert_true(finding_shows(found, "preemptions"));
    assert_false(finding_rules_out(found, "a full KV cache"));
}

/* By pairs of seeds, these mislead: the flood's end, an early preemption, and arrivals that are
 * high by chance. */
TEST(an_earlier_incident_is_not_the_measure_of_a_later_one)
{
    const uint64_t seeds[] = {30, 56, 52, 166, 222, 278};
    for (size_t i = 0; i < COUNT_OF(seeds); i++) {
        const struct finding *found =
            expect((struct busy_server){.seconds = 50,
                                        .script = long_answers_after_a_flood_of_short_prompts,
                                        .cache_tokens = 10240,
                                        .largest_graph = 32,
                                        .seed = seeds[i]},
                   "traffic_changed kv_pressure");
        while (found->kind != FINDING_KV_PRESSURE)
            found++;
        assert_float_equal(finding_since(found), 40, 3);
    }
}

CAUSES(slow_rank_that_loses_its_turns)
{
    now->last_rank_host_ms = during(t) ? 40 : 0;
    now->last_rank_kernels = during(t) ? 2 : 1;
}

CAUSES(flood_beyond_capacity)
{
    now->rate = t >= 20 ? 45 : 8;
}

TEST(a_flood_is_measured_by_what_arrives_and_not_by_what_is_served)
{
    for (int shape = TAPPED; shape <= PREFILL_FIRST; shape++) {
        const struct finding *found = expect_at_20(
            (struct busy_server){
                .script = flood_beyond_capacity, .shape = shape, .cache_tokens = 8000, .seed = 1},
            "traffic_changed");
        assert_string_equal(found->evidence[0].signal, "request_rate");
        assert_float_equal(found->evidence[0].after, 45, 7);
        assert_true(found->ongoing);
    }
}

TEST(ranks_that_share_a_gpu_are_not_each_others_neighbours)
{
    struct busy_server server = {
        .script = slow_rank_that_loses_its_turns, .ranks = 2, .one_gpu = true};
    assert_non_null(strstr(expect_at_20(server, "straggler")->summary, "rank 1"));
    server.one_gpu = false;
    expect_at_20(server, "gpu_shared");
}

CAUSES(neighbour)
{
    now->kernels = during(t) ? 4 : 1;
}

CAUSES(neighbour_beside_long_contexts)
{
    now->history = t >= 10 ? 6000 : 0;
    now->kernels = during(t) ? 2 : 1;
}

TEST(a_neighbour_is_found_whatever_else_grows)
{
    expect_at_20((struct busy_server){.script = neighbour, .shape = SPECULATING}, "gpu_shared");
    expect((struct busy_server){.script = neighbour_beside_long_contexts},
           "category_grew gpu_shared");
}

CAUSES(neighbour_in_heavy_traffic)
{
    now->rate = 35;
    now->kernels = during(t) ? 12 : 1;
}

CAUSES(slow_attention_in_heavy_traffic)
{
    now->rate = 35;
    now->attention = during(t) ? 200 : 1;
}

CAUSES(only_prompts_in_heavy_traffic)
{
    now->rate = 35;
    now->prompt *= during(t) ? 8 : 1;
}

TEST(a_slowdown_that_leaves_no_decode_steps_is_told_by_the_prefills)
{
    for (uint64_t seed = 1; seed <= 3; seed++) {
        struct busy_server server = {.script = neighbour_in_heavy_traffic, .seed = seed};
        struct evidence step = expect_at_20(server, "gpu_shared")->evidence[0];
        assert_float_equal(step.after / step.before, 12, 4);
        server.script = slow_attention_in_heavy_traffic;
        assert_int_equal(expect_at_20(server, "category_grew")->category, CATEGORY_ATTENTION);
        server.script = only_prompts_in_heavy_traffic;
        expect_at_20(server, "traffic_changed");
    }
}

static bool now_and_then(double t)
{
    return t > 10 && fmod(t, 14) > 9;
}

CAUSES(host_now_and_then)
{
    now->host_ms = now_and_then(t) ? 12 : 0;
}

CAUSES(sampling_now_and_then)
{
    now->sampling_ms = now_and_then(t) ? 4 : 0;
}

TEST(what_comes_again_and_again_is_found_each_time)
{
    expect((struct busy_server){.seconds = 46, .script = host_now_and_then},
           "host_bound host_bound host_bound");
    expect((struct busy_server){.seconds = 46, .script = sampling_now_and_then},
           "category_grew category_grew category_grew");
}

CAUSES(stop_in_a_slow_front_end)
{
    now->api_delay_ms = t >= 20 ? 300 : 0;
    now->api_stopped = t >= 27 && t < 28;
}

CAUSES(front_end_slow_all_along)
{
    now->api_delay_ms = 600;
}

TEST(a_slow_front_end_is_never_an_all_clear)
{
    expect_at_20((struct busy_server){.script = stop_in_a_slow_front_end}, "front_end_slow");
    expect(
        (struct busy_server){.seconds = 10, .script = front_end_slow_all_along, .shape = SCRAPED},
        "");
    assert_string_equal(outcome_kinds(&outcome), "front_end_slow");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(without_requests_the_steps_tell_a_stall_from_idleness),
        cmocka_unit_test(the_larger_batch_behind_a_slow_host_is_its_effect),
        cmocka_unit_test(requests_that_end_later_than_they_begin_are_no_longer_prompts),
        cmocka_unit_test(the_last_seconds_of_an_incident_forbid_an_all_clear),
        cmocka_unit_test(a_crowded_cpu_is_the_cause_of_long_pauses),
        cmocka_unit_test(traffic_changes_in_several_ways),
        cmocka_unit_test(three_long_prompts_are_mostly_found),
        cmocka_unit_test(long_answers_blur_neither_the_start_nor_the_cause),
        cmocka_unit_test(contexts_that_grow_by_chance_are_no_change),
        cmocka_unit_test(slower_steps_are_blamed_for_a_full_cache_only_if_they_account_for_it),
        cmocka_unit_test(a_cache_that_preempts_is_not_ruled_out),
        cmocka_unit_test(an_earlier_incident_is_not_the_measure_of_a_later_one),
        cmocka_unit_test(a_flood_is_measured_by_what_arrives_and_not_by_what_is_served),
        cmocka_unit_test(ranks_that_share_a_gpu_are_not_each_others_neighbours),
        cmocka_unit_test(a_neighbour_is_found_whatever_else_grows),
        cmocka_unit_test(a_slowdown_that_leaves_no_decode_steps_is_told_by_the_prefills),
        cmocka_unit_test(what_comes_again_and_again_is_found_each_time),
        cmocka_unit_test(a_slow_front_end_is_never_an_all_clear),
    };
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    outcome_free(&outcome);
    return failed;
}
