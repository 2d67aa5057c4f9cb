/* Reads PyTorch profiler traces, plain or gzip, as a stream. */
#pragma once

#include "model/batch.h"

struct kineto_progress {
    /* Called often, with bytes as they are on disk; total_bytes is 0 for a pipe. False ends
     * the reading with -EINTR. */
    bool (*report)(void *context, const char *path, int64_t done_bytes, int64_t total_bytes);
    void *context;
};

/* Delivers the files, one rank each, as the tracks of one recording. What had to be skipped or
 * repaired is logged and kept as an EVENT_NOTICE. `progress` may be NULL. */
int kineto_read(const char *const *paths, size_t count, struct sink *sink,
                const struct kineto_progress *progress, struct error *err);
