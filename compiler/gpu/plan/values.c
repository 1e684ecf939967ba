/* What planning knows of each value before it starts: its uses, and whether it is worth recomputing. */
#include "compiler/gpu/plan/planner.h"

/* The limit also bounds how deep a demand recurses. */
enum { COSTLY_OP_EFFORT = 8, MAX_EFFORT = 40 };

static void weigh(Planner *planner, const TlyOp *op) {
    bool is_lanewise = tly_op_has(op, TLY_LANEWISE) && !tly_op_effects(op), is_view = tly_is_view(op);
    bool is_source = op->code == TLY_OP_CONSTANT || op->code == TLY_OP_POISON || op->code == TLY_OP_MAKE_RANGE;
    if (!(is_lanewise || is_view || is_source) || !is_tile(op->results[0])) return;
    uint32_t effort = 0;
    bool is_free = true;
    for (uint32_t i = 0; i < op->operand_count; i++) {
        const ValueInfo *operand = info_of(planner, op->operands[i]);
        effort = TLY_MAX(effort, operand->effort);
        is_free &= operand->is_free || tly_lanes(op->operands[i]->type) < tly_lanes(op->results[0]->type);
    }
    effort += tly_ops[op->code].accuracy == TLY_BOUNDED ? COSTLY_OP_EFFORT : 1;
    if (effort > MAX_EFFORT || !(is_free || is_view)) return;
    ValueInfo *info = info_of(planner, op->results[0]);
    info->effort = effort;
    info->is_deferred = true;
    info->is_free = is_free;
}

/* A product whose rows are reduced, or multiplied again, is best split among warps by rows alone. */
static void trace_products(Planner *planner, const TlyOp *op) {
    const TlyOp *after = NULL;
    for (uint32_t i = 0; i < op->operand_count && !after; i++)
        if (op->operands[i] && (op->code != TLY_OP_DOT || i == OPERAND_A))
            after = info_of(planner, op->operands[i])->after;
    if (after && (op->code == TLY_OP_DOT || op->code == TLY_OP_REDUCE))
        info_of(planner, after->results[0])->is_chained = info_of(planner, op->results[0])->is_chained = true;
    if (op->code == TLY_OP_DOT || tly_op_has(op, TLY_LANEWISE))
        info_of(planner, op->results[0])->after = op->code == TLY_OP_DOT ? op : after;
}

static void survey_block(Planner *planner, const TlyBlock *block, uint32_t depth);

static void survey_op(Planner *planner, const TlyOp *op, uint32_t depth) {
    for (uint32_t i = 0; i < op->operand_count; i++)
        if (op->operands[i]) info_of(planner, op->operands[i])->use_count++;
    for (uint32_t i = 0; i < op->region_count; i++) survey_block(planner, op->regions[i], depth + 1);
    for (uint32_t i = 0; i < op->result_count; i++) info_of(planner, op->results[i])->depth = depth;
    weigh(planner, op);
    trace_products(planner, op);
}

static void survey_block(Planner *planner, const TlyBlock *block, uint32_t depth) {
    for (uint32_t i = 0; i < block->arg_count; i++) info_of(planner, block->args[i])->depth = depth;
    for (const TlyOp *op = block->first; op; op = op->next) survey_op(planner, op, depth);
}

bool tly_survey_values(Planner *planner) {
    const TlyFunc *func = planner->func;
    if (!(planner->roots = tly_find_roots(func, planner->arena))) return tly_fail_memory(planner->error);
    if (!(planner->values = PLAN_NEW(planner, ValueInfo, func->value_count))) return false;
    survey_block(planner, func->body, 0);
    for (TlyOp *op = func->body->first; op; op = tly_op_walk_next(op)) {
        for (uint32_t i = 0; i < op->operand_count; i++) {
            if (!op->operands[i]) continue;
            ValueInfo *info = info_of(planner, op->operands[i]);
            if (!info->uses) {
                if (!(info->uses = PLAN_NEW(planner, Use, info->use_count))) return false;
                info->use_count = 0;
            }
            info->uses[info->use_count++] = (Use){op, i};
        }
    }
    return true;
}

uint32_t tly_constant_bits(const Planner *planner, const TlyValue *value) {
    uint32_t bits = 0;
    for (unsigned axis = 0; axis < value->type.rank; axis++)
        bits |= low_mask(planner->facts[value->id].constancy[axis]) << tly_axis_shift(value->type, axis) &
                axis_mask(value->type, axis);
    return bits;
}
