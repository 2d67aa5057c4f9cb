#include "base/procfs.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/fsuid.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file_start.h"

enum { FILE_MAX_BYTES = 4 << 20 };

static bool is_our_namespace(void)
{
    char self[16] = "";
    return readlink("/proc/self", self, sizeof(self) - 1) > 0 && atoi(self) == getpid();
}

bool procfs_read(pid_t pid, const char *file, struct buffer *out)
{
    char path[64];
    snprintf(path, sizeof(path), "/proc/%d/%s", pid, file);
    return is_our_namespace() && file_read_start(path, FILE_MAX_BYTES, out);
}

bool procfs_status(pid_t pid, struct process_status *out)
{
    struct buffer text = {0};
    bool found = procfs_read(pid, "stat", &text);
    const char *open = found ? strchr(buffer_text(&text), '(') : NULL;
    const char *close = open ? strrchr(open, ')') : NULL;
    found = close &&
            sscanf(close, ") %c %d %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %d",
                   &out->state, &out->parent, &out->threads) == 3;
    if (found) {
        snprintf(out->name, sizeof(out->name), "%.*s", (int)(close - open - 1), open + 1);
        out->wait_status = atoi(strrchr(close, ' '));
    }
    buffer_free(&text);
    return found;
}

bool procfs_is_stopped(pid_t pid)
{
    struct process_status status;
    return procfs_status(pid, &status) && (status.state == 'T' || status.state == 't');
}

char **procfs_words(pid_t pid, const char *file, struct buffer *text)
{
    if (!procfs_read(pid, file, text))
        return NULL;
    size_t count = 0;
    for (size_t at = 0; at < text->size; at += strlen(text->data + at) + 1)
        count++;
    char **words = calloc(count + 1, sizeof(*words));
    for (size_t i = 0, at = 0; words && i < count; at += strlen(words[i++]) + 1)
        words[i] = text->data + at;
    return words;
}

struct borrowed_user procfs_borrow_user(pid_t pid)
{
    char folder[32], link[48], byte;
    snprintf(folder, sizeof(folder), "/proc/%d", pid);
    snprintf(link, sizeof(link), "%s/cwd", folder);
    struct stat owner;
    struct borrowed_user user = {.borrowed = geteuid() == 0 && readlink(link, &byte, 1) < 0 &&
                                             stat(folder, &owner) == 0 && owner.st_uid != 0};
    if (user.borrowed) {
        prctl(PR_GET_PDEATHSIG, &user.parent_death_signal);
        user.forbids_dumps = prctl(PR_GET_DUMPABLE) != 1;
        setfsgid(owner.st_gid);
        setfsuid(owner.st_uid);
        if (user.forbids_dumps)
            prctl(PR_SET_DUMPABLE, 0);
    }
    return user;
}

void procfs_return_user(struct borrowed_user user)
{
    if (!user.borrowed)
        return;
    setfsuid(geteuid());
    setfsgid(getegid());
    if (user.forbids_dumps)
        prctl(PR_SET_DUMPABLE, 0);
    prctl(PR_SET_PDEATHSIG, user.parent_death_signal);
}
