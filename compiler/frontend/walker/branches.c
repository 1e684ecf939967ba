/* `if`, conditional expressions and `return`, in an IR that has only structured regions.
 *
 * When one arm of a run-time `if` returns, the walk goes on inside the other arm, and the op is made when the
 * enclosing region ends. When an arm returns only sometimes, it yields a flag, and what follows is guarded by that. */
#include "compiler/frontend/walker/walker.h"

/* How many early exits may nest before they are closed into a flag. */
enum { MAX_OPEN_EXITS = 16 };

/* The state at the end of a block. */
typedef struct {
    TlyBlock *block;
    PyObject *locals;
    bool has_returned; /* on every path */
    PyObject *flag;    /* a tensor that is true on the paths that have returned, if only some have */
    PyObject *result;  /* of those paths, or NULL */
} Outcome;

/* A run-time `if` whose op is yet to be made. */
typedef struct {
    TlyTerm condition;
    TlyBlock *parent;
    const TlyLoc *loc;
    uint32_t first_id; /* values from this one on were made inside it */
    PyObject *before;  /* the variables, where both arms may fall through */
    Outcome arms[2];
} Fork;

struct EarlyExit {
    Fork fork;
    int open_arm;
    unsigned count; /* this one and the outer ones */
    EarlyExit *outer;
};

TlyBlock *open_block(Walker *w) {
    if (++w->nesting >= TLY_MAX_NESTING)
        tly_fail(&w->error, TLY_ERROR_LIMIT, NULL, "run-time branches and loops nest more than %d deep",
                 TLY_MAX_NESTING - 1);
    TlyBlock *block = tly_build_block(&w->rules.builder, NULL, 0);
    return settle(w) ? w->rules.builder.block = block : NULL;
}

PyObject *copy_scope(Walker *w, PyObject *locals) {
    PyObject *copy = keep(w, PyDict_Copy(locals)), *name = NULL, *value = NULL;
    for (Py_ssize_t position = 0; copy && PyDict_Next(locals, &position, &name, &value);) {
        if (!is_a(value, surface.aggregate)) continue;
        PyObject *leaves = leaves_of(w, value);
        value = leaves ? with_leaves(w, value, keep(w, PyObject_GetIter(leaves))) : NULL;
        if (!value || PyDict_SetItem(copy, name, value) < 0) return NULL;
    }
    return copy;
}

bool mark_lost(Walker *w, PyObject *name, const char *reason) {
    PyObject *text = keep(w, PyUnicode_FromString(reason));
    return text && PyDict_SetItem(w->frame->lost, name, text) == 0;
}

static Fork begin_fork(Walker *w, TlyTerm condition) {
    const TlyBuilder *builder = &w->rules.builder;
    return (Fork){condition, builder->block, builder->loc, builder->func->value_count};
}

/* What the arms of a fork yield. A None stands for poison. */
typedef struct {
    const Fork *fork;
    PyObject *yields[2];
    PyObject *leaves; /* of every value that leaves the fork; a None is to be the op's next result */
} Join;

/* Lets a value out of the fork. Its two versions have one layout; one is NULL if that arm has no use for it. */
static bool let_out(Walker *w, Join *join, PyObject *first, PyObject *second) {
    PyObject *leaves[] = {first ? leaves_of(w, first) : NULL, second ? leaves_of(w, second) : NULL};
    if (PyErr_Occurred()) return false;
    for (Py_ssize_t i = 0; i < PyList_Size(leaves[!first]); i++) {
        PyObject *pair[] = {first ? PyList_GetItem(leaves[0], i) : Py_None,
                            second ? PyList_GetItem(leaves[1], i) : Py_None};
        if (!pair[1] || !check_current(pair[!first])) return false;
        const TlyValue *value = term_of(pair[!first]).value;
        bool is_outside = first && second ? value == term_of(pair[1]).value : value->id < join->fork->first_id;
        if (PyList_Append(join->leaves, is_outside ? pair[!first] : Py_None) < 0) return false;
        for (int arm = 0; arm < 2 && !is_outside; arm++)
            if (PyList_Append(join->yields[arm], pair[arm]) < 0) return false;
    }
    return true;
}

