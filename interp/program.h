/* The state of a running program, and the helpers that instruction handlers share.
 *
 * Every new buffer is a temporary, released when its instruction ends. Only a slot keeps one alive longer, so
 * handlers pass tiles around by value and can return at any point. */
#pragma once

#include <omp.h>

#include "interp/plan.h"
#include "interp/pool.h"

/* What all the threads of a launch share. */
typedef struct {
    const Plan *plan;
    const TlyLaunch *launch;
    uint32_t grid[3]; /* of the plan's programs, which may be merged */
    unsigned threads;
    atomic_bool stopping, warned;
    omp_lock_t lock; /* guards the error and the host's print */
    TlyError *error;
    atomic_uint_least64_t failed_program; /* the lowest so far; only those below it go on */
    uint32_t shadow_size;
    uint64_t shuffle_seed;
} Run;

static inline bool is_outranked(const Run *run, uint64_t index) {
    return index > atomic_load_explicit(&run->failed_program, memory_order_relaxed);
}

enum { MAX_BORROWED = 8, KNOWN_STORAGES = 16 };

/* One thread's share of a launch. It has nothing borrowed whenever it changes program. */
typedef struct {
    Run *run;
    Pool *pool;
    uint32_t index;     /* 0 is the launching thread */
    int64_t budget;     /* lanes of work until it next looks up */
    uint64_t next_poll; /* nanoseconds */
    Buffer *temporaries;
    uint32_t borrowed_count, known_count;
    Buffer *borrowed[MAX_BORROWED];
    TlyStorage known[KNOWN_STORAGES]; /* the storages last found through the host */
} Worker;

typedef enum { RUNNING, FINISHED, YIELDED, FAILED } State;

typedef struct {
    Buffer *buffer;  /* or NULL */
    bool is_uniform; /* it holds one entry, for all the lanes */
} Shadow;

/* An argument's storage, for quick checks. */
typedef struct {
    uint64_t begin, size[2]; /* for reading and for writing; 0 if that is not allowed, or the storage is unknown */
} Reach;

struct TlyProgram {
    Worker *worker;
    const Isa *isa;
    const TlyArg *args;
    const Reach *reaches; /* by origin, ANY_ORIGIN included */
    const Instr *instrs, *pc;
    State state;
    uint32_t id[3];
    uint64_t index;
    uint32_t region_depth; /* inside a region it cannot yield */
    uint32_t spins, idle_spins;
    uint64_t spin_state;
    /* For observers */
    const TlyOp **bindings; /* by variable */
    Shadow *shadows;        /* by slot, or NULL */
    const Instr *subject;   /* of the event being sent, if its op has an instruction */
    const char *fault;
    void *data;
    bool must_yield;

    Program *next;
    Tile slots[];
};

/* execute.c */

/* Runs from pc until an instruction stops the program. */
void tly_execute(Program *program);
/* Makes a finished instruction ready for that. */
void tly_place_instr(const Plan *plan, Instr *instr, uint32_t position);

/* A handler returns this to go on elsewhere. */
static inline bool jump_to(Program *program, uint32_t target) {
    program->pc = program->instrs + target;
    return false;
}

bool tly_program_fail(Program *program, TlyErrorKind kind, const TlyOp *op, const char *format, ...) TLY_PRINTF(4);
/* Renews the budget. False if the launch is stopping. */
bool tly_worker_poll(Worker *worker);

/* False if it is time to poll. */
static inline bool spend(Worker *worker, uint64_t cost) { return (worker->budget -= (int64_t)cost) > 0; }

/* buffers.c */

Buffer *tly_grow_pool(Program *program, unsigned log2_size);
void tly_stop_borrowing(Worker *worker, Buffer *buffer);
/* Gives a copy of their own to the borrowed buffers that overlap [low, high). */
void tly_return_borrowed(Worker *worker, uint64_t low, uint64_t high);

/* Makes a new buffer show users' memory in place of its own bytes, if there is room to track it. */
static inline bool start_borrowing(Worker *worker, Buffer *buffer, char *memory) {
    if (worker->borrowed_count == MAX_BORROWED) return false;
    worker->borrowed[worker->borrowed_count++] = buffer;
    buffer->is_borrowed = true;
    buffer->data = memory;
    return true;
}

