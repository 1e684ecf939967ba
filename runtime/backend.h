/* The one interface of the back ends. Each has its own way to make a kernel, whose struct starts with a TlyKernel. */
#pragma once

#include "runtime/kernel.h"

typedef struct {
    /* The launch has as many arguments as the kernel takes, and a grid within the limits of launch.h. */
    bool (*launch)(TlyKernel *kernel, const TlyLaunch *launch, TlyError *error);
    void (*destroy)(TlyKernel *kernel);
} TlyBackend;

struct TlyKernel {
    const TlyBackend *backend;
    const char *name;
    uint32_t arg_count;
};
