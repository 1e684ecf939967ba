/* Watching a launch. An observed launch runs the frontend's IR on the calling thread, with a plan of its own,
 * so observers cost nothing when there is none.
 *
 * A function here that needs memory and finds none fails the program, and gives NULL or false. */
#pragma once

#include "launch/launch.h"

typedef struct TlyProgram TlyProgram;

typedef enum {
    TLY_PROGRAM_BEGINS,  /* op is NULL */
    TLY_BEFORE_OP,       /* its operands can be read */
    TLY_AFTER_OP,        /* its operands and results can be read; not sent for terminators */
    TLY_PROGRAM_YIELDS,  /* op is the loop that it waits in */
    TLY_PROGRAM_RESUMES, /* op is NULL */
    TLY_PROGRAM_FAULTS,  /* see tly_program_fault; variables can still be read */
    TLY_PROGRAM_ENDS,    /* op is NULL */
} TlyEvent;

struct TlyObserver {
    void *context;
    /* False ends the launch with TLY_ERROR_INTERRUPTED. The ops in the region of a reduce, scan or map are
     * seen once for each combination, unless the region is a single op. */
    bool (*notify)(void *context, TlyProgram *program, TlyEvent event, const TlyOp *op);
    const TlyObserver *next; /* hears each event after this one */
    /* If every observer says so, such regions run unseen and on whole tiles, unless they have an effect. */
    bool skips_regions;
    uint32_t shadow_size;  /* bytes for each lane: see shadow.h. One observer of a launch may have shadows */
    uint64_t shuffle_seed; /* programs start in an order drawn from it; 0 for ascending */
    /* Lets the first observer run a sample of the grid: the program to start now, which is `next` or a later one, or
     * one past the grid to start no more. If `may_wait`, programs may wait for those that are left out. May be NULL. */
    uint64_t (*choose)(void *context, uint64_t next, bool may_wait);
};

/* Programs that can wait on one thread. No more start until one of them ends. */
enum { TLY_MAX_WAITING = 1 << 16 };

const uint32_t *tly_program_id(const TlyProgram *program);
/* Its place in ascending order, which goes along the grid's axis 0 first. */
uint64_t tly_program_index(const TlyProgram *program);

/* A word that belongs to the observer with shadows, or to an only one. It is NULL when the program begins. */
void **tly_program_data(TlyProgram *program);

/* Every lane of a value, packed; of a descriptor, its base address. They last until `notify` returns. */
const void *tly_program_lanes(TlyProgram *program, const TlyValue *value);
/* The same, as a copy. */
bool tly_program_read(TlyProgram *program, const TlyValue *value, void *lanes);

/* A descriptor's strides, in elements. */
void tly_program_strides(const TlyProgram *program, const TlyValue *descriptor, int64_t *strides);

/* Zeroed memory that lasts until `notify` returns. */
void *tly_program_scratch(TlyProgram *program, size_t bytes);

/* Bounds on the lanes of an integer value as signed numbers, which may be loose. Symbolic tiles stay as they are. */
void tly_program_range(TlyProgram *program, const TlyValue *value, int64_t *low, int64_t *high);

/* The index of the argument that a pointer value came from, or -1 if there is no single one. */
int tly_program_origin(const TlyProgram *program, const TlyValue *value);

/* Whether loads through a descriptor give NaN outside its tensor. */
bool tly_program_pads_with_nan(const TlyProgram *program, const TlyValue *descriptor);

/* What a load, store, atomic or descriptor access touches. */
typedef struct {
    size_t lanes, size;        /* `size` is that of an element */
    const uint64_t *addresses; /* unchecked before the op; NULL if no lane is live */
    const uint8_t *live;       /* NULL if every lane is */
} TlyFootprint;

/* For the op of this TLY_BEFORE_OP or TLY_AFTER_OP. It lasts until `notify` returns. */
bool tly_program_footprint(TlyProgram *program, TlyFootprint *footprint);

/* A quick look at the same op. True if it is plain that every live lane is aligned and inside its storage, and then
 * it touches nothing outside [*low, *high). */
bool tly_program_is_within(TlyProgram *program, uint64_t *low, uint64_t *high);

/* The storage that a pointer of that origin may reach `size` bytes at `address` in, or NULL. */
const TlyStorage *tly_program_storage(TlyProgram *program, int origin, uint64_t address, uint64_t size);

/* Makes the program yield at the end of this iteration of its innermost `while`. */
void tly_program_yield(TlyProgram *program);

/* During TLY_PROGRAM_FAULTS, what went wrong: an op has failed, or an observer has announced a finding. */
const char *tly_program_fault(const TlyProgram *program);
/* Sends TLY_PROGRAM_FAULTS to every observer. False if one of them ends the launch. */
bool tly_program_announce_fault(TlyProgram *program, const TlyOp *op, const char *text);

/* The `bind` that last assigned a variable of the function call that `where` is in, or NULL.
 * Its operand has the variable's type. */
const TlyOp *tly_program_find_variable(const TlyProgram *program, const char *name, const TlyLoc *where);
/* The same for each variable of every call, by number. */
uint32_t tly_program_variable_count(const TlyProgram *program);
const TlyOp *tly_program_variable(const TlyProgram *program, uint32_t number);
bool tly_program_read_variable(TlyProgram *program, const TlyOp *bind, void *lanes);
int tly_program_variable_origin(const TlyProgram *program, const TlyOp *bind);

/* A `bind` named after a hint, such as "tl.multiple_of", marks where that was called. It assigns no variable. */
bool tly_marks_hint(const TlyOp *bind);

/* True if two chains of calls are the same. */
bool tly_same_call(const TlyLoc *a, const TlyLoc *b);
