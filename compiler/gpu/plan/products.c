/* Chooses the instruction of each dot, and how its matrices are split among threads. */
#include "compiler/gpu/plan/planner.h"

enum { MIN_SWIZZLED_ROW = 32, LOG2_FMA_VECTOR = 2 };

uint32_t tly_matrix_lane(const TlyOp *dot, unsigned role, MatrixBit bit) {
    static const MatrixBit axes[MATRIX_ROLES][3] = {{DEPTH, ROW, BATCH}, {COLUMN, DEPTH, BATCH}, {COLUMN, ROW, BATCH}};
    TlyType type = dot->operands[role]->type;
    for (unsigned from_last = 0; from_last < type.rank; from_last++) {
        unsigned axis = type.rank - 1 - from_last, index = bit & MATRIX_BIT_INDEX;
        if (bit - index == axes[role][from_last] && index < type.log2_shape[axis])
            return 1U << (tly_axis_shift(type, axis) + index);
    }
    return 0;
}

/* What each bit of the thread's index stands for, and the bits of the result that are still in one thread or warp. */
typedef struct {
    MatrixBit bits[TLY_MAX_LOG2_LANES];
    unsigned count;
    unsigned next_row, rows, first_column, columns, batches;
} Split;

static Split begin_split(const TlyOp *dot, unsigned count, unsigned next_row, unsigned first_column) {
    TlyType type = dot->results[0]->type;
    return (Split){{0},
                   count,
                   next_row,
                   type.log2_shape[type.rank - 2],
                   first_column,
                   type.log2_shape[type.rank - 1],
                   type.rank == 3 ? type.log2_shape[0] : 0};
}

static void split_among_warps(Split *split, unsigned log2_threads, bool prefers_rows) {
    while (split->count < log2_threads) {
        unsigned rows_left = split->rows - TLY_MIN(split->next_row, split->rows);
        unsigned columns_left = split->columns - TLY_MIN(split->first_column, split->columns);
        MatrixBit bit = 0;
        if (split->batches)
            bit = BATCH + --split->batches;
        else if (rows_left && (prefers_rows || rows_left + 1 >= columns_left))
            bit = ROW + split->next_row++;
        else if (columns_left)
            bit = COLUMN + --split->columns;
        split->bits[split->count++] = bit;
    }
}

static void lay_out(const Planner *planner, const TlyOp *dot, const Split *split, Product *product) {
    for (unsigned role = 0; role < MATRIX_ROLES; role++) {
        LinearMap threads = {split->count};
        for (unsigned i = 0; i < split->count; i++) {
            bool in_fragment = product->instruction && i < planner->target->log2_warp_size;
            threads.basis[i] = tly_matrix_lane(
                dot, role, in_fragment ? product->instruction->fragments[role]->lanes[i] : split->bits[i]);
        }
        product->layouts[role] = tly_layout_of_threads(threads, tly_log2_lanes(dot->operands[role]->type));
    }
}

/* Each thread keeps as square a block as it can, with its columns in runs that suit wide reads. */
static void choose_fma(const Planner *planner, const TlyOp *dot, Product *product) {
    unsigned threads = planner->kernel->log2_threads, bits = tly_log2_lanes(dot->results[0]->type);
    Split split = begin_split(dot, 0, 0, 0);
    unsigned kept = bits - TLY_MIN(threads, bits), kept_columns = TLY_MIN(split.columns, (kept + 1) / 2);
    if (kept - kept_columns > split.rows) kept_columns = TLY_MIN(split.columns, kept - split.rows);
    unsigned column = TLY_MIN(kept_columns, LOG2_FMA_VECTOR);
    for (unsigned i = kept_columns; i < split.columns && split.count < threads; i++)
        split.bits[split.count++] = COLUMN + column++;
    for (unsigned i = kept - kept_columns; i < split.rows && split.count < threads; i++)
        split.bits[split.count++] = ROW + split.next_row++;
    split.rows = split.columns = 0;
    split_among_warps(&split, threads, false);
    lay_out(planner, dot, &split, product);
}

static const MatrixInstruction *find_instruction(const MatrixInstruction *instruction, const TlyOp *dot, TlyElem elem) {
    TlyType a = dot->operands[OPERAND_A]->type;
    if (elem == TLY_F32 && dot->attrs.precision != TLY_TF32) return NULL;
    for (; instruction->name; instruction++)
        if (instruction->operand == elem && instruction->sum == dot->results[0]->type.elem &&
            instruction->log2_depth <= a.log2_shape[a.rank - 1])
            return instruction;
    return NULL;
}

/* A group reads wider types only along the depth. Turning such a tile round costs more than a group gains. */
static bool is_loaded_across_depth(const Planner *planner, const TlyOp *dot) {
    LinearMap source;
    const TlyValue *base = tly_look_through_views(dot->operands[OPERAND_B], &source);
    if (!base->op || (base->op->code != TLY_OP_LOAD && base->op->code != TLY_OP_DESCRIPTOR_LOAD)) return false;
    unsigned along = base->op->code == TLY_OP_LOAD ? tly_access_axis(planner, base->op) : base->type.rank - 1U;
    return !(axis_mask(base->type, along) & tly_map_apply(&source, tly_matrix_lane(dot, OPERAND_B, DEPTH)));
}

