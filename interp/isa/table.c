#include "interp/isa/kernels.h"

#define QUOTE_(name) #name
#define QUOTE(name) QUOTE_(name)

const Isa PER_ISA(isa) = {
    .name = QUOTE(TLY_ISA),
    .stages = &PER_ISA(stages),
    .arithmetic = PER_ISA(arithmetic),
    .cast = PER_ISA(cast),
    .cast_to_odd = PER_ISA(cast_to_odd),
    .math = PER_ISA(math),
    .reduce = PER_ISA(reduce),
    .reduce_row = PER_ISA(reduce_row),
    .scan = PER_ISA(scan),
    .add_floats = PER_ISA(add_floats),
    .add_squares = PER_ISA(add_squares),
    .dot = PER_ISA(dot),
    .widen = PER_ISA(widen),
    .fill = PER_ISA(fill),
    .ramp = PER_ISA(ramp),
    .divide_ramp = PER_ISA(divide_ramp),
    .range = PER_ISA(range),
    .claim = PER_ISA(claim),
    .copy_bytes = PER_ISA(copy_bytes),
    .copy = PER_ISA(copy),
    .copy_masked = PER_ISA(copy_masked),
    .zip = PER_ISA(zip),
    .unzip = PER_ISA(unzip),
    .shuffle = PER_ISA(shuffle),
    .load_indexed = PER_ISA(load_indexed),
    .gather = PER_ISA(gather),
    .scatter = PER_ISA(scatter),
};
