/* Joins the sanitizer to a tilery._sanitizer.Check, which describes the arguments and words the findings. */
#include "python/ext/launch.h"

#include "python/ext/sanitizer/view.h"

typedef struct Wanted {
    const TlyFinding *finding;
    struct Wanted *next;
} Wanted;

typedef struct {
    PyObject *object;
    PyObject *type, *exception, *traceback; /* raised while hearing a finding */
    TlyArena arena;
    TlySanitizer *sanitizer;
    Wanted *wanted, **last;
} Check;

static PyObject *note_tuple(const TlyNote *note) {
    PyObject *details = tly_py_error_details(&(TlyError){.loc = note->loc});
    const uint32_t *id = note->program;
    PyObject *tuple =
        details ? Py_BuildValue("(ONNsNi)", PyTuple_GetItem(details, 2), tly_py_text(note->text),
                                note->has_program ? Py_BuildValue("[III]", id[0], id[1], id[2]) : Py_NewRef(Py_None),
                                note->lane, tly_py_text(note->element), note->argument)
                : NULL;
    Py_XDECREF(details);
    return tuple;
}

/* The report's text, None if the finding is switched off, or NULL. */
static PyObject *hear(const Check *check, const TlyFinding *finding) {
    PyObject *notes = PyTuple_New(finding->note_count);
    for (uint32_t i = 0; notes && i < finding->note_count; i++) {
        PyObject *note = note_tuple(&finding->notes[i]);
        if (!note || PyTuple_SetItem(notes, i, note) < 0) Py_CLEAR(notes);
    }
    return PyObject_CallMethod(check->object, "hear", "ssN", tly_finding_name(finding->kind), finding->fix, notes);
}

/* The report, kept in the arena, or NULL if it is not wanted. */
static const char *admit(Check *check, const TlyFinding *finding) {
    PyObject *text = hear(check, finding);
    PyObject *bytes = text && text != Py_None ? PyUnicode_AsEncodedString(text, "utf-8", "replace") : NULL;
    Wanted *wanted = bytes ? TLY_NEW(&check->arena, Wanted, 1) : NULL;
    const char *report = wanted ? tly_arena_strdup(&check->arena, PyBytes_AsString(bytes)) : NULL;
    if (bytes && !report) PyErr_NoMemory();
    Py_XDECREF(bytes);
    Py_XDECREF(text);
    if (!report) return NULL;
    wanted->finding = finding;
    *check->last = wanted;
    check->last = &wanted->next;
    return report;
}

static TlyReception report(void *context, TlyProgram *program, const TlyOp *op, const TlyFinding *finding) {
    Check *check = context;
    if (check->type) return TLY_FINDING_FATAL;
    PyGILState_STATE state = PyGILState_Ensure();
    const char *text = admit(check, finding);
    PyErr_Fetch(&check->type, &check->exception, &check->traceback);
    PyGILState_Release(state);
    if (text) tly_program_announce_fault(program, op, text);
    return check->type ? TLY_FINDING_FATAL : text ? TLY_FINDING_WANTED : TLY_FINDING_IGNORED;
}

static const int64_t *read_integers(TlyArena *arena, PyObject *tuple) {
    int64_t *integers = TLY_NEW(arena, int64_t, PyTuple_Size(tuple));
    if (!integers) PyErr_NoMemory();
    for (Py_ssize_t i = 0; integers && i < PyTuple_Size(tuple); i++)
        integers[i] = PyLong_AsLongLong(PyTuple_GetItem(tuple, i));
    return PyErr_Occurred() ? NULL : integers;
}

bool tly_py_read_view(TlyArena *arena, PyObject *fields, TlyView *view) {
    PyObject *shape, *strides;
    if (!PyArg_ParseTuple(fields, "sIO!O!", &view->name, &view->item_size, &PyTuple_Type, &shape, &PyTuple_Type,
                          &strides))
        return false;
    view->rank = (uint32_t)TLY_MIN(PyTuple_Size(shape), PyTuple_Size(strides));
    return (view->shape = read_integers(arena, shape)) && (view->strides = read_integers(arena, strides));
}

