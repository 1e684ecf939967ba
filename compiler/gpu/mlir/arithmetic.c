/* Ops without effects: arithmetic, casts, vectors and addresses. Each is folded, or found again, before it is made. */
#include "compiler/gpu/mlir/emitter.h"
#include "compiler/ir/number.h"

static const struct {
    const char *name;
    TlyOpCode folds_as; /* integer ops only */
} binaries[] = {
    [TLY_ADD] = {"llvm.add", TLY_OP_ADDI},
    [TLY_SUB] = {"llvm.sub", TLY_OP_SUBI},
    [TLY_MUL] = {"llvm.mul", TLY_OP_MULI},
    [TLY_UMULH] = {"mulh", TLY_OP_MULHIUI},
    [TLY_SDIV] = {"llvm.sdiv", TLY_OP_DIVSI},
    [TLY_UDIV] = {"llvm.udiv", TLY_OP_DIVUI},
    [TLY_SREM] = {"llvm.srem", TLY_OP_REMSI},
    [TLY_UREM] = {"llvm.urem", TLY_OP_REMUI},
    [TLY_AND] = {"llvm.and", TLY_OP_ANDI},
    [TLY_OR] = {"llvm.or", TLY_OP_ORI},
    [TLY_XOR] = {"llvm.xor", TLY_OP_XORI},
    [TLY_SHL] = {"llvm.shl", TLY_OP_SHLI},
    [TLY_LSHR] = {"llvm.lshr", TLY_OP_SHRUI},
    [TLY_ASHR] = {"llvm.ashr", TLY_OP_SHRSI},
    [TLY_FADD] = {"llvm.fadd"},
    [TLY_FSUB] = {"llvm.fsub"},
    [TLY_FMUL] = {"llvm.fmul"},
    [TLY_FDIV] = {"llvm.fdiv"},
};

static TlyElem integer_elem(TlyRegType type) { return (TlyElem)(TLY_I1 + (type.kind - TLY_REG_I1)); }

/* `detail` stands for the op's attributes. */
static TlyReg pure(TlyEmitter *emitter, OpSpec spec, TlyRegType type, uint64_t detail) {
    MemoKey key = {spec.name, detail, type, spec.operands, spec.operand_count};
    TlyReg known = tly_mlir_recall(emitter, key);
    return known ? known : tly_mlir_remember(emitter, key, tly_mlir_compute(emitter, spec, type));
}

static TlyReg fold_binary(TlyEmitter *emitter, TlyBinary op, TlyReg a, TlyReg b) {
    TlyElem elem = integer_elem(a->type);
    if (a->is_constant && b->is_constant)
        return tly_emit_constant(emitter, a->type,
                                 tly_lane_eval(&(TlyLaneOp){binaries[op].folds_as, elem, elem}, a->bits, b->bits, 0));
    if (a == b && (op == TLY_AND || op == TLY_OR)) return a;
    if (a == b && (op == TLY_XOR || op == TLY_SUB)) return tly_emit_constant(emitter, a->type, 0);
    if (!b->is_constant) return NULL;
    bool is_zero = b->bits == 0, is_one = b->bits == 1, is_ones = b->bits == tly_low_bits(~0ULL, lane_bits(a->type));
    switch (op) {
    case TLY_MUL: return is_zero ? b : is_one ? a : NULL;
    case TLY_AND: return is_zero ? b : is_ones ? a : NULL;
    case TLY_OR: return is_zero ? a : is_ones ? b : NULL;
    case TLY_SDIV:
    case TLY_UDIV: return is_one ? a : NULL;
    case TLY_SREM:
    case TLY_UREM: return is_one ? tly_emit_constant(emitter, a->type, 0) : NULL;
    case TLY_UMULH: return NULL;
    default: return is_zero ? a : NULL;
    }
}

/* The product is twice as wide as its factors, which may be wider than any TlyReg. */
static TlyReg multiply_high(TlyEmitter *emitter, TlyReg a, TlyReg b) {
    MemoKey key = {__func__, 0, a->type, TLY_REGS(a, b)};
    TlyReg known = tly_mlir_recall(emitter, key);
    if (known || !tly_mlir_require(emitter, a->type.count == 1, "a high product of vectors")) return known;
    unsigned bits = lane_bits(a->type);
    MlirType wide = mlirIntegerTypeGet(emitter->context, 2 * bits);
    TlyReg parts[] = {a, b, tly_emit_constant(emitter, a->type, bits)};
    for (size_t i = 0; i < TLY_COUNT(parts); i++) {
        MlirOperation op = tly_mlir_op(emitter, (OpSpec){"llvm.zext", &parts[i], 1, NULL, 0, &wide, 1});
        if (failed(emitter)) return NULL;
        parts[i] = tly_mlir_reg(emitter, mlirOperationGetResult(op, 0), TLY_REG(VOID));
    }
    MlirOperation op = tly_mlir_op(emitter, (OpSpec){"llvm.mul", parts, 2, NULL, 0, &wide, 1});
    if (failed(emitter)) return NULL;
    parts[1] = tly_mlir_reg(emitter, mlirOperationGetResult(op, 0), TLY_REG(VOID));
    op = tly_mlir_op(emitter, (OpSpec){"llvm.lshr", parts + 1, 2, NULL, 0, &wide, 1});
    if (failed(emitter)) return NULL;
    OpSpec narrow = {"llvm.trunc", .raw_operand = mlirOperationGetResult(op, 0)};
    return tly_mlir_remember(emitter, key, tly_mlir_compute(emitter, narrow, a->type));
}

