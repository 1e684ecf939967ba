/* Cases for the ops that work lane by lane. What the language cannot spell is written as IR. */
#include <string.h>

#include "conformance/generate/matrix/matrix.h"

enum { MAX_RESULTS = DTYPE_COUNT * 2 };

/* Expressions of $0, $1 and $2, or in IR the right-hand sides of %0, %1 and %2. */
typedef struct {
    unsigned arity, count;
    const char *expressions[MAX_RESULTS];
    DType dtypes[MAX_RESULTS];
} Results;

static void add_result(Results *results, DType dtype, const char *expression) {
    results->expressions[results->count] = expression;
    results->dtypes[results->count++] = dtype;
}

/* With several results, the vector gets them all, and the other shapes share them out. */
static void write_lanewise(Draft *d, DType dtype, const Results *results) {
    for (unsigned rung = 0; rung < RUNG_COUNT && results->count; rung++) {
        Shape shape = tly_rung_shape(d, rung);
        const char *operands[3] = {0};
        for (unsigned i = 0; i < results->arity; i++) operands[i] = tly_input(d, dtype, shape, edges(i));
        unsigned groups = rung == VECTOR_RUNG ? 1 : TLY_MIN(results->count, RUNG_COUNT - 1);
        for (unsigned i = (rung + d->log2_warps) % groups; i < results->count; i += groups)
            tly_output(d, results->dtypes[i], shape, tly_substitute(d, results->expressions[i], operands));
    }
}

static void write_expression(Draft *d, DType dtype, unsigned arity, DType result, const char *expression) {
    write_lanewise(d, dtype, &(Results){arity, 1, {expression}, {result}});
}

static const char *ir_type(Draft *d, DType dtype) {
    return TEXT("tensor<%ux%s>", 4U << log2_threads(d), tly_elem_name(dtypes[dtype].elem));
}

/* The same for IR, on the vector alone. `prologue` may define further values. */
static void write_ir(Draft *d, DType dtype, const char *prologue, const Results *results) {
    unsigned lanes = 4U << log2_threads(d);
    const char *signature = NULL;
    const char *body = SUBSTITUTE("    %id = tt.get_program_id x : i32\n"
                                  "    %lanes = arith.constant $0 : i32\n"
                                  "    %first = arith.muli %id, %lanes : i32\n"
                                  "    %firsts = tt.splat %first : i32 -> $1\n"
                                  "    %range = tt.make_range {end = $0 : i32, start = 0 : i32} : $1\n"
                                  "    %at = arith.addi %firsts, %range : $1\n$2",
                                  TEXT("%u", lanes), ir_type(d, INT32), prologue);
    for (unsigned i = 0; i < results->arity + results->count; i++) {
        bool is_operand = i < results->arity;
        DType held = is_operand ? dtype : results->dtypes[i - results->arity];
        DType stored = held == INT1 ? INT8 : held;
        const char *array = tly_array_param(d, stored, (size_t)lanes * d->grid[0], is_operand ? edges(i) : (Fill){0});
        const char *pointer = TEXT("!tt.ptr<%s>", tly_elem_name(dtypes[stored].elem));
        const char *access = is_operand     ? "    %$0 = tt.load %at$0 : $3\n"
                             : held == INT1 ? "    %bit$0 = $5\n    %$0 = arith.extui %bit$0 : $6 to $7\n"
                                              "    tt.store %at$0, %$0 : $3\n"
                                            : "    %$0 = $5\n    tt.store %at$0, %$0 : $3\n";
        signature = tly_joined(d, signature, ", ", TEXT("%%%s: %s {tt.divisibility = 16 : i32}", array, pointer));
        const char *lines = SUBSTITUTE(
            TEXT("    %%base$0 = tt.splat %%$1 : $2 -> $3\n    %%at$0 = tt.addptr %%base$0, %%at : $3, $4\n%s", access),
            TEXT("%u", i), array, pointer, TEXT("tensor<%ux%s>", lanes, pointer), ir_type(d, INT32),
            is_operand ? "" : results->expressions[i - results->arity], ir_type(d, INT1), ir_type(d, INT8));
        body = TEXT("%s%s", body, lines);
    }
    d->ir = TEXT("module {\n  tt.func public @kernel(%s) {\n%s    tt.return\n  }\n}\n", signature, body);
}

