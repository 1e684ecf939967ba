/* Reads one op, by its pattern. A few of upstream's ops that the IR lacks are written in those that it has. */
#include <string.h>

#include "compiler/ir/text/reader.h"

typedef enum { PLAIN, UNSIGNED_WIDE_PRODUCT, SIGNED_WIDE_PRODUCT } Expansion;

typedef struct {
    const char *name;
    TlyOpCode code;
    Expansion expansion;
    const char *pattern; /* NULL for the code's own */
} Spelling;

static const Spelling other_spellings[] = {
    {"tt.reduce.return", TLY_OP_YIELD},
    {"tt.scan.return", TLY_OP_YIELD},
    {"tt.map_elementwise.return", TLY_OP_YIELD},
    {"arith.bitcast", TLY_OP_BITCAST, PLAIN, "{0}{attrs} : {type0} to {result}"},
    {"arith.mului_extended", TLY_OP_MULI, UNSIGNED_WIDE_PRODUCT},
    {"arith.mulsi_extended", TLY_OP_MULI, SIGNED_WIDE_PRODUCT},
};

static const Spelling *find_spelling(TlyReader *reader, TlySpan name) {
    for (size_t i = reader->op_codes.count; i < TLY_OP_COUNT + TLY_COUNT(other_spellings); i++) {
        Spelling known =
            i < TLY_OP_COUNT ? (Spelling){tly_ops[i].name, (TlyOpCode)i} : other_spellings[i - TLY_OP_COUNT];
        Spelling *entry =
            tly_table_enter(&reader->op_codes, &reader->scratch, known.name, strlen(known.name), sizeof known);
        if (!tly_reader_check(reader, entry)) return NULL;
        *entry = known;
    }
    return tly_table_find(&reader->op_codes, name.text, name.length);
}

static const TlyValue *operand_at(const TlyDraft *draft, uint32_t index) {
    return draft->operands.items && index < draft->operands.count ? draft->operands.items[index] : NULL;
}

/* An operand is missing only once reading has failed, and then any type will do. */
static TlyType operand_type(const TlyDraft *draft, uint32_t index) {
    const TlyValue *operand = operand_at(draft, index);
    return operand ? operand->type : (TlyType){0};
}

static void pad_operands(TlyReader *reader, TlyDraft *draft, uint32_t count) {
    while (draft->operands.count < count && TLY_PUSH(reader, draft->operands, NULL)) continue;
}

static void read_operand_at(TlyReader *reader, TlyDraft *draft, uint32_t index) {
    pad_operands(reader, draft, index + 1);
    TlyValue *value = tly_read_operand(reader);
    if (index < draft->operands.count) draft->operands.items[index] = value;
}

static void read_signature(TlyReader *reader, TlyDraft *draft) {
    tly_scan_expect(reader, "(");
    tly_read_types_of(reader, draft->operands.items, draft->operands.count);
    tly_scan_expect(reader, ")");
    tly_scan_expect(reader, "->");
    draft->results = tly_read_type_tuple(reader);
}

static bool accept_keyword(TlyReader *reader, TlyDraft *draft, const TlyField *field) {
    if (field->offset == offsetof(TlyAttrs, atomic.kind) && tly_scan_accept(reader, "fadd")) return true;
    for (uint32_t value = draft->code == TLY_OP_CMPF ? TLY_CMP_OEQ : 0; field->words[value]; value++) {
        if (!*field->words[value] || !tly_scan_accept(reader, field->words[value])) continue;
        tly_field_set(field, &draft->attrs, value);
        return true;
    }
    return false;
}

static void read_keyword(TlyReader *reader, TlyDraft *draft, const TlyField *field) {
    if (accept_keyword(reader, draft, field)) return;
    TlySpan word = tly_scan_word(reader);
    tly_reader_fail(reader, word.text, "'%.*s' is no %s that '%s' takes", (int)word.length, word.text, field->name,
                    tly_ops[draft->code].name);
}

