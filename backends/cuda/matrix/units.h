/* What the files of this folder share. */
#pragma once

#include "backends/cuda/matrix/assembly.h"

/* By the size of an operand's lanes. A group of warps stacks the same fragments that one warp has. */
extern const Fragment tly_cuda_a8, tly_cuda_a16, tly_cuda_a32, tly_cuda_b8, tly_cuda_b16, tly_cuda_b32, tly_cuda_sums;
#define FRAGMENTS(bits) \
    { &tly_cuda_a##bits, &tly_cuda_b##bits, &tly_cuda_sums }

extern const GroupUnit tly_cuda_warpgroup;
extern const CopyUnit tly_cuda_copies;
extern const BoxUnit tly_cuda_boxes;

/* tf32 operands are given as integers. */
void tly_cuda_as_words(TlyEmitter *emitter, Registers registers);
