/* The layouts of the copy engine and of wgmma, held to the tables of the PTX ISA. */
#include "tests/c/sim/bench.h"

#define COPY_OUT(words)                                                                      \
    "again2: ld.shared.b32 r0, [mine]; st.global.b32 [result], r0; add.u32 mine, mine, 256;" \
    "add.u64 result, result, 256; add.u32 t, t, 64; setp.lt.u32 p, t, " #words "; @p bra again2;"
#define RECEIVE(bytes)                                           \
    "@first mbarrier.init.shared.b64 [s + 8192], 1; bar.sync 0;" \
    "@first mbarrier.arrive.expect_tx.shared.b64 _, [s + 8192], " #bytes ";"

/* Which 16-byte piece of the source each place of a row of 128 bytes gets, a digit each. */
static const struct {
    uint32_t span;
    const char *rows[8];
} swizzles[] = {
    {0, {"01234567"}},
    {32, {"01234567", "10325476"}},
    {64, {"01234567", "10325476", "23016745", "32107654"}},
    {128, {"01234567", "10325476", "23016745", "32107654", "45670123", "54761032", "67452301", "76543210"}},
};

static uint32_t unswizzled(size_t mode, uint32_t byte) {
    uint32_t period = TLY_MAX(swizzles[mode].span / 16, 1);
    return byte / 128 * 128 + (swizzles[mode].rows[byte / 128 % period][byte / 16 % 8] - '0') * 16 + byte % 16;
}

Test(hopper, a_box_is_swizzled_and_filled_past_the_edges) {
    for (size_t mode = 0; mode < TLY_COUNT(swizzles); mode++) {
        uint32_t width = mode ? swizzles[mode].span / 4 : 16;
        Bench bench = {.tensor = {false, mode % 2, 7, 10, 40, 512 / width, width, swizzles[mode].span, TLY_F32}};
        for (uint32_t i = 0; i < WORDS; i++) bench.in[i] = i + 1;
        EXPECT_RUNS(bench, run_ptx(&bench, RECEIVE(2048) "@first " TENSOR_LOAD " [s], [$2, {4, -1}], [s + 8192];" WAIT(
                                               "s + 8192", "0") COPY_OUT(512)));
        for (uint32_t i = 0; i < 512; i++) {
            uint32_t at = unswizzled(mode, 4 * i) / 4, row = at / width - 1, column = at % width + 4;
            bool is_right = row < 7 && column < 10 ? bench.out[i] == row * 40 + column + 1
                            : mode % 2             ? isnan(tly_from_bitsf(bench.out[i]))
                                                   : bench.out[i] == 0;
            if (!is_right) cr_assert_fail("word %u with a swizzle of %u", i, swizzles[mode].span);
        }
    }
}

Test(hopper, a_store_is_clipped_and_lands_at_its_wait) {
    Bench bench = {.tensor = {true, false, 3, 4, 8, 8, 8, 32, TLY_I32}};
    EXPECT_RUNS(
        bench,
        run_ptx(
            &bench,
            "add.u32 r0, t, 1; st.shared.b32 [mine], r0; fence.proxy.async; bar.sync 0; @!first bra end;" TENSOR_STORE
            " [$2, {0, 1}], [s]; cp.async.bulk.commit_group; cp.async.bulk.wait_group.read 0;"
            "ld.global.b32 r1, [$0 + 32]; cp.async.bulk.wait_group 0; ld.global.b32 r2, [$0 + 32]; st.global.v2.b32 "
            "[$0], {r1, r2};"
            "cp.reduce.async.bulk.tensor.2d.global.shared::cta.add.tile.bulk_group [$2, {0, 2}], [s];"
            "cp.async.bulk.commit_group; cp.async.bulk.wait_group.read 0; end:"));
    const uint32_t wanted[32] = {0, 1, [8] = 1, 2, 3, 4, [16] = 9 + 1, 10 + 2, 11 + 3, 12 + 4};
    cr_expect_arr_eq(bench.out, wanted, sizeof wanted);
    bench.tensor.columns = 6;
    EXPECT_REPORT(bench, run_ptx(&bench, TENSOR_STORE " [$2, {0, 0}], [s];"), "its rows end inside one");
}

/* Each block of the cluster fetches half for both, and then tells block 0 that it has read them. */
Test(hopper, multicast_and_remote_arrival) {
    Bench bench = {.cluster = 2, .programs = 2, .tensor = {false, false, 2, 32, 32, 1, 32, 0, TLY_I32}};
    for (uint32_t i = 0; i < 64; i++) bench.in[i] = i + 1;
    EXPECT_RUNS(
        bench,
        run_ptx(&bench, "@first mbarrier.init.shared.b64 [s + 8200], 128;" RECEIVE(256) CLUSTER_SYNC
                "mad.lo.u32 r0, rank, 128, s; @first " TENSOR_LOAD
                ".multicast::cluster [r0], [$2, {0, rank}], [s + 8192], 3;" WAIT(
                    "s + 8192",
                    "0") "ld.shared.b32 r1, [mine]; mad.wide.u32 d0, %ctaid.x, 256, result; st.global.b32 [d0], r1;"
                         "mapa.shared::cluster.u32 r2, s, 0; mbarrier.arrive.shared::cluster.b64 _, [r2 + 8200];"
                         "@!block0 bra end;" WAIT("s + 8200", "0") "end:"));
    for (uint32_t i = 0; i < 256; i++) cr_expect_eq(bench.out[i], i % 64 + 1);
}

#define SET(field, value) "@first tensormap.replace.tile." field ".shared::cta.b1024.b32 [s + 4096], " value ";"

