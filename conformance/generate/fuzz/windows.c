/* Blocks of strided tensors, reached through pointers, block pointers or descriptors. */
#include "conformance/generate/fuzz/fuzz.h"

enum { ALIGNMENT = 16 };

static unsigned rounded_up(unsigned n, unsigned multiple) { return (n + multiple - 1) / multiple * multiple; }
static bool is_descriptor(const Window *window) { return window->style >= DEVICE_DESCRIPTOR; }
static bool reads(const Window *window) { return window->use <= READ_IN_LOOP; }

static WindowStyle choose_style(Draft *d, const Window *window) {
    unsigned row_bytes = tly_extent(window->block, window->block.rank - 1U) * size_of(window->dtype);
    if (window->use == UPDATE || window->dtype == INT1) return POINTERS;
    if (row_bytes >= ALIGNMENT && chance(d, window->use == READ_IN_LOOP ? 30 : 14))
        return chance(d, 70) ? HOST_DESCRIPTOR : DEVICE_DESCRIPTOR;
    return chance(d, 12) ? BLOCK_POINTER : POINTERS;
}

static const char *at_step(Draft *d, const char *origin, Counter step, unsigned extent) {
    const char *gone = step.text ? TEXT("%s * %u", step.text, extent) : NULL;
    return tly_joined(d, step.multiple && step.factor == extent ? step.multiple : gone, " + ", origin);
}

static const char *origin_of(Draft *d, const Window *window, unsigned which, Counter step) {
    const char *origin = window->axes[which].origin;
    if (which != window->moving) return origin;
    if (window->position) return tly_joined(d, window->position->name, " + ", origin);
    return at_step(d, origin, step, tly_extent(window->block, which));
}

/* Where the blocks start and the tensor ends on an axis. */
static void measure_axis(Draft *d, Window *window, unsigned index, unsigned steps, bool is_shifted) {
    WindowAxis *axis = &window->axes[index];
    unsigned extent = tly_extent(window->block, index), shift = 0;
    bool needs_alignment = is_descriptor(window) && index == window->block.rank - 1U;
    if (is_shifted && (needs_alignment || (extent >= ALIGNMENT && chance(d, 40))))
        shift = ALIGNMENT / (needs_alignment ? size_of(window->dtype) : 1);
    else if (is_shifted)
        shift = between(d, 1, TLY_MIN(extent, 8));
    axis->span = axis->extent = shift + extent * steps;
    axis->is_aligned = !shift;
    axis->starts_outside = shift && reads(window) && chance(d, 30);
    if (shift) axis->origin = tly_fuzz_number(d, axis->starts_outside ? -(int64_t)shift : shift);
    axis->is_checked = axis->starts_outside || chance(d, window->block.rank > 2 ? 20 : 40);
    if (axis->is_checked && steps > 2 && chance(d, 15))
        axis->extent -= extent + below(d, extent);
    else if (axis->is_checked && extent >= 2 * ALIGNMENT && chance(d, 60))
        axis->extent -= ALIGNMENT;
    else if (axis->is_checked)
        axis->extent -= below(d, extent / 2 + 1);
}

/* Gives the tensor's size. */
static unsigned choose_strides(Draft *d, Window *window) {
    unsigned rank = window->block.rank, order[MAX_AXES] = {0};
    tly_random_order(d, order, rank);
    bool is_row_major = is_descriptor(window) || chance(d, 55);
    unsigned stride = !is_descriptor(window) && oddly(d, 8) ? between(d, 2, 3) : 1;
    for (unsigned i = 0; i < rank; i++) {
        WindowAxis *axis = &window->axes[is_row_major ? rank - 1 - i : order[i]];
        axis->stride = stride;
        stride *= axis->extent;
        if (i) continue;
        if (is_descriptor(window))
            stride = rounded_up(stride, ALIGNMENT / size_of(window->dtype));
        else if (stride > 4 && !oddly(d, 40))
            stride = rounded_up(stride, ALIGNMENT);
        else if (chance(d, 30))
            stride += between(d, 1, 4);
    }
    return stride;
}

typedef enum { EXTENTS, STRIDES, ORIGINS } AxisField;

static const char *listed(Draft *d, const Window *window, AxisField field, Counter step) {
    const char *items[MAX_AXES] = {0};
    for (unsigned i = 0; i < window->block.rank; i++) {
        const WindowAxis *axis = &window->axes[i];
        const char *origin = origin_of(d, window, i, step);
        items[i] = field == EXTENTS ? axis->extent_text : field == STRIDES ? axis->stride_text : origin ? origin : "0";
    }
    return tly_list_text(d, items, window->block.rank);
}

static const char *block_pointer(Draft *d, const Window *window, Counter step) {
    unsigned order[MAX_AXES] = {0};
    for (unsigned i = 0; i < window->block.rank; i++) order[i] = window->block.rank - 1U - i;
    return TEXT("tl.make_block_ptr(%s, %s, %s, %s, %s, %s)", window->base, listed(d, window, EXTENTS, step),
                listed(d, window, STRIDES, step), listed(d, window, ORIGINS, step), tly_extents_text(d, window->block),
                tly_numbers_text(d, order, window->block.rank));
}

