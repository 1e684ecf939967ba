/* In attention, an iteration multiplies, works on the lanes of the result, and multiplies those into its sums. The
 * matrix units would idle meanwhile, so the second product is put off until the next iteration has started its first:
 *
 *     start first(i);  start second(i - 1);  await first(i);  work on lanes;  await second(i - 1);  rescale the sums
 *
 * Two groups of warps also take turns to start their products, so that one works on lanes during the other's. */
#include "compiler/gpu/plan/planner.h"

enum { MAX_HELD_REGISTERS = 176 };

typedef struct {
    Step *first, *first_done; /* the first product, and the wait for it */
    Step *take, *second, *second_done, *release;
    uint32_t position; /* of the sums among the loop's results */
} Shape;

static bool has_operand(const Step *step, const Held *tile) {
    for (uint32_t i = 0; i < step->in_count; i++)
        if (step->in[i] == tile) return true;
    return false;
}

static bool only_computes(const Step *step) {
    return step->kind == STEP_VIEW ||
           (step->kind == STEP_OP && tly_op_has(step->op, TLY_LANEWISE) && !tly_op_effects(step->op));
}

static bool find_products(const Block *body, Shape *shape) {
    for (Step *step = body->first; step; step = step->next) {
        if (step->kind == STEP_OP && step->regions[0] && step->op->code != TLY_OP_MAP_ELEMENTWISE) return false;
        if (step->kind == STEP_MULTIPLY) {
            if (shape->second || !stays_in_flight(step) || step->is_carried || (shape->first && !shape->first_done))
                return false;
            *(shape->first ? &shape->second : &shape->first) = step;
        }
        if (step->kind == STEP_AWAIT) *(shape->second ? &shape->second_done : &shape->first_done) = step;
    }
    if (!shape->second_done) return false;
    shape->take = shape->second->previous;
    shape->release = shape->second_done->next;
    const Held *a = shape->second->in[OPERAND_A], *b = shape->second->in[OPERAND_B],
               *sums = shape->second->in[ACCUMULATOR];
    return sums && !a->buffer && shape->take->kind == STEP_TAKE && shape->take->out[0]->buffer == b->buffer &&
           shape->release->kind == STEP_RELEASE && shape->release->in[0]->buffer == b->buffer &&
           shape->release->next == body->last &&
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

static Held *constant_before(Planner *planner, Block *block, Step *next, const Held *model, uint32_t bits) {
    Step *step = tly_new_step(planner, STEP_CONSTANT, 0, 1);
    if (!step) return NULL;
    step->lane = bits;
    tly_insert_step(block, next->previous, step);
    return step->out[0] = like(planner, model);
}

/* The list, and two more tiles after it. */
static Held **extended(Planner *planner, Held *const *tiles, uint32_t count, Held *a, Held *b, uint32_t room) {
    Held **longer = PLAN_NEW(planner, Held *, count + 2 + room);
    if (!longer) return NULL;
    for (uint32_t i = 0; i < count; i++) longer[i] = tiles[i];
    longer[count] = a;
    longer[count + 1] = b;
    return longer;
}

/* The loop also carries the second product's operand, and whether there is one yet. */
static bool carry_operand(Planner *planner, Block *outer, Step *loop, const Shape *shape) {
    Block *body = loop->regions[0];
    Step *yield = body->last;
    Held *operand = shape->second->in[OPERAND_A], flag = {.type = tly_scalar(TLY_I1), .layout = body->args[0]->layout};
    Held **in = extended(planner, loop->in, loop->in_count, constant_before(planner, outer, loop, operand, 0),
                         constant_before(planner, outer, loop, &flag, 0), loop->out_count + 2);
    Held **args = extended(planner, body->args, body->arg_count, like(planner, operand), like(planner, &flag), 0);
    Held **yielded =
        extended(planner, yield->in, yield->in_count, operand, constant_before(planner, outer, loop, &flag, 1), 0);
    Held *results[] = {like(planner, operand), like(planner, &flag)};
    if (has_failed(planner)) return false;
    Held **out = in + loop->in_count + 2;
    for (uint32_t i = 0; i < loop->out_count + 2; i++)
        out[i] = i < loop->out_count ? loop->out[i] : results[i - loop->out_count];
    loop->in = in;
    loop->out = out;
    body->args = args;
    yield->in = yielded;
    loop->in_count += 2;
    loop->out_count += 2;
    body->arg_count += 2;
    yield->in_count += 2;
    yield->in[shape->position] = shape->second->in[ACCUMULATOR];
    return true;
}

/* Points the four steps of a second product at what `carried` holds, and lets them define the sums in its place. */
static void feed(Planner *planner, Step *const steps[4], Held **carried, uint32_t count, uint32_t position) {
    Step *product = steps[1], *done = steps[2];
    done->out[0] = carried[position];
    product->in[OPERAND_A] = carried[count - 2];
    product->in[ACCUMULATOR] = carried[position] = like(planner, carried[position]);
    steps[0]->guard = product->guard = steps[3]->guard = carried[count - 1];
}

static Step *turn_after(Planner *planner, Block *block, Step *after, uint32_t event) {
    Step *step = tly_new_step(planner, STEP_TURN, 0, 0);
    if (!step) return after;
    step->lane = event;
    tly_insert_step(block, after, step);
    return step;
}

static void rotate(Planner *planner, Block *outer, Step *loop, const Shape *shape) {
    Block *body = loop->regions[0];
    Step *steps[] = {shape->take, shape->second, shape->second_done, shape->release}, *last[4], *after = loop;
    planner->op = loop->op;
    if (!carry_operand(planner, outer, loop, shape)) return;
    for (unsigned i = 0; i < 4; i++) after = last[i] = copy_after(planner, outer, after, steps[i]);
    if (!after) return;
    feed(planner, last, loop->out, loop->out_count, shape->position);
    feed(planner, steps, body->args + 1, loop->out_count, shape->position);

    move_after(body, move_after(body, shape->first, shape->take), shape->second);
    shape->first_done->pending = 1;
    after = shape->release;
    for (Step *step = body->first, *next; step != shape->second_done; step = next) {
        next = step->next;
        if (only_computes(step) && step->out[0]->is_late) after = move_after(body, after, step);
    }
    if (planner->kernel->log2_threads !=
            planner->target->log2_warp_size + planner->target->matrix->group->log2_warps + 1 ||
        TUNE("NOTURNS"))
        return;
    /* A barrier for both groups, as the first product's operands may need, must not fall within a turn. */
    for (const Step *step = body->first; step; step = step->next)
        if (step->kind == STEP_SHARE) return;
    turn_after(planner, outer, loop->previous, TURNS_BEGIN);
    turn_after(planner, body, shape->first->previous, TURN_AWAIT);
    turn_after(planner, body, shape->second, TURN_PASS);
    turn_after(planner, outer, loop, TURNS_END);
}

void tly_overlap_products(Planner *planner, Block *block) {
    for (Step *step = block->first; step && !has_failed(planner); step = step->next) {
        for (unsigned i = 0; i < 2 && step->kind == STEP_OP && step->regions[i]; i++)
            tly_overlap_products(planner, step->regions[i]);
        Shape shape = {0};
        if (!is_step_of(step, TLY_OP_FOR) || step->pipeline || !find_products(step->regions[0], &shape) ||
            !find_late_work(step->regions[0], &shape))
            continue;
        put_off_packing(step->regions[0], &shape);
        rotate(planner, block, step, &shape);
    }
}
