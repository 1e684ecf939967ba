/* Accesses to shared memory. */
#include "compiler/gpu/lower/lowering.h"

TlyReg tly_buffer_address(const Lowering *lowering, const Buffer *buffer) {
    TlyEmitter *emitter = lowering->emitter;
    if (buffer->address) return buffer->address;
    return tly_emit_offset(emitter, tly_emit_shared_base(emitter), tly_emit_i32(emitter, buffer->offset), 1);
}

void tly_turn_ring(const Lowering *lowering, Buffer *ring, TlyReg slot) {
    ring->address = NULL;
    ring->address =
        tly_emit_offset(lowering->emitter, tly_buffer_address(lowering, ring), ring->slot = slot, ring->bytes);
}

/* What can be added is added last, so that it becomes the instruction's immediate offset. */
TlyReg tly_shared_address(const Lowering *lowering, const Buffer *buffer, TlyReg varying, uint32_t reach,
                          uint32_t fixed) {
    TlyEmitter *emitter = lowering->emitter;
    TlyReg address = tly_emit_offset(emitter, tly_buffer_address(lowering, buffer),
                                     tly_emit_binary_with(emitter, TLY_XOR, varying, fixed & reach), 1);
    return tly_emit_offset(emitter, address, tly_emit_i32(emitter, fixed & ~reach), 1);
}

static void store_lanes(const Lowering *lowering, SharedMethod method, TlyReg address, TlyReg *lanes, unsigned count) {
    TlyReg words[MAX_SHARED_VECTOR / 4];
    if (count == 1) {
        tly_emit_store(lowering->emitter, address, tly_as_stored(lowering, lanes[0]));
        return;
    }
    unsigned word_count = tly_lanes_to_words(lowering, lanes, count, words);
    if (has_failed(lowering)) return;
    if (method != BY_VECTORS)
        lowering->target->matrix->store_matrices(lowering->thread, address, method == BY_TRANSPOSED_MATRICES, words,
                                                 word_count);
    else if (count == 2 && tly_reg_bits(tly_reg_type(lanes[0])) <= 8)
        tly_emit_store(lowering->emitter, address, tly_emit_cast(lowering->emitter, TLY_TRUNC, words[0], TLY_REG(I16)));
    else
        tly_emit_store(lowering->emitter, address, tly_emit_vector(lowering->emitter, words, word_count));
}

static void load_lanes(const Lowering *lowering, SharedMethod method, TlyReg address, TlyElem elem, TlyReg *lanes,
                       unsigned count) {
    TlyEmitter *emitter = lowering->emitter;
    TlyReg words[MAX_SHARED_VECTOR / 4] = {0};
    unsigned word_count = count * tly_elem_size(elem) / 4;
    if (count == 1) {
        lanes[0] =
            tly_from_stored(lowering, tly_emit_load(emitter, tly_stored_type(elem), address), tly_reg_type_for(elem));
        return;
    }
    if (method != BY_VECTORS) {
        lowering->target->matrix->load_matrices(lowering->thread, address, method == BY_TRANSPOSED_MATRICES, words,
                                                word_count);
    } else if (!word_count) {
        words[0] = tly_emit_cast(emitter, TLY_ZEXT, tly_emit_load(emitter, TLY_REG(I16), address), TLY_REG(I32));
    } else {
        TlyReg whole = tly_emit_load(emitter, (TlyRegType){TLY_REG_I32, word_count}, address);
        for (unsigned i = 0; i < word_count; i++) words[i] = word_count > 1 ? tly_emit_lane(emitter, whole, i) : whole;
    }
    tly_words_to_lanes(lowering, words, tly_reg_type_for(elem), count, lanes);
}

static void move_part(const Lowering *lowering, const SharedPart *part, const Held *tile, bool is_store) {
    const Held *shared = part->shared;
    TlyElem elem = shared->type.elem;
    unsigned size = tly_elem_size(elem);
    bool whole_warps = !is_store || !(tly_layout_copy_bits(&part->layout) & low_mask(lowering->target->log2_warp_size));
    SharedAccess access = tly_shared_access(&part->layout, &shared->offsets, size,
                                            whole_warps && has_matrix_moves(lowering->target, is_store), part->order);
    TlyReg varying = tly_emit_map(lowering, &access.offsets, lowering->thread_id);
    uint32_t reach = tly_map_reach(&access.offsets), count = 1U << access.lanes.inputs;
    if (part->displacement) {
        varying = tly_emit_binary(lowering->emitter, TLY_XOR, varying, part->displacement);
        reach |= part->displacement_reach;
    }
    uint32_t repeated = 0;
    FOR_BITS (bit, part->layout.registers & ~tly_map_reach(&access.lanes))
        repeated |= tly_map_apply(&shared->offsets, bit) ? 0 : bit;
    FOR_SUBSETS (rest, part->layout.registers & ~tly_map_reach(&access.lanes) & ~repeated) {
        uint32_t first = rest | part->lane, offset = tly_map_apply(&shared->offsets, first);
        /* A swizzle may reorder the lanes within a vector. */
        uint32_t turn = access.method == BY_VECTORS ? offset % (size * count) / size : 0;
        TlyReg address = tly_shared_address(lowering, shared->buffer, varying, reach, offset - turn * size),
               lanes[MAX_SHARED_VECTOR];
        if (!is_store) load_lanes(lowering, access.method, address, elem, lanes, count);
        for (uint32_t i = 0; i < count; i++) {
            uint32_t lane = first | tly_map_apply(&access.lanes, i ^ turn);
            if (is_store) lanes[i] = *register_at(tile, lane);
            FOR_SUBSETS (copy, repeated) *register_at(tile, lane | copy) = lanes[i];
        }
        if (is_store) store_lanes(lowering, access.method, address, lanes, count);
    }
}

