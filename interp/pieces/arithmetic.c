/* A lanewise op on pieces. The operands are cut wherever any of them is, and the op may cut further. */
#include "interp/handlers.h"
#include "interp/pieces/pieces.h"

#define INLINED __attribute__((always_inline)) static inline

typedef struct {
    const Lanewise *lanewise;
    unsigned from_bits, to_bits;
    Piece *first, *next, *limit; /* of the result */
} Cutter;

/* Lanes [start, end), over which each operand is one piece. */
typedef struct {
    uint32_t start, end;
    const Piece *in[3];
} Stretch;

/* False if there are too many. Neighbours that agree become one, so `row * n + column` is affine again. */
INLINED bool append(Cutter *cutter, uint64_t base, uint64_t stride, uint32_t end) {
    Piece piece = {tly_low_bits(base, cutter->to_bits), tly_sign_extend(stride, cutter->to_bits), end};
    if (cutter->next > cutter->first && cutter->next[-1].base == piece.base && cutter->next[-1].stride == piece.stride)
        cutter->next--;
    if (cutter->next == cutter->limit) return false;
    *cutter->next++ = piece;
    return true;
}

INLINED bool append_ramp(Cutter *cutter, int64_t first, int64_t stride, uint32_t start, uint32_t end) {
    return append(cutter, (uint64_t)first - (uint64_t)stride * start, (uint64_t)stride, end);
}

INLINED uint64_t operand_lane(const Cutter *cutter, const Piece *piece, uint32_t lane) {
    return tly_low_bits(piece_lane(piece, lane), cutter->from_bits);
}

INLINED bool append_constant(Cutter *cutter, const Stretch *stretch, uint32_t lane, uint32_t end) {
    uint64_t bits = cutter->lanewise->scalar(cutter->lanewise, operand_lane(cutter, stretch->in[0], lane),
                                             operand_lane(cutter, stretch->in[1], lane),
                                             operand_lane(cutter, stretch->in[2], lane));
    return append(cutter, bits, 0, end);
}

/* An operand's first and last lane as signed numbers. False if it wraps, or is so large that differences could. */
INLINED bool find_ends(const Cutter *cutter, const Stretch *stretch, unsigned index, int64_t *first, int64_t *last) {
    const int64_t stride = stretch->in[index]->stride;
    *first = tly_sign_extend(piece_lane(stretch->in[index], stretch->start), cutter->from_bits);
    if (*first < -HUGE_INDEX || *first > HUGE_INDEX || stride < -STEEP_STRIDE || stride > STEEP_STRIDE) return false;
    *last = *first + stride * (stretch->end - stretch->start - 1);
    return tly_sign_extend((uint64_t)*last, cutter->from_bits) == *last;
}

INLINED int64_t steps_over(int64_t gap, int64_t step) { return step > 1 ? (gap + step - 1) / step : gap; }

INLINED bool divide(Cutter *cutter, const Stretch *stretch, bool wants_remainder) {
    int64_t first, last, stride = stretch->in[0]->stride,
                         divisor = tly_sign_extend(stretch->in[1]->base, cutter->from_bits);
    if (stretch->in[1]->stride || stride <= 0 || divisor / LEAST_MEAN_LANES < stride || divisor > INT32_MAX ||
        !find_ends(cutter, stretch, 0, &first, &last) || first < 0)
        return false;
    int64_t quotient = first / divisor, rest = first % divisor;
    for (uint32_t lane = stretch->start, end; lane < stretch->end; lane = end, quotient++) {
        int64_t lanes = steps_over(divisor - rest, stride);
        end = (uint32_t)TLY_MIN(lane + lanes, stretch->end);
        if (!append_ramp(cutter, wants_remainder ? rest : quotient, wants_remainder ? stride : 0, lane, end))
            return false;
        rest += lanes * stride - divisor;
    }
    return true;
}

