/* The memory that the tap, the Python plugin in src/tap, shares with the recorder: a sealed memfd,
 * sent as the only message on a Unix socket. It holds numbers alone. A tap that cannot make it
 * sends the message without it.
 *
 * The tap never waits: it overwrites the oldest record. Python has no memory barriers, so the
 * reader takes a record only one poll after it first saw the record's `lap`. */
#pragma once

#include <stdint.h>

/* The recorder's socket for taps: "@name" in the abstract namespace. */
#define TAP_ENV_SOCKET "WARPWATCH_TAP_SOCKET"

#define TAP_MAGIC 0x70617477U
#define TAP_VERSION 1U

enum { TAP_SLOTS = 16384 };

enum tap_kind { TAP_LOAD = 1, TAP_STEP, TAP_COUNTS, TAP_GAPS, TAP_PREFILL, TAP_REQUEST };

/* Times are seconds, of CLOCK_MONOTONIC. NaN stands for a number that the engine does not have. */
struct tap_load {
    double running, waiting, kv_use;
};

/* Increases since the last such record. */
struct tap_counts {
    double prompt_tokens, generated_tokens, preemptions, cache_hits, cache_queries;
};

/* So many requests each waited so long for their next token. */
struct tap_gaps {
    double seconds, count;
};

/* Its gaps come with it where that saves the engine's scheduler a second record. */
struct tap_step {
    double requests, prompt_tokens, generated_tokens, context_tokens, kv_use;
    struct tap_gaps gaps;
};

/* A request's prompt is done. The request's own record, with the same key, comes when it ends. */
struct tap_prefill {
    double key, first_token, queue, prefill, prompt_tokens, cached_tokens;
};

struct tap_request {
    double key, duration, first_token, queue, prefill, decode;
    double prompt_tokens, completion_tokens, cached_tokens, failed;
};

struct tap_record {
    double time;
    union {
        struct tap_load load;
        struct tap_step step;
        struct tap_counts counts;
        struct tap_gaps gaps;
        struct tap_prefill prefill;
        struct tap_request request;
    };
    uint16_t kind;
    uint16_t scheduler; /* the data-parallel index */
    uint32_t lap;       /* 1 + position / TAP_SLOTS; written last */
};

struct tap_ring {
    uint32_t magic, version;
    uint32_t server; /* equal in processes that report on the same schedulers */
    uint32_t failed; /* not 0 once the tap has met an error and stopped */
    uint64_t taken;  /* the reader's, so that the next recorder goes on from there */
    _Alignas(64) struct tap_record slots[TAP_SLOTS];
};

_Static_assert(sizeof(struct tap_record) == 96, "as src/tap/warpwatch_tap/ring.py packs it");
