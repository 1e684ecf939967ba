/* An argument is taken apart into a spec, which selects the kernel, and leaves, which are packed for it. */
#include "python/ext/launch.h"

#include "compiler/ir/number.h"

enum { MAX_TUPLE_DEPTH = 64, MAX_LEAVES = 1 << 16, HINTED_DIVISOR = 16 };

/* Positions in _arguments.scalar_specs. An integer's hinted spec follows its plain one. */
enum { SPEC_I32 = 0, SPEC_I64 = 2, SPEC_U64 = 4, SPEC_BOOL = 6, SPEC_FLOAT, SPEC_FALSE, SPEC_TRUE };

void tly_py_leaves_init(TlyPyLeaves *leaves) {
    leaves->count = 0;
    leaves->capacity = TLY_PY_INLINE_LEAVES;
    leaves->leaves = leaves->inline_leaves;
    leaves->args = leaves->inline_args;
}

static void free_arrays(TlyPyLeaves *leaves) {
    if (leaves->leaves == leaves->inline_leaves) return;
    PyMem_Free(leaves->leaves);
    PyMem_Free(leaves->args);
}

static bool grow(TlyPyLeaves *leaves) {
    if (leaves->count >= MAX_LEAVES) {
        PyErr_Format(PyExc_ValueError, "a launch takes at most %d run-time values", MAX_LEAVES);
        return false;
    }
    uint32_t capacity = TLY_MIN(4 * leaves->capacity, MAX_LEAVES);
    TlyPyLeaf *moved = PyMem_Malloc(capacity * sizeof *moved);
    TlyArg *args = PyMem_Malloc(capacity * sizeof *args);
    if (!moved || !args) {
        PyMem_Free(moved);
        PyMem_Free(args);
        PyErr_NoMemory();
        return false;
    }
    memcpy(moved, leaves->leaves, leaves->count * sizeof *moved);
    memcpy(args, leaves->args, leaves->count * sizeof *args);
    free_arrays(leaves);
    leaves->capacity = capacity;
    leaves->leaves = moved;
    leaves->args = args;
    return true;
}

bool tly_py_leaves_add(TlyPyLeaves *leaves, PyObject *value) {
    if (leaves->count == leaves->capacity && !grow(leaves)) return false;
    leaves->leaves[leaves->count] = (TlyPyLeaf){.value = Py_NewRef(value)};
    leaves->args[leaves->count++] = (TlyArg){0};
    return true;
}

void tly_py_leaves_clear(TlyPyLeaves *leaves) {
    for (uint32_t i = 0; i < leaves->count; i++) {
        Py_DECREF(leaves->leaves[i].value);
        Py_XDECREF(leaves->leaves[i].owner);
    }
    free_arrays(leaves);
}

int tly_py_leaves_device(const TlyPyLeaves *leaves) {
    int found = TLY_PY_NO_DEVICE;
    for (const TlyArg *arg = leaves->args; arg < leaves->args + leaves->count; arg++) {
        if (arg->place == TLY_ON_HOST && found < 0) found = TLY_PY_HOST;
        if (arg->place != TLY_ON_DEVICE) continue;
        if (found >= 0 && found != arg->device) return TLY_PY_SEVERAL_DEVICES;
        found = arg->device;
    }
    return found;
}

static PyObject *item(PyObject *tuple, Py_ssize_t index) { return Py_XNewRef(PyTuple_GetItem(tuple, index)); }

/* Python holds 1, 1.0 and True equal, so only an int stands for itself. */
PyObject *tly_py_constant_spec(PyObject *value) {
    if (PyLong_CheckExact(value) || value == Py_None) return Py_NewRef(value);
    if (PyBool_Check(value)) return item(tly_py.scalar_specs, value == Py_True ? SPEC_TRUE : SPEC_FALSE);
    if (PyUnicode_CheckExact(value)) return PyTuple_Pack(2, &PyUnicode_Type, value);
    return PyObject_CallFunctionObjArgs(tly_py.constant_key, value, NULL);
}

/* Reads an int in [-2^63, 2^64). *is_large says that it is past the signed range. */
static bool read_integer(PyObject *integer, uint64_t *bits, bool *is_large) {
    int overflow;
    long long value = PyLong_AsLongLongAndOverflow(integer, &overflow);
    if (value == -1 && PyErr_Occurred()) return false;
    *is_large = overflow > 0;
    *bits = *is_large ? PyLong_AsUnsignedLongLong(integer) : (uint64_t)value;
    if (!overflow || (*is_large && !PyErr_Occurred())) return true;
    PyErr_SetString(PyExc_OverflowError, "an integer must lie in [-2**63, 2**64)");
    return false;
}

