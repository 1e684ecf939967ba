/* AMD's scalar arithmetic. An approximate instruction gives the accurate value. */
#include "backends/sim/amd/intrinsic.h"

#define FUNCTION(name, value) \
    static double name(double x, int32_t n) { return (void)n, (value); }
FUNCTION(reciprocal, 1 / x)
FUNCTION(reciprocal_root, 1 / sqrt(x))
FUNCTION(root, sqrt(x))
FUNCTION(power, exp2(x))
FUNCTION(logarithm, log2(x))
FUNCTION(fraction, x - floor(x))
#undef FUNCTION

/* Piece n, of 53 bits, of the part of 2 / pi that matters for reducing x. It is scaled up for a huge x. */
static double piece_of_two_over_pi(double x, int32_t n) {
    static const uint64_t digits[] = {0xa2f9836e4e441529, 0xfc2757d1f534ddc0, 0xdb6295993c439041, 0xfe5163abdebbc561,
                                      0xb7246e3a424dd2e0, 0x06492eea09d1921c, 0xfe1deb1cb129a73e, 0xe88235f52ebb4484,
                                      0xe99c7026b45f7e41, 0x3991d639835339f4, 0x9c845f8bbdf9283b, 0x1ff897ffde05980f,
                                      0xef2f118b5a0a6d1f, 0x6d367ecf27cb09b7, 0x4f463f669e5fea2d, 0x7527bac7ebe5f17b,
                                      0x3d0739f78a5292ea, 0x6bfb5fb11f8d5d08, 0x56033046fc7b0000};
    int field = (int)(tly_to_bits(fabs(x)) >> 52), shift = (n & 31) * 53 + TLY_MAX(field - 1077, 0);
    uint64_t piece = 0;
    for (size_t bit = shift; bit < shift + 53U; bit++)
        piece = piece << 1 | (bit / 64 < TLY_COUNT(digits) ? digits[bit / 64] >> (63 - bit % 64) & 1 : 0);
    return ldexp((double)piece, -53 - shift + (field >= 1968 ? 128 : 0));
}

enum { RCP, RSQ, SQRT, EXP2, LOG, FRACT, MANTISSA, EXPONENT, TRIG_PREOP };

static bool translate_function(const AmdCall *call) {
    static const struct {
        SimRealFunction function;
        SimRealResult kind;
    } functions[] = {
        [RCP] = {reciprocal, SIM_FLUSHED},     [RSQ] = {reciprocal_root, SIM_FLUSHED},
        [SQRT] = {root, SIM_FLUSHED},          [EXP2] = {power, SIM_FLUSHED},
        [LOG] = {logarithm, SIM_FLUSHED},      [FRACT] = {fraction},
        [MANTISSA] = {sim_mantissa},           [EXPONENT] = {sim_exponent, SIM_INTEGER},
        [TRIG_PREOP] = {piece_of_two_over_pi},
    };
    SimBuilder *builder = call->builder;
    uint64_t which = call->row->immediate;
    SimShape shape = call->args[0].shape;
    SimReg value = sim_apply(builder, functions[which].function, functions[which].kind, shape.elem, amd_arg(call, 0),
                             call->arg_count > 1 ? amd_arg(call, 1) : SIM_ZERO);
    /* A fraction stays below 1. */
    uint64_t one = tly_float_encode(shape.elem, 1, TLY_ROUND_NEAREST_EVEN);
    if (which == FRACT)
        value = sim_plain(builder, SIM_SUB, 64, value, sim_plain_with(builder, SIM_EQ, 64, value, one), SIM_ZERO);
    call->results[0].regs[0] = sim_plain_with(builder, SIM_FIELD, call->results[0].shape.bits, value, 0);
    return shape.lanes == 1;
}

static bool translate_class(const AmdCall *call) {
    call->results[0].regs[0] =
        sim_classify(call->builder, call->args[0].shape.elem, amd_arg(call, 0), amd_arg(call, 1));
    return call->args[0].shape.lanes == 1;
}

