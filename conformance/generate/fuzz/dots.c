/* Matrix products: of values in scope, in chains, in pipelined loops, and as attention uses them. */
#include "conformance/generate/fuzz/fuzz.h"

/* Logarithms of the extents. */
typedef struct {
    const DotKind *kind;
    unsigned m, n, k;
    int batch;     /* negative if there is no such axis */
    bool is_large; /* as in real kernels, though it is slow to simulate */
} Product;

static const DotKind *choose_kind(Draft *d, DTypes operands) {
    for (;;) {
        const DotKind *kind = &tly_dot_kinds[below(d, DOT_KIND_COUNT)];
        if (tly_target_has_dot(d, kind) && among(kind->left, operands) && below(d, 30) < kind->weight) return kind;
    }
}

/* Within the registers, the shared memory of four stages, and a short compile. */
static bool is_affordable(const Draft *d, const Product *p) {
    unsigned threads = log2_threads(d), batch = (unsigned)TLY_MAX(p->batch, 0);
    unsigned operand = batch + TLY_MAX(p->m, p->n) + p->k, size = (unsigned)__builtin_ctz(size_of(p->kind->left));
    bool is_scalar_code = p->kind->is_scalar_code || p->m < 4 || p->n < 3;
    unsigned work = (is_scalar_code ? 7 : p->kind->precision > TLY_TF32 ? 9 : 11) + 4 * p->is_large;
    return p->k >= least_log2_k(p->kind) && batch + p->m + p->n <= TLY_MIN(threads + 5, 13) + p->is_large &&
           operand <= TLY_MIN(threads + 5, 13 - size) + p->is_large && batch + p->m + p->n + p->k <= threads + work;
}

static Product choose_product(Draft *d, const DotKind *kind) {
    static const unsigned rows[] = {0, 2, 3, 4, 4, 4, 4, 5, 5, 5, 6},
                          columns[] = {0, 2, 3, 3, 4, 4, 4, 4, 5, 5, 5, 6, 6, 7};
    Product p = {kind, .is_large = chance(d, 8)};
    do {
        p.m = d->log2_warps >= 2 && chance(d, 70) ? between(d, 6, 7) : ONE_OF(rows);
        p.n = p.is_large ? between(d, 4, 8) : ONE_OF(columns);
        p.k = least_log2_k(kind) + below(d, 4);
        p.batch = chance(d, 8) ? (int)below(d, 3) : -1;
    } while (!is_affordable(d, &p));
    return p;
}

static Shape shape_of(const Product *p, unsigned rows, unsigned columns) {
    Shape shape = matrix_shape(rows, columns);
    return p->batch < 0 ? shape : tly_insert_axis(shape, 0, (unsigned)p->batch);
}

static const char *product_text(Draft *d, const Product *p, const Value *a, const Value *b, const char *accumulator) {
    return TEXT("tl.dot(%s, %s%s)", a->name, tly_joined(d, b->name, ", ", accumulator), p->kind->options);
}

static Value *multiply(Draft *d, const Product *p, const Value *a, const Value *b) {
    Shape shape = shape_of(p, p->m, p->n);
    unsigned choice = below(d, 100);
    const Value *c = choice < 45 ? tly_fuzz_obtain(d, p->kind->result, shape, ROUGH, choice < 15) : NULL;
    const char *text = choice < 15 ? tly_joined(d, product_text(d, p, a, b, NULL), " + ", c ? c->name : NULL)
                                   : product_text(d, p, a, b, c ? c->name : NULL);
    return tly_fuzz_value(d, text, p->kind->result, shape, ROUGH, a->binade + b->binade + (int)p->k / 2);
}

static Value *transposed(Draft *d, const Value *x) {
    Shape shape = x->shape;
    shape.log2_shape[shape.rank - 1] = x->shape.log2_shape[shape.rank - 2];
    shape.log2_shape[shape.rank - 2] = x->shape.log2_shape[shape.rank - 1];
    return tly_fuzz_moved(d, TEXT("tl.permute(%s, %s)", x->name, shape.rank == 2 ? "[1, 0]" : "[0, 2, 1]"), x, shape);
}

static Value *any_operand(Draft *d, const Product *p, DType dtype, unsigned rows, unsigned columns) {
    if (chance(d, 25)) return tly_fuzz_obtain(d, dtype, shape_of(p, rows, columns), ROUGH, false);
    if (chance(d, 30)) return transposed(d, tly_fuzz_load(d, dtype, shape_of(p, columns, rows)));
    return tly_fuzz_load(d, dtype, shape_of(p, rows, columns));
}

