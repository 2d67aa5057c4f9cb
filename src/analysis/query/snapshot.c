#include "analysis/query/snapshot.h"

#include <errno.h>
#include <stdlib.h>

#include "kernels/place.h"

enum { KERNEL_NAMES_MAX = 1 << 18, KERNEL_NAME_BYTES_MAX = 128 << 20 };

/* A recorder stores what it has every second or so. A fleet's sends it every five, and its clock is
 * not ours. */
#define LIVE_WITHIN_NS (5 * NS_PER_S)
#define REMOTE_LIVE_WITHIN_NS (15 * NS_PER_S)
#define AHEAD_AT_MOST_NS (3 * NS_PER_S)
#define REMOTE_AHEAD_AT_MOST_NS NS_PER_MIN

void kernel_describe(struct kernel *kernel, const char *name, const struct rules *rules)
{
    *kernel = (struct kernel){.name = place_read(name, NULL)};
    kernel->kind = work_kind_of(kernel->name);
    rules_classify(rules, name, &kernel->class);
}

static int adopt_some(struct store_snapshot *snapshot, struct store *store,
                      struct catalog_filter filter, const struct rules *rules, struct error *err)
{
    *snapshot =
        (struct store_snapshot){.store = store,
                                .rules = rules,
                                .now_ns = clock_wall_ns(),
                                .demangler = demangler_new(),
                                .kernel_names = names_new(KERNEL_NAMES_MAX, KERNEL_NAME_BYTES_MAX)};
    if (!snapshot->kernel_names || !snapshot->demangler)
        return error_set(err, -ENOMEM, "no memory to read the store");
    filter.brief = true;
    return store_catalog_some(store, &filter, &snapshot->catalog, err);
}

int snapshot_open_some(struct store_snapshot *snapshot, const char *location,
                       const struct catalog_filter *filter, const struct rules *rules,
                       struct error *err)
{
    struct store *store;
    *snapshot = (struct store_snapshot){0};
    int rc = store_open(location, STORE_READ, &store, err);
    if (rc == -ENOENT) {
        struct error cause = *err;
        return error_set(err, rc, "%.600s; " HOW_TO_RECORD, cause.text);
    }
    if (rc < 0)
        return rc;
    store_pin(store);
    return adopt_some(snapshot, store, *filter, rules, err);
}

int snapshot_open(struct store_snapshot *snapshot, const char *location, const struct rules *rules,
                  struct error *err)
{
    return snapshot_open_some(snapshot, location, &(struct catalog_filter){0}, rules, err);
}

int snapshot_adopt(struct store_snapshot *snapshot, struct store *store, const struct rules *rules,
                   struct error *err)
{
    return adopt_some(snapshot, store, (struct catalog_filter){0}, rules, err);
}

int snapshot_describe(struct store_snapshot *snapshot, const struct stored_recording *stored,
                      struct error *err)
{
    return store_describe(snapshot->store,
                          &snapshot->catalog.items[stored - snapshot->catalog.items], err);
}

void snapshot_close(struct store_snapshot *snapshot)
{
    struct kernel **kernels = snapshot->kernels.items;
    for (size_t i = 0; i < snapshot->kernels.capacity; i++) {
        if (kernels[i] && kernels[i]->id != i)
            kernels[i] = NULL;
    }
    for (size_t i = 0; i < snapshot->kernels.capacity; i++)
        free(kernels[i]);
    free(snapshot->kernels.items);
    names_free(snapshot->kernel_names);
    demangler_free(snapshot->demangler);
    catalog_free(&snapshot->catalog);
    store_close(snapshot->store);
    *snapshot = (struct store_snapshot){0};
}

static struct kernel *find_or_describe(struct store_snapshot *snapshot, uint32_t id)
{
    if (!array_reserve(&snapshot->kernels, (size_t)id + 1))
        return NULL;
    if (snapshot->kernels.items[id])
        return snapshot->kernels.items[id];

    struct kernel *kernel = malloc(sizeof(*kernel));
    if (!kernel)
        return NULL;
    kernel_describe(kernel, names_text(snapshot->kernel_names, id), snapshot->rules);
    kernel->id = id;
    return snapshot->kernels.items[id] = kernel;
}

const struct kernel *snapshot_kernel(struct store_snapshot *snapshot, uint32_t id)
{
    if (id < snapshot->kernels.capacity && snapshot->kernels.items[id])
        return snapshot->kernels.items[id];
    struct kernel *kernel = find_or_describe(snapshot, id);
    if (!kernel || kernel->name == names_text(snapshot->kernel_names, id))
        return kernel;

    uint32_t plain = names_intern_string(snapshot->kernel_names, kernel->name);
    struct kernel *same = plain == NAME_OVERFLOW ? NULL : find_or_describe(snapshot, plain);
    while (same && same->class.category != kernel->class.category) {
        if (!same->namesake)
            return same->namesake = kernel;
        same = same->namesake;
    }
    if (!same)
        return kernel;
    free(kernel);
    return snapshot->kernels.items[id] = same;
}

const char *snapshot_full_name(const struct store_snapshot *snapshot, const struct kernel *kernel)
{
    return demangle(snapshot->demangler, kernel->name);
}

bool snapshot_is_misdated(const struct store_snapshot *snapshot, const struct recording *recording)
{
    enum writer_state writer = ((const struct stored_recording *)recording)->writer;
    int64_t ahead_ns = writer == WRITER_UNKNOWN ? REMOTE_AHEAD_AT_MOST_NS : AHEAD_AT_MOST_NS;
    return !recording->imported && writer != WRITER_OPEN &&
           recording->span.to_ns > snapshot->now_ns + ahead_ns;
}

bool snapshot_is_live(const struct store_snapshot *snapshot, const struct recording *recording)
{
    enum writer_state writer = ((const struct stored_recording *)recording)->writer;
    int64_t within_ns = writer == WRITER_UNKNOWN ? REMOTE_LIVE_WITHIN_NS : LIVE_WITHIN_NS;
    return !recording->imported && !snapshot->catalog.bundled.to_ns &&
           recording->span.to_ns > snapshot->now_ns - within_ns &&
           !snapshot_is_misdated(snapshot, recording);
}
