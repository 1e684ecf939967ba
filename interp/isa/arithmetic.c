/* A kernel for each arithmetic row of the op table and each predicate, at each width. */
#include "interp/isa/kernels.h"

#define INT_KERNEL(id, Out, width, wide, lane)                                                                  \
    BLOCK_KERNEL(id##_##width, Out, uint##width##_t, uint##width##_t, char, INT_LANES(width, wide, x[i], y[i]); \
                 out[i] = (Out)(lane))
#define INT_OP(id, text, form, traits, lane, ...) \
    INT_KERNEL(id, uint8_t, 8, 32, lane)          \
    INT_KERNEL(id, uint16_t, 16, 32, lane)        \
    INT_KERNEL(id, uint32_t, 32, 32, lane)        \
    INT_KERNEL(id, uint64_t, 64, 64, lane)

#define REAL_KERNEL(name, Out, Real, value) \
    BLOCK_KERNEL(name, Out, Real, Real, Real, REAL_LANES(Real, x[i], y[i], z[i]); out[i] = value)
#define FLOAT_OP(id, text, form, traits, accuracy, lane, meaning) \
    REAL_KERNEL(id##_32, uint32_t, float, tly_canonicalf(lane))   \
    REAL_KERNEL(id##_64, uint64_t, double, tly_canonical(lane))
#include "compiler/ir/ops.def"

#define INT_PREDICATE(id, text, lane)     \
    INT_KERNEL(id, uint8_t, 8, 32, lane)  \
    INT_KERNEL(id, uint8_t, 16, 32, lane) \
    INT_KERNEL(id, uint8_t, 32, 32, lane) \
    INT_KERNEL(id, uint8_t, 64, 64, lane)
#define FLOAT_PREDICATE(id, text, lane)        \
    REAL_KERNEL(id##_32, uint8_t, float, lane) \
    REAL_KERNEL(id##_64, uint8_t, double, lane)
#include "compiler/ir/predicates.def"

#define BIT_KERNELS(width, Bits)                                                                                  \
    BLOCK_KERNEL(SELECT_##width, Bits, uint8_t, Bits, Bits, Bits yes = y[i], no = z[i]; out[i] = x[i] ? yes : no) \
    BLOCK_KERNEL(ABSF_##width, Bits, Bits, char, char, out[i] = x[i] & (Bits)-1 >> 1)                             \
    BLOCK_KERNEL(ADDPTR_##width, uint64_t, uint64_t, int##width##_t, char,                                        \
                 out[i] = x[i] + ((uint64_t)y[i] << __builtin_ctz(op.pointee_size)))
BIT_KERNELS(8, uint8_t)
BIT_KERNELS(16, uint16_t)
BIT_KERNELS(32, uint32_t)
BIT_KERNELS(64, uint64_t)

LANE_KERNEL(CLAMPF_32) {
    bool nan_wins = lanewise->op.propagate_nan;
    for (size_t block = begin; block < end; block += BLOCK, result = (float *)result + BLOCK) {
        float raised[BLOCK];
        (nan_wins ? MAXIMUMF_32 : MAXNUMF_32)(raised, in, block, block + BLOCK, lanewise);
        Operand rest[3] = {{(char *)raised}, in[2], in[2]};
        (nan_wins ? MINIMUMF_32 : MINNUMF_32)(result, rest, block, block + BLOCK, lanewise);
    }
}

/* No machine divides integer vectors, but a double holds a quotient of 32-bit operands closely enough. */
#define DIVISION_KERNEL(name, value)                                                                                \
    BLOCK_KERNEL(                                                                                                   \
        name, uint32_t, int32_t, int32_t, char, int32_t a = x[i], b = y[i]; double exact = (double)a / (b ? b : 1); \
        uint32_t quotient = (uint32_t)(int32_t)(exact > INT32_MAX ? INT32_MIN : exact); out[i] = b ? (value) : ~0U)
DIVISION_KERNEL(any_quotient_32, quotient)
DIVISION_KERNEL(any_remainder_32, (uint32_t)a - quotient * (uint32_t)b)

/* Indices are usually divided by one number, and both are below 2^31. Then a product and a shift are exact. */
#define INDEX_DIVISION_KERNEL(name, T, otherwise, value)                                                      \
    LANE_KERNEL(name) {                                                                                       \
        T *out = result, divisor = 1;                                                                         \
        uint32_t reciprocal = 1U << 31, shift = 31;                                                           \
        for (size_t block = begin; block < end; block += BLOCK, out += BLOCK) {                               \
            const T *x = operand_block(in[0], block, sizeof(T)), *y = operand_block(in[1], block, sizeof(T)); \
            T first = y[0], unfit = first >> 31 | !first;                                                     \
            for (int i = 0; i < BLOCK; i++) unfit |= x[i] >> 31 | (y[i] ^ first);                             \
            if (unfit) {                                                                                      \
                otherwise(out, in, block, block + BLOCK, lanewise);                                           \
                continue;                                                                                     \
            }                                                                                                 \
            if (first != divisor) {                                                                           \
                divisor = first;                                                                              \
                shift = 94 - __builtin_clzll(2 * (uint64_t)divisor - 1);                                      \
                reciprocal = (uint32_t)(((1ULL << shift) + divisor - 1) / divisor);                           \
            }                                                                                                 \
            INDEPENDENT for (int i = 0; i < BLOCK; i++) {                                                     \
                uint32_t a = (uint32_t)x[i], quotient = (uint32_t)((uint64_t)a * reciprocal >> shift);        \
                out[i] = (value);                                                                             \
            }                                                                                                 \
        }                                                                                                     \
    }
INDEX_DIVISION_KERNEL(quotient_32, uint32_t, any_quotient_32, quotient)
INDEX_DIVISION_KERNEL(remainder_32, uint32_t, any_remainder_32, a - quotient * (uint32_t)divisor)
INDEX_DIVISION_KERNEL(quotient_64, uint64_t, DIVSI_64, quotient)
INDEX_DIVISION_KERNEL(remainder_64, uint64_t, REMSI_64, a - quotient * (uint32_t)divisor)

#define BY_WIDTH(id, first) \
    { [first##8] = id##_8, [first##16] = id##_16, [first##32] = id##_32, [first##64] = id##_64 }
#define INTS(id) BY_WIDTH(id, TLY_I)
#define REALS(id) \
    { [TLY_F32] = id##_32, [TLY_F64] = id##_64 }

static const LaneKernel by_op[TLY_OP_COUNT][TLY_ELEM_COUNT] = {
#define INT_OP(id, ...) [TLY_OP_##id] = INTS(id),
#define FLOAT_OP(id, ...) [TLY_OP_##id] = REALS(id),
#include "compiler/ir/ops.def"
    [TLY_OP_SELECT] = INTS(SELECT),
    [TLY_OP_ABSF] = INTS(ABSF),
    [TLY_OP_ADDPTR] = INTS(ADDPTR),
    [TLY_OP_CLAMPF] = {[TLY_F32] = CLAMPF_32},
};

static const LaneKernel by_predicate[TLY_CMP_COUNT][TLY_ELEM_COUNT] = {
#define INT_PREDICATE(id, ...) [TLY_CMP_##id] = INTS(id),
#define FLOAT_PREDICATE(id, ...) [TLY_CMP_##id] = REALS(id),
#include "compiler/ir/predicates.def"
};

LaneKernel PER_ISA(arithmetic)(const TlyLaneOp *op) {
    TlyElem elem = op->from;
    switch (op->code) {
    case TLY_OP_CMPI:
        if (elem == TLY_I1 && op->predicate <= TLY_CMP_NE) elem = TLY_I8;
        return by_predicate[op->predicate][elem];
    case TLY_OP_CMPF: return by_predicate[op->predicate][elem];
    case TLY_OP_DIVSI: return elem == TLY_I32 ? quotient_32 : elem == TLY_I64 ? quotient_64 : by_op[op->code][elem];
    case TLY_OP_REMSI: return elem == TLY_I32 ? remainder_32 : elem == TLY_I64 ? remainder_64 : by_op[op->code][elem];
    case TLY_OP_ANDI:
    case TLY_OP_ORI:
    case TLY_OP_XORI:
    case TLY_OP_SELECT:
    case TLY_OP_ABSF: return by_op[op->code][TLY_I8 + __builtin_ctz(tly_elem_size(elem))];
    default: return by_op[op->code][elem];
    }
}
