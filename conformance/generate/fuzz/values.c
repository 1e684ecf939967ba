/* The values in scope, and turning one of them into what a production needs. */
#include "conformance/generate/fuzz/fuzz.h"

#include <stdlib.h>

enum { MOST_BINADE = 4 };

static Value *described(Value *x, DType dtype, Shape shape, Exactness exactness, int binade) {
    x->is_value = true;
    x->dtype = dtype;
    x->shape = shape;
    x->exactness = is_float(dtype) ? exactness : EXACT;
    x->binade = is_float(dtype) ? binade : 0;
    return x;
}

/* Floats are kept near 1, so that none overflows, and none hides an error in another. */
Value *tly_fuzz_value(Draft *d, const char *expression, DType dtype, Shape shape, Exactness exactness, int binade) {
    if (among(dtype, FLOATS) && abs(binade) > MOST_BINADE) {
        expression = TEXT("(%s) * 2.0**%d", expression, -binade);
        exactness = TLY_MAX(exactness, PRODUCT);
        binade = 0;
    }
    return described(tly_define(d, expression), dtype, shape, exactness, binade);
}

Value *tly_fuzz_moved(Draft *d, const char *expression, const Value *x, Shape shape) {
    return described(tly_define(d, expression), x->dtype, shape, x->exactness, x->binade);
}

Value *tly_fuzz_index(Draft *d, const char *expression, Shape shape) {
    Value *x = described(tly_define(d, expression), INT32, shape, EXACT, 0);
    x->is_rigid = true;
    return x;
}

Shape tly_fuzz_shape(Draft *d, unsigned least_rank) {
    static const unsigned ranks[] = {0, 1, 1, 1, 1, 2, 2, 2, 2, 2, 2, 2, 3, 3, 3, 4, 4};
    static const int log2_lanes_per_thread[] = {-9, -6, -5, -4, -3, -2, -1, -1, 0, 0, 0, 1, 1, 1, 2, 2, 2, 2, 3, 3, 4};
    unsigned rank = ONE_OF(ranks);
    int lanes = (int)log2_threads(d) + ONE_OF(log2_lanes_per_thread);
    return tly_random_shape(d, TLY_MAX(rank, least_rank), TLY_MIN((unsigned)TLY_MAX(lanes, 0), log2_most_lanes(d)));
}

DType tly_fuzz_dtype(Draft *d, DTypes set) {
    DTypes common = set & (ONLY(INT8) | ONLY(INT32) | ONLY(FP16) | ONLY(FP32));
    return tly_random_dtype(d, common && chance(d, 35) ? common : set);
}

const char *tly_fuzz_number(Draft *d, int64_t number) {
    if (chance(d, 40) && !is_crowded(d)) return tly_scalar_param(d, number);
    return TEXT(number < 0 ? "(%lld)" : "%lld", (long long)number);
}

static bool is_in_scope(const Draft *d, const Line *line) {
    return line->parent == NO_LINE || d->lines[line->parent].is_open;
}

static Value *existing(Draft *d, DTypes set, Exactness worst, unsigned least_rank) {
    Value *chosen = NULL;
    unsigned total = 0;
    for (unsigned i = 0; i < d->line_count; i++) {
        Value *x = &d->lines[i];
        if (!x->is_value || !is_in_scope(d, x) || !among(x->dtype, set) || x->exactness > worst ||
            x->shape.rank < least_rank || x->shape.rank > 4)
            continue;
        unsigned weight = x->is_rigid ? 1 : x->uses ? 4 : x->parent == d->parent ? 80 : 20;
        total += weight;
        if (below(d, total) < weight) chosen = x;
    }
    return chosen;
}

Value *tly_fuzz_pick(Draft *d, DTypes set, Exactness worst, unsigned least_rank) {
    Value *x = existing(d, set, worst, least_rank);
    if (x && (!x->uses || chance(d, 50))) return x;
    DType dtype = tly_fuzz_dtype(d, set);
    x = existing(d, ALL_DTYPES, TLY_MIN(worst, roughest(dtype)), least_rank);
    if (x && (!x->uses || chance(d, 50))) return tly_fuzz_cast(d, x, dtype);
    return tly_fuzz_load(d, dtype, tly_fuzz_shape(d, least_rank));
}

static const char *to_integer(Draft *d, const Value *x, DType to) {
    const char *scaled = TEXT("%s.to(tl.float%d) * 2.0**%d", x->name, x->dtype == FP64 ? 64 : 32, 5 - x->binade);
    if (!among(to, SIGNED)) scaled = TEXT("tl.abs(%s)", scaled);
    return TEXT("tl.clamp(%s, %s, 127.0)", scaled, among(to, SIGNED) ? "-128.0" : "0.0");
}

