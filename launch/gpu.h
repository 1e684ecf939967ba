/* What passes between the core and the GPU plug-in. Nothing here needs LLVM. */
#pragma once

#include "launch/launch.h"
#include "launch/tensor_map.h"

typedef enum {
    TLY_STAGE_TTIR,     /* the tile IR, optimized */
    TLY_STAGE_TTGIR,    /* the same with layouts, shared memory and barriers */
    TLY_STAGE_MLIR,     /* the program of one thread */
    TLY_STAGE_LLIR,     /* optimized, with the math library linked in; the simulator runs this */
    TLY_STAGE_ASSEMBLY, /* PTX or AMDGCN */
    TLY_STAGE_OBJECT,   /* for AMD's GPUs, an ELF object of `object_bytes` that is yet to be linked */
    TLY_STAGE_COUNT
} TlyStage;

typedef struct {
    const char *target; /* "sm_90", "gfx942" or the like */
    uint32_t num_warps, num_stages, num_ctas;
    uint32_t max_registers;  /* 0: no limit of the user's */
    uint32_t ptx_version;    /* 87 is PTX 8.7; 0: the least that the target needs */
    uint32_t shared_limit;   /* bytes; 0: the target's */
    uint32_t waves_per_unit; /* that each of AMD's SIMDs is to hold; 0: LLVM's choice */
    uint32_t matrix_rows;    /* of AMD's matrix instructions; 0: the compiler's choice */
    bool fuse_floats, flush_in_library, line_info;
    bool tensor_maps;             /* whether the kernel may have parameters that are tensor maps */
    const char *const *libraries; /* paths of bitcode files; NULL ends the list */
    unsigned stages;              /* bit per TlyStage: the texts to keep. Compiling stops after the last of them */
} TlyGpuOptions;

/* How the launcher fills one parameter of the compiled kernel. */
typedef enum {
    TLY_PARAM_ARGUMENT,         /* the low `size` bytes of args[argument].bits */
    TLY_PARAM_DESCRIPTOR_FLAGS, /* an i32 of TLY_DESCRIPTOR_* bits, from args[argument] */
    TLY_PARAM_TENSOR_MAP, /* 128 bytes, made by following `map`; these come after the arguments, before the scratch */
    TLY_PARAM_GLOBAL_SCRATCH,  /* a pointer to scratch_bytes for each program; NULL if that is 0 */
    TLY_PARAM_PROFILE_SCRATCH, /* NULL; it is here because upstream's launchers pass it */
} TlyParamKind;

typedef struct {
    TlyParamKind kind;
    uint32_t argument, size;
    TlyMapRecipe map;
} TlyGpuParam;

/* Whether all that the parameter reads lies within that many arguments. */
bool tly_gpu_param_fits(const TlyGpuParam *param, uint32_t arg_count);

/* A compiled kernel. Zero-initialise it; free it with tly_arena_free(&program.arena). */
typedef struct {
    TlyArena arena;
    const char *name;   /* of the entry point */
    uint32_t threads;   /* in one block */
    uint32_t cluster;   /* blocks that are launched together along axis 0, or 1 */
    uint32_t registers; /* each thread's at launch, if the kernel moves registers between warps; else 0 */
    uint32_t shared_bytes, scratch_bytes;
    uint32_t param_count;
    TlyGpuParam *params;
    const char *stages[TLY_STAGE_COUNT];
    size_t object_bytes;
} TlyGpuProgram;

/* The plug-in's entry points. Several threads may call them at once. */

/* `module` is verified, and is the frontend's or the reader's. error->loc lives as long as `program` does. */
bool tly_gpu_compile(const TlyModule *module, const TlyGpuOptions *options, TlyGpuProgram *program, TlyError *error);

/* Makes the assembly or the object from LLVM IR that a user has edited, and fills in only that. */
bool tly_gpu_assemble(const char *llir, const TlyGpuOptions *options, TlyGpuProgram *program, TlyError *error);
