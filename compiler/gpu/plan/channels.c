/* Plans the descriptor accesses that were kept for the copy engine. Each load gets a channel, which loads in other
 * loops may share. */
#include <string.h>

#include "compiler/gpu/cluster.h"
#include "compiler/gpu/plan/planner.h"

enum { SWIZZLED_ROWS = 8 };

static bool is_innermost_loop(const TlyBlock *block) {
    if (!block->parent || block->parent->code != TLY_OP_FOR) return false;
    for (const TlyOp *op = block->first; op != block->last; op = tly_op_walk_next(op))
        if (op->code == TLY_OP_FOR) return false;
    return true;
}

static bool is_in_loop(const TlyOp *op) {
    while ((op = op->parent->parent) && op->code != TLY_OP_FOR) {
    }
    return op;
}

/* Blocks of a cluster that load the same tile each fetch some of its rows for all, if there are enough. */
static LinearMap share_rows(TlyType type, uint32_t sharers, uint32_t *extents) {
    LinearMap part = {log2_of(MAX_CLUSTER)};
    unsigned axis = 0;
    while (axis + 1 < type.rank && !type.log2_shape[axis]) axis++;
    uint32_t rows = tly_extent(type, axis) >> bit_count(sharers), bit = rows << tly_axis_shift(type, axis);
    if (axis + 1 == type.rank || rows < SWIZZLED_ROWS) return part;
    FOR_BITS (sharer, sharers) {
        part.basis[log2_of(sharer)] = bit;
        bit *= 2;
    }
    extents[axis] = TLY_MIN(extents[axis], rows);
    return part;
}

static uint32_t sharers_of(const Box *box) {
    uint32_t sharers = 0;
    for (unsigned i = 0; i < box->part.inputs; i++) sharers |= box->part.basis[i] ? 1U << i : 0;
    return sharers;
}

/* Chooses the layout of a block in shared memory, which is what a dot wants if the copy engine can make that, and
 * adds the tensor map. */
static const Box *choose_box(Planner *planner, const TlyValue *descriptor, const TlyValue *loaded, LinearMap *offsets) {
    TlyGpuKernel *kernel = planner->kernel;
    TlyType type = tly_descriptor_block(descriptor->type);
    unsigned bits = tly_log2_lanes(type), size = tly_elem_size(type.elem);
    uint32_t along = axis_mask(type, type.rank - 1), across = low_mask(bits) & ~along;
    uint32_t row_bytes = size * TLY_MIN(along + 1, MAX_BOX_EXTENT), swizzle = 0;
    *offsets = tly_panels(bits, along, across, size, row_bytes);
    if (1U << bit_count(across) >= SWIZZLED_ROWS && row_bytes > MAX_SHARED_VECTOR) {
        LinearMap wanted;
        swizzle = TLY_MIN(row_bytes, MAX_SWIZZLED_ROW);
        if (loaded && tly_find_operand_offsets(planner, loaded, 1, &wanted) && wanted.basis[0] == size)
            swizzle = TLY_MAX(TLY_MIN(swizzle, highest_bit(tly_map_apply(&wanted, lowest_bit(across)))),
                              2 * MAX_SHARED_VECTOR);
        *offsets = tly_swizzled_rows(bits, along, across, size, row_bytes = swizzle);
    }
    Box *box = PLAN_NEW(planner, Box, 1);
    TlyMapRecipe recipe;
    if (!box) return NULL;
    tly_write_recipe(descriptor, planner->arguments, row_bytes, swizzle, &recipe);
    *box = (Box){type, .reaches_anywhere = recipe.reaches_anywhere, .origin = tly_map_origin(descriptor)};
    uint32_t *extents = recipe.box + recipe.rank - type.rank;
    if (loaded)
        box->part = share_rows(type, (uint32_t)loaded->op->attrs.bits & (kernel->program->cluster - 1), extents);
    uint32_t index = 0;
    // NOLINTNEXTLINE(bugprone-suspicious-memory-comparison): a recipe is zeroed before it is written
    while (index < kernel->map_count && memcmp(&kernel->maps[index], &recipe, sizeof recipe) != 0) index++;
    kernel->maps[index] = recipe;
    kernel->map_count += index == kernel->map_count;
    box->param = planner->func->body->arg_count + index;
    for (unsigned axis = 0; axis < type.rank; axis++)
        box->copies |= axis_mask(type, axis) & ~((extents[axis] - 1) << tly_axis_shift(type, axis));
    box->copies &= ~tly_map_reach(&box->part);
    return box;
}

