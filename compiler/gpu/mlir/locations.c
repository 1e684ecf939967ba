/* Source locations as line tables. Each frame of an inlined call gets a subprogram, as a C compiler would give it. */
#include "compiler/gpu/mlir/emitter.h"

enum { DWARF_LANGUAGE_C = 2, SUBPROGRAM_IS_DEFINITION = 1 << 3, SUBPROGRAM_IS_OPTIMIZED = 1 << 4 };

static const TlyLoc nowhere = {.file = "<unknown>"};

static const TlyLoc *kernel_loc(const TlyEmitter *emitter) {
    return emitter->kernel->loc ? emitter->kernel->loc : &nowhere;
}

static MlirAttribute file_of(TlyEmitter *emitter, const TlyLoc *loc) {
    return mlirLLVMDIFileAttrGet(emitter->context, tly_mlir_string(emitter, loc->file), tly_mlir_string(emitter, ""));
}

static MlirAttribute new_identity(TlyEmitter *emitter) {
    return mlirDisctinctAttrCreate(mlirUnitAttrGet(emitter->context));
}

static MlirAttribute new_subprogram(TlyEmitter *emitter, MlirAttribute file, MlirAttribute name, uint32_t line) {
    MlirAttribute type = mlirLLVMDISubroutineTypeAttrGet(emitter->context, 0, 0, NULL);
    return mlirLLVMDISubprogramAttrGet(emitter->context, (MlirAttribute){0}, false, new_identity(emitter),
                                       emitter->compile_unit, file, name, name, file, line, line,
                                       SUBPROGRAM_IS_DEFINITION | SUBPROGRAM_IS_OPTIMIZED, type, 0, NULL, 0, NULL);
}

static MlirAttribute scope_of(TlyEmitter *emitter, const TlyLoc *loc) {
    MlirAttribute file = file_of(emitter, loc);
    if (!loc->caller)
        return mlirAttributeEqual(file, mlirLLVMDISubprogramAttrGetFile(emitter->subprogram))
                   ? emitter->subprogram
                   : mlirLLVMDILexicalBlockFileAttrGet(emitter->context, emitter->subprogram, file, 0);
    MlirAttribute name = tly_mlir_string(emitter, loc->function ? loc->function : "inlined");
    void **slot = tly_mlir_memo(emitter, (MemoKey){file.ptr, (uintptr_t)name.ptr});
    if (!slot) return emitter->subprogram;
    if (!*slot) *slot = (void *)new_subprogram(emitter, file, name, loc->line).ptr;
    return (MlirAttribute){*slot};
}

static MlirLocation frame_location(TlyEmitter *emitter, const TlyLoc *loc, MlirAttribute scope) {
    MlirLocation place = mlirLocationFileLineColGet(emitter->context, string_ref(loc->file), loc->line, loc->column);
    return mlirLocationFusedGet(emitter->context, 1, &place, scope);
}

static MlirLocation location_of(TlyEmitter *emitter, const TlyLoc *loc) {
    void **slot = tly_mlir_memo(emitter, (MemoKey){loc});
    if (!slot) return emitter->location;
    if (*slot) return (MlirLocation){*slot};
    MlirLocation location = frame_location(emitter, loc, scope_of(emitter, loc));
    if (loc->caller) location = mlirLocationCallSiteGet(location, location_of(emitter, loc->caller));
    slot = tly_mlir_memo(emitter, (MemoKey){loc});
    if (slot) *slot = (void *)location.ptr;
    return location;
}

void tly_mlir_begin_locations(TlyEmitter *emitter) {
    const TlyLoc *loc = kernel_loc(emitter);
    MlirAttribute file = file_of(emitter, loc);
    emitter->compile_unit = mlirLLVMDICompileUnitAttrGet(
        emitter->context, new_identity(emitter), DWARF_LANGUAGE_C, file, tly_mlir_string(emitter, "tilery"), true,
        MlirLLVMDIEmissionKindDebugDirectivesOnly, MlirLLVMDINameTableKindNone, tly_mlir_string(emitter, ""));
    emitter->subprogram = new_subprogram(emitter, file, tly_mlir_string(emitter, emitter->kernel->name), loc->line);
    emitter->location = frame_location(emitter, loc, emitter->subprogram);
}

void tly_emit_at(TlyEmitter *emitter, const TlyLoc *loc) {
    if (loc == emitter->loc) return;
    emitter->loc = loc;
    emitter->location = location_of(emitter, loc ? loc : kernel_loc(emitter));
}

const TlyLoc *tly_emit_loc(const TlyEmitter *emitter) { return emitter->loc; }
