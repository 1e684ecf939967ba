#include "interp/stack.h"

#include <stdlib.h>

#include "compiler/passes/compose.h"
#include "compiler/passes/rewrite.h"
#include "interp/select.h"

/* Longer tiles run as fast alone, where they stay in the L1 cache. What is symbolic in one program may need every lane
 * in a stack, and a sort makes too many passes over it: only the shortest tiles can afford those. */
enum { LOG2_LONGEST_TILE = 9, LOG2_LONGEST_RAGGED_TILE = 5 };
enum { LOG2_STACKED_LANES = 12, LOG2_LOWEST_STACK = 4, LOG2_USUAL_STACK = 6, LOG2_HIGHEST_STACK = 8, MAX_ROUNDS = 8 };

static bool is_control(const TlyOp *op) { return op->code == TLY_OP_FOR || op->code == TLY_OP_IF; }
static unsigned decisive_operands(const TlyOp *control) { return control->code == TLY_OP_FOR ? TLY_FOR_BOUNDS : 1; }

static bool any_stacked(const bool *is_stacked, TlyValue *const *values, uint32_t count) {
    for (uint32_t i = 0; i < count; i++)
        if (values[i] && is_stacked[values[i]->id]) return true;
    return false;
}

/* Each program makes its own writes, even if they are the same. */
static bool varies(const bool *is_stacked, const TlyOp *op) {
    return any_stacked(is_stacked, op->operands, op->operand_count) || tly_op_has(op, TLY_WRITES) ||
           (op->code == TLY_OP_PROGRAM_ID && op->attrs.axis == 0);
}

/* The loop or branch to whose results the op's operands go, from operand *first on; or NULL. */
static const TlyOp *receiver_of(const TlyOp *op, uint32_t *first) {
    *first = is_control(op) ? decisive_operands(op) : 0;
    const TlyOp *receiver = op->code == TLY_OP_YIELD ? op->parent->parent : op;
    return is_control(receiver) ? receiver : NULL;
}

/* True if a loop's argument has gained the axis, so that the ops before must be looked at again. */
static bool mark_stacked(bool *is_stacked, const TlyFunc *func) {
    bool has_gained = false;
    for (const TlyOp *op = func->body->first; op; op = tly_op_walk_next(op)) {
        uint32_t first;
        const TlyOp *receiver = receiver_of(op, &first);
        for (uint32_t i = 0; !receiver && i < op->result_count; i++)
            is_stacked[op->results[i]->id] = varies(is_stacked, op);
        for (uint32_t i = 0; receiver && first + i < op->operand_count; i++) {
            if (!is_stacked[op->operands[first + i]->id] || is_stacked[receiver->results[i]->id]) continue;
            is_stacked[receiver->results[i]->id] = true;
            if (receiver->code != TLY_OP_FOR) continue;
            is_stacked[receiver->regions[0]->args[1 + i]->id] = true;
            has_gained |= receiver != op;
        }
    }
    return has_gained;
}

static bool find_stacked(bool *is_stacked, const TlyFunc *func) {
    for (unsigned round = 0; round < MAX_ROUNDS; round++)
        if (!mark_stacked(is_stacked, func)) return true;
    return false;
}

static bool takes_an_axis(const bool *is_stacked, const TlyOp *op) {
    if (is_control(op)) return !any_stacked(is_stacked, op->operands, decisive_operands(op));
    switch (op->code) {
    case TLY_OP_REDUCE:
    case TLY_OP_SCAN: return tly_takes_vectors(op->regions[0]);
    case TLY_OP_LOAD: return !op->attrs.memory.is_volatile;
    /* A tile of pointers has one argument to be checked against. */
    case TLY_OP_SELECT:
    case TLY_OP_INT_TO_PTR: return op->results[0]->type.elem != TLY_PTR || !varies(is_stacked, op);
    case TLY_OP_STORE:
    case TLY_OP_ATOMIC_RMW:
    case TLY_OP_JOIN:
    case TLY_OP_SPLIT:
    case TLY_OP_GATHER:
    case TLY_OP_ASSUME:
    case TLY_OP_YIELD:
    case TLY_OP_RETURN: return true;
    default: return tly_op_has(op, TLY_LANEWISE) || tly_is_view(op) || (tly_op_has(op, TLY_PURE) && !op->operand_count);
    }
}

