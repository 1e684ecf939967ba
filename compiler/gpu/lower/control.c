/* Branches and loops, which pass on the registers of their tiles, and loops whose loads run ahead. */
#include "compiler/gpu/lower/lowering.h"

/* The lane bits that travel together in one word, for tile `index` of those that `step` passes on. Pairs of 16-bit
 * floats do, which is how instructions make and take them; and what a loop has prefetched stays as it was loaded. */
static uint32_t packed_bits(const Step *step, Held *const *tiles, uint32_t index) {
    const Held *tile = tiles[index];
    bool may_prefetch = step->op->code == TLY_OP_FOR && !step->pipeline;
    uint32_t loaded = may_prefetch ? step->regions[0]->last->in[index]->word_bits : 0;
    return loaded                                                      ? loaded
           : tile->type.elem == TLY_F16 || tile->type.elem == TLY_BF16 ? lowest_bit(tile->layout.registers)
                                                                       : 0;
}

/* Some tiles, as the list of registers that enters or leaves a region. The channels' turns come first. */
static Registers list_for(const Lowering *lowering, const Step *step, Held *const *tiles, uint32_t count,
                          unsigned extra) {
    unsigned total = lowering->turns.count + extra;
    for (uint32_t i = 0; i < count; i++)
        total += register_count(&tiles[i]->layout) >> bit_count(packed_bits(step, tiles, i));
    return (Registers){new_registers(lowering, total), total};
}

/* Returns the end of what it used of `list`. */
static TlyReg *gather(const Lowering *lowering, const Step *step, Held *const *tiles, uint32_t count, TlyReg *list) {
    for (unsigned i = 0; i < lowering->turns.count; i++) *list++ = lowering->turns.at[i];
    for (uint32_t i = 0; i < count; i++) {
        uint32_t packed = packed_bits(step, tiles, i);
        FOR_SUBSETS (first, tiles[i]->layout.registers & ~packed) {
            TlyReg lanes[4];
            FOR_SUBSETS (lane, packed) lanes[tly_extract_bits(lane, packed)] = *register_at(tiles[i], first | lane);
            *list = lanes[0];
            if (packed) tly_lanes_to_words(lowering, lanes, 1U << bit_count(packed), list);
            list++;
        }
    }
    return list;
}

static void scatter(const Lowering *lowering, const Step *step, Held *const *tiles, uint32_t count, TlyReg *list) {
    for (unsigned i = 0; i < lowering->turns.count; i++) lowering->turns.at[i] = *list++;
    for (uint32_t i = 0; i < count; i++) {
        uint32_t packed = packed_bits(step, tiles, i);
        FOR_SUBSETS (first, tiles[i]->layout.registers & ~packed) {
            TlyReg lanes[4] = {*list};
            if (packed)
                tly_words_to_lanes(lowering, list, tly_reg_type_for(tiles[i]->type.elem), 1U << bit_count(packed),
                                   lanes);
            FOR_SUBSETS (lane, packed) *register_at(tiles[i], first | lane) = lanes[tly_extract_bits(lane, packed)];
            list++;
        }
    }
}

/* Lowers a region, and gathers what it yields. A loop's test also gives its condition. */
static TlyReg run_region(Lowering *lowering, const Step *step, unsigned index, TlyReg *yielded) {
    const Step *last = step->regions[index]->last;
    bool is_test = last->op->code == TLY_OP_CONDITION;
    tly_lower_block(lowering, step->regions[index]);
    tly_emit_at(lowering->emitter, step->op->loc);
    gather(lowering, step, last->in + is_test, last->in_count - is_test, yielded);
    return is_test ? last->in[0]->registers[0] : NULL;
}

static void lower_if(Lowering *lowering, const Step *step, Registers results) {
    Registers before = list_for(lowering, step, NULL, 0, 0);
    if (!before.at) return;
    gather(lowering, step, NULL, 0, before.at);
    tly_emit_begin_if(lowering->emitter, step->in[0]->registers[0]);
    run_region(lowering, step, 0, results.at);
    tly_emit_begin_else(lowering->emitter, results.at, results.count);
    scatter(lowering, step, NULL, 0, before.at);
    run_region(lowering, step, 1, results.at);
    tly_emit_end_if(lowering->emitter, results.at, results.count, results.at);
}

