/* What the fuzzer's productions share.
 *
 * Any value may hold any numbers of its type: an op that needs a divisor, an index or a trip count makes one from
 * it on the spot. Each access has an array of its own, and each execution of a write its own part of that. So
 * kernels are defined and free of races by construction, and stay so when the reducer swaps a value for another. */
#pragma once

#include "conformance/generate/vocabulary.h"

typedef Line Value;

/* A tile has at most 2^this lanes, and a dot's a few times more. */
static inline unsigned log2_most_lanes(const Draft *d) { return TLY_MIN(log2_threads(d) + 4, 12); }
/* Past this, productions stop asking for further values. */
static inline bool is_crowded(const Draft *d) { return d->line_count > 90; }
/* An access with one oddity is a near miss for a compiler's fast paths; one with many is not. */
static inline bool oddly(Draft *d, unsigned percent) { return chance(d, d->is_tidy ? percent / 4 : percent); }
/* Narrower floats would round a rough value to one too rough to judge. */
enum { TAKE_ROUGH_VALUES = WIDE_FLOATS | ONLY(FP16) };
static inline Exactness roughest(DType dtype) { return among(dtype, TAKE_ROUGH_VALUES) ? ROUGH : PRODUCT; }

/* fuzz.c */
void tly_fuzz_kernel(Draft *d, uint64_t seed, uint64_t index);
void tly_fuzz_statements(Draft *d, unsigned count);

/* values.c */
Value *tly_fuzz_value(Draft *d, const char *expression, DType dtype, Shape shape, Exactness exactness, int binade);
/* The lanes of x, moved about. */
Value *tly_fuzz_moved(Draft *d, const char *expression, const Value *x, Shape shape);
/* An int32 value that the reducer leaves alone. */
Value *tly_fuzz_index(Draft *d, const char *expression, Shape shape);
Shape tly_fuzz_shape(Draft *d, unsigned least_rank);
DType tly_fuzz_dtype(Draft *d, DTypes set);
/* A literal, or a scalar parameter. */
const char *tly_fuzz_number(Draft *d, int64_t number);
/* A value in scope, best one that nothing uses yet, or a new one. */
Value *tly_fuzz_pick(Draft *d, DTypes set, Exactness worst, unsigned least_rank);
Value *tly_fuzz_cast(Draft *d, Value *x, DType to);
/* Reshapes, reduces and broadcasts. A `loose` result need only broadcast to `shape`. The dtype may change. */
Value *tly_fuzz_fit(Draft *d, Value *x, Shape shape, Exactness worst, bool loose);
Value *tly_fuzz_obtain(Draft *d, DType dtype, Shape shape, Exactness worst, bool loose);
/* Stores what the current block has defined and nothing has used. */
void tly_fuzz_store_unused(Draft *d);

/* indices.c */
typedef struct {
    const char *text;
    int64_t low, high;
} Index;
/* Index arithmetic that has all of `shape`, of rank 1 or more. Lanes may be equal. */
Index tly_fuzz_offsets(Draft *d, Shape shape);
/* A mask that broadcasts to `shape`. */
const char *tly_fuzz_mask(Draft *d, Shape shape);

/* windows.c: a block that moves over a strided tensor, with a different address for each lane. */
typedef enum { POINTERS, BLOCK_POINTER, DEVICE_DESCRIPTOR, HOST_DESCRIPTOR } WindowStyle;
typedef enum {
    READ_ONCE,
    READ_IN_LOOP, /* it is opened before the loop, which may carry its pointers */
    WRITE,
    UPDATE, /* by atomics, so the style is POINTERS */
} WindowUse;

typedef struct {
    unsigned span, extent, stride; /* the blocks reach to `span`, and the tensor to `extent` */
    const char *extent_text, *stride_text;
    const char *origin; /* NULL for 0 */
    const char *index;  /* a vector */
    bool is_checked, is_aligned, starts_outside;
} WindowAxis;

typedef struct {
    WindowStyle style;
    WindowUse use;
    DType dtype;
    Shape block;
    unsigned moving; /* the axis */
    WindowAxis axes[MAX_AXES];
    const char *base; /* the array or descriptor */
    Line *carried;    /* pointers that a loop advances, or NULL */
    Line *position;   /* or else an offset on the moving axis that it does, or NULL */
} Window;

typedef struct {
    const char *pointers, *mask; /* the mask may be NULL */
} Access;

/* `block` has an axis or more, and is at `steps` places in turn. */
Window tly_open_window(Draft *d, WindowUse use, DType dtype, Shape block, unsigned moving, unsigned steps);
Access tly_window_access(Draft *d, Window *window, Counter step);
Value *tly_window_load(Draft *d, Window *window, Counter step);
const char *tly_window_store(Draft *d, Window *window, Counter step, const Value *x);

/* memory.c */
Value *tly_fuzz_load(Draft *d, DType dtype, Shape shape);
Value *tly_fuzz_masked_load(Draft *d, DType dtype, Shape shape, Access access);
void tly_fuzz_store(Draft *d, const Value *x);

/* control.c */
typedef struct {
    unsigned trips;  /* at most */
    unsigned stride; /* a likely step for its variable */
    Counter step, outer_slot;
    Line *header, *counter;
} Loop;
/* False where a loop would nest too deep, or make arrays too large. */
bool tly_plan_loop(Draft *d, Loop *loop);
/* A while loop may also stop on the lanes of `watched`, if that is not NULL. */
void tly_enter_loop(Draft *d, Loop *loop, const Value *watched);
void tly_leave_loop(Draft *d, Loop *loop);
/* A variable that starts as x, and that the next block may update. */
Value *tly_fuzz_carry(Draft *d, const Value *x, Exactness exactness);
Line *tly_fuzz_update(Draft *d, Line *variable, const char *expression);

/* tiles.c */
Value *tly_fuzz_reduced(Draft *d, Value *x, unsigned axis, Exactness worst);
Value *tly_fuzz_softmax_of(Draft *d, Value *x);

/* Each adds a statement or a few. */
typedef void Production(Draft *d);
Production tly_fuzz_arithmetic, tly_fuzz_choice, tly_fuzz_conversion, tly_fuzz_region;
Production tly_fuzz_rearrangement, tly_fuzz_reduction, tly_fuzz_scan, tly_fuzz_gather, tly_fuzz_histogram,
    tly_fuzz_sort, tly_fuzz_softmax;
Production tly_fuzz_read, tly_fuzz_write, tly_fuzz_atomic, tly_fuzz_collision, tly_fuzz_round_trip;
Production tly_fuzz_loop, tly_fuzz_branch, tly_fuzz_early_return;
Production tly_fuzz_dot, tly_fuzz_matmul, tly_fuzz_attention;
