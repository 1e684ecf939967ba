/* Hopper's copy engine, its mbarriers, and what warps with different roles need. */
#include "backends/cuda/matrix/units.h"

/* Each % in `pattern` stands for the next operand. */
static void emit(const TlyThread *thread, const char *pattern, const TlyReg *operands, unsigned count) {
    Assembly assembly = {thread->emitter};
    for (const TlyReg *end = operands + count; *pattern; pattern++) {
        if (*pattern == '%' && operands != end)
            tly_assembly_operand(&assembly, *operands++);
        else
            tly_assembly_text(&assembly, "%c", *pattern);
    }
    tly_assembly_emit(&assembly, TOUCHES_MEMORY, NULL);
}

static void write_tensor(Assembly *assembly, BoxPlace place) {
    TlyReg innermost_first[TLY_MAX_DESCRIPTOR_RANK];
    unsigned rank = place.coordinates.count;
    for (unsigned i = 0; i < rank; i++) innermost_first[i] = place.coordinates.at[rank - 1 - i];
    tly_assembly_text(assembly, "[");
    tly_assembly_operand(assembly, place.map);
    tly_assembly_text(assembly, ", ");
    tly_assembly_operands(assembly, (Registers){innermost_first, rank});
    tly_assembly_text(assembly, "]");
}

static void prepare_map(const TlyThread *thread, TlyReg map) { emit(thread, "prefetch.tensormap [%];", TLY_REGS(map)); }

static void load(const TlyThread *thread, BoxPlace place, TlyReg signal, TlyReg receivers) {
    Assembly assembly = {thread->emitter};
    tly_assembly_text(&assembly, "cp.async.bulk.tensor.%ud.shared::cluster.global.mbarrier::complete_tx::bytes%s [",
                      place.coordinates.count, receivers ? ".multicast::cluster" : "");
    tly_assembly_operand(&assembly, place.shared);
    tly_assembly_text(&assembly, "], ");
    write_tensor(&assembly, place);
    tly_assembly_text(&assembly, ", [");
    tly_assembly_operand(&assembly, signal);
    tly_assembly_text(&assembly, receivers ? "], " : "]");
    if (receivers) tly_assembly_operand(&assembly, tly_emit_cast(thread->emitter, TLY_TRUNC, receivers, TLY_REG(I16)));
    tly_assembly_text(&assembly, ";");
    tly_assembly_emit(&assembly, TOUCHES_MEMORY, NULL);
}

static void store(const TlyThread *thread, BoxPlace place) {
    Assembly assembly = {thread->emitter};
    tly_assembly_text(&assembly, "cp.async.bulk.tensor.%ud.global.shared::cta.bulk_group ", place.coordinates.count);
    write_tensor(&assembly, place);
    tly_assembly_text(&assembly, ", [");
    tly_assembly_operand(&assembly, place.shared);
    tly_assembly_text(&assembly, "];");
    tly_assembly_emit(&assembly, TOUCHES_MEMORY, NULL);
}

static void commit(const TlyThread *thread) { tly_assembly_line(thread, "cp.async.bulk.commit_group;"); }
static void drain(const TlyThread *thread) { tly_assembly_line(thread, "cp.async.bulk.wait_group.read 0;"); }

static void init_signal(const TlyThread *thread, TlyReg signal, unsigned arrivals) {
    emit(thread, "mbarrier.init.shared::cta.b64 [%], %;", TLY_REGS(signal, tly_emit_i32(thread->emitter, arrivals)));
}

static void publish_signals(const TlyThread *thread) {
    tly_assembly_line(thread, "fence.mbarrier_init.release.cluster;");
}

static void await(const TlyThread *thread, TlyReg signal, TlyReg parity) {
    emit(thread,
         "{\n.reg .pred done;\nagain:\nmbarrier.try_wait.parity.shared::cta.b64 done, [%], %;\n@!done bra again;\n}",
         TLY_REGS(signal, parity));
}

static void announce(const TlyThread *thread, TlyReg signal, unsigned bytes) {
    emit(thread, "mbarrier.arrive.expect_tx.shared::cta.b64 _, [%], %;",
         TLY_REGS(signal, tly_emit_i32(thread->emitter, bytes)));
}

static void arrive(const TlyThread *thread, TlyReg signal, TlyReg rank, TlyReg predicate) {
    if (rank)
        emit(thread,
             "{\n.reg .b32 remote;\nmapa.shared::cluster.u32 remote, %, %;\n@% mbarrier.arrive.shared::cluster.b64 _, "
             "[remote];\n}",
             TLY_REGS(signal, rank, predicate));
    else
        emit(thread, "@% mbarrier.arrive.shared::cta.b64 _, [%];", TLY_REGS(predicate, signal));
}

static TlyReg elect(const TlyThread *thread) {
    TlyReg is_elected = NULL;
    tly_emit_asm(thread->emitter,
                 (TlyAsm){"elect.sync _|$0, 0xffffffff;", "=b", NULL, 0, &TLY_REG(I1), 1, .has_effects = true},
                 &is_elected);
    return is_elected;
}

static void barrier(const TlyThread *thread, TlyReg number, unsigned threads, bool waits) {
    emit(thread, waits ? "bar.sync %, %;" : "bar.arrive %, %;",
         TLY_REGS(number, tly_emit_i32(thread->emitter, threads)));
}

static void cluster_barrier(const TlyThread *thread) {
    tly_assembly_line(thread, "barrier.cluster.arrive.aligned;");
    tly_assembly_line(thread, "barrier.cluster.wait.aligned;");
}

static void resize(const TlyThread *thread, unsigned registers, bool grows) {
    tly_assembly_line(thread, "setmaxnreg.%s.sync.aligned.u32 %u;", grows ? "inc" : "dec", registers);
}

const BoxUnit tly_cuda_boxes = {prepare_map, load,     store,  commit, drain,   init_signal,     publish_signals,
                                await,       announce, arrive, elect,  barrier, cluster_barrier, resize};
