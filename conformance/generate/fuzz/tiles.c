/* Productions that move lanes between threads: changes of shape, reductions, scans, gathers and sorts. */
#include "conformance/generate/fuzz/fuzz.h"

static Value *permuted(Draft *d, Value *x) {
    unsigned order[MAX_AXES] = {1, 0};
    if (x->shape.rank > 2) tly_random_order(d, order, x->shape.rank);
    Shape shape = x->shape;
    for (unsigned axis = 0; axis < shape.rank; axis++) shape.log2_shape[axis] = x->shape.log2_shape[order[axis]];
    return tly_fuzz_moved(d, TEXT("tl.permute(%s, %s)", x->name, tly_numbers_text(d, order, shape.rank)), x, shape);
}

static Value *joined(Draft *d, Value *x) {
    const Value *y = tly_fuzz_obtain(d, x->dtype, x->shape, x->exactness, false);
    Shape shape = x->shape;
    bool interleaves = shape.rank == 4 || (shape.rank && chance(d, 25));
    if (interleaves)
        shape.log2_shape[shape.rank - 1]++;
    else
        shape = tly_insert_axis(shape, shape.rank, 1);
    return tly_fuzz_moved(d, TEXT("tl.%s(%s, %s)", interleaves ? "interleave" : "join", x->name, y->name), x, shape);
}

static Value *halved(Draft *d, Value *x) {
    Shape half = tly_remove_axis(x->shape, x->shape.rank - 1U);
    if (x->shape.log2_shape[half.rank] != 1) {
        half = tly_random_shape(d, between(d, 1, 3), tly_log2_lanes(x->shape) - 1);
        x = tly_fuzz_fit(d, x, tly_insert_axis(half, half.rank, 1), x->exactness, false);
    }
    const char *halves = tly_define(d, TEXT("tl.split(%s)", x->name))->name;
    unsigned first = below(d, 2);
    if (chance(d, 70)) tly_fuzz_moved(d, TEXT("%s[%u]", halves, first), x, half);
    return tly_fuzz_moved(d, TEXT("%s[%u]", halves, !first), x, half);
}

static Value *widened(Draft *d, Value *x, unsigned room) {
    unsigned axis = below(d, x->shape.rank + 1U);
    if (axis == x->shape.rank || x->shape.log2_shape[axis]) {
        if (x->shape.rank == 4) return permuted(d, x);
        x = tly_fuzz_moved(d, TEXT("tl.expand_dims(%s, %u)", x->name, axis), x, tly_insert_axis(x->shape, axis, 0));
    }
    Shape shape = x->shape;
    shape.log2_shape[axis] = below(d, TLY_MIN(room, 5) + 1);
    return tly_fuzz_moved(d, TEXT("tl.broadcast_to(%s, %s)", x->name, tly_extents_text(d, shape)), x, shape);
}

static Value *rearranged(Draft *d, Value *x) {
    unsigned lanes = tly_log2_lanes(x->shape), room = log2_most_lanes(d) - TLY_MIN(lanes, log2_most_lanes(d));
    unsigned choice = below(d, 100);
    if (choice < 35 && x->shape.rank >= 2) return permuted(d, x);
    if (choice >= 85 && room) return joined(d, x);
    if (choice >= 70 && lanes) return halved(d, x);
    if (choice >= 55 || !x->shape.rank) return widened(d, x, room);
    return tly_fuzz_fit(d, x, tly_random_shape(d, between(d, 1, 4), lanes), x->exactness, false);
}

void tly_fuzz_rearrangement(Draft *d) {
    Value *x = tly_fuzz_pick(d, ALL_DTYPES, ROUGH, 0);
    for (unsigned steps = between(d, 1, 3); steps; steps--) x = rearranged(d, x);
}

static bool suits(const Combination *combination, const Value *x, Exactness worst) {
    if (!among(x->dtype, combination->dtypes) || (combination->jumps && x->exactness == ROUGH)) return false;
    return !combination->rounds || !is_float(x->dtype) || (worst == ROUGH && among(x->dtype, WIDE_FLOATS));
}

enum { EVERY_AXIS = -1 };

/* Sums pass on an error in any lane, so they are the most likely. */
static Value *combined(Draft *d, Value *x, int axis, bool scans, Exactness worst) {
    if (among(x->dtype, FP8S) || (among(x->dtype, HALVES) && chance(d, 60))) x = tly_fuzz_cast(d, x, FP32);
    bool is_total = axis == EVERY_AXIS;
    const Combination *table = scans ? tly_scans : tly_reductions, *combination = NULL;
    do combination = &table[chance(d, 40) ? 0 : below(d, scans ? SCAN_COUNT : REDUCTION_COUNT)];
    while (!suits(combination, x, worst) || (is_total && combination->result == INDEX_DTYPE));
    const char *text = SUBSTITUTE(combination->python, x->name, is_total ? "None" : TEXT("%d", axis),
                                  chance(d, 35) ? "True" : "False");
    Shape shape = scans ? x->shape : is_total ? (Shape){0} : tly_remove_axis(x->shape, (unsigned)axis);
    int growth = is_total ? (int)tly_log2_lanes(x->shape) : x->shape.log2_shape[axis];
    return tly_fuzz_value(d, text, tly_combined_dtype(combination, x->dtype), shape,
                          combination->rounds ? ROUGH : x->exactness,
                          x->binade + (combination->rounds ? growth * 2 / 3 : 0));
}

