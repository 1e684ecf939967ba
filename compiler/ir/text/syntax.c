/* The patterns and fields of each form. Fields are in the order of their names, as MLIR prints them. */
#include "compiler/ir/text/syntax.h"

#include <string.h>

#define AT(member) offsetof(TlyAttrs, member), sizeof(((TlyAttrs *)0)->member)
#define WORDS(...) \
    (const char *const[]) { __VA_ARGS__, NULL }
#define FIELDS(...)           \
    (const TlyField[]) {      \
        __VA_ARGS__, { NULL } \
    }
#define OPTIONAL(name, kind, member) \
    { name, TLY_FIELD_##kind, AT(member) }
#define REQUIRED(name, kind, member) \
    { name, TLY_FIELD_##kind, AT(member), true }
#define KEYWORD(name, member, ...) \
    { name, TLY_FIELD_KEYWORD, AT(member), false, WORDS(__VA_ARGS__) }

const char *const tly_hint_names[TLY_HINT_KINDS] = {"tt.divisibility", "tt.contiguity", "tt.constancy"};

static const char *const predicates[] = {
#define INT_PREDICATE(id, text, lane) text,
#define FLOAT_PREDICATE(id, text, lane) text,
#include "compiler/ir/predicates.def"
    NULL};

// clang-format off
static const TlyField keywords[] = {
    {"predicate", TLY_FIELD_KEYWORD, AT(predicate), false, predicates},
    KEYWORD("axis",      axis,            "x", "y", "z"),
    KEYWORD("nan",       propagate_nan,   "none", "all"),
    KEYWORD("reorder",   allow_reorder,   "", "allow_reorder"),
    KEYWORD("rounding",  rounding,        "rtne", "rtz"),
    KEYWORD("precision", precision,       "ieee", "tf32", "tf32x3", "bf16x3", "bf16x6"),
    KEYWORD("lhs",       scaled.a_format, "e4m3", "e5m2", "e2m1", "bf16", "fp16"),
    KEYWORD("rhs",       scaled.b_format, "e4m3", "e5m2", "e2m1", "bf16", "fp16"),
    KEYWORD("cache",     memory.cache,    "none", "ca", "cg", "wb", "cs", "wt", "cv"),
    KEYWORD("eviction",  memory.eviction, "evict_normal", "evict_first", "evict_last"),
    KEYWORD("update",    atomic.kind,     "add", "and", "or", "xor", "min", "max", "umin", "umax", "exch"),
    KEYWORD("ordering",  atomic.ordering, "acq_rel", "relaxed", "acquire", "release"),
    KEYWORD("scope",     atomic.scope,    "gpu", "cta", "sys"),
};

static const TlyField loop_fields[] = {
    OPTIONAL("llvm.loop_annotation", NO_LICM, loop.disable_licm),
    OPTIONAL("tt.disallow_acc_multi_buffer", FLAG, loop.disallow_acc_multi_buffer),
    OPTIONAL("tt.flatten", FLAG, loop.flatten),
    OPTIONAL("tt.loop_unroll_factor", NUMBER, loop.unroll_factor),
    OPTIONAL("tt.num_stages", NUMBER, loop.num_stages),
    OPTIONAL("tt.warp_specialize", FLAG, loop.warp_specialize),
    {NULL},
};

#define UNARY "{0}{attrs} : {result}"
#define BINARY "{0}, {1}{attrs} : {result}"
#define CONVERT "{0}{attrs} : {type0} -> {result}"
#define COMBINE "{0}, {1}{attrs} : {type0} -> {result}"
#define GENERIC "({rest0}){region} : {signature}"
#define POLICY "{? cacheModifier = {cache}}{? evictionPolicy = {eviction}}"
#define AXIS REQUIRED("axis", NUMBER, axis)

static const TlySyntax forms[] = {
    [TLY_FORM_INT_UNARY] = {UNARY},
    [TLY_FORM_INT_BINARY] = {BINARY},
    [TLY_FORM_FLOAT_UNARY] = {UNARY},
    [TLY_FORM_FLOAT_BINARY] = {BINARY},
    [TLY_FORM_FLOAT_TERNARY] = {"{0}, {1}, {2}{attrs} : {result}"},
    [TLY_FORM_CLAMP] = {"{0}, {1}, {2}, propagateNan = {nan}{attrs} : {result}"},
    [TLY_FORM_COMPARE] = {"{predicate}, {0}, {1}{attrs} : {type0}"},
    [TLY_FORM_SELECT] = {"{0}, {1}, {2}{attrs} : {selected}"},
    [TLY_FORM_CAST] = {"{0}{attrs} : {type0} to {result}"},
    [TLY_FORM_ADDPTR] = {"{0}, {1}{attrs} : {result}, {type1}"},
    [TLY_FORM_EXTERN] = {"{rest0}{attrs} : {signature}",
        FIELDS({"libname", TLY_FIELD_UNUSED}, {"libpath", TLY_FIELD_UNUSED}, REQUIRED("pure", BOOL, pure),
               REQUIRED("symbol", STRING, text))},
    [TLY_FORM_INLINE_ASM] = {"{text}{attrs}{? {rest0} : {types0}} -> {results}",
        FIELDS(REQUIRED("constraints", STRING, constraints), REQUIRED("packed_element", NUMBER, pack),
               REQUIRED("pure", BOOL, pure))},
    [TLY_FORM_PYTHON] = {"{text}({rest0}){? body {callee}}{attrs} : {signature}",
        FIELDS(OPTIONAL("constants", STRING, constants), OPTIONAL("elementwise", FLAG, elementwise),
               {"isSigned", TLY_FIELD_SIGNS})},
    [TLY_FORM_CONSTANT] = {"{constant}"},
    [TLY_FORM_POISON] = {"{attrs} : {result}"},
    [TLY_FORM_GRID] = {"{axis}{attrs} : {result}"},
    [TLY_FORM_MAKE_RANGE] = {"{attrs} : {result}",
        FIELDS({"end", TLY_FIELD_RANGE_END, .required = true}, REQUIRED("start", NUMBER, start))},
    [TLY_FORM_SPLAT] = {CONVERT},
    [TLY_FORM_UNSPLAT] = {"{0}{attrs} : {type0}"},
    [TLY_FORM_EXPAND_DIMS] = {CONVERT, FIELDS(AXIS)},
    [TLY_FORM_BROADCAST] = {CONVERT},
    [TLY_FORM_RESHAPE] = {"{0}{? {reorder}}{attrs} : {type0} -> {result}"},
    [TLY_FORM_TRANS] = {CONVERT, FIELDS({"order", TLY_FIELD_ORDER, .required = true})},
    [TLY_FORM_JOIN] = {COMBINE},
    [TLY_FORM_SPLIT] = {CONVERT},
    [TLY_FORM_CAT] = {COMBINE},
    [TLY_FORM_GATHER] = {"{0}[{1}]{attrs} : {signature}", FIELDS(AXIS)},
    [TLY_FORM_HISTOGRAM] = {"{0}{?, {1}}{attrs} : {type0} -> {result}", NULL, 2},
    [TLY_FORM_DOT] = {"{0}, {1}, {2}{?, inputPrecision = {precision}}{attrs} : {type0} * {type1} -> {result}",
        FIELDS(OPTIONAL("maxNumImpreciseAcc", NUMBER, max_imprecise_acc))},
    [TLY_FORM_DOT_SCALED] = {"{0}{? scale {3}}, {1}{? scale {4}}, {2} lhs = {lhs} rhs = {rhs}{attrs}"
                             " : {type0}{?, {type3}} * {type1}{?, {type4}} -> {result}",
        FIELDS(REQUIRED("fastMath", BOOL, scaled.fast_math), OPTIONAL("lhs_k_pack", NEGATED, scaled.a_packs_outer),
               OPTIONAL("rhs_k_pack", NEGATED, scaled.b_packs_outer)), 5},
    [TLY_FORM_REDUCE] = {GENERIC, FIELDS(AXIS)},
    [TLY_FORM_SCAN] = {GENERIC, FIELDS(AXIS, REQUIRED("reverse", BOOL, reverse))},
    [TLY_FORM_MAP] = {GENERIC, FIELDS(REQUIRED("pack", NUMBER, pack))},
    [TLY_FORM_LOAD] = {"{0}{?, {1}}{?, {2}}" POLICY "{attrs} : {type0}",
        FIELDS(OPTIONAL("isVolatile", BOOL, memory.is_volatile)), 3},
    [TLY_FORM_STORE] = {"{0}, {1}{?, {2}}" POLICY "{attrs} : {type0}", NULL, 3},
    [TLY_FORM_ATOMIC_RMW] = {"{update}, {ordering}, {scope}, {0}, {1}{?, {2}}{attrs} : {signature}", NULL, 3},
    [TLY_FORM_ATOMIC_CAS] = {"{ordering}, {scope}, {0}, {1}, {2}{attrs} : {signature}"},
    [TLY_FORM_MAKE_DESCRIPTOR] = {"{0}, [{half0}], [{half1}]{attrs} : {described}",
        FIELDS(OPTIONAL("padding", PADDING, pad_with_nan))},
    [TLY_FORM_DESCRIPTOR_LOAD] = {"{0}[{rest1}]" POLICY "{attrs} : {type0} -> {result}"},
    [TLY_FORM_DESCRIPTOR_STORE] = {"{0}[{rest2}], {1}{attrs} : {type0}, {type1}"},
    [TLY_FORM_DESCRIPTOR_GATHER] = {"{0}[{1}, {2}]{attrs} : {signature}"},
    [TLY_FORM_DESCRIPTOR_SCATTER] = {"{0}[{1}, {2}], {3}{attrs} : {types0}"},
    [TLY_FORM_BARRIER] = {"{attrs}"},
    [TLY_FORM_PRINT] = {"{text}{attrs}{? : {rest0} : {types0}}",
        FIELDS(REQUIRED("hex", BOOL, hex), {"isSigned", TLY_FIELD_SIGNS, .required = true})},
    [TLY_FORM_ASSERT] = {"{0}, {text}{attrs} : {type0}"},
    [TLY_FORM_ASSUME] = {"{0}{attrs} : {type0}"},
    [TLY_FORM_BIND] = {"{0}, {text}{attrs} : {type0}", FIELDS({"isSigned", TLY_FIELD_SIGNS})},
    [TLY_FORM_MARK] = {"{text}{attrs}{? : {rest0} : {types0}}", FIELDS(OPTIONAL("site", NUMBER, start))},
    [TLY_FORM_IF] = {NULL},
    [TLY_FORM_FOR] = {NULL, loop_fields},
    [TLY_FORM_WHILE] = {NULL, loop_fields},
    [TLY_FORM_CALL] = {"{callee}({rest0}){attrs} : {signature}"},
    [TLY_FORM_YIELD] = {"{attrs}{? {rest0} : {types0}}"},
};

/* Ops that are not spelt like the rest of their form. */
static const char *const own_patterns[TLY_OP_COUNT] = {
    [TLY_OP_FP_TO_FP] = "{0}{attrs}{?, rounding = {rounding}} : {type0} -> {result}",
    [TLY_OP_BITCAST] = CONVERT,
    [TLY_OP_INT_TO_PTR] = CONVERT,
    [TLY_OP_PTR_TO_INT] = CONVERT,
    [TLY_OP_DESCRIPTOR_REDUCE] = "{update}, {0}[{rest2}], {1}{attrs} : {type0}, {type1}",
    [TLY_OP_CONDITION] = "({0}){attrs}{? {rest1} : {types1}}",
};

static const struct {
    const char *name;
    TlyPieceKind kind;
} directives[] = {
    {"", TLY_PIECE_OPERAND},          {"attrs", TLY_PIECE_ATTRIBUTES},    {"result", TLY_PIECE_RESULT},
    {"type", TLY_PIECE_TYPE},         {"rest", TLY_PIECE_OPERANDS},       {"types", TLY_PIECE_TYPES},
    {"half", TLY_PIECE_HALF},         {"results", TLY_PIECE_RESULTS},     {"signature", TLY_PIECE_SIGNATURE},
    {"selected", TLY_PIECE_SELECTED}, {"described", TLY_PIECE_DESCRIBED}, {"constant", TLY_PIECE_CONSTANT},
    {"text", TLY_PIECE_TEXT},         {"callee", TLY_PIECE_CALLEE},       {"region", TLY_PIECE_REGION},
};
// clang-format on

TlySyntax tly_syntax_of(TlyOpCode code) {
    static const TlyField none = {NULL};
    TlySyntax syntax = forms[tly_ops[code].form];
    if (own_patterns[code]) syntax.pattern = own_patterns[code];
    if (!syntax.fields) syntax.fields = &none;
    return syntax;
}

static bool is_named(const char *name, const char *text, size_t length) {
    return strncmp(name, text, length) == 0 && !name[length];
}

TlyPiece tly_next_piece(const char **pattern) {
    const char *text = *pattern;
    size_t length = strcspn(text, "{}");
    *pattern += length;
    if (length) return (TlyPiece){TLY_PIECE_LITERAL, .text = text, .length = length};
    if (!*text) return (TlyPiece){TLY_PIECE_END};
    if (text[0] == '}' || text[1] == '?') {
        *pattern += text[0] == '}' ? 1 : 2;
        return (TlyPiece){text[0] == '}' ? TLY_PIECE_GROUP_END : TLY_PIECE_GROUP};
    }
    length = strcspn(++text, "01234}");
    *pattern = strchr(text, '}') + 1;
    TlyPiece piece = {TLY_PIECE_KEYWORD, .index = text[length] == '}' ? 0 : text[length] - '0', .field = keywords};
    for (size_t i = 0; i < TLY_COUNT(directives); i++)
        if (is_named(directives[i].name, text, length)) return (TlyPiece){directives[i].kind, piece.index};
    while (!is_named(piece.field->name, text, length)) piece.field++;
    return piece;
}

uint32_t tly_field_get(const TlyField *field, const TlyAttrs *attrs) {
    const char *member = (const char *)attrs + field->offset;
    return field->size == sizeof(bool) ? *(const bool *)member : *(const uint32_t *)member;
}

void tly_field_set(const TlyField *field, TlyAttrs *attrs, uint32_t value) {
    char *member = (char *)attrs + field->offset;
    if (field->size == sizeof(bool))
        *(bool *)member = value;
    else
        *(uint32_t *)member = value;
}

TlyValue *tly_defined_value(const TlyOp *op, uint64_t index) {
    if (index < op->result_count) return op->results[index];
    index -= op->result_count;
    for (uint32_t i = 0; i < op->region_count; i++) {
        if (index < op->regions[i]->arg_count) return op->regions[i]->args[index];
        index -= op->regions[i]->arg_count;
    }
    return NULL;
}

bool tly_number_scope_enter(TlyNumberScope *scope, TlyError *error) {
    if (!tly_enter_c_locale(&scope->locale)) return tly_fail_memory(error);
    scope->mode = tly_enter_float_mode();
    return true;
}

void tly_number_scope_leave(TlyNumberScope *scope) {
    tly_leave_float_mode(scope->mode);
    tly_leave_c_locale(&scope->locale);
}
