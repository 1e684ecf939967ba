/* Tensor cores: ldmatrix, stmatrix, mma.sync and wgmma.
 *
 * Every fragment follows one pattern. Lane l is number l % 4 of group l / 4. A register holds consecutive elements,
 * and the four lanes of a group hold consecutive registers' worth: of a row of A or D, or of a column of B, which the
 * group's number picks. Further registers of A and D go first 8 rows down, then further along; those of B go along. */
#include <inttypes.h>
#include <stdlib.h>

#include "backends/sim/nvidia/statement.h"
#include "compiler/ir/matrix_unit.h"

enum { ROWS = 16, MAX_COLUMNS = 256, MAX_DEPTH = 32, ROW_BYTES = 16 };

/* Rows of 8 x 8 matrices. Lane 8 * m + r has the address of row r of matrix m. */

static char *half_of(SimAccess *access, bool is_transposed, unsigned matrix, unsigned lane, unsigned half) {
    unsigned row = lane / 4, column = lane % 4 * 2 + half;
    return access->data[8 * matrix + (is_transposed ? column : row)] + 2 * (is_transposed ? row : column);
}

static void begin_rows(SimAccess *access, SimWarp *warp, const SimInstr *instr, unsigned matrices) {
    sim_begin_access(access, warp, instr, tly_low_bits(UINT64_MAX, 8 * matrices), 0, 0, ROW_BYTES);
    access->by_whole_warp = true;
}

static SIM_HANDLES(load_matrices) {
    if (!sim_is_whole(warp, mask)) return SIM_BLOCKED;
    SimAccess access;
    begin_rows(&access, warp, instr, instr->result_count);
    if (!sim_read(warp, &access)) return SIM_FAILED;
    for (unsigned matrix = 0; matrix < instr->result_count; matrix++) {
        uint64_t *values = sim_result(warp, instr, matrix);
        for (unsigned lane = 0; lane < WARP_SIZE; lane++) {
            uint16_t halves[2];
            for (unsigned half = 0; half < 2; half++)
                memcpy(&halves[half], half_of(&access, instr->immediate, matrix, lane, half), 2);
            values[lane] = halves[0] | (uint32_t)halves[1] << 16;
        }
    }
    return SIM_DONE;
}

static SIM_HANDLES(store_matrices) {
    if (!sim_is_whole(warp, mask)) return SIM_BLOCKED;
    SimAccess access;
    begin_rows(&access, warp, instr, instr->source_count - 1);
    for (unsigned matrix = 0; matrix + 1 < instr->source_count; matrix++) {
        const uint64_t *values = sim_source(warp, instr, 1 + matrix);
        for (unsigned lane = 0; lane < WARP_SIZE; lane++)
            for (unsigned half = 0; half < 2; half++)
                memcpy(half_of(&access, instr->immediate, matrix, lane, half), &(uint16_t){values[lane] >> 16 * half},
                       2);
    }
    return sim_status(sim_write(warp, &access));
}

static void translate_rows(Statement *statement) {
    bool loads = statement->opcode->run == load_matrices;
    const Argument *values = &statement->operands[!loads];
    int log2_count = nvidia_which(statement, "x1 x2 x4");
    if (log2_count < 0 || values->count != 1U << log2_count) {
        nvidia_refuse(statement, "it has the wrong number of values");
        return;
    }
    /* A generic address of shared memory has its offset in its low bits, so the space need not be named. */
    SimReg sources[5] = {nvidia_operand(statement, loads, SIM_ZERO)};
    memcpy(sources + 1, values->regs, values->count * sizeof *sources);
    SimInstr *instr = sim_handle(statement->builder, statement->opcode->run, statement->results,
                                 loads ? values->count : 0, sources, loads ? 1 : 1 + values->count);
    instr->space = SIM_SHARED;
    instr->flags = SIM_TOUCHES_MEMORY;
    instr->immediate = nvidia_has(statement, "trans");
}

/* Products */

