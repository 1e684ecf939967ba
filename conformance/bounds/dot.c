/* dot and dot_scaled: the ways in which the subject may compute one, and the bound that holds them all. */
#include "compiler/ir/forms.h"
#include "conformance/bounds/evaluator.h"
#include "conformance/bounds/products.h"

enum { NARROW_BLOCK = 32 }; /* products in one fp8 instruction */
enum { AMD_BLOCK = 16 };    /* the extents from which every dot on halves takes a matrix instruction */

typedef struct {
    enum { BY_FMA, BY_BLOCKS, IN_ANY_ORDER } method;
    TlyMatrixArithmetic unit;
    TlyElem a_elem, b_elem; /* as the unit takes them */
    TlyElem sum_elem;
    bool truncates;            /* to tf32 */
    size_t run;                /* products that are summed apart and then added in; 0 if they go straight in */
    double relative, absolute; /* for IN_ANY_ORDER */
} Scheme;

/* One matrix of a batch. */
typedef struct {
    size_t rows, columns, depth;
    const TlyBound *a, *b;
    TlyBound *acc;
} Matrices;

/* Every term is cut to `kept` below the largest, and so is the sum of each block. */
static Scheme in_any_order(const Evaluator *evaluator, Scheme scheme, size_t depth, double block, double kept) {
    const TlyFormat *sum = format_of(evaluator, scheme.sum_elem);
    double blocks = ceil((double)depth / block), growth = blocks * (block + 2) * kept;
    if (scheme.sum_elem == TLY_F16) growth += blocks * sum->epsilon / 2;
    scheme.method = IN_ANY_ORDER;
    scheme.relative += expm1(TLY_MIN(growth, 100));
    scheme.absolute = 2 * (double)depth * sum->least_normal * (scheme.sum_elem == TLY_F16 ? sum->epsilon : 1);
    return scheme;
}

static bool fills_amd_unit(const TlyOp *dot, size_t depth) {
    TlyType sums = dot->results[0]->type;
    return TLY_MIN(depth, TLY_MIN(tly_extent(sums, sums.rank - 2), tly_extent(sums, sums.rank - 1))) >= AMD_BLOCK;
}

