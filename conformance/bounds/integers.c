/* Integer arithmetic on bounds. Where an op is monotone, the reference's own lane arithmetic gives the ends. */
#include "conformance/bounds/bound.h"

__extension__ typedef __int128 Wide;

static bool has(TlyBound x, int64_t value) { return x.least <= value && value <= x.most; }
static bool has_one_sign(TlyBound x) { return (x.least < 0) == (x.most < 0); }
static bool has_two_at_most(TlyBound x) { return (uint64_t)x.most - (uint64_t)x.least <= 1; }

bool tly_may_be_undefined(const TlyLaneOp *op, TlyBound a, TlyBound b) {
    switch (op->code) {
    case TLY_OP_DIVSI:
    case TLY_OP_REMSI: return has(b, 0) || (has(b, -1) && a.least == tly_bound_anything(op->from, 0).least);
    case TLY_OP_DIVUI:
    case TLY_OP_REMUI: return has(b, 0);
    case TLY_OP_SHLI:
    case TLY_OP_SHRSI:
    case TLY_OP_SHRUI: return b.least < 0 || b.most >= tly_elem_bits(op->from);
    case TLY_OP_FPTOSI:
    case TLY_OP_FPTOUI: {
        bool is_signed = op->code == TLY_OP_FPTOSI;
        double limit = (double)(1ULL << (tly_elem_bits(op->to) - 1)) * (is_signed ? 1 : 2);
        return tly_can_be_nan(a) || a.high >= limit || trunc(a.low) < (is_signed ? -limit : 0);
    }
    default: return false;
    }
}

static TlyBound at_corners(const TlyLaneOp *op, TlyBound a, TlyBound b, unsigned doubts) {
    TlyElem first = op->code == TLY_OP_ADDPTR ? TLY_PTR : op->from;
    TlyBound result = {0};
    for (unsigned corner = 0; corner < 4; corner++) {
        if ((corner & 1 && a.least == a.most) || (corner & 2 && b.least == b.most)) continue;
        uint64_t bits =
            tly_lane_eval(op, tly_bound_end(first, a, corner & 1), tly_bound_end(op->from, b, corner & 2), 0);
        TlyBound value = tly_bound_of_bits(op->to, bits);
        result = corner ? tly_bound_either(op->to, result, value, doubts) : value;
    }
    return result;
}

static TlyBound unless_wrapped(TlyElem elem, Wide least, Wide most, unsigned doubts) {
    TlyBound all = tly_bound_anything(elem, doubts);
    return least < all.least || most > all.most ? all : tly_integers((int64_t)least, (int64_t)most, doubts);
}

static TlyBound multiply(TlyElem elem, TlyBound a, TlyBound b, unsigned doubts) {
    Wide p = (Wide)a.least * b.least, q = (Wide)a.least * b.most, r = (Wide)a.most * b.least, s = (Wide)a.most * b.most;
    return unless_wrapped(elem, TLY_MIN(TLY_MIN(p, q), TLY_MIN(r, s)), TLY_MAX(TLY_MAX(p, q), TLY_MAX(r, s)), doubts);
}

/* The bits below the prefix that the ends share. */
static uint64_t unknown_bits(TlyBound x) {
    return x.least == x.most ? 0 : UINT64_MAX >> __builtin_clzll((uint64_t)(x.least ^ x.most));
}

static TlyBound bitwise(const TlyLaneOp *op, TlyBound a, TlyBound b, unsigned doubts) {
    uint64_t x = (uint64_t)a.least, y = (uint64_t)b.least, x_free = unknown_bits(a), y_free = unknown_bits(b);
    uint64_t set = (x ^ y) & ~(x_free | y_free), allowed = (x ^ y) | x_free | y_free;
    if (op->code == TLY_OP_ANDI) set = x & ~x_free & y & ~y_free, allowed = (x | x_free) & (y | y_free);
    if (op->code == TLY_OP_ORI) set = (x & ~x_free) | (y & ~y_free), allowed = x | x_free | y | y_free;
    return (set ^ allowed) >> 63 ? tly_bound_anything(op->to, doubts)
                                 : tly_integers((int64_t)set, (int64_t)allowed, doubts);
}

