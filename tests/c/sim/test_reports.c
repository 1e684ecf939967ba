/* Every report fires, and only when it should. */
#include "tests/c/sim/bench.h"

#define WRITE "st.shared.b32 [mine], t;"
#define READ_ACROSS(distance) "xor.b32 r0, mine, " #distance "; ld.shared.b32 r1, [r0];"
#define COPY "cp.async.ca.shared.global [mine], [$1], 4; cp.async.commit_group;"
#define INIT(count) "@first mbarrier.init.shared.b64 [s + 8192], " #count "; bar.sync 0;"
#define ARRIVE "mbarrier.arrive.shared.b64 _, [s + 8192];"
#define AWAIT WAIT("s + 8192", "0")
#define EXPECT(bytes) "@first mbarrier.arrive.expect_tx.shared.b64 _, [s + 8192], " #bytes ";"
#define LOAD "@first " TENSOR_LOAD " [s], [$2, {0, 0}], [s + 8192];"
#define STORE "@first " TENSOR_STORE " [$2, {0, 0}], [s]; @first cp.async.bulk.commit_group;"
#define STORE_WAIT "cp.async.bulk.wait_group.read 0;"
#define FILL "mad.lo.u32 r0, t, 16, s; st.shared.v4.b32 [r0], {0, 0, 0, 0};"
#define PROXY "fence.proxy.async;"
#define FILLED FILL PROXY "bar.sync 0; cvt.u64.u32 d0, s; shr.b64 d0, d0, 4;"
#define PRODUCT "wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {r4, r5, r6, r7}, d0, d0, 1, 1, 1, 0, 0;"
#define FENCE "wgmma.fence.sync.aligned;"
#define COMMIT "wgmma.commit_group.sync.aligned;"
#define SETTLE(pending) "wgmma.wait_group.sync.aligned " #pending ";"