/* A comparison, minimum or maximum is cut where one operand reaches the other, and where it has passed. */
static bool order(Cutter *cutter, const Stretch *stretch) {
    const TlyLaneOp *op = &cutter->lanewise->op;
    int64_t a, b, last_a, last_b;
    if (!find_ends(cutter, stretch, 0, &a, &last_a) || !find_ends(cutter, stretch, 1, &b, &last_b) ||
        (op->code == TLY_OP_CMPI && op->predicate >= TLY_CMP_ULT && (a | b | last_a | last_b) < 0))
        return false;
    int64_t slope = stretch->in[0]->stride - stretch->in[1]->stride;
    for (uint32_t lane = stretch->start, end; lane < stretch->end; lane = end) {
        int64_t lead = a - b + slope * (lane - stretch->start), gap = slope < 0 ? lead : -lead,
                pace = slope < 0 ? -slope : slope;
        end = !slope || gap < 0 ? stretch->end
                                : (uint32_t)TLY_MIN(lane + TLY_MAX(steps_over(gap, pace), 1), stretch->end);
        const Piece *chosen = stretch->in[(lead < 0) != (op->code == TLY_OP_MINSI)];
        if (!(op->code == TLY_OP_CMPI ? append_constant(cutter, stretch, lane, end)
                                      : append(cutter, chosen->base, (uint64_t)chosen->stride, end)))
            return false;
    }
    return true;
}

INLINED bool cut_stretch(Cutter *cutter, const Stretch *stretch, TlyOpCode code) {
    const Piece *a = stretch->in[0], *b = stretch->in[1];
    uint64_t a_stride = (uint64_t)a->stride, b_stride = (uint64_t)b->stride;
    uint32_t end = stretch->end;
    int64_t first, last;
    switch (code) {
    case TLY_OP_ADDI: return append(cutter, a->base + b->base, a_stride + b_stride, end);
    case TLY_OP_SUBI: return append(cutter, a->base - b->base, a_stride - b_stride, end);
    case TLY_OP_MULI:
        return !(a_stride && b_stride) &&
               append(cutter, a->base * b->base, a_stride * b->base + b_stride * a->base, end);
    case TLY_OP_ADDPTR: {
        uint64_t size = cutter->lanewise->op.pointee_size;
        return find_ends(cutter, stretch, 1, &first, &last) &&
               append(cutter, a->base + ((uint64_t)first - b_stride * stretch->start) * size,
                      a_stride + b_stride * size, end);
    }
    case TLY_OP_SELECT: {
        const Piece *chosen = a->base ? b : stretch->in[2];
        return append(cutter, chosen->base, (uint64_t)chosen->stride, end);
    }
    default: break;
    }
    if (!(a->stride | b->stride | stretch->in[2]->stride)) return append_constant(cutter, stretch, 0, end);
    switch (code) {
    case TLY_OP_TRUNCI: return cutter->to_bits > 1 && append(cutter, a->base, a_stride, end);
    case TLY_OP_EXTSI:
    case TLY_OP_EXTUI:
        return find_ends(cutter, stretch, 0, &first, &last) && (code == TLY_OP_EXTSI || (first | last) >= 0) &&
               append_ramp(cutter, first, a->stride, stretch->start, end);
    case TLY_OP_DIVSI:
    case TLY_OP_DIVUI: return divide(cutter, stretch, false);
    case TLY_OP_REMSI:
    case TLY_OP_REMUI: return divide(cutter, stretch, true);
    case TLY_OP_CMPI:
    case TLY_OP_MINSI:
    case TLY_OP_MAXSI: return order(cutter, stretch);
    default: return false;
    }
}

INLINED bool cut_all(Cutter *cutter, Stretch stretch, uint32_t lanes, TlyOpCode code, unsigned arity) {
    for (; stretch.start < lanes; stretch.start = stretch.end) {
        stretch.end = lanes;
        for (unsigned i = 0; i < arity; i++) stretch.end = TLY_MIN(stretch.end, stretch.in[i]->end);
        if (!cut_stretch(cutter, &stretch, code)) return false;
        for (unsigned i = 0; i < arity; i++) stretch.in[i] += stretch.in[i]->end == stretch.end;
    }
    return true;
}

/* The commonest ops have loops of their own. */
static Piece *cut(Cutter cutter, const Stretch *stretch, uint32_t lanes) {
    TlyOpCode code = cutter.lanewise->op.code;
    bool is_done = code == TLY_OP_ADDI     ? cut_all(&cutter, *stretch, lanes, TLY_OP_ADDI, 2)
                   : code == TLY_OP_MULI   ? cut_all(&cutter, *stretch, lanes, TLY_OP_MULI, 2)
                   : code == TLY_OP_ADDPTR ? cut_all(&cutter, *stretch, lanes, TLY_OP_ADDPTR, 2)
                                           : cut_all(&cutter, *stretch, lanes, code, 3);
    return is_done ? cutter.next : NULL;
}

