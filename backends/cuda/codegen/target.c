/* NVIDIA's processors, and how LLVM is told about them. */
#include <llvm-c/Support.h>
#include <llvm-c/Target.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "backends/cuda/codegen/codegen.h"
#include "backends/cuda/matrix/matrix.h"

enum { NEWEST_PTX = 90, FIRST_WITH_SPECIFIC_FEATURES = 90, TENSOR_MAP_BYTES = 128, TENSOR_MAP_ALIGNMENT = 64 };

typedef struct {
    uint32_t capability, shared_limit, least_ptx;
} Processor;

#define PROCESSORS(ROW)  \
    ROW(80, 166912, 74)  \
    ROW(86, 101376, 74)  \
    ROW(87, 166912, 74)  \
    ROW(89, 101376, 81)  \
    ROW(90, 232448, 83)  \
    ROW(100, 232448, 86) \
    ROW(103, 232448, 88) \
    ROW(110, 232448, 90) \
    ROW(120, 101376, 87) \
    ROW(121, 101376, 88)
#define AS_FIELDS(...) {__VA_ARGS__},
#define AS_NAME(capability, ...) " sm_" #capability ","

static const Processor processors[] = {PROCESSORS(AS_FIELDS)};

static const Processor *find_processor(unsigned long capability) {
    for (size_t i = 0; i < TLY_COUNT(processors); i++)
        if (processors[i].capability == capability) return &processors[i];
    return NULL;
}

static void initialize(void) {
    LLVMInitializeNVPTXTargetInfo();
    LLVMInitializeNVPTXTarget();
    LLVMInitializeNVPTXTargetMC();
    LLVMInitializeNVPTXAsmPrinter();
    const char *const flags[] = {"tilery", "-nvptx-short-ptr", "-nvptx-mad-wide-opt"};
    LLVMParseCommandLineOptions(TLY_COUNT(flags), flags, "");
}

static unsigned asm_register_bits(char constraint, unsigned bits) {
    static const uint8_t widths[UINT8_MAX + 1] = {
        ['b'] = 1, ['c'] = 16, ['h'] = 16, ['r'] = 32, ['f'] = 32, ['l'] = 64, ['d'] = 64, ['N'] = 64};
    (void)bits;
    return widths[(uint8_t)constraint];
}

static bool find_target(const char *name, TlyGpuTarget *target) {
    char *suffix;
    const Processor *processor = find_processor(strtoul(name + 3, &suffix, 10));
    if (!processor || (*suffix && strcmp(suffix, "a") != 0)) return false;
    *target = (TlyGpuTarget){
        .capability = processor->capability,
        .log2_warp_size = 5,
        .max_threads = 1024,
        .shared_limit = processor->shared_limit,
        .log2_shared_banks = 5,
        .max_access_bytes = 16,
        .has_predicates = true,
        .matrix = tly_cuda_matrix_unit(processor->capability),
        .codegen = &tly_cuda_codegen,
        .index = tly_cuda_index,
        .barrier = tly_cuda_barrier,
        .warp_barrier = tly_cuda_warp_barrier,
        .shuffle_xor = tly_cuda_shuffle_xor,
        .shuffle_from = tly_cuda_shuffle_from,
        .reduce_warp = tly_cuda_reduce_warp,
        .load = tly_cuda_emit_load,
        .store = tly_cuda_emit_store,
        .atomic = tly_cuda_emit_atomic,
        .max_atomic_lanes = tly_cuda_max_atomic_lanes,
        .approximate = tly_cuda_approximate,
        .convert_pair = tly_cuda_convert_pair,
        .float_to_int = tly_cuda_float_to_int,
        .takes_ptx = true,
        .asm_register_bits = asm_register_bits,
        .print = tly_cuda_print,
        .fail = tly_cuda_fail_assert,
    };
    (void)snprintf(target->name, sizeof target->name, "sm_%u", processor->capability);
    return true;
}

