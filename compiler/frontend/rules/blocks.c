/* Windows on strided tensors: block pointers, which become tiles of pointers here, and descriptors. */
#include <math.h>

#include "compiler/frontend/rules/rules.h"

enum { MIN_DESCRIPTOR_ROW_BYTES = 16, MIN_GATHERED_ROW_BYTES = 32, MIN_GATHERED_ROWS = 8 };

/* Converts one integer scalar per axis to `elem`, in place. */
static void convert_indices(TlyRules *rules, const char *role, TlyTerms terms, unsigned rank, TlyElem elem) {
    if (terms.count != rank)
        tly_refuse(rules, "expected %u %s, one for each axis, but got %u", rank, role, terms.count);
    for (uint32_t i = 0; i < terms.count; i++) {
        TlyTerm x = terms.at[i];
        if (!tly_is_int(x) || tly_log2_lanes(x.type.ir))
            tly_refuse(rules, "%s must be integer scalars, not %s", role, tly_lang_text(x.type).text);
        if (x.is_literal && elem == TLY_I32 && (x.real < INT32_MIN || x.real > INT32_MAX))
            tly_refuse(rules, "%s must fit in int32, and %.0f does not", role, x.real);
        terms.at[i] = tly_full(rules, x, tly_lang_scalar(elem));
    }
}

static bool check_base(TlyRules *rules, const TlyWindow *window) {
    if (!tly_is_pointer(window->base) || window->base.type.ir.rank)
        tly_refuse(rules, "`base` must be a single pointer, not %s", tly_lang_text(window->base.type).text);
    if (window->block.rank == 0) tly_refuse(rules, "block_shape must have at least one axis");
    return !tly_rules_failed(rules);
}

static bool pads_with_nan(TlyRules *rules, const char *padding, TlyTerm base) {
    static const char *const paddings[] = {"zero", "nan"};
    bool nan = TLY_CHOOSE(rules, "padding_option", padding, paddings);
    if (nan && !tly_elem_is_float(tly_pointee(base.type.ir).elem))
        tly_refuse(rules, "padding_option 'nan' needs floats, not %s", tly_lang_name(base.type));
    return nan;
}

/* A set of axes, as bits. */
static uint32_t distinct_axes(TlyRules *rules, const char *role, const TlyInts *axes, unsigned rank) {
    uint32_t seen = 0;
    for (uint32_t i = 0; i < axes->count; i++) {
        unsigned axis = tly_wrap_axis(rules, axes->at[i], rank);
        if (seen >> axis & 1) tly_refuse(rules, "`%s` names axis %u twice", role, axis);
        seen |= 1U << axis;
    }
    return seen;
}

void tly_make_block_pointer(TlyRules *rules, TlyWindow *window, const TlyInts *order) {
    if (!check_base(rules, window)) return;
    unsigned rank = window->block.rank;
    convert_indices(rules, "extents in `shape`", window->shape, rank, TLY_I64);
    convert_indices(rules, "strides", window->strides, rank, TLY_I64);
    convert_indices(rules, "offsets", window->offsets, rank, TLY_I64);
    if (distinct_axes(rules, "order", order, rank) != (1U << rank) - 1)
        tly_refuse(rules, "`order` must be a permutation of the block's %u axes", rank);
    if (tly_pointee(window->base.type.ir).elem != TLY_I1) return;
    TlyLangType bytes = {tly_pointer_to(tly_scalar(TLY_I8)), .is_const = window->base.type.is_const};
    window->base = tly_cast(rules, window->base, bytes);
}

void tly_advance(TlyRules *rules, TlyWindow *window, TlyTerms steps) {
    convert_indices(rules, "offsets", steps, window->offsets.count, TLY_I64);
    for (uint32_t axis = 0; axis < steps.count && !tly_rules_failed(rules); axis++) {
        uint64_t bits = 0;
        /* An axis that does not move keeps its value, so that a loop need not carry it. */
        if (tly_value_constant(steps.at[axis].value, &bits) && bits == 0) continue;
        window->offsets.at[axis] = tly_binary(rules, TLY_ADD, window->offsets.at[axis], steps.at[axis]);
    }
}

