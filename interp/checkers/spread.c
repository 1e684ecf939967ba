/* Carries taints from an op's operands to its results, and gives one to each lane that never had a value.
 * The interpreter itself carries them through control flow and the ops that only move lanes. */
#include "interp/checkers/combine.h"
#include "interp/handlers.h"

static Taint graver(Taint a, Taint b) { return TLY_MAX(a, b); }

/* To read a value as unsigned, or keep only its low bits, is to want it wrapped. */
static bool accepts_wrapping(const TlyOp *op) {
    TlyOpCode code = op->code;
    if (code == TLY_OP_MULI) return !op->attrs.must_not_wrap;
    if (code == TLY_OP_EXTUI || code == TLY_OP_UITOFP) return op->operands[0]->type.elem != TLY_I1;
    return code == TLY_OP_TRUNCI || code == TLY_OP_REMUI || code == TLY_OP_DIVUI || code == TLY_OP_SHRUI ||
           code == TLY_OP_MULHIUI;
}

static bool may_discard(TlyOpCode code) {
    return code == TLY_OP_SELECT || code == TLY_OP_ANDI || code == TLY_OP_ORI || code == TLY_OP_MULI;
}

Taint tly_lane_taint(const TlyOp *op, const uint64_t values[3], const Taint taints[3]) {
    if (op->code == TLY_OP_SELECT) return graver(taints[0], taints[values[0] ? 1 : 2]);
    Taint taint = graver(graver(taints[0], taints[1]), taints[2]);
    bool only_wrapped = gravity_of(taint) <= WRAPPED;
    if (only_wrapped && accepts_wrapping(op)) return CLEAN;
    if (!may_discard(op->code) || (taints[0] && taints[1])) return taint;
    unsigned bits = tly_elem_bits(op->results[0]->type.elem);
    uint64_t sound = values[taints[0] ? 1 : 0], absorbing = op->code == TLY_OP_ORI ? tly_low_bits(~0ULL, bits) : 0;
    bool keeps_low_bits = op->code == TLY_OP_ANDI && tly_sign_extend(sound, bits) >= 0;
    return sound == absorbing || (only_wrapped && keeps_low_bits) ? CLEAN : taint;
}

typedef struct {
    const void *lanes;
    const Taint *taints;
    size_t size, mask; /* the mask is 0 for a scalar beside tiles */
} Source;

static Source source_of(Moment *moment, const TlyValue *value, bool wants_lanes) {
    return (Source){wants_lanes ? tly_program_lanes(moment->program, value) : NULL, tly_shadow(moment->program, value),
                    tly_elem_size(value->type.elem), value->type.is_descriptor ? 0 : tly_lanes(value->type) - 1};
}

static Lane lane_of(const Source *source, size_t lane) {
    return (Lane){source->lanes ? read_lane(source->lanes, lane & source->mask, source->size) : 0,
                  taint_at(source->taints, lane & source->mask)};
}

static size_t lane_count(const TlyValue *value) { return value->type.is_descriptor ? 1 : tly_lanes(value->type); }

/* Every lane of every result takes the gravest taint in that lane of the operands. */
static void spread_plainly(Moment *moment) {
    const TlyOp *op = moment->op;
    const TlyValue *result = op->results[0];
    size_t count = lane_count(result);
    for (uint32_t i = 0; i < op->operand_count; i++) {
        if (!tly_has_shadow(moment->program, op->operands[i])) continue;
        if (!tly_has_shadow(moment->program, result)) {
            tly_shadow_share(moment->program, result, op->operands[i]);
            continue;
        }
        Source source = source_of(moment, op->operands[i], false);
        Taint *out = source.taints ? tly_shadow_edit(moment->program, result) : NULL;
        for (size_t lane = 0; out && lane < count; lane++)
            out[lane] = graver(out[lane], source.taints[lane & source.mask]);
    }
    for (uint32_t i = 1; i < op->result_count; i++) tly_shadow_share(moment->program, op->results[i], result);
}

static void spread_by_lane(Moment *moment) {
    const TlyOp *op = moment->op;
    Source sources[3] = {{0}};
    for (uint32_t i = 0; i < op->operand_count; i++)
        sources[i] = source_of(moment, op->operands[i], op->code == TLY_OP_SELECT ? i == 0 : may_discard(op->code));
    Taint *out = NULL;
    for (size_t lane = 0, count = lane_count(op->results[0]); lane < count; lane++) {
        Taint taints[3];
        for (unsigned i = 0; i < 3; i++) taints[i] = taint_at(sources[i].taints, lane & sources[i].mask);
        if (!(taints[0] | taints[1] | taints[2])) continue;
        Taint taint = tly_lane_taint(
            op, (uint64_t[]){lane_of(&sources[0], lane).bits, lane_of(&sources[1], lane).bits, 0}, taints);
        if (taint) spoil(moment, op->results[0], &out, lane, taint);
    }
}

