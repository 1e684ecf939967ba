/* AMD's matrix cores: MFMA on CDNA, and WMMA on RDNA. */
#pragma once

#include "compiler/gpu/matrix.h"

extern const TlyMatrixUnit tly_hip_matrix_unit;
