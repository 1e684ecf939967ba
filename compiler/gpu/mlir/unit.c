#include "compiler/gpu/mlir/unit.h"

#include <llvm-c/Analysis.h>
#include <llvm-c/DebugInfo.h>
#include <llvm-c/IRReader.h>
#include <llvm-c/Transforms/PassBuilder.h>
#include <stdio.h>
#include <string.h>

#include "compiler/gpu/mlir/emitter.h"

/* The tile passes have already folded, merged and hoisted, and a thread's program has next to no memory to analyse,
 * so these few do what O3 would. Library functions are simplified once, before each call gets a copy. */
#define COMBINE "instcombine<no-verify-fixpoint>"
#define LIBRARY_PASSES "function(simplifycfg,sroa,early-cse),always-inline,globaldce,"
#define KERNEL_PASSES \
    "function(sroa,early-cse,reassociate," COMBINE ",simplifycfg,loop-mssa(licm),early-cse,adce),globaldce"

bool tly_unit_fail(TlyUnit *unit, const char *reason) {
    int length = (int)strnlen(reason, TLY_MESSAGE_SIZE);
    while (length && reason[length - 1] == '\n') length--;
    if (unit->reading)
        return tly_fail(unit->error, TLY_ERROR_ARGUMENT, NULL, "cannot use the library %.300s: %.*s", unit->reading,
                        length, reason);
    return tly_fail(unit->error, TLY_ERROR_PROGRAM, NULL, "LLVM cannot compile this: %.*s", length, reason);
}

static bool fail_with_message(TlyUnit *unit, char *message) {
    tly_unit_fail(unit, message);
    LLVMDisposeMessage(message);
    return false;
}

static void keep_diagnostic(LLVMDiagnosticInfoRef diagnostic, void *unit) {
    if (LLVMGetDiagInfoSeverity(diagnostic) == LLVMDSError)
        fail_with_message(unit, LLVMGetDiagInfoDescription(diagnostic));
}

bool tly_unit_open(TlyUnit *unit, const TlyGpuTarget *target, const TlyGpuOptions *options, TlyError *error) {
    const TlyCodegen *codegen = target->codegen;
    *unit = (TlyUnit){codegen, options, error, .context = LLVMContextCreate()};
    LLVMContextSetDiagnosticHandler(unit->context, keep_diagnostic, unit);
    LLVMContextSetDiscardValueNames(unit->context, true);
    TlyProcessor processor;
    if (!codegen->choose_processor(target, options, &processor, error)) return false;
    LLVMTargetRef back_end;
    char *message;
    if (LLVMGetTargetFromTriple(codegen->triple, &back_end, &message)) return fail_with_message(unit, message);
    unit->machine = LLVMCreateTargetMachine(back_end, codegen->triple, processor.processor, processor.features,
                                            LLVMCodeGenLevelDefault, LLVMRelocPIC, LLVMCodeModelDefault);
    return true;
}

void tly_unit_close(TlyUnit *unit) {
    if (unit->module) LLVMDisposeModule(unit->module);
    if (unit->machine) LLVMDisposeTargetMachine(unit->machine);
    LLVMContextDispose(unit->context);
}

void tly_unit_retarget(TlyUnit *unit, LLVMModuleRef module) {
    LLVMTargetDataRef layout = LLVMCreateTargetDataLayout(unit->machine);
    LLVMSetTarget(module, unit->codegen->triple);
    LLVMSetModuleDataLayout(module, layout);
    LLVMDisposeTargetData(layout);
}

bool tly_unit_verify(TlyUnit *unit) {
    char *message;
    if (LLVMVerifyModule(unit->module, LLVMReturnStatusAction, &message)) tly_unit_fail(unit, message);
    LLVMDisposeMessage(message);
    return !unit->error->kind;
}

LLVMAttributeRef tly_unit_attribute(TlyUnit *unit, const char *name, uint64_t value) {
    return LLVMCreateEnumAttribute(unit->context, LLVMGetEnumAttributeKindForName(name, strlen(name)), value);
}

/* LLVM takes any assembly to read and write all memory, and MLIR has no way to say otherwise. */
static void describe_assembly(TlyUnit *unit, LLVMValueRef kernel) {
    enum { NO_MEMORY = 0, INACCESSIBLE_MEMORY = 3 << 2 }; /* as llvm::MemoryEffects encodes them */
    LLVMAttributeRef convergent = tly_unit_attribute(unit, "convergent", 0),
                     no_unwind = tly_unit_attribute(unit, "nounwind", 0),
                     returns = tly_unit_attribute(unit, "willreturn", 0),
                     no_memory = tly_unit_attribute(unit, "memory", NO_MEMORY),
                     own_memory = tly_unit_attribute(unit, "memory", INACCESSIBLE_MEMORY);
    for (LLVMBasicBlockRef block = LLVMGetFirstBasicBlock(kernel); block; block = LLVMGetNextBasicBlock(block))
        for (LLVMValueRef call = LLVMGetFirstInstruction(block); call; call = LLVMGetNextInstruction(call)) {
            LLVMValueRef assembly = LLVMIsACallInst(call) ? LLVMIsAInlineAsm(LLVMGetCalledValue(call)) : NULL;
            if (!assembly) continue;
            LLVMAddCallSiteAttribute(call, LLVMAttributeFunctionIndex, convergent);
            LLVMAddCallSiteAttribute(call, LLVMAttributeFunctionIndex, no_unwind);
            size_t length;
            if (strstr(LLVMGetInlineAsmConstraintString(assembly, &length), TLY_MEMORY_CLOBBER)) continue;
            bool has_effects = LLVMGetInlineAsmHasSideEffects(assembly);
            LLVMAddCallSiteAttribute(call, LLVMAttributeFunctionIndex, has_effects ? own_memory : no_memory);
            if (!has_effects) LLVMAddCallSiteAttribute(call, LLVMAttributeFunctionIndex, returns);
        }
}

