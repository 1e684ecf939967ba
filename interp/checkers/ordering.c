/* Happens-before. An atomic that releases leaves its program's clock at its address, and one that acquires takes in
 * the clock that it finds there. An atomic that changes nothing releases nothing, since no other program can tell
 * that it ran. */
#include "interp/checkers/checkers.h"

bool tly_atomic_changed(Moment *moment, const void *old_values, size_t lane) {
    const TlyFootprint *footprint = &moment->footprint;
    return !old_values || read_lane(old_values, lane, footprint->size) !=
                              read_lane(memory_at(footprint->addresses[lane]), 0, footprint->size);
}

/* What assembly does with memory is not seen. So in a kernel with fences, each of them and each atomic both
 * acquires and releases one clock: this hides some races, and invents none. */
static void meet_fences(Moment *moment) {
    TlySanitizer *sanitizer = moment->sanitizer;
    Running *running = moment->running;
    tly_clock_join(&sanitizer->clocks, &running->clock, sanitizer->fenced);
    tly_clock_advance(&sanitizer->clocks, &running->clock, running->index, running->time);
    tly_clock_assign(&sanitizer->clocks, &sanitizer->fenced, running->clock);
}

void tly_order_fence(Moment *moment) {
    if (!tly_is_fence(moment->op)) return;
    meet_fences(moment);
    moment->running->barrier_time = moment->running->time;
}

void tly_order_acquire(Moment *moment) {
    TlySanitizer *sanitizer = moment->sanitizer;
    bool acquires = tly_acquires(&sanitizer->survey, moment->op);
    if (sanitizer->survey.has_fences && (acquires || tly_releases(&sanitizer->survey, moment->op))) meet_fences(moment);
    if (!acquires || !sanitizer->released.count) return;
    const TlyFootprint *footprint = tly_footprint(moment);
    for (size_t lane = 0; lane < footprint->lanes; lane++)
        if (is_live(footprint, lane))
            tly_clock_join(&sanitizer->clocks, &moment->running->clock,
                           tly_map_find(&sanitizer->released, footprint->addresses[lane], 0));
}

void tly_order_release(Moment *moment) {
    TlySanitizer *sanitizer = moment->sanitizer;
    const Survey *survey = &sanitizer->survey;
    const TlyOp *op = moment->op;
    Running *running = moment->running;
    /* One thread runs a scalar atomic, and hands its result to the others across a barrier. */
    if (op->result_count && !op->results[0]->type.rank && survey->is_used[op->results[0]->id])
        running->barrier_time = running->time;
    if (survey->has_fences || !tly_releases(survey, op) || !has_role(survey, origin_of(moment), ACQUIRED)) return;

    const TlyFootprint *footprint = tly_footprint(moment);
    const void *old_values = tly_program_lanes(moment->program, op->results[0]);
    bool has_acquired = tly_acquires(survey, op), has_advanced = false;
    for (size_t lane = 0; lane < footprint->lanes; lane++) {
        if (!is_live(footprint, lane) || !tly_atomic_changed(moment, old_values, lane)) continue;
        Clock **released = (Clock **)tly_check_place(sanitizer, &sanitizer->released, footprint->addresses[lane], 0);
        if (!released) return;
        if (!has_advanced) tly_clock_advance(&sanitizer->clocks, &running->clock, running->index, running->time);
        has_advanced = true;
        (has_acquired ? tly_clock_assign : tly_clock_join)(&sanitizer->clocks, released, running->clock);
    }
}
