/* Loads and stores. Every address is checked before anything moves. */
#include <inttypes.h>
#include <stdio.h>

#include "backends/sim/machine/machine.h"
#include "compiler/ir/clones.h"

static const char *const verbs[] = {[SIM_READ] = "load", [SIM_WRITE] = "store", [SIM_UPDATE] = "atomic"};

static bool contains(const TlyStorage *storage, uint64_t address, uint64_t size) {
    uint64_t offset = address - (uintptr_t)storage->begin;
    return offset < storage->size && size <= storage->size - offset;
}

static const TlyStorage *own_storage(const SimRun *run, int origin) {
    return origin == SIM_ANY_ORIGIN ? NULL : run->origins[origin];
}

/* The storage of the parameter that the address came from, or else any live one that holds it. */
static const TlyStorage *storage_for(SimWorker *worker, int origin, uint64_t address) {
    const SimRun *run = worker->run;
    const TlyLaunch *launch = run->launch;
    if (own_storage(run, origin)) return own_storage(run, origin);
    for (uint32_t i = 0; i < launch->arg_count; i++)
        if (!launch->args[i].unknown_storage && contains(&launch->args[i].storage, address, 1))
            return &launch->args[i].storage;
    if (contains(&run->scratch, address, 1)) return &run->scratch;
    for (uint32_t i = 0; i < TLY_MIN(worker->known_count, SIM_KNOWN_STORAGES); i++)
        if (contains(&worker->known[i], address, 1)) return &worker->known[i];
    TlyStorage found;
    if (!launch->host.find_storage || !launch->host.find_storage(launch->host.context, address, &found)) return NULL;
    return memcpy(&worker->known[worker->known_count++ % SIM_KNOWN_STORAGES], &found, sizeof found);
}

bool sim_touches_storage(SimWorker *worker, uint64_t address, size_t size) {
    for (size_t i = 0; i < size; i++)
        if (storage_for(worker, SIM_ANY_ORIGIN, address + i)) return true;
    return false;
}

static void report_stray(SimWarp *warp, const SimInstr *instr, unsigned lane, int origin, const char *what,
                         uint64_t address, size_t size) {
    const SimRun *run = warp->cluster->worker->run;
    const TlyStorage *storage = own_storage(run, origin);
    if (!storage || storage == &run->scratch) {
        sim_fail(warp, instr, lane, TLY_ERROR_BOUNDS, what,
                 "%zu bytes at address 0x%" PRIx64 ", which are in no live array that allows it", size, address);
        return;
    }
    uint32_t argument = sim_argument_of(&run->kernel->params[origin]);
    uint64_t base = run->launch->args[argument].bits;
    int64_t first = (int64_t)((uintptr_t)storage->begin - base);
    sim_fail(warp, instr, lane, TLY_ERROR_BOUNDS, what,
             "%zu bytes at byte %" PRId64 " of argument #%u, whose storage holds bytes %" PRId64 " to %" PRId64, size,
             (int64_t)(address - base), argument, first, first + (int64_t)storage->size - 1);
}

char *sim_find_global(SimWarp *warp, const SimInstr *instr, unsigned lane, int origin, SimAccessKind kind,
                      uint64_t address, size_t size) {
    SimWorker *worker = warp->cluster->worker;
    const TlyStorage *storage = storage_for(worker, origin, address);
    bool overhangs = instr->flags & SIM_MAY_OVERHANG && size == 2 && address % 2 == 0;
    if (!storage && overhangs) storage = storage_for(worker, origin, address + 1);
    bool is_inside = storage && (overhangs ? contains(storage, address, 1) || contains(storage, address + 1, 1)
                                           : contains(storage, address, size));
    if (is_inside && (kind == SIM_READ || !storage->read_only)) return (char *)(uintptr_t)address;
    const TlyLaunch *launch = worker->run->launch;
    bool is_tolerated = kind == SIM_READ && launch->lenient_reads && size <= SIM_MAX_ACCESS;
    if (!is_tolerated || !atomic_exchange(&worker->run->warned, true)) {
        char what[48];
        snprintf(what, sizeof what, "%s %s", is_inside ? "read-only array written by a" : "out-of-bounds", verbs[kind]);
        report_stray(warp, instr, lane, origin, what, address, size);
        if (!is_tolerated) return NULL;
        if (launch->host.warn) launch->host.warn(launch->host.context, &worker->error);
        worker->error.kind = TLY_OK;
    }
    char *copy = memset(worker->strays[lane % SIM_MAX_LANES], 0, SIM_MAX_ACCESS);
    for (size_t i = 0; storage && i < size; i++)
        if (contains(storage, address + i, 1)) copy[i] = *(const char *)(uintptr_t)(address + i);
    return copy;
}

