/* One vocabulary of series across engines, GPUs and hosts. Sources write these names; an engine's
 * own series are kept beside them under their own names. Names are stored and never change. */
#pragma once

#include "base/clock.h"

#define READING_NS NS_PER_S /* how often most signals are read */

enum metric_kind { METRIC_GAUGE, METRIC_COUNTER, METRIC_HISTOGRAM };

/* X(constant, name, kind, meaning). engine.* series have no labels but `le`; gpu.* have `gpu`, the
 * UUID; process.* have `pid`; probe.* have both. A server with several data-parallel engines also
 * has scheduler.*, with the engine's index in `engine`. Ratios run from 0 to 1. */
#define METRICS(X)                                                                                 \
    X(FIRST_TOKEN, "engine.time_to_first_token_seconds", HISTOGRAM, "TTFT (first token)")          \
    X(TOKEN_LATENCY, "engine.token_latency_seconds", HISTOGRAM, "ITL (between tokens)")            \
    X(END_TO_END, "engine.end_to_end_seconds", HISTOGRAM, "End-to-end latency")                    \
    X(QUEUE_TIME, "engine.queue_time_seconds", HISTOGRAM, "Queue time")                            \
    X(RUNNING, "engine.running", GAUGE, "Requests running")                                        \
    X(WAITING, "engine.waiting", GAUGE, "Requests waiting")                                        \
    X(KV_USE, "engine.kv_use_ratio", GAUGE, "KV cache in use")                                     \
    X(PREEMPTIONS, "engine.preemptions", COUNTER, "Preemptions")                                   \
    X(CACHE_HITS, "engine.cache_hits", COUNTER, "Prefix cache hits")                               \
    X(CACHE_QUERIES, "engine.cache_queries", COUNTER, "Prefix cache queries")                      \
    X(PROMPT_TOKENS, "engine.prompt_tokens", COUNTER, "Prompt tokens")                             \
    X(GENERATED_TOKENS, "engine.generated_tokens", COUNTER, "Generated tokens")                    \
    X(PREFILLS, "engine.prefills", COUNTER, "Requests prefilled")                                  \
    X(REQUESTS, "engine.requests", COUNTER, "Requests finished")                                   \
    X(IN_FLIGHT, "engine.in_flight", GAUGE, "Requests in flight")                                  \
    X(PROMPT_TIME, "engine.prompt_seconds", COUNTER, "Time on prompts")                            \
    X(GENERATION_TIME, "engine.generation_seconds", COUNTER, "Time on generation")                 \
    X(SCHEDULER_RUNNING, "scheduler.running", GAUGE, "Requests running")                           \
    X(SCHEDULER_WAITING, "scheduler.waiting", GAUGE, "Requests waiting")                           \
    X(SCHEDULER_KV_USE, "scheduler.kv_use_ratio", GAUGE, "KV cache in use")                        \
    X(GPU_UTILIZATION, "gpu.utilization_ratio", GAUGE, "Utilization")                              \
    X(GPU_MEMORY_USED, "gpu.memory_used_bytes", GAUGE, "Memory in use")                            \
    X(GPU_MEMORY_TOTAL, "gpu.memory_total_bytes", GAUGE, "Memory in all")                          \
    X(GPU_TEMPERATURE, "gpu.temperature_celsius", GAUGE, "Temperature")                            \
    X(GPU_POWER, "gpu.power_watts", GAUGE, "Power")                                                \
    X(GPU_POWER_LIMIT, "gpu.power_limit_watts", GAUGE, "Power limit")                              \
    X(GPU_SM_CLOCK, "gpu.sm_clock_hertz", GAUGE, "SM clock")                                       \
    X(GPU_SM_CLOCK_MAX, "gpu.sm_clock_max_hertz", GAUGE, "Highest SM clock")                       \
    X(GPU_MEMORY_CLOCK, "gpu.memory_clock_hertz", GAUGE, "Memory clock")                           \
    X(GPU_POWER_CAPPED, "gpu.throttled_power_ratio", GAUGE, "Slowed by the power cap")             \
    X(GPU_TOO_HOT, "gpu.throttled_thermal_ratio", GAUGE, "Slowed by heat")                         \
    X(GPU_BRAKED, "gpu.throttled_hardware_ratio", GAUGE, "Slowed by the hardware's brake")         \
    X(GPU_PCIE_TX, "gpu.pcie_tx_bytes", COUNTER, "PCIe sent")                                      \
    X(GPU_PCIE_RX, "gpu.pcie_rx_bytes", COUNTER, "PCIe received")                                  \
    X(GPU_PCIE_CAPACITY, "gpu.pcie_capacity_bytes_per_second", GAUGE, "PCIe capacity each way")    \
    X(GPU_NVLINK_TX, "gpu.nvlink_tx_bytes", COUNTER, "NVLink sent")                                \
    X(GPU_NVLINK_RX, "gpu.nvlink_rx_bytes", COUNTER, "NVLink received")                            \
    X(GPU_NVLINK_CAPACITY, "gpu.nvlink_capacity_bytes_per_second", GAUGE,                          \
      "NVLink capacity each way")                                                                  \
    X(GPU_SM_ACTIVE, "gpu.sm_active_ratio", GAUGE, "SM activity")                                  \
    X(GPU_TENSOR_ACTIVE, "gpu.tensor_active_ratio", GAUGE, "Tensor core activity")                 \
    X(GPU_DRAM_ACTIVE, "gpu.dram_active_ratio", GAUGE, "DRAM activity")                            \
    X(LAUNCH_CPU, "process.launch_cpu_seconds", COUNTER, "CPU time of the launching threads")      \
    X(LAUNCH_DELAY, "process.launch_delay_seconds", COUNTER,                                       \
      "Run-queue delay of the launching threads")                                                  \
    X(PROCESS_MEMORY, "process.memory_bytes", GAUGE, "Resident memory")                            \
    X(PROCESS_STOPPED, "process.stopped_ratio", GAUGE, "Stopped by a signal or a debugger")        \
    X(API_SERVER_CPU, "host.api_server_cpu_seconds", COUNTER, "CPU time of the API server")        \
    X(API_SERVER_DELAY, "host.api_server_delay_seconds", COUNTER,                                  \
      "Run-queue delay of the API server")                                                         \
    X(API_SERVER_STOPPED, "host.api_server_stopped_seconds", COUNTER,                              \
      "Time the API server was stopped")                                                           \
    X(CGROUP_THROTTLED, "host.throttled_seconds", COUNTER, "Time throttled by the CPU quota")      \
    X(CPU_QUOTA, "host.cpu_quota", GAUGE, "CPU quota, in CPUs")                                    \
    X(HOST_MEMORY_AVAILABLE, "host.memory_available_bytes", GAUGE, "Host memory available")        \
    X(PROBE_COST, "probe.cost_seconds", COUNTER, "Time spent on timing inside the engine")         \
    X(PROBE_STALLED, "probe.stalled_seconds", GAUGE, "Time with work pending and none finished")   \
    X(RECORDER_CPU, "recorder.cpu_seconds", COUNTER, "CPU time of the recorder")                   \
    X(RECORDER_MEMORY, "recorder.memory_bytes", GAUGE, "Resident memory of the recorder")          \
    X(RECORDER_DROPPED, "recorder.dropped", COUNTER, "Items dropped at a limit, by `what`")

enum metric {
#define X(constant, name, kind, meaning) METRIC_##constant,
    METRICS(X)
#undef X
        METRIC_COUNT
};

struct metric_info {
    const char *name;
    enum metric_kind kind;
    const char *meaning;
};

extern const struct metric_info metrics[METRIC_COUNT];
