/* Folds a chain on a lane that its mask pads. There the loads give constants, and the results often are constants. */
#include "interp/chains/chain.h"
#include "interp/handlers.h"

typedef struct {
    uint32_t slots[MAX_MEMBERS + 1], count;
    uint64_t bits[MAX_MEMBERS + 1];
} Known;

static bool look_up(const Known *known, uint32_t slot, uint64_t *bits) {
    for (uint32_t i = 0; i < known->count; i++)
        if (known->slots[i] == slot) return *bits = known->bits[i], true;
    return false;
}

static bool find_operand(const Known *known, const Instr *member, uint32_t index, uint64_t *bits) {
    return look_up(known, member->in[index], bits) ||
           tly_value_constant(tly_unaliased(member->op->operands[index]), bits);
}

static bool fold(const Known *known, const Instr *member, uint64_t *bits) {
    uint64_t in[3] = {0};
    if (member->run == tly_run_load) return !member->op->operands[2] || find_operand(known, member, 2, bits);
    if (member->op->code == TLY_OP_SELECT)
        return find_operand(known, member, 0, in) && find_operand(known, member, in[0] ? 1 : 2, bits);
    for (uint32_t i = 0; i < member->in_count; i++)
        if (!find_operand(known, member, i, in + i)) return false;
    *bits = member->lanewise.scalar(&member->lanewise, in[0], in[1], in[2]);
    return true;
}

bool tly_fold_padding(const Group *group, uint32_t mask, Outlet *results, size_t count) {
    Known known = {.slots = {mask}, .count = 1};
    for (uint32_t i = 0; i < group->member_count; i++) {
        const Instr *member = group->members[i];
        uint64_t bits = 0;
        if (member->writes || !fold(&known, member, &bits)) continue;
        known.slots[known.count] = member->out[0];
        known.bits[known.count++] = bits;
    }
    for (Outlet *result = results; result < results + count; result++) {
        uint64_t bits;
        if (!look_up(&known, result->slot, &bits)) return false;
        result->word = (uint32_t)bits;
    }
    return true;
}
