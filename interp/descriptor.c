/* A descriptor access is an affine pointer under a box, so it becomes an ordinary load, store or atomic. */
#include "interp/access.h"
#include "interp/handlers.h"

bool tly_make_descriptor(Program *program, const uint32_t *fields, unsigned rank, bool pad_with_nan, Tile *base) {
    if (!(base->buffer = new_buffer(program, sizeof(Descriptor)))) return false;
    Descriptor *descriptor = (Descriptor *)base->buffer->data;
    *descriptor = (Descriptor){.pad_with_nan = pad_with_nan};
    for (unsigned axis = 0; axis < rank; axis++) {
        descriptor->extent[axis] = (int32_t)program->slots[fields[axis]].base;
        descriptor->stride[axis] = (int64_t)program->slots[fields[rank + axis]].base;
    }
    return true;
}

HANDLER(make_descriptor) {
    Tile tile = *operand(program, instr, 0);
    return tly_make_descriptor(program, instr->in + 1, instr->in_count / 2, instr->op->attrs.pad_with_nan, &tile) &&
           set_result(program, instr, &tile);
}

typedef struct {
    const Descriptor *descriptor;
    size_t size;
    Tile pointer, mask;
    unsigned next_axis; /* of the tile's shape */
    bool is_outside;
} Block;

static int64_t clamp(int64_t value, int64_t high) { return TLY_MIN(TLY_MAX(value, 0), high); }

static void add_axis(Block *block, unsigned axis, int32_t offset, int64_t extent) {
    uint64_t stride = (uint64_t)block->descriptor->stride[axis] * block->size;
    int64_t low = clamp(-(int64_t)offset, extent), high = clamp(block->descriptor->extent[axis] - offset, extent);
    block->pointer.base += stride * (uint64_t)(int64_t)offset;
    block->is_outside |= low >= high;
    if (extent == 1) return;
    block->pointer.stride[block->next_axis] = (int64_t)stride;
    block->mask.low[block->next_axis] = (int32_t)low;
    block->mask.high[block->next_axis++] = (int32_t)high;
}

static bool add_chosen_rows(Program *program, const Instr *instr, Block *block) {
    Tile rows = *operand(program, instr, 1);
    Shape shape = tly_shape_of(instr->op->operands[1]->type);
    if (!shape.axes) {
        add_axis(block, 0, (int32_t)rows.base, 1);
        return true;
    }
    size_t count = shape_lanes(&shape);
    const int32_t *indices = (const int32_t *)tly_all_lanes(program, &rows, &shape, TLY_I32);
    if (!indices || !(block->pointer.buffer = new_buffer(program, count * 8)) ||
        !(block->mask.buffer = new_buffer(program, count)))
        return false;
    for (size_t i = 0; i < count; i++) {
        bool inside = indices[i] >= 0 && indices[i] < block->descriptor->extent[0];
        block->mask.buffer->data[i] = (char)inside;
        write_lane(block->pointer.buffer->data, i, 8,
                   inside ? (uint64_t)indices[i] * (uint64_t)block->descriptor->stride[0] * block->size : 0);
    }
    block->pointer.varies = block->mask.varies = axis_bits(&instr->shape, block->next_axis++);
    return true;
}

static bool round_to_tf32(Program *program, Tile *tile, const Shape *shape) {
    const char *lanes = tly_all_lanes(program, tile, shape, TLY_F32);
    Buffer *rounded = lanes ? new_buffer(program, shape_lanes(shape) * sizeof(float)) : NULL;
    if (!rounded) return false;
    for (size_t lane = 0; lane < shape_lanes(shape); lane++) {
        uint32_t bits = (uint32_t)read_lane(lanes, lane, sizeof bits);
        if (isfinite(tly_from_bitsf(bits))) bits = (bits + 0xfff + (bits >> 13 & 1)) & TLY_TF32_BITS;
        write_lane(rounded->data, lane, sizeof bits, bits);
    }
    set_plain(tile, rounded, shape_bits(shape), sizeof(float));
    return true;
}

static const Descriptor *descriptor_in(const Tile *tile) {
    static const Descriptor of_nothing; /* what a poison descriptor describes */
    return tile->buffer ? (const Descriptor *)tile->buffer->data : &of_nothing;
}

static bool goes_by_rows(const TlyOp *op) {
    return op->code == TLY_OP_DESCRIPTOR_GATHER || op->code == TLY_OP_DESCRIPTOR_SCATTER;
}

bool tly_descriptor_block_access(Program *program, const Instr *instr, Access *access) {
    const Tile *source = operand(program, instr, 0);
    TlyType type = instr->op->operands[0]->type;
    Block block = {
        descriptor_in(source), tly_elem_size(type.elem), {source->base, .origin = source->origin, .form = AFFINE}};
    set_box(&block.mask, NULL, &instr->shape);
    bool by_rows = goes_by_rows(instr->op);
    if (by_rows && !add_chosen_rows(program, instr, &block)) return false;
    unsigned first_offset = by_rows ? 1 : instr->in_count - type.rank;
    for (unsigned axis = by_rows; axis < type.rank; axis++)
        add_axis(&block, axis, (int32_t)operand(program, instr, first_offset + axis)->base, tly_extent(type, axis));
    tly_access_init(access, instr, &block.pointer, &block.mask);
    return !block.is_outside;
}

HANDLER(descriptor_access) {
    const TlyOp *op = instr->op;
    Access access = {0};
    bool is_live = tly_descriptor_block_access(program, instr, &access);
    if (program->state == FAILED) return false;
    if (op->result_count) {
        const Descriptor *descriptor = descriptor_in(operand(program, instr, 0));
        TlyElem elem = instr->elem;
        bool with_nan = descriptor->pad_with_nan && tly_elem_is_float(elem);
        Tile result = uniform(with_nan ? tly_float_encode(elem, NAN, TLY_ROUND_NEAREST_EVEN) : 0);
        bool rounds = descriptor->round_to_tf32 && elem == TLY_F32;
        access.may_view &= !rounds;
        if (is_live && !tly_load(program, &access, &result, &result)) return false;
        return (!rounds || round_to_tf32(program, &result, &instr->shape)) && set_result(program, instr, &result);
    }
    if (!is_live) return true;
    const Tile *values = operand(program, instr, goes_by_rows(op) ? 3 : 1);
    return op->code == TLY_OP_DESCRIPTOR_REDUCE ? tly_atomic(program, &access, &instr->lanewise, values, NULL, NULL)
                                                : tly_store(program, &access, values);
}
