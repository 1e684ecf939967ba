/* Loops. A body is walked once: every variable that it might assign becomes a block argument,
 * and a `for` then drops those that turn out not to change. */
#include "compiler/frontend/walker/walker.h"

/* The variables that pass into a block. */
typedef struct {
    PyObject *values; /* name -> its value outside */
    TlyTerms terms;   /* the leaves of those values */
} Carried;

static TlyTerms current_leaves(Walker *w, PyObject *values) {
    PyObject *leaves = values ? leaves_of(w, new_tuple(w, keep(w, PyDict_Values(values)))) : NULL;
    for (Py_ssize_t i = 0; leaves && i < PyList_Size(leaves); i++)
        if (!check_current(PyList_GetItem(leaves, i))) leaves = NULL;
    return leaves ? leaf_terms(w, leaves) : (TlyTerms){0};
}

/* A callback can change an aggregate without any assignment, so those always count. */
static bool find_carried(Walker *w, PyObject *loop, PyObject *excluded, Carried *carried) {
    PyObject *assigned = HOOK(w, "_assigned_names", "(O)", loop), *name = NULL, *value = NULL;
    if (!assigned || !(carried->values = keep(w, PyDict_New()))) return false;
    for (Py_ssize_t position = 0; PyDict_Next(w->frame->locals, &position, &name, &value);) {
        bool may_change = PySet_Contains(assigned, name) == 1 || is_a(value, surface.aggregate);
        if (may_change && (!excluded || PyUnicode_Compare(name, excluded) != 0) &&
            PyDict_SetItem(carried->values, name, value) < 0)
            return false;
    }
    carried->terms = current_leaves(w, carried->values);
    return settle(w);
}

static bool bind_carried(Walker *w, const Carried *carried, TlyTerms terms) {
    PyObject *tensors = new_tensors(w, terms), *leaves = tensors ? keep(w, PyObject_GetIter(tensors)) : NULL;
    PyObject *name = NULL, *value = NULL;
    for (Py_ssize_t position = 0; leaves && PyDict_Next(carried->values, &position, &name, &value);)
        if (!bind_name(w, name, with_leaves(w, value, leaves))) return false;
    return leaves;
}

static TlyTerms copy_terms(Walker *w, TlyTerms terms) {
    TlyTerms copy = tly_new_terms(&w->rules, terms.count);
    if (terms.at && copy.count) memcpy(copy.at, terms.at, copy.count * sizeof(TlyTerm));
    return copy;
}

/* Adds arguments to the current block, and binds the variables to them in a new scope. */
static bool enter_carried(Walker *w, PyObject *outside, const Carried *carried) {
    TlyBuilder *builder = &w->rules.builder;
    TlyTerms arguments = copy_terms(w, carried->terms);
    for (uint32_t i = 0; i < arguments.count; i++)
        arguments.at[i].value = tly_build_block_arg(builder, builder->block, arguments.at[i].type.ir);
    return (w->frame->locals = keep(w, PyDict_Copy(outside))) && bind_carried(w, carried, arguments);
}

/* The leaves that the carried variables have at the end of an iteration. */
static TlyTerms final_terms(Walker *w, const Carried *carried) {
    PyObject *finals = keep(w, PyDict_New()), *name = NULL, *initial = NULL;
    for (Py_ssize_t position = 0; finals && PyDict_Next(carried->values, &position, &name, &initial);) {
        PyObject *final = PyDict_GetItem(w->frame->locals, name);
        /* The variable of a static_range inside the loop does not outlive it. */
        if (!final || (is_a(initial, surface.constexpr_) && is_a(final, surface.constexpr_))) final = initial;
        if (same_layout(w, initial, final) != 1)
            finals = fault("Loop-carried variable %U is %S before the loop, but %S after an iteration\n%s", name,
                           describe(w, initial), describe(w, final),
                           is_tensor(initial) ? "Give it its final type and shape before the loop, or use a new name."
                                              : "Make it a run-time value of that type before the loop.");
        else if (PyDict_SetItem(finals, name, final) < 0)
            finals = NULL;
    }
    return current_leaves(w, finals);
}

static bool run_loop_body(Walker *w, PyObject *loop) {
    w->frame->loop_depth++;
    bool ran = run_statements(w, LIST(w, loop, body));
    w->frame->loop_depth--;
    return ran;
}

