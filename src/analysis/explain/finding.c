#include "analysis/explain/finding.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "analysis/explain/cross_checks.h"
#include "base/text.h"

/* The clocks of two hosts may differ by a second. */
#define SAME_MOMENT_NS (2 * NS_PER_S)

enum { MOST_OF_A_KIND = 12, PAUSES_IN_WORDS = 6, PLACES_NAMED = 3, MORE_SIZE = 32 };
_Static_assert(PLACES_NAMED * sizeof(struct formatted) + MORE_SIZE <= SENTENCE_SIZE, "places fit");

#define FORMAT_INTO(text, format)                                                                  \
    do {                                                                                           \
        va_list arguments;                                                                         \
        va_start(arguments, format);                                                               \
        vsnprintf(text, sizeof(text), format, arguments);                                          \
        va_end(arguments);                                                                         \
    } while (0)

void finding_summary(struct finding *finding, const char *format, ...)
{
    FORMAT_INTO(finding->summary, format);
}

void finding_action(struct finding *finding, const char *format, ...)
{
    FORMAT_INTO(finding->action, format);
}

void finding_ruled_out(struct finding *finding, const char *format, ...)
{
    if (finding->ruled_out_count == RULED_OUT_MAX)
        return;
    FORMAT_INTO(finding->ruled_out[finding->ruled_out_count], format);
    finding->ruled_out_count++;
}

void finding_evidence(struct finding *finding, struct evidence figures, const char *format, ...)
{
    FORMAT_INTO(figures.text, format);
    if (finding->evidence_count < EVIDENCE_MAX)
        finding->evidence[finding->evidence_count++] = figures;
}

void finding_remark(struct finding *finding, const char *signal, const char *format, ...)
{
    char text[SENTENCE_SIZE];
    FORMAT_INTO(text, format);
    finding_evidence(finding, (struct evidence){.signal = signal, .before = NAN, .after = NAN},
                     "%s", text);
}

static const char *place_of(const struct recording *recording)
{
    static const char *const keys[] = {"replica", "pod", "host"};
    const char *place = NULL;
    for (size_t i = 0; !place && i < COUNT_OF(keys); i++)
        place = labels_get(&recording->labels, keys[i]);
    return place ? place : recording->id;
}

struct formatted subject_name(const struct explain_context *context, const struct subject *subject)
{
    const struct track *track = subject->track;
    struct formatted name = {"the engine"};
    if (track && track->rank != RANK_NONE)
        snprintf(name.text, sizeof(name.text), "rank %d", track->rank);
    else if (track)
        snprintf(name.text, sizeof(name.text), "%s%.12s", gpu_is_uuid(track->gpu) ? "" : "GPU ",
                 track->gpu);
    size_t used = strlen(name.text);
    if (context->out->scope->selection.recordings.count > 1)
        snprintf(name.text + used, sizeof(name.text) - used, " of %.48s",
                 place_of(subject->recording));
    return name;
}

struct formatted kernel_name(const struct explain_context *context, const char *name)
{
    struct kernel_class class;
    struct formatted formatted;
    rules_classify(context->out->scope->snapshot->rules, name, &class);
    text_copy(formatted.text, sizeof(formatted.text), class.short_name);
    return formatted;
}

/* A finding that names a culprit is never about two. */
static bool is_same(const struct explain_context *context, const struct finding *finding,
                    const struct change *change)
{
    if (finding_type(finding->kind)->names_culprit && finding->track != change->subject->track)
        return false;
    int64_t apart_ns = llabs(finding->window.from_ns - change->window.from_ns);
    int64_t near_ns = context->now.history.axis.interval_ns +
                      min_i64(SAME_MOMENT_NS, window_length(change->window));
    bool overlaps = finding->recording == change->subject->recording &&
                    window_overlap(finding->window, change->window) > 0;
    return finding->changed == change->changed &&
           (!change->changed || apart_ns <= near_ns || overlaps);
}

static bool lists_place(const char *list, const char *name)
{
    size_t size = strlen(name);
    for (const char *at = list; (at = strstr(at, name)); at += size) {
        if ((at == list || at[-1] == ' ') && strchr(", ", at[size]))
            return true;
    }
    return false;
}

static void add_place(const struct explain_context *context, struct finding *finding,
                      const struct subject *subject)
{
    struct subject place = {.recording = subject->recording,
                            .track = finding->track ? subject->track : NULL};
    bool first = place.recording == finding->recording && place.track == finding->track;
    bool several = finding->track ? context->now.subjects.count > 1
                                  : context->out->scope->selection.recordings.count > 1;
    size_t used = strlen(finding->where);
    if (!several || (first && used))
        return;
    /* After a restart, a place has the same name in another recording. */
    struct formatted name = subject_name(context, &place);
    if (lists_place(finding->where, name.text))
        return;
    finding->others += !first;
    char *more = strstr(finding->where, " and ");
    if (finding->others < PLACES_NAMED)
        snprintf(finding->where + used, sizeof(finding->where) - used, "%s%s", used ? ", " : "",
                 name.text);
    else
        snprintf(more ? more : finding->where + used, MORE_SIZE, " and %zu more",
                 finding->others + 1 - PLACES_NAMED);
}

