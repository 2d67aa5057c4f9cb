/* An engine launches the same sites in every step, and pays for the samples that are chosen. */
#include <stdlib.h>

#include "probe/ring_writer.h"
#include "probe/timing/choice.h"
#include "support/test.h"

enum { SITES = 300, STEPS = 100000, SETTLED_STEP = 10000 };

#define COST_NS (10 * MICROSECOND)

struct wire_header *ring_header(void)
{
    static struct wire_header header;
    return &header;
}

/* Of the steps from SETTLED_STEP on. */
struct tally {
    uint32_t samples[SITES];
    uint32_t all_samples, steps_with_samples;
};

static bool launch(uint32_t site, uint32_t *skipped)
{
    if (*skipped) {
        --*skipped;
        site_count(&site_get(site)->launches);
        return false;
    }
    struct choice choice = choose(&(struct work){.launch.site = site}, false);
    *skipped = choice.skipped;
    if (choice.account == NO_ACCOUNT)
        return false;
    site_count(&choice.sites[0]->samples);
    budget_charge(choice.account, 0, COST_NS);
    return true;
}

static struct tally serve(uint32_t first_site, uint32_t sites, int64_t step_ns)
{
    budget_init(0.2);
    struct tally tally = {0};
    uint32_t skipped[SITES] = {0};
    for (uint32_t step = 0; step < STEPS; step++) {
        uint32_t before = tally.all_samples;
        for (uint32_t i = 0; i < sites; i++) {
            bool counted = launch(first_site + i, &skipped[i]) && step >= SETTLED_STEP;
            tally.samples[i] += counted;
            tally.all_samples += counted;
        }
        tally.steps_with_samples += tally.all_samples > before;
        budget_tick(step_ns, true, false);
    }
    return tally;
}

TEST(sites_that_are_launched_alike_are_timed_in_the_same_steps)
{
    struct tally tally = serve(1000, 20, MILLISECOND);
    assert_in_range(tally.steps_with_samples, 43, 45); /* one in 2,048 */
    assert_int_equal(tally.all_samples, 20 * tally.steps_with_samples);
}

TEST(short_funds_keep_to_the_budget_and_fail_no_site_more_than_another)
{
    struct tally tally = serve(2000, SITES, MILLISECOND);
    double earned_ns = (double)(STEPS - SETTLED_STEP) * MILLISECOND * budget_share(ACCOUNT_ROUTINE);
    assert_in_range(tally.all_samples, 0.9 * earned_ns / COST_NS, 1.1 * earned_ns / COST_NS);
    for (uint32_t i = 0; i < SITES; i++)
        assert_int_equal(tally.samples[i], tally.steps_with_samples);
}

TEST(no_debt_is_run_up_while_timing_is_suspended)
{
    budget_init(0.2);
    assert_true(budget_has_credit(ACCOUNT_ROUTINE));
    budget_tick(0, true, true);
    assert_false(budget_has_credit(ACCOUNT_ROUTINE));
}

TEST(sites_that_were_busy_long_ago_make_room_for_new_ones)
{
    enum { SAME_SET = 1 << 20, OLD = 4, NEW = 3 };
    for (uint32_t i = 1; i <= OLD; i++)
        site_get(i * SAME_SET)->launches = 1000000 - i;
    for (int step = 0; step < 100; step++) {
        site_get(SAME_SET); /* this one is still in use */
        for (uint32_t i = 1; i <= NEW; i++)
            site_count(&site_get((OLD + i) * SAME_SET)->launches);
    }
    for (uint32_t i = 1; i <= NEW; i++)
        assert_true(site_get((OLD + i) * SAME_SET)->launches > 50);
    assert_int_equal(site_get(SAME_SET)->launches, 1000000 - 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sites_that_are_launched_alike_are_timed_in_the_same_steps),
        cmocka_unit_test(short_funds_keep_to_the_budget_and_fail_no_site_more_than_another),
        cmocka_unit_test(no_debt_is_run_up_while_timing_is_suspended),
        cmocka_unit_test(sites_that_were_busy_long_ago_make_room_for_new_ones),
    };
    return sites_init() ? cmocka_run_group_tests(tests, NULL, NULL) : EXIT_FAILURE;
}
