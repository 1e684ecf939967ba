/* _core.Module: tile IR, owned by a Python object. */
#include "python/ext/ext.h"

#include <stdlib.h>
#include <structmember.h>

#include "compiler/ir/text/text.h"
#include "compiler/passes/passes.h"
#include "platform/platform.h"

typedef struct {
    PyObject ob_base;
    TlyModule *module;
    PyObject *debuggee;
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

static int module_traverse(PyObject *self, visitproc visit, void *arg) {
    Py_VISIT(Py_TYPE(self));
    Py_VISIT(((ModuleObject *)self)->debuggee);
    return 0;
}

static int module_clear(PyObject *self) {
    Py_CLEAR(((ModuleObject *)self)->debuggee);
    return 0;
}

static void module_dealloc(PyObject *self) {
    PyObject_GC_UnTrack(self);
    module_clear(self);
    tly_module_destroy(((ModuleObject *)self)->module);
    tly_py_free(self);
}

static PyObject *module_verify(PyObject *self, PyObject *Py_UNUSED(ignored)) {
    TlyError error = {0};
    if (!tly_verify(((ModuleObject *)self)->module, &error)) return tly_py_raise(&error);
    Py_RETURN_NONE;
}

static PyObject *module_text(PyObject *self, PyObject *args) {
    int with_locations = false;
    if (!PyArg_ParseTuple(args, "|p", &with_locations)) return NULL;
    const TlyModule *module = ((ModuleObject *)self)->module;
    TlyError error = {0};
    char *text = tly_verify(module, &error) ? tly_print_module(module, with_locations, &error) : NULL;
    if (!text) return tly_py_raise(&error);
    PyObject *decoded = tly_py_text(text);
    free(text);
    return decoded;
}

static PyObject *module_optimized(PyObject *self, PyObject *Py_UNUSED(ignored)) {
    const TlyModule *module = ((ModuleObject *)self)->module;
    TlyError error = {0};
    TlyModule *copy = tly_verify(module, &error) ? tly_module_clone(module, &error) : NULL;
    FloatMode mode = tly_enter_float_mode();
    bool optimized = copy && tly_inline(copy, &error) && tly_optimize(copy, &error);
    tly_leave_float_mode(mode);
    if (optimized) return tly_py_module_new(copy);
    tly_py_raise(&error);
    tly_module_destroy(copy);
    return NULL;
}

/* As Triton lists the parameters of a file of IR: "*f32", "i32". */
static PyObject *type_name(TlyType type) {
    if (type.elem != TLY_PTR || type.rank) return tly_py_text(tly_type_text(type).text);
    return PyUnicode_FromFormat("*%s", tly_type_text(tly_pointee(type)).text);
}

static PyObject *module_signature(PyObject *self, PyObject *Py_UNUSED(ignored)) {
    const TlyFunc *kernel = ((ModuleObject *)self)->module->funcs;
    PyObject *params = PyList_New(kernel->body->arg_count);
    for (uint32_t i = 0; params && i < kernel->body->arg_count; i++) {
        const TlyValue *param = kernel->body->args[i];
        PyObject *entry = Py_BuildValue("(NN)", tly_py_text(param->name), type_name(param->type));
        if (!entry || PyList_SetItem(params, i, entry) < 0) Py_CLEAR(params);
    }
    return params ? Py_BuildValue("(NN)", tly_py_text(kernel->name), params) : NULL;
}

static PyObject *read_module(PyObject *Py_UNUSED(extension), PyObject *args) {
    const char *text;
    Py_ssize_t length;
    PyObject *file;
    if (!PyArg_ParseTuple(args, "s#O&", &text, &length, PyUnicode_FSConverter, &file)) return NULL;
    TlyError error = {0};
    TlyModule *module = tly_read_module(text, (size_t)length, PyBytes_AsString(file), &error);
    Py_DECREF(file);
    return module ? tly_py_module_new(module) : tly_py_raise(&error);
}

static PyMethodDef functions[] = {
    {"read_module", read_module, METH_VARARGS, "read_module(text, file): the Module that some TTIR describes."},
    {NULL},
};

static PyMethodDef module_methods[] = {
    {"text", module_text, METH_VARARGS, "text(with_locations=False): its TTIR."},
    {"signature", module_signature, METH_NOARGS, "The kernel's name, and (name, type) for each parameter."},
    {"optimized", module_optimized, METH_NOARGS, "A copy, inlined and optimized."},
    {"verify", module_verify, METH_NOARGS, "Raises if the IR breaks a rule."},
    {NULL},
};

static PyMemberDef module_members[] = {
    {"debuggee", T_OBJECT, offsetof(ModuleObject, debuggee), 0, "What the debugger keeps with it, or None."},
    {NULL},
};

static PyType_Slot module_slots[] = {
    {Py_tp_traverse, module_traverse}, {Py_tp_clear, module_clear},     {Py_tp_members, module_members},
    {Py_tp_dealloc, module_dealloc},   {Py_tp_methods, module_methods}, {0, NULL},
};

static PyType_Spec module_spec = {
    .name = "tilery._core.Module",
    .basicsize = sizeof(ModuleObject),
    .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_DISALLOW_INSTANTIATION,
    .slots = module_slots,
};

int tly_py_module_init(PyObject *extension) {
    module_type = tly_py_add_type(extension, &module_spec);
    return module_type ? PyModule_AddFunctions(extension, functions) : -1;
}
