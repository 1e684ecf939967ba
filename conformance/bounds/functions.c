/* Functions that are bounded from outside: the reference's values at the corners of the operands' ranges, and the
 * function's documented error around those. */
#include "conformance/bounds/evaluator.h"

enum { MAX_OPERANDS = 4, REFERENCE_ULPS = 1, AMD_ULPS = 2 };

/* When the corners hold the extremes. */
typedef enum {
    UNKNOWN,     /* only if there is one corner */
    MONOTONE,    /* always */
    STEPS,       /* always, and two different results are a close call */
    EVEN,        /* always, of the operands' magnitudes */
    AROUND_ZERO, /* if no operand changes sign */
    BY_SIGN,     /* the same, and it reads the sign of a NaN */
    QUOTIENT,    /* if the last operand does not */
    REMAINDER,   /* if the quotient stays the same */
    TANGENT,     /* if no pole lies between them */
    WAVE,        /* nearly: its second derivative is below 10 */
    UNDOCUMENTED,
} Course;

struct Accuracy {
    const char *name;
    double ulps[2]; /* for f32 and f64, as is `absolute` */
    Course course;
    bool keeps_subnormals, is_division;
    double absolute[2];
    /* For f32, and for each unit of the last operand: more relative error, in epsilons; more times `absolute`. */
    double growth, absolute_growth;
    double largest, except[2]; /* nothing is documented for a last operand above the one, or between the others */
};

static const Accuracy accuracies[] = {
#define ROW(name, single, twice, ...) {name, {single, twice}, __VA_ARGS__},
#include "conformance/bounds/accuracy.def"
};

static const char *past(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : text;
}

static bool names_function(const char *symbol, const char *name) {
    const char *stem = past(past(past(symbol, "__nv_"), "__ocml_"), "__triton_hip_"), *rest = past(stem, name);
    if (rest == stem) return false;
    rest += *rest == 'f' || *rest == 'd';
    return !*rest || (*rest == '_' && (rest[1] == 'r' || rest[1] == 'f'));
}

static bool names_instruction(const TlyOp *op, const char *name) {
    const char *text = op->attrs.text + strspn(op->attrs.text, " \t\n{"), *rest = past(text, name);
    const char *end = strchr(rest, ';');
    bool is_plain = op->result_count == 1 && op->operand_count <= 2 && op->attrs.pack == 1 && end && strchr(name, '.');
    if (rest == text || !is_plain || end[1 + strspn(end + 1, " \t\n}")] || strncmp(past(rest, ".ftz"), ".f32", 4) != 0)
        return false;
    for (uint32_t i = 0; i < op->operand_count; i++)
        if (op->operands[i]->type.elem != TLY_F32) return false;
    return op->operand_count && op->results[0]->type.elem == TLY_F32;
}

const Accuracy *tly_bounds_accuracy(const TlyOp *op) {
    static const Accuracy one_answer = {"", .course = UNKNOWN};
    for (const Accuracy *row = accuracies; row < accuracies + TLY_COUNT(accuracies); row++)
        if (op->code == TLY_OP_EXTERN       ? names_function(op->attrs.text, row->name)
            : op->code == TLY_OP_INLINE_ASM ? names_instruction(op, row->name)
                                            : strcmp(tly_ops[op->code].name, row->name) == 0)
            return row;
    return op->code == TLY_OP_EXTERN ? &one_answer : NULL;
}

typedef struct {
    const Accuracy *accuracy;
    const TlyFormat *format;
    uint32_t count;
    Sheet *operands[MAX_OPERANDS]; /* loose */
    double ulps, absolute, growth;
    bool flushes;
} Function;

/* A library that flushes may scale a subnormal in vain, and then take it for any other. */
static TlyBound as_seen(const Function *function, const TlyFormat *format, TlyBound x) {
    x = tly_real_flushed(format, x);
    if (function->ulps > 0 && x.high > 0 && x.high < format->least_normal) x.high = format->least_normal;
    if (function->ulps > 0 && x.low < 0 && x.low > -format->least_normal) x.low = -format->least_normal;
    return x;
}

