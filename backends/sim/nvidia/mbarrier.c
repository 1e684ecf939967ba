/* Barriers in shared memory, which count arrivals and the bytes that copies bring. The first source is the address. */
#include <inttypes.h>

#include "backends/sim/nvidia/statement.h"

enum { MAX_MBARRIERS = 256, MAX_COUNT = (1 << 20) - 1, MBARRIER_BYTES = 8 };

struct Mbarrier {
    uint64_t offset, phase;
    int64_t expected, pending, bytes;
    uint32_t agent;
    bool is_valid;
    SimClock *gathering, *completed;
};

void nvidia_expect_mbarriers(SimBuilder *builder) {
    builder->kernel->is_asynchronous = true;
    builder->kernel->signal_count = MAX_MBARRIERS;
    sim_note_shared(builder, MBARRIER_BYTES);
}

static Mbarrier *look_up(const SimBlock *block, uint64_t offset) {
    Mbarrier *barriers = block->signals;
    for (uint32_t i = 0; i < block->signal_count; i++)
        if (barriers[i].offset == offset) return &barriers[i];
    return NULL;
}

static bool misuse(SimWarp *warp, const SimInstr *instr, unsigned lane, uint64_t offset, const char *how) {
    return sim_fail(warp, instr, lane, TLY_ERROR_PROGRAM, "invalid use of an mbarrier",
                    "the one at byte %" PRIu64 " %s", offset, how);
}

Mbarrier *nvidia_find_mbarrier(SimWarp *warp, const SimInstr *instr, unsigned lane, uint64_t address, SimMarkKind use) {
    SimBlock *block = sim_find_shared(warp, instr, lane, &address, MBARRIER_BYTES, MBARRIER_BYTES);
    if (!block) return NULL;
    Mbarrier *barrier = look_up(block, address);
    if (!barrier || !barrier->is_valid) {
        misuse(warp, instr, lane, address, "is not initialised");
        return NULL;
    }
    return sim_touch(warp, block, sim_mark(warp, instr, SIM_ORDINARY, lane, use), address, MBARRIER_BYTES, NULL)
               ? barrier
               : NULL;
}

static Mbarrier *add_barrier(SimWarp *warp, const SimInstr *instr, unsigned lane, SimBlock *block, uint64_t offset) {
    SimCluster *cluster = warp->cluster;
    if (block->signal_count == MAX_MBARRIERS) {
        sim_fail(warp, instr, lane, TLY_ERROR_LIMIT, "too many mbarriers", "the simulator allows %d in a block",
                 MAX_MBARRIERS);
        return NULL;
    }
    if (!block->signals && !(block->signals = sim_allocate(cluster, MAX_MBARRIERS, sizeof(Mbarrier)))) return NULL;
    Mbarrier *barrier = (Mbarrier *)block->signals + block->signal_count;
    if (!barrier->gathering &&
        !(barrier->gathering = sim_allocate(cluster, 2, cluster->most_agents * sizeof(SimClock))))
        return NULL;
    barrier->completed = barrier->gathering + cluster->most_agents;
    barrier->offset = offset;
    barrier->agent = cluster->agent_count++;
    block->signal_count++;
    return barrier;
}

static bool initialise_one(SimWarp *warp, const SimInstr *instr, unsigned lane) {
    uint64_t offset = sim_source(warp, instr, 0)[lane], count = (uint32_t)sim_source(warp, instr, 1)[lane];
    SimBlock *block = sim_find_shared(warp, instr, lane, &offset, MBARRIER_BYTES, MBARRIER_BYTES);
    if (!block) return false;
    if (!count || count > MAX_COUNT) return misuse(warp, instr, lane, offset, "is given a count that is out of range");
    if (!sim_touch(warp, block, sim_mark(warp, instr, SIM_ORDINARY, lane, SIM_MARK_SIGNAL), offset, MBARRIER_BYTES,
                   NULL))
        return false;
    Mbarrier *barrier = look_up(block, offset);
    if (!barrier && !(barrier = add_barrier(warp, instr, lane, block, offset))) return false;
    barrier->expected = barrier->pending = (int64_t)count;
    barrier->phase = barrier->bytes = 0;
    barrier->is_valid = true;
    memset(barrier->gathering, 0, 2 * sizeof(SimClock) * warp->cluster->most_agents);
    return true;
}

