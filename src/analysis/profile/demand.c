/* Requests that span a gap prove demand, but are known only once they end. Gauges are known at
 * once, but some engines stop updating them when the last request is cancelled. */
#include "analysis/profile/demand.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "analysis/query/axis.h"
#include "base/array_front.h"
#include "model/metric.h"

#define COVERED_NS NS_PER_MIN
#define MARGIN_NS (30 * NS_PER_S) /* for the readings and requests around the gaps */
#define STALE_NS (50 * NS_PER_MS) /* for which an ended request may count as running */
#define TAP_LAG_NS (150 * NS_PER_MS)
#define BESIDE_NS (1500 * NS_PER_MS)
#define DATA_EDGE_NS (3 * NS_PER_S) /* other sources are stored this much later than gaps */

enum { MOST_COLUMNS = 16000, MOST_REQUESTS = 8192, SILENT_PERIODS = 3 };

/* The engine's gauges in one column; NaN where it had none. */
struct reading {
    struct window window;
    double fewest_running, most_running, waiting, in_flight;
    int32_t stopped_pid;
};

struct last_work {
    int32_t pid;
    int64_t end_ns;
};

struct demand_log {
    const struct recording *recording;
    struct window covered, read;
    int64_t column_ns;
    bool never_stale;               /* the tap reports the load again when the engine goes idle */
    ARRAY(struct reading) readings; /* in time order, once read */
    ARRAY(struct request) requests; /* the longest */
    bool is_growing;                /* what was read reaches the end of a live recording */
    ARRAY(struct last_work) work;   /* and then this has each track's, of the last seconds */
};

static int add_point(void *context, size_t recording, const char *key, const struct point *point)
{
    (void)recording;
    struct demand_log *log = context;
    struct reading reading = {
        {point->start_ns, point->start_ns + log->column_ns}, NAN, NAN, NAN, NAN, 0};
    char pid[16];
    if (series_is(key, metrics[METRIC_RUNNING].name))
        reading.fewest_running = point->min, reading.most_running = point->max;
    else if (series_is(key, metrics[METRIC_WAITING].name))
        reading.waiting = point->max;
    else if (series_is(key, metrics[METRIC_IN_FLIGHT].name))
        reading.in_flight = point->min;
    else if (point->max > 0 && series_label(key, "pid", pid, sizeof(pid)))
        reading.stopped_pid = (int32_t)strtol(pid, NULL, 10);
    else
        return 0;
    return array_append(&log->readings, reading) ? 0 : -ENOMEM;
}

static int add_request(void *context, size_t recording, const struct request *request)
{
    (void)recording;
    return array_append(&((struct demand_log *)context)->requests, *request) ? 0 : -ENOMEM;
}

static int by_time(const void *a, const void *b)
{
    const struct reading *x = a, *y = b;
    return (x->window.from_ns > y->window.from_ns) - (x->window.from_ns < y->window.from_ns);
}

static void join_readings(struct demand_log *log)
{
    struct reading *readings = log->readings.items;
    size_t count = 0;
    if (log->readings.count)
        qsort(readings, log->readings.count, sizeof(*readings), by_time);
    for (size_t i = 0; i < log->readings.count; i++) {
        struct reading more = readings[i], *last = count ? &readings[count - 1] : NULL;
        if (!last || last->window.from_ns != more.window.from_ns ||
            (last->stopped_pid && more.stopped_pid)) {
            readings[count++] = more;
            continue;
        }
        last->fewest_running = fmin(last->fewest_running, more.fewest_running);
        last->most_running = fmax(last->most_running, more.most_running);
        last->waiting = fmax(last->waiting, more.waiting);
        last->in_flight = fmin(last->in_flight, more.in_flight);
        last->stopped_pid |= more.stopped_pid;
    }
    log->readings.count = count;
}

static int read_log(struct demand_log *log, struct store *store, struct error *err)
{
    const char *const series[] = {metrics[METRIC_RUNNING].name, metrics[METRIC_WAITING].name,
                                  metrics[METRIC_IN_FLIGHT].name,
                                  metrics[METRIC_PROCESS_STOPPED].name, NULL};
    struct selection selection = {.recordings = {&log->recording, 1, 1}};
    int64_t unit_ns;
    int rc = store_resolution(store, &selection, log->read, &unit_ns, err);
    if (rc < 0)
        return rc;
    log->column_ns = axis_over(log->read, unit_ns, MOST_COLUMNS).interval_ns;
    struct store_query query = {&selection, log->read, log->column_ns};
    rc = store_read_series_of(store, &query, series, add_point, log, err);
    if (rc == 0)
        rc = store_read_slowest(store, &query, MOST_REQUESTS, add_request, log, err);
    join_readings(log);
    return rc;
}

static int add_work(void *context, size_t track, const struct bucket *bucket)
{
    ((struct demand_log *)context)->work.items[track].end_ns = bucket->last_ns;
    return 0;
}

