/* A large array is binned, so a chart's size does not depend on its array's. */
#include "interp/trace/chart.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_CELLS = 1 << 14, MAX_SIDE = 256, LEAST_COLUMNS = 16, LEAST_SPARE_ROWS = 8, NO_CELL = -1 };

static uint64_t cells_along(uint64_t extent, uint32_t shift) { return extent ? ((extent - 1) >> shift) + 1 : 0; }

/* A vector is wrapped into rows, about four times as long as they are many. */
static TlyTraceChart shape_for(const TlyView *view) {
    uint64_t count = 1, columns = TLY_MAX(view->shape[view->rank - 1], 1);
    for (uint32_t axis = 0; axis < view->rank; axis++) count *= (uint64_t)view->shape[axis];
    if (view->rank == 1)
        for (columns = LEAST_COLUMNS; columns < count / columns * 4;) columns *= 2;
    TlyTraceChart shape = {columns};
    for (uint64_t rows = (count + columns - 1) / columns;;) {
        uint64_t height = cells_along(rows, shape.row_shift), width = cells_along(columns, shape.column_shift);
        if (TLY_MAX(height, width) <= MAX_SIDE && height * width <= MAX_CELLS) {
            shape.width = (uint32_t)width;
            shape.height = (uint32_t)(height + TLY_MAX(height / 2, LEAST_SPARE_ROWS));
            return shape;
        }
        *(height > width ? &shape.row_shift : &shape.column_shift) += 1;
    }
}

bool tly_chart_init(Chart *chart, const TlyTraceArray *array, TlyArena *arena) {
    *chart = (Chart){shape_for(&array->view)};
    uint32_t count = chart->cell_count = chart->shape.width * chart->shape.height;
    return tly_elements_init(&chart->elements, &array->view, &array->place, arena) &&
           (chart->marks = TLY_NEW(arena, uint8_t, count)) && (chart->fresh = TLY_NEW(arena, uint8_t, count)) &&
           (chart->sharers = TLY_NEW(arena, uint32_t, count)) && (chart->owners = TLY_NEW(arena, uint32_t, count)) &&
           (chart->touched = TLY_NEW(arena, uint32_t, count));
}

/* Only the first index may be out of range. */
static bool find_run(Chart *chart, uint64_t address) {
    const TlyView *view = chart->elements.view;
    const TlyTraceChart *shape = &chart->shape;
    uint64_t capacity = ((uint64_t)shape->height << shape->row_shift) * shape->columns, index = 0;
    int64_t indices[TLY_MAX_VIEW_RANK];
    memset(indices, 0, view->rank * sizeof *indices);
    chart->lookups++;
    uint64_t rest = (uint64_t)tly_elements_locate(&chart->elements, address, indices);
    for (uint32_t axis = 0; axis < view->rank; axis++) {
        uint64_t extent = axis ? (uint64_t)view->shape[axis] : capacity;
        if ((uint64_t)indices[axis] >= extent || __builtin_mul_overflow(index, extent, &index)) return false;
        index += (uint64_t)indices[axis];
    }
    if (rest >= view->item_size || index >= capacity) return false;
    chart->run_address = address - rest;
    chart->run_column = index % shape->columns;
    chart->run_cell = (uint32_t)(index / shape->columns >> shape->row_shift) * shape->width;
    bool is_dense = view->strides[view->rank - 1] == view->item_size;
    chart->run_bytes = view->item_size * (is_dense ? shape->columns - chart->run_column : 1);
    return true;
}

static int32_t cell_at(Chart *chart, uint64_t address) {
    if (address - chart->run_address >= chart->run_bytes && !find_run(chart, address)) return NO_CELL;
    uint64_t column =
        chart->run_column + ((address - chart->run_address) >> __builtin_ctz(chart->elements.view->item_size));
    return (int32_t)(chart->run_cell + (column >> chart->shape.column_shift));
}

void tly_chart_touch(Chart *chart, const TlyFootprint *footprint, const uint8_t *marks, bool is_own) {
    size_t item_size = chart->elements.view->item_size;
    for (size_t lane = 0; lane < footprint->lanes; lane++) {
        uint64_t address = footprint->addresses[lane];
        if (!is_own && !holds(chart->elements.hull, address, 1)) continue;
        for (size_t part = 0; part < footprint->size; part += item_size) {
            int32_t cell = cell_at(chart, address + part);
            if (cell == NO_CELL) {
                chart->shape.elsewhere += is_own && marks[lane] != TLY_MARK_MASKED;
                break;
            }
            if (!chart->fresh[cell]) chart->touched[chart->touched_count++] = (uint32_t)cell;
            chart->fresh[cell] |= marks[lane];
        }
    }
}

/* `cells` are in ascending order; NULL stands for all of them. */
static Piece store_runs(const uint32_t *cells, uint32_t count, const uint8_t *marks, Heap *heap) {
    Bytes runs = {0};
    TlyTraceRun run = {0};
    for (uint32_t i = 0; i < count; i++) {
        uint32_t cell = cells ? cells[i] : i;
        if (cell != run.first + run.count || marks[cell] != run.marks) {
            if (run.marks) tly_bytes_append(&runs, &run, sizeof run);
            run = (TlyTraceRun){(uint16_t)cell, 0, marks[cell]};
        }
        run.count++;
    }
    if (run.marks) tly_bytes_append(&runs, &run, sizeof run);
    heap->bytes.has_failed |= runs.has_failed;
    Piece piece = tly_heap_add(heap, runs.data, runs.size);
    free(runs.data);
    return piece;
}

static int ascending(const void *a, const void *b) { return (int)(*(const uint32_t *)a - *(const uint32_t *)b); }

Piece tly_chart_store_access(Chart *chart, Heap *heap) {
    qsort(chart->touched, chart->touched_count, sizeof *chart->touched, ascending);
    return store_runs(chart->touched, chart->touched_count, chart->fresh, heap);
}

Piece tly_chart_store_runs(const Chart *chart, const uint8_t *marks, Heap *heap) {
    return store_runs(NULL, chart->cell_count, marks, heap);
}

void tly_chart_settle(Chart *chart, uint64_t program, uint8_t *program_marks) {
    for (uint32_t i = 0; i < chart->touched_count; i++) {
        uint32_t cell = chart->touched[i];
        uint8_t marks = chart->fresh[cell];
        chart->fresh[cell] = 0;
        chart->marks[cell] |= marks;
        if (program_marks) program_marks[cell] |= marks;
        if (marks == TLY_MARK_MASKED) continue;
        chart->sharers[cell] += !chart->sharers[cell] || chart->owners[cell] != (uint32_t)program;
        chart->owners[cell] = (uint32_t)program;
    }
    chart->touched_count = 0;
}

TlyTraceChart tly_chart_store(const Chart *chart, Heap *heap) {
    TlyTraceChart stored = chart->shape;
    stored.marks = tly_heap_add(heap, chart->marks, chart->cell_count);
    stored.sharers = tly_heap_add(heap, chart->sharers, chart->cell_count * sizeof *chart->sharers);
    stored.owners = tly_heap_add(heap, chart->owners, chart->cell_count * sizeof *chart->owners);
    return stored;
}
