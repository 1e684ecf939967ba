/* Turning symbolic tiles into lanes, and rearranging lanes. All of it ends in one strided copy. */
#include "interp/pieces/pieces.h"

Shape tly_shape_of(TlyType type) {
    Shape shape = {0};
    if (type.is_descriptor) return shape;
    unsigned below = shape.log2_lanes = (uint8_t)tly_log2_lanes(type);
    for (unsigned axis = 0; axis < type.rank; axis++) {
        if (!type.log2_shape[axis]) continue;
        if (shape.axes == AXES)
            return (Shape){shape.log2_lanes, 1, {shape.log2_lanes}, .extent = {1 << shape.log2_lanes}};
        shape.extent[shape.axes] = 1 << type.log2_shape[axis];
        shape.log2[shape.axes] = type.log2_shape[axis];
        shape.shift[shape.axes++] = (uint8_t)(below -= type.log2_shape[axis]);
    }
    return shape;
}

void tly_copy_add_axis(Copy *copy, size_t extent, int64_t to, int64_t from) {
    if (extent == 1) return;
    unsigned index = copy->axes;
    if (index && copy->axis[index - 1].to == to * (int64_t)extent &&
        copy->axis[index - 1].from == from * (int64_t)extent)
        extent *= copy->axis[--index].extent;
    copy->axis[index].extent = extent;
    copy->axis[index].to = to;
    copy->axis[index].from = from;
    copy->axes = index + 1;
}

static void copy_from_axis(const Isa *isa, const Copy *copy, unsigned axis, char *to, const char *from, size_t size) {
    if (axis + 2 == copy->axes) {
        isa->copy((Plane){to, copy->axis[axis].to, copy->axis[axis + 1].to},
                  (Plane){(char *)from, copy->axis[axis].from, copy->axis[axis + 1].from}, copy->axis[axis].extent,
                  copy->axis[axis + 1].extent, size);
        return;
    }
    for (int64_t i = 0; i < (int64_t)copy->axis[axis].extent; i++)
        copy_from_axis(isa, copy, axis + 1, to + i * copy->axis[axis].to, from + i * copy->axis[axis].from, size);
}

/* Where the innermost axis is strided on one side, pairs it with that side's contiguous axis: a transpose. */
static void pair_contiguous_axes(Copy *copy, int64_t size) {
    unsigned last = copy->axes - 1;
    bool from_is_strided = copy->axis[last].from != size;
    if (!from_is_strided && copy->axis[last].to == size) return;
    for (unsigned axis = 0; axis + 1 < last; axis++) {
        if ((from_is_strided ? copy->axis[axis].from : copy->axis[axis].to) != size) continue;
        Copy old = *copy;
        copy->axis[axis] = old.axis[last - 1];
        copy->axis[last - 1] = old.axis[axis];
        return;
    }
}

void tly_copy(const Isa *isa, Copy *copy, char *to, const char *from, size_t size) {
    if (copy->axes == 0) {
        memcpy(to, from, size);
    } else if (copy->axes == 1) {
        isa->copy((Plane){to, 0, copy->axis[0].to}, (Plane){(char *)from, 0, copy->axis[0].from}, 1,
                  copy->axis[0].extent, size);
    } else {
        pair_contiguous_axes(copy, (int64_t)size);
        copy_from_axis(isa, copy, 0, to, from, size);
    }
}

/* The distance in a buffer between lanes that differ in one bit. */
static int64_t bit_stride(uint32_t varies, unsigned bit, size_t size) {
    return varies >> bit & 1 ? (int64_t)(lanes_in(varies & bit_run(0, bit)) * size) : 0;
}

/* The lanes over `bits` of a tile with a buffer, whose `fixed` bits are as in `lane`, by vectors. False if they are too
 * small or too far apart. */
