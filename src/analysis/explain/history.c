#include "analysis/explain/history.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "analysis/query/work.h"
#include "analysis/steps/steps.h"
#include "base/array_front.h"
#include "base/text.h"

enum { MOST_SERIES = 1 << 16, MOST_SERIES_BYTES = 8 << 20 };

/* A counter that is read more rarely than this is spread over the columns since the last reading.
 */
#define RARE_READING_NS (3 * NS_PER_S)

/* What the points of one series add to. */
struct target {
    enum { TARGET_UNSEEN, TARGET_NONE, TARGET_LEVEL, TARGET_RATE, TARGET_SUM, TARGET_COUNT } role;
    enum metric metric;
    long pid;              /* or 0 for any */
    char gpu[GPU_ID_SIZE]; /* or "" for any */
};

struct reader {
    struct history *history;
    struct selection selection;
    ARRAY(size_t) of_track;     /* its subject */
    ARRAY(size_t) of_recording; /* its first subject; one more entry ends the last */
    size_t recording;           /* whose requests are being read */
    struct names *keys;
    ARRAY(struct target) targets; /* by key */
};

bool subjects_select(struct selection *selection, const struct subject *subjects, size_t count)
{
    *selection = (struct selection){0};
    for (size_t i = 0; i < count; i++) {
        bool first = i == 0 || subjects[i].recording != subjects[i - 1].recording;
        if (first && !array_append(&selection->recordings, subjects[i].recording))
            return false;
        struct selected_track track = {selection->recordings.count - 1, subjects[i].track};
        if (track.track && !array_append(&selection->tracks, track))
            return false;
    }
    return true;
}

void subjects_unselect(struct selection *selection)
{
    free(selection->recordings.items);
    free(selection->tracks.items);
}

static bool index_subjects(struct reader *reader)
{
    const struct history *history = reader->history;
    for (size_t i = 0; i < history->count; i++) {
        bool first = i == 0 || history->subjects[i].recording != history->subjects[i - 1].recording;
        if ((first && !array_append(&reader->of_recording, i)) ||
            (history->subjects[i].track && !array_append(&reader->of_track, i)))
            return false;
    }
    return array_append(&reader->of_recording, history->count);
}

static struct aggregate *aggregate_in(const struct history *history, size_t subject, size_t column)
{
    return &history->aggregates[subject * history->axis.count + column];
}

static struct aggregate *aggregate_at(const struct history *history, size_t subject,
                                      int64_t time_ns)
{
    return aggregate_in(history, subject, axis_column(&history->axis, time_ns));
}

static int add_work(void *context, size_t track, const struct bucket *bucket,
                    const struct work *work)
{
    struct reader *reader = context;
    struct aggregate *aggregate =
        aggregate_at(reader->history, reader->of_track.items[track], bucket->start_ns);
    for (int i = 0; i < TOTALS; i++)
        aggregate->totals[i] += (double)work->totals[i];
    for (int form = 0; form < STEP_FORMS; form++) {
        for (int i = 0; i < CATEGORIES; i++)
            aggregate->gpu_ns[form][i] += (double)work->category_ns[form][i];
    }
    aggregate->operations += (double)work_operations(work);
    return 0;
}

static struct target target_of(const char *key)
{
    struct target target = {.role = TARGET_NONE};
    for (int i = 0; i < METRIC_COUNT && target.role == TARGET_NONE; i++) {
        if (!text_starts_with(key, metrics[i].name))
            continue;
        const char *rest = key + strlen(metrics[i].name);
        target.metric = i;
        if (metrics[i].kind != METRIC_HISTOGRAM && series_is(rest, ""))
            target.role = metrics[i].kind == METRIC_GAUGE ? TARGET_LEVEL : TARGET_RATE;
        else if (series_is(rest, "_sum"))
            target.role = TARGET_SUM;
        else if (series_is(rest, "_count"))
            target.role = TARGET_COUNT;
    }
    char pid[16];
    if (series_label(key, "pid", pid, sizeof(pid)))
        target.pid = strtol(pid, NULL, 10);
    series_label(key, "gpu", target.gpu, sizeof(target.gpu));
    return target;
}

static bool concerns(const struct target *target, const struct track *track)
{
    if (!track)
        return !target->pid && !target->gpu[0];
    return (!target->pid || target->pid == track->pid) &&
           (!target->gpu[0] || strcmp(target->gpu, track->gpu) == 0);
}

static void add_mean(struct aggregate *aggregate, int signal, double sum, double weight)
{
    aggregate->signals[signal].sum += sum;
    aggregate->signals[signal].weight += weight;
}

