/* Finds pages, and splits their cells when an access is finer than those before it. */
#include "interp/checkers/history.h"

static void *allocate(History *history, size_t bytes) {
    void *memory = tly_arena_alloc(&history->arena, bytes, 1);
    history->is_exhausted |= !memory;
    history->bytes += bytes;
    return memory;
}

static Stamp *new_plane(History *history, unsigned log2_cell) {
    return allocate(history, (PAGE_BYTES >> log2_cell) * sizeof(Stamp));
}

static bool refine(History *history, Page *page, unsigned log2_cell) {
    Page finer = {.log2_cell = log2_cell};
    for (unsigned kind = 0; kind < PLANES; kind++) {
        if (!page->planes[kind]) continue;
        if (!(finer.planes[kind] = new_plane(history, log2_cell))) return false;
        for (unsigned i = 0; i < (unsigned)PAGE_BYTES >> log2_cell; i++)
            finer.planes[kind][i] = page->planes[kind][i >> (page->log2_cell - log2_cell)];
    }
    *page = finer;
    return true;
}

Page *tly_history_page(History *history, uint64_t address, unsigned log2_cell) {
    void **place = tly_map_place(&history->pages, page_key(address), 0);
    history->is_exhausted |= !place;
    if (place && !*place && (*place = allocate(history, sizeof(Page)))) ((Page *)*place)->log2_cell = log2_cell;
    Page *page = place ? *place : NULL;
    if (!page || (page->log2_cell > log2_cell && !refine(history, page, log2_cell))) return NULL;
    history->last_key = page_key(address);
    return history->last_page = page;
}

Stamp *tly_history_add_plane(History *history, Cell cell, PlaneKind kind) {
    Stamp *plane = cell.page->planes[kind] = new_plane(history, cell.page->log2_cell);
    return plane ? &plane[cell.index] : &history->spare;
}

void tly_history_free(History *history) {
    tly_arena_free(&history->arena);
    tly_map_free(&history->pages);
}
