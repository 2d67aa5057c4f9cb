/* Healthy engines, however restless, yield no finding. */
#include "support/test.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "support/scenario.h"

static uint64_t salt;

/* From 0 to 1, and the same for the same stretch of time. */
static double chance(double t, double period, uint64_t which)
{
    uint64_t seed = salt * 1000003 + which * 7919 + (uint64_t)(t / period) * 104729;
    return (double)(test_random(&seed) >> 11) / 0x1p53;
}

/* From 0 to 1, changing smoothly. */
static double wander(double t, double period, uint64_t which)
{
    double along = fmod(t, period) / period;
    return chance(t, period, which) * (1 - along) + chance(t + period, period, which) * along;
}

/* WARPWATCH_TEST_SEEDS tries more seeds, to measure how often a control misleads. */
static void expect_nothing(struct scenario scenario, const char *standing)
{
    const char *seeds = getenv("WARPWATCH_TEST_SEEDS");
    int misled = 0;
    for (salt = 1; salt <= (seeds ? strtoull(seeds, NULL, 10) : 3); salt++) {
        struct outcome outcome;
        scenario.seed = salt;
        scenario.no_metrics = salt % 3 == 2;
        scenario_explain(&scenario, &outcome);
        const struct finding *first = outcome.explanation.findings.items;
        if (strcmp(outcome_kinds(&outcome), standing) != 0 || (first && first->changed)) {
            print_message("seed %d: %s\n", (int)salt, first ? first->summary : "no finding");
            misled++;
        }
        outcome_free(&outcome);
    }
    assert_int_equal(misled, 0);
}

SCRIPT(noisy)
{
    now->noise = 0.35;
    now->state = chance(t, 0.05, 1) < 0.25 ? PREFILLING : DECODING;
    now->power_capped = chance(t, 3, 2) < 0.5;
    now->sm_clock_share = now->power_capped ? 0.92 : 1;
    now->kv_use = 0.97;
}

SCRIPT(wandering_load)
{
    double load = 0.5 + wander(t, 1.5, 1);
    now->attention = 2 * load;
    now->running = 16 * load;
    now->requests = 8 * load;
}

SCRIPT(bursts)
{
    double length = 0.5 + chance(t, 3, 1) * 2, load = 1 + 3 * chance(t, 3, 2);
    now->state = fmod(t, 3) < length ? DECODING : IDLE;
    now->attention = load;
    now->running = 8 * load;
    now->waiting = fmod(t, 3) < 0.5 ? 6 : 0;
}

SCRIPT(waves)
{
    now->attention = fmod(t + 5 * chance(0, 1, 1), 5) < 2 ? 3 : 1;
}

SCRIPT(idle)
{
    now->state = IDLE;
}

SCRIPT(one_client_that_thinks)
{
    now->running = 1;
    now->state = chance(t, 0.2, 1) < 0.4 ? IDLE : DECODING;
}

SCRIPT(goes_idle_and_returns)
{
    now->state = t > 6 && t < 8 + 6 * chance(0, 1, 1) ? IDLE : DECODING;
}

SCRIPT(starts_up)
{
    bool starting = t < 8;
    now->state = !starting          ? DECODING
                 : fmod(t, 2) < 1.2 ? IDLE
                 : t < 5            ? DECODING_EAGERLY
                                    : DECODING;
    now->loads_module = starting && fmod(t, 0.4) < 0.02;
    now->kernels = starting ? 0.3 : 1;
    now->attention = t < 8.8 ? 0.4 : 1; /* estimates that have not settled */
}

SCRIPT(warms_up_slowly)
{
    now->kernels = 1 + 2 * exp(-t / 3);
    now->host_ms = 0.2 + 5 * exp(-t / 2);
}

SCRIPT(drifting_host)
{
    now->host_ms = 10 * (0.8 + 0.4 * wander(t, 6, 1));
}

SCRIPT(unevenly_loaded_replicas)
{
    now->attention = 1 + 2 * gpu;
}

SCRIPT(ranks_that_take_turns)
{
    now->noise = 0.2;
}

/* Two readings with a rest between them, as under batches of prompts on a quiet server. */
SCRIPT(rare_bursts_reach_the_power_cap)
{
    now->state = t < 10 || fmod(t + 0.37, 7) < 1 ? DECODING : IDLE;
    now->power_capped = t > 20 && t < 30 && now->state != IDLE;
    now->sm_clock_share = now->power_capped ? 0.8 : 1;
}

#define CONTROL(name, standing, ...)                                                               \
    TEST(name##_is_no_change)                                                                      \
    {                                                                                              \
        expect_nothing((struct scenario){.script = name, __VA_ARGS__}, standing);                  \
    }

CONTROL(noisy, "", .seconds = 30)
CONTROL(wandering_load, "", .seconds = 40)
CONTROL(bursts, "", .seconds = 45)
CONTROL(waves, "", .seconds = 30)
CONTROL(rare_bursts_reach_the_power_cap, "", .seconds = 40)
CONTROL(idle, "", .seconds = 10)
CONTROL(one_client_that_thinks, "", .seconds = 30)
CONTROL(goes_idle_and_returns, "", .seconds = 20)
CONTROL(starts_up, "", .seconds = 16)
CONTROL(warms_up_slowly, "", .seconds = 20)
CONTROL(drifting_host, "host_bound", .seconds = 30)
CONTROL(unevenly_loaded_replicas, "", .seconds = 8, .gpus = 3, .hosts = 3)
CONTROL(ranks_that_take_turns, "", .seconds = 8, .gpus = 4, .hosts = 2, .one_job = true)

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(noisy_is_no_change),
        cmocka_unit_test(wandering_load_is_no_change),
        cmocka_unit_test(bursts_is_no_change),
        cmocka_unit_test(waves_is_no_change),
        cmocka_unit_test(rare_bursts_reach_the_power_cap_is_no_change),
        cmocka_unit_test(idle_is_no_change),
        cmocka_unit_test(one_client_that_thinks_is_no_change),
        cmocka_unit_test(goes_idle_and_returns_is_no_change),
        cmocka_unit_test(starts_up_is_no_change),
        cmocka_unit_test(warms_up_slowly_is_no_change),
        cmocka_unit_test(drifting_host_is_no_change),
        cmocka_unit_test(unevenly_loaded_replicas_is_no_change),
        cmocka_unit_test(ranks_that_take_turns_is_no_change),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
