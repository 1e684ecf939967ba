/* The state of one cluster of blocks, which serves one program after another, and the turns of its warps. */
#include <stdlib.h>

#include "backends/sim/machine/machine.h"

enum { FUEL = 20000, MAX_TIMEOUTS = 256, VECTOR_BYTES = 64 };

void *sim_allocate(SimCluster *cluster, size_t count, size_t size) {
    void *memory = tly_arena_alloc(&cluster->arena, count, size);
    if (!memory) tly_fail_memory(&cluster->worker->error);
    return memory;
}

#define NEW(Type, count) ((Type *)sim_allocate(cluster, count, sizeof(Type)))

static size_t register_bytes(const TlySimKernel *kernel) {
    return (size_t)(kernel->reg_count - kernel->fixed_count) * kernel->vendor->lanes * sizeof(uint64_t);
}

static size_t cell_count(const TlySimKernel *kernel) { return (kernel->shared_bytes >> kernel->log2_cell) + 1; }

size_t sim_cluster_bytes(const TlySimKernel *kernel) {
    size_t warp = sizeof(SimWarp) + register_bytes(kernel) + (size_t)kernel->local_bytes * kernel->vendor->lanes +
                  cell_count(kernel) * sizeof(SimMark);
    return kernel->cluster * (kernel->warps * warp + kernel->shared_bytes + cell_count(kernel) * sizeof(SimCell));
}

static void create_block(SimCluster *cluster, uint32_t rank) {
    const TlySimKernel *kernel = cluster->kernel;
    SimBlock *block = &cluster->blocks[rank];
    *block = (SimBlock){.cluster = cluster, .rank = rank};
    block->shared = NEW(char, kernel->shared_bytes + SIM_MAX_ACCESS);
    block->cells = NEW(SimCell, cell_count(kernel));
    block->reads = NEW(SimMark *, cluster->most_agents);
    block->others = NEW(SimMark *, cluster->most_agents);
    block->visits = NEW(SimMark, cluster->most_agents);
    for (unsigned i = 0; i < SIM_BARRIERS; i++) block->barriers[i].clock = NEW(SimClock, cluster->most_agents);
}

static void create_warp(SimCluster *cluster, uint32_t number) {
    const TlySimKernel *kernel = cluster->kernel;
    SimWarp *warp = &cluster->warps[number];
    warp->cluster = cluster;
    warp->block = &cluster->blocks[number / kernel->warps];
    warp->index = number % kernel->warps;
    warp->agent = number * cluster->queues;
    warp->lanes = kernel->vendor->lanes;
    warp->present = tly_low_bits(UINT64_MAX, TLY_MIN(warp->lanes, kernel->threads - warp->index * warp->lanes));
    warp->fixed = cluster->worker->run->fixed;
    warp->fixed_count = kernel->fixed_count;
    uintptr_t regs = (uintptr_t)NEW(char, register_bytes(kernel) + VECTOR_BYTES);
    warp->regs = (uint64_t *)(regs + (0 - regs) % VECTOR_BYTES);
    warp->local = NEW(char, (size_t)kernel->local_bytes * warp->lanes);
    warp->clock = NEW(SimClock, cluster->most_agents);
    warp->groups = NEW(SimGroups, cluster->queues);
    warp->tickets = NEW(uint64_t, kernel->reg_count - kernel->first_watched);
}

SimCluster *sim_create_cluster(SimWorker *worker) {
    const TlySimKernel *kernel = worker->run->kernel;
    SimCluster *cluster = calloc(1, sizeof *cluster);
    if (!cluster) {
        tly_fail_memory(&worker->error);
        return NULL;
    }
    cluster->kernel = kernel;
    cluster->worker = worker;
    cluster->warp_count = kernel->cluster * kernel->warps;
    cluster->queues = kernel->is_asynchronous ? SIM_QUEUES : 1;
    cluster->most_agents = cluster->warp_count * cluster->queues + kernel->cluster * kernel->signal_count;
    cluster->barrier.clock = NEW(SimClock, cluster->most_agents);
    cluster->barrier.completed = NEW(SimClock, cluster->most_agents);
    cluster->blocks = NEW(SimBlock, kernel->cluster);
    cluster->warps = NEW(SimWarp, cluster->warp_count);
    for (uint32_t i = 0; i < kernel->cluster && !worker->error.kind; i++) create_block(cluster, i);
    for (uint32_t i = 0; i < cluster->warp_count && !worker->error.kind; i++) create_warp(cluster, i);
    if (!worker->error.kind) return cluster;
    sim_destroy_cluster(cluster);
    return NULL;
}

