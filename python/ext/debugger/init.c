/* Hands a launch to tilery._debugger, and gives that the means to run unseen by the debugger that it serves. */
#include "python/ext/debugger/parts.h"

#include <dlfcn.h>

#include "compiler/frontend/rules/rules.h"
#include "compiler/ir/number.h"

static void do_nothing(PyThreadState *Py_UNUSED(thread)) {}

/* CPython has exported these since 3.11, but outside the stable ABI, so the extension must load without them. */
static void (*enter_tracing)(PyThreadState *) = do_nothing, (*leave_tracing)(PyThreadState *) = do_nothing;

/* No debugger sees what runs between these two. They nest. */
static void hide(void) { enter_tracing(PyThreadState_Get()); }
static void unhide(void) { leave_tracing(PyThreadState_Get()); }

/* It puts no frame between the caller and the function. */
static PyObject *call_untraced(PyObject *function, PyObject *args) {
    hide();
    PyObject *result = PyObject_CallObject(function, args);
    unhide();
    return result;
}

static PyObject *import_untraced(const char *name) {
    hide();
    PyObject *object = tly_py_import("tilery._debugger", name);
    unhide();
    return object;
}

static PyObject *untraced(PyObject *Py_UNUSED(extension), PyObject *function) { return call_untraced(function, NULL); }

static PyObject *relay(PyObject *Py_UNUSED(extension), PyObject *next_step) {
    for (;;) {
        PyObject *step = call_untraced(next_step, NULL);
        if (!step || !(PyCallable_Check(step) || PyExceptionInstance_Check(step))) return step;
        PyObject *result = NULL;
        if (PyExceptionInstance_Check(step))
            PyErr_SetObject((PyObject *)Py_TYPE(step), step);
        else
            result = PyObject_CallNoArgs(step);
        Py_DECREF(step);
        if (!result) return NULL;
        Py_DECREF(result);
    }
}

static PyObject *widen(PyObject *Py_UNUSED(extension), PyObject *args) {
    const char *name, *lanes;
    Py_ssize_t length;
    TlyLangType type;
    if (!PyArg_ParseTuple(args, "sy#", &name, &lanes, &length)) return NULL;
    if (!tly_lang_find(name, &type) || !tly_elem_is_float(type.ir.elem))
        return PyErr_Format(PyExc_ValueError, "%s is not a type of float", name);
    Py_ssize_t size = tly_elem_size(type.ir.elem);
    PyObject *wide = PyBytes_FromStringAndSize(NULL, length / size * (Py_ssize_t)sizeof(float));
    for (Py_ssize_t lane = 0; wide && lane < length / size; lane++) {
        uint64_t bits = 0;
        memcpy(&bits, lanes + lane * size, (size_t)size);
        float value = (float)tly_float_decode(type.ir.elem, bits);
        memcpy(PyBytes_AsString(wide) + lane * (Py_ssize_t)sizeof value, &value, sizeof value);
    }
    return wide;
}

bool tly_py_needs_debugger(const TlyModule *module) {
    for (const TlyFunc *func = module->funcs; func; func = func->next)
        for (const TlyOp *op = func->body->first; op; op = tly_op_walk_next(op))
            if (op->code == TLY_OP_PRINT || op->code == TLY_OP_MARK) return true;
    return false;
}

bool tly_py_debugger_is_near(void) {
    static PyObject *probes;
    if (!probes) probes = import_untraced("probes");
    bool is_near = !probes;
    for (Py_ssize_t i = 0; !is_near && i < PyList_Size(probes); i++) {
        PyObject *answer = PyObject_CallNoArgs(PyList_GetItem(probes, i));
        is_near = !answer || (answer != Py_None && answer != Py_False);
        Py_XDECREF(answer);
    }
    return is_near;
}

/* Calls a function of tilery._debugger. It consumes `args`, which may be NULL. A pending exception fails it. */
static PyObject *ask(const char *name, PyObject *args) {
    PyObject *function = args && !PyErr_Occurred() ? import_untraced(name) : NULL;
    PyObject *answer = function ? call_untraced(function, args) : NULL;
    Py_XDECREF(function);
    Py_XDECREF(args);
    return answer;
}

static _Thread_local bool is_in_unseen_launch;

static PyObject *launch_unseen(PyObject *launch, PyObject *args, PyObject *kwargs) {
    bool outer = is_in_unseen_launch;
    hide();
    is_in_unseen_launch = true;
    PyObject *result = PyObject_Call(launch, args, kwargs);
    is_in_unseen_launch = outer;
    unhide();
    return result;
}

