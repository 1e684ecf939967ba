/* Index arithmetic on affine tiles and boxes. Adding and scaling wrap just as the lanes would, so they always
 * apply. Widening, dividing and comparing apply only once the tile is known not to wrap. */
#include "interp/handlers.h"

typedef struct {
    Program *program;
    const Shape *shape;
    TlyElem elem;
    unsigned bits, axes;
} Context;

typedef struct {
    int64_t low, high;
} Range;

static Outcome symbolic_if(bool succeeded) { return succeeded ? SYMBOLIC : SYMBOLIC_FAILED; }
static bool is_pure(const Tile *tile) { return !tile->buffer; }

static bool is_index(const Tile *tile) { return is_pure(tile) || tile->form == AFFINE; }

static Outcome uniformly(Tile *out, uint64_t bits) {
    set_tile(out, PLAIN, bits, NULL, 0);
    return SYMBOLIC;
}

static Outcome same_as(Tile *out, const Tile *tile) {
    copy_tile(out, tile);
    return SYMBOLIC;
}

/* out = a + factor * b, wrapped to `bits`, with the table that `out` already has. */
static inline Outcome combine(const Context *context, unsigned bits, const Tile *a, const Tile *b, uint64_t factor,
                              Tile *out) {
    uint64_t base = (a ? base_of(a) : 0) + factor * (uint64_t)tly_sign_extend(base_of(b), context->bits);
    int64_t slopes = 0;
    for (unsigned axis = 0; axis < context->axes; axis++) {
        uint64_t stride = (uint64_t)(a ? stride_of(a, axis) : 0) + factor * (uint64_t)stride_of(b, axis);
        slopes |= out->stride[axis] = tly_sign_extend(stride, bits);
    }
    out->base = base = tly_low_bits(base, bits);
    out->form = slopes || (out->buffer && base) ? AFFINE : PLAIN;
    return SYMBOLIC;
}

/* The extremes of an affine or uniform tile's lanes as signed numbers. False if any of them wraps, or is so
 * large that differences could. */
static inline bool signed_range(const Context *context, const Tile *tile, Range *range) {
    int64_t base = tly_sign_extend(tile->base, context->bits);
    *range = (Range){0, 0};
    if (tile->buffer) {
        context->program->isa->range(tile->buffer->data, NULL, lanes_in(tile->varies), context->bits / 8, &range->low,
                                     &range->high);
    }
    bool is_wide = context->bits == 64;
    if (is_wide && (base < -HUGE_INDEX || base > HUGE_INDEX || range->low < -HUGE_INDEX || range->high > HUGE_INDEX))
        return false;
    range->low += base;
    range->high += base;
    for (unsigned axis = 0; tile->form == AFFINE && axis < context->axes; axis++) {
        if (is_wide && (tile->stride[axis] < -STEEP_STRIDE || tile->stride[axis] > STEEP_STRIDE)) return false;
        int64_t span = tile->stride[axis] * last_index(context->shape, axis);
        range->low += TLY_MIN(span, 0);
        range->high += TLY_MAX(span, 0);
        if (context->axes == 1 && !tile->buffer) return tly_sign_extend(base + span, context->bits) == base + span;
    }
    int64_t top = (int64_t)(tly_low_bits(~0ULL, context->bits) >> 1);
    return range->low >= -top - 1 && range->high <= top;
}

bool tly_tile_range(Program *program, const Tile *tile, TlyType type, int64_t *low, int64_t *high) {
    Shape shape = tly_shape_of(type);
    Tile affine;
    copy_tile(&affine, tile);
    affine.base = base_of(tile);
    Range range;
    if (!signed_range(&(Context){program, &shape, type.elem, tly_elem_bits(type.elem), shape.axes}, &affine, &range))
        return false;
    *low = range.low;
    *high = range.high;
    return true;
}

static void take_table(Tile *out, const Tile *from) {
    out->buffer = from->buffer;
    out->varies = from->varies;
}

/* out's table = op(a's table, other), where a missing table is zero. */
static bool compute_table(const Context *context, TlyLaneOp op, const Tile *a, Tile other, Tile *out) {
    Tile table = table_of(a, 0);
    if (!tly_apply_op(context->program, op, &table, other)) return false;
    take_table(out, &table);
    return true;
}

