/* Random index arithmetic, run on the interpreter: every fact of the analysis holds of every value that is computed,
 * and preparing the kernel for a GPU changes none of them. */
#include "compiler/ir/lane.h"
#include "compiler/passes/compose.h"
#include "compiler/passes/index.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/prepare.h"
#include "interp/observer.h"
#include "runtime/kernel.h"
#include "tests/c/ttir.h"

enum { MAX_LOG2_LANES = 7, POOL = 1024, OUTPUTS = 12, SCALARS = 4, PROGRAMS = 3, MAX_DEPTH = 2 };

typedef struct {
    TlyBuilder builder;
    uint64_t state;
    TlyValue *pool[POOL]; /* the integers and pointers in scope */
    unsigned count;
} Writer;

static unsigned below(Writer *w, unsigned bound) {
    w->state = w->state * 6364136223846793005U + 1442695040888963407U;
    return (unsigned)(w->state >> 33) % bound;
}

#define CHOOSE(w, Type, ...) ((Type[]){__VA_ARGS__})[below(w, TLY_COUNT(((Type[]){__VA_ARGS__})))]

static int64_t number(Writer *w) {
    return CHOOSE(w, int64_t, 1, 2, 3, 4, 7, 8, 15, 16, 16, 32, 48, 64, 128, 0, -1, -8, -16, -64, INT32_MAX - 15,
                  1 << 30);
}

static TlyValue *keep(Writer *w, TlyValue *value) {
    cr_assert(value && w->count < POOL, "%s", w->builder.error->message);
    return w->pool[w->count++] = value;
}

static TlyValue *pick(Writer *w) {
    return w->pool[w->count - 1 - below(w, below(w, 2) ? w->count : TLY_MIN(w->count, 4))];
}

static TlyValue *as_elem(Writer *w, TlyValue *x, TlyElem elem) {
    if (x->type.elem == TLY_PTR) x = tly_make_cast(&w->builder, TLY_OP_PTR_TO_INT, x, TLY_I64);
    TlyOpCode widening = below(w, 4) ? TLY_OP_EXTSI : TLY_OP_EXTUI;
    return tly_make_cast(&w->builder, elem < x->type.elem ? TLY_OP_TRUNCI : widening, x, elem);
}

static TlyValue *uniform(Writer *w, TlyType type) {
    TlyValue *x = pick(w);
    if (x->type.rank) x = w->pool[1 + below(w, SCALARS + 1)];
    if (below(w, 2)) return tly_build_constant(&w->builder, type, (uint64_t)number(w));
    return tly_make_shaped(&w->builder, TLY_OP_SPLAT, as_elem(w, x, type.elem), type);
}

static TlyValue *ramp(Writer *w, TlyType type) {
    unsigned axis = below(w, type.rank);
    TlyAttrs attrs = {.start = CHOOSE(w, int32_t, 0, 0, 0, 0, 1, 32, -32)};
    TlyType line = {.elem = TLY_I32, .rank = 1, .log2_shape = {type.log2_shape[axis]}};
    TlyValue *x = tly_build(&w->builder, TLY_OP_MAKE_RANGE, line, &attrs, NULL, 0);
    for (unsigned other = 0; other < type.rank; other++)
        if (other != axis) x = tly_make_expanded(&w->builder, x, other);
    return as_elem(w, tly_make_shaped(&w->builder, TLY_OP_BROADCAST, x, type), type.elem);
}

/* Some value of this type. */
static TlyValue *partner(Writer *w, TlyType type) {
    if (type.elem == TLY_PTR) {
        TlyValue *address = partner(w, tly_with_elem(type, TLY_I64));
        return tly_build(&w->builder, TLY_OP_INT_TO_PTR, type, NULL, TLY_OPERANDS(address));
    }
    TlyValue *x = pick(w);
    if (tly_same_shape(x->type, type) && below(w, 2)) return as_elem(w, x, type.elem);
    return type.rank && !below(w, 4) ? ramp(w, type) : uniform(w, type);
}