static bool leave_scope(Walker *w, PyObject *outside) {
    PyObject *name = NULL;
    for (Py_ssize_t position = 0; PyDict_Next(w->frame->locals, &position, &name, NULL);)
        if (!PyDict_GetItem(outside, name) && !mark_lost(w, name, "it is first bound inside a loop, and ends with it"))
            return false;
    PyDict_Clear(w->frame->locals);
    w->frame->locals = outside;
    return true;
}

/* Removes the arguments that the body yields unchanged, whose uses take the initial values instead.
 * `slots` is the id of the first carried argument: the others follow it. */
static void drop_invariants(TlyBlock *body, uint32_t slots, TlyTerms initials, TlyTerms finals) {
    for (TlyOp *op = body->first; op; op = tly_op_walk_next(op)) {
        for (uint32_t i = 0; i < op->operand_count; i++) {
            uint32_t slot = op->operands[i] ? op->operands[i]->id - slots : UINT32_MAX;
            if (slot < initials.count && finals.at[slot].value == op->operands[i])
                op->operands[i] = initials.at[slot].value;
        }
    }
    TlyOp *yield = body->last;
    uint32_t kept = 0;
    for (uint32_t slot = 0; slot < initials.count; slot++) {
        if (finals.at[slot].value == body->args[1 + slot]) continue;
        body->args[1 + kept] = body->args[1 + slot];
        yield->operands[kept++] = yield->operands[slot];
    }
    body->arg_count = 1 + kept;
    yield->operand_count = kept;
}

static bool read_loop_hints(Walker *w, PyObject *range, TlyAttrs *attrs) {
    PyObject *hints = FIELD(w, range, _hints);
    int64_t stages = 0, unroll = 0;
    if (!hints || !PyArg_ParseTuple(hints, "O&O&O&O&O&O&", to_int, &stages, to_int, &unroll, to_flag,
                                    &attrs->loop.disallow_acc_multi_buffer, to_flag, &attrs->loop.flatten, to_flag,
                                    &attrs->loop.warp_specialize, to_flag, &attrs->loop.disable_licm))
        return false;
    attrs->loop.num_stages = (uint32_t)TLY_MIN(TLY_MAX(stages, 0), INT32_MAX);
    attrs->loop.unroll_factor = (uint32_t)TLY_MIN(TLY_MAX(unroll, 0), INT32_MAX);
    return true;
}

/* Ends the body, makes the op in `parent`, and updates carried->terms to the values after the loop. */
static bool emit_for(Walker *w, const TlyLoopBounds *bounds, const TlyAttrs *attrs, TlyBlock *parent,
                     Carried *carried) {
    TlyRules *rules = &w->rules;
    TlyBlock *body = rules->builder.block;
    TlyTerms finals = final_terms(w, carried);
    tly_emit_many(rules, (TlyOpSpec){TLY_OP_YIELD}, finals, (TlyTerms){0});
    if (!settle(w)) return false;
    if (finals.count != carried->terms.count)
        return fault("a constexpr that holds run-time values changes in the loop");
    uint32_t slots = finals.count ? body->args[1]->id : 0;
    drop_invariants(body, slots, carried->terms, finals);

    TlyTerms operands = tly_new_terms(rules, 2 + (size_t)body->arg_count);
    if (!settle(w)) return false;
    operands.at[0] = bounds->lower;
    operands.at[1] = bounds->upper;
    operands.at[2] = bounds->step;
    for (uint32_t i = 1; i < body->arg_count; i++) operands.at[2 + i] = carried->terms.at[body->args[i]->id - slots];
    TlyTerms results = copy_terms(w, (TlyTerms){operands.at + 3, operands.count - 3});
    if (!results.at || !carried->terms.at) results.count = 0;
    rules->builder.block = parent;
    tly_emit_many(rules, (TlyOpSpec){TLY_OP_FOR, .regions = {body}, .attrs = attrs}, operands, results);
    for (uint32_t i = 0; i < results.count; i++) carried->terms.at[body->args[1 + i]->id - slots] = results.at[i];
    return settle(w);
}

