/* Cases for loads, stores, atomics and descriptors. */
#include "conformance/generate/matrix/matrix.h"

typedef enum { UNMASKED, ALIGNED_LIMIT, ODD_LIMIT, MASK_FROM_MEMORY } Masking;

/* Each gives different lanes different addresses. $0 is the lane's number, $1 the count of lanes, and $2 a table. */
static const struct {
    const char *offsets;
    unsigned rung;
    Masking masking;
    unsigned spacing, skip;
} patterns[] = {
    {"0", SCALAR_RUNG, MASK_FROM_MEMORY, 1},
    {"$0", VECTOR_RUNG, ALIGNED_LIMIT, 1},
    {"$0", SMALL_RUNG, ODD_LIMIT, 1},
    {"tl.load($2 + $0)", DEEP_RUNG, MASK_FROM_MEMORY, 1},
    {"$0", MATRIX_RUNG, UNMASKED, 1, .skip = 1},
    {"$0", MATRIX_RUNG, ODD_LIMIT, 1},
    {"$0 * 3", DEEP_RUNG, UNMASKED, 3},
    {"($1 - 1 - $0)", DEEP_RUNG, ALIGNED_LIMIT, 1},
};
enum { ATOMIC_PATTERNS = 4 };

typedef struct {
    Shape shape;
    const char *pointers, *mask; /* the mask may be NULL */
} Access;

static Access access_of(Draft *d, DType dtype, unsigned pattern, Fill fill) {
    Access access = {tly_rung_shape(d, patterns[pattern].rung)};
    size_t lanes = tly_lanes(access.shape), span = lanes * patterns[pattern].spacing;
    const char *numbers = access.shape.rank ? tly_define(d, tly_lane_numbers(d, access.shape))->name : "0";
    const char *table = tly_array_param(d, INT32, lanes, (Fill){FILL_PERMUTATION});
    fill.skip = patterns[pattern].skip;
    const char *array = tly_array_param(d, dtype, span * d->slot.count, fill);
    const char *offsets = SUBSTITUTE(patterns[pattern].offsets, numbers, TEXT("%zu", lanes), table);
    access.pointers = TEXT("%s + %s * %zu + %s", array, d->slot.text, span, offsets);
    Masking masking = patterns[pattern].masking;
    int64_t limit = masking == ALIGNED_LIMIT ? TLY_MAX((int64_t)lanes - 16, 16) : (int64_t)(lanes * 3 / 4) | 1;
    if (masking == MASK_FROM_MEMORY)
        access.mask = tly_input(d, INT1, access.shape, (Fill){0});
    else if (masking != UNMASKED)
        access.mask = TEXT("%s < %s", numbers, tly_scalar_param(d, limit));
    return access;
}

static const char *mask_argument(Draft *d, const Access *access) {
    return access->mask ? TEXT(", mask=%s", access->mask) : "";
}

/* A block that hangs over two edges of a column-major tensor. */
static const char *block_pointer(Draft *d, DType dtype, Shape shape) {
    unsigned rows = tly_extent(shape, 0) + 2, columns = tly_extent(shape, 1) * d->slot.count - 1;
    return TEXT("tl.make_block_ptr(%s, [%u, %u], [1, %u], [3, %s * %u], %s, [0, 1])",
                tly_array_param(d, dtype, (size_t)rows * columns, (Fill){0}), rows, columns, rows, d->slot.text,
                tly_extent(shape, 1), tly_extents_text(d, shape));
}