typedef struct {
    const char *name;
    TlyElem elem; /* for the arithmetic, in which integers are signed */
    unsigned bits;
} Format;

static const Format formats[] = {
    {"f16", TLY_F16, 16},    {"bf16", TLY_BF16, 16}, {"tf32", TLY_F32, 32}, {"f32", TLY_F32, 32}, {"f64", TLY_F64, 64},
    {"e4m3", TLY_F8E4NV, 8}, {"e5m2", TLY_F8E5, 8},  {"s8", TLY_I8, 8},     {"u8", TLY_I16, 8},   {"s32", TLY_I32, 32},
};

/* One warp's part. Its sources are the accumulators, then A's registers or descriptor, then B's. */
typedef struct {
    TlyMatrixArithmetic unit;
    unsigned rows, columns, depth, a_regs;
    Format acc, a, b;
    bool saturates, negates, transposes_a, transposes_b;
} Product;

typedef struct {
    uint64_t a[ROWS * MAX_DEPTH], b[MAX_DEPTH * MAX_COLUMNS], acc[ROWS * MAX_COLUMNS];
} Matrices;

static unsigned per_register(Format format) { return TLY_MAX(32 / format.bits, 1); }
static unsigned register_count(Format format, unsigned elements) { return elements / WARP_SIZE / per_register(format); }

/* Scatters a register whose group g starts at `first + g * group_step`, with elements `step` apart. */
static void spread(const uint64_t *values, Format format, uint64_t *first, size_t group_step, size_t step) {
    unsigned each = per_register(format);
    uint64_t ones = tly_low_bits(UINT64_MAX, format.bits);
    for (unsigned i = 0; i < each; i++)
        for (unsigned group = 0; group < 8; group++)
            for (unsigned member = 0; member < 4; member++)
                first[group * group_step + (member * each + i) * step] =
                    values[group * 4 + member] >> i * format.bits & ones;
}

static void spread_a(const SimWarp *warp, const SimInstr *instr, const Product *product, uint64_t *a) {
    for (unsigned reg = 0; reg < product->a_regs; reg++)
        spread(sim_source(warp, instr, instr->result_count + reg), product->a,
               a + reg % 2 * 8 * product->depth + reg / 2 * 4 * per_register(product->a), product->depth, 1);
}

/* A lane has two neighbouring accumulators in each 8 x 8 block, whatever their width. */
static void move_accumulators(const SimWarp *warp, const SimInstr *instr, const Product *product, uint64_t *acc,
                              bool to_registers) {
    unsigned each = per_register(product->acc), bits = product->acc.bits;
    uint64_t ones = tly_low_bits(UINT64_MAX, bits);
    for (unsigned element = 0; element < instr->result_count * each; element++) {
        uint64_t *values = sim_reg(warp, instr->regs[(to_registers ? 0 : instr->result_count) + element / each]);
        unsigned shift = element % each * bits;
        uint64_t *row = acc + (element & 2) * 4 * product->columns + element / 4 * 8 + element % 2;
        for (unsigned group = 0; group < 8; group++, row += product->columns, values += 4) {
            for (size_t member = 0; member < 4 && to_registers; member++)
                values[member] = (shift ? values[member] : 0) | row[2 * member] << shift;
            for (size_t member = 0; member < 4 && !to_registers; member++)
                row[2 * member] = values[member] >> shift & ones;
        }
    }
}

static void multiply(const Product *product, Matrices *matrices) {
    size_t count = (size_t)product->rows * product->columns;
    for (size_t i = 0; product->saturates && i < count; i++)
        matrices->acc[i] = (uint64_t)tly_sign_extend(matrices->acc[i], 32);
    tly_matrix_unit_multiply(&(TlyMatrixProduct){
        product->unit, product->a.elem, product->b.elem, product->saturates ? TLY_I64 : product->acc.elem,
        product->rows, product->columns, product->depth, matrices->a, matrices->b, matrices->acc});
    for (size_t i = 0; product->saturates && i < count; i++)
        matrices->acc[i] = (uint32_t)TLY_MAX(TLY_MIN((int64_t)matrices->acc[i], INT32_MAX), INT32_MIN);
}

