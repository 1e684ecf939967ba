/* LLVM's instructions that touch memory. */
#include "backends/sim/machine/machine.h"
#include "backends/sim/translate/translator.h"

enum { MAX_LOCAL_BYTES = 512 << 10 };

typedef struct {
    SimReg address;
    SimShape pointer;
    unsigned alignment;
} Place;

static Place place_of(SimTranslator *translator, LLVMValueRef access, unsigned operand) {
    LLVMValueRef pointer = LLVMGetOperand(access, operand);
    return (Place){sim_value(translator, pointer)[0], sim_shape(translator, LLVMTypeOf(pointer)),
                   LLVMGetAlignment(access)};
}

/* The largest power of two, up to a whole access, that divides the number. */
static unsigned divisor(uint64_t number) { return 1U << __builtin_ctzll(number | SIM_MAX_ACCESS); }

static void describe(SimBuilder *builder, SimInstr *instr, Place place, uint64_t offset, unsigned size, unsigned bits) {
    instr->space = place.pointer.space;
    instr->immediate = offset;
    instr->bits = bits;
    instr->alignment = divisor(place.alignment | offset | size);
    instr->flags = instr->result_count ? SIM_READS_MEMORY : 0;
    if (instr->space <= SIM_SHARED) instr->flags |= SIM_TOUCHES_MEMORY;
    if (place.pointer.is_generic || instr->space == SIM_SHARED) sim_note_shared(builder, instr->alignment);
}

/* As on a GPU, a value moves in the widest pieces that its alignment allows. */
static void move_words(SimBuilder *builder, Place place, uint64_t offset, SimShape words, SimReg *regs, bool stores) {
    unsigned each = words.bits / 8;
    for (unsigned first = 0, count; first < words.lanes; first += count, offset += (uint64_t)count * each) {
        count = each & (each - 1) ? 1 : TLY_MAX(divisor(place.alignment | offset) / each, 1);
        while (count > words.lanes - first) count /= 2;
        SimReg sources[1 + SIM_MAX_ACCESS] = {place.address};
        if (stores) memcpy(sources + 1, regs + first, count * sizeof *regs);
        SimInstr *instr = stores ? sim_handle(builder, sim_store, NULL, 0, sources, 1 + count)
                                 : sim_handle(builder, sim_load, regs + first, count, sources, 1);
        describe(builder, instr, place, offset, count * each, words.bits);
    }
}

static void move(SimTranslator *translator, Place place, uint64_t offset, LLVMTypeRef type, SimReg *regs, bool stores) {
    SimBuilder *builder = &translator->builder;
    for (unsigned i = 0; i < sim_member_count(type) && !sim_failed(builder); i++) {
        uint64_t at = offset;
        LLVMTypeRef member = sim_member(translator, type, i, &at);
        move(translator, place, at, member, regs, stores);
        regs += sim_part_count(translator, member);
    }
    if (sim_member_count(type) || sim_failed(builder)) return;
    SimShape shape = sim_shape(translator, type);
    if (shape.bits % 8 == 0 && shape.bits <= 64) {
        move_words(builder, place, offset, shape, regs, stores);
        return;
    }
    unsigned bytes = (shape.lanes * shape.bits + 7) / 8, each = TLY_MIN(divisor(bytes), 8);
    SimShape words = {bytes / each, 8 * each};
    SimReg *packed = sim_scratch(builder, words.lanes, sizeof *packed);
    if (!packed) return;
    if (stores) sim_repack(builder, regs, shape, packed, words);
    move_words(builder, place, offset, words, packed, stores);
    if (!stores) sim_repack(builder, packed, words, regs, shape);
}

static void reserve_local(SimTranslator *translator, LLVMValueRef alloca, SimReg *results) {
    SimBuilder *builder = &translator->builder;
    uint64_t count, size = LLVMABISizeOfType(translator->layout, LLVMGetAllocatedType(alloca));
    uint64_t alignment = LLVMGetAlignment(alloca),
             start = (builder->kernel->local_bytes + alignment - 1) / alignment * alignment;
    if (!sim_is_constant(builder, sim_value(translator, LLVMGetOperand(alloca, 0))[0], &count)) {
        sim_refuse_value(translator, alloca);
    } else if (size > MAX_LOCAL_BYTES || count > MAX_LOCAL_BYTES || start + size * count > MAX_LOCAL_BYTES) {
        tly_fail(builder->error, TLY_ERROR_LIMIT, builder->loc, "a thread may have at most %d bytes of local memory",
                 MAX_LOCAL_BYTES);
    } else {
        builder->kernel->local_bytes = (uint32_t)(start + size * count);
        bool is_generic = sim_shape(translator, LLVMTypeOf(alloca)).space == SIM_GENERIC;
        results[0] = sim_constant(builder, start + (is_generic ? sim_window(SIM_LOCAL) : 0));
    }
}

