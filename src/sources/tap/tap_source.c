#include "sources/tap/tap_source.h"

#include <errno.h>
#include <poll.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/procfs.h"
#include "base/ticker.h"
#include "model/coverage_limit.h"
#include "net/local_socket.h"
#include "sources/tap/collector.h"
#include "wire/ring.h"

#define POLL_NS (100 * NS_PER_MS)

/* After the engine has opened its port, a tap has this long to connect. */
#define GRACE_NS (3 * NS_PER_S)

#define SCRAPES_REMAIN "the engine's metrics come from scrapes, if it serves any"
#define FAILED_SENTENCE                                                                            \
    "The tap stopped, since it does not know this release of the engine. Requests may be "         \
    "missing, and " SCRAPES_REMAIN "; see --engine-traces."
#define NO_RING_SENTENCE                                                                           \
    "The tap loaded but could not make its ring, so requests are not recorded, "                   \
    "and " SCRAPES_REMAIN                                                                          \
    ". It needs memfd_create and a 'ulimit -f' of 2 MiB; see --engine-traces."
#define UNCONNECTED_SENTENCE                                                                       \
    "The tap loaded but has not connected, and " SCRAPES_REMAIN                                    \
    ". It keeps its latest requests and tries again. It needs the recorder's network namespace, "  \
    "and its user unless the recorder is root."
#define ABSENT_SENTENCE                                                                            \
    "The tap did not load in the engine, so requests are not recorded, and " SCRAPES_REMAIN        \
    ". It needs vLLM 0.11.1 or SGLang 0.5.17, the Python front end with its statistics on, and "   \
    "PYTHONPATH as 'run' left it; see --engine-traces."

enum { TAPS_MAX = 256 };

struct tap {
    int socket;
    pid_t pid;
    struct tap_reader reader; /* has no ring until one is sent */
    bool failed, gone;
};

struct tap_source {
    struct ticker ticker;
    struct sink *sink;
    int listener;
    struct tap taps[TAPS_MAX];
    size_t count;
    struct tap_collector collector;
    int64_t looked_ns; /* when the rings were last looked at */

    _Atomic pid_t expected;
    pid_t missed;              /* the process whose lack of a tap stands in the coverage, or 0 */
    int64_t expected_since_ns; /* with no tap connected; else 0 */
};

static void note_failure(struct tap_source *source, struct tap *tap, const char *sentence)
{
    if (tap->failed)
        return;
    tap->failed = true;
    coverage_limit_add_notice(&source->collector.batch, COVERAGE_LIMIT_BEGINS, tap->pid, sentence);
    log_line("%s", sentence);
}

static void receive(struct tap_source *source, struct tap *tap)
{
    int fd;
    ssize_t received = local_socket_receive(tap->socket, &(char){0}, 1, &fd);
    if (fd < 0) {
        if (received > 0 && !tap->reader.ring)
            note_failure(source, tap, NO_RING_SENTENCE);
        else
            tap->gone = received != -EAGAIN && received != -EINTR;
        return;
    }
    void *ring = NULL;
    tap->gone = tap->reader.ring || sealed_memory_map(fd, sizeof(struct tap_ring), &ring) < 0;
    close(fd);
    if (ring && tap_reader_open(&tap->reader, ring)) {
        labels_set(&source->collector.batch.facts, "tap", "on");
    } else if (ring) {
        munmap(ring, sizeof(struct tap_ring));
        tap->reader.ring = NULL;
    }
}

static void admit(struct tap_source *source)
{
    struct ucred peer;
    for (int fd; source->count < TAPS_MAX &&
                 (fd = local_socket_accept(source->listener, true, &peer)) >= 0;)
        source->taps[source->count++] = (struct tap){.socket = fd, .pid = peer.pid};
}

static void read_ring(struct tap_source *source, struct tap *tap, int64_t now_ns)
{
    struct batch *batch = &source->collector.batch;
    if (tap->gone) /* nothing writes to it any more, so there is no need to wait a poll */
        tap_reader_look(&tap->reader);
    tap_collector_read(&source->collector, &tap->reader, clock_timeline_offset_ns(), now_ns);
    tap_reader_look(&tap->reader);
    if (tap->reader.lost)
        batch_add_event(batch, &(struct event){.time_ns = now_ns,
                                               .kind = EVENT_RECORDS_LOST,
                                               .pid = tap->pid,
                                               .count = tap->reader.lost,
                                               .subject = "the tap's ring was full"});
    tap->reader.lost = 0;
    if (tap_reader_has_failed(&tap->reader))
        note_failure(source, tap, FAILED_SENTENCE);
}

