/* The three f32 functions that dominate softmax and GELU, inline and with FMA. SLEEF's deterministic variants
 * have no FMA and cost a call per vector: docs/architecture.md has the measurement.
 *
 * The coefficients are weighted minimax fits, rounded to f32 one at a time. Errors are below 1 ulp.
 * The caller deals with NaN. */
#pragma once

#include "interp/isa/kernels.h"

/* Adding this rounds a small float to an integer, which then sits in the low bits. */
#define ROUNDER 0x1.8p23F

ALWAYS_INLINE float horner(float x, const float *highest_first, int count) {
    float sum = highest_first[0];
    UNROLLED for (int i = 1; i < count; i++) sum = fmaf(sum, x, highest_first[i]);
    return sum;
}
#define HORNER(x, ...) horner(x, (const float[]){__VA_ARGS__}, TLY_COUNT(((const float[]){__VA_ARGS__})))

/* value * 2^(rounded - ROUNDER), in two steps so that subnormal results round once. */
ALWAYS_INLINE float scale(float value, float rounded) {
    uint32_t twice_biased = tly_to_bitsf(rounded) - tly_to_bitsf(ROUNDER) + 2 * 127, half = twice_biased >> 1;
    return value * tly_from_bitsf(half << 23) * tly_from_bitsf((twice_biased - half) << 23);
}

/* As bit operations, because the compiler turns several selects into slow mask arithmetic. */
ALWAYS_INLINE float zero_if(bool condition, float value) {
    return tly_from_bitsf(tly_to_bitsf(value) & ((uint32_t)condition - 1));
}
ALWAYS_INLINE float at_most(float value, float positive_limit) {
    int32_t bits = (int32_t)tly_to_bitsf(value), limit = (int32_t)tly_to_bitsf(positive_limit);
    return tly_from_bitsf((uint32_t)TLY_MIN(bits, limit));
}

/* e^x is exp_fraction(x) times 2 to the power that exp_power(x) holds in its low bits; exp2 likewise. */
ALWAYS_INLINE float exp_power(float x) { return fmaf(x, 0x1.715476p0F, ROUNDER); }
ALWAYS_INLINE float exp_fraction(float x) {
    float n = exp_power(x) - ROUNDER;
    float high = fmaf(n, -0x1.62e4p-1F, x), low = n * -0x1.7f7d1cp-20F, r = high + low;
    float tail = HORNER(r, 0x1.6a4f1ep-10F, 0x1.123984p-7F, 0x1.5558aep-5F, 0x1.555492p-3F, 0x1.fffffcp-2F);
    return 1 + (high + fmaf(r * r, tail, low));
}

/* 2^r - 1, for |r| <= 1/2, over r. */
ALWAYS_INLINE float exp2_slope(float r) {
    return HORNER(r, 0x1.416b5p-13F, 0x1.5f082ep-10F, 0x1.3b2dep-7F, 0x1.c6af7cp-5F, 0x1.ebfbdcp-3F, 0x1.62e43p-1F);
}

ALWAYS_INLINE float exp2_power(float x) { return x + ROUNDER; }
ALWAYS_INLINE float exp2_fraction(float x) {
    float r = x - (exp2_power(x) - ROUNDER);
    return fmaf(exp2_slope(r), r, 1);
}

/* Each with the arguments at which it has reached zero and infinity, and a magnitude up to which it is normal. */
#define EXPONENTIALS(X) X(EXP, exp, -104, 89, 86) X(EXP2, exp2, -150, 128, 125)

/* Lanes that underflow are computed from 0, because an underflow is very slow on some processors. */
#define EXPONENTIAL(id, name, low, high, normal)                                                         \
    ALWAYS_INLINE float normal_##name(float x) {                                                         \
        return tly_from_bitsf(tly_to_bitsf(name##_fraction(x)) + (tly_to_bitsf(name##_power(x)) << 23)); \
    }                                                                                                    \
    ALWAYS_INLINE float polynomial_##name(float x) {                                                     \
        float clamped = at_most(zero_if(x <= (low), x), high);                                           \
        return zero_if(x <= (low), scale(name##_fraction(clamped), name##_power(clamped)));              \
    }
EXPONENTIALS(EXPONENTIAL)

/* Below 1, erf is an odd series; above, it is 1 - 2^p(x), where p fits the logarithm of erfc. */
ALWAYS_INLINE float log2_erfc(float x) {
    return HORNER(at_most(fabsf(x), 4) - 1, 0x1.99ebb6p-13F, -0x1.37844cp-9F, 0x1.c8fba2p-7F, -0x1.e90d64p-5F,
                  -0x1.37661ap+0F, -0x1.e75308p+1F, -0x1.558eaep+1F);
}
ALWAYS_INLINE float one_minus_exp2(float x) { return 1 - normal_exp2(x); }
ALWAYS_INLINE float erf_unless_small(float x, float outer) {
    float size = fabsf(x);
    float series = HORNER(size * size, 0x1.4771fcp-14F, -0x1.a3515ep-11F, 0x1.53f224p-8F, -0x1.b7f71ap-6F,
                          0x1.ce2ce6p-4F, -0x1.81273ep-2F, 0x1.06eba8p-3F);
    return copysignf(size >= 1 ? outer : fmaf(series, size, size), x);
}
ALWAYS_INLINE float polynomial_erf(float x) { return erf_unless_small(x, one_minus_exp2(log2_erfc(x))); }

/* The bits of a function's value at x, or of the canonical NaN. */
ALWAYS_INLINE uint32_t unless_nan(float x, float value) {
    return (tly_to_bitsf(value) & -(uint32_t)!isnan(x)) | (TLY_NAN32 & -(uint32_t)(isnan(x) != 0));
}
