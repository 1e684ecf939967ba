/* A small grid does not repay waking a thread. Two things make a larger one slower on many threads, and only the clock
 * shows them: a busy machine, and atomics on rows that keep moving between the cores' caches. */
#include "interp/threads.h"

#include <omp.h>

#include "platform/platform.h"

enum {
    WORK_PER_THREAD = 1 << 16, /* lanes */
    LEAST_STALL_NS = 1000 * 1000,
    BACKOFF_NS = 20 * 1000 * 1000,
    LONGEST_TRIAL_NS = 5 * 1000 * 1000,
    /* Of every so many launches with atomics, a few try the other way: it takes several to move the data between
       caches. */
    TRIAL_PERIOD = 192,
    TRIAL_LENGTH = 6,
    FIRST_TRIAL = 2,
    EARLY_PERIOD = 2 * TRIAL_LENGTH, /* the second comes soon: the first compares with launches on cold caches */
};

static uint64_t get(const atomic_uint_least64_t *cell) { return atomic_load_explicit(cell, memory_order_relaxed); }
static void set(atomic_uint_least64_t *cell, uint64_t value) {
    atomic_store_explicit(cell, value, memory_order_relaxed);
}

unsigned tly_core_count(void) {
    static atomic_uint_least64_t known; /* asking is a system call */
    if (!get(&known)) set(&known, (uint64_t)omp_get_num_procs());
    return (unsigned)get(&known);
}

static Threads compare(Timings *timings, Threads threads, uint64_t programs) {
    uint64_t launches = get(&timings->launches), age = launches - FIRST_TRIAL,
             phase = age % (age < EARLY_PERIOD + TRIAL_LENGTH ? EARLY_PERIOD : TRIAL_PERIOD),
             alone = get(&timings->program_ns[true]), together = get(&timings->program_ns[false]);
    set(&timings->launches, launches + 1);
    if ((double)together * (double)programs >= LONGEST_TRIAL_NS) return threads;
    threads.is_trial = phase < TRIAL_LENGTH;
    if (!threads.is_trial) set(&timings->goes_alone, alone && alone < together);
    bool goes_alone = get(&timings->goes_alone) != threads.is_trial;
    if (!phase) set(&timings->program_ns[goes_alone], 0);
    if (goes_alone) threads.count = 1;
    return threads;
}

unsigned tly_most_threads(const Plan *plan, const TlyLaunch *launch, uint64_t programs) {
    if (programs == 1 || launch->observer || tly_is_forked()) return 1;
    uint64_t most = TLY_MIN(programs, MAX_THREADS);
    if (launch->threads) return (unsigned)TLY_MIN(most, launch->threads);
    double worthwhile = (double)programs * (double)plan->cost / WORK_PER_THREAD;
    return worthwhile < 2 ? 1 : (unsigned)TLY_MIN((double)TLY_MIN(most, (uint64_t)omp_get_max_threads()), worthwhile);
}

Threads tly_choose_threads(const Plan *plan, const TlyLaunch *launch, uint64_t programs) {
    unsigned count = tly_most_threads(plan, launch, programs);
    if (count == 1) return (Threads){1};
    uint64_t now = tly_nanoseconds();
    if (launch->threads) return (Threads){count, false, now};
    if (programs <= get(&plan->timings->stalled_programs) && now < get(&plan->timings->stalled_until))
        return (Threads){1};
    bool is_compared = plan->has_atomics && !plan->may_wait;
    Threads threads = {count, is_compared, now};
    return is_compared ? compare(plan->timings, threads, programs) : threads;
}

void tly_note_launch(const Plan *plan, Threads threads, uint64_t programs, double program_ns) {
    if (threads.count == 1 && !threads.is_compared) return;
    Timings *timings = plan->timings;
    uint64_t now = tly_nanoseconds(), elapsed = now - threads.start;
    if (threads.is_compared) {
        /* A trial counts for its best time. Otherwise small steps toward each time follow the median. */
        atomic_uint_least64_t *known = &timings->program_ns[threads.count == 1];
        uint64_t each = elapsed / programs + 1, before = get(known), step = before / 16 + 1;
        uint64_t least = threads.is_trial ? 0 : before - step, most = threads.is_trial ? before : before + step;
        set(known, before ? TLY_MIN(TLY_MAX(each, least), most) : each);
    }
    if (threads.count == 1) return;
    /* A launch can wait a whole time slice for a thread that has nothing left to do. One such launch alone shows
     * nothing: it may have woken the threads, as the first after a back-off does. */
    bool has_stalled = elapsed >= LEAST_STALL_NS && (double)elapsed >= 2 * program_ns * (double)programs,
         backs_off = has_stalled && get(&timings->has_stalled);
    set(&timings->has_stalled, has_stalled && !backs_off);
    if (!backs_off) return;
    set(&timings->stalled_programs, programs);
    set(&timings->stalled_until, now + BACKOFF_NS);
}
