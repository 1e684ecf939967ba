/* Turns a TlyError into a Python exception. tilery._diagnostics picks the class and shows the source. */
#include "python/ext/ext.h"

static const char *const kind_names[] = {
    [TLY_OK] = "program",
    [TLY_ERROR_PROGRAM] = "program",
    [TLY_ERROR_LIMIT] = "limit",
    [TLY_ERROR_ARGUMENT] = "argument",
    [TLY_ERROR_BOUNDS] = "bounds",
    [TLY_ERROR_ASSERT] = "assert",
    [TLY_ERROR_INTERRUPTED] = "interrupted",
    [TLY_ERROR_MEMORY] = "memory",
};

PyObject *tly_py_text(const char *text) {
    return text ? PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text), "replace") : Py_NewRef(Py_None);
}

/* (file, line, column, function) for each call, innermost first. */
static PyObject *call_chain(const TlyLoc *loc) {
    PyObject *chain = PyList_New(0);
    for (; chain && loc; loc = loc->caller) {
        PyObject *frame = Py_BuildValue("(NIIN)", PyUnicode_DecodeFSDefault(loc->file ? loc->file : "<unknown>"),
                                        loc->line, loc->column, tly_py_text(loc->function));
        if (!frame || PyList_Append(chain, frame) < 0) Py_CLEAR(chain);
        Py_XDECREF(frame);
    }
    return chain;
}

PyObject *tly_py_error_details(const TlyError *error) {
    return Py_BuildValue("(sNN)", kind_names[error->kind], tly_py_text(error->message), call_chain(error->loc));
}

PyObject *tly_py_diagnose(const char *function, PyObject *details) {
    PyObject *callable = details ? tly_py_import("tilery._diagnostics", function) : NULL;
    PyObject *result = callable ? PyObject_CallObject(callable, details) : NULL;
    Py_XDECREF(callable);
    Py_XDECREF(details);
    return result;
}

PyObject *tly_py_raise(const TlyError *error) {
    Py_XDECREF(tly_py_diagnose("raise_compile_error", tly_py_error_details(error)));
    return NULL;
}
