/* Every vector kernel, on every instruction set, against the lane arithmetic that the folder uses. */
#include <criterion/criterion.h>
#include <stdlib.h>

#include "interp/isa/stages.h"
#include "interp/program.h"
#include "platform/platform.h"

enum { LANES = 64 * BLOCK };

static uint64_t next_random(uint64_t *state) {
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return *state ^ *state >> 29;
}

/* Edge values, values near where narrower formats round, and plain noise. */
static uint64_t draw(uint64_t *state, TlyElem elem) {
    static const double reals[] = {0,    -0.0,  1,      -1,      0.5,    2.5,     448,      464,       57344, 65520,
                                   1e-8, 1e-40, 0x1p31, -0x1p31, 0x1p63, 0x1p-25, INFINITY, -INFINITY, NAN};
    uint64_t noise = next_random(state), pick = next_random(state) >> 8;
    unsigned bits = tly_elem_bits(elem);
    if (pick % 4 == 0) return tly_low_bits(noise, bits);
    if (!tly_elem_is_float(elem)) return tly_low_bits((pick % 4 == 1 ? 1ULL << (bits - 1) : 0) + noise % 71 - 3, bits);
    double near_tie = ldexp((double)(noise % 8192) - 4096, (int)(noise >> 32 & 63) - 45);
    return tly_float_encode(elem, pick % 4 == 1 ? reals[noise % TLY_COUNT(reals)] : near_tie, TLY_ROUND_NEAREST_EVEN);
}

static void check(TlyLaneOp op) {
    static uint64_t in[3][LANES], want[LANES], got[LANES];
    uint64_t state = op.code * 1000 + op.from;
    Lanewise reference = tly_lanewise(&tly_isa_portable, op);
    for (size_t lane = 0; lane < LANES; lane++) {
        uint64_t args[3];
        for (unsigned i = 0; i < 3; i++) {
            TlyElem first = op.code == TLY_OP_SELECT ? TLY_I1 : op.code == TLY_OP_ADDPTR ? TLY_I64 : op.from;
            write_lane(in[i], lane, reference.in_size[i], args[i] = draw(&state, i ? op.from : first));
        }
        want[lane] = reference.scalar(&reference, args[0], args[1], args[2]);
        if (tly_lane_is_builtin(op.code) && want[lane] != tly_lane_eval(&op, args[0], args[1], args[2]))
            cr_assert_fail("scalar %s on %s", tly_ops[op.code].name, tly_elem_name(op.from));
    }
    const Isa *isa;
    for (unsigned index = 0; (isa = tly_runnable_isa(index)); index++) {
        Lanewise lanewise = tly_lanewise(isa, op);
        lanewise.kernel(got, (Operand[]){dense_operand(in[0]), dense_operand(in[1]), dense_operand(in[2])}, 0, LANES,
                        &lanewise);
        size_t lane = 0;
        while (lane < LANES && read_lane(got, lane, lanewise.out_size) == want[lane]) lane++;
        if (lane == LANES) continue;
        cr_expect_fail("%s %s to %s on %s: %#lx, %#lx gives %#lx, not %#lx", tly_ops[op.code].name,
                       tly_elem_name(op.from), tly_elem_name(op.to), isa->name,
                       read_lane(in[0], lane, lanewise.in_size[0]), read_lane(in[1], lane, lanewise.in_size[1]),
                       read_lane(got, lane, lanewise.out_size), want[lane]);
    }
}

Test(kernels, arithmetic_matches_the_lanes) {
    for (TlyOpCode code = 0; code < TLY_OP_COUNT; code++) {
        TlyForm form = tly_ops[code].form;
        bool on_ints = form <= TLY_FORM_INT_BINARY || form == TLY_FORM_SELECT;
        if (!on_ints && form > TLY_FORM_CLAMP) continue;
        for (TlyElem elem = on_ints ? TLY_I1 : TLY_F16; elem <= (on_ints ? TLY_I64 : TLY_F64); elem++) {
            check((TlyLaneOp){code, elem, elem});
            if (form == TLY_FORM_CLAMP) check((TlyLaneOp){code, elem, elem, .propagate_nan = true});
        }
    }
    for (TlyElem elem = TLY_I1; elem <= TLY_I64; elem++)
        check((TlyLaneOp){TLY_OP_ADDPTR, elem, TLY_PTR, .pointee_size = 4});
}

Test(kernels, comparisons_match_the_lanes) {
    for (TlyPredicate predicate = 0; predicate < TLY_CMP_COUNT; predicate++)
        for (TlyElem elem = TLY_I1; elem <= TLY_F64; elem++)
            if (tly_elem_is_float(elem) == (predicate >= TLY_CMP_OEQ))
                check((TlyLaneOp){tly_elem_is_float(elem) ? TLY_OP_CMPF : TLY_OP_CMPI, elem, TLY_I1, predicate});
}

