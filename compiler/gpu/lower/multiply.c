/* Dots: by FMAs, by the matrix instruction of a warp, or by that of a group of warps. All go through K in order. */
#include "compiler/gpu/lower/lowering.h"
#include "compiler/ir/number.h"

enum { LOG2_FMA_SLICE = 2, LOG2_MAX_UNROLLED_FMAS = 10, LOG2_LOOPED_FMAS = 8, MAX_FRAGMENT = 256 };

typedef struct {
    const Lowering *lowering;
    const Step *step;
    const TlyOp *dot;
    unsigned log2_depth;
    LinearMap from_sum[2], from_depth[2]; /* to a lane of each operand */
} Multiplier;

static Multiplier multiplier_of(const Lowering *lowering, const Step *step) {
    const TlyOp *dot = step->op;
    TlyType a = dot->operands[OPERAND_A]->type;
    Multiplier multiplier = {lowering, step, dot, a.log2_shape[a.rank - 1]};
    for (unsigned role = OPERAND_A; role <= OPERAND_B; role++) {
        multiplier.from_sum[role].inputs = multiplier.from_depth[role].inputs = TLY_MAX_LOG2_LANES;
        for (unsigned i = 0; i < TLY_MAX_LOG2_LANES; i++) {
            multiplier.from_depth[role].basis[i] = tly_matrix_lane(dot, role, DEPTH + i);
            const MatrixBit bits[] = {ROW + i, COLUMN + i, BATCH + i};
            for (unsigned kind = 0; kind < TLY_COUNT(bits); kind++) {
                uint32_t lane = tly_matrix_lane(dot, ACCUMULATOR, bits[kind]);
                if (lane) multiplier.from_sum[role].basis[log2_of(lane)] = tly_matrix_lane(dot, role, bits[kind]);
            }
        }
    }
    return multiplier;
}

static void convert(const Lowering *lowering, Held *tile, TlyElem to) {
    TlyElem from = tile->type.elem;
    TlyReg *converted = from == to ? NULL : new_registers(lowering, register_count(&tile->layout));
    if (!converted) return;
    tly_lower_lane_op(lowering->thread, &(TlyLaneOp){tly_elem_is_int(from) ? TLY_OP_EXTSI : TLY_OP_FP_TO_FP, from, to},
                      converted, (const TlyReg *[]){tile->registers}, register_count(&tile->layout));
    tile->registers = converted;
    tile->type.elem = to;
}

/* The lanes of an operand that a thread needs for 2^log2_length values of K from `first`, as `elem`. */
static Held slice_of(const Multiplier *multiplier, unsigned role, uint32_t first, unsigned log2_length, TlyElem elem,
                     SharedPart part) {
    const Held *operand = multiplier->step->in[role];
    const LinearMap *from_depth = &multiplier->from_depth[role];
    Held slice = {.type = operand->type, .layout = multiplier->step->product->layouts[role]};
    slice.layout.registers &= ~tly_map_apply(from_depth, ~low_mask(log2_length));
    if (!(slice.registers = new_registers(multiplier->lowering, register_count(&slice.layout)))) return slice;
    part.shared = operand;
    part.layout = slice.layout;
    part.lane = tly_map_apply(from_depth, first);
    if (operand->buffer) {
        tly_read_part(multiplier->lowering, &part, &slice);
    } else {
        FOR_SUBSETS (lane, slice.layout.registers) *register_at(&slice, lane) = *register_at(operand, lane | part.lane);
    }
    convert(multiplier->lowering, &slice, elem);
    return slice;
}

/* The sums that a dot starts from, as `elem`, in registers of their own. */
static Held initial_sums(const Multiplier *multiplier, TlyElem elem) {
    const Lowering *lowering = multiplier->lowering;
    const Held *given = multiplier->step->in[ACCUMULATOR];
    Held sums = *multiplier->step->out[0];
    sums.registers = new_registers(lowering, register_count(&sums.layout));
    TlyReg zero = tly_emit_constant(lowering->emitter, tly_reg_type_for(sums.type.elem), 0);
    for (uint32_t i = 0; sums.registers && i < register_count(&sums.layout); i++)
        sums.registers[i] = given ? given->registers[i] : zero;
    convert(lowering, &sums, elem);
    return sums;
}

