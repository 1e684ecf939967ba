/* Running steps, and control flow. A branch whose condition is in doubt takes both sides. A loop whose end is in doubt
 * runs once more on values that may be anything, which covers any number of further rounds. */
#include "conformance/bounds/evaluator.h"
#include "platform/platform.h"

enum {
    POLL_INTERVAL_NS = 50 * 1000 * 1000,
    IDLE_ROUNDS = 256, /* that read memory and change no value, before a `while` is taken to wait for another program */
    POLLING_ROUNDS = 4096, /* the same for one that polls, but keeps a count or the like */
};

bool tly_bounds_poll(Evaluator *evaluator) {
    TlyBounds *bounds = evaluator->bounds;
    const TlyHost *host = &bounds->launch.host;
    if (evaluator->next_poll && host->should_stop && tly_nanoseconds() >= evaluator->next_poll) {
        if (host->should_stop(host->context)) bounds->stopping = true;
        evaluator->next_poll = tly_nanoseconds() + POLL_INTERVAL_NS;
    }
    return !bounds->stopping || tly_fail(&evaluator->error, TLY_ERROR_INTERRUPTED, NULL, "interrupted");
}

static void forget(Evaluator *evaluator, const TlyValue *value) {
    tly_sheet_release(evaluator, evaluator->values[value->id]);
    evaluator->values[value->id] = NULL;
}

bool tly_bounds_run_steps(Evaluator *evaluator, const Step *first) {
    const Sheet *mark = evaluator->temporaries;
    for (const Step *step = first; step; step = step->next) {
        bool ran = step->run(evaluator, step) && (!evaluator->follower || tly_bounds_follow_step(evaluator, step));
        tly_sheet_release_since(evaluator, mark);
        if (!ran) return false;
        for (const TlyValue *value = step->dying; value; value = evaluator->bounds->next_dying[value->id])
            forget(evaluator, value);
    }
    return true;
}

/* Assigns them all at once, since a loop may swap its values. */
static bool pass_on(Evaluator *evaluator, TlyValue *const *to, TlyValue *const *from, uint32_t count) {
    const Sheet *mark = evaluator->temporaries;
    Sheet **sheets = tly_sheet_scratch(evaluator, count * sizeof(Sheet *));
    if (!sheets) return false;
    for (uint32_t i = 0; i < count; i++) (sheets[i] = evaluator->values[from[i]->id])->references++;
    for (uint32_t i = 0; i < count; i++) {
        tly_sheet_set(evaluator, to[i], sheets[i]);
        tly_sheet_release(evaluator, sheets[i]);
    }
    tly_sheet_release_since(evaluator, mark);
    return true;
}

STEP(if) {
    const TlyOp *op = step->op;
    Sheet *condition = operand_sheet(evaluator, step, 0);
    if (!condition) return false;
    if (condition->lanes == 1 && condition->is_exact) {
        unsigned side = !condition->bits[0];
        return tly_bounds_run_steps(evaluator, step->regions[side]) &&
               pass_on(evaluator, op->results, op->regions[side]->last->operands, op->result_count);
    }
    unsigned outer = evaluator->doubts;
    evaluator->doubts |= doubts_about(bound_at(condition, 0));
    bool ran = tly_bounds_run_steps(evaluator, step->regions[0]) && tly_bounds_run_steps(evaluator, step->regions[1]);
    evaluator->doubts = outer;
    for (uint32_t i = 0; ran && i < op->result_count; i++)
        ran = tly_sheet_set(evaluator, op->results[i],
                            tly_bounds_select(evaluator, condition,
                                              tly_sheet_get(evaluator, op->regions[0]->last->operands[i]),
                                              tly_sheet_get(evaluator, op->regions[1]->last->operands[i])));
    return ran;
}

static bool make_unknown(Evaluator *evaluator, const TlyValue *value, int origin) {
    TlyElem elem = elem_of(value->type);
    Sheet *sheet = tly_sheet_filled(evaluator, elem, lanes_for(evaluator, value->type),
                                    tly_bound_anything(elem, evaluator->doubts));
    if (sheet) sheet->origin = origin;
    return tly_sheet_set(evaluator, value, sheet);
}

