/* Ops defined in Python: what the reference gives, and the op's own tolerance around that.
 *
 * Nothing is known of such a function, so where the float operands of an elementwise one have ranges, its bound is an
 * estimate: the values at the corners and the middle, and as much again as the middle is off their mean. */
#include "conformance/bounds/evaluator.h"
#include "launch/reference.h"

enum { MOST_RANGED_OPERANDS = 4, MIDDLE = -1 };

typedef struct {
    Evaluator *evaluator;
    TlyReferenceCall call;
    size_t groups;    /* of lanes that depend on each other: one for each lane, or one for the whole op */
    unsigned *doubts; /* by group: why it cannot be bounded, or 0 */
    bool *has_range;  /* by group */
    size_t sound;     /* a group with no doubts, whose operands stand in for those of the others; or `groups` */
    uint64_t ranged;  /* bit i: operand i has a range in some group with no doubts */
    /* By operand, then by result. `lanes` are what the reference last took and gave. */
    Sheet **bounds;
    void **lanes;
} Sampling;

/* A body may flush an operand, or take a product before it is rounded. */
static TlyBound as_seen(const Evaluator *evaluator, TlyElem elem, TlyBound x) {
    if (!tly_elem_is_float(elem)) return x;
    const TlyFormat *format = format_of(evaluator, elem);
    if (x.flags & TLY_FUSES) x = tly_real_widened(format, x, 0x1p-1074);
    return evaluator->numerics->flushes && elem == TLY_F32 ? tly_real_flushed(format, x) : x;
}

static bool take_operand(Sampling *sampling, const Step *step, uint32_t index) {
    Evaluator *evaluator = sampling->evaluator;
    const Sheet *given = operand_sheet(evaluator, step, index);
    Sheet *seen = given ? tly_sheet_new(evaluator, given->elem, given->lanes, false) : NULL;
    if (!(sampling->bounds[index] = seen)) return false;
    bool may_sample = step->op->attrs.elementwise && tly_elem_is_float(seen->elem);
    for (size_t lane = 0; lane < seen->lanes; lane++) {
        TlyBound x = bounds_of(seen)[lane] = as_seen(evaluator, seen->elem, bound_at(given, lane));
        if (tly_is_single(x) || (tly_elem_is_float(seen->elem) && isnan(x.low))) continue;
        size_t group = lane % sampling->groups;
        if (may_sample && !(x.flags & TLY_DOUBTS) && tly_is_finite(x)) {
            sampling->has_range[group] = true;
            sampling->ranged |= 1ULL << index;
        } else {
            sampling->doubts[group] |= x.flags & TLY_DOUBTS ? x.flags & TLY_DOUBTS : TLY_FROM_UNDOCUMENTED;
        }
    }
    return true;
}

/* Bit i of a corner takes the upper end of operand i. */
static bool run_at(Sampling *sampling, int64_t corner) {
    const TlyOp *op = sampling->call.op;
    for (uint32_t i = 0; i < op->operand_count; i++) {
        const Sheet *sheet = sampling->bounds[i];
        bool is_ranged = sampling->ranged >> i & 1;
        bool upper = is_ranged && corner >> __builtin_popcountll(sampling->ranged & ((1ULL << i) - 1)) & 1;
        for (size_t lane = 0; lane < sheet->lanes; lane++) {
            TlyBound x = bounds_of(sheet)[sampling->doubts[lane % sampling->groups] ? sampling->sound : lane];
            uint64_t bits = corner == MIDDLE && is_ranged && x.low < x.high
                                ? tly_float_encode(sheet->elem, x.low / 2 + x.high / 2, TLY_ROUND_NEAREST_EVEN)
                                : tly_bound_end(sheet->elem, x, upper);
            write_lane(sampling->lanes[i], lane, tly_elem_size(sheet->elem), bits);
        }
    }
    Evaluator *evaluator = sampling->evaluator;
    return tly_run_reference(&evaluator->bounds->launch.host, &sampling->call, &evaluator->error);
}

static TlyBound sampled(const Sampling *sampling, uint32_t index, size_t lane) {
    TlyElem elem = sampling->bounds[index]->elem;
    TlyBound x = tly_bound_of_bits(elem, read_lane(sampling->lanes[index], lane, tly_elem_size(elem)));
    return tly_elem_is_float(elem) && isnan(x.low) ? tly_any_nan(0) : x;
}

/* Leaves the hull of each result's samples in its bounds, and in `bends` how far it is from a straight line. */
static bool sample(Sampling *sampling, double **bends) {
    const TlyOp *op = sampling->call.op;
    int64_t corners = sampling->ranged ? 1 << __builtin_popcountll(sampling->ranged) : 0;
    for (int64_t corner = MIDDLE; corner < corners; corner++) {
        if (!run_at(sampling, corner)) return false;
        for (uint32_t i = 0; i < op->result_count; i++) {
            Sheet *hull = sampling->bounds[op->operand_count + i];
            for (size_t lane = 0; lane < hull->lanes; lane++) {
                TlyBound x = sampled(sampling, op->operand_count + i, lane), *held = &bounds_of(hull)[lane];
                *held = corner == MIDDLE ? x : tly_bound_either(hull->elem, *held, x, 0);
                bends[i][lane] = corner == MIDDLE ? x.low : bends[i][lane] - x.low / (double)corners;
            }
        }
    }
    return true;
}

static TlyBound with_tolerance(const Sampling *sampling, const TlyFormat *format, TlyBound x) {
    const TlyReferenceCall *call = &sampling->call;
    bool is_inexact = call->ulps > 0 || call->atol > 0;
    if (is_inexact && isfinite(x.low))
        x.low = tly_round(format, x.low - call->atol - call->ulps * tly_ulp(format, x.low));
    if (is_inexact && isfinite(x.high))
        x.high = tly_round(format, x.high + call->atol + call->ulps * tly_ulp(format, x.high));
    bool flushes = format->elem == TLY_F32 && (is_inexact || sampling->evaluator->numerics->flushes);
    return flushes ? tly_real_flushed(format, x) : x;
}