/* A kernel is `before`, then `wrong` or `right`, then `after`. */
static const struct {
    const char *report, *before, *wrong, *right, *after;
    uint32_t cluster;
} cases[] = {
    {"out-of-bounds load in program (0, 0, 0), thread 0: 4 bytes at byte 16384 of argument #1", "",
     "ld.global.b32 r0, [$1 + 16384];", "ld.global.b32 r0, [$1 + 16380];", ""},
    {"out-of-bounds store", "", "st.global.b32 [$0 + 16384], t;", "st.global.b32 [$0], t;", ""}, /* into the input */
    {"out-of-bounds store in program (0, 0, 0), thread 0: 4 bytes at address", "", "st.global.b32 [result + -4], t;",
     "@!first st.global.b32 [result + -4], t;", ""},
    {"read-only array written by a store", "", "st.global.b32 [$1], t;", "", ""},
    {"read-only array written by a atomic", "", "red.global.add.u32 [$1], t;", "red.global.add.u32 [$0], t;", ""},
    {"misaligned global access", "", "ld.global.v2.b32 {r0, r1}, [$1 + 4];", "ld.global.v2.b32 {r0, r1}, [$1 + 8];",
     ""},
    {"thread 1: 4 bytes at byte 16384 of 16384", "", "st.shared.b32 [mine + 16380], t;",
     "@first st.shared.b32 [mine + 16380], t;", ""},
    {"out-of-bounds shared access", "", "st.shared.b32 [s + -4], t;", "", ""},
    {"misaligned shared access", "", "st.shared.b32 [mine + 2], t;", "st.shared.b16 [mine + 2], t;", ""},
    {"read of unwritten shared memory", "", "st.shared.b16 [mine], t;", WRITE, "ld.shared.b32 r0, [mine];"},

    {"read at byte 0 follows the write by thread 0 at k.py:2 with no barrier", WRITE, "bar.warp.sync -1;",
     "bar.sync 0;", "@!warp0 ld.shared.b32 r0, [s];"},
    {"write at byte 128 follows the read by thread 0", WRITE "bar.sync 0;" READ_ACROSS(128), "", "bar.sync 0;",
     "@!warp0 st.shared.b32 [mine], 0;"},
    {"with no warp barrier", WRITE, "", "bar.warp.sync -1;", READ_ACROSS(4)},
    {"write at byte 0 follows the write by thread 0", "", "st.shared.b32 [s], t;", "st.shared.b32 [s], 7;",
     "ld.shared.b32 r0, [s];"},
    {"shared-memory race", "", "shr.u32 r0, t, 1; add.u32 r0, r0, s;", "add.u32 r0, t, s;", "st.shared.b8 [r0], t;"},
    {"follows the atomic", "@first st.shared.b32 [s], 0; bar.sync 0; red.shared.add.u32 [s], 1;", "", "bar.sync 0;",
     "ld.shared.b32 r0, [s];"},
    {"with no warp barrier", FILL, "", "bar.warp.sync -1;", "ldmatrix.sync.aligned.m8n8.x1.shared.b16 {r1}, [r0];"},
    {"with no barrier", "@warp0 " WRITE, "setp.lt.u32 p, t, 64; @p bar.arrive 1, 64;",
     "@warp0 bar.arrive 1, 64; setp.lt.and.u32 p, t, 64, !warp0; @p bar.sync 1, 64;",
     "setp.eq.u32 p, t, 32; @p ld.shared.b32 r0, [s];"},

    {"divergent barrier in program (0, 0, 0), warp 0: warps 0 to 0 wait at k.py:2; warps 1 to 3 have ended", "",
     "@warp0 bar.sync 0;", "@warp0 bar.sync 1, 32;", ""},
    {"lanes 0x1 of its warp are here, and lanes 0xfffffffe never come", "", "@!first bra past;", "@!first bra here;",
     "here: bar.sync 0; past:"},
    {"divergent barrier", "@warp0 bar.sync 1, 128;", "@!warp0 bar.sync 1, 96;", "@!warp0 bar.sync 1, 128;", ""},
    {"invalid barrier", "", "bar.sync 16;", "bar.sync 15;", ""},
    {"divergent barrier or collective", "", "@first shfl.sync.idx.b32 r0, t, 0, 31, -1;",
     "@first shfl.sync.idx.b32 r0, t, 0, 31, 1;", "bar.sync 0;"},
    {"shuffles from lane 1", "", "@first shfl.sync.idx.b32 r0, t, 1, 31, 1;", "", ""},
    {"not in its own mask", "", "vote.sync.any.pred p, first, 1;", "vote.sync.any.pred p, first, -1;", ""},
    {"trap in program (0, 0, 0), thread 32", "", "@!warp0 trap;", "", ""},

    {"an asynchronous copy of thread 0 at k.py:2 with no wait", COPY, "cp.async.wait_group 1;",
     "cp.async.wait_group 0;", "ld.shared.b32 r0, [mine];"},
    {"with no wait", COPY, "bar.sync 0;", "cp.async.commit_group; cp.async.wait_group 1; bar.sync 0;",
     READ_ACROSS(128)},
    {"with no warp barrier", COPY "cp.async.wait_all;", "", "bar.warp.sync -1;", READ_ACROSS(4)},
    {"with no wait", INIT(128) COPY, ARRIVE, "cp.async.mbarrier.arrive.noinc.shared.b64 [s + 8192];",
     AWAIT READ_ACROSS(128)},
    {"reads 5 bytes for a copy of 4", "", "cp.async.ca.shared.global [mine], [$1], 4, 5;",
     "cp.async.ca.shared.global [mine], [$1 + 16384], 4, 0;", ""},

    {"is not initialised", "", "", INIT(128), ARRIVE},
    {"follows the initialisation of a barrier", "@first mbarrier.init.shared.b64 [s + 8192], 128;", "", "bar.sync 0;",
     ARRIVE},
    {"more arrivals", INIT(2), "@first mbarrier.arrive.shared.b64 _, [s + 8192], 3;", "@first " ARRIVE, ""},
    {"deadlock", "", INIT(129), INIT(128), ARRIVE AWAIT},
    {"with no barrier", INIT(32) "@warp0 " WRITE "@warp0 " ARRIVE, "setp.eq.u32 p, t, 32; @!p bra end;", AWAIT,
     "@!warp0 ld.shared.b32 r0, [s]; end:"},
    {"write to an mbarrier", INIT(1), "", "@first mbarrier.inval.shared.b64 [s + 8192];",
     "@first st.shared.b32 [s + 8192], 0;"},
    {"with no wait on its mbarrier", INIT(1) EXPECT(512) LOAD, "bar.sync 0;", AWAIT, "ld.shared.b32 r0, [mine];"},
    {"deadlock", INIT(1), EXPECT(1024), EXPECT(512), LOAD AWAIT},
    {"write at byte 0 follows the read by", INIT(1) FILLED "ld.shared.b32 r0, [s];" PROXY, "", "bar.sync 0;",
     EXPECT(512) LOAD AWAIT},
    {"with no fence.proxy.async", INIT(1) FILLED "ld.shared.b32 r0, [s];", "bar.sync 0;", PROXY "bar.sync 0;",
     EXPECT(512) LOAD AWAIT},
    {"with no fence.proxy.async", INIT(1) FILLED "ld.shared.b32 r0, [s];", "@first " PROXY "bar.sync 0;",
     "bar.sync 0; @first " PROXY, EXPECT(512) LOAD AWAIT},
    {"with no fence.proxy.async", INIT(1) FILL, "bar.sync 0;", PROXY "bar.sync 0;", EXPECT(512) LOAD AWAIT},
    {"the block ends after the write by a bulk copy", INIT(1) EXPECT(512) LOAD, "", AWAIT, ""},
    {"its mbarrier is invalidated after the write", INIT(1) EXPECT(512) LOAD, "", AWAIT,
     "bar.sync 0; @first mbarrier.inval.shared.b64 [s + 8192];"},
    {"with no fence.proxy.async", FILL, "bar.sync 0;", PROXY "bar.sync 0;", STORE STORE_WAIT},
    {"with no fence.proxy.async", FILL, "@first " PROXY "bar.sync 0;", "bar.sync 0; @first " PROXY,
     "add.u32 s, s, 512;" STORE STORE_WAIT},
    {"follows the read by a bulk copy of thread 0", FILLED STORE, "@!first " STORE_WAIT, STORE_WAIT,
     "bar.sync 0; st.shared.b32 [mine], 1;"},
    {"the block ends after the read by a bulk copy", FILLED STORE, "", STORE_WAIT, ""},
    {"not a multiple of 16 bytes", FILLED, "@first " TENSOR_STORE " [$2, {1, 0}], [s];", "", ""},
    {"negative coordinate", FILLED, "@first " TENSOR_STORE " [$2, {0, -1}], [s];", "", ""},
    {"not a multiple of 128", FILLED, "@first " TENSOR_STORE " [$2, {0, 0}], [s + 64];", "", ""},
    {"invalid tensor map", FILLED, "@first " TENSOR_STORE " [$1, {0, 0}], [s];", "", ""},

    {"accumulator used before its wait", FILLED FENCE PRODUCT COMMIT, SETTLE(1), SETTLE(0),
     "st.global.b32 [result], r4;"},
    {"accumulator used before its wait", FILLED FENCE PRODUCT PRODUCT "mov.b32 r8, r5;", "", COMMIT,
     SETTLE(0) "add.f32 r8, r8, r8;"},
    {"a matrix instruction of warp 0 at k.py:2 with no wait", FILLED FENCE PRODUCT COMMIT, "", SETTLE(0),
     "bar.sync 0; st.shared.b32 [mine], 1;"},
    {"wgmma with no wgmma.fence", FILLED, "", FENCE, PRODUCT},
    {"with no fence.proxy.async", FILLED "bar.sync 0; st.shared.b32 [mine], 1;", "", PROXY,
     "bar.sync 0;" FENCE PRODUCT},
    {"divergent wgmma", FILLED FENCE, "@first add.u64 d0, d0, 1;", "", PRODUCT},
    {"deadlock", FILLED FENCE, "@!warp0 bra past;", "", PRODUCT COMMIT SETTLE(0) "past:"},

    {"of block 0 at k.py:2 with no barrier", WRITE, "bar.sync 0;", CLUSTER_SYNC,
     "mapa.shared::cluster.u32 r0, mine, 0; ld.shared::cluster.b32 r1, [r0];" CLUSTER_SYNC, 2},
    {"block that has ended",
     WRITE CLUSTER_SYNC
     "mapa.shared::cluster.u32 r0, mine, 0; @!block0 bar.sync 0; @!block0 bar.sync 0; ld.shared::cluster.b32 r1, [r0];",
     "", CLUSTER_SYNC, "", 2},
    {"the block ends after the read by thread",
     WRITE CLUSTER_SYNC
     "mapa.shared::cluster.u32 r0, mine, 0; ld.shared::cluster.b32 r1, [r0]; @block0 bar.sync 0; @block0 bar.sync 0;",
     "", CLUSTER_SYNC, "", 2},
    {"deadlock", "", "setmaxnreg.inc.sync.aligned.u32 136;",
     "setmaxnreg.dec.sync.aligned.u32 40; setmaxnreg.inc.sync.aligned.u32 128;", ""},
    {"not a multiple of 8", "", "setmaxnreg.dec.sync.aligned.u32 44;", "", ""},
    {"arrives twice", "barrier.cluster.arrive;", "", "barrier.cluster.wait;", CLUSTER_SYNC, 2},
};

