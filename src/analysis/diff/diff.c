#include "analysis/diff/diff.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/format.h"

enum { KERNEL_NAMES_MAX = 16384, KERNEL_NAME_BYTES_MAX = 64 << 20, FEW_STEPS = 8 };

#define UNLIKE_FACTOR 1.25 /* between loads */
#define UNLIKE_MIX 0.15    /* between the shares of a form of step */
#define OUTSIDE_STEPS_SHARE 0.2

/* All that is needed only while comparing; too large for a stack. */
struct workings {
    struct side sides[SIDES];
    struct matching matching;
    struct grid categories[SIDES][CATEGORIES], gpu_ns[SIDES];
};

static struct side_kernel kernel_on(const struct side *side, uint32_t id)
{
    return id < side->kernels.count ? side->kernels.items[id] : (struct side_kernel){0};
}

static void compare_kernel(struct diff *diff, struct workings *workings, uint32_t id)
{
    struct side_kernel before = kernel_on(&workings->sides[BEFORE], id),
                       after = kernel_on(&workings->sides[AFTER], id);
    if (!before.time_ns && !after.time_ns)
        return;
    struct kernel_change *row = &diff->kernels.items[diff->kernels.count++];
    *row = (struct kernel_change){
        .change = matching_compare(&workings->matching, before.time_ns, after.time_ns),
        .calls = {before.amount.count, after.amount.count},
        .came = !before.time_ns,
        .went = !after.time_ns};
    side_describe(&row->kernel, diff->names, id, diff->scopes[AFTER]->snapshot->rules);
    grid_add(&workings->categories[BEFORE][row->kernel.class.category], before.time_ns);
    grid_add(&workings->categories[AFTER][row->kernel.class.category], after.time_ns);
}

static int by_size_of_change(const void *left, const void *right)
{
    const struct kernel_change *a = left, *b = right;
    double first = fabs(change_ns(a->change)), second = fabs(change_ns(b->change));
    return first != second ? (first < second) - (first > second)
                           : strcmp(a->kernel.name, b->kernel.name);
}

static void compare(struct diff *diff, struct workings *workings)
{
    const struct matching *matching = &workings->matching;
    matching_make(&workings->matching, workings->sides);
    diff->likeness = matching->likeness;
    for (uint32_t id = 0; id < names_count(diff->names); id++)
        compare_kernel(diff, workings, id);
    qsort(diff->kernels.items, diff->kernels.count, sizeof(*diff->kernels.items),
          by_size_of_change);

    for (enum category category = 0; category < CATEGORIES; category++) {
        diff->categories[category] =
            matching_compare(matching, &workings->categories[BEFORE][category],
                             &workings->categories[AFTER][category]);
        for (int side = 0; side < SIDES; side++)
            grid_add(&workings->gpu_ns[side], &workings->categories[side][category]);
    }
    diff->gpu_time =
        matching_compare(matching, &workings->gpu_ns[BEFORE], &workings->gpu_ns[AFTER]);
    diff->step_time = diff->likeness == LIKE_CALLS
                          ? (struct diff_change){NAN, NAN, NAN}
                          : matching_compare(matching, &workings->sides[BEFORE].wall_ns,
                                             &workings->sides[AFTER].wall_ns);
}

static void warn_of_load(struct diff *diff, const char *what, double before, double after)
{
    if (before > UNLIKE_FACTOR * after || after > UNLIKE_FACTOR * before)
        notes_add(&diff->warnings, "The loads are unlike: %s %s before, and %s after.",
                  format_number(before).text, what, format_number(after).text);
}

static void warn_of_mean(struct diff *diff, const char *what, enum step_value value,
                         const struct step_sums *before, const struct step_sums *after)
{
    warn_of_load(diff, what, step_sums_mean(before, value), step_sums_mean(after, value));
}

/* Buckets mark only the prefills that were launched as decodes are; records of steps have all. */
static double share_of_steps(const struct side *side, enum step_form form, double steps)
{
    int64_t prefills = side->phases[PHASE_PREFILL].count,
            known = prefills + side->phases[PHASE_DECODE].count;
    if (form == STEP_PREFILL && known > side->phases[PHASE_UNKNOWN].count)
        return ratio(prefills, known);
    return grid_form_sum(&side->steps, form) / steps;
}

static void warn_of_steps(struct diff *diff, const struct workings *workings)
{
    const struct side *sides = workings->sides;
    if (diff->likeness == LIKE_CALLS) {
        notes_add(&diff->warnings,
                  "No engine steps were found on %s, so the loads may be unlike. Times are totals, "
                  "scaled to the same number of calls.",
                  diff->steps[BEFORE] + diff->steps[AFTER] == 0 ? "either side" : "one side");
        return;
    }
    for (enum step_form form = STEP_GRAPH; form < STEP_FORMS; form++) {
        double before = share_of_steps(&sides[BEFORE], form, diff->steps[BEFORE]);
        double after = share_of_steps(&sides[AFTER], form, diff->steps[AFTER]);
        if (fabs(after - before) > UNLIKE_MIX)
            notes_add(&diff->warnings,
                      "The loads are unlike: %s steps were %s of all before, and %s after.",
                      step_form_name(form), format_percent(before).text,
                      format_percent(after).text);
    }
    for (int side = 0; side < SIDES; side++) {
        double outside_ns = grid_form_sum(&workings->gpu_ns[side], STEP_NONE);
        double outside = ratio(outside_ns, outside_ns + grid_step_sum(&workings->gpu_ns[side]));
        if (outside > OUTSIDE_STEPS_SHARE)
            notes_add(&diff->warnings,
                      "%s of the GPU time %s is outside any step, and is not compared.",
                      format_percent(outside).text, side == BEFORE ? "before" : "after");
        if (diff->steps[side] < FEW_STEPS)
            notes_add(&diff->warnings,
                      "There are too few steps to tell a small change from chance.");
    }
}

