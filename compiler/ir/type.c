#include "compiler/ir/type.h"

#include <stdio.h>
#include <string.h>

const char *tly_elem_name(TlyElem elem) {
    static const char *const names[] = {
#define ELEM(id, text, bits) text,
#include "compiler/ir/elems.def"
    };
    return names[elem];
}

unsigned tly_log2_lanes(TlyType type) {
    unsigned total = 0;
    for (unsigned axis = 0; axis < type.rank; axis++) total += type.log2_shape[axis];
    return total;
}

TlyType tly_pointer_to(TlyType pointee) {
    if (pointee.elem != TLY_PTR) pointee.pointee = pointee.elem;
    pointee.elem = TLY_PTR;
    pointee.pointer_depth++;
    return pointee;
}

TlyType tly_pointee(TlyType pointer) {
    if (pointer.pointer_depth <= 1) return tly_with_elem(pointer, pointer.pointee);
    pointer.pointer_depth--;
    return pointer;
}

TlyType tly_with_elem(TlyType type, TlyElem elem) { return tly_with_shape(tly_scalar(elem), type); }

TlyType tly_with_shape(TlyType type, TlyType shape) {
    type = tly_descriptor_block(type);
    type.rank = shape.rank;
    memcpy(type.log2_shape, shape.log2_shape, sizeof type.log2_shape);
    return type;
}

TlyType tly_element_type(TlyType type) { return tly_with_shape(type, (TlyType){0}); }

TlyType tly_descriptor_block(TlyType descriptor) {
    descriptor.is_descriptor = descriptor.is_unsigned = false;
    return descriptor;
}

TlyType tly_insert_axis(TlyType type, unsigned axis, unsigned log2_extent) {
    memmove(type.log2_shape + axis + 1, type.log2_shape + axis, type.rank - axis);
    type.log2_shape[axis] = (uint8_t)log2_extent;
    type.rank++;
    return type;
}

TlyType tly_remove_axis(TlyType type, unsigned axis) {
    type.rank--;
    memmove(type.log2_shape + axis, type.log2_shape + axis + 1, type.rank - axis);
    type.log2_shape[type.rank] = 0;
    return type;
}

bool tly_type_equal(TlyType a, TlyType b) { return memcmp(&a, &b, sizeof a) == 0; }

bool tly_same_shape(TlyType a, TlyType b) {
    return a.rank == b.rank && memcmp(a.log2_shape, b.log2_shape, a.rank) == 0;
}

bool tly_same_element(TlyType a, TlyType b) { return tly_type_equal(tly_element_type(a), tly_element_type(b)); }

static void append(TlyTypeText *out, const char *piece) {
    size_t used = strlen(out->text);
    snprintf(out->text + used, sizeof out->text - used, "%s", piece);
}

TlyTypeText tly_type_text(TlyType type) {
    TlyTypeText out = {{0}};
    if (type.is_descriptor) append(&out, "!tt.tensordesc<");
    if (type.rank) append(&out, "tensor<");
    for (unsigned axis = 0; axis < type.rank; axis++) {
        char extent[24];
        snprintf(extent, sizeof extent, "%llux", 1ULL << (type.log2_shape[axis] & 63));
        append(&out, extent);
    }
    for (unsigned level = 0; level < type.pointer_depth; level++) append(&out, "!tt.ptr<");
    if (type.is_descriptor && tly_elem_is_int(type.elem)) append(&out, type.is_unsigned ? "u" : "s");
    append(&out, tly_elem_name(type.elem == TLY_PTR ? type.pointee : type.elem));
    for (int open = type.pointer_depth + (type.rank > 0) + type.is_descriptor; open > 0; open--) append(&out, ">");
    return out;
}
