/* Which elements of one array were touched: by an access, by a program and by the grid. */
#pragma once

#include "interp/checkers/view.h"
#include "interp/trace/trace.h"

typedef struct {
    TlyTraceChart shape;
    Elements elements;
    uint32_t cell_count;
    uint8_t *marks;
    uint32_t *sharers, *owners;

    /* The cells of the access at hand. */
    uint8_t *fresh;
    uint32_t *touched, touched_count;

    /* The last element that was looked up, and those that follow it in memory and in its row. */
    uint64_t run_address, run_bytes, run_column;
    uint32_t run_cell; /* the first of that row */
    uint64_t lookups;
} Chart;

bool tly_chart_init(Chart *chart, const TlyTraceArray *array, TlyArena *arena);

/* Adds lanes to the access at hand. Unless `is_own`, those that point elsewhere are for other charts. */
void tly_chart_touch(Chart *chart, const TlyFootprint *footprint, const uint8_t *marks, bool is_own);
/* The access at hand, as runs. */
Piece tly_chart_store_access(Chart *chart, Heap *heap);
/* Adds that access to the grid's marks, and to a program's unless they are NULL, and forgets it. */
void tly_chart_settle(Chart *chart, uint64_t program, uint8_t *program_marks);

Piece tly_chart_store_runs(const Chart *chart, const uint8_t *marks, Heap *heap);
TlyTraceChart tly_chart_store(const Chart *chart, Heap *heap);
