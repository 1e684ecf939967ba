/* Structured control flow, as the scf dialect's `if` and `while`. An op is made when its last block is complete. */
#include <mlir-c/Dialect/SCF.h>

#include "compiler/gpu/mlir/emitter.h"

typedef struct {
    TlyReg *values;
    unsigned count;
} Values;

typedef struct {
    TlyReg index, step, end;
    TlyPredicate goes_on;
    Values initial;
} Counted;

struct Construct {
    Construct *outer;
    Scope *outer_scope, blocks[2];
    const TlyLoc *loc;
    Values operands; /* an if's condition, or a loop's initial values */
    Values results;  /* values that have the results' types */
    Counted counted;
};

static Values keep(TlyEmitter *emitter, TlyReg first, const TlyReg *rest, unsigned count) {
    Values kept = {tly_emit_alloc(emitter, count + 1, sizeof(TlyReg))};
    if (!kept.values) return kept;
    if (first) kept.values[kept.count++] = first;
    for (unsigned i = 0; i < count; i++) kept.values[kept.count++] = rest[i];
    return tly_mlir_usable(emitter, kept.values, kept.count) ? kept : (Values){0};
}

static void clear(TlyReg *values, unsigned count) {
    for (unsigned i = 0; values && i < count; i++) values[i] = NULL;
}

static bool have_types_of(TlyEmitter *emitter, const TlyReg *values, unsigned count, Values models) {
    bool agree = count == models.count && tly_mlir_usable(emitter, values, count);
    for (unsigned i = 0; agree && i < count; i++) agree = same_type(values[i]->type, models.values[i]->type);
    return tly_mlir_require(emitter, agree, "values change type as they leave a block");
}

static bool is_condition(TlyEmitter *emitter, TlyReg value) {
    return tly_mlir_require(emitter, same_type(tly_reg_type(value), TLY_REG(I1)), "a condition is not an i1");
}

static bool is_open(TlyEmitter *emitter) {
    return tly_mlir_require(emitter, emitter->construct, "no construct is open");
}

/* Starts block `index` of the open construct, with an argument of each model's type. */
static void open_block(TlyEmitter *emitter, unsigned index, Values models, TlyReg *args) {
    Scope *scope = emitter->scope = &emitter->construct->blocks[index];
    scope->block = mlirBlockCreate(0, NULL, NULL);
    for (unsigned i = 0; args && i < models.count; i++) {
        TlyRegType type = models.values[i]->type;
        MlirValue arg = mlirBlockAddArgument(scope->block, tly_mlir_type(emitter, type), emitter->location);
        args[i] = tly_mlir_reg(emitter, arg, type);
    }
}

static void close_block(TlyEmitter *emitter, const char *terminator, const TlyReg *values, unsigned count) {
    tly_emit_at(emitter, emitter->construct->loc);
    tly_mlir_op(emitter, (OpSpec){terminator, values, count});
    emitter->scope->is_closed = true;
}

static bool begin(TlyEmitter *emitter, Values operands) {
    Construct *construct = tly_emit_alloc(emitter, 1, sizeof *construct);
    if (!tly_mlir_require(emitter, !emitter->prologue_depth, "the prologue has control flow")) return false;
    if (!emitter->has_control_flow) mlirDialectHandleLoadDialect(mlirGetDialectHandle__scf__(), emitter->context);
    emitter->has_control_flow = true;
    *construct = (Construct){emitter->construct, emitter->scope, .loc = emitter->loc, .operands = operands};
    emitter->construct = construct;
    return true;
}

static void finish(TlyEmitter *emitter, const char *name, TlyReg *results) {
    Construct *construct = emitter->construct;
    Values models = construct->results;
    MlirType *types = tly_emit_alloc(emitter, models.count, sizeof *types);
    if (!types) return;
    for (unsigned i = 0; i < models.count; i++) types[i] = tly_mlir_type(emitter, models.values[i]->type);
    emitter->scope = construct->outer_scope;
    const MlirBlock blocks[] = {construct->blocks[0].block, construct->blocks[1].block};
    MlirOperation op = tly_mlir_op(emitter, (OpSpec){name, construct->operands.values, construct->operands.count, NULL,
                                                     0, types, models.count, .regions = blocks, .region_count = 2});
    if (mlirOperationIsNull(op)) return;
    emitter->construct = construct->outer;
    for (unsigned i = 0; results && i < models.count; i++)
        results[i] = tly_mlir_reg(emitter, mlirOperationGetResult(op, i), models.values[i]->type);
}

void tly_mlir_abandon_constructs(TlyEmitter *emitter) {
    for (; emitter->construct; emitter->construct = emitter->construct->outer)
        for (unsigned i = 2; i-- > 0;)
            if (!mlirBlockIsNull(emitter->construct->blocks[i].block))
                mlirBlockDestroy(emitter->construct->blocks[i].block);
}

