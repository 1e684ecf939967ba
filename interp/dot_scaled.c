/* dot_scaled: each operand is decoded and scaled in f32, and then it is an ordinary dot. */
#include "compiler/ir/forms.h"
#include "interp/handlers.h"

static const char *operand_lanes(Program *program, const Instr *instr, unsigned index) {
    TlyType type = instr->op->operands[index]->type;
    Shape shape = tly_shape_of(type);
    return lanes_of(program, operand(program, instr, index), &shape, type.elem);
}

/* `packed_bit` is the lane bit that picks a half of a byte. */
static void unpack_fp4(float *out, const uint8_t *bytes, size_t lanes, unsigned packed_bit) {
    static const float values[16] = {0, 0.5F, 1, 1.5F, 2, 3, 4, 6, -0.0F, -0.5F, -1, -1.5F, -2, -3, -4, -6};
    for (size_t lane = 0; lane < lanes; lane++) {
        size_t byte = lane >> (packed_bit + 1) << packed_bit | (lane & bit_run(0, packed_bit));
        out[lane] = values[bytes[byte] >> (lane >> packed_bit & 1) * 4 & 15];
    }
}

static float decode_scale(TlyElem elem, uint8_t bits) {
    if (elem != TLY_I8) return (float)tly_float_decode(elem, bits);
    return bits == 0xff ? NAN : bits == 0 ? 0x1p-127F : tly_from_bitsf((uint32_t)bits << 23);
}

static bool apply_scales(Program *program, const Instr *instr, unsigned side, TlyType type, float *values) {
    const uint8_t *scales = (const uint8_t *)operand_lanes(program, instr, 3 + side);
    if (!scales) return false;
    TlyType scale_type = instr->op->operands[3 + side]->type;
    unsigned last = type.rank - 1;
    size_t depth = tly_extent(type, last - side), outer = tly_extent(type, last - 1 + side);
    size_t groups = tly_extent(scale_type, last), group = depth / groups, step = side ? outer : 1;
    for (size_t index = 0; index < tly_lanes(scale_type); index++) {
        size_t batch = index / groups / outer, line = index / groups % outer, k = index % groups * group;
        float scale = decode_scale(scale_type.elem, scales[index]);
        float *first = values + batch * outer * depth + (side ? k * outer + line : line * depth + k);
        for (size_t i = 0; i < group; i++) first[i * step] *= scale;
    }
    return true;
}

static const char *decode(Program *program, const Instr *instr, unsigned side) {
    static const TlyElem elems[] = {
        [TLY_MX_E4M3] = TLY_F8E4NV, [TLY_MX_E5M2] = TLY_F8E5, [TLY_MX_BF16] = TLY_BF16, [TLY_MX_FP16] = TLY_F16};
    const TlyOp *op = instr->op;
    TlyScaledFormat format = side ? op->attrs.scaled.b_format : op->attrs.scaled.a_format;
    TlyType type = tly_scaled_operand_shape(op, side);
    size_t lanes = tly_lanes(type);
    const char *raw = operand_lanes(program, instr, side);
    Buffer *buffer = raw ? new_buffer(program, lanes * sizeof(float)) : NULL;
    if (!buffer) return NULL;
    if (format == TLY_MX_E2M1) {
        unsigned last = type.rank - 1, columns = type.log2_shape[last];
        bool packs_columns = columns != op->operands[side]->type.log2_shape[last];
        unpack_fp4((float *)buffer->data, (const uint8_t *)raw, lanes, packs_columns ? 0 : columns);
    } else {
        Lanewise widen = tly_lanewise(program->isa, (TlyLaneOp){TLY_OP_FP_TO_FP, elems[format], TLY_F32});
        Operand in = dense_operand(raw);
        widen.kernel(buffer->data, (Operand[]){in, in, in}, 0, lanes, &widen);
    }
    return !op->operands[3 + side] || apply_scales(program, instr, side, type, (float *)buffer->data) ? buffer->data
                                                                                                      : NULL;
}

HANDLER(dot_scaled) {
    TlyType left = tly_scaled_operand_shape(instr->op, 0);
    const char *a = decode(program, instr, 0), *b = a ? decode(program, instr, 1) : NULL;
    return b && tly_multiply(program, instr, a, b, tly_extent(left, left.rank - 1));
}
