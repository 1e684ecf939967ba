/* Many kernels see their program id and lane only as `id * BLOCK + lane`. Several programs of such a kernel are then
 * one program with longer tiles, which pays for its instructions once. Other kernels may be stacked (stack.h). */
#pragma once

#include "compiler/ir/ir.h"

typedef struct {
    uint8_t log2_programs;  /* in one; 0 if they cannot be merged */
    uint8_t log2_lanes;     /* of each one's tiles; 0 if they are stacked */
    uint32_t most_programs; /* in a longer grid, an offset could wrap inside a merged program */
    const bool *is_stacked; /* once they are: by value id */
} Merger;

Merger tly_find_merger(const TlyFunc *func, TlyError *error);
/* A kernel whose program n does the work of programs n << log2_programs and up. */
TlyModule *tly_merge_programs(const TlyFunc *func, Merger *merger, TlyError *error);
/* Turns the program id, and a lane of an access and the type of its tile, into those that the user knows. */
void tly_unmerge_lane(const Merger *merger, const TlyOp *access, uint32_t *id, TlyType *type, size_t *lane);
