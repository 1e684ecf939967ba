/* Ops that make tiles or rearrange their lanes. */
#include "interp/handlers.h"

HANDLER(constant) {
    Tile tile = uniform(instr->op->attrs.bits);
    return set_result(program, instr, &tile);
}

HANDLER(grid) {
    const uint32_t *values = instr->op->code == TLY_OP_PROGRAM_ID ? program->id : program->worker->run->launch->grid;
    result_of(program, instr)->base = values[instr->op->attrs.axis];
    return NO_BUFFERS;
}

HANDLER(make_range) {
    Tile tile = {(uint32_t)instr->op->attrs.start, .form = instr->shape.axes ? AFFINE : PLAIN, .stride = {1}};
    return set_result(program, instr, &tile);
}

/* An affine tile stays so if the lane bits of each new axis have strides that double. */
static bool restride(Tile *tile, const Shape *from, const Shape *to, unsigned width) {
    uint64_t by_bit[TLY_MAX_LOG2_LANES] = {0};
    for (unsigned axis = 0; axis < from->axes; axis++)
        for (unsigned bit = 0; bit < from->log2[axis]; bit++)
            by_bit[from->shift[axis] + bit] = (uint64_t)tile->stride[axis] << bit;
    for (unsigned axis = 0; axis < to->axes; axis++)
        for (unsigned bit = 1; bit < to->log2[axis]; bit++)
            if (by_bit[to->shift[axis] + bit] != by_bit[to->shift[axis]] << bit) return false;
    for (unsigned axis = 0; axis < to->axes; axis++)
        tile->stride[axis] = tly_sign_extend(by_bit[to->shift[axis]], width);
    return true;
}

HANDLER(reshape) {
    const Tile *source = operand(program, instr, 0);
    const Shape *from = &instr->source_shape, *to = &instr->shape;
    if (source->form == PLAIN || memcmp(from, to, sizeof *to) == 0) return set_result(program, instr, source);
    Tile tile = *source;
    bool kept = tile.form == AFFINE && restride(&tile, from, to, tly_elem_bits(instr->source_elem));
    return (kept || tly_densify(program, &tile, from, instr->source_elem)) && set_result(program, instr, &tile);
}

static bool remap_lanes(Program *program, Tile *tile, const Remap *remap, size_t size) {
    uint32_t varies = 0;
    bool keeps_order = true;
    int64_t source_stride[TLY_MAX_LOG2_LANES], stride = (int64_t)size;
    for (uint32_t left = tile->varies; left; left &= left - 1, stride *= 2) {
        unsigned bit = remap->bit[__builtin_ctz(left)];
        keeps_order &= varies >> bit == 0;
        varies |= 1U << bit;
        source_stride[bit] = stride;
    }
    tile->varies = varies;
    if (keeps_order) return true;
    Buffer *buffer = new_buffer(program, (size_t)stride);
    if (!buffer) return false;
    Copy copy;
    copy.axes = 0;
    for (unsigned bit = TLY_MAX_LOG2_LANES; bit-- > 0;)
        if (varies >> bit & 1) tly_copy_add_axis(&copy, 2, stride /= 2, source_stride[bit]);
    tly_copy(program->isa, &copy, buffer->data, tile->buffer->data, size);
    tile->buffer = buffer;
    return true;
}

/* A dot transposes a factor as it widens it. */
static bool view_transposed(Program *program, const Instr *instr, const Tile *source) {
    int64_t size = (int64_t)tly_elem_size(instr->elem);
    Tile *out = result_of(program, instr);
    set_tile(out, VIEW, source->base, source->buffer, source->varies);
    if (source->form == PLAIN) out->base = 0;
    for (unsigned axis = 0; axis < 2; axis++)
        out->stride[instr->remap.axis[axis]] =
            source->form == VIEW ? source->stride[axis] : size << instr->source_shape.shift[axis];
    return keep_result(out);
}

static inline void remap_axes(const Instr *instr, const Tile *source, Tile *out) {
    const uint8_t *axes = instr->remap.axis;
    if (source->form == AFFINE) {
        for (unsigned axis = 0; axis < AXES; axis++) out->stride[axis] = 0;
        for (unsigned axis = 0; axis < instr->source_shape.axes; axis++) out->stride[axes[axis]] = source->stride[axis];
    } else if (source->form == BOX) {
        for (unsigned axis = 0; axis < instr->shape.axes; axis++) {
            out->low[axis] = 0;
            out->high[axis] = axis_extent(&instr->shape, axis);
        }
        for (unsigned axis = 0; axis < instr->source_shape.axes; axis++) {
            out->low[axes[axis]] = source->low[axis];
            out->high[axes[axis]] = source->high[axis];
        }
    }
}

__attribute__((noinline)) static bool remap_any(Program *program, const Instr *instr, const Tile *source) {
    bool is_dense = source->form == PLAIN && source->varies == shape_bits(&instr->source_shape);
    if (source->form == VIEW || (is_dense && !instr->remap.is_broadcast && instr->may_view))
        return view_transposed(program, instr, source);
    Tile tile;
    copy_tile(&tile, source);
    if (!instr->remap.keeps_axes && !tly_densify(program, &tile, &instr->source_shape, instr->source_elem))
        return false;
    if (tile.form != PLAIN) remap_axes(instr, source, &tile);
    if (tile.buffer && !remap_lanes(program, &tile, &instr->remap, tly_elem_size(instr->source_elem))) return false;
    return set_result(program, instr, &tile);
}

