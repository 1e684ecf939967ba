/* _core.Run: a launch that Python steps through. The interpreter runs as a coroutine, so the launching thread's stack
 * is free to hold frames that stand for the kernel's. Whatever the kernel asks of its host is done on that thread. */
#include "python/ext/debugger/parts.h"

#include <errno.h>

#include "interp/observer.h"
#include "python/ext/debugger/coroutine.h"
#include "python/ext/host.h"

/* How much a site matters; tilery._debugger._session has the same. Below ALWAYS, only to the followed program. */
enum { NEVER, WHEN_STEPPING, WHEN_FOLLOWED, ALWAYS };

/* Why the interpreter has yielded. Python hears of those up to POLLS. */
typedef enum { AT_SITE, AT_FAULT, AT_END, POLLS, FINDS_STORAGE, PRINTS, WARNS, RUNS_REFERENCE } Pause;
static const char *const pause_names[] = {"site", "fault", "end", "poll"};

/* The programs whose id is within these bounds on each axis. */
typedef struct {
    uint32_t first, last;
} Box[3];

typedef struct {
    PyObject ob_base;
    TlyLaunch launch;
    PyObject *kernel, *boxes; /* both NULL until it starts */
    enum { UNSTARTED, PAUSED, BUSY, OVER } state;
    Coroutine coroutine;
    TlyObserver observer;
    TlyPyHost host_state;
    TlyHost host;
    TlyError error;
    bool finished, abandoned;
    bool is_interrupted; /* it runs on to the next site, or poll, so as to show where it was */

    const Box *selection;
    size_t selection_count;
    bool is_selected; /* the program that is running */
    const char *levels;
    Py_ssize_t level_count;
    long long followed; /* a program's index, or -1 */
    int is_stepping;

    Pause pause;
    TlyProgram *program; /* these two at a site or a fault */
    const TlyOp *op;
    struct {
        uint64_t address;
        TlyStorage *storage;
        const char *text;
        size_t length;
        const TlyError *warning;
        TlyReferenceCall *call;
        TlyError *error;
        bool is_found, has_run;
    } request;
} Run;

static PyTypeObject *run_type;

/* On the interpreter's thread */

static bool pause_for(Run *run, Pause pause) {
    run->pause = pause;
    if (!run->abandoned) coroutine_yield(&run->coroutine);
    return !run->abandoned;
}

static bool should_stop(void *context) {
    Run *run = context;
    return run->is_interrupted || !pause_for(run, POLLS);
}

static bool find_storage(void *context, uint64_t address, TlyStorage *storage) {
    Run *run = context;
    run->request.address = address;
    run->request.storage = storage;
    return pause_for(run, FINDS_STORAGE) && run->request.is_found;
}

static void print(void *context, const char *text, size_t length) {
    Run *run = context;
    run->request.text = text;
    run->request.length = length;
    if (run->is_selected) pause_for(run, PRINTS);
}

static void warn(void *context, const TlyError *warning) {
    Run *run = context;
    run->request.warning = warning;
    pause_for(run, WARNS);
}

static bool run_reference(void *context, TlyReferenceCall *call, TlyError *error) {
    Run *run = context;
    run->request.call = call;
    run->request.error = error;
    return pause_for(run, RUNS_REFERENCE) ? run->request.has_run
                                          : tly_fail(error, TLY_ERROR_INTERRUPTED, NULL, "interrupted");
}

static bool selects(const Run *run, const uint32_t *id) {
    for (size_t i = 0; i < run->selection_count; i++) {
        unsigned axis = 0;
        while (axis < 3 && id[axis] >= run->selection[i][axis].first && id[axis] <= run->selection[i][axis].last)
            axis++;
        if (axis == 3) return true;
    }
    return false;
}

static bool is_followed(const Run *run, const TlyProgram *program) {
    return (long long)tly_program_index(program) == run->followed;
}

static bool stops_at(const Run *run, const TlyProgram *program, const TlyOp *site) {
    int level = site->attrs.start < run->level_count ? run->levels[site->attrs.start] : NEVER;
    if (level == NEVER) return false;
    if (is_followed(run, program)) return level > WHEN_STEPPING || run->is_stepping;
    return run->is_selected && (level == ALWAYS || (run->is_stepping && run->followed < 0));
}

static bool notify(void *context, TlyProgram *program, TlyEvent event, const TlyOp *op) {
    Run *run = context;
    if (event == TLY_PROGRAM_BEGINS || event == TLY_PROGRAM_RESUMES)
        run->is_selected = selects(run, tly_program_id(program));
    bool at_site = event == TLY_BEFORE_OP && is_site(op) && (run->is_interrupted || stops_at(run, program, op));
    bool at_end = event == TLY_PROGRAM_ENDS && is_followed(run, program);
    if (!at_site && !at_end && event != TLY_PROGRAM_FAULTS) return !run->abandoned;
    run->program = program;
    run->op = op;
    if (at_site && run->is_interrupted) {
        pause_for(run, AT_FAULT);
        return false;
    }
    return pause_for(run, at_site ? AT_SITE : at_end ? AT_END : AT_FAULT);
}

