/* _core.Launcher: the whole of a warm launch, for one JITFunction. It returns to Python to compile. */
#include "python/ext/launch.h"

/* The references are borrowed from the launcher's `declared`. */
typedef struct {
    PyObject *name, *fallback; /* the default value, or NULL */
    TlyPyRules rules;
} Param;

typedef struct {
    PyObject ob_base;
    PyObject *name, *declared;
    PyObject *positions; /* name -> index */
    PyObject *watched;   /* a list of (dict or object, name, value): what the kernels were compiled from */
    Param *params;
    Py_ssize_t count, variadic; /* the index of *args, or -1 */
} Launcher;

static int launcher_traverse(PyObject *object, visitproc visit, void *arg) {
    Py_VISIT(Py_TYPE(object));
    Py_VISIT(((Launcher *)object)->declared);
    Py_VISIT(((Launcher *)object)->watched);
    return 0;
}

static void launcher_dealloc(PyObject *object) {
    Launcher *self = (Launcher *)object;
    PyObject_GC_UnTrack(object);
    Py_XDECREF(self->name);
    Py_XDECREF(self->declared);
    Py_XDECREF(self->positions);
    Py_XDECREF(self->watched);
    PyMem_Free(self->params);
    tly_py_free(object);
}

static bool read_param(Launcher *self, Py_ssize_t index) {
    Param *param = &self->params[index];
    TlyPyRules *rules = &param->rules;
    if (!PyArg_ParseTuple(PyTuple_GetItem(self->declared, index), "UppppO|O", &param->name, &rules->is_constexpr,
                          &rules->is_const, &rules->specialize_value, &rules->specialize_alignment, &rules->annotated,
                          &param->fallback))
        return false;
    PyObject *position = PyLong_FromSsize_t(index);
    bool entered = position && PyDict_SetItem(self->positions, param->name, position) == 0;
    Py_XDECREF(position);
    return entered;
}

static PyObject *launcher_new(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(kwargs)) {
    PyObject *name, *declared, *watched;
    Py_ssize_t variadic;
    if (!tly_py_prepare() ||
        !PyArg_ParseTuple(args, "UO!nO!", &name, &PyTuple_Type, &declared, &variadic, &PyList_Type, &watched))
        return NULL;
    Launcher *self = (Launcher *)PyType_GenericAlloc(type, 0);
    if (!self) return NULL;
    self->name = Py_NewRef(name);
    self->declared = Py_NewRef(declared);
    self->watched = Py_NewRef(watched);
    self->variadic = variadic;
    self->count = PyTuple_Size(declared);
    self->params = PyMem_Calloc((size_t)self->count, sizeof(Param));
    self->positions = self->params ? PyDict_New() : PyErr_NoMemory();
    bool ok = self->params && self->positions;
    for (Py_ssize_t i = 0; ok && i < self->count; i++) ok = read_param(self, i);
    if (!ok) Py_CLEAR(self);
    return (PyObject *)self;
}

/* One launch. All its references are owned. */
typedef struct {
    PyObject *bound;   /* a value for each parameter */
    PyObject *options; /* name, spec, name, spec... of the keywords that are not parameters; NULL if none */
    PyObject *key;     /* a spec for each parameter, then the settings and the options */
    TlyPySettings settings;
    TlyPyLeaves leaves;
} Call;

static bool add_option(Call *call, PyObject *name, PyObject *value) {
    if (!call->options && !(call->options = PyList_New(0))) return false;
    PyObject *spec = tly_py_constant_spec(value);
    bool added = spec && PyList_Append(call->options, name) == 0 && PyList_Append(call->options, spec) == 0;
    Py_XDECREF(spec);
    return added;
}