/* A literal is tokens: words, "->" and single marks. */
static bool read_literal(TlyReader *reader, TlyPiece piece, bool is_required) {
    for (const char *at = piece.text, *end = at + piece.length; at < end;) {
        char token[32] = "";
        size_t length = strchr(" ,:[]()", *at) ? 1 : strcspn(at, " {}");
        memcpy(token, at, length);
        at += length;
        if (*token != ' ' && !(is_required ? tly_scan_expect : tly_scan_accept)(reader, token)) return false;
    }
    return true;
}

static TlyBlock *read_plain_region(TlyReader *reader) {
    TlyBlock *block = tly_build_block(&reader->builder, NULL, 0);
    tly_read_region(reader, block, TLY_OP_YIELD);
    return block;
}

static void read_generic_region(TlyReader *reader, TlyDraft *draft) {
    if (tly_scan_accept(reader, "<")) {
        tly_read_attributes(reader, draft);
        tly_scan_expect(reader, ">");
    }
    tly_scan_expect(reader, "(");
    draft->regions[0] = read_plain_region(reader);
    tly_scan_expect(reader, ")");
    tly_read_attributes(reader, draft);
}

static void read_selected(TlyReader *reader, TlyDraft *draft) {
    const char *first = tly_scan_here(reader);
    TlyType type = tly_read_type(reader);
    if (tly_scan_peek(reader) == ',') {
        reader->at = first;
        tly_expect_type(reader, operand_type(draft, 0));
        tly_scan_expect(reader, ",");
        type = tly_read_type(reader);
    }
    (void)TLY_PUSH(reader, draft->results, type);
}

static void read_described(TlyReader *reader, TlyDraft *draft) {
    const char *where = tly_scan_here(reader);
    TlyType base = operand_type(draft, 0);
    tly_scan_accept(reader, "!tt.ptr");
    if (!tly_type_equal(tly_read_pointee(reader), base))
        tly_reader_fail(reader, where, "the base's type is %s", tly_type_text(base).text);
    tly_scan_expect(reader, ",");
    tly_scan_accept(reader, "!tt.tensordesc");
    (void)TLY_PUSH(reader, draft->results, tly_read_described(reader));
}

/* It may come later in the text, so a stand-in holds its name until the end. */
static void read_callee(TlyReader *reader, TlyDraft *draft) {
    TlyFunc *stand_in = draft->attrs.callee = TLY_NEW(&reader->scratch, TlyFunc, 1);
    if (tly_reader_check(reader, stand_in)) stand_in->name = tly_scan_symbol(reader, &reader->scratch);
}

static void read_piece(TlyReader *reader, TlyDraft *draft, TlyPiece piece) {
    TlyValueList *operands = &draft->operands;
    switch (piece.kind) {
    case TLY_PIECE_LITERAL: read_literal(reader, piece, true); break;
    case TLY_PIECE_KEYWORD: read_keyword(reader, draft, piece.field); break;
    case TLY_PIECE_OPERAND: read_operand_at(reader, draft, piece.index); break;
    case TLY_PIECE_OPERANDS:
    case TLY_PIECE_HALF:
        pad_operands(reader, draft, piece.index);
        tly_read_operands(reader, operands);
        break;
    case TLY_PIECE_TYPE: tly_expect_type(reader, operand_type(draft, piece.index)); break;
    case TLY_PIECE_TYPES:
        tly_read_types_of(reader, operands->items + piece.index, operands->count - piece.index);
        break;
    case TLY_PIECE_RESULT: (void)TLY_PUSH(reader, draft->results, tly_read_type(reader)); break;
    case TLY_PIECE_RESULTS: draft->results = tly_read_types(reader); break;
    case TLY_PIECE_SIGNATURE: read_signature(reader, draft); break;
    case TLY_PIECE_SELECTED: read_selected(reader, draft); break;
    case TLY_PIECE_DESCRIBED: read_described(reader, draft); break;
    case TLY_PIECE_CONSTANT: tly_read_constant(reader, draft); break;
    case TLY_PIECE_TEXT: draft->attrs.text = tly_scan_string(reader, &reader->scratch); break;
    case TLY_PIECE_CALLEE: read_callee(reader, draft); break;
    case TLY_PIECE_ATTRIBUTES: tly_read_attributes(reader, draft); break;
    case TLY_PIECE_REGION: read_generic_region(reader, draft); break;
    default: break;
    }
}

