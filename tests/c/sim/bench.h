/* Runs small kernels on the simulator. Each takes an output array, a read-only input array, and a tensor map. */
#pragma once

#include <criterion/criterion.h>
#include <stdio.h>

#include "compiler/ir/number.h"
#include "runtime/simulator.h"

enum { WORDS = 4096, TEXT_BYTES = 16384 };

/* Zeros stand for the usual: sm_90, one block of 64 threads, and 16 KiB of shared memory. */
typedef struct {
    _Alignas(256) uint32_t out[WORDS];
    uint32_t in[WORDS];
    const char *target;
    uint32_t threads, cluster, programs, host_threads;
    bool lenient_reads;
    TlyHost host;
    struct {
        bool is_of_out, pads_with_nan;
        uint32_t rows, columns, stride, box_rows, box_columns, swizzle;
        TlyElem elem;
    } tensor;

    TlyErrorKind kind;
    char message[TLY_MESSAGE_SIZE];
    uint32_t line, caller_line;
    TlySimCounts counts[16]; /* by line */
} Bench;

static inline void launch(Bench *bench, TlySimKernel *kernel, TlyError *error) {
    TlyArg out = {(uintptr_t)bench->out, {(char *)bench->out, sizeof bench->out}};
    TlyArg in = {(uintptr_t)bench->in, {(char *)bench->in, sizeof bench->in, true}};
    TlyArg args[] = {out, in};
    TlyLaunch described = {{TLY_MAX(bench->programs, 1), 1, 1},
                           args,
                           TLY_COUNT(args),
                           bench->host_threads,
                           .lenient_reads = bench->lenient_reads,
                           .host = bench->host};
    TlySimCounts counts[TLY_COUNT(bench->counts)] = {0};
    size_t count;
    const TlyLoc *lines = tly_sim_lines(kernel, &count);
    tly_sim_launch(kernel, &described, counts, error);
    for (size_t i = 0; i < count; i++) bench->counts[lines[i].line] = counts[i];
}

/* The body has %out, %in, %map, %t and @smem. `!dbg !1` to `!dbg !4` are those lines of k.py, and line 4 is inlined
 * into line 3. */
static inline bool run_llvm(Bench *bench, const char *declarations, const char *body) {
    char text[TEXT_BYTES];
    bool is_amd = bench->target && *bench->target == 'g';
    snprintf(
        text, sizeof text,
        "target datalayout = \"e-p3:32:32-%s-p5:32:32-i64:64-i128:128\"\n"
        "@smem = external addrspace(3) global [0 x i8]\n%s\n"
        "define void @k(ptr addrspace(1) %%out, ptr addrspace(1) %%in, ptr %%map) \"nvvm.maxnreg\"=\"128\" !dbg !10 {\n"
        "entry: %%t = call i32 @llvm.%s()\n%s\nret void\n}\n"
        "!llvm.dbg.cu = !{!11}\n!llvm.module.flags = !{!13}\n"
        "!1 = !DILocation(line: 1, scope: !10)\n!2 = !DILocation(line: 2, scope: !10)\n"
        "!3 = !DILocation(line: 3, scope: !10)\n!4 = !DILocation(line: 4, scope: !10, inlinedAt: !3)\n"
        "!10 = distinct !DISubprogram(name: \"k\", file: !12, spFlags: DISPFlagDefinition, unit: !11)\n"
        "!11 = distinct !DICompileUnit(language: DW_LANG_C, file: !12)\n"
        "!12 = !DIFile(filename: \"src/k.py\", directory: \"\")\n!13 = !{i32 2, !\"Debug Info Version\", i32 3}\n",
        is_amd ? "p4:64:64" : "p4:32:32", declarations, is_amd ? "amdgcn.workitem.id.x" : "nvvm.read.ptx.sreg.tid.x",
        body);
    int64_t size = tly_elem_size(bench->tensor.elem);
    TlyGpuParam params[] = {
        {TLY_PARAM_ARGUMENT, 0, 8},
        {TLY_PARAM_ARGUMENT, 1, 8},
        {bench->tensor.rows ? TLY_PARAM_TENSOR_MAP : TLY_PARAM_PROFILE_SCRATCH,
         0,
         128,
         {bench->tensor.elem,
          2,
          {bench->tensor.box_rows, bench->tensor.box_columns},
          bench->tensor.swizzle,
          !bench->tensor.is_of_out,
          .pads_with_nan = bench->tensor.pads_with_nan,
          {{bench->tensor.rows}, {bench->tensor.columns}},
          {{bench->tensor.stride * size}, {size}}}},
    };
    TlyGpuProgram program = {.name = "k",
                             .threads = bench->threads ? bench->threads : 64,
                             .cluster = bench->cluster,
                             .shared_bytes = sizeof bench->in,
                             .param_count = TLY_COUNT(params),
                             .params = params,
                             .stages[TLY_STAGE_LLIR] = text};
    TlyError error = {0};
    TlySimKernel *kernel = tly_sim_load(&program, bench->target ? bench->target : "sm_90", &error);
    if (kernel) launch(bench, kernel, &error);
    bench->kind = error.kind;
    memcpy(bench->message, error.message, sizeof error.message);
    bench->line = error.loc ? error.loc->line : 0;
    bench->caller_line = error.loc && error.loc->caller ? error.loc->caller->line : 0;
    tly_sim_unload(kernel);
    tly_arena_free(&program.arena);
    return !error.kind;
}

/* $0 is the output, $1 the input and $2 the map. t is the thread's index and s the start of shared memory; `mine` and
 * `result` are the thread's own word of shared memory and of the output. */
static inline bool run_ptx(Bench *bench, const char *ptx) {
    char body[TEXT_BYTES / 2];
    snprintf(body, sizeof body,
             "call void asm sideeffect \"{ .reg .b32 t, s, mine, rank, r<16>; .reg .b64 result, d<4>;"
             ".reg .pred p, first, warp0, block0; mov.b32 t, $3; mov.b32 s, $4; mad.lo.u32 mine, t, 4, s;"
             "mad.wide.u32 result, t, 4, $0; setp.eq.u32 first, t, 0; setp.lt.u32 warp0, t, 32;"
             "mov.b32 rank, %%cluster_ctarank; setp.eq.u32 block0, rank, 0; %s }\", \"l,l,l,r,r\""
             "(ptr addrspace(1) %%out, ptr addrspace(1) %%in, ptr %%map, i32 %%t, ptr addrspace(3) @smem), !dbg !2",
             ptx);
    return run_llvm(bench, "", body);
}

static inline void collect(void *context, const char *text, size_t length) { strncat(context, text, length); }

#define EXPECT_RUNS(bench, ran) cr_assert(ran, "%s", (bench).message)
#define EXPECT_REPORT(bench, ran, part) \
    cr_expect(!(ran) && strstr((bench).message, part), "wanted '%s', got '%s'", part, (bench).message)

#define WAIT(barrier, parity) \
    "{ again: mbarrier.try_wait.parity.shared.b64 p, [" barrier "], " parity "; @!p bra again; }"
#define CLUSTER_SYNC "barrier.cluster.arrive; barrier.cluster.wait;"
#define TENSOR_LOAD "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes"
#define TENSOR_STORE "cp.async.bulk.tensor.2d.global.shared::cta.bulk_group"
