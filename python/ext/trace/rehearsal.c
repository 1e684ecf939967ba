/* Packs a launch from Python's values, and stands in for its host. */
#include "python/ext/trace/rehearsal.h"

#include "platform/platform.h"

/* Only the calling thread asks, so an exception stays set on it. */
static bool should_stop(void *context) {
    const TlyPyRehearsal *rehearsal = context;
    PyGILState_STATE state = PyGILState_Ensure();
    bool is_interrupted = PyErr_Occurred() || PyErr_CheckSignals() < 0;
    PyGILState_Release(state);
    return is_interrupted || tly_thread_nanoseconds() > rehearsal->deadline;
}

static bool find_storage(void *context, uint64_t address, TlyStorage *storage) {
    const TlyPyRehearsal *rehearsal = context;
    for (uint32_t i = 0; i < rehearsal->storage_count; i++) {
        *storage = rehearsal->storages[i];
        if (address - (uintptr_t)storage->begin < storage->size) return true;
    }
    return false;
}

static bool read_storages(TlyPyRehearsal *rehearsal, PyObject *storages) {
    rehearsal->storage_count = (uint32_t)PyList_Size(storages);
    if (!(rehearsal->storages = TLY_NEW(&rehearsal->arena, TlyStorage, rehearsal->storage_count)))
        return PyErr_NoMemory();
    for (uint32_t i = 0; i < rehearsal->storage_count; i++) {
        Py_buffer view;
        if (PyObject_GetBuffer(PyList_GetItem(storages, i), &view, PyBUF_WRITABLE) < 0) return false;
        rehearsal->storages[i] = (TlyStorage){view.buf, (size_t)view.len};
        PyBuffer_Release(&view);
    }
    return true;
}

bool tly_py_rehearsal_open(TlyPyRehearsal *rehearsal, PyObject *launch) {
    *rehearsal = (TlyPyRehearsal){.launch = {.threads = 1, .host = {rehearsal, should_stop, find_storage}}};
    TlyPyLeaves *leaves = &rehearsal->leaves;
    tly_py_leaves_init(leaves);
    PyObject *kernel, *values, *storages;
    uint32_t *grid = rehearsal->launch.grid;
    TlyPySettings settings;
    if (!PyArg_ParseTuple(launch, "O(III)O!O!", &kernel, &grid[0], &grid[1], &grid[2], &PyList_Type, &values,
                          &PyList_Type, &storages) ||
        !tly_py_kernel_get(kernel) || !tly_py_settings(&settings))
        return false;
    rehearsal->kernel = (const TlyPyKernel *)kernel;
    rehearsal->launch.lenient_reads = settings.lenient_reads;
    Py_DECREF(settings.owner);
    for (Py_ssize_t i = 0; i < PyList_Size(values); i++)
        if (!tly_py_leaves_add(leaves, PyList_GetItem(values, i))) return false;
    rehearsal->launch.args = leaves->args;
    rehearsal->launch.arg_count = leaves->count;
    return tly_py_kernel_pack(rehearsal->kernel, leaves) && read_storages(rehearsal, storages);
}

bool tly_py_rehearse(TlyPyRehearsal *rehearsal, double seconds) {
    rehearsal->deadline = tly_thread_nanoseconds() + (uint64_t)(seconds * 1e9);
    PyThreadState *thread = PyEval_SaveThread();
    tly_kernel_launch(rehearsal->kernel->kernel, &rehearsal->launch, &rehearsal->error);
    PyEval_RestoreThread(thread);
    return !PyErr_Occurred();
}

void tly_py_rehearsal_close(TlyPyRehearsal *rehearsal) {
    tly_py_leaves_clear(&rehearsal->leaves);
    tly_arena_free(&rehearsal->arena);
}
