/* An access through a descriptor as an ordinary one. A block's origin is added to the scalar base, so that the tile
 * of offsets does not change in a loop, and each bound is one unsigned 32-bit comparison. */
#include "compiler/ir/number.h"
#include "compiler/passes/descriptor.h"

typedef struct {
    TlyType shape;
    TlyValue *base, *offsets, *mask; /* the last two are NULL until there is an axis */
} Block;

/* Adds a tile of rank 1, laid along an axis, to what the other axes have given. */
static TlyValue *include(TlyBuilder *builder, TlyOpCode code, TlyValue *so_far, TlyValue *line, unsigned axis,
                         TlyType shape) {
    for (unsigned other = 0; other < shape.rank; other++)
        if (other != axis) line = tly_make_expanded(builder, line, other);
    line = tly_make_shaped(builder, TLY_OP_BROADCAST, line, shape);
    return so_far ? tly_make_binary(builder, code, so_far, line) : line;
}

/* `start` is a scalar from which the block's lanes count up, or a tile of the chosen rows. */
static void add_axis(TlyBuilder *builder, Block *block, unsigned axis, TlyValue *start, TlyValue *extent,
                     TlyValue *stride) {
    TlyType line = {.elem = TLY_I32, .rank = 1, .log2_shape = {block->shape.log2_shape[axis]}};
    TlyValue *steps = start, *indices = start;
    if (!start->type.rank) {
        steps = tly_build(builder, TLY_OP_MAKE_RANGE, line, NULL, NULL, 0);
        indices = tly_make_binary(builder, TLY_OP_ADDI, tly_make_shaped(builder, TLY_OP_SPLAT, start, line), steps);
        TlyValue *origin =
            tly_make_binary(builder, TLY_OP_MULI, tly_make_cast(builder, TLY_OP_EXTSI, start, TLY_I64), stride);
        block->base = tly_make_binary(builder, TLY_OP_ADDPTR, block->base, origin);
    }
    steps = tly_make_cast(builder, TLY_OP_EXTSI, steps, TLY_I64);
    steps = tly_make_binary(builder, TLY_OP_MULI, steps, tly_make_shaped(builder, TLY_OP_SPLAT, stride, line));
    block->offsets = include(builder, TLY_OP_ADDI, block->offsets, steps, axis, block->shape);
    extent = tly_make_shaped(builder, TLY_OP_SPLAT, tly_make_with_constant(builder, TLY_OP_MAXSI, extent, 0), line);
    TlyValue *inside = tly_make_compare(builder, TLY_CMP_ULT, indices, extent);
    block->mask = include(builder, TLY_OP_ANDI, block->mask, inside, axis, block->shape);
}

static TlyValue *has_flag(TlyBuilder *builder, TlyValue *flags, unsigned flag) {
    TlyValue *bit = tly_make_with_constant(builder, TLY_OP_ANDI, flags, flag);
    return tly_make_compare(builder, TLY_CMP_NE, bit, tly_make_like(builder, bit, 0));
}

/* To nearest even. Infinities and NaNs stay as they are. */
static TlyValue *round_to_tf32(TlyBuilder *builder, TlyValue *x) {
    TlyValue *bits = tly_make_cast(builder, TLY_OP_BITCAST, x, TLY_I32);
    TlyValue *odd = tly_make_with_constant(builder, TLY_OP_SHRUI, bits, __builtin_ctz(TLY_TF32_BITS));
    odd = tly_make_with_constant(builder, TLY_OP_ANDI, odd, 1);
    bits = tly_make_with_constant(builder, TLY_OP_ADDI, tly_make_binary(builder, TLY_OP_ADDI, bits, odd),
                                  ~TLY_TF32_BITS / 2);
    bits = tly_make_with_constant(builder, TLY_OP_ANDI, bits, TLY_TF32_BITS);
    TlyValue *infinity = tly_make_like(builder, x, tly_float_formats[TLY_F32].infinity);
    TlyValue *is_finite = tly_make_compare(builder, TLY_CMP_OLT, tly_make_unary(builder, TLY_OP_ABSF, x), infinity);
    return tly_make_select(builder, is_finite, tly_make_cast(builder, TLY_OP_BITCAST, bits, TLY_F32), x);
}

static TlyValue *load(TlyBuilder *builder, const TlyOp *op, TlyValue *pointers, TlyValue *mask, TlyValue *flags) {
    TlyType type = op->results[0]->type, lane = tly_element_type(type);
    TlyValue *padding = tly_build_constant(builder, lane, 0);
    if (tly_elem_is_float(type.elem)) {
        TlyValue *nan = tly_build_constant(builder, lane, tly_float_encode(type.elem, NAN, TLY_ROUND_NEAREST_EVEN));
        padding = tly_make_select(builder, has_flag(builder, flags, TLY_DESCRIPTOR_PADS_WITH_NAN), nan, padding);
    }
    padding = tly_make_shaped(builder, TLY_OP_SPLAT, padding, type);
    TlyValue *values = tly_build(builder, TLY_OP_LOAD, type, &op->attrs, TLY_OPERANDS(pointers, mask, padding));
    if (type.elem != TLY_F32) return values;
    TlyValue *rounds = has_flag(builder, flags, TLY_DESCRIPTOR_ROUNDS_TO_TF32);
    return tly_make_select(builder, rounds, round_to_tf32(builder, values), values);
}

void tly_expand_descriptor_access(TlyBuilder *builder, const TlyOp *op, const TlyDescriptorFields *fields) {
    unsigned rank = op->operands[0]->type.rank;
    bool by_rows = op->code == TLY_OP_DESCRIPTOR_GATHER || op->code == TLY_OP_DESCRIPTOR_SCATTER;
    TlyValue *tile = op->result_count ? op->results[0] : op->operands[by_rows ? 3 : 1];
    TlyValue *const *starts = op->operands + (by_rows ? 1 : op->operand_count - rank);
    Block block = {by_rows ? tile->type : tly_descriptor_block(op->operands[0]->type), fields->at[TLY_FIELD_BASE]};
    for (unsigned axis = 0; axis < rank; axis++)
        add_axis(builder, &block, axis, starts[axis], fields->at[TLY_FIELD_EXTENTS + axis],
                 fields->at[TLY_FIELD_EXTENTS + rank + axis]);
    /* The tile may lack leading axes of extent 1. */
    TlyOpCode narrowing = tile->type.rank ? TLY_OP_RESHAPE : TLY_OP_UNSPLAT;
    TlyValue *mask = tly_make_shaped(builder, narrowing, block.mask, tile->type);
    TlyValue *offsets = tly_make_shaped(builder, narrowing, block.offsets, tile->type);
    TlyValue *pointers = tly_make_binary(builder, TLY_OP_ADDPTR,
                                         tly_make_shaped(builder, TLY_OP_SPLAT, block.base, tile->type), offsets);
    if (op->result_count) {
        tly_make_copy(builder, tile, load(builder, op, pointers, mask, fields->at[TLY_FIELD_FLAGS]));
    } else if (op->code == TLY_OP_DESCRIPTOR_REDUCE) {
        TlyAttrs attrs = {.atomic = {op->attrs.atomic.kind, TLY_RELAXED}};
        tly_build(builder, TLY_OP_ATOMIC_RMW, tile->type, &attrs, TLY_OPERANDS(pointers, tile, mask));
    } else {
        tly_build_op(builder, (TlyOpSpec){TLY_OP_STORE, TLY_OPERANDS(pointers, tile, mask)});
    }
}
