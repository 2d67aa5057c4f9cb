#include "support/busy_server.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "bucketer/bucketer.h"
#include "model/metric.h"
#include "support/test.h"

enum {
    MOST_JOBS = 8192,
    MOST_RANKS = 2,
    LAYERS = 4,
    TICKS = 10 /* in a second */,
    FIRST_PID = 100
};

/* Times are in seconds from the scenario's start. */
struct job {
    double arrived, queued, admitted, first_token, last_token;
    int prompt, cached, output, computed, generated;
};

/* What the API server has learnt in one tick. */
struct tick {
    double sums[METRIC_COUNT], counts[METRIC_COUNT];
    bool has_gauges;
};

struct simulation {
    const struct busy_server *server;
    uint64_t seed;
    double now, next_arrival, end;
    struct job jobs[MOST_JOBS]; /* the running ones come first */
    int count, running;
    bool had_long_prompt;
    struct tick *ticks;
    struct names *kernels, *series;
    struct bucketer *bucketers[MOST_RANKS];
    int ranks;
    struct batch batch;
};

static bool is_sglang(const struct busy_server *server)
{
    return server->shape == PREFILL_FIRST || server->shape == PREFILL_FIRST_SCRAPED;
}

static bool is_scraped(const struct busy_server *server)
{
    return server->shape == SCRAPED || server->shape == FEW_SLOTS ||
           server->shape == PREFILL_FIRST_SCRAPED;
}

static int64_t on_clock(double second)
{
    return SCENARIO_START_NS + llround(second * 1e9);
}

static struct causes causes_at(const struct simulation *simulation, double second)
{
    struct causes causes = {.rate = simulation->server->shape == FEW_SLOTS ? 3 : 8,
                            .prompt = 220,
                            .output = 160,
                            .kernels = 1,
                            .attention = 1,
                            .clock_share = 1,
                            .last_rank_kernels = 1};
    simulation->server->script(second, &causes);
    return causes;
}

static double uniform(struct simulation *simulation)
{
    return (double)test_random_between(&simulation->seed, 1, 999999) / 1e6;
}

static int length(struct simulation *simulation, double median)
{
    double radius = sqrt(-2 * log(uniform(simulation)));
    double normal = radius * cos(2 * M_PI * uniform(simulation));
    return (int)fmin(fmax(median * exp(0.6 * normal), 8), 4 * median);
}

static double awake_from(const struct simulation *simulation, double second)
{
    while (second < simulation->end && causes_at(simulation, second).api_stopped)
        second += 0.01;
    return second;
}

/* When the API server has passed on what reached it at that time. */
static double passed_on(const struct simulation *simulation, double second)
{
    return awake_from(simulation, second + causes_at(simulation, second).api_delay_ms / 1e3) + 2e-3;
}

static struct tick *tick_at(const struct simulation *simulation, double second)
{
    return &simulation->ticks[(size_t)(fmin(second, simulation->end) * TICKS)];
}

static void count(struct simulation *simulation, double second, enum metric metric, double value)
{
    tick_at(simulation, second)->sums[metric] += value;
    tick_at(simulation, second)->counts[metric]++;
}

static void add_job(struct simulation *simulation, double second, int prompt, int output)
{
    int cached = (int)causes_at(simulation, second).history;
    double arrived = awake_from(simulation, second);
    if (simulation->count < MOST_JOBS)
        simulation->jobs[simulation->count++] = (struct job){arrived,
                                                             passed_on(simulation, arrived),
                                                             .prompt = cached + prompt,
                                                             .cached = cached,
                                                             .output = output,
                                                             .computed = cached};
}

/* One draw after the other, so that a seed gives the same traffic under every compiler. */
static void add_usual_job(struct simulation *simulation, double second, const struct causes *causes)
{
    int prompt = length(simulation, causes->prompt);
    add_job(simulation, second, prompt, length(simulation, causes->output));
}

/* Arrivals are thinned from a higher rate, so that a new rate holds at once. */
static void arrive(struct simulation *simulation)
{
    const double highest_rate = 100;
    int clients = simulation->server->clients;
    for (; simulation->next_arrival <= simulation->now;
         simulation->next_arrival -= log(uniform(simulation)) / highest_rate) {
        double second = simulation->next_arrival, draw = uniform(simulation) * highest_rate;
        struct causes causes = causes_at(simulation, second);
        bool first_long = causes.long_prompts > 0 && !simulation->had_long_prompt;
        simulation->had_long_prompt = causes.long_prompts > 0;
        if (first_long || draw < causes.long_prompts)
            add_job(simulation, second, (int)test_random_between(&simulation->seed, 8000, 14000),
                    8);
        else if (clients ? simulation->count < clients : draw < causes.long_prompts + causes.rate)
            add_usual_job(simulation, second, &causes);
    }
}

