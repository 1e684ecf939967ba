/* A chain is a run of loads, lanewise ops and stores on one shape, done in a single pass over the lanes.
 * fuse.c finds chains, compile.c turns each into stages, and run.c connects those to tiles and memory. */
#pragma once

#include "interp/isa/stages.h"
#include "interp/plan.h"

enum { MAX_MEMBERS = 64, MAX_PORTS = 31, NO_PORT = UINT8_MAX };

/* What a port leads to. */
typedef struct {
    const Instr *access;  /* a load or store */
    uint32_t slot;        /* or a tile */
    uint32_t steady;      /* for a tile that is read as scalars: the lane bits that one of them covers */
    uint32_t word;        /* or a constant; for a load or result of a plain row, what pads it */
    uint32_t tile_at;     /* the offset of the tile, or of the access's pointer */
    uint32_t may_replace; /* for a store: a bit for each load that is done with a strip by then */
    uint8_t elem, size;
    uint8_t overwrites; /* for a result: an input that dies before it is written, or NO_PORT */
} Outlet;

typedef enum {
    ONE_ROW,    /* one axis, or a last one shorter than a vector. It is padded to a strip. */
    LONG_ROWS,  /* each strip lies in one row */
    SHORT_ROWS, /* each strip has several, and counts as one of the chain's rows; ports to memory are spaced */
} Geometry;

typedef struct Chain {
    const Stage *stages;
    Geometry geometry;
    uint32_t rows, columns;
    uint32_t width;           /* of the tile's own rows; in ONE_ROW, all its lanes */
    bool is_plain_row;        /* it has one axis, every access has the same mask, and every `other` is a constant */
    uint32_t mask_at;         /* of a plain row: the offset of that mask, or NO_SLOT */
    const Stage *live_stages; /* of a plain row: those that do something where the mask is true */
    RowRunner run_live;
    bool knows_padding; /* of a plain row: each result is a constant where the mask is false */
    /* The first stages prefetch for the loads whose addresses change from one program or iteration to the next. */
    uint32_t streams;   /* a bit for each such port */
    uint8_t prefetches; /* how many there are */
    /* Where each kind of port ends. The last ones are spare strips, for values that must wait. */
    uint8_t loads, accesses, inputs, results, constants, ports;
    Outlet *outlets;
} Chain;

/* What the plan knows of a value's lanes. */
typedef struct {
    uint32_t steady; /* the lane bits that it cannot vary with */
    bool is_data;    /* it is not index arithmetic, which is better left symbolic */
} Traits;

typedef struct {
    Plan *plan;
    TlyError *error;
    const bool *is_fixed; /* by value id: the same in every program */
    Traits *traits;       /* by value id */
} Fuser;

/* Call for every instruction, in order. */
void tly_note_traits(Fuser *fuser, const Instr *instr);
const TlyValue *tly_unaliased(const TlyValue *value);
Traits tly_traits_of(const Fuser *fuser, const TlyValue *value);

/* Replaces the chains in straight-line code by an instruction each. Returns the new count. */
uint32_t tly_fuse(Fuser *fuser, Instr *instrs, uint32_t count);

typedef struct {
    const Instr *members[MAX_MEMBERS];
    uint32_t member_count;
    uint32_t dying[4 * MAX_MEMBERS], dying_count; /* slots of the members that nothing needs afterwards */
} Group;

static inline bool has_slot(const uint32_t *slots, uint32_t count, uint32_t slot) {
    for (uint32_t i = 0; i < count; i++)
        if (slots[i] == slot) return true;
    return false;
}

static inline bool dies_in(const Group *group, uint32_t slot) {
    return has_slot(group->dying, group->dying_count, slot);
}

/* Gives each result its word. False if one has none. */
bool tly_fold_padding(const Group *group, uint32_t mask, Outlet *results, size_t count);
bool tly_has_stages(const Isa *isa, const Instr *instr);
/* NULL if it needs too many ports, or memory ran out. */
const Chain *tly_compile_chain(Fuser *fuser, const Group *group);
