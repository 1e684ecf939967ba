/* A guess at a plan's need for registers: the most bytes of data that are live at once in a thread. Addresses and masks
 * are left out, since code generators recompute them. */
#include "compiler/gpu/plan/planner.h"

typedef struct {
    const Held *owner; /* of its registers, if they count */
    uint32_t born, last_use;
    const Step *outlives; /* the last loop that it must last to the end of */
} Life;

typedef struct {
    Life *lives;
    uint32_t now, depth;
    struct {
        uint32_t begin;
        const Step *step;
    } loops[TLY_MAX_NESTING + 2];
} Clock;

static void define(Clock *clock, const Held *tile, bool counts) {
    if (!tile->buffer) clock->lives[tile->id] = (Life){counts ? tile : NULL, clock->now, clock->now};
}

static void use(Clock *clock, const Held *tile) {
    const Held *owner = tile && !tile->buffer ? clock->lives[tile->id].owner : NULL;
    if (!owner) return;
    Life *life = &clock->lives[owner->id];
    life->last_use = clock->now;
    for (uint32_t i = clock->depth; i-- > 0 && clock->loops[i].begin > life->born;)
        life->outlives = clock->loops[i].step;
}

static void find_lives(Clock *clock, const Block *block) {
    clock->now++;
    for (uint32_t i = 0; i < block->arg_count; i++)
        define(clock, block->args[i], tly_elem_is_float(block->args[i]->type.elem));
    for (Step *step = block->first; step; step = step->next) {
        clock->now++;
        for (uint32_t i = 0; i < step->in_count; i++) use(clock, step->in[i]);
        if (is_loop(step)) {
            clock->loops[clock->depth].begin = clock->now;
            clock->loops[clock->depth++].step = step;
        }
        for (unsigned i = 0; i < 2; i++)
            if (step->regions[i]) find_lives(clock, step->regions[i]);
        clock->depth -= is_loop(step);
        step->end = clock->now;
        for (uint32_t i = 0; i < step->out_count; i++) {
            const Held *tile = step->out[i];
            define(clock, tile, step->in_count && (tly_elem_is_float(tile->type.elem) || step->kind == STEP_MULTIPLY));
            /* A widened tile can be made piece by piece, where it is used. */
            if (step->kind == STEP_VIEW || is_step_of(step, TLY_OP_EXTF))
                clock->lives[tile->id].owner = clock->lives[step->in[0]->id].owner;
        }
    }
}

uint32_t tly_estimate_registers(Planner *planner) {
    Clock clock = {PLAN_NEW(planner, Life, planner->held_count)};
    if (clock.lives) find_lives(&clock, planner->kernel->body);
    int64_t *changes = PLAN_NEW(planner, int64_t, (size_t)clock.now + 1), live = 0, most = 0;
    if (!clock.lives || !changes) return 0;
    for (uint32_t i = 0; i < planner->held_count; i++) {
        const Life *life = &clock.lives[i];
        if (!life->owner || life->owner->id != i) continue;
        int64_t bytes = (int64_t)register_count(&life->owner->layout) * tly_elem_size(life->owner->type.elem);
        changes[life->born] += bytes;
        changes[life->outlives ? TLY_MAX(life->last_use, life->outlives->end) : life->last_use] -= bytes;
    }
    for (uint32_t time = 0; time <= clock.now; time++) {
        live += changes[time];
        most = TLY_MAX(most, live);
    }
    return (uint32_t)(most / (int64_t)sizeof(uint32_t));
}

bool tly_waits_on_many_loads(const Block *block, bool is_repeated) {
    enum { MANY_LOADS = 4 };
    for (const Step *step = block ? block->first : NULL; step; step = step->next) {
        if (is_repeated && is_step_of(step, TLY_OP_LOAD) &&
            register_count(&step->out[0]->layout) >> bit_count(step->bits) >= MANY_LOADS)
            return true;
        for (unsigned i = 0; i < 2; i++)
            if (tly_waits_on_many_loads(step->regions[i], is_repeated || is_loop(step))) return true;
    }
    return false;
}
