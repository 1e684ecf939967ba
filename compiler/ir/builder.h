/* Makes functions, blocks and ops. It does not check types: tly_verify does.
 *
 * Failure is sticky. Once `error` is set, by the builder or by its caller, every call returns NULL
 * without reading its arguments, so a run of calls needs one check at its end. */
#pragma once

#include "compiler/ir/ir.h"

typedef struct {
    TlyModule *module;
    TlyFunc *func;
    TlyBlock *block; /* new ops go into this block, */
    TlyOp *before;   /* before this op, or at the end if NULL */
    const TlyLoc *loc;
    TlyError *error;
} TlyBuilder;

/* Strings are copied, here and below. */
const TlyLoc *tly_build_loc(TlyBuilder *builder, TlyLoc loc);

/* Appends a function to the module, and moves the builder into its body. */
TlyFunc *tly_build_func(TlyBuilder *builder, const char *name, const TlyType *params, uint32_t count);

/* A block of the current function that belongs to no op yet. */
TlyBlock *tly_build_block(TlyBuilder *builder, const TlyType *args, uint32_t count);
TlyValue *tly_build_block_arg(TlyBuilder *builder, TlyBlock *block, TlyType type);

typedef struct {
    TlyOpCode code;
    TlyValue *const *operands;
    uint32_t operand_count;
    const TlyType *results;
    uint32_t result_count;
    TlyBlock *regions[2];
    const TlyAttrs *attrs; /* NULL for the defaults */
} TlyOpSpec;

TlyOp *tly_build_op(TlyBuilder *builder, TlyOpSpec spec);

/* An op with one result and no region: tly_build(b, TLY_OP_ADDI, type, NULL, TLY_OPERANDS(x, y)). */
TlyValue *tly_build(TlyBuilder *builder, TlyOpCode code, TlyType result, const TlyAttrs *attrs,
                    TlyValue *const *operands, uint32_t count);
#define TLY_OPERANDS(...) (TlyValue *const[]){__VA_ARGS__}, TLY_COUNT(((TlyValue *const[]){__VA_ARGS__}))

/* Bits beyond the type's width are dropped. */
TlyValue *tly_build_constant(TlyBuilder *builder, TlyType type, uint64_t bits);

void tly_build_name(TlyBuilder *builder, TlyValue *value, const char *name);

/* The value's hints, made writable; they start as a copy of those that it had. */
TlyHints *tly_build_hints(TlyBuilder *builder, TlyValue *value);

/* Copies `op`, regions and all, to the builder's position. `map` is indexed by the ids of the source
 * function: operands are looked up in it (a NULL entry leaves one as it is) and new values are entered.
 * With a `caller`, the copies' locations are marked as inlined there. Callees stay as they are. */
TlyOp *tly_build_clone(TlyBuilder *builder, const TlyOp *op, TlyValue **map, const TlyLoc *caller);
