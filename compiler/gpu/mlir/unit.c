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
    *unit = (TlyUnit){target, codegen, options, error, .context = LLVMContextCreate()};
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

void tly_annotate(LLVMValueRef kernel, LLVMAttributeIndex index, const char *key, const char *format, ...) {
    char value[32];
    va_list args;
    va_start(args, format);
    (void)vsnprintf(value, sizeof value, format, args);
    va_end(args);
    LLVMContextRef context = LLVMGetTypeContext(LLVMTypeOf(kernel));
    LLVMAddAttributeAtIndex(kernel, index, LLVMCreateStringAttribute(context, key, strlen(key), value, strlen(value)));
}

void tly_flag_module(LLVMValueRef kernel, const char *flag, uint32_t value) {
    LLVMModuleRef module = LLVMGetGlobalParent(kernel);
    LLVMValueRef number = LLVMConstInt(LLVMInt32TypeInContext(LLVMGetModuleContext(module)), value, false);
    LLVMAddModuleFlag(module, LLVMModuleFlagBehaviorOverride, flag, strlen(flag), LLVMValueAsMetadata(number));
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
    /* The kernel was made with no table of names, so it could not keep new ones apart. */
    LLVMContextSetDiscardValueNames(unit->context, true);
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
    (void)snprintf(passes, sizeof passes, "%s%s" KERNEL_PASSES "%s", unit->codegen->early_passes,
                   unit->has_libraries ? LIBRARY_PASSES : "", unit->codegen->late_passes);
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

static const char *run_back_end(TlyUnit *unit, LLVMCodeGenFileType type, TlyArena *arena, size_t *size) {
    LLVMMemoryBufferRef buffer;
    char *message;
    if (LLVMTargetMachineEmitToMemoryBuffer(unit->machine, unit->module, type, &message, &buffer)) {
        fail_with_message(unit, message);
        return NULL;
    }
    *size = LLVMGetBufferSize(buffer);
    char *copy = TLY_NEW(arena, char, *size + 1);
    if (copy) memcpy(copy, LLVMGetBufferStart(buffer), *size);
    LLVMDisposeMemoryBuffer(buffer);
    if (!copy) tly_fail_memory(unit->error);
    return unit->error->kind ? NULL : copy;
}

const char *tly_unit_run_back_end(TlyUnit *unit, TlyArena *arena) {
    return run_back_end(unit, LLVMAssemblyFile, arena, &(size_t){0});
}

void tly_unit_generate(TlyUnit *unit, TlyGpuProgram *program) {
    unsigned stages = unit->options->stages;
    if (!unit->options->line_info) LLVMStripModuleDebugInfo(unit->module);
    tly_unit_seal_short_indices(unit);
    /* The back end spoils the module. */
    bool makes_object = stages >> TLY_STAGE_OBJECT & 1, makes_assembly = stages >> TLY_STAGE_ASSEMBLY & 1;
    LLVMModuleRef spare = makes_object && makes_assembly ? LLVMCloneModule(unit->module) : NULL;
    if (makes_assembly) program->stages[TLY_STAGE_ASSEMBLY] = unit->codegen->write_assembly(unit, &program->arena);
    if (spare) {
        LLVMDisposeModule(unit->module);
        unit->module = spare;
    }
    if (makes_object)
        program->stages[TLY_STAGE_OBJECT] = run_back_end(unit, LLVMObjectFile, &program->arena, &program->object_bytes);
}
