#include "sources/kineto/values.h"

#include <string.h>

#define LARGEST_VALUE INT64_C(4000000000000000000)

enum { SAFE_DIGITS = 18 };

size_t utf16_to_utf8(uint32_t unit, uint32_t *high, char out[UTF8_MOST_BYTES])
{
    uint32_t code = unit;
    if (*high && (unit & 0xfc00) == 0xdc00)
        code = 0x10000 + ((*high & 0x3ff) << 10 | (unit & 0x3ff));
    *high = (unit & 0xfc00) == 0xd800 ? unit : 0;
    if (*high)
        return 0;

    static const unsigned char leads[] = {0, 0, 0xc0, 0xe0, 0xf0};
    size_t size = code < 0x80 ? 1 : code < 0x800 ? 2 : code < 0x10000 ? 3 : 4;
    for (size_t i = size - 1; i > 0; i--, code >>= 6)
        out[i] = (char)(0x80 | (code & 0x3f));
    out[0] = (char)(leads[size] | code);
    return size;
}

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

/* The UTF-16 unit that the escape at `text` stands for. Returns its length, or 0 if it is none. */
static size_t read_escape(const char *text, size_t size, uint32_t *unit)
{
    static const char letters[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";
    const char *letter = size >= 2 && text[1] ? strchr(letters, text[1]) : NULL;
    if (letter) {
        *unit = (uint32_t)meanings[letter - letters];
        return 2;
    }
    if (size < 6 || text[1] != 'u')
        return 0;
    *unit = 0;
    for (int i = 2; i < 6; i++) {
        int lower = text[i] | 0x20;
        if (!is_digit(text[i]) && (lower < 'a' || lower > 'f'))
            return 0;
        *unit = *unit << 4 | (uint32_t)(is_digit(text[i]) ? text[i] - '0' : lower - 'a' + 10);
    }
    return 6;
}

size_t unescape(char *text, size_t size)
{
    if (!memchr(text, '\\', size))
        return size;
    uint32_t unit = 0, high = 0;
    for (size_t at = 0, length; at < size; at += length) {
        length = text[at] == '\\' ? read_escape(text + at, size - at, &unit) : 1;
        if (!length)
            return size;
    }
    size_t written = 0;
    for (size_t at = 0; at < size;) {
        if (text[at] != '\\') {
            text[written++] = text[at++];
            continue;
        }
        at += read_escape(text + at, size - at, &unit);
        written += utf16_to_utf8(unit ? unit : '?', &high, text + written);
    }
    return written;
}

struct slice slice_trimmed(struct slice text)
{
    while (text.size && text.text[0] == ' ')
        text.text++, text.size--;
    while (text.size && text.text[text.size - 1] == ' ')
        text.size--;
    return text;
}

static const char *skip_digits(const char *at, const char *end)
{
    while (at < end && is_digit(*at))
        at++;
    return at;
}

static bool parse_exponent(const char *at, const char *end, int *exponent)
{
    if ((*at | 0x20) != 'e' || ++at == end)
        return false;
    int sign = *at == '-' ? -1 : 1;
    at += *at == '-' || *at == '+';
    if (at == end || end - at > 3 || skip_digits(at, end) != end)
        return false;
    for (; at < end; at++)
        *exponent = *exponent * 10 + sign * (*at - '0');
    return true;
}

/* Nearly every number is short, and has no sign, no exponent and no more decimals than `shift`. */
static inline bool parse_plain(struct slice number, int shift, int64_t *value)
{
    if (number.size == 0 || number.size + (size_t)shift > SAFE_DIGITS)
        return false;
    const char *at = number.text, *end = at + number.size;
    int64_t whole = 0;
    for (; at < end && is_digit(*at); at++)
        whole = whole * 10 + (*at - '0');
    if (at > number.text && at < end && *at == '.') {
        for (at++; at < end && shift && is_digit(*at); at++, shift--)
            whole = whole * 10 + (*at - '0');
    }
    for (; shift; shift--)
        whole *= 10;
    *value = whole;
    return at == end;
}

/* Kept apart, so that the common case needs no stack frame. */
__attribute__((noinline)) static bool parse_any(struct slice number, int shift, int64_t *value)
{
    number = slice_trimmed(number);
    const char *at = number.text, *end = at + number.size;
    bool negative = at < end && *at == '-';
    at += at < end && (*at == '-' || *at == '+');
    const char *point = skip_digits(at, end);
    const char *last = point < end && *point == '.' ? skip_digits(point + 1, end) : point;
    int exponent = 0;
    bool has_digits = point > at || last > point + 1;
    if (!has_digits || (last < end && !parse_exponent(last, end, &exponent)))
        return false;

    int64_t whole = 0;
    ptrdiff_t wanted = point - at + exponent + shift;
    for (; wanted > 0; wanted--) {
        if (whole > LARGEST_VALUE / 10)
            return false;
        at += at == point && at < last;
        whole = whole * 10 + (at < last ? *at++ - '0' : 0);
    }
    at += at == point && at < last;
    whole += wanted == 0 && at < last && *at >= '5';
    *value = negative ? -whole : whole;
    return true;
}

bool parse_scaled(struct slice number, int shift, int64_t *value)
{
    return parse_plain(number, shift, value) || parse_any(number, shift, value);
}

bool parse_whole(struct slice number, int64_t *value)
{
    if (parse_plain(number, 0, value))
        return true;
    int64_t thousandths;
    return parse_any(number, 0, value) &&
           (!parse_any(number, 3, &thousandths) || thousandths % 1000 == 0);
}
