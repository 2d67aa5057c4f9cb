#include "analysis/explain/subjects.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "analysis/query/work.h"
#include "base/array_front.h"

enum { FEW_TRACKS = 16 };

#define SAME_STEP_COUNT 0.95

static int mark_track(void *context, size_t track, const struct bucket *bucket,
                      const struct work *work)
{
    (void)bucket, (void)work;
    ((bool *)context)[track] = true;
    return 0;
}

/* A long recording may have had thousands of processes that ended before the window. */
static bool *find_present(struct explain_context *context, const struct scope *scope,
                          struct window window)
{
    size_t count = scope->selection.tracks.count;
    bool *present = calloc(count + 1, sizeof(*present));
    if (!present)
        explain_out_of_memory(context);
    else if (count <= FEW_TRACKS)
        memset(present, true, count);
    else
        explain_check(context, work_read((struct work_read){scope->snapshot,
                                                            {&scope->selection, window, 0},
                                                            mark_track,
                                                            .context = present},
                                         context->err));
    return present;
}

void subjects_list(struct explain_context *context, struct scope_data *data, struct window window)
{
    const struct selection *selection = &data->scope->selection;
    bool *present = find_present(context, data->scope, window);
    for (size_t i = 0, next = 0; context->rc == 0 && i < selection->recordings.count; i++) {
        struct subject subject = {.recording = selection->recordings.items[i]};
        size_t first = data->subjects.count;
        for (; next < selection->tracks.count && selection->tracks.items[next].recording == i;
             next++) {
            subject.track = selection->tracks.items[next].track;
            if (subject.track->gpu[0] && present[next] && !array_append(&data->subjects, subject))
                explain_out_of_memory(context);
        }
        subject.track = NULL;
        if (data->subjects.count == first && !array_append(&data->subjects, subject))
            explain_out_of_memory(context);
    }
    free(present);
}

static struct window time_observed(const struct history *history, const struct subject *subject,
                                   double *operations)
{
    struct window observed = {0};
    for (size_t i = 0; i < history->axis.count; i++) {
        const struct aggregate *aggregate = history_at(history, subject, i);
        if (aggregate->totals[TOTAL_OBSERVED_NS] == 0)
            continue;
        struct window column = axis_window(&history->axis, i);
        observed =
            (struct window){observed.to_ns ? observed.from_ns : column.from_ns, column.to_ns};
        *operations += aggregate->operations;
    }
    return observed;
}

/* Whether `later` does the other's part of the same model on its GPU, since that one ended. */
static bool takes_over(const struct subject *later, const struct subject *earlier, int64_t slack_ns)
{
    const char *model = labels_get(&later->recording->labels, "model");
    const char *was = labels_get(&earlier->recording->labels, "model");
    return earlier < later && later->observed.to_ns && earlier->observed.to_ns &&
           later->observed.from_ns >= earlier->observed.to_ns - slack_ns &&
           later->observed.to_ns >= earlier->observed.to_ns &&
           later->track->rank == earlier->track->rank &&
           gpus_are_the_same(later->track->gpu, earlier->track->gpu) &&
           !(model && was && strcmp(model, was) != 0);
}

void subjects_find_restarts(struct scope_data *data)
{
    enum { LEAST_OPERATIONS = 1000, NEAREST = 256 }; /* fewer, and it was a helper */
    struct subject *subjects = data->subjects.items;
    for (size_t i = 0; i < data->subjects.count; i++) {
        double operations = 0;
        subjects[i].observed = time_observed(&data->history, &subjects[i], &operations);
        subjects[i].ran_a_model = operations >= LEAST_OPERATIONS;
        for (size_t j = i; !subjects[i].previous && j-- > 0 && i - j < NEAREST;) {
            if (subjects[j].ran_a_model &&
                takes_over(&subjects[i], &subjects[j], data->history.axis.interval_ns))
                subjects[i].previous = &subjects[j];
        }
    }
}

/* A recording's busiest process leads, since helpers come and go. So does one that takes its place.
 */
static void choose_leaders(struct scope_data *data)
{
    struct subject *leader = NULL;
    for (size_t i = 0; i < data->subjects.count; i++) {
        struct subject *subject = &data->subjects.items[i];
        bool rival = leader && leader->recording == subject->recording &&
                     !(subject->previous == leader && subject->ran_a_model);
        if (rival && data->searched[i].operations <= 2 * searched_sum(data, leader)->operations)
            continue;
        if (rival)
            leader->leads = false;
        leader = subject;
        leader->leads = true;
    }
}

/* NaN for a process that is no rank. */
static double steps_per_operation(const struct aggregate *sum)
{
    bool is_rank = aggregate_gpu_ns(sum, ALL_FORMS, CATEGORY_COMMUNICATION) > 0;
    return is_rank ? aggregate_steps(sum, ALL_FORMS) / sum->operations : NAN;
}

/* Ranks run the same steps. Stores of format 1 join steps on a rank that never waits. */
static void find_miscounts(struct scope_data *data)
{
    const struct subject *leader = NULL;
    for (size_t i = 0; i < data->subjects.count; i++) {
        struct subject *subject = &data->subjects.items[i];
        leader = subject->leads ? subject : leader;
        const struct aggregate *own = &data->searched[i];
        subject->miscounts_steps =
            leader && leader->recording == subject->recording &&
            own->signals[QUANTITY_RECORDED_STEPS].weight == 0 &&
            steps_per_operation(own) <
                SAME_STEP_COUNT * steps_per_operation(searched_sum(data, leader));
    }
}

void subjects_compare(struct scope_data *data)
{
    choose_leaders(data);
    find_miscounts(data);
}
