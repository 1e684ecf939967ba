/* Index arithmetic on affine tiles and boxes. Adding and scaling wrap just as the lanes would, so they always
 * apply. Widening, dividing and comparing apply only once the tile is known not to wrap. */
#include "interp/program.h"

typedef struct {
    Program *program;
    const Shape *shape;
    TlyElem elem;
    unsigned bits;
} Context;

typedef struct {
    int64_t low, high;
} Range;

static Outcome symbolic_if(bool succeeded) { return succeeded ? SYMBOLIC : SYMBOLIC_FAILED; }
static bool is_pure(const Tile *tile) { return !tile->buffer; }

static Tile as_affine(const Tile *tile) {
    if (tile->form == AFFINE) return *tile;
    return (Tile){tile->buffer ? 0 : tile->base, tile->buffer, tile->varies, .form = AFFINE};
}

/* Wraps the coefficients to the type's width, and drops the form if it no longer says anything. */
static void normalize(const Context *context, Tile *tile) {
    bool slopes = false;
    tile->base = tly_low_bits(tile->base, context->bits);
    for (unsigned axis = 0; axis < context->shape->axes; axis++) {
        tile->stride[axis] = tly_sign_extend((uint64_t)tile->stride[axis], context->bits);
        slopes |= tile->stride[axis] != 0;
    }
    if (!slopes && (!tile->buffer || !tile->base)) tile->form = PLAIN;
}

/* The extremes of an affine or uniform tile's lanes as signed numbers. False if any of them wraps, or is so
 * large that differences could. */
static bool signed_range(const Context *context, const Tile *tile, Range *range) {
    const int64_t huge = 1LL << 60, steep = huge >> TLY_MAX_LOG2_LANES;
    int64_t base = tly_sign_extend(tile->base, context->bits);
    *range = (Range){0, 0};
    if (tile->buffer) {
        flush(context->program);
        context->program->isa->range(tile->buffer->data, NULL, lanes_in(tile->varies), context->bits / 8, &range->low, &range->high);
    }
    if (base < -huge || base > huge || range->low < -huge || range->high > huge) return false;
    range->low += base;
    range->high += base;
    for (unsigned axis = 0; tile->form == AFFINE && axis < context->shape->axes; axis++) {
        if (tile->stride[axis] < -steep || tile->stride[axis] > steep) return false;
        int64_t span = tile->stride[axis] * (axis_extent(context->shape, axis) - 1);
        *(span < 0 ? &range->low : &range->high) += span;
    }
    int64_t top = (int64_t)(tly_low_bits(~0ULL, context->bits) >> 1);
    return range->low >= -top - 1 && range->high <= top;
}

/* tile's table = op(tile's table, other), where a missing table is zero. */
static bool update_table(const Context *context, Tile *tile, TlyLaneOp op, Tile other) {
    Tile table = table_of(tile, 0);
    if (!tly_apply_op(context->program, op, &table, other)) return false;
    tile->buffer = table.buffer;
    tile->varies = table.varies;
    return true;
}

/* out = a + factor * b, bar the tables. */
static void add_coefficients(const Shape *shape, Tile *out, const Tile *b, uint64_t b_base, uint64_t factor) {
    out->base += factor * b_base;
    for (unsigned axis = 0; axis < shape->axes; axis++)
        out->stride[axis] = (int64_t)((uint64_t)out->stride[axis] + factor * (uint64_t)b->stride[axis]);
}

static Outcome add(const Context *context, TlyOpCode code, const Tile *a, const Tile *b, Tile *out) {
    if ((a->varies | b->varies) == shape_bits(context->shape)) return NOT_SYMBOLIC;
    Tile right = as_affine(b);
    *out = as_affine(a);
    add_coefficients(context->shape, out, &right, right.base, code == TLY_OP_ADDI ? 1 : ~0ULL);
    if (right.buffer && !out->buffer && code == TLY_OP_ADDI) {
        out->buffer = right.buffer;
        out->varies = right.varies;
    } else if (right.buffer && !update_table(context, out, (TlyLaneOp){code, context->elem, context->elem}, table_of(b, 0))) {
        return SYMBOLIC_FAILED;
    }
    normalize(context, out);
    return SYMBOLIC;
}

static Outcome scale(const Context *context, const Tile *a, uint64_t factor, Tile *out) {
    *out = (Tile){0, a->buffer, a->varies, .form = AFFINE};
    add_coefficients(context->shape, out, a, a->base, factor);
    if (a->buffer && !update_table(context, out, (TlyLaneOp){TLY_OP_MULI, context->elem, context->elem}, uniform(factor)))
        return SYMBOLIC_FAILED;
    normalize(context, out);
    return SYMBOLIC;
}

