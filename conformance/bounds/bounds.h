/* Judging a launch. The reference runs it on sets of values: every lane, and every element of memory that it writes,
 * gets a bound that holds whatever a correct GPU may compute there. docs/verification.md has the rules. */
#pragma once

#include "conformance/bounds/bound.h"
#include "launch/launch.h"

typedef enum { TLY_DOTS_INTERPRETER, TLY_DOTS_AMPERE, TLY_DOTS_HOPPER, TLY_DOTS_UNKNOWN } TlyDots;

/* What is known of how the subject computes. */
typedef struct {
    TlyDots dots;
    bool has_narrow_fp8; /* some fp8 dot runs on a unit with a short accumulator */
    bool has_wide_unit;  /* some dot runs on any other matrix unit */
    bool may_permute_k;  /* where a dot's operands were loaded in a narrower type */
    bool fuses, flushes; /* products into sums; every f32 subnormal */
    bool is_amd;         /* its math library is a little less accurate */
    bool pins_undefined; /* undefined cases must give the reference's values */
    bool has_lenient_reads;
} TlyNumerics;

/* A storage: where the kernel sees it, and its bytes before the launch. */
typedef struct {
    uint64_t address, size;
    const char *bytes;
} TlySnapshot;

typedef struct {
    uint64_t bits; /* as in TlyArg */
    int storage;   /* an index, or -1 */
    bool pad_with_nan, round_to_tf32;
} TlyBoundsArg;

/* What it points to must outlive the TlyBounds. */
typedef struct {
    uint32_t grid[3], threads;
    uint32_t arg_count, storage_count;
    const TlyBoundsArg *args;
    const TlySnapshot *storages;
    TlyNumerics numerics;
    TlyHost host; /* only should_stop and run_reference are used */
} TlyBoundsLaunch;

typedef struct TlyBounds TlyBounds;

/* NULL when memory runs out. Otherwise check `error`, whose location lives until the result is destroyed. */
TlyBounds *tly_bounds_compute(const TlyModule *module, const TlyBoundsLaunch *launch, TlyError *error);
void tly_bounds_destroy(TlyBounds *bounds);

/* A value that lies outside its bound. */
typedef struct {
    uint64_t place; /* a byte of the storage, or a lane */
    TlyElem elem;
    TlyBound found, allowed;
    bool is_stray;    /* the reference does not write there; the two fields below are those of a neighbour */
    uint64_t program; /* axis 0 counts fastest */
    const TlyOp *op;  /* or NULL */
} TlyMismatch;

typedef enum {
    TLY_BECAUSE_UNDEFINED,
    TLY_BECAUSE_CLOSE_CALL,
    TLY_BECAUSE_ORDER,
    TLY_BECAUSE_UNDOCUMENTED,
    TLY_BECAUSE_WIDE,
    TLY_REASON_COUNT
} TlyReason;

enum { TLY_MISMATCH_EXAMPLES = 8 };

/* The elements written through one argument. */
typedef struct {
    uint64_t elements, wrong, undecided[TLY_REASON_COUNT];
    double rms, widest; /* the latter among the decided bounds */
    TlyMismatch first[TLY_MISMATCH_EXAMPLES], worst;
} TlyOutputVerdict;

/* `after` has each storage as the subject left it. `verdicts` is zeroed, and has an entry for each argument and then
 * one for each storage, for what no argument leads to. */
void tly_bounds_compare(const TlyBounds *bounds, const char *const *after, TlyOutputVerdict *verdicts);

/* A copy of the kernel with three more parameters: a buffer of zeros, its size in bytes (i64) and a program's index
 * (i64). That program also writes into the buffer the values that pass from one source line to another. */
TlyModule *tly_traced_module(const TlyModule *module, TlyError *error);

typedef struct {
    uint64_t bytes;        /* of the trace that were gone through */
    const TlyValue *value; /* the first that lies outside its bounds, or NULL */
    bool was_skipped;      /* the subject took another path, and did not compute it */
    uint64_t occurrence;   /* how often the program had computed it before */
    uint64_t wrong;        /* lanes */
    TlyMismatch first;
} TlyDivergence;

/* Runs one program again beside its trace; with no trace, only counts the bytes. Afterwards the bounds are no longer
 * good for tly_bounds_compare. */
bool tly_bounds_follow(TlyBounds *bounds, uint64_t program, const char *trace, uint64_t size, TlyDivergence *divergence,
                       TlyError *error);
