/* _core.Kernel: one specialization, planned for the interpreter. */
#include "python/ext/launch.h"

typedef struct {
    PyObject ob_base;
    TlyKernel *kernel;
    const TlyBlock *body; /* its arguments are the parameters */
    PyObject *module, *name;
    PyObject *labels;    /* what the user calls each parameter */
    PyObject *is_signed; /* a byte for each parameter */
} KernelObject;

static PyTypeObject *kernel_type;

static void kernel_dealloc(PyObject *object) {
    KernelObject *self = (KernelObject *)object;
    if (self->kernel) tly_kernel_destroy(self->kernel);
    Py_XDECREF(self->module);
    Py_XDECREF(self->name);
    Py_XDECREF(self->labels);
    Py_XDECREF(self->is_signed);
    tly_py_free(object);
}

static PyObject *kernel_new(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(kwargs)) {
    PyObject *owner, *name, *labels, *is_signed;
    if (!tly_py_prepare() || !PyArg_ParseTuple(args, "OUO!S", &owner, &name, &PyTuple_Type, &labels, &is_signed))
        return NULL;
    TlyModule *module = tly_py_module_get(owner);
    KernelObject *self = module ? (KernelObject *)PyType_GenericAlloc(type, 0) : NULL;
    if (!self) return NULL;
    self->module = Py_NewRef(owner);
    self->name = Py_NewRef(name);
    self->labels = Py_NewRef(labels);
    self->is_signed = Py_NewRef(is_signed);

    TlyError error = {0};
    self->kernel = tly_kernel_create(module, &error);
    if (!self->kernel) {
        tly_py_raise(&error);
    } else {
        self->body = module->funcs->body;
        if (PyTuple_Size(labels) == self->body->arg_count && PyBytes_Size(is_signed) == self->body->arg_count)
            return (PyObject *)self;
        PyErr_Format(PyExc_ValueError, "the IR of %S has %u parameters, but its signature has %zd run-time values",
                     name, self->body->arg_count, PyTuple_Size(labels));
    }
    Py_DECREF(self);
    return NULL;
}

static bool read_extent(const KernelObject *self, PyObject *grid, Py_ssize_t axis, uint32_t limit, uint32_t *extent) {
    PyObject *entry = PySequence_GetItem(grid, axis);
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

static bool read_grid(const KernelObject *self, PyObject *grid, uint32_t outer_limit, uint32_t extents[3]) {
    Py_ssize_t rank = PySequence_Check(grid) && !PyUnicode_Check(grid) ? PySequence_Size(grid) : -1;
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

bool tly_py_kernel_run(PyObject *kernel, PyObject *grid, TlyPyLeaves *leaves, const TlyPySettings *settings) {
    if (!Py_IS_TYPE(kernel, kernel_type)) {
        PyErr_Format(PyExc_TypeError, "%R is not a loaded kernel", kernel);
        return false;
    }
    const KernelObject *self = (KernelObject *)kernel;
    TlyLaunch launch = {
        .grid = {1, 1, 1},
        .args = leaves->args,
        .arg_count = leaves->count,
        .threads = settings->threads,
        .isa = settings->isa,
        .lenient_reads = settings->lenient_reads,
        .unoptimized = settings->unoptimized,
    };
    if (!read_grid(self, grid, settings->outer_grid_limit, launch.grid)) return false;
    if (leaves->count != self->body->arg_count) {
        PyErr_Format(PyExc_TypeError, "%S takes the run-time values %R, but %u were given", self->name, self->labels,
                     leaves->count);
        return false;
    }
    const char *is_signed = PyBytes_AsString(self->is_signed);
    for (uint32_t i = 0; i < leaves->count; i++)
        if (!tly_py_pack(&leaves->leaves[i], &leaves->args[i], self->body->args[i]->type, is_signed[i]))
            return tly_py_blame(self->name, PyTuple_GetItem(self->labels, i));
    if (!launch.grid[0] || !launch.grid[1] || !launch.grid[2]) return true;
    return tly_py_host_launch(self->kernel, &launch);
}

static PyObject *kernel_launch(PyObject *self, PyObject *args) {
    PyObject *grid, *values;
    TlyPySettings settings;
    if (!PyArg_ParseTuple(args, "OO!", &grid, &PyList_Type, &values) || !tly_py_settings(&settings)) return NULL;
    TlyPyLeaves leaves;
    tly_py_leaves_init(&leaves);
    bool ok = true;
    for (Py_ssize_t i = 0; ok && i < PyList_Size(values); i++)
        ok = tly_py_leaves_add(&leaves, PyList_GetItem(values, i));
    ok = ok && tly_py_kernel_run(self, grid, &leaves, &settings);
    tly_py_leaves_clear(&leaves);
    Py_DECREF(settings.owner);
    return ok ? Py_NewRef(Py_None) : NULL;
}

static PyObject *kernel_ir(PyObject *self, PyObject *Py_UNUSED(ignored)) {
    TlyError error = {0};
    TlyModule *copy = tly_module_clone(tly_kernel_module(((KernelObject *)self)->kernel, true), &error);
    return copy ? tly_py_module_new(copy) : tly_py_raise(&error);
}

static PyMethodDef kernel_methods[] = {
    {"launch", kernel_launch, METH_VARARGS, "launch(grid, values): runs it on a list of run-time values."},
    {"ir", kernel_ir, METH_NOARGS, "A copy of its IR, inlined and optimized."},
    {NULL},
};

static PyType_Slot kernel_slots[] = {
    {Py_tp_new, kernel_new},
    {Py_tp_dealloc, kernel_dealloc},
    {Py_tp_methods, kernel_methods},
    {Py_tp_doc, "Kernel(module, name, labels, is_signed)"},
    {0, NULL},
};

static PyType_Spec kernel_spec = {
    .name = "tilery._core.Kernel",
    .basicsize = sizeof(KernelObject),
    .flags = Py_TPFLAGS_DEFAULT,
    .slots = kernel_slots,
};

int tly_py_kernel_init(PyObject *extension) {
    kernel_type = tly_py_add_type(extension, &kernel_spec);
    return kernel_type ? 0 : -1;
}
