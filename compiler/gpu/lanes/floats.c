/* Float arithmetic. What has no 16-bit instruction is computed in f32 and rounded, as the reference computes it. */
#include "compiler/gpu/lanes/lanes.h"

static const struct {
    const char *intrinsic;
    bool packs;
} rows[TLY_OP_COUNT] = {
    [TLY_OP_ADDF] = {NULL, true},
    [TLY_OP_SUBF] = {NULL, true},
    [TLY_OP_MULF] = {NULL, true},
    [TLY_OP_NEGF] = {NULL, true},
    [TLY_OP_CLAMPF] = {NULL, true},
    [TLY_OP_FMA] = {"fma", true},
    [TLY_OP_ABSF] = {"fabs", true},
    [TLY_OP_MINNUMF] = {"minimumnum", true},
    [TLY_OP_MAXNUMF] = {"maximumnum", true},
    [TLY_OP_MINIMUMF] = {"minimum", true},
    [TLY_OP_MAXIMUMF] = {"maximum", true},
    [TLY_OP_SQRT_RN] = {"sqrt"},
};

bool tly_float_op_packs(TlyOpCode code) { return rows[code].packs; }

static TlyReg negate(TlyEmitter *emitter, TlyElem elem, TlyReg value) {
    return tly_emit_binary(emitter, TLY_FSUB, constant_like(emitter, value, 1ULL << (tly_elem_bits(elem) - 1)), value);
}

typedef struct {
    TlyEmitter *emitter;
    TlyElem elem;
    unsigned mantissa_bits;
    TlyReg divisor, least_normal;
} Division;

/* The divisor times a power of two, large enough that `rest` holds it a number of times that is exact as a float. */
static TlyReg multiple_of_divisor(const Division *division, TlyReg rest) {
    TlyEmitter *emitter = division->emitter;
    TlyElem elem = division->elem;
    uint64_t mantissa = (1ULL << division->mantissa_bits) - 1;
    TlyReg divisor = division->divisor,
           scaled = tly_emit_binary(emitter, TLY_FMUL, divisor, float_constant(emitter, elem, 0x1p64));
    TlyReg normal = tly_emit_select(emitter, tly_emit_compare(emitter, TLY_CMP_OLT, divisor, division->least_normal),
                                    scaled, divisor);
    TlyReg aligned =
        tly_emit_binary(emitter, TLY_OR, tly_emit_binary_with(emitter, TLY_AND, bits_of(emitter, normal), mantissa),
                        tly_emit_binary_with(emitter, TLY_AND, bits_of(emitter, rest), ~mantissa));
    TlyReg lowered = tly_emit_binary(emitter, TLY_FMUL, from_bits(emitter, elem, aligned),
                                     float_constant(emitter, elem, ldexp(1, 2 - (int)division->mantissa_bits)));
    TlyReg helps = tly_emit_binary(emitter, TLY_AND, tly_emit_compare(emitter, TLY_CMP_OGT, lowered, divisor),
                                   tly_emit_compare(emitter, TLY_CMP_OGE, rest, division->least_normal));
    return tly_emit_select(emitter, helps, lowered, divisor);
}

