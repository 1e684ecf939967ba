/* The data of one access to global memory, as the integers that a vendor's instructions move. */
#pragma once

#include "compiler/gpu/emit.h"

enum { TLY_MAX_WORDS = 4 };

typedef struct {
    unsigned bits, count; /* of each word in memory, and of words */
    TlyReg values[TLY_MAX_WORDS];
} TlyWords;

/* Packs lanes as memory holds them, into words of at least 32 bits where they fill them. NULL lanes are zeros. */
TlyWords tly_pack_words(TlyEmitter *emitter, TlyElem elem, const TlyReg *lanes, unsigned count);
/* A word may be in a wider register. */
void tly_unpack_words(TlyEmitter *emitter, const TlyWords *words, TlyElem elem, TlyReg *lanes);
