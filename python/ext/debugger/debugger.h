/* What the launch path asks of the debugger, for a kernel of the interpreter. */
#pragma once

#include "python/ext/gpu.h"

/* True if the kernel prints or has a breakpoint. The debugger then takes every launch of it. */
bool tly_py_needs_debugger(const TlyModule *module);

/* True if a debugger may be attached to this thread. It calls a C function or two. If that raises, it is true, and
 * tly_py_debug_launch fails with the exception. */
bool tly_py_debugger_is_near(void);

/* Launches the kernel, or the twin that a debugger can stop in. A twin's launch has a `host.context`, by which
 * tly_py_host_launch knows to hand it back, once any observers have been added. */
bool tly_py_debug_launch(const TlyPyKernel *kernel, TlyLaunch *launch, const TlyPyLeaves *leaves, bool sanitizes);
bool tly_py_run_twin(const TlyLaunch *launch);

/* Gives bind(fn, grid), which is fn[grid]. If pdb is stepping into that, it sees nothing before the kernel's frame. */
PyObject *tly_py_bind_unseen(binaryfunc bind, PyObject *fn, PyObject *grid);
