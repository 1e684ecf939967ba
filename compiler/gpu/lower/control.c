/* Branches and loops, which pass on the registers of their tiles, and loops whose loads run ahead. */
#include "compiler/gpu/lower/lowering.h"

static unsigned total_registers(Held *const *tiles, uint32_t count) {
    unsigned total = 0;
    for (uint32_t i = 0; i < count; i++) total += register_count(&tiles[i]->layout);
    return total;
}

/* Both return the end of what they used of `flat`. */
static TlyReg *flatten(Held *const *tiles, uint32_t count, TlyReg *flat) {
    for (uint32_t i = 0; i < count; i++)
        for (uint32_t r = 0; r < register_count(&tiles[i]->layout); r++) *flat++ = tiles[i]->registers[r];
    return flat;
}

static TlyReg *assign(Held *const *tiles, uint32_t count, TlyReg *flat) {
    for (uint32_t i = 0; i < count; i++)
        for (uint32_t r = 0; r < register_count(&tiles[i]->layout); r++) tiles[i]->registers[r] = *flat++;
    return flat;
}

/* Lowers a region, and flattens what it yields. */
static TlyReg *run_region(Lowering *lowering, const Step *step, unsigned index, TlyReg *yielded) {
    const Block *region = step->regions[index];
    tly_lower_block(lowering, region);
    tly_emit_at(lowering->emitter, step->op->loc);
    return flatten(region->last->in, region->last->in_count, yielded);
}

static void lower_if(Lowering *lowering, const Step *step, TlyReg *results, unsigned count) {
    tly_emit_begin_if(lowering->emitter, step->in[0]->registers[0]);
    run_region(lowering, step, 0, results);
    tly_emit_begin_else(lowering->emitter, results, count);
    run_region(lowering, step, 1, results);
    tly_emit_end_if(lowering->emitter, results, count, results);
}

