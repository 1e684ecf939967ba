/* Serves a running kernel. Its calls may come from any thread, so each takes the GIL, and an exception
 * waits here until the launch has ended. */
#include "python/ext/host.h"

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

TlyHost tly_py_host_open(TlyPyHost *host) {
    *host = (Host){0};
    return (TlyHost){host, should_stop, find_storage, print, warn};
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
        Py_XDECREF(tly_py_diagnose("raise_launch_error", tly_py_error_details(error)));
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