static Sheet *prepared(Evaluator *evaluator, const Function *function, Sheet *operand) {
    bool flushes = !function->accuracy->keeps_subnormals && operand->elem == TLY_F32;
    bool is_even = function->accuracy->course == EVEN;
    Sheet *loose = tly_sheet_loosened(evaluator, operand);
    if (!loose || !(flushes || is_even)) return loose;
    Sheet *copy = loose == operand ? tly_sheet_new(evaluator, operand->elem, operand->lanes, false) : loose;
    for (size_t i = 0; copy && i < copy->lanes; i++) {
        TlyBound x = is_even ? tly_real_abs(bounds_of(loose)[i]) : bounds_of(loose)[i];
        bounds_of(copy)[i] = flushes ? as_seen(function, format_of(evaluator, TLY_F32), x) : x;
    }
    return copy;
}

static Sheet *end_of(Evaluator *evaluator, const Sheet *sheet, bool upper) {
    Sheet *end = tly_sheet_new(evaluator, sheet->elem, sheet->lanes, true);
    const TlyBound *lanes = bounds_of(sheet);
    if (end && sheet->elem == TLY_F32)
        for (size_t i = 0; i < sheet->lanes; i++)
            ((uint32_t *)end->bits)[i] = isnan(lanes[i].low)
                                             ? (uint32_t)tly_bound_end(TLY_F32, lanes[i], upper)
                                             : tly_to_bitsf((float)(upper ? lanes[i].high : lanes[i].low));
    else if (end)
        for (size_t i = 0; i < sheet->lanes; i++)
            write_lane(end->bits, i, lane_size(end), tly_bound_end(sheet->elem, lanes[i], upper));
    return end;
}

static bool has_range(const Sheet *sheet) {
    for (size_t i = 0; i < sheet->lanes; i++)
        if (bounds_of(sheet)[i].least != bounds_of(sheet)[i].most) return true;
    return false;
}

static Sheet *reference_values(Evaluator *evaluator, const Step *step, Sheet *const *in, uint32_t count) {
    Sheet *out = tly_sheet_new(evaluator, step->op->results[0]->type.elem, in[0]->lanes, true);
    if (!out) return NULL;
    const void *arrays[MAX_OPERANDS];
    for (uint32_t i = 0; i < MAX_OPERANDS; i++) arrays[i] = in[TLY_MIN(i, count - 1)]->bits;
    Operand operands[3] = {dense_operand(arrays[0]), dense_operand(arrays[1]), dense_operand(arrays[2])};
    if (step->extern_fn)
        step->extern_fn(out->bits, arrays, out->lanes);
    else if (step->ptx)
        tly_ptx_run(step->ptx, (void *[]){out->bits}, arrays, out->lanes, &(TlyPtxMachine){0});
    else
        step->lanewise.kernel(out->bits, operands, 0, out->lanes, &step->lanewise);
    return out;
}

static void widen_to_hold(Sheet *hull, const Sheet *values) {
    TlyBound *lanes = bounds_of(hull);
    for (size_t i = 0; i < hull->lanes; i++) {
        double value = values->elem == TLY_F32 ? ((const float *)values->bits)[i] : NAN;
        if (isnan(value) || isnan(lanes[i].low))
            lanes[i] = tly_bound_either(hull->elem, lanes[i], bound_at(values, i), 0);
        else
            lanes[i] = tly_reals(tly_lesser(lanes[i].low, value), tly_greater(lanes[i].high, value), lanes[i].flags);
    }
}

static Sheet *hull_of_corners(Evaluator *evaluator, const Step *step, const Function *function) {
    Sheet *ends[MAX_OPERANDS][2] = {0}, *hull = NULL;
    unsigned ranged = 0;
    for (uint32_t i = 0; i < function->count; i++) {
        ranged |= (unsigned)has_range(function->operands[i]) << i;
        for (unsigned upper = 0; upper <= (ranged >> i); upper++)
            if (!(ends[i][upper] = end_of(evaluator, function->operands[i], upper))) return NULL;
    }
    for (unsigned corner = 0; corner <= ranged; corner++) {
        if (corner & ~ranged) continue;
        Sheet *in[MAX_OPERANDS] = {0};
        for (uint32_t i = 0; i < MAX_OPERANDS; i++) in[i] = ends[i][corner >> i & 1];
        Sheet *values = in[0] ? reference_values(evaluator, step, in, function->count) : NULL;
        if (values && hull) widen_to_hold(hull, values);
        if (!values || !(hull = hull ? hull : tly_sheet_loosened(evaluator, values))) return NULL;
    }
    return hull;
}

