/* The Tensor type, and the structure of values: tuples, aggregates, block pointers and descriptors
 * are trees whose leaves are tensors and constants. */
#include "compiler/frontend/walker/walker.h"

static void tensor_dealloc(PyObject *self) {
    Py_XDECREF((PyObject *)((Tensor *)self)->owner);
    Py_XDECREF(((Tensor *)self)->constant);
    tly_py_free(self);
}

static PyObject *tensor_spec_of(PyObject *self, void *Py_UNUSED(closure)) {
    TlyLangType type = term_of(self).type;
    return Py_BuildValue("siN", tly_lang_name(type), type.ir.pointer_depth, PyBool_FromLong(type.is_const));
}

static PyObject *tensor_extents(PyObject *self, void *Py_UNUSED(closure)) {
    TlyType type = term_of(self).type.ir;
    PyObject *extents = PyTuple_New(type.rank);
    for (unsigned axis = 0; extents && axis < type.rank; axis++) {
        PyObject *extent = PyLong_FromUnsignedLong(tly_extent(type, axis));
        if (!extent || PyTuple_SetItem(extents, axis, extent) < 0) Py_CLEAR(extents);
    }
    return extents;
}

static PyObject *tensor_constant(PyObject *self, void *Py_UNUSED(closure)) {
    PyObject *constant = ((Tensor *)self)->constant;
    return Py_NewRef(constant ? constant : Py_None);
}

static PyObject *tensor_is_spent(PyObject *self, void *Py_UNUSED(closure)) {
    if (!check_current(self)) return NULL;
    const TlyValue *value = term_of(self).value;
    return PyBool_FromLong(value && value->op && value->op->code == TLY_OP_POISON);
}

static PyObject *tensor_is_descriptor(PyObject *self, void *Py_UNUSED(closure)) {
    return PyBool_FromLong(term_of(self).type.ir.is_descriptor);
}

static PyGetSetDef tensor_members[] = {
    {"_spec", tensor_spec_of, NULL, "The element type: its name, how many pointers lead to it, and if they are const."},
    {"_extents", tensor_extents, NULL, "The shape, as plain integers."},
    {"_constant", tensor_constant, NULL, "The number that a jit function returned as this value, or None."},
    {"_is_descriptor", tensor_is_descriptor, NULL, "True if it is the handle of a descriptor."},
    {"_is_spent", tensor_is_spent, NULL, "True if it has no value, as the variable of a loop that has ended."},
    {0},
};

static PyType_Slot tensor_slots[] = {
    {Py_tp_doc, "A run-time value of a kernel that is being compiled."},
    {Py_tp_dealloc, tensor_dealloc},
    {Py_tp_getset, tensor_members},
    {0},
};

PyType_Spec tensor_spec = {"tilery._core.Tensor", sizeof(Tensor), 0,
                           Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_DISALLOW_INSTANTIATION, tensor_slots};

PyObject *new_tensor(Walker *w, TlyTerm term) {
    term = tly_materialize(&w->rules, term);
    Tensor *tensor = settle(w) ? (Tensor *)PyType_GenericAlloc((PyTypeObject *)surface.tensor, 0) : NULL;
    if (!tensor) return NULL;
    tensor->term = term;
    tensor->owner = (Walker *)Py_NewRef((PyObject *)w);
    tensor->func = w->rules.builder.func;
    return keep(w, (PyObject *)tensor);
}

PyObject *new_tensors(Walker *w, TlyTerms terms) {
    PyObject *list = settle(w) ? keep(w, PyList_New(0)) : NULL;
    for (uint32_t i = 0; list && i < terms.count; i++) {
        PyObject *tensor = new_tensor(w, terms.at[i]);
        if (!tensor || PyList_Append(list, tensor) < 0) return NULL;
    }
    return list;
}

PyObject *with_constant(PyObject *tensor, PyObject *constant) {
    if (tensor) ((Tensor *)tensor)->constant = Py_XNewRef(constant);
    return tensor;
}

PyObject *new_tuple(Walker *w, PyObject *items) {
    return items ? keep(w, PyObject_CallFunctionObjArgs(surface.tuple, items, NULL)) : NULL;
}

PyObject *unwrap(PyObject *object) {
    if (!object || !is_a(object, surface.constexpr_)) return object;
    PyObject *value = PyObject_GetAttr(object, surface.fields[FIELD_value]);
    if (!value) PyErr_Clear();
    Py_XDECREF(value); /* the constexpr still holds it */
    return value ? value : object;
}

PyObject *wrap(Walker *w, PyObject *object) {
    if (!object || is_tensor(object) || is_a(object, surface.constexpr_) || is_a(object, surface.composite))
        return object;
    return keep(w, PyObject_CallFunctionObjArgs(surface.constexpr_, object, NULL));
}

PyObject *known_constant(PyObject *object) {
    object = unwrap(object);
    return is_tensor(object) ? ((Tensor *)object)->constant : object;
}

typedef PyObject *(*PartFunction)(Walker *w, PyObject *part, void *context);

/* A tuple of what `function` gives for each item of a Python sequence. */
static PyObject *map_items(Walker *w, PyObject *sequence, PartFunction function, void *context) {
    PyObject *items = sequence ? keep(w, PySequence_Tuple(sequence)) : NULL;
    PyObject *mapped = items ? keep(w, PyTuple_New(PyTuple_Size(items))) : NULL;
    for (Py_ssize_t i = 0; mapped && i < PyTuple_Size(items); i++) {
        if (!descend(w)) return NULL;
        PyObject *item = function(w, PyTuple_GetItem(items, i), context);
        ascend(w);
        if (!item || PyTuple_SetItem(mapped, i, Py_NewRef(item)) < 0) return NULL;
    }
    return mapped;
}