static Held *new_block_buffer(Planner *planner, TlyType type, const LinearMap *offsets) {
    Held *shared = tly_new_shared(planner, type, offsets, SWIZZLE_ALIGNMENT);
    if (!shared) return NULL;
    shared->buffer->bytes = TLY_MAX(shared->buffer->bytes, MAX_SWIZZLED_ROW);
    shared->buffer->alignment = TLY_MIN(shared->buffer->bytes, SWIZZLE_ALIGNMENT);
    return shared;
}

/* Innermost loops never overlap, so one can go on with a channel where another stopped. */
static Buffer *idle_channel(const Channels *channels, const TlyBlock *block, const Buffer *wanted, uint32_t slots) {
    for (unsigned i = 0; i < channels->count; i++) {
        Buffer *channel = channels->loads[i].slot->buffer;
        bool is_idle = channel->bytes == wanted->bytes && channel->sharers == wanted->sharers &&
                       channel->slots == slots && channels->loads[i].is_repeated;
        for (unsigned j = 0; j < channels->count; j++)
            is_idle &= channels->loads[j].block != block || channels->loads[j].slot->buffer != channel;
        if (is_idle) return channel;
    }
    return NULL;
}

static void open_channel(Planner *planner, Buffer *channel, uint32_t slots) {
    TlyGpuKernel *kernel = planner->kernel;
    if (!kernel->signals) {
        Held *signals = tly_new_shared(planner, tly_scalar(TLY_I64), &(LinearMap){0}, SIGNAL_PAIR_BYTES);
        if (!signals) return;
        kernel->signals = signals->buffer;
        kernel->signals->bytes = 0;
        kernel->signals->is_pinned = true;
    }
    channel->is_channel = true;
    channel->slots = slots;
    channel->signals = kernel->signals->bytes;
    kernel->signals->bytes += slots * SIGNAL_PAIR_BYTES;
    kernel->channels[channel->channel = kernel->channel_count++] = channel;
    if (!is_in_loop(planner->op) || !is_in_loop(planner->op->parent->parent))
        planner->retired_ring_bytes = TLY_MAX(planner->retired_ring_bytes, channel->bytes * slots);
}

static void plan_fill(Planner *planner, const TlyOp *op) {
    Channels *channels = planner->channels;
    Step *step = tly_new_step(planner, STEP_FILL, op->operand_count, 1);
    if (!step) return;
    step->box = channels->loads[channels->filled].box;
    step->out[0] = channels->loads[channels->filled++].slot;
    for (uint32_t i = 0; i < op->operand_count; i++)
        step->in[i] = tly_hold_anyhow(planner, i ? op->operands[i] : tly_descriptor_field(op->operands[0], 0));
    tly_append_step(planner, step);
}

void tly_plan_descriptor_load(Planner *planner, const TlyOp *op) {
    if (planner->is_producer) {
        plan_fill(planner, op);
        return;
    }
    Channels *channels = planner->channels;
    LinearMap offsets;
    const Box *box = choose_box(planner, op->operands[0], op->results[0], &offsets);
    Held *slot = new_block_buffer(planner, op->results[0]->type, &offsets);
    Step *step = tly_new_step(planner, STEP_TAKE, 0, 1);
    if (!step) return;
    slot->buffer->sharers = sharers_of(box);
    bool is_repeated = is_innermost_loop(op->parent);
    uint32_t slots = is_repeated ? tly_slots_of(planner, op->parent->parent) : 1;
    Buffer *idle = is_repeated ? idle_channel(channels, op->parent, slot->buffer, slots) : NULL;
    if (idle)
        slot->buffer = idle;
    else
        open_channel(planner, slot->buffer, slots);
    channels->loads[channels->count++] = (ChannelLoad){box, slot, op->parent, is_repeated};
    tly_define(planner, op->results[0], step->out[0] = slot);
    tly_append_step(planner, step);
}

static Step *new_step_on(Planner *planner, StepKind kind, Held *shared) {
    Step *step = tly_new_step(planner, kind, 1, 0);
    if (step) step->in[0] = shared;
    return step;
}

