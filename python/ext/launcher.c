/* _core.Launcher: the whole of a warm launch, for one JITFunction. It returns to Python to compile. */
#include "python/ext/launch.h"

#include "python/ext/debugger/debugger.h"

/* The references are borrowed from the launcher's `declared`. */
typedef struct {
    PyObject *name, *fallback; /* the default value, or NULL */
    TlyPyRules rules;
} Param;

typedef struct {
    PyObject ob_base;
    PyObject *name, *declared;
    PyObject *positions;            /* name -> index */
    PyObject *watched;              /* a list of (dict or object, name, value): what the kernels were compiled from */
    PyObject *last_key, *last_text; /* the key of the latest launch, and the text that stands for it; or NULL */
    Param *params;
    Py_ssize_t count, variadic; /* the index of *args, or -1 */
} Launcher;

static int launcher_traverse(PyObject *object, visitproc visit, void *arg) {
    Py_VISIT(Py_TYPE(object));
    Py_VISIT(((Launcher *)object)->declared);
    Py_VISIT(((Launcher *)object)->watched);
    Py_VISIT(((Launcher *)object)->last_key);
    return 0;
}

static void launcher_dealloc(PyObject *object) {
    Launcher *self = (Launcher *)object;
    PyObject_GC_UnTrack(object);
    Py_XDECREF(self->name);
    Py_XDECREF(self->declared);
    Py_XDECREF(self->positions);
    Py_XDECREF(self->watched);
    Py_XDECREF(self->last_key);
    Py_XDECREF(self->last_text);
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

/* What the user asked for. The arguments are laid out as for a vectorcall. */
typedef struct {
    PyObject *fn, *grid;
    bool warmup;
    PyObject *const *values;
    Py_ssize_t positional, keyword_count;
    PyObject *keywords; /* their names, or NULL */
} Request;

static PyObject *tuple_of(PyObject *const *items, Py_ssize_t count) {
    PyObject *tuple = PyTuple_New(count);
    for (Py_ssize_t i = 0; tuple && i < count; i++) PyTuple_SetItem(tuple, i, Py_NewRef(items[i]));
    return tuple;
}

static PyObject *positional_from(const Request *request, Py_ssize_t first) {
    return first < request->positional ? tuple_of(request->values + first, request->positional - first)
                                       : PyTuple_New(0);
}

static PyObject *keyword_dict(const Request *request) {
    PyObject *named = PyDict_New();
    for (Py_ssize_t i = 0; named && i < request->keyword_count; i++)
        if (PyDict_SetItem(named, PyTuple_GetItem(request->keywords, i), request->values[request->positional + i]) < 0)
            Py_CLEAR(named);
    return named;
}

enum { INLINE_SLOTS = 128 };

/* One launch. A warm one makes no tuple of these arrays. */
typedef struct {
    PyObject **bound; /* a value for each parameter; borrowed */
    PyObject *rest;   /* the value of *args, or NULL */
    /* Owned: a spec for each parameter; the name and spec of each other keyword; the settings; the device. */
    PyObject **key;
    Py_ssize_t key_size;
    int device;
    TlyPySettings settings;
    TlyPyLeaves leaves;
    PyObject *slots[INLINE_SLOTS];
} Call;

static bool begin_call(const Launcher *self, const Request *request, Call *call) {
    size_t needed = 2 * (size_t)(self->count + request->keyword_count + 1);
    call->bound = needed <= INLINE_SLOTS ? call->slots : PyMem_Malloc(needed * sizeof(PyObject *));
    if (!call->bound) {
        PyErr_NoMemory();
        return false;
    }
    memset(call->bound, 0, 2 * (size_t)self->count * sizeof(PyObject *));
    call->key = call->bound + self->count;
    call->key_size = self->count;
    call->rest = NULL;
    tly_py_leaves_init(&call->leaves);
    return true;
}

static void end_call(Call *call) {
    tly_py_leaves_clear(&call->leaves);
    for (Py_ssize_t i = 0; i < call->key_size; i++) Py_XDECREF(call->key[i]);
    Py_XDECREF(call->rest);
    if (call->bound != call->slots) PyMem_Free(call->bound);
}

/* Consumes `item`, which is NULL after an error. */
static bool extend_key(Call *call, PyObject *item) { return (call->key[call->key_size++] = item) != NULL; }

static bool bind_keywords(const Launcher *self, Call *call, const Request *request) {
    for (Py_ssize_t i = 0; i < request->keyword_count; i++) {
        PyObject *name = PyTuple_GetItem(request->keywords, i), *value = request->values[request->positional + i];
        PyObject *position = PyDict_GetItemWithError(self->positions, name);
        if (!position) {
            if (PyErr_Occurred() || !extend_key(call, Py_NewRef(name)) ||
                !extend_key(call, tly_py_constant_spec(value)))
                return false;
            continue;
        }
        Py_ssize_t index = PyLong_AsSsize_t(position);
        if (call->bound[index]) {
            PyErr_Format(PyExc_TypeError, "%S() got multiple values for argument %R", self->name, name);
            return false;
        }
        call->bound[index] = value;
    }
    return true;
}

static bool bind(const Launcher *self, Call *call, const Request *request) {
    Py_ssize_t given = request->positional;
    if (self->variadic < 0 && given > self->count) {
        PyErr_Format(PyExc_TypeError, "%S() takes %zd positional arguments but %zd were given", self->name, self->count,
                     given);
        return false;
    }
    for (Py_ssize_t i = 0; i < given && i != self->variadic; i++) call->bound[i] = request->values[i];
    if (self->variadic >= 0 && !(call->bound[self->variadic] = call->rest = positional_from(request, self->variadic)))
        return false;
    if (!bind_keywords(self, call, request)) return false;
    for (Py_ssize_t i = 0; i < self->count; i++) {
        if (call->bound[i] || (call->bound[i] = self->params[i].fallback)) continue;
        PyObject *keywords = request->keyword_count ? PySequence_List(request->keywords) : NULL;
        PyErr_Format(PyExc_TypeError,
                     keywords ? "%S() is missing the required argument %R; the keywords given are %R"
                              : "%S() is missing the required argument %R",
                     self->name, self->params[i].name, keywords);
        Py_XDECREF(keywords);
        return false;
    }
    return true;
}

/* The index of the GPU that is to run the launch, or TLY_PY_HOST. */
static PyObject *choose_device(Call *call) {
    int found = call->device = tly_py_leaves_device(&call->leaves);
    bool is_plain = found >= 0 ? !call->settings.keeps_to_host : found == TLY_PY_HOST && !call->settings.offloads;
    if (is_plain) return PyLong_FromLong(found);
    PyObject *chosen = PyObject_CallFunction(tly_py.choose_device, "i", found);
    if (chosen) call->device = (int)PyLong_AsLong(chosen);
    return chosen;
}

static bool make_key(const Launcher *self, Call *call) {
    for (Py_ssize_t i = 0; i < self->count; i++)
        if (!(call->key[i] = tly_py_specialize(call->bound[i], &self->params[i].rules, &call->leaves)))
            return tly_py_blame(self->name, self->params[i].name);
    return extend_key(call, Py_NewRef(call->settings.compile_key)) && extend_key(call, choose_device(call));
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

/* Specs are mostly the same objects from one launch to the next, which is quicker to see than to hash them. */
static bool repeats_last_key(const Launcher *self, const Call *call) {
    if (!self->last_key || PyTuple_Size(self->last_key) != call->key_size) return false;
    for (Py_ssize_t i = 0; i < call->key_size; i++)
        if (PyTuple_GetItem(self->last_key, i) != call->key[i]) return false;
    return true;
}

static PyObject *look_up_key(Launcher *self, const Call *call, PyObject *kernels, PyObject *texts) {
    PyObject *key = texts ? tuple_of(call->key, call->key_size) : NULL;
    PyObject *text = key ? Py_XNewRef(PyDict_GetItemWithError(texts, key)) : NULL;
    PyObject *kernel = text ? Py_XNewRef(PyDict_GetItemWithError(kernels, text)) : NULL;
    if (kernel) {
        PyObject *old_key = self->last_key, *old_text = self->last_text;
        self->last_key = key, self->last_text = text;
        key = old_key, text = old_text;
    }
    Py_XDECREF(key);
    Py_XDECREF(text);
    return kernel;
}

/* fn.device_caches[device] starts with two dicts: kernels by a key of text, and those texts by our keys.
 * NULL with no exception on a miss. */
static PyObject *cached_kernel(Launcher *self, PyObject *fn, const Call *call) {
    PyObject *device = PyLong_FromLong(TLY_MAX(call->device, 0));
    PyObject *caches = device ? PyObject_GetAttr(fn, tly_py.names.device_caches) : NULL;
    PyObject *cache = caches ? tly_py_lookup(caches, device) : NULL;
    PyObject *kernels = cache ? PyTuple_GetItem(cache, 0) : NULL, *kernel = NULL;
    if (kernels && repeats_last_key(self, call)) kernel = Py_XNewRef(PyDict_GetItemWithError(kernels, self->last_text));
    if (kernels && !kernel && !PyErr_Occurred()) kernel = look_up_key(self, call, kernels, PyTuple_GetItem(cache, 1));
    Py_XDECREF(cache);
    Py_XDECREF(caches);
    Py_XDECREF(device);
    return kernel;
}

static PyObject *evaluate_grid(const Launcher *self, const Call *call, PyObject *grid) {
    if (!PyCallable_Check(grid)) return Py_NewRef(grid);
    PyObject *named = PyDict_New();
    for (Py_ssize_t i = 0; named && i < self->count; i++)
        if (PyDict_SetItem(named, self->params[i].name, call->bound[i]) < 0) Py_CLEAR(named);
    PyObject *extents = named ? PyObject_CallFunctionObjArgs(grid, named, NULL) : NULL;
    Py_XDECREF(named);
    return extents;
}

static bool run(const Launcher *self, PyObject *kernel, Call *call, PyObject *grid) {
    if (call->settings.hooked) {
        PyObject *bound = tuple_of(call->bound, self->count);
        bool ran = bound && call_method(kernel, tly_py.names._launch_with_hooks, grid, bound);
        Py_XDECREF(bound);
        return ran;
    }
    PyObject *loaded = PyObject_GetAttr(kernel, tly_py.names._loaded);
    if (loaded == Py_None) {
        Py_CLEAR(loaded);
        if (call_method(kernel, tly_py.names._init_handles, NULL, NULL))
            loaded = PyObject_GetAttr(kernel, tly_py.names._loaded);
    }
    bool ok = loaded && tly_py_kernel_run(loaded, grid, &call->leaves, &call->settings);
    Py_XDECREF(loaded);
    return ok;
}

static PyObject *find_kernel(Launcher *self, const Request *request, const Call *call) {
    PyObject *kernel = cached_kernel(self, request->fn, call);
    if (kernel || PyErr_Occurred()) return kernel;
    PyObject *key = tuple_of(call->key, call->key_size), *bound = key ? tuple_of(call->bound, self->count) : NULL;
    PyObject *kwargs = bound ? keyword_dict(request) : NULL;
    if (kwargs)
        kernel = PyObject_CallMethodObjArgs(request->fn, tly_py.names._specialize, key, bound,
                                            request->warmup ? Py_True : Py_False, kwargs, NULL);
    Py_XDECREF(kwargs);
    Py_XDECREF(bound);
    Py_XDECREF(key);
    return kernel;
}

static PyObject *launch(Launcher *self, const Request *request) {
    PyObject *kernel = NULL, *grid = NULL;
    Call call;
    if (!check_globals(self, request->fn) || !tly_py_settings(&call.settings)) return NULL;
    if (begin_call(self, request, &call)) {
        /* The grid is the user's code and may resize an array, so it runs before any address is taken. */
        if (bind(self, &call, request) && (request->warmup || (grid = evaluate_grid(self, &call, request->grid))) &&
            make_key(self, &call))
            kernel = find_kernel(self, request, &call);
        if (kernel && kernel != Py_None && grid && !run(self, kernel, &call, grid)) Py_CLEAR(kernel);
        Py_XDECREF(grid);
        end_call(&call);
    }
    Py_DECREF(call.settings.owner);
    return kernel;
}

static Request make_request(PyObject *fn, PyObject *grid, bool warmup, PyObject *const *values, Py_ssize_t positional,
                            PyObject *keywords) {
    return (Request){fn, grid, warmup, values, positional, keywords ? PyTuple_Size(keywords) : 0, keywords};
}

static PyObject *launcher_launch(PyObject *self, PyObject *const *args, Py_ssize_t count, PyObject *keywords) {
    if (count < 3) return PyErr_Format(PyExc_TypeError, "expected a function, a grid and whether to warm up");
    int warmup = PyObject_IsTrue(args[2]);
    Request request = make_request(args[0], args[1], warmup, args + 3, count - 3, keywords);
    return warmup < 0 ? NULL : launch((Launcher *)self, &request);
}

/* Lets fn._recover launch in another way, or raise the pending exception again. */
static PyObject *recover(const Request *request) {
    PyObject *type, *error, *traceback;
    PyErr_Fetch(&type, &error, &traceback);
    PyErr_NormalizeException(&type, &error, &traceback);
    if (traceback) PyException_SetTraceback(error, traceback);
    PyObject *args = positional_from(request, 0), *kwargs = args ? keyword_dict(request) : NULL;
    PyObject *kernel = kwargs ? PyObject_CallMethodObjArgs(request->fn, tly_py.names._recover, error, request->grid,
                                                           Py_False, args, kwargs, NULL)
                              : NULL;
    Py_XDECREF(args);
    Py_XDECREF(kwargs);
    Py_DECREF(type);
    Py_DECREF(error);
    Py_XDECREF(traceback);
    return kernel;
}

/* `state` is (launcher, fn, grid). */
static PyObject *launch_on_grid(PyObject *state, PyObject *const *args, Py_ssize_t count, PyObject *keywords) {
    Request request = make_request(PyTuple_GetItem(state, 1), PyTuple_GetItem(state, 2), false, args, count, keywords);
    PyObject *kernel = launch((Launcher *)PyTuple_GetItem(state, 0), &request);
    return kernel ? kernel : recover(&request);
}

static PyTypeObject *launcher_type;

/* Its launcher, borrowed; NULL if it has none yet, or if fn.run has hooks to call or has been replaced. */
static PyObject *direct_launcher(PyObject *fn) {
    PyObject *members = PyObject_GenericGetDict(fn, NULL);
    PyObject *run = members ? PyObject_GetAttr((PyObject *)Py_TYPE(fn), tly_py.names.run) : NULL;
    PyObject *hooks = run == tly_py.plain_run ? PyDict_GetItemWithError(members, tly_py.names.pre_run_hooks) : NULL;
    bool is_plain =
        hooks && PyList_CheckExact(hooks) && !PyList_Size(hooks) && !PyDict_GetItemWithError(members, tly_py.names.run);
    PyObject *launcher = is_plain ? PyDict_GetItemWithError(members, tly_py.names._launcher) : NULL;
    Py_XDECREF(run);
    Py_XDECREF(members);
    return launcher && Py_IS_TYPE(launcher, launcher_type) ? launcher : NULL;
}

/* fn[grid]. Written in Python, it would be a fifth of the cost of a launch. */
static PyObject *bind_grid(PyObject *fn, PyObject *grid) {
    static PyMethodDef definition = {"launch", (PyCFunction)(void (*)(void))launch_on_grid,
                                     METH_FASTCALL | METH_KEYWORDS, "Launches the kernel on its grid."};
    if (!tly_py_prepare()) return NULL;
    PyObject *launcher = direct_launcher(fn);
    if (!launcher && !PyErr_Occurred()) { /* the first time, it has yet to be made */
        Py_XDECREF(PyObject_GetAttr(fn, tly_py.names._launcher));
        launcher = PyErr_Occurred() ? NULL : direct_launcher(fn);
    }
    if (!launcher)
        return PyErr_Occurred() ? NULL : PyObject_CallMethodObjArgs(fn, tly_py.names._getitem_through_run, grid, NULL);
    PyObject *state = PyTuple_Pack(3, launcher, fn, grid);
    PyObject *function = state ? PyCFunction_NewEx(&definition, state, NULL) : NULL;
    Py_XDECREF(state);
    return function;
}

typedef struct {
    PyObject ob_base;
    bool is_in_use;
} Launchable;

/* A function's first launch runs much Python, which a debugger's `step` should pass over. */
static PyObject *launchable_subscript(PyObject *fn, PyObject *grid) {
    if (((Launchable *)fn)->is_in_use) return bind_grid(fn, grid);
    ((Launchable *)fn)->is_in_use = true;
    return tly_py_bind_unseen(bind_grid, fn, grid);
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
    {"launch", (PyCFunction)(void (*)(void))launcher_launch, METH_FASTCALL | METH_KEYWORDS,
     "launch(fn, grid, warmup, /, *args, **kwargs): returns the CompiledKernel."},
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

static PyType_Slot launchable_slots[] = {
    {Py_mp_subscript, launchable_subscript},
    {Py_tp_doc, "The base of JITFunction that gives it fn[grid]."},
    {0, NULL},
};

static PyType_Spec launchable_spec = {
    .name = "tilery._core.Launchable",
    .basicsize = sizeof(Launchable),
    .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE,
    .slots = launchable_slots,
};

static PyMethodDef functions[] = {
    {"argument_spec", argument_spec, METH_VARARGS, "argument_spec(value, specialize): its part of a cache key."},
    {NULL},
};

int tly_py_launcher_init(PyObject *extension) {
    launcher_type = tly_py_add_type(extension, &launcher_spec);
    if (!launcher_type || !tly_py_add_type(extension, &launchable_spec)) return -1;
    return PyModule_AddFunctions(extension, functions);
}
