/* Rules that leave only the dots that a matrix unit or a loop of FMAs can do as they stand. */
#include "compiler/ir/number.h"
#include "compiler/passes/prepare_steps.h"

static bool is_zero(const TlyValue *value) {
    uint64_t bits;
    return tly_value_constant(value, &bits) && !bits;
}

/* Upstream's text has both attributes on every dot. */
TlyValue *tly_drop_idle_dot_attrs(TlyStep *step, TlyOp *op) {
    (void)step;
    if (op->code != TLY_OP_DOT) return NULL;
    TlyElem elem = op->operands[0]->type.elem;
    if (elem != TLY_F32) op->attrs.precision = TLY_IEEE;
    if (!tly_elem_is_fp8(elem)) op->attrs.max_imprecise_acc = 0;
    return NULL;
}

TlyValue *tly_accumulate_in_dot(TlyStep *step, TlyOp *op) {
    if (op->code != TLY_OP_ADDF && op->code != TLY_OP_ADDI) return NULL;
    for (unsigned side = 2; side--;) {
        const TlyOp *dot = tly_made_by(op->operands[side], TLY_OP_DOT);
        if (dot && dot->parent == op->parent && tly_has_one_use(step, op->operands[side]) &&
            is_zero(dot->operands[2]) && !dot->attrs.max_imprecise_acc) {
            step->builder.loc = dot->loc;
            return tly_build(&step->builder, TLY_OP_DOT, op->results[0]->type, &dot->attrs,
                             TLY_OPERANDS(dot->operands[0], dot->operands[1], op->operands[!side]));
        }
    }
    return NULL;
}

/* Narrow parts that sum to x, largest first. */
static void split(TlyBuilder *builder, TlyValue *x, TlyPrecision precision, TlyValue *parts[3]) {
    if (precision == TLY_TF32X3) {
        TlyValue *bits = tly_make_cast(builder, TLY_OP_BITCAST, x, TLY_I32);
        bits = tly_make_with_constant(builder, TLY_OP_ADDI, bits, (~TLY_TF32_BITS + 1) / 2);
        bits = tly_make_with_constant(builder, TLY_OP_ANDI, bits, TLY_TF32_BITS);
        TlyValue *rounded = tly_make_cast(builder, TLY_OP_BITCAST, bits, TLY_F32);
        TlyValue *is_nan = tly_make_compare(builder, TLY_CMP_UNO, x, x);
        parts[0] = tly_make_select(builder, is_nan, tly_make_like(builder, x, TLY_NAN32), rounded);
        parts[1] = tly_make_binary(builder, TLY_OP_SUBF, x, parts[0]); /* the dot truncates it */
        return;
    }
    for (unsigned part = 0; part < 3; part++) {
        parts[part] = tly_make_float(builder, x, TLY_BF16);
        x = tly_make_binary(builder, TLY_OP_SUBF, x, tly_make_float(builder, parts[part], TLY_F32));
    }
}

/* The small cross terms first, then the leading term, then the accumulator. */
TlyValue *tly_split_dot(TlyStep *step, TlyOp *op) {
    static const uint8_t terms[][2] = {{1, 1}, {2, 0}, {0, 2}, {1, 0}, {0, 1}, {0, 0}};
    TlyPrecision precision = op->attrs.precision;
    if (op->code != TLY_OP_DOT || precision <= TLY_TF32) return NULL;
    TlyBuilder *builder = &step->builder;
    TlyValue *a[3] = {0}, *b[3] = {0}, *acc = op->operands[2];
    split(builder, op->operands[0], precision, a);
    split(builder, op->operands[1], precision, b);
    TlyType type = tly_with_elem(acc->type, TLY_F32);
    TlyAttrs attrs = {.precision = precision == TLY_TF32X3 ? TLY_TF32 : TLY_IEEE};
    TlyValue *zero = tly_build_constant(builder, type, 0), *sum = zero;
    for (size_t term = precision == TLY_BF16X6 ? 0 : 3; term < TLY_COUNT(terms); term++) {
        /* An infinity's small part is NaN, which must not spoil the leading term. */
        if (term + 1 == TLY_COUNT(terms))
            sum = tly_make_select(builder, tly_make_compare(builder, TLY_CMP_UNO, sum, sum), zero, sum);
        sum = tly_build(builder, TLY_OP_DOT, type, &attrs, TLY_OPERANDS(a[terms[term][0]], b[terms[term][1]], sum));
    }
    if (!is_zero(acc)) sum = tly_make_binary(builder, TLY_OP_ADDF, sum, tly_make_float(builder, acc, TLY_F32));
    return tly_make_float(builder, sum, acc->type.elem);
}
