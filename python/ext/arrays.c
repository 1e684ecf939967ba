/* Finds the memory behind an array. Plain PyTorch and NumPy arrays are read here; Python resolves the rest. */
#include "python/ext/launch.h"

/* The C functions behind a plain tensor's members, found once. Looking each up by name costs more than calling it. */
static struct {
    PyTypeObject *type;
    PyCFunction data_ptr, get_device;
    PyObject *dtype, *is_cuda; /* descriptors, which `get` reads */
    descrgetfunc get;
} tensors;

static PyCFunction plain_method(PyObject *method) {
    return PyCFunction_Check(method) && PyCFunction_GetFlags(method) == METH_NOARGS ? PyCFunction_GetFunction(method)
                                                                                    : NULL;
}

static bool learn_tensors(PyObject *tensor) {
    PyObject *members = PyObject_CallFunctionObjArgs(tly_py.tensor_members, tensor, NULL);
    PyObject *type, *data_ptr, *get_device, *dtype, *is_cuda;
    if (!members || !PyArg_ParseTuple(members, "OOOOO", &type, &data_ptr, &get_device, &dtype, &is_cuda)) {
        Py_XDECREF(members);
        return false;
    }
    tensors.data_ptr = plain_method(data_ptr);
    tensors.get_device = plain_method(get_device);
    tensors.get = (descrgetfunc)PyType_GetSlot(Py_TYPE(dtype), Py_tp_descr_get);
    tensors.dtype = Py_NewRef(dtype);
    tensors.is_cuda = Py_NewRef(is_cuda);
    tensors.type = (PyTypeObject *)Py_NewRef(type);
    Py_DECREF(members);
    return true;
}

bool tly_py_is_tensor(PyObject *value) { return Py_IS_TYPE(value, tensors.type); }

bool tly_py_kind(PyObject *value, TlyPyKind *kind) {
    PyObject *found = tly_py_lookup(tly_py.kinds, (PyObject *)Py_TYPE(value));
    if (!found) return false;
    *kind = (TlyPyKind)PyLong_AsLong(found);
    Py_DECREF(found);
    return *kind != TLY_PY_TORCH || tensors.type || learn_tensors(value);
}

/* These two consume their argument, which is NULL after an error. */
static bool take_integer(PyObject *integer, uint64_t *result) {
    if (!integer) return false;
    *result = PyLong_AsUnsignedLongLongMask(integer);
    Py_DECREF(integer);
    return *result != UINT64_MAX || !PyErr_Occurred();
}

static bool take_flag(PyObject *value) {
    bool holds = value == Py_True;
    Py_XDECREF(value);
    return holds;
}

static bool call_for_integer(PyObject *object, PyObject *method, uint64_t *result) {
    return take_integer(PyObject_CallMethodObjArgs(object, method, NULL), result);
}

static TlyStorage storage_at(uint64_t begin, uint64_t size, bool read_only) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr): Python gives addresses as integers
    return (TlyStorage){.begin = (char *)(uintptr_t)begin, .size = size, .read_only = read_only};
}

/* The three readers return the owner. The first two return NULL with no exception to decline. */
static PyObject *read_torch(PyObject *tensor, TlyArg *arg) {
    uint64_t device;
    if (!tensors.data_ptr || !tensors.get_device || !take_integer(tensors.get_device(tensor, NULL), &device))
        return NULL;
    if (device <= INT16_MAX) {
        arg->place = TLY_ON_DEVICE;
        arg->device = (int16_t)device;
        bool is_read = take_flag(tensors.get(tensors.is_cuda, tensor, NULL)) &&
                       take_integer(tensors.data_ptr(tensor, NULL), &arg->bits);
        return is_read ? Py_NewRef(tensor) : NULL;
    }
    if (!take_flag(PyObject_GetAttr(tensor, tly_py.names.is_cpu)) ||
        !take_integer(tensors.data_ptr(tensor, NULL), &arg->bits))
        return NULL;
    PyObject *storage = PyObject_CallMethodObjArgs(tensor, tly_py.names.untyped_storage, NULL);
    uint64_t begin, size;
    if (storage && call_for_integer(storage, tly_py.names.data_ptr, &begin) &&
        call_for_integer(storage, tly_py.names.nbytes, &size)) {
        arg->storage = storage_at(begin, size, false);
        return storage;
    }
    Py_XDECREF(storage);
    return NULL;
}

/* The bytes from the lowest element of a strided buffer to the end of its highest. */
static bool read_buffer(PyObject *object, uint64_t *address, TlyStorage *span) {
    Py_buffer view;
    /* Asking for the format would shut out the types of ml_dtypes. */
    if (PyObject_GetBuffer(object, &view, PyBUF_STRIDES) < 0) return false;
    Py_ssize_t low = 0, high = view.itemsize;
    for (int axis = 0; axis < view.ndim && view.strides; axis++) {
        Py_ssize_t reach = (view.shape[axis] - 1) * view.strides[axis];
        *(reach < 0 ? &low : &high) += reach;
    }
    if (!view.len || !view.strides) low = 0, high = view.len;
    *address = (uintptr_t)view.buf;
    *span = storage_at(*address + (uint64_t)low, (uint64_t)(high - low), view.readonly);
    PyBuffer_Release(&view);
    return true;
}

