/* Folding, in one forward walk. Constants are computed by the interpreter's own lane arithmetic, and only
 * identities that keep every bit are used. Floats have none: even x * 1 makes a NaN canonical. */
#include "compiler/ir/lane.h"
#include "compiler/passes/rewrite.h"

enum { MAX_LANE_OPERANDS = 3 };

static uint64_t all_ones(TlyType type) { return tly_low_bits(~0ULL, tly_elem_bits(type.elem)); }

static bool is_constant(const TlyValue *value, uint64_t expected) {
    uint64_t bits;
    return value && tly_value_constant(value, &bits) && bits == expected;
}

/* Rewriting an op in place keeps its result's name and hints. */
static void become_constant(TlyOp *op, uint64_t bits) {
    op->code = TLY_OP_CONSTANT;
    op->operand_count = 0;
    op->attrs = (TlyAttrs){.bits = bits};
    op->results[0]->hints = NULL;
}

static void become_splat(TlyOp *op, TlyValue *scalar) {
    op->code = TLY_OP_SPLAT;
    op->operand_count = 1;
    op->operands[0] = scalar;
    op->attrs = (TlyAttrs){0};
}

/* Each simplifier gives a value equal to the op's result, or NULL; it may also rewrite the op in place. */

static TlyValue *simplify_int_binary(TlyOp *op) {
    TlyValue *x = op->operands[0], *y = op->operands[1];
    uint64_t bits, ones = all_ones(x->type);
    if (tly_op_has(op, TLY_COMMUTES) && tly_value_constant(x, &bits)) {
        x = op->operands[1];
        y = op->operands[0];
    }
    if (x == y && (op->code == TLY_OP_SUBI || op->code == TLY_OP_XORI)) become_constant(op, 0);
    switch (op->code) {
    case TLY_OP_ADDI:
    case TLY_OP_SUBI:
    case TLY_OP_XORI:
    case TLY_OP_SHLI:
    case TLY_OP_SHRSI:
    case TLY_OP_SHRUI: return is_constant(y, 0) ? x : NULL;
    case TLY_OP_MULI: return is_constant(y, 1) ? x : is_constant(y, 0) ? y : NULL;
    case TLY_OP_DIVSI:
    case TLY_OP_DIVUI: return is_constant(y, 1) ? x : NULL;
    case TLY_OP_REMSI:
    case TLY_OP_REMUI:
        if (is_constant(y, 1)) become_constant(op, 0);
        return NULL;
    case TLY_OP_ANDI: return x == y || is_constant(y, ones) ? x : is_constant(y, 0) ? y : NULL;
    case TLY_OP_ORI: return x == y || is_constant(y, 0) ? x : is_constant(y, ones) ? y : NULL;
    case TLY_OP_MINSI:
    case TLY_OP_MINUI:
    case TLY_OP_MAXSI:
    case TLY_OP_MAXUI: return x == y ? x : NULL;
    default: return NULL;
    }
}

static TlyValue *simplify_select(TlyOp *op) {
    TlyValue *condition = op->operands[0], *yes = op->operands[1], *no = op->operands[2];
    if (yes == no || is_constant(condition, 1)) return yes;
    if (is_constant(condition, 0)) return no;
    return tly_type_equal(condition->type, yes->type) && is_constant(yes, 1) && is_constant(no, 0) ? condition : NULL;
}

/* For ops of which two in a row are one: a conversion to the operand's own type is nothing. */
static TlyValue *simplify_chain(TlyOp *op) {
    const TlyOp *inner = tly_made_by(op->operands[0], op->code);
    if (inner && !inner->attrs.allow_reorder) op->operands[0] = inner->operands[0];
    return tly_type_equal(op->operands[0]->type, op->results[0]->type) ? op->operands[0] : NULL;
}

static TlyValue *simplify_truncation(const TlyOp *op) {
    const TlyOp *inner = tly_made_by(op->operands[0], TLY_OP_EXTSI);
    if (!inner) inner = tly_made_by(op->operands[0], TLY_OP_EXTUI);
    return inner && tly_type_equal(inner->operands[0]->type, op->results[0]->type) ? inner->operands[0] : NULL;
}

static TlyValue *simplify_trans(TlyOp *op) {
    unsigned rank = op->results[0]->type.rank;
    const TlyOp *inner = tly_made_by(op->operands[0], TLY_OP_TRANS);
    if (inner) {
        for (unsigned i = 0; i < rank; i++) op->attrs.order[i] = inner->attrs.order[op->attrs.order[i]];
        op->operands[0] = inner->operands[0];
    }
    for (unsigned i = 0; i < rank; i++)
        if (op->attrs.order[i] != i) return NULL;
    return op->operands[0];
}

