/* Finds a process's cgroup folders from /proc, under cgroup v1, v2 or a mix of both. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <sys/types.h>

/* Where a process is in the hierarchy of one controller. */
struct cgroup {
    char folder[PATH_MAX]; /* "" if it is not to be seen from here */
    size_t mount_size;     /* so much of the folder is the top of the hierarchy */
    bool is_v2;
};

/* `root` holds proc/ and sys/. With NULL for the controller, finds its place under v2. */
void cgroup_find(struct cgroup *cgroup, const char *root, pid_t pid, const char *controller);

/* A level is the first `size` bytes of the folder. Gives its parent, or 0 at the top. */
int cgroup_level_above(const struct cgroup *cgroup, int size);
