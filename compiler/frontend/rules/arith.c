/* Promotion, and the operators and math functions that work lane by lane. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "compiler/frontend/rules/rules.h"

#define NO_OP TLY_OP_COUNT

enum {
    DIVIDES = 1 << 0,        /* 16-bit floats compute in fp32, and signedness may not mix */
    OVERFLOWS = 1 << 1,      /* checked under debug */
    TYPED_LITERALS = 1 << 2, /* a literal keeps its own type instead of adopting the other operand's */
    WIDENS_BF16 = 1 << 3,
    COMPARES = 1 << 4, /* the three codes are predicates */
    BOOLEAN = 1 << 5,
};

typedef struct {
    const char *name;
    unsigned on_signed, on_unsigned, on_float;
    unsigned flags;
    const char *verb; /* in an overflow's message */
} BinaryRule;

#define COMPARISON (COMPARES | TYPED_LITERALS)
#define EXTREMUM (TYPED_LITERALS | WIDENS_BF16)

static const BinaryRule binary_rules[TLY_BINARY_COUNT] = {
    [TLY_ADD] = {"+", TLY_OP_ADDI, TLY_OP_ADDI, TLY_OP_ADDF, OVERFLOWS, "add"},
    [TLY_SUB] = {"-", TLY_OP_SUBI, TLY_OP_SUBI, TLY_OP_SUBF, OVERFLOWS, "sub"},
    [TLY_MUL] = {"*", TLY_OP_MULI, TLY_OP_MULI, TLY_OP_MULF, OVERFLOWS, "mul"},
    [TLY_TRUE_DIV] = {"/", NO_OP, NO_OP, TLY_OP_DIVF, DIVIDES},
    [TLY_FLOOR_DIV] = {"//", TLY_OP_DIVSI, TLY_OP_DIVUI, NO_OP, DIVIDES},
    [TLY_MOD] = {"%", TLY_OP_REMSI, TLY_OP_REMUI, TLY_OP_REMF, DIVIDES},
    [TLY_AND] = {"&", TLY_OP_ANDI, TLY_OP_ANDI, NO_OP},
    [TLY_OR] = {"|", TLY_OP_ORI, TLY_OP_ORI, NO_OP},
    [TLY_XOR] = {"^", TLY_OP_XORI, TLY_OP_XORI, NO_OP},
    [TLY_SHIFT_LEFT] = {"<<", TLY_OP_SHLI, TLY_OP_SHLI, NO_OP},
    [TLY_SHIFT_RIGHT] = {">>", TLY_OP_SHRSI, TLY_OP_SHRUI, NO_OP},
    [TLY_EQUAL] = {"==", TLY_CMP_EQ, TLY_CMP_EQ, TLY_CMP_OEQ, COMPARISON},
    [TLY_NOT_EQUAL] = {"!=", TLY_CMP_NE, TLY_CMP_NE, TLY_CMP_UNE, COMPARISON},
    [TLY_LESS] = {"<", TLY_CMP_SLT, TLY_CMP_ULT, TLY_CMP_OLT, COMPARISON},
    [TLY_LESS_EQUAL] = {"<=", TLY_CMP_SLE, TLY_CMP_ULE, TLY_CMP_OLE, COMPARISON},
    [TLY_GREATER] = {">", TLY_CMP_SGT, TLY_CMP_UGT, TLY_CMP_OGT, COMPARISON},
    [TLY_GREATER_EQUAL] = {">=", TLY_CMP_SGE, TLY_CMP_UGE, TLY_CMP_OGE, COMPARISON},
    [TLY_LOGICAL_AND] = {"and", NO_OP, TLY_OP_ANDI, NO_OP, BOOLEAN},
    [TLY_LOGICAL_OR] = {"or", NO_OP, TLY_OP_ORI, NO_OP, BOOLEAN},
    [TLY_WRAPPING_ADD] = {"add", TLY_OP_ADDI, TLY_OP_ADDI, TLY_OP_ADDF},
    [TLY_WRAPPING_SUB] = {"sub", TLY_OP_SUBI, TLY_OP_SUBI, TLY_OP_SUBF},
    [TLY_WRAPPING_MUL] = {"mul", TLY_OP_MULI, TLY_OP_MULI, TLY_OP_MULF},
    [TLY_MINIMUM] = {"minimum", TLY_OP_MINSI, TLY_OP_MINUI, TLY_OP_MINNUMF, EXTREMUM},
    [TLY_MAXIMUM] = {"maximum", TLY_OP_MAXSI, TLY_OP_MAXUI, TLY_OP_MAXNUMF, EXTREMUM},
    [TLY_MINIMUM_NAN] = {"minimum with NaN", TLY_OP_MINSI, TLY_OP_MINUI, TLY_OP_MINIMUMF, EXTREMUM},
    [TLY_MAXIMUM_NAN] = {"maximum with NaN", TLY_OP_MAXSI, TLY_OP_MAXUI, TLY_OP_MAXIMUMF, EXTREMUM},
};

