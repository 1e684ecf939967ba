/* Cases for matrix products. Inputs are spread over several binades, so that the order of rounding shows. */
#include "conformance/generate/matrix/matrix.h"

typedef enum { PLAIN, TRANSPOSED, BATCHED, LOOPED, CHAINED } Arrangement;

/* Logarithms of the extents for four warps. K is counted from the least that the type allows. */
static const struct {
    const char *name;
    unsigned m, n, k;
    Arrangement arrangement;
} layouts[] = {
    {"small", 4, 4, 0, PLAIN},           {"thin", 1, 3, 1, PLAIN},      {"square", 6, 6, 2, PLAIN},
    {"transposed", 7, 4, 1, TRANSPOSED}, {"batched", 4, 4, 1, BATCHED}, {"loop", 6, 5, 1, LOOPED},
    {"chained", 6, 5, 1, CHAINED},
};

static Fill operand_fill(DType dtype) { return is_float(dtype) ? (Fill){FILL_SPREAD, -4, 2} : (Fill){0}; }

static const char *operand(Draft *d, DType dtype, unsigned rows, unsigned columns, Arrangement arrangement) {
    Fill fill = operand_fill(dtype);
    if (arrangement == TRANSPOSED) return TEXT("tl.trans(%s)", tly_input(d, dtype, matrix_shape(columns, rows), fill));
    Shape shape = matrix_shape(rows, columns);
    return tly_input(d, dtype, arrangement == BATCHED ? tly_insert_axis(shape, 0, 1) : shape, fill);
}

static const char *looped(Draft *d, const DotKind *kind, const char *accumulator, unsigned m, unsigned n, unsigned k) {
    const Counter step = {"step", 5};
    const char *a = tly_plain_pointers(d, kind->left, matrix_shape(m, k), step, operand_fill(kind->left));
    const char *b = tly_plain_pointers(d, kind->right, matrix_shape(k, n), step, operand_fill(kind->right));
    d->stages = 3;
    tly_add_effect(d, TEXT("total = %s\nfor step in range(%s - %s * 3):\n    a = tl.load(%s)\n    b = tl.load(%s)\n"
                           "    total = tl.dot(a, b, total%s)",
                           accumulator, tly_scalar_param(d, step.count), d->slot.text, a, b, kind->options));
    return "total";
}

/* The first product is of small integers, and so is exact in the operands' type. */
static const char *chained_operand(Draft *d, const DotKind *kind, unsigned m, unsigned k) {
    const Fill signs = {FILL_INTEGERS, -1, 1};
    unsigned inner = least_log2_k(kind);
    const char *a = tly_input(d, kind->left, matrix_shape(m, inner), signs);
    const char *b = tly_input(d, kind->right, matrix_shape(inner, k), signs);
    return TEXT("tl.dot(%s, %s%s).to(tl.%s)", a, b, kind->options, name_of(kind->left));
}

void tly_write_dot(Draft *d, Cell *cell) {
    cell->variant_count = DOT_KIND_COUNT * TLY_COUNT(layouts);
    const DotKind *kind = &tly_dot_kinds[cell->variant / TLY_COUNT(layouts)];
    unsigned layout = cell->variant % TLY_COUNT(layouts);
    if (kind->left != cell->dtype || !tly_target_has_dot(d, kind)) return;
    cell->label = TEXT("%s-%s", kind->name, layouts[layout].name);
    tly_draft_grid(d, 2, 1, 1);

    Arrangement arrangement = layouts[layout].arrangement;
    unsigned m = layouts[layout].m, n = layouts[layout].n, k = least_log2_k(kind) + layouts[layout].k;
    /* Large products of few threads take long to compile, and show nothing more. */
    unsigned limit = log2_threads(d) + (kind->is_scalar_code ? 8 : kind->precision > TLY_TF32 ? 10 : 12);
    while (m + n + k > limit || TLY_MAX(m + n, m + k) > log2_threads(d) + 6) {
        if (k > least_log2_k(kind))
            k--;
        else if (n >= m)
            n--;
        else
            m--;
    }
    Shape shape = arrangement == BATCHED ? tly_insert_axis(matrix_shape(m, n), 0, 1) : matrix_shape(m, n);
    const char *accumulator = tly_input(d, kind->result, shape, operand_fill(kind->result));
    if (arrangement == LOOPED) {
        tly_output(d, kind->result, shape, looped(d, kind, accumulator, m, n, k));
        return;
    }
    const char *a = arrangement == CHAINED ? chained_operand(d, kind, m, k) : operand(d, kind->left, m, k, arrangement);
    const char *b = operand(d, kind->right, k, n, arrangement);
    tly_output(d, kind->result, shape, TEXT("tl.dot(%s, %s, %s%s)", a, b, accumulator, kind->options));
}

typedef struct {
    const char *name;
    DType dtype;
} ScaledFormat;

static const ScaledFormat scaled_formats[] = {
    {"e2m1", UINT8}, {"e4m3", FP8E4NV}, {"e5m2", FP8E5}, {"bf16", BF16}, {"fp16", FP16}};

/* The data, its scales and its format, as arguments. */
static const char *scaled_operand(Draft *d, const ScaledFormat *format, bool is_left, unsigned outer, unsigned k) {
    unsigned packed = k - (format->dtype == UINT8);
    const char *data = operand(d, format->dtype, is_left ? outer : packed, is_left ? packed : outer, PLAIN);
    const char *scales = among(format->dtype, HALVES)
                             ? "None"
                             : tly_input(d, UINT8, matrix_shape(outer, k - 5), (Fill){FILL_INTEGERS, 124, 129});
    return TEXT("%s, %s, \"%s\"", data, scales, format->name);
}

void tly_write_dot_scaled(Draft *d, Cell *cell) {
    const ScaledFormat *right = VARIANT_IN(scaled_formats), *left = scaled_formats;
    while (left < scaled_formats + TLY_COUNT(scaled_formats) - 1 && left->dtype != cell->dtype) left++;
    if (left->dtype != cell->dtype || !among(right->dtype, d->dtypes)) return;
    if (among(left->dtype, HALVES) && among(right->dtype, HALVES)) return;
    tly_draft_grid(d, 2, 1, 1);
    unsigned m = TLY_MIN(4 + d->log2_warps, 6), n = 4, k = 6;
    const char *a = scaled_operand(d, left, true, m, k), *b = scaled_operand(d, right, false, n, k);
    const char *accumulator = operand(d, FP32, m, n, PLAIN);
    tly_output(d, FP32, matrix_shape(m, n), TEXT("tl.dot_scaled(%s, %s, %s)", a, b, accumulator));
}