/* The views' names stay in the Check. */
static bool read_options(Check *check, uint32_t count, TlySanitizerOptions *options) {
    TlyView *views = TLY_NEW(&check->arena, TlyView, count);
    PyObject *fields = views ? PyObject_GetAttrString(check->object, "options") : PyErr_NoMemory(), *described;
    int finds_non_finite = 0;
    unsigned long long seed = 0;
    bool ok = views && fields && PyArg_ParseTuple(fields, "O!pK", &PyList_Type, &described, &finds_non_finite, &seed);
    for (uint32_t i = 0; ok && i < count; i++) {
        PyObject *view = PyList_GetItem(described, i);
        ok = view && tly_py_read_view(&check->arena, view, &views[i]);
    }
    Py_XDECREF(fields);
    *options = (TlySanitizerOptions){views, finds_non_finite, seed, check, report};
    return ok;
}

static PyObject *new_check_object(PyObject *name, PyObject *labels, const TlyPyLeaves *leaves) {
    PyObject *type = tly_py_import("tilery._sanitizer", "Check"), *values = type ? PyList_New(leaves->count) : NULL;
    for (uint32_t i = 0; values && i < leaves->count; i++)
        PyList_SetItem(values, i, Py_NewRef(leaves->leaves[i].value));
    PyObject *object = values ? PyObject_CallFunctionObjArgs(type, name, labels, values, NULL) : NULL;
    Py_XDECREF(values);
    Py_XDECREF(type);
    return object;
}

static void destroy(Check *check) {
    tly_sanitizer_destroy(check->sanitizer);
    tly_arena_free(&check->arena);
    Py_XDECREF(check->object);
    PyMem_Free(check);
}

/* Puts the sanitizer at the head of launch->observer. */
static Check *open_check(TlyKernel *kernel, TlyLaunch *launch, PyObject *name, PyObject *labels,
                         const TlyPyLeaves *leaves) {
    Check *check = PyMem_Calloc(1, sizeof *check);
    if (!check) return (Check *)PyErr_NoMemory();
    check->last = &check->wanted;
    TlySanitizerOptions options;
    if ((check->object = new_check_object(name, labels, leaves)) && read_options(check, leaves->count, &options)) {
        TlyError error = {0};
        check->sanitizer = tly_sanitizer_create(tly_kernel_module(kernel, false)->funcs, launch, &options, &error);
        if (!check->sanitizer) Py_XDECREF(tly_py_diagnose("raise_launch_error", tly_py_error_details(&error)));
    }
    if (!check->sanitizer) {
        destroy(check);
        return NULL;
    }
    launch->observer = tly_sanitizer_observer(check->sanitizer);
    return check;
}

/* The pending exception, which is cleared, or None. */
static PyObject *take_exception(void) {
    PyObject *type, *exception, *traceback;
    PyErr_Fetch(&type, &exception, &traceback);
    if (!type) return Py_NewRef(Py_None);
    PyErr_NormalizeException(&type, &exception, &traceback);
    if (traceback) PyException_SetTraceback(exception, traceback);
    Py_DECREF(type);
    Py_XDECREF(traceback);
    return exception;
}

static PyObject *counts_of(const Check *check) {
    PyObject *counts = PyList_New(0);
    for (const Wanted *wanted = check->wanted; counts && wanted; wanted = wanted->next) {
        PyObject *count = PyLong_FromUnsignedLongLong(wanted->finding->count);
        if (!count || PyList_Append(counts, count) < 0) Py_CLEAR(counts);
        Py_XDECREF(count);
    }
    return counts;
}

/* Reports the findings, and frees it. `finished` and the result are false if an exception is set. */
static bool close_check(Check *check, bool finished) {
    bool has_stopped = !finished && !check->type && tly_sanitizer_has_stopped(check->sanitizer);
    if (check->type) PyErr_Restore(check->type, check->exception, check->traceback);
    PyObject *failure = take_exception();
    PyObject *outcome = PyObject_CallMethod(check->object, "finish", "NNO", counts_of(check), failure,
                                            has_stopped ? Py_True : Py_False);
    destroy(check);
    bool passed = outcome == Py_None;
    if (outcome && !passed)
        PyErr_Restore(Py_NewRef((PyObject *)Py_TYPE(outcome)), Py_NewRef(outcome), PyException_GetTraceback(outcome));
    Py_XDECREF(outcome);
    return passed;
}

bool tly_py_sanitize(TlyKernel *kernel, TlyLaunch *launch, PyObject *name, PyObject *labels,
                     const TlyPyLeaves *leaves) {
    Check *check = open_check(kernel, launch, name, labels, leaves);
    return check && close_check(check, tly_py_host_launch(kernel, launch));
}
