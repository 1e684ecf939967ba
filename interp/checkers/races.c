/* Two accesses of one element race if they are of different programs, neither is ordered before the other, and the
 * order would matter. Within a program, a lane may read what another has written only across a barrier.
 *
 * A store that changes nothing races with no load, and an atomic that changes nothing is a poll: it races with
 * nothing at all. */
#include "interp/checkers/checkers.h"
#include "interp/handlers.h"

typedef struct {
    Moment *moment;
    History *history;
    const char *values; /* that a store writes, or that an atomic found */
    size_t size;
    Stamp stamp;     /* of the lane in hand */
    uint64_t offset; /* of the cell in hand, within that lane's element */
    Cell cell;
    bool is_poll;
} Visit;

static const TlyOp *op_of(const Visit *visit, const Stamp *stamp) {
    return visit->moment->sanitizer->sites[stamp->site]->op;
}

static NumberText value_at(const Visit *visit, const void *lanes, size_t lane) {
    return tly_number_text(tly_main_type(visit->moment->op).elem, read_lane(lanes, lane, visit->size));
}

static void note_other_side(const Visit *visit, TlyFinding *finding, const Stamp *other) {
    const TlyOp *op = op_of(visit, other);
    TlyNote *note = tly_note(finding, op, "the other side is this %s", tly_access_noun(op));
    tly_note_program(visit->moment, note, other->program, op, other->lane);
}

static void report_race(const Visit *visit, TlyFindingKind kind, const Stamp *other) {
    Moment *moment = visit->moment;
    const TlyOp *op = moment->op, *other_op = op_of(visit, other), *weak = moment->sanitizer->survey.weak_atomic;
    TlyFinding *finding = tly_finding_begin(moment, kind, op, other_op);
    if (!finding) return;
    size_t lane = visit->stamp.lane;
    TlyNote *note =
        verb_of(op) == STORES && verb_of(other_op) == STORES
            ? tly_note(finding, op,
                       "this store writes %s where another program has written %s, and nothing orders the two",
                       value_at(visit, visit->values, lane).text,
                       value_at(visit, memory_at(moment->footprint.addresses[lane]), 0).text)
            : tly_note(finding, op, "this %s and another program's %s touch one element, and nothing orders the two",
                       tly_access_noun(op), tly_access_noun(other_op));
    tly_note_here(moment, note, lane);
    note_other_side(visit, finding, other);
    if (moment->sanitizer->plain_flag)
        tly_note(finding, moment->sanitizer->plain_flag,
                 "another program polls what this store sets, but only an atomic would order the accesses before it");
    if (weak && weak->attrs.atomic.scope == TLY_SCOPE_CTA)
        tly_note(finding, weak, "this atomic has scope=\"cta\", so it holds only within its own program");
    else if (weak)
        tly_note(finding, weak, "this atomic has sem=\"relaxed\", so it orders no other access");
    tly_finding_publish(moment, finding);
}

static void report_collision(const Visit *visit, const Stamp *other) {
    Moment *moment = visit->moment;
    TlyFinding *finding = tly_finding_begin(moment, TLY_FOUND_WRITE_WRITE_RACE, moment->op, NULL);
    if (!finding) return;
    finding->fix = "Mask all but one of those lanes, or combine them with an atomic such as tl.atomic_add.";
    TlyNote *note = tly_note(finding, moment->op, "two lanes of this store write %s and %s to one element",
                             value_at(visit, visit->values, visit->stamp.lane).text,
                             value_at(visit, visit->values, other->lane).text);
    tly_note_here(moment, note, visit->stamp.lane);
    note_other_side(visit, finding, other);
    tly_finding_publish(moment, finding);
}