/* Gives one operand the shape of x, if a product with that is affordable. */
static void adopt_shape(const Draft *d, Product *p, Shape shape, bool is_left) {
    const uint8_t *extents = &shape.log2_shape[shape.rank - 2];
    Product own = {p->kind, is_left ? extents[0] : p->m, is_left ? p->n : extents[1], extents[is_left],
                   shape.rank == 3 ? shape.log2_shape[0] : -1};
    unsigned *other_extent = is_left ? &own.n : &own.m;
    while (!is_affordable(d, &own) && *other_extent > 4) --*other_extent;
    if (is_affordable(d, &own)) *p = own;
}

static Value *multiply_by(Draft *d, Value *x) {
    DTypes operands = x->exactness == ROUGH ? TAKE_ROUGH_VALUES : ALL_DTYPES;
    const DotKind *kind = choose_kind(d, x->dtype == INT32 && chance(d, 60) ? ONLY(INT8) : operands);
    bool is_left = chance(d, 70);
    Product p = choose_product(d, kind);
    if (x->shape.rank == 2 || x->shape.rank == 3) {
        if (chance(d, 20)) x = transposed(d, x);
        adopt_shape(d, &p, x->shape, is_left);
    }
    DType dtype = is_left ? kind->left : kind->right;
    x = tly_fuzz_fit(d, x, is_left ? shape_of(&p, p.m, p.k) : shape_of(&p, p.k, p.n), roughest(dtype), false);
    x = tly_fuzz_cast(d, x, dtype);
    if (is_left) return multiply(d, &p, x, any_operand(d, &p, kind->right, p.k, p.n));
    return multiply(d, &p, any_operand(d, &p, kind->left, p.m, p.k), x);
}

static void follow_up(Draft *d, Value *x) {
    if (is_float(x->dtype) && chance(d, 20)) x = tly_fuzz_softmax_of(d, x);
    if (chance(d, 30)) multiply_by(d, x);
}

void tly_fuzz_dot(Draft *d) {
    if (d->line_count > 2 && chance(d, 50)) {
        follow_up(d, multiply_by(d, tly_fuzz_pick(d, ALL_DTYPES, ROUGH, 1)));
        return;
    }
    Product p = choose_product(d, choose_kind(d, ALL_DTYPES));
    const Value *a = any_operand(d, &p, p.kind->left, p.m, p.k);
    follow_up(d, multiply(d, &p, a, any_operand(d, &p, p.kind->right, p.k, p.n)));
}

/* An operand that a loop loads anew each time, unless it is `fixed`. */
typedef struct {
    Value *fixed;
    Window window;
    DType dtype;
    bool is_transposed;
} Stream;

static Stream open_stream(Draft *d, const Product *p, DType dtype, unsigned rows, unsigned columns, unsigned moving,
                          const Loop *loop) {
    Stream stream = {.dtype = dtype, .is_transposed = chance(d, 25)};
    if (chance(d, 8)) {
        stream.fixed = any_operand(d, p, dtype, rows, columns);
        return stream;
    }
    DType stored = chance(d, 18)
                       ? tly_random_dtype(d, ONLY(INT8) | ONLY(FP8E5) | HALVES | (size_of(dtype) > 1 ? ONLY(FP32) : 0))
                       : dtype;
    Shape block = stream.is_transposed ? shape_of(p, columns, rows) : shape_of(p, rows, columns);
    stream.window =
        tly_open_window(d, READ_IN_LOOP, stored, block, block.rank - 2U + (moving ^ stream.is_transposed), loop->trips);
    return stream;
}

static Value *next_block(Draft *d, Stream *stream, const Loop *loop) {
    if (stream->fixed) return stream->fixed;
    Value *x = tly_fuzz_cast(d, tly_window_load(d, &stream->window, loop->step), stream->dtype);
    if (stream->is_transposed) x = transposed(d, x);
    if (!among(x->dtype, NUMBERS) || !chance(d, 10)) return x;
    const Value *scales = tly_fuzz_obtain(d, x->dtype, x->shape, EXACT, true);
    return tly_fuzz_value(d, TEXT("%s * %s", x->name, scales->name), x->dtype, x->shape, PRODUCT,
                          x->binade + scales->binade);
}

static Value *variable(Draft *d, DType dtype, Shape shape, int start) {
    const char *text = TEXT("tl.full(%s, %d, tl.%s)", tly_extents_text(d, shape), start, name_of(dtype));
    return tly_fuzz_value(d, text, dtype, shape, ROUGH, 4);
}

