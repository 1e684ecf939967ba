#pragma once

#include "compiler/gpu/gpu.h"
#include "compiler/passes/prepare.h"

/* Prepares a module, and then rewrites what this target does better in another way. */
bool tly_prepare_and_tune(TlyModule *module, const TlyPreparation *preparation, const TlyGpuTarget *target,
                          const TlyGpuOptions *options, TlyError *error);
