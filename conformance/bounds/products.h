/* Matrix products of finite ranges. */
#pragma once

#include "compiler/ir/matrix_unit.h"
#include "conformance/bounds/bound.h"

/* A matrix by rows. `finest` and `coarsest` are the powers of two that a unit may see as each element's exponent;
 * 0 for a zero. */
typedef struct {
    double *low, *high, *finest, *coarsest;
} Ranges;

/* acc gains the products for k from `begin` to `end`. It has only ends. */
typedef struct {
    size_t rows, columns, depth, begin, end;
    Ranges a, b, acc;
    const TlyFormat *format; /* of acc */
} RangeProduct;

/* The rule of a matrix unit, on ranges. It gives single values for single values, and does not add an error term to
 * the rest: each end is cut just as the unit would cut it. */
void tly_ranges_by_blocks(const RangeProduct *product, TlyBlockRule rule);
/* A chain of FMAs in f32 or f64. */
void tly_ranges_by_fma(const RangeProduct *product);
/* Any order: the sum in doubles, widened by `relative` times the sum of the terms' magnitudes and by `absolute`. */
void tly_ranges_in_any_order(const RangeProduct *product, double relative, double absolute);
