/* Tells more work from slower work: what decode steps took before a change, at the load that they
 * have in it. */
#pragma once

#include "analysis/explain/change.h"

/* The rises of a category's time in decode steps. `test.least_growth` is a share of a step. */
struct episodes find_decode_rises(struct explain_context *context, const struct subject *subject,
                                  int category, struct rise_test test);

/* The rises of the same time, divided by the batch. */
struct episodes find_rises_by_request(struct explain_context *context,
                                      const struct episodes *by_step);

/* Where answers are long, the batch swells and shrinks over many seconds, and a rise that follows a
 * swell merges with it. This moves the start to that of one of the rises by request. */
void load_date_by_request(struct explain_context *context, struct episodes rises,
                          struct change *change);

/* Calm earlier time with at least about the change's batch: all of `before`, if the batch did not
 * grow or is not known. False if the engine had no such batch before. */
bool load_alike_before(const struct explain_context *context, const struct change *change,
                       struct aggregate *out);

/* How many times more tokens are decoded in a second than before. Slower steps make the batch
 * larger too, but leave this as it was. NaN if it is not known. */
double load_throughput_ratio(const struct change *change);

/* How many times as much of the KV cache each running request holds. NaN if it is not known. */
double load_context_ratio(const struct change *change);
#define LONGER_CONTEXTS 1.3

/* Whether its measure only followed the tokens in the KV cache, those of each request grew within
 * chance, and steps are not much slower. Among few and long requests, chance reaches far. */
bool load_contexts_by_chance(const struct change *change);

/* Whether steps took much longer for seconds, and decoded little more. No burst of traffic does
 * that, so it is a change however often it comes. */
bool load_slowed_without_gain(const struct change *change);

/* Whether its measure had risen beyond the batch in the first moments. Slower steps soon make the
 * batch larger, which then hides that load was not the cause. */
bool load_slowed_at_once(struct explain_context *context, const struct change *change);