void tly_write_arithmetic(Draft *d, Cell *cell) {
    static const char *const ir_operands[] = {"", "%0", "%0, %1", "%0, %1, %2"};
    const TlyOpInfo *op = &tly_ops[cell->code];
    const Spelling *spelling = &tly_spellings[cell->code];
    DType dtype = cell->dtype;
    Results results = {tly_arithmetic_arity(cell->code)};
    if (!spelling->python) {
        if (!among(dtype, op->form == TLY_FORM_INT_UNARY || op->form == TLY_FORM_INT_BINARY ? SIGNED : FLOATS)) return;
        add_result(&results, dtype, TEXT("%s %s : %s", op->name, ir_operands[results.arity], ir_type(d, dtype)));
        write_ir(d, dtype, "", &results);
        return;
    }
    if (!among(dtype, spelling->dtypes)) return;
    if (cell->code == TLY_OP_ADDF || cell->code == TLY_OP_SUBF) cell->variant_count = 3;
    if (cell->variant) {
        cell->label = cell->variant == 1 ? "fused" : "unfused";
        if (cell->variant == 2) d->options = ", enable_fp_fusion=False";
        results.arity = 3;
        add_result(&results, dtype, SUBSTITUTE(spelling->python, "$0 * $1", "$2"));
        add_result(&results, dtype, SUBSTITUTE(spelling->python, "$2", "$0 * $1"));
    } else {
        add_result(&results, among(dtype, spelling->widened) ? FP32 : dtype, spelling->python);
    }
    /* Compilers have other ways to divide and shift by a constant. */
    for (unsigned constant = 4; constant <= 7 && among(dtype, INTEGERS) && spelling->domain; constant += 3)
        add_result(&results, dtype, SUBSTITUTE(spelling->python, "$0", TEXT("%u", constant)));
    write_lanewise(d, dtype, &results);
}

void tly_write_clamp(Draft *d, Cell *cell) {
    static const char *const limits[] = {"tl.minimum($1, $2), tl.maximum($1, $2)", "-tl.abs($1), tl.abs($1)"};
    if (!among(cell->dtype, FLOATS)) return;
    Results results = {3};
    for (unsigned i = 0; i < 2 * TLY_COUNT(limits); i++)
        add_result(&results, cell->dtype,
                   TEXT("tl.clamp($0, %s, propagate_nan=tl.PropagateNan.%s)", limits[i / 2], i % 2 ? "ALL" : "NONE"));
    write_lanewise(d, cell->dtype, &results);
}

void tly_write_compare(Draft *d, Cell *cell) {
    static const char *const float_predicates[] = {
#define FLOAT_PREDICATE(id, text, lane) text,
#include "compiler/ir/predicates.def"
    };
    if (!among(cell->dtype, cell->code == TLY_OP_CMPF ? FLOATS : BITS)) return;
    if (cell->code == TLY_OP_CMPF) cell->variant_count = 2;
    Results results = {2};
    if (cell->variant == 0) {
        for (unsigned i = 0; i < TLY_COUNT(comparisons); i++)
            add_result(&results, INT1, TEXT("$0 %s $1", comparisons[i]));
        write_lanewise(d, cell->dtype, &results);
        return;
    }
    cell->label = "every_predicate";
    for (unsigned i = 0; i < TLY_COUNT(float_predicates); i++)
        add_result(&results, INT1, TEXT("arith.cmpf %s, %%0, %%1 : %s", float_predicates[i], ir_type(d, cell->dtype)));
    write_ir(d, cell->dtype, "", &results);
}

void tly_write_select(Draft *d, Cell *cell) {
    for (unsigned rung = 0; rung < RUNG_COUNT; rung++) {
        Shape shape = tly_rung_shape(d, rung);
        const char *condition = tly_input(d, INT1, rung == DEEP_RUNG ? (Shape){0} : shape, (Fill){0});
        const char *x = tly_input(d, cell->dtype, shape, edges(0)), *y = tly_input(d, cell->dtype, shape, edges(1));
        tly_output(d, cell->dtype, shape, TEXT("tl.where(%s, %s, %s)", condition, x, y));
    }
}

/* The op that `.to()` ends in. */
static TlyOpCode conversion(DType from, DType to) {
    if (dtypes[from].elem == dtypes[to].elem || to == INT1) return TLY_OP_COUNT;
    if (among(from, FP8S) || among(to, FP8S)) {
        DTypes pair = ONLY(from) | ONLY(to),
               partners = ONLY(FP16) | ONLY(FP32) | (among(FP8E4B15, pair) ? 0 : ONLY(BF16));
        return pair & partners ? TLY_OP_FP_TO_FP : TLY_OP_COUNT;
    }
    bool widens = bits_of(to) > bits_of(from);
    if (is_float(from) && is_float(to)) return widens ? TLY_OP_EXTF : TLY_OP_TRUNCF;
    if (is_float(from)) return among(to, SIGNED) ? TLY_OP_FPTOSI : TLY_OP_FPTOUI;
    if (is_float(to)) return among(from, SIGNED) ? TLY_OP_SITOFP : TLY_OP_UITOFP;
    return !widens ? TLY_OP_TRUNCI : among(from, SIGNED) ? TLY_OP_EXTSI : TLY_OP_EXTUI;
}