static SIM_HANDLES(initialise) {
    SIM_EACH(lane, mask) {
        if (!initialise_one(warp, instr, lane)) return SIM_FAILED;
    }
    return SIM_DONE;
}

static SIM_HANDLES(invalidate) {
    SIM_EACH(lane, mask) {
        Mbarrier *barrier =
            nvidia_find_mbarrier(warp, instr, lane, sim_source(warp, instr, 0)[lane], SIM_MARK_SIGNAL_END);
        if (!barrier || !sim_check_visit(warp, instr, warp->block, barrier->agent, "its mbarrier is invalidated"))
            return SIM_FAILED;
        barrier->is_valid = false;
    }
    return SIM_DONE;
}

static bool count(SimWarp *warp, const SimInstr *instr, unsigned lane, Mbarrier *barrier, int64_t arrivals,
                  int64_t bytes) {
    barrier->pending -= arrivals;
    barrier->bytes += bytes;
    if (barrier->pending < 0)
        return misuse(warp, instr, lane, barrier->offset, "gets more arrivals in a phase than it expects");
    if (barrier->bytes > MAX_COUNT || barrier->bytes < -MAX_COUNT)
        return misuse(warp, instr, lane, barrier->offset, "overflows its count of bytes");
    if (barrier->pending || barrier->bytes) return true;
    barrier->phase++;
    barrier->pending = barrier->expected;
    sim_join(warp->cluster, barrier->completed, barrier->gathering);
    warp->cluster->timeouts = 0;
    return true;
}

SimMark nvidia_copy_mark(const SimWarp *warp, const SimInstr *instr, const Mbarrier *barrier) {
    SimMark mark = sim_mark(warp, instr, SIM_ORDINARY, SIM_MANY_LANES, SIM_MARK_ENGINE_WRITE);
    mark.agent = barrier->agent;
    return mark;
}

bool nvidia_complete_bytes(SimWarp *warp, const SimInstr *instr, unsigned lane, Mbarrier *barrier, uint64_t bytes) {
    barrier->gathering[barrier->agent].ordered = warp->cluster->now++;
    return count(warp, instr, lane, barrier, 0, -(int64_t)bytes);
}

enum { DROPS = 1, RELEASES = 2, AFTER_COPIES = 4, COMPLETES = 8 };

/* Sources: the address, the arrivals, and the bytes. The result, if any, is the phase. */
static SIM_HANDLES(signal) {
    Mbarrier *barriers[WARP_SIZE], *last = NULL;
    SIM_EACH(lane, mask) {
        if (!(barriers[lane] =
                  nvidia_find_mbarrier(warp, instr, lane, sim_source(warp, instr, 0)[lane], SIM_MARK_SIGNAL_USE)))
            return SIM_FAILED;
    }
    SIM_EACH(lane, mask) {
        Mbarrier *barrier = barriers[lane];
        bool is_new = !last || barrier != last;
        if (is_new && instr->immediate & RELEASES) sim_release(warp, barrier->gathering);
        if (is_new && instr->immediate & AFTER_COPIES)
            barrier->gathering[warp->agent + SIM_COPIES].ordered = warp->cluster->now++;
        last = barrier;
        int64_t arrivals = (uint32_t)sim_source(warp, instr, 1)[lane],
                bytes = (uint32_t)sim_source(warp, instr, 2)[lane];
        if (instr->result_count) sim_result(warp, instr, 0)[lane] = barrier->phase;
        if (instr->immediate & DROPS) barrier->expected -= arrivals;
        if (!count(warp, instr, lane, barrier, arrivals, instr->immediate & COMPLETES ? -bytes : bytes))
            return SIM_FAILED;
    }
    return SIM_DONE;
}