/* The numbers below `extent`, each once. */
static const char *scrambled(Draft *d, const char *range, unsigned extent) {
    unsigned odd = below(d, extent) | 1;
    switch (below(d, 4)) {
    case 0: return TEXT("(%u - %s)", extent - 1, range);
    case 1: return TEXT("(%s ^ %u)", range, between(d, 1, extent - 1));
    case 2: return TEXT("(%s * %u + %u) %% %u", range, odd, below(d, extent), extent);
    default: return TEXT("tl.load(%s + %s)", tly_array_param(d, INT32, extent, (Fill){FILL_PERMUTATION}), range);
    }
}

static void define_index(Draft *d, Window *window, unsigned which, Counter step, bool is_advanced) {
    WindowAxis *axis = &window->axes[which];
    unsigned extent = tly_extent(window->block, which);
    const char *range = TEXT("tl.arange(0, %u)", extent);
    bool is_scrambled = extent > 1 && oddly(d, 10);
    const char *index =
        tly_joined(d, origin_of(d, window, which, step), " + ", is_scrambled ? scrambled(d, range, extent) : range);
    bool may_repeat = reads(window) && !is_advanced && !axis->starts_outside;
    if (may_repeat && axis->is_checked && chance(d, 20)) {
        index = TEXT("(%s) %% %s", index, axis->extent_text);
        axis->is_checked = false;
    } else if (may_repeat && oddly(d, 6)) {
        index = TEXT("tl.load(%s + %s)",
                     tly_array_param(d, INT32, axis->span, (Fill){FILL_INTEGERS, 0, (int)axis->extent - 1}), index);
    } else if (!is_scrambled && axis->is_aligned && chance(d, 10)) {
        index = TEXT("tl.max_contiguous(tl.multiple_of(%s, %u), %u)", index, extent, extent);
    }
    axis->index = tly_fuzz_index(d, index, vector_shape(window->block.log2_shape[which]))->name;
}

static const char *pointers_of(Draft *d, const Window *window) {
    const char *sum = NULL, *widen = chance(d, 12) ? ".to(tl.int64)" : "";
    for (unsigned i = 0; i < window->block.rank; i++) {
        const WindowAxis *axis = &window->axes[i];
        const char *term = TEXT("%s%s%s", axis->index, widen, tly_axis_subscript(d, window->block.rank, i));
        sum = tly_joined(d, sum, " + ", axis->stride == 1 ? term : TEXT("%s * %s", term, axis->stride_text));
    }
    return TEXT(window->block.rank > 1 && chance(d, 40) ? "%s + (%s)" : "%s + %s", window->base, sum);
}

static void make_descriptor(Draft *d, Window *window) {
    const Counter none = {0};
    const char *extents = listed(d, window, EXTENTS, none), *strides = listed(d, window, STRIDES, none);
    if (window->style == HOST_DESCRIPTOR)
        window->base = tly_descriptor_param(d, extents, strides, window->block, "zero");
    else
        window->base = tly_define(d, TEXT("tl.make_tensor_descriptor(%s, %s, %s, %s)", window->base, extents, strides,
                                          tly_extents_text(d, window->block)))
                           ->name;
}

Window tly_open_window(Draft *d, WindowUse use, DType dtype, Shape block, unsigned moving, unsigned steps) {
    Window window = {.use = use, .dtype = dtype, .block = block, .moving = moving};
    window.style = choose_style(d, &window);
    unsigned shifted = below(d, 5 * (size_t)block.rank),
             per_program = use == READ_IN_LOOP ? below(d, block.rank) : moving;
    for (unsigned i = 0; i < block.rank; i++) {
        measure_axis(d, &window, i, i == moving ? steps : i == per_program ? d->slot.count : 1, i == shifted);
        if (i != moving && i == per_program)
            window.axes[i].origin = at_step(d, window.axes[i].origin, d->slot, tly_extent(block, i));
    }
    unsigned size = choose_strides(d, &window);
    for (unsigned i = 0; i < block.rank; i++) {
        WindowAxis *axis = &window.axes[i];
        bool is_literal = window.style == HOST_DESCRIPTOR;
        axis->extent_text = is_literal ? TEXT("%u", axis->extent) : tly_fuzz_number(d, axis->extent);
        axis->stride_text =
            is_literal || axis->stride == 1 ? TEXT("%u", axis->stride) : tly_fuzz_number(d, axis->stride);
    }
    Fill fill = ordinary_fill(dtype);
    if (!is_descriptor(&window) && oddly(d, 10)) fill.skip = 1U << below(d, 3);
    window.base = tly_array_param(d, dtype, size, fill);

    const Counter start = {0};
    bool is_carried = use == READ_IN_LOOP && !is_descriptor(&window) && chance(d, 50);
    if (use == READ_IN_LOOP && !is_carried && chance(d, 30)) window.position = tly_define(d, "0");
    if (is_descriptor(&window)) make_descriptor(d, &window);
    if (window.style == BLOCK_POINTER && is_carried) window.carried = tly_define(d, block_pointer(d, &window, start));
    if (window.style != POINTERS) return window;
    for (unsigned i = 0; i < block.rank; i++)
        if (i != moving || is_carried) define_index(d, &window, i, start, i == moving);
    if (is_carried) window.carried = tly_define(d, pointers_of(d, &window));
    return window;
}