void tly_write_load(Draft *d, Cell *cell) {
    static const char *const hints[] = {"",
                                        ", cache_modifier=\".ca\"",
                                        ", cache_modifier=\".cg\"",
                                        ", volatile=True",
                                        ", eviction_policy=\"evict_first\"",
                                        ", eviction_policy=\"evict_last\""};
    DType dtype = cell->dtype;
    for (unsigned pattern = 0; pattern < TLY_COUNT(patterns); pattern++) {
        Access access = access_of(d, dtype, pattern, (Fill){0});
        const char *other = pattern % 2 ? tly_input(d, dtype, access.shape, (Fill){0}) : is_float(dtype) ? "1.5" : "1";
        tly_output(d, dtype, access.shape,
                   TEXT("tl.load(%s%s%s)", access.pointers,
                        access.mask ? TEXT(", mask=%s, other=%s", access.mask, other) : "", ONE_OF(hints)));
    }
    if (dtype == INT1) return;
    Shape shape = tly_rung_shape(d, MATRIX_RUNG);
    tly_output(d, dtype, shape,
               TEXT("tl.load(%s, boundary_check=(0, 1), padding_option=\"zero\")", block_pointer(d, dtype, shape)));
}

void tly_write_store(Draft *d, Cell *cell) {
    static const char *const hints[] = {"",
                                        ", cache_modifier=\".wb\"",
                                        ", cache_modifier=\".cg\"",
                                        ", cache_modifier=\".cs\"",
                                        ", cache_modifier=\".wt\"",
                                        ", eviction_policy=\"evict_last\""};
    DType dtype = cell->dtype;
    for (unsigned pattern = 0; pattern < TLY_COUNT(patterns); pattern++) {
        Access access = access_of(d, dtype, pattern, (Fill){0});
        const char *x = tly_input(d, dtype, access.shape, (Fill){0});
        tly_add_effect(d, TEXT("tl.store(%s, %s%s%s)", access.pointers, x, mask_argument(d, &access), ONE_OF(hints)));
    }
    if (dtype == INT1) return;
    Shape shape = tly_rung_shape(d, MATRIX_RUNG);
    const char *x = tly_input(d, dtype, shape, (Fill){0});
    tly_add_effect(d, TEXT("tl.store(%s, %s, boundary_check=(0, 1))", block_pointer(d, dtype, shape), x));
}

void tly_write_addptr(Draft *d, Cell *cell) {
    static const DType pointees[RUNG_COUNT] = {INT32, FP64, INT8, FP16, FP32};
    for (unsigned rung = 0; rung < RUNG_COUNT && among(cell->dtype, INTEGERS); rung++) {
        Shape shape = tly_rung_shape(d, rung);
        int low = among(cell->dtype, SIGNED) ? -128 : 0;
        const char *offsets = tly_input(d, cell->dtype, shape, (Fill){FILL_INTEGERS, low, low + 255});
        const char *array = tly_array_param(d, pointees[rung], 256, (Fill){0});
        tly_output(d, pointees[rung], shape, TEXT("tl.load(%s + %d + %s)", array, -low, offsets));
    }
}

static const char *ordering(Draft *d) {
    static const char *const orderings[] = {"acq_rel", "relaxed", "acquire", "release"};
    static const char *const scopes[] = {"gpu", "sys", "cta"};
    const char *sem = ONE_OF(orderings);
    return TEXT(", sem=\"%s\", scope=\"%s\"", sem, ONE_OF(scopes));
}

/* Lanes of every program meet at a few addresses. Floats are small integers, which add up the same in any order. */
static void write_collisions(Draft *d, DType dtype, const char *kind) {
    int limit = among(dtype, HALVES) ? 3 : 1000;
    Fill fill = is_float(dtype) ? (Fill){FILL_INTEGERS, -limit, limit} : (Fill){0};
    for (unsigned rung = SCALAR_RUNG; rung <= MATRIX_RUNG; rung += MATRIX_RUNG) {
        Shape shape = tly_rung_shape(d, rung);
        int places = (int)(tly_lanes(shape) + 1) / 2;
        const char *at = tly_input(d, INT32, shape, (Fill){FILL_INTEGERS, 0, places - 1});
        const char *x = tly_input(d, dtype, shape, fill);
        tly_add_effect(d,
                       TEXT("tl.atomic_%s(%s + %s, %s)", kind, tly_array_param(d, dtype, (size_t)places, fill), at, x));
    }
}

