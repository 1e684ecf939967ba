/* The entry point of tilery._core, and the chores that all its types share. */
#include "python/ext/ext.h"

PyObject *tly_py_import(const char *module, const char *name) {
    PyObject *imported = PyImport_ImportModule(module);
    if (!imported) return NULL;
    PyObject *attribute = PyObject_GetAttrString(imported, name);
    Py_DECREF(imported);
    return attribute;
}

PyTypeObject *tly_py_add_type(PyObject *extension, PyType_Spec *spec) {
    PyObject *type = PyType_FromSpec(spec);
    if (type && PyModule_AddType(extension, (PyTypeObject *)type) < 0) Py_CLEAR(type);
    return (PyTypeObject *)type;
}

void tly_py_free(PyObject *self) {
    PyTypeObject *type = Py_TYPE(self);
    ((freefunc)PyType_GetSlot(type, Py_tp_free))(self);
    Py_DECREF(type);
}

static PyModuleDef definition = {
    .m_base = PyModuleDef_HEAD_INIT,
    .m_name = "tilery._core",
    .m_doc = "Tilery's compiler and runtime.",
    .m_size = -1,
};

PyMODINIT_FUNC PyInit__core(void) {
    static int (*const parts[])(PyObject *) = {
        tly_py_module_init,   tly_py_shared_init,    tly_py_settings_init, tly_py_arrays_init,   tly_py_kernel_init,
        tly_py_launcher_init, tly_py_plugin_init,    tly_py_driver_init,   tly_py_frontend_init, tly_py_cases_init,
        tly_py_debugger_init, tly_py_sanitizer_init, tly_py_trace_init,    tly_py_verify_init,
    };
    PyObject *extension = PyModule_Create(&definition);
    for (size_t i = 0; extension && i < TLY_COUNT(parts); i++)
        if (parts[i](extension) < 0) Py_CLEAR(extension);
    return extension;
}
