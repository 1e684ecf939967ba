/* The copy engine. Each slot of a channel has two signals: the producer waits for `empty` and the copy engine flips
 * `full`; the other warps wait for `full` and each arrives at `empty`. */
#include "compiler/gpu/lower/lowering.h"

enum { FULL = 0, EMPTY = SIGNAL_PAIR_BYTES / 2, NO_SLOT = -1, FIRST_TURN_BARRIER = 2 };

/* Where a role is in a channel. `owed` is a slot that it has yet to release. */
typedef struct {
    TlyReg slot, parity, owed;
} Turn;

static Turn *turn_of(const Lowering *lowering, const Buffer *channel) {
    return (Turn *)lowering->turns.at + channel->channel;
}
static const BoxUnit *unit_of(const Lowering *lowering) { return lowering->target->matrix->boxes; }

static TlyReg signal_of(const Lowering *lowering, const Buffer *channel, TlyReg slot, unsigned which) {
    TlyEmitter *emitter = lowering->emitter;
    TlyReg first = tly_emit_offset(emitter, tly_buffer_address(lowering, lowering->kernel->signals),
                                   tly_emit_i32(emitter, channel->signals + which), 1);
    return tly_emit_offset(emitter, first, slot, SIGNAL_PAIR_BYTES);
}

/* Waits for a signal of the next slot, and makes that the channel's current one. */
static void advance(const Lowering *lowering, Buffer *channel, unsigned which) {
    TlyEmitter *emitter = lowering->emitter;
    Turn *turn = turn_of(lowering, channel);
    if (!channel->leader)
        unit_of(lowering)->await(lowering->thread, signal_of(lowering, channel, turn->slot, which), turn->parity);
    tly_turn_ring(lowering, channel, turn->slot);
    TlyReg wraps = tly_emit_compare(emitter, TLY_CMP_UGE, turn->slot, tly_emit_i32(emitter, channel->slots - 1));
    turn->slot = tly_emit_select(emitter, wraps, tly_emit_i32(emitter, 0),
                                 tly_emit_binary_with(emitter, TLY_ADD, turn->slot, 1));
    turn->parity =
        tly_emit_binary(emitter, TLY_XOR, turn->parity, tly_emit_cast(emitter, TLY_ZEXT, wraps, TLY_REG(I32)));
}

TlyReg tly_turn_to_owed(const Lowering *lowering, Buffer *channel) {
    tly_turn_ring(lowering, channel, turn_of(lowering, channel)->owed);
    return tly_emit_compare(lowering->emitter, TLY_CMP_NE, channel->slot, tly_emit_i32(lowering->emitter, NO_SLOT));
}

/* `operands` are the base, and then the offsets. */
static BoxPlace place_of(const Lowering *lowering, const Box *box, Held *const *operands, const Held *shared,
                         uint32_t lane, TlyReg *coordinates) {
    TlyEmitter *emitter = lowering->emitter;
    unsigned count = 0;
    if (box->reaches_anywhere) {
        TlyReg origin = tly_emit_cast(emitter, TLY_BITCAST, tly_emit_param(emitter, box->origin), TLY_REG(I64));
        TlyReg steps = tly_emit_binary(emitter, TLY_SUB,
                                       tly_emit_cast(emitter, TLY_BITCAST, operands[0]->registers[0], TLY_REG(I64)),
                                       tly_emit_binary_with(emitter, TLY_AND, origin, ~0ULL << NEAR_STEP_BITS));
        coordinates[count++] = tly_emit_cast(
            emitter, TLY_TRUNC, tly_emit_binary_with(emitter, TLY_LSHR, steps, FAR_STEP_BITS), TLY_REG(I32));
        steps = tly_emit_cast(emitter, TLY_TRUNC, tly_emit_binary_with(emitter, TLY_LSHR, steps, NEAR_STEP_BITS),
                              TLY_REG(I32));
        coordinates[count++] = tly_emit_binary_with(emitter, TLY_AND, steps, low_mask(FAR_STEP_BITS - NEAR_STEP_BITS));
    }
    for (unsigned axis = 0; axis < box->type.rank; axis++)
        coordinates[count++] = tly_emit_binary_with(emitter, TLY_ADD, operands[1 + axis]->registers[0],
                                                    tly_extract_bits(lane, axis_mask(box->type, axis)));
    TlyReg address = tly_emit_offset(emitter, tly_buffer_address(lowering, shared->buffer),
                                     tly_emit_i32(emitter, tly_map_apply(&shared->offsets, lane)), 1);
    return (BoxPlace){tly_emit_param(emitter, box->param), address, {coordinates, count}};
}

