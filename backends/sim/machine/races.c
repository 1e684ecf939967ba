/* Finds races in shared memory with vector clocks. Each cell keeps its last write, and each agent's last read since.
 *
 * An asynchronous op moves its data at once, but under the name of its queue. Only a wait lets the warp's clock
 * catch up with that queue, so until then every use of the bytes is a race, as if the op were still in flight. */
#include <stdio.h>

#include "backends/sim/machine/machine.h"

void sim_join(const SimCluster *cluster, SimClock *into, const SimClock *from) {
    for (uint32_t i = 0, count = cluster->agent_count; i < count; i++) {
        into[i].ordered = TLY_MAX(into[i].ordered, from[i].ordered);
        into[i].fenced = TLY_MAX(into[i].fenced, from[i].fenced);
    }
}

void sim_release(SimWarp *warp, SimClock *clock) {
    SimCluster *cluster = warp->cluster;
    if (clock != warp->clock) sim_join(cluster, clock, warp->clock);
    clock += warp->agent;
    clock->ordered = cluster->now++;
    for (uint32_t queue = 1; queue < cluster->queues; queue++)
        clock[queue].ordered = TLY_MAX(clock[queue].ordered, warp->groups[queue].waited);
}

void sim_fence_proxies(SimWarp *warp) {
    for (uint32_t i = 0; i < warp->cluster->agent_count; i++)
        warp->clock[i].fenced = TLY_MAX(warp->clock[i].fenced, warp->clock[i].ordered);
    warp->clock[warp->agent].fenced = warp->cluster->now++;
}

/* What a lane does needs no barrier to reach that same lane, once it is waited for. An engine's reads belong to no
 * lane, so there the wait is enough for the whole warp. */
static bool is_own(const SimWarp *warp, SimMark earlier, unsigned lane) {
    uint32_t queue = earlier.agent - warp->agent;
    if (queue >= warp->cluster->queues) return false;
    if (queue != SIM_ORDINARY && earlier.time > warp->groups[queue].waited) return false;
    return queue > SIM_COPIES || (earlier.lane == lane && lane != SIM_MANY_LANES);
}

static inline bool precedes(const SimWarp *warp, const SimMark *earlier, unsigned lane) {
    return earlier->time <= warp->clock[earlier->agent].ordered || is_own(warp, *earlier, lane);
}

static bool is_write(SimMarkKind kind) {
    return kind == SIM_MARK_WRITE || kind == SIM_MARK_ENGINE_WRITE || kind == SIM_MARK_SIGNAL ||
           kind == SIM_MARK_SIGNAL_END;
}

static const char *verb(SimMarkKind kind) {
    if (kind >= SIM_MARK_SIGNAL) return kind == SIM_MARK_SIGNAL ? "initialisation of a barrier" : "use of a barrier";
    return kind == SIM_MARK_UPDATE ? "atomic" : is_write(kind) ? "write" : "read";
}

static SimText describe(const SimCluster *cluster, SimMark mark) {
    static const char *const queues[] = {"", "an asynchronous copy of ", "a bulk copy of ", "a matrix instruction of "};
    uint32_t number = mark.agent / cluster->queues;
    SimText out = {"a bulk copy"};
    if (number >= cluster->warp_count) return out;
    const SimWarp *warp = &cluster->warps[number];
    bool is_lane = mark.lane != SIM_MANY_LANES;
    int used = snprintf(out.text, sizeof out.text, "%s%s %u", queues[mark.agent % cluster->queues],
                        is_lane ? "thread" : "warp", is_lane ? warp->index * warp->lanes + mark.lane : warp->index);
    if (cluster->kernel->cluster > 1)
        snprintf(out.text + used, sizeof out.text - used, " of block %u", warp->block->rank);
    return out;
}

static const char *missing(const SimWarp *warp, SimMark earlier) {
    const SimCluster *cluster = warp->cluster;
    uint32_t number = earlier.agent / cluster->queues, queue = earlier.agent % cluster->queues;
    if (number >= cluster->warp_count) return "wait on its mbarrier";
    if (queue != SIM_ORDINARY && earlier.time > cluster->warps[number].groups[queue].waited) return "wait";
    return &cluster->warps[number] == warp ? "warp barrier" : "barrier";
}

static bool report(const SimWarp *warp, SimMark mark, size_t cell, SimMark earlier, const char *lacking) {
    const TlySimKernel *kernel = warp->cluster->kernel;
    return sim_fail(warp, &kernel->instrs[mark.instr], mark.lane, TLY_ERROR_PROGRAM, "shared-memory race",
                    "this %s at byte %zu follows the %s by %s at %s with no %s between them", verb(mark.kind),
                    cell << kernel->log2_cell, verb(earlier.kind), describe(warp->cluster, earlier).text,
                    sim_line_text(&kernel->instrs[earlier.instr]).text, lacking ? lacking : missing(warp, earlier));
}

