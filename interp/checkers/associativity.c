/* Tries a combine function both ways round on three neighbouring lanes of the real data. Neighbours, because some
 * functions are associative only on the data that they are meant for, such as sorted keys. */
#include <stdio.h>

#include "interp/checkers/combine.h"
#include "interp/handlers.h"

enum {
    SAMPLES = 64,
    FIRST_EXECUTIONS = 8, /* are all tried; after them, ever fewer */
    MAX_OPERANDS = 16,
    ROUNDED_SHARE = 4, /* where floats round, which may tip a comparison, one sample in this many must differ */
};

typedef struct {
    size_t lane;
    Lane a[MAX_OPERANDS], b[MAX_OPERANDS], c[MAX_OPERANDS];
    Lane left_first[MAX_OPERANDS], right_first[MAX_OPERANDS];
} Sample;

typedef enum { UNUSABLE, AGREES, DIFFERS } Trial;

static void combine_pair(Combiner *combiner, uint32_t count, const Lane *left, const Lane *right, Lane *out) {
    Lane in[2 * MAX_OPERANDS];
    memcpy(in, left, count * sizeof *in);
    memcpy(in + count, right, count * sizeof *in);
    tly_combine(combiner, in, out);
}

static Trial compare(const Combiner *combiner, TlyElem elem, Lane first, Lane second) {
    if (first.taint || second.taint) return UNUSABLE;
    if (!tly_elem_is_float(elem)) return first.bits == second.bits ? AGREES : DIFFERS;
    double x = tly_float_decode(elem, first.bits), y = tly_float_decode(elem, second.bits);
    if (x == y) return AGREES;
    if (!isfinite(x) || !isfinite(y) || !isfinite(combiner->largest)) return UNUSABLE;
    /* Rounding may spoil half the digits, and never fewer than the last three. */
    int trusted = TLY_MIN(combiner->least_digits / 2, combiner->least_digits - 3);
    double slack = combiner->least_digits ? ldexp(combiner->largest, -trusted) : 0;
    return fabs(x - y) <= slack ? AGREES : DIFFERS;
}

static Trial try_sample(Combiner *combiner, const TlyOp *op, Sample *sample) {
    uint32_t count = op->operand_count;
    Lane partial[MAX_OPERANDS];
    combiner->largest = 0;
    combine_pair(combiner, count, sample->a, sample->b, partial);
    combine_pair(combiner, count, partial, sample->c, sample->left_first);
    combine_pair(combiner, count, sample->b, sample->c, partial);
    combine_pair(combiner, count, sample->a, partial, sample->right_first);
    Trial worst = AGREES;
    for (uint32_t i = 0; i < count; i++) {
        Trial trial = compare(combiner, op->operands[i]->type.elem, sample->left_first[i], sample->right_first[i]);
        if (trial == UNUSABLE) return UNUSABLE;
        worst = TLY_MAX(worst, trial);
    }
    return worst;
}

typedef struct {
    char text[72];
} TupleText;

static TupleText tuple_text(const TlyOp *op, const Lane *lanes) {
    TupleText out = {""};
    bool is_tuple = op->operand_count > 1;
    size_t used = 0;
    for (uint32_t i = 0; i < op->operand_count && used < sizeof out.text; i++)
        used += snprintf(out.text + used, sizeof out.text - used, "%s%s%s",
                         !is_tuple ? ""
                         : i       ? ", "
                                   : "(",
                         tly_number_text(op->operands[i]->type.elem, lanes[i].bits).text,
                         is_tuple && i + 1 == op->operand_count ? ")" : "");
    return out;
}

static void report(Moment *moment, const Sample *sample) {
    const TlyOp *op = moment->op, *last = op->regions[0]->last->operands[0]->op;
    TlyFinding *finding = tly_finding_begin(moment, TLY_FOUND_NON_ASSOCIATIVE_COMBINE, op, NULL);
    if (!finding) return;
    TlyNote *note =
        tly_note(finding, op, "with a = %s, b = %s and c = %s, f(f(a, b), c) is %s but f(a, f(b, c)) is %s",
                 tuple_text(op, sample->a).text, tuple_text(op, sample->b).text, tuple_text(op, sample->c).text,
                 tuple_text(op, sample->left_first).text, tuple_text(op, sample->right_first).text);
    tly_note_here(moment, note, sample->lane);
    if (last) tly_note(finding, last, "f is this function");
    tly_finding_publish(moment, finding);
}

static bool is_due(Moment *moment) {
    Site *site = tly_site_of(moment->sanitizer, moment->op);
    uint64_t count = site ? ++site->executions : 0;
    return site && (count <= FIRST_EXECUTIONS || (count & (count - 1)) == 0);
}

void tly_check_associativity(Moment *moment) {
    const TlyOp *op = moment->op;
    TlyType type = op->operands[0]->type;
    size_t extent = tly_extent(type, op->attrs.axis), step = (size_t)1 << tly_bits_below(type, op->attrs.axis);
    if (extent < 4 || op->operand_count > MAX_OPERANDS || !is_due(moment)) return;
    Combiner *combiner = tly_combiner(moment);
    const void *lanes[MAX_OPERANDS];
    const Taint *taints[MAX_OPERANDS];
    for (uint32_t i = 0; i < op->operand_count; i++) {
        if (!combiner || !(lanes[i] = tly_program_lanes(moment->program, op->operands[i]))) return;
        taints[i] = tly_shadow(moment->program, op->operands[i]);
    }

    Sample sample, differing;
    size_t counts[DIFFERS + 1] = {0}, lane_count = tly_lanes(type);
    for (size_t number = 0; number < TLY_MIN(SAMPLES, lane_count); number++) {
        /* Half are from the start of the tile, where the data is if the rest is padding. */
        bool is_early = lane_count <= SAMPLES || number < SAMPLES / 2;
        size_t first = sample.lane = is_early ? number : mix_words(number, moment->sanitizer->tick) % lane_count;
        if (first / step % extent + 2 >= extent) continue;
        bool is_flat = true;
        for (uint32_t i = 0; i < op->operand_count; i++) {
            Lane *in_order[] = {sample.a, sample.b, sample.c};
            for (size_t k = 0, size = tly_elem_size(op->operands[i]->type.elem); k < 3; k++)
                in_order[op->attrs.reverse ? 2 - k : k][i] =
                    (Lane){read_lane(lanes[i], first + k * step, size), taint_at(taints[i], first + k * step)};
            is_flat &= sample.a[i].bits == sample.b[i].bits && sample.b[i].bits == sample.c[i].bits;
        }
        Trial trial = try_sample(combiner, op, &sample);
        if (trial == DIFFERS && !counts[DIFFERS]) differing = sample;
        counts[trial] += trial == DIFFERS || !is_flat; /* padding agrees with itself, which shows nothing */
    }
    if (counts[DIFFERS] &&
        (!combiner->least_digits || counts[DIFFERS] * ROUNDED_SHARE >= counts[AGREES] + counts[DIFFERS]))
        report(moment, &differing);
}
