/* _core.Cuda: NVIDIA's driver. Devices are indices, and streams, events and addresses are integers. */
#include "python/ext/gpu.h"

typedef struct {
    PyObject ob_base;
    TlyCuda cuda;
} CudaObject;

static TlyCuda *driver_of(PyObject *self) { return &((CudaObject *)self)->cuda; }
static void *handle(unsigned long long number) { return (void *)(uintptr_t)number; }

static PyObject *cuda_new(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(kwargs)) {
    PyObject *path;
    if (!PyArg_ParseTuple(args, "O&", PyUnicode_FSConverter, &path)) return NULL;
    PyObject *self = PyType_GenericAlloc(type, 0);
    TlyError error = {0};
    if (self && !tly_cuda_open(PyBytes_AsString(path), driver_of(self), &error)) {
        Py_CLEAR(self);
        PyErr_Format(PyExc_OSError, "%s", error.message);
    }
    Py_DECREF(path);
    return self;
}

static PyObject *cuda_version(PyObject *self, PyObject *Py_UNUSED(ignored)) {
    TlyError error = {0};
    int version;
    if (!TLY_CU(driver_of(self), &error, cuDriverGetVersion, &version)) return tly_py_raise_from_driver(NULL, &error);
    return Py_BuildValue("ii", version / 1000, version % 1000 / 10);
}

static PyObject *cuda_device_count(PyObject *self, PyObject *Py_UNUSED(ignored)) {
    const TlyCuda *cuda = driver_of(self);
    TlyError error = {0};
    int count = 0;
    bool known = TLY_CU(cuda, &error, cuInit, 0) && TLY_CU(cuda, &error, cuDeviceGetCount, &count);
    return known ? PyLong_FromLong(count) : tly_py_raise_from_driver(NULL, &error);
}

static PyObject *cuda_current_device(PyObject *self, PyObject *Py_UNUSED(ignored)) {
    CUdevice device;
    return PyLong_FromLong(driver_of(self)->cuCtxGetDevice(&device) ? 0 : device);
}

static PyObject *cuda_device_of(PyObject *self, PyObject *args) {
    unsigned long long address;
    return PyArg_ParseTuple(args, "K", &address) ? PyLong_FromLong(tly_cuda_device_of(driver_of(self), address)) : NULL;
}

static PyObject *cuda_properties(PyObject *self, PyObject *args) {
    static const struct {
        const char *name;
        CUdevice_attribute attribute;
    } table[] = {
        {"major", TLY_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR},
        {"minor", TLY_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR},
        {"max_shared_mem", TLY_CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN},
        {"max_num_regs", TLY_CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_BLOCK},
        {"multiprocessor_count", TLY_CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT},
        {"warpSize", TLY_CU_DEVICE_ATTRIBUTE_WARP_SIZE},
        {"sm_clock_rate", TLY_CU_DEVICE_ATTRIBUTE_CLOCK_RATE},
        {"mem_clock_rate", TLY_CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE},
        {"mem_bus_width", TLY_CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH},
    };
    const TlyCuda *cuda = driver_of(self);
    TlyError error = {0};
    int index, value;
    CUdevice device;
    char name[256];
    if (!PyArg_ParseTuple(args, "i", &index)) return NULL;
    if (!TLY_CU(cuda, &error, cuInit, 0) || !TLY_CU(cuda, &error, cuDeviceGet, &device, index) ||
        !TLY_CU(cuda, &error, cuDeviceGetName, name, sizeof name, device))
        return tly_py_raise_from_driver(NULL, &error);
    PyObject *properties = Py_BuildValue("{sN}", "name", tly_py_text(name));
    for (size_t i = 0; properties && i < TLY_COUNT(table); i++) {
        PyObject *number = TLY_CU(cuda, &error, cuDeviceGetAttribute, &value, table[i].attribute, device)
                               ? PyLong_FromLong(value)
                               : tly_py_raise_from_driver(NULL, &error);
        if (!number || PyDict_SetItemString(properties, table[i].name, number) < 0) Py_CLEAR(properties);
        Py_XDECREF(number);
    }
    return properties;
}