static void spread_load(Moment *moment) {
    const TlyOp *op = moment->op;
    TlyProgram *program = moment->program;
    const TlyValue *mask = tly_mask_operand(op), *other = op->code == TLY_OP_LOAD ? op->operands[2] : NULL;
    const Taint *addresses = tly_shadow(program, op->operands[0]), *masks = tly_shadow(program, mask),
                *others = tly_shadow(program, other);
    int64_t low = 1, high = 1;
    if (mask && !other) tly_program_range(program, mask, &low, &high);
    bool leaves_gaps = low <= 0 && high >= 0;
    if (!leaves_gaps && !addresses && !masks && !others) return;
    const uint8_t *live = mask ? tly_program_lanes(program, mask) : NULL;
    Taint *out = NULL,
          gap = leaves_gaps ? tly_cause(moment, TLY_FOUND_UNDEFINED_LANES, UNDEFINED, (Example){0}) : CLEAN;
    for (size_t lane = 0, count = tly_lanes(op->results[0]->type); lane < count; lane++) {
        bool is_loaded = !live || live[lane];
        Taint taint = is_loaded ? CLEAN : other ? taint_at(others, lane) : gap;
        Taint place = graver(taint_at(masks, lane), is_loaded ? taint_at(addresses, lane) : CLEAN);
        if (gravity_of(place) == MISHINTED) taint = graver(taint, place);
        if (taint) spoil(moment, op->results[0], &out, lane, taint);
    }
}

static void spread_gather(Moment *moment) {
    const TlyOp *op = moment->op;
    int64_t low, high, extent = tly_extent(op->operands[0]->type, op->attrs.axis);
    tly_program_range(moment->program, op->operands[1], &low, &high);
    if (low >= 0 && high < extent && !tly_has_shadow(moment->program, op->operands[1])) return;
    Source indices = source_of(moment, op->operands[1], true);
    Taint *out = NULL, stray = CLEAN;
    for (size_t lane = 0; lane <= indices.mask; lane++) {
        Lane index = lane_of(&indices, lane);
        if (index.bits >= (uint64_t)extent && !index.taint) {
            if (!stray) stray = tly_cause(moment, TLY_FOUND_UNDEFINED_LANES, UNDEFINED, (Example){{0, index.bits}});
            index.taint = stray;
        }
        if (index.taint) spoil(moment, op->results[0], &out, lane, index.taint);
    }
}

/* Where any lane of a result may come from any lane of an operand. */
static void spread_everywhere(Moment *moment) {
    const TlyOp *op = moment->op;
    Taint worst = CLEAN;
    for (uint32_t i = 0; i < op->operand_count; i++) {
        Source source = source_of(moment, op->operands[i], false);
        for (size_t lane = 0; lane <= source.mask; lane++) {
            Taint taint = lane_of(&source, lane).taint;
            if (gravity_of(taint) > gravity_of(worst)) worst = tly_cause_passed_on(moment, taint, lane);
        }
    }
    for (uint32_t i = 0; worst && i < op->result_count; i++) {
        Taint *out = NULL;
        for (size_t lane = 0; lane < lane_count(op->results[i]); lane++)
            spoil(moment, op->results[i], &out, lane, worst);
    }
}

static void spread_histogram(Moment *moment) {
    const TlyOp *op = moment->op;
    Source values = source_of(moment, op->operands[0], false);
    Source mask = op->operands[1] ? source_of(moment, op->operands[1], true) : (Source){0};
    Taint worst = CLEAN, *out = NULL;
    for (size_t lane = 0; lane <= values.mask; lane++) {
        Lane counted = lane_of(&mask, lane);
        Taint taint = graver(counted.taint, counted.bits || !mask.lanes ? lane_of(&values, lane).taint : CLEAN);
        if (gravity_of(taint) > gravity_of(worst)) worst = tly_cause_passed_on(moment, taint, lane);
    }
    for (size_t bin = 0; worst && bin < tly_lanes(op->results[0]->type); bin++)
        spoil(moment, op->results[0], &out, bin, worst);
}

/* Whether the other factor of an integer product is a sound zero at every lane that meets place `k` of the depth. */
static bool meets_only_zeros(const Source *other, size_t first, size_t count, size_t step) {
    for (size_t i = 0; i < count; i++) {
        Lane lane = lane_of(other, first + i * step);
        if (lane.bits || lane.taint) return false;
    }
    return true;
}

