/* Goes through the steps, and hands each to the file that knows it. */
#include "compiler/gpu/lower/lowering.h"

static void lower_op(Lowering *lowering, const Step *step) {
    switch (step->op->code) {
    case TLY_OP_LOAD:
    case TLY_OP_STORE:
    case TLY_OP_ATOMIC_RMW:
    case TLY_OP_ATOMIC_CAS: tly_lower_access(lowering, step); break;
    case TLY_OP_IF:
    case TLY_OP_FOR:
    case TLY_OP_WHILE: tly_lower_control(lowering, step); break;
    case TLY_OP_PRINT: tly_lower_print(lowering, step); break;
    case TLY_OP_ASSERT: tly_lower_assert(lowering, step); break;
    case TLY_OP_BARRIER: tly_emit_barrier(lowering); break;
    case TLY_OP_YIELD:
    case TLY_OP_CONDITION: break;
    default: tly_lower_in_place(lowering, step);
    }
}

void tly_lower_block(Lowering *lowering, const Block *block) {
    for (const Step *step = block->first; step && !has_failed(lowering); step = step->next) {
        tly_emit_at(lowering->emitter, step->op->loc);
        if (step->follows_barrier) tly_emit_barrier(lowering);
        switch (step->kind) {
        case STEP_OP: lower_op(lowering, step); break;
        case STEP_VIEW: tly_lower_view(step); break;
        case STEP_EXCHANGE: tly_exchange(lowering, step->in[0], step->out[0]); break;
        case STEP_SHARE: tly_lower_share(lowering, step); break;
        case STEP_READ: tly_lower_read(lowering, step); break;
        case STEP_REDUCE: tly_lower_reduce(lowering, step); break;
        case STEP_SCAN: tly_lower_scan(lowering, step); break;
        case STEP_CARRY: tly_lower_carry(lowering, step); break;
        case STEP_GATHER: tly_lower_gather(lowering, step); break;
        case STEP_CONSTANT: tly_lower_in_place(lowering, step); break;
        case STEP_COUNT: tly_lower_count(lowering, step); break;
        case STEP_MULTIPLY: tly_lower_multiply(lowering, step); break;
        case STEP_AWAIT: tly_lower_await(lowering, step); break;
        case STEP_COPY: tly_lower_copy(lowering, step); break;
        case STEP_REFILL: tly_lower_refill(lowering); break;
        case STEP_TURN: tly_lower_turn(lowering, step); break;
        case STEP_FILL: tly_lower_fill(lowering, step); break;
        case STEP_TAKE: tly_lower_take(lowering, step); break;
        case STEP_RELEASE: tly_lower_release(lowering, step); break;
        case STEP_SEND: tly_lower_send(lowering, step); break;
        case STEP_DRAIN: tly_lower_drain(lowering); break;
        }
    }
}

void tly_lower_lane_region(Lowering *lowering, const Step *step, const TlyReg *args, TlyReg *results) {
    const Block *region = step->regions[0];
    for (uint32_t i = 0; i < region->arg_count; i++) region->args[i]->registers[0] = args[i];
    lowering->lane_regions++;
    tly_lower_block(lowering, region);
    lowering->lane_regions--;
    for (uint32_t i = 0; i < region->last->in_count; i++) results[i] = region->last->in[i]->registers[0];
    tly_emit_at(lowering->emitter, step->op->loc);
}

bool tly_gpu_lower(TlyGpuKernel *kernel, const TlyThread *thread) {
    Lowering lowering = {thread, thread->emitter, thread->target, kernel->log2_threads, .kernel = kernel};
    TlyReg warp_start = NULL;
    tly_emit_at(thread->emitter, kernel->func->loc);
    lowering.warp_start = &warp_start;
    tly_emit_begin_prologue(thread->emitter);
    lowering.thread_id = thread->target->index(thread, TLY_THREAD_ID, 0);
    tly_emit_end_prologue(thread->emitter);
    for (uint32_t i = 0; i < kernel->body->arg_count; i++)
        kernel->body->args[i]->registers[0] = tly_emit_param(thread->emitter, i);
    if (kernel->producer)
        tly_lower_roles(&lowering);
    else
        tly_lower_block(&lowering, kernel->body);
    return !has_failed(&lowering);
}
