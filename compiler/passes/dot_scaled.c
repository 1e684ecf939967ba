/* dot_scaled as a dot of operands that are decoded and scaled by ordinary ops. */
#include "compiler/ir/forms.h"
#include "compiler/ir/number.h"
#include "compiler/passes/prepare_steps.h"

/* The magnitude's three bits, as the lowest of an exponent and the highest of a mantissa, are the value times a
 * power of two, subnormals included. */
static TlyValue *decode_nibble(TlyBuilder *builder, TlyValue *nibble, TlyElem elem) {
    const TlyFloatFormat *format = &tly_float_formats[elem];
    TlyValue *magnitude = tly_make_with_constant(builder, TLY_OP_ANDI, nibble, 7);
    magnitude = tly_make_with_constant(builder, TLY_OP_SHLI, magnitude, format->mantissa_bits - 1);
    TlyValue *sign = tly_make_with_constant(builder, TLY_OP_ANDI, nibble, 8);
    sign = tly_make_with_constant(builder, TLY_OP_SHLI, sign, 12);
    TlyValue *tiny =
        tly_make_cast(builder, TLY_OP_BITCAST, tly_make_binary(builder, TLY_OP_ORI, magnitude, sign), elem);
    uint64_t factor = tly_float_encode(elem, ldexp(1, format->bias - 1), TLY_ROUND_NEAREST_EVEN);
    return tly_make_with_constant(builder, TLY_OP_MULF, tiny, factor);
}

static TlyValue *unpack_fp4(TlyBuilder *builder, TlyValue *packed, TlyType shape, TlyElem elem) {
    unsigned last = shape.rank - 1U;
    TlyValue *bytes = tly_make_cast(builder, TLY_OP_BITCAST, packed, TLY_I8);
    bytes = tly_make_cast(builder, TLY_OP_EXTUI, bytes, TLY_I16);
    TlyValue *low = decode_nibble(builder, bytes, elem);
    TlyValue *high = decode_nibble(builder, tly_make_with_constant(builder, TLY_OP_SHRUI, bytes, 4), elem);
    TlyValue *pairs = tly_make_join(builder, low, high);
    if (shape.log2_shape[last] == packed->type.log2_shape[last]) pairs = tly_make_swapped(builder, pairs, last);
    return tly_make_shaped(builder, TLY_OP_RESHAPE, pairs, shape);
}

/* To bf16, which holds every scale. As an exponent of e8m0, 0 is a subnormal there, and 255 is NaN. */
static TlyValue *decode_scales(TlyBuilder *builder, TlyValue *scales) {
    if (scales->type.elem != TLY_I8) return tly_make_float(builder, scales, TLY_BF16);
    const TlyFloatFormat *format = &tly_float_formats[TLY_BF16];
    TlyValue *exponents = tly_make_cast(builder, TLY_OP_EXTUI, scales, TLY_I16);
    TlyValue *bits = tly_make_with_constant(builder, TLY_OP_SHLI, exponents, format->mantissa_bits);
    bits = tly_make_with_constant(builder, TLY_OP_MAXUI, bits, 1U << (format->mantissa_bits - 1));
    TlyValue *is_nan = tly_make_compare(builder, TLY_CMP_EQ, exponents, tly_make_like(builder, exponents, UINT8_MAX));
    bits = tly_make_select(builder, is_nan, tly_make_like(builder, bits, format->nan), bits);
    return tly_make_cast(builder, TLY_OP_BITCAST, bits, TLY_BF16);
}

/* Gives each lane of an operand the scale of its group along K. */
static TlyValue *spread_scales(TlyBuilder *builder, TlyValue *scales, unsigned side, TlyType shape) {
    unsigned depth = shape.rank - 1U - side;
    if (side) scales = tly_make_swapped(builder, scales, depth);
    scales = tly_make_expanded(builder, scales, depth + 1);
    if (!scales) return NULL;
    TlyType grouped = scales->type;
    grouped.log2_shape[depth + 1] = shape.log2_shape[depth] - grouped.log2_shape[depth];
    return tly_make_shaped(builder, TLY_OP_RESHAPE, tly_make_shaped(builder, TLY_OP_BROADCAST, scales, grouped), shape);
}

static TlyValue *decode(TlyBuilder *builder, const TlyOp *op, unsigned side, TlyElem elem) {
    static const TlyElem elems[] = {
        [TLY_MX_E4M3] = TLY_F8E4NV, [TLY_MX_E5M2] = TLY_F8E5, [TLY_MX_BF16] = TLY_BF16, [TLY_MX_FP16] = TLY_F16};
    TlyScaledFormat format = side ? op->attrs.scaled.b_format : op->attrs.scaled.a_format;
    TlyType shape = tly_scaled_operand_shape(op, side);
    TlyValue *values = op->operands[side], *scales = op->operands[3 + side];
    values = format == TLY_MX_E2M1 ? unpack_fp4(builder, values, shape, elem)
                                   : tly_make_cast(builder, TLY_OP_BITCAST, values, elems[format]);
    if (scales) {
        TlyElem wide = elem == TLY_BF16 ? TLY_BF16 : TLY_F32; /* a scale may not fit fp16 though the product does */
        scales = spread_scales(builder, tly_make_float(builder, decode_scales(builder, scales), wide), side, shape);
        values = tly_make_binary(builder, TLY_OP_MULF, tly_make_float(builder, values, wide), scales);
    }
    return tly_make_float(builder, values, elem);
}

TlyValue *tly_expand_dot_scaled(TlyStep *step, TlyOp *op) {
    if (op->code != TLY_OP_DOT_SCALED) return NULL;
    unsigned formats = 1U << op->attrs.scaled.a_format | 1U << op->attrs.scaled.b_format;
    /* Only tf32 holds both bf16 and fp16. */
    TlyElem elem = !(formats >> TLY_MX_FP16 & 1) ? TLY_BF16 : formats >> TLY_MX_BF16 & 1 ? TLY_F32 : TLY_F16;
    TlyValue *a = decode(&step->builder, op, 0, elem), *b = decode(&step->builder, op, 1, elem);
    TlyAttrs attrs = {.precision = elem == TLY_F32 ? TLY_TF32 : TLY_IEEE};
    return tly_build(&step->builder, TLY_OP_DOT, op->results[0]->type, &attrs, TLY_OPERANDS(a, b, op->operands[2]));
}