static bool bind_keywords(const Launcher *self, Call *call, PyObject *kwargs) {
    PyObject *name, *value;
    for (Py_ssize_t cursor = 0; PyDict_Next(kwargs, &cursor, &name, &value);) {
        PyObject *position = PyDict_GetItemWithError(self->positions, name);
        if (!position) {
            if (PyErr_Occurred() || !add_option(call, name, value)) return false;
            continue;
        }
        Py_ssize_t index = PyLong_AsSsize_t(position);
        if (PyTuple_GetItem(call->bound, index)) {
            PyErr_Format(PyExc_TypeError, "%S() got multiple values for argument %R", self->name, name);
            return false;
        }
        PyTuple_SetItem(call->bound, index, Py_NewRef(value));
    }
    return true;
}

static bool bind(const Launcher *self, Call *call, PyObject *args, PyObject *kwargs) {
    Py_ssize_t given = PyTuple_Size(args);
    if (self->variadic < 0 && given > self->count) {
        PyErr_Format(PyExc_TypeError, "%S() takes %zd positional arguments but %zd were given", self->name, self->count,
                     given);
        return false;
    }
    if (!(call->bound = PyTuple_New(self->count))) return false;
    for (Py_ssize_t i = 0; i < given && i != self->variadic; i++)
        PyTuple_SetItem(call->bound, i, Py_NewRef(PyTuple_GetItem(args, i)));
    if (self->variadic >= 0) {
        PyObject *rest = PyTuple_GetSlice(args, self->variadic, given);
        if (!rest || PyTuple_SetItem(call->bound, self->variadic, rest) < 0) return false;
    }
    if (kwargs && !bind_keywords(self, call, kwargs)) return false;
    for (Py_ssize_t i = 0; i < self->count; i++) {
        if (PyTuple_GetItem(call->bound, i)) continue;
        if (!self->params[i].fallback) {
            PyObject *keywords = kwargs ? PyDict_Keys(kwargs) : NULL;
            PyErr_Format(PyExc_TypeError,
                         keywords && PyList_Size(keywords)
                             ? "%S() is missing the required argument %R; the keywords given are %R"
                             : "%S() is missing the required argument %R",
                         self->name, self->params[i].name, keywords);
            Py_XDECREF(keywords);
            return false;
        }
        PyTuple_SetItem(call->bound, i, Py_NewRef(self->params[i].fallback));
    }
    return true;
}

static bool make_key(const Launcher *self, Call *call) {
    if (!(call->key = PyTuple_New(self->count + 2))) return false;
    for (Py_ssize_t i = 0; i < self->count; i++) {
        PyObject *spec = tly_py_specialize(PyTuple_GetItem(call->bound, i), &self->params[i].rules, &call->leaves);
        if (!spec) return tly_py_blame(self->name, self->params[i].name);
        PyTuple_SetItem(call->key, i, spec);
    }
    PyTuple_SetItem(call->key, self->count, Py_NewRef(call->settings.compile_key));
    PyObject *options = call->options ? PyList_AsTuple(call->options) : Py_NewRef(Py_None);
    return options && PyTuple_SetItem(call->key, self->count + 1, options) == 0;
}

static bool is_unchanged(PyObject *watch) {
    PyObject *holder = PyTuple_GetItem(watch, 0), *name = PyTuple_GetItem(watch, 1);
    PyObject *value = PyTuple_GetItem(watch, 2);
    if (PyDict_Check(holder)) return PyDict_GetItem(holder, name) == value;
    PyObject *now = PyObject_GetAttr(holder, name);
    bool same = now == value;
    if (!now) PyErr_Clear();
    Py_XDECREF(now);
    return same;
}

static bool call_method(PyObject *object, PyObject *name, PyObject *first, PyObject *second) {
    PyObject *result = PyObject_CallMethodObjArgs(object, name, first, second, NULL);
    bool ok = result != NULL;
    Py_XDECREF(result);
    return ok;
}

static bool check_globals(const Launcher *self, PyObject *fn) {
    for (Py_ssize_t i = 0; i < PyList_Size(self->watched); i++) {
        PyObject *watch = Py_NewRef(PyList_GetItem(self->watched, i));
        bool unchanged = is_unchanged(watch);
        Py_DECREF(watch);
        if (!unchanged) return call_method(fn, tly_py.names._revalidate, NULL, NULL);
    }
    return true;
}

