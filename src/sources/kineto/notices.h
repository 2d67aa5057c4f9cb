/* Warnings about a file. Each is logged, and put in the file's batch to be stored. */
#pragma once

#include "sources/kineto/file.h"

/* The text follows the file's name. */
__attribute__((format(printf, 2, 3))) void notice(struct file *file, const char *format, ...);

/* One for each kind of thing that the file lacked, or that could not be read. */
void notice_flaws(struct file *file);
