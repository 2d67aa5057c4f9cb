/* Launches share a reading of the clock only while they come in quick succession. */
#include "probe/host_clock.h"
#include "support/test.h"

/* The counter is too slow to matter, so the offset is the time. */
static struct host_clock stopped_clock(uint32_t dense_ns)
{
    return (struct host_clock){.rate = 1, .offset_ns = 1000 * MILLISECOND, .dense_ns = dense_ns};
}

static int count_shared(struct host_clock *clock, struct shared_time *last, int launches,
                        int64_t gap_ns)
{
    int shared = 0;
    for (int i = 0; i < launches; i++) {
        clock->offset_ns += gap_ns;
        if (host_clock_share(clock, last))
            shared++;
        else
            host_clock_renew(clock, last, host_clock_now_ns(clock));
    }
    return shared;
}

TEST(only_dense_launches_share_a_reading)
{
    struct host_clock clock = stopped_clock(WIRE_DENSE_NS);
    struct shared_time last = {0};
    assert_int_equal(count_shared(&clock, &last, 401, WIRE_DENSE_NS / 2), 300);
    assert_int_equal(count_shared(&clock, &last, 400, 4 * WIRE_DENSE_NS), 0);

    clock = stopped_clock(0);
    assert_int_equal(count_shared(&clock, &last, 400, 1), 0);
}

TEST(a_pause_past_an_adjustment_is_seen_at_once)
{
    struct host_clock clock = stopped_clock(WIRE_DENSE_NS);
    struct shared_time last = {0};
    assert_int_equal(count_shared(&clock, &last, 3, MICROSECOND), 1);
    int64_t before_ns = last.time_ns;
    clock.period++;
    assert_int_equal(count_shared(&clock, &last, 1, 20 * MILLISECOND), 0);
    assert_true(last.time_ns >= before_ns + 20 * MILLISECOND);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_dense_launches_share_a_reading),
        cmocka_unit_test(a_pause_past_an_adjustment_is_seen_at_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
