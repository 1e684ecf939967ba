/* Rules that do the same work on fewer lanes, or in fewer ops. None changes a result. */
#include "compiler/passes/prepare_steps.h"

enum { MAX_LANE_OPERANDS = 3 };

/* op(broadcast(x), splat(y)) is broadcast(op(x, splat(y))). It is done in place, so that the next op sees it. */
TlyValue *tly_sink_broadcast(TlyStep *step, TlyOp *op) {
    if (!tly_op_has(op, TLY_LANEWISE) || tly_op_effects(op) || op->operand_count > MAX_LANE_OPERANDS) return NULL;
    TlyType type = op->results[0]->type, narrow = {.rank = type.rank};
    bool has_broadcast = false;
    for (uint32_t i = 0; i < op->operand_count; i++) {
        const TlyOp *broadcast = tly_made_by(op->operands[i], TLY_OP_BROADCAST);
        if (!broadcast && op->operands[i]->type.rank && !tly_is_uniform(op->operands[i])) return NULL;
        has_broadcast |= broadcast != NULL;
        for (unsigned axis = 0; broadcast && axis < type.rank; axis++)
            narrow.log2_shape[axis] |= broadcast->operands[0]->type.log2_shape[axis];
    }
    if (!has_broadcast || tly_same_shape(narrow, type)) return NULL;
    TlyBuilder *builder = &step->builder;
    TlyValue *operands[MAX_LANE_OPERANDS];
    for (uint32_t i = 0; i < op->operand_count; i++) {
        TlyValue *x = op->operands[i];
        operands[i] = !x->type.rank ? x
                      : tly_is_uniform(x)
                          ? tly_make_shaped(builder, TLY_OP_SPLAT, tly_make_uniform_lane(builder, x), narrow)
                          : tly_make_shaped(builder, TLY_OP_BROADCAST, x->op->operands[0], narrow);
    }
    op->operands[0] =
        tly_build(builder, op->code, tly_with_shape(type, narrow), &op->attrs, operands, op->operand_count);
    op->code = TLY_OP_BROADCAST;
    op->operand_count = 1;
    op->attrs = (TlyAttrs){0};
    return NULL;
}

/* (splat(p) + offsets) + splat(step) is splat(p + step) + offsets, which leaves one addition on tiles. */
TlyValue *tly_advance_base(TlyStep *step, TlyOp *op) {
    if (op->code != TLY_OP_ADDPTR || !op->results[0]->type.rank || !tly_is_uniform(op->operands[1])) return NULL;
    const TlyOp *inner = tly_made_by(op->operands[0], TLY_OP_ADDPTR);
    const TlyOp *base = inner ? tly_made_by(inner->operands[0], TLY_OP_SPLAT) : NULL;
    if (!base) return NULL;
    TlyBuilder *builder = &step->builder;
    TlyValue *moved =
        tly_make_binary(builder, TLY_OP_ADDPTR, base->operands[0], tly_make_uniform_lane(builder, op->operands[1]));
    op->operands[0] = tly_make_shaped(builder, TLY_OP_SPLAT, moved, op->results[0]->type);
    op->operands[1] = inner->operands[1];
    return NULL;
}

/* select(mask, load(p, mask), other) is load(p, mask, other). */
TlyValue *tly_select_in_load(TlyStep *step, TlyOp *op) {
    TlyOp *load = op->code == TLY_OP_SELECT ? tly_made_by(op->operands[1], TLY_OP_LOAD) : NULL;
    if (!load || load->operands[1] != op->operands[0]) return NULL;
    if (load->operands[2] == op->operands[2]) return op->operands[1];
    uint64_t bits;
    if (!tly_has_one_use(step, op->operands[1]) || !tly_value_constant(op->operands[2], &bits)) return NULL;
    TlyBuilder at_load = step->builder;
    at_load.block = load->parent;
    at_load.before = load;
    load->operands[2] = tly_make_like(&at_load, op->operands[2], bits);
    return op->operands[1];
}