static void give_sums(const Multiplier *multiplier, Held sums) {
    const Held *result = multiplier->step->out[0];
    convert(multiplier->lowering, &sums, result->type.elem);
    for (uint32_t i = 0; i < register_count(&sums.layout); i++) result->registers[i] = sums.registers[i];
}

static void add_products(const Multiplier *multiplier, const Held *sums, const Held slices[2], unsigned log2_length) {
    const Lowering *lowering = multiplier->lowering;
    TlyEmitter *emitter = lowering->emitter;
    TlyElem elem = sums->type.elem;
    for (uint32_t k = 0; k < 1U << log2_length && !has_failed(lowering); k++) {
        FOR_SUBSETS (lane, sums->layout.registers) {
            TlyReg factors[2], *sum = register_at(sums, lane), before = *sum;
            for (unsigned role = OPERAND_A; role <= OPERAND_B; role++)
                factors[role] = *register_at(&slices[role], tly_map_apply(&multiplier->from_sum[role], lane) |
                                                                tly_map_apply(&multiplier->from_depth[role], k));
            if (tly_elem_is_int(elem))
                *sum = tly_emit_binary(emitter, TLY_ADD, before,
                                       tly_emit_binary(emitter, TLY_MUL, factors[0], factors[1]));
            else
                tly_lower_lane_op(lowering->thread, &(TlyLaneOp){TLY_OP_FMA, elem, elem}, sum,
                                  (const TlyReg *[]){&factors[0], &factors[1], &before}, 1);
        }
    }
}

static void truncate_to_tf32(const Lowering *lowering, const Held *tile) {
    TlyEmitter *emitter = lowering->emitter;
    for (uint32_t i = 0; tile->registers && i < register_count(&tile->layout); i++) {
        TlyReg bits = tly_emit_cast(emitter, TLY_BITCAST, tile->registers[i], TLY_REG(I32));
        tile->registers[i] = tly_emit_cast(emitter, TLY_BITCAST,
                                           tly_emit_binary_with(emitter, TLY_AND, bits, TLY_TF32_BITS), TLY_REG(F32));
    }
}

/* A large product is a loop over the high bits of K, which keeps the code, and the time to compile it, small. */
static void multiply_by_fma(const Multiplier *multiplier) {
    const Lowering *lowering = multiplier->lowering;
    TlyEmitter *emitter = lowering->emitter;
    const Held *result = multiplier->step->out[0];
    TlyElem elem = tly_elem_size(result->type.elem) < 4 ? TLY_F32 : result->type.elem;
    Held sums = initial_sums(multiplier, elem);
    unsigned log2_sums = bit_count(sums.layout.registers), log2_unrolled = multiplier->log2_depth;
    unsigned log2_length = TLY_MIN(LOG2_FMA_SLICE, log2_unrolled);
    if (log2_sums + log2_unrolled > LOG2_MAX_UNROLLED_FMAS)
        log2_unrolled = log2_sums + log2_length < LOG2_LOOPED_FMAS ? LOG2_LOOPED_FMAS - log2_sums : log2_length;
    if (has_failed(lowering)) return;

    SharedPart parts[2] = {0};
    bool loops = log2_unrolled < multiplier->log2_depth;
    TlyReg start =
        loops
            ? tly_emit_begin_for(emitter, tly_emit_i32(emitter, 0), tly_emit_i32(emitter, 1U << multiplier->log2_depth),
                                 tly_emit_i32(emitter, 1U << log2_unrolled), sums.registers, 1U << log2_sums)
            : NULL;
    for (unsigned role = OPERAND_A; loops && role <= OPERAND_B; role++) {
        LinearMap offsets = tly_map_compose(&multiplier->from_depth[role], &multiplier->step->in[role]->offsets);
        for (unsigned i = 0; i < log2_unrolled; i++) offsets.basis[i] = 0;
        parts[role].displacement = tly_emit_map(lowering, &offsets, start);
        parts[role].displacement_reach = tly_map_reach(&offsets);
    }
    for (uint32_t first = 0; first < 1U << log2_unrolled; first += 1U << log2_length) {
        Held slices[2];
        for (unsigned role = OPERAND_A; role <= OPERAND_B; role++) {
            slices[role] = slice_of(multiplier, role, first, log2_length, elem, parts[role]);
            if (multiplier->dot->operands[role]->type.elem == TLY_F32 && multiplier->dot->attrs.precision == TLY_TF32)
                truncate_to_tf32(lowering, &slices[role]);
        }
        add_products(multiplier, &sums, slices, log2_length);
    }
    if (loops) tly_emit_end_for(emitter, sums.registers, 1U << log2_sums, sums.registers);
    give_sums(multiplier, sums);
}

