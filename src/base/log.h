/* Our own messages: one line each on stderr, made safe for a terminal. */
#pragma once

/* Writes "warpwatch: text\n" in one write, so that lines of several threads do not mix. */
void log_line(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* From now on, here and in children, a line is dropped if stderr has no room for it within a
 * second. For a process whose stderr is really another's. */
void log_stop_waiting(void);
