#include "conformance/bounds/ledger.h"

#include <stdlib.h>

#include "interp/tile.h"
#include "platform/platform.h"

static size_t page_count(const Area *area) { return (area->snapshot.size + PAGE_BYTES - 1) >> LOG2_PAGE; }
static TlyElem integer_of(unsigned log2_size) { return TLY_I8 + log2_size; }

Ledger *tly_ledger_create(const TlySnapshot *storages, uint32_t count, bool has_one_program) {
    Ledger *ledger = calloc(1, sizeof *ledger + count * sizeof(Area));
    if (!ledger) return NULL;
    ledger->has_one_program = has_one_program;
    for (TlyElem elem = 0; elem < TLY_ELEM_COUNT; elem++) ledger->formats[elem] = tly_format(elem);
    for (; ledger->area_count < count; ledger->area_count++) {
        Area *area = &ledger->areas[ledger->area_count];
        area->snapshot = storages[ledger->area_count];
        if ((area->slots = calloc(page_count(area) + 1, sizeof(PageSlot)))) continue;
        tly_ledger_destroy(ledger);
        return NULL;
    }
    return ledger;
}

static void free_page(Page *page) {
    if (page) free(page->sums);
    free(page);
}

void tly_ledger_destroy(Ledger *ledger) {
    for (uint32_t i = 0; ledger && i < ledger->area_count; i++) {
        for (size_t page = 0; page < page_count(&ledger->areas[i]); page++)
            free_page(ledger->areas[i].slots[page].page);
        free(ledger->areas[i].slots);
    }
    free(ledger);
}

bool tly_ledger_is_stale(const Ledger *ledger) {
    for (const Area *area = ledger->areas; area < ledger->areas + ledger->area_count; area++) {
        bool has_grown = area->spoiling.begin != area->spoiled.begin || area->spoiling.end != area->spoiled.end;
        for (const PageSlot *slot = area->slots; slot < area->slots + page_count(area); slot++)
            if (slot->was_read && (has_grown || (slot->has_new_claims && !ledger->has_one_program))) return true;
    }
    return false;
}

void tly_ledger_begin_pass(Ledger *ledger) {
    ledger->pass++;
    for (Area *area = ledger->areas; area < ledger->areas + ledger->area_count; area++) {
        area->spoiled = area->spoiling;
        for (PageSlot *slot = area->slots; slot < area->slots + page_count(area); slot++) slot->has_new_claims = false;
    }
}

static void lock(atomic_bool *is_locked) {
    enum { SPINS_BEFORE_YIELDING = 256 };
    for (unsigned spins = 0; atomic_exchange_explicit(is_locked, true, memory_order_acquire); spins++)
        if (spins > SPINS_BEFORE_YIELDING) tly_yield_processor();
}

static void unlock(atomic_bool *is_locked) { atomic_store_explicit(is_locked, false, memory_order_release); }

void tly_ledger_spoil(Ledger *ledger, int area, uint64_t first, uint64_t last, unsigned doubts) {
    lock(&ledger->is_locked);
    for (uint32_t i = area < 0 ? 0 : area; i < (area < 0 ? ledger->area_count : (uint32_t)area + 1); i++) {
        TlySnapshot storage = ledger->areas[i].snapshot;
        if (!storage.size || last < storage.address || first > storage.address + (storage.size - 1)) continue;
        Span *span = &ledger->areas[i].spoiling;
        uint64_t begin = TLY_MAX(first, storage.address) - storage.address;
        span->begin = span->doubts ? TLY_MIN(span->begin, begin) : begin;
        span->end = TLY_MAX(span->end, TLY_MIN(last - storage.address, storage.size - 1) + 1);
        span->doubts |= doubts & TLY_DOUBTS ? doubts & TLY_DOUBTS : TLY_FROM_CLOSE_CALL;
    }
    unlock(&ledger->is_locked);
}

void tly_ledger_leave(Cursor *cursor) {
    if (cursor->held) unlock(&cursor->held->is_locked);
    cursor->held = NULL;
}

static Page *enter(Cursor *cursor, Area *area, uint64_t offset) {
    PageSlot *slot = &area->slots[offset >> LOG2_PAGE];
    if (slot != cursor->held) {
        tly_ledger_leave(cursor);
        lock(&(cursor->held = slot)->is_locked);
    }
    return atomic_load_explicit(&slot->page, memory_order_relaxed);
}

TlyBound tly_ledger_cell(const Ledger *ledger, const Page *page, size_t index) {
    const Cell *cell = &page->cells[index];
    if (cell->is_shared && cell->kinds & (cell->kinds - 1)) return tly_bound_anything(cell->elem, TLY_FROM_ORDER);
    if (cell->is_summing) return tly_sum_total(&ledger->formats[cell->elem], &page->sums[index], cell->elem == TLY_F32);
    return tly_integers(cell->least, cell->most, cell->flags);
}

