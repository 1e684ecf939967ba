/* An executable: its options, and its launches. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "api/api.h"

enum { MAX_THREADS = 1024, MAX_WARPS = 1024, MAX_STAGES = 1024, MAX_WAVES = 64, MAX_ROWS = 32, INLINE_ARGS = 32 };

bool tly_read_count(const char *text, uint32_t most, uint32_t *count) {
    char *end;
    unsigned long long value = strtoull(text, &end, 10);
    *count = (uint32_t)value;
    return *text >= '0' && *text <= '9' && !*end && value <= most;
}

static const char *value_of(const char *option, const char *name) {
    size_t length = strlen(name);
    return strncmp(option, name, length) == 0 && option[length] == '=' ? option + length + 1 : NULL;
}

static TlyDiagnostic *read_option(TlyExecutable *executable, const char *option, const char ***next_library) {
    const char *value = value_of(option, "library");
    if (value) {
        if (!tly_is_readable(value)) return tly_api_refuse("cannot read the library %s", value);
        return (*(*next_library)++ = tly_arena_strdup(&executable->module->arena, value)) ? NULL : tly_out_of_memory();
    }
    uint32_t fuses = executable->options.fuse_floats;
    const struct {
        const char *name;
        uint32_t *count, least, most;
    } counts[] = {
        {"threads", &executable->threads, 1, MAX_THREADS},
        {"num_warps", &executable->options.num_warps, 1, MAX_WARPS},
        {"num_stages", &executable->options.num_stages, 0, MAX_STAGES},
        {"enable_fp_fusion", &fuses, 0, 1},
        {"waves_per_eu", &executable->options.waves_per_unit, 0, MAX_WAVES},
        {"matrix_instr_nonkdim", &executable->options.matrix_rows, 0, MAX_ROWS},
    };
    for (size_t i = 0; i < TLY_COUNT(counts); i++) {
        if (!(value = value_of(option, counts[i].name))) continue;
        if (!tly_read_count(value, counts[i].most, counts[i].count) || *counts[i].count < counts[i].least)
            return tly_api_refuse("%s must be a number from %u to %u, not \"%.100s\"", counts[i].name, counts[i].least,
                                  counts[i].most, value);
        executable->options.fuse_floats = fuses;
        return NULL;
    }
    return tly_api_refuse("\"%.100s\" is not name=value with one of the names threads, num_warps, num_stages, "
                          "enable_fp_fusion, waves_per_eu, matrix_instr_nonkdim and library",
                          option);
}

static TlyDiagnostic *read_options(TlyExecutable *executable, const char *const *options) {
    size_t count = 0;
    while (options && options[count]) count++;
    const char **next_library = executable->libraries =
        TLY_NEW(&executable->module->arena, const char *, count + TLY_VENDOR_LIBRARIES + 1);
    if (!next_library) return tly_out_of_memory();
    executable->options = (TlyGpuOptions){
        .num_warps = 4,
        .num_stages = 3,
        .num_ctas = 1,
        .fuse_floats = true,
        .line_info = true,
        .libraries = next_library,
    };
    TlyDiagnostic *failure = NULL;
    for (size_t i = 0; i < count && !failure; i++) failure = read_option(executable, options[i], &next_library);
    return failure;
}

TlyDiagnostic *tly_executable_create(const TlyIr *ir, const char *backend, const char *const *options,
                                     TlyExecutable **executable) {
    if (executable) *executable = NULL;
    if (!ir || !backend || !executable) return tly_api_refuse("tly_executable_create was given NULL");
    TlyExecutable *made = malloc(sizeof *made);
    if (!made) return tly_out_of_memory();
    TlyError error = {0};
    *made = (TlyExecutable){tly_module_clone(ir->module, &error)};
    TlyDiagnostic *failure = made->module ? read_options(made, options) : tly_diagnose(&error);
    if (!failure) failure = tly_choose_backend(made, backend);
    if (!failure) failure = tly_make_variant(made, true, &made->usual);
    if (failure)
        tly_executable_free(made);
    else
        *executable = made;
    return failure;
}

static void free_variant(TlyVariant *variant) {
    tly_kernel_destroy(variant->kernel);
    tly_arena_free(&variant->program.arena);
}

void tly_executable_free(TlyExecutable *executable) {
    if (!executable) return;
    free_variant(&executable->usual);
    free_variant(&executable->without_maps);
    tly_module_destroy(executable->module);
    free(executable);
}

static void print(void *stream, const char *text, size_t length) { (void)fwrite(text, 1, length, stream); }

static bool maps_fit(const TlyGpuProgram *program, const TlyArg *args) {
    for (uint32_t i = 0; i < program->param_count; i++) {
        const TlyGpuParam *param = &program->params[i];
        if (param->kind == TLY_PARAM_TENSOR_MAP && !tly_follow_recipe(&param->map, args, &(TlyTensorMap){0}))
            return false;
    }
    return true;
}

static bool run(const TlyExecutable *executable, TlyKernel *kernel, const TlyLaunch *launch, TlyError *error) {
    for (uint32_t i = 0; executable->driver && i < launch->arg_count; i++)
        if (launch->args[i].place == TLY_ON_HOST)
            return tly_launch_on_copies(executable->driver, executable->device, kernel, launch, 0, error);
    return tly_kernel_launch(kernel, launch, error);
}

static TlyDiagnostic *launch_packed(TlyExecutable *executable, const TlyLaunch *launch) {
    TlyError error = {0};
    bool lacks_map = !maps_fit(&executable->usual.program, launch->args);
    if (!lacks_map && !run(executable, executable->usual.kernel, launch, &error))
        lacks_map = executable->driver && error.kind == TLY_ERROR_LIMIT; /* the driver has refused a map */
    if (lacks_map) {
        TlyVariant *other = &executable->without_maps;
        tly_lock(&executable->lock);
        TlyDiagnostic *failure = other->kernel ? NULL : tly_make_variant(executable, false, other);
        tly_unlock(&executable->lock);
        if (failure) return failure;
        error = (TlyError){0};
        run(executable, other->kernel, launch, &error);
    }
    return executable->driver ? tly_diagnose_system(&error) : tly_diagnose(&error);
}

TlyDiagnostic *tly_executable_launch(TlyExecutable *executable, const TlyArguments *arguments, uint32_t x, uint32_t y,
                                     uint32_t z, void *stream) {
    if (!executable) return tly_api_refuse("tly_executable_launch was given NULL");
    if (!arguments) return tly_out_of_memory();
    const TlyFunc *func = executable->module->funcs;
    uint32_t count = func->body->arg_count;
    TlyArg few[INLINE_ARGS], *args = count <= INLINE_ARGS ? few : malloc(count * sizeof *args);
    if (!args) return tly_out_of_memory();
    TlyLaunch launch = {{x, y, z},       args, count, executable->threads, .host = {stdout, .print = print},
                        .stream = stream};
    TlyDiagnostic *failure = tly_pack_arguments(arguments, func, executable->driver, args);
    if (!failure && x && y && z) failure = launch_packed(executable, &launch);
    if (args != few) free(args);
    return failure;
}
