/* _core.Bounds and _core.traced_module: conformance/bounds, for tilery.conformance._judge. */
#include "python/ext/host.h"

#include "conformance/bounds/bounds.h"

typedef struct {
    PyObject ob_base;
    TlyBounds *bounds;
    TlyBoundsLaunch launch;
    TlyPyHost host;   /* open while the reference runs */
    Py_buffer *views; /* of the storages */
    bool is_spent;    /* a program has been followed */
} BoundsObject;

static void release_views(Py_buffer *views, uint32_t count) {
    for (uint32_t i = 0; views && i < count; i++) PyBuffer_Release(&views[i]);
    PyMem_Free(views);
}

static void bounds_dealloc(PyObject *object) {
    BoundsObject *self = (BoundsObject *)object;
    tly_bounds_destroy(self->bounds);
    release_views(self->views, self->launch.storage_count);
    PyMem_Free((void *)self->launch.args);
    PyMem_Free((void *)self->launch.storages);
    tly_py_free(object);
}

static bool read_launch(BoundsObject *self, const TlyBlock *body, PyObject *arguments, PyObject *storages) {
    TlyBoundsLaunch *launch = &self->launch;
    launch->arg_count = (uint32_t)PyTuple_Size(arguments);
    launch->storage_count = (uint32_t)PyTuple_Size(storages);
    TlyBoundsArg *args = PyMem_Calloc(launch->arg_count, sizeof *args);
    TlySnapshot *snapshots = PyMem_Calloc(launch->storage_count, sizeof *snapshots);
    launch->args = args;
    launch->storages = snapshots;
    self->views = PyMem_Calloc(launch->storage_count, sizeof(Py_buffer));
    if (!args || !snapshots || !self->views) return PyErr_NoMemory();
    unsigned long long bits;
    for (uint32_t i = 0; i < launch->arg_count; i++) {
        int storage, pads, rounds;
        PyObject *value;
        if (!PyArg_ParseTuple(PyTuple_GetItem(arguments, i), "Oipp", &value, &storage, &pads, &rounds)) return false;
        TlyType type = i < body->arg_count ? body->args[i]->type : tly_scalar(TLY_I64);
        bits = tly_elem_is_float(type.elem) && !type.is_descriptor
                   ? tly_float_encode(type.elem, PyFloat_AsDouble(value), TLY_ROUND_NEAREST_EVEN)
                   : PyLong_AsUnsignedLongLongMask(value);
        if (PyErr_Occurred()) return false;
        args[i] = (TlyBoundsArg){bits, storage, pads, rounds};
    }
    for (uint32_t i = 0; i < launch->storage_count; i++) {
        if (!PyArg_ParseTuple(PyTuple_GetItem(storages, i), "Ky*", &bits, &self->views[i])) return false;
        snapshots[i] = (TlySnapshot){bits, (uint64_t)self->views[i].len, self->views[i].buf};
    }
    return true;
}

static PyObject *bounds_new(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(kwargs)) {
    PyObject *owner, *arguments, *storages;
    TlyBoundsLaunch launch = {0};
    int dots, is[8];
    if (!PyArg_ParseTuple(args, "O(III)O!O!(ipppppppp)I", &owner, &launch.grid[0], &launch.grid[1], &launch.grid[2],
                          &PyTuple_Type, &arguments, &PyTuple_Type, &storages, &dots, &is[0], &is[1], &is[2], &is[3],
                          &is[4], &is[5], &is[6], &is[7], &launch.threads))
        return NULL;
    launch.numerics = (TlyNumerics){(TlyDots)dots, is[0], is[1], is[2], is[3], is[4], is[5], is[6], is[7]};
    const TlyModule *module = tly_py_module_get(owner);
    BoundsObject *self = module ? (BoundsObject *)PyType_GenericAlloc(type, 0) : NULL;
    if (!self) return NULL;
    self->launch = launch;
    if (read_launch(self, module->funcs->body, arguments, storages)) {
        TlyError error = {0};
        self->launch.host = tly_py_host_open(&self->host);
        PyThreadState *thread = PyEval_SaveThread();
        self->bounds = tly_bounds_compute(module, &self->launch, &error);
        PyEval_RestoreThread(thread);
        if (tly_py_host_close(&self->host, !error.kind, &error)) return (PyObject *)self;
    }
    Py_DECREF(self);
    return NULL;
}

