/* Types, constants and global variables. */
#include "backends/sim/translate/translator.h"

enum { MAX_CONSTANT_BYTES = 1 << 26 };

bool sim_refuse_value(SimTranslator *translator, LLVMValueRef value) {
    if (sim_failed(&translator->builder)) return false;
    char *text = LLVMPrintValueToString(value);
    sim_refuse(&translator->builder, "the simulator cannot run '%.400s'", text + strspn(text, " "));
    LLVMDisposeMessage(text);
    return false;
}

static void refuse_type(SimTranslator *translator, LLVMTypeRef type) {
    char *text = LLVMPrintTypeToString(type);
    sim_refuse(&translator->builder, "the simulator cannot hold a value of type %.200s", text);
    LLVMDisposeMessage(text);
}

SimShape sim_shape(SimTranslator *translator, LLVMTypeRef type) {
    bool is_vector = LLVMGetTypeKind(type) == LLVMVectorTypeKind;
    LLVMTypeRef scalar = is_vector ? LLVMGetElementType(type) : type;
    SimShape shape = {is_vector ? LLVMGetVectorSize(type) : 1, .elem = TLY_I64};
    switch (LLVMGetTypeKind(scalar)) {
    case LLVMHalfTypeKind: shape.elem = TLY_F16; break;
    case LLVMBFloatTypeKind: shape.elem = TLY_BF16; break;
    case LLVMFloatTypeKind: shape.elem = TLY_F32; break;
    case LLVMDoubleTypeKind: shape.elem = TLY_F64; break;
    case LLVMIntegerTypeKind: shape.bits = LLVMGetIntTypeWidth(scalar); break;
    case LLVMPointerTypeKind:
        shape.bits = 8 * LLVMPointerSizeForAS(translator->layout, LLVMGetPointerAddressSpace(scalar));
        shape.space = translator->builder.kernel->vendor->space(LLVMGetPointerAddressSpace(scalar));
        shape.is_generic = LLVMGetPointerAddressSpace(scalar) == 0;
        break;
    default: break;
    }
    if (shape.elem != TLY_I64) shape.bits = tly_elem_bits(shape.elem);
    if (shape.bits && (uint64_t)shape.lanes * sim_words(shape) <= SIM_MAX_PARTS) return shape;
    refuse_type(translator, type);
    return (SimShape){0, 64, TLY_I64};
}

unsigned sim_member_count(LLVMTypeRef type) {
    if (LLVMGetTypeKind(type) == LLVMStructTypeKind) return LLVMCountStructElementTypes(type);
    return LLVMGetTypeKind(type) == LLVMArrayTypeKind ? (unsigned)TLY_MIN(LLVMGetArrayLength2(type), UINT32_MAX) : 0;
}

LLVMTypeRef sim_member(SimTranslator *translator, LLVMTypeRef type, unsigned index, uint64_t *offset) {
    bool is_struct = LLVMGetTypeKind(type) == LLVMStructTypeKind;
    LLVMTypeRef member = is_struct ? LLVMStructGetTypeAtIndex(type, index) : LLVMGetElementType(type);
    if (offset)
        *offset += is_struct ? LLVMOffsetOfElement(translator->layout, type, index)
                             : index * LLVMABISizeOfType(translator->layout, member);
    return member;
}

static bool is_aggregate(LLVMTypeRef type) {
    return LLVMGetTypeKind(type) == LLVMStructTypeKind || LLVMGetTypeKind(type) == LLVMArrayTypeKind;
}

unsigned sim_part_count(SimTranslator *translator, LLVMTypeRef type) {
    if (LLVMGetTypeKind(type) == LLVMVoidTypeKind) return 0;
    if (!is_aggregate(type)) {
        SimShape shape = sim_shape(translator, type);
        return shape.lanes * sim_words(shape);
    }
    unsigned members = sim_member_count(type), count = members > SIM_MAX_PARTS ? members : 0;
    for (unsigned i = 0; i < members && count <= SIM_MAX_PARTS; i++)
        count += sim_part_count(translator, sim_member(translator, type, i, NULL));
    if (count <= SIM_MAX_PARTS) return count;
    refuse_type(translator, type);
    return 0;
}

