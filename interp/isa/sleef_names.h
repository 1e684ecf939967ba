/* Names SLEEF's deterministic functions for the instruction set being compiled. They use no FMA, and give the
 * same bits at every vector width. TLY_SLEEF_F32(exp, u10) takes and returns a TlySleefF32. */
#pragma once

#include <sleef.h>

#define TLY_SLEEF_NAME(name, width, ulps, isa) Sleef_cinz_##name##width##_##ulps##isa
#define TLY_SLEEF_SCALAR_F32(name, ulps) TLY_SLEEF_NAME(name, f1, ulps, purec)
#define TLY_SLEEF_SCALAR_F64(name, ulps) TLY_SLEEF_NAME(name, d1, ulps, purec)

#if defined(__AVX512F__)
typedef __m512 TlySleefF32;
typedef __m512d TlySleefF64;
#define TLY_SLEEF_F32(name, ulps) TLY_SLEEF_NAME(name, f16, ulps, avx512fnofma)
#define TLY_SLEEF_F64(name, ulps) TLY_SLEEF_NAME(name, d8, ulps, avx512fnofma)
#elif defined(__AVX2__)
typedef __m256 TlySleefF32;
typedef __m256d TlySleefF64;
#define TLY_SLEEF_F32(name, ulps) TLY_SLEEF_NAME(name, f8, ulps, avx)
#define TLY_SLEEF_F64(name, ulps) TLY_SLEEF_NAME(name, d4, ulps, avx)
#elif defined(__aarch64__)
typedef float32x4_t TlySleefF32;
typedef float64x2_t TlySleefF64;
#define TLY_SLEEF_F32(name, ulps) TLY_SLEEF_NAME(name, f4, ulps, advsimdnofma)
#define TLY_SLEEF_F64(name, ulps) TLY_SLEEF_NAME(name, d2, ulps, advsimdnofma)
#else
typedef float TlySleefF32;
typedef double TlySleefF64;
#define TLY_SLEEF_F32(name, ulps) TLY_SLEEF_SCALAR_F32(name, ulps)
#define TLY_SLEEF_F64(name, ulps) TLY_SLEEF_SCALAR_F64(name, ulps)
#endif
