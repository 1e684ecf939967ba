/* Spreads a grid over host threads. Programs start in ascending order, and each runs to its end unless it spins.
 * Then it is set aside, and once every thread has only spinning programs, further ones start beside them. */
#include <omp.h>
#include <stdlib.h>

#include "backends/sim/machine/machine.h"
#include "platform/platform.h"

enum {
    MAX_THREADS = 256,
    WORTH_SHARING_NS = 1000 * 1000,
    POLL_NS = 50 * 1000 * 1000,
    RESIDENT_BYTES = 1 << 30, /* on each thread */
    LEAST_RESIDENTS = 256,
};

typedef struct {
    SimRun *run;
    TlySimCounts *counts;
    TlyError *error;
    pthread_mutex_t mutex;
    uint64_t programs;
    atomic_uint_least64_t next, finished;
    atomic_uint_least64_t end; /* programs from here on are dropped: after a fault, only an earlier one matters */
    atomic_uint busy, stuck;   /* threads */

    /* Only the launching thread uses these. */
    uint64_t start_ns, poll_ns;
    bool is_interrupted;
    unsigned wanted_helpers, helper_count;
    pthread_t helpers[MAX_THREADS];
} Schedule;

typedef struct {
    Schedule *schedule;
    bool is_launcher, is_stuck;
    SimCluster *spare, *residents, **last;
    size_t resident_count;
    SimWorker worker;
} Thread;

static void *help(void *schedule);

static void fail_at(Schedule *schedule, uint64_t index, TlyError *error) {
    pthread_mutex_lock(&schedule->mutex);
    if (!schedule->error->kind || index < schedule->end || error->kind == TLY_ERROR_INTERRUPTED) {
        *schedule->error = *error;
        schedule->end = index;
    }
    pthread_mutex_unlock(&schedule->mutex);
    error->kind = TLY_OK;
}

/* The launching thread listens for Ctrl-C, and calls for help once the launch proves long. */
static void poll_host(Schedule *schedule) {
    const TlyLaunch *launch = schedule->run->launch;
    uint64_t now = tly_nanoseconds();
    bool is_long = launch->threads || now - schedule->start_ns > WORTH_SHARING_NS;
    for (; is_long && schedule->wanted_helpers && schedule->next < schedule->end; schedule->wanted_helpers--)
        schedule->helper_count += pthread_create(&schedule->helpers[schedule->helper_count], NULL, help, schedule) == 0;
    if (now - schedule->poll_ns < POLL_NS) return;
    schedule->poll_ns = now;
    if (schedule->is_interrupted || !launch->host.should_stop) return;
    schedule->is_interrupted = launch->host.should_stop(launch->host.context);
    if (schedule->is_interrupted) fail_at(schedule, 0, &(TlyError){TLY_ERROR_INTERRUPTED, .message = "interrupted"});
}

static void set_stuck(Thread *thread, bool is_stuck) {
    if (thread->is_stuck != is_stuck) thread->schedule->stuck += is_stuck ? 1 : -1U;
    thread->is_stuck = is_stuck;
}

/* Gives a program one turn and files it. True if it is over. */
static bool take_turn(Thread *thread, SimCluster *cluster) {
    Schedule *schedule = thread->schedule;
    if (thread->is_launcher) poll_host(schedule);
    bool is_dropped = cluster->index >= schedule->end || (cluster->has_spun && schedule->end < schedule->programs);
    SimTurn turn = is_dropped ? SIM_FAULTED : sim_run_cluster(cluster);
    if (thread->worker.error.kind) fail_at(schedule, cluster->index, &thread->worker.error);
    if (turn == SIM_FAULTED) {
        sim_destroy_cluster(cluster);
    } else if (turn == SIM_FINISHED) {
        cluster->next = thread->spare;
        thread->spare = cluster;
        schedule->finished++;
    } else {
        cluster->has_spun |= turn == SIM_SPINNING;
        cluster->next = NULL;
        *thread->last = cluster;
        thread->last = &cluster->next;
        thread->resident_count++;
    }
    return turn == SIM_FAULTED || turn == SIM_FINISHED;
}

static bool start_next(Thread *thread) {
    Schedule *schedule = thread->schedule;
    uint64_t index = schedule->next < schedule->end ? schedule->next++ : UINT64_MAX;
    if (index >= schedule->end) return false;
    SimCluster *cluster = thread->spare ? thread->spare : sim_create_cluster(&thread->worker);
    if (!cluster) {
        fail_at(schedule, 0, &thread->worker.error);
        return false;
    }
    thread->spare = cluster->next;
    sim_start_cluster(cluster, index);
    take_turn(thread, cluster);
    return true;
}

