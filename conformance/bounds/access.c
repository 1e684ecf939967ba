/* Loads, stores and atomics, through pointers or descriptors. */
#include <inttypes.h>
#include <stdio.h>

#include "conformance/bounds/evaluator.h"

enum { MOST_CANDIDATES = 64 }; /* addresses that a doubtful write is tried at, before a whole span is given up */
enum { IS_REPEATED = 1, REPEATS = 2 };

typedef struct {
    Evaluator *evaluator;
    const Step *step;
    Sheet *pointers, *mask; /* the mask may be NULL */
    Sheet *values;          /* what is written, or what masked-off lanes give; may be NULL for a load */
    Sheet *expected;        /* for compare and swap */
    Cursor cursor;
    size_t size;
    int own;    /* the area of the pointers' argument, or -1 */
    Area *area; /* of the last lane */
} Transfer;

static Transfer transfer_for(Evaluator *evaluator, const Step *step, TlyElem elem, int origin) {
    return (Transfer){
        evaluator, step, .size = tly_elem_size(elem),
        .cursor = {evaluator->bounds->ledger, elem, (uint32_t)evaluator->program, step->site, (uint16_t)origin},
        .own = origin == ANY_ORIGIN ? -1 : evaluator->bounds->launch.args[origin].storage};
}

static bool holds(const Area *area, uint64_t address, size_t size) {
    uint64_t offset = address - area->snapshot.address;
    return offset < area->snapshot.size && size <= area->snapshot.size - offset;
}

static Area *find_area(Transfer *transfer, uint64_t address) {
    Ledger *ledger = transfer->cursor.ledger;
    if (transfer->own >= 0)
        return holds(&ledger->areas[transfer->own], address, transfer->size) ? &ledger->areas[transfer->own] : NULL;
    if (transfer->area && holds(transfer->area, address, transfer->size)) return transfer->area;
    const TlyBoundsLaunch *launch = &transfer->evaluator->bounds->launch;
    for (uint32_t i = 0; i < ledger->area_count; i++) {
        if (!holds(&ledger->areas[i], address, transfer->size)) continue;
        uint32_t owner = 0;
        while (owner < launch->arg_count && launch->args[owner].storage != (int)i) owner++;
        transfer->cursor.owner = owner < launch->arg_count ? owner : owner + i;
        return transfer->area = &ledger->areas[i];
    }
    return NULL;
}

/* An access outside every storage is the kernel's fault, unless the subject may not make it. */
static bool tolerate_stray(Transfer *transfer, uint64_t address, size_t lane, bool writes, unsigned doubts) {
    Evaluator *evaluator = transfer->evaluator;
    if (doubts || (!writes && evaluator->numerics->has_lenient_reads)) return true;
    const TlyOp *op = transfer->step->op;
    char where[TLY_MESSAGE_SIZE / 2];
    if (transfer->own >= 0) {
        const char *name = evaluator->bounds->module->funcs->body->args[transfer->cursor.owner]->name;
        int64_t bytes = (int64_t)(address - evaluator->bounds->launch.args[transfer->cursor.owner].bits);
        snprintf(where, sizeof where, "offset %" PRId64 " of argument '%.100s' is outside its storage",
                 bytes / (int64_t)transfer->size, name ? name : "?");
    } else {
        snprintf(where, sizeof where, "address 0x%" PRIx64 " is in no array that the launch is known to use", address);
    }
    return tly_fail(&evaluator->error, TLY_ERROR_BOUNDS, op->loc,
                    "out-of-bounds %s in program (%u, %u, %u), lane %zu: %s", writes ? "write" : "load",
                    evaluator->id[0], evaluator->id[1], evaluator->id[2], lane, where);
}

static TlyBound live_at(const Transfer *transfer, size_t lane) {
    const Sheet *mask = transfer->mask;
    if (mask && !mask->is_exact) return bounds_of(mask)[lane];
    return !mask || mask->bits[lane] ? tly_integers(1, 1, 0) : tly_integers(0, 0, 0);
}