/* The block's pointers, and in *mask those of them that are inside the tensor on the checked axes. */
static TlyTerm block_pointers(TlyRules *rules, const TlyWindow *window, const TlyInts *checked_axes, TlyTerm *mask) {
    unsigned rank = window->block.rank;
    if (window->shape.count != rank || window->strides.count != rank || window->offsets.count != rank)
        return tly_refuse(rules, "a block pointer needs an extent, a stride and an offset for each axis");
    uint32_t checked = distinct_axes(rules, "boundary_check", checked_axes, rank);
    TlyTerm pointers = window->base;
    for (unsigned axis = 0; axis < rank; axis++) {
        TlyTerm lanes = tly_arange(rules, 0, tly_extent(window->block, axis));
        TlyTerm index = tly_binary(rules, TLY_ADD, window->offsets.at[axis], lanes);
        for (unsigned other = 0; other < rank; other++)
            if (other != axis) index = tly_expand_dim(rules, index, other);
        pointers = tly_binary(rules, TLY_ADD, pointers, tly_binary(rules, TLY_MUL, index, window->strides.at[axis]));
        if (!(checked >> axis & 1)) continue;
        TlyTerm inside =
            tly_binary(rules, TLY_GREATER_EQUAL, index, tly_constant(rules, tly_int_literal(0), index.type));
        inside = tly_binary(rules, TLY_AND, inside, tly_binary(rules, TLY_LESS, index, window->shape.at[axis]));
        *mask = mask->value ? tly_binary(rules, TLY_AND, *mask, inside) : inside;
    }
    return pointers;
}

TlyTerm tly_block_load(TlyRules *rules, const TlyWindow *window, const TlyInts *checked_axes, const char *padding,
                       TlyAccess access) {
    if (!check_base(rules, window)) return (TlyTerm){0};
    TlyTerm mask = {0},
            fill = pads_with_nan(rules, padding, window->base) ? tly_float_literal(NAN) : tly_int_literal(0);
    TlyTerm pointers = block_pointers(rules, window, checked_axes, &mask);
    fill = mask.value ? tly_constant(rules, fill, tly_lang_pointee(window->base.type)) : (TlyTerm){0};
    return tly_pointer_load(rules, pointers, mask, fill, access);
}

static void check_block_value(TlyRules *rules, TlyType block, TlyTerm value) {
    if (value.type.ir.rank && !tly_same_shape(block, value.type.ir))
        tly_refuse(rules, "the block has shape %s, but the value has shape %s", tly_shape_text(block).text,
                   tly_shape_text(value.type.ir).text);
}

void tly_block_store(TlyRules *rules, const TlyWindow *window, TlyTerm value, const TlyInts *checked_axes,
                     TlyAccess access) {
    check_block_value(rules, window->block, value);
    if (!check_base(rules, window)) return;
    TlyTerm mask = {0}, pointers = block_pointers(rules, window, checked_axes, &mask);
    tly_pointer_store(rules, pointers, value, mask, access);
}

TlyLangType tly_descriptor_type(TlyLangType block) {
    block.ir.is_descriptor = true;
    block.ir.is_unsigned = block.is_unsigned;
    return block;
}

static TlyLangType block_of(TlyTerm descriptor) {
    return (TlyLangType){tly_descriptor_block(descriptor.type.ir), descriptor.type.is_unsigned};
}

static unsigned row_bytes(TlyType block) { return tly_extent(block, block.rank - 1U) * tly_elem_size(block.elem); }

/* Appends the terms' values to an op's operands, and gives the new count. */
static uint32_t append_values(TlyValue **operands, uint32_t count, TlyTerms terms) {
    for (uint32_t i = 0; i < terms.count; i++) operands[count++] = terms.at[i].value;
    return count;
}

TlyTerm tly_descriptor_make(TlyRules *rules, TlyWindow *window, const char *padding) {
    if (!check_base(rules, window)) return (TlyTerm){0};
    unsigned rank = window->block.rank;
    TlyLangType block = tly_lang_shaped(tly_lang_pointee(window->base.type), window->block);
    if (rank > TLY_MAX_DESCRIPTOR_RANK)
        return tly_refuse(rules, "a descriptor has 1 to %d axes, not %u", TLY_MAX_DESCRIPTOR_RANK, rank);
    if (block.ir.elem == TLY_PTR) return tly_refuse(rules, "a descriptor's elements cannot be pointers");
    if (row_bytes(block.ir) < MIN_DESCRIPTOR_ROW_BYTES)
        return tly_refuse(rules, "Descriptor block shape must have at least %d bytes on its last axis, and %s has %u",
                          MIN_DESCRIPTOR_ROW_BYTES, tly_lang_text(block).text, row_bytes(block.ir));
    TlyAttrs attrs = {.pad_with_nan = pads_with_nan(rules, padding, window->base)};
    if (window->strides.count == rank && window->strides.at[rank - 1].is_literal &&
        window->strides.at[rank - 1].real != 1)
        return tly_refuse(rules, "a descriptor's last stride must be 1, not %g", window->strides.at[rank - 1].real);
    convert_indices(rules, "extents in `shape`", window->shape, rank, TLY_I32);
    convert_indices(rules, "strides", window->strides, rank, TLY_I64);
    if (tly_rules_failed(rules)) return (TlyTerm){0};
    TlyValue *operands[1 + 2 * TLY_MAX_DESCRIPTOR_RANK] = {window->base.value};
    uint32_t count = append_values(operands, append_values(operands, 1, window->shape), window->strides);
    return tly_emit(rules, TLY_OP_MAKE_DESCRIPTOR, tly_descriptor_type(block), &attrs, operands, count);
}

