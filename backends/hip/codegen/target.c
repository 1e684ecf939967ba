/* AMD's processors, and how LLVM is told about them. */
#include <llvm-c/Target.h>
#include <stdio.h>
#include <string.h>

#include "backends/hip/codegen/codegen.h"
#include "backends/hip/matrix/matrix.h"
#include "compiler/gpu/mlir/unit.h"

enum { CODE_OBJECT_VERSION = 500, SIMDS = 4, FEWEST_WAVE_SLOTS = 8 };

typedef struct {
    const char *name;
    TlyHipFamily family;
    uint32_t isa_version; /* as the device libraries number it */
} Processor;

#define PROCESSORS(ROW)              \
    ROW("gfx90a", TLY_CDNA2, 9010)   \
    ROW("gfx942", TLY_CDNA3, 9402)   \
    ROW("gfx950", TLY_CDNA4, 9500)   \
    ROW("gfx1100", TLY_RDNA3, 11000) \
    ROW("gfx1101", TLY_RDNA3, 11001) \
    ROW("gfx1102", TLY_RDNA3, 11002)
#define AS_FIELDS(...) {__VA_ARGS__},
#define AS_NAME(name, ...) " " name ","

static const Processor processors[] = {PROCESSORS(AS_FIELDS)};

static const Processor *find_processor(const char *name) {
    for (size_t i = 0; i < TLY_COUNT(processors); i++)
        if (strcmp(processors[i].name, name) == 0) return &processors[i];
    return NULL;
}

static uint32_t shared_limit(const Processor *processor) { return (processor->family == TLY_CDNA4 ? 160 : 64) << 10; }

static void initialize(void) {
    LLVMInitializeAMDGPUTargetInfo();
    LLVMInitializeAMDGPUTarget();
    LLVMInitializeAMDGPUTargetMC();
    LLVMInitializeAMDGPUAsmPrinter();
    LLVMInitializeAMDGPUAsmParser();
}

/* Vector, accumulator and scalar registers; 'r' is a scalar one too. */
static unsigned asm_register_bits(char constraint, unsigned bits) {
    return !constraint || !strchr("vasr", constraint) ? 0 : bits > 32 ? 64 : 32;
}

static bool find_target(const char *name, TlyGpuTarget *target) {
    const Processor *processor = find_processor(name);
    if (!processor) return false;
    *target = (TlyGpuTarget){
        .family = processor->family,
        .log2_warp_size = processor->family == TLY_RDNA3 ? 5 : 6,
        .max_threads = 1024,
        .shared_limit = shared_limit(processor),
        .log2_shared_banks = processor->family == TLY_CDNA4 ? 6 : 5,
        .max_access_bytes = TLY_HIP_ACCESS_BYTES,
        .matrix = &tly_hip_matrix_unit,
        .codegen = &tly_hip_codegen,
        .index = tly_hip_index,
        .barrier = tly_hip_barrier,
        .warp_barrier = tly_hip_warp_barrier,
        .shuffle_xor = tly_hip_shuffle_xor,
        .shuffle_from = tly_hip_shuffle_from,
        .load = tly_hip_emit_load,
        .store = tly_hip_emit_store,
        .atomic = tly_hip_emit_atomic,
        .max_atomic_lanes = tly_hip_max_atomic_lanes,
        .approximate = tly_hip_approximate,
        .convert_pair = tly_hip_convert_pair,
        .float_to_int = tly_hip_float_to_int,
        .call_extern = tly_hip_call_extern,
        .asm_register_bits = asm_register_bits,
        .print = tly_hip_print,
        .fail = tly_hip_fail_assert,
    };
    (void)snprintf(target->name, sizeof target->name, "%s", name);
    return true;
}

/* With xnack and sramecc left open, the code loads whichever way a machine sets them. Registers are not split into
 * halves, as in Triton. */
static bool choose_processor(const TlyGpuTarget *target, const TlyGpuOptions *options, TlyProcessor *processor,
                             TlyError *error) {
    (void)options, (void)error;
    (void)snprintf(processor->processor, sizeof processor->processor, "%s", target->name);
    (void)snprintf(processor->features, sizeof processor->features, "%s",
                   target->family == TLY_RDNA3 ? "+wavefrontsize32,-real-true16" : "");
    return true;
}

/* LLVM cannot see how much shared memory a launch asks for. Left alone, it would save registers for waves that never
 * fit, at the price of waiting for each read. */