static void write_addresses(Draft *d, Cell *cell) {
    DType dtype = cell->dtype;
    for (unsigned rung = 0; rung < RUNG_COUNT && among(dtype, SIGNED); rung++) {
        Shape shape = tly_rung_shape(d, rung);
        const char *table = tly_array_param(d, dtype, 64, (Fill){0});
        const char *at = tly_input(d, INT32, shape, (Fill){FILL_INTEGERS, 0, 63});
        if (cell->code == TLY_OP_PTR_TO_INT)
            tly_output(d, INT64, shape, TEXT("(%s + %s).to(tl.int64) - %s.to(tl.int64)", table, at, table));
        else
            tly_output(d, dtype, shape,
                       TEXT("tl.load((%s.to(tl.int64) + %s * %u).to(tl.pointer_type(tl.%s)))", table, at,
                            size_of(dtype), name_of(dtype)));
    }
}

/* Rounding toward zero, and conversions that Triton 3.6 lacks, are cases of their own. */
static void add_rare_conversion(Draft *d, Cell *cell, DType to, Results *results) {
    DType from = cell->dtype;
    if (!is_float(from) || !is_float(to)) return;
    cell->label = cell->variant == 1 ? "toward_zero" : "unusual";
    bool is_usual_truncation = from == FP32 && (among(to, HALVES) || to == FP8E5);
    if (bits_of(to) < bits_of(from) && is_usual_truncation == (cell->variant == 1))
        add_result(results, to, TEXT("$0.to(tl.%s, fp_downcast_rounding=\"rtz\")", name_of(to)));
    if (cell->variant == 2 && from != to && conversion(from, to) == TLY_OP_COUNT)
        add_result(results, to, TEXT("$0.to(tl.%s)", name_of(to)));
}

void tly_write_cast(Draft *d, Cell *cell) {
    if (cell->code == TLY_OP_PTR_TO_INT || cell->code == TLY_OP_INT_TO_PTR) {
        write_addresses(d, cell);
        return;
    }
    if (cell->code == TLY_OP_FP_TO_FP) cell->variant_count = 3;
    DType from = cell->dtype;
    Results results = {1};
    for (DType to = 0; to < DTYPE_COUNT; to++) {
        if (!among(to, d->dtypes)) continue;
        if (cell->variant)
            add_rare_conversion(d, cell, to, &results);
        else if (cell->code == conversion(from, to))
            add_result(&results, to, TEXT("$0.to(tl.%s)", name_of(to)));
        else if (cell->code == TLY_OP_BITCAST && bits_of(from) == bits_of(to) && dtypes[from].elem != dtypes[to].elem)
            add_result(&results, to, TEXT("$0.to(tl.%s, bitcast=True)", name_of(to)));
    }
    write_lanewise(d, from, &results);
}

static bool is_amd(const Draft *d) { return strncmp(d->target.name, "gfx", 3) == 0; }

void tly_write_extern(Draft *d, Cell *cell) {
    static const struct {
        const char *name;
        unsigned arity;
        DTypes dtypes;
        bool nvidia_only;
    } functions[] = {
        {"tanh", 1, WIDE_FLOATS},
        {"log1p", 1, WIDE_FLOATS},
        {"expm1", 1, WIDE_FLOATS},
        {"asin", 1, WIDE_FLOATS},
        {"atan2", 2, WIDE_FLOATS},
        {"pow", 2, WIDE_FLOATS},
        {"round", 1, WIDE_FLOATS},
        {"trunc", 1, WIDE_FLOATS},
        {"copysign", 2, WIDE_FLOATS},
        {"fmod", 2, WIDE_FLOATS},
        {"add_rz", 2, WIDE_FLOATS, true},
        {"fma_ru", 3, WIDE_FLOATS, true},
        {"brev", 1, FROM_TO(INT32, INT64), true},
        {"popc", 1, ONLY(INT32), true},
        {"mulhi", 2, WIDE_INTEGERS, true},
        {"byte_perm", 3, ONLY(INT32), true},
    };
    static const char *const operands[] = {"", "$0", "$0, $1", "$0, $1, $2"};
    unsigned arity = VARIANT_IN(functions)->arity;
    if (!among(cell->dtype, functions[cell->variant].dtypes) || (functions[cell->variant].nvidia_only && is_amd(d)))
        return;
    write_expression(d, cell->dtype, arity, cell->dtype, TEXT("libdevice.%s(%s)", cell->label, operands[arity]));
}