static void lower_while(Lowering *lowering, const Step *step, Registers results) {
    Registers inputs = list_for(lowering, step, step->in, step->in_count, 0);
    if (!inputs.at) return;
    gather(lowering, step, step->in, step->in_count, inputs.at);
    tly_emit_begin_while(lowering->emitter, inputs.at, inputs.count);
    scatter(lowering, step, step->regions[0]->args, step->in_count, inputs.at);
    TlyReg condition = run_region(lowering, step, 0, results.at);
    tly_emit_continue_while(lowering->emitter, condition, results.at, results.count);
    scatter(lowering, step, step->regions[1]->args, step->out_count, results.at);
    run_region(lowering, step, 1, inputs.at);
    tly_emit_end_while(lowering->emitter, inputs.at, inputs.count, results.at);
}

typedef struct {
    TlyReg lower, upper, step;
} Bounds;

static Bounds bounds_of(const Lowering *lowering, const Step *step) {
    TlyEmitter *emitter = lowering->emitter;
    Bounds bounds = {step->in[0]->registers[0], step->in[1]->registers[0], step->in[2]->registers[0]};
    TlyReg advances =
        tly_emit_compare(emitter, TLY_CMP_SGT, bounds.step, tly_emit_constant(emitter, tly_reg_type(bounds.step), 0));
    bounds.upper = tly_emit_select(emitter, advances, bounds.upper, bounds.lower);
    return bounds;
}

static void lower_for(Lowering *lowering, const Step *step, Registers carried) {
    Bounds bounds = bounds_of(lowering, step);
    const Block *body = step->regions[0];
    gather(lowering, step, step->in + 3, step->out_count, carried.at);
    body->args[0]->registers[0] =
        tly_emit_begin_for(lowering->emitter, bounds.lower, bounds.upper, bounds.step, carried.at, carried.count);
    scatter(lowering, step, body->args + 1, step->out_count, carried.at);
    run_region(lowering, step, 0, carried.at);
    tly_emit_end_for(lowering->emitter, carried.at, carried.count, carried.at);
}

static void turn_rings(const Lowering *lowering, const Pipeline *pipeline, TlyReg slot) {
    for (uint32_t i = 0; i < pipeline->ring_count; i++) tly_turn_ring(lowering, pipeline->rings[i], slot);
}

/* What runs ahead of a loop. `ahead` has the index and carried values of the next iteration to copy for. */
struct Copier {
    Lowering lowering;
    const Step *loop;
    Bounds bounds;
    Registers ahead;
    TlyReg *current_slot;
};

/* Starts the copies of the next iteration, if there is one. */
static void run_ahead(const Copier *copier, TlyReg slot) {
    Lowering lowering = copier->lowering;
    TlyEmitter *emitter = lowering.emitter;
    const Step *step = copier->loop;
    Bounds bounds = copier->bounds;
    TlyReg *ahead = copier->ahead.at;
    unsigned count = copier->ahead.count;
    TlyReg *next = new_registers(&lowering, count);
    if (!next) return;
    tly_emit_begin_if(emitter, tly_emit_compare(emitter, TLY_CMP_SLT, ahead[0], bounds.upper));
    turn_rings(&lowering, step->pipeline, slot);
    scatter(&lowering, step, step->regions[1]->args, step->regions[1]->arg_count, ahead);
    run_region(&lowering, step, 1, next + 1);
    /* The index stops at the bound, lest it wrap. */
    TlyReg goes_on =
        tly_emit_compare(emitter, TLY_CMP_UGT, tly_emit_binary(emitter, TLY_SUB, bounds.upper, ahead[0]), bounds.step);
    next[0] = tly_emit_select(emitter, goes_on, tly_emit_binary(emitter, TLY_ADD, ahead[0], bounds.step), bounds.upper);
    tly_emit_begin_else(emitter, next, count);
    tly_emit_end_if(emitter, ahead, count, ahead);
    lowering.target->matrix->copies->commit(lowering.thread);
}

void tly_lower_refill(const Lowering *lowering) { run_ahead(lowering->copier, *lowering->copier->current_slot); }