static PyObject *call_chain(const TlyOp *op) {
    PyObject *details = tly_py_error_details(&(TlyError){.loc = op ? op->loc : NULL});
    PyObject *chain = details ? Py_XNewRef(PyTuple_GetItem(details, 2)) : NULL;
    Py_XDECREF(details);
    return chain;
}

static PyObject *end_of(TlyElem elem, TlyBound x, bool upper) {
    return tly_elem_is_float(elem) ? PyFloat_FromDouble(upper ? x.high : x.low)
                                   : PyLong_FromLongLong(upper ? x.most : x.least);
}

/* (place, type, size, found, low, high, is_stray, program, call chain) */
static PyObject *describe_mismatch(const TlyMismatch *mismatch) {
    TlyElem elem = mismatch->elem;
    return Py_BuildValue("(KsINNNNKN)", (unsigned long long)mismatch->place, tly_elem_name(elem), tly_elem_size(elem),
                         end_of(elem, mismatch->found, false), end_of(elem, mismatch->allowed, false),
                         end_of(elem, mismatch->allowed, true), PyBool_FromLong(mismatch->is_stray),
                         (unsigned long long)mismatch->program, call_chain(mismatch->op));
}

/* Consumes the item, and on failure the list. */
static void append(PyObject **list, PyObject *item) {
    if (!item || PyList_Append(*list, item) < 0) Py_CLEAR(*list);
    Py_XDECREF(item);
}

/* (owner, elements, wrong, undecided by reason, rms, widest, the first mismatches and then the worst) */
static PyObject *describe_output(const TlyOutputVerdict *verdict, size_t owner) {
    PyObject *examples = PyList_New(0), *undecided = PyList_New(0);
    for (uint64_t i = 0; examples && i < TLY_MIN(verdict->wrong, TLY_MISMATCH_EXAMPLES); i++)
        append(&examples, describe_mismatch(&verdict->first[i]));
    if (examples && verdict->wrong) append(&examples, describe_mismatch(&verdict->worst));
    for (size_t i = 0; undecided && i < TLY_REASON_COUNT; i++)
        append(&undecided, PyLong_FromUnsignedLongLong(verdict->undecided[i]));
    return Py_BuildValue("(nKKNddN)", (Py_ssize_t)owner, (unsigned long long)verdict->elements,
                         (unsigned long long)verdict->wrong, undecided, verdict->rms, verdict->widest, examples);
}

static bool read_outputs(const BoundsObject *self, PyObject *storages, Py_buffer *views, const char **after) {
    bool fits = PyTuple_Size(storages) == self->launch.storage_count && !self->is_spent;
    for (uint32_t i = 0; fits && i < self->launch.storage_count; i++) {
        if (PyObject_GetBuffer(PyTuple_GetItem(storages, i), &views[i], PyBUF_SIMPLE) < 0) return false;
        after[i] = views[i].buf;
        fits = views[i].len == self->views[i].len;
    }
    if (!fits) PyErr_SetString(PyExc_ValueError, "the outputs are not those of this launch");
    return fits;
}

