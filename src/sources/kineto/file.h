/* One trace file, once it has been read. */
#pragma once

#include "sources/kineto/collector.h"

/* Times from here on, the year 2001, already count from the epoch. */
#define EPOCH_LIKE_NS INT64_C(1000000000000000000)

struct file {
    const char *name; /* without its folder, which is not stored */
    struct document document;
    struct collector collector;
    uint64_t track_keys[MOST_DEVICES];
    struct batch batch;
};

/* Without the base time. */
static inline int64_t file_start_ns(const struct file *file)
{
    const struct collector *collector = &file->collector;
    return collector->device_count ? collector->devices[0].span.from_ns
                                   : file->document.any_start_ns;
}

/* What its times count from. */
static inline int64_t file_base_ns(const struct file *file)
{
    return file_start_ns(file) >= EPOCH_LIKE_NS ? 0 : file->document.base_ns;
}
