/* The compiler's entry points in the GPU plug-in: from tile IR, through each stage, to assembly. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "backends/cuda/codegen/codegen.h"
#include "backends/hip/codegen/codegen.h"
#include "compiler/gpu/gpu.h"
#include "compiler/gpu/mlir/emitter.h"
#include "compiler/gpu/mlir/guard.h"
#include "compiler/gpu/mlir/unit.h"
#include "compiler/ir/text/text.h"
#include "compiler/passes/passes.h"

static const TlyCodegen *const vendors[] = {&tly_cuda_codegen, &tly_hip_codegen};

typedef struct {
    const TlyModule *source;
    const char *llir;
    const TlyGpuOptions *options;
    TlyGpuProgram *program;
    TlyError *error;
    TlyGpuTarget target;
    TlyModule *module; /* the copy that is rewritten */
} Job;

static void initialize_vendors(void) {
    for (size_t i = 0; i < TLY_COUNT(vendors); i++) vendors[i]->initialize();
}

static bool find_target(Job *job) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, initialize_vendors);
    const char *name = job->options->target;
    for (size_t i = 0; i < TLY_COUNT(vendors); i++) {
        const TlyCodegen *codegen = vendors[i];
        if (strncmp(name, codegen->target_prefix, strlen(codegen->target_prefix)) != 0) continue;
        if (!codegen->find_target(name, &job->target))
            return tly_fail(job->error, TLY_ERROR_ARGUMENT, NULL,
                            "cannot compile for %.40s: the %s targets are%.*s. The interpreter runs anywhere.", name,
                            codegen->vendor, (int)strlen(codegen->known_targets) - 1, codegen->known_targets);
        if (job->options->shared_limit) job->target.shared_limit = job->options->shared_limit;
        return true;
    }
    return tly_fail(job->error, TLY_ERROR_ARGUMENT, NULL,
                    "cannot compile for '%.100s': name a GPU, such as sm_90 or gfx942", name);
}

static bool keeps(const Job *job, TlyStage stage) { return job->options->stages >> stage & 1; }
static bool reaches(const Job *job, TlyStage stage) { return !job->error->kind && job->options->stages >> stage; }

/* The kernel's name as an identifier that any assembler takes. Other bytes are spelled in hexadecimal. */
static const char *entry_name(Job *job) {
    static const char word_characters[] = "0123456789_abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
    const char *name = job->source->funcs->name;
    char *entry = TLY_NEW(&job->program->arena, char, 3 * strlen(name) + sizeof "__kernel"), *end = entry;
    if (!entry) return NULL;
    if (*name >= '0' && *name <= '9') *end++ = '_';
    for (; *name; name++) end += snprintf(end, 4, strchr(word_characters, *name) ? "%c" : "_%02x", (uint8_t)*name);
    const TlyCodegen *codegen = job->target.codegen;
    if (!*entry || strcmp(entry, TLY_SHARED_SYMBOL) == 0 || tly_is_listed(codegen->reserved_words, entry) ||
        tly_is_listed(codegen->provided_functions, entry))
        memcpy(end, "_kernel", sizeof "_kernel");
    return entry;
}

static bool check_threads(Job *job) {
    uint32_t warps = job->options->num_warps;
    uint64_t threads = (uint64_t)warps << job->target.log2_warp_size;
    job->program->threads = (uint32_t)TLY_MIN(threads, UINT32_MAX);
    if (!warps || warps & (warps - 1))
        return tly_fail(job->error, TLY_ERROR_ARGUMENT, NULL, "num_warps must be a power of 2, not %u", warps);
    if (threads <= job->target.max_threads) return true;
    return tly_fail(job->error, TLY_ERROR_LIMIT, NULL, "the kernel needs %u threads, and %s has %u: reduce num_warps",
                    job->program->threads, job->target.name, job->target.max_threads);
}

static bool optimize_tiles(Job *job) {
    job->module = tly_module_clone(job->source, job->error);
    if (job->module) tly_call_bodies(job->module);
    if (!job->module || !tly_inline(job->module, job->error) || !tly_optimize(job->module, job->error)) return false;
    if (!keeps(job, TLY_STAGE_TTIR)) return true;
    char *text = tly_print_module(job->module, true, job->error);
    job->program->stages[TLY_STAGE_TTIR] = text ? tly_arena_strdup(&job->program->arena, text) : NULL;
    free(text);
    return job->program->stages[TLY_STAGE_TTIR] || tly_fail_memory(job->error);
}

static TlyEmitter *emit_thread(Job *job, TlyGpuKernel *kernel) {
    const TlyGpuProgram *program = job->program;
    TlyRegType *types = TLY_NEW(&job->module->arena, TlyRegType, program->param_count);
    if (!types) return NULL;
    for (uint32_t i = 0; i < program->param_count; i++)
        types[i] = program->params[i].kind == TLY_PARAM_TENSOR_MAP ? TLY_REG(GENERIC) : tly_gpu_param_type(kernel, i);
    TlyEmitter *emitter =
        tly_emitter_create(job->target.codegen, job->module->funcs, types, program->param_count, job->error);
    if (!job->error->kind && tly_gpu_lower(kernel, &(TlyThread){emitter, &job->target, job->options}) &&
        tly_emitter_finish(emitter))
        return emitter;
    tly_emitter_destroy(emitter);
    return NULL;
}

