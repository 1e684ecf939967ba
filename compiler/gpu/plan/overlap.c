/* In attention, an iteration multiplies, works on the lanes of the result, and multiplies those into its sums. The
 * matrix units would idle meanwhile, so the second product is put off until the next iteration has started its first:
 *
 *     start first(i);  start second(i - 1);  await first(i);  work on lanes;  await second(i - 1);  rescale the sums
 *
 * Two groups of warps also take turns to start their products, so that one works on lanes during the other's. */
#include "compiler/gpu/plan/planner.h"

enum { MAX_HELD_REGISTERS = 176, LOG2_HEAVY_COLUMNS = 7, HEAVY_REGISTERS = 64 };

typedef struct {
    Step *first, *first_done; /* the first product, and the wait for it */
    Step *take, *second, *second_done, *release;
    uint32_t position; /* of the sums among the loop's results */
} Shape;

static bool find_products(const Block *body, Shape *shape) {
    if (!body) return false;
    for (Step *step = body->first; step; step = step->next) {
        if (step->kind == STEP_OP && step->regions[0] && step->op->code != TLY_OP_MAP_ELEMENTWISE) return false;
        if (step->kind == STEP_MULTIPLY) {
            if (shape->second || !stays_in_flight(step) || step->is_carried || (shape->first && !shape->first_done))
                return false;
            *(shape->first ? &shape->second : &shape->first) = step;
        }
        if (step->kind == STEP_AWAIT) *(shape->second ? &shape->second_done : &shape->first_done) = step;
    }
    if (!shape->second || !shape->second_done || !shape->second_done->next) return false;
    shape->take = shape->second->previous;
    shape->release = shape->second_done->next;
    const Held *a = shape->second->in[OPERAND_A], *b = shape->second->in[OPERAND_B],
               *sums = shape->second->in[ACCUMULATOR];
    return sums && !a->buffer && b->buffer->slots > 1 && shape->take->kind == STEP_TAKE &&
           shape->take->out[0]->buffer == b->buffer && shape->release->kind == STEP_RELEASE &&
           shape->release->in[0]->buffer == b->buffer && shape->release->next == body->last &&
           register_count(&shape->first->out[0]->layout) + register_count(&sums->layout) +
                   register_count(&a->layout) * tly_elem_size(a->type.elem) / 4 <=
               MAX_HELD_REGISTERS;
}

/* Marks what is computed from the sums as late. False if that is more than rescaling them. */
static bool find_late_work(const Block *body, Shape *shape) {
    unsigned uses = 0;
    for (uint32_t i = 0; i < body->last->in_count; i++) {
        if (body->last->in[i] != shape->second_done->out[0]) continue;
        shape->position = i;
        uses++;
    }
    body->args[shape->position + 1]->is_late = true;
    for (const Step *step = body->first; step != body->last; step = step->next) {
        bool is_late = false;
        for (uint32_t i = 0; i < step->in_count; i++) is_late |= step->in[i] && step->in[i]->is_late;
        if (is_late && step != shape->second && !only_computes(step)) return false;
        if (is_late && step != shape->second) step->out[0]->is_late = true;
        bool reads_slot = step != shape->second && step != shape->second_done && step != shape->release &&
                          has_operand(step, shape->take->out[0]);
        if (reads_slot) return false;
    }
    return uses == 1;
}

/* Packing the next operand before the last one is free would take registers for both. */
static void put_off_packing(const Block *body, const Shape *shape) {
    const Held *operand = shape->second->in[OPERAND_A];
    Step *maker = NULL;
    for (Step *step = body->first; step; step = step->next) {
        if (step->out_count && step->out[0] == operand) maker = step;
        if (step != shape->second && has_operand(step, operand)) return;
    }
    if (maker && only_computes(maker)) maker->out[0]->is_late = true;
}

static unsigned log2_groups(const Planner *planner) {
    return planner->kernel->log2_threads - planner->target->log2_warp_size - planner->target->matrix->group->log2_warps;
}

static Held *like(Planner *planner, const Held *tile) { return tly_new_held(planner, tile->type, &tile->layout); }

static Step *move_after(Block *block, Step *after, Step *step) {
    tly_unlink_step(block, step);
    tly_insert_step(block, after, step);
    return step;
}

static Step *copy_after(Planner *planner, Block *block, Step *after, const Step *model) {
    Step *step = tly_new_step(planner, model->kind, model->in_count, model->out_count);
    if (!step || !after) return NULL;
    Held **tiles = step->in;
    *step = *model;
    step->in = tiles;
    step->out = tiles + model->in_count;
    for (uint32_t i = 0; i < model->in_count + model->out_count; i++) tiles[i] = model->in[i];
    tly_insert_step(block, after, step);
    return step;
}

/* A copy of a list with one more tile, and room after that. */
static Held **extended(Planner *planner, Held *const *tiles, uint32_t count, Held *last, uint32_t room) {
    Held **longer = PLAN_NEW(planner, Held *, count + 1 + room);
    for (uint32_t i = 0; longer && i <= count; i++) longer[i] = i < count ? tiles[i] : last;
    return longer;
}