static void translate_signal(Statement *statement) {
    const Opcode *opcode = statement->opcode;
    unsigned arrives = opcode->operands[0] == 'd';
    SimReg address = nvidia_operand(statement, arrives, SIM_ZERO),
           amount = nvidia_operand(statement, arrives + 1, SIM_TRUE);
    bool has_bytes = !arrives || nvidia_has(statement, "expect_tx");
    SimReg arrivals = has_bytes ? sim_constant(statement->builder, arrives) : amount,
           bytes = has_bytes ? amount : SIM_ZERO;
    if (opcode->immediate & AFTER_COPIES) {
        arrivals = sim_constant(statement->builder, nvidia_has(statement, "noinc"));
        bytes = SIM_ZERO;
    }
    nvidia_expect_mbarriers(statement->builder);
    sim_handle(statement->builder, signal, statement->results, arrives, SIM_REGS(address, arrivals, bytes))->immediate =
        opcode->immediate;
}

/* It waits for as long as any other warp can run, which a GPU may do too, and only then gives false.
 * The immediate says that the second source is a parity rather than a phase. */
static SIM_HANDLES(wait_for_phase) {
    const uint64_t *addresses = sim_source(warp, instr, 0), *phases = sim_source(warp, instr, 1);
    uint64_t *results = sim_result(warp, instr, 0);
    Mbarrier *barriers[WARP_SIZE];
    bool all_done = true;
    unsigned first = sim_first(mask);
    /* The first two lanes that share a barrier stand for them all in the race check. */
    unsigned sharing = 0;
    SIM_EACH(lane, mask) {
        bool is_repeat = addresses[lane] == addresses[first] && sharing++ >= 2;
        barriers[lane] =
            is_repeat ? barriers[first] : nvidia_find_mbarrier(warp, instr, lane, addresses[lane], SIM_MARK_SIGNAL_USE);
        if (!barriers[lane]) return SIM_FAILED;
        results[lane] =
            instr->immediate ? (barriers[lane]->phase ^ phases[lane]) & 1 : barriers[lane]->phase > phases[lane];
        all_done &= results[lane];
    }
    if (!all_done && !warp->cluster->timed_out) return SIM_BLOCKED;
    if (!all_done) warp->cluster->timed_out = false;
    const Mbarrier *last = NULL;
    SIM_EACH(lane, mask) {
        if (results[lane] && barriers[lane] != last)
            sim_join(warp->cluster, warp->clock, (last = barriers[lane])->completed);
    }
    return SIM_DONE;
}

static void translate_wait(Statement *statement) {
    nvidia_expect_mbarriers(statement->builder);
    SimReg address = nvidia_operand(statement, 1, SIM_ZERO), phase = nvidia_operand(statement, 2, SIM_ZERO);
    SimInstr *instr = sim_handle(statement->builder, wait_for_phase, statement->results, 1, SIM_REGS(address, phase));
    instr->immediate = nvidia_has(statement, "parity");
    instr->flags = SIM_WAITS_ALONE;
}

static void translate_simply(Statement *statement) {
    nvidia_expect_mbarriers(statement->builder);
    nvidia_translate_simply(statement);
}

#define SHARED "shared shared::cta shared::cluster"

const Opcode nvidia_mbarrier_opcodes[] = {
    {"mbarrier.init", "ar", SHARED, 80, translate_simply, initialise},
    {"mbarrier.inval", "a", SHARED, 80, translate_simply, invalidate},
    {"mbarrier.arrive", "daR", SHARED " expect_tx noComplete", 80, translate_signal, NULL, RELEASES},
    {"mbarrier.arrive_drop", "daR", SHARED " expect_tx noComplete", 80, translate_signal, NULL, RELEASES | DROPS},
    {"mbarrier.expect_tx", "ar", SHARED, 90, translate_signal},
    {"mbarrier.complete_tx", "ar", SHARED, 90, translate_signal, NULL, COMPLETES},
    {"cp.async.mbarrier.arrive", "a", SHARED " noinc", 80, translate_signal, NULL, AFTER_COPIES},
    {"mbarrier.test_wait", "dar", SHARED " parity", 80, translate_wait},
    {"mbarrier.try_wait", "darR", SHARED " parity", 90, translate_wait},
    {NULL},
};
