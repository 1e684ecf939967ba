/* num_ctas: splits a program between two blocks of a cluster, each with half the rows or columns of its largest dot.
 * That is done only where no lane of one half is needed by the other; otherwise one block runs the whole program.
 * What both halves load is marked, so that the copy engine fetches it once. */
#include "compiler/gpu/cluster.h"

#include <stdlib.h>
#include <string.h>

#include "compiler/gpu/queries.h"
#include "compiler/passes/compose.h"
#include "compiler/passes/passes.h"

enum {
    WHOLE = -1,
    IMPOSSIBLE = -2,
    MIN_SPLIT_EXTENT = 32,
    MAX_SWEEPS = 32,
    MAX_FREE_DEPTH = 64,
    MAX_FREE_OPERANDS = 3,
    MEMO_AXES = 3
};

typedef struct {
    int axis;      /* that it is halved along, or WHOLE */
    uint8_t depth; /* above 0 if it comes from ranges and scalars alone, and so can be made afresh either way */
    TlyValue *halves[MEMO_AXES];
} Label;

typedef struct {
    TlyBuilder builder;
    Label *labels;
    TlyOp **ops;
    uint32_t op_count;
    bool has_changed;
    TlyValue *half; /* 0 or 1 */
} Splitter;

static uint32_t slot_count(const TlyOp *op) { return op->operand_count + op->result_count; }
static TlyValue *slot(const TlyOp *op, uint32_t i) {
    return i < op->operand_count ? op->operands[i] : op->results[i - op->operand_count];
}
static bool has_axes(const TlyValue *value) { return value && value->type.rank; }
static bool is_bound(const Splitter *splitter, const TlyValue *value) {
    return has_axes(value) && !splitter->labels[value->id].depth;
}
static bool is_control(const TlyOp *op) {
    return op->code == TLY_OP_IF || op->code == TLY_OP_FOR || tly_op_has(op, TLY_TERMINATOR);
}

/* The tile whose axes an op is split along. */
static const TlyValue *frame_of(const TlyOp *op) {
    if (op->code == TLY_OP_DESCRIPTOR_STORE) return op->operands[1];
    return op->result_count && op->code != TLY_OP_REDUCE ? op->results[0] : op->operand_count ? op->operands[0] : NULL;
}

static int viewed_axis(const TlyOp *op, int axis) {
    TlyType from = op->operands[0]->type;
    LinearMap source = tly_view_source(op);
    uint32_t bit = tly_map_apply(&source, highest_bit(axis_mask(op->results[0]->type, axis)));
    for (unsigned i = 0; bit && i < from.rank; i++)
        if (highest_bit(axis_mask(from, i)) == bit) return (int)i;
    return bit ? IMPOSSIBLE : WHOLE;
}

/* How one of an op's operands or results is split when its frame is split along `axis`. */
static int axis_of_slot(const TlyOp *op, uint32_t i, int axis) {
    const TlyValue *value = slot(op, i);
    int rank = axis == WHOLE ? 0 : frame_of(op)->type.rank;
    if (axis == WHOLE || !has_axes(value)) return WHOLE;
    if (tly_is_view(op)) return i ? axis : viewed_axis(op, axis);
    switch (op->code) {
    case TLY_OP_DOT: return (i == 0 && axis == rank - 1) || (i == 1 && axis == rank - 2) ? WHOLE : axis;
    case TLY_OP_REDUCE:
    case TLY_OP_SCAN:
        return axis == (int)op->attrs.axis ? IMPOSSIBLE
                                           : axis - (value->type.rank < rank && axis > (int)op->attrs.axis);
    case TLY_OP_JOIN: return axis == rank - 1 ? IMPOSSIBLE : axis;
    case TLY_OP_DESCRIPTOR_LOAD:
    case TLY_OP_DESCRIPTOR_STORE: return axis + value->type.rank - rank;
    case TLY_OP_GATHER:
    case TLY_OP_HISTOGRAM:
    case TLY_OP_CAT:
    case TLY_OP_DOT_SCALED:
    case TLY_OP_DESCRIPTOR_REDUCE:
    case TLY_OP_DESCRIPTOR_GATHER:
    case TLY_OP_DESCRIPTOR_SCATTER: return IMPOSSIBLE;
    default: return op->attrs.pack > 1 && axis == rank - 1 ? IMPOSSIBLE : axis;
    }
}

