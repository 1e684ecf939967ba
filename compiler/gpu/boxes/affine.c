/* Proves that a tile of pointers under a mask is a block of a strided tensor.
 *
 * Offsets are taken not to wrap within a tile. A bound that the launch cannot know is met by a tensor that is just one
 * block long: the block starts so far in that only the wanted lanes are inside, and the base moves back as far. */
#include <string.h>

#include "compiler/gpu/boxes/boxes.h"
#include "compiler/ir/number.h"
#include "compiler/passes/compose.h"

enum { MAX_RANK = 2, MAX_VISITS = 200, MAX_ASSUMED = 8 };

/* Lane 0, and what each bit of a lane's index adds to it. */
typedef struct {
    TlyValue *first;
    TlyMapTerm steps[TLY_MAX_LOG2_LANES];
} Affine;

typedef struct {
    TlyValue *wanted; /* i64: how many lanes from the first are inside; NULL if all */
    unsigned upper_count;
    const TlyValue *upper_index, *lower_index; /* the tiles that were compared */
    TlyValue *position, *extent;               /* lane 0 of the first of those, and its bound */
} Bounds;

typedef struct {
    TlyBuilder builder;
    const Earliness *earliness; /* or NULL, if the producer need not know the block */
    TlyType type;
    unsigned visits;
    Bounds axes[MAX_RANK];
    TlyValue *is_live; /* or NULL */
} Prover;

static bool is_uniform(const Affine *affine) {
    for (unsigned i = 0; i < TLY_MAX_LOG2_LANES; i++)
        if (affine->steps[i].constant) return false;
    return true;
}

static bool same_factors(const TlyMapTerm *a, const TlyMapTerm *b) {
    return a->count == b->count && memcmp(a->factors, b->factors, a->count * sizeof a->factors[0]) == 0;
}

static void pull_back(Affine *affine, const LinearMap *source) {
    Affine operand = *affine;
    for (unsigned i = 0; i < TLY_MAX_LOG2_LANES; i++)
        affine->steps[i] = source->basis[i] ? operand.steps[log2_of(source->basis[i])] : (TlyMapTerm){0};
}

static bool add_steps(Affine *sum, const Affine *other, int64_t sign) {
    for (unsigned i = 0; i < TLY_MAX_LOG2_LANES; i++) {
        TlyMapTerm step = other->steps[i], *total = &sum->steps[i];
        if (!step.constant) continue;
        if (!tly_multiply_terms(&step, &(TlyMapTerm){sign})) return false;
        if (!total->constant)
            *total = step;
        else if (!same_factors(total, &step) ||
                 __builtin_add_overflow(total->constant, step.constant, &total->constant))
            return false;
    }
    return true;
}

static bool scale_steps(Affine *product, const Affine *other) {
    if (is_uniform(product) && is_uniform(other)) return true;
    const Affine *varying = is_uniform(other) ? product : other, *fixed = varying == other ? product : other;
    TlyMapTerm factor;
    if (!is_uniform(fixed) || !tly_find_term(fixed->first, &factor)) return false;
    for (unsigned i = 0; i < TLY_MAX_LOG2_LANES; i++) {
        product->steps[i] = varying->steps[i];
        if (product->steps[i].constant && !tly_multiply_terms(&product->steps[i], &factor)) return false;
    }
    return true;
}