static TlyType shape_of(Writer *w, unsigned log2_lanes) {
    TlyType type = {.elem = TLY_I32, .rank = (uint8_t)(1 + below(w, 3))};
    while (log2_lanes--) type.log2_shape[below(w, 2) ? type.rank - 1U : below(w, type.rank)]++;
    return type;
}

static TlyValue *advance(Writer *w, TlyValue *x, bool by_splat) {
    TlyType type =
        x->type.elem == TLY_PTR ? tly_with_elem(x->type, CHOOSE(w, TlyElem, TLY_I8, TLY_I32, TLY_I64)) : x->type;
    TlyOpCode code =
        x->type.elem == TLY_PTR ? TLY_OP_ADDPTR : CHOOSE(w, TlyOpCode, TLY_OP_ADDI, TLY_OP_ADDI, TLY_OP_SUBI);
    return tly_make_binary(&w->builder, code, x, by_splat ? uniform(w, type) : partner(w, type));
}

static TlyValue *move_lanes(Writer *w, TlyValue *x) {
    TlyBuilder *builder = &w->builder;
    TlyType type = x->type;
    bool may_grow = tly_log2_lanes(type) < MAX_LOG2_LANES && type.rank < 4;
    switch (type.rank ? below(w, 6) : 0) {
    case 0: return may_grow ? tly_make_join(builder, x, below(w, 4) ? partner(w, type) : x) : x;
    case 1: return type.rank > 1 ? tly_make_swapped(builder, x, below(w, type.rank - 1U)) : x;
    case 2: {
        unsigned axis = below(w, type.rank + 1U);
        if (!may_grow) return x;
        return tly_make_shaped(builder, TLY_OP_BROADCAST, tly_make_expanded(builder, x, axis),
                               tly_insert_axis(type, axis, 1));
    }
    case 3: {
        if (type.log2_shape[type.rank - 1] != 1) return x;
        TlyType half = tly_remove_axis(type, type.rank - 1U);
        return tly_build_op(builder, (TlyOpSpec){TLY_OP_SPLIT, TLY_OPERANDS(x), (TlyType[]){half, half}, 2})
            ->results[below(w, 2)];
    }
    case 4: {
        TlyValue *y = partner(w, type);
        type.log2_shape[0]++;
        return may_grow ? tly_build(builder, TLY_OP_CAT, type, NULL, TLY_OPERANDS(x, y)) : x;
    }
    default: return tly_make_shaped(builder, TLY_OP_RESHAPE, x, shape_of(w, tly_log2_lanes(type)));
    }
}

static TlyValue *arithmetic(Writer *w, TlyValue *x) {
    TlyValue *y = partner(w, x->type);
    TlyOpCode code = (TlyOpCode)(TLY_OP_ADDI + below(w, TLY_OP_ABSI - TLY_OP_ADDI + 1));
    if (!below(w, 4)) code = CHOOSE(w, TlyOpCode, TLY_OP_DIVSI, TLY_OP_REMSI, TLY_OP_MULI);
    if (code == TLY_OP_ABSI) return tly_make_unary(&w->builder, code, x);
    if (!below(w, 5)) {
        TlyValue *first = y;
        y = x;
        x = first;
    }
    /* A division by zero ends the check of a kernel's facts, so it is rare. */
    if (code >= TLY_OP_DIVSI && code <= TLY_OP_REMUI && below(w, 16)) {
        TlyValue *is_zero = tly_make_compare(&w->builder, TLY_CMP_EQ, y, tly_make_like(&w->builder, y, 0));
        y = tly_make_select(&w->builder, is_zero, tly_make_like(&w->builder, y, y->type.elem ? 32 : 1), y);
    }
    return tly_make_binary(&w->builder, code, x, y);
}

