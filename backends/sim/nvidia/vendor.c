/* NVIDIA's GPUs. An NVVM intrinsic is run as the PTX that LLVM would make of it. */
#include <stdio.h>
#include <stdlib.h>

#include "backends/sim/nvidia/statement.h"
#include "interp/ptx/lexer.h"

/* A name follows "llvm.nvvm.", less any suffixes for pointer types. Its star matches the rest, which then takes the
 * place of the star in the text. There `#` is all the results, `$^` the first argument and `&` the others.
 * A text with no operands takes them all, in order. */
static const struct {
    const char *name, *text;
} templates[] = {
    {"read.ptx.sreg.cluster.*", "mov.b64 $0, %cluster_*"},
    {"read.ptx.sreg.lanemask.*", "mov.b64 $0, %lanemask_*"},
    {"read.ptx.sreg.globaltimer.*", "mov.b64 $0, %globaltimer_*"},
    {"read.ptx.sreg.*", "mov.b64 $0, %*"},
    {"barrier.cta.sync.aligned.*", "bar.sync"},
    {"barrier.cta.sync.*", "barrier.sync"},
    {"barrier.cta.arrive.*", "bar.arrive"},
    {"barrier.cluster.*", "barrier.cluster.*"},
    {"bar.warp.sync", "bar.warp.sync"},
    {"shfl.sync.up.*", "shfl.sync.up #, &, $^"},
    {"shfl.sync.down.*", "shfl.sync.down #, &, $^"},
    {"shfl.sync.bfly.*", "shfl.sync.bfly #, &, $^"},
    {"shfl.sync.idx.*", "shfl.sync.idx #, &, $^"},
    {"vote.ballot.sync", "vote.sync.ballot $0, $2, $1"},
    {"vote.all.sync", "vote.sync.all $0, $2, $1"},
    {"vote.any.sync", "vote.sync.any $0, $2, $1"},
    {"vote.uni.sync", "vote.sync.uni $0, $2, $1"},
    {"redux.sync.umin", "redux.sync.min.u32"},
    {"redux.sync.umax", "redux.sync.max.u32"},
    {"redux.sync.*", "redux.sync.*.s32"},
    {"elect.sync", "elect.sync $0|$1, $2"},
    {"activemask", "activemask.b32"},
    {"nanosleep", "nanosleep.u32"},
    {"membar.*", "membar"},
    {"fence.proxy.async*", "fence.proxy.async"},
    {"fence.*", "fence;"},
    {"griddepcontrol.*", "griddepcontrol.wait"},
    {"setmaxnreg.*", "setmaxnreg.*"},
    {"mapa*", "mapa"},
    {"ldmatrix.*", "ldmatrix.* #, [$^]"},
    {"stmatrix.*", "stmatrix.* [$0], {&}"},
    {"cp.async.commit.group", "cp.async.commit_group"},
    {"cp.async.wait.group", "cp.async.wait_group"},
    {"cp.async.wait.all", "cp.async.wait_all"},
    {"cp.async.bulk.commit.group", "cp.async.bulk.commit_group"},
    {"cp.async.bulk.wait.group*", "cp.async.bulk.wait_group*"},
    {"cp.async.mbarrier.arrive*", "cp.async.mbarrier.arrive* [$0]"},
    {"wgmma.*", "wgmma.*"},
    {"prmt*", "prmt.b32*"},
    {"div.full*", "div.full*.f32"},
    {"d2i.lo", "mov.b64 {$0, _}, $1"},
    {"d2i.hi", "mov.b64 {_, $0}, $1"},
    {"lohi.i2d", "mov.b64 $0, {$1, $2}"},
    {"ff.to.*", "cvt.*.satfinite.f32"},
    {"f16x2.to.*", "cvt.*.satfinite.f16x2"},
    {"e4m3x2.to.*", "cvt.*.e4m3x2"},
    {"e5m2x2.to.*", "cvt.*.e5m2x2"},
};

/* How the names of the remaining intrinsics spell types and operations. */
typedef struct {
    const char *nvvm, *ptx;
} Spelling;

