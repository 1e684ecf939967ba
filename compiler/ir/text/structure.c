/* Turns branches into ifs. Upstream branches for early returns alone, so the blocks form no cycle.
 *
 * The blocks are laid out one after another in topological order, each in an `if` on whether it is reached.
 * That `if` gives the values that later blocks use, or poison; a block's arguments are selected among its
 * edges. So nothing is copied, and the nesting grows by one however many returns there are. */
#include "compiler/ir/text/reader.h"

typedef struct {
    bool escapes; /* it is used outside its block */
    TlyValue *replacement;
    const TlyCfgBlock *definer;
} Fact;

typedef struct {
    TlyReader *reader;
    TlyBuilder *builder;
    TlyBlock *home; /* the entry block, which all else goes into */
    Fact *facts;    /* for the ids from first_id up to end_id */
    uint32_t first_id, end_id;
    TlyCfgBlock exit;              /* every terminator is an edge to it */
    TLY_LIST(TlyCfgBlock *) ready; /* blocks whose edges have all been laid out */
    uint32_t open_edges;           /* from laid-out blocks to the rest */
} Layout;

static Fact *fact_of(const Layout *layout, const TlyValue *value) {
    bool is_local = value && value->id >= layout->first_id && value->id < layout->end_id;
    return is_local ? &layout->facts[value->id - layout->first_id] : NULL;
}

/* Leaps are skew-binary in length, so any ancestor is a logarithmic number of steps away. */
static void enter_dominator_tree(TlyCfgBlock *node) {
    const TlyCfgBlock *parent = node->dominator, *leap = parent->leap;
    node->depth = parent->depth + 1;
    node->leap = parent->depth - leap->depth == leap->depth - leap->leap->depth ? leap->leap : parent;
}

static const TlyCfgBlock *ancestor_at(const TlyCfgBlock *node, uint32_t depth) {
    while (node->depth > depth) node = node->leap->depth >= depth ? node->leap : node->dominator;
    return node;
}

static const TlyCfgBlock *common_dominator(const TlyCfgBlock *a, const TlyCfgBlock *b) {
    a = ancestor_at(a, b->depth);
    b = ancestor_at(b, a->depth);
    while (a != b) {
        bool can_leap = a->leap != b->leap;
        a = can_leap ? a->leap : a->dominator;
        b = can_leap ? b->leap : b->dominator;
    }
    return a;
}

/* What stands for a value that the block `user` uses at `loc`. */
static TlyValue *current(const Layout *layout, TlyValue *value, const TlyCfgBlock *user, const TlyLoc *loc) {
    const Fact *fact = fact_of(layout, value);
    const TlyCfgBlock *definer = fact ? fact->definer : NULL;
    if (definer && (!definer->depth || ancestor_at(user, definer->depth) != definer))
        tly_fail(layout->builder->error, TLY_ERROR_PROGRAM, loc,
                 "this uses a value that some path to it does not define");
    return fact && fact->replacement ? fact->replacement : value;
}

static void note_uses(const Layout *layout, TlyValue *const *values, uint32_t count, const TlyBlock *user) {
    for (uint32_t i = 0; i < count; i++) {
        Fact *fact = fact_of(layout, values[i]);
        if (fact && values[i]->op && values[i]->op->parent != user) fact->escapes = true;
    }
}

static void note_definitions(const Layout *layout, const TlyCfgBlock *node, TlyValue *const *values, uint32_t count) {
    for (uint32_t i = 0; i < count; i++) {
        Fact *fact = fact_of(layout, values[i]);
        if (fact) fact->definer = node;
    }
}

static void turn_terminator_into_edge(Layout *layout, TlyCfgBlock *node, TlyOpCode terminator) {
    TlyOp *last = node->block->last;
    if (last->code != terminator)
        tly_fail(layout->builder->error, TLY_ERROR_PROGRAM, last->loc, "a region must end in '%s'",
                 tly_ops[terminator].name);
    tly_op_unlink(last);
    node->branch = (TlyPlace *)last->loc;
    node->edges[node->edge_count++] = (TlyCfgEdge){&layout->exit, {last->operands, last->operand_count}};
    if (layout->exit.block) return;
    layout->exit.block = tly_build_block(layout->builder, NULL, 0);
    layout->exit.branch = node->branch;
    for (uint32_t i = 0; i < last->operand_count; i++)
        tly_build_block_arg(layout->builder, layout->exit.block, last->operands[i]->type);
}

