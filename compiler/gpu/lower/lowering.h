/* Lowering turns each step into the instructions of one thread. */
#pragma once

#include "compiler/gpu/steps.h"

typedef struct Copier Copier;

typedef struct {
    const TlyThread *thread;
    TlyEmitter *emitter;
    const TlyGpuTarget *target;
    unsigned log2_threads;
    TlyReg thread_id;
    TlyReg *warp_start;       /* NULL until it is needed */
    unsigned lane_regions;    /* within one, each thread has scalars of its own */
    unsigned barrier_threads; /* 0 if the whole block runs these steps */
    const TlyGpuKernel *kernel;
    Registers turns;      /* of the channels; they pass through every branch and loop */
    const Copier *copier; /* of the loop that is being lowered, if its loads run ahead */
} Lowering;

static inline bool has_failed(const Lowering *lowering) { return tly_emit_error(lowering->emitter)->kind != TLY_OK; }

/* NULL after a failure. */
static inline TlyReg *new_registers(const Lowering *lowering, size_t count) {
    return (TlyReg *)tly_emit_alloc(lowering->emitter, count, sizeof(TlyReg));
}

/* The register that holds a lane, whose thread bits are ignored. */
static inline TlyReg *register_at(const Held *tile, uint32_t lane) {
    return &tile->registers[register_of(&tile->layout, lane)];
}

/* threads.c */
TlyReg tly_emit_map(const Lowering *lowering, const LinearMap *map, TlyReg input);
/* The index along an axis of the lane with this row-major index. */
TlyReg tly_emit_coordinate(const Lowering *lowering, TlyType type, unsigned axis, TlyReg lane);
/* True in the threads that have any of these bits in their index. */
TlyReg tly_thread_has(const Lowering *lowering, uint32_t bits);
/* True in the first of the threads that hold copies of a lane, or NULL if all are first. */
TlyReg tly_is_first_copy(const Lowering *lowering, const Layout *layout);
/* The index of the first thread of the warp, in a form that code generators know to be the same throughout it. */
TlyReg tly_warp_start(const Lowering *lowering);
void tly_emit_barrier(const Lowering *lowering);
/* Either may be NULL, which is true. */
TlyReg tly_both(const Lowering *lowering, TlyReg a, TlyReg b);
/* An `if` without results. A NULL condition emits nothing. */
void tly_begin_when(const Lowering *lowering, TlyReg condition);
void tly_end_when(const Lowering *lowering, TlyReg condition);

/* words.c. The lanes are of one type, and an i1 takes a byte. */
TlyReg tly_as_stored(const Lowering *lowering, TlyReg lane);
TlyRegType tly_stored_type(TlyElem elem);
TlyReg tly_from_stored(const Lowering *lowering, TlyReg stored, TlyRegType type);
/* Both give the number of i32s, of which the last may be part full. */
unsigned tly_lanes_to_words(const Lowering *lowering, const TlyReg *lanes, unsigned count, TlyReg *words);
unsigned tly_words_to_lanes(const Lowering *lowering, const TlyReg *words, TlyRegType type, unsigned count,
                            TlyReg *lanes);
/* A value of any type from another lane: that of `source`, or else the one that differs in `lane_mask`. */
TlyReg tly_shuffle(const Lowering *lowering, TlyReg value, TlyReg source, unsigned lane_mask);

/* steps.c */
void tly_lower_block(Lowering *lowering, const Block *block);
/* Runs the region of a reduce, scan or map on one scalar for each of its arguments. */
void tly_lower_lane_region(Lowering *lowering, const Step *step, const TlyReg *args, TlyReg *results);

/* lanes.c */
/* The register bits along which every operand of a step repeats itself. */
uint32_t tly_repeated_bits(const Step *step, const Layout *layout);
void tly_lower_in_place(Lowering *lowering, const Step *step);
void tly_lower_view(const Step *step);

/* control.c */
void tly_lower_control(Lowering *lowering, const Step *step);
void tly_lower_refill(const Lowering *lowering);

/* global.c */
void tly_lower_access(const Lowering *lowering, const Step *step);
void tly_lower_copy(const Lowering *lowering, const Step *step);

/* shared.c */
typedef struct {
    const Held *shared;
    Layout layout;       /* its registers may leave out bits, */
    uint32_t lane;       /* which then have these values, */
    TlyReg displacement; /* or others, whose offset this is; or NULL */
    uint32_t displacement_reach;
    const uint32_t *order; /* see tly_shared_access */
} SharedPart;

TlyReg tly_buffer_address(const Lowering *lowering, const Buffer *buffer);
/* Points a ring at one of its slots. */
void tly_turn_ring(const Lowering *lowering, Buffer *ring, TlyReg slot);
/* The address at offset `varying` ^ `fixed`. `varying` has no bit outside `reach`. */
TlyReg tly_shared_address(const Lowering *lowering, const Buffer *buffer, TlyReg varying, uint32_t reach,
                          uint32_t fixed);
/* `tile` has a register for each of the part's. */
void tly_read_part(const Lowering *lowering, const SharedPart *part, const Held *tile);
void tly_lower_share(const Lowering *lowering, const Step *step);
void tly_lower_read(const Lowering *lowering, const Step *step);
void tly_lower_gather(const Lowering *lowering, const Step *step);
void tly_lower_count(const Lowering *lowering, const Step *step);

/* channels.c */
/* Lowers a kernel that has a producer. */
void tly_lower_roles(Lowering *lowering);
void tly_lower_fill(const Lowering *lowering, const Step *step);
void tly_lower_take(const Lowering *lowering, const Step *step);
/* Points a channel at the slot that is yet to be released, and tells whether there is one. */
TlyReg tly_turn_to_owed(const Lowering *lowering, Buffer *channel);
void tly_lower_release(const Lowering *lowering, const Step *step);
void tly_lower_send(const Lowering *lowering, const Step *step);
void tly_lower_turn(const Lowering *lowering, const Step *step);
void tly_lower_drain(const Lowering *lowering);

/* exchange.c */
void tly_exchange(const Lowering *lowering, const Held *from, const Held *to);

/* combine.c */
void tly_lower_reduce(Lowering *lowering, const Step *step);
void tly_lower_scan(Lowering *lowering, const Step *step);
void tly_lower_carry(Lowering *lowering, const Step *step);

/* multiply.c */
void tly_lower_multiply(const Lowering *lowering, const Step *step);
void tly_lower_await(const Lowering *lowering, const Step *step);

/* report.c */
void tly_lower_print(const Lowering *lowering, const Step *step);
void tly_lower_assert(const Lowering *lowering, const Step *step);
