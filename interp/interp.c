#include "interp/interp.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "interp/schedule.h"
#include "interp/threads.h"
#include "platform/platform.h"

enum { MAX_ISAS = 3, LEAST_FLAT_GRID = 8, LEAST_STACKS = 4, STACKS_PER_CORE = 2 };
enum { MERGED = WATCH_COUNT, PLAN_KINDS = MERGED + LOG2_MERGED_LANES }; /* one for each Watch, then for each height */

struct TlyPlanCache {
    const TlyFunc *func;
    Merger merger;
    Plan *_Atomic plans[MAX_ISAS][PLAN_KINDS];
};

static Plan *create_merged_plan(const TlyPlanCache *cache, const Isa *isa, unsigned height, TlyError *error) {
    Merger merger = cache->merger;
    merger.log2_programs = (uint8_t)height;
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
    Plan *made = kind >= MERGED ? create_merged_plan(cache, tly_runnable_isa(isa), kind - MERGED, error)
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

static bool is_line(const TlyLaunch *launch) { return launch->grid[1] == 1 && launch->grid[2] == 1; }

/* The log2 of how many of the first `programs` to run as one. */
static unsigned choose_height(const Merger *merger, const Plan *plain, const TlyLaunch *launch, uint64_t programs) {
    if (!merger->heights.most || launch->grid[0] > merger->most_programs || watch_of(launch) != UNOBSERVED) return 0;
    /* A stack may take long, so every core needs some. */
    uint64_t least = merger->log2_lanes ? LEAST_FLAT_GRID : TLY_MAX(LEAST_STACKS, STACKS_PER_CORE * tly_core_count());
    unsigned height = merger->heights.most;
    while (height && (programs >> height < least || (!is_line(launch) && launch->grid[0] & bit_run(0, height))))
        height--;
    if (height < merger->heights.least) return 0;
    return tly_hides_order(merger, launch) || tly_most_threads(plain, launch, programs) > 1 ? height : 0;
}

bool tly_interpret(TlyPlanCache *cache, const TlyLaunch *launch, TlyError *error) {
    unsigned isa = 0;
    for (const char *name; launch->isa && (name = tly_interp_isa_name(isa)) && strcmp(name, launch->isa) != 0;) isa++;
    if (isa && !tly_interp_isa_name(isa))
        return tly_fail(error, TLY_ERROR_ARGUMENT, NULL, "this machine cannot run the instruction set '%s'",
                        launch->isa);
    const Plan *plan = find_plan(cache, isa, watch_of(launch), error);
    uint64_t programs = (uint64_t)launch->grid[0] * launch->grid[1] * launch->grid[2];
    if (!plan || !programs) return plan;
    /* The last program of a flat kernel is the one that a mask cuts, or that strays without one. */
    uint64_t alike = programs - (cache->merger.log2_lanes && is_line(launch));
    unsigned height = choose_height(&cache->merger, plan, launch, alike);
    const Plan *merged = height ? find_plan(cache, isa, MERGED + height, error) : plan;
    uint64_t count = height ? alike >> height : 0;
    return merged && tly_schedule(merged, launch, 0, count, error) &&
           tly_schedule(plan, launch, count << height, programs, error);
}
