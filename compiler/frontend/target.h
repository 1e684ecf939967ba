/* What the language allows on one target. The frontend knows a target by this descriptor alone. */
#pragma once

#include "compiler/ir/ir.h"

typedef struct {
    char name[24];
    unsigned missing_elems;      /* bit per TlyElem: types that a kernel may not use */
    unsigned emulated_dot_elems; /* bit per TlyElem: fp8 types that dot widens to fp16, with a warning */
    unsigned precisions;         /* bit per TlyPrecision */
    TlyPrecision default_precision;
    uint32_t min_dot_k, min_dot_k_8bit;
    uint32_t default_max_imprecise_acc;
    bool has_16bit_descriptor_min_max;
} TlyTarget;

/* `name` is "cpu", "sm_90", "gfx942" or the like. */
bool tly_target_find(const char *name, TlyTarget *target, TlyError *error);