/* Word `index` of a scalar constant that needs no instruction. */
static bool constant_word(SimTranslator *translator, LLVMValueRef value, unsigned index, uint64_t *word) {
    SimShape shape = sim_shape(translator, LLVMTypeOf(value));
    const uint64_t *address =
        LLVMIsAGlobalVariable(value) ? tly_table_find(&translator->globals, (void *)&value, sizeof value) : NULL;
    *word = address ? tly_low_bits(*address, shape.bits) : 0;
    if (address || LLVMIsNull(value)) return true;
    if (LLVMIsAConstantFP(value))
        value = LLVMConstBitCast(value, LLVMIntTypeInContext(LLVMGetValueContext(value), shape.bits));
    if (!LLVMIsAConstantInt(value) || shape.bits > 128) return false;
    if (shape.bits <= 64) {
        *word = LLVMConstIntGetZExtValue(value);
        return true;
    }
    /* The C API gives wider integers only as text. */
    char *text = LLVMPrintValueToString(value), *digits = strchr(text, ' ') + 1;
    __extension__ unsigned __int128 number = 0;
    for (const char *at = digits + (*digits == '-'); *at; at++) number = number * 10 + (*at - '0');
    *word = tly_low_bits((uint64_t)((*digits == '-' ? 0 - number : number) >> 64 * index),
                         TLY_MIN(shape.bits - 64 * index, 64));
    LLVMDisposeMessage(text);
    return true;
}

static unsigned element_count(LLVMTypeRef type) {
    return LLVMGetTypeKind(type) == LLVMVectorTypeKind ? LLVMGetVectorSize(type) : sim_member_count(type);
}

static SimReg *flatten(SimTranslator *translator, LLVMValueRef value, SimReg *regs) {
    SimBuilder *builder = &translator->builder;
    LLVMTypeRef type = LLVMTypeOf(value);
    if (LLVMIsAConstantExpr(value)) {
        sim_translate_operation(translator, value, LLVMGetConstOpcode(value), regs);
        return regs + sim_part_count(translator, type);
    }
    if (is_aggregate(type) || element_count(type)) {
        for (unsigned i = 0; i < element_count(type) && !sim_failed(builder); i++)
            regs = flatten(translator, LLVMGetAggregateElement(value, i), regs);
        return regs;
    }
    SimShape shape = sim_shape(translator, type);
    for (unsigned i = 0; i < sim_words(shape); i++) {
        uint64_t word = 0;
        if (!LLVMIsUndef(value) && !constant_word(translator, value, i, &word)) sim_refuse_value(translator, value);
        *regs++ =
            LLVMIsUndef(value) ? sim_junk(builder, TLY_MIN(shape.bits - 64 * i, 64)) : sim_constant(builder, word);
    }
    return regs;
}

const SimReg *sim_value(SimTranslator *translator, LLVMValueRef value) {
    SimBuilder *builder = &translator->builder;
    if (!LLVMIsConstant(value)) {
        const SimReg *const *known =
            (const SimReg *const *)tly_table_find(&translator->values, (void *)&value, sizeof value);
        if (!known) sim_refuse_value(translator, value);
        return known && !sim_failed(builder) ? *known : builder->spare_regs;
    }
    SimReg *regs = sim_new_list(builder, sim_part_count(translator, LLVMTypeOf(value)));
    if (!sim_failed(builder)) flatten(translator, value, regs);
    return regs;
}

void sim_define(SimTranslator *translator, LLVMValueRef value, const SimReg *regs) {
    const SimReg **known = (const SimReg **)sim_enter(&translator->builder, &translator->values, (void *)&value,
                                                      sizeof value, sizeof *known);
    if (known) *known = regs;
}