static bool shuffle_bits(const Isa *isa, char *to, const Tile *from, uint32_t fixed, uint32_t lane, uint32_t bits,
                         size_t size) {
    uint32_t steps[TLY_MAX_LOG2_LANES + 3], step = (uint32_t)size, count = 0, first = 0;
    for (uint32_t byte = 1; byte < size; byte *= 2) steps[count++] = byte;
    for (uint32_t left = bits | from->varies; left; left &= left - 1) {
        uint32_t bit = left & -left, own = from->varies & bit ? step : 0;
        if (bits & bit) steps[count++] = fixed & bit ? 0 : own;
        if (lane & fixed & bit) first += own;
        step += own;
    }
    if (count < 2 || steps[0] != 1 || steps[1] != 2) return false;
    for (uint32_t i = 2; i < count; i++) steps[i] /= sizeof(uint32_t);
    return isa->shuffle(to, from->buffer->data, first / sizeof(uint32_t), steps + 2, count - 2);
}

/* Copies the lanes over `bits` from a plain tile, starting at `lane`, to a buffer that varies with `to_varies`. */
static void copy_bits(Program *program, char *to, uint32_t to_varies, const Tile *from, uint32_t lane, uint32_t bits,
                      size_t size) {
    if (from->buffer && to_varies == bits && shuffle_bits(program->isa, to, from, ~bits, lane, bits, size)) return;
    Copy copy;
    copy.axes = 0;
    for (uint32_t left = bits; left;) {
        unsigned bit = 31 - __builtin_clz(left);
        left ^= 1U << bit;
        tly_copy_add_axis(&copy, 2, bit_stride(to_varies, bit, size), bit_stride(from->varies, bit, size));
    }
    uint64_t only;
    write_lane(&only, 0, size, from->base);
    const char *source = from->buffer ? from->buffer->data + extract_bits(lane, from->varies) * size : (char *)&only;
    tly_copy(program->isa, &copy, to, source, size);
}

/* The two tiles vary alike, and not with `side`, which is one bit. */
static void zip_buffers(Program *program, Buffer *out, const Tile *low, const Tile *high, uint32_t side, size_t size) {
    program->isa->zip(out->data, low->buffer->data, high->buffer->data, lanes_in(low->varies & -side),
                      lanes_in(low->varies & (side - 1)) * size);
}

bool tly_spread(Program *program, Tile *tile, uint32_t varies, size_t size) {
    if (tile->buffer && tile->varies == varies) return true;
    size_t lanes = lanes_in(varies);
    Buffer *buffer = new_buffer(program, lanes * size);
    if (!buffer) return false;
    uint32_t added = varies & ~tile->varies;
    if (tile->buffer && !(added & (added - 1)))
        zip_buffers(program, buffer, tile, tile, added, size);
    else if (tile->buffer)
        copy_bits(program, buffer->data, varies, tile, 0, varies, size);
    else
        program->isa->fill(buffer->data, tile->base, lanes, size);
    tile->buffer = buffer;
    tile->varies = varies;
    return true;
}

bool tly_select_lanes(Program *program, Tile *tile, uint32_t bits, uint32_t value, size_t size) {
    if (!(tile->varies & bits)) return true;
    uint32_t kept = tile->varies & ~bits;
    Buffer *buffer = new_buffer(program, lanes_in(kept) * size);
    if (!buffer) return false;
    copy_bits(program, buffer->data, kept, tile, value & bits, kept, size);
    int16_t origin = tile->origin;
    set_plain(tile, buffer, kept, size);
    tile->origin = origin;
    return true;
}

bool tly_fix_lanes(Program *program, Tile *tile, uint32_t bits, uint32_t value, uint32_t varies, size_t size) {
    Buffer *buffer = new_buffer(program, lanes_in(varies) * size);
    if (!buffer) return false;
    if (!tile->buffer || !shuffle_bits(program->isa, buffer->data, tile, bits, value, varies, size))
        return tly_select_lanes(program, tile, bits, value, size);
    int16_t origin = tile->origin;
    set_plain(tile, buffer, varies, size);
    tile->origin = origin;
    return true;
}

bool tly_unzip(Program *program, const Tile *tile, unsigned bit, size_t size, Tile halves[2]) {
    uint32_t side = 1U << bit, kept = tile->varies & ~side;
    copy_tile(&halves[0], tile);
    copy_tile(&halves[1], tile);
    if (kept == tile->varies) return true;
    Buffer *low = new_buffer(program, lanes_in(kept) * size),
           *high = low ? new_buffer(program, lanes_in(kept) * size) : NULL;
    if (!high) return false;
    program->isa->unzip(low->data, high->data, tile->buffer->data, lanes_in(kept & -side),
                        lanes_in(kept & (side - 1)) * size);
    set_plain(&halves[0], low, kept, size);
    set_plain(&halves[1], high, kept, size);
    halves[0].origin = halves[1].origin = tile->origin;
    return true;
}