/* A tile cut into the fragments that instructions take. */
typedef struct {
    LinearMap lanes; /* from a place in a fragment */
    uint32_t bits;   /* the lane bits that number the fragments */
    unsigned length; /* of each, in registers */
    TlyReg *registers;
} Fragments;

static LinearMap fragment_lanes(const Multiplier *multiplier, unsigned role) {
    const Product *product = multiplier->step->product;
    LinearMap lanes = {0};
    for (const MatrixBit *bit = product->instruction->fragments[role]->registers; *bit; bit++)
        lanes.basis[lanes.inputs++] = tly_matrix_lane(multiplier->dot, role, *bit);
    for (unsigned i = product->instruction->log2_columns; role == ACCUMULATOR && i < product->log2_columns; i++)
        lanes.basis[lanes.inputs++] = tly_matrix_lane(multiplier->dot, role, COLUMN + i);
    return lanes;
}

static Registers fragment_at(const Fragments *fragments, uint32_t lane) {
    return (Registers){fragments->registers + (size_t)tly_extract_bits(lane, fragments->bits) * fragments->length,
                       fragments->length};
}

static Fragments cut(const Multiplier *multiplier, const Held *tile, unsigned role) {
    Fragments fragments = {fragment_lanes(multiplier, role)};
    unsigned count = 1U << fragments.lanes.inputs, size = tly_elem_size(tile->type.elem);
    fragments.bits = tile->layout.registers & ~tly_map_reach(&fragments.lanes);
    fragments.length = count * TLY_MIN(size, 4) / 4;
    fragments.registers = new_registers(multiplier->lowering, (size_t)fragments.length << bit_count(fragments.bits));
    if (has_failed(multiplier->lowering)) return fragments;
    FOR_SUBSETS (first, fragments.bits) {
        TlyReg narrow[MAX_FRAGMENT], *fragment = fragment_at(&fragments, first).at,
                                     *lanes = size < 4 ? narrow : fragment;
        for (unsigned i = 0; i < count; i++) lanes[i] = *register_at(tile, first | tly_map_apply(&fragments.lanes, i));
        if (size < 4) tly_lanes_to_words(multiplier->lowering, lanes, count, fragment);
    }
    return fragments;
}

static void put_together(const Lowering *lowering, const Fragments *fragments, const Held *tile) {
    unsigned count = 1U << fragments->lanes.inputs;
    bool is_packed = count > fragments->length;
    FOR_SUBSETS (first, fragments->bits) {
        TlyReg narrow[MAX_FRAGMENT], *fragment = fragment_at(fragments, first).at;
        if (is_packed) tly_words_to_lanes(lowering, fragment, tly_reg_type_for(tile->type.elem), count, narrow);
        for (unsigned i = 0; i < count; i++)
            *register_at(tile, first | tly_map_apply(&fragments->lanes, i)) = is_packed ? narrow[i] : fragment[i];
    }
}

