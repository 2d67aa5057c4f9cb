/* Tells at little cost that a name is no hook's. CUTLASS looks up a function of the driver several
 * times for each launch, and comparing that with every hook's name would take microseconds. */
#pragma once

#include "probe/hooks/call.h"

/* False only if `name` is the name of none of them. The table must be the
 * same in every call. */
bool may_name_a_hook(const char *name, const struct hook *hooks, int count);