static double cache_use(const struct simulation *simulation, int jobs)
{
    double tokens = 0, history = 0;
    for (const struct job *job = simulation->jobs; job < simulation->jobs + jobs; job++) {
        tokens += job->prompt - job->cached + job->generated;
        history += job->cached;
    }
    int capacity = simulation->server->cache_tokens;
    return (tokens + history) / (capacity ? capacity : 400000);
}

static void admit_and_preempt(struct simulation *simulation)
{
    int slots = simulation->server->shape == FEW_SLOTS ? 8 : 128;
    while (cache_use(simulation, simulation->running) > 1) {
        struct job *last = &simulation->jobs[--simulation->running];
        last->computed = last->cached;
        count(simulation, passed_on(simulation, simulation->now), METRIC_PREEMPTIONS, 1);
    }
    for (struct job *next = &simulation->jobs[simulation->running];
         simulation->running < min_i64(simulation->count, slots) &&
         next->queued <= simulation->now && cache_use(simulation, simulation->running + 1) < 0.99;
         next++, simulation->running++)
        next->admitted = next->admitted ? next->admitted : simulation->now;
}

struct planned_step {
    int tokens, prompt_tokens, requests;
    double context, pairs; /* tokens that decodes read; pairs of tokens in prompts */
    int shares[128];       /* tokens, by running job */
};

static struct planned_step plan_step(const struct simulation *simulation)
{
    struct planned_step step = {0};
    bool has_prompt = false;
    for (int i = 0; i < simulation->running; i++)
        has_prompt |= simulation->jobs[i].computed < simulation->jobs[i].prompt;
    for (int i = 0; i < simulation->running; i++) {
        const struct job *job = &simulation->jobs[i];
        int budget = simulation->server->shape == FEW_SLOTS ? 2048 : 8192;
        int tokens = (int)min_i64(job->prompt - job->computed, budget - step.prompt_tokens);
        if (job->computed < job->prompt) {
            step.prompt_tokens += tokens;
            step.pairs += tokens * (job->computed + tokens / 2.0);
        } else if (!has_prompt || !is_sglang(simulation->server)) {
            tokens = simulation->server->shape == SPECULATING ? 4 : 1;
            step.context += job->prompt + job->generated;
        }
        step.tokens += step.shares[i] = tokens;
        step.requests += tokens > 0;
    }
    return step;
}

struct launcher {
    struct simulation *simulation;
    struct bucketer *bucketer;
    int64_t launched_ns, at_ns;
    double factor;
    uint32_t flags;
};

static void launch(struct launcher *launcher, const char *name, double ms, int extent)
{
    double noise = 0.96 + 0.08 * uniform(launcher->simulation);
    int64_t end_ns = launcher->at_ns + llround(ms * launcher->factor * noise * 1e6);
    uint32_t kernel = names_intern_string(launcher->simulation->kernels, name);
    bucketer_add_interval(launcher->bucketer,
                          &(struct interval){launcher->launched_ns, launcher->at_ns, end_ns, kernel,
                                             launcher->flags, extent, 0});
    launcher->at_ns = end_ns;
    launcher->flags &= ~INTERVAL_OPENS_GRAPH;
}

