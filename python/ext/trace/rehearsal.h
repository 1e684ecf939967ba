/* A launch on copies of its arrays that leaves no other mark: it prints nothing, finds no array but those copies, and
 * stops at a deadline. */
#pragma once

#include "python/ext/gpu.h"

typedef struct {
    const TlyPyKernel *kernel;
    TlyLaunch launch;
    TlyPyLeaves leaves;
    TlyArena arena;
    TlyStorage *storages;
    uint32_t storage_count;
    uint64_t deadline;
    TlyError error; /* what ended it early */
} TlyPyRehearsal;

/* From (kernel, grid, values, storages), which must outlive it. Close it even if this fails. */
bool tly_py_rehearsal_open(TlyPyRehearsal *rehearsal, PyObject *launch);
/* `seconds` are of the processor. False only with an exception, such as that of Ctrl-C. */
bool tly_py_rehearse(TlyPyRehearsal *rehearsal, double seconds);
void tly_py_rehearsal_close(TlyPyRehearsal *rehearsal);
