/* Tensor maps and launches on copies, against a table of driver functions that the test supplies. */
#include <criterion/criterion.h>
#include <stdlib.h>
#include <string.h>

#include "backends/cuda/driver/driver.h"

static int encodings;

static bool refuse(const TlyDriver *driver, unsigned status, const char *what, TlyError *error) {
    return driver && tly_fail(error, TLY_ERROR_PROGRAM, NULL, "%s: %u", what, status);
}

/* The map is: base, type, swizzle, fill, then the extents, the outer stride and the box of two axes. */
static CUresult encode(CUtensorMap *map, CUtensorMapDataType type, uint32_t rank, void *base, const uint64_t *extents,
                       const uint64_t *strides, const uint32_t *box, const uint32_t *steps,
                       CUtensorMapInterleave interleave, CUtensorMapSwizzle swizzle, CUtensorMapL2promotion promotion,
                       CUtensorMapFloatOOBfill fill) {
    cr_assert(rank == 2 && steps[0] == 1 && steps[1] == 1 && !interleave && promotion);
    *map = (CUtensorMap){{(uintptr_t)base, type, swizzle, fill, extents[0], extents[1], strides[0], box[0], box[1]}};
    encodings++;
    return strides[0] < extents[0] ? TLY_CUDA_ERROR_INVALID_VALUE : 0;
}

Test(cuda_driver, a_tensor_map_is_made_again_only_when_its_descriptor_changes) {
    TlyCuda cuda = {{&(TlyDriverCalls){.fail = refuse}}, .cuTensorMapEncodeTiled = encode};
    TlyMapRecipe recipe = {TLY_BF16,
                           .rank = 2,
                           .box = {128, 32},
                           .swizzle = 64,
                           .base = 1,
                           .extents = {{1, 1, {{2, 32}}}, {1, 1, {{3, 32}}}},
                           .strides = {{2, 1, {{4, 64}}}, {2}}};
    TlyArg args[] = {{0}, {.bits = 4096, .pad_with_nan = true}, {.bits = 300}, {.bits = 70}, {.bits = 72}, {.bits = 1}};
    const uint64_t expected[16] = {
        4096, TLY_CU_TENSOR_MAP_DATA_TYPE_BFLOAT16, TLY_CU_TENSOR_MAP_SWIZZLE_64B, 1, 70, 300, 144, 32, 128};
    TlyCudaKeptMap kept = {0};
    TlyError error = {0};
    for (int repeat = 0; repeat < 2; repeat++) cr_assert(tly_cuda_update_map(&cuda, &recipe, args, &kept, &error));
    cr_assert_arr_eq(kept.map.opaque, expected, sizeof expected);
    cr_assert_eq(encodings, 1);

    args[4].bits = 8;
    cr_assert_not(tly_cuda_update_map(&cuda, &recipe, args, &kept, &error));
    cr_assert_eq(error.kind, TLY_ERROR_LIMIT);
    args[4].bits = 72;
    cr_assert(tly_cuda_update_map(&cuda, &recipe, args, &kept, &error));
    cr_assert_arr_eq(kept.map.opaque, expected, sizeof expected);
}

static bool enter(TlyDriver *driver, int device, int *restore, TlyError *error) {
    return *restore = 1, driver && !device && error;
}
static void leave(const TlyDriver *driver, int restore) { cr_assert(driver && restore); }
static unsigned synchronize(const TlyDriver *driver) { return !driver; }
static unsigned allocate(const TlyDriver *driver, uint64_t *address, size_t size) {
    return *address = (uintptr_t)aligned_alloc(256, size), !driver;
}
static unsigned release(const TlyDriver *driver, uint64_t address) { return free((void *)address), !driver; }
static unsigned copy(const TlyDriver *driver, uint64_t to, uint64_t from, size_t size) {
    return memcpy((void *)to, (void *)from, size), !driver;
}

/* Changes every byte of each storage in turn, in a way that shows the order and each pointer's alignment. */
static bool scramble(TlyKernel *kernel, const TlyLaunch *launch, TlyError *error) {
    cr_assert(kernel && error);
    for (const TlyArg *arg = launch->args; arg < launch->args + launch->arg_count; arg++)
        for (uint8_t *byte = (uint8_t *)arg->bits; byte < (uint8_t *)arg->bits + arg->storage.size; byte++)
            *byte = (uint8_t)(*byte * 3 + arg->bits);
    return true;
}

Test(cuda_driver, copies_overlap_as_their_storages_do) {
    enum { ARGS = 6, BYTES = 2048 };
    TlyDriver driver = {&(TlyDriverCalls){.enter = enter,
                                          .leave = leave,
                                          .synchronize = synchronize,
                                          .allocate = allocate,
                                          .free = release,
                                          .copy = copy}};
    TlyKernel kernel = {&(TlyBackend){scramble}, "scramble", ARGS};
    _Alignas(256) char memories[2][BYTES] = {{0}};
    unsigned seed = 1;
    for (int trial = 0; trial < 300; trial++) {
        TlyArg args[2][ARGS];
        for (int i = 0; i < ARGS; i++) {
            size_t size = rand_r(&seed) % 4 * (rand_r(&seed) % 200), offset = rand_r(&seed) % (BYTES - size);
            for (int side = 0; side < 2; side++)
                args[side][i] = (TlyArg){(uintptr_t)&memories[side][offset], {&memories[side][offset], size}};
        }
        TlyError error = {0};
        scramble(&kernel, &(TlyLaunch){{1, 1, 1}, args[0], ARGS}, &error);
        cr_assert(tly_launch_on_copies(&driver, 0, &kernel, &(TlyLaunch){{1, 1, 1}, args[1], ARGS}, 0, &error));
        cr_assert_arr_eq(memories[0], memories[1], BYTES);
    }
}
