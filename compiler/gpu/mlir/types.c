/* Register types, and constants of them. */
#include "compiler/gpu/mlir/emitter.h"
#include "compiler/ir/number.h"

TlyRegType tly_reg_type_for(TlyElem elem) {
    switch (elem) {
    case TLY_F16: return TLY_REG(F16);
    case TLY_BF16: return TLY_REG(BF16);
    case TLY_F32: return TLY_REG(F32);
    case TLY_F64: return TLY_REG(F64);
    case TLY_PTR: return TLY_REG(GLOBAL);
    default: return tly_reg_int(tly_elem_bits(elem));
    }
}

TlyRegType tly_reg_type(TlyReg value) { return value ? value->type : TLY_REG(VOID); }

unsigned tly_reg_bits(TlyRegType type) {
    static const uint8_t widths[REG_KINDS] = {
        [TLY_REG_I1] = 1,   [TLY_REG_I8] = 8,      [TLY_REG_I16] = 16,    [TLY_REG_I32] = 32,
        [TLY_REG_I64] = 64, [TLY_REG_F16] = 16,    [TLY_REG_BF16] = 16,   [TLY_REG_F32] = 32,
        [TLY_REG_F64] = 64, [TLY_REG_GLOBAL] = 64, [TLY_REG_SHARED] = 32, [TLY_REG_GENERIC] = 64,
    };
    return widths[type.kind] * type.count;
}

TlyRegType tly_reg_int(unsigned bits) {
    for (TlyRegType type = TLY_REG(I1); type.kind <= TLY_REG_I64; type.kind++)
        if (tly_reg_bits(type) == bits) return type;
    return TLY_REG(VOID);
}

static MlirType make_type(TlyEmitter *emitter, TlyRegType type) {
    MlirContext context = emitter->context;
    if (!tly_reg_bits(type)) {
        tly_mlir_require(emitter, false, "a value has no type");
        return mlirLLVMVoidTypeGet(context);
    }
    if (type.count > 1)
        return mlirVectorTypeGet(1, &(int64_t){type.count}, tly_mlir_type(emitter, (TlyRegType){type.kind, 1}));
    switch (type.kind) {
    case TLY_REG_F16: return mlirF16TypeGet(context);
    case TLY_REG_BF16: return mlirBF16TypeGet(context);
    case TLY_REG_F32: return mlirF32TypeGet(context);
    case TLY_REG_F64: return mlirF64TypeGet(context);
    case TLY_REG_GLOBAL: return mlirLLVMPointerTypeGet(context, emitter->codegen->global_space);
    case TLY_REG_SHARED: return mlirLLVMPointerTypeGet(context, emitter->codegen->shared_space);
    case TLY_REG_GENERIC: return mlirLLVMPointerTypeGet(context, 0);
    default: return mlirIntegerTypeGet(context, tly_reg_bits(type));
    }
}

MlirType tly_mlir_type(TlyEmitter *emitter, TlyRegType type) {
    if (type.count >= CACHED_LANE_COUNTS) return make_type(emitter, type);
    MlirType *cached = &emitter->types[type.kind][type.count];
    if (mlirTypeIsNull(*cached)) *cached = make_type(emitter, type);
    return *cached;
}

TlyReg tly_emit_constant(TlyEmitter *emitter, TlyRegType type, uint64_t bits) {
    if (!tly_mlir_require(emitter, tly_reg_bits(type), "a constant has no type")) return NULL;
    bits = tly_low_bits(bits, lane_bits(type));
    void **slot = tly_mlir_memo(emitter, (MemoKey){__func__, bits, type});
    if (!slot) return NULL;
    if (*slot) return *slot;
    TlyReg constant = tly_emit_alloc(emitter, 1, sizeof *constant);
    if (constant)
        *constant = (struct TlyRegister){.type = type, .scope = &emitter->prologue, .is_constant = true, .bits = bits};
    return *slot = constant;
}

TlyReg tly_emit_i32(TlyEmitter *emitter, uint32_t value) { return tly_emit_constant(emitter, TLY_REG(I32), value); }

bool tly_reg_constant(TlyReg value, uint64_t *bits) {
    if (!value || !value->is_constant) return false;
    *bits = value->bits;
    return true;
}

/* Floats and pointers are made from integers, since MLIR's C API takes no float by its bits. LLVM folds the cast. */
static TlyReg define_constant(TlyEmitter *emitter, TlyRegType type, uint64_t bits) {
    unsigned width = lane_bits(type);
    if (!is_integer(type)) {
        TlyReg integer = tly_emit_constant(emitter, (TlyRegType){tly_reg_int(width).kind, type.count}, bits);
        return tly_mlir_compute(emitter, (OpSpec){is_float(type) ? "llvm.bitcast" : "llvm.inttoptr", &integer, 1},
                                type);
    }
    MlirAttribute value = tly_mlir_integer(emitter, width, width == 1 ? (int64_t)bits : tly_sign_extend(bits, width));
    if (type.count > 1) value = mlirDenseElementsAttrSplatGet(tly_mlir_type(emitter, type), value);
    return tly_mlir_compute(emitter, (OpSpec){"llvm.mlir.constant", NULL, 0, ATTRIBUTES({"value", value})}, type);
}

MlirValue tly_mlir_value(TlyEmitter *emitter, TlyReg reg) {
    if (!mlirValueIsNull(reg->value)) return reg->value;
    tly_emit_begin_prologue(emitter);
    TlyReg defined = define_constant(emitter, reg->type, reg->bits);
    tly_emit_end_prologue(emitter);
    if (defined) reg->value = defined->value;
    return reg->value;
}
