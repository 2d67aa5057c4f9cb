#include "store/sqlite/files.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/clock.h"

enum { SPARE_MAX_BYTES = 8 << 20 };

const char *files_name(enum store_file file)
{
    static const char *const names[STORE_FILES] = {DATABASE_FILE "-journal", DATABASE_FILE,
                                                   DATABASE_FILE "-wal", DATABASE_FILE "-shm",
                                                   LOCK_FILE};
    return names[file];
}

static struct path path_of(const char *folder, const char *name)
{
    struct path path;
    /* SQLite would take a relative path that starts with "file:" for a URI. */
    snprintf(path.text, sizeof(path.text), "%s%s/%s", folder[0] == '/' ? "" : "./", folder, name);
    return path;
}

struct path files_path(const char *folder, enum store_file file)
{
    return path_of(folder, files_name(file));
}

struct path files_folder(const char *folder)
{
    return path_of(folder, "");
}

void files_remove(const char *folder, enum store_file file)
{
    struct path path = files_path(folder, file);
    unlink(path.text);
}

int files_set_room_aside(const char *folder)
{
    int fd = open(folder, O_TMPFILE | O_WRONLY | O_CLOEXEC, 0600);
    struct statvfs disk;
    if (fd >= 0 && fstatvfs(fd, &disk) == 0)
        fallocate(fd, 0, 0, min_i64((int64_t)(disk.f_bavail * disk.f_frsize / 4), SPARE_MAX_BYTES));
    return fd;
}

struct file_identity files_identify(const char *folder, enum store_file file)
{
    struct path path = files_path(folder, file);
    struct stat info;
    if (stat(path.text, &info) < 0)
        return (struct file_identity){0};
    return (struct file_identity){info.st_dev, info.st_ino};
}

bool files_is_same(const char *folder, enum store_file file, struct file_identity identity)
{
    struct path path = files_path(folder, file);
    struct stat info;
    if (stat(path.text, &info) == 0)
        return info.st_dev == identity.device && info.st_ino == identity.inode;
    /* Where the database is a link, SQLite keeps its other files beside the target. */
    bool elsewhere = !identity.inode && (file == FILE_LOG || file == FILE_INDEX);
    return elsewhere || (errno != ENOENT && errno != ENOTDIR);
}
