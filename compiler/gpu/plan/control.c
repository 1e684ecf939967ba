/* Plans regions, and the ops that have them. What passes into or out of a region is in its home layout. */
#include "compiler/gpu/plan/planner.h"

static uint32_t depth_of_block(const Planner *planner) {
    uint32_t depth = 0;
    while (planner->open[depth] != planner->block) depth++;
    return depth;
}

static Held *held_like(Planner *planner, const TlyValue *value, const TlyValue *receiver) {
    Layout home = tly_home_of(planner, receiver);
    Held *held = tly_new_held(planner, value->type, &home);
    tly_define(planner, value, held);
    return held;
}

static Held *hold_like(Planner *planner, const TlyValue *value, const TlyValue *receiver) {
    Layout home = tly_home_of(planner, receiver);
    return tly_hold(planner, value, &home);
}

/* An argument that shares its registers with one of the op's results takes that one's layout. */
static const TlyValue *twin_of_arg(const TlyBlock *region, uint32_t index) {
    const TlyOp *op = region->parent;
    if (op && op->code == TLY_OP_FOR && index) return op->results[index - 1];
    return op && op->code == TLY_OP_WHILE && region == op->regions[1] ? op->results[index] : region->args[index];
}

static Block *open_region(Planner *planner, const TlyBlock *region, uint32_t depth) {
    Block *block = PLAN_NEW(planner, Block, 1);
    Held **args = PLAN_NEW(planner, Held *, region->arg_count);
    if (!block || !args) return NULL;
    *block = (Block){region->arg_count, args};
    for (uint32_t i = 0; i < region->arg_count; i++)
        args[i] = held_like(planner, region->args[i], twin_of_arg(region, i));
    return planner->block = planner->open[depth] = block;
}

/* The value that takes operand `index` of a region's terminator. */
static const TlyValue *receiver_of(const TlyOp *terminator, uint32_t index) {
    const TlyOp *op = terminator->parent->parent;
    if (terminator->code == TLY_OP_CONDITION) return index ? op->results[index - 1] : terminator->operands[0];
    if (op->code == TLY_OP_WHILE) return op->regions[0]->args[index];
    return op->code == TLY_OP_IF || op->code == TLY_OP_FOR ? op->results[index] : terminator->operands[index];
}

static void plan_region(Planner *planner, const TlyBlock *region) {
    const TlyOp *last = region->last;
    for (const TlyOp *op = region->first; op != last && !has_failed(planner); op = op->next) tly_plan_op(planner, op);
    planner->op = last;
    if (has_failed(planner)) return;
    tly_end_products(planner, region);
    Step *step = region->parent ? tly_new_step(planner, STEP_OP, last->operand_count, 0) : NULL;
    if (!step) return;
    for (uint32_t i = 0; i < last->operand_count; i++) {
        Held *copy = info_of(planner, last->operands[i])->copies;
        step->in[i] = copy && copy->in_flight ? copy : hold_like(planner, last->operands[i], receiver_of(last, i));
    }
    tly_append_step(planner, step);
}

static Block *plan_nested(Planner *planner, const TlyOp *op, unsigned index) {
    uint32_t depth = depth_of_block(planner) + 1;
    Block *outer = planner->block, *interrupted = planner->open[depth]; /* by a demand for this op's result */
    Block *block = open_region(planner, op->regions[index], depth);
    if (block) plan_region(planner, op->regions[index]);
    planner->open[depth] = interrupted;
    planner->block = outer;
    planner->op = op;
    return block;
}

Block *tly_plan_lane_region(Planner *planner, const TlyOp *op) {
    /* The products in flight are no concern of the region's. */
    unsigned in_flight_count = planner->in_flight_count;
    planner->in_flight_count = 0;
    planner->lane_regions++;
    Block *block = plan_nested(planner, op, 0);
    planner->lane_regions--;
    planner->in_flight_count = in_flight_count;
    return block;
}

static const TlyValue *receiver_of_operand(const TlyOp *op, uint32_t index) {
    if (op->code == TLY_OP_WHILE) return op->regions[0]->args[index];
    return op->code == TLY_OP_FOR && index >= 3 ? op->results[index - 3] : op->operands[index];
}

void tly_plan_control(Planner *planner, const TlyOp *op) {
    tly_await_products(planner, NULL);
    Prefetch prefetch = op->code == TLY_OP_FOR ? tly_plan_prefetch(planner, op) : (Prefetch){0};
    uint32_t extra = prefetch.region ? prefetch.region->arg_count - 1 : 0;
    Step *step = tly_new_step(planner, STEP_OP, op->operand_count + extra, op->result_count);
    if (!step) return;
    step->pipeline = prefetch.pipeline;
    step->regions[1] = prefetch.region;
    for (uint32_t i = 0; i < extra; i++) step->in[op->operand_count + i] = prefetch.initial[i];
    for (uint32_t i = 0; i < op->operand_count; i++)
        step->in[i] = hold_like(planner, op->operands[i], receiver_of_operand(op, i));
    uint32_t retired = planner->retired_ring_bytes;
    if (step->pipeline) planner->retired_ring_bytes = 0;
    for (uint32_t i = 0; i < op->region_count; i++) step->regions[i] = plan_nested(planner, op, i);
    for (uint32_t i = 0; i < op->result_count; i++) step->out[i] = held_like(planner, op->results[i], op->results[i]);
    tly_append_step(planner, step);
    tly_await_carried(planner, step);
    if (!step->pipeline || has_failed(planner)) return;
    uint32_t ring_bytes = 0;
    for (uint32_t i = 0; i < step->pipeline->ring_count; i++)
        ring_bytes += step->pipeline->rings[i]->bytes * step->pipeline->slots;
    planner->retired_ring_bytes = TLY_MAX(retired, ring_bytes);
}

Block *tly_plan_function(Planner *planner) {
    const TlyBlock *body = planner->func->body;
    Block *block = tly_survey_values(planner) && tly_choose_homes(planner) ? open_region(planner, body, 0) : NULL;
    if (block) plan_region(planner, body);
    if (has_failed(planner)) return NULL;
    tly_prune_steps(block);
    return block;
}