static unsigned list_schemes(const Evaluator *evaluator, const TlyOp *op, const Sheet *a, const Sheet *b, size_t depth,
                             Scheme *schemes) {
    /* What is lost by leaving out the smallest products of the parts, and how many are kept. */
    static const double splits[][2] = {
        [TLY_TF32X3] = {0x1.8p-20, 3}, [TLY_BF16X3] = {0x1.ap-15, 3}, [TLY_BF16X6] = {0x1p-21, 6}};
    const TlyNumerics *numerics = evaluator->numerics;
    TlyPrecision precision = op->code == TLY_OP_DOT && a->elem == TLY_F32 ? op->attrs.precision : TLY_IEEE;
    Scheme plain = {BY_FMA, TLY_UNIT_FMA, a->elem, b->elem, op->results[0]->type.elem, precision == TLY_TF32};
    bool is_fp8 = tly_elem_is_fp8(a->elem),
         is_ieee = op->code == TLY_OP_DOT && a->elem >= TLY_F32 && precision == TLY_IEEE;
    schemes[0] = plain;
    if (precision > TLY_TF32) {
        plain.relative = splits[precision][0];
        schemes[0] = in_any_order(evaluator, plain, depth * (size_t)splits[precision][1], 4, 0x1p-24);
    } else if (numerics->dots == TLY_DOTS_INTERPRETER) {
        if (plain.sum_elem == TLY_F16) schemes[0].sum_elem = TLY_F32;
    } else if (is_ieee) {
        if (numerics->is_amd)
            schemes[0] = in_any_order(evaluator, plain, depth, 1, format_of(evaluator, a->elem)->epsilon / 2);
    } else if (numerics->is_amd && op->code == TLY_OP_DOT && fills_amd_unit(op, depth)) {
        plain.sum_elem = TLY_F32; /* AMD's units have no narrower sums */
        schemes[0] = in_any_order(evaluator, plain, depth, 4, 0x1p-23);
    } else if (numerics->dots == TLY_DOTS_UNKNOWN || op->code == TLY_OP_DOT_SCALED) {
        schemes[0] = is_fp8 && !numerics->is_amd ? in_any_order(evaluator, plain, depth, 16, 0x1p-13)
                                                 : in_any_order(evaluator, plain, depth, 4, 0x1p-23);
    } else {
        Scheme unit = plain;
        unit.method = BY_BLOCKS;
        unsigned count = 0;
        size_t most = op->attrs.max_imprecise_acc;
        if (is_fp8 && numerics->has_narrow_fp8 && depth >= NARROW_BLOCK) {
            unit.unit = TLY_UNIT_HOPPER_WGMMA;
            if (most <= depth && plain.sum_elem == TLY_F32)
                unit.run = TLY_MAX((most + NARROW_BLOCK - 1) / NARROW_BLOCK, 1) * NARROW_BLOCK;
            schemes[count++] = unit;
            if (!numerics->has_wide_unit) return count;
        }
        unit.run = 0;
        unit.unit = numerics->dots == TLY_DOTS_AMPERE ? TLY_UNIT_AMPERE : TLY_UNIT_HOPPER_MMA;
        if (is_fp8) unit.a_elem = unit.b_elem = TLY_F16;
        if (numerics->may_permute_k && (is_fp8 || evaluator->bounds->narrowest_load < tly_elem_bits(a->elem)))
            unit = in_any_order(evaluator, plain, depth, 4, 0x1p-24);
        else if (!numerics->has_wide_unit)
            unit = plain.sum_elem == TLY_F16 ? in_any_order(evaluator, plain, depth, 1, 0x1p-24) : plain;
        schemes[count++] = unit;
        return count;
    }
    return 1;
}

static bool are_single(const TlyBound *lanes, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (!tly_is_single(lanes[i])) return false;
    return true;
}

static uint64_t *as_bits(Evaluator *evaluator, TlyElem elem, const TlyBound *lanes, size_t count) {
    uint64_t *bits = tly_sheet_scratch(evaluator, count * sizeof *bits);
    /* An fp16 NaN may hold the bits of the fp8 that it was widened from. */
    for (size_t i = 0; bits && i < count; i++)
        bits[i] = tly_bound_end(elem, elem == TLY_F16 && isnan(lanes[i].low) ? tly_any_nan(0) : lanes[i], false);
    return bits;
}

static bool multiply_exactly(Evaluator *evaluator, const Scheme *scheme, Matrices m) {
    TlyMatrixProduct product = {scheme->unit,
                                scheme->a_elem,
                                scheme->b_elem,
                                scheme->sum_elem,
                                m.rows,
                                m.columns,
                                m.depth,
                                as_bits(evaluator, scheme->a_elem, m.a, m.rows * m.depth),
                                as_bits(evaluator, scheme->b_elem, m.b, m.depth * m.columns),
                                as_bits(evaluator, scheme->sum_elem, m.acc, m.rows * m.columns)};
    if (!product.a || !product.b || !product.acc) return false;
    tly_matrix_unit_multiply(&product);
    for (size_t i = 0; i < m.rows * m.columns; i++) {
        m.acc[i] = tly_bound_of_bits(scheme->sum_elem, product.acc[i]);
        if (isnan(m.acc[i].low)) m.acc[i] = tly_any_nan(0);
    }
    return true;
}

/* A row of a, or a column of b. */
typedef struct {
    double largest; /* infinite if it has more than finite numbers; those count as zeros in its Ranges */
    unsigned doubts;
} Line;

static double truncated(double x) { return isnan(x) ? x : tly_from_bitsf(tly_to_bitsf((float)x) & TLY_TF32_BITS); }