static bool choose_update(LLVMValueRef access, SimUpdate *update) {
    static const struct {
        LLVMAtomicRMWBinOp op;
        SimCombination combination;
        bool is_signed;
    } ops[] = {
#define OP(name, ...) {LLVMAtomicRMWBinOp##name, __VA_ARGS__}
        OP(Xchg, SIM_SWAP),          OP(Add, SIM_SUM),         OP(FAdd, SIM_SUM),      OP(Sub, SIM_DIFFERENCE),
        OP(FSub, SIM_DIFFERENCE),    OP(And, SIM_BIT_AND),     OP(Nand, SIM_BIT_NAND), OP(Or, SIM_BIT_OR),
        OP(Xor, SIM_BIT_XOR),        OP(Min, SIM_LEAST, true), OP(UMin, SIM_LEAST),    OP(FMin, SIM_LEAST),
        OP(Max, SIM_GREATEST, true), OP(UMax, SIM_GREATEST),   OP(FMax, SIM_GREATEST), OP(UIncWrap, SIM_INCREMENT),
        OP(UDecWrap, SIM_DECREMENT),
#undef OP
    };
    for (size_t i = 0; i < TLY_COUNT(ops); i++) {
        if (ops[i].op != LLVMGetAtomicRMWBinOp(access)) continue;
        update->combination = ops[i].combination;
        update->is_signed = ops[i].is_signed;
        return true;
    }
    return false;
}

static void update_memory(SimTranslator *translator, LLVMValueRef access, bool compares, SimReg *results) {
    SimBuilder *builder = &translator->builder;
    Place place = place_of(translator, access, 0);
    LLVMValueRef value = LLVMGetOperand(access, 1 + compares);
    SimShape shape = sim_shape(translator, LLVMTypeOf(value));
    unsigned size = shape.lanes * shape.bits / 8;
    SimUpdate update = {SIM_SWAP_IF_EQUAL, shape.elem, .flushes = builder->kernel->vendor->flushes_global_sums};
    if (shape.elem == TLY_I64)
        for (update.elem = TLY_I8; update.elem < TLY_I64 && tly_elem_bits(update.elem) != shape.bits;) update.elem++;
    if (tly_elem_bits(update.elem) != shape.bits || size > TLY_MIN(place.alignment, SIM_MAX_ACCESS) ||
        (!compares && !choose_update(access, &update))) {
        sim_refuse_value(translator, access);
        return;
    }
    SimReg sources[2 + SIM_MAX_ACCESS] = {place.address};
    memcpy(sources + 1, sim_value(translator, value), shape.lanes * sizeof *sources);
    if (compares) sources[2] = sim_value(translator, LLVMGetOperand(access, 1))[0];
    SimInstr *instr = sim_handle(builder, sim_atomic, results, shape.lanes, sources, 1 + shape.lanes + compares);
    describe(builder, instr, place, 0, size, shape.bits);
    instr->data = sim_keep(builder, &update, sizeof update);
    if (compares) results[1] = sim_plain(builder, SIM_EQ, 64, results[0], sources[2], SIM_ZERO);
}

void sim_translate_access(SimTranslator *translator, LLVMValueRef access, LLVMOpcode opcode, SimReg *results) {
    switch (opcode) {
    case LLVMAlloca: reserve_local(translator, access, results); break;
    case LLVMFence: sim_handle(&translator->builder, sim_fence, NULL, 0, NULL, 0); break;
    case LLVMLoad: move(translator, place_of(translator, access, 0), 0, LLVMTypeOf(access), results, false); break;
    case LLVMStore: {
        LLVMValueRef value = LLVMGetOperand(access, 0);
        SimReg *regs = (SimReg *)sim_value(translator, value);
        move(translator, place_of(translator, access, 1), 0, LLVMTypeOf(value), regs, true);
        break;
    }
    default: update_memory(translator, access, opcode == LLVMAtomicCmpXchg, results);
    }
}
