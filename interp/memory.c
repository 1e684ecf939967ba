/* Loads and stores: one strided copy where the access is a box, else row by row, else lane by lane.
 * A masked-off lane's address is never touched. */
#include "interp/access.h"
#include "interp/handlers.h"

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
        memcpy(access->writes ? memory : tile, access->writes ? tile : memory, access->high - access->low);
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

/* Bools need normalising. A 64-bit lane may be an address, which must not change between its check and its use. */
static bool borrow(Program *program, const Instr *instr, Buffer *buffer, uint64_t address, size_t size) {
    return instr->elem != TLY_I1 && instr->elem != TLY_I64 && instr->elem != TLY_PTR && !instr->is_volatile &&
           (address & (size - 1)) == 0 && shape_lanes(&instr->shape) * size >= BLOCK_BYTES &&
           tly_borrow(program->worker, buffer, (char *)(uintptr_t)address);
}

static void fill_around(const Isa *isa, char *lanes, size_t count, size_t first, size_t end, uint64_t bits,
                        size_t size) {
    if (first) isa->fill(lanes, bits, first, size);
    if (end < count) isa->fill(lanes + end * size, bits, count - end, size);
}

static bool fill_with_other(Program *program, const Access *access, const Tile *other, char *lanes, size_t size) {
    size_t count = shape_lanes(access->shape);
    if (other && !is_uniform(other)) {
        const char *values = lanes_of(program, other, access->shape, access->elem);
        return values && memcpy(lanes, values, count * size);
    }
    uint64_t bits = other ? other->base : 0;
    if (access->shape->axes == 1 && !access->mask.buffer) {
        fill_around(program->isa, lanes, count, access->mask.low[0], access->mask.high[0], bits, size);
    } else {
        program->isa->fill(lanes, bits, count, size);
    }
    return true;
}

bool tly_load(Program *program, Access *access, const Tile *other, Tile *out) {
    size_t size = tly_elem_size(access->elem);
    Buffer *buffer = tly_check_access(program, access) ? new_buffer(program, shape_lanes(access->shape) * size) : NULL;
    if (!buffer || (!access->is_whole && !fill_with_other(program, access, other, buffer->data, size))) return false;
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

static bool load_span(Program *program, const Instr *instr, const Span *span, uint64_t other, size_t size) {
    size_t lanes = shape_lanes(&instr->shape);
    Buffer *buffer = new_buffer(program, lanes * size);
    if (!buffer) return false;
    if (span->end - span->first < lanes || !borrow(program, instr, buffer, span->low, size)) {
        memcpy(buffer->data + span->first * size, (const char *)(uintptr_t)span->low, span->high - span->low);
        fill_around(program->isa, buffer->data, lanes, span->first, span->end, other, size);
    }
    expect_next(span->low, span->high);
    Tile *result = &program->slots[instr->out[0]];
    set_plain(result, buffer, shape_bits(&instr->shape), size);
    return keep_result(result);
}

static bool store_span(Program *program, const Instr *instr, const Span *span, size_t size) {
    tly_return_borrowed(program->worker, span->low, span->high);
    const char *lanes = lanes_of(program, operand(program, instr, 1), &instr->shape, instr->elem);
    if (!lanes) return false;
    memcpy((char *)(uintptr_t)span->low, lanes + span->first * size, span->high - span->low);
    expect_next(span->low, span->high);
    return true;
}

HANDLER(load) {
    const Tile *pointer = operand(program, instr, 0), *mask = optional_operand(program, instr, 1),
               *other = optional_operand(program, instr, 2);
    TlyElem elem = instr->elem;
    Span span;
    if (is_one_span(program, instr, mask, tly_elem_size(elem), &span) && elem != TLY_I1 && !instr->is_volatile &&
        (!other || is_uniform(other)))
        return load_span(program, instr, &span, other ? other->base : 0, tly_elem_size(elem));
    Tile result;
    set_tile(&result, PLAIN, 0, NULL, 0);
    result.origin = ANY_ORIGIN;
    if (mask && is_uniform(mask) && !mask->base) return set_result(program, instr, other ? other : &result);
    if (instr->shape.axes) {
        Access access;
        tly_access_init(&access, instr, pointer, mask);
        if (!tly_load(program, &access, other, &result)) return false;
    } else {
        uint64_t address = pointer->base;
        if (!tly_check_lane(program, instr->op, pointer->origin, &address, tly_elem_size(elem), false, 0)) return false;
        uint64_t bits = read_lane((void *)(uintptr_t)address, 0, tly_elem_size(elem));
        result.base = elem == TLY_I1 ? bits != 0 : bits;
    }
    if (instr->is_volatile) order_after_poll(program);
    return set_result(program, instr, &result);
}

HANDLER(store) {
    const Tile *pointer = operand(program, instr, 0), *values = operand(program, instr, 1),
               *mask = optional_operand(program, instr, 2);
    TlyElem elem = instr->elem;
    Span span;
    if (is_one_span(program, instr, mask, tly_elem_size(elem), &span))
        return store_span(program, instr, &span, tly_elem_size(elem));
    if (instr->shape.axes) {
        Access access;
        return !tly_access_init(&access, instr, pointer, mask) || tly_store(program, &access, values);
    }
    if (mask && !mask->base) return true;
    uint64_t address = pointer->base;
    size_t size = tly_elem_size(elem);
    if (!tly_check_lane(program, instr->op, pointer->origin, &address, size, true, 0)) return false;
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