static bool is_hinted(uint64_t bits, const TlyPyRules *rules) {
    return rules->specialize_value && rules->specialize_alignment && bits % HINTED_DIVISOR == 0;
}

static PyObject *specialize_integer(PyObject *value, const TlyPyRules *rules, TlyPyLeaves *leaves) {
    uint64_t bits;
    bool is_large;
    if (!read_integer(value, &bits, &is_large)) return NULL;
    if (bits == 1 && rules->specialize_value && rules->annotated == Py_None) return PyLong_FromLong(1);
    if (!tly_py_leaves_add(leaves, value)) return NULL;
    if (rules->annotated != Py_None) return item(rules->annotated, is_hinted(bits, rules));
    int type = is_large ? SPEC_U64 : tly_sign_extend(bits, 32) == (int64_t)bits ? SPEC_I32 : SPEC_I64;
    return item(tly_py.scalar_specs, type + is_hinted(bits, rules));
}

/* Borrowed. An array mostly has the dtype of the one before. */
static PyObject *pointer_specs_of(PyObject *dtype) {
    static PyObject *last_dtype, *last_specs;
    if (dtype == last_dtype) return last_specs;
    PyObject *specs = tly_py_lookup(tly_py.pointer_specs, dtype);
    if (!specs) return NULL;
    PyObject *old_dtype = last_dtype;
    last_dtype = Py_NewRef(dtype), last_specs = specs;
    Py_DECREF(specs); /* the table keeps it */
    Py_XDECREF(old_dtype);
    return specs;
}

static PyObject *specialize_array(PyObject *value, TlyPyKind kind, const TlyPyRules *rules, TlyPyLeaves *leaves) {
    if (!tly_py_leaves_add(leaves, value)) return NULL;
    TlyArg *arg = &leaves->args[leaves->count - 1];
    PyObject *dtype;
    if (!tly_py_array(value, kind, arg, &leaves->leaves[leaves->count - 1].owner, &dtype)) return NULL;
    bool annotated = rules->annotated != Py_None;
    PyObject *specs = annotated ? rules->annotated : pointer_specs_of(dtype);
    PyObject *spec = specs ? item(specs, (!annotated && rules->is_const ? 2 : 0) + is_hinted(arg->bits, rules)) : NULL;
    Py_DECREF(dtype);
    return spec;
}

static PyObject *specialize_descriptor(PyObject *value, TlyPyLeaves *leaves) {
    PyObject *parts = PyObject_CallFunctionObjArgs(tly_py.descriptor_leaves, value, NULL);
    if (!parts) return NULL;
    PyObject *spec = item(parts, 0);
    uint32_t first = leaves->count;
    for (Py_ssize_t i = 1; spec && i < PyTuple_Size(parts); i++)
        if (!tly_py_leaves_add(leaves, PyTuple_GetItem(parts, i))) Py_CLEAR(spec);
    if (spec && !tly_py_pack_descriptor(&leaves->leaves[first], &leaves->args[first])) Py_CLEAR(spec);
    Py_DECREF(parts);
    return spec;
}

static PyObject *specialize(PyObject *value, const TlyPyRules *rules, TlyPyLeaves *leaves, int depth);

static PyObject *specialize_tuple(PyObject *tuple, const TlyPyRules *rules, TlyPyLeaves *leaves, int depth) {
    if (depth == MAX_TUPLE_DEPTH) return PyErr_Format(PyExc_ValueError, "tuples nest at most %d deep", depth);
    Py_ssize_t count = PyTuple_Size(tuple);
    PyObject *specs = PyTuple_New(count + 1);
    if (specs) PyTuple_SetItem(specs, 0, Py_NewRef((PyObject *)Py_TYPE(tuple)));
    for (Py_ssize_t i = 0; specs && i < count; i++) {
        PyObject *spec = specialize(PyTuple_GetItem(tuple, i), rules, leaves, depth + 1);
        if (!spec || PyTuple_SetItem(specs, i + 1, spec) < 0) Py_CLEAR(specs);
    }
    return specs;
}

static PyObject *specialize_object(PyObject *value, const TlyPyRules *rules, TlyPyLeaves *leaves, int depth) {
    TlyPyKind kind;
    if (!tly_py_kind(value, &kind)) return NULL;
    if (kind == TLY_PY_SCALAR) {
        PyObject *plain = PyObject_CallFunctionObjArgs(tly_py.plain_scalar, value, NULL);
        PyObject *spec = plain ? specialize(plain, rules, leaves, depth) : NULL;
        Py_XDECREF(plain);
        return spec;
    }
    if (kind == TLY_PY_DESCRIPTOR) return specialize_descriptor(value, leaves);
    if (kind == TLY_PY_CONSTANT) return tly_py_constant_spec(value);
    return specialize_array(value, kind, rules, leaves);
}

