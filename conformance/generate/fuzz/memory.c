/* Productions that touch memory. */
#include "conformance/generate/fuzz/fuzz.h"

Value *tly_fuzz_masked_load(Draft *d, DType dtype, Shape shape, Access access) {
    static const char *const hints[] = {", cache_modifier=\".cg\"", ", eviction_policy=\"evict_last\"",
                                        ", volatile=True"};
    const char *hint = chance(d, 8) ? ONE_OF(hints) : "", *text = TEXT("tl.load(%s%s)", access.pointers, hint);
    if (access.mask) {
        const char *other = oddly(d, 35) ? "1" : "0";
        if (is_float(dtype)) other = TEXT("%s.0", other);
        if (oddly(d, 10) && !is_crowded(d)) other = tly_fuzz_obtain(d, dtype, shape, EXACT, true)->name;
        bool selects = among(dtype, NUMBERS) && chance(d, 10);
        text = SUBSTITUTE(selects ? "tl.where($1, tl.load($0, mask=$1$3), $2)" : "tl.load($0, mask=$1, other=$2$3)",
                          access.pointers, access.mask, other, hint);
    }
    return tly_fuzz_value(d, text, dtype, shape, EXACT, 0);
}

/* Pointers into a new array, at offsets that may repeat. */
static const char *indexed_pointers(Draft *d, DType dtype, Index offsets) {
    int64_t start = offsets.low < 0 ? (15 - offsets.low) & -16 : 0;
    const char *array = tly_array_param(d, dtype, (size_t)(start + TLY_MAX(offsets.high, 0) + 1), ordinary_fill(dtype));
    return start ? TEXT("%s + %d + %s", array, (int)start, offsets.text) : TEXT("%s + %s", array, offsets.text);
}

static Index data_offsets(Draft *d, Shape shape) {
    int high = (1 << between(d, 1, 8)) - 1;
    Value *x = tly_fuzz_obtain(d, tly_fuzz_dtype(d, INTEGERS), shape, EXACT, false);
    return (Index){TEXT("(%s.to(tl.int32) & %d)", x->name, high), 0, high};
}

/* The pointers themselves go through ops, as any tile can. */
static const char *scattered_pointers(Draft *d, DType dtype, Shape shape) {
    if (chance(d, 15)) return indexed_pointers(d, dtype, data_offsets(d, shape));
    if (chance(d, 12)) {
        Shape from = tly_random_shape(d, between(d, 1, 3), tly_log2_lanes(shape));
        const char *pointers = indexed_pointers(d, dtype, tly_fuzz_offsets(d, from));
        return TEXT(from.rank == 2 ? "tl.reshape(tl.trans(%s), %s)" : "tl.reshape(%s, %s)", pointers,
                    tly_extents_text(d, shape));
    }
    Index offsets = tly_fuzz_offsets(d, shape);
    const char *pointers = indexed_pointers(d, dtype, offsets);
    if (!chance(d, 8)) return pointers;
    const char *others = indexed_pointers(d, dtype, offsets);
    return TEXT("tl.where(%s, %s, %s)", tly_fuzz_mask(d, shape), pointers, others);
}

static Access plain_access(Draft *d, DType dtype, Shape shape) {
    Access access = {tly_plain_pointers(d, dtype, shape, d->slot, ordinary_fill(dtype))};
    if (chance(d, 15) && !is_crowded(d)) access.mask = tly_fuzz_mask(d, shape);
    return access;
}

static bool goes_plainly(Draft *d, Shape shape) { return !shape.rank || is_crowded(d) || chance(d, 30); }

static Window window_for_slots(Draft *d, WindowUse use, DType dtype, Shape shape) {
    return tly_open_window(d, use, dtype, shape, below(d, shape.rank), d->slot.count);
}

static Value *scattered_load(Draft *d, DType dtype, Shape shape) {
    Access access = {scattered_pointers(d, dtype, shape)};
    if (chance(d, 45)) access.mask = tly_fuzz_mask(d, shape);
    return tly_fuzz_masked_load(d, dtype, shape, access);
}

Value *tly_fuzz_load(Draft *d, DType dtype, Shape shape) {
    if (goes_plainly(d, shape)) {
        Access access = plain_access(d, dtype, shape);
        Value *x = tly_fuzz_masked_load(d, dtype, shape, access);
        x->is_replaced = !access.mask;
        return x;
    }
    if (chance(d, 20)) return scattered_load(d, dtype, shape);
    Window window = window_for_slots(d, READ_ONCE, dtype, shape);
    return tly_window_load(d, &window, d->slot);
}

void tly_fuzz_store(Draft *d, const Value *x) {
    const char *text = NULL;
    if (goes_plainly(d, x->shape)) {
        Access access = plain_access(d, x->dtype, x->shape);
        text = TEXT("tl.store(%s, %s)", access.pointers, tly_joined(d, x->name, ", mask=", access.mask));
    } else {
        Window window = window_for_slots(d, WRITE, x->dtype, x->shape);
        text = tly_window_store(d, &window, d->slot, x);
    }
    Line *store = tly_add_effect(d, text);
    store->stored = x->name;
    store->dtype = x->dtype;
    store->shape = x->shape;
}

