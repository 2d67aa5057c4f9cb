/* The text of a file or pipe as UTF-8, whether it is plain or gzip, with or without a byte-order
 * mark. It reads front to back, once. */
#pragma once

#include <sys/types.h>

#include "sources/kineto/kineto.h"

enum { INPUT_LEAST_READ = 4096 };

struct input;

/* "-" is stdin. Both arguments outlive the input; `progress` may be NULL. */
int input_open(const char *path, const struct kineto_progress *progress, struct input **out,
               struct error *err);
void input_close(struct input *input); /* accepts NULL */

/* Returns how many bytes it gave, 0 at the end, or a negative errno. `size` is at least
 * INPUT_LEAST_READ. A gzip stream that is cut off simply ends. */
ssize_t input_read(struct input *input, char *text, size_t size, struct error *err);

/* Damaged gzip data may unpack to nonsense long before zlib can tell. This reads the rest of a gzip
 * file, though not of a pipe, and fills `err` if it is damaged. */
bool input_is_damaged(struct input *input, struct error *err);
