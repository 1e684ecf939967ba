/* Serves a running kernel. Its calls may come from any thread, so each takes the GIL, and an exception
 * waits here until the launch has ended. */
#include "python/ext/host.h"

#include "compiler/frontend/rules/rules.h"
#include "compiler/ir/number.h"
#include "launch/reference.h"
#include "python/ext/debugger/debugger.h"

typedef TlyPyHost Host;

static void hold_exception(Host *host) {
    if (!PyErr_Occurred()) return;
    if (host->type)
        PyErr_Clear();
    else
        PyErr_Fetch(&host->type, &host->exception, &host->traceback);
}

static bool should_stop(void *context) {
    Host *host = context;
    PyGILState_STATE state = PyGILState_Ensure();
    if (PyErr_CheckSignals() < 0) hold_exception(host);
    bool stop = host->type != NULL;
    PyGILState_Release(state);
    return stop;
}

static PyObject *finder(Host *host) {
    if (host->finder) return host->finder;
    PyObject *type = tly_py_import("tilery.runtime._storages", "Finder");
    PyObject *made = type ? PyObject_CallNoArgs(type) : NULL;
    Py_XDECREF(type);
    /* Another thread may have made one while this one ran Python code. */
    if (host->finder)
        Py_XDECREF(made);
    else
        host->finder = made;
    return host->finder;
}

static bool find_storage(void *context, uint64_t address, TlyStorage *storage) {
    Host *host = context;
    PyGILState_STATE state = PyGILState_Ensure();
    PyObject *span = finder(host) ? PyObject_CallFunction(host->finder, "K", (unsigned long long)address) : NULL;
    unsigned long long begin, size;
    int read_only;
    bool found = span && span != Py_None && PyArg_ParseTuple(span, "KKp", &begin, &size, &read_only);
    // NOLINTNEXTLINE(performance-no-int-to-ptr): Python gives addresses as integers
    if (found) *storage = (TlyStorage){.begin = (char *)(uintptr_t)begin, .size = size, .read_only = read_only};
    Py_XDECREF(span);
    hold_exception(host);
    PyGILState_Release(state);
    return found;
}

static void print(void *context, const char *text, size_t length) {
    PyGILState_STATE state = PyGILState_Ensure();
    PyObject *out = Py_XNewRef(PySys_GetObject("stdout"));
    PyObject *lines = PyUnicode_DecodeUTF8(text, (Py_ssize_t)length, "replace");
    if (lines && out && out != Py_None) PyFile_WriteObject(lines, out, Py_PRINT_RAW);
    Py_XDECREF(lines);
    Py_XDECREF(out);
    hold_exception(context);
    PyGILState_Release(state);
}

static void warn(void *context, const TlyError *warning) {
    Host *host = context;
    PyGILState_STATE state = PyGILState_Ensure();
    PyObject *details = host->warning ? NULL : tly_py_error_details(warning);
    if (host->warning)
        Py_XDECREF(details);
    else
        host->warning = details;
    hold_exception(host);
    PyGILState_Release(state);
}

/* Consumes the item, and on failure the tuple. */
static void set_item(PyObject **tuple, Py_ssize_t index, PyObject *item) {
    if (!item || PyTuple_SetItem(*tuple, index, item) < 0) Py_CLEAR(*tuple);
}

/* The name of each one's dtype, and its shape. */
static PyObject *describe_types(TlyValue *const *values, uint32_t count, uint64_t unsigned_values) {
    PyObject *types = PyTuple_New(count);
    for (uint32_t i = 0; types && i < count; i++, unsigned_values >>= 1) {
        TlyLangType type = tly_lang_scalar(values[i]->type.elem);
        type.is_unsigned |= tly_elem_is_int(type.ir.elem) && unsigned_values & 1;
        PyObject *shape = PyTuple_New(values[i]->type.rank);
        for (unsigned axis = 0; shape && axis < values[i]->type.rank; axis++)
            set_item(&shape, axis, PyLong_FromUnsignedLong(tly_extent(values[i]->type, axis)));
        set_item(&types, i, Py_BuildValue("(sN)", tly_lang_name(type), shape));
    }
    return types;
}

/* These go to Python as f32, and come back as f64, so that they are rounded once. */
static bool numpy_lacks(TlyElem elem) { return elem == TLY_BF16 || tly_elem_is_fp8(elem); }

static PyObject *export_lanes(TlyType type, const char *lanes) {
    size_t count = tly_lanes(type), size = tly_elem_size(type.elem);
    if (!numpy_lacks(type.elem)) return PyByteArray_FromStringAndSize(lanes, (Py_ssize_t)(count * size));
    PyObject *wide = PyByteArray_FromStringAndSize(NULL, (Py_ssize_t)(count * sizeof(float)));
    for (size_t lane = 0; wide && lane < count; lane++) {
        uint64_t bits = 0;
        memcpy(&bits, lanes + lane * size, size);
        ((float *)PyByteArray_AsString(wide))[lane] = (float)tly_float_decode(type.elem, bits);
    }
    return wide;
}

