#include "analysis/profile/breakdown.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>

#include "analysis/bundle/conclusions.h"
#include "analysis/explain/history.h"
#include "analysis/profile/demand.h"
#include "base/array_front.h"

enum { MOST_COLUMNS = 400, MOST_PROCESSES = 32, MOST_STALLS = 500, STEPS_TO_ADMIT = 4 };

static const char *const part_names[REQUEST_PARTS][2] = {{"queue_ns", "queue"},
                                                         {"own_prefill_ns", "own prefill"},
                                                         {"other_prefill_ns", "others' prefills"},
                                                         {"decode_ns", "decode"},
                                                         {"stall_ns", "stalls"},
                                                         {"front_end_ns", "front end"},
                                                         {"other_ns", "other"}};

const char *request_part_key(enum request_part part)
{
    return part_names[part][0];
}

const char *request_part_words(enum request_part part)
{
    return part_names[part][1];
}

/* What the engine's GPUs did while a request ran. */
struct activity {
    struct subject subjects[MOST_PROCESSES];
    struct history history;
    const struct subject *busiest; /* NULL if no step was seen */
    bool has_ranks;
    unsigned decode_forms;
    double decode_step_ns;
    ARRAY(struct window) stalls; /* by start; they may overlap */
};

/* What it did in a part of the request's time. */
struct stretch {
    double length_ns, stall_ns, steps;
    double prefill_ns, prefill_tokens; /* of the steps with prompts in them */
    double without_prompts_ns;         /* what those steps would have taken to decode alone */
};

static double stalled_in(const struct activity *activity, struct window window)
{
    int64_t sum_ns = 0;
    for (size_t i = 0; i < activity->stalls.count; i++) {
        sum_ns += window_overlap(activity->stalls.items[i], window);
        window.from_ns = max_i64(window.from_ns, activity->stalls.items[i].to_ns);
    }
    return (double)sum_ns;
}

static double share_in(struct window part, struct window window)
{
    return (double)window_overlap(part, window) / (double)window_length(part);
}

/* A step is recorded in the column in which it starts, and may last for many more. */
static void add_recorded_prefills(struct stretch *stretch, const struct aggregate *sum,
                                  struct window column, struct window window, double decode_ns)
{
    struct mean prefills = sum->signals[QUANTITY_PREFILL_NS];
    column.to_ns = max_i64(column.to_ns, column.from_ns + llround(prefills.sum));
    double share = share_in(column, window);
    stretch->prefill_ns += share * prefills.sum;
    stretch->prefill_tokens += share * sum->signals[QUANTITY_PREFILL_TOKENS].sum;
    stretch->without_prompts_ns += share * prefills.weight * decode_ns;
}

/* Forms tell the phases only where records do not, since decode too may leave its graphs. A prefill
 * is held against the latest decodes, which had about its batch. */
static struct stretch stretch_of(const struct activity *activity, int64_t from_ns,
                                 int64_t length_ns)
{
    struct window window = {from_ns, from_ns + length_ns};
    struct stretch out = {.length_ns = (double)length_ns, .stall_ns = stalled_in(activity, window)};
    const struct axis *axis = &activity->history.axis;
    unsigned prefill_forms = ALL_FORMS & ~activity->decode_forms;
    double decode_ns = activity->decode_step_ns;
    double unrecorded_ns = 0;
    bool has_phases = false;
    for (size_t i = 0; activity->busiest && i < axis->count; i++) {
        struct window column = axis_window(axis, i);
        double share = share_in(column, window);
        const struct aggregate *sum = history_at(&activity->history, activity->busiest, i);
        out.steps += share * aggregate_steps(sum, ALL_FORMS);
        struct mean decodes = sum->signals[QUANTITY_DECODE_NS];
        double steps = sum->signals[QUANTITY_RECORDED_STEPS].weight;
        if (steps > 0)
            has_phases = 2 * (decodes.weight + sum->signals[QUANTITY_PREFILL_NS].weight) > steps;
        decode_ns = decodes.weight > 0 ? mean_value(decodes) : decode_ns;
        if (has_phases) {
            add_recorded_prefills(&out, sum, column, window, decode_ns);
        } else {
            unrecorded_ns += share * aggregate_wall_ns(sum, prefill_forms);
            out.without_prompts_ns += share * aggregate_steps(sum, prefill_forms) * decode_ns;
        }
    }
    /* A step that began before the request is taken to be like those after it. */
    if (out.prefill_ns > 0)
        out.prefill_tokens *= 1 + unrecorded_ns / out.prefill_ns;
    out.prefill_ns = fmin(out.prefill_ns + unrecorded_ns, out.length_ns - out.stall_ns);
    return out;
}

