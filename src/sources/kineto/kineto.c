/* Takes each file through the stages: input, scanner and document yield events; the collector makes
 * records of them; two sorts, with the join between, put those in order; the replay buckets them.
 */
#include "sources/kineto/kineto.h"

#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "base/text.h"
#include "sources/kineto/job.h"
#include "sources/kineto/join.h"
#include "sources/kineto/notices.h"
#include "sources/kineto/replay.h"

struct import {
    struct sink *sink;
    const struct kineto_progress *progress;
    struct job job;
};

static const char *shown_path(const char *path)
{
    return strcmp(path, "-") == 0 ? "stdin" : path;
}

/* `number` counts the tracks of the import from 1. */
static uint64_t key_of(const struct job_member *member, const struct file *file, uint64_t number)
{
    const struct trace_device *device = &member->device;
    int64_t traits[] = {member->own_rank, device->work_count ? (int64_t)device->digest : 0,
                        device->work_count ? 0 : file_start_ns(file)};
    uint64_t digest =
        XXH3_64bits_withSeed(traits, sizeof(traits), XXH3_64bits(device->id, strlen(device->id)));
    uint64_t key = number << TRACE_DIGEST_BITS | digest >> (64 - TRACE_DIGEST_BITS);
    return key % TRACE_CUT_OFF | (member->cut_off ? TRACE_CUT_OFF : 0);
}

/* One for each member of the job from `first` on. */
static void add_tracks(const struct job *job, size_t first, struct file *file)
{
    for (size_t i = first; i < job->members.count; i++) {
        const struct job_member *member = &job->members.items[i];
        struct track track = {.key = key_of(member, file, i + 1),
                              .capture = CAPTURE_TRACE,
                              .pid = file->collector.pid,
                              .rank = member->rank};
        file->track_keys[i - first] = track.key;
        text_copy(track.gpu, sizeof(track.gpu), member->device.id);
        for (size_t known = 0; known < file->document.device_count; known++) {
            const struct device_name *device = &file->document.devices[known];
            if (track.gpu[0] && strcmp(device->id, track.gpu) == 0)
                text_copy(track.gpu_name, sizeof(track.gpu_name), device->name);
        }
        batch_add_track(&file->batch, &track);
    }
}

static int deliver(struct import *import, struct file *file, struct error *err)
{
    size_t first = import->job.members.count;
    int rc = job_add(&import->job, file, err);
    if (rc < 0)
        return rc;
    bool repeated = import->job.members.count == first;
    add_tracks(&import->job, first, file);
    if (!repeated)
        notice_flaws(file);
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
    struct import import = {.sink = sink, .progress = progress, .job.file_count = count};
    int rc = 0;
    for (size_t i = 0; rc == 0 && i < count; i++)
        rc = read_file(&import, paths[i], err);
    free(import.job.members.items);
    return rc < 0 ? rc : send_file_names(paths, count, sink, err);
}
