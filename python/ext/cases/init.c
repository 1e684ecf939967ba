/* The generators of conformance/generate. A case is a tuple (name, source, whether float atomics race). */
#include "python/ext/ext.h"

#include <stdlib.h>

#include "conformance/generate/generate.h"

typedef struct {
    PyObject ob_base;
    TlyReducer *reducer;
} ReducerObject;

static PyObject *raise_error(const TlyError *error) {
    if (error->kind == TLY_ERROR_MEMORY) return PyErr_NoMemory();
    PyObject *message = tly_py_text(error->message);
    if (message) PyErr_SetObject(PyExc_ValueError, message);
    Py_XDECREF(message);
    return NULL;
}

/* Frees the source. */
static PyObject *case_tuple(TlyCase *item) {
    PyObject *tuple = Py_BuildValue("(ssO)", item->name, item->source, item->floats_race ? Py_True : Py_False);
    free(item->source);
    return tuple;
}

static bool append_case(void *list, TlyCase *item) {
    PyObject *tuple = case_tuple(item);
    bool appended = tuple && PyList_Append(list, tuple) == 0;
    Py_XDECREF(tuple);
    return appended;
}

static PyObject *matrix_cases(PyObject *Py_UNUSED(extension), PyObject *args) {
    const char *target;
    int warps;
    if (!PyArg_ParseTuple(args, "si", &target, &warps)) return NULL;
    PyObject *list = PyList_New(0);
    TlyError error = {0};
    if (!list || tly_matrix_cases(target, (unsigned)warps, append_case, list, &error)) return list;
    Py_DECREF(list);
    return PyErr_Occurred() ? NULL : raise_error(&error);
}

static PyObject *fuzz_case(PyObject *Py_UNUSED(extension), PyObject *args) {
    const char *target;
    unsigned long long seed, index;
    if (!PyArg_ParseTuple(args, "sKK", &target, &seed, &index)) return NULL;
    TlyCase item = {0};
    TlyError error = {0};
    return tly_fuzz_case(target, seed, index, &item, &error) ? case_tuple(&item) : raise_error(&error);
}

static PyObject *array_data(PyObject *Py_UNUSED(extension), PyObject *args) {
    const char *dtype, *fill;
    Py_ssize_t count;
    long long low, high;
    unsigned long long seed;
    if (!PyArg_ParseTuple(args, "snsLLK", &dtype, &count, &fill, &low, &high, &seed)) return NULL;
    TlyArrayData data = {dtype, fill, (size_t)count, low, high, seed};
    TlyError error = {0};
    size_t size = tly_array_data_size(&data, &error);
    if (!size) return raise_error(&error);
    PyObject *bytes = PyBytes_FromStringAndSize(NULL, (Py_ssize_t)size);
    if (bytes) tly_array_data_write(&data, PyBytes_AsString(bytes));
    return bytes;
}

static PyObject *reducer_new(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords)) {
    const char *target;
    unsigned long long seed, index;
    if (!PyArg_ParseTuple(args, "sKK", &target, &seed, &index)) return NULL;
    ReducerObject *self = (ReducerObject *)PyType_GenericAlloc(type, 0);
    TlyError error = {0};
    if (!self || (self->reducer = tly_reducer_create(target, seed, index, &error))) return (PyObject *)self;
    Py_DECREF(self);
    return raise_error(&error);
}

static void reducer_dealloc(PyObject *self) {
    tly_reducer_destroy(((ReducerObject *)self)->reducer);
    tly_py_free(self);
}

static PyObject *reducer_propose(PyObject *self, PyObject *Py_UNUSED(ignored)) {
    TlyCase item;
    TlyError error = {0};
    if (!tly_reducer_propose(((ReducerObject *)self)->reducer, &item, &error)) return raise_error(&error);
    return item.source ? case_tuple(&item) : Py_NewRef(Py_None);
}

static PyObject *reducer_accept(PyObject *self, PyObject *Py_UNUSED(ignored)) {
    tly_reducer_accept(((ReducerObject *)self)->reducer);
    Py_RETURN_NONE;
}

static PyMethodDef functions[] = {
    {"matrix_cases", matrix_cases, METH_VARARGS, "matrix_cases(target, warps): a list of cases."},
    {"fuzz_case", fuzz_case, METH_VARARGS, "fuzz_case(target, seed, index): a case."},
    {"array_data", array_data, METH_VARARGS, "array_data(dtype, count, fill, low, high, seed): bytes."},
    {NULL},
};

static PyMethodDef reducer_methods[] = {
    {"propose", reducer_propose, METH_NOARGS, "A simpler case, or None if there is none left to try."},
    {"accept", reducer_accept, METH_NOARGS, "Goes on from the last case proposed."},
    {NULL},
};

static PyType_Slot reducer_slots[] = {
    {Py_tp_new, reducer_new},
    {Py_tp_dealloc, reducer_dealloc},
    {Py_tp_methods, reducer_methods},
    {0, NULL},
};

static PyType_Spec reducer_spec = {
    .name = "tilery._core.Reducer",
    .basicsize = sizeof(ReducerObject),
    .flags = Py_TPFLAGS_DEFAULT,
    .slots = reducer_slots,
};

int tly_py_cases_init(PyObject *extension) {
    return tly_py_add_type(extension, &reducer_spec) ? PyModule_AddFunctions(extension, functions) : -1;
}
