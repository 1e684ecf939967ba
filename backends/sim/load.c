/* Reads a kernel's LLVM IR and translates it. Nothing of LLVM's outlives the call. */
#include <llvm-c/Analysis.h>
#include <llvm-c/IRReader.h>
#include <stdlib.h>

#include "backends/sim/translate/translator.h"
#include "compiler/gpu/mlir/guard.h"

enum { MAX_THREADS = 1024, MAX_CLUSTER = 16, MAX_PARAMS = 8192 };

typedef struct {
    const TlyGpuProgram *program;
    SimTranslator translator;
} Loader;

static void define_parameters(SimTranslator *translator, LLVMValueRef function) {
    SimBuilder *builder = &translator->builder;
    TlySimKernel *kernel = builder->kernel;
    if (LLVMCountParams(function) != kernel->param_count)
        sim_refuse(builder, "the LLVM IR has %u parameters, and the kernel %u", LLVMCountParams(function),
                   kernel->param_count);
    kernel->param_regs = sim_keep(builder, NULL, kernel->param_count * sizeof(SimReg));
    for (uint32_t i = 0; i < kernel->param_count && !sim_failed(builder); i++) {
        LLVMValueRef parameter = LLVMGetParam(function, i);
        SimShape shape = sim_shape(translator, LLVMTypeOf(parameter));
        const TlyGpuParam *param = &kernel->params[i];
        bool is_sized = param->kind != TLY_PARAM_ARGUMENT || (param->size && param->size <= sizeof(uint64_t));
        if (shape.lanes != 1 || shape.bits > 64 || !is_sized) sim_refuse_value(translator, parameter);
        SimReg reg = kernel->param_regs[i] = sim_new_reg(builder);
        if (sim_failed(builder)) return;
        bool is_pointer = LLVMGetTypeKind(LLVMTypeOf(parameter)) == LLVMPointerTypeKind;
        builder->regs[reg] = (SimRegInfo){.is_fixed = true,
                                          .origin = is_pointer ? (int16_t)i : SIM_ANY_ORIGIN,
                                          .value = tly_low_bits(UINT64_MAX, shape.bits)};
        sim_define(translator, parameter, &kernel->param_regs[i]);
    }
}

static int compare_lines(const void *left, const void *right) {
    const TlyLoc *a = left, *b = right;
    int order = strcmp(a->file, b->file);
    return order ? order : (a->line > b->line) - (a->line < b->line);
}

static TlyLoc line_of(const SimInstr *instr) {
    return instr->loc ? (TlyLoc){instr->loc->file, .line = instr->loc->line} : (TlyLoc){"<unknown>"};
}

static void list_lines(SimBuilder *builder) {
    TlySimKernel *kernel = builder->kernel;
    TlyLoc *lines = sim_scratch(builder, builder->instr_count, sizeof *lines);
    if (!lines) return;
    size_t count = 0;
    for (const SimInstr *instr = builder->instrs; instr < builder->instrs + builder->instr_count; instr++)
        if (instr->flags & SIM_TOUCHES_MEMORY) lines[count++] = line_of(instr);
    qsort(lines, count, sizeof *lines, compare_lines);
    for (size_t i = 0; i < count; i++)
        if (!i || compare_lines(&lines[i], &lines[kernel->line_count - 1])) lines[kernel->line_count++] = lines[i];
    kernel->lines = sim_keep(builder, lines, kernel->line_count * sizeof *lines);
    for (SimInstr *instr = builder->instrs; instr < builder->instrs + builder->instr_count; instr++) {
        TlyLoc key = line_of(instr);
        if (instr->flags & SIM_TOUCHES_MEMORY)
            instr->line = (TlyLoc *)bsearch(&key, lines, kernel->line_count, sizeof key, compare_lines) - lines;
    }
}

static uint32_t registers_at_launch(LLVMValueRef function) {
    const char *name = "nvvm.maxnreg";
    LLVMAttributeRef attribute =
        LLVMGetStringAttributeAtIndex(function, LLVMAttributeFunctionIndex, name, strlen(name));
    unsigned length;
    return attribute ? (uint32_t)strtoul(LLVMGetStringAttributeValue(attribute, &length), NULL, 10) : 0;
}

static void translate(Loader *loader, LLVMModuleRef module) {
    SimTranslator *translator = &loader->translator;
    SimBuilder *builder = &translator->builder;
    LLVMValueRef function = LLVMGetNamedFunction(module, loader->program->name);
    if (!function || LLVMIsDeclaration(function)) {
        sim_refuse(builder, "the LLVM IR does not define '%.200s'", loader->program->name);
        return;
    }
    translator->layout = LLVMGetModuleDataLayout(module);
    builder->kernel->registers = registers_at_launch(function);
    sim_constant(builder, SIM_ZERO);
    builder->guard = sim_constant(builder, SIM_TRUE);
    sim_place_globals(translator, module);
    define_parameters(translator, function);
    sim_translate_function(translator, function, NULL);
    sim_find_facts(builder);
    list_lines(builder);
    sim_assign_registers(builder);
}

