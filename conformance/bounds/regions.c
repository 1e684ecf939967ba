/* reduce, scan and map_elementwise. A plain sum of floats has a bound for every order. Any other region runs on
 * bounds in the interpreter's order, with its roundings widened to stand for the other orders (see lanewise.c). */
#include "conformance/bounds/evaluator.h"
#include "interp/select.h"

typedef struct {
    size_t outer, length, inner;
} Lines;

static Lines lines_of(const TlyOp *op) {
    TlyType type = op->operands[0]->type;
    Lines lines = {1, tly_extent(type, op->attrs.axis), 1};
    for (unsigned axis = 0; axis < type.rank; axis++)
        if (axis != op->attrs.axis) *(axis < op->attrs.axis ? &lines.outer : &lines.inner) <<= type.log2_shape[axis];
    return lines;
}

static size_t first_lane(Lines lines, size_t line) {
    return line / lines.inner * lines.length * lines.inner + line % lines.inner;
}

static bool run_once(Evaluator *evaluator, const Step *step, Sheet *const *args, size_t width) {
    const TlyBlock *block = step->op->regions[0];
    for (uint32_t i = 0; i < block->arg_count; i++)
        if (!tly_sheet_set(evaluator, block->args[i], args[i])) return false;
    evaluator->width = width;
    return tly_bounds_run_steps(evaluator, step->regions[0]);
}

/* Gives temporaries of its own, since the next run replaces the region's values. */
static bool run_on_vectors(Evaluator *evaluator, const Step *step, Sheet *const *args, Sheet **results) {
    const TlyOp *yield = step->op->regions[0]->last;
    if (!run_once(evaluator, step, args, args[0]->lanes)) return false;
    for (uint32_t i = 0; i < yield->operand_count; i++) {
        Sheet *value = tly_sheet_get(evaluator, yield->operands[i]);
        if (!value || !(results[i] = tly_sheet_new(evaluator, value->elem, value->lanes, value->is_exact)))
            return false;
        memcpy(results[i]->bits, value->bits, value->lanes * lane_size(value));
    }
    return true;
}

static bool run_lane_by_lane(Evaluator *evaluator, const Step *step, Sheet *const *args, Sheet **results) {
    const TlyBlock *block = step->op->regions[0];
    Sheet **scalars = tly_sheet_scratch(evaluator, block->arg_count * sizeof(Sheet *));
    for (uint32_t i = 0; i < block->last->operand_count; i++)
        results[i] = tly_sheet_new(evaluator, block->last->operands[i]->type.elem, args[0]->lanes, false);
    for (uint32_t lane = 0; !evaluator->error.kind && lane < args[0]->lanes; lane++) {
        const Sheet *mark = evaluator->temporaries;
        for (uint32_t i = 0; i < block->arg_count; i++)
            scalars[i] = tly_sheet_tightened(evaluator, tly_sheet_pick(evaluator, args[i], &lane, 1));
        if (!run_once(evaluator, step, scalars, 1) || !tly_bounds_poll(evaluator)) return false;
        for (uint32_t i = 0; i < block->last->operand_count; i++)
            bounds_of(results[i])[lane] = bound_at(evaluator->values[block->last->operands[i]->id], 0);
        tly_sheet_release_since(evaluator, mark);
    }
    for (uint32_t i = 0; i < block->last->operand_count; i++) results[i] = tly_sheet_tightened(evaluator, results[i]);
    return !evaluator->error.kind;
}

static bool run_region(Evaluator *evaluator, const Step *step, Sheet *const *args, Sheet **results, double reordering) {
    if (evaluator->error.kind) return false;
    size_t width = evaluator->width;
    double outer_reordering = evaluator->reordering;
    evaluator->reordering = TLY_MAX(reordering, outer_reordering);
    evaluator->region_depth++;
    bool ran =
        (tly_takes_vectors(step->op->regions[0]) ? run_on_vectors : run_lane_by_lane)(evaluator, step, args, results);
    evaluator->region_depth--;
    evaluator->reordering = outer_reordering;
    evaluator->width = width;
    return ran;
}

/* The region's op, if it is one commutative op on its two arguments. */
static const TlyOp *only_op(const TlyBlock *region) {
    const TlyOp *op = region->arg_count == 2 ? region->last->operands[0]->op : NULL;
    if (!op || !tly_op_has(op, TLY_COMMUTES) || !tly_takes_vectors(region)) return NULL;
    const TlyValue *a = op->operands[0], *b = op->operands[1];
    return a->block == region && b->block == region && a != b ? op : NULL;
}