Access tly_window_access(Draft *d, Window *window, Counter step) {
    static const char *const upper_bounds[] = {"($0 < $1)", "($0 < $1)", "($0 < $1)", "($1 > $0)", "($0 <= $1 - 1)"};
    if (!window->carried) define_index(d, window, window->moving, step, false);
    Access access = {window->carried ? window->carried->name : pointers_of(d, window)};
    for (unsigned i = 0; i < window->block.rank; i++) {
        const WindowAxis *axis = &window->axes[i];
        if (!axis->is_checked) continue;
        const char *gone =
            window->carried && i == window->moving ? at_step(d, NULL, step, tly_extent(window->block, i)) : NULL;
        const char *index = TEXT("%s%s", axis->index, tly_axis_subscript(d, window->block.rank, i));
        const char *inside = SUBSTITUTE(ONE_OF(upper_bounds), index, tly_joined(d, axis->extent_text, " - ", gone));
        if (axis->starts_outside) inside = TEXT("(%s >= 0) & %s", tly_joined(d, index, " + ", gone), inside);
        access.mask = tly_joined(d, access.mask, " & ", inside);
    }
    if (step.text && chance(d, 6)) access.mask = tly_joined(d, access.mask, " & ", TEXT("(%s != 1)", step.text));
    if (oddly(d, 14) && !is_crowded(d))
        access.mask = tly_joined(d, access.mask, " & ", tly_fuzz_mask(d, window->block));
    return access;
}

static const char *boundary_check(Draft *d, const Window *window, const char *padding) {
    unsigned checked[MAX_AXES] = {0}, count = 0;
    for (unsigned i = 0; i < window->block.rank; i++)
        if (window->axes[i].is_checked) checked[count++] = i;
    return count ? TEXT(", boundary_check=%s%s", tly_numbers_text(d, checked, count), padding) : "";
}

/* Pointers that stay behind are still inside the tensor, so some steps may be left out. */
static void advance(Draft *d, Window *window, Counter step) {
    unsigned steps[MAX_AXES] = {0}, extent = tly_extent(window->block, window->moving);
    steps[window->moving] = extent;
    Line *variable = window->carried ? window->carried : window->position;
    const char *name = variable->name, *next = TEXT("%s + %u", name, extent);
    if (window->carried)
        next = window->style == POINTERS
                   ? TEXT("%s * %s", next, window->axes[window->moving].stride_text)
                   : TEXT("tl.advance(%s, %s)", name, tly_numbers_text(d, steps, window->block.rank));
    Line *update = tly_fuzz_update(d, variable, next);
    /* A mask that counts on every step being taken would let a negative offset through. */
    update->is_rigid = window->style == POINTERS && window->carried && window->axes[window->moving].starts_outside;
    if (!update->is_rigid && oddly(d, 12)) update->text = TEXT("if %s %% 3 != 1:\n    %s", step.text, update->text);
}

Value *tly_window_load(Draft *d, Window *window, Counter step) {
    Value *x = NULL;
    if (window->style == POINTERS) {
        x = tly_fuzz_masked_load(d, window->dtype, window->block, tly_window_access(d, window, step));
    } else {
        const char *text =
            is_descriptor(window)
                ? TEXT("%s.load(%s)", window->base, listed(d, window, ORIGINS, step))
                : TEXT("tl.load(%s%s)", window->carried ? window->carried->name : block_pointer(d, window, step),
                       boundary_check(d, window, ", padding_option=\"zero\""));
        x = tly_fuzz_value(d, text, window->dtype, window->block, EXACT, 0);
    }
    if (window->carried || window->position) advance(d, window, step);
    return x;
}

const char *tly_window_store(Draft *d, Window *window, Counter step, const Value *x) {
    if (is_descriptor(window)) {
        const AtomicKind *kind = &tly_atomic_kinds[below(d, ATOMIC_KIND_COUNT)];
        bool combines = among(x->dtype, kind->descriptor_dtypes) && chance(d, 60);
        return TEXT("%s.%s(%s, %s)", window->base, combines ? TEXT("atomic_%s", kind->name) : "store",
                    listed(d, window, ORIGINS, step), x->name);
    }
    if (window->style == BLOCK_POINTER)
        return TEXT("tl.store(%s, %s%s)", block_pointer(d, window, step), x->name, boundary_check(d, window, ""));
    Access access = tly_window_access(d, window, step);
    return TEXT("tl.store(%s, %s)", access.pointers, tly_joined(d, x->name, ", mask=", access.mask));
}
