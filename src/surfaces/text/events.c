/* Requests, errors and events as text. */
#include <inttypes.h>

#include "base/format.h"
#include "surfaces/text/sections.h"

enum { MARGIN = 10, CLOCK_WIDTH = 14, FIGURE_WIDTH = 12, INCIDENT_INDENT = 12 };

#define DATED_PAST_NS (12 * NS_PER_HOUR)

static void put_mean(struct text *text, const struct request_totals *totals,
                     enum request_value value, const char *label)
{
    if (totals->counts[value] > 0)
        text_flow(text, INK_PLAIN, MARGIN, ", %s %s", label,
                  format_duration(request_mean(totals, value)).text);
}

static void show_request_totals(struct text *text, const struct requests *requests)
{
    const struct request_totals *totals = &requests->totals;
    text_heading(text, "Requests");
    text_flow(text, INK_PLAIN, MARGIN, "%s ended (%s/s)", format_count(totals->count).text,
              format_number(requests->per_second).text);
    if (totals->sums[REQUEST_FAILED] > 0)
        text_flow(text, INK_BAD, MARGIN, ", %s failed",
                  format_count(totals->sums[REQUEST_FAILED]).text);
    if (totals->counts[REQUEST_PROMPT_TOKENS] > 0 && totals->counts[REQUEST_COMPLETION_TOKENS] > 0)
        text_flow(text, INK_PLAIN, MARGIN, ", with %s tokens in and %s out",
                  format_count(totals->sums[REQUEST_PROMPT_TOKENS]).text,
                  format_count(totals->sums[REQUEST_COMPLETION_TOKENS]).text);
    text_end_line(text);
    text_flow(text, INK_PLAIN, MARGIN, "took p50 %s, p99 %s; mean %s",
              format_duration(totals->duration_p50_ns).text,
              format_duration(totals->duration_p99_ns).text,
              format_duration(ratio(totals->duration_sum_ns, totals->count)).text);
    put_mean(text, totals, REQUEST_QUEUE_NS, "queued");
    put_mean(text, totals, REQUEST_FIRST_TOKEN_NS, "TTFT");
    if (!isnan(requests_tpot_ns(totals)))
        text_flow(text, INK_PLAIN, MARGIN, ", TPOT %s",
                  format_duration(requests_tpot_ns(totals)).text);
    text_end_line(text);
}

static void put_value(struct text *text, int64_t value, bool is_time)
{
    text_right(text, INK_PLAIN, FIGURE_WIDTH,
               value == REQUEST_ABSENT ? "-"
               : is_time               ? format_duration(value).text
                                       : format_count(value).text);
}

static void show_slow_request(struct text *text, const struct request *request)
{
    text_pad_to(text, 2);
    text_left(text, request->values[REQUEST_FAILED] == 1 ? INK_BAD : INK_PLAIN, CLOCK_WIDTH,
              format_clock(request->start_ns, NS_PER_MS).text);
    put_value(text, request->end_ns - request->start_ns, true);
    put_value(text, request->values[REQUEST_QUEUE_NS], true);
    put_value(text, request->values[REQUEST_FIRST_TOKEN_NS], true);
    put_value(text, request->values[REQUEST_PROMPT_TOKENS], false);
    put_value(text, request->values[REQUEST_COMPLETION_TOKENS], false);
    text_end_line(text);
}

/* The largest part first, and none under a hundredth of the whole. */
static void show_breakdown(struct text *text, const struct slow_request *slow)
{
    struct breakdown left = slow->breakdown;
    for (;;) {
        int largest = 0;
        for (int part = 1; part < REQUEST_PARTS; part++)
            largest = left.ns[part] > left.ns[largest] ? part : largest;
        if (left.ns[largest] <= (slow->request.end_ns - slow->request.start_ns) / 100)
            break;
        text_flow(text, INK_PLAIN, 4, "%s%s %s", text->column ? ", " : "",
                  request_part_words(largest), format_duration(left.ns[largest]).text);
        left.ns[largest] = REQUEST_ABSENT;
    }
    if (text->column)
        text_end_line(text);
}

static void show_way_to_profile(struct text *text, const struct slow_request *slow,
                                const struct scope *scope)
{
    text_flow(text, INK_FAINT, 4, "--from %s --to %s", format_instant(slow->window.from_ns).text,
              format_instant(slow->window.to_ns).text);
    if (scope->selection.recordings.count > 1)
        text_flow(text, INK_FAINT, 4, " --recording=%s", slow->recording->id);
    text_end_line(text);
}

void show_requests(struct text *text, const struct requests *requests, const struct scope *scope)
{
    static const char *const columns[] = {"took", "queued", "TTFT", "tokens in", "out"};
    if (requests->totals.count == 0)
        return;
    show_request_totals(text, requests);
    if (requests->slowest.count == 0)
        return;
    text_left(text, INK_FAINT, 2 + CLOCK_WIDTH, "  slowest, from");
    for (size_t i = 0; i < COUNT_OF(columns); i++)
        text_right(text, INK_FAINT, FIGURE_WIDTH, columns[i]);
    text_end_line(text);
    for (size_t i = 0; i < requests->slowest.count; i++) {
        show_slow_request(text, &requests->slowest.items[i].request);
        if (requests->broken_down)
            show_breakdown(text, &requests->slowest.items[i]);
        show_way_to_profile(text, &requests->slowest.items[i], scope);
    }
}

