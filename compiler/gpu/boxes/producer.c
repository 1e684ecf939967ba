/* The producer is one thread that goes through the kernel's control flow by itself, and starts its descriptor loads.
 * It can know scalars that come from the arguments, and from memory that the kernel does not write. */
#include "compiler/gpu/boxes/boxes.h"
#include "compiler/ir/builder.h"
#include "compiler/passes/rewrite.h"

enum { MAX_ROUNDS = 16 };

typedef struct {
    Earliness *earliness;
    bool has_synchronized, has_changed;
} Walk;

static bool synchronizes(const TlyOp *op) {
    for (uint32_t i = 0; i < op->region_count; i++)
        for (const TlyOp *inner = op->regions[i]->first; inner; inner = inner->next)
            if (synchronizes(inner)) return true;
    return tly_may_synchronize(op);
}

static bool any_late(const Walk *walk, TlyValue *const *values, uint32_t count) {
    for (uint32_t i = 0; i < count; i++)
        if (values[i] && walk->earliness->is_late[values[i]->id]) return true;
    return false;
}

static void settle(Walk *walk, const TlyValue *value, bool is_late) {
    bool *known = &walk->earliness->is_late[value->id];
    walk->has_changed |= is_late && !*known && !value->op;
    *known |= is_late;
}

static void walk_block(Walk *walk, const TlyBlock *block, bool is_late);

static void walk_loop(Walk *walk, const TlyOp *op, bool is_late) {
    const TlyBlock *body = op->regions[0];
    walk->has_synchronized |= synchronizes(op);
    settle(walk, body->args[0], is_late);
    for (uint32_t i = 0; i < op->result_count; i++)
        settle(walk, body->args[i + 1], is_late || any_late(walk, op->operands + 3 + i, 1));
    walk_block(walk, body, is_late);
    for (uint32_t i = 0; i < op->result_count; i++) {
        settle(walk, body->args[i + 1], any_late(walk, body->last->operands + i, 1));
        settle(walk, op->results[i], any_late(walk, body->args + i + 1, 1));
    }
}

/* `is_late` if the producer cannot tell whether, or how often, the block runs. */
static void walk_block(Walk *walk, const TlyBlock *block, bool is_late) {
    Earliness *earliness = walk->earliness;
    for (const TlyOp *op = block->first; op; op = op->next) {
        if (op->code == TLY_OP_FOR) {
            walk_loop(walk, op, is_late || any_late(walk, op->operands, 3));
            continue;
        }
        bool is_branch = op->code == TLY_OP_IF, is_load = op->code == TLY_OP_LOAD || op->code == TLY_OP_DESCRIPTOR_LOAD;
        bool is_unknown = is_late || any_late(walk, op->operands, op->operand_count);
        walk->has_synchronized |= tly_may_synchronize(op);
        for (uint32_t i = 0; i < op->region_count; i++) walk_block(walk, op->regions[i], is_unknown || !is_branch);
        if (is_load) {
            bool may_move =
                !is_late && !walk->has_synchronized && !(earliness->roots[op->operands[0]->id] & earliness->written);
            earliness->is_early[op->results[0]->id] = may_move;
            is_unknown |= !may_move || op->code != TLY_OP_LOAD || is_tile(op->results[0]);
        } else if (!is_branch) {
            is_unknown |= !tly_op_has(op, TLY_PURE) ||
                          !(tly_op_has(op, TLY_LANEWISE) || !op->operand_count || op->code == TLY_OP_MAKE_DESCRIPTOR ||
                            (tly_is_view(op) && !(is_tile(op->operands[0]) && !is_tile(op->results[0]))));
        }
        for (uint32_t i = 0; i < op->result_count; i++)
            settle(walk, op->results[i],
                   is_unknown || (is_branch && (any_late(walk, op->regions[0]->last->operands + i, 1) ||
                                                any_late(walk, op->regions[1]->last->operands + i, 1))));
    }
}

bool tly_find_earliness(TlyModule *module, Earliness *earliness, TlyError *error) {
    const TlyFunc *func = module->funcs;
    *earliness =
        (Earliness){tly_find_roots(func, &module->arena), .is_late = TLY_NEW(&module->arena, bool, func->value_count),
                    .is_early = TLY_NEW(&module->arena, bool, func->value_count)};
    if (!earliness->roots || !earliness->is_late || !earliness->is_early) return tly_fail_memory(error);
    for (const TlyOp *op = func->body->first; op; op = tly_op_walk_next(op)) {
        Roots written = tly_op_has(op, TLY_WRITES) ? earliness->roots[op->operands[0]->id] : 0;
        earliness->rewritten |= earliness->written & written;
        earliness->written |= written;
        if (tly_op_has(op, TLY_READS)) earliness->read |= earliness->roots[op->operands[0]->id];
        earliness->synchronizes |= tly_may_synchronize(op);
    }
    /* What a loop carries is taken to be early until its body shows otherwise. */
    for (unsigned round = 0; round < MAX_ROUNDS; round++) {
        Walk walk = {earliness};
        walk_block(&walk, func->body, false);
        if (!walk.has_changed) return true;
    }
    return false;
}

static void strip_effects(const TlyBlock *block) {
    for (TlyOp *op = block->first, *next; op; op = next) {
        next = op->next;
        if (op->code == TLY_OP_IF || op->code == TLY_OP_FOR) {
            for (uint32_t i = 0; i < op->region_count; i++) strip_effects(op->regions[i]);
        } else if (op->code == TLY_OP_DESCRIPTOR_LOAD) {
            op->attrs.memory.is_volatile = true;
        } else if (tly_op_effects(op) & (TLY_WRITES | TLY_EFFECT)) {
            tly_op_unlink(op);
        }
    }
}

TlyFunc *tly_make_producer(TlyModule *module, TlyError *error) {
    TlyFunc *kernel = module->funcs;
    TlyBuilder builder = {.module = module, .func = kernel, .loc = kernel->loc, .error = error};
    TlyValue **map = TLY_NEW(&module->arena, TlyValue *, kernel->value_count);
    TlyFunc *producer = tly_build_func(&builder, kernel->name, NULL, 0);
    if (!map || !producer) {
        tly_fail_memory(error);
        return NULL;
    }
    for (uint32_t i = 0; i < kernel->body->arg_count; i++)
        map[kernel->body->args[i]->id] = tly_build_block_arg(&builder, producer->body, kernel->body->args[i]->type);
    for (const TlyOp *op = kernel->body->first; op; op = op->next) tly_build_clone(&builder, op, map, NULL);
    if (error->kind) return NULL;
    strip_effects(producer->body);
    return tly_remove_dead(&(TlyModule){.funcs = producer}, error) ? producer : NULL;
}
