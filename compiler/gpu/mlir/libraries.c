/* Links device libraries. Bitcode is read lazily, so only the functions that a kernel calls cost time. */
#include <llvm-c/BitReader.h>
#include <llvm-c/Linker.h>
#include <string.h>

#include "compiler/gpu/mlir/emitter.h"
#include "compiler/gpu/mlir/guard.h"
#include "compiler/gpu/mlir/unit.h"

bool tly_is_listed(const char *const *list, const char *name) {
    while (*list && strcmp(*list, name) != 0) list++;
    return *list;
}

static const char *name_of(LLVMValueRef global) { return LLVMGetValueName2(global, &(size_t){0}); }

/* The functions, and then the variables. NULL gives the first. */
static LLVMValueRef next_global(LLVMModuleRef module, LLVMValueRef global) {
    if (global && !LLVMIsAFunction(global)) return LLVMGetNextGlobal(global);
    LLVMValueRef next = global ? LLVMGetNextFunction(global) : LLVMGetFirstFunction(module);
    return next ? next : LLVMGetFirstGlobal(module);
}

static bool is_missing(const TlyUnit *unit, LLVMValueRef global) {
    if (!LLVMIsDeclaration(global) || !LLVMGetFirstUse(global)) return false;
    if (!LLVMIsAFunction(global)) return LLVMGetPointerAddressSpace(LLVMTypeOf(global)) != unit->codegen->shared_space;
    return !LLVMGetIntrinsicID(global) && !tly_is_listed(unit->codegen->provided_functions, name_of(global));
}

static LLVMValueRef first_missing(const TlyUnit *unit) {
    LLVMValueRef global = next_global(unit->module, NULL);
    while (global && !is_missing(unit, global)) global = next_global(unit->module, global);
    return global;
}

static size_t count_definitions(const TlyUnit *unit) {
    size_t count = 0;
    for (LLVMValueRef global = NULL; (global = next_global(unit->module, global));) count += !LLVMIsDeclaration(global);
    return count;
}

static LLVMModuleRef read_library(TlyUnit *unit, const char *path) {
    LLVMMemoryBufferRef buffer;
    LLVMModuleRef library;
    char *message;
    if (LLVMCreateMemoryBufferWithContentsOfFile(path, &buffer, &message)) {
        tly_unit_fail(unit, message);
        LLVMDisposeMessage(message);
        return NULL;
    }
    if (strncmp(LLVMGetBufferStart(buffer), "BC\xc0\xde", 4) != 0) return tly_unit_read_text(unit, buffer);
    if (!LLVMGetBitcodeModuleInContext2(unit->context, buffer, &library)) return library;
    tly_unit_fail(unit, "its bitcode is damaged");
    LLVMDisposeMemoryBuffer(buffer);
    return NULL;
}

/* The linker copies a linkonce definition only if something uses it. */
static void offer_definitions(LLVMModuleRef library) {
    for (LLVMValueRef global = NULL; (global = next_global(library, global));)
        if (!LLVMIsDeclaration(global) && LLVMGetLinkage(global) == LLVMExternalLinkage)
            LLVMSetLinkage(global, LLVMLinkOnceODRLinkage);
}

static void link_module(TlyUnit *unit, LLVMModuleRef library) {
    if (!library) return;
    tly_unit_retarget(unit, library);
    offer_definitions(library);
    if (LLVMLinkModules2(unit->module, library)) tly_unit_fail(unit, "it cannot be linked");
    unit->has_libraries = true;
}

static bool link_own_library(TlyUnit *unit) {
    if (!unit->codegen->write_library || !first_missing(unit)) return true;
    char text[2048];
    unit->codegen->write_library(unit->target, text, sizeof text);
    link_module(unit, tly_unit_read_text(unit, LLVMCreateMemoryBufferWithMemoryRangeCopy(text, strlen(text), "own")));
    return !unit->error->kind;
}

static void read_and_link(void *context) {
    TlyUnit *unit = context;
    link_module(unit, read_library(unit, unit->reading));
    if (!unit->error->kind) tly_unit_verify(unit);
}

