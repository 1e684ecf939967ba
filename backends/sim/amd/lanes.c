/* Moving values between the lanes of a wave. */
#include "backends/sim/amd/intrinsic.h"

/* For each lane, where its value comes from: a lane of the first source, SECOND + a lane of the second, or ZERO. */
typedef uint8_t Route[SIM_MAX_LANES];
enum { SECOND = SIM_MAX_LANES, ZERO = 2 * SIM_MAX_LANES, ROW = 16 };

static SIM_HANDLES(follow_route) {
    if (!sim_is_gathered(warp, mask, UINT64_MAX)) return SIM_BLOCKED;
    const uint8_t *route = instr->data;
    const uint64_t *first = sim_source(warp, instr, 0), *second = sim_source(warp, instr, 1);
    uint64_t *values = sim_result(warp, instr, 0);
    for (size_t lane = 0; lane < warp->lanes; lane++)
        values[lane] = route[lane] < SECOND ? first[route[lane]]
                       : route[lane] < ZERO ? second[route[lane] - SECOND]
                                            : 0;
    return SIM_DONE;
}

static unsigned part_count(SimValue value) { return value.shape.lanes * sim_words(value.shape); }

static bool emit_route(const AmdCall *call, const Route route, unsigned result, unsigned first, unsigned second) {
    const void *kept = sim_keep(call->builder, route, sizeof(Route));
    for (unsigned i = 0; i < part_count(call->results[result]); i++)
        sim_handle(call->builder, follow_route, call->results[result].regs + i, 1,
                   SIM_REGS(call->args[first].regs[i], call->args[second].regs[i]))
            ->data = kept;
    return true;
}

enum { OUTSIDE = -1, UNKNOWN = -2 };

static int quad_source(unsigned selectors, int lane) { return (lane & ~3) | (int)(selectors >> lane % 4 * 2 & 3); }

/* The lane that a DPP control makes `lane` read. */
static int dpp_source(uint64_t control, unsigned target, int lane) {
    int row = lane / ROW * ROW, column = lane % ROW, count = control & 15;
    if (control < 0x100) return quad_source(control, lane);
    switch (control & ~15ULL) {
    case 0x100: return !count ? UNKNOWN : column + count < ROW ? lane + count : OUTSIDE;
    case 0x110: return !count ? UNKNOWN : column >= count ? lane - count : OUTSIDE;
    case 0x120: return !count ? UNKNOWN : row + (column + ROW - count) % ROW;
    case 0x150: return row + count;
    case 0x160: return target == RDNA3 ? lane ^ count : UNKNOWN;
    default: break;
    }
    if (control == 0x140 || control == 0x141) return lane ^ (control == 0x140 ? 15 : 7);
    switch (target == RDNA3 ? 0 : control) {
    case 0x130: return lane < 63 ? lane + 1 : OUTSIDE;
    case 0x134: return (lane + 1) % 64;
    case 0x138: return lane - 1;
    case 0x13c: return (lane + 63) % 64;
    case 0x142: return row - 1;
    case 0x143: return lane >= 32 ? 31 : OUTSIDE;
    default: return UNKNOWN;
    }
}

/* (old, value, control, mask of rows, mask of groups of four, whether a source outside gives zero) */
static bool translate_dpp(const AmdCall *call) {
    Route route = {0};
    for (int lane = 0; lane < (int)call->lanes; lane++) {
        int from = dpp_source(amd_immediate(call, 2), call->target, lane);
        bool is_written = amd_immediate(call, 3) >> lane / ROW & amd_immediate(call, 4) >> lane / 4 % 4 & 1;
        if (from == UNKNOWN) return false;
        route[lane] = is_written && from >= 0 ? from : is_written && amd_immediate(call, 5) ? ZERO : SECOND + lane;
    }
    return emit_route(call, route, 0, 1, 0);
}

/* The pattern permutes groups of four, or else has five bits each to and, or and xor a lane of 32 with. */
static bool translate_swizzle(const AmdCall *call) {
    uint64_t pattern = amd_immediate(call, 1);
    Route route = {0};
    for (int lane = 0; lane < (int)call->lanes; lane++)
        route[lane] = pattern & 0x8000 ? quad_source(pattern, lane)
                                       : (lane & 32) | (int)((((lane & pattern) | pattern >> 5) ^ pattern >> 10) & 31);
    return pattern < 0xc000 && emit_route(call, route, 0, 0, 0);
}

