/* The descriptors of the CPU, NVIDIA and AMD targets. */
#include "compiler/frontend/target.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define BIT(index) (1U << (index))
#define FNUZ_ELEMS (BIT(TLY_F8E4B8) | BIT(TLY_F8E5B16))
#define COMMON_PRECISIONS (BIT(TLY_IEEE) | BIT(TLY_BF16X3) | BIT(TLY_BF16X6))

/* Every type, with NVIDIA's defaults and shape limits. */
static TlyTarget cpu_target(void) {
    return (TlyTarget){.precisions = COMMON_PRECISIONS | BIT(TLY_TF32) | BIT(TLY_TF32X3),
                       .default_precision = TLY_TF32,
                       .min_dot_k = 16,
                       .min_dot_k_8bit = 32,
                       .has_16bit_descriptor_min_max = true};
}

static TlyTarget nvidia_target(long capability) {
    TlyTarget target = cpu_target();
    target.missing_elems = FNUZ_ELEMS | (capability < 89 ? BIT(TLY_F8E4NV) : 0);
    target.emulated_dot_elems = capability >= 90 ? BIT(TLY_F8E4B15) : 0;
    target.default_max_imprecise_acc = capability == 90 ? 1U << 30 : 0;
    target.has_16bit_descriptor_min_max = capability >= 90;
    return target;
}

static TlyTarget amd_target(const char *name) {
    bool is_cdna3 = strcmp(name, "gfx942") == 0;
    return (TlyTarget){.missing_elems = BIT(TLY_F8E4B15),
                       .emulated_dot_elems = is_cdna3 ? 0 : FNUZ_ELEMS,
                       .precisions = COMMON_PRECISIONS | (is_cdna3 ? BIT(TLY_TF32) : 0),
                       .default_precision = is_cdna3 ? TLY_TF32 : TLY_IEEE,
                       .min_dot_k = 1,
                       .min_dot_k_8bit = 1};
}

bool tly_target_find(const char *name, TlyTarget *target, TlyError *error) {
    long capability = strncmp(name, "sm_", 3) == 0 ? strtol(name + 3, NULL, 10) : 0;
    if (strcmp(name, "cpu") == 0)
        *target = cpu_target();
    else if (capability > 0)
        *target = nvidia_target(capability);
    else if (strncmp(name, "gfx", 3) == 0)
        *target = amd_target(name);
    else
        return tly_fail(error, TLY_ERROR_ARGUMENT, NULL, "unknown target '%s': use cpu, sm_XX or gfxXXX", name);
    (void)snprintf(target->name, sizeof target->name, "%s", name);
    return true;
}
