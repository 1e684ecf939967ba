/* Barriers of warps, blocks and clusters, and the groups in which asynchronous ops are waited for. */
#include "backends/sim/machine/machine.h"

static bool arrive(SimWarp *warp, const SimInstr *instr) {
    const TlySimKernel *kernel = warp->cluster->kernel;
    uint64_t number = sim_source(warp, instr, 0)[0], count = sim_source(warp, instr, 1)[0];
    uint64_t all = (uint64_t)kernel->warps * warp->lanes, expected = count ? count : all;
    if (number >= SIM_BARRIERS || expected % warp->lanes || expected > all)
        return sim_fail(warp, instr, SIM_MANY_LANES, TLY_ERROR_PROGRAM, "invalid barrier",
                        "number %u for %u threads, in a block that has %d barriers and %u threads", (unsigned)number,
                        (unsigned)expected, SIM_BARRIERS, kernel->threads);
    SimBarrier *barrier = &warp->block->barriers[number];
    if (!barrier->arrived) {
        barrier->first = instr;
        barrier->expected = (uint32_t)expected;
        memset(barrier->clock, 0, warp->cluster->agent_count * sizeof *barrier->clock);
    }
    bool is_elsewhere = !count && instr->immediate & SIM_BARRIER_ALIGNED && barrier->first->loc != instr->loc;
    if (is_elsewhere || barrier->expected != expected)
        return sim_fail(warp, instr, SIM_MANY_LANES, TLY_ERROR_PROGRAM, "divergent barrier",
                        "it comes to barrier %u for %u threads here, and another warp for %u at %s", (unsigned)number,
                        (unsigned)expected, barrier->expected, sim_line_text(barrier->first).text);
    sim_release(warp, barrier->clock);
    warp->at_barrier = instr->immediate & SIM_BARRIER_WAITS;
    barrier->waiting |= (uint32_t)warp->at_barrier << warp->index;
    if ((barrier->arrived += warp->lanes) < expected) return true;
    SIM_EACH(index, barrier->waiting) {
        SimWarp *waiter = warp - warp->index + index;
        sim_join(warp->cluster, waiter->clock, barrier->clock);
        waiter->is_released = true;
    }
    barrier->arrived = barrier->waiting = 0;
    warp->cluster->timeouts = 0;
    return true;
}

SIM_HANDLES(sim_block_barrier) {
    if (!sim_is_whole(warp, mask)) return SIM_BLOCKED;
    if (!warp->at_barrier && !arrive(warp, instr)) return SIM_FAILED;
    if (warp->at_barrier && !warp->is_released) return SIM_BLOCKED;
    warp->at_barrier = warp->is_released = false;
    return SIM_DONE;
}

SIM_HANDLES(sim_warp_barrier) {
    if (!sim_is_gathered(warp, mask, sim_source(warp, instr, 0)[sim_first(mask)])) return SIM_BLOCKED;
    sim_release(warp, warp->clock);
    return SIM_DONE;
}

static void complete_if_all_came(SimCluster *cluster) {
    if (!cluster->barrier.arrived || cluster->barrier.arrived < cluster->live_warps) return;
    sim_join(cluster, cluster->barrier.completed, cluster->barrier.clock);
    cluster->barrier.arrived = 0;
    cluster->barrier.generation++;
}

SIM_HANDLES(sim_cluster_arrive) {
    SimCluster *cluster = warp->cluster;
    if (!sim_is_whole(warp, mask)) return SIM_BLOCKED;
    if (warp->cluster_generation)
        return sim_status(sim_fail(warp, instr, SIM_MANY_LANES, TLY_ERROR_PROGRAM, "invalid cluster barrier",
                                   "it arrives twice with no wait between"));
    sim_release(warp, cluster->barrier.clock);
    warp->cluster_generation = cluster->barrier.generation + 1;
    cluster->barrier.arrived++;
    complete_if_all_came(cluster);
    return SIM_DONE;
}

SIM_HANDLES(sim_cluster_wait) {
    (void)instr;
    SimCluster *cluster = warp->cluster;
    if (!sim_is_whole(warp, mask) || warp->cluster_generation != cluster->barrier.generation ||
        !warp->cluster_generation)
        return SIM_BLOCKED;
    sim_join(cluster, warp->clock, cluster->barrier.completed);
    warp->cluster_generation = 0;
    return SIM_DONE;
}

void sim_leave_cluster_barrier(SimWarp *warp) {
    SimCluster *cluster = warp->cluster;
    cluster->barrier.arrived -= warp->cluster_generation > cluster->barrier.generation;
    complete_if_all_came(cluster);
}

void sim_commit(SimWarp *warp, SimQueue queue, uint64_t mask) {
    SimGroups *groups = &warp->groups[queue];
    groups->commits[groups->count % SIM_COMMITS].time = warp->cluster->now++;
    groups->commits[groups->count++ % SIM_COMMITS].mask = mask;
}

uint64_t sim_wait_for_groups(SimWarp *warp, SimQueue queue, uint64_t mask, uint64_t pending) {
    SimGroups *groups = &warp->groups[queue];
    uint64_t settled = 0;
    SIM_EACH(lane, mask) {
        uint64_t newer = 0;
        for (uint64_t age = 1; age <= TLY_MIN(groups->count, SIM_COMMITS); age++) {
            size_t at = (groups->count - age) % SIM_COMMITS;
            if (!(groups->commits[at].mask >> lane & 1) || newer++ < pending) continue;
            settled = TLY_MAX(settled, groups->commits[at].time);
            break;
        }
    }
    groups->waited = TLY_MAX(groups->waited, settled);
    return settled;
}