TlyTerm tly_descriptor_load(TlyRules *rules, TlyTerm descriptor, TlyTerms offsets) {
    convert_indices(rules, "offsets", offsets, descriptor.type.ir.rank, TLY_I32);
    if (tly_rules_failed(rules)) return (TlyTerm){0};
    TlyValue *operands[1 + TLY_MAX_RANK] = {descriptor.value};
    uint32_t count = append_values(operands, 1, offsets);
    return tly_emit(rules, TLY_OP_DESCRIPTOR_LOAD, block_of(descriptor), NULL, operands, count);
}

static bool supports_reduction(const TlyTarget *target, TlyRmwKind kind, TlyLangType type) {
    TlyElem elem = type.ir.elem;
    bool is_half = elem == TLY_F16 || elem == TLY_BF16, is_wide_int = elem == TLY_I32 || elem == TLY_I64;
    switch (kind) {
    case TLY_RMW_ADD: return is_half || elem == TLY_F32 || elem == TLY_I32 || (elem == TLY_I64 && type.is_unsigned);
    case TLY_RMW_MIN:
    case TLY_RMW_MAX: return is_wide_int || (is_half && target->has_16bit_descriptor_min_max);
    default: return is_wide_int && kind != TLY_RMW_XCHG;
    }
}

static TlyTerm block_value(TlyRules *rules, TlyLangType block, TlyTerm value) {
    check_block_value(rules, block.ir, value);
    return tly_broadcast(rules, tly_cast(rules, value, block), block.ir);
}

void tly_descriptor_store(TlyRules *rules, TlyTerm descriptor, TlyTerms offsets, TlyTerm value, const char *reduction) {
    TlyLangType block = block_of(descriptor);
    TlyAttrs attrs = {0};
    if (reduction) attrs.atomic.kind = tly_find_rmw(rules, reduction, block);
    if (reduction && !supports_reduction(&rules->target, attrs.atomic.kind, block))
        tly_refuse(rules, "a descriptor's atomic_%s does not support %s on %s", reduction, tly_lang_name(block),
                   rules->target.name);
    convert_indices(rules, "offsets", offsets, block.ir.rank, TLY_I32);
    TlyValue *operands[2 + TLY_MAX_RANK] = {descriptor.value, block_value(rules, block, value).value};
    if (tly_rules_failed(rules)) return;
    tly_emit_effect(rules, reduction ? TLY_OP_DESCRIPTOR_REDUCE : TLY_OP_DESCRIPTOR_STORE, &attrs, operands,
                    append_values(operands, 2, offsets));
}

/* Converts the indices of a gather or scatter, and gives the type of the chosen rows. */
static TlyLangType chosen_rows(TlyRules *rules, TlyTerm descriptor, TlyTerm *rows, TlyTerm *column) {
    TlyLangType type = block_of(descriptor);
    if (type.ir.rank != 2 || tly_extent(type.ir, 0) != 1 || row_bytes(type.ir) < MIN_GATHERED_ROW_BYTES)
        tly_refuse(rules, "gather and scatter need a 2D block of one row and at least %d bytes, not %s",
                   MIN_GATHERED_ROW_BYTES, tly_lang_text(type).text);
    if (!tly_is_int(*rows) || rows->type.ir.rank != 1 || tly_extent(rows->type.ir, 0) < MIN_GATHERED_ROWS)
        tly_refuse(rules, "the row indices must be a 1D tensor of at least %d integers, not %s", MIN_GATHERED_ROWS,
                   tly_lang_text(rows->type).text);
    type.ir.log2_shape[0] = rows->type.ir.log2_shape[0];
    tly_check_lanes(rules, type.ir);
    *rows = tly_cast(rules, *rows, tly_lang_scalar(TLY_I32));
    convert_indices(rules, "column offsets", (TlyTerms){column, 1}, 1, TLY_I32);
    return type;
}

TlyTerm tly_descriptor_gather(TlyRules *rules, TlyTerm descriptor, TlyTerm rows, TlyTerm column) {
    TlyLangType type = chosen_rows(rules, descriptor, &rows, &column);
    return tly_emit(rules, TLY_OP_DESCRIPTOR_GATHER, type, NULL,
                    TLY_OPERANDS(descriptor.value, rows.value, column.value));
}

void tly_descriptor_scatter(TlyRules *rules, TlyTerm descriptor, TlyTerm rows, TlyTerm column, TlyTerm value) {
    value = block_value(rules, chosen_rows(rules, descriptor, &rows, &column), value);
    tly_emit_effect(rules, TLY_OP_DESCRIPTOR_SCATTER, NULL,
                    TLY_OPERANDS(descriptor.value, rows.value, column.value, value.value));
}
