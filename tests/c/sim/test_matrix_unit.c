/* The arithmetic of matrix units. */
#include <criterion/criterion.h>

#include "compiler/ir/matrix_unit.h"
#include "compiler/ir/number.h"

/* Results that Khattak and Mikaitis recorded on an A100, an Ada card and an H100, from model_validation/ in
 * github.com/north-numerical-computing/MATLAB-tensor-core. A chain of FMAs gives none of them. */
static const struct {
    TlyMatrixArithmetic unit;
    TlyElem elem, acc_elem;
    size_t depth;
    uint64_t acc, result, a[32], b[32];
} recorded[] = {
    {TLY_UNIT_AMPERE,
     TLY_F16,
     TLY_F32,
     8,
     0x3f6a6da4,
     0x3e865e58,
     {0xb143, 0x3cbd, 0x372f, 0x3ec8, 0x3044, 0x3b0c, 0x3a07, 0xaf14},
     {0x3087, 0x402f, 0x2f95, 0x2ebc, 0xbd80, 0xc0f1, 0xbd8f, 0xb8db}},
    {TLY_UNIT_AMPERE,
     TLY_F32,
     TLY_F32,
     4,
     0x3f418c50,
     0xbee5e08e,
     {0xbdc52000, 0x3fa08000, 0xbf280000, 0x3f572000},
     {0x3dd70000, 0xbf9d0000, 0x3f52a000, 0x3f868000}},
    {TLY_UNIT_AMPERE,
     TLY_F8E5,
     TLY_F32,
     32,
     0x3f503bf0,
     0x4073ec00,
     {0x3b, 0x3c, 0xb5, 0x3d, 0xb9, 0x35, 0x3c, 0x3f, 0x3b, 0x3a, 0xbc, 0x35, 0x27, 0x34, 0x3c, 0x3a,
      0xbc, 0x3b, 0x1e, 0xbd, 0xb7, 0xb3, 0x3d, 0x3e, 0xa9, 0x33, 0xb8, 0xb7, 0xb9, 0x39, 0x41, 0x36},
     {0x38, 0xb9, 0x36, 0x34, 0xbf, 0x37, 0xbe, 0xbc, 0x2d, 0xb9, 0xba, 0x40, 0xa3, 0x40, 0x30, 0xb5,
      0xbb, 0x3f, 0xb9, 0x38, 0xb6, 0xae, 0xbc, 0x3d, 0x3e, 0x3d, 0xad, 0xa2, 0xbe, 0xb6, 0x29, 0x9e}},
    {TLY_UNIT_HOPPER_MMA,
     TLY_F16,
     TLY_F32,
     16,
     0x3f4d71f9,
     0x40a0c43c,
     {0xb863, 0xbcbb, 0x3716, 0x3fab, 0xbcdf, 0xadfd, 0xb76b, 0x2fce, 0x2e66, 0x3ba9, 0x2418, 0xadee, 0x38d6, 0x31aa,
      0x3a6e, 0x3e75},
     {0xb748, 0xbd31, 0x3b88, 0x3938, 0xb676, 0xad6e, 0xb57f, 0xa0ec, 0x3db5, 0xb811, 0xbd3d, 0xb40f, 0xb964, 0xbaba,
      0x3ebc, 0xb2d0}},
    {TLY_UNIT_HOPPER_MMA,
     TLY_BF16,
     TLY_F32,
     16,
     0x3f342579,
     0x3f3cc4dd,
     {0x3f7a, 0x3f87, 0xbea6, 0x3fbf, 0xbf3d, 0x3ead, 0x3f80, 0x3fe8, 0x3f62, 0x3f5d, 0xbf8c, 0x3eb3, 0x3cf1, 0x3e9c,
      0x3f86, 0x3f59},
     {0x3f19, 0xbf26, 0x3ed7, 0x3e9d, 0xbff3, 0x3ef2, 0xbfc1, 0xbf90, 0x3dbf, 0xbf31, 0xbf52, 0x400e, 0xbc71, 0x401e,
      0x3e1c, 0xbea4}},
    {TLY_UNIT_HOPPER_WGMMA,
     TLY_F8E4NV,
     TLY_F32,
     32,
     0x0,
     0x40727c00,
     {0x37, 0x38, 0xaa, 0x3b, 0xb3, 0x2a, 0x38, 0x3e, 0x36, 0x35, 0xb8, 0x2b, 0xf,  0x29, 0x38, 0x35,
      0xb8, 0x37, 0x3,  0xba, 0xae, 0xa6, 0x3a, 0x3d, 0x92, 0x26, 0xb0, 0xaf, 0xb3, 0x33, 0x42, 0x2d},
     {0x31, 0xb2, 0x2d, 0x29, 0xbf, 0x2f, 0xbc, 0xb9, 0x1b, 0xb3, 0xb5, 0x40, 0x87, 0x41, 0x21, 0xaa,
      0xb7, 0x3f, 0xb2, 0x31, 0xad, 0x9d, 0xb8, 0x3a, 0x3d, 0x3b, 0x9b, 0x86, 0xbc, 0xac, 0x12, 0x83}},
    {TLY_UNIT_HOPPER_MMA,
     TLY_F8E4NV,
     TLY_F16,
     32,
     0x390a,
     0x446c,
     {0x37, 0x38, 0xaa, 0x3b, 0xb3, 0x2a, 0x38, 0x3e, 0x36, 0x35, 0xb8, 0x2b, 0xf,  0x29, 0x38, 0x35,
      0xb8, 0x37, 0x3,  0xba, 0xae, 0xa6, 0x3a, 0x3d, 0x92, 0x26, 0xb0, 0xaf, 0xb3, 0x33, 0x42, 0x2d},
     {0x31, 0xb2, 0x2d, 0x29, 0xbf, 0x2f, 0xbc, 0xb9, 0x1b, 0xb3, 0xb5, 0x40, 0x87, 0x41, 0x21, 0xaa,
      0xb7, 0x3f, 0xb2, 0x31, 0xad, 0x9d, 0xb8, 0x3a, 0x3d, 0x3b, 0x9b, 0x86, 0xbc, 0xac, 0x12, 0x83}},
};