/* Looks ahead, and goes back. */
static bool group_follows(TlyReader *reader, TlyDraft *draft, const char *pattern) {
    const char *start = tly_scan_here(reader);
    TlyPiece literal = tly_next_piece(&pattern), anchor = tly_next_piece(&pattern);
    if (anchor.kind == TLY_PIECE_TYPE) return operand_at(draft, anchor.index);
    bool follows = read_literal(reader, literal, false);
    if (follows && reader->at == start) /* it has no token to know it by */
        follows = anchor.field ? accept_keyword(reader, draft, anchor.field) : *start == '%';
    else if (follows && !anchor.field)
        follows = tly_scan_peek(reader) == (anchor.kind == TLY_PIECE_CALLEE ? '@' : '%');
    reader->at = start;
    return follows;
}

static void read_pattern(TlyReader *reader, TlyDraft *draft, const char *pattern) {
    bool absent = false;
    pad_operands(reader, draft, tly_syntax_of(draft->code).operand_count);
    for (TlyPiece piece; tly_reader_ok(reader) && (piece = tly_next_piece(&pattern)).kind != TLY_PIECE_END;) {
        if (piece.kind == TLY_PIECE_GROUP)
            absent = !group_follows(reader, draft, pattern);
        else if (piece.kind == TLY_PIECE_GROUP_END)
            absent = false;
        else if (!absent)
            read_piece(reader, draft, piece);
    }
}

/* The result types that the text leaves out. */
static void infer_results(TlyReader *reader, TlyDraft *draft) {
    TlyType type;
    switch (tly_ops[draft->code].form) {
    case TLY_FORM_COMPARE: type = tly_with_elem(operand_type(draft, 0), TLY_I1); break;
    case TLY_FORM_LOAD: type = tly_pointee(operand_type(draft, 0)); break;
    case TLY_FORM_UNSPLAT: type = tly_element_type(operand_type(draft, 0)); break;
    case TLY_FORM_SPLIT: type = draft->results.count ? draft->results.items[0] : (TlyType){0}; break;
    default: return;
    }
    (void)TLY_PUSH(reader, draft->results, type);
}

static void read_if(TlyReader *reader, TlyDraft *draft) {
    read_operand_at(reader, draft, 0);
    if (tly_scan_accept(reader, "->")) draft->results = tly_read_type_tuple(reader);
    draft->regions[0] = read_plain_region(reader);
    if (tly_scan_accept(reader, "else")) {
        draft->regions[1] = read_plain_region(reader);
    } else {
        TlyBuilder builder = reader->builder;
        draft->regions[1] = builder.block = tly_build_block(&builder, NULL, 0);
        tly_build_op(&builder, (TlyOpSpec){TLY_OP_YIELD});
    }
    tly_read_attributes(reader, draft);
}

typedef TLY_LIST(TlySpan) NameList;

/* (%a = %x, %b = %y) */
static void read_initial_values(TlyReader *reader, TlyDraft *draft, NameList *names) {
    tly_scan_expect(reader, "(");
    if (tly_scan_accept(reader, ")")) return;
    do {
        (void)TLY_PUSH(reader, *names, tly_scan_name(reader, '%'));
        tly_scan_expect(reader, "=");
        read_operand_at(reader, draft, draft->operands.count);
    } while (tly_scan_accept(reader, ","));
    tly_scan_expect(reader, ")");
}

