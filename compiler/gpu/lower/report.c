/* device_print and device_assert. */
#include "compiler/gpu/lower/lowering.h"

static void print_operand(const Lowering *lowering, const Step *step, uint32_t operand) {
    TlyEmitter *emitter = lowering->emitter;
    const Held *tile = step->in[operand];
    TlyType type = step->op->operands[operand]->type;
    TlyReg first = tly_emit_map(lowering, &tile->layout.threads, lowering->thread_id);
    TlyReg acts = tly_is_first_copy(lowering, &tile->layout);
    tly_begin_when(lowering, acts);
    FOR_SUBSETS (lane, tile->layout.registers) {
        TlyReg index = tly_emit_binary_with(emitter, TLY_OR, first, lane), coordinates[TLY_MAX_RANK];
        for (unsigned axis = 0; axis < type.rank; axis++)
            coordinates[axis] = tly_emit_coordinate(lowering, type, axis, index);
        if (has_failed(lowering)) return;
        lowering->target->print(lowering->thread, step->op, operand, coordinates, *register_at(tile, lane));
    }
    tly_end_when(lowering, acts);
}

void tly_lower_print(const Lowering *lowering, const Step *step) {
    for (uint32_t i = 0; i < step->in_count; i++) print_operand(lowering, step, i);
    if (step->in_count) return;
    TlyReg acts = tly_is_first_copy(lowering, &(Layout){{lowering->log2_threads}});
    tly_begin_when(lowering, acts);
    lowering->target->print(lowering->thread, step->op, 0, NULL, NULL);
    tly_end_when(lowering, acts);
}

void tly_lower_assert(const Lowering *lowering, const Step *step) {
    const Held *condition = step->in[0];
    TlyReg holds = NULL;
    FOR_SUBSETS (lane, condition->layout.registers & ~tly_repeated_bits(step, &condition->layout))
        holds = tly_both(lowering, holds, *register_at(condition, lane));
    TlyReg fails = tly_emit_binary_with(lowering->emitter, TLY_XOR, holds, 1);
    tly_begin_when(lowering, fails);
    lowering->target->fail(lowering->thread, step->op);
    tly_end_when(lowering, fails);
    /* The other threads must not reach the fault that the assertion guards before it is reported. */
    if (tly_log2_lanes(condition->type)) tly_emit_barrier(lowering);
}
