/* Ops that make tiles or rearrange their lanes. */
#include "interp/handlers.h"

HANDLER(constant) {
    Tile tile = uniform(instr->op->attrs.bits);
    return set_result(program, instr, &tile);
}

HANDLER(grid) {
    const uint32_t *values = instr->op->code == TLY_OP_PROGRAM_ID ? program->id : program->worker->run->launch->grid;
    program->slots[instr->out[0]].base = values[instr->op->attrs.axis];
    return true;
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
    flush(program);
    tly_copy(program->isa, &copy, buffer->data, tile->buffer->data, size);
    tile->buffer = buffer;
    return true;
}

HANDLER(remap) {
    const Tile *source = operand(program, instr, 0);
    const Remap *remap = &instr->remap;
    Tile tile;
    copy_tile(&tile, source);
    if (!remap->keeps_axes && !tly_densify(program, &tile, &instr->source_shape, instr->source_elem)) return false;
    if (tile.form == AFFINE) {
        for (unsigned axis = 0; axis < AXES; axis++) tile.stride[axis] = 0;
        for (unsigned axis = 0; axis < instr->source_shape.axes; axis++)
            tile.stride[remap->axis[axis]] = source->stride[axis];
    } else if (tile.form == BOX) {
        tile.form = PLAIN;
        set_box(&tile, &tile, &instr->shape);
        for (unsigned axis = 0; axis < instr->source_shape.axes; axis++) {
            tile.low[remap->axis[axis]] = source->low[axis];
            tile.high[remap->axis[axis]] = source->high[axis];
        }
    }
    if (tile.buffer && !remap_lanes(program, &tile, remap, tly_elem_size(instr->source_elem))) return false;
    return set_result(program, instr, &tile);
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

GatherAxis tly_gather_axis(const TlyOp *op) {
    TlyType source = op->operands[0]->type;
    unsigned axis = op->attrs.axis;
    return (GatherAxis){tly_bits_below(source, axis), source.log2_shape[axis], op->operands[1]->type.log2_shape[axis]};
}

HANDLER(gather) {
    TlyType source_type = instr->op->operands[0]->type, index_type = instr->op->operands[1]->type;
    Tile source = *operand(program, instr, 0), indices = *operand(program, instr, 1);
    size_t size = tly_elem_size(source_type.elem), index_size = tly_elem_size(index_type.elem);
    const char *values = tly_all_lanes(program, &source, &instr->source_shape, source_type.elem);
    const char *picks = values ? tly_all_lanes(program, &indices, &instr->shape, index_type.elem) : NULL;
    Buffer *buffer = picks ? new_buffer(program, shape_lanes(&instr->shape) * size) : NULL;
    if (!buffer) return false;
    GatherAxis axis = tly_gather_axis(instr->op);
    for (size_t lane = 0, from; lane < shape_lanes(&instr->shape); lane++) {
        bool in_range = gathered_lane(axis, lane, read_lane(picks, lane, index_size), &from);
        write_lane(buffer->data, lane, size, in_range ? read_lane(values, from, size) : 0);
    }
    Tile result;
    set_plain(&result, buffer, shape_bits(&instr->shape), size);
    result.origin = source.origin;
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
