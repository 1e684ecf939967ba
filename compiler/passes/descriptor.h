/* A tensor descriptor as scalars. */
#pragma once

#include "compiler/passes/prepare_steps.h"

/* In order: the base, an i32 of TLY_DESCRIPTOR_* flags, the extents and the strides. */
enum { TLY_FIELD_BASE, TLY_FIELD_FLAGS, TLY_FIELD_EXTENTS };

typedef struct {
    TlyValue *at[TLY_FIELD_EXTENTS + 2 * TLY_MAX_DESCRIPTOR_RANK];
} TlyDescriptorFields;

/* Builds what an op of the descriptor forms does from pointers and masks, and defines the op's result by that. */
void tly_expand_descriptor_access(TlyBuilder *builder, const TlyOp *op, const TlyDescriptorFields *fields);
