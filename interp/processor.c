/* Chooses among the builds of isa/ by what the processor has. */
#include "interp/isa/isa.h"

#if defined(__x86_64__)
const Isa *tly_runnable_isa(unsigned index) {
    static const Isa *const isas[] = {&tly_isa_avx512, &tly_isa_avx2, &tly_isa_portable};
    /* Every processor with AVX2 and FMA has F16C. */
    bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && __builtin_cpu_supports("bmi2");
    bool avx512 = avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
                  __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq");
    index += !avx512 + !avx2;
    return index < TLY_COUNT(isas) ? isas[index] : NULL;
}
#else
const Isa *tly_runnable_isa(unsigned index) { return index == 0 ? &tly_isa_portable : NULL; }
#endif
