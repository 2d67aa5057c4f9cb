/* Start-up is over once the model has run steps for a second with no module load or graph build
 * between them, and, if the engine has metrics, once it serves those. */
#include "analysis/explain/startup.h"

#include <errno.h>
#include <math.h>

#include "base/format.h"
#include "base/time_parse.h"

#define CALM_NS NS_PER_S
#define SERVING_NS (10 * NS_PER_S) /* will do too, for engines that never stop building graphs */

enum { STARTUP_COLUMNS = 600, GLANCE_DIVISOR = 10, SUBJECTS_PER_READ = 16 };

/* Loading weights is a rhythm of copies and waits too, but it runs no model. */
static double model_time_ns(const struct aggregate *aggregate)
{
    unsigned forms = ALL_FORMS | FORM(STEP_NONE);
    if (aggregate_gpu_ns(aggregate, forms, CATEGORY_MEMORY) * 10 >
        aggregate_gpu_ns(aggregate, forms, ALL_CATEGORIES) * 9)
        return 0;
    return aggregate->totals[TOTAL_QUEUED_NS] + aggregate_starved_ns(aggregate);
}

/* The column after which the engine's metrics appear, or the first if they never do. */
static size_t first_serving(const struct history *history, const struct subject *subject)
{
    for (size_t i = 0; i < history->axis.count; i++) {
        if (history_at(history, subject, i)->signals[METRIC_RUNNING].weight > 0)
            return axis_column(&history->axis, axis_window(&history->axis, i).from_ns - CALM_NS);
    }
    return 0;
}

/* A process may be started again within one recording. */
static int64_t began_ns(const struct subject *subject)
{
    return subject->previous ? subject->observed.from_ns : subject->recording->span.from_ns;
}

static int64_t end_of_first_calm(const struct history *history, const struct journal *journal,
                                 const struct subject *subject)
{
    size_t at = 0;
    const struct event *compile = journal_next(journal, subject, COMPILE_EVENTS, &at);
    int64_t latest_ns = began_ns(subject) + LONGEST_STARTUP_NS;
    double calm_ns = 0, served_ns = 0;
    bool serving = false;
    for (size_t i = first_serving(history, subject); i < history->axis.count; i++) {
        struct window column = axis_window(&history->axis, i);
        if (column.from_ns >= latest_ns)
            break;
        const struct aggregate *aggregate = history_at(history, subject, i);
        serving |= aggregate->signals[METRIC_RUNNING].weight > 0;
        served_ns += serving ? model_time_ns(aggregate) : 0;
        calm_ns += model_time_ns(aggregate);
        for (; compile && compile->time_ns < column.to_ns;
             compile = journal_next(journal, subject, COMPILE_EVENTS, &at))
            calm_ns = 0;
        if (calm_ns >= CALM_NS || served_ns >= SERVING_NS)
            return column.to_ns;
    }
    return latest_ns;
}

static bool has_startup(const struct subject *subject)
{
    return subject->track && subject->track->capture != CAPTURE_TRACE;
}

static bool is_engine(const struct subject *subject)
{
    return labels_get(&subject->recording->facts, "engine");
}

static bool has_metrics(const struct history *history, const struct subject *subject)
{
    return history_sum(history, subject, history->axis.window).signals[METRIC_RUNNING].weight > 0;
}

/* Whether start-up ended, and metrics appeared, within these columns, so that later ones could not
 * change its end. */
static bool is_settled(const struct history *history, const struct subject *subject)
{
    return subject->steady_ns <= history->axis.window.to_ns && has_metrics(history, subject);
}

/* Gives whether all are settled. */
static bool mark_from_store(struct explain_context *context, struct subject *subjects, size_t count,
                            struct axis axis)
{
    struct history history = {explain_snapshot(context, subjects), subjects, count, axis, NULL};
    struct journal journal = {0};
    if (context->rc == 0)
        context->rc = history_read(&history, READ_ALL, context->err);
    if (context->rc == 0)
        context->rc = journal_read(&journal, &history, COMPILE_EVENTS, context->err);
    bool settled = true;
    for (size_t i = 0; context->rc == 0 && i < count; i++) {
        subjects[i].steady_ns = end_of_first_calm(&history, &journal, &subjects[i]);
        settled &= is_settled(&history, &subjects[i]);
    }
    history_free(&history);
    journal_free(&journal);
    return settled;
}

