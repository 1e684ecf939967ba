/* Casts. A float is rounded once: where it must pass through a narrower type on its way, that step rounds to odd. */
#include "compiler/gpu/lanes/lanes.h"

/* One step back from the nearest value, if that is further from zero than the source. */
static TlyReg narrow_toward_zero(TlyEmitter *emitter, TlyReg value, TlyElem to, bool to_odd) {
    TlyReg nearest = tly_emit_cast(emitter, TLY_FPTRUNC, value, tly_reg_type_for(to));
    TlyReg back = tly_emit_cast(emitter, TLY_FPEXT, nearest, tly_reg_type(value));
    TlyReg grew = tly_emit_compare(emitter, TLY_CMP_OGT, tly_emit_intrinsic(emitter, "fabs", &back, 1),
                                   tly_emit_intrinsic(emitter, "fabs", &value, 1));
    unsigned width = tly_elem_bits(to);
    TlyReg bits = tly_emit_binary(emitter, TLY_SUB, bits_of(emitter, nearest), resize(emitter, TLY_ZEXT, grew, width));
    if (!to_odd) return from_bits(emitter, to, bits);
    TlyReg is_inexact = tly_emit_compare(emitter, TLY_CMP_ONE, back, value);
    return from_bits(emitter, to, tly_emit_binary(emitter, TLY_OR, bits, resize(emitter, TLY_ZEXT, is_inexact, width)));
}

static void unpack(TlyEmitter *emitter, TlyReg vector, TlyReg *lanes, unsigned count) {
    for (unsigned i = 0; i < count; i++) lanes[i] = tly_emit_lane(emitter, vector, i);
}

static bool convert_in_hardware(const TlyThread *thread, const TlyLaneOp *op, TlyReg *lanes, unsigned count) {
    if (!tly_elem_is_fp8(op->from) && !tly_elem_is_fp8(op->to) && op->rounding == TLY_ROUND_NEAREST_EVEN) return false;
    TlyReg pair = tly_emit_vector(thread->emitter, TLY_REGS(lanes[0], lanes[count - 1]));
    TlyReg converted = thread->target->convert_pair(thread, op->from, op->to, op->rounding, pair);
    if (converted) unpack(thread->emitter, converted, lanes, count);
    return converted;
}

/* Makes each byte the low (0) or high (1) half of a 16-bit lane. */
static TlyReg interleave_zeros(TlyEmitter *emitter, const TlyReg *lanes, unsigned count, unsigned half) {
    TlyReg zero = tly_emit_constant(emitter, TLY_REG(I8), 0), bytes[] = {zero, zero, zero, zero};
    for (unsigned i = 0; i < count; i++) bytes[2 * i + half] = lanes[i];
    return tly_emit_vector(emitter, bytes, 2 * count);
}

/* The type that a conversion passes through next: fp8 widens to f16, and all else meets in f32. */
static TlyElem next_type(TlyElem from, TlyElem to) {
    return tly_elem_is_fp8(from) ? TLY_F16 : from == TLY_F32 ? to : TLY_F32;
}

static TlyReg convert_lane(TlyEmitter *emitter, const TlyLaneOp *step, bool is_last, TlyReg lane) {
    if (tly_elem_is_fp8(step->from)) return tly_decode_fp8(emitter, step->from, lane);
    if (tly_elem_is_fp8(step->to)) return tly_encode_fp8(emitter, step->to, step->rounding, lane);
    if (tly_elem_bits(step->to) > tly_elem_bits(step->from))
        return tly_emit_cast(emitter, TLY_FPEXT, lane, tly_reg_type_for(step->to));
    if (is_last && step->rounding == TLY_ROUND_NEAREST_EVEN)
        return tly_emit_cast(emitter, TLY_FPTRUNC, lane, tly_reg_type_for(step->to));
    return narrow_toward_zero(emitter, lane, step->to, !is_last);
}

