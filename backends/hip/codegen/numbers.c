/* The approximate instructions that Triton uses, OCML for the rest, and the conversions that hardware has. */
#include <stdio.h>
#include <string.h>

#include "backends/hip/codegen/codegen.h"
#include "compiler/gpu/lanes/lanes.h"

static TlyReg times_log2_e(TlyEmitter *emitter, TlyReg value) {
    return tly_emit_binary_with(emitter, TLY_FMUL, value, tly_to_bitsf(0x1.715476p0F));
}

TlyReg tly_hip_approximate(const TlyThread *thread, TlyOpCode code, TlyReg a, TlyReg b) {
    /* The bare instructions flush subnormals, and LLVM's generic intrinsics scale around them. */
    static const char *const names[TLY_OP_COUNT][2] = {
        [TLY_OP_SQRT] = {"llvm.amdgcn.sqrt.f32", "llvm.sqrt.f64"},
        [TLY_OP_RSQRT] = {"llvm.amdgcn.rsq.f32", "__ocml_rsqrt_f64"},
        [TLY_OP_EXP] = {"llvm.exp2.f32", "__ocml_exp_f64"},
        [TLY_OP_EXP2] = {"llvm.amdgcn.exp2.f32", "__ocml_exp2_f64"},
        [TLY_OP_LOG] = {"llvm.log.f32", "__ocml_log_f64"},
        [TLY_OP_LOG2] = {"llvm.log2.f32", "__ocml_log2_f64"},
        [TLY_OP_SIN] = {"__ocml_sin_f32", "__ocml_sin_f64"},
        [TLY_OP_COS] = {"__ocml_cos_f32", "__ocml_cos_f64"},
        [TLY_OP_ERF] = {"__ocml_erf_f32", "__ocml_erf_f64"},
    };
    TlyEmitter *emitter = thread->emitter;
    if (code == TLY_OP_DIVF) return tly_emit_binary(emitter, TLY_FDIV, a, b);
    bool is_double = tly_reg_type(a).kind == TLY_REG_F64;
    if (code == TLY_OP_EXP && !is_double) a = times_log2_e(emitter, a);
    return tly_emit_pure_call(emitter, names[code][is_double], tly_reg_type(a), &a, 1);
}

TlyReg tly_hip_float_to_int(const TlyThread *thread, TlyReg value, unsigned bits, bool is_signed) {
    if (bits < 32) return NULL;
    char name[32];
    (void)snprintf(name, sizeof name, "llvm.fpto%ci.sat.i%u.f%u", is_signed ? 's' : 'u', bits,
                   tly_reg_bits(tly_reg_type(value)));
    return tly_emit_pure_call(thread->emitter, name, tly_reg_int(bits), &value, 1);
}

/* Conversions */

const char *tly_hip_fp8_name(const TlyGpuTarget *target, TlyElem elem) {
    if (target->family == TLY_CDNA3) return elem == TLY_F8E4B8 ? "fp8" : elem == TLY_F8E5B16 ? "bf8" : NULL;
    if (target->family == TLY_CDNA4) return elem == TLY_F8E4NV ? "fp8" : elem == TLY_F8E5 ? "bf8" : NULL;
    return NULL;
}

static TlyReg truncate_to_halves(TlyEmitter *emitter, TlyReg pair) {
    return tly_emit_pure_call(emitter, "llvm.amdgcn.cvt.pkrtz", (TlyRegType){TLY_REG_F16, 2},
                              TLY_REGS(tly_emit_lane(emitter, pair, 0), tly_emit_lane(emitter, pair, 1)));
}

static TlyReg low_half(TlyEmitter *emitter) { return tly_emit_constant(emitter, TLY_REG(I1), false); }

static TlyReg decode_pair(TlyEmitter *emitter, const char *format, TlyReg pair) {
    char name[32];
    (void)snprintf(name, sizeof name, "llvm.amdgcn.cvt.pk.f32.%s", format);
    TlyReg word = resize(emitter, TLY_ZEXT, bits_of(emitter, pair), 32);
    return tly_emit_pure_call(emitter, name, (TlyRegType){TLY_REG_F32, 2}, TLY_REGS(word, low_half(emitter)));
}

/* The instruction does not saturate. */
static TlyReg encode_pair(TlyEmitter *emitter, TlyElem elem, const char *format, TlyReg pair) {
    double largest = tly_float_decode(elem, tly_float_formats[elem].largest);
    TlyReg args[] = {NULL, NULL, tly_emit_i32(emitter, 0), low_half(emitter)};
    for (unsigned i = 0; i < 2; i++) {
        TlyReg lane = tly_emit_lane(emitter, pair, i), limit = float_constant(emitter, TLY_F32, largest);
        TlyReg overflows = tly_emit_compare(emitter, TLY_CMP_OGT, tly_emit_intrinsic(emitter, "fabs", &lane, 1), limit);
        args[i] =
            tly_emit_select(emitter, overflows, tly_emit_intrinsic(emitter, "copysign", TLY_REGS(limit, lane)), lane);
    }
    char name[32];
    (void)snprintf(name, sizeof name, "llvm.amdgcn.cvt.pk.%s.f32", format);
    TlyReg word = tly_emit_pure_call(emitter, name, TLY_REG(I32), args, TLY_COUNT(args));
    return tly_emit_cast(emitter, TLY_BITCAST, resize(emitter, TLY_TRUNC, word, 16), (TlyRegType){TLY_REG_I8, 2});
}