static void lower_while(Lowering *lowering, const Step *step, TlyReg *results, unsigned count) {
    unsigned input_count = total_registers(step->in, step->in_count);
    TlyReg *inputs = new_registers(lowering, input_count), *tested = new_registers(lowering, 1 + count);
    if (!inputs || !tested) return;
    flatten(step->in, step->in_count, inputs);
    tly_emit_begin_while(lowering->emitter, inputs, input_count);
    assign(step->regions[0]->args, step->in_count, inputs);
    run_region(lowering, step, 0, tested);
    tly_emit_continue_while(lowering->emitter, tested[0], tested + 1, count);
    assign(step->regions[1]->args, step->out_count, tested + 1);
    run_region(lowering, step, 1, inputs);
    tly_emit_end_while(lowering->emitter, inputs, input_count, results);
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

static void lower_for(Lowering *lowering, const Step *step, TlyReg *carried, unsigned count) {
    Bounds bounds = bounds_of(lowering, step);
    const Block *body = step->regions[0];
    flatten(step->in + 3, step->out_count, carried);
    body->args[0]->registers[0] =
        tly_emit_begin_for(lowering->emitter, bounds.lower, bounds.upper, bounds.step, carried, count);
    assign(body->args + 1, step->out_count, carried);
    run_region(lowering, step, 0, carried);
    tly_emit_end_for(lowering->emitter, carried, count, carried);
}

static void turn_rings(const Lowering *lowering, const Pipeline *pipeline, TlyReg slot) {
    for (uint32_t i = 0; i < pipeline->ring_count; i++) {
        Buffer *ring = pipeline->rings[i];
        ring->address = NULL;
        ring->address = tly_emit_offset(lowering->emitter, tly_buffer_address(lowering, ring), slot, ring->bytes);
    }
}

/* Starts the copies of the iteration that `ahead` describes, if there is one, and advances it. */
static void run_ahead(Lowering *lowering, const Step *step, Bounds bounds, TlyReg slot, TlyReg *ahead) {
    TlyEmitter *emitter = lowering->emitter;
    unsigned count = step->regions[1]->arg_count;
    TlyReg *next = new_registers(lowering, count);
    if (!next) return;
    tly_emit_begin_if(emitter, tly_emit_compare(emitter, TLY_CMP_SLT, ahead[0], bounds.upper));
    turn_rings(lowering, step->pipeline, slot);
    assign(step->regions[1]->args, count, ahead);
    run_region(lowering, step, 1, next + 1);
    next[0] = tly_emit_binary(emitter, TLY_ADD, ahead[0], bounds.step);
    tly_emit_begin_else(emitter, next, count);
    tly_emit_end_if(emitter, ahead, count, ahead);
    lowering->target->matrix->copies->commit(lowering->thread);
}

static void await_slot(const Lowering *lowering, const Pipeline *pipeline) {
    const TlyMatrixUnit *unit = lowering->target->matrix;
    unit->copies->await(lowering->thread, pipeline->slots - 2);
    bool read_by_groups = false;
    for (uint32_t i = 0; i < pipeline->ring_count; i++) read_by_groups |= pipeline->rings[i]->read_by_groups;
    if (read_by_groups) unit->group->publish(lowering->thread);
    lowering->target->barrier(lowering->thread);
}

/* Each iteration refills the slot that the last one read. It can do so at once, unless that one's products are still
 * in flight: then it first starts its own, which keeps the matrix units busy while it waits. */
static void lower_pipelined_for(Lowering *lowering, const Step *step, TlyReg *results, unsigned count) {
    TlyEmitter *emitter = lowering->emitter;
    const Pipeline *pipeline = step->pipeline;
    const Block *body = step->regions[0];
    unsigned ahead_count = step->regions[1]->arg_count, total = count + ahead_count + 2;
    TlyReg *carried = new_registers(lowering, total);
    if (!carried) return;
    TlyReg *ahead = flatten(step->in + 3, step->out_count, carried), *full = ahead + ahead_count, *empty = full + 1;
    Bounds bounds = bounds_of(lowering, step);
    ahead[0] = bounds.lower;
    flatten(step->in + 3 + step->out_count, ahead_count - 1, ahead + 1);
    TlyReg first = *full = tly_emit_i32(emitter, 0), last = *empty = tly_emit_i32(emitter, pipeline->slots - 1);
    TlyReg slot = tly_emit_begin_for(emitter, first, last, tly_emit_i32(emitter, 1), ahead, ahead_count);
    run_ahead(lowering, step, bounds, slot, ahead);
    tly_emit_end_for(emitter, ahead, ahead_count, ahead);

    body->args[0]->registers[0] = tly_emit_begin_for(emitter, bounds.lower, bounds.upper, bounds.step, carried, total);
    await_slot(lowering, pipeline);
    if (!pipeline->products_in_flight) run_ahead(lowering, step, bounds, *empty, ahead);
    turn_rings(lowering, pipeline, *full);
    assign(body->args + 1, step->out_count, carried);
    run_region(lowering, step, 0, carried);
    if (pipeline->products_in_flight) {
        lowering->target->matrix->group->await(lowering->thread, pipeline->products_in_flight, (Registers){0});
        lowering->target->barrier(lowering->thread);
        run_ahead(lowering, step, bounds, *empty, ahead);
    }
    *empty = *full;
    *full = tly_emit_select(emitter, tly_emit_compare(emitter, TLY_CMP_EQ, *full, last), first,
                            tly_emit_binary_with(emitter, TLY_ADD, *full, 1));
    tly_emit_end_for(emitter, carried, total, carried);
    for (unsigned i = 0; i < count; i++) results[i] = carried[i];
}

void tly_lower_control(Lowering *lowering, const Step *step) {
    unsigned count = total_registers(step->out, step->out_count);
    TlyReg *results = new_registers(lowering, count);
    if (!results) return;
    if (step->op->code == TLY_OP_IF)
        lower_if(lowering, step, results, count);
    else if (step->op->code == TLY_OP_WHILE)
        lower_while(lowering, step, results, count);
    else
        (step->pipeline ? lower_pipelined_for : lower_for)(lowering, step, results, count);
    assign(step->out, step->out_count, results);
}
