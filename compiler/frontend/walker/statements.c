/* Lists of statements, assignment, and the statements that do not branch. */
#include "compiler/frontend/walker/walker.h"

/* Tells observers which run-time values a variable holds. */
static bool announce(Walker *w, PyObject *name, PyObject *value) {
    if (is_tensor(value)) {
        const char *text = PyUnicode_AsUTF8AndSize(name, NULL);
        if (!text || !check_current(value)) return false;
        tly_bind(&w->rules, text, term_of(value));
        return settle(w);
    }
    if (!is_a(value, surface.composite)) return true;
    PyObject *members = keep(w, PyObject_CallMethod(value, "_named_parts", "O", name));
    if (!members || !descend(w)) return false;
    PyObject *member_name = NULL, *member = NULL;
    for (Py_ssize_t position = 0; PyDict_Next(members, &position, &member_name, &member);)
        if (!announce(w, member_name, member)) break;
    ascend(w);
    return !PyErr_Occurred();
}

bool bind_name(Walker *w, PyObject *name, PyObject *value) {
    return name && value && announce(w, name, value) && PyDict_SetItem(w->frame->locals, name, value) == 0;
}

static bool unpack(Walker *w, PyObject *targets, PyObject *value) {
    value = unwrap(value);
    if (!is_a(value, surface.tuple) && !PyTuple_Check(value) && !PyList_Check(value))
        return fault("cannot unpack %S: it is not a tuple", describe(w, value));
    PyObject *items = targets ? keep(w, PySequence_Tuple(value)) : NULL;
    if (!items) return false;
    /* Triton ignores surplus values, and real kernels rely on that. */
    if (PyTuple_Size(items) < PyTuple_Size(targets))
        return fault("not enough values to unpack: expected %zd, got %zd", PyTuple_Size(targets), PyTuple_Size(items));
    for (Py_ssize_t i = 0; i < PyTuple_Size(targets); i++)
        if (!assign(w, PyTuple_GetItem(targets, i), PyTuple_GetItem(items, i))) return false;
    return true;
}

bool assign(Walker *w, PyObject *target, PyObject *value) {
    if (!target || !value) return false;
    switch (node_kind(target)) {
    case NODE_Name: return bind_name(w, FIELD(w, target, id), value);
    case NODE_Tuple:
    case NODE_List: return unpack(w, LIST(w, target, elts), value);
    case NODE_Subscript:
        return unsupported("assignment to an item is not supported\n"
                           "Tensors and tuples are immutable: use tl.where or tl.store, or build a new tuple.");
    case NODE_Attribute:
        return unsupported(
            "assignment to an attribute is not supported\nBuild a new value, as aggregate_replace does.");
    default: return refuse_node(target);
    }
}

static PyObject *assign_runtime(Walker *w, PyObject *target, PyObject *value) {
    return assign(w, target, make_runtime(w, value, false)) ? Py_None : NULL;
}

static PyObject *run_assign(Walker *w, PyObject *node) {
    PyObject *targets = LIST(w, node, targets);
    if (!targets) return NULL;
    if (PyTuple_Size(targets) != 1) return unsupported("`a = b = c` is not supported\nWrite two assignments.");
    return assign_runtime(w, PyTuple_GetItem(targets, 0), EVALUATE(w, node, value));
}

static PyObject *run_augmented_assign(Walker *w, PyObject *node) {
    PyObject *left = EVALUATE(w, node, target), *right = EVALUATE(w, node, value);
    PyObject *value = apply_operator(w, FIELD(w, node, op), left, right);
    return assign_runtime(w, FIELD(w, node, target), value);
}

static PyObject *run_annotated_assign(Walker *w, PyObject *node) {
    if (FIELD(w, node, value) == Py_None) return Py_None;
    PyObject *annotation = EVALUATE(w, node, annotation), *value = EVALUATE(w, node, value);
    PyObject *target = FIELD(w, node, target);
    if (!target) return NULL;
    if (unwrap(annotation) != surface.constexpr_ || node_kind(target) != NODE_Name)
        return assign_runtime(w, target, value);
    PyObject *name = FIELD(w, target, id);
    if (!name) return NULL;
    if (PyDict_GetItem(w->frame->locals, name))
        return fault("%U is already defined, and a constexpr cannot be reassigned\n"
                     "Use a new name. In a static_range, write the expression where it is used.",
                     name);
    if (!is_tensor(value)) value = keep(w, PyObject_CallFunctionObjArgs(surface.constexpr_, value, NULL));
    return bind_name(w, name, value) ? Py_None : NULL;
}

