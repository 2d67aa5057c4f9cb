/* Each kind of finding, on a simulated recording in which its fault was staged. */
#include "support/test.h"

#include <math.h>
#include <string.h>

#include "support/scenario.h"

#define ONSET 9.25 /* seconds into most scenarios */

static struct outcome outcome;

/* Checks the kinds found and the start of the first, which it returns. */
static const struct finding *expect(struct scenario scenario, const char *kinds, double since,
                                    double within)
{
    outcome_free(&outcome);
    scenario.seconds = scenario.seconds ? scenario.seconds : 18;
    scenario_explain(&scenario, &outcome);
    assert_string_equal(outcome_kinds(&outcome), kinds);
    const struct finding *first = outcome.explanation.findings.items;
    assert_int_equal(first->changed, !isnan(since));
    if (fabs(finding_since(first) - since) > within)
        fail_msg("%s since %.3f, not %.3f", first->summary, finding_since(first), since);
    for (size_t i = 0; i < outcome.explanation.findings.count; i++) {
        assert_true(first[i].evidence_count && first[i].summary[0] && first[i].action[0]);
        assert_null(strstr(first[i].summary, "nan"));
    }
    return first;
}

SCRIPT(longer_context)
{
    now->attention = t < ONSET ? 1 : 3;
    now->prompt_tokens = t < ONSET ? 500 : 2000;
}

TEST(attention_grows_with_the_prompts)
{
    const struct finding *found = 1 + expect((struct scenario){.script = longer_context},
                                             "traffic_changed category_grew", ONSET, 0.5);
    assert_int_equal(found->category, CATEGORY_ATTENTION);
    assert_true(fabs(finding_since(found) - ONSET) < 0.03);
    assert_true(found->ongoing && found->cause == 0 && found[-1].chain == found->chain);
    assert_true(fabs(found->lost_ns / 1e9 - (18 - ONSET) * 2 / 10.2) < 0.05);
    assert_true(finding_shows(found, "flash_fwd_kernel") && finding_shows(found, "prompt length"));
    assert_true(finding_rules_out(found, "throttling") && finding_rules_out(found, "NVLink"));

    outcome_ask(&outcome, "+7s", "+12s");
    assert_string_equal(outcome_kinds(&outcome), "category_grew");
    outcome_ask(&outcome, "+14s", NULL); /* what is usual is read from before the window */
    assert_string_equal(outcome_kinds(&outcome), "traffic_changed category_grew");
    outcome_ask(&outcome, "+2s", "+9s");
    assert_string_equal(outcome_kinds(&outcome), "");
}

SCRIPT(passing_growth)
{
    now->attention = t > 700.3 && t < 730 ? 2.5 : 1;
    now->noise = 0.15;
}

TEST(a_short_episode_in_a_long_window_is_placed_exactly)
{
    const struct finding *found =
        expect((struct scenario){.script = passing_growth, .seconds = 1000, .step_factor = 8},
               "category_grew", 700.3, 0.15);
    assert_false(found->ongoing);
    assert_true(fabs((double)window_length(found->window) / 1e9 - 29.7) < 0.3);
}

SCRIPT(growth_among_prefills)
{
    now->attention = t < ONSET ? 1 : 2;
    now->state = fmod(t * t, 1) < 0.2 ? PREFILLING : DECODING;
}

SCRIPT(growth_without_graphs)
{
    now->attention = t < ONSET ? 1 : 8;
    now->state = DECODING_EAGERLY;
}

SCRIPT(growth_after_a_spike)
{
    now->attention = t > 4 && t < 4.2 ? 150 : t < ONSET ? 1 : 2;
}

SCRIPT(creeping_growth)
{
    now->attention = t < 6 ? 1 : 1 + (t - 6) / 3;
}

