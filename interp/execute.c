/* The instruction loop, and control flow. */
#include "interp/handlers.h"
#include "platform/platform.h"

enum {
    POLL_INTERVAL_NS = 50 * 1000 * 1000,
    IDLE_SPINS = 8,    /* iterations that change nothing, before a `while` is taken to be waiting */
    BUSY_SPINS = 4096, /* the same for one that polls, but keeps a count or the like */
};

/* A processor predicts a call best if its target never changes. So the loop is unrolled into this many calls, and
 * neighbouring instructions are run by different ones. */
enum { SITES = 128 };

void tly_place_instr(const Plan *plan, Instr *instr, uint32_t position) {
    instr->site = position % SITES;
    bool repeats = instr->op && instr->lanewise.kernel && !instr->writes;
    for (uint32_t i = 0; i < NEAR_OPERANDS; i++)
        instr->operand_at[i] = i < instr->in_count ? offset_of(instr->in[i])
                               : i && repeats      ? instr->operand_at[i - 1]
                                                   : NO_SLOT;
    instr->result_at = instr->out_count ? offset_of(instr->out[0]) : NO_SLOT;
    for (uint32_t i = 0; i < NEAR_DEAD; i++)
        instr->dead_at[i] = offset_of(i < instr->dead_count ? instr->dead[i] : plan->empty_slot);
}

static inline bool leaves_buffers(const Program *program, const Worker *worker, const Instr *instr,
                                  const Buffer *mark) {
    return ((uintptr_t)tile_at(program, instr->dead_at[0])->buffer |
            (uintptr_t)tile_at(program, instr->dead_at[1])->buffer |
            ((uintptr_t)worker->temporaries ^ (uintptr_t)mark)) ||
           instr->dead_count > NEAR_DEAD;
}

__attribute__((noinline)) static void release_buffers(Program *program, const Instr *instr, const Buffer *mark) {
    release_temporaries(program->worker, mark);
    for (uint32_t i = 0; i < instr->dead_count; i++) clear_slot(program, instr->dead[i]);
}

#define SITE(n)                                                                                      \
    __attribute__((fallthrough));                                                                    \
    case n:                                                                                          \
        if ((verdict = instr->run(program, instr)) != NO_BUFFERS) {                                  \
            if (!verdict) break;                                                                     \
            if (leaves_buffers(program, worker, instr, mark)) release_buffers(program, instr, mark); \
        }                                                                                            \
        instr++;
#define SITES_4(n) SITE(n) SITE((n) + 1) SITE((n) + 2) SITE((n) + 3)
#define SITES_16(n) SITES_4(n) SITES_4((n) + 4) SITES_4((n) + 8) SITES_4((n) + 12)
#define SITES_64(n) SITES_16(n) SITES_16((n) + 16) SITES_16((n) + 32) SITES_16((n) + 48)

void tly_execute(Program *program) {
    const Worker *worker = program->worker;
    const Buffer *mark = worker->temporaries;
    const Instr *instr = program->pc;
    for (unsigned site = instr->site;;) {
        Verdict verdict;
        switch (site) {
        default: SITES_64(0) SITES_64(64) site = 0; continue;
        }
        if (leaves_buffers(program, worker, instr, mark)) release_buffers(program, instr, mark);
        if (program->state != RUNNING) return;
        instr = program->pc;
        site = instr->site;
    }
}

bool tly_program_fail(Program *program, TlyErrorKind kind, const TlyOp *op, const char *format, ...) {
    Run *run = program->worker->run;
    /* Of several failures, report the lowest program's. Being stopped because another failed is not one. */
    uint64_t rank = kind == TLY_ERROR_INTERRUPTED ? UINT64_MAX : program->index;
    omp_set_lock(&run->lock);
    if (rank < atomic_load(&run->failed_program)) {
        run->error->kind = TLY_OK;
        atomic_store(&run->failed_program, rank);
    }
    va_list args;
    va_start(args, format);
    tly_vfail(run->error, kind, op ? op->loc : NULL, format, args);
    va_end(args);
    omp_unset_lock(&run->lock);
    bool is_fault = kind != TLY_ERROR_INTERRUPTED && kind != TLY_ERROR_MEMORY;
    if (is_fault && op && run->launch->observer) tly_program_announce_fault(program, op, run->error->message);
    /* Lower programs run on, so that every thread count reports the same fault; unless they may wait for this one. */
    if (run->plan->may_wait || run->launch->observer || kind == TLY_ERROR_MEMORY) atomic_store(&run->stopping, true);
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
    return (tly_worker_poll(program->worker) && !is_outranked(program->worker->run, program->index)) ||
           tly_program_fail(program, TLY_ERROR_INTERRUPTED, instr->op, "interrupted");
}

HANDLER(stop) {
    (void)instr;
    program->state = FINISHED;
    return false;
}

HANDLER(move) {
    for (uint32_t i = 0; i < instr->in_count; i++) set_slot(program, instr->out[i], &program->slots[instr->in[i]]);
    return true;
}

HANDLER(jump) { return jump_to(program, instr->jump.target); }

HANDLER(jump_unless) { return operand(program, instr, 0)->base || tly_run_jump(program, instr); }

static bool pay_for_iteration(Program *program, const Instr *instr) {
    return spend(program->worker, instr->jump.cost) || tly_run_poll(program, instr);
}

static int64_t loop_value(const Instr *instr, const Tile *tile) {
    return tly_sign_extend(tile->base, instr->jump.index_bits);
}

HANDLER(for_begin) {
    const Tile *lower = operand(program, instr, 0), *upper = operand(program, instr, 1),
               *step = operand(program, instr, 2);
    result_of(program, instr)->base = lower->base;
    return (loop_value(instr, lower) < loop_value(instr, upper) && loop_value(instr, step) > 0) ||
           tly_run_jump(program, instr);
}

HANDLER(for_next) {
    Tile *counter = result_of(program, instr);
    uint64_t index = (uint64_t)loop_value(instr, counter), step = operand(program, instr, 2)->base;
    if ((uint64_t)loop_value(instr, operand(program, instr, 1)) - index <= step) return true;
    counter->base = tly_low_bits(index + step, instr->jump.index_bits);
    return pay_for_iteration(program, instr) && tly_run_jump(program, instr);
}

/* Its operands are the carried values. If they stand still while it reads memory, it waits for another program. */
HANDLER(while_next) {
    if (!pay_for_iteration(program, instr)) return false;
    tly_run_jump(program, instr);
    if (!(instr->jump.reads || program->must_yield) || program->region_depth) return false;
    uint64_t state = (uintptr_t)instr;
    for (uint32_t i = 0; i < instr->in_count; i++)
        state = state * 0x9e3779b97f4a7c15 + operand(program, instr, i)->base;
    program->idle_spins = state == program->spin_state ? program->idle_spins + 1 : 0;
    program->spin_state = state;
    program->spins += instr->jump.polls;
    if (program->idle_spins < IDLE_SPINS && program->spins < BUSY_SPINS && !program->must_yield) return false;
    program->idle_spins = program->spins = 0;
    program->must_yield = false;
    tly_return_borrowed(program->worker, 0, UINT64_MAX);
    if (tly_notify(program, TLY_PROGRAM_YIELDS, instr->op)) program->state = YIELDED;
    return false;
}
