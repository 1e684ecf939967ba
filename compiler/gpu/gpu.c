/* The order of the GPU compiler's passes, and the parameters of the kernel that it makes. */
#include "compiler/gpu/cluster.h"
#include "compiler/gpu/plan/planner.h"
#include "compiler/gpu/prefetch.h"
#include "compiler/passes/prepare.h"

enum { SCRATCH_PARAMS = 2, SPARE_SHARED = 4096, TENSOR_MAP_BYTES = 128 };

typedef struct {
    TlyModule *module;
    const TlyBlock *given; /* its parameters as a launch has them, before descriptors gained their flags */
    const TlyGpuTarget *target;
    const TlyGpuOptions *options;
    TlyGpuProgram *program;
    TlyError *error;
} Job;

/* Also gives the argument of each parameter. */
static const uint32_t *list_params(const Job *job) {
    const TlyBlock *prepared = job->module->funcs->body;
    TlyGpuProgram *program = job->program;
    TlyGpuParam *params = program->params =
        TLY_NEW(&program->arena, TlyGpuParam, prepared->arg_count + MAX_BOXES + SCRATCH_PARAMS);
    uint32_t *arguments = TLY_NEW(&job->module->arena, uint32_t, prepared->arg_count), count = 0;
    if (!params || !arguments) tly_fail_memory(job->error);
    for (uint32_t i = 0; i < job->given->arg_count && !job->error->kind; i++) {
        TlyType type = job->given->args[i]->type;
        if (type.rank && !type.is_descriptor)
            tly_fail(job->error, TLY_ERROR_PROGRAM, NULL, "parameter %u is a tile, which a launch cannot pass", i);
        bool has_flags = type.is_descriptor && !prepared->args[count]->type.is_descriptor;
        arguments[count] = i;
        params[count++] = (TlyGpuParam){TLY_PARAM_ARGUMENT, i, tly_elem_size(type.is_descriptor ? TLY_PTR : type.elem)};
        if (has_flags) params[count++] = (TlyGpuParam){TLY_PARAM_DESCRIPTOR_FLAGS, i, sizeof(uint32_t)};
    }
    program->param_count = count;
    return job->error->kind ? NULL : arguments;
}

static void add_last_params(const TlyGpuKernel *kernel, TlyGpuProgram *program) {
    for (uint32_t i = 0; i < kernel->map_count; i++)
        program->params[program->param_count++] =
            (TlyGpuParam){TLY_PARAM_TENSOR_MAP, .size = TENSOR_MAP_BYTES, .map = kernel->maps[i]};
    program->params[program->param_count++] = (TlyGpuParam){TLY_PARAM_GLOBAL_SCRATCH, .size = sizeof(uint64_t)};
    program->params[program->param_count++] = (TlyGpuParam){TLY_PARAM_PROFILE_SCRATCH, .size = sizeof(uint64_t)};
}

TlyRegType tly_gpu_param_type(const TlyGpuKernel *kernel, uint32_t index) {
    const TlyBlock *body = kernel->func->body;
    bool is_scalar = index < body->arg_count && !body->args[index]->type.is_descriptor;
    return tly_reg_type_for(is_scalar ? body->args[index]->type.elem : TLY_PTR);
}

static uint32_t shared_limit(const Job *job) {
    return job->options->shared_limit ? job->options->shared_limit : job->target->shared_limit;
}

/* Plans a prepared module, with ever more thrift until it fits. NULL need not be an error: see tly_plan_producer. */
static TlyGpuKernel *plan(const Job *job) {
    TlyModule *module = job->module;
    TlyGpuProgram *program = job->program;
    TlyGpuKernel *kernel = TLY_NEW(&module->arena, TlyGpuKernel, 1);
    if (!kernel) tly_fail_memory(job->error);
    const uint32_t *arguments = list_params(job);
    const TlyIndexFacts *facts = arguments ? tly_analyze_indices(module, job->error) : NULL;
    if (!kernel || !facts) return NULL;
    Planner planner = {0};
    Channels channels = {0};
    program->shared_bytes = UINT32_MAX;
    for (Thrift thrift = SPEND_FREELY; thrift < THRIFT_COUNT && program->shared_bytes > shared_limit(job); thrift++) {
        *kernel = (TlyGpuKernel){job->target, module->funcs, program,
                                 job->target->log2_warp_size + log2_of(job->options->num_warps)};
        channels = (Channels){0};
        planner =
            (Planner){&module->arena, job->error, kernel,           job->target,           job->options,
                      module->funcs,  facts,      .thrift = thrift, .channels = &channels, .arguments = arguments};
        if (!(kernel->body = tly_plan_function(&planner))) return NULL;
        tly_time_channels(&planner, kernel->body);
        if (channels.count) tly_overlap_products(&planner, kernel->body);
        program->shared_bytes = tly_allocate_shared(kernel, SPARE_SHARED, job->error);
        if (program->shared_bytes > shared_limit(job))
            program->shared_bytes = tly_allocate_shared(kernel, 0, job->error);
    }
    program->threads = 1U << kernel->log2_threads;
    program->registers = 0;
    add_last_params(kernel, program);
    return job->error->kind || (channels.count && !tly_plan_producer(planner, module, program)) ? NULL : kernel;
}

/* Tries the copy engine first. That spoils the module, so the other way takes over the copy `spare`. */
static TlyGpuKernel *prepare_and_plan(Job job, TlyModule *spare) {
    const TlyMatrixUnit *unit = job.target->matrix;
    if (unit && unit->boxes && job.options->tensor_maps && tly_may_have_boxes(job.module, job.options)) {
        TlyGpuKernel *kernel = tly_prepare_with_boxes(job.module, job.options, job.error) ? plan(&job) : NULL;
        if (job.error->kind || (kernel && (job.program->shared_bytes <= shared_limit(&job) || !kernel->map_count)))
            return kernel;
        TlyModule *fresh = tly_module_clone(spare, job.error), spoilt = *job.module;
        if (!fresh) return NULL;
        *job.module = *fresh;
        *fresh = spoilt;
        tly_module_destroy(fresh);
    }
    bool is_prepared =
        tly_prepare_for_gpu(job.module, &(TlyPreparation){.fuse_floats = job.options->fuse_floats}, job.error) &&
        (has_copies(job.target) || tly_prefetch_loads(job.module, job.options->num_stages,
                                                      job.options->num_warps << job.target->log2_warp_size, job.error));
    return is_prepared ? plan(&job) : NULL;
}

TlyGpuKernel *tly_gpu_plan(TlyModule *module, const TlyGpuTarget *target, const TlyGpuOptions *options,
                           TlyGpuProgram *program, TlyError *error) {
    program->cluster =
        tly_split_among_blocks(module, target->matrix && target->matrix->boxes ? options->num_ctas : 1, error);
    TlyModule *given = error->kind ? NULL : tly_module_clone(module, error);
    TlyGpuKernel *kernel =
        given ? prepare_and_plan((Job){module, given->funcs->body, target, options, program, error}, given) : NULL;
    tly_module_destroy(given);
    if (!kernel || !(program->name = tly_arena_strdup(&program->arena, module->funcs->name))) {
        tly_fail_memory(error);
        return NULL;
    }
    tly_place_barriers(kernel, error);
    if (!error->kind && options->stages >> TLY_STAGE_TTGIR & 1)
        program->stages[TLY_STAGE_TTGIR] = tly_print_steps(kernel, &program->arena, error);
    return error->kind ? NULL : kernel;
}
