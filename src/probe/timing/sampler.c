#include "probe/timing/sampler.h"

#include "probe/driver.h"
#include "probe/ring_writer.h"
#include "probe/state/threads.h"
#include "probe/timing/shortcuts.h"
#include "probe/timing/stamps.h"

/* What they are expected to cost, with cold caches. A launch stands for its own time, and at least
 * for as much as a sample costs. */
#define SAMPLE_NS 16000.0F
#define MARK_NS 6000.0F

#define LONGEST_MARK_INTERVAL_NS 1e12F
#define FUNDS_WAIT_NS (5 * MILLISECOND)

enum { FIRST_CALIBRATIONS = 8, CALIBRATION_STRIDE = 24, MAX_STRIDE = 4096 };

enum {
    FIRST_SAMPLES = 2, /* of a family; the very first runs cold */
    YOUNG_STRIDE = 32, /* about a step's layers, which would all give the same time */
};

#define NO_ACCOUNT ACCOUNTS

struct choice {
    enum account account; /* which pays for timing it, or NO_ACCOUNT */
    struct site *sites[2];
    uint32_t skipped; /* the launches after this one that need no decision */
};

/* A site is timed once it has shown that it repeats, or at once if its family is new as well. False
 * if it has had the samples that it needs to begin with. */
static bool choose_for_new_site(const struct work *work, struct choice *choice, uint32_t number)
{
    uint32_t samples = relaxed_get(&choice->sites[0]->samples);
    if (work->untimed || samples >= FIRST_SAMPLES || !budget_has_funds(ACCOUNT_LEARNING))
        return false;
    struct site *family = work->family ? site_get(work->family) : NULL;
    bool cold = !family || relaxed_get(&family->samples) < FIRST_SAMPLES;
    if (samples > 0 && !cold)
        return false;
    if (family)
        site_count(&family->launches);
    choice->sites[1] = family;
    choice->account = number > 0 || cold ? ACCOUNT_LEARNING : NO_ACCOUNT;
    return true;
}

static uint32_t routine_stride(const struct site *site)
{
    float typical_ns = (float)relaxed_get(&site->typical_ns);
    float chance =
        budget_share(ACCOUNT_ROUTINE) * (typical_ns > SAMPLE_NS ? typical_ns / SAMPLE_NS : 1);
    uint32_t stride = 1;
    while (stride < MAX_STRIDE && (float)stride * chance < 0.75F)
        stride *= 2;
    return stride;
}

/* A young site gets a sample each time its launches double. Its first steps may have been a
 * warm-up, and one grid of attention serves sequences of any length. */
static uint32_t young_stride(uint32_t stride, uint32_t number)
{
    while (stride > YOUNG_STRIDE && stride > number)
        stride /= 2;
    return stride;
}

static uint32_t next_pick(uint32_t key, uint32_t number, uint32_t routine)
{
    uint32_t stride = young_stride(routine, number);
    return site_next_pick(key, stride < routine && number < stride ? stride : number, stride);
}

static enum account find_payer(bool young)
{
    if (!young)
        return budget_has_funds(ACCOUNT_ROUTINE) ? ACCOUNT_ROUTINE : NO_ACCOUNT;
    if (budget_has_reserves(ACCOUNT_LEARNING))
        return ACCOUNT_LEARNING;
    return budget_has_reserves(ACCOUNT_ROUTINE) ? ACCOUNT_ROUTINE : NO_ACCOUNT;
}

static struct choice choose(const struct work *work, bool due)
{
    uint32_t key = work->launch.site;
    struct site *site = site_get(key);
    struct choice choice = {NO_ACCOUNT, {site, NULL}, 0};
    uint32_t number = site_count(&site->launches);
    /* A first launch may load the kernel, which can wait for the GPU and so for our gate. */
    if (work->launch.flags & WIRE_FIRST || choose_for_new_site(work, &choice, number))
        return choice;

    uint32_t stride = routine_stride(site);
    if (!work->untimed && (due || next_pick(key, number, stride) == number))
        choice.account = find_payer(young_stride(stride, number) < stride);
    choice.skipped = next_pick(key, number + 1, stride) - number - 1;
    return choice;
}