/* Raises `lines`, which has an entry for each row of a dot's result or each column, to the taints of one operand. */
static void gather_lines(Moment *moment, unsigned index, bool is_transposed, Taint *lines, size_t line_count) {
    const TlyOp *op = moment->op;
    const TlyValue *value = index < op->operand_count ? op->operands[index] : NULL;
    const Taint *taints = value ? tly_shadow(moment->program, value) : NULL;
    if (!taints) return;
    size_t rows = tly_extent(value->type, value->type.rank - 2U),
           columns = tly_extent(value->type, value->type.rank - 1U);
    size_t batches = tly_lanes(value->type) / rows / columns, depth = is_transposed ? rows : columns;
    size_t own_lines = is_transposed ? columns : rows, packed = line_count / batches / own_lines;
    /* Zero times an undefined float may be a NaN, but times an integer it is zero. */
    bool is_integer = op->code == TLY_OP_DOT && tly_elem_is_int(value->type.elem);
    Source other = is_integer ? source_of(moment, op->operands[!index], true) : (Source){0};
    size_t others = (other.mask + 1) / batches / depth;
    for (size_t batch = 0; batch < batches; batch++) {
        for (size_t k = 0; k < depth; k++) {
            if (is_integer && meets_only_zeros(&other, batch * depth * others + k * (is_transposed ? 1 : others),
                                               others, is_transposed ? depth : 1))
                continue;
            for (size_t line = 0; line < own_lines * packed; line++) {
                size_t within = is_transposed ? k * columns + line / packed : line / packed * columns + k;
                Taint *entry = &lines[batch * own_lines * packed + line];
                *entry = graver(*entry, taints[batch * rows * columns + within]);
            }
        }
    }
}

static void spread_dot(Moment *moment) {
    const TlyOp *op = moment->op;
    const TlyValue *result = op->results[0];
    size_t m = tly_extent(result->type, result->type.rank - 2U), n = tly_extent(result->type, result->type.rank - 1U);
    size_t row_count = tly_lanes(result->type) / n, column_count = row_count / m * n;
    Taint *rows = tly_program_scratch(moment->program, (row_count + column_count) * sizeof *rows);
    if (!rows) return;
    Taint *columns = rows + row_count;
    gather_lines(moment, 0, false, rows, row_count);
    gather_lines(moment, 3, false, rows, row_count);
    gather_lines(moment, 1, true, columns, column_count);
    gather_lines(moment, 4, false, columns, column_count);
    for (size_t line = 0; line < row_count + column_count; line++)
        rows[line] = tly_cause_passed_on(moment, rows[line], NO_LANE);
    tly_shadow_share(moment->program, result, op->operands[2]);
    Taint *out = tly_shadow_edit(moment->program, result);
    for (size_t row = 0; out && row < row_count; row++)
        for (size_t column = 0; column < n; column++, out++)
            *out = graver(*out, graver(rows[row], columns[row / m * n + column]));
}

/* A reduce, scan or map in progress. */
typedef struct {
    Moment *moment;
    Combiner *combiner; /* NULL if nothing in the region can discard a lane, or it cannot be run */
    Source *sources;
    Taint **out; /* by result */
    Lane *lanes; /* the region's arguments */
} Fold;

static bool begin_fold(Moment *moment, Fold *fold) {
    const TlyOp *op = moment->op;
    Combiner *combiner = tly_combiner(moment);
    bool runs_region = combiner && (combiner->selects || op->operand_count > 1);
    size_t width = 2 * (size_t)op->operand_count + op->result_count;
    *fold = (Fold){moment, runs_region ? combiner : NULL,
                   tly_program_scratch(moment->program, op->operand_count * sizeof(Source)),
                   (Taint **)tly_program_scratch(moment->program, op->result_count * sizeof(Taint *)),
                   tly_program_scratch(moment->program, width * sizeof(Lane))};
    for (uint32_t i = 0; fold->sources && i < op->operand_count; i++)
        fold->sources[i] = source_of(moment, op->operands[i], runs_region);
    return fold->sources && fold->out && fold->lanes;
}

static Taint gravest_at(const Fold *fold, size_t lane) {
    Taint taint = CLEAN;
    for (uint32_t i = 0; i < fold->moment->op->operand_count; i++)
        taint = graver(taint, lane_of(&fold->sources[i], lane).taint);
    return taint;
}