static void convert_step(const TlyThread *thread, const TlyLaneOp *step, bool is_last, TlyReg *lanes, unsigned count) {
    TlyEmitter *emitter = thread->emitter;
    if (step->from == TLY_F8E5) {
        /* It is the high byte of an f16. */
        TlyRegType type = {TLY_REG_F16, (uint8_t)count};
        unpack(emitter, tly_emit_cast(emitter, TLY_BITCAST, interleave_zeros(emitter, lanes, count, 1), type), lanes,
               count);
    } else if (step->from == TLY_F32 && tly_elem_bits(step->to) == 16 && step->rounding == TLY_ROUND_NEAREST_EVEN) {
        TlyRegType type = {tly_reg_type_for(step->to).kind, (uint8_t)count};
        unpack(emitter, tly_emit_cast(emitter, TLY_FPTRUNC, tly_emit_vector(emitter, lanes, count), type), lanes,
               count);
    } else if (!convert_in_hardware(thread, step, lanes, count)) {
        for (unsigned i = 0; i < count; i++) lanes[i] = convert_lane(emitter, step, is_last, lanes[i]);
    }
}

void tly_convert_floats(const TlyThread *thread, const TlyLaneOp *op, TlyReg *lanes, unsigned count) {
    TlyLaneOp step = *op;
    /* From a format of eight bits to itself is a conversion too, as it saturates. */
    if (op->from == op->to && !tly_elem_is_fp8(op->to)) return;
    do {
        step.to = op->to;
        if (step.from == TLY_F16 && tly_elem_is_fp8(op->to) && convert_in_hardware(thread, &step, lanes, count)) return;
        step.to = next_type(step.from, op->to);
        convert_step(thread, &step, step.to == op->to, lanes, count);
        step.from = step.to;
    } while (step.to != op->to);
}

TlyReg tly_widen_fp8(const TlyThread *thread, TlyElem elem, TlyReg lane) {
    if (tly_elem_is_fp8(elem)) tly_convert_floats(thread, &(TlyLaneOp){TLY_OP_EXTF, elem, TLY_F16}, &lane, 1);
    return lane;
}

/* Rounds to odd an integer with more bits than `precision`, so that converting it is exact. */
static TlyReg keep_sticky_bit(TlyEmitter *emitter, TlyReg value, bool is_signed, unsigned precision) {
    uint64_t limit = 1ULL << precision, low = (1ULL << (tly_reg_bits(tly_reg_type(value)) - precision)) - 1;
    TlyReg is_exact = compare_with(
        emitter, TLY_CMP_ULT, tly_emit_binary_with(emitter, TLY_ADD, value, is_signed ? limit : 0), limit << is_signed);
    TlyReg carry = tly_emit_binary_with(emitter, TLY_ADD, tly_emit_binary_with(emitter, TLY_AND, value, low), low);
    TlyReg odd = tly_emit_binary_with(emitter, TLY_AND, tly_emit_binary(emitter, TLY_OR, value, carry), ~low);
    return tly_emit_select(emitter, is_exact, value, odd);
}

/* A GPU converts narrow integers slowly. Made unsigned, one fits the mantissa of a float whose last bit weighs 1, and
 * subtracting what that float is for zero leaves its value. */
static void small_int_to_float(TlyEmitter *emitter, const TlyLaneOp *op, TlyElem to, TlyReg *lanes, unsigned count) {
    uint64_t zero = tly_float_encode(to, ldexp(1, tly_float_formats[to].mantissa_bits), TLY_ROUND_NEAREST_EVEN);
    if (op->code == TLY_OP_SITOFP) zero |= 1ULL << (tly_elem_bits(op->from) - 1);
    if (to == TLY_F16) {
        TlyReg word =
            tly_emit_cast(emitter, TLY_BITCAST, interleave_zeros(emitter, lanes, count, 0), tly_reg_int(16 * count));
        TlyReg biased =
            tly_emit_cast(emitter, TLY_BITCAST, tly_emit_binary_with(emitter, TLY_XOR, word, zero << 16 | zero),
                          (TlyRegType){TLY_REG_F16, (uint8_t)count});
        unpack(emitter, tly_emit_binary_with(emitter, TLY_FSUB, biased, zero), lanes, count);
        return;
    }
    for (unsigned i = 0; i < count; i++) {
        TlyReg biased = tly_emit_binary_with(emitter, TLY_XOR, resize(emitter, TLY_ZEXT, lanes[i], 32), zero);
        lanes[i] = tly_emit_binary_with(emitter, TLY_FSUB, from_bits(emitter, TLY_F32, biased), zero);
    }
}

