/* What a launch is made of. Every back end takes the same description. */
#pragma once

#include "compiler/ir/ir.h"

/* An allocation that the kernel may touch: the whole storage, not just one view of it. */
typedef struct {
    char *begin;
    size_t size;
    bool read_only;
} TlyStorage;

typedef enum { TLY_NOWHERE, TLY_ON_HOST, TLY_ON_DEVICE } TlyPlace;

/* One for each parameter of the kernel's IR. A descriptor's argument is its base pointer. */
typedef struct {
    uint64_t bits;        /* an address, or a scalar's bits, zero-extended */
    TlyStorage storage;   /* for pointers and descriptors */
    bool unknown_storage; /* a bare address: it is resolved like a pointer made from an integer */
    bool pad_with_nan;    /* for descriptors */
    bool round_to_tf32;   /* for descriptors of f32: loads round to nearest even */
    /* The rest concerns only back ends for GPUs. */
    bool has_stream; /* the launch follows the work that is queued on `stream`, and precedes what is queued later */
    uint8_t place;   /* a TlyPlace */
    int16_t device;
    void *stream;
} TlyArg;

typedef struct TlyReferenceCall TlyReferenceCall;

/* How a running launch reaches its host. Any callback may be NULL. Only `should_stop` is sure
 * to be called on the launching thread. */
typedef struct {
    void *context;
    /* Asked about every 50 ms. True ends the launch with TLY_ERROR_INTERRUPTED. */
    bool (*should_stop)(void *context);
    /* The live array storage that holds an address. It must stay alive until the launch ends. */
    bool (*find_storage)(void *context, uint64_t address, TlyStorage *storage);
    /* Whole lines of device_print. */
    void (*print)(void *context, const char *text, size_t length);
    void (*warn)(void *context, const TlyError *warning);
    /* Runs an op that was defined in Python: see reference.h. */
    bool (*run_reference)(void *context, TlyReferenceCall *call, TlyError *error);
} TlyHost;

typedef struct TlyObserver TlyObserver;

typedef struct {
    uint32_t grid[3]; /* each below 2^31, and their product below 2^63 */
    const TlyArg *args;
    uint32_t arg_count;
    uint32_t threads;   /* 0: OpenMP's default */
    const char *isa;    /* "avx512", "avx2" or "portable"; NULL: the best that the machine runs */
    bool lenient_reads; /* a read outside its storage warns once and yields zeros */
    bool unoptimized;   /* run the frontend's IR, only inlined; an observer implies it */
    bool dense;         /* expand every tile to all its lanes, so that no symbolic shortcut is taken */
    TlyHost host;
    const TlyObserver *observer; /* or NULL */
    void *counts;                /* the simulator's TlySimCounts, or NULL */
    void *stream;                /* of a GPU */
    uint64_t scratch;            /* the address of a GPU's scratch memory, if the kernel needs any */
} TlyLaunch;
