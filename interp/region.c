/* reduce, scan and map_elementwise. A region is scalar code, but lanewise instructions take tiles just as well,
 * so it runs on half a tile at a time. Only one with loops or effects runs lane by lane.
 *
 * A reduction halves: lane i meets lane i + n / 2. A scan is Sklansky's: at each level the upper half of a block
 * takes in the last lane of the lower half. Both trees depend on the shape alone. */
#include "interp/handlers.h"

static size_t size_of(const TlyValue *value) { return tly_elem_size(value->type.elem); }
static Tile *slot(Program *program, uint32_t index) { return &program->slots[index]; }

static bool enter_region(Program *program, const Instr *instr) {
    program->pc = instr + 1;
    program->region_depth++;
    tly_execute(program);
    program->region_depth--;
    if (program->state != FINISHED) return false;
    program->state = RUNNING;
    return true;
}

static bool run_lane_by_lane(Program *program, const Instr *instr, uint32_t varies) {
    const Region *region = &instr->region;
    const TlyBlock *block = instr->op->regions[0];
    uint32_t arg_count = block->arg_count, result_count = block->last->operand_count;
    Buffer *scratch = new_buffer(program, ((size_t)arg_count + result_count) * sizeof(Tile));
    if (!scratch) return false;
    Tile *args = (Tile *)scratch->data, *results = args + arg_count;
    for (uint32_t i = 0; i < arg_count; i++) {
        Buffer *copy = new_buffer(program, lanes_in(varies) * size_of(block->args[i]));
        args[i] = *slot(program, region->args[i]);
        if (!copy || !tly_spread(program, &args[i], varies, size_of(block->args[i]))) return false;
        memcpy(copy->data, args[i].buffer->data, lanes_in(varies) * size_of(block->args[i]));
        args[i].buffer = copy;
    }
    for (uint32_t i = 0; i < result_count; i++)
        if (!(results[i].buffer = new_buffer(program, lanes_in(varies) * size_of(block->last->operands[i]))))
            return false;
    for (size_t lane = 0; lane < lanes_in(varies); lane++) {
        for (uint32_t i = 0; i < arg_count; i++) {
            Tile one = {read_lane(args[i].buffer->data, lane, size_of(block->args[i])), .origin = args[i].origin};
            set_slot(program, region->args[i], &one);
        }
        if (!enter_region(program, instr)) return false;
        if (!spend(program->worker, BLOCK) && !tly_run_poll(program, instr)) return false;
        for (uint32_t i = 0; i < result_count; i++)
            write_lane(results[i].buffer->data, lane, size_of(block->last->operands[i]),
                       slot(program, region->results[i])->base);
    }
    for (uint32_t i = 0; i < result_count; i++) {
        Tile result;
        set_plain(&result, results[i].buffer, varies, size_of(block->last->operands[i]));
        set_slot(program, region->results[i], &result);
    }
    return true;
}

/* Runs the region on the plain tiles in its argument slots, whose lanes span `varies`. Temporaries after
 * `mark` go first, so that the region can work in place. */
static bool run_region(Program *program, const Instr *instr, uint32_t varies, const Buffer *mark) {
    release_temporaries(program->worker, mark);
    return instr->region.takes_vectors ? enter_region(program, instr) : run_lane_by_lane(program, instr, varies);
}

static bool finish(Program *program, const Instr *instr) {
    for (uint32_t i = 0; i < instr->region.result_count; i++) clear_slot(program, instr->region.results[i]);
    return program->instrs + instr->region.end == instr + 1 || jump_to(program, instr->region.end);
}

typedef struct {
    unsigned first, count; /* lane bits */
} Axis;

static Axis axis_of(const Instr *instr) { return (Axis){instr->region.first_bit, instr->region.bit_count}; }

/* The results' slots hold the work in progress. */
static bool start_from_operands(Program *program, const Instr *instr) {
    for (uint32_t i = 0; i < instr->in_count; i++) {
        Tile tile = *operand(program, instr, i);
        if (!tly_densify(program, &tile, &instr->source_shape, instr->op->operands[i]->type.elem)) return false;
        set_slot(program, instr->out[i], &tile);
    }
    return true;
}

/* Puts the two sides of a lane bit into the region's arguments. */
static bool split_into_args(Program *program, const Instr *instr, unsigned bit) {
    for (uint32_t i = 0; i < instr->in_count; i++) {
        Tile halves[2];
        if (!tly_unzip(program, slot(program, instr->out[i]), bit, size_of(instr->op->operands[i]), halves))
            return false;
        set_slot(program, instr->region.args[i], &halves[0]);
        set_slot(program, instr->region.args[instr->in_count + i], &halves[1]);
    }
    return true;
}

