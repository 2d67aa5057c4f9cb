/* The GPUs of all the files of one import: which rank each is, and whether it came before. */
#pragma once

#include "sources/kineto/file.h"

/* A GPU of a file, or the host of a file without any. */
struct job_member {
    const char *file;
    size_t file_number;
    struct trace_device device; /* its span includes the base time */
    int32_t own_rank;           /* that the file tells, whatever is imported with it */
    int32_t rank;
    bool cut_off;
};

struct job {
    size_t file_count;
    size_t files_seen, files_with_gpus;
    ARRAY(struct job_member) members; /* the owner frees the items */
};

/* Appends the file's members, in the order of its devices. It appends none, and warns, if earlier
 * files held all of its work, and fails if they held a part. The file's name outlives the job. */
int job_add(struct job *job, struct file *file, struct error *err);