static SIM_HANDLES(multiply_in_warp) {
    if (!sim_is_whole(warp, mask)) return SIM_BLOCKED;
    const Product *product = instr->data;
    Matrices matrices;
    memset(matrices.acc, 0, (size_t)product->rows * product->columns * sizeof *matrices.acc);
    spread_a(warp, instr, product, matrices.a);
    for (unsigned first = instr->result_count + product->a_regs, reg = 0; first + reg < instr->source_count; reg++)
        spread(sim_source(warp, instr, first + reg), product->b,
               matrices.b + reg * 4 * per_register(product->b) * product->columns, 1, product->columns);
    move_accumulators(warp, instr, product, matrices.acc, false);
    multiply(product, &matrices);
    move_accumulators(warp, instr, product, matrices.acc, true);
    return SIM_DONE;
}

/* Reads the shape, and the types of D, A and B. mma.sync's C must be of D's type. */
static bool read_product(const Statement *statement, Product *product) {
    Format found[MAX_WORDS];
    unsigned count = 0, *extents[] = {&product->rows, &product->columns, &product->depth};
    for (const PtxText *word = statement->words; word < statement->words + statement->word_count; word++) {
        char *at = (char *)word->begin;
        for (unsigned axis = 0; axis < 3 && *at == "mnk"[axis]; axis++)
            *extents[axis] = (unsigned)strtoul(at + 1, &at, 10);
        for (size_t i = 0; i < TLY_COUNT(formats); i++)
            if (ptx_text_is(*word, formats[i].name)) found[count++] = formats[i];
    }
    if (count < 3 || found[count > 3 ? 3 : 0].elem != found[0].elem)
        return nvidia_refuse(statement, "it does not take these types");
    product->acc = found[0];
    product->a = found[1];
    product->b = found[2];
    TlyElem acc = product->acc.elem, a = product->a.elem, b = product->b.elem;
    product->saturates = acc == TLY_I32 && nvidia_has(statement, "satfinite");
    bool are_alike = product->a.bits == product->b.bits &&
                     (product->a.bits == 8 ? tly_elem_is_int(a) == tly_elem_is_int(b) : a == b);
    bool fits = tly_elem_is_int(a) ? acc == TLY_I32 && a != TLY_I32
                : a == TLY_F64     ? acc == TLY_F64
                                   : acc == TLY_F32 || (acc == TLY_F16 && (a == TLY_F16 || tly_elem_is_fp8(a)));
    if (tly_elem_is_fp8(a) && statement->builder->kernel->capability < 89)
        return nvidia_refuse(statement, "this target does not have it");
    return (are_alike && fits) || nvidia_refuse(statement, "it does not take these types");
}

static SimInstr *emit_product(Statement *statement, SimHandler run, const Product *product, const unsigned *order,
                              unsigned count) {
    SimReg sources[PTX_MAX_FRAGMENT + 4 * PTX_MAX_OPERANDS];
    unsigned used = 0;
    for (unsigned i = 0; i < count; i++) {
        Argument operand = statement->operands[order[i]];
        memcpy(sources + used, operand.regs, operand.count * sizeof *sources);
        used += operand.count;
    }
    const Product *kept = sim_keep(statement->builder, product, sizeof *product);
    SimInstr *instr =
        sim_handle(statement->builder, run, statement->results, statement->operands[0].count, sources, used);
    instr->data = kept;
    return instr;
}