static bool misuse(const SimWarp *warp, SimMark mark, size_t cell, const char *what, const char *state) {
    const TlySimKernel *kernel = warp->cluster->kernel;
    return sim_fail(warp, &kernel->instrs[mark.instr], mark.lane, TLY_ERROR_PROGRAM, what, "byte %zu %s",
                    cell << kernel->log2_cell, state);
}

bool sim_check_visit(SimWarp *warp, const SimInstr *instr, const SimBlock *block, unsigned agent, const char *what) {
    SimMark visit = block->visits[agent];
    return precedes(warp, &visit, SIM_MANY_LANES) ||
           sim_fail(warp, instr, SIM_MANY_LANES, TLY_ERROR_PROGRAM, "shared memory still in use",
                    "%s after the %s by %s at %s with no %s between them", what, verb(visit.kind),
                    describe(warp->cluster, visit).text,
                    sim_line_text(&warp->cluster->kernel->instrs[visit.instr]).text, missing(warp, visit));
}

/* The first mark of `kind`, or of any kind if that is negative, for which precedes() gives `wanted`. */
static const SimMark *find_mark(const SimWarp *warp, SimMark *const *tables, uint32_t agents, size_t cell,
                                unsigned lane, int kind, uint64_t since, bool wanted) {
    SIM_EACH(bit, agents) {
        for (uint32_t agent = bit; agent < warp->cluster->agent_count; agent += 32) {
            const SimMark *mark = tables[agent] ? &tables[agent][cell] : NULL;
            if (mark && mark->time >= since && (kind < 0 || mark->kind == kind) && precedes(warp, mark, lane) == wanted)
                return mark;
        }
    }
    return NULL;
}

static SimMark *table_of(SimCluster *cluster, SimMark **tables, unsigned agent) {
    size_t cells = (cluster->kernel->shared_bytes >> cluster->kernel->log2_cell) + 1;
    return tables[agent] ? tables[agent] : (tables[agent] = sim_allocate(cluster, cells, sizeof(SimMark)));
}

static inline void note(const SimWarp *warp, SimMark *entry, SimMark mark) {
    if (entry->time > warp->clock[mark.agent].ordered && entry->lane != mark.lane) mark.lane = SIM_MANY_LANES;
    *entry = mark;
}

/* Of several threads that wrote the same bytes, any one will do. Lanes of one warp among them are not told apart. */
static bool sees_write(const SimWarp *warp, const SimBlock *block, size_t index, unsigned lane) {
    const SimCell *cell = &block->cells[index];
    if (precedes(warp, &cell->write, lane)) return true;
    for (uint32_t agent = warp->agent; agent < warp->agent + warp->cluster->queues; agent++) {
        if (!(cell->others >> agent % 32 & 1) || !block->others[agent]) continue;
        SimMark own = block->others[agent][index];
        own.lane = 0;
        if (own.kind == SIM_MARK_WRITE && own.time >= cell->write.time && precedes(warp, &own, 0)) return true;
    }
    return find_mark(warp, block->others, cell->others, index, lane, SIM_MARK_WRITE, cell->write.time, true);
}

/* An engine's access may overtake an ordinary one, whatever barriers lie between, unless a proxy fence does too. */
static bool lacks_fence(const SimWarp *warp, const SimMark *earlier) {
    return earlier->kind <= SIM_MARK_UPDATE && earlier->agent % warp->cluster->queues == SIM_ORDINARY &&
           earlier->time > warp->clock[earlier->agent].fenced;
}

static const SimMark *find_unfenced(const SimWarp *warp, const SimBlock *block, size_t index) {
    const SimCell *cell = &block->cells[index];
    SIM_EACH(bit, cell->readers) {
        for (uint32_t agent = bit; agent < warp->cluster->agent_count; agent += 32) {
            const SimMark *read = block->reads[agent] ? &block->reads[agent][index] : NULL;
            if (read && read->time >= cell->write.time && lacks_fence(warp, read)) return read;
        }
    }
    return lacks_fence(warp, &cell->write) ? &cell->write : NULL;
}

