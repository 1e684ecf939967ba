/* Contiguity, divisibility and constancy of an op's result. Most rules look at one axis at a time.
 *
 * They rest on one observation: 2^n consecutive integers that start at a multiple of 2^n never straddle another
 * such multiple. So such a run does not wrap, and lies wholly on one side of any bound that is such a multiple. */
#include "compiler/passes/index_rules.h"

#include "compiler/ir/number.h"

enum { MAX_DIVISIBILITY = 30, WHOLE = TLY_MAX_LOG2_LANES };

typedef struct {
    unsigned contiguity, divisibility, constancy;
    unsigned unit; /* log2 of the step between contiguous lanes: a pointee's size, or 1 */
} Axis;

static unsigned least(unsigned a, unsigned b) { return TLY_MIN(a, b); }
static unsigned most(unsigned a, unsigned b) { return TLY_MAX(a, b); }
static unsigned trailing_zeros(uint64_t bits) { return (unsigned)__builtin_ctzll(bits | 1ULL << MAX_DIVISIBILITY); }
static unsigned axis_count(TlyType type) { return most(type.rank, 1); }
static bool is_index(TlyType type) { return !type.is_descriptor && !tly_elem_is_float(type.elem); }

static unsigned unit_of(TlyType type) {
    return type.elem == TLY_PTR ? trailing_zeros(tly_elem_size(tly_pointee(type).elem)) : 0;
}

static Axis get(const TlyIndexFacts *facts, TlyType type, unsigned axis) {
    return (Axis){facts->contiguity[axis], facts->divisibility[axis], facts->constancy[axis], unit_of(type)};
}

static void put(TlyIndexFacts *facts, unsigned axis, Axis x) {
    facts->contiguity[axis] = (uint8_t)x.contiguity;
    facts->divisibility[axis] = (uint8_t)least(x.divisibility, MAX_DIVISIBILITY);
    facts->constancy[axis] = (uint8_t)x.constancy;
}

/* A scalar stands for a tile that has it in every lane. */
static Axis along(const TlyIndexState *state, const TlyValue *value, unsigned axis) {
    Axis x = get(&state->facts[value->id], value->type, value->type.rank ? axis : 0);
    if (!value->type.rank) x.constancy = WHOLE;
    return x;
}

/* The divisibility of the first lane of each group of any size. */
static unsigned multiple(Axis x, unsigned group) {
    return group >= x.contiguity ? x.divisibility : least(x.divisibility, group + x.unit);
}

static unsigned every_lane(const TlyIndexFacts *facts, TlyType type) {
    unsigned divisibility = 0;
    for (unsigned axis = 0; axis < axis_count(type); axis++)
        divisibility = most(divisibility, multiple(get(facts, type, axis), 0));
    return divisibility;
}

/* The largest groups that are surely contiguous, and start at a multiple of their size. */
static unsigned aligned_run(Axis x) { return least(x.contiguity, most(x.divisibility, x.unit) - x.unit); }

/* The same, of groups in which `bound` is one multiple of their size. */
static unsigned run_against(Axis x, Axis bound) {
    return least(aligned_run(x), least(bound.constancy, multiple(bound, 0)));
}

static Axis shortened(Axis x, unsigned group) {
    x.divisibility = multiple(x, group);
    x.contiguity = least(x.contiguity, group);
    return x;
}

/* For a result that is a multiple of whatever divides both operands. */
static Axis combined(Axis x, Axis y, unsigned contiguity) {
    return (Axis){contiguity, least(multiple(x, contiguity), multiple(y, contiguity)), least(x.constancy, y.constancy),
                  x.unit};
}

static Axis either(Axis x, Axis y) { return combined(x, y, least(x.contiguity, y.contiguity)); }

static Axis sum(Axis x, Axis y) {
    return combined(x, y, most(least(x.contiguity, y.constancy), least(y.contiguity, x.constancy)));
}

/* Of a constant, how many of its lowest bits are ones. */
static unsigned trailing_ones(const TlyValue *value) {
    uint64_t bits;
    return tly_value_constant(value, &bits) ? trailing_zeros(~bits) : 0;
}

static Axis conjunction(const TlyOp *op, Axis x, Axis y) {
    unsigned kept = most(least(aligned_run(x), trailing_ones(op->operands[1])),
                         least(aligned_run(y), trailing_ones(op->operands[0])));
    unsigned cleared = most(run_against(x, y), run_against(y, x));
    return (Axis){kept, most(multiple(x, kept), multiple(y, kept)), most(least(x.constancy, y.constancy), cleared)};
}

