/* Undefined lanes, overflow and their kin are findings only here: where a spoiled lane is stored, or decides an
 * address, a mask or a branch. A lane that is masked off or discarded on the way is nobody's business. */
#include "interp/checkers/checkers.h"

#define ONLY(gravity) (1U << (gravity))

enum {
    BAD_DATA = ONLY(NON_FINITE) | ONLY(MISHINTED) | ONLY(ARBITRARY) | ONLY(UNDEFINED),
    BAD_TO_LOAD_BY = ONLY(WRAPPED) | ONLY(ARBITRARY) | ONLY(UNDEFINED),
    BAD_TO_STEER_BY = BAD_TO_LOAD_BY | ONLY(MISHINTED),
};

typedef enum { EVERY_LANE, LIVE_LANES, NO_LANES /* the value's lanes are not the op's */ } Lanes;

static void check(Moment *moment, const TlyValue *value, unsigned bad, Lanes lanes, const char *use) {
    const Taint *taints = value ? tly_shadow(moment->program, value) : NULL;
    if (!taints) return;
    const TlyFootprint *footprint = lanes == LIVE_LANES ? tly_footprint(moment) : NULL;
    Taint reported = CLEAN;
    for (size_t lane = 0, count = value->type.is_descriptor ? 1 : tly_lanes(value->type); lane < count; lane++) {
        Taint taint = taints[lane];
        if (taint == reported || !(bad & ONLY(gravity_of(taint))) || (footprint && !is_live(footprint, lane))) continue;
        tly_report_cause(moment, reported = taint, lanes == NO_LANES ? NO_LANE : lane, use);
    }
}

static void check_access(Moment *moment) {
    const TlyOp *op = moment->op;
    const TlyValue *stored = tly_value_operand(op);
    unsigned bad = stored ? BAD_TO_STEER_BY : BAD_TO_LOAD_BY;
    if (op->operands[0]->type.is_descriptor) {
        for (uint32_t i = 0; i < op->operand_count; i++)
            if (!stored || i != (op->code == TLY_OP_DESCRIPTOR_SCATTER ? 3 : 1))
                check(moment, op->operands[i], BAD_TO_STEER_BY, NO_LANES, "an address");
    } else {
        check(moment, tly_mask_operand(op), bad, EVERY_LANE, "a mask");
        check(moment, op->operands[0], bad, LIVE_LANES, "an address");
    }
    if (op->code == TLY_OP_ATOMIC_CAS) check(moment, op->operands[1], BAD_DATA, LIVE_LANES, "a compared value");
    check(moment, stored, BAD_DATA, LIVE_LANES, "a stored value");
}

void tly_check_uses(Moment *moment) {
    const TlyOp *op = moment->op;
    if (!moment->sanitizer->cause_count) return;
    if (is_access(op)) {
        check_access(moment);
        return;
    }
    bool describes = op->code == TLY_OP_MAKE_DESCRIPTOR, counts = op->code == TLY_OP_FOR;
    for (uint32_t i = 0; i < (describes ? op->operand_count : counts ? 3 : 1); i++)
        check(moment, op->operands[i], BAD_TO_STEER_BY, NO_LANES,
              describes ? "an address"
              : counts  ? "a loop's bound"
                        : "a branch");
}

Taint tly_address_taint(Moment *moment, size_t lane) {
    const TlyOp *op = moment->op;
    if (op->operands[0]->type.is_descriptor) return CLEAN;
    Taint address = taint_at(tly_shadow(moment->program, op->operands[0]), lane),
          mask = taint_at(tly_shadow(moment->program, tly_mask_operand(op)), lane);
    return TLY_MAX(address, mask);
}