static void check_edge(const Layout *layout, const TlyCfgBlock *from, const TlyCfgEdge *edge) {
    const TlyBlock *target = edge->target->block;
    if (!target) {
        tly_reader_fail(layout->reader, edge->target->where, "this label is not defined");
        return;
    }
    bool matches = edge->args.count == target->arg_count;
    for (uint32_t i = 0; matches && i < target->arg_count; i++)
        matches = tly_type_equal(edge->args.items[i]->type, target->args[i]->type);
    if (!matches)
        tly_fail(layout->builder->error, TLY_ERROR_PROGRAM, &from->branch->in_text,
                 edge->target == &layout->exit ? "every return must give the same types"
                                               : "this branch does not give the arguments that its target takes");
}

/* Counts the edges into each block that is reached, and finds the values that outlive their block. */
static void survey(Layout *layout, TlyCfgBlock *entry, TlyOpCode terminator) {
    TlyReader *reader = layout->reader;
    TLY_LIST(TlyCfgBlock *) reached = {0};
    entry->is_reached = layout->exit.is_reached = true;
    (void)TLY_PUSH(reader, reached, entry);
    for (uint32_t next = 0; next < reached.count && tly_reader_ok(reader); next++) {
        TlyCfgBlock *node = reached.items[next];
        if (!node->branch) turn_terminator_into_edge(layout, node, terminator);
        for (const TlyOp *op = node->block->first; op; op = tly_op_walk_next(op))
            note_uses(layout, op->operands, op->operand_count, node->block);
        note_definitions(layout, node, node->block->args, node->block->arg_count);
        for (const TlyOp *op = node->block->first; op; op = op->next)
            note_definitions(layout, node, op->results, op->result_count);
        note_uses(layout, &node->condition, 1, NULL);
        for (uint32_t i = 0; i < node->edge_count && tly_reader_ok(reader); i++) {
            TlyCfgEdge *edge = &node->edges[i];
            check_edge(layout, node, edge);
            note_uses(layout, edge->args.items, edge->args.count, NULL);
            edge->target->edges_in++;
            if (!edge->target->is_reached) (void)TLY_PUSH(reader, reached, edge->target);
            edge->target->is_reached = true;
        }
    }
}

/* Puts a block in an `if` on its guard. */
static void guard_block(Layout *layout, const TlyCfgBlock *node) {
    TlyReader *reader = layout->reader;
    TlyValueList exports = {0}, poisons = {0};
    TlyTypeList types = {0};
    TlyBuilder inner = *layout->builder;
    TlyBlock *skipped = inner.block = tly_build_block(&inner, NULL, 0);
    for (const TlyOp *op = node->block->first; op; op = op->next) {
        for (uint32_t i = 0; i < op->result_count; i++) {
            TlyValue *value = op->results[i];
            if (!fact_of(layout, value)->escapes) continue;
            (void)TLY_PUSH(reader, exports, value);
            (void)TLY_PUSH(reader, types, value->type);
            (void)TLY_PUSH(reader, poisons, tly_build(&inner, TLY_OP_POISON, value->type, NULL, NULL, 0));
        }
    }
    tly_build_op(&inner, (TlyOpSpec){TLY_OP_YIELD, poisons.items, poisons.count});
    inner.block = node->block;
    tly_build_op(&inner, (TlyOpSpec){TLY_OP_YIELD, exports.items, exports.count});
    const TlyOp *branch = tly_build_op(
        layout->builder, (TlyOpSpec){TLY_OP_IF, &node->guard, 1, types.items, types.count, {node->block, skipped}});
    for (uint32_t i = 0; branch && i < exports.count; i++) {
        branch->results[i]->name = exports.items[i]->name;
        fact_of(layout, exports.items[i])->replacement = branch->results[i];
    }
}