static TlyReg rank_of(const Lowering *lowering) {
    return tly_emit_binary_with(lowering->emitter, TLY_AND,
                                lowering->target->index(lowering->thread, TLY_PROGRAM_ID, 0),
                                lowering->kernel->program->cluster - 1);
}

/* Moves a place to the rows that this block fetches, and gives the blocks that get them. */
static TlyReg take_part(const Lowering *lowering, const Box *box, const Held *shared, BoxPlace *place) {
    TlyEmitter *emitter = lowering->emitter;
    TlyReg rank = rank_of(lowering), lane = tly_emit_map(lowering, &box->part, rank);
    LinearMap offsets = tly_map_compose(&box->part, &shared->offsets);
    place->shared = tly_emit_offset(emitter, place->shared, tly_emit_map(lowering, &offsets, rank), 1);
    TlyReg *coordinates = place->coordinates.at + place->coordinates.count - box->type.rank;
    for (unsigned axis = 0; axis < box->type.rank; axis++)
        coordinates[axis] =
            tly_emit_binary(emitter, TLY_ADD, coordinates[axis], tly_emit_coordinate(lowering, box->type, axis, lane));
    uint32_t receivers = 0;
    FOR_SUBSETS (sharer, shared->buffer->sharers) receivers |= 1U << sharer;
    return tly_emit_binary(emitter, TLY_SHL, tly_emit_i32(emitter, receivers),
                           tly_emit_binary_with(emitter, TLY_AND, rank, ~shared->buffer->sharers));
}

void tly_lower_fill(const Lowering *lowering, const Step *step) {
    const Held *shared = step->out[0];
    advance(lowering, shared->buffer, EMPTY);
    TlyReg full = signal_of(lowering, shared->buffer, shared->buffer->slot, FULL), coordinates[TLY_MAX_DESCRIPTOR_RANK];
    unit_of(lowering)->announce(lowering->thread, full, tly_lanes(shared->type) * tly_elem_size(shared->type.elem));
    FOR_SUBSETS (lane, step->box->copies) {
        BoxPlace place = place_of(lowering, step->box, step->in, shared, lane, coordinates);
        TlyReg receivers = shared->buffer->sharers ? take_part(lowering, step->box, shared, &place) : NULL;
        unit_of(lowering)->load(lowering->thread, place, full, receivers);
    }
}

void tly_lower_take(const Lowering *lowering, const Step *step) { advance(lowering, step->out[0]->buffer, FULL); }

void tly_lower_release(const Lowering *lowering, const Step *step) {
    TlyEmitter *emitter = lowering->emitter;
    const Buffer *channel = step->in[0]->buffer;
    TlyReg slot = channel->slot, none = tly_emit_i32(emitter, NO_SLOT);
    /* One lane arrives at each block that fills the slot: the one whose number is that block's rank. */
    TlyReg lane =
        tly_emit_binary_with(emitter, TLY_AND, lowering->thread_id, low_mask(lowering->target->log2_warp_size));
    TlyReg stranger = channel->sharers ? tly_emit_binary(emitter, TLY_XOR, lane, rank_of(lowering)) : lane;
    TlyReg acts =
        tly_emit_compare(emitter, TLY_CMP_EQ, tly_emit_binary_with(emitter, TLY_AND, stranger, ~channel->sharers),
                         tly_emit_i32(emitter, 0));
    if (step->lane != RELEASE_NOW) {
        Turn *turn = turn_of(lowering, channel);
        slot = turn->owed;
        acts = tly_both(lowering, acts, tly_emit_compare(emitter, TLY_CMP_NE, slot, none));
        turn->owed = step->lane == RELEASE_PREVIOUS ? channel->slot : none;
    }
    if (step->is_fenced && !step->previous->is_fenced) lowering->target->matrix->group->publish(lowering->thread);
    if (channel->leader) return;
    lowering->target->warp_barrier(lowering->thread);
    unit_of(lowering)->arrive(
        lowering->thread, signal_of(lowering, channel, slot, EMPTY),
        channel->sharers ? tly_emit_binary_with(emitter, TLY_AND, lane, lowering->kernel->program->cluster - 1) : NULL,
        acts);
}

static TlyReg is_first_thread(const Lowering *lowering) {
    return tly_emit_compare(lowering->emitter, TLY_CMP_EQ, lowering->thread_id, tly_emit_i32(lowering->emitter, 0));
}

