/* LLVM's instructions and constant expressions that only compute. */
#include "backends/sim/machine/machine.h"
#include "backends/sim/translate/translator.h"

#define OPERAND(index) LLVMGetOperand(operation, index)
#define VALUE(index) sim_value(translator, OPERAND(index))
#define SHAPE(index) sim_shape(translator, LLVMTypeOf(OPERAND(index)))

static const uint8_t binary_codes[] = {
    [LLVMAdd] = SIM_ADD,      [LLVMSub] = SIM_SUB,      [LLVMMul] = SIM_MUL,      [LLVMUDiv] = SIM_UDIV,
    [LLVMSDiv] = SIM_SDIV,    [LLVMURem] = SIM_UREM,    [LLVMSRem] = SIM_SREM,    [LLVMShl] = SIM_SHL,
    [LLVMLShr] = SIM_LSHR,    [LLVMAShr] = SIM_ASHR,    [LLVMAnd] = SIM_AND,      [LLVMOr] = SIM_OR,
    [LLVMXor] = SIM_XOR,      [LLVMFAdd] = SIM_ADD_F32, [LLVMFSub] = SIM_SUB_F32, [LLVMFMul] = SIM_MUL_F32,
    [LLVMFDiv] = SIM_DIV_F32,
};

/* Floats */

const char *sim_float_name(TlyElem elem) {
    return elem == TLY_F16 ? "f16" : elem == TLY_BF16 ? "bf16" : elem == TLY_F32 ? "f32" : "f64";
}

static SimReg widen(SimBuilder *builder, TlyElem elem, SimReg value) {
    if (elem == TLY_F16) return sim_plain_with(builder, SIM_F16_TO_F32, 32, value, 0);
    return elem == TLY_BF16 ? sim_plain_with(builder, SIM_SHL, 32, value, 16) : value;
}

static SimReg narrow(SimBuilder *builder, TlyElem elem, SimReg value) {
    if (tly_elem_bits(elem) > 16) return value;
    return sim_plain_with(builder, elem == TLY_F16 ? SIM_F32_TO_F16 : SIM_F32_TO_BF16, 16, value, 0);
}

/* f32 has over twice the digits of the narrower formats, so rounding to it first changes nothing. */
SimReg sim_float_op(SimBuilder *builder, SimCode code, TlyElem elem, SimReg a, SimReg b) {
    a = widen(builder, elem, a);
    b = widen(builder, elem, b);
    return narrow(builder, elem, sim_plain(builder, code + (elem == TLY_F64), 64, a, b, SIM_ZERO));
}

static SimReg convert_float(SimBuilder *builder, SimReg value, TlyElem from, TlyElem to) {
    if (from == TLY_F64)
        return to == TLY_F32 ? sim_plain_with(builder, SIM_F64_TO_F32, 32, value, 0)
                             : sim_compute_named(builder, &value, 1, "cvt.rn.%s.f64", sim_float_name(to));
    if (from == TLY_F16 && to == TLY_F64) return sim_plain_with(builder, SIM_F16_TO_F64, 64, value, 0);
    value = widen(builder, from, value);
    return to == TLY_F64 ? sim_plain_with(builder, SIM_F32_TO_F64, 64, value, 0) : narrow(builder, to, value);
}

static SimReg integer_to_float(SimBuilder *builder, SimReg value, bool is_signed, unsigned bits, TlyElem to) {
    if (tly_elem_bits(to) > 16)
        return sim_plain_with(builder, (is_signed ? SIM_SIGNED_TO_F32 : SIM_UNSIGNED_TO_F32) + (to == TLY_F64), bits,
                              value, 0);
    if (is_signed) value = sim_plain_with(builder, SIM_EXTEND, bits, value, UINT64_MAX);
    return sim_compute_named(builder, &value, 1, "cvt.rn.%s.%c64", sim_float_name(to), is_signed ? 's' : 'u');
}

/* A GPU saturates to the register that holds the integer. */
static SimReg float_to_integer(SimBuilder *builder, SimReg value, bool is_signed, TlyElem from, unsigned bits) {
    unsigned held = bits <= 16 ? 16 : bits <= 32 ? 32 : 64;
    value = sim_compute_named(builder, &value, 1, "cvt.rzi.%c%u.%s", is_signed ? 's' : 'u', held, sim_float_name(from));
    return sim_plain_with(builder, SIM_FIELD, bits, value, 0);
}

/* Integers */