static bool reduce_by_kernel(Program *program, const Instr *instr, Axis axis) {
    Tile tile;
    copy_tile(&tile, operand(program, instr, 0));
    size_t size = tly_elem_size(instr->source_elem);
    uint32_t along = bit_run(axis.first, axis.count), inner = bit_run(0, axis.first);
    if ((tile.form != PLAIN || ~tile.varies & along) &&
        (!tly_densify(program, &tile, &instr->source_shape, instr->source_elem) ||
         !tly_spread(program, &tile, tile.varies | along, size)))
        return false;
    uint32_t outer = tile.varies >> axis.first >> axis.count;
    size_t blocks = lanes_in(outer), kept = lanes_in(tile.varies & inner) * size, block = kept << axis.count;
    const char *in = tile.buffer->data;
    if (instr->region.squares) {
        Buffer *partial = new_buffer(program, blocks * (block /= 8));
        if (!partial) return false;
        program->isa->add_squares(partial->data, in, blocks, 8 * block / size);
        in = partial->data;
    }
    Buffer *out = new_buffer(program, blocks * TLY_MIN(block / 2, TLY_MAX(kept, 64))),
           *scratch = out && block > 8 * TLY_MAX(kept, 16) ? new_buffer(program, block / 8) : out;
    if (!scratch) return false;
    instr->region.reduce(&(Reduction){out->data, scratch->data, in, blocks, block, kept});
    Tile *result = result_of(program, instr);
    set_plain(result, out, outer << axis.first | (tile.varies & inner), size);
    return keep_result(result);
}

static bool combine_halves(Program *program, const Instr *instr, unsigned bit) {
    Tile halves[2], combined = {.origin = ANY_ORIGIN};
    return tly_unzip(program, slot(program, instr->out[0]), bit, instr->lanewise.out_size, halves) &&
           tly_apply(program, &instr->lanewise, (const Tile *[]){halves, halves + 1, halves + 1},
                     halves[0].buffer != halves[1].buffer, &combined) &&
           set_result(program, instr, &combined);
}

static bool reduce_by_region(Program *program, const Instr *instr, Axis axis) {
    const Buffer *mark = program->worker->temporaries;
    unsigned bit = axis.first + axis.count;
    if (!start_from_operands(program, instr)) return false;
    while (bit-- > axis.first) {
        uint32_t gone = bit_run(bit, axis.first + axis.count - bit);
        if (instr->lanewise.kernel && !program->worker->run->launch->observer) {
            if (!combine_halves(program, instr, bit)) return false;
            continue;
        }
        if (!split_into_args(program, instr, bit) ||
            !run_region(program, instr, shape_bits(&instr->source_shape) & ~gone, mark))
            return false;
        for (uint32_t i = 0; i < instr->out_count; i++)
            set_slot(program, instr->out[i], slot(program, instr->region.results[i]));
    }
    for (uint32_t i = 0; i < instr->out_count; i++) {
        Tile *result = slot(program, instr->out[i]);
        result->varies =
            extract_bits(result->varies, shape_bits(&instr->source_shape) & ~bit_run(axis.first, axis.count));
    }
    return true;
}

__attribute__((noinline)) static Verdict reduce_any(Program *program, const Instr *instr) {
    return (instr->region.reduce ? reduce_by_kernel : reduce_by_region)(program, instr, axis_of(instr)) &&
           finish(program, instr);
}

/* A row to a number, the commonest, needs no buffers. */
HANDLER(reduce) {
    const Tile *row = operand(program, instr, 0);
    Tile *result = result_of(program, instr);
    if (!instr->region.reduce_row || row->form != PLAIN || row->varies != shape_bits(&instr->source_shape) ||
        program->instrs + instr->region.end != instr + 1 || !instr->region.reduce_row(&result->base, row->buffer->data))
        return reduce_any(program, instr);
    result->form = PLAIN;
    result->varies = 0;
    return true;
}

static void reverse_rows(const Isa *isa, char *to, const char *from, size_t rows, size_t length, size_t size) {
    int64_t pitch = (int64_t)(length * size);
    isa->copy((Plane){to, pitch, (int64_t)size}, (Plane){(char *)from + pitch - size, pitch, -(int64_t)size}, rows,
              length, size);
}

