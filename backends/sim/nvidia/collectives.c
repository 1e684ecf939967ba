/* Barriers, and what the lanes of a warp do together. The last source of a collective is its mask of members. */
#include <inttypes.h>

#include "backends/sim/nvidia/statement.h"

/* Gives the lanes that take part along with `lane`. */
static uint64_t members_of(const SimWarp *warp, const SimInstr *instr, unsigned lane) {
    return (uint32_t)sim_source(warp, instr, instr->source_count - 1)[lane] & warp->live;
}

static SimStatus gather(SimWarp *warp, const SimInstr *instr, uint64_t mask) {
    const uint64_t *members = sim_source(warp, instr, instr->source_count - 1);
    uint64_t wanted = 0;
    SIM_EACH(lane, mask) {
        wanted |= (uint32_t)members[lane];
        if (!(members[lane] >> lane & 1))
            return sim_status(sim_fail(warp, instr, lane, TLY_ERROR_PROGRAM, "divergent collective",
                                       "its lane is not in its own mask, 0x%" PRIx32, (uint32_t)members[lane]));
    }
    return sim_is_gathered(warp, mask, wanted) ? SIM_DONE : SIM_BLOCKED;
}

enum { UP, DOWN, BUTTERFLY, INDEX };

/* Sources: the value, the lane or distance, and the clamp with the mask of segments above it. */
static SIM_HANDLES(shuffle) {
    SimStatus status = gather(warp, instr, mask);
    if (status != SIM_DONE) return status;
    const uint64_t *values = sim_source(warp, instr, 0), *steps = sim_source(warp, instr, 1),
                   *bounds = sim_source(warp, instr, 2);
    const uint64_t *members = sim_source(warp, instr, 3);
    uint64_t *results = sim_result(warp, instr, 0),
             *validities = instr->result_count > 1 ? sim_result(warp, instr, 1) : NULL;
    SIM_EACH(index, mask) {
        int lane = (int)index, step = steps[lane] & 31, segment = bounds[lane] >> 8 & 31;
        int limit = (lane & segment) | (bounds[lane] & 31 & ~segment), from;
        switch (instr->immediate) {
        case UP: from = lane - step; break;
        case DOWN: from = lane + step; break;
        case BUTTERFLY: from = lane ^ step; break;
        default: from = (lane & segment) | (step & ~segment);
        }
        bool is_valid = instr->immediate == UP ? from >= limit : from <= limit;
        from = is_valid ? from : lane;
        if (!((members[lane] & mask) >> from & 1))
            return sim_status(sim_fail(warp, instr, lane, TLY_ERROR_PROGRAM, "divergent collective",
                                       "it shuffles from lane %d, which takes no part", from));
        results[lane] = (uint32_t)values[from];
        if (validities) validities[lane] = is_valid;
    }
    return SIM_DONE;
}

enum { ALL, ANY, UNIFORM, BALLOT };

static SIM_HANDLES(vote) {
    SimStatus status = gather(warp, instr, mask);
    uint64_t ayes = 0;
    SIM_EACH(lane, mask) ayes |= (sim_source(warp, instr, 0)[lane] & 1) << lane;
    SIM_EACH(lane, mask) {
        uint64_t members = members_of(warp, instr, lane), ballot = ayes & members;
        const uint64_t outcomes[] = {[ALL] = ballot == members,
                                     [ANY] = ballot != 0,
                                     [UNIFORM] = !ballot || ballot == members,
                                     [BALLOT] = ballot};
        sim_result(warp, instr, 0)[lane] = outcomes[instr->immediate];
    }
    return status;
}

static SIM_HANDLES(reduce) {
    SimStatus status = gather(warp, instr, mask);
    const uint64_t *values = sim_source(warp, instr, 0);
    uint64_t done = 0, total = 0;
    SIM_EACH(lane, status == SIM_DONE ? mask : 0) {
        uint64_t members = members_of(warp, instr, lane);
        if (members != done) {
            total = (uint32_t)values[sim_first(members)];
            SIM_EACH(other, members & (members - 1))
            total = sim_combine(*(const SimUpdate *)instr->data, total, values[other]);
        }
        done = members;
        sim_result(warp, instr, 0)[lane] = total;
    }
    return status;
}

static void translate_reduction(Statement *statement) {
    SimUpdate update;
    if (!nvidia_read_update(statement, &update)) return;
    if (update.elem != TLY_I32) nvidia_refuse(statement, "it does not take these types");
    const SimUpdate *kept = sim_keep(statement->builder, &update, sizeof update);
    sim_handle(statement->builder, reduce, statement->results, 1,
               SIM_REGS(statement->operands[1].regs[0], statement->operands[2].regs[0]))
        ->data = kept;
}