static void dismiss(struct tap_source *source, size_t index)
{
    struct tap tap = source->taps[index];
    source->taps[index] = source->taps[--source->count];
    close(tap.socket);
    if (tap.failed)
        coverage_limit_add_notice(&source->collector.batch, COVERAGE_LIMIT_ENDS, tap.pid,
                                  "The process whose tap had stopped has ended.");
    if (!tap.reader.ring)
        return;
    munmap(tap.reader.ring, sizeof(struct tap_ring));
    for (size_t i = 0; i < source->count; i++) {
        if (source->taps[i].reader.ring && source->taps[i].reader.server == tap.reader.server)
            return;
    }
    engine_series_forget(source->collector.series, tap.reader.server);
}

static bool has_ring(pid_t pid)
{
    struct buffer maps = {0};
    struct borrowed_user user = procfs_borrow_user(pid);
    bool found =
        procfs_read(pid, "maps", &maps) && strstr(buffer_text(&maps), "/memfd:warpwatch-tap");
    procfs_return_user(user);
    buffer_free(&maps);
    return found;
}

static void note_absence(struct tap_source *source, bool connected, int64_t now_ns)
{
    struct batch *batch = &source->collector.batch;
    pid_t expected = connected ? 0 : atomic_load(&source->expected);
    if (source->missed && (connected || (expected && expected != source->missed))) {
        coverage_limit_add_notice(batch, COVERAGE_LIMIT_ENDS, source->missed,
                                  connected ? "The tap has connected."
                                            : "The engine without a tap has ended.");
        source->missed = 0;
    }
    if (!expected || !source->expected_since_ns)
        source->expected_since_ns = expected ? now_ns : 0;
    if (expected && !source->missed && now_ns - source->expected_since_ns >= GRACE_NS) {
        source->missed = expected;
        coverage_limit_add_notice(batch, COVERAGE_LIMIT_BEGINS, expected,
                                  has_ring(expected) ? UNCONNECTED_SENTENCE : ABSENT_SENTENCE);
    }
}

static void read_taps(struct tap_source *source, bool stopping)
{
    int64_t now_ns = clock_timeline_ns();
    size_t working = 0, failed = 0;
    admit(source);
    for (struct tap *tap = source->taps; tap < source->taps + source->count; tap++) {
        receive(source, tap);
        tap->gone |= stopping;
        if (tap->reader.ring)
            read_ring(source, tap, now_ns);
        failed += tap->failed;
        working += tap->reader.ring && !tap->failed && !tap->gone;
    }
    tap_collector_finish(&source->collector,
                         failed    ? TAP_POLL_PARTIAL
                         : working ? TAP_POLL_GOES_ON
                                   : TAP_POLL_LAST,
                         working ? source->looked_ns : now_ns);
    source->looked_ns = now_ns;
    for (size_t i = source->count; i-- > 0;) {
        source->taps[i].failed &= !stopping; /* its limit stands to the recording's end */
        if (source->taps[i].gone)
            dismiss(source, i);
    }
    if (!stopping)
        note_absence(source, working + failed > 0, now_ns);
    if (!batch_is_empty(&source->collector.batch))
        source->sink->submit(source->sink, &source->collector.batch, NULL);
}

static int64_t tick(void *context)
{
    struct tap_source *source = context;
    if (source->count == 0) { /* most commands never have a tap, and should cause few wake-ups */
        struct pollfd wanted[] = {{source->listener, POLLIN, 0},
                                  {source->ticker.stop_fd, POLLIN, 0}};
        poll(wanted, COUNT_OF(wanted), 1000);
    }
    read_taps(source, false);
    return POLL_NS;
}

static void destroy(struct tap_source *source)
{
    if (source->listener >= 0)
        close(source->listener);
    tap_collector_free(&source->collector);
    free(source);
}

int tap_source_start(const char *address, struct sink *sink, struct tap_source **out,
                     struct error *err)
{
    struct tap_source *source = calloc(1, sizeof(*source));
    if (!source)
        return error_set(err, -ENOMEM, "no memory to listen for taps");
    source->ticker = (struct ticker){.tick = tick, .context = source};
    source->sink = sink;
    source->listener = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

    struct sockaddr_un name;
    socklen_t size = wire_address(address, &name);
    int rc = 0;
    if (source->listener < 0 || bind(source->listener, (struct sockaddr *)&name, size) < 0 ||
        listen(source->listener, TAPS_MAX) < 0)
        rc = error_set(err, -errno, "cannot listen for taps on %s: %s", address, strerror(errno));
    if (rc == 0 && !tap_collector_init(&source->collector, sink->series))
        rc = error_set(err, -ENOMEM, "no memory to listen for taps");
    if (rc == 0)
        rc = ticker_start(&source->ticker, "taps", err);
    if (rc < 0)
        destroy(source);
    else
        *out = source;
    return rc;
}

void tap_source_expect(struct tap_source *source, pid_t api_server)
{
    if (source)
        atomic_store(&source->expected, api_server);
}

void tap_source_stop(struct tap_source *source)
{
    if (!source)
        return;
    ticker_stop(&source->ticker);
    read_taps(source, true);
    destroy(source);
}
