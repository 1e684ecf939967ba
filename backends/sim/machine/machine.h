/* A running launch. Each host thread runs whole clusters, and the warps of a cluster take turns. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "backends/sim/code.h"
#include "compiler/ir/number.h"

enum { SIM_BARRIERS = 16, SIM_COMMITS = 64, SIM_KNOWN_STORAGES = 16 };

#define SIM_QUIET_NAN64 0x7ff8000000000000ULL

/* An f64 result as an H100 gives it: a NaN is that of an operand, made quiet, or else a negative one. */
static inline uint64_t sim_double_result(double result, uint64_t a, uint64_t b, uint64_t c) {
    if (result == result) return tly_to_bits(result);
    uint64_t nan = isnan(tly_from_bits(b)) ? b : isnan(tly_from_bits(c)) ? c : isnan(tly_from_bits(a)) ? a : 1ULL << 63;
    return nan | SIM_QUIET_NAN64;
}

/* Accesses that stay in order among themselves. An agent is one queue of one warp, or a barrier in memory, in whose
 * name the copies that signal it write. */
typedef enum { SIM_ORDINARY, SIM_COPIES, SIM_BULK_COPIES, SIM_MATRIX, SIM_QUEUES } SimQueue;

/* One entry of a vector clock: the time up to which an agent's accesses come before the holder's, and up to which
 * a proxy fence lies between them too. */
typedef struct {
    uint64_t ordered, fenced;
} SimClock;

/* Who touched a cell of shared memory, and when. */
typedef struct {
    uint64_t time;
    uint32_t instr;
    uint16_t agent;
    uint8_t lane, kind;
} SimMark;

enum { SIM_MANY_LANES = 255 };

typedef struct {
    SimMark write;
    uint32_t readers, others; /* bit per agent modulo 32 that has a mark of that kind since the write */
} SimCell;

typedef struct {
    uint32_t arrived, expected; /* threads */
    uint32_t waiting;           /* bit per warp */
    const SimInstr *first;
    SimClock *clock;
} SimBarrier;

typedef struct SimCluster SimCluster;

typedef struct {
    SimCluster *cluster;
    uint32_t rank, live_warps;
    uint32_t spare_registers; /* that warps have given up, for each of their lanes */
    char *shared;
    SimCell *cells;
    SimMark **reads, **others; /* by agent, then by cell; the others are atomics and repeated writes */
    SimMark *visits;           /* by agent: its last access that the block must outlive */
    SimBarrier barriers[SIM_BARRIERS];
    void *signals; /* the vendor's barriers in memory */
    uint32_t signal_count;
} SimBlock;

/* Lanes that are at the same instruction. */
typedef struct {
    uint64_t mask;
    uint32_t position;
} SimPath;

typedef struct {
    struct {
        uint64_t time, mask;
    } commits[SIM_COMMITS];
    uint64_t count;
    uint64_t waited; /* the time up to which the warp has waited for this queue */
} SimGroups;

struct SimWarp {
    uint64_t *regs; /* from the kernel's fixed_count on */
    const uint64_t *fixed;
    uint32_t fixed_count, lanes;
    uint32_t index, agent; /* in its block; that of its ordinary accesses */
    uint64_t present, live, active;
    SimBlock *block;
    SimCluster *cluster;
    char *local;
    SimClock *clock;
    SimGroups *groups; /* by queue */
    uint64_t *tickets; /* by watched register: when the op that is to fill it was issued */

    bool at_barrier, is_released, is_fenced;
    bool has_unfenced_access; /* to shared memory */
    uint8_t float_mode;       /* AMD's, which says how to round */
    uint64_t cluster_generation;
    uint32_t registers; /* its share of the GPU's */

    uint64_t reads, last_reads; /* hashes of what a loop's iterations read */
    uint32_t repeats, spins;

    uint32_t path_count;
    SimPath paths[SIM_MAX_LANES];
};

/* A write to global memory that is put off until it is waited for. It is freed once finished. */
typedef struct SimDeferred {
    struct SimDeferred *next;
    const SimWarp *warp;
    uint64_t time;
    void (*finish)(const struct SimDeferred *deferred);
} SimDeferred;

