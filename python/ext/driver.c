/* _core.Driver: NVIDIA's driver or AMD's runtime. Devices are indices, and streams, events and addresses are integers.
 */
#include "python/ext/gpu.h"

#include "backends/cuda/driver/driver.h"
#include "backends/hip/driver/driver.h"

typedef struct {
    PyObject ob_base;
    union {
        TlyDriver any;
        TlyCuda cuda;
        TlyHip hip;
    };
} DriverObject;

static TlyDriver *driver_of(PyObject *self) { return &((DriverObject *)self)->any; }
static void *handle(unsigned long long number) { return (void *)(uintptr_t)number; }

static PyObject *driver_new(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(kwargs)) {
    const char *platform;
    PyObject *path;
    if (!PyArg_ParseTuple(args, "sO&", &platform, PyUnicode_FSConverter, &path)) return NULL;
    DriverObject *self = (DriverObject *)PyType_GenericAlloc(type, 0);
    TlyError error = {0};
    const char *library = PyBytes_AsString(path);
    if (self && !(strcmp(platform, "hip") == 0 ? tly_hip_open(library, &self->hip, &error)
                                               : tly_cuda_open(library, &self->cuda, &error))) {
        Py_CLEAR(self);
        PyErr_Format(PyExc_OSError, "%s", error.message);
    }
    Py_DECREF(path);
    return (PyObject *)self;
}

static PyObject *driver_version(PyObject *self, PyObject *Py_UNUSED(ignored)) {
    TlyError error = {0};
    int major, minor;
    if (!TLY_DRIVE(driver_of(self), &error, version, &major, &minor)) return tly_py_raise_from_driver(NULL, &error);
    return Py_BuildValue("ii", major, minor);
}

static PyObject *driver_device_count(PyObject *self, PyObject *Py_UNUSED(ignored)) {
    const TlyDriver *driver = driver_of(self);
    TlyError error = {0};
    int count = 0;
    return driver->calls->count_devices(driver, &count, &error) ? PyLong_FromLong(count)
                                                                : tly_py_raise_from_driver(NULL, &error);
}

static PyObject *driver_current_device(PyObject *self, PyObject *Py_UNUSED(ignored)) {
    return PyLong_FromLong(driver_of(self)->calls->current_device(driver_of(self)));
}

static PyObject *driver_device_of(PyObject *self, PyObject *args) {
    unsigned long long address;
    if (!PyArg_ParseTuple(args, "K", &address)) return NULL;
    return PyLong_FromLong(driver_of(self)->calls->device_of(driver_of(self), address));
}

static PyObject *driver_properties(PyObject *self, PyObject *args) {
    const TlyDriver *driver = driver_of(self);
    TlyError error = {0};
    int device, value;
    TlyDeviceNames names = {0};
    if (!PyArg_ParseTuple(args, "i", &device)) return NULL;
    if (!driver->calls->name_device(driver, device, &names, &error)) return tly_py_raise_from_driver(NULL, &error);
    PyObject *properties = *names.architecture ? Py_BuildValue("{sNsN}", "name", tly_py_text(names.name), "arch",
                                                               tly_py_text(names.architecture))
                                               : Py_BuildValue("{sN}", "name", tly_py_text(names.name));
    for (TlyProperty property = 0; properties && property < TLY_PROPERTY_COUNT; property++) {
        if (!driver->calls->attributes[property]) continue;
        PyObject *number = tly_read_property(driver, device, property, &value, &error)
                               ? PyLong_FromLong(value)
                               : tly_py_raise_from_driver(NULL, &error);
        if (!number || PyDict_SetItemString(properties, tly_property_names[property], number) < 0) Py_CLEAR(properties);
        Py_XDECREF(number);
    }
    return properties;
}

/* A stretch of calls in a device's context, without the GIL. */
typedef struct {
    TlyDriver *driver;
    PyThreadState *thread;
    int restore;
    TlyError error;
} Visit;

static bool begin(Visit *visit, PyObject *self, int device) {
    *visit = (Visit){.driver = driver_of(self), .thread = PyEval_SaveThread()};
    return visit->driver->calls->enter(visit->driver, device, &visit->restore, &visit->error);
}

/* False, with an exception, if a call failed. */
static bool end(Visit *visit) {
    visit->driver->calls->leave(visit->driver, visit->restore);
    PyEval_RestoreThread(visit->thread);
    if (visit->error.kind) tly_py_raise_from_driver(NULL, &visit->error);
    return !visit->error.kind;
}

#define CALL(function, ...) TLY_DRIVE(visit.driver, &visit.error, function, __VA_ARGS__)

/* A method of a device and up to three integers, `n`, that makes one call and returns None. */
#define PLAIN_METHOD(name, format, ...)                                                                  \
    static PyObject *driver_##name(PyObject *self, PyObject *args) {                                     \
        int device;                                                                                      \
        unsigned long long n[3];                                                                         \
        Visit visit;                                                                                     \
        if (!PyArg_ParseTuple(args, "i" format, &device, n, n + 1, n + 2)) return NULL;                  \
        if (begin(&visit, self, device) && visit.driver->calls->name)                                    \
            tly_driver_check(visit.driver, visit.driver->calls->name(__VA_ARGS__), #name, &visit.error); \
        return end(&visit) ? Py_NewRef(Py_None) : NULL;                                                  \
    }

