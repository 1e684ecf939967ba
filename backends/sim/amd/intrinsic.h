/* A call of one of AMD's intrinsics, on its way to the simulator's code. LLVM has checked its types. */
#pragma once

#include "backends/sim/machine/machine.h"
#include "backends/sim/translate/builder.h"

/* Sets of targets. */
enum { CDNA2 = 1, CDNA3 = 2, CDNA4 = 4, RDNA3 = 8, CDNA = CDNA2 | CDNA3 | CDNA4, EVERY_TARGET = CDNA | RDNA3 };

typedef struct AmdIntrinsic AmdIntrinsic;

typedef struct {
    SimBuilder *builder;
    const AmdIntrinsic *row;
    const char *rest; /* of the name, after the row's */
    const SimValue *args, *results;
    unsigned arg_count, lanes, target;
} AmdCall;

struct AmdIntrinsic {
    const char *name; /* how it starts, after "llvm.amdgcn." */
    unsigned targets;
    bool (*translate)(const AmdCall *call); /* false for a form that it does not have; NULL if it has no effect */
    uint64_t immediate;
};

/* A row without a name ends each table. Where one name starts another, the longer comes first. */
extern const AmdIntrinsic amd_lane_intrinsics[], amd_math_intrinsics[], amd_matrix_intrinsics[];

static inline SimReg amd_arg(const AmdCall *call, unsigned index) { return call->args[index].regs[0]; }

/* An argument that must be constant. All ones if it is not. */
static inline uint64_t amd_immediate(const AmdCall *call, unsigned index) {
    uint64_t value;
    return sim_is_constant(call->builder, amd_arg(call, index), &value) ? value : UINT64_MAX;
}

/* gfx942 has the fp8 formats without a negative zero, and gfx950 those of the OCP. "bf8" is the wider range. */
static inline TlyElem amd_fp8(unsigned target, bool is_bf8) {
    return target == CDNA3 ? (is_bf8 ? TLY_F8E5B16 : TLY_F8E4B8) : is_bf8 ? TLY_F8E5 : TLY_F8E4NV;
}

/* An llvm.experimental.constrained op, which rounds as the mode register says. */
bool amd_translate_constrained(const AmdCall *call);

bool amd_prints(const char *name);
bool amd_translate_print(SimBuilder *builder, const SimCall *call);