/* Loads 64 words from `corner` on, through a map of five words at `base`. */
static bool load_by_own_map(Bench *bench, const char *base, int corner) {
    char text[2048];
    snprintf(text, sizeof text, "mov.b64 d0, %s; mov.b32 r1, %d; %s", base, corner,
             "@warp0 st.shared.b32 [mine + 4096], 0; bar.sync 0;"
             "@first tensormap.replace.tile.global_address.shared::cta.b1024.b64 [s + 4096], d0;" SET("rank", "0")
                 SET("box_dim", "0, 64") SET("global_dim", "0, 5") SET("element_stride", "0, 1")
                     SET("elemtype", "2") "@warp0 "
                                          "tensormap.cp_fenceproxy.global.shared::cta.tensormap::generic.release.gpu."
                                          "sync.aligned [$0 + 1024], [s + 4096], 128;" RECEIVE(
                                              256) "@first "
                                                   "cp.async.bulk.tensor.1d.shared::cta.global.mbarrier::complete_tx::"
                                                   "bytes [s], [$0 + 1024, {r1}], [s + 8192];" WAIT("s + 8192", "0")
                                                       COPY_OUT(64));
    return run_ptx(bench, text);
}

Test(hopper, a_map_made_on_the_device) {
    Bench bench = {.in = {1, 2, 3, 4, 5, 6}};
    EXPECT_RUNS(bench, load_by_own_map(&bench, "$1", 0));
    const uint32_t wanted[64] = {1, 2, 3, 4, 5};
    cr_expect_arr_eq(bench.out, wanted, sizeof wanted);
    EXPECT_RUNS(bench, load_by_own_map(&bench, "$1", 8));
    EXPECT_REPORT(bench, load_by_own_map(&bench, "4096", 8), "touches the map's base");
}

/* The ISA's canonical layouts, in elements of 16 bits, of which T are 16 bytes. */
static uint32_t canonical(uint32_t span, bool is_transposed, uint32_t n, uint32_t k, uint32_t leading,
                          uint32_t stride) {
    enum { T = 8 };
    uint32_t pieces = span / 16;
    if (is_transposed && !span) return n % T + n / T * stride + k % 8 * T + k / 8 * leading;
    if (is_transposed)
        return n % T + n / T % pieces * T + n / T / pieces * leading + k % 8 * pieces * T + k / 8 * stride;
    if (!span) return n % 8 * T + n / 8 * stride + k % T + k / T * leading;
    return n % 8 * pieces * T + n / 8 * stride + k % T + k / T * T;
}

/* A, in registers, is minus the identity four times over, so that D shows B. */
Test(hopper, wgmma_reads_each_canonical_layout) {
    enum { COLUMNS = 32, LEADING = 4096, STRIDE = 1024 };
    static const uint32_t codes[] = {0, 3, 2, 1};
    for (size_t i = 0; i < 2 * TLY_COUNT(swizzles); i++) {
        size_t mode = i / 2, is_transposed = i % 2;
        Bench bench = {.threads = 128};
        for (uint32_t n = 0; n < COLUMNS; n++)
            for (uint32_t k = 0; k < 16; k++) {
                uint32_t byte = 2 * canonical(swizzles[mode].span, is_transposed, n, k, LEADING / 2, STRIDE / 2);
                ((uint16_t *)bench.in)[unswizzled(mode, byte) / 2] =
                    tly_float_encode(TLY_F16, 1 + k * COLUMNS + n, TLY_ROUND_NEAREST_EVEN);
            }
        char text[2048];
        snprintf(text, sizeof text,
                 "%s"
                 "@first cp.async.bulk.shared::cta.global.mbarrier::complete_tx::bytes [s], [$1], 8192, [s + 8192];%s"
                 ".reg .b32 a; shr.u32 r0, %%laneid, 2; and.b32 r1, t, 3; shr.u32 r2, r0, 1; setp.eq.u32 p, r1, r2;"
                 "and.b32 r0, r0, 1; shl.b32 r0, r0, 4; shl.b32 a, 0x3c00, r0; selp.b32 a, a, 0, p;"
                 "shr.u32 r0, s, 4; or.b32 r0, r0, %u; mov.b64 d0, {r0, %u}; wgmma.fence.sync.aligned;"
                 "wgmma.mma_async.sync.aligned.m64n32k16.f32.f16.f16 {r0, r1, r2, r3, r4, r5, r6, r7, r8, r9, r10, "
                 "r11, r12, r13, r14, r15},"
                 "{a, 0, 0, a}, d0, 0, -1, 1, %zu; wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;"
                 "mad.wide.u32 d1, t, 64, $0; st.global.v8.b32 [d1], {r0, r1, r2, r3, r4, r5, r6, r7};"
                 "st.global.v8.b32 [d1 + 32], {r8, r9, r10, r11, r12, r13, r14, r15};",
                 RECEIVE(8192), WAIT("s + 8192", "0"), LEADING / 16 << 16, codes[mode] << 30 | STRIDE / 16,
                 is_transposed);
        EXPECT_RUNS(bench, run_ptx(&bench, text));
        for (uint32_t at = 0; at < 128 * 16; at++) {
            uint32_t lane = at / 16 % 32, reg = at % 16, row = lane / 4 + reg / 2 % 2 * 8,
                     column = reg / 4 * 8 + lane % 4 * 2 + reg % 2;
            if (tly_from_bitsf(bench.out[at]) != -(float)(1 + row * COLUMNS + column))
                cr_assert_fail("layout %zu, word %u", i, at);
        }
    }
}