static void set_cell(Cell *cell, TlyElem elem, TlyBound value) {
    cell->least = value.least;
    cell->most = value.most;
    cell->flags = tly_is_single(value) ? 0 : value.flags & ~TLY_FUSES;
    cell->elem = elem;
    cell->is_summing = false;
}

/* Some of a value's bytes, as an integer. */
static TlyBound piece_of(TlyElem elem, TlyBound value, size_t first_byte, TlyElem piece) {
    if (!tly_is_single(value)) return tly_bound_anything(piece, value.flags);
    return tly_bound_of_bits(piece, tly_bound_end(elem, value, false) >> 8 * first_byte);
}

/* Locks the page, and makes it have cells no larger than the element's size and alignment. */
static Page *enter_to_write(Cursor *cursor, Area *area, uint64_t offset, size_t size) {
    Page *old = enter(cursor, area, offset);
    unsigned log2_cell = __builtin_ctzll(offset | size);
    if (old && old->log2_cell <= log2_cell) return old;
    size_t count = PAGE_BYTES >> log2_cell;
    Page *page = calloc(1, sizeof *page + count * sizeof(Cell));
    if (!page) return NULL;
    page->log2_cell = log2_cell;
    for (size_t i = 0; old && i < count; i++) {
        size_t index = i << log2_cell >> old->log2_cell, first_byte = (i << log2_cell) - (index << old->log2_cell);
        Cell *cell = &page->cells[i];
        *cell = old->cells[index];
        TlyElem piece = integer_of(log2_cell);
        if (cell->pass)
            set_cell(cell, piece, piece_of(cell->elem, tly_ledger_cell(cursor->ledger, old, index), first_byte, piece));
    }
    free_page(old);
    atomic_store_explicit(&cursor->held->page, page, memory_order_relaxed);
    return page;
}

static TlyBound initial(const Area *area, uint64_t offset, TlyElem elem) {
    return tly_bound_of_bits(elem, read_lane(area->snapshot.bytes + offset, 0, tly_elem_size(elem)));
}

static size_t index_in(const Page *page, uint64_t offset) { return offset % PAGE_BYTES >> page->log2_cell; }

/* What the cell at `offset` holds so far, as a type of its size. */
static TlyBound present(const Cursor *cursor, const Area *area, const Page *page, uint64_t offset, TlyElem elem) {
    size_t index = index_in(page, offset);
    if (page->cells[index].pass != cursor->ledger->pass) return initial(area, offset, elem);
    return tly_bound_reinterpret(page->cells[index].elem, elem, tly_ledger_cell(cursor->ledger, page, index));
}

static bool is_anothers(const Cursor *cursor, const Cell *cell) {
    return cell->is_shared || (cell->is_claimed && cell->program != cursor->program);
}

static TlyBound read_by_bytes(Cursor *cursor, Area *area, uint64_t offset) {
    uint64_t bits = 0;
    for (size_t i = 0; i < tly_elem_size(cursor->elem); i++) {
        const Page *page = tly_ledger_is_untouched(area, offset + i) ? NULL : enter(cursor, area, offset + i);
        TlyBound byte = initial(area, offset + i, TLY_I8);
        const Cell *cell = page ? &page->cells[index_in(page, offset + i)] : NULL;
        if (cell && is_anothers(cursor, cell)) return tly_bound_anything(cursor->elem, TLY_FROM_ORDER);
        if (cell && cell->pass == cursor->ledger->pass)
            byte = piece_of(cell->elem, tly_ledger_cell(cursor->ledger, page, cell - page->cells),
                            (offset + i) & bit_run(0, page->log2_cell), TLY_I8);
        if (!tly_is_single(byte)) return tly_bound_anything(cursor->elem, byte.flags);
        bits |= (uint64_t)(uint8_t)byte.least << 8 * i;
    }
    return tly_bound_of_bits(cursor->elem, bits);
}

TlyBound tly_ledger_read(Cursor *cursor, Area *area, uint64_t offset) {
    size_t size = tly_elem_size(cursor->elem);
    bool is_untouched = tly_ledger_is_untouched(area, offset);
    if (offset < area->spoiled.end && offset + size > area->spoiled.begin)
        return tly_bound_anything(cursor->elem, area->spoiled.doubts);
    if (offset & (size - 1)) return read_by_bytes(cursor, area, offset);
    const Page *page = is_untouched ? NULL : enter(cursor, area, offset);
    if (!page) return initial(area, offset, cursor->elem);
    if (size != 1U << page->log2_cell) return read_by_bytes(cursor, area, offset);
    if (is_anothers(cursor, &page->cells[index_in(page, offset)]))
        return tly_bound_anything(cursor->elem, TLY_FROM_ORDER);
    return present(cursor, area, page, offset, cursor->elem);
}