/* Both operands have two words. The immediate is the op. */
static SIM_HANDLES(compute_wide) {
    __extension__ typedef unsigned __int128 Wide;
    __extension__ typedef __int128 SignedWide;
    unsigned spare = 128 - instr->bits;
    SIM_EACH(lane, mask) {
        Wide a = (Wide)sim_source(warp, instr, 1)[lane] << 64 | sim_source(warp, instr, 0)[lane];
        Wide b = (Wide)sim_source(warp, instr, 3)[lane] << 64 | sim_source(warp, instr, 2)[lane], result;
        SignedWide sa = (SignedWide)(a << spare) >> spare, sb = (SignedWide)(b << spare) >> spare;
        switch (instr->immediate) {
        case SIM_ADD: result = a + b; break;
        case SIM_SUB: result = a - b; break;
        case SIM_MUL: result = a * b; break;
        case SIM_UDIV: result = b ? a / b : ~b; break;
        case SIM_UREM: result = b ? a % b : ~b; break;
        case SIM_SDIV: result = !b ? ~b : sb == -1 ? 0 - a : (Wide)(sa / sb); break;
        case SIM_SREM: result = !b ? ~b : sb == -1 ? 0 : (Wide)(sa % sb); break;
        case SIM_AND: result = a & b; break;
        case SIM_OR: result = a | b; break;
        case SIM_XOR: result = a ^ b; break;
        case SIM_SHL: result = b < 128 ? a << b : 0; break;
        case SIM_LSHR: result = b < 128 ? a >> b : 0; break;
        case SIM_ASHR: result = (Wide)(sa >> TLY_MIN(b, 127)); break;
        case SIM_EQ: result = a == b; break;
        case SIM_NE: result = a != b; break;
        case SIM_ULT: result = a < b; break;
        case SIM_ULE: result = a <= b; break;
        case SIM_SLT: result = sa < sb; break;
        default: result = sa <= sb;
        }
        for (unsigned i = 0; i < instr->result_count; i++)
            sim_result(warp, instr, i)[lane] = (uint64_t)(result << spare >> spare >> (i ? 64 : 0));
    }
    return SIM_DONE;
}

static void integer_op(SimBuilder *builder, SimCode code, SimShape shape, const SimReg *a, const SimReg *b,
                       SimReg *results) {
    unsigned words = code >= SIM_EQ ? 1 : 2;
    if (shape.bits > 128) sim_refuse(builder, "the simulator cannot compute with integers of %u bits", shape.bits);
    for (size_t i = 0; i < shape.lanes && !sim_failed(builder); i++) {
        if (shape.bits <= 64) {
            results[i] = sim_plain(builder, code, shape.bits, a[i], b[i], SIM_ZERO);
            continue;
        }
        SimInstr *instr = sim_handle(builder, compute_wide, results + words * i, words,
                                     SIM_REGS(a[2 * i], a[2 * i + 1], b[2 * i], b[2 * i + 1]));
        instr->immediate = code;
        instr->bits = shape.bits;
    }
}

static void compare_integers(SimTranslator *translator, LLVMValueRef operation, SimReg *results) {
    /* In LLVM's order, from LLVMIntEQ on. */
    static const struct {
        SimCode code;
        bool swaps;
    } relations[] = {{SIM_EQ},  {SIM_NE},        {SIM_ULT, true}, {SIM_ULE, true}, {SIM_ULT},
                     {SIM_ULE}, {SIM_SLT, true}, {SIM_SLE, true}, {SIM_SLT},       {SIM_SLE}};
    size_t row = LLVMGetICmpPredicate(operation) - LLVMIntEQ;
    const SimReg *a = VALUE(relations[row].swaps), *b = VALUE(!relations[row].swaps);
    integer_op(&translator->builder, relations[row].code, SHAPE(0), a, b, results);
}

static void resize(SimBuilder *builder, const SimReg *from, SimShape source, SimReg *to, SimShape target,
                   bool is_signed) {
    source.lanes = target.lanes = 1;
    sim_repack(builder, from, source, to, target);
    if (!is_signed) return;
    unsigned top = sim_words(source) - 1, top_bits = source.bits - 64 * top;
    for (unsigned word = top; word < sim_words(target); word++) {
        SimReg sign = word == top ? from[top] : sim_plain_with(builder, SIM_ASHR, top_bits, from[top], 63);
        to[word] = sim_plain_with(builder, SIM_EXTEND, top_bits, sign,
                                  tly_low_bits(UINT64_MAX, TLY_MIN(target.bits - 64 * word, 64)));
    }
}

/* Pointers */

SimReg sim_move_pointer(SimBuilder *builder, SimReg pointer, SimShape from, SimShape to) {
    if (from.space == to.space) return pointer;
    if (from.space == SIM_GENERIC) return sim_plain_with(builder, SIM_FIELD, 32, pointer, 0);
    return sim_plain_with(builder, SIM_OR, 64, pointer, sim_window(from.space));
}