/* A result that only just overflows may be finite on a GPU. It is told from the rest by nudging each operand. */
static bool allow_near_overflow(Evaluator *evaluator, const Step *step, const Function *function, Sheet *hull) {
    const double NUDGE = 0x1p-16, largest = function->format->largest;
    TlyBound *lanes = bounds_of(hull);
    bool overflows = false;
    for (size_t lane = 0; lane < hull->lanes; lane++)
        overflows |= lanes[lane].low == INFINITY || lanes[lane].high == -INFINITY;
    for (uint32_t i = 0; overflows && i < function->count; i++) {
        const Sheet *operand = function->operands[i];
        if (!tly_elem_is_float(operand->elem)) continue;
        Function nudged = *function;
        if (!(nudged.operands[i] = tly_sheet_new(evaluator, operand->elem, operand->lanes, false))) return false;
        const TlyFormat *format = format_of(evaluator, operand->elem);
        for (size_t lane = 0; lane < operand->lanes; lane++) {
            TlyBound x = bounds_of(operand)[lane];
            bounds_of(nudged.operands[i])[lane] = tly_real_widened(format, x, tly_real_abs(x).low * NUDGE);
        }
        const Sheet *around = hull_of_corners(evaluator, step, &nudged);
        if (!around) return false;
        for (size_t lane = 0; lane < hull->lanes; lane++) {
            double nearest = tly_real_abs(bounds_of(around)[lane]).low;
            if (!(nearest < INFINITY && nearest > largest / 256)) continue;
            if (lanes[lane].low == INFINITY) lanes[lane].low = largest * (1 - NUDGE);
            if (lanes[lane].high == -INFINITY) lanes[lane].high = -largest * (1 - NUDGE);
        }
    }
    return true;
}

static bool changes_sign(TlyBound x) { return (x.least ^ x.most) < 0; }

/* Of a lane where some operand has a range. */
static bool corners_suffice(const Function *function, size_t lane, TlyBound hull) {
    TlyBound first = bounds_of(function->operands[0])[lane];
    TlyBound last = bounds_of(function->operands[function->count - 1])[lane];
    switch (function->accuracy->course) {
    case UNKNOWN: return false;
    case AROUND_ZERO:
    case BY_SIGN:
        for (uint32_t i = 0; i < function->count; i++)
            if (changes_sign(bounds_of(function->operands[i])[lane])) return false;
        return true;
    case QUOTIENT: return !changes_sign(last);
    case REMAINDER: {
        TlyBound x = tly_real_abs(first), y = tly_real_abs(last);
        return !changes_sign(last) && floor(x.low / y.high * (1 - 0x1p-50)) == floor(x.high / y.low * (1 + 0x1p-50));
    }
    case TANGENT:
        return first.high - first.low < 1 && tan(first.low) <= tan(first.high) && isfinite(hull.high - hull.low);
    case WAVE: return isfinite(first.high - first.low);
    default: return true;
    }
}

/* The error moves an end toward zero, but not past it. From a lower binade it may have come in larger steps. */
static double lowered(const Function *function, double end, double other, double relative, bool may_leave_zero) {
    const TlyFormat *format = function->format;
    if (isinf(end) || (end == 0 && !(may_leave_zero && signbit(end)))) return end;
    double step = tly_ulp(format, end) * (end > 0 && tly_binade(other) != tly_binade(end) ? 2 : 1);
    if (fabs(end) < format->least_normal) step *= 2;
    double moved = end - function->ulps * step - relative * fabs(end);
    return end > 0 && moved < 0 ? 0.0 : moved;
}

/* The reciprocal of a power of two is exact on every GPU, and so is a normal product with it. A numerator that is
 * itself a product may be fused with a later sum if the division is dropped. */
static bool divides_exactly(const Function *function, size_t lane, TlyBound hull) {
    TlyBound divisor = bounds_of(function->operands[function->count - 1])[lane];
    return function->accuracy->is_division && tly_is_single(divisor) && fabs(divisor.low) == tly_binade(divisor.low) &&
           !(bounds_of(function->operands[0])[lane].flags & TLY_FUSES) &&
           tly_real_abs(hull).low > function->format->least_normal;
}