static Fragments fragments_at_depth(const Multiplier *multiplier, unsigned role, uint32_t first, TlyElem elem) {
    LinearMap lanes = fragment_lanes(multiplier, role);
    uint32_t order[TLY_MAX_LOG2_LANES + 1] = {0}, count = 0;
    for (unsigned i = 0; i < lanes.inputs; i++)
        if (lanes.basis[i]) order[count++] = lanes.basis[i];
    if (tly_elem_is_fp8(elem)) elem = multiplier->dot->operands[role]->type.elem;
    Held slice = slice_of(multiplier, role, first, multiplier->step->product->instruction->log2_depth, elem,
                          (SharedPart){.order = order});
    return cut(multiplier, &slice, role);
}

static void multiply_by_warps(const Multiplier *multiplier) {
    const Lowering *lowering = multiplier->lowering;
    const MatrixInstruction *instruction = multiplier->step->product->instruction;
    Held initial = initial_sums(multiplier, instruction->sum);
    Fragments sums = cut(multiplier, &initial, ACCUMULATOR);
    for (uint32_t first = 0; first < 1U << multiplier->log2_depth; first += 1U << instruction->log2_depth) {
        Fragments a = fragments_at_depth(multiplier, OPERAND_A, first, instruction->operand);
        Fragments b = fragments_at_depth(multiplier, OPERAND_B, first, instruction->operand);
        if (has_failed(lowering)) return;
        FOR_SUBSETS (lane, sums.bits)
            lowering->target->matrix->multiply(
                lowering->thread, instruction, fragment_at(&a, tly_map_apply(&multiplier->from_sum[OPERAND_A], lane)),
                fragment_at(&b, tly_map_apply(&multiplier->from_sum[OPERAND_B], lane)), fragment_at(&sums, lane));
    }
    put_together(lowering, &sums, &initial);
    give_sums(multiplier, initial);
}

/* The part of an operand in shared memory that this thread's group multiplies. */
static SharedMatrix shared_matrix(const Multiplier *multiplier, unsigned role) {
    const Lowering *lowering = multiplier->lowering;
    const Held *operand = multiplier->step->in[role];
    if (!operand->buffer) return (SharedMatrix){0};
    TlyType type = operand->type;
    uint32_t along_depth = tly_map_apply(&operand->offsets, multiplier->from_depth[role].basis[0]);
    uint32_t along_outer =
        tly_map_apply(&operand->offsets, tly_matrix_lane(multiplier->dot, role, role == OPERAND_A ? ROW : COLUMN));
    SharedMatrix matrix = {tly_buffer_address(lowering, operand->buffer),
                           .row_bytes = highest_bit(along_depth | along_outer),
                           .rows_run_along_depth = along_depth < along_outer};
    matrix.panel_bytes = matrix.row_bytes << type.log2_shape[matrix.rows_run_along_depth ? role : !role];
    LinearMap by_group = tly_map_compose(&multiplier->step->product->layouts[role].threads, &operand->offsets);
    for (unsigned i = 0; i < lowering->target->log2_warp_size + lowering->target->matrix->group->log2_warps; i++)
        by_group.basis[i] = 0;
    if (tly_map_reach(&by_group))
        matrix.address = tly_emit_offset(lowering->emitter, matrix.address,
                                         tly_emit_map(lowering, &by_group, tly_warp_start(lowering)), 1);
    return matrix;
}

