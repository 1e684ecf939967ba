/* The vocabulary of the op table (ops.def), and the attributes that ops carry. */
#pragma once

#include "compiler/ir/type.h"

typedef enum {
#define OP(id, ...) TLY_OP_##id,
#include "compiler/ir/ops.def"
    TLY_OP_COUNT
} TlyOpCode;

/* Operands -> results; attributes. T is one type throughout a line. `x?` may be NULL, and keeps its place.
 * Nothing broadcasts: the operands of a lanewise op have the result's shape, unless noted. */
typedef enum {
    /* The forms of arithmetic come first, and those of integers first among them. */
    TLY_FORM_INT_UNARY,          /* T -> T */
    TLY_FORM_INT_BINARY,         /* T, T -> T */
    TLY_FORM_FLOAT_UNARY,        /* T -> T */
    TLY_FORM_FLOAT_BINARY,       /* T, T -> T */
    TLY_FORM_FLOAT_TERNARY,      /* T, T, T -> T */
    TLY_FORM_CLAMP,              /* x, low, high -> T; propagate_nan */
    TLY_FORM_COMPARE,            /* T, T -> i1; predicate */
    TLY_FORM_SELECT,             /* i1 (may be a scalar), T, T -> T */
    TLY_FORM_CAST,               /* x -> y; rounding (fp_to_fp) */
    TLY_FORM_ADDPTR,             /* pointers, integers -> pointers */
    TLY_FORM_EXTERN,             /* xs... -> y; text (the symbol), pure */
    TLY_FORM_INLINE_ASM,         /* xs... -> ys...; text, constraints, pack, pure */
    TLY_FORM_PYTHON,             /* xs... -> ys...; text, constants, elementwise, unsigned_operands, callee? */
    TLY_FORM_CONSTANT,           /* -> T; bits */
    TLY_FORM_POISON,             /* -> T */
    TLY_FORM_GRID,               /* -> i32; axis */
    TLY_FORM_MAKE_RANGE,         /* -> i32 tile of rank 1; start */
    TLY_FORM_SPLAT,              /* scalar -> tile */
    TLY_FORM_UNSPLAT,            /* tile of one lane -> scalar */
    TLY_FORM_EXPAND_DIMS,        /* tile -> tile; axis */
    TLY_FORM_BROADCAST,          /* tile -> tile of the same rank */
    TLY_FORM_RESHAPE,            /* tile -> tile; allow_reorder */
    TLY_FORM_TRANS,              /* tile -> tile; order (result axis i is operand axis order[i]) */
    TLY_FORM_JOIN,               /* T, T -> T with a last axis of 2; T may be a scalar */
    TLY_FORM_SPLIT,              /* T with a last axis of 2 -> T, T */
    TLY_FORM_CAT,                /* T, T -> T with the first axis doubled */
    TLY_FORM_GATHER,             /* source, indices -> source's element in the indices' shape; axis */
    TLY_FORM_HISTOGRAM,          /* integers of rank 1, mask? -> i32 tile of rank 1 */
    TLY_FORM_DOT,                /* a, b, T -> T, of rank 2 or 3; precision, max_imprecise_acc */
    TLY_FORM_DOT_SCALED,         /* a, b, T, a_scale?, b_scale? -> T; scaled */
    TLY_FORM_REDUCE,             /* n tiles -> n values without the axis; axis. Region: n left, n right scalars -> n */
    TLY_FORM_SCAN,               /* n tiles -> the same types; axis, reverse. Region as for reduce */
    TLY_FORM_MAP,                /* xs... -> ys...; pack. Region: `pack` scalars of each x -> `pack` of each y */
    TLY_FORM_LOAD,               /* pointers, mask?, other? -> values; memory */
    TLY_FORM_STORE,              /* pointers, values, mask? ->; memory */
    TLY_FORM_ATOMIC_RMW,         /* pointers, values, mask? -> values; atomic */
    TLY_FORM_ATOMIC_CAS,         /* pointers, expected, values -> values; atomic */
    TLY_FORM_MAKE_DESCRIPTOR,    /* base, i32 extents..., i64 strides... -> descriptor; pad_with_nan */
    TLY_FORM_DESCRIPTOR_LOAD,    /* descriptor, i32 offsets... -> the block, less any leading 1s; memory */
    TLY_FORM_DESCRIPTOR_STORE,   /* descriptor, block, i32 offsets... ->; atomic.kind (descriptor_reduce) */
    TLY_FORM_DESCRIPTOR_GATHER,  /* descriptor of a 1 x n block, i32 rows, i32 column -> rows x n */
    TLY_FORM_DESCRIPTOR_SCATTER, /* descriptor of a 1 x n block, i32 rows, i32 column, rows x n -> */
    TLY_FORM_BARRIER,            /* -> */
    TLY_FORM_PRINT,              /* xs... ->; text (the prefix), hex, unsigned_operands */
    TLY_FORM_ASSERT,             /* i1 ->; text */
    TLY_FORM_ASSUME,             /* i1 scalar -> */
    TLY_FORM_BIND,               /* x ->; text (the variable), unsigned_operands */
    TLY_FORM_MARK,               /* xs... ->; text (what the user wrote), start (the debugger's number for it, or 0) */
    TLY_FORM_IF,                 /* i1 scalar -> Ts... Two regions: -> Ts... */
    TLY_FORM_FOR,                /* lower, upper, step, Ts... -> Ts... Region: index, Ts... -> Ts... Signed */
    TLY_FORM_WHILE, /* Ts... -> Us... Regions: Ts... -> condition(i1 scalar, Us...); Us... -> yield(Ts...) */
    TLY_FORM_CALL,  /* xs... -> ys...; callee */
    TLY_FORM_YIELD, /* xs... ->. Yield ends the regions of reduce, scan and map too */
} TlyForm;