/* The loop now carries the second product's operands, in place of its result. */
static bool carry_operand(Planner *planner, Block *outer, Step *loop, const Shape *shape) {
    Block *body = loop->regions[0];
    Step *yield = body->last, *unused = tly_new_step(planner, STEP_CONSTANT, 0, 1);
    Held *operand = shape->second->in[OPERAND_A], *initial = like(planner, operand), *result = like(planner, operand);
    Held **in = extended(planner, loop->in, loop->in_count, initial, loop->out_count + 1);
    Held **args = extended(planner, body->args, body->arg_count, like(planner, operand), 0);
    Held **yielded = extended(planner, yield->in, yield->in_count, operand, 0);
    if (has_failed(planner)) return false;
    unused->out[0] = initial;
    tly_insert_step(outer, loop->previous, unused);
    Held **out = in + ++loop->in_count;
    for (uint32_t i = 0; i <= loop->out_count; i++) out[i] = i < loop->out_count ? loop->out[i] : result;
    loop->in = in;
    loop->out = out;
    loop->out_count++;
    body->args = args;
    body->arg_count++;
    yield->in = yielded;
    yield->in_count++;
    yield->in[shape->position] = shape->second->in[ACCUMULATOR];
    return true;
}

/* Gives a product the operands among `carried`, and lets the wait for it define the sums that were there. */
static void feed(Planner *planner, Step *product, Step *done, Held **carried, uint32_t count, uint32_t position) {
    done->out[0] = carried[position];
    product->in[OPERAND_A] = carried[count - 1];
    product->in[ACCUMULATOR] = carried[position] = like(planner, carried[position]);
    product->is_put_off = true;
}

static void turn_after(Planner *planner, Block *block, Step *after, uint32_t event) {
    Step *step = tly_new_step(planner, STEP_TURN, 0, 0);
    if (!step) return;
    step->lane = event;
    tly_insert_step(block, after, step);
}

static void move_late_work(Block *body, const Step *end, Step *after) {
    for (Step *step = body->first, *next; step != end; step = next) {
        next = step->next;
        if (only_computes(step) && step->out[0]->is_late) after = move_after(body, after, step);
    }
}

/* Only the wait for the second product is put off, until that for the next first. */
static void trail(Planner *planner, Block *outer, Step *loop, const Shape *shape) {
    Block *body = loop->regions[0];
    planner->op = loop->op;
    Step *last_done = copy_after(planner, outer, loop, shape->second_done),
         *last_release = copy_after(planner, outer, last_done, shape->release);
    if (!last_release) return;
    Step *waits[] = {last_done, shape->second_done};
    Held **carried[] = {&loop->out[shape->position], &body->args[shape->position + 1]};
    for (unsigned i = 0; i < 2; i++) {
        waits[i]->out[0] = *carried[i];
        waits[i]->in[0] = *carried[i] = like(planner, *carried[i]);
    }
    body->last->in[shape->position] = shape->second->out[0];
    last_release->lane = RELEASE_LAST;
    shape->release->lane = RELEASE_PREVIOUS;
    move_late_work(body, shape->first_done, move_after(body, shape->first_done, shape->second_done));
}

/* True if the groups now take turns in the loop. */
static bool rotate(Planner *planner, Block *outer, Step *loop, const Shape *shape) {
    Block *body = loop->regions[0];
    planner->op = loop->op;
    if (!carry_operand(planner, outer, loop, shape)) return false;
    Step *last = copy_after(planner, outer, loop, shape->second),
         *last_done = copy_after(planner, outer, last, shape->second_done);
    Step *last_release = copy_after(planner, outer, last_done, shape->release);
    if (!last_release) return false;
    feed(planner, last, last_done, loop->out, loop->out_count, shape->position);
    feed(planner, shape->second, shape->second_done, body->args + 1, loop->out_count, shape->position);
    last_release->lane = RELEASE_LAST;
    shape->release->lane = RELEASE_PREVIOUS;

    /* The wait for the slot stays where it is. It is a branch, which keeps code generators from hoisting the wait for
     * the product above the work that should hide it. */
    move_after(body, shape->first, shape->second);
    shape->first_done->pending = 1;
    move_late_work(body, shape->second_done, shape->release);
    if (log2_groups(planner) != 1) return false;
    /* An operand that the loop itself shares needs a barrier for both groups, which must not fall within a turn. */
    for (const Step *step = body->first; step; step = step->next)
        if (step->kind == STEP_SHARE) return false;
    turn_after(planner, body, shape->first->previous, TURN_AWAIT);
    turn_after(planner, body, shape->second, TURN_PASS);
    return true;
}

/* True if the groups take turns within the step. */
static bool overlap_within(Planner *planner, Block *outer, Step *step) {
    bool takes_turns = false;
    for (unsigned i = 0; i < 2 && step->kind == STEP_OP && step->regions[i]; i++)
        for (Step *inner = step->regions[i]->first; inner && !has_failed(planner); inner = inner->next)
            takes_turns |= overlap_within(planner, step->regions[i], inner);
    Shape shape = {0};
    if (!is_step_of(step, TLY_OP_FOR) || step->pipeline || !find_products(step->regions[0], &shape) ||
        !find_late_work(step->regions[0], &shape))
        return takes_turns;
    /* Putting the product off takes registers, which light products would rather spend on more blocks. */
    const Held *sums = shape.second->out[0];
    unsigned groups = log2_groups(planner);
    if (sums->type.log2_shape[1] < LOG2_HEAVY_COLUMNS &&
        (!groups || register_count(&shape.first->out[0]->layout) < HEAVY_REGISTERS)) {
        if (!groups) trail(planner, outer, step, &shape);
        return false;
    }
    put_off_packing(step->regions[0], &shape);
    return rotate(planner, outer, step, &shape);
}

/* Turns begin once, and go on from loop to loop. A group that began them anew could arrive at the other's barrier
 * twice before that one had come, and both would wait for ever. */
void tly_overlap_products(Planner *planner, Block *block) {
    Step *last = NULL;
    for (Step *step = block->first; step && !has_failed(planner); step = step->next) {
        if (!overlap_within(planner, block, step)) continue;
        if (!last) turn_after(planner, block, step->previous, TURNS_BEGIN);
        last = step;
    }
    if (last) turn_after(planner, block, last, TURNS_END);
}