/* The axis of its frame that the labels of an op's operands and results imply. */
static int implied_axis(const Splitter *splitter, const TlyOp *op) {
    const TlyValue *frame = frame_of(op);
    for (uint32_t i = 0; frame && i < slot_count(op); i++) {
        if (!is_bound(splitter, slot(op, i)) || splitter->labels[slot(op, i)->id].axis == WHOLE) continue;
        for (int axis = 0; axis < frame->type.rank; axis++)
            if (frame->type.log2_shape[axis] && axis_of_slot(op, i, axis) == splitter->labels[slot(op, i)->id].axis)
                return axis;
    }
    return WHOLE;
}

/* False if the value has another label. */
static bool require(Splitter *splitter, const TlyValue *value, int axis) {
    if (!is_bound(splitter, value)) return axis != IMPOSSIBLE && axis < MEMO_AXES;
    int *known = &splitter->labels[value->id].axis;
    if (*known == WHOLE && axis >= 0) {
        *known = axis;
        splitter->has_changed = true;
    }
    return *known == axis;
}

/* What an operand of a branch, a loop or their terminators becomes, or NULL. */
static const TlyValue *receiver_of(const TlyOp *op, uint32_t i) {
    if (op->code == TLY_OP_FOR) return i < 3 ? NULL : op->results[i - 3];
    const TlyOp *parent = op->parent->parent;
    return op->code == TLY_OP_YIELD && (parent->code == TLY_OP_IF || parent->code == TLY_OP_FOR) ? parent->results[i]
                                                                                                 : NULL;
}

static bool unify(Splitter *splitter, const TlyValue *value, const TlyValue *receiver) {
    if (!has_axes(receiver)) return true;
    if (is_bound(splitter, value)) require(splitter, receiver, splitter->labels[value->id].axis);
    return require(splitter, value, splitter->labels[receiver->id].axis);
}

/* False if the labels contradict the op, as they may until they have spread. */
static bool spread(Splitter *splitter, const TlyOp *op) {
    bool agrees = true;
    if (is_control(op)) {
        for (uint32_t i = 0; i < op->operand_count; i++) agrees &= unify(splitter, op->operands[i], receiver_of(op, i));
        for (uint32_t i = 0; op->code == TLY_OP_FOR && i < op->result_count; i++)
            agrees &= unify(splitter, op->regions[0]->args[i + 1], op->results[i]);
        return agrees;
    }
    int axis = implied_axis(splitter, op);
    for (uint32_t i = 0; i < slot_count(op); i++) agrees &= require(splitter, slot(op, i), axis_of_slot(op, i, axis));
    /* Both blocks may store the same values, but only one may update memory. */
    return agrees &&
           (axis != WHOLE || (tly_ops[op->code].traits & (TLY_READS | TLY_WRITES)) != (TLY_READS | TLY_WRITES));
}

static bool label_from(Splitter *splitter, const TlyOp *dot, int axis) {
    for (uint32_t i = 0; i < splitter->builder.func->value_count; i++) splitter->labels[i].axis = WHOLE;
    splitter->labels[dot->results[0]->id].axis = axis;
    for (unsigned sweep = 0; sweep < MAX_SWEEPS && tly_extent(dot->results[0]->type, axis) >= MIN_SPLIT_EXTENT;
         sweep++) {
        bool agrees = true;
        splitter->has_changed = false;
        for (uint32_t i = 0; i < splitter->op_count; i++)
            agrees &= spread(splitter, splitter->ops[sweep % 2 ? splitter->op_count - 1 - i : i]);
        if (!splitter->has_changed) return agrees;
    }
    return false;
}