/* `written` is of this program. */
static void check_barrier(const Visit *visit, const Stamp *written) {
    Moment *moment = visit->moment;
    if (written->time <= moment->running->barrier_time || written->lane == visit->stamp.lane) return;
    const TlyOp *op = moment->op;
    TlyFinding *finding = tly_finding_begin(moment, TLY_FOUND_MISSING_BARRIER, op, op_of(visit, written));
    if (!finding) return;
    TlyNote *note =
        tly_note(finding, op, "this %s reads what another lane of its program wrote, with no barrier between",
                 tly_access_noun(op));
    tly_note_here(moment, note, visit->stamp.lane);
    note_other_side(visit, finding, written);
    tly_finding_publish(moment, finding);
}

static inline bool races(const Visit *visit, const Stamp *other) { return other && !is_ordered(visit->moment, other); }
static inline bool is_own(const Visit *visit, const Stamp *other) {
    return other && other->program == visit->stamp.program;
}

static inline void check_planes(const Visit *visit, PlaneKind latest, TlyFindingKind kind) {
    for (unsigned plane = latest; plane <= latest + 1U; plane++)
        if (races(visit, stamp_in(visit->cell, plane))) report_race(visit, kind, stamp_in(visit->cell, plane));
}

/* A program that has seen the result of the latest atomic there knows that the others came before. */
static inline void check_atomics(const Visit *visit, TlyFindingKind kind) {
    const Stamp *latest = stamp_in(visit->cell, UPDATED);
    if (latest && !(is_own(visit, latest) && latest->flags & RESULT_USED)) check_planes(visit, UPDATED, kind);
}

static inline void remember(Visit *visit, PlaneKind plane, Stamp stamp) {
    const Stamp *latest = stamp_in(visit->cell, plane), *earlier = stamp_in(visit->cell, plane + 1);
    if (races(visit, latest) && !races(visit, earlier)) set_stamp(visit->history, visit->cell, plane + 1, *latest);
    set_stamp(visit->history, visit->cell, plane, stamp);
}

static inline void forget(Visit *visit, PlaneKind first, PlaneKind last) {
    for (unsigned plane = first; plane <= last; plane++)
        if (visit->cell.page->planes[plane]) visit->cell.page->planes[plane][visit->cell.index].time = 0;
}

static inline void visit_poll(Visit *visit) {
    const Stamp *stored = stamp_in(visit->cell, STORED);
    if (races(visit, stored)) visit->moment->sanitizer->plain_flag = op_of(visit, stored);
}

static inline void visit_load(Visit *visit) {
    const Stamp *stored = stamp_in(visit->cell, STORED), *twin = stamp_in(visit->cell, STORED_EARLIER),
                *updated = stamp_in(visit->cell, UPDATED), *last = updated ? updated : stored;
    if (is_own(visit, last) && !(last->flags & (SILENT | SHARED))) check_barrier(visit, last);
    if (visit->is_poll) {
        visit_poll(visit);
        return;
    }
    /* Two programs stored the same value, so it is enough to come after either. */
    if (races(visit, stored) && !(stored->flags & SILENT) && (!twin || races(visit, twin)))
        report_race(visit, TLY_FOUND_READ_WRITE_RACE, stored);
    check_atomics(visit, TLY_FOUND_READ_WRITE_RACE);
    remember(visit, LOADED, visit->stamp);
}

static inline uint64_t cell_of_lane(const Visit *visit, size_t lane) {
    return read_lane(visit->values + lane * visit->size + visit->offset, 0, (size_t)1 << visit->cell.page->log2_cell);
}

