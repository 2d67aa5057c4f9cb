/* The small text files of /proc and /sys. One that is missing or odd simply has no value. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { SYSTEM_FILE_SIZE = 8192 };

/* The start of a file. */
struct system_file {
    char text[SYSTEM_FILE_SIZE];
};

/* Leaves the text empty if the file cannot be read. */
void system_file_read(struct system_file *file, const char *path_format, ...)
    __attribute__((format(printf, 2, 3)));

/* The number that is the text's word at `index`, counting from 0. */
bool number_at(const char *text, unsigned index, uint64_t *out);

/* The number on the line that starts with the word `key`, as in "throttled_usec 12". */
bool number_after(const char *text, const char *key, uint64_t *out);