void sim_finish_deferred(SimCluster *cluster, const SimWarp *warp, uint64_t time) {
    SimDeferred **link = &cluster->deferred;
    while (*link) {
        SimDeferred *deferred = *link;
        if ((warp && deferred->warp != warp) || deferred->time > time) {
            link = &deferred->next;
            continue;
        }
        deferred->finish(deferred);
        *link = deferred->next;
        free(deferred);
    }
    cluster->last_deferred = link;
}

void sim_destroy_cluster(SimCluster *cluster) {
    sim_finish_deferred(cluster, NULL, UINT64_MAX);
    tly_arena_free(&cluster->arena);
    free(cluster);
}

static void start_warp(SimWarp *warp) {
    const SimCluster *cluster = warp->cluster;
    warp->live = warp->present;
    warp->paths[0] = (SimPath){warp->present, 0};
    warp->path_count = 1;
    warp->is_fenced = warp->has_unfenced_access = false;
    warp->float_mode = 0;
    warp->registers = cluster->kernel->registers;
    warp->cluster_generation = 0;
    warp->reads = warp->last_reads = warp->repeats = warp->spins = 0;
    for (uint32_t i = 0; i < cluster->most_agents; i++)
        warp->clock[i] = (SimClock){cluster->start - 1, cluster->start - 1};
    for (uint32_t i = 0; i < cluster->queues; i++) warp->groups[i].count = 0;
}

void sim_start_cluster(SimCluster *cluster, uint64_t index) {
    const uint32_t *grid = cluster->worker->run->launch->grid;
    cluster->index = index;
    for (unsigned axis = 0; axis < 3; index /= grid[axis++]) cluster->id[axis] = (uint32_t)(index % grid[axis]);
    cluster->start = ++cluster->now;
    cluster->live_warps = cluster->warp_count;
    cluster->agent_count = cluster->warp_count * cluster->queues;
    cluster->next_warp = cluster->timeouts = cluster->barrier.arrived = 0;
    cluster->barrier.generation = 0;
    cluster->last_deferred = &cluster->deferred;
    cluster->has_spun = false;
    for (SimBlock *block = cluster->blocks; block < cluster->blocks + cluster->kernel->cluster; block++) {
        block->live_warps = cluster->kernel->warps;
        block->signal_count = block->spare_registers = 0;
        for (unsigned i = 0; i < SIM_BARRIERS; i++) block->barriers[i].arrived = 0;
    }
    for (uint32_t i = 0; i < cluster->warp_count; i++) start_warp(&cluster->warps[i]);
}

/* A block's shared memory goes with its last warp, so one of its warps must have waited for each outside user. */
static bool end_warp(SimWarp *warp) {
    SimCluster *cluster = warp->cluster;
    SimBlock *block = warp->block;
    cluster->live_warps--;
    sim_leave_cluster_barrier(warp);
    if (--block->live_warps || (cluster->queues == 1 && cluster->kernel->cluster == 1)) return true;
    SimWarp *first = warp - warp->index;
    for (uint32_t i = 0; i < cluster->kernel->warps; i++) sim_release(first + i, warp->clock);
    for (uint32_t agent = 0; agent < cluster->agent_count; agent++)
        if (!sim_check_visit(warp, &cluster->kernel->instrs[block->visits[agent].instr], block, agent,
                             "the block ends"))
            return false;
    return true;
}

SimTurn sim_run_cluster(SimCluster *cluster) {
    cluster->fuel = FUEL;
    for (uint32_t stuck = 0; cluster->live_warps;) {
        SimWarp *warp = &cluster->warps[cluster->next_warp];
        cluster->next_warp = (cluster->next_warp + 1) % cluster->warp_count;
        SimTurn turn = warp->live ? sim_run_warp(warp) : SIM_STUCK;
        if (turn == SIM_FAULTED || (turn == SIM_FINISHED && !end_warp(warp))) return SIM_FAULTED;
        if (turn == SIM_SPINNING || (turn == SIM_BUSY && cluster->fuel <= 0)) return turn;
        stuck = turn == SIM_STUCK ? stuck + 1 : 0;
        /* The first round may only have let lanes that others waited for end. */
        if (stuck < 2 * cluster->warp_count) continue;
        if (cluster->timed_out || ++cluster->timeouts > MAX_TIMEOUTS) {
            sim_report_stuck(cluster);
            return SIM_FAULTED;
        }
        cluster->timed_out = true;
        stuck = 0;
    }
    sim_finish_deferred(cluster, NULL, UINT64_MAX);
    cluster->timed_out = false;
    return SIM_FINISHED;
}
