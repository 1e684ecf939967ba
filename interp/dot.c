/* dot: the operands are widened to the type that accumulates, and go to the instruction set's micro-kernel. */
#include "interp/handlers.h"

static bool convert(Program *program, Tile *tile, TlyElem from, TlyElem to) {
    TlyLaneOp cast = {tly_elem_is_int(from) ? TLY_OP_EXTSI : TLY_OP_FP_TO_FP, from, to};
    return from == to || tly_apply_op(program, cast, tile, uniform(0));
}

static char *accumulator_lanes(Program *program, const Instr *instr, unsigned index, TlyElem wide) {
    Tile tile;
    copy_tile(&tile, operand(program, instr, index));
    return tly_densify(program, &tile, &instr->shape, instr->elem) && convert(program, &tile, instr->elem, wide)
               ? tly_all_lanes(program, &tile, &instr->shape, wide)
               : NULL;
}

static Factor dense_factor(const void *lanes, size_t columns, TlyElem elem) {
    int64_t size = (int64_t)tly_elem_size(elem);
    return (Factor){{(char *)lanes, (int64_t)columns * size, size}, elem};
}

/* Where an operand's lanes are. A batch axis continues its rows. */
static bool find_factor(Program *program, const Instr *instr, unsigned index, TlyElem wide, Factor *factor) {
    TlyType type = instr->op->operands[index]->type;
    size_t columns = tly_extent(type, type.rank - 1);
    const Tile *source = operand(program, instr, index);
    if (source->form == WIDENED) {
        *factor = dense_factor(source->buffer->data, columns, wide);
        return true;
    }
    if (source->form == VIEW) {
        char *corner = source->buffer ? source->buffer->data : (char *)(uintptr_t)source->base;
        *factor = (Factor){{corner, source->stride[0], source->stride[1]}, type.elem};
    } else {
        Shape shape = tly_shape_of(type);
        Tile tile;
        copy_tile(&tile, source);
        TlyElem elem = is_plain_factor(type.elem) ? type.elem : wide;
        if (!tly_densify(program, &tile, &shape, type.elem) || !convert(program, &tile, type.elem, elem) ||
            !tly_all_lanes(program, &tile, &shape, elem))
            return false;
        *factor = dense_factor(tile.buffer->data, columns, elem);
    }
    factor->to_tf32 = type.elem == TLY_F32 && instr->op->attrs.precision == TLY_TF32;
    return true;
}

/* An operand as dense rows of the type that accumulates. One that serves only such dots, and will again, stays so. */
static const char *widened(Program *program, const Instr *instr, unsigned index, TlyElem wide) {
    TlyType type = instr->op->operands[index]->type;
    size_t columns = tly_extent(type, type.rank - 1), lanes = tly_lanes(type), size = tly_elem_size(wide);
    Factor factor;
    if (!find_factor(program, instr, index, wide, &factor)) return NULL;
    Plane plane = factor.plane;
    if (factor.elem == wide && !factor.to_tf32 && plane.column == (int64_t)size &&
        plane.row == (int64_t)(columns * size) && (uintptr_t)plane.data % size == 0)
        return plane.data;
    Buffer *buffer = new_buffer(program, lanes * size);
    if (!buffer) return NULL;
    program->isa->widen(buffer->data, columns * size, &factor, lanes / columns, columns);
    if (instr->kept_factors >> index & 1 && operand(program, instr, index)->buffer)
        set_slot(program, instr->in[index], &(Tile){.buffer = buffer, .form = WIDENED});
    return buffer->data;
}

/* Takes the sizes from the instruction, and repeats the product over its batch axis. */
static bool multiply_batches(Program *program, const Instr *instr, Product product, TlyElem wide) {
    TlyType type = instr->op->results[0]->type;
    product.m = tly_extent(type, type.rank - 2);
    product.n = tly_extent(type, type.rank - 1);
    Buffer *panel = new_buffer(program, dot_scratch_bytes(&product, wide));
    if (!panel) return false;
    product.panel = panel->data;
    size_t size = tly_elem_size(wide), bytes = product.m * product.n * size;
    for (size_t done = 0; done < shape_lanes(&instr->shape); done += product.m * product.n) {
        program->isa->dot(&product, wide);
        product.c = (char *)product.c + bytes;
        if (product.acc) product.acc = (const char *)product.acc + bytes;
        if (product.addend) product.addend = (const char *)product.addend + bytes;
        product.a = (const char *)product.a + product.m * product.k * size;
        product.b.plane = plane_at(product.b.plane, product.k, 0);
    }
    return true;
}

