/* The language's typing rules. Each function checks its operands, promotes and broadcasts them, and emits IR.
 *
 * Failure is sticky, as in the builder: a function that fails gives an absent term, and any function may be
 * given one after that. A message's first line states the fault; further lines say what to change. */
#pragma once

#include "compiler/frontend/target.h"
#include "compiler/ir/builder.h"

/* An IR type with what the IR leaves out. Equal types have equal bytes. */
typedef struct {
    TlyType ir;
    bool is_unsigned; /* of the integer, or of the one at the end of the pointers; true for int1 */
    bool is_const;    /* a pointer that may not be stored through */
} TlyLangType;

/* An operand: a run-time value, a literal that can still adopt another operand's type, or absent (zeroed). */
typedef struct {
    TlyLangType type;
    bool is_literal, is_negative;
    TlyValue *value;
    uint64_t integer; /* of a literal, in two's complement */
    double real;      /* of a literal, integers included */
} TlyTerm;

typedef struct {
    TlyTerm *at;
    uint32_t count;
} TlyTerms;

/* Constants as the user wrote them: a shape, axes, or hints. */
typedef struct {
    int64_t at[TLY_MAX_RANK];
    uint32_t count;
} TlyInts;

typedef struct {
    TlyBuilder builder;
    TlyTarget target;
    bool debug, check_overflow;
    TlyArena scratch;  /* lists of terms; the owner frees it */
    char warning[256]; /* the latest one; the owner reports and clears it */
} TlyRules;

/* terms.c: types, literals and messages */

static inline bool tly_rules_failed(const TlyRules *rules) { return rules->builder.error->kind != TLY_OK; }
static inline bool tly_is_present(TlyTerm x) { return x.value || x.is_literal; }
static inline bool tly_is_int(TlyTerm x) { return tly_elem_is_int(x.type.ir.elem); }
static inline bool tly_is_float(TlyTerm x) { return tly_elem_is_float(x.type.ir.elem); }
static inline bool tly_is_pointer(TlyTerm x) { return x.type.ir.elem == TLY_PTR; }

TlyTerm tly_refuse(TlyRules *rules, const char *format, ...) TLY_PRINTF(2);
void tly_warn(TlyRules *rules, const char *format, ...) TLY_PRINTF(2);

/* The index of `word` in `words`, whose NULL entries match nothing. A NULL or empty word selects 0. */
unsigned tly_choose(TlyRules *rules, const char *what, const char *word, const char *const *words, size_t count);
#define TLY_CHOOSE(rules, what, word, words) tly_choose(rules, what, word, words, TLY_COUNT(words))

/* A signed scalar type, or int1. */
TlyLangType tly_lang_scalar(TlyElem elem);
TlyLangType tly_lang_shaped(TlyLangType element, TlyType shape);
TlyLangType tly_lang_pointee(TlyLangType pointer);
bool tly_lang_same_element(TlyLangType a, TlyLangType b);

/* Element types by the names that users see: "uint8", "fp32". A pointer gives the name of its last pointee. */
bool tly_lang_find(const char *name, TlyLangType *type);
const char *tly_lang_name(TlyLangType type);
TlyTypeText tly_lang_text(TlyLangType type);
TlyTypeText tly_shape_text(TlyType shape);

/* Fails if the target lacks the element type. */
bool tly_check_supported(TlyRules *rules, TlyLangType type);

TlyTerm tly_bool_literal(bool value);
TlyTerm tly_int_literal(int64_t value);
TlyTerm tly_uint_literal(uint64_t value);
TlyTerm tly_float_literal(double value);

/* The literal as a value of `type`, which may be a tile. Integers wrap. */
TlyTerm tly_constant(TlyRules *rules, TlyTerm literal, TlyLangType type);

/* A literal as a value of its own type; any other term as it is. */
TlyTerm tly_materialize(TlyRules *rules, TlyTerm x);

TlyTerm tly_emit(TlyRules *rules, TlyOpCode code, TlyLangType result, const TlyAttrs *attrs, TlyValue *const *operands,
                 uint32_t count);
void tly_emit_effect(TlyRules *rules, TlyOpCode code, const TlyAttrs *attrs, TlyValue *const *operands, uint32_t count);

/* Emits `spec` with these operands, and results of the types in `results`, whose values it fills in. */
void tly_emit_many(TlyRules *rules, TlyOpSpec spec, TlyTerms operands, TlyTerms results);

/* Absent terms. When memory runs out the list is empty. */
TlyTerms tly_new_terms(TlyRules *rules, size_t count);

/* The attribute of that name. */
uint64_t tly_unsigned_operands(TlyRules *rules, const char *user, TlyTerms operands);

/* cast.c */

/* These take the element type of `to`, and keep the shape of x. */
TlyTerm tly_cast(TlyRules *rules, TlyTerm x, TlyLangType to);
TlyTerm tly_cast_rounding(TlyRules *rules, TlyTerm x, TlyLangType to, const char *rounding);
TlyTerm tly_bitcast(TlyRules *rules, TlyTerm x, TlyLangType to);

