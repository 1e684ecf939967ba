/* The plan of a kernel: the tile IR as steps on tiles that each have a layout, in registers or in shared memory. */
#pragma once

#include "compiler/gpu/gpu.h"
#include "compiler/gpu/queries.h"
#include "compiler/gpu/swizzle.h"
#include "launch/tensor_map.h"

typedef struct Step Step;

enum { MAX_BOXES = 16, SIGNAL_PAIR_BYTES = 16, FAR_STEP_BITS = 33, NEAR_STEP_BITS = 4 };

/* A piece of shared memory. A ring has several slots of `bytes`, which are filled and read in turn. */
typedef struct Buffer {
    uint32_t id, bytes, alignment;
    uint32_t slots;        /* 0 unless it is a ring */
    bool is_channel;       /* a ring that the producer fills, */
    uint32_t channel;      /* with this number, */
    uint32_t signals;      /* and a pair of signals for each slot, from this offset in the kernel's */
    uint32_t sharers;      /* the bits of a rank that tell apart the blocks whose slots are filled together */
    struct Buffer *leader; /* or NULL: the channel whose signals it shares, and that waits and arrives for it */
    uint32_t followers;
    bool is_pinned;              /* nothing else ever has its place */
    bool is_read_asynchronously; /* by a group of warps or the copy engine */
    bool is_used;
    uint32_t offset;
    uint32_t first_use, last_use;
    TlyReg address, slot; /* while lowering: a ring's current slot */
    struct Buffer *next;
} Buffer;

/* One copy of a value. A scalar is a tile of one lane that every thread holds. */
typedef struct Held {
    uint32_t id;
    TlyType type;
    Buffer *buffer;    /* NULL if it is in registers */
    Layout layout;     /* in registers */
    LinearMap offsets; /* in shared memory */
    bool is_used, is_late;
    uint32_t unused_bits;   /* no step reads a lane that has one of these */
    uint32_t word_bits;     /* a load's that a loop carries: the lanes of one word, which stay packed */
    Step *in_flight;        /* while planning: the product that has yet to be waited for */
    struct Held *next_copy; /* while planning: of the same value */
    TlyReg *registers;      /* while lowering */
} Held;

typedef struct {
    uint32_t arg_count;
    Held **args;
    Step *first, *last;
} Block;

typedef enum {
#define STEP(id, text) STEP_##id,
#include "compiler/gpu/steps.def"
} StepKind;

typedef enum { BY_FMA, BY_WARPS, BY_GROUPS } ProductMethod;

/* How a dot is computed. */
typedef struct {
    ProductMethod method;
    const MatrixInstruction *instruction;
    Layout layouts[MATRIX_ROLES]; /* what each thread needs of each matrix */
    unsigned log2_columns;        /* of one instruction of a group */
} Product;

/* When a slot is filled again. The first keeps one slot idle, and the last is for a loop with a slot per iteration. */
typedef enum { REFILL_NEXT_TIME, REFILL_ONCE_READ, REFILL_NEVER } Refill;

/* A loop whose loads run ahead of its body, into rings. Its second region starts the copies of one iteration: its
 * arguments are the index and the carried values that it needs, whose first values follow the loop's own. */
typedef struct {
    uint32_t slots, ring_count;
    Buffer **rings;
    Refill refill;
} Pipeline;

/* A descriptor's block, as the copy engine moves it. */
typedef struct {
    TlyType type;
    uint32_t param;        /* the tensor map's */
    uint32_t copies;       /* the lane bits that number the separate copies */
    LinearMap part;        /* from a block's rank to the first lane of the part that it fetches for several */
    bool reaches_anywhere; /* see TlyMapRecipe */
    uint32_t origin;       /* the parameter that its map starts at */
} Box;

/* When a slot is released. The last two are for slots that a loop's carried products read. */
enum { RELEASE_NOW, RELEASE_PREVIOUS, RELEASE_LAST };