TEST(growth_is_found_whatever_is_around_it)
{
    expect((struct scenario){.script = growth_among_prefills, .no_metrics = true}, "category_grew",
           ONSET, 0.2);
    expect((struct scenario){.script = growth_without_graphs}, "category_grew", ONSET, 0.05);
    expect((struct scenario){.script = growth_after_a_spike}, "category_grew long_step", ONSET,
           0.05);
    expect((struct scenario){.script = creeping_growth}, "category_grew", 9, 3.5);
}

SCRIPT(sleep_in_loop)
{
    now->host_ms = t < ONSET ? 0.2 : 2.5;
}

SCRIPT(always_slow_host)
{
    now->host_ms = 8 + sin(t);
}

SCRIPT(long_sleep_in_loop)
{
    now->host_ms = t < ONSET ? 0.2 : 150;
}

TEST(a_slow_host)
{
    const struct finding *found =
        expect((struct scenario){.script = sleep_in_loop}, "host_bound", ONSET, 0.03);
    assert_true(finding_rules_out(found, "a busy CPU") &&
                finding_rules_out(found, "slower kernels"));
    expect((struct scenario){.script = always_slow_host}, "host_bound", NAN, 0);
    expect((struct scenario){.script = long_sleep_in_loop}, "host_stall", ONSET, 0.2);
    expect((struct scenario){.script = long_sleep_in_loop, .no_metrics = true}, "host_stall", ONSET,
           0.2);
}

SCRIPT(busy_cpu)
{
    now->host_ms = t < ONSET ? 0.2 : 6;
    now->run_queue_delay = t < ONSET ? 0.001 : 0.6;
}

SCRIPT(busier_cpu)
{
    busy_cpu(t, gpu, now);
    now->run_queue_delay += 0.15;
}

SCRIPT(cpu_quota)
{
    now->host_ms = t > ONSET && fmod(t, 0.1) < 0.02 ? 50 : 0.2;
    now->cpu_quota = t < ONSET ? 0 : 0.5;
}

TEST(a_busy_or_limited_cpu_is_the_cause)
{
    const struct finding *found =
        expect((struct scenario){.script = busy_cpu}, "cpu_throttled host_bound", ONSET, 0.03);
    assert_int_equal(found[1].cause, 0);
    expect((struct scenario){.script = busier_cpu}, "cpu_throttled host_bound", ONSET, 0.03);
    found = expect((struct scenario){.script = cpu_quota}, "cpu_throttled host_bound", ONSET, 0.2);
    assert_non_null(strstr(found->summary, "quota"));
}

SCRIPT(stall)
{
    now->state = t > ONSET && t < ONSET + 3 ? PAUSED : DECODING;
}

SCRIPT(late_compile)
{
    now->state = t > ONSET && t < ONSET + 0.8 ? PAUSED : DECODING;
    now->loads_module = t < 0.5 || (t > ONSET + 0.77 && t < ONSET + 0.79);
}

SCRIPT(compile_in_first_request)
{
    now->state = t < 4 ? DECODING : t < ONSET ? IDLE : t < ONSET + 4 ? PAUSED : DECODING;
    now->loads_module = t > ONSET + 3.97 && t < ONSET + 3.99;
}

TEST(pauses_with_work_to_do)
{
    assert_true(
        fabs(expect((struct scenario){.script = stall}, "host_stall", ONSET, 0.03)->lost_ns - 3e9) <
        3e7);
    expect((struct scenario){.script = late_compile}, "compile_stall", ONSET, 0.03);
    expect((struct scenario){.script = late_compile, .no_metrics = true}, "compile_stall", ONSET,
           0.03);
    expect((struct scenario){.script = compile_in_first_request}, "compile_stall", ONSET, 1);
}

SCRIPT(off_the_graphs)
{
    now->state = t < ONSET ? DECODING : DECODING_EAGERLY;
    now->host_ms = t < ONSET ? 0.2 : 5;
}

TEST(leaving_the_graph_path)
{
    expect((struct scenario){.script = off_the_graphs}, "left_graph_path", ONSET, 0.03);
}

