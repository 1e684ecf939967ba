/* Reductions and scans along the last axis, where the region is a single common op. */
#include "interp/isa/kernels.h"

#define LANE_FUNCTION(name, Type, lanes, lane)                               \
    __attribute__((unused)) ALWAYS_INLINE Type name(Type left, Type right) { \
        lanes;                                                               \
        return (Type)(lane);                                                 \
    }
#define INT_OP(id, text, form, traits, lane, ...)                           \
    LANE_FUNCTION(id##_I32, uint32_t, INT_LANES(32, 32, left, right), lane) \
    LANE_FUNCTION(id##_I64, uint64_t, INT_LANES(64, 64, left, right), lane)
#define FLOAT_OP(id, text, form, traits, accuracy, lane, meaning)           \
    LANE_FUNCTION(id##_F32, float, REAL_LANES(float, left, right, 0), lane) \
    LANE_FUNCTION(id##_F64, double, REAL_LANES(double, left, right, 0), lane)
#include "compiler/ir/ops.def"

typedef uint32_t I32, I32Bits, F32Bits;
typedef uint64_t I64, I64Bits, F64Bits;
typedef float F32;
typedef double F64;
#define FINISH_I32(x) (x)
#define FINISH_I64(x) (x)
#define FINISH_F32 tly_canonicalf
#define FINISH_F64 tly_canonical

#define HALVE(f, to, from, half) INDEPENDENT for (size_t i = 0; i < (half); i++) to[i] = f(from[i], from[i + (half)])

/* Lanes i, i + n, i + 2 n and so on, in the order of halving. */
#define TREE_2(f, from, i, n) f(from[i], from[(i) + (n)])
#define TREE_4(f, from, i, n) f(TREE_2(f, from, i, 2 * (n)), TREE_2(f, from, (i) + (n), 2 * (n)))
#define TREE_8(f, from, i, n) f(TREE_4(f, from, i, 2 * (n)), TREE_4(f, from, (i) + (n), 2 * (n)))
#define SHRINK(radix, f, to, from, n)                \
    for (size_t start = 0; start < (n); start += 16) \
    INDEPENDENT for (int i = 0; i < 16; i++)((to) + start)[i] = TREE_##radix(f, ((from) + start), i, n)

/* The tree is that of the general path: lane i meets lane i + length / 2. Three levels are done in each pass. */
#define REDUCE(id, T)                                                                                     \
    static void reduce_##id##_##T(void *out, const void *in, size_t rows, size_t length, void *scratch) { \
        for (size_t row = 0; row < rows; row++) {                                                         \
            const T *from = (const T *)in + row * length;                                                 \
            T *to = scratch, sixteen[16], eight[8], four[4];                                              \
            size_t left = length;                                                                         \
            for (; left > 128; from = to) {                                                               \
                left /= 8;                                                                                \
                SHRINK(8, id##_##T, to, from, left);                                                      \
            }                                                                                             \
            if (left == 128)                                                                              \
                SHRINK(8, id##_##T, sixteen, from, 16);                                                   \
            else if (left == 64)                                                                          \
                SHRINK(4, id##_##T, sixteen, from, 16);                                                   \
            else if (left == 32)                                                                          \
                SHRINK(2, id##_##T, sixteen, from, 16);                                                   \
            else                                                                                          \
                memcpy(sixteen, from, sizeof sixteen);                                                    \
            HALVE(id##_##T, eight, sixteen, 8);                                                           \
            HALVE(id##_##T, four, eight, 4);                                                              \
            ((T##Bits *)out)[row] = FINISH_##T(TREE_4(id##_##T, four, 0, 1));                             \
        }                                                                                                 \
    }

ALWAYS_INLINE float greater(float challenger, float best) { return challenger > best ? challenger : best; }
ALWAYS_INLINE float lesser(float challenger, float best) { return challenger < best ? challenger : best; }

/* Plain comparisons pass over NaNs, but leave the sign of a zero to chance. The length is a multiple of 64. */
#define ROUGH_EXTREME(f, worst)                                                          \
    ALWAYS_INLINE float rough_##f(const float *in, size_t length) {                      \
        float a[16], b[16], c[16], d[16], eight[8], four[4];                             \
        INDEPENDENT for (int i = 0; i < 16; i++) a[i] = b[i] = c[i] = d[i] = worst;      \
        for (const float *end = in + length; in < end; in += 64) {                       \
            INDEPENDENT for (int i = 0; i < 16; i++) {                                   \
                a[i] = f(in[i], a[i]);                                                   \
                b[i] = f(in[i + 16], b[i]);                                              \
                c[i] = f(in[i + 32], c[i]);                                              \
                d[i] = f(in[i + 48], d[i]);                                              \
            }                                                                            \
        }                                                                                \
        INDEPENDENT for (int i = 0; i < 16; i++) a[i] = f(f(a[i], b[i]), f(c[i], d[i])); \
        HALVE(f, eight, a, 8);                                                           \
        HALVE(f, four, eight, 4);                                                        \
        return TREE_4(f, four, 0, 1);                                                    \
    }
ROUGH_EXTREME(greater, -INFINITY)
ROUGH_EXTREME(lesser, INFINITY)

/* The extreme of floats is that of integer keys in the same order, which needs no tree and no tests for signed zeros.
 * `sign` is 0 for the greatest and -1 for the least; a NaN takes a key that always wins, or always loses. */
ALWAYS_INLINE void extreme_f32(uint32_t *out, const float *in, size_t rows, size_t length, int32_t sign,
                               int32_t nan_key) {
    for (size_t row = 0; row < rows; row++, in += length) {
        float rough = nan_key == INT32_MAX || length < 64 ? 0
                      : sign                              ? rough_lesser(in, length)
                                                          : rough_greater(in, length);
        if (rough != 0 && !isinf(rough)) {
            out[row] = tly_to_bitsf(rough);
            continue;
        }
        int32_t best = INT32_MIN;
        for (size_t i = 0; i < length; i++) {
            int32_t bits = (int32_t)tly_to_bitsf(in[i]), key = (bits ^ (bits >> 31 & INT32_MAX)) ^ sign;
            int32_t is_nan = -((bits & INT32_MAX) > 0x7f800000);
            key = (key & ~is_nan) | (nan_key & is_nan);
            best = TLY_MAX(best, key);
        }
        best ^= sign;
        out[row] = tly_canonicalf(tly_from_bitsf((uint32_t)(best ^ (best >> 31 & INT32_MAX))));
    }
}

#define EXTREME(id, sign, nan_key)                                                                        \
    static void reduce_##id##_F32(void *out, const void *in, size_t rows, size_t length, void *scratch) { \
        (void)scratch;                                                                                    \
        extreme_f32(out, in, rows, length, sign, nan_key);                                                \
    }
EXTREME(MAXNUMF, 0, INT32_MIN)
EXTREME(MINNUMF, -1, INT32_MIN)
EXTREME(MAXIMUMF, 0, INT32_MAX)
EXTREME(MINIMUMF, -1, INT32_MAX)

#define INT_REDUCTIONS(X, T) X(ADDI, T) X(ANDI, T) X(ORI, T) X(XORI, T) X(MINSI, T) X(MAXSI, T) X(MINUI, T) X(MAXUI, T)
#define EXTREMES(X, T) X(MINNUMF, T) X(MAXNUMF, T) X(MINIMUMF, T) X(MAXIMUMF, T)
#define BY_HALVING(X) \
    INT_REDUCTIONS(X, I32) INT_REDUCTIONS(X, I64) X(ADDF, F32) X(MULF, F32) X(ADDF, F64) X(MULF, F64) EXTREMES(X, F64)
BY_HALVING(REDUCE)

ReduceKernel PER_ISA(reduce)(TlyOpCode code, TlyElem elem) {
#define MATCH(id, T) \
    if (code == TLY_OP_##id && elem == TLY_##T) return reduce_##id##_##T;
    BY_HALVING(MATCH)
    EXTREMES(MATCH, F32)
    return NULL;
}

/* Eight lanes are scanned in three shifted steps, and then take the carry from those before them. */
#define SCAN(id, T, op, identity)                                                                            \
    static void scan_##id##_##T(void *out, const void *in, size_t rows, size_t length) {                     \
        typedef VECTOR(T, 8) Eight;                                                                          \
        const Eight none = {identity, identity, identity, identity, identity, identity, identity, identity}; \
        for (size_t row = 0; row < rows; row++) {                                                            \
            const Eight *from = (const Eight *)((const T *)in + row * length);                               \
            T *to = (T *)out + row * length;                                                                 \
            Eight carry = none;                                                                              \
            for (size_t group = 0; group < length / 8; group++) {                                            \
                Eight x = from[group];                                                                       \
                x = __builtin_shufflevector(none, x, 7, 8, 9, 10, 11, 12, 13, 14) op x;                      \
                x = __builtin_shufflevector(none, x, 6, 7, 8, 9, 10, 11, 12, 13) op x;                       \
                x = __builtin_shufflevector(none, x, 4, 5, 6, 7, 8, 9, 10, 11) op x;                         \
                ((Eight *)to)[group] = carry op x;                                                           \
                carry = carry op __builtin_shufflevector(x, x, 7, 7, 7, 7, 7, 7, 7, 7);                      \
            }                                                                                                \
            INDEPENDENT for (size_t i = 0; i < length; i++)((T##Bits *)to)[i] = FINISH_##T(to[i]);           \
        }                                                                                                    \
    }

#define SCANS(X) X(ADDI, I32, +, 0) X(ADDI, I64, +, 0) X(ADDF, F32, +, -0.0F) X(ADDF, F64, +, -0.0) X(MULF, F32, *, 1)
SCANS(SCAN)

ScanKernel PER_ISA(scan)(TlyOpCode code, TlyElem elem) {
#define MATCH_SCAN(id, T, ...) \
    if (code == TLY_OP_##id && elem == TLY_##T) return scan_##id##_##T;
    SCANS(MATCH_SCAN)
    return NULL;
}
