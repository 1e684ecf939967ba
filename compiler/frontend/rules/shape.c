/* Making tiles, broadcasting them, and moving their lanes about. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "compiler/frontend/rules/rules.h"

static bool is_power_of_two(int64_t n) { return n > 0 && (n & (n - 1)) == 0; }
static uint8_t log2_of(int64_t power) { return (uint8_t)__builtin_ctzll((uint64_t)power); }

bool tly_check_lanes(TlyRules *rules, TlyType shape) {
    unsigned log2_lanes = tly_log2_lanes(shape);
    if (log2_lanes > TLY_MAX_LOG2_LANES)
        tly_fail(
            rules->builder.error, TLY_ERROR_LIMIT, rules->builder.loc,
            "a tile of 2^%u elements exceeds the maximum tensor numel (%u)\nUse smaller blocks, and loop over them.",
            log2_lanes, 1U << TLY_MAX_LOG2_LANES);
    return !tly_rules_failed(rules);
}

static bool check_rank(TlyRules *rules, unsigned rank) {
    if (rank > TLY_MAX_RANK)
        tly_fail(rules->builder.error, TLY_ERROR_LIMIT, rules->builder.loc, "a tile has at most %d axes", TLY_MAX_RANK);
    return !tly_rules_failed(rules);
}

TlyType tly_make_shape(TlyRules *rules, const TlyInts *extents) {
    TlyType shape = {.rank = (uint8_t)extents->count};
    for (unsigned axis = 0; axis < extents->count; axis++) {
        if (is_power_of_two(extents->at[axis]))
            shape.log2_shape[axis] = log2_of(extents->at[axis]);
        else if (extents->at[axis] < 0)
            tly_refuse(rules, "Shape element %u must be a power of 2\nNo extent is inferred from -1: write it out.",
                       axis);
        else
            tly_refuse(rules,
                       "Shape element %u must be a power of 2\n"
                       "It is %" PRId64 ". Round it up with next_power_of_2, and mask the extra lanes.",
                       axis, extents->at[axis]);
    }
    return tly_check_lanes(rules, shape) ? shape : (TlyType){0};
}

unsigned tly_wrap_axis(TlyRules *rules, int64_t axis, unsigned rank) {
    if (axis >= -(int64_t)rank && axis < rank) return (unsigned)(axis < 0 ? axis + rank : axis);
    tly_refuse(rules, "invalid axis %" PRId64 " for a tensor of rank %u", axis, rank);
    return 0;
}

/* The extent that `shape` has on an axis once it is padded on the left to `rank`. */
static uint8_t padded_log2(TlyType shape, unsigned rank, unsigned axis) {
    return axis + shape.rank < rank ? 0 : shape.log2_shape[axis + shape.rank - rank];
}

TlyType tly_common_shape(TlyRules *rules, TlyType a, TlyType b) {
    TlyType shape = {.rank = TLY_MAX(a.rank, b.rank)};
    for (unsigned axis = 0; axis < shape.rank; axis++) {
        uint8_t left = padded_log2(a, shape.rank, axis), right = padded_log2(b, shape.rank, axis);
        if (left && right && left != right)
            tly_refuse(rules,
                       "shapes %s and %s have incompatible dimensions at index %u: %u and %u\n"
                       "Extents must be equal, or 1. Add an axis with [:, None] or [None, :].",
                       tly_shape_text(a).text, tly_shape_text(b).text, axis, 1U << left, 1U << right);
        shape.log2_shape[axis] = TLY_MAX(left, right);
    }
    return tly_check_lanes(rules, shape) ? shape : (TlyType){0};
}

static TlyTerm reshaped(TlyRules *rules, TlyOpCode code, const TlyAttrs *attrs, TlyTerm x, TlyType shape) {
    return tly_emit(rules, code, tly_lang_shaped(x.type, shape), attrs, TLY_OPERANDS(x.value));
}