/* A loop's first region. Its arguments have the types of the last operands. */
static TlyBlock *read_loop_region(TlyReader *reader, const TlyDraft *draft, NameList names, TlyOpCode terminator) {
    uint32_t outer_count = reader->in_scope.count;
    TlyBlock *block = tly_build_block(&reader->builder, NULL, 0);
    for (uint32_t i = 0; i < names.count && tly_reader_ok(reader); i++) {
        TlyType type = operand_type(draft, draft->operands.count - names.count + i);
        TlyValue *arg = tly_build_block_arg(&reader->builder, block, type);
        tly_reader_bind(reader, names.items[i], &arg, 1, NULL);
    }
    tly_read_region(reader, block, terminator);
    tly_reader_leave_scope(reader, outer_count);
    return block;
}

static void read_for(TlyReader *reader, TlyDraft *draft) {
    NameList names = {0};
    (void)TLY_PUSH(reader, names, tly_scan_name(reader, '%'));
    read_pattern(reader, draft, " = {0} to {1} step {2}");
    if (tly_scan_accept(reader, "iter_args")) {
        read_initial_values(reader, draft, &names);
        tly_scan_expect(reader, "->");
        draft->results = tly_read_type_tuple(reader);
    }
    if (tly_scan_expect(reader, ":")) tly_expect_type(reader, operand_type(draft, 0));
    draft->regions[0] = read_loop_region(reader, draft, names, TLY_OP_YIELD);
    tly_read_attributes(reader, draft);
}

static void read_while(TlyReader *reader, TlyDraft *draft) {
    NameList names = {0};
    if (tly_scan_peek(reader) == '(') read_initial_values(reader, draft, &names);
    if (tly_scan_expect(reader, ":")) read_signature(reader, draft);
    draft->regions[0] = read_loop_region(reader, draft, names, TLY_OP_CONDITION);
    tly_scan_expect(reader, "do");
    draft->regions[1] = read_plain_region(reader);
    if (tly_scan_accept(reader, "attributes")) tly_read_attributes(reader, draft);
}

/* Every `stride`-th lane from the first on, as a tile of 2 x 2 x ... */
static TlyValue *join_lanes(TlyBuilder *builder, TlyType elem, const uint64_t *lanes, size_t stride, size_t count) {
    if (count == 1) return tly_build_constant(builder, elem, *lanes);
    TlyValue *even = join_lanes(builder, elem, lanes, 2 * stride, count / 2);
    TlyValue *odd = even ? join_lanes(builder, elem, lanes + stride, 2 * stride, count / 2) : NULL;
    if (!odd) return NULL;
    return tly_build(builder, TLY_OP_JOIN, tly_insert_axis(odd->type, odd->type.rank, 1), NULL,
                     TLY_OPERANDS(even, odd));
}

static TlyValue *build_binary(TlyBuilder *builder, TlyOpCode code, TlyValue *a, TlyValue *b) {
    return a ? tly_build(builder, code, a->type, NULL, TLY_OPERANDS(a, b)) : NULL;
}

/* The signed high half is the unsigned one, less each factor where the other is negative. */
static TlyValue *build_high_half(TlyBuilder *builder, TlyValue *const *factors, bool is_signed) {
    TlyType type = factors[0]->type;
    TlyValue *high = build_binary(builder, TLY_OP_MULHIUI, factors[0], factors[1]);
    for (int i = 0; is_signed && i < 2; i++) {
        TlyValue *shift = tly_build_constant(builder, type, tly_elem_bits(type.elem) - 1);
        TlyValue *sign = build_binary(builder, TLY_OP_SHRSI, factors[i], shift);
        high = build_binary(builder, TLY_OP_SUBI, high, build_binary(builder, TLY_OP_ANDI, sign, factors[1 - i]));
    }
    return high;
}

