/* Spreads programs over threads. Each thread owns a run of program ids, so that it meets the same data in every
 * launch, and helps the others when it is done.
 *
 * Programs that may wait for each other start in ascending order instead. One that yields is set aside, and
 * further ones start beside it only once every thread is stuck. */
#include "interp/schedule.h"

#include <omp.h>
#include <stdlib.h>

#include "interp/handlers.h"
#include "interp/threads.h"
#include "platform/platform.h"

enum {
    SHUFFLED_WAITERS = 1 << 10, /* programs that may wait on each other are shuffled within runs this long */
    LEAST_CLAIM = 1 << 16,      /* lanes of work */
    CLAIMS_AHEAD = 8,           /* a claim takes one in so many of the programs that a share has left */
    YIELDS_BEFORE_SLEEPING = 2000,
};

typedef struct {
    _Alignas(64) atomic_uint_least64_t next;
    uint64_t end;
} Share;

typedef struct {
    Run run;
    unsigned share_count;
    uint64_t least_claim;    /* programs */
    atomic_uint busy, stuck; /* threads */
    atomic_uint_least64_t finished;
    double program_ns; /* processor time for each, on the launching thread; 0 if it got none */
    Share shares[MAX_THREADS];
} Schedule;

typedef struct {
    Schedule *schedule;
    unsigned shares_done;
    uint64_t next, end; /* claimed */
    Program *spare, *waiting;
    size_t waiting_count;
    Worker worker;
} Thread;

static void destroy_programs(Program *program) {
    for (Program *next; program; program = next) {
        next = program->next;
        for (uint32_t slot = 0; slot < program->worker->run->plan->slot_count; slot++) clear_slot(program, slot);
        tly_drop_shadows(program);
        free(program);
    }
}

static bool pass_arguments(Program *program) {
    const Plan *plan = program->worker->run->plan;
    const TlyArg *args = program->worker->run->launch->args;
    const TlyBlock *body = plan->func->body;
    /* Parameters have the first slots. A descriptor needs those after it, hence backwards. */
    for (uint32_t i = body->arg_count; i-- > 0;) {
        TlyType type = body->args[i]->type;
        Tile tile = {type.is_descriptor ? args[i].bits : tly_low_bits(args[i].bits, tly_elem_bits(type.elem)),
                     .origin = (int16_t)i};
        uint32_t fields[2 * AXES];
        for (uint32_t field = 0; field < 2U * type.rank; field++) fields[field] = i + 1 + field;
        if (type.is_descriptor && !tly_make_descriptor(program, fields, type.rank, args[i].pad_with_nan, &tile))
            return false;
        if (type.is_descriptor) ((Descriptor *)tile.buffer->data)->round_to_tf32 = args[i].round_to_tf32;
        set_slot(program, i, &tile);
    }
    return true;
}

static void fail_for_memory(Run *run) {
    omp_set_lock(&run->lock);
    tly_fail_memory(run->error);
    omp_unset_lock(&run->lock);
    atomic_store(&run->stopping, true);
}

/* A program's state with the setup done, ready for any number of program ids. */
static Program *create_program(Worker *worker) {
    const Plan *plan = worker->run->plan;
    size_t shadow_count = worker->run->shadow_size ? plan->slot_count : 0;
    uint32_t arg_count = plan->func->body->arg_count;
    Program *program = calloc(1, sizeof *program + plan->slot_count * sizeof(Tile) + (arg_count + 1) * sizeof(Reach) +
                                     plan->variable_count * sizeof(TlyOp *) + shadow_count * sizeof(Shadow));
    if (!program) {
        fail_for_memory(worker->run);
        return NULL;
    }
    program->worker = worker;
    program->isa = plan->isa;
    program->args = worker->run->launch->args;
    program->instrs = plan->instrs;
    program->pc = plan->instrs + plan->setup;
    Reach *reaches = (Reach *)(program->slots + plan->slot_count) - ANY_ORIGIN;
    for (uint32_t i = 0; i < arg_count; i++) {
        TlyStorage own = program->args[i].storage;
        if (!program->args[i].unknown_storage)
            reaches[i] = (Reach){(uintptr_t)own.begin, {own.size, own.read_only ? 0 : own.size}};
    }
    program->reaches = reaches;
    program->bindings = (const TlyOp **)(reaches + arg_count);
    if (shadow_count) program->shadows = (Shadow *)(program->bindings + plan->variable_count);
    if (pass_arguments(program)) tly_execute(program);
    release_temporaries(worker, NULL);
    if (program->state == FINISHED) return program;
    destroy_programs(program);
    return NULL;
}