static TlyBound as_operand(const Evaluator *evaluator, const Scheme *scheme, TlyElem elem, TlyBound x) {
    /* Truncating may leave an infinity of a NaN. */
    if (scheme->truncates && tly_can_be_nan(x) && (!tly_is_single(x) || !(x.least & TLY_TF32_BITS & 0x7fffff)))
        return tly_is_single(x) ? tly_bound_of_bits(TLY_F32, x.least & TLY_TF32_BITS) : x;
    if (scheme->truncates) x = tly_reals(truncated(x.low), truncated(x.high), x.flags);
    return evaluator->numerics->is_amd ? tly_real_flushed(format_of(evaluator, elem), x) : x;
}

/* Element i belongs to line i / stride % line_count. */
static Ranges as_ranges(Evaluator *evaluator, const Scheme *scheme, TlyElem elem, const TlyBound *lanes, size_t count,
                        Line *lines, size_t stride, size_t line_count) {
    double *planes = tly_sheet_scratch(evaluator, 4 * count * sizeof *planes),
           normal = format_of(evaluator, elem)->least_normal;
    if (!planes) return (Ranges){0};
    Ranges ranges = {planes, planes + count, planes + 2 * count, planes + 3 * count};
    /* The small parts of a split operand may vanish, at a cost that the absolute error does not cover. */
    if (scheme->method == IN_ANY_ORDER && scheme->a_elem == TLY_F32) normal *= 0x1p24;
    unsigned shift = __builtin_ctzll(stride);
    for (size_t i = 0; i < count; i++) {
        TlyBound x = as_operand(evaluator, scheme, elem, lanes[i]);
        Line *line = &lines[i >> shift & (line_count - 1)];
        bool is_finite = tly_is_finite(x);
        double least = is_finite ? TLY_MAX(x.low, -x.high) : 0, most = is_finite ? tly_magnitude(x) : 0;
        line->doubts |= x.flags & TLY_DOUBTS;
        line->largest = is_finite ? TLY_MAX(line->largest, most) : INFINITY;
        ranges.low[i] = is_finite ? x.low : 0;
        ranges.high[i] = is_finite ? x.high : 0;
        ranges.finest[i] = least > 0 ? TLY_MAX(tly_binade(least), normal) : 0;
        ranges.coarsest[i] = most > 0 ? TLY_MAX(tly_binade(most), normal) : 0;
    }
    return ranges;
}

/* A lane that meets an infinity, a NaN or a risk of overflow. `sum` is what its finite terms came to. */
static TlyBound irregular_lane(const Evaluator *evaluator, const Scheme *scheme, Matrices m, size_t lane,
                               TlyBound sum) {
    const TlyFormat *wide = format_of(evaluator, TLY_F64);
    TlyBound total = m.acc[lane], anything = tly_bound_anything(scheme->sum_elem, sum.flags);
    double size = tly_is_finite(total) ? tly_magnitude(total) : 0;
    for (size_t k = 0; k < m.depth && !isnan(total.low); k++) {
        TlyBound a = as_operand(evaluator, scheme, scheme->a_elem, m.a[lane / m.columns * m.depth + k]);
        TlyBound b = as_operand(evaluator, scheme, scheme->b_elem, m.b[k * m.columns + lane % m.columns]);
        TlyBound term = tly_real_multiply(wide, a, b);
        bool is_split = scheme->method == IN_ANY_ORDER && scheme->a_elem == TLY_F32 && !scheme->truncates;
        if (!isnan(term.low) &&
            (term.flags & TLY_MAY_BE_NAN || (is_split && TLY_MAX(tly_magnitude(a), tly_magnitude(b)) > 0x1p127)))
            return anything;
        size += tly_is_finite(term) ? tly_magnitude(term) : 0;
        total = tly_real_add(wide, total, term);
    }
    if (isnan(total.low)) return tly_any_nan(0);
    if (!(size * (1 + scheme->relative) < format_of(evaluator, scheme->sum_elem)->largest * 0.99)) return anything;
    return tly_is_finite(total) ? sum : tly_is_single(total) ? tly_reals(total.low, total.high, 0) : anything;
}