TlyBinary tly_find_binary(TlyRules *rules, const char *name) {
    for (TlyBinary op = 0; op < TLY_BINARY_COUNT; op++)
        if (strcmp(name, binary_rules[op].name) == 0) return op;
    tly_refuse(rules, "there is no operator '%s'", name);
    return TLY_ADD;
}

static TlyTerm refuse_operands(TlyRules *rules, const char *name, TlyLangType a, TlyLangType b, const char *advice) {
    return tly_refuse(rules, "invalid operands of type %s and %s for `%s`\n%s", tly_lang_text(a).text,
                      tly_lang_text(b).text, name, advice);
}

TlyLangType tly_common_type(TlyRules *rules, TlyLangType a, TlyLangType b) {
    static const TlyElem winners[] = {TLY_F64, TLY_F32, TLY_F16};
    a.ir = tly_element_type(a.ir);
    b.ir = tly_element_type(b.ir);
    TlyElem left = a.ir.elem, right = b.ir.elem;
    if (tly_lang_same_element(a, b)) return a;
    if (tly_elem_is_int(left) && tly_elem_is_int(right))
        return left > right || (left == right && a.is_unsigned) ? a : b;
    if (left != TLY_PTR && right != TLY_PTR) {
        for (size_t i = 0; i < TLY_COUNT(winners); i++)
            if (left == winners[i] || right == winners[i]) return tly_lang_scalar(winners[i]);
        if (left == TLY_BF16 || right == TLY_BF16) return tly_lang_scalar(TLY_F32);
        if (tly_elem_is_fp8(left) && tly_elem_is_fp8(right)) return tly_lang_scalar(TLY_F16);
    }
    tly_refuse(rules, "invalid operands of type %s and %s: they have no common type\nCast one of them with .to().",
               tly_lang_text(a).text, tly_lang_text(b).text);
    return a;
}

/* Booleans, integers, floats. */
static int kind_of(TlyTerm x) { return x.type.ir.elem == TLY_I1 ? 0 : tly_is_int(x) ? 1 : 2; }

static bool adopts_type_of(TlyTerm literal, TlyTerm other) {
    return literal.is_literal && !other.is_literal && !tly_is_pointer(other) && kind_of(literal) <= kind_of(other);
}

static TlyLangType computation_type(TlyRules *rules, TlyTerm x, TlyTerm y, bool divides) {
    if (adopts_type_of(x, y)) x = y;
    if (adopts_type_of(y, x)) y = x;
    TlyLangType type = tly_common_type(rules, x.type, y.type);
    if (!divides) return type;
    if (tly_is_int(x) && tly_is_int(y) && x.type.is_unsigned != y.type.is_unsigned)
        tly_refuse(rules,
                   "Cannot use /, // or %% on %s and %s because they have different signedness\n"
                   "Cast both to a signed type, or both to an unsigned one.",
                   tly_lang_name(x.type), tly_lang_name(y.type));
    bool has_half = tly_elem_bits(x.type.ir.elem) == 16 || tly_elem_bits(y.type.ir.elem) == 16;
    return has_half && (type.ir.elem == TLY_F16 || type.ir.elem == TLY_BF16) ? tly_lang_scalar(TLY_F32) : type;
}

