/* Limits of the data that stand until further notice: a pause, or a GPU process out of the probe's
 * reach. The store has an event where each begins and ends, and none in between. */
#pragma once

#include "analysis/scope.h"

/* The recorder's notices. One with such a code begins or ends the limit of its pid, which is 0 for
 * a pause. An EVENT_NOT_RECORDED begins one too. */
#define RECORDER_NOTICE_SUBJECT "recorder"
enum { STANDING_BEGINS = 1, STANDING_ENDS };

/* Visits the events that began the limits which stand at the window's start, oldest first. */
int standing_read(const struct scope *scope, event_visitor *visit, void *context,
                  struct error *err);
