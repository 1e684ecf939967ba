/* What is installed: this library's version, and the files that go with it. */
#define _GNU_SOURCE // NOLINT(bugprone-reserved-identifier): for dladdr
#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "api/api.h"
#include "api/version.h"

#define LIBCUDA "libcuda.so.1"
#define LIBDEVICE "/nvvm/libdevice/libdevice.10.bc"

static const char version[] = TLY_VERSION;

int tly_api_version(void) { return TLY_API_VERSION; }
const char *tly_version(void) { return version; }

typedef struct {
    const char *folder, *rest; /* a NULL folder is passed over */
} Place;

static const char *first_readable(TlyArena *arena, const Place *places, size_t count) {
    for (const Place *place = places; place < places + count; place++) {
        char path[PATH_MAX];
        if (place->folder && *place->folder &&
            snprintf(path, sizeof path, "%s%s", place->folder, place->rest) < (int)sizeof path &&
            access(path, R_OK) == 0)
            return tly_arena_strdup(arena, path);
    }
    return NULL;
}

static const char *own_folder(char path[PATH_MAX]) {
    Dl_info library;
    char *slash = dladdr(version, &library) && realpath(library.dli_fname, path) ? strrchr(path, '/') : NULL;
    if (slash) *slash = '\0';
    return slash ? path : NULL;
}

/* In a Python environment, the parent folder has the other wheels. */

const char *tly_find_plugin(TlyArena *arena) {
    const char *here = own_folder((char[PATH_MAX]){0});
    Place places[] = {{here, "/libtilery_gpu.so"}, {here, "/../tilery_gpu/" TLY_VERSION "/libtilery_gpu.so"}};
    return first_readable(arena, places, TLY_COUNT(places));
}

const char *tly_find_libdevice(TlyArena *arena) {
    Place places[] = {
        {getenv("TRITON_LIBDEVICE_PATH"), ""}, {own_folder((char[PATH_MAX]){0}), "/../nvidia/cu13" LIBDEVICE},
        {getenv("CUDA_HOME"), LIBDEVICE},      {getenv("CUDA_PATH"), LIBDEVICE},
        {"/usr/local/cuda", LIBDEVICE},
    };
    return first_readable(arena, places, TLY_COUNT(places));
}

const char *tly_find_libcuda(TlyArena *arena) {
    const char *folder = getenv("TRITON_LIBCUDA_PATH");
    if (!folder || !*folder) return LIBCUDA;
    size_t size = strlen(folder) + sizeof "/" LIBCUDA;
    char *path = TLY_NEW(arena, char, size);
    if (path) (void)snprintf(path, size, "%s/" LIBCUDA, folder);
    return path;
}
