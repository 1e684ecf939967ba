/* Descriptors are kept wherever the copy engine can serve them. Pointer tiles become descriptors only around a loop of
 * large products, where that repays setting up a producer. */
#include "compiler/gpu/boxes/boxes.h"
#include "compiler/gpu/tune.h"
#include "compiler/passes/passes.h"

enum {
    MAX_FEEDING_OPS = 64,
    LOG2_GROUP_ROWS = 6,
    LOG2_MATRIX_LANES = 10,
    MIN_ITERATION_BYTES = 16384,
    GROUP_WARPS = 4,
    MAX_WARPS = 16,
    FEW_ITERATIONS = 4
};

typedef struct {
    TlyModule *module;
    TlyError *error;
    Earliness earliness;
    bool *is_refused; /* by value id: a descriptor with an access that the copy engine cannot make */
    uint32_t known_values;
    const TlyIndexFacts *facts;
    bool is_trial, leaves_a_matrix;
    size_t bytes;   /* that the loops load in one iteration */
    unsigned count; /* of the accesses chosen */
} Choice;

static bool is_descriptor_access(const TlyOp *op) {
    return op->operand_count && op->operands[0] && op->operands[0]->type.is_descriptor &&
           tly_op_has(op, TLY_READS | TLY_WRITES);
}

/* The copy engine's writes are not ordered with anything that follows. */
static bool may_send(const Earliness *earliness, const TlyOp *store) {
    return !earliness->synchronizes && !(earliness->roots[store->operands[0]->id] & earliness->read);
}

/* Unlike those of a descriptor, a thread's stores through pointers take effect in order. */
static bool may_be_overwritten(const Earliness *earliness, const TlyOp *store) {
    const TlyValue *pointers = store->operands[0];
    const TlyBlock *home = pointers->op ? pointers->op->parent : pointers->block;
    for (const TlyBlock *block = store->parent; block != home; block = block->parent->parent)
        if (block->parent->code == TLY_OP_FOR) return true;
    return earliness->roots[pointers->id] & earliness->rewritten;
}

static bool may_be_boxed(const Earliness *earliness, const TlyOp *op) {
    if (op->code == TLY_OP_DESCRIPTOR_STORE) return may_send(earliness, op);
    bool is_early = op->code == TLY_OP_DESCRIPTOR_LOAD && earliness->is_early[op->results[0]->id];
    for (uint32_t i = 0; i < op->operand_count; i++) is_early &= !earliness->is_late[op->operands[i]->id];
    return is_early;
}

static bool keeps_descriptor(void *context, const TlyValue *descriptor) {
    const Choice *choice = context;
    return descriptor->id < choice->known_values && !choice->is_refused[descriptor->id] && tly_has_recipe(descriptor);
}

/* Counts the descriptor accesses, or returns false if one cannot be left to the copy engine. */
static bool check_descriptors(Choice *choice) {
    choice->count = 0;
    for (const TlyOp *op = choice->module->funcs->body->first; op; op = tly_op_walk_next(op)) {
        if (!is_descriptor_access(op)) continue;
        if (!may_be_boxed(&choice->earliness, op) || !tly_has_recipe(op->operands[0])) return false;
        choice->count++;
    }
    return choice->count <= MAX_BOXES;
}

static bool box(Choice *choice, TlyOp *access) {
    bool is_boxed = choice->count < MAX_BOXES && tly_box_access(choice->module, choice->facts, &choice->earliness,
                                                                access, choice->is_trial, choice->error);
    choice->count += is_boxed && !choice->is_trial;
    return is_boxed;
}

/* Boxes the loads that a value is computed from: those in the block `loop`, or else one that it is just a view of. */
static bool box_sources(Choice *choice, const TlyValue *value, const TlyBlock *loop, unsigned *budget) {
    TlyOp *op = value->op;
    if (!op || !is_tile(value) || !*budget || value->id >= choice->known_values || (loop && op->parent != loop))
        return false;
    --*budget;
    if (op->code == TLY_OP_LOAD) {
        bool is_boxed = choice->earliness.is_early[value->id] && box(choice, op);
        choice->leaves_a_matrix |= !is_boxed && tile_bits(value) >= LOG2_MATRIX_LANES;
        if (is_boxed) choice->bytes += tly_lanes(value->type) * tly_elem_size(value->type.elem);
        return is_boxed;
    }
    bool any = false;
    for (uint32_t i = 0;
         i < op->operand_count && (tly_is_view(op) || (loop && op->code != TLY_OP_DOT && tly_op_has(op, TLY_PURE)));
         i++)
        any |= op->operands[i] && box_sources(choice, op->operands[i], loop, budget);
    return any;
}

