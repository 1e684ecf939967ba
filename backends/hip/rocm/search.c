/* Where the pieces of ROCm are: by a setting, in an installation of AMD's, or among the system's packages. */
#define _GNU_SOURCE // NOLINT(bugprone-reserved-identifier): for GLOB_BRACE
#include <dlfcn.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "runtime/rocm.h"

#define LIBHIP "libamdhip64.so"

static const char *const releases[] = {LIBHIP ".7", LIBHIP ".6", LIBHIP ".5", LIBHIP};

static const char *setting(const char *name) {
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

static const char *readable(TlyArena *arena, const char *folder, const char *name) {
    char path[FILENAME_MAX];
    bool exists =
        folder && snprintf(path, sizeof path, "%s/%s", folder, name) < (int)sizeof path && !access(path, R_OK);
    return exists ? tly_arena_strdup(arena, path) : NULL;
}

/* It may be at the top of an installation, or in a folder that some release moved it to. */
static const char *in_rocm(TlyArena *arena, const char *name) {
    static const char *const folders[] = {".", "lib", "llvm", "lib/llvm"};
    const char *roots[] = {setting("ROCM_PATH"), setting("HIP_PATH"), "/opt/rocm"}, *found = NULL;
    for (size_t i = 0; i < TLY_COUNT(roots); i++)
        for (size_t j = 0; j < TLY_COUNT(folders) && !found; j++)
            found = readable(arena, readable(arena, roots[i], folders[j]), name);
    return found;
}

static const char *last_match(TlyArena *arena, const char *pattern) {
    glob_t matches = {0};
    const char *found = glob(pattern, GLOB_BRACE, NULL, &matches)
                            ? NULL
                            : tly_arena_strdup(arena, matches.gl_pathv[matches.gl_pathc - 1]);
    globfree(&matches);
    return found;
}

const char *tly_rocm_bitcode(TlyArena *arena, const char *name) {
    const char *folder = setting("HIP_DEVICE_LIB_PATH");
    if (!folder) folder = in_rocm(arena, "amdgcn/bitcode");
    if (!folder) folder = last_match(arena, "/usr/{lib/llvm-*/lib/clang/*,lib/*,lib*}/amdgcn/bitcode");
    return readable(arena, folder, name);
}

const char *tly_rocm_linker(TlyArena *arena) {
    const char *found = setting("TRITON_HIP_LLD_PATH");
    if (!found) found = readable(arena, "/usr/bin", "ld.lld-22");
    if (!found) found = in_rocm(arena, "bin/ld.lld");
    if (!found) found = last_match(arena, "/usr/lib/llvm-*/bin/ld.lld");
    return found ? found : "ld.lld";
}

/* What opens stays open. */
static const char *first_to_open(int mode) {
    for (size_t i = 0; i < TLY_COUNT(releases); i++)
        if (dlopen(releases[i], RTLD_LAZY | mode)) return releases[i];
    return NULL;
}

/* The caller's streams and memory belong to the copy that it has loaded, so that comes before any other. */
const char *tly_rocm_runtime(TlyArena *arena) {
    const char *found = setting("TRITON_LIBHIP_PATH");
    if (!found) found = first_to_open(RTLD_NOLOAD);
    for (size_t i = 0; i < TLY_COUNT(releases) && !found; i++) found = in_rocm(arena, releases[i]);
    if (!found) found = first_to_open(RTLD_LOCAL);
    return found ? found : LIBHIP;
}
