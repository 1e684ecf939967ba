/* Calls. A jit function becomes one IR function for each layout of its arguments; anything else runs in Python. */
#include "compiler/frontend/walker/walker.h"

/* Replaces the pending exception with a CompilationError that points into the frame's source. */
static void raise_located(Walker *w, const Frame *frame, PyObject *definition) {
    if (!PyErr_ExceptionMatches(PyExc_Exception) || PyErr_ExceptionMatches(PyExc_MemoryError)) return;
    PyObject *type = NULL, *error = NULL, *traceback = NULL;
    PyErr_Fetch(&type, &error, &traceback);
    PyErr_NormalizeException(&type, &error, &traceback);
    if (traceback) PyException_SetTraceback(error, traceback);
    PyObject *node = frame->failed_node ? frame->failed_node : definition;
    PyObject *located = HOOK(w, "_locate", "OOO", error, frame->function, node);
    if (located) PyErr_SetObject((PyObject *)Py_TYPE(located), located);
    Py_XDECREF(type);
    Py_XDECREF(error);
    Py_XDECREF(traceback);
}

static PyObject *argument_leaves(Walker *w, PyObject *arguments) {
    return leaves_of(w, new_tuple(w, keep(w, PyDict_Values(arguments))));
}

/* A tensor for `term` that knows the same constant as `model`. */
static bool replace_leaf(Walker *w, PyObject *leaves, Py_ssize_t index, TlyTerm term) {
    PyObject *model = PyList_GetItem(leaves, index);
    PyObject *tensor = with_constant(new_tensor(w, term), ((Tensor *)model)->constant);
    return tensor && PyList_SetItem(leaves, index, Py_NewRef(tensor)) == 0;
}

static bool bind_parameters(Walker *w, PyObject *arguments) {
    TlyBuilder *builder = &w->rules.builder;
    PyObject *leaves = argument_leaves(w, arguments);
    for (Py_ssize_t i = 0; leaves && i < PyList_Size(leaves); i++) {
        TlyTerm term = term_of(PyList_GetItem(leaves, i));
        uint64_t divisibility = term.value ? 0 : term.integer; /* a kernel's placeholder carries its hint there */
        tly_check_supported(&w->rules, term.type);
        term = (TlyTerm){.type = term.type, .value = tly_build_block_arg(builder, builder->block, term.type.ir)};
        TlyHints *hints = divisibility ? tly_build_hints(builder, term.value) : NULL;
        if (hints) hints->divisibility[0] = (uint32_t)divisibility;
        if (!replace_leaf(w, leaves, i, term)) return false;
    }
    PyObject *parameters = leaves ? keep(w, PyObject_GetIter(leaves)) : NULL, *name = NULL, *value = NULL;
    for (Py_ssize_t position = 0; parameters && PyDict_Next(arguments, &position, &name, &value);)
        if (!bind_name(w, name, with_leaves(w, value, parameters))) return false;
    return parameters;
}

/* Walks the current frame's function into the builder's, and gives its result. */
static PyObject *build_function(Walker *w, PyObject *definition, PyObject *arguments) {
    if (!settle(w) || !bind_parameters(w, arguments)) return NULL;
    PyObject *result = run_body(w, LIST(w, definition, body));
    PyObject *leaves = leaves_of(w, result && !w->frame->caller ? Py_None : result); /* a kernel returns nothing */
    if (!leaves) return NULL;
    tly_emit_many(&w->rules, (TlyOpSpec){TLY_OP_RETURN}, leaf_terms(w, leaves), (TlyTerms){0});
    return settle(w) ? result : NULL;
}

/* Gives the function's result, whose leaves belong to *func. */
static PyObject *define_function(Walker *w, PyObject *function, PyObject *arguments, TlyFunc **func) {
    Frame frame = {w->frame, function, .call_depth = w->frame ? w->frame->call_depth + 1 : 0};
    PyObject *facts = HOOK(w, "_open_function", "(O)", function), *definition = NULL;
    const char *symbol = NULL;
    int noinline = 0, is_library = 0;
    if (!facts || !PyArg_ParseTuple(facts, "OsssIIpp", &definition, &symbol, &frame.origin.function, &frame.origin.file,
                                    &frame.origin.line, &frame.origin.column, &noinline, &is_library))
        return NULL;
    frame.is_library = is_library;
    frame.node = definition;
    if (!(frame.locals = keep(w, PyDict_New())) || !(frame.lost = keep(w, PyDict_New()))) return NULL;

    TlyBuilder *builder = &w->rules.builder, outer = *builder;
    unsigned nesting = w->nesting;
    w->frame = &frame;
    builder->loc = tly_build_loc(builder, frame.origin);
    *func = tly_build_func(builder, symbol, NULL, 0);
    if (*func) (*func)->noinline = noinline;
    PyObject *result = build_function(w, definition, arguments);
    if (!result) raise_located(w, &frame, definition);
    w->frame = frame.caller;
    w->nesting = nesting;
    *builder = outer;
    return result;
}

bool define_kernel(Walker *w, PyObject *function, PyObject *arguments) {
    TlyFunc *func = NULL;
    if (PyDict_Check(arguments)) return define_function(w, function, arguments, &func);
    return PyErr_Format(PyExc_TypeError, "a kernel's arguments must be a dict");
}

