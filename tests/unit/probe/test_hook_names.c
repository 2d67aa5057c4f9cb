/* Every hook's name passes the filter, and few others do. */
#include <stdio.h>

#include "base/array.h"
#include "probe/hooks/names.h"
#include "support/test.h"

static const struct hook hooks[] = {
#define HOOK(symbol, own_name, ...) {.name = #own_name},
#include "probe/hooks/table.inc"
#undef HOOK
};

static bool passes(const char *name)
{
    return may_name_a_hook(name, hooks, COUNT_OF(hooks));
}

TEST(every_hook_passes)
{
    for (size_t i = 0; i < COUNT_OF(hooks); i++)
        assert_true(passes(hooks[i].name));
}

TEST(what_cutlass_looks_up_does_not)
{
    assert_false(passes("cuTensorMapEncodeTiled"));
    assert_false(passes("cuTensorMapEncodeIm2col"));
    int passed = 0;
    for (int i = 0; i < 1000; i++) {
        char name[32];
        snprintf(name, sizeof(name), "cuOther%d", i);
        passed += passes(name);
    }
    assert_true(passed < 40);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_hook_passes),
        cmocka_unit_test(what_cutlass_looks_up_does_not),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
