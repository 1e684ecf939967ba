#include "compiler/gpu/lanes/words.h"

/* The lanes of one word. Memory holds an i1 as a byte. */
static TlyRegType lanes_of_word(TlyElem elem, unsigned bits) {
    return (TlyRegType){tly_reg_type_for(elem == TLY_I1 ? TLY_I8 : elem).kind,
                        (uint8_t)(bits / 8 / tly_elem_size(elem))};
}

TlyWords tly_pack_words(TlyEmitter *emitter, TlyElem elem, const TlyReg *lanes, unsigned count) {
    unsigned total = 8 * tly_elem_size(elem) * count;
    TlyWords words = {TLY_MIN(total, TLY_MAX(tly_elem_bits(elem), 32))};
    if (!count || total > 32 * TLY_MAX_WORDS) {
        tly_fail(tly_emit_error(emitter), TLY_ERROR_PROGRAM, tly_emit_loc(emitter),
                 "internal error in the lowering: an access of %u bits", total);
        return (TlyWords){8};
    }
    words.count = total / words.bits;
    unsigned sharing = count / words.count;
    for (unsigned w = 0; w < words.count; w++) {
        TlyReg word = tly_emit_constant(emitter, tly_reg_int(words.bits), 0), stored[4];
        for (unsigned i = 0; lanes && i < sharing; i++) {
            stored[i] = lanes[w * sharing + i];
            if (elem == TLY_I1) stored[i] = tly_emit_cast(emitter, TLY_ZEXT, stored[i], TLY_REG(I8));
        }
        if (lanes)
            word = tly_emit_cast(emitter, TLY_BITCAST, tly_emit_vector(emitter, stored, sharing), tly_reg_type(word));
        words.values[w] = word;
    }
    return words;
}

void tly_unpack_words(TlyEmitter *emitter, const TlyWords *words, TlyElem elem, TlyReg *lanes) {
    TlyRegType type = lanes_of_word(elem, words->bits);
    for (unsigned w = 0; w < words->count; w++) {
        TlyReg word = tly_emit_cast(emitter, TLY_TRUNC, words->values[w], tly_reg_int(words->bits));
        TlyReg vector = tly_emit_cast(emitter, TLY_BITCAST, word, type);
        for (unsigned i = 0; i < type.count; i++, lanes++) {
            *lanes = tly_emit_lane(emitter, vector, i);
            if (elem == TLY_I1)
                *lanes = tly_emit_compare(emitter, TLY_CMP_NE, *lanes, tly_emit_constant(emitter, TLY_REG(I8), 0));
        }
    }
}