static void ignore_diagnostic(LLVMDiagnosticInfoRef diagnostic, void *context) { (void)diagnostic, (void)context; }

static void load(void *argument) {
    Loader *loader = argument;
    const char *text = loader->program->stages[TLY_STAGE_LLIR];
    LLVMContextRef context = LLVMContextCreate();
    LLVMContextSetDiagnosticHandler(context, ignore_diagnostic, NULL);
    LLVMMemoryBufferRef buffer = LLVMCreateMemoryBufferWithMemoryRange(text, strlen(text), "llir", true);
    LLVMModuleRef module = NULL;
    char *message = NULL;
    if (LLVMParseIRInContext2(context, buffer, &module, &message) ||
        LLVMVerifyModule(module, LLVMReturnStatusAction, &message))
        sim_refuse(&loader->translator.builder, "the LLVM IR is not valid: %.600s", message);
    else
        translate(loader, module);
    LLVMDisposeMessage(message);
    LLVMContextDispose(context);
    LLVMDisposeMemoryBuffer(buffer);
}

static const TlyLoc *copy_location(TlyArena *arena, const TlyLoc *loc) {
    TlyLoc *copy = loc ? TLY_NEW(arena, TlyLoc, 1) : NULL;
    if (!copy) return NULL;
    *copy =
        (TlyLoc){tly_arena_strdup(arena, loc->file), NULL, loc->line, loc->column, copy_location(arena, loc->caller)};
    return copy->file ? copy : NULL;
}

static bool choose_vendor(TlySimKernel *kernel, const char *target) {
    static const struct {
        const char *start;
        const SimVendor *vendor;
        int base;
    } families[] = {{"sm_", &sim_nvidia, 10},
                    {"gfx90a", &sim_cdna, 16},
                    {"gfx942", &sim_cdna, 16},
                    {"gfx950", &sim_cdna, 16},
                    {"gfx11", &sim_rdna, 16}};
    for (size_t i = 0; i < TLY_COUNT(families); i++) {
        if (strncmp(target, families[i].start, strlen(families[i].start)) != 0) continue;
        kernel->vendor = families[i].vendor;
        kernel->capability = (uint32_t)strtoul(target + 3, NULL, families[i].base);
        return true;
    }
    return false;
}

static bool describe(TlySimKernel *kernel, const TlyGpuProgram *program, const char *target, TlyError *error) {
    if (!choose_vendor(kernel, target))
        return tly_fail(error, TLY_ERROR_ARGUMENT, NULL, "the simulator has no model of '%.40s'", target);
    if (!program->stages[TLY_STAGE_LLIR] || !program->name)
        return tly_fail(error, TLY_ERROR_ARGUMENT, NULL, "the simulator needs the kernel's LLVM IR");
    if (!program->threads || program->threads > MAX_THREADS || program->cluster > MAX_CLUSTER ||
        program->param_count > MAX_PARAMS)
        return tly_fail(error, TLY_ERROR_LIMIT, NULL,
                        "a kernel may have 1 to %d threads, %d blocks in a cluster and %d parameters", MAX_THREADS,
                        MAX_CLUSTER, MAX_PARAMS);
    kernel->threads = program->threads;
    kernel->warps = (program->threads + kernel->vendor->lanes - 1) / kernel->vendor->lanes;
    kernel->cluster = TLY_MAX(program->cluster, 1);
    kernel->shared_bytes = program->shared_bytes;
    kernel->scratch_bytes = program->scratch_bytes;
    kernel->log2_cell = (unsigned)__builtin_ctz(SIM_MAX_ACCESS);
    kernel->param_count = program->param_count;
    kernel->params = TLY_NEW(&kernel->arena, TlyGpuParam, program->param_count);
    if (!kernel->params) return tly_fail_memory(error);
    for (uint32_t i = 0; i < program->param_count; i++) kernel->params[i] = program->params[i];
    return true;
}

TlySimKernel *tly_sim_load(TlyGpuProgram *program, const char *target, TlyError *error) {
    TlySimKernel *kernel = calloc(1, sizeof *kernel);
    if (!kernel) {
        tly_fail_memory(error);
        return NULL;
    }
    Loader loader = {program, .translator.builder = {kernel, error}};
    bool is_loaded = describe(kernel, program, target, error) && tly_run_guarded(load, &loader, error);
    SimBuilder *builder = &loader.translator.builder;
    free(builder->instrs);
    free(builder->regs);
    free(builder->labels);
    tly_arena_free(&builder->scratch);
    if (is_loaded) return kernel;
    error->loc = copy_location(&program->arena, error->loc);
    tly_sim_unload(kernel);
    return NULL;
}

void tly_sim_unload(TlySimKernel *kernel) {
    if (!kernel) return;
    free(kernel->instrs);
    tly_arena_free(&kernel->arena);
    free(kernel);
}

const TlyLoc *tly_sim_lines(const TlySimKernel *kernel, size_t *count) {
    *count = kernel->line_count;
    return kernel->lines;
}
