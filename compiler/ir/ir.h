/* The tile IR: SSA with structured regions. A region is one block that ends in a terminator.
 * A module's arena owns everything in it, strings included. */
#pragma once

#include "compiler/ir/diag.h"
#include "compiler/ir/ops.h"

enum {
    TLY_MAX_NESTING = 200, /* regions within regions, after inlining */
    TLY_MAX_OPS = 1 << 20, /* made in one function, inlining included */
};

typedef struct TlyOp TlyOp;
typedef struct TlyBlock TlyBlock;

/* What the user promised about each axis (multiple_of, max_contiguous, max_constancy); 0 where nothing.
 * A scalar uses entry 0. A pointer's divisibility is in bytes. */
typedef struct {
    uint32_t divisibility[TLY_MAX_RANK], contiguity[TLY_MAX_RANK], constancy[TLY_MAX_RANK];
} TlyHints;

typedef struct {
    TlyType type;
    uint32_t id;           /* below its function's value_count */
    TlyOp *op;             /* what defines it, or NULL for a block's argument */
    TlyBlock *block;       /* for a block's argument */
    const char *name;      /* the first variable that held it, or NULL */
    const TlyHints *hints; /* or NULL */
} TlyValue;

struct TlyOp {
    TlyOpCode code;
    uint32_t operand_count, result_count, region_count;
    TlyValue **operands, **results;
    TlyBlock *regions[2];
    TlyAttrs attrs;
    const TlyLoc *loc; /* or NULL */
    TlyBlock *parent;
    TlyOp *previous, *next;
};

struct TlyBlock {
    uint32_t arg_count;
    TlyValue **args;
    TlyOp *first, *last;
    TlyOp *parent; /* NULL for a function's body, and until the block is given to an op */
};

typedef struct TlyFunc {
    const char *name;
    TlyBlock *body; /* its arguments are the parameters; it ends in the function's only return */
    bool noinline;
    uint32_t value_count, op_count; /* how many were ever made */
    const TlyLoc *loc;
    struct TlyFunc *next;
} TlyFunc;

/* The first function is the kernel. A descriptor among its parameters is followed by
 * the descriptor's extents (i32) and strides (i64), as parameters of their own. */
typedef struct {
    TlyArena arena;
    TlyFunc *funcs;
} TlyModule;

/* NULL when memory runs out. */
TlyModule *tly_module_create(void);
void tly_module_destroy(TlyModule *module);
TlyModule *tly_module_clone(const TlyModule *module, TlyError *error);

static inline bool tly_op_has(const TlyOp *op, unsigned traits) { return tly_ops[op->code].traits & traits; }

/* Each lane of its results depends on that lane of its operands alone. */
static inline bool tly_op_is_elementwise(const TlyOp *op) {
    return tly_op_has(op, TLY_LANEWISE) || op->attrs.elementwise;
}

/* True for the ops that only pick lanes of their operand. */
bool tly_is_view(const TlyOp *op);

/* Its READS, WRITES and EFFECT traits and those of its regions. A volatile load is an effect, and so
 * is a `while`, which may never end. */
unsigned tly_op_effects(const TlyOp *op);

/* The op after `op` in a walk of its function that visits an op before its regions. */
TlyOp *tly_op_walk_next(const TlyOp *op);

/* Links an op that is in no block before `before`, or at the end if that is NULL. */
void tly_block_insert(TlyBlock *block, TlyOp *before, TlyOp *op);
void tly_op_unlink(TlyOp *op);

/* True if the value is a constant, scalar or splat; then *bits is one lane of it. */
bool tly_value_constant(const TlyValue *value, uint64_t *bits);

/* Checks every rule of the op table, scoping, and the limits. What passes is safe to run. */
bool tly_verify(const TlyModule *module, TlyError *error);