static void show_incident(struct text *text, const struct incident *incident, bool with_dates)
{
    struct formatted (*when)(int64_t, int64_t) = with_dates ? format_time : format_clock;
    bool alarming = (ERROR_KINDS | STALL_KINDS) & 1U << incident->kind;
    text_put(text, INK_FAINT, "  %s  ", when(incident->first_ns, NS_PER_S).text);
    text_flow(text, alarming ? INK_BAD : INK_PLAIN, INCIDENT_INDENT, "%s",
              event_kind_name(incident->kind));
    if (incident->subject[0])
        text_flow(text, INK_PLAIN, INCIDENT_INDENT, " %.200s", incident->subject);
    if (incident->detail[0])
        text_flow(text, INK_PLAIN, INCIDENT_INDENT, "%s %.400s",
                  incident->kind == EVENT_NOTICE ? ":" : " at", incident->detail);
    if (incident->kind == EVENT_PROCESS_EXIT)
        text_flow(text, incident->code ? INK_WARNING : INK_PLAIN, INCIDENT_INDENT, ", %s %" PRId64,
                  incident->code < 0 ? "signal" : "status", imaxabs(incident->code));
    else if (incident->code != 0 && ERROR_KINDS & 1U << incident->kind)
        text_flow(text, INK_PLAIN, INCIDENT_INDENT, ", code %" PRId64, incident->code);
    if (incident->count > 1)
        text_flow(text, INK_PLAIN, INCIDENT_INDENT, ", %s times until %s",
                  format_count(incident->count).text, when(incident->last_ns, NS_PER_S).text);
    if (incident->duration_ns > 0)
        text_flow(text, INK_PLAIN, INCIDENT_INDENT, " (%s)",
                  format_duration(incident->duration_ns).text);
    text_end_line(text);
}

void show_incidents(struct text *text, const char *title, const struct incidents *incidents,
                    const struct scope *scope, size_t most)
{
    if (incidents->count == 0)
        return;
    size_t first = incidents->count > most ? incidents->count - most : 0;
    text_heading(text, title);
    if (first > 0 || incidents->truncated)
        text_put(text, INK_FAINT, "  the latest %zu; there are more", incidents->count - first);
    text_end_line(text);
    for (size_t i = first; i < incidents->count; i++)
        show_incident(text, &incidents->items[i], window_length(scope->window) > DATED_PAST_NS);
}

static bool compiling_explains_bound(const struct overview *overview)
{
    const struct usage *usage = &overview->profile.usage;
    int64_t compiling_ns = 0;
    for (size_t i = 0; i < overview->events.count; i++) {
        enum event_kind kind = overview->events.items[i].kind;
        if (kind == EVENT_MODULE_LOAD || kind == EVENT_GRAPH_BUILD)
            compiling_ns += overview->events.items[i].duration_ns;
    }
    const struct judgement *judgement = overview->profile.judgement;
    return usage->bound == BOUND_HOST && !(judgement && judgement->has_serving) &&
           compiling_ns > usage->time.starved_ns / 2;
}

void show_alarms(struct text *text, const struct overview *overview)
{
    int64_t errors = 0, stalled_ns = 0;
    for (size_t i = 0; i < overview->errors.count; i++)
        errors += overview->errors.items[i].count;
    for (size_t i = 0; i < overview->events.count; i++) {
        if (overview->events.items[i].kind == EVENT_STALLED)
            stalled_ns = max_i64(stalled_ns, overview->events.items[i].duration_ns);
    }
    if (stalled_ns > 0 && overview->profile.usage.bound != BOUND_STALLED)
        text_flow(text, INK_BAD, 0, "No GPU work finished for %s while some was pending. ",
                  format_duration(stalled_ns).text);
    if (errors > 0)
        text_flow(text, INK_BAD, 0, "%s error%s in this window. ", format_count(errors).text,
                  plural(errors));
    if (compiling_explains_bound(overview))
        text_flow(text, INK_WARNING, 0,
                  "Much host time went to loading modules and building graphs, as at start-up. ");
    if (text->column == 0 && overview->profile.usage.bound != BOUND_STALLED)
        return;
    text_flow(text, INK_PLAIN, 0, "See 'warpwatch explain'.");
    text_end_line(text);
}

void show_signals(struct text *text, const struct overview *overview, size_t incidents_max)
{
    const struct scope *scope = overview->profile.scope;
    show_metrics_in_brief(text, &overview->measures);
    show_requests(text, &overview->requests, scope);
    show_incidents(text, "Errors", &overview->errors, scope, incidents_max);
    show_incidents(text, "Events", &overview->events, scope, incidents_max);
}