typedef struct {
    const TlySimKernel *kernel;
    const TlyLaunch *launch;
    uint64_t *fixed;
    char *constants;
    const TlyStorage **origins; /* by parameter, or NULL */
    TlyStorage scratch;
    atomic_bool warned;
} SimRun;

typedef struct {
    SimRun *run;
    TlySimCounts *counts; /* or NULL */
    uint64_t *saved;      /* results' old values, while only some lanes run */
    TlyStorage known[SIM_KNOWN_STORAGES];
    uint32_t known_count;
    char strays[SIM_MAX_LANES][SIM_MAX_ACCESS]; /* what tolerated reads outside a storage give */
    TlyError error;
} SimWorker;

struct SimCluster {
    TlyArena arena;
    const TlySimKernel *kernel;
    SimWorker *worker;
    uint64_t index;
    uint32_t id[3];
    SimBlock *blocks;
    SimWarp *warps;
    uint32_t warp_count, live_warps, next_warp;
    uint32_t queues, agent_count, most_agents;
    uint64_t now, start; /* time goes on from one program to the next, so marks need no clearing */
    int64_t fuel;
    bool timed_out; /* no warp can go on, so waits that may give up do */
    uint32_t timeouts;
    struct {
        uint32_t arrived;
        uint64_t generation;
        SimClock *clock, *completed;
    } barrier;
    SimDeferred *deferred, **last_deferred;
    bool has_spun;
    SimCluster *next;
};

static inline uint64_t *sim_reg(const SimWarp *warp, SimReg reg) {
    return reg < warp->fixed_count ? (uint64_t *)warp->fixed + (size_t)reg * warp->lanes
                                   : warp->regs + (size_t)(reg - warp->fixed_count) * warp->lanes;
}

static inline uint64_t *sim_result(const SimWarp *warp, const SimInstr *instr, unsigned index) {
    return sim_reg(warp, instr->regs[index]);
}

static inline const uint64_t *sim_source(const SimWarp *warp, const SimInstr *instr, unsigned index) {
    return sim_reg(warp, sim_sources(instr)[index]);
}

/* When the asynchronous op that fills the register was issued, or 0. */
static inline uint64_t sim_ticket(const SimWarp *warp, SimReg reg) {
    uint32_t first = warp->cluster->kernel->first_watched;
    return reg < first ? 0 : warp->tickets[reg - first];
}

static inline unsigned sim_first(uint64_t mask) { return (unsigned)__builtin_ctzll(mask); }

