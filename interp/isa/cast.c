/* Conversions. They are branch-free restatements of compiler/ir/number.c, and are tested against it. */
#include "interp/isa/small_floats.h"

#define CAST(name, Out, In, value) BLOCK_KERNEL(name, Out, In, char, char, In a = x[i]; out[i] = (Out)(value))

#define FROM_INT(name, In)              \
    CAST(name##_to_8, uint8_t, In, a)   \
    CAST(name##_to_16, uint16_t, In, a) \
    CAST(name##_to_32, uint32_t, In, a) \
    CAST(name##_to_64, uint64_t, In, a) \
    CAST(name##_to_f32, float, In, a)   \
    CAST(name##_to_f64, double, In, a)
#define FROM_WIDTH(width) FROM_INT(s##width, int##width##_t) FROM_INT(u##width, uint##width##_t)
FROM_WIDTH(8)
FROM_WIDTH(16)
FROM_WIDTH(32)
FROM_WIDTH(64)

#define FROM_INT_ROW(name)                                                                                    \
    {                                                                                                         \
        [TLY_I8] = name##_to_8, [TLY_I16] = name##_to_16, [TLY_I32] = name##_to_32, [TLY_I64] = name##_to_64, \
        [TLY_F32] = name##_to_f32, [TLY_F64] = name##_to_f64                                                  \
    }

static const LaneKernel from_signed[TLY_I64 + 1][TLY_ELEM_COUNT] = {
    [TLY_I8] = FROM_INT_ROW(s8), FROM_INT_ROW(s16), FROM_INT_ROW(s32), FROM_INT_ROW(s64)};
static const LaneKernel from_unsigned[TLY_I64 + 1][TLY_ELEM_COUNT] = {
    FROM_INT_ROW(u8), FROM_INT_ROW(u8), FROM_INT_ROW(u16), FROM_INT_ROW(u32), FROM_INT_ROW(u64)};

/* `limit` is the first value too large. The inner selects keep the C conversion in range. */
#define SATURATING(name, Int, Real, low, high, limit) \
    CAST(name, Int, Real, a >= (limit) ? (high) : (Int)(a > (Real)(low) && a < (limit) ? a : a < 0 ? (Real)(low) : 0))
CAST(f32_to_s8, int8_t, float, saturate(a, INT8_MIN, INT8_MAX))
CAST(f32_to_s16, int16_t, float, saturate(a, INT16_MIN, INT16_MAX))
CAST(f32_to_s32, int32_t, float, saturate_32(a))
CAST(f32_to_u8, uint8_t, float, saturate(a, 0, UINT8_MAX))
CAST(f32_to_u16, uint16_t, float, saturate(a, 0, UINT16_MAX))
SATURATING(f32_to_s64, int64_t, float, INT64_MIN, INT64_MAX, 0x1p63F)
SATURATING(f32_to_u32, uint32_t, float, 0, UINT32_MAX, 0x1p32F)
SATURATING(f64_to_s32, int32_t, double, INT32_MIN, INT32_MAX, 0x1p31)
SATURATING(f64_to_s64, int64_t, double, INT64_MIN, INT64_MAX, 0x1p63)

static const LaneKernel to_signed[TLY_ELEM_COUNT][TLY_ELEM_COUNT] = {
    [TLY_F32] = {[TLY_I8] = f32_to_s8, f32_to_s16, f32_to_s32, f32_to_s64},
    [TLY_F64] = {[TLY_I32] = f64_to_s32, f64_to_s64}};
static const LaneKernel to_unsigned[TLY_ELEM_COUNT] = {[TLY_I8] = f32_to_u8, f32_to_u16, f32_to_u32};

/* Of the two floats around an inexact value, the one whose last bit is set. */
ALWAYS_INLINE uint32_t to_odd(double a) {
    double nearest = (float)a;
    return (tly_to_bitsf((float)a) - (fabs(nearest) > fabs(a))) | (nearest != a);
}
CAST(odd_s32, float, int32_t, signed_to_odd(a))
CAST(odd_u32, float, uint32_t, unsigned_to_odd(a))
CAST(odd_s64, uint32_t, uint64_t, to_odd((double)(int64_t)(a + (1ULL << 53) < 1ULL << 54 ? a : FOLD_LOW_BITS(a, 11))))
CAST(odd_u64, uint32_t, uint64_t, to_odd((double)(a < 1ULL << 53 ? a : FOLD_LOW_BITS(a, 11))))
CAST(odd_f64, uint32_t, double, to_odd(a))

LaneKernel PER_ISA(cast_to_odd)(const TlyLaneOp *op) {
    if (op->from == TLY_F64) return odd_f64;
    if (op->from == TLY_I32) return op->code == TLY_OP_SITOFP ? odd_s32 : odd_u32;
    return op->code == TLY_OP_SITOFP ? odd_s64 : odd_u64;
}

#define SMALL_FLOAT(id, Bits)                             \
    CAST(to_f32_##id, uint32_t, Bits, widen(TLY_##id, a)) \
    CAST(from_f32_##id, Bits, uint32_t, narrow(TLY_##id, a))
SMALL_FLOAT(F8E4NV, uint8_t)
SMALL_FLOAT(F8E5, uint8_t)
SMALL_FLOAT(F8E4B8, uint8_t)
SMALL_FLOAT(F8E5B16, uint8_t)
SMALL_FLOAT(F8E4B15, uint8_t)

CAST(to_f32_BF16, uint32_t, uint16_t, tly_canonicalf(tly_from_bitsf((uint32_t)a << 16)))
CAST(from_f32_BF16, uint16_t, uint32_t, ((a & ~(1U << SIGN)) > INFINITE ? TLY_NAN32 : ROUND_TO_BF16(a)) >> 16)
CAST(to_f32_F64, uint32_t, double, tly_canonicalf((float)a))
CAST(from_f32_F64, uint64_t, float, tly_canonical(a))

#define F16_CAST(name, Out, OutVector, In, InVector, value)                     \
    LANE_KERNEL(name) {                                                         \
        const Operand source = in[0];                                           \
        Out *out = result;                                                      \
        for (size_t block = begin; block < end; block += BLOCK, out += BLOCK) { \
            const In *x = operand_block(source, block, sizeof(In));             \
            for (int i = 0; i < BLOCK; i += WORDS) {                            \
                InVector a = *(const InVector *)(x + i);                        \
                *(OutVector *)(out + i) = value;                                \
            }                                                                   \
        }                                                                       \
    }
F16_CAST(to_f32_F16, float, Words, uint16_t, Halves, canonical(widen_f16(a)))
F16_CAST(from_f32_F16, uint16_t, Halves, float, Words, narrow_f16(canonical(a)))

#define FLOAT_ROW(prefix)                                                                                           \
    {                                                                                                               \
        [TLY_F8E4NV] = prefix##F8E4NV, prefix##F8E5, prefix##F8E4B8, prefix##F8E5B16, prefix##F8E4B15, prefix##F16, \
        prefix##BF16, [TLY_F64] = prefix##F64                                                                       \
    }
static const LaneKernel to_f32[TLY_ELEM_COUNT] = FLOAT_ROW(to_f32_), from_f32[TLY_ELEM_COUNT] = FLOAT_ROW(from_f32_);

LaneKernel PER_ISA(cast)(const TlyLaneOp *op) {
    switch (op->code) {
    case TLY_OP_EXTSI:
    case TLY_OP_SITOFP: return from_signed[op->from][op->to];
    case TLY_OP_EXTUI:
    case TLY_OP_TRUNCI:
    case TLY_OP_UITOFP: return from_unsigned[op->from][op->to];
    case TLY_OP_FPTOSI: return to_signed[op->from][op->to];
    case TLY_OP_FPTOUI: return op->from == TLY_F32 ? to_unsigned[op->to] : NULL;
    case TLY_OP_EXTF:
    case TLY_OP_TRUNCF:
    case TLY_OP_FP_TO_FP:
        if (op->rounding != TLY_ROUND_NEAREST_EVEN) return NULL;
        return op->to == TLY_F32 ? to_f32[op->from] : op->from == TLY_F32 ? from_f32[op->to] : NULL;
    default: return NULL;
    }
}