static TlyBound pointer_at(const Transfer *transfer, size_t lane) {
    const Sheet *pointers = transfer->pointers;
    if (!pointers->is_exact) return bounds_of(pointers)[lane];
    return tly_integers(((const int64_t *)pointers->bits)[lane], ((const int64_t *)pointers->bits)[lane], 0);
}

static TlyBound masked_off(const Transfer *transfer, size_t lane) {
    if (transfer->values && !tly_op_has(transfer->step->op, TLY_WRITES)) return bound_at(transfer->values, lane);
    return undefined_lane(transfer->evaluator, transfer->cursor.elem);
}

static bool read_one(Transfer *transfer, size_t lane, TlyBound *value) {
    const Evaluator *evaluator = transfer->evaluator;
    TlyBound live = live_at(transfer, lane), pointer = pointer_at(transfer, lane);
    TlyElem elem = transfer->cursor.elem;
    unsigned doubts = doubts_about(live) | doubts_about(pointer) | evaluator->doubts;
    if (!live.most) return *value = masked_off(transfer, lane), true;
    Area *area = tly_is_single(pointer) ? find_area(transfer, pointer.least) : NULL;
    *value = area && !evaluator->is_guessing
                 ? tly_ledger_read(&transfer->cursor, area, pointer.least - area->snapshot.address)
                 : tly_bound_anything(elem, doubts ? doubts : TLY_FROM_UNDEFINED);
    if (!live.least) *value = tly_bound_either(elem, *value, masked_off(transfer, lane), doubts);
    return area || tolerate_stray(transfer, pointer.least, lane, false, doubts);
}

/* The common case: known addresses, in memory that nothing has written. */
static bool copy_untouched(Transfer *transfer, Sheet *result) {
    const Sheet *mask = transfer->mask, *other = transfer->values;
    if (transfer->own < 0 || !transfer->pointers->is_exact || (mask && !mask->is_exact) ||
        (other && !other->is_exact) || transfer->evaluator->is_guessing || result->elem == TLY_I1)
        return false;
    Area *area = &transfer->cursor.ledger->areas[transfer->own];
    const uint64_t *addresses = (const uint64_t *)transfer->pointers->bits;
    size_t size = transfer->size;
    for (size_t lane = 0; lane < result->lanes; lane++) {
        uint64_t offset = addresses[lane] - area->snapshot.address;
        bool is_live = !mask || mask->bits[lane];
        if (is_live
                ? offset & (size - 1) || !holds(area, addresses[lane], size) || !tly_ledger_is_untouched(area, offset)
                : !other)
            return false;
        write_lane(result->bits, lane, size,
                   is_live ? read_lane(area->snapshot.bytes + offset, 0, size) : bits_at(other, lane));
    }
    return true;
}

static Sheet *load(Transfer *transfer) {
    Evaluator *evaluator = transfer->evaluator;
    size_t lanes = transfer->pointers->lanes;
    Sheet *result = tly_sheet_new(evaluator, transfer->cursor.elem, lanes, true);
    evaluator->reads++;
    evaluator->polls += transfer->step->op->attrs.memory.is_volatile;
    if (!result || copy_untouched(transfer, result)) return result;
    result = tly_sheet_new(evaluator, transfer->cursor.elem, lanes, false);
    for (size_t lane = 0; result && lane < lanes; lane++)
        if (!read_one(transfer, lane, &bounds_of(result)[lane])) result = NULL;
    tly_ledger_leave(&transfer->cursor);
    return tly_sheet_tightened(evaluator, result);
}

