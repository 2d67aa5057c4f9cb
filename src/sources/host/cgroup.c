/* Finds a process's cgroup folders from /proc, and reads them. */
#include "sources/host/cgroup.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/system_file.h"
#include "base/text.h"

/* Version 1 says "no limit" with a number near the largest. */
static const uint64_t NO_LIMIT = UINT64_C(1) << 62;

static bool lists(const char *commas, const char *item)
{
    for (size_t size = strlen(item); commas; commas = strchr(commas, ',')) {
        commas += *commas == ',';
        if (strncmp(commas, item, size) == 0 && strchr(",\n", commas[size]))
            return true;
    }
    return false;
}

/* From lines of "ID:CONTROLLERS:PATH". A controller that no v1 hierarchy has is v2's. */
static const char *find_membership(char *lines, const char *controller, bool *is_v2)
{
    const char *unified = NULL;
    for (char *line; (line = strsep(&lines, "\n"));) {
        strsep(&line, ":");
        const char *controllers = strsep(&line, ":");
        if (line && lists(controllers, controller)) {
            *is_v2 = false;
            return line;
        }
        if (line && !*controllers)
            unified = line;
    }
    *is_v2 = true;
    return unified;
}

/* The kernel writes a space in a path as \040. */
static char *unescape(char *path)
{
    char *out = path;
    for (const char *in = path; *in; out++) {
        if (in[0] == '\\' && strspn(in + 1, "01234567") >= 3) {
            *out = (char)((in[1] - '0') << 6 | (in[2] - '0') << 3 | (in[3] - '0'));
            in += 4;
        } else {
            *out = *in++;
        }
    }
    *out = '\0';
    return path;
}

struct mount {
    const char *subtree, *folder, *type, *options;
};

/* "ID PARENT DEVICE SUBTREE FOLDER OPTIONS... - TYPE SOURCE OPTIONS" */
static bool parse_mount(char *line, struct mount *mount)
{
    char *tail = strstr(line, " - ");
    if (!tail)
        return false;
    *tail = '\0';
    tail += strlen(" - ");
    for (int skipped = 0; skipped < 3; skipped++)
        strsep(&line, " ");
    char *subtree = strsep(&line, " "), *folder = strsep(&line, " ");
    const char *type = strsep(&tail, " ");
    strsep(&tail, " ");
    if (!folder || !tail)
        return false;
    *mount = (struct mount){unescape(subtree), unescape(folder), type, tail};
    return true;
}

/* The rest of a path below a subtree, or NULL if it lies outside. A container may have only its own
 * subtree mounted. */
static const char *path_below(const char *path, const char *subtree)
{
    size_t size = strcmp(subtree, "/") == 0 ? 0 : strlen(subtree);
    if (strncmp(path, subtree, size) != 0 || !strchr("/", path[size]) ||
        text_starts_with(path + size, "/.."))
        return NULL;
    return strcmp(path + size, "/") == 0 ? "" : path + size;
}

static void find_folder(struct cgroup *cgroup, FILE *mounts, const char *root, const char *path,
                        const char *controller)
{
    char *line = NULL;
    size_t capacity = 0;
    while (!cgroup->folder[0] && getline(&line, &capacity, mounts) > 0) {
        struct mount mount;
        if (!parse_mount(line, &mount) ||
            strcmp(mount.type, cgroup->is_v2 ? "cgroup2" : "cgroup") != 0)
            continue;
        const char *rest = path_below(path, mount.subtree);
        if (!rest || (!cgroup->is_v2 && !lists(mount.options, controller)))
            continue;
        cgroup->mount_size = strlen(root) + strlen(mount.folder);
        if (snprintf(cgroup->folder, PATH_MAX, "%s%s%s", root, mount.folder, rest) >= PATH_MAX)
            cgroup->folder[0] = '\0';
    }
    free(line);
}

void cgroup_find(struct cgroup *cgroup, const char *root, pid_t pid, const char *controller)
{
    cgroup->folder[0] = '\0';
    struct system_file memberships;
    system_file_read(&memberships, "%s/proc/%d/cgroup", root, pid);
    const char *path = find_membership(memberships.text, controller, &cgroup->is_v2);

    char mountinfo[PATH_MAX];
    snprintf(mountinfo, sizeof(mountinfo), "%s/proc/self/mountinfo", root);
    FILE *mounts = path ? fopen(mountinfo, "re") : NULL;
    if (!mounts)
        return;
    find_folder(cgroup, mounts, root, path, controller);
    fclose(mounts);
}

/* A level is the first `size` bytes of the folder. Gives its parent, or 0 at the top. */
static int level_above(const struct cgroup *cgroup, int size)
{
    if ((size_t)size <= cgroup->mount_size)
        return 0;
    return (int)((const char *)memrchr(cgroup->folder, '/', (size_t)size) - cgroup->folder);
}

double cgroup_throttled(const struct cgroup *cpu, struct running_total levels[CGROUP_LEVELS])
{
    double most = NAN;
    int size = (int)strlen(cpu->folder);
    for (size_t level = 0; size > 0 && level < CGROUP_LEVELS;
         level++, size = level_above(cpu, size)) {
        struct system_file stat;
        system_file_read(&stat, "%.*s/cpu.stat", size, cpu->folder);
        uint64_t total;
        bool known =
            number_after(stat.text, cpu->is_v2 ? "throttled_usec" : "throttled_time", &total);
        most = fmax(most, running_total_advance(&levels[level], known ? &total : NULL));
    }
    return most / (cpu->is_v2 ? 1e6 : 1e9);
}

static double memory_left_at(const struct cgroup *memory, int size)
{
    bool v2 = memory->is_v2;
    struct system_file file;
    uint64_t limit, used, droppable = 0;
    system_file_read(&file, "%.*s/memory.%s", size, memory->folder, v2 ? "max" : "limit_in_bytes");
    if (!number_at(file.text, 0, &limit) || limit >= NO_LIMIT)
        return NAN;
    system_file_read(&file, "%.*s/memory.%s", size, memory->folder,
                     v2 ? "current" : "usage_in_bytes");
    if (!number_at(file.text, 0, &used))
        return NAN;
    system_file_read(&file, "%.*s/memory.stat", size, memory->folder);
    number_after(file.text, v2 ? "inactive_file" : "total_inactive_file", &droppable);
    return fmax((double)limit - fmax((double)used - (double)droppable, 0), 0);
}

double cgroup_memory_left(const struct cgroup *memory)
{
    double least = NAN;
    for (int size = (int)strlen(memory->folder); size > 0; size = level_above(memory, size))
        least = fmin(least, memory_left_at(memory, size));
    return least;
}