void tly_fuzz_read(Draft *d) {
    DType dtype = tly_fuzz_dtype(d, ALL_DTYPES);
    scattered_load(d, dtype, tly_fuzz_shape(d, 1));
}

void tly_fuzz_write(Draft *d) { tly_fuzz_store(d, tly_fuzz_pick(d, ALL_DTYPES, ROUGH, 0)); }

static const char *ordering(Draft *d) { return chance(d, 50) ? ", sem=\"relaxed\"" : ""; }

static void compare_and_swap(Draft *d) {
    Value *x = tly_fuzz_pick(d, NUMBERS & ~(ONLY(INT8) | ONLY(UINT8)), PRODUCT, 0);
    const char *pointers = tly_plain_pointers(d, x->dtype, x->shape, d->slot, (Fill){FILL_INTEGERS, 0, 1});
    const char *text = TEXT("tl.atomic_cas(%s, tl.full(%s, 1, tl.%s), %s%s)", pointers, tly_extents_text(d, x->shape),
                            name_of(x->dtype), x->name, ordering(d));
    tly_fuzz_value(d, text, x->dtype, x->shape, EXACT, 0)->is_effect = true;
}

/* No two lanes meet, so the old values are known. */
void tly_fuzz_atomic(Draft *d) {
    if (chance(d, 15)) {
        compare_and_swap(d);
        return;
    }
    const AtomicKind *kind = &tly_atomic_kinds[chance(d, 35) ? 0 : below(d, ATOMIC_KIND_COUNT)];
    Value *x = tly_fuzz_pick(d, kind->dtypes, PRODUCT, 0);
    Access access;
    if (goes_plainly(d, x->shape)) {
        access = plain_access(d, x->dtype, x->shape);
    } else {
        Window window = window_for_slots(d, UPDATE, x->dtype, x->shape);
        access = tly_window_access(d, &window, d->slot);
    }
    const char *text = TEXT("tl.atomic_%s(%s, %s%s)", kind->name, access.pointers,
                            tly_joined(d, x->name, ", mask=", access.mask), ordering(d));
    if (chance(d, 25)) {
        tly_add_effect(d, text);
        return;
    }
    if (access.mask) text = TEXT("tl.where(%s, %s, %s)", access.mask, text, x->name);
    tly_fuzz_value(d, text, x->dtype, x->shape, x->exactness, x->binade)->is_effect = true;
}

/* Lanes and programs meet, so the op commutes, and nothing uses the old values. */
void tly_fuzz_collision(Draft *d) {
    unsigned kind = chance(d, 40) ? 0 : below(d, ATOMIC_KIND_COUNT - 1);
    Value *x = tly_fuzz_pick(d, tly_atomic_kinds[kind].dtypes & ~HALVES, kind ? PRODUCT : ROUGH, 0);
    Index offsets = x->shape.rank && chance(d, 70) ? tly_fuzz_offsets(d, x->shape) : data_offsets(d, x->shape);
    const char *pointers = indexed_pointers(d, x->dtype, offsets),
               *mask = chance(d, 35) ? tly_fuzz_mask(d, x->shape) : NULL;
    d->floats_race |= !kind && is_float(x->dtype);
    tly_add_effect(d, TEXT("tl.atomic_%s(%s, %s%s)", tly_atomic_kinds[kind].name, pointers,
                           tly_joined(d, x->name, ", mask=", mask), ordering(d)));
}

/* Threads pass a tile to each other through memory. In a loop, the first load sees the last iteration's store. */
void tly_fuzz_round_trip(Draft *d) {
    Value *x = tly_fuzz_pick(d, ALL_DTYPES, ROUGH, 1);
    size_t lanes = tly_lanes(x->shape), programs = (size_t)d->grid[0] * d->grid[1] * d->grid[2];
    const char *base = tly_array_param(d, x->dtype, lanes * programs, ordinary_fill(x->dtype));
    if (programs > 1) base = TEXT("%s + %s * %zu", base, d->lines[0].name, lanes);
    const char *numbers = tly_fuzz_index(d, tly_lane_numbers(d, x->shape), x->shape)->name;
    if (d->parent != NO_LINE)
        tly_fuzz_moved(d, TEXT("tl.load(%s + (%s ^ %u))", base, numbers, below(d, lanes)), x, x->shape);
    tly_add_effect(d, TEXT("tl.debug_barrier()\ntl.store(%s + %s, %s)\ntl.debug_barrier()", base, numbers, x->name));
    Shape shape = chance(d, 50) ? x->shape : tly_fuzz_shape(d, 1);
    const char *offsets = tly_fuzz_offsets(d, shape).text;
    tly_fuzz_moved(d, TEXT("tl.load(%s + (%s & %zu))", base, offsets, lanes - 1), x, shape);
}
