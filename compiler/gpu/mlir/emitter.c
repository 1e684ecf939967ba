/* The emitter's life: an MLIR module with one function, the ops that go into it, and its translation to LLVM IR. */
#include "compiler/gpu/mlir/emitter.h"

#include <mlir-c/Conversion.h>
#include <mlir-c/Diagnostics.h>
#include <mlir-c/Dialect/SCF.h>
#include <mlir-c/Pass.h>
#include <mlir-c/RegisterEverything.h>
#include <mlir-c/Target/LLVMIR.h>
#include <stdio.h>
#include <stdlib.h>

TlyError *tly_emit_error(TlyEmitter *emitter) { return emitter->error; }

void *tly_emit_alloc(TlyEmitter *emitter, size_t count, size_t size) {
    if (failed(emitter)) return NULL;
    void *memory = tly_arena_alloc(&emitter->arena, count, size);
    if (!memory) tly_fail_memory(emitter->error);
    return memory;
}

bool tly_mlir_require(TlyEmitter *emitter, bool holds, const char *fault) {
    if (!holds) tly_fail(emitter->error, TLY_ERROR_PROGRAM, emitter->loc, "internal error in the lowering: %s", fault);
    return holds && !failed(emitter);
}

static bool is_in_scope(const TlyEmitter *emitter, TlyReg value) {
    return emitter->prologue_depth ? value->scope == &emitter->prologue : !value->scope->is_closed;
}

bool tly_mlir_usable(TlyEmitter *emitter, const TlyReg *values, unsigned count) {
    for (unsigned i = 0; i < count && !failed(emitter); i++)
        tly_mlir_require(emitter, values[i] && is_in_scope(emitter, values[i]), "a value is missing or out of scope");
    return !failed(emitter);
}

void tly_emit_begin_prologue(TlyEmitter *emitter) { emitter->prologue_depth++; }
void tly_emit_end_prologue(TlyEmitter *emitter) { emitter->prologue_depth--; }

TlyReg tly_emit_param(TlyEmitter *emitter, uint32_t index) {
    return tly_mlir_require(emitter, index < emitter->param_count, "no such parameter") ? emitter->params[index] : NULL;
}

/* Ops */

MlirAttribute tly_mlir_integer(TlyEmitter *emitter, unsigned bits, int64_t value) {
    return mlirIntegerAttrGet(tly_mlir_type(emitter, tly_reg_int(bits)), value);
}

MlirAttribute tly_mlir_string(TlyEmitter *emitter, const char *text) {
    return mlirStringAttrGet(emitter->context, string_ref(text));
}

TlyReg tly_mlir_reg(TlyEmitter *emitter, MlirValue value, TlyRegType type) {
    TlyReg reg = tly_emit_alloc(emitter, 1, sizeof *reg);
    if (reg) *reg = (struct TlyRegister){value, type, emitter->prologue_depth ? &emitter->prologue : emitter->scope};
    return reg;
}

static MlirOperation create_op(TlyEmitter *emitter, OpSpec spec) {
    if (++emitter->op_count > TLY_MAX_THREAD_OPS)
        tly_fail(emitter->error, TLY_ERROR_LIMIT, emitter->loc,
                 "one thread's program has more than %d instructions: use smaller blocks, more warps or less unrolling",
                 TLY_MAX_THREAD_OPS);
    MlirValue *operands = tly_emit_alloc(emitter, spec.operand_count + 1, sizeof *operands);
    if (!operands || !tly_mlir_usable(emitter, spec.operands, spec.operand_count)) return (MlirOperation){0};
    for (unsigned i = 0; i < spec.operand_count; i++) operands[i] = tly_mlir_value(emitter, spec.operands[i]);
    operands[spec.operand_count] = spec.raw_operand;
    if (failed(emitter)) return (MlirOperation){0};

    MlirOperationState state = mlirOperationStateGet(string_ref(spec.name), emitter->location);
    unsigned operand_count = spec.operand_count + !mlirValueIsNull(spec.raw_operand);
    if (operand_count) mlirOperationStateAddOperands(&state, operand_count, operands);
    if (spec.result_count) mlirOperationStateAddResults(&state, spec.result_count, spec.results);
    for (unsigned i = 0; i < spec.attribute_count; i++) {
        MlirIdentifier name = mlirIdentifierGet(emitter->context, string_ref(spec.attributes[i].name));
        mlirOperationStateAddAttributes(&state, 1, &(MlirNamedAttribute){name, spec.attributes[i].value});
    }
    for (unsigned i = 0; i < spec.region_count; i++) {
        MlirRegion region = mlirRegionCreate();
        if (!mlirBlockIsNull(spec.regions[i])) mlirRegionAppendOwnedBlock(region, spec.regions[i]);
        mlirOperationStateAddOwnedRegions(&state, 1, &region);
    }
    return mlirOperationCreate(&state);
}

MlirOperation tly_mlir_op(TlyEmitter *emitter, OpSpec spec) {
    MlirOperation op = create_op(emitter, spec);
    if (mlirOperationIsNull(op)) return op;
    if (emitter->prologue_depth)
        mlirBlockInsertOwnedOperationBefore(emitter->prologue.block, emitter->prologue_end, op);
    else
        mlirBlockAppendOwnedOperation(emitter->scope->block, op);
    return op;
}