static TlyValue *condition(Writer *w, TlyType shape) {
    TlyType type = tly_with_elem(shape, CHOOSE(w, TlyElem, TLY_I8, TLY_I32, TLY_I32));
    TlyValue *x = partner(w, type);
    return tly_make_compare(&w->builder, (TlyPredicate)below(w, TLY_CMP_OEQ), x, partner(w, type));
}

static void write_steps(Writer *w, unsigned steps, unsigned depth);

/* Fills a region, which yields something like each of `models`. */
static void write_region(Writer *w, TlyBlock *block, TlyValue *const models[2], unsigned depth) {
    TlyBlock *outer = w->builder.block;
    unsigned count = w->count;
    w->builder.block = block;
    for (uint32_t i = 0; i < block->arg_count; i++) keep(w, block->args[i]);
    write_steps(w, below(w, 5), depth + 1);
    TlyValue *next[2];
    for (unsigned i = 0; i < 2; i++)
        next[i] = below(w, 3) ? advance(w, models[below(w, 4) ? i : !i], below(w, 3)) : partner(w, models[i]->type);
    tly_build_op(&w->builder, (TlyOpSpec){TLY_OP_YIELD, next, 2});
    w->builder.block = outer;
    w->count = count;
}

static TlyValue *control_flow(Writer *w, TlyValue *x, unsigned depth) {
    TlyBuilder *builder = &w->builder;
    TlyType types[] = {tly_scalar(TLY_I32), x->type, x->type};
    TlyValue *pair[] = {x, partner(w, x->type)};
    TlyOpSpec spec;
    TlyValue *operands[] = {condition(w, types[0]), NULL, NULL, pair[0], pair[1]};
    TlyAttrs attrs = {.loop.unroll_factor = below(w, 4)};
    if (below(w, 3)) {
        operands[0] = tly_make_with_constant(builder, TLY_OP_REMSI, uniform(w, types[0]), 64);
        operands[1] = tly_make_with_constant(builder, TLY_OP_ADDI, operands[0], below(w, 70));
        operands[2] = tly_build_constant(builder, types[0], CHOOSE(w, uint64_t, 5, 13, 16, 24, 32, 0));
        spec = (TlyOpSpec){TLY_OP_FOR, operands, 5, types + 1, 2, {tly_build_block(builder, types, 3)}, &attrs};
        write_region(w, spec.regions[0], spec.regions[0]->args + 1, depth);
    } else {
        spec = (TlyOpSpec){TLY_OP_IF, operands, 1, types + 1, 2};
        for (unsigned i = 0; i < 2; i++)
            write_region(w, spec.regions[i] = tly_build_block(builder, NULL, 0), pair, depth);
    }
    const TlyOp *op = tly_build_op(builder, spec);
    keep(w, op->results[1]);
    return op->results[0];
}

static TlyValue *write_step(Writer *w, TlyValue *x, unsigned depth) {
    if (below(w, 3) == 0) x = advance(w, ramp(w, shape_of(w, MAX_LOG2_LANES - below(w, 4))), true);
    switch (below(w, 16)) {
    case 0: return advance(w, x, true);
    case 2:
    case 3: return advance(w, x, false);
    case 4:
    case 5: return move_lanes(w, x);
    case 6: return as_elem(w, x, CHOOSE(w, TlyElem, TLY_I1, TLY_I8, TLY_I16, TLY_I32, TLY_I64));
    case 7: {
        TlyValue *test = condition(w, below(w, 4) ? x->type : (TlyType){0});
        return tly_make_select(&w->builder, test, x, partner(w, x->type));
    }
    case 8: {
        TlyType pointer = tly_pointer_to(tly_with_elem(x->type, CHOOSE(w, TlyElem, TLY_I8, TLY_F16, TLY_I64)));
        TlyValue *base = x->type.elem == TLY_PTR ? x : tly_make_shaped(&w->builder, TLY_OP_SPLAT, w->pool[0], x->type);
        base = tly_build(&w->builder, TLY_OP_BITCAST, pointer, NULL, TLY_OPERANDS(base));
        return x->type.elem == TLY_PTR ? base : tly_make_binary(&w->builder, TLY_OP_ADDPTR, base, x);
    }
    case 9: return depth < MAX_DEPTH ? control_flow(w, x, depth) : x;
    case 1:
    case 10:
        if (x->type.elem == TLY_PTR) return x;
        return tly_make_compare(&w->builder, (TlyPredicate)below(w, TLY_CMP_OEQ), x, partner(w, x->type));
    default: return x->type.elem == TLY_PTR ? advance(w, x, true) : arithmetic(w, x);
    }
}