static bool check_alignment(SimWarp *warp, const SimInstr *instr, unsigned lane, const char *what, uint64_t address,
                            size_t alignment) {
    return !(address & (alignment - 1)) ||
           sim_fail(warp, instr, lane, TLY_ERROR_PROGRAM, what, "address 0x%" PRIx64 " is not a multiple of %zu",
                    address, alignment);
}

SimBlock *sim_find_shared(SimWarp *warp, const SimInstr *instr, unsigned lane, uint64_t *address, size_t size,
                          size_t alignment) {
    const TlySimKernel *kernel = warp->cluster->kernel;
    uint32_t given = (uint32_t)*address, owner = given >> SIM_RANK_SHIFT;
    int64_t offset =
        (owner <= kernel->cluster ? (int64_t)tly_low_bits(given, SIM_RANK_SHIFT) : (int32_t)given) - SIM_SHARED_BASE;
    if (owner > kernel->cluster || offset < 0 || size > kernel->shared_bytes || offset + size > kernel->shared_bytes) {
        sim_fail(warp, instr, lane, TLY_ERROR_PROGRAM, "out-of-bounds shared access",
                 "%zu bytes at byte %" PRId64 " of %u", size, offset, kernel->shared_bytes);
        return NULL;
    }
    if (!check_alignment(warp, instr, lane, "misaligned shared access", offset, alignment)) return NULL;
    *address = (uint64_t)offset;
    SimBlock *block = owner ? &warp->cluster->blocks[owner - 1] : warp->block;
    if (block->live_warps) return block;
    sim_fail(warp, instr, lane, TLY_ERROR_PROGRAM, "access to a block that has ended", "it is block %u", block->rank);
    return NULL;
}

static char *find_private(SimWarp *warp, const SimInstr *instr, unsigned lane, SimSpace space, SimAccessKind kind,
                          uint32_t offset, size_t size) {
    const TlySimKernel *kernel = warp->cluster->kernel;
    bool is_local = space == SIM_LOCAL;
    size_t limit = is_local ? kernel->local_bytes : kernel->constant_bytes;
    if (offset + size <= limit && (is_local || kind == SIM_READ))
        return (is_local ? warp->local + lane * limit : warp->cluster->worker->run->constants) + offset;
    sim_fail(warp, instr, lane, TLY_ERROR_PROGRAM, is_local ? "invalid local access" : "invalid constant access",
             "a %s of %zu bytes at byte %u of %zu", verbs[kind], size, offset, limit);
    return NULL;
}

static SimSpace space_of(SimSpace space, uint64_t address) {
    uint64_t window = (address - sim_window(SIM_SHARED)) >> SIM_SPACE_SHIFT;
    return space == SIM_GENERIC && window <= SIM_CONSTANT - SIM_SHARED ? (SimSpace)(SIM_SHARED + window) : space;
}

static char *resolve_lane(SimWarp *warp, const SimAccess *access, SimAccessKind kind, unsigned lane) {
    static const SimMarkKind marks[] = {SIM_MARK_READ, SIM_MARK_WRITE, SIM_MARK_UPDATE};
    const SimInstr *instr = access->instr;
    uint64_t address = access->addresses[lane];
    SimSpace space = space_of(access->space, address);
    if (space == SIM_GENERIC) {
        char *host = sim_find_global(warp, instr, lane, instr->origin, kind, address, access->size);
        return host && check_alignment(warp, instr, lane, "misaligned global access", address, access->alignment)
                   ? host
                   : NULL;
    }
    if (space != SIM_SHARED) return find_private(warp, instr, lane, space, kind, (uint32_t)address, access->size);
    SimBlock *block = sim_find_shared(warp, instr, lane, &address, access->size, access->alignment);
    SimMark mark = sim_mark(warp, instr, access->queue, access->by_whole_warp ? SIM_MANY_LANES : lane, marks[kind]);
    if (!block || !sim_touch(warp, block, mark, address, access->size, access->data[lane])) return NULL;
    warp->has_unfenced_access = true;
    /* The next lane's bytes are compared with these. */
    if (kind == SIM_WRITE) memcpy(block->shared + address, access->data[lane], access->size);
    return block->shared + address;
}

