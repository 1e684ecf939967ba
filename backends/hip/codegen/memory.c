/* Accesses to global memory, as LLVM's own ops. A masked-off lane loads its constant from a variable; any other
 * predicate becomes a branch, which the hardware runs as a mask of lanes. LLVM makes a loop around compare-and-swap of
 * any atomic that has no instruction fit for all kinds of memory. */
#include "backends/hip/codegen/codegen.h"
#include "compiler/gpu/lanes/words.h"

/* What may be scheduled across a sched.barrier: vector and scalar arithmetic, LDS, and transcendentals. */
enum { ALL_BUT_PRODUCTS_AND_GLOBAL_MEMORY = 0x2 | 0x4 | 0x380 | 0x400 };
enum { REGISTER_FILE_BYTES = 512 << 10 }; /* of the four SIMDs that run a block */

static TlyCaching caching_of(const TlyOp *op) {
    static const TlyCaching cachings[] = {[TLY_CACHE_CG] = TLY_STREAMED,
                                          [TLY_CACHE_CS] = TLY_STREAMED,
                                          [TLY_CACHE_WT] = TLY_VOLATILE,
                                          [TLY_CACHE_CV] = TLY_VOLATILE};
    TlyCacheModifier cache = op->attrs.memory.cache;
    if (op->attrs.memory.is_volatile) return TLY_VOLATILE;
    return op->code == TLY_OP_STORE && cache == TLY_CACHE_CG ? TLY_CACHED : cachings[cache];
}

/* The lanes as one integer, or a vector of words. NULL lanes are zeros. */
static TlyReg pack(TlyEmitter *emitter, const TlyAccess *access, const TlyReg *lanes) {
    TlyWords words = tly_pack_words(emitter, access->elem, lanes, access->count);
    return tly_emit_vector(emitter, words.values, words.count);
}

static void unpack(TlyEmitter *emitter, const TlyAccess *access, TlyReg packed) {
    if (!packed || !access->results) return;
    TlyRegType type = tly_reg_type(packed);
    TlyWords words = {tly_reg_bits(type) / type.count, type.count};
    for (unsigned i = 0; i < words.count; i++) words.values[i] = tly_emit_lane(emitter, packed, i);
    tly_unpack_words(emitter, &words, access->elem, access->results);
}

/* Does `access_with`, and gives its value, where the predicate holds. Elsewhere it gives `otherwise`, if any. */
static TlyReg where_on(TlyEmitter *emitter, const TlyAccess *access, TlyReg otherwise,
                       TlyReg (*access_with)(TlyEmitter *emitter, const TlyAccess *access)) {
    uint64_t is_on = true;
    if (!access->predicate || tly_reg_constant(access->predicate, &is_on))
        return is_on ? access_with(emitter, access) : otherwise;
    unsigned count = otherwise != NULL;
    tly_emit_begin_if(emitter, access->predicate);
    TlyReg value = access_with(emitter, access);
    if (count) tly_emit_begin_else(emitter, &value, count);
    tly_emit_end_if(emitter, &otherwise, count, &value);
    return count ? value : NULL;
}

static TlyReg load(TlyEmitter *emitter, const TlyAccess *access) {
    return tly_emit_load_as(emitter, tly_reg_type(pack(emitter, access, NULL)), access->pointer,
                            caching_of(access->op));
}

static TlyReg store(TlyEmitter *emitter, const TlyAccess *access) {
    tly_emit_store_as(emitter, access->pointer, pack(emitter, access, access->values), caching_of(access->op));
    return NULL;
}

static TlySync sync_of(const TlyOp *op, TlyOrdering ordering) {
    static const char *const scopes[] = {
        [TLY_SCOPE_GPU] = "agent", [TLY_SCOPE_CTA] = "workgroup", [TLY_SCOPE_SYS] = ""};
    return (TlySync){ordering, scopes[op->attrs.atomic.scope]};
}

/* Ordering writes back and invalidates caches, so a thread's atomics for one op share a pair of fences. */
static bool shares_fences(const TlyAccess *access) { return access->has_earlier || access->has_later; }

static void fence(TlyEmitter *emitter, const TlyAccess *access, TlyOrdering side) {
    TlyOrdering ordering = access->op->attrs.atomic.ordering;
    if (shares_fences(access) && (ordering == side || ordering == TLY_ACQ_REL))
        tly_emit_fence(emitter, sync_of(access->op, side));
}