static bool multiply_ranges(Evaluator *evaluator, const Scheme *scheme, Matrices m) {
    size_t lanes = m.rows * m.columns;
    Line *rows = tly_sheet_scratch(evaluator, (m.rows + m.columns) * sizeof *rows);
    double *sums = tly_sheet_scratch(evaluator, 4 * lanes * sizeof *sums);
    if (!rows || !sums) return false;
    Line *columns = (Line *)memset(rows, 0, (m.rows + m.columns) * sizeof *rows) + m.rows;
    const TlyFormat *format = format_of(evaluator, scheme->sum_elem);
    Ranges total = {sums, sums + lanes}, part = {sums + 2 * lanes, sums + 3 * lanes};
    RangeProduct product = {
        m.rows,
        m.columns,
        m.depth,
        0,
        m.depth,
        as_ranges(evaluator, scheme, scheme->a_elem, m.a, m.rows * m.depth, rows, m.depth, m.rows),
        as_ranges(evaluator, scheme, scheme->b_elem, m.b, m.depth * m.columns, columns, 1, m.columns),
        scheme->run ? part : total,
        format};
    if (evaluator->error.kind) return false;
    for (size_t i = 0; i < lanes; i++) {
        total.low[i] = tly_is_finite(m.acc[i]) ? m.acc[i].low : 0;
        total.high[i] = tly_is_finite(m.acc[i]) ? m.acc[i].high : 0;
    }
    TlyBlockRule rule = scheme->method == BY_BLOCKS
                            ? tly_matrix_unit_rule(scheme->unit, scheme->a_elem, scheme->sum_elem)
                            : (TlyBlockRule){0};
    if (scheme->method == BY_FMA) tly_ranges_by_fma(&product);
    if (scheme->method == IN_ANY_ORDER) tly_ranges_in_any_order(&product, scheme->relative, scheme->absolute);
    if (scheme->method == BY_BLOCKS && !scheme->run) tly_ranges_by_blocks(&product, rule);
    for (; scheme->run && product.begin < m.depth; product.begin = product.end) {
        product.end = TLY_MIN(product.begin + scheme->run, m.depth);
        memset(part.low, 0, 2 * lanes * sizeof *sums);
        tly_ranges_by_blocks(&product, rule);
        for (size_t i = 0; i < 2 * lanes; i++) sums[i] = tly_round(format, sums[i] + part.low[i]);
    }
    for (size_t i = 0; i < lanes; i++) {
        Line row = rows[i >> __builtin_ctzll(m.columns)], column = columns[i & (m.columns - 1)];
        TlyBound sum =
            tly_reals(total.low[i], total.high[i], row.doubts | column.doubts | (m.acc[i].flags & TLY_DOUBTS));
        double reach = row.largest * column.largest * (double)m.depth + tly_magnitude(m.acc[i]);
        bool is_regular =
            tly_is_finite(m.acc[i]) && reach < format->largest / 2 && TLY_MAX(row.largest, column.largest) < 0x1p127;
        m.acc[i] = is_regular ? sum : irregular_lane(evaluator, scheme, m, i, sum);
    }
    return true;
}

/* It wraps as the reference does. A range that may wrap holds everything. */
static void multiply_integers(TlyElem elem, Matrices m) {
    const TlyLaneOp times = {TLY_OP_MULI, elem, elem}, plus = {TLY_OP_ADDI, elem, elem};
    for (size_t row = 0; row < m.rows; row++)
        for (size_t k = 0; k < m.depth; k++)
            for (size_t column = 0; column < m.columns; column++) {
                TlyBound a = m.a[row * m.depth + k], b = m.b[k * m.columns + column],
                         *acc = &m.acc[row * m.columns + column];
                if (a.least == a.most && b.least == b.most && acc->least == acc->most)
                    acc->least = acc->most =
                        tly_sign_extend((uint64_t)acc->least + (uint64_t)(a.least * b.least), tly_elem_bits(elem));
                else
                    *acc = tly_integer_op(&plus, *acc, tly_integer_op(&times, a, b));
            }
}