/* x < y and x >= y change where x is y; x <= y and x > y change where x is y + 1. */
static unsigned comparison_constancy(const TlyOp *op, Axis x, Axis y) {
    switch (op->attrs.predicate) {
    case TLY_CMP_SLT:
    case TLY_CMP_ULT:
    case TLY_CMP_SGE:
    case TLY_CMP_UGE: return most(run_against(x, y), least(aligned_run(y), trailing_ones(op->operands[0])));
    case TLY_CMP_SGT:
    case TLY_CMP_UGT:
    case TLY_CMP_SLE:
    case TLY_CMP_ULE: return most(run_against(y, x), least(aligned_run(x), trailing_ones(op->operands[1])));
    default: return 0;
    }
}

static Axis shifted(const TlyOp *op, Axis x, Axis y) {
    uint64_t count;
    Axis result = {.constancy = least(x.constancy, y.constancy)};
    bool is_known = tly_value_constant(op->operands[1], &count) && count < tly_elem_bits(op->results[0]->type.elem);
    unsigned shift = is_known ? (unsigned)count : 0;
    if (is_known && !shift) return x;
    if (op->code == TLY_OP_SHLI) {
        result.divisibility = multiple(x, 0) + shift;
    } else if (is_known) {
        result.divisibility = most(multiple(x, 0), shift) - shift;
        result.constancy = most(result.constancy, least(aligned_run(x), shift));
    }
    return result;
}

static bool is_one(const TlyValue *value) {
    uint64_t bits;
    return tly_value_constant(value, &bits) && bits == 1;
}

/* Below zero, a signed quotient changes just after a multiple of the divisor, and not at it. */
static bool rounds_down(const TlyIndexState *state, const TlyOp *op) {
    return op->code == TLY_OP_DIVUI || op->code == TLY_OP_REMUI ||
           state->magnitudes[op->operands[0]->id] != TLY_ANY_SIGN;
}

static Axis quotient(const TlyIndexState *state, const TlyOp *op, Axis x, Axis y) {
    if (is_one(op->operands[1])) return x;
    Axis result = {.constancy = least(x.constancy, y.constancy)};
    if (rounds_down(state, op)) result.constancy = most(result.constancy, run_against(x, y));
    uint64_t divisor;
    if (tly_value_constant(op->operands[1], &divisor) && __builtin_popcountll(divisor) == 1) {
        unsigned shift = (unsigned)__builtin_ctzll(divisor);
        result.divisibility = most(multiple(x, 0), shift) - shift;
    }
    return result;
}

static Axis remainder_of(const TlyIndexState *state, const TlyOp *op, Axis x, Axis y) {
    Axis result = combined(x, y, run_against(x, y));
    if (result.contiguity && !rounds_down(state, op)) result.divisibility = 0;
    return result;
}

static Axis binary(const TlyIndexState *state, const TlyOp *op, unsigned axis) {
    Axis x = along(state, op->operands[0], axis), y = along(state, op->operands[1], axis);
    unsigned constancy = least(x.constancy, y.constancy);
    switch (op->code) {
    case TLY_OP_ADDPTR:
        y.unit = x.unit;
        y.divisibility += x.unit;
        return sum(x, y);
    case TLY_OP_ADDI: return sum(x, y);
    case TLY_OP_SUBI: return combined(x, y, least(x.contiguity, y.constancy));
    case TLY_OP_MULI:
        if (is_one(op->operands[0])) return y;
        return is_one(op->operands[1]) ? x : (Axis){0, multiple(x, 0) + multiple(y, 0), constancy};
    case TLY_OP_DIVSI:
    case TLY_OP_DIVUI: return quotient(state, op, x, y);
    case TLY_OP_REMSI:
    case TLY_OP_REMUI: return remainder_of(state, op, x, y);
    case TLY_OP_ANDI: return conjunction(op, x, y);
    case TLY_OP_ORI:
    case TLY_OP_XORI: return combined(x, y, most(run_against(x, y), run_against(y, x)));
    case TLY_OP_SHLI:
    case TLY_OP_SHRSI:
    case TLY_OP_SHRUI: return shifted(op, x, y);
    case TLY_OP_MINSI:
    case TLY_OP_MINUI:
    case TLY_OP_MAXSI:
    case TLY_OP_MAXUI: return either(x, y);
    case TLY_OP_CMPI: return (Axis){.constancy = most(constancy, comparison_constancy(op, x, y))};
    default: return (Axis){.constancy = constancy};
    }
}