static void interpret(void *context) {
    Run *run = context;
    run->finished = tly_kernel_launch(tly_py_kernel_get(run->kernel), &run->launch, &run->error);
}

/* On the launching thread */

PyObject *new_run(const TlyLaunch *launch) {
    Run *run = (Run *)PyType_GenericAlloc(run_type, 0);
    if (!run) return NULL;
    run->launch = *launch;
    run->observer = (TlyObserver){run, notify, launch->observer, .skips_regions = true};
    run->launch.observer = &run->observer;
    run->launch.host = (TlyHost){run, should_stop, find_storage, print, warn, run_reference};
    return (PyObject *)run;
}

/* Runs up to the next pause that Python hears of. False once the launch is over. */
static bool resume(Run *run) {
    const TlyHost *host = &run->host;
    run->state = BUSY;
    PyThreadState *thread = PyEval_SaveThread();
    bool is_paused;
    while ((is_paused = coroutine_resume(&run->coroutine)) && run->pause >= POLLS) {
        if (run->pause == FINDS_STORAGE)
            run->request.is_found = host->find_storage(host->context, run->request.address, run->request.storage);
        if (run->pause == PRINTS) host->print(host->context, run->request.text, run->request.length);
        if (run->pause == WARNS) host->warn(host->context, run->request.warning);
        if (run->pause == RUNS_REFERENCE)
            run->request.has_run = host->run_reference(host->context, run->request.call, run->request.error);
        if (run->pause != POLLS) continue;
        run->is_interrupted = host->should_stop(host->context);
        break;
    }
    PyEval_RestoreThread(thread);
    run->state = is_paused ? PAUSED : OVER;
    return is_paused;
}

void end_run(PyObject *object) {
    Run *run = (Run *)object;
    if (run->state == PAUSED) {
        PyObject *type, *exception, *traceback;
        PyErr_Fetch(&type, &exception, &traceback);
        run->abandoned = true;
        run->level_count = 0;
        resume(run);
        tly_py_host_close(&run->host_state, true, &run->error);
        PyErr_Restore(type, exception, traceback);
    }
    run->state = OVER;
    Py_CLEAR(run->kernel);
    Py_CLEAR(run->boxes);
}

static PyObject *out_of_turn(void) { return PyErr_Format(PyExc_RuntimeError, "the launch is not where that needs it"); }

static PyObject *describe_arguments(const TlyBlock *body, const TlyArg *args) {
    PyObject *list = PyList_New(body->arg_count);
    for (uint32_t i = 0; list && i < body->arg_count; i++) {
        TlyType type = body->args[i]->type;
        unsigned size = type.is_descriptor     ? tly_elem_size(type.elem)
                        : type.elem == TLY_PTR ? tly_elem_size(tly_pointee(type).elem)
                                               : 0;
        PyObject *entry = Py_BuildValue("(KKnI)", (unsigned long long)args[i].bits,
                                        (unsigned long long)(uintptr_t)args[i].storage.begin,
                                        (Py_ssize_t)(size ? args[i].storage.size : 0), size);
        if (!entry || PyList_SetItem(list, i, entry) < 0) Py_CLEAR(list);
    }
    return list;
}

static PyObject *run_start(PyObject *self, PyObject *args) {
    Run *run = (Run *)self;
    PyObject *kernel, *boxes;
    if (!PyArg_ParseTuple(args, "OS", &kernel, &boxes) || !tly_py_kernel_get(kernel)) return NULL;
    const TlyModule *module = tly_kernel_module(tly_py_kernel_get(kernel), false);
    if (run->state != UNSTARTED || !module || module->funcs->body->arg_count != run->launch.arg_count)
        return out_of_turn();
    if ((errno = coroutine_create(&run->coroutine, interpret, run))) return PyErr_SetFromErrno(PyExc_OSError);
    run->state = PAUSED;
    run->pause = POLLS;
    run->kernel = Py_NewRef(kernel);
    run->boxes = Py_NewRef(boxes);
    run->selection = (const Box *)PyBytes_AsString(boxes);
    run->selection_count = (size_t)PyBytes_Size(boxes) / sizeof(Box);
    run->host = tly_py_host_open(&run->host_state);
    return describe_arguments(module->funcs->body, run->launch.args);
}