Test(matrix_unit, gives_the_bits_of_real_cards) {
    for (size_t i = 0; i < TLY_COUNT(recorded); i++)
        cr_expect_eq(tly_matrix_unit_sum(recorded[i].unit, recorded[i].elem, recorded[i].a, recorded[i].elem,
                                         recorded[i].b, recorded[i].depth, recorded[i].acc_elem, recorded[i].acc),
                     recorded[i].result, "%zu", i);
}

Test(matrix_unit, edges) {
    static const struct {
        TlyMatrixArithmetic unit;
        float a[2], b[2], acc, result;
    } cases[] = {
        {TLY_UNIT_HOPPER_MMA, {0x1p-25F}, {-1}, 1, 0x1.fffffep-1F},
        {TLY_UNIT_AMPERE, {0x1p-25F}, {-1}, 1, 1},
        {TLY_UNIT_HOPPER_MMA, {0x1p-70F}, {0x1p-70F}, 0, 0x1p-140F},
        {TLY_UNIT_HOPPER_MMA, {0x1p100F}, {-0x1p100F}, 0, -INFINITY},
        {TLY_UNIT_HOPPER_MMA, {0x1p100F, 0x1p100F}, {0x1p100F, -0x1p100F}, 1, 0},
        {TLY_UNIT_HOPPER_MMA, {INFINITY}, {0}, 1, NAN},
        {TLY_UNIT_HOPPER_MMA, {INFINITY}, {0x1p-130F}, 1, INFINITY},
        {TLY_UNIT_HOPPER_MMA, {INFINITY}, {1}, -INFINITY, NAN},
        {TLY_UNIT_FMA, {0x1p-24F, 0x1p-24F}, {1, 1}, 1, 1},
        {TLY_UNIT_CDNA2, {0x1p-24F, 0x1p-24F}, {1, 1}, 1, 0x1.000002p0F},
        {TLY_UNIT_CDNA2, {0x1p-70F}, {0x1p-70F}, 0, 0},
        {TLY_UNIT_CDNA3, {1}, {1}, -0x1p-30F, 0x1.fffffep-1F},
        {TLY_UNIT_CDNA3, {1}, {-1}, 0x1p-30F, -1},
    };
    for (size_t i = 0; i < TLY_COUNT(cases); i++) {
        uint64_t a[2], b[2];
        for (size_t k = 0; k < 2; k++)
            a[k] = tly_to_bitsf(cases[i].a[k]) >> 16, b[k] = tly_to_bitsf(cases[i].b[k]) >> 16;
        cr_expect_eq(
            tly_matrix_unit_sum(cases[i].unit, TLY_BF16, a, TLY_BF16, b, 2, TLY_F32, tly_to_bitsf(cases[i].acc)),
            tly_canonicalf(cases[i].result), "%zu", i);
    }
    const uint64_t bytes[] = {0x80, 0x7f};
    cr_expect_eq(tly_matrix_unit_sum(TLY_UNIT_AMPERE, TLY_I8, bytes, TLY_I8, bytes + 1, 1, TLY_I32, 1),
                 (uint32_t)(1 - 128 * 127));
}

Test(matrix_unit, a_tile_is_its_elements) {
    enum { ROWS = 19, COLUMNS = 35, DEPTH = 40 };
    static const TlyElem elems[] = {TLY_F8E4NV, TLY_F16, TLY_BF16};
    uint64_t a[ROWS * DEPTH], b[DEPTH * COLUMNS], acc[ROWS * COLUMNS], column[DEPTH], state = 1;
    for (TlyMatrixArithmetic unit = TLY_UNIT_FMA; unit <= TLY_UNIT_CDNA3; unit++) {
        TlyElem elem = elems[(unit + 1) % TLY_COUNT(elems)];
        for (size_t i = 0; i < TLY_COUNT(a) + TLY_COUNT(b); i++) {
            state = state * 6364136223846793005 + 1442695040888963407;
            *(i < TLY_COUNT(a) ? &a[i] : &b[i - TLY_COUNT(a)]) =
                tly_float_encode(elem, (double)(int64_t)state * 0x1p-60, TLY_ROUND_NEAREST_EVEN);
        }
        for (size_t i = 0; i < TLY_COUNT(acc); i++) acc[i] = tly_to_bitsf((float)i);
        tly_matrix_unit_multiply(&(TlyMatrixProduct){unit, elem, elem, TLY_F32, ROWS, COLUMNS, DEPTH, a, b, acc});
        for (size_t i = 0; i < TLY_COUNT(acc); i++) {
            for (size_t k = 0; k < DEPTH; k++) column[k] = b[k * COLUMNS + i % COLUMNS];
            if (acc[i] != tly_matrix_unit_sum(unit, elem, a + i / COLUMNS * DEPTH, elem, column, DEPTH, TLY_F32,
                                              tly_to_bitsf((float)i)))
                cr_assert_fail("unit %d, element %zu", unit, i);
        }
    }
}
