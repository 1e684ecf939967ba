/* The set of values that one lane may hold, and arithmetic on such sets.
 *
 * Rounding is monotone, so an op that is exact on the ends of a range gives the ends of its result: a bound stays one
 * value until something is approximated, and becomes one value again wherever a rounding absorbs the difference. */
#pragma once

#include "compiler/ir/lane.h"

enum {
    TLY_MAY_BE_NAN = 1 << 0,
    /* It is a product, and a sum that takes it unrounded may see a little less than `low`, or more than `high`. */
    TLY_FUSES_BELOW = 1 << 1,
    TLY_FUSES_ABOVE = 1 << 2,
    /* Why nothing can be decided about it. */
    TLY_FROM_UNDEFINED = 1 << 3,
    TLY_FROM_CLOSE_CALL = 1 << 4,
    TLY_FROM_ORDER = 1 << 5,
    TLY_FROM_UNDOCUMENTED = 1 << 6,

    TLY_FUSES = TLY_FUSES_BELOW | TLY_FUSES_ABOVE,
    TLY_DOUBTS = TLY_FROM_UNDEFINED | TLY_FROM_CLOSE_CALL | TLY_FROM_ORDER | TLY_FROM_UNDOCUMENTED,
};

/* A float's ends are values of its type, with -0 below +0. They are NaN if it cannot be a number, and then hold its
 * bits unless TLY_MAY_BE_NAN lets it be any NaN. Integers and pointers are signed, but for i1. */
typedef struct {
    union {
        struct {
            double low, high;
        };
        struct {
            int64_t least, most;
        };
    };
    unsigned flags;
} TlyBound;

static inline TlyBound tly_reals(double low, double high, unsigned flags) {
    return (TlyBound){.low = low, .high = high, .flags = flags};
}

static inline TlyBound tly_integers(int64_t least, int64_t most, unsigned flags) {
    return (TlyBound){.least = least, .most = most, .flags = flags};
}

static inline TlyBound tly_any_nan(unsigned flags) {
    return tly_reals(NAN, NAN, TLY_MAY_BE_NAN | (flags & TLY_DOUBTS));
}
static inline bool tly_is_single(TlyBound x) { return x.least == x.most && !(x.flags & TLY_MAY_BE_NAN); }
static inline bool tly_can_be_nan(TlyBound x) { return x.flags & TLY_MAY_BE_NAN || isnan(x.low); }
static inline bool tly_has_zero(TlyBound x) { return x.low <= 0 && x.high >= 0; }
static inline double tly_magnitude(TlyBound x) { return TLY_MAX(-x.low, x.high); }
static inline bool tly_is_finite(TlyBound x) { return tly_magnitude(x) < INFINITY && !(x.flags & TLY_MAY_BE_NAN); }

/* The power of two at or below a normal number's magnitude. */
static inline double tly_binade(double x) { return tly_from_bits(tly_to_bits(x) & 0x7ff0000000000000); }

/* The sizes of a float type. */
typedef struct {
    TlyElem elem;
    double epsilon, least_normal, largest;
} TlyFormat;

TlyFormat tly_format(TlyElem elem);

static inline double tly_ulp(const TlyFormat *format, double x) {
    return TLY_MAX(tly_binade(x), format->least_normal) * format->epsilon;
}

/* To nearest even. */
static inline double tly_round(const TlyFormat *format, double x) {
    if (format->elem == TLY_F32) return (float)x;
    if (format->elem == TLY_F64) return x;
    if (tly_elem_is_fp8(format->elem) || !(fabs(x) < format->largest))
        return tly_float_decode(format->elem, tly_float_encode(format->elem, x, TLY_ROUND_NEAREST_EVEN));
    double shifter = 0x1.8p52 * tly_ulp(format, x);
    return copysign(x + shifter - shifter, x);
}

/* Lets a subnormal be zero. */
static inline TlyBound tly_real_flushed(const TlyFormat *format, TlyBound x) {
    if (x.low > 0 && x.low < format->least_normal) x.low = 0.0;
    if (x.high < 0 && x.high > -format->least_normal) x.high = -0.0;
    return x;
}

/* bound.c */

TlyBound tly_bound_of_bits(TlyElem elem, uint64_t bits);
/* The bits of its lower or upper end. */
uint64_t tly_bound_end(TlyElem elem, TlyBound x, bool upper);
TlyBound tly_bound_anything(TlyElem elem, unsigned doubts);
/* Either of two, for the reason given. */
TlyBound tly_bound_either(TlyElem elem, TlyBound a, TlyBound b, unsigned doubts);
bool tly_bound_admits(TlyElem elem, TlyBound x, uint64_t bits);
/* The same bits, as a type of the same size. */
TlyBound tly_bound_reinterpret(TlyElem from, TlyElem to, TlyBound x);

/* reals.c */

/* What a sum may see of it. */
TlyBound tly_real_unrounded(const TlyFormat *format, TlyBound x);
/* Moves both ends out by `error` or more. */
TlyBound tly_real_widened(const TlyFormat *format, TlyBound x, double error);
TlyBound tly_real_negate(TlyBound x);
TlyBound tly_real_abs(TlyBound x);
TlyBound tly_real_add(const TlyFormat *format, TlyBound a, TlyBound b);
TlyBound tly_real_multiply(const TlyFormat *format, TlyBound a, TlyBound b);
/* minnumf, maxnumf, minimumf or maximumf. */
TlyBound tly_real_extreme(TlyOpCode code, TlyBound a, TlyBound b);
TlyBound tly_real_compare(TlyPredicate predicate, TlyBound a, TlyBound b);

/* A sum of floats whose order is unknown. Start from TLY_EMPTY_SUM. */
typedef struct {
    double low, high;    /* of the ends */
    double below, above; /* the magnitudes of the negative and of the positive terms, summed */
    double grain;        /* a power of two that divides every term, or 0 */
    uint64_t count;      /* of terms that may not be zero */
    unsigned flags;
    bool is_nan, has_tiny_term;
} TlySum;

#define TLY_EMPTY_SUM ((TlySum){.low = -0.0, .high = -0.0, .grain = INFINITY})

void tly_sum_add(const TlyFormat *format, TlySum *sum, TlyBound term);
TlyBound tly_sum_total(const TlyFormat *format, const TlySum *sum, bool flushes);

/* integers.c */

/* True if ops.def leaves the result undefined for some of the operands' values. */
bool tly_may_be_undefined(const TlyLaneOp *op, TlyBound a, TlyBound b);
/* An integer op or comparison, addptr, or a cast from or to an integer. Undefined cases are the reference's. */
TlyBound tly_integer_op(const TlyLaneOp *op, TlyBound a, TlyBound b);
