/* Reads dictionaries of attributes, hints and constants. Attributes that mean nothing here are skipped. */
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "compiler/ir/text/reader.h"

void tly_read_dictionary(TlyReader *reader, TlyEntryReader read_entry, void *context) {
    if (!tly_scan_accept(reader, "{") || tly_scan_accept(reader, "}")) return;
    do {
        TlySpan key = tly_scan_word(reader);
        if (!key.length && tly_scan_peek(reader) == '"') {
            key.text = tly_scan_string(reader, &reader->scratch);
            key.length = strlen(key.text);
        } else if (!key.length) {
            tly_reader_expected(reader, "an attribute's name");
        }
        if (read_entry(reader, key, context) || !tly_scan_accept(reader, "=")) continue;
        do tly_scan_skip_group(reader);
        while (!strchr(",}", tly_scan_peek(reader))); /* the end of the text stops it too */
    } while (tly_scan_accept(reader, ","));
    tly_scan_expect(reader, "}");
}

/* = 16 : i32 */
int64_t tly_read_number_attribute(TlyReader *reader, int64_t lowest, int64_t highest) {
    tly_scan_expect(reader, "=");
    int64_t value = tly_scan_integer(reader, lowest, highest);
    if (tly_scan_accept(reader, ":")) tly_read_type(reader);
    return value;
}

static TlyNumberList read_integers(TlyReader *reader, int64_t lowest, int64_t highest) {
    TlyNumberList list = {0};
    while (TLY_PUSH(reader, list, (uint64_t)tly_scan_integer(reader, lowest, highest)) && tly_scan_accept(reader, ","))
        continue;
    return list;
}

/* array<i32: 1, 0> */
static TlyNumberList read_array(TlyReader *reader, int64_t highest) {
    TlyNumberList list = {0};
    tly_scan_expect(reader, "array");
    tly_scan_expect(reader, "<");
    tly_scan_expect(reader, "i32");
    if (tly_scan_accept(reader, ":")) list = read_integers(reader, 0, highest);
    tly_scan_expect(reader, ">");
    return list;
}

static void read_order(TlyReader *reader, TlyDraft *draft) {
    TlyNumberList order = read_array(reader, TLY_MAX_RANK - 1);
    draft->order_count = order.count;
    for (uint32_t i = 0; i < TLY_MAX_RANK; i++) draft->attrs.order[i] = i < order.count ? (uint8_t)order.items[i] : 0;
}

/* False if the value is left to be skipped. */
static bool read_field(TlyReader *reader, TlyDraft *draft, const TlyField *field) {
    TlyAttrs *attrs = &draft->attrs;
    switch (field->kind) {
    case TLY_FIELD_NUMBER:
        tly_field_set(field, attrs, (uint32_t)tly_read_number_attribute(reader, INT32_MIN, INT32_MAX));
        return true;
    case TLY_FIELD_PADDING: attrs->pad_with_nan = tly_read_number_attribute(reader, 1, 2) == 2; return true;
    case TLY_FIELD_RANGE_END: draft->range_end = tly_read_number_attribute(reader, INT32_MIN, UINT32_MAX); return true;
    case TLY_FIELD_FLAG:
    case TLY_FIELD_NO_LICM: tly_field_set(field, attrs, true); return false;
    case TLY_FIELD_UNUSED: return false;
    default: tly_scan_expect(reader, "=");
    }
    if (field->kind == TLY_FIELD_ORDER)
        read_order(reader, draft);
    else if (field->kind == TLY_FIELD_SIGNS)
        draft->signs = read_array(reader, 1);
    else if (field->kind == TLY_FIELD_STRING)
        *(const char **)((char *)attrs + field->offset) = tly_scan_string(reader, &reader->scratch);
    else
        tly_field_set(field, attrs, tly_scan_bool(reader) != (field->kind == TLY_FIELD_NEGATED));
    return true;
}

/* What the end of a hint's key says: nothing, ".N" for a defined value, or upstream's "_argN" on a loop.
 * False if it says something else. */
static bool read_hint_target(const TlyDraft *draft, TlySpan suffix, int64_t *index) {
    bool is_loop_arg = draft->code == TLY_OP_FOR && strncmp(suffix.text, "_arg", 4) == 0;
    const char *digits = suffix.text + (is_loop_arg ? 4 : 1);
    *index = -1;
    if (!suffix.length) return true;
    if ((!is_loop_arg && *suffix.text != '.') || !isdigit((uint8_t)*digits)) return false;
    *index = (int64_t)TLY_MIN(strtoull(digits, NULL, 10), UINT32_MAX) + (is_loop_arg ? draft->results.count : 0);
    return true;
}

