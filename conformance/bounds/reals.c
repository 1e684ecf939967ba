/* Float arithmetic on bounds. Doubles hold the ends: a sum or product of narrower floats that is rounded to double
 * first still rounds correctly. */
#include "conformance/bounds/bound.h"

static unsigned inherited(TlyBound a, TlyBound b) { return (a.flags | b.flags) & (TLY_DOUBTS | TLY_MAY_BE_NAN); }

/* The least real number that rounds to x, or less. */
static double just_below(const TlyFormat *format, double x) {
    if (isinf(x)) return x > 0 ? format->largest : x;
    return x - tly_ulp(format, x) * (format->elem == TLY_F64 ? 1 : 0x1.00001p-1);
}

TlyBound tly_real_unrounded(const TlyFormat *format, TlyBound x) {
    if (x.flags & TLY_FUSES_BELOW) x.low = just_below(format, x.low);
    if (x.flags & TLY_FUSES_ABOVE) x.high = -just_below(format, -x.high);
    x.flags &= ~TLY_FUSES;
    return x;
}

TlyBound tly_real_widened(const TlyFormat *format, TlyBound x, double error) {
    if (!(error > 0) || isnan(x.low)) return x;
    if (isfinite(x.low))
        x.low = tly_round(format, x.low - error - tly_ulp(format, fmin(fabs(x.low) + error, format->largest)));
    if (isfinite(x.high))
        x.high = tly_round(format, x.high + error + tly_ulp(format, fmin(fabs(x.high) + error, format->largest)));
    return x;
}

TlyBound tly_real_negate(TlyBound x) {
    if (isnan(x.low)) return tly_any_nan(x.flags);
    unsigned fuses =
        (x.flags & TLY_FUSES_BELOW ? TLY_FUSES_ABOVE : 0) | (x.flags & TLY_FUSES_ABOVE ? TLY_FUSES_BELOW : 0);
    return tly_reals(-x.high, -x.low, (x.flags & ~TLY_FUSES) | fuses);
}

TlyBound tly_real_abs(TlyBound x) {
    if (isnan(x.low)) return tly_any_nan(x.flags);
    double low = fabs(x.low), high = fabs(x.high);
    return tly_reals(tly_has_zero(x) ? 0 : TLY_MIN(low, high), TLY_MAX(low, high), x.flags & ~TLY_FUSES);
}

TlyBound tly_real_add(const TlyFormat *format, TlyBound a, TlyBound b) {
    unsigned flags = inherited(a, b);
    if ((a.flags | b.flags) & TLY_FUSES) a = tly_real_unrounded(format, a), b = tly_real_unrounded(format, b);
    double low = a.low + b.low, high = a.high + b.high;
    if (!isfinite(high - low)) {
        if (isnan(low) && isnan(high)) return tly_any_nan(flags);
        if (isnan(a.low + b.high) || isnan(a.high + b.low) || isnan(low) || isnan(high)) flags |= TLY_MAY_BE_NAN;
        low = isnan(low) ? high : low;
        high = isnan(high) ? low : high;
    }
    return tly_reals(tly_round(format, low), tly_round(format, high), flags);
}

/* A double does not hold the product of two, but an FMA tells which way it was rounded. */
static unsigned fuses_in_f64(TlyBound a, TlyBound b, double product) {
    if (a.low != a.high || b.low != b.high) return TLY_FUSES;
    if (a.low == 0 || b.low == 0 || isinf(a.low) || isinf(b.low)) return 0;
    if (fabs(product) < 0x1p-960 || isinf(product)) return TLY_FUSES;
    double lost = fma(a.low, b.low, -product);
    return lost < 0 ? TLY_FUSES_BELOW : lost > 0 ? TLY_FUSES_ABOVE : 0;
}

TlyBound tly_real_multiply(const TlyFormat *format, TlyBound a, TlyBound b) {
    unsigned flags = inherited(a, b);
    double corners[4] = {a.low * b.low, a.low * b.high, a.high * b.low, a.high * b.high};
    if (!(tly_magnitude(a) + tly_magnitude(b) < INFINITY)) {
        if (isnan(a.low) || isnan(b.low)) return tly_any_nan(flags);
        if (a.low == a.high && b.low == b.high && isnan(corners[0])) return tly_any_nan(flags);
        if ((tly_has_zero(a) && isinf(tly_magnitude(b))) || (tly_has_zero(b) && isinf(tly_magnitude(a))))
            return tly_bound_anything(format->elem, flags);
    }
    double low = tly_lesser(tly_lesser(corners[0], corners[1]), tly_lesser(corners[2], corners[3]));
    double high = tly_greater(tly_greater(corners[0], corners[1]), tly_greater(corners[2], corners[3]));
    TlyBound product = tly_reals(tly_round(format, low), tly_round(format, high), flags);
    product.flags |= (low < product.low ? TLY_FUSES_BELOW : 0) | (high > product.high ? TLY_FUSES_ABOVE : 0);
    if (format->elem == TLY_F64) product.flags |= fuses_in_f64(a, b, low);
    /* A compiler may drop a factor of one, which leaves an earlier product to be fused. */
    if (b.low == 1 && b.high == 1) product.flags |= a.flags;
    if (a.low == 1 && a.high == 1) product.flags |= b.flags;
    return product;
}