static bool is_long_pipeline(const TlyOp *loop, const TlyGpuOptions *options) {
    return loop && loop->code == TLY_OP_FOR && stages_of(loop, options->num_stages) >= 2 &&
           tly_known_trips(loop) > FEW_ITERATIONS;
}

static bool box_operands(Choice *choice, const TlyGpuOptions *options, bool in_loops) {
    bool any = false;
    for (const TlyOp *op = choice->module->funcs->body->first; op; op = tly_op_walk_next(op)) {
        if (op->code != TLY_OP_DOT || !is_long_pipeline(op->parent->parent, options)) continue;
        TlyType type = op->results[0]->type;
        bool uses_fma = op->operands[0]->type.elem == TLY_F64 ||
                        (op->operands[0]->type.elem == TLY_F32 && op->attrs.precision != TLY_TF32);
        for (unsigned i = 0, budget = MAX_FEEDING_OPS;
             i < 2 && !uses_fma && type.rank == 2 && type.log2_shape[0] >= LOG2_GROUP_ROWS; i++)
            any |= box_sources(choice, op->operands[i], in_loops ? op->parent : NULL, &budget);
    }
    return any;
}

static void box_pointers(Choice *choice, const TlyGpuOptions *options) {
    choice->known_values = choice->module->funcs->value_count;
    /* A loop that loads little, or must copy some matrices itself, gains nothing from a producer, and loses registers
     * to it. */
    choice->is_trial = true;
    if (!(choice->facts = tly_analyze_indices(choice->module, choice->error)) || !box_operands(choice, options, true) ||
        choice->leaves_a_matrix || choice->bytes < MIN_ITERATION_BYTES)
        return;
    choice->is_trial = false;
    box_operands(choice, options, true);
    box_operands(choice, options, false);
    for (TlyOp *op = choice->module->funcs->body->first, *next; op; op = next) {
        next = tly_op_walk_next(op);
        if (op->code == TLY_OP_STORE && op->operands[1]->type.rank == 2 &&
            op->operands[1]->type.log2_shape[0] >= LOG2_GROUP_ROWS && may_send(&choice->earliness, op) &&
            !may_be_overwritten(&choice->earliness, op))
            box(choice, op);
    }
}

bool tly_may_have_boxes(const TlyModule *module, const TlyGpuOptions *options) {
    for (const TlyOp *op = module->funcs->body->first; op && options->num_warps <= MAX_WARPS; op = tly_op_walk_next(op))
        if (op->code == TLY_OP_DOT || op->code == TLY_OP_DOT_SCALED || is_descriptor_access(op)) return true;
    return false;
}

bool tly_prepare_with_boxes(TlyModule *module, const TlyGpuTarget *target, const TlyGpuOptions *options,
                            TlyError *error) {
    const TlyFunc *func = module->funcs;
    Choice choice = {module, error, .is_refused = TLY_NEW(&module->arena, bool, func->value_count),
                     .known_values = func->value_count};
    if (!choice.is_refused) return tly_fail_memory(error);
    if (!tly_find_earliness(module, &choice.earliness, error)) return false;
    for (const TlyOp *op = func->body->first; op; op = tly_op_walk_next(op))
        if (is_descriptor_access(op)) choice.is_refused[op->operands[0]->id] |= !may_be_boxed(&choice.earliness, op);
    if (!tly_prepare_and_tune(module, &(TlyPreparation){options->fuse_floats, keeps_descriptor, &choice}, target,
                              options, error) ||
        !tly_find_earliness(module, &choice.earliness, error) || !check_descriptors(&choice))
        return false;
    bool has_group = options->num_warps >= GROUP_WARPS,
         is_unwrapped = has_group && !choice.count && tly_unwrap_indices(module, error);
    if (is_unwrapped && !(tly_optimize(module, error) && tly_find_earliness(module, &choice.earliness, error)))
        return false;
    if (has_group) box_pointers(&choice, options);
    return !error->kind && (choice.count || !is_unwrapped) && tly_optimize(module, error) &&
           tly_verify(module, error) && tly_find_earliness(module, &choice.earliness, error) &&
           check_descriptors(&choice);
}
