/* Scans along the last axis, where the region is a single common op. */
#include "interp/isa/kernels.h"

typedef uint32_t I32, I32Bits, F32Bits;
typedef uint64_t I64, I64Bits, F64Bits;
typedef float F32;
typedef double F64;
#define FINISH_I32(x) (x)
#define FINISH_I64(x) (x)
#define FINISH_F32 tly_canonicalf
#define FINISH_F64 tly_canonical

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
