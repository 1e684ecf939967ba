/* The reference of a tly.python_op is the host's to run: the core knows such an op only by its name. */
#pragma once

#include "launch/launch.h"

struct TlyReferenceCall {
    const TlyOp *op;
    /* Every lane of each, in order. Without them, the call only checks that the host defines the op with these types.
     */
    const void *const *operands;
    void *const *results;
    double ulps, atol; /* the host fills in how far a GPU may be from the reference */
};

static inline bool tly_run_reference(const TlyHost *host, TlyReferenceCall *call, TlyError *error) {
    if (host->run_reference) return host->run_reference(host->context, call, error);
    return tly_fail(error, TLY_ERROR_PROGRAM, call->op->loc,
                    "the op %.200s is not defined here: its reference is a Python function", call->op->attrs.text);
}

/* The first one from `op` on in its function, or NULL. */
static inline const TlyOp *tly_find_python_op(const TlyOp *op) {
    while (op && op->code != TLY_OP_PYTHON) op = tly_op_walk_next(op);
    return op;
}

/* Checks the Python ops from `first` on, so that a launch fails for want of one before it has written anything. */
static inline bool tly_has_references(const TlyHost *host, const TlyOp *first, TlyError *error) {
    for (const TlyOp *op = first; op; op = tly_find_python_op(tly_op_walk_next(op)))
        if (!tly_run_reference(host, &(TlyReferenceCall){op}, error)) return false;
    return true;
}
