/* Cases for the ops that make tiles, move their lanes about, and combine them. */
#include "conformance/generate/matrix/matrix.h"

void tly_write_grid(Draft *d, Cell *cell) {
    if (cell->dtype != INT32) return;
    tly_draft_grid(d, 5, 3, 2);
    for (unsigned rung = 0; rung < RUNG_COUNT; rung++)
        tly_output(d, INT32, tly_rung_shape(d, rung),
                   TEXT("tl.%s(%u)", cell->code == TLY_OP_PROGRAM_ID ? "program_id" : "num_programs", rung % 3));
}

void tly_write_range(Draft *d, Cell *cell) {
    for (unsigned lanes = 0; lanes <= log2_threads(d) + 2 && cell->dtype == INT32; lanes++) {
        unsigned starts[] = {0, 3, 64, INT32_MAX - (1U << lanes)}, start = starts[lanes % TLY_COUNT(starts)];
        tly_output(d, INT32, vector_shape(lanes), TEXT("tl.arange(%u, %u)", start, start + (1U << lanes)));
    }
}

static const char *any_input(Draft *d, const Cell *cell, Shape shape) {
    return tly_input(d, cell->dtype, shape, (Fill){0});
}

static const char *permuted(Draft *d, const Cell *cell, Shape *shape) {
    Shape from = shape->rank < 2 ? matrix_shape(shape->log2_shape[0] / 2, (shape->log2_shape[0] + 1) / 2) : *shape;
    unsigned order[MAX_AXES] = {1, 0};
    if (from.rank > 2) tly_random_order(d, order, from.rank);
    *shape = from;
    for (unsigned axis = 0; axis < from.rank; axis++) shape->log2_shape[axis] = from.log2_shape[order[axis]];
    return TEXT("tl.permute(%s, %s)", any_input(d, cell, from), tly_numbers_text(d, order, from.rank));
}

/* An op on inputs of about this shape, which becomes that of the result. */
static const char *moved(Draft *d, const Cell *cell, unsigned rung, Shape *shape) {
    Shape from = *shape;
    unsigned axis = below(d, from.rank);
    switch (cell->code) {
    case TLY_OP_SPLAT:
        return TEXT("tl.full(%s, %s, tl.%s)", tly_extents_text(d, from), any_input(d, cell, (Shape){0}),
                    name_of(cell->dtype));
    case TLY_OP_UNSPLAT: return TEXT("%s.item()", any_input(d, cell, (Shape){.rank = from.rank}));
    case TLY_OP_EXPAND_DIMS:
        axis += rung % 2;
        *shape = tly_insert_axis(from, axis, 0);
        return TEXT("tl.expand_dims(%s, %u)", any_input(d, cell, from), axis);
    case TLY_OP_BROADCAST:
        shape->log2_shape[axis] += !from.log2_shape[axis];
        from.log2_shape[axis] = 0;
        return TEXT("tl.broadcast_to(%s, %s)", any_input(d, cell, from), tly_extents_text(d, *shape));
    case TLY_OP_RESHAPE: {
        /* A transposed operand is not in the order that the store wants. */
        const char *x = rung >= MATRIX_RUNG ? permuted(d, cell, &from) : any_input(d, cell, from);
        *shape = tly_random_shape(d, from.rank % 4 + 1, tly_log2_lanes(from));
        return TEXT("tl.reshape(%s, %s)", x, tly_extents_text(d, *shape));
    }
    case TLY_OP_TRANS: return permuted(d, cell, shape);
    case TLY_OP_JOIN: {
        if (rung == SCALAR_RUNG) from = (Shape){0};
        const char *x = any_input(d, cell, from);
        *shape = tly_insert_axis(from, from.rank, 1);
        return TEXT("tl.join(%s, %s)", x, any_input(d, cell, from));
    }
    default: {
        if (rung == SCALAR_RUNG) *shape = (Shape){0};
        const char *x = any_input(d, cell, tly_insert_axis(*shape, shape->rank, 1));
        const char *halves = tly_define(d, TEXT("tl.split(%s)", x))->name;
        tly_output(d, cell->dtype, *shape, TEXT("%s[0]", halves));
        return TEXT("%s[1]", halves);
    }
    }
}

void tly_write_move(Draft *d, Cell *cell) {
    for (unsigned rung = 0; rung < RUNG_COUNT; rung++) {
        Shape shape = tly_rung_tile(d, rung);
        const char *value = moved(d, cell, rung, &shape);
        tly_output(d, cell->dtype, shape, value);
    }
}

