#include "sources/kineto/job.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/array_front.h"
#include "sources/kineto/notices.h"

/* Engines put the rank in a file's name (rank3, rank-3, TP-3) or a part's label (TP03). */
static int32_t number_after(const char *text, const char *mark)
{
    for (const char *at = text; (at = strstr(at, mark));) {
        at += strlen(mark);
        at += *at == '-' || *at == '_';
        size_t digits = strspn(at, "0123456789");
        if (digits >= 1 && digits <= 6)
            return (int32_t)strtol(at, NULL, 10);
    }
    return RANK_NONE;
}

static int32_t own_rank(const struct file *file, size_t part)
{
    if (part)
        return number_after(file->collector.parts[part], "TP");
    if (file->document.rank != RANK_NONE)
        return file->document.rank;
    int32_t rank = number_after(file->name, "rank");
    return rank != RANK_NONE ? rank : number_after(file->name, "TP-");
}

static struct job_member member_of(const struct job *job, const struct file *file, size_t index)
{
    struct trace_device device = file->collector.devices[index];
    if (!device.work_count) {
        device.span = (struct window){file_start_ns(file), file_start_ns(file)};
        device.digest = (uint64_t)file->document.events << 32 | (uint32_t)file->collector.pid;
    }
    device.span.from_ns += file_base_ns(file);
    device.span.to_ns += file_base_ns(file);
    return (struct job_member){.file = file->name,
                               .file_number = job->files_seen,
                               .device = device,
                               .own_rank = own_rank(file, device.part),
                               .cut_off = file->document.cut_off};
}

static bool begin_alike(const struct job_member *a, const struct job_member *b)
{
    /* A merged file does not tell the ranks that its parts had. */
    bool merged = !a->device.part != !b->device.part;
    return (merged || a->own_rank == b->own_rank) && a->device.digest == b->device.digest &&
           strcmp(a->device.id, b->device.id) == 0 &&
           a->device.span.from_ns <= b->device.span.to_ns &&
           b->device.span.from_ns <= a->device.span.to_ns;
}

/* Whether `part` is a copy of `whole`, or one that was cut off. */
static bool holds(const struct job_member *whole, const struct job_member *part)
{
    const struct trace_device *a = &whole->device, *b = &part->device;
    if (!begin_alike(whole, part))
        return false;
    return a->work_count == b->work_count ? a->span.to_ns == b->span.to_ns
                                          : a->work_count > b->work_count && part->cut_off;
}

/* Gives 1 if earlier files held all of this one, as when a pattern matches x.json and x.json.gz. */
static int is_repeated(const struct job *job, struct file *file, size_t count, struct error *err)
{
    const struct job_member *twin = NULL;
    bool all = true;
    for (size_t i = 0; i < count; i++) {
        struct job_member member = member_of(job, file, i);
        bool held = false;
        for (size_t j = 0; j < job->members.count; j++) {
            const struct job_member *earlier = &job->members.items[j];
            held |= holds(earlier, &member);
            if (!twin && (held || holds(&member, earlier)))
                twin = earlier;
        }
        all &= held;
    }
    if (!twin)
        return 0;
    if (!all)
        return error_set(err, -EBADMSG, "it holds the work of %s and more; leave one of them out",
                         twin->file);
    notice(file, "holds the same trace as %s; counted it once", twin->file);
    return 1;
}

/* Who keeps a member from having this rank. One rank may have several files, as when it was
 * profiled twice, but not for one GPU at one time: replicas each count their ranks from 0. */
static const struct job_member *rival_for(const struct job *job, const struct job_member *member,
                                          int32_t rank)
{
    for (size_t i = 0; i < job->members.count; i++) {
        const struct job_member *other = &job->members.items[i];
        const struct trace_device *a = &member->device, *b = &other->device;
        if (other->rank != rank || !b->work_count)
            continue;
        if (rank != member->own_rank || other->file_number == member->file_number)
            return other;
        if (strcmp(a->id, b->id) == 0 && a->span.from_ns < b->span.to_ns &&
            b->span.from_ns < a->span.to_ns)
            return other;
    }
    return NULL;
}

static int32_t rank_of(const struct job *job, struct file *file, const struct job_member *member)
{
    if (job->file_count == 1 && !member->device.part)
        return file->document.rank;
    if (!member->device.work_count)
        return member->own_rank;
    for (size_t i = 0; i < job->members.count; i++) {
        const struct job_member *other = &job->members.items[i];
        if (other->file_number == member->file_number && other->device.part == member->device.part)
            return other->rank;
    }

    const struct job_member *rival = NULL;
    if (member->own_rank != RANK_NONE && !(rival = rival_for(job, member, member->own_rank)))
        return member->own_rank;
    int32_t rank = (int32_t)job->files_with_gpus;
    while (rival_for(job, member, rank))
        rank++;
    if (rival && rival->file_number != member->file_number)
        notice(file, "is rank %d on GPU %s while %s is too; took it as rank %d", member->own_rank,
               member->device.id, rival->file, rank);
    return rank;
}

int job_add(struct job *job, struct file *file, struct error *err)
{
    size_t gpus = file->collector.device_count, count = gpus ? gpus : 1;
    job->files_seen++;
    int rc = is_repeated(job, file, count, err);
    if (rc != 0)
        return rc < 0 ? rc : 0;
    for (size_t i = 0; i < count; i++) {
        struct job_member member = member_of(job, file, i);
        member.rank = rank_of(job, file, &member);
        if (!array_append(&job->members, member))
            return error_set(err, -ENOMEM, "no memory to read it");
    }
    job->files_with_gpus += gpus > 0;
    return 0;
}
