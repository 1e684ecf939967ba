/* The last steps of a launch on a GPU: its stream, its scratch memory, and host arrays among its arguments. */
#include "python/ext/gpu.h"

PyObject *tly_py_raise_from_driver(PyObject *kernel_name, const TlyError *error) {
    PyObject *class = error->kind == TLY_ERROR_ARGUMENT ? PyExc_ValueError
                      : error->kind == TLY_ERROR_MEMORY ? PyExc_MemoryError
                                                        : PyExc_RuntimeError;
    return kernel_name ? PyErr_Format(class, "%S: %s", kernel_name, error->message)
                       : PyErr_Format(class, "%s", error->message);
}

static bool map_host_arrays(const TlyPyKernel *self, TlyPyLeaves *leaves) {
    for (uint32_t i = 0; i < leaves->count; i++) {
        TlyArg *arg = &leaves->args[i];
        if (arg->place != TLY_ON_HOST || !arg->bits || (!arg->storage.size && !arg->unknown_storage) ||
            tly_driver_map_host(self->driver, self->device, &arg->bits))
            continue;
        PyErr_Format(PyExc_ValueError,
                     "the array is on the CPU, and cannot be accessed by a kernel whose other arrays are on cuda:%d. "
                     "Move it there, or pin its memory",
                     self->device);
        return tly_py_blame(self->name, PyTuple_GetItem(self->labels, i));
    }
    return true;
}

/* Takes over the reference. */
static bool take_stream(TlyLaunch *launch, PyObject *stream) {
    if (!stream) return false;
    launch->stream = PyLong_AsVoidPtr(stream);
    Py_DECREF(stream);
    return !PyErr_Occurred();
}

/* PyTorch's current stream if it has a tensor in the launch; else that of the first array; else the current one. */
static bool choose_stream(const TlyPyKernel *self, TlyLaunch *launch) {
    const TlyArg *first = NULL;
    bool has_tensor = false;
    for (const TlyArg *arg = launch->args; arg < launch->args + launch->arg_count && !has_tensor; arg++) {
        if (arg->place != TLY_ON_DEVICE) continue;
        has_tensor = !arg->has_stream;
        if (!first && arg->device == self->device) first = arg;
    }
    if (first && !has_tensor) return launch->stream = first->stream, true;
    PyObject *reader = tly_py_lookup(tly_py.stream_readers, has_tensor ? Py_True : Py_False);
    if (!reader) return false;
    /* PyTorch's own reader is a built-in, and DLPack has a quicker way to the same answer. */
    bool found = PyCFunction_Check(reader) && tly_py_tensor_stream(self->device, &launch->stream);
    if (!found && !PyErr_Occurred()) found = take_stream(launch, PyObject_CallFunction(reader, "i", self->device));
    Py_DECREF(reader);
    return found;
}

static bool set_stream(const TlyPyKernel *self, TlyLaunch *launch, PyObject *given) {
    return given ? take_stream(launch, PyNumber_Index(given)) : choose_stream(self, launch);
}

/* Returns what keeps the memory alive. */
static PyObject *set_scratch(TlyLaunch *launch, uint64_t size) {
    PyObject *memory = PyObject_CallFunction(tly_py.allocate_scratch, "KK", (unsigned long long)size,
                                             (unsigned long long)(uintptr_t)launch->stream);
    if (memory) launch->scratch = PyLong_AsUnsignedLongLongMask(PyTuple_GetItem(memory, 0));
    return memory;
}

bool tly_py_driver_launch(const TlyPyKernel *self, TlyLaunch *launch, TlyPyLeaves *leaves, PyObject *stream,
                          bool *lacks_map) {
    uint64_t scratch_bytes, programs = (uint64_t)launch->grid[0] * launch->grid[1] * launch->grid[2];
    if (__builtin_mul_overflow(programs, self->scratch_bytes, &scratch_bytes)) {
        PyErr_Format(PyExc_MemoryError, "%S: the grid needs 2**64 bytes of scratch memory or more", self->name);
        return false;
    }
    bool on_copies = tly_py_leaves_device(leaves) == TLY_PY_HOST;
    PyObject *scratch = NULL;
    if (!on_copies && (!map_host_arrays(self, leaves) || !set_stream(self, launch, stream) ||
                       (scratch_bytes && !(scratch = set_scratch(launch, scratch_bytes)))))
        return false;

    TlyError error; /* clearing all of its message would show in the cost of a launch */
    error.kind = TLY_OK, error.loc = NULL, error.message[0] = 0;
    PyThreadState *thread = PyEval_SaveThread(); /* the driver waits when its queue is full */
    bool queued = on_copies
                      ? tly_launch_on_copies(self->driver, self->device, self->kernel, launch, scratch_bytes, &error)
                      : tly_kernel_launch(self->kernel, launch, &error);
    PyEval_RestoreThread(thread);
    Py_XDECREF(scratch);
    *lacks_map = error.kind == TLY_ERROR_LIMIT;
    if (!queued && !*lacks_map) tly_py_raise_from_driver(self->name, &error);
    return queued;
}
