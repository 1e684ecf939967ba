/* Ops that reach beyond registers: variables, calls and assembly. */
#include <stdio.h>
#include <string.h>

#include "compiler/gpu/mlir/emitter.h"

enum { SHARED_ALIGNMENT = 1024, STACK_ALIGNMENT = 8 };

static TlyReg generic(TlyEmitter *emitter, MlirOperation op, unsigned space) {
    if (failed(emitter)) return NULL;
    MlirValue address = mlirOperationGetResult(op, 0);
    if (!space) return tly_mlir_reg(emitter, address, TLY_REG(GENERIC));
    return tly_mlir_compute(emitter, (OpSpec){"llvm.addrspacecast", .raw_operand = address}, TLY_REG(GENERIC));
}

/* Defines an array of bytes, or declares one if there are no `contents`, and gives its address. */
static TlyReg add_global(TlyEmitter *emitter, const char *name, TlyRegType pointer, unsigned alignment,
                         const char *contents, size_t size) {
    MlirContext context = emitter->context;
    MlirType type = mlirLLVMArrayTypeGet(tly_mlir_type(emitter, TLY_REG(I8)), size);
    unsigned space = mlirLLVMPointerTypeGetAddressSpace(tly_mlir_type(emitter, pointer));
    const Attribute attributes[] = {
        {"sym_name", tly_mlir_string(emitter, name)},
        {"global_type", mlirTypeAttrGet(type)},
        {"linkage", mlirLLVMLinkageAttrGet(context, contents ? MlirLLVMLinkageInternal : MlirLLVMLinkageExternal)},
        {"addr_space", tly_mlir_integer(emitter, 32, space)},
        {"alignment", tly_mlir_integer(emitter, 64, alignment)},
        {"constant", mlirUnitAttrGet(context)},
        {"value", mlirStringAttrGet(context, mlirStringRefCreate(contents, size))},
    };
    tly_mlir_symbol(emitter,
                    (OpSpec){"llvm.mlir.global", NULL, 0, attributes, TLY_COUNT(attributes) - (contents ? 0 : 2),
                             .regions = &(MlirBlock){0}, .region_count = 1});
    MlirAttribute symbol = mlirFlatSymbolRefAttrGet(context, string_ref(name));
    tly_emit_begin_prologue(emitter);
    TlyReg address = tly_mlir_compute(
        emitter, (OpSpec){"llvm.mlir.addressof", NULL, 0, ATTRIBUTES({"global_name", symbol})}, pointer);
    tly_emit_end_prologue(emitter);
    return address;
}

TlyReg tly_emit_shared_base(TlyEmitter *emitter) {
    MemoKey key = {__func__};
    TlyReg base = tly_mlir_recall(emitter, key);
    if (base || failed(emitter)) return base;
    return tly_mlir_remember(emitter, key,
                             add_global(emitter, TLY_SHARED_SYMBOL, TLY_REG(SHARED), SHARED_ALIGNMENT, NULL, 0));
}

TlyReg tly_emit_bytes(TlyEmitter *emitter, const char *bytes, size_t size) {
    if (failed(emitter)) return NULL;
    MemoKey key = {__func__, (uintptr_t)mlirStringAttrGet(emitter->context, mlirStringRefCreate(bytes, size)).ptr};
    TlyReg address = tly_mlir_recall(emitter, key);
    if (address) return address;
    char name[32];
    (void)snprintf(name, sizeof name, "tilery.text.%u", emitter->string_count++);
    return tly_mlir_remember(emitter, key, add_global(emitter, name, TLY_REG(GLOBAL), size & -size, bytes, size));
}

TlyReg tly_emit_string(TlyEmitter *emitter, const char *text) {
    return tly_emit_cast(emitter, TLY_BITCAST, tly_emit_bytes(emitter, text, strlen(text) + 1), TLY_REG(GENERIC));
}