static PyObject *run_assert(Walker *w, PyObject *node) {
    PyObject *test = unwrap(EVALUATE(w, node, test)), *message = EVALUATE(w, node, msg);
    if (!message) return NULL;
    int is_false = is_tensor(test) ? 0 : PyObject_Not(test);
    if (is_false < 0) return NULL;
    if (!is_tensor(test) && !is_false) return Py_None;
    return HOOK(w, "device_assert", "OOO", is_false ? Py_False : test, message, Py_None);
}

/* The managers run at compile time, around the compiling of the body. */
static PyObject *run_with(Walker *w, PyObject *node) {
    PyObject *items = LIST(w, node, items), *managers = items ? keep(w, PyList_New(0)) : NULL;
    if (!managers) return NULL;
    for (Py_ssize_t i = 0; i < PyTuple_Size(items); i++) {
        PyObject *item = PyTuple_GetItem(items, i), *manager = unwrap(EVALUATE(w, item, context_expr));
        PyObject *entered = manager ? keep(w, PyObject_CallMethod(manager, "__enter__", NULL)) : NULL;
        PyObject *target = FIELD(w, item, optional_vars);
        if (!target || PyList_Append(managers, manager) < 0) return NULL;
        if (target != Py_None && !assign(w, target, wrap(w, entered))) return NULL;
    }
    if (!run_statements(w, LIST(w, node, body))) return NULL;
    for (Py_ssize_t i = PyList_Size(managers); i-- > 0;)
        if (!keep(w, PyObject_CallMethod(PyList_GetItem(managers, i), "__exit__", "OOO", Py_None, Py_None, Py_None)))
            return NULL;
    return Py_None;
}

/* Only a debugger can be imported. */
static PyObject *run_import(Walker *w, PyObject *node) {
    PyObject *imported = HOOK(w, "_import", "(O)", node), *name = NULL, *value = NULL;
    for (Py_ssize_t position = 0; imported && PyDict_Next(imported, &position, &name, &value);)
        if (!bind_name(w, name, value)) return NULL;
    return imported;
}

bool mark_line(Walker *w, PyObject *statement, PyObject *result) {
    if (!w->marks_lines || w->frame->is_library || w->frame->has_returned) return true;
    return result ? HOOK(w, "_mark_return", "OO", statement, result) : HOOK(w, "_mark_line", "(O)", statement);
}

static PyObject *run_statement(Walker *w, PyObject *node) {
    NodeKind kind = node_kind(node);
    if (kind != NODE_While && !mark_line(w, node, NULL)) return NULL; /* a `while` marks its test */
    switch (kind) {
    case NODE_Pass: return Py_None;
    case NODE_Expr: return evaluate(w, w->frame->unused = FIELD(w, node, value));
    case NODE_Assign: return run_assign(w, node);
    case NODE_AugAssign: return run_augmented_assign(w, node);
    case NODE_AnnAssign: return run_annotated_assign(w, node);
    case NODE_Assert: return run_assert(w, node);
    case NODE_Import:
    case NODE_ImportFrom: return run_import(w, node);
    case NODE_With: return run_with(w, node);
    case NODE_If: return run_if(w, node);
    case NODE_For: return run_for(w, node);
    case NODE_While: return run_while(w, node);
    case NODE_Return: return run_return(w, node);
    default: return refuse_node(node);
    }
}

bool run_statements(Walker *w, PyObject *statements) {
    if (!statements) return false;
    Py_ssize_t count = PyTuple_Size(statements);
    for (Py_ssize_t i = 0; i < count; i++) {
        if (w->frame->has_returned) return run_unreachable(w, keep(w, PyTuple_GetSlice(statements, i, count)));
        PyObject *statement = PyTuple_GetItem(statements, i);
        if (!visit(w, statement, run_statement)) return false;
        if (node_kind(statement) == NODE_Return) break;
    }
    return true;
}