static void translate_mma(Statement *statement) {
    Product product = {statement->builder->kernel->capability < 90 ? TLY_UNIT_AMPERE : TLY_UNIT_HOPPER_MMA};
    if (!read_product(statement, &product)) return;
    const Argument *operands = statement->operands;
    unsigned steps = product.depth / (4 * per_register(product.a)),
             accumulators = register_count(product.acc, product.rows * 8);
    product.a_regs = product.rows / 8 * steps;
    bool is_shaped =
        product.columns == 8 && product.depth == steps * 4 * per_register(product.a) &&
        (product.rows == 8 ? steps == 1 : product.rows == ROWS && steps <= (product.a.bits == 64 ? 4U : 2U));
    if (!is_shaped || !nvidia_has(statement, "row") || !nvidia_has(statement, "col"))
        nvidia_refuse(statement, "it does not have this shape");
    else if (operands[0].count != accumulators || operands[1].count != product.a_regs || operands[2].count != steps ||
             operands[3].count != accumulators)
        nvidia_refuse(statement, "it has the wrong number of values");
    else
        emit_product(statement, multiply_in_warp, &product, (const unsigned[]){3, 1, 2}, 3);
}

/* wgmma */

typedef struct {
    uint64_t start, leading, stride;
    unsigned span, first_row;
} Descriptor;

static Descriptor decode(uint64_t bits) {
    static const unsigned spans[] = {ROW_BYTES, 128, 64, 32};
    return (Descriptor){(bits & 0x3fff) << 4, (bits >> 16 & 0x3fff) << 4, (bits >> 32 & 0x3fff) << 4, spans[bits >> 62],
                        bits >> 49 & 7};
}

/* The address of 16 bytes: piece number `along` of row `across`. Rows run along K unless the matrix is transposed. */
static uint64_t locate(Descriptor matrix, bool is_transposed, unsigned across, unsigned along) {
    unsigned pieces = matrix.span / ROW_BYTES;
    bool is_exchanged = is_transposed && pieces == 1;
    uint64_t group_step = is_exchanged ? matrix.leading : matrix.stride,
             span_step = is_exchanged ? matrix.stride : matrix.leading;
    uint64_t address = matrix.start + across / 8 * group_step + across % 8 * matrix.span + along / pieces * span_step +
                       along % pieces * ROW_BYTES;
    return nvidia_swizzle(address, matrix.span, matrix.first_row);
}

/* Element k of line l, for `count` lines from `first` on, goes to `out[(l - first) * line_step + k * k_step]`.
 * The lines are the rows of A or the columns of B. */
typedef struct {
    unsigned source, first, count;
    bool is_transposed;
    uint64_t *out;
    size_t line_step, k_step;
} Fetch;

static bool is_uniform(const SimWarp *warp, const SimInstr *instr, unsigned source) {
    const uint64_t *values = sim_source(warp, instr, source);
    for (unsigned lane = 1; lane < WARP_SIZE; lane++)
        if (values[lane] != values[0])
            return sim_fail(warp, instr, lane, TLY_ERROR_PROGRAM, "divergent wgmma",
                            "it has 0x%" PRIx64 " for an operand, and the first lane of its warp 0x%" PRIx64,
                            values[lane], values[0]);
    return true;
}

static bool fetch(SimWarp *warp, const SimInstr *instr, const Product *product, Fetch wanted) {
    if (!is_uniform(warp, instr, wanted.source)) return false;
    Descriptor matrix = decode(sim_source(warp, instr, wanted.source)[0]);
    SimMark mark = sim_mark(warp, instr, SIM_MATRIX, SIM_MANY_LANES, SIM_MARK_ENGINE_READ);
    unsigned size = product->a.bits / 8, each = ROW_BYTES / size;
    unsigned line_stride = wanted.is_transposed ? each : 1, k_stride = wanted.is_transposed ? 1 : each;
    size_t step = wanted.is_transposed ? wanted.line_step : wanted.k_step;
    for (unsigned line = 0; line < wanted.count; line += line_stride) {
        for (unsigned k = 0; k < product->depth; k += k_stride) {
            uint64_t address = wanted.is_transposed ? locate(matrix, true, k, (wanted.first + line) / each)
                                                    : locate(matrix, false, wanted.first + line, k / each);
            SimBlock *block = sim_find_shared(warp, instr, SIM_MANY_LANES, &address, ROW_BYTES, ROW_BYTES);
            if (!block || !sim_touch(warp, block, mark, address, ROW_BYTES, NULL)) return false;
            const char *bytes = block->shared + address;
            uint64_t *out = wanted.out + line * wanted.line_step + k * wanted.k_step;
            for (unsigned i = 0; i < each; i++)
                out[i * step] = size == 1   ? ((const uint8_t *)bytes)[i]
                                : size == 2 ? ((const uint16_t *)bytes)[i]
                                            : ((const uint32_t *)bytes)[i];
        }
    }
    return true;
}