static TlyBound bound_lane(const Function *function, size_t lane, TlyBound hull) {
    const Accuracy *accuracy = function->accuracy;
    const TlyFormat *format = function->format;
    unsigned doubts = 0;
    bool is_ranged = false, is_special = false, is_unknown = false, is_tiny = false;
    double last = 0;
    for (uint32_t i = 0; i < function->count; i++) {
        TlyBound x = bounds_of(function->operands[i])[lane];
        bool is_float = tly_elem_is_float(function->operands[i]->elem);
        doubts |= x.flags & TLY_DOUBTS;
        is_ranged |= x.least != x.most;
        is_unknown |=
            x.flags & TLY_MAY_BE_NAN && (!isnan(x.low) || accuracy->course == BY_SIGN || accuracy->course == UNKNOWN);
        last = is_float ? tly_magnitude(x) : fabs((double)x.least) + (double)((uint64_t)x.most - (uint64_t)x.least);
        is_tiny |= is_float && last > 0 && last <= format->least_normal;
        is_special |= x.least == x.most && (last == 0 || isinf(last));
    }
    TlyBound x = bounds_of(function->operands[function->count - 1])[lane];
    if (accuracy->course == UNDOCUMENTED || (accuracy->largest > 0 && last > accuracy->largest) ||
        (accuracy->except[0] < 0 && x.high > accuracy->except[0] && x.low < accuracy->except[1]))
        return tly_bound_anything(format->elem, doubts | TLY_FROM_UNDOCUMENTED);
    if (is_unknown || (is_ranged && !corners_suffice(function, lane, hull)))
        return tly_bound_anything(format->elem, doubts);
    hull.flags |= doubts;
    if (accuracy->course == STEPS && !doubts && hull.least != hull.most && !(hull.low == 0 && hull.high == 0))
        hull.flags |= TLY_FROM_CLOSE_CALL;
    if (!tly_elem_is_float(format->elem)) return hull;
    if (tly_can_be_nan(hull)) {
        bool is_one_sided = !is_ranged || (function->count == 1 && !changes_sign(x) && tly_magnitude(x) < INFINITY);
        return isnan(hull.low) && is_one_sided ? tly_any_nan(doubts) : tly_bound_anything(format->elem, doubts);
    }
    if (function->ulps > 0 && !divides_exactly(function, lane, hull)) {
        /* Far from zero the result has overflowed or vanished, and the error grows no more. */
        double relative = function->growth * TLY_MIN(last, accuracy->course == MONOTONE ? 128 : 0x1p32);
        double low = lowered(function, hull.low, hull.high, relative, !is_special);
        hull.high = -lowered(function, -hull.high, -hull.low, relative, !is_special);
        hull.low = low;
        /* What is left of a flushed operand may be a zero of either sign. */
        if (is_tiny && function->flushes && tly_has_zero(hull))
            hull = tly_bound_either(TLY_F64, hull, tly_reals(-0.0, 0.0, 0), 0);
    }
    double absolute =
        function->absolute > 0 ? function->absolute * (1 + accuracy->absolute_growth * TLY_MIN(last, 1e30)) : 0;
    if (accuracy->course == WAVE && is_ranged) absolute += TLY_MIN(1.25 * (x.high - x.low) * (x.high - x.low), 2);
    if (absolute > 0) hull.low -= absolute, hull.high += absolute;
    hull = tly_reals(tly_round(format, hull.low), tly_round(format, hull.high), hull.flags);
    return function->flushes ? tly_real_flushed(format, hull) : hull;
}

Sheet *tly_bounds_function(Evaluator *evaluator, const Step *step, Sheet **operands) {
    const Accuracy *accuracy = step->accuracy;
    TlyElem elem = step->op->results[0]->type.elem;
    bool is_double = elem == TLY_F64;
    Function function = {accuracy,
                         format_of(evaluator, elem),
                         step->op->operand_count,
                         .ulps = accuracy->ulps[is_double],
                         .absolute = accuracy->absolute[is_double],
                         .flushes = elem == TLY_F32 && !accuracy->keeps_subnormals};
    if (!is_double || accuracy->course != MONOTONE) function.growth = accuracy->growth * function.format->epsilon;
    if (function.ulps > 0 && accuracy->course != QUOTIENT)
        function.ulps += REFERENCE_ULPS + (evaluator->numerics->is_amd ? AMD_ULPS : 0);
    for (uint32_t i = 0; i < function.count; i++)
        if (!(function.operands[i] = prepared(evaluator, &function, operands[i]))) return NULL;
    Sheet *result = function.count ? hull_of_corners(evaluator, step, &function) : NULL;
    if (result && function.ulps > 0 && !allow_near_overflow(evaluator, step, &function, result)) return NULL;
    for (size_t lane = 0; result && lane < result->lanes; lane++)
        bounds_of(result)[lane] = bound_lane(&function, lane, bounds_of(result)[lane]);
    return result;
}
