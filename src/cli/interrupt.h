/* Lets a command undo its work before Ctrl-C, SIGTERM or SIGHUP ends it. */
#pragma once

#include <stdbool.h>

/* From now on the first such signal is only noted, and fails a blocked call with EINTR. The same
 * signal again ends the process at once. One that was ignored, as under nohup, stays so. */
void interrupt_defer(void);

bool interrupt_came(void);

/* Ends the process by the signal, if one came, so that a shell's loop stops too. */
void interrupt_deliver(void);