/* One wide product gives both halves for the price of the high one, which is most of the cost of Philox. They are
 * taken as lanes: after a shift, LLVM would widen the ops that follow, and part the halves again. */
static TlyReg half_of_product(TlyEmitter *emitter, TlyBinary op, TlyReg a, TlyReg b) {
    MemoKey key = {__func__, 0, a->type, TLY_REGS(a, b)};
    TlyReg halves = tly_mlir_recall(emitter, key);
    if (!halves && op == TLY_UMULH) {
        TlyReg product = tly_emit_binary(emitter, TLY_MUL, tly_emit_cast(emitter, TLY_ZEXT, a, TLY_REG(I64)),
                                         tly_emit_cast(emitter, TLY_ZEXT, b, TLY_REG(I64)));
        halves =
            tly_mlir_remember(emitter, key, tly_emit_cast(emitter, TLY_BITCAST, product, (TlyRegType){TLY_REG_I32, 2}));
    }
    return halves ? tly_emit_lane(emitter, halves, op == TLY_UMULH) : NULL;
}

TlyReg tly_emit_binary(TlyEmitter *emitter, TlyBinary op, TlyReg a, TlyReg b) {
    if (!tly_mlir_usable(emitter, TLY_REGS(a, b))) return NULL;
    bool on_floats = op >= TLY_FADD, is_typed = on_floats ? is_float(a->type) : is_integer(a->type);
    if (!tly_mlir_require(emitter, is_typed && same_type(a->type, b->type), "a binary op has the wrong types"))
        return NULL;
    if (!on_floats) {
        if (a->is_constant && !b->is_constant && tly_ops[binaries[op].folds_as].traits & TLY_COMMUTES)
            return tly_emit_binary(emitter, op, b, a);
        TlyReg folded = fold_binary(emitter, op, a, b);
        if (!folded && (op == TLY_MUL || op == TLY_UMULH) && same_type(a->type, TLY_REG(I32)))
            folded = half_of_product(emitter, op, a, b);
        if (folded) return folded;
    }
    if (op == TLY_UMULH) return multiply_high(emitter, a, b);
    return pure(emitter, (OpSpec){binaries[op].name, TLY_REGS(a, b)}, a->type, 0);
}

TlyReg tly_emit_binary_with(TlyEmitter *emitter, TlyBinary op, TlyReg a, uint64_t b) {
    return tly_emit_binary(emitter, op, a, tly_emit_constant(emitter, tly_reg_type(a), b));
}

TlyReg tly_emit_compare(TlyEmitter *emitter, TlyPredicate predicate, TlyReg a, TlyReg b) {
    /* The values of the LLVM dialect's ICmpPredicate and FCmpPredicate. */
    static const uint8_t codes[TLY_CMP_COUNT] = {
        [TLY_CMP_EQ] = 0,    [TLY_CMP_NE] = 1,    [TLY_CMP_SLT] = 2,  [TLY_CMP_SLE] = 3,  [TLY_CMP_SGT] = 4,
        [TLY_CMP_SGE] = 5,   [TLY_CMP_ULT] = 6,   [TLY_CMP_ULE] = 7,  [TLY_CMP_UGT] = 8,  [TLY_CMP_UGE] = 9,
        [TLY_CMP_OEQ] = 1,   [TLY_CMP_OGT] = 2,   [TLY_CMP_OGE] = 3,  [TLY_CMP_OLT] = 4,  [TLY_CMP_OLE] = 5,
        [TLY_CMP_ONE] = 6,   [TLY_CMP_ORD] = 7,   [TLY_CMP_UEQ] = 8,  [TLY_CMP_FUGT] = 9, [TLY_CMP_FUGE] = 10,
        [TLY_CMP_FULT] = 11, [TLY_CMP_FULE] = 12, [TLY_CMP_UNE] = 13, [TLY_CMP_UNO] = 14,
    };
    if (!tly_mlir_usable(emitter, TLY_REGS(a, b))) return NULL;
    bool on_floats = predicate >= TLY_CMP_OEQ;
    if (!tly_mlir_require(emitter, on_floats == is_float(a->type) && same_type(a->type, b->type),
                          "a comparison has the wrong types"))
        return NULL;
    TlyRegType type = {TLY_REG_I1, a->type.count};
    if (is_integer(a->type) && a->is_constant && b->is_constant) {
        TlyLaneOp op = {TLY_OP_CMPI, integer_elem(a->type), TLY_I1, .predicate = predicate};
        return tly_emit_constant(emitter, type, tly_lane_eval(&op, a->bits, b->bits, 0));
    }
    OpSpec spec = {on_floats ? "llvm.fcmp" : "llvm.icmp", TLY_REGS(a, b),
                   ATTRIBUTES({"predicate", tly_mlir_integer(emitter, 64, codes[predicate])})};
    return pure(emitter, spec, type, predicate);
}