void tly_write_atomic(Draft *d, Cell *cell) {
    const AtomicKind *kind = VARIANT_IN(tly_atomic_kinds);
    DType dtype = cell->dtype;
    if (!among(dtype, kind->dtypes)) return;
    for (unsigned pattern = 0; pattern < ATOMIC_PATTERNS; pattern++) {
        Access access = access_of(d, dtype, pattern, edges(0));
        const char *x = tly_input(d, dtype, access.shape, edges(1));
        const char *old =
            TEXT("tl.atomic_%s(%s, %s%s%s)", kind->name, access.pointers, x, mask_argument(d, &access), ordering(d));
        tly_output(d, dtype, access.shape, access.mask ? TEXT("tl.where(%s, %s, %s)", access.mask, old, x) : old);
    }
    if (cell->variant < ATOMIC_KIND_COUNT - 1) write_collisions(d, dtype, kind->name);
}

void tly_write_cas(Draft *d, Cell *cell) {
    const Fill few = {FILL_INTEGERS, 0, 2};
    DType dtype = cell->dtype;
    for (unsigned rung = 0; rung < RUNG_COUNT && bits_of(dtype) >= 16; rung++) {
        Shape shape = tly_rung_shape(d, rung);
        const char *expected = tly_input(d, dtype, shape, few), *x = tly_input(d, dtype, shape, (Fill){0});
        const char *pointers = tly_plain_pointers(d, dtype, shape, d->slot, few);
        tly_output(d, dtype, shape, TEXT("tl.atomic_cas(%s, %s, %s%s)", pointers, expected, x, ordering(d)));
    }
}

void tly_write_barrier(Draft *d, Cell *cell) {
    for (unsigned rung = SMALL_RUNG; rung < RUNG_COUNT && among(cell->dtype, SIGNED); rung++) {
        Shape shape = tly_rung_shape(d, rung);
        size_t lanes = tly_lanes(shape);
        const char *array = tly_array_param(d, cell->dtype, lanes * d->slot.count, (Fill){0});
        const char *base = tly_define(d, TEXT("%s + %s * %zu", array, d->slot.text, lanes))->name;
        const char *numbers = tly_define(d, tly_lane_numbers(d, shape))->name;
        const char *x = tly_input(d, cell->dtype, shape, (Fill){0});
        tly_add_effect(d, TEXT("tl.store(%s + %s, %s)\ntl.debug_barrier()", base, numbers, x));
        tly_output(d, cell->dtype, shape, TEXT("tl.load(%s + (%zu - %s))", base, lanes - 1, numbers));
    }
}

static unsigned log2_row_alignment(DType dtype) { return 4 - (unsigned)__builtin_ctz(size_of(dtype)); }

/* A descriptor of a row-major tensor whose rows are padded to 16 bytes. */
static const char *descriptor(Draft *d, DType dtype, Shape block, const unsigned *extents, Fill fill, bool on_host,
                              const char *padding) {
    unsigned strides[MAX_AXES] = {0}, size = 1, alignment = 1U << log2_row_alignment(dtype);
    for (unsigned axis = block.rank; axis-- > 0;) {
        strides[axis] = size;
        size = (size * extents[axis] + alignment - 1) / alignment * alignment;
    }
    const char *array = tly_array_param(d, dtype, size, fill);
    const char *shape = tly_numbers_text(d, extents, block.rank), *steps = tly_numbers_text(d, strides, block.rank);
    if (on_host) return tly_descriptor_param(d, shape, steps, block, padding);
    return tly_define(d, TEXT("tl.make_tensor_descriptor(%s, %s, %s, %s, padding_option=\"%s\")", array, shape, steps,
                              tly_extents_text(d, block), padding))
        ->name;
}