/* The order is open, so only a sum can be judged. */
void tly_write_cat(Draft *d, Cell *cell) {
    Fill fill = is_float(cell->dtype) ? (Fill){FILL_INTEGERS, -2, 2} : (Fill){0};
    for (unsigned rung = 0; rung <= VECTOR_RUNG && among(cell->dtype, BITS | FLOATS); rung++) {
        unsigned lanes = tly_log2_lanes(tly_rung_tile(d, rung));
        Shape shape = vector_shape(among(cell->dtype, HALVES) ? TLY_MIN(lanes, 6) : lanes);
        const char *x = tly_input(d, cell->dtype, shape, fill), *y = tly_input(d, cell->dtype, shape, fill);
        tly_output(d, cell->dtype, (Shape){0},
                   TEXT("tl.reduce(tl.cat(%s, %s, can_reorder=True), 0, wrapping_sum)", x, y));
    }
}

void tly_write_gather(Draft *d, Cell *cell) {
    for (unsigned rung = 0; rung < RUNG_COUNT; rung++) {
        Shape from = tly_rung_tile(d, rung), shape = from;
        unsigned axis = below(d, from.rank);
        shape.log2_shape[axis] = between(d, TLY_MAX(from.log2_shape[axis], 2) - 2, from.log2_shape[axis] + 1);
        const char *x = any_input(d, cell, from);
        const char *indices =
            tly_input(d, rung % 2 ? INT64 : INT32, shape, (Fill){FILL_INTEGERS, 0, (int)tly_extent(from, axis) - 1});
        tly_output(d, cell->dtype, shape, TEXT("tl.gather(%s, %s, %u)", x, indices, axis));
    }
}

void tly_write_histogram(Draft *d, Cell *cell) {
    static const unsigned log2_bins[RUNG_COUNT] = {0, 6, 5, 2, 7};
    for (unsigned rung = 0; rung < RUNG_COUNT && among(cell->dtype, INTEGERS); rung++) {
        Shape shape = vector_shape(tly_log2_lanes(tly_rung_tile(d, rung)));
        int bins = 1 << log2_bins[rung], beyond = rung == MATRIX_RUNG ? 2 : 0;
        const char *x = tly_input(d, cell->dtype, shape, (Fill){FILL_INTEGERS, -beyond, bins - 1 + beyond});
        const char *mask = rung % 2 ? TEXT(", %s", tly_input(d, INT1, shape, (Fill){0})) : "";
        tly_output(d, INT32, vector_shape(log2_bins[rung]), TEXT("tl.histogram(%s, %d%s)", x, bins, mask));
    }
}

/* Float sums are of small integers, so that every order gives the same bits. */
static void write_combination(Draft *d, Cell *cell, const Combination *combination) {
    DType dtype = cell->dtype, result = tly_combined_dtype(combination, dtype);
    if (!among(dtype, combination->dtypes)) return;
    bool rounds = combination->rounds && is_float(dtype);
    int limit = result == BF16 ? 2 : result == FP16 ? 15 : 1000;
    Fill fill = combination->jumps ? (Fill){FILL_INTEGERS, among(dtype, UNSIGNED) ? 0 : -50, 50}
                : rounds           ? (Fill){FILL_INTEGERS, -limit, limit}
                : is_float(dtype)  ? (Fill){FILL_SPREAD, -6, 6}
                                   : (Fill){0};
    for (unsigned rung = 0; rung < RUNG_COUNT; rung++) {
        Shape shape = tly_rung_tile(d, rung);
        unsigned first = below(d, shape.rank), count = rung == MATRIX_RUNG ? 2 : 1;
        for (unsigned axis = 0; axis < shape.rank && rounds && among(result, HALVES); axis++)
            shape.log2_shape[axis] = TLY_MIN(shape.log2_shape[axis], 7);
        bool has_edges = rung == SMALL_RUNG && !rounds && !combination->jumps;
        const char *x = tly_input(d, dtype, shape, has_edges ? edges(0) : fill);
        for (unsigned i = 0; i < count; i++) {
            unsigned axis = (first + i) % shape.rank;
            const char *value = SUBSTITUTE(combination->python, x, TEXT("%u", axis), chance(d, 40) ? "True" : "False");
            tly_output(d, result, cell->code == TLY_OP_REDUCE ? tly_remove_axis(shape, axis) : shape, value);
        }
    }
}

void tly_write_reduce(Draft *d, Cell *cell) { write_combination(d, cell, VARIANT_IN(tly_reductions)); }
void tly_write_scan(Draft *d, Cell *cell) { write_combination(d, cell, VARIANT_IN(tly_scans)); }