HANDLER(remap) {
    const Tile *source = operand(program, instr, 0);
    const Remap *remap = &instr->remap;
    bool moves_no_lanes =
        !source->buffer || (remap->is_broadcast && source->varies == shape_bits(&instr->source_shape));
    if (!moves_no_lanes || !remap->keeps_axes || source->form == VIEW) return remap_any(program, instr, source);
    Tile *out = result_of(program, instr);
    set_tile(out, source->form, source->base, source->buffer, source->buffer ? remap->bits : 0);
    out->origin = source->origin;
    remap_axes(instr, source, out);
    return source->buffer ? keep_result(out) : NO_BUFFERS;
}

/* Join adds a lowest lane bit, and cat a highest. */
HANDLER(zip) {
    Tile low = *operand(program, instr, 0), high = *operand(program, instr, 1);
    TlyElem elem = instr->source_elem;
    if (!tly_densify(program, &low, &instr->source_shape, elem) ||
        !tly_densify(program, &high, &instr->source_shape, elem))
        return false;
    bool is_join = instr->op->code == TLY_OP_JOIN;
    low.varies <<= is_join;
    high.varies <<= is_join;
    return tly_zip(program, &low, high, is_join ? 0 : instr->source_shape.log2_lanes, tly_elem_size(elem)) &&
           set_result(program, instr, &low);
}

HANDLER(split) {
    Tile pairs = *operand(program, instr, 0);
    Tile halves[2];
    if (!tly_densify(program, &pairs, &instr->source_shape, instr->source_elem) ||
        !tly_unzip(program, &pairs, 0, tly_elem_size(instr->source_elem), halves))
        return false;
    for (uint32_t side = 0; side < 2; side++) {
        halves[side].varies >>= 1;
        set_slot(program, instr->out[side], &halves[side]);
    }
    return true;
}

static inline void gather_lanes(char *out, const char *values, const char *picks, GatherAxis axis, size_t lanes,
                                size_t size, size_t index_size) {
    for (size_t lane = 0, from; lane < lanes; lane++) {
        bool in_range = gathered_lane(axis, lane, read_lane(picks, lane, index_size), &from);
        write_lane(out, lane, size, in_range ? read_lane(values, from, size) : 0);
    }
}

/* Along the last axis each row is a load by indices. False if the rows are short, or an index is out of range. */
static bool gather_rows(const Isa *isa, char *out, const char *values, const char *picks, const Instr *instr) {
    enum { LOG2_WIDEST_VECTOR = 4 };
    GatherAxis axis = instr->gather;
    uint32_t index_size = tly_elem_size(axis.index_elem);
    size_t size = instr->size;
    if (axis.inner || axis.to < LOG2_WIDEST_VECTOR || index_size < 4) return false;
    for (size_t row = 0; row < shape_lanes(&instr->shape) >> axis.to; row++) {
        Indexed load = {values + (row << axis.from) * size, picks + (row << axis.to) * index_size, .end = 1U << axis.to,
                        .index_size = index_size, .greatest = (1 << axis.from) - 1};
        if (!isa->load_indexed(out + (row << axis.to) * size, &load, size)) return false;
    }
    return true;
}

HANDLER(gather) {
    const Tile *source = operand(program, instr, 0);
    GatherAxis axis = instr->gather;
    size_t size = instr->size, index_size = tly_elem_size(axis.index_elem), lanes = shape_lanes(&instr->shape);
    const char *values = lanes_of(program, source, &instr->source_shape, instr->elem);
    const char *picks = values ? lanes_of(program, operand(program, instr, 1), &instr->shape, axis.index_elem) : NULL;
    Buffer *buffer = picks ? new_buffer(program, lanes * size) : NULL;
    if (!buffer) return false;
    if (!gather_rows(program->isa, buffer->data, values, picks, instr)) {
        if (size == 4 && index_size == 4)
            gather_lanes(buffer->data, values, picks, axis, lanes, 4, 4);
        else
            gather_lanes(buffer->data, values, picks, axis, lanes, size, index_size);
    }
    Tile result;
    set_plain(&result, buffer, shape_bits(&instr->shape), size);
    result.origin = source->origin;
    return set_result(program, instr, &result);
}

HANDLER(histogram) {
    Tile source = *operand(program, instr, 0),
         mask = instr->in[1] == NO_SLOT ? uniform(1) : *operand(program, instr, 1);
    size_t bins = shape_lanes(&instr->shape), size = tly_elem_size(instr->source_elem);
    const char *values = tly_all_lanes(program, &source, &instr->source_shape, instr->source_elem);
    const char *live = values ? tly_all_lanes(program, &mask, &instr->source_shape, TLY_I1) : NULL;
    Buffer *buffer = live ? new_buffer(program, bins * sizeof(uint32_t)) : NULL;
    if (!buffer) return false;
    uint32_t *counts = memset(buffer->data, 0, bins * sizeof *counts);
    for (size_t lane = 0; lane < shape_lanes(&instr->source_shape); lane++) {
        uint64_t bin = read_lane(values, lane, size);
        if (live[lane] && bin < bins) counts[bin]++;
    }
    return set_plain_result(program, instr, buffer, shape_bits(&instr->shape), sizeof *counts);
}
