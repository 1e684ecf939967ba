/* _core.Module: tile IR, owned by a Python object. */
#include "python/ext/ext.h"

typedef struct {
    PyObject ob_base;
    TlyModule *module;
} ModuleObject;

static PyTypeObject *module_type;

PyObject *tly_py_module_new(TlyModule *module) {
    ModuleObject *self = (ModuleObject *)PyType_GenericAlloc(module_type, 0);
    if (!self) {
        tly_module_destroy(module);
        return NULL;
    }
    self->module = module;
    return (PyObject *)self;
}

TlyModule *tly_py_module_get(PyObject *object) {
    if (Py_IS_TYPE(object, module_type)) return ((ModuleObject *)object)->module;
    PyErr_Format(PyExc_TypeError, "expected a module of tile IR, not %R", (PyObject *)Py_TYPE(object));
    return NULL;
}

static void module_dealloc(PyObject *self) {
    tly_module_destroy(((ModuleObject *)self)->module);
    tly_py_free(self);
}

static PyObject *module_verify(PyObject *self, PyObject *Py_UNUSED(ignored)) {
    TlyError error = {0};
    if (!tly_verify(((ModuleObject *)self)->module, &error)) return tly_py_raise(&error);
    Py_RETURN_NONE;
}

static PyMethodDef module_methods[] = {
    {"verify", module_verify, METH_NOARGS, "Raises if the IR breaks a rule."},
    {NULL},
};

static PyType_Slot module_slots[] = {
    {Py_tp_dealloc, module_dealloc},
    {Py_tp_methods, module_methods},
    {0, NULL},
};

static PyType_Spec module_spec = {
    .name = "tilery._core.Module",
    .basicsize = sizeof(ModuleObject),
    .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION,
    .slots = module_slots,
};

int tly_py_module_init(PyObject *extension) {
    module_type = tly_py_add_type(extension, &module_spec);
    return module_type ? 0 : -1;
}