void tly_write_inline_asm(Draft *d, Cell *cell) {
    static const struct {
        const char *instruction, *constraints;
        unsigned pack;
    } programs[DTYPE_COUNT] = {
        [UINT8] = {"xor.b32", "=r,r,r", 4},     [INT16] = {"and.b32", "=r,r,r", 2},
        [INT32] = {"mul.hi.s32", "=r,r,r", 1},  [UINT64] = {"mul.hi.u64", "=l,l,l", 1},
        [FP16] = {"add.rn.f16x2", "=r,r,r", 2}, [FP32] = {"mul.rz.f32", "=r,r,r", 1},
    };
    DType dtype = cell->dtype;
    if (!programs[dtype].instruction || is_amd(d)) return;
    for (unsigned rung = programs[dtype].pack > 1 ? SMALL_RUNG : SCALAR_RUNG; rung < RUNG_COUNT; rung++) {
        Shape shape = tly_rung_shape(d, rung);
        const char *x = tly_input(d, dtype, shape, edges(0)), *y = tly_input(d, dtype, shape, edges(1));
        tly_output(d, dtype, shape,
                   TEXT("tl.inline_asm_elementwise(\"%s $0, $1, $2;\", \"%s\", [%s, %s], tl.%s, True, %u)",
                        programs[dtype].instruction, programs[dtype].constraints, x, y, name_of(dtype),
                        programs[dtype].pack));
    }
}

void tly_write_map(Draft *d, Cell *cell) {
    static const struct {
        const char *name, *python;
        DTypes dtypes;
    } functions[] = {
        {"branch", "tl.map_elementwise(choose_by_branch, $0, $1)", NUMBERS},
        {"loop", "tl.map_elementwise(count_down, $0, $1)", SIGNED},
        {"packed", "tl.map_elementwise(pair_by_pair, $0, $1, pack=2)[0]", ONLY(INT8) | ONLY(FP16) | ONLY(FP32)},
    };
    if (!among(cell->dtype, VARIANT_IN(functions)->dtypes)) return;
    bool is_packed = cell->variant == 2;
    for (unsigned rung = is_packed ? VECTOR_RUNG : 0; rung <= (is_packed ? MATRIX_RUNG : DEEP_RUNG); rung++) {
        Shape shape = tly_rung_tile(d, rung);
        const char *x = tly_input(d, cell->dtype, shape, edges(0)), *y = tly_input(d, cell->dtype, shape, edges(1));
        tly_output(d, cell->dtype, shape, SUBSTITUTE(functions[cell->variant].python, x, y));
    }
}

void tly_write_constant(Draft *d, Cell *cell) {
    DType dtype = cell->dtype;
    uint64_t largest = UINT64_MAX >> (64 - bits_of(dtype)) >> among(dtype, SIGNED);
    const char *integers[RUNG_COUNT] = {"0", "1", TEXT("%llu", (unsigned long long)largest),
                                        TEXT("%llu", (unsigned long long)largest / 3),
                                        among(dtype, SIGNED) ? TEXT("-%llu", (unsigned long long)largest + 1) : "1"};
    const char *floats[RUNG_COUNT] = {"0.0", "-1.5", "0.1", "1e-5", among(dtype, FP8S) ? "1.0" : "float(\"-inf\")"};
    for (unsigned rung = 0; rung < RUNG_COUNT; rung++) {
        Shape shape = tly_rung_shape(d, rung);
        const char *value = (is_float(dtype) ? floats : integers)[(rung + d->log2_warps) % RUNG_COUNT];
        tly_output(d, dtype, shape, TEXT("tl.full(%s, %s, tl.%s)", tly_extents_text(d, shape), value, name_of(dtype)));
    }
}

/* Poison is harmless where it is not chosen. */
void tly_write_poison(Draft *d, Cell *cell) {
    if (!among(cell->dtype, SIGNED | FLOATS)) return;
    const char *type = ir_type(d, cell->dtype), *indices = ir_type(d, INT32);
    const char *prologue = TEXT("    %%poison = ub.poison : %s\n    %%limit = arith.constant dense<1000000> : %s\n"
                                "    %%chosen = arith.cmpi slt, %%at, %%limit : %s\n",
                                type, indices, indices);
    const char *choice = TEXT("arith.select %%chosen, %%0, %%poison : %s, %s", ir_type(d, INT1), type);
    write_ir(d, cell->dtype, prologue, &(Results){1, 1, {choice}, {cell->dtype}});
}