/* An op that only moves lanes does nothing to a tile whose lanes are all the same. */
static TlyValue *simplify_movement(TlyOp *op) {
    uint64_t bits;
    const TlyOp *splat = tly_made_by(op->operands[0], TLY_OP_SPLAT);
    if (tly_value_constant(op->operands[0], &bits))
        become_constant(op, bits);
    else if (splat && op->code == TLY_OP_UNSPLAT)
        return splat->operands[0];
    else if (splat)
        become_splat(op, splat->operands[0]);
    else if (op->code == TLY_OP_TRANS)
        return simplify_trans(op);
    else if (op->code == TLY_OP_BROADCAST || op->code == TLY_OP_RESHAPE)
        return simplify_chain(op);
    return NULL;
}

static TlyValue *simplify(TlyOp *op) {
    if (tly_ops[op->code].form == TLY_FORM_INT_BINARY) return simplify_int_binary(op);
    switch (op->code) {
    case TLY_OP_CMPI:
        if (op->operands[0] == op->operands[1]) {
            TlyLaneOp lane = tly_lane_op(op);
            become_constant(op, tly_lane_eval(&lane, 0, 0, 0));
        }
        return NULL;
    case TLY_OP_SELECT: return simplify_select(op);
    case TLY_OP_ADDPTR: return is_constant(op->operands[1], 0) ? op->operands[0] : NULL;
    case TLY_OP_EXTSI:
    case TLY_OP_EXTUI:
    case TLY_OP_BITCAST: return simplify_chain(op);
    case TLY_OP_TRUNCI: return simplify_truncation(op);
    case TLY_OP_SPLAT:
    case TLY_OP_UNSPLAT:
    case TLY_OP_EXPAND_DIMS:
    case TLY_OP_BROADCAST:
    case TLY_OP_RESHAPE:
    case TLY_OP_TRANS: return simplify_movement(op);
    default: return NULL;
    }
}

static void evaluate(TlyOp *op) {
    uint64_t lanes[MAX_LANE_OPERANDS] = {0};
    if (!tly_lane_is_builtin(op->code) || op->results[0]->type.elem == TLY_PTR) return;
    for (uint32_t i = 0; i < op->operand_count; i++)
        if (!tly_value_constant(op->operands[i], &lanes[i])) return;
    TlyLaneOp lane = tly_lane_op(op);
    become_constant(op, tly_lane_eval(&lane, lanes[0], lanes[1], lanes[2]));
}

/* op(splat(x), splat(y)) is splat(op(x, y)). */
static void scalarize(TlyRewriter *rewriter, TlyOp *op) {
    TlyBuilder *builder = &rewriter->builder;
    TlyValue *scalars[MAX_LANE_OPERANDS] = {0};
    uint64_t bits[MAX_LANE_OPERANDS] = {0};
    if (!op->results[0]->type.rank || builder->func->op_count + MAX_LANE_OPERANDS + 1 > TLY_MAX_OPS) return;
    for (uint32_t i = 0; i < op->operand_count; i++) {
        TlyValue *operand = op->operands[i];
        const TlyOp *splat = tly_made_by(operand, TLY_OP_SPLAT);
        scalars[i] = splat ? splat->operands[0] : operand->type.rank ? NULL : operand;
        if (!scalars[i] && !tly_value_constant(operand, &bits[i])) return;
    }
    tly_rewrite_at(rewriter, op);
    for (uint32_t i = 0; i < op->operand_count; i++)
        if (!scalars[i]) scalars[i] = tly_build_constant(builder, tly_element_type(op->operands[i]->type), bits[i]);
    TlyValue *scalar =
        tly_build(builder, op->code, tly_element_type(op->results[0]->type), &op->attrs, scalars, op->operand_count);
    if (scalar) become_splat(op, scalar);
}

/* Each of these is true if the op is no longer needed. */

static bool fold_value(TlyRewriter *rewriter, TlyOp *op) {
    if (tly_op_has(op, TLY_LANEWISE)) evaluate(op);
    TlyValue *same = simplify(op);
    if (same) return tly_rewrite_try(rewriter, op->results[0], same);
    if (tly_op_has(op, TLY_LANEWISE)) scalarize(rewriter, op);
    return false;
}