static bool check_registers(SimWarp *warp, const SimInstr *instr, const Product *product) {
    if (!nvidia_group_is_whole(warp))
        return sim_fail(warp, instr, SIM_MANY_LANES, TLY_ERROR_PROGRAM, "divergent wgmma",
                        "its warp group is not whole");
    for (unsigned i = instr->result_count; i < instr->source_count; i++)
        if (!sim_check_settled(warp, instr, sim_sources(instr)[i])) return false;
    bool is_chained = !product->a_regs;
    for (unsigned i = 0; i < instr->result_count; i++) is_chained &= sim_ticket(warp, sim_sources(instr)[i]) != 0;
    return is_chained || warp->is_fenced ||
           sim_fail(warp, instr, SIM_MANY_LANES, TLY_ERROR_PROGRAM, "wgmma with no wgmma.fence",
                    "ordinary instructions made its registers, and no fence has come since the last wait");
}

/* The last source says whether to add to the accumulators. Each warp of a group has 16 of its rows. */
static SIM_HANDLES(multiply_in_group) {
    if (!sim_is_whole(warp, mask)) return SIM_BLOCKED;
    const Product *product = instr->data;
    unsigned last = instr->source_count - 1;
    Matrices matrices;
    Fetch a = {instr->result_count,
               warp->index % GROUP_WARPS * ROWS,
               ROWS,
               product->transposes_a,
               matrices.a,
               product->depth,
               1};
    Fetch b = {last - 1, 0, product->columns, product->transposes_b, matrices.b, 1, product->columns};
    if (!check_registers(warp, instr, product) || !is_uniform(warp, instr, last) ||
        (!product->a_regs && !fetch(warp, instr, product, a)) || !fetch(warp, instr, product, b))
        return SIM_FAILED;
    spread_a(warp, instr, product, matrices.a);
    for (unsigned i = 0; product->negates && i < ROWS * product->depth; i++)
        matrices.a[i] ^= 1ULL << (product->a.bits - 1);
    if (sim_source(warp, instr, last)[0] & 1)
        move_accumulators(warp, instr, product, matrices.acc, false);
    else
        memset(matrices.acc, 0, (size_t)ROWS * product->columns * sizeof *matrices.acc);
    multiply(product, &matrices);
    move_accumulators(warp, instr, product, matrices.acc, true);
    for (unsigned i = 0; i < instr->result_count; i++)
        warp->tickets[instr->regs[i] - warp->cluster->kernel->first_watched] = warp->cluster->now;
    return SIM_DONE;
}

/* Floats have two signs after the fourth operand; 16-bit ones then say which of the shared matrices are transposed. */
static bool read_immediates(const Statement *statement, Product *product) {
    unsigned signs = tly_elem_is_int(product->a.elem) ? 0 : 2, transposes = product->a.bits != 16 ? 0
                                                                            : product->a_regs     ? 1
                                                                                                  : 2;
    if (statement->operand_count != 4 + signs + transposes) return false;
    for (unsigned i = 0; i < signs + transposes; i++) {
        uint64_t value;
        if (!sim_is_constant(statement->builder, statement->operands[4 + i].regs[0], &value)) return false;
        if (value != 1 && (int32_t)value != (i < signs ? -1 : 0)) return false;
        if (i < signs) product->negates ^= value != 1;
        if (i >= signs) *(i + 1 == signs + transposes ? &product->transposes_b : &product->transposes_a) = value;
    }
    return true;
}

