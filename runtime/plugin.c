/* Opens the plug-in, checks the parameters that it describes, and makes its simulator a back end. */
#include "runtime/plugin.h"

#include <stdlib.h>

#include "platform/platform.h"
#include "runtime/backend.h"

bool tly_plugin_open(const char *path, TlyPlugin *plugin, TlyError *error) {
    char reason[TLY_MESSAGE_SIZE];
    void *library = tly_open_library(path, reason, sizeof reason);
    if (!library) return tly_fail(error, TLY_ERROR_PROGRAM, NULL, "%s", reason);
#define FIND(name) *(void **)&plugin->name = tly_library_symbol(library, "tly_" #name);
    TLY_PLUGIN_FUNCTIONS(FIND)
#undef FIND
    return plugin->gpu_compile || tly_fail(error, TLY_ERROR_PROGRAM, NULL, "%s is not Tilery's plug-in", path);
}

static bool term_fits(const TlyMapTerm *term, uint32_t arg_count) {
    for (uint32_t i = 0; i < term->count; i++)
        if (i == TLY_MAX_MAP_FACTORS || term->factors[i].argument >= arg_count) return false;
    return true;
}

bool tly_gpu_param_fits(const TlyGpuParam *param, uint32_t arg_count) {
    if (param->kind == TLY_PARAM_GLOBAL_SCRATCH || param->kind == TLY_PARAM_PROFILE_SCRATCH) return true;
    if (param->kind != TLY_PARAM_TENSOR_MAP) return param->argument < arg_count;
    const TlyMapRecipe *recipe = &param->map;
    if (recipe->rank > TLY_MAX_DESCRIPTOR_RANK || recipe->base >= (int64_t)arg_count) return false;
    for (uint32_t axis = 0; axis < recipe->rank; axis++)
        if (!term_fits(&recipe->extents[axis], arg_count) || !term_fits(&recipe->strides[axis], arg_count))
            return false;
    return true;
}

typedef struct {
    TlyKernel base;
    TlyPlugin plugin;
    TlySimKernel *loaded;
} Simulated;

static bool run(TlyKernel *base, const TlyLaunch *launch, TlyError *error) {
    Simulated *kernel = (Simulated *)base;
    return kernel->plugin.sim_launch(kernel->loaded, launch, launch->counts, error);
}

static void destroy(TlyKernel *base) {
    Simulated *kernel = (Simulated *)base;
    kernel->plugin.sim_unload(kernel->loaded);
    free(kernel);
}

static const TlyBackend simulator = {run, destroy};

TlyKernel *tly_simulated_create(const TlyPlugin *plugin, TlyGpuProgram *program, const char *target,
                                const TlyFunc *source, TlyError *error) {
    if (!plugin->sim_load) {
        tly_fail(error, TLY_ERROR_PROGRAM, NULL, "the plug-in has no simulator");
        return NULL;
    }
    Simulated *kernel = malloc(sizeof *kernel);
    TlySimKernel *loaded = kernel ? plugin->sim_load(program, target, error) : NULL;
    if (!loaded) {
        tly_fail_memory(error);
        free(kernel);
        return NULL;
    }
    *kernel = (Simulated){{&simulator, source->name, source->body->arg_count}, *plugin, loaded};
    return &kernel->base;
}

const TlyLoc *tly_simulated_lines(const TlyKernel *base, size_t *count) {
    const Simulated *kernel = (const Simulated *)base;
    *count = 0;
    return base->backend == &simulator ? kernel->plugin.sim_lines(kernel->loaded, count) : NULL;
}
