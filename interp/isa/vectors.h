/* One vector register as 32-bit words, and the few operations on it that C has no operator for. */
#pragma once

#include "interp/isa/kernels.h"

#if VECTOR_BYTES == 64
#define WORDS_LITERAL 16
#elif VECTOR_BYTES == 32
#define WORDS_LITERAL 8
#else
#define WORDS_LITERAL 4
#endif

enum { WORDS = WORDS_LITERAL };

typedef VECTOR(uint32_t, WORDS) Words;
typedef VECTOR(int32_t, WORDS) SignedWords;
typedef VECTOR(float, WORDS) Singles;
typedef VECTOR(uint16_t, WORDS) Halves;
typedef VECTOR(uint8_t, WORDS) Bytes;

ALWAYS_INLINE Words lane_numbers(void) {
    static const uint32_t numbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return *(const Words *)numbers;
}

ALWAYS_INLINE bool any_bit(Words x) {
#if defined(__AVX512F__)
    return _mm512_test_epi32_mask((__m512i)x, (__m512i)x);
#elif defined(__AVX2__)
    return !_mm256_testz_si256((__m256i)x, (__m256i)x);
#else
    return x[0] | x[1] | x[2] | x[3];
#endif
}

/* `condition` has all bits or none in each word. */
ALWAYS_INLINE Words choose(Words condition, Words yes, Words no) { return (yes & condition) | (no & ~condition); }

/* Words of `low` followed by `high`, by their indices. */
ALWAYS_INLINE Words pick(Words low, Words high, Words indices) {
#if defined(__clang__)
    Words picked;
    for (int i = 0; i < WORDS; i++) picked[i] = (indices[i] & WORDS ? high : low)[indices[i] % WORDS];
    return picked;
#else
    return __builtin_shuffle(low, high, indices);
#endif
}

/* The same where all indices lie in one vector, which is cheaper if the processor cannot permute two at once. */
ALWAYS_INLINE Words permute(Words x, Words indices) {
#if defined(__clang__)
    return pick(x, x, indices);
#else
    return __builtin_shuffle(x, indices);
#endif
}
enum { PICK_IS_SLOW = VECTOR_BYTES == 32 };

/* Runs the next statement with a power of two below WORDS as a constant, so that picks by it become fixed shuffles. */
#define AS_CONSTANT(name, value) UNROLLED for (uint32_t name = 1; name < WORDS; name *= 2) if (name == (value))

/* For pick: the lower half of each block of 2 * half words. */
ALWAYS_INLINE Words lower_halves(uint32_t half) { return lane_numbers() + (lane_numbers() & -half); }

ALWAYS_INLINE Words from_halves(Halves x) {
#if defined(__AVX512F__)
    return (Words)_mm512_cvtepu16_epi32((__m256i)x);
#elif defined(__AVX2__)
    return (Words)_mm256_cvtepu16_epi32((__m128i)x);
#else
    return __builtin_convertvector(x, Words);
#endif
}

ALWAYS_INLINE Words from_bytes(const Bytes *x) {
#if defined(__AVX512F__)
    return (Words)_mm512_cvtepu8_epi32((__m128i)*x);
#elif defined(__AVX2__)
    return (Words)_mm256_cvtepu8_epi32(_mm_loadl_epi64((const __m128i *)x));
#else
    return __builtin_convertvector(*x, Words);
#endif
}

ALWAYS_INLINE Halves to_halves(Words x) { return __builtin_convertvector(x, Halves); }

ALWAYS_INLINE void store_bytes(Bytes *to, Words x) {
#if defined(__AVX2__) && !defined(__AVX512F__)
    __m256i quarters = _mm256_shuffle_epi8((__m256i)x, _mm256_set1_epi32(0x0c080400));
    _mm_storel_epi64((__m128i *)to,
                     _mm_unpacklo_epi32(_mm256_castsi256_si128(quarters), _mm256_extracti128_si256(quarters, 1)));
#else
    *to = __builtin_convertvector(x, Bytes);
#endif
}

ALWAYS_INLINE Words sign_extend(Words x, int bits) { return (Words)((SignedWords)(x << (32 - bits)) >> (32 - bits)); }

/* Defines name(Words, Words) from statements that set out[i] from x[i] and y[i]. */
#define ON_VECTORS(name, Out, In, ...)                                          \
    __attribute__((unused)) ALWAYS_INLINE Words name(Words left, Words right) { \
        enum { COUNT = VECTOR_BYTES / sizeof(In) };                             \
        In x[COUNT], y[COUNT];                                                  \
        Out out[COUNT];                                                         \
        memcpy(x, &left, sizeof x);                                             \
        memcpy(y, &right, sizeof y);                                            \
        INDEPENDENT for (int i = 0; i < COUNT; i++) { __VA_ARGS__; }            \
        memcpy(&left, out, sizeof out);                                         \
        return left;                                                            \
    }
#define ON_INTS(name, width, lane) \
    ON_VECTORS(name, uint##width##_t, uint##width##_t, INT_LANES(width, width, x[i], y[i]); out[i] = (lane))
#define ON_REALS(name, Out, Real, lane) ON_VECTORS(name, Out, Real, REAL_LANES(Real, x[i], y[i], 0); out[i] = (lane))

/* Both give their second operand for a tie or a NaN. */
ON_REALS(greater, float, float, a > b ? a : b)
ON_REALS(lesser, float, float, a < b ? a : b)

#define ZIP4(i, n) i, (i) + (n), (i) + 1, (i) + 1 + (n)
#define ZIP8(i, n) ZIP4(i, n), ZIP4((i) + 2, n)
#define ZIP16(i, n) ZIP8(i, n), ZIP8((i) + 4, n)

/* log2(n) perfect shuffles of n vectors transpose them. */
#define TRANSPOSE_ROWS(Row, rows, n)                                                                          \
    UNROLLED for (int round = 1; round < (n); round *= 2) {                                                   \
        Row next[n];                                                                                          \
        UNROLLED for (int i = 0; i < (n) / 2; i++) {                                                          \
            next[2 * i] = __builtin_shufflevector(rows[i], rows[i + (n) / 2], PASTE(ZIP, n)(0, n));           \
            next[2 * i + 1] = __builtin_shufflevector(rows[i], rows[i + (n) / 2], PASTE(ZIP, n)((n) / 2, n)); \
        }                                                                                                     \
        UNROLLED for (int i = 0; i < (n); i++) rows[i] = next[i];                                             \
    }

ALWAYS_INLINE void transpose_square(Words rows[WORDS]) {
#if VECTOR_BYTES == 32
    /* AVX2 zips cheaply only within each half, so the four quarters are transposed first, and then two trade places. */
    Words next[WORDS];
    UNROLLED for (int round = 0; round < 2; round++) {
        UNROLLED for (int i = 0; i < WORDS; i += 2) {
            int first = (i & 4) + (i >> 1 & 1);
            next[i] = __builtin_shufflevector(rows[first], rows[first + 2], ZIP4(0, 8), ZIP4(4, 8));
            next[i + 1] = __builtin_shufflevector(rows[first], rows[first + 2], ZIP4(2, 8), ZIP4(6, 8));
        }
        UNROLLED for (int i = 0; i < WORDS; i++) rows[i] = next[i];
    }
    UNROLLED for (int i = 0; i < WORDS; i++) rows[i] = pick(next[i & 3], next[i | 4], lower_halves(4) + (i & 4));
#else
    TRANSPOSE_ROWS(Words, rows, WORDS_LITERAL)
#endif
}