/* Gives the time at which the step ends. */
static double run_step(struct simulation *simulation, const struct planned_step *step,
                       const struct causes *causes)
{
    const struct busy_server *server = simulation->server;
    bool graph =
        !causes->eager && step->tokens <= (server->largest_graph ? server->largest_graph : 512);
    int tokens = graph && step->tokens > 2 ? (step->tokens + 7) / 8 * 8 : step->tokens;
    double matmul_ms = hypot(4, tokens * 0.02 / causes->clock_share);
    double attention_ms = (0.25 + step->context * 31e-6 + step->pairs * 1.2e-6) * causes->attention;
    double factor = causes->kernels / sqrt(causes->clock_share);
    double gpu_ms = (matmul_ms + attention_ms + 0.5) * factor;
    double host_ms = (!graph                ? 18
                      : step->prompt_tokens ? 7
                                            : 1.5) *
                     (0.8 + 0.4 * uniform(simulation));
    host_ms = (host_ms + causes->host_ms) / (1 - causes->run_queue_delay);
    double gap_ms = server->shape == FEW_SLOTS ? host_ms / 3 : fmax(host_ms - gpu_ms, 0.02);

    struct launcher ranks[MOST_RANKS];
    for (int i = 0; i < simulation->ranks; i++) {
        bool last = i && i + 1 == simulation->ranks;
        int64_t at_ns =
            on_clock(simulation->now + (gap_ms + last * causes->last_rank_host_ms) / 1e3);
        ranks[i] = (struct launcher){
            simulation,
            simulation->bucketers[i],
            at_ns,
            at_ns,
            factor * (last ? causes->last_rank_kernels : 1),
            graph && !step->prompt_tokens ? INTERVAL_IN_GRAPH | INTERVAL_OPENS_GRAPH : 0};
    }
    struct launcher *end = ranks + simulation->ranks;
    for (int layer = 0; layer < LAYERS; layer++) {
        int64_t joined_ns = 0;
        for (struct launcher *rank = ranks; rank < end; rank++) {
            launch(rank, "rms_norm_kernel", 0.3 / LAYERS, tokens);
            launch(rank, "flash_fwd_kernel", attention_ms / LAYERS, 64);
            launch(rank, "cutlass_gemm_bf16", matmul_ms / LAYERS, 132);
            joined_ns = max_i64(joined_ns, rank->at_ns + 100000);
        }
        for (struct launcher *rank = ranks; simulation->ranks > 1 && rank < end; rank++)
            launch(rank, "ncclDevKernel_AllReduce_Sum_bf16",
                   (double)(joined_ns - rank->at_ns) / 1e6 / rank->factor, 8);
    }
    int64_t end_ns = 0;
    for (struct launcher *rank = ranks; rank < end; rank++) {
        int rows = server->shape == SPECULATING && !step->prompt_tokens ? tokens : step->requests;
        rank->flags = 0;
        launch(rank, "vectorized_gather_kernel", 0.01, rows);
        launch(rank, "cutlass_gemm_bf16", 0.15, 132);
        launch(rank, "top_k_sampling_kernel", 0.04 + causes->sampling_ms, rows);
        bucketer_add_wait(rank->bucketer, &(struct wait){rank->launched_ns + 1, rank->at_ns,
                                                         WAIT_EVENT_SYNC, false});
        end_ns = max_i64(end_ns, rank->at_ns);
    }
    return (double)(end_ns - SCENARIO_START_NS) / 1e9;
}

static void count_prompt(struct simulation *simulation, const struct job *job, double seen)
{
    count(simulation, seen, METRIC_PREFILLS, 1);
    count(simulation, seen, METRIC_PROMPT_TOKENS, job->prompt);
    count(simulation, seen, METRIC_CACHE_HITS, job->cached);
}

static void finish_job(struct simulation *simulation, const struct job *job, double seen)
{
    double first_seen = passed_on(simulation, job->first_token);
    if (simulation->server->shape == PREFILL_FIRST)
        count(simulation, seen, METRIC_FIRST_TOKEN, first_seen - job->arrived);
    if (simulation->server->shape == PREFILL_FIRST_SCRAPED)
        count_prompt(simulation, job, seen);
    if (is_sglang(simulation->server))
        count(simulation, seen, METRIC_GENERATED_TOKENS, job->generated);
    count(simulation, seen, METRIC_REQUESTS, 1);
    count(simulation, seen, METRIC_QUEUE_TIME, job->admitted - job->queued);
    if (is_scraped(simulation->server) || seen >= simulation->end)
        return;
    struct request request = {
        on_clock(job->arrived),
        on_clock(seen),
        {[REQUEST_FIRST_TOKEN_NS] = llround(1e9 * (first_seen - job->arrived)),
         [REQUEST_QUEUE_NS] = llround(1e9 * (job->admitted - job->queued)),
         [REQUEST_PREFILL_NS] = llround(1e9 * (job->first_token - job->admitted)),
         [REQUEST_DECODE_NS] = llround(1e9 * (job->last_token - job->first_token)),
         [REQUEST_PROMPT_TOKENS] = job->prompt,
         [REQUEST_COMPLETION_TOKENS] = job->generated,
         [REQUEST_CACHED_TOKENS] = job->cached}};
    batch_add_request(&simulation->batch, &request);
}

