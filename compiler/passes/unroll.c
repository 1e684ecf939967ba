/* A loop with an unroll_factor becomes a loop over whole groups of iterations, then one over the rest. Both count
 * from zero, since an index one group further on might overflow. */
#include <stdlib.h>
#include <string.h>

#include "compiler/passes/prepare_steps.h"

/* The factor is a hint, and gives way so that the kernel stays below this many ops. */
enum { MAX_UNROLLED_OPS = TLY_MAX_OPS / 8 };

static uint32_t count_ops(const TlyBlock *block) {
    uint32_t count = 0;
    for (const TlyOp *op = block->first; op; op = op->next) {
        count++;
        for (uint32_t i = 0; i < op->region_count; i++) count += count_ops(op->regions[i]);
    }
    return count;
}

static uint32_t affordable_factor(const TlyFunc *func, const TlyOp *loop) {
    const TlyBlock *body = loop->regions[0];
    unsigned bits = tly_elem_bits(body->args[0]->type.elem);
    uint32_t room = func->op_count < MAX_UNROLLED_OPS ? MAX_UNROLLED_OPS - func->op_count : 0;
    uint64_t factor = TLY_MIN(loop->attrs.loop.unroll_factor, room / (count_ops(body) + body->arg_count + 4));
    return (uint32_t)TLY_MIN(factor, (1ULL << (bits - 1)) - 1);
}

static bool reserve_clones(TlyStep *step) {
    size_t needed = step->builder.func->value_count;
    if (needed <= step->clone_capacity) return true;
    free((void *)step->clones);
    step->clone_capacity = 2 * needed;
    step->clones = (TlyValue **)calloc(step->clone_capacity, sizeof *step->clones);
    return step->clones || tly_fail_memory(step->builder.error);
}

/* Unsigned. */
static TlyValue *trip_count(TlyBuilder *builder, const TlyOp *loop) {
    TlyValue *lower = loop->operands[0], *upper = loop->operands[1], *stride = loop->operands[2];
    TlyValue *zero = tly_make_like(builder, lower, 0), *is_ahead = tly_make_compare(builder, TLY_CMP_SLT, lower, upper);
    TlyValue *runs =
        tly_make_binary(builder, TLY_OP_ANDI, is_ahead, tly_make_compare(builder, TLY_CMP_SGT, stride, zero));
    TlyValue *last =
        tly_make_with_constant(builder, TLY_OP_SUBI, tly_make_binary(builder, TLY_OP_SUBI, upper, lower), 1);
    TlyValue *trips =
        tly_make_with_constant(builder, TLY_OP_ADDI, tly_make_binary(builder, TLY_OP_DIVUI, last, stride), 1);
    return tly_make_select(builder, runs, trips, zero);
}

static void bind(TlyStep *step, const TlyValue *arg, TlyValue *value) {
    if (arg->hints && !arg->type.is_descriptor && (value = tly_make_unary(&step->builder, TLY_OP_BITCAST, value)))
        value->hints = arg->hints;
    step->clones[arg->id] = value;
}

/* Copies the body, for iteration number `trip`. `carried` goes in and comes out. */
static void copy_iteration(TlyStep *step, const TlyOp *loop, TlyValue *trip, TlyValue **carried) {
    TlyBuilder *builder = &step->builder;
    const TlyBlock *body = loop->regions[0];
    TlyValue *distance = tly_make_binary(builder, TLY_OP_MULI, trip, loop->operands[2]);
    bind(step, body->args[0], tly_make_binary(builder, TLY_OP_ADDI, loop->operands[0], distance));
    for (uint32_t i = 0; i < loop->result_count; i++) bind(step, body->args[1 + i], carried[i]);
    for (const TlyOp *op = body->first; op != body->last; op = op->next)
        tly_build_clone(builder, op, step->clones, NULL);
    for (uint32_t i = 0; i < loop->result_count; i++) {
        TlyValue *next = body->last->operands[i];
        carried[i] = step->clones[next->id] ? step->clones[next->id] : next;
    }
}

/* A loop that runs `factor` iterations of the original `groups` times, from iteration number `first`. */
static TlyOp *build_loop(TlyStep *step, const TlyOp *loop, TlyValue *first, TlyValue *groups, uint32_t factor,
                         TlyValue *const *initial) {
    TlyBuilder *builder = &step->builder;
    uint32_t count = loop->result_count;
    TlyValue **operands = TLY_NEW(&builder->module->arena, TlyValue *, TLY_FOR_BOUNDS + count);
    TlyType *types = TLY_NEW(&builder->module->arena, TlyType, 1 + count);
    if (!operands || !types) {
        tly_fail_memory(builder->error);
        return NULL;
    }
    for (uint32_t i = 0; i <= count; i++) types[i] = loop->regions[0]->args[i]->type;
    TlyValue **carried = operands + TLY_FOR_BOUNDS;
    operands[0] = tly_make_like(builder, groups, 0);
    operands[1] = groups;
    operands[2] = tly_make_like(builder, groups, 1);
    for (uint32_t i = 0; i < count; i++) carried[i] = initial[i];
    TlyBlock *body = tly_build_block(builder, types, 1 + count);
    TlyOp *unrolled = tly_build_op(
        builder, (TlyOpSpec){TLY_OP_FOR, operands, TLY_FOR_BOUNDS + count, types + 1, count, {body}, &loop->attrs});
    if (!unrolled) return NULL;

    TlyBuilder outside = *builder;
    builder->block = body;
    builder->before = NULL;
    for (uint32_t i = 0; i < count; i++) carried[i] = body->args[1 + i];
    first = tly_make_binary(builder, TLY_OP_ADDI, first,
                            tly_make_with_constant(builder, TLY_OP_MULI, body->args[0], factor));
    for (uint32_t i = 0; i < factor; i++)
        copy_iteration(step, loop, tly_make_with_constant(builder, TLY_OP_ADDI, first, i), carried);
    tly_build_op(builder, (TlyOpSpec){TLY_OP_YIELD, carried, count});
    *builder = outside;
    return unrolled;
}

TlyValue *tly_unroll(TlyStep *step, TlyOp *op) {
    if (op->code != TLY_OP_FOR || op->attrs.loop.unroll_factor < 2) return NULL;
    TlyBuilder *builder = &step->builder;
    uint32_t factor = affordable_factor(builder->func, op);
    op->attrs.loop.unroll_factor = 0;
    if (factor < 2 || !reserve_clones(step)) return NULL;
    TlyValue *trips = trip_count(builder, op), *groups = tly_make_with_constant(builder, TLY_OP_DIVUI, trips, factor);
    const TlyOp *whole =
        build_loop(step, op, tly_make_like(builder, trips, 0), groups, factor, op->operands + TLY_FOR_BOUNDS);
    TlyValue *done = tly_make_with_constant(builder, TLY_OP_MULI, groups, factor);
    TlyValue *left = tly_make_with_constant(builder, TLY_OP_REMUI, trips, factor);
    TlyOp *rest = whole ? build_loop(step, op, done, left, 1, whole->results) : NULL;
    if (!rest) return NULL;
    rest->attrs.loop.num_stages = 1; /* too short to pipeline */
    for (uint32_t i = 0; i < op->result_count; i++) {
        rest->results[i] = op->results[i];
        rest->results[i]->op = rest;
    }
    tly_op_unlink(op);
    return NULL;
}