/* An op with regions has its regions' effects; extern and inline_asm have an effect unless `pure`. */
enum {
    TLY_PURE = 1 << 0,
    TLY_LANEWISE = 1 << 1, /* each lane of the result depends on that lane of the operands alone */
    TLY_COMMUTES = 1 << 2,
    TLY_READS = 1 << 3,
    TLY_WRITES = 1 << 4,
    TLY_EFFECT = 1 << 5, /* must stay, and in its place */
    TLY_TERMINATOR = 1 << 6,
};

typedef enum {
    TLY_EXACT,
    TLY_CHOICE,  /* one of a few answers: contraction, flush to zero */
    TLY_BOUNDED, /* within a documented error */
    TLY_ORDER_DEPENDENT,
    TLY_UNDEFINED,
} TlyAccuracy;

typedef struct {
    const char *name;
    TlyForm form;
    unsigned traits;
    TlyAccuracy accuracy;
    const char *meaning, *undefined;
} TlyOpInfo;

extern const TlyOpInfo tly_ops[TLY_OP_COUNT];

typedef enum {
#define INT_PREDICATE(id, text, lane) TLY_CMP_##id,
#define FLOAT_PREDICATE(id, text, lane) TLY_CMP_##id,
#include "compiler/ir/predicates.def"
    TLY_CMP_COUNT
} TlyPredicate;

typedef enum { TLY_ROUND_NEAREST_EVEN, TLY_ROUND_TOWARD_ZERO } TlyRounding;
typedef enum { TLY_IEEE, TLY_TF32, TLY_TF32X3, TLY_BF16X3, TLY_BF16X6 } TlyPrecision;
typedef enum { TLY_MX_E4M3, TLY_MX_E5M2, TLY_MX_E2M1, TLY_MX_BF16, TLY_MX_FP16 } TlyScaledFormat;
typedef enum { TLY_ACQ_REL, TLY_RELAXED, TLY_ACQUIRE, TLY_RELEASE } TlyOrdering;
typedef enum { TLY_SCOPE_GPU, TLY_SCOPE_CTA, TLY_SCOPE_SYS } TlyScope;
typedef enum { TLY_EVICT_NORMAL, TLY_EVICT_FIRST, TLY_EVICT_LAST } TlyEviction;

typedef enum {
    TLY_CACHE_NONE,
    TLY_CACHE_CA,
    TLY_CACHE_CG,
    TLY_CACHE_WB,
    TLY_CACHE_CS,
    TLY_CACHE_WT,
    TLY_CACHE_CV,
} TlyCacheModifier;

/* ADD, MIN and MAX take integers (as signed) and floats; UMIN and UMAX take integers. */
typedef enum {
    TLY_RMW_ADD,
    TLY_RMW_AND,
    TLY_RMW_OR,
    TLY_RMW_XOR,
    TLY_RMW_MIN,
    TLY_RMW_MAX,
    TLY_RMW_UMIN,
    TLY_RMW_UMAX,
    TLY_RMW_XCHG,
} TlyRmwKind;

enum { TLY_MAX_SIGNED_OPERANDS = 64 }; /* the bits of unsigned_operands */

/* Each form names the fields that it uses. The rest stay zero, which is always the default. */
typedef struct {
    uint64_t bits; /* one lane, zero-extended */
    int32_t start;
    uint32_t axis, pack;
    TlyPredicate predicate;
    TlyRounding rounding;
    TlyPrecision precision;
    uint32_t max_imprecise_acc;
    bool propagate_nan, pure, allow_reorder, reverse, pad_with_nan, hex, elementwise;
    bool must_not_wrap; /* a signed sum, difference or product, for the sanitizer alone: not printed or compared */
    uint8_t order[TLY_MAX_RANK];
    uint64_t unsigned_operands; /* bit i: show operand i as unsigned */
    const char *text;
    union {
        const char *constraints;
        const char *constants; /* a JSON object, or NULL */
    };
    struct TlyFunc *callee;
    struct {
        TlyCacheModifier cache;
        TlyEviction eviction;
        bool is_volatile;
    } memory;
    struct {
        TlyRmwKind kind;
        TlyOrdering ordering;
        TlyScope scope;
    } atomic;
    /* Scales are [.., M, K / group] and [.., N, K / group]: i8 exponents (e8m0), or f8E4M3FN.
     * E2M1 packs two values in an i8, low half first, along K or else along M or N. */
    struct {
        TlyScaledFormat a_format, b_format;
        bool a_packs_outer, b_packs_outer, fast_math;
    } scaled;
    /* Hints on a `for` or `while`, for GPU back ends. */
    struct {
        uint32_t num_stages, unroll_factor;
        bool flatten, warp_specialize, disallow_acc_multi_buffer, disable_licm;
    } loop;
} TlyAttrs;

bool tly_attrs_equal(const TlyAttrs *a, const TlyAttrs *b);