/* Emits the op, and gives an iterator over the leaves of the values that were let out. */
static PyObject *emit_if(Walker *w, const Join *join) {
    TlyRules *rules = &w->rules;
    const Fork *fork = join->fork;
    size_t count = (size_t)PyList_Size(join->yields[0]);
    TlyTerms results = tly_new_terms(rules, count), yields = tly_new_terms(rules, count);
    for (int arm = 0; arm < 2 && settle(w); arm++) {
        rules->builder.block = fork->arms[arm].block;
        for (uint32_t i = 0; i < yields.count; i++) {
            PyObject *leaf = PyList_GetItem(join->yields[arm], i);
            results.at[i] = term_of(leaf != Py_None ? leaf : PyList_GetItem(join->yields[!arm], i));
            yields.at[i] =
                leaf != Py_None ? results.at[i] : tly_emit(rules, TLY_OP_POISON, results.at[i].type, NULL, NULL, 0);
        }
        tly_emit_many(rules, (TlyOpSpec){TLY_OP_YIELD}, yields, (TlyTerms){0});
    }
    if (!settle(w)) return NULL;
    rules->builder.block = fork->parent;
    TlyTerm condition = fork->condition;
    tly_emit_many(rules, (TlyOpSpec){TLY_OP_IF, .regions = {fork->arms[0].block, fork->arms[1].block}},
                  (TlyTerms){&condition, 1}, results);
    uint32_t used = 0;
    for (Py_ssize_t i = 0; i < PyList_Size(join->leaves); i++) {
        if (PyList_GetItem(join->leaves, i) != Py_None) continue;
        PyObject *tensor = new_tensor(w, results.at[used++]);
        if (!tensor || PyList_SetItem(join->leaves, i, Py_NewRef(tensor)) < 0) return NULL;
    }
    return settle(w) ? keep(w, PyObject_GetIter(join->leaves)) : NULL;
}

/* A variable whose two versions differ in layout. Gives the value that it keeps, if any. */
static PyObject *reconcile(Walker *w, PyObject *name, PyObject *before, PyObject *first, PyObject *second) {
    PyObject *leaves = leaves_of(w, new_tuple(w, keep(w, PyTuple_Pack(2, first, second))));
    if (!leaves) return NULL;
    bool are_constants = PyList_Size(leaves) == 0;
    /* A placeholder such as None, or a static_range's variable, is as it was once the branch ends. */
    if (before && (are_constants || before == Py_None)) return before;
    if (are_constants)
        mark_lost(w, name, "it is a different constant in each branch of a run-time `if`");
    else
        fault("Mismatched type for %U: it is %S where the condition holds, and %S where it does not\n"
              "Give it one type and shape in both branches%s.",
              name, describe(w, first), describe(w, second),
              before && is_a(before, surface.constexpr_) ? ", and make it a run-time value before the `if`" : "");
    return NULL;
}

static bool lose_one_sided(Walker *w, PyObject *locals, PyObject *others) {
    PyObject *name = NULL;
    for (Py_ssize_t position = 0; PyDict_Next(locals, &position, &name, NULL);)
        if (!PyDict_GetItem(others, name) && !mark_lost(w, name, "only one branch of a run-time `if` binds it"))
            return false;
    return true;
}

