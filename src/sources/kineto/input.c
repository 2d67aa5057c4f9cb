#include "sources/kineto/input.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include "sources/kineto/values.h"

enum { CHUNK_BYTES = 128 << 10 };
enum encoding { UNREAD, UTF8, UTF16_LITTLE, UTF16_BIG };

struct input {
    const char *path;
    const struct kineto_progress *progress;
    gzFile file; /* zlib passes a file through if it is not gzip */
    int64_t size_bytes, done_bytes;
    enum encoding encoding;
    uint32_t high_surrogate;
    unsigned char units[CHUNK_BYTES];
};

static int open_file(const char *path, int64_t *size_bytes, struct error *err)
{
    bool piped = strcmp(path, "-") == 0;
    if (piped && isatty(STDIN_FILENO))
        return error_set(err, -EINVAL, "it is a terminal; pipe a trace in, or name a file");
    int fd = piped ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0) : open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0) {
        int code = errno;
        return error_set(err, -code, "%s", strerror(code));
    }
    struct stat info = {0};
    if (fstat(fd, &info) == 0 && S_ISDIR(info.st_mode)) {
        close(fd);
        return error_set(
            err, -EISDIR,
            "it is a folder; name the trace files in it, or give a store with --store");
    }
    *size_bytes = S_ISREG(info.st_mode) ? info.st_size : 0;
    return fd;
}

int input_open(const char *path, const struct kineto_progress *progress, struct input **out,
               struct error *err)
{
    int64_t size_bytes = 0;
    int fd = open_file(path, &size_bytes, err);
    if (fd < 0)
        return fd;
    struct input *input = calloc(1, sizeof(*input));
    gzFile file = input ? gzdopen(fd, "rb") : NULL;
    if (!file) {
        close(fd);
        free(input);
        return error_set(err, -ENOMEM, "no memory to read it");
    }
    gzbuffer(file, CHUNK_BYTES);
    input->path = path;
    input->progress = progress;
    input->file = file;
    input->size_bytes = size_bytes;
    *out = input;
    return 0;
}

void input_close(struct input *input)
{
    if (input)
        gzclose_r(input->file);
    free(input);
}

static bool may_go_on(const struct input *input)
{
    const struct kineto_progress *progress = input->progress;
    return !progress ||
           progress->report(progress->context, input->path, input->done_bytes, input->size_bytes);
}

/* Gives fewer bytes than asked for only at the end. */
static ssize_t read_bytes(struct input *input, void *bytes, size_t size, struct error *err)
{
    if (!may_go_on(input))
        return error_set(err, -EINTR, "interrupted");
    int got = gzread(input->file, bytes, (unsigned)size), code = errno, status = Z_OK;
    gzerror(input->file, &status);
    if (status == Z_ERRNO)
        return error_set(err, -EIO, "cannot read it: %s", strerror(code));
    if (status == Z_MEM_ERROR)
        return error_set(err, -ENOMEM, "no memory to unpack it");
    if (status != Z_OK && status != Z_BUF_ERROR)
        return error_set(err, -EBADMSG, "its gzip data is damaged; copy the file again");

    got = got < 0 ? 0 : got;
    input->done_bytes = input->size_bytes ? gzoffset(input->file) : input->done_bytes + got;
    if (!may_go_on(input))
        return error_set(err, -EINTR, "interrupted");
    return got;
}

static ssize_t read_utf16(struct input *input, char *text, size_t size, struct error *err)
{
    size_t wanted = size / UTF8_MOST_BYTES * 2;
    ssize_t got = read_bytes(input, input->units, wanted < CHUNK_BYTES ? wanted : CHUNK_BYTES, err);
    size_t written = 0, high = input->encoding == UTF16_LITTLE;
    for (ssize_t i = 0; i + 1 < got; i += 2) {
        uint32_t unit = (uint32_t)input->units[i + high] << 8 | input->units[i + !high];
        written += utf16_to_utf8(unit, &input->high_surrogate, text + written);
    }
    return got < 0 ? got : (ssize_t)written;
}

/* Returns how many bytes of text it had to take to see whether there is a byte-order mark. */
static ssize_t read_mark(struct input *input, char *text, struct error *err)
{
    input->encoding = UTF8;
    ssize_t got = read_bytes(input, text, 2, err);
    if (got < 2)
        return got;
    if (memcmp(text, "\xff\xfe", 2) == 0 || memcmp(text, "\xfe\xff", 2) == 0) {
        input->encoding = text[0] == '\xff' ? UTF16_LITTLE : UTF16_BIG;
        return 0;
    }
    got = read_bytes(input, text + 2, 1, err);
    if (got < 0)
        return got;
    return got && memcmp(text, "\xef\xbb\xbf", 3) == 0 ? 0 : 2 + got;
}

ssize_t input_read(struct input *input, char *text, size_t size, struct error *err)
{
    ssize_t taken = input->encoding == UNREAD ? read_mark(input, text, err) : 0;
    if (taken)
        return taken;
    return input->encoding == UTF8 ? read_bytes(input, text, size, err)
                                   : read_utf16(input, text, size, err);
}

bool input_is_damaged(struct input *input, struct error *err)
{
    ssize_t got = input->size_bytes && !gzdirect(input->file);
    while (got > 0)
        got = read_bytes(input, input->units, CHUNK_BYTES, err);
    return got == -EBADMSG;
}
