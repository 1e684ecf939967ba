/* Calls: of functions with a body, of LLVM's own intrinsics, and of whatever is left to the vendor. */
#include "backends/sim/machine/machine.h"
#include "backends/sim/translate/translator.h"

enum { MAX_DEPTH = 32 };

typedef struct Intrinsic Intrinsic;

/* One lane of a call. The shape is that of the first argument. */
typedef struct {
    SimBuilder *builder;
    const Intrinsic *row;
    SimShape shape;
    SimReg in[3];
} Lane;

struct Intrinsic {
    const char *name; /* between "llvm." and the types */
    SimReg (*translate)(const Lane *lane);
    SimCode code, second_code;
    const char *ptx; /* it is given the type's name twice */
};

static SimReg same(const Lane *lane) { return lane->in[0]; }

static SimReg integer(const Lane *lane) {
    return sim_plain(lane->builder, lane->row->code, lane->shape.bits, lane->in[0], lane->in[1], lane->in[2]);
}

static SimReg real(const Lane *lane) {
    return sim_float_op(lane->builder, lane->row->code, lane->shape.elem, lane->in[0], lane->in[1]);
}

/* The row's code counts the operands. */
static SimReg evaluated(const Lane *lane) {
    const char *type = sim_float_name(lane->shape.elem);
    return sim_compute_named(lane->builder, lane->in, lane->row->code, lane->row->ptx, type, type);
}

static SimReg magnitude(const Lane *lane) {
    return sim_plain_with(lane->builder, SIM_AND, 64, lane->in[0], tly_low_bits(UINT64_MAX, lane->shape.bits - 1));
}

static SimReg with_sign_of(const Lane *lane, SimReg size, SimReg other) {
    SimReg sign = sim_plain_with(lane->builder, SIM_AND, 64, other, 1ULL << (lane->shape.bits - 1));
    return sim_plain(lane->builder, SIM_OR, 64, size, sign, SIM_ZERO);
}

static SimReg copy_sign(const Lane *lane) { return with_sign_of(lane, magnitude(lane), lane->in[1]); }

/* Adds just under a half, and truncates. */
static SimReg round_away(const Lane *lane) {
    TlyElem elem = lane->shape.elem;
    SimReg half = sim_constant(lane->builder, tly_float_encode(elem, 0.5, TLY_ROUND_NEAREST_EVEN) - 1);
    Lane sum = *lane;
    sum.in[0] = sim_float_op(lane->builder, SIM_ADD_F32, elem, lane->in[0], with_sign_of(lane, half, lane->in[0]));
    return evaluated(&sum);
}

/* LLVM's classes, from the lowest bit: two kinds of NaN, then from negative infinity up to positive. */
static SIM_HANDLES(test_class) {
    TlyElem elem = (TlyElem)instr->immediate;
    unsigned mantissa = elem == TLY_F64 ? 52 : tly_float_formats[elem].mantissa_bits, top = tly_elem_bits(elem) - 1;
    uint64_t infinity = tly_low_bits(UINT64_MAX << mantissa, top);
    SIM_EACH(lane, mask) {
        uint64_t bits = sim_source(warp, instr, 0)[lane], size = tly_low_bits(bits, top);
        unsigned rank = size == infinity ? 3 : size >> mantissa ? 2 : size != 0;
        unsigned class = size > infinity ? size >> (mantissa - 1) & 1 : bits >> top ? 5 - rank : 6 + rank;
        sim_result(warp, instr, 0)[lane] = sim_source(warp, instr, 1)[lane] >> class & 1;
    }
    return SIM_DONE;
}

static SimReg classify(const Lane *lane) {
    SimReg result;
    sim_handle(lane->builder, test_class, &result, 1, lane->in, 2)->immediate = lane->shape.elem;
    return result;
}