/* NULL if the program failed. */
static inline Buffer *new_buffer(Program *program, size_t bytes) {
    Worker *worker = program->worker;
    unsigned log2_size = bytes <= BLOCK_BYTES ? LOG2_LEAST_BUFFER : 64 - __builtin_clzll(bytes - 1);
    Buffer *buffer = worker->pool->free[log2_size];
    if (buffer)
        worker->pool->free[log2_size] = buffer->next;
    else if (!(buffer = tly_grow_pool(program, log2_size)))
        return NULL;
    buffer->data = buffer->bytes;
    buffer->references = 1;
    buffer->padding = UINT32_MAX;
    buffer->next = worker->temporaries;
    return worker->temporaries = buffer;
}

static inline void release(Worker *worker, Buffer *buffer) {
    if (!buffer || --buffer->references) return;
    if (buffer->is_borrowed) tly_stop_borrowing(worker, buffer);
    pool_put(worker->pool, buffer);
}

static inline void release_temporaries(Worker *worker, const Buffer *mark) {
    while (worker->temporaries != mark) {
        Buffer *buffer = worker->temporaries;
        worker->temporaries = buffer->next;
        release(worker, buffer);
    }
}

static inline Tile *tile_at(const Program *program, uint32_t offset) {
    return (Tile *)((const char *)program->slots + offset);
}

static inline const Tile *operand(const Program *program, const Instr *instr, unsigned index) {
    return index < NEAR_OPERANDS ? tile_at(program, instr->operand_at[index]) : &program->slots[instr->in[index]];
}

/* One of the first three. */
static inline const Tile *optional_operand(const Program *program, const Instr *instr, unsigned index) {
    return instr->operand_at[index] == NO_SLOT ? NULL : tile_at(program, instr->operand_at[index]);
}

static inline Tile *result_of(Program *program, const Instr *instr) { return tile_at(program, instr->result_at); }

static inline void clear_slot(Program *program, uint32_t slot) {
    release(program->worker, program->slots[slot].buffer);
    program->slots[slot].buffer = NULL;
}

static inline void set_slot(Program *program, uint32_t slot, const Tile *tile) {
    if (tile->buffer) tile->buffer->references++;
    release(program->worker, program->slots[slot].buffer);
    copy_tile(&program->slots[slot], tile);
}

static inline bool set_result(Program *program, const Instr *instr, const Tile *tile) {
    set_slot(program, instr->out[0], tile);
    return true;
}

/* Of a tile that dies now. True if it held the last reference to a buffer of its own, which may then be overwritten. */
static inline bool take_over(Buffer *buffer) {
    if (!buffer || buffer->references != 1 || buffer->is_borrowed) return false;
    buffer->padding = UINT32_MAX;
    return true;
}

static inline bool may_overwrite(const Program *program, const Instr *instr, unsigned index) {
    return instr->last_uses >> index & 1 && take_over(operand(program, instr, index)->buffer);
}

/* The result's slot is empty, so a handler may build the result there, and then call this. */
static inline bool keep_result(Tile *result) {
    if (result->buffer) result->buffer->references++;
    return true;
}

/* Makes it the plain tile of a buffer's lanes. */
static inline void set_plain(Tile *tile, Buffer *buffer, uint32_t varies, size_t size) {
    set_tile(tile, PLAIN, varies ? 0 : read_lane(buffer->data, 0, size), varies ? buffer : NULL, varies);
    tile->origin = ANY_ORIGIN;
}

static inline bool set_plain_result(Program *program, const Instr *instr, Buffer *buffer, uint32_t varies,
                                    size_t size) {
    Tile result;
    set_plain(&result, buffer, varies, size);
    return set_result(program, instr, &result);
}

/* dense.c: these change *tile, which must be a copy, and return false or NULL if the program failed. */

