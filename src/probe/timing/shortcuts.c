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
    uint16_t newest, last_used;
};

static uint16_t *chain_of(struct shortcuts *table, uint64_t key)
{
    return &table->first[key * HASH_FACTOR >> (64 - SHORTCUT_BITS)];
}

/* The link that leads to the key's shortcut, or else the end of its chain. */
static uint16_t *link_to(struct shortcuts *table, uint64_t key)
{
    uint16_t *link = chain_of(table, key);
    while (*link != CHAIN_END && table->all[*link].key != key)
        link = &table->after[*link];
    return link;
}

static struct shortcut *find_on_route(void)
{
    struct shortcuts *table = this_thread.shortcuts;
    uint16_t index = table ? *link_to(table, this_thread.route.key) : CHAIN_END;
    return index == CHAIN_END ? NULL : &table->all[index];
}

static void note_turn_to(const struct shortcut *shortcut)
{
    this_thread.last_shortcut->to_next = (int16_t)(shortcut - this_thread.last_shortcut);
}

SHORTCUT_STEP bool shortcut_reroute(void)
{
    struct shortcut *shortcut = find_on_route();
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

static void write_record(struct wire_record *slot, const struct shortcut *shortcut, uint8_t flags)
{
    memcpy(&slot->type, &shortcut->launch.ticket, HEADING_BYTES);
    memcpy(&slot->launch, &shortcut->launch, sizeof(slot->launch));
    slot->launch.ticket = 0;
    slot->launch.flags = flags;
    slot->time_ns = this_thread.clock.time_ns;
}

static __attribute__((cold, noinline)) cu_result push_slowly(const struct shortcut *shortcut,
                                                             uint8_t flags)
{
    struct wire_record record = {0};
    write_record(&record, shortcut, flags);
    ring_push(&record);
    return CU_OK;
}

static __attribute__((cold, noinline)) cu_result
finish_without_counter(const struct shortcut *shortcut)
{
    host_clock_renew(&launch_path.clock, &this_thread.clock, now_ns());
    return push_slowly(shortcut, shortcut->launch.flags);
}

static inline cu_result push(enum wire_lane lane, const struct shortcut *shortcut, uint8_t flags)
{
    uint64_t position;
    uint32_t shared_head;
    if (unlikely(!ring_try_claim(lane, &position, &shared_head)))
        return push_slowly(shortcut, flags);
    struct wire_record *slot = ring_slot(lane, position);
    write_record(slot, shortcut, flags);
    slot->launch.ticket = lane == WIRE_SOLO ? shared_head : 0;
    ring_commit(slot, position);
    return CU_OK;
}

static SHORTCUT_STEP cu_result push_shared(const struct shortcut *shortcut, uint8_t flags)
{
    return push(WIRE_SHARED, shortcut, flags);
}

/* This calls nothing that returns to it, so it needs no frame. */
SHORTCUT_STEP cu_result shortcut_finish(const struct shortcut *shortcut)
{
    this_thread.inside = false;
    uint8_t flags = shortcut->launch.flags;
    int64_t time_ns;
    if (likely(host_clock_share(&launch_path.clock, &this_thread.clock)))
        flags |= WIRE_UNCLOCKED;
    else if (likely(host_clock_read(&launch_path.clock, &time_ns)))
        host_clock_renew(&launch_path.clock, &this_thread.clock, time_ns);
    else
        return finish_without_counter(shortcut);
    return likely(this_thread.solo) ? push(WIRE_SOLO, shortcut, flags)
                                    : push_shared(shortcut, flags);
}

/* Counts launches at the shortcut's site before they happen, or takes back those that will not. */
static void count_ahead(const struct shortcut *shortcut, int launches)
{
    struct site *site = shortcut->launch.site ? site_find(shortcut->launch.site) : NULL;
    if (site && (int64_t)relaxed_get(&site->launches) + launches > 0)
        relaxed_set(&site->launches, relaxed_get(&site->launches) + (uint32_t)launches);
}

static void drop(struct shortcuts *table, struct shortcut *shortcut)
{
    if (!shortcut->key)
        return;
    count_ahead(shortcut, -shortcut->uses);
    uint16_t *link = link_to(table, shortcut->key);
    *link = table->after[*link];
    *shortcut = (struct shortcut){0};
}

static struct shortcut *find_or_add(struct shortcuts *table, uint64_t key)
{
    uint16_t index = *link_to(table, key);
    if (index != CHAIN_END)
        return &table->all[index];
    index = table->newest = table->newest % (SHORTCUTS - 1) + 1;
    table->last_used = index > table->last_used ? index : table->last_used;
    struct shortcut *shortcut = &table->all[index];
    drop(table, shortcut);
    shortcut->key = key;
    table->after[index] = *chain_of(table, key);
    *chain_of(table, key) = index;
    note_turn_to(shortcut);
    shortcut_arrive(shortcut);
    return shortcut;
}

static void drop_all(struct shortcuts *table)
{
    for (; table && table->last_used != CHAIN_END; table->last_used--) {
        drop(table, &table->all[table->last_used]);
        table->newest = CHAIN_END;
    }
}

void shortcuts_drop_expired(void)
{
    uint64_t epoch = relaxed_get(&launch_path.epoch);
    if (unlikely(this_thread.epoch != epoch))
        drop_all(this_thread.shortcuts);
    this_thread.epoch = epoch;
}

static struct shortcuts *own_table(void)
{
    /* A thread with no slot may be past the point where its memory is freed. */
    if (this_thread.shortcuts || !thread_slot())
        return this_thread.shortcuts;
    struct shortcuts *table = aligned_alloc(_Alignof(struct shortcuts), sizeof(*table));
    if (table) {
        memset(table, 0, sizeof(*table));
        shortcut_arrive(&table->all[CHAIN_END]);
    }
    return this_thread.shortcuts = table;
}

void shortcut_leave(const struct wire_record *record, uint32_t trace, uint32_t uses)
{
    struct shortcuts *table = this_thread.route.key ? own_table() : NULL;
    if (!table)
        return;
    this_thread.solo = this_thread.solo || (trace && ring_take_solo_lane());
    struct shortcut *shortcut = find_or_add(table, this_thread.route.key);
    shortcut->trace = trace;
    shortcut->uses = uses < SHORTCUT_MOST_USES ? (uint16_t)uses : SHORTCUT_MOST_USES;
    shortcut->launch = record->launch;
    memcpy(&shortcut->launch.ticket, &record->type, HEADING_BYTES);
    count_ahead(shortcut, shortcut->uses);
}

void shortcut_remove(void)
{
    struct shortcut *shortcut = this_thread.route.due ? find_on_route() : NULL;
    if (shortcut)
        drop(this_thread.shortcuts, shortcut);
}

void shortcuts_free(void)
{
    drop_all(this_thread.shortcuts);
    if (this_thread.solo)
        ring_give_up_solo_lane();
    this_thread.solo = false;
    free(this_thread.shortcuts);
    this_thread.shortcuts = NULL;
    this_thread.last_shortcut = this_thread.next_shortcut = NULL;
}