static Outcome add(const Context *context, TlyOpCode code, const Tile *a, const Tile *b, Tile *out) {
    if ((a->varies | b->varies) == shape_bits(context->shape)) return NOT_SYMBOLIC;
    if (!b->buffer || (!a->buffer && code == TLY_OP_ADDI))
        take_table(out, b->buffer ? b : a);
    else if (!compute_table(context, (TlyLaneOp){code, context->elem, context->elem}, a, table_of(b, 0), out))
        return SYMBOLIC_FAILED;
    return combine(context, context->bits, a, b, code == TLY_OP_ADDI ? 1 : ~0ULL, out);
}

static Outcome scale(const Context *context, const Tile *a, uint64_t factor, Tile *out) {
    if (!a->buffer)
        take_table(out, a);
    else if (!compute_table(context, (TlyLaneOp){TLY_OP_MULI, context->elem, context->elem}, a, uniform(factor), out))
        return SYMBOLIC_FAILED;
    return combine(context, context->bits, NULL, a, factor, out);
}

static Outcome add_to_pointer(const Context *context, const TlyLaneOp *op, const Tile *pointer, const Tile *steps,
                              Tile *out) {
    Range range;
    if (steps->form != PLAIN && context->bits < 64 && (steps->form == BOX || !signed_range(context, steps, &range)))
        return NOT_SYMBOLIC;
    if (!steps->buffer)
        take_table(out, pointer);
    else if (!compute_table(context, *op, pointer, table_of(steps, 0), out))
        return SYMBOLIC_FAILED;
    return combine(context, 64, pointer, steps, op->pointee_size, out);
}

static Outcome resize(const Context *context, const TlyLaneOp *op, const Tile *a, Tile *out) {
    Range range;
    bool widens = op->code != TLY_OP_TRUNCI;
    if (op->to == TLY_I1 ||
        (widens && (!signed_range(context, a, &range) || (op->code == TLY_OP_EXTUI && range.low < 0))))
        return NOT_SYMBOLIC;
    if (!a->buffer)
        take_table(out, a);
    else if (!compute_table(context, (TlyLaneOp){widens ? TLY_OP_EXTSI : TLY_OP_TRUNCI, op->from, op->to}, a,
                            uniform(0), out))
        return SYMBOLIC_FAILED;
    return combine(context, tly_elem_bits(op->to), NULL, a, 1, out);
}

/* The lanes of a ramp's quotient or remainder, where it rises along one axis and all is below 2^31. */
static Outcome divide_ramp(const Context *context, bool wants_remainder, const Tile *a, int64_t divisor, Tile *out) {
    unsigned sloping = 0, count = 0;
    for (unsigned axis = 0; axis < context->axes; axis++) {
        count += a->stride[axis] != 0;
        if (a->stride[axis]) sloping = axis;
    }
    if (count != 1 || a->stride[sloping] < 0 || context->bits < 32) return NOT_SYMBOLIC;
    size_t lanes = (size_t)axis_extent(context->shape, sloping);
    Buffer *buffer = new_buffer(context->program, lanes * sizeof(uint32_t));
    if (!buffer) return SYMBOLIC_FAILED;
    context->program->isa->divide_ramp(buffer->data, lanes, (uint32_t)a->base, (uint32_t)a->stride[sloping],
                                       (uint32_t)divisor, wants_remainder);
    set_tile(out, PLAIN, 0, buffer, axis_bits(context->shape, sloping));
    return symbolic_if(context->bits == 32 ||
                       tly_apply_op(context->program, (TlyLaneOp){TLY_OP_EXTUI, TLY_I32, TLY_I64}, out, uniform(0)));
}

/* It stays symbolic where every lane has the same quotient, as `offsets % n` has in all but the last tile. */
static Outcome divide(const Context *context, bool wants_remainder, const Tile *a, const Tile *b, Tile *out) {
    int64_t divisor = tly_sign_extend(b->base, context->bits);
    Range range;
    if (!is_pure(a) || !is_uniform(b) || divisor <= 0 || !signed_range(context, a, &range) || range.low < 0)
        return NOT_SYMBOLIC;
    if (range.low / divisor != range.high / divisor)
        return range.high <= INT32_MAX ? divide_ramp(context, wants_remainder, a, divisor, out) : NOT_SYMBOLIC;
    int64_t quotient = range.low / divisor;
    if (!wants_remainder) return uniformly(out, (uint64_t)quotient);
    copy_tile(out, a);
    out->base -= (uint64_t)(quotient * divisor);
    return SYMBOLIC;
}

