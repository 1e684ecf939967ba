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
static bool can_borrow(const Access *access, size_t size) {
    return access->is_whole && access->is_contiguous && access->elem != TLY_I1 && access->elem != TLY_I64 &&
           access->elem != TLY_PTR && !access->instr->is_volatile && (access->pointer.base & (size - 1)) == 0 &&
           shape_lanes(access->shape) * size >= BLOCK_BYTES;
}

static bool fill_with_other(Program *program, const Access *access, const Tile *other, char *lanes, size_t size) {
    size_t count = shape_lanes(access->shape);
    if (other && !is_uniform(other)) {
        const char *values = lanes_of(program, other, access->shape, access->elem);
        return values && memcpy(lanes, values, count * size);
    }
    uint64_t bits = other ? other->base : 0;
    if (access->shape->axes == 1 && !access->mask.buffer) {
        size_t low = access->mask.low[0], high = access->mask.high[0];
        if (low) program->isa->fill(lanes, bits, low, size);
        program->isa->fill(lanes + high * size, bits, count - high, size);
    } else {
        program->isa->fill(lanes, bits, count, size);
    }
    return true;
}

/* The next program or iteration usually wants the memory that follows. The hardware would not fetch it in time,
 * because this stream pauses while the other instructions run. */
static void prefetch_next(const Access *access) {
    enum { LINE = 64, MOST = 16 * 1024, INTO_L2 = 2 };
    uint64_t bytes = access->high - access->low;
    if (!access->is_contiguous || bytes > MOST) return;
    for (uint64_t at = 0; at < bytes; at += LINE)
        __builtin_prefetch((void *)(uintptr_t)(access->high + at), 0, INTO_L2);
}

bool tly_load(Program *program, Access *access, const Tile *other, Tile *out) {
    size_t size = tly_elem_size(access->elem);
    Buffer *buffer = tly_check_access(program, access) ? new_buffer(program, shape_lanes(access->shape) * size) : NULL;
    if (!buffer || (!access->is_whole && !fill_with_other(program, access, other, buffer->data, size))) return false;
    prefetch_next(access);
    bool borrowed =
        can_borrow(access, size) && tly_borrow(program->worker, buffer, (char *)(uintptr_t)access->pointer.base);
    if (!borrowed && !move(program, access, buffer->data)) return false;
    set_plain(out, buffer, shape_bits(access->shape), size);
    return access->elem != TLY_I1 ||
           tly_apply_op(program, (TlyLaneOp){TLY_OP_CMPI, TLY_I8, TLY_I1, TLY_CMP_NE}, out, uniform(0));
}

bool tly_store(Program *program, Access *access, const Tile *values) {
    if (!tly_check_access(program, access)) return false;
    tly_return_borrowed(program->worker, access->low, access->high);
    prefetch_next(access);
    const char *lanes = lanes_of(program, values, access->shape, access->elem);
    return lanes && move(program, access, (char *)lanes);
}

/* A program that polls with volatile loads then reads what it waited for, so those reads must come after. */
static void order_after_poll(Program *program) {
    tly_return_borrowed(program->worker, 0, UINT64_MAX);
    atomic_thread_fence(memory_order_acquire);
}

HANDLER(load) {
    const Tile *pointer = operand(program, instr, 0), *mask = optional_operand(program, instr, 1),
               *other = optional_operand(program, instr, 2);
    TlyElem elem = instr->elem;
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
