/* cp.async: copies from global to shared memory that pass through no register. */
#include "backends/cuda/matrix/units.h"

enum { LEAST_BYTES = 4, MOST_BYTES = 16 };

static void start(const TlyThread *thread, const TlyOp *load, TlyReg shared, TlyReg global, unsigned bytes,
                  TlyReg wanted) {
    Assembly assembly = {thread->emitter};
    bool skips_l1 = bytes == MOST_BYTES && load->attrs.memory.cache != TLY_CACHE_CA;
    tly_assembly_text(&assembly, "cp.async.%s.shared.global [", skips_l1 ? "cg" : "ca");
    tly_assembly_operand(&assembly, shared);
    tly_assembly_text(&assembly, "], [");
    tly_assembly_operand(&assembly, global);
    tly_assembly_text(&assembly, "], %u", bytes);
    if (wanted) {
        tly_assembly_text(&assembly, ", ");
        tly_assembly_operand(&assembly, wanted);
    }
    tly_assembly_text(&assembly, ";");
    tly_assembly_emit(&assembly, TOUCHES_MEMORY, NULL);
}

static void commit(const TlyThread *thread) { tly_assembly_line(thread, "cp.async.commit_group;"); }

static void await(const TlyThread *thread, unsigned pending) {
    tly_assembly_line(thread, "cp.async.wait_group %u;", pending);
}

const CopyUnit tly_cuda_copies = {LEAST_BYTES, start, commit, await};