static void choose_busiest(struct activity *activity)
{
    struct aggregate most = {0};
    for (size_t i = 0; i < activity->history.count; i++) {
        struct aggregate sum =
            history_sum(&activity->history, &activity->subjects[i], activity->history.axis.window);
        if (aggregate_steps(&sum, ALL_FORMS) > aggregate_steps(&most, ALL_FORMS)) {
            most = sum;
            activity->busiest = &activity->subjects[i];
        }
    }
    /* Among long prefills, even a few whole graphs show how the engine decodes. */
    bool has_graphs = aggregate_steps(&most, FORM(STEP_GRAPH)) > 0;
    activity->decode_forms = has_graphs ? FORM(STEP_GRAPH) : ALL_FORMS & ~FORM(STEP_PREFILL);
    activity->decode_step_ns =
        fmax(aggregate_gpu_ns(&most, activity->decode_forms, ALL_CATEGORIES) /
                 aggregate_steps(&most, activity->decode_forms),
             0);
    activity->has_ranks = aggregate_gpu_ns(&most, ALL_FORMS, CATEGORY_COMMUNICATION) > 0;
}

/* It is chosen from whole seconds, which are cheap to read, and alone is read in columns. */
static int read_busiest(struct activity *activity, struct store_snapshot *snapshot, size_t count,
                        struct axis axis, struct error *err)
{
    struct window seconds = {time_floor(axis.window.from_ns, NS_PER_S),
                             time_ceil(axis.window.to_ns, NS_PER_S)};
    activity->history =
        (struct history){snapshot, activity->subjects, count, axis_over(seconds, 0, 1), NULL};
    int rc = history_read(&activity->history, READ_BUCKETS, err);
    if (rc == 0)
        choose_busiest(activity);
    history_free(&activity->history);
    activity->history = (struct history){snapshot, activity->busiest, 1, axis, NULL};
    return rc < 0 || !activity->busiest
               ? rc
               : history_read(&activity->history, READ_BUCKETS | READ_STEPS, err);
}

/* When one rank stands still, all do. */
static int add_stall(void *context, size_t recording, const struct event *event)
{
    (void)recording;
    struct activity *activity = context;
    if (activity->busiest && !activity->has_ranks && event->track != activity->busiest->track->key)
        return 0;
    struct window window = {event->time_ns, event->time_ns + event->duration_ns};
    return array_append(&activity->stalls, window) ? 0 : -ENOMEM;
}

static int read_activity(struct activity *activity, const struct scope *scope,
                         const struct recording *recording, struct window window, struct error *err)
{
    size_t count = 0;
    for (size_t i = scope->selection.tracks.count; i-- > 0 && count < MOST_PROCESSES;) {
        const struct selected_track *selected = &scope->selection.tracks.items[i];
        if (scope->selection.recordings.items[selected->recording] == recording &&
            selected->track->gpu[0])
            activity->subjects[count++] =
                (struct subject){.recording = recording, .track = selected->track};
    }
    struct selection selection;
    int64_t unit_ns = BUCKET_NS;
    struct store *store = scope->snapshot->store;
    int rc = subjects_select(&selection, activity->subjects, count) ? 0 : -ENOMEM;
    if (rc == 0 && count)
        rc = store_resolution(store, &selection, window, &unit_ns, err);
    window =
        (struct window){time_floor(window.from_ns, unit_ns), time_ceil(window.to_ns + 1, unit_ns)};
    if (rc == 0 && count)
        rc = read_busiest(activity, scope->snapshot, count,
                          axis_over(window, unit_ns, MOST_COLUMNS), err);
    if (rc == 0 && count) {
        rc = store_read_events(store, &(struct store_query){&selection, window, 0},
                               1U << EVENT_GAP | 1U << EVENT_STALLED, MOST_STALLS, add_stall,
                               activity, err);
    }
    subjects_unselect(&selection);
    return rc;
}