/* Programs take blocks down the first axis. The last of them hang over the tensor's edges. */
static void write_blocks(Draft *d, Cell *cell, unsigned rank, bool reads, const char *method) {
    DType dtype = cell->dtype;
    unsigned row = log2_row_alignment(dtype), last = rank - 1;
    Shape block = tly_random_shape(d, rank, log2_threads(d) + 2 - row);
    block.log2_shape[last] += row;
    unsigned extents[MAX_AXES] = {0};
    const char *offsets[MAX_AXES] = {0};
    for (unsigned axis = 0; axis < rank; axis++) {
        unsigned extent = tly_extent(block, axis), step = axis == last ? 1U << row : 1;
        int shift = (int)(extent > step ? step : 0) * (reads && chance(d, 30) ? -1 : 1);
        extents[axis] = (axis ? extent : extent * d->slot.count) - (extent > 2 && chance(d, 50));
        offsets[axis] = axis ? TEXT("%d", shift) : TEXT("%s * %u + %d", d->slot.text, extent, shift);
    }
    Fill fill = cell->code == TLY_OP_DESCRIPTOR_REDUCE ? ordinary_fill(dtype) : (Fill){0};
    bool on_host = cell->code != TLY_OP_MAKE_DESCRIPTOR && (reads || rank > 1);
    const char *padding = reads && among(dtype, FLOATS) && chance(d, 30) ? "nan" : "zero";
    const char *tensor = descriptor(d, dtype, block, extents, fill, on_host, padding),
               *at = tly_list_text(d, offsets, rank);
    if (reads)
        tly_output(d, dtype, block, TEXT("%s.load(%s)", tensor, at));
    else
        tly_add_effect(d, TEXT("%s.%s(%s, %s)", tensor, method, at, tly_input(d, dtype, block, fill)));
}

void tly_write_descriptor(Draft *d, Cell *cell) {
    if (cell->dtype == INT1) return;
    const char *method = "store";
    if (cell->code == TLY_OP_DESCRIPTOR_REDUCE) {
        const AtomicKind *kind = VARIANT_IN(tly_atomic_kinds);
        DTypes halves = kind->is_extremum && d->target.has_16bit_descriptor_min_max ? HALVES : 0;
        if (!among(cell->dtype, kind->descriptor_dtypes | halves)) return;
        method = TEXT("atomic_%s", kind->name);
    }
    const unsigned ranks[] = {1, 2, between(d, 3, TLY_MAX_DESCRIPTOR_RANK)};
    for (unsigned i = 0; i < TLY_COUNT(ranks); i++) {
        bool reads = cell->code == TLY_OP_DESCRIPTOR_LOAD || (cell->code == TLY_OP_MAKE_DESCRIPTOR && i != 1);
        write_blocks(d, cell, ranks[i], reads, method);
    }
}

/* Some of the chosen rows, and the ends of all, are outside the tensor. */
void tly_write_descriptor_rows(Draft *d, Cell *cell) {
    DType dtype = cell->dtype;
    if (!among(dtype, ONLY(INT8) | ONLY(INT32) | ONLY(FP8E5) | HALVES | ONLY(FP32))) return;
    for (unsigned on_host = 0; on_host < 2; on_host++) {
        unsigned row = log2_row_alignment(dtype);
        Shape shape = matrix_shape(3 + on_host * d->log2_warps, row + between(d, 1, 2));
        unsigned extents[MAX_AXES] = {tly_extent(shape, 0) * d->slot.count - 2, tly_extent(shape, 1)};
        const char *tensor =
            descriptor(d, dtype, matrix_shape(0, shape.log2_shape[1]), extents, (Fill){0}, on_host, "zero");
        const char *rows = tly_input(d, INT32, vector_shape(shape.log2_shape[0]), (Fill){FILL_PERMUTATION});
        if (cell->code == TLY_OP_DESCRIPTOR_GATHER)
            tly_output(d, dtype, shape, TEXT("%s.gather(%s, %u)", tensor, rows, on_host << row));
        else
            tly_add_effect(
                d, TEXT("%s.scatter(%s, %s, %u)", tensor, tly_input(d, dtype, shape, (Fill){0}), rows, on_host << row));
    }
}
