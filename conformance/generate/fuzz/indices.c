/* Index arithmetic with a known range. It keeps, breaks and shifts the runs that a compiler looks for when it
 * vectorizes an access. */
#include "conformance/generate/fuzz/fuzz.h"

enum { MOST_SPAN = 1 << 15 };

static int64_t constant(Draft *d) {
    static const int constants[] = {1, 2, 2, 3, 4, 4, 5, 6, 8, 8, 12, 16, 16, 16, 24, 32, 48, 64};
    return ONE_OF(constants);
}

static Index remainder_of(Draft *d, Index x, int64_t divisor) {
    return (Index){TEXT("(%s %% %s)", x.text, tly_fuzz_number(d, divisor)), x.low < 0 ? 1 - divisor : 0, divisor - 1};
}

static Index bounded(Draft *d, Index x) {
    return x.low < -MOST_SPAN || x.high > MOST_SPAN ? remainder_of(d, x, MOST_SPAN / 8) : x;
}

static Index sum_of(Draft *d, Index x, Index y) {
    return (Index){TEXT("(%s + %s)", x.text, y.text), x.low + y.low, x.high + y.high};
}

static Index scaled(Draft *d, Index x, int64_t factor) {
    return (Index){TEXT("(%s * %s)", x.text, tly_fuzz_number(d, factor)), x.low * factor, x.high * factor};
}

static const char *threshold(Draft *d, Index x) {
    int64_t value = x.low + below(d, (size_t)(x.high - x.low + 1));
    return tly_fuzz_number(d, chance(d, 60) ? value & -constant(d) : value);
}

static Index transformed(Draft *d, Index x) {
    int64_t c = constant(d);
    switch (below(d, 16)) {
    case 0:
    case 1: return sum_of(d, x, (Index){tly_fuzz_number(d, c), c, c});
    case 2: return (Index){TEXT("(%s - %s)", x.text, tly_fuzz_number(d, c)), x.low - c, x.high - c};
    case 3: return (Index){TEXT("(%s - %s)", tly_fuzz_number(d, c), x.text), c - x.high, c - x.low};
    case 4: return scaled(d, x, c);
    case 5:
    case 6: return (Index){TEXT("(%s // %s)", x.text, tly_fuzz_number(d, c)), x.low / c, x.high / c};
    case 7:
    case 8: return remainder_of(d, x, c + 1 - (chance(d, 80) && c > 1));
    case 9: {
        int64_t mask = chance(d, 50) ? 4 * c - 1 : 1023 & -c;
        return (Index){TEXT("(%s & %d)", x.text, (int)mask), 0, mask};
    }
    case 10: return (Index){TEXT("(%s %c %d)", x.text, chance(d, 50) ? '^' : '|', (int)c), x.low & -128, x.high | 127};
    case 11:
        return (Index){TEXT("(%s >> %d << %d)", x.text, (int)c % 4, (int)c % 3), TLY_MIN(x.low, 0) * 4,
                       TLY_MAX(x.high, 0) * 4};
    case 12: {
        const char *limit = threshold(d, x);
        return (Index){TEXT("tl.%s(%s, %s)", chance(d, 50) ? "minimum" : "maximum", x.text, limit), x.low - 128,
                       x.high};
    }
    case 13: {
        const char *text = SUBSTITUTE("tl.where($0 < $1, $0, $0 + $2)", x.text, threshold(d, x), TEXT("%d", (int)c));
        return (Index){text, x.low, x.high + c};
    }
    case 14: return (Index){TEXT("%s.to(tl.%sint8).to(tl.int32)", x.text, chance(d, 50) ? "u" : ""), -128, 255};
    default:
        if (!d->slot.text) return x;
        return sum_of(d, x, (Index){TEXT("%s * %d", d->slot.text, (int)c), 0, (d->slot.count - 1) * c});
    }
}

static Index chain(Draft *d, Index x, Shape shape, unsigned most_steps) {
    for (unsigned steps = below(d, most_steps + 1); steps; steps--) {
        x = bounded(d, transformed(d, x));
        if (steps % 2 == 0) x.text = tly_fuzz_index(d, x.text, shape)->name;
    }
    return x;
}

static Shape only_axis(Shape shape, unsigned axis) {
    Shape line = {.rank = shape.rank};
    line.log2_shape[axis] = shape.log2_shape[axis];
    return line;
}

static Index along_axis(Draft *d, Shape shape, unsigned axis, unsigned most_steps) {
    int start = chance(d, 20) ? (int)constant(d) : 0, end = start + (int)tly_extent(shape, axis);
    Index range = {TEXT("tl.arange(%d, %d)%s", start, end, tly_axis_subscript(d, shape.rank, axis)), start, end - 1};
    return chain(d, range, only_axis(shape, axis), most_steps);
}

Index tly_fuzz_offsets(Draft *d, Shape shape) {
    unsigned order[MAX_AXES] = {0};
    tly_random_order(d, order, shape.rank);
    bool is_row_major = chance(d, 50);
    Index sum = {0};
    int64_t stride = 1;
    for (unsigned i = 0; i < shape.rank; i++) {
        unsigned axis = is_row_major ? shape.rank - 1 - i : order[i];
        Index term = along_axis(d, shape, axis, shape.rank > 2 ? 1 : 2);
        sum = i ? bounded(d, sum_of(d, sum, scaled(d, term, stride))) : term;
        stride = chance(d, 70) ? stride * tly_extent(shape, axis) : constant(d);
    }
    sum.text = tly_fuzz_index(d, sum.text, shape)->name;
    return chain(d, sum, shape, 2);
}

const char *tly_fuzz_mask(Draft *d, Shape shape) {
    if (!shape.rank || chance(d, 20)) return tly_fuzz_obtain(d, INT1, shape, EXACT, true)->name;
    unsigned axis = chance(d, 50) ? shape.rank - 1U : below(d, shape.rank);
    Index x = along_axis(d, shape, axis, 2);
    const char *other = chance(d, 20) ? along_axis(d, shape, below(d, shape.rank), 1).text : threshold(d, x);
    const char *mask = TEXT("(%s %s %s)", x.text, comparisons[between(d, 1, TLY_COUNT(comparisons) - 1)], other);
    if (!chance(d, 15)) return mask;
    const char *second = tly_fuzz_mask(d, shape);
    return TEXT("(%s %s %s)", mask, chance(d, 50) ? "|" : "& ~", second);
}