/* An integer that f32 would round is beyond the range of f16 and fp8, so only bf16 needs care. */
static void int_to_float(const TlyThread *thread, const TlyLaneOp *op, TlyReg *lanes, unsigned count) {
    TlyEmitter *emitter = thread->emitter;
    bool is_signed = op->code == TLY_OP_SITOFP, is_direct = op->to != TLY_BF16 && !tly_elem_is_fp8(op->to);
    bool needs_care = op->to == TLY_BF16 && tly_elem_bits(op->from) >= 32;
    TlyElem first = is_direct ? op->to : needs_care && op->from == TLY_I64 ? TLY_F64 : TLY_F32;
    bool is_small = op->from == TLY_I8 ? first != TLY_F64 : op->from == TLY_I16 && first == TLY_F32;
    if (is_small) small_int_to_float(emitter, op, first, lanes, count);
    for (unsigned i = 0; i < count && !is_small; i++) {
        if (op->from == TLY_I1) lanes[i] = resize(emitter, is_signed ? TLY_SEXT : TLY_ZEXT, lanes[i], 32);
        if (needs_care) lanes[i] = keep_sticky_bit(emitter, lanes[i], is_signed, first == TLY_F64 ? 53 : 24);
        lanes[i] = tly_emit_cast(emitter, is_signed ? TLY_SITOFP : TLY_UITOFP, lanes[i], tly_reg_type_for(first));
    }
    tly_convert_floats(thread, &(TlyLaneOp){TLY_OP_TRUNCF, first, op->to}, lanes, count);
}

static TlyReg convert_and_clamp(const TlyThread *thread, TlyReg value, unsigned bits, bool is_signed) {
    TlyEmitter *emitter = thread->emitter;
    uint32_t highest = tly_low_bits(~0ULL, bits) >> is_signed;
    TlyReg word = thread->target->float_to_int(thread, value, 32, is_signed);
    word = tly_lower_integer(emitter, is_signed ? TLY_OP_MINSI : TLY_OP_MINUI, word, tly_emit_i32(emitter, highest));
    if (is_signed) word = tly_lower_integer(emitter, TLY_OP_MAXSI, word, tly_emit_i32(emitter, ~highest));
    return resize(emitter, TLY_TRUNC, word, bits);
}

static void float_to_int(const TlyThread *thread, const TlyLaneOp *op, TlyReg *lanes, unsigned count) {
    bool is_signed = op->code == TLY_OP_FPTOSI;
    unsigned bits = tly_elem_bits(op->to);
    if (op->from != TLY_F64) tly_convert_floats(thread, &(TlyLaneOp){TLY_OP_EXTF, op->from, TLY_F32}, lanes, count);
    for (unsigned i = 0; i < count; i++) {
        TlyReg lane = thread->target->float_to_int(thread, lanes[i], bits, is_signed);
        lanes[i] = lane ? lane : convert_and_clamp(thread, lanes[i], bits, is_signed);
    }
}

void tly_lower_cast(const TlyThread *thread, const TlyLaneOp *op, TlyReg *lanes, unsigned count) {
    TlyCast cast = TLY_BITCAST;
    switch (op->code) {
    case TLY_OP_EXTF:
    case TLY_OP_TRUNCF:
    case TLY_OP_FP_TO_FP: tly_convert_floats(thread, op, lanes, count); return;
    case TLY_OP_SITOFP:
    case TLY_OP_UITOFP: int_to_float(thread, op, lanes, count); return;
    case TLY_OP_FPTOSI:
    case TLY_OP_FPTOUI: float_to_int(thread, op, lanes, count); return;
    case TLY_OP_EXTSI: cast = TLY_SEXT; break;
    case TLY_OP_EXTUI: cast = TLY_ZEXT; break;
    case TLY_OP_TRUNCI: cast = TLY_TRUNC; break;
    default: break;
    }
    for (unsigned i = 0; i < count; i++)
        lanes[i] = tly_emit_cast(thread->emitter, cast, lanes[i], tly_reg_type_for(op->to));
}
