/* A tensor map is made at launch, so a descriptor's extents and strides must follow from the arguments. Its base need
 * not: two more axes then reach any address. */
#include <string.h>

#include "compiler/gpu/boxes/boxes.h"
#include "compiler/ir/number.h"

enum { ADDRESS_AXES = 2, MAX_TERM_DEPTH = 8 };

static bool is_parameter(const TlyValue *value) { return !value->op && !value->block->parent; }

static uint32_t parameter_index(const TlyValue *value) {
    uint32_t index = 0;
    while (value->block->args[index] != value) index++;
    return index;
}

/* A cast to the same type only carries hints. */
static const TlyValue *without_hints(const TlyValue *value) {
    while (value->op && value->op->code == TLY_OP_BITCAST && tly_type_equal(value->type, value->op->operands[0]->type))
        value = value->op->operands[0];
    return value;
}

const TlyValue *tly_descriptor_field(const TlyValue *descriptor, unsigned index) {
    return descriptor->op ? descriptor->op->operands[index]
                          : descriptor->block->args[parameter_index(descriptor) + index];
}

uint32_t tly_map_origin(const TlyValue *descriptor) {
    const TlyValue *base = without_hints(tly_descriptor_field(descriptor, 0));
    while (base->op && base->op->code == TLY_OP_ADDPTR) base = without_hints(base->op->operands[0]);
    if (is_parameter(base)) return parameter_index(base);
    const TlyBlock *body = base->op ? base->op->parent : base->block;
    while (body->parent) body = body->parent->parent;
    uint32_t index = 0;
    while (index < body->arg_count && body->args[index]->type.elem != TLY_PTR) index++;
    return index < body->arg_count ? index : UINT32_MAX;
}

bool tly_multiply_terms(TlyMapTerm *term, const TlyMapTerm *factor) {
    if (term->count + factor->count > TLY_MAX_MAP_FACTORS ||
        __builtin_mul_overflow(term->constant, factor->constant, &term->constant))
        return false;
    for (uint32_t i = 0; i < factor->count; i++) term->factors[term->count++] = factor->factors[i];
    return true;
}

static bool find_term(const TlyValue *value, unsigned depth, TlyMapTerm *term) {
    value = without_hints(value);
    unsigned bits = tly_elem_bits(value->type.elem);
    uint64_t constant;
    memset(term, 0, sizeof *term);
    if (bits == 1 || !depth) return false;
    if (tly_value_constant(value, &constant)) {
        term->constant = tly_sign_extend(constant, bits);
        return true;
    }
    if (is_parameter(value)) {
        term->constant = term->count = 1;
        term->factors[0].argument = parameter_index(value);
        term->factors[0].bits = bits;
        return true;
    }
    const TlyOp *op = value->op;
    TlyMapTerm factor;
    if (!op || (op->code != TLY_OP_EXTSI && op->code != TLY_OP_MULI) || !find_term(op->operands[0], depth - 1, term))
        return false;
    return op->code == TLY_OP_EXTSI ||
           (find_term(op->operands[1], depth - 1, &factor) && tly_multiply_terms(term, &factor));
}

bool tly_find_term(const TlyValue *value, TlyMapTerm *term) { return find_term(value, MAX_TERM_DEPTH, term); }

bool tly_has_recipe(const TlyValue *descriptor) {
    TlyType type = descriptor->type;
    unsigned rank = type.rank, outermost = 0;
    if (descriptor->op ? descriptor->op->code != TLY_OP_MAKE_DESCRIPTOR : !is_parameter(descriptor)) return false;
    if (!is_parameter(without_hints(tly_descriptor_field(descriptor, 0))) &&
        rank + ADDRESS_AXES > TLY_MAX_DESCRIPTOR_RANK)
        return false;
    /* Separate copies can split only the rows, and the outermost axis of a panel. */
    while (outermost < rank && !type.log2_shape[outermost]) outermost++;
    for (unsigned axis = outermost + 1; axis + 1 < rank; axis++)
        if (tly_extent(type, axis) > MAX_BOX_EXTENT) return false;
    for (unsigned i = 0; i < 2 * rank; i++) {
        TlyMapTerm term;
        if (!tly_find_term(tly_descriptor_field(descriptor, 1 + i), &term) || term.constant <= 0 ||
            term.constant > INT32_MAX)
            return false;
    }
    return tly_map_origin(descriptor) != UINT32_MAX && type.elem != TLY_I1 &&
           tly_extent(type, rank - 1) * tly_elem_size(type.elem) >= MAX_SHARED_VECTOR;
}

static void write_term(const TlyValue *value, const uint32_t *arguments, unsigned scale, TlyMapTerm *term) {
    tly_find_term(value, term);
    term->constant *= scale;
    for (uint32_t i = 0; i < term->count; i++) term->factors[i].argument = arguments[term->factors[i].argument];
}

void tly_write_recipe(const TlyValue *descriptor, const uint32_t *arguments, uint32_t row_bytes, uint32_t swizzle,
                      TlyMapRecipe *recipe) {
    static const struct {
        int64_t extent, stride;
    } address_axes[ADDRESS_AXES] = {{1LL << 31, 1LL << FAR_STEP_BITS},
                                    {1 << (FAR_STEP_BITS - NEAR_STEP_BITS), 1 << NEAR_STEP_BITS}};
    TlyType type = descriptor->type;
    unsigned size = tly_elem_size(type.elem);
    const TlyValue *base = without_hints(tly_descriptor_field(descriptor, 0));
    memset(recipe, 0, sizeof *recipe);
    recipe->elem = type.elem;
    recipe->swizzle = swizzle;
    recipe->base = arguments[tly_map_origin(descriptor)];
    recipe->reaches_anywhere = !is_parameter(base);
    recipe->pads_with_nan = descriptor->op && descriptor->op->attrs.pad_with_nan;
    for (; recipe->reaches_anywhere && recipe->rank < ADDRESS_AXES; recipe->rank++) {
        recipe->box[recipe->rank] = 1;
        recipe->extents[recipe->rank].constant = address_axes[recipe->rank].extent;
        recipe->strides[recipe->rank].constant = address_axes[recipe->rank].stride;
    }
    for (unsigned axis = 0; axis < type.rank; axis++, recipe->rank++) {
        recipe->box[recipe->rank] =
            axis + 1 < type.rank ? TLY_MIN(tly_extent(type, axis), MAX_BOX_EXTENT) : row_bytes / size;
        write_term(tly_descriptor_field(descriptor, 1 + axis), arguments, 1, &recipe->extents[recipe->rank]);
        write_term(tly_descriptor_field(descriptor, 1 + type.rank + axis), arguments, size,
                   &recipe->strides[recipe->rank]);
    }
}
