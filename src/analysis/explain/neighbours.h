/* The other processes on a subject's GPU: those that were recorded too, and those NVML listed. */
#pragma once

#include "analysis/explain/context.h"

struct neighbours {
    size_t count;
    bool are_recorded;             /* and so known to have worked; NVML also lists idle processes */
    bool one_is_new;               /* it came in the window, or just before */
    char names[SENTENCE_SIZE / 2]; /* as in "python3 (pid 812), pid 977"; the newest first */
};

struct neighbours neighbours_on_gpu(struct explain_context *context, const struct subject *subject,
                                    struct window window);
