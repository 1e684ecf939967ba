/* The order of the GPU compiler's passes, and the parameters of the kernel that it makes. */
#include <string.h>

#include "compiler/gpu/cluster.h"
#include "compiler/gpu/plan/planner.h"
#include "compiler/gpu/prefetch.h"
#include "compiler/gpu/tune.h"

enum { SCRATCH_PARAMS = 2, SPILLING_REGISTERS = 280, TENSOR_MAP_BYTES = 128 };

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
    if (!params || !arguments) return tly_fail_memory(job->error), NULL;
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
        program->shared_bytes = tly_fit_shared(&planner, shared_limit(job));
    }
    tly_share_signals(&planner);
    program->shared_bytes = tly_pad_shared(&planner, program->shared_bytes, shared_limit(job));
    program->threads = 1U << kernel->log2_threads;
    kernel->live_registers = tly_estimate_registers(&planner);
    /* Given no limit, ptxas saves registers by waiting for each load before it starts the next. */
    bool wants_all = job->target->takes_ptx && !job->options->max_registers && !channels.count &&
                     program->threads <= REGISTER_FILE / (MOST_REGISTERS + 1) &&
                     !tly_dot_registers(kernel->body, false) && tly_waits_on_many_loads(kernel->body, false);
    program->registers = wants_all ? MOST_REGISTERS : 0;
    add_last_params(kernel, program);
    return job->error->kind || (channels.count && !tly_plan_producer(planner, module, program)) ? NULL : kernel;
}

static TlyGpuKernel *plan_without_boxes(const Job *job) {
    const TlyGpuOptions *options = job->options;
    bool is_prepared = tly_prepare_and_tune(job->module, &(TlyPreparation){.fuse_floats = options->fuse_floats},
                                            job->target, options, job->error) &&
                       tly_prefetch_loads(job->module, job->target, options, job->error);
    return is_prepared ? plan(job) : NULL;
}

/* A producer loads its own indices, and nothing waits for those. */
static TlyGpuKernel *plan_with_boxes(const Job *job) {
    bool is_prepared = tly_prepare_with_boxes(job->module, job->target, job->options, job->error) &&
                       (tly_loads_descriptors(job->module->funcs) ||
                        tly_prefetch_loads(job->module, job->target, job->options, job->error));
    return is_prepared ? plan(job) : NULL;
}

/* Whether any product is a group's, and whether a loop has one whose operand the threads put in shared memory. */
typedef struct {
    bool by_groups, is_fed_by_threads;
} Products;

static void survey_products(const Block *block, bool is_repeated, Products *products) {
    for (const Step *step = block ? block->first : NULL; step; step = step->next) {
        products->by_groups |= step->product && step->product->method == BY_GROUPS;
        products->is_fed_by_threads |= is_repeated && step->kind == STEP_SHARE && step->next->kind != STEP_SEND &&
                                       step->out[0]->buffer->is_read_asynchronously;
        for (unsigned i = 0; i < 2; i++) survey_products(step->regions[i], is_repeated || is_loop(step), products);
    }
}

/* A producer takes registers, and its slots are all live at once. If a second block then finds no room, nothing hides
 * the waits of a lone group, or the threads' work on an operand. A kernel of pointers had better copy for itself. */
static bool is_crowded_by_boxes(Job job, const TlyGpuKernel *boxed, const TlyModule *given) {
    if (!boxed->producer || tly_loads_descriptors(given->funcs)) return false;
    Products products = {0};
    survey_products(boxed->body, false, &products);
    if (!products.by_groups) return true;
    bool is_one_group = boxed->log2_threads == job.target->log2_warp_size + job.target->matrix->group->log2_warps;
    if (is_one_group ? boxed->resident_blocks > 1 : !products.is_fed_by_threads) return false;
    TlyGpuProgram program = {.cluster = job.program->cluster};
    TlyError ignored = {0};
    job.program = &program;
    job.error = &ignored;
    job.module = tly_module_clone(given, &ignored);
    const TlyGpuKernel *plain = job.module ? plan_without_boxes(&job) : NULL;
    bool has_room = plain && plain->resident_blocks > 1;
    tly_module_destroy(job.module);
    tly_arena_free(&program.arena);
    return has_room;
}

static bool start_afresh(const Job *job, const TlyModule *spare) {
    TlyModule *fresh = tly_module_clone(spare, job->error), spoilt = *job->module;
    if (!fresh) return false;
    *job->module = *fresh;
    *fresh = spoilt;
    tly_module_destroy(fresh);
    return true;
}

/* Tries the copy engine first. That spoils the module, so the other way takes over the copy `spare`. */
static TlyGpuKernel *prepare_and_plan(Job job, TlyModule *spare) {
    const TlyMatrixUnit *unit = job.target->matrix;
    if (unit && unit->boxes && job.options->tensor_maps && tly_may_have_boxes(job.module, job.options)) {
        TlyGpuKernel *kernel = plan_with_boxes(&job);
        bool is_best =
            kernel && (!kernel->map_count || (kernel->resident_blocks && !is_crowded_by_boxes(job, kernel, spare)));
        if (job.error->kind || is_best) return kernel;
        if (!start_afresh(&job, spare)) return NULL;
    }
    return plan_without_boxes(&job);
}

/* False if the kernel could tell how many threads it has, or may count on the blocks that are resident with it. */
static bool may_gain_warps(const Job *job, const TlyModule *given) {
    for (const TlyOp *op = given->funcs->body->first; op; op = tly_op_walk_next(op))
        if ((op->code == TLY_OP_INLINE_ASM && strchr(op->attrs.text, '%')) ||
            (op->code == TLY_OP_EXTERN && !op->operand_count) ||
            (tly_may_synchronize(op) && op->code != TLY_OP_BARRIER))
            return false;
    return job->target->takes_ptx && job->options->tensor_maps && !job->options->max_registers &&
           job->options->num_warps << job->target->log2_warp_size <= REGISTER_FILE / (MOST_REGISTERS + 1) / 2;
}

/* Data that is sure to spill is spread over twice the warps, which a multiprocessor would otherwise get from two
 * blocks. */
static TlyGpuKernel *plan_with_enough_warps(Job job, TlyModule *spare) {
    TlyGpuOptions options = *job.options;
    job.options = &options;
    TlyGpuKernel *kernel = prepare_and_plan(job, spare);
    if (!kernel || kernel->live_registers < SPILLING_REGISTERS || !may_gain_warps(&job, spare)) return kernel;
    options.num_warps *= 2;
    return start_afresh(&job, spare) ? prepare_and_plan(job, spare) : NULL;
}

TlyGpuKernel *tly_gpu_plan(TlyModule *module, const TlyGpuTarget *target, const TlyGpuOptions *options,
                           TlyGpuProgram *program, TlyError *error) {
    program->cluster =
        tly_split_among_blocks(module, target->matrix && target->matrix->boxes ? options->num_ctas : 1, error);
    TlyModule *given = error->kind ? NULL : tly_module_clone(module, error);
    TlyGpuKernel *kernel =
        given ? plan_with_enough_warps((Job){module, given->funcs->body, target, options, program, error}, given)
              : NULL;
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
