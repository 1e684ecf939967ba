/* The verifier's walk: scoping, terminators, limits. The type rule of each form is in forms.c. */
#include <stdlib.h>

#include "compiler/ir/forms.h"

typedef struct {
    const TlyFunc *func;
    const TlyValue **in_scope; /* by id */
    TlyError *error;
} Verifier;

static const char *type_fault(TlyType type) {
    if (type.elem >= TLY_ELEM_COUNT || type.pointee >= TLY_PTR) return "an unknown element type";
    if ((type.elem == TLY_PTR) != (type.pointer_depth > 0)) return "a malformed pointer type";
    if (type.rank > TLY_MAX_RANK) return "too many axes";
    if (tly_log2_lanes(type) > TLY_MAX_LOG2_LANES) return "more than 2^20 elements";
    if (type.is_descriptor && (type.rank < 1 || type.rank > TLY_MAX_DESCRIPTOR_RANK || type.elem == TLY_PTR))
        return "a descriptor type that is not 1 to 5 axes of numbers";
    return NULL;
}

static bool define(Verifier *verifier, TlyValue *const *values, uint32_t count, const TlyLoc *loc) {
    for (uint32_t i = 0; i < count; i++) {
        const TlyValue *value = values[i];
        if (!value || value->id >= verifier->func->value_count || verifier->in_scope[value->id])
            return tly_fail(verifier->error, TLY_ERROR_PROGRAM, loc, "a value is defined twice, or not at all");
        const char *fault = type_fault(value->type);
        if (fault) return tly_fail(verifier->error, TLY_ERROR_PROGRAM, loc, "a value has %s", fault);
        verifier->in_scope[value->id] = value;
    }
    return true;
}

static void forget(Verifier *verifier, TlyValue *const *values, uint32_t count) {
    for (uint32_t i = 0; i < count; i++) verifier->in_scope[values[i]->id] = NULL;
}

static bool reject(Verifier *verifier, const TlyOp *op, const char *fault) {
    return tly_fail(verifier->error, TLY_ERROR_PROGRAM, op->loc, "'%s' %s", tly_ops[op->code].name, fault);
}

static bool verify_block(Verifier *verifier, const TlyBlock *block, TlyOpCode terminator, unsigned depth);

static bool verify_op(Verifier *verifier, const TlyOp *op, unsigned depth) {
    for (uint32_t i = 0; i < op->operand_count; i++) {
        const TlyValue *operand = op->operands[i];
        if (operand && (operand->id >= verifier->func->value_count || verifier->in_scope[operand->id] != operand))
            return reject(verifier, op, "uses a value that is not defined before it");
    }
    if (op->region_count && depth >= TLY_MAX_NESTING)
        return tly_fail(verifier->error, TLY_ERROR_LIMIT, op->loc, "control flow is nested more than %d deep",
                        TLY_MAX_NESTING);
    for (uint32_t i = 0; i < op->region_count; i++) {
        TlyOpCode terminator = op->code == TLY_OP_WHILE && i == 0 ? TLY_OP_CONDITION : TLY_OP_YIELD;
        if (op->regions[i]->parent != op) return reject(verifier, op, "holds another op's region");
        if (!verify_block(verifier, op->regions[i], terminator, depth + 1)) return false;
    }
    if (!define(verifier, op->results, op->result_count, op->loc)) return false;
    const char *fault = tly_form_fault(op);
    return !fault || reject(verifier, op, fault);
}

static bool verify_block(Verifier *verifier, const TlyBlock *block, TlyOpCode terminator, unsigned depth) {
    const TlyLoc *loc = block->parent ? block->parent->loc : verifier->func->loc;
    if (!block->last || block->last->code != terminator)
        return tly_fail(verifier->error, TLY_ERROR_PROGRAM, loc, "a region must end in '%s'", tly_ops[terminator].name);
    if (!define(verifier, block->args, block->arg_count, loc)) return false;
    for (const TlyOp *op = block->first; op; op = op->next) {
        if (op->parent != block) return reject(verifier, op, "is linked into two blocks");
        if (op->next && tly_op_has(op, TLY_TERMINATOR)) return reject(verifier, op, "must be last in its region");
        if (!verify_op(verifier, op, depth)) return false;
    }
    forget(verifier, block->args, block->arg_count);
    for (const TlyOp *op = block->first; op; op = op->next) forget(verifier, op->results, op->result_count);
    return true;
}

static bool verify_kernel_params(const TlyFunc *kernel, TlyError *error) {
    const TlyBlock *body = kernel->body;
    for (uint32_t i = 0; i < body->arg_count; i++) {
        TlyType type = body->args[i]->type;
        if (type.rank && !type.is_descriptor)
            return tly_fail(error, TLY_ERROR_PROGRAM, kernel->loc, "a kernel's parameter cannot be a tile");
        for (uint32_t field = 0; field < 2U * type.rank; field++) {
            TlyType expected = tly_scalar(field < type.rank ? TLY_I32 : TLY_I64);
            if (++i >= body->arg_count || !tly_type_equal(body->args[i]->type, expected))
                return tly_fail(error, TLY_ERROR_PROGRAM, kernel->loc,
                                "a descriptor parameter must be followed by its extents (i32) and strides (i64)");
        }
    }
    return true;
}

bool tly_verify(const TlyModule *module, TlyError *error) {
    if (!module->funcs) return tly_fail(error, TLY_ERROR_PROGRAM, NULL, "the module has no kernel");
    for (const TlyFunc *func = module->funcs; func; func = func->next) {
        Verifier verifier = {func, calloc(func->value_count + 1, sizeof(TlyValue *)), error};
        if (!verifier.in_scope) return tly_fail_memory(error);
        bool valid = verify_block(&verifier, func->body, TLY_OP_RETURN, 0);
        free((void *)verifier.in_scope);
        if (!valid) return false;
    }
    return verify_kernel_params(module->funcs, error);
}