/* NumPy shortens chains of views, so a view's base is as a rule the array that owns the memory. */
static PyObject *read_numpy(PyObject *array, TlyArg *arg) {
    if (!read_buffer(array, &arg->bits, &arg->storage)) return NULL;
    PyObject *base = PyObject_GetAttr(array, tly_py.names.base);
    if (!base) return NULL;
    bool found = base == Py_None;
    if (Py_IS_TYPE(base, Py_TYPE(array))) {
        PyObject *further = PyObject_GetAttr(base, tly_py.names.base);
        bool read_only = arg->storage.read_only;
        uint64_t address;
        found = further == Py_None && read_buffer(base, &address, &arg->storage);
        arg->storage.read_only = read_only;
        Py_XDECREF(further);
    }
    Py_DECREF(base);
    return found ? Py_NewRef(array) : NULL;
}

static PyObject *read_other(PyObject *value, TlyArg *arg, PyObject **dtype) {
    PyObject *memory = PyObject_CallFunctionObjArgs(tly_py.resolve, value, NULL), *owner, *stream;
    unsigned long long address, begin;
    long long size;
    int read_only;
    short device;
    if (!memory ||
        !PyArg_ParseTuple(memory, "OKKLpOhO", dtype, &address, &begin, &size, &read_only, &owner, &device, &stream)) {
        Py_XDECREF(memory);
        return NULL;
    }
    Py_INCREF(*dtype);
    *arg = (TlyArg){
        .bits = address,
        .unknown_storage = size < 0,
        .has_stream = stream != Py_None,
        .place = device >= 0             ? TLY_ON_DEVICE
                 : device == TLY_PY_HOST ? TLY_ON_HOST
                                         : TLY_NOWHERE,
        .device = device,
        .stream = stream == Py_None ? NULL : (void *)(uintptr_t)PyLong_AsUnsignedLongLongMask(stream),
    };
    if (size >= 0) arg->storage = storage_at(begin, (uint64_t)size, read_only);
    return memory;
}

bool tly_py_array(PyObject *value, TlyPyKind kind, TlyArg *arg, PyObject **owner, PyObject **dtype) {
    arg->place = TLY_ON_HOST;
    *owner = kind == TLY_PY_TORCH ? read_torch(value, arg) : kind == TLY_PY_NUMPY ? read_numpy(value, arg) : NULL;
    if (*owner) {
        *dtype = kind == TLY_PY_TORCH ? tensors.get(tensors.dtype, value, NULL)
                                      : PyObject_GetAttr(value, tly_py.names.dtype);
        return *dtype != NULL;
    }
    if (!PyErr_Occurred()) *owner = read_other(value, arg, dtype);
    return *owner != NULL;
}

static PyObject *buffer_span(PyObject *Py_UNUSED(module), PyObject *object) {
    uint64_t address;
    TlyStorage span;
    if (!read_buffer(object, &address, &span)) return NULL;
    return Py_BuildValue("KKnN", (unsigned long long)address, (unsigned long long)(uintptr_t)span.begin,
                         (Py_ssize_t)span.size, PyBool_FromLong(span.read_only));
}

/* DLPack's ABI, major version 1. */
typedef struct {
    char *data;
    int32_t device_type, device_id, rank;
    uint8_t type_code, type_bits;
    uint16_t type_lanes;
    int64_t *shape, *strides;
    uint64_t byte_offset;
} DlTensor;

typedef struct {
    uint32_t major, minor;
    void *manager, *deleter;
    uint64_t flags;
    DlTensor tensor;
} DlVersionedTensor;

enum { DL_READ_ONLY = 1 };

/* The capsule is left unconsumed, so it goes on owning the memory. */
static PyObject *dlpack_span(PyObject *Py_UNUSED(module), PyObject *capsule) {
    const DlTensor *tensor;
    bool read_only = false;
    if (PyCapsule_IsValid(capsule, "dltensor_versioned")) {
        const DlVersionedTensor *versioned = PyCapsule_GetPointer(capsule, "dltensor_versioned");
        if (versioned->major != 1) return PyErr_Format(PyExc_TypeError, "DLPack %u is not supported", versioned->major);
        tensor = &versioned->tensor;
        read_only = versioned->flags & DL_READ_ONLY;
    } else if (!(tensor = PyCapsule_GetPointer(capsule, "dltensor"))) {
        return NULL;
    }
    int64_t low = 0, high = 1, dense_stride = 1, item_size = (tensor->type_bits * tensor->type_lanes + 7) / 8;
    for (int32_t axis = tensor->rank; axis-- > 0; dense_stride *= tensor->shape[axis]) {
        int64_t reach = (tensor->shape[axis] - 1) * (tensor->strides ? tensor->strides[axis] : dense_stride);
        *(reach < 0 ? &low : &high) += reach;
    }
    if (!dense_stride) low = high = 0;
    unsigned long long address = (uintptr_t)tensor->data + tensor->byte_offset;
    return Py_BuildValue("(iii)KKLN", tensor->type_code, tensor->type_bits, tensor->type_lanes, address,
                         address + (unsigned long long)(low * item_size), (long long)(high - low) * item_size,
                         PyBool_FromLong(read_only));
}

static PyMethodDef functions[] = {
    {"buffer_span", buffer_span, METH_O, "(address, begin, size, read_only) of a buffer."},
    {"dlpack_span", dlpack_span, METH_O, "((code, bits, lanes), address, begin, size, read_only) of a capsule."},
    {NULL},
};

int tly_py_arrays_init(PyObject *extension) { return PyModule_AddFunctions(extension, functions); }
