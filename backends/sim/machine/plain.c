/* Runs plain ops on every lane, with the host's vector instructions. */
#include "backends/sim/machine/machine.h"
#include "compiler/ir/clones.h"
#include "interp/libdevice/bits.h"

enum { STRIP = 32 };

__extension__ typedef __int128 Wide;
__extension__ typedef unsigned __int128 UnsignedWide;

static inline bool overflows(Wide value, uint64_t ones) {
    return value > (Wide)(ones >> 1) || ~value > (Wide)(ones >> 1);
}

static inline uint64_t saturated(Wide value, uint64_t ones) {
    return overflows(value, ones) ? (ones >> 1) + (value < 0) : (uint64_t)value & ones;
}

static inline uint32_t widen_half(uint32_t code) {
    uint32_t magnitude = (code & 0x7fff) << 13;
    uint32_t finite = tly_to_bitsf(tly_from_bitsf(magnitude + (113 << 23)) - 0x1p-14F);
    finite = code & 0x7c00 ? magnitude + (112 << 23) : finite;
    uint32_t bits = ((code & 0x7fff) == 0x7c00 ? 0x7f800000 : finite) | (code & 0x8000) << 16;
    return (code & 0x7fff) > 0x7c00 ? TLY_NAN32 : bits;
}

static inline uint32_t narrow_to_half(uint32_t bits) {
    uint32_t magnitude = bits & 0x7fffffff;
    uint32_t normal = (magnitude - (112 << 23) + 0xfff + (magnitude >> 13 & 1)) >> 13;
    /* Adding a half leaves the last place worth 2^-24, so the host does the rounding. */
    uint32_t subnormal = tly_to_bitsf(tly_from_bitsf(magnitude) + 0.5F) & 0x7ff;
    uint32_t code = magnitude < 113 << 23 ? subnormal : TLY_MIN(normal, 0x7c00);
    return magnitude > 0x7f800000 ? 0x7fff : code | (bits >> 16 & 0x8000);
}

#define UNUSED __attribute__((unused))

TLY_CLONED static void run_strip(const SimWarp *shared_warp, size_t first_lane, const SimInstr *instr,
                                 const SimInstr *end) {
    size_t lanes = shared_warp->lanes, fixed_count = shared_warp->fixed_count;
    uintptr_t fixed = (uintptr_t)(shared_warp->fixed + first_lane);
    uintptr_t own = (uintptr_t)(shared_warp->regs + first_lane) - fixed_count * lanes * sizeof(uint64_t);
#define LANES_OF(index) ((uint64_t *)(instr->regs[index] < fixed_count ? fixed : own) + instr->regs[index] * lanes)
    for (; instr < end; instr++) {
        uint64_t *out = LANES_OF(0);
        const uint64_t *as = LANES_OF(1), *bs = LANES_OF(2), *cs = LANES_OF(3);
        unsigned bits = instr->bits;
        uint64_t ones = tly_low_bits(UINT64_MAX, bits);
        switch (instr->code) {
#define PLAIN(name, value)                                                                     \
    case SIM_##name:                                                                           \
        _Pragma("omp simd") for (size_t i = 0; i < STRIP; i++) {                               \
            UNUSED uint64_t a = as[i], b = bs[i], c = cs[i];                                   \
            UNUSED int64_t sa = tly_sign_extend(a, bits), sb = tly_sign_extend(b, bits);       \
            UNUSED float x = tly_from_bitsf(a), y = tly_from_bitsf(b), z = tly_from_bitsf(c);  \
            UNUSED double dx = tly_from_bits(a), dy = tly_from_bits(b), dz = tly_from_bits(c); \
            out[i] = (value);                                                                  \
        }                                                                                      \
        break;
#include "backends/sim/plain.def"
        default: break;
        }
    }
}

void sim_run_plain(const SimWarp *warp, const SimInstr *begin, const SimInstr *end) {
    for (size_t lane = 0; lane < warp->lanes; lane += STRIP) run_strip(warp, lane, begin, end);
}