/* Gives the values that the text's op defines. */
static TlyValueList build_draft(TlyReader *reader, TlyDraft *draft, Expansion expansion) {
    TlyBuilder *builder = &reader->builder;
    TlyValueList values = {0};
    if (draft->lanes.count == 1) draft->attrs.bits = draft->lanes.items[0];
    if (draft->lanes.count > 1) {
        TlyType elem = tly_element_type(draft->results.items[0]);
        draft->code = TLY_OP_RESHAPE;
        (void)TLY_PUSH(reader, draft->operands, join_lanes(builder, elem, draft->lanes.items, 1, draft->lanes.count));
    }
    TlyOp *op = tly_build_op(builder, (TlyOpSpec){draft->code,
                                                  draft->operands.items,
                                                  draft->operands.count,
                                                  draft->results.items,
                                                  draft->results.count,
                                                  {draft->regions[0], draft->regions[1]},
                                                  &draft->attrs});
    if (!op) return values;
    if (expansion == PLAIN) {
        tly_apply_hints(reader, draft, op);
        return (TlyValueList){op->results, op->result_count};
    }
    (void)TLY_PUSH(reader, values, op->results[0]);
    (void)TLY_PUSH(reader, values, build_high_half(builder, op->operands, expansion == SIGNED_WIDE_PRODUCT));
    return values;
}

static const Spelling *read_op_name(TlyReader *reader, const char **pattern) {
    TlySpan name = tly_scan_word(reader);
    const char *where = name.text;
    bool is_quoted = *where == '"';
    if (is_quoted) name.text = tly_scan_string(reader, &reader->scratch);
    if (is_quoted)
        name.length = strlen(name.text);
    else if (!name.length)
        tly_reader_expected(reader, "an op");
    const Spelling *spelling = find_spelling(reader, name);
    if (tly_span_is(name, "tt.make_tensor_ptr") || tly_span_is(name, "tt.advance"))
        tly_reader_fail(reader, where, TLY_NO_BLOCK_POINTERS);
    if (!spelling) {
        tly_reader_fail(reader, where, "unknown op '%.*s'", (int)name.length, is_quoted ? where + 1 : where);
        return NULL;
    }
    *pattern = spelling->pattern ? spelling->pattern : tly_syntax_of(spelling->code).pattern;
    if (is_quoted && tly_op_has(&(TlyOp){spelling->code}, TLY_TERMINATOR))
        *pattern = "({rest0}){attrs} : {signature}";
    else if (is_quoted && !tly_has_generic_syntax(spelling->code))
        tly_reader_fail(reader, where, "'%s' cannot be read in MLIR's generic form", spelling->name);
    return spelling;
}

typedef struct {
    TlySpan name;
    uint32_t count;
} ResultGroup;

void tly_read_op(TlyReader *reader) {
    TlyDraft draft = {.where = tly_scan_here(reader)};
    TlyPlace *place = tly_reader_place(reader, draft.where);
    TLY_LIST(ResultGroup) groups = {0};
    uint64_t named = 0;
    if (*draft.where == '%') {
        do {
            ResultGroup group = {tly_scan_name(reader, '%'), 1};
            if (tly_scan_accept(reader, ":")) group.count = (uint32_t)tly_scan_integer(reader, 1, INT32_MAX);
            named += group.count;
            (void)TLY_PUSH(reader, groups, group);
        } while (tly_scan_accept(reader, ","));
        tly_scan_expect(reader, "=");
    }
    const char *pattern = NULL;
    const Spelling *spelling = read_op_name(reader, &pattern);
    if (!spelling || !tly_reader_ok(reader)) return;

    draft.code = spelling->code;
    reader->builder.loc = &place->in_text;
    if (pattern)
        read_pattern(reader, &draft, pattern);
    else
        (draft.code == TLY_OP_IF ? read_if : draft.code == TLY_OP_FOR ? read_for : read_while)(reader, &draft);
    TlySourceLoc source = {0};
    if (tly_read_location(reader, &source)) place->source = source.loc;
    if (!tly_reader_ok(reader)) return;
    infer_results(reader, &draft);
    tly_finish_fields(reader, &draft);

    TlyValueList values = build_draft(reader, &draft, spelling->expansion);
    if (named && named != values.count)
        tly_reader_fail(reader, draft.where, "'%s' has %u results here, and they need as many names", spelling->name,
                        values.count);
    for (uint32_t i = 0, first = 0; i < groups.count && tly_reader_ok(reader); first += groups.items[i++].count)
        tly_reader_bind(reader, groups.items[i].name, values.items + first, groups.items[i].count, source.name);
}
