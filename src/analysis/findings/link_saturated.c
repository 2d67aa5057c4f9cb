/* NVLink or PCIe carried about as much as it can. Protocol overhead keeps a full link well short of
 * its nominal capacity. */
#include "analysis/findings/findings.h"

#define FULL_LOAD 0.7

static const struct link {
    enum metric sent;
    const char *name, *signal, *advice;
} links[] = {
    {METRIC_GPU_NVLINK_TX, "NVLink", "nvlink_load",
     "Send less between GPUs: fewer tokens in a step, or a lower tensor or expert parallelism. "
     "Check with 'nvidia-smi nvlink -s' that no link is down."},
    {METRIC_GPU_PCIE_TX, "PCIe", "pcie_load",
     "Look for KV cache offloading, adapter loads or collectives that do not use NVLink. Check "
     "with 'nvidia-smi -q' that the link has its full width and generation."},
};

static struct mean is_full(const struct aggregate *aggregate, const struct explain_measure *measure)
{
    struct mean load = link_load(aggregate, measure);
    return vote(load.weight > 0, mean_value(load) >= FULL_LOAD);
}

static void report(struct explain_context *context, const struct link *link, struct change *change)
{
    struct finding *finding = finding_open(context, FINDING_LINK_SATURATED, CATEGORIES, change);
    if (!finding)
        return;
    struct explain_measure load = {link_load, link->sent, 0};
    struct evidence evidence = {link->signal, "ratio",
                                change->changed ? change_before(change, load) : NAN,
                                change_after(change, load), ""};
    double capacity = aggregate_quantity(&change->after, link->sent + 2);
    finding_summary(finding, "%s is at %s of its capacity", link->name,
                    format_percent(evidence.after).text);
    finding_evidence(finding, evidence, "it carries %s a second of at most %s",
                     format_bytes(evidence.after * capacity).text, format_bytes(capacity).text);
    finding_action(finding, "%s", link->advice);
    finding_close(context, finding, change);
}

static void find(struct explain_context *context, const struct subject *subject)
{
    for (const struct link *link = links; link < links + COUNT_OF(links); link++) {
        struct episodes episodes = find_episodes(
            context, subject, (struct explain_measure){is_full, link->sent, 0}, LEAST_EPISODE_NS);
        for (struct change change; episodes_next(context, &episodes, &change);)
            report(context, link, &change);
    }
}

const struct finding_type link_saturated_finding = {
    .name = "link_saturated",
    .reach = EACH_GPU,
    .severity = SEVERITY_WARNING,
    .effects = OF(CATEGORY_GREW) | OF(QUEUEING),
    .rests_on_readings = true,
    .find = find,
};
