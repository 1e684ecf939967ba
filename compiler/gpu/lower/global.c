/* Accesses to global memory, a vector at a time. */
#include "compiler/gpu/lower/lowering.h"

enum { MAX_VECTOR = 32 };

static TlyReg predicate_at(const Held *mask, uint32_t lane) { return mask ? *register_at(mask, lane) : NULL; }

void tly_lower_access(const Lowering *lowering, const Step *step) {
    const TlyOp *op = step->op;
    const TlyGpuTarget *target = lowering->target;
    bool is_load = op->code == TLY_OP_LOAD, is_swap = op->code == TLY_OP_ATOMIC_CAS;
    const Held *pointers = step->in[0], *mask = is_swap ? NULL : step->in[is_load ? 1 : 2];
    const Held *values = step->in[is_load || is_swap ? 2 : 1];
    const Held *result = step->out_count && (is_load || step->out[0]->is_used) ? step->out[0] : NULL;
    bool acts_once = !is_load || op->attrs.memory.is_volatile;
    TlyReg acts = acts_once ? tly_is_first_copy(lowering, &pointers->layout) : NULL;
    uint32_t repeated = acts_once ? 0 : tly_repeated_bits(step, &pointers->layout) & ~step->bits;
    uint32_t last = pointers->layout.registers & ~step->bits & ~repeated;

    FOR_SUBSETS (first, last) {
        TlyReg given[MAX_VECTOR], got[MAX_VECTOR] = {0};
        TlyAccess access = {op,
                            tly_pointee(pointers->type).elem,
                            .pointer = *register_at(pointers, first),
                            .predicate = tly_both(lowering, predicate_at(mask, first), acts),
                            .values = values ? given : NULL,
                            .expected = is_swap ? *register_at(step->in[1], first) : NULL,
                            .results = result ? got : NULL,
                            .has_earlier = first != 0,
                            .has_later = first != last};
        FOR_SUBSETS (lane, step->bits) given[access.count++] = values ? *register_at(values, first | lane) : NULL;
        if (has_failed(lowering)) return;
        (is_load ? target->load : op->code == TLY_OP_STORE ? target->store : target->atomic)(lowering->thread, &access);
        if (!result) continue;
        FOR_SUBSETS (lane, step->bits | repeated)
            *register_at(result, first | lane) = got[tly_extract_bits(lane, step->bits)];
    }
}

void tly_lower_copy(const Lowering *lowering, const Step *step) {
    const Held *pointers = step->in[0], *ring = step->out[0];
    /* Lanes that share a place in the ring are copied once. */
    Layout places = {tly_map_compose(&pointers->layout.threads, &ring->offsets),
                     pointers->layout.registers & ~step->bits};
    FOR_BITS (bit, places.registers) places.registers ^= tly_map_apply(&ring->offsets, bit) ? 0 : bit;
    TlyReg varying = tly_emit_map(lowering, &places.threads, lowering->thread_id),
           acts = tly_is_first_copy(lowering, &places);
    tly_begin_when(lowering, acts);
    FOR_SUBSETS (lane, places.registers) {
        TlyReg address = tly_shared_address(lowering, ring->buffer, varying, tly_map_reach(&places.threads),
                                            tly_map_apply(&ring->offsets, lane));
        lowering->target->matrix->copies->start(lowering->thread, step->op, address, *register_at(pointers, lane),
                                                tly_elem_size(ring->type.elem) << bit_count(step->bits),
                                                predicate_at(step->in[1], lane));
    }
    tly_end_when(lowering, acts);
}
