/* interp/trace for tilery._trace, whose named tuples give names to the fields here. */
#include "python/ext/trace/rehearsal.h"

#include "interp/trace/trace.h"
#include "python/ext/sanitizer/view.h"

/* Consumes the item, and on failure the list. */
static void append(PyObject **list, PyObject *item) {
    if (!item || PyList_Append(*list, item) < 0) Py_CLEAR(*list);
    Py_XDECREF(item);
}

static const TlyModule *inlined_module(PyObject *object) {
    const TlyKernel *kernel = tly_py_kernel_get(object);
    const TlyModule *module = kernel ? tly_kernel_module(kernel, false) : NULL;
    if (kernel && !module) PyErr_SetString(PyExc_TypeError, "expected a kernel of the interpreter");
    return module;
}

static PyObject *describe_site(const TlySite *site) {
    const TlyOp *op = site->op;
    PyObject *details = tly_py_error_details(&(TlyError){.loc = op->loc}), *shape = details ? PyList_New(0) : NULL;
    for (unsigned axis = 0; shape && axis < site->type.rank; axis++)
        append(&shape, PyLong_FromUnsignedLong(tly_extent(site->type, axis)));
    const char *variable = op->code == TLY_OP_BIND && !tly_marks_hint(op) ? op->attrs.text : NULL;
    PyObject *fields =
        shape ? Py_BuildValue("(sONzOIiIINNN)", tly_ops[op->code].name, PyTuple_GetItem(details, 2),
                              tly_py_text(variable), site->value ? tly_elem_name(site->type.elem) : NULL, shape,
                              site->kept, site->source, site->depth, site->marks, PyBool_FromLong(site->is_unsigned),
                              PyBool_FromLong(site->is_combiner), PyBool_FromLong(tly_op_has(op, TLY_TERMINATOR)))
              : NULL;
    Py_XDECREF(shape);
    Py_XDECREF(details);
    return fields;
}

static PyObject *trace_sites(PyObject *Py_UNUSED(extension), PyObject *kernel) {
    const TlyModule *module = inlined_module(kernel);
    if (!module) return NULL;
    TlyArena arena = {0};
    TlyError error = {0};
    uint32_t count;
    const TlySite *sites = tly_list_sites(module->funcs, &arena, &count, &error);
    PyObject *list = sites ? PyList_New(0) : tly_py_raise(&error);
    for (uint32_t i = 0; sites && list && i < count; i++) append(&list, describe_site(&sites[i]));
    tly_arena_free(&arena);
    return list;
}

static PyObject *numbered_module(PyObject *Py_UNUSED(extension), PyObject *kernel) {
    const TlyModule *module = inlined_module(kernel);
    if (!module) return NULL;
    TlyError error = {0};
    TlyModule *numbered = tly_numbered_module(module, &error);
    return numbered ? tly_py_module_new(numbered) : tly_py_raise(&error);
}

/* Each is (view, argument, storage, offset in that). */
static bool read_arrays(TlyPyRehearsal *rehearsal, PyObject *list, TlyTraceOptions *options) {
    options->array_count = (uint32_t)PyList_Size(list);
    TlyTraceArray *arrays = TLY_NEW(&rehearsal->arena, TlyTraceArray, options->array_count);
    if (!(options->arrays = arrays)) return PyErr_NoMemory();
    for (uint32_t i = 0; i < options->array_count; i++) {
        PyObject *view;
        unsigned storage;
        unsigned long long offset;
        if (!PyArg_ParseTuple(PyList_GetItem(list, i), "OiIK", &view, &arrays[i].argument, &storage, &offset) ||
            !tly_py_read_view(&rehearsal->arena, view, &arrays[i].view))
            return false;
        const TlyView *read = &arrays[i].view;
        if (storage >= rehearsal->storage_count || !read->item_size || !read->rank || read->rank > TLY_MAX_VIEW_RANK)
            return PyErr_Format(PyExc_ValueError, "%R is no array of this launch", view);
        TlyStorage whole = rehearsal->storages[storage];
        arrays[i].place = (TlyArg){(uintptr_t)whole.begin + offset, whole};
    }
    return true;
}

static bool read_choices(TlyArena *arena, PyObject *role_list, PyObject *wanted_list, TlyTraceOptions *options) {
    options->role_count = (uint32_t)PyList_Size(role_list);
    options->wanted_count = (uint32_t)PyList_Size(wanted_list);
    TlyTraceRole *roles = TLY_NEW(arena, TlyTraceRole, options->role_count);
    uint64_t *wanted = TLY_NEW(arena, uint64_t, options->wanted_count);
    if (!(options->roles = roles) || !(options->wanted = wanted)) return PyErr_NoMemory();
    for (uint32_t i = 0; i < options->role_count; i++) {
        int is_shown;
        if (!PyArg_ParseTuple(PyList_GetItem(role_list, i), "iIp", &roles[i].statement, &roles[i].account, &is_shown))
            return false;
        roles[i].is_shown = is_shown;
    }
    for (uint32_t i = 0; i < options->wanted_count; i++)
        wanted[i] = PyLong_AsUnsignedLongLongMask(PyList_GetItem(wanted_list, i));
    return !PyErr_Occurred();
}

/* None if the launch finished, or was only stopped. */
static PyObject *fault_of(const TlyError *error) {
    return tly_py_text(error->kind && error->kind != TLY_ERROR_INTERRUPTED ? error->message : NULL);
}