static Outcome extreme(const Context *context, bool wants_least, const Tile *a, const Tile *b, Tile *out) {
    Range left, right;
    if (!is_pure(a) || !is_pure(b) || !signed_range(context, a, &left) || !signed_range(context, b, &right))
        return NOT_SYMBOLIC;
    if (left.high > right.low && right.high > left.low) return NOT_SYMBOLIC;
    return same_as(out, (left.high <= right.low) == wants_least ? a : b);
}

void tly_simplify_box(Tile *tile, const Shape *shape) {
    bool is_full = true;
    for (unsigned axis = 0; axis < shape->axes; axis++) {
        if (tile->low[axis] >= tile->high[axis]) {
            uniformly(tile, 0);
            return;
        }
        is_full &= tile->high[axis] - tile->low[axis] == axis_extent(shape, axis);
    }
    if (is_full) set_tile(tile, PLAIN, 1, tile->buffer, tile->varies);
}

/* The mask of a < b + slack. */
static Outcome less(const Context *context, const Tile *a, const Tile *b, int64_t slack, Tile *out) {
    const Shape *shape = context->shape;
    int64_t start = tly_sign_extend(a->base, context->bits) - tly_sign_extend(b->base, context->bits) - slack;
    int64_t low = start, high = start, slope = 0;
    unsigned sloping = 0, sloping_axis = 0;
    for (unsigned axis = 0; axis < context->axes; axis++) {
        int64_t stride = stride_of(a, axis) - stride_of(b, axis);
        if (!stride) continue;
        low += TLY_MIN(stride, 0) * last_index(shape, axis);
        high += TLY_MAX(stride, 0) * last_index(shape, axis);
        slope = stride;
        sloping_axis = axis;
        sloping++;
    }
    if (high < 0 || low >= 0) return uniformly(out, high < 0);
    if (sloping != 1) return NOT_SYMBOLIC;
    set_box(out, NULL, shape);
    if (slope > 0)
        out->high[sloping_axis] = (int32_t)(slope == 1 ? -start : (slope - 1 - start) / slope);
    else
        out->low[sloping_axis] = (int32_t)(start / -slope + 1);
    return SYMBOLIC;
}

static Outcome compare(const Context *context, TlyPredicate predicate, const Tile *a, const Tile *b, Tile *out) {
    Range left, right;
    if (!is_index(a) || !is_index(b) || !signed_range(context, a, &left) || !signed_range(context, b, &right))
        return NOT_SYMBOLIC;
    /* With a table, only ranges that lie apart settle it, and then their ends stand for all the lanes. */
    Tile ends[2];
    if (!is_pure(a) || !is_pure(b)) {
        if (left.high >= right.low && right.high >= left.low) return NOT_SYMBOLIC;
        uniformly(ends, (uint64_t)left.low);
        uniformly(ends + 1, (uint64_t)right.low);
        a = ends, b = ends + 1;
    }
    if (predicate >= TLY_CMP_ULT) {
        if (left.low < 0 || right.low < 0) return NOT_SYMBOLIC;
        predicate -= TLY_CMP_ULT - TLY_CMP_SLT;
    }
    switch (predicate) {
    case TLY_CMP_SLT: return less(context, a, b, 0, out);
    case TLY_CMP_SLE: return less(context, a, b, 1, out);
    case TLY_CMP_SGT: return less(context, b, a, 0, out);
    case TLY_CMP_SGE: return less(context, b, a, 1, out);
    default:
        return left.high < right.low || right.high < left.low ? uniformly(out, predicate == TLY_CMP_NE) : NOT_SYMBOLIC;
    }
}

