/* The formats of eight bits, where no instruction converts them. The rules are those of tly_float_formats. */
#include "compiler/gpu/lanes/lanes.h"

enum { SIGN = 0x80, CODE = 0x7f };

TlyReg tly_decode_fp8(TlyEmitter *emitter, TlyElem elem, TlyReg byte) {
    const TlyFloatFormat *format = &tly_float_formats[elem], *half = &tly_float_formats[TLY_F16];
    unsigned shift = half->mantissa_bits - format->mantissa_bits;
    TlyReg wide = resize(emitter, TLY_ZEXT, byte, 16), code = tly_emit_binary_with(emitter, TLY_AND, wide, CODE);
    TlyReg sign = tly_emit_binary_with(emitter, TLY_SHL, tly_emit_binary_with(emitter, TLY_AND, wide, SIGN), 8);
    TlyReg bits = tly_emit_binary(emitter, TLY_OR, sign, tly_emit_binary_with(emitter, TLY_SHL, code, shift));
    /* Multiplying changes the bias, of subnormals too. */
    TlyReg value = from_bits(emitter, TLY_F16, bits);
    if (format->bias != half->bias)
        value = tly_emit_binary(emitter, TLY_FMUL, value,
                                float_constant(emitter, TLY_F16, ldexp(1, half->bias - format->bias)));
    if (format->bias > half->bias) {
        /* The greatest exponent reads as f16's infinity. */
        uint64_t excess = (uint64_t)(format->bias - half->bias) << half->mantissa_bits;
        TlyReg lowered = from_bits(emitter, TLY_F16, tly_emit_binary_with(emitter, TLY_SUB, bits, excess));
        value =
            tly_emit_select(emitter, compare_with(emitter, TLY_CMP_UGE, code, half->infinity >> shift), lowered, value);
    }
    if (format->has_no_nan) return value;
    TlyReg is_nan = compare_with(emitter, TLY_CMP_EQ, format->nan_is_negative_zero ? wide : code, format->nan);
    return tly_emit_select(emitter, is_nan, constant_like(emitter, value, half->nan), value);
}

/* The code of a magnitude, given as the bits of an f32 no greater than the format's largest. */
static TlyReg round_magnitude(TlyEmitter *emitter, const TlyFloatFormat *format, TlyRounding rounding,
                              TlyReg magnitude) {
    const TlyFloatFormat *single = &tly_float_formats[TLY_F32];
    unsigned dropped = single->mantissa_bits - format->mantissa_bits;
    uint64_t least_normal = (uint64_t)(single->bias + 1 - format->bias) << single->mantissa_bits;
    TlyReg value = from_bits(emitter, TLY_F32, magnitude);
    TlyReg exponent =
        tly_lower_integer(emitter, TLY_OP_MAXUI, tly_emit_binary_with(emitter, TLY_AND, magnitude, single->infinity),
                          tly_emit_i32(emitter, least_normal));
    /* The last bit of `anchor` has the weight of the code's, so adding to it rounds, and counts in those units. */
    TlyReg anchor_bits = tly_emit_binary_with(emitter, TLY_ADD, exponent, (uint64_t)dropped << single->mantissa_bits);
    TlyReg anchor = from_bits(emitter, TLY_F32, anchor_bits), sum = tly_emit_binary(emitter, TLY_FADD, value, anchor);
    TlyReg units = tly_emit_binary(emitter, TLY_SUB, bits_of(emitter, sum), anchor_bits);
    if (rounding == TLY_ROUND_TOWARD_ZERO) {
        TlyReg grew = tly_emit_compare(emitter, TLY_CMP_OGT, tly_emit_binary(emitter, TLY_FSUB, sum, anchor), value);
        units = tly_emit_binary(emitter, TLY_SUB, units, resize(emitter, TLY_ZEXT, grew, 32));
    }
    TlyReg binades = tly_emit_binary_with(emitter, TLY_SUB, exponent, least_normal);
    return tly_emit_binary(emitter, TLY_ADD, units, tly_emit_binary_with(emitter, TLY_LSHR, binades, dropped));
}

TlyReg tly_encode_fp8(TlyEmitter *emitter, TlyElem elem, TlyRounding rounding, TlyReg value) {
    const TlyFloatFormat *format = &tly_float_formats[elem];
    uint64_t infinity = tly_float_formats[TLY_F32].infinity;
    TlyReg bits = bits_of(emitter, value), magnitude = tly_emit_binary_with(emitter, TLY_AND, bits, INT32_MAX);
    TlyReg largest = bits_of(emitter, float_constant(emitter, TLY_F32, tly_float_decode(elem, format->largest)));
    TlyReg code =
        round_magnitude(emitter, format, rounding, tly_lower_integer(emitter, TLY_OP_MINUI, magnitude, largest));
    if (rounding == TLY_ROUND_TOWARD_ZERO && format->infinity)
        code = tly_emit_select(emitter, compare_with(emitter, TLY_CMP_EQ, magnitude, infinity),
                               tly_emit_i32(emitter, format->infinity), code);
    TlyReg sign = tly_emit_binary_with(emitter, TLY_AND, tly_emit_binary_with(emitter, TLY_LSHR, bits, 24), SIGN);
    TlyReg byte = tly_emit_binary(emitter, TLY_OR, code, sign);
    if (format->nan_is_negative_zero)
        byte = tly_emit_select(emitter, compare_with(emitter, TLY_CMP_EQ, code, 0), code, byte);
    byte = tly_emit_select(emitter, compare_with(emitter, TLY_CMP_UGT, magnitude, infinity),
                           tly_emit_i32(emitter, format->nan), byte);
    return resize(emitter, TLY_TRUNC, byte, 8);
}