static PyObject *run_range(Walker *w, PyObject *node, PyObject *name, PyObject *range) {
    TlyRules *rules = &w->rules;
    TlyTerm start, end, step;
    TlyAttrs attrs = {0};
    if (!to_term(FIELD(w, range, start), &start) || !to_term(FIELD(w, range, end), &end) ||
        !to_term(FIELD(w, range, step), &step) || !read_loop_hints(w, range, &attrs))
        return NULL;
    TlyLoopBounds bounds = tly_loop_bounds(rules, start, end, step);
    TlyBlock *parent = rules->builder.block;
    PyObject *outside = w->frame->locals;
    Carried carried;
    if (!settle(w) || !find_carried(w, node, name, &carried) || !open_block(w)) return NULL;
    TlyValue *index = tly_build_block_arg(&rules->builder, rules->builder.block, bounds.lower.type.ir);
    if (!enter_carried(w, outside, &carried) ||
        !bind_name(w, name, new_tensor(w, tly_loop_variable(rules, &bounds, index))) || !run_loop_body(w, node) ||
        !mark_line(w, node, NULL) || !emit_for(w, &bounds, &attrs, parent, &carried) || !leave_scope(w, outside) ||
        !bind_carried(w, &carried, carried.terms))
        return NULL;
    w->nesting--;
    PyObject *spent = new_tensor(w, tly_emit(rules, TLY_OP_POISON, bounds.variable, NULL, NULL, 0));
    return spent && PyDict_SetItem(outside, name, spent) == 0 ? Py_None : NULL;
}

/* The values of a range with constant bounds, as a tuple. */
static PyObject *unrolled_values(Walker *w, PyObject *range) {
    int64_t start = 0, end = 0, step = 0;
    PyObject *bounds[] = {FIELD(w, range, start), FIELD(w, range, end), FIELD(w, range, step)};
    if (!bounds[2] || !to_int(bounds[0], &start) || !to_int(bounds[1], &end) || !to_int(bounds[2], &step)) return NULL;
    if (step != 0 && ((double)end - (double)start) / (double)step * (double)w->unrolled > MAX_UNROLLED)
        return fault("cannot unroll more than %d iterations, those of enclosing loops included\nUse range, which makes "
                     "a run-time loop.",
                     MAX_UNROLLED);
    PyObject *values = keep(
        w, PyObject_CallFunction((PyObject *)&PyRange_Type, "LLL", (long long)start, (long long)end, (long long)step));
    return values ? keep(w, PySequence_Tuple(values)) : NULL;
}

static PyObject *run_static_range(Walker *w, PyObject *node, PyObject *name, PyObject *range) {
    PyObject *values = unrolled_values(w, range), *body = LIST(w, node, body);
    if (!body) return NULL;
    size_t outer = w->unrolled;
    w->unrolled *= (size_t)PyTuple_Size(values);
    bool ran = true;
    for (Py_ssize_t i = 0; ran && i < PyTuple_Size(values); i++)
        ran = bind_name(w, name, wrap(w, PyTuple_GetItem(values, i))) && run_statements(w, body) &&
              mark_line(w, node, NULL);
    w->unrolled = outer;
    return ran ? Py_None : NULL;
}

static bool refuse_else(Walker *w, PyObject *loop) {
    PyObject *orelse = LIST(w, loop, orelse);
    if (orelse && PyTuple_Size(orelse)) unsupported("a loop cannot have an `else`\nPut that code after the loop.");
    return PyErr_Occurred();
}

PyObject *run_for(Walker *w, PyObject *node) {
    if (refuse_else(w, node)) return NULL;
    PyObject *range = unwrap(EVALUATE(w, node, iter)), *target = FIELD(w, node, target);
    if (!target) return NULL;
    if (!is_a(range, surface.range) && !is_a(range, surface.static_range))
        return unsupported("a `for` loops over range, tl.range or tl.static_range, not over %S\n"
                           "For a tuple t, loop over tl.static_range(len(t)).",
                           describe(w, range));
    if (node_kind(target) != NODE_Name) return unsupported("a loop's variable must be a single name");
    PyObject *name = FIELD(w, target, id);
    return name ? (is_a(range, surface.range) ? run_range : run_static_range)(w, node, name, range) : NULL;
}