static uint64_t largest(TlyLangType type) {
    return UINT64_MAX >> (64 - tly_elem_bits(type.ir.elem)) >> !type.is_unsigned;
}

static TlyTerm convert_operand(TlyRules *rules, TlyTerm x, TlyLangType type) {
    if (!x.is_literal) return tly_cast(rules, x, type);
    if (!tly_elem_is_int(type.ir.elem)) return tly_constant(rules, x, type);
    if (x.is_negative && type.is_unsigned)
        return tly_refuse(rules,
                          "the negative constant %" PRId64 " cannot meet a %s\nCast the tensor to a signed type.",
                          (int64_t)x.integer, tly_lang_name(type));
    if ((x.is_negative ? ~x.integer : x.integer) > largest(type))
        return tly_refuse(rules, "the constant %s%" PRIu64 " is out of range for %s\nCast the tensor to a wider type.",
                          x.is_negative ? "-" : "", x.is_negative ? 0 - x.integer : x.integer, tly_lang_name(type));
    return tly_constant(rules, x, type);
}

static void promote(TlyRules *rules, TlyTerm pair[2], bool divides) {
    TlyLangType type = computation_type(rules, pair[0], pair[1], divides);
    for (int i = 0; i < 2; i++) pair[i] = convert_operand(rules, pair[i], type);
}

static TlyTerm widen_bf16(TlyRules *rules, TlyTerm x) {
    return x.type.ir.elem == TLY_BF16 ? tly_cast(rules, x, tly_lang_scalar(TLY_F32)) : x;
}

/* Emits a lanewise op on up to three operands of one element type. The IR has no fp8 arithmetic. */
static TlyTerm emit_lanewise(TlyRules *rules, TlyOpCode code, const TlyAttrs *attrs, TlyTerms operands) {
    TlyLangType type = operands.at[0].type;
    TlyValue *values[3] = {0};
    if (tly_elem_is_fp8(type.ir.elem))
        for (uint32_t i = 0; i < operands.count; i++)
            operands.at[i] = tly_cast(rules, operands.at[i], tly_lang_scalar(TLY_F32));
    tly_broadcast_together(rules, operands);
    for (uint32_t i = 0; i < operands.count; i++) values[i] = operands.at[i].value;
    TlyLangType result = operands.at[0].type;
    if (tly_ops[code].form == TLY_FORM_COMPARE)
        return tly_emit(rules, code, tly_lang_shaped(tly_lang_scalar(TLY_I1), result.ir), attrs, values,
                        operands.count);
    return tly_cast(rules, tly_emit(rules, code, result, attrs, values, operands.count), type);
}

/* Repeats the operation in 64 bits, and asserts that the answer fits. */
static void check_overflow(TlyRules *rules, TlyBinary op, TlyTerm x, TlyTerm y) {
    unsigned bits = tly_elem_bits(x.type.ir.elem);
    if (!rules->debug || !rules->check_overflow || !tly_is_int(x) || bits == 64) return;
    TlyLangType wide = tly_lang_scalar(TLY_I64);
    TlyTerm wide_x = tly_cast(rules, x, wide), wide_y = tly_cast(rules, y, wide);
    TlyTerm exact = tly_binary(rules, op, wide_x, wide_y);
    TlyTerm below = tly_binary(rules, TLY_LESS_EQUAL, exact, tly_uint_literal(largest(x.type)));
    int64_t least = x.type.is_unsigned ? 0 : -(int64_t)largest(x.type) - 1;
    TlyTerm above = tly_binary(rules, TLY_GREATER_EQUAL, exact, tly_int_literal(least));
    char message[64];
    (void)snprintf(message, sizeof message, "int%u overflow detected for operation %s", bits, binary_rules[op].verb);
    tly_device_assert(rules, tly_binary(rules, TLY_AND, below, above), message, (TlyTerm){0});
}

