/* What the files of the extension module, tilery._core, share. Include it before any system header. */
#pragma once

#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <string.h>

#include "compiler/ir/ir.h"

/* A _core.Module that owns `module`. On failure the module is destroyed, and an exception is set. */
PyObject *tly_py_module_new(TlyModule *module);

/* The IR of a _core.Module, which still owns it. NULL, with a TypeError, for any other object. */
TlyModule *tly_py_module_get(PyObject *object);

/* The exception that describes `error`, or NULL if making it raised another. */
PyObject *tly_py_exception(const TlyError *error);

/* Raises that exception, and returns NULL. */
PyObject *tly_py_raise(const TlyError *error);

/* A new reference to an attribute of a module, which is imported if need be. */
PyObject *tly_py_import(const char *module, const char *name);

/* Makes a type and adds it to the extension module, which keeps it alive. */
PyTypeObject *tly_py_add_type(PyObject *extension, PyType_Spec *spec);

/* The last step of every deallocator. */
void tly_py_free(PyObject *self);

/* Each adds its types and functions to the extension module: 0, or -1 with an exception set. */
int tly_py_module_init(PyObject *extension);
