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
    SimShape result; /* or its first member */
} Lane;

struct Intrinsic {
    const char *name; /* between "llvm." and the types */
    SimReg (*translate)(const Lane *lane);
    SimCode code, second_code;
    const char *ptx; /* it is given the type's name twice */
    SimRealFunction function;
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

static SimReg classify(const Lane *lane) {
    return sim_classify(lane->builder, lane->shape.elem, lane->in[0], lane->in[1]);
}

#define FUNCTION(name) \
    static double name##_of(double x, int32_t n) { return (void)n, name(x); }
FUNCTION(exp)
FUNCTION(log)
FUNCTION(log2)
FUNCTION(log10)
FUNCTION(sin)
FUNCTION(cos)
#undef FUNCTION

static SimReg applied(const Lane *lane) {
    return sim_apply(lane->builder, lane->row->function, SIM_ROUNDED, lane->shape.elem, lane->in[0], lane->in[1]);
}

/* The row's code says whether the integer is signed. A NaN gives 0. */
static SimReg saturate(const Lane *lane) {
    SimBuilder *builder = lane->builder;
    bool is_signed = lane->row->code;
    uint64_t largest = tly_low_bits(UINT64_MAX, lane->result.bits) >> is_signed;
    SimReg value = sim_compute_named(builder, lane->in, 1, "cvt.rzi.%c64.%s", is_signed ? 's' : 'u',
                                     sim_float_name(lane->shape.elem));
    value = sim_plain_with(builder, is_signed ? SIM_SMIN : SIM_UMIN, 64, value, largest);
    if (is_signed) value = sim_plain_with(builder, SIM_SMAX, 64, value, ~largest);
    SimReg is_nan = sim_classify(builder, lane->shape.elem, lane->in[0], sim_constant(builder, 3));
    return sim_plain(builder, SIM_SELECT, 64, is_nan, SIM_ZERO,
                     sim_plain_with(builder, SIM_FIELD, lane->result.bits, value, 0));
}
static SimReg three_way(const Lane *lane) {
    SimReg less = integer(lane);
    SimReg greater = sim_plain(lane->builder, lane->row->code, lane->shape.bits, lane->in[1], lane->in[0], SIM_ZERO);
    return sim_plain(lane->builder, SIM_SUB, lane->result.bits, greater, less, SIM_ZERO);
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
    {"exp", applied, .function = exp_of},
    {"log", applied, .function = log_of},
    {"log2", applied, .function = log2_of},
    {"log10", applied, .function = log10_of},
    {"sin", applied, .function = sin_of},
    {"cos", applied, .function = cos_of},
    {"ldexp", applied, .function = ldexp},
    {"frexp", applied, .function = sim_mantissa},
    {"fptosi.sat", saturate, true},
    {"fptoui.sat", saturate, false},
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

static SimShape result_shape(SimTranslator *translator, LLVMValueRef call, unsigned member) {
    LLVMTypeRef type = LLVMTypeOf(call);
    return sim_shape(translator, sim_member_count(type) ? sim_member(translator, type, member, NULL) : type);
}

static bool translate_lanewise(SimTranslator *translator, LLVMValueRef call, const Intrinsic *row, SimReg *results) {
    Lane lane = {&translator->builder, row, SHAPE(0), .result = result_shape(translator, call, 0)};
    unsigned count = TLY_MIN(LLVMGetNumArgOperands(call), 3), lanes = lane.shape.lanes;
    bool splits = row->function == sim_mantissa;
    if (lane.shape.bits > 64 ||
        sim_part_count(translator, LLVMTypeOf(call)) != (row->second_code || splits ? 2 : 1) * lanes)
        return false;
    for (unsigned i = 0; i < lanes; i++) {
        for (unsigned k = 0; k < count; k++) lane.in[k] = ARGUMENT(k)[SHAPE(k).lanes > i ? i : 0];
        if (row->function && count > 1)
            lane.in[1] = sim_plain_with(lane.builder, SIM_EXTEND, SHAPE(1).bits, lane.in[1], UINT32_MAX);
        results[i] = row->translate(&lane);
        if (row->second_code)
            results[lanes + i] =
                sim_plain(lane.builder, row->second_code, lane.shape.bits, lane.in[0], lane.in[1], SIM_ZERO);
        if (!splits) continue;
        SimReg exponent = sim_apply(lane.builder, sim_exponent, SIM_INTEGER, lane.shape.elem, lane.in[0], SIM_ZERO);
        results[lanes + i] =
            sim_plain_with(lane.builder, SIM_FIELD, result_shape(translator, call, 1).bits, exponent, 0);
    }
    return true;
}

static bool truncate_rounding(SimTranslator *translator, LLVMValueRef call, SimReg *results) {
    static const char *const modes[][2] = {
        {"round.tonearest", "rn"}, {"round.towardzero", "rz"}, {"round.downward", "rm"}, {"round.upward", "rp"}};
    unsigned length;
    const char *mode = LLVMGetMDString(LLVMGetOperand(call, 1), &length);
    SimShape from = SHAPE(0), to = result_shape(translator, call, 0);
    for (size_t i = 0; i < TLY_COUNT(modes); i++) {
        if (!mode || !ptx_text_is((PtxText){mode, (int)length}, modes[i][0])) continue;
        for (unsigned lane = 0; lane < to.lanes; lane++)
            results[lane] = sim_compute_named(&translator->builder, ARGUMENT(0) + lane, 1, "cvt.%s.%s.%s", modes[i][1],
                                              sim_float_name(to.elem), sim_float_name(from.elem));
        return true;
    }
    return false;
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
    if (begins(name, "fptrunc.round")) return truncate_rounding(translator, call, results);
    if (begins(name, "trap"))
        sim_handle(&translator->builder, sim_trap, NULL, 0, NULL, 0)->data = "";
    else if (begins(name, "memcpy") || begins(name, "memmove") || begins(name, "memset"))
        move_or_fill(translator, call, begins(name, "memset"));
    else
        return false;
    return true;
}

static bool leave_to_vendor(SimTranslator *translator, LLVMValueRef call, SimCall described, SimReg *results) {
    SimBuilder *builder = &translator->builder;
    unsigned members = sim_member_count(LLVMTypeOf(call));
    described.arg_count = LLVMGetNumArgOperands(call);
    described.result_count = members ? members : LLVMGetTypeKind(LLVMTypeOf(call)) != LLVMVoidTypeKind;
    SimValue *values = sim_scratch(builder, described.arg_count + described.result_count, sizeof *values);
    if (!values) return false;
    described.args = values;
    described.results = values + described.arg_count;
    for (unsigned i = 0; i < described.arg_count; i++) {
        bool is_metadata = LLVMGetTypeKind(LLVMTypeOf(LLVMGetOperand(call, i))) == LLVMMetadataTypeKind;
        values[i] = is_metadata ? (SimValue){builder->spare_regs} : (SimValue){(SimReg *)ARGUMENT(i), SHAPE(i)};
    }
    for (SimValue *result = values + described.arg_count; result < described.results + described.result_count;
         result++) {
        *result = (SimValue){results, result_shape(translator, call, result - described.results)};
        results += result->shape.lanes * sim_words(result->shape);
    }
    return !sim_failed(builder) && builder->kernel->vendor->translate(builder, &described);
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
    bool is_known = false, (*replaces)(const char *) = translator->builder.kernel->vendor->replaces;
    if (LLVMIsAInlineAsm(callee)) {
        SimCall described = {NULL, false, LLVMGetInlineAsmAsmString(callee, &length),
                             LLVMGetInlineAsmConstraintString(callee, &length)};
        is_known = leave_to_vendor(translator, call, described, results);
    } else if (LLVMIsAFunction(callee) && !LLVMIsDeclaration(callee) &&
               !(replaces && replaces(LLVMGetValueName2(callee, &length)))) {
        is_known = inline_call(translator, call, callee, results);
    } else if (LLVMIsAFunction(callee)) {
        const char *name = LLVMGetValueName2(callee, &length);
        is_known =
            (LLVMGetIntrinsicID(callee) && translate_intrinsic(translator, call, name + strlen("llvm."), results)) ||
            leave_to_vendor(translator, call, (SimCall){name, LLVMGetIntrinsicID(callee)}, results);
    }
    if (!is_known) sim_refuse_value(translator, call);
}
