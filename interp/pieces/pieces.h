/* Indices that are affine in pieces, as `i % columns` and `i // columns` are. Arithmetic on them costs by the piece
 * rather than by the lane, and a load or store is one copy for each. What is loaded by a quotient, and computed from
 * that, is constant in each piece, and may be of any type. Only tiles of one axis take this form. */
#pragma once

#include "interp/program.h"

/* From the last piece's end to its own, a lane is base + stride * lane, wrapping. A mask's strides are 0. */
typedef struct {
    uint64_t base;
    int64_t stride;
    uint32_t end;
} Piece;

enum { MAX_BOX_PIECES = 3, LEAST_MEAN_LANES = 32 };

/* With more, it is quicker to go by lanes. */
static inline size_t most_pieces(const Shape *shape) { return shape_lanes(shape) / LEAST_MEAN_LANES + MAX_BOX_PIECES; }

/* A tile's pieces, which are in its buffer or else in `room`. NULL if it has lanes. */
static inline const Piece *pieces_of(const Tile *tile, const Shape *shape, Piece room[MAX_BOX_PIECES]) {
    uint32_t lanes = (uint32_t)shape_lanes(shape);
    if (tile->buffer) return tile->form == PIECES ? (const Piece *)tile->buffer->data : NULL;
    if (tile->form != BOX) {
        *room = (Piece){tile->base, stride_of(tile, 0), lanes};
        return room;
    }
    room[0] = (Piece){0, 0, (uint32_t)tile->low[0]};
    room[1] = (Piece){1, 0, (uint32_t)tile->high[0]};
    room[2] = (Piece){0, 0, lanes};
    return room + !tile->low[0];
}

static inline uint64_t piece_lane(const Piece *piece, uint32_t lane) {
    return piece->base + (uint64_t)piece->stride * lane;
}

static inline bool is_in_pieces(const Tile *tile) { return tile && tile->form == PIECES; }

/* find.c */

/* By value id, whether it may come in pieces. NULL if memory ran out. */
const bool *tly_find_pieces(const TlyFunc *func, TlyArena *arena);
/* Gives a lanewise instruction the handler for pieces, if it may meet some. */
void tly_expect_pieces(Instr *instr, const bool *has_pieces);

/* arithmetic.c */

/* Makes *out the tile of an instruction's pieces, in a simpler form where there is one. */
void tly_set_pieces(Tile *out, Buffer *buffer, size_t count, const Instr *instr);
/* Makes a tile of pieces plain. It must be a copy. */
bool tly_join_pieces(Program *program, Tile *tile, const Shape *shape);
/* The same for an instruction's operands, in their slots. */
bool tly_join_operands(Program *program, const Instr *instr);

/* access.c: these do nothing, and give NOT_SYMBOLIC, if the lanes must be checked or moved one by one. */

Outcome tly_load_pieces(Program *program, const Instr *instr, Tile *out);
Outcome tly_store_pieces(Program *program, const Instr *instr, const Tile *values);
