/* A function flattened into instructions over numbered slots. All that types decide is decided here, once. */
#pragma once

#include <stdatomic.h>

#include "interp/libdevice/libdevice.h"
#include "interp/merge.h"
#include "interp/observer.h"
#include "interp/ptx/ptx.h"
#include "interp/tile.h"
#include "interp/uses.h"

typedef struct TlyProgram Program;
typedef struct Instr Instr;

/* False jumps to the program's pc, or stops the program if its state is no longer RUNNING. True goes on, and so does
 * NO_BUFFERS, which says that the handler met none, and so none need be released. */
typedef uint8_t Verdict;
enum { NO_BUFFERS = 2 };
typedef Verdict (*Handler)(Program *program, const Instr *instr);

enum { POLL_BUDGET = 1 << 22 }; /* lanes of work between looks at the clock: a millisecond or so */

#define NO_SLOT UINT32_MAX

/* Where the axes and lane bits of an operand go in a broadcast or transposed result. */
typedef struct {
    uint8_t bit[TLY_MAX_LOG2_LANES], axis[AXES];
    bool keeps_axes; /* false if either shape is seen as flat */
    bool is_broadcast;
    uint32_t bits; /* all that the operand's go to */
} Remap;

/* In lane bits: where a gather's axis starts, and its length in the source and in the result. */
typedef struct {
    unsigned inner, from, to;
    uint8_t index_elem;
} GatherAxis;

/* The region of a reduce, scan or map. Its instructions follow those of its op. */
typedef struct {
    const uint32_t *args, *results;
    uint32_t result_count;
    uint32_t end;       /* the instruction after it */
    bool takes_vectors; /* it can run on whole tiles, and not just lane by lane */
    /* Where it is one commutative op on its two arguments, that is the instruction's `lanewise`, and one of
     * these may do it all. */
    ReduceKernel reduce;
    RowKernel reduce_row;
    ScanKernel scan_rows;
    bool squares;                 /* a sum that has taken over the squaring of its operand */
    uint8_t first_bit, bit_count; /* of the axis */
} Region;

typedef struct {
    uint32_t target;
    uint32_t cost;      /* of an iteration, in lanes */
    uint8_t index_bits; /* of a `for` */
    bool reads, polls;  /* a `while` that reads memory; one that expects others to change it */
} Jump;

typedef struct {
    TlyEvent event;
    uint32_t subject; /* the op's own instruction, or NO_SLOT */
} Notice;

/* Of a lanewise op that may meet a tile in pieces. */
typedef struct {
    Handler otherwise;
    bool divides;
} PieceRole;

static inline uint32_t offset_of(uint32_t slot) { return slot == NO_SLOT ? NO_SLOT : slot * (uint32_t)sizeof(Tile); }

enum { NEAR_OPERANDS = 3, NEAR_DEAD = 2 };

struct Instr {
    Handler run;
    /* The first entries of the lists below, as offsets in bytes. A lanewise op repeats its last operand. */
    uint32_t operand_at[NEAR_OPERANDS], result_at, dead_at[NEAR_DEAD];
    uint32_t in_count, out_count, dead_count;
    uint32_t *in, *out;
    uint32_t *dead;            /* slots to release afterwards */
    uint8_t site;              /* in tly_execute */
    uint8_t last_uses;         /* bit i: operand i is dead afterwards, so its buffer may be overwritten */
    uint8_t uses;              /* of its first result */
    uint8_t elem, source_elem; /* with the shapes below; they spare a walk through the IR */
    uint8_t size;              /* of an `elem` */
    bool writes, is_volatile;
    bool may_view; /* its result serves only dots, which can read it where it lies */
    bool result_is_unused;
    bool may_be_symbolic, may_be_pieces;
    Shape shape;        /* of the first result, or else of the main operand */
    Shape source_shape; /* of the first operand */
    const TlyOp *op;
    Lanewise lanewise;
    union {
        Remap remap;
        GatherAxis gather;
        Region region;
        Jump jump;
        Notice notice;
        PieceRole pieces;
        TlyExternFn extern_fn;
        const TlyPtx *ptx;
        const struct Chain *chain;
        uint32_t variable;
        uint8_t kept_factors; /* of a dot: bit i if operand i should stay widened, for the dots to come */
    };
};

/* A variable of one call of one function. */
typedef struct {
    const char *name;
    const TlyLoc *caller;
    uint32_t slot;
} Variable;

/* What earlier launches have shown: see threads.c. */
typedef struct {
    atomic_uint_least64_t stalled_programs, stalled_until; /* grids up to this size run on one thread until that time */
    atomic_uint_least64_t launches, goes_alone, has_stalled;
    atomic_uint_least64_t program_ns[2]; /* on many threads, and on one */
} Timings;

typedef struct {
    TlyArena arena;
    Timings *timings; /* the only part that launches change */
    const TlyFunc *func;
    const Isa *isa;
    Instr *instrs; /* the body, and then the setup: what does not depend on the program id */
    uint32_t setup;
    uint32_t slot_count;
    uint32_t empty_slot; /* it never holds a buffer */
    uint32_t *slots;     /* by value id */
    Variable *variables;
    uint32_t variable_count;
    uint64_t cost; /* of a program, in lanes, guessing at loop counts */
    bool may_wait; /* on other programs */
    bool has_atomics;
    TlyModule *merged; /* or NULL: it owns `func`, each of whose programs stands for several of the user's */
    Merger merger;
} Plan;

typedef enum { UNOBSERVED, OBSERVED, OBSERVED_OUTSIDE_REGIONS, WATCH_COUNT } Watch;

Plan *tly_plan_create(const TlyFunc *func, const Isa *isa, Watch watch, TlyError *error);
void tly_plan_destroy(Plan *plan);

/* The lane bits of the axes inside this one. */
unsigned tly_bits_below(TlyType type, unsigned axis);

/* The type of its first result, or else of what it stores or looks at. */
TlyType tly_main_type(const TlyOp *op);
