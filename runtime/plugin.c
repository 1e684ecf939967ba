/* Opens the plug-in, and makes its simulator a back end. */
#include "runtime/plugin.h"

#include <dlfcn.h>
#include <stdlib.h>

#include "runtime/backend.h"

bool tly_plugin_open(const char *path, TlyPlugin *plugin, TlyError *error) {
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (!library) return tly_fail(error, TLY_ERROR_PROGRAM, NULL, "%s", dlerror());
#define FIND(name) *(void **)&plugin->name = dlsym(library, "tly_" #name);
    TLY_PLUGIN_FUNCTIONS(FIND)
#undef FIND
    return plugin->gpu_compile || tly_fail(error, TLY_ERROR_PROGRAM, NULL, "%s is not Tilery's plug-in", path);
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