static unsigned common_constancy(const TlyIndexState *state, const TlyOp *op, unsigned axis) {
    unsigned constancy = op->operand_count ? WHOLE : 0;
    for (uint32_t i = 0; i < op->operand_count; i++)
        if (op->operands[i]) constancy = least(constancy, along(state, op->operands[i], axis).constancy);
    return constancy;
}

static Axis lanewise(const TlyIndexState *state, const TlyOp *op, unsigned axis) {
    if (tly_ops[op->code].form == TLY_FORM_INT_BINARY || op->code == TLY_OP_ADDPTR || op->code == TLY_OP_CMPI)
        return binary(state, op, axis);
    switch (op->code) {
    case TLY_OP_SELECT: {
        Axis chosen = either(along(state, op->operands[1], axis), along(state, op->operands[2], axis));
        unsigned steady = along(state, op->operands[0], axis).constancy;
        chosen.constancy = least(chosen.constancy, steady);
        return shortened(chosen, steady);
    }
    case TLY_OP_ABSI: return shortened(along(state, op->operands[0], axis), 0);
    case TLY_OP_EXTSI:
    case TLY_OP_EXTUI:
    case TLY_OP_TRUNCI:
    case TLY_OP_BITCAST:
    case TLY_OP_INT_TO_PTR:
    case TLY_OP_PTR_TO_INT: {
        Axis x = along(state, op->operands[0], axis);
        return x.unit == unit_of(op->results[0]->type) ? x : shortened(x, 0);
    }
    default: return (Axis){.constancy = common_constancy(state, op, axis)};
    }
}

/* Row-major order gives each axis some bits of a lane's number, and a reshape only regroups those bits. */
static void reshape(const TlyIndexState *state, const TlyValue *source, TlyType type, TlyIndexFacts *facts) {
    Axis starting_at[WHOLE + 1] = {0};
    uint32_t constant_bits = 0;
    for (unsigned axis = source->type.rank, bit = 0; axis--; bit += source->type.log2_shape[axis]) {
        if (!source->type.log2_shape[axis]) continue;
        starting_at[bit] = along(state, source, axis);
        constant_bits |= ((1U << starting_at[bit].constancy) - 1) << bit;
    }
    for (unsigned axis = type.rank, bit = 0; axis--; bit += type.log2_shape[axis]) {
        Axis x = shortened(starting_at[bit], type.log2_shape[axis]);
        x.constancy = trailing_zeros(~(constant_bits >> bit));
        put(facts, axis, x);
    }
}

/* For the ops that move lanes. An axis that the operand lacks gets its divisibility afterwards. */
static Axis moved(const TlyIndexState *state, const TlyOp *op, unsigned axis) {
    const TlyValue *source = op->operands[0];
    switch (op->code) {
    case TLY_OP_SPLAT: return along(state, source, 0);
    case TLY_OP_EXPAND_DIMS:
        return axis == op->attrs.axis ? (Axis){0} : along(state, source, axis - (axis > op->attrs.axis));
    case TLY_OP_BROADCAST:
        return source->type.log2_shape[axis] ? along(state, source, axis) : (Axis){.constancy = WHOLE};
    case TLY_OP_TRANS: return along(state, source, op->attrs.order[axis]);
    case TLY_OP_SPLIT: return op->results[0]->type.rank ? along(state, source, axis) : (Axis){0};
    case TLY_OP_JOIN:
        if (axis == source->type.rank) return (Axis){.constancy = source == op->operands[1]};
        return either(along(state, source, axis), along(state, op->operands[1], axis));
    default: return (Axis){0};
    }
}

static void spread(TlyIndexFacts *facts, TlyType type, unsigned divisibility) {
    for (unsigned axis = 0; axis < axis_count(type); axis++)
        facts->divisibility[axis] = (uint8_t)most(facts->divisibility[axis], divisibility);
}