void tly_read_part(const Lowering *lowering, const SharedPart *part, const Held *tile) {
    move_part(lowering, part, tile, false);
}

static SharedPart part_of(const Step *step, const Held *shared, const Held *tile) {
    return (SharedPart){shared, {tile->layout.threads, tile->layout.registers & ~step->bits}, step->lane};
}

static bool needs_publishing(const Step *step) {
    return step && step->kind == STEP_SHARE && step->out[0]->buffer->is_read_asynchronously;
}

void tly_lower_share(const Lowering *lowering, const Step *step) {
    SharedPart part = part_of(step, step->out[0], step->in[0]);
    TlyReg acts = tly_is_first_copy(lowering, &part.layout);
    tly_begin_when(lowering, acts);
    move_part(lowering, &part, step->in[0], true);
    tly_end_when(lowering, acts);
    if (needs_publishing(step) && (!needs_publishing(step->next) || step->next->follows_barrier))
        lowering->target->matrix->group->publish(lowering->thread);
}

void tly_lower_read(const Lowering *lowering, const Step *step) {
    SharedPart part = part_of(step, step->in[0], step->out[0]);
    move_part(lowering, &part, step->out[0], false);
}

/* An integer as an i32 below `limit`, which is a power of two, and whether it was so already. */
static TlyReg bounded(const Lowering *lowering, TlyReg index, uint32_t limit, TlyReg *is_inside) {
    if (has_failed(lowering)) return *is_inside = NULL;
    TlyEmitter *emitter = lowering->emitter;
    unsigned bits = tly_reg_bits(tly_reg_type(index));
    if (bits < 32) index = tly_emit_cast(emitter, TLY_ZEXT, index, TLY_REG(I32));
    *is_inside = tly_emit_compare(emitter, TLY_CMP_ULT, index,
                                  tly_emit_constant(emitter, tly_reg_int(TLY_MAX(bits, 32)), limit));
    if (bits > 32) index = tly_emit_cast(emitter, TLY_TRUNC, index, TLY_REG(I32));
    return tly_emit_binary_with(emitter, TLY_AND, index, limit - 1);
}

void tly_lower_gather(const Lowering *lowering, const Step *step) {
    TlyEmitter *emitter = lowering->emitter;
    const Held *source = step->in[0], *result = step->out[0];
    TlyType from = step->op->operands[0]->type, to = result->type;
    unsigned axis = step->op->attrs.axis, size = tly_elem_size(to.elem);
    LinearMap to_line = tly_map_dropping(tly_log2_lanes(to), axis_mask(to, axis));
    LinearMap from_line = tly_map_dropping(tly_log2_lanes(from), axis_mask(from, axis));
    LinearMap line_start = tly_map_reversed(&from_line, tly_log2_lanes(from) - from.log2_shape[axis]);
    LinearMap lanes = tly_map_compose(&to_line, &line_start), offsets = tly_map_compose(&lanes, &source->offsets);
    LinearMap by_thread = tly_map_compose(&result->layout.threads, &offsets);
    TlyReg varying = tly_emit_map(lowering, &by_thread, lowering->thread_id);
    TlyReg zero = tly_emit_constant(emitter, tly_reg_type_for(to.elem), 0);
    FOR_SUBSETS (lane, result->layout.registers) {
        TlyReg is_inside, value,
            index = bounded(lowering, *register_at(step->in[1], lane), tly_extent(from, axis), &is_inside);
        TlyReg line = tly_shared_address(lowering, source->buffer, varying, 0, tly_map_apply(&offsets, lane));
        load_lanes(lowering, BY_VECTORS, tly_emit_offset(emitter, line, index, size << tly_axis_shift(from, axis)),
                   to.elem, &value, 1);
        *register_at(result, lane) = tly_emit_select(emitter, is_inside, value, zero);
    }
}

void tly_lower_count(const Lowering *lowering, const Step *step) {
    const Held *values = step->in[0], *mask = step->in[1], *counts = step->in[2];
    TlyReg acts = tly_is_first_copy(lowering, &values->layout);
    for (uint32_t i = 0; i < register_count(&values->layout); i++) {
        TlyReg is_inside, bin = bounded(lowering, values->registers[i], (uint32_t)tly_lanes(counts->type), &is_inside);
        TlyReg is_counted = tly_both(lowering, tly_both(lowering, is_inside, acts), mask ? mask->registers[i] : NULL);
        tly_begin_when(lowering, is_counted);
        tly_emit_shared_add(
            lowering->emitter,
            tly_emit_offset(lowering->emitter, tly_buffer_address(lowering, counts->buffer), bin, sizeof(int32_t)),
            tly_emit_i32(lowering->emitter, 1));
        tly_end_when(lowering, is_counted);
    }
}