/* 16 : i32, dense<16> : tensor<2xi32> or dense<[1, 16]> : tensor<2xi32>. */
static bool read_hint(TlyReader *reader, TlySpan key, TlyDraft *draft) {
    for (unsigned kind = 0; kind < TLY_HINT_KINDS; kind++) {
        size_t length = strlen(tly_hint_names[kind]);
        TlyHintEntry hint = {.kind = kind};
        if (key.length < length || memcmp(key.text, tly_hint_names[kind], length) != 0 ||
            !read_hint_target(draft, (TlySpan){key.text + length, key.length - length}, &hint.index))
            continue;
        tly_scan_expect(reader, "=");
        hint.where = tly_scan_here(reader);
        bool is_dense = tly_scan_accept(reader, "dense") && tly_scan_expect(reader, "<");
        if (is_dense && tly_scan_accept(reader, "[")) {
            hint.axes = read_integers(reader, INT32_MIN, UINT32_MAX);
            tly_scan_expect(reader, "]");
        } else {
            (void)TLY_PUSH(reader, hint.axes, (uint64_t)tly_scan_integer(reader, INT32_MIN, UINT32_MAX));
        }
        if (is_dense) tly_scan_expect(reader, ">");
        if (tly_scan_accept(reader, ":")) tly_scan_word(reader); /* skipped: a count of axes need not be a tile's */
        if (tly_scan_peek(reader) == '<') tly_scan_skip_group(reader);
        (void)TLY_PUSH(reader, draft->hints, hint);
        return true;
    }
    return false;
}

static bool read_op_entry(TlyReader *reader, TlySpan key, void *context) {
    TlyDraft *draft = context;
    const TlyField *fields = tly_syntax_of(draft->code).fields;
    for (unsigned i = 0; fields[i].name; i++) {
        if (!tly_span_is(key, fields[i].name)) continue;
        draft->fields_seen |= 1U << i;
        return read_field(reader, draft, &fields[i]);
    }
    return read_hint(reader, key, draft);
}

void tly_read_attributes(TlyReader *reader, TlyDraft *draft) {
    /* These only allow more, so the op is right without them. */
    if (tly_scan_accept(reader, "overflow") || tly_scan_accept(reader, "fastmath")) tly_scan_skip_group(reader);
    tly_read_dictionary(reader, read_op_entry, draft);
}

void tly_finish_fields(TlyReader *reader, TlyDraft *draft) {
    const char *name = tly_ops[draft->code].name;
    const TlyField *fields = tly_syntax_of(draft->code).fields;
    for (unsigned i = 0; fields[i].name; i++)
        if (fields[i].required && !(draft->fields_seen >> i & 1))
            tly_reader_fail(reader, draft->where, "'%s' needs the attribute '%s'", name, fields[i].name);
    if (!tly_reader_ok(reader)) return;
    if (draft->code == TLY_OP_MAKE_RANGE &&
        (uint32_t)(draft->range_end - draft->attrs.start) != tly_lanes(draft->results.items[0]))
        tly_reader_fail(reader, draft->where, "'%s' needs as many elements as there are from start to end", name);
    if (draft->code == TLY_OP_TRANS && draft->order_count != draft->results.items[0].rank)
        tly_reader_fail(reader, draft->where, "'%s' needs an order with an entry for each axis", name);
    for (uint32_t i = 0; i < TLY_MIN(64, TLY_MIN(draft->signs.count, draft->operands.count)); i++)
        if (!draft->signs.items[i] && tly_elem_is_int(draft->operands.items[i]->type.elem))
            draft->attrs.unsigned_operands |= 1ULL << i;
}

static void apply_hint(TlyReader *reader, const TlyHintEntry *hint, TlyValue *value) {
    unsigned rank = value->type.is_descriptor ? 1 : TLY_MAX(1, value->type.rank);
    if (hint->axes.count != 1 && hint->axes.count != rank) return; /* upstream's rewrites leave such hints behind */
    TlyHints *hints = tly_build_hints(&reader->builder, value);
    for (unsigned i = 0; hints && i < rank; i++)
        tly_hint_axes(hints, hint->kind)[i] = (uint32_t)hint->axes.items[hint->axes.count == 1 ? 0 : i];
}

