/* Rewrites that prepare inlined, optimized IR for a GPU. Unlike those of passes.h, they may change a result
 * within its op's accuracy class. */
#pragma once

#include "compiler/ir/ir.h"

/* The i32 that follows an expanded descriptor parameter. */
enum { TLY_DESCRIPTOR_PADS_WITH_NAN = 1, TLY_DESCRIPTOR_ROUNDS_TO_TF32 = 2 };

typedef struct {
    bool fuse_floats; /* a product that is added or subtracted becomes an fma */
    /* Asked of each descriptor, a parameter or a make_descriptor's result, whose only uses are as the descriptor of
     * an access. True leaves it and its accesses as they are, but for being copied by unrolling. May be NULL. */
    bool (*keeps_descriptor)(void *context, const TlyValue *descriptor);
    void *context;
} TlyPreparation;

/* Afterwards, the IR is verified and optimized, and:
 *  - there is no cat or dot_scaled, and no dot of precision tf32x3, bf16x3 or bf16x6;
 *  - dot(a, b, 0) + c is dot(a, b, c), unless max_imprecise_acc forbids it;
 *  - descriptors that were not kept are pointers and masks, with all that is known of their alignment as hints.
 *    Such a parameter is a pointer, followed by a new i32 of flags, and then by its extents and strides;
 *  - a `for` carries no tile of integers or pointers that only gains a splat each time round (bar hints): it carries
 * the scalar sum, and adds that to the initial tile;
 *  - a `for` whose bounds are at most 4 steps apart has constant bounds, or is its body, inside an `if`;
 *  - loops are unrolled by their unroll_factor;
 *  - hints that `assume` implies are in place. */
bool tly_prepare_for_gpu(TlyModule *module, const TlyPreparation *preparation, TlyError *error);
