#include "compiler/passes/compose.h"

#include "compiler/passes/rewrite.h"

TlyValue *tly_make_like(TlyBuilder *builder, const TlyValue *model, uint64_t bits) {
    return model ? tly_build_constant(builder, model->type, bits) : NULL;
}

TlyValue *tly_make_unary(TlyBuilder *builder, TlyOpCode code, TlyValue *x) {
    return x ? tly_build(builder, code, x->type, NULL, TLY_OPERANDS(x)) : NULL;
}

TlyValue *tly_make_binary(TlyBuilder *builder, TlyOpCode code, TlyValue *x, TlyValue *y) {
    return x ? tly_build(builder, code, x->type, NULL, TLY_OPERANDS(x, y)) : NULL;
}

TlyValue *tly_make_with_constant(TlyBuilder *builder, TlyOpCode code, TlyValue *x, uint64_t bits) {
    return tly_make_binary(builder, code, x, tly_make_like(builder, x, bits));
}

TlyValue *tly_make_compare(TlyBuilder *builder, TlyPredicate predicate, TlyValue *x, TlyValue *y) {
    if (!x) return NULL;
    return tly_build(builder, predicate >= TLY_CMP_OEQ ? TLY_OP_CMPF : TLY_OP_CMPI, tly_with_elem(x->type, TLY_I1),
                     &(TlyAttrs){.predicate = predicate}, TLY_OPERANDS(x, y));
}

TlyValue *tly_make_select(TlyBuilder *builder, TlyValue *condition, TlyValue *yes, TlyValue *no) {
    return yes ? tly_build(builder, TLY_OP_SELECT, yes->type, NULL, TLY_OPERANDS(condition, yes, no)) : NULL;
}

TlyValue *tly_make_cast(TlyBuilder *builder, TlyOpCode code, TlyValue *x, TlyElem elem) {
    if (!x || x->type.elem == elem) return x;
    return tly_build(builder, code, tly_with_elem(x->type, elem), NULL, TLY_OPERANDS(x));
}

TlyValue *tly_make_float(TlyBuilder *builder, TlyValue *x, TlyElem elem) {
    if (!x) return NULL;
    unsigned from = tly_elem_bits(x->type.elem), to = tly_elem_bits(elem);
    bool is_standard = from != to && TLY_MIN(from, to) > 8;
    return tly_make_cast(builder, !is_standard ? TLY_OP_FP_TO_FP : to > from ? TLY_OP_EXTF : TLY_OP_TRUNCF, x, elem);
}

TlyValue *tly_make_shaped(TlyBuilder *builder, TlyOpCode code, TlyValue *x, TlyType shape) {
    if (!x || tly_same_shape(x->type, shape)) return x;
    return tly_build(builder, code, tly_with_shape(x->type, shape), NULL, TLY_OPERANDS(x));
}

TlyValue *tly_make_expanded(TlyBuilder *builder, TlyValue *x, unsigned axis) {
    if (!x) return NULL;
    return tly_build(builder, TLY_OP_EXPAND_DIMS, tly_insert_axis(x->type, axis, 0), &(TlyAttrs){.axis = axis},
                     TLY_OPERANDS(x));
}

TlyValue *tly_make_swapped(TlyBuilder *builder, TlyValue *x, unsigned axis) {
    if (!x) return NULL;
    TlyAttrs attrs = {0};
    TlyType type = x->type;
    for (unsigned i = 0; i < type.rank; i++) {
        attrs.order[i] = (uint8_t)(i == axis ? i + 1 : i == axis + 1 ? axis : i);
        type.log2_shape[i] = x->type.log2_shape[attrs.order[i]];
    }
    return tly_build(builder, TLY_OP_TRANS, type, &attrs, TLY_OPERANDS(x));
}

TlyValue *tly_make_join(TlyBuilder *builder, TlyValue *x, TlyValue *y) {
    return x ? tly_build(builder, TLY_OP_JOIN, tly_insert_axis(x->type, x->type.rank, 1), NULL, TLY_OPERANDS(x, y))
             : NULL;
}

bool tly_is_uniform(const TlyValue *tile) {
    return tly_made_by(tile, TLY_OP_SPLAT) || (tile->op && tile->op->code == TLY_OP_CONSTANT);
}

TlyValue *tly_make_uniform_lane(TlyBuilder *builder, TlyValue *tile) {
    if (!tly_is_uniform(tile)) return NULL;
    if (tile->op->code == TLY_OP_SPLAT) return tile->op->operands[0];
    return tly_build_constant(builder, tly_element_type(tile->type), tile->op->attrs.bits);
}

TlyValue *tly_make_sibling(TlyBuilder *builder, const TlyValue *model, TlyType type) {
    TlyValue *value = TLY_NEW(&builder->module->arena, TlyValue, 1);
    if (value)
        *value = (TlyValue){type, builder->func->value_count++, model->op, model->block};
    else
        tly_fail_memory(builder->error);
    return value;
}

void tly_make_copy(TlyBuilder *builder, TlyValue *old, TlyValue *value) {
    const TlyValue *copy = tly_make_unary(builder, TLY_OP_BITCAST, value);
    if (!copy) return;
    old->op = copy->op;
    old->block = NULL;
    old->op->results[0] = old;
}
