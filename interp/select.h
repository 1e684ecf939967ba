/* Chooses the handler of an op without control flow, and works out what its types decide. */
#pragma once

#include "interp/plan.h"

/* Fills in all of an instruction but its slots. `run` stays NULL for an op that does nothing here. */
bool tly_select_instr(Plan *plan, Instr *instr, bool on_vectors, TlyError *error);

/* What running it once costs, in lanes. */
uint64_t tly_instr_cost(const Instr *instr);

/* True if a region's scalar code can run on whole tiles, with its branches turned into selects. */
bool tly_takes_vectors(const TlyBlock *region);
