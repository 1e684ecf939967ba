/* Steers PTX round the faults of ptxas. */
#include <llvm-c/Core.h>
#include <llvm-c/DebugInfo.h>
#include <string.h>

#include "backends/cuda/codegen/codegen.h"

#define HIGH_PRODUCT "\tmul.hi.u32 \t"

/* ptxas 12.8 and 13.0 fuse mul.hi.u32 with a 64-bit subtraction from its result, and are then off by 2^32 where the
 * subtrahend's low word is 0. They leave the upper half of a wide product alone. */
bool tly_cuda_mend_line(const char *line, FILE *out) {
    if (strncmp(line, HIGH_PRODUCT, strlen(HIGH_PRODUCT)) != 0) return false;
    const char *result = line + strlen(HIGH_PRODUCT), *factors = result + strcspn(result, ",");
    (void)fprintf(out, "\t{ .reg .b64 %%whole; mul.wide.u32 %%whole%.*s; mov.b64 {_, %.*s}, %%whole; }\n",
                  (int)strcspn(factors, ";"), factors, (int)(factors - result), result);
    return true;
}

/* What a trip adds to a counter, or 0 if the value is not one. */
static long long step_of(LLVMValueRef counter, LLVMBasicBlockRef latch) {
    for (unsigned i = 0; LLVMIsAPHINode(counter) && i < LLVMCountIncoming(counter); i++) {
        LLVMValueRef next = LLVMGetIncomingValue(counter, i);
        if (LLVMGetIncomingBlock(counter, i) == latch && LLVMIsAInstruction(next) &&
            LLVMGetInstructionOpcode(next) == LLVMAdd && LLVMGetOperand(next, 0) == counter &&
            LLVMIsAConstantInt(LLVMGetOperand(next, 1)))
            return LLVMConstIntGetSExtValue(LLVMGetOperand(next, 1));
    }
    return 0;
}

/* True if a loop goes on while its counter is on the side of a constant that it is moving away from. */
static bool ends_by_wrapping(LLVMValueRef branch) {
    LLVMValueRef test = LLVMIsABranchInst(branch) && LLVMIsConditional(branch) ? LLVMGetCondition(branch) : NULL;
    if (!test || !LLVMIsAICmpInst(test) || !LLVMIsAConstantInt(LLVMGetOperand(test, 1))) return false;
    LLVMValueRef counter = LLVMGetOperand(test, 0);
    LLVMIntPredicate predicate = LLVMGetICmpPredicate(test);
    long long step = step_of(counter, LLVMGetInstructionParent(branch));
    if (!step || predicate == LLVMIntEQ || predicate == LLVMIntNE) return false;
    bool is_above =
             predicate == LLVMIntUGT || predicate == LLVMIntUGE || predicate == LLVMIntSGT || predicate == LLVMIntSGE,
         repeats_if_true = LLVMGetSuccessor(branch, 0) == LLVMGetInstructionParent(counter);
    return (is_above == repeats_if_true) == (step > 0);
}

static void forbid_unrolling(LLVMValueRef branch) {
    static const char kind[] = "llvm.loop", hint[] = "llvm.loop.unroll.disable";
    LLVMContextRef context = LLVMGetTypeContext(LLVMTypeOf(branch));
    LLVMMetadataRef name = LLVMMDStringInContext2(context, hint, strlen(hint)),
                    parts[] = {LLVMTemporaryMDNode(context, NULL, 0), LLVMMDNodeInContext2(context, &name, 1)},
                    loop = LLVMMDNodeInContext2(context, parts, TLY_COUNT(parts));
    LLVMMetadataReplaceAllUsesWith(parts[0], loop);
    LLVMSetMetadata(branch, LLVMGetMDKindIDInContext(context, kind, strlen(kind)), LLVMMetadataAsValue(context, loop));
}

/* LLVM turns the test of `range(-2, 1)` into an unsigned `i > 2^31 - 2`. To unroll that, ptxas 12.8 and 13.0 make it
 * `i + 1 > 2^31 - 1`, which loses the last trip. They leave a loop alone that must not be unrolled. */
void tly_cuda_mend_loops(LLVMValueRef function) {
    for (LLVMBasicBlockRef block = LLVMGetFirstBasicBlock(function); block; block = LLVMGetNextBasicBlock(block))
        if (ends_by_wrapping(LLVMGetBasicBlockTerminator(block))) forbid_unrolling(LLVMGetBasicBlockTerminator(block));
}
