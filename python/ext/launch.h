/* The stages of a launch: bind and specialize the arguments, find the kernel, pack, run. */
#pragma once

#include "python/ext/ext.h"

#include "runtime/kernel.h"

/* Attribute names, interned once. */
/* clang-format off */
#define TLY_PY_NAMES(X) \
    X(base) X(data_ptr) X(device_caches) X(dtype) X(get_device) X(is_cpu) X(is_cuda) X(language) X(nbytes) X(padding) \
    X(pre_run_hooks) X(remembered) X(round_f32_to_tf32) X(run) X(runtime) X(untyped_storage) X(_getitem_through_run) \
    X(_init_handles) X(_launch_with_hooks) X(_launcher) X(_loaded) X(_recover) X(_revalidate) \
    X(_revision) X(_specialize)
/* clang-format on */

/* What the launch path calls in tilery.runtime._arguments, for the cases that need not be fast. */
#define TLY_PY_HELPERS(X) \
    X(constant_key)       \
    X(descriptor_leaves) X(kinds) X(plain_scalar) X(pointer_specs) X(resolve) X(scalar_specs) X(tensor_facts)

/* The same for tilery.runtime._placement. */
#define TLY_PY_PLACERS(X) X(allocate_scratch) X(choose_device) X(refuse_device) X(stream_readers)

#define TLY_PY_FIELD(name) PyObject *name;
typedef struct {
    struct {
        TLY_PY_NAMES(TLY_PY_FIELD)
    } names;
    TLY_PY_HELPERS(TLY_PY_FIELD)
    TLY_PY_PLACERS(TLY_PY_FIELD)
    PyObject *knobs;     /* the dict of that module */
    PyObject *plain_run; /* JITFunction.run, as Tilery defines it */
    PyObject *current_scope, *gather_settings;
} TlyPyShared;
#undef TLY_PY_FIELD

extern TlyPyShared tly_py;

/* Fills in tly_py, the first time. Every function below needs that done. */
bool tly_py_prepare(void);

/* table[key], as a new reference, for a dict that fills itself in. */
PyObject *tly_py_lookup(PyObject *table, PyObject *key);

/* Starts the message of the pending exception with the argument that caused it. Returns false. */
bool tly_py_blame(PyObject *kernel_name, PyObject *argument);

/* The fields of tilery._settings.Settings that a launch reads. */
typedef struct {
    PyObject *owner;
    PyObject *compile_key; /* equal for settings that compile alike */
    const char *isa;
    uint32_t threads, outer_grid_limit;
    bool lenient_reads, unoptimized, hooked, dense, sanitize, post_mortem;
    bool keeps_to_host; /* device arrays are copied to the host */
    bool offloads;      /* host arrays are copied to the device */
} TlyPySettings;

/* On success, release `owner` afterwards. */
bool tly_py_settings(TlyPySettings *settings);

/* The order of _arguments.Kind. */
typedef enum {
    TLY_PY_TORCH,
    TLY_PY_NUMPY,
    TLY_PY_OTHER,
    TLY_PY_DESCRIPTOR,
    TLY_PY_SCALAR,
    TLY_PY_CONSTANT,
} TlyPyKind;

bool tly_py_kind(PyObject *value, TlyPyKind *kind);

/* A quick test that, if true, spares asking for the kind: it is TLY_PY_TORCH. */
bool tly_py_is_tensor(PyObject *value);
/* PyTorch's current stream, with no call into Python. False if it cannot be had so, perhaps with an exception. */
bool tly_py_tensor_stream(int device, void **stream);

/* Finds an array's address, place and, on the host, storage. *owner, which keeps that alive, and *dtype are new
 * references. */
bool tly_py_array(PyObject *value, TlyPyKind kind, TlyArg *arg, PyObject **owner, PyObject **dtype);

/* A run-time value, on its way to one parameter of the IR. */
typedef struct {
    PyObject *value;
    PyObject *owner; /* set once an array has been resolved into its TlyArg */
} TlyPyLeaf;

enum { TLY_PY_INLINE_LEAVES = 48 };

typedef struct {
    uint32_t count, capacity;
    TlyPyLeaf *leaves;
    TlyArg *args;
    TlyPyLeaf inline_leaves[TLY_PY_INLINE_LEAVES];
    TlyArg inline_args[TLY_PY_INLINE_LEAVES];
} TlyPyLeaves;

void tly_py_leaves_init(TlyPyLeaves *leaves);
bool tly_py_leaves_add(TlyPyLeaves *leaves, PyObject *value);
void tly_py_leaves_clear(TlyPyLeaves *leaves);

/* Where the arrays of a launch are: a GPU's index, or one of these, which tilery.runtime._placement has too. */
enum { TLY_PY_HOST = -1, TLY_PY_NO_DEVICE = -2, TLY_PY_SEVERAL_DEVICES = -3 };
int tly_py_leaves_device(const TlyPyLeaves *leaves);

/* How a parameter was declared. */
typedef struct {
    int is_constexpr, is_const, specialize_value, specialize_alignment;
    PyObject *annotated; /* None, or the annotation's spec: (plain, divisible by 16) */
} TlyPyRules;

/* Adds the run-time leaves of an argument, and returns its spec, the part of the cache key that stands for it:
 * a type as a str, which ends in ":16" if the value is divisible by 16; (class, specs...) for a tuple;
 * anything else for a constant. */
PyObject *tly_py_specialize(PyObject *value, const TlyPyRules *rules, TlyPyLeaves *leaves);
PyObject *tly_py_constant_spec(PyObject *value);

/* Completes the TlyArg of a leaf, for a parameter of the given type. */
bool tly_py_pack(TlyPyLeaf *leaf, TlyArg *arg, TlyType type, bool is_signed);

/* Resolves the array of a descriptor, unless that has been done. */
bool tly_py_pack_descriptor(TlyPyLeaf *leaf, TlyArg *arg);

/* Checks the grid, packs the leaves and runs a _core.Kernel. */
bool tly_py_kernel_run(PyObject *kernel, PyObject *grid, TlyPyLeaves *leaves, const TlyPySettings *settings);

/* Launches without the GIL, and serves the kernel's calls to its host. */
bool tly_py_host_launch(TlyKernel *kernel, TlyLaunch *launch);

/* The same for an interpreter's kernel, with the sanitizer watching. */
bool tly_py_sanitize(TlyKernel *kernel, TlyLaunch *launch, PyObject *name, PyObject *labels, const TlyPyLeaves *leaves);
