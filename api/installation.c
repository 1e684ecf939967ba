/* What is installed: this library's version, and the files that go with it. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "api/api.h"
#include "api/version.h"

#define LIBCUDA "libcuda.so.1"
#define LIBDEVICE "/nvvm/libdevice/libdevice.10.bc"

int tly_api_version(void) { return TLY_API_VERSION; }
const char *tly_version(void) { return TLY_VERSION; }

typedef struct {
    const char *folder, *rest; /* a NULL folder is passed over */
} Place;

bool tly_is_readable(const char *path) {
    FILE *file = fopen(path, "rb");
    return file && fclose(file) == 0;
}

static const char *first_readable(TlyArena *arena, const Place *places, size_t count) {
    for (const Place *place = places; place < places + count; place++) {
        char path[FILENAME_MAX];
        if (place->folder && *place->folder &&
            snprintf(path, sizeof path, "%s%s", place->folder, place->rest) < (int)sizeof path && tly_is_readable(path))
            return tly_arena_strdup(arena, path);
    }
    return NULL;
}

static const char *own_folder(TlyArena *arena) {
    char *folder = tly_own_folder();
    const char *kept = folder ? tly_arena_strdup(arena, folder) : NULL;
    free(folder);
    return kept;
}

/* In a Python environment, the parent folder has the other wheels. */

const char *tly_find_plugin(TlyArena *arena) {
    const char *here = own_folder(arena);
    Place places[] = {{here, "/libtilery_gpu.so"}, {here, "/../tilery_gpu/" TLY_VERSION "/libtilery_gpu.so"}};
    return first_readable(arena, places, TLY_COUNT(places));
}

const char *tly_find_libdevice(TlyArena *arena) {
    Place places[] = {
        {getenv("TRITON_LIBDEVICE_PATH"), ""}, {own_folder(arena), "/../nvidia/cu13" LIBDEVICE},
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
