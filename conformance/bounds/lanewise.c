/* Lanewise ops. An exact op on exact tiles is the interpreter's kernel; the rest go through bounds, a lane at a time.
 */
#include "conformance/bounds/evaluator.h"

enum { MAX_OPERANDS = 4 };

Sheet *tly_bounds_select(Evaluator *evaluator, Sheet *condition, Sheet *a, Sheet *b) {
    if (!condition || !a || !b) return NULL;
    if (condition->lanes == 1) {
        TlyBound choice = bound_at(condition, 0);
        return !tly_is_single(choice) ? tly_sheet_either(evaluator, a, b, choice.flags) : choice.least ? a : b;
    }
    bool is_exact = condition->is_exact && a->is_exact && b->is_exact;
    int origin = a->origin == b->origin ? a->origin : ANY_ORIGIN;
    Sheet *result = tly_sheet_new(evaluator, a->elem, a->lanes, is_exact);
    if (!is_exact) a = tly_sheet_loosened(evaluator, a), b = tly_sheet_loosened(evaluator, b);
    if (!result || !a || !b) return NULL;
    result->origin = origin;
    if (is_exact) {
        memcpy(result->bits, b->bits, a->lanes * lane_size(a));
        evaluator->bounds->isa->copy_masked(result->bits, a->bits, (const uint8_t *)condition->bits, a->lanes,
                                            lane_size(a));
        return result;
    }
    for (size_t lane = 0; lane < a->lanes; lane++) {
        TlyBound choice = condition->is_exact ? tly_integers(condition->bits[lane], condition->bits[lane], 0)
                                              : bounds_of(condition)[lane];
        bounds_of(result)[lane] = tly_is_single(choice)
                                      ? bounds_of(choice.least ? a : b)[lane]
                                      : tly_bound_either(a->elem, bounds_of(a)[lane], bounds_of(b)[lane], choice.flags);
    }
    return tly_sheet_tightened(evaluator, result);
}

static TlyBound convert(const TlyLaneOp *op, const TlyFormat *to, TlyBound x) {
    unsigned flags = x.flags & ~TLY_FUSES;
    if (op->rounding == TLY_ROUND_NEAREST_EVEN && !tly_can_be_nan(x))
        return tly_reals(tly_round(to, x.low), tly_round(to, x.high), flags);
    TlyBound low = tly_bound_of_bits(op->to, tly_float_encode(op->to, x.low, op->rounding));
    TlyBound high = tly_bound_of_bits(op->to, tly_float_encode(op->to, x.high, op->rounding));
    if (isnan(low.low)) return tly_any_nan(flags);
    if (tly_can_be_nan(x) && tly_float_formats[op->to].has_no_nan)
        return tly_bound_anything(op->to, flags | TLY_FROM_UNDEFINED);
    return tly_reals(low.low, high.low, flags);
}

static TlyBound clamp(const Evaluator *evaluator, const TlyLaneOp *op, TlyBound x, TlyBound low, TlyBound high) {
    if (low.high > high.low && !evaluator->numerics->pins_undefined)
        return tly_bound_anything(op->to, low.low > high.high ? TLY_FROM_UNDEFINED : TLY_FROM_CLOSE_CALL);
    x = tly_real_extreme(op->propagate_nan ? TLY_OP_MAXIMUMF : TLY_OP_MAXNUMF, x, low);
    return tly_real_extreme(op->propagate_nan ? TLY_OP_MINIMUMF : TLY_OP_MINNUMF, x, high);
}

static TlyBound integer_lane(const Evaluator *evaluator, const TlyLaneOp *op, TlyBound a, TlyBound b) {
    if (evaluator->numerics->pins_undefined || !tly_may_be_undefined(op, a, b)) return tly_integer_op(op, a, b);
    unsigned doubts = (a.flags | b.flags) & TLY_DOUBTS;
    return tly_bound_anything(op->to, doubts ? doubts : TLY_FROM_UNDEFINED);
}

