/* What the files that make and launch kernels share. */
#pragma once

#include "python/ext/launch.h"

#include "runtime/driver.h"
#include "runtime/plugin.h"

typedef struct {
    PyObject ob_base;
    TlyKernel *kernel;
    const TlyFunc *func; /* its arguments are the parameters */
    PyObject *module, *name;
    PyObject *labels;    /* what the user calls each parameter */
    PyObject *is_signed; /* a byte for each parameter */
    bool needs_debugger;
    TlyMapRecipe *recipes; /* of its tensor maps */
    uint32_t recipe_count;
    PyObject *without_maps; /* returns the Kernel for arguments that they cannot describe; or NULL */
    /* The rest is zero unless the kernel is on a GPU. */
    PyObject *driver_owner;
    TlyDriver *driver;
    int device;
    uint64_t scratch_bytes; /* for each point of the grid */
} TlyPyKernel;

/* A _core.Kernel for (module, name, labels, is_signed[, without_maps]). The caller fills in `kernel`. */
TlyPyKernel *tly_py_kernel_new(PyObject *signature);

/* The kernel of a _core.Kernel, which still owns it. NULL, with a TypeError, for any other object. */
TlyKernel *tly_py_kernel_get(PyObject *object);

/* Completes the TlyArg of each leaf. */
bool tly_py_kernel_pack(const TlyPyKernel *self, TlyPyLeaves *leaves);

/* Whether the kernel's tensor maps can describe these arguments. */
bool tly_py_maps_fit(const TlyPyKernel *self, const TlyArg *args);

/* Appends a row of the simulator's counts to the list for each source line. */
bool tly_py_append_counts(PyObject *rows, const TlyLoc *lines, const TlySimCounts *counts, size_t count);

/* Fills in a zeroed program from what Plugin.compile says of it: (name, threads, cluster, registers, shared bytes,
 * scratch bytes, params). With None for the params, they are the kernel's own. The program borrows from `description`.
 */
bool tly_py_read_program(PyObject *description, TlyPyKernel *kernel, TlyGpuProgram *program);

/* Launches the packed leaves on `stream`, or if that is NULL, on the stream that their arrays call for.
 * If the driver refuses a tensor map, it sets *lacks_map and no exception. */
bool tly_py_driver_launch(const TlyPyKernel *self, TlyLaunch *launch, TlyPyLeaves *leaves, PyObject *stream,
                          bool *lacks_map);

/* Raises an error of the driver, and returns NULL. `kernel_name` may be NULL. */
PyObject *tly_py_raise_from_driver(PyObject *kernel_name, const TlyError *error);