static void lay_out_block(Layout *layout, TlyCfgBlock *node) {
    TlyBlock *block = node->block;
    enter_dominator_tree(node);
    for (uint32_t i = 0; i < block->arg_count; i++)
        fact_of(layout, block->args[i])->replacement = node->incoming.items[i];
    block->arg_count = 0;
    for (TlyOp *op = block->first; op; op = tly_op_walk_next(op))
        for (uint32_t i = 0; i < op->operand_count; i++)
            op->operands[i] = current(layout, op->operands[i], node, op->loc);

    if (layout->open_edges == node->edges_in) node->guard = NULL; /* there is no way round it */
    layout->open_edges -= node->edges_in;
    if (node->guard && block->first) guard_block(layout, node);
    while (!node->guard && block->first) {
        TlyOp *op = block->first;
        tly_op_unlink(op);
        tly_block_insert(layout->home, NULL, op);
    }
}

static TlyValue *build_select(TlyBuilder *builder, TlyValue *condition, TlyValue *yes, TlyValue *no) {
    return yes ? tly_build(builder, TLY_OP_SELECT, yes->type, NULL, TLY_OPERANDS(condition, yes, no)) : NULL;
}

/* Whether an edge is taken; NULL if it always is. */
static TlyValue *build_edge_guard(const Layout *layout, const TlyCfgBlock *from, uint32_t index) {
    if (!from->condition) return from->guard;
    TlyBuilder *builder = layout->builder;
    TlyType bit = tly_scalar(TLY_I1);
    TlyValue *taken = current(layout, from->condition, from, builder->loc);
    if (index)
        taken = tly_build(builder, TLY_OP_XORI, bit, NULL, TLY_OPERANDS(taken, tly_build_constant(builder, bit, 1)));
    /* A select, since the condition of a block that was skipped is poison. */
    return from->guard ? build_select(builder, from->guard, taken, tly_build_constant(builder, bit, 0)) : taken;
}

static void lay_out_edge(Layout *layout, const TlyCfgBlock *from, uint32_t index) {
    const TlyCfgEdge *edge = &from->edges[index];
    TlyCfgBlock *target = edge->target;
    bool is_first = target->edges_done++ == 0;
    TlyValue *taken = build_edge_guard(layout, from, index);
    for (uint32_t i = 0; i < edge->args.count && tly_reader_ok(layout->reader); i++) {
        TlyValue *value = current(layout, edge->args.items[i], from, layout->builder->loc);
        if (is_first)
            (void)TLY_PUSH(layout->reader, target->incoming, value);
        else
            target->incoming.items[i] = build_select(layout->builder, taken, value, target->incoming.items[i]);
    }
    if (!is_first && target != &layout->exit)
        taken = tly_build(layout->builder, TLY_OP_ORI, tly_scalar(TLY_I1), NULL, TLY_OPERANDS(target->guard, taken));
    target->guard = taken;
    target->dominator = is_first ? from : common_dominator(target->dominator, from);
    layout->open_edges++;
    if (target->edges_done == target->edges_in && target != &layout->exit)
        (void)TLY_PUSH(layout->reader, layout->ready, target);
}

void tly_structure(TlyReader *reader, TlyCfgBlock *entry, uint32_t first_id, TlyOpCode terminator) {
    TlyBuilder *builder = &reader->builder;
    Layout layout = {reader, builder, entry->block, .first_id = first_id, .end_id = builder->func->value_count};
    layout.facts = tly_reader_check(reader, TLY_NEW(&reader->scratch, Fact, layout.end_id - first_id));
    survey(&layout, entry, terminator);
    builder->block = layout.home;
    entry->dominator = entry->leap = entry;
    entry->depth = 1;
    if (!entry->edges_in) (void)TLY_PUSH(reader, layout.ready, entry);
    while (layout.ready.count && tly_reader_ok(reader)) {
        TlyCfgBlock *node = layout.ready.items[--layout.ready.count];
        builder->loc = &node->branch->in_text;
        if (node != entry) lay_out_block(&layout, node);
        for (uint32_t i = 0; i < node->edge_count; i++) lay_out_edge(&layout, node, i);
    }
    if (!layout.exit.edges_done || layout.open_edges != layout.exit.edges_done) {
        tly_fail(builder->error, TLY_ERROR_PROGRAM, &entry->branch->in_text,
                 "the branches of this region form a loop; write it with scf.for or scf.while");
        return;
    }
    builder->loc = &layout.exit.branch->in_text;
    tly_build_op(builder, (TlyOpSpec){terminator, layout.exit.incoming.items, layout.exit.incoming.count});
}