static bool import_lanes(TlyType type, PyObject *bytes, char *lanes) {
    size_t count = tly_lanes(type), size = tly_elem_size(type.elem);
    char *data = NULL;
    Py_ssize_t length = 0;
    if (!bytes || PyBytes_AsStringAndSize(bytes, &data, &length) < 0) return false;
    if ((size_t)length != count * (numpy_lacks(type.elem) ? sizeof(double) : size))
        return PyErr_Format(PyExc_ValueError, "a result of an op has the wrong size");
    if (!numpy_lacks(type.elem)) return memcpy(lanes, data, count * size);
    for (size_t lane = 0; lane < count; lane++) {
        double value;
        memcpy(&value, data + lane * sizeof value, sizeof value);
        uint64_t bits = tly_float_encode(type.elem, value, TLY_ROUND_NEAREST_EVEN);
        memcpy(lanes + lane * size, &bits, size);
    }
    return true;
}

static bool call_reference(TlyReferenceCall *call) {
    const TlyOp *op = call->op;
    PyObject *operands = call->operands ? PyTuple_New(op->operand_count) : Py_NewRef(Py_None);
    for (uint32_t i = 0; operands && call->operands && i < op->operand_count; i++)
        set_item(&operands, i, export_lanes(op->operands[i]->type, call->operands[i]));
    PyObject *run = operands ? tly_py_import("tilery.language._references", "run") : NULL, *results = NULL;
    PyObject *answer =
        run ? PyObject_CallFunction(run, "NNNNO", tly_py_text(op->attrs.text), tly_py_text(op->attrs.constants),
                                    describe_types(op->operands, op->operand_count, op->attrs.unsigned_operands),
                                    describe_types(op->results, op->result_count, 0), operands)
            : NULL;
    bool ran = answer && PyArg_ParseTuple(answer, "ddO!", &call->ulps, &call->atol, &PyList_Type, &results);
    for (uint32_t i = 0; ran && call->operands && i < op->result_count; i++)
        ran = import_lanes(op->results[i]->type, PyList_GetItem(results, i), call->results[i]);
    Py_XDECREF(answer);
    Py_XDECREF(run);
    Py_XDECREF(operands);
    return ran;
}

/* Makes the pending exception a fault of the kernel, so that it is shown at the kernel's line. */
static void blame_op(Host *host, const TlyOp *op, TlyError *error) {
    PyObject *type, *exception, *traceback;
    PyErr_Fetch(&type, &exception, &traceback);
    PyErr_NormalizeException(&type, &exception, &traceback);
    PyObject *text = PyObject_Str(exception);
    PyObject *message = text ? PyUnicode_AsEncodedString(text, "utf-8", "backslashreplace") : NULL;
    if (message) tly_fail(error, TLY_ERROR_PROGRAM, op->loc, "%s", PyBytes_AsString(message));
    if (!host->cause) host->cause = PyException_GetCause(exception);
    Py_XDECREF(message);
    Py_XDECREF(text);
    Py_XDECREF(type);
    Py_XDECREF(exception);
    Py_XDECREF(traceback);
}

static bool run_reference(void *context, TlyReferenceCall *call, TlyError *error) {
    PyGILState_STATE state = PyGILState_Ensure();
    bool ran = call_reference(call);
    if (!ran && PyErr_ExceptionMatches(PyExc_Exception)) blame_op(context, call->op, error);
    hold_exception(context);
    PyGILState_Release(state);
    return ran || tly_fail(error, TLY_ERROR_INTERRUPTED, call->op->loc, "interrupted");
}

/* Consumes the cause. */
static void raise_from(const TlyError *error, PyObject *cause) {
    Py_XDECREF(tly_py_diagnose("raise_launch_error", tly_py_error_details(error)));
    if (!cause) return;
    PyObject *type, *exception, *traceback;
    PyErr_Fetch(&type, &exception, &traceback);
    PyErr_NormalizeException(&type, &exception, &traceback);
    PyException_SetCause(exception, cause);
    PyErr_Restore(type, exception, traceback);
}

TlyHost tly_py_host_open(TlyPyHost *host) {
    *host = (Host){0};
    return (TlyHost){host, should_stop, find_storage, print, warn, run_reference};
}

bool tly_py_host_close(TlyPyHost *host, bool finished, const TlyError *error) {
    Py_XDECREF(host->finder);
    if (host->warning) {
        Py_XDECREF(tly_py_diagnose("warn", host->warning));
        hold_exception(host);
    }
    if (host->type)
        PyErr_Restore(host->type, host->exception, host->traceback);
    else if (!finished)
        raise_from(error, Py_XNewRef(host->cause));
    Py_XDECREF(host->cause);
    return finished && !host->type;
}

bool tly_py_host_launch(TlyKernel *kernel, TlyLaunch *launch) {
    if (launch->host.context) return tly_py_run_twin(launch);
    Host host;
    TlyError error = {0};
    launch->host = tly_py_host_open(&host);
    PyThreadState *thread = PyEval_SaveThread();
    bool finished = tly_kernel_launch(kernel, launch, &error);
    PyEval_RestoreThread(thread);
    launch->host = (TlyHost){0};
    return tly_py_host_close(&host, finished, &error);
}