void tly_set_pieces(Tile *out, Buffer *buffer, size_t count, const Instr *instr) {
    const Piece *pieces = (const Piece *)buffer->data;
    if (count == 1) {
        set_tile(out, pieces->stride ? AFFINE : PLAIN, pieces->base, NULL, 0);
        out->stride[0] = pieces->stride;
    } else if (instr->elem == TLY_I1 && count + pieces->base <= MAX_BOX_PIECES) {
        set_tile(out, BOX, 0, NULL, 0);
        out->low[0] = pieces->base ? 0 : (int32_t)pieces->end;
        out->high[0] = (int32_t)pieces[!pieces->base].end;
    } else {
        set_tile(out, PIECES, 0, buffer, shape_bits(&instr->shape));
        out->stride[0] = instr->size;
    }
}

static Outcome try_pieces(Program *program, const Instr *instr) {
    const Tile *in[3] = {operand(program, instr, 0), operand(program, instr, 1), operand(program, instr, 2)};
    Piece rooms[3][MAX_BOX_PIECES];
    Stretch stretch = {0};
    for (unsigned i = 0; i < 3; i++)
        if (!(stretch.in[i] = pieces_of(in[i], &instr->shape, rooms[i]))) return NOT_SYMBOLIC;
    size_t lanes = shape_lanes(&instr->shape), most = most_pieces(&instr->shape);
    Buffer *buffer = new_buffer(program, most * sizeof(Piece));
    if (!buffer) return SYMBOLIC_FAILED;
    const TlyLaneOp *op = &instr->lanewise.op;
    Piece *first = (Piece *)buffer->data, *end = cut((Cutter){&instr->lanewise, tly_elem_bits(op->from),
                                                              tly_elem_bits(instr->elem), first, first, first + most},
                                                     &stretch, (uint32_t)lanes);
    if (!end) return NOT_SYMBOLIC;
    Tile *out = result_of(program, instr);
    tly_set_pieces(out, buffer, (size_t)(end - first), instr);
    out->origin = result_origin(op->code, in);
    keep_result(out);
    return SYMBOLIC;
}

HANDLER(pieces) {
    bool has_pieces = false;
    for (unsigned i = 0; i < 3; i++) has_pieces |= is_in_pieces(operand(program, instr, i));
    Outcome outcome =
        instr->may_be_pieces && (has_pieces || instr->pieces.divides) ? try_pieces(program, instr) : NOT_SYMBOLIC;
    if (outcome != NOT_SYMBOLIC) return outcome == SYMBOLIC;
    if (!has_pieces && !instr->pieces.divides) return instr->pieces.otherwise(program, instr);
    /* There may be temporaries by now, so the verdict must not be NO_BUFFERS. */
    return tly_join_operands(program, instr) && instr->pieces.otherwise(program, instr);
}

bool tly_join_pieces(Program *program, Tile *tile, const Shape *shape) {
    size_t size = (size_t)tile->stride[0], lanes = shape_lanes(shape);
    Buffer *buffer = new_buffer(program, lanes * size);
    if (!buffer) return false;
    const Piece *piece = (const Piece *)tile->buffer->data;
    for (uint32_t start = 0; start < lanes; start = piece++->end) {
        char *to = buffer->data + start * size;
        if (piece->stride) {
            write_lane(to, 0, size, piece_lane(piece, start));
            program->isa->ramp(to, 1, piece->end - start, (uint64_t)piece->stride, size);
        } else {
            program->isa->fill(to, piece->base, piece->end - start, size);
        }
    }
    set_tile(tile, PLAIN, 0, buffer, shape_bits(shape));
    return true;
}

bool tly_join_operands(Program *program, const Instr *instr) {
    for (uint32_t i = 0; i < instr->in_count; i++) {
        if (instr->in[i] == NO_SLOT || !is_in_pieces(&program->slots[instr->in[i]])) continue;
        Tile tile = program->slots[instr->in[i]];
        if (!tly_join_pieces(program, &tile, &instr->shape)) return false;
        set_slot(program, instr->in[i], &tile);
    }
    return true;
}
