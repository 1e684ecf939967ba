/* AMD's GPUs: where a thread is in the launch, barriers, and the tables of the other intrinsics. */
#include <stdlib.h>

#include "backends/sim/amd/intrinsic.h"
#include "platform/platform.h"

enum { HIDDEN_ARGUMENTS = 0, DISPATCH_PACKET = 256 }; /* in the constant space */

/* The fields of code object 5's hidden arguments and of HSA's packet that give the sizes. */
static void describe_launch(const TlySimKernel *kernel, const TlyLaunch *launch, char *bytes) {
    for (size_t axis = 0; axis < 3; axis++) {
        uint16_t threads = axis ? 1 : kernel->threads;
        memcpy(bytes + HIDDEN_ARGUMENTS + 4 * axis, &launch->grid[axis], 4);
        memcpy(bytes + HIDDEN_ARGUMENTS + 12 + 2 * axis, &threads, 2);
        memcpy(bytes + DISPATCH_PACKET + 4 + 2 * axis, &threads, 2);
        memcpy(bytes + DISPATCH_PACKET + 12 + 4 * axis, &(uint32_t){launch->grid[axis] * threads}, 4);
    }
}

static bool point_at_launch(const AmdCall *call) {
    call->results[0].regs[0] = sim_constant(call->builder, sim_window(SIM_CONSTANT) + call->row->immediate);
    return true;
}

enum { GROUP_X, GROUP_Y, GROUP_Z, ITEM, NOTHING, WAVE_SIZE, CLOCK };

static SIM_HANDLES(read_state) {
    (void)mask;
    uint64_t which = instr->immediate, *values = sim_result(warp, instr, 0);
    uint64_t value = which <= GROUP_Z     ? warp->cluster->id[which]
                     : which == ITEM      ? (uint64_t)warp->index * warp->lanes
                     : which == WAVE_SIZE ? warp->lanes
                     : which == CLOCK     ? tly_nanoseconds() / 10 /* it runs at 100 MHz */
                                          : 0;
    for (size_t lane = 0; lane < warp->lanes; lane++) values[lane] = value + (which == ITEM ? lane : 0);
    return SIM_DONE;
}

static bool translate_state(const AmdCall *call) {
    sim_handle(call->builder, read_state, call->results[0].regs, 1, NULL, 0)->immediate = call->row->immediate;
    return call->results[0].shape.bits == (call->row->immediate == CLOCK ? 64 : 32);
}

/* s_barrier alone does not wait for the accesses that are under way. */
static SIM_HANDLES(wait_at_barrier) {
    if (!warp->has_unfenced_access) return sim_block_barrier(warp, instr, mask);
    return sim_status(sim_fail(warp, instr, SIM_MANY_LANES, TLY_ERROR_PROGRAM, "barrier with no fence",
                               "it has used shared memory since its last fence or s_waitcnt"));
}

static bool translate_barrier(const AmdCall *call) {
    sim_handle(call->builder, wait_at_barrier, NULL, 0, SIM_REGS(SIM_ZERO, SIM_ZERO))->immediate =
        SIM_BARRIER_WAITS | SIM_BARRIER_ALIGNED;
    return !*call->rest;
}

static bool translate_wave_barrier(const AmdCall *call) {
    return sim_handle(call->builder, sim_warp_barrier, NULL, 0, SIM_REGS(sim_constant(call->builder, UINT64_MAX)));
}

static bool translate_wait(const AmdCall *call) { return sim_handle(call->builder, sim_fence, NULL, 0, NULL, 0); }

static const AmdIntrinsic intrinsics[] = {
    {"workitem.id.x", EVERY_TARGET, translate_state, ITEM},
    {"workitem.id.", EVERY_TARGET, translate_state, NOTHING},
    {"workgroup.id.x", EVERY_TARGET, translate_state, GROUP_X},
    {"workgroup.id.y", EVERY_TARGET, translate_state, GROUP_Y},
    {"workgroup.id.z", EVERY_TARGET, translate_state, GROUP_Z},
    {"wavefrontsize", EVERY_TARGET, translate_state, WAVE_SIZE},
    {"s.memrealtime", CDNA, translate_state, CLOCK},
    {"s.sendmsg.rtn", RDNA3, translate_state, CLOCK},
    {"implicitarg.ptr", EVERY_TARGET, point_at_launch, HIDDEN_ARGUMENTS},
    {"dispatch.ptr", EVERY_TARGET, point_at_launch, DISPATCH_PACKET},
    {"s.barrier", EVERY_TARGET, translate_barrier},
    {"wave.barrier", EVERY_TARGET, translate_wave_barrier},
    {"s.waitcnt", EVERY_TARGET, translate_wait},
    /* These change only how fast a GPU runs. */
    {"sched.", EVERY_TARGET},
    {"iglp.opt", EVERY_TARGET},
    {"s.setprio", EVERY_TARGET},
    {"s.sleep", EVERY_TARGET},
    {"s.nop", EVERY_TARGET},
    {NULL},
};

