/* The order of the passes. */
#include "compiler/passes/passes.h"

#include <fenv.h>

#include "compiler/passes/rewrite.h"

static void drop_bindings(const TlyFunc *func) {
    for (TlyOp *op = func->body->first, *next; op; op = next) {
        next = tly_op_walk_next(op);
        if (op->code == TLY_OP_BIND) tly_op_unlink(op);
    }
}

/* The calling thread may flush subnormals or round another way; a launch never does. */
static bool fold_in_default_mode(TlyModule *module, TlyError *error) {
    fenv_t saved;
    fegetenv(&saved);
    fesetenv(FE_DFL_ENV);
    bool ok = tly_fold(module, error);
    fesetenv(&saved);
    return ok;
}

bool tly_optimize(TlyModule *module, TlyError *error) {
    drop_bindings(module->funcs);
    /* Merging makes operands equal, which folds further; hoisting brings equal ops into one block. */
    return fold_in_default_mode(module, error) && tly_merge_common(module, error) &&
           fold_in_default_mode(module, error) && tly_remove_dead(module, error) &&
           tly_hoist_invariants(module, error) && tly_merge_common(module, error);
}
