/* The sanitizer around one launch, for a caller that runs the launch itself. */
#pragma once

#include "python/ext/launch.h"

typedef struct TlyPyCheck TlyPyCheck;

/* Puts the sanitizer at the head of launch->observer. NULL with an exception set. */
TlyPyCheck *tly_py_check_open(TlyKernel *kernel, TlyLaunch *launch, PyObject *name, PyObject *labels,
                              const TlyPyLeaves *leaves);

/* Reports the findings, and frees it. `finished` and the result are false if an exception is set. */
bool tly_py_check_close(TlyPyCheck *check, bool finished);
