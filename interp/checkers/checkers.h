/* What the checkers share: the state of a launch, of each program in it, and of the op being looked at. */
#pragma once

#include "interp/checkers/clock.h"
#include "interp/checkers/history.h"
#include "interp/checkers/survey.h"
#include "interp/checkers/taint.h"
#include "interp/checkers/view.h"
#include "interp/tile.h"

typedef struct {
    const TlyOp *op;
    uint32_t number;
    uint64_t executions;
} Site;

/* Brent's search for a cycle in the states that a `while` passes through. */
typedef struct {
    uint64_t state, steps, limit;
} Cycle;

/* A program that has begun and not ended. */
typedef struct Running {
    struct Running *next, *previous;
    uint32_t index;
    uint32_t time;         /* counts its accesses */
    uint32_t barrier_time; /* its accesses up to this one are visible to all its lanes */
    Clock *clock;

    const TlyOp *stuck_in; /* a loop that has come back to an earlier state */
    uint64_t stuck_round, changes_seen;
    struct {
        const TlyOp *op;
        uint64_t address;
        size_t size;
        int origin;
    } poll; /* its last read in a loop */
    uint32_t loop_count;
    Cycle loops[]; /* those that it is in */
} Running;

typedef struct {
    uint64_t memory; /* a hash of the changes to what loops read: undoing a change restores it */
    uint64_t before_write, changes;
    uint64_t round, round_memory; /* programs are known to be stuck only within a round */
    uint32_t stuck_count;
} Progress;

typedef struct Record Record;
typedef struct Combiner Combiner;

struct TlySanitizer {
    TlyObserver observer;
    TlySanitizerOptions options;
    const TlyFunc *func;
    const TlyLaunch *launch;
    TlyArena arena;
    Survey survey;
    Elements *elements; /* by argument */
    uint32_t program_count, begun_count, running_count;
    Running *running, *spare;
    uint64_t tick; /* counts the ops executed */
    bool has_stopped, is_exhausted;

    Map sites_by_op;
    Site **sites;
    uint32_t site_count;
    Map causes_by_op;
    Cause **causes;
    uint32_t cause_count, cause_capacity;
    Map records_by_ops;
    Record *records;

    History history;
    Clocks clocks;
    Map released; /* the clock of each address that an atomic has released */
    Clock *fenced;
    const TlyOp *plain_flag; /* a store that another program has polled */
    Progress progress;
    Combiner *combiner;
};

typedef struct {
    TlySanitizer *sanitizer;
    TlyProgram *program;
    Running *running;
    const TlyOp *op;
    bool has_footprint;
    TlyFootprint footprint;
} Moment;

#define NO_LANE SIZE_MAX

static inline bool is_live(const TlyFootprint *footprint, size_t lane) {
    return footprint->addresses && (!footprint->live || footprint->live[lane]);
}

static inline const void *memory_at(uint64_t address) { return (const void *)(uintptr_t)address; }

/* sanitizer.c. These give NULL when memory runs out, and then the launch ends. */

void *tly_check_allocate(TlySanitizer *sanitizer, size_t count, size_t size);
void **tly_check_place(TlySanitizer *sanitizer, Map *map, uint64_t first, uint64_t second);
Site *tly_site_of(TlySanitizer *sanitizer, const TlyOp *op);

/* Of an access. No lane is live if memory ran out. */
const TlyFootprint *tly_footprint(Moment *moment);
const TlyValue *tly_mask_operand(const TlyOp *op);
const TlyValue *tly_value_operand(const TlyOp *op);

static inline int origin_of(const Moment *moment) {
    return tly_program_origin(moment->program, moment->op->operands[0]);
}

/* findings.c */

typedef enum { LOADS, STORES, UPDATES } Verb;

static inline Verb verb_of(const TlyOp *op) {
    return is_atomic(op) ? UPDATES : tly_op_has(op, TLY_WRITES) ? STORES : LOADS;
}
const char *tly_access_noun(const TlyOp *op);

typedef struct {
    char text[48];
} NumberText;
NumberText tly_number_text(TlyElem elem, uint64_t bits);

/* Counts a fault of `op` and, unless NULL, `other`. Gives a finding to fill in and publish, or NULL for a repeat. */
TlyFinding *tly_finding_begin(Moment *moment, TlyFindingKind kind, const TlyOp *op, const TlyOp *other);
void tly_finding_publish(Moment *moment, TlyFinding *finding);
/* Whether the finding of those ops, which has been published, was wanted. */
bool tly_finding_is_wanted(const Moment *moment, TlyFindingKind kind, const TlyOp *op, const TlyOp *other);

TlyNote *tly_note(TlyFinding *finding, const TlyOp *op, const char *format, ...) TLY_PRINTF(3);
/* `lane` is one of `op`'s, or NO_LANE. */
void tly_note_program(const Moment *moment, TlyNote *note, uint32_t program, const TlyOp *op, size_t lane);
void tly_note_address(const Moment *moment, TlyNote *note, int origin, uint64_t address, size_t size);
/* Both, for a lane of the op being looked at. */
void tly_note_here(Moment *moment, TlyNote *note, size_t lane);

/* causes.c */

/* The taint of lanes that the op being looked at spoils. */
Taint tly_cause(Moment *moment, TlyFindingKind kind, Gravity gravity, Example example);
/* The same taint, once that op has mixed its lane with others. */
Taint tly_cause_passed_on(Moment *moment, Taint taint, size_t lane);
/* Reports a taint that the op being looked at puts to a use, such as "an address". True if that is wanted. */
bool tly_report_cause(Moment *moment, Taint taint, size_t lane, const char *use);

/* Spoils one lane of a value. *taints starts as NULL, and is kept between the lanes of that value. */
static inline void spoil(Moment *moment, const TlyValue *value, Taint **taints, size_t lane, Taint taint) {
    if (*taints || (*taints = tly_shadow_edit(moment->program, value)))
        (*taints)[lane] = TLY_MAX((*taints)[lane], taint);
}

static inline TlyFindingKind overflow_kind(TlyElem elem) { return TLY_FOUND_INT8_OVERFLOW + (elem - TLY_I8); }

/* ordering.c */

static inline bool is_ordered(const Moment *moment, const Stamp *earlier) {
    const Running *running = moment->running;
    return earlier->program == running->index ||
           (running->clock &&
            tly_clock_time(&moment->sanitizer->clocks, running->clock, earlier->program) >= earlier->time);
}

void tly_order_acquire(Moment *moment);
void tly_order_release(Moment *moment);
void tly_order_fence(Moment *moment);
/* Whether a lane of the atomic that has just run left memory different. */
bool tly_atomic_changed(Moment *moment, const void *old_values, size_t lane);

/* The checkers */

void tly_check_arithmetic(Moment *moment);
void tly_check_associativity(Moment *moment);
/* False if a live lane is outside its storage, so that its memory must not be looked at. */
bool tly_check_bounds(Moment *moment);
void tly_check_descriptor(Moment *moment);
void tly_check_hint(Moment *moment);
void tly_check_assumption(Moment *moment);
void tly_check_finite(Moment *moment);
void tly_check_races(Moment *moment);
void tly_check_uses(Moment *moment);
/* The gravest taint in what decides where a lane of an access goes. */
Taint tly_address_taint(Moment *moment, size_t lane);
void tly_spread_taints(Moment *moment);

/* deadlock.c */

void tly_watch_access(Moment *moment, TlyEvent event);
void tly_watch_assembly(Moment *moment);
void tly_watch_loop(Moment *moment, TlyEvent event);
void tly_watch_program(Moment *moment, TlyEvent event);