Test(reports, each_fires_and_its_remedy_silences_it) {
    for (size_t i = 0; i < TLY_COUNT(cases); i++) {
        for (int is_right = 0; is_right < 2; is_right++) {
            Bench bench = {
                .threads = 128, .cluster = cases[i].cluster, .tensor = {true, false, 16, 16, 16, 8, 16, 0, TLY_I32}};
            char text[2048];
            snprintf(text, sizeof text, "%s%s%s", cases[i].before, is_right ? cases[i].right : cases[i].wrong,
                     cases[i].after);
            bool ran = run_ptx(&bench, text);
            cr_expect(is_right ? ran : !ran && strstr(bench.message, cases[i].report) && bench.line == 2,
                      "wanted '%s', got '%s' from %s", is_right ? "" : cases[i].report, bench.message, text);
        }
    }
}

Test(reports, what_it_cannot_run_is_named) {
    static const char *const refusals[][2] = {
        {"tex.2d.v4.f32.f32 {r0, r1, r2, r3}, [$1, {t, t}];", "'tex.2d.v4.f32.f32': it does not know this instruction"},
        {"ld.global.unified.b32 r0, [$1];", "'.unified' is not supported"},
        {"ld.global.b32 r0, $1;", "it does not take these operands"},
        {"ld.global.v4.b32 {r0, r1}, [$1];", "wrong number of values"},
        {"mov.b32 r0, %pm0;", "'%pm0' is neither declared"},
        {"bra nowhere;", "no label 'nowhere'"},
        {"mma.sync.aligned.m8n8k4.row.col.f32.f16.f16.f32 {r0}, {r1}, {r2}, {r3};", "it does not have this shape"},
        {FENCE, "this target does not have it"},
    };
    for (size_t i = 0; i < TLY_COUNT(refusals); i++) {
        Bench bench = {.target = "sm_80"};
        EXPECT_REPORT(bench, run_ptx(&bench, refusals[i][0]), refusals[i][1]);
        cr_expect_eq(bench.line, 2);
    }
    Bench bench = {0};
    EXPECT_REPORT(bench, run_llvm(&bench, "declare void @absent()", "call void @absent(), !dbg !4"), "@absent");
    cr_expect(bench.line == 4 && bench.caller_line == 3);
    EXPECT_REPORT(bench, run_llvm(&bench, "", "call i32 @llvm.nvvm.fns(i32 1, i32 1, i32 1)"), "llvm.nvvm.fns");
    EXPECT_REPORT(bench, run_llvm(&bench, "define void @f() { call void @f()\nret void }", "call void @f()"),
                  "recurse");
    EXPECT_REPORT(bench, run_llvm(&bench, "", "alloca [1000000 x i8]"), "at most 524288 bytes of local memory");
    EXPECT_REPORT(bench, run_llvm(&bench, "", "nonsense"), "not valid");
    bench.target = "gfx000";
    EXPECT_REPORT(bench, run_llvm(&bench, "", ""), "no model of 'gfx000'");
}