static const Spelling types[] = {{"f", "f32"},   {"ff", "f32"},  {"d", "f64"},       {"h", "f16"},
                                 {"s", "s16"},   {"us", "u16"},  {"i", "s32"},       {"ui", "u32"},
                                 {"ll", "s64"},  {"ull", "u64"}, {"v2f16", "f16x2"}, {"v2bf16", "bf16x2"},
                                 {"nan", "NaN"}, {NULL}};

/* Those that end in a dot are conversions to their own type. */
static const Spelling operations[] = {{"fmin", "min"},
                                      {"fmax", "max"},
                                      {"fabs", "abs"},
                                      {"mulhi", "mul.hi"},
                                      {"mul24", "mul24.lo"},
                                      {"floor", "cvt.rmi."},
                                      {"ceil", "cvt.rpi."},
                                      {"trunc", "cvt.rzi."},
                                      {"round", "cvt.rni."},
                                      {"saturate", "cvt.sat."},
                                      {NULL}};

static PtxText spell(const Spelling *spellings, PtxText word) {
    for (; spellings->nvvm; spellings++)
        if (ptx_text_is(word, spellings->nvvm)) return (PtxText){spellings->ptx, (int)strlen(spellings->ptx)};
    return word;
}

#define SHOW(text) (text).length, (text).begin

/* "fma.rz.ftz.f", "floor.d" and "f2ull.rn.ftz" are each of a kind. */
static void write_arithmetic(FILE *stream, const char *name) {
    PtxText head = {name, (int)strcspn(name, ".")}, operation = spell(operations, head), word = {""};
    const char *two = memchr(name, '2', head.length);
    PtxText from = {name, two ? (int)(two - name) : 0};
    bool converts = two && spell(types, from).begin != name;
    PtxText to = converts ? spell(types, (PtxText){two + 1, head.length - from.length - 1}) : head;
    bool is_own_type = operation.length && operation.begin[operation.length - 1] == '.';
    if (converts)
        fprintf(stream, "cvt.%.*s.%.*s", SHOW(to), SHOW(spell(types, from)));
    else
        fprintf(stream, "%.*s", operation.length - is_own_type, operation.begin);
    for (const char *at = name + head.length; *at; at += 1 + strcspn(at + 1, ".")) {
        word = spell(types, (PtxText){at + 1, (int)strcspn(at + 1, ".")});
        bool rounds_to_integer = converts && strchr("su", *to.begin) && word.length == 2 && *word.begin == 'r';
        fprintf(stream, ".%.*s%s", SHOW(word), rounds_to_integer ? "i" : "");
    }
    if (is_own_type) fprintf(stream, ".%.*s", SHOW(word));
}

static void write_operands(FILE *stream, unsigned first, unsigned end) {
    for (unsigned i = first; i < end; i++) fprintf(stream, i > first ? ", $%u" : " $%u", i);
}

/* Gives the template, or NULL if there is none. */
static const char *write_template(FILE *stream, const PackedCall *call, PtxText name) {
    for (size_t i = 0; i < TLY_COUNT(templates); i++) {
        int stem = (int)strcspn(templates[i].name, "*");
        if (strncmp(templates[i].name, name.begin, stem) != 0 || stem > name.length ||
            (!templates[i].name[stem] && stem != name.length))
            continue;
        for (const char *at = templates[i].text; *at; at++) {
            switch (*at) {
            case '*': fprintf(stream, "%.*s", name.length - stem, name.begin + stem); break;
            case '^': fprintf(stream, "%u", call->result_count); break;
            case '&': write_operands(stream, call->result_count + 1, call->result_count + call->arg_count); break;
            case '#':
                fputc('{', stream);
                write_operands(stream, 0, call->result_count);
                fputc('}', stream);
                break;
            default: fputc(*at, stream);
            }
        }
        return templates[i].text;
    }
    return NULL;
}