Value *tly_fuzz_cast(Draft *d, Value *x, DType to) {
    if (x->dtype == to) return x;
    const DTypes meet_fp8 = ONLY(FP16) | ONLY(FP32);
    if ((among(x->dtype, FP8S) && !among(to, meet_fp8)) || (among(to, FP8S) && !among(x->dtype, meet_fp8)))
        x = tly_fuzz_cast(d, x, tly_random_dtype(d, meet_fp8));
    if (to == INT1)
        return tly_fuzz_value(d, TEXT(is_float(x->dtype) ? "%s > 0" : "%s %% 3 != 0", x->name), to, x->shape, EXACT, 0);
    const char *source = x->name;
    int binade = x->binade;
    if (is_float(x->dtype) && !is_float(to)) source = to_integer(d, x, to);
    if (among(x->dtype, INTEGERS) && is_float(to)) {
        source = TEXT("(%s %% 7)", x->name);
        binade = 2;
    }
    bool truncates = x->dtype == FP32 && among(to, HALVES) && x->exactness != ROUGH && chance(d, 15);
    const char *text = TEXT("%s.to(tl.%s%s)", source, name_of(to), truncates ? ", fp_downcast_rounding=\"rtz\"" : "");
    return tly_fuzz_value(d, text, to, x->shape, x->exactness, binade);
}

static Value *reshaped(Draft *d, Value *x, Shape shape) {
    if (tly_same_shape(x->shape, shape)) return x;
    const char *extents = tly_extents_text(d, shape);
    if (!x->shape.rank)
        return tly_fuzz_moved(d, TEXT("tl.full(%s, %s, tl.%s)", extents, x->name, name_of(x->dtype)), x, shape);
    if (!shape.rank) return tly_fuzz_moved(d, TEXT("%s.item()", x->name), x, shape);
    bool is_transpose = x->shape.rank == 2 && shape.rank == 2 && x->shape.log2_shape[0] == shape.log2_shape[1];
    return tly_fuzz_moved(
        d, is_transpose ? TEXT("tl.trans(%s)", x->name) : TEXT("tl.reshape(%s, %s)", x->name, extents), x, shape);
}

Value *tly_fuzz_fit(Draft *d, Value *x, Shape shape, Exactness worst, bool loose) {
    if (loose && !x->shape.rank) return x;
    Shape part = shape;
    for (unsigned axis = below(d, MAX_AXES); tly_log2_lanes(part) > tly_log2_lanes(x->shape); axis++)
        part.log2_shape[axis % shape.rank] = 0;
    unsigned excess = tly_log2_lanes(x->shape) - tly_log2_lanes(part);
    if (excess) {
        unsigned axis = 0;
        while (axis < x->shape.rank && x->shape.log2_shape[axis] != excess) axis++;
        if (axis == x->shape.rank) {
            axis = below(d, part.rank + 1U);
            x = reshaped(d, x, tly_insert_axis(part, axis, excess));
        }
        x = tly_fuzz_reduced(d, x, axis, worst);
    }
    x = reshaped(d, x, part);
    if (loose || tly_same_shape(part, shape)) return x;
    return tly_fuzz_moved(d, TEXT("tl.broadcast_to(%s, %s)", x->name, tly_extents_text(d, shape)), x, shape);
}

Value *tly_fuzz_obtain(Draft *d, DType dtype, Shape shape, Exactness worst, bool loose) {
    worst = TLY_MIN(worst, roughest(dtype));
    Value *x = existing(d, chance(d, 50) ? ONLY(dtype) : ALL_DTYPES, worst, 0);
    if (x && !is_crowded(d) && (!x->uses || chance(d, 55)))
        return tly_fuzz_cast(d, tly_fuzz_fit(d, x, shape, worst, loose), dtype);
    for (unsigned axis = 0; loose && axis < shape.rank; axis++)
        if (chance(d, 25)) shape.log2_shape[axis] = 0;
    return tly_fuzz_load(d, dtype, shape);
}

void tly_fuzz_store_unused(Draft *d) {
    for (unsigned i = 0; i < d->line_count; i++) {
        const Value *x = &d->lines[i];
        if (x->is_value && !x->is_rigid && !x->uses && x->parent == d->parent) tly_fuzz_store(d, x);
    }
}
