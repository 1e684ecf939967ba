/* Which integers are positions, and so taken not to be negative. Signed `//` and `%` keep the runs of no others.
 *
 * Proof is out of reach for real kernels: in `(tile_n * BLOCK + arange) % n`, tile_n is a quotient by a difference
 * of arguments, and the product might overflow. So what is built from program ids, ranges and constants is presumed
 * not to overflow unless its constants alone would, and to have sizes as its run-time factors and divisors. */
#include "compiler/ir/number.h"
#include "compiler/passes/index_rules.h"

static unsigned bit_length(uint64_t value) { return value ? 64 - (unsigned)__builtin_clzll(value) : 0; }

static bool is_constant(const TlyValue *value) { return tly_value_constant(value, &(uint64_t){0}); }

static bool is_size(const TlyValue *value) {
    return !is_constant(value) && (!value->type.rank || (value->op && value->op->code == TLY_OP_SPLAT));
}

static unsigned product(const TlyOp *op, unsigned x, unsigned y) {
    if (x == TLY_ANY_SIGN && is_size(op->operands[0]) && !is_constant(op->operands[1])) return y;
    if (y == TLY_ANY_SIGN && is_size(op->operands[1]) && !is_constant(op->operands[0])) return x;
    return x + y;
}

static unsigned binary(const TlyOp *op, unsigned x, unsigned y, unsigned bits) {
    const TlyValue *right = op->operands[1];
    uint64_t count = 0;
    /* Narrow integers overflow in ordinary use. */
    unsigned larger = TLY_MAX(x, y), room = bits < 32 ? 0 : bits - 1;
    switch (op->code) {
    case TLY_OP_ADDI: return larger < room ? larger : TLY_ANY_SIGN;
    case TLY_OP_MULI: return product(op, x, y) < room ? product(op, x, y) : TLY_ANY_SIGN;
    case TLY_OP_SHLI:
        return tly_value_constant(right, &count) && count < room && x + count < room ? x + (unsigned)count
                                                                                     : TLY_ANY_SIGN;
    case TLY_OP_SUBI: /* a tile's number, less that of the first tile of its row or group */
        return !right->type.rank && !is_constant(op->operands[0]) && !is_constant(right) ? larger : TLY_ANY_SIGN;
    case TLY_OP_DIVSI:
        if (y == TLY_ANY_SIGN) return is_size(right) ? x : TLY_ANY_SIGN;
        return x != TLY_ANY_SIGN && is_constant(right) ? TLY_MAX(x, y) - y + 1 : x;
    case TLY_OP_REMSI: return x != TLY_ANY_SIGN && is_constant(right) ? TLY_MIN(x, y) : x;
    case TLY_OP_DIVUI:
    case TLY_OP_SHRSI:
    case TLY_OP_SHRUI: return x;
    case TLY_OP_ANDI:
    case TLY_OP_REMUI:
    case TLY_OP_MINUI: return TLY_MIN(x, y);
    case TLY_OP_MAXSI: return larger == TLY_ANY_SIGN ? TLY_MIN(x, y) : larger;
    case TLY_OP_ORI:
    case TLY_OP_XORI:
    case TLY_OP_MINSI:
    case TLY_OP_MAXUI: return larger;
    default: return TLY_ANY_SIGN;
    }
}

static unsigned magnitude(const uint8_t *known, const TlyOp *op, unsigned bits) {
    switch (op->code) {
    case TLY_OP_CONSTANT: return bit_length(op->attrs.bits);
    case TLY_OP_MAKE_RANGE:
        if (op->attrs.start < 0) return TLY_ANY_SIGN;
        return bit_length((uint64_t)op->attrs.start + tly_lanes(op->results[0]->type) - 1);
    case TLY_OP_PROGRAM_ID:
    case TLY_OP_NUM_PROGRAMS: return 1;
    case TLY_OP_SELECT: return TLY_MAX(known[op->operands[1]->id], known[op->operands[2]->id]);
    case TLY_OP_JOIN:
    case TLY_OP_CAT: return TLY_MAX(known[op->operands[0]->id], known[op->operands[1]->id]);
    case TLY_OP_EXTUI: return TLY_MIN(known[op->operands[0]->id], tly_elem_bits(op->operands[0]->type.elem));
    case TLY_OP_TRUNCI: return bits < 32 ? TLY_ANY_SIGN : known[op->operands[0]->id];
    case TLY_OP_EXTSI:
    case TLY_OP_BITCAST:
    case TLY_OP_SPLIT: return known[op->operands[0]->id];
    default:
        if (tly_is_view(op)) return known[op->operands[0]->id];
        if (tly_ops[op->code].form != TLY_FORM_INT_BINARY) return TLY_ANY_SIGN;
        return binary(op, known[op->operands[0]->id], known[op->operands[1]->id], bits);
    }
}

uint8_t tly_derive_magnitude(const TlyIndexState *state, const TlyValue *result) {
    if (!tly_elem_is_int(result->type.elem) || result->type.is_descriptor) return TLY_ANY_SIGN;
    unsigned bits = tly_elem_bits(result->type.elem), needed = magnitude(state->magnitudes, result->op, bits);
    return needed < bits ? (uint8_t)needed : TLY_ANY_SIGN;
}
