/* Questions about the tile IR that several of the GPU's passes ask. */
#pragma once

#include "compiler/gpu/layout.h"
#include "compiler/ir/ir.h"
#include "compiler/passes/roots.h"

/* A scalar, a tile of one lane and a descriptor have none. */
static inline unsigned tile_bits(const TlyValue *value) {
    return value->type.is_descriptor ? 0 : tly_log2_lanes(value->type);
}
static inline bool is_tile(const TlyValue *value) { return value && tile_bits(value) > 0; }

static inline bool is_zero(const TlyValue *value) {
    uint64_t bits;
    return tly_value_constant(value, &bits) && bits == 0;
}

static inline uint32_t stages_of(const TlyOp *loop, uint32_t by_default) {
    return loop->attrs.loop.num_stages ? loop->attrs.loop.num_stages : by_default;
}
/* How often a `for` runs, or UINT64_MAX if its bounds are not constants. */
uint64_t tly_known_trips(const TlyOp *loop);

/* From a lane of a view's result to the lane of its operand. */
LinearMap tly_view_source(const TlyOp *op);
/* The value that this one is a transpose or reshape of, and the map from its own lanes to that one's. */
const TlyValue *tly_look_through_views(const TlyValue *value, LinearMap *source);

/* True for an op after which a load may see what another thread or program wrote. Its regions are not looked at. */
bool tly_may_synchronize(const TlyOp *op);

bool tly_loads_descriptors(const TlyFunc *func);

/* The op of a reduce's region, if that is one commutative op of its two arguments. */
const TlyOp *tly_sole_op(const TlyOp *op);
