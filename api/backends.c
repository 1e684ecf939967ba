/* The back ends by name: opening one, and compiling a kernel for it. */
#include <stdio.h>
#include <string.h>

#include "api/api.h"
#include "platform/platform.h"

static const char *after(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : NULL;
}

static TlyDiagnostic *open_plugin(TlyExecutable *executable, const char *target) {
    TlyArena *arena = &executable->module->arena;
    if (!(executable->options.target = tly_arena_strdup(arena, target))) return tly_out_of_memory();
    const char **end = executable->libraries;
    while (*end) end++;
    if (after(target, "sm_")) {
        *end = tly_find_libdevice(arena);
        executable->options.flush_in_library = true;
    }

    TlyError error = {0};
    const char *path = tly_find_plugin(arena);
    if (path)
        tly_plugin_open(path, &executable->plugin, &error);
    else
        tly_fail(&error, TLY_ERROR_PROGRAM, NULL,
                 "the GPU plug-in, libtilery_gpu.so, is not installed with this libtilery.so, so the only back end is "
                 "\"interp\"");
    return tly_diagnose_system(&error);
}

/* The driver compiles the PTX, so this is the newest version that it reads. */
static uint32_t ptx_version_of(int driver_version) {
    uint32_t major = (uint32_t)driver_version / 1000, minor = (uint32_t)driver_version % 1000 / 10;
    return major > 12 ? 90 : 80 + minor - (minor > 5);
}

static TlyDiagnostic *open_cuda(TlyExecutable *executable, uint32_t ordinal) {
    TlyCuda *cuda = executable->cuda = TLY_NEW(&executable->module->arena, TlyCuda, 1);
    const char *library = tly_find_libcuda(&executable->module->arena);
    if (!cuda || !library) return tly_out_of_memory();
    TlyError error = {0};
    CUdevice device;
    int version, count, major, minor;
    executable->device = (int)ordinal;
    if (!tly_cuda_open(library, cuda, &error) || !TLY_CU(cuda, &error, cuInit, 0) ||
        !TLY_CU(cuda, &error, cuDriverGetVersion, &version) || !TLY_CU(cuda, &error, cuDeviceGetCount, &count))
        return tly_diagnose_system(&error);
    if (executable->device >= count) return tly_api_refuse("there is no GPU %u: the driver has %d", ordinal, count);
    if (!TLY_CU(cuda, &error, cuDeviceGet, &device, executable->device) ||
        !TLY_CU(cuda, &error, cuDeviceGetAttribute, &major, TLY_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device) ||
        !TLY_CU(cuda, &error, cuDeviceGetAttribute, &minor, TLY_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device))
        return tly_diagnose_system(&error);
    char target[32];
    (void)snprintf(target, sizeof target, "sm_%d%d", major, minor);
    executable->options.ptx_version = ptx_version_of(version);
    executable->options.stages = 1U << TLY_STAGE_ASSEMBLY;
    return open_plugin(executable, target);
}

TlyDiagnostic *tly_choose_backend(TlyExecutable *executable, const char *name) {
    uint32_t ordinal = 0;
    const char *rest;
    if (strcmp(name, "interp") == 0) return NULL;
    if (strcmp(name, "cuda") == 0 || ((rest = after(name, "cuda:")) && tly_read_count(rest, INT32_MAX, &ordinal)))
        return open_cuda(executable, ordinal);
    if (!(rest = after(name, "sim:")))
        return tly_api_refuse(
            "there is no back end \"%.100s\": choose interp, sim:GPU (such as sim:sm_90), cuda or cuda:N", name);
    executable->options.ptx_version = UINT32_MAX;
    executable->options.stages = 1U << TLY_STAGE_LLIR;
    return open_plugin(executable, rest);
}

static TlyDiagnostic *compile(const TlyExecutable *executable, bool tensor_maps, TlyGpuProgram *program) {
    TlyError error = {0};
    TlyGpuOptions options = executable->options;
    options.tensor_maps = tensor_maps;
    FloatMode mode = tly_enter_float_mode(); /* constants are folded */
    bool compiled = executable->plugin.gpu_compile(executable->module, &options, program, &error);
    tly_leave_float_mode(mode);
    if (compiled && executable->cuda && program->scratch_bytes)
        tly_fail(&error, TLY_ERROR_LIMIT, NULL, "the kernel needs scratch memory, which the C API does not provide");
    return tly_diagnose(&error);
}

static TlyDiagnostic *load(TlyExecutable *executable, TlyVariant *variant) {
    TlyError error = {0};
    TlyGpuProgram *program = &variant->program;
    const TlyFunc *func = executable->module->funcs;
    if (executable->cuda) {
        TlyLoad load = {program->stages[TLY_STAGE_ASSEMBLY], .program = program, .source = func,
                        .device = executable->device, .line_info = true};
        variant->kernel = tly_driver_load(&executable->cuda->base, &load, &(TlyCodeFacts){0}, &error);
        return variant->kernel ? NULL : tly_diagnose_system(&error);
    }
    variant->kernel = executable->options.target
                          ? tly_simulated_create(&executable->plugin, program, executable->options.target, func, &error)
                          : tly_kernel_create(executable->module, &error);
    return variant->kernel ? NULL : tly_diagnose(&error);
}

TlyDiagnostic *tly_make_variant(TlyExecutable *executable, bool tensor_maps, TlyVariant *variant) {
    TlyDiagnostic *failure = executable->options.target ? compile(executable, tensor_maps, &variant->program) : NULL;
    if (!failure) failure = load(executable, variant);
    if (!failure) return NULL;
    tly_arena_free(&variant->program.arena);
    *variant = (TlyVariant){0};
    return failure;
}
