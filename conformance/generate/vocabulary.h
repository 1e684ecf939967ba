/* How the language spells each op, and which types it takes. The matrix and the fuzzer both read these tables. */
#pragma once

#include "conformance/generate/draft.h"

/* What the last operand must be for the result to be defined, and of moderate size. */
typedef enum { ANY_OPERAND, DIVISOR, SHIFT_COUNT, POSITIVE, EXPONENT } Domain;

typedef struct {
    const char *python; /* NULL: the language has no word for it, and its cases are IR */
    DTypes dtypes;
    DTypes widened; /* these give float32 */
    Domain domain;
    bool jumps; /* it is not continuous */
} Spelling;

/* For the ops of the unary, binary and ternary forms. */
extern const Spelling tly_spellings[TLY_OP_COUNT];
/* 0 for ops of other forms. */
unsigned tly_arithmetic_arity(TlyOpCode code);

static const char *const comparisons[] = {"==", "!=", "<", "<=", ">", ">="};

typedef enum { SAME_DTYPE, SUM_DTYPE, RUNNING_SUM_DTYPE, EXTREMUM_DTYPE, INDEX_DTYPE } ResultRule;

/* A reduction or scan of $0 along axis $1. A scan is reversed if $2. */
typedef struct {
    const char *name, *python;
    DTypes dtypes;
    ResultRule result;
    bool rounds, jumps; /* on floats */
} Combination;

enum { REDUCTION_COUNT = 10, SCAN_COUNT = 5 };
extern const Combination tly_reductions[REDUCTION_COUNT], tly_scans[SCAN_COUNT];
DType tly_combined_dtype(const Combination *combination, DType dtype);

typedef struct {
    const char *name;
    DTypes dtypes, descriptor_dtypes;
    bool is_extremum;
} AtomicKind;

enum { ATOMIC_KIND_COUNT = 7 }; /* add is the first, and xchg, which does not commute, the last */
extern const AtomicKind tly_atomic_kinds[ATOMIC_KIND_COUNT];

typedef struct {
    const char *name;
    DType left, right, result;
    TlyPrecision precision;
    const char *options; /* each after a comma */
    bool is_scalar_code; /* matrix units may not do it, so large ones compile slowly */
    unsigned weight;     /* in the fuzzer */
} DotKind;

enum { DOT_KIND_COUNT = 17 };
extern const DotKind tly_dot_kinds[DOT_KIND_COUNT];
bool tly_target_has_dot(const Draft *d, const DotKind *kind);
static inline unsigned least_log2_k(const DotKind *kind) { return bits_of(kind->left) == 8 ? 5 : 4; }

/* A jit function that is added to a kernel's module if the kernel names it. */
typedef struct {
    const char *name, *definition;
} Helper;

enum { HELPER_COUNT = 13 };
extern const Helper tly_helpers[HELPER_COUNT];
