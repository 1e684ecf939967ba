/* What the parts of the reader share. It reads straight from the text, with no token stream.
 *
 * Failure is sticky, as in the builder: after it the reader sits at the end of the text and matches nothing,
 * so a run of calls needs one check. */
#pragma once

#include "compiler/ir/builder.h"
#include "compiler/ir/text/syntax.h"
#include "compiler/ir/text/table.h"

#define TLY_NO_BLOCK_POINTERS "block pointers cannot be read; use upstream's 'ttir' stage, which has rewritten them"

typedef struct {
    const char *text;
    size_t length;
} TlySpan;

/* Growing arrays, in the reader's scratch arena. */
#define TLY_LIST(Item)            \
    struct {                      \
        Item *items;              \
        uint32_t count, capacity; \
    }
#define TLY_PUSH(reader, list, item)                                                                          \
    (tly_reader_grow(reader, (void **)&(list).items, (list).count, &(list).capacity, sizeof *(list).items) && \
     ((list).items[(list).count] = (item), ++(list).count))
typedef TLY_LIST(TlyValue *) TlyValueList;
typedef TLY_LIST(TlyType) TlyTypeList;
typedef TLY_LIST(uint64_t) TlyNumberList;

/* What a loc(...) says. */
typedef struct {
    const TlyLoc *loc;
    const char *name;
} TlySourceLoc;

/* Until the module is verified, an op's location is its place in the text; then it becomes `source`. */
typedef struct {
    TlyLoc in_text;
    const TlyLoc *source;
} TlyPlace;

/* The values that a %name stands for. */
typedef struct {
    TlyValue **values; /* NULL when out of scope */
    uint32_t count;
} TlyBinding;

typedef struct {
    TlyBuilder builder;
    TlyArena scratch;
    const char *file, *begin, *at, *end; /* the text ends in a NUL */
    const char *counted, *line_begin;    /* lines are counted up to `counted` */
    uint32_t line;
    unsigned depth;
    bool is_versioned;
    TlyTable op_codes, aliases, funcs, bindings;
    TLY_LIST(TlyBinding *) in_scope;
} TlyReader;

/* scan.c. All of these skip white space and comments first. */
static inline bool tly_reader_ok(const TlyReader *reader) { return !reader->builder.error->kind; }
bool tly_reader_fail(TlyReader *reader, const char *where, const char *format, ...) TLY_PRINTF(3);
bool tly_reader_refuse(TlyReader *reader, const char *where, const char *format, ...) TLY_PRINTF(3); /* a limit */
bool tly_reader_expected(TlyReader *reader, const char *what);
void *tly_reader_check(TlyReader *reader, void *allocation); /* fails if it is NULL */
bool tly_reader_grow(TlyReader *reader, void **items, uint32_t count, uint32_t *capacity, size_t size);
TlyPlace *tly_reader_place(TlyReader *reader, const char *where);

const char *tly_scan_here(TlyReader *reader);
static inline char tly_scan_peek(TlyReader *reader) { return *tly_scan_here(reader); }
bool tly_scan_accept_span(TlyReader *reader, TlySpan token);
bool tly_scan_accept(TlyReader *reader, const char *token);
bool tly_scan_expect(TlyReader *reader, const char *token);
TlySpan tly_scan_word(TlyReader *reader);             /* may be empty */
TlySpan tly_scan_name(TlyReader *reader, char sigil); /* without its sigil */
const char *tly_scan_string(TlyReader *reader, TlyArena *arena);
const char *tly_scan_symbol(TlyReader *reader, TlyArena *arena);
bool tly_scan_bool(TlyReader *reader);
int64_t tly_scan_integer(TlyReader *reader, int64_t lowest, int64_t highest);
uint64_t tly_scan_lane(TlyReader *reader, TlyElem elem);
void tly_scan_skip_token(TlyReader *reader); /* a string, a word or a character */
void tly_scan_skip_group(TlyReader *reader); /* a token, or brackets and all in them */
bool tly_span_is(TlySpan span, const char *text);
int tly_hex_byte(const char *text); /* -1 unless there are two hexadecimal digits */

