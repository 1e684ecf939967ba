/* Runs a launch whose arrays are on the host. Storages that overlap share one copy, so aliasing is kept. */
#include <stdlib.h>
#include <string.h>

#include "runtime/driver.h"

enum { ALIGNMENT = 256 }; /* of device allocations; each copy keeps its address modulo this */

/* The storage of one argument, and where its copy lies in the allocation. */
typedef struct {
    uintptr_t begin, end;
    uint64_t offset;
    uint32_t argument;
} Span;

static int by_address(const void *left, const void *right) {
    const Span *a = left, *b = right;
    return (a->begin > b->begin) - (a->begin < b->begin);
}

/* Returns the bytes that the copies take. */
static uint64_t lay_out(Span *spans, size_t count) {
    qsort(spans, count, sizeof *spans, by_address);
    uint64_t size = 0;
    uintptr_t reached = 0; /* the host address that `size` stands for */
    for (Span *span = spans; span < spans + count; span++) {
        if (span->begin > reached) {
            size += (span->begin - size) % ALIGNMENT;
            reached = span->begin;
        }
        span->offset = size - (reached - span->begin);
        if (span->end > reached) {
            size += span->end - reached;
            reached = span->end;
        }
    }
    return size + -size % ALIGNMENT;
}

/* The copies are gathered on the host first: each transfer waits its turn on a GPU that processes share. */
static bool run(const TlyDriver *driver, TlyKernel *kernel, TlyLaunch launch, TlyArg *args, Span *spans,
                uint64_t scratch_bytes, TlyError *error) {
    size_t count = 0;
    for (uint32_t i = 0; i < launch.arg_count; i++) {
        args[i] = launch.args[i];
        uintptr_t begin = (uintptr_t)args[i].storage.begin;
        if (args[i].unknown_storage && args[i].bits)
            return tly_fail(error, TLY_ERROR_ARGUMENT, NULL, "a bare host address cannot be copied to the GPU");
        if (args[i].storage.size) spans[count++] = (Span){begin, begin + args[i].storage.size, 0, i};
    }
    uint64_t size = lay_out(spans, count);
    if (!size) size = ALIGNMENT; /* the driver allocates no less than a byte */
    char *gathered = calloc(size, 1);
    uint64_t memory;
    if (!gathered || !TLY_DRIVE(driver, error, allocate, &memory, size + scratch_bytes)) {
        free(gathered);
        return tly_fail_memory(error);
    }
    for (const Span *span = spans; span < spans + count; span++) {
        TlyArg *arg = &args[span->argument];
        memcpy(gathered + span->offset, arg->storage.begin, arg->storage.size);
        arg->bits += memory + span->offset - span->begin;
    }
    launch.args = args;
    launch.stream = NULL;
    launch.scratch = scratch_bytes ? memory + size : 0;
    bool ran = TLY_DRIVE(driver, error, copy, memory, (uintptr_t)gathered, size) &&
               tly_kernel_launch(kernel, &launch, error) &&
               tly_driver_check(driver, driver->calls->synchronize(driver), "the kernel failed", error) &&
               TLY_DRIVE(driver, error, copy, (uintptr_t)gathered, memory, size);
    for (const Span *span = spans; ran && span < spans + count; span++) {
        const TlyStorage *storage = &args[span->argument].storage;
        if (!storage->read_only) memcpy(storage->begin, gathered + span->offset, storage->size);
    }
    driver->calls->free(driver, memory);
    free(gathered);
    return ran;
}

bool tly_launch_on_copies(TlyDriver *driver, int device, TlyKernel *kernel, const TlyLaunch *launch,
                          uint64_t scratch_bytes, TlyError *error) {
    TlyArg *args = calloc(launch->arg_count + 1, sizeof *args);
    Span *spans = calloc(launch->arg_count + 1, sizeof *spans);
    int restore;
    bool ran =
        driver->calls->enter(driver, device, &restore, error) &&
        (args && spans ? run(driver, kernel, *launch, args, spans, scratch_bytes, error) : tly_fail_memory(error));
    driver->calls->leave(driver, restore);
    free(args);
    free(spans);
    return ran;
}