TlyReg tly_hip_convert_pair(const TlyThread *thread, TlyElem from, TlyElem to, TlyRounding rounding, TlyReg pair) {
    TlyEmitter *emitter = thread->emitter;
    const char *source = tly_hip_fp8_name(thread->target, from), *result = tly_hip_fp8_name(thread->target, to);
    if (source && to == TLY_F16) return truncate_to_halves(emitter, decode_pair(emitter, source, pair));
    if (from != TLY_F32) return NULL;
    if (rounding == TLY_ROUND_TOWARD_ZERO) return to == TLY_F16 ? truncate_to_halves(emitter, pair) : NULL;
    return result ? encode_pair(emitter, to, result, pair) : NULL;
}

/* External functions */

static const char *after(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : NULL;
}

static TlyReg call_triton_builtin(const TlyThread *thread, const TlyOp *op, const char *name, const TlyReg *args) {
    TlyEmitter *emitter = thread->emitter;
    TlyElem from = op->operands[0]->type.elem, to = op->results[0]->type.elem;
    bool is_single = from == TLY_F32 && to == TLY_F32;
    if (op->operand_count == 2 && is_single && strcmp(name, "fast_fdividef") == 0)
        return tly_emit_binary(emitter, TLY_FMUL, args[0],
                               tly_emit_pure_call(emitter, "llvm.amdgcn.rcp.f32", TLY_REG(F32), args + 1, 1));
    if (op->operand_count != 1) return NULL;
    if (is_single && strcmp(name, "fast_expf") == 0)
        return tly_hip_approximate(thread, TLY_OP_EXP2, times_log2_e(emitter, args[0]), NULL);
    if (is_single && strcmp(name, "fast_tanhf") == 0)
        return tly_emit_pure_call(emitter, "__ocml_tanh_f32", TLY_REG(F32), args, 1);
    if (tly_elem_is_int(from))
        return from == to && strcmp(name, "iabs") == 0 ? tly_lower_integer(emitter, TLY_OP_ABSI, args[0], NULL) : NULL;
    if (from != TLY_F32 && from != TLY_F64) return NULL;
    if (from == to && strcmp(name, "fabs") == 0) return tly_emit_intrinsic(emitter, "fabs", args, 1);
    if (to != TLY_I64 || strcmp(name, "llrint") != 0) return NULL;
    return tly_emit_select(emitter, tly_emit_compare(emitter, TLY_CMP_UNO, args[0], args[0]),
                           tly_emit_constant(emitter, TLY_REG(I64), 1ULL << 63),
                           tly_hip_float_to_int(thread, tly_emit_intrinsic(emitter, "rint", args, 1), 64, true));
}

/* The functions of libdevice that OCML has too, though Triton's table for it does not. */
static TlyReg call_in_ocml(TlyEmitter *emitter, const TlyOp *op, const char *name, const TlyReg *args) {
    static const char *const twins[][2] = {
        {"cbrt"},
        {"cospi"},
        {"erfcinv"},
        {"exp10"},
        {"fdim"},
        {"logb"},
        {"norm3d", "len3"},
        {"norm4d", "len4"},
        {"normcdf", "ncdf"},
        {"normcdfinv", "ncdfinv"},
        {"rcbrt"},
        {"remainder"},
        {"rhypot"},
        {"rint"},
        {"rnorm3d", "rlen3"},
        {"rnorm4d", "rlen4"},
        {"scalbn"},
        {"sinpi"},
        {"tgamma"},
    };
    TlyElem elem = op->results[0]->type.elem;
    for (size_t i = 0; i < TLY_COUNT(twins); i++) {
        const char *suffix = after(name, twins[i][0]);
        if (!suffix || strcmp(suffix, elem == TLY_F32 ? "f" : "") != 0) continue;
        char symbol[32];
        (void)snprintf(symbol, sizeof symbol, "__ocml_%s_%s", twins[i][twins[i][1] != NULL], tly_elem_name(elem));
        return tly_emit_pure_call(emitter, symbol, tly_reg_type_for(elem), args, op->operand_count);
    }
    return NULL;
}

/* OCML's expm1 and log1p lose the sign of a zero, and its i1 of a double below -8 is NaN. */
static TlyReg call_and_mend(TlyEmitter *emitter, const TlyOp *op, const char *name, const TlyReg *args) {
    TlyElem elem = op->results[0]->type.elem;
    if (op->operand_count != 1 || op->operands[0]->type.elem != elem || (elem != TLY_F32 && elem != TLY_F64))
        return NULL;
    bool is_odd = after(name, "i1_");
    if (!is_odd && !after(name, "expm1_") && !after(name, "log1p_")) return NULL;
    TlyReg x = is_odd ? tly_emit_intrinsic(emitter, "fabs", args, 1) : args[0];
    TlyReg value = tly_emit_pure_call(emitter, op->attrs.text, tly_reg_type_for(elem), &x, 1);
    /* All three have the sign of their argument. */
    return tly_emit_intrinsic(emitter, "copysign", TLY_REGS(value, args[0]));
}

TlyReg tly_hip_call_extern(const TlyThread *thread, const TlyOp *op, const TlyReg *args) {
    const char *name;
    if (!op->operand_count) return NULL;
    if ((name = after(op->attrs.text, "__triton_hip_"))) return call_triton_builtin(thread, op, name, args);
    if ((name = after(op->attrs.text, "__ocml_"))) return call_and_mend(thread->emitter, op, name, args);
    name = after(op->attrs.text, "__nv_");
    return name ? call_in_ocml(thread->emitter, op, name, args) : NULL;
}