/* arith.c */

typedef enum {
    TLY_ADD,
    TLY_SUB,
    TLY_MUL,
    TLY_TRUE_DIV,
    TLY_FLOOR_DIV,
    TLY_MOD,
    TLY_AND,
    TLY_OR,
    TLY_XOR,
    TLY_SHIFT_LEFT,
    TLY_SHIFT_RIGHT,
    TLY_EQUAL,
    TLY_NOT_EQUAL,
    TLY_LESS,
    TLY_LESS_EQUAL,
    TLY_GREATER,
    TLY_GREATER_EQUAL,
    TLY_LOGICAL_AND,
    TLY_LOGICAL_OR,
    TLY_WRAPPING_ADD, /* these three are never checked for overflow */
    TLY_WRAPPING_SUB,
    TLY_WRAPPING_MUL,
    TLY_MINIMUM,
    TLY_MAXIMUM,
    TLY_MINIMUM_NAN, /* a NaN operand wins */
    TLY_MAXIMUM_NAN,
    TLY_BINARY_COUNT
} TlyBinary;

/* By its symbol or name: "+", "and", "minimum". */
TlyBinary tly_find_binary(TlyRules *rules, const char *name);
TlyTerm tly_binary(TlyRules *rules, TlyBinary op, TlyTerm x, TlyTerm y);
TlyTerm tly_negate(TlyRules *rules, TlyTerm x);
TlyTerm tly_invert(TlyRules *rules, TlyTerm x);
TlyTerm tly_logical_not(TlyRules *rules, TlyTerm x);
TlyTerm tly_where(TlyRules *rules, TlyTerm condition, TlyTerm x, TlyTerm y);
TlyTerm tly_clamp(TlyRules *rules, TlyTerm x, TlyTerm low, TlyTerm high, bool propagate_nan);

/* The scalar type in which run-time operands of these types meet. */
TlyLangType tly_common_type(TlyRules *rules, TlyLangType a, TlyLangType b);

/* A function of tl.math, by its name or by that of its row in the op table. */
TlyTerm tly_math(TlyRules *rules, const char *name, TlyTerms operands);

/* shape.c */

/* The extents as the shape of a type, checked against the limits. */
TlyType tly_make_shape(TlyRules *rules, const TlyInts *extents);
bool tly_check_lanes(TlyRules *rules, TlyType shape);

/* An axis counted from either end, as one counted from the front. */
unsigned tly_wrap_axis(TlyRules *rules, int64_t axis, unsigned rank);
TlyType tly_common_shape(TlyRules *rules, TlyType a, TlyType b);
TlyTerm tly_broadcast(TlyRules *rules, TlyTerm x, TlyType shape);
void tly_broadcast_together(TlyRules *rules, TlyTerms terms);
TlyTerm tly_grid_query(TlyRules *rules, TlyOpCode code, int64_t axis);
TlyTerm tly_arange(TlyRules *rules, int64_t start, int64_t end);
TlyTerm tly_full(TlyRules *rules, TlyTerm value, TlyLangType type);
TlyTerm tly_item(TlyRules *rules, TlyTerm x);
TlyTerm tly_expand_dim(TlyRules *rules, TlyTerm x, unsigned axis);
TlyTerm tly_expand_dims(TlyRules *rules, TlyTerm x, const TlyInts *axes);
TlyTerm tly_squeeze(TlyRules *rules, TlyTerm x, int64_t axis);
TlyTerm tly_reshape(TlyRules *rules, TlyTerm x, TlyType shape, bool can_reorder);
TlyTerm tly_permute(TlyRules *rules, TlyTerm x, const TlyInts *order);
TlyTerm tly_transpose(TlyRules *rules, TlyTerm x);
TlyTerm tly_join(TlyRules *rules, TlyTerm x, TlyTerm y);
TlyTerms tly_split(TlyRules *rules, TlyTerm x);
TlyTerm tly_cat(TlyRules *rules, TlyTerm x, TlyTerm y, int64_t axis, bool can_reorder);
TlyTerm tly_gather(TlyRules *rules, TlyTerm source, TlyTerm indices, int64_t axis);
TlyTerm tly_histogram(TlyRules *rules, TlyTerm x, int64_t bins, TlyTerm mask);

/* memory.c */

/* Options as the user spelt them; NULL selects the default. */
typedef struct {
    const char *cache_modifier, *eviction_policy;
    bool is_volatile;
} TlyAccess;

TlyTerm tly_check_mask(TlyRules *rules, TlyTerm mask);
TlyTerm tly_pointer_load(TlyRules *rules, TlyTerm pointer, TlyTerm mask, TlyTerm other, TlyAccess access);
void tly_pointer_store(TlyRules *rules, TlyTerm pointer, TlyTerm value, TlyTerm mask, TlyAccess access);