static TlyTerm move_pointer(TlyRules *rules, const BinaryRule *rule, TlyTerm x, TlyTerm y) {
    bool adds = rule->on_float == TLY_OP_ADDF && !(rule->flags & COMPARES);
    bool subtracts = rule->on_float == TLY_OP_SUBF && !(rule->flags & COMPARES);
    bool swaps = adds && !tly_is_pointer(x);
    TlyTerm pair[] = {swaps ? y : x, tly_materialize(rules, swaps ? x : y)};
    if ((adds || subtracts) && tly_is_float(pair[1]))
        return refuse_operands(
            rules, rule->name, x.type, y.type,
            "Offsets are integers: divide with `//`, not `/`. To compute with the values, tl.load them.");
    if (!(adds || subtracts) || !tly_is_int(pair[1]))
        return refuse_operands(rules, rule->name, x.type, y.type,
                               "A pointer can only have an integer added or subtracted. "
                               "Use tl.load for the values, or .to(tl.int64) for the address.");
    if (pair[1].type.is_unsigned) pair[1] = tly_cast(rules, pair[1], tly_lang_scalar(TLY_I64));
    if (subtracts) pair[1] = tly_binary(rules, TLY_WRAPPING_SUB, tly_int_literal(0), pair[1]);
    tly_broadcast_together(rules, (TlyTerms){pair, 2});
    return tly_emit(rules, TLY_OP_ADDPTR, pair[0].type, NULL, TLY_OPERANDS(pair[0].value, pair[1].value));
}

TlyTerm tly_binary(TlyRules *rules, TlyBinary op, TlyTerm x, TlyTerm y) {
    const BinaryRule *rule = &binary_rules[op];
    if (tly_is_pointer(x) || tly_is_pointer(y)) return move_pointer(rules, rule, x, y);
    if (rule->flags & BOOLEAN && (x.type.ir.elem != TLY_I1 || y.type.ir.elem != TLY_I1))
        return refuse_operands(rules, rule->name, x.type, y.type, "It takes int1 values: compare with `!= 0` first.");
    if (rule->on_float == NO_OP && (tly_is_float(x) || tly_is_float(y)))
        return refuse_operands(rules, rule->name, x.type, y.type, "It takes integers: cast or bitcast with .to().");
    TlyTerm pair[] = {x, y};
    for (int i = 0; i < 2; i++) {
        if (rule->flags & TYPED_LITERALS) pair[i] = tly_materialize(rules, pair[i]);
        if (rule->flags & WIDENS_BF16) pair[i] = widen_bf16(rules, pair[i]);
    }
    promote(rules, pair, rule->flags & DIVIDES);
    if (op == TLY_TRUE_DIV && tly_is_int(pair[0]))
        for (int i = 0; i < 2; i++) pair[i] = tly_cast(rules, pair[i], tly_lang_scalar(TLY_F32));
    if (tly_rules_failed(rules)) return (TlyTerm){0};

    TlyLangType type = pair[0].type;
    bool shifts = op == TLY_SHIFT_LEFT || op == TLY_SHIFT_RIGHT;
    if (shifts && y.is_literal && y.real >= tly_elem_bits(type.ir.elem))
        tly_warn(rules, "a shift by %g exceeds the maximum bitwidth of %s, so a GPU may give any result", y.real,
                 tly_lang_name(type));
    if (rule->flags & OVERFLOWS) check_overflow(rules, op, pair[0], pair[1]);
    bool is_unsigned = shifts && !x.is_literal ? x.type.is_unsigned : type.is_unsigned;
    unsigned code = tly_is_float(pair[0]) ? rule->on_float : is_unsigned ? rule->on_unsigned : rule->on_signed;
    TlyAttrs attrs = {.must_not_wrap = rule->flags & OVERFLOWS && tly_is_int(pair[0]) && !is_unsigned};
    if (!(rule->flags & COMPARES)) return emit_lanewise(rules, code, &attrs, (TlyTerms){pair, 2});
    return emit_lanewise(rules, tly_is_float(pair[0]) ? TLY_OP_CMPF : TLY_OP_CMPI, &(TlyAttrs){.predicate = code},
                         (TlyTerms){pair, 2});
}