static void run_residents(Thread *thread) {
    Schedule *schedule = thread->schedule;
    uint64_t finished = schedule->finished;
    SimCluster *round = thread->residents;
    thread->residents = NULL;
    thread->last = &thread->residents;
    thread->resident_count = 0;
    for (SimCluster *next; round; round = next) {
        next = round->next;
        take_turn(thread, round);
    }
    bool all_spin = thread->residents && finished == schedule->finished;
    for (SimCluster *cluster = thread->residents; cluster; cluster = cluster->next) all_spin &= cluster->has_spun;
    set_stuck(thread, all_spin);
    if (!all_spin) return;
    if (schedule->stuck < schedule->busy || schedule->next >= schedule->end) {
        tly_yield_processor();
        return;
    }
    /* Doubling keeps the turns linear where a barrier needs the whole grid. */
    size_t most = TLY_MAX(RESIDENT_BYTES / sim_cluster_bytes(schedule->run->kernel), LEAST_RESIDENTS);
    size_t wanted = TLY_MIN(2 * thread->resident_count, most);
    for (SimCluster *cluster = thread->residents; cluster; cluster = cluster->next) cluster->has_spun = false;
    while (thread->resident_count < wanted && finished == schedule->finished && start_next(thread)) {
    }
}

static void add_counts(Schedule *schedule, const TlySimCounts *counts) {
    pthread_mutex_lock(&schedule->mutex);
    for (size_t line = 0; line < schedule->run->kernel->line_count; line++) {
        TlySimCounts *total = &schedule->counts[line];
        total->global_requests += counts[line].global_requests;
        total->global_sectors += counts[line].global_sectors;
        total->global_bytes += counts[line].global_bytes;
        total->shared_requests += counts[line].shared_requests;
        total->bank_conflicts += counts[line].bank_conflicts;
    }
    pthread_mutex_unlock(&schedule->mutex);
}

static void work(Schedule *schedule, bool is_launcher) {
    const TlySimKernel *kernel = schedule->run->kernel;
    Thread thread = {schedule, is_launcher, .last = &thread.residents, .worker.run = schedule->run};
    SimWorker *worker = &thread.worker;
    worker->saved = calloc((size_t)kernel->most_results * kernel->vendor->lanes + 1, sizeof *worker->saved);
    worker->counts = schedule->counts ? calloc(kernel->line_count + 1, sizeof *worker->counts) : NULL;
    if (!worker->saved || (schedule->counts && !worker->counts)) {
        tly_fail_memory(&worker->error);
        fail_at(schedule, 0, &worker->error);
    }
    FloatMode mode = tly_enter_float_mode();
    schedule->busy++;
    while (start_next(&thread))
        while (thread.residents) run_residents(&thread);
    schedule->busy--;
    tly_leave_float_mode(mode);
    for (SimCluster *next; thread.spare; thread.spare = next) {
        next = thread.spare->next;
        sim_destroy_cluster(thread.spare);
    }
    if (worker->counts) add_counts(schedule, worker->counts);
    free(worker->counts);
    free(worker->saved);
}

static void *help(void *schedule) {
    work(schedule, false);
    return NULL;
}

bool sim_schedule(SimRun *run, uint64_t programs, TlySimCounts *counts, TlyError *error) {
    Schedule schedule = {run, counts, error, PTHREAD_MUTEX_INITIALIZER, programs, .end = programs};
    schedule.start_ns = schedule.poll_ns = tly_nanoseconds();
    /* One thread keeps printed lines in order. */
    uint64_t threads = run->kernel->prints    ? 1
                       : run->launch->threads ? run->launch->threads
                                              : (unsigned)omp_get_max_threads();
    schedule.wanted_helpers = (unsigned)TLY_MIN(TLY_MIN(threads, programs), MAX_THREADS) - 1;
    work(&schedule, true);
    for (; schedule.busy; tly_sleep_briefly()) poll_host(&schedule);
    for (unsigned i = 0; i < schedule.helper_count; i++) pthread_join(schedule.helpers[i], NULL);
    pthread_mutex_destroy(&schedule.mutex);
    return !error->kind;
}