static bool is_monotone(const TlyLaneOp *op, TlyBound a, TlyBound b) {
    bool unsigned_too = has_one_sign(a) && has_one_sign(b);
    switch (op->code) {
    case TLY_OP_MINSI:
    case TLY_OP_MAXSI:
    case TLY_OP_EXTSI:
    case TLY_OP_SITOFP: return true;
    case TLY_OP_MINUI:
    case TLY_OP_MAXUI:
    case TLY_OP_EXTUI:
    case TLY_OP_UITOFP: return unsigned_too;
    case TLY_OP_ABSI: return unsigned_too && a.least != tly_bound_anything(op->from, 0).least;
    case TLY_OP_DIVSI: return b.least > 0;
    case TLY_OP_SHRSI: return b.least >= 0;
    case TLY_OP_DIVUI:
    case TLY_OP_SHRUI: return unsigned_too && b.least > 0 && (a.least >= 0 || b.least == b.most);
    case TLY_OP_CMPI:
        if (op->predicate <= TLY_CMP_NE) return a.most < b.least || b.most < a.least;
        return op->predicate <= TLY_CMP_SGE || unsigned_too;
    default: return false;
    }
}

static TlyBound from_real(const TlyLaneOp *op, TlyBound x) {
    unsigned doubts = x.flags & TLY_DOUBTS ? x.flags & TLY_DOUBTS : TLY_FROM_CLOSE_CALL;
    if (isnan(x.low)) return tly_integers(0, 0, 0);
    TlyBound result = at_corners(op, x, x, doubts);
    if (op->code == TLY_OP_FPTOUI && !has_one_sign(result)) return tly_bound_anything(op->to, doubts);
    return x.flags & TLY_MAY_BE_NAN ? tly_bound_either(op->to, result, tly_integers(0, 0, 0), doubts) : result;
}

TlyBound tly_integer_op(const TlyLaneOp *op, TlyBound a, TlyBound b) {
    unsigned doubts = (a.flags | b.flags) & TLY_DOUBTS;
    if (tly_elem_is_float(op->from)) return from_real(op, a);
    if (op->code == TLY_OP_CMPI && !doubts) doubts = TLY_FROM_CLOSE_CALL;
    if ((has_two_at_most(a) && has_two_at_most(b)) || is_monotone(op, a, b)) return at_corners(op, a, b, doubts);
    Wide size = op->code == TLY_OP_ADDPTR ? op->pointee_size : 1;
    switch (op->code) {
    case TLY_OP_ADDI:
    case TLY_OP_ADDPTR: return unless_wrapped(op->to, a.least + b.least * size, a.most + b.most * size, doubts);
    case TLY_OP_SUBI: return unless_wrapped(op->to, (Wide)a.least - b.most, (Wide)a.most - b.least, doubts);
    case TLY_OP_MULI: return multiply(op->to, a, b, doubts);
    case TLY_OP_TRUNCI:
    case TLY_OP_INT_TO_PTR:
    case TLY_OP_PTR_TO_INT: return unless_wrapped(op->to, a.least, a.most, doubts);
    case TLY_OP_ANDI:
    case TLY_OP_ORI:
    case TLY_OP_XORI: return bitwise(op, a, b, doubts);
    case TLY_OP_SHLI:
        if (b.least < 0 || b.most > 62) break;
        return multiply(op->to, a, tly_integers(1LL << b.least, 1LL << b.most, 0), doubts);
    case TLY_OP_REMSI:
    case TLY_OP_REMUI:
        if (b.least <= 0) break;
        return tly_integers(op->code == TLY_OP_REMSI && a.least < 0 ? 1 - b.most : 0, b.most - 1, doubts);
    default: break;
    }
    return tly_bound_anything(op->to, doubts);
}
