/* Running one program on bounds: tiles of them, the steps of a kernel, and what the files of this folder share.
 *
 * A new sheet is a temporary, released when its step ends unless a value holds it. A function that returns NULL or
 * false has recorded why, and those that take a sheet let a NULL pass. */
#pragma once

#include <stdatomic.h>

#include "conformance/bounds/bounds.h"
#include "conformance/bounds/ledger.h"
#include "interp/program.h"

/* A tile. Most are exact, and then the interpreter's own kernels compute them. A descriptor is a tile of i64. */
typedef struct Sheet {
    struct Sheet *next;
    uint32_t references;
    uint8_t size_class;
    TlyElem elem;
    bool is_exact;    /* it holds packed bits, and not bounds */
    bool is_shuffled; /* these are its lanes, but in an unknown order */
    int origin;       /* the argument that its pointers came from, or ANY_ORIGIN */
    size_t lanes;
    /* If it is dot(a, b, 0), which a compiler may merge with the next sum. */
    const struct Step *dot;
    struct Sheet *factors[2];
    _Alignas(64) char bits[];
} Sheet;

static inline TlyBound *bounds_of(const Sheet *sheet) { return (TlyBound *)sheet->bits; }
static inline size_t lane_size(const Sheet *sheet) {
    return sheet->is_exact ? tly_elem_size(sheet->elem) : sizeof(TlyBound);
}
static inline uint64_t bits_at(const Sheet *sheet, size_t lane) {
    return read_lane(sheet->bits, lane, tly_elem_size(sheet->elem));
}
static inline TlyBound bound_at(const Sheet *sheet, size_t lane) {
    return sheet->is_exact ? tly_bound_of_bits(sheet->elem, bits_at(sheet, lane)) : bounds_of(sheet)[lane];
}

/* The lanes of a descriptor. */
enum { FIELD_BASE, FIELD_PADS_WITH_NAN, FIELD_ROUNDS, FIELD_EXTENTS, FIELD_STRIDES = 8, DESCRIPTOR_FIELDS = 16 };

typedef struct Evaluator Evaluator;
typedef struct Accuracy Accuracy;

typedef struct Step {
    bool (*run)(Evaluator *evaluator, const struct Step *step);
    const TlyOp *op;
    struct Step *next, *regions[2];
    const TlyValue *dying; /* the first of a list through TlyBounds.next_dying */
    Lanewise lanewise;
    const Accuracy *accuracy;
    TlyExternFn extern_fn;
    const TlyPtx *ptx;
    uint16_t site; /* of a write */
} Step;

struct TlyBounds {
    TlyModule *module; /* inlined; its arena holds the arrays below */
    TlyBoundsLaunch launch;
    uint64_t programs;
    const Isa *isa;
    Step *steps;
    const TlyValue **next_dying; /* by value id */
    bool *is_used;               /* by value id */
    const TlyOp **sites;
    unsigned narrowest_load; /* bits */
    Ledger *ledger;
    atomic_bool stopping;
};

typedef struct Follower Follower;

struct Evaluator {
    TlyBounds *bounds;
    const TlyNumerics *numerics;
    TlyError error;
    uint64_t program;
    uint32_t id[3];
    Sheet **values; /* by id */
    Sheet *temporaries, *spare[48];
    uint64_t next_poll; /* nanoseconds; 0 on threads that do not ask the host */
    uint64_t reads, polls;
    /* Inside a region, a scalar has `width` lanes, and each sum stands for `reordering` roundings. */
    size_t width;
    uint32_t region_depth;
    double reordering;
    unsigned doubts;  /* why the subject may not be running this code at all */
    bool is_guessing; /* and it may run it any number of times */
    Follower *follower;
};

static inline const TlyFormat *format_of(const Evaluator *evaluator, TlyElem elem) {
    return &evaluator->bounds->ledger->formats[elem];
}
static inline TlyElem elem_of(TlyType type) { return type.is_descriptor ? TLY_I64 : type.elem; }
static inline size_t lanes_for(const Evaluator *evaluator, TlyType type) {
    return type.is_descriptor ? DESCRIPTOR_FIELDS : type.rank ? tly_lanes(type) : evaluator->width;
}

/* sheets.c */

