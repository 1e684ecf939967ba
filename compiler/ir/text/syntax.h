/* How each form of op is spelt. The printer and the reader both follow these patterns, so they agree. */
#pragma once

#include "compiler/ir/ir.h"
#include "platform/platform.h"

/* A pattern is literal text with {directives}. {?...} is left out when its first directive has nothing to say. */
typedef enum {
    TLY_PIECE_END,
    TLY_PIECE_LITERAL,
    TLY_PIECE_GROUP,
    TLY_PIECE_GROUP_END,
    TLY_PIECE_KEYWORD,    /* {predicate}, {cache}...: a field, as one of its words */
    TLY_PIECE_OPERAND,    /* {1} */
    TLY_PIECE_OPERANDS,   /* {rest1}: operand 1 and all after it */
    TLY_PIECE_HALF,       /* {half0}, {half1}: a descriptor's extents and strides */
    TLY_PIECE_TYPE,       /* {type1} */
    TLY_PIECE_TYPES,      /* {types1}: of operand 1 and all after it */
    TLY_PIECE_RESULT,     /* {result}: the type of every result */
    TLY_PIECE_RESULTS,    /* {results} */
    TLY_PIECE_SIGNATURE,  /* {signature}: (operand types) -> result types */
    TLY_PIECE_SELECTED,   /* {selected}: a tile condition's type, and the result's */
    TLY_PIECE_DESCRIBED,  /* {described}: <pointee>, <block> */
    TLY_PIECE_CONSTANT,   /* {constant}: with its attributes before it, and its type */
    TLY_PIECE_TEXT,       /* {text} */
    TLY_PIECE_CALLEE,     /* {callee} */
    TLY_PIECE_ATTRIBUTES, /* {attrs}: the form's fields and the values' hints, in a dictionary */
    TLY_PIECE_REGION,     /* {region}: the fields, then the region, then the hints */
} TlyPieceKind;

typedef enum {
    TLY_FIELD_NUMBER,
    TLY_FIELD_BOOL,
    TLY_FIELD_NEGATED, /* a bool that the text gives the other way round */
    TLY_FIELD_FLAG,    /* a bool that is there or not */
    TLY_FIELD_STRING,
    TLY_FIELD_KEYWORD,
    TLY_FIELD_ORDER,
    TLY_FIELD_SIGNS,
    TLY_FIELD_PADDING,
    TLY_FIELD_RANGE_END, /* follows from the type */
    TLY_FIELD_NO_LICM,
    TLY_FIELD_UNUSED, /* a string that upstream requires */
} TlyFieldKind;

/* A member of TlyAttrs. */
typedef struct {
    const char *name; /* NULL ends a list */
    TlyFieldKind kind;
    uint16_t offset, size;
    bool required;            /* printed even when it is zero */
    const char *const *words; /* by value; NULL ends them */
} TlyField;

typedef struct {
    TlyPieceKind kind;
    uint32_t index;
    const TlyField *field;
    const char *text; /* of a literal */
    size_t length;
} TlyPiece;

typedef struct {
    const char *pattern; /* NULL for if, for and while, which have routines of their own */
    const TlyField *fields;
    uint32_t operand_count; /* at least; absent ones are NULL */
} TlySyntax;

TlySyntax tly_syntax_of(TlyOpCode code);

/* Takes the next piece off a pattern. */
TlyPiece tly_next_piece(const char **pattern);

/* For fields of one or four bytes. */
uint32_t tly_field_get(const TlyField *field, const TlyAttrs *attrs);
void tly_field_set(const TlyField *field, TlyAttrs *attrs, uint32_t value);

/* Reduce, scan and map have a terminator of their own name, and their own name goes in quotes. */
static inline bool tly_has_generic_syntax(TlyOpCode code) {
    return code == TLY_OP_REDUCE || code == TLY_OP_SCAN || code == TLY_OP_MAP_ELEMENTWISE;
}

enum { TLY_HINT_KINDS = 3 };
extern const char *const tly_hint_names[TLY_HINT_KINDS];

static inline uint32_t *tly_hint_axes(TlyHints *hints, unsigned kind) {
    return kind == 0 ? hints->divisibility : kind == 1 ? hints->contiguity : hints->constancy;
}

/* The values that an op defines: its results, then its regions' arguments. NULL past the last. */
TlyValue *tly_defined_value(const TlyOp *op, uint64_t index);

/* Numbers must read and print the same under any locale and floating-point mode of the calling thread. */
typedef struct {
    TlyLocale locale;
    FloatMode mode;
} TlyNumberScope;

bool tly_number_scope_enter(TlyNumberScope *scope, TlyError *error);
void tly_number_scope_leave(TlyNumberScope *scope);