static void write_steps(Writer *w, unsigned steps, unsigned depth) {
    while (steps--) keep(w, write_step(w, pick(w), depth));
}

static void store(Writer *w, TlyValue *x, unsigned output) {
    TlyBuilder *builder = &w->builder;
    TlyType flat = {.elem = TLY_I32, .rank = 1, .log2_shape = {(uint8_t)tly_log2_lanes(x->type)}};
    x = tly_make_shaped(builder, x->type.rank ? TLY_OP_RESHAPE : TLY_OP_SPLAT, as_elem(w, x, TLY_I64), flat);
    TlyValue *offsets =
        tly_build(builder, TLY_OP_MAKE_RANGE, flat, &(TlyAttrs){.start = output << MAX_LOG2_LANES}, NULL, 0);
    TlyValue *at =
        tly_make_binary(builder, TLY_OP_ADDPTR, tly_make_shaped(builder, TLY_OP_SPLAT, w->pool[0], flat), offsets);
    tly_build_op(builder, (TlyOpSpec){TLY_OP_STORE, TLY_OPERANDS(at, x, NULL)});
}

typedef struct {
    _Alignas(16) int64_t lanes[OUTPUTS << MAX_LOG2_LANES];
    TlyArg args[1 + SCALARS];
} Data;

static TlyModule *write_kernel(unsigned seed, Data *data) {
    TlyError error = {0};
    Writer w = {{.module = tly_module_create(), .error = &error}, seed * 0x9e3779b97f4a7c15U};
    TlyType params[1 + SCALARS] = {tly_pointer_to(tly_scalar(TLY_I64))};
    for (unsigned i = 1; i <= SCALARS; i++) params[i] = tly_scalar(TLY_I32);
    const TlyFunc *func = tly_build_func(&w.builder, "k", params, TLY_COUNT(params));
    for (unsigned i = 0; i <= SCALARS; i++) {
        data->args[i] = i ? (TlyArg){(uint32_t)number(&w)}
                          : (TlyArg){(uintptr_t)data->lanes, {(char *)data->lanes, sizeof data->lanes}};
        if (data->args[i].bits % 16 == 0) tly_build_hints(&w.builder, func->body->args[i])->divisibility[0] = 16;
        keep(&w, func->body->args[i]);
    }
    keep(&w, tly_build(&w.builder, TLY_OP_PROGRAM_ID, params[1], NULL, NULL, 0));
    write_steps(&w, 40, 0);
    for (unsigned i = 0; i < OUTPUTS; i++) store(&w, w.pool[w.count - 1 - 3 * i], i);
    tly_build_op(&w.builder, (TlyOpSpec){TLY_OP_RETURN});
    cr_assert(tly_verify(w.builder.module, &error), "seed %u: %s", seed, error.message);
    return w.builder.module;
}

typedef struct {
    const TlyIndexFacts *facts;
    unsigned seed, wide_runs, wide_masks;
    bool has_false_position; /* a position has turned out negative, in one of the ways that index_signs.c admits */
} Checker;

typedef struct {
    int64_t at[1 << MAX_LOG2_LANES];
} Lanes;

