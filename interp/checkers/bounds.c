/* Every live lane must be aligned, and hit an element of some argument that shares its pointer's storage. */
#include <inttypes.h>

#include "interp/checkers/checkers.h"

enum { DESCRIPTOR_ALIGNMENT = 16 };

static Interval intersect(Interval a, Interval b) { return (Interval){TLY_MAX(a.low, b.low), TLY_MIN(a.high, b.high)}; }

/* Elements with no gaps around an address, of the pointer's own argument if they can be. */
static Interval run_around(const Moment *moment, int origin, uint64_t address, size_t size) {
    const TlySanitizer *sanitizer = moment->sanitizer;
    /* A pointer made from an integer may be meant for any array, of which only the storage is known. */
    bool has_no_view = origin < 0 ? sanitizer->survey.makes_pointers : sanitizer->launch->args[origin].unknown_storage;
    if (has_no_view) return (Interval){0, UINT64_MAX};
    Interval run = origin < 0 ? (Interval){0} : tly_elements_run(&sanitizer->elements[origin], address);
    for (uint32_t i = 0; !holds(run, address, size) && i < sanitizer->launch->arg_count; i++)
        run = tly_elements_run(&sanitizer->elements[i], address);
    return run;
}

/* A stray lane whose address was already spoiled is only a symptom. True if its cause is reported instead. */
static bool blame_cause(Moment *moment, size_t lane) {
    Taint taint = tly_address_taint(moment, lane);
    Gravity gravity = gravity_of(taint);
    if (gravity == CLEAN || gravity == NON_FINITE || gravity == MISHINTED) return false;
    return tly_report_cause(moment, taint, lane, "an address") && gravity != SUSPECT;
}

static const char *fix_for_storage(const Moment *moment, int origin) {
    if (origin < 0)
        return "Mask the lanes past the end. If the pointer comes from a table, its array must still be alive, and on "
               "the host: only arguments are copied from a GPU.";
    const TlyView *view = moment->sanitizer->elements[origin].view;
    for (uint32_t axis = 0; axis < view->rank; axis++)
        if (view->shape[axis] > 1 && !view->strides[axis])
            return "This tensor is expanded, so it stores fewer elements than its shape says. Index with its own "
                   "strides, or pass it .contiguous().";
    return NULL;
}

/* True if the finding is wanted. */
static bool report_stray(Moment *moment, size_t lane, bool left_storage) {
    const TlyOp *op = moment->op;
    if (blame_cause(moment, lane)) return true;
    TlyFindingKind kind = (left_storage ? TLY_FOUND_OUT_OF_BOUNDS_LOAD : TLY_FOUND_OUT_OF_VIEW_LOAD) + verb_of(op);
    TlyFinding *finding = tly_finding_begin(moment, kind, op, NULL);
    if (finding) {
        int origin = origin_of(moment);
        const char *where = !left_storage ? "is inside the tensor's storage, but hits no element of any argument"
                            : origin < 0  ? "is in no live array"
                                          : "is outside the tensor's storage";
        const char *fix = left_storage ? fix_for_storage(moment, origin) : NULL;
        if (fix) finding->fix = fix;
        tly_note_here(moment, tly_note(finding, op, "this %s %s", tly_access_noun(op), where), lane);
        tly_finding_publish(moment, finding);
    }
    return tly_finding_is_wanted(moment, kind, op, NULL);
}

static void report_misaligned(Moment *moment, size_t lane) {
    const TlyOp *op = moment->op;
    const TlyFootprint *footprint = tly_footprint(moment);
    TlyFinding *finding = tly_finding_begin(moment, TLY_FOUND_MISALIGNED_ACCESS, op, NULL);
    if (!finding) return;
    tly_note_here(moment,
                  tly_note(finding, op, "this %s of %zu-byte elements is at an address that is %" PRIu64 " modulo %zu",
                           tly_access_noun(op), footprint->size, footprint->addresses[lane] % footprint->size,
                           footprint->size),
                  lane);
    tly_finding_publish(moment, finding);
}

static bool check_lanes(Moment *moment, int origin) {
    const TlyFootprint *footprint = tly_footprint(moment);
    size_t size = footprint->size, out_of_view = NO_LANE, misaligned = NO_LANE;
    Interval known = {0};
    for (size_t lane = 0; footprint->addresses && lane < footprint->lanes; lane++) {
        uint64_t address = footprint->addresses[lane];
        if (footprint->live && !footprint->live[lane]) continue;
        if (address & (size - 1)) misaligned = TLY_MIN(misaligned, lane);
        if (holds(known, address, size)) continue;
        const TlyStorage *storage = tly_program_storage(moment->program, origin, address, size);
        if (!storage) {
            bool is_tolerated = verb_of(moment->op) == LOADS && moment->sanitizer->launch->lenient_reads;
            moment->sanitizer->has_stopped |= report_stray(moment, lane, true) && !is_tolerated;
            return false;
        }
        known = (Interval){(uintptr_t)storage->begin, (uintptr_t)storage->begin + storage->size};
        if (out_of_view != NO_LANE) continue;
        known = intersect(known, run_around(moment, origin, address, size));
        if (!holds(known, address, size)) out_of_view = lane;
    }
    if (misaligned != NO_LANE) report_misaligned(moment, misaligned);
    if (out_of_view != NO_LANE) report_stray(moment, out_of_view, false);
    return true;
}

bool tly_check_bounds(Moment *moment) {
    int origin = origin_of(moment);
    uint64_t low, high;
    if (tly_program_is_within(moment->program, &low, &high) &&
        (low == high || holds(run_around(moment, origin, low, high - low), low, high - low)))
        return true;
    return check_lanes(moment, origin);
}

/* The copy engine wants the base, each outer stride and the innermost offset in whole units of 16 bytes. */
void tly_check_descriptor(Moment *moment) {
    const TlyOp *op = moment->op;
    TlyType type = op->operands[0]->type;
    const TlyValue *column = op->operands[op->code == TLY_OP_DESCRIPTOR_SCATTER ? 2 : op->operand_count - 1];
    int64_t size = tly_elem_size(type.elem), strides[TLY_MAX_DESCRIPTOR_RANK], bytes, unused;
    tly_program_strides(moment->program, op->operands[0], strides);
    tly_program_range(moment->program, column, &bytes, &unused);
    uint64_t base = read_lane(tly_program_lanes(moment->program, op->operands[0]), 0, sizeof base);
    const char *what = "the offset on its last axis";
    bytes *= size;
    for (unsigned axis = 0; axis + 1 < type.rank; axis++) {
        if ((uint64_t)strides[axis] * size % DESCRIPTOR_ALIGNMENT == 0) continue;
        what = "a stride";
        bytes = (int64_t)((uint64_t)strides[axis] * size);
    }
    if (base % DESCRIPTOR_ALIGNMENT) what = "its base", bytes = (int64_t)base;
    if (bytes % DESCRIPTOR_ALIGNMENT == 0) return;
    TlyFinding *finding = tly_finding_begin(moment, TLY_FOUND_MISALIGNED_ACCESS, op, NULL);
    if (!finding) return;
    finding->fix = "Pad the rows, or move the offset, to a multiple of 16 bytes. Or use tl.load and tl.store.";
    TlyNote *note = tly_note(finding, op, "a descriptor needs multiples of %d bytes, and %s is %d past one",
                             DESCRIPTOR_ALIGNMENT, what, (int)(bytes & (DESCRIPTOR_ALIGNMENT - 1)));
    tly_note_here(moment, note, 0);
    tly_finding_publish(moment, finding);
}