static bool set_narrowed(Program *program, const Instr *instr, Buffer *sums, TlyElem wide) {
    Tile result;
    set_plain(&result, sums, shape_bits(&instr->shape), tly_elem_size(wide));
    return convert(program, &result, wide, instr->op->results[0]->type.elem) && set_result(program, instr, &result);
}

static bool multiply(Program *program, const Instr *instr, Product product, TlyElem wide) {
    enum { START = 2, ADDEND = 3 };
    const Tile *start = operand(program, instr, START);
    bool adds = instr->run == tly_run_dot && instr->in_count > ADDEND;
    Buffer *c = NULL;
    if (adds) {
        bool in_place = product.k <= DOT_PANEL_DEPTH && may_overwrite(program, instr, ADDEND);
        if (!(product.addend = accumulator_lanes(program, instr, ADDEND, wide))) return false;
        if (in_place && product.addend == operand(program, instr, ADDEND)->buffer->data)
            c = operand(program, instr, ADDEND)->buffer;
    }
    if (!is_uniform(start) || start->base) {
        bool in_place = instr->in[START] != instr->in[0] && instr->in[START] != instr->in[1] &&
                        may_overwrite(program, instr, START);
        if (!(product.acc = accumulator_lanes(program, instr, START, wide))) return false;
        if (in_place && !c && product.acc == start->buffer->data && product.acc != product.addend) c = start->buffer;
    }
    if (!c && !(c = new_buffer(program, shape_lanes(&instr->shape) * tly_elem_size(wide)))) return false;
    product.c = c->data;
    return multiply_batches(program, instr, product, wide) && set_narrowed(program, instr, c, wide);
}

static Product dense_product(const Instr *instr, const void *a, const void *b, size_t depth) {
    TlyType type = instr->op->results[0]->type;
    return (Product){.a = a, .b = dense_factor(b, tly_extent(type, type.rank - 1), TLY_F32), .k = depth};
}

bool tly_multiply(Program *program, const Instr *instr, const char *a, const char *b, size_t depth) {
    return multiply(program, instr, dense_product(instr, a, b, depth), TLY_F32);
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
    const float *acc = (const float *)accumulator_lanes(program, instr, 2, TLY_F32);
    float *c = acc ? (float *)tly_all_lanes(program, &sum, &instr->shape, TLY_F32) : NULL;
    if (!c) return false;
    size_t lanes = shape_lanes(&instr->shape);
    for (size_t term = precision == TLY_BF16X6 ? 0 : 3; term < TLY_COUNT(terms); term++) {
        /* An infinity's small part is NaN, which must not spoil the leading term. */
        for (size_t lane = 0; term + 1 == TLY_COUNT(terms) && lane < lanes; lane++)
            c[lane] = isnan(c[lane]) ? 0 : c[lane];
        Product product = dense_product(instr, a_parts[terms[term][0]], b_parts[terms[term][1]], depth);
        product.acc = product.c = c;
        if (!multiply_batches(program, instr, product, TLY_F32)) return false;
    }
    for (size_t lane = 0; lane < lanes; lane++) c[lane] = tly_from_bitsf(tly_canonicalf(c[lane] + acc[lane]));
    return set_narrowed(program, instr, sum.buffer, TLY_F32);
}

HANDLER(dot) {
    TlyType left = instr->op->operands[0]->type;
    TlyElem wide = left.elem == TLY_I8 ? TLY_I32 : left.elem == TLY_F64 ? TLY_F64 : TLY_F32;
    Product product = {.a = widened(program, instr, 0, wide), .k = tly_extent(left, left.rank - 1)};
    if (!product.a) return false;
    bool by_parts = left.elem == TLY_F32 && instr->op->attrs.precision > TLY_TF32;
    const char *b = by_parts || instr->kept_factors & 2 ? widened(program, instr, 1, wide) : NULL;
    if (program->state == FAILED) return false;
    if (by_parts) return multiply_by_parts(program, instr, product.a, b, product.k);
    return find_factor(program, instr, 1, wide, &product.b) && multiply(program, instr, product, wide);
}
