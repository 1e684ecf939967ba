/* The two halves of tly_py_host_launch, for a caller that runs the kernel in a way of its own. */
#pragma once

#include "python/ext/launch.h"

typedef struct {
    PyObject *type, *exception, *traceback;
    PyObject *finder;  /* keeps alive the storages that it has found */
    PyObject *cause;   /* what the reference of a Python op raised */
    PyObject *warning; /* the first, given on the launching thread so that it points at the launch */
} TlyPyHost;

TlyHost tly_py_host_open(TlyPyHost *host);

/* Gives the launch's warning, and raises what ended it early. */
bool tly_py_host_close(TlyPyHost *host, bool finished, const TlyError *error);
