/* The fixpoint of the index analysis. A first walk believes of each loop-carried value all that holds of its initial
 * value. After that, facts only weaken, and only the users of a value that has changed are looked at again. */
#include <stdlib.h>
#include <string.h>

#include "compiler/ir/number.h"
#include "compiler/passes/index_rules.h"
#include "compiler/passes/rewrite.h"

typedef struct Use {
    const TlyValue *user;
    struct Use *next;
} Use;

typedef struct {
    const TlyValue *merged[2]; /* for a value of a branch or loop, the two that it may be */
    Use *uses;
    bool is_visited, is_pending, is_assumed_position;
} Node;

typedef struct {
    TlyIndexState state;
    Node *nodes;
    const TlyValue **pending;
    size_t pending_count;
    TlyArena scratch;
    TlyError *error;
} Solver;

static bool is_loop_index(const TlyValue *value) {
    const TlyOp *owner = value->op ? NULL : value->block->parent;
    return owner && owner->code == TLY_OP_FOR && value == value->block->args[0];
}

/* True if what is known of the value has changed. */
static bool update(Solver *solver, const TlyValue *value) {
    TlyIndexState *state = &solver->state;
    Node *node = &solver->nodes[value->id];
    TlyIndexFacts facts = {0}, *known = &state->facts[value->id];
    uint8_t magnitude = TLY_ANY_SIGN, *known_magnitude = &state->magnitudes[value->id];
    if (node->merged[0]) {
        uint32_t first = node->merged[0]->id, second = node->merged[solver->nodes[node->merged[1]->id].is_visited]->id;
        facts = tly_meet_facts(value->type, &state->facts[first], &state->facts[second]);
        magnitude = TLY_MAX(state->magnitudes[first], state->magnitudes[is_loop_index(value) ? first : second]);
    } else if (value->op && !value->op->region_count) {
        facts = tly_derive_facts(state, value);
        magnitude = tly_derive_magnitude(state, value);
    }
    tly_complete_facts(value, &facts);
    if (node->is_assumed_position && magnitude == TLY_ANY_SIGN) magnitude = 1;
    if (node->is_visited) {
        facts = tly_meet_facts(value->type, &facts, known);
        magnitude = TLY_MAX(magnitude, *known_magnitude);
    }
    bool changed = magnitude != *known_magnitude || memcmp(&facts, known, sizeof facts) != 0;
    *known = facts;
    *known_magnitude = magnitude;
    node->is_visited = true;
    return changed;
}

static void enqueue(Solver *solver, const TlyValue *value) {
    if (solver->nodes[value->id].is_pending) return;
    solver->nodes[value->id].is_pending = true;
    solver->pending[solver->pending_count++] = value;
}

static void add_use(Solver *solver, const TlyValue *used, const TlyValue *user) {
    Use *use = TLY_NEW(&solver->scratch, Use, 1);
    if (!use) {
        tly_fail_memory(solver->error);
        return;
    }
    *use = (Use){user, solver->nodes[used->id].uses};
    solver->nodes[used->id].uses = use;
}

/* `second` may come round a loop, and not have been seen yet. */
static void merge(Solver *solver, const TlyValue *value, const TlyValue *first, const TlyValue *second) {
    solver->nodes[value->id].merged[0] = first;
    solver->nodes[value->id].merged[1] = second;
    add_use(solver, first, value);
    add_use(solver, second, value);
    if (!solver->nodes[second->id].is_visited) enqueue(solver, value);
}

static void link_arguments(Solver *solver, const TlyBlock *block) {
    const TlyOp *op = block->parent;
    for (uint32_t i = 0; op && i < block->arg_count; i++) {
        if (op->code == TLY_OP_FOR && i == 0) /* the lower bound plus some steps */
            merge(solver, block->args[i], op->operands[0], op->operands[2]);
        else if (op->code == TLY_OP_FOR)
            merge(solver, block->args[i], op->operands[TLY_FOR_BOUNDS + i - 1], block->last->operands[i - 1]);
        else if (op->code == TLY_OP_WHILE && block == op->regions[0])
            merge(solver, block->args[i], op->operands[i], op->regions[1]->last->operands[i]);
        else if (op->code == TLY_OP_WHILE)
            merge(solver, block->args[i], op->regions[0]->last->operands[1 + i], op->regions[0]->last->operands[1 + i]);
    }
}