/* In the region of a reduce or scan, it stands for as many roundings as a sum does (see lanewise.c). */
static double error_of_reordering(const Sampling *sampling, const TlyFormat *format, TlyBound result) {
    const TlyReferenceCall *call = &sampling->call;
    double times = sampling->evaluator->reordering, size = tly_magnitude(result);
    for (uint32_t i = 0; i < call->op->operand_count; i++) {
        TlyBound x = bounds_of(sampling->bounds[i])[0];
        if (tly_elem_is_float(sampling->bounds[i]->elem) && tly_is_finite(x)) size = TLY_MAX(size, tly_magnitude(x));
    }
    return TLY_MIN(times * (call->atol + (call->ulps + 1) * format->epsilon * size), format->largest);
}

static TlyBound bound_lane(const Sampling *sampling, TlyElem elem, TlyBound hull, size_t group, double bend) {
    if (sampling->doubts[group]) return tly_bound_anything(elem, sampling->doubts[group]);
    bool varies = hull.least != hull.most;
    if (!tly_elem_is_float(elem)) return varies ? tly_bound_anything(elem, TLY_FROM_CLOSE_CALL) : hull;
    if (isnan(hull.low)) return hull;
    if (hull.flags & TLY_MAY_BE_NAN || (varies && !isfinite(bend)))
        return tly_bound_anything(elem, TLY_FROM_CLOSE_CALL);
    const TlyFormat *format = format_of(sampling->evaluator, elem);
    if (varies) hull = tly_real_widened(format, hull, TLY_MAX(fabs(bend), 0x1p-1074));
    if (sampling->evaluator->reordering > 0)
        hull = tly_real_widened(format, hull, error_of_reordering(sampling, format, hull));
    return with_tolerance(sampling, format, hull);
}

/* Whether a sum that follows may take one of its results before that is rounded. */
static bool may_give_product(const TlyFunc *body) {
    for (const TlyOp *op = body ? body->body->first : NULL; op; op = tly_op_walk_next(op))
        if (op->code == TLY_OP_MULF || op->code == TLY_OP_DIVF || op->attrs.callee) return true;
    return false;
}

static bool begin(Sampling *sampling, const Step *step, double **bends) {
    Evaluator *evaluator = sampling->evaluator;
    const TlyOp *op = step->op;
    memset(sampling->doubts, 0, sampling->groups * sizeof *sampling->doubts);
    memset(sampling->has_range, 0, sampling->groups);
    for (uint32_t i = 0; i < op->operand_count + op->result_count; i++) {
        TlyType type = (i < op->operand_count ? op->operands[i] : op->results[i - op->operand_count])->type;
        size_t lanes = tly_lanes(type);
        sampling->lanes[i] = tly_sheet_scratch(evaluator, lanes * tly_elem_size(type.elem));
        if (i < op->operand_count) {
            take_operand(sampling, step, i);
        } else {
            sampling->bounds[i] = tly_sheet_new(evaluator, type.elem, lanes, false);
            bends[i - op->operand_count] = tly_sheet_scratch(evaluator, lanes * sizeof(double));
        }
        if (evaluator->error.kind) return false;
    }
    if (__builtin_popcountll(sampling->ranged) > MOST_RANGED_OPERANDS) {
        for (size_t group = 0; group < sampling->groups; group++)
            if (sampling->has_range[group]) sampling->doubts[group] |= TLY_FROM_UNDOCUMENTED;
        sampling->ranged = 0;
    }
    while (sampling->sound < sampling->groups && sampling->doubts[sampling->sound]) sampling->sound++;
    return true;
}

STEP(python) {
    const TlyOp *op = step->op;
    size_t count = (size_t)op->operand_count + op->result_count;
    Sampling sampling = {evaluator, .groups = op->attrs.elementwise ? tly_lanes(op->results[0]->type) : 1};
    sampling.doubts = tly_sheet_scratch(evaluator, sampling.groups * sizeof *sampling.doubts);
    sampling.has_range = tly_sheet_scratch(evaluator, sampling.groups);
    sampling.bounds = (Sheet **)tly_sheet_scratch(evaluator, count * sizeof(Sheet *));
    sampling.lanes = (void **)tly_sheet_scratch(evaluator, count * sizeof(void *));
    double **bends = (double **)tly_sheet_scratch(evaluator, op->result_count * sizeof(double *));
    if (!sampling.doubts || !sampling.has_range || !sampling.bounds || !sampling.lanes || !bends ||
        !begin(&sampling, step, bends))
        return false;
    sampling.call = (TlyReferenceCall){op, (const void *const *)sampling.lanes, sampling.lanes + op->operand_count};
    if (sampling.sound < sampling.groups && !sample(&sampling, bends)) return false;
    bool fuses = evaluator->numerics->fuses && may_give_product(op->attrs.callee);
    for (uint32_t i = 0; i < op->result_count; i++) {
        Sheet *result = sampling.bounds[op->operand_count + i];
        for (size_t lane = 0; lane < result->lanes; lane++) {
            TlyBound *x = &bounds_of(result)[lane];
            *x = bound_lane(&sampling, result->elem, *x, lane % sampling.groups, bends[i][lane]);
            if (fuses && tly_elem_is_float(result->elem) && !isnan(x->low)) x->flags |= TLY_FUSES;
        }
        if (!tly_sheet_set(evaluator, op->results[i], tly_sheet_tightened(evaluator, result))) return false;
    }
    return true;
}
