/* What the IR tells before a launch runs. It spares the checkers most of their work: an array that nothing writes
 * cannot race, and one that nothing acquires needs no clocks. */
#pragma once

#include "launch/launch.h"

/* What the kernel may do to a storage. */
enum { WRITTEN = 1 << 0, ACQUIRED = 1 << 1, POLLED = 1 << 2 /* read in a `while` */ };

typedef struct {
    uint8_t *roles; /* by argument, and then one for the memory of no argument */
    uint32_t arg_count;
    bool *is_used; /* by value id */
    bool *steers;  /* by value id: it may decide whether a `while` ends */
    uint32_t while_depth;
    bool makes_pointers;      /* from integers, or by loading them */
    bool has_fences;          /* inline assembly that orders memory */
    const TlyOp *weak_atomic; /* one that is relaxed or of one program's scope, and looks like a flag */
} Survey;

bool tly_survey(Survey *survey, const TlyFunc *func, const TlyLaunch *launch, TlyArena *arena);

static inline bool has_role(const Survey *survey, int origin, unsigned role) {
    return survey->roles[origin < 0 ? survey->arg_count : (uint32_t)origin] & role;
}

static inline bool is_access(const TlyOp *op) { return tly_op_has(op, TLY_READS | TLY_WRITES); }
static inline bool is_atomic(const TlyOp *op) { return tly_op_has(op, TLY_READS) && tly_op_has(op, TLY_WRITES); }

/* A volatile load in a kernel that can wait. It counts as an atomic that acquires. */
bool tly_is_poll(const Survey *survey, const TlyOp *op);
bool tly_acquires(const Survey *survey, const TlyOp *op);
bool tly_releases(const Survey *survey, const TlyOp *op);
bool tly_is_fence(const TlyOp *op);
