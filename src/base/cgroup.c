#include "base/cgroup.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/system_file.h"
#include "base/text.h"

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
        if (line && controller && lists(controllers, controller)) {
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

int cgroup_level_above(const struct cgroup *cgroup, int size)
{
    if ((size_t)size <= cgroup->mount_size)
        return 0;
    return (int)((const char *)memrchr(cgroup->folder, '/', (size_t)size) - cgroup->folder);
}
