/* The Walker type: one compilation's pool, limits, locations and errors. */
#include "compiler/frontend/walker/walker.h"

Surface surface;

#define TEXT(name) #name,

static bool load_syntax(void) {
    static const char *const kinds[] = {NODE_KINDS(TEXT)};
    static const char *const fields[] = {FIELDS(TEXT)};
    for (size_t i = 0; i < TLY_COUNT(fields); i++)
        if (!(surface.fields[i] = PyUnicode_InternFromString(fields[i]))) return false;
    PyObject *table = PyDict_New();
    for (size_t i = 0; table && i < TLY_COUNT(kinds); i++) {
        PyObject *type = tly_py_import("ast", kinds[i]), *kind = type ? PyLong_FromSize_t(i) : NULL;
        if (!kind || PyDict_SetItem(table, type, kind) < 0) Py_CLEAR(table);
        Py_XDECREF(type);
        Py_XDECREF(kind);
    }
    surface.node_kinds = table;
    return table;
}

static bool load_surface(void) {
    static const struct {
        PyObject **slot;
        const char *module, *name;
    } imports[] = {
        {&surface.tensor, "tilery.language._values", "tensor"},
        {&surface.constexpr_, "tilery.language._constants", "constexpr"},
        {&surface.tuple, "tilery.language._constants", "tuple"},
        {&surface.composite, "tilery.language._constants", "composite"},
        {&surface.aggregate, "tilery.language._aggregates", "aggregate_value"},
        {&surface.range, "tilery.language._loops", "range"},
        {&surface.static_range, "tilery.language._loops", "static_range"},
        {&surface.condition, "tilery.language._loops", "condition"},
        {&surface.static_assert_, "tilery.language.core", "static_assert"},
        {&surface.print, "tilery.language.core", "_python_print"},
        {&surface.jit_function, "tilery.runtime.jit", "JITFunction"},
        {&surface.fault, "tilery.compiler.errors", "_Fault"},
        {&surface.unsupported, "tilery.compiler.errors", "_Unsupported"},
    };
    if (surface.node_kinds) return true;
    for (size_t i = 0; i < TLY_COUNT(imports); i++) {
        PyObject *object = tly_py_import(imports[i].module, imports[i].name);
        if (!object) return false;
        *imports[i].slot = object;
    }
    return load_syntax();
}

PyObject *keep(Walker *w, PyObject *object) {
    if (!object) return NULL;
    if (!w->pool) PyErr_SetString(PyExc_RuntimeError, "this kernel is no longer being compiled");
    bool kept = w->pool && PyList_Append(w->pool, object) == 0;
    Py_DECREF(object);
    return kept ? object : NULL;
}

PyObject *get_field(Walker *w, PyObject *object, Field field) {
    return object && !PyErr_Occurred() ? keep(w, PyObject_GetAttr(object, surface.fields[field])) : NULL;
}

PyObject *get_list(Walker *w, PyObject *object, Field field) {
    PyObject *list = get_field(w, object, field);
    return list ? keep(w, PySequence_Tuple(list)) : NULL;
}

NodeKind node_kind(PyObject *node) {
    PyObject *kind = node ? PyDict_GetItem(surface.node_kinds, (PyObject *)Py_TYPE(node)) : NULL;
    return kind ? (NodeKind)PyLong_AsLong(kind) : NODE_UNKNOWN;
}

PyObject *fault(const char *format, ...) {
    va_list args;
    va_start(args, format);
    if (!PyErr_Occurred()) PyErr_FormatV(surface.fault, format, args);
    va_end(args);
    return NULL;
}

PyObject *unsupported(const char *format, ...) {
    va_list args;
    va_start(args, format);
    if (!PyErr_Occurred()) PyErr_FormatV(surface.unsupported, format, args);
    va_end(args);
    return NULL;
}

PyObject *refuse_node(PyObject *node) {
    PyObject *error = PyErr_Occurred() ? NULL : PyObject_CallMethod(surface.unsupported, "for_node", "O", node);
    if (error) PyErr_SetObject(surface.unsupported, error);
    Py_XDECREF(error);
    return NULL;
}

bool descend(Walker *w) {
    if (w->depth >= MAX_DEPTH)
        return fault("the code or a tuple in it nests more than %d levels deep\nSplit it up with variables.",
                     MAX_DEPTH);
    if (++w->steps > MAX_STEPS)
        return fault("the kernel is too large: compiling it takes more than %d steps\n"
                     "Use range in place of a long static_range.",
                     MAX_STEPS);
    if (w->steps % 1024 == 0 && PyErr_CheckSignals() < 0) return false;
    w->depth++;
    return true;
}

static bool locate(Walker *w, PyObject *node) {
    PyObject *line = FIELD(w, node, lineno), *column = FIELD(w, node, col_offset);
    if (!column) return false;
    TlyLoc loc = w->frame->origin;
    loc.line += (uint32_t)PyLong_AsLong(line) - 1;
    loc.column += (uint32_t)PyLong_AsLong(column);
    const TlyLoc *last = w->rules.builder.loc;
    if (!last || last->line != loc.line || last->column != loc.column)
        w->rules.builder.loc = tly_build_loc(&w->rules.builder, loc);
    return !PyErr_Occurred();
}

