/* The arithmetic of GPUs' matrix units, bit for bit. The simulator and verification share it. */
#pragma once

#include "compiler/ir/ir.h"

typedef enum {
    TLY_UNIT_FMA,        /* a chain of FMAs in order of K; exact for integers */
    TLY_UNIT_AMPERE,     /* mma.sync on sm_80 to sm_89 */
    TLY_UNIT_HOPPER_MMA, /* mma.sync on sm_90 */
    TLY_UNIT_HOPPER_WGMMA,
    TLY_UNIT_CDNA2,
    TLY_UNIT_CDNA3,
} TlyMatrixArithmetic;

/* How one of NVIDIA's units adds a block of products. fp8 on TLY_UNIT_HOPPER_MMA follows no such rule: it is widened
 * to fp16. */
typedef struct {
    unsigned block;         /* products */
    unsigned fraction_bits; /* kept of each term, below the largest exponent */
    unsigned result_bits;   /* fraction bits kept of an f32 result */
    int least_exponent;     /* that terms are aligned to */
} TlyBlockRule;

TlyBlockRule tly_matrix_unit_rule(TlyMatrixArithmetic unit, TlyElem elem, TlyElem acc_elem);

/* acc + the sum of a[i] * b[i], for i below `depth`. Values are bits, zero-extended. TLY_F32 operands are tf32,
 * unless the arithmetic is TLY_UNIT_FMA. The unit's blocks of products are taken in order of K.
 * Integers are signed and wrap, and they and f64 are a chain of FMAs on every unit. So is f16's accumulator on AMD's.
 */
uint64_t tly_matrix_unit_sum(TlyMatrixArithmetic unit, TlyElem a_elem, const uint64_t *a, TlyElem b_elem,
                             const uint64_t *b, size_t depth, TlyElem acc_elem, uint64_t acc);

/* Each matrix is packed by rows: a is rows x depth, b is depth x columns, and acc is rows x columns. */
typedef struct {
    TlyMatrixArithmetic unit;
    TlyElem a_elem, b_elem, acc_elem;
    size_t rows, columns, depth;
    const uint64_t *a, *b;
    uint64_t *acc;
} TlyMatrixProduct;

/* The same sum for every element of acc, in place. With f32 accumulators, 16 rows take the time of one. */
void tly_matrix_unit_multiply(const TlyMatrixProduct *product);
