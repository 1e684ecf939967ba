/* How Python describes an array to an observer. */
#pragma once

#include "python/ext/ext.h"

#include "interp/checkers/sanitizer.h"

/* From (name, item size, shape, strides). The name stays in `fields`. */
bool tly_py_read_view(TlyArena *arena, PyObject *fields, TlyView *view);