/* One round of a loop whose carried values are in place. */
static bool run_round(Evaluator *evaluator, const Step *step) {
    const TlyOp *op = step->op;
    if (!tly_bounds_run_steps(evaluator, step->regions[0])) return false;
    if (op->code == TLY_OP_FOR) return true;
    const TlyBlock *body = op->regions[1];
    return pass_on(evaluator, body->args, op->regions[0]->last->operands + 1, body->arg_count) &&
           tly_bounds_run_steps(evaluator, step->regions[1]);
}

/* Leaves the carried values unknown, but for those that a round hands back as they are. */
static bool guess_rounds(Evaluator *evaluator, const Step *step, unsigned doubts) {
    const TlyOp *op = step->op, *yield = op->regions[op->region_count - 1]->last;
    TlyValue *const *carried = op->regions[0]->args + (op->code == TLY_OP_FOR);
    unsigned outer = evaluator->doubts;
    bool was_guessing = evaluator->is_guessing, ran = true;
    evaluator->doubts |= doubts;
    evaluator->is_guessing = true;
    for (uint32_t i = 0; ran && i < yield->operand_count; i++)
        if (yield->operands[i] != carried[i])
            ran = make_unknown(evaluator, carried[i], evaluator->values[carried[i]->id]->origin);
    /* A pointer keeps its argument, unless a round shows that it may move to another. */
    for (bool has_moved = true; ran && has_moved;) {
        ran = run_round(evaluator, step);
        has_moved = false;
        for (uint32_t i = 0; ran && i < yield->operand_count; i++) {
            int origin = evaluator->values[carried[i]->id]->origin;
            if (origin == ANY_ORIGIN || origin == evaluator->values[yield->operands[i]->id]->origin) continue;
            has_moved = true;
            ran = make_unknown(evaluator, carried[i], ANY_ORIGIN);
        }
    }
    evaluator->doubts = outer;
    evaluator->is_guessing = was_guessing;
    return ran;
}

static bool set_scalar(Evaluator *evaluator, const TlyValue *value, TlyBound x, int origin) {
    const Sheet *mark = evaluator->temporaries;
    Sheet *sheet = tly_sheet_filled(evaluator, elem_of(value->type), 1, x);
    if (sheet) sheet->origin = origin;
    bool is_set = tly_sheet_set(evaluator, value, sheet);
    tly_sheet_release_since(evaluator, mark);
    return is_set;
}

STEP(for) {
    const TlyOp *op = step->op;
    const TlyBlock *body = op->regions[0];
    TlyBound limits[3];
    for (unsigned i = 0; i < 3; i++) limits[i] = bound_at(evaluator->values[op->operands[i]->id], 0);
    TlyBound lower = limits[0], upper = limits[1], stride = limits[2];
    unsigned doubts = doubts_about(lower) | doubts_about(upper) | doubts_about(stride);
    if (!doubts && stride.least <= 0 && lower.least < upper.least && !evaluator->numerics->pins_undefined)
        doubts = TLY_FROM_UNDEFINED;
    if (!pass_on(evaluator, body->args + 1, op->operands + 3, op->result_count)) return false;
    if (doubts && lower.least < upper.most) {
        if (!set_scalar(evaluator, body->args[0], tly_integers(lower.least, upper.most - 1, doubts), ANY_ORIGIN) ||
            !guess_rounds(evaluator, step, doubts))
            return false;
    }
    for (int64_t index = lower.least; !doubts && stride.least > 0 && index < upper.least; index += stride.least) {
        if (!set_scalar(evaluator, body->args[0], tly_integers(index, index, 0), ANY_ORIGIN) ||
            !run_round(evaluator, step) ||
            !pass_on(evaluator, body->args + 1, body->last->operands, op->result_count) || !tly_bounds_poll(evaluator))
            return false;
        if ((uint64_t)upper.least - (uint64_t)index <= (uint64_t)stride.least) break;
    }
    return pass_on(evaluator, op->results, body->args + 1, op->result_count);
}