Test(reports, damaged_assembly_is_refused_or_runs) {
    static const char whole[] = INIT(1) EXPECT(512) LOAD
        "mbarrier.test_wait.parity.b64 p, [s + 8192], 0; mov.b64 d0, 64;"
        "atom.global.cas.b32 r0, [result], 0, t; shfl.sync.up.b32 r0|p, t, 1, 0, -1;" FENCE PRODUCT;
    static const char replacements[] = " ,;[{9";
    Bench bench = {.threads = 128, .tensor = {false, false, 16, 16, 16, 8, 16, 0, TLY_I32}};
    EXPECT_RUNS(bench, run_ptx(&bench, whole));
    unsigned refused = 0;
    for (size_t at = 0; whole[at]; at++) {
        char text[sizeof whole];
        memcpy(text, whole, sizeof whole);
        text[at] = replacements[at % (sizeof replacements - 1)];
        refused += !run_ptx(&bench, text);
    }
    cr_expect_gt(refused, sizeof whole / 2);
}

Test(reports, a_race_names_both_lines) {
    Bench bench = {0};
    EXPECT_REPORT(bench,
                  run_llvm(&bench, "",
                           "%p = getelementptr i32, ptr addrspace(3) @smem, i32 %t\n"
                           "store i32 %t, ptr addrspace(3) %p, !dbg !1\n"
                           "load i32, ptr addrspace(3) @smem, !dbg !4"),
                  "k.py:1");
    cr_expect(bench.line == 4 && bench.caller_line == 3);
}