TlyBound tly_real_extreme(TlyOpCode code, TlyBound a, TlyBound b) {
    bool is_max = code == TLY_OP_MAXNUMF || code == TLY_OP_MAXIMUMF;
    bool nan_wins = code == TLY_OP_MINIMUMF || code == TLY_OP_MAXIMUMF;
    unsigned flags = inherited(a, b);
    if (isnan(a.low) || isnan(b.low)) {
        TlyBound other = isnan(a.low) ? b : a;
        if (nan_wins || isnan(other.low)) return tly_any_nan(flags);
        return tly_reals(other.low, other.high, other.flags & ~TLY_FUSES);
    }
    TlyBound result = is_max ? tly_reals(tly_greater(a.low, b.low), tly_greater(a.high, b.high), flags)
                             : tly_reals(tly_lesser(a.low, b.low), tly_lesser(a.high, b.high), flags);
    if (nan_wins || !(flags & TLY_MAY_BE_NAN)) return result;
    if (a.flags & TLY_MAY_BE_NAN) result = tly_bound_either(TLY_F64, result, b, 0);
    if (b.flags & TLY_MAY_BE_NAN) result = tly_bound_either(TLY_F64, result, a, 0);
    result.flags = (flags & TLY_DOUBTS) | (a.flags & b.flags & TLY_MAY_BE_NAN);
    return result;
}

#define RETURN_IF(condition, value) \
    if (condition) return value;

static bool holds(TlyPredicate predicate, double a, double b) {
#define FLOAT_PREDICATE(id, text, lane) RETURN_IF(predicate == TLY_CMP_##id, lane)
#include "compiler/ir/predicates.def"
    return false;
}

TlyBound tly_real_compare(TlyPredicate predicate, TlyBound a, TlyBound b) {
    bool seen[2] = {false, false};
    if (a.low < b.high) seen[holds(predicate, 0, 1)] = true;
    if (a.high > b.low) seen[holds(predicate, 1, 0)] = true;
    if (a.low <= b.high && a.high >= b.low) seen[holds(predicate, 0, 0)] = true;
    if (tly_can_be_nan(a) || tly_can_be_nan(b)) seen[holds(predicate, NAN, NAN)] = true;
    unsigned doubts = (a.flags | b.flags) & TLY_DOUBTS;
    return tly_integers(!seen[false], seen[true],
                        seen[false] && seen[true] ? doubts ? doubts : TLY_FROM_CLOSE_CALL : 0);
}

static double lowest_bit(double x) {
    uint64_t bits = tly_to_bits(fabs(x));
    return tly_low_bits(bits, 52) ? fabs(x) - tly_from_bits(bits & (bits - 1)) : fabs(x);
}

void tly_sum_add(const TlyFormat *format, TlySum *sum, TlyBound term) {
    if (term.flags & TLY_FUSES) term = tly_real_unrounded(format, term);
    sum->flags |= term.flags;
    if (isnan(term.low)) {
        sum->is_nan = true;
        return;
    }
    sum->low += term.low;
    sum->high += term.high;
    if (term.low == 0 && term.high == 0) return;
    sum->below += TLY_MAX(-term.low, 0);
    sum->above += TLY_MAX(term.high, 0);
    sum->count++;
    sum->has_tiny_term |= term.low < 0x1p-100 && term.high > -0x1p-100;
    if (sum->grain > 0) sum->grain = term.low == term.high ? fmin(sum->grain, lowest_bit(term.low)) : 0;
}

/* No partial sum, in any order, is larger than the terms of one sign together. Each addition loses half an ulp of
 * that at most, and none loses anything if all the partial sums fit in the type. */
TlyBound tly_sum_total(const TlyFormat *format, const TlySum *sum, bool flushes) {
    if (sum->is_nan || (isnan(sum->low) && isnan(sum->high))) return tly_any_nan(sum->flags);
    double reach = TLY_MAX(sum->below, sum->above), growth = 0, error = 0;
    if (sum->count > 2 && !(reach * format->epsilon < 2 * sum->grain)) {
        /* The last addition is the rounding below. The sums here are rounded too, which matters for f64 alone. */
        growth = format->elem == TLY_F64 ? (double)(sum->count + 1) * format->epsilon
                                         : (double)(sum->count - 2) * format->epsilon * 0x1.00001p-1;
        growth = growth < 1 ? growth * (1 + growth) : expm1(TLY_MIN(growth, 100));
        error = growth * TLY_MIN(reach, format->largest);
    }
    if (flushes && sum->has_tiny_term) error += 2 * (double)sum->count * format->least_normal;
    bool may_rise = sum->above * (1 + growth) > format->largest, may_sink = sum->below * (1 + growth) > format->largest;
    if (may_rise && may_sink) return tly_bound_anything(format->elem, sum->flags);
    double low = error > 0 ? sum->low - error : sum->low, high = error > 0 ? sum->high + error : sum->high;
    if (sum->count > 2 && may_rise) high = INFINITY;
    if (sum->count > 2 && may_sink) low = -INFINITY;
    /* An f64 sum that overflowed here need not in another order. */
    if (sum->count > 2 && format->elem == TLY_F64 && sum->grain < INFINITY && (may_rise || may_sink) &&
        TLY_MIN(sum->below, sum->above) > 0x1p970)
        return tly_bound_anything(format->elem, sum->flags);
    return tly_reals(tly_round(format, low), tly_round(format, high), sum->flags);
}
