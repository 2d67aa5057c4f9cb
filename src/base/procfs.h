/* What /proc says of a process. Everything here fails, rather than describe a stranger, when /proc
 * belongs to another PID namespace. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "base/buffer.h"

struct process_status {
    char name[16];
    char state; /* 'T' when stopped, 'Z' when it has ended */
    pid_t parent;
    int threads;     /* the first may have ended before the others, and still counts */
    int wait_status; /* once it has ended */
};

/* Replaces the contents of `out` with /proc/PID/FILE. */
bool procfs_read(pid_t pid, const char *file, struct buffer *out);
bool procfs_status(pid_t pid, struct process_status *out);

/* By a signal or a debugger. */
bool procfs_is_stopped(pid_t pid);

/* Reads "cmdline" or "environ" into `text`. The caller frees the list, which ends with NULL. */
char **procfs_words(pid_t pid, const char *file, struct buffer *text);

/* In a container, root usually lacks CAP_SYS_PTRACE, and so cannot read the descriptors or the
 * environment of a child that has become another user. Between these two calls, the calling thread
 * opens files as that user. The first does nothing in any other case. */
struct borrowed_user {
    bool borrowed;
    int parent_death_signal; /* which a change of user clears */
    bool forbids_dumps;      /* a change of user allows them again, if fs.suid_dumpable is set */
};

struct borrowed_user procfs_borrow_user(pid_t pid);
void procfs_return_user(struct borrowed_user user);
