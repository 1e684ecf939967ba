/* _core.Kernel: one specialization, loaded on some back end. */
#include "python/ext/gpu.h"

#include <structmember.h>

#include "python/ext/debugger/debugger.h"

static PyTypeObject *kernel_type;

static int kernel_traverse(PyObject *object, visitproc visit, void *arg) {
    Py_VISIT(Py_TYPE(object));
    Py_VISIT(((TlyPyKernel *)object)->module);
    Py_VISIT(((TlyPyKernel *)object)->without_maps);
    return 0;
}

static void kernel_dealloc(PyObject *object) {
    TlyPyKernel *self = (TlyPyKernel *)object;
    PyObject_GC_UnTrack(object);
    tly_kernel_destroy(self->kernel);
    PyMem_Free(self->recipes);
    Py_XDECREF(self->without_maps);
    Py_XDECREF(self->driver_owner);
    Py_XDECREF(self->module);
    Py_XDECREF(self->name);
    Py_XDECREF(self->labels);
    Py_XDECREF(self->is_signed);
    tly_py_free(object);
}

TlyPyKernel *tly_py_kernel_new(PyObject *signature) {
    PyObject *owner, *name, *labels, *is_signed, *without_maps = NULL;
    if (!tly_py_prepare() ||
        !PyArg_ParseTuple(signature, "OUO!S|O", &owner, &name, &PyTuple_Type, &labels, &is_signed, &without_maps))
        return NULL;
    const TlyModule *module = tly_py_module_get(owner);
    if (!module) return NULL;
    uint32_t count = module->funcs->body->arg_count;
    if (PyTuple_Size(labels) != count || PyBytes_Size(is_signed) != count) {
        PyErr_Format(PyExc_ValueError, "the IR of %S has %u parameters, but its signature has %zd run-time values",
                     name, count, PyTuple_Size(labels));
        return NULL;
    }
    TlyPyKernel *self = (TlyPyKernel *)PyType_GenericAlloc(kernel_type, 0);
    if (!self) return NULL;
    self->func = module->funcs;
    self->module = Py_NewRef(owner);
    self->name = Py_NewRef(name);
    self->labels = Py_NewRef(labels);
    self->is_signed = Py_NewRef(is_signed);
    self->without_maps = Py_XNewRef(without_maps);
    return self;
}

static PyObject *kernel_new(PyTypeObject *Py_UNUSED(type), PyObject *args, PyObject *Py_UNUSED(kwargs)) {
    TlyPyKernel *self = tly_py_kernel_new(args);
    if (!self) return NULL;
    self->needs_debugger = tly_py_needs_debugger(tly_py_module_get(self->module));
    TlyError error = {0};
    if ((self->kernel = tly_kernel_create(tly_py_module_get(self->module), &error))) return (PyObject *)self;
    tly_py_raise(&error);
    Py_DECREF(self);
    return NULL;
}

TlyKernel *tly_py_kernel_get(PyObject *object) {
    if (Py_IS_TYPE(object, kernel_type)) return ((TlyPyKernel *)object)->kernel;
    PyErr_Format(PyExc_TypeError, "%R is not a loaded kernel", object);
    return NULL;
}

static bool read_extent(const TlyPyKernel *self, PyObject *grid, Py_ssize_t axis, uint32_t limit, uint32_t *extent) {
    PyObject *entry =
        PyTuple_CheckExact(grid) ? Py_NewRef(PyTuple_GetItem(grid, axis)) : PySequence_GetItem(grid, axis);
    if (!entry) return false;
    Py_ssize_t value = PyNumber_AsSsize_t(entry, NULL);
    Py_DECREF(entry);
    if (value == -1 && PyErr_Occurred()) {
        PyErr_Clear();
        PyErr_Format(PyExc_TypeError, "%S: a grid holds integers, but axis %zd of %R is not one", self->name, axis,
                     grid);
        return false;
    }
    if (value < 0 || value > limit) {
        PyErr_Format(PyExc_ValueError, "%S: axis %zd of the grid %R must lie between 0 and %u", self->name, axis, grid,
                     limit);
        return false;
    }
    *extent = (uint32_t)value;
    return true;
}