static int read_last_work(struct demand_log *log, struct store_snapshot *snapshot,
                          struct error *err)
{
    const struct stored_recording *stored = (const struct stored_recording *)log->recording;
    struct selection selection = {.recordings = {&log->recording, 1, 1}};
    bool fits = true;
    for (size_t i = 0; fits && i < stored->tracks.count; i++) {
        const struct track *track = &stored->tracks.items[i];
        fits = array_append(&selection.tracks, ((struct selected_track){0, track})) &&
               array_append(&log->work, ((struct last_work){track->pid, 0}));
    }
    int64_t end_ns = log->recording->span.to_ns;
    struct store_query query = {
        &selection, {time_floor(end_ns - DATA_EDGE_NS, NS_PER_S), time_ceil(end_ns, NS_PER_S)}, 0};
    int rc = fits ? store_read_buckets(snapshot->store, &query, snapshot->kernel_names, add_work,
                                       log, err)
                  : -ENOMEM;
    free(selection.tracks.items);
    return rc;
}

int demand_log_read(struct store_snapshot *snapshot, const struct recording *recording,
                    struct window gap, struct demand_log **out, struct error *err)
{
    struct demand_log *log = calloc(1, sizeof(*log));
    int rc = -ENOMEM;
    if (log) {
        const char *tap = labels_get(&recording->facts, "tap");
        log->recording = recording;
        log->never_stale = tap && strcmp(tap, "on") == 0;
        log->covered = (struct window){gap.from_ns - NS_PER_S, gap.to_ns + COVERED_NS};
        log->read = (struct window){max_i64(time_floor(gap.from_ns - MARGIN_NS, NS_PER_S), 0),
                                    time_ceil(log->covered.to_ns + MARGIN_NS, NS_PER_S)};
        log->is_growing = snapshot_is_live(snapshot, recording) &&
                          log->covered.to_ns >= recording->span.to_ns - DATA_EDGE_NS;
        rc = read_log(log, snapshot->store, err);
    }
    if (rc == 0 && log->is_growing)
        rc = read_last_work(log, snapshot, err);
    if (rc < 0)
        demand_log_free(log);
    *out = rc < 0 ? NULL : log;
    return rc == -ENOMEM ? error_set(err, rc, "no memory to weigh the gaps") : rc;
}

void demand_log_free(struct demand_log *log)
{
    if (!log)
        return;
    free(log->readings.items);
    free(log->requests.items);
    free(log->work.items);
    free(log);
}

bool demand_log_covers(const struct demand_log *log, const struct recording *recording,
                       struct window gap)
{
    return log->recording == recording && gap.from_ns >= log->covered.from_ns &&
           gap.to_ns <= log->covered.to_ns &&
           log->column_ns <= max_i64(window_length(gap), NS_PER_S);
}

/* What the requests say of a gap. */
struct request_view {
    int64_t since_ns; /* from when one waited until work resumed; the gap's end if none did */
    bool spanned;
    bool one_finished; /* as the gap began, which is how an engine runs out of work */
};

/* The API server may hand a request back long after the engine's core is done with it. */
static int64_t earliest_core_end_ns(const struct request *request)
{
    const int64_t *values = request->values;
    if (values[REQUEST_PREFILL_NS] < 0 || values[REQUEST_DECODE_NS] < 0)
        return request->end_ns;
    return request->start_ns + max_i64(values[REQUEST_QUEUE_NS], 0) + values[REQUEST_PREFILL_NS] +
           values[REQUEST_DECODE_NS];
}

static struct request_view view_requests(const struct demand_log *log, struct window gap)
{
    struct request_view view = {.since_ns = gap.to_ns};
    for (size_t i = 0; i < log->requests.count; i++) {
        const struct request *request = &log->requests.items[i];
        bool came_before = request->start_ns < gap.from_ns - STALE_NS;
        bool outlasts = request->end_ns > gap.to_ns &&
                        (!came_before || earliest_core_end_ns(request) > gap.from_ns + STALE_NS);
        view.spanned |= outlasts && came_before;
        if (outlasts)
            view.since_ns = min_i64(view.since_ns, max_i64(request->start_ns, gap.from_ns));
        else if (request->end_ns > gap.from_ns - STALE_NS)
            view.one_finished = true;
    }
    return view;
}

/* What the gauges say of a gap. */
struct gauge_view {
    const struct reading *before, *after; /* the nearest outside it */
    int64_t period_ns;                    /* between the two readings before it */
    size_t inside;
    int64_t busy_from_ns; /* of the readings with requests that it ends with; 0 if there are none */
    int64_t stopped_ns;
    double running;
    bool confirmed, stopped;
};

static void view_inside(struct gauge_view *view, const struct reading *reading, struct window gap,
                        double *waiting)
{
    bool busy = isnan(reading->in_flight) ? reading->fewest_running > 0 : reading->in_flight > 0;
    if (!busy)
        view->busy_from_ns = 0;
    else if (!view->busy_from_ns)
        view->busy_from_ns = view->inside ? reading->window.from_ns : gap.from_ns;
    /* A gauge that was left behind does not move. */
    view->confirmed |= reading->in_flight > 0 || reading->waiting > *waiting ||
                       reading->most_running > view->running;
    view->running = fmax(view->running, reading->most_running);
    *waiting = reading->waiting;
    view->inside++;
}

