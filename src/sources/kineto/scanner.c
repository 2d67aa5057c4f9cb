#include "sources/kineto/scanner.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum {
    WINDOW_BYTES = 512 << 10,
    AHEAD_BYTES = 64 << 10, /* in the window at the start of each token */
    SHORT_BYTES = 32,
    AFTER_BYTES = 2 << 10, /* in the window after each quote, to tell whether it closes */
};

enum place { AS_KEY, IN_OBJECT, IN_ARRAY };

static void stop(struct scanner *scanner, enum scanner_state state, int code)
{
    if (scanner->state == SCANNER_GOING) {
        scanner->state = state;
        scanner->code = code;
    }
    scanner->at = scanner->refill_at = scanner->end;
    scanner->drained = true;
}

/* Moves what is left to the front of the window and fills the rest. A NUL follows the end. */
static void refill(struct scanner *scanner)
{
    size_t size = (size_t)(scanner->end - scanner->at);
    scanner->passed_bytes += scanner->at - scanner->window;
    memmove(scanner->window, scanner->at, size);
    ssize_t got = 1;
    while (got > 0 && size < 2 * AHEAD_BYTES) {
        got = input_read(scanner->input, scanner->window + size, WINDOW_BYTES - size, scanner->err);
        size += got > 0 ? (size_t)got : 0;
    }
    scanner->window[size] = '\0';
    scanner->at = scanner->window;
    scanner->end = scanner->window + size;
    scanner->drained = got <= 0;
    scanner->refill_at = scanner->drained ? scanner->end : scanner->end - AHEAD_BYTES;
    if (got < 0)
        stop(scanner, SCANNER_FAILED, (int)got);
}

int scanner_init(struct scanner *scanner, struct input *input, struct error *err)
{
    /* The start of a long string is kept behind the window. */
    char *window = malloc(WINDOW_BYTES + 1 + SCANNER_MOST_TEXT);
    *scanner =
        (struct scanner){.input = input, .window = window, .at = window, .end = window, .err = err};
    if (!window)
        return error_set(err, -ENOMEM, "no memory to read it");
    refill(scanner);
    return scanner->code;
}

void scanner_free(struct scanner *scanner)
{
    free(scanner->window);
}

static inline const char *skip_space(const char *at)
{
    while ((unsigned char)*at <= ' ' && (*at == ' ' || *at == '\n' || *at == '\t' || *at == '\r'))
        at++;
    return at;
}

static int peek_at_edge(struct scanner *scanner)
{
    while (!scanner->drained && scanner->at >= scanner->refill_at) {
        refill(scanner);
        scanner->at = skip_space(scanner->at);
    }
    return scanner->at < scanner->end ? (unsigned char)*scanner->at : SCANNER_END;
}

static inline int peek(struct scanner *scanner)
{
    scanner->at = skip_space(scanner->at);
    return scanner->at < scanner->refill_at ? (unsigned char)*scanner->at : peek_at_edge(scanner);
}

int scanner_peek(struct scanner *scanner)
{
    return peek(scanner);
}

bool scanner_finish(struct scanner *scanner)
{
    while (peek(scanner) == '\0')
        scanner->at++;
    return peek(scanner) == SCANNER_END;
}

void scanner_expected(struct scanner *scanner, const char *what)
{
    peek(scanner);
    int64_t byte = scanner->passed_bytes + (scanner->at - scanner->window) + 1;
    if (scanner_finish(scanner)) {
        stop(scanner, SCANNER_CUT_OFF, 0);
        return;
    }
    if (!input_is_damaged(scanner->input, scanner->err))
        error_write(scanner->err, "its JSON is broken at byte %" PRId64 ": expected %s", byte,
                    what);
    stop(scanner, SCANNER_FAILED, -EBADMSG);
}

static bool is_letter(char c)
{
    return (c | 0x20) >= 'a' && (c | 0x20) <= 'z';
}

