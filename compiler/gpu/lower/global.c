/* Accesses to global memory, a vector at a time. */
#include "compiler/gpu/lower/lowering.h"

enum { MAX_VECTOR = 32 };

static TlyReg predicate_at(const Held *mask, uint32_t lane) { return mask ? *register_at(mask, lane) : NULL; }

/* True in a thread where the mask ends within one of the vectors that start at the lanes `starts`. */
static TlyReg is_any_cut(const Lowering *lowering, const Step *step, const Held *mask, uint32_t starts) {
    TlyEmitter *emitter = lowering->emitter;
    TlyReg any = tly_emit_constant(emitter, TLY_REG(I1), 0);
    FOR_SUBSETS (first, starts)
        any = tly_emit_binary(
            emitter, TLY_OR, any,
            tly_emit_binary(emitter, TLY_XOR, *register_at(mask, first), *register_at(mask, first | step->bits)));
    return any;
}

/* Lanes travel as words, or the branch would unpack them. */
static TlyReg *pack_vectors(const Lowering *lowering, const Held *tile, uint32_t starts, uint32_t bits, TlyReg *words) {
    FOR_SUBSETS (first, starts) {
        TlyReg lanes[MAX_VECTOR];
        FOR_SUBSETS (lane, bits) lanes[tly_extract_bits(lane, bits)] = *register_at(tile, first | lane);
        words += tly_lanes_to_words(lowering, lanes, 1U << bit_count(bits), words);
    }
    return words;
}

static void access_by_lanes(const Lowering *lowering, const Step *step, uint32_t starts, TlyReg acts,
                            const Held *values) {
    bool is_load = step->op->code == TLY_OP_LOAD;
    TlyElem elem = values->type.elem;
    FOR_SUBSETS (first, starts) {
        FOR_SUBSETS (lane, step->bits) {
            if (lane == step->bits || has_failed(lowering)) break;
            TlyReg *place = register_at(values, first | lane), given = *place;
            TlyReg distance = tly_emit_i32(lowering->emitter, tly_extract_bits(lane, step->bits));
            TlyAccess access = {
                step->op,
                elem,
                1,
                tly_emit_offset(lowering->emitter, *register_at(step->in[0], first), distance, tly_elem_size(elem)),
                tly_both(lowering, *register_at(step->in[is_load ? 1 : 2], first | lane), acts),
                &given,
                .results = is_load ? place : NULL};
            (is_load ? lowering->target->load : lowering->target->store)(lowering->thread, &access);
        }
    }
}

/* Gives what a load has where its whole vectors are masked off. It comes first, so that nothing waits for those. */
static Held load_cut_vectors(const Lowering *lowering, const Step *step, uint32_t starts) {
    TlyEmitter *emitter = lowering->emitter;
    Held others = *step->out[0];
    TlyRegType type = tly_reg_type_for(others.type.elem);
    size_t count = register_count(&others.layout);
    TlyReg *words = new_registers(lowering, 2 * count), *before = new_registers(lowering, 2 * count);
    if (!(others.registers = new_registers(lowering, count))) return others;
    for (size_t i = 0; i < count; i++)
        others.registers[i] = step->in[2] ? step->in[2]->registers[i] : tly_emit_constant(emitter, type, 0);
    unsigned word_count = pack_vectors(lowering, &others, starts, step->bits, before) - before;
    tly_emit_begin_if(emitter, is_any_cut(lowering, step, step->in[1], starts));
    access_by_lanes(lowering, step, starts, NULL, &others);
    pack_vectors(lowering, &others, starts, step->bits, words);
    tly_emit_begin_else(emitter, words, word_count);
    tly_emit_end_if(emitter, before, word_count, words);
    FOR_SUBSETS (first, starts) {
        TlyReg lanes[MAX_VECTOR];
        words += tly_words_to_lanes(lowering, words, type, 1U << bit_count(step->bits), lanes);
        FOR_SUBSETS (lane, step->bits) *register_at(&others, first | lane) = lanes[tly_extract_bits(lane, step->bits)];
    }
    return others;
}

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
    uint32_t starts = pointers->layout.registers & ~step->bits & ~repeated,
             deciding = step->may_be_cut ? step->bits : 0;
    Held others;
    if (step->may_be_cut && is_load) {
        others = load_cut_vectors(lowering, step, starts);
        values = &others;
    } else if (step->may_be_cut) {
        TlyReg is_cut = is_any_cut(lowering, step, mask, starts);
        tly_begin_when(lowering, is_cut);
        access_by_lanes(lowering, step, starts, acts, values);
        tly_end_when(lowering, is_cut);
    }
    if (has_failed(lowering)) return;

    FOR_SUBSETS (first, starts) {
        TlyReg given[MAX_VECTOR], got[MAX_VECTOR] = {0};
        TlyAccess access = {op,
                            tly_pointee(pointers->type).elem,
                            .pointer = *register_at(pointers, first),
                            .predicate = tly_both(lowering, predicate_at(mask, first | deciding), acts),
                            .values = values ? given : NULL,
                            .expected = is_swap ? *register_at(step->in[1], first) : NULL,
                            .results = result ? got : NULL,
                            .has_earlier = first != 0,
                            .has_later = first != starts};
        FOR_SUBSETS (lane, step->bits) given[access.count++] = values ? *register_at(values, first | lane) : NULL;
        if (has_failed(lowering)) return;
        (is_load ? target->load : op->code == TLY_OP_STORE ? target->store : target->atomic)(lowering->thread, &access);
        if (!result) continue;
        FOR_SUBSETS (lane, step->bits | repeated)
            *register_at(result, first | lane) = got[tly_extract_bits(lane, step->bits)];
    }
}