/* `name` is "add", "min", "xchg" and so on. */
TlyRmwKind tly_find_rmw(TlyRules *rules, const char *name, TlyLangType type);
TlyTerm tly_atomic_rmw(TlyRules *rules, const char *name, TlyTerm pointer, TlyTerm value, TlyTerm mask, const char *sem,
                       const char *scope);
TlyTerm tly_atomic_cas(TlyRules *rules, TlyTerm pointer, TlyTerm expected, TlyTerm value, const char *sem,
                       const char *scope);

/* blocks.c: block pointers and tensor descriptors */

/* A window on a strided tensor. As a block pointer it has no IR type: it is these scalars, the integers all int64. */
typedef struct {
    TlyTerm base;
    TlyTerms shape, strides, offsets;
    TlyType block;
} TlyWindow;

/* These convert the window's terms in place. */
void tly_make_block_pointer(TlyRules *rules, TlyWindow *window, const TlyInts *order);
void tly_advance(TlyRules *rules, TlyWindow *window, TlyTerms steps);
TlyTerm tly_descriptor_make(TlyRules *rules, TlyWindow *window, const char *padding);

TlyTerm tly_block_load(TlyRules *rules, const TlyWindow *window, const TlyInts *checked_axes, const char *padding,
                       TlyAccess access);
void tly_block_store(TlyRules *rules, const TlyWindow *window, TlyTerm value, const TlyInts *checked_axes,
                     TlyAccess access);

TlyLangType tly_descriptor_type(TlyLangType block);
TlyTerm tly_descriptor_load(TlyRules *rules, TlyTerm descriptor, TlyTerms offsets);

/* `reduction` names an atomic, or is NULL for a plain store. */
void tly_descriptor_store(TlyRules *rules, TlyTerm descriptor, TlyTerms offsets, TlyTerm value, const char *reduction);
TlyTerm tly_descriptor_gather(TlyRules *rules, TlyTerm descriptor, TlyTerm rows, TlyTerm column);
void tly_descriptor_scatter(TlyRules *rules, TlyTerm descriptor, TlyTerm rows, TlyTerm column, TlyTerm value);

/* dot.c */

typedef struct {
    const char *precision;        /* NULL for the target's default */
    int64_t max_imprecise_acc;    /* negative for the target's default */
    const TlyLangType *out_dtype; /* NULL for the accumulator's, else fp32 */
} TlyDotOptions;

typedef struct {
    TlyTerm data, scale;
    const char *format;
    bool packs_along_k;
} TlyScaledOperand;

TlyTerm tly_dot(TlyRules *rules, TlyTerm a, TlyTerm b, TlyTerm acc, TlyDotOptions options);
TlyTerm tly_dot_scaled(TlyRules *rules, TlyScaledOperand a, TlyScaledOperand b, TlyTerm acc, bool fast_math);

/* apply.c: ops that apply a function to lanes */

/* Emits a region's code at the builder's position, and gives its results. */
typedef struct {
    TlyTerms (*emit)(void *context, TlyTerms arguments);
    void *context;
} TlyRegionBody;

/* A NULL axis reduces everything. */
TlyTerms tly_reduce(TlyRules *rules, TlyTerms inputs, const int64_t *axis, bool keep_dims, TlyRegionBody combine);
TlyTerms tly_scan(TlyRules *rules, TlyTerms inputs, int64_t axis, bool reverse, TlyRegionBody combine);
TlyTerms tly_map(TlyRules *rules, TlyTerms inputs, int64_t pack, TlyRegionBody body);
TlyTerm tly_extern(TlyRules *rules, const char *symbol, TlyTerms inputs, TlyLangType result, bool pure);

/* `results` holds element types, and gets shapes and values. */
void tly_inline_asm(TlyRules *rules, const char *text, const char *constraints, TlyTerms inputs, TlyTerms results,
                    int64_t pack, bool pure);

/* An op defined in Python. `results` holds types, and gets values. If `attrs` has a callee, that is its body. */
void tly_python_op(TlyRules *rules, TlyAttrs attrs, TlyTerms inputs, TlyTerms results);

/* control.c: conditions, loop bounds, hints and debugging */

/* Any value of one lane, as an int1 scalar. */
TlyTerm tly_condition(TlyRules *rules, TlyTerm x);

/* The bounds of an IR loop, which only counts up and compares as signed. */
typedef struct {
    TlyTerm lower, upper, step;
    TlyLangType variable;
    bool descends;
} TlyLoopBounds;

TlyLoopBounds tly_loop_bounds(TlyRules *rules, TlyTerm start, TlyTerm end, TlyTerm step);
TlyTerm tly_loop_variable(TlyRules *rules, const TlyLoopBounds *bounds, TlyValue *index);

/* `name` is "multiple_of", "max_contiguous" or "max_constancy". */
void tly_hint(TlyRules *rules, const char *name, TlyTerm x, const TlyInts *values);
void tly_bind(TlyRules *rules, const char *name, TlyTerm x);
void tly_device_print(TlyRules *rules, const char *prefix, TlyTerms values, bool hex);
void tly_device_assert(TlyRules *rules, TlyTerm condition, const char *message, TlyTerm mask);