/* Returns the kinds of write that the cell has had in this pass. */
static unsigned claim(Cursor *cursor, Cell *cell) {
    bool is_contested = cell->is_claimed && !cell->is_shared && cell->program != cursor->program;
    if (is_contested || !cell->is_claimed) cursor->held->has_new_claims = true;
    if (!cell->is_claimed) cell->program = cursor->program;
    cell->is_claimed = true;
    cell->is_shared |= is_contested;
    cell->site = cursor->site;
    cell->owner = cursor->owner;
    return cell->pass == cursor->ledger->pass ? cell->kinds : 0;
}

static void write_cell(Cursor *cursor, Area *area, Page *page, uint64_t offset, TlyElem elem, TlyBound value,
                       unsigned doubts) {
    Cell *cell = &page->cells[index_in(page, offset)];
    unsigned kinds = claim(cursor, cell);
    if (kinds && cell->is_shared) doubts |= TLY_FROM_ORDER;
    if (doubts) value = tly_bound_either(elem, present(cursor, area, page, offset, elem), value, doubts);
    set_cell(cell, elem, value);
    cell->kinds = kinds | 1U << TLY_RMW_XCHG;
    cell->pass = cursor->ledger->pass;
}

bool tly_ledger_write(Cursor *cursor, Area *area, uint64_t offset, TlyBound value, unsigned doubts) {
    size_t size = tly_elem_size(cursor->elem);
    for (size_t done = 0; done < size;) {
        Page *page = enter_to_write(cursor, area, offset + done, done ? done & -done : size);
        if (!page) return false;
        bool is_whole = size == 1U << page->log2_cell;
        TlyElem elem = is_whole ? cursor->elem : integer_of(page->log2_cell);
        write_cell(cursor, area, page, offset + done, elem,
                   is_whole ? value : piece_of(cursor->elem, value, done, elem), doubts);
        done += 1U << page->log2_cell;
    }
    return true;
}

static TlyBound combine(const Ledger *ledger, TlyRmwKind kind, TlyElem elem, TlyBound old, TlyBound value) {
    static const TlyOpCode codes[] = {
        [TLY_RMW_ADD] = TLY_OP_ADDI,   [TLY_RMW_AND] = TLY_OP_ANDI,  [TLY_RMW_OR] = TLY_OP_ORI,
        [TLY_RMW_XOR] = TLY_OP_XORI,   [TLY_RMW_MIN] = TLY_OP_MINSI, [TLY_RMW_MAX] = TLY_OP_MAXSI,
        [TLY_RMW_UMIN] = TLY_OP_MINUI, [TLY_RMW_UMAX] = TLY_OP_MAXUI};
    if (!tly_elem_is_float(elem)) return tly_integer_op(&(TlyLaneOp){codes[kind], elem, elem}, old, value);
    if (kind == TLY_RMW_ADD) return tly_real_add(&ledger->formats[elem], old, value);
    return tly_real_extreme(kind == TLY_RMW_MIN ? TLY_OP_MINNUMF : TLY_OP_MAXNUMF, old, value);
}

bool tly_ledger_update(Cursor *cursor, Area *area, uint64_t offset, TlyRmwKind kind, TlyBound value, unsigned doubts) {
    TlyElem elem = cursor->elem;
    Page *page = enter_to_write(cursor, area, offset, tly_elem_size(elem));
    if (!page) return false;
    value.flags &= ~TLY_FUSES;
    bool sums = kind == TLY_RMW_ADD && tly_elem_is_float(elem);
    if (tly_elem_size(elem) != 1U << page->log2_cell) {
        TlyBound result = sums ? tly_bound_anything(elem, TLY_FROM_ORDER)
                               : combine(cursor->ledger, kind, elem, tly_ledger_read(cursor, area, offset), value);
        return tly_ledger_write(cursor, area, offset, result, doubts);
    }
    size_t index = index_in(page, offset);
    Cell *cell = &page->cells[index];
    unsigned kinds = claim(cursor, cell);
    if (sums) {
        const TlyFormat *format = &cursor->ledger->formats[elem];
        if (!page->sums && !(page->sums = malloc((PAGE_BYTES >> page->log2_cell) * sizeof(TlySum)))) return false;
        if (!kinds || !cell->is_summing || cell->elem != elem) {
            TlyBound start = present(cursor, area, page, offset, elem);
            page->sums[index] = TLY_EMPTY_SUM;
            tly_sum_add(format, &page->sums[index], start);
        }
        tly_sum_add(format, &page->sums[index],
                    doubts ? tly_bound_either(elem, value, tly_reals(-0.0, -0.0, 0), doubts) : value);
        cell->is_summing = true;
        cell->elem = elem;
    } else {
        TlyBound old = present(cursor, area, page, offset, elem),
                 result = combine(cursor->ledger, kind, elem, old, value);
        set_cell(cell, elem, doubts ? tly_bound_either(elem, old, result, doubts) : result);
    }
    cell->kinds = kinds | 1U << kind;
    cell->pass = cursor->ledger->pass;
    return true;
}
