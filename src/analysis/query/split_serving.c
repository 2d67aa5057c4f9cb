#include "analysis/query/split_serving.h"

#include <string.h>

#include "base/array_front.h"
#include "engines/words.h"

static const struct role {
    const char *name, *flags[2];
} prefill = {"prefill",
             {"--disaggregation-mode=prefill", "--kv-transfer-config.kv_role=kv_producer"}},
  decode = {"decode", {"--disaggregation-mode=decode", "--kv-transfer-config.kv_role=kv_consumer"}};

static bool has_role(const struct recording *recording, const struct role *role)
{
    const char *label = labels_get(&recording->labels, "role");
    const char *flags = labels_get(&recording->facts, "engine_flags");
    if (label && (strcmp(label, prefill.name) == 0 || strcmp(label, decode.name) == 0))
        return strcmp(label, role->name) == 0;
    return (flags && (list_has(flags, role->flags[0]) || list_has(flags, role->flags[1])));
}

static bool models_differ(const struct recording *a, const struct recording *b)
{
    const char *x = labels_get(&a->labels, "model"), *y = labels_get(&b->labels, "model");
    return x && y && strcmp(x, y) != 0;
}

bool split_passes_requests_on(const struct scope *scope, size_t recording)
{
    const struct recording *own = scope->selection.recordings.items[recording];
    if (!has_role(own, &prefill))
        return false;
    struct window served = window_shared(own->span, scope->window);
    int64_t beside_ns = 0;
    for (size_t i = 0; i < scope->selection.recordings.count; i++) {
        const struct recording *other = scope->selection.recordings.items[i];
        if (other != own && has_role(other, &decode) && !models_differ(own, other))
            beside_ns += window_overlap(other->span, served);
    }
    return beside_ns > 0 && 2 * beside_ns >= window_length(served);
}

bool split_counts_twice(enum metric metric)
{
    return metric == METRIC_REQUESTS || metric == METRIC_PREFILLS ||
           metric == METRIC_PROMPT_TOKENS || metric == METRIC_GENERATED_TOKENS ||
           metric == METRIC_FIRST_TOKEN || metric == METRIC_END_TO_END ||
           metric == METRIC_TOKEN_LATENCY;
}

bool split_select_answering(const struct scope *scope, struct selection *out)
{
    *out = (struct selection){0};
    for (size_t i = 0; i < scope->selection.recordings.count; i++) {
        if (!split_passes_requests_on(scope, i) &&
            !array_append(&out->recordings, scope->selection.recordings.items[i]))
            return false;
    }
    return true;
}

void split_note(struct scope *scope)
{
    for (size_t i = 0; i < scope->selection.recordings.count; i++) {
        if (!split_passes_requests_on(scope, i))
            continue;
        notes_add(&scope->notes,
                  "Requests are counted and timed at the decode servers; for a prefill server's "
                  "part, give --recording %s.",
                  scope->selection.recordings.items[i]->id);
        return;
    }
}
