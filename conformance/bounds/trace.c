/* Runs one program beside the values that the subject wrote out for it, until they part. */
#include "conformance/bounds/evaluator.h"
#include "platform/platform.h"

struct Follower {
    const TlyValue **traced;
    uint64_t *occurrences; /* by value id */
    const char *trace;
    uint64_t size;
    bool has_lost_step; /* the subject may have written any records since the last */
    TlyDivergence *divergence;
};

static uint32_t next_tag(const Follower *follower) {
    uint64_t place = follower->divergence->bytes;
    return place + RECORD_ALIGNMENT <= follower->size ? (uint32_t)read_lane(follower->trace + place, 0, 4) : 0;
}

/* False once there is nothing more to learn. */
static bool follow_value(Evaluator *evaluator, const TlyValue *value) {
    Follower *follower = evaluator->follower;
    TlyDivergence *divergence = follower->divergence;
    uint32_t count = evaluator->bounds->module->funcs->value_count, tag = next_tag(follower);
    if (!follower->trace) return divergence->bytes += tly_record_size(value->type), true;
    for (; follower->has_lost_step && tag != value->id + 1; tag = next_tag(follower)) {
        if (tag - 1 >= count || !follower->traced[tag - 1]) return false;
        divergence->bytes += tly_record_size(follower->traced[tag - 1]->type);
    }
    follower->has_lost_step = false;
    const char *lanes = follower->trace + divergence->bytes + RECORD_ALIGNMENT;
    const Sheet *sheet = tly_sheet_get(evaluator, value);
    if (!sheet || (divergence->bytes += tly_record_size(value->type)) > follower->size) return false;
    divergence->was_skipped = tag != value->id + 1;
    for (size_t lane = 0; !divergence->was_skipped && lane < sheet->lanes; lane++) {
        uint64_t bits = read_lane(lanes, lane, tly_elem_size(sheet->elem));
        if (!tly_bound_admits(sheet->elem, bound_at(sheet, lane), bits) && !divergence->wrong++)
            divergence->first =
                (TlyMismatch){lane, sheet->elem, tly_bound_of_bits(sheet->elem, bits), bound_at(sheet, lane)};
    }
    divergence->occurrence = follower->occurrences[value->id]++;
    if (divergence->was_skipped || divergence->wrong) divergence->value = value;
    return !divergence->value;
}

bool tly_bounds_follow_step(Evaluator *evaluator, const Step *step) {
    Follower *follower = evaluator->follower;
    for (uint32_t i = 0; i < step->op->result_count; i++) {
        const TlyValue *value = follower->traced[step->op->results[i]->id];
        follower->has_lost_step |= value && evaluator->doubts;
        if (value && !evaluator->doubts && !follow_value(evaluator, value)) return false;
    }
    return true;
}

bool tly_bounds_follow(TlyBounds *bounds, uint64_t program, const char *trace, uint64_t size, TlyDivergence *divergence,
                       TlyError *error) {
    if (program >= bounds->programs || bounds->ledger->pass == UINT8_MAX)
        return tly_fail(error, TLY_ERROR_ARGUMENT, NULL, "that program cannot be followed");
    *divergence = (TlyDivergence){0};
    Follower follower = {tly_traced_values(bounds->module, error),
                         TLY_NEW(&bounds->module->arena, uint64_t, bounds->module->funcs->value_count), trace, size,
                         .divergence = divergence};
    if (!follower.traced || !follower.occurrences) return tly_fail_memory(error);
    Evaluator evaluator;
    FloatMode mode = tly_enter_float_mode();
    tly_ledger_begin_pass(bounds->ledger);
    if (tly_evaluator_begin(&evaluator, bounds, true)) {
        evaluator.follower = &follower;
        tly_bounds_run_program(&evaluator, program);
    }
    *error = evaluator.error;
    tly_evaluator_end(&evaluator);
    tly_leave_float_mode(mode);
    return !error->kind;
}