/* Starts the products for K from `first` to below `end`. */
static void start_run(const Multiplier *multiplier, const Fragments *sums, uint32_t first, uint32_t end,
                      bool from_zero) {
    const Lowering *lowering = multiplier->lowering;
    const GroupUnit *group = lowering->target->matrix->group;
    Held *const *operands = multiplier->step->in;
    const Product *plan = multiplier->step->product;
    GroupProduct product = {plan->instruction,
                            {operands[0]->type.elem, operands[1]->type.elem},
                            1U << plan->log2_columns,
                            .shared = {shared_matrix(multiplier, OPERAND_A), shared_matrix(multiplier, OPERAND_B)}};
    Fragments a = operands[OPERAND_A]->buffer ? (Fragments){0} : cut(multiplier, operands[OPERAND_A], OPERAND_A);
    if (has_failed(lowering)) return;
    group->begin(lowering->thread, (Registers){a.registers, a.length << bit_count(a.bits)},
                 (Registers){sums->registers, from_zero ? 0 : sums->length << bit_count(sums->bits)});
    for (uint32_t k = first; k < end; k += 1U << plan->instruction->log2_depth) {
        product.rivals = 0;
        FOR_SUBSETS (lane, sums->bits) {
            for (unsigned role = OPERAND_A; role <= OPERAND_B; role++) {
                uint32_t corner =
                    tly_map_apply(&multiplier->from_sum[role], lane) | tly_map_apply(&multiplier->from_depth[role], k);
                if (operands[role]->buffer)
                    product.shared[role].offset = tly_map_apply(&operands[role]->offsets, corner);
                else
                    product.a = fragment_at(&a, corner);
            }
            product.sums = fragment_at(sums, lane);
            product.from_zero = from_zero && k == first;
            group->multiply(lowering->thread, &product);
            product.rivals += k == first && product.a.count;
        }
    }
    group->commit(lowering->thread);
}

/* A run is committed either way, since waits count runs. */
static void start_put_off_run(const Multiplier *multiplier, const Fragments *sums, uint32_t count) {
    TlyEmitter *emitter = multiplier->lowering->emitter;
    TlyReg *before = new_registers(multiplier->lowering, count);
    if (!before) return;
    for (uint32_t i = 0; i < count; i++) before[i] = sums->registers[i];
    tly_emit_begin_if(emitter, tly_turn_to_owed(multiplier->lowering, multiplier->step->in[OPERAND_B]->buffer));
    start_run(multiplier, sums, 0, 1U << multiplier->log2_depth, false);
    tly_emit_begin_else(emitter, sums->registers, count);
    multiplier->lowering->target->matrix->group->commit(multiplier->lowering->thread);
    tly_emit_end_if(emitter, before, count, sums->registers);
}

static void multiply_by_groups(const Multiplier *multiplier) {
    const Lowering *lowering = multiplier->lowering;
    const Step *step = multiplier->step;
    const MatrixInstruction *instruction = step->product->instruction;
    Held initial = initial_sums(multiplier, instruction->sum);
    Fragments sums = cut(multiplier, &initial, ACCUMULATOR),
              partial = step->bits ? cut(multiplier, &initial, ACCUMULATOR) : sums;
    uint32_t depth = 1U << multiplier->log2_depth, count = sums.length << bit_count(sums.bits),
             stride = 1U << instruction->log2_depth;
    uint32_t run = step->bits ? (step->bits + stride - 1) / stride * stride : depth;
    for (uint32_t first = 0; first < depth && !has_failed(lowering); first += run) {
        if (step->is_put_off) {
            start_put_off_run(multiplier, &sums, count);
        } else {
            start_run(multiplier, &partial, first, TLY_MIN(first + run, depth), step->bits || !step->in[ACCUMULATOR]);
        }
        if (!stays_in_flight(step))
            lowering->target->matrix->group->await(lowering->thread, 0, (Registers){partial.registers, count});
        for (uint32_t i = 0; step->bits && i < count; i++)
            sums.registers[i] = tly_emit_binary(lowering->emitter, TLY_FADD, sums.registers[i], partial.registers[i]);
    }
    if (!has_failed(lowering)) put_together(lowering, &sums, step->out[0]);
}

void tly_lower_multiply(const Lowering *lowering, const Step *step) {
    static void (*const methods[])(const Multiplier *) = {
        [BY_FMA] = multiply_by_fma, [BY_WARPS] = multiply_by_warps, [BY_GROUPS] = multiply_by_groups};
    Multiplier multiplier = multiplier_of(lowering, step);
    methods[step->product->method](&multiplier);
}

void tly_lower_await(const Lowering *lowering, const Step *step) {
    Registers sums =
        step->out_count ? (Registers){step->out[0]->registers, register_count(&step->out[0]->layout)} : (Registers){0};
    for (unsigned i = 0; i < sums.count; i++) sums.at[i] = step->in[0]->registers[i];
    lowering->target->matrix->group->await(lowering->thread, step->pending, sums);
}