/* The result is 64 bits wide, and is cut to size later. */
static SimReg three_way(const Lane *lane) {
    SimReg less = integer(lane);
    SimReg greater = sim_plain(lane->builder, lane->row->code, lane->shape.bits, lane->in[1], lane->in[0], SIM_ZERO);
    return sim_plain(lane->builder, SIM_SUB, 64, greater, less, SIM_ZERO);
}

static const Intrinsic lanewise[] = {
    {"abs", integer, SIM_ABS},
    {"smin", integer, SIM_SMIN},
    {"smax", integer, SIM_SMAX},
    {"umin", integer, SIM_UMIN},
    {"umax", integer, SIM_UMAX},
    {"ctpop", integer, SIM_POPCOUNT},
    {"ctlz", integer, SIM_LEADING_ZEROS},
    {"cttz", integer, SIM_TRAILING_ZEROS},
    {"bitreverse", integer, SIM_REVERSE_BITS},
    {"bswap", integer, SIM_REVERSE_BYTES},
    {"fshl", integer, SIM_FUNNEL_LEFT},
    {"fshr", integer, SIM_FUNNEL_RIGHT},
    {"uadd.sat", integer, SIM_UADD_SAT},
    {"usub.sat", integer, SIM_USUB_SAT},
    {"sadd.sat", integer, SIM_SADD_SAT},
    {"ssub.sat", integer, SIM_SSUB_SAT},
    {"uadd.with.overflow", integer, SIM_ADD, SIM_UADD_OVERFLOWS},
    {"sadd.with.overflow", integer, SIM_ADD, SIM_SADD_OVERFLOWS},
    {"usub.with.overflow", integer, SIM_SUB, SIM_ULT},
    {"ssub.with.overflow", integer, SIM_SUB, SIM_SSUB_OVERFLOWS},
    {"umul.with.overflow", integer, SIM_MUL, SIM_UMUL_OVERFLOWS},
    {"smul.with.overflow", integer, SIM_MUL, SIM_SMUL_OVERFLOWS},
    {"scmp", three_way, SIM_SLT},
    {"ucmp", three_way, SIM_ULT},
    {"ptrmask", integer, SIM_AND},
    {"expect", same},
    {"canonicalize", same},
    {"fabs", magnitude},
    {"copysign", copy_sign},
    {"is.fpclass", classify},
    {"sqrt", real, SIM_SQRT_F32},
    {"minnum", real, SIM_MIN_F32},
    {"maxnum", real, SIM_MAX_F32},
    {"minimumnum", real, SIM_MIN_F32},
    {"maximumnum", real, SIM_MAX_F32},
    {"minimum", evaluated, 2, .ptx = "min.NaN.%s"},
    {"maximum", evaluated, 2, .ptx = "max.NaN.%s"},
    {"fma", evaluated, 3, .ptx = "fma.rn.%s"},
    {"fmuladd", evaluated, 3, .ptx = "fma.rn.%s"},
    {"floor", evaluated, 1, .ptx = "cvt.rmi.%s.%s"},
    {"ceil", evaluated, 1, .ptx = "cvt.rpi.%s.%s"},
    {"trunc", evaluated, 1, .ptx = "cvt.rzi.%s.%s"},
    {"rint", evaluated, 1, .ptx = "cvt.rni.%s.%s"},
    {"nearbyint", evaluated, 1, .ptx = "cvt.rni.%s.%s"},
    {"roundeven", evaluated, 1, .ptx = "cvt.rni.%s.%s"},
    {"round", round_away, 1, .ptx = "cvt.rzi.%s.%s"},
    {"exp2", evaluated, 1, .ptx = "ex2.approx.%s"},
    {"log2", evaluated, 1, .ptx = "lg2.approx.%s"},
    {"sin", evaluated, 1, .ptx = "sin.approx.%s"},
    {"cos", evaluated, 1, .ptx = "cos.approx.%s"},
    {"tanh", evaluated, 1, .ptx = "tanh.approx.%s"},
};