TlyTerm tly_negate(TlyRules *rules, TlyTerm x) {
    if (tly_is_pointer(x)) return tly_refuse(rules, "a pointer cannot be negated");
    return tly_binary(rules, TLY_SUB, tly_constant(rules, tly_int_literal(0), x.type), x);
}

TlyTerm tly_invert(TlyRules *rules, TlyTerm x) {
    if (!tly_is_int(x)) return tly_refuse(rules, "`~` takes integers, not %s", tly_lang_text(x.type).text);
    return tly_binary(rules, TLY_XOR, x, tly_constant(rules, tly_int_literal(-1), x.type));
}

TlyTerm tly_logical_not(TlyRules *rules, TlyTerm x) {
    if (x.type.ir.elem != TLY_I1)
        return tly_refuse(rules, "`not` takes int1 values, not %s\nWrite `== 0` instead.", tly_lang_text(x.type).text);
    return tly_invert(rules, x);
}

TlyTerm tly_where(TlyRules *rules, TlyTerm condition, TlyTerm x, TlyTerm y) {
    if (condition.type.ir.elem != TLY_I1)
        tly_warn(rules, "tl.where is given a non-boolean condition, of type %s; compare it with `!= 0`",
                 tly_lang_name(condition.type));
    TlyTerm terms[] = {x, y, tly_cast(rules, condition, tly_lang_scalar(TLY_I1))};
    promote(rules, terms, false);
    tly_broadcast_together(rules, (TlyTerms){terms, condition.type.ir.rank ? 3 : 2});
    return tly_emit(rules, TLY_OP_SELECT, terms[0].type, NULL,
                    TLY_OPERANDS(terms[2].value, terms[0].value, terms[1].value));
}

/* Literals count as run-time values of their own types. */
static void promote_all(TlyRules *rules, TlyTerms terms) {
    TlyLangType type = terms.at[0].type;
    for (uint32_t i = 1; i < terms.count; i++) type = tly_common_type(rules, type, terms.at[i].type);
    for (uint32_t i = 0; i < terms.count; i++) terms.at[i] = tly_cast(rules, terms.at[i], type);
}

TlyTerm tly_clamp(TlyRules *rules, TlyTerm x, TlyTerm low, TlyTerm high, bool propagate_nan) {
    TlyTerm terms[] = {x, low, high};
    for (int i = 0; i < 3; i++) terms[i] = widen_bf16(rules, terms[i]);
    promote_all(rules, (TlyTerms){terms, 3});
    if (!tly_is_float(terms[0]))
        return tly_refuse(rules, "clamp takes floats, not %s\nUse tl.minimum and tl.maximum for integers.",
                          tly_lang_text(terms[0].type).text);
    return emit_lanewise(rules, TLY_OP_CLAMPF, &(TlyAttrs){.propagate_nan = propagate_nan}, (TlyTerms){terms, 3});
}

typedef struct {
    unsigned elems; /* bit per TlyElem */
    const char *text;
} Domain;

static const Domain fp32_only = {1U << TLY_F32, "['fp32']"};
static const Domain wide_floats = {1U << TLY_F32 | 1U << TLY_F64, "['fp32', 'fp64']"};
static const Domain wide_ints = {1U << TLY_I32 | 1U << TLY_I64, "['int32', 'int64', 'uint32', 'uint64']"};
static const Domain floats = {(1U << TLY_PTR) - (1U << TLY_F8E4NV), "float"};
static const Domain numbers = {(1U << TLY_PTR) - 1, "integer or float"};

