/* Steers PTX round the faults of ptxas. */
#include <string.h>

#include "backends/cuda/codegen/codegen.h"

#define HIGH_PRODUCT "\tmul.hi.u32 \t"

/* ptxas 12.8 and 13.0 fuse mul.hi.u32 with a 64-bit subtraction from its result, and are then off by 2^32 where the
 * subtrahend's low word is 0. They leave the upper half of a wide product alone. */
bool tly_cuda_mend_line(const char *line, FILE *out) {
    if (strncmp(line, HIGH_PRODUCT, strlen(HIGH_PRODUCT)) != 0) return false;
    const char *result = line + strlen(HIGH_PRODUCT), *factors = result + strcspn(result, ",");
    (void)fprintf(out, "\t{ .reg .b64 %%whole; mul.wide.u32 %%whole%.*s; mov.b64 {_, %.*s}, %%whole; }\n",
                  (int)strcspn(factors, ";"), factors, (int)(factors - result), result);
    return true;
}
