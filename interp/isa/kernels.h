/* What the files of this folder share. TLY_ISA names the instruction set being built. */
#pragma once

#include "interp/isa/expressions.h"
#include "interp/isa/isa.h"

#if defined(__AVX2__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

#define PASTE_(a, b) a##b
#define PASTE(a, b) PASTE_(a, b)
#define PER_ISA(name) PASTE(tly_##name##_, TLY_ISA)

#if defined(__AVX512F__)
#define VECTOR_BYTES 64
#elif defined(__AVX2__)
#define VECTOR_BYTES 32
#else
#define VECTOR_BYTES 16
#endif

#define VECTOR(Type, lanes) Type __attribute__((vector_size(sizeof(Type) * (lanes)), aligned(1)))
#define ALWAYS_INLINE static inline __attribute__((always_inline))
#define INDEPENDENT _Pragma("omp simd")
#define UNROLLED _Pragma("GCC unroll 16")

/* Opens the definition of a LaneKernel. */
#define LANE_KERNEL(name)                                                       \
    static void name(void *result, const Operand *in, size_t begin, size_t end, \
                     __attribute__((unused)) const Lanewise *lanewise)

/* A kernel whose `lane` statements set out[i] from x[i], y[i] and z[i]. Unused operands are never read. */
#define BLOCK_KERNEL(name, Out, X, Y, Z, ...)                                             \
    LANE_KERNEL(name) {                                                                   \
        const Operand first = in[0], second = in[1], third = in[2];                       \
        __attribute__((unused)) const TlyLaneOp op = lanewise->op;                        \
        Out *out = result;                                                                \
        for (size_t block = begin; block < end; block += BLOCK, out += BLOCK) {           \
            const X *x = operand_block(first, block, sizeof(X));                          \
            __attribute__((unused)) const Y *y = operand_block(second, block, sizeof(Y)); \
            __attribute__((unused)) const Z *z = operand_block(third, block, sizeof(Z));  \
            INDEPENDENT for (int i = 0; i < BLOCK; i++) { __VA_ARGS__; }                  \
        }                                                                                 \
    }

extern const struct Stages PER_ISA(stages);
LaneKernel PER_ISA(arithmetic)(const TlyLaneOp *op);
LaneKernel PER_ISA(cast)(const TlyLaneOp *op);
LaneKernel PER_ISA(math)(const TlyLaneOp *op);
ReduceKernel PER_ISA(reduce)(TlyOpCode code, TlyElem elem);
RowKernel PER_ISA(reduce_row)(TlyOpCode code, bool of_squares, size_t lanes);
ScanKernel PER_ISA(scan)(TlyOpCode code, TlyElem elem);
void PER_ISA(dot)(const Product *product, TlyElem elem);
void PER_ISA(fill)(void *out, uint64_t bits, size_t lanes, size_t size);
void PER_ISA(ramp)(void *out, size_t length, size_t count, uint64_t step, size_t size);
void PER_ISA(range)(const void *in, const uint8_t *mask, size_t lanes, size_t size, int64_t *low, int64_t *high);
void PER_ISA(copy)(Plane to, Plane from, size_t rows, size_t columns, size_t size);
void PER_ISA(copy_masked)(char *to, const char *from, const uint8_t *mask, size_t lanes, size_t size);
void PER_ISA(zip)(char *out, const char *even, const char *odd, size_t count, size_t chunk);
void PER_ISA(unzip)(char *even, char *odd, const char *in, size_t count, size_t chunk);
void PER_ISA(gather)(void *out, const uint64_t *addresses, const uint8_t *mask, size_t lanes, size_t size);
void PER_ISA(scatter)(const uint64_t *addresses, const void *in, const uint8_t *mask, size_t lanes, size_t size);
LaneKernel PER_ISA(cast_to_odd)(const TlyLaneOp *op);
void PER_ISA(widen)(void *out, size_t pitch, const Factor *factor, size_t rows, size_t columns);
void PER_ISA(divide_ramp)(void *out, size_t lanes, uint32_t first, uint32_t step, uint32_t divisor,
                          bool wants_remainder);
bool PER_ISA(shuffle)(void *out, const void *in, uint32_t first, const uint32_t *steps, unsigned bits);
bool PER_ISA(load_indexed)(void *out, const Indexed *load, size_t size);
void PER_ISA(claim)(const void *lock, const char *memory, size_t bytes);
void PER_ISA(copy_bytes)(char *to, const char *from, size_t bytes);
void PER_ISA(add_floats)(void *sums, const void *terms, size_t lanes);
void PER_ISA(add_squares)(void *out, const void *in, size_t blocks, size_t lanes);
