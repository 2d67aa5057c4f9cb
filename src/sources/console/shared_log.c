#include "sources/console/shared_log.h"

#include <fcntl.h>
#include <glob.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/inotify.h>
#include <unistd.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/procfs.h"

#define ANYWHERE INT64_MAX

enum { DEPTH_MAX = 64, PROCESSES_MAX = 1024, PROC_PATH_SIZE = 64 };

bool shared_log_open(struct shared_log *log, int fd, pid_t root)
{
    *log = (struct shared_log){.fd = fd, .root = root, .open_reach = -1};
    if (fstat(fd, &log->file) < 0 || !S_ISREG(log->file.st_mode))
        return false;
    char path[PROC_PATH_SIZE];
    snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
    log->closes = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    if (log->closes >= 0 && inotify_add_watch(log->closes, path, IN_CLOSE_WRITE) < 0) {
        close(log->closes);
        log->closes = -1;
    }
    log->closed_reach = fstat(fd, &log->file) == 0 ? log->file.st_size : ANYWHERE;
    return true;
}

void shared_log_close(struct shared_log *log)
{
    if (log->closes >= 0)
        close(log->closes);
}

static void note_closes(struct shared_log *log)
{
    char events[4096];
    bool closed = log->closes < 0;
    while (log->closes >= 0 && read(log->closes, events, sizeof(events)) > 0)
        closed = true;
    struct stat info;
    if (fstat(log->fd, &info) < 0)
        log->closed_reach = ANYWHERE;
    else if (closed || info.st_size < log->closed_reach)
        log->closed_reach = info.st_size;
}

void shared_log_refresh(struct shared_log *log)
{
    note_closes(log);
    log->open_reach = -1;
    for (size_t i = 0; i < SHARED_LOG_WRITERS; i++)
        log->writers[i].checked = false;
}

static bool is_the_file(const struct shared_log *log, const char *path)
{
    struct stat info;
    return stat(path, &info) == 0 && info.st_dev == log->file.st_dev &&
           info.st_ino == log->file.st_ino;
}

static bool prints_to_the_file(const struct shared_log *log, pid_t pid)
{
    for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO; fd++) {
        char path[PROC_PATH_SIZE];
        snprintf(path, sizeof(path), "/proc/%d/fd/%d", pid, fd);
        if (is_the_file(log, path))
            return true;
    }
    return false;
}

/* Leaves the verdict alone if the process has ended. A pid of another machine or namespace, as in
 * a line that Ray passes on, names no process that prints to the file. */
static void check_writer(const struct shared_log *log, struct log_writer *writer)
{
    struct process_status status = {.parent = writer->pid};
    for (int depth = 0; status.parent && status.parent != log->root; depth++) {
        if (depth == DEPTH_MAX || !procfs_status(status.parent, &status))
            return;
    }
    bool outside = !status.parent;
    /* Once the root has ended, the command's own processes have left it too. */
    if (procfs_status(log->root, &status) && status.state != 'Z')
        writer->foreign = outside && (writer->foreign || prints_to_the_file(log, writer->pid));
}

bool shared_log_is_foreign_process(struct shared_log *log, pid_t pid)
{
    struct log_writer *writer = log->writers;
    while (writer < log->writers + SHARED_LOG_WRITERS && writer->pid != pid)
        writer++;
    if (writer == log->writers + SHARED_LOG_WRITERS) {
        writer = &log->writers[log->next_writer++ % SHARED_LOG_WRITERS];
        *writer = (struct log_writer){.pid = pid};
    }
    if (!writer->checked)
        check_writer(log, writer);
    writer->checked = true;
    return writer->foreign;
}

/* One that does not append may have been moved back. */
static off_t reach_of_descriptor(pid_t pid, const char *number)
{
    char name[PROC_PATH_SIZE];
    snprintf(name, sizeof(name), "fdinfo/%s", number);
    struct buffer info = {0};
    procfs_read(pid, name, &info);
    const char *offset = strstr(buffer_text(&info), "pos:");
    const char *flags = strstr(buffer_text(&info), "flags:");
    long mode = offset && flags ? strtol(flags + strlen("flags:"), NULL, 8) : O_WRONLY;
    off_t reach = (mode & O_ACCMODE) == O_RDONLY ? 0 : ANYWHERE;
    if (reach && offset && (mode & O_APPEND))
        reach = strtoll(offset + strlen("pos:"), NULL, 10);
    buffer_free(&info);
    return reach;
}

/* No descriptor shows of a process that we may not inspect, or that is closing them as it exits. */
static off_t reach_of_process(const struct shared_log *log, pid_t pid)
{
    char pattern[PROC_PATH_SIZE];
    snprintf(pattern, sizeof(pattern), "/proc/%d/fd/*", pid);
    glob_t found = {0};
    off_t reach = glob(pattern, GLOB_NOSORT, NULL, &found) == 0 ? 0 : ANYWHERE;
    for (size_t i = 0; i < found.gl_pathc; i++) {
        const char *path = found.gl_pathv[i];
        if (is_the_file(log, path))
            reach = max_i64(reach, reach_of_descriptor(pid, strrchr(path, '/') + 1));
    }
    globfree(&found);
    return reach;
}

/* False if some may be missing. */
static bool add_children(pid_t pid, pid_t pids[PROCESSES_MAX], size_t *count)
{
    char pattern[PROC_PATH_SIZE];
    snprintf(pattern, sizeof(pattern), "/proc/%d/task/*/children", pid);
    glob_t found = {0};
    bool listed = glob(pattern, GLOB_NOSORT, NULL, &found) == 0;
    for (size_t i = 0; i < found.gl_pathc; i++) {
        struct buffer children = {0};
        procfs_read(pid, strstr(found.gl_pathv[i], "task/"), &children);
        const char *at = buffer_text(&children);
        for (char *end; *count < PROCESSES_MAX; at = end) {
            pid_t child = (pid_t)strtol(at, &end, 10);
            if (child <= 0)
                break;
            pids[(*count)++] = child;
        }
        buffer_free(&children);
    }
    globfree(&found);
    return listed && *count < PROCESSES_MAX;
}

/* It has closed all that it had, and may wait for its parent for good. */
static bool is_zombie(pid_t pid)
{
    struct process_status status;
    return procfs_status(pid, &status) && status.state == 'Z' && status.threads == 1;
}

static off_t reach_of_command(const struct shared_log *log)
{
    /* A write shows in the file before it moves the offset. lseek() waits for one that is under
     * way on the stream that we share with the command. */
    lseek(STDERR_FILENO, 0, SEEK_CUR);
    pid_t pids[PROCESSES_MAX] = {log->root};
    off_t reach = 0;
    for (size_t i = 0, count = 1; i < count && reach != ANYWHERE; i++) {
        if (i > 0 && is_zombie(pids[i]))
            continue;
        reach = max_i64(reach, reach_of_process(log, pids[i]));
        if (!add_children(pids[i], pids, &count))
            reach = ANYWHERE;
    }
    return reach;
}

bool shared_log_is_foreign_line(struct shared_log *log, off_t end)
{
    if (end <= log->closed_reach)
        return false;
    if (log->open_reach < 0) {
        log->open_reach = reach_of_command(log);
        note_closes(log);
    }
    return end > log->open_reach && end > log->closed_reach;
}