static PyObject *run_advance(PyObject *self, PyObject *args) {
    Run *run = (Run *)self;
    if (run->state != PAUSED) return out_of_turn();
    if (!PyArg_ParseTuple(args, "y#Lp", &run->levels, &run->level_count, &run->followed, &run->is_stepping))
        return NULL;
    if (!resume(run))
        return tly_py_host_close(&run->host_state, run->finished, &run->error) ? Py_NewRef(Py_None) : NULL;
    if (run->pause > AT_FAULT) return Py_BuildValue("(s)", pause_names[run->pause]);
    const uint32_t *id = tly_program_id(run->program);
    PyObject *detail =
        run->pause == AT_SITE ? PyLong_FromLong(run->op->attrs.start) : tly_py_text(tly_program_fault(run->program));
    return Py_BuildValue("(sK(III)N)", pause_names[run->pause], (unsigned long long)tly_program_index(run->program),
                         id[0], id[1], id[2], detail);
}

static PyObject *run_interrupt(PyObject *self, PyObject *Py_UNUSED(ignored)) {
    Run *run = (Run *)self;
    bool is_news = run->state == PAUSED && !run->is_interrupted;
    run->is_interrupted = true;
    return PyBool_FromLong(is_news);
}

/* (lanes, the argument that a pointer came from, whether a descriptor pads with NaN) */
static PyObject *read_value(TlyProgram *program, const TlyValue *value) {
    TlyType type = value->type;
    size_t size = type.is_descriptor ? sizeof(uint64_t) : tly_lanes(type) * tly_elem_size(type.elem);
    PyObject *lanes = PyBytes_FromStringAndSize(NULL, (Py_ssize_t)size);
    if (lanes && !tly_program_read(program, value, PyBytes_AsString(lanes))) {
        Py_DECREF(lanes);
        return PyErr_NoMemory();
    }
    int origin = type.is_descriptor || type.elem == TLY_PTR ? tly_program_origin(program, value) : -1;
    return Py_BuildValue("(NiN)", lanes, origin,
                         PyBool_FromLong(type.is_descriptor && tly_program_pads_with_nan(program, value)));
}

static PyObject *read_site(TlyProgram *program, const TlyOp *site, uint32_t line) {
    PyObject *values = PyList_New(site->operand_count);
    for (uint32_t i = 0; values && i < site->operand_count; i++) {
        PyObject *value = read_value(program, site->operands[i]);
        if (!value || PyList_SetItem(values, i, value) < 0) Py_CLEAR(values);
    }
    return Py_BuildValue("(iIN)", site->attrs.start, line, values);
}

/* The IR is inlined and structured, so the site that each open call has passed last is the nearest of its own that
 * precedes the op. */
static PyObject *run_stack(PyObject *self, PyObject *args) {
    const Run *run = (Run *)self;
    Py_ssize_t limit = PY_SSIZE_T_MAX;
    if (!PyArg_ParseTuple(args, "|n", &limit)) return NULL;
    if (run->state != PAUSED || run->pause > AT_FAULT) return out_of_turn();
    PyObject *stack = PyList_New(0);
    const TlyLoc *unseen = run->op ? run->op->loc : NULL;
    for (const TlyOp *op = run->op; stack && op && unseen && PyList_Size(stack) < limit;
         op = op->previous ? op->previous : op->parent->parent) {
        const TlyLoc *call = is_site(op) && op->loc ? unseen : NULL;
        while (call && !tly_same_call(call->caller, op->loc->caller)) call = call->caller;
        if (!call) continue;
        PyObject *entry = read_site(run->program, op, call->line);
        if (!entry || PyList_Append(stack, entry) < 0) Py_CLEAR(stack);
        Py_XDECREF(entry);
        unseen = call->caller;
    }
    return stack;
}

static PyMethodDef run_methods[] = {
    {"start", run_start, METH_VARARGS,
     "start(kernel, boxes): gives (address, storage, its size, an element's size) for each argument."},
    {"advance", run_advance, METH_VARARGS,
     "advance(levels, followed, is_stepping): runs to the next event, and gives that; None at the launch's end."},
    {"interrupt", run_interrupt, METH_NOARGS, "Makes the next site a fault. False if it is over, or already so."},
    {"stack", run_stack, METH_VARARGS, "stack(limit): (site, line, values) for each open call, innermost first."},
    {NULL},
};

static PyType_Slot run_slots[] = {{Py_tp_dealloc, tly_py_free}, {Py_tp_methods, run_methods}, {0, NULL}};

static PyType_Spec run_spec = {
    .name = "tilery._core.Run",
    .basicsize = sizeof(Run),
    .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION,
    .slots = run_slots,
};

int add_run_type(PyObject *extension) { return (run_type = tly_py_add_type(extension, &run_spec)) ? 0 : -1; }
