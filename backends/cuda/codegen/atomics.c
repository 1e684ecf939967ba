/* Atomics on global memory: one `atom` where PTX has it, and otherwise a loop around compare-and-swap.
 * ptxas makes an `atom` whose result is unused into a reduction by itself. */
#include <stdio.h>

#include "backends/cuda/codegen/codegen.h"
#include "backends/cuda/codegen/instruction.h"

enum { FIRST_WITH_VECTORS = 90, MAX_SWAPPED_LANES = 2 };

static const char *const orderings[] = {
    [TLY_ACQ_REL] = "acq_rel", [TLY_RELAXED] = "relaxed", [TLY_ACQUIRE] = "acquire", [TLY_RELEASE] = "release"};
static const char *const scopes[] = {[TLY_SCOPE_GPU] = "gpu", [TLY_SCOPE_CTA] = "cta", [TLY_SCOPE_SYS] = "sys"};

static const struct {
    const char *name;
    char type; /* the letter of its integer type */
    TlyOpCode on_integers, on_floats;
} updates[] = {
    [TLY_RMW_ADD] = {"add", 'u', TLY_OP_ADDI, TLY_OP_ADDF},
    [TLY_RMW_AND] = {"and", 'b', TLY_OP_ANDI},
    [TLY_RMW_OR] = {"or", 'b', TLY_OP_ORI},
    [TLY_RMW_XOR] = {"xor", 'b', TLY_OP_XORI},
    [TLY_RMW_MIN] = {"min", 's', TLY_OP_MINSI, TLY_OP_MINNUMF},
    [TLY_RMW_MAX] = {"max", 's', TLY_OP_MAXSI, TLY_OP_MAXNUMF},
    [TLY_RMW_UMIN] = {"min", 'u', TLY_OP_MINUI},
    [TLY_RMW_UMAX] = {"max", 'u', TLY_OP_MAXUI},
    [TLY_RMW_XCHG] = {"exch", 'b'},
};

static bool adds_floats(const TlyOp *op, TlyElem elem) {
    return op->code != TLY_OP_ATOMIC_CAS && op->attrs.atomic.kind == TLY_RMW_ADD && tly_elem_is_float(elem);
}

unsigned tly_cuda_max_atomic_lanes(const TlyGpuTarget *target, const TlyOp *op, TlyElem elem) {
    if (!adds_floats(op, elem) || elem == TLY_F64) return 1;
    return (target->capability >= FIRST_WITH_VECTORS ? 16 : 4) / tly_elem_size(elem);
}

static TlyReg both(TlyEmitter *emitter, TlyReg predicate, TlyReg condition) {
    return predicate ? tly_emit_binary(emitter, TLY_AND, predicate, condition) : condition;
}

/* `old` keeps its values where the predicate is false. */
static void update_words(TlyEmitter *emitter, const TlyAccess *access, TlyRmwKind kind, TlyReg predicate,
                         const TlyWords *values, TlyWords *old) {
    char type[32];
    const char *vector = tly_cuda_vector_suffix(values);
    if (!adds_floats(access->op, access->elem))
        (void)snprintf(type, sizeof type, ".%c%u", updates[kind].type, values->bits);
    else if (tly_elem_bits(access->elem) == 16)
        (void)snprintf(type, sizeof type, ".noftz%s.%s%s", vector, tly_elem_name(access->elem),
                       values->bits == 32 ? "x2" : "");
    else
        (void)snprintf(type, sizeof type, "%s.%s", vector, tly_elem_name(access->elem));
    TlyInstruction atom = {.pointer = access->pointer, .predicate = predicate, .results = old, .sources = values};
    (void)snprintf(atom.opcode, sizeof atom.opcode, "atom.global.%s.%s.%s%s", scopes[access->op->attrs.atomic.scope],
                   orderings[access->op->attrs.atomic.ordering], updates[kind].name, type);
    tly_cuda_emit_instruction(emitter, &atom);
}

