/* Watching a launch. An observed launch runs the frontend's IR on the calling thread, with a plan of its own,
 * so observers cost nothing when there is none. */
#pragma once

#include "runtime/launch.h"

typedef struct TlyProgram TlyProgram;

typedef enum {
    TLY_PROGRAM_BEGINS, /* op is NULL */
    TLY_BEFORE_OP,      /* its operands can be read */
    TLY_AFTER_OP,       /* its operands and results can be read; not sent for terminators */
    TLY_PROGRAM_YIELDS, /* op is the loop that it waits in */
    TLY_PROGRAM_ENDS,   /* op is NULL */
} TlyEvent;

struct TlyObserver {
    void *context;
    /* False ends the launch with TLY_ERROR_INTERRUPTED. The ops in the region of a reduce, scan or map are
     * seen once for each combination, unless the region is a single op. */
    bool (*notify)(void *context, TlyProgram *program, TlyEvent event, const TlyOp *op);
};

const uint32_t *tly_program_id(const TlyProgram *program);

/* Writes every lane of a value, packed; of a descriptor, its base address. False when memory runs out. */
bool tly_program_read(TlyProgram *program, const TlyValue *value, void *lanes);

/* The index of the argument that a pointer value came from, or -1 if there is no single one. */
int tly_program_origin(const TlyProgram *program, const TlyValue *value);

/* The `bind` that last assigned a variable of the function call that `where` is in, or NULL.
 * Its operand has the variable's type. */
const TlyOp *tly_program_find_variable(const TlyProgram *program, const char *name, const TlyLoc *where);
bool tly_program_read_variable(TlyProgram *program, const TlyOp *bind, void *lanes);