/* Which live lanes share an address with a later one, or an earlier one. NULL if none do, or on failure. */
static const uint8_t *find_repeats(Transfer *transfer) {
    size_t lanes = transfer->pointers->lanes, lane = 1;
    while (lane < lanes && pointer_at(transfer, lane - 1).least < pointer_at(transfer, lane).least) lane++;
    if (lane == lanes) return NULL;
    unsigned shift = 63 - __builtin_ctzll(lanes);
    uint8_t *repeats = tly_sheet_scratch(transfer->evaluator, lanes);
    uint32_t *table = tly_sheet_scratch(transfer->evaluator, 2 * lanes * sizeof *table); /* lanes, plus one */
    if (!repeats || !table) return NULL;
    memset(repeats, 0, lanes);
    memset(table, 0, 2 * lanes * sizeof *table);
    for (lane = 0; lane < lanes; lane++) {
        if (!live_at(transfer, lane).most) continue;
        int64_t address = pointer_at(transfer, lane).least;
        size_t slot = (uint64_t)address * 0x9e3779b97f4a7c15 >> shift;
        while (table[slot] && pointer_at(transfer, table[slot] - 1).least != address)
            slot = (slot + 1) & (2 * lanes - 1);
        if (table[slot]) repeats[table[slot] - 1] |= IS_REPEATED, repeats[lane] = REPEATS;
        table[slot] = (uint32_t)lane + 1;
    }
    return repeats;
}

static TlyRmwKind kind_of(const Transfer *transfer) {
    const TlyOp *op = transfer->step->op;
    bool updates = op->code == TLY_OP_ATOMIC_RMW || op->code == TLY_OP_DESCRIPTOR_REDUCE;
    return updates && !transfer->evaluator->is_guessing ? op->attrs.atomic.kind : TLY_RMW_XCHG;
}

static bool write_at(Transfer *transfer, uint64_t address, size_t lane, TlyBound value, unsigned doubts) {
    Area *area = find_area(transfer, address);
    if (!area) return tolerate_stray(transfer, address, lane, true, doubts);
    uint64_t offset = address - area->snapshot.address;
    TlyRmwKind kind = kind_of(transfer);
    return (kind == TLY_RMW_XCHG ? tly_ledger_write(&transfer->cursor, area, offset, value, doubts)
                                 : tly_ledger_update(&transfer->cursor, area, offset, kind, value, doubts)) ||
           tly_fail_memory(&transfer->evaluator->error);
}

static bool write_one(Transfer *transfer, size_t lane, TlyBound value, unsigned doubts) {
    TlyBound pointer = pointer_at(transfer, lane);
    if (transfer->evaluator->is_guessing) value = tly_bound_anything(transfer->cursor.elem, doubts);
    if (tly_is_single(pointer)) return write_at(transfer, pointer.least, lane, value, doubts);
    doubts |= doubts_about(pointer);
    uint64_t reach = (uint64_t)pointer.most - (uint64_t)pointer.least;
    if (reach >= MOST_CANDIDATES * transfer->size) {
        uint64_t last = (uint64_t)TLY_MAX(pointer.most, 0) + transfer->size - 1;
        tly_ledger_spoil(transfer->cursor.ledger, transfer->own, TLY_MAX(pointer.least, 0), last, doubts);
        return true;
    }
    for (uint64_t step = 0; step <= reach; step += transfer->size)
        if (!write_at(transfer, (uint64_t)pointer.least + step, lane, value, doubts)) return false;
    return true;
}

/* All the old values are read first. They are known only where one lane alone has the address. */
static Sheet *old_values(Transfer *transfer, const uint8_t *repeats) {
    Evaluator *evaluator = transfer->evaluator;
    Sheet *old = tly_sheet_new(evaluator, transfer->cursor.elem, transfer->pointers->lanes, false);
    unsigned doubts = 0;
    for (size_t lane = 0; old && lane < old->lanes; lane++)
        if (live_at(transfer, lane).most) doubts |= doubts_about(pointer_at(transfer, lane));
    for (size_t lane = 0; old && lane < old->lanes; lane++) {
        if (!read_one(transfer, lane, &bounds_of(old)[lane])) return NULL;
        if (doubts || (repeats && repeats[lane]))
            bounds_of(old)[lane] = tly_bound_anything(old->elem, doubts ? doubts : TLY_FROM_ORDER);
    }
    evaluator->reads++;
    evaluator->polls++;
    return old;
}