/* `share` is the part of a counter's increase that falls in this aggregate. */
static void add_to_aggregate(struct aggregate *aggregate, const struct target *target,
                             const struct point *point, double share)
{
    double count = (double)point->count, increase = point->sum * share;
    if (target->role == TARGET_LEVEL)
        add_mean(aggregate, target->metric, point->sum, count);
    else if (target->role == TARGET_RATE)
        add_mean(aggregate, target->metric, increase, share * (double)point->span_ns / NS_PER_S);
    else if (target->role == TARGET_SUM)
        add_mean(aggregate, target->metric, increase, 0);
    else
        add_mean(aggregate, target->metric, 0, increase);
    if (target->metric == METRIC_RUNNING)
        add_mean(aggregate, QUANTITY_NEVER_IDLE, point->min > 0 ? count : 0, count);
    struct mean *fullest = &aggregate->signals[QUANTITY_FULLEST_KV];
    if (target->metric == METRIC_SCHEDULER_KV_USE && point->sum / count >= fullest->sum)
        *fullest = (struct mean){point->sum / count, 1};
}

static void add_to_subject(const struct history *history, size_t subject,
                           const struct target *target, const struct point *point)
{
    const struct axis *axis = &history->axis;
    bool is_rare = point->count == 1 && point->span_ns > RARE_READING_NS && axis->interval_ns &&
                   point->span_ns >= 2 * axis->interval_ns;
    size_t columns = is_rare ? (size_t)(point->span_ns / axis->interval_ns) : 1;
    size_t last = axis_column(axis, point->start_ns);
    for (size_t back = 0; back < columns && back <= last; back++)
        add_to_aggregate(aggregate_in(history, subject, last - back), target, point,
                         1 / (double)columns);
}

static int add_point(void *context, size_t recording, const char *key, const struct point *point)
{
    struct reader *reader = context;
    uint32_t id = names_intern_string(reader->keys, key);
    if (!array_reserve(&reader->targets, (size_t)id + 1))
        return -ENOMEM;
    struct target *target = &reader->targets.items[id];
    if (target->role == TARGET_UNSEEN || id == NAME_OVERFLOW)
        *target = target_of(key);
    if (target->role == TARGET_NONE)
        return 0;
    const size_t *first = &reader->of_recording.items[recording];
    for (size_t i = first[0]; i < first[1]; i++) {
        if (concerns(target, reader->history->subjects[i].track))
            add_to_subject(reader->history, i, target, point);
    }
    return 0;
}

static void add_request_totals(struct aggregate *aggregate, const struct request_totals *totals)
{
    const int64_t *sums = totals->sums, *counts = totals->counts;
    double count = (double)totals->count, seconds = (double)totals->duration_sum_ns / NS_PER_S;
    add_mean(aggregate, QUANTITY_PROMPT_LENGTH,
             (double)sums[REQUEST_PROMPT_TOKENS] - (double)sums[REQUEST_CACHED_TOKENS],
             (double)counts[REQUEST_PROMPT_TOKENS]);
    add_mean(aggregate, QUANTITY_REQUEST_LATENCY, seconds, count);
    add_mean(aggregate, QUANTITY_REQUEST_FIRST_TOKEN,
             (double)sums[REQUEST_FIRST_TOKEN_NS] / NS_PER_S,
             (double)counts[REQUEST_FIRST_TOKEN_NS]);
    for (int part = REQUEST_QUEUE_NS; part <= REQUEST_DECODE_NS; part++)
        seconds -= counts[part] == totals->count ? (double)sums[part] / NS_PER_S : NAN;
    if (!isnan(seconds))
        add_mean(aggregate, QUANTITY_OUTSIDE_CORE, fmax(seconds, 0), count);
}

static int add_requests(void *context, const struct request_totals *totals)
{
    struct reader *reader = context;
    const size_t *first = &reader->of_recording.items[reader->recording];
    for (size_t i = first[0]; i < first[1]; i++)
        add_request_totals(aggregate_at(reader->history, i, totals->start_ns), totals);
    return 0;
}

static void add_load(struct aggregate *aggregate, const struct load_sums *load)
{
    const struct step_sums *sums = &load->sums;
    double count = (double)sums->count;
    bool is_prefill = load->load.phase == PHASE_PREFILL;
    add_mean(aggregate, QUANTITY_RECORDED_STEPS, is_prefill ? count : 0, count);
    if (!is_prefill)
        add_mean(aggregate, QUANTITY_DECODE_GPU_NS, (double)sums->sums[STEP_GPU_NS],
                 (double)sums->counts[STEP_GPU_NS]);
    if (load->load.phase == PHASE_DECODE)
        add_mean(aggregate, QUANTITY_DECODE_IN_GRAPH, load->load.form == STEP_GRAPH ? count : 0,
                 count);
    if (load->load.phase == PHASE_UNKNOWN)
        return;
    add_mean(aggregate, is_prefill ? QUANTITY_PREFILL_TOKENS : QUANTITY_DECODE_TOKENS,
             (double)sums->sums[STEP_TOKENS], (double)sums->counts[STEP_TOKENS]);
    add_mean(aggregate, is_prefill ? QUANTITY_PREFILL_NS : QUANTITY_DECODE_NS,
             (double)sums->duration_ns, count);
}

