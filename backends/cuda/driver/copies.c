/* Runs a launch whose arrays are on the host. Storages that overlap share one copy, so aliasing is kept. */
#include <stdlib.h>
#include <string.h>

#include "backends/cuda/driver/driver.h"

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

static bool copy_spans(const TlyCuda *cuda, const Span *spans, size_t count, const TlyArg *args, CUdeviceptr memory,
                       bool back, TlyError *error) {
    uintptr_t reached = 0;
    for (const Span *span = spans; span < spans + count; span++) {
        if (span->end <= reached || (back && args[span->argument].storage.read_only)) continue;
        CUdeviceptr host = TLY_MAX(span->begin, reached), device = memory + span->offset + (host - span->begin);
        if (!TLY_CU(cuda, error, cuMemcpy, back ? host : device, back ? device : host, span->end - host)) return false;
        reached = span->end;
    }
    return true;
}

static bool run(const TlyCuda *cuda, TlyKernel *kernel, TlyLaunch launch, TlyArg *args, Span *spans,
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
    CUdeviceptr memory;
    if (!TLY_CU(cuda, error, cuMemAlloc_v2, &memory, size + scratch_bytes + 1)) return false;
    for (const Span *span = spans; span < spans + count; span++)
        args[span->argument].bits += memory + span->offset - span->begin;
    launch.args = args;
    launch.stream = NULL;
    launch.scratch = scratch_bytes ? memory + size : 0;
    bool ran = copy_spans(cuda, spans, count, args, memory, false, error) &&
               tly_kernel_launch(kernel, &launch, error) &&
               tly_cuda_check(cuda, cuda->cuCtxSynchronize(), "the kernel failed", error) &&
               copy_spans(cuda, spans, count, args, memory, true, error);
    cuda->cuMemFree_v2(memory);
    return ran;
}

bool tly_cuda_launch_on_copies(TlyCuda *cuda, int device, TlyKernel *kernel, const TlyLaunch *launch,
                               uint64_t scratch_bytes, TlyError *error) {
    TlyArg *args = calloc(launch->arg_count + 1, sizeof *args);
    Span *spans = calloc(launch->arg_count + 1, sizeof *spans);
    bool pushed = false;
    bool ran = args && spans ? tly_cuda_enter(cuda, device, &pushed, error) &&
                                   run(cuda, kernel, *launch, args, spans, scratch_bytes, error)
                             : tly_fail_memory(error);
    tly_cuda_leave(cuda, pushed);
    free(args);
    free(spans);
    return ran;
}