/* The reduce that finds the least or greatest lanes of `values`, if `spread` has those in every lane of their lines. */
static const TlyOp *extreme_of(const TlyValue *values, const TlyValue *spread) {
    const TlyOp *op = spread->op;
    while (op && op->code == TLY_OP_BROADCAST) op = op->operands[0]->op;
    const TlyOp *inserted = op && op->code == TLY_OP_EXPAND_DIMS ? op : NULL;
    const TlyOp *reduce = op && (inserted || op->code == TLY_OP_SPLAT) ? op->operands[0]->op : NULL;
    const TlyOp *only = reduce && reduce->code == TLY_OP_REDUCE ? only_op(reduce->regions[0]) : NULL;
    if (!only || only->code < TLY_OP_MINNUMF || only->code > TLY_OP_MAXIMUMF) return NULL;
    const TlyValue *source = reduce->operands[0];
    if (inserted) return source == values && inserted->attrs.axis == reduce->attrs.axis ? reduce : NULL;
    while (source != values && source->op && source->op->code == TLY_OP_RESHAPE) source = source->op->operands[0];
    return source == values ? reduce : NULL;
}

void tly_bounds_settle_extremes(const TlyOp *compare, const Sheet *spread, Sheet *equal) {
    const TlyOp *reduce = extreme_of(compare->operands[0], compare->operands[1]);
    if (!reduce || compare->attrs.predicate != TLY_CMP_OEQ) return;
    Lines lines = lines_of(reduce);
    for (size_t line = 0; line < lines.outer * lines.inner; line++) {
        size_t first = first_lane(lines, line), candidates = 0, winner = 0;
        for (size_t i = 0; i < lines.length; i++)
            if (bounds_of(equal)[first + i * lines.inner].most) candidates++, winner = first + i * lines.inner;
        if (candidates == 1 && !tly_can_be_nan(bound_at(spread, winner)))
            bounds_of(equal)[winner] = tly_integers(1, 1, 0);
    }
}

static Sheet *sum_in_any_order(Evaluator *evaluator, const TlyOp *op, Sheet *terms) {
    Lines lines = lines_of(op);
    bool is_scan = op->code == TLY_OP_SCAN;
    if (!(terms = tly_sheet_loosened(evaluator, terms))) return NULL;
    Sheet *sums = tly_sheet_new(evaluator, terms->elem, is_scan ? terms->lanes : lines.outer * lines.inner, false);
    const TlyFormat *format = format_of(evaluator, terms->elem);
    bool flushes = evaluator->numerics->flushes && terms->elem == TLY_F32;
    for (size_t line = 0; sums && line < lines.outer * lines.inner; line++) {
        size_t first = first_lane(lines, line);
        TlySum sum = TLY_EMPTY_SUM;
        for (size_t i = 0; i < lines.length; i++) {
            size_t lane = first + (op->attrs.reverse ? lines.length - 1 - i : i) * lines.inner;
            tly_sum_add(format, &sum, bounds_of(terms)[lane]);
            if (is_scan) bounds_of(sums)[lane] = tly_sum_total(format, &sum, flushes);
        }
        if (!is_scan) bounds_of(sums)[line] = tly_sum_total(format, &sum, flushes);
    }
    return tly_sheet_tightened(evaluator, sums);
}

/* The lanes with `bit` clear, in order; then `cleared` is taken out of each index, and `set` is put in. */
static uint32_t *half_of(Evaluator *evaluator, size_t lanes, uint32_t bit, uint32_t cleared, uint32_t set) {
    uint32_t *picks = tly_sheet_scratch(evaluator, lanes / 2 * sizeof *picks);
    for (uint32_t i = 0; picks && i < lanes / 2; i++) picks[i] = ((i + (i & -bit)) & ~cleared) | set;
    return picks;
}

static void split(Evaluator *evaluator, uint32_t count, Sheet *const *state, const uint32_t *left,
                  const uint32_t *right, Sheet **args) {
    for (uint32_t i = 0; i < count; i++) {
        args[i] = tly_sheet_pick(evaluator, state[i], left, state[i]->lanes / 2);
        args[count + i] = tly_sheet_pick(evaluator, state[i], right, state[i]->lanes / 2);
    }
}

/* `work` has room for three sheets for each operand. */
static bool reduce(Evaluator *evaluator, const Step *step, Sheet **state, Sheet **work) {
    uint32_t count = step->op->operand_count;
    Lines lines = lines_of(step->op);
    bool commutes = only_op(step->op->regions[0]) || evaluator->numerics->dots == TLY_DOTS_INTERPRETER;
    for (size_t length = lines.length; length > 1; length /= 2) {
        uint32_t bit = (uint32_t)(length / 2 * lines.inner);
        size_t lanes = state[0]->lanes;
        double reordering = length == lines.length ? (double)length : 1;
        split(evaluator, count, state, half_of(evaluator, lanes, bit, 0, 0), half_of(evaluator, lanes, bit, 0, bit),
              work);
        if (!run_region(evaluator, step, work, state, reordering)) return false;
        if (commutes) continue;
        memcpy(work + 2 * (size_t)count, work, count * sizeof(Sheet *));
        if (!run_region(evaluator, step, work + count, work, reordering)) return false;
        for (uint32_t i = 0; i < count; i++) {
            unsigned doubts = tly_elem_is_float(state[i]->elem) ? 0 : TLY_FROM_ORDER;
            if (!(state[i] = tly_sheet_either(evaluator, state[i], work[i], doubts))) return false;
        }
    }
    return true;
}

