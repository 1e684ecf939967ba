/* Types are small values: a scalar, a tile with power-of-two extents, or a tensor descriptor. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef enum {
#define ELEM(id, text, bits) TLY_##id,
#include "compiler/ir/elems.def"
    TLY_ELEM_COUNT
} TlyElem;

enum { TLY_MAX_RANK = 26, TLY_MAX_LOG2_LANES = 20, TLY_MAX_DESCRIPTOR_RANK = 5 };

/* Unused fields are zero, so equal types have equal bytes. */
typedef struct {
    uint8_t elem;          /* TlyElem */
    uint8_t pointee;       /* for TLY_PTR: the element at the end of the chain of pointers */
    uint8_t pointer_depth; /* for TLY_PTR: 1, or 2 for a pointer to a pointer, and so on */
    bool is_descriptor;    /* then elem and the shape are those of its block */
    bool is_unsigned;      /* descriptors only: atomic min and max depend on it */
    uint8_t rank;          /* 0 for a scalar */
    uint8_t log2_shape[TLY_MAX_RANK];
} TlyType;

static inline unsigned tly_elem_bits(TlyElem elem) {
    static const uint8_t widths[] = {
#define ELEM(id, text, bits) bits,
#include "compiler/ir/elems.def"
    };
    return widths[elem];
}

static inline unsigned tly_elem_size(TlyElem elem) { return (tly_elem_bits(elem) + 7) / 8; }
static inline bool tly_elem_is_int(TlyElem elem) { return elem <= TLY_I64; }
static inline bool tly_elem_is_float(TlyElem elem) { return elem >= TLY_F8E4NV && elem <= TLY_F64; }
static inline bool tly_elem_is_fp8(TlyElem elem) { return elem >= TLY_F8E4NV && elem <= TLY_F8E4B15; }
const char *tly_elem_name(TlyElem elem);

static inline TlyType tly_scalar(TlyElem elem) { return (TlyType){.elem = (uint8_t)elem}; }
static inline uint32_t tly_extent(TlyType type, unsigned axis) { return 1U << type.log2_shape[axis]; }
unsigned tly_log2_lanes(TlyType type);
static inline size_t tly_lanes(TlyType type) { return (size_t)1 << tly_log2_lanes(type); }

/* These keep the shape. */
TlyType tly_pointer_to(TlyType pointee);
TlyType tly_pointee(TlyType pointer);
TlyType tly_with_elem(TlyType type, TlyElem elem); /* elem is not TLY_PTR */

/* The element type of `type` in the shape of `shape`. */
TlyType tly_with_shape(TlyType type, TlyType shape);
TlyType tly_element_type(TlyType type);
TlyType tly_descriptor_block(TlyType descriptor);
TlyType tly_insert_axis(TlyType type, unsigned axis, unsigned log2_extent); /* rank < TLY_MAX_RANK */
TlyType tly_remove_axis(TlyType type, unsigned axis);

bool tly_type_equal(TlyType a, TlyType b);
bool tly_same_shape(TlyType a, TlyType b);
bool tly_same_element(TlyType a, TlyType b);

/* The type as TTIR spells it. Use as `tly_type_text(type).text`. */
typedef struct {
    char text[256];
} TlyTypeText;
TlyTypeText tly_type_text(TlyType type);