static const struct track *first_gpu_track(const struct scope *scope)
{
    size_t at = 0;
    while (at + 1 < scope->selection.tracks.count &&
           !scope->selection.tracks.items[at].track->gpu[0])
        at++;
    return scope->selection.tracks.items[at].track;
}

static void warn_of_set_up(struct diff *diff)
{
    const struct track *before = first_gpu_track(diff->scopes[BEFORE]),
                       *after = first_gpu_track(diff->scopes[AFTER]);
    if (before->gpu_name[0] && after->gpu_name[0] && strcmp(before->gpu_name, after->gpu_name) != 0)
        notes_add(&diff->warnings, "The GPUs differ: %s before, and %s after.", before->gpu_name,
                  after->gpu_name);
    if (before->capture != after->capture)
        notes_add(
            &diff->warnings,
            "The captures differ, and so does what they cost the host: %s before, and %s after.",
            capture_name(before->capture), capture_name(after->capture));
}

static void warn(struct diff *diff, const struct workings *workings)
{
    const struct side *sides = workings->sides;
    warn_of_load(diff, "requests running", sides[BEFORE].running, sides[AFTER].running);
    warn_of_load(diff, "prompt tokens a request", sides[BEFORE].prompt_tokens,
                 sides[AFTER].prompt_tokens);
    const struct step_sums *before = sides[BEFORE].phases, *after = sides[AFTER].phases;
    if (diff->likeness != LIKE_FORM_AND_LOAD) {
        warn_of_mean(diff, "tokens a decode step", STEP_TOKENS, &before[PHASE_DECODE],
                     &after[PHASE_DECODE]);
        warn_of_mean(diff, "tokens a prefill step", STEP_TOKENS, &before[PHASE_PREFILL],
                     &after[PHASE_PREFILL]);
    }
    warn_of_mean(diff, "tokens of context a decode step", STEP_CONTEXT_TOKENS,
                 &before[PHASE_DECODE], &after[PHASE_DECODE]);
    warn_of_steps(diff, workings);
    warn_of_set_up(diff);
}

static bool has_import(const struct scope *scope)
{
    for (size_t i = 0; i < scope->selection.recordings.count; i++) {
        if (scope->selection.recordings.items[i]->imported)
            return true;
    }
    return false;
}

static int read_sides(struct diff *diff, struct workings *workings, struct error *err)
{
    for (int side = 0; side < SIDES; side++) {
        int rc = side_read(&workings->sides[side], diff->scopes[side], diff->names, err);
        if (rc == 0 && (has_import(diff->scopes[BEFORE]) || has_import(diff->scopes[AFTER])))
            rc = side_demangle(&workings->sides[side], diff->names, err);
        if (rc < 0)
            return rc;
        if (workings->sides[side].kernels.count == 0)
            return error_set(err, -ENOENT, "nothing to compare: the %s, %s, holds no GPU work",
                             side == BEFORE ? "baseline" : "window",
                             format_window(diff->scopes[side]->window).text);
        diff->steps[side] = grid_step_sum(&workings->sides[side].steps);
    }
    return array_reserve(&diff->kernels, names_count(diff->names))
               ? 0
               : error_set(err, -ENOMEM, "no memory for the comparison");
}

int diff_read(struct diff *diff, const struct scope *before, const struct scope *after,
              struct error *err)
{
    *diff = (struct diff){.scopes = {before, after},
                          .names = names_new(KERNEL_NAMES_MAX, KERNEL_NAME_BYTES_MAX)};
    struct workings *workings = diff->names ? calloc(1, sizeof(*workings)) : NULL;
    if (!workings)
        return error_set(err, -ENOMEM, "no memory for the comparison");
    int rc = read_sides(diff, workings, err);
    if (rc == 0) {
        compare(diff, workings);
        warn(diff, workings);
    }
    side_free(&workings->sides[BEFORE]);
    side_free(&workings->sides[AFTER]);
    free(workings);
    return rc;
}

void diff_free(struct diff *diff)
{
    free(diff->kernels.items);
    names_free(diff->names);
}

/* A host differs from run to run by more than it does within one, so wall time must be over the
 * limit by its whole interval. GPU time need only be over it, and clear of 0. */
bool diff_exceeds(const struct diff *diff, double limit)
{
    struct diff_change gpu = diff->gpu_time, wall = diff->step_time;
    return (change_share(gpu) > limit + 1e-9 && !(change_ns(gpu) <= gpu.margin_ns)) ||
           change_ns(wall) - wall.margin_ns > (limit + 1e-9) * wall.before_ns;
}