Test(kernels, casts_match_the_lanes) {
    for (TlyElem from = TLY_I1; from <= TLY_F64; from++) {
        for (TlyElem to = TLY_I1; to <= TLY_F64; to++) {
            bool from_float = tly_elem_is_float(from), to_float = tly_elem_is_float(to);
            if (from_float && to_float) {
                check((TlyLaneOp){TLY_OP_FP_TO_FP, from, to});
                check((TlyLaneOp){TLY_OP_FP_TO_FP, from, to, .rounding = TLY_ROUND_TOWARD_ZERO});
            } else if (from_float || to_float) {
                check((TlyLaneOp){from_float ? TLY_OP_FPTOSI : TLY_OP_SITOFP, from, to});
                check((TlyLaneOp){from_float ? TLY_OP_FPTOUI : TLY_OP_UITOFP, from, to});
            } else if (from != to) {
                check((TlyLaneOp){from < to ? TLY_OP_EXTSI : TLY_OP_TRUNCI, from, to});
                if (from < to) check((TlyLaneOp){TLY_OP_EXTUI, from, to});
            }
        }
    }
}

static void check_dot(const Isa *isa, size_t m, size_t n, size_t k) {
    static float a[64 * 256], b[256 * 128], c[64 * 128], want[64 * 128];
    static _Alignas(64) char panel[DOT_PANEL_BYTES];
    uint64_t state = m + n + k;
    for (size_t i = 0; i < m * k; i++) a[i] = (float)(int32_t)next_random(&state) * 0x1p-30F;
    for (size_t i = 0; i < k * n; i++) b[i] = (float)(int32_t)next_random(&state) * 0x1p-30F;
    for (size_t i = 0; i < m * n; i++) {
        want[i] = c[i] = (float)i;
        for (size_t step = 0; step < k; step++) want[i] = fmaf(a[i / n * k + step], b[step * n + i % n], want[i]);
    }
    isa->dot(&(Product){c, c, NULL, a, {{(char *)b, (int64_t)n * 4, 4}, TLY_F32}, m, n, k, panel}, TLY_F32);
    cr_expect_arr_eq(c, want, m * n * sizeof *c, "%zu x %zu x %zu on %s", m, n, k, isa->name);
}

Test(kernels, dot_is_a_chain_of_fmas_in_order_of_k) {
    const Isa *isa;
    for (unsigned index = 0; (isa = tly_runnable_isa(index)); index++)
        for (size_t m = 1; m <= 64; m *= 2)
            for (size_t n = 1; n <= 128; n *= 2)
                for (size_t k = 1; k <= 256; k *= 16) check_dot(isa, m, n, k);
}

Test(kernels, copies_follow_any_strides) {
    enum { SIDE = 40, BYTES = SIDE * SIDE * 8 * 2 };
    static char from[BYTES], got[BYTES], want[BYTES];
    uint64_t state = 1;
    for (size_t i = 0; i < BYTES; i++) from[i] = (char)next_random(&state);
    for (unsigned round = 0; round < 2000; round++) {
        int64_t size = 1 << round % 4, rows = 1 + (int64_t)(next_random(&state) % SIDE),
                columns = 1 + (int64_t)(next_random(&state) % SIDE);
        int64_t layouts[][2] = {
            {SIDE * size, size}, {size, SIDE * size}, {2 * SIDE * size, 2 * size}, {size, 0}, {0, size}};
        const int64_t *to = layouts[next_random(&state) % 3], *source = layouts[next_random(&state) % 5];
        memset(want, 0, BYTES);
        for (int64_t i = 0; i < rows * columns; i++)
            memcpy(want + i / columns * to[0] + i % columns * to[1],
                   from + i / columns * source[0] + i % columns * source[1], size);
        const Isa *isa;
        for (unsigned index = 0; (isa = tly_runnable_isa(index)); index++) {
            isa->copy((Plane){memset(got, 0, BYTES), to[0], to[1]}, (Plane){from, source[0], source[1]}, rows, columns,
                      size);
            cr_assert(memcmp(got, want, BYTES) == 0, "round %u on %s", round, isa->name);
        }
    }
}

Test(kernels, a_row_is_added_as_its_lanes_are) {
    enum { LENGTH = 421 };
    const Isa *isa;
    for (unsigned index = 0; (isa = tly_runnable_isa(index)); index++) {
        for (size_t odd_one = 0; odd_one < LENGTH; odd_one += 7) {
            float sums[LENGTH], terms[LENGTH];
            for (size_t i = 0; i < LENGTH; i++) sums[i] = terms[i] = (float)i;
            terms[odd_one] = tly_from_bitsf(0xffc01234);
            isa->add_floats(sums, terms, LENGTH - 1);
            for (size_t i = 0; i < LENGTH; i++) {
                uint32_t sum = i == odd_one ? TLY_NAN32 : tly_to_bitsf(2 * (float)i);
                cr_assert_eq(tly_to_bitsf(sums[i]), i == LENGTH - 1 ? tly_to_bitsf((float)i) : sum, "lane %zu on %s", i,
                             isa->name);
            }
        }
    }
}

