/* The emitter's state, and the helpers that its files share. */
#pragma once

#include <llvm-c/Core.h>
#include <mlir-c/BuiltinAttributes.h>
#include <mlir-c/BuiltinTypes.h>
#include <mlir-c/Dialect/LLVM.h>
#include <mlir-c/IR.h>

#include "compiler/gpu/mlir/codegen.h"

#define TLY_SHARED_SYMBOL "global_smem"
/* The kernel's symbol until libraries are linked, any of which may use the kernel's own name. */
#define TLY_KERNEL_SYMBOL "tilery.kernel"

#define TLY_MEMORY_CLOBBER "~{memory}"

enum { TLY_MAX_THREAD_OPS = 1 << 20 };

/* Starts a function with these parameters; `kernel` gives it its place in the source. NULL when memory runs out. */
TlyEmitter *tly_emitter_create(const TlyCodegen *codegen, const TlyFunc *kernel, const TlyRegType *params,
                               uint32_t count, TlyError *error);
void tly_emitter_destroy(TlyEmitter *emitter);

/* Ends the function. Nothing may be emitted afterwards. */
bool tly_emitter_finish(TlyEmitter *emitter);
const char *tly_emitter_text(TlyEmitter *emitter, TlyArena *arena);
LLVMModuleRef tly_emitter_translate(TlyEmitter *emitter, LLVMContextRef context);

/* The rest is for this folder's files alone. */

/* A block. Its values may be used until it is closed. */
typedef struct {
    MlirBlock block;
    bool is_closed;
} Scope;

struct TlyRegister {
    MlirValue value; /* a constant has none until it is used */
    TlyRegType type;
    const Scope *scope;
    bool is_constant;
    uint64_t bits;       /* of each lane of a constant */
    const TlyReg *lanes; /* what a vector was made of */
    TlyReg vector;       /* what a lane was taken from, */
    unsigned lane;       /* and where */
    TlyReg bitcast_of;
};

/* What identifies a remembered thing. `kind` is compared by address. */
typedef struct {
    const void *kind;
    uint64_t detail;
    TlyRegType type;
    const TlyReg *operands;
    unsigned count;
} MemoKey;

typedef struct {
    MemoKey key;
    void *value;
} Memo;

typedef struct Construct Construct;

enum { CACHED_LANE_COUNTS = 17, REG_KINDS = TLY_REG_GENERIC + 1 };

struct TlyEmitter {
    TlyArena arena;
    TlyError *error;
    const TlyCodegen *codegen;
    const TlyFunc *kernel;

    MlirContext context;
    MlirModule module;
    MlirOperation prologue_end; /* the function's return, which moves to the end when all is emitted */
    MlirAttribute compile_unit, subprogram;
    MlirType types[REG_KINDS][CACHED_LANE_COUNTS];

    Scope prologue, body, *scope;
    unsigned prologue_depth;
    Construct *construct; /* the innermost that is open */
    bool has_control_flow;
    uint32_t op_count, string_count, param_count;
    TlyReg *params;

    const TlyLoc *loc;
    MlirLocation location;

    Memo *memos;
    size_t memo_count, memo_capacity;
};

typedef struct {
    const char *name;
    MlirAttribute value;
} Attribute;

typedef struct {
    const char *name;
    const TlyReg *operands;
    unsigned operand_count;
    const Attribute *attributes;
    unsigned attribute_count;
    const MlirType *results;
    unsigned result_count;
    MlirValue raw_operand;    /* a last operand that no TlyReg can hold */
    const MlirBlock *regions; /* one block each; a null block leaves its region empty */
    unsigned region_count;
} OpSpec;

#define ATTRIBUTES(...) (const Attribute[]){__VA_ARGS__}, TLY_COUNT(((const Attribute[]){__VA_ARGS__}))

static inline bool failed(const TlyEmitter *emitter) { return emitter->error->kind; }
static inline bool same_type(TlyRegType a, TlyRegType b) { return a.kind == b.kind && a.count == b.count; }
static inline bool is_integer(TlyRegType type) { return type.kind >= TLY_REG_I1 && type.kind <= TLY_REG_I64; }
static inline bool is_float(TlyRegType type) { return type.kind >= TLY_REG_F16 && type.kind <= TLY_REG_F64; }
static inline bool is_pointer(TlyRegType type) { return type.kind >= TLY_REG_GLOBAL; }
static inline unsigned lane_bits(TlyRegType type) { return tly_reg_bits((TlyRegType){type.kind, 1}); }
static inline MlirStringRef string_ref(const char *text) { return mlirStringRefCreateFromCString(text); }

/* Reports a fault of the lowering, not of the user, unless `holds`. False after any failure. */
bool tly_mlir_require(TlyEmitter *emitter, bool holds, const char *fault);
/* Checks that the values exist and are in scope. False after any failure. */
bool tly_mlir_usable(TlyEmitter *emitter, const TlyReg *values, unsigned count);

MlirType tly_mlir_type(TlyEmitter *emitter, TlyRegType type);
MlirAttribute tly_mlir_integer(TlyEmitter *emitter, unsigned bits, int64_t value);
MlirAttribute tly_mlir_string(TlyEmitter *emitter, const char *text);
MlirValue tly_mlir_value(TlyEmitter *emitter, TlyReg reg);
TlyReg tly_mlir_reg(TlyEmitter *emitter, MlirValue value, TlyRegType type);

/* Adds an op where the emitter stands, or to the module. A null op after a failure. */
MlirOperation tly_mlir_op(TlyEmitter *emitter, OpSpec spec);
MlirOperation tly_mlir_symbol(TlyEmitter *emitter, OpSpec spec);
/* Adds an op with one result. */
TlyReg tly_mlir_compute(TlyEmitter *emitter, OpSpec spec, TlyRegType type);
/* A field of a struct. */
TlyReg tly_mlir_field(TlyEmitter *emitter, MlirValue whole, int64_t index, TlyRegType type);

/* The slot for a key, which holds NULL if the key is new. It moves at the next call. NULL after a failure. */
void **tly_mlir_memo(TlyEmitter *emitter, MemoKey key);
/* The value that was remembered for a key, if it is in scope. */
TlyReg tly_mlir_recall(TlyEmitter *emitter, MemoKey key);
TlyReg tly_mlir_remember(TlyEmitter *emitter, MemoKey key, TlyReg value);

void tly_mlir_begin_locations(TlyEmitter *emitter);
/* Destroys the blocks of the constructs that a failure left open. */
void tly_mlir_abandon_constructs(TlyEmitter *emitter);