/* A float op that has no rule here or in accuracy.def has one right answer, and nothing is known of it on a range. */
static TlyBound at_one_point(const TlyLaneOp *op, TlyBound a, TlyBound b, TlyBound c) {
    if (!tly_is_single(a) || !tly_is_single(b) || !tly_is_single(c))
        return tly_bound_anything(op->to, a.flags | b.flags | c.flags);
    TlyBound x =
        tly_bound_of_bits(op->to, tly_lane_eval(op, tly_bound_end(op->from, a, false),
                                                tly_bound_end(op->from, b, false), tly_bound_end(op->from, c, false)));
    return isnan(x.low) ? tly_any_nan(0) : x;
}

static TlyBound square(const TlyFormat *format, TlyBound x) {
    TlyBound size = tly_real_abs(x);
    return tly_real_multiply(format, size, size);
}

/* Only whether it is a NaN matters. */
static TlyBound compare_to_itself(const TlyLaneOp *op, TlyBound x) {
    x.high = x.low;
    return tly_real_compare(op->predicate, x, x);
}

static Sheet *on_bounds(Evaluator *evaluator, const Step *step, Sheet **in) {
    const TlyLaneOp *op = &step->lanewise.op;
    const TlyFormat *format = format_of(evaluator, op->to);
    Sheet *result = tly_sheet_new(evaluator, op->to, in[0]->lanes, false);
    for (uint32_t i = 0; i < step->op->operand_count; i++)
        if (!result || !(in[i] = tly_sheet_loosened(evaluator, in[i]))) return NULL;
    uint32_t last = step->op->operand_count - 1;
    const TlyBound *a = bounds_of(in[0]), *b = bounds_of(in[TLY_MIN(1, last)]), *c = bounds_of(in[last]);
    TlyBound *out = bounds_of(result);
    size_t lanes = result->lanes;
    bool is_one_value = step->op->operands[0] == step->op->operands[last];
    bool has_no_rule = tly_elem_is_float(op->from) && tly_elem_is_float(op->to);
#define EACH(value)                                    \
    for (size_t i = 0; i < lanes; i++) out[i] = value; \
    break
    switch (op->code) {
    case TLY_OP_ADDF: EACH(tly_real_add(format, a[i], b[i]));
    case TLY_OP_SUBF: EACH(tly_real_add(format, a[i], tly_real_negate(b[i])));
    case TLY_OP_MULF: EACH(is_one_value ? square(format, a[i]) : tly_real_multiply(format, a[i], b[i]));
    case TLY_OP_NEGF: EACH(tly_real_negate(a[i]));
    case TLY_OP_ABSF: EACH(tly_real_abs(a[i]));
    case TLY_OP_MINNUMF:
    case TLY_OP_MAXNUMF:
    case TLY_OP_MINIMUMF:
    case TLY_OP_MAXIMUMF: EACH(tly_real_extreme(op->code, a[i], b[i]));
    case TLY_OP_CLAMPF: EACH(clamp(evaluator, op, a[i], b[i], c[i]));
    case TLY_OP_CMPF: EACH(is_one_value ? compare_to_itself(op, a[i]) : tly_real_compare(op->predicate, a[i], b[i]));
    case TLY_OP_EXTF:
    case TLY_OP_TRUNCF:
    case TLY_OP_FP_TO_FP: EACH(convert(op, format, a[i]));
    case TLY_OP_BITCAST: EACH(tly_bound_reinterpret(op->from, op->to, a[i]));
    default: EACH(has_no_rule ? at_one_point(op, a[i], b[i], c[i]) : integer_lane(evaluator, op, a[i], b[i]));
    }
#undef EACH
    if (op->code == TLY_OP_MULF && !evaluator->numerics->fuses)
        for (size_t i = 0; i < lanes; i++) out[i].flags &= ~TLY_FUSES;
    return result;
}

