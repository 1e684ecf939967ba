/* Layouts in shared memory, which map a lane's index to a byte offset, and the instructions that can access them. */
#pragma once

#include "compiler/gpu/layout.h"
#include "compiler/gpu/matrix.h"

enum { MAX_SHARED_VECTOR = 16, MAX_SWIZZLED_ROW = 128, SWIZZLE_ALIGNMENT = 1024 };

typedef enum { BY_VECTORS, BY_MATRICES, BY_TRANSPOSED_MATRICES } SharedMethod;

/* How a thread moves its lanes to or from shared memory. */
typedef struct {
    SharedMethod method;
    LinearMap offsets; /* from the thread's index to the offset that it gives */
    LinearMap lanes;   /* from a place in the registers of one instruction to a lane */
} SharedAccess;

/* `order` lists lane bits that are best kept in one instruction, and ends with 0. It may be NULL. */
SharedAccess tly_shared_access(const Layout *layout, const LinearMap *offsets, unsigned size, bool has_matrix_moves,
                               const uint32_t *order);

/* How many turns of the banks, and instructions, a warp spends on all its lanes. */
unsigned tly_shared_cost(const TlyGpuTarget *target, const Layout *layout, const LinearMap *offsets, unsigned size,
                         bool is_store);

/* The layout that is cheapest to write as `from` and read as `to`. The bits of `outside` take no room. */
LinearMap tly_swizzle_between(const TlyGpuTarget *target, const Layout *from, const Layout *to, unsigned size,
                              uint32_t outside);

/* One in which `to` reads the lanes of `run` as a vector, unless `otherwise` costs no more. */
LinearMap tly_swizzle_for_runs(const TlyGpuTarget *target, const Layout *from, const Layout *to, unsigned size,
                               uint32_t run, const LinearMap *otherwise);

/* Panels of rows of `row_bytes`, which run along the bits of `along`. The bits of `across` number a panel's rows. */
LinearMap tly_panels(unsigned bits, uint32_t along, uint32_t across, unsigned size, uint32_t row_bytes);
/* What matrix units and copy engines take: the same, with the 16-byte pieces of each row permuted by its number. */
LinearMap tly_swizzled_rows(unsigned bits, uint32_t along, uint32_t across, unsigned size, uint32_t row_bytes);

static inline bool has_matrix_moves(const TlyGpuTarget *target, bool is_store) {
    return target->matrix &&
           (is_store ? target->matrix->store_matrices != NULL : target->matrix->load_matrices != NULL);
}
