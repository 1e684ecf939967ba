/* Parsed assembly. Each group of `pack` lanes is one GPU thread, and an instruction runs on a strip of threads
 * at once. Registers, constants and special registers are all slots of 64 bits. */
#pragma once

#include "interp/libdevice/libdevice.h"
#include "interp/libdevice/rounding.h"
#include "interp/ptx/ptx.h"

enum {
    PTX_MAX_TEXT = 1 << 17,
    PTX_MAX_SLOTS = 4096,
    PTX_MAX_DEPTH = 64, /* of braces, and of constant expressions */
    PTX_MAX_VECTOR = 8,
    PTX_MAX_SOURCES = PTX_MAX_VECTOR + 2, /* a store has an address and a cache policy too */
    PTX_MAX_OPERANDS = 12,
    PTX_MAX_FRAGMENT = 128, /* registers in one operand of a matrix instruction */
    PTX_STRIP = 64,
    PTX_WARP_SIZE = 32,
};

/* MICRO formats have no infinity or NaN. A SCALE is an exponent alone. */
typedef enum { PTX_BITS, PTX_UNSIGNED, PTX_SIGNED, PTX_FLOAT, PTX_MICRO, PTX_SCALE } PtxKind;

typedef struct {
    const char *name;
    PtxKind kind;
    unsigned bits, parts;
    TlyElem elem;
    int mantissa_bits, least_exponent;
    double largest;
} PtxType;

enum {
#define TYPE(name, ...) PTX_TYPE_##name,
#include "interp/ptx/types.def"
    PTX_TYPE_COUNT
};

extern const PtxType tly_ptx_types[PTX_TYPE_COUNT];

/* clang-format off */
#define PTX_MODIFIERS(X) \
    X(rn) X(rz) X(rm) X(rp) X(rna) X(rni) X(rzi) X(rmi) X(rpi) \
    X(ftz) X(sat) X(satfinite) X(relu) X(approx) X(full) X(NaN) X(xorsign) X(abs) \
    X(lo) X(hi) X(wide) X(cc) X(wrap) X(clamp) X(shiftamt) X(uni) X(v2) X(v4) X(v8) \
    X(eq) X(ne) X(lt) X(le) X(gt) X(ge) X(ls) X(hs) X(equ) X(neu) X(ltu) X(leu) X(gtu) X(geu) X(num) X(nan) \
    X(and) X(or) X(xor) X(f4e) X(b4e) X(rc8) X(ecl) X(ecr) X(rc16) \
    X(finite) X(infinite) X(number) X(notanumber) X(normal) X(subnormal)
/* clang-format on */

enum {
#define X(name) PTX_MODIFIER_##name,
    PTX_MODIFIERS(X)
#undef X
        PTX_MODIFIER_hint, /* any qualifier of global memory: none changes what one CPU thread sees */
};

/* Sets of types and of modifiers. */
#define T(name) (1ULL << PTX_TYPE_##name)
#define M(name) (1ULL << PTX_MODIFIER_##name)
#define PTX_FLOAT_ROUNDING (M(rn) | M(rz) | M(rm) | M(rp))
#define PTX_INTEGER_ROUNDING (M(rni) | M(rzi) | M(rmi) | M(rpi))
#define PTX_ROUNDING (PTX_FLOAT_ROUNDING | PTX_INTEGER_ROUNDING | M(rna))
#define PTX_BOOLEAN (M(and) | M(or) | M(xor))

typedef struct PtxInstruction PtxInstruction;

/* One instruction's view of a strip. Results reach the registers afterwards, for the active threads. */
typedef struct {
    size_t count;
    const uint64_t *in[PTX_MAX_SOURCES]; /* all are readable, even past the instruction's last source */
    uint64_t out[PTX_MAX_VECTOR][PTX_STRIP];
} PtxStrip;

typedef enum {
    PTX_PLAIN,   /* d, sources... */
    PTX_MOVE,    /* either side may be a {vector} */
    PTX_COMPARE, /* d or p|q, a, b, and a predicate if there is a boolean modifier */
    PTX_OPEN,    /* as PLAIN, with one more source if wanted */
    PTX_CONVERT, /* as many sources as fill the result */
    PTX_CARRY,   /* as PLAIN; the carry flag is added as the last source and result */
    PTX_LOAD,
    PTX_STORE,
    PTX_BRANCH,
    PTX_FENCE, /* modifiers and operands do not matter */
} PtxForm;