/* Sorts the variables into those that `kept` holds as they are, and those in `moved`, which were let out. */
static bool let_out_variables(Walker *w, Join *join, PyObject *kept, PyObject *moved) {
    const Outcome *arms = join->fork->arms;
    PyObject *scopes[] = {arms[0].has_returned ? NULL : arms[0].locals, arms[1].has_returned ? NULL : arms[1].locals};
    bool has_both = scopes[0] && scopes[1];
    if (has_both && !(lose_one_sided(w, scopes[0], scopes[1]) && lose_one_sided(w, scopes[1], scopes[0]))) return false;
    PyObject *name = NULL, *value = NULL;
    for (Py_ssize_t position = 0; PyDict_Next(scopes[!scopes[0]], &position, &name, &value);) {
        PyObject *first = scopes[0] ? value : NULL, *second = scopes[1] ? PyDict_GetItem(scopes[1], name) : NULL;
        if (has_both && !second) continue;
        int is_same = has_both ? same_layout(w, first, second) : 1;
        if (is_same == 0) value = reconcile(w, name, PyDict_GetItem(join->fork->before, name), first, second);
        if (PyErr_Occurred()) return false;
        Py_ssize_t yielded = PyList_Size(join->yields[0]), mark = PyList_Size(join->leaves);
        if (is_same && first != second && !let_out(w, join, first, second)) return false;
        bool has_moved = PyList_Size(join->yields[0]) > yielded;
        if (!has_moved && PyList_SetSlice(join->leaves, mark, PY_SSIZE_T_MAX, NULL) < 0) return false;
        if (value && PyDict_SetItem(has_moved ? moved : kept, name, value) < 0) return false;
    }
    return true;
}

static bool let_out_flag(Walker *w, Join *join, PyObject **flag) {
    PyObject *flags[2];
    for (int arm = 0; arm < 2; arm++) {
        const Outcome *outcome = &join->fork->arms[arm];
        w->rules.builder.block = outcome->block;
        flags[arm] = outcome->flag ? outcome->flag : new_tensor(w, tly_bool_literal(outcome->has_returned));
        if (!flags[arm]) return false;
    }
    *flag = flags[0];
    return let_out(w, join, flags[0], flags[1]);
}

static bool bind_moved(Walker *w, PyObject *moved, PyObject *leaves) {
    PyObject *name = NULL, *value = NULL;
    for (Py_ssize_t position = 0; PyDict_Next(moved, &position, &name, &value);)
        if (!bind_name(w, name, with_leaves(w, value, leaves))) return false;
    return true;
}

/* Makes the fork's op, and leaves the builder and the variables as they are after it. */
static bool join_fork(Walker *w, const Fork *fork, Outcome *joined) {
    const Outcome *arms = fork->arms;
    Join join = {fork, {keep(w, PyList_New(0)), keep(w, PyList_New(0))}, keep(w, PyList_New(0))};
    PyObject *kept = keep(w, PyDict_New()), *moved = keep(w, PyDict_New());
    if (PyErr_Occurred()) return false;
    const TlyLoc *loc = w->rules.builder.loc;
    w->rules.builder.loc = fork->loc;
    Outcome out = {fork->parent, kept, arms[0].has_returned && arms[1].has_returned};
    out.result = arms[0].result ? arms[0].result : arms[1].result;
    bool needs_flag =
        !out.has_returned && (arms[0].has_returned || arms[0].flag || arms[1].has_returned || arms[1].flag);
    if (out.result && !let_out(w, &join, arms[0].result, arms[1].result)) return false;
    if (needs_flag && !let_out_flag(w, &join, &out.flag)) return false;
    if (out.has_returned) /* Only unreachable code can read these. A guard's arm may have had its own cleared. */
        out.locals = arms[PyDict_Size(arms[1].locals) > PyDict_Size(arms[0].locals)].locals;
    else if (!let_out_variables(w, &join, kept, moved))
        return false;

    PyObject *leaves = emit_if(w, &join);
    if (!leaves || (out.result && !(out.result = with_leaves(w, out.result, leaves)))) return false;
    if (out.flag && !(out.flag = with_leaves(w, out.flag, leaves))) return false;
    w->frame->locals = out.locals;
    if (!bind_moved(w, moved, leaves)) return false;
    w->rules.builder.loc = loc;
    *joined = out;
    return true;
}

