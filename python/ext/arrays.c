/* Finds the memory behind an array. Plain PyTorch and NumPy arrays are read here; Python resolves the rest. */
#include "python/ext/launch.h"

#include "python/ext/dlpack.h"

enum { DTYPE_CODES = 16, DTYPE_SIZES = 9 };

/* How to read a plain tensor in one call, found once. Through its Python members it takes four, each far slower. */
static struct {
    PyTypeObject *type;
    int (*view)(void *tensor, DlTensor *view); /* NULL before PyTorch 2.11 */
    int (*current_stream)(int32_t device_type, int32_t device_id, void **stream);
    int32_t gpu_type;                           /* DLPack's, once a tensor on a GPU has been viewed */
    PyObject *dtypes[DTYPE_CODES][DTYPE_SIZES]; /* by DLPack's code and bytes, or NULL */
} tensors;

static bool learn_tensors(void) {
    PyObject *facts = PyObject_CallNoArgs(tly_py.tensor_facts), *type, *capsule, *dtypes;
    bool known = facts && PyArg_ParseTuple(facts, "OOO!", &type, &capsule, &PyList_Type, &dtypes);
    for (Py_ssize_t i = 0; known && i < PyList_Size(dtypes); i++) {
        unsigned code, size;
        PyObject *dtype;
        known = PyArg_ParseTuple(PyList_GetItem(dtypes, i), "IIO", &code, &size, &dtype);
        if (known && code < DTYPE_CODES && size < DTYPE_SIZES) tensors.dtypes[code][size] = Py_NewRef(dtype);
    }
    if (known && PyCapsule_IsValid(capsule, "dlpack_exchange_api")) {
        const DlExchange *exchange = PyCapsule_GetPointer(capsule, "dlpack_exchange_api");
        if (exchange->major == 1) tensors.view = exchange->view, tensors.current_stream = exchange->current_stream;
    }
    if (known) tensors.type = (PyTypeObject *)Py_NewRef(type);
    Py_XDECREF(facts);
    return known;
}

bool tly_py_is_tensor(PyObject *value) { return Py_IS_TYPE(value, tensors.type); }

bool tly_py_tensor_stream(int device, void **stream) {
    return tensors.gpu_type && tensors.current_stream(tensors.gpu_type, device, stream) == 0;
}

bool tly_py_kind(PyObject *value, TlyPyKind *kind) {
    PyObject *found = tly_py_lookup(tly_py.kinds, (PyObject *)Py_TYPE(value));
    if (!found) return false;
    *kind = (TlyPyKind)PyLong_AsLong(found);
    Py_DECREF(found);
    return *kind != TLY_PY_TORCH || tensors.type || learn_tensors();
}

static bool call_for_integer(PyObject *object, PyObject *method, uint64_t *result) {
    PyObject *integer = PyObject_CallMethodObjArgs(object, method, NULL);
    if (!integer) return false;
    *result = PyLong_AsUnsignedLongLongMask(integer);
    Py_DECREF(integer);
    return *result != UINT64_MAX || !PyErr_Occurred();
}

static bool is_true(PyObject *object, PyObject *attribute) {
    PyObject *value = PyObject_GetAttr(object, attribute);
    bool holds = value == Py_True;
    Py_XDECREF(value);
    return holds;
}

/* These two fill in a tensor's address and device, and return its dtype; or NULL, perhaps with an exception. */
static PyObject *view_tensor(PyObject *tensor, TlyArg *arg) {
    DlTensor view;
    if (!tensors.view) return NULL;
    if (tensors.view(tensor, &view) != 0) {
        PyErr_Clear();
        return NULL;
    }
    bool is_usual = (view.device_type == DL_CPU || view.device_type == DL_CUDA || view.device_type == DL_ROCM) &&
                    view.type_code < DTYPE_CODES && view.type_lanes == 1 && view.type_bits % 8 == 0 &&
                    view.type_bits / 8 < DTYPE_SIZES;
    if (!is_usual) return NULL;
    arg->bits = (uintptr_t)view.data + view.byte_offset;
    arg->place = view.device_type == DL_CPU ? TLY_ON_HOST : TLY_ON_DEVICE;
    arg->device = (int16_t)view.device_id;
    if (arg->place == TLY_ON_DEVICE) tensors.gpu_type = view.device_type;
    return Py_XNewRef(tensors.dtypes[view.type_code][view.type_bits / 8]);
}

static PyObject *ask_tensor(PyObject *tensor, TlyArg *arg) {
    uint64_t device = 0;
    bool on_host = is_true(tensor, tly_py.names.is_cpu);
    if (!on_host && (PyErr_Occurred() || !is_true(tensor, tly_py.names.is_cuda) ||
                     !call_for_integer(tensor, tly_py.names.get_device, &device)))
        return NULL;
    arg->place = on_host ? TLY_ON_HOST : TLY_ON_DEVICE;
    arg->device = (int16_t)device;
    return call_for_integer(tensor, tly_py.names.data_ptr, &arg->bits) ? PyObject_GetAttr(tensor, tly_py.names.dtype)
                                                                       : NULL;
}

static TlyStorage storage_at(uint64_t begin, uint64_t size, bool read_only) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr): Python gives addresses as integers
    return (TlyStorage){.begin = (char *)(uintptr_t)begin, .size = size, .read_only = read_only};
}

/* The three readers return the owner. The first two return NULL with no exception to decline. */
static PyObject *read_torch(PyObject *tensor, TlyArg *arg, PyObject **dtype) {
    if (!(*dtype = view_tensor(tensor, arg)) && !(*dtype = ask_tensor(tensor, arg))) return NULL;
    if (arg->place == TLY_ON_DEVICE) return Py_NewRef(tensor);
    PyObject *storage = PyObject_CallMethodObjArgs(tensor, tly_py.names.untyped_storage, NULL);
    uint64_t begin, size;
    if (storage && call_for_integer(storage, tly_py.names.data_ptr, &begin) &&
        call_for_integer(storage, tly_py.names.nbytes, &size)) {
        arg->storage = storage_at(begin, size, false);
        return storage;
    }
    Py_XDECREF(storage);
    Py_CLEAR(*dtype);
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
    if (kind == TLY_PY_TORCH && (*owner = read_torch(value, arg, dtype))) return true;
    if (kind == TLY_PY_NUMPY && (*owner = read_numpy(value, arg)))
        return (*dtype = PyObject_GetAttr(value, tly_py.names.dtype)) != NULL;
    *owner = NULL;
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
