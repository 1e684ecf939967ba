/* Tilery's C API: load a kernel's IR, choose a back end, launch, and read diagnostics. It needs no Python.
 *
 * Only what this header declares is promised. Later versions add to it, and change nothing in it.
 *
 * A function that can fail returns NULL on success, and otherwise a diagnostic for the caller to free. Nothing exits
 * or aborts. Several threads may use an object at once, as long as none of them sets or frees it. */
#ifndef TILERY_H
#define TILERY_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Rises whenever something is added. A library serves any program whose header had its version or an earlier one. */
#define TLY_API_VERSION 1
int tly_api_version(void);

/* The release, such as "0.1.0". */
const char *tly_version(void);

/* ---- Diagnostics ---- */

typedef struct TlyDiagnostic TlyDiagnostic;

/* Later versions may add kinds. */
enum {
    TLY_DIAGNOSTIC_PROGRAM = 1,  /* the IR breaks a rule, or the kernel did when it ran */
    TLY_DIAGNOSTIC_LIMIT = 2,    /* the kernel needs more than Tilery or the GPU has */
    TLY_DIAGNOSTIC_ARGUMENT = 3, /* of a function here, or of the launch */
    TLY_DIAGNOSTIC_BOUNDS = 4,   /* an access outside its array, or a write to a constant one */
    TLY_DIAGNOSTIC_ASSERT = 5,   /* a device assertion failed */
    TLY_DIAGNOSTIC_MEMORY = 6,   /* none is left */
    TLY_DIAGNOSTIC_SYSTEM = 7    /* a file, the GPU plug-in or the driver is missing or has failed */
};
int tly_diagnostic_kind(const TlyDiagnostic *diagnostic);

/* The cause, then a line for each location. It lives as long as the diagnostic. */
const char *tly_diagnostic_text(const TlyDiagnostic *diagnostic);

/* The file of the kernel's source where it happened (depth 0), or of a call that led there; NULL past the last.
 * Lines and columns count from 1. Either pointer may be NULL. */
const char *tly_diagnostic_location(const TlyDiagnostic *diagnostic, size_t depth, uint32_t *line, uint32_t *column);

/* Like every function that frees, it ignores NULL. */
void tly_diagnostic_free(TlyDiagnostic *diagnostic);

/* ---- IR ---- */

/* One kernel, verified. */
typedef struct TlyIr TlyIr;

/* These read TTIR, as Tilery or Triton writes it. `name` stands for the text in diagnostics, and may be NULL.
 * On failure, *ir is NULL. */
TlyDiagnostic *tly_ir_load_file(const char *path, TlyIr **ir);
TlyDiagnostic *tly_ir_load_text(const char *text, size_t length, const char *name, TlyIr **ir);
void tly_ir_free(TlyIr *ir);

/* The strings live as long as the IR. A type is spelled as in TTIR, such as "i32" or "!tt.ptr<f32>". Past the last
 * parameter they are NULL. A tensor descriptor is followed by its extents and strides, as parameters of their own. */
const char *tly_ir_kernel_name(const TlyIr *ir);
size_t tly_ir_parameter_count(const TlyIr *ir);
const char *tly_ir_parameter_name(const TlyIr *ir, size_t index);
const char *tly_ir_parameter_type(const TlyIr *ir, size_t index);

/* ---- Arguments ---- */

/* A value for each parameter. Values may be set again between launches. */
typedef struct TlyArguments TlyArguments;

/* What goes wrong in these functions is reported by the launch, so none needs a check: they all accept the NULL that
 * stands for a lack of memory. */
TlyArguments *tly_arguments_create(size_t count);
void tly_arguments_free(TlyArguments *arguments);

/* An integer must fit its parameter as a signed or as an unsigned number. It also serves for a float. */
void tly_arguments_set_int(TlyArguments *arguments, size_t index, int64_t value);
void tly_arguments_set_float(TlyArguments *arguments, size_t index, double value);

/* Host memory, which is not copied here. The kernel may touch only these bytes. NULL and 0 give a null pointer. */
void tly_arguments_set_array(TlyArguments *arguments, size_t index, void *data, size_t bytes);
void tly_arguments_set_const_array(TlyArguments *arguments, size_t index, const void *data, size_t bytes);

/* A GPU's memory, such as a CUdeviceptr or what hipMalloc gave. */
void tly_arguments_set_device_address(TlyArguments *arguments, size_t index, uint64_t address);

/* ---- Executables ---- */

/* A kernel, compiled for one back end. It does not need its IR afterwards. */
typedef struct TlyExecutable TlyExecutable;

/* `backend` is "interp", the CPU interpreter; "sim:sm_90" or the like, the simulator of that GPU; "cuda" or "cuda:N",
 * an NVIDIA GPU; or "hip" or "hip:N", an AMD GPU. `options` is NULL, or a list of "name=value" that ends in NULL:
 *
 *     threads                of the interpreter and the simulator; by default OpenMP's
 *     num_warps              4 by default
 *     num_stages             3 by default
 *     enable_fp_fusion       1 by default, or 0
 *     waves_per_eu           for AMD's GPUs; by default 0, the compiler's choice
 *     matrix_instr_nonkdim   likewise; or 16 or 32
 *     library                a file of bitcode to link; it may be repeated
 *
 * On failure, *executable is NULL. */
TlyDiagnostic *tly_executable_create(const TlyIr *ir, const char *backend, const char *const *options,
                                     TlyExecutable **executable);
void tly_executable_free(TlyExecutable *executable);

/* Runs a grid of x * y * z programs, and returns when they have ended. device_print writes to stdout.
 *
 * On a GPU, host arrays are copied there and back. Without any, the launch is only queued on `stream`, which is NULL,
 * a CUstream of the device's primary context, or a hipStream_t. Other back ends ignore `stream`. */
TlyDiagnostic *tly_executable_launch(TlyExecutable *executable, const TlyArguments *arguments, uint32_t x, uint32_t y,
                                     uint32_t z, void *stream);

#ifdef __cplusplus
}
#endif

#endif