/* The copy engine stores no block that starts before its tensor, and ends each row on a multiple of 16 bytes. */
static TlyReg is_awkward(const Lowering *lowering, const Step *step) {
    TlyEmitter *emitter = lowering->emitter;
    TlyType type = step->box->type;
    Held *const *offsets = step->in + 2;
    TlyReg signs = tly_emit_i32(emitter, 0), zero = signs, extent = offsets[2 * type.rank - 1]->registers[0];
    for (unsigned axis = 0; axis < type.rank; axis++)
        signs = tly_emit_binary(emitter, TLY_OR, signs, offsets[axis]->registers[0]);
    TlyReg room = tly_emit_binary(emitter, TLY_SUB, extent, offsets[type.rank - 1]->registers[0]);
    TlyReg is_cut =
        tly_emit_compare(emitter, TLY_CMP_ULT, room, tly_emit_i32(emitter, tly_extent(type, type.rank - 1)));
    TlyReg ragged = tly_emit_binary_with(emitter, TLY_AND, extent, MAX_SHARED_VECTOR / tly_elem_size(type.elem) - 1);
    return tly_emit_binary(emitter, TLY_OR, tly_emit_compare(emitter, TLY_CMP_SLT, signs, zero),
                           tly_both(lowering, is_cut, tly_emit_compare(emitter, TLY_CMP_NE, ragged, zero)));
}

static void send_by_threads(const Lowering *lowering, const Step *step) {
    TlyEmitter *emitter = lowering->emitter;
    const Held *shared = step->in[0];
    TlyType type = step->box->type;
    Held *const *offsets = step->in + 2, *const *extents = offsets + type.rank, *const *strides = extents + type.rank;
    TlyReg lane = tly_emit_begin_for(emitter, lowering->thread_id, tly_emit_i32(emitter, (uint32_t)tly_lanes(type)),
                                     tly_emit_i32(emitter, 1U << lowering->log2_threads), NULL, 0);
    TlyReg pointer = step->in[1]->registers[0], is_inside = NULL;
    for (unsigned axis = 0; axis < type.rank; axis++) {
        TlyReg index = tly_emit_binary(emitter, TLY_ADD, tly_emit_coordinate(lowering, type, axis, lane),
                                       offsets[axis]->registers[0]);
        is_inside =
            tly_both(lowering, is_inside, tly_emit_compare(emitter, TLY_CMP_ULT, index, extents[axis]->registers[0]));
        index = tly_emit_binary(emitter, TLY_MUL, tly_emit_cast(emitter, TLY_SEXT, index, TLY_REG(I64)),
                                strides[axis]->registers[0]);
        pointer = tly_emit_offset(emitter, pointer, index, tly_elem_size(type.elem));
    }
    tly_begin_when(lowering, is_inside);
    TlyReg address = tly_emit_offset(emitter, tly_buffer_address(lowering, shared->buffer),
                                     tly_emit_map(lowering, &shared->offsets, lane), 1);
    tly_emit_store(emitter, pointer, tly_emit_load(emitter, tly_stored_type(type.elem), address));
    tly_end_when(lowering, is_inside);
    tly_emit_end_for(emitter, NULL, 0, NULL);
}

void tly_lower_send(const Lowering *lowering, const Step *step) {
    TlyEmitter *emitter = lowering->emitter;
    TlyReg coordinates[TLY_MAX_DESCRIPTOR_RANK];
    tly_emit_begin_if(emitter, is_awkward(lowering, step));
    send_by_threads(lowering, step);
    tly_emit_begin_else(emitter, NULL, 0);
    TlyReg acts = is_first_thread(lowering);
    tly_begin_when(lowering, acts);
    FOR_SUBSETS (lane, step->box->copies)
        unit_of(lowering)->store(lowering->thread,
                                 place_of(lowering, step->box, step->in + 1, step->in[0], lane, coordinates));
    unit_of(lowering)->commit(lowering->thread);
    tly_end_when(lowering, acts);
    tly_emit_end_if(emitter, NULL, 0, NULL);
}

/* Each group waits at a barrier of its own, at which the other arrives. The second lets the first begin. */
void tly_lower_turn(const Lowering *lowering, const Step *step) {
    TlyEmitter *emitter = lowering->emitter;
    TlyReg group = tly_emit_binary_with(emitter, TLY_LSHR, tly_warp_start(lowering), lowering->log2_threads - 1);
    bool waits = step->lane == TURN_AWAIT || step->lane == TURNS_END,
         is_once = step->lane == TURNS_BEGIN || step->lane == TURNS_END;
    TlyReg acts = is_once ? tly_emit_compare(emitter, TLY_CMP_EQ, group, tly_emit_i32(emitter, !waits)) : NULL;
    tly_begin_when(lowering, acts);
    TlyReg number = tly_emit_binary_with(emitter, TLY_XOR, group, FIRST_TURN_BARRIER + !waits);
    unit_of(lowering)->barrier(lowering->thread, number, 1U << lowering->log2_threads, waits);
    tly_end_when(lowering, acts);
}