static Lanes read_lanes(TlyProgram *program, const TlyValue *value) {
    Lanes lanes = {0};
    const char *bytes = tly_program_lanes(program, value);
    size_t size = tly_elem_size(value->type.elem);
    for (size_t i = 0; i < tly_lanes(value->type); i++) {
        memcpy(&lanes.at[i], bytes + i * size, size);
        lanes.at[i] = tly_sign_extend((uint64_t)lanes.at[i], tly_elem_bits(value->type.elem));
    }
    return lanes;
}

static void check_value(Checker *checker, TlyProgram *program, const TlyValue *value) {
    TlyType type = value->type;
    Lanes x = read_lanes(program, value);
    const TlyIndexFacts *facts = &checker->facts[value->id];
    unsigned unit = type.elem == TLY_PTR ? (unsigned)__builtin_ctz(tly_elem_size(tly_pointee(type).elem)) : 0;
    size_t step = 1;
    for (unsigned axis = TLY_MAX(type.rank, 1U); axis--; step <<= type.log2_shape[axis]) {
        unsigned run = facts->contiguity[axis], multiple = facts->divisibility[axis];
        unsigned sure = TLY_MIN(run, TLY_MAX(multiple, unit) - unit), same = facts->constancy[axis];
        checker->wide_runs += sure >= 2;
        checker->wide_masks += type.elem == TLY_I1 && same >= 2 && same < type.log2_shape[axis];
        for (size_t lane = 0; lane < tly_lanes(type); lane++) {
            size_t at = lane / step % tly_extent(type, axis), in_run = at % (1U << sure);
            const char *broken = NULL;
            if ((uint64_t)x.at[lane] != (uint64_t)x.at[lane - in_run * step] + (in_run << unit)) broken = "contiguity";
            if (!in_run && x.at[lane] % (1LL << multiple) && (sure < run || at % (1U << run) == 0))
                broken = "divisibility";
            if (x.at[lane] != x.at[lane - at % (1U << same) * step]) broken = "constancy";
            if (broken)
                cr_assert_fail("seed %u: the %s of value %u (%s) fails on axis %u at lane %zu", checker->seed, broken,
                               value->id, value->op ? tly_ops[value->op->code].name : "argument", axis, lane);
        }
    }
}

/* False if the op does what the analysis takes on trust not to happen. */
static bool is_trusted(Checker *checker, TlyProgram *program, const TlyOp *op) {
    if (tly_ops[op->code].form != TLY_FORM_INT_BINARY && op->code != TLY_OP_TRUNCI) return true;
    const TlyValue *right = op->operands[op->operand_count - 1];
    Lanes x = read_lanes(program, op->operands[0]), y = read_lanes(program, right),
          z = read_lanes(program, op->results[0]);
    bool varies = !tly_value_constant(op->operands[0], &(uint64_t){0}) && !tly_value_constant(right, &(uint64_t){0});
    bool is_signed = op->code == TLY_OP_DIVSI || op->code == TLY_OP_REMSI;
    for (size_t i = 0; i < tly_lanes(right->type); i++) {
        if (op->code >= TLY_OP_DIVSI && op->code <= TLY_OP_REMUI && !y.at[i]) return false;
        if (is_signed && x.at[i] < 0 && checker->has_false_position) return false;
        bool overflows =
            x.at[i] >= 0 && y.at[i] >= 0 && op->code != TLY_OP_SUBI && op->results[0]->type.elem >= TLY_I32;
        bool by_size = varies && (op->code == TLY_OP_MULI || (op->code == TLY_OP_SUBI && !right->type.rank));
        checker->has_false_position |=
            z.at[i] < 0 && (overflows || by_size || (op->code == TLY_OP_DIVSI && x.at[i] >= 0));
    }
    return true;
}

static bool check_op(void *context, TlyProgram *program, TlyEvent event, const TlyOp *op) {
    if (event == TLY_BEFORE_OP)
        for (uint32_t i = 0; i < op->operand_count; i++)
            if (op->operands[i] && !op->operands[i]->op) check_value(context, program, op->operands[i]);
    if (event != TLY_AFTER_OP) return true;
    if (!is_trusted(context, program, op)) return false;
    for (uint32_t i = 0; i < op->result_count; i++) check_value(context, program, op->results[i]);
    return true;
}

