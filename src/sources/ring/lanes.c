#include "sources/ring/lanes.h"

struct lanes lanes_open(struct wire_ring *ring)
{
    struct lanes lanes = {.ring = ring};
    for (int lane = 0; lane < WIRE_LANES; lane++)
        lanes.tails[lane] = lanes.released[lane] = atomic_load(&ring->header.tails[lane]);
    return lanes;
}

static bool is_in_lap(const struct lanes *lanes, enum wire_lane lane)
{
    return lanes->tails[lane] - lanes->released[lane] < WIRE_SLOTS;
}

/* The record at the lane's tail, or NULL until it is whole. */
static inline const struct wire_record *peek(const struct lanes *lanes, enum wire_lane lane)
{
    uint64_t tail = lanes->tails[lane];
    const struct wire_record *slot = &lanes->ring->slots[lane][tail % WIRE_SLOTS];
    /* Pairs with the writer's release of commit. */
    bool whole = __atomic_load_n(&slot->commit, __ATOMIC_ACQUIRE) == wire_commit(tail);
    return whole && is_in_lap(lanes, lane) ? slot : NULL;
}

/* The record at the solo lane's tail, once the shared ones before it have been taken. */
static inline const struct wire_record *peek_solo(const struct lanes *lanes)
{
    const struct wire_record *solo = peek(lanes, WIRE_SOLO);
    uint32_t shared_tail = (uint32_t)lanes->tails[WIRE_SHARED];
    return solo && (int32_t)(solo->launch.ticket - shared_tail) <= 0 ? solo : NULL;
}

/* Passes over holes, if a later record shows that they were claimed. A solo record that has only
 * just come may not. */
static bool pass_holes(struct lanes *lanes, unsigned most)
{
    struct lanes ahead = *lanes;
    for (unsigned holes = 0; holes < most && is_in_lap(&ahead, WIRE_SHARED); holes++) {
        ahead.tails[WIRE_SHARED]++;
        const struct wire_record *solo = peek(&ahead, WIRE_SOLO);
        if (peek(&ahead, WIRE_SHARED) ||
            (solo && solo->launch.ticket == (uint32_t)ahead.tails[WIRE_SHARED])) {
            *lanes = ahead;
            return true;
        }
    }
    return false;
}

size_t lanes_take(struct lanes *lanes, struct wire_record *out, size_t most, unsigned holes)
{
    size_t count = 0;
    while (count < most) {
        /* In this order: once a shared record shows, so do the solo ones that came before it. */
        const struct wire_record *shared = peek(lanes, WIRE_SHARED);
        const struct wire_record *solo = peek_solo(lanes);
        if (solo) {
            out[count] = *solo;
            out[count++].launch.ticket = 0;
            lanes->tails[WIRE_SOLO]++;
        } else if (shared) {
            out[count++] = *shared;
            lanes->tails[WIRE_SHARED]++;
        } else if (!pass_holes(lanes, holes)) {
            break;
        }
    }
    return count;
}

void lanes_release(struct lanes *lanes)
{
    for (int lane = 0; lane < WIRE_LANES; lane++) {
        lanes->released[lane] = lanes->tails[lane];
        /* Pairs with the writer's acquire of the tails. */
        atomic_store_explicit(&lanes->ring->header.tails[lane], lanes->tails[lane],
                              memory_order_release);
    }
}

bool lanes_have_records(const struct lanes *lanes)
{
    return peek(lanes, WIRE_SHARED) || peek_solo(lanes);
}

bool lanes_were_read(const struct lanes *lanes)
{
    return lanes->tails[WIRE_SHARED] || lanes->tails[WIRE_SOLO];
}
