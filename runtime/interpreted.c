/* The interpreter, as a back end. */
#include <stdlib.h>

#include "compiler/ir/builder.h"
#include "compiler/passes/passes.h"
#include "interp/interp.h"
#include "launch/reference.h"
#include "platform/platform.h"
#include "runtime/backend.h"

typedef struct {
    TlyKernel base;
    TlyModule *inlined, *optimized;
    TlyPlanCache *inlined_plans, *optimized_plans;
    const TlyOp *first_python_op;
} Interpreted;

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

static bool prepare(Interpreted *kernel, const TlyModule *module, TlyError *error) {
    kernel->inlined = tly_module_clone(module, error);
    if (!kernel->inlined || !tly_inline(kernel->inlined, error)) return false;
    kernel->first_python_op = tly_find_python_op(kernel->inlined->funcs->body->first);
    kernel->optimized = tly_module_clone(kernel->inlined, error);
    if (!kernel->optimized || !tly_optimize(kernel->optimized, error) || !tly_verify(kernel->optimized, error))
        return false;
    kernel->inlined_plans = tly_plan_cache_create(kernel->inlined->funcs, error);
    kernel->optimized_plans = tly_plan_cache_create(kernel->optimized->funcs, error);
    return !error->kind && tly_plan_cache_prepare(kernel->optimized_plans, error);
}

static bool run(TlyKernel *base, const TlyLaunch *launch, TlyError *error) {
    Interpreted *kernel = (Interpreted *)base;
    if (!tly_has_references(&launch->host, kernel->first_python_op, error)) return false;
    bool as_written = launch->unoptimized || launch->observer;
    return tly_interpret(as_written ? kernel->inlined_plans : kernel->optimized_plans, launch, error);
}

static void destroy(TlyKernel *base) {
    Interpreted *kernel = (Interpreted *)base;
    tly_plan_cache_destroy(kernel->inlined_plans);
    tly_plan_cache_destroy(kernel->optimized_plans);
    tly_module_destroy(kernel->inlined);
    tly_module_destroy(kernel->optimized);
    free(kernel);
}

static const TlyBackend interpreter = {run, destroy};

TlyKernel *tly_kernel_create(TlyModule *module, TlyError *error) {
    if (!tly_verify(module, error)) return NULL;
    Interpreted *kernel = calloc(1, sizeof *kernel);
    FloatMode mode = tly_enter_float_mode(); /* the folder computes too */
    bool prepared = kernel && prepare(kernel, module, error);
    tly_leave_float_mode(mode);
    if (prepared) {
        const TlyFunc *func = kernel->inlined->funcs;
        kernel->base = (TlyKernel){&interpreter, func->name, func->body->arg_count};
        return &kernel->base;
    }
    tly_fail_memory(error);
    keep_location(module, error);
    if (kernel) destroy(&kernel->base);
    return NULL;
}

const TlyModule *tly_kernel_module(const TlyKernel *base, bool optimized) {
    if (base->backend != &interpreter) return NULL;
    const Interpreted *kernel = (const Interpreted *)base;
    return optimized ? kernel->optimized : kernel->inlined;
}

const char *tly_supported_isa(unsigned index) { return tly_interp_isa_name(index); }