/* One op: along rows by the instruction set's kernel, or else a row at a time down the columns. */
static bool scan_single_op(Program *program, const Instr *instr, ScanKernel kernel, Axis axis) {
    size_t size = tly_elem_size(instr->source_elem), length = (size_t)1 << axis.count,
           lanes = shape_lanes(&instr->shape);
    const char *in = lanes_of(program, operand(program, instr, 0), &instr->shape, instr->source_elem);
    Buffer *out = in ? new_buffer(program, lanes * size) : NULL;
    if (!out) return false;
    bool reverse = instr->op->attrs.reverse;
    if (kernel && reverse) {
        Buffer *flipped = new_buffer(program, lanes * size);
        if (!flipped) return false;
        reverse_rows(program->isa, flipped->data, in, lanes / length, length, size);
        kernel(flipped->data, flipped->data, lanes / length, length);
        reverse_rows(program->isa, out->data, flipped->data, lanes / length, length, size);
    } else if (kernel) {
        kernel(out->data, in, lanes / length, length);
    } else {
        size_t row = size << axis.first, flip = reverse ? length - 1 : 0;
        for (size_t step = 0; step < lanes >> axis.first; step++) {
            size_t at = (step ^ flip) * row;
            if (step % length == 0)
                memcpy(out->data + at, in + at, row);
            else
                tly_apply_exactly(&instr->lanewise, out->data + at, out->data + ((step - 1) ^ flip) * row, in + at,
                                  row / size);
        }
    }
    return set_plain_result(program, instr, out, shape_bits(&instr->shape), size);
}

/* Of each block, the half that is done stays in the results' slots. Its last lane and the other half are the region's
 * arguments. */
static bool split_for_scan(Program *program, const Instr *instr, unsigned bit, uint32_t rest) {
    bool reverse = instr->op->attrs.reverse;
    uint32_t within = bit_run(instr->region.first_bit, bit - instr->region.first_bit);
    for (uint32_t i = 0; i < instr->in_count; i++) {
        Tile halves[2];
        size_t size = size_of(instr->op->operands[i]);
        if (!tly_unzip(program, slot(program, instr->out[i]), bit, size, halves)) return false;
        set_slot(program, instr->out[i], &halves[reverse]);
        if (halves[reverse].varies & within &&
            !tly_fix_lanes(program, &halves[reverse], within, reverse ? 0 : within, rest, size))
            return false;
        set_slot(program, instr->region.args[i], &halves[reverse]);
        set_slot(program, instr->region.args[instr->in_count + i], &halves[!reverse]);
    }
    return true;
}

HANDLER(scan) {
    Axis axis = axis_of(instr);
    ScanKernel kernel = instr->region.scan_rows;
    if (kernel || (instr->lanewise.kernel && axis.first >= 4))
        return scan_single_op(program, instr, kernel, axis) && finish(program, instr);
    const Buffer *mark = program->worker->temporaries;
    bool reverse = instr->op->attrs.reverse;
    if (!start_from_operands(program, instr)) return false;
    for (unsigned bit = axis.first; bit < axis.first + axis.count; bit++) {
        uint32_t rest = shape_bits(&instr->shape) & ~(1U << bit);
        if (!split_for_scan(program, instr, bit, rest) || !run_region(program, instr, rest, mark)) return false;
        for (uint32_t i = 0; i < instr->out_count; i++) {
            Tile done = *slot(program, instr->out[i]), updated = *slot(program, instr->region.results[i]);
            Tile *low = reverse ? &updated : &done;
            if (!tly_zip(program, low, reverse ? done : updated, bit, size_of(instr->op->operands[i]))) return false;
            set_slot(program, instr->out[i], low);
        }
    }
    return finish(program, instr);
}

HANDLER(map) {
    const Region *region = &instr->region;
    uint32_t pack = instr->op->attrs.pack;
    const Buffer *mark = program->worker->temporaries;
    for (uint32_t i = 0; i < instr->in_count; i++) {
        Tile tile = *operand(program, instr, i);
        if (!tly_densify(program, &tile, &instr->shape, instr->op->operands[i]->type.elem)) return false;
        for (uint32_t member = 0; member < pack; member++) {
            Tile lanes = tile;
            if (!tly_select_lanes(program, &lanes, pack - 1, member, size_of(instr->op->operands[i]))) return false;
            set_slot(program, region->args[i * pack + member], &lanes);
        }
    }
    if (!run_region(program, instr, shape_bits(&instr->shape) & ~(pack - 1), mark)) return false;
    for (uint32_t i = 0; i < instr->out_count; i++) {
        const uint32_t *members = region->results + (size_t)i * pack;
        for (uint32_t half = pack / 2; half; half /= 2) {
            for (uint32_t member = 0; member < half; member++) {
                Tile zipped = *slot(program, members[member]);
                if (!tly_zip(program, &zipped, *slot(program, members[member + half]), __builtin_ctz(half),
                             size_of(instr->op->results[i])))
                    return false;
                set_slot(program, members[member], &zipped);
            }
        }
        set_slot(program, instr->out[i], slot(program, members[0]));
    }
    return finish(program, instr);
}
