#include "interp/interp.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "interp/schedule.h"
#include "interp/threads.h"
#include "platform/platform.h"

enum { MAX_ISAS = 3, LEAST_MERGED_GRID = 8, STACKS_PER_CORE = 2 };
enum { MERGED = WATCH_COUNT, PLAN_KINDS }; /* after one for each Watch */

struct TlyPlanCache {
    const TlyFunc *func;
    Merger merger;
    Plan *_Atomic plans[MAX_ISAS][PLAN_KINDS];
};

static Plan *create_merged_plan(const TlyPlanCache *cache, const Isa *isa, TlyError *error) {
    Merger merger = cache->merger;
    TlyModule *module = tly_merge_programs(cache->func, &merger, error);
    Plan *plan = module ? tly_plan_create(module->funcs, isa, UNOBSERVED, error) : NULL;
    if (plan) {
        plan->merged = module;
        plan->merger = merger;
        return plan;
    }
    error->loc = NULL;
    tly_module_destroy(module);
    return NULL;
}

/* Two threads may both make a plan; one copy is then dropped. */
static const Plan *find_plan(TlyPlanCache *cache, unsigned isa, unsigned kind, TlyError *error) {
    Plan *known = atomic_load(&cache->plans[isa][kind]);
    if (known) return known;
    Plan *made = kind == MERGED ? create_merged_plan(cache, tly_runnable_isa(isa), error)
                                : tly_plan_create(cache->func, tly_runnable_isa(isa), kind, error);
    if (!made || atomic_compare_exchange_strong(&cache->plans[isa][kind], &known, made)) return made;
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

bool tly_plan_cache_prepare(TlyPlanCache *cache, TlyError *error) {
    cache->merger = tly_find_merger(cache->func, error);
    return !error->kind && find_plan(cache, 0, UNOBSERVED, error);
}

void tly_plan_cache_destroy(TlyPlanCache *cache) {
    for (unsigned isa = 0; cache && isa < MAX_ISAS; isa++)
        for (unsigned kind = 0; kind < PLAN_KINDS; kind++) tly_plan_destroy(cache->plans[isa][kind]);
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

/* How many merged programs to run. The plain plan takes those that follow. */
static uint64_t count_merged(Merger merger, const TlyLaunch *launch, uint64_t programs) {
    uint32_t extent = launch->grid[0];
    bool is_flat = merger.log2_lanes, is_line = extent == programs;
    if (!merger.log2_programs || !programs || extent > merger.most_programs ||
        (!is_line && extent & bit_run(0, merger.log2_programs)))
        return 0;
    /* The last program of a flat kernel is the one that a mask cuts, or that strays without one. */
    uint64_t merged = (programs - (is_flat && is_line)) >> merger.log2_programs;
    if (merged < LEAST_MERGED_GRID || watch_of(launch) != UNOBSERVED) return 0;
    /* A stack may take long, so every core needs some. Cores, not threads: their number must change no result. */
    return is_flat || merged >= STACKS_PER_CORE * (uint64_t)tly_core_count() ? merged : 0;
}

bool tly_interpret(TlyPlanCache *cache, const TlyLaunch *launch, TlyError *error) {
    unsigned isa = 0;
    for (const char *name; launch->isa && (name = tly_interp_isa_name(isa)) && strcmp(name, launch->isa) != 0;) isa++;
    if (isa && !tly_interp_isa_name(isa))
        return tly_fail(error, TLY_ERROR_ARGUMENT, NULL, "this machine cannot run the instruction set '%s'",
                        launch->isa);
    uint64_t programs = (uint64_t)launch->grid[0] * launch->grid[1] * launch->grid[2],
             merged = count_merged(cache->merger, launch, programs);
    const Plan *plan = find_plan(cache, isa, watch_of(launch), error),
               *first = plan && merged ? find_plan(cache, isa, MERGED, error) : plan;
    return first && tly_schedule(first, launch, 0, merged, error) &&
           tly_schedule(plan, launch, merged << cache->merger.log2_programs, programs, error);
}