static bool write_lanes(Transfer *transfer, const uint8_t *repeats, const Sheet *old) {
    bool replaces = kind_of(transfer) == TLY_RMW_XCHG, is_store = !tly_op_has(transfer->step->op, TLY_READS);
    bool last_wins = transfer->evaluator->numerics->dots == TLY_DOTS_INTERPRETER && is_store;
    /* A lane that surely writes must not wipe out one that may have written the same element. */
    unsigned earlier = 0;
    for (size_t lane = 0; lane < transfer->pointers->lanes; lane++) {
        TlyBound live = live_at(transfer, lane);
        if (!live.most) continue;
        unsigned doubts = transfer->evaluator->doubts | doubts_about(live) | earlier;
        if (replaces && !last_wins && repeats && repeats[lane] & REPEATS)
            doubts |= is_store ? TLY_FROM_UNDEFINED : TLY_FROM_ORDER;
        if (transfer->expected) {
            TlyBound found = bounds_of(old)[lane], expected = bound_at(transfer->expected, lane);
            if (tly_is_single(found) && tly_is_single(expected) && found.least != expected.least) continue;
            doubts |= doubts_about(found) | doubts_about(expected);
        }
        if (!write_one(transfer, lane, bounds_of(transfer->values)[lane], doubts)) return false;
        if (replaces) earlier |= doubts_about(pointer_at(transfer, lane));
    }
    return true;
}

static bool modify(Transfer *transfer) {
    Evaluator *evaluator = transfer->evaluator;
    const TlyOp *op = transfer->step->op;
    bool reads = op->result_count && (transfer->expected || evaluator->bounds->is_used[op->results[0]->id]);
    const uint8_t *repeats = reads || kind_of(transfer) == TLY_RMW_XCHG ? find_repeats(transfer) : NULL;
    transfer->values = tly_sheet_loosened(evaluator, transfer->values);
    Sheet *old = reads && !evaluator->error.kind ? old_values(transfer, repeats) : NULL;
    bool written = !evaluator->error.kind && write_lanes(transfer, repeats, old);
    tly_ledger_leave(&transfer->cursor);
    return written && (!old || give(evaluator, transfer->step, tly_sheet_tightened(evaluator, old)));
}

static Sheet *optional_sheet(Evaluator *evaluator, const Step *step, unsigned index) {
    return step->op->operands[index] ? operand_sheet(evaluator, step, index) : NULL;
}

STEP(access) {
    const TlyOp *op = step->op;
    bool loads = op->code == TLY_OP_LOAD, compares = op->code == TLY_OP_ATOMIC_CAS;
    Sheet *pointers = operand_sheet(evaluator, step, 0);
    if (!pointers) return false;
    Transfer transfer =
        transfer_for(evaluator, step, (loads ? op->results[0] : op->operands[1])->type.elem, pointers->origin);
    transfer.pointers = pointers;
    transfer.values = optional_sheet(evaluator, step, loads || compares ? 2 : 1);
    *(compares ? &transfer.expected : &transfer.mask) = optional_sheet(evaluator, step, loads || compares ? 1 : 2);
    if (evaluator->error.kind) return false;
    return loads ? give(evaluator, step, load(&transfer)) : modify(&transfer);
}

bool tly_bounds_access_bytes(Evaluator *evaluator, const Step *step, uint64_t address, size_t size, bool writes,
                             TlyBound *value) {
    const Sheet *mark = evaluator->temporaries;
    Transfer transfer = transfer_for(evaluator, step, TLY_I8 + __builtin_ctzll(size), ANY_ORIGIN);
    transfer.pointers = tly_sheet_filled(evaluator, TLY_PTR, 1, tly_bound_of_bits(TLY_PTR, address));
    bool done = transfer.pointers &&
                (writes ? write_one(&transfer, 0, *value, evaluator->doubts) : read_one(&transfer, 0, value));
    evaluator->reads += !writes;
    tly_ledger_leave(&transfer.cursor);
    tly_sheet_release_since(evaluator, mark);
    return done;
}

bool tly_bounds_transfer(Evaluator *evaluator, const Step *step, Sheet *pointers, Sheet *mask, Sheet **values) {
    Transfer transfer = transfer_for(evaluator, step, (*values)->elem, pointers->origin);
    transfer.pointers = pointers;
    transfer.mask = mask;
    transfer.values = *values;
    return step->op->result_count ? (*values = load(&transfer)) != NULL : modify(&transfer);
}