static int add_steps(void *context, size_t track, const struct step_column *column)
{
    struct reader *reader = context;
    const struct history *history = reader->history;
    struct aggregate *aggregate =
        aggregate_in(history, reader->of_track.items[track], column->index);
    for (size_t i = 0; i < column->load_count; i++)
        add_load(aggregate, &column->loads[i]);
    add_mean(aggregate, QUANTITY_HAS_LONG_STEP, column->longest_step_ns >= LONG_GAP_NS, 1);
    return 0;
}

static void add_held_growth(const struct history *history, size_t subject)
{
    double before = NAN;
    for (size_t i = 0; i < history->axis.count; i++) {
        struct aggregate *aggregate = aggregate_in(history, subject, i);
        double held = aggregate_quantity(aggregate, METRIC_RUNNING) +
                      aggregate_quantity(aggregate, METRIC_WAITING);
        if (!isnan(held - before))
            add_mean(aggregate, QUANTITY_HELD_GROWTH, held - before, 1);
        before = isnan(held) ? before : held;
    }
}

static int read_signals(struct reader *reader, struct store_query query, struct error *err)
{
    static const char *const prefixes[] = {"engine.", "gpu.",       "process.",
                                           "host.",   "scheduler.", NULL};
    struct store *store = reader->history->snapshot->store;
    int rc = store_read_series_of(store, &query, prefixes, add_point, reader, err);
    for (size_t i = 0; rc == 0 && i < reader->history->count; i++)
        add_held_growth(reader->history, i);

    /* The store adds up the requests of all that is selected, so recordings take turns. */
    for (size_t i = 0; rc == 0 && i < reader->selection.recordings.count; i++) {
        struct selection one = {.recordings = {&reader->selection.recordings.items[i], 1, 1}};
        query.selection = &one;
        reader->recording = i;
        rc = store_read_request_totals(store, &query, add_requests, reader, err);
    }
    return rc;
}

int history_read(struct history *history, unsigned parts, struct error *err)
{
    struct reader reader = {.history = history, .keys = names_new(MOST_SERIES, MOST_SERIES_BYTES)};
    struct store_query query = {&reader.selection, history->axis.window, history->axis.interval_ns};
    history->aggregates = calloc(history->count * history->axis.count, sizeof(struct aggregate));
    bool ready = history->aggregates && reader.keys && index_subjects(&reader) &&
                 subjects_select(&reader.selection, history->subjects, history->count);
    int rc = ready ? 0 : -ENOMEM;
    if (rc == 0 && (parts & READ_BUCKETS))
        rc = work_read((struct work_read){history->snapshot, query, add_work, .context = &reader},
                       err);
    struct scope scope = {.snapshot = history->snapshot, .selection = reader.selection};
    if (rc == 0 && (parts & READ_STEPS))
        rc = steps_read_columns(&scope, history->axis, add_steps, &reader, err);
    if (rc == 0 && (parts & READ_SIGNALS))
        rc = read_signals(&reader, query, err);

    subjects_unselect(&reader.selection);
    names_free(reader.keys);
    free(reader.of_track.items);
    free(reader.of_recording.items);
    free(reader.targets.items);
    return rc == -ENOMEM ? error_set(err, rc, "no memory for the window's history") : rc;
}

void history_free(struct history *history)
{
    free(history->aggregates);
    history->aggregates = NULL;
}

const struct aggregate *history_at(const struct history *history, const struct subject *subject,
                                   size_t column)
{
    return aggregate_in(history, (size_t)(subject - history->subjects), column);
}

struct aggregate history_sum(const struct history *history, const struct subject *subject,
                             struct window window)
{
    struct aggregate sum = {0};
    size_t last = axis_column(&history->axis, window.to_ns);
    for (size_t i = axis_column(&history->axis, window.from_ns); i <= last; i++) {
        struct window column = axis_window(&history->axis, i);
        int64_t middle_ns = column.from_ns + window_length(column) / 2;
        if (middle_ns >= window.from_ns && middle_ns < window.to_ns)
            aggregate_add(&sum, history_at(history, subject, i));
    }
    return sum;
}