TlyTerm tly_broadcast(TlyRules *rules, TlyTerm x, TlyType shape) {
    if (x.is_literal) return tly_constant(rules, x, tly_lang_shaped(x.type, shape));
    if (!x.value || tly_same_shape(x.type.ir, shape)) return x;
    if (x.type.ir.rank == 0) return reshaped(rules, TLY_OP_SPLAT, NULL, x, shape);
    if (!tly_same_shape(tly_common_shape(rules, x.type.ir, shape), shape))
        return tly_refuse(rules, "cannot broadcast a tensor of shape %s to %s", tly_shape_text(x.type.ir).text,
                          tly_shape_text(shape).text);
    for (unsigned rank = x.type.ir.rank; rank < shape.rank; rank++) x = tly_expand_dim(rules, x, 0);
    return tly_same_shape(x.type.ir, shape) ? x : reshaped(rules, TLY_OP_BROADCAST, NULL, x, shape);
}

void tly_broadcast_together(TlyRules *rules, TlyTerms terms) {
    TlyType shape = {0};
    for (uint32_t i = 0; i < terms.count; i++) shape = tly_common_shape(rules, shape, terms.at[i].type.ir);
    for (uint32_t i = 0; i < terms.count; i++) terms.at[i] = tly_broadcast(rules, terms.at[i], shape);
}

TlyTerm tly_grid_query(TlyRules *rules, TlyOpCode code, int64_t axis) {
    if (axis < 0 || axis > 2)
        return tly_refuse(rules, "%s axis must be 0, 1, or 2 but got %" PRId64,
                          code == TLY_OP_PROGRAM_ID ? "program_id" : "num_programs", axis);
    return tly_emit(rules, code, tly_lang_scalar(TLY_I32), &(TlyAttrs){.axis = (uint32_t)axis}, NULL, 0);
}

TlyTerm tly_arange(TlyRules *rules, int64_t start, int64_t end) {
    if (end <= start)
        return tly_refuse(rules, "arange's end (%" PRId64 ") must be greater than its start (%" PRId64 ")", end, start);
    if (start < INT32_MIN || end > (int64_t)INT32_MAX + 1)
        return tly_refuse(rules, "arange must fit in int32\nAdd an int64 offset to a range that starts at 0.");
    if (!is_power_of_two(end - start))
        return tly_refuse(rules,
                          "arange's range must be a power of 2\n"
                          "It is %" PRId64 ". Round it up with next_power_of_2, and mask the extra lanes.",
                          end - start);
    TlyType shape = tly_make_shape(rules, &(TlyInts){{end - start}, 1});
    return tly_emit(rules, TLY_OP_MAKE_RANGE, tly_lang_shaped(tly_lang_scalar(TLY_I32), shape),
                    &(TlyAttrs){.start = (int32_t)start}, NULL, 0);
}

TlyTerm tly_item(TlyRules *rules, TlyTerm x) {
    if (tly_log2_lanes(x.type.ir))
        return tly_refuse(rules, "expected a single element, but got a tensor of shape %s",
                          tly_shape_text(x.type.ir).text);
    return x.type.ir.rank ? reshaped(rules, TLY_OP_UNSPLAT, NULL, x, (TlyType){0}) : tly_materialize(rules, x);
}

TlyTerm tly_full(TlyRules *rules, TlyTerm value, TlyLangType type) {
    if (value.is_literal) return tly_constant(rules, value, type);
    return tly_broadcast(rules, tly_cast(rules, tly_item(rules, value), type), type.ir);
}

TlyTerm tly_expand_dim(TlyRules *rules, TlyTerm x, unsigned axis) {
    if (axis > x.type.ir.rank) return tly_refuse(rules, "too many indices for a tensor of rank %u", x.type.ir.rank);
    if (!check_rank(rules, x.type.ir.rank + 1U)) return (TlyTerm){0};
    TlyType shape = tly_insert_axis(x.type.ir, axis, 0);
    if (x.type.ir.rank == 0) return tly_broadcast(rules, x, shape);
    return reshaped(rules, TLY_OP_EXPAND_DIMS, &(TlyAttrs){.axis = axis}, x, shape);
}

