#include "runtime/kernel.h"

#include <stdlib.h>

#include "compiler/ir/builder.h"
#include "compiler/passes/passes.h"
#include "interp/interp.h"
#include "interp/platform.h"

struct TlyKernel {
    TlyModule *inlined, *optimized;
    TlyPlanCache *inlined_plans, *optimized_plans;
};

/* Moves an error's location into a module that outlives the failed kernel. */
static void keep_location(TlyModule *module, TlyError *error) {
    const TlyLoc *frame = error->loc, **link = &error->loc;
    TlyBuilder builder = {.module = module, .error = &(TlyError){0}};
    for (; frame; frame = frame->caller) {
        TlyLoc *copy = (TlyLoc *)tly_build_loc(&builder, *frame);
        *link = copy;
        if (!copy) return;
        link = &copy->caller;
    }
}

static bool prepare(TlyKernel *kernel, const TlyModule *module, TlyError *error) {
    kernel->inlined = tly_module_clone(module, error);
    if (!kernel->inlined || !tly_inline(kernel->inlined, error)) return false;
    kernel->optimized = tly_module_clone(kernel->inlined, error);
    if (!kernel->optimized || !tly_optimize(kernel->optimized, error) || !tly_verify(kernel->optimized, error))
        return false;
    kernel->inlined_plans = tly_plan_cache_create(kernel->inlined->funcs, error);
    kernel->optimized_plans = tly_plan_cache_create(kernel->optimized->funcs, error);
    return !error->kind && tly_plan_cache_prepare(kernel->optimized_plans, error);
}

TlyKernel *tly_kernel_create(TlyModule *module, TlyError *error) {
    if (!tly_verify(module, error)) return NULL;
    TlyKernel *kernel = calloc(1, sizeof *kernel);
    FloatMode mode = tly_enter_float_mode(); /* the folder computes too */
    bool prepared = kernel && prepare(kernel, module, error);
    tly_leave_float_mode(mode);
    if (prepared) return kernel;
    tly_fail_memory(error);
    keep_location(module, error);
    tly_kernel_destroy(kernel);
    return NULL;
}

void tly_kernel_destroy(TlyKernel *kernel) {
    if (!kernel) return;
    tly_plan_cache_destroy(kernel->inlined_plans);
    tly_plan_cache_destroy(kernel->optimized_plans);
    tly_module_destroy(kernel->inlined);
    tly_module_destroy(kernel->optimized);
    free(kernel);
}

const TlyModule *tly_kernel_module(const TlyKernel *kernel, bool optimized) {
    return optimized ? kernel->optimized : kernel->inlined;
}

static bool check_launch(const TlyFunc *func, const TlyLaunch *launch, TlyError *error) {
    if (launch->arg_count != func->body->arg_count)
        return tly_fail(error, TLY_ERROR_ARGUMENT, NULL, "%s takes %u arguments, but the launch has %u", func->name,
                        func->body->arg_count, launch->arg_count);
    for (unsigned axis = 0; axis < 3; axis++)
        if (launch->grid[axis] > INT32_MAX)
            return tly_fail(error, TLY_ERROR_ARGUMENT, NULL, "axis %u of the grid is %u; the limit is 2^31 - 1", axis,
                            launch->grid[axis]);
    if (launch->grid[2] && (uint64_t)launch->grid[0] * launch->grid[1] > (uint64_t)INT64_MAX / launch->grid[2])
        return tly_fail(error, TLY_ERROR_ARGUMENT, NULL, "the grid has 2^63 programs or more");
    return true;
}

bool tly_kernel_launch(TlyKernel *kernel, const TlyLaunch *launch, TlyError *error) {
    if (!check_launch(kernel->inlined->funcs, launch, error)) return false;
    bool as_written = launch->unoptimized || launch->observer;
    return tly_interpret(as_written ? kernel->inlined_plans : kernel->optimized_plans, launch, error);
}

const char *tly_supported_isa(unsigned index) { return tly_interp_isa_name(index); }