TlyReg tly_emit_stack(TlyEmitter *emitter, uint32_t bytes) {
    MemoKey key = {__func__, bytes};
    TlyReg address = tly_mlir_recall(emitter, key);
    if (address || failed(emitter)) return address;
    unsigned space = emitter->codegen->stack_space;
    MlirType pointer = mlirLLVMPointerTypeGet(emitter->context, space);
    MlirType array = mlirLLVMArrayTypeGet(tly_mlir_type(emitter, TLY_REG(I8)), bytes);
    OpSpec spec = {"llvm.alloca", TLY_REGS(tly_emit_i32(emitter, 1)),
                   ATTRIBUTES({"elem_type", mlirTypeAttrGet(array)},
                              {"alignment", tly_mlir_integer(emitter, 64, STACK_ALIGNMENT)}),
                   &pointer, 1};
    tly_emit_begin_prologue(emitter);
    address = generic(emitter, tly_mlir_op(emitter, spec), space);
    tly_emit_end_prologue(emitter);
    return tly_mlir_remember(emitter, key, address);
}

/* Calls */

static void declare(TlyEmitter *emitter, const char *name, MlirAttribute symbol, TlyRegType result, const TlyReg *args,
                    unsigned count) {
    MlirType *types = tly_emit_alloc(emitter, count, sizeof *types);
    if (!types) return;
    for (unsigned i = 0; i < count; i++) types[i] = tly_mlir_type(emitter, args[i]->type);
    MlirType returned = result.kind ? tly_mlir_type(emitter, result) : mlirLLVMVoidTypeGet(emitter->context);
    void **declared = tly_mlir_memo(emitter, (MemoKey){__func__, (uintptr_t)symbol.ptr});
    if (!declared) return;
    MlirType type = mlirLLVMFunctionTypeGet(returned, count, types, false);
    if (*declared == type.ptr) return;
    if (*declared || strcmp(name, TLY_SHARED_SYMBOL) == 0) {
        tly_fail(emitter->error, TLY_ERROR_PROGRAM, emitter->loc, "'%.200s' is used elsewhere with other types", name);
        return;
    }
    *declared = (void *)type.ptr;
    /* A declaration must have no subprogram, which the locations of ops have. */
    MlirLocation location = emitter->location;
    emitter->location = mlirLocationUnknownGet(emitter->context);
    tly_mlir_symbol(emitter, (OpSpec){"llvm.func", NULL, 0,
                                      ATTRIBUTES({"sym_name", tly_mlir_string(emitter, name)},
                                                 {"function_type", mlirTypeAttrGet(type)}),
                                      .regions = &(MlirBlock){0}, .region_count = 1});
    emitter->location = location;
}

static TlyReg call(TlyEmitter *emitter, const char *name, TlyRegType result, const TlyReg *args, unsigned count,
                   bool is_pure) {
    if (!tly_mlir_usable(emitter, args, count)) return NULL;
    MlirContext context = emitter->context;
    MlirAttribute symbol = mlirFlatSymbolRefAttrGet(context, string_ref(name));
    MemoKey key = {symbol.ptr, 0, result, args, count};
    TlyReg value = is_pure ? tly_mlir_recall(emitter, key) : NULL;
    if (value) return value;
    declare(emitter, name, symbol, result, args, count);
    const int32_t segments[] = {(int32_t)count, 0};
    OpSpec spec = {"llvm.call", args, count,
                   ATTRIBUTES({"callee", symbol}, {"operandSegmentSizes", mlirDenseI32ArrayGet(context, 2, segments)},
                              {"op_bundle_sizes", mlirDenseI32ArrayGet(context, 0, NULL)})};
    if (result.kind)
        value = tly_mlir_compute(emitter, spec, result);
    else
        tly_mlir_op(emitter, spec);
    return is_pure ? tly_mlir_remember(emitter, key, value) : value;
}

TlyReg tly_emit_call(TlyEmitter *emitter, const char *name, TlyRegType result, const TlyReg *args, unsigned count) {
    return call(emitter, name, result, args, count, false);
}

