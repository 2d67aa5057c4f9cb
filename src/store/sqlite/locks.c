/* Byte 0 is for set-up, byte N is shared by the writers of recording N, and OPEN_BYTE by all who
 * have the store open to write. */
#include "store/sqlite/locks.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "store/sqlite/files.h"

#define SET_UP_BYTE 0
#define OPEN_BYTE (INT64_C(1) << 62)

#define PATIENCE_NS (10 * NS_PER_S)
#define RETRY_NS (5 * NS_PER_MS)

static struct flock lock_of(short type, int64_t byte)
{
    return (struct flock){.l_type = type, .l_whence = SEEK_SET, .l_start = byte, .l_len = 1};
}

static int try_lock(int fd, short type, int64_t byte)
{
    struct flock lock = lock_of(type, byte);
    if (fcntl(fd, F_OFD_SETLK, &lock) == 0)
        return 0;
    return errno == EAGAIN || errno == EACCES || errno == EINTR ? -EBUSY : -errno;
}

/* The kernel's own wait has no limit. */
static int wait_for_lock(int fd, short type, int64_t byte)
{
    int64_t deadline_ns = clock_monotonic_ns() + PATIENCE_NS;
    int rc;
    while ((rc = try_lock(fd, type, byte)) == -EBUSY && clock_monotonic_ns() < deadline_ns)
        clock_sleep_ns(RETRY_NS);
    return rc;
}

static int open_and_lock(const char *folder, short type, int64_t byte)
{
    struct path path = files_path(folder, FILE_LOCK);
    int fd = open(path.text, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (fd < 0)
        return -errno;
    int rc = wait_for_lock(fd, type, byte);
    if (rc == 0)
        return fd;
    close(fd);
    return rc;
}

int locks_open_for_set_up(const char *folder)
{
    return open_and_lock(folder, F_WRLCK, SET_UP_BYTE);
}

int locks_begin_set_up(int fd)
{
    return wait_for_lock(fd, F_WRLCK, SET_UP_BYTE);
}

void locks_end_set_up(int fd)
{
    try_lock(fd, F_UNLCK, SET_UP_BYTE);
}

int locks_join_writers(int fd)
{
    return try_lock(fd, F_RDLCK, OPEN_BYTE);
}

bool locks_shut_out_writers(int fd)
{
    return try_lock(fd, F_WRLCK, OPEN_BYTE) == 0;
}

int locks_claim(const char *folder, int64_t recording)
{
    return open_and_lock(folder, F_RDLCK, recording);
}

bool locks_is_claimed(const char *folder, int64_t recording)
{
    struct path path = files_path(folder, FILE_LOCK);
    int fd = open(path.text, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return true; /* in doubt, nothing is deleted */
    struct flock lock = lock_of(F_WRLCK, recording);
    bool claimed = fcntl(fd, F_OFD_GETLK, &lock) < 0 || lock.l_type != F_UNLCK;
    close(fd);
    return claimed;
}

const char *locks_explain(int rc)
{
    return rc == -EBUSY ? "another process keeps " LOCK_FILE " locked" : strerror(-rc);
}
