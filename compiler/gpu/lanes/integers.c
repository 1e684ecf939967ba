/* Integer ops. Where LLVM leaves a case undefined, the guard depends on the second operand alone: it folds away for
 * a constant, and is shared by all the lanes that have one divisor. */
#include "compiler/gpu/lanes/lanes.h"

static const struct {
    TlyBinary binary;
    bool is_signed;
    const char *intrinsic;
} rows[TLY_OP_COUNT] = {
    [TLY_OP_SUBI] = {TLY_SUB},
    [TLY_OP_MULI] = {TLY_MUL},
    [TLY_OP_MULHIUI] = {TLY_UMULH},
    [TLY_OP_ANDI] = {TLY_AND},
    [TLY_OP_ORI] = {TLY_OR},
    [TLY_OP_XORI] = {TLY_XOR},
    [TLY_OP_DIVSI] = {TLY_SDIV, .is_signed = true},
    [TLY_OP_REMSI] = {TLY_SREM, .is_signed = true},
    [TLY_OP_DIVUI] = {TLY_UDIV},
    [TLY_OP_REMUI] = {TLY_UREM},
    [TLY_OP_SHLI] = {TLY_SHL},
    [TLY_OP_SHRUI] = {TLY_LSHR},
    [TLY_OP_SHRSI] = {TLY_ASHR, .is_signed = true},
    [TLY_OP_MINSI] = {.intrinsic = "smin", .is_signed = true},
    [TLY_OP_MAXSI] = {.intrinsic = "smax", .is_signed = true},
    [TLY_OP_MINUI] = {.intrinsic = "umin"},
    [TLY_OP_MAXUI] = {.intrinsic = "umax"},
    [TLY_OP_ABSI] = {.is_signed = true},
};

/* Divides by 1 in place of 0 and -1, and mends the result. */
static TlyReg divide(TlyEmitter *emitter, TlyOpCode code, TlyReg a, TlyReg b) {
    TlyReg one = constant_like(emitter, b, 1), by_zero = compare_with(emitter, TLY_CMP_EQ, b, 0);
    TlyReg is_special = rows[code].is_signed
                            ? compare_with(emitter, TLY_CMP_ULE, tly_emit_binary(emitter, TLY_ADD, b, one), 1)
                            : by_zero;
    TlyReg result = tly_emit_binary(emitter, rows[code].binary, a, tly_emit_select(emitter, is_special, one, b));
    TlyReg ones_by_zero = tly_emit_cast(emitter, TLY_SEXT, by_zero, tly_reg_type(b));
    if (code != TLY_OP_DIVSI) return tly_emit_binary(emitter, TLY_OR, result, ones_by_zero);
    TlyReg scaled = tly_emit_binary(emitter, TLY_MUL, result, tly_emit_select(emitter, is_special, b, one));
    return tly_emit_binary(emitter, TLY_ADD, scaled, ones_by_zero);
}

static TlyReg shift(TlyEmitter *emitter, TlyBinary op, TlyReg a, TlyReg b) {
    unsigned bits = tly_reg_bits(tly_reg_type(a));
    TlyReg fits = compare_with(emitter, TLY_CMP_ULT, b, bits);
    if (op == TLY_ASHR)
        return tly_emit_binary(emitter, op, a, tly_emit_select(emitter, fits, b, constant_like(emitter, b, bits - 1)));
    /* LLVM 22 leaves the guard to PTX's shifts, which clamp, but they read only 32 bits of the count. */
    if (bits > 32) b = tly_emit_binary_with(emitter, TLY_AND, b, bits - 1);
    return tly_emit_select(emitter, fits, tly_emit_binary(emitter, op, a, b), constant_like(emitter, a, 0));
}

TlyReg tly_lower_integer(TlyEmitter *emitter, TlyOpCode code, TlyReg a, TlyReg b) {
    bool is_bitwise = code == TLY_OP_ANDI || code == TLY_OP_ORI || code == TLY_OP_XORI;
    if (tly_reg_type(a).kind == TLY_REG_I1 && !is_bitwise) {
        TlyCast extension = rows[code].is_signed ? TLY_SEXT : TLY_ZEXT;
        TlyReg wide_b = b ? resize(emitter, extension, b, 32) : NULL;
        return resize(emitter, TLY_TRUNC, tly_lower_integer(emitter, code, resize(emitter, extension, a, 32), wide_b),
                      1);
    }
    if (rows[code].intrinsic) return tly_emit_intrinsic(emitter, rows[code].intrinsic, TLY_REGS(a, b));
    switch (code) {
    case TLY_OP_DIVSI:
    case TLY_OP_DIVUI:
    case TLY_OP_REMSI:
    case TLY_OP_REMUI: return divide(emitter, code, a, b);
    case TLY_OP_SHLI:
    case TLY_OP_SHRUI:
    case TLY_OP_SHRSI: return shift(emitter, rows[code].binary, a, b);
    case TLY_OP_ABSI:
        return tly_emit_select(emitter, compare_with(emitter, TLY_CMP_SLT, a, 0),
                               tly_emit_binary(emitter, TLY_SUB, constant_like(emitter, a, 0), a), a);
    case TLY_OP_ADDI: return tly_emit_binary(emitter, TLY_ADD, a, b);
    default:
        return rows[code].binary ? tly_emit_binary(emitter, rows[code].binary, a, b)
                                 : lower_by_name(emitter, code, (TlyReg[]){a, b}, b ? 2 : 1);
    }
}
