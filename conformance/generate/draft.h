/* A kernel while it is written: lines of Python, and parameters with their arguments.
 *
 * Line 12 defines the variable `v12`, and parameter 3 is `p3` (an array), `s3` (a scalar) or `d3` (a descriptor).
 * So a line's text says what it depends on, and only what the effects need is rendered. A draft that runs out of
 * memory or room keeps working on harmless values, and fails when it is rendered. */
#pragma once

#include "compiler/frontend/target.h"
#include "conformance/generate/dtypes.h"
#include "conformance/generate/generate.h"

enum { MAX_LINES = 512, MAX_PARAMS = 256, MAX_AXES = 5, EDGE_COUNT = 28, LOG2_WARP = 5, NO_LINE = -1 };

typedef TlyType Shape;

typedef enum { FILL_BITS, FILL_EDGES, FILL_INTEGERS, FILL_UNIFORM, FILL_SPREAD, FILL_PERMUTATION, FILL_COUNT } FillKind;
static const char *const fill_names[FILL_COUNT] = {"bits", "edges", "integers", "uniform", "spread", "permutation"};

typedef struct {
    FillKind kind;
    int low, high;
    unsigned skip; /* elements between an aligned address and the array's start */
} Fill;

/* A run-time integer from 0 to below `count`. Without text it is 0. */
typedef struct {
    const char *text;
    unsigned count;
    const char *multiple; /* if not NULL, a variable that holds `factor` times as much */
    unsigned factor;
} Counter;

typedef enum {
    EXACT,   /* the same bits on every GPU */
    PRODUCT, /* so is this, but a sum may be fused with it */
    ROUGH,   /* only close: nothing that jumps may depend on it */
} Exactness;

typedef struct {
    const char *name, *text; /* the text may have several lines */
    int parent;              /* the header of its block */
    int updated;             /* the variable that it assigns again */
    int other_branch;        /* pairs `if` and `else` */
    Counter slot;            /* tells its executions apart, over all programs and iterations */
    unsigned uses;
    bool is_effect, is_header, is_open;

    /* For the fuzzer. */
    bool is_value; /* a scalar or tile of numbers, which the fields below describe */
    bool is_rigid; /* addresses or termination depend on it, so the reducer leaves it alone */
    DType dtype;
    Shape shape;
    Exactness exactness;
    int binade; /* floats are typically about 2^binade */

    /* For the reducer. */
    const char *first_iteration; /* what stands for a loop's header once that is unwrapped */
    const char *stored;          /* the value that a store writes; `dtype` and `shape` are its */
    const char *observer;        /* a store of the value, which follows the line */
    bool is_removed, is_unwrapped, is_replaced;
} Line;

typedef struct {
    const char *name, *argument;
} Param;

typedef struct {
    TlyArena *arena;
    bool failed;
    TlyTarget target;
    DTypes dtypes; /* those of the target */
    uint64_t random;

    unsigned grid[3], log2_warps, stages;
    const char *options; /* further keyword arguments, each after a comma */
    const char *ir;      /* if not NULL, the kernel is this TTIR, and takes every parameter */
    bool floats_race;
    bool is_tidy;         /* most of the fuzzer's accesses are as people write them */
    uint64_t productions; /* bit for each kind of statement that the fuzzer uses in this kernel */

    int parent; /* where the next line goes */
    Counter slot;
    unsigned line_count, param_count;
    Line lines[MAX_LINES];
    Param params[MAX_PARAMS];
} Draft;

/* The draft is allocated in `arena`, like all its text. */
Draft *tly_draft_create(TlyArena *arena, const char *target, TlyError *error);
void tly_draft_restart(Draft *d, TlyArena *arena, uint64_t seed);
/* Sets the grid, and makes the slot the program's number. */
void tly_draft_grid(Draft *d, unsigned x, unsigned y, unsigned z);

/* The innermost header around a line that the reducer has not unwrapped, and how deep a header's lines are. */
int tly_enclosing_block(const Draft *d, const Line *line);
unsigned tly_depth_inside(const Draft *d, int header);
/* Marks the lines that will be rendered. */
void tly_draft_find_live(const Draft *d, bool *live);
bool tly_draft_render(const Draft *d, TlyCase *item, TlyError *error);

/* Finds the next name in *text that is one of the `letters` and a number, and moves past it. -1 if there is none. */
int tly_next_name(const char **text, const char *letters);

const char *tly_textf(Draft *d, const char *format, ...) TLY_PRINTF(2);
/* Replaces $0 to $9. */
const char *tly_substitute(Draft *d, const char *pattern, const char *const *parts);
/* Joins two expressions, either of which may be NULL. */
const char *tly_joined(Draft *d, const char *left, const char *separator, const char *right);
const char *tly_list_text(Draft *d, const char *const *items, unsigned count);
const char *tly_numbers_text(Draft *d, const unsigned *numbers, unsigned count);
const char *tly_extents_text(Draft *d, Shape shape);

/* These take their text whole. */
Line *tly_add_line(Draft *d, const char *text);
Line *tly_add_effect(Draft *d, const char *text);
Line *tly_define(Draft *d, const char *expression);

/* Each adds a parameter, and gives its name. */
const char *tly_array_param(Draft *d, DType dtype, size_t count, Fill fill);
const char *tly_scalar_param(Draft *d, int64_t value);
/* Makes the last parameter, an array, into a descriptor made on the host. */
const char *tly_descriptor_param(Draft *d, const char *extents, const char *strides, Shape block, const char *padding);

/* "[:, None]", which puts a vector along an axis; "" for rank 1. */
const char *tly_axis_subscript(Draft *d, unsigned rank, unsigned axis);
const char *tly_axis_range(Draft *d, Shape shape, unsigned axis);
/* Each lane's place in row-major order; NULL for a scalar. */
const char *tly_lane_numbers(Draft *d, Shape shape);
/* Row-major pointers into a new array, which has a tile for each value of `slot`. */
const char *tly_plain_pointers(Draft *d, DType dtype, Shape shape, Counter slot, Fill fill);
Shape tly_random_shape(Draft *d, unsigned rank, unsigned log2_lanes);
void tly_random_order(Draft *d, unsigned *order, unsigned count);
DType tly_random_dtype(Draft *d, DTypes set);

/* The code below calls its draft `d`. */
#define TEXT(...) tly_textf(d, __VA_ARGS__)
#define SUBSTITUTE(pattern, ...) tly_substitute(d, pattern, (const char *const[]){__VA_ARGS__})
#define ONE_OF(array) ((array)[below(d, TLY_COUNT(array))])

static inline unsigned below(Draft *d, size_t limit) { return (unsigned)(next_random(&d->random) % limit); }
static inline unsigned between(Draft *d, unsigned low, unsigned high) { return low + below(d, high - low + 1); }
static inline bool chance(Draft *d, unsigned percent) { return below(d, 100) < percent; }
static inline unsigned log2_threads(const Draft *d) { return d->log2_warps + LOG2_WARP; }
static inline int index_of(const Draft *d, const Line *line) { return (int)(line - d->lines); }
static inline Shape vector_shape(unsigned log2_lanes) { return (Shape){.rank = 1, .log2_shape = {log2_lanes}}; }
static inline Shape matrix_shape(unsigned rows, unsigned columns) {
    return (Shape){.rank = 2, .log2_shape = {rows, columns}};
}

/* Any integers, or floats of moderate size. */
static inline Fill ordinary_fill(DType dtype) { return is_float(dtype) ? (Fill){FILL_UNIFORM, -2, 2} : (Fill){0}; }