static bool multiply(Evaluator *evaluator, const Scheme *scheme, Matrices m) {
    if (tly_elem_is_int(scheme->sum_elem)) return multiply_integers(scheme->sum_elem, m), true;
    bool is_exact = scheme->method == BY_BLOCKS && !scheme->run && are_single(m.a, m.rows * m.depth) &&
                    are_single(m.b, m.depth * m.columns) && are_single(m.acc, m.rows * m.columns);
    return (is_exact ? multiply_exactly : multiply_ranges)(evaluator, scheme, m);
}

Sheet *tly_bounds_dot(Evaluator *evaluator, const Step *step, Sheet *a, Sheet *b, Sheet *acc) {
    TlyType type = step->op->results[0]->type;
    a = tly_sheet_loosened(evaluator, a), b = tly_sheet_loosened(evaluator, b);
    if (!a || !b || !acc) return NULL;
    size_t rows = tly_extent(type, type.rank - 2), columns = tly_extent(type, type.rank - 1);
    size_t batches = acc->lanes / (rows * columns), depth = a->lanes / (batches * rows);
    Scheme schemes[2] = {{.sum_elem = type.elem}};
    unsigned count = tly_elem_is_int(type.elem) ? 1 : list_schemes(evaluator, step->op, a, b, depth, schemes);
    Sheet *result = NULL;
    for (const Scheme *scheme = schemes; scheme < schemes + count; scheme++) {
        Sheet *sums =
            acc->is_exact ? tly_sheet_loosened(evaluator, acc) : tly_sheet_new(evaluator, type.elem, acc->lanes, false);
        if (!sums) return NULL;
        TlyBound *lanes = bounds_of(sums);
        for (size_t i = 0; !acc->is_exact && i < acc->lanes; i++)
            lanes[i] = bounds_of(acc)[i], lanes[i].flags &= ~TLY_FUSES;
        for (size_t batch = 0; batch < batches; batch++) {
            const Sheet *mark = evaluator->temporaries;
            if (!multiply(evaluator, scheme,
                          (Matrices){rows, columns, depth, bounds_of(a) + batch * rows * depth,
                                     bounds_of(b) + batch * depth * columns, lanes + batch * rows * columns}))
                return NULL;
            tly_sheet_release_since(evaluator, mark);
        }
        const TlyFormat *format = format_of(evaluator, type.elem);
        for (size_t i = 0; scheme->sum_elem != type.elem && i < acc->lanes; i++)
            if (!isnan(lanes[i].low))
                lanes[i] = tly_reals(tly_round(format, lanes[i].low), tly_round(format, lanes[i].high), lanes[i].flags);
        result = result ? tly_sheet_either(evaluator, result, sums, 0) : sums;
    }
    return tly_sheet_tightened(evaluator, result);
}

static bool is_zero(const Sheet *sheet) {
    for (size_t i = 0; sheet->is_exact && i < sheet->lanes; i++)
        if (bound_at(sheet, i).low != 0) return false;
    return sheet->is_exact;
}

static bool give_product(Evaluator *evaluator, const Step *step, Sheet *a, Sheet *b) {
    Sheet *acc = operand_sheet(evaluator, step, 2), *result = tly_bounds_dot(evaluator, step, a, b, acc);
    bool may_fold = evaluator->numerics->dots != TLY_DOTS_INTERPRETER && !step->op->attrs.max_imprecise_acc;
    if (result && may_fold && tly_elem_is_float(acc->elem) && is_zero(acc)) {
        result->dot = step;
        (result->factors[0] = a)->references++;
        (result->factors[1] = b)->references++;
    }
    return give(evaluator, step, result);
}

STEP(dot) {
    return give_product(evaluator, step, operand_sheet(evaluator, step, 0), operand_sheet(evaluator, step, 1));
}