static void translate_wgmma(Statement *statement) {
    Product product = {TLY_UNIT_HOPPER_WGMMA};
    if (!read_product(statement, &product)) return;
    const Argument *operands = statement->operands;
    bool is_shaped = product.rows == GROUP_WARPS * ROWS && product.columns % 8 == 0 && product.columns <= MAX_COLUMNS &&
                     product.a.bits < 64 && product.depth == 8 * MAX_DEPTH / product.a.bits;
    product.rows = ROWS;
    product.a_regs = operands[1].count == 1 ? 0 : 4;
    statement->builder->kernel->is_asynchronous = true;
    if (statement->builder->kernel->capability != 90)
        nvidia_refuse(statement, "this target does not have it");
    else if (!is_shaped)
        nvidia_refuse(statement, "it does not have this shape");
    else if (operands[0].count != register_count(product.acc, ROWS * product.columns) ||
             operands[1].count != TLY_MAX(product.a_regs, 1) || !read_immediates(statement, &product))
        nvidia_refuse(statement, "it does not take these operands");
    else
        emit_product(statement, multiply_in_group, &product, (const unsigned[]){0, 1, 2, 3}, 4)->flags =
            SIM_ASYNCHRONOUS;
}

static SIM_HANDLES(fence_registers) {
    (void)instr;
    if (!sim_is_whole(warp, mask)) return SIM_BLOCKED;
    warp->is_fenced = true;
    return SIM_DONE;
}

static SIM_HANDLES(commit_products) {
    (void)instr;
    if (!sim_is_whole(warp, mask)) return SIM_BLOCKED;
    sim_commit(warp, SIM_MATRIX, mask);
    return SIM_DONE;
}

/* A group of products belongs to all four warps, so a wait in one of them covers the others' reads too. */
static SIM_HANDLES(wait_for_products) {
    if (!sim_is_whole(warp, mask)) return SIM_BLOCKED;
    uint64_t pending = sim_source(warp, instr, 0)[0], count = warp->groups[SIM_MATRIX].count;
    const SimWarp *first = warp - warp->index % GROUP_WARPS;
    const SimWarp *end = TLY_MIN(first + GROUP_WARPS, warp - warp->index + warp->cluster->kernel->warps);
    for (const SimWarp *other = first; other < end && count > pending; other++) {
        const SimGroups *groups = &other->groups[SIM_MATRIX];
        if (groups->count < count - pending) return SIM_BLOCKED;
        SimClock *clock = &warp->clock[other->agent + SIM_MATRIX];
        clock->ordered = TLY_MAX(clock->ordered, groups->commits[(count - pending - 1) % SIM_COMMITS].time);
    }
    sim_wait_for_groups(warp, SIM_MATRIX, 1, pending);
    warp->is_fenced = false;
    return SIM_DONE;
}

#define ROW_WORDS "m8n8 x1 x2 x4 trans shared shared::cta"
#define PRODUCT_WORDS "m8n* m16n* m64n* row col satfinite e4m3 e5m2"

const Opcode nvidia_matrix_opcodes[] = {
    {"ldmatrix", "da", ROW_WORDS, 75, translate_rows, load_matrices},
    {"stmatrix", "av", ROW_WORDS, 90, translate_rows, store_matrices},
    {"mma.sync", "dvvv", PRODUCT_WORDS, 80, translate_mma},
    {"wgmma.mma_async", "dvrrRRRR", PRODUCT_WORDS, 90, translate_wgmma},
    {"wgmma.fence", "", NULL, 90, NULL, fence_registers},
    {"wgmma.commit_group", "", NULL, 90, nvidia_translate_asynchronous, commit_products},
    {"wgmma.wait_group", "r", NULL, 90, nvidia_translate_asynchronous, wait_for_products},
    {NULL},
};
