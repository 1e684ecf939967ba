/* Turns Python objects into the operands of the typing rules. */
#include "compiler/frontend/walker/walker.h"

bool check_current(PyObject *tensor) {
    const Tensor *self = (Tensor *)tensor;
    if (self->func && self->func == self->owner->rules.builder.func) return true;
    return fault("this tensor belongs to another function\nPass it as an argument.");
}

static bool integer_literal(PyObject *object, TlyTerm *term) {
    int overflow = 0;
    long long value = PyLong_AsLongLongAndOverflow(object, &overflow);
    *term = overflow > 0 ? tly_uint_literal(PyLong_AsUnsignedLongLong(object)) : tly_int_literal(value);
    if (overflow >= 0 && !PyErr_Occurred()) return true;
    PyErr_Clear();
    return fault("the integer %S is out of range for 64 bits", object);
}

/* NumPy's scalars, for one. */
static bool foreign_literal(PyObject *object, TlyTerm *term) {
    PyTypeObject *type = Py_TYPE(object);
    if (PyIndex_Check(object)) {
        PyObject *integer = PyNumber_Index(object);
        bool converted = integer && integer_literal(integer, term);
        Py_XDECREF(integer);
        return converted;
    }
    if (PyType_GetSlot(type, Py_nb_float)) {
        *term = tly_float_literal(PyFloat_AsDouble(object));
        return !PyErr_Occurred();
    }
    PyObject *name = PyType_GetName(type);
    if (name) fault("cannot convert %R of type %U to a tensor\nA tensor or a number is needed here.", object, name);
    Py_XDECREF(name);
    return false;
}

int to_term(PyObject *object, void *term) {
    TlyTerm *out = term;
    if (!(object = unwrap(object))) return false;
    if (is_tensor(object)) {
        *out = term_of(object);
        if (out->type.ir.is_descriptor) return fault("a descriptor is not a tensor") != NULL;
        return check_current(object);
    }
    if (PyBool_Check(object))
        *out = tly_bool_literal(object == Py_True);
    else if (PyLong_Check(object))
        return integer_literal(object, out);
    else if (PyFloat_Check(object))
        *out = tly_float_literal(PyFloat_AsDouble(object));
    else
        return foreign_literal(object, out);
    return true;
}

int to_optional_term(PyObject *object, void *term) {
    *(TlyTerm *)term = (TlyTerm){0};
    return unwrap(object) == Py_None || to_term(object, term);
}

int to_descriptor(PyObject *object, void *term) {
    if (!is_tensor(object) || !term_of(object).type.ir.is_descriptor) return fault("expected a descriptor") != NULL;
    *(TlyTerm *)term = term_of(object);
    return check_current(object);
}

int to_dtype(PyObject *object, void *type) {
    enum { MAX_POINTER_DEPTH = 16 };
    TlyLangType *out = type;
    object = unwrap(object);
    PyObject *spec = is_tensor(object) ? NULL : PyObject_GetAttr(object, surface.fields[FIELD__spec]);
    const char *name = NULL;
    int depth = 0, is_const = 0;
    bool found = spec && PyTuple_Check(spec) && PyArg_ParseTuple(spec, "sip", &name, &depth, &is_const) &&
                 depth <= MAX_POINTER_DEPTH && tly_lang_find(name, out);
    Py_XDECREF(spec);
    PyErr_Clear();
    if (!found) return fault("expected a dtype such as tl.float32, but got %R", object) != NULL;
    for (int i = 0; i < depth; i++) out->ir = tly_pointer_to(out->ir);
    out->is_const = is_const;
    return true;
}

int to_int(PyObject *object, void *integer) {
    object = unwrap(object);
    if (!PyIndex_Check(object)) return fault("expected an integer constant, but got %R", object) != NULL;
    int overflow = 0;
    *(int64_t *)integer = PyLong_AsLongLongAndOverflow(object, &overflow);
    if (overflow) fault("the integer %S is out of range for 64 bits", object);
    return !PyErr_Occurred();
}

static bool is_sequence(PyObject *object) {
    return is_a(object, surface.tuple) || PyTuple_Check(object) || PyList_Check(object);
}

/* A new tuple of the items of a sequence, or of the one thing that is given in its place. */
static PyObject *items_of(PyObject *object) {
    object = unwrap(object);
    return is_sequence(object) ? PySequence_Tuple(object) : PyTuple_Pack(1, object);
}

int to_ints(PyObject *object, void *ints) {
    TlyInts *out = ints;
    *out = (TlyInts){0};
    if (unwrap(object) == Py_None) return true;
    PyObject *items = items_of(object);
    if (!items) return false;
    if (PyTuple_Size(items) > TLY_MAX_RANK) fault("a tile has at most %d axes", TLY_MAX_RANK);
    for (; !PyErr_Occurred() && out->count < PyTuple_Size(items); out->count++)
        to_int(PyTuple_GetItem(items, out->count), &out->at[out->count]);
    Py_DECREF(items);
    return !PyErr_Occurred();
}

int to_flag(PyObject *object, void *flag) {
    PyObject *constant = known_constant(object);
    if (!constant) return fault("this option must be known at compile time\nPass a tl.constexpr.") != NULL;
    int truth = PyObject_IsTrue(constant);
    *(bool *)flag = truth > 0;
    return truth >= 0;
}

int to_text(PyObject *object, void *text) {
    object = unwrap(object);
    if (object != Py_None && !PyUnicode_Check(object)) return fault("expected a string, but got %R", object) != NULL;
    *(const char **)text = object == Py_None ? NULL : PyUnicode_AsUTF8AndSize(object, NULL);
    return !PyErr_Occurred();
}

bool to_terms(Walker *w, PyObject *sequence, TlyTerms *terms) {
    PyObject *items = sequence ? keep(w, items_of(sequence)) : NULL;
    if (!items) return false;
    *terms = tly_new_terms(&w->rules, (size_t)PyTuple_Size(items));
    for (uint32_t i = 0; i < terms->count; i++)
        if (!to_term(PyTuple_GetItem(items, i), &terms->at[i])) return false;
    return settle(w);
}

TlyTerms leaf_terms(Walker *w, PyObject *leaves) {
    TlyTerms terms = tly_new_terms(&w->rules, (size_t)PyList_Size(leaves));
    for (uint32_t i = 0; i < terms.count; i++) terms.at[i] = term_of(PyList_GetItem(leaves, i));
    return terms;
}
