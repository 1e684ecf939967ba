/* Walks the op table, and has the writer of each op's form make a case for every dtype and variant. */
#include "conformance/generate/matrix/matrix.h"

#include <stdio.h>

enum { LOG2_PAIRS = 10, MAX_WARPS = 32 }; /* 2^10 lanes hold every pair of edge values */

/* A form that is missing here has no cases, which a test notices. */
static Writer *const writers[] = {
    [TLY_FORM_INT_UNARY] = tly_write_arithmetic,
    [TLY_FORM_INT_BINARY] = tly_write_arithmetic,
    [TLY_FORM_FLOAT_UNARY] = tly_write_arithmetic,
    [TLY_FORM_FLOAT_BINARY] = tly_write_arithmetic,
    [TLY_FORM_FLOAT_TERNARY] = tly_write_arithmetic,
    [TLY_FORM_CLAMP] = tly_write_clamp,
    [TLY_FORM_COMPARE] = tly_write_compare,
    [TLY_FORM_SELECT] = tly_write_select,
    [TLY_FORM_CAST] = tly_write_cast,
    [TLY_FORM_ADDPTR] = tly_write_addptr,
    [TLY_FORM_EXTERN] = tly_write_extern,
    [TLY_FORM_INLINE_ASM] = tly_write_inline_asm,
    [TLY_FORM_CONSTANT] = tly_write_constant,
    [TLY_FORM_POISON] = tly_write_poison,
    [TLY_FORM_GRID] = tly_write_grid,
    [TLY_FORM_MAKE_RANGE] = tly_write_range,
    [TLY_FORM_SPLAT] = tly_write_move,
    [TLY_FORM_UNSPLAT] = tly_write_move,
    [TLY_FORM_EXPAND_DIMS] = tly_write_move,
    [TLY_FORM_BROADCAST] = tly_write_move,
    [TLY_FORM_RESHAPE] = tly_write_move,
    [TLY_FORM_TRANS] = tly_write_move,
    [TLY_FORM_JOIN] = tly_write_move,
    [TLY_FORM_SPLIT] = tly_write_move,
    [TLY_FORM_CAT] = tly_write_cat,
    [TLY_FORM_GATHER] = tly_write_gather,
    [TLY_FORM_HISTOGRAM] = tly_write_histogram,
    [TLY_FORM_DOT] = tly_write_dot,
    [TLY_FORM_DOT_SCALED] = tly_write_dot_scaled,
    [TLY_FORM_REDUCE] = tly_write_reduce,
    [TLY_FORM_SCAN] = tly_write_scan,
    [TLY_FORM_MAP] = tly_write_map,
    [TLY_FORM_LOAD] = tly_write_load,
    [TLY_FORM_STORE] = tly_write_store,
    [TLY_FORM_ATOMIC_RMW] = tly_write_atomic,
    [TLY_FORM_ATOMIC_CAS] = tly_write_cas,
    [TLY_FORM_MAKE_DESCRIPTOR] = tly_write_descriptor,
    [TLY_FORM_DESCRIPTOR_LOAD] = tly_write_descriptor,
    [TLY_FORM_DESCRIPTOR_STORE] = tly_write_descriptor,
    [TLY_FORM_DESCRIPTOR_GATHER] = tly_write_descriptor_rows,
    [TLY_FORM_DESCRIPTOR_SCATTER] = tly_write_descriptor_rows,
    [TLY_FORM_BARRIER] = tly_write_barrier,
    [TLY_FORM_PRINT] = tly_write_statement,
    [TLY_FORM_ASSERT] = tly_write_statement,
    [TLY_FORM_ASSUME] = tly_write_statement,
    [TLY_FORM_BIND] = tly_write_statement,
    [TLY_FORM_IF] = tly_write_statement,
    [TLY_FORM_FOR] = tly_write_statement,
    [TLY_FORM_WHILE] = tly_write_statement,
    [TLY_FORM_CALL] = tly_write_statement,
    [TLY_FORM_YIELD] = tly_write_statement,
};