/* Makes it plain. */
bool tly_densify(Program *program, Tile *tile, const Shape *shape, TlyElem elem);
/* Gives a plain tile a buffer with lanes for all the bits of `varies`, which include its own. */
bool tly_spread(Program *program, Tile *tile, uint32_t varies, size_t size);
/* Both, and then every lane is in order at the address returned. */
char *tly_all_lanes(Program *program, Tile *tile, const Shape *shape, TlyElem elem);
/* The same, leaving the tile as it is. */
static inline const char *lanes_of(Program *program, const Tile *tile, const Shape *shape, TlyElem elem) {
    if (tile->form == PLAIN && tile->buffer && tile->varies == shape_bits(shape)) return tile->buffer->data;
    Tile copy;
    copy_tile(&copy, tile);
    return tly_all_lanes(program, &copy, shape, elem);
}
/* Keeps the lanes of a plain tile whose `bits` are as in `value`; it then no longer varies with them. */
bool tly_select_lanes(Program *program, Tile *tile, uint32_t bits, uint32_t value, size_t size);
/* The same, but the result is spread over `varies` if that is quick. */
bool tly_fix_lanes(Program *program, Tile *tile, uint32_t bits, uint32_t value, uint32_t varies, size_t size);
/* The lanes of a plain tile where `bit` is clear, and those where it is set. The tile is left as it is. */
bool tly_unzip(Program *program, const Tile *tile, unsigned bit, size_t size, Tile halves[2]);
/* Makes a plain tile take the lanes of `high` where `bit` is set. Neither varies with that bit. */
bool tly_zip(Program *program, Tile *tile, Tile high, unsigned bit, size_t size);

/* A copy over several axes, outermost first. Strides are in bytes. */
typedef struct {
    unsigned axes;
    struct {
        size_t extent;
        int64_t to, from;
    } axis[TLY_MAX_LOG2_LANES];
} Copy;

/* Adds an axis inside the others, merging the two where it can. */
void tly_copy_add_axis(Copy *copy, size_t extent, int64_t to, int64_t from);
void tly_copy(const Isa *isa, Copy *copy, char *to, const char *from, size_t size);

/* scalar.c */

ScalarKernel tly_scalar_kernel(const TlyLaneOp *op);
Handler tly_scalar_handler(const TlyLaneOp *op);

/* lanewise.c */

static inline int16_t result_origin(TlyOpCode code, const Tile *const *in) {
    if (code == TLY_OP_SELECT) return in[1]->origin == in[2]->origin ? in[1]->origin : ANY_ORIGIN;
    return code == TLY_OP_ADDPTR || code == TLY_OP_BITCAST ? in[0]->origin : ANY_ORIGIN;
}

Lanewise tly_lanewise(const Isa *isa, TlyLaneOp op);
/* Applies an op to plain tiles. `in` has three, repeating one if the op takes fewer.
 * Bit i of `overwritable` offers operand i's buffer. */
bool tly_apply(Program *program, const Lanewise *lanewise, const Tile *const *in, unsigned overwritable, Tile *out);
/* *tile = op(*tile, other), for ops that a plan does not hold, with the default rounding. A unary op ignores `other`.
 */
bool tly_apply_op(Program *program, TlyLaneOp op, Tile *tile, Tile other);
/* out = op(a, b) on exactly `lanes` lanes of memory without padding. */
void tly_apply_exactly(const Lanewise *lanewise, char *out, const char *a, const char *b, size_t lanes);

/* symbolic.c */

typedef enum { NOT_SYMBOLIC, SYMBOLIC, SYMBOLIC_FAILED } Outcome;

/* Tries a lanewise instruction without expanding its operands. */
Outcome tly_try_symbolic(Program *program, const Instr *instr, const Tile *const *in, Tile *out);
/* The handler of a lanewise op on tiles: one of its own if it is common in index arithmetic. */
Handler tly_index_handler(const TlyLaneOp *op, const Shape *shape);
/* The extremes of a plain or affine integer tile, as signed numbers. False if it may wrap. */
bool tly_tile_range(Program *program, const Tile *tile, TlyType type, int64_t *low, int64_t *high);
/* Makes a box plain if it is full or empty. */
void tly_simplify_box(Tile *tile, const Shape *shape);

/* Makes *box the box that is true where a mask tile is. A NULL mask is true. */
static inline void set_box(Tile *box, const Tile *mask, const Shape *shape) {
    bool is_box = mask && mask->form == BOX;
    set_tile(box, BOX, 0, mask ? mask->buffer : NULL, mask ? mask->varies : 0);
    for (unsigned axis = 0; axis < shape->axes; axis++) {
        box->low[axis] = is_box ? mask->low[axis] : 0;
        box->high[axis] = is_box ? mask->high[axis] : axis_extent(shape, axis);
    }
}