static Outcome add_to_pointer(const Context *context, TlyLaneOp op, const Tile *pointer, const Tile *offset, Tile *out) {
    Tile steps = *offset;
    Range range;
    if (steps.form != PLAIN && context->bits < 64 && (steps.form == BOX || !signed_range(context, &steps, &range)) &&
        !tly_densify(context->program, &steps, context->shape, context->elem))
        return SYMBOLIC_FAILED;
    steps = as_affine(&steps);
    *out = as_affine(pointer);
    add_coefficients(context->shape, out, &steps, (uint64_t)tly_sign_extend(steps.base, context->bits), op.pointee_size);
    if (steps.buffer && !update_table(context, out, op, table_of(&steps, 0))) return SYMBOLIC_FAILED;
    normalize(&(Context){.shape = context->shape, .bits = 64}, out);
    return SYMBOLIC;
}

static Outcome resize(const Context *context, TlyLaneOp op, const Tile *a, Tile *out) {
    Range range;
    if (op.to == TLY_I1) return NOT_SYMBOLIC;
    if (op.code != TLY_OP_TRUNCI) {
        if (!signed_range(context, a, &range) || (op.code == TLY_OP_EXTUI && range.low < 0)) return NOT_SYMBOLIC;
        op.code = TLY_OP_EXTSI;
    }
    *out = *a;
    out->base = (uint64_t)tly_sign_extend(a->base, context->bits);
    if (a->buffer && !update_table(context, out, op, uniform(0))) return SYMBOLIC_FAILED;
    normalize(&(Context){.shape = context->shape, .bits = tly_elem_bits(op.to)}, out);
    return SYMBOLIC;
}

/* Applies where every lane has the same quotient, as `offsets % n` has in all but the last tile. */
static Outcome divide(const Context *context, bool wants_remainder, const Tile *a, const Tile *b, Tile *out) {
    int64_t divisor = tly_sign_extend(b->base, context->bits);
    Range range;
    if (!is_pure(a) || !is_uniform(b) || divisor <= 0 || !signed_range(context, a, &range) || range.low < 0 ||
        range.low / divisor != range.high / divisor)
        return NOT_SYMBOLIC;
    int64_t quotient = range.low / divisor;
    *out = wants_remainder ? *a : uniform((uint64_t)quotient);
    if (wants_remainder) out->base -= (uint64_t)(quotient * divisor);
    return SYMBOLIC;
}

static Outcome extreme(const Context *context, bool wants_least, const Tile *a, const Tile *b, Tile *out) {
    Range left, right;
    if (!is_pure(a) || !is_pure(b) || !signed_range(context, a, &left) || !signed_range(context, b, &right)) return NOT_SYMBOLIC;
    if (left.high > right.low && right.high > left.low) return NOT_SYMBOLIC;
    *out = (left.high <= right.low) == wants_least ? *a : *b;
    return SYMBOLIC;
}

Tile tly_as_box(const Tile *mask, const Shape *shape) {
    if (mask && mask->form == BOX) return *mask;
    Tile box = {.buffer = mask ? mask->buffer : NULL, .varies = mask ? mask->varies : 0, .form = BOX};
    for (unsigned axis = 0; axis < shape->axes; axis++) box.high[axis] = axis_extent(shape, axis);
    return box;
}

void tly_simplify_box(Tile *tile, const Shape *shape) {
    bool is_full = true;
    for (unsigned axis = 0; axis < shape->axes; axis++) {
        if (tile->low[axis] >= tile->high[axis]) {
            *tile = uniform(0);
            return;
        }
        is_full &= tile->high[axis] - tile->low[axis] == axis_extent(shape, axis);
    }
    if (is_full) *tile = table_of(tile, 1);
}

/* The mask of a < b + slack. */
static Outcome less(const Context *context, const Tile *a, const Tile *b, int64_t slack, Tile *out) {
    const Shape *shape = context->shape;
    int64_t start = tly_sign_extend(a->base, context->bits) - tly_sign_extend(b->base, context->bits) - slack;
    int64_t low = start, high = start, slope = 0;
    unsigned sloping = 0, sloping_axis = 0;
    for (unsigned axis = 0; axis < shape->axes; axis++) {
        int64_t stride = (a->form == AFFINE ? a->stride[axis] : 0) - (b->form == AFFINE ? b->stride[axis] : 0);
        if (!stride) continue;
        *(stride < 0 ? &low : &high) += stride * (axis_extent(shape, axis) - 1);
        slope = stride;
        sloping_axis = axis;
        sloping++;
    }
    if (high < 0 || low >= 0) {
        *out = uniform(high < 0);
        return SYMBOLIC;
    }
    if (sloping != 1) return NOT_SYMBOLIC;
    *out = tly_as_box(NULL, shape);
    if (slope > 0)
        out->high[sloping_axis] = (int32_t)((slope - 1 - start) / slope);
    else
        out->low[sloping_axis] = (int32_t)(start / -slope + 1);
    return SYMBOLIC;
}