static struct gauge_view view_gauges(const struct demand_log *log, struct window gap, int32_t pid)
{
    struct gauge_view view = {.running = NAN};
    double waiting = NAN;
    int64_t lag_ns = log->never_stale ? TAP_LAG_NS : STALE_NS;
    for (size_t i = 0; i < log->readings.count && !view.after; i++) {
        const struct reading *reading = &log->readings.items[i];
        if (reading->stopped_pid && window_overlap(reading->window, gap)) {
            view.stopped |= reading->stopped_pid == pid;
            view.stopped_ns += max_i64(log->column_ns, READING_NS);
        }
        if (isnan(reading->most_running))
            continue;
        if (reading->window.from_ns < gap.from_ns + lag_ns) {
            view.period_ns =
                view.before ? reading->window.from_ns - view.before->window.from_ns : 0;
            view.before = reading;
        } else if (reading->window.to_ns <= gap.to_ns - STALE_NS) {
            view_inside(&view, reading, gap, &waiting);
        } else if (reading->window.from_ns >= gap.to_ns + STALE_NS) {
            view.after = reading;
        }
    }
    return view;
}

static bool has_batch_beside(const struct reading *reading, int64_t edge_ns)
{
    return reading && llabs(reading->window.from_ns - edge_ns) <= BESIDE_NS &&
           reading->fewest_running >= 2;
}

static enum demand judge_without_readings(const struct demand_log *log, struct window gap,
                                          const struct gauge_view *gauges, bool one_finished)
{
    /* The server that answers for the gauges may have stopped with the engine. */
    bool fell_silent = gauges->before && gauges->before->most_running > 0 && gauges->period_ns &&
                       gap.from_ns - gauges->before->window.from_ns <= 2 * gauges->period_ns &&
                       window_length(gap) > SILENT_PERIODS * max_i64(gauges->period_ns, NS_PER_S);
    if (fell_silent && !one_finished)
        return gauges->stopped ? DEMAND_WAITING : DEMAND_CLAIMED;
    if (!log->requests.count)
        return DEMAND_UNKNOWN;
    bool batch_went_on = !one_finished && has_batch_beside(gauges->before, gap.from_ns) &&
                         has_batch_beside(gauges->after, gap.to_ns);
    return batch_went_on ? DEMAND_WAITING : DEMAND_NONE;
}

static enum demand judge_readings(const struct demand_log *log, const struct gauge_view *gauges,
                                  bool open)
{
    if (!gauges->busy_from_ns)
        return DEMAND_NONE;
    if (gauges->confirmed || gauges->stopped || log->never_stale)
        return DEMAND_WAITING;
    if (open || !gauges->after)
        return DEMAND_CLAIMED;
    /* After a stall the batch goes on; after idleness a new one starts from nothing. */
    bool went_on = 2 * gauges->after->most_running >= gauges->running;
    if (log->requests.count)
        return went_on && gauges->running >= 2 ? DEMAND_WAITING : DEMAND_NONE;
    return went_on ? DEMAND_WAITING : DEMAND_CLAIMED;
}

/* Readings are stored sooner than GPU time is, so one past a gap's end need not be after the gap.
 */
static bool goes_on(const struct demand_log *log, struct window gap, int32_t pid)
{
    bool worked = false;
    for (size_t i = 0; i < log->work.count; i++)
        worked |= (!pid || log->work.items[i].pid == pid) && log->work.items[i].end_ns > gap.to_ns;
    return log->is_growing && gap.to_ns >= log->recording->span.to_ns - DATA_EDGE_NS && !worked;
}

struct gap_demand demand_in_gap(const struct demand_log *log, struct window gap, int32_t pid)
{
    struct request_view requests = view_requests(log, gap);
    struct gauge_view gauges = view_gauges(log, gap, pid);
    if (goes_on(log, gap, pid))
        gauges.after = NULL;
    struct gap_demand out = {
        .running = gauges.inside || !gauges.before ? gauges.running : gauges.before->most_running,
        .spanned = requests.spanned,
        .stopped = gauges.stopped,
        .stopped_ns = gauges.stopped_ns,
        .open = gap.to_ns >= log->recording->span.to_ns - DATA_EDGE_NS && !gauges.after};
    out.demand = gauges.inside ? judge_readings(log, &gauges, out.open)
                               : judge_without_readings(log, gap, &gauges, requests.one_finished);
    out.since_ns = gauges.busy_from_ns ? gauges.busy_from_ns : gap.from_ns;
    if (requests.since_ns < gap.to_ns &&
        (out.demand < DEMAND_CLAIMED || requests.since_ns <= out.since_ns)) {
        out.demand = DEMAND_WAITING;
        out.since_ns = requests.since_ns;
    }
    return out;
}