void tly_apply_hints(TlyReader *reader, const TlyDraft *draft, const TlyOp *op) {
    for (uint32_t i = 0; i < draft->hints.count; i++) {
        const TlyHintEntry *hint = &draft->hints.items[i];
        /* Upstream does not record which of several results a hint was for. */
        if (hint->index < 0 && op->result_count != 1) continue;
        TlyValue *value = tly_defined_value(op, (uint64_t)TLY_MAX(hint->index, 0));
        if (value)
            apply_hint(reader, hint, value);
        else
            tly_reader_fail(reader, hint->where, "this hint is for a value that the op does not define");
    }
}

void tly_read_hints_of(TlyReader *reader, TlyValue *value) {
    TlyDraft draft = {.code = TLY_OP_POISON}; /* which has no fields */
    tly_read_dictionary(reader, read_op_entry, &draft);
    for (uint32_t i = 0; i < draft.hints.count && tly_reader_ok(reader); i++)
        if (draft.hints.items[i].index < 0) apply_hint(reader, &draft.hints.items[i], value);
}

static void read_nested_lanes(TlyReader *reader, TlyType type, unsigned axis, TlyNumberList *lanes) {
    if (axis == type.rank) {
        (void)TLY_PUSH(reader, *lanes, tly_scan_lane(reader, type.elem));
        return;
    }
    for (uint32_t i = 0; i < tly_extent(type, axis) && tly_scan_expect(reader, i ? "," : "["); i++)
        read_nested_lanes(reader, type, axis + 1, lanes);
    tly_scan_expect(reader, "]");
}

/* "0x...": the lanes' bytes, lowest first; i1 lanes are packed as bits. */
static void read_packed_lanes(TlyReader *reader, TlyType type, TlyNumberList *lanes) {
    const char *where = tly_scan_here(reader), *text = tly_scan_string(reader, &reader->scratch);
    size_t bits = tly_elem_bits(type.elem), count = tly_lanes(type), length = strlen(text);
    if (length != 2 + (count * bits + 7) / 8 * 2 || strncmp(text, "0x", 2) != 0 ||
        strspn(text + 2, "0123456789abcdefABCDEF") != length - 2)
        tly_reader_fail(reader, where, "expected the bytes of a %s in hexadecimal", tly_type_text(type).text);
    for (size_t lane = 0; lane < count && tly_reader_ok(reader); lane++) {
        uint64_t value = 0;
        for (size_t low = 0; low < bits; low += 8)
            value |= (uint64_t)tly_hex_byte(text + 2 + (lane * bits + low) / 8 * 2) << low;
        (void)TLY_PUSH(reader, *lanes, bits == 1 ? value >> lane % 8 & 1 : value);
    }
}

/* The type comes last and says how to read the value, so the value is passed over once. */
void tly_read_constant(TlyReader *reader, TlyDraft *draft) {
    tly_read_attributes(reader, draft);
    const char *value = tly_scan_here(reader);
    bool is_bool = tly_scan_accept(reader, "true") || tly_scan_accept(reader, "false");
    bool is_dense = !is_bool && tly_scan_accept(reader, "dense");
    if (is_dense)
        tly_scan_skip_group(reader);
    else if (!is_bool)
        reader->at += strcspn(value, " \t\r\n:");
    const char *value_end = reader->at;
    bool has_type = is_bool ? tly_scan_accept(reader, ":") : tly_scan_expect(reader, ":");
    TlyType type = has_type ? tly_read_type(reader) : tly_scalar(TLY_I1);
    if (is_dense != (type.rank > 0)) tly_reader_fail(reader, value, "dense<...> is for tiles, and a tile needs it");
    if (!TLY_PUSH(reader, draft->results, type)) return;

    const char *end = reader->at;
    reader->at = value;
    if (is_dense && tly_scan_expect(reader, "dense")) tly_scan_expect(reader, "<");
    if (is_dense && tly_scan_peek(reader) == '[')
        read_nested_lanes(reader, type, 0, &draft->lanes);
    else if (is_dense && tly_scan_peek(reader) == '"')
        read_packed_lanes(reader, type, &draft->lanes);
    else
        draft->attrs.bits = tly_scan_lane(reader, type.elem);
    if (is_dense) tly_scan_expect(reader, ">");
    if (reader->at != value_end) tly_reader_fail(reader, value, "this is no constant of %s", tly_type_text(type).text);
    reader->at = end;
}