/* fmod by long division, in which every step is exact. libdevice's would flush subnormals. */
static TlyReg remainder_of(TlyEmitter *emitter, TlyElem elem, TlyReg a, TlyReg b) {
    unsigned mantissa_bits = elem == TLY_F64 ? 52 : tly_float_formats[elem].mantissa_bits;
    Division division = {emitter, elem, mantissa_bits, tly_emit_intrinsic(emitter, "fabs", &b, 1),
                         constant_like(emitter, a, 1ULL << mantissa_bits)};
    TlyReg zero = constant_like(emitter, a, 0), rest = tly_emit_intrinsic(emitter, "fabs", &a, 1);
    TlyReg is_finite = tly_emit_compare(emitter, TLY_CMP_OLT, rest, float_constant(emitter, elem, INFINITY));
    TlyReg is_defined = tly_emit_binary(emitter, TLY_AND, is_finite, tly_emit_compare(emitter, TLY_CMP_ONE, b, zero));
    rest = tly_emit_select(emitter, is_defined, rest, float_constant(emitter, elem, NAN));

    tly_emit_begin_while(emitter, &rest, 1);
    tly_emit_continue_while(emitter, tly_emit_compare(emitter, TLY_CMP_OGE, rest, division.divisor), &rest, 1);
    TlyReg step = multiple_of_divisor(&division, rest);
    TlyReg times = tly_emit_intrinsic(emitter, "trunc", TLY_REGS(tly_emit_binary(emitter, TLY_FDIV, rest, step)));
    rest = tly_emit_intrinsic(emitter, "fma", TLY_REGS(negate(emitter, elem, times), step, rest));
    /* The quotient may have been rounded up to a whole number. */
    rest = tly_emit_select(emitter, tly_emit_compare(emitter, TLY_CMP_OLT, rest, zero),
                           tly_emit_binary(emitter, TLY_FADD, rest, step), rest);
    tly_emit_end_while(emitter, &rest, 1, &rest);
    return tly_emit_intrinsic(emitter, "copysign", TLY_REGS(rest, a));
}

static TlyReg through_f32(const TlyThread *thread, const TlyLaneOp *op, const TlyReg *args) {
    TlyEmitter *emitter = thread->emitter;
    TlyReg wide[3] = {0};
    for (unsigned i = 0; i < 3 && args[i]; i++) wide[i] = tly_emit_cast(emitter, TLY_FPEXT, args[i], TLY_REG(F32));
    TlyReg result = tly_lower_float(thread, &(TlyLaneOp){op->code, TLY_F32, TLY_F32}, wide);
    return tly_emit_cast(emitter, TLY_FPTRUNC, result, tly_reg_type_for(op->to));
}

static TlyReg clamp(TlyEmitter *emitter, bool propagate_nan, const TlyReg *args) {
    const char *greater = rows[propagate_nan ? TLY_OP_MAXIMUMF : TLY_OP_MAXNUMF].intrinsic,
               *lesser = rows[propagate_nan ? TLY_OP_MINIMUMF : TLY_OP_MINNUMF].intrinsic;
    return tly_emit_intrinsic(emitter, lesser, TLY_REGS(tly_emit_intrinsic(emitter, greater, args, 2), args[2]));
}

TlyReg tly_lower_float(const TlyThread *thread, const TlyLaneOp *op, const TlyReg *args) {
    TlyEmitter *emitter = thread->emitter;
    TlyReg a = args[0], b = args[1];
    unsigned count = args[2] ? 3 : b ? 2 : 1;
    if (tly_elem_is_fp8(op->to)) return tly_emit_binary_with(emitter, TLY_AND, a, 0x7f); /* only absf takes these */
    if (tly_elem_bits(op->to) == 16 && !rows[op->code].packs) return through_f32(thread, op, args);
    if (rows[op->code].intrinsic) return tly_emit_intrinsic(emitter, rows[op->code].intrinsic, args, count);
    switch (op->code) {
    case TLY_OP_ADDF: return tly_emit_binary(emitter, TLY_FADD, a, b);
    case TLY_OP_SUBF: return tly_emit_binary(emitter, TLY_FSUB, a, b);
    case TLY_OP_MULF: return tly_emit_binary(emitter, TLY_FMUL, a, b);
    case TLY_OP_DIVF_RN: return tly_emit_binary(emitter, TLY_FDIV, a, b);
    case TLY_OP_NEGF: return negate(emitter, op->to, a);
    case TLY_OP_REMF: return remainder_of(emitter, op->to, a, b);
    case TLY_OP_CLAMPF: return clamp(emitter, op->propagate_nan, args);
    default:
        return tly_ops[op->code].accuracy == TLY_BOUNDED ? thread->target->approximate(thread, op->code, a, b)
                                                         : lower_by_name(emitter, op->code, args, count);
    }
}
