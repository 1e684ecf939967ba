/* Runs softmax with nothing but NVIDIA's driver. docs/ahead-of-time.md builds it, and writes kernels.h. */
#include <stdlib.h>

#include "kernels.h"
#include "problem.h"

static void check(CUresult result) {
    const char *meaning = "an unknown error";
    if (result == CUDA_SUCCESS) return;
    cuGetErrorString(result, &meaning);
    (void)fprintf(stderr, "CUDA error %d: %s\n", result, meaning);
    exit(EXIT_FAILURE);
}

int main(void) {
    CUdevice device;
    CUcontext context;
    check(cuInit(0));
    check(cuDeviceGet(&device, 0));
    check(cuDevicePrimaryCtxRetain(&context, device));
    check(cuCtxPushCurrent(context));

    fill_input();
    CUdeviceptr device_x, device_y;
    check(cuMemAlloc(&device_x, sizeof x));
    check(cuMemAlloc(&device_y, sizeof y));
    check(cuMemcpy(device_x, (CUdeviceptr)x, sizeof x));
    check(softmax_default(NULL, device_x, device_y, ROWS, COLUMNS));
    check(cuCtxSynchronize());
    check(cuMemcpy((CUdeviceptr)y, device_y, sizeof y));

    check(unload_softmax());
    check(cuMemFree(device_x));
    check(cuMemFree(device_y));
    return check_output() ? EXIT_SUCCESS : EXIT_FAILURE;
}