static bool check_read(const SimWarp *warp, const SimBlock *block, SimMark mark, size_t index) {
    const SimCell *cell = &block->cells[index];
    SimMark write = cell->write;
    if (write.time < warp->cluster->start || write.kind == SIM_MARK_SIGNAL_END)
        return misuse(warp, mark, index, "read of unwritten shared memory", "has not been written in this program");
    if (write.kind == SIM_MARK_SIGNAL && mark.kind < SIM_MARK_SIGNAL)
        return misuse(warp, mark, index, "read of an mbarrier", "is part of one that has not been invalidated");
    if (!sees_write(warp, block, index, mark.lane)) return report(warp, mark, index, write, NULL);
    bool updates = mark.kind == SIM_MARK_UPDATE;
    const SimMark *other =
        find_mark(warp, updates ? block->reads : block->others, updates ? cell->readers : cell->others, index,
                  mark.lane, updates ? -1 : SIM_MARK_UPDATE, write.time, false);
    if (other) return report(warp, mark, index, *other, NULL);
    return mark.kind != SIM_MARK_ENGINE_READ || !lacks_fence(warp, &write) ||
           report(warp, mark, index, write, "fence.proxy.async");
}

static bool touch_to_read(SimWarp *warp, SimBlock *block, SimMark mark, size_t first, size_t end) {
    bool updates = mark.kind == SIM_MARK_UPDATE;
    SimMark *table = table_of(warp->cluster, updates ? block->others : block->reads, mark.agent);
    if (!table) return false;
    /* Neighbouring cells were usually written together, and then one verdict serves them all. */
    const SimMark *cleared = NULL;
    for (size_t index = first; index < end; index++) {
        SimCell *cell = &block->cells[index];
        const SimMark *write = &cell->write;
        bool is_simple = !cell->others && !updates;
        bool is_usual = mark.kind == SIM_MARK_READ && write->kind != SIM_MARK_SIGNAL &&
                        write->kind != SIM_MARK_SIGNAL_END && write->time >= warp->cluster->start &&
                        write->time <= warp->clock[write->agent].ordered;
        if (!is_simple || !(is_usual || (cleared && memcmp(cleared, write, sizeof *write) == 0))) {
            if (!check_read(warp, block, mark, index)) return false;
            cleared = is_simple ? write : NULL;
        }
        if (mark.kind == SIM_MARK_SIGNAL_PEEK) continue;
        note(warp, &table[index], mark);
        *(updates ? &cell->others : &cell->readers) |= 1U << mark.agent % 32;
    }
    return true;
}

static bool touch_to_write(SimWarp *warp, SimBlock *block, SimMark mark, size_t first, size_t end, const char *data) {
    unsigned log2_cell = warp->cluster->kernel->log2_cell;
    uint64_t start = warp->cluster->start;
    for (size_t index = first; index < end; index++) {
        SimCell *cell = &block->cells[index];
        if (cell->write.time >= start) {
            if (cell->write.kind == SIM_MARK_SIGNAL && mark.kind != SIM_MARK_SIGNAL_END)
                return misuse(warp, mark, index, "write to an mbarrier",
                              "is part of one that has not been invalidated");
            uint64_t since = cell->write.time;
            const SimMark *other = precedes(warp, &cell->write, mark.lane) ? NULL : &cell->write;
            if (!other) other = find_mark(warp, block->reads, cell->readers, index, mark.lane, -1, since, false);
            if (!other) other = find_mark(warp, block->others, cell->others, index, mark.lane, -1, since, false);
            if (other) {
                bool is_same = data && cell->write.kind != SIM_MARK_SIGNAL_END &&
                               memcmp(data + ((index - first) << log2_cell), block->shared + (index << log2_cell),
                                      (size_t)1 << log2_cell) == 0;
                if (!is_same) return report(warp, mark, index, *other, NULL);
                SimMark *table = table_of(warp->cluster, block->others, mark.agent);
                if (!table) return false;
                note(warp, &table[index], mark);
                cell->others |= 1U << mark.agent % 32;
                continue;
            }
            if (mark.kind == SIM_MARK_ENGINE_WRITE && (other = find_unfenced(warp, block, index)))
                return report(warp, mark, index, *other, "fence.proxy.async");
        }
        *cell = (SimCell){mark};
    }
    return true;
}

bool sim_touch(SimWarp *warp, SimBlock *block, SimMark mark, size_t offset, size_t size, const char *data) {
    unsigned log2_cell = warp->cluster->kernel->log2_cell;
    size_t first = offset >> log2_cell, end = ((offset + size - 1) >> log2_cell) + 1;
    bool is_bulk = mark.kind == SIM_MARK_ENGINE_WRITE || mark.agent == warp->agent + SIM_BULK_COPIES;
    if (is_bulk || (block != warp->block && mark.kind != SIM_MARK_SIGNAL_PEEK)) block->visits[mark.agent] = mark;
    return is_write(mark.kind) ? touch_to_write(warp, block, mark, first, end, data)
                               : touch_to_read(warp, block, mark, first, end);
}
