/* Loads and stores: one strided copy where the access is a box, else row by row, else lane by lane.
 * A masked-off lane's address is never touched. */
#include "interp/access.h"
#include "interp/handlers.h"
#include "interp/pieces/pieces.h"

static uint64_t magnitude(int64_t stride) { return stride < 0 ? 0 - (uint64_t)stride : (uint64_t)stride; }

/* False only if no two lanes of the box share a byte, so that the order of writing them does not matter. */
static bool may_overlap(const Access *access, size_t size) {
    const Tile *mask = &access->mask;
    for (unsigned axis = 0; axis < access->shape->axes; axis++) {
        uint64_t stride = magnitude(access->pointer.stride[axis]), span = size;
        for (unsigned other = 0; other < access->shape->axes; other++) {
            uint64_t step = magnitude(access->pointer.stride[other]);
            if (other != axis && step <= stride) span += step * (uint64_t)(mask->high[other] - mask->low[other] - 1);
        }
        if (stride < span && mask->high[axis] - mask->low[axis] > 1) return true;
    }
    return false;
}

static void move_box(const Program *program, const Access *access, char *lanes, size_t size) {
    Copy copy;
    copy.axes = 0;
    uint64_t address = access->pointer.base;
    for (unsigned axis = 0; axis < access->shape->axes; axis++) {
        int64_t in_memory = access->pointer.stride[axis], in_tile = (int64_t)size << access->shape->shift[axis];
        int32_t low = access->mask.low[axis];
        address += (uint64_t)in_memory * (uint64_t)low;
        lanes += in_tile * low;
        tly_copy_add_axis(&copy, access->mask.high[axis] - low, access->writes ? in_memory : in_tile,
                          access->writes ? in_tile : in_memory);
    }
    char *memory = (char *)(uintptr_t)address;
    tly_copy(program->isa, &copy, access->writes ? memory : lanes, access->writes ? lanes : memory, size);
}

static bool move_rows(Program *program, Access *access, char *lanes, size_t size) {
    Tile live = table_of(&access->mask, 1);
    bool is_ragged = live.varies & row_bits(access);
    if (is_ragged && !tly_spread(program, &live, live.varies | row_bits(access), 1)) return false;
    for (Row row = {0}; tly_next_row(access, &row);) {
        Plane memory = {(char *)(uintptr_t)row.address, 0, row_stride(access)},
              tile = {lanes + row.lane * size, 0, (int64_t)size};
        Plane to = access->writes ? memory : tile, from = access->writes ? tile : memory;
        if (is_ragged)
            program->isa->copy_masked(to.data, from.data,
                                      (uint8_t *)live.buffer->data + extract_bits(row.lane, live.varies), row.length,
                                      size);
        else
            program->isa->copy(to, from, 1, row.length, size);
    }
    return true;
}

/* Moves the live lanes of a checked access between memory and a dense tile. */
static bool move(Program *program, Access *access, char *lanes) {
    size_t size = tly_elem_size(access->elem);
    if (access->is_contiguous && !access->mask.buffer && (access->is_whole || access->shape->axes == 1)) {
        char *memory = (char *)(uintptr_t)access->low, *tile = lanes + (access->low - access->pointer.base);
        program->isa->copy_bytes(access->writes ? memory : tile, access->writes ? tile : memory,
                                 access->high - access->low);
        return true;
    }
    if (!access->pointer.buffer && !access->mask.buffer && !(access->writes && may_overlap(access, size))) {
        move_box(program, access, lanes, size);
        return true;
    }
    if (tly_has_rows(access)) {
        bool any_stride =
            !(access->mask.varies & row_bits(access)) && !(access->writes && magnitude(row_stride(access)) < size);
        if (any_stride || row_stride(access) == (int64_t)size) return move_rows(program, access, lanes, size);
    }
    const uint64_t *addresses;
    const uint8_t *live;
    if (!tly_access_lanes(program, access, &addresses, &live)) return false;
    if (access->writes)
        program->isa->scatter(addresses, lanes, live, shape_lanes(access->shape), size);
    else
        program->isa->gather(lanes, addresses, live, shape_lanes(access->shape), size);
    return true;
}

/* Bools need normalising. A 64-bit lane may serve as an address, which must not change between its check and its use.
 */
static bool borrow(Program *program, const Instr *instr, Buffer *buffer, uint64_t address, size_t size) {
    return instr->elem != TLY_I1 && (instr->elem != TLY_I64 || instr->uses == USED_AS_STEPS) &&
           instr->elem != TLY_PTR && !instr->is_volatile && (address & (size - 1)) == 0 &&
           shape_lanes(&instr->shape) * size >= BLOCK_BYTES &&
           start_borrowing(program->worker, buffer, (char *)(uintptr_t)address);
}

static void fill_around(const Isa *isa, char *lanes, size_t count, size_t first, size_t end, uint64_t bits,
                        size_t size) {
    if (first) isa->fill(lanes, bits, first, size);
    if (end < count) isa->fill(lanes + end * size, bits, count - end, size);
}