static PyObject *call_method(Walker *w, PyObject *object, Field name, PyObject *argument) {
    return keep(w, PyObject_CallMethodObjArgs(object, surface.fields[name], argument, NULL));
}

static PyObject *map_parts(Walker *w, PyObject *composite, PartFunction function, void *context) {
    return map_items(w, call_method(w, composite, FIELD__parts, NULL), function, context);
}

static PyObject *rebuild(Walker *w, PyObject *composite, PartFunction function, void *context) {
    PyObject *parts = map_parts(w, composite, function, context);
    return parts ? call_method(w, composite, FIELD__with_parts, parts) : NULL;
}

static PyObject *runtime_part(Walker *w, PyObject *value, void *remembers_constants) {
    bool remembers = *(bool *)remembers_constants;
    if (is_a(value, surface.tuple)) return rebuild(w, value, runtime_part, remembers_constants);
    value = unwrap(value);
    if (is_tensor(value)) return ((Tensor *)value)->constant && !remembers ? new_tensor(w, term_of(value)) : value;
    if (PyTuple_Check(value) || PyList_Check(value)) return new_tuple(w, value);
    if (PyUnicode_Check(value) && !remembers)
        return fault("a string cannot be a run-time value\nAnnotate the variable: `name: tl.constexpr = %R`.", value);
    if (!PyLong_Check(value) && !PyFloat_Check(value)) return value;
    TlyTerm literal;
    return to_term(value, &literal) ? with_constant(new_tensor(w, literal), remembers ? value : NULL) : NULL;
}

PyObject *make_runtime(Walker *w, PyObject *value, bool remembers_constants) {
    return value ? runtime_part(w, value, &remembers_constants) : NULL;
}

static PyObject *collect_leaves(Walker *w, PyObject *value, void *leaves) {
    value = unwrap(value);
    if (is_a(value, surface.composite)) return map_parts(w, value, collect_leaves, leaves);
    if (!is_tensor(value)) return value;
    if (((Tensor *)value)->owner != w) return fault("this tensor belongs to another kernel");
    return PyList_Append(leaves, value) == 0 ? value : NULL;
}

PyObject *leaves_of(Walker *w, PyObject *value) {
    PyObject *leaves = value ? keep(w, PyList_New(0)) : NULL;
    return leaves && collect_leaves(w, value, leaves) ? leaves : NULL;
}

static PyObject *replace_leaves(Walker *w, PyObject *value, void *leaf_iterator) {
    PyObject *inner = unwrap(value);
    if (is_tensor(inner)) {
        PyObject *leaf = keep(w, PyIter_Next(leaf_iterator));
        return leaf ? leaf : fault("a value changed its structure while it was being compiled");
    }
    if (!is_a(inner, surface.composite)) return value;
    PyObject *rebuilt = rebuild(w, inner, replace_leaves, leaf_iterator);
    return rebuilt && inner != value ? keep(w, PyObject_CallFunctionObjArgs(surface.constexpr_, rebuilt, NULL))
                                     : rebuilt;
}

PyObject *with_leaves(Walker *w, PyObject *value, PyObject *leaf_iterator) {
    return leaf_iterator ? replace_leaves(w, value, leaf_iterator) : NULL;
}

/* Python calls 1, 1.0 and True equal, and 0.0 and -0.0; a kernel does not. */
static PyObject *constant_layout(Walker *w, PyObject *value) {
    if (PyFloat_Check(value)) return keep(w, Py_BuildValue("ON", Py_TYPE(value), PyObject_Repr(value)));
    if (!PyCallable_Check(value)) {
        if (PyObject_Hash(value) != -1) return keep(w, PyTuple_Pack(2, Py_TYPE(value), value));
        if (!PyErr_ExceptionMatches(PyExc_TypeError)) return NULL;
        PyErr_Clear();
    }
    return keep(w, Py_NewRef(value)) ? keep(w, PyLong_FromVoidPtr(value)) : NULL;
}

static PyObject *part_layout(Walker *w, PyObject *value, void *with_known_constants) {
    value = unwrap(value);
    PyObject *outer = NULL, *inner = Py_None;
    if (is_tensor(value)) {
        Tensor *tensor = (Tensor *)value;
        if (tensor->constant && *(bool *)with_known_constants) inner = constant_layout(w, tensor->constant);
        outer = inner ? keep(w, PyBytes_FromStringAndSize((char *)&tensor->term.type, sizeof(TlyLangType))) : NULL;
    } else if (is_a(value, surface.composite)) {
        inner = map_parts(w, value, part_layout, with_known_constants);
        outer = inner ? call_method(w, value, FIELD__layout, NULL) : NULL;
    } else if (PyTuple_Check(value) || PyList_Check(value)) {
        inner = map_items(w, value, part_layout, with_known_constants);
        outer = (PyObject *)Py_TYPE(value);
    } else {
        return constant_layout(w, value);
    }
    return outer && inner ? keep(w, PyTuple_Pack(2, outer, inner)) : NULL;
}

PyObject *layout_of(Walker *w, PyObject *value, bool with_known_constants) {
    return value ? part_layout(w, value, &with_known_constants) : NULL;
}

int same_layout(Walker *w, PyObject *a, PyObject *b) {
    if (a == b) return 1;
    PyObject *left = layout_of(w, a, false), *right = left ? layout_of(w, b, false) : NULL;
    return right ? PyObject_RichCompareBool(left, right, Py_EQ) : -1;
}

PyObject *describe(Walker *w, PyObject *value) {
    PyObject *text = PyErr_Occurred() ? NULL : HOOK(w, "_describe", "(O)", value);
    return text ? text : Py_None;
}
