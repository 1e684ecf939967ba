/* One walk back through the steps. What a region yields counts as used, so nothing needs a second look. */
#include "compiler/gpu/steps.h"

static void use(Held *tile, uint32_t unused_bits) {
    if (!tile) return;
    tile->unused_bits = tile->is_used ? tile->unused_bits & unused_bits : unused_bits;
    tile->is_used = true;
}

static bool is_needed(const Step *step) {
    for (uint32_t i = 0; i < step->out_count; i++)
        if (step->out[i]->is_used || (step->out[i]->buffer && step->out[i]->buffer->is_used)) return true;
    if (step->kind >= STEP_AWAIT) return true;
    bool runs_op = step->kind == STEP_OP || step->regions[0];
    return runs_op && (tly_op_has(step->op, TLY_TERMINATOR) || tly_op_effects(step->op) & (TLY_WRITES | TLY_EFFECT));
}

static uint32_t unused_bits_of(const Step *step, uint32_t operand) {
    if (step->kind == STEP_VIEW) return ~tly_map_apply(&step->source, ~step->out[0]->unused_bits) & ~step->lane;
    if (step->may_be_cut) return operand ? 0 : step->bits;
    if (step->kind == STEP_COPY) return step->bits;
    if (step->kind != STEP_OP) return 0;
    if (tly_op_has(step->op, TLY_LANEWISE))
        return step->out[0]->is_used && !tly_op_effects(step->op)
                   ? step->out[0]->unused_bits | (step->bits & step->out[0]->layout.registers)
                   : 0;
    /* An access takes one pointer and one predicate for each vector. */
    return operand == 0 || operand == (step->op->code == TLY_OP_LOAD ? 1U : 2U) ? step->bits : 0;
}

bool tly_reads_buffer(const Step *step, const Buffer *buffer) {
    for (uint32_t i = 0; i < step->in_count; i++)
        if (step->in[i] && step->in[i]->buffer == buffer) return true;
    for (unsigned i = 0; i < 2; i++)
        for (const Step *inner = step->regions[i] ? step->regions[i]->first : NULL; inner; inner = inner->next)
            if (tly_reads_buffer(inner, buffer)) return true;
    return false;
}

void tly_unlink_step(Block *block, const Step *step) {
    *(step->previous ? &step->previous->next : &block->first) = step->next;
    *(step->next ? &step->next->previous : &block->last) = step->previous;
}

void tly_prune_steps(Block *block) {
    for (Step *step = block->last; step; step = step->previous) {
        if (!is_needed(step)) {
            tly_unlink_step(block, step);
            continue;
        }
        for (unsigned i = 0; i < 2; i++)
            if (step->regions[i]) tly_prune_steps(step->regions[i]);
        for (uint32_t i = 0; i < step->in_count; i++) {
            use(step->in[i], unused_bits_of(step, i));
            if (step->in[i] && step->in[i]->buffer) step->in[i]->buffer->is_used = true;
        }
    }
}