/* A stretch of calls in a device's context, without the GIL. */
typedef struct {
    TlyCuda *cuda;
    PyThreadState *thread;
    bool pushed;
    TlyError error;
} Visit;

static bool begin(Visit *visit, PyObject *self, int device) {
    *visit = (Visit){.cuda = driver_of(self), .thread = PyEval_SaveThread()};
    return tly_cuda_enter(visit->cuda, device, &visit->pushed, &visit->error);
}

/* False, with an exception, if a call failed. */
static bool end(Visit *visit) {
    tly_cuda_leave(visit->cuda, visit->pushed);
    PyEval_RestoreThread(visit->thread);
    if (visit->error.kind) tly_py_raise_from_driver(NULL, &visit->error);
    return !visit->error.kind;
}

#define CALL(function, ...) TLY_CU(visit.cuda, &visit.error, function, __VA_ARGS__)

/* A method of a device and up to three integers, `n`, that makes one call and returns None. */
#define PLAIN_METHOD(name, format, call)                                                                    \
    static PyObject *cuda_##name(PyObject *self, PyObject *args) {                                          \
        int device;                                                                                         \
        unsigned long long n[3];                                                                            \
        Visit visit;                                                                                        \
        if (!PyArg_ParseTuple(args, "i" format, &device, n, n + 1, n + 2)) return NULL;                     \
        if (begin(&visit, self, device)) tly_cuda_check(visit.cuda, visit.cuda->call, #name, &visit.error); \
        return end(&visit) ? Py_NewRef(Py_None) : NULL;                                                     \
    }

PLAIN_METHOD(synchronize, "", cuCtxSynchronize())
PLAIN_METHOD(free, "K", cuMemFree_v2(n[0]))
PLAIN_METHOD(copy, "KKK", cuMemcpy(n[0], n[1], n[2]))
PLAIN_METHOD(zero, "KKK", cuMemsetD8Async(n[0], 0, n[1], handle(n[2])))
PLAIN_METHOD(record, "KK", cuEventRecord(handle(n[0]), handle(n[1])))
PLAIN_METHOD(destroy_event, "K", cuEventDestroy_v2(handle(n[0])))
PLAIN_METHOD(set_print_buffer, "K", cuCtxSetLimit(TLY_CU_LIMIT_PRINTF_FIFO_SIZE, n[0]))

static PyObject *cuda_allocate(PyObject *self, PyObject *args) {
    int device;
    unsigned long long size;
    CUdeviceptr address = 0;
    Visit visit;
    if (!PyArg_ParseTuple(args, "iK", &device, &size)) return NULL;
    if (begin(&visit, self, device)) CALL(cuMemAlloc_v2, &address, size);
    return end(&visit) ? PyLong_FromUnsignedLongLong(address) : NULL;
}

static PyObject *cuda_create_event(PyObject *self, PyObject *args) {
    int device;
    CUevent event = NULL;
    Visit visit;
    if (!PyArg_ParseTuple(args, "i", &device)) return NULL;
    if (begin(&visit, self, device)) CALL(cuEventCreate, &event, 0);
    return end(&visit) ? PyLong_FromVoidPtr(event) : NULL;
}

static PyObject *cuda_elapsed(PyObject *self, PyObject *args) {
    int device;
    unsigned long long first, second;
    float milliseconds = 0;
    Visit visit;
    if (!PyArg_ParseTuple(args, "iKK", &device, &first, &second)) return NULL;
    if (begin(&visit, self, device)) CALL(cuEventElapsedTime, &milliseconds, handle(first), handle(second));
    return end(&visit) ? PyFloat_FromDouble(milliseconds) : NULL;
}