static void link_result(Solver *solver, const TlyOp *op, uint32_t i) {
    const TlyValue *result = op->results[i];
    if (op->code == TLY_OP_IF)
        merge(solver, result, op->regions[0]->last->operands[i], op->regions[1]->last->operands[i]);
    else if (op->code == TLY_OP_FOR)
        merge(solver, result, op->operands[TLY_FOR_BOUNDS + i], op->regions[0]->last->operands[i]);
    else if (op->code == TLY_OP_WHILE)
        merge(solver, result, op->regions[0]->last->operands[1 + i], op->regions[0]->last->operands[1 + i]);
    else if (!op->region_count && op->code != TLY_OP_INLINE_ASM)
        for (uint32_t j = 0; j < op->operand_count; j++)
            if (op->operands[j]) add_use(solver, op->operands[j], result);
}

static void visit_block(Solver *solver, const TlyBlock *block) {
    link_arguments(solver, block);
    for (uint32_t i = 0; i < block->arg_count; i++) update(solver, block->args[i]);
    for (const TlyOp *op = block->first; op; op = op->next) {
        for (uint32_t i = 0; i < op->region_count; i++) visit_block(solver, op->regions[i]);
        for (uint32_t i = 0; i < op->result_count; i++) {
            link_result(solver, op, i);
            update(solver, op->results[i]);
        }
    }
}

/* assume(x >= 0) and its kin count where they run whenever x is computed. */
static void note_assumption(Solver *solver, const TlyOp *assume) {
    const TlyOp *test = assume->operands[0]->op;
    if (!test || test->code != TLY_OP_CMPI) return;
    TlyPredicate predicate = test->attrs.predicate;
    bool is_above = predicate == TLY_CMP_SGT || predicate == TLY_CMP_SGE;
    if (!is_above && predicate != TLY_CMP_SLT && predicate != TLY_CMP_SLE) return;
    const TlyValue *x = test->operands[!is_above];
    uint64_t bound;
    if (tly_value_constant(test->operands[is_above], &bound) &&
        tly_sign_extend(bound, tly_elem_bits(x->type.elem)) >= 0 && tly_value_home(x) == assume->parent)
        solver->nodes[x->id].is_assumed_position = true;
}

const TlyIndexFacts *tly_analyze_indices(TlyModule *module, TlyError *error) {
    const TlyFunc *func = module->funcs;
    Solver solver = {.state.facts = TLY_NEW(&module->arena, TlyIndexFacts, func->value_count), .error = error};
    solver.state.magnitudes = TLY_NEW(&solver.scratch, uint8_t, func->value_count);
    solver.nodes = TLY_NEW(&solver.scratch, Node, func->value_count);
    solver.pending = TLY_NEW(&solver.scratch, const TlyValue *, func->value_count);
    if (solver.state.facts && solver.state.magnitudes && solver.nodes && solver.pending) {
        for (const TlyOp *op = func->body->first; op; op = tly_op_walk_next(op))
            if (op->code == TLY_OP_ASSUME) note_assumption(&solver, op);
        visit_block(&solver, func->body);
        while (solver.pending_count) {
            const TlyValue *value = solver.pending[--solver.pending_count];
            solver.nodes[value->id].is_pending = false;
            if (!update(&solver, value)) continue;
            for (const Use *use = solver.nodes[value->id].uses; use; use = use->next) enqueue(&solver, use->user);
        }
    } else {
        tly_fail_memory(error);
    }
    tly_arena_free(&solver.scratch);
    return error->kind ? NULL : solver.state.facts;
}
