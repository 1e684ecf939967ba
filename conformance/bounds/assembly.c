/* Inline assembly. It runs as in the interpreter, a group of lanes at a time, and a group's results stand only if its
 * operands, what it loads and every instruction in it are exact. */
#include "conformance/bounds/evaluator.h"

typedef struct {
    Evaluator *evaluator;
    const Step *step;
    bool is_inexact;
    unsigned doubts;
} Group;

/* Approximations, and registers whose values depend on the layout or on the moment. */
static bool is_undocumented(const char *text) {
    static const char *const words[] = {".approx", ".full",   "%tid",     "%ntid",       "%lane",
                                        "%warp",   "%nwarp",  "%smid",    "%nsmid",      "%clock",
                                        "%gridid", "%envreg", "%cluster", "%globaltimer"};
    for (size_t i = 0; i < TLY_COUNT(words); i++)
        if (strstr(text, words[i])) return true;
    return false;
}

static bool access_memory(void *context, uint64_t address, void *data, size_t size, bool is_write, size_t lane) {
    Group *group = context;
    (void)lane;
    if (!is_write) memset(data, 0, size);
    if (group->is_inexact) {
        if (is_write) tly_ledger_spoil(group->evaluator->bounds->ledger, -1, 0, UINT64_MAX, group->doubts);
        return true;
    }
    for (size_t done = 0, part = TLY_MIN(size, 8); done < size; done += part) {
        char *bytes = (char *)data + done;
        TlyElem elem = TLY_I8 + __builtin_ctzll(part);
        TlyBound value = tly_bound_of_bits(elem, read_lane(bytes, 0, part));
        if (!tly_bounds_access_bytes(group->evaluator, group->step, address + done, part, is_write, &value))
            return false;
        if (!is_write) write_lane(bytes, 0, part, (uint64_t)value.least);
        group->is_inexact |= !tly_is_single(value);
        group->doubts |= value.flags;
    }
    return true;
}

static bool run_group(Group *group, Sheet **sheets, void **arrays, size_t first, size_t count) {
    Evaluator *evaluator = group->evaluator;
    const TlyOp *op = group->step->op;
    for (uint32_t i = 0; i < op->operand_count; i++)
        for (size_t lane = 0; lane < count; lane++) {
            TlyBound x = bound_at(sheets[i], first + lane);
            group->is_inexact |= !tly_is_single(x);
            group->doubts |= tly_is_single(x) ? 0 : x.flags;
            write_lane(arrays[i], lane, tly_elem_size(sheets[i]->elem), tly_bound_end(sheets[i]->elem, x, false));
        }
    void **outputs = arrays + op->operand_count;
    for (uint32_t i = 0; i < op->result_count; i++) memset(outputs[i], 0, count * sizeof(uint64_t));
    TlyPtxMachine machine = {group, access_memory};
    memcpy(machine.program_id, evaluator->id, sizeof machine.program_id);
    memcpy(machine.grid, evaluator->bounds->launch.grid, sizeof machine.grid);
    if (!tly_ptx_run(group->step->ptx, outputs, (const void *const *)arrays, count, &machine) && !group->is_inexact)
        return tly_fail(&evaluator->error, TLY_ERROR_PROGRAM, op->loc, "inline assembly failed");
    for (uint32_t i = 0; i < op->result_count; i++) {
        Sheet *result = sheets[op->operand_count + i];
        for (size_t lane = 0; lane < count; lane++) {
            TlyBound x = tly_bound_of_bits(result->elem, read_lane(outputs[i], lane, tly_elem_size(result->elem)));
            if (tly_elem_is_float(result->elem) && isnan(x.low)) x = tly_any_nan(0);
            if (group->is_inexact) x = tly_bound_anything(result->elem, group->doubts | TLY_FROM_UNDOCUMENTED);
            bounds_of(result)[first + lane] = x;
        }
    }
    return !evaluator->error.kind;
}

STEP(assembly) {
    const TlyOp *op = step->op;
    size_t count = (size_t)op->operand_count + op->result_count;
    size_t lanes = count ? lanes_for(evaluator, (op->result_count ? op->results : op->operands)[0]->type) : 1;
    size_t pack = TLY_MIN(TLY_MAX(op->attrs.pack, 1), lanes);
    Sheet **sheets = tly_sheet_scratch(evaluator, count * sizeof(Sheet *));
    void **arrays = tly_sheet_scratch(evaluator, count * sizeof(void *));
    for (size_t i = 0; i < count; i++) {
        if (!sheets || !arrays || !(arrays[i] = tly_sheet_scratch(evaluator, pack * sizeof(uint64_t)))) return false;
        sheets[i] = i < op->operand_count
                        ? operand_sheet(evaluator, step, i)
                        : tly_sheet_new(evaluator, op->results[i - op->operand_count]->type.elem, lanes, false);
        if (!sheets[i]) return false;
    }
    bool undocumented = is_undocumented(op->attrs.text);
    for (size_t first = 0; first < lanes; first += pack) {
        Group group = {evaluator, step, undocumented, undocumented ? TLY_FROM_UNDOCUMENTED : 0};
        if (!run_group(&group, sheets, arrays, first, TLY_MIN(pack, lanes - first))) return false;
    }
    for (uint32_t i = 0; i < op->result_count; i++)
        if (!tly_sheet_set(evaluator, op->results[i], tly_sheet_tightened(evaluator, sheets[op->operand_count + i])))
            return false;
    return true;
}
