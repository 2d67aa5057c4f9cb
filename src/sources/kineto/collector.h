/* Makes records of a trace's events. Launches and their GPU work are sorted by correlation, to be
 * joined; whatever needs no partner goes straight to be sorted by time. */
#pragma once

#include "sources/kineto/document.h"
#include "sources/kineto/sorter.h"

#define LONGEST_EVENT_NS (10 * NS_PER_MIN)

enum { MOST_THREADS = 4096, DIGESTED_WORK = 16 };

struct trace_device {
    char id[TRACE_ID_SIZE];
    struct window span; /* of its work, without the base time */
    uint64_t digest;    /* of its first DIGESTED_WORK operations, in the file's order */
    uint64_t work_count;
    size_t part; /* of a merged file, from 1; or 0 */
};

struct known_thread {
    char pid[TRACE_ID_SIZE], tid[TRACE_ID_SIZE];
    uint16_t number;
};

struct collector {
    struct names *kernels, *threads;
    struct known_thread last_thread; /* calls come in long runs from one thread */
    struct sorter *by_correlation, *by_time;
    struct trace_device devices[MOST_DEVICES];
    size_t device_count;
    /* SGLang merges its ranks' files into one, with a label such as "[TP01-DP00]" before each pid.
     * Each part has its own correlations and device numbers. parts[0] is "". */
    char parts[MOST_DEVICES + 1][TRACE_ID_SIZE];
    size_t last_part;
    int32_t pid;              /* of the first call, or 0 */
    struct flaws skipped;     /* events with no usable time */
    struct flaws bad_numbers; /* events that were kept without one of their numbers */
};

/* Call collector_free() also after a failure. */
int collector_init(struct collector *collector, struct names *kernels, struct error *err);
void collector_free(struct collector *collector);

/* A trace_event_visitor whose context is the collector. */
int collector_add(void *context, const struct trace_event *event, struct error *err);