static SimReg advance(SimBuilder *builder, SimReg pointer, SimReg index, unsigned bits, uint64_t scale) {
    uint64_t base, steps;
    if (index == SIM_ZERO) return pointer;
    if (sim_is_constant(builder, pointer, &base) && sim_is_constant(builder, index, &steps))
        return sim_constant(builder, base + (uint64_t)tly_sign_extend(steps, bits) * scale);
    return sim_plain(builder, SIM_INDEX, bits, pointer, index, sim_constant(builder, scale));
}

static void find_element(SimTranslator *translator, LLVMValueRef operation, SimShape shape, SimReg *results) {
    SimBuilder *builder = &translator->builder;
    const SimReg *base = VALUE(0);
    for (unsigned i = 0, lanes = SHAPE(0).lanes; i < shape.lanes && lanes; i++) results[i] = base[i % lanes];
    LLVMTypeRef type = LLVMGetGEPSourceElementType(operation);
    for (int level = 1; level < LLVMGetNumOperands(operation); level++) {
        const SimReg *indices = VALUE(level);
        SimShape index = SHAPE(level);
        uint64_t field = 0, scale = 0;
        bool is_field = level > 1 && LLVMGetTypeKind(type) == LLVMStructTypeKind;
        if (index.bits > 64 || (is_field && !sim_is_constant(builder, indices[0], &field)))
            sim_refuse_value(translator, operation);
        if (sim_failed(builder)) return;
        if (level > 1) type = sim_member(translator, type, (unsigned)field, &scale);
        if (!is_field) scale = LLVMABISizeOfType(translator->layout, type);
        for (unsigned i = 0; i < shape.lanes; i++)
            results[i] = advance(builder, results[i], is_field ? SIM_TRUE : indices[i % index.lanes],
                                 is_field ? 64 : index.bits, scale);
    }
    for (unsigned i = 0; i < shape.lanes; i++)
        results[i] = sim_plain_with(builder, SIM_FIELD, shape.bits, results[i], 0);
}

/* Vectors and structures */

static SimReg pick(SimBuilder *builder, SimReg index, unsigned lane, SimReg chosen, SimReg other) {
    uint64_t known;
    if (sim_is_constant(builder, index, &known)) return known == lane ? chosen : other;
    return sim_plain(builder, SIM_SELECT, 64, sim_plain_with(builder, SIM_EQ, 64, index, lane), chosen, other);
}

static void rearrange_lanes(SimTranslator *translator, LLVMValueRef operation, LLVMOpcode opcode, SimReg *results) {
    SimBuilder *builder = &translator->builder;
    SimShape shape = SHAPE(0);
    unsigned words = sim_words(shape), count = shape.lanes * words;
    const SimReg *first = VALUE(0), *second = VALUE(1);
    if (sim_failed(builder)) return;
    if (opcode == LLVMExtractElement) {
        for (unsigned i = 0; i < count; i++)
            results[i % words] =
                i < words ? first[i] : pick(builder, second[0], i / words, first[i], results[i % words]);
    } else if (opcode == LLVMInsertElement) {
        SimReg index = VALUE(2)[0];
        for (unsigned i = 0; i < count; i++) results[i] = pick(builder, index, i / words, second[i % words], first[i]);
    } else {
        for (unsigned i = 0; i < LLVMGetNumMaskElements(operation) * words; i++) {
            unsigned from = TLY_MAX(LLVMGetMaskValue(operation, i / words), 0) * words + i % words;
            results[i] = from < count ? first[from] : second[from - count];
        }
    }
}

static void rearrange_members(SimTranslator *translator, LLVMValueRef operation, LLVMOpcode opcode, SimReg *results) {
    LLVMTypeRef type = LLVMTypeOf(OPERAND(0));
    unsigned first = 0;
    for (unsigned level = 0; level < LLVMGetNumIndices(operation); level++) {
        unsigned index = LLVMGetIndices(operation)[level];
        for (unsigned i = 0; i < index; i++) first += sim_part_count(translator, sim_member(translator, type, i, NULL));
        type = sim_member(translator, type, index, NULL);
    }
    const SimReg *whole = VALUE(0), *member = opcode == LLVMInsertValue ? VALUE(1) : NULL;
    size_t size = sim_part_count(translator, type) * sizeof *results;
    if (sim_failed(&translator->builder)) return;
    if (member) memcpy(results, whole, sim_part_count(translator, LLVMTypeOf(operation)) * sizeof *results);
    memcpy(member ? results + first : results, member ? member : whole + first, size);
}

