/* Cases for control flow, calls, and the ops that are there for their effect. */
#include "conformance/generate/matrix/matrix.h"

/* Each starts with tiles x and y, and leaves its answer in x. $0 is a mask, $1 a scalar from 0 to 3, which differs
 * between programs, and $2 the dtype. */
static const struct {
    TlyOpCode code;
    DTypes dtypes;
    const char *name, *python, *options;
} statements[] = {
    {TLY_OP_IF, ALL_DTYPES, NULL, "if $1 < 2:\n    x = tl.where($0, x, y)\nelif $1 == 3:\n    x = y"},
    {TLY_OP_FOR, ALL_DTYPES, NULL, "for i in range($1):\n    x, y = tl.where($0, y, x), x"},
    {TLY_OP_FOR, INTEGERS, "bounds", "for j in range($1.to($2), ($1 * 5).to($2), 3):\n    x = x * 3 + y + j.to($2)"},
    {TLY_OP_FOR, ONLY(INT32), "downward", "for i in range($1 * 3, -2, -2):\n    x = x * 3 + y + i"},
    {TLY_OP_FOR, ONLY(INT32), "nested",
     "for i in tl.range($1, loop_unroll_factor=2):\n    for j in range(i, 3):\n        x = x * 3 + y + j\n    y += x"},
    {TLY_OP_WHILE, ALL_DTYPES, NULL, "n = $1\nwhile n > 0:\n    x, y = tl.where($0, y, x), x\n    n -= 1"},
    {TLY_OP_CALL, ALL_DTYPES, NULL, "x = either_of($1 < 2, x, y)"},
    {TLY_OP_CALL, ONLY(INT32), "noinline", "x += not_inlined($1, $1 + 5)"},
    {TLY_OP_YIELD, ONLY(INT32), NULL, "if $1 % 2 == 0:\n    x, y = y, x\nx -= y * 2"},
    {TLY_OP_CONDITION, ONLY(UINT8), NULL, "while (x.to(tl.int32) + tl.arange(0, 1)).max() > 9:\n    x //= 3"},
    {TLY_OP_RETURN, ONLY(INT32), NULL, "if $1 == 3:\n    return\nx += y"},
    {TLY_OP_BIND, ONLY(INT32), NULL, "z = x\nx = y\ny = z\nx -= y"},
    {TLY_OP_ASSUME, ONLY(INT32), NULL, "tl.assume($1 >= 0)\ntl.assume($1 < 4)\nx += $1 // 2"},
    {TLY_OP_ASSERT, ONLY(INT32), NULL, "tl.device_assert((x | 1) != 0, \"odd\")\ntl.device_assert($1 < 4, \"small\")",
     ", debug=True"},
    {TLY_OP_PRINT, BITS | FLOATS, NULL, "tl.device_print(\"x is\", x)"},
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
