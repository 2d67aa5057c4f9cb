/* Takes the records of a ring's two lanes in the order in which they were written. */
#pragma once

#include "wire/ring.h"

struct lanes {
    struct wire_ring *ring;
    uint64_t tails[WIRE_LANES];
    uint64_t released[WIRE_LANES]; /* the tails as the writer knows them */
};

/* Goes on where the last reader stopped. */
struct lanes lanes_open(struct wire_ring *ring);

/* Copies out up to `most` records, and one lap of each lane at most between two releases. So many
 * `holes` in a row, slots that were claimed and never written, are passed over. */
size_t lanes_take(struct lanes *lanes, struct wire_record *out, size_t most, unsigned holes);

/* Gives the writer the room of what has been taken. */
void lanes_release(struct lanes *lanes);

/* Whether there is one that can be taken now. */
bool lanes_have_records(const struct lanes *lanes);

/* Whether any reader has taken a record. */
bool lanes_were_read(const struct lanes *lanes);