/* The bytes of a vector that its lanes `lanes` let through, if each stands for `size` bytes. NULL if there is no mask.
 */
static TlyReg bytes_let_through(const Lowering *lowering, const Held *mask, uint32_t first, uint32_t lanes,
                                unsigned size) {
    TlyEmitter *emitter = lowering->emitter;
    if (!mask) return NULL;
    TlyReg bytes = tly_emit_i32(emitter, 0);
    FOR_SUBSETS (lane, lanes)
        bytes = tly_emit_select(emitter, *register_at(mask, first | lane),
                                tly_emit_i32(emitter, size * (tly_extract_bits(lane, lanes) + 1)), bytes);
    return bytes;
}

/* The mask is looked at for the lanes `deciding` of each vector. */
static void start_copies(const Lowering *lowering, const Step *step, const Layout *places, uint32_t deciding) {
    const Held *ring = step->out[0];
    unsigned bytes = tly_elem_size(ring->type.elem) << bit_count(step->bits);
    TlyReg varying = tly_emit_map(lowering, &places->threads, lowering->thread_id);
    FOR_SUBSETS (lane, places->registers) {
        TlyReg address = tly_shared_address(lowering, ring->buffer, varying, tly_map_reach(&places->threads),
                                            tly_map_apply(&ring->offsets, lane));
        lowering->target->matrix->copies->start(
            lowering->thread, step->op, address, *register_at(step->in[0], lane), bytes,
            bytes_let_through(lowering, step->in[1], lane, deciding, bytes >> bit_count(deciding)));
    }
}

void tly_lower_copy(const Lowering *lowering, const Step *step) {
    const Held *pointers = step->in[0], *ring = step->out[0];
    /* Lanes that share a place in the ring are copied once. */
    Layout places = {tly_map_compose(&pointers->layout.threads, &ring->offsets),
                     pointers->layout.registers & ~step->bits};
    FOR_BITS (bit, places.registers) places.registers ^= tly_map_apply(&ring->offsets, bit) ? 0 : bit;
    TlyReg acts = tly_is_first_copy(lowering, &places);
    tly_begin_when(lowering, acts);
    if (step->may_be_cut) {
        tly_emit_begin_if(lowering->emitter, is_any_cut(lowering, step, step->in[1], places.registers));
        start_copies(lowering, step, &places, step->bits);
        tly_emit_begin_else(lowering->emitter, NULL, 0);
    }
    start_copies(lowering, step, &places, 0);
    if (step->may_be_cut) tly_emit_end_if(lowering->emitter, NULL, 0, NULL);
    tly_end_when(lowering, acts);
}