/* The first and last of these come before and after all the loops that have turns. */
enum { TURNS_BEGIN, TURN_AWAIT, TURN_PASS, TURNS_END };

struct Step {
    StepKind kind;
    const TlyOp *op;
    uint32_t in_count, out_count;
    Held **in, **out; /* an operand that the op lacks is NULL */
    Block *regions[2];
    bool follows_barrier;
    uint32_t end; /* when its regions end, by the clock of the lives of buffers */

    LinearMap source;    /* view: from a lane of the result to one of the operand */
    uint32_t bits, lane; /* see steps.def */
    uint32_t pending;    /* await: how many later products stay in flight */
    Roots roots;         /* of an access */
    bool may_be_cut;     /* an access whose mask may let through only the first lanes of a vector */
    bool is_carried;     /* a product that its loop leaves in flight, and that loop */
    const Box *box;
    bool is_timed;   /* a take that has been moved to its place */
    bool is_fenced;  /* a release of a slot that threads have read, which the next fill could overtake */
    bool is_put_off; /* a product that reads the slot which its channel has yet to release, if there is one */
    const Product *product;
    Pipeline *pipeline;
    Step *previous, *next;
};

struct TlyGpuKernel {
    const TlyGpuTarget *target;
    const TlyFunc *func;
    const TlyGpuProgram *program;
    unsigned log2_threads;
    Block *body;
    Buffer *buffers;
    uint32_t live_registers;      /* a guess at the most that a thread's data needs at once */
    uint32_t resident_blocks;     /* a guess at how many share a multiprocessor; 0 if one has too much shared memory */
    TlyMapRecipe maps[MAX_BOXES]; /* for the parameters after the function's */
    uint32_t map_count;

    /* Where descriptors are loaded, one thread of an extra warp does that, as far ahead as the channels allow. */
    Block *producer;
    Buffer *signals, *channels[MAX_BOXES];
    uint32_t channel_count;
    uint32_t producer_registers, consumer_registers; /* 0 if the warps keep what they have */
};

static inline bool is_step_of(const Step *step, TlyOpCode code) {
    return step->kind == STEP_OP && step->op->code == code;
}
static inline bool is_loop(const Step *step) { return is_step_of(step, TLY_OP_FOR) || is_step_of(step, TLY_OP_WHILE); }

static inline bool has_operand(const Step *step, const Held *tile) {
    for (uint32_t i = 0; i < step->in_count; i++)
        if (step->in[i] == tile) return true;
    return false;
}

static inline bool only_computes(const Step *step) {
    return step->kind == STEP_VIEW ||
           (step->kind == STEP_OP && tly_op_has(step->op, TLY_LANEWISE) && !tly_op_effects(step->op));
}

/* Other products of a group wait for their own sums, to add or unpack them. */
static inline bool stays_in_flight(const Step *multiply) {
    return multiply->product->method == BY_GROUPS && !multiply->bits && multiply->product->instruction->sum != TLY_F16;
}

/* The bit of a lane's index that a matrix bit is in one of the three matrices of a dot, or 0 if it has none. */
uint32_t tly_matrix_lane(const TlyOp *dot, unsigned role, MatrixBit bit);

/* True if the step, or one in its regions, takes a tile in this buffer. */
bool tly_reads_buffer(const Step *step, const Buffer *buffer);
void tly_unlink_step(Block *block, const Step *step);
/* Removes the steps whose results nothing needs, and finds the lanes that nothing reads. */
void tly_prune_steps(Block *block);
/* Gives each buffer its offset, and returns the bytes needed. `spare` bytes may be spent on saving barriers. */
uint32_t tly_allocate_shared(TlyGpuKernel *kernel, uint32_t spare, TlyError *error);
void tly_place_barriers(TlyGpuKernel *kernel, TlyError *error);
const char *tly_print_steps(const TlyGpuKernel *kernel, TlyArena *arena, TlyError *error);