static inline void visit_store(Visit *visit, uint64_t address) {
    Stamp stamp = visit->stamp, *stored = stamp_in(visit->cell, STORED);
    uint64_t value = cell_of_lane(visit, stamp.lane);
    if (is_own(visit, stored) && stored->time == stamp.time && stored->site == stamp.site && stamp.time < UINT32_MAX) {
        if (cell_of_lane(visit, stored->lane) != value) report_collision(visit, stored);
        stored->flags |= SHARED;
        return;
    }
    check_atomics(visit, TLY_FOUND_WRITE_WRITE_RACE);
    if (value != read_lane(memory_at(address), 0, (size_t)1 << visit->cell.page->log2_cell)) {
        check_planes(visit, STORED, TLY_FOUND_WRITE_WRITE_RACE);
        check_planes(visit, LOADED, TLY_FOUND_READ_WRITE_RACE);
        forget(visit, STORED_EARLIER, UPDATED_EARLIER);
        set_stamp(visit->history, visit->cell, STORED, stamp);
        return;
    }
    if (!stamp_in(visit->cell, UPDATED)) stamp.flags = stored ? stored->flags & SILENT : SILENT;
    /* Once the value is visible to every lane, storing it again hides it from none. */
    bool was_visible = stored && (is_own(visit, stored) ? stored->time <= visit->moment->running->barrier_time
                                                        : !races(visit, stored));
    if (was_visible) stamp.flags |= SHARED;
    forget(visit, UPDATED, UPDATED_EARLIER);
    remember(visit, STORED, stamp);
}

static inline void visit_atomic(Visit *visit) {
    const Stamp *stored = stamp_in(visit->cell, STORED), *updated = stamp_in(visit->cell, UPDATED);
    if (is_own(visit, stored)) check_barrier(visit, stored);
    check_planes(visit, STORED, TLY_FOUND_WRITE_WRITE_RACE);
    check_planes(visit, LOADED, TLY_FOUND_READ_WRITE_RACE);
    if (updated && (updated->flags | visit->stamp.flags) & NARROW)
        check_planes(visit, UPDATED, TLY_FOUND_WRITE_WRITE_RACE);
    remember(visit, UPDATED, visit->stamp);
}

static inline bool visit_element(Visit *visit, Verb verb, uint64_t address) {
    History *history = visit->history;
    unsigned log2_cell = __builtin_ctzll(address | visit->size);
    for (visit->offset = 0; visit->offset < visit->size;) {
        uint64_t at = address + visit->offset;
        Page *page = history->last_page;
        if (page_key(at) != history->last_key || page->log2_cell > log2_cell)
            if (!(page = tly_history_page(history, at, log2_cell))) return false;
        visit->cell = cell_in(page, at);
        if (verb == LOADS)
            visit_load(visit);
        else if (verb == STORES)
            visit_store(visit, at);
        else if (visit->is_poll)
            visit_poll(visit);
        else
            visit_atomic(visit);
        visit->offset += 1U << page->log2_cell;
    }
    return true;
}

void tly_check_races(Moment *moment) {
    TlySanitizer *sanitizer = moment->sanitizer;
    const TlyOp *op = moment->op;
    if (!has_role(&sanitizer->survey, origin_of(moment), WRITTEN)) return;
    const TlyFootprint *footprint = tly_footprint(moment);
    const Site *site = tly_site_of(sanitizer, op);
    if (!footprint->addresses || !site) return;
    Verb verb = verb_of(op);
    Visit visit = {moment, &sanitizer->history, .size = footprint->size,
                   .stamp = {moment->running->index, moment->running->time, site->number},
                   .is_poll = tly_is_poll(&sanitizer->survey, op)};
    const TlyValue *values = verb == STORES                        ? tly_value_operand(op)
                             : verb == UPDATES && op->result_count ? op->results[0]
                                                                   : NULL;
    if (values && !(visit.values = tly_program_lanes(moment->program, values))) return;
    if (verb == UPDATES && values)
        visit.stamp.flags = (op->attrs.atomic.scope == TLY_SCOPE_CTA ? NARROW : 0) |
                            (sanitizer->survey.is_used[values->id] ? RESULT_USED : 0);
    for (size_t lane = 0; lane < footprint->lanes; lane++) {
        if (!is_live(footprint, lane)) continue;
        if (verb == UPDATES) visit.is_poll = !tly_atomic_changed(moment, visit.values, lane);
        visit.stamp.lane = lane;
        if (!visit_element(&visit, verb, footprint->addresses[lane])) return;
    }
}
