/* Software pipelining for a GPU that cannot copy to shared memory in the background. */
#pragma once

#include "compiler/ir/ir.h"

/* Rewrites prepared IR so that each iteration of an innermost loop loads what the next will need, and carries it.
 * The loads are those that feed a dot, and each then comes right after its dot; or all, in a loop that has a num_stages
 * of its own, as far as the registers of `threads` threads allow. With fewer than two stages, nothing moves. */
bool tly_prefetch_loads(TlyModule *module, uint32_t num_stages, uint32_t threads, TlyError *error);
