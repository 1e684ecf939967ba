/* assume(x % 16 == 0) and assume(x & 15 == 0) become a hint on x, if they run whenever x is computed. */
#include "compiler/passes/prepare_steps.h"

enum { MAX_TERMS = 32, MAX_LOG2_HINT = 30 };

static void note_zero(TlyBuilder *builder, const TlyOp *op) {
    uint64_t bits;
    bool is_remainder = op->code == TLY_OP_REMSI || op->code == TLY_OP_REMUI;
    if (!is_remainder && op->code != TLY_OP_ANDI) return;
    bool is_mirrored = !is_remainder && tly_value_constant(op->operands[0], &bits);
    TlyValue *x = op->operands[is_mirrored];
    if (!tly_value_constant(op->operands[!is_mirrored], &bits) || !bits || tly_value_home(x) != builder->block) return;
    uint32_t multiple = 1U << __builtin_ctzll((is_remainder ? bits : ~bits) | 1ULL << MAX_LOG2_HINT);
    TlyHints *hints = tly_build_hints(builder, x);
    if (hints && (!hints->divisibility[0] || hints->divisibility[0] % multiple)) hints->divisibility[0] = multiple;
}

TlyValue *tly_apply_assumption(TlyStep *step, TlyOp *op) {
    if (op->code != TLY_OP_ASSUME) return NULL;
    const TlyOp *terms[MAX_TERMS] = {op->operands[0]->op};
    for (unsigned at = 0, count = 1; at < count; at++) {
        const TlyOp *term = terms[at];
        bool is_equality = term && term->code == TLY_OP_CMPI && term->attrs.predicate == TLY_CMP_EQ;
        for (unsigned side = 0; term && side < 2; side++) {
            uint64_t bits;
            if (term->code == TLY_OP_ANDI && count < MAX_TERMS) terms[count++] = term->operands[side]->op;
            if (is_equality && term->operands[side]->op && tly_value_constant(term->operands[!side], &bits) && !bits)
                note_zero(&step->builder, term->operands[side]->op);
        }
    }
    return NULL;
}
