/* Whether a cgroup has frozen a process, as `docker pause` does. Its state in /proc does not tell:
 * it seems to sleep. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* Also true while it is being frozen. False if its cgroup is not to be seen from here. `root` holds
 * proc/ and sys/. */
bool freezer_holds(const char *root, pid_t pid);