bool tly_zip(Program *program, Tile *tile, Tile high, unsigned bit, size_t size) {
    uint32_t bits = tile->varies | high.varies, varies = bits | 1U << bit;
    Buffer *buffer = new_buffer(program, lanes_in(varies) * size);
    if (!buffer) return false;
    if (tile->buffer && high.buffer && tile->varies == high.varies) {
        zip_buffers(program, buffer, tile, &high, 1U << bit, size);
    } else {
        copy_bits(program, buffer->data, varies, tile, 0, bits, size);
        copy_bits(program, buffer->data + bit_stride(varies, bit, size), varies, &high, 0, bits, size);
    }
    *tile =
        (Tile){.buffer = buffer, .varies = varies, .origin = tile->origin == high.origin ? high.origin : ANY_ORIGIN};
    return true;
}

static bool affine_lanes(Program *program, const Tile *tile, const Shape *shape, size_t size, Tile *out) {
    uint32_t varies = 0;
    for (unsigned axis = 0; axis < shape->axes; axis++)
        if (tile->stride[axis]) varies |= axis_bits(shape, axis);
    if (!varies) {
        set_tile(out, PLAIN, tile->base, NULL, 0);
        return true;
    }
    Buffer *buffer = new_buffer(program, lanes_in(varies) * size);
    if (!buffer) return false;
    write_lane(buffer->data, 0, size, tile->base);
    size_t length = 1;
    for (unsigned axis = shape->axes; axis-- > 0;) {
        if (!tile->stride[axis]) continue;
        program->isa->ramp(buffer->data, length, axis_extent(shape, axis), (uint64_t)tile->stride[axis], size);
        length <<= shape->log2[axis];
    }
    set_plain(out, buffer, varies, size);
    return true;
}

static bool box_lanes(Program *program, const Tile *tile, const Shape *shape, Tile *out) {
    uint32_t varies = 0;
    for (unsigned axis = 0; axis < shape->axes; axis++)
        if (tile->high[axis] - tile->low[axis] < axis_extent(shape, axis)) varies |= axis_bits(shape, axis);
    Buffer *buffer = new_buffer(program, lanes_in(varies));
    if (!buffer) return false;
    char *corner = memset(buffer->data, 0, lanes_in(varies));
    Copy copy;
    copy.axes = 0;
    for (unsigned axis = 0; axis < shape->axes; axis++) {
        int64_t stride = bit_stride(varies, shape->shift[axis], 1);
        if (stride) tly_copy_add_axis(&copy, tile->high[axis] - tile->low[axis], stride, 0);
        corner += tile->low[axis] * stride;
    }
    tly_copy(program->isa, &copy, corner, &(char){1}, 1);
    set_plain(out, buffer, varies, 1);
    return true;
}

bool tly_densify(Program *program, Tile *tile, const Shape *shape, TlyElem elem) {
    if (tile->form == PLAIN) return true;
    if (tile->form == PIECES) return tly_join_pieces(program, tile, shape);
    bool is_box = tile->form == BOX;
    Tile lanes;
    if (is_box ? !box_lanes(program, tile, shape, &lanes)
               : !affine_lanes(program, tile, shape, tly_elem_size(elem), &lanes))
        return false;
    if (elem == TLY_PTR) elem = TLY_I64;
    TlyLaneOp merge = {is_box ? TLY_OP_ANDI : TLY_OP_ADDI, elem, elem};
    if (tile->buffer && !tly_apply_op(program, merge, &lanes, table_of(tile, 0))) return false;
    set_tile(tile, PLAIN, lanes.base, lanes.buffer, lanes.varies);
    return true;
}

char *tly_all_lanes(Program *program, Tile *tile, const Shape *shape, TlyElem elem) {
    if (!tly_densify(program, tile, shape, elem) || !tly_spread(program, tile, shape_bits(shape), tly_elem_size(elem)))
        return NULL;
    return tile->buffer->data;
}