/* A pair of the IR function, in a capsule, and its result. */
static PyObject *specialize(Walker *w, PyObject *function, PyObject *arguments) {
    PyObject *values = keep(w, PyDict_Values(arguments));
    PyObject *layout = layout_of(w, values && PyList_Append(values, function) == 0 ? values : NULL, true);
    PyObject *entry = layout ? PyDict_GetItemWithError(w->specializations, layout) : NULL;
    if (PyErr_Occurred()) return NULL;
    if (entry == Py_None)
        return fault("recursion is not supported: this function is already being called with the same types and "
                     "constants\nUse a loop, or recurse on a constexpr that leads to a base case.");
    if (entry) return entry;
    if (w->frame->call_depth >= MAX_CALL_DEPTH)
        return fault("calls nest more than %d deep\nA recursion on constexprs needs a base case, "
                     "with the recursive call in its `else`.",
                     MAX_CALL_DEPTH);
    if (PyDict_Size(w->specializations) >= MAX_SPECIALIZATIONS)
        return fault("the kernel needs more than %d versions of the functions that it calls\n"
                     "Each new constant argument makes one: pass a run-time value instead.",
                     MAX_SPECIALIZATIONS);
    TlyFunc *func = NULL;
    if (PyDict_SetItem(w->specializations, layout, Py_None) < 0) return NULL;
    PyObject *result = define_function(w, function, arguments, &func);
    entry = result ? keep(w, Py_BuildValue("NO", PyCapsule_New(func, NULL, NULL), result)) : NULL;
    return entry && PyDict_SetItem(w->specializations, layout, entry) == 0 ? entry : NULL;
}

PyObject *call_jit(Walker *w, PyObject *function, PyObject *args, PyObject *kwargs) {
    if (!w->frame) return fault("no kernel is being compiled");
    PyObject *arguments = args ? HOOK(w, "_bind_arguments", "OOO", function, args, kwargs) : NULL;
    PyObject *inputs = arguments ? argument_leaves(w, arguments) : NULL;
    for (Py_ssize_t i = 0; inputs && i < PyList_Size(inputs); i++)
        if (!check_current(PyList_GetItem(inputs, i))) return NULL;
    PyObject *entry = inputs ? specialize(w, function, arguments) : NULL;
    PyObject *result = entry ? PyTuple_GetItem(entry, 1) : NULL, *outputs = leaves_of(w, result);
    if (!outputs) return NULL;
    TlyAttrs attrs = {.callee = PyCapsule_GetPointer(PyTuple_GetItem(entry, 0), NULL)};
    TlyTerms results = leaf_terms(w, outputs);
    tly_emit_many(&w->rules, (TlyOpSpec){TLY_OP_CALL, .attrs = &attrs}, leaf_terms(w, inputs), results);
    for (uint32_t i = 0; i < results.count; i++)
        if (!replace_leaf(w, outputs, i, results.at[i])) return NULL;
    return settle(w) ? with_leaves(w, result, keep(w, PyObject_GetIter(outputs))) : NULL;
}

static PyObject *evaluate_keywords(Walker *w, PyObject *keywords) {
    PyObject *kwargs = keywords ? keep(w, PyDict_New()) : NULL;
    for (Py_ssize_t i = 0; kwargs && i < PyTuple_Size(keywords); i++) {
        PyObject *keyword = PyTuple_GetItem(keywords, i), *name = FIELD(w, keyword, arg);
        if (name == Py_None) return unsupported("`**kwargs` is not supported\nName each argument.");
        PyObject *value = wrap(w, EVALUATE(w, keyword, value));
        if (!value || PyDict_SetItem(kwargs, name, value) < 0) return NULL;
    }
    return kwargs;
}

/* A static_assert's message is evaluated only if the assertion fails, so it need not be valid otherwise. */
static bool static_assert_holds(Walker *w, PyObject *arguments) {
    if (PyTuple_Size(arguments) != 2 || node_kind(PyTuple_GetItem(arguments, 0)) == NODE_Starred) return false;
    PyObject *test = evaluate(w, PyTuple_GetItem(arguments, 0));
    return test && known_constant(test) == Py_True;
}

PyObject *evaluate_call(Walker *w, PyObject *node) {
    PyObject *callee = unwrap(EVALUATE(w, node, func)), *argument_nodes = LIST(w, node, args);
    if (!argument_nodes) return NULL;
    if (node == w->frame->unused && PyObject_HasAttr(callee, surface.fields[FIELD__must_use_result]) &&
        !HOOK(w, "_refuse_unused", "OO", callee, node))
        return NULL;
    if (callee == surface.print) return wrap(w, HOOK(w, "_print", "(O)", node));
    if (callee == surface.static_assert_ && static_assert_holds(w, argument_nodes)) return Py_None;
    PyObject *args = PyErr_Occurred() ? NULL : evaluate_all(w, argument_nodes);
    PyObject *kwargs = evaluate_keywords(w, LIST(w, node, keywords));
    if (!kwargs) return NULL;
    if (is_a(callee, surface.jit_function)) return call_jit(w, callee, args, kwargs);
    return wrap(w, HOOK(w, "_call_python", "OOO", callee, args, kwargs));
}
