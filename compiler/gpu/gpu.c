/* The order of the GPU compiler's passes, and the parameters of the kernel that it makes. */
#include "compiler/gpu/plan/planner.h"
#include "compiler/passes/prepare.h"

enum { SCRATCH_PARAMS = 2, SPARE_SHARED = 4096 };

/* `given` are the parameters as a launch has them, before descriptors gained their flags. */
static bool list_params(const TlyBlock *given, const TlyBlock *prepared, TlyGpuProgram *program, TlyError *error) {
    TlyGpuParam *param = program->params = TLY_NEW(&program->arena, TlyGpuParam, prepared->arg_count + SCRATCH_PARAMS);
    if (!param) return tly_fail_memory(error);
    for (uint32_t i = 0; i < given->arg_count; i++) {
        TlyType type = given->args[i]->type;
        if (type.rank && !type.is_descriptor)
            return tly_fail(error, TLY_ERROR_PROGRAM, NULL, "parameter %u is a tile, which a launch cannot pass", i);
        *param++ = (TlyGpuParam){TLY_PARAM_ARGUMENT, i, tly_elem_size(type.is_descriptor ? TLY_PTR : type.elem)};
        if (type.is_descriptor) *param++ = (TlyGpuParam){TLY_PARAM_DESCRIPTOR_FLAGS, i, sizeof(uint32_t)};
    }
    *param++ = (TlyGpuParam){TLY_PARAM_GLOBAL_SCRATCH, .size = sizeof(uint64_t)};
    *param++ = (TlyGpuParam){TLY_PARAM_PROFILE_SCRATCH, .size = sizeof(uint64_t)};
    program->param_count = param - program->params;
    return true;
}

TlyRegType tly_gpu_param_type(const TlyGpuKernel *kernel, uint32_t index) {
    const TlyBlock *body = kernel->func->body;
    return tly_reg_type_for(index < body->arg_count ? body->args[index]->type.elem : TLY_PTR);
}

/* Gives the bytes of shared memory that the plan needs. */
static uint32_t plan(Planner planner, uint32_t limit) {
    TlyGpuKernel *kernel = planner.kernel;
    kernel->buffers = NULL;
    if (!tly_survey_values(&planner) || !tly_choose_homes(&planner)) return 0;
    if ((kernel->body = tly_open_region(&planner, kernel->func->body, 0)))
        tly_plan_region(&planner, kernel->func->body, NULL);
    if (has_failed(&planner)) return 0;
    tly_prune_steps(kernel->body);
    uint32_t bytes = tly_allocate_shared(kernel, SPARE_SHARED, planner.error);
    return bytes <= limit ? bytes : tly_allocate_shared(kernel, 0, planner.error);
}

TlyGpuKernel *tly_gpu_plan(TlyModule *module, const TlyGpuTarget *target, const TlyGpuOptions *options,
                           TlyGpuProgram *program, TlyError *error) {
    TlyGpuKernel *kernel = TLY_NEW(&module->arena, TlyGpuKernel, 1);
    TlyModule *given = tly_module_clone(module, error);
    bool is_prepared = kernel && given &&
                       tly_prepare_for_gpu(module, &(TlyPreparation){.fuse_floats = options->fuse_floats}, error) &&
                       list_params(given->funcs->body, module->funcs->body, program, error);
    tly_module_destroy(given);
    const TlyIndexFacts *facts = is_prepared ? tly_analyze_indices(module, error) : NULL;
    if (!facts || !(program->name = tly_arena_strdup(&program->arena, module->funcs->name))) {
        tly_fail_memory(error);
        return NULL;
    }
    *kernel = (TlyGpuKernel){target, module->funcs, program, target->log2_warp_size + log2_of(options->num_warps)};
    program->threads = 1U << kernel->log2_threads;
    program->cluster = 1;

    uint32_t limit = options->shared_limit ? options->shared_limit : target->shared_limit;
    Planner planner = {&module->arena, error, kernel, target, options, facts};
    program->shared_bytes = plan(planner, limit);
    planner.is_frugal = true;
    if (program->shared_bytes > limit) program->shared_bytes = plan(planner, limit);
    if (!error->kind) tly_place_barriers(kernel, error);
    if (!error->kind && options->stages >> TLY_STAGE_TTGIR & 1)
        program->stages[TLY_STAGE_TTGIR] = tly_print_steps(kernel, &program->arena, error);
    return error->kind ? NULL : kernel;
}