/* With a NaN among them, the median is the least of the others. */
static bool translate_median(const AmdCall *call) {
    SimBuilder *builder = call->builder;
    TlyElem elem = call->args[0].shape.elem;
    SimReg a = amd_arg(call, 0), b = amd_arg(call, 1), c = amd_arg(call, 2), has_nan = SIM_ZERO;
    SimReg low = sim_float_op(builder, SIM_MIN_F32, elem, a, b), high = sim_float_op(builder, SIM_MAX_F32, elem, a, b);
    SimReg median = sim_float_op(builder, SIM_MAX_F32, elem, low, sim_float_op(builder, SIM_MIN_F32, elem, high, c));
    for (unsigned i = 0; i < 3; i++)
        has_nan = sim_plain(builder, SIM_OR, 1, has_nan,
                            sim_classify(builder, elem, amd_arg(call, i), sim_constant(builder, 3)), SIM_ZERO);
    call->results[0].regs[0] =
        sim_plain(builder, SIM_SELECT, 64, has_nan, sim_float_op(builder, SIM_MIN_F32, elem, low, c), median);
    return call->args[0].shape.lanes == 1;
}

/* A selector picks one of eight bytes, the sign of one of four halves, zero, or all ones. */
static SIM_HANDLES(permute_bytes) {
    SIM_EACH(lane, mask) {
        uint64_t bytes = sim_source(warp, instr, 0)[lane] << 32 | sim_source(warp, instr, 1)[lane], result = 0;
        for (unsigned shift = 0; shift < 32; shift += 8) {
            uint8_t pick = sim_source(warp, instr, 2)[lane] >> shift;
            uint8_t byte = pick < 8     ? bytes >> 8 * pick
                           : pick < 12  ? 0 - (bytes >> (16 * (pick - 8) + 15) & 1)
                           : pick == 12 ? 0
                                        : 0xff;
            result |= (uint64_t)byte << shift;
        }
        sim_result(warp, instr, 0)[lane] = result;
    }
    return SIM_DONE;
}

static bool translate_permutation(const AmdCall *call) {
    return !*call->rest && sim_handle(call->builder, permute_bytes, call->results[0].regs, 1,
                                      SIM_REGS(amd_arg(call, 0), amd_arg(call, 1), amd_arg(call, 2)));
}

static bool truncate_pair(const AmdCall *call) {
    for (unsigned i = 0; i < 2; i++)
        call->results[0].regs[i] = sim_compute_named(call->builder, call->args[i].regs, 1, "cvt.rz.f16.f32");
    return true;
}

/* fp8. A handler's immediate is the format, and a row's says that it is bf8. */

static SIM_HANDLES(widen_fp8) {
    SIM_EACH(lane, mask) {
        double value = tly_float_decode((TlyElem)instr->immediate, sim_source(warp, instr, 0)[lane]);
        sim_result(warp, instr, 0)[lane] = tly_canonicalf((float)value);
    }
    return SIM_DONE;
}

/* (word, which of its bytes or pairs) */
static bool translate_widening(const AmdCall *call) {
    unsigned count = call->results[0].shape.lanes;
    for (unsigned i = 0; i < count; i++) {
        SimReg byte = sim_plain_with(call->builder, SIM_FIELD, 8, amd_arg(call, 0),
                                     8 * (amd_immediate(call, 1) * count + i) % 32);
        sim_handle(call->builder, widen_fp8, call->results[0].regs + i, 1, &byte, 1)->immediate =
            amd_fp8(call->target, call->row->immediate);
    }
    return !*call->rest;
}

/* It does not saturate: what rounds past the largest value becomes an infinity, or else a NaN. */
static SIM_HANDLES(narrow_to_fp8) {
    TlyElem elem = (TlyElem)instr->immediate;
    const TlyFloatFormat *format = &tly_float_formats[elem];
    SIM_EACH(lane, mask) {
        double value = tly_from_bitsf((uint32_t)sim_source(warp, instr, 0)[lane]);
        double half = tly_float_decode(elem, tly_float_encode(elem, fabs(value) / 2, TLY_ROUND_NEAREST_EVEN));
        uint64_t code = tly_float_encode(elem, value, TLY_ROUND_NEAREST_EVEN);
        if (2 * half > tly_float_decode(elem, format->largest))
            code = (code & 0x80) | (format->infinity ? format->infinity : format->nan);
        sim_result(warp, instr, 0)[lane] = code;
    }
    return SIM_DONE;
}

/* (two values, the old word, which of its halves they replace) */
static bool translate_narrowing(const AmdCall *call) {
    SimReg bytes[4];
    sim_unpack(call->builder, amd_arg(call, 2), bytes, 4, 8);
    for (unsigned i = 0; i < 2; i++)
        sim_handle(call->builder, narrow_to_fp8, &bytes[(amd_immediate(call, 3) & 1) * 2 + i], 1, call->args[i].regs, 1)
            ->immediate = amd_fp8(call->target, call->row->immediate);
    call->results[0].regs[0] = sim_pack(call->builder, bytes, 4, 8);
    return !*call->rest;
}