/* The extremes of the addresses settle most global accesses. */
TLY_CLONED static bool is_plainly_inside(SimWarp *warp, const SimAccess *access, SimAccessKind kind) {
    uint64_t low = UINT64_MAX, high = 0, bits = 0, mask = access->mask;
    for (uint64_t lane = 0, lanes = warp->lanes; lane < lanes; lane++) {
        uint64_t active = 0 - (mask >> lane & 1), address = access->addresses[lane];
        low = TLY_MIN(low, address | ~active);
        high = TLY_MAX(high, address & active);
        bits |= address & active;
    }
    if (bits >> SIM_SPACE_SHIFT || bits & (access->alignment - 1)) return false;
    const TlyStorage *storage = storage_for(warp->cluster->worker, access->instr->origin, low);
    return storage && contains(storage, low, high - low + access->size) && (kind == SIM_READ || !storage->read_only);
}

bool sim_resolve(SimWarp *warp, SimAccess *access, SimAccessKind kind, char **hosts) {
    if (access->space == SIM_GENERIC && is_plainly_inside(warp, access, kind)) {
        memcpy((void *)hosts, access->addresses, warp->lanes * sizeof *hosts);
    } else {
        SIM_EACH(lane, access->mask) {
            if (!(hosts[lane] = resolve_lane(warp, access, kind, lane))) return false;
        }
    }
    TlySimCounts *counts = warp->cluster->worker->counts;
    if (!counts || !(access->instr->flags & SIM_TOUCHES_MEMORY)) return true;
    uint64_t masks[SIM_CONSTANT + 1] = {0};
    SIM_EACH(lane, access->mask) masks[space_of(access->space, access->addresses[lane])] |= 1ULL << lane;
    for (SimSpace space = SIM_GENERIC; space <= SIM_SHARED; space++)
        if (masks[space]) sim_count(&counts[access->instr->line], access, space, masks[space]);
    return true;
}

void sim_begin_access(SimAccess *access, const SimWarp *warp, const SimInstr *instr, uint64_t mask, unsigned source,
                      uint64_t offset, uint32_t size) {
    access->instr = instr;
    access->space = instr->space;
    access->size = size;
    access->alignment = instr->alignment ? instr->alignment : size;
    access->mask = mask;
    access->queue = SIM_ORDINARY;
    access->by_whole_warp = false;
    const uint64_t *addresses = sim_source(warp, instr, source);
    for (size_t lane = 0, lanes = warp->lanes; lane < lanes; lane++) access->addresses[lane] = addresses[lane] + offset;
}

/* Gives `statement` a constant `size` for the usual ones, so that its copies are single moves. */
#define WITH_SIZE(bytes, statement) \
    switch (bytes) {                \
    case 1: {                       \
        enum { size = 1 };          \
        statement;                  \
    } break;                        \
    case 2: {                       \
        enum { size = 2 };          \
        statement;                  \
    } break;                        \
    case 4: {                       \
        enum { size = 4 };          \
        statement;                  \
    } break;                        \
    case 8: {                       \
        enum { size = 8 };          \
        statement;                  \
    } break;                        \
    case 16: {                      \
        enum { size = 16 };         \
        statement;                  \
    } break;                        \
    default: {                      \
        size_t size = (bytes);      \
        statement;                  \
    }                               \
    }

void sim_note_read(SimWarp *warp, const SimAccess *access) {
    unsigned lane = sim_first(access->mask);
    uint64_t value = 0;
    memcpy(&value, access->data[lane], TLY_MIN(access->size, sizeof value));
    if (access->space == SIM_GENERIC)
        warp->reads = ((warp->reads * 31 + access->addresses[lane]) * 1000003 + value) * 2 + 1;
}

