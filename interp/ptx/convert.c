/* The cvt instruction. */
#include "interp/ptx/program.h"

static uint64_t saturate(const PtxType *to, const PtxType *from, uint64_t value) {
    bool is_signed = to->kind == PTX_SIGNED;
    uint64_t largest = tly_low_bits(~0ULL, to->bits - is_signed);
    if (from->kind != PTX_SIGNED || (int64_t)value >= 0) return TLY_MIN(value, largest);
    return is_signed ? TLY_MAX(value, ~largest) : 0;
}

void tly_ptx_convert(const PtxInstruction *instruction, PtxStrip *strip) {
    const PtxType *to = instruction->type, *from = instruction->source_type;
    uint64_t *out = strip->out[0];
    size_t count = strip->count;
    if (!ptx_is_float(to) && !ptx_is_float(from)) {
        for (size_t i = 0; i < count; i++) {
            uint64_t value = ptx_extend(from, strip->in[0][i]);
            out[i] = ptx_has(instruction, M(sat)) ? saturate(to, from, value) : ptx_extend(to, value);
        }
        return;
    }
    for (unsigned part = 0; part < to->parts; part++) {
        /* Of two sources, the first fills the upper part. */
        const uint64_t *in = strip->in[instruction->source_count == 2 ? 1 - part : 0];
        double values[PTX_STRIP];
        if (ptx_is_float(from))
            tly_ptx_unpack(instruction, from, part % from->parts, in, values, count);
        else
            for (size_t i = 0; i < count; i++)
                values[i] = tly_round_integer(ptx_extend(from, in[i]), from->kind == PTX_SIGNED, to->mantissa_bits + 1,
                                              instruction->direction);
        if (ptx_has(instruction, PTX_INTEGER_ROUNDING))
            for (size_t i = 0; i < count; i++) values[i] = tly_round_to_integral(values[i], instruction->direction);
        if (ptx_is_float(to))
            tly_ptx_pack(instruction, part, values, out, count);
        else
            for (size_t i = 0; i < count; i++)
                out[i] = tly_integral_to_integer(values[i], from->bits, to->bits, to->kind == PTX_SIGNED);
    }
}

void tly_ptx_convert_pack(const PtxInstruction *instruction, PtxStrip *strip) {
    const PtxType *to = instruction->type, *from = instruction->source_type;
    for (size_t i = 0; i < strip->count; i++) {
        uint64_t packed = strip->in[2][i];
        for (int source = 0; source < 2; source++) {
            uint64_t value = saturate(to, from, ptx_extend(from, strip->in[source][i]));
            packed = packed << to->bits | tly_low_bits(value, to->bits);
        }
        strip->out[0][i] = (uint32_t)packed;
    }
}