static const struct {
    const char *name;
    TlyOpCode code;
    uint32_t arity;
    const Domain *domain;
} math_functions[] = {
    {"abs", TLY_OP_ABSF, 1, &numbers},          {"exp", TLY_OP_EXP, 1, &wide_floats},
    {"exp2", TLY_OP_EXP2, 1, &wide_floats},     {"log", TLY_OP_LOG, 1, &wide_floats},
    {"log2", TLY_OP_LOG2, 1, &wide_floats},     {"sin", TLY_OP_SIN, 1, &wide_floats},
    {"cos", TLY_OP_COS, 1, &wide_floats},       {"erf", TLY_OP_ERF, 1, &wide_floats},
    {"sqrt", TLY_OP_SQRT, 1, &wide_floats},     {"rsqrt", TLY_OP_RSQRT, 1, &wide_floats},
    {"floor", TLY_OP_FLOOR, 1, &wide_floats},   {"ceil", TLY_OP_CEIL, 1, &wide_floats},
    {"sqrt_rn", TLY_OP_SQRT_RN, 1, &fp32_only}, {"div_rn", TLY_OP_DIVF_RN, 2, &fp32_only},
    {"fdiv", TLY_OP_DIVF, 2, &floats},          {"fdiv with ieee_rounding", TLY_OP_DIVF_RN, 2, &floats},
    {"umulhi", TLY_OP_MULHIUI, 2, &wide_ints},  {"fma", TLY_OP_FMA, 3, &floats},
};

static TlyTerm absolute(TlyRules *rules, TlyTerm x) {
    if (x.type.is_unsigned) return x;
    return tly_emit(rules, tly_is_int(x) ? TLY_OP_ABSI : TLY_OP_ABSF, x.type, NULL, TLY_OPERANDS(x.value));
}

/* Any arithmetic row of the op table, by its name in the IR. Its form says which types it takes. */
static TlyTerm table_op(TlyRules *rules, const char *name, TlyTerms operands) {
    TlyOpCode code = 0;
    while (code < TLY_OP_COUNT && strcmp(name, tly_ops[code].name) != 0) code++;
    if (code == TLY_OP_COUNT || !operands.count || tly_ops[code].form > TLY_FORM_FLOAT_TERNARY)
        return tly_refuse(rules, "there is no math function '%s' of %u operands", name, operands.count);
    promote_all(rules, operands);
    TlyTerm first = operands.at[0];
    bool takes_ints = tly_ops[code].form <= TLY_FORM_INT_BINARY;
    if (takes_ints ? !tly_is_int(first) : !tly_is_float(first))
        return tly_refuse(rules, "this function takes %s, not %s\nCast the operand first, with .to().",
                          takes_ints ? "integers" : "floats", tly_lang_text(first.type).text);
    return emit_lanewise(rules, code, NULL, operands);
}

TlyTerm tly_math(TlyRules *rules, const char *name, TlyTerms operands) {
    for (size_t i = 0; i < TLY_COUNT(math_functions); i++) {
        if (strcmp(name, math_functions[i].name) != 0 || operands.count != math_functions[i].arity) continue;
        const Domain *domain = math_functions[i].domain;
        promote_all(rules, operands);
        TlyTerm first = operands.at[0];
        if (!(domain->elems >> first.type.ir.elem & 1))
            return tly_refuse(rules, "Expected dtype %s but got %s\nCast the operand of tl.%s first, with .to().",
                              domain->text, tly_is_pointer(first) ? "a pointer" : tly_lang_name(first.type), name);
        if (math_functions[i].code == TLY_OP_ABSF) return absolute(rules, first);
        return emit_lanewise(rules, math_functions[i].code, NULL, operands);
    }
    return table_op(rules, name, operands);
}