static bool is_ragged(const bool *is_stacked, const TlyOp *op) {
    if (divides_tiles(op) || op->code == TLY_OP_RESHAPE) return true;
    if (op->code != TLY_OP_CMPI || op->attrs.predicate <= TLY_CMP_NE) return false;
    for (unsigned i = 0; i < 2; i++)
        if (is_stacked[op->operands[i]->id] && tly_is_uniform(op->operands[i])) return true;
    return false;
}

typedef struct {
    const bool *is_stacked;
    unsigned log2_lanes, log2_longest;
} Survey;

/* A reduction's region is scalar code, which has no place for the new axis. */
static bool survey_block(Survey *survey, const TlyBlock *block, bool is_scalar_code) {
    for (const TlyOp *op = block->first; op; op = op->next) {
        if (!takes_an_axis(survey->is_stacked, op)) return false;
        for (uint32_t i = 0; i < op->region_count; i++)
            if (!survey_block(survey, op->regions[i], is_scalar_code || !is_control(op))) return false;
        if (!varies(survey->is_stacked, op)) continue;
        if (is_scalar_code) return false;
        for (uint32_t i = 0; i < op->operand_count + op->result_count; i++) {
            const TlyValue *value = i < op->operand_count ? op->operands[i] : op->results[i - op->operand_count];
            if (value && (value->type.is_descriptor || value->type.rank == TLY_MAX_RANK)) return false;
            if (value) survey->log2_lanes = TLY_MAX(survey->log2_lanes, tly_log2_lanes(value->type));
        }
        if (is_ragged(survey->is_stacked, op)) survey->log2_longest = LOG2_LONGEST_RAGGED_TILE;
    }
    return true;
}

Heights tly_find_stack_heights(const TlyFunc *func, TlyError *error) {
    bool *is_stacked = calloc(func->value_count + 1, sizeof *is_stacked);
    if (!is_stacked) return tly_fail_memory(error), (Heights){0};
    Survey survey = {is_stacked, .log2_longest = LOG2_LONGEST_TILE};
    bool is_possible = find_stacked(is_stacked, func) && survey_block(&survey, func->body, false);
    free(is_stacked);
    if (!is_possible || survey.log2_lanes > survey.log2_longest) return (Heights){0};
    /* The longer a tile, the less each program saves, and the more of them it takes to repay a stack. */
    return (Heights){LOG2_LOWEST_STACK + (survey.log2_lanes == survey.log2_longest),
                     TLY_MIN(TLY_MAX(LOG2_STACKED_LANES - survey.log2_lanes, LOG2_USUAL_STACK), LOG2_HIGHEST_STACK)};
}

typedef struct {
    TlyBuilder builder;
    unsigned log2_programs;
    const bool *is_stacked; /* by the id of a value that was there at the start */
} Stacker;

static TlyType stacked(const Stacker *stacker, TlyType type) {
    return tly_insert_axis(type, 0, stacker->log2_programs);
}

static void add_axis(const Stacker *stacker, TlyValue *const *values, uint32_t count) {
    for (uint32_t i = 0; i < count; i++) {
        if (!stacker->is_stacked[values[i]->id]) continue;
        values[i]->type = stacked(stacker, values[i]->type);
        values[i]->hints = NULL;
    }
}

/* Repeats a value that is the same in every program. */
static TlyValue *with_axis(Stacker *stacker, TlyValue *value) {
    if (!value || stacker->is_stacked[value->id]) return value;
    TlyBuilder *builder = &stacker->builder;
    TlyType type = stacked(stacker, value->type);
    uint64_t bits;
    if (tly_value_constant(value, &bits)) return tly_build_constant(builder, type, bits);
    TlyValue *lane = value->type.rank ? tly_make_uniform_lane(builder, value) : value;
    return lane ? tly_make_shaped(builder, TLY_OP_SPLAT, lane, type)
                : tly_make_shaped(builder, TLY_OP_BROADCAST, tly_make_expanded(builder, value, 0), type);
}