/* (old, value, two words of selectors, ...). The immediate is 16 if it reads the other row. */
static bool translate_row_permutation(const AmdCall *call) {
    uint64_t low = amd_immediate(call, 2), high = amd_immediate(call, 3);
    Route route = {0};
    for (unsigned lane = 0; lane < call->lanes; lane++)
        route[lane] = (lane / ROW * ROW ^ call->row->immediate) | ((high << 32 | low) >> lane % ROW * 4 & 15);
    return low != UINT64_MAX && high != UINT64_MAX && emit_route(call, route, 0, 1, 0);
}

/* Exchanges the odd runs of the first value with the even runs of the second. The immediate is their length. */
static bool translate_swap(const AmdCall *call) {
    unsigned run = call->row->immediate;
    Route first = {0}, second = {0};
    for (unsigned lane = 0; lane < call->lanes; lane++) {
        first[lane] = lane & run ? SECOND + lane - run : lane;
        second[lane] = lane & run ? SECOND + lane : lane + run;
    }
    return emit_route(call, first, 0, 0, 1) && emit_route(call, second, 1, 0, 1);
}

enum { BY_ADDRESS, BY_LANE, FROM_FIRST };

/* Sources: the value, and what picks the lane. */
static SIM_HANDLES(read_lane) {
    if (instr->immediate != FROM_FIRST && !sim_is_gathered(warp, mask, UINT64_MAX)) return SIM_BLOCKED;
    const uint64_t *values = sim_source(warp, instr, 0), *picks = sim_source(warp, instr, 1);
    uint64_t *results = sim_result(warp, instr, 0), first = sim_first(mask);
    for (size_t lane = 0; lane < warp->lanes; lane++) {
        uint64_t from = instr->immediate == BY_ADDRESS ? picks[lane] / 4
                        : instr->immediate == BY_LANE  ? picks[first]
                                                       : first;
        from &= warp->lanes - 1;
        results[lane] = mask >> from & 1 ? values[from] : 0;
    }
    return SIM_DONE;
}

static bool translate_read(const AmdCall *call) {
    unsigned value = call->row->immediate == BY_ADDRESS;
    SimReg pick = call->row->immediate == FROM_FIRST ? SIM_ZERO : amd_arg(call, !value);
    for (unsigned i = 0; i < part_count(call->results[0]); i++)
        sim_handle(call->builder, read_lane, call->results[0].regs + i, 1, SIM_REGS(call->args[value].regs[i], pick))
            ->immediate = call->row->immediate;
    return true;
}

static SIM_HANDLES(ballot) {
    uint64_t ayes = 0;
    SIM_EACH(lane, mask) ayes |= (sim_source(warp, instr, 0)[lane] & 1) << lane;
    SIM_EACH(lane, mask) sim_result(warp, instr, 0)[lane] = tly_low_bits(ayes, instr->bits);
    return SIM_DONE;
}

static bool translate_ballot(const AmdCall *call) {
    sim_handle(call->builder, ballot, call->results[0].regs, 1, call->args[0].regs, 1)->bits =
        call->results[0].shape.bits;
    return call->results[0].shape.bits <= 64;
}

/* Adds the bits of half a mask that are below the lane. The immediate is the half's first lane. */
static SIM_HANDLES(count_below) {
    SIM_EACH(lane, mask) {
        uint64_t below = sim_source(warp, instr, 0)[lane] << instr->immediate & ((1ULL << lane) - 1);
        sim_result(warp, instr, 0)[lane] = (uint32_t)(sim_source(warp, instr, 1)[lane] + __builtin_popcountll(below));
    }
    return SIM_DONE;
}

static bool translate_count(const AmdCall *call) {
    sim_handle(call->builder, count_below, call->results[0].regs, 1, SIM_REGS(amd_arg(call, 0), amd_arg(call, 1)))
        ->immediate = call->row->immediate;
    return true;
}

const AmdIntrinsic amd_lane_intrinsics[] = {
    {"update.dpp.", EVERY_TARGET, translate_dpp},
    {"ds.swizzle", EVERY_TARGET, translate_swizzle},
    {"permlane16.swap", CDNA4, translate_swap, 16},
    {"permlane32.swap", CDNA4, translate_swap, 32},
    {"permlane16.var", 0},
    {"permlanex16.var", 0},
    {"permlane16.", RDNA3, translate_row_permutation, 0},
    {"permlanex16.", RDNA3, translate_row_permutation, ROW},
    {"ds.bpermute.fi", 0},
    {"ds.bpermute", EVERY_TARGET, translate_read, BY_ADDRESS},
    {"readlane.", EVERY_TARGET, translate_read, BY_LANE},
    {"readfirstlane.", EVERY_TARGET, translate_read, FROM_FIRST},
    {"ballot.", EVERY_TARGET, translate_ballot},
    {"mbcnt.lo", EVERY_TARGET, translate_count, 0},
    {"mbcnt.hi", EVERY_TARGET, translate_count, 32},
    {NULL},
};