SCRIPT(spinning_kernel)
{
    now->state = t > ONSET && t < ONSET + 30 ? STUCK : DECODING;
}

SCRIPT(rank_goes_missing)
{
    now->state = t < ONSET ? DECODING : gpu == 2 ? PAUSED : STUCK;
}

SCRIPT(rank_never_joins)
{
    now->state = gpu == 1 ? IDLE : STUCK;
}

TEST(hangs)
{
    const struct finding *found =
        expect((struct scenario){.script = spinning_kernel, .seconds = 45}, "hang", ONSET, 0.03);
    assert_true(!found->ongoing && finding_shows(found, "argmax_kernel (number 4711)"));
    found = expect((struct scenario){.script = spinning_kernel, .no_metrics = true}, "hang", ONSET,
                   0.05);
    assert_true(found->ongoing && strstr(found->summary, "flash_fwd_kernel"));
    found = expect((struct scenario){.script = rank_goes_missing, .gpus = 4, .one_job = true},
                   "hang host_stall", ONSET, 0.03);
    assert_true(found->ongoing && strstr(found->summary, "waits for rank 2"));
    assert_true(finding_shows(found, "rank 3 has 3 launches pending"));
    found = expect((struct scenario){.script = rank_never_joins, .gpus = 2, .one_job = true},
                   "hang", 0, 0.03);
    assert_non_null(strstr(found->summary, "waits for rank 1"));
}

SCRIPT(rank_with_slow_kernels)
{
    now->kernels = gpu == 2 && t > ONSET ? 1.3 : 1;
}

SCRIPT(rank_with_slow_host)
{
    now->host_ms = gpu == 3 ? 2 : 0.2;
}

TEST(the_straggler_has_the_shortest_collectives)
{
    for (int hosts = 1; hosts <= 2; hosts++) {
        struct scenario job = {
            .script = rank_with_slow_kernels, .gpus = 4, .hosts = hosts, .one_job = true};
        const struct finding *found =
            1 + expect(job, "gpu_shared straggler category_grew", ONSET + hosts - 1, 0.05);
        assert_float_equal(finding_since(found), finding_since(found - 1), 0.2);
        assert_true(found->track->rank == 2 && strstr(found->summary, "kernels are slow"));
        job.script = rank_with_slow_host;
        found = expect(job, "straggler", NAN, 0);
        assert_true(found->track->rank == 3 && strstr(found->summary, "host is slow"));
    }
}

SCRIPT(one_slow_replica)
{
    now->kernels = gpu == 1 ? 1.25 : 1;
}

SCRIPT(one_hot_replica)
{
    bool hot = gpu == 2 && t > ONSET;
    now->kernels = hot ? 1.3 : 1;
    now->sm_clock_share = hot ? 0.6 : 1;
    now->too_hot = hot;
}

TEST(a_replica_that_is_slower_than_its_peers)
{
    const struct finding *found =
        expect((struct scenario){.script = one_slow_replica, .gpus = 4, .hosts = 4}, "slow_replica",
               NAN, 0);
    assert_non_null(strstr(found->summary, "h1 runs the same kernels 25% slower"));
    found = expect((struct scenario){.script = one_hot_replica, .gpus = 3, .hosts = 3},
                   "throttled slow_replica category_grew", ONSET, 0.05);
    assert_true(strstr(found->summary, "heat") && found[1].cause == 0 && found[2].cause == 1);
}

SCRIPT(hot_with_little_to_do)
{
    now->state = t < ONSET || fmod(t, 5) < 2 ? DECODING : IDLE;
    now->too_hot = t > ONSET && now->state != IDLE;
    now->sm_clock_share = now->too_hot ? 0.6 : 1;
}

