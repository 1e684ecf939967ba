/* Makes an object for an AMD GPU into an hsaco. LLVM's linker has no C interface, so it is run, on files in memory. */
#define _GNU_SOURCE // NOLINT(bugprone-reserved-identifier): for memfd_create
#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "runtime/rocm.h"

enum { STREAMS = 3 }; /* the linker's input, output and complaints */

/* Its number is above the standard streams', even if the process has closed those. */
static int open_in_memory(void) {
    int first = memfd_create("tilery", MFD_CLOEXEC);
    if (first < 0) return first;
    int file = fcntl(first, F_DUPFD_CLOEXEC, STREAMS);
    close(first);
    return file;
}

/* Returns an errno. *status is left alone in a process that does not keep its children's. */
static int run(const char *linker, const int files[STREAMS], int *status) {
    const char *const command[] = {linker, "-shared", "--no-undefined", "--threads=1", "/proc/self/fd/0", "-o",
                                   "-",    NULL};
    posix_spawn_file_actions_t actions;
    int failure = posix_spawn_file_actions_init(&actions);
    if (failure) return failure;
    for (int i = 0; i < STREAMS && !failure; i++) failure = posix_spawn_file_actions_adddup2(&actions, files[i], i);
    pid_t child;
    if (!failure) failure = posix_spawnp(&child, linker, &actions, NULL, (char *const *)command, environ);
    posix_spawn_file_actions_destroy(&actions);
    while (!failure && waitpid(child, status, 0) < 0 && errno == EINTR) {
    }
    return failure;
}

/* It is terminated. */
static const char *read_whole(int file, TlyArena *arena, size_t *size) {
    off_t end = lseek(file, 0, SEEK_END);
    char *bytes = end < 0 ? NULL : TLY_NEW(arena, char, end + 1);
    *size = (size_t)end;
    return bytes && pread(file, bytes, *size, 0) == end ? bytes : NULL;
}

static bool link_through(const char *linker, const int files[STREAMS], TlyGpuProgram *program, const char **image,
                         size_t *size, TlyError *error) {
    if (pwrite(files[0], program->stages[TLY_STAGE_OBJECT], program->object_bytes, 0) != (ssize_t)program->object_bytes)
        return tly_fail_memory(error);
    int status = 0, failure = run(linker, files, &status);
    if (failure)
        return tly_fail(error, TLY_ERROR_PROGRAM, NULL,
                        "cannot run the linker %.300s: %s. Install LLVM's lld or ROCm, or set TRITON_HIP_LLD_PATH",
                        linker, strerror(failure));
    const char *said = read_whole(files[2], &program->arena, &(size_t){0});
    *image = read_whole(files[1], &program->arena, size);
    if (!said || !*image) return tly_fail_memory(error);
    return (!status && strncmp(*image, ELFMAG, SELFMAG) == 0) ||
           tly_fail(error, TLY_ERROR_PROGRAM, NULL, "the linker %.300s made no code object%s%s", linker,
                    *said ? ": " : "", said);
}

const void *tly_rocm_link(TlyGpuProgram *program, size_t *size, TlyError *error) {
    const char *linker = tly_rocm_linker(&program->arena), *image = NULL;
    int files[STREAMS], count = 0;
    while (count < STREAMS && (files[count] = open_in_memory()) >= 0) count++;
    bool linked = count == STREAMS ? link_through(linker, files, program, &image, size, error)
                                   : tly_fail(error, TLY_ERROR_PROGRAM, NULL, "cannot make a file for the linker: %s",
                                              strerror(errno));
    while (count) close(files[--count]);
    return linked ? image : NULL;
}
