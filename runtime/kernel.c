/* What a launch is checked for on every back end. */
#include "runtime/backend.h"

static bool check_launch(const TlyKernel *kernel, const TlyLaunch *launch, TlyError *error) {
    if (launch->arg_count != kernel->arg_count)
        return tly_fail(error, TLY_ERROR_ARGUMENT, NULL, "%s takes %u arguments, but the launch has %u", kernel->name,
                        kernel->arg_count, launch->arg_count);
    for (unsigned axis = 0; axis < 3; axis++)
        if (launch->grid[axis] > INT32_MAX)
            return tly_fail(error, TLY_ERROR_ARGUMENT, NULL, "axis %u of the grid is %u; the limit is 2^31 - 1", axis,
                            launch->grid[axis]);
    if (launch->grid[2] && (uint64_t)launch->grid[0] * launch->grid[1] > (uint64_t)INT64_MAX / launch->grid[2])
        return tly_fail(error, TLY_ERROR_ARGUMENT, NULL, "the grid has 2^63 programs or more");
    return true;
}

bool tly_kernel_launch(TlyKernel *kernel, const TlyLaunch *launch, TlyError *error) {
    return check_launch(kernel, launch, error) && kernel->backend->launch(kernel, launch, error);
}

void tly_kernel_destroy(TlyKernel *kernel) {
    if (kernel) kernel->backend->destroy(kernel);
}
