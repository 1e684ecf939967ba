/* The instruction loop, and control flow. */
#include "interp/handlers.h"
#include "platform/platform.h"

enum {
    POLL_INTERVAL_NS = 50 * 1000 * 1000,
    IDLE_SPINS = 8,    /* iterations that change nothing, before a `while` is taken to be waiting */
    BUSY_SPINS = 4096, /* the same for one that polls, but keeps a count or the like */
};

void tly_execute(Program *program) {
    Worker *worker = program->worker;
    const Buffer *mark = worker->temporaries;
    for (bool running = true; running;) {
        const Instr *instr = program->pc++;
        if (worker->queue.count && !instr->keeps_queue) tly_flush_queue(worker);
        running = instr->run(program, instr);
        release_temporaries(worker, mark);
        for (uint32_t i = 0; i < instr->dead_count; i++) clear_slot(program, instr->dead[i]);
    }
    flush(program);
}

bool tly_program_fail(Program *program, TlyErrorKind kind, const TlyOp *op, const char *format, ...) {
    Run *run = program->worker->run;
    /* Of several failures, report the lowest program's. Being stopped because another failed is not one. */
    uint64_t rank = kind == TLY_ERROR_INTERRUPTED ? UINT64_MAX : program->index;
    omp_set_lock(&run->lock);
    if (rank < run->failed_program) run->error->kind = TLY_OK;
    run->failed_program = TLY_MIN(rank, run->failed_program);
    va_list args;
    va_start(args, format);
    tly_vfail(run->error, kind, op ? op->loc : NULL, format, args);
    va_end(args);
    omp_unset_lock(&run->lock);
    bool is_fault = kind != TLY_ERROR_INTERRUPTED && kind != TLY_ERROR_MEMORY;
    if (is_fault && op && run->launch->observer) tly_program_announce_fault(program, op, run->error->message);
    atomic_store(&run->stopping, true);
    program->state = FAILED;
    return false;
}

bool tly_worker_poll(Worker *worker) {
    Run *run = worker->run;
    const TlyHost *host = &run->launch->host;
    worker->budget = POLL_BUDGET;
    if (worker->index == 0 && host->should_stop && !atomic_load(&run->stopping)) {
        uint64_t now = tly_nanoseconds();
        if (worker->next_poll && now >= worker->next_poll && host->should_stop(host->context))
            atomic_store(&run->stopping, true);
        if (now >= worker->next_poll) worker->next_poll = now + POLL_INTERVAL_NS;
    }
    return !atomic_load(&run->stopping);
}

HANDLER(poll) {
    return tly_worker_poll(program->worker) ||
           tly_program_fail(program, TLY_ERROR_INTERRUPTED, instr->op, "interrupted");
}

HANDLER(stop) {
    (void)instr;
    program->state = FINISHED;
    return false;
}

HANDLER(move) {
    for (uint32_t i = 0; i < instr->in_count; i++) set_slot(program, instr->out[i], operand(program, instr, i));
    return true;
}

HANDLER(jump) {
    program->pc = program->instrs + instr->jump.target;
    return true;
}

HANDLER(jump_unless) { return operand(program, instr, 0)->base || tly_run_jump(program, instr); }

static bool loop_again(Program *program, const Instr *instr) {
    tly_run_jump(program, instr);
    return spend(program->worker, instr->jump.cost) || tly_run_poll(program, instr);
}

static int64_t loop_value(const Program *program, const Instr *instr, uint32_t slot) {
    return tly_sign_extend(program->slots[slot].base, tly_elem_bits(instr->op->operands[0]->type.elem));
}

HANDLER(for_begin) {
    int64_t lower = loop_value(program, instr, instr->in[0]), upper = loop_value(program, instr, instr->in[1]);
    program->slots[instr->out[0]].base = operand(program, instr, 0)->base;
    return (lower < upper && loop_value(program, instr, instr->in[2]) > 0) || tly_run_jump(program, instr);
}

HANDLER(for_next) {
    uint64_t index = (uint64_t)loop_value(program, instr, instr->out[0]), step = operand(program, instr, 2)->base;
    if ((uint64_t)loop_value(program, instr, instr->in[1]) - index <= step) return true;
    program->slots[instr->out[0]].base = tly_low_bits(index + step, tly_elem_bits(instr->op->operands[0]->type.elem));
    return loop_again(program, instr);
}

/* Its operands are the carried values. If they stand still while it reads memory, it waits for another program. */
HANDLER(while_next) {
    if (!loop_again(program, instr)) return false;
    if (!(instr->jump.reads || program->must_yield) || program->region_depth) return true;
    uint64_t state = (uintptr_t)instr;
    for (uint32_t i = 0; i < instr->in_count; i++)
        state = state * 0x9e3779b97f4a7c15 + operand(program, instr, i)->base;
    program->idle_spins = state == program->spin_state ? program->idle_spins + 1 : 0;
    program->spin_state = state;
    program->spins += instr->jump.polls;
    if (program->idle_spins < IDLE_SPINS && program->spins < BUSY_SPINS && !program->must_yield) return true;
    program->idle_spins = program->spins = 0;
    program->must_yield = false;
    tly_return_borrowed(program->worker, 0, UINT64_MAX);
    if (tly_notify(program, TLY_PROGRAM_YIELDS, instr->op)) program->state = YIELDED;
    return false;
}
