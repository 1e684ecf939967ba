/* The matrix product, for each accumulator type. */
#include "interp/isa/kernels.h"

#if defined(__AVX512F__)
#define VECTOR_FMA(suffix, a, b, c) _mm512_fmadd_##suffix(a, b, c)
#define MULTIPLY_PAIRS(a, b) _mm512_madd_epi16((__m512i)(a), (__m512i)(b))
enum { PANEL_VECTORS = 4, ACCUMULATORS = 16 };
#elif defined(__AVX2__)
#define VECTOR_FMA(suffix, a, b, c) _mm256_fmadd_##suffix(a, b, c)
#define MULTIPLY_PAIRS(a, b) _mm256_madd_epi16((__m256i)(a), (__m256i)(b))
enum { PANEL_VECTORS = 2, ACCUMULATORS = 12 };
#elif defined(__aarch64__)
#define NEON_FMA_ps vfmaq_f32
#define NEON_FMA_pd vfmaq_f64
#define VECTOR_FMA(suffix, a, b, c) NEON_FMA_##suffix(c, b, a)
enum { PANEL_VECTORS = 4, ACCUMULATORS = 16 };
#else
enum { PANEL_VECTORS = 2, ACCUMULATORS = 8 };
#endif

#define NAME(name) name##_f32
#define T float
#define Bits uint32_t
#define SCALAR_FMA fmaf
#define SUFFIX ps
#include "interp/isa/dot_template.h"

#define NAME(name) name##_f64
#define T double
#define Bits uint64_t
#define SCALAR_FMA fma
#define SUFFIX pd
#include "interp/isa/dot_template.h"

#define NAME(name) name##_i32
#define T uint32_t
#include "interp/isa/dot_template.h"

#if defined(MULTIPLY_PAIRS)
/* The operands of an integer dot were bytes, so a word holds two steps of K, and one instruction takes both. */
#define NAME(name) name##_pairs
#define T uint32_t
#define IN_PAIRS
#include "interp/isa/dot_template.h"

static void dot_bytes(const Product *product) {
    Product paired = *product;
    const int32_t *words = product->a;
    int16_t *halves = (int16_t *)((char *)product->panel + 2 * (size_t)DOT_PANEL_BYTES);
    INDEPENDENT for (size_t i = 0; i < paired.m * paired.k; i++) halves[i] = (int16_t)words[i];
    paired.a = halves;
    paired.k /= 2;
    dot_pairs(&paired);
}
#endif

void PER_ISA(dot)(const Product *product, TlyElem elem) {
    void (*integer_dot)(const Product *) = dot_i32;
#if defined(MULTIPLY_PAIRS)
    if (product->k > 1) integer_dot = dot_bytes;
#endif
    (elem == TLY_F32 ? dot_f32 : elem == TLY_F64 ? dot_f64 : integer_dot)(product);
}