static bool find_affine(Prover *prover, TlyValue *value, Affine *affine) {
    TlyBuilder *builder = &prover->builder;
    const TlyOp *op = value->op;
    *affine = (Affine){value};
    if (++prover->visits > MAX_VISITS || builder->error->kind) return false;
    if (!value->type.rank) return !prover->earliness || !prover->earliness->is_late[value->id];
    if (!op) return false;
    if (op->code == TLY_OP_CONSTANT) return (affine->first = tly_make_uniform_lane(builder, value));
    if (op->code == TLY_OP_MAKE_RANGE) {
        for (unsigned i = 0; i < tile_bits(value); i++) affine->steps[i].constant = 1 << i;
        return (affine->first = tly_build_constant(builder, tly_scalar(TLY_I32), (uint32_t)op->attrs.start));
    }
    if (!op->operand_count || !op->operands[0] || !(tly_is_view(op) || tly_op_has(op, TLY_LANEWISE)) ||
        !find_affine(prover, op->operands[0], affine))
        return false;
    if (tly_is_view(op)) {
        LinearMap source = tly_view_source(op);
        pull_back(affine, &source);
        return true;
    }
    if (op->code == TLY_OP_BITCAST) return tly_type_equal(value->type, op->operands[0]->type);
    if (op->code == TLY_OP_EXTSI)
        return (affine->first = tly_make_cast(builder, TLY_OP_EXTSI, affine->first, value->type.elem));
    bool adds = op->code == TLY_OP_ADDI || op->code == TLY_OP_ADDPTR || op->code == TLY_OP_SUBI;
    Affine other;
    if (!(adds || op->code == TLY_OP_MULI) || !find_affine(prover, op->operands[1], &other) ||
        !(adds ? add_steps(affine, &other, op->code == TLY_OP_SUBI ? -1 : 1) : scale_steps(affine, &other)))
        return false;
    return (affine->first = tly_make_binary(builder, op->code, affine->first, other.first));
}

/* True if each step along the axis adds the same. */
static bool find_stride(const Affine *affine, TlyType type, unsigned axis, TlyMapTerm *stride) {
    const TlyMapTerm *steps = affine->steps + tly_axis_shift(type, axis);
    *stride = steps[0];
    if (stride->constant < 0 || stride->constant > INT32_MAX) return false;
    for (unsigned i = 1; i < type.log2_shape[axis]; i++)
        if (steps[i].constant != stride->constant << i || (stride->constant && !same_factors(&steps[i], stride)))
            return false;
    return true;
}

typedef struct {
    const TlyValue *values[MAX_ASSUMED]; /* carried by loops that are being looked into */
    unsigned count, visits;
} Induction;

static bool is_natural(Induction *induction, const TlyValue *value) {
    uint64_t bits;
    const TlyOp *op = value->op;
    if (++induction->visits > MAX_VISITS) return false;
    if (tly_value_constant(value, &bits)) return tly_sign_extend(bits, tly_elem_bits(value->type.elem)) >= 0;
    if (op) {
        bool keeps_sign = op->code == TLY_OP_ADDI || op->code == TLY_OP_MULI || op->code == TLY_OP_EXTSI;
        for (uint32_t i = 0; keeps_sign && i < op->operand_count; i++)
            keeps_sign = is_natural(induction, op->operands[i]);
        return keeps_sign || op->code == TLY_OP_PROGRAM_ID;
    }
    const TlyOp *loop = value->block->parent;
    for (unsigned i = 0; i < induction->count; i++)
        if (induction->values[i] == value) return true;
    if (!loop || loop->code != TLY_OP_FOR || induction->count == MAX_ASSUMED) return false;
    uint32_t index = 0;
    while (value->block->args[index] != value) index++;
    induction->values[induction->count++] = value;
    bool holds = is_natural(induction, loop->operands[index ? 2 + index : 0]) &&
                 (!index || is_natural(induction, value->block->last->operands[index - 1]));
    induction->count--;
    return holds;
}

static TlyValue *widened(Prover *prover, TlyValue *value) {
    return tly_make_cast(&prover->builder, TLY_OP_EXTSI, value, TLY_I64);
}

/* The axis that a tile counts along, one at a time, or -1. */
static int counted_axis(const Prover *prover, const Affine *index) {
    int found = -1;
    for (unsigned axis = 0; axis < prover->type.rank; axis++) {
        TlyMapTerm stride;
        if (!find_stride(index, prover->type, axis, &stride)) return -1;
        if (!stride.constant) continue;
        if (found >= 0 || stride.constant != 1 || stride.count) return -1;
        found = (int)axis;
    }
    return found;
}