static bool read_grid(const TlyPyKernel *self, PyObject *grid, uint32_t outer_limit, uint32_t extents[3]) {
    Py_ssize_t rank = PyTuple_CheckExact(grid)                           ? PyTuple_Size(grid)
                      : PySequence_Check(grid) && !PyUnicode_Check(grid) ? PySequence_Size(grid)
                                                                         : -1;
    if (rank < 1 || rank > 3) {
        PyErr_Clear();
        PyErr_Format(
            rank < 0 ? PyExc_TypeError : PyExc_ValueError,
            "%S: a grid is a tuple of one to three integers, such as (8,), or a function that returns one, not %R",
            self->name, grid);
        return false;
    }
    for (Py_ssize_t axis = 0; axis < rank; axis++)
        if (!read_extent(self, grid, axis, axis ? outer_limit : INT32_MAX, &extents[axis])) return false;
    int64_t programs;
    if (!__builtin_mul_overflow((int64_t)extents[0] * extents[1], (int64_t)extents[2], &programs)) return true;
    PyErr_Format(PyExc_ValueError, "%S: the grid %R has 2**63 programs or more", self->name, grid);
    return false;
}

bool tly_py_kernel_pack(const TlyPyKernel *self, TlyPyLeaves *leaves) {
    const TlyBlock *body = self->func->body;
    if (leaves->count != body->arg_count) {
        PyErr_Format(PyExc_TypeError, "%S takes the run-time values %R, but %u were given", self->name, self->labels,
                     leaves->count);
        return false;
    }
    const char *is_signed = PyBytes_AsString(self->is_signed);
    for (uint32_t i = 0; i < leaves->count; i++) {
        TlyArg *arg = &leaves->args[i];
        bool packed = tly_py_pack(&leaves->leaves[i], arg, body->args[i]->type, is_signed[i]);
        if (packed && arg->place == TLY_ON_DEVICE && !self->driver) {
            Py_XDECREF(PyObject_CallFunction(tly_py.refuse_device, "i", arg->device));
            packed = false;
        }
        if (!packed) return tly_py_blame(self->name, PyTuple_GetItem(self->labels, i));
    }
    return true;
}

bool tly_py_append_counts(PyObject *rows, const TlyLoc *lines, const TlySimCounts *counts, size_t count) {
    bool ok = true;
    for (size_t i = 0; ok && i < count; i++) {
        const TlySimCounts *at = &counts[i];
        PyObject *row = Py_BuildValue("(NI)(KKKKK)", tly_py_text(lines[i].file), lines[i].line, at->global_requests,
                                      at->global_sectors, at->global_bytes, at->shared_requests, at->bank_conflicts);
        ok = row && PyList_Append(rows, row) == 0;
        Py_XDECREF(row);
    }
    return ok;
}

static bool run_and_count(const TlyPyKernel *self, TlyLaunch *launch, PyObject *rows) {
    size_t count;
    const TlyLoc *lines = tly_simulated_lines(self->kernel, &count);
    TlySimCounts *counts = launch->counts = PyMem_Calloc(count, sizeof *counts);
    if (!counts) PyErr_NoMemory();
    bool ok = counts && tly_py_host_launch(self->kernel, launch) && tly_py_append_counts(rows, lines, counts, count);
    PyMem_Free(counts);
    return ok;
}

bool tly_py_maps_fit(const TlyPyKernel *self, const TlyArg *args) {
    for (uint32_t i = 0; i < self->recipe_count; i++)
        if (!tly_follow_recipe(&self->recipes[i], args, &(TlyTensorMap){0})) return false;
    return true;
}

