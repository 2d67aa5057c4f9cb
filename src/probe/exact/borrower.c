#include "probe/exact/borrower.h"

#include <pthread.h>
#include <string.h>

#include "probe/common.h"
#include "probe/exact/buffers.h"
#include "probe/exact/collector.h"
#include "probe/exact/kinds.h"
#include "probe/exact/library.h"

enum { MAX_KINDS = 256 };

static PER_PROCESS struct {
    _Atomic bool came_first;
    void *subscriber; /* ours, and the borrower's too */
    cupti_callback *_Atomic callback;
    void *_Atomic data;

    pthread_mutex_t lock; /* for the rest */
    cupti_clock *clock;
    cupti_buffer_wanted *wanted;
    cupti_buffer_done *done;
    bool enabled[MAX_KINDS];
    bool recording;
} borrower;

bool borrower_came_first(void)
{
    return borrower.came_first;
}

static void on_callback(void *unused, int domain, uint32_t id, const void *details)
{
    (void)unused;
    cupti_callback *callback = borrower.callback;
    if (domain == CUPTI_STATE_DOMAIN && id == CUPTI_FATAL_ERROR)
        collector_give_up("CUPTI stopped after a fatal error");
    else if (callback)
        callback(borrower.data, domain, id, details);
}

static void listen_for_fatal_errors(void)
{
    cupti.enable_callback(1, borrower.subscriber, CUPTI_STATE_DOMAIN, CUPTI_FATAL_ERROR);
}

cupti_result borrower_subscribe(void **subscriber)
{
    cupti_result rc = cupti.subscribe(&borrower.subscriber, on_callback, NULL);
    if (rc == CUPTI_OK)
        listen_for_fatal_errors();
    *subscriber = borrower.subscriber;
    return rc;
}

static cupti_result lend_subscribe(void **subscriber, cupti_callback *callback, void *data)
{
    if (borrower.callback)
        return CUPTI_TAKEN;
    borrower.data = data;
    borrower.callback = callback;
    *subscriber = borrower.subscriber;
    return CUPTI_OK;
}

static cupti_result lend_unsubscribe(void)
{
    borrower.callback = NULL;
    cupti.enable_domains(0, borrower.subscriber);
    listen_for_fatal_errors();
    return CUPTI_OK;
}

/* What CUPTI reads when it is given no clock. */
static uint64_t wall_clock(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return (uint64_t)(now.tv_sec * 1000 * MILLISECOND + now.tv_nsec);
}

/* Call it with the lock held, after each change. */
static void follow_change(void)
{
    bool recording = borrower.wanted && memchr(borrower.enabled, true, sizeof(borrower.enabled));
    if (recording)
        buffers_divert(borrower.wanted, borrower.done);
    if (recording && !borrower.recording) {
        collector_suspend(borrower.clock ? borrower.clock : wall_clock);
    } else if (!recording && borrower.recording) {
        buffers_end_diversion();
        collector_resume_soon();
    }
    borrower.recording = recording;
}

static cupti_result lend_set_clock(cupti_clock *clock)
{
    pthread_mutex_lock(&borrower.lock);
    borrower.clock = clock;
    cupti_result rc = borrower.recording ? cupti.set_clock(clock) : CUPTI_OK;
    pthread_mutex_unlock(&borrower.lock);
    return rc;
}

static cupti_result lend_set_buffers(cupti_buffer_wanted *wanted, cupti_buffer_done *done)
{
    if (!wanted || !done)
        return CUPTI_INVALID_PARAMETER;
    pthread_mutex_lock(&borrower.lock);
    borrower.wanted = wanted;
    borrower.done = done;
    follow_change();
    pthread_mutex_unlock(&borrower.lock);
    return CUPTI_OK;
}

static void note_kind(int kind, bool enabled)
{
    pthread_mutex_lock(&borrower.lock);
    borrower.enabled[(unsigned)kind % MAX_KINDS] = enabled;
    follow_change();
    pthread_mutex_unlock(&borrower.lock);
}

static cupti_result lend_enable(int kind)
{
    note_kind(kind, true); /* first, so that its records find its buffers */
    cupti_result rc = kinds_include(kind) ? CUPTI_OK : cupti.enable(kind);
    if (rc != CUPTI_OK)
        note_kind(kind, false);
    return rc;
}

static cupti_result lend_disable(int kind)
{
    cupti_result rc = kinds_include(kind) ? CUPTI_OK : cupti.disable(kind);
    note_kind(kind, false);
    return rc;
}

static bool is_enabled(int kind)
{
    pthread_mutex_lock(&borrower.lock);
    bool enabled = borrower.enabled[kind];
    pthread_mutex_unlock(&borrower.lock);
    return enabled;
}

/* The real cuptiFinalize() would crash the graphs that were built while traced. */
static cupti_result lend_finalize(void)
{
    for (int kind = 0; kind < MAX_KINDS; kind++) {
        if (is_enabled(kind))
            lend_disable(kind);
    }
    return lend_unsubscribe();
}

static cupti_result note_other_client(cupti_result rc)
{
    if (rc == CUPTI_OK)
        borrower.came_first = true;
    return rc;
}

/* Declares and defines the export `symbol`. A call that is bound for our own cupti.`field` gives
 * `lent`; any other gives `passed`, in which `next` is the function that it was bound for. */
/* NOLINTBEGIN(bugprone-macro-parentheses): a declarator cannot take more of them */
#define EXPORT(symbol, field, parameters, lent, passed)                                            \
    __attribute__((visibility("default"))) cupti_result symbol parameters;                         \
    cupti_result symbol parameters                                                                 \
    {                                                                                              \
        cupti_result(*next) parameters =                                                           \
            cupti_next_function(__builtin_return_address(0), #symbol, (void *)symbol);             \
        if (!next)                                                                                 \
            return CUPTI_NOT_INITIALIZED;                                                          \
        return collector_is_on() && next == cupti.field ? (lent) : (passed);                       \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

EXPORT(cuptiSubscribe, subscribe, (void **subscriber, cupti_callback *callback, void *data),
       lend_subscribe(subscriber, callback, data), next(subscriber, callback, data))
EXPORT(cuptiUnsubscribe, unsubscribe, (void *subscriber), lend_unsubscribe(), next(subscriber))
EXPORT(cuptiFinalize, finalize, (void), lend_finalize(), next())
EXPORT(cuptiActivityRegisterTimestampCallback, set_clock, (cupti_clock * clock),
       lend_set_clock(clock), next(clock))
EXPORT(cuptiActivityRegisterCallbacks, set_buffers,
       (cupti_buffer_wanted * wanted, cupti_buffer_done *done), lend_set_buffers(wanted, done),
       note_other_client(next(wanted, done)))
EXPORT(cuptiActivityEnable, enable, (int kind), lend_enable(kind), next(kind))
EXPORT(cuptiActivityDisable, disable, (int kind), lend_disable(kind), next(kind))
/* Attributes only tune the buffers, and some must not change once tracing has begun. */
EXPORT(cuptiActivitySetAttribute, set_attribute, (int attribute, size_t *size, void *value),
       CUPTI_OK, next(attribute, size, value))