/* fn.device_caches[0] starts with two dicts: kernels by a key of text, and those texts by our keys.
 * NULL with no exception on a miss. */
static PyObject *cached_kernel(PyObject *fn, PyObject *key) {
    PyObject *device = PyLong_FromLong(0), *caches = PyObject_GetAttr(fn, tly_py.names.device_caches);
    PyObject *cache = caches ? tly_py_lookup(caches, device) : NULL;
    PyObject *texts = cache ? PyTuple_GetItem(cache, 1) : NULL;
    PyObject *text = texts ? PyDict_GetItemWithError(texts, key) : NULL;
    PyObject *kernel = text ? Py_XNewRef(PyDict_GetItemWithError(PyTuple_GetItem(cache, 0), text)) : NULL;
    Py_XDECREF(cache);
    Py_XDECREF(caches);
    Py_DECREF(device);
    return kernel;
}

static PyObject *evaluate_grid(const Launcher *self, const Call *call, PyObject *grid) {
    if (!PyCallable_Check(grid)) return Py_NewRef(grid);
    PyObject *named = PyDict_New();
    for (Py_ssize_t i = 0; named && i < self->count; i++)
        if (PyDict_SetItem(named, self->params[i].name, PyTuple_GetItem(call->bound, i)) < 0) Py_CLEAR(named);
    PyObject *extents = named ? PyObject_CallFunctionObjArgs(grid, named, NULL) : NULL;
    Py_XDECREF(named);
    return extents;
}

static bool run(PyObject *kernel, Call *call, PyObject *grid) {
    if (call->settings.hooked) return call_method(kernel, tly_py.names._launch_with_hooks, grid, call->bound);
    PyObject *function = PyObject_GetAttr(kernel, tly_py.names.function);
    if (function == Py_None) {
        Py_CLEAR(function);
        if (call_method(kernel, tly_py.names._init_handles, NULL, NULL))
            function = PyObject_GetAttr(kernel, tly_py.names.function);
    }
    bool ok = function && tly_py_kernel_run(function, grid, &call->leaves, &call->settings);
    Py_XDECREF(function);
    return ok;
}

typedef struct {
    PyObject *fn, *grid, *warmup, *args;
    PyObject *kwargs; /* or NULL */
} Request;

static PyObject *find_kernel(const Request *request, const Call *call) {
    PyObject *kernel = cached_kernel(request->fn, call->key);
    if (kernel || PyErr_Occurred()) return kernel;
    return PyObject_CallMethodObjArgs(request->fn, tly_py.names._specialize, call->key, call->bound, request->warmup,
                                      request->kwargs, NULL);
}

static PyObject *launch(const Launcher *self, const Request *request) {
    PyObject *kernel = NULL, *grid = NULL;
    Call call;
    call.bound = call.options = call.key = NULL;
    int compile_only = PyObject_IsTrue(request->warmup);
    if (compile_only < 0 || !check_globals(self, request->fn) || !tly_py_settings(&call.settings)) return NULL;
    tly_py_leaves_init(&call.leaves);

    /* The grid is the user's code and may resize an array, so it runs before any address is taken. */
    if (bind(self, &call, request->args, request->kwargs) &&
        (compile_only || (grid = evaluate_grid(self, &call, request->grid))) && make_key(self, &call))
        kernel = find_kernel(request, &call);
    if (kernel && kernel != Py_None && grid && !run(kernel, &call, grid)) Py_CLEAR(kernel);

    tly_py_leaves_clear(&call.leaves);
    Py_XDECREF(grid);
    Py_XDECREF(call.bound);
    Py_XDECREF(call.options);
    Py_XDECREF(call.key);
    Py_DECREF(call.settings.owner);
    return kernel;
}