TlyTerm tly_expand_dims(TlyRules *rules, TlyTerm x, const TlyInts *axes) {
    unsigned rank = x.type.ir.rank + axes->count;
    if (!check_rank(rules, rank)) return (TlyTerm){0};
    char listed[4 * TLY_MAX_RANK + 1] = "";
    uint32_t chosen = 0;
    for (unsigned i = 0; i < axes->count; i++) {
        unsigned axis = tly_wrap_axis(rules, axes->at[i], rank);
        chosen |= 1U << axis;
        (void)snprintf(listed + strlen(listed), sizeof listed - strlen(listed), "%s%u", i ? ", " : "", axis);
    }
    if ((unsigned)__builtin_popcount(chosen) != axes->count)
        return tly_refuse(rules, "expand_dims was given duplicate axes, normalized axes = [%s]", listed);
    for (unsigned axis = 0; axis < rank; axis++)
        if (chosen >> axis & 1) x = tly_expand_dim(rules, x, axis);
    return tly_materialize(rules, x);
}

TlyTerm tly_reshape(TlyRules *rules, TlyTerm x, TlyType shape, bool can_reorder) {
    if (tly_log2_lanes(shape) != tly_log2_lanes(x.type.ir))
        return tly_refuse(rules, "cannot reshape %s to %s: the number of elements must stay the same",
                          tly_shape_text(x.type.ir).text, tly_shape_text(shape).text);
    if (shape.rank == 0) return tly_item(rules, x);
    if (x.type.ir.rank == 0 || tly_same_shape(x.type.ir, shape)) return tly_broadcast(rules, x, shape);
    return reshaped(rules, TLY_OP_RESHAPE, &(TlyAttrs){.allow_reorder = can_reorder}, x, shape);
}

TlyTerm tly_squeeze(TlyRules *rules, TlyTerm x, int64_t axis) {
    unsigned removed = tly_wrap_axis(rules, axis, x.type.ir.rank);
    if (tly_rules_failed(rules) || x.type.ir.log2_shape[removed])
        return tly_refuse(rules, "cannot squeeze axis %u of shape %s: its extent is not 1", removed,
                          tly_shape_text(x.type.ir).text);
    return tly_reshape(rules, x, tly_remove_axis(x.type.ir, removed), false);
}

TlyTerm tly_permute(TlyRules *rules, TlyTerm x, const TlyInts *order) {
    unsigned rank = x.type.ir.rank;
    TlyType shape = x.type.ir;
    TlyAttrs attrs = {0};
    uint32_t seen = 0;
    for (unsigned i = 0; i < rank && order->count == rank; i++) {
        attrs.order[i] = (uint8_t)tly_wrap_axis(rules, order->at[i], rank);
        shape.log2_shape[i] = x.type.ir.log2_shape[attrs.order[i]];
        seen |= 1U << attrs.order[i];
    }
    if (order->count != rank || seen != (1U << rank) - 1)
        return tly_refuse(rules, "permute needs each of the %u axes of shape %s exactly once", rank,
                          tly_shape_text(x.type.ir).text);
    return rank < 2 ? tly_materialize(rules, x) : reshaped(rules, TLY_OP_TRANS, &attrs, x, shape);
}

/* Moves the last axis to position `axis`. */
static TlyTerm move_last_axis(TlyRules *rules, TlyTerm x, unsigned axis) {
    TlyInts order = {.count = x.type.ir.rank};
    for (unsigned i = 0; i < order.count; i++) order.at[i] = i < axis ? i : i == axis ? order.count - 1 : i - 1;
    return tly_permute(rules, x, &order);
}

TlyTerm tly_transpose(TlyRules *rules, TlyTerm x) {
    if (x.type.ir.rank < 2)
        return tly_refuse(rules, "cannot transpose a 0- or 1-dimensional tensor (its shape is %s)",
                          tly_shape_text(x.type.ir).text);
    return move_last_axis(rules, x, x.type.ir.rank - 2U);
}