static Outcome combine_masks(const Context *context, TlyOpCode code, const Tile *a, const Tile *b, Tile *out) {
    if (is_uniform(a) || is_uniform(b)) {
        const Tile *constant = is_uniform(a) ? a : b, *other = is_uniform(a) ? b : a;
        return same_as(out, (constant->base != 0) == (code == TLY_OP_ANDI) ? other : constant);
    }
    if (code != TLY_OP_ANDI || (a->form != BOX && b->form != BOX)) return NOT_SYMBOLIC;
    Tile other = {0};
    set_box(&other, a->buffer ? b : a, context->shape);
    set_box(out, a->buffer ? a : b, context->shape);
    for (unsigned axis = 0; axis < context->axes; axis++) {
        out->low[axis] = TLY_MAX(out->low[axis], other.low[axis]);
        out->high[axis] = TLY_MIN(out->high[axis], other.high[axis]);
    }
    bool done =
        !other.buffer || compute_table(context, (TlyLaneOp){code, TLY_I1, TLY_I1}, out, table_of(&other, 1), out);
    tly_simplify_box(out, context->shape);
    return symbolic_if(done);
}

static Outcome on_affine(const Context *context, TlyOpCode code, const TlyLaneOp *op, const Tile *a, const Tile *b,
                         Tile *out) {
    switch (code) {
    case TLY_OP_ADDPTR: return add_to_pointer(context, op, a, b, out);
    case TLY_OP_ADDI:
    case TLY_OP_SUBI: return add(context, code, a, b, out);
    case TLY_OP_MULI:
        if (is_uniform(a)) return scale(context, b, a->base, out);
        return is_uniform(b) ? scale(context, a, b->base, out) : NOT_SYMBOLIC;
    case TLY_OP_SHLI:
        return is_uniform(b) && b->base < context->bits ? scale(context, a, 1ULL << b->base, out) : NOT_SYMBOLIC;
    case TLY_OP_EXTSI:
    case TLY_OP_EXTUI:
    case TLY_OP_TRUNCI: return resize(context, op, a, out);
    case TLY_OP_DIVSI:
    case TLY_OP_DIVUI: return divide(context, false, a, b, out);
    case TLY_OP_REMSI:
    case TLY_OP_REMUI: return divide(context, true, a, b, out);
    case TLY_OP_MINSI:
    case TLY_OP_MAXSI: return extreme(context, op->code == TLY_OP_MINSI, a, b, out);
    case TLY_OP_CMPI: return compare(context, op->predicate, a, b, out);
    default: return NOT_SYMBOLIC;
    }
}

Outcome tly_try_symbolic(Program *program, const Instr *instr, const Tile *const *in, Tile *out) {
    const TlyLaneOp *op = &instr->lanewise.op;
    Context context = {program, &instr->shape, op->from, tly_elem_bits(op->from), instr->shape.axes};
    switch (op->code) {
    case TLY_OP_ADDPTR: {
        if (is_uniform(in[0]) && in[1]->form == PLAIN && in[1]->buffer && in[1]->varies == shape_bits(&instr->shape)) {
            if (instr->uses != USED_TO_LOAD || context.bits < 32) return NOT_SYMBOLIC;
            set_tile(out, INDEXED, in[0]->base, in[1]->buffer, in[1]->varies);
            out->stride[0] = context.bits / 8;
            return SYMBOLIC;
        }
        Outcome outcome = add_to_pointer(&context, op, in[0], in[1], out);
        if (outcome != NOT_SYMBOLIC) return outcome;
        Tile wrapped = *in[1];
        return tly_densify(program, &wrapped, &instr->shape, op->from)
                   ? add_to_pointer(&context, op, in[0], &wrapped, out)
                   : SYMBOLIC_FAILED;
    }
    case TLY_OP_BITCAST:
    case TLY_OP_INT_TO_PTR:
    case TLY_OP_PTR_TO_INT:
        copy_tile(out, in[0]);
        return symbolic_if(!tly_elem_is_float(op->to) || tly_densify(program, out, &instr->shape, op->from));
    case TLY_OP_ANDI:
    case TLY_OP_ORI: return op->from == TLY_I1 ? combine_masks(&context, op->code, in[0], in[1], out) : NOT_SYMBOLIC;
    default:
        return in[0]->form == AFFINE || in[1]->form == AFFINE ? on_affine(&context, op->code, op, in[0], in[1], out)
                                                              : NOT_SYMBOLIC;
    }
}

