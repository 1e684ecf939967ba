/* Atomic updates. They use the host's compare-and-swap, since other clusters run on other host threads. */
#include "backends/sim/machine/machine.h"

static uint64_t flushed(uint64_t bits) { return bits & 0x7f800000 ? bits : bits & 0x80000000; }

static uint64_t combine_floats(SimUpdate update, uint64_t old, uint64_t value) {
    bool flushes = update.flushes && update.elem == TLY_F32;
    double a = tly_float_decode(update.elem, flushes ? flushed(old) : old);
    double b = tly_float_decode(update.elem, flushes ? flushed(value) : value), result;
    switch (update.combination) {
    case SIM_SUM: result = a + b; break;
    case SIM_DIFFERENCE: result = a - b; break;
    default: result = a != a ? b : b != b ? a : update.combination == SIM_LEAST ? tly_lesser(a, b) : tly_greater(a, b);
    }
    if (update.elem == TLY_F64) return tly_to_bits(result);
    uint64_t bits = tly_float_encode(update.elem, result, TLY_ROUND_NEAREST_EVEN);
    return flushes ? flushed(bits) : bits;
}

uint64_t sim_combine(SimUpdate update, uint64_t old, uint64_t value) {
    unsigned bits = tly_elem_bits(update.elem);
    old = tly_low_bits(old, bits);
    value = tly_low_bits(value, bits);
    if (update.combination <= SIM_SWAP_IF_EQUAL) return value;
    if (tly_elem_is_float(update.elem)) return combine_floats(update, old, value);
    bool is_less = update.is_signed ? tly_sign_extend(old, bits) < tly_sign_extend(value, bits) : old < value;
    switch (update.combination) {
    case SIM_SUM: return tly_low_bits(old + value, bits);
    case SIM_DIFFERENCE: return tly_low_bits(old - value, bits);
    case SIM_BIT_AND: return old & value;
    case SIM_BIT_NAND: return tly_low_bits(~(old & value), bits);
    case SIM_BIT_OR: return old | value;
    case SIM_BIT_XOR: return old ^ value;
    case SIM_LEAST: return is_less ? old : value;
    case SIM_GREATEST: return is_less ? value : old;
    case SIM_INCREMENT: return old >= value ? 0 : old + 1;
    default: return old == 0 || old > value ? value : old - 1;
    }
}

#define UPDATE(Word)                                                                               \
    {                                                                                              \
        _Atomic Word *word = (_Atomic Word *)host;                                                 \
        Word old = atomic_load(word);                                                              \
        while ((update.combination != SIM_SWAP_IF_EQUAL || old == (Word)expected) &&               \
               !atomic_compare_exchange_weak(word, &old, (Word)sim_combine(update, old, value))) { \
        }                                                                                          \
        return old;                                                                                \
    }

uint64_t sim_update(SimUpdate update, char *host, uint64_t value, uint64_t expected) {
    switch (tly_elem_size(update.elem)) {
    case 1: UPDATE(uint8_t)
    case 2: UPDATE(uint16_t)
    case 4: UPDATE(uint32_t)
    default: UPDATE(uint64_t)
    }
}

SIM_HANDLES(sim_atomic) {
    const SimUpdate *given = instr->data;
    unsigned size = tly_elem_size(given->elem), count = instr->result_count;
    SimAccess access;
    char *hosts[SIM_MAX_LANES];
    sim_begin_access(&access, warp, instr, mask, 0, instr->immediate, size * count);
    if (!sim_resolve(warp, &access, SIM_UPDATE, hosts)) return SIM_FAILED;
    const uint64_t *expected = sim_source(warp, instr, instr->source_count - 1);
    SIM_EACH(lane, mask) {
        SimUpdate update = *given;
        update.flushes &= (uintptr_t)hosts[lane] == access.addresses[lane];
        for (unsigned i = 0; i < count; i++) {
            uint64_t old =
                sim_update(update, hosts[lane] + i * size, sim_source(warp, instr, 1 + i)[lane], expected[lane]);
            sim_result(warp, instr, i)[lane] = old;
            memcpy(access.data[lane] + i * size, &old, size);
        }
    }
    sim_note_read(warp, &access);
    return SIM_DONE;
}