static bool forward_results(TlyRewriter *rewriter, TlyOp *op, TlyValue *const *values) {
    tly_rewrite_at(rewriter, op);
    for (uint32_t i = 0; i < op->result_count; i++) tly_rewrite_forward(rewriter, op->results[i], values[i]);
    return true;
}

/* Puts a region that runs exactly once in its op's place. */
static bool splice(TlyRewriter *rewriter, TlyOp *op, TlyBlock *region) {
    while (region->first != region->last) {
        TlyOp *moved = region->first;
        tly_op_unlink(moved);
        tly_block_insert(op->parent, op, moved);
    }
    return forward_results(rewriter, op, region->last->operands);
}

static bool fold_for(TlyRewriter *rewriter, TlyOp *op) {
    TlyBlock *body = op->regions[0];
    TlyValue **initial = op->operands + TLY_FOR_BOUNDS;
    uint64_t lower, upper, step;
    if (tly_value_constant(op->operands[0], &lower) && tly_value_constant(op->operands[1], &upper) &&
        tly_value_constant(op->operands[2], &step)) {
        unsigned bits = tly_elem_bits(op->operands[0]->type.elem);
        if (tly_sign_extend(lower, bits) >= tly_sign_extend(upper, bits) || tly_sign_extend(step, bits) <= 0)
            return forward_results(rewriter, op, initial);
        if (tly_low_bits(upper - lower, bits) <= step) {
            tly_rewrite_at(rewriter, op);
            for (uint32_t i = 0; i < body->arg_count; i++)
                tly_rewrite_forward(rewriter, body->args[i], i ? initial[i - 1] : op->operands[0]);
            return splice(rewriter, op, body);
        }
    }
    for (uint32_t i = 0; i < op->result_count; i++) {
        const TlyValue *carried = body->args[i + 1], *next = body->last->operands[i];
        if (next != carried && next != initial[i]) continue;
        tly_rewrite_try(rewriter, carried, initial[i]);
        tly_rewrite_try(rewriter, op->results[i], initial[i]);
    }
    return false;
}

/* At the end of an `if`: a result that both branches take from the same value is that value. */
static void fold_branch_results(TlyRewriter *rewriter, const TlyOp *yield) {
    const TlyOp *branch = yield->parent->parent;
    if (branch->code != TLY_OP_IF || yield->parent != branch->regions[1]) return;
    for (uint32_t i = 0; i < yield->operand_count; i++)
        if (yield->operands[i] == branch->regions[0]->last->operands[i])
            tly_rewrite_try(rewriter, branch->results[i], yield->operands[i]);
}

static bool fold_op(TlyRewriter *rewriter, TlyOp *op) {
    uint64_t bits;
    switch (op->code) {
    case TLY_OP_IF: return tly_value_constant(op->operands[0], &bits) && splice(rewriter, op, op->regions[!bits]);
    case TLY_OP_FOR: return fold_for(rewriter, op);
    case TLY_OP_YIELD: fold_branch_results(rewriter, op); return false;
    case TLY_OP_ASSERT:
    case TLY_OP_ASSUME: return is_constant(op->operands[0], 1);
    case TLY_OP_LOAD:
        if (is_constant(op->operands[1], 1)) op->operands[1] = op->operands[2] = NULL;
        return false;
    case TLY_OP_STORE:
    case TLY_OP_ATOMIC_RMW:
        if (is_constant(op->operands[2], 1)) op->operands[2] = NULL;
        return op->code == TLY_OP_STORE && is_constant(op->operands[2], 0);
    case TLY_OP_SPLIT: {
        const TlyOp *join = tly_made_by(op->operands[0], TLY_OP_JOIN);
        return join && forward_results(rewriter, op, join->operands);
    }
    default: return tly_op_has(op, TLY_PURE) && fold_value(rewriter, op);
    }
}

bool tly_fold(TlyModule *module, TlyError *error) {
    TlyRewriter rewriter = tly_rewrite_begin(module, error);
    for (TlyOp *op = module->funcs->body->first; op && error->kind == TLY_OK;) {
        const TlyOp *previous = op->previous;
        const TlyBlock *block = op->parent;
        tly_rewrite_operands(&rewriter, op);
        if (fold_op(&rewriter, op)) {
            tly_op_unlink(op);
            op = previous ? previous->next : block->first; /* what took its place has yet to be folded */
        } else {
            op = tly_op_walk_next(op);
        }
    }
    return tly_rewrite_end(&rewriter);
}