TEST(throttling_is_measured_while_the_gpu_works)
{
    const struct finding *found = expect(
        (struct scenario){.seconds = 32, .script = hot_with_little_to_do}, "throttled", ONSET, 2);
    assert_string_equal(found->summary,
                        "the GPU runs 40% below its highest clock, held down by heat");
}

SCRIPT(full_nvlink)
{
    now->collectives = t < ONSET ? 1 : 4;
    now->nvlink_load = t < ONSET ? 0.2 : 0.92;
}

TEST(communication_grows_because_the_link_is_full)
{
    const struct finding *found =
        expect((struct scenario){.script = full_nvlink, .gpus = 4, .one_job = true},
               "link_saturated category_grew", ONSET, 0.05);
    assert_true(found[1].category == CATEGORY_COMMUNICATION && found[1].cause == 0);
    assert_int_equal(found->others, 3);
}

SCRIPT(gpu_falls_off)
{
    now->xid = gpu == 1 && t > ONSET ? 79 : 0;
}

SCRIPT(neighbour_faults)
{
    now->xid = t > ONSET ? 31 : 0;
}

SCRIPT(own_kernel_faults)
{
    now->xid = t > ONSET ? 31 : 0;
    now->state = t > ONSET ? IDLE : DECODING;
}

TEST(a_kernel_s_fault_is_only_of_a_process_that_it_stopped)
{
    expect((struct scenario){.script = own_kernel_faults}, "gpu_error", ONSET, 1);
    outcome_free(&outcome);
    scenario_explain(&(struct scenario){.script = neighbour_faults, .seconds = 18}, &outcome);
    assert_string_equal(outcome_kinds(&outcome), "");
}

SCRIPT(slight_overload)
{
    now->waiting = t < ONSET ? 0 : 2 * (t - ONSET) + 4;
}

/* Eight requests end in a second, and ten more join the queue. */
SCRIPT(overload)
{
    now->waiting = t < ONSET ? 0 : 10 * (t - ONSET) + 1;
}

SCRIPT(cache_runs_out)
{
    slight_overload(t, gpu, now);
    now->kv_use = t < ONSET ? 0.7 : 0.99;
    now->preemptions = t < ONSET ? 0 : 2;
}

SCRIPT(rush)
{
    now->running = t < ONSET ? 8 : 40;
    now->requests = t < ONSET ? 4 : 20;
}

TEST(what_the_engine_and_the_driver_report)
{
    const struct finding *found =
        expect((struct scenario){.script = gpu_falls_off, .gpus = 2}, "gpu_error", ONSET, 1);
    assert_true(strstr(found->summary, "Xid 79") && strcmp(found->track->gpu, "GPU-00000001") == 0);
    expect((struct scenario){.script = slight_overload}, "queueing", ONSET, 1);
    expect((struct scenario){.script = overload}, "traffic_changed queueing", ONSET, 1);
    expect((struct scenario){.script = cache_runs_out}, "kv_pressure queueing", ONSET, 1);
    expect((struct scenario){.script = rush}, "traffic_changed", ONSET, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(attention_grows_with_the_prompts),
        cmocka_unit_test(a_short_episode_in_a_long_window_is_placed_exactly),
        cmocka_unit_test(growth_is_found_whatever_is_around_it),
        cmocka_unit_test(a_slow_host),
        cmocka_unit_test(a_busy_or_limited_cpu_is_the_cause),
        cmocka_unit_test(pauses_with_work_to_do),
        cmocka_unit_test(leaving_the_graph_path),
        cmocka_unit_test(hangs),
        cmocka_unit_test(the_straggler_has_the_shortest_collectives),
        cmocka_unit_test(a_replica_that_is_slower_than_its_peers),
        cmocka_unit_test(throttling_is_measured_while_the_gpu_works),
        cmocka_unit_test(communication_grows_because_the_link_is_full),
        cmocka_unit_test(a_kernel_s_fault_is_only_of_a_process_that_it_stopped),
        cmocka_unit_test(what_the_engine_and_the_driver_report),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
