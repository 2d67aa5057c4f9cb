#include "probe/timing/shortcuts.h"

#include <stdlib.h>

#include "probe/timing/sites.h"

enum { SHORTCUT_BITS = 10, SHORTCUTS = 1 << SHORTCUT_BITS, CHAIN_END = 0 };
enum { HEADING_BYTES = offsetof(struct wire_record, time_ns) - offsetof(struct wire_record, type) };

/* The oldest shortcut gives way to a new one. Chains of those whose keys hash alike find one that
 * was not expected. */
struct shortcuts {
    _Alignas(64) struct shortcut all[SHORTCUTS]; /* all[CHAIN_END] stays free */
    uint16_t first[SHORTCUTS], after[SHORTCUTS];
    uint16_t newest;
};

static uint16_t *chain_of(uint64_t key)
{
    return &this_thread.shortcuts->first[key * HASH_FACTOR >> (64 - SHORTCUT_BITS)];
}

/* The link that leads to the key's shortcut, or else the end of its chain. */
static uint16_t *link_to(uint64_t key)
{
    struct shortcuts *table = this_thread.shortcuts;
    uint16_t *link = chain_of(key);
    while (*link != CHAIN_END && table->all[*link].key != key)
        link = &table->after[*link];
    return link;
}

static struct shortcut *search(uint64_t key)
{
    uint16_t index = this_thread.shortcuts ? *link_to(key) : CHAIN_END;
    return index == CHAIN_END ? NULL : &this_thread.shortcuts->all[index];
}

static void note_turn_to(const struct shortcut *shortcut)
{
    this_thread.last_shortcut->to_next = (int16_t)(shortcut - this_thread.last_shortcut);
}

SHORTCUT_STEP bool shortcut_reroute(void)
{
    struct shortcut *shortcut = search(this_thread.route.key);
    if (!shortcut)
        return false;
    note_turn_to(shortcut);
    if (unlikely(!shortcut->uses)) {
        shortcut_arrive(shortcut);
        this_thread.route.due = true;
        return false;
    }
    this_thread.next_shortcut = shortcut;
    this_thread.route.key = 0;
    return true;
}

static void write_record(struct wire_record *slot, const struct shortcut *shortcut)
{
    memcpy(&slot->type, &shortcut->launch.ticket, HEADING_BYTES);
    memcpy(&slot->launch, &shortcut->launch, sizeof(slot->launch));
    slot->launch.ticket = 0;
}

static __attribute__((cold, noinline)) cu_result finish_slowly(const struct shortcut *shortcut)
{
    struct wire_record record = {0};
    write_record(&record, shortcut);
    record.time_ns = now_ns();
    this_thread.clock.shares_left = 0;
    ring_push(&record);
    return CU_OK;
}

/* This calls nothing that returns to it, so it needs no frame. */
SHORTCUT_STEP cu_result shortcut_finish(const struct shortcut *shortcut)
{
    this_thread.inside = false;
    uint8_t flags = shortcut->launch.flags;
    if (likely(host_clock_share(&launch_path.clock, &this_thread.clock)))
        flags |= WIRE_UNCLOCKED;
    else if (unlikely(!host_clock_renew(&launch_path.clock, &this_thread.clock)))
        return finish_slowly(shortcut);
    uint64_t position;
    if (unlikely(!ring_try_claim(&position)))
        return finish_slowly(shortcut);

    struct wire_record *slot = ring_slot(position);
    write_record(slot, shortcut);
    slot->launch.flags = flags;
    slot->time_ns = this_thread.clock.time_ns;
    ring_commit(slot, position);
    return CU_OK;
}

/* Counts launches at the shortcut's site before they happen, or takes back those that will not. */
static void count_ahead(const struct shortcut *shortcut, int launches)
{
    struct site *site = shortcut->launch.site ? site_find(shortcut->launch.site) : NULL;
    if (site && (int64_t)relaxed_get(&site->launches) + launches > 0)
        relaxed_set(&site->launches, relaxed_get(&site->launches) + (uint32_t)launches);
}

static void drop(struct shortcut *shortcut)
{
    if (!shortcut->key)
        return;
    count_ahead(shortcut, -shortcut->uses);
    uint16_t *link = link_to(shortcut->key);
    *link = this_thread.shortcuts->after[*link];
    *shortcut = (struct shortcut){0};
}

static struct shortcut *add(uint64_t key)
{
    struct shortcuts *table = this_thread.shortcuts;
    uint16_t index = table->newest = table->newest % (SHORTCUTS - 1) + 1;
    struct shortcut *shortcut = &table->all[index];
    drop(shortcut);
    shortcut->key = key;
    table->after[index] = *chain_of(key);
    *chain_of(key) = index;
    note_turn_to(shortcut);
    shortcut_arrive(shortcut);
    return shortcut;
}

static bool make_table(void)
{
    /* A thread with no slot may be past the point where its memory is freed. */
    struct shortcuts *table =
        thread_slot() ? aligned_alloc(_Alignof(struct shortcuts), sizeof(*table)) : NULL;
    if (!table)
        return false;
    memset(table, 0, sizeof(*table));
    this_thread.shortcuts = table;
    shortcut_arrive(&table->all[CHAIN_END]);
    return true;
}

void shortcut_leave(const struct wire_record *record, uint32_t trace, uint32_t uses)
{
    uint64_t key = this_thread.route.key;
    if (!key || (!this_thread.shortcuts && !make_table()))
        return;
    struct shortcut *shortcut = search(key);
    if (!shortcut)
        shortcut = add(key);
    shortcut->trace = trace;
    shortcut->uses = uses < SHORTCUT_MOST_USES ? (uint16_t)uses : SHORTCUT_MOST_USES;
    shortcut->launch = record->launch;
    memcpy(&shortcut->launch.ticket, &record->type, HEADING_BYTES);
    count_ahead(shortcut, shortcut->uses);
}

void shortcut_remove(void)
{
    struct shortcut *shortcut = this_thread.route.due ? search(this_thread.route.key) : NULL;
    if (shortcut)
        drop(shortcut);
}

void shortcuts_free(void)
{
    free(this_thread.shortcuts);
    this_thread.shortcuts = NULL;
    this_thread.last_shortcut = this_thread.next_shortcut = NULL;
}
