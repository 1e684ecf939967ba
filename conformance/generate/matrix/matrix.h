/* One cell of the matrix, and the writers that turn a cell into a kernel. There is a writer for each form of op. */
#pragma once

#include "conformance/generate/vocabulary.h"

typedef struct {
    TlyOpCode code;
    DType dtype;
    unsigned variant;
    unsigned variant_count; /* a writer that has several says so, at every call */
    const char *label;      /* of the variant, or NULL */
} Cell;

/* A writer that adds no parameter leaves its cell empty. */
typedef void Writer(Draft *d, Cell *cell);

Writer tly_write_arithmetic, tly_write_clamp, tly_write_compare, tly_write_select, tly_write_cast, tly_write_extern,
    tly_write_inline_asm, tly_write_constant, tly_write_poison, tly_write_map;
Writer tly_write_grid, tly_write_range, tly_write_move, tly_write_cat, tly_write_gather, tly_write_histogram,
    tly_write_reduce, tly_write_scan;
Writer tly_write_addptr, tly_write_load, tly_write_store, tly_write_atomic, tly_write_cas, tly_write_descriptor,
    tly_write_descriptor_rows, tly_write_barrier;
Writer tly_write_dot, tly_write_dot_scaled, tly_write_statement;

/* The shapes that one kernel tries an op on: a scalar, part of a warp, a vector with four lanes in each thread,
 * a matrix, and three or four axes. */
enum { SCALAR_RUNG, SMALL_RUNG, VECTOR_RUNG, MATRIX_RUNG, DEEP_RUNG, RUNG_COUNT };
Shape tly_rung_shape(Draft *d, unsigned rung);
/* The same, with a tile of one lane for the scalar. */
Shape tly_rung_tile(Draft *d, unsigned rung);

/* A variable with a tile from a new array, and a store to one. Each program has its own. */
const char *tly_input(Draft *d, DType dtype, Shape shape, Fill fill);
void tly_output(Draft *d, DType dtype, Shape shape, const char *value);

/* Operands 0 and 1 of a large enough tile go through every pair of edge values. */
static inline Fill edges(unsigned operand) {
    int period = operand == 0 ? 0 : operand == 1 ? EDGE_COUNT : 3;
    return (Fill){FILL_EDGES, period, period};
}

/* The cell's row in a table of variants, which have a `name`. */
#define VARIANT_IN(table) \
    (cell->variant_count = TLY_COUNT(table), cell->label = (table)[cell->variant].name, &(table)[cell->variant])
