/* Loads and stores of global memory, spelled as Triton spells them. */
#include <stdio.h>

#include "backends/cuda/codegen/codegen.h"
#include "backends/cuda/codegen/instruction.h"

static const char *const evictions[] = {[TLY_EVICT_FIRST] = "evict_first", [TLY_EVICT_LAST] = "evict_last"};

static TlyReg cache_policy(TlyEmitter *emitter, TlyEviction eviction) {
    char text[64];
    (void)snprintf(text, sizeof text, "createpolicy.fractional.L2::%s.b64 $0, 1.0;", evictions[eviction]);
    TlyReg policy;
    tly_emit_begin_prologue(emitter);
    tly_emit_asm(emitter, (TlyAsm){text, "=l", .result_types = &TLY_REG(I64), .result_count = 1}, &policy);
    tly_emit_end_prologue(emitter);
    return policy;
}

/* PTX takes no hint on a volatile access, and no priority in L1 beside a cache modifier. */
static TlyInstruction access_for(TlyEmitter *emitter, const TlyAccess *access, bool stores, const TlyWords *words) {
    static const char *const caches[][TLY_CACHE_CV + 1] = {
        {[TLY_CACHE_CA] = ".ca", [TLY_CACHE_CG] = ".cg", [TLY_CACHE_CS] = ".cs", [TLY_CACHE_CV] = ".cv"},
        {[TLY_CACHE_WB] = ".wb", [TLY_CACHE_CG] = ".cg", [TLY_CACHE_CS] = ".cs", [TLY_CACHE_WT] = ".wt"},
    };
    bool is_volatile = access->op->attrs.memory.is_volatile;
    TlyEviction eviction = is_volatile ? TLY_EVICT_NORMAL : access->op->attrs.memory.eviction;
    const char *cache = is_volatile ? NULL : caches[stores][access->op->attrs.memory.cache];
    char in_l1[24] = "";
    if (eviction) (void)snprintf(in_l1, sizeof in_l1, ".L1::%s", evictions[eviction]);
    TlyInstruction instruction = {.pointer = access->pointer,
                                  .predicate = access->predicate,
                                  .braces_one_word = true,
                                  .last = eviction ? cache_policy(emitter, eviction) : NULL};
    (void)snprintf(instruction.opcode, sizeof instruction.opcode, "%s%s.global%s%s%s.b%u", stores ? "st" : "ld",
                   is_volatile ? ".volatile" : "", cache ? cache : in_l1, eviction ? ".L2::cache_hint" : "",
                   tly_cuda_vector_suffix(words), words->bits);
    return instruction;
}

void tly_cuda_emit_load(const TlyThread *thread, const TlyAccess *access) {
    if (tly_emit_error(thread->emitter)->kind) return;
    TlyWords words = tly_cuda_pack(thread->emitter, access->elem, access->values, access->count);
    TlyInstruction load = access_for(thread->emitter, access, false, &words);
    load.results = &words;
    tly_cuda_emit_instruction(thread->emitter, &load);
    tly_unpack_words(thread->emitter, &words, access->elem, access->results);
}

void tly_cuda_emit_store(const TlyThread *thread, const TlyAccess *access) {
    if (tly_emit_error(thread->emitter)->kind) return;
    TlyWords words = tly_cuda_pack(thread->emitter, access->elem, access->values, access->count);
    TlyInstruction store = access_for(thread->emitter, access, true, &words);
    store.sources = &words;
    tly_cuda_emit_instruction(thread->emitter, &store);
}