TlyReg tly_emit_pure_call(TlyEmitter *emitter, const char *name, TlyRegType result, const TlyReg *args,
                          unsigned count) {
    return call(emitter, name, result, args, count, true);
}

TlyReg tly_emit_intrinsic(TlyEmitter *emitter, const char *name, const TlyReg *args, unsigned count) {
    if (!tly_mlir_usable(emitter, args, count)) return NULL;
    TlyRegType type = args[0]->type;
    char lanes[8] = "", symbol[64];
    if (type.count > 1) (void)snprintf(lanes, sizeof lanes, "v%u", type.count);
    const char *family = type.kind == TLY_REG_BF16 ? "bf" : is_float(type) ? "f" : "i";
    (void)snprintf(symbol, sizeof symbol, "llvm.%s.%s%s%u", name, lanes, family, lane_bits(type));
    return tly_emit_pure_call(emitter, symbol, type, args, count);
}

/* Assembly */

static MlirAttribute constraints_of(TlyEmitter *emitter, const TlyAsm *spec) {
    size_t size = strlen(spec->constraints) + sizeof "," TLY_MEMORY_CLOBBER;
    char *text = spec->touches_memory ? tly_emit_alloc(emitter, size, 1) : NULL;
    if (text) (void)snprintf(text, size, "%s%s" TLY_MEMORY_CLOBBER, spec->constraints, *spec->constraints ? "," : "");
    return tly_mlir_string(emitter, text ? text : spec->constraints);
}

static void add_asm(TlyEmitter *emitter, const TlyAsm *spec, MlirAttribute text, MlirAttribute constraints,
                    TlyReg *results) {
    unsigned count = spec->result_count;
    MlirType *types = tly_emit_alloc(emitter, count + 1, sizeof *types);
    for (unsigned i = 0; types && i < count; i++) types[i] = tly_mlir_type(emitter, spec->result_types[i]);
    if (!types || failed(emitter)) return;
    MlirType type = count > 1 ? mlirLLVMStructTypeLiteralGet(emitter->context, count, types, false) : types[0];
    const Attribute attributes[] = {
        {"asm_string", text}, {"constraints", constraints}, {"has_side_effects", mlirUnitAttrGet(emitter->context)}};
    MlirOperation op = tly_mlir_op(emitter, (OpSpec){"llvm.inline_asm", spec->operands, spec->operand_count, attributes,
                                                     2 + spec->has_effects, &type, count > 0});
    if (failed(emitter) || !count) return;
    MlirValue all = mlirOperationGetResult(op, 0);
    if (count == 1) results[0] = tly_mlir_reg(emitter, all, spec->result_types[0]);
    for (unsigned i = 0; count > 1 && i < count; i++)
        results[i] = tly_mlir_field(emitter, all, i, spec->result_types[i]);
}

void tly_emit_asm(TlyEmitter *emitter, TlyAsm spec, TlyReg *results) {
    /* `results` may be the array of operands. */
    TlyReg *made = tly_emit_alloc(emitter, spec.result_count + 1, sizeof *made);
    if (made && tly_mlir_usable(emitter, spec.operands, spec.operand_count)) {
        MlirAttribute text = tly_mlir_string(emitter, spec.text), constraints = constraints_of(emitter, &spec);
        bool is_pure = !spec.has_effects && !spec.touches_memory && spec.result_count == 1;
        MemoKey key = {text.ptr, (uintptr_t)constraints.ptr, is_pure ? spec.result_types[0] : TLY_REG(VOID),
                       spec.operands, spec.operand_count};
        if (is_pure) made[0] = tly_mlir_recall(emitter, key);
        if (!made[0]) add_asm(emitter, &spec, text, constraints, made);
        if (is_pure) tly_mlir_remember(emitter, key, made[0]);
    }
    for (unsigned i = 0; results && i < spec.result_count; i++) results[i] = made ? made[i] : NULL;
}