#if defined(__x86_64__)
static bool upper_half_is_clear(void) {
    uint64_t half[2];
    __asm__ volatile("vextractf128 $1, %%ymm7, %0" : "=m"(half));
    return !(half[0] | half[1]);
}

Test(kernels, chains_leave_the_registers_fit_for_sse_code) {
    static const uint64_t offsets[1];
    const Isa *isa;
    for (unsigned index = 0; (isa = tly_runnable_isa(index)) && isa != &tly_isa_portable; index++) {
        const Stages *stages = isa->stages;
        const Stage chain[] = {{stages->fetch[false][AS_BYTES]}, {stages->stop}};
        Port port = {(char *)tly_true_strip, .first_row = (char *)tly_true_strip};
        stages->run_row(chain, &port, 0, stages->lanes);
        cr_expect(upper_half_is_clear(), "a row on %s", isa->name);
        for (int has_offsets = 0; has_offsets < 2; has_offsets++) {
            port.offsets = has_offsets ? offsets : NULL;
            stages->run(chain, &port, 1, stages->lanes, &(Area){0, 1, 0, stages->lanes});
            cr_expect(upper_half_is_clear(), "an area on %s", isa->name);
        }
    }
}
#endif

Test(kernels, row_extremes_match_the_lanes) {
    enum { ROWS = 64, LENGTH = 16 };
    static const uint32_t few[] = {0, 0x80000000, 0x7fc00000, 0xffffffff, 0xff800000, 0x7f800000};
    uint32_t in[ROWS * LENGTH], got[ROWS * LENGTH / 2], scratch[LENGTH];
    uint64_t state = 1;
    for (size_t i = 0; i < TLY_COUNT(in); i++) {
        size_t row = i / LENGTH;
        in[i] = row < TLY_COUNT(few) - 1 ? few[row + next_random(&state) % 2] : (uint32_t)draw(&state, TLY_F32);
    }
    const Isa *isa;
    for (unsigned index = 0; (isa = tly_runnable_isa(index)); index++) {
        for (TlyOpCode code = TLY_OP_MINNUMF; code <= TLY_OP_MAXIMUMF; code++) {
            isa->reduce(code, TLY_F32)(&(Reduction){got, scratch, in, ROWS, sizeof *in * LENGTH, sizeof *in});
            for (size_t row = 0; row < ROWS; row++) {
                uint64_t want = in[row * LENGTH];
                for (size_t i = 1; i < LENGTH; i++)
                    want = tly_lane_eval(&(TlyLaneOp){code, TLY_F32, TLY_F32}, want, in[row * LENGTH + i], 0);
                cr_assert_eq(got[row], want, "%s of row %zu on %s", tly_ops[code].name, row, isa->name);
            }
        }
    }
}

static double ulps_apart(float got, double want) {
    if (isnan(want) || isinf((float)want)) return tly_to_bitsf(got) == tly_canonicalf((float)want) ? 0 : INFINITY;
    if (!signbit(got) != !signbit(want)) return INFINITY;
    return ldexp(fabs(got - want), 23 - ilogb(fmax(fabs(want), 0x1p-126)));
}

/* TILERY_TEST_STRIDE=1 tries every f32. */
Test(kernels, math_is_within_one_ulp) {
    static const struct {
        TlyOpCode code;
        double (*exact)(double);
    } functions[] = {{TLY_OP_EXP, exp}, {TLY_OP_EXP2, exp2}, {TLY_OP_ERF, erf}};
    const char *setting = getenv("TILERY_TEST_STRIDE");
    uint64_t stride = setting ? strtoul(setting, NULL, 10) : 4096;
    for (size_t f = 0; f < TLY_COUNT(functions); f++) {
        Lanewise lanewise = tly_lanewise(tly_runnable_isa(0), (TlyLaneOp){functions[f].code, TLY_F32, TLY_F32});
        double worst = 0;
        for (uint64_t bits = 0; bits >> 32 == 0;) {
            float in[BLOCK], out[BLOCK];
            for (size_t i = 0; i < BLOCK; i++, bits += stride) in[i] = tly_from_bitsf((uint32_t)bits);
            lanewise.kernel(out, (Operand[]){dense_operand(in), dense_operand(in), dense_operand(in)}, 0, BLOCK,
                            &lanewise);
            for (size_t i = 0; i < BLOCK; i++) {
                double error = ulps_apart(out[i], functions[f].exact(in[i]));
                worst = error <= worst ? worst : isnan(error) ? INFINITY : error;
            }
        }
        cr_log_info("%s: %.3f ulp", tly_ops[functions[f].code].name, worst);
        cr_expect_lt(worst, 1, "%s is %g ulp off", tly_ops[functions[f].code].name, worst);
    }
}