PLAIN_METHOD(synchronize, "", visit.driver)
PLAIN_METHOD(free, "K", visit.driver, n[0])
PLAIN_METHOD(copy, "KKK", visit.driver, n[0], n[1], n[2])
PLAIN_METHOD(zero, "KKK", visit.driver, n[0], n[1], handle(n[2]))
PLAIN_METHOD(record, "KK", visit.driver, handle(n[0]), handle(n[1]))
PLAIN_METHOD(destroy_event, "K", visit.driver, handle(n[0]))
PLAIN_METHOD(set_print_buffer, "K", visit.driver, n[0])

static PyObject *driver_allocate(PyObject *self, PyObject *args) {
    int device;
    unsigned long long size;
    uint64_t address = 0;
    Visit visit;
    if (!PyArg_ParseTuple(args, "iK", &device, &size)) return NULL;
    if (begin(&visit, self, device)) CALL(allocate, &address, size);
    return end(&visit) ? PyLong_FromUnsignedLongLong(address) : NULL;
}

static PyObject *driver_create_event(PyObject *self, PyObject *args) {
    int device;
    void *event = NULL;
    Visit visit;
    if (!PyArg_ParseTuple(args, "i", &device)) return NULL;
    if (begin(&visit, self, device)) CALL(create_event, &event, true);
    return end(&visit) ? PyLong_FromVoidPtr(event) : NULL;
}

static PyObject *driver_elapsed(PyObject *self, PyObject *args) {
    int device;
    unsigned long long first, second;
    float milliseconds = 0;
    Visit visit;
    if (!PyArg_ParseTuple(args, "iKK", &device, &first, &second)) return NULL;
    if (begin(&visit, self, device)) CALL(elapsed, &milliseconds, handle(first), handle(second));
    return end(&visit) ? PyFloat_FromDouble(milliseconds) : NULL;
}

static PyObject *driver_load(PyObject *self, PyObject *args) {
    PyObject *signature, *description, *image, *result = NULL;
    int device, cooperative, overlaps_previous, line_info;
    if (!PyArg_ParseTuple(args, "iO!O!Sppp", &device, &PyTuple_Type, &signature, &PyTuple_Type, &description, &image,
                          &cooperative, &overlaps_previous, &line_info))
        return NULL;
    TlyPyKernel *kernel = tly_py_kernel_new(signature);
    TlyGpuProgram program = {0};
    if (kernel && tly_py_read_program(description, kernel, &program)) {
        TlyLoad load = {PyBytes_AsString(image),
                        (size_t)PyBytes_Size(image),
                        &program,
                        kernel->func,
                        device,
                        cooperative,
                        overlaps_previous,
                        line_info};
        TlyCodeFacts facts = {0};
        TlyError error = {0};
        kernel->driver_owner = Py_NewRef(self);
        kernel->driver = driver_of(self);
        kernel->device = device;
        kernel->scratch_bytes = (uint64_t)program.scratch_bytes * TLY_MAX(program.cluster, 1);
        PyThreadState *thread = PyEval_SaveThread();
        kernel->kernel = tly_driver_load(kernel->driver, &load, &facts, &error);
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

static PyMethodDef driver_methods[] = {
    {"version", driver_version, METH_NOARGS, "The newest CUDA that it runs, or HIP's own version, as (major, minor)."},
    {"device_count", driver_device_count, METH_NOARGS, "Initialises the driver, and counts the GPUs."},
    {"current_device", driver_current_device, METH_NOARGS, "The device that is current in this thread, or 0."},
    {"device_of", driver_device_of, METH_VARARGS, "device_of(address): the device that holds it, or -1."},
    {"properties", driver_properties, METH_VARARGS, "properties(device): a dict."},
    {"synchronize", driver_synchronize, METH_VARARGS, "synchronize(device)"},
    {"allocate", driver_allocate, METH_VARARGS, "allocate(device, size): an address."},
    {"free", driver_free, METH_VARARGS, "free(device, address)"},
    {"copy", driver_copy, METH_VARARGS, "copy(device, destination, source, size)"},
    {"zero", driver_zero, METH_VARARGS, "zero(device, address, size, stream)"},
    {"create_event", driver_create_event, METH_VARARGS, "create_event(device): an event."},
    {"destroy_event", driver_destroy_event, METH_VARARGS, "destroy_event(device, event)"},
    {"record", driver_record, METH_VARARGS, "record(device, event, stream)"},
    {"elapsed", driver_elapsed, METH_VARARGS, "elapsed(device, first, second): the ms between two past events."},
    {"set_print_buffer", driver_set_print_buffer, METH_VARARGS, "set_print_buffer(device, size)"},
    {"load", driver_load, METH_VARARGS,
     "load(device, signature, description, image, cooperative, overlaps_previous, line_info): a Kernel, and "
     "(module, function, registers, local bytes, most threads)."},
    {NULL},
};

static PyType_Slot driver_slots[] = {
    {Py_tp_new, driver_new},
    {Py_tp_methods, driver_methods},
    {Py_tp_doc, "Driver(platform, library): the platform is 'cuda' or 'hip'."},
    {0, NULL},
};

static PyType_Spec driver_spec = {
    .name = "tilery._core.Driver",
    .basicsize = sizeof(DriverObject),
    .flags = Py_TPFLAGS_DEFAULT,
    .slots = driver_slots,
};

int tly_py_driver_init(PyObject *extension) { return tly_py_add_type(extension, &driver_spec) ? 0 : -1; }