TlyTerm tly_join(TlyRules *rules, TlyTerm x, TlyTerm y) {
    if (!tly_same_element(x.type.ir, y.type.ir))
        return tly_refuse(rules, "cannot join %s and %s\nCast them to one type.", tly_lang_text(x.type).text,
                          tly_lang_text(y.type).text);
    TlyTerm pair[] = {x, y};
    tly_broadcast_together(rules, (TlyTerms){pair, 2});
    TlyLangType type = pair[0].type;
    if (!check_rank(rules, type.ir.rank + 1U)) return (TlyTerm){0};
    type.ir = tly_insert_axis(type.ir, type.ir.rank, 1);
    tly_check_lanes(rules, type.ir);
    return tly_emit(rules, TLY_OP_JOIN, type, NULL, TLY_OPERANDS(pair[0].value, pair[1].value));
}

TlyTerms tly_split(TlyRules *rules, TlyTerm x) {
    TlyLangType type = x.type;
    if (type.ir.rank == 0 || tly_extent(type.ir, type.ir.rank - 1U) != 2) {
        tly_refuse(rules, "split needs a last axis of extent 2, but the shape is %s", tly_shape_text(type.ir).text);
        return (TlyTerms){0};
    }
    type.ir = tly_remove_axis(type.ir, type.ir.rank - 1U);
    TlyTerms halves = tly_new_terms(rules, 2);
    for (uint32_t i = 0; i < halves.count; i++) halves.at[i].type = type;
    tly_emit_many(rules, (TlyOpSpec){TLY_OP_SPLIT}, (TlyTerms){&x, 1}, halves);
    return halves;
}

TlyTerm tly_cat(TlyRules *rules, TlyTerm x, TlyTerm y, int64_t axis, bool can_reorder) {
    if (!tly_type_equal(x.type.ir, y.type.ir))
        return tly_refuse(rules, "cat needs tensors of one type and shape, not %s and %s", tly_lang_text(x.type).text,
                          tly_lang_text(y.type).text);
    TlyLangType type = x.type;
    unsigned doubled = tly_wrap_axis(rules, axis, type.ir.rank);
    type.ir.log2_shape[doubled]++;
    if (!tly_check_lanes(rules, type.ir)) return (TlyTerm){0};
    if (can_reorder && type.ir.rank == 1)
        return tly_emit(rules, TLY_OP_CAT, type, NULL, TLY_OPERANDS(x.value, y.value));
    return tly_reshape(rules, move_last_axis(rules, tly_join(rules, x, y), doubled), type.ir, false);
}

TlyTerm tly_gather(TlyRules *rules, TlyTerm source, TlyTerm indices, int64_t axis) {
    if (!tly_is_int(indices))
        return tly_refuse(rules, "gather's index must hold integers, not %s", tly_lang_text(indices.type).text);
    unsigned picked = tly_wrap_axis(rules, axis, source.type.ir.rank);
    TlyType shape = source.type.ir;
    shape.log2_shape[picked] = indices.type.ir.log2_shape[picked];
    if (!tly_same_shape(shape, indices.type.ir))
        return tly_refuse(rules, "gather's source %s and index %s may differ only on axis %u",
                          tly_shape_text(source.type.ir).text, tly_shape_text(indices.type.ir).text, picked);
    if (indices.type.ir.elem < TLY_I32) indices = tly_cast(rules, indices, tly_lang_scalar(TLY_I32));
    return tly_emit(rules, TLY_OP_GATHER, tly_lang_shaped(source.type, shape), &(TlyAttrs){.axis = picked},
                    TLY_OPERANDS(source.value, indices.value));
}

TlyTerm tly_histogram(TlyRules *rules, TlyTerm x, int64_t bins, TlyTerm mask) {
    if (!tly_is_int(x) || x.type.ir.rank != 1)
        return tly_refuse(rules, "histogram takes a 1D tensor of integers, not %s", tly_lang_text(x.type).text);
    TlyType shape = tly_make_shape(rules, &(TlyInts){{bins}, 1});
    mask = tly_broadcast(rules, tly_check_mask(rules, mask), x.type.ir);
    if (x.type.ir.elem < TLY_I32) x = tly_cast(rules, x, tly_lang_scalar(TLY_I32));
    return tly_emit(rules, TLY_OP_HISTOGRAM, tly_lang_shaped(tly_lang_scalar(TLY_I32), shape), NULL,
                    TLY_OPERANDS(x.value, mask.value));
}
