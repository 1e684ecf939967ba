#include "interp/merge.h"

#include <stdlib.h>

#include "compiler/ir/builder.h"
#include "interp/plan.h"

enum { MAX_SLOPE = 1 << 18 };

/* How an integer or a pointer grows with the program id and with the lane. A value that depends on those only through
 * `id * BLOCK + lane` is the same lane for lane after merging, and has no slope. */
typedef struct {
    int64_t per_program, per_lane;
    bool is_bare; /* nothing has been added to it, so its size is known */
} Slope;

typedef struct {
    Merger merger;
    Slope *slopes; /* by value id */
} Survey;

static bool is_level(Slope slope) { return !slope.per_program && !slope.per_lane; }

/* Sign extension keeps a slope only while nothing wraps. */
static bool may_extend(Survey *survey, const TlyValue *value) {
    Slope slope = survey->slopes[value->id];
    if (is_level(slope) || value->type.elem == TLY_I64) return true;
    if (slope.per_program)
        survey->merger.most_programs = TLY_MIN(survey->merger.most_programs, INT32_MAX / (uint32_t)slope.per_program);
    return slope.is_bare;
}

static bool scale(const TlyOp *op, Slope slope, const TlyValue *factor, Slope *out) {
    uint64_t bits;
    if (op->code != TLY_OP_MULI || !tly_value_constant(factor, &bits) || bits > MAX_SLOPE) return false;
    *out = (Slope){slope.per_program * (int64_t)bits, slope.per_lane * (int64_t)bits, slope.is_bare};
    return out->per_program <= MAX_SLOPE && out->per_lane <= MAX_SLOPE;
}

static bool add(const Survey *survey, Slope a, Slope b, Slope *out) {
    Slope sum = {a.per_program + b.per_program, a.per_lane + b.per_lane};
    *out = sum.per_program == sum.per_lane << survey->merger.log2_lanes ? (Slope){0} : sum;
    return sum.per_program <= MAX_SLOPE && sum.per_lane <= MAX_SLOPE;
}

/* Of an op with an operand that has a slope. */
static bool pass_slope(Survey *survey, const TlyOp *op, Slope *out) {
    const TlyValue *first = op->operands[0], *last = op->operands[op->operand_count - 1];
    if (!last || op->operand_count > 2) return false;
    Slope a = survey->slopes[first->id], b = survey->slopes[last->id];
    switch (op->code) {
    case TLY_OP_SPLAT: return *out = a, true;
    case TLY_OP_EXTSI: return *out = a, may_extend(survey, first);
    case TLY_OP_ADDI: return add(survey, a, b, out);
    case TLY_OP_ADDPTR: return may_extend(survey, last) && add(survey, a, b, out);
    default: return scale(op, a, last, out) || scale(op, b, first, out);
    }
}

static bool has_common_shape(Survey *survey, TlyType type) {
    if (type.rank && !survey->merger.log2_lanes) survey->merger.log2_lanes = type.log2_shape[0];
    return !type.is_descriptor &&
           (!type.rank || (type.rank == 1 && type.log2_shape[0] && type.log2_shape[0] == survey->merger.log2_lanes));
}

static bool may_merge(Survey *survey, const TlyOp *op) {
    if (op->region_count || op->result_count > 1 ||
        (op->result_count && !has_common_shape(survey, op->results[0]->type)))
        return false;
    Slope unused, *slope = op->result_count ? &survey->slopes[op->results[0]->id] : &unused;
    for (uint32_t i = 0; i < op->operand_count; i++)
        if (op->operands[i] && !is_level(survey->slopes[op->operands[i]->id])) return pass_slope(survey, op, slope);
    switch (op->code) {
    case TLY_OP_PROGRAM_ID: return *slope = (Slope){op->attrs.axis == 0, 0, true}, true;
    case TLY_OP_MAKE_RANGE: return *slope = (Slope){0, 1, op->attrs.start == 0}, op->attrs.start <= MAX_SLOPE;
    case TLY_OP_CONSTANT:
    case TLY_OP_SPLAT:
    case TLY_OP_RETURN: return true;
    case TLY_OP_LOAD: return !op->attrs.memory.is_volatile;
    case TLY_OP_ATOMIC_RMW:
    case TLY_OP_STORE: return tly_main_type(op).rank;
    default: return tly_op_has(op, TLY_LANEWISE);
    }
}

static void survey_accesses(Merger *merger, const Roots *roots, const TlyBlock *block, bool is_repeated) {
    for (const TlyOp *op = block->first; op; op = op->next) {
        for (uint32_t i = 0; i < op->region_count; i++)
            survey_accesses(merger, roots, op->regions[i], is_repeated || op->code == TLY_OP_FOR);
        if (!tly_op_has(op, TLY_READS | TLY_WRITES)) continue;
        Roots own = roots[op->operands[0]->id];
        bool writes = tly_op_has(op, TLY_WRITES);
        merger->shows_order |= !own || own & merger->written || (writes && (is_repeated || own & merger->read));
        *(writes ? &merger->written : &merger->read) |= own;
    }
}