TlyReg tly_emit_select(TlyEmitter *emitter, TlyReg condition, TlyReg yes, TlyReg no) {
    if (!tly_mlir_usable(emitter, TLY_REGS(condition, yes, no))) return NULL;
    TlyRegType test = condition->type;
    bool is_typed = test.kind == TLY_REG_I1 && (test.count == 1 || test.count == yes->type.count);
    if (!tly_mlir_require(emitter, is_typed && same_type(yes->type, no->type), "a select has the wrong types"))
        return NULL;
    if (yes == no || condition->is_constant) return condition->bits ? yes : no;
    return pure(emitter, (OpSpec){"llvm.select", TLY_REGS(condition, yes, no)}, yes->type, 0);
}

/* Casts */

static TlyReg bitcast_constant(TlyEmitter *emitter, TlyReg value, TlyRegType to) {
    unsigned from_bits = lane_bits(value->type), to_bits = lane_bits(to);
    uint64_t repeated = 0;
    for (unsigned at = 0; at < 64; at += from_bits) repeated |= value->bits << at;
    for (unsigned at = to_bits; at < 64; at += to_bits)
        if (tly_low_bits(repeated >> at ^ repeated, to_bits)) return NULL;
    return tly_emit_constant(emitter, to, repeated);
}

static TlyReg bitcast(TlyEmitter *emitter, TlyReg value, TlyRegType to) {
    TlyRegType from = value->type;
    if (!tly_mlir_require(emitter, tly_reg_bits(from) == tly_reg_bits(to), "a bitcast changes the width")) return NULL;
    if (value->bitcast_of) return tly_emit_cast(emitter, TLY_BITCAST, value->bitcast_of, to);
    TlyReg result = value->is_constant ? bitcast_constant(emitter, value, to) : NULL;
    if (result) return result;

    const char *name = "llvm.bitcast";
    TlyReg operand = value;
    if (is_pointer(from) && is_pointer(to)) {
        name = "llvm.addrspacecast";
    } else if (is_pointer(from)) {
        TlyRegType address = {tly_reg_int(lane_bits(from)).kind, from.count};
        operand = pure(emitter, (OpSpec){"llvm.ptrtoint", &value, 1}, address, 0);
        if (same_type(address, to)) return operand;
    } else if (is_pointer(to)) {
        name = "llvm.inttoptr";
        operand = tly_emit_cast(emitter, TLY_BITCAST, value, (TlyRegType){tly_reg_int(lane_bits(to)).kind, to.count});
    }
    result = pure(emitter, (OpSpec){name, &operand, 1}, to, 0);
    if (result && !is_pointer(from) && !is_pointer(to)) result->bitcast_of = value;
    return result;
}

TlyReg tly_emit_cast(TlyEmitter *emitter, TlyCast op, TlyReg value, TlyRegType to) {
    static const struct {
        const char *name;
        bool from_float, to_float;
        int growth; /* its sign, or 0 for any */
    } casts[] = {
        [TLY_ZEXT] = {"llvm.zext", false, false, 1},      [TLY_SEXT] = {"llvm.sext", false, false, 1},
        [TLY_TRUNC] = {"llvm.trunc", false, false, -1},   [TLY_FPEXT] = {"llvm.fpext", true, true, 1},
        [TLY_FPTRUNC] = {"llvm.fptrunc", true, true, -1}, [TLY_SITOFP] = {"llvm.sitofp", false, true, 0},
        [TLY_UITOFP] = {"llvm.uitofp", false, true, 0},   [TLY_FPTOSI] = {"llvm.fptosi", true, false, 0},
        [TLY_FPTOUI] = {"llvm.fptoui", true, false, 0},
    };
    if (!tly_mlir_usable(emitter, &value, 1)) return NULL;
    TlyRegType from = value->type;
    if (same_type(from, to)) return value;
    if (op == TLY_BITCAST) return bitcast(emitter, value, to);
    int growth = (int)lane_bits(to) - (int)lane_bits(from);
    bool is_typed = (casts[op].from_float ? is_float(from) : is_integer(from)) &&
                    (casts[op].to_float ? is_float(to) : is_integer(to)) && from.count == to.count &&
                    (!casts[op].growth || casts[op].growth * growth > 0);
    if (!tly_mlir_require(emitter, is_typed, "a cast has the wrong types")) return NULL;
    if (value->is_constant && is_integer(from) && is_integer(to))
        return tly_emit_constant(
            emitter, to, op == TLY_SEXT ? (uint64_t)tly_sign_extend(value->bits, lane_bits(from)) : value->bits);
    return pure(emitter, (OpSpec){casts[op].name, &value, 1}, to, 0);
}