static TlyValue *offset_of_half(Splitter *splitter, TlyType half, int axis) {
    return tly_make_with_constant(&splitter->builder, TLY_OP_MULI, splitter->half, tly_extent(half, axis));
}

/* This block's half of a value that can be made afresh. */
static TlyValue *half_of(Splitter *splitter, TlyValue *value, int axis) {
    TlyBuilder *builder = &splitter->builder;
    if (axis == WHOLE || is_bound(splitter, value) || builder->error->kind) return value;
    TlyValue **known = &splitter->labels[value->id].halves[axis], *operands[MAX_FREE_OPERANDS];
    if (*known) return *known;
    TlyOp *op = value->op;
    TlyType type = value->type;
    type.log2_shape[axis]--;
    for (uint32_t i = 0; i < op->operand_count; i++)
        operands[i] = half_of(splitter, op->operands[i], axis_of_slot(op, i, axis));
    *builder = (TlyBuilder){builder->module, builder->func, op->parent, op, op->loc, builder->error};
    *known = tly_build(builder, op->code, type, &op->attrs, operands, op->operand_count);
    if (op->code == TLY_OP_MAKE_RANGE)
        *known = tly_make_binary(builder, TLY_OP_ADDI, *known,
                                 tly_make_shaped(builder, TLY_OP_SPLAT, offset_of_half(splitter, type, 0), type));
    if (*known) (*known)->hints = value->hints;
    return *known;
}

static void rewrite_operands(Splitter *splitter, TlyOp *op) {
    TlyBuilder *builder = &splitter->builder;
    int axis = is_control(op) ? WHOLE : implied_axis(splitter, op);
    TlyValue **halves = TLY_NEW(&builder->module->arena, TlyValue *, op->operand_count);
    if (!halves) tly_fail_memory(builder->error);
    for (uint32_t i = 0; halves && i < op->operand_count; i++) {
        const TlyValue *receiver = is_control(op) ? receiver_of(op, i) : NULL;
        halves[i] = half_of(splitter, op->operands[i],
                            receiver ? splitter->labels[receiver->id].axis : axis_of_slot(op, i, axis));
    }
    if (!halves) return;
    if (op->code == TLY_OP_LOAD || op->code == TLY_OP_DESCRIPTOR_LOAD)
        op->attrs.bits = op->attrs.bits << 1 | (axis == WHOLE);
    if (axis != WHOLE && (op->code == TLY_OP_DESCRIPTOR_LOAD || op->code == TLY_OP_DESCRIPTOR_STORE)) {
        TlyType half = frame_of(op)->type;
        TlyValue **offset = &halves[op->operand_count - half.rank + axis];
        half.log2_shape[axis]--;
        *builder = (TlyBuilder){builder->module, builder->func, op->parent, op, op->loc, builder->error};
        *offset = tly_make_binary(builder, TLY_OP_ADDI, *offset, offset_of_half(splitter, half, axis));
    }
    memcpy((void *)op->operands, (const void *)halves, op->operand_count * sizeof *halves);
}

static void halve_types(const Splitter *splitter, TlyValue *const *values, uint32_t count) {
    for (uint32_t i = 0; i < count; i++)
        if (splitter->labels[values[i]->id].axis != WHOLE)
            values[i]->type.log2_shape[splitter->labels[values[i]->id].axis]--;
}

/* The launch has twice the blocks along axis 0. */
static void rewrite(Splitter *splitter) {
    TlyBuilder *builder = &splitter->builder;
    TlyBlock *body = builder->block = builder->func->body;
    builder->before = body->first;
    splitter->half = tly_make_with_constant(
        builder, TLY_OP_ANDI, tly_build(builder, TLY_OP_PROGRAM_ID, tly_scalar(TLY_I32), NULL, NULL, 0), 1);
    for (uint32_t i = 0; i < splitter->op_count; i++) rewrite_operands(splitter, splitter->ops[i]);
    halve_types(splitter, body->args, body->arg_count);
    for (uint32_t i = 0; i < splitter->op_count && !builder->error->kind; i++) {
        TlyOp *op = splitter->ops[i];
        halve_types(splitter, op->results, op->result_count);
        if (op->code == TLY_OP_FOR) halve_types(splitter, op->regions[0]->args, op->regions[0]->arg_count);
        if (tly_ops[op->code].form != TLY_FORM_GRID || op->attrs.axis) continue;
        *builder = (TlyBuilder){builder->module, builder->func, op->parent, op, op->loc, builder->error};
        TlyValue *halved = tly_make_with_constant(builder, TLY_OP_SHRUI,
                                                  tly_build(builder, op->code, tly_scalar(TLY_I32), NULL, NULL, 0), 1);
        if (halved) tly_make_copy(builder, op->results[0], halved);
        tly_op_unlink(op);
    }
}