Value *tly_fuzz_reduced(Draft *d, Value *x, unsigned axis, Exactness worst) {
    return combined(d, x, (int)axis, false, worst);
}

/* What is left is often spread over the tile again, which ties two layouts together. */
void tly_fuzz_reduction(Draft *d) {
    Value *x = tly_fuzz_pick(d, ALL_DTYPES, ROUGH, 1);
    if (chance(d, 15)) {
        combined(d, x, EVERY_AXIS, false, ROUGH);
        return;
    }
    unsigned axis = below(d, x->shape.rank);
    Value *y = tly_fuzz_reduced(d, x, axis, ROUGH);
    if (!among(x->dtype, NUMBERS) || is_float(x->dtype) != is_float(y->dtype) || chance(d, 60)) return;
    Exactness exactness = y->exactness == EXACT ? EXACT : ROUGH;
    const char *text = TEXT("%s.to(tl.%s) - tl.expand_dims(%s, %u)", x->name, name_of(y->dtype), y->name, axis);
    tly_fuzz_value(d, text, y->dtype, x->shape, exactness, TLY_MAX(x->binade, y->binade));
}

void tly_fuzz_scan(Draft *d) {
    Value *x = tly_fuzz_pick(d, ALL_DTYPES, ROUGH, 1);
    combined(d, x, (int)below(d, x->shape.rank), true, ROUGH);
}

void tly_fuzz_gather(Draft *d) {
    Value *x = tly_fuzz_pick(d, ALL_DTYPES, ROUGH, 1);
    unsigned axis = below(d, x->shape.rank);
    Shape shape = x->shape;
    unsigned most = shape.log2_shape[axis] + (tly_log2_lanes(shape) < log2_most_lanes(d));
    if (chance(d, 50)) shape.log2_shape[axis] = below(d, most + 1);
    const char *indices =
        chance(d, 35) ? tly_fuzz_offsets(d, shape).text
                      : tly_fuzz_obtain(d, tly_random_dtype(d, ONLY(INT32) | ONLY(INT64)), shape, EXACT, false)->name;
    tly_fuzz_moved(d, TEXT("tl.gather(%s, %s & %u, %u)", x->name, indices, tly_extent(x->shape, axis) - 1, axis), x,
                   shape);
}

void tly_fuzz_histogram(Draft *d) {
    Value *x = tly_fuzz_pick(d, INTEGERS, EXACT, 1);
    x = tly_fuzz_fit(d, x, vector_shape(tly_log2_lanes(x->shape)), EXACT, false);
    Shape bins = vector_shape(below(d, 8));
    const char *mask = chance(d, 40) ? TEXT(", mask=%s", tly_fuzz_mask(d, x->shape)) : "";
    tly_fuzz_value(
        d, TEXT("tl.histogram(%s.to(tl.int32) & %zu, %zu%s)", x->name, tly_lanes(bins) - 1, tly_lanes(bins), mask),
        INT32, bins, EXACT, 0);
}

/* A long sort is a great deal of code, so a long axis is flipped instead. */
void tly_fuzz_sort(Draft *d) {
    Value *x = tly_fuzz_pick(d, NUMBERS & ~ONLY(BF16), PRODUCT, 1);
    bool is_short = x->shape.log2_shape[x->shape.rank - 1] <= 3 && tly_log2_lanes(x->shape) <= log2_threads(d) + 2;
    const char *text = is_short ? TEXT("tl.sort(%s, descending=%s)", x->name, chance(d, 50) ? "True" : "False")
                                : TEXT("tl.flip(%s, %u)", x->name, below(d, x->shape.rank));
    tly_fuzz_moved(d, text, x, x->shape);
}

Value *tly_fuzz_softmax_of(Draft *d, Value *x) {
    x = tly_fuzz_cast(d, x, FP32);
    unsigned axis = chance(d, 60) ? x->shape.rank - 1U : below(d, x->shape.rank);
    const char *text =
        TEXT("tl.exp2((%s - tl.max(%s, %u, keep_dims=True)) * 2.0**%d)", x->name, x->name, axis, -x->binade - 1);
    Value *weights = tly_fuzz_value(d, text, FP32, x->shape, ROUGH, -1);
    text = TEXT("%s / tl.sum(%s, %u, keep_dims=True)", weights->name, weights->name, axis);
    return tly_fuzz_value(d, text, FP32, x->shape, ROUGH, -x->shape.log2_shape[axis]);
}

void tly_fuzz_softmax(Draft *d) { tly_fuzz_softmax_of(d, tly_fuzz_pick(d, FLOATS, ROUGH, 1)); }