/* Ends the current region: joins its early exits, innermost first. */
static bool close_exits(Walker *w, Outcome *outcome) {
    Frame *frame = w->frame;
    *outcome = (Outcome){w->rules.builder.block, frame->locals, frame->has_returned, NULL, frame->result};
    for (; frame->exits; frame->exits = frame->exits->outer, w->nesting--) {
        frame->exits->fork.arms[frame->exits->open_arm] = *outcome;
        if (!join_fork(w, &frame->exits->fork, outcome)) return false;
    }
    frame->has_returned = false;
    frame->result = NULL;
    return true;
}

/* Carries on inside the arm that has not returned. */
static bool push_exit(Walker *w, const Fork *fork, int open_arm) {
    Frame *frame = w->frame;
    EarlyExit *exit = TLY_NEW(&w->rules.scratch, EarlyExit, 1);
    if (!exit) return PyErr_NoMemory();
    *exit = (EarlyExit){*fork, open_arm, frame->exits ? frame->exits->count + 1 : 1, frame->exits};
    frame->exits = exit;
    frame->locals = fork->arms[open_arm].locals;
    w->rules.builder.block = fork->arms[open_arm].block;
    w->nesting++;
    return true;
}

/* Carries on after a join. */
static bool resume(Walker *w, Outcome outcome) {
    if (!outcome.flag) {
        w->frame->has_returned = outcome.has_returned;
        w->frame->result = outcome.result;
        return true;
    }
    Fork guard = begin_fork(w, term_of(outcome.flag));
    guard.arms[0] = (Outcome){tly_build_block(&w->rules.builder, NULL, 0), outcome.locals, true, NULL, outcome.result};
    guard.arms[1] = (Outcome){tly_build_block(&w->rules.builder, NULL, 0), outcome.locals};
    return settle(w) && push_exit(w, &guard, 1);
}

/* Runs statements as a region of their own, on the given variables. */
static bool run_arm(Walker *w, PyObject *statements, PyObject *locals, Outcome *outcome) {
    Frame *frame = w->frame;
    EarlyExit *outer_exits = frame->exits;
    if (!statements || !locals || !open_block(w)) return false;
    frame->exits = NULL;
    frame->locals = locals;
    if (!run_statements(w, statements) || !close_exits(w, outcome)) return false;
    frame->exits = outer_exits;
    w->nesting--;
    return true;
}

bool run_unreachable(Walker *w, PyObject *statements) {
    Frame *frame = w->frame;
    TlyBlock *block = w->rules.builder.block;
    PyObject *result = frame->result;
    Outcome discarded;
    frame->has_returned = false;
    frame->result = NULL;
    /* No op will own this block, so it does not count as nesting. */
    w->nesting--;
    if (!run_arm(w, statements, frame->locals, &discarded)) return false;
    w->nesting++;
    w->rules.builder.block = block;
    frame->has_returned = true;
    frame->result = result;
    return true;
}

/* Evaluates a test: to *truth if it is a constant, else to *condition. */
static bool evaluate_test(Walker *w, PyObject *node, TlyTerm *condition, bool *truth) {
    PyObject *test = unwrap(EVALUATE(w, node, test));
    *condition = (TlyTerm){0};
    if (!test) return false;
    PyObject *constant = known_constant(test);
    if (constant && PyLong_Check(constant)) return to_flag(constant, truth);
    if (is_tensor(test)) {
        if (!to_term(test, condition)) return false;
        if (condition->type.ir.rank)
            tly_warn(&w->rules, "If conditional called with multidimensional Tensor; make it a scalar with .item()");
        *condition = tly_condition(&w->rules, *condition);
        return settle(w);
    }
    if (test != Py_None)
        return unsupported("a constant condition must be a bool, an int or None, not %R\nCompare it with something.",
                           test);
    *truth = false;
    return true;
}

