/* Builds the program of one thread in MLIR. Values are opaque, so only the files behind this header see MLIR.
 *
 * Failure is sticky: once the error is set, every call returns NULL without reading its arguments.
 * Integer ops on constants are folded, as are identities such as x + 0 and x & 0. An op without effects that
 * was emitted before, and is still in scope, gives the same TlyReg again. */
#pragma once

#include "compiler/ir/ir.h"

typedef struct TlyEmitter TlyEmitter;
typedef struct TlyRegister *TlyReg;

typedef enum {
    TLY_REG_VOID,
    TLY_REG_I1,
    TLY_REG_I8,
    TLY_REG_I16,
    TLY_REG_I32,
    TLY_REG_I64,
    TLY_REG_F16,
    TLY_REG_BF16,
    TLY_REG_F32,
    TLY_REG_F64,
    TLY_REG_GLOBAL, /* pointers, by address space */
    TLY_REG_SHARED,
    TLY_REG_GENERIC,
} TlyRegKind;

typedef struct {
    uint8_t kind;  /* TlyRegKind */
    uint8_t count; /* above 1 for a vector */
} TlyRegType;

#define TLY_REG(kind) ((TlyRegType){TLY_REG_##kind, 1})
#define TLY_REGS(...) (const TlyReg[]){__VA_ARGS__}, TLY_COUNT(((const TlyReg[]){__VA_ARGS__}))

/* How a lane is held: fp8 as i8, a pointer as a global one, and the rest as themselves. */
TlyRegType tly_reg_type_for(TlyElem elem);
TlyRegType tly_reg_type(TlyReg value);
TlyRegType tly_reg_int(unsigned bits);
unsigned tly_reg_bits(TlyRegType type); /* of the whole vector */

TlyError *tly_emit_error(TlyEmitter *emitter);
/* Zeroed memory that lives as long as the emitter. NULL, with the error set, when there is none. */
void *tly_emit_alloc(TlyEmitter *emitter, size_t count, size_t size);
/* Later ops get this location, and so do errors. */
void tly_emit_at(TlyEmitter *emitter, const TlyLoc *loc);
const TlyLoc *tly_emit_loc(const TlyEmitter *emitter);

/* Parameter `index` of the kernel. A tensor map gives its generic address. */
TlyReg tly_emit_param(TlyEmitter *emitter, uint32_t index);
/* The start of the block's shared memory, which is aligned to 1,024 bytes. */
TlyReg tly_emit_shared_base(TlyEmitter *emitter);

/* The global address of constant bytes. It is aligned to each power of two that divides their number. */
TlyReg tly_emit_bytes(TlyEmitter *emitter, const char *bytes, size_t size);
/* The generic address of a constant string. */
TlyReg tly_emit_string(TlyEmitter *emitter, const char *text);
/* The generic address of thread-private memory, aligned to 8 bytes. Requests of one size get the same memory. */
TlyReg tly_emit_stack(TlyEmitter *emitter, uint32_t bytes);

/* Ops emitted between these two go to the start of the kernel, so every later op may use them. They nest. */
void tly_emit_begin_prologue(TlyEmitter *emitter);
void tly_emit_end_prologue(TlyEmitter *emitter);

/* A scalar from its bits, or a vector with them in every lane. Constants may be used anywhere. */
TlyReg tly_emit_constant(TlyEmitter *emitter, TlyRegType type, uint64_t bits);
TlyReg tly_emit_i32(TlyEmitter *emitter, uint32_t value);
bool tly_reg_constant(TlyReg value, uint64_t *bits);

/* LLVM's own ops, undefined cases included. No float op is contracted or reassociated. */
typedef enum {
    TLY_ADD,
    TLY_SUB,
    TLY_MUL,
    TLY_UMULH, /* the high half of the unsigned product */
    TLY_SDIV,
    TLY_UDIV,
    TLY_SREM,
    TLY_UREM,
    TLY_AND,
    TLY_OR,
    TLY_XOR,
    TLY_SHL,
    TLY_LSHR,
    TLY_ASHR,
    TLY_FADD,
    TLY_FSUB,
    TLY_FMUL,
    TLY_FDIV,
} TlyBinary;

typedef enum {
    TLY_ZEXT,
    TLY_SEXT,
    TLY_TRUNC,
    TLY_FPEXT,
    TLY_FPTRUNC,
    TLY_SITOFP,
    TLY_UITOFP,
    TLY_FPTOSI,
    TLY_FPTOUI,
    TLY_BITCAST, /* between any types of one width, pointers included; nothing if they are equal */
} TlyCast;

