/* Spoils the lanes on which integer arithmetic overflows, or meets one of its undefined cases. The ranges of the
 * operands, which index arithmetic knows without touching a lane, rule out nearly all of them. */
#include "compiler/ir/number.h"
#include "interp/checkers/checkers.h"

__extension__ typedef __int128 Wide;

typedef struct {
    int64_t low, high;
} Range;

static Range range_of(const Moment *moment, unsigned index) {
    Range range = {0};
    if (index < moment->op->operand_count)
        tly_program_range(moment->program, moment->op->operands[index], &range.low, &range.high);
    return range;
}

static bool fits(Wide value, unsigned bits) {
    return value >= -((Wide)1 << (bits - 1)) && value < (Wide)1 << (bits - 1);
}

/* The true result, where the op is one that can lose bits. */
static Wide exactly(TlyOpCode code, int64_t a, int64_t b) {
    switch (code) {
    case TLY_OP_ADDI: return (Wide)a + b;
    case TLY_OP_SUBI: return (Wide)a - b;
    case TLY_OP_MULI: return (Wide)a * b;
    case TLY_OP_SHLI: return (Wide)a * ((Wide)1 << (b & 63));
    default: return a;
    }
}

static bool may_overflow(TlyOpCode code, Range a, Range b, unsigned bits) {
    return !fits(exactly(code, a.low, b.low), bits) || !fits(exactly(code, a.low, b.high), bits) ||
           !fits(exactly(code, a.high, b.low), bits) || !fits(exactly(code, a.high, b.high), bits);
}

static bool is_out_of_range(const TlyOp *op, uint64_t bits) {
    TlyElem from = op->operands[0]->type.elem;
    double value = from == TLY_F32 ? tly_from_bitsf((uint32_t)bits) : tly_float_decode(from, bits);
    double half = (double)(1ULL << (tly_elem_bits(op->results[0]->type.elem) - 1));
    return !(op->code == TLY_OP_FPTOSI ? value < half && (value >= -half || value > -half - 1)
                                       : value < 2 * half && value > -1);
}

typedef struct {
    TlyFindingKind kind;
    Gravity gravity;
} Verdict;

/* `a` and `b` are zero-extended. */
static Verdict judge_lane(const TlyOp *op, uint64_t a, uint64_t b) {
    TlyElem elem = op->results[0]->type.elem;
    unsigned bits = tly_elem_bits(elem), from_bits = tly_elem_bits(op->operands[0]->type.elem);
    int64_t sa = tly_sign_extend(a, from_bits), sb = tly_sign_extend(b, from_bits);
    bool loses_bits = !fits(exactly(op->code, sa, sb), bits);
    switch (op->code) {
    case TLY_OP_DIVSI:
        if (sb == -1 && !fits(-(Wide)sa, bits)) return (Verdict){overflow_kind(elem), ARBITRARY};
        /* fall through */
    case TLY_OP_DIVUI:
    case TLY_OP_REMSI:
    case TLY_OP_REMUI: return (Verdict){TLY_FOUND_DIVISION_BY_ZERO, b ? CLEAN : ARBITRARY};
    case TLY_OP_SHLI:
    case TLY_OP_SHRSI:
    case TLY_OP_SHRUI:
        if (b >= bits) return (Verdict){TLY_FOUND_OVERSIZED_SHIFT, ARBITRARY};
        return (Verdict){overflow_kind(elem), loses_bits ? SUSPECT : CLEAN};
    case TLY_OP_TRUNCI: return (Verdict){TLY_FOUND_OUT_OF_RANGE_CAST, loses_bits ? SUSPECT : CLEAN};
    case TLY_OP_FPTOSI:
    case TLY_OP_FPTOUI: return (Verdict){TLY_FOUND_OUT_OF_RANGE_CAST, is_out_of_range(op, a) ? ARBITRARY : CLEAN};
    default: return (Verdict){overflow_kind(elem), loses_bits ? WRAPPED : CLEAN};
    }
}

static bool needs_a_look(const Moment *moment) {
    const TlyOp *op = moment->op;
    unsigned bits = tly_elem_bits(op->results[0]->type.elem);
    if (bits == 1) return false;
    switch (op->code) {
    case TLY_OP_ADDI:
    case TLY_OP_SUBI:
    case TLY_OP_MULI:
        return op->attrs.must_not_wrap && may_overflow(op->code, range_of(moment, 0), range_of(moment, 1), bits);
    case TLY_OP_TRUNCI: return may_overflow(op->code, range_of(moment, 0), (Range){0}, bits);
    case TLY_OP_DIVSI:
    case TLY_OP_DIVUI:
    case TLY_OP_REMSI:
    case TLY_OP_REMUI: return range_of(moment, 1).low <= 0;
    case TLY_OP_SHLI:
    case TLY_OP_SHRSI:
    case TLY_OP_SHRUI: {
        Range count = range_of(moment, 1);
        return count.low < 0 || count.high >= bits ||
               (op->code == TLY_OP_SHLI && may_overflow(op->code, range_of(moment, 0), count, bits));
    }
    default: return op->code == TLY_OP_FPTOSI || op->code == TLY_OP_FPTOUI;
    }
}

void tly_check_arithmetic(Moment *moment) {
    if (!needs_a_look(moment)) return;
    const TlyOp *op = moment->op;
    const TlyValue *result = op->results[0];
    const void *left = tly_program_lanes(moment->program, op->operands[0]),
               *right = op->operand_count > 1 ? tly_program_lanes(moment->program, op->operands[1]) : left,
               *results = tly_program_lanes(moment->program, result);
    size_t size = tly_elem_size(op->operands[0]->type.elem);
    Taint *taints = NULL, taint = CLEAN;
    Verdict last = {.gravity = CLEAN};
    for (size_t lane = 0, lanes = tly_lanes(result->type); left && right && results && lane < lanes; lane++) {
        uint64_t a = read_lane(left, lane, size), b = read_lane(right, lane, size);
        Verdict verdict = judge_lane(op, a, b);
        if (verdict.gravity == CLEAN) continue;
        if (verdict.gravity != last.gravity || verdict.kind != last.kind)
            taint = tly_cause(moment, verdict.kind, verdict.gravity,
                              (Example){{a, b}, read_lane(results, lane, tly_elem_size(result->type.elem))});
        last = verdict;
        spoil(moment, result, &taints, lane, taint);
    }
}
