"""The kernel that both C programs launch. `tilery compile` reads this file; the programs need no Python."""

import tilery
import tilery.language as tl


@tilery.jit
def softmax(x, y, rows, columns, BLOCK: tl.constexpr):
    column = tl.arange(0, BLOCK)
    for row in range(tl.program_id(0), rows, tl.num_programs(0)):
        values = tl.load(x + row * columns + column, column < columns, other=-float("inf"))
        powers = tl.exp(values - tl.max(values))
        tl.store(y + row * columns + column, powers / tl.sum(powers), column < columns)