static void write_constant(SimTranslator *translator, LLVMValueRef value, char *bytes) {
    LLVMTypeRef type = LLVMTypeOf(value);
    if (LLVMIsNull(value) || LLVMIsUndef(value)) return;
    if (is_aggregate(type)) {
        for (unsigned i = 0; i < sim_member_count(type) && !sim_failed(&translator->builder); i++) {
            uint64_t offset = 0;
            sim_member(translator, type, i, &offset);
            write_constant(translator, LLVMGetAggregateElement(value, i), bytes + offset);
        }
        return;
    }
    uint64_t word, size = LLVMStoreSizeOfType(translator->layout, type);
    if (size <= sizeof word && !element_count(type) && constant_word(translator, value, 0, &word))
        memcpy(bytes, &word, size);
    else
        sim_refuse_value(translator, value);
}

static uint64_t align_to(uint64_t offset, uint64_t alignment) {
    return (offset + alignment - 1) / alignment * alignment;
}

static bool is_shared(SimTranslator *translator, LLVMValueRef global) {
    return sim_shape(translator, LLVMTypeOf(global)).space == SIM_SHARED;
}

/* Shared variables without a size are all the memory that the launch sizes, which follows the others. */
void sim_place_globals(SimTranslator *translator, LLVMModuleRef module) {
    SimBuilder *builder = &translator->builder;
    TlySimKernel *kernel = builder->kernel;
    uint64_t ends[2] = {SIM_LAUNCH_BYTES + (uint64_t)kernel->param_count * SIM_TENSOR_MAP_BYTES, 0};
    for (int is_sized = 1; is_sized >= 0; is_sized--) {
        if (!is_sized) ends[1] = align_to(ends[1], SIM_SHARED_BASE);
        for (LLVMValueRef global = LLVMGetFirstGlobal(module); global; global = LLVMGetNextGlobal(global)) {
            bool shared = is_shared(translator, global);
            if (is_sized == LLVMIsDeclaration(global) || (!is_sized && !shared) || !LLVMGetFirstUse(global)) continue;
            uint64_t *address =
                sim_enter(builder, &translator->globals, (void *)&global, sizeof global, sizeof *address);
            if (!address) return;
            uint64_t size = is_sized ? LLVMABISizeOfType(translator->layout, LLVMGlobalGetValueType(global)) : 0;
            ends[shared] = align_to(ends[shared], is_sized ? TLY_MAX(LLVMGetAlignment(global), SIM_MAX_ACCESS) : 1);
            *address = ends[shared] + (shared ? SIM_SHARED_BASE : sim_window(SIM_CONSTANT));
            ends[shared] += TLY_MIN(size, UINT32_MAX);
        }
    }
    if (ends[0] > MAX_CONSTANT_BYTES || ends[1] + kernel->shared_bytes + SIM_SHARED_BASE > 1 << SIM_RANK_SHIFT) {
        tly_fail(builder->error, TLY_ERROR_LIMIT, NULL,
                 "the simulator allows %d bytes of constants and %d of shared memory", MAX_CONSTANT_BYTES,
                 (1 << SIM_RANK_SHIFT) - SIM_SHARED_BASE);
        return;
    }
    builder->shared_base = SIM_SHARED_BASE + ends[1];
    kernel->shared_bytes += ends[1];
    kernel->constant_bytes = ends[0];
    kernel->constants = sim_keep(builder, NULL, ends[0]);
    for (LLVMValueRef global = LLVMGetFirstGlobal(module); global && kernel->constants;
         global = LLVMGetNextGlobal(global)) {
        const uint64_t *address = tly_table_find(&translator->globals, (void *)&global, sizeof global);
        if (address && !is_shared(translator, global))
            write_constant(translator, LLVMGetInitializer(global), kernel->constants + (uint32_t)*address);
    }
}