static void deliver(struct simulation *simulation, const struct planned_step *step)
{
    double now = simulation->now, seen = passed_on(simulation, now);
    for (int i = simulation->running; i-- > 0;) {
        struct job *job = &simulation->jobs[i];
        job->computed = (int)min_i64(job->computed + step->shares[i], job->prompt);
        if (!step->shares[i] || job->computed < job->prompt)
            continue;
        if (job->generated) {
            count(simulation, seen, METRIC_TOKEN_LATENCY, now - job->last_token);
        } else {
            job->first_token = now;
            if (simulation->server->shape != PREFILL_FIRST)
                count(simulation, seen, METRIC_FIRST_TOKEN, seen - job->arrived);
            if (simulation->server->shape != PREFILL_FIRST_SCRAPED)
                count_prompt(simulation, job, seen);
        }
        int tokens = 1 + (simulation->server->shape == SPECULATING && uniform(simulation) < 0.6);
        if (!is_sglang(simulation->server))
            count(simulation, seen, METRIC_GENERATED_TOKENS, tokens);
        job->last_token = now;
        if ((job->generated += tokens) < job->output)
            continue;
        finish_job(simulation, job, seen);
        memmove(job, job + 1, (size_t)(--simulation->count - i) * sizeof(*job));
        simulation->running--;
    }
    struct tick *tick = tick_at(simulation, seen);
    tick->has_gauges = true;
    tick->sums[METRIC_RUNNING] = simulation->running;
    tick->sums[METRIC_KV_USE] = cache_use(simulation, simulation->running);
    tick->sums[METRIC_WAITING] = 0;
    for (int i = simulation->running; i < simulation->count; i++)
        tick->sums[METRIC_WAITING] += simulation->jobs[i].queued < now - 0.02;
}

static void serve_until(struct simulation *simulation, double until)
{
    while (simulation->now < until) {
        struct causes causes = causes_at(simulation, simulation->now);
        arrive(simulation);
        if (!causes.paused)
            admit_and_preempt(simulation);
        if (causes.paused || !simulation->running) {
            simulation->now += 0.002;
            continue;
        }
        struct planned_step step = plan_step(simulation);
        simulation->now = run_step(simulation, &step, &causes);
        deliver(simulation, &step);
    }
}

static void add_sample(struct simulation *simulation, enum metric metric, const char *suffix,
                       double second, double span, double value)
{
    char key[160];
    snprintf(key, sizeof(key), "%s%s", metrics[metric].name, suffix);
    struct sample sample = {names_intern_string(simulation->series, key), on_clock(second),
                            metrics[metric].kind == METRIC_GAUGE ? 0 : llround(span * 1e9), value};
    batch_add_sample(&simulation->batch, &sample);
}

static void write_engine_metric(struct simulation *simulation, enum metric metric, int first_tick)
{
    bool scraped = is_scraped(simulation->server);
    bool is_gauge = metrics[metric].kind == METRIC_GAUGE;
    bool is_histogram = metrics[metric].kind == METRIC_HISTOGRAM;
    double sum = 0, events = 0, since = (double)first_tick / TICKS;
    for (int i = first_tick; i < simulation->end * TICKS; i++) {
        const struct tick *tick = &simulation->ticks[i];
        double second = (i + 1.0) / TICKS;
        sum = !is_gauge ? sum + tick->sums[metric] : tick->has_gauges ? tick->sums[metric] : sum;
        events += tick->counts[metric];
        if (((scraped || is_histogram) && i % TICKS != 3) ||
            (scraped && causes_at(simulation, second).api_stopped))
            continue;
        add_sample(simulation, metric, is_histogram ? "_sum" : "", second, second - since, sum);
        if (is_histogram)
            add_sample(simulation, metric, "_count", second, second - since, events);
        sum = is_gauge ? sum : 0, events = 0, since = second;
    }
}

static void write_engine_metrics(struct simulation *simulation, int first_tick)
{
    static const enum metric all[] = {
        METRIC_RUNNING,     METRIC_WAITING,       METRIC_PROMPT_TOKENS, METRIC_GENERATED_TOKENS,
        METRIC_KV_USE,      METRIC_PREEMPTIONS,   METRIC_CACHE_HITS,    METRIC_REQUESTS,
        METRIC_FIRST_TOKEN, METRIC_TOKEN_LATENCY, METRIC_QUEUE_TIME};
    for (size_t i = 0; i < (simulation->server->shape == FEW_SLOTS ? 4 : COUNT_OF(all)); i++)
        write_engine_metric(simulation, all[i], first_tick);
    if (!is_scraped(simulation->server))
        write_engine_metric(simulation, METRIC_PREFILLS, first_tick);
}