/* For subjects of one recording that began before the window. Most start-ups are over early, so a
 * glance at the first columns comes first. */
static void mark_from_opening(struct explain_context *context, struct subject *subjects,
                              size_t count, int64_t until_ns)
{
    int64_t start_ns = began_ns(subjects);
    struct window opening = {start_ns, min_i64(until_ns, start_ns + LONGEST_STARTUP_NS)};
    int64_t unit_ns = explain_align(context, subjects, &opening);
    struct axis whole = axis_over(opening, unit_ns, STARTUP_COLUMNS), glance = whole;
    glance.count = whole.count / GLANCE_DIVISOR;
    glance.window.to_ns = axis_window(&whole, glance.count).from_ns;
    if (glance.count == 0 || !mark_from_store(context, subjects, count, glance))
        mark_from_store(context, subjects, count, whole);
}

/* A bundle lacks the start of its recordings, and says when their start-up ended. */
static bool mark_from_fact(struct subject *subjects, size_t count)
{
    const char *fact = labels_get(&subjects->recording->facts, STARTUP_END_FACT);
    int64_t end_ns;
    if (!fact || began_ns(subjects) != subjects->recording->span.from_ns ||
        time_parse(fact, &(struct anchors){0}, &end_ns, NULL) < 0)
        return false;
    for (size_t i = 0; i < count; i++)
        subjects[i].steady_ns = end_ns;
    return true;
}

static void mark_together(struct explain_context *context, const struct scope_data *data,
                          struct subject *subjects, size_t count)
{
    struct window window = data->history.axis.window;
    int64_t start_ns = began_ns(subjects);
    if (!has_startup(subjects) || window.from_ns >= start_ns + LONGEST_STARTUP_NS)
        return;
    if (mark_from_fact(subjects, count))
        return;
    /* A warm-up looks like serving, until the engine's metrics show that it began later. */
    int64_t until_ns = is_engine(subjects) && !has_metrics(&data->history, subjects)
                           ? max_i64(window.to_ns, subjects->recording->span.to_ns)
                           : window.to_ns;
    if (window.from_ns > start_ns || until_ns > window.to_ns) {
        mark_from_opening(context, subjects, count, until_ns);
        return;
    }
    for (size_t i = 0; i < count; i++)
        subjects[i].steady_ns = end_of_first_calm(&data->history, &data->journal, &subjects[i]);
}

void startup_mark(struct explain_context *context, struct scope_data *data)
{
    struct subject *subjects = data->subjects.items;
    for (size_t first = 0, end; context->rc == 0 && first < data->subjects.count; first = end) {
        end = first + 1;
        while (end < data->subjects.count && end - first < SUBJECTS_PER_READ &&
               subjects[end].recording == subjects[first].recording &&
               began_ns(&subjects[end]) == began_ns(&subjects[first]) &&
               has_startup(&subjects[end]) == has_startup(&subjects[first]))
            end++;
        mark_together(context, data, subjects + first, end - first);
    }
}

/* For a server that has not yet served long enough for its start-up to be over. */
static int64_t first_served_ns(const struct scope_data *data)
{
    const struct history *history = &data->history;
    for (size_t i = 0; i < history->count; i++) {
        struct window rest = {
            axis_window(&history->axis, first_serving(history, &history->subjects[i])).from_ns,
            history->axis.window.to_ns};
        if (history->subjects[i].leads &&
            history_sum(history, &history->subjects[i], rest).signals[METRIC_RUNNING].sum > 0)
            return rest.from_ns;
    }
    return 0;
}

/* A later start leaves nothing out, since another process served until then. */
int64_t startup_end_ns(const struct scope_data *data)
{
    int64_t first_ns = INT64_MAX, end_ns = 0;
    for (size_t i = 0; i < data->subjects.count; i++) {
        if (data->steady[i].operations > 0)
            first_ns = min_i64(first_ns, data->subjects.items[i].steady_ns);
    }
    for (size_t i = 0; i < data->subjects.count; i++) {
        const struct subject *subject = &data->subjects.items[i];
        if (data->steady[i].operations > 0 && began_ns(subject) < first_ns)
            end_ns = max_i64(end_ns, subject->steady_ns);
    }
    end_ns = first_ns == INT64_MAX ? first_served_ns(data) : end_ns;
    return end_ns > data->asked.from_ns ? end_ns : 0;
}

