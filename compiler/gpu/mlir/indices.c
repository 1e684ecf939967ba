/* LLVM 22's back ends derive one address from another, and split constants off them, as if an index never wrapped
 * before it was extended. One of 8 or 16 bits may well do so. Neither pass looks through a `freeze`. */
#include "compiler/gpu/mlir/unit.h"

enum { MAX_SHORT_BITS = 16, MAX_DEPTH = 8 };

static void seal_index(LLVMBuilderRef builder, LLVMValueRef index, unsigned depth) {
    if (!LLVMIsAInstruction(index) || depth == MAX_DEPTH || LLVMGetTypeKind(LLVMTypeOf(index)) != LLVMIntegerTypeKind)
        return;
    LLVMOpcode code = LLVMGetInstructionOpcode(index);
    bool extends = code == LLVMSExt || code == LLVMZExt;
    if (extends && LLVMGetIntTypeWidth(LLVMTypeOf(LLVMGetOperand(index, 0))) <= MAX_SHORT_BITS) {
        if (LLVMIsAFreezeInst(LLVMGetOperand(index, 0))) return;
        LLVMPositionBuilderBefore(builder, index);
        LLVMSetOperand(index, 0, LLVMBuildFreeze(builder, LLVMGetOperand(index, 0), ""));
    } else if (extends || code == LLVMTrunc || code == LLVMAdd || code == LLVMSub || code == LLVMOr) {
        for (int i = 0; i < LLVMGetNumOperands(index); i++) seal_index(builder, LLVMGetOperand(index, i), depth + 1);
    }
}

void tly_unit_seal_short_indices(TlyUnit *unit) {
    LLVMBuilderRef builder = LLVMCreateBuilderInContext(unit->context);
    for (LLVMValueRef function = LLVMGetFirstFunction(unit->module); function; function = LLVMGetNextFunction(function))
        for (LLVMBasicBlockRef block = LLVMGetFirstBasicBlock(function); block; block = LLVMGetNextBasicBlock(block))
            for (LLVMValueRef instr = LLVMGetFirstInstruction(block); instr; instr = LLVMGetNextInstruction(instr))
                for (int i = 1; LLVMIsAGetElementPtrInst(instr) && i < LLVMGetNumOperands(instr); i++)
                    seal_index(builder, LLVMGetOperand(instr, i), 0);
    LLVMDisposeBuilder(builder);
}