static void choose(SimTranslator *translator, LLVMValueRef operation, SimReg *results) {
    unsigned count = sim_part_count(translator, LLVMTypeOf(operation)), conditions = SHAPE(0).lanes;
    const SimReg *condition = VALUE(0), *yes = VALUE(1), *no = VALUE(2);
    for (unsigned i = 0; i < count; i++)
        results[i] = sim_plain(&translator->builder, SIM_SELECT, 64, condition[i * conditions / count], yes[i], no[i]);
}

static bool translate_lane(SimBuilder *builder, LLVMValueRef operation, LLVMOpcode opcode, SimShape from, SimShape to,
                           SimReg a, SimReg b, SimReg *result) {
    switch (opcode) {
    case LLVMFAdd:
    case LLVMFSub:
    case LLVMFMul:
    case LLVMFDiv: *result = sim_float_op(builder, binary_codes[opcode], to.elem, a, b); break;
    case LLVMFNeg: *result = sim_plain_with(builder, SIM_XOR, 64, a, 1ULL << (to.bits - 1)); break;
    case LLVMFCmp:
        a = widen(builder, from.elem, a);
        b = widen(builder, from.elem, b);
        *result = sim_plain(builder, SIM_COMPARE_F32 + (from.elem == TLY_F64), 1, a, b,
                            sim_constant(builder, LLVMGetFCmpPredicate(operation)));
        break;
    case LLVMFPExt:
    case LLVMFPTrunc: *result = convert_float(builder, a, from.elem, to.elem); break;
    case LLVMSIToFP:
    case LLVMUIToFP: *result = integer_to_float(builder, a, opcode == LLVMSIToFP, from.bits, to.elem); break;
    case LLVMFPToSI:
    case LLVMFPToUI: *result = float_to_integer(builder, a, opcode == LLVMFPToSI, from.elem, to.bits); break;
    case LLVMAddrSpaceCast: *result = sim_move_pointer(builder, a, from, to); break;
    default: return false;
    }
    return true;
}

static void translate_lanes(SimTranslator *translator, LLVMValueRef operation, LLVMOpcode opcode, SimReg *results) {
    SimBuilder *builder = &translator->builder;
    SimShape from = SHAPE(0), to = sim_shape(translator, LLVMTypeOf(operation));
    if (opcode == LLVMGetElementPtr) {
        find_element(translator, operation, to, results);
        return;
    }
    const SimReg *a = VALUE(0), *b = LLVMGetNumOperands(operation) > 1 ? VALUE(1) : a;
    bool resizes = opcode == LLVMTrunc || opcode == LLVMZExt || opcode == LLVMSExt || opcode == LLVMPtrToInt ||
                   opcode == LLVMPtrToAddr || opcode == LLVMIntToPtr;
    if (sim_failed(builder)) return;
    if (opcode == LLVMBitCast) {
        sim_repack(builder, a, from, results, to);
    } else if (opcode < TLY_COUNT(binary_codes) && binary_codes[opcode] && to.elem == TLY_I64) {
        integer_op(builder, binary_codes[opcode], to, a, b, results);
    } else if (resizes) {
        for (unsigned i = 0; i < to.lanes; i++)
            resize(builder, a + i * sim_words(from), from, results + i * sim_words(to), to, opcode == LLVMSExt);
    } else {
        for (unsigned i = 0; i < to.lanes; i++)
            if (from.bits > 64 || to.bits > 64 ||
                !translate_lane(builder, operation, opcode, from, to, a[i], b[i], &results[i]))
                sim_refuse_value(translator, operation);
    }
}

void sim_translate_operation(SimTranslator *translator, LLVMValueRef operation, LLVMOpcode opcode, SimReg *results) {
    switch (opcode) {
    case LLVMCall: sim_translate_call(translator, operation, results); break;
    case LLVMAlloca:
    case LLVMLoad:
    case LLVMStore:
    case LLVMAtomicRMW:
    case LLVMAtomicCmpXchg:
    case LLVMFence: sim_translate_access(translator, operation, opcode, results); break;
    case LLVMICmp: compare_integers(translator, operation, results); break;
    case LLVMSelect: choose(translator, operation, results); break;
    case LLVMFreeze:
        memmove(results, VALUE(0), sim_part_count(translator, LLVMTypeOf(operation)) * sizeof *results);
        break;
    case LLVMExtractElement:
    case LLVMInsertElement:
    case LLVMShuffleVector: rearrange_lanes(translator, operation, opcode, results); break;
    case LLVMExtractValue:
    case LLVMInsertValue: rearrange_members(translator, operation, opcode, results); break;
    default:
        if (opcode < LLVMAdd || !LLVMGetNumOperands(operation) || LLVMIsATerminatorInst(operation))
            sim_refuse_value(translator, operation);
        else
            translate_lanes(translator, operation, opcode, results);
    }
}
