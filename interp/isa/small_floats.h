/* Conversions between f32 and other types, for one lane and for one vector. */
#pragma once

#include "interp/isa/vectors.h"

enum { MANTISSA = 23, BIAS = 127, SIGN = 31, INFINITE = 0x7f800000 };

ALWAYS_INLINE uint32_t widen(TlyElem elem, uint32_t bits) {
    const TlyFloatFormat format = tly_float_formats[elem];
    uint32_t width = tly_elem_bits(elem), sign = bits >> (width - 1), code = bits & ((1U << (width - 1)) - 1);
    uint32_t normal = (code << (MANTISSA - format.mantissa_bits)) + ((uint32_t)(BIAS - format.bias) << MANTISSA);
    float least = tly_from_bitsf((uint32_t)(BIAS + 1 - format.bias - format.mantissa_bits) << MANTISSA);
    uint32_t magnitude = code >> format.mantissa_bits ? normal : tly_to_bitsf((float)(int32_t)code * least);
    bool is_infinite = format.infinity && code == format.infinity;
    bool is_nan = format.nan_is_negative_zero ? bits == format.nan : !format.has_no_nan && code > format.largest;
    return is_infinite ? sign << SIGN | INFINITE : is_nan ? TLY_NAN32 : sign << SIGN | magnitude;
}

ALWAYS_INLINE uint32_t narrow(TlyElem elem, uint32_t bits) {
    const TlyFloatFormat format = tly_float_formats[elem];
    uint32_t magnitude = bits & ~(1U << SIGN), dropped = MANTISSA - format.mantissa_bits;
    uint32_t rebiased = magnitude - ((uint32_t)(BIAS - format.bias) << MANTISSA);
    uint32_t normal = (rebiased + (1U << (dropped - 1)) - 1 + (magnitude >> dropped & 1)) >> dropped;
    /* Adding a number whose last place is the least subnormal makes the hardware round. */
    uint32_t anchor = (BIAS + 1 - format.bias + dropped) << MANTISSA;
    uint32_t subnormal = tly_to_bitsf(tly_from_bitsf(magnitude) + tly_from_bitsf(anchor)) - anchor;
    uint32_t code = magnitude < (uint32_t)(BIAS + 1 - format.bias) << MANTISSA ? subnormal : normal;
    code = TLY_MIN(code, tly_elem_is_fp8(elem) ? format.largest : format.infinity);
    uint32_t sign = format.nan_is_negative_zero && code == 0 ? 0 : bits >> SIGN << (tly_elem_bits(elem) - 1);
    return magnitude > INFINITE ? format.nan : code | sign;
}

/* The high half is the result. Not for NaNs. */
#define ROUND_TO_BF16(bits) ((bits) + 0x7fff + ((bits) >> 16 & 1))

ALWAYS_INLINE Words canonical(Words x) {
#if defined(__AVX512F__)
    __mmask16 is_nan = _mm512_cmp_ps_mask((__m512)x, (__m512)x, _CMP_UNORD_Q);
    return (Words)_mm512_mask_mov_epi32((__m512i)x, is_nan, _mm512_set1_epi32(TLY_NAN32));
#else
    Words is_nan = (Words)((Singles)x != (Singles)x); // NOLINT(misc-redundant-expression)
    return (x & ~is_nan) | is_nan >> 1;
#endif
}