static const Intrinsic reductions[] = {
    {"add", integer, SIM_ADD},   {"mul", integer, SIM_MUL},   {"and", integer, SIM_AND},
    {"or", integer, SIM_OR},     {"xor", integer, SIM_XOR},   {"smin", integer, SIM_SMIN},
    {"smax", integer, SIM_SMAX}, {"umin", integer, SIM_UMIN}, {"umax", integer, SIM_UMAX},
};

static bool begins(const char *name, const char *stem) {
    size_t length = strlen(stem);
    return strncmp(name, stem, length) == 0 && (name[length] == '.' || !name[length]);
}

static const Intrinsic *find(const Intrinsic *rows, size_t count, const char *name) {
    for (size_t i = 0; i < count; i++)
        if (rows[i].name[0] == name[0] && begins(name, rows[i].name)) return &rows[i];
    return NULL;
}

#define ARGUMENT(index) sim_value(translator, LLVMGetOperand(call, index))
#define SHAPE(index) sim_shape(translator, LLVMTypeOf(LLVMGetOperand(call, index)))

static bool translate_lanewise(SimTranslator *translator, LLVMValueRef call, const Intrinsic *row, SimReg *results) {
    Lane lane = {&translator->builder, row, SHAPE(0)};
    unsigned count = TLY_MIN(LLVMGetNumArgOperands(call), 3), lanes = lane.shape.lanes;
    if (lane.shape.bits > 64 || sim_part_count(translator, LLVMTypeOf(call)) != (row->second_code ? 2 : 1) * lanes)
        return false;
    for (unsigned i = 0; i < lanes; i++) {
        for (unsigned k = 0; k < count; k++) lane.in[k] = ARGUMENT(k)[SHAPE(k).lanes > i ? i : 0];
        results[i] = row->translate(&lane);
        if (row->second_code)
            results[lanes + i] =
                sim_plain(lane.builder, row->second_code, lane.shape.bits, lane.in[0], lane.in[1], SIM_ZERO);
        if (row->translate == three_way)
            results[i] =
                sim_plain_with(lane.builder, SIM_FIELD, sim_shape(translator, LLVMTypeOf(call)).bits, results[i], 0);
    }
    return true;
}

static bool reduce(SimTranslator *translator, LLVMValueRef call, const Intrinsic *row, SimReg *results) {
    SimShape shape = SHAPE(0);
    const SimReg *lanes = ARGUMENT(0);
    results[0] = lanes[0];
    for (unsigned i = 1; i < shape.lanes; i++)
        results[0] = row->translate(&(Lane){&translator->builder, row, shape, {results[0], lanes[i]}});
    return shape.bits <= 64;
}

static void move_or_fill(SimTranslator *translator, LLVMValueRef call, bool fills) {
    SimBuilder *builder = &translator->builder;
    SimReg sources[3];
    for (unsigned i = 0; i < 3; i++) {
        sources[i] = sim_move_pointer(builder, ARGUMENT(i)[0], SHAPE(i), (SimShape){.space = SIM_GENERIC});
        if (SHAPE(i).is_generic || SHAPE(i).space == SIM_SHARED) sim_note_shared(builder, 1);
    }
    sim_handle(builder, fills ? sim_fill_bytes : sim_move_bytes, NULL, 0, sources, 3);
}

/* `name` follows "llvm.". */
static bool translate_intrinsic(SimTranslator *translator, LLVMValueRef call, const char *name, SimReg *results) {
    static const char *const hints[] = {"assume", "lifetime", "dbg", "experimental.noalias", "sideeffect", "donothing"};
    const char *reducer = "vector.reduce";
    const Intrinsic *row = find(lanewise, TLY_COUNT(lanewise), name);
    if (row) return translate_lanewise(translator, call, row, results);
    if (begins(name, reducer) && (row = find(reductions, TLY_COUNT(reductions), name + strlen(reducer) + 1)))
        return reduce(translator, call, row, results);
    for (size_t i = 0; i < TLY_COUNT(hints); i++)
        if (begins(name, hints[i])) return true;
    if (begins(name, "trap"))
        sim_handle(&translator->builder, sim_trap, NULL, 0, NULL, 0)->data = "";
    else if (begins(name, "memcpy") || begins(name, "memmove") || begins(name, "memset"))
        move_or_fill(translator, call, begins(name, "memset"));
    else
        return false;
    return true;
}

