/* Shadow memory: for each element touched, the accesses that a later one could race with.
 *
 * Memory is cut into small pages, made on first touch. A page has a plane of stamps for each kind of access, made when
 * first needed, so an array that is only stored to costs one stamp for each element. */
#pragma once

#include <stdbool.h>

#include "compiler/ir/arena.h"
#include "interp/checkers/map.h"

enum {
    SILENT = 1 << 0,      /* a store of the value that was there from the start */
    SHARED = 1 << 1,      /* several lanes stored the same value */
    NARROW = 1 << 2,      /* atomic only within its program */
    RESULT_USED = 1 << 3, /* an atomic whose result is used */
};

typedef struct {
    uint32_t program;
    uint32_t time; /* of that program; 0 if there has been no such access */
    uint32_t site; /* numbers the op */
    uint32_t lane : 24, flags : 8;
} Stamp;

/* Each kind has the latest access and, in the plane after it, an earlier one that is not ordered before that. */
typedef enum { STORED, STORED_EARLIER, LOADED, LOADED_EARLIER, UPDATED, UPDATED_EARLIER, PLANES } PlaneKind;

enum { LOG2_PAGE_BYTES = 7, PAGE_BYTES = 1 << LOG2_PAGE_BYTES };

typedef struct {
    Stamp *planes[PLANES];
    unsigned log2_cell; /* a stamp stands for this many bytes: the least that any access has told apart */
} Page;

typedef struct {
    TlyArena arena;
    Map pages;
    Page *last_page;
    uint64_t last_key;
    size_t bytes;
    Stamp spare; /* stands in for the others once memory has run out */
    bool is_exhausted;
} History;

typedef struct {
    Page *page;
    unsigned index;
} Cell;

static inline uint64_t page_key(uint64_t address) { return (address >> LOG2_PAGE_BYTES) + 1; }

/* The page of an address, with cells of at most that size. NULL if memory ran out. */
Page *tly_history_page(History *history, uint64_t address, unsigned log2_cell);
Stamp *tly_history_add_plane(History *history, Cell cell, PlaneKind kind);
void tly_history_free(History *history);

static inline Cell cell_in(Page *page, uint64_t address) {
    return (Cell){page, (unsigned)(address % PAGE_BYTES) >> page->log2_cell};
}

/* NULL if there has been no such access. */
static inline Stamp *stamp_in(Cell cell, PlaneKind kind) {
    Stamp *plane = cell.page->planes[kind];
    return plane && plane[cell.index].time ? &plane[cell.index] : NULL;
}

static inline void set_stamp(History *history, Cell cell, PlaneKind kind, Stamp stamp) {
    Stamp *plane = cell.page->planes[kind];
    *(plane ? &plane[cell.index] : tly_history_add_plane(history, cell, kind)) = stamp;
}