/* A GPU that is empty when a request comes is only idle, unless others were waiting in that gap. */
static int forgive_idleness(struct activity *activity, const struct scope *scope,
                            const struct recording *recording, struct window way_in,
                            struct error *err)
{
    struct window *gap = activity->stalls.items;
    if (!gap || gap->from_ns > way_in.from_ns || gap->to_ns > way_in.to_ns + LONG_GAP_NS)
        return 0;
    struct demand_log *log;
    int rc = demand_log_read(scope->snapshot, recording, *gap, &log, err);
    if (rc == 0) {
        struct gap_demand demand = demand_in_gap(log, *gap, 0);
        bool was_stalled =
            demand.demand == DEMAND_WAITING &&
            (demand.since_ns == gap->from_ns || gap->to_ns - demand.since_ns >= NS_PER_S);
        gap->to_ns = was_stalled ? gap->to_ns : gap->from_ns;
    }
    demand_log_free(log);
    return rc;
}

/* The core takes new requests between steps, so if it ran few, the request was waiting for it. */
static void split_way_in(double *parts, struct stretch stretch)
{
    double for_prefills_ns = stretch.steps <= STEPS_TO_ADMIT ? stretch.prefill_ns : 0;
    parts[PART_STALL] += stretch.stall_ns;
    parts[PART_OTHER_PREFILL] += for_prefills_ns;
    parts[PART_FRONT_END] += stretch.length_ns - stretch.stall_ns - for_prefills_ns;
}

/* Steps are shared by tokens. Without their loads, all of the time counts as the request's own. */
static void split_prefill(double *parts, struct stretch stretch, const struct request *request,
                          double length_ns)
{
    const int64_t *values = request->values;
    double own_tokens =
        (double)(values[REQUEST_PROMPT_TOKENS] - max_i64(values[REQUEST_CACHED_TOKENS], 0));
    double others = own_tokens > 0 ? fmax(1 - own_tokens / stretch.prefill_tokens, 0) : 0;
    double others_ns = fmin(others * fmax(stretch.prefill_ns, 0), length_ns);
    parts[PART_STALL] += stretch.stall_ns;
    parts[PART_OTHER_PREFILL] += others_ns;
    parts[PART_OWN_PREFILL] += length_ns - others_ns;
}

/* A step with a prompt in it decodes a token too. */
static void split_decode(double *parts, struct stretch stretch)
{
    double others_ns = fmax(stretch.prefill_ns - stretch.without_prompts_ns, 0);
    parts[PART_STALL] += stretch.stall_ns;
    parts[PART_OTHER_PREFILL] += others_ns;
    parts[PART_DECODE] += stretch.length_ns - stretch.stall_ns - others_ns;
}

/* The engine's figures, cut so that each fits in what the others leave of the request. */
struct phases {
    int64_t way_in_ns, queue_ns, prefill_ns, decode_ns, way_out_ns;
    bool has_core_times;
};

static int64_t take(int64_t *left_ns, int64_t wanted_ns)
{
    int64_t taken_ns = min_i64(max_i64(wanted_ns, 0), *left_ns);
    *left_ns -= taken_ns;
    return taken_ns;
}