static TlyBound unpacked(const Sheet *data, size_t lane, unsigned packed_bit) {
    static const double magnitudes[8] = {0, 0.5, 1, 1.5, 2, 3, 4, 6};
    TlyBound byte = bound_at(data, lane >> (packed_bit + 1) << packed_bit | (lane & bit_run(0, packed_bit)));
    unsigned code = (unsigned)byte.least >> (lane >> packed_bit & 1) * 4;
    double value = copysign(magnitudes[code & 7], code & 8 ? -1 : 1);
    return tly_is_single(byte) ? tly_reals(value, value, 0) : tly_reals(-6, 6, doubts_about(byte));
}

/* A GPU scales in a 16-bit type, into which it may first convert the scale. */
static TlyBound scaled(const Evaluator *evaluator, const TlyOp *op, TlyBound x, TlyElem elem, TlyBound scale) {
    if (elem == TLY_I8) {
        if (!tly_is_single(scale)) return tly_bound_anything(TLY_F32, doubts_about(scale));
        if (scale.least == -1)
            return op->attrs.scaled.fast_math ? tly_bound_anything(TLY_F32, TLY_FROM_UNDEFINED) : tly_any_nan(0);
        scale = tly_reals(ldexp(1, (uint8_t)scale.least - 127), ldexp(1, (uint8_t)scale.least - 127), 0);
    }
    const TlyFormat *single = format_of(evaluator, TLY_F32);
    TlyBound exact = tly_real_multiply(single, x, scale);
    if (evaluator->numerics->dots == TLY_DOTS_INTERPRETER || isnan(exact.low)) return exact;
    bool has_f16 = op->attrs.scaled.a_format == TLY_MX_FP16 || op->attrs.scaled.b_format == TLY_MX_FP16;
    const TlyFormat *narrow = format_of(evaluator, has_f16 ? TLY_F16 : TLY_BF16);
    TlyBound narrowed =
        tly_real_flushed(single, tly_reals(tly_round(narrow, scale.low), tly_round(narrow, scale.high), scale.flags));
    TlyBound either = tly_bound_either(TLY_F32, exact, tly_real_multiply(narrow, x, narrowed), 0);
    return tly_bound_either(TLY_F32, either, tly_real_multiply(narrow, x, scale), 0);
}

static Sheet *decoded(Evaluator *evaluator, const Step *step, unsigned side) {
    const TlyOp *op = step->op;
    TlyType type = tly_scaled_operand_shape(op, side);
    Sheet *data = operand_sheet(evaluator, step, side),
          *values = tly_sheet_new(evaluator, TLY_F32, tly_lanes(type), false);
    Sheet *scales = op->operands[3 + side] ? operand_sheet(evaluator, step, 3 + side) : NULL;
    if (evaluator->error.kind) return NULL;
    unsigned last = type.rank - 1, log2_columns = type.log2_shape[last];
    unsigned packed_bit = log2_columns != op->operands[side]->type.log2_shape[last] ? 0 : log2_columns;
    size_t depth = tly_extent(type, last - side), outer = tly_extent(type, last - 1 + side);
    size_t groups = scales ? tly_extent(op->operands[3 + side]->type, last) : 1;
    for (size_t lane = 0; lane < values->lanes; lane++) {
        TlyBound x = data->elem == TLY_I8 ? unpacked(data, lane, packed_bit) : bound_at(data, lane);
        size_t k = side ? lane / outer % depth : lane % depth, line = side ? lane % outer : lane / depth % outer;
        size_t scale = (lane / (outer * depth) * outer + line) * groups + k / (depth / groups);
        bounds_of(values)[lane] = scales ? scaled(evaluator, op, x, scales->elem, bound_at(scales, scale)) : x;
    }
    return values;
}

STEP(dot_scaled) { return give_product(evaluator, step, decoded(evaluator, step, 0), decoded(evaluator, step, 1)); }