PyObject *run_if(Walker *w, PyObject *node) {
    TlyTerm condition;
    bool truth = false;
    if (!evaluate_test(w, node, &condition, &truth)) return NULL;
    if (!condition.value)
        return run_statements(w, get_list(w, node, truth ? FIELD_body : FIELD_orelse)) ? Py_None : NULL;

    Fork fork = begin_fork(w, condition);
    fork.before = w->frame->locals;
    for (int arm = 0; arm < 2; arm++) {
        PyObject *locals = copy_scope(w, fork.before);
        if (!run_arm(w, get_list(w, node, arm ? FIELD_orelse : FIELD_body), locals, &fork.arms[arm])) return NULL;
    }
    Outcome joined;
    int open_arm = fork.arms[0].has_returned;
    if (fork.arms[!open_arm].has_returned && !fork.arms[open_arm].has_returned && !fork.arms[open_arm].flag) {
        if (!push_exit(w, &fork, open_arm)) return NULL;
    } else {
        if (!join_fork(w, &fork, &joined) || !resume(w, joined)) return NULL;
        if (!joined.has_returned)
            for (int arm = 0; arm < 2; arm++) PyDict_Clear(fork.arms[arm].locals);
    }
    PyDict_Clear(fork.before); /* the pool would keep every copy alive */
    if (!w->frame->exits || w->frame->exits->count <= MAX_OPEN_EXITS) return Py_None;
    return close_exits(w, &joined) && resume(w, joined) ? Py_None : NULL;
}

PyObject *evaluate_if(Walker *w, PyObject *node) {
    TlyTerm condition;
    bool truth = false;
    if (!evaluate_test(w, node, &condition, &truth)) return NULL;
    if (!condition.value) return evaluate_field(w, node, truth ? FIELD_body : FIELD_orelse);

    Fork fork = begin_fork(w, condition);
    PyObject *locals = w->frame->locals;
    for (int arm = 0; arm < 2; arm++) {
        /* On a copy of the variables, since what a walrus binds here cannot leave the arm. */
        if (!(w->frame->locals = keep(w, PyDict_Copy(locals))) || !open_block(w)) return NULL;
        PyObject *value = make_runtime(w, evaluate_field(w, node, arm ? FIELD_orelse : FIELD_body), true);
        if (!value) return NULL;
        PyDict_Clear(w->frame->locals);
        fork.arms[arm] = (Outcome){w->rules.builder.block, locals, true, NULL, value};
        w->nesting--;
    }
    if (same_layout(w, fork.arms[0].result, fork.arms[1].result) != 1)
        return fault("Ternary expression with dynamic condition has inconsistent types: %S and %S\n"
                     "Give both sides one type and shape.",
                     describe(w, fork.arms[0].result), describe(w, fork.arms[1].result));
    Outcome joined;
    return join_fork(w, &fork, &joined) ? joined.result : NULL;
}

PyObject *run_return(Walker *w, PyObject *node) {
    Frame *frame = w->frame;
    if (frame->loop_depth)
        return unsupported("Cannot have `return` statements inside `while` or `for` statements in triton kernels\n"
                           "Set a flag that skips the remaining work, and return after the loop.");
    PyObject *result = make_runtime(w, EVALUATE(w, node, value), true);
    if (!result) return NULL;
    if (!frame->first_result) frame->first_result = result;
    if (same_layout(w, frame->first_result, result) != 1)
        return fault("Inconsistent return types: %S and %S\n"
                     "All returns that are compiled must agree. Under a constant `if`, put the other one in an `else`.",
                     describe(w, frame->first_result), describe(w, result));
    if (!mark_line(w, node, result)) return NULL;
    frame->has_returned = true;
    frame->result = result;
    return Py_None;
}

PyObject *run_body(Walker *w, PyObject *statements) {
    Outcome outcome;
    if (!run_statements(w, statements) || !mark_line(w, w->frame->node, Py_None)) return NULL;
    w->frame->has_returned = true; /* by reaching the end, if not before */
    if (!close_exits(w, &outcome)) return NULL;
    return outcome.result ? outcome.result : Py_None;
}
