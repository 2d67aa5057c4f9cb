/* Pulls JSON from a stream, in constant memory, and forgives what profilers are known to write:
 * unescaped quotes, backslashes and control characters, bare words as values, and extra commas.
 * No JSON library takes those. Strict JSON is never read differently for it.
 *
 * Trouble is sticky: from then on there are no more members or items, and `state` tells why. */
#pragma once

#include "sources/kineto/input.h"
#include "sources/kineto/values.h"

enum {
    SCANNER_END = -1,
    SCANNER_MOST_DEPTH = 200,
    SCANNER_MOST_TEXT = 60 << 10, /* longer strings are cut */
};

enum scanner_state { SCANNER_GOING, SCANNER_CUT_OFF, SCANNER_FAILED };

struct scanner {
    struct input *input;
    char *window;         /* what has been read */
    const char *at, *end; /* in the window */
    const char *refill_at;
    int64_t passed_bytes; /* before the window */
    bool drained;
    bool after_value;
    enum scanner_state state;
    int code; /* of a failure, whose text is in `err` */
    struct error *err;
};

int scanner_init(struct scanner *scanner, struct input *input, struct error *err);
void scanner_free(struct scanner *scanner);

/* The next byte that is not white space, or SCANNER_END. */
int scanner_peek(struct scanner *scanner);

/* Steps into the next value if it opens with this bracket. */
bool scanner_enter(struct scanner *scanner, char bracket);

/* Each is false once it has left the object or array. The caller then reads or skips one value.
 * Slices keep their escapes and last until the next call. */
bool scanner_next_member(struct scanner *scanner, struct slice *key);
bool scanner_next_item(struct scanner *scanner);

/* The text of a member's string or bare word. An object or array is skipped and gives none. */
struct slice scanner_value(struct scanner *scanner);

/* Whether the input ends here. It passes the zeros with which a crash leaves a file padded. */
bool scanner_finish(struct scanner *scanner);

/* Fails with what was expected at this place. */
void scanner_expected(struct scanner *scanner, const char *what);
