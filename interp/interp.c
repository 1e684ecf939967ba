#include "interp/interp.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "interp/schedule.h"
#include "platform/platform.h"

enum { MAX_ISAS = 3 };

struct TlyPlanCache {
    const TlyFunc *func;
    Plan *_Atomic plans[MAX_ISAS][WATCH_COUNT];
};

/* Two threads may both make a plan; one copy is then dropped. */
static const Plan *find_plan(TlyPlanCache *cache, unsigned isa, Watch watch, TlyError *error) {
    Plan *known = atomic_load(&cache->plans[isa][watch]);
    if (known) return known;
    Plan *made = tly_plan_create(cache->func, tly_runnable_isa(isa), watch, error);
    if (!made || atomic_compare_exchange_strong(&cache->plans[isa][watch], &known, made)) return made;
    tly_plan_destroy(made);
    return known;
}

TlyPlanCache *tly_plan_cache_create(const TlyFunc *func, TlyError *error) {
    TlyPlanCache *cache = calloc(1, sizeof *cache);
    if (cache)
        cache->func = func;
    else
        tly_fail_memory(error);
    return cache;
}

bool tly_plan_cache_prepare(TlyPlanCache *cache, TlyError *error) { return find_plan(cache, 0, UNOBSERVED, error); }

void tly_plan_cache_destroy(TlyPlanCache *cache) {
    for (unsigned isa = 0; cache && isa < MAX_ISAS; isa++)
        for (unsigned watch = 0; watch < WATCH_COUNT; watch++) tly_plan_destroy(cache->plans[isa][watch]);
    free(cache);
}

const char *tly_interp_isa_name(unsigned index) {
    const Isa *isa = tly_runnable_isa(index);
    return isa ? isa->name : NULL;
}

static Watch watch_of(const TlyLaunch *launch) {
    for (const TlyObserver *observer = launch->observer; observer; observer = observer->next)
        if (!observer->skips_regions) return OBSERVED;
    return launch->dense ? OBSERVED : launch->observer ? OBSERVED_OUTSIDE_REGIONS : UNOBSERVED;
}

bool tly_interpret(TlyPlanCache *cache, const TlyLaunch *launch, TlyError *error) {
    unsigned isa = 0;
    for (const char *name; launch->isa && (name = tly_interp_isa_name(isa)) && strcmp(name, launch->isa) != 0;) isa++;
    if (isa && !tly_interp_isa_name(isa))
        return tly_fail(error, TLY_ERROR_ARGUMENT, NULL, "this machine cannot run the instruction set '%s'",
                        launch->isa);
    const Plan *plan = find_plan(cache, isa, watch_of(launch), error);
    return plan && tly_schedule(plan, launch, error);
}
