/* Takes each file through the stages: input, scanner and document yield events; the collector makes
 * records of them; two sorts, with the join between, put those in order; the replay buckets them.
 */
#include "sources/kineto/kineto.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "base/array_front.h"
#include "base/text.h"
#include "sources/kineto/join.h"
#include "sources/kineto/notices.h"
#include "sources/kineto/replay.h"

/* Enough to tell that two files hold the same trace. */
struct identity {
    int64_t rank, events, start_ns, pid;
    struct trace_device device;
};

struct import {
    struct sink *sink;
    const struct kineto_progress *progress;
    size_t file_count;
    uint64_t track_count;
    ARRAY(struct identity) seen;
};

static const char *shown_path(const char *path)
{
    return strcmp(path, "-") == 0 ? "stdin" : path;
}

/* Engines put the rank in the file's name: rank3, rank-3, TP-3. */
static int32_t rank_in_name(const char *name)
{
    static const char *const marks[] = {"rank", "TP-"};
    for (size_t i = 0; i < COUNT_OF(marks); i++) {
        for (const char *at = name; (at = strstr(at, marks[i]));) {
            at += strlen(marks[i]);
            at += *at == '-' || *at == '_';
            size_t digits = strspn(at, "0123456789");
            if (digits >= 1 && digits <= 6)
                return (int32_t)strtol(at, NULL, 10);
        }
    }
    return RANK_NONE;
}

/* The rank that the file itself tells, whatever is imported with it. */
static int32_t own_rank(const struct file *file)
{
    return file->document.rank != RANK_NONE ? file->document.rank : rank_in_name(file->name);
}

static int32_t rank_of(const struct import *import, const struct file *file)
{
    if (import->file_count == 1)
        return file->document.rank;
    int32_t rank = own_rank(file);
    return rank != RANK_NONE ? rank : (int32_t)import->seen.count;
}

static uint64_t next_key(struct import *import, const struct file *file, size_t index)
{
    const struct trace_device *device = &file->collector.devices[index];
    int64_t traits[] = {own_rank(file), (int64_t)device->digest,
                        device->work_count ? 0 : file_start_ns(file)};
    uint64_t digest =
        XXH3_64bits_withSeed(traits, sizeof(traits), XXH3_64bits(device->id, strlen(device->id)));
    uint64_t key = ++import->track_count << TRACE_DIGEST_BITS | digest >> (64 - TRACE_DIGEST_BITS);
    return key % TRACE_CUT_OFF | (file->document.cut_off ? TRACE_CUT_OFF : 0);
}

static void add_tracks(struct import *import, struct file *file)
{
    const struct collector *collector = &file->collector;
    for (size_t i = 0; i == 0 || i < collector->device_count; i++) {
        file->track_keys[i] = next_key(import, file, i);
        struct track track = {.key = file->track_keys[i],
                              .capture = CAPTURE_TRACE,
                              .pid = collector->pid,
                              .rank = rank_of(import, file)};
        text_copy(track.gpu, sizeof(track.gpu), collector->devices[i].id);
        for (size_t known = 0; known < file->document.device_count; known++) {
            const struct device_name *device = &file->document.devices[known];
            if (track.gpu[0] && strcmp(device->id, track.gpu) == 0)
                text_copy(track.gpu_name, sizeof(track.gpu_name), device->name);
        }
        batch_add_track(&file->batch, &track);
    }
}

/* Gives 1 if an earlier file held the same trace, as when a pattern matches both x.json and
 * x.json.gz. */
static int note_identity(struct import *import, const struct file *file, struct error *err)
{
    struct identity identity = {own_rank(file), file->document.events,
                                file_start_ns(file) + file_base_ns(file), file->collector.pid,
                                file->collector.devices[0]};
    for (size_t i = 0; i < import->seen.count; i++) {
        if (memcmp(&import->seen.items[i], &identity, sizeof(identity)) == 0)
            return 1;
    }
    if (!array_append(&import->seen, identity))
        return error_set(err, -ENOMEM, "no memory to read it");
    return 0;
}

static int deliver(struct import *import, struct file *file, struct error *err)
{
    add_tracks(import, file);
    int rc = note_identity(import, file, err);
    if (rc < 0)
        return rc;
    bool repeated = rc > 0;
    if (repeated) {
        batch_clear(&file->batch);
        notice(file, "holds the same trace as an earlier file; counted it once");
    } else {
        notice_flaws(file);
    }
    rc = import->sink->submit(import->sink, &file->batch, err);
    if (rc < 0 || repeated)
        return rc;

    struct collector *collector = &file->collector;
    rc = join_launches(collector->by_correlation, collector->by_time, err);
    sorter_free(collector->by_correlation);
    collector->by_correlation = NULL;
    return rc < 0
               ? rc
               : replay_records(collector, file_base_ns(file), file->track_keys, import->sink, err);
}

static int read_file(struct import *import, const char *path, struct error *err)
{
    struct file file = {.name = basename(shown_path(path))};
    struct input *input = NULL;
    int rc = collector_init(&file.collector, import->sink->kernels, err);
    if (rc == 0)
        rc = input_open(path, import->progress, &input, err);
    if (rc == 0)
        rc = document_read(input, &file.document, collector_add, &file.collector, err);
    input_close(input);
    if (rc == 0)
        rc = deliver(import, &file, err);
    if (rc < 0)
        error_prefix(err, "%s", shown_path(path));
    collector_free(&file.collector);
    batch_clear(&file.batch);
    return rc;
}

static int send_file_names(const char *const *paths, size_t count, struct sink *sink,
                           struct error *err)
{
    struct buffer names = {0};
    for (size_t i = 0; i < count; i++)
        buffer_printf(&names, "%s%s", i ? " " : "", basename(shown_path(paths[i])));
    char text[LABEL_VALUE_MAX_BYTES];
    text_copy(text, sizeof(text), buffer_text(&names));
    struct batch batch = {0};
    batch.failed = labels_set(&batch.facts, "files", text) < 0 || names.failed;
    buffer_free(&names);
    return sink->submit(sink, &batch, err);
}

int kineto_read(const char *const *paths, size_t count, struct sink *sink,
                const struct kineto_progress *progress, struct error *err)
{
    struct import import = {.sink = sink, .progress = progress, .file_count = count};
    int rc = 0;
    for (size_t i = 0; rc == 0 && i < count; i++)
        rc = read_file(&import, paths[i], err);
    free(import.seen.items);
    return rc < 0 ? rc : send_file_names(paths, count, sink, err);
}