Test(reports, warps_must_meet_at_the_same_barrier) {
    Bench bench = {0};
    EXPECT_REPORT(bench,
                  run_llvm(&bench, "",
                           "%c = icmp ult i32 %t, 32\nbr i1 %c, label %a, label %b\n"
                           "a: call void @llvm.nvvm.barrier.cta.sync.aligned.all(i32 0), !dbg !1\nret void\n"
                           "b: call void @llvm.nvvm.barrier.cta.sync.aligned.all(i32 0), !dbg !2"),
                  "another warp for 64 at k.py:1");
}

Test(reports, a_program_does_not_see_the_shared_memory_of_the_last) {
    Bench bench = {.programs = 50, .host_threads = 3};
    EXPECT_REPORT(bench, run_ptx(&bench, "setp.lt.u32 p, %ctaid.x, 20; @p " WRITE "ld.shared.b32 r0, [mine];"),
                  "read of unwritten shared memory in program (20, 0, 0)");
}

static void count_warning(void *count, const TlyError *warning) { *(int *)count += warning->kind == TLY_ERROR_BOUNDS; }

Test(reports, a_lenient_read_warns_once_and_gives_zeros) {
    int warnings = 0;
    Bench bench = {
        .lenient_reads = true, .host = {&warnings, .warn = count_warning}, .in[WORDS - 1] = 5, .out = {9, 9}};
    EXPECT_RUNS(
        bench,
        run_llvm(&bench, "",
                 "%p = getelementptr i32, ptr addrspace(1) %in, i32 4095\n"
                 "%v = load <2 x i32>, ptr addrspace(1) %p, align 4\nstore <2 x i32> %v, ptr addrspace(1) %out"));
    cr_expect(warnings == 1 && bench.out[0] == 5 && bench.out[1] == 0);
}

Test(counters, sectors_and_bank_conflicts) {
    static const struct {
        const char *access;
        unsigned stride;
        TlySimCounts counts;
    } patterns[] = {
        {"ld.global.b32 r1, [d0]", 4, {1, 4, 128}},
        {"ld.global.b32 r1, [d0 + 4]", 4, {1, 5, 128}},
        {"ld.global.b16 r1, [d0]", 64, {1, 32, 64}},
        {"ld.global.b32 r1, [d0]", 0, {1, 1, 4}},
        {"@first ld.global.v4.b32 {r1, r2, r3, r4}, [d0]", 16, {1, 1, 16}},
        {"st.shared.b32 [r0], 0", 4, {.shared_requests = 1}},
        {"st.shared.b32 [r0], 0", 0, {.shared_requests = 1}},
        {"st.shared.b8 [r0], 0", 1, {.shared_requests = 1}},
        {"st.shared.b32 [r0], 0", 132, {.shared_requests = 1}},
        {"st.shared.b32 [r0], 0", 8, {.shared_requests = 1, 1}},
        {"st.shared.b32 [r0], 0", 128, {.shared_requests = 1, 31}},
        {"st.shared.v4.b32 [r0], {0, 0, 0, 0}", 16, {.shared_requests = 1}},
        {"stmatrix.sync.aligned.m8n8.x2.shared.b16 [r0], {t, t}", 128, {.shared_requests = 1, 14}},
    };
    for (size_t i = 0; i < TLY_COUNT(patterns); i++) {
        Bench bench = {.threads = 32};
        char text[256];
        snprintf(text, sizeof text, "mad.wide.u32 d0, t, %u, $1; mad.lo.u32 r0, t, %u, s; %s;", patterns[i].stride,
                 patterns[i].stride, patterns[i].access);
        EXPECT_RUNS(bench, run_ptx(&bench, text));
        cr_expect_arr_eq(&bench.counts[2], &patterns[i].counts, sizeof(TlySimCounts), "%s", text);
    }
}
