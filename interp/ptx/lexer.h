/* PTX's words, punctuation and constants. Failure is sticky, and ends the text. */
#pragma once

#include "interp/ptx/program.h"

typedef struct {
    const char *at, *statement;
    const TlyLoc *loc;
    TlyError *error;
    unsigned depth;
} PtxLexer;

typedef struct {
    bool is_real;
    uint64_t bits;      /* an integer, or the bits of a double */
    bool is_float_bits; /* spelt 0f...: `bits` are those of a float */
} PtxLiteral;

/* Names the current statement. Returns false. */
bool tly_ptx_fail(PtxLexer *lexer, const char *format, ...) TLY_PRINTF(2);
bool tly_ptx_past_limit(PtxLexer *lexer, const char *what, unsigned limit);

/* The next character that is neither space nor comment, or 0 at the end. */
char tly_ptx_peek(PtxLexer *lexer);
bool tly_ptx_accept(PtxLexer *lexer, char punctuation);
bool tly_ptx_expect(PtxLexer *lexer, char punctuation);

/* A name, directive or mnemonic, dots included. It is empty if none comes next. */
PtxText tly_ptx_word(PtxLexer *lexer);

/* A float, or an integer expression. */
PtxLiteral tly_ptx_literal(PtxLexer *lexer);

/* An integer that no operator follows. */
uint64_t tly_ptx_integer(PtxLexer *lexer);

static inline bool ptx_is_digit(char c) { return c >= '0' && c <= '9'; }