static TlyReg swap_word(TlyEmitter *emitter, const TlyOp *op, TlyReg pointer, TlyReg predicate, TlyReg expected,
                        TlyReg value) {
    TlyRegType type = tly_reg_type(value);
    TlyWords old = {tly_reg_bits(type), 1, {tly_emit_constant(emitter, type, 0)}}, compared = {old.bits, 1, {expected}};
    TlyInstruction atom = {
        .pointer = pointer, .predicate = predicate, .results = &old, .sources = &compared, .last = value};
    (void)snprintf(atom.opcode, sizeof atom.opcode, "atom.global.%s.%s.cas.b%u", orderings[op->attrs.atomic.ordering],
                   scopes[op->attrs.atomic.scope], old.bits);
    tly_cuda_emit_instruction(emitter, &atom);
    return old.values[0];
}

/* What an update leaves in a word that held `old`. */
static TlyReg updated(const TlyThread *thread, const TlyAccess *access, const TlyWords *old) {
    TlyEmitter *emitter = thread->emitter;
    TlyElem elem = access->elem;
    TlyRmwKind kind = access->op->attrs.atomic.kind;
    if (access->op->code == TLY_OP_ATOMIC_CAS || kind == TLY_RMW_XCHG) {
        TlyReg value = tly_cuda_pack(emitter, elem, access->values, 1).values[0];
        if (access->op->code != TLY_OP_ATOMIC_CAS) return value;
        TlyReg expected = tly_cuda_pack(emitter, elem, &access->expected, 1).values[0];
        return tly_emit_select(emitter, tly_emit_compare(emitter, TLY_CMP_EQ, old->values[0], expected), value,
                               old->values[0]);
    }
    TlyReg lanes[MAX_SWAPPED_LANES];
    tly_unpack_words(emitter, old, elem, lanes);
    TlyLaneOp op = {tly_elem_is_float(elem) ? updates[kind].on_floats : updates[kind].on_integers, elem, elem};
    tly_lower_lane_op(thread, &op, lanes, (const TlyReg *const[]){lanes, access->values}, access->count);
    return tly_cuda_pack(emitter, elem, lanes, access->count).values[0];
}

/* Swaps until no other thread has come between. A byte is swapped within the 16 bits around it. */
static TlyReg update_by_swapping(const TlyThread *thread, const TlyAccess *access, unsigned bits) {
    TlyEmitter *emitter = thread->emitter;
    TlyRegType type = tly_reg_int(TLY_MAX(bits, 16));
    TlyReg pointer = access->pointer, shift = tly_emit_constant(emitter, type, 0);
    if (bits == 8) {
        TlyReg odd =
            tly_emit_binary_with(emitter, TLY_AND, tly_emit_cast(emitter, TLY_BITCAST, pointer, TLY_REG(I64)), 1);
        pointer = tly_emit_offset(emitter, pointer, tly_emit_binary_with(emitter, TLY_MUL, odd, UINT64_MAX), 1);
        shift = tly_emit_binary_with(emitter, TLY_MUL, tly_emit_cast(emitter, TLY_TRUNC, odd, type), 8);
    }
    TlyWords old = {tly_reg_bits(type), 1, {tly_emit_constant(emitter, type, 0)}};
    TlyInstruction guess = {.pointer = pointer, .results = &old, .braces_one_word = true};
    (void)snprintf(guess.opcode, sizeof guess.opcode, "ld.volatile.global.b%u", old.bits);
    tly_cuda_emit_instruction(emitter, &guess);

    TlyReg word = old.values[0];
    tly_emit_begin_while(emitter, &word, 1);
    TlyReg part = tly_emit_binary_with(emitter, TLY_AND, tly_emit_binary(emitter, TLY_LSHR, word, shift),
                                       tly_low_bits(~0ULL, bits));
    TlyReg value = updated(thread, access, &(TlyWords){bits, 1, {part}});
    if (bits == 8)
        value =
            tly_emit_binary(emitter, TLY_XOR, word,
                            tly_emit_binary(emitter, TLY_SHL, tly_emit_binary(emitter, TLY_XOR, value, part), shift));
    TlyReg seen = swap_word(emitter, access->op, pointer, NULL, word, value);
    tly_emit_continue_while(emitter, tly_emit_compare(emitter, TLY_CMP_NE, seen, word), &seen, 1);
    tly_emit_end_while(emitter, &seen, 1, &word);
    return tly_emit_binary(emitter, TLY_LSHR, word, shift);
}

