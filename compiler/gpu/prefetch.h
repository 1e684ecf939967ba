/* Software pipelining through registers. */
#pragma once

#include "compiler/gpu/target.h"

/* Rewrites prepared IR so that each iteration of an innermost loop loads what the next will need, and carries it.
 * The loads are those that feed a dot, and each then comes right after its dot; or all, in a loop that has a num_stages
 * of its own, as far as the registers allow. A target that copies those in the background instead carries the indices
 * that they gather by, so that no copy waits for its addresses. With fewer than two stages, nothing moves. */
bool tly_prefetch_loads(TlyModule *module, const TlyGpuTarget *target, const TlyGpuOptions *options, TlyError *error);