static void write_machine_metrics(struct simulation *simulation, double second)
{
    double delay = 0, api_delay = 0;
    for (int i = 0; i < TICKS; i++) {
        double at = second - (double)i / TICKS;
        struct causes then = causes_at(simulation, at);
        delay += then.run_queue_delay / TICKS;
        api_delay += then.api_delay_ms / (then.api_delay_ms + 20) / TICKS;
        if (then.api_stopped)
            add_sample(simulation, METRIC_API_SERVER_STOPPED, "", at, 1.0 / TICKS, 1.0 / TICKS);
    }
    add_sample(simulation, METRIC_API_SERVER_DELAY, "", second, 1, api_delay);
    struct causes now = causes_at(simulation, second);
    for (int i = 0; i < simulation->ranks; i++) {
        char gpu[32], pid[32];
        snprintf(gpu, sizeof(gpu), "{gpu=\"GPU-%08d\"}", i);
        snprintf(pid, sizeof(pid), "{pid=\"%d\"}", FIRST_PID + i);
        add_sample(simulation, METRIC_GPU_SM_CLOCK, gpu, second, 1, 1.98e9 * now.clock_share);
        add_sample(simulation, METRIC_GPU_SM_CLOCK_MAX, gpu, second, 1, 1.98e9);
        add_sample(simulation, METRIC_GPU_TOO_HOT, gpu, second, 1, now.clock_share < 1);
        add_sample(simulation, METRIC_LAUNCH_DELAY, pid, second, 1, delay);
    }
}

static void run(struct simulation *simulation, int from_second)
{
    for (int i = 0; i < simulation->ranks; i++) {
        struct track track = {.key = i + 1,
                              .pid = FIRST_PID + i,
                              .gpu_name = "H200",
                              .rank = simulation->ranks > 1 ? i : RANK_NONE};
        snprintf(track.gpu, sizeof(track.gpu), "GPU-%08d", simulation->server->one_gpu ? 0 : i);
        batch_add_track(&simulation->batch, &track);
        simulation->bucketers[i] = bucketer_new(track.key, simulation->kernels);
    }
    for (int second = from_second; second < simulation->end; second++) {
        serve_until(simulation, second + 1);
        write_machine_metrics(simulation, second + 0.92);
        for (int i = 0; i < simulation->ranks; i++) {
            struct window window = {on_clock(second), on_clock(second + 1)};
            bucketer_observe(simulation->bucketers[i], window);
            bucketer_advance(simulation->bucketers[i], window.to_ns, &simulation->batch);
        }
    }
    for (int i = 0; i < simulation->ranks; i++) {
        bucketer_finish(simulation->bucketers[i], &simulation->batch);
        bucketer_free(simulation->bucketers[i]);
    }
    write_engine_metrics(simulation, from_second * TICKS);
}

void busy_server_record(const struct busy_server *server, int from_second, struct store *store)
{
    static struct simulation simulation;
    simulation = (struct simulation){server,
                                     server->seed,
                                     from_second,
                                     from_second,
                                     from_second + server->seconds,
                                     .kernels = names_new(100, 1 << 16),
                                     .series = names_new(100, 1 << 16),
                                     .ranks = server->ranks ? server->ranks : 1};
    simulation.ticks = calloc((size_t)simulation.end * TICKS + 1, sizeof(struct tick));
    run(&simulation, from_second);

    struct recording recording;
    struct store_writer *writer;
    struct error err;
    recording_init(&recording, true);
    if (!is_scraped(server))
        labels_set(&recording.facts, "tap", "on");
    assert_int_equal(
        store_writer_open(store, &recording, simulation.kernels, simulation.series, &writer, &err),
        0);
    assert_int_equal(store_append(writer, &simulation.batch, &err), 0);
    assert_int_equal(store_writer_finish(writer, &err), 0);
    store_writer_close(writer);
    recording_free(&recording);
    batch_clear(&simulation.batch);
    names_free(simulation.kernels);
    names_free(simulation.series);
    free(simulation.ticks);
}

void busy_server_explain(const struct busy_server *server, struct outcome *outcome)
{
    struct store *store;
    struct error err;
    assert_int_equal(store_open_scratch(&store, &err), 0);
    busy_server_record(server, 0, store);
    outcome_open(outcome, store);
}
