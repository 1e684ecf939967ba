/* What the files of the debugger share. A site is a mark with a number; tilery._debugger knows what each one means. */
#pragma once

#include "python/ext/debugger/debugger.h"

#pragma GCC visibility push(hidden)

static inline bool is_site(const TlyOp *op) { return op->code == TLY_OP_MARK && op->attrs.start > 0; }

/* run.c */

int add_run_type(PyObject *extension);

/* A _core.Run that has not started. It borrows from `launch` until end_run. */
PyObject *new_run(const TlyLaunch *launch);

/* Stops it, if it is still going. A pending exception stays. */
void end_run(PyObject *run);

/* marks.c */

PyObject *has_breakpoint(PyObject *extension, PyObject *module);
PyObject *mark_lines(PyObject *extension, PyObject *args);
PyObject *hold_marked_values(PyObject *extension, PyObject *module);

#pragma GCC visibility pop
