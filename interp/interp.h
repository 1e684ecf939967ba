/* The interpreter, as the runtime sees it. */
#pragma once

#include "launch/launch.h"

/* The plans of one inlined, verified function: one for each instruction set, with and without an observer. */
typedef struct TlyPlanCache TlyPlanCache;

/* `func` must outlive the cache. */
TlyPlanCache *tly_plan_cache_create(const TlyFunc *func, TlyError *error);
/* Makes the usual plan now, so that what cannot run is refused before any launch. Only after this are programs
 * merged. */
bool tly_plan_cache_prepare(TlyPlanCache *cache, TlyError *error);
void tly_plan_cache_destroy(TlyPlanCache *cache);

bool tly_interpret(TlyPlanCache *cache, const TlyLaunch *launch, TlyError *error);
const char *tly_interp_isa_name(unsigned index);
