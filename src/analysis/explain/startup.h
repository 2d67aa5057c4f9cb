/* When a recorded process had finished starting: loading, compiling, capturing graphs and warming
 * up look like every fault there is, and sampled times need a second to settle. */
#pragma once

#include "analysis/explain/context.h"

#define LEAST_STARTUP_NS (3 * NS_PER_S) /* a shorter one is part of a short run */
#define LONGEST_STARTUP_NS (30 * NS_PER_MIN)
#define STARTUP_END_FACT "startup_until" /* only bundles have it */

/* Sets each subject's steady_ns: past the window's end if start-up is not over by then. It stays 0
 * if start-up is not in the scope's window. */
void startup_mark(struct explain_context *context, struct scope_data *data);

/* When the start-up that the asked window begins with ended, on its last GPU; 0 if it begins later
 * or ends sooner. */
int64_t startup_end_ns(const struct scope_data *data);

/* The same for a scope, but 0 too if that start-up is short or outlasts the window. */
int startup_read_end(const struct scope *scope, int64_t *end_ns, struct error *err);

/* Goes by every start-up in the asked window, a restart's too. */
struct serving_times startup_serving_times(const struct scope_data *data);

/* For a bundle of this scope of one recording, whose window leaves out the recording's start: adds
 * a fact by which startup_mark() finds the same end there. */
int startup_note_end(const struct scope *scope, struct labels *facts, struct error *err);