static void give_results(Fold *fold, size_t lane) {
    const TlyOp *op = fold->moment->op;
    for (uint32_t i = 0; i < op->result_count; i++)
        if (fold->lanes[i].taint) spoil(fold->moment, op->results[i], &fold->out[i], lane, fold->lanes[i].taint);
}

static void fold_line(Fold *fold, size_t first, size_t step, size_t extent) {
    const TlyOp *op = fold->moment->op;
    uint32_t count = op->operand_count;
    Taint seen = CLEAN, passed_on = CLEAN, worst = CLEAN;
    for (size_t k = 0; k < extent; k++) {
        size_t lane = first + (op->attrs.reverse ? extent - 1 - k : k) * step;
        Lane *incoming = fold->lanes + (k && fold->combiner ? count : 0);
        for (uint32_t i = 0; i < count; i++) {
            incoming[i] = lane_of(&fold->sources[i], lane);
            if (!incoming[i].taint) continue;
            if (incoming[i].taint != seen)
                passed_on = tly_cause_passed_on(fold->moment, seen = incoming[i].taint, lane);
            worst = graver(worst, incoming[i].taint = passed_on);
        }
        if (k && fold->combiner) tly_combine(fold->combiner, fold->lanes, fold->lanes);
        for (uint32_t i = 0; !fold->combiner && i < count; i++) fold->lanes[i].taint = worst;
        if (op->code == TLY_OP_SCAN) give_results(fold, lane);
    }
}

static void spread_along_axis(Moment *moment) {
    const TlyOp *op = moment->op;
    TlyType type = op->operands[0]->type;
    size_t extent = tly_extent(type, op->attrs.axis), step = (size_t)1 << tly_bits_below(type, op->attrs.axis);
    Fold fold;
    if (!begin_fold(moment, &fold)) return;
    for (size_t line = 0; line < tly_lanes(type) / extent; line++) {
        size_t first = line / step * step * extent + line % step, k = 0;
        while (k < extent && !gravest_at(&fold, first + k * step)) k++;
        if (k == extent) continue;
        fold_line(&fold, first, step, extent);
        if (op->code == TLY_OP_REDUCE) give_results(&fold, line);
    }
}

static void spread_map(Moment *moment) {
    const TlyOp *op = moment->op;
    Fold fold;
    if (!begin_fold(moment, &fold)) return;
    if (!fold.combiner || op->attrs.pack != 1) {
        spread_plainly(moment);
        return;
    }
    for (size_t lane = 0; lane < tly_lanes(op->results[0]->type); lane++) {
        if (!gravest_at(&fold, lane)) continue;
        for (uint32_t i = 0; i < op->operand_count; i++) fold.lanes[i] = lane_of(&fold.sources[i], lane);
        tly_combine(fold.combiner, fold.lanes, fold.lanes);
        give_results(&fold, lane);
    }
}

static void spread_poison(Moment *moment) {
    const TlyValue *result = moment->op->results[0];
    Taint *out = NULL, taint = tly_cause(moment, TLY_FOUND_UNDEFINED_LANES, UNDEFINED, (Example){0});
    for (size_t lane = 0; lane < lane_count(result); lane++) spoil(moment, result, &out, lane, taint);
}

static bool has_tainted_operand(const Moment *moment) {
    for (uint32_t i = 0; moment->sanitizer->cause_count && i < moment->op->operand_count; i++)
        if (tly_has_shadow(moment->program, moment->op->operands[i])) return true;
    return false;
}

void tly_spread_taints(Moment *moment) {
    const TlyOp *op = moment->op;
    TlyForm form = tly_ops[op->code].form;
    if (form == TLY_FORM_LOAD || form == TLY_FORM_ATOMIC_RMW)
        spread_load(moment);
    else if (form == TLY_FORM_POISON)
        spread_poison(moment);
    else if (form == TLY_FORM_GATHER)
        spread_gather(moment);
    else if (!has_tainted_operand(moment))
        return;
    else if (may_discard(op->code) || accepts_wrapping(op))
        spread_by_lane(moment);
    else if (tly_op_is_elementwise(op) || form == TLY_FORM_INLINE_ASM)
        spread_plainly(moment);
    else if (form == TLY_FORM_DOT || form == TLY_FORM_DOT_SCALED)
        spread_dot(moment);
    else if (form == TLY_FORM_REDUCE || form == TLY_FORM_SCAN)
        spread_along_axis(moment);
    else if (form == TLY_FORM_MAP)
        spread_map(moment);
    else if (form == TLY_FORM_HISTOGRAM)
        spread_histogram(moment);
    else if (form == TLY_FORM_PYTHON)
        spread_everywhere(moment);
}
