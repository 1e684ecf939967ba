#pragma once

#include "interp/plan.h"

/* Runs every program of a launch. */
bool tly_schedule(const Plan *plan, const TlyLaunch *launch, TlyError *error);
