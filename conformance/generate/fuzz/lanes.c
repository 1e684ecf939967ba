/* Productions that work lane by lane. The arithmetic comes from the op table. */
#include "conformance/generate/fuzz/fuzz.h"

static const char *in_domain(Draft *d, const Value *x, Domain domain) {
    bool floats = is_float(x->dtype);
    switch (domain) {
    case DIVISOR:
    case POSITIVE:
        if (floats) return TEXT("(tl.abs(%s) + 0.5)", x->name);
        return TEXT(among(x->dtype, SIGNED) && chance(d, 30) ? "(-2 - (%s & 7))" : "((%s & 15) + 1)", x->name);
    case SHIFT_COUNT: return TEXT("(%s & %u)", x->name, chance(d, 50) ? 3 : bits_of(x->dtype) - 1);
    case EXPONENT: return TEXT("tl.clamp(%s, -4.0, 2.0)", x->name);
    default: return x->name;
    }
}

static bool adds(TlyOpCode code) { return code == TLY_OP_ADDF || code == TLY_OP_SUBF; }
static bool multiplies(TlyOpCode code) { return code == TLY_OP_MULF || code == TLY_OP_FMA; }

/* Sums, products and exclusive ors pass on any error in an operand, so they are the most likely. */
static TlyOpCode choose_op(Draft *d, const Value *x) {
    static const TlyOpCode revealing[] = {TLY_OP_ADDI, TLY_OP_SUBI, TLY_OP_XORI, TLY_OP_ADDF, TLY_OP_SUBF, TLY_OP_MULF};
    bool is_revealing = chance(d, 45);
    TlyOpCode suitable[TLY_OP_COUNT] = {0};
    unsigned count = 0;
    for (unsigned i = 0; i < (is_revealing ? TLY_COUNT(revealing) : TLY_OP_COUNT); i++) {
        TlyOpCode code = is_revealing ? revealing[i] : (TlyOpCode)i;
        const Spelling *spelling = &tly_spellings[code];
        if (among(x->dtype, spelling->dtypes) && !(spelling->jumps && x->exactness == ROUGH)) suitable[count++] = code;
    }
    return suitable[below(d, TLY_MAX(count, 1))];
}

void tly_fuzz_arithmetic(Draft *d) {
    Value *x = tly_fuzz_pick(d, BITS | FLOATS, ROUGH, 0);
    TlyOpCode code = choose_op(d, x);
    const Spelling *spelling = &tly_spellings[code];
    unsigned arity = tly_arithmetic_arity(code);
    Value *operands[3] = {x, x, x};
    Exactness exactness = x->exactness;
    int binade = x->binade;
    for (unsigned i = 1; i < arity; i++) {
        operands[i] = tly_fuzz_obtain(d, x->dtype, x->shape, spelling->jumps ? PRODUCT : ROUGH, true);
        exactness = TLY_MAX(exactness, operands[i]->exactness);
        binade = multiplies(code) && i == 1 ? binade + operands[i]->binade : TLY_MAX(binade, operands[i]->binade);
    }
    bool swaps = arity == 2 && chance(d, 40);
    const char *texts[3] = {operands[swaps]->name, operands[!swaps]->name, operands[2]->name};
    if (spelling->domain) texts[arity - 1] = in_domain(d, operands[arity == 2 && !swaps], spelling->domain);
    bool has_sum = adds(code) || spelling->domain == DIVISOR || spelling->domain == POSITIVE;
    if (tly_ops[code].accuracy == TLY_BOUNDED || (exactness == PRODUCT && has_sum)) exactness = ROUGH;
    if (code == TLY_OP_MULF) exactness = TLY_MAX(exactness, PRODUCT);
    if (arity == 1 && tly_ops[code].accuracy == TLY_BOUNDED) binade = 0;
    DType dtype = among(x->dtype, spelling->widened) ? FP32 : x->dtype;
    tly_fuzz_value(d, tly_substitute(d, spelling->python, texts), dtype, x->shape, exactness, binade);
}

void tly_fuzz_choice(Draft *d) {
    Value *x = tly_fuzz_pick(d, ALL_DTYPES, ROUGH, 0);
    Value *y = tly_fuzz_obtain(d, x->dtype, x->shape, ROUGH, true);
    Exactness exactness = TLY_MAX(x->exactness, y->exactness);
    bool compares = exactness != ROUGH && !among(x->dtype, FP8S) && chance(d, 50);
    const char *condition =
        compares ? TEXT("%s %s %s", x->name, ONE_OF(comparisons), y->name) : tly_fuzz_mask(d, x->shape);
    if (compares && chance(d, 40))
        tly_fuzz_value(d, condition, INT1, x->shape, EXACT, 0);
    else
        tly_fuzz_value(d, TEXT("tl.where(%s, %s, %s)", condition, x->name, y->name), x->dtype, x->shape, exactness,
                       TLY_MAX(x->binade, y->binade));
}

/* Only a float's bits are read as an integer: the other way would make NaNs. */
void tly_fuzz_conversion(Draft *d) {
    Value *x = tly_fuzz_pick(d, ALL_DTYPES, ROUGH, 0);
    if (is_float(x->dtype) && x->exactness != ROUGH && chance(d, 25)) {
        DType to = INT8 + (unsigned)__builtin_ctz(size_of(x->dtype));
        tly_fuzz_value(d, TEXT("%s.to(tl.%s, bitcast=True)", x->name, name_of(to)), to, x->shape, EXACT, 0);
    } else {
        DTypes results = x->exactness == ROUGH ? TAKE_ROUGH_VALUES : ALL_DTYPES;
        tly_fuzz_cast(d, x, tly_fuzz_dtype(d, results & ~ONLY(x->dtype)));
    }
}

/* Ops with regions or callees. */
void tly_fuzz_region(Draft *d) {
    Value *x = tly_fuzz_pick(d, INTEGERS, EXACT, 0);
    Value *y = tly_fuzz_obtain(d, x->dtype, x->shape, EXACT, false);
    const char *pattern = !x->shape.rank  ? "not_inlined($0, $1)"
                          : chance(d, 40) ? "tl.map_elementwise(choose_by_branch, $0, $1)"
                          : chance(d, 40) ? "tl.map_elementwise(count_down, $0, $1)"
                                          : TEXT("either_of(%s, $0, $1)", tly_fuzz_mask(d, (Shape){0}));
    tly_fuzz_moved(d, SUBSTITUTE(pattern, x->name, y->name), x, x->shape);
}
