/* NVIDIA's tensor cores, and the copies that feed them. */
#pragma once

#include "compiler/gpu/matrix.h"

const TlyMatrixUnit *tly_cuda_matrix_unit(uint32_t capability);