struct finding *finding_open(struct explain_context *context, enum finding_kind kind,
                             enum category category, struct change *change)
{
    size_t alike = 0;
    if (context->close_up && !change->changed)
        return NULL;
    for (size_t i = 0; i < context->out->findings.count; i++) {
        struct finding *known = &context->out->findings.items[i];
        if (known->kind != kind || known->category != category)
            continue;
        if (is_same(context, known, change)) {
            add_place(context, known, change->subject);
            return NULL;
        }
        alike++;
    }
    if (alike == MOST_OF_A_KIND) {
        notes_add(&context->out->missing,
                  "There is more of %s than is shown; narrow the window or the filters.",
                  finding_kind_name(kind));
        return NULL;
    }
    change_refine(context, change);
    struct finding *finding = array_push(&context->out->findings);
    if (!finding) {
        explain_out_of_memory(context);
        return NULL;
    }
    *finding = (struct finding){
        .kind = kind,
        .severity = finding_type(kind)->severity,
        .category = category,
        .window = change->window,
        .changed = change->changed,
        .ongoing = change->ongoing &&
                   context->now.scope->window.to_ns >= context->out->scope->window.to_ns,
        .gradual = change->gradual,
        .lost_ns = NAN,
        .recording = change->subject->recording,
        .track = finding_type(kind)->reach == EACH_ENGINE ? NULL : change->subject->track,
        .cause = -1};
    add_place(context, finding, change->subject);
    return finding;
}

static void add_errors(const struct explain_context *context, struct finding *finding,
                       const struct change *change)
{
    uint32_t kinds = KIND(EVENT_ENGINE_ERROR);
    if (finding->severity == SEVERITY_CRITICAL && finding->kind != FINDING_ENGINE_EXIT)
        kinds |= KIND(EVENT_PROCESS_EXIT);
    struct window near = {change->window.from_ns - SAME_MOMENT_NS,
                          change->window.to_ns + SAME_MOMENT_NS};
    const struct event *event;
    for (size_t at = 0;
         (event = journal_next(&context->now.journal, change->subject, kinds, &at));) {
        bool exited = event->kind == EVENT_PROCESS_EXIT;
        if (event->time_ns < near.from_ns || event->time_ns > near.to_ns ||
            (exited && (!event->code || event->code == EXIT_UNKNOWN)))
            continue;
        kinds &= ~KIND(event->kind);
        struct formatted when = format_clock(event->time_ns, NS_PER_S);
        if (exited)
            finding_remark(finding, "process_exit", "the process ended at %s with %s %lld",
                           when.text, event->code < 0 ? "signal" : "status", llabs(event->code));
        else
            finding_remark(finding, "engine_error", "the engine reported %s at %s%s%s",
                           event->subject, when.text, event->detail[0] ? " in " : "",
                           event->detail);
    }
}

void finding_close(struct explain_context *context, struct finding *finding,
                   const struct change *change)
{
    if (finding->lost_ns < 0)
        finding->lost_ns = 0;
    if (change_spans_restart(change))
        finding_remark(finding, "restart",
                       "it came with the restart at %s; the process before is the baseline",
                       format_clock(change->subject->observed.from_ns, NS_PER_S).text);
    add_errors(context, finding, change);
    cross_checks_compare(finding, change);
}

/* Whether a pause is among the `most` longest of its group. */
static bool is_among_longest(const struct pause_group *group, size_t index, size_t most)
{
    int64_t own_ns = window_length(group->first[index]);
    size_t longer = 0;
    for (size_t i = 0; i < group->count && longer < most; i++) {
        int64_t other_ns = window_length(group->first[i]);
        longer += other_ns > own_ns || (other_ns == own_ns && i < index);
    }
    return longer < most;
}

void finding_list_pauses(struct finding *finding, const struct pause_group *group)
{
    finding->lost_ns = (double)group->total_ns;
    for (size_t i = 0; i < group->count; i++) {
        struct window pause = group->first[i];
        if (is_among_longest(group, i, PAUSES_MAX))
            finding->pauses[finding->pause_count++] = pause;
        if (is_among_longest(group, i, PAUSES_IN_WORDS))
            finding_evidence(
                finding, (struct evidence){"pause", "ns", NAN, (double)window_length(pause), ""},
                "a pause of %s from %s", format_duration((double)window_length(pause)).text,
                format_clock(pause.from_ns, BUCKET_NS).text);
    }
    if (group->count > PAUSES_IN_WORDS)
        finding_remark(finding, "pause", "and %zu shorter pause%s; all took %s",
                       group->count - PAUSES_IN_WORDS,
                       plural((int64_t)(group->count - PAUSES_IN_WORDS)),
                       format_duration(finding->lost_ns).text);
}

const struct finding *finding_during(const struct explain_context *context, uint64_t kinds,
                                     const struct subject *subject, struct window window)
{
    for (size_t i = 0; i < context->out->findings.count; i++) {
        const struct finding *finding = &context->out->findings.items[i];
        if ((kinds >> finding->kind & 1) &&
            (finding->recording == subject->recording || finding->others) &&
            2 * window_overlap(finding->window, window) > window_length(window))
            return finding;
    }
    return NULL;
}

bool finding_has_pause(const struct explain_context *context, uint64_t kinds,
                       const struct subject *subject, struct window pause)
{
    const struct finding *found = finding_during(context, kinds, subject, pause);
    for (size_t i = 0; found && i < found->pause_count; i++) {
        if (window_overlap(found->pauses[i], pause) > 0)
            return true;
    }
    return found && found->pause_count == PAUSES_MAX;
}
