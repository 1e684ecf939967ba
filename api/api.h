/* What lies behind the opaque types of include/tilery.h. */
#pragma once

#include "include/tilery.h"
#include "platform/platform.h"
#include "runtime/driver.h"
#include "runtime/plugin.h"

/* NULL if there is no error. The diagnostic keeps nothing of it. */
TlyDiagnostic *tly_diagnose(const TlyError *error);

/* The same for an error of a file, a library or a driver, which the core files under TLY_ERROR_PROGRAM. */
TlyDiagnostic *tly_diagnose_system(const TlyError *error);

TlyDiagnostic *tly_api_refuse(const char *format, ...) TLY_PRINTF(1);
TlyDiagnostic *tly_out_of_memory(void);

struct TlyIr {
    TlyModule *module;
    const char **names, **types; /* of the parameters */
};

/* Checks the arguments against the kernel's parameters, and fills in an `args` for each. */
TlyDiagnostic *tly_pack_arguments(const TlyArguments *arguments, const TlyFunc *func, bool on_gpu, TlyArg *args);

/* The kernel as one compilation made it. */
typedef struct {
    TlyKernel *kernel;
    TlyGpuProgram program; /* empty for the interpreter */
} TlyVariant;

struct TlyExecutable {
    TlyModule *module; /* its arena holds the rest */
    uint32_t threads;
    TlyGpuOptions options; /* without a target for the interpreter */
    const char **libraries;
    TlyPlugin plugin;
    TlyDriver *driver; /* NULL but for a GPU */
    int device;
    TlyVariant usual, without_maps; /* the second is made when a launch first needs it */
    TlyLock lock;                   /* of without_maps */
};

enum { TLY_VENDOR_LIBRARIES = 2 };

/* Opens what the back end of that name needs, and completes the options. `libraries` has room for the vendor's. */
TlyDiagnostic *tly_choose_backend(TlyExecutable *executable, const char *name);

/* On failure, the variant stays empty. */
TlyDiagnostic *tly_make_variant(TlyExecutable *executable, bool tensor_maps, TlyVariant *variant);

/* The whole of `text` as a decimal number that is no greater than `most`. */
bool tly_read_count(const char *text, uint32_t most, uint32_t *count);

bool tly_is_readable(const char *path);

/* Paths in the arena, or NULL if there is no such file. */
const char *tly_find_plugin(TlyArena *arena);
const char *tly_find_libdevice(TlyArena *arena);

/* What to open as NVIDIA's driver; NULL if memory runs out. */
const char *tly_find_libcuda(TlyArena *arena);
