/* Answers from a store that is written to while they are worked out. */
#include "support/test.h"

#include <string.h>

#include "support/asking.h"
#include "support/store_model.h"

enum { STALL_MS = 8000, SEEN_UNTIL_MS = 9500, KILL_MS = 10000 };

static struct story story;
static struct store_snapshot snapshot;

static int begin(void **state)
{
    (void)state;
    story_open(&story);
    story_record(&story, "run", NULL);
    story_track(&story, 1, "GPU-a", RANK_NONE);
    story_stretch(&story, (struct stretch){1, 0, STALL_MS, "gemm", 0.95, STEP_GRAPH, 10});
    story_stretch(&story, (struct stretch){1, STALL_MS, SEEN_UNTIL_MS, NULL, 0, STEP_NONE, 0});
    story_event(&story, STALL_MS,
                (struct event){.kind = EVENT_STALLED,
                               .track = 1,
                               .duration_ns = (SEEN_UNTIL_MS - STALL_MS) * NS_PER_MS,
                               .count = 1,
                               .subject = "gemm",
                               .detail = "gemm"});
    story_store(&story);
    return 0;
}

static int end(void **state)
{
    (void)state;
    snapshot_close(&snapshot);
    story_close(&story);
    return 0;
}

/* What a recorder writes last when its engine is killed: the work that was still pending. */
static void store_the_rest(void)
{
    story_record(&story, "run", NULL);
    story_track(&story, 1, "GPU-a", RANK_NONE);
    story_stretch(&story, (struct stretch){1, KILL_MS - 10, KILL_MS, "gemm", 1, STEP_NONE, 0});
    story_event(&story, STALL_MS, (struct event){.kind = EVENT_NOTICE, .subject = "written late"});
    story_store(&story);
}

static const char *answer_to(const char *name)
{
    struct answer answer;
    struct question_args args = {.snapshot = &snapshot, .baseline = &snapshot};
    assert_ok(question_ask(question_find(name), &args, NULL, &answer, &err));
    buffer_free(&story.text);
    story.text = answer.body;
    return buffer_text(&story.text);
}

TEST(an_answer_holds_nothing_that_was_stored_after_it_began)
{
    assert_ok(snapshot_open(&snapshot, story.folder, story.rules, &err));
    store_the_rest();
    assert_null(strstr(answer_to("events"), "written late"));
    assert_contains(story_show(&story, "events"), "written late");
}

/* An adopted store is not pinned, so it is read as ClickHouse is. */
TEST(work_stored_during_an_answer_does_not_end_its_hang)
{
    struct store *store;
    assert_ok(store_open(story.folder, STORE_READ, &store, &err));
    assert_ok(snapshot_adopt(&snapshot, store, story.rules, &err));
    store_the_rest();
    assert_contains(answer_to("explain"), "\"kind\":\"hang\"");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(an_answer_holds_nothing_that_was_stored_after_it_began,
                                        begin, end),
        cmocka_unit_test_setup_teardown(work_stored_during_an_answer_does_not_end_its_hang, begin,
                                        end),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