/* The last result is the predicate. */
static SIM_HANDLES(elect) {
    SimStatus status = gather(warp, instr, mask);
    SIM_EACH(lane, status == SIM_DONE ? mask : 0) {
        unsigned leader = sim_first(members_of(warp, instr, lane));
        sim_result(warp, instr, 0)[lane] = leader;
        sim_result(warp, instr, instr->result_count - 1)[lane] = leader == lane;
    }
    return status;
}

static SIM_HANDLES(active_mask) {
    SIM_EACH(lane, mask) sim_result(warp, instr, 0)[lane] = mask;
    return SIM_DONE;
}

/* The immediate says that the count grows, which waits until other warps have given up enough. */
static SIM_HANDLES(set_registers) {
    if (!sim_is_whole(warp, mask)) return SIM_BLOCKED;
    const TlySimKernel *kernel = warp->cluster->kernel;
    uint32_t wanted = (uint32_t)sim_source(warp, instr, 0)[0];
    const char *flaw = NULL;
    if (instr->immediate ? wanted < warp->registers : wanted > warp->registers) flaw = "that is a change the other way";
    if (wanted % 8 || wanted < 24 || wanted > 256) flaw = "that is not a multiple of 8 from 24 to 256";
    if (!nvidia_group_is_whole(warp)) flaw = "its warp group is not whole";
    if (!kernel->registers) flaw = "the kernel does not fix how many it starts with";
    if (flaw)
        return sim_status(sim_fail(warp, instr, SIM_MANY_LANES, TLY_ERROR_PROGRAM, "invalid setmaxnreg",
                                   "it has %u registers and asks for %u, but %s", warp->registers, wanted, flaw));
    if (wanted > warp->registers + warp->block->spare_registers) return SIM_BLOCKED;
    warp->block->spare_registers += warp->registers - wanted;
    warp->registers = wanted;
    return SIM_DONE;
}

static void translate_barrier(Statement *statement) {
    bool waits = nvidia_has(statement, "sync"),
         is_aligned = nvidia_has(statement, "aligned") || statement->opcode->immediate;
    if (waits == nvidia_has(statement, "arrive")) nvidia_refuse(statement, "it must either sync or arrive");
    SimReg number = nvidia_operand(statement, 0, SIM_ZERO), count = nvidia_operand(statement, 1, SIM_ZERO);
    sim_handle(statement->builder, sim_block_barrier, NULL, 0, SIM_REGS(number, count))->immediate =
        waits * SIM_BARRIER_WAITS | is_aligned * SIM_BARRIER_ALIGNED;
}

const Opcode nvidia_collective_opcodes[] = {
    {"bar.warp.sync", "r", NULL, 0, NULL, sim_warp_barrier},
    {"bar", "rR", "arrive", 0, translate_barrier, NULL, true},
    {"barrier.cluster.arrive", "", NULL, 90, NULL, sim_cluster_arrive},
    {"barrier.cluster.wait", "", NULL, 90, NULL, sim_cluster_wait},
    {"barrier", "rR", "arrive", 0, translate_barrier},
    {"shfl.sync.up", "drrrr", NULL, 0, NULL, shuffle, UP},
    {"shfl.sync.down", "drrrr", NULL, 0, NULL, shuffle, DOWN},
    {"shfl.sync.bfly", "drrrr", NULL, 0, NULL, shuffle, BUTTERFLY},
    {"shfl.sync.idx", "drrrr", NULL, 0, NULL, shuffle, INDEX},
    {"vote.sync.all", "drr", NULL, 0, NULL, vote, ALL},
    {"vote.sync.any", "drr", NULL, 0, NULL, vote, ANY},
    {"vote.sync.uni", "drr", NULL, 0, NULL, vote, UNIFORM},
    {"vote.sync.ballot", "drr", NULL, 0, NULL, vote, BALLOT},
    {"redux.sync", "drr", "add min max and or xor", 80, translate_reduction},
    {"elect.sync", "dr", NULL, 90, NULL, elect},
    {"setmaxnreg.inc", "r", NULL, 90, NULL, set_registers, true},
    {"setmaxnreg.dec", "r", NULL, 90, NULL, set_registers, false},
    {"activemask", "d", NULL, 0, NULL, active_mask},
    {NULL},
};