static bool add_comparison(Prover *prover, const TlyOp *compare, const LinearMap *source) {
    TlyBuilder *builder = &prover->builder;
    Affine sides[2];
    for (unsigned i = 0; i < 2; i++) {
        if (!find_affine(prover, compare->operands[i], &sides[i])) return false;
        pull_back(&sides[i], source);
    }
    TlyPredicate predicate = compare->attrs.predicate;
    bool is_less = predicate == TLY_CMP_SLT || predicate == TLY_CMP_SLE,
         is_strict = predicate == TLY_CMP_SLT || predicate == TLY_CMP_SGT;
    unsigned side = is_uniform(&sides[0]);
    int axis = counted_axis(prover, &sides[side]);
    if (axis < 0 || !is_uniform(&sides[!side]) || !(is_less || predicate == TLY_CMP_SGT || predicate == TLY_CMP_SGE))
        return false;
    Bounds *bounds = &prover->axes[axis];
    TlyValue *position = sides[side].first, *bound = sides[!side].first;
    if (is_less == side) {
        if (is_strict || !is_zero(bound) || bounds->lower_index) return false;
        if (!is_natural(&(Induction){0}, position)) bounds->lower_index = compare->operands[side];
        return true;
    }
    TlyValue *wanted = tly_make_binary(builder, TLY_OP_SUBI, widened(prover, bound), widened(prover, position));
    wanted = tly_make_with_constant(builder, TLY_OP_ADDI, wanted, !is_strict);
    bounds->wanted = bounds->wanted ? tly_make_binary(builder, TLY_OP_MINSI, bounds->wanted, wanted) : wanted;
    bounds->upper_count++;
    bounds->upper_index = is_strict ? compare->operands[side] : NULL;
    bounds->position = position;
    bounds->extent = bound;
    return true;
}

/* `source` leads from the access's lanes to the mask's. */
static bool add_mask(Prover *prover, TlyValue *mask, LinearMap source) {
    const TlyOp *op = mask->op;
    if (!mask->type.rank) {
        Affine scalar;
        prover->is_live =
            prover->is_live ? tly_make_binary(&prover->builder, TLY_OP_ANDI, prover->is_live, mask) : mask;
        return find_affine(prover, mask, &scalar);
    }
    if (!op || ++prover->visits > MAX_VISITS) return false;
    if (op->code == TLY_OP_ANDI)
        return add_mask(prover, op->operands[0], source) && add_mask(prover, op->operands[1], source);
    if (op->code == TLY_OP_CMPI) return add_comparison(prover, op, &source);
    if (!tly_is_view(op)) return false;
    LinearMap step = tly_view_source(op);
    return add_mask(prover, op->operands[0], tly_map_compose(&source, &step));
}

static TlyValue *build_term(Prover *prover, const TlyMapTerm *term, TlyElem elem) {
    TlyBuilder *builder = &prover->builder;
    TlyValue *value = tly_build_constant(builder, tly_scalar(elem), (uint64_t)term->constant);
    for (uint32_t i = 0; i < term->count; i++) {
        TlyValue *factor = builder->func->body->args[term->factors[i].argument];
        value = tly_make_binary(builder, TLY_OP_MULI, value, tly_make_cast(builder, TLY_OP_EXTSI, factor, elem));
    }
    return value;
}

static TlyValue *clamped(Prover *prover, TlyValue *value, int64_t least, int64_t most) {
    return tly_make_with_constant(&prover->builder, TLY_OP_MINSI,
                                  tly_make_with_constant(&prover->builder, TLY_OP_MAXSI, value, least), most);
}

/* Gives the tensor's extent on an axis, and the block's offset in it as an i64. */
static bool place_on_axis(Prover *prover, unsigned axis, TlyValue **extent, TlyValue **offset) {
    TlyBuilder *builder = &prover->builder;
    const Bounds *bounds = &prover->axes[axis];
    int64_t length = tly_extent(prover->type, axis);
    TlyMapTerm term = {length};
    if (bounds->lower_index) {
        if (bounds->upper_count != 1 || bounds->upper_index != bounds->lower_index ||
            !tly_find_term(bounds->extent, &term))
            return false;
        for (uint32_t i = 0; i < term.count; i++)
            if (term.factors[i].bits > 32) return false;
        *offset = clamped(prover, widened(prover, bounds->position), -length, INT32_MAX - length);
    } else {
        TlyValue *whole = tly_build_constant(builder, tly_scalar(TLY_I64), length);
        *offset = tly_make_binary(builder, TLY_OP_SUBI, whole,
                                  bounds->wanted ? clamped(prover, bounds->wanted, 0, length) : whole);
    }
    if (!axis && prover->is_live)
        *offset = tly_make_select(builder, prover->is_live, *offset, tly_make_like(builder, *offset, -length));
    *extent = build_term(prover, &term, TLY_I32);
    return term.constant > 0 && term.constant <= INT32_MAX;
}