/* May be empty. An engine that has its metrics and no work yet has started. */
static struct window startup_of(const struct history *history, const struct subject *subject)
{
    struct window startup = {began_ns(subject), subject->steady_ns};
    if (startup.to_ns >= startup.from_ns + LONGEST_STARTUP_NS) {
        if (!subject->leads && !subject->previous)
            return (struct window){0};
        size_t first = first_serving(history, subject);
        if (has_metrics(history, subject))
            startup.to_ns = axis_window(&history->axis, first).from_ns;
        else if (!is_engine(subject))
            return (struct window){0};
    }
    startup.to_ns = min_i64(startup.to_ns, subject->recording->span.to_ns);
    return window_length(startup) >= LEAST_STARTUP_NS ? startup : (struct window){0};
}

static double model_time_in(const struct history *history, struct window window)
{
    double time_ns = 0;
    for (size_t i = 0; i < history->count; i++)
        time_ns += history_sum(history, &history->subjects[i], window).totals[TOTAL_QUEUED_NS];
    return time_ns;
}

struct serving_times startup_serving_times(const struct scope_data *data)
{
    const struct history *history = &data->history;
    struct serving_times times = {0};
    double most_ns = -1;
    for (struct window rest = data->asked; window_length(rest) > 0;) {
        struct window next = {rest.to_ns, rest.to_ns};
        for (size_t i = 0; i < history->count; i++) {
            struct window startup = startup_of(history, &history->subjects[i]);
            if (window_overlap(startup, rest) > 0 && startup.from_ns < next.from_ns)
                next = startup;
        }
        times.holds_startup |= window_length(next) > 0;
        struct window stretch = {rest.from_ns, max_i64(next.from_ns, rest.from_ns)};
        rest.from_ns = next.to_ns;
        if (!times.holds_startup || window_length(stretch) <= data->scope->resolution_ns)
            continue;
        double time_ns = model_time_in(history, stretch);
        times.latest = stretch;
        times.busiest = time_ns >= most_ns ? stretch : times.busiest;
        most_ns = fmax(most_ns, time_ns);
    }
    return times;
}

/* Only the window's opening is read, however long the window is. */
int startup_read_end(const struct scope *scope, int64_t *end_ns, struct error *err)
{
    struct window longest = {scope->recorded.from_ns, scope->recorded.from_ns + LONGEST_STARTUP_NS};
    struct window opening = window_shared(scope->window, longest);
    *end_ns = 0;
    if (window_length(opening) < LEAST_STARTUP_NS)
        return 0;
    struct scope view;
    int rc = scope_view(&view, scope, opening, err);
    if (rc < 0)
        return rc;
    struct explanation explanation = {.scope = &view};
    struct explain_context context;
    rc = explain_open(&context, &view, &explanation, err);
    if (explanation.startup_end_ns - opening.from_ns >= LEAST_STARTUP_NS &&
        explanation.startup_end_ns < opening.to_ns)
        *end_ns = explanation.startup_end_ns;
    explain_close(&context);
    return rc;
}

int startup_note_end(const struct scope *scope, struct labels *facts, struct error *err)
{
    const struct recording *recording = scope->selection.recordings.items[0];
    int64_t age_ns = scope->window.from_ns - recording->span.from_ns;
    if (age_ns <= 0 || age_ns >= LONGEST_STARTUP_NS)
        return 0;
    struct explanation explanation = {.scope = scope};
    struct explain_context context;
    int rc = explain_open(&context, scope, &explanation, err);
    for (size_t i = 0; rc == 0 && i < context.now.subjects.count; i++) {
        const struct subject *subject = &context.now.subjects.items[i];
        if (subject->leads && has_startup(subject) &&
            began_ns(subject) == recording->span.from_ns &&
            labels_set(facts, STARTUP_END_FACT, format_instant(subject->steady_ns).text) == -ENOMEM)
            rc = -ENOMEM;
    }
    explain_close(&context);
    return rc;
}