static Merger with_accesses(Merger merger, const TlyFunc *func, TlyError *error) {
    if (!merger.heights.most) return merger;
    TlyArena arena = {0};
    const Roots *roots = tly_find_roots(func, &arena);
    merger.shows_order = func->body->arg_count > 8 * sizeof(Roots);
    if (roots)
        survey_accesses(&merger, roots, func->body, false);
    else
        tly_fail_memory(error);
    tly_arena_free(&arena);
    return merger;
}

static bool may_overlap(const TlyArg *a, const TlyArg *b) {
    uintptr_t distance = (uintptr_t)b->storage.begin - (uintptr_t)a->storage.begin;
    return a->unknown_storage || b->unknown_storage || distance < a->storage.size || 0 - distance < b->storage.size;
}

bool tly_hides_order(const Merger *merger, const TlyLaunch *launch) {
    if (merger->shows_order) return false;
    for (Roots written = merger->written; written; written &= written - 1) {
        const TlyArg *arg = &launch->args[__builtin_ctzll(written)];
        for (Roots others = merger->read | (written & (written - 1)); others; others &= others - 1)
            if (may_overlap(arg, &launch->args[__builtin_ctzll(others)])) return false;
    }
    return true;
}

Merger tly_find_merger(const TlyFunc *func, TlyError *error) {
    Survey survey = {{.most_programs = UINT32_MAX}, calloc(func->value_count + 1, sizeof(Slope))};
    if (!survey.slopes) {
        tly_fail_memory(error);
        return survey.merger;
    }
    bool is_possible = true;
    for (uint32_t i = 0; i < func->body->arg_count; i++) is_possible &= !func->body->args[i]->type.rank;
    for (const TlyOp *op = func->body->first; op && is_possible; op = op->next) is_possible = may_merge(&survey, op);
    free(survey.slopes);
    Merger merger = survey.merger;
    if (is_possible && merger.log2_lanes)
        merger.heights.least = merger.heights.most = LOG2_MERGED_LANES - TLY_MIN(merger.log2_lanes, LOG2_MERGED_LANES);
    else
        merger = (Merger){tly_find_stack_heights(func, error), .most_programs = INT32_MAX};
    return with_accesses(merger, func, error);
}

/* The op's result moves to a product after it, so its users need not change. */
static void scale_program_id(TlyBuilder *builder, TlyOp *op, unsigned log2_factor) {
    builder->before = op->next;
    TlyValue *old = op->results[0], *factor = tly_build_constant(builder, old->type, (uint64_t)1 << log2_factor);
    TlyOp *product = tly_build_op(builder, (TlyOpSpec){TLY_OP_MULI, (TlyValue *[]){old, factor}, 2, &old->type, 1});
    if (!product) return;
    product->operands[0] = op->results[0] = product->results[0];
    product->results[0] = old;
    op->results[0]->op = op;
    old->op = product;
}

static void lengthen_tiles(TlyModule *module, Merger merger, TlyError *error) {
    TlyBuilder builder = {.module = module, .func = module->funcs, .block = module->funcs->body, .error = error};
    for (TlyOp *op = builder.block->first; op; op = op->next) {
        if (op->code == TLY_OP_PROGRAM_ID && op->attrs.axis == 0) scale_program_id(&builder, op, merger.log2_programs);
        if (op->result_count && op->results[0]->type.rank) op->results[0]->type.log2_shape[0] += merger.log2_programs;
    }
}

TlyModule *tly_merge_programs(const TlyFunc *func, Merger *merger, TlyError *error) {
    TlyModule *module = tly_module_clone(&(TlyModule){.funcs = (TlyFunc *)func}, error);
    if (!module) return NULL;
    if (merger->log2_lanes)
        lengthen_tiles(module, *merger, error);
    else
        merger->is_stacked = tly_stack_programs(module, merger->log2_programs, error);
    if (!error->kind) return module;
    tly_module_destroy(module);
    return NULL;
}

void tly_unmerge_lane(const Merger *merger, const TlyOp *access, uint32_t *id, TlyType *type, size_t *lane) {
    *id <<= merger->log2_programs;
    bool is_for_all = merger->is_stacked
                          ? !tly_op_has(access, TLY_WRITES) && !merger->is_stacked[access->results[0]->id]
                          : !type->rank;
    if (is_for_all) return;
    if (merger->is_stacked)
        *type = tly_remove_axis(*type, 0);
    else
        type->log2_shape[0] = merger->log2_lanes;
    *id |= (uint32_t)(*lane >> tly_log2_lanes(*type));
    *lane &= tly_lanes(*type) - 1;
}
