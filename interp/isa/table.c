#include "interp/isa/kernels.h"

#define QUOTE_(name) #name
#define QUOTE(name) QUOTE_(name)

const Isa PER_ISA(isa) = {
    .name = QUOTE(TLY_ISA),
    .stages = &PER_ISA(stages),
    .arithmetic = PER_ISA(arithmetic),
    .cast = PER_ISA(cast),
    .math = PER_ISA(math),
    .reduce = PER_ISA(reduce),
    .scan = PER_ISA(scan),
    .dot = PER_ISA(dot),
    .fill = PER_ISA(fill),
    .ramp = PER_ISA(ramp),
    .range = PER_ISA(range),
    .copy = PER_ISA(copy),
    .copy_masked = PER_ISA(copy_masked),
    .zip = PER_ISA(zip),
    .unzip = PER_ISA(unzip),
    .gather = PER_ISA(gather),
    .scatter = PER_ISA(scatter),
};