static PyObject *launcher_launch(PyObject *self, PyObject *args) {
    Request request;
    if (!PyArg_ParseTuple(args, "OOOO!O!", &request.fn, &request.grid, &request.warmup, &PyTuple_Type, &request.args,
                          &PyDict_Type, &request.kwargs))
        return NULL;
    return launch((Launcher *)self, &request);
}

/* Lets fn._recover launch in another way, or raise the pending exception again. */
static PyObject *recover(const Request *request) {
    PyObject *type, *error, *traceback;
    PyErr_Fetch(&type, &error, &traceback);
    PyErr_NormalizeException(&type, &error, &traceback);
    if (traceback) PyException_SetTraceback(error, traceback);
    PyObject *kernel = PyObject_CallMethodObjArgs(request->fn, tly_py.names._recover, error, request->grid,
                                                  request->warmup, request->args, request->kwargs, NULL);
    Py_DECREF(type);
    Py_DECREF(error);
    Py_XDECREF(traceback);
    return kernel;
}

/* `state` is (launcher, fn, grid). */
static PyObject *launch_on_grid(PyObject *state, PyObject *args, PyObject *kwargs) {
    Request request = {PyTuple_GetItem(state, 1), PyTuple_GetItem(state, 2), Py_False, args, kwargs};
    PyObject *kernel = launch((Launcher *)PyTuple_GetItem(state, 0), &request);
    return kernel ? kernel : recover(&request);
}

static PyObject *launcher_on_grid(PyObject *self, PyObject *const *args, Py_ssize_t count) {
    static PyMethodDef definition = {"launch", (PyCFunction)(void (*)(void))launch_on_grid,
                                     METH_VARARGS | METH_KEYWORDS, "Launches the kernel on its grid."};
    if (count != 2) return PyErr_Format(PyExc_TypeError, "expected a function and a grid");
    PyObject *state = PyTuple_Pack(3, self, args[0], args[1]);
    PyObject *function = state ? PyCFunction_NewEx(&definition, state, NULL) : NULL;
    Py_XDECREF(state);
    return function;
}

static PyObject *argument_spec(PyObject *Py_UNUSED(module), PyObject *args) {
    TlyPyRules rules = {.specialize_alignment = true, .annotated = Py_None};
    PyObject *value;
    if (!tly_py_prepare() || !PyArg_ParseTuple(args, "Op", &value, &rules.specialize_value)) return NULL;
    TlyPyLeaves leaves;
    tly_py_leaves_init(&leaves);
    PyObject *spec = tly_py_specialize(value, &rules, &leaves);
    tly_py_leaves_clear(&leaves);
    return spec;
}

static PyMethodDef launcher_methods[] = {
    {"launch", launcher_launch, METH_VARARGS, "launch(fn, grid, warmup, args, kwargs): returns the CompiledKernel."},
    {"on_grid", (PyCFunction)(void (*)(void))launcher_on_grid, METH_FASTCALL, "on_grid(fn, grid): fn[grid]."},
    {NULL},
};

static PyType_Slot launcher_slots[] = {
    {Py_tp_new, launcher_new},
    {Py_tp_dealloc, launcher_dealloc},
    {Py_tp_traverse, launcher_traverse},
    {Py_tp_methods, launcher_methods},
    {Py_tp_doc, "Launcher(name, params, variadic, watched)"},
    {0, NULL},
};

static PyType_Spec launcher_spec = {
    .name = "tilery._core.Launcher",
    .basicsize = sizeof(Launcher),
    .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC,
    .slots = launcher_slots,
};

static PyMethodDef functions[] = {
    {"argument_spec", argument_spec, METH_VARARGS, "argument_spec(value, specialize): its part of a cache key."},
    {NULL},
};

int tly_py_launcher_init(PyObject *extension) {
    return tly_py_add_type(extension, &launcher_spec) ? PyModule_AddFunctions(extension, functions) : -1;
}