static void accumulate(Draft *d, const Product *p, Value *total, const Value *a, const Value *b) {
    unsigned choice = below(d, 100);
    const char *start = choice < 10 ? TEXT("%s * %s", total->name, is_float(total->dtype) ? "0.5" : "3") : total->name;
    tly_fuzz_update(d, total,
                    choice < 75 ? product_text(d, p, a, b, start)
                                : TEXT("%s + %s", start, product_text(d, p, a, b, NULL)));
}

void tly_fuzz_matmul(Draft *d) {
    Loop loop;
    if (!tly_plan_loop(d, &loop)) return;
    Product p = choose_product(d, choose_kind(d, ALL_DTYPES));
    Shape shape = shape_of(&p, p.m, p.n);
    loop.stride = 1U << p.k;
    Stream left = open_stream(d, &p, p.kind->left, p.m, p.k, 1, &loop), right[2];
    Value *totals[2] = {0};
    unsigned count = chance(d, 12) ? 2 : 1;
    for (unsigned i = 0; i < count; i++) {
        right[i] = open_stream(d, &p, p.kind->right, p.k, p.n, 0, &loop);
        totals[i] = chance(d, 75) ? variable(d, p.kind->result, shape, 0)
                                  : tly_fuzz_carry(d, tly_fuzz_obtain(d, p.kind->result, shape, ROUGH, false), ROUGH);
        totals[i]->binade = is_float(p.kind->result) ? 4 : 0;
    }
    tly_enter_loop(d, &loop, NULL);
    const Value *a = next_block(d, &left, &loop);
    for (unsigned i = 0; i < count; i++) {
        const Value *b = next_block(d, &right[i], &loop);
        if (chance(d, 8)) tly_fuzz_statements(d, 1);
        accumulate(d, &p, totals[i], a, b);
    }
    if (chance(d, 15)) tly_fuzz_statements(d, 1);
    tly_leave_loop(d, &loop);
    for (unsigned i = 0; i < count; i++) totals[i]->uses = 0;
    if (chance(d, 40)) follow_up(d, totals[0]);
}

static Value *rough(Draft *d, const char *text, Shape shape) { return tly_fuzz_value(d, text, FP32, shape, ROUGH, 0); }

void tly_fuzz_attention(Draft *d) {
    Loop loop;
    if (!tly_plan_loop(d, &loop)) return;
    Product scores, mix;
    do {
        scores = mix = choose_product(d, choose_kind(d, ONLY(FP16) | ONLY(FP32)));
        mix.k = scores.n;
        mix.n = scores.k;
    } while (scores.kind->result != FP32 || scores.batch >= 0 || !is_affordable(d, &mix));
    loop.stride = 1U << scores.n;
    DType dtype = scores.kind->left;
    Shape square = matrix_shape(scores.m, scores.n), column = vector_shape(scores.m);
    const Value *queries = any_operand(d, &scores, dtype, scores.m, scores.k);
    Stream keys = open_stream(d, &scores, dtype, scores.k, scores.n, 1, &loop);
    Stream values = open_stream(d, &mix, dtype, mix.k, mix.n, 0, &loop);
    Value *peak = variable(d, FP32, column, -16), *sum = variable(d, FP32, column, 1);
    Value *total = variable(d, FP32, matrix_shape(mix.m, mix.n), 0);

    tly_enter_loop(d, &loop, NULL);
    const Value *block = next_block(d, &keys, &loop);
    int binade = queries->binade + block->binade + (int)scores.k / 2 + 1;
    const Value *s = rough(d, TEXT("%s * 2.0**%d", product_text(d, &scores, queries, block, NULL), -binade), square);
    if (chance(d, 50)) s = rough(d, TEXT("tl.where(%s, %s, -20.0)", tly_fuzz_mask(d, square), s->name), square);
    const Value *top = rough(d, TEXT("tl.maximum(%s, tl.max(%s, 1))", peak->name, s->name), column);
    Value *weights = rough(d, TEXT("tl.exp2(%s - %s[:, None])", s->name, top->name), square);
    const Value *decay = rough(d, TEXT("tl.exp2(%s - %s)", peak->name, top->name), column);
    tly_fuzz_update(d, sum, TEXT("%s * %s + tl.sum(%s, 1)", sum->name, decay->name, weights->name));
    tly_fuzz_update(d, peak, top->name);
    weights = tly_fuzz_cast(d, weights, dtype);
    block = next_block(d, &values, &loop);
    tly_fuzz_update(d, total,
                    product_text(d, &mix, weights, block, TEXT("%s * %s[:, None]", total->name, decay->name)));
    tly_leave_loop(d, &loop);
    tly_fuzz_value(d, TEXT("%s / (tl.abs(%s) + 0.5)[:, None]", total->name, sum->name), FP32, total->shape, ROUGH, -2);
    peak->uses = chance(d, 60);
}