static struct phases phases_of(const struct request *request)
{
    const int64_t *values = request->values;
    int64_t left_ns = max_i64(request->end_ns - request->start_ns, 0),
            first_ns = values[REQUEST_FIRST_TOKEN_NS];
    struct phases phases = {.has_core_times =
                                values[REQUEST_PREFILL_NS] >= 0 && values[REQUEST_DECODE_NS] >= 0};
    phases.queue_ns = take(&left_ns, values[REQUEST_QUEUE_NS]);
    if (!phases.has_core_times) {
        phases.prefill_ns = take(&left_ns, first_ns < 0 ? left_ns : first_ns - phases.queue_ns);
        phases.decode_ns = left_ns;
        return phases;
    }
    phases.prefill_ns = take(&left_ns, values[REQUEST_PREFILL_NS]);
    /* The core decodes on while a first token is held up, and the client waits for that first. */
    phases.way_in_ns =
        take(&left_ns, first_ns < 0 ? left_ns - values[REQUEST_DECODE_NS]
                                    : first_ns - phases.queue_ns - phases.prefill_ns);
    phases.decode_ns = take(&left_ns, values[REQUEST_DECODE_NS]);
    phases.way_out_ns = left_ns;
    return phases;
}

static void split(double *parts, const struct activity *activity, const struct request *request,
                  struct phases phases)
{
    int64_t at_ns = request->start_ns;
    split_way_in(parts, stretch_of(activity, at_ns, phases.way_in_ns));
    struct stretch queue = stretch_of(activity, at_ns += phases.way_in_ns, phases.queue_ns);
    parts[PART_STALL] += queue.stall_ns;
    parts[PART_QUEUE] += queue.length_ns - queue.stall_ns;
    struct stretch prefill = stretch_of(activity, at_ns += phases.queue_ns, phases.prefill_ns);
    bool has_first_token = request->values[REQUEST_FIRST_TOKEN_NS] >= 0;
    if (phases.has_core_times || has_first_token)
        split_prefill(parts, prefill, request,
                      phases.has_core_times ? prefill.length_ns - prefill.stall_ns
                                            : prefill.prefill_ns);
    else
        parts[PART_STALL] += prefill.stall_ns;
    split_decode(parts, stretch_of(activity, at_ns + phases.prefill_ns, phases.decode_ns));
    parts[PART_FRONT_END] += (double)phases.way_out_ns;
}

static struct breakdown round_parts(const double *parts, const struct activity *activity,
                                    const struct request *request, struct phases phases)
{
    bool has_phases = phases.has_core_times || request->values[REQUEST_FIRST_TOKEN_NS] >= 0;
    bool saw_gpu = activity->busiest || activity->stalls.count;
    const bool known[REQUEST_PARTS] = {request->values[REQUEST_QUEUE_NS] >= 0,
                                       phases.has_core_times || (has_phases && saw_gpu),
                                       has_phases && saw_gpu,
                                       has_phases,
                                       saw_gpu,
                                       phases.has_core_times,
                                       true};
    struct breakdown out;
    int64_t left_ns = max_i64(request->end_ns - request->start_ns, 0);
    for (int part = 0; part < PART_OTHER; part++)
        out.ns[part] = known[part] ? take(&left_ns, llround(parts[part])) : REQUEST_ABSENT;
    out.ns[PART_OTHER] = left_ns;
    return out;
}

int breakdown_read(struct breakdown *out, const struct scope *scope,
                   const struct recording *recording, const struct request *request,
                   struct error *err)
{
    int rc = conclusions_recall_breakdown(out, scope, recording, request, err);
    if (rc != 0)
        return rc < 0 ? rc : 0;
    struct activity activity = {0};
    struct phases phases = phases_of(request);
    int64_t start_ns = max_i64(request->start_ns, 0);
    struct window way_in = {start_ns,
                            start_ns + (phases.has_core_times ? phases.way_in_ns + phases.queue_ns
                                                              : phases.prefill_ns)};
    /* What the GPU did before a bundle's window is not known. */
    if (max_i64(start_ns, recording->span.from_ns) >= scope->snapshot->catalog.bundled.from_ns)
        rc = read_activity(&activity, scope, recording,
                           (struct window){start_ns, max_i64(request->end_ns, start_ns)}, err);
    if (rc == 0)
        rc = forgive_idleness(&activity, scope, recording, way_in, err);
    double parts[REQUEST_PARTS] = {0};
    if (rc == 0)
        split(parts, &activity, request, phases);
    *out = round_parts(parts, &activity, request, phases);
    history_free(&activity.history);
    free(activity.stalls.items);
    return rc == -ENOMEM ? error_set(err, rc, "no memory to break a request down") : rc;
}
