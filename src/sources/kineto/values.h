/* Turns the text of JSON strings and numbers into values. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { UTF8_MOST_BYTES = 4 };

struct slice {
    const char *text;
    size_t size;
};

/* Writes the character that a UTF-16 unit completes and returns its length. *high carries the
 * first half of a pair between calls, and starts as 0. */
size_t utf16_to_utf8(uint32_t unit, uint32_t *high, char out[UTF8_MOST_BYTES]);

/* Resolves escapes in place and returns the new size. A string with an escape that JSON does not
 * have was written without escaping, as Windows paths are, and stays as it is. */
size_t unescape(char *text, size_t size);

/* Without the spaces around it. */
struct slice slice_trimmed(struct slice text);

/* A decimal number times 10^shift, rounded, without passing through a double. False if the text is
 * no number or the result's magnitude is above 4e18. */
bool parse_scaled(struct slice number, int shift, int64_t *value);

/* False also for a number with a fraction. */
bool parse_whole(struct slice number, int64_t *value);
