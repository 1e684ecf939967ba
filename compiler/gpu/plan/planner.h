/* Planning turns ops into steps. Each value has a home layout, but is fetched on demand: a step asks for its operands
 * in the layouts that it needs, and gets a copy that is recomputed or converted once, where the value is defined. */
#pragma once

#include "compiler/gpu/boxes/boxes.h"
#include "compiler/gpu/steps.h"
#include "compiler/passes/index.h"

typedef struct {
    TlyOp *op;
    uint32_t index;
} Use;

typedef struct {
    Use *uses;
    uint32_t use_count;
    uint32_t depth;   /* of its block */
    uint32_t effort;  /* of recomputing it */
    bool is_deferred; /* it is computed where it is asked for, in the layout that is asked for */
    bool is_free;     /* and that needs no tile of its own size in any particular layout */
    bool has_home;
    bool is_chained;    /* a dot that feeds, or is fed by, another or a reduction */
    const TlyOp *after; /* a dot that it is computed from */
    Layout home;
    const Product *product; /* for a dot's result */
    uint32_t run_bits;      /* those that a thread had best hold together, for a dot that reads by vectors */
    Held *copies;
    const TlyOp *slice_of; /* the loop whose copies need it, while that is being looked at */
} ValueInfo;

enum {
    MAX_PRODUCTS_IN_FLIGHT = 7,
    REGISTER_FILE = 1 << 16,
    MOST_REGISTERS = 255, /* of a thread */
    OTHER_REGISTERS = 48  /* a guess at what a thread needs besides its sums */
};

/* What is given up when shared memory is short. Each includes those before it. */
typedef enum { SPEND_FREELY, SHRINK_SCRATCH, DROP_A_STAGE, DROP_TWO_STAGES, THRIFT_COUNT } Thrift;

typedef struct {
    const Box *box;
    Held *slot;
    const TlyBlock *block;
    bool is_repeated; /* that block is the body of an innermost loop */
} ChannelLoad;

/* What the kernel and its producer agree on: each descriptor load, in order. */
typedef struct {
    ChannelLoad loads[MAX_BOXES];
    unsigned count, filled;
} Channels;

typedef struct {
    TlyArena *arena;
    TlyError *error;
    TlyGpuKernel *kernel;
    const TlyGpuTarget *target;
    const TlyGpuOptions *options;
    const TlyFunc *func; /* the kernel, or its producer */
    const TlyIndexFacts *facts;
    const Roots *roots;
    ValueInfo *values;
    Thrift thrift;
    Channels *channels;
    bool is_producer;
    const uint32_t *arguments; /* of a launch, by parameter */
    Held *lingering_store;     /* one that has not been waited for */

    Block *block;                     /* where new steps go */
    Block *open[TLY_MAX_NESTING + 2]; /* by depth */
    const TlyOp *op;                  /* being planned */
    const TlyOp *running_ahead;       /* the loop whose copies are being planned */
    unsigned lane_regions;            /* how many regions of reduce, scan or map are open */
    Step *in_flight[MAX_PRODUCTS_IN_FLIGHT];
    unsigned in_flight_count;
    uint32_t held_count, buffer_count, retired_ring_bytes;
    uint64_t register_total;
} Planner;

static inline ValueInfo *info_of(const Planner *planner, const TlyValue *value) { return &planner->values[value->id]; }
static inline bool has_failed(const Planner *planner) { return planner->error->kind != TLY_OK; }
static inline Roots roots_of(const Planner *planner, const TlyOp *access) {
    return planner->roots[access->operands[0]->id];
}

/* values.c */
bool tly_survey_values(Planner *planner);
/* The bits of a lane's index that the value is known not to depend on. */
uint32_t tly_constant_bits(const Planner *planner, const TlyValue *value);

/* accesses.c */
bool tly_is_access(const TlyOp *op);
const TlyValue *tly_access_mask(const TlyOp *op);
unsigned tly_access_axis(const Planner *planner, const TlyOp *op);
/* The lane bits that one instruction covers in a layout. */
uint32_t tly_access_vector(const Planner *planner, const TlyOp *op, const Layout *layout);
/* Fills in what the step of an access or a copy has besides its tiles. */
void tly_shape_access(const Planner *planner, Step *step, const Layout *layout);
/* The lane bits that change nothing of what a load reads. */
uint32_t tly_repeated_accesses(const Planner *planner, const TlyOp *op);
Layout tly_coalesced_layout(const Planner *planner, const TlyOp *op);
/* `wanted`, unless a coalesced access and a conversion cost less. `cost` may be NULL. */
Layout tly_access_layout(const Planner *planner, const TlyOp *op, const Layout *wanted, uint64_t *cost);

/* homes.c */
bool tly_choose_homes(Planner *planner);
Layout tly_home_of(const Planner *planner, const TlyValue *value);
/* The layout of the halves of a join or split, given that of the whole, and the reverse. */
Layout tly_layout_of_halves(const Layout *whole, unsigned half_bits);
Layout tly_layout_of_pairs(const Layout *halves, unsigned half_bits);