bool tly_fill_with_other(Program *program, const Shape *shape, TlyElem elem, const Tile *other, char *lanes) {
    size_t count = shape_lanes(shape), size = tly_elem_size(elem);
    if (other && !is_uniform(other)) {
        const char *values = lanes_of(program, other, shape, elem);
        return values && memcpy(lanes, values, count * size);
    }
    program->isa->fill(lanes, other ? other->base : 0, count, size);
    return true;
}

bool tly_load(Program *program, Access *access, const Tile *other, Tile *out) {
    size_t size = tly_elem_size(access->elem);
    if (!tly_check_access(program, access)) return false;
    if (access->may_view && access->is_whole && !access->pointer.buffer) {
        copy_tile(out, &access->pointer);
        out->form = VIEW;
        return true;
    }
    Buffer *buffer = new_buffer(program, shape_lanes(access->shape) * size);
    if (!buffer ||
        (!access->is_whole && !tly_fill_with_other(program, access->shape, access->elem, other, buffer->data)))
        return false;
    if (access->is_contiguous) expect_next(access->low, access->high);
    bool borrowed =
        access->is_whole && access->is_contiguous && borrow(program, access->instr, buffer, access->pointer.base, size);
    if (!borrowed && !move(program, access, buffer->data)) return false;
    set_plain(out, buffer, shape_bits(access->shape), size);
    return access->elem != TLY_I1 ||
           tly_apply_op(program, (TlyLaneOp){TLY_OP_CMPI, TLY_I8, TLY_I1, TLY_CMP_NE}, out, uniform(0));
}

bool tly_store(Program *program, Access *access, const Tile *values) {
    if (!tly_check_access(program, access)) return false;
    tly_return_borrowed(program->worker, access->low, access->high);
    if (access->is_contiguous) expect_next(access->low, access->high);
    const char *lanes = lanes_of(program, values, access->shape, access->elem);
    return lanes && move(program, access, (char *)lanes);
}

/* A program that polls with volatile loads then reads what it waited for, so those reads must come after. */
static void order_after_poll(Program *program) {
    tly_return_borrowed(program->worker, 0, UINT64_MAX);
    atomic_thread_fence(memory_order_acquire);
}

static inline bool load_span(Program *program, const Instr *instr, const Span *span, uint64_t other) {
    size_t lanes = shape_lanes(&instr->shape), size = instr->size;
    Buffer *buffer = new_buffer(program, lanes * size);
    if (!buffer) return false;
    if (span->end - span->first < lanes || !borrow(program, instr, buffer, span->low, size)) {
        program->isa->copy_bytes(buffer->data + span->first * size, (const char *)(uintptr_t)span->low,
                                 span->high - span->low);
        fill_around(program->isa, buffer->data, lanes, span->first, span->end, other, size);
        buffer->padding = span->end;
    }
    expect_next(span->low, span->high);
    Tile *result = result_of(program, instr);
    set_plain(result, buffer, shape_bits(&instr->shape), size);
    return keep_result(result);
}

static bool store_span(Program *program, const Instr *instr, const Span *span, size_t size) {
    tly_return_borrowed(program->worker, span->low, span->high);
    const char *lanes = lanes_of(program, operand(program, instr, 1), &instr->shape, instr->elem);
    if (!lanes) return false;
    program->isa->copy_bytes((char *)(uintptr_t)span->low, lanes + span->first * size, span->high - span->low);
    expect_next(span->low, span->high);
    return true;
}

/* False, with nothing done, if the lanes need checking one by one. */
static bool load_by_indices(Program *program, const Instr *instr, const Tile *mask, const Tile *other, Tile *out) {
    const Tile *pointer = operand(program, instr, 0);
    const Shape *shape = &instr->shape;
    const Reach *reach = &program->reaches[pointer->origin];
    size_t size = tly_elem_size(instr->elem), lanes = shape_lanes(shape);
    unsigned log2_size = __builtin_ctzll(size);
    int64_t start = (int64_t)(reach->begin - pointer->base);
    if (start < -(1LL << 60) || start > 1LL << 60) return false;
    int64_t least = -(-start >> log2_size), greatest = ((start + (int64_t)reach->size[0]) >> log2_size) - 1;
    if (least > greatest || least > INT32_MAX || greatest < INT32_MIN) return false;
    Indexed load = {(const char *)(uintptr_t)pointer->base,
                    pointer->buffer->data,
                    NULL,
                    0,
                    (uint32_t)lanes,
                    (uint32_t)pointer->stride[0],
                    (int32_t)TLY_MAX(least, INT32_MIN),
                    (int32_t)TLY_MIN(greatest, INT32_MAX)};
    bool is_whole = !mask || is_uniform(mask);
    if (!is_whole && mask->form == BOX && !mask->buffer && shape->axes == 1) {
        load.first = (uint32_t)mask->low[0];
        load.end = (uint32_t)mask->high[0];
    } else if (!is_whole && !(load.mask = (const uint8_t *)lanes_of(program, mask, shape, TLY_I1))) {
        return false;
    }
    Buffer *buffer = new_buffer(program, lanes * size);
    if (!buffer || (!is_whole && !tly_fill_with_other(program, shape, instr->elem, other, buffer->data))) return false;
    set_plain(out, buffer, shape_bits(shape), size);
    return program->isa->load_indexed(buffer->data, &load, size);
}