/* At each level the later half of a block takes in the last lane of the earlier half. */
static bool scan(Evaluator *evaluator, const Step *step, Sheet **state, Sheet **work) {
    uint32_t count = step->op->operand_count;
    Lines lines = lines_of(step->op);
    size_t lanes = state[0]->lanes;
    bool reverse = step->op->attrs.reverse;
    for (uint32_t bit = (uint32_t)lines.inner; bit < lines.length * lines.inner; bit *= 2) {
        uint32_t within = bit - (uint32_t)lines.inner, later = reverse ? 0 : bit;
        uint32_t *updated = half_of(evaluator, lanes, bit, 0, later);
        uint32_t *merged = tly_sheet_scratch(evaluator, lanes * sizeof *merged);
        split(evaluator, count, state, half_of(evaluator, lanes, bit, within, reverse ? bit : within), updated, work);
        if (!run_region(evaluator, step, work, work + 2 * (size_t)count, (double)lines.length)) return false;
        for (uint32_t lane = 0; lane < lanes; lane++) merged[lane] = lane;
        for (uint32_t i = 0; i < lanes / 2; i++) merged[updated[i]] = (uint32_t)lanes + i;
        for (uint32_t i = 0; i < count; i++) {
            Sheet *both = tly_sheet_concatenate(evaluator, state[i], work[2 * count + i]);
            if (!(state[i] = tly_sheet_pick(evaluator, both, merged, lanes))) return false;
        }
    }
    return true;
}

STEP(combine) {
    const TlyOp *op = step->op, *only = only_op(op->regions[0]);
    uint32_t count = op->operand_count;
    Sheet **state = tly_sheet_scratch(evaluator, 4 * sizeof(Sheet *) * count);
    if (!state) return false;
    /* Tiles that were shuffled from one shape are taken to be shuffled alike. */
    bool takes_all = op->code == TLY_OP_REDUCE && lines_of(op).length == tly_lanes(op->operands[0]->type);
    for (uint32_t i = 0; i < count; i++) takes_all &= evaluator->values[op->operands[i]->id]->is_shuffled;
    takes_all &= lines_of(op).length > 1;
    for (uint32_t i = 0; i < count; i++)
        if (!(state[i] = takes_all ? evaluator->values[op->operands[i]->id] : operand_sheet(evaluator, step, i)))
            return false;
    if (only && only->code == TLY_OP_ADDF) return give(evaluator, step, sum_in_any_order(evaluator, op, state[0]));
    if (!(op->code == TLY_OP_REDUCE ? reduce : scan)(evaluator, step, state, state + count)) return false;
    for (uint32_t i = 0; i < count; i++) tly_sheet_set(evaluator, op->results[i], state[i]);
    return true;
}

STEP(map) {
    const TlyOp *op = step->op;
    size_t pack = op->attrs.pack, lanes = lanes_for(evaluator, op->operands[0]->type), groups = lanes / pack;
    Sheet **args =
        tly_sheet_scratch(evaluator, pack * ((size_t)op->operand_count + op->result_count) * sizeof(Sheet *));
    uint32_t *picks = tly_sheet_scratch(evaluator, lanes * sizeof *picks);
    if (!args || !picks) return false;
    Sheet **results = args + pack * op->operand_count;
    for (size_t lane = 0; lane < lanes; lane++) picks[lane % pack * groups + lane / pack] = (uint32_t)lane;
    for (uint32_t i = 0; i < op->operand_count; i++)
        for (size_t member = 0; member < pack; member++)
            args[i * pack + member] =
                tly_sheet_pick(evaluator, operand_sheet(evaluator, step, i), picks + member * groups, groups);
    if (!run_region(evaluator, step, args, results, 0)) return false;
    for (size_t lane = 0; lane < lanes; lane++) picks[lane] = (uint32_t)(lane % pack * groups + lane / pack);
    for (uint32_t i = 0; i < op->result_count; i++) {
        Sheet **members = results + i * pack;
        for (size_t left = pack; left > 1; left /= 2)
            for (size_t j = 0; j < left / 2; j++)
                members[j] = tly_sheet_concatenate(evaluator, members[2 * j], members[2 * j + 1]);
        if (!tly_sheet_set(evaluator, op->results[i], tly_sheet_pick(evaluator, members[0], picks, lanes)))
            return false;
    }
    return true;
}
