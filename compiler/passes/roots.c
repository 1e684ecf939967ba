#include "compiler/passes/roots.h"

enum { MAX_ROUNDS = 8 };

/* True if a loop passed on roots that its argument lacked, as one that swaps two pointers does. */
static bool trace_block(Roots *roots, const TlyBlock *block) {
    const TlyOp *parent = block->parent;
    bool has_grown = false;
    for (uint32_t i = 0; i < block->arg_count; i++) {
        const TlyValue *first = NULL;
        if (parent && parent->code == TLY_OP_FOR) first = parent->operands[2 + i];
        if (parent && parent->code == TLY_OP_WHILE)
            first = block == parent->regions[0] ? parent->operands[i] : parent->regions[0]->last->operands[1 + i];
        bool is_address = block->args[i]->type.elem == TLY_PTR || block->args[i]->type.is_descriptor;
        roots[block->args[i]->id] |= first ? roots[first->id] : parent || !is_address ? 0 : 1ULL << i % 64;
    }
    for (const TlyOp *op = block->first; op; op = op->next) {
        for (uint32_t i = 0; i < op->region_count; i++) has_grown |= trace_block(roots, op->regions[i]);
        for (uint32_t i = 0; i < op->result_count; i++) {
            Roots *result = &roots[op->results[i]->id];
            bool is_address = op->results[i]->type.elem == TLY_PTR || op->results[i]->type.is_descriptor;
            for (uint32_t j = 0; is_address && tly_op_has(op, TLY_PURE) && j < op->operand_count; j++)
                *result |= op->operands[j] ? roots[op->operands[j]->id] : 0;
            if (op->code == TLY_OP_WHILE) *result = roots[op->regions[1]->args[i]->id];
            for (uint32_t j = 0; (op->code == TLY_OP_IF || op->code == TLY_OP_FOR) && j < op->region_count; j++)
                *result |= roots[op->regions[j]->last->operands[i]->id];
        }
    }
    bool is_for = parent && parent->code == TLY_OP_FOR;
    bool repeats = is_for || (parent && parent->code == TLY_OP_WHILE && block == parent->regions[1]);
    for (uint32_t i = 0; repeats && i < block->last->operand_count; i++) {
        Roots *carried = &roots[parent->regions[0]->args[i + is_for]->id], next = roots[block->last->operands[i]->id];
        has_grown |= (next & ~*carried) != 0;
        *carried |= next;
    }
    return has_grown;
}

const Roots *tly_find_roots(const TlyFunc *func, TlyArena *arena) {
    Roots *roots = TLY_NEW(arena, Roots, func->value_count);
    for (unsigned round = 0; roots && round < MAX_ROUNDS && trace_block(roots, func->body); round++) {
    }
    return roots;
}