/* Vectors */

static TlyReg known_vector(TlyEmitter *emitter, const TlyReg *lanes, TlyRegType type) {
    bool is_splat = lanes[0]->is_constant, is_whole = lanes[0]->vector && same_type(lanes[0]->vector->type, type);
    for (unsigned i = 0; i < type.count; i++) {
        is_splat = is_splat && lanes[i] == lanes[0];
        is_whole = is_whole && lanes[i]->vector == lanes[0]->vector && lanes[i]->lane == i;
    }
    return is_splat ? tly_emit_constant(emitter, type, lanes[0]->bits) : is_whole ? lanes[0]->vector : NULL;
}

TlyReg tly_emit_vector(TlyEmitter *emitter, const TlyReg *lanes, unsigned count) {
    if (!tly_mlir_require(emitter, count && count <= UINT8_MAX, "a vector has too few or too many lanes") ||
        !tly_mlir_usable(emitter, lanes, count))
        return NULL;
    if (count == 1) return lanes[0];
    TlyRegType type = {lanes[0]->type.kind, (uint8_t)count};
    for (unsigned i = 0; i < count; i++)
        tly_mlir_require(emitter, same_type(lanes[i]->type, (TlyRegType){type.kind, 1}), "a vector's lanes differ");
    MemoKey key = {__func__, 0, type, lanes, count};
    TlyReg vector = known_vector(emitter, lanes, type);
    if (!vector) vector = tly_mlir_recall(emitter, key);
    if (vector) return vector;

    tly_emit_begin_prologue(emitter);
    vector = pure(emitter, (OpSpec){"llvm.mlir.poison"}, type, 0);
    tly_emit_end_prologue(emitter);
    TlyReg *kept = tly_emit_alloc(emitter, count, sizeof *kept);
    for (unsigned i = 0; kept && i < count; i++) {
        kept[i] = lanes[i];
        OpSpec insert = {"llvm.insertelement", TLY_REGS(vector, lanes[i], tly_emit_i32(emitter, i))};
        vector = tly_mlir_compute(emitter, insert, type);
    }
    if (vector) vector->lanes = kept;
    return tly_mlir_remember(emitter, key, vector);
}

TlyReg tly_emit_lane(TlyEmitter *emitter, TlyReg vector, unsigned index) {
    if (!tly_mlir_usable(emitter, &vector, 1) || !tly_mlir_require(emitter, index < vector->type.count, "no such lane"))
        return NULL;
    TlyRegType type = {vector->type.kind, 1};
    if (vector->type.count == 1) return vector;
    if (vector->is_constant) return tly_emit_constant(emitter, type, vector->bits);
    if (vector->lanes) return vector->lanes[index];
    TlyReg lane =
        pure(emitter, (OpSpec){"llvm.extractelement", TLY_REGS(vector, tly_emit_i32(emitter, index))}, type, 0);
    if (lane) {
        lane->vector = vector;
        lane->lane = index;
    }
    return lane;
}

TlyReg tly_emit_offset(TlyEmitter *emitter, TlyReg pointer, TlyReg index, uint32_t scale) {
    if (!tly_mlir_usable(emitter, TLY_REGS(pointer, index)) ||
        !tly_mlir_require(emitter, is_pointer(pointer->type) && is_integer(index->type) && index->type.count == 1,
                          "an offset has the wrong types"))
        return NULL;
    if (!scale || (index->is_constant && !index->bits)) return pointer;
    MlirType step = mlirLLVMArrayTypeGet(tly_mlir_type(emitter, TLY_REG(I8)), scale);
    const int32_t is_dynamic = INT32_MIN;
    OpSpec spec = {"llvm.getelementptr", TLY_REGS(pointer, index),
                   ATTRIBUTES({"elem_type", mlirTypeAttrGet(step)},
                              {"rawConstantIndices", mlirDenseI32ArrayGet(emitter->context, 1, &is_dynamic)})};
    return pure(emitter, spec, pointer->type, scale);
}