/* Each program's scalar, ready to be broadcast over its tile. */
static TlyValue *as_column(TlyBuilder *builder, TlyValue *scalars, TlyType shape) {
    for (unsigned axis = 1; axis < shape.rank; axis++) scalars = tly_make_expanded(builder, scalars, axis);
    return scalars;
}

static void number_programs(Stacker *stacker, TlyOp *op) {
    TlyBuilder *builder = &stacker->builder;
    TlyValue *ids = op->results[0],
             *own = tly_build(builder, TLY_OP_PROGRAM_ID, tly_scalar(TLY_I32), &op->attrs, NULL, 0);
    TlyValue *first = tly_make_with_constant(builder, TLY_OP_MULI, own, 1U << stacker->log2_programs);
    TlyValue *places = tly_build(builder, TLY_OP_MAKE_RANGE, ids->type, NULL, NULL, 0);
    tly_make_copy(
        builder, ids,
        tly_make_binary(builder, TLY_OP_ADDI, tly_make_shaped(builder, TLY_OP_SPLAT, first, ids->type), places));
    tly_op_unlink(op);
}

static void stack_op(Stacker *stacker, TlyOp *op) {
    TlyBuilder *builder = &stacker->builder;
    TlyValue **in = op->operands;
    bool has_one_condition = op->code == TLY_OP_SELECT && in[0]->type.rank == stacker->is_stacked[in[0]->id];
    for (uint32_t i = has_one_condition; i < op->operand_count; i++) in[i] = with_axis(stacker, in[i]);
    switch (op->code) {
    case TLY_OP_PROGRAM_ID: number_programs(stacker, op); break;
    case TLY_OP_ASSUME: tly_op_unlink(op); break;
    case TLY_OP_UNSPLAT: op->code = TLY_OP_RESHAPE; break;
    case TLY_OP_SPLAT:
        op->code = TLY_OP_BROADCAST;
        in[0] = as_column(builder, in[0], op->results[0]->type);
        break;
    case TLY_OP_SELECT:
        if (has_one_condition && in[0]->type.rank)
            in[0] = tly_make_shaped(builder, TLY_OP_BROADCAST, as_column(builder, in[0], op->results[0]->type),
                                    op->results[0]->type);
        break;
    case TLY_OP_TRANS:
        for (unsigned axis = op->results[0]->type.rank; axis-- > 0;)
            op->attrs.order[axis] = axis ? op->attrs.order[axis - 1] + 1 : 0;
        break;
    case TLY_OP_REDUCE:
    case TLY_OP_SCAN:
    case TLY_OP_EXPAND_DIMS:
    case TLY_OP_GATHER: op->attrs.axis++; break;
    default: break;
    }
}

static void stack_block(Stacker *stacker, TlyBlock *block) {
    add_axis(stacker, block->args, block->arg_count);
    for (TlyOp *op = block->first, *next; op && !stacker->builder.error->kind; op = next) {
        next = op->next;
        stacker->builder.block = block;
        stacker->builder.before = op;
        stacker->builder.loc = op->loc;
        add_axis(stacker, op->results, op->result_count);
        uint32_t first;
        const TlyOp *receiver = receiver_of(op, &first);
        for (uint32_t i = first; receiver && i < op->operand_count; i++)
            if (stacker->is_stacked[receiver->results[i - first]->id])
                op->operands[i] = with_axis(stacker, op->operands[i]);
        if (!receiver && varies(stacker->is_stacked, op)) stack_op(stacker, op);
        for (uint32_t i = 0; is_control(op) && i < op->region_count; i++) stack_block(stacker, op->regions[i]);
    }
}

const bool *tly_stack_programs(TlyModule *module, unsigned log2_programs, TlyError *error) {
    TlyFunc *func = module->funcs;
    bool *is_stacked = TLY_NEW(&module->arena, bool, func->value_count);
    if (!is_stacked) return tly_fail_memory(error), NULL;
    find_stacked(is_stacked, func);
    stack_block(&(Stacker){{module, func, .error = error}, log2_programs, is_stacked}, func->body);
    return !error->kind && tly_verify(module, error) ? is_stacked : NULL;
}
