/* Every row of libdevice gives the same bits on every instruction set, whatever its neighbours in a vector. */
#include <criterion/criterion.h>

#include "compiler/ir/number.h"
#include "interp/libdevice/table.h"

enum { LANES = 1003, MAX_ARITY = 4 };

static uint64_t next_random(uint64_t *state) {
    *state = *state * 6364136223846793005ULL + 1442695040888963407ULL;
    return *state ^ *state >> 29;
}

/* A mix of raw bit patterns, moderate numbers and special values. */
static void fill(char *lanes, TlyElem elem, uint64_t *state) {
    static const double special[] = {0, -0.0, 1, -1, 0.5, 2, INFINITY, -INFINITY, NAN};
    size_t size = tly_elem_size(elem);
    for (size_t i = 0; i < LANES; i++) {
        uint64_t bits = next_random(state);
        double value = i % 7 ? (double)(int32_t)bits / (1 << 26) : special[bits % TLY_COUNT(special)];
        if (i % 3) bits = tly_elem_is_int(elem) ? bits % 50 : tly_float_encode(elem, value, TLY_ROUND_NEAREST_EVEN);
        memcpy(lanes + i * size, &bits, size);
    }
}

static void expect_portable_bits(const TlyExternRow *table) {
    static uint64_t inputs[MAX_ARITY][LANES], expected[LANES], actual[LANES];
    const void *operands[] = {inputs[0], inputs[1], inputs[2], inputs[3]};
    uint64_t state = 1;
    for (size_t i = 0; table[i].symbol; i++) {
        for (int k = 0; k < table[i].arity; k++) fill((char *)inputs[k], k ? table[i].others : table[i].first, &state);
        tly_libdevice_portable[i].run(expected, operands, LANES);
        table[i].run(actual, operands, LANES);
        cr_expect_eq(memcmp(expected, actual, LANES * tly_elem_size(table[i].result)), 0, "%s", table[i].symbol);
    }
}

#ifdef __x86_64__
Test(libdevice, avx2_gives_the_portable_bits) {
    if (!__builtin_cpu_supports("avx2")) cr_skip_test();
    expect_portable_bits(tly_libdevice_avx2);
}

Test(libdevice, avx512_gives_the_portable_bits) {
    if (!__builtin_cpu_supports("avx512bw")) cr_skip_test();
    expect_portable_bits(tly_libdevice_avx512);
}
#endif

static TlyExternFn find(const char *symbol, TlyElem elem, TlyError *error) {
    TlyValue value = {.type = tly_scalar(elem)}, *values[] = {&value};
    TlyOp op = {.operand_count = 1, .result_count = 1, .operands = values, .results = values, .attrs.text = symbol};
    return tly_libdevice_find(&op, "portable", error);
}

Test(libdevice, symbols_and_types_are_checked) {
    TlyError none = {0}, unknown = {0}, mistyped = {0};
    cr_expect_eq(find("__ocml_erf_f64", TLY_F64, &none), find("__nv_erf", TLY_F64, &none));
    cr_expect_eq(none.kind, TLY_OK);
    cr_expect_null(find("__nv_zetaf", TLY_F32, &unknown));
    cr_expect(strstr(unknown.message, "unknown external function '__nv_zetaf'"));
    cr_expect_null(find("__nv_erff", TLY_F64, &mistyped));
    cr_expect(strstr(mistyped.message, "wrong types"));
}
