#include "interp/libdevice/rounding.h"

void tly_set_direction(TlyDirection direction, fenv_t *saved) {
    static const int modes[] = {FE_TONEAREST, FE_TOWARDZERO, FE_DOWNWARD, FE_UPWARD};
    fegetenv(saved);
    fesetround(modes[direction]);
}

double tly_round_integer(uint64_t value, bool is_signed, int precision, TlyDirection direction) {
    bool negative = is_signed && (int64_t)value < 0;
    uint64_t magnitude = negative ? 0 - value : value;
    int dropped = magnitude >> precision ? 64 - __builtin_clzll(magnitude) - precision : 0;
    uint64_t unit = 1ULL << dropped, kept = magnitude >> dropped, rest = magnitude & (unit - 1);
    if (direction == TLY_TO_NEAREST) kept += 2 * rest + (kept & 1) > unit;
    if (direction == (negative ? TLY_DOWNWARD : TLY_UPWARD)) kept += rest != 0;
    double rounded = (double)kept * (double)unit;
    return negative ? -rounded : rounded;
}
