/* Plans a kernel's producer, and shares out the registers between it and the other warps. */
#include "compiler/gpu/plan/planner.h"

enum {
    REGISTER_STEP = 8,
    MAX_REGISTERS = 240,
    PRODUCER_REGISTERS = 40,
    LEAST_PRODUCER_REGISTERS = 24,
    MODEST_REGISTERS = 128 /* so many leave room for one more warp */
};

uint32_t tly_dot_registers(const Block *block, bool with_operands) {
    uint32_t own = 0, nested = 0;
    for (const Step *step = block ? block->first : NULL; step; step = step->next) {
        if (step->kind == STEP_MULTIPLY) {
            const Held *a = step->in[OPERAND_A];
            own += register_count(&step->out[0]->layout);
            if (with_operands && !a->buffer) own += register_count(&a->layout) * tly_elem_size(a->type.elem) / 4;
        }
        for (unsigned i = 0; i < 2; i++) {
            uint32_t inner = tly_dot_registers(step->regions[i], with_operands);
            nested = TLY_MAX(nested, inner);
        }
    }
    return TLY_MAX(own, nested);
}

/* Registers move only between whole groups of warps, so a kernel that needs many has a group for its producer. */
static bool share_registers(const Planner *planner, TlyGpuProgram *program) {
    TlyGpuKernel *kernel = planner->kernel;
    uint32_t consumers = 1U << kernel->log2_threads, warp = 1U << planner->target->log2_warp_size;
    uint32_t group = warp << planner->target->matrix->group->log2_warps,
             needed = tly_dot_registers(kernel->body, false) + OTHER_REGISTERS;
    if (needed <= TLY_MIN(MODEST_REGISTERS, REGISTER_FILE / (consumers + group))) {
        program->threads = consumers + warp;
        return planner->options->max_registers <= REGISTER_FILE / (consumers + group);
    }
    uint32_t blocks = consumers == group && program->shared_bytes < planner->target->shared_limit / 2 ? 2 : 1;
    program->threads = consumers + group;
    program->registers =
        TLY_MIN(REGISTER_FILE / blocks / program->threads / REGISTER_STEP * REGISTER_STEP, MAX_REGISTERS);
    bool is_tight = blocks > 1 && tly_dot_registers(kernel->body, true) > MODEST_REGISTERS;
    kernel->producer_registers = is_tight ? LEAST_PRODUCER_REGISTERS : PRODUCER_REGISTERS;
    uint32_t left = (program->registers * program->threads - kernel->producer_registers * group) / consumers;
    kernel->consumer_registers = TLY_MIN(left / REGISTER_STEP * REGISTER_STEP, MAX_REGISTERS);
    return consumers >= group && !planner->options->max_registers &&
           needed <= kernel->consumer_registers + OTHER_REGISTERS / 2 &&
           tly_dot_registers(kernel->body, true) <= kernel->consumer_registers;
}

bool tly_plan_producer(Planner planner, TlyModule *module, TlyGpuProgram *program) {
    planner.is_producer = true;
    planner.lingering_store = NULL;
    if (!share_registers(&planner, program) || !(planner.func = tly_make_producer(module, planner.error))) return false;
    /* It has only scalars, of which no facts are needed. */
    planner.facts = PLAN_NEW(&planner, TlyIndexFacts, planner.func->value_count);
    return planner.facts && (planner.kernel->producer = tly_plan_function(&planner));
}