/* A copy of which the compiler can see the form, and that it has no table. */
static inline Tile without_table(const Tile *tile, Form form, unsigned axes) {
    Tile copy = {tile->base, .form = form};
    for (unsigned axis = 0; axis < axes; axis++) copy.stride[axis] = tile->stride[axis];
    return copy;
}

/* An op on tiles without tables. Once inlined, all but the tiles' numbers are constants. */
static inline Verdict run_index_op(Program *program, const Instr *instr, TlyOpCode code, TlyPredicate predicate,
                                   unsigned bits, unsigned axes, Form left_form, Form right_form) {
    const Tile *a = operand(program, instr, 0), left = without_table(a, left_form, axes),
               right = without_table(operand(program, instr, 1), right_form, axes);
    Context context = {program, &instr->shape, bits == 32 ? TLY_I32 : TLY_I64, bits, axes};
    Tile *out = result_of(program, instr);
    out->origin = code == TLY_OP_ADDPTR ? a->origin : ANY_ORIGIN;
    Outcome outcome = code == TLY_OP_CMPI ? compare(&context, predicate, &left, &right, out)
                                          : on_affine(&context, code, &instr->lanewise.op, &left, &right, out);
    return outcome == SYMBOLIC ? NO_BUFFERS : tly_run_lanewise(program, instr);
}

/* The ops that most addresses and masks are made of, each compiled for one width and number of axes. */
// clang-format off
#define INDEX_OPS(X, ...) \
    X(ADDI, EQ, __VA_ARGS__) X(SUBI, EQ, __VA_ARGS__) X(MULI, EQ, __VA_ARGS__) X(ADDPTR, EQ, __VA_ARGS__) \
    X(EXTSI, EQ, __VA_ARGS__) X(CMPI, SLT, __VA_ARGS__) X(CMPI, SGE, __VA_ARGS__)
// clang-format on
#define INDEX_HANDLERS(X) INDEX_OPS(X, 32, 1) INDEX_OPS(X, 32, 2) INDEX_OPS(X, 64, 1) INDEX_OPS(X, 64, 2)

#define DEFINE_HANDLER(id, predicate, bits, axes)                                                                      \
    __attribute__((flatten)) static Verdict id##_##predicate##_##bits##_##axes(Program *program, const Instr *instr) { \
        const Tile *a = operand(program, instr, 0), *b = operand(program, instr, 1);                                   \
        if ((uintptr_t)a->buffer | (uintptr_t)b->buffer) return tly_run_lanewise(program, instr);                      \
        if (a->form != AFFINE)                                                                                         \
            return b->form == AFFINE                                                                                   \
                       ? run_index_op(program, instr, TLY_OP_##id, TLY_CMP_##predicate, bits, axes, PLAIN, AFFINE)     \
                       : tly_run_lanewise(program, instr);                                                             \
        return b->form == AFFINE                                                                                       \
                   ? run_index_op(program, instr, TLY_OP_##id, TLY_CMP_##predicate, bits, axes, AFFINE, AFFINE)        \
                   : run_index_op(program, instr, TLY_OP_##id, TLY_CMP_##predicate, bits, axes, AFFINE, PLAIN);        \
    }
INDEX_HANDLERS(DEFINE_HANDLER)

static Verdict intersect_masks(Program *program, const Instr *instr) {
    const Tile *a = operand(program, instr, 0), *b = operand(program, instr, 1);
    if (a->buffer || b->buffer) return tly_run_lanewise(program, instr);
    Context context = {program, &instr->shape, TLY_I1, 1, instr->shape.axes};
    combine_masks(&context, TLY_OP_ANDI, a, b, result_of(program, instr));
    return NO_BUFFERS;
}

Handler tly_index_handler(const TlyLaneOp *op, const Shape *shape) {
    if (op->code == TLY_OP_ANDI && op->from == TLY_I1) return intersect_masks;
#define MATCH(id, which, bits, count)                                                               \
    if (op->code == TLY_OP_##id && (op->code != TLY_OP_CMPI || op->predicate == TLY_CMP_##which) && \
        op->from == TLY_I##bits && shape->axes == (count))                                          \
        return id##_##which##_##bits##_##count;
    INDEX_HANDLERS(MATCH)
    return tly_run_lanewise;
}