/* Where the predicate is false, `old` stays as it is. */
static void swap_where(const TlyThread *thread, const TlyAccess *access, TlyReg predicate, TlyWords *old) {
    if (predicate) tly_emit_begin_if(thread->emitter, predicate);
    TlyReg word = update_by_swapping(thread, access, old->bits);
    if (predicate) {
        tly_emit_begin_else(thread->emitter, &word, 1);
        tly_emit_end_if(thread->emitter, old->values, 1, &word);
    }
    old->values[0] = word;
}

/* Floats order as signed integers do, and negative ones as unsigned integers in reverse. NaNs lie at both ends. One
 * that is written is given the sign that loses; one in memory with the sign that wins is swapped out afterwards. */
static void order_floats(const TlyThread *thread, const TlyAccess *access, TlyWords *values, TlyWords *old) {
    TlyEmitter *emitter = thread->emitter;
    bool is_max = access->op->attrs.atomic.kind == TLY_RMW_MAX;
    TlyRegType type = tly_reg_int(values->bits);
    uint64_t sign = 1ULL << (values->bits - 1),
             infinity = tly_float_encode(access->elem, INFINITY, TLY_ROUND_NEAREST_EVEN);
    TlyReg is_nan = tly_emit_compare(emitter, TLY_CMP_UNO, access->values[0], access->values[0]);
    TlyReg word = values->values[0] = tly_emit_select(
        emitter, is_nan, tly_emit_constant(emitter, type, is_max ? UINT64_MAX : sign - 1), values->values[0]);
    TlyReg is_negative = tly_emit_compare(emitter, TLY_CMP_SLT, word, tly_emit_constant(emitter, type, 0));
    TlyReg is_positive = tly_emit_binary_with(emitter, TLY_XOR, is_negative, 1);
    update_words(emitter, access, access->op->attrs.atomic.kind, both(emitter, access->predicate, is_positive), values,
                 old);
    update_words(emitter, access, is_max ? TLY_RMW_UMIN : TLY_RMW_UMAX, both(emitter, access->predicate, is_negative),
                 values, old);
    TlyReg nan_stayed = tly_emit_compare(emitter, is_max ? TLY_CMP_SGT : TLY_CMP_UGT, old->values[0],
                                         tly_emit_constant(emitter, type, is_max ? infinity : sign | infinity));
    swap_where(thread, access, nan_stayed, old);
}

void tly_cuda_emit_atomic(const TlyThread *thread, const TlyAccess *access) {
    TlyEmitter *emitter = thread->emitter;
    const TlyOp *op = access->op;
    TlyElem elem = access->elem;
    TlyRmwKind kind = op->attrs.atomic.kind;
    if (access->count > tly_cuda_max_atomic_lanes(thread->target, op, elem))
        tly_fail(tly_emit_error(emitter), TLY_ERROR_PROGRAM, op->loc,
                 "internal error in the lowering: an atomic is too wide");
    if (tly_emit_error(emitter)->kind) return;
    TlyWords values = tly_cuda_pack(emitter, elem, access->values, access->count);
    TlyWords old = tly_cuda_pack(emitter, elem, NULL, access->count);
    bool compares = op->code == TLY_OP_ATOMIC_CAS, is_wide = tly_elem_bits(elem) >= 32;
    bool adds_natively =
        adds_floats(op, elem) && (elem != TLY_BF16 || thread->target->capability >= FIRST_WITH_VECTORS);
    if (compares && values.bits >= 16)
        old.values[0] = swap_word(emitter, op, access->pointer, access->predicate,
                                  tly_cuda_pack(emitter, elem, &access->expected, 1).values[0], values.values[0]);
    else if (is_wide && tly_elem_is_float(elem) && (kind == TLY_RMW_MIN || kind == TLY_RMW_MAX))
        order_floats(thread, access, &values, &old);
    else if (is_wide || adds_natively)
        update_words(emitter, access, kind, access->predicate, &values, &old);
    else
        swap_where(thread, access, access->predicate, &old);
    if (access->results) tly_unpack_words(emitter, &old, elem, access->results);
}
