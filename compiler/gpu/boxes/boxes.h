/* Chooses the accesses that a copy engine makes. They stay, or become, descriptor loads and stores. */
#pragma once

#include "compiler/gpu/steps.h"
#include "compiler/passes/index.h"

enum { MAX_BOX_EXTENT = 256 };

/* choose.c */
bool tly_may_have_boxes(const TlyModule *module, const TlyGpuOptions *options);
/* Prepares a module as tly_prepare_and_tune does, but for those accesses. False if that cannot be done, and then the
 * module is spoilt. That need not be an error. */
bool tly_prepare_with_boxes(TlyModule *module, const TlyGpuTarget *target, const TlyGpuOptions *options,
                            TlyError *error);

/* producer.c */
/* What one thread can do by itself, ahead of all the others. */
typedef struct {
    const Roots *roots;
    Roots written, rewritten /* by more than one op */, read;
    bool synchronizes;
    bool *is_late;  /* by value id: it needs other threads, or must stay in its place */
    bool *is_early; /* by the id of a load's result: that may move, if its address can be computed */
} Earliness;

bool tly_find_earliness(TlyModule *module, Earliness *earliness, TlyError *error);
/* The copy of a kernel that has its descriptor loads, and what they need. It is the module's second function. */
TlyFunc *tly_make_producer(TlyModule *module, TlyError *error);

/* recipes.c */
/* The base, then the extents, then the strides. */
const TlyValue *tly_descriptor_field(const TlyValue *descriptor, unsigned index);
/* The parameter that its tensor map starts at: its base if that is one, else any pointer. UINT32_MAX if none is. */
uint32_t tly_map_origin(const TlyValue *descriptor);
/* True if a scalar is a constant times some of the kernel's parameters, which the term then numbers. */
bool tly_find_term(const TlyValue *value, TlyMapTerm *term);
bool tly_multiply_terms(TlyMapTerm *term, const TlyMapTerm *factor);
bool tly_has_recipe(const TlyValue *descriptor);
/* `arguments` gives each parameter's place in a launch. */
void tly_write_recipe(const TlyValue *descriptor, const uint32_t *arguments, uint32_t row_bytes, uint32_t swizzle,
                      TlyMapRecipe *recipe);

/* wraps.c */
/* Replaces indices that wrap round by masks, where no result can tell. True if it found any. */
bool tly_unwrap_indices(TlyModule *module, TlyError *error);

/* affine.c */
/* Puts a descriptor access in the place of a load or store of a tile of pointers, if it can prove them the same.
 * A trial only leaves dead code. */
bool tly_box_access(TlyModule *module, const TlyIndexFacts *facts, const Earliness *earliness, TlyOp *access,
                    bool is_trial, TlyError *error);
