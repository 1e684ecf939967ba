/* The instruction handlers, by the file that defines them. */
#pragma once

#include "interp/program.h"

#define HANDLER(name) __attribute__((nonnull)) Verdict tly_run_##name(Program *program, const Instr *instr)

/* execute.c */
HANDLER(poll);
HANDLER(stop);
HANDLER(move);
HANDLER(jump);
HANDLER(jump_unless);
HANDLER(for_begin);
HANDLER(for_next);
HANDLER(while_next);

/* lanewise.c */
HANDLER(lanewise);

/* chains/ */
HANDLER(chain);
HANDLER(row_chain);

/* pieces/ */
HANDLER(pieces);

/* shape.c */
HANDLER(constant);
HANDLER(grid);
HANDLER(make_range);
HANDLER(reshape);
HANDLER(remap);
HANDLER(zip);
HANDLER(split);
HANDLER(gather);
HANDLER(histogram);

/* dot.c, dot_scaled.c */
HANDLER(dot);
HANDLER(dot_scaled);

/* region.c */
HANDLER(reduce);
HANDLER(scan);
HANDLER(map);

/* memory.c, atomic.c, descriptor.c */
HANDLER(load);
HANDLER(store);
HANDLER(atomic);
HANDLER(barrier);
HANDLER(make_descriptor);
HANDLER(descriptor_access);

/* foreign.c */
HANDLER(extern);
HANDLER(inline_asm);
HANDLER(python);

/* report.c */
HANDLER(print);
HANDLER(assert);

/* observer.c */
HANDLER(observe);
HANDLER(bind);

bool tly_notify(Program *program, TlyEvent event, const TlyOp *op);

/* shadow.c */
HANDLER(move_with_shadows);

/* Clears the shadows of an instruction's results, or moves its operands' there if it only rearranges lanes. */
void tly_follow_lanes(Program *program, const Instr *instr);
void tly_drop_shadows(Program *program);

/* The lane of the source that a lane of the result takes. False if its index is out of range. */
static inline bool gathered_lane(GatherAxis axis, size_t lane, uint64_t pick, size_t *source) {
    *source = ((lane >> (axis.inner + axis.to) << axis.from) + pick) << axis.inner | (lane & bit_run(0, axis.inner));
    return !(pick >> axis.from);
}

/* "[row, column]" for a lane of a tile, and "" for a scalar. */
typedef struct {
    char text[8 * TLY_MAX_RANK];
} LaneText;
LaneText tly_lane_text(TlyType type, size_t lane);

/* How an atomic op combines the old value with its own. An exchange gets no kernel. */
Lanewise tly_atomic_update(const Isa *isa, const TlyOp *op);

/* Makes *base a descriptor. `fields` are the slots of its extents and strides. */
bool tly_make_descriptor(Program *program, const uint32_t *fields, unsigned rank, bool pad_with_nan, Tile *base);

/* Runs a dot_scaled on dense f32 operands, and sets its result. */
bool tly_multiply(Program *program, const Instr *instr, const char *a, const char *b, size_t depth);