/* `stream`, and `counts`, a list, may be NULL. */
static bool run(const TlyPyKernel *self, PyObject *grid, TlyPyLeaves *leaves, const TlyPySettings *settings,
                PyObject *stream, PyObject *counts) {
    TlyLaunch launch = {
        .grid = {1, 1, 1},
        .args = leaves->args,
        .arg_count = leaves->count,
        .threads = settings->threads,
        .isa = settings->isa,
        .lenient_reads = settings->lenient_reads,
        .unoptimized = settings->unoptimized,
        .dense = settings->dense,
    };
    uint32_t outer_limit = self->driver ? self->driver->calls->max_outer_extent : settings->outer_grid_limit;
    if (!read_grid(self, grid, outer_limit, launch.grid) || !tly_py_kernel_pack(self, leaves)) return false;
    if (!launch.grid[0] || !launch.grid[1] || !launch.grid[2]) return true;
    bool lacks_map = !tly_py_maps_fit(self, leaves->args);
    if (self->driver && !lacks_map) {
        bool queued = tly_py_driver_launch(self, &launch, leaves, stream, &lacks_map);
        if (!lacks_map) return queued;
    }
    if (lacks_map) {
        PyObject *other = PyObject_CallNoArgs(self->without_maps ? self->without_maps : Py_None);
        bool ran =
            other && tly_py_kernel_get(other) && run((TlyPyKernel *)other, grid, leaves, settings, stream, counts);
        Py_XDECREF(other);
        return ran;
    }
    if (counts) return run_and_count(self, &launch, counts);
    bool is_interpreted = tly_kernel_module(self->kernel, false) != NULL;
    if (is_interpreted && (self->needs_debugger || settings->post_mortem || tly_py_debugger_is_near()))
        return tly_py_debug_launch(self, &launch, leaves, settings->sanitize);
    if (is_interpreted && settings->sanitize)
        return tly_py_sanitize(self->kernel, &launch, self->name, self->labels, leaves);
    return tly_py_host_launch(self->kernel, &launch);
}

bool tly_py_kernel_run(PyObject *kernel, PyObject *grid, TlyPyLeaves *leaves, const TlyPySettings *settings) {
    return tly_py_kernel_get(kernel) && run((TlyPyKernel *)kernel, grid, leaves, settings, NULL, NULL);
}

static bool add_leaves(TlyPyLeaves *leaves, PyObject *values) {
    for (Py_ssize_t i = 0; i < PyList_Size(values); i++)
        if (!tly_py_leaves_add(leaves, PyList_GetItem(values, i))) return false;
    return true;
}

static bool run_on_list(PyObject *self, PyObject *grid, PyObject *values, PyObject *stream, PyObject *counts) {
    TlyPySettings settings;
    if (!tly_py_settings(&settings)) return false;
    TlyPyLeaves leaves;
    tly_py_leaves_init(&leaves);
    bool ok = add_leaves(&leaves, values) && run((TlyPyKernel *)self, grid, &leaves, &settings, stream, counts);
    tly_py_leaves_clear(&leaves);
    Py_DECREF(settings.owner);
    return ok;
}

static PyObject *kernel_launch(PyObject *self, PyObject *args) {
    PyObject *grid, *values, *stream = Py_None;
    if (!PyArg_ParseTuple(args, "OO!|O", &grid, &PyList_Type, &values, &stream)) return NULL;
    return run_on_list(self, grid, values, stream == Py_None ? NULL : stream, NULL) ? Py_NewRef(Py_None) : NULL;
}

/* A wrong value is declined too: the usual way may still take it, as by copying it to the host. */
static PyObject *kernel_try_launch(PyObject *object, PyObject *const *args, Py_ssize_t count) {
    if (count != 3 || !PyList_CheckExact(args[1]))
        return PyErr_Format(PyExc_TypeError, "expected a grid, a list and a stream");
    const TlyPyKernel *self = (TlyPyKernel *)object;
    TlyPySettings settings;
    if (!tly_py_settings(&settings)) return NULL;
    TlyPyLeaves leaves;
    tly_py_leaves_init(&leaves);
    bool is_plain = !settings.hooked && !settings.keeps_to_host && add_leaves(&leaves, args[1]) &&
                    tly_py_kernel_pack(self, &leaves) && tly_py_leaves_device(&leaves) == self->device;
    if (is_plain)
        run(self, args[0], &leaves, &settings, args[2] == Py_None ? NULL : args[2], NULL);
    else if (PyErr_Occurred() && PyErr_ExceptionMatches(PyExc_Exception))
        PyErr_Clear();
    tly_py_leaves_clear(&leaves);
    Py_DECREF(settings.owner);
    return PyErr_Occurred() ? NULL : PyBool_FromLong(is_plain);
}