static bool evaluate_while_test(Walker *w, PyObject *node, TlyTerm *condition, TlyAttrs *attrs) {
    PyObject *test = mark_line(w, node, NULL) ? unwrap(EVALUATE(w, node, test)) : NULL;
    if (test && is_a(test, surface.condition)) {
        PyObject *hint = FIELD(w, test, disable_licm);
        test = hint && to_flag(hint, &attrs->loop.disable_licm) ? unwrap(FIELD(w, test, condition)) : NULL;
    }
    if (!test) return false;
    if (!is_tensor(test))
        return unsupported("the condition of a `while` must be a run-time value, but it is %S\n"
                           "There is no `break`: loop on a flag that the body sets.",
                           describe(w, test));
    if (!to_term(test, condition)) return false;
    *condition = tly_condition(&w->rules, *condition);
    return settle(w);
}

/* The test's region takes the carried variables, and hands the body those and any that a walrus has added. */
PyObject *run_while(Walker *w, PyObject *node) {
    TlyRules *rules = &w->rules;
    TlyBlock *parent = rules->builder.block;
    PyObject *outside = w->frame->locals;
    TlyAttrs attrs = {0};
    TlyOpSpec spec = {TLY_OP_WHILE, .attrs = &attrs};
    Carried entering, tested;
    TlyTerm condition;
    if (refuse_else(w, node) || !find_carried(w, node, NULL, &entering) || !(spec.regions[0] = open_block(w)) ||
        !enter_carried(w, outside, &entering) || !evaluate_while_test(w, node, &condition, &attrs) ||
        !find_carried(w, node, NULL, &tested))
        return NULL;
    TlyTerms forwarded = tly_new_terms(rules, 1 + (size_t)tested.terms.count);
    if (!settle(w)) return NULL;
    forwarded.at[0] = condition;
    for (uint32_t i = 0; i < tested.terms.count; i++) forwarded.at[1 + i] = tested.terms.at[i];
    tly_emit_many(rules, (TlyOpSpec){TLY_OP_CONDITION}, forwarded, (TlyTerms){0});
    w->nesting--;

    if (!(spec.regions[1] = open_block(w)) || !enter_carried(w, outside, &tested) || !run_loop_body(w, node))
        return NULL;
    tly_emit_many(rules, (TlyOpSpec){TLY_OP_YIELD}, final_terms(w, &entering), (TlyTerms){0});
    w->nesting--;
    rules->builder.block = parent;
    tly_emit_many(rules, spec, entering.terms, tested.terms);
    return settle(w) && leave_scope(w, outside) && bind_carried(w, &tested, tested.terms) ? Py_None : NULL;
}

/* 1 if the item passes every filter, 0 if not, -1 on an error. */
static int passes_filters(Walker *w, PyObject *filters) {
    bool passes = true;
    for (Py_ssize_t i = 0; passes && i < PyTuple_Size(filters); i++) {
        PyObject *test = evaluate(w, PyTuple_GetItem(filters, i));
        if (!test || !to_flag(test, &passes)) return -1;
    }
    return passes;
}

PyObject *evaluate_comprehension(Walker *w, PyObject *node) {
    PyObject *clauses = LIST(w, node, generators);
    if (!clauses) return NULL;
    if (PyTuple_Size(clauses) != 1) return unsupported("a comprehension can have only one `for`");
    PyObject *clause = PyTuple_GetItem(clauses, 0), *source = unwrap(EVALUATE(w, clause, iter));
    if (!source) return NULL;
    bool is_range = is_a(source, surface.range) || is_a(source, surface.static_range);
    PyObject *items = is_range ? unrolled_values(w, source) : keep(w, PySequence_Tuple(source));
    PyObject *target = FIELD(w, clause, target), *filters = LIST(w, clause, ifs), *outside = w->frame->locals;
    PyObject *results = filters ? keep(w, PyList_New(0)) : NULL;
    if (!results || !(w->frame->locals = keep(w, PyDict_Copy(outside)))) return NULL;
    for (Py_ssize_t i = 0; i < PyTuple_Size(items); i++) {
        int passes = assign(w, target, wrap(w, PyTuple_GetItem(items, i))) ? passes_filters(w, filters) : -1;
        PyObject *result = passes > 0 ? wrap(w, EVALUATE(w, node, elt)) : NULL;
        if (PyErr_Occurred() || (result && PyList_Append(results, result) < 0)) return NULL;
    }
    PyDict_Clear(w->frame->locals);
    w->frame->locals = outside;
    return new_tuple(w, results);
}
