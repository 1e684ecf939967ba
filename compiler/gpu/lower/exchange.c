/* Changes a tile's layout within each warp, by selects and shuffles.
 *
 * Where a bit of the lane's index moves from registers to threads and another moves back, half of each thread's
 * registers change hands. Which half depends on the thread, so each swaps its halves first, and again afterwards. */
#include "compiler/gpu/lower/lowering.h"

static Held new_tile(const Lowering *lowering, LinearMap threads, uint32_t registers) {
    Layout layout = {threads, registers};
    return (Held){.layout = layout, .registers = new_registers(lowering, register_count(&layout))};
}

/* Keeps, of the registers that differ in a bit, those that `to` gives this thread. */
static void choose(const Lowering *lowering, Held *tile, const Layout *to, uint32_t bits) {
    FOR_BITS (bit, bits) {
        Held half = new_tile(lowering, tile->layout.threads, tile->layout.registers ^ bit);
        if (!half.registers) return;
        TlyReg is_set = tly_thread_has(lowering, tly_layout_thread_bit(to, bit));
        FOR_SUBSETS (lane, half.layout.registers)
            *register_at(&half, lane) =
                tly_emit_select(lowering->emitter, is_set, *register_at(tile, lane | bit), *register_at(tile, lane));
        *tile = half;
    }
}

static void swap_halves(const Lowering *lowering, const Held *tile, uint32_t bit, uint32_t thread_bit) {
    TlyReg swaps = tly_thread_has(lowering, thread_bit);
    FOR_SUBSETS (lane, tile->layout.registers & ~bit) {
        TlyReg *low = register_at(tile, lane), *high = register_at(tile, lane | bit), was_low = *low;
        *low = tly_emit_select(lowering->emitter, swaps, *high, was_low);
        *high = tly_emit_select(lowering->emitter, swaps, was_low, *high);
    }
}

/* `tile` is the caller's own, and is overwritten. */
static void shuffle(const Lowering *lowering, Held *tile, const Layout *to) {
    unsigned warp = lowering->target->log2_warp_size;
    const Layout *from = &tile->layout;
    uint32_t gathered = tly_layout_held_by(from, 0, warp) & to->registers, scattered = from->registers & ~to->registers;
    LinearMap sources = {from->threads.inputs}, partners = {TLY_MAX_LOG2_LANES};
    for (unsigned i = 0; i < warp; i++) {
        uint32_t bit = from->threads.basis[i];
        if (bit & gathered) {
            bit = partners.basis[log2_of(bit)] = lowest_bit(scattered & ~tly_map_reach(&partners));
            if (bit) swap_halves(lowering, tile, bit, 1U << i);
        }
        uint32_t decider = from->threads.basis[i] ? tly_layout_thread_bit(to, bit) : 1U << i;
        if (decider) sources.basis[log2_of(decider)] |= 1U << i;
    }
    uint32_t swapped = tly_map_reach(&partners);
    Held got = new_tile(lowering, to->threads, (from->registers & ~swapped) | gathered);
    if (!got.registers) return;
    TlyReg source = tly_emit_map(lowering, &sources, lowering->thread_id);
    FOR_SUBSETS (round, gathered) {
        uint32_t holder = 0;
        FOR_BITS (bit, round) holder |= tly_layout_thread_bit(from, bit);
        TlyReg lane_of_holder = tly_emit_binary_with(lowering->emitter, TLY_XOR, source, holder);
        FOR_SUBSETS (lane, from->registers & ~swapped)
            *register_at(&got, lane | round) =
                tly_shuffle(lowering, *register_at(tile, lane | tly_map_apply(&partners, round)), lane_of_holder, 0);
    }
    FOR_BITS (bit, gathered) {
        uint32_t partner = partners.basis[log2_of(bit)];
        if (partner) swap_halves(lowering, &got, bit, tly_layout_thread_bit(to, partner));
    }
    *tile = got;
}

void tly_exchange(const Lowering *lowering, const Held *from, const Held *to) {
    /* Narrow lanes that stay together travel as one word. */
    bool shuffles = !tly_layout_stays_within(&from->layout, &to->layout, 0);
    uint32_t packed = 0;
    FOR_BITS (bit, from->layout.registers & to->layout.registers)
        if (shuffles && tly_elem_size(from->type.elem) << bit_count(packed) < 4) packed |= bit;
    Held tile = new_tile(lowering, from->layout.threads, from->layout.registers & ~packed);
    if (!tile.registers) return;
    TlyReg lanes[4];
    FOR_SUBSETS (first, tile.layout.registers) {
        FOR_SUBSETS (lane, packed) lanes[tly_extract_bits(lane, packed)] = *register_at(from, first | lane);
        *register_at(&tile, first) = lanes[0];
        if (packed) tly_lanes_to_words(lowering, lanes, 1U << bit_count(packed), register_at(&tile, first));
    }

    uint32_t at_hand = tly_map_apply(&to->layout.threads, tly_layout_copy_bits(&from->layout)) & tile.layout.registers;
    choose(lowering, &tile, &to->layout, at_hand);
    if (shuffles) shuffle(lowering, &tile, &to->layout);
    choose(lowering, &tile, &to->layout, tile.layout.registers & ~to->layout.registers);

    FOR_SUBSETS (first, to->layout.registers & ~packed) {
        lanes[0] = *register_at(&tile, first);
        if (packed)
            tly_words_to_lanes(lowering, register_at(&tile, first), tly_reg_type_for(from->type.elem),
                               1U << bit_count(packed), lanes);
        FOR_SUBSETS (lane, packed) *register_at(to, first | lane) = lanes[tly_extract_bits(lane, packed)];
    }
}
