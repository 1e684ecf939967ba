/* cat as a join, a transpose and reshapes. Those only rename lanes, so it keeps the reference's order at no cost. */
#include "compiler/passes/prepare_steps.h"

TlyValue *tly_expand_cat(TlyStep *step, TlyOp *op) {
    if (op->code != TLY_OP_CAT) return NULL;
    TlyBuilder *builder = &step->builder;
    TlyType flat = {.rank = 1, .log2_shape = {(uint8_t)tly_log2_lanes(op->operands[0]->type)}};
    TlyValue *first = tly_make_shaped(builder, TLY_OP_RESHAPE, op->operands[0], flat);
    TlyValue *pairs = tly_make_join(builder, first, tly_make_shaped(builder, TLY_OP_RESHAPE, op->operands[1], flat));
    return tly_make_shaped(builder, TLY_OP_RESHAPE, tly_make_swapped(builder, pairs, 0), op->results[0]->type);
}
