/* Turns a kernel into steps: what runs each op, and which values die with it. */
#include "conformance/bounds/evaluator.h"

typedef struct {
    TlyBounds *bounds;
    TlyError *error;
    Step **last_use; /* by value id: a step of the block that defines it */
    Step *enclosing[TLY_MAX_NESTING + 1];
    uint32_t site_count;
} Planner;

static bool (*const runners[TLY_FORM_YIELD + 1])(Evaluator *, const Step *) = {
    [TLY_FORM_INLINE_ASM] = tly_bounds_step_assembly,
    [TLY_FORM_PYTHON] = tly_bounds_step_python,
    [TLY_FORM_CONSTANT] = tly_bounds_step_make,
    [TLY_FORM_POISON] = tly_bounds_step_make,
    [TLY_FORM_GRID] = tly_bounds_step_make,
    [TLY_FORM_MAKE_RANGE] = tly_bounds_step_make,
    [TLY_FORM_SPLAT] = tly_bounds_step_move,
    [TLY_FORM_UNSPLAT] = tly_bounds_step_move,
    [TLY_FORM_EXPAND_DIMS] = tly_bounds_step_move,
    [TLY_FORM_BROADCAST] = tly_bounds_step_move,
    [TLY_FORM_RESHAPE] = tly_bounds_step_move,
    [TLY_FORM_TRANS] = tly_bounds_step_move,
    [TLY_FORM_JOIN] = tly_bounds_step_move,
    [TLY_FORM_SPLIT] = tly_bounds_step_move,
    [TLY_FORM_CAT] = tly_bounds_step_move,
    [TLY_FORM_GATHER] = tly_bounds_step_gather,
    [TLY_FORM_HISTOGRAM] = tly_bounds_step_histogram,
    [TLY_FORM_DOT] = tly_bounds_step_dot,
    [TLY_FORM_DOT_SCALED] = tly_bounds_step_dot_scaled,
    [TLY_FORM_REDUCE] = tly_bounds_step_combine,
    [TLY_FORM_SCAN] = tly_bounds_step_combine,
    [TLY_FORM_MAP] = tly_bounds_step_map,
    [TLY_FORM_LOAD] = tly_bounds_step_access,
    [TLY_FORM_STORE] = tly_bounds_step_access,
    [TLY_FORM_ATOMIC_RMW] = tly_bounds_step_access,
    [TLY_FORM_ATOMIC_CAS] = tly_bounds_step_access,
    [TLY_FORM_MAKE_DESCRIPTOR] = tly_bounds_step_make_descriptor,
    [TLY_FORM_DESCRIPTOR_LOAD] = tly_bounds_step_descriptor_access,
    [TLY_FORM_DESCRIPTOR_STORE] = tly_bounds_step_descriptor_access,
    [TLY_FORM_DESCRIPTOR_GATHER] = tly_bounds_step_descriptor_access,
    [TLY_FORM_DESCRIPTOR_SCATTER] = tly_bounds_step_descriptor_access,
    [TLY_FORM_ASSERT] = tly_bounds_step_assert,
    [TLY_FORM_IF] = tly_bounds_step_if,
    [TLY_FORM_FOR] = tly_bounds_step_for,
    [TLY_FORM_WHILE] = tly_bounds_step_while,
};

static bool select_step(Planner *planner, Step *step) {
    TlyBounds *bounds = planner->bounds;
    const TlyOp *op = step->op;
    step->accuracy = tly_bounds_accuracy(op);
    if (step->accuracy) step->run = tly_bounds_step_lanewise;
    if (tly_op_has(op, TLY_WRITES) || op->code == TLY_OP_INLINE_ASM) {
        /* Site 0 stands for all those that there is no room to tell apart. */
        step->site = planner->site_count < UINT16_MAX ? ++planner->site_count : 0;
        if (step->site) bounds->sites[step->site] = op;
    }
    if (op->code == TLY_OP_JOIN) bounds->narrowest_load = 0;
    if (tly_op_has(op, TLY_READS) && op->result_count && op->results[0]->type.rank > 1)
        bounds->narrowest_load = TLY_MIN(bounds->narrowest_load, tly_elem_bits(op->results[0]->type.elem));
    if (op->code == TLY_OP_EXTERN) return (step->extern_fn = tly_libdevice_find(op, bounds->isa->name, planner->error));
    if (op->code == TLY_OP_INLINE_ASM) return (step->ptx = tly_ptx_parse(op, &bounds->module->arena, planner->error));
    if (tly_op_has(op, TLY_LANEWISE)) step->lanewise = tly_lanewise(bounds->isa, tly_lane_op(op));
    return true;
}

/* What a terminator names, and a block's arguments, are read after the block has run, so they stay. */
static void note_uses(Planner *planner, const TlyOp *op, unsigned depth) {
    for (uint32_t i = 0; i < op->operand_count; i++) {
        const TlyValue *value = op->operands[i];
        if (!value) continue;
        planner->bounds->is_used[value->id] = true;
        if (!value->op) continue;
        unsigned level = depth;
        for (const TlyOp *user = op; user->parent != value->op->parent; user = user->parent->parent) level--;
        planner->last_use[value->id] = planner->enclosing[level];
    }
}

static bool plan_block(Planner *planner, const TlyBlock *block, unsigned depth, Step **link) {
    for (const TlyOp *op = block->first; op; op = op->next) {
        bool (*run)(Evaluator *, const Step *) =
            tly_op_has(op, TLY_LANEWISE) ? tly_bounds_step_lanewise : runners[tly_ops[op->code].form];
        planner->enclosing[depth] = NULL;
        if (op == block->last) note_uses(planner, op, depth);
        if (!run) continue;
        Step *step = planner->enclosing[depth] = *link = TLY_NEW(&planner->bounds->module->arena, Step, 1);
        if (!step) return tly_fail_memory(planner->error);
        *step = (Step){run, op};
        link = &step->next;
        note_uses(planner, op, depth);
        for (uint32_t i = 0; i < op->result_count; i++) planner->last_use[op->results[i]->id] = step;
        if (!select_step(planner, step)) return false;
        for (uint32_t i = 0; i < op->region_count; i++)
            if (!plan_block(planner, op->regions[i], depth + 1, &step->regions[i])) return false;
    }
    for (const TlyOp *op = block->first; op; op = op->next)
        for (uint32_t i = 0; i < op->result_count; i++) {
            Step *last = planner->last_use[op->results[i]->id];
            if (!last) continue;
            planner->bounds->next_dying[op->results[i]->id] = last->dying;
            last->dying = op->results[i];
        }
    return true;
}

bool tly_bounds_plan(TlyBounds *bounds, TlyError *error) {
    const TlyFunc *func = bounds->module->funcs;
    TlyArena *arena = &bounds->module->arena;
    Planner planner = {bounds, error, TLY_NEW(arena, Step *, func->value_count)};
    bounds->next_dying = TLY_NEW(arena, const TlyValue *, func->value_count);
    bounds->is_used = TLY_NEW(arena, bool, func->value_count);
    bounds->sites = TLY_NEW(arena, const TlyOp *, TLY_MIN(func->op_count, UINT16_MAX) + 1);
    bounds->narrowest_load = 64;
    if (!planner.last_use || !bounds->next_dying || !bounds->is_used || !bounds->sites) return tly_fail_memory(error);
    return plan_block(&planner, func->body, 0, &bounds->steps);
}