MlirOperation tly_mlir_symbol(TlyEmitter *emitter, OpSpec spec) {
    MlirOperation op = create_op(emitter, spec);
    if (!mlirOperationIsNull(op)) mlirBlockAppendOwnedOperation(mlirModuleGetBody(emitter->module), op);
    return op;
}

TlyReg tly_mlir_compute(TlyEmitter *emitter, OpSpec spec, TlyRegType type) {
    MlirType result = tly_mlir_type(emitter, type);
    spec.results = &result;
    spec.result_count = 1;
    MlirOperation op = tly_mlir_op(emitter, spec);
    return mlirOperationIsNull(op) ? NULL : tly_mlir_reg(emitter, mlirOperationGetResult(op, 0), type);
}

TlyReg tly_mlir_field(TlyEmitter *emitter, MlirValue whole, int64_t index, TlyRegType type) {
    OpSpec spec = {"llvm.extractvalue", NULL, 0,
                   ATTRIBUTES({"position", mlirDenseI64ArrayGet(emitter->context, 1, &index)}), .raw_operand = whole};
    return tly_mlir_compute(emitter, spec, type);
}

/* Memos */

static size_t hash_key(MemoKey key) {
    const uint64_t odd = 0x9e3779b97f4a7c15;
    uint64_t hash = (((uintptr_t)key.kind * odd + key.detail) * odd + (key.type.kind << 8 | key.type.count)) * odd;
    for (unsigned i = 0; i < key.count; i++) hash = ((hash ^ hash >> 32) + (uintptr_t)key.operands[i]) * odd;
    return (hash ^ hash >> 32) * odd >> 32;
}

static bool same_key(MemoKey a, MemoKey b) {
    if (a.kind != b.kind || a.detail != b.detail || !same_type(a.type, b.type) || a.count != b.count) return false;
    for (unsigned i = 0; i < a.count; i++)
        if (a.operands[i] != b.operands[i]) return false;
    return true;
}

static Memo *find_slot(Memo *memos, size_t capacity, MemoKey key) {
    size_t at = hash_key(key) & (capacity - 1);
    while (memos[at].key.kind && !same_key(memos[at].key, key)) at = (at + 1) & (capacity - 1);
    return &memos[at];
}

static bool grow_memos(TlyEmitter *emitter) {
    size_t capacity = TLY_MAX(4 * emitter->memo_capacity, 1024);
    Memo *memos = calloc(capacity, sizeof *memos);
    if (!memos) return tly_fail_memory(emitter->error);
    for (size_t i = 0; i < emitter->memo_capacity; i++)
        if (emitter->memos[i].key.kind) *find_slot(memos, capacity, emitter->memos[i].key) = emitter->memos[i];
    free(emitter->memos);
    emitter->memos = memos;
    emitter->memo_capacity = capacity;
    return true;
}

void **tly_mlir_memo(TlyEmitter *emitter, MemoKey key) {
    if (failed(emitter) || (2 * emitter->memo_count >= emitter->memo_capacity && !grow_memos(emitter))) return NULL;
    Memo *memo = find_slot(emitter->memos, emitter->memo_capacity, key);
    if (memo->key.kind) return &memo->value;
    TlyReg *operands = tly_emit_alloc(emitter, key.count, sizeof *operands);
    if (!operands) return NULL;
    for (unsigned i = 0; i < key.count; i++) operands[i] = key.operands[i];
    key.operands = operands;
    memo->key = key;
    emitter->memo_count++;
    return &memo->value;
}

TlyReg tly_mlir_recall(TlyEmitter *emitter, MemoKey key) {
    void **slot = tly_mlir_memo(emitter, key);
    return slot && *slot && is_in_scope(emitter, *slot) ? *slot : NULL;
}

TlyReg tly_mlir_remember(TlyEmitter *emitter, MemoKey key, TlyReg value) {
    void **slot = tly_mlir_memo(emitter, key);
    return slot ? *slot = value : NULL;
}

/* The module */

static void write_text(MlirStringRef piece, void *stream) { (void)fwrite(piece.data, 1, piece.length, stream); }

static MlirLogicalResult keep_diagnostic(MlirDiagnostic diagnostic, void *context) {
    if (mlirDiagnosticGetSeverity(diagnostic) != MlirDiagnosticError) return mlirLogicalResultSuccess();
    char text[TLY_MESSAGE_SIZE] = {0};
    FILE *stream = fmemopen(text, sizeof text - 1, "w");
    if (stream) {
        mlirDiagnosticPrint(diagnostic, write_text, stream);
        (void)fclose(stream);
    }
    tly_fail(((TlyEmitter *)context)->error, TLY_ERROR_PROGRAM, NULL, "MLIR refused the kernel: %s", text);
    return mlirLogicalResultSuccess();
}