/* Times nothing, or an empty kernel, so that the recorder can take the stamps' own time away. */
static void calibrate(const struct target *target, enum wire_type type, enum account account)
{
    struct sample sample;
    if (!sample_begin(&sample, target))
        return;
    struct wire_record record = target_record(target, type, 0);
    bool launched =
        type == WIRE_EMPTY_PAIR || driver.launch(target->stream->context->empty_kernel, 1, 1, 1, 1,
                                                 1, 1, 0, target->handle, NULL, NULL) == CU_OK;
    int64_t cost_ns = sample_end(&sample, target, launched ? &record : NULL, (struct site *[2]){0});
    budget_charge(account, record.device, cost_ns);
}

static void keep_calibrated(const struct target *target, enum account account)
{
    uint32_t number = site_count(&target->stream->context->samples);
    int rounds = number == 0 ? FIRST_CALIBRATIONS : number % CALIBRATION_STRIDE == 0;
    for (int round = 0; round < rounds; round++) {
        calibrate(target, WIRE_EMPTY_PAIR, account);
        calibrate(target, WIRE_EMPTY_KERNEL, account);
    }
}

static void note_kernel(struct stream *stream)
{
    if (!relaxed_get(&stream->has_kernels)) {
        relaxed_set(&stream->has_kernels, true);
        relaxed_set(&stream->context->has_kernels, true);
    }
}

static __attribute__((noinline)) bool launch_timed(struct call *call, const struct target *target,
                                                   struct wire_record *record,
                                                   const struct choice *choice, cu_result *rc)
{
    struct sample sample;
    keep_calibrated(target, choice->account);
    if (!sample_begin(&sample, target))
        return false;
    *rc = call_driver(call);
    int64_t cost_ns = sample_end(&sample, target, *rc == CU_OK ? record : NULL, choice->sites);
    budget_charge(choice->account, record->device, cost_ns);
    for (int i = 0; i < 2 && choice->sites[i]; i++)
        site_count(&choice->sites[i]->samples);
    return true;
}

static cu_result launch_untimed(struct call *call, const struct target *target,
                                const struct work *work, struct wire_record *record)
{
    cu_result rc = call_driver(call);
    if (rc != CU_OK)
        return rc;
    record->time_ns = work->launched_ns ? work->launched_ns : now_ns();
    ring_push(record);
    if (work->launch.flags & WIRE_FIRST && budget_has_funds(ACCOUNT_LEARNING))
        stamps_mark(target, ACCOUNT_LEARNING); /* it may be long, and the only one */
    return rc;
}

cu_result sampler_launch(struct call *call, const struct target *target, const struct work *work)
{
    struct wire_record record = target_record(target, work->type, 0);
    record.launch = work->launch;
    thread_note_launch(record.device);
    if (work->trace) {
        thread_extend_history(work->trace);
        note_kernel(target->stream);
    }

    cu_result rc;
    struct choice choice = choose(work, this_thread.route.due);
    if (choice.account == NO_ACCOUNT || !launch_timed(call, target, &record, &choice, &rc))
        rc = launch_untimed(call, target, work, &record);
    if (rc == CU_OK && target->steady && choice.skipped && !work->watched)
        shortcut_leave(&record, work->trace, choice.skipped);
    else
        shortcut_remove();
    return rc;
}

static int64_t mark_interval_ns(void)
{
    float interval_ns = MARK_NS / budget_share(ACCOUNT_MARKS);
    return (int64_t)(interval_ns < LONGEST_MARK_INTERVAL_NS ? interval_ns
                                                            : LONGEST_MARK_INTERVAL_NS);
}

void sampler_end_run(const struct target *target)
{
    struct stream *stream = target->stream;
    if (!this_thread.unmarked || !relaxed_get(&stream->has_kernels))
        return;
    int64_t time_ns = now_ns();
    if (!budget_has_funds(ACCOUNT_MARKS)) {
        this_thread.mark_due_ns = time_ns + FUNDS_WAIT_NS;
        return;
    }
    if (time_ns >= relaxed_get(&stream->marked_ns) + mark_interval_ns())
        stamps_mark(target, ACCOUNT_MARKS);
    this_thread.mark_due_ns = relaxed_get(&stream->marked_ns) + mark_interval_ns();
}
