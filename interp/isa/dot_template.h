/* dot.c includes this once for each type T. A panel of b is packed so that it stays in L1, and a block of c
 * stays in registers while the panel is swept. */
#define LANES (VECTOR_BYTES / sizeof(T))
#define Vector NAME(Vector)
typedef VECTOR(T, LANES) Vector;

ALWAYS_INLINE Vector NAME(multiply_add)(T a, Vector b, Vector c) {
#if defined(IN_PAIRS)
    return (Vector)MULTIPLY_PAIRS(a + (Vector){0}, b) + c;
#elif defined(VECTOR_FMA) && defined(SUFFIX)
#define EXPANDED_FMA(suffix, ...) VECTOR_FMA(suffix, __VA_ARGS__)
    return EXPANDED_FMA(SUFFIX, a - (Vector){0}, b, c);
#undef EXPANDED_FMA
#elif defined(SUFFIX)
    for (size_t i = 0; i < LANES; i++) c[i] = SCALAR_FMA(a, b[i], c[i]);
    return c;
#else
    return a * b + c;
#endif
}

ALWAYS_INLINE Vector NAME(finish)(Vector x) {
#if defined(SUFFIX)
    typedef VECTOR(Bits, LANES) Raw;
    Raw is_nan = (Raw)(x != x); // NOLINT(misc-redundant-expression)
    return (Vector)(((Raw)x & ~is_nan) | is_nan >> 1);
#else
    return x;
#endif
}

/* `rows` and `vectors` are constants once this is inlined. */
ALWAYS_INLINE void NAME(sweep)(const Product *p, const T *acc, size_t column, size_t k_start, size_t depth, size_t top,
                               size_t bottom, size_t rows, size_t vectors) {
    const size_t n = p->n, k = p->k;
    const Vector *panel = p->panel;
    const T *a = (const T *)p->a + top * k + k_start;
    const T *addend = k_start + depth == k ? p->addend : NULL;
    T *c = p->c;
    for (size_t row = top; row < bottom; row += rows, a += rows * k) {
        Vector sums[ACCUMULATORS];
        size_t corner = row * n + column;
        UNROLLED for (size_t i = 0; i < rows * vectors; i++) sums[i] =
            acc ? ((const Vector *)(acc + corner + i / vectors * n))[i % vectors] : (Vector){0};
        for (size_t step = 0; step < depth; step++) {
            UNROLLED for (size_t i = 0; i < rows * vectors; i++) sums[i] =
                NAME(multiply_add)(a[i / vectors * k + step], panel[step * vectors + i % vectors], sums[i]);
        }
        if (addend)
            UNROLLED for (size_t i = 0; i < rows * vectors; i++) sums[i] +=
                ((const Vector *)(addend + corner + i / vectors * n))[i % vectors];
        UNROLLED for (size_t i = 0; i < rows * vectors; i++)((Vector *)(c + corner + i / vectors * n))[i % vectors] =
            NAME(finish)(sums[i]);
    }
}

static void NAME(pack)(const Product *p, size_t k_start, size_t column, size_t depth, size_t width, size_t pitch) {
#if defined(IN_PAIRS)
    PER_ISA(widen)(p->panel, pitch, &(Factor){plane_at(p->b.plane, 2 * k_start, column), p->b.elem}, 2 * depth, width);
    Vector *to = p->panel;
    const size_t vectors = pitch / sizeof *to;
    for (const Vector *from = to; depth--; from += 2 * vectors)
        for (size_t i = 0; i < vectors; i++) *to++ = (from[i] & UINT16_MAX) | from[vectors + i] << 16;
#else
    Factor part = {plane_at(p->b.plane, k_start, column), p->b.elem, p->b.to_tf32};
    PER_ISA(widen)(p->panel, pitch, &part, depth, width);
#endif
}

ALWAYS_INLINE void NAME(by_panels)(const Product *p, size_t vectors) {
    /* The tallest block that the registers hold may not divide m. Blocks of a power of two then take the rest. */
    const size_t tall = TLY_MIN(ACCUMULATORS / vectors, 8), rows = 1ULL << (63 - __builtin_clzll(tall)), m = p->m;
    const size_t common_multiple = tall / (tall & -tall) * rows, tall_rows = tall == rows ? 0 : m - m % common_multiple;
    for (size_t column = 0; column < p->n; column += vectors * LANES) {
        for (size_t k_start = 0; k_start < p->k; k_start += DOT_PANEL_DEPTH) {
            size_t depth = TLY_MIN(p->k, DOT_PANEL_DEPTH);
            const T *acc = k_start ? p->c : p->acc;
            NAME(pack)(p, k_start, column, depth, vectors * LANES, vectors * sizeof(Vector));
            NAME(sweep)(p, acc, column, k_start, depth, 0, tall_rows, tall, vectors);
            if (m >= rows)
                NAME(sweep)(p, acc, column, k_start, depth, tall_rows, m, rows, vectors);
            else
                NAME(sweep)(p, acc, column, k_start, depth, 0, m, 1, vectors);
        }
    }
}

/* Rows narrower than a vector are padded to one, a few at a time. */
static void NAME(narrow_dot)(const Product *p) {
    enum { ROWS = 8 };
    Vector *panel = p->panel;
    size_t row_bytes = p->n * sizeof(T), rows = TLY_MIN(p->m, ROWS), depth = TLY_MIN(p->k, DOT_PANEL_DEPTH);
    for (size_t k_start = 0; k_start < p->k; k_start += depth) {
        const T *acc = k_start ? p->c : p->acc;
        memset(panel, 0, depth * sizeof *panel);
        NAME(pack)(p, k_start, 0, depth, p->n, sizeof *panel);
        for (size_t row = 0; row < p->m; row += rows) {
            Vector sums[ROWS] = {0}, addends[ROWS] = {0};
            for (size_t i = 0; acc && i < rows; i++) memcpy(sums + i, acc + (row + i) * p->n, row_bytes);
            for (size_t i = 0; p->addend && i < rows; i++)
                memcpy(addends + i, (const T *)p->addend + (row + i) * p->n, row_bytes);
            Product padded = {sums, sums, p->addend ? addends : NULL, (const T *)p->a + row * p->k, p->b, rows, LANES,
                              p->k, panel};
            if (rows == ROWS)
                NAME(sweep)(&padded, padded.acc, 0, k_start, depth, 0, ROWS, ROWS, 1);
            else
                NAME(sweep)(&padded, padded.acc, 0, k_start, depth, 0, rows, 1, 1);
            for (size_t i = 0; i < rows; i++) memcpy((T *)p->c + (row + i) * p->n, sums + i, row_bytes);
        }
    }
}

static void NAME(dot)(const Product *p) {
    if (p->n >= PANEL_VECTORS * LANES)
        NAME(by_panels)(p, PANEL_VECTORS);
    else if (p->n >= 2 * LANES)
        NAME(by_panels)(p, 2);
    else if (p->n >= LANES)
        NAME(by_panels)(p, 1);
    else
        NAME(narrow_dot)(p);
}

#undef LANES
#undef Vector
#undef NAME
#undef T
#undef Bits
#undef SCALAR_FMA
#undef SUFFIX
#undef IN_PAIRS