Shape tly_rung_shape(Draft *d, unsigned rung) {
    unsigned threads = log2_threads(d), rank = between(d, 1, 2), lanes = below(d, LOG2_WARP);
    switch (rung) {
    case SCALAR_RUNG: return (Shape){0};
    case SMALL_RUNG: return tly_random_shape(d, rank, lanes);
    case VECTOR_RUNG: return vector_shape(threads + 2);
    case MATRIX_RUNG: return tly_random_shape(d, 2, threads + 1);
    default: return tly_random_shape(d, rank + 2, threads - lanes % 2);
    }
}

Shape tly_rung_tile(Draft *d, unsigned rung) { return rung == SCALAR_RUNG ? vector_shape(0) : tly_rung_shape(d, rung); }

const char *tly_input(Draft *d, DType dtype, Shape shape, Fill fill) {
    return tly_define(d, TEXT("tl.load(%s)", tly_plain_pointers(d, dtype, shape, d->slot, fill)))->name;
}

void tly_output(Draft *d, DType dtype, Shape shape, const char *value) {
    tly_add_effect(d, TEXT("tl.store(%s, %s)", tly_plain_pointers(d, dtype, shape, d->slot, (Fill){0}), value));
}

/* From names, so that a new op or dtype leaves the other cases as they are. */
static uint64_t seed_of(const Cell *cell, unsigned log2_warps) {
    uint64_t seed = cell->variant * 8 + log2_warps;
    const char *names[] = {tly_ops[cell->code].name, name_of(cell->dtype)};
    for (unsigned i = 0; i < TLY_COUNT(names); i++)
        for (const char *letter = names[i]; *letter; letter++) {
            uint64_t state = seed + (unsigned char)*letter;
            seed = next_random(&state);
        }
    return seed;
}

/* Leaves item->source NULL if the cell is empty. */
static bool write_case(Draft *d, Cell *cell, TlyCase *item, TlyError *error) {
    TlyArena text = {0};
    tly_draft_restart(d, &text, seed_of(cell, d->log2_warps));
    tly_draft_grid(d, 1U << TLY_MAX(1, LOG2_PAIRS - (int)log2_threads(d) - 2), 1, 1);
    cell->label = NULL;
    TlyForm form = tly_ops[cell->code].form;
    if (form < TLY_COUNT(writers) && writers[form]) writers[form](d, cell);
    (void)snprintf(item->name, sizeof item->name, "%s-%s%s%s-w%u", tly_ops[cell->code].name, name_of(cell->dtype),
                   cell->label ? "-" : "", cell->label ? cell->label : "", 1U << d->log2_warps);
    bool written = !d->param_count || tly_draft_render(d, item, error);
    tly_arena_free(&text);
    return written;
}

bool tly_matrix_cases(const char *target, unsigned warps, bool (*take)(void *context, TlyCase *item), void *context,
                      TlyError *error) {
    if (__builtin_popcount(warps) != 1 || warps > MAX_WARPS)
        return tly_fail(error, TLY_ERROR_ARGUMENT, NULL, "the number of warps must be a power of two up to %d, not %u",
                        MAX_WARPS, warps);
    TlyArena arena = {0};
    Draft *d = tly_draft_create(&arena, target, error);
    bool going = d;
    if (d) d->log2_warps = (unsigned)__builtin_ctz(warps);
    for (TlyOpCode code = 0; going && code < TLY_OP_COUNT; code++)
        for (DType dtype = 0; going && dtype < DTYPE_COUNT; dtype++)
            for (Cell cell = {code, dtype, 0, among(dtype, d->dtypes)}; going && cell.variant < cell.variant_count;
                 cell.variant++) {
                TlyCase item = {0};
                going = write_case(d, &cell, &item, error) && (!item.source || take(context, &item));
            }
    tly_arena_free(&arena);
    return going;
}