typedef struct {
    const char *name;
    PtxForm form;
    unsigned sources;
    uint64_t types, second_types;
    uint64_t needs, allows; /* exactly one modifier of the first set, unless it is empty, and any of the second */
    void (*run)(const PtxInstruction *instruction, PtxStrip *strip);
    const char *libdevice;
} PtxRow;

/* A row without a name ends it. */
extern const PtxRow tly_ptx_rows[];

typedef struct {
    const char *begin;
    int length;
} PtxText;

/* A register or constant, a {vector}, a p|q pair, or an [address] with its {coordinates} after it. */
typedef struct {
    const uint16_t *slots;
    unsigned count;
    bool is_address, is_predicate;
    uint64_t offset;
} PtxOperand;

struct PtxInstruction {
    const PtxRow *row; /* NULL for one that a thread's runner is left to make sense of: it has only `as_written` */
    struct {
        PtxText mnemonic;
        const PtxOperand *operands;
        unsigned count;
    } as_written;
    const PtxType *type, *source_type;
    uint64_t modifiers;
    TlyDirection direction;
    TlyExternFn function;
    unsigned result_count, source_count;
    uint16_t results[PTX_MAX_VECTOR], sources[PTX_MAX_SOURCES];
    uint16_t guard;
    bool is_guarded, negates_guard, negates_predicate;
    uint64_t offset; /* added to an address */
    uint32_t target; /* the position that a branch goes to; only a thread's may go back */
    PtxInstruction *next;
};

typedef enum {
    PTX_CONSTANT, /* registers too, which start as 0 */
    PTX_THREAD_MODULO,
    PTX_WARP,
    PTX_PROGRAM_ID,
    PTX_GRID,
    PTX_WORKER,
    PTX_CLOCK_SHIFTED,
    PTX_NAMED, /* only in a thread: the value is the address of a PtxText */
} PtxOrigin;

/* What a slot holds when a thread starts. */
typedef struct {
    PtxOrigin origin;
    uint64_t value;
} PtxSlot;

/* Lanes [first, first + count) of each group of an operand or result share a slot. */
typedef struct {
    uint32_t value, first, count;
    TlyElem elem;
    uint16_t slot;
    bool is_predicate; /* by its constraint */
} PtxBinding;

struct TlyPtx {
    uint32_t pack, slot_count, output_count, binding_count;
    const PtxSlot *slots;
    const PtxBinding *bindings; /* outputs, then inputs, as $0, $1... number them */
    const PtxInstruction *first;
};

static inline bool ptx_has(const PtxInstruction *instruction, uint64_t modifiers) {
    return instruction->modifiers & modifiers;
}

static inline bool ptx_is_float(const PtxType *type) { return type->kind >= PTX_FLOAT; }

/* The low bits of a register, extended as the type says. */
static inline uint64_t ptx_extend(const PtxType *type, uint64_t bits) {
    return type->kind == PTX_SIGNED ? (uint64_t)tly_sign_extend(bits, type->bits) : tly_low_bits(bits, type->bits);
}

static inline bool ptx_text_is(PtxText text, const char *word) {
    return strncmp(text.begin, word, text.length) == 0 && !word[text.length];
}

/* Fills in the row, types, modifiers and usual count of sources from a mnemonic such as "cvt.rn.f16.f32". */
bool tly_ptx_decode(PtxText mnemonic, PtxInstruction *instruction, const TlyLoc *loc, TlyError *error);
const PtxType *tly_ptx_type_named(PtxText name);
/* True if rows of that name need nothing but the thread's own registers. */
bool tly_ptx_computes(PtxText mnemonic);

/* Parses assembly for the simulator, which has real threads. Each constraint is one binding. Loops are allowed, and
 * special registers, symbols and the instructions that do more than compute are left as they are written.
 * The text must outlive the result. */
const TlyPtx *tly_ptx_parse_thread(const char *text, const char *constraints, const TlyLoc *loc, TlyArena *arena,
                                   TlyError *error);

/* One part of each register, as numbers. */
void tly_ptx_unpack(const PtxInstruction *instruction, const PtxType *type, unsigned part, const uint64_t *registers,
                    double *values, size_t count);

/* Rounds and clamps as the instruction says, into one part of each register. Part 0 must come first. */
void tly_ptx_pack(const PtxInstruction *instruction, unsigned part, double *values, uint64_t *registers, size_t count);

void tly_ptx_convert(const PtxInstruction *instruction, PtxStrip *strip);
void tly_ptx_convert_pack(const PtxInstruction *instruction, PtxStrip *strip);