static bool claim(Thread *thread, uint64_t *index) {
    Schedule *schedule = thread->schedule;
    const TlyObserver *observer = schedule->run.launch->observer;
    if (observer && observer->choose) {
        *index = observer->choose(observer->context, thread->next, schedule->run.plan->may_wait);
        thread->next = *index + 1;
        return *index < schedule->shares[0].end;
    }
    while (thread->next >= thread->end) {
        if (thread->shares_done == schedule->share_count) return false;
        Share *share = &schedule->shares[(thread->worker.index + thread->shares_done) % schedule->share_count];
        /* A claim waits for the thread's stores to reach the cache, so claims had better be few. */
        uint64_t left = share->end - TLY_MIN(atomic_load_explicit(&share->next, memory_order_relaxed), share->end);
        uint64_t count = schedule->run.plan->may_wait ? 1 : TLY_MAX(schedule->least_claim, left / CLAIMS_AHEAD);
        thread->next = left ? atomic_fetch_add_explicit(&share->next, count, memory_order_relaxed) : share->end;
        thread->end = TLY_MIN(thread->next + count, share->end);
        thread->shares_done += thread->next + count >= share->end;
    }
    *index = thread->next++;
    return true;
}

static void file_program(Thread *thread, Program *program) {
    Program **list = program->state == YIELDED ? &thread->waiting : &thread->spare;
    thread->waiting_count += program->state == YIELDED;
    program->next = *list;
    *list = program;
}

/* Runs a program until it ends or yields, and files it. True if it ended. */
static bool resume(Thread *thread, Program *program) {
    bool has_waited = program->state == YIELDED;
    program->state = RUNNING;
    if (!has_waited || tly_notify(program, TLY_PROGRAM_RESUMES, NULL)) tly_execute(program);
    const Plan *plan = thread->worker.run->plan;
    if (program->state == FINISHED && thread->worker.run->launch->observer) tly_notify(program, TLY_PROGRAM_ENDS, NULL);
    if (program->state == FINISHED && plan->may_wait) atomic_fetch_add(&thread->schedule->finished, 1);
    file_program(thread, program);
    return program->state != YIELDED;
}

/* A permutation of [0, count): rounds that each permute the enclosing power of two, until one lands inside. */
static uint64_t permute(uint64_t index, uint64_t count, uint64_t seed) {
    if (count < 2) return index;
    unsigned bits = 64 - __builtin_clzll(count - 1);
    do {
        uint64_t key = seed;
        for (unsigned round = 0; round < 4; round++) {
            key = (key ^ key >> 29) * 0xbf58476d1ce4e5b9 + 0x9e3779b97f4a7c15;
            index = tly_low_bits(index * (key >> 7 | 1) + (key >> 33), bits);
            index ^= index >> (bits + 1) / 2;
        }
    } while (index >= count);
    return index;
}

static uint64_t shuffled(const Run *run, uint64_t index) {
    const uint32_t *grid = run->grid;
    uint64_t programs = (uint64_t)grid[0] * grid[1] * grid[2];
    uint64_t length = run->plan->may_wait ? SHUFFLED_WAITERS : programs, first = index - index % length;
    return first + permute(index - first, TLY_MIN(length, programs - first), run->shuffle_seed);
}