Sheet *tly_sheet_new(Evaluator *evaluator, TlyElem elem, size_t lanes, bool is_exact);
void *tly_sheet_scratch(Evaluator *evaluator, size_t bytes);
void tly_sheet_release(Evaluator *evaluator, Sheet *sheet);
void tly_sheet_release_since(Evaluator *evaluator, const Sheet *mark);
void tly_sheet_free_spares(Evaluator *evaluator);
Sheet *tly_sheet_filled(Evaluator *evaluator, TlyElem elem, size_t lanes, TlyBound value);
/* The same lanes as bounds; then as bits, if they allow it. The first may return its argument. */
Sheet *tly_sheet_loosened(Evaluator *evaluator, Sheet *sheet);
Sheet *tly_sheet_tightened(Evaluator *evaluator, Sheet *sheet);
/* A result of the interpreter's arithmetic, whose NaNs may have any payload on a GPU. */
Sheet *tly_sheet_computed(Evaluator *evaluator, Sheet *sheet);
Sheet *tly_sheet_pick(Evaluator *evaluator, const Sheet *sheet, const uint32_t *picks, size_t lanes);
Sheet *tly_sheet_concatenate(Evaluator *evaluator, Sheet *first, Sheet *second);
Sheet *tly_sheet_either(Evaluator *evaluator, Sheet *a, Sheet *b, unsigned doubts);
/* A value, with as many lanes as its type has here, and in their order. */
Sheet *tly_sheet_get(Evaluator *evaluator, const TlyValue *value);
bool tly_sheet_set(Evaluator *evaluator, const TlyValue *value, Sheet *sheet);

static inline Sheet *operand_sheet(Evaluator *evaluator, const Step *step, unsigned index) {
    return tly_sheet_get(evaluator, step->op->operands[index]);
}
/* Why a lane is not one value; 0 if it is. */
static inline unsigned doubts_about(TlyBound x) {
    return tly_is_single(x) ? 0 : x.flags & TLY_DOUBTS ? x.flags & TLY_DOUBTS : TLY_FROM_CLOSE_CALL;
}
/* What stands for a lane that the language leaves undefined, and that the reference makes zero. */
static inline TlyBound undefined_lane(const Evaluator *evaluator, TlyElem elem) {
    return evaluator->numerics->pins_undefined ? tly_bound_of_bits(elem, 0)
                                               : tly_bound_anything(elem, TLY_FROM_UNDEFINED);
}
static inline bool give(Evaluator *evaluator, const Step *step, Sheet *sheet) {
    return tly_sheet_set(evaluator, step->op->results[0], sheet);
}

/* bounds.c and steps.c */

int tly_bounds_threads(const TlyBounds *bounds);
bool tly_evaluator_begin(Evaluator *evaluator, TlyBounds *bounds, bool asks_host);
void tly_evaluator_end(Evaluator *evaluator);

bool tly_bounds_plan(TlyBounds *bounds, TlyError *error);

/* control.c */

bool tly_bounds_run_steps(Evaluator *evaluator, const Step *first);
bool tly_bounds_run_program(Evaluator *evaluator, uint64_t program);
/* False once the launch is to stop. */
bool tly_bounds_poll(Evaluator *evaluator);

/* lanewise.c, functions.c, regions.c and dot.c */

Sheet *tly_bounds_select(Evaluator *evaluator, Sheet *condition, Sheet *a, Sheet *b);
/* How an op is bounded from its reference values at the corners of its operands; NULL if it is not. */
const Accuracy *tly_bounds_accuracy(const TlyOp *op);
Sheet *tly_bounds_function(Evaluator *evaluator, const Step *step, Sheet **operands);
/* In `values == max(values)` some lane of each line is equal, so one that alone may be equal surely is. */
void tly_bounds_settle_extremes(const TlyOp *compare, const Sheet *spread, Sheet *equal);
/* What a dot step gives for these operands. */
Sheet *tly_bounds_dot(Evaluator *evaluator, const Step *step, Sheet *a, Sheet *b, Sheet *acc);

/* access.c and descriptors.c */

/* Writes *values; or, if the step has a result, replaces them under the mask with what it loads. */
bool tly_bounds_transfer(Evaluator *evaluator, const Step *step, Sheet *pointers, Sheet *mask, Sheet **values);
/* `fields` is the base, the extents and the strides. */
Sheet *tly_bounds_descriptor(Evaluator *evaluator, TlyValue *const *fields, unsigned rank, bool pads_with_nan,
                             bool rounds);
/* One access of inline assembly, as an integer. */
bool tly_bounds_access_bytes(Evaluator *evaluator, const Step *step, uint64_t address, size_t size, bool writes,
                             TlyBound *value);

/* trace.c */

bool tly_bounds_follow_step(Evaluator *evaluator, const Step *step);

/* By value id: the values that a traced kernel writes out, and NULL for the rest. */
const TlyValue **tly_traced_values(TlyModule *module, TlyError *error);
/* A record of a trace is the value's id plus one, as an i32, and then its lanes. Both are padded to this. */
enum { RECORD_ALIGNMENT = 16 };
uint64_t tly_record_size(TlyType type);

#define STEP(name) bool tly_bounds_step_##name(Evaluator *evaluator, const Step *step)
STEP(access);
STEP(assembly);
STEP(assert);
STEP(combine);
STEP(descriptor_access);
STEP(dot);
STEP(dot_scaled);
STEP(for);
STEP(gather);
STEP(histogram);
STEP(if);
STEP(lanewise);
STEP(make);
STEP(make_descriptor);
STEP(map);
STEP(move);
STEP(python);
STEP(while);