/* NaNs are rare, and looking for one takes a quarter of the work of replacing them. */
ALWAYS_INLINE bool any_nan(const Words eight[8]) {
    enum { HALF = 4 };
#if defined(__AVX512F__)
    __mmask16 nans[HALF];
    UNROLLED for (int n = 0; n < HALF; n++) nans[n] =
        _mm512_cmp_ps_mask((__m512)eight[n], (__m512)eight[n + HALF], _CMP_UNORD_Q);
    return !_kortestz_mask16_u8(_kor_mask16(nans[0], nans[1]), _kor_mask16(nans[2], nans[3]));
#elif defined(__AVX2__)
    Words nans = {0};
    UNROLLED for (int n = 0; n < HALF; n++) nans |=
        (Words)_mm256_cmp_ps((__m256)eight[n], (__m256)eight[n + HALF], _CMP_UNORD_Q);
    return _mm256_movemask_ps((__m256)nans);
#else
    SignedWords nans = {0};
    UNROLLED for (int n = 0; n < 2 * HALF; n++) nans |=
        (Singles)eight[n] != (Singles)eight[n]; // NOLINT(misc-redundant-expression)
    return any_bit((Words)nans);
#endif
}

/* Both keep a NaN a NaN, and a canonical one canonical when narrowing. */
#if defined(__AVX512F__)
ALWAYS_INLINE Words widen_f16(Halves x) { return (Words)_mm512_cvtph_ps((__m256i)x); }
ALWAYS_INLINE Halves narrow_f16(Words x) { return (Halves)_mm512_cvtps_ph((__m512)x, _MM_FROUND_TO_NEAREST_INT); }
#elif defined(__AVX2__)
ALWAYS_INLINE Words widen_f16(Halves x) { return (Words)_mm256_cvtph_ps((__m128i)x); }
ALWAYS_INLINE Halves narrow_f16(Words x) { return (Halves)_mm256_cvtps_ph((__m256)x, _MM_FROUND_TO_NEAREST_INT); }
#elif defined(__aarch64__)
ALWAYS_INLINE Words widen_f16(Halves x) { return (Words)vcvt_f32_f16((float16x4_t)x); }
ALWAYS_INLINE Halves narrow_f16(Words x) { return (Halves)vcvt_f16_f32((float32x4_t)x); }
#else
static inline Words widen_f16(Halves x) {
    uint32_t lanes[WORDS];
    INDEPENDENT for (int i = 0; i < WORDS; i++) lanes[i] = widen(TLY_F16, x[i]);
    return *(Words *)lanes;
}
static inline Halves narrow_f16(Words x) {
    uint32_t lanes[WORDS];
    INDEPENDENT for (int i = 0; i < WORDS; i++) lanes[i] = narrow(TLY_F16, x[i]);
    return __builtin_convertvector(*(Words *)lanes, Halves);
}
#endif

/* fp8, with each value's bits in a word. */
#define EIGHT_BIT_FLOAT(id)                     \
    ON_INTS(widen_##id, 32, widen(TLY_##id, a)) \
    ON_INTS(narrow_##id, 32, narrow(TLY_##id, a))
EIGHT_BIT_FLOAT(F8E4NV)
EIGHT_BIT_FLOAT(F8E5)

/* An integer of a magnitude that a narrower float cannot hold, with its `count` low bits folded into the next. That
 * float holds this exactly, and rounding it further gives what rounding the integer would. */
#define FOLD_LOW_BITS(a, count) (((a) | (((a) & ((1 << (count)) - 1)) + (1 << (count)) - 1)) >> (count) << (count))

ALWAYS_INLINE float signed_to_odd(int32_t a) {
    return (float)(int32_t)((uint32_t)a + (1U << 24) < 1U << 25 ? (uint32_t)a : FOLD_LOW_BITS((uint32_t)a, 8));
}
ALWAYS_INLINE float unsigned_to_odd(uint32_t a) { return (float)(a < 1U << 24 ? a : FOLD_LOW_BITS(a, 8)); }

/* For limits that a float holds exactly. */
ALWAYS_INLINE int32_t saturate(float a, float low, float high) {
    float raised = a > low ? a : low;
    return (int32_t)(raised < high ? raised : high) & -(int32_t)!isnan(a);
}

ALWAYS_INLINE int32_t saturate_32(float a) {
    return saturate(a, -0x1p31F, 0x1.fffffep30F) | (INT32_MAX & -(int32_t)(a >= 0x1p31F));
}
