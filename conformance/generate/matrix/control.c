/* Cases for control flow, calls, and the ops that are there for their effect. */
#include "conformance/generate/matrix/matrix.h"

/* Each starts with tiles x and y, and leaves its answer in x. $0 is a mask, $1 a scalar from 0 to 3, which differs
 * between programs, and $2 the dtype. */
static const struct {
    TlyOpCode code;
    const char *name;
    DTypes dtypes;
    const char *python, *options;
} statements[] = {
    {TLY_OP_IF, NULL, ALL_DTYPES, "if $1 < 2:\n    x = tl.where($0, x, y)\nelif $1 == 3:\n    x = y"},
    {TLY_OP_FOR, NULL, ALL_DTYPES, "for i in range($1):\n    x, y = tl.where($0, y, x), x"},
    {TLY_OP_FOR, "bounds", INTEGERS, "for j in range($1.to($2), ($1 * 5).to($2), 3):\n    x = x * 3 + y + j.to($2)"},
    {TLY_OP_FOR, "downward", ONLY(INT32), "for i in range($1 * 3, -2, -2):\n    x = x * 3 + y + i"},
    {TLY_OP_FOR, "nested", ONLY(INT32),
     "for i in tl.range($1, loop_unroll_factor=2):\n    for j in range(i, 3):\n        x = x * 3 + y + j\n    y += x"},
    {TLY_OP_WHILE, NULL, ALL_DTYPES, "n = $1\nwhile n > 0:\n    x, y = tl.where($0, y, x), x\n    n -= 1"},
    {TLY_OP_CALL, NULL, ALL_DTYPES, "x = either_of($1 < 2, x, y)"},
    {TLY_OP_CALL, "noinline", ONLY(INT32), "x += not_inlined($1, $1 + 5)"},
    {TLY_OP_YIELD, NULL, ONLY(INT32), "if $1 % 2 == 0:\n    x, y = y, x\nx -= y * 2"},
    {TLY_OP_CONDITION, NULL, ONLY(UINT8), "while (x.to(tl.int32) + tl.arange(0, 1)).max() > 9:\n    x //= 3"},
    {TLY_OP_RETURN, NULL, ONLY(INT32), "if $1 == 3:\n    return\nx += y"},
    {TLY_OP_BIND, NULL, ONLY(INT32), "z = x\nx = y\ny = z\nx -= y"},
    {TLY_OP_ASSUME, NULL, ONLY(INT32), "tl.assume($1 >= 0)\ntl.assume($1 < 4)\nx += $1 // 2"},
    {TLY_OP_ASSERT, NULL, ONLY(INT32), "tl.device_assert((x | 1) != 0, \"odd\")\ntl.device_assert($1 < 4, \"small\")",
     ", debug=True"},
    {TLY_OP_PRINT, NULL, BITS | FLOATS, "tl.device_print(\"x is\", x)"},
};

void tly_write_statement(Draft *d, Cell *cell) {
    unsigned first = 0;
    while (first < TLY_COUNT(statements) && statements[first].code != cell->code) first++;
    for (cell->variant_count = 0; first + cell->variant_count < TLY_COUNT(statements) &&
                                  statements[first + cell->variant_count].code == cell->code;)
        cell->variant_count++;
    unsigned row = first + cell->variant;
    if (!cell->variant_count || !among(cell->dtype, statements[row].dtypes)) return;
    cell->label = statements[row].name;
    if (statements[row].options) d->options = statements[row].options;

    bool prints = cell->code == TLY_OP_PRINT;
    tly_draft_grid(d, prints ? 2 : 4, 1, 1);
    for (unsigned rung = prints ? SMALL_RUNG : 0; rung <= (prints ? SMALL_RUNG : DEEP_RUNG); rung++) {
        Shape shape = tly_rung_shape(d, rung);
        Fill fill = prints && is_float(cell->dtype) ? (Fill){FILL_SPREAD, -4, 8} : (Fill){0};
        const char *x = tly_input(d, cell->dtype, shape, fill), *y = tly_input(d, cell->dtype, shape, fill);
        const char *mask = tly_input(d, INT1, shape, (Fill){0});
        const char *count = tly_input(d, INT32, (Shape){0}, (Fill){FILL_PERMUTATION});
        const char *body = SUBSTITUTE(statements[row].python, mask, count, TEXT("tl.%s", name_of(cell->dtype)));
        tly_add_effect(d, TEXT("x, y = %s, %s\n%s", x, y, body));
        tly_output(d, cell->dtype, shape, "x");
    }
}
