/* Writing a finding. */
#pragma once

#include <math.h>

#include "analysis/explain/change.h"
#include "analysis/explain/pauses.h"
#include "base/format.h"

#define PRINTS(at) __attribute__((format(printf, (at), (at) + 1)))

/* Starts a finding for a change, which it refines. Gives NULL if there is nothing more to write:
 * the same was found at that moment on another GPU, which now counts this one too. The finding
 * lasts until the next one is started. */
struct finding *finding_open(struct explain_context *context, enum finding_kind kind,
                             enum category category, struct change *change);

/* Adds what every other signal says about the change. */
void finding_close(struct explain_context *context, struct finding *finding,
                   const struct change *change);

PRINTS(2) void finding_summary(struct finding *finding, const char *format, ...);
PRINTS(2) void finding_action(struct finding *finding, const char *format, ...);
PRINTS(2) void finding_ruled_out(struct finding *finding, const char *format, ...);

/* Evidence in words alone, and with figures. */
PRINTS(3) void finding_remark(struct finding *finding, const char *signal, const char *format, ...);
PRINTS(3)
void finding_evidence(struct finding *finding, struct evidence figures, const char *format, ...);

/* Dates each pause of a group, and takes their sum for the time lost. */
void finding_list_pauses(struct finding *finding, const struct pause_group *group);

/* The first finding so far of these kinds that covers most of the window and concerns the subject's
 * engine, or NULL. */
const struct finding *finding_during(const struct explain_context *context, uint64_t kinds,
                                     const struct subject *subject, struct window window);

/* Whether that finding lists this pause, or has more than it can list. */
bool finding_has_pause(const struct explain_context *context, uint64_t kinds,
                       const struct subject *subject, struct window pause);

/* "rank 3 on node-7", "GPU 1" or "recording 01ab": as little as tells the subject from the rest. */
struct formatted subject_name(const struct explain_context *context, const struct subject *subject);

/* A kernel's short name. */
struct formatted kernel_name(const struct explain_context *context, const char *name);
