#include "compiler/ir/number.h"

#include "compiler/ir/arena.h"

/* Codes are magnitudes, without the sign bit. */
typedef struct {
    int mantissa_bits, bias;
    uint32_t largest;  /* the largest finite code that rounding gives */
    uint32_t infinity; /* or 0 if there is none */
    uint32_t nan;      /* the canonical one, sign bit included */
    bool nan_is_negative_zero, has_no_nan;
} Format;

static const Format formats[TLY_ELEM_COUNT] = {
    [TLY_F8E4NV] = {3, 7, 0x7e, 0, 0x7f},
    [TLY_F8E5] = {2, 15, 0x7b, 0x7c, 0x7f},
    [TLY_F8E4B8] = {3, 8, 0x7f, 0, 0x80, .nan_is_negative_zero = true},
    [TLY_F8E5B16] = {2, 16, 0x7f, 0, 0x80, .nan_is_negative_zero = true},
    [TLY_F8E4B15] = {3, 15, 0x7e, 0, 0x7e, .has_no_nan = true},
    [TLY_F16] = {10, 15, 0x7bff, 0x7c00, 0x7fff},
    [TLY_BF16] = {7, 127, 0x7f7f, 0x7f80, 0x7fff},
    [TLY_F32] = {23, 127, 0x7f7fffff, 0x7f800000, TLY_NAN32},
};

enum { DOUBLE_MANTISSA = 52, DOUBLE_BIAS = 1023 };

static double power_of_two(int exponent) {
    return tly_from_bits((uint64_t)(exponent + DOUBLE_BIAS) << DOUBLE_MANTISSA);
}

double tly_float_decode(TlyElem elem, uint64_t bits) {
    if (elem == TLY_F64) return tly_from_bits(bits);
    if (elem == TLY_F32) return tly_from_bitsf((uint32_t)bits);
    const Format *format = &formats[elem];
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
static uint64_t round_magnitude(const Format *format, double magnitude, TlyRounding rounding) {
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
    const Format *format = &formats[elem];
    if (isnan(value)) return format->nan;
    uint64_t code = round_magnitude(format, fabs(value), rounding);
    if (code > format->largest) {
        bool overflows = !tly_elem_is_fp8(elem) && (isinf(value) || rounding == TLY_ROUND_NEAREST_EVEN);
        code = overflows ? format->infinity : format->largest;
    }
    bool negative = signbit(value) && (code || !format->nan_is_negative_zero);
    return code | (uint64_t)negative << (tly_elem_bits(elem) - 1);
}