static Outcome compare(const Context *context, TlyPredicate predicate, const Tile *a, const Tile *b, Tile *out) {
    Range left, right;
    if (!is_pure(a) || !is_pure(b) || !signed_range(context, a, &left) || !signed_range(context, b, &right)) return NOT_SYMBOLIC;
    if (predicate >= TLY_CMP_ULT) {
        if (left.low < 0 || right.low < 0) return NOT_SYMBOLIC;
        predicate -= TLY_CMP_ULT - TLY_CMP_SLT;
    }
    switch (predicate) {
    case TLY_CMP_SLT: return less(context, a, b, 0, out);
    case TLY_CMP_SLE: return less(context, a, b, 1, out);
    case TLY_CMP_SGT: return less(context, b, a, 0, out);
    case TLY_CMP_SGE: return less(context, b, a, 1, out);
    default: *out = uniform(predicate == TLY_CMP_NE); return left.high < right.low || right.high < left.low ? SYMBOLIC : NOT_SYMBOLIC;
    }
}

static Outcome combine_masks(const Context *context, TlyOpCode code, const Tile *a, const Tile *b, Tile *out) {
    if (is_uniform(a) || is_uniform(b)) {
        const Tile *constant = is_uniform(a) ? a : b, *other = is_uniform(a) ? b : a;
        *out = (constant->base != 0) == (code == TLY_OP_ANDI) ? *other : *constant;
        return SYMBOLIC;
    }
    if (code != TLY_OP_ANDI || (a->form != BOX && b->form != BOX)) return NOT_SYMBOLIC;
    Tile other = tly_as_box(a->buffer ? b : a, context->shape);
    *out = tly_as_box(a->buffer ? a : b, context->shape);
    for (unsigned axis = 0; axis < context->shape->axes; axis++) {
        out->low[axis] = TLY_MAX(out->low[axis], other.low[axis]);
        out->high[axis] = TLY_MIN(out->high[axis], other.high[axis]);
    }
    bool done = !other.buffer || update_table(context, out, (TlyLaneOp){code, TLY_I1, TLY_I1}, table_of(&other, 1));
    tly_simplify_box(out, context->shape);
    return symbolic_if(done);
}

static Outcome on_affine(const Context *context, TlyLaneOp op, const Tile *a, const Tile *b, Tile *out) {
    switch (op.code) {
    case TLY_OP_ADDI:
    case TLY_OP_SUBI: return add(context, op.code, a, b, out);
    case TLY_OP_MULI:
        if (is_uniform(a)) return scale(context, b, a->base, out);
        return is_uniform(b) ? scale(context, a, b->base, out) : NOT_SYMBOLIC;
    case TLY_OP_SHLI: return is_uniform(b) && b->base < context->bits ? scale(context, a, 1ULL << b->base, out) : NOT_SYMBOLIC;
    case TLY_OP_EXTSI:
    case TLY_OP_EXTUI:
    case TLY_OP_TRUNCI: return resize(context, op, a, out);
    case TLY_OP_DIVSI:
    case TLY_OP_DIVUI: return divide(context, false, a, b, out);
    case TLY_OP_REMSI:
    case TLY_OP_REMUI: return divide(context, true, a, b, out);
    case TLY_OP_MINSI:
    case TLY_OP_MAXSI: return extreme(context, op.code == TLY_OP_MINSI, a, b, out);
    case TLY_OP_CMPI: return compare(context, op.predicate, a, b, out);
    default: return NOT_SYMBOLIC;
    }
}

Outcome tly_try_symbolic(Program *program, const Instr *instr, const Tile *const *in, Tile *out) {
    TlyLaneOp op = instr->lanewise.op;
    Context context = {program, &instr->shape, op.from, tly_elem_bits(op.from)};
    switch (op.code) {
    case TLY_OP_ADDPTR: return add_to_pointer(&context, op, in[0], in[1], out);
    case TLY_OP_BITCAST:
    case TLY_OP_INT_TO_PTR:
    case TLY_OP_PTR_TO_INT:
        *out = *in[0];
        return symbolic_if(!tly_elem_is_float(op.to) || tly_densify(program, out, &instr->shape, op.from));
    case TLY_OP_ANDI:
    case TLY_OP_ORI: return op.from == TLY_I1 ? combine_masks(&context, op.code, in[0], in[1], out) : NOT_SYMBOLIC;
    default: return in[0]->form == AFFINE || in[1]->form == AFFINE ? on_affine(&context, op, in[0], in[1], out) : NOT_SYMBOLIC;
    }
}
