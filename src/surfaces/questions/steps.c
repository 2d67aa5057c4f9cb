/* The engine steps of a window, and one of them opened into its kernels. */
#include "surfaces/json/steps.h"

#include "analysis/explain/startup.h"
#include "base/format.h"
#include "base/time_parse.h"
#include "surfaces/json/sections.h"
#include "surfaces/question.h"
#include "surfaces/text/sections.h"
#include "surfaces/text/steps.h"

enum { TOP_IN_TEXT = 20, TOP_IN_JSON = 100, TOP_MAX = 100000, EXTREMES = 10 };

static const struct flag flags[] = {
    {"top", "N", "how many steps to list; of more, the slowest (default: 20, in JSON 100)"},
    {"at", "TIME", "open the step that was under way then into its kernels"},
    {0}};

static int answer_one_step(const struct scope *scope, const char *at, struct answer *answer,
                           struct error *err)
{
    struct anchors anchors = {.now_ns = scope->snapshot->now_ns,
                              .start_ns = scope->recorded.from_ns,
                              .latest_ns = scope->recorded.to_ns};
    struct listed_step step;
    int64_t time_ns;
    int rc = time_parse(at, &anchors, &time_ns, err);
    if (rc == 0)
        rc = steps_find(scope, time_ns, &step, err);
    if (rc < 0)
        return rc;

    struct opened_step opened;
    rc = step_open(&opened, scope, &step, err);
    if (rc == 0 && answer->text) {
        show_scope(answer->text, scope);
        show_opened_step(answer->text, &opened, scope);
    } else if (rc == 0) {
        write_scope(answer->json, scope);
        write_opened_step(answer->json, &opened, scope);
    }
    opened_step_free(&opened);
    return rc;
}

static int note_startup(struct scope *scope, struct error *err)
{
    int64_t end_ns;
    int rc = startup_read_end(scope, &end_ns, err);
    if (rc == 0 && end_ns)
        notes_add(&scope->notes,
                  "These steps include start-up's graph captures and warm-up; to leave them out, "
                  "give --from %s.",
                  format_instant(end_ns).text);
    return rc;
}

static int answer_steps(const struct question_args *question_args, struct answer *answer,
                        struct error *err)
{
    size_t top = answer->text ? TOP_IN_TEXT : TOP_IN_JSON;
    int rc = question_args_count(question_args, "top", 0, TOP_MAX, &top, err);
    if (rc < 0)
        return rc;
    const char *at = question_args_get(question_args, "at");
    if (at)
        return answer_one_step(question_args->scope, at, answer, err);

    struct step_survey survey;
    struct scope noted = *question_args->scope;
    rc = step_survey_read(&survey, &noted, top, EXTREMES, err);
    if (rc == 0 && step_survey_caveat(&survey))
        notes_add(&noted.notes, "%s", step_survey_caveat(&survey));
    if (rc == 0 && survey.slowest.count > 0)
        rc = note_startup(&noted, err);
    if (rc == 0 && answer->text) {
        show_scope(answer->text, &noted);
        show_step_survey(answer->text, &survey);
    } else if (rc == 0) {
        write_scope(answer->json, &noted);
        write_step_survey(answer->json, &survey);
    }
    step_survey_free(&survey);
    return rc;
}

const struct question steps_question = {
    .name = "steps",
    .summary = "List a window's engine steps, and step time by load",
    .details =
        "Each step with its phase, tokens, requests, duration and GPU time; the mean step at each\n"
        "load; the slowest steps and the longest gaps. Ask it to tell more work from slower work.\n"
        "Give a step's start as --at to see its kernels in order.",
    .subject = ABOUT_WINDOW,
    .flags = {flags},
    .is_tool = true,
    .answer = answer_steps,
};