static PyObject *kernel_count(PyObject *self, PyObject *args) {
    PyObject *grid, *values;
    if (!PyArg_ParseTuple(args, "OO!", &grid, &PyList_Type, &values)) return NULL;
    PyObject *rows = PyList_New(0);
    if (rows && !run_on_list(self, grid, values, NULL, rows)) Py_CLEAR(rows);
    return rows;
}

static PyObject *kernel_ir(PyObject *self, PyObject *Py_UNUSED(ignored)) {
    return PyObject_CallMethod(((TlyPyKernel *)self)->module, "optimized", NULL);
}

/* A value that is wrong for its parameter is passed over: the launch will say so, and name it. */
static PyObject *find_device(PyObject *Py_UNUSED(extension), PyObject *args) {
    PyObject *owner, *values;
    if (!tly_py_prepare() || !PyArg_ParseTuple(args, "OO!", &owner, &PyList_Type, &values)) return NULL;
    const TlyModule *module = tly_py_module_get(owner);
    if (!module) return NULL;
    const TlyBlock *body = module->funcs->body;
    TlyPyLeaves leaves;
    tly_py_leaves_init(&leaves);
    for (uint32_t i = 0; i < body->arg_count && i < PyList_Size(values) && !PyErr_Occurred(); i++) {
        TlyType type = body->args[i]->type;
        if ((!type.is_descriptor && type.elem != TLY_PTR) || !tly_py_leaves_add(&leaves, PyList_GetItem(values, i)))
            continue;
        TlyArg *arg = &leaves.args[leaves.count - 1];
        if (tly_py_pack(&leaves.leaves[leaves.count - 1], arg, type, false)) continue;
        arg->place = TLY_ON_HOST;
        if (PyErr_ExceptionMatches(PyExc_Exception)) PyErr_Clear();
    }
    int device = tly_py_leaves_device(&leaves);
    tly_py_leaves_clear(&leaves);
    return PyErr_Occurred() ? NULL : PyLong_FromLong(device);
}

static PyMethodDef functions[] = {
    {"find_device", find_device, METH_VARARGS, "find_device(module, values): where the arrays among them are."},
    {NULL},
};

static PyMethodDef kernel_methods[] = {
    {"launch", kernel_launch, METH_VARARGS, "launch(grid, values, stream=None): runs it on a list of run-time values."},
    {"try_launch", (PyCFunction)(void (*)(void))kernel_try_launch, METH_FASTCALL,
     "try_launch(grid, values, stream): launches, and returns True, if the arrays are on its GPU and no setting or "
     "hook intervenes."},
    {"count", kernel_count, METH_VARARGS, "count(grid, values): launches, and lists the simulator's counts by line."},
    {"ir", kernel_ir, METH_NOARGS, "A copy of its IR, inlined and optimized."},
    {NULL},
};

static PyMemberDef kernel_members[] = {
    {"module", T_OBJECT, offsetof(TlyPyKernel, module), READONLY},
    {"name", T_OBJECT, offsetof(TlyPyKernel, name), READONLY},
    {"labels", T_OBJECT, offsetof(TlyPyKernel, labels), READONLY},
    {"is_signed", T_OBJECT, offsetof(TlyPyKernel, is_signed), READONLY},
    {NULL},
};

static PyType_Slot kernel_slots[] = {
    {Py_tp_traverse, kernel_traverse},
    {Py_tp_members, kernel_members},
    {Py_tp_new, kernel_new},
    {Py_tp_dealloc, kernel_dealloc},
    {Py_tp_methods, kernel_methods},
    {Py_tp_doc, "Kernel(module, name, labels, is_signed): for the interpreter. Plugin and Driver make the others."},
    {0, NULL},
};

static PyType_Spec kernel_spec = {
    .name = "tilery._core.Kernel",
    .basicsize = sizeof(TlyPyKernel),
    .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC,
    .slots = kernel_slots,
};

int tly_py_kernel_init(PyObject *extension) {
    kernel_type = tly_py_add_type(extension, &kernel_spec);
    return kernel_type ? PyModule_AddFunctions(extension, functions) : -1;
}
