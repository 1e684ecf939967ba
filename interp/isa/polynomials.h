/* The three f32 functions that dominate softmax and GELU, inline and with FMA. SLEEF's deterministic variants
 * have no FMA and cost a call per vector: docs/architecture.md has the measurement.
 *
 * The coefficients are weighted minimax fits, rounded to f32 one at a time. Errors are below 1 ulp. */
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
    uint32_t exponent = tly_to_bitsf(rounded) - tly_to_bitsf(ROUNDER), half = (uint32_t)((int32_t)exponent >> 1);
    return tly_from_bitsf(tly_to_bitsf(value) + (half << 23)) * tly_from_bitsf((exponent - half + 127) << 23);
}

/* Lanes that underflow are computed from 0, because an underflow is very slow on some processors. */
ALWAYS_INLINE float polynomial_exp(float x) {
    float clamped = x > -104 ? TLY_MIN(x, 89) : 0;
    float rounded = fmaf(clamped, 0x1.715476p0F, ROUNDER), n = rounded - ROUNDER;
    float high = fmaf(n, -0x1.62e4p-1F, clamped), low = n * -0x1.7f7d1cp-20F, r = high + low;
    float tail = HORNER(r, 0x1.6a4f1ep-10F, 0x1.123984p-7F, 0x1.5558aep-5F, 0x1.555492p-3F, 0x1.fffffcp-2F);
    float value = scale(1 + (high + fmaf(r * r, tail, low)), rounded);
    return x > -104 ? value : x != x ? x : 0;
}

/* 2^r - 1, for |r| <= 1/2, over r. */
ALWAYS_INLINE float exp2_slope(float r) {
    return HORNER(r, 0x1.416b5p-13F, 0x1.5f082ep-10F, 0x1.3b2dep-7F, 0x1.c6af7cp-5F, 0x1.ebfbdcp-3F, 0x1.62e43p-1F);
}

ALWAYS_INLINE float polynomial_exp2(float x) {
    float clamped = x > -150 ? TLY_MIN(x, 128) : 0, rounded = clamped + ROUNDER, r = clamped - (rounded - ROUNDER);
    float value = scale(fmaf(exp2_slope(r), r, 1), rounded);
    return x > -150 ? value : x != x ? x : 0;
}

/* Below 1 an odd series; above, 1 - 2^p(x), where p fits the logarithm of erfc. */
ALWAYS_INLINE float polynomial_erf(float x) {
    float size = fabsf(x) > 4 ? 4 : fabsf(x);
    float series = HORNER(size * size, 0x1.4771fcp-14F, -0x1.a3515ep-11F, 0x1.53f224p-8F, -0x1.b7f71ap-6F,
                          0x1.ce2ce6p-4F, -0x1.81273ep-2F, 0x1.06eba8p-3F);
    float power = HORNER(size - 1, 0x1.99ebb6p-13F, -0x1.37844cp-9F, 0x1.c8fba2p-7F, -0x1.e90d64p-5F, -0x1.37661ap+0F,
                         -0x1.e75308p+1F, -0x1.558eaep+1F);
    float rounded = power + ROUNDER, r = power - (rounded - ROUNDER);
    float two_to_n = tly_from_bitsf((tly_to_bitsf(rounded) + 127) << 23);
    float outer = fmaf(-fmaf(exp2_slope(r), r, 1), two_to_n, 1);
    return copysignf(size < 1 ? fmaf(series, size, size) : outer, x);
}
