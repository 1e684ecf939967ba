/* Runs one warp. Lanes that branch apart become paths; the path that is furthest behind goes first, and paths that
 * meet at an instruction become one. Loops precede their exits in the code, so that is where they meet. */
#include "backends/sim/machine/machine.h"
#include "compiler/ir/clones.h"

enum { REPEATS_OF_A_SPIN = 2, ITERATIONS_OF_A_SPIN = 4096 };

TLY_CLONED static uint64_t lanes_set(const uint64_t *values, size_t lanes) {
    uint64_t mask = 0;
    for (uint64_t lane = 0; lane < lanes; lane++) mask |= (values[lane] & 1) << lane;
    return mask;
}

TLY_CLONED static void restore_lanes(uint64_t *restrict values, const uint64_t *restrict saved, uint64_t active,
                                     size_t lanes) {
    for (uint64_t lane = 0; lane < lanes; lane++) values[lane] = active >> lane & 1 ? values[lane] : saved[lane];
}

static uint64_t guarded(const SimWarp *warp, const SimInstr *instr) {
    return instr->guard == SIM_TRUE ? warp->active : warp->active & lanes_set(sim_reg(warp, instr->guard), warp->lanes);
}

bool sim_check_settled(SimWarp *warp, const SimInstr *instr, SimReg reg) {
    return sim_ticket(warp, reg) <= warp->groups[SIM_MATRIX].waited ||
           sim_fail(warp, instr, sim_first(warp->active), TLY_ERROR_PROGRAM, "accumulator used before its wait",
                    "the matrix instruction that computes it may still be in flight");
}

static bool watch(SimWarp *warp, const SimInstr *instr) {
    uint64_t ticket = 0;
    for (unsigned i = 0; i < instr->source_count && !(instr->flags & SIM_ASYNCHRONOUS); i++) {
        ticket = TLY_MAX(ticket, sim_ticket(warp, sim_sources(instr)[i]));
        if (!sim_renames(instr) && !sim_check_settled(warp, instr, sim_sources(instr)[i])) return false;
    }
    if (sim_renames(instr)) warp->tickets[instr->regs[0] - warp->cluster->kernel->first_watched] = ticket;
    return true;
}

static SimStatus step(SimWarp *warp, const SimInstr *instr) {
    if (instr->flags & SIM_WATCHED && !watch(warp, instr)) return SIM_FAILED;
    uint64_t mask = sim_is_plain(instr) ? warp->active : guarded(warp, instr), *saved = warp->cluster->worker->saved;
    if (!mask) return SIM_DONE;
    size_t lanes = warp->lanes;
    unsigned kept = warp->active == warp->live ? 0 : instr->result_count;
    for (unsigned i = 0; i < kept; i++) memcpy(saved + i * lanes, sim_result(warp, instr, i), lanes * sizeof *saved);
    SimStatus status = SIM_DONE;
    if (sim_is_plain(instr))
        sim_run_plain(warp, instr, instr + 1);
    else
        status = instr->run(warp, instr, mask);
    for (unsigned i = 0; i < kept; i++)
        restore_lanes(sim_result(warp, instr, i), saved + i * lanes, warp->active, lanes);
    return status;
}

/* Gives the lanes that are now at that position. */
static uint64_t park(SimWarp *warp, uint32_t position, uint64_t mask) {
    for (uint32_t i = 0; i < warp->path_count; i++)
        if (warp->paths[i].position == position) return warp->paths[i].mask |= mask;
    if (mask) warp->paths[warp->path_count++] = (SimPath){mask, position};
    return mask;
}

static bool take_path(SimWarp *warp, uint64_t resting, SimPath *taken) {
    SimPath *best = NULL;
    for (SimPath *path = warp->paths; path < warp->paths + warp->path_count; path++)
        if (path->mask & ~resting && (!best || path->position < best->position)) best = path;
    if (!best) return false;
    *taken = *best;
    *best = warp->paths[--warp->path_count];
    return true;
}

/* A loop that keeps reading the same values from the same places is waiting for someone. So may be one that is
 * merely long. */
static bool is_spinning(SimWarp *warp) {
    if (!warp->reads) return false;
    warp->repeats = warp->reads == warp->last_reads ? warp->repeats + 1 : 0;
    warp->last_reads = warp->reads;
    warp->reads = 0;
    return warp->repeats >= REPEATS_OF_A_SPIN || ++warp->spins % ITERATIONS_OF_A_SPIN == 0;
}

SimTurn sim_run_warp(SimWarp *warp) {
    SimCluster *cluster = warp->cluster;
    const SimInstr *code = cluster->kernel->instrs;
    uint64_t resting = 0; /* lanes that are blocked or spinning */
    SimTurn turn = SIM_STUCK;
    for (SimPath path; take_path(warp, resting, &path);) {
        warp->active = path.mask;
        const SimInstr *instr = code + path.position;
        SimStatus status = SIM_DONE;
        while (instr->code < SIM_JUMP) {
            if (sim_is_plain(instr) && !instr->flags && path.mask == warp->live) {
                sim_run_plain(warp, instr, code + instr->target);
                instr = code + instr->target;
            } else if ((status = step(warp, instr)) == SIM_DONE) {
                instr++;
            } else {
                break;
            }
        }
        if (status == SIM_FAILED) return SIM_FAULTED;
        uint32_t position = (uint32_t)(instr - code);
        cluster->fuel -= position - path.position + 1;
        if (turn == SIM_STUCK && (position != path.position || status == SIM_DONE)) turn = SIM_BUSY;
        if (status == SIM_BLOCKED) {
            uint64_t gathered = park(warp, position, path.mask);
            resting = gathered == path.mask ? resting | gathered : resting & ~gathered;
        } else if (instr->code == SIM_EXIT) {
            warp->live &= ~path.mask;
        } else {
            uint64_t jumping = guarded(warp, instr);
            park(warp, position + 1, path.mask & ~jumping);
            park(warp, instr->target, jumping);
            if (!jumping || instr->target > position) continue;
            if (instr->flags & SIM_MAY_SPIN && is_spinning(warp)) {
                turn = SIM_SPINNING;
                resting |= jumping;
            } else if (cluster->fuel <= 0) {
                break;
            }
        }
    }
    return warp->live ? turn : SIM_FINISHED;
}