static PyObject *cuda_load(PyObject *self, PyObject *args) {
    PyObject *signature, *description, *image, *result = NULL;
    int device, cooperative, overlaps_previous, line_info;
    if (!PyArg_ParseTuple(args, "iO!O!Sppp", &device, &PyTuple_Type, &signature, &PyTuple_Type, &description, &image,
                          &cooperative, &overlaps_previous, &line_info))
        return NULL;
    TlyPyKernel *kernel = tly_py_kernel_new(signature);
    TlyGpuProgram program = {0};
    if (kernel && tly_py_read_program(description, kernel, &program)) {
        TlyCudaLoad load = {PyBytes_AsString(image), &program, kernel->func, device, cooperative,
                            overlaps_previous,       line_info};
        TlyCudaFacts facts = {0};
        TlyError error = {0};
        kernel->driver = Py_NewRef(self);
        kernel->cuda = driver_of(self);
        kernel->device = device;
        kernel->scratch_bytes = (uint64_t)program.scratch_bytes * TLY_MAX(program.cluster, 1);
        PyThreadState *thread = PyEval_SaveThread();
        kernel->kernel = tly_cuda_load(kernel->cuda, &load, &facts, &error);
        PyEval_RestoreThread(thread);
        result = kernel->kernel ? Py_BuildValue("O(NNiii)", kernel, PyLong_FromVoidPtr(facts.module),
                                                PyLong_FromVoidPtr(facts.function), facts.registers, facts.local_bytes,
                                                facts.max_threads)
                                : tly_py_raise_from_driver(kernel->name, &error);
    }
    tly_arena_free(&program.arena);
    Py_XDECREF((PyObject *)kernel);
    return result;
}

static PyMethodDef cuda_methods[] = {
    {"version", cuda_version, METH_NOARGS, "The newest CUDA that it runs, as (major, minor)."},
    {"device_count", cuda_device_count, METH_NOARGS, "Initialises CUDA, and counts the GPUs."},
    {"current_device", cuda_current_device, METH_NOARGS, "The device of this thread's context, or 0."},
    {"device_of", cuda_device_of, METH_VARARGS, "device_of(address): the device that holds it, or -1."},
    {"properties", cuda_properties, METH_VARARGS, "properties(device): a dict."},
    {"synchronize", cuda_synchronize, METH_VARARGS, "synchronize(device)"},
    {"allocate", cuda_allocate, METH_VARARGS, "allocate(device, size): an address."},
    {"free", cuda_free, METH_VARARGS, "free(device, address)"},
    {"copy", cuda_copy, METH_VARARGS, "copy(device, destination, source, size)"},
    {"zero", cuda_zero, METH_VARARGS, "zero(device, address, size, stream)"},
    {"create_event", cuda_create_event, METH_VARARGS, "create_event(device): an event."},
    {"destroy_event", cuda_destroy_event, METH_VARARGS, "destroy_event(device, event)"},
    {"record", cuda_record, METH_VARARGS, "record(device, event, stream)"},
    {"elapsed", cuda_elapsed, METH_VARARGS, "elapsed(device, first, second): the ms between two past events."},
    {"set_print_buffer", cuda_set_print_buffer, METH_VARARGS, "set_print_buffer(device, size)"},
    {"load", cuda_load, METH_VARARGS,
     "load(device, signature, description, image, cooperative, overlaps_previous, line_info): a Kernel, and "
     "(module, function, registers, local bytes, most threads)."},
    {NULL},
};

static PyType_Slot cuda_slots[] = {
    {Py_tp_new, cuda_new},
    {Py_tp_methods, cuda_methods},
    {Py_tp_doc, "Cuda(library)"},
    {0, NULL},
};

static PyType_Spec cuda_spec = {
    .name = "tilery._core.Cuda",
    .basicsize = sizeof(CudaObject),
    .flags = Py_TPFLAGS_DEFAULT,
    .slots = cuda_slots,
};

int tly_py_cuda_init(PyObject *extension) { return tly_py_add_type(extension, &cuda_spec) ? 0 : -1; }
