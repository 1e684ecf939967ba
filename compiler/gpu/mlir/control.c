/* Structured control flow, as the scf dialect's `if` and `while`. An op is made when its last block is complete. */
#include <mlir-c/Dialect/SCF.h>

#include "compiler/gpu/mlir/emitter.h"

typedef struct {
    TlyReg *values;
    unsigned count;
} Values;

struct Construct {
    Construct *outer;
    Scope *outer_scope, blocks[2];
    const TlyLoc *loc;
    Values operands; /* an if's condition, or a loop's initial values */
    Values results;  /* values that have the results' types */
    struct {
        TlyReg index, step, last; /* the loop goes on while index < last */
        Values initial;
    } counted;
};

static Values keep(TlyEmitter *emitter, TlyReg first, const TlyReg *rest, unsigned count) {
    Values kept = {tly_emit_alloc(emitter, count + 1, sizeof(TlyReg))};
    if (!kept.values) return kept;
    if (first) kept.values[kept.count++] = first;
    for (unsigned i = 0; i < count; i++) kept.values[kept.count++] = rest[i];
    return tly_mlir_usable(emitter, kept.values, kept.count) ? kept : (Values){0};
}

static void clear(TlyReg *values, unsigned count) {
    for (unsigned i = 0; i < count; i++) values[i] = NULL;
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
    for (unsigned i = 0; i < models.count; i++) {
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

static void end(TlyEmitter *emitter, const char *name, TlyReg *results) {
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
    for (unsigned i = 0; i < models.count; i++)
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
        end(emitter, "scf.if", results);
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
    end(emitter, "scf.while", results);
}

/* A counted loop is `if (lower < upper) do ... while (index < upper - step)`. Testing before the increment means
 * that an index close to its type's limit cannot wrap, as it would in scf.for. */
TlyReg tly_emit_begin_for(TlyEmitter *emitter, TlyReg lower, TlyReg upper, TlyReg step, TlyReg *carried,
                          unsigned count) {
    Values initial = keep(emitter, NULL, carried, count), state = keep(emitter, lower, carried, count);
    if (!tly_mlir_usable(emitter, TLY_REGS(lower, upper, step))) return NULL;
    TlyReg least = tly_emit_binary_with(emitter, TLY_ADD, step, 1ULL << (lane_bits(step->type) - 1));
    TlyReg bound = tly_emit_select(emitter, tly_emit_compare(emitter, TLY_CMP_SLT, upper, least), least, upper);
    TlyReg last = tly_emit_binary(emitter, TLY_SUB, bound, step);
    tly_emit_begin_if(emitter, tly_emit_compare(emitter, TLY_CMP_SLT, lower, upper));
    tly_emit_begin_while(emitter, state.values, state.count);
    if (failed(emitter)) return NULL;
    Construct *loop = emitter->construct;
    loop->counted.index = state.values[0];
    loop->counted.step = step;
    loop->counted.last = last;
    loop->counted.initial = initial;
    for (unsigned i = 0; i < count; i++) carried[i] = state.values[i + 1];
    return state.values[0];
}

void tly_emit_end_for(TlyEmitter *emitter, const TlyReg *next, unsigned count, TlyReg *results) {
    if (is_open(emitter) && tly_mlir_require(emitter, emitter->construct->counted.index, "no counted loop is open")) {
        const Construct *loop = emitter->construct;
        tly_emit_at(emitter, loop->loc);
        TlyReg index = loop->counted.index, more = tly_emit_compare(emitter, TLY_CMP_SLT, index, loop->counted.last);
        Values state = keep(emitter, tly_emit_binary(emitter, TLY_ADD, index, loop->counted.step), next, count);
        if (!failed(emitter)) {
            tly_emit_continue_while(emitter, more, state.values, state.count);
            tly_emit_end_while(emitter, state.values, state.count, state.values);
            tly_emit_begin_else(emitter, state.values + 1, count);
            tly_emit_end_if(emitter, loop->counted.initial.values, loop->counted.initial.count, results);
        }
    }
    if (failed(emitter)) clear(results, count);
}