/* The mode register. Its two lowest bits say how f32 rounds, and the next two how f64 and f16 do. */

enum { MODE_REGISTER = 1, ROUNDING_BITS = 4 };

/* The immediate has the bits that change. */
static SIM_HANDLES(set_mode) {
    warp->float_mode ^= (warp->float_mode ^ sim_source(warp, instr, 0)[sim_first(mask)]) & instr->immediate;
    return SIM_DONE;
}

static bool translate_set_register(const AmdCall *call) {
    uint64_t place = amd_immediate(call, 0), offset = place >> 6 & 31, width = (place >> 11 & 31) + 1;
    SimReg value = sim_plain_with(call->builder, SIM_SHL, 32, amd_arg(call, 1), offset);
    sim_handle(call->builder, set_mode, NULL, 0, &value, 1)->immediate = tly_low_bits(UINT64_MAX, width) << offset;
    return (place & 63) == MODE_REGISTER && offset + width <= ROUNDING_BITS;
}

static SIM_HANDLES(get_mode) {
    SIM_EACH(lane, mask) sim_result(warp, instr, 0)[lane] = warp->float_mode >> instr->immediate & 3;
    return SIM_DONE;
}

bool amd_translate_constrained(const AmdCall *call) {
    static const char *const ops[][2] = {{"fadd.", "add"}, {"fsub.", "sub"}, {"fmul.", "mul"}, {"fma.", "fma"}};
    static const char *const modes[] = {"rn", "rp", "rm", "rz"};
    SimBuilder *builder = call->builder;
    for (size_t op = 0; op < TLY_COUNT(ops); op++) {
        if (strncmp(call->rest, ops[op][0], strlen(ops[op][0])) != 0 || call->args[0].shape.lanes != 1) continue;
        TlyElem elem = call->args[0].shape.elem;
        SimReg mode, *result = call->results[0].regs,
                     sources[] = {amd_arg(call, 0), amd_arg(call, 1), amd_arg(call, 2)};
        sim_handle(builder, get_mode, &mode, 1, NULL, 0)->immediate = elem == TLY_F32 ? 0 : 2;
        for (size_t i = 0; i < TLY_COUNT(modes); i++) {
            SimReg value = sim_compute_named(builder, sources, call->arg_count - 2, "%s.%s.%s", ops[op][1], modes[i],
                                             sim_float_name(elem));
            *result =
                i ? sim_plain(builder, SIM_SELECT, 64, sim_plain_with(builder, SIM_EQ, 64, mode, i), value, *result)
                  : value;
        }
        return true;
    }
    return false;
}

const AmdIntrinsic amd_math_intrinsics[] = {
    {"rcp.f", EVERY_TARGET, translate_function, RCP},
    {"rsq.f", EVERY_TARGET, translate_function, RSQ},
    {"sqrt.f", EVERY_TARGET, translate_function, SQRT},
    {"exp2.f", EVERY_TARGET, translate_function, EXP2},
    {"log.f", EVERY_TARGET, translate_function, LOG},
    {"fract.f", EVERY_TARGET, translate_function, FRACT},
    {"frexp.mant.", EVERY_TARGET, translate_function, MANTISSA},
    {"frexp.exp.", EVERY_TARGET, translate_function, EXPONENT},
    {"trig.preop.f64", EVERY_TARGET, translate_function, TRIG_PREOP},
    {"class.", EVERY_TARGET, translate_class},
    {"fmed3.", EVERY_TARGET, translate_median},
    {"perm", EVERY_TARGET, translate_permutation},
    {"cvt.pkrtz", EVERY_TARGET, truncate_pair},
    {"cvt.f32.fp8", CDNA3 | CDNA4, translate_widening, false},
    {"cvt.f32.bf8", CDNA3 | CDNA4, translate_widening, true},
    {"cvt.pk.f32.fp8", CDNA3 | CDNA4, translate_widening, false},
    {"cvt.pk.f32.bf8", CDNA3 | CDNA4, translate_widening, true},
    {"cvt.pk.fp8.f32", CDNA3 | CDNA4, translate_narrowing, false},
    {"cvt.pk.bf8.f32", CDNA3 | CDNA4, translate_narrowing, true},
    {"s.setreg", EVERY_TARGET, translate_set_register},
    {NULL},
};