/* 0 - x and x + 0 are dropped or turned into a negation, which leaves a product to be fused by the next sum. */
static void keep_fusible(const Step *step, Sheet *const *in, Sheet *result) {
    for (size_t i = 0; i < result->lanes; i++) {
        TlyBound a = bounds_of(in[0])[i], b = bounds_of(in[1])[i];
        if (!((a.flags | b.flags) & TLY_FUSES)) continue;
        if (step->op->code == TLY_OP_SUBF) b = tly_real_negate(b);
        if (tly_magnitude(a) == 0 || tly_magnitude(b) == 0)
            bounds_of(result)[i].flags |= (a.flags | b.flags) & TLY_FUSES;
    }
}

static bool rounds(TlyOpCode code) {
    return code == TLY_OP_ADDF || code == TLY_OP_SUBF || code == TLY_OP_MULF || code == TLY_OP_FMA ||
           code == TLY_OP_DIVF || code == TLY_OP_DIVF_RN || code == TLY_OP_TRUNCF;
}

/* In the region of a reduce or scan, another order has other partial results. So each rounding is taken to lose all
 * that it can, and a sum as much as all the sums that a lane may pass through. */
static Sheet *for_any_order(Evaluator *evaluator, const Step *step, Sheet *const *in, Sheet *result) {
    if (!(result = tly_sheet_loosened(evaluator, result))) return NULL;
    TlyOpCode code = step->op->code;
    const TlyFormat *format = format_of(evaluator, result->elem);
    for (size_t i = 0; i < result->lanes; i++) {
        double size = tly_magnitude(bounds_of(result)[i]);
        /* Narrowing loses nothing of a value that was only picked. Otherwise it ends a sum in a wider type. */
        TlyBound first = bound_at(in[0], i), rounded = bounds_of(result)[i];
        if (code == TLY_OP_TRUNCF && first.low == rounded.low && first.high == rounded.high) continue;
        if (code == TLY_OP_ADDF || code == TLY_OP_SUBF || code == TLY_OP_FMA || code == TLY_OP_TRUNCF) {
            double last = tly_magnitude(bound_at(in[step->op->operand_count - 1], i));
            double growth = evaluator->reordering * format->epsilon / 2;
            double terms = code == TLY_OP_FMA ? size + 2 * last : tly_magnitude(first) + last;
            size = terms * expm1(TLY_MIN(growth, 100)) / format->epsilon;
        }
        bounds_of(result)[i] =
            tly_real_widened(format, bounds_of(result)[i], TLY_MIN(size * format->epsilon, format->largest));
    }
    return result;
}

static Sheet *flushed(Evaluator *evaluator, Sheet *sheet) {
    Sheet *copy = sheet && sheet->elem == TLY_F32 ? tly_sheet_new(evaluator, TLY_F32, sheet->lanes, false) : sheet;
    for (size_t i = 0; copy && copy != sheet && i < sheet->lanes; i++)
        bounds_of(copy)[i] = tly_real_flushed(format_of(evaluator, TLY_F32), bound_at(sheet, i));
    return copy;
}

static bool is_exact_here(const Evaluator *evaluator, const Step *step, Sheet *const *in) {
    const TlyLaneOp *op = &step->lanewise.op;
    uint32_t count = step->op->operand_count;
    for (uint32_t i = 0; i < count; i++)
        if (!in[i]->is_exact) return false;
    if (op->code == TLY_OP_CLAMPF || (op->code == TLY_OP_MULF && evaluator->numerics->fuses)) return false;
    for (size_t i = 0; *tly_ops[op->code].undefined && i < in[0]->lanes; i++)
        if (tly_may_be_undefined(op, bound_at(in[0], i), bound_at(in[count - 1], i))) return false;
    return true;
}

static Sheet *on_bits(Evaluator *evaluator, const Step *step, Sheet *const *in) {
    Sheet *result = tly_sheet_new(evaluator, step->lanewise.op.to, in[0]->lanes, true);
    if (!result) return NULL;
    if (step->op->code == TLY_OP_BITCAST) {
        memcpy(result->bits, in[0]->bits, result->lanes * lane_size(result));
        return result;
    }
    Operand operands[3];
    for (uint32_t i = 0; i < 3; i++) operands[i] = dense_operand(in[TLY_MIN(i, step->op->operand_count - 1)]->bits);
    step->lanewise.kernel(result->bits, operands, 0, result->lanes, &step->lanewise);
    return tly_sheet_computed(evaluator, result);
}