PyObject *tly_py_bind_unseen(binaryfunc bind, PyObject *fn, PyObject *grid) {
    static PyMethodDef definition = {"launch", (PyCFunction)(void (*)(void))launch_unseen, METH_VARARGS | METH_KEYWORDS,
                                     "Launches the kernel on its grid."};
    PyObject *answer = tly_py_debugger_is_near() ? ask("is_stepping_in", PyTuple_New(0)) : Py_NewRef(Py_False);
    if (!answer) return NULL;
    bool is_stepping_in = answer == Py_True;
    Py_DECREF(answer);
    if (!is_stepping_in) return bind(fn, grid);
    hide();
    PyObject *launch = bind(fn, grid);
    unhide();
    PyObject *unseen = launch ? PyCFunction_NewEx(&definition, launch, NULL) : NULL;
    Py_XDECREF(launch);
    return unseen;
}

typedef struct {
    PyObject *kernel;
    const TlyPyLeaves *leaves;
} Twin;

bool tly_py_debug_launch(const TlyPyKernel *kernel, TlyLaunch *launch, const TlyPyLeaves *leaves, bool sanitizes) {
    Twin twin = {ask("choose_twin", PyTuple_Pack(1, kernel)), leaves};
    if (!twin.kernel) return false;
    if (twin.kernel != Py_None) launch->host.context = &twin;
    TlyKernel *chosen = twin.kernel == Py_None ? kernel->kernel : tly_py_kernel_get(twin.kernel);
    bool is_from_prompt = twin.kernel == (const PyObject *)kernel;
    bool finished =
        chosen && (sanitizes && !is_from_prompt ? tly_py_sanitize(chosen, launch, kernel->name, kernel->labels, leaves)
                                                : tly_py_host_launch(chosen, launch));
    launch->host.context = NULL;
    Py_DECREF(twin.kernel);
    return finished;
}

static PyObject *begin_session(const Twin *twin, PyObject *run, const uint32_t *grid) {
    PyObject *values = PyList_New(twin->leaves->count);
    for (uint32_t i = 0; values && i < twin->leaves->count; i++)
        PyList_SetItem(values, i, Py_NewRef(twin->leaves->leaves[i].value));
    return ask("begin", Py_BuildValue("OO(III)N", twin->kernel, run, grid[0], grid[1], grid[2], values));
}

/* A pending exception stays. */
static void close_session(PyObject *session) {
    PyObject *type, *exception, *traceback;
    PyErr_Fetch(&type, &exception, &traceback);
    PyObject *close = PyObject_GetAttrString(session, "close");
    PyObject *result = close ? call_untraced(close, NULL) : NULL;
    if (!result) PyErr_WriteUnraisable(session);
    Py_XDECREF(result);
    Py_XDECREF(close);
    PyErr_Restore(type, exception, traceback);
}

bool tly_py_run_twin(const TlyLaunch *launch) {
    PyObject *run = new_run(launch);
    if (!run) return false;
    PyObject *session = begin_session(launch->host.context, run, launch->grid);
    bool was_unseen = is_in_unseen_launch;
    is_in_unseen_launch = false;
    if (was_unseen) unhide();
    PyObject *result = session ? relay(NULL, session) : NULL;
    if (was_unseen) hide();
    is_in_unseen_launch = was_unseen;
    bool finished = result != NULL;
    if (session) close_session(session);
    end_run(run);
    Py_XDECREF(result);
    Py_XDECREF(session);
    Py_DECREF(run);
    return finished;
}

static PyMethodDef functions[] = {
    {"untraced", untraced, METH_O, "untraced(function): calls it, unseen by any debugger."},
    {"relay", relay, METH_O,
     "relay(next_step): calls it untraced, again and again. It calls a callable answer, raises an exception, and "
     "returns any other."},
    {"widen", widen, METH_VARARGS, "widen(type, lanes): the bytes of the same numbers as float32."},
    {"has_breakpoint", has_breakpoint, METH_O, "True if a module calls breakpoint()."},
    {"mark_lines", mark_lines, METH_VARARGS,
     "mark_lines(module, add_site): an inlined copy with a site wherever the line changes. add_site(kind, file, "
     "function, line, variables) gives its number, or 0 for no site."},
    {"hold_marked_values", hold_marked_values, METH_O, "Keeps each site's values readable until the next one."},
    {NULL},
};

int tly_py_debugger_init(PyObject *extension) {
    void *enter = dlsym(RTLD_DEFAULT, "PyThreadState_EnterTracing");
    void *leave = dlsym(RTLD_DEFAULT, "PyThreadState_LeaveTracing");
    if (enter && leave) {
        memcpy((void *)&enter_tracing, (const void *)&enter, sizeof enter);
        memcpy((void *)&leave_tracing, (const void *)&leave, sizeof leave);
    }
    return add_run_type(extension) < 0 ? -1 : PyModule_AddFunctions(extension, functions);
}