static PyObject *bounds_compare(PyObject *object, PyObject *args) {
    const BoundsObject *self = (BoundsObject *)object;
    PyObject *storages, *list = NULL;
    if (!PyArg_ParseTuple(args, "O!", &PyTuple_Type, &storages)) return NULL;
    uint32_t count = self->launch.storage_count, owners = self->launch.arg_count + count;
    Py_buffer *views = PyMem_Calloc(count, sizeof *views);
    const char **after = (const char **)PyMem_Calloc(count, sizeof *after);
    TlyOutputVerdict *verdicts = PyMem_Calloc(owners, sizeof *verdicts);
    if (!views || !after || !verdicts) {
        PyErr_NoMemory();
    } else if (read_outputs(self, storages, views, after)) {
        PyThreadState *thread = PyEval_SaveThread();
        tly_bounds_compare(self->bounds, after, verdicts);
        PyEval_RestoreThread(thread);
        list = PyList_New(0);
        for (uint32_t i = 0; list && i < owners; i++)
            if (verdicts[i].elements) append(&list, describe_output(&verdicts[i], i));
    }
    release_views(views, count);
    PyMem_Free((void *)after);
    PyMem_Free(verdicts);
    return list;
}

static PyObject *describe_divergence(const TlyDivergence *divergence) {
    const TlyValue *value = divergence->value;
    PyObject *shape = PyList_New(0);
    for (unsigned axis = 0; shape && axis < value->type.rank; axis++)
        append(&shape, PyLong_FromUnsignedLong(tly_extent(value->type, axis)));
    return Py_BuildValue("(NNsNKKN)", call_chain(value->op), tly_py_text(value->name), tly_ops[value->op->code].name,
                         shape, (unsigned long long)divergence->occurrence, (unsigned long long)divergence->wrong,
                         divergence->wrong ? describe_mismatch(&divergence->first) : Py_NewRef(Py_None));
}

static PyObject *bounds_follow(PyObject *object, PyObject *args) {
    BoundsObject *self = (BoundsObject *)object;
    unsigned long long program;
    Py_buffer trace = {0};
    if (!PyArg_ParseTuple(args, "K|y*", &program, &trace)) return NULL;
    TlyError error = {0};
    TlyDivergence divergence;
    self->is_spent = true;
    tly_py_host_open(&self->host);
    bool followed = tly_bounds_follow(self->bounds, program, trace.buf, (uint64_t)trace.len, &divergence, &error);
    bool only_counts = !trace.buf;
    PyBuffer_Release(&trace);
    if (!tly_py_host_close(&self->host, followed, &error)) return NULL;
    if (only_counts) return PyLong_FromUnsignedLongLong(divergence.bytes);
    return divergence.value ? describe_divergence(&divergence) : Py_NewRef(Py_None);
}

static PyObject *traced_module(PyObject *Py_UNUSED(extension), PyObject *owner) {
    TlyError error = {0};
    const TlyModule *module = tly_py_module_get(owner);
    if (!module) return NULL;
    TlyModule *traced = tly_traced_module(module, &error);
    return traced ? tly_py_module_new(traced) : tly_py_raise(&error);
}

static PyMethodDef bounds_methods[] = {
    {"compare", bounds_compare, METH_VARARGS, "compare(storages): a verdict for each array that was written."},
    {"follow", bounds_follow, METH_VARARGS,
     "follow(program[, trace]): its first diverging value; with no trace, the size of one."},
    {NULL},
};

static PyType_Slot bounds_slots[] = {
    {Py_tp_new, bounds_new},
    {Py_tp_dealloc, bounds_dealloc},
    {Py_tp_methods, bounds_methods},
    {Py_tp_doc, "Bounds(module, grid, arguments, storages, numerics, threads)"},
    {0, NULL},
};

static PyType_Spec bounds_spec = {
    .name = "tilery._core.Bounds",
    .basicsize = sizeof(BoundsObject),
    .flags = Py_TPFLAGS_DEFAULT,
    .slots = bounds_slots,
};

static PyMethodDef functions[] = {
    {"traced_module", traced_module, METH_O, "A copy of a kernel that also takes (trace, size, program)."},
    {NULL},
};

int tly_py_verify_init(PyObject *extension) {
    return tly_py_add_type(extension, &bounds_spec) ? PyModule_AddFunctions(extension, functions) : -1;
}
