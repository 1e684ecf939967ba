/* A loop whose bounds are a few steps apart, as in range(i * 128, (i + 1) * 128, 64), gets constant bounds, and
 * folds away if it runs once. It stands in an `if`, because its upper bound may have wrapped. */
#include "compiler/ir/number.h"
#include "compiler/passes/prepare_steps.h"

enum { MAX_TRIPS = 4, MAX_TERMS = 8 };

/* scale * base + offset, wrapping. */
typedef struct {
    const TlyValue *base;
    uint64_t scale, offset;
} Linear;

static Linear as_linear(const TlyValue *value) {
    Linear form = {value, 1, 0};
    for (unsigned terms = 0; terms < MAX_TERMS && form.base->op; terms++) {
        const TlyOp *op = form.base->op;
        uint64_t bits;
        if (op->code == TLY_OP_BITCAST) {
            form.base = op->operands[0];
            continue;
        }
        if (op->code != TLY_OP_ADDI && op->code != TLY_OP_SUBI && op->code != TLY_OP_MULI) break;
        bool is_mirrored = op->code != TLY_OP_SUBI && tly_value_constant(op->operands[0], &bits);
        if (!tly_value_constant(op->operands[!is_mirrored], &bits)) break;
        form.base = op->operands[is_mirrored];
        if (op->code == TLY_OP_MULI)
            form.scale *= bits;
        else
            form.offset += form.scale * (op->code == TLY_OP_ADDI ? bits : 0 - bits);
    }
    return form;
}

/* How often the loop runs if it runs at all, or 0 if that is not known. */
static uint64_t count_trips(const TlyOp *loop) {
    Linear lower = as_linear(loop->operands[0]), upper = as_linear(loop->operands[1]);
    unsigned bits = tly_elem_bits(loop->operands[0]->type.elem);
    uint64_t stride, distance = tly_low_bits(upper.offset - lower.offset, bits);
    if (lower.base != upper.base || lower.scale != upper.scale || !distance ||
        !tly_value_constant(loop->operands[2], &stride) || tly_sign_extend(stride, bits) <= 0)
        return 0;
    return (distance - 1) / stride + 1;
}

static void count_from_zero(TlyBuilder *builder, TlyOp *loop, uint64_t trips) {
    TlyBlock *body = loop->regions[0];
    TlyValue *index = body->args[0], *trip = tly_make_sibling(builder, index, index->type);
    TlyBuilder inside = *builder;
    inside.block = body;
    inside.before = body->first;
    TlyValue *distance = tly_make_binary(&inside, TLY_OP_MULI, trip, loop->operands[2]);
    tly_make_copy(&inside, index, tly_make_binary(&inside, TLY_OP_ADDI, loop->operands[0], distance));
    body->args[0] = trip;
    const uint64_t bounds[TLY_FOR_BOUNDS] = {0, trips, 1};
    for (unsigned i = 0; i < TLY_FOR_BOUNDS; i++) loop->operands[i] = tly_make_like(builder, trip, bounds[i]);
}

TlyValue *tly_bound_short_loop(TlyStep *step, TlyOp *op) {
    uint64_t trips = op->code == TLY_OP_FOR ? count_trips(op) : 0;
    if (!trips || trips > MAX_TRIPS) return NULL;
    TlyBuilder *builder = &step->builder;
    TlyValue *runs = tly_make_compare(builder, TLY_CMP_SLT, op->operands[0], op->operands[1]);
    count_from_zero(builder, op, trips);
    TlyBlock *taken = tly_build_block(builder, NULL, 0), *skipped = tly_build_block(builder, NULL, 0);
    TlyOp *guard = tly_build_op(builder, (TlyOpSpec){TLY_OP_IF, TLY_OPERANDS(runs), .regions = {taken, skipped}});
    TlyValue **results = TLY_NEW(&builder->module->arena, TlyValue *, op->result_count);
    if (!guard || !results) {
        tly_fail_memory(builder->error);
        return NULL;
    }
    guard->results = op->results;
    guard->result_count = op->result_count;
    op->results = results;
    for (uint32_t i = 0; i < op->result_count; i++) {
        results[i] = tly_make_sibling(builder, guard->results[i], guard->results[i]->type);
        guard->results[i]->op = guard;
    }
    tly_op_unlink(op);
    tly_block_insert(taken, NULL, op);
    builder->before = NULL;
    builder->block = taken;
    tly_build_op(builder, (TlyOpSpec){TLY_OP_YIELD, results, op->result_count});
    builder->block = skipped;
    tly_build_op(builder, (TlyOpSpec){TLY_OP_YIELD, op->operands + TLY_FOR_BOUNDS, op->result_count});
    return NULL;
}
