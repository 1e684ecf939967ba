/* The wording of faults. */
#include <inttypes.h>
#include <stdio.h>

#include "backends/sim/machine/machine.h"

bool sim_fail(const SimWarp *warp, const SimInstr *instr, unsigned lane, TlyErrorKind kind, const char *what,
              const char *format, ...) {
    char detail[TLY_MESSAGE_SIZE], block[32] = "";
    va_list args;
    va_start(args, format);
    vsnprintf(detail, sizeof detail, format, args);
    va_end(args);
    const SimCluster *cluster = warp->cluster;
    if (cluster->kernel->cluster > 1) snprintf(block, sizeof block, ", block %u", warp->block->rank);
    bool is_lane = lane != SIM_MANY_LANES;
    return tly_fail(&cluster->worker->error, kind, instr->loc, "%s in program (%u, %u, %u)%s, %s %u%s%s", what,
                    cluster->id[0], cluster->id[1], cluster->id[2], block, is_lane ? "thread" : "warp",
                    is_lane ? warp->index * warp->lanes + lane : warp->index, *detail ? ": " : "", detail);
}

SimText sim_line_text(const SimInstr *instr) {
    SimText out = {"an unknown line"};
    if (!instr->loc) return out;
    const char *slash = strrchr(instr->loc->file, '/');
    snprintf(out.text, sizeof out.text, "%.120s:%u", slash ? slash + 1 : instr->loc->file, instr->loc->line);
    return out;
}

static const SimInstr *waiting_at(const SimWarp *warp) {
    return &warp->cluster->kernel->instrs[warp->paths[0].position];
}

/* A warp whose own lanes have parted is the cause, if there is one. Otherwise it says where each run of warps is. */
void sim_report_stuck(const SimCluster *cluster) {
    const SimWarp *end = cluster->warps + cluster->warp_count, *first = cluster->warps;
    for (const SimWarp *warp = cluster->warps; warp < end; warp++) {
        const SimInstr *instr = waiting_at(warp);
        bool waits_for_others = !warp->live || warp->at_barrier;
        for (uint32_t i = 0; i < warp->path_count; i++)
            waits_for_others |= (cluster->kernel->instrs[warp->paths[i].position].flags & SIM_WAITS_ALONE) != 0;
        if (waits_for_others) continue;
        uint64_t mask = 0;
        SIM_EACH(lane, warp->paths[0].mask) mask |= (sim_reg(warp, instr->guard)[lane] & 1) << lane;
        if (mask == warp->present) continue;
        sim_fail(warp, instr, sim_first(mask), TLY_ERROR_PROGRAM, "divergent barrier or collective",
                 "lanes 0x%" PRIx64 " of its warp are here, and lanes 0x%" PRIx64 " never come", mask,
                 warp->present & ~mask);
        return;
    }
    char places[TLY_MESSAGE_SIZE / 2] = "";
    size_t used = 0;
    for (const SimWarp *warp = cluster->warps, *last; warp < end && used < sizeof places; warp = last + 1) {
        for (last = warp; last + 1 < end && !last[1].live == !warp->live; last++)
            if (warp->live && waiting_at(last + 1) != waiting_at(warp)) break;
        used += snprintf(places + used, sizeof places - used, "%swarps %td to %td %s%s", used ? "; " : "",
                         warp - cluster->warps, last - cluster->warps, warp->live ? "wait at " : "have ended",
                         warp->live ? sim_line_text(waiting_at(warp)).text : "");
    }
    while (!first->live) first++;
    sim_fail(first, waiting_at(first), SIM_MANY_LANES, TLY_ERROR_PROGRAM,
             first->at_barrier && !cluster->kernel->signal_count ? "divergent barrier" : "deadlock", "%s", places);
}