static PyObject *specialize(PyObject *value, const TlyPyRules *rules, TlyPyLeaves *leaves, int depth) {
    if (tly_py_is_tensor(value)) return specialize_array(value, TLY_PY_TORCH, rules, leaves);
    bool is_bool = PyBool_Check(value), annotated = rules->annotated != Py_None;
    if (PyLong_CheckExact(value) || (!is_bool && !PyFloat_CheckExact(value) && PyLong_Check(value)))
        return specialize_integer(value, rules, leaves);
    if (is_bool || PyFloat_Check(value) || (annotated && (value == Py_None || PyTuple_Check(value)))) {
        if (!tly_py_leaves_add(leaves, value)) return NULL;
        return annotated ? item(rules->annotated, 0) : item(tly_py.scalar_specs, is_bool ? SPEC_BOOL : SPEC_FLOAT);
    }
    if (value == Py_None) return Py_NewRef(value);
    if (PyTuple_Check(value)) return specialize_tuple(value, rules, leaves, depth);
    return specialize_object(value, rules, leaves, depth);
}

PyObject *tly_py_specialize(PyObject *value, const TlyPyRules *rules, TlyPyLeaves *leaves) {
    return rules->is_constexpr ? tly_py_constant_spec(value) : specialize(value, rules, leaves, 0);
}

static bool pack_array(PyObject *array, TlyPyLeaf *leaf, TlyArg *arg) {
    TlyPyKind kind;
    PyObject *dtype;
    if (!tly_py_kind(array, &kind) || !tly_py_array(array, kind, arg, &leaf->owner, &dtype)) return false;
    Py_DECREF(dtype);
    return true;
}

bool tly_py_pack_descriptor(TlyPyLeaf *leaf, TlyArg *arg) {
    if (leaf->owner) return true;
    PyObject *base = PyObject_GetAttr(leaf->value, tly_py.names.base);
    PyObject *padding = base ? PyObject_GetAttr(leaf->value, tly_py.names.padding) : NULL;
    bool packed = padding && pack_array(base, leaf, arg);
    arg->pad_with_nan = packed && PyUnicode_Check(padding) && PyUnicode_CompareWithASCIIString(padding, "nan") == 0;
    PyObject *rounds = packed ? PyObject_GetAttr(leaf->value, tly_py.names.round_f32_to_tf32) : NULL;
    arg->round_to_tf32 = rounds == Py_True;
    packed = rounds != NULL;
    Py_XDECREF(rounds);
    Py_XDECREF(base);
    Py_XDECREF(padding);
    return packed;
}

static bool pack_integer(PyObject *value, unsigned width, bool is_signed, uint64_t *bits) {
    PyObject *integer = PyLong_CheckExact(value) ? Py_NewRef(value) : PyNumber_Index(value);
    bool is_large, read = integer && read_integer(integer, bits, &is_large);
    Py_XDECREF(integer);
    if (!read) return false;
    if (width <= 1) {
        *bits = *bits != 0;
        return true;
    }
    bool fits_signed = !is_large && tly_sign_extend(*bits, width) == (int64_t)*bits;
    if (!fits_signed && (is_signed || tly_low_bits(*bits, width) != *bits)) {
        PyErr_Format(PyExc_OverflowError, "%R does not fit in %sint%u", value, is_signed ? "" : "u", width);
        return false;
    }
    *bits = tly_low_bits(*bits, width);
    return true;
}

bool tly_py_pack(TlyPyLeaf *leaf, TlyArg *arg, TlyType type, bool is_signed) {
    if (type.is_descriptor) return tly_py_pack_descriptor(leaf, arg);
    if (type.elem == TLY_PTR) {
        if (leaf->owner || leaf->value == Py_None) return true;
        if (!PyLong_Check(leaf->value)) return pack_array(leaf->value, leaf, arg);
        arg->unknown_storage = true;
        return pack_integer(leaf->value, 64, false, &arg->bits);
    }
    *arg = (TlyArg){0};
    if (tly_elem_is_int(type.elem)) return pack_integer(leaf->value, tly_elem_bits(type.elem), is_signed, &arg->bits);
    double real = PyFloat_AsDouble(leaf->value);
    if (real == -1 && PyErr_Occurred()) return false;
    arg->bits = tly_float_encode(type.elem, real, TLY_ROUND_NEAREST_EVEN);
    return true;
}
