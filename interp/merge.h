/* Several programs can run as one, which pays for its instructions once. A flat kernel, which sees its program id and
 * lane only as `id * BLOCK + lane`, just gets longer tiles. Other kernels may be stacked (stack.h). */
#pragma once

#include "compiler/passes/roots.h"
#include "interp/stack.h"
#include "launch/launch.h"

enum { LOG2_MERGED_LANES = 12 }; /* of a flat kernel: longer tiles would leave the L1 cache */

typedef struct {
    Heights heights;
    uint8_t log2_lanes;     /* of a flat kernel's tiles; 0 for any other */
    uint32_t most_programs; /* in a longer grid, an offset could wrap inside a merged program */
    Roots read, written;
    bool shows_order; /* of its programs, even if no two arguments overlap */
    /* Once they are merged: */
    uint8_t log2_programs;  /* in one */
    const bool *is_stacked; /* by value id, or NULL */
} Merger;

Merger tly_find_merger(const TlyFunc *func, TlyError *error);
/* True if merged programs are sure to do just what they would one after another. */
bool tly_hides_order(const Merger *merger, const TlyLaunch *launch);
/* A kernel whose program n does the work of programs n << log2_programs and up. */
TlyModule *tly_merge_programs(const TlyFunc *func, Merger *merger, TlyError *error);
/* Turns the program id, and a lane of an access and the type of its tile, into those that the user knows. */
void tly_unmerge_lane(const Merger *merger, const TlyOp *access, uint32_t *id, TlyType *type, size_t *lane);
