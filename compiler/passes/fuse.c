/* A product that is added or subtracted in its own block becomes an fma, even if it has other uses. Nothing later
 * may fuse, so this is the only place where it happens. */
#include "compiler/passes/prepare_steps.h"

static const TlyOp *product_in(const TlyOp *sum, unsigned side) {
    const TlyOp *product = sum->operands[side]->op;
    return product && product->code == TLY_OP_MULF && product->parent == sum->parent ? product : NULL;
}

TlyValue *tly_fuse_product(TlyStep *step, TlyOp *op) {
    if (!step->options->fuse_floats || (op->code != TLY_OP_ADDF && op->code != TLY_OP_SUBF)) return NULL;
    /* Of two products, the one that then need not be computed. */
    unsigned side = !product_in(op, 0) || (product_in(op, 1) && !tly_has_one_use(step, op->operands[0]) &&
                                           tly_has_one_use(step, op->operands[1]));
    const TlyOp *product = product_in(op, side);
    if (!product) return NULL;
    TlyValue *terms[] = {product->operands[0], product->operands[1], op->operands[!side]};
    if (op->code == TLY_OP_SUBF) {
        unsigned negated = side ? tly_is_uniform(terms[1]) : 2;
        terms[negated] = tly_make_unary(&step->builder, TLY_OP_NEGF, terms[negated]);
    }
    return tly_build(&step->builder, TLY_OP_FMA, op->results[0]->type, NULL, terms, TLY_COUNT(terms));
}
