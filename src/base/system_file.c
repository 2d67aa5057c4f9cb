/* Reads numbers from the kernel's text files. */
#include "base/system_file.h"

#include <errno.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/file_start.h"
#include "base/line.h"

static const char SPACES[] = " \t\n";

void system_file_read(struct system_file *file, const char *path_format, ...)
{
    char path[PATH_MAX];
    va_list arguments;
    va_start(arguments, path_format);
    int length = vsnprintf(path, sizeof(path), path_format, arguments);
    va_end(arguments);

    struct buffer start = {0};
    bool found = length < PATH_MAX && file_read_start(path, sizeof(file->text) - 1, &start);
    snprintf(file->text, sizeof(file->text), "%s", found ? buffer_text(&start) : "");
    buffer_free(&start);
}

bool number_at(const char *text, unsigned index, uint64_t *out)
{
    text += strspn(text, SPACES);
    for (; index > 0; index--) {
        text += strcspn(text, SPACES);
        text += strspn(text, SPACES);
    }
    if (*text < '0' || *text > '9')
        return false;
    char *end;
    errno = 0;
    *out = strtoull(text, &end, 10);
    return errno == 0 && strchr(SPACES, *end);
}

bool number_after(const char *text, const char *key, uint64_t *out)
{
    size_t size = strlen(key);
    for (const char *line = text; *line; line = line_after(line)) {
        if (strncmp(line, key, size) == 0 && (line[size] == ' ' || line[size] == '\t'))
            return number_at(line + size, 0, out);
    }
    return false;
}