/* How many are filled before the loop starts. */
static uint32_t slots_ahead(const Pipeline *pipeline) {
    return pipeline->slots - (pipeline->refill == REFILL_NEXT_TIME);
}

/* Products see a finished copy with no fence, as Triton also relies on. */
static void await_slot(const Lowering *lowering, const Pipeline *pipeline) {
    lowering->target->matrix->copies->await(lowering->thread, slots_ahead(pipeline) - 1);
    tly_emit_barrier(lowering);
}

/* As a rule, each iteration refills the slot that the last one read. It can do so at once, unless that one's products
 * are still in flight: then it first starts its own, which keeps the matrix units busy while it waits. */
static void lower_pipelined_for(Lowering *lowering, const Step *step, Registers results) {
    TlyEmitter *emitter = lowering->emitter;
    const Pipeline *pipeline = step->pipeline;
    const Block *body = step->regions[0];
    Copier copier = {*lowering, step, bounds_of(lowering, step)};
    copier.lowering.turns.count = 0;
    Held *const *initial = step->in + 3 + step->out_count;
    uint32_t initial_count = step->regions[1]->arg_count - 1;
    unsigned ahead_count = list_for(&copier.lowering, step, initial, initial_count, 1).count;
    Registers carried = list_for(lowering, step, step->out, step->out_count, ahead_count + 2);
    if (!carried.at) return;
    TlyReg *ahead = gather(lowering, step, step->in + 3, step->out_count, carried.at), *full = ahead + ahead_count,
           *empty = full + 1;
    Bounds bounds = copier.bounds;
    copier.ahead = (Registers){ahead, ahead_count};
    copier.current_slot = full;
    ahead[0] = bounds.lower;
    gather(&copier.lowering, step, initial, initial_count, ahead + 1);
    TlyReg first = *full = tly_emit_i32(emitter, 0), last = *empty = tly_emit_i32(emitter, pipeline->slots - 1);
    TlyReg slot = tly_emit_begin_for(emitter, first, tly_emit_i32(emitter, slots_ahead(pipeline)),
                                     tly_emit_i32(emitter, 1), ahead, ahead_count);
    run_ahead(&copier, slot);
    tly_emit_end_for(emitter, ahead, ahead_count, ahead);

    body->args[0]->registers[0] =
        tly_emit_begin_for(emitter, bounds.lower, bounds.upper, bounds.step, carried.at, carried.count);
    scatter(lowering, step, body->args + 1, step->out_count, carried.at);
    await_slot(lowering, pipeline);
    if (pipeline->refill == REFILL_NEVER) lowering->target->matrix->copies->commit(lowering->thread); /* waits count */
    if (pipeline->refill == REFILL_NEXT_TIME && !step->is_carried) run_ahead(&copier, *empty);
    turn_rings(lowering, pipeline, *full);
    Lowering within = *lowering;
    within.copier = &copier;
    run_region(&within, step, 0, carried.at);
    if (pipeline->refill == REFILL_NEXT_TIME && step->is_carried) {
        tly_emit_barrier(lowering);
        run_ahead(&copier, *empty);
    }
    *empty = *full;
    *full = tly_emit_select(emitter, tly_emit_compare(emitter, TLY_CMP_EQ, *full, last), first,
                            tly_emit_binary_with(emitter, TLY_ADD, *full, 1));
    tly_emit_end_for(emitter, carried.at, carried.count, carried.at);
    for (unsigned i = 0; i < results.count; i++) results.at[i] = carried.at[i];
}

void tly_lower_control(Lowering *lowering, const Step *step) {
    unsigned turns = lowering->turns.count;
    /* A branch that only some lanes take must not make the turns look different from thread to thread. */
    if (lowering->lane_regions) lowering->turns.count = 0;
    Registers results = list_for(lowering, step, step->out, step->out_count, 0);
    if (!results.at) return;
    if (step->op->code == TLY_OP_IF)
        lower_if(lowering, step, results);
    else if (step->op->code == TLY_OP_WHILE)
        lower_while(lowering, step, results);
    else
        (step->pipeline ? lower_pipelined_for : lower_for)(lowering, step, results);
    scatter(lowering, step, step->out, step->out_count, results.at);
    lowering->turns.count = turns;
}
