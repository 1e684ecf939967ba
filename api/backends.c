/* The back ends by name: opening one, and compiling a kernel for it. */
#include <stdio.h>
#include <string.h>

#include "api/api.h"
#include "backends/cuda/driver/driver.h"
#include "backends/hip/driver/driver.h"
#include "platform/platform.h"

static const char *after(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : NULL;
}

static TlyDiagnostic *open_plugin(TlyExecutable *executable) {
    TlyError error = {0};
    const char *path = tly_find_plugin(&executable->module->arena);
    if (!path)
        tly_fail(&error, TLY_ERROR_PROGRAM, NULL,
                 "the GPU plug-in, libtilery_gpu.so, is not installed with this libtilery.so, so the only back end is "
                 "\"interp\"");
    else if (tly_plugin_open(path, &executable->plugin, &error) && !executable->plugin.rocm_link)
        tly_fail(&error, TLY_ERROR_PROGRAM, NULL, "%s is older than this libtilery.so", path);
    return tly_diagnose_system(&error);
}

/* Compiling is to stop at `stage`. */
static TlyDiagnostic *aim_at(TlyExecutable *executable, const char *target, TlyStage stage) {
    TlyArena *arena = &executable->module->arena;
    if (!(executable->options.target = tly_arena_strdup(arena, target))) return tly_out_of_memory();
    executable->options.stages = 1U << stage;
    const char **end = executable->libraries;
    while (*end) end++;
    if (after(target, "sm_")) {
        *end = tly_find_libdevice(arena);
        executable->options.flush_in_library = true;
    } else if ((*end = executable->plugin.rocm_bitcode(arena, "ocml.bc"))) {
        end[1] = executable->plugin.rocm_bitcode(arena, "ockl.bc");
    }
    return NULL;
}

/* The driver compiles the PTX, so this is the newest version that it reads. */
static uint32_t ptx_version_of(int major, int minor) { return major > 12 ? 90 : 80 + minor - (minor > 5); }

static TlyDiagnostic *choose_device(TlyExecutable *executable, TlyDriver *driver, uint32_t ordinal) {
    TlyError error = {0};
    int count;
    executable->driver = driver;
    executable->device = (int)ordinal;
    if (!driver->calls->count_devices(driver, &count, &error)) return tly_diagnose_system(&error);
    return executable->device < count ? NULL : tly_api_refuse("there is no GPU %u: the driver has %d", ordinal, count);
}

static TlyDiagnostic *open_cuda(TlyExecutable *executable, uint32_t ordinal) {
    TlyCuda *cuda = TLY_NEW(&executable->module->arena, TlyCuda, 1);
    const char *library = tly_find_libcuda(&executable->module->arena);
    if (!cuda || !library) return tly_out_of_memory();
    TlyError error = {0};
    TlyDiagnostic *failure = tly_cuda_open(library, cuda, &error) ? choose_device(executable, &cuda->base, ordinal)
                                                                  : tly_diagnose_system(&error);
    if (failure) return failure;
    int release, update, major, minor;
    if (!TLY_DRIVE(&cuda->base, &error, version, &release, &update) ||
        !tly_read_property(&cuda->base, executable->device, TLY_DEVICE_MAJOR, &major, &error) ||
        !tly_read_property(&cuda->base, executable->device, TLY_DEVICE_MINOR, &minor, &error))
        return tly_diagnose_system(&error);
    char target[32];
    (void)snprintf(target, sizeof target, "sm_%d%d", major, minor);
    executable->options.ptx_version = ptx_version_of(release, update);
    return aim_at(executable, target, TLY_STAGE_ASSEMBLY);
}

static TlyDiagnostic *open_hip(TlyExecutable *executable, uint32_t ordinal) {
    TlyHip *hip = TLY_NEW(&executable->module->arena, TlyHip, 1);
    if (!hip) return tly_out_of_memory();
    TlyError cause = {0}, error = {0};
    if (!tly_hip_open(executable->plugin.rocm_runtime(&executable->module->arena), hip, &cause)) {
        tly_fail(&error, TLY_ERROR_PROGRAM, NULL,
                 "AMD's HIP runtime cannot be loaded: %s. Install ROCm, or name the file in TRITON_LIBHIP_PATH",
                 cause.message);
        return tly_diagnose_system(&error);
    }
    TlyDiagnostic *failure = choose_device(executable, &hip->base, ordinal);
    if (failure) return failure;
    TlyDeviceNames names;
    if (!hip->base.calls->name_device(&hip->base, executable->device, &names, &error))
        return tly_diagnose_system(&error);
    names.architecture[strcspn(names.architecture, ":")] = '\0'; /* features follow, as in gfx942:sramecc+:xnack- */
    return aim_at(executable, names.architecture, TLY_STAGE_OBJECT);
}

/* Whether the name is the platform's, alone or with the number of a GPU. */
static bool is_on(const char *name, const char *platform, uint32_t *ordinal) {
    const char *rest = after(name, platform);
    return rest && (!*rest || (*rest == ':' && tly_read_count(rest + 1, INT32_MAX, ordinal)));
}

TlyDiagnostic *tly_choose_backend(TlyExecutable *executable, const char *name) {
    uint32_t ordinal = 0;
    if (strcmp(name, "interp") == 0) return NULL;
    const char *simulated = after(name, "sim:");
    bool is_cuda = is_on(name, "cuda", &ordinal);
    if (!simulated && !is_cuda && !is_on(name, "hip", &ordinal))
        return tly_api_refuse(
            "there is no back end \"%.100s\": choose interp, sim:GPU (such as sim:sm_90), cuda, cuda:N, hip or hip:N",
            name);
    TlyDiagnostic *failure = open_plugin(executable);
    if (failure) return failure;
    if (!simulated) return (is_cuda ? open_cuda : open_hip)(executable, ordinal);
    executable->options.ptx_version = UINT32_MAX;
    return aim_at(executable, simulated, TLY_STAGE_LLIR);
}

static TlyDiagnostic *compile(const TlyExecutable *executable, bool tensor_maps, TlyGpuProgram *program) {
    TlyError error = {0};
    TlyGpuOptions options = executable->options;
    options.tensor_maps = tensor_maps;
    FloatMode mode = tly_enter_float_mode(); /* constants are folded */
    bool compiled = executable->plugin.gpu_compile(executable->module, &options, program, &error);
    tly_leave_float_mode(mode);
    if (compiled && executable->driver && program->scratch_bytes)
        tly_fail(&error, TLY_ERROR_LIMIT, NULL, "the kernel needs scratch memory, which the C API does not provide");
    return tly_diagnose(&error);
}

static TlyDiagnostic *load(TlyExecutable *executable, TlyVariant *variant) {
    TlyError error = {0};
    TlyGpuProgram *program = &variant->program;
    const TlyFunc *func = executable->module->funcs;
    if (executable->driver) {
        TlyLoad load = {program->stages[TLY_STAGE_ASSEMBLY], .program = program, .source = func,
                        .device = executable->device, .line_info = true};
        if (program->stages[TLY_STAGE_OBJECT])
            load.image = executable->plugin.rocm_link(program, &load.image_bytes, &error);
        if (!error.kind) variant->kernel = tly_driver_load(executable->driver, &load, &(TlyCodeFacts){0}, &error);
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
