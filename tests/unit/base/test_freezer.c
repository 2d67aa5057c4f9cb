/* Frozen processes, on made-up /proc and cgroup trees. */
#include "support/test.h"

#include "base/freezer.h"

#define V1_MOUNT "31 20 0:27 / /sys/v1 rw - cgroup cgroup rw,freezer\n"
#define V2_MOUNT "30 20 0:26 / /sys/v2 rw - cgroup2 cgroup2 rw\n"

static const char *tree(const char *mounts, const char *memberships)
{
    const char *root = test_folder();
    test_put(root, "proc/self/mountinfo", mounts);
    test_put(root, "proc/7/cgroup", memberships);
    return root;
}

static bool holds_after(const char *root, const char *path, const char *text)
{
    test_put(root, path, text);
    return freezer_holds(root, 7);
}

TEST(under_v2_the_events_tell)
{
    const char *root = tree(V2_MOUNT, "0::/\n");
    assert_false(freezer_holds(root, 7));
    assert_false(holds_after(root, "sys/v2/cgroup.events", "populated 1\nfrozen 0\n"));
    assert_true(holds_after(root, "sys/v2/cgroup.events", "populated 1\nfrozen 1\n"));
    assert_false(freezer_holds(root, 8));
}

TEST(under_v2_a_request_counts_before_every_task_has_stopped)
{
    const char *root = tree(V2_MOUNT, "0::/pod/engine\n");
    assert_false(holds_after(root, "sys/v2/pod/engine/cgroup.events", "populated 1\nfrozen 0\n"));
    assert_false(holds_after(root, "sys/v2/pod/engine/cgroup.freeze", "0\n"));
    assert_false(holds_after(root, "sys/v2/pod/sidecar/cgroup.freeze", "1\n"));
    assert_true(holds_after(root, "sys/v2/pod/cgroup.freeze", "1\n"));
}

TEST(under_v1_the_state_tells)
{
    const char *root = tree(V1_MOUNT, "6:freezer:/docker/ab\n");
    assert_false(holds_after(root, "sys/v1/docker/ab/freezer.state", "THAWED\n"));
    assert_true(holds_after(root, "sys/v1/docker/ab/freezer.state", "FREEZING\n"));
    assert_true(holds_after(root, "sys/v1/docker/ab/freezer.state", "FROZEN\n"));
}

TEST(with_both_versions_either_may_freeze)
{
    const char *root = tree(V1_MOUNT V2_MOUNT, "6:freezer:/a\n0::/b\n");
    assert_true(holds_after(root, "sys/v1/a/freezer.state", "FROZEN\n"));
    assert_false(holds_after(root, "sys/v1/a/freezer.state", "THAWED\n"));
    assert_true(holds_after(root, "sys/v2/b/cgroup.events", "populated 1\nfrozen 1\n"));
}

TEST(a_cgroup_out_of_sight_is_not_taken_for_ours)
{
    const char *root = tree(V2_MOUNT, "0::/../neighbour\n");
    assert_false(holds_after(root, "sys/v2/cgroup.events", "populated 1\nfrozen 1\n"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(under_v2_the_events_tell),
        cmocka_unit_test(under_v2_a_request_counts_before_every_task_has_stopped),
        cmocka_unit_test(under_v1_the_state_tells),
        cmocka_unit_test(with_both_versions_either_may_freeze),
        cmocka_unit_test(a_cgroup_out_of_sight_is_not_taken_for_ours),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