static void generate_code(Job *job, TlyEmitter *emitter) {
    TlyGpuProgram *program = job->program;
    TlyUnit unit;
    if (tly_unit_open(&unit, &job->target, job->options, job->error) &&
        tly_unit_adopt(&unit, tly_emitter_translate(emitter, unit.context), program) && tly_unit_link(&unit) &&
        tly_unit_optimize(&unit)) {
        tly_unit_name_kernel(&unit, program->name);
        if (keeps(job, TLY_STAGE_LLIR)) program->stages[TLY_STAGE_LLIR] = tly_unit_text(&unit, &program->arena);
        if (reaches(job, TLY_STAGE_ASSEMBLY)) tly_unit_generate(&unit, program);
    }
    tly_unit_close(&unit);
}

static void compile(void *context) {
    Job *job = context;
    TlyGpuProgram *program = job->program;
    if (!find_target(job)) return;
    const char *name = program->name = entry_name(job);
    if (!name) tly_fail_memory(job->error);
    if (!name || !check_threads(job) || !optimize_tiles(job) || !reaches(job, TLY_STAGE_TTGIR)) return;

    TlyGpuKernel *kernel = tly_gpu_plan(job->module, &job->target, job->options, program, job->error);
    program->name = name;
    if (kernel && program->shared_bytes > job->target.shared_limit)
        tly_fail(job->error, TLY_ERROR_LIMIT, NULL,
                 "the kernel needs %u bytes of shared memory, and %s has %u: reduce block sizes or num_stages",
                 program->shared_bytes, job->target.name, job->target.shared_limit);
    if (!kernel || !reaches(job, TLY_STAGE_MLIR)) return;

    TlyEmitter *emitter = emit_thread(job, kernel);
    if (!emitter) tly_fail_memory(job->error);
    if (emitter && keeps(job, TLY_STAGE_MLIR))
        program->stages[TLY_STAGE_MLIR] = tly_emitter_text(emitter, &program->arena);
    if (reaches(job, TLY_STAGE_LLIR)) generate_code(job, emitter);
    tly_emitter_destroy(emitter);
}

/* How likely it is that a complaint of LLVM's is about this external function: by how much of its symbol is quoted.
 * An intrinsic that a target lacks may be reported under another name. */
static size_t suspicion(const char *symbol, const char *message) {
    size_t is_intrinsic = strncmp(symbol, "llvm.", strlen("llvm.")) == 0;
    const char *at = strstr(message, symbol);
    return at && at != message && strchr("'%@ ", at[-1]) ? 1 + strlen(symbol) : is_intrinsic;
}

static void blame_extern(const TlyModule *module, TlyError *error) {
    size_t greatest = 0;
    for (const TlyOp *op = module->funcs->body->first; op; op = tly_op_walk_next(op)) {
        size_t level = op->code == TLY_OP_EXTERN ? suspicion(op->attrs.text, error->message) : 0;
        if (level > greatest) error->loc = op->loc;
        greatest = TLY_MAX(greatest, level);
    }
}

static void move_location(TlyError *error, TlyArena *arena) {
    for (const TlyLoc **link = &error->loc; *link;) {
        TlyLoc *copy = TLY_NEW(arena, TlyLoc, 1);
        if (copy) {
            *copy = **link;
            copy->file = tly_arena_strdup(arena, copy->file);
            if (copy->function) copy->function = tly_arena_strdup(arena, copy->function);
        }
        *link = copy && copy->file ? copy : NULL;
        if (*link) link = &copy->caller;
    }
}

bool tly_gpu_compile(const TlyModule *module, const TlyGpuOptions *options, TlyGpuProgram *program, TlyError *error) {
    Job job = {.source = module, .options = options, .program = program, .error = error};
    if (!tly_run_guarded(compile, &job, error)) {
        if (error->kind == TLY_ERROR_PROGRAM && !error->loc && job.module) blame_extern(job.module, error);
        move_location(error, &program->arena);
    }
    tly_module_destroy(job.module);
    return !error->kind;
}

static void assemble(void *context) {
    Job *job = context;
    if (!find_target(job)) return;
    TlyUnit unit;
    if (tly_unit_open(&unit, &job->target, job->options, job->error) && tly_unit_parse(&unit, job->llir) &&
        tly_unit_link(&unit) && (!unit.has_libraries || tly_unit_optimize(&unit)))
        tly_unit_generate(&unit, job->program);
    tly_unit_close(&unit);
}

bool tly_gpu_assemble(const char *llir, const TlyGpuOptions *options, TlyGpuProgram *program, TlyError *error) {
    Job job = {.llir = llir, .options = options, .program = program, .error = error};
    return tly_run_guarded(assemble, &job, error);
}