/* Makes the descriptor, whose last axis is the tile's axis `along`, and gives the block's offsets. */
static TlyValue *describe(Prover *prover, const Affine *pointers, unsigned along, TlyType block, TlyValue **offsets) {
    TlyBuilder *builder = &prover->builder;
    unsigned rank = block.rank;
    TlyValue *fields[1 + 2 * MAX_RANK] = {pointers->first};
    for (unsigned i = 0; i < rank; i++) {
        unsigned axis = along + 1 == rank ? i : rank - 1 - i;
        TlyMapTerm stride;
        TlyValue *offset;
        if (!find_stride(pointers, prover->type, axis, &stride) ||
            (axis == along && (stride.constant != 1 || stride.count)) ||
            !place_on_axis(prover, axis, &fields[1 + i], &offset))
            return NULL;
        fields[1 + rank + i] = build_term(prover, &stride, TLY_I64);
        TlyValue *back = tly_make_with_constant(
            builder, TLY_OP_MULI, tly_make_binary(builder, TLY_OP_MULI, offset, fields[1 + rank + i]), -1);
        fields[0] = tly_make_binary(builder, TLY_OP_ADDPTR, fields[0], back);
        offsets[i] = tly_make_cast(builder, TLY_OP_TRUNCI, offset, TLY_I32);
    }
    block.is_descriptor = true;
    TlyValue *descriptor = tly_build(builder, TLY_OP_MAKE_DESCRIPTOR, block, NULL, fields, 1 + 2 * rank);
    return descriptor && tly_has_recipe(descriptor) ? descriptor : NULL;
}

bool tly_box_access(TlyModule *module, const TlyIndexFacts *facts, const Earliness *earliness, TlyOp *access,
                    bool is_trial, TlyError *error) {
    bool is_load = access->code == TLY_OP_LOAD;
    TlyValue *mask = access->operands[is_load ? 1 : 2];
    TlyType type = tly_pointee(access->operands[0]->type), block = type;
    if (!type.rank || type.rank > MAX_RANK || !type.log2_shape[0] || !type.log2_shape[type.rank - 1] ||
        (is_load && access->operands[2] && !is_zero(access->operands[2])))
        return false;
    /* Rows start, and are cut off, at multiples of 16 bytes. */
    unsigned along = type.rank;
    while (along-- > 0 && tly_elem_size(type.elem) << tly_log2_access_width(facts, access->operands[0], mask, along) <
                              MAX_SHARED_VECTOR) {
    }
    if (along >= type.rank) return false;
    bool is_turned = along + 1 != type.rank;
    for (unsigned axis = 0; is_turned && axis < MAX_RANK; axis++) block.log2_shape[axis] = type.log2_shape[!axis];

    Prover prover = {
        {module, module->funcs, access->parent, access, access->loc, error}, is_load ? earliness : NULL, type};
    TlyBuilder *builder = &prover.builder;
    Affine pointers;
    TlyValue *operands[2 + MAX_RANK];
    if (!find_affine(&prover, access->operands[0], &pointers) ||
        (mask && !add_mask(&prover, mask, tly_map_dropping(tly_log2_lanes(type), 0))) ||
        !(operands[0] = describe(&prover, &pointers, along, block, operands + (is_load ? 1 : 2))))
        return false;
    if (is_trial) return true;
    if (is_load) {
        TlyValue *loaded = tly_build(builder, TLY_OP_DESCRIPTOR_LOAD, block, &access->attrs, operands, 1 + type.rank);
        if (is_turned) loaded = tly_make_swapped(builder, loaded, 0);
        if (loaded) tly_make_copy(builder, access->results[0], loaded);
    } else {
        operands[1] = is_turned ? tly_make_swapped(builder, access->operands[1], 0) : access->operands[1];
        tly_build_op(builder, (TlyOpSpec){TLY_OP_DESCRIPTOR_STORE, operands, 2 + type.rank});
    }
    tly_op_unlink(access);
    return true;
}
