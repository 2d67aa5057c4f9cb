#include "base/log.h"

#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "base/text.h"

enum { PATIENCE_MS = 1000 };

static bool impatient;

void log_stop_waiting(void)
{
    impatient = true;
}

void log_line(const char *format, ...)
{
    char raw[2048];
    va_list args;
    va_start(args, format);
    vsnprintf(raw, sizeof(raw), format, args);
    va_end(args);

    char printable[sizeof(raw)];
    text_printable(printable, sizeof(printable), raw);
    if (impatient && poll(&(struct pollfd){STDERR_FILENO, POLLOUT, 0}, 1, PATIENCE_MS) == 0)
        return;
    dprintf(STDERR_FILENO, "warpwatch: %s\n", printable);
}
