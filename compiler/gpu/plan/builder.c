/* Makes tiles, buffers and steps. */
#include "compiler/gpu/plan/planner.h"

enum { MAX_TILE_REGISTERS = 1 << 13, MAX_KERNEL_REGISTERS = 1 << 22 };

void *tly_plan_alloc(Planner *planner, size_t count, size_t size) {
    void *memory = has_failed(planner) ? NULL : tly_arena_alloc(planner->arena, count, size);
    if (!memory) tly_fail_memory(planner->error);
    return memory;
}

Held *tly_new_held(Planner *planner, TlyType type, const Layout *layout) {
    uint32_t count = register_count(layout);
    const TlyLoc *loc = planner->op ? planner->op->loc : NULL;
    if (count > MAX_TILE_REGISTERS)
        tly_fail(planner->error, TLY_ERROR_LIMIT, loc,
                 "each thread would hold %u lanes of %s, and the limit is %d; use smaller blocks or more warps", count,
                 tly_type_text(type).text, MAX_TILE_REGISTERS);
    if ((planner->register_total += count) > MAX_KERNEL_REGISTERS)
        tly_fail(planner->error, TLY_ERROR_LIMIT, loc,
                 "each thread would compute more than %d values; use smaller blocks, more warps, or range() in place "
                 "of a long static_range()",
                 MAX_KERNEL_REGISTERS);
    Held *held = PLAN_NEW(planner, Held, 1);
    TlyReg *registers = PLAN_NEW(planner, TlyReg, count);
    if (!held || !registers) return NULL;
    *held = (Held){planner->held_count++, type, .layout = *layout, .registers = registers};
    return held;
}

Held *tly_new_shared(Planner *planner, TlyType type, const LinearMap *offsets, uint32_t alignment) {
    Held *held = PLAN_NEW(planner, Held, 1);
    Buffer *buffer = PLAN_NEW(planner, Buffer, 1);
    if (!held || !buffer) return NULL;
    uint32_t bytes = TLY_MAX(2 * highest_bit(tly_map_reach(offsets)), tly_elem_size(type.elem));
    *buffer = (Buffer){planner->buffer_count++, bytes, TLY_MIN(alignment, bytes), .next = planner->kernel->buffers};
    planner->kernel->buffers = buffer;
    *held = (Held){planner->held_count++, type, buffer, .offsets = *offsets};
    return held;
}

Step *tly_new_step(Planner *planner, StepKind kind, uint32_t in_count, uint32_t out_count) {
    Step *step = PLAN_NEW(planner, Step, 1);
    Held **tiles = PLAN_NEW(planner, Held *, (size_t)in_count + out_count);
    if (!step || !tiles) return NULL;
    *step = (Step){kind, planner->op, in_count, out_count, tiles, tiles + in_count};
    return step;
}

void tly_insert_step(Block *block, Step *after, Step *step) {
    step->previous = after;
    step->next = after ? after->next : block->first;
    *(after ? &after->next : &block->first) = step;
    *(step->next ? &step->next->previous : &block->last) = step;
}

void tly_append_step(Planner *planner, Step *step) {
    if (!has_failed(planner)) tly_insert_step(planner->block, planner->block->last, step);
}

Step *tly_add_step(Planner *planner, StepKind kind, Held *in, Held *out) {
    Step *step = tly_new_step(planner, kind, 1, 1);
    if (!step) return NULL;
    step->in[0] = in;
    step->out[0] = out;
    tly_append_step(planner, step);
    return step;
}

void tly_define(Planner *planner, const TlyValue *value, Held *held) {
    if (has_failed(planner)) return;
    Held **end = &info_of(planner, value)->copies;
    while (*end) end = &(*end)->next_copy;
    *end = held;
}
