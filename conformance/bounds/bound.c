/* Bounds as sets: making them, joining them, and asking what they hold. */
#include "conformance/bounds/bound.h"

TlyFormat tly_format(TlyElem elem) {
    if (elem == TLY_F64 || !tly_elem_is_float(elem))
        return (TlyFormat){elem, 0x1p-52, 0x1p-1022, 0x1.fffffffffffffp1023};
    const TlyFloatFormat *format = &tly_float_formats[elem];
    return (TlyFormat){elem, ldexp(1, -format->mantissa_bits), ldexp(1, 1 - format->bias),
                       tly_float_decode(elem, format->largest)};
}

static int64_t as_integer(TlyElem elem, uint64_t bits) {
    return elem == TLY_I1 ? bits != 0 : tly_sign_extend(bits, tly_elem_bits(elem));
}

TlyBound tly_bound_of_bits(TlyElem elem, uint64_t bits) {
    if (!tly_elem_is_float(elem) || elem == TLY_F64)
        return tly_integers(as_integer(elem, bits), as_integer(elem, bits), 0);
    double value = elem == TLY_F32 ? tly_from_bitsf((uint32_t)bits) : tly_float_decode(elem, bits);
    if (isnan(value)) value = tly_from_bits(0x7ff8000000000000 | bits);
    return tly_reals(value, value, 0);
}

uint64_t tly_bound_end(TlyElem elem, TlyBound x, bool upper) {
    double value = upper ? x.high : x.low;
    if (!tly_elem_is_float(elem) || elem == TLY_F64 || (isnan(value) && !(x.flags & TLY_MAY_BE_NAN)))
        return tly_low_bits((uint64_t)(upper ? x.most : x.least), tly_elem_bits(elem));
    /* e4b15's largest code is one that no rounding gives. */
    if (elem == TLY_F8E4B15 && fabs(value) > 1.75) return signbit(value) ? 0xff : 0x7f;
    /* Rounding toward zero keeps the infinities of e5m2. */
    return elem == TLY_F32 ? tly_canonicalf((float)value) : tly_float_encode(elem, value, TLY_ROUND_TOWARD_ZERO);
}

TlyBound tly_bound_anything(TlyElem elem, unsigned doubts) {
    doubts &= TLY_DOUBTS;
    if (tly_elem_is_float(elem)) return tly_reals(-INFINITY, INFINITY, TLY_MAY_BE_NAN | doubts);
    int64_t most = elem == TLY_I1 ? 1 : INT64_MAX >> (64 - tly_elem_bits(elem));
    return tly_integers(elem == TLY_I1 ? 0 : -most - 1, most, doubts);
}

TlyBound tly_bound_either(TlyElem elem, TlyBound a, TlyBound b, unsigned doubts) {
    unsigned flags = a.flags | b.flags;
    if (a.least == a.most && b.least == b.most && a.least == b.least && a.flags == b.flags) return a;
    flags |= doubts & TLY_DOUBTS;
    if (!tly_elem_is_float(elem)) return tly_integers(TLY_MIN(a.least, b.least), TLY_MAX(a.most, b.most), flags);
    if (isnan(a.low)) return tly_reals(b.low, b.high, flags | TLY_MAY_BE_NAN);
    if (isnan(b.low)) return tly_reals(a.low, a.high, flags | TLY_MAY_BE_NAN);
    return tly_reals(tly_lesser(a.low, b.low), tly_greater(a.high, b.high), flags);
}

bool tly_bound_admits(TlyElem elem, TlyBound x, uint64_t bits) {
    TlyBound found = tly_bound_of_bits(elem, bits);
    if (!tly_elem_is_float(elem)) return x.least <= found.least && found.least <= x.most;
    if (isnan(found.low)) return x.flags & TLY_MAY_BE_NAN || found.least == x.least;
    return !isnan(x.low) && tly_to_bits(tly_lesser(x.low, found.low)) == tly_to_bits(x.low) &&
           tly_to_bits(tly_greater(x.high, found.low)) == tly_to_bits(x.high);
}

TlyBound tly_bound_reinterpret(TlyElem from, TlyElem to, TlyBound x) {
    if (from == to) return x;
    uint64_t first = tly_bound_end(from, x, false), last = tly_bound_end(from, x, true);
    TlyBound a = tly_bound_of_bits(to, first), b = tly_bound_of_bits(to, last);
    if (tly_is_single(x)) return a;
    /* Every type is monotone in its bits while the top one stays the same, and a NaN is at neither end. */
    bool is_monotone = !(x.flags & TLY_MAY_BE_NAN) && !((first ^ last) >> (8 * tly_elem_size(from) - 1));
    if (tly_elem_is_float(to)) is_monotone &= !isnan(a.low) && !isnan(b.low);
    return is_monotone ? tly_bound_either(to, a, b, x.flags) : tly_bound_anything(to, x.flags);
}