/* builder.c. After a failure these do nothing, and return NULL. */
void *tly_plan_alloc(Planner *planner, size_t count, size_t size);
#define PLAN_NEW(planner, Type, count) ((Type *)tly_plan_alloc(planner, count, sizeof(Type)))
Held *tly_new_held(Planner *planner, TlyType type, const Layout *layout);
Held *tly_new_shared(Planner *planner, TlyType type, const LinearMap *offsets, uint32_t alignment);
/* A step of planner->op that is in no block yet. */
Step *tly_new_step(Planner *planner, StepKind kind, uint32_t in_count, uint32_t out_count);
void tly_append_step(Planner *planner, Step *step);
void tly_insert_step(Block *block, Step *after, Step *step); /* first, if `after` is NULL */
/* Appends a step with one operand and one result. */
Step *tly_add_step(Planner *planner, StepKind kind, Held *in, Held *out);
void tly_define(Planner *planner, const TlyValue *value, Held *held);

/* demand.c */
Held *tly_hold(Planner *planner, const TlyValue *value, const Layout *layout);
/* In whichever layout needs the least work. */
Held *tly_hold_anyhow(Planner *planner, const TlyValue *value);
bool tly_is_exchangeable(const Planner *planner, const Layout *from, const Layout *to);
/* Puts each tile in the layout `to`. They pass through shared memory together, if at all. */
void tly_convert(Planner *planner, Held **tiles, uint32_t count, const Layout *to);
Held *tly_share(Planner *planner, Held *tile, const LinearMap *offsets, uint32_t alignment);
Held *tly_read(Planner *planner, Held *shared, const Layout *layout);

/* ops.c */
/* Plans an op whose operands and results all take `layout`, or are scalars. */
Step *tly_plan_in_layout(Planner *planner, const TlyOp *op, const Layout *layout);
void tly_plan_op(Planner *planner, const TlyOp *op);

/* control.c */
Block *tly_plan_function(Planner *planner);
/* The region of a reduce, scan or map. */
Block *tly_plan_lane_region(Planner *planner, const TlyOp *op);
void tly_plan_control(Planner *planner, const TlyOp *op);

/* collectives.c */
void tly_plan_reduce(Planner *planner, const TlyOp *op);
void tly_plan_scan(Planner *planner, const TlyOp *op);
void tly_plan_gather(Planner *planner, const TlyOp *op);
void tly_plan_histogram(Planner *planner, const TlyOp *op);

/* products.c */
const Product *tly_choose_product(Planner *planner, const TlyOp *dot);
/* Whether plain reads feed a matrix instruction, so that its operands are best stored along K. */
static inline bool reads_by_vectors(const Planner *planner, const Product *product) {
    return product->method == BY_WARPS && !has_matrix_moves(planner->target, false);
}
/* The lane bits of an operand that lie in one thread's part of a fragment. */
uint32_t tly_fragment_run(const TlyOp *dot, const Product *product, unsigned role);
/* The shared layout for an operand of a dot. Its rows run along the lane bit `fastest` if the product allows. */
LinearMap tly_operand_offsets(const TlyOp *dot, const Product *product, unsigned role, uint32_t fastest);

/* That of some dot which takes a loaded value, seen from the value. False if there is no such dot. */
bool tly_find_operand_offsets(const Planner *planner, const TlyValue *value, uint32_t fastest, LinearMap *offsets);

/* dots.c */
void tly_plan_dot(Planner *planner, const TlyOp *op);
/* Waits for a product in flight and those before it, or for all if it is NULL. */
void tly_await_products(Planner *planner, const Step *product);
/* Ends a region. A loop's body may leave its products in flight while the next iteration starts its own. */
void tly_end_products(Planner *planner, const TlyBlock *region);
/* Waits, after a loop, for those that it left. */
void tly_await_carried(Planner *planner, Step *loop);

/* channels.c */
void tly_plan_descriptor_load(Planner *planner, const TlyOp *op);
void tly_plan_descriptor_store(Planner *planner, const TlyOp *op);
/* After the kernel is planned: takes each slot as late, and releases it as early, as its readers allow. */
void tly_time_channels(Planner *planner, Block *block);
/* Once the number of slots is settled. */
void tly_share_signals(const Planner *planner);

/* overlap.c */
/* After channels are timed: lets the matrix units work while a loop does what lies between its products. */
void tly_overlap_products(Planner *planner, Block *block);

/* occupancy.c */
/* Gives each buffer its place, within `limit` if it can, and returns the bytes needed. */
uint32_t tly_fit_shared(Planner *planner, uint32_t limit);
/* The bytes to ask for, so that no more blocks are resident than a multiprocessor has quick signals for. */
uint32_t tly_pad_shared(const Planner *planner, uint32_t bytes, uint32_t limit);

/* pressure.c */
uint32_t tly_estimate_registers(Planner *planner);
/* True if a loop has a load into registers of several instructions. */
bool tly_waits_on_many_loads(const Block *block, bool is_repeated);

/* roles.c */
/* The most registers that one block's dots take for their sums, and perhaps for the operands that are held there. */
uint32_t tly_dot_registers(const Block *block, bool with_operands);
/* False, which need not be an error, if the kernel leaves no registers for a producer. */
bool tly_plan_producer(Planner planner, TlyModule *module, TlyGpuProgram *program);

/* pipeline.c */
/* How many iterations of a loop have their loads in shared memory at once. */
uint32_t tly_slots_of(const Planner *planner, const TlyOp *loop);
typedef struct {
    Pipeline *pipeline;
    Block *region;
    Held **initial; /* one for each of the region's arguments after the index */
} Prefetch;

/* Chooses the loads of a loop that run ahead, if any, and defines them as slots of rings. */
Prefetch tly_plan_prefetch(Planner *planner, const TlyOp *loop);