static bool fits_register(SimShape shape) { return shape.lanes && shape.lanes * shape.bits <= 64; }

static bool leave_to_vendor(SimTranslator *translator, LLVMValueRef call, SimCall described, SimReg *results) {
    SimBuilder *builder = &translator->builder;
    LLVMTypeRef type = LLVMTypeOf(call);
    unsigned members = sim_member_count(type);
    described.arg_count = LLVMGetNumArgOperands(call);
    described.result_count = members ? members : LLVMGetTypeKind(type) != LLVMVoidTypeKind;
    SimReg *args = sim_scratch(builder, described.arg_count + described.result_count, sizeof *args);
    if (!args) return false;
    described.args = args;
    described.results = args + described.arg_count;
    for (unsigned i = 0; i < described.arg_count; i++) {
        SimShape shape = SHAPE(i);
        if (!fits_register(shape)) return false;
        args[i] = sim_pack(builder, ARGUMENT(i), shape.lanes, shape.bits);
    }
    if (!builder->kernel->vendor->translate(builder, &described)) return false;
    for (unsigned i = 0; i < described.result_count; i++) {
        SimShape shape = sim_shape(translator, members ? sim_member(translator, type, i, NULL) : type);
        if (!fits_register(shape)) return false;
        sim_unpack(builder, described.results[i], results, shape.lanes, shape.bits);
        results += shape.lanes;
    }
    return true;
}

static bool inline_call(SimTranslator *translator, LLVMValueRef call, LLVMValueRef callee, SimReg *results) {
    SimBuilder *builder = &translator->builder;
    if (LLVMGetCalledFunctionType(call) != LLVMGlobalGetValueType(callee)) return false;
    if (translator->depth == MAX_DEPTH)
        return sim_refuse(builder, "the simulator cannot run calls that recurse or nest %d deep", MAX_DEPTH);
    for (unsigned i = 0; i < LLVMCountParams(callee); i++) sim_define(translator, LLVMGetParam(callee, i), ARGUMENT(i));
    for (unsigned i = 0, count = sim_part_count(translator, LLVMTypeOf(call)); i < count; i++) {
        results[i] = sim_new_reg(builder);
        sim_copy(builder, results[i], SIM_ZERO); /* in case it never returns */
    }
    const TlyLoc *loc = builder->loc;
    translator->depth++;
    sim_translate_function(translator, callee, results);
    translator->depth--;
    builder->loc = loc;
    return true;
}

void sim_translate_call(SimTranslator *translator, LLVMValueRef call, SimReg *results) {
    LLVMValueRef callee = LLVMGetCalledValue(call);
    size_t length;
    bool is_known = false;
    if (LLVMIsAInlineAsm(callee)) {
        SimCall described = {NULL, LLVMGetInlineAsmAsmString(callee, &length),
                             LLVMGetInlineAsmConstraintString(callee, &length)};
        is_known = leave_to_vendor(translator, call, described, results);
    } else if (LLVMIsAFunction(callee) && !LLVMIsDeclaration(callee)) {
        is_known = inline_call(translator, call, callee, results);
    } else if (LLVMIsAFunction(callee)) {
        const char *name = LLVMGetValueName2(callee, &length);
        is_known =
            (LLVMGetIntrinsicID(callee) && translate_intrinsic(translator, call, name + strlen("llvm."), results)) ||
            leave_to_vendor(translator, call, (SimCall){name}, results);
    }
    if (!is_known) sim_refuse_value(translator, call);
}