PyObject *visit(Walker *w, PyObject *node, PyObject *(*handler)(Walker *, PyObject *)) {
    if (!node) return NULL;
    Frame *frame = w->frame;
    PyObject *outer_node = frame->node, *value = NULL;
    const TlyLoc *outer_loc = w->rules.builder.loc;
    frame->node = node;
    if (descend(w)) {
        if (locate(w, node)) value = handler(w, node);
        ascend(w);
    }
    if (!settle(w)) value = NULL;
    if (!value && !frame->failed_node) frame->failed_node = node;
    frame->node = outer_node;
    w->rules.builder.loc = outer_loc;
    return value;
}

/* A warning about the language's own library goes to the user's call of it. */
static bool report_warning(Walker *w) {
    Frame *frame = w->frame;
    while (frame->is_library && frame->caller) frame = frame->caller;
    PyObject *message = keep(w, PyUnicode_FromString(w->rules.warning));
    w->rules.warning[0] = '\0';
    return message && HOOK(w, "_warn", "OOO", message, frame->function, frame->node);
}

bool settle(Walker *w) {
    if (w->error.kind && !PyErr_Occurred()) {
        if (w->error.kind == TLY_ERROR_MEMORY)
            PyErr_NoMemory();
        else
            fault("%s", w->error.message);
    }
    /* Outside a compilation the failure stays, so that the builder touches nothing. */
    if (w->pool) w->error.kind = TLY_OK;
    if (PyErr_Occurred()) w->rules.warning[0] = '\0';
    return !PyErr_Occurred() && (!w->rules.warning[0] || !w->frame || report_warning(w));
}

static void close_walker(Walker *w) {
    w->rules.builder = (TlyBuilder){.error = &w->error};
    tly_arena_free(&w->rules.scratch);
    tly_fail(&w->error, TLY_ERROR_PROGRAM, NULL, "this kernel is no longer being compiled");
    w->specializations = NULL;
    Py_CLEAR(w->pool);
}

/* The rules should refuse whatever the verifier would, with a better message. */
static bool verify(Walker *w, const TlyModule *module) {
    TlyError error = {0};
    if (tly_verify(module, &error)) return true;
    if (error.kind == TLY_ERROR_MEMORY) return PyErr_NoMemory();
    PyObject *message = keep(w, PyUnicode_DecodeUTF8(error.message, (Py_ssize_t)strlen(error.message), "replace"));
    if (message)
        HOOK(w, "_reject", "OzI", message, error.loc ? error.loc->file : NULL, error.loc ? error.loc->line : 0);
    return false;
}

/* compile(function, target, debug, check_overflow, marks_lines) -> Module. The hook _kernel_arguments adds the rest. */
PyObject *walker_compile(PyObject *self, PyObject *args) {
    Walker *w = (Walker *)self;
    PyObject *function = NULL;
    const char *target = NULL;
    int debug = 0, check_overflow = 0, marks_lines = 0;
    if (!PyArg_ParseTuple(args, "Osppp", &function, &target, &debug, &check_overflow, &marks_lines)) return NULL;
    if (w->steps++) return PyErr_Format(PyExc_RuntimeError, "a walker compiles one kernel");
    w->error = (TlyError){0};
    if (!tly_target_find(target, &w->rules.target, &w->error)) return tly_py_raise(&w->error);
    w->unrolled = 1;
    w->marks_lines = marks_lines;
    w->rules.debug = debug;
    w->rules.check_overflow = check_overflow;

    TlyModule *module = w->rules.builder.module = tly_module_create();
    w->pool = module ? PyList_New(0) : PyErr_NoMemory();
    w->specializations = w->pool ? keep(w, PyDict_New()) : NULL;
    PyObject *arguments = w->specializations ? HOOK(w, "_kernel_arguments", NULL) : NULL;
    bool built = arguments && define_kernel(w, function, arguments) && verify(w, module);
    close_walker(w);
    if (built) return tly_py_module_new(module);
    if (module) tly_module_destroy(module);
    return NULL;
}

static PyObject *walker_new(PyTypeObject *type, PyObject *Py_UNUSED(args), PyObject *Py_UNUSED(kwargs)) {
    Walker *w = load_surface() ? (Walker *)PyType_GenericAlloc(type, 0) : NULL;
    if (w) close_walker(w);
    return (PyObject *)w;
}

static void walker_dealloc(PyObject *self) {
    close_walker((Walker *)self);
    tly_py_free(self);
}

int tly_py_frontend_init(PyObject *extension) {
    static PyType_Slot slots[] = {
        {Py_tp_doc, "Compiles one kernel. tilery.compiler._frontend subclasses it, and supplies its hooks."},
        {Py_tp_new, walker_new},
        {Py_tp_dealloc, walker_dealloc},
        {Py_tp_methods, builtin_methods},
        {0},
    };
    static PyType_Spec spec = {"tilery._core.Walker", sizeof(Walker), 0, Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE,
                               slots};
    if (!tly_py_add_type(extension, &spec) || !tly_py_add_type(extension, &tensor_spec)) return -1;
    return PyModule_AddIntConstant(extension, "MAX_LANES", 1L << TLY_MAX_LOG2_LANES);
}
