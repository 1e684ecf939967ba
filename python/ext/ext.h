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

/* Raises an error of compiling, and returns NULL. */
PyObject *tly_py_raise(const TlyError *error);

/* (kind, message, call chain), and a call with those, which it consumes, to a function of tilery._diagnostics. */
PyObject *tly_py_error_details(const TlyError *error);
PyObject *tly_py_diagnose(const char *function, PyObject *details);

/* A str, or None for NULL. The text may be cut in the middle of a character. */
PyObject *tly_py_text(const char *text);

/* A new reference to an attribute of a module, which is imported if need be. */
PyObject *tly_py_import(const char *module, const char *name);

/* Makes a type and adds it to the extension module, which keeps it alive. */
PyTypeObject *tly_py_add_type(PyObject *extension, PyType_Spec *spec);

/* The last step of every deallocator. */
void tly_py_free(PyObject *self);

/* Each adds its types and functions to the extension module: 0, or -1 with an exception set. */
int tly_py_module_init(PyObject *extension);
int tly_py_frontend_init(PyObject *extension);
int tly_py_shared_init(PyObject *extension);
int tly_py_settings_init(PyObject *extension);
int tly_py_arrays_init(PyObject *extension);
int tly_py_kernel_init(PyObject *extension);
int tly_py_launcher_init(PyObject *extension);
int tly_py_plugin_init(PyObject *extension);
int tly_py_driver_init(PyObject *extension);
int tly_py_cases_init(PyObject *extension);
int tly_py_debugger_init(PyObject *extension);
int tly_py_sanitizer_init(PyObject *extension);
int tly_py_trace_init(PyObject *extension);
int tly_py_verify_init(PyObject *extension);