static bool stands_still(const Evaluator *evaluator, TlyValue *const *now, TlyValue *const *next, uint32_t count) {
    for (uint32_t i = 0; i < count; i++) {
        const Sheet *a = evaluator->values[now[i]->id], *b = evaluator->values[next[i]->id];
        if (a != b && !(a->is_exact && b->is_exact && memcmp(a->bits, b->bits, a->lanes * lane_size(a)) == 0))
            return false;
    }
    return true;
}

STEP(while) {
    const TlyOp *op = step->op;
    const TlyBlock *test = op->regions[0], *body = op->regions[1];
    if (!pass_on(evaluator, test->args, op->operands, op->operand_count)) return false;
    for (uint64_t idle = 0, polling = 0;;) {
        uint64_t reads = evaluator->reads, polls = evaluator->polls;
        if (!tly_bounds_run_steps(evaluator, step->regions[0])) return false;
        TlyBound goes_on = bound_at(evaluator->values[test->last->operands[0]->id], 0);
        unsigned doubts = doubts_about(goes_on);
        bool may_be_alone = evaluator->bounds->programs == 1 && !evaluator->doubts;
        if (!may_be_alone && goes_on.most && (idle > IDLE_ROUNDS || polling > POLLING_ROUNDS)) doubts |= TLY_FROM_ORDER;
        if (doubts && !guess_rounds(evaluator, step, doubts)) return false;
        if (doubts || !goes_on.most) return pass_on(evaluator, op->results, test->last->operands + 1, op->result_count);
        if (!pass_on(evaluator, body->args, test->last->operands + 1, body->arg_count) ||
            !tly_bounds_run_steps(evaluator, step->regions[1]))
            return false;
        idle = evaluator->reads != reads && stands_still(evaluator, test->args, body->last->operands, test->arg_count)
                   ? idle + 1
                   : 0;
        polling += evaluator->polls != polls;
        if (!pass_on(evaluator, test->args, body->last->operands, test->arg_count) || !tly_bounds_poll(evaluator))
            return false;
    }
}

STEP(assert) {
    const Sheet *condition = evaluator->values[step->op->operands[0]->id];
    const char *message = step->op->attrs.text ? step->op->attrs.text : "";
    for (size_t lane = 0; !evaluator->doubts && lane < condition->lanes; lane++)
        if (!bound_at(condition, lane).most)
            return tly_fail(&evaluator->error, TLY_ERROR_ASSERT, step->op->loc,
                            "device-side assert failed in program (%u, %u, %u), lane %zu%s%s", evaluator->id[0],
                            evaluator->id[1], evaluator->id[2], lane, *message ? ": " : "", message);
    return true;
}

bool tly_bounds_run_program(Evaluator *evaluator, uint64_t program) {
    const TlyBoundsLaunch *launch = &evaluator->bounds->launch;
    const TlyBlock *body = evaluator->bounds->module->funcs->body;
    evaluator->program = program;
    evaluator->width = 1;
    for (unsigned axis = 0; axis < 3; program /= launch->grid[axis++])
        evaluator->id[axis] = program % launch->grid[axis];
    bool ran = true;
    /* Backwards, since a descriptor is made of the parameters after it. */
    for (uint32_t i = body->arg_count; ran && i-- > 0;) {
        const TlyBoundsArg *arg = &launch->args[i];
        TlyType type = body->args[i]->type;
        ran = set_scalar(evaluator, body->args[i], tly_bound_of_bits(elem_of(type), arg->bits),
                         arg->storage < 0 ? ANY_ORIGIN : (int)i);
        if (ran && type.is_descriptor)
            ran = tly_sheet_set(
                evaluator, body->args[i],
                tly_bounds_descriptor(evaluator, body->args + i, type.rank, arg->pad_with_nan, arg->round_to_tf32));
    }
    ran = ran && tly_bounds_run_steps(evaluator, evaluator->bounds->steps);
    tly_sheet_release_since(evaluator, NULL);
    return ran;
}