static void begin_function(TlyEmitter *emitter, const TlyRegType *params, uint32_t count) {
    MlirType *types = tly_emit_alloc(emitter, count, sizeof *types);
    emitter->params = tly_emit_alloc(emitter, count, sizeof *emitter->params);
    if (failed(emitter)) return;
    for (uint32_t i = 0; i < count; i++) types[i] = tly_mlir_type(emitter, params[i]);
    MlirType type = mlirLLVMFunctionTypeGet(mlirLLVMVoidTypeGet(emitter->context), count, types, false);
    MlirOperation function =
        tly_mlir_symbol(emitter, (OpSpec){"llvm.func", NULL, 0,
                                          ATTRIBUTES({"sym_name", tly_mlir_string(emitter, TLY_KERNEL_SYMBOL)},
                                                     {"function_type", mlirTypeAttrGet(type)},
                                                     {"no_unwind", mlirUnitAttrGet(emitter->context)}),
                                          .regions = &(MlirBlock){0}, .region_count = 1});
    if (failed(emitter)) return;
    MlirBlock block = emitter->prologue.block = emitter->body.block = mlirBlockCreate(0, NULL, NULL);
    mlirRegionAppendOwnedBlock(mlirOperationGetRegion(function, 0), block);
    emitter->prologue_end = tly_mlir_op(emitter, (OpSpec){"llvm.return"});
    tly_emit_begin_prologue(emitter);
    for (uint32_t i = 0; i < count; i++)
        emitter->params[i] = tly_mlir_reg(emitter, mlirBlockAddArgument(block, types[i], emitter->location), params[i]);
    tly_emit_end_prologue(emitter);
    emitter->param_count = count;
}

TlyEmitter *tly_emitter_create(const TlyCodegen *codegen, const TlyFunc *kernel, const TlyRegType *params,
                               uint32_t count, TlyError *error) {
    TlyEmitter *emitter = calloc(1, sizeof *emitter);
    if (!emitter) {
        tly_fail_memory(error);
        return NULL;
    }
    *emitter = (TlyEmitter){.error = error, .codegen = codegen, .kernel = kernel, .scope = &emitter->body};
    emitter->context = mlirContextCreateWithThreading(false);
    mlirContextAttachDiagnosticHandler(emitter->context, keep_diagnostic, emitter, NULL);
    mlirRegisterAllLLVMTranslations(emitter->context);
    mlirDialectHandleLoadDialect(mlirGetDialectHandle__llvm__(), emitter->context);
    emitter->module = mlirModuleCreateEmpty(mlirLocationUnknownGet(emitter->context));
    tly_mlir_begin_locations(emitter);
    begin_function(emitter, params, count);
    return emitter;
}

void tly_emitter_destroy(TlyEmitter *emitter) {
    if (!emitter) return;
    tly_mlir_abandon_constructs(emitter);
    mlirModuleDestroy(emitter->module);
    mlirContextDestroy(emitter->context);
    free(emitter->memos);
    tly_arena_free(&emitter->arena);
    free(emitter);
}

bool tly_emitter_finish(TlyEmitter *emitter) {
    if (!tly_mlir_require(emitter, !emitter->construct && !emitter->prologue_depth, "a construct is never ended"))
        return false;
    mlirOperationRemoveFromParent(emitter->prologue_end);
    mlirBlockAppendOwnedOperation(emitter->body.block, emitter->prologue_end);
    return true;
}

const char *tly_emitter_text(TlyEmitter *emitter, TlyArena *arena) {
    char *text = NULL;
    size_t length = 0;
    FILE *stream = open_memstream(&text, &length);
    if (stream) mlirOperationPrint(mlirModuleGetOperation(emitter->module), write_text, stream);
    const char *copy = stream && fclose(stream) == 0 ? tly_arena_strndup(arena, text, length) : NULL;
    free(text);
    if (!copy) tly_fail_memory(emitter->error);
    return copy;
}

static bool lower_control_flow(TlyEmitter *emitter) {
    MlirPassManager passes = mlirPassManagerCreate(emitter->context);
    /* The emitter has checked scopes and types, and LLVM verifies the result. */
    mlirPassManagerEnableVerifier(passes, false);
    mlirPassManagerAddOwnedPass(passes, mlirCreateConversionSCFToControlFlowPass());
    mlirPassManagerAddOwnedPass(passes, mlirCreateConversionConvertControlFlowToLLVMPass());
    bool lowered = mlirLogicalResultIsSuccess(mlirPassManagerRunOnOp(passes, mlirModuleGetOperation(emitter->module)));
    mlirPassManagerDestroy(passes);
    return tly_mlir_require(emitter, lowered, "its control flow cannot be lowered");
}

LLVMModuleRef tly_emitter_translate(TlyEmitter *emitter, LLVMContextRef context) {
    if (emitter->has_control_flow && !lower_control_flow(emitter)) return NULL;
    LLVMModuleRef module = mlirTranslateModuleToLLVMIR(mlirModuleGetOperation(emitter->module), context);
    if (!module)
        tly_fail(emitter->error, TLY_ERROR_PROGRAM, NULL,
                 "an intrinsic or assembly is called with the wrong types; LLVM has written which to standard error");
    return module;
}
