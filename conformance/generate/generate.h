/* Test kernels as Python text: the matrix of ops, the fuzzer and its reducer, and the inputs that they name.
 * Everything depends on its arguments alone, and is the same on every machine. */
#pragma once

#include "compiler/ir/diag.h"

typedef struct {
    char name[96];
    char *source;     /* defines `kernel` and `case`; the caller frees it */
    bool floats_race; /* float atomics meet at an address, so the bits may differ from run to run */
} TlyCase;

/* `target` is as for tly_target_find. Gives each case for a power of two of warps to `take`, which then owns its
 * source, and stops if that returns false. */
bool tly_matrix_cases(const char *target, unsigned warps, bool (*take)(void *context, TlyCase *item), void *context,
                      TlyError *error);

bool tly_fuzz_case(const char *target, uint64_t seed, uint64_t index, TlyCase *item, TlyError *error);

/* Shrinks a fuzzed kernel. Every proposal is well typed, and free of races and undefined behaviour. */
typedef struct TlyReducer TlyReducer;
TlyReducer *tly_reducer_create(const char *target, uint64_t seed, uint64_t index, TlyError *error);
void tly_reducer_destroy(TlyReducer *reducer);
/* A kernel that is simpler than the last one accepted. item->source is NULL once there is none left to try. */
bool tly_reducer_propose(TlyReducer *reducer, TlyCase *item, TlyError *error);
/* The last proposal fails as the first kernel did. */
void tly_reducer_accept(TlyReducer *reducer);

/* What an array holds at the start. docs/conformance.md describes the fills. */
typedef struct {
    const char *dtype, *fill;
    size_t count;
    int64_t low, high;
    uint64_t seed;
} TlyArrayData;

/* The size in bytes, or 0 if the description is wrong. */
size_t tly_array_data_size(const TlyArrayData *data, TlyError *error);
void tly_array_data_write(const TlyArrayData *data, char *bytes);
