/* Fills in a kernel's parameters, as a driver would, and runs its grid. */
#include "backends/sim/machine/machine.h"
#include "compiler/passes/prepare.h"

enum { ALIGNMENT = 256 };

static void *allocate_aligned(TlyArena *arena, size_t size) {
    uintptr_t memory = size <= SIZE_MAX - ALIGNMENT ? (uintptr_t)tly_arena_alloc(arena, size + ALIGNMENT, 1) : 0;
    return (void *)(memory + (0 - memory) % ALIGNMENT);
}

static void fix_register(SimRun *run, SimReg reg, uint64_t value) {
    size_t lanes = run->kernel->vendor->lanes;
    for (size_t lane = 0; lane < lanes; lane++) run->fixed[reg * lanes + lane] = value;
}

static bool pass_parameter(SimRun *run, uint32_t index, TlyError *error) {
    const TlySimKernel *kernel = run->kernel;
    const TlyGpuParam *param = &kernel->params[index];
    SimReg reg = kernel->param_regs[index];
    uint64_t width = kernel->fixed[reg];
    if (param->kind == TLY_PARAM_GLOBAL_SCRATCH || param->kind == TLY_PARAM_PROFILE_SCRATCH) {
        run->origins[index] = &run->scratch;
        fix_register(run, reg, param->kind == TLY_PARAM_GLOBAL_SCRATCH ? (uintptr_t)run->scratch.begin : 0);
        return true;
    }
    if (!tly_gpu_param_fits(param, run->launch->arg_count))
        return tly_fail(error, TLY_ERROR_ARGUMENT, NULL, "the kernel takes more than the %u arguments given",
                        run->launch->arg_count);
    const TlyArg *arg = &run->launch->args[sim_argument_of(param)];
    bool reaches_anywhere = param->kind == TLY_PARAM_TENSOR_MAP && param->map.reaches_anywhere;
    run->origins[index] = arg->unknown_storage || reaches_anywhere ? NULL : &arg->storage;
    if (param->kind == TLY_PARAM_ARGUMENT) {
        fix_register(run, reg, tly_low_bits(arg->bits, 8 * param->size) & width);
    } else if (param->kind == TLY_PARAM_DESCRIPTOR_FLAGS) {
        fix_register(run, reg,
                     arg->pad_with_nan * TLY_DESCRIPTOR_PADS_WITH_NAN |
                         arg->round_to_tf32 * TLY_DESCRIPTOR_ROUNDS_TO_TF32);
    } else {
        size_t offset = SIM_LAUNCH_BYTES + (size_t)index * SIM_TENSOR_MAP_BYTES;
        fix_register(run, reg, (sim_window(SIM_CONSTANT) + offset) & width);
        if (!kernel->vendor->encode_tensor_map)
            return tly_fail(error, TLY_ERROR_ARGUMENT, NULL, "this target has no tensor maps");
        return kernel->vendor->encode_tensor_map(kernel, index, run->launch, run->constants + offset, error);
    }
    return true;
}

static bool prepare(SimRun *run, uint64_t programs, TlyArena *arena, TlyError *error) {
    const TlySimKernel *kernel = run->kernel;
    if (__builtin_mul_overflow(programs, (size_t)kernel->cluster * kernel->scratch_bytes, &run->scratch.size))
        return tly_fail_memory(error);
    run->scratch.begin = run->scratch.size ? allocate_aligned(arena, run->scratch.size) : NULL;
    run->fixed = allocate_aligned(arena, (size_t)kernel->fixed_count * kernel->vendor->lanes * sizeof(uint64_t));
    run->constants = allocate_aligned(arena, kernel->constant_bytes);
    run->origins = TLY_NEW(arena, const TlyStorage *, kernel->param_count);
    if ((run->scratch.size && !run->scratch.begin) || !run->fixed || !run->constants || !run->origins)
        return tly_fail_memory(error);
    memcpy(run->constants, kernel->constants, kernel->constant_bytes);
    if (kernel->vendor->describe_launch) kernel->vendor->describe_launch(kernel, run->launch, run->constants);
    for (SimReg reg = 0; reg < kernel->fixed_count; reg++) fix_register(run, reg, kernel->fixed[reg]);
    for (uint32_t i = 0; i < kernel->param_count; i++)
        if (!pass_parameter(run, i, error)) return false;
    return true;
}

bool tly_sim_launch(TlySimKernel *kernel, const TlyLaunch *launch, TlySimCounts *counts, TlyError *error) {
    uint64_t programs = (uint64_t)launch->grid[0] * launch->grid[1] * launch->grid[2];
    if (!programs) return true;
    TlyArena arena = {0};
    SimRun run = {kernel, launch};
    bool succeeded = prepare(&run, programs, &arena, error) && sim_schedule(&run, programs, counts, error);
    tly_arena_free(&arena);
    return succeeded;
}