static bool choose_processor(const TlyGpuTarget *target, const TlyGpuOptions *options, TlyProcessor *processor,
                             TlyError *error) {
    uint32_t least = find_processor(target->capability)->least_ptx;
    uint32_t version = options->ptx_version ? TLY_MIN(options->ptx_version, NEWEST_PTX) : least;
    if (version % 10 == 9) version--; /* no major version had a ninth minor one */
    if (version < least)
        return tly_fail(error, TLY_ERROR_ARGUMENT, NULL,
                        "%s needs PTX %u.%u or later, not %u.%u: use a newer CUDA, or raise ptx_version", target->name,
                        least / 10, least % 10, version / 10, version % 10);
    (void)snprintf(processor->processor, sizeof processor->processor, "sm_%u%s", target->capability,
                   target->capability >= FIRST_WITH_SPECIFIC_FEATURES ? "a" : "");
    (void)snprintf(processor->features, sizeof processor->features, "+ptx%u", version);
    return true;
}

static unsigned attribute_kind(const char *name) { return LLVMGetEnumAttributeKindForName(name, strlen(name)); }

static void mark_tensor_map(LLVMValueRef kernel, uint32_t param) {
    LLVMContextRef context = LLVMGetTypeContext(LLVMTypeOf(kernel));
    LLVMTypeRef bytes = LLVMArrayType2(LLVMInt8TypeInContext(context), TENSOR_MAP_BYTES);
    LLVMAddAttributeAtIndex(kernel, param + 1, LLVMCreateTypeAttribute(context, attribute_kind("byval"), bytes));
    LLVMAddAttributeAtIndex(kernel, param + 1,
                            LLVMCreateEnumAttribute(context, attribute_kind("align"), TENSOR_MAP_ALIGNMENT));
    tly_annotate(kernel, param + 1, "nvvm.grid_constant", "%s", "");
}

static void mark_kernel(LLVMValueRef kernel, const TlyGpuProgram *program, const TlyGpuOptions *options) {
    LLVMSetFunctionCallConv(kernel, LLVMPTXKernelCallConv);
    tly_annotate(kernel, LLVMAttributeFunctionIndex, "nvvm.reqntid", "%u", program->threads);
    uint32_t registers = program->registers ? program->registers : options->max_registers;
    if (registers) tly_annotate(kernel, LLVMAttributeFunctionIndex, "nvvm.maxnreg", "%u", registers);
    if (program->cluster > 1)
        tly_annotate(kernel, LLVMAttributeFunctionIndex, "nvvm.cluster_dim", "%u", program->cluster);
    for (uint32_t i = 0; i < program->param_count; i++)
        if (program->params[i].kind == TLY_PARAM_TENSOR_MAP) mark_tensor_map(kernel, i);
    tly_flag_module(kernel, "nvvm-reflect-ftz", options->flush_in_library);
}

const TlyCodegen tly_cuda_codegen = {
    .vendor = "NVIDIA",
    .target_prefix = "sm_",
    .known_targets = PROCESSORS(AS_NAME),
    .triple = "nvptx64-nvidia-cuda",
    .global_space = 1,
    .shared_space = 3,
    .block_scope = "block",
    .provided_functions = (const char *const[]){"vprintf", "__assertfail", "malloc", "free", "__nvvm_reflect", NULL},
    .reserved_words = (const char *const[]){"_", "WARP_SZ", "function_name", "inlined_at", NULL},
    .vendor_libraries = (const char *const[]){"libdevice.10.bc", NULL},
    .outlined_functions = (const char *const[]){NULL},
    .library_advice = "The __nv_ functions are in CUDA's libdevice.10.bc, which TRITON_LIBDEVICE_PATH can name; "
                      "pass any other library in extern_libs.",
    .early_passes = "nvvm-reflect,function(nvvm-intr-range),",
    .late_passes = "",
    .initialize = initialize,
    .find_target = find_target,
    .choose_processor = choose_processor,
    .mark_kernel = mark_kernel,
    .write_assembly = tly_cuda_write_ptx,
};
