/* A simulated server under random arrivals and lengths, for tests of `explain`. Unlike in
 * scenario.h, a script sets only causes: batches, queues and latencies follow from them. Times are
 * about those of a Llama-3-8B shape on an H200. */
#pragma once

#include "support/scenario.h"

/* As a script is handed them, they are those of a healthy server. */
struct causes {
    double rate;                    /* of requests a second */
    double prompt, output, history; /* median tokens; the prefix cache holds the history */
    double long_prompts;            /* more a second, of 8,000 to 14,000 tokens; one at once */
    double kernels, attention;      /* factors on their time */
    double sampling_ms, host_ms;    /* more in each step */
    double run_queue_delay, clock_share;
    double api_delay_ms; /* each way, for want of a CPU */
    bool paused, api_stopped, eager;
    double last_rank_kernels, last_rank_host_ms;
};

#define CAUSES(name) static void name(__attribute__((unused)) double t, struct causes *now)

struct busy_server {
    int seconds;
    void (*script)(double second, struct causes *causes);
    enum {
        TAPPED,        /* vLLM: chunked prefills beside decodes, and a record of each request */
        SCRAPED,       /* the same with /metrics alone */
        PREFILL_FIRST, /* SGLang: a step holds prompts or decodes; answers count at their end */
        FEW_SLOTS,     /* llama.cpp: eight slots, a host that waits for each step, no latencies */
        SPECULATING,   /* TAPPED, with three drafted tokens for each request */
        PREFILL_FIRST_SCRAPED, /* with /metrics alone, where prompts count at the end too */
    } shape;
    int ranks;                       /* 1 if 0 */
    bool one_gpu;                    /* which all ranks share */
    int clients;                     /* if set, they each keep one request in flight */
    int cache_tokens, largest_graph; /* 400,000 and 512 if 0 */
    uint64_t seed;
};

/* A later `from_second` makes it a restart of the one before. */
void busy_server_record(const struct busy_server *server, int from_second, struct store *store);

/* Records it and explains all of it. */
void busy_server_explain(const struct busy_server *server, struct outcome *outcome);
