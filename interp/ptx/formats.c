/* Between registers and numbers. Floats of every format are computed as doubles, and rounded on the way back. */
#include "interp/ptx/program.h"

const PtxType tly_ptx_types[PTX_TYPE_COUNT] = {
#define TYPE(name, kind, ...) {#name, PTX_##kind, __VA_ARGS__},
#include "interp/ptx/types.def"
};

enum { HALF_MANTISSA = 10, HALF_LEAST_EXPONENT = -14, SCALE_BIAS = 127, SCALE_NAN = 255 };
enum { DOUBLE_MANTISSA = 52, DOUBLE_BIAS = 1023 };

/* Without branches or calls, so that a loop of it is vectorized. */
static inline float decode_half(uint32_t code) {
    uint32_t magnitude = (code & 0x7fff) << 13;
    float subnormal = (float)(int32_t)(code & 0x3ff) * 0x1p-24F;
    uint32_t rebiased = magnitude + ((code & 0x7c00) == 0x7c00 ? 224 << 23 : 112 << 23);
    return tly_from_bitsf((code & 0x7c00 ? rebiased : tly_to_bitsf(subnormal)) | (code & 0x8000) << 16);
}

/* A micro format is the low end of fp16, scaled, with fewer mantissa bits. */
static unsigned micro_sign_bit(const PtxType *type) { return type->bits == 4 ? 3 : 5; }

static double decode(const PtxType *type, uint64_t code) {
    if (type->kind == PTX_FLOAT) return tly_float_decode(type->elem, code);
    if (type->kind == PTX_SCALE) return code == SCALE_NAN ? NAN : ldexp(1, (int)code - SCALE_BIAS);
    uint64_t half = tly_low_bits(code, micro_sign_bit(type)) << (HALF_MANTISSA - type->mantissa_bits);
    double magnitude = (double)decode_half((uint32_t)half) * (1 << (type->least_exponent - HALF_LEAST_EXPONENT));
    return code >> micro_sign_bit(type) & 1 ? -magnitude : magnitude;
}

/* A conversion flushes only its fp32 side. */
static bool flushes(const PtxInstruction *instruction, const PtxType *type) {
    return ptx_has(instruction, M(ftz)) && (instruction->row->form != PTX_CONVERT || type->elem == TLY_F32);
}

void tly_ptx_unpack(const PtxInstruction *instruction, const PtxType *type, unsigned part, const uint64_t *registers,
                    double *values, size_t count) {
    unsigned shift = part * type->bits;
    if (type->bits == 32)
        for (size_t i = 0; i < count; i++) values[i] = tly_from_bitsf((uint32_t)(registers[i] >> shift));
    else if (type->bits == 16 && type->elem == TLY_BF16)
        for (size_t i = 0; i < count; i++) values[i] = tly_from_bitsf((uint32_t)(registers[i] >> shift) << 16);
    else if (type->bits == 16)
        for (size_t i = 0; i < count; i++) values[i] = decode_half((uint16_t)(registers[i] >> shift));
    else
        for (size_t i = 0; i < count; i++) values[i] = decode(type, tly_low_bits(registers[i] >> shift, type->bits));
    if (!flushes(instruction, type)) return;
    double least = ldexp(1, type->least_exponent);
    for (size_t i = 0; i < count; i++) values[i] = fabs(values[i]) < least ? copysign(0, values[i]) : values[i];
}

/* The nearest value of the format in the instruction's direction, or an infinity. */
static double round_to_format(const PtxInstruction *instruction, double value) {
    if (value == 0 || !isfinite(value)) return value;
    const PtxType *type = instruction->type;
    TlyDirection direction = instruction->direction;
    int exponent = (int)(tly_to_bits(fabs(value)) >> DOUBLE_MANTISSA) - DOUBLE_BIAS;
    exponent = TLY_MAX(exponent, type->least_exponent) - type->mantissa_bits;
    double unit = tly_from_bits((uint64_t)(exponent + DOUBLE_BIAS) << DOUBLE_MANTISSA);
    double units = ptx_has(instruction, M(rna)) ? round(value / unit) : tly_round_to_integral(value / unit, direction);
    if (fabs(units * unit) <= type->largest) return units * unit;
    bool away = direction == TLY_TO_NEAREST || direction == (value < 0 ? TLY_DOWNWARD : TLY_UPWARD);
    return copysign(away ? INFINITY : type->largest, value);
}

/* For a MICRO or SCALE format that holds the value exactly, or for a NaN. */
static uint64_t encode_small(const PtxType *type, double value) {
    if (type->kind == PTX_SCALE) return !isfinite(value) ? SCALE_NAN : value == 0 ? 0 : ilogb(value) + SCALE_BIAS;
    if (isnan(value)) value = type->largest;
    double scaled = fabs(value) / (1 << (type->least_exponent - HALF_LEAST_EXPONENT));
    uint64_t half = tly_float_encode(TLY_F16, scaled, TLY_ROUND_NEAREST_EVEN);
    return half >> (HALF_MANTISSA - type->mantissa_bits) | (uint64_t)(signbit(value) != 0) << micro_sign_bit(type);
}

static void clamp(const PtxInstruction *instruction, double *values, size_t count) {
    double largest = instruction->type->largest;
    if (instruction->type->kind == PTX_SCALE)
        for (size_t i = 0; i < count; i++) values[i] = fabs(values[i]);
    if (ptx_has(instruction, M(relu)))
        for (size_t i = 0; i < count; i++) values[i] = values[i] <= 0 ? 0 : values[i];
    if (ptx_has(instruction, M(sat)))
        for (size_t i = 0; i < count; i++) values[i] = values[i] > 0 ? TLY_MIN(values[i], 1) : 0;
    if (ptx_has(instruction, M(satfinite)))
        for (size_t i = 0; i < count; i++)
            values[i] = fabs(values[i]) > largest ? copysign(largest, values[i]) : values[i];
}

void tly_ptx_pack(const PtxInstruction *instruction, unsigned part, double *values, uint64_t *registers, size_t count) {
    const PtxType *type = instruction->type;
    clamp(instruction, values, count);
    bool encoding_rounds = type->kind == PTX_FLOAT && type != &tly_ptx_types[PTX_TYPE_tf32];
    if (type->bits < 64 && (!encoding_rounds || instruction->direction != TLY_TO_NEAREST))
        for (size_t i = 0; i < count; i++) values[i] = round_to_format(instruction, values[i]);

    uint64_t codes[PTX_STRIP];
    if (type->bits == 32)
        for (size_t i = 0; i < count; i++) codes[i] = tly_canonicalf((float)values[i]);
    else if (type->kind == PTX_FLOAT)
        for (size_t i = 0; i < count; i++) codes[i] = tly_float_encode(type->elem, values[i], TLY_ROUND_NEAREST_EVEN);
    else
        for (size_t i = 0; i < count; i++) codes[i] = encode_small(type, values[i]);

    if (flushes(instruction, type)) {
        uint64_t sign = 1ULL << (type->bits - 1), least_normal = 1ULL << type->mantissa_bits;
        for (size_t i = 0; i < count; i++) codes[i] = (codes[i] & ~sign) < least_normal ? codes[i] & sign : codes[i];
    }
    for (size_t i = 0; i < count; i++) registers[i] = (part ? registers[i] : 0) | codes[i] << part * type->bits;
}