static inline bool may_start(Worker *worker, uint64_t cost) {
    return !atomic_load_explicit(&worker->run->stopping, memory_order_relaxed) &&
           (spend(worker, cost) || tly_worker_poll(worker));
}

static bool start_next(Thread *thread) {
    Run *run = thread->worker.run;
    uint64_t index;
    if (!may_start(&thread->worker, run->plan->cost) || (thread->spare && thread->spare->state == FAILED) ||
        !claim(thread, &index) || is_outranked(run, index))
        return false;
    Program *program = thread->spare ? thread->spare : create_program(&thread->worker);
    if (!program) return false;
    thread->spare = program->next;
    if (run->shuffle_seed) index = shuffled(run, index);
    const uint32_t *grid = run->grid;
    uint64_t plane = index < grid[0] ? 0 : index / grid[0]; // NOLINT(clang-analyzer-core.DivideZero): it has programs
    program->id[0] = (uint32_t)(index - plane * grid[0]);
    program->id[2] = grid[2] == 1 ? 0 : (uint32_t)(plane / grid[1]);
    program->id[1] = (uint32_t)(plane - (uint64_t)program->id[2] * grid[1]);
    program->index = index;
    program->pc = program->instrs;
    program->spins = program->idle_spins = 0;
    if (run->launch->observer) {
        memset((void *)program->bindings, 0, run->plan->variable_count * sizeof(TlyOp *));
        program->data = NULL;
        if (!tly_notify(program, TLY_PROGRAM_BEGINS, NULL)) {
            program->next = NULL;
            destroy_programs(program);
            return false;
        }
    }
    resume(thread, program);
    return true;
}

/* The rest of a claim, while programs simply run to their end. */
static void continue_claim(Thread *thread) {
    Run *run = thread->worker.run;
    Program *program = thread->spare;
    const uint32_t *grid = run->grid;
    const uint64_t cost = run->plan->cost;
    while (thread->next < thread->end && program->state == FINISHED && !is_outranked(run, thread->next) &&
           may_start(&thread->worker, cost)) {
        for (unsigned axis = 0; axis < 3 && ++program->id[axis] == grid[axis]; axis++) program->id[axis] = 0;
        program->index = thread->next++;
        program->pc = program->instrs;
        program->spins = program->idle_spins = 0;
        program->state = RUNNING;
        tly_execute(program);
    }
    if (program->state != YIELDED) return;
    thread->spare = program->next;
    file_program(thread, program);
}

/* Gives each waiting program another turn, oldest first. True if any ended. */
static bool retry_waiting(Thread *thread) {
    Program *oldest = NULL;
    for (Program *program = thread->waiting, *next; program; program = next) {
        next = program->next;
        program->next = oldest;
        oldest = program;
    }
    thread->waiting = NULL;
    thread->waiting_count = 0;
    bool progressed = false;
    for (Program *program = oldest, *next; program; program = next) {
        next = program->next;
        progressed |= resume(thread, program);
    }
    return progressed;
}

static void outwait(Thread *thread) {
    Schedule *schedule = thread->schedule;
    bool is_stuck = false;
    while (thread->waiting && tly_worker_poll(&thread->worker)) {
        if (is_outranked(&schedule->run, UINT64_MAX))
            atomic_store(&schedule->run.stopping, true); /* it may wait in vain */
        uint64_t finished = atomic_load(&schedule->finished);
        bool progressed = retry_waiting(thread) || finished != atomic_load(&schedule->finished);
        if (is_stuck == progressed) atomic_fetch_add(&schedule->stuck, progressed ? -1U : 1U);
        is_stuck = !progressed;
        if (progressed) continue;
        /* Doubling keeps the retries linear where a barrier needs the whole grid to be running. */
        size_t wanted = TLY_MIN(2 * thread->waiting_count, TLY_MAX_WAITING);
        bool all_stuck = atomic_load(&schedule->stuck) >= atomic_load(&schedule->busy), started = false;
        while (all_stuck && thread->waiting_count < wanted && finished == atomic_load(&schedule->finished) &&
               start_next(thread))
            started = true;
        if (!started) tly_yield_processor();
    }
    if (is_stuck) atomic_fetch_sub(&schedule->stuck, 1);
}