static bool choose_group(const Planner *planner, const TlyOp *dot, const GroupUnit *group, Product *product) {
    TlyType type = dot->results[0]->type;
    TlyElem elem = dot->operands[OPERAND_A]->type.elem;
    unsigned warp = planner->target->log2_warp_size, threads = planner->kernel->log2_threads;
    const MatrixInstruction *instruction = find_instruction(group->instructions, dot, elem);
    if (!instruction || !find_instruction(group->instructions, dot, dot->operands[OPERAND_B]->type.elem) ||
        type.rank != 2 || threads < warp + group->log2_warps ||
        type.log2_shape[0] < instruction->log2_rows + group->log2_warps ||
        type.log2_shape[1] < instruction->log2_columns || (elem == TLY_F32 && is_loaded_across_depth(planner, dot)))
        return false;
    Split split = begin_split(dot, warp, instruction->log2_rows, instruction->log2_columns);
    split_among_warps(&split, threads, true);
    /* An instruction's sums take a register for every two columns, and must leave room for other work. */
    uint32_t registers = REGISTER_FILE >> threads;
    if (planner->options->max_registers) registers = TLY_MIN(registers, planner->options->max_registers + 1);
    /* Beside a producer, a lone group starts with a quarter of them, and ptxas holds each instruction to that. */
    if (threads == warp + group->log2_warps && tly_loads_descriptors(planner->func))
        registers = TLY_MIN(registers, (uint32_t)REGISTER_FILE >> (threads + 2));
    unsigned affordable = TLY_MAX(log2_of(highest_bit(registers)), instruction->log2_columns);
    *product = (Product){BY_GROUPS, instruction,
                         .log2_columns = TLY_MIN(TLY_MIN(split.columns, affordable), group->log2_max_columns)};
    lay_out(planner, dot, &split, product);
    return true;
}

static bool choose_warps(const Planner *planner, const TlyOp *dot, const TlyMatrixUnit *unit, Product *product) {
    TlyElem elem = dot->operands[OPERAND_A]->type.elem;
    bool is_chained = info_of(planner, dot->results[0])->is_chained;
    const MatrixInstruction *instruction =
        unit->choose ? unit->choose(planner->target, planner->options, dot, is_chained)
                     : find_instruction(unit->instructions, dot, tly_elem_is_fp8(elem) ? TLY_F16 : elem);
    if (!instruction) return false;
    Split split = begin_split(dot, planner->target->log2_warp_size, instruction->log2_rows, instruction->log2_columns);
    split_among_warps(&split, planner->kernel->log2_threads, is_chained);
    *product = (Product){BY_WARPS, instruction};
    lay_out(planner, dot, &split, product);
    return true;
}

const Product *tly_choose_product(Planner *planner, const TlyOp *dot) {
    const TlyMatrixUnit *unit = planner->target->matrix;
    Product *product = PLAN_NEW(planner, Product, 1);
    if (!product) return NULL;
    bool chosen = unit && ((unit->group && choose_group(planner, dot, unit->group, product)) ||
                           choose_warps(planner, dot, unit, product));
    if (!chosen) choose_fma(planner, dot, product);
    return product;
}

uint32_t tly_fragment_run(const TlyOp *dot, const Product *product, unsigned role) {
    uint32_t bits = 0;
    for (const MatrixBit *bit = product->instruction->fragments[role]->registers; *bit; bit++)
        bits |= tly_matrix_lane(dot, role, *bit);
    return bits;
}

LinearMap tly_operand_offsets(const TlyOp *dot, const Product *product, unsigned role, uint32_t fastest) {
    TlyType type = dot->operands[role]->type;
    unsigned size = tly_elem_size(type.elem), depth_axis = type.rank - 1 - role;
    uint32_t depth = axis_mask(type, depth_axis), outer = axis_mask(type, type.rank - 2 + role);
    uint32_t outer_bytes = size << bit_count(outer);
    bool runs_along_outer = fastest & outer;
    if (product->method == BY_GROUPS) {
        if (role == OPERAND_B) outer_bytes = size << product->log2_columns;
        runs_along_outer &= size == 2 && outer_bytes >= MIN_SWIZZLED_ROW;
    }
    uint32_t row_bytes = TLY_MIN(runs_along_outer ? outer_bytes : size << bit_count(depth), MAX_SWIZZLED_ROW);
    return tly_swizzled_rows(tly_log2_lanes(type), runs_along_outer ? outer : depth, runs_along_outer ? depth : outer,
                             size, row_bytes);
}

static bool find_operand_offsets(const Planner *planner, const TlyValue *value, uint32_t fastest, unsigned views,
                                 LinearMap *offsets) {
    const ValueInfo *info = info_of(planner, value);
    for (uint32_t i = 0; i < info->use_count; i++) {
        const TlyOp *user = info->uses[i].op;
        unsigned role = info->uses[i].index, bits = tly_log2_lanes(value->type);
        if (user->code == TLY_OP_DOT && role != ACCUMULATOR) {
            *offsets = tly_operand_offsets(user, info_of(planner, user->results[0])->product, role, fastest);
            return true;
        }
        if (!views || !tly_is_view(user) || tly_log2_lanes(user->results[0]->type) != bits) continue;
        LinearMap source = tly_view_source(user), forward = tly_map_reversed(&source, bits), viewed;
        if (!find_operand_offsets(planner, user->results[0], tly_map_apply(&forward, fastest), views - 1, &viewed))
            continue;
        *offsets = tly_map_compose(&forward, &viewed);
        return true;
    }
    return false;
}

bool tly_find_operand_offsets(const Planner *planner, const TlyValue *value, uint32_t fastest, LinearMap *offsets) {
    enum { MAX_VIEWS = 4 };
    return find_operand_offsets(planner, value, fastest, MAX_VIEWS, offsets);
}