static bool is_key(const char *at)
{
    if (*at != '"')
        return false;
    at += 1 + strcspn(at + 1, "\"\n");
    return *at == '"' && *skip_space(at + 1) == ':';
}

/* Whether what follows a quote can follow a string in this place. Once a string has shown a stray
 * quote, more of it has to fit. */
static inline bool can_follow(const char *at, const char *end, enum place place, bool doubtful)
{
    at = skip_space(at);
    if (at == end)
        return true;
    if (place == AS_KEY)
        return *at == ':';
    if (*at != ',' && *at != (place == IN_OBJECT ? '}' : ']'))
        return false;
    if (!doubtful)
        return true;
    const char *next = skip_space(at + 1);
    if (next == end || *next == '}' || *next == ']')
        return true;
    return *at != ',' ? *next == ',' : place == IN_ARRAY || is_key(next);
}

/* After a backslash and a quote, a line break or the start of a key cannot be inside a strict
 * string: the backslash was the string's last character. */
static bool follows_backslash(const char *at)
{
    size_t between = strspn(at, " \r,{}]");
    return at[between] == '\n' || (between && at[between] == '"' && is_letter(at[between + 1]));
}

static bool is_escaped(const char *from, const char *at)
{
    const char *first = at;
    while (first > from && first[-1] == '\\')
        first--;
    return (at - first) % 2;
}

static struct slice read_any_string(struct scanner *scanner, enum place place)
{
    const char *text = scanner->at + 1, *from = text;
    bool doubtful = false, moved = false;
    for (;;) {
        const char *limit = scanner->drained ? scanner->end : scanner->end - AFTER_BYTES;
        const char *quote = from < limit ? memchr(from, '"', (size_t)(limit - from)) : NULL;
        if (quote) {
            bool escaped = quote[-1] == '\\' && is_escaped(from, quote);
            from = quote + 1;
            if ((!escaped || follows_backslash(from)) &&
                can_follow(from, scanner->end, place, doubtful)) {
                scanner->at = from;
                bool whole = !moved && quote - text < SCANNER_MOST_TEXT;
                return (struct slice){text, whole ? (size_t)(quote - text) : SCANNER_MOST_TEXT};
            }
            doubtful |= !escaped;
            continue;
        }
        if (scanner->drained) {
            stop(scanner, SCANNER_CUT_OFF, 0);
            return (struct slice){"", 0};
        }
        if (!moved)
            text = memcpy(scanner->window + WINDOW_BYTES + 1, text, SCANNER_MOST_TEXT);
        moved = true;
        /* One byte more is kept, so that there is always one before a quote. */
        scanner->at = limit - is_escaped(from, limit) - 1;
        refill(scanner);
        from = scanner->at + (scanner->at < scanner->end);
    }
}

/* The first quote within SHORT_BYTES, if it is not escaped and `next` follows it at once. Events
 * repeat their lengths, so the processor guesses this loop's end, and it beats memchr(). */
static inline const char *plain_end(const char *text, char next)
{
#pragma GCC unroll 32
    for (int i = 0; i < SHORT_BYTES; i++) {
        if (text[i] == '"')
            return text[i - 1] != '\\' && text[i + 1] == next ? text + i : NULL;
    }
    return NULL;
}

/* Reads the string whose opening quote is next. Most are short and end plainly. */
static inline struct slice read_string(struct scanner *scanner, enum place place)
{
    const char *text = scanner->at + 1;
    const char *quote =
        scanner->end - text > SHORT_BYTES ? plain_end(text, place == AS_KEY ? ':' : ',') : NULL;
    if (!quote)
        return read_any_string(scanner, place);
    scanner->at = quote + 1;
    return (struct slice){text, (size_t)(quote - text)};
}