static bool load_tile(Program *program, const Instr *instr, const Tile *mask, const Tile *other, Tile *out) {
    Tile addresses;
    const Tile *pointer = operand(program, instr, 0);
    if (instr->may_be_pieces || is_in_pieces(pointer) || is_in_pieces(mask)) {
        Outcome outcome = tly_load_pieces(program, instr, out);
        if (outcome != NOT_SYMBOLIC) return outcome == SYMBOLIC;
        if (!tly_join_operands(program, instr)) return false;
    }
    if (pointer->form == INDEXED) {
        if (instr->elem != TLY_I1 && load_by_indices(program, instr, mask, other, out)) return true;
        set_tile(&addresses, PLAIN, pointer->base, NULL, 0);
        addresses.origin = pointer->origin;
        TlyLaneOp advance = {TLY_OP_ADDPTR, pointer->stride[0] == 4 ? TLY_I32 : TLY_I64, TLY_PTR,
                             .pointee_size = tly_elem_size(instr->elem)};
        if (program->state == FAILED || !tly_apply_op(program, advance, &addresses, table_of(pointer, 0))) return false;
        pointer = &addresses;
    }
    Access access;
    tly_access_init(&access, instr, pointer, mask);
    return tly_load(program, &access, other, out);
}

__attribute__((noinline)) static bool load_any(Program *program, const Instr *instr) {
    const Tile *mask = optional_operand(program, instr, 1), *other = optional_operand(program, instr, 2);
    Tile result;
    set_tile(&result, PLAIN, 0, NULL, 0);
    result.origin = ANY_ORIGIN;
    if (mask && is_uniform(mask) && !mask->base) return set_result(program, instr, other ? other : &result);
    if (instr->shape.axes) {
        if (!load_tile(program, instr, mask, other, &result)) return false;
    } else {
        const Tile *pointer = operand(program, instr, 0);
        uint64_t address = pointer->base;
        if (!tly_check_lane(program, instr->op, pointer->origin, &address, instr->size, false, 0)) return false;
        uint64_t bits = read_lane((void *)(uintptr_t)address, 0, instr->size);
        result.base = instr->elem == TLY_I1 ? bits != 0 : bits;
    }
    if (instr->is_volatile) order_after_poll(program);
    return set_result(program, instr, &result);
}

HANDLER(load) {
    const Tile *pointer = operand(program, instr, 0), *mask = optional_operand(program, instr, 1),
               *other = optional_operand(program, instr, 2);
    if (instr->elem == TLY_I1 || instr->is_volatile) return load_any(program, instr);
    if (!instr->shape.axes && (!mask || mask->base) &&
        is_in_reach(program, pointer->origin, pointer->base, instr->size, false)) {
        Tile *result = result_of(program, instr);
        set_tile(result, PLAIN, read_lane((void *)(uintptr_t)pointer->base, 0, instr->size), NULL, 0);
        result->origin = ANY_ORIGIN;
        return NO_BUFFERS;
    }
    Span span;
    if (!is_one_span(program, instr, mask, instr->size, false, &span) || (other && !is_uniform(other)))
        return load_any(program, instr);
    return load_span(program, instr, &span, other ? other->base : 0);
}

bool tly_store_values(Program *program, const Instr *instr, const Tile *values) {
    const Tile *pointer = operand(program, instr, 0), *mask = optional_operand(program, instr, 2);
    if (is_in_pieces(pointer) || is_in_pieces(mask)) {
        Outcome outcome = tly_store_pieces(program, instr, values);
        if (outcome != NOT_SYMBOLIC) return outcome == SYMBOLIC;
        if (!tly_join_operands(program, instr)) return false;
    }
    Access access;
    return !tly_access_init(&access, instr, pointer, mask) || tly_store(program, &access, values);
}

HANDLER(store) {
    const Tile *pointer = operand(program, instr, 0), *values = operand(program, instr, 1),
               *mask = optional_operand(program, instr, 2);
    TlyElem elem = instr->elem;
    Span span;
    if (is_one_span(program, instr, mask, tly_elem_size(elem), true, &span))
        return store_span(program, instr, &span, tly_elem_size(elem));
    if (instr->shape.axes) return tly_store_values(program, instr, values);
    if (mask && !mask->base) return true;
    uint64_t address = pointer->base;
    size_t size = tly_elem_size(elem);
    if (!is_in_reach(program, pointer->origin, address, size, true) &&
        !tly_check_lane(program, instr->op, pointer->origin, &address, size, true, 0))
        return false;
    tly_return_borrowed(program->worker, address, address + size);
    write_lane((void *)(uintptr_t)address, 0, size, values->base);
    return true;
}

HANDLER(barrier) {
    (void)instr;
    tly_return_borrowed(program->worker, 0, UINT64_MAX);
    atomic_thread_fence(memory_order_acq_rel);
    return true;
}