static const char *after(const char *text, const char *start) {
    return strncmp(text, start, strlen(start)) == 0 ? text + strlen(start) : NULL;
}

static bool translate_intrinsic(AmdCall *call, const char *name) {
    static const AmdIntrinsic *const tables[] = {intrinsics, amd_lane_intrinsics, amd_math_intrinsics,
                                                 amd_matrix_intrinsics};
    for (size_t i = 0; i < TLY_COUNT(tables); i++) {
        for (call->row = tables[i]; call->row->name; call->row++) {
            if (!(call->rest = after(name, call->row->name))) continue;
            if (!(call->row->targets & call->target))
                return sim_refuse(call->builder, "this target does not have llvm.amdgcn.%.100s", name);
            return !call->row->translate || call->row->translate(call);
        }
    }
    return false;
}

/* Text with no instruction hands each tied operand to its result. */
static bool pass_through(const SimCall *call) {
    unsigned seen = 0, passed = 0;
    for (const char *at = call->constraints; *at; at += strcspn(at, ","), at += *at == ',') {
        if (*at == '~' || *at == '=' || seen == call->arg_count) continue;
        SimValue arg = call->args[seen++];
        unsigned long tied = *at >= '0' && *at <= '9' ? strtoul(at, NULL, 10) : call->result_count;
        if (tied >= call->result_count) continue;
        SimValue result = call->results[tied];
        if (result.shape.lanes != arg.shape.lanes || result.shape.bits != arg.shape.bits) return false;
        memcpy(result.regs, arg.regs, (size_t)arg.shape.lanes * sim_words(arg.shape) * sizeof *arg.regs);
        passed++;
    }
    return passed == call->result_count;
}

/* The only assembly that it runs is none at all, and the language's own for reading the clock. */
static bool translate_assembly(AmdCall *described, const SimCall *call) {
    const char *text = call->assembly + strspn(call->assembly, " \t\r\n");
    if (!*text) return pass_through(call);
    const char *clock = after(text, "s_memrealtime $0")                                      ? "s.memrealtime"
                        : after(text, "s_sendmsg_rtn_b64 $0, sendmsg(MSG_RTN_GET_REALTIME)") ? "s.sendmsg.rtn"
                                                                                             : NULL;
    return clock && call->result_count == 1 && translate_intrinsic(described, clock);
}

static bool translate(SimBuilder *builder, const SimCall *call) {
    uint32_t model = builder->kernel->capability;
    AmdCall described = {builder,
                         .args = call->args,
                         .results = call->results,
                         .arg_count = call->arg_count,
                         .lanes = builder->kernel->vendor->lanes,
                         .target = model == 0x90a   ? CDNA2
                                   : model == 0x942 ? CDNA3
                                   : model == 0x950 ? CDNA4
                                                    : RDNA3};
    if (!call->name) return translate_assembly(&described, call);
    if (amd_prints(call->name)) return amd_translate_print(builder, call);
    if (!call->is_intrinsic) return false;
    if ((described.rest = after(call->name, "llvm.experimental.constrained.")))
        return amd_translate_constrained(&described);
    return after(call->name, "llvm.amdgcn.") && translate_intrinsic(&described, after(call->name, "llvm.amdgcn."));
}

static SimSpace space(unsigned address_space) {
    enum { LOCAL_DATA_SHARE = 3, PRIVATE = 5 };
    return address_space == LOCAL_DATA_SHARE ? SIM_SHARED : address_space == PRIVATE ? SIM_LOCAL : SIM_GENERIC;
}

const SimVendor sim_cdna = {64, space, false, translate, NULL, describe_launch, amd_prints};
const SimVendor sim_rdna = {32, space, false, translate, NULL, describe_launch, amd_prints};
