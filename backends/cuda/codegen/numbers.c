/* The approximate instructions that Triton uses, libdevice for the rest, and the conversions that hardware has. */
#include <stdio.h>

#include "backends/cuda/codegen/codegen.h"

enum { FIRST_WITH_FP8 = 89 };

TlyReg tly_cuda_approximate(const TlyThread *thread, TlyOpCode code, TlyReg a, TlyReg b) {
    static const struct {
        const char *f32, *f64;
        const char *flushing; /* what libdevice's function is, when it may flush subnormals */
    } rows[TLY_OP_COUNT] = {
        [TLY_OP_DIVF] = {"llvm.nvvm.div.full"},
        [TLY_OP_SQRT] = {"llvm.nvvm.sqrt.approx.f", "llvm.sqrt.f64", "llvm.nvvm.sqrt.approx.ftz.f"},
        [TLY_OP_RSQRT] = {"llvm.nvvm.rsqrt.approx.f", "llvm.nvvm.rsqrt.approx.d", "llvm.nvvm.rsqrt.approx.ftz.f"},
        [TLY_OP_EXP] = {"llvm.nvvm.ex2.approx.f32", "__nv_exp"},
        [TLY_OP_EXP2] = {"llvm.nvvm.ex2.approx.f32", "__nv_exp2", "llvm.nvvm.ex2.approx.ftz.f32"},
        [TLY_OP_LOG] = {"__nv_logf", "__nv_log"},
        [TLY_OP_LOG2] = {"__nv_log2f", "__nv_log2"},
        [TLY_OP_SIN] = {"__nv_sinf", "__nv_sin"},
        [TLY_OP_COS] = {"__nv_cosf", "__nv_cos"},
        [TLY_OP_ERF] = {"__nv_erff", "__nv_erf"},
    };
    TlyEmitter *emitter = thread->emitter;
    TlyRegType type = tly_reg_type(a);
    const char *name = rows[code].f32;
    if (type.kind == TLY_REG_F64) {
        if (code == TLY_OP_DIVF) return tly_emit_binary(emitter, TLY_FDIV, a, b);
        name = rows[code].f64;
    } else if (code == TLY_OP_EXP) {
        a = tly_emit_binary_with(emitter, TLY_FMUL, a, tly_to_bitsf(0x1.715476p0F)); /* log2(e) */
    } else if (thread->options->flush_in_library && rows[code].flushing) {
        name = rows[code].flushing;
    }
    return tly_emit_pure_call(emitter, name, type, (const TlyReg[]){a, b}, b ? 2 : 1);
}

TlyReg tly_cuda_convert_pair(const TlyThread *thread, TlyElem from, TlyElem to, TlyRounding rounding, TlyReg pair) {
    static const struct {
        TlyElem from, to;
        TlyRounding rounding;
        const char *name;
    } rows[] = {
        {TLY_F32, TLY_F16, TLY_ROUND_TOWARD_ZERO, "llvm.nvvm.ff2f16x2.rz"},
        {TLY_F32, TLY_BF16, TLY_ROUND_TOWARD_ZERO, "llvm.nvvm.ff2bf16x2.rz"},
        {TLY_F32, TLY_F8E4NV, TLY_ROUND_NEAREST_EVEN, "llvm.nvvm.ff.to.e4m3x2.rn"},
        {TLY_F32, TLY_F8E5, TLY_ROUND_NEAREST_EVEN, "llvm.nvvm.ff.to.e5m2x2.rn"},
        {TLY_F16, TLY_F8E4NV, TLY_ROUND_NEAREST_EVEN, "llvm.nvvm.f16x2.to.e4m3x2.rn"},
        {TLY_F16, TLY_F8E5, TLY_ROUND_NEAREST_EVEN, "llvm.nvvm.f16x2.to.e5m2x2.rn"},
        {TLY_F8E4NV, TLY_F16, TLY_ROUND_NEAREST_EVEN, "llvm.nvvm.e4m3x2.to.f16x2.rn"},
    };
    bool from_fp8 = tly_elem_is_fp8(from), to_fp8 = tly_elem_is_fp8(to);
    if ((from_fp8 || to_fp8) && thread->target->capability < FIRST_WITH_FP8) return NULL;
    TlyEmitter *emitter = thread->emitter;
    TlyRegType type = {tly_reg_type_for(to).kind, 2};
    for (size_t i = 0; i < TLY_COUNT(rows); i++) {
        if (rows[i].from != from || rows[i].to != to || (rows[i].rounding != rounding && !from_fp8)) continue;
        TlyReg args[] = {from_fp8 ? tly_emit_cast(emitter, TLY_BITCAST, pair, TLY_REG(I16)) : pair, NULL};
        for (unsigned arg = 0; from == TLY_F32 && arg < 2; arg++) args[arg] = tly_emit_lane(emitter, pair, 1 - arg);
        TlyReg result = tly_emit_pure_call(emitter, rows[i].name, to_fp8 ? TLY_REG(I16) : type, args, args[1] ? 2 : 1);
        return tly_emit_cast(emitter, TLY_BITCAST, result, type);
    }
    return NULL;
}

/* LLVM has no intrinsic for these. */
static TlyReg float_to_narrow_int(TlyEmitter *emitter, TlyReg value, unsigned bits, bool is_signed) {
    char text[32];
    (void)snprintf(text, sizeof text, "cvt.rzi.%c%u.f32 $0, $1;", is_signed ? 's' : 'u', bits);
    TlyReg word = tly_emit_cast(emitter, TLY_BITCAST, value, TLY_REG(I32));
    tly_emit_asm(emitter, (TlyAsm){text, "=r,r", &word, 1, &TLY_REG(I32), 1}, &word);
    return tly_emit_cast(emitter, TLY_TRUNC, word, tly_reg_int(bits));
}

TlyReg tly_cuda_float_to_int(const TlyThread *thread, TlyReg value, unsigned bits, bool is_signed) {
    TlyEmitter *emitter = thread->emitter;
    bool is_double = tly_reg_type(value).kind == TLY_REG_F64;
    if (bits < 32) return is_double || bits == 1 ? NULL : float_to_narrow_int(emitter, value, bits, is_signed);
    char name[32];
    (void)snprintf(name, sizeof name, "llvm.nvvm.%c2%s%s.rz", is_double ? 'd' : 'f', is_signed ? "" : "u",
                   bits == 64 ? "ll" : "i");
    TlyReg result = tly_emit_pure_call(emitter, name, tly_reg_int(bits), &value, 1);
    if (!is_double && bits == 32) return result;
    /* Where either type has 64 bits, cvt gives the top bit for a NaN. */
    return tly_emit_select(emitter, tly_emit_compare(emitter, TLY_CMP_UNO, value, value),
                           tly_emit_constant(emitter, tly_reg_int(bits), 0), result);
}
