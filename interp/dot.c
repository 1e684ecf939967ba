/* dot: the operands are widened to the type that accumulates, and go to the instruction set's micro-kernel. */
#include "interp/handlers.h"

static bool convert(Program *program, Tile *tile, TlyElem from, TlyElem to) {
    TlyLaneOp cast = {tly_elem_is_int(from) ? TLY_OP_EXTSI : TLY_OP_FP_TO_FP, from, to};
    return from == to || tly_apply_op(program, cast, tile, uniform(0));
}

static char *widened(Program *program, const Instr *instr, unsigned index, TlyElem wide) {
    TlyType type = instr->op->operands[index]->type;
    Shape shape = tly_shape_of(type);
    Tile tile = *operand(program, instr, index);
    if (!tly_densify(program, &tile, &shape, type.elem) || !convert(program, &tile, type.elem, wide)) return NULL;
    bool truncates = index < 2 && type.elem == TLY_F32 && instr->op->attrs.precision == TLY_TF32;
    if (truncates && !tly_apply_op(program, (TlyLaneOp){TLY_OP_ANDI, TLY_I32, TLY_I32}, &tile, uniform(TLY_TF32_BITS)))
        return NULL;
    return tly_all_lanes(program, &tile, &shape, wide);
}

/* Takes the sizes from the instruction, and repeats the product over its batch axis. */
static bool multiply_batches(Program *program, const Instr *instr, Product product, TlyElem wide) {
    TlyType type = instr->op->results[0]->type;
    Buffer *panel = new_buffer(program, DOT_PANEL_BYTES);
    if (!panel) return false;
    size_t size = tly_elem_size(wide), m = tly_extent(type, type.rank - 2), n = tly_extent(type, type.rank - 1),
           k = product.k;
    for (size_t batch = 0; batch < shape_lanes(&instr->shape) / (m * n); batch++) {
        size_t at = batch * m * n * size;
        program->isa->dot(&(Product){(char *)product.c + at, product.acc ? (const char *)product.acc + at : NULL,
                                     (const char *)product.a + batch * m * k * size,
                                     (const char *)product.b + batch * k * n * size, m, n, k, panel->data},
                          wide);
    }
    return true;
}

static bool set_narrowed(Program *program, const Instr *instr, Buffer *sums, TlyElem wide) {
    Tile result;
    set_plain(&result, sums, shape_bits(&instr->shape), tly_elem_size(wide));
    return convert(program, &result, wide, instr->op->results[0]->type.elem) && set_result(program, instr, &result);
}

bool tly_multiply(Program *program, const Instr *instr, const char *a, const char *b, size_t depth, TlyElem wide) {
    const Tile *start = operand(program, instr, 2);
    bool from_zero = is_uniform(start) && !start->base, in_place = may_overwrite(program, instr, 2);
    const char *acc = from_zero ? NULL : widened(program, instr, 2, wide);
    if (!acc && !from_zero) return false;
    size_t size = tly_elem_size(wide);
    in_place = in_place && acc == start->buffer->data;
    Buffer *c = in_place ? start->buffer : new_buffer(program, shape_lanes(&instr->shape) * size);
    return c && multiply_batches(program, instr, (Product){c->data, acc, a, b, .k = depth}, wide) &&
           set_narrowed(program, instr, c, wide);
}

static float leading_part(float value, TlyPrecision precision) {
    uint32_t bits = tly_to_bitsf(value);
    if (isnan(value)) return value;
    if (precision == TLY_TF32X3) return tly_from_bitsf((bits + 0x1000) & TLY_TF32_BITS);
    return tly_from_bitsf((bits + 0x7fff + (bits >> 16 & 1)) & 0xffff0000U);
}

/* Splits each lane into narrow parts that sum to it, largest first. */
static bool split(Program *program, const char *lanes, size_t count, TlyPrecision precision, float *parts[3]) {
    for (unsigned part = 0; part < 3; part++) {
        Buffer *buffer = new_buffer(program, count * sizeof(float));
        if (!buffer) return false;
        parts[part] = (float *)buffer->data;
    }
    for (size_t lane = 0; lane < count; lane++) {
        float rest = ((const float *)lanes)[lane];
        for (unsigned part = 0; part < 3; part++) {
            bool is_truncated = precision == TLY_TF32X3 && part;
            parts[part][lane] =
                is_truncated ? tly_from_bitsf(tly_to_bitsf(rest) & TLY_TF32_BITS) : leading_part(rest, precision);
            rest -= parts[part][lane];
        }
    }
    return true;
}

/* tf32x3, bf16x3 and bf16x6: the small cross terms first, then the leading term, then the accumulator. */
static bool multiply_by_parts(Program *program, const Instr *instr, const char *a, const char *b, size_t depth) {
    static const uint8_t terms[][2] = {{1, 1}, {2, 0}, {0, 2}, {1, 0}, {0, 1}, {0, 0}};
    TlyPrecision precision = instr->op->attrs.precision;
    float *a_parts[3], *b_parts[3];
    Tile sum = uniform(0);
    if (!split(program, a, tly_lanes(instr->op->operands[0]->type), precision, a_parts) ||
        !split(program, b, tly_lanes(instr->op->operands[1]->type), precision, b_parts))
        return false;
    const float *acc = (const float *)widened(program, instr, 2, TLY_F32);
    float *c = acc ? (float *)tly_all_lanes(program, &sum, &instr->shape, TLY_F32) : NULL;
    if (!c) return false;
    size_t lanes = shape_lanes(&instr->shape);
    for (size_t term = precision == TLY_BF16X6 ? 0 : 3; term < TLY_COUNT(terms); term++) {
        /* An infinity's small part is NaN, which must not spoil the leading term. */
        for (size_t lane = 0; term + 1 == TLY_COUNT(terms) && lane < lanes; lane++)
            c[lane] = isnan(c[lane]) ? 0 : c[lane];
        if (!multiply_batches(program, instr,
                              (Product){c, c, a_parts[terms[term][0]], b_parts[terms[term][1]], .k = depth}, TLY_F32))
            return false;
    }
    for (size_t lane = 0; lane < lanes; lane++) c[lane] = tly_from_bitsf(tly_canonicalf(c[lane] + acc[lane]));
    return set_narrowed(program, instr, sum.buffer, TLY_F32);
}

HANDLER(dot) {
    TlyType left = instr->op->operands[0]->type;
    TlyElem wide = left.elem == TLY_I8 ? TLY_I32 : left.elem == TLY_F64 ? TLY_F64 : TLY_F32;
    const char *a = widened(program, instr, 0, wide), *b = a ? widened(program, instr, 1, wide) : NULL;
    if (!b) return false;
    size_t depth = tly_extent(left, left.rank - 1);
    if (left.elem == TLY_F32 && instr->op->attrs.precision > TLY_TF32)
        return multiply_by_parts(program, instr, a, b, depth);
    return tly_multiply(program, instr, a, b, depth, wide);
}