TlyReg tly_emit_binary(TlyEmitter *emitter, TlyBinary op, TlyReg a, TlyReg b);
/* The same, with a constant of a's type for b. */
TlyReg tly_emit_binary_with(TlyEmitter *emitter, TlyBinary op, TlyReg a, uint64_t b);
TlyReg tly_emit_compare(TlyEmitter *emitter, TlyPredicate predicate, TlyReg a, TlyReg b);
TlyReg tly_emit_select(TlyEmitter *emitter, TlyReg condition, TlyReg yes, TlyReg no);
TlyReg tly_emit_cast(TlyEmitter *emitter, TlyCast op, TlyReg value, TlyRegType to);

TlyReg tly_emit_vector(TlyEmitter *emitter, const TlyReg *lanes, unsigned count); /* one lane gives itself */
TlyReg tly_emit_lane(TlyEmitter *emitter, TlyReg vector, unsigned index);

/* Advances a pointer by a signed integer of any width, times `scale` bytes. */
TlyReg tly_emit_offset(TlyEmitter *emitter, TlyReg pointer, TlyReg index, uint32_t scale);
/* Plain accesses, aligned to their whole size. */
TlyReg tly_emit_load(TlyEmitter *emitter, TlyRegType type, TlyReg pointer);
void tly_emit_store(TlyEmitter *emitter, TlyReg pointer, TlyReg value);
typedef enum { TLY_CACHED, TLY_STREAMED, TLY_VOLATILE } TlyCaching;
TlyReg tly_emit_load_as(TlyEmitter *emitter, TlyRegType type, TlyReg pointer, TlyCaching caching);
void tly_emit_store_as(TlyEmitter *emitter, TlyReg pointer, TlyReg value, TlyCaching caching);

typedef struct {
    TlyOrdering ordering;
    const char *scope; /* LLVM's name for it; "" is the whole system */
} TlySync;

void tly_emit_fence(TlyEmitter *emitter, TlySync sync);
/* These give what was there. The second takes integers. */
TlyReg tly_emit_atomic(TlyEmitter *emitter, TlyRmwKind kind, TlyReg pointer, TlyReg value, TlySync sync);
TlyReg tly_emit_swap(TlyEmitter *emitter, TlyReg pointer, TlyReg expected, TlyReg value, TlySync sync);
/* A relaxed add of an i32 in shared memory. */
void tly_emit_shared_add(TlyEmitter *emitter, TlyReg pointer, TlyReg value);

/* An LLVM intrinsic ("llvm.fma.f32") or a function of a linked library. NULL if `result` is void. */
TlyReg tly_emit_call(TlyEmitter *emitter, const char *name, TlyRegType result, const TlyReg *args, unsigned count);
/* The same, for a function whose result depends on its arguments alone. */
TlyReg tly_emit_pure_call(TlyEmitter *emitter, const char *name, TlyRegType result, const TlyReg *args, unsigned count);
/* An intrinsic of LLVM's own that is overloaded on the one type of its arguments and result: "fma", "umin". */
TlyReg tly_emit_intrinsic(TlyEmitter *emitter, const char *name, const TlyReg *args, unsigned count);

typedef struct {
    const char *text, *constraints; /* in LLVM's syntax: $0, "=r,r" */
    const TlyReg *operands;
    unsigned operand_count;
    const TlyRegType *result_types;
    unsigned result_count;
    bool has_effects;    /* it keeps its place among others that have */
    bool touches_memory; /* plain loads and stores do not move across it */
} TlyAsm;

void tly_emit_asm(TlyEmitter *emitter, TlyAsm spec, TlyReg *results);

/* Structured control flow. Each construct passes `count` values; the arrays may be reused between calls.
 *
 *   if:    begin_if, ..., [begin_else(what the first branch gives), ...,] end_if(what the last gives, results)
 *   for:   begin_for(initial values; fills in the carried ones; returns the index), ..., end_for(next, results)
 *   while: begin_while(initial; fills in the test's), ..., continue_while(passed; fills in the body's), ...,
 *          end_while(the test's next values; the results, which are as many as were passed) */
void tly_emit_begin_if(TlyEmitter *emitter, TlyReg condition);
void tly_emit_begin_else(TlyEmitter *emitter, const TlyReg *yielded, unsigned count);
void tly_emit_end_if(TlyEmitter *emitter, const TlyReg *yielded, unsigned count, TlyReg *results);

/* Runs while index < upper, signed; the step is positive. LLVM does not unroll the loop; ptxas may. */
TlyReg tly_emit_begin_for(TlyEmitter *emitter, TlyReg lower, TlyReg upper, TlyReg step, TlyReg *carried,
                          unsigned count);
void tly_emit_end_for(TlyEmitter *emitter, const TlyReg *next, unsigned count, TlyReg *results);

void tly_emit_begin_while(TlyEmitter *emitter, TlyReg *carried, unsigned count);
void tly_emit_continue_while(TlyEmitter *emitter, TlyReg condition, TlyReg *passed, unsigned count);
void tly_emit_end_while(TlyEmitter *emitter, const TlyReg *next, unsigned count, TlyReg *results);
