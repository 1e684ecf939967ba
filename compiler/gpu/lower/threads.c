/* What depends on the index of the thread. */
#include "compiler/gpu/lower/lowering.h"

/* Input bits that move by the same distance move together. */
TlyReg tly_emit_map(const Lowering *lowering, const LinearMap *map, TlyReg input) {
    TlyEmitter *emitter = lowering->emitter;
    TlyReg output = tly_emit_i32(emitter, 0);
    uint32_t written = 0;
    for (int distance = -(int)map->inputs; distance < 32; distance++) {
        uint32_t moved = 0;
        for (int i = TLY_MAX(0, -distance); i < (int)map->inputs && i + distance < 32; i++)
            moved |= (map->basis[i] >> (i + distance) & 1) << i;
        if (!moved) continue;
        TlyReg term = tly_emit_binary_with(emitter, TLY_AND, input, moved);
        term =
            tly_emit_binary_with(emitter, distance < 0 ? TLY_LSHR : TLY_SHL, term, distance < 0 ? -distance : distance);
        uint32_t landed = distance < 0 ? moved >> -distance : moved << distance;
        output = tly_emit_binary(emitter, written & landed ? TLY_XOR : TLY_OR, output, term);
        written |= landed;
    }
    return output;
}

TlyReg tly_emit_coordinate(const Lowering *lowering, TlyType type, unsigned axis, TlyReg lane) {
    TlyReg bits = tly_emit_binary_with(lowering->emitter, TLY_AND, lane, axis_mask(type, axis));
    return tly_emit_binary_with(lowering->emitter, TLY_LSHR, bits, tly_axis_shift(type, axis));
}

static TlyReg compare_bits(const Lowering *lowering, TlyPredicate predicate, uint32_t bits) {
    TlyEmitter *emitter = lowering->emitter;
    return tly_emit_compare(emitter, predicate, tly_emit_binary_with(emitter, TLY_AND, lowering->thread_id, bits),
                            tly_emit_i32(emitter, 0));
}

TlyReg tly_thread_has(const Lowering *lowering, uint32_t bits) { return compare_bits(lowering, TLY_CMP_NE, bits); }

TlyReg tly_is_first_copy(const Lowering *lowering, const Layout *layout) {
    uint32_t bits = lowering->lane_regions ? 0 : tly_layout_copy_bits(layout);
    return bits ? compare_bits(lowering, TLY_CMP_EQ, bits) : NULL;
}

TlyReg tly_both(const Lowering *lowering, TlyReg a, TlyReg b) {
    return a && b ? tly_emit_binary(lowering->emitter, TLY_AND, a, b) : a ? a : b;
}

void tly_begin_when(const Lowering *lowering, TlyReg condition) {
    if (condition) tly_emit_begin_if(lowering->emitter, condition);
}

void tly_end_when(const Lowering *lowering, TlyReg condition) {
    if (condition) tly_emit_end_if(lowering->emitter, NULL, 0, NULL);
}

TlyReg tly_warp_start(const Lowering *lowering) {
    if (*lowering->warp_start) return *lowering->warp_start;
    tly_emit_begin_prologue(lowering->emitter);
    *lowering->warp_start =
        lowering->target->shuffle_from(lowering->thread, lowering->thread_id, tly_emit_i32(lowering->emitter, 0));
    tly_emit_end_prologue(lowering->emitter);
    return *lowering->warp_start;
}

void tly_emit_barrier(const Lowering *lowering) {
    if (lowering->barrier_threads)
        lowering->target->matrix->boxes->barrier(lowering->thread, tly_emit_i32(lowering->emitter, 1),
                                                 lowering->barrier_threads, true);
    else
        lowering->target->barrier(lowering->thread);
}