/* In a loop, a store has a buffer of its own, and is waited for only when that is needed again. */
void tly_plan_descriptor_store(Planner *planner, const TlyOp *op) {
    LinearMap offsets;
    unsigned rank = op->operands[0]->type.rank;
    const Box *box = choose_box(planner, op->operands[0], NULL, &offsets);
    Held *tile = tly_hold_anyhow(planner, op->operands[1]),
         *shared = new_block_buffer(planner, op->operands[1]->type, &offsets);
    Step *step = tly_new_step(planner, STEP_SEND, 2 + 3 * rank, 0);
    if (!step) return;
    step->box = box;
    step->in[0] = shared;
    step->in[1] = tly_hold_anyhow(planner, tly_descriptor_field(op->operands[0], 0));
    for (unsigned i = 0; i < 3 * rank; i++)
        step->in[2 + i] = tly_hold_anyhow(planner, i < rank ? op->operands[2 + i]
                                                            : tly_descriptor_field(op->operands[0], 1 + i - rank));
    shared->buffer->is_read_asynchronously = true;
    bool lingers = shared->buffer->is_pinned = is_in_loop(op) && planner->thrift == SPEND_FREELY;
    if (lingers) tly_append_step(planner, new_step_on(planner, STEP_DRAIN, planner->lingering_store = shared));
    tly_add_step(planner, STEP_SHARE, tile, shared);
    tly_append_step(planner, step);
    if (!lingers) tly_append_step(planner, new_step_on(planner, STEP_DRAIN, shared));
}

/* Where to take a slot that is first read by `reader`. The wait is a branch, and a code generator overlaps a load with
 * a product only on the same side of it. So it goes before any load whose lanes are worked on ahead of a first product.
 */
static Step *place_to_take(Step *reader) {
    Step *place = reader;
    for (Step *step = reader->previous; step && reader->kind == STEP_MULTIPLY; step = step->previous) {
        if (step->kind == STEP_MULTIPLY || (step->kind == STEP_OP && step->regions[0])) return reader;
        for (const Step *user = step->next; is_step_of(step, TLY_OP_LOAD) && user != reader; user = user->next)
            if (has_operand(user, step->out[0])) place = step;
    }
    return place;
}

static bool threads_read(const Step *step, const Buffer *buffer) {
    if (step->kind == STEP_AWAIT || (step->product && step->product->method == BY_GROUPS)) return false;
    if (!step->regions[0]) return tly_reads_buffer(step, buffer);
    for (unsigned i = 0; i < 2; i++)
        for (const Step *inner = step->regions[i] ? step->regions[i]->first : NULL; inner; inner = inner->next)
            if (threads_read(inner, buffer)) return true;
    return false;
}

static void add_release(Planner *planner, Block *block, Step *after, Held *slot, uint32_t when, bool is_fenced) {
    planner->op = after->op;
    Step *step = new_step_on(planner, STEP_RELEASE, slot);
    if (!step) return;
    step->lane = when;
    step->is_fenced = is_fenced;
    tly_insert_step(block, after, step);
}

/* `loop` is the step that the block is a region of, in `outer`. */
static void time_slot(Planner *planner, Block *block, Step *take, Block *outer, Step *loop) {
    Step *first = NULL, *last = take;
    bool is_carried = false, is_fenced = false;
    take->is_timed = true;
    for (Step *step = take->next; step; step = step->next) {
        if (!tly_reads_buffer(step, take->out[0]->buffer)) continue;
        first = first ? first : step;
        last = step;
        is_fenced |= is_in_loop(take->op) && threads_read(step, take->out[0]->buffer);
        is_carried |= step->kind == STEP_MULTIPLY && step->is_carried;
    }
    if (first) {
        tly_unlink_step(block, take);
        tly_insert_step(block, (loop ? place_to_take(first) : first)->previous, take);
    }
    add_release(planner, block, is_carried ? block->last->previous : last, take->out[0],
                is_carried ? RELEASE_PREVIOUS : RELEASE_NOW, is_fenced);
    if (is_carried && loop) add_release(planner, outer, loop->next, take->out[0], RELEASE_LAST, false);
}

static void time_block(Planner *planner, Block *block, Block *outer, Step *loop) {
    for (Step *step = block->last, *previous; step && !has_failed(planner); step = previous) {
        previous = step->previous;
        if (step->kind == STEP_TAKE && !step->is_timed) time_slot(planner, block, step, outer, loop);
        for (unsigned i = 0; i < 2 && step->kind == STEP_OP && step->regions[i]; i++)
            time_block(planner, step->regions[i], block, step);
    }
}

void tly_time_channels(Planner *planner, Block *block) {
    if (planner->lingering_store) tly_append_step(planner, new_step_on(planner, STEP_DRAIN, planner->lingering_store));
    if (planner->channels->count) time_block(planner, block, NULL, NULL);
}