bool tly_unit_adopt(TlyUnit *unit, LLVMModuleRef module, const TlyGpuProgram *program) {
    if (!(unit->module = module)) return false;
    tly_unit_retarget(unit, module);
    LLVMValueRef kernel = LLVMGetNamedFunction(module, TLY_KERNEL_SYMBOL);
    LLVMAddAttributeAtIndex(kernel, LLVMAttributeFunctionIndex, tly_unit_attribute(unit, "convergent", 0));
    unit->codegen->mark_kernel(kernel, program, unit->options);
    describe_assembly(unit, kernel);
    return !unit->error->kind;
}

LLVMModuleRef tly_unit_read_text(TlyUnit *unit, LLVMMemoryBufferRef buffer) {
    LLVMModuleRef module = NULL;
    char *message;
    LLVMContextSetDiscardValueNames(unit->context, false);
    if (LLVMParseIRInContext2(unit->context, buffer, &module, &message)) fail_with_message(unit, message);
    LLVMDisposeMemoryBuffer(buffer);
    return module;
}

bool tly_unit_parse(TlyUnit *unit, const char *text) {
    unit->module = tly_unit_read_text(unit, LLVMCreateMemoryBufferWithMemoryRangeCopy(text, strlen(text), "llir"));
    if (!unit->module) return false;
    const char *triple = LLVMGetTarget(unit->module), *wanted = unit->codegen->triple;
    if (*triple && strncmp(triple, wanted, strcspn(wanted, "-")) != 0)
        return tly_fail(unit->error, TLY_ERROR_PROGRAM, NULL, "the LLVM IR is for %.100s, not for %s", triple, wanted);
    tly_unit_retarget(unit, unit->module);
    return tly_unit_verify(unit);
}

bool tly_unit_optimize(TlyUnit *unit) {
    char passes[512];
    (void)snprintf(passes, sizeof passes, "%s,%s" KERNEL_PASSES, unit->codegen->early_passes,
                   unit->has_libraries ? LIBRARY_PASSES : "");
    LLVMPassBuilderOptionsRef options = LLVMCreatePassBuilderOptions();
    LLVMErrorRef failure = LLVMRunPasses(unit->module, passes, unit->machine, options);
    LLVMDisposePassBuilderOptions(options);
    if (failure) {
        char *message = LLVMGetErrorMessage(failure);
        tly_unit_fail(unit, message);
        LLVMDisposeErrorMessage(message);
    }
    return !unit->error->kind;
}

void tly_unit_name_kernel(TlyUnit *unit, const char *name) {
    LLVMValueRef namesake = LLVMGetNamedFunction(unit->module, name);
    if (!namesake) namesake = LLVMGetNamedGlobal(unit->module, name);
    if (namesake) LLVMSetValueName2(namesake, "namesake", strlen("namesake"));
    LLVMSetValueName2(LLVMGetNamedFunction(unit->module, TLY_KERNEL_SYMBOL), name, strlen(name));
}

const char *tly_unit_text(TlyUnit *unit, TlyArena *arena) {
    char *text = LLVMPrintModuleToString(unit->module);
    const char *copy = tly_arena_strdup(arena, text);
    LLVMDisposeMessage(text);
    if (!copy) tly_fail_memory(unit->error);
    return copy;
}

const char *tly_unit_run_back_end(TlyUnit *unit, TlyArena *arena) {
    LLVMMemoryBufferRef buffer;
    char *message;
    if (LLVMTargetMachineEmitToMemoryBuffer(unit->machine, unit->module, LLVMAssemblyFile, &message, &buffer)) {
        fail_with_message(unit, message);
        return NULL;
    }
    const char *copy = tly_arena_strndup(arena, LLVMGetBufferStart(buffer), LLVMGetBufferSize(buffer));
    LLVMDisposeMemoryBuffer(buffer);
    if (!copy) tly_fail_memory(unit->error);
    return unit->error->kind ? NULL : copy;
}

const char *tly_unit_assembly(TlyUnit *unit, TlyArena *arena) {
    if (!unit->options->line_info) LLVMStripModuleDebugInfo(unit->module);
    return unit->codegen->write_assembly(unit, arena);
}