/* The constraints follow the end of the text. */
static void write_assembly(FILE *stream, const PackedCall *call, const char *name) {
    PtxText stem = {name, (int)strlen(name)};
    for (const char *at = name; (at = strstr(at, ".p")); at++)
        if (ptx_is_digit(at[2])) stem.length = TLY_MIN(stem.length, (int)(at - name));
    const char *template = write_template(stream, call, stem);
    if (!template) write_arithmetic(stream, name);
    if (!template || !strpbrk(template, "$;")) write_operands(stream, 0, call->result_count + call->arg_count);
    fprintf(stream, ";%c", 0);
    for (unsigned i = 0; i < call->result_count + call->arg_count; i++)
        fputs(i < call->result_count ? "=l," : "l,", stream);
}

static void translate_intrinsic(SimBuilder *builder, const PackedCall *call, const char *name) {
    char **known = (char **)sim_enter(builder, &builder->assemblies, call->name, strlen(call->name), sizeof *known);
    if (known && !*known) {
        char *text = NULL;
        size_t length = 0;
        FILE *stream = open_memstream(&text, &length);
        if (stream) write_assembly(stream, call, name);
        if (stream && fclose(stream) == 0)
            *known = sim_keep(builder, text, length + 1);
        else
            tly_fail_memory(builder->error);
        free(text);
    }
    if (!known || !*known) return;
    PackedCall assembly = *call;
    assembly.assembly = *known;
    assembly.constraints = *known + strlen(*known) + 1;
    nvidia_assemble(builder, &assembly);
    if (builder->error->kind != TLY_ERROR_PROGRAM) return;
    TlyError cause = *builder->error;
    builder->error->kind = TLY_OK;
    sim_refuse(builder, "in %.100s: %.600s", call->name, cause.message);
}

static bool translate_packed(SimBuilder *builder, const PackedCall *call) {
    const char *prefix = "llvm.nvvm.";
    if (!call->name) {
        nvidia_assemble(builder, call);
    } else if (strncmp(call->name, prefix, strlen(prefix)) == 0) {
        translate_intrinsic(builder, call, call->name + strlen(prefix));
    } else if (strcmp(call->name, "vprintf") == 0 && call->arg_count == 2) {
        builder->kernel->prints = true;
        sim_handle(builder, sim_printf, NULL, 0, call->args, 2);
    } else if (strcmp(call->name, "__assertfail") == 0 && call->arg_count) {
        sim_handle(builder, sim_failed_assert, NULL, 0, call->args, 1);
    } else {
        return false;
    }
    return true;
}

static bool fits_register(SimShape shape) { return shape.lanes && shape.lanes * shape.bits <= 64; }

static bool translate(SimBuilder *builder, const SimCall *call) {
    SimReg *regs = sim_scratch(builder, call->arg_count + call->result_count, sizeof *regs);
    if (!regs) return false;
    PackedCall packed = {call->name,      call->assembly,    call->constraints, regs, regs + call->arg_count,
                         call->arg_count, call->result_count};
    for (unsigned i = 0; i < call->arg_count; i++) {
        SimValue arg = call->args[i];
        if (!fits_register(arg.shape)) return false;
        regs[i] = sim_pack(builder, arg.regs, arg.shape.lanes, arg.shape.bits);
    }
    if (!translate_packed(builder, &packed)) return false;
    for (unsigned i = 0; i < call->result_count; i++) {
        SimValue result = call->results[i];
        if (!fits_register(result.shape)) return false;
        sim_unpack(builder, packed.results[i], result.regs, result.shape.lanes, result.shape.bits);
    }
    return true;
}

static SimSpace space(unsigned address_space) {
    enum { SHARED = 3, CONSTANT = 4, LOCAL = 5, CLUSTER_SHARED = 7, PARAMETER = 101 };
    switch (address_space) {
    case SHARED:
    case CLUSTER_SHARED: return SIM_SHARED;
    case LOCAL: return SIM_LOCAL;
    case CONSTANT:
    case PARAMETER: return SIM_CONSTANT;
    default: return SIM_GENERIC;
    }
}

const SimVendor sim_nvidia = {WARP_SIZE, space, true, translate, nvidia_encode_tensor_map};