static void find_depth(Splitter *splitter, const TlyOp *op) {
    bool moves_lanes = tly_is_view(op) && op->code != TLY_OP_RESHAPE && op->code != TLY_OP_UNSPLAT;
    if (!tly_op_has(op, TLY_PURE) || !(moves_lanes || tly_op_has(op, TLY_LANEWISE) || !op->operand_count) ||
        op->results[0]->type.is_descriptor || op->operand_count > MAX_FREE_OPERANDS)
        return;
    unsigned depth = 1;
    for (uint32_t i = 0; i < op->operand_count; i++) {
        if (is_bound(splitter, op->operands[i])) return;
        depth = TLY_MAX(depth, splitter->labels[op->operands[i]->id].depth + 1U);
    }
    if (depth <= MAX_FREE_DEPTH && has_axes(op->results[0]) && op->results[0]->type.rank <= MEMO_AXES)
        splitter->labels[op->results[0]->id].depth = depth;
}

/* Gives the largest dot, or NULL if the two blocks could see each other's work. */
static const TlyOp *survey(Splitter *splitter, const Roots *roots) {
    const TlyOp *dot = NULL;
    Roots loaded = 0, written = 0;
    for (TlyOp *op = splitter->builder.func->body->first; op; op = tly_op_walk_next(op)) {
        if (tly_may_synchronize(op) || op->code == TLY_OP_PRINT || op->code == TLY_OP_MARK) return NULL;
        if (tly_op_has(op, TLY_READS | TLY_WRITES))
            *(tly_op_has(op, TLY_WRITES) ? &written : &loaded) |= roots[op->operands[0]->id];
        if (op->code == TLY_OP_DOT && (!dot || tly_lanes(op->results[0]->type) > tly_lanes(dot->results[0]->type)))
            dot = op;
        find_depth(splitter, op);
        splitter->ops[splitter->op_count++] = op;
    }
    return loaded & written ? NULL : dot;
}

static bool split(TlyModule *module, TlyError *error) {
    TlyFunc *func = module->funcs;
    Splitter splitter = {{module, func, .loc = func->loc, .error = error},
                         calloc(func->value_count + 1, sizeof(Label)),
                         (TlyOp **)calloc(func->op_count + 1, sizeof(TlyOp *))};
    const Roots *roots = tly_find_roots(func, &module->arena);
    const TlyOp *dot = roots && splitter.labels && splitter.ops ? survey(&splitter, roots) : NULL;
    bool is_split = false;
    if (dot) {
        TlyType type = dot->results[0]->type;
        int rows = type.rank - 2, columns = type.rank - 1,
            longer = type.log2_shape[columns] > type.log2_shape[rows] ? columns : rows;
        is_split = label_from(&splitter, dot, longer) || label_from(&splitter, dot, rows + columns - longer);
        if (is_split) rewrite(&splitter);
    }
    if (!roots || !splitter.labels || !splitter.ops) tly_fail_memory(error);
    free(splitter.labels);
    free((void *)splitter.ops);
    return is_split && !error->kind && tly_verify(module, error) && tly_optimize(module, error);
}

uint32_t tly_split_among_blocks(TlyModule *module, uint32_t most, TlyError *error) {
    uint32_t blocks = 1;
    while (blocks < TLY_MIN(most, MAX_CLUSTER) && split(module, error)) blocks *= 2;
    return blocks;
}