static void work(Schedule *schedule, unsigned index) {
    Thread thread = {schedule, .worker = {&schedule->run, .index = index}};
    if (!(thread.worker.pool = tly_thread_pool())) {
        fail_for_memory(&schedule->run);
        return;
    }
    FloatMode mode = tly_enter_float_mode();
    atomic_fetch_add(&schedule->busy, 1);
    bool is_timed = index == 0 && schedule->share_count > 1;
    uint64_t started = 0, start = is_timed ? tly_thread_nanoseconds() : 0;
    while (start_next(&thread)) {
        uint64_t before = thread.next;
        if (!thread.waiting && !schedule->run.launch->observer) continue_claim(&thread);
        started += 1 + thread.next - before;
        if (thread.waiting) outwait(&thread);
    }
    if (is_timed && started) schedule->program_ns = (double)(tly_thread_nanoseconds() - start) / (double)started;
    destroy_programs(thread.spare);
    destroy_programs(thread.waiting);
    tly_pool_trim(thread.worker.pool);
    atomic_fetch_sub(&schedule->busy, 1);
    tly_leave_float_mode(mode);
    /* Only the launching thread hears Ctrl-C, so it keeps listening while the others work. */
    for (unsigned turns = 0; index == 0 && atomic_load(&schedule->busy) && tly_worker_poll(&thread.worker); turns++)
        (turns < YIELDS_BEFORE_SLEEPING ? tly_yield_processor : tly_sleep_briefly)();
}

bool tly_schedule(const Plan *plan, const TlyLaunch *launch, uint64_t first, uint64_t end, TlyError *error) {
    uint64_t programs = end - first;
    if (!programs) return true;
    Threads threads = tly_choose_threads(plan, launch, programs);
    Schedule schedule;
    memset(&schedule, 0, offsetof(Schedule, shares));
    schedule.run.plan = plan;
    schedule.run.launch = launch;
    memcpy(schedule.run.grid, launch->grid, sizeof schedule.run.grid);
    schedule.run.grid[0] >>= plan->merger.log2_programs;
    schedule.run.threads = threads.count;
    schedule.run.error = error;
    atomic_init(&schedule.run.failed_program, UINT64_MAX);
    for (const TlyObserver *observer = launch->observer; observer; observer = observer->next) {
        schedule.run.shadow_size |= observer->shadow_size;
        schedule.run.shuffle_seed |= observer->shuffle_seed;
    }
    omp_init_lock(&schedule.run.lock);
    schedule.share_count = plan->may_wait ? 1 : threads.count;
    schedule.least_claim =
        threads.count == 1 ? programs : TLY_MAX(1, TLY_MIN(LEAST_CLAIM / plan->cost, programs / threads.count / 4));
    for (unsigned i = 0; i < schedule.share_count; i++) {
        uint64_t each = programs / schedule.share_count;
        atomic_init(&schedule.shares[i].next, first + i * each);
        schedule.shares[i].end = i + 1 == schedule.share_count ? end : first + (i + 1) * each;
    }
    if (threads.count == 1) {
        work(&schedule, 0);
    } else {
#pragma omp parallel num_threads(threads.count)
        work(&schedule, (unsigned)omp_get_thread_num());
    }
    tly_note_launch(plan, threads, programs, schedule.program_ns);
    omp_destroy_lock(&schedule.run.lock);
    return (!atomic_load(&schedule.run.stopping) && !error->kind) ||
           tly_fail(error, TLY_ERROR_INTERRUPTED, NULL, "interrupted");
}