static TlyReg update(TlyEmitter *emitter, const TlyAccess *access) {
    const TlyOp *op = access->op;
    TlySync sync = sync_of(op, shares_fences(access) ? TLY_RELAXED : op->attrs.atomic.ordering);
    TlyRmwKind kind = op->attrs.atomic.kind;
    TlyReg bits = pack(emitter, access, access->values);
    if (op->code == TLY_OP_ATOMIC_CAS)
        return tly_emit_swap(emitter, access->pointer, pack(emitter, access, &access->expected), bits, sync);
    /* An i1 is a byte in memory, and is -1 when it is true. */
    static const TlyRmwKind on_bits[] = {
        [TLY_RMW_ADD] = TLY_RMW_XOR, [TLY_RMW_MIN] = TLY_RMW_OR, [TLY_RMW_MAX] = TLY_RMW_AND};
    if (access->elem == TLY_I1 && kind < TLY_COUNT(on_bits) && on_bits[kind]) kind = on_bits[kind];
    bool on_floats = tly_elem_is_float(access->elem) && kind != TLY_RMW_XCHG;
    TlyReg value = on_floats ? tly_emit_vector(emitter, access->values, access->count) : bits;
    return tly_emit_cast(emitter, TLY_BITCAST, tly_emit_atomic(emitter, kind, access->pointer, value, sync),
                         tly_reg_type(bits));
}

/* Writes down what the masked-off lanes give. False if that is not constant. */
static bool fill_with_others(const TlyAccess *access, char bytes[TLY_HIP_ACCESS_BYTES]) {
    size_t size = tly_elem_size(access->elem);
    for (size_t i = 0; access->values && i < access->count; i++) {
        uint64_t bits;
        if (!tly_reg_constant(access->values[i], &bits)) return false;
        for (size_t byte = 0; byte < size; byte++) bytes[i * size + byte] = (char)(bits >> 8 * byte);
    }
    return true;
}

/* In a branch beside a constant, a load gets its first use moved in with it and is waited for there, so that a tile's
 * loads go to memory one after another. */
static void replace_predicate(TlyEmitter *emitter, TlyAccess *access) {
    char others[TLY_HIP_ACCESS_BYTES] = {0};
    if (!access->predicate || tly_reg_constant(access->predicate, &(uint64_t){0}) ||
        caching_of(access->op) == TLY_VOLATILE || !fill_with_others(access, others))
        return;
    TlyReg elsewhere = tly_emit_bytes(emitter, others, (size_t)tly_elem_size(access->elem) * access->count);
    access->pointer = tly_emit_select(emitter, access->predicate, access->pointer, elsewhere);
    access->predicate = NULL;
}

/* To save registers, LLVM would move a load for the next iteration behind the products that are to hide its latency.
 * It is let do so only where the tiles that the loop carries leave few for the rest. */
static bool must_start_early(const TlyThread *thread, const TlyOp *load) {
    const TlyOp *loop = load->parent->parent, *yield = load->parent->last;
    if (!loop || loop->code != TLY_OP_FOR) return false;
    bool is_carried = false;
    uint64_t bytes = 0, threads = (uint64_t)thread->options->num_warps << thread->target->log2_warp_size;
    for (uint32_t i = 0; i < yield->operand_count; i++) {
        TlyType type = yield->operands[i]->type;
        is_carried |= yield->operands[i] == load->results[0];
        bytes += tly_lanes(type) * tly_elem_size(type.elem);
    }
    uint64_t room =
        TLY_MIN(threads * (thread->target->family == TLY_RDNA3 ? 256 : 512) * sizeof(uint32_t), REGISTER_FILE_BYTES);
    return is_carried && bytes <= room * 5 / 8;
}

void tly_hip_emit_load(const TlyThread *thread, const TlyAccess *given) {
    TlyEmitter *emitter = thread->emitter;
    TlyAccess access = *given;
    replace_predicate(emitter, &access);
    unpack(emitter, &access, where_on(emitter, &access, pack(emitter, &access, access.values), load));
    if (!access.has_later && must_start_early(thread, access.op))
        tly_emit_call(emitter, "llvm.amdgcn.sched.barrier", TLY_REG(VOID),
                      TLY_REGS(tly_emit_i32(emitter, ALL_BUT_PRODUCTS_AND_GLOBAL_MEMORY)));
}

void tly_hip_emit_store(const TlyThread *thread, const TlyAccess *access) {
    where_on(thread->emitter, access, NULL, store);
}

void tly_hip_emit_atomic(const TlyThread *thread, const TlyAccess *access) {
    TlyEmitter *emitter = thread->emitter;
    if (!access->has_earlier) fence(emitter, access, TLY_RELEASE);
    unpack(emitter, access, where_on(emitter, access, access->results ? pack(emitter, access, NULL) : NULL, update));
    if (!access->has_later) fence(emitter, access, TLY_ACQUIRE);
}

unsigned tly_hip_max_atomic_lanes(const TlyGpuTarget *target, const TlyOp *op, TlyElem elem) {
    (void)target;
    bool adds = op->code != TLY_OP_ATOMIC_CAS && op->attrs.atomic.kind == TLY_RMW_ADD;
    return adds && (elem == TLY_F16 || elem == TLY_BF16) ? 2 : 1;
}