static bool is_all(const Sheet *sheet, TlyBound value) {
    for (size_t i = 0; i < sheet->lanes; i++)
        if (bound_at(sheet, i).least != value.least || !tly_is_single(bound_at(sheet, i))) return false;
    return true;
}

/* A sum with dot(a, b, 0) may be done in the dot's accumulator, and a factor of one between them may be dropped. */
static Sheet *with_folded_dots(Evaluator *evaluator, const Step *step, Sheet *const *in, Sheet *result) {
    TlyOpCode code = step->op->code;
    for (unsigned side = 0; result && side < 2; side++) {
        const Sheet *product = in[side];
        if (!product->dot) continue;
        if (code == TLY_OP_ADDF) {
            Sheet *folded =
                tly_bounds_dot(evaluator, product->dot, product->factors[0], product->factors[1], in[!side]);
            result = tly_sheet_either(evaluator, result, folded, 0);
        } else if ((code == TLY_OP_MULF || code == TLY_OP_DIVF) && !result->dot &&
                   is_all(in[!side], tly_reals(1, 1, 0))) {
            result->dot = product->dot;
            for (unsigned i = 0; i < 2; i++) (result->factors[i] = product->factors[i])->references++;
        }
    }
    return result;
}

/* Lanes in an unknown order stay so through an op whose other operands are the same everywhere. */
static bool keeps_shuffle(const Evaluator *evaluator, const TlyOp *op) {
    const Sheet *shuffled = NULL;
    for (uint32_t i = 0; i < op->operand_count; i++)
        if (evaluator->values[op->operands[i]->id]->is_shuffled) shuffled = evaluator->values[op->operands[i]->id];
    for (uint32_t i = 0; shuffled && i < op->operand_count; i++) {
        const Sheet *sheet = evaluator->values[op->operands[i]->id];
        if (sheet != shuffled && !is_all(sheet, bound_at(sheet, 0))) return false;
    }
    return shuffled && op->code != TLY_OP_SELECT;
}

STEP(lanewise) {
    const TlyOp *op = step->op;
    bool is_shuffled = keeps_shuffle(evaluator, op);
    bool flushes = evaluator->numerics->flushes && op->code != TLY_OP_BITCAST && op->code != TLY_OP_SELECT;
    Sheet *given[MAX_OPERANDS] = {0}, *in[MAX_OPERANDS] = {0};
    for (uint32_t i = 0; i < op->operand_count; i++) {
        given[i] = is_shuffled ? evaluator->values[op->operands[i]->id] : operand_sheet(evaluator, step, i);
        if (!(in[i] = flushes ? flushed(evaluator, given[i]) : given[i])) return false;
    }
    if (!in[0]) return false;
    if (op->code == TLY_OP_SELECT) return give(evaluator, step, tly_bounds_select(evaluator, in[0], in[1], in[2]));

    bool is_exact = !step->accuracy && is_exact_here(evaluator, step, in);
    Sheet *result = step->accuracy ? tly_bounds_function(evaluator, step, in)
                    : is_exact     ? on_bits(evaluator, step, in)
                                   : on_bounds(evaluator, step, in);
    if (result && !is_exact && (op->code == TLY_OP_ADDF || op->code == TLY_OP_SUBF)) keep_fusible(step, in, result);
    if (result && !is_exact && op->code == TLY_OP_CMPF) tly_bounds_settle_extremes(op, in[1], result);
    if (evaluator->reordering > 0 && rounds(op->code)) result = for_any_order(evaluator, step, in, result);
    result = tly_sheet_tightened(evaluator, flushes ? flushed(evaluator, result) : result);
    if (op->operand_count == 2) result = with_folded_dots(evaluator, step, given, result);
    if (!result) return false;
    result->is_shuffled = is_shuffled;
    if (op->code == TLY_OP_ADDPTR || op->code == TLY_OP_BITCAST) result->origin = given[0]->origin;
    return give(evaluator, step, result);
}