void tly_emit_begin_if(TlyEmitter *emitter, TlyReg condition) {
    if (is_condition(emitter, condition) && begin(emitter, keep(emitter, condition, NULL, 0)))
        open_block(emitter, 0, (Values){0}, NULL);
}

void tly_emit_begin_else(TlyEmitter *emitter, const TlyReg *yielded, unsigned count) {
    if (!is_open(emitter)) return;
    emitter->construct->results = keep(emitter, NULL, yielded, count);
    close_block(emitter, "scf.yield", yielded, count);
    open_block(emitter, 1, (Values){0}, NULL);
}

void tly_emit_end_if(TlyEmitter *emitter, const TlyReg *yielded, unsigned count, TlyReg *results) {
    if (is_open(emitter) && have_types_of(emitter, yielded, count, emitter->construct->results)) {
        close_block(emitter, "scf.yield", yielded, count);
        finish(emitter, "scf.if", results);
    }
    if (failed(emitter)) clear(results, count);
}

void tly_emit_begin_while(TlyEmitter *emitter, TlyReg *carried, unsigned count) {
    Values initial = keep(emitter, NULL, carried, count);
    if (begin(emitter, initial)) open_block(emitter, 0, initial, carried);
}

void tly_emit_continue_while(TlyEmitter *emitter, TlyReg condition, TlyReg *passed, unsigned count) {
    Values operands = keep(emitter, condition, passed, count);
    if (!is_open(emitter) || !is_condition(emitter, condition)) return;
    emitter->construct->results = (Values){operands.values + 1, count};
    close_block(emitter, "scf.condition", operands.values, operands.count);
    open_block(emitter, 1, emitter->construct->results, passed);
}

void tly_emit_end_while(TlyEmitter *emitter, const TlyReg *next, unsigned count, TlyReg *results) {
    if (!is_open(emitter) || !have_types_of(emitter, next, count, emitter->construct->operands)) return;
    close_block(emitter, "scf.yield", next, count);
    finish(emitter, "scf.while", results);
}

/* The first value at or past `upper` that the index takes, wrapped into its type. */
static TlyReg end_of_range(TlyEmitter *emitter, TlyReg lower, TlyReg upper, TlyReg step) {
    TlyReg highest = tly_emit_binary_with(emitter, TLY_SUB, upper, 1);
    TlyReg excess = tly_emit_binary(emitter, TLY_UREM, tly_emit_binary(emitter, TLY_SUB, highest, lower), step);
    return tly_emit_binary(emitter, TLY_ADD, tly_emit_binary(emitter, TLY_SUB, highest, excess), step);
}

/* A counted loop is `if (lower < upper) do ... while ((index += step) != end)`. Unlike scf.for, it ends even if the
 * last increment wraps. ptxas unrolls this form, which it does not if the test comes before the increment. */
TlyReg tly_emit_begin_for(TlyEmitter *emitter, TlyReg lower, TlyReg upper, TlyReg step, TlyReg *carried,
                          unsigned count) {
    Values initial = keep(emitter, NULL, carried, count), state = keep(emitter, lower, carried, count);
    tly_emit_begin_if(emitter, tly_emit_compare(emitter, TLY_CMP_SLT, lower, upper));
    TlyReg end = end_of_range(emitter, lower, upper, step);
    tly_emit_begin_while(emitter, state.values, state.count);
    if (failed(emitter)) return NULL;
    /* Where the number of trips is a constant, ptxas unrolls only if the test is an ordering. */
    uint64_t is_ordered = false;
    tly_reg_constant(tly_emit_compare(emitter, TLY_CMP_SGE, end, upper), &is_ordered);
    emitter->construct->counted = (Counted){state.values[0], step, end, is_ordered ? TLY_CMP_SLT : TLY_CMP_NE, initial};
    for (unsigned i = 0; i < count; i++) carried[i] = state.values[i + 1];
    return state.values[0];
}

void tly_emit_end_for(TlyEmitter *emitter, const TlyReg *next, unsigned count, TlyReg *results) {
    if (is_open(emitter) && tly_mlir_require(emitter, emitter->construct->counted.index, "no counted loop is open")) {
        Counted loop = emitter->construct->counted;
        tly_emit_at(emitter, emitter->construct->loc);
        TlyReg index = tly_emit_binary(emitter, TLY_ADD, loop.index, loop.step);
        TlyReg more = tly_emit_compare(emitter, loop.goes_on, index, loop.end);
        Values state = keep(emitter, index, next, count);
        if (!failed(emitter)) {
            tly_emit_continue_while(emitter, more, state.values, state.count);
            tly_emit_end_while(emitter, state.values, state.count, state.values);
            tly_emit_begin_else(emitter, state.values + 1, count);
            tly_emit_end_if(emitter, loop.initial.values, loop.initial.count, results);
        }
    }
    if (failed(emitter)) clear(results, count);
}
