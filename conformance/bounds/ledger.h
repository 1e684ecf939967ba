/* The bounds of what a launch writes, kept beside storages that never change.
 *
 * A program sees those storages and its own writes. What another program writes, it may see or not, so such an element
 * reads as anything. Programs therefore never wait, and run on any thread in any order. Who writes what is learnt in
 * one pass over the grid and used in the next, until a pass learns nothing that a read depends on. */
#pragma once

#include <stdatomic.h>

#include "conformance/bounds/bounds.h"

enum { LOG2_PAGE = 12, PAGE_BYTES = 1 << LOG2_PAGE };

typedef struct {
    int64_t least, most; /* with `flags`, its bound; or else see `is_summing` */
    uint32_t program;    /* its first writer */
    uint16_t site, owner;
    uint16_t kinds; /* bit per TlyRmwKind that it has had in this pass; a store is an exchange */
    uint8_t flags, elem;
    uint8_t pass; /* the last in which it was written */
    bool is_claimed, is_shared, is_summing;
} Cell;

/* Its cells are as small as the smallest write to it. */
typedef struct {
    unsigned log2_cell;
    TlySum *sums; /* for atomic sums of floats, one for each cell; or NULL */
    Cell cells[];
} Page;

typedef struct {
    _Atomic(Page *) page; /* NULL until something is written */
    atomic_bool is_locked, was_read;
    bool has_new_claims;
} PageSlot;

/* Bytes that a write to an unknown address may have changed. */
typedef struct {
    uint64_t begin, end;
    unsigned doubts;
} Span;

typedef struct {
    TlySnapshot snapshot;
    PageSlot *slots;
    Span spoiled, spoiling; /* before this pass; with it */
} Area;

typedef struct {
    uint32_t area_count;
    uint8_t pass; /* from 1 */
    bool has_one_program;
    TlyFormat formats[TLY_ELEM_COUNT];
    atomic_bool is_locked; /* guards `spoiling` */
    Area areas[];
} Ledger;

/* NULL when memory runs out. */
Ledger *tly_ledger_create(const TlySnapshot *storages, uint32_t count, bool has_one_program);
void tly_ledger_destroy(Ledger *ledger);

/* True if the pass that has ended learnt something that one of its reads depends on. */
bool tly_ledger_is_stale(const Ledger *ledger);
void tly_ledger_begin_pass(Ledger *ledger);

/* Addresses from `first` to `last` may change in any way. An `area` of -1 is each that has some of them. */
void tly_ledger_spoil(Ledger *ledger, int area, uint64_t first, uint64_t last, unsigned doubts);

/* One op's way through the pages. It keeps the last one locked until tly_ledger_leave. */
typedef struct {
    Ledger *ledger;
    TlyElem elem;
    uint32_t program;
    uint16_t site, owner;
    PageSlot *held;
} Cursor;

/* These take an element that lies inside its area. The writers return false when memory runs out. */
TlyBound tly_ledger_read(Cursor *cursor, Area *area, uint64_t offset);
/* With `doubts`, the write may not happen. */
bool tly_ledger_write(Cursor *cursor, Area *area, uint64_t offset, TlyBound value, unsigned doubts);
bool tly_ledger_update(Cursor *cursor, Area *area, uint64_t offset, TlyRmwKind kind, TlyBound value, unsigned doubts);
void tly_ledger_leave(Cursor *cursor);

/* Notes a read, and says whether the storage's own bytes answer it. */
static inline bool tly_ledger_is_untouched(Area *area, uint64_t offset) {
    PageSlot *slot = &area->slots[offset >> LOG2_PAGE];
    if (!atomic_load_explicit(&slot->was_read, memory_order_relaxed)) atomic_store(&slot->was_read, true);
    return !atomic_load_explicit(&slot->page, memory_order_relaxed) && !area->spoiled.doubts;
}

/* The bound of a cell that was written in this pass. */
TlyBound tly_ledger_cell(const Ledger *ledger, const Page *page, size_t index);
