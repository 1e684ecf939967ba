/* Holds `multiple_of`, `max_contiguous`, `max_constancy` and `assume` to their word.
 *
 * A false promise about a scalar is a finding at once. In a tile it spoils the lanes that break it, because kernels
 * commonly fold the lanes past an edge back inside, promise that nothing happened, and discard what those lanes load.
 */
#include "compiler/ir/number.h"
#include "interp/checkers/checkers.h"
#include "interp/liveness.h"

/* Host arrays are aligned to no more than this, and no vector is wider. */
enum { MAX_POINTER_DIVISOR = 16 };

typedef struct {
    Moment *moment;
    const TlyValue *value;
    const void *lanes;
    size_t size, count;
    uint64_t step; /* between the lanes of a contiguous run */
    bool is_scalar;
    Taint *taints, taint;
} Hinted;

static uint64_t lane_of(const Hinted *hinted, size_t lane) { return read_lane(hinted->lanes, lane, hinted->size); }

static void report_scalar(Hinted *hinted, uint32_t promised) {
    Moment *moment = hinted->moment;
    if (tly_has_shadow(moment->program, hinted->value)) return;
    TlyFinding *finding = tly_finding_begin(moment, TLY_FOUND_FALSE_HINT, moment->op, NULL);
    if (!finding) return;
    TlyNote *note = tly_note(finding, moment->op, "%s promises %u, but the value is %s", moment->op->attrs.text,
                             promised, tly_number_text(hinted->value->type.elem, lane_of(hinted, 0)).text);
    tly_note_here(moment, note, NO_LANE);
    if (hinted->value->type.elem == TLY_PTR)
        tly_note_address(moment, note, origin_of(moment), lane_of(hinted, 0), hinted->step);
    tly_finding_publish(moment, finding);
}

/* `first` is the lane that its run starts at. */
static void break_promise(Hinted *hinted, size_t lane, size_t first, uint32_t promised) {
    if (hinted->is_scalar) {
        report_scalar(hinted, promised);
        return;
    }
    Example example = {{lane_of(hinted, lane), lane_of(hinted, first), promised}, lane != first, lane};
    if (!hinted->taint) hinted->taint = tly_cause(hinted->moment, TLY_FOUND_FALSE_HINT, MISHINTED, example);
    spoil(hinted->moment, hinted->value, &hinted->taints, lane, hinted->taint);
}

static bool is_after(const Hinted *hinted, size_t lane, size_t first, uint64_t distance) {
    return tly_low_bits(lane_of(hinted, first) + distance, 8 * hinted->size) == lane_of(hinted, lane);
}

/* The lane that this one counts up from, along any axis, or itself. */
static size_t predecessor(const Hinted *hinted, size_t lane) {
    TlyType type = hinted->value->type;
    for (unsigned axis = type.rank, shift = 0; axis-- > 0; shift += type.log2_shape[axis]) {
        size_t previous = lane - ((size_t)1 << shift);
        if (lane & bit_run(shift, type.log2_shape[axis]) && is_after(hinted, lane, previous, hinted->step))
            return previous;
    }
    return lane;
}

/* Only the start of a run need be a multiple. Runs are taken as long as they really are: no compiler finds longer. */
static void check_divisibility(Hinted *hinted, const uint32_t *promises) {
    TlyType type = hinted->value->type;
    uint32_t divisor = promises[0];
    for (unsigned axis = 1; axis < type.rank; axis++) divisor = TLY_MAX(divisor, promises[axis]);
    if (divisor < 2) return;
    int64_t checked = type.elem == TLY_PTR ? TLY_MIN(divisor & -divisor, MAX_POINTER_DIVISOR) : divisor;
    uint32_t *starts = tly_program_scratch(hinted->moment->program, hinted->count * sizeof *starts);
    for (size_t lane = 0; starts && lane < hinted->count; lane++) {
        size_t previous = predecessor(hinted, lane);
        size_t start = starts[lane] = previous == lane ? lane : starts[previous];
        if (tly_sign_extend(lane_of(hinted, start), 8 * hinted->size) % checked)
            break_promise(hinted, lane, start, divisor);
    }
}

static void check_runs(Hinted *hinted, const uint32_t *promises, uint64_t step) {
    TlyType type = hinted->value->type;
    for (unsigned axis = type.rank, shift = 0; axis-- > 0; shift += type.log2_shape[axis]) {
        if (promises[axis] < 2) continue;
        uint32_t within = bit_run(shift, TLY_MIN((unsigned)__builtin_ctz(promises[axis]), type.log2_shape[axis]));
        for (size_t lane = 0; lane < hinted->count; lane++)
            if (!is_after(hinted, lane, lane & ~within, ((lane & within) >> shift) * step))
                break_promise(hinted, lane, lane & ~within, promises[axis]);
    }
}

void tly_check_hint(Moment *moment) {
    const TlyValue *value = moment->op->operands[0], *root = value;
    TlyElem elem = value->type.elem;
    if (!value->hints || value->type.is_descriptor || tly_elem_is_float(elem)) return;
    while (root->op && is_alias(root->op)) root = root->op->operands[0];
    Hinted hinted = {moment,
                     value,
                     tly_program_lanes(moment->program, value),
                     tly_elem_size(elem),
                     tly_lanes(value->type),
                     elem == TLY_PTR ? tly_elem_size(tly_pointee(value->type).elem) : 1,
                     tly_lanes(root->type) == 1};
    if (!hinted.lanes) return;
    const char *name = moment->op->attrs.text;
    if (strcmp(name, "tl.multiple_of") == 0)
        check_divisibility(&hinted, value->hints->divisibility);
    else if (strcmp(name, "tl.max_contiguous") == 0)
        check_runs(&hinted, value->hints->contiguity, hinted.step);
    else
        check_runs(&hinted, value->hints->constancy, 0);
}

void tly_check_assumption(Moment *moment) {
    const TlyOp *op = moment->op;
    if (*(const uint8_t *)tly_program_lanes(moment->program, op->operands[0])) return;
    TlyFinding *finding = tly_finding_begin(moment, TLY_FOUND_FALSE_HINT, op, NULL);
    if (!finding) return;
    tly_note_here(moment, tly_note(finding, op, "tl.assume promises a condition that is false"), NO_LANE);
    tly_finding_publish(moment, finding);
}