static void limit_waves(LLVMValueRef kernel, const TlyGpuProgram *program, const TlyGpuOptions *options) {
    const Processor *processor = find_processor(options->target);
    uint32_t least = options->waves_per_unit, most = least;
    if (!most) {
        /* RDNA's four SIMDs have twice what one block may use. */
        uint32_t blocks =
            (shared_limit(processor) << (processor->family == TLY_RDNA3)) / TLY_MAX(program->shared_bytes, 1);
        least = (options->num_warps + SIMDS - 1) / SIMDS;
        most = (TLY_MAX(blocks, 1) * options->num_warps + SIMDS - 1) / SIMDS;
        if (most >= FEWEST_WAVE_SLOTS) return;
    }
    tly_annotate(kernel, LLVMAttributeFunctionIndex, "amdgpu-waves-per-eu", "%u,%u", least, most);
}

static void mark_kernel(LLVMValueRef kernel, const TlyGpuProgram *program, const TlyGpuOptions *options) {
    LLVMSetFunctionCallConv(kernel, LLVMAMDGPUKERNELCallConv);
    tly_annotate(kernel, LLVMAttributeFunctionIndex, "amdgpu-flat-work-group-size", "1,%u", program->threads);
    tly_annotate(kernel, LLVMAttributeFunctionIndex, "uniform-work-group-size", "true");
    limit_waves(kernel, program, options);
    tly_flag_module(kernel, "amdhsa_code_object_version", CODE_OBJECT_VERSION);
}

/* The constants that steer ROCm's libraries, so that none of its oclc_ files is needed; and the grid's extents, which
 * are the first of a kernel's hidden arguments. */
static void write_library(const TlyGpuTarget *target, char *text, size_t size) {
    (void)snprintf(text, size,
                   "@__oclc_ABI_version = addrspace(4) constant i32 %d\n"
                   "@__oclc_ISA_version = addrspace(4) constant i32 %u\n"
                   "@__oclc_wavefrontsize64 = addrspace(4) constant i8 %d\n"
                   "@__oclc_wavefrontsize_log2 = addrspace(4) constant i32 %u\n"
                   "@__oclc_correctly_rounded_sqrt32 = addrspace(4) constant i8 1\n"
                   "@__oclc_daz_opt = addrspace(4) constant i8 0\n"
                   "@__oclc_finite_only_opt = addrspace(4) constant i8 0\n"
                   "@__oclc_unsafe_math_opt = addrspace(4) constant i8 0\n"
                   "define i32 @" TLY_HIP_PROGRAM_COUNT "(i32 %%axis) nounwind {\n"
                   "  %%counts = call ptr addrspace(4) @llvm.amdgcn.implicitarg.ptr()\n"
                   "  %%place = getelementptr i32, ptr addrspace(4) %%counts, i32 %%axis\n"
                   "  %%count = load i32, ptr addrspace(4) %%place\n"
                   "  ret i32 %%count\n"
                   "}\n",
                   CODE_OBJECT_VERSION, find_processor(target->name)->isa_version, target->log2_warp_size == 6,
                   target->log2_warp_size);
}

const TlyCodegen tly_hip_codegen = {
    .vendor = "AMD",
    .target_prefix = "gfx",
    .known_targets = PROCESSORS(AS_NAME),
    .triple = "amdgcn-amd-amdhsa",
    .global_space = 1,
    .shared_space = 3,
    .stack_space = 5,
    .block_scope = "workgroup",
    .provided_functions = (const char *const[]){NULL},
    .reserved_words = (const char *const[]){NULL},
    .vendor_libraries = (const char *const[]){"ocml.bc", "ockl.bc", NULL},
    .outlined_functions = tly_hip_printf_functions,
    .library_advice = "The __ocml_ and __ockl_ functions are in ROCm's ocml.bc and ockl.bc, and an __nv_ function is "
                      "only for NVIDIA's GPUs. Pass any other library in extern_libs.",
    .early_passes = "",
    /* Without it, the runtime would set up a heap and a channel to the host for every kernel. */
    .late_passes = ",amdgpu-attributor",
    .initialize = initialize,
    .find_target = find_target,
    .choose_processor = choose_processor,
    .mark_kernel = mark_kernel,
    .write_library = write_library,
    .write_assembly = tly_unit_run_back_end,
};
