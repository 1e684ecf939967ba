/* Loads, stores, atomics and fences. */
#include "compiler/gpu/mlir/emitter.h"

static bool is_access(TlyEmitter *emitter, TlyReg pointer, TlyRegType type) {
    unsigned bits = tly_reg_bits(type);
    return tly_mlir_require(emitter, is_pointer(tly_reg_type(pointer)) && bits && !(bits & (bits - 1)),
                            "an access needs a pointer, and a size that is a power of two");
}

static Attribute alignment_of(TlyEmitter *emitter, TlyRegType type) {
    return (Attribute){"alignment", tly_mlir_integer(emitter, 64, (tly_reg_bits(type) + 7) / 8)};
}

/* It is left out for a cached access. */
static Attribute mark_of(TlyEmitter *emitter, TlyCaching caching) {
    return (Attribute){caching == TLY_VOLATILE ? "volatile_" : "nontemporal", mlirUnitAttrGet(emitter->context)};
}

TlyReg tly_emit_load_as(TlyEmitter *emitter, TlyRegType type, TlyReg pointer, TlyCaching caching) {
    if (!is_access(emitter, pointer, type)) return NULL;
    const Attribute attributes[] = {alignment_of(emitter, type), mark_of(emitter, caching)};
    return tly_mlir_compute(emitter, (OpSpec){"llvm.load", &pointer, 1, attributes, 1 + (caching != TLY_CACHED)}, type);
}

void tly_emit_store_as(TlyEmitter *emitter, TlyReg pointer, TlyReg value, TlyCaching caching) {
    if (!is_access(emitter, pointer, tly_reg_type(value))) return;
    const Attribute attributes[] = {alignment_of(emitter, value->type), mark_of(emitter, caching)};
    tly_mlir_op(emitter, (OpSpec){"llvm.store", TLY_REGS(value, pointer), attributes, 1 + (caching != TLY_CACHED)});
}

TlyReg tly_emit_load(TlyEmitter *emitter, TlyRegType type, TlyReg pointer) {
    return tly_emit_load_as(emitter, type, pointer, TLY_CACHED);
}

void tly_emit_store(TlyEmitter *emitter, TlyReg pointer, TlyReg value) {
    tly_emit_store_as(emitter, pointer, value, TLY_CACHED);
}

static Attribute ordering_of(TlyEmitter *emitter, const char *name, TlyOrdering ordering) {
    /* The values of the LLVM dialect's AtomicOrdering. */
    static const uint8_t codes[] = {[TLY_RELAXED] = 2, [TLY_ACQUIRE] = 4, [TLY_RELEASE] = 5, [TLY_ACQ_REL] = 6};
    return (Attribute){name, tly_mlir_integer(emitter, 64, codes[ordering])};
}

static Attribute scope_of(TlyEmitter *emitter, TlySync sync) {
    return (Attribute){"syncscope", tly_mlir_string(emitter, sync.scope)};
}

void tly_emit_fence(TlyEmitter *emitter, TlySync sync) {
    tly_mlir_op(emitter,
                (OpSpec){"llvm.fence", NULL, 0,
                         ATTRIBUTES(ordering_of(emitter, "ordering", sync.ordering), scope_of(emitter, sync))});
}

TlyReg tly_emit_atomic(TlyEmitter *emitter, TlyRmwKind kind, TlyReg pointer, TlyReg value, TlySync sync) {
    /* The values of the LLVM dialect's AtomicBinOp, for integers and for floats. */
    static const uint8_t codes[][2] = {
        [TLY_RMW_XCHG] = {0, 0}, [TLY_RMW_ADD] = {1, 11}, [TLY_RMW_AND] = {3},
        [TLY_RMW_OR] = {5},      [TLY_RMW_XOR] = {6},     [TLY_RMW_MAX] = {7, 13},
        [TLY_RMW_MIN] = {8, 14}, [TLY_RMW_UMAX] = {9},    [TLY_RMW_UMIN] = {10},
    };
    if (!is_access(emitter, pointer, tly_reg_type(value))) return NULL;
    OpSpec spec = {"llvm.atomicrmw", TLY_REGS(pointer, value),
                   ATTRIBUTES({"bin_op", tly_mlir_integer(emitter, 64, codes[kind][is_float(value->type)])},
                              ordering_of(emitter, "ordering", sync.ordering), scope_of(emitter, sync),
                              alignment_of(emitter, value->type))};
    return tly_mlir_compute(emitter, spec, value->type);
}

TlyReg tly_emit_swap(TlyEmitter *emitter, TlyReg pointer, TlyReg expected, TlyReg value, TlySync sync) {
    if (!is_access(emitter, pointer, tly_reg_type(value))) return NULL;
    const MlirType fields[] = {tly_mlir_type(emitter, value->type), tly_mlir_type(emitter, TLY_REG(I1))};
    MlirType pair = mlirLLVMStructTypeLiteralGet(emitter->context, TLY_COUNT(fields), fields, false);
    bool acquires = sync.ordering == TLY_ACQUIRE || sync.ordering == TLY_ACQ_REL;
    MlirOperation op = tly_mlir_op(
        emitter, (OpSpec){"llvm.cmpxchg", TLY_REGS(pointer, expected, value),
                          ATTRIBUTES(ordering_of(emitter, "success_ordering", sync.ordering),
                                     ordering_of(emitter, "failure_ordering", acquires ? TLY_ACQUIRE : TLY_RELAXED),
                                     scope_of(emitter, sync), alignment_of(emitter, value->type)),
                          &pair, 1});
    return failed(emitter) ? NULL : tly_mlir_field(emitter, mlirOperationGetResult(op, 0), 0, value->type);
}

void tly_emit_shared_add(TlyEmitter *emitter, TlyReg pointer, TlyReg value) {
    tly_emit_atomic(emitter, TLY_RMW_ADD, pointer, value, (TlySync){TLY_RELAXED, emitter->codegen->block_scope});
}
