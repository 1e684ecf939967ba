#pragma once

#include "interp/plan.h"

/* Runs the programs whose indices are in [first, end). */
bool tly_schedule(const Plan *plan, const TlyLaunch *launch, uint64_t first, uint64_t end, TlyError *error);