bool sim_read(SimWarp *warp, SimAccess *access) {
    char *hosts[SIM_MAX_LANES];
    if (!sim_resolve(warp, access, SIM_READ, hosts)) return false;
    WITH_SIZE(access->size, SIM_EACH(lane, access->mask) memcpy(access->data[lane], hosts[lane], size))
    return true;
}

bool sim_write(SimWarp *warp, SimAccess *access) {
    char *hosts[SIM_MAX_LANES];
    if (!sim_resolve(warp, access, SIM_WRITE, hosts)) return false;
    if (access->space == SIM_SHARED) return true;
    WITH_SIZE(access->size, SIM_EACH(lane, access->mask) memcpy(hosts[lane], access->data[lane], size))
    return true;
}

static inline uint64_t read_bytes(const char *bytes, size_t size) {
    uint64_t value = 0;
    memcpy(&value, bytes, TLY_MIN(size, sizeof value));
    return value;
}

SIM_HANDLES(sim_load) {
    size_t each = instr->bits / 8;
    SimAccess access;
    sim_begin_access(&access, warp, instr, mask, 0, instr->immediate, each * instr->result_count);
    if (!sim_read(warp, &access)) return SIM_FAILED;
    sim_note_read(warp, &access);
    for (unsigned i = 0; i < instr->result_count; i++) {
        uint64_t *values = sim_result(warp, instr, i);
        WITH_SIZE(each, SIM_EACH(lane, mask) values[lane] = read_bytes(access.data[lane] + i * size, size))
    }
    return SIM_DONE;
}

SIM_HANDLES(sim_store) {
    size_t each = instr->bits / 8, count = instr->source_count - 1;
    SimAccess access;
    sim_begin_access(&access, warp, instr, mask, 0, instr->immediate, each * count);
    for (unsigned i = 0; i < count; i++) {
        const uint64_t *values = sim_source(warp, instr, 1 + i);
        WITH_SIZE(each, SIM_EACH(lane, mask) memcpy(access.data[lane] + i * size, &values[lane], TLY_MIN(size, 8)))
    }
    return sim_status(sim_write(warp, &access));
}

bool sim_transfer(SimWarp *warp, const SimInstr *instr, unsigned lane, SimAccessKind kind, uint64_t address, void *data,
                  size_t size) {
    SimAccess access;
    memset(&access, 0, offsetof(SimAccess, addresses));
    access.instr = instr;
    access.alignment = 1;
    for (char *bytes = data, *end = bytes + size; bytes < end; bytes += access.size, address += access.size) {
        access.size = TLY_MIN(end - bytes, SIM_MAX_ACCESS);
        access.addresses[lane] = address;
        if (kind == SIM_WRITE) memcpy(access.data[lane], bytes, access.size);
        char *host = resolve_lane(warp, &access, kind, lane);
        if (!host) return false;
        memcpy(kind == SIM_WRITE ? host : bytes, kind == SIM_WRITE ? bytes : host, access.size);
    }
    return true;
}

SIM_HANDLES(sim_move_bytes) {
    SIM_EACH(lane, mask) {
        uint64_t to = sim_source(warp, instr, 0)[lane], from = sim_source(warp, instr, 1)[lane];
        uint64_t length = sim_source(warp, instr, 2)[lane];
        for (uint64_t done = 0; done < length; done++) {
            uint64_t at = to < from ? done : length - 1 - done;
            char byte;
            if (!sim_transfer(warp, instr, lane, SIM_READ, from + at, &byte, 1) ||
                !sim_transfer(warp, instr, lane, SIM_WRITE, to + at, &byte, 1))
                return SIM_FAILED;
        }
    }
    return SIM_DONE;
}

SIM_HANDLES(sim_fill_bytes) {
    SIM_EACH(lane, mask) {
        char byte = (char)sim_source(warp, instr, 1)[lane];
        for (uint64_t at = 0; at < sim_source(warp, instr, 2)[lane]; at++)
            if (!sim_transfer(warp, instr, lane, SIM_WRITE, sim_source(warp, instr, 0)[lane] + at, &byte, 1))
                return SIM_FAILED;
    }
    return SIM_DONE;
}

SIM_HANDLES(sim_fence) {
    (void)instr, (void)mask;
    warp->has_unfenced_access = false;
    atomic_thread_fence(memory_order_seq_cst);
    return SIM_DONE;
}
