/* Lanes as plain bits, for the instructions that only move them. */
#include "compiler/gpu/lower/lowering.h"

enum { WORD_BITS = 32 };

static TlyRegType stored_type(TlyRegType type) {
    return type.kind == TLY_REG_I1 ? TLY_REG(I8) : type.kind == TLY_REG_GLOBAL ? TLY_REG(I64) : type;
}

TlyRegType tly_stored_type(TlyElem elem) { return stored_type(tly_reg_type_for(elem)); }

TlyReg tly_as_stored(const Lowering *lowering, TlyReg lane) {
    if (has_failed(lowering)) return NULL;
    TlyRegType type = tly_reg_type(lane);
    return tly_emit_cast(lowering->emitter, type.kind == TLY_REG_I1 ? TLY_ZEXT : TLY_BITCAST, lane, stored_type(type));
}

TlyReg tly_from_stored(const Lowering *lowering, TlyReg stored, TlyRegType type) {
    return tly_emit_cast(lowering->emitter, type.kind == TLY_REG_I1 ? TLY_TRUNC : TLY_BITCAST, stored, type);
}

unsigned tly_lanes_to_words(const Lowering *lowering, const TlyReg *lanes, unsigned count, TlyReg *words) {
    if (has_failed(lowering)) return 0;
    TlyEmitter *emitter = lowering->emitter;
    unsigned bits = tly_reg_bits(stored_type(tly_reg_type(lanes[0]))), made = 0;
    unsigned together = bits < WORD_BITS ? TLY_MIN(count, WORD_BITS / bits) : 1;
    for (unsigned first = 0; first < count; first += together) {
        TlyReg stored[4];
        for (unsigned i = 0; i < together; i++) stored[i] = tly_as_stored(lowering, lanes[first + i]);
        TlyReg whole = tly_emit_vector(emitter, stored, together);
        if (bits > WORD_BITS) {
            whole = tly_emit_cast(emitter, TLY_BITCAST, whole, (TlyRegType){TLY_REG_I32, 2});
            for (unsigned half = 0; half < 2; half++) words[made++] = tly_emit_lane(emitter, whole, half);
        } else {
            whole = tly_emit_cast(emitter, TLY_BITCAST, whole, tly_reg_int(bits * together));
            words[made++] = bits * together < WORD_BITS ? tly_emit_cast(emitter, TLY_ZEXT, whole, TLY_REG(I32)) : whole;
        }
    }
    return made;
}

unsigned tly_words_to_lanes(const Lowering *lowering, const TlyReg *words, TlyRegType type, unsigned count,
                            TlyReg *lanes) {
    TlyEmitter *emitter = lowering->emitter;
    TlyRegType stored = stored_type(type);
    unsigned bits = tly_reg_bits(stored), used = 0;
    stored.count = bits < WORD_BITS ? TLY_MIN(count, WORD_BITS / bits) : 1;
    for (unsigned first = 0; first < count; first += stored.count) {
        TlyReg whole = tly_emit_vector(emitter, words + used, bits > WORD_BITS ? 2 : 1);
        used += bits > WORD_BITS ? 2 : 1;
        if (bits * stored.count < WORD_BITS)
            whole = tly_emit_cast(emitter, TLY_TRUNC, whole, tly_reg_int(bits * stored.count));
        whole = tly_emit_cast(emitter, TLY_BITCAST, whole, stored);
        for (unsigned i = 0; i < stored.count; i++)
            lanes[first + i] =
                tly_from_stored(lowering, stored.count > 1 ? tly_emit_lane(emitter, whole, i) : whole, type);
    }
    return used;
}

TlyReg tly_shuffle(const Lowering *lowering, TlyReg value, TlyReg source, unsigned lane_mask) {
    TlyReg words[2];
    unsigned count = tly_lanes_to_words(lowering, &value, 1, words);
    if (!count) return NULL;
    for (unsigned i = 0; i < count; i++)
        words[i] = source ? lowering->target->shuffle_from(lowering->thread, words[i], source)
                          : lowering->target->shuffle_xor(lowering->thread, words[i], lane_mask);
    tly_words_to_lanes(lowering, words, tly_reg_type(value), 1, &value);
    return value;
}