/* LLVM's reader reports most damage, but some crashes it. A rehearsal costs a fork, which the vendor's own files are
 * spared: they are as sound as the rest of its tools. */
static bool link_library(TlyUnit *unit, const char *path) {
    const char *slash = strrchr(path, '/');
    unit->reading = path;
    if (!tly_is_listed(unit->codegen->vendor_libraries, slash ? slash + 1 : path) &&
        tly_would_crash(read_and_link, unit))
        return tly_unit_fail(unit, "its bitcode is damaged");
    read_and_link(unit);
    unit->reading = NULL;
    return !unit->error->kind && link_own_library(unit);
}

static bool check_calls(TlyUnit *unit, LLVMValueRef function) {
    LLVMTypeRef type = LLVMGlobalGetValueType(function);
    for (LLVMUseRef use = LLVMGetFirstUse(function); use; use = LLVMGetNextUse(use)) {
        LLVMValueRef call = LLVMIsACallInst(LLVMGetUser(use));
        if (!call || LLVMGetCalledValue(call) != function) continue;
        LLVMSetInstructionCallConv(call, LLVMGetFunctionCallConv(function));
        if (LLVMGetCalledFunctionType(call) == type) continue;
        char *called = LLVMPrintTypeToString(LLVMGetCalledFunctionType(call)), *defined = LLVMPrintTypeToString(type);
        tly_fail(unit->error, TLY_ERROR_PROGRAM, NULL, "'%.200s' is called as %.200s, but its library defines %.200s",
                 name_of(function), called, defined);
        LLVMDisposeMessage(called);
        LLVMDisposeMessage(defined);
        return false;
    }
    return true;
}

/* A library's function is compiled for the kernel's processor, and inlined unless it asks not to be. */
static void adopt_function(TlyUnit *unit, LLVMValueRef function) {
    LLVMRemoveStringAttributeAtIndex(function, LLVMAttributeFunctionIndex, "target-cpu", strlen("target-cpu"));
    LLVMRemoveStringAttributeAtIndex(function, LLVMAttributeFunctionIndex, "target-features",
                                     strlen("target-features"));
    LLVMAttributeRef no_inline = tly_unit_attribute(unit, "noinline", 0);
    if (tly_is_listed(unit->codegen->outlined_functions, name_of(function)))
        LLVMAddAttributeAtIndex(function, LLVMAttributeFunctionIndex, no_inline);
    if (!LLVMGetEnumAttributeAtIndex(function, LLVMAttributeFunctionIndex, LLVMGetEnumAttributeKind(no_inline)))
        LLVMAddAttributeAtIndex(function, LLVMAttributeFunctionIndex, tly_unit_attribute(unit, "alwaysinline", 0));
}

static bool adopt_definitions(TlyUnit *unit) {
    for (LLVMValueRef global = NULL; (global = next_global(unit->module, global));) {
        if (LLVMIsDeclaration(global) || LLVMGetLinkage(global) == LLVMExternalLinkage ||
            LLVMGetLinkage(global) == LLVMAppendingLinkage)
            continue;
        LLVMSetLinkage(global, LLVMInternalLinkage);
        if (!LLVMIsAFunction(global)) continue;
        if (!check_calls(unit, global)) return false;
        adopt_function(unit, global);
    }
    return true;
}

bool tly_unit_link(TlyUnit *unit) {
    if (!link_own_library(unit)) return false;
    /* Libraries may call each other in any order, so they are read again for as long as that helps. */
    for (size_t before = SIZE_MAX; first_missing(unit) && before != count_definitions(unit);) {
        before = count_definitions(unit);
        for (const char *const *path = unit->options->libraries; path && *path && first_missing(unit); path++)
            if (!link_library(unit, *path)) return false;
    }
    LLVMValueRef missing = first_missing(unit);
    if (missing)
        return tly_fail(unit->error, TLY_ERROR_PROGRAM, NULL, "no library defines '%.200s'\n%s", name_of(missing),
                        unit->codegen->library_advice);
    return !unit->has_libraries || adopt_definitions(unit);
}