static void run(TlyModule *module, Data *data, Checker *checker) {
    TlyError error = {0};
    TlyKernel *kernel = tly_kernel_create(module, &error);
    cr_assert(kernel, "%s", error.message);
    TlyObserver observer = {checker, check_op};
    if (checker) cr_assert(checker->facts = tly_analyze_indices((TlyModule *)tly_kernel_module(kernel, false), &error));
    TlyLaunch launch = {{PROGRAMS, 1, 1},      data->args,
                        TLY_COUNT(data->args), 1,
                        .unoptimized = true,   .observer = checker ? &observer : NULL};
    cr_assert(tly_kernel_launch(kernel, &launch, &error) || error.kind == TLY_ERROR_INTERRUPTED, "%s", error.message);
    tly_kernel_destroy(kernel);
}

static unsigned seed_count(unsigned usual) {
    const char *text = getenv("TILERY_TEST_SEEDS");
    return text ? (unsigned)strtoul(text, NULL, 10) : usual;
}

Test(index, facts_hold_of_what_the_interpreter_computes) {
    Checker checker = {0};
    for (; checker.seed < seed_count(1500); checker.seed++) {
        Data data;
        TlyModule *module = write_kernel(checker.seed, &data);
        if (checker.seed % 2) cr_assert(tly_optimize(module, &(TlyError){0}));
        checker.has_false_position = false;
        run(module, &data, &checker);
        tly_module_destroy(module);
    }
    cr_expect_gt(checker.wide_runs, 10 * checker.seed);
    cr_expect_gt(checker.wide_masks, checker.seed / 20);
}

Test(prepare, changes_no_integer) {
    for (unsigned seed = 0; seed < seed_count(500); seed++) {
        Data data = {0};
        TlyError error = {0};
        TlyModule *module = write_kernel(seed, &data);
        run(module, &data, NULL);
        Data expected = data;
        memset(data.lanes, 0, sizeof data.lanes);
        cr_assert(tly_optimize(module, &error) && tly_prepare_for_gpu(module, &(TlyPreparation){0}, &error),
                  "seed %u: %s", seed, error.message);
        run(module, &data, NULL);
        cr_assert(memcmp(data.lanes, expected.lanes, sizeof data.lanes) == 0, "seed %u", seed);
        tly_module_destroy(module);
    }
}

/* Each carried value learns of the odd number only after the one before it has. */
static void write_shift_register(FILE *out, int length) {
    fputs("tt.func @k(%n: i32) {\n%even = arith.constant 16 : i32\n%r:", out);
    fprintf(out, "%d = scf.for %%i = %%n to %%n step %%n iter_args(", length);
    for (int i = 0; i < length; i++) fprintf(out, "%s%%v%d = %%even", i ? ", " : "", i);
    fputs(") -> (i32", out);
    for (int i = 1; i < length; i++) fputs(", i32", out);
    fputs(") : i32 {\nscf.yield %n", out);
    for (int i = 1; i < length; i++) fprintf(out, ", %%v%d", i - 1);
    fputs(" : i32", out);
    for (int i = 1; i < length; i++) fputs(", i32", out);
    fputs("\n}\ntt.return\n}\n", out);
}

Test(index, a_long_chain_of_carried_values_settles) {
    enum { LENGTH = 30000 };
    char *text = generate(write_shift_register, LENGTH);
    TlyModule *module = read_ttir(text);
    const TlyIndexFacts *facts = tly_analyze_indices(module, &(TlyError){0});
    const TlyOp *loop = find_op(module, TLY_OP_FOR);
    cr_expect_eq(facts[loop->operands[LENGTH]->id].divisibility[0], 4);
    cr_expect_eq(facts[loop->results[LENGTH - 1]->id].divisibility[0], 0);
    tly_module_destroy(module);
    free(text);
}