void tly_lower_drain(const Lowering *lowering) { unit_of(lowering)->drain(lowering->thread); }

static bool shares_channels(const TlyGpuKernel *kernel) {
    for (uint32_t i = 0; i < kernel->channel_count; i++)
        if (kernel->channels[i]->sharers) return true;
    return false;
}

static void set_up(const Lowering *lowering) {
    const TlyGpuKernel *kernel = lowering->kernel;
    const BoxUnit *unit = unit_of(lowering);
    TlyReg acts = is_first_thread(lowering);
    tly_begin_when(lowering, acts);
    for (uint32_t i = 0; i < kernel->map_count; i++)
        unit->prepare_map(lowering->thread, tly_emit_param(lowering->emitter, kernel->body->arg_count + i));
    for (uint32_t i = 0; i < kernel->channel_count; i++) {
        for (uint32_t index = 0; index < kernel->channels[i]->slots && !kernel->channels[i]->leader; index++) {
            TlyReg slot = tly_emit_i32(lowering->emitter, index);
            unit->init_signal(lowering->thread, signal_of(lowering, kernel->channels[i], slot, FULL),
                              1 + kernel->channels[i]->followers);
            unit->init_signal(lowering->thread, signal_of(lowering, kernel->channels[i], slot, EMPTY),
                              1U << (kernel->log2_threads - lowering->target->log2_warp_size +
                                     bit_count(kernel->channels[i]->sharers)));
        }
    }
    unit->publish_signals(lowering->thread);
    tly_end_when(lowering, acts);
    if (shares_channels(kernel))
        unit->cluster_barrier(lowering->thread);
    else
        tly_emit_barrier(lowering);
}

/* A wait for parity 1 passes at first, so the producer finds every slot empty. */
static void play_role(Lowering *lowering, const Block *role, unsigned first_parity) {
    TlyEmitter *emitter = lowering->emitter;
    const TlyGpuKernel *kernel = lowering->kernel;
    for (uint32_t i = 0; i < kernel->channel_count; i++)
        *turn_of(lowering, kernel->channels[i]) =
            (Turn){tly_emit_i32(emitter, 0), tly_emit_i32(emitter, first_parity), tly_emit_i32(emitter, NO_SLOT)};
    for (uint32_t i = 0; i < role->arg_count; i++) role->args[i]->registers[0] = kernel->body->args[i]->registers[0];
    tly_lower_block(lowering, role);
}

void tly_lower_roles(Lowering *lowering) {
    TlyEmitter *emitter = lowering->emitter;
    const TlyGpuKernel *kernel = lowering->kernel;
    const BoxUnit *unit = unit_of(lowering);
    lowering->turns.count = kernel->channel_count * (sizeof(Turn) / sizeof(TlyReg));
    if (!(lowering->turns.at = new_registers(lowering, lowering->turns.count))) return;
    set_up(lowering);
    TlyReg warp = tly_warp_start(lowering), consumers = tly_emit_i32(emitter, 1U << kernel->log2_threads);
    tly_emit_begin_if(emitter, tly_emit_compare(emitter, TLY_CMP_UGE, warp, consumers));
    if (kernel->producer_registers) unit->resize(lowering->thread, kernel->producer_registers, false);
    tly_emit_begin_if(emitter, tly_emit_compare(emitter, TLY_CMP_EQ, warp, consumers));
    tly_emit_begin_if(emitter, unit->elect(lowering->thread));
    play_role(lowering, kernel->producer, 1);
    for (unsigned open = 0; open < 2; open++) tly_emit_end_if(emitter, NULL, 0, NULL);
    tly_emit_begin_else(emitter, NULL, 0);
    if (kernel->consumer_registers) unit->resize(lowering->thread, kernel->consumer_registers, true);
    lowering->barrier_threads = 1U << kernel->log2_threads;
    play_role(lowering, kernel->body, 0);
    /* A block must not end while another may still arrive at its signals. */
    if (shares_channels(kernel)) unit->cluster_barrier(lowering->thread);
    tly_emit_end_if(emitter, NULL, 0, NULL);
}
