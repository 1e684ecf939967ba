#include "compiler/ir/number.h"

#include "compiler/ir/arena.h"

enum { DOUBLE_MANTISSA = 52, DOUBLE_BIAS = 1023 };

static double power_of_two(int exponent) {
    return tly_from_bits((uint64_t)(exponent + DOUBLE_BIAS) << DOUBLE_MANTISSA);
}

double tly_float_decode(TlyElem elem, uint64_t bits) {
    if (elem == TLY_F64) return tly_from_bits(bits);
    if (elem == TLY_F32) return tly_from_bitsf((uint32_t)bits);
    const TlyFloatFormat *format = &tly_float_formats[elem];
    uint64_t sign = 1ULL << (tly_elem_bits(elem) - 1), code = bits & (sign - 1);
    if (format->nan_is_negative_zero && bits == sign) return NAN;
    double magnitude;
    if (code > format->largest && !format->has_no_nan) {
        magnitude = code == format->infinity ? INFINITY : NAN;
    } else {
        int field = (int)(code >> format->mantissa_bits);
        uint64_t significand = tly_low_bits(code, format->mantissa_bits) | (uint64_t)(field > 0)
                                                                               << format->mantissa_bits;
        magnitude = (double)significand * power_of_two(TLY_MAX(field, 1) - format->bias - format->mantissa_bits);
    }
    return bits & sign ? -magnitude : magnitude;
}

/* The code of a finite magnitude, in a format without an upper limit. */
static uint64_t round_magnitude(const TlyFloatFormat *format, double magnitude, TlyRounding rounding) {
    uint64_t bits = tly_to_bits(magnitude);
    int field = (int)(bits >> DOUBLE_MANTISSA) - DOUBLE_BIAS + format->bias;
    int dropped = DOUBLE_MANTISSA - format->mantissa_bits + (field < 1 ? 1 - field : 0);
    if (dropped > DOUBLE_MANTISSA + 1) return 0;
    uint64_t significand = tly_low_bits(bits, DOUBLE_MANTISSA) | 1ULL << DOUBLE_MANTISSA;
    if (rounding == TLY_ROUND_NEAREST_EVEN) significand += (1ULL << (dropped - 1)) - 1 + (significand >> dropped & 1);
    /* The leading bit adds one to the exponent field, and so does a carry. */
    return ((uint64_t)(TLY_MAX(field, 1) - 1) << format->mantissa_bits) + (significand >> dropped);
}

uint64_t tly_float_encode(TlyElem elem, double value, TlyRounding rounding) {
    if (elem == TLY_F64) return tly_canonical(value);
    if (elem == TLY_F32 && rounding == TLY_ROUND_NEAREST_EVEN) return tly_canonicalf((float)value);
    const TlyFloatFormat *format = &tly_float_formats[elem];
    if (isnan(value)) return format->nan;
    uint64_t code = round_magnitude(format, fabs(value), rounding);
    if (code > format->largest) {
        bool overflows = rounding == TLY_ROUND_NEAREST_EVEN ? !tly_elem_is_fp8(elem) : isinf(value) && format->infinity;
        code = overflows ? format->infinity : format->largest;
    }
    bool negative = signbit(value) && (code || !format->nan_is_negative_zero);
    return code | (uint64_t)negative << (tly_elem_bits(elem) - 1);
}
