/* Planning turns ops into steps. Each value has a home layout, but is fetched on demand: a step asks for its operands
 * in the layouts that it needs, and gets a copy that is recomputed or converted once, where the value is defined. */
#pragma once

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
    int root;           /* the parameter that a pointer comes from, or -1 */
    Layout home;
    const Product *product; /* for a dot's result */
    Held *copies;
    const TlyOp *slice_of; /* the loop whose copies need it, while that is being looked at */
} ValueInfo;

enum { MAX_PRODUCTS_IN_FLIGHT = 7 };

typedef struct {
    TlyArena *arena;
    TlyError *error;
    TlyGpuKernel *kernel;
    const TlyGpuTarget *target;
    const TlyGpuOptions *options;
    const TlyIndexFacts *facts;
    ValueInfo *values;
    bool is_frugal; /* shared memory is short */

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
static inline bool is_tile(const TlyValue *value) { return value && tly_log2_lanes(value->type) > 0; }

static inline bool is_zero(const TlyValue *value) {
    uint64_t bits;
    return tly_value_constant(value, &bits) && bits == 0;
}

/* values.c */
bool tly_survey_values(Planner *planner);
/* True for the ops that only pick lanes of their operand. */
bool tly_is_view(const TlyOp *op);
/* From a lane of a view's result to the lane of its operand. */
LinearMap tly_view_source(const TlyOp *op);

/* accesses.c */
bool tly_is_access(const TlyOp *op);
const TlyValue *tly_access_mask(const TlyOp *op);
unsigned tly_access_axis(const Planner *planner, const TlyOp *op);
/* The lane bits that one instruction covers in a layout. */
uint32_t tly_access_vector(const Planner *planner, const TlyOp *op, const Layout *layout);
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
/* Opens a block for a region, with its arguments at home. */
Block *tly_open_region(Planner *planner, const TlyBlock *region, uint32_t depth);
/* Plans a region's ops into the block that was opened for it. */
void tly_plan_region(Planner *planner, const TlyBlock *region, Pipeline *pipeline);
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
/* The value that this one is a transpose or reshape of, and the map from its own lanes to that one's. */
const TlyValue *tly_look_through_views(const TlyValue *value, LinearMap *source);
/* The shared layout for an operand of a dot. Its rows run along the lane bit `fastest` if the product allows. */
LinearMap tly_operand_offsets(const TlyOp *dot, const Product *product, unsigned role, uint32_t fastest);

/* dots.c */
void tly_plan_dot(Planner *planner, const TlyOp *op);
/* Waits for a product in flight and those before it, or for all if it is NULL. */
void tly_await_products(Planner *planner, const Step *product);
/* True if the products in flight at the end of a loop's body may stay so while the next iteration starts. */
bool tly_products_may_overlap(const Planner *planner, const TlyOp *loop);
/* Waits, after the loop, for those that did. */
void tly_await_carried(Planner *planner, const TlyOp *loop, Step *const *products, unsigned count);

/* pipeline.c */
typedef struct {
    Pipeline *pipeline;
    Block *region;
    Held **initial; /* one for each of the region's arguments after the index */
} Prefetch;

/* Chooses the loads of a loop that run ahead, if any, and defines them as slots of rings. */
Prefetch tly_plan_prefetch(Planner *planner, const TlyOp *loop);