/* read_types.c */
TlyType tly_read_type(TlyReader *reader);
TlyType tly_read_pointee(TlyReader *reader);   /* <f32>, as a pointer */
TlyType tly_read_described(TlyReader *reader); /* <tensor<...>>, as a descriptor */
TlyTypeList tly_read_types(TlyReader *reader);
TlyTypeList tly_read_type_tuple(TlyReader *reader); /* (a, b), or one bare type */
void tly_expect_type(TlyReader *reader, TlyType expected);
void tly_read_types_of(TlyReader *reader, TlyValue *const *values, uint32_t count);
bool tly_read_location(TlyReader *reader, TlySourceLoc *source); /* false if there is none */

/* An op as it is being read. */
typedef struct {
    const char *where;
    unsigned kind;
    int64_t index; /* among the op's defined values; -1 for its only result */
    TlyNumberList axes;
} TlyHintEntry;

typedef struct {
    TlyOpCode code;
    const char *where;
    TlyValueList operands;
    TlyTypeList results;
    TlyBlock *regions[2];
    TlyAttrs attrs;
    uint32_t fields_seen; /* a bit for each of its syntax's fields */
    int64_t range_end;
    uint32_t order_count;
    TlyNumberList signs;
    TlyNumberList lanes; /* of a constant that is not a splat */
    TLY_LIST(TlyHintEntry) hints;
} TlyDraft;

/* read_attrs.c */
typedef bool (*TlyEntryReader)(TlyReader *reader, TlySpan key, void *context);         /* false to skip the value */
void tly_read_dictionary(TlyReader *reader, TlyEntryReader read_entry, void *context); /* if there is one */
int64_t tly_read_number_attribute(TlyReader *reader, int64_t lowest, int64_t highest);
void tly_read_attributes(TlyReader *reader, TlyDraft *draft);
void tly_read_hints_of(TlyReader *reader, TlyValue *value);
void tly_read_constant(TlyReader *reader, TlyDraft *draft);
void tly_finish_fields(TlyReader *reader, TlyDraft *draft);
void tly_apply_hints(TlyReader *reader, const TlyDraft *draft, const TlyOp *op);

/* read_ops.c. Reads one op into the builder's block. */
void tly_read_op(TlyReader *reader);

/* read_regions.c */
TlyValue *tly_read_operand(TlyReader *reader);
void tly_read_operands(TlyReader *reader, TlyValueList *list); /* appends; there may be none */
/* Puts a name in scope for `count` values, and names them after it or after their location. */
void tly_reader_bind(TlyReader *reader, TlySpan name, TlyValue *const *values, uint32_t count, const char *loc_name);
void tly_reader_leave_scope(TlyReader *reader, uint32_t outer_count);
void tly_read_block_args(TlyReader *reader, TlyBlock *block);
/* { ... } into `block`, whose arguments are in scope or come with a label. A missing yield is supplied. */
void tly_read_region(TlyReader *reader, TlyBlock *block, TlyOpCode terminator);

/* structure.c */
typedef struct TlyCfgBlock TlyCfgBlock;

typedef struct {
    TlyCfgBlock *target;
    TlyValueList args;
} TlyCfgEdge;

struct TlyCfgBlock {
    TlyBlock *block; /* NULL until its label is defined */
    const char *where;
    TlyPlace *branch; /* NULL if it ends in the region's terminator */
    TlyValue *condition;
    TlyCfgEdge edges[2];
    uint32_t edge_count;
    /* For tly_structure. */
    bool is_reached;
    uint32_t edges_in, edges_done;
    TlyValue *guard;
    TlyValueList incoming;
    const TlyCfgBlock *dominator, *leap; /* its parent in the dominator tree, and an ancestor further up */
    uint32_t depth;                      /* in that tree, from 1; 0 until it is laid out */
};

/* Turns the blocks that `entry` reaches into ifs within its block. Their values' ids start at `first_id`. */
void tly_structure(TlyReader *reader, TlyCfgBlock *entry, uint32_t first_id, TlyOpCode terminator);
