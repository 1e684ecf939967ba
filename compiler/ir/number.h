/* The number formats, and the scalar helpers that the op table's lane expressions use. */
#pragma once

#include <math.h>
#include <string.h>

#include "compiler/ir/ops.h"

/* Exact for every format. */
double tly_float_decode(TlyElem elem, uint64_t bits);

/* Rounds once. To nearest, fp8 saturates, infinities too; a NaN becomes the format's canonical one. */
uint64_t tly_float_encode(TlyElem elem, double value, TlyRounding rounding);

/* Every NaN that arithmetic makes has all bits but the sign set, as NVIDIA's fp32 does. */
#define TLY_NAN32 0x7fffffffU
#define TLY_NAN64 0x7fffffffffffffffULL

/* The bits of an f32 that tf32 keeps. */
#define TLY_TF32_BITS 0xffffe000U

/* Codes are magnitudes, without the sign bit. */
typedef struct {
    int mantissa_bits, bias;
    uint32_t largest;  /* the largest finite code that rounding gives */
    uint32_t infinity; /* or 0 if there is none */
    uint32_t nan;      /* the canonical one, sign bit included */
    bool nan_is_negative_zero, has_no_nan;
} TlyFloatFormat;

static const TlyFloatFormat tly_float_formats[TLY_ELEM_COUNT] = {
    [TLY_F8E4NV] = {3, 7, 0x7e, 0, 0x7f},
    [TLY_F8E5] = {2, 15, 0x7b, 0x7c, 0x7f},
    [TLY_F8E4B8] = {3, 8, 0x7f, 0, 0x80, .nan_is_negative_zero = true},
    [TLY_F8E5B16] = {2, 16, 0x7f, 0, 0x80, .nan_is_negative_zero = true},
    [TLY_F8E4B15] = {3, 15, 0x7e, 0, 0x7e, .has_no_nan = true},
    [TLY_F16] = {10, 15, 0x7bff, 0x7c00, 0x7fff},
    [TLY_BF16] = {7, 127, 0x7f7f, 0x7f80, 0x7fff},
    [TLY_F32] = {23, 127, 0x7f7fffff, 0x7f800000, TLY_NAN32},
};

static inline uint64_t tly_low_bits(uint64_t value, unsigned bits) { return value & (~0ULL >> (64 - bits)); }

static inline int64_t tly_sign_extend(uint64_t value, unsigned bits) {
    return (int64_t)(value << (64 - bits)) >> (64 - bits);
}

static inline uint64_t tly_multiply_high(uint64_t a, uint64_t b, unsigned bits) {
    __extension__ typedef unsigned __int128 Wide;
    return bits == 64 ? (uint64_t)((Wide)a * b >> 64) : a * b >> bits;
}

/* The float or double variant of a function, by the type of x. */
#define TLY_REAL(name, x) _Generic((x), float : name##f, double : name)

#define TLY_DEFINE_REAL(f, Real, Bits, nan)                                                                    \
    static inline Bits tly_to_bits##f(Real value) {                                                            \
        Bits bits;                                                                                             \
        memcpy(&bits, &value, sizeof bits);                                                                    \
        return bits;                                                                                           \
    }                                                                                                          \
    static inline Real tly_from_bits##f(Bits bits) {                                                           \
        Real value;                                                                                            \
        memcpy(&value, &bits, sizeof value);                                                                   \
        return value;                                                                                          \
    }                                                                                                          \
    static inline Bits tly_canonical##f(Real value) { return value != value ? (nan) : tly_to_bits##f(value); } \
    /* Equal operands differ at most in the sign of a zero, which the bit operation settles. */                \
    static inline Real tly_lesser##f(Real a, Real b) {                                                         \
        return tly_from_bits##f(tly_to_bits##f(a < b ? a : b) | tly_to_bits##f(b < a ? b : a));                \
    }                                                                                                          \
    static inline Real tly_greater##f(Real a, Real b) {                                                        \
        return tly_from_bits##f(tly_to_bits##f(a > b ? a : b) & tly_to_bits##f(b > a ? b : a));                \
    }

TLY_DEFINE_REAL(f, float, uint32_t, TLY_NAN32)
TLY_DEFINE_REAL(, double, uint64_t, TLY_NAN64)
#undef TLY_DEFINE_REAL