/* A number, a literal, or a word such as N/A or nan. */
static inline struct slice read_word(struct scanner *scanner)
{
    static const bool ends[256] = {
        [','] = 1, ['}'] = 1, [']'] = 1, ['"'] = 1, ['{'] = 1, ['['] = 1, [':'] = 1};
    const char *text = scanner->at, *at = text;
    while ((unsigned char)*at > ' ' && !ends[(unsigned char)*at])
        at++;
    scanner->at = at;
    if (at == text)
        scanner_expected(scanner, "a value");
    else if (at == scanner->end && scanner->drained)
        stop(scanner, SCANNER_CUT_OFF, 0);
    return (struct slice){text, (size_t)(at - text)};
}

bool scanner_enter(struct scanner *scanner, char bracket)
{
    if (peek(scanner) != bracket)
        return false;
    scanner->at++;
    scanner->after_value = false;
    return true;
}

static inline bool next_in(struct scanner *scanner, char closing)
{
    bool separated = !scanner->after_value;
    int next;
    while ((next = peek(scanner)) == ',') {
        scanner->at++;
        separated = true;
    }
    scanner->after_value = true;
    if (next == closing) {
        scanner->at++;
        return false;
    }
    if (separated && next != SCANNER_END)
        return true;
    scanner_expected(scanner, closing == '}' ? "',' or '}'" : "',' or ']'");
    return false;
}

bool scanner_next_item(struct scanner *scanner)
{
    return next_in(scanner, ']');
}

/* Kept apart, so that the common case needs no stack frame. */
__attribute__((noinline)) static bool next_any_member(struct scanner *scanner, struct slice *key)
{
    if (!next_in(scanner, '}'))
        return false;
    if (*scanner->at != '"') {
        scanner_expected(scanner, "a name in double quotes");
        return false;
    }
    *key = read_string(scanner, AS_KEY);
    scanner->at = skip_space(scanner->at);
    if (scanner->at == scanner->end)
        *key = (struct slice){"", 0}; /* looking further moves the window */
    if (*scanner->at != ':' && peek(scanner) != ':') {
        scanner_expected(scanner, "':'");
        return false;
    }
    scanner->at++;
    return true;
}

/* Nearly every member follows one comma or the opening brace, and has a short, plain name. */
bool scanner_next_member(struct scanner *scanner, struct slice *key)
{
    const char *at = scanner->at;
    if (*at == '}' && at < scanner->refill_at) {
        scanner->at++;
        scanner->after_value = true;
        return false;
    }
    if (scanner->after_value && *at++ != ',')
        return next_any_member(scanner, key);
    at = skip_space(at);
    const char *quote =
        scanner->refill_at - at > SHORT_BYTES + 1 && *at == '"' ? plain_end(at + 1, ':') : NULL;
    if (!quote)
        return next_any_member(scanner, key);
    *key = (struct slice){at + 1, (size_t)(quote - at - 1)};
    scanner->at = quote + 2;
    scanner->after_value = true;
    return true;
}

static inline struct slice read_value(struct scanner *scanner, enum place place, int depth);

static void skip_nested(struct scanner *scanner, int depth)
{
    struct slice key;
    if (depth >= SCANNER_MOST_DEPTH) {
        error_write(scanner->err, "its JSON is nested more than %d deep", SCANNER_MOST_DEPTH);
        stop(scanner, SCANNER_FAILED, -EBADMSG);
    } else if (scanner_enter(scanner, '{')) {
        while (scanner_next_member(scanner, &key))
            read_value(scanner, IN_OBJECT, depth + 1);
    } else if (scanner_enter(scanner, '[')) {
        while (next_in(scanner, ']'))
            read_value(scanner, IN_ARRAY, depth + 1);
    }
}

static inline struct slice read_value(struct scanner *scanner, enum place place, int depth)
{
    int next = peek(scanner);
    if (next == '"')
        return read_string(scanner, place);
    if (next != '{' && next != '[')
        return read_word(scanner);
    skip_nested(scanner, depth);
    return (struct slice){"", 0};
}

struct slice scanner_value(struct scanner *scanner)
{
    return read_value(scanner, IN_OBJECT, 0);
}