#define SIM_EACH(lane, mask)                                                                     \
    for (uint64_t lane##_rest = (mask), lane; lane##_rest && (lane = sim_first(lane##_rest), 1); \
         lane##_rest &= lane##_rest - 1)

#define SIM_HANDLES(name) SimStatus name(SimWarp *warp, const SimInstr *instr, uint64_t mask)

static inline SimStatus sim_status(bool succeeded) { return succeeded ? SIM_DONE : SIM_FAILED; }

/* schedule.c */

bool sim_schedule(SimRun *run, uint64_t programs, TlySimCounts *counts, TlyError *error);

/* cluster.c */

typedef enum { SIM_FINISHED, SIM_BUSY, SIM_SPINNING, SIM_STUCK, SIM_FAULTED } SimTurn;

SimCluster *sim_create_cluster(SimWorker *worker);
void sim_destroy_cluster(SimCluster *cluster);
size_t sim_cluster_bytes(const TlySimKernel *kernel);
void sim_start_cluster(SimCluster *cluster, uint64_t index);
/* Runs for a short while. It never gives SIM_STUCK: that is a fault. */
SimTurn sim_run_cluster(SimCluster *cluster);
/* Zeroed memory that lasts as long as the cluster's state. NULL, with the error set, if there is none. */
void *sim_allocate(SimCluster *cluster, size_t count, size_t size);
/* Finishes the writes that a warp put off up to `time`, or those of all warps. */
void sim_finish_deferred(SimCluster *cluster, const SimWarp *warp, uint64_t time);

/* warp.c and plain.c */

/* SIM_STUCK if it ran nothing at all. */
SimTurn sim_run_warp(SimWarp *warp);
void sim_run_plain(const SimWarp *warp, const SimInstr *begin, const SimInstr *end);
/* Fails if the register holds the result of an op that is still in flight. */
bool sim_check_settled(SimWarp *warp, const SimInstr *instr, SimReg reg);

/* report.c */

/* "`what` in program (x, y, z), thread t: ...". Returns false. */
bool sim_fail(const SimWarp *warp, const SimInstr *instr, unsigned lane, TlyErrorKind kind, const char *what,
              const char *format, ...) TLY_PRINTF(6);

typedef struct {
    char text[160];
} SimText;
SimText sim_line_text(const SimInstr *instr); /* "file.py:12" */
void sim_report_stuck(const SimCluster *cluster);

/* memory.c */

typedef enum { SIM_READ, SIM_WRITE, SIM_UPDATE } SimAccessKind;

typedef struct {
    const SimInstr *instr;
    SimSpace space;
    uint32_t size, alignment;
    uint64_t mask;
    SimQueue queue;
    bool by_whole_warp; /* the lanes that give the addresses are not those that get or give the data */
    uint64_t addresses[SIM_MAX_LANES];
    char data[SIM_MAX_LANES][SIM_MAX_ACCESS];
} SimAccess;

/* Takes the addresses from a source plus `offset`, and the space from the instruction. It is aligned to its size. */
void sim_begin_access(SimAccess *access, const SimWarp *warp, const SimInstr *instr, uint64_t mask, unsigned source,
                      uint64_t offset, uint32_t size);
/* Checks and counts an access, and finds each lane's bytes on the host. A write must have its data. */
bool sim_resolve(SimWarp *warp, SimAccess *access, SimAccessKind kind, char **hosts);
bool sim_read(SimWarp *warp, SimAccess *access);
bool sim_write(SimWarp *warp, SimAccess *access);
/* Adds an access and its data to the hash that tells a waiting loop from a working one. */
void sim_note_read(SimWarp *warp, const SimAccess *access);
/* One lane's ordinary access of any length at a generic address. It is not counted. */
bool sim_transfer(SimWarp *warp, const SimInstr *instr, unsigned lane, SimAccessKind kind, uint64_t address, void *data,
                  size_t size);
/* The host's bytes for a range of global memory, or NULL after a fault. A stray read of up to SIM_MAX_ACCESS bytes may
 * be tolerated, and then gives zeros. */
char *sim_find_global(SimWarp *warp, const SimInstr *instr, unsigned lane, int origin, SimAccessKind kind,
                      uint64_t address, size_t size);
/* True if any of the bytes is in a live array. */
bool sim_touches_storage(SimWorker *worker, uint64_t address, size_t size);
/* The block that has a range of shared memory, or NULL after a fault. The address becomes an index of its bytes. */
SimBlock *sim_find_shared(SimWarp *warp, const SimInstr *instr, unsigned lane, uint64_t *address, size_t size,
                          size_t alignment);

/* The address is the first source, and the immediate is added to it. */
SIM_HANDLES(sim_load);
SIM_HANDLES(sim_store);
SIM_HANDLES(sim_move_bytes); /* to, from, length */
SIM_HANDLES(sim_fill_bytes); /* to, byte, length */
SIM_HANDLES(sim_fence);

/* atomics.c */

typedef enum {
    SIM_SWAP,
    SIM_SWAP_IF_EQUAL,
    SIM_SUM,
    SIM_DIFFERENCE,
    SIM_BIT_AND,
    SIM_BIT_NAND,
    SIM_BIT_OR,
    SIM_BIT_XOR,
    SIM_LEAST,
    SIM_GREATEST,
    SIM_INCREMENT,
    SIM_DECREMENT,
} SimCombination;

typedef struct {
    SimCombination combination;
    TlyElem elem;
    bool is_signed, flushes; /* it flushes subnormals in global memory alone */
} SimUpdate;

uint64_t sim_combine(SimUpdate update, uint64_t old, uint64_t value);
/* Returns the old value. */
uint64_t sim_update(SimUpdate update, char *host, uint64_t value, uint64_t expected);
/* `data` is a SimUpdate. The sources are the address, a value for each result, and what a swap expects. */
SIM_HANDLES(sim_atomic);

/* races.c */

typedef enum {
    SIM_MARK_READ,
    SIM_MARK_WRITE,
    SIM_MARK_UPDATE,
    SIM_MARK_ENGINE_READ, /* by a unit that sees ordinary writes only after a proxy fence */
    SIM_MARK_ENGINE_WRITE,
    SIM_MARK_SIGNAL, /* the write that makes a barrier in memory */
    SIM_MARK_SIGNAL_USE,
    SIM_MARK_SIGNAL_PEEK, /* a use that leaves no mark */
    SIM_MARK_SIGNAL_END,
} SimMarkKind;

static inline SimMark sim_mark(const SimWarp *warp, const SimInstr *instr, SimQueue queue, unsigned lane,
                               SimMarkKind kind) {
    return (SimMark){warp->cluster->now, (uint32_t)(instr - warp->cluster->kernel->instrs),
                     (uint16_t)(warp->agent + queue), (uint8_t)lane, (uint8_t)kind};
}

/* Checks an access to whole cells against the earlier ones, and records it. `data` is what a write is about to store,
 * or NULL if even the same bytes would be a race. */
bool sim_touch(SimWarp *warp, SimBlock *block, SimMark mark, size_t offset, size_t size, const char *data);
/* Fails unless the agent's last visit to the block comes before the warp's instruction, which does `what`. */
bool sim_check_visit(SimWarp *warp, const SimInstr *instr, const SimBlock *block, unsigned agent, const char *what);

void sim_join(const SimCluster *cluster, SimClock *into, const SimClock *from);
/* Whoever later joins `clock` comes after all that the warp has done or waited for. */
void sim_release(SimWarp *warp, SimClock *clock);
void sim_fence_proxies(SimWarp *warp);

/* barriers.c */

/* True once every lane of `members` that has not ended is in `mask`. */
static inline bool sim_is_gathered(const SimWarp *warp, uint64_t mask, uint64_t members) {
    return !(members & warp->live & ~mask);
}

static inline bool sim_is_whole(const SimWarp *warp, uint64_t mask) { return mask == warp->present; }

enum { SIM_BARRIER_WAITS = 1, SIM_BARRIER_ALIGNED = 2 };
/* Sources: the barrier's number, and how many threads come, or 0 for all. The immediate has SIM_BARRIER_* bits. */
SIM_HANDLES(sim_block_barrier);
SIM_HANDLES(sim_warp_barrier); /* the source is the mask of lanes */
SIM_HANDLES(sim_cluster_arrive);
SIM_HANDLES(sim_cluster_wait);
void sim_leave_cluster_barrier(SimWarp *warp);

void sim_commit(SimWarp *warp, SimQueue queue, uint64_t mask);
/* Waits until each lane has at most `pending` groups in flight. Gives the time up to which that settles them. */
uint64_t sim_wait_for_groups(SimWarp *warp, SimQueue queue, uint64_t mask, uint64_t pending);

/* counters.c */

void sim_count(TlySimCounts *counts, const SimAccess *access, SimSpace space, uint64_t mask);

/* print.c */

/* printf's text for one lane, or NULL after a fault. Each value is aligned to its size, and takes at least `slot`
 * bytes. */
char *sim_format(SimWarp *warp, const SimInstr *instr, unsigned lane, uint64_t format, uint64_t values, size_t slot);
/* Gives the text to the host and frees it. False if it is NULL. */
bool sim_print(SimWarp *warp, char *text);
bool sim_fail_assert(SimWarp *warp, const SimInstr *instr, unsigned lane, const char *message, size_t length);

SIM_HANDLES(sim_printf);        /* the format, and the packed values */
SIM_HANDLES(sim_failed_assert); /* the message */
SIM_HANDLES(sim_trap);          /* `data` says why */