static PyObject *describe_recording(const TlyRecording *recording, uint32_t array_count, const TlyError *error) {
    PyObject *charts = PyList_New(0), *programs = PyList_New(0);
    for (uint32_t i = 0; charts && i < array_count; i++) {
        const TlyTraceChart *chart = &recording->charts[i];
        append(&charts, Py_BuildValue("{sKsIsIsIsIsKsIsIsI}", "columns", (unsigned long long)chart->columns, "rowShift",
                                      chart->row_shift, "columnShift", chart->column_shift, "width", chart->width,
                                      "height", chart->height, "elsewhere", (unsigned long long)chart->elsewhere,
                                      "marks", chart->marks, "sharers", chart->sharers, "owners", chart->owners));
    }
    for (uint32_t i = 0; programs && i < recording->program_count; i++) {
        const TlyTraceProgram *program = &recording->programs[i];
        append(&programs, Py_BuildValue("{s(III)sNsIsIsI}", "id", program->id[0], program->id[1], program->id[2],
                                        "hasEnded", PyBool_FromLong(program->has_ended), "events", program->events,
                                        "tallies", program->tallies, "cells", program->cells));
    }
    const uint32_t *faulty = recording->faulty;
    bool is_cut = recording->is_cut || error->kind == TLY_ERROR_INTERRUPTED;
    return Py_BuildValue(
        "(y#KKNINNNN)", recording->heap, (Py_ssize_t)recording->heap_size, (unsigned long long)recording->started,
        (unsigned long long)recording->covered, PyBool_FromLong(is_cut), recording->tallies, charts, programs,
        recording->has_fault ? Py_BuildValue("(III)", faulty[0], faulty[1], faulty[2]) : Py_NewRef(Py_None),
        fault_of(error));
}

static PyObject *record(TlyPyRehearsal *rehearsal, const TlyFunc *func, const TlyTraceOptions *options,
                        double seconds) {
    TlyError error = {0};
    TlyRecorder *recorder = tly_recorder_create(func, &rehearsal->launch, options, &error);
    if (!recorder) return tly_py_raise(&error);
    TlyRecording recording;
    PyObject *result = NULL;
    if (tly_py_rehearse(rehearsal, seconds))
        result = tly_recorder_finish(recorder, &recording)
                     ? describe_recording(&recording, options->array_count, &rehearsal->error)
                     : PyErr_NoMemory();
    tly_recorder_destroy(recorder);
    return result;
}

static PyObject *record_launch(PyObject *Py_UNUSED(extension), PyObject *args) {
    PyObject *launch, *arrays, *roles, *wanted, *result = NULL;
    unsigned long long work, bytes;
    unsigned followed;
    double seconds;
    if (!PyArg_ParseTuple(args, "O!O!O!O!(KKId)", &PyTuple_Type, &launch, &PyList_Type, &arrays, &PyList_Type, &roles,
                          &PyList_Type, &wanted, &work, &bytes, &followed, &seconds))
        return NULL;
    TlyTraceOptions options = {.work = work, .bytes = bytes, .followed = followed};
    TlyPyRehearsal rehearsal;
    const TlyModule *module =
        tly_py_rehearsal_open(&rehearsal, launch) ? inlined_module((PyObject *)rehearsal.kernel) : NULL;
    if (module && read_arrays(&rehearsal, arrays, &options) && read_choices(&rehearsal.arena, roles, wanted, &options))
        result = record(&rehearsal, module->funcs, &options, seconds);
    tly_py_rehearsal_close(&rehearsal);
    return result;
}

static PyObject *count(TlyPyRehearsal *rehearsal, double seconds) {
    if (!tly_py_maps_fit(rehearsal->kernel, rehearsal->launch.args)) Py_RETURN_NONE;
    size_t line_count;
    const TlyLoc *lines = tly_simulated_lines(rehearsal->kernel->kernel, &line_count);
    TlySimCounts *counts = rehearsal->launch.counts = TLY_NEW(&rehearsal->arena, TlySimCounts, line_count);
    if (!counts) return PyErr_NoMemory();
    PyObject *rows = tly_py_rehearse(rehearsal, seconds) ? PyList_New(0) : NULL;
    bool ok = rows && tly_py_append_counts(rows, lines, counts, line_count);
    PyObject *result =
        ok ? Py_BuildValue("(ONN)", rows, PyBool_FromLong(!rehearsal->error.kind), fault_of(&rehearsal->error)) : NULL;
    Py_XDECREF(rows);
    return result;
}

static PyObject *count_launch(PyObject *Py_UNUSED(extension), PyObject *args) {
    PyObject *launch;
    double seconds;
    if (!PyArg_ParseTuple(args, "O!d", &PyTuple_Type, &launch, &seconds)) return NULL;
    TlyPyRehearsal rehearsal;
    PyObject *result = tly_py_rehearsal_open(&rehearsal, launch) ? count(&rehearsal, seconds) : NULL;
    tly_py_rehearsal_close(&rehearsal);
    return result;
}

static PyMethodDef functions[] = {
    {"trace_sites", trace_sites, METH_O, "The sites of a kernel of the interpreter."},
    {"numbered_module", numbered_module, METH_O, "The kernel's IR, with site n at line n + 1."},
    {"record_launch", record_launch, METH_VARARGS, "record_launch(launch, arrays, roles, wanted, limits)"},
    {"count_launch", count_launch, METH_VARARGS,
     "count_launch(launch, seconds): counts, whether it finished, and any fault. None if tensor maps do not fit."},
    {NULL},
};

int tly_py_trace_init(PyObject *extension) { return PyModule_AddFunctions(extension, functions); }