static TlyIndexFacts movement(const TlyIndexState *state, const TlyOp *op, TlyType type) {
    TlyIndexFacts facts = {0};
    if (op->code != TLY_OP_RESHAPE)
        for (unsigned axis = 0; axis < axis_count(type); axis++) put(&facts, axis, moved(state, op, axis));
    else if (!op->attrs.allow_reorder)
        reshape(state, op->operands[0], type, &facts);
    unsigned divisibility = MAX_DIVISIBILITY;
    for (uint32_t i = 0; i < op->operand_count; i++)
        divisibility = least(divisibility, every_lane(&state->facts[op->operands[i]->id], op->operands[i]->type));
    spread(&facts, type, divisibility);
    return facts;
}

TlyIndexFacts tly_derive_facts(const TlyIndexState *state, const TlyValue *result) {
    const TlyOp *op = result->op;
    TlyType type = result->type;
    TlyIndexFacts facts = {0};
    switch (tly_ops[op->code].form) {
    case TLY_FORM_CONSTANT:
    case TLY_FORM_POISON: /* which is zero */
        for (unsigned axis = 0; axis < axis_count(type); axis++)
            put(&facts, axis, (Axis){0, trailing_zeros(op->attrs.bits), WHOLE});
        return facts;
    case TLY_FORM_MAKE_RANGE:
        put(&facts, 0, (Axis){type.log2_shape[0], trailing_zeros((uint32_t)op->attrs.start)});
        return facts;
    case TLY_FORM_SPLAT:
    case TLY_FORM_UNSPLAT:
    case TLY_FORM_EXPAND_DIMS:
    case TLY_FORM_BROADCAST:
    case TLY_FORM_RESHAPE:
    case TLY_FORM_TRANS:
    case TLY_FORM_JOIN:
    case TLY_FORM_SPLIT:
    case TLY_FORM_CAT: return movement(state, op, type);
    default:
        if (!(tly_op_has(op, TLY_LANEWISE) || op->code == TLY_OP_LOAD) || tly_op_effects(op) & TLY_EFFECT) return facts;
        for (unsigned axis = 0; axis < axis_count(type); axis++) put(&facts, axis, lanewise(state, op, axis));
        return facts;
    }
}

TlyIndexFacts tly_meet_facts(TlyType type, const TlyIndexFacts *a, const TlyIndexFacts *b) {
    TlyIndexFacts facts = {0};
    for (unsigned axis = 0; axis < axis_count(type); axis++)
        put(&facts, axis, either(get(a, type, axis), get(b, type, axis)));
    return facts;
}

static unsigned promised(uint32_t hint) { return hint ? trailing_zeros(hint) : 0; }

void tly_complete_facts(const TlyValue *value, TlyIndexFacts *facts) {
    TlyType type = value->type;
    bool counts_up = false;
    for (unsigned axis = 0; axis < axis_count(type); axis++) {
        Axis x = get(facts, type, axis);
        unsigned extent = type.is_descriptor ? 0 : type.log2_shape[axis];
        if (value->hints) {
            if (!x.constancy) x.contiguity = most(x.contiguity, promised(value->hints->contiguity[axis]));
            x.contiguity = least(x.contiguity, extent);
            x.divisibility = most(x.divisibility, promised(value->hints->divisibility[axis]));
            x.constancy = most(x.constancy, promised(value->hints->constancy[axis]));
        }
        /* A run must fit on one side of the sign bit. */
        x = shortened(x, least(extent, tly_elem_bits(type.elem) - 1));
        x.constancy = least(x.constancy, extent);
        put(facts, axis, is_index(type) ? x : (Axis){.constancy = x.constancy});
        counts_up |= facts->contiguity[axis] > 0;
    }
    if (!counts_up) spread(facts, type, every_lane(facts, type));
    /* Kernels write multiple_of(x, [16, 16]) of tiles that count up along one axis, and mean only that axis. */
    for (unsigned axis = 0; counts_up && axis < type.rank; axis++)
        if (!facts->contiguity[axis])
            facts->divisibility[axis] = (uint8_t)least(facts->divisibility[axis], unit_of(type));
}

unsigned tly_log2_access_width(const TlyIndexFacts *facts, const TlyValue *pointers, const TlyValue *mask,
                               unsigned axis) {
    if (axis >= pointers->type.rank) return 0;
    unsigned width = aligned_run(get(&facts[pointers->id], pointers->type, axis));
    return mask ? least(width, facts[mask->id].constancy[axis]) : width;
}
