/* Finds chains. An instruction that lies among a chain's members, and needs none of them, moves in front of it. */
#include "interp/chains/chain.h"
#include "interp/handlers.h"
#include "interp/liveness.h"

enum { MAX_WINDOW = 2 * MAX_MEMBERS };

const TlyValue *tly_unaliased(const TlyValue *value) {
    while (value->op && is_alias(value->op)) value = value->op->operands[0];
    return value;
}

Traits tly_traits_of(const Fuser *fuser, const TlyValue *value) {
    value = tly_unaliased(value);
    return tly_lanes(value->type) == 1 ? (Traits){UINT32_MAX} : fuser->traits[value->id];
}

static bool scrambles(const TlyLaneOp *op) {
    bool is_bitwise = op->code == TLY_OP_ANDI || op->code == TLY_OP_ORI || op->code == TLY_OP_XORI;
    return tly_elem_is_float(op->from) || tly_elem_is_float(op->to) || (is_bitwise && op->from != TLY_I1) ||
           op->code == TLY_OP_SHRUI || op->code == TLY_OP_SHRSI || op->code == TLY_OP_MULHIUI;
}

static Traits find_traits(const Fuser *fuser, const Instr *instr) {
    const TlyOp *op = instr->op;
    if (op->code == TLY_OP_CONSTANT) return (Traits){UINT32_MAX};
    if (!op->operand_count) return (Traits){0};
    Traits first = tly_traits_of(fuser, op->operands[0]), traits = {UINT32_MAX};
    if (op->code == TLY_OP_RESHAPE) return first;
    if (instr->run == tly_run_remap) {
        for (unsigned bit = 0; bit < instr->source_shape.log2_lanes; bit++)
            if (!(first.steady >> bit & 1)) traits.steady &= ~(1U << instr->remap.bit[bit]);
        traits.is_data = first.is_data;
        return traits;
    }
    if (!instr->lanewise.kernel || !tly_op_has(op, TLY_LANEWISE)) return (Traits){0, true};
    traits.is_data = scrambles(&instr->lanewise.op);
    for (uint32_t i = 0; i < op->operand_count; i++) {
        Traits each = tly_traits_of(fuser, op->operands[i]);
        traits.steady &= each.steady;
        traits.is_data |= each.is_data && !(each.steady & shape_bits(&instr->shape));
    }
    return traits;
}

void tly_note_traits(Fuser *fuser, const Instr *instr) {
    for (uint32_t i = 0; i < instr->out_count; i++)
        fuser->traits[instr->op->results[i]->id] = find_traits(fuser, instr);
}

static bool is_chain(const Instr *instr) { return instr->run == tly_run_chain || instr->run == tly_run_row_chain; }
static bool is_load(const Instr *instr) { return instr->run == tly_run_load && !instr->is_volatile; }

static bool can_be_member(const Fuser *fuser, const Instr *instr) {
    const Isa *isa = fuser->plan->isa;
    if (!instr->op || is_chain(instr) || !instr->shape.axes || instr->may_be_pieces || !tly_has_stages(isa, instr))
        return false;
    if (instr->run == tly_run_load || instr->run == tly_run_store)
        return !instr->is_volatile && !is_only_factor(instr->uses);
    /* The other instructions do less: they pass a whole tile on, or compute only the lanes that differ. */
    if (instr->op->code == TLY_OP_SELECT && tly_traits_of(fuser, instr->op->operands[0]).steady == UINT32_MAX)
        return false;
    Traits traits = tly_traits_of(fuser, instr->op->results[0]);
    return traits.is_data && !(traits.steady & shape_bits(&instr->shape));
}

static bool can_move_up(const Instr *instr) {
    return !instr->op || (!is_chain(instr) && (is_load(instr) || tly_op_has(instr->op, TLY_PURE)));
}

static bool makes(const Group *group, uint32_t slot) {
    for (uint32_t i = 0; i < group->member_count; i++)
        if (has_slot(group->members[i]->out, group->members[i]->out_count, slot)) return true;
    return false;
}

static bool reads(const Group *group, uint32_t slot) {
    for (uint32_t i = 0; i < group->member_count; i++)
        if (has_slot(group->members[i]->in, group->members[i]->in_count, slot)) return true;
    return false;
}

/* True if the chain makes an operand that the instruction needs whole: any, but for the lanes that a member uses. */
static bool must_follow(const Group *group, const Instr *instr, bool is_member) {
    for (uint32_t i = 0; i < instr->in_count; i++) {
        bool by_lanes = is_member && (instr->writes ? i == 1 : !is_load(instr));
        if (!by_lanes && makes(group, instr->in[i])) return true;
    }
    return false;
}

static void find_dying(Group *group, const Instr *window, uint32_t length) {
    group->dying_count = 0;
    for (const Instr *instr = window; instr < window + length; instr++)
        for (uint32_t i = 0; i < instr->dead_count; i++)
            if (reads(group, instr->dead[i]) || makes(group, instr->dead[i]))
                group->dying[group->dying_count++] = instr->dead[i];
}

/* Gathers the chain that starts at the first instruction. Returns how many instructions it reaches over. */
static uint32_t gather(const Fuser *fuser, Group *group, const Instr *instrs, uint32_t count, uint32_t most) {
    uint32_t length = 0;
    bool has_stored = false;
    group->member_count = 0;
    for (uint32_t i = 0; i < TLY_MIN(count, MAX_WINDOW) && group->member_count < most; i++) {
        const Instr *instr = instrs + i;
        bool is_member = memcmp(&instr->shape, &instrs->shape, sizeof(Shape)) == 0 && can_be_member(fuser, instr);
        if (must_follow(group, instr, is_member) || !(is_member || can_move_up(instr)) ||
            (has_stored && is_load(instr)))
            break;
        if (is_member) group->members[group->member_count++] = instr;
        if (is_member || (!instr->op && length == i)) length = i + 1;
        has_stored |= instr->writes;
    }
    /* A load that is needed afterwards is better on its own, where it can borrow the array's memory. */
    find_dying(group, instrs, length);
    uint32_t kept = 0;
    for (uint32_t i = 0; i < group->member_count; i++) {
        const Instr *member = group->members[i];
        if (!is_load(member) || dies_in(group, member->out[0])) group->members[kept++] = member;
    }
    group->member_count = kept;
    find_dying(group, instrs, length);
    return length;
}

static bool is_worthwhile(const Fuser *fuser, const Group *group) {
    uint32_t ops = 0, loads = 0;
    for (uint32_t i = 0; i < group->member_count; i++) {
        ops += tly_op_has(group->members[i]->op, TLY_LANEWISE) && group->members[i]->op->code != TLY_OP_BITCAST;
        loads += is_load(group->members[i]);
    }
    if (group->member_count && shape_lanes(&group->members[0]->shape) < fuser->plan->isa->stages->lanes) return ops > 1;
    return ops || (loads && group->member_count > 1);
}

/* What the chain still needs no longer dies with an instruction that now runs before it. */
static void spare_operands(Instr *instr, const Group *group) {
    uint32_t kept = 0;
    for (uint32_t i = 0; i < instr->dead_count; i++)
        if (!dies_in(group, instr->dead[i])) instr->dead[kept++] = instr->dead[i];
    instr->dead_count = kept;
    for (uint32_t i = 0; i < TLY_MIN(instr->in_count, 4); i++)
        if (dies_in(group, instr->in[i])) instr->last_uses &= ~(1U << i);
}

/* Rewrites the window as the other instructions, and then the chain. Returns its new length. */
static uint32_t rewrite(Fuser *fuser, const Group *group, const Chain *chain, Instr *window, uint32_t length) {
    const Instr *last = group->members[group->member_count - 1];
    Instr fused = {chain->is_plain_row ? tly_run_row_chain : tly_run_chain,
                   .dead = TLY_NEW(&fuser->plan->arena, uint32_t, group->dying_count), .shape = last->shape,
                   .op = last->op, .chain = chain};
    if (!fused.dead) return tly_fail_memory(fuser->error), length;
    for (uint32_t i = 0; i < group->dying_count; i++)
        if (!makes(group, group->dying[i])) fused.dead[fused.dead_count++] = group->dying[i];
    uint32_t kept = 0;
    for (uint32_t i = 0, member = 0; i < length; i++) {
        if (member < group->member_count && group->members[member] == window + i) {
            member++;
            continue;
        }
        spare_operands(window + i, group);
        if (window[i].op || window[i].dead_count) window[kept++] = window[i];
    }
    window[kept] = fused;
    return kept + 1;
}

/* In `sum + dot(a, b)`, the dot can add the sum while its result is still in registers. It then has four operands. */
static bool absorb_addition(Fuser *fuser, Instr *dot, const Instr *add) {
    if (dot->run != tly_run_dot || dot->elem != TLY_F32 || dot->op->attrs.precision > TLY_TF32 || !add->op ||
        add->op->code != TLY_OP_ADDF || add->in[0] == add->in[1] || !has_slot(add->in, 2, dot->out[0]) ||
        !has_slot(add->dead, add->dead_count, dot->out[0]))
        return false;
    unsigned side = add->in[0] == dot->out[0];
    uint32_t *slots = TLY_NEW(&fuser->plan->arena, uint32_t, 4 + dot->dead_count + add->dead_count), *dead = slots + 4;
    if (!slots) return tly_fail_memory(fuser->error);
    memcpy(slots, dot->in, 3 * sizeof *slots);
    slots[3] = add->in[side];
    for (uint32_t i = 0; i < dot->dead_count; i++) dead[i] = dot->dead[i];
    for (uint32_t i = 0; i < add->dead_count; i++) dead[dot->dead_count + i] = add->dead[i];
    if (!has_slot(dot->in, 3, slots[3])) dot->last_uses |= (add->last_uses >> side & 1) << 3;
    dot->in = slots;
    dot->in_count = 4;
    dot->out = add->out;
    dot->dead = dead;
    dot->dead_count += add->dead_count;
    return true;
}

uint32_t tly_fuse(Fuser *fuser, Instr *instrs, uint32_t count) {
    uint32_t kept = 0;
    for (uint32_t i = 0; i < count; i++) {
        instrs[kept++] = instrs[i];
        i += i + 1 < count && absorb_addition(fuser, instrs + kept - 1, instrs + i + 1);
    }
    count = kept;
    for (uint32_t first = 0; first < count && !fuser->error->kind;) {
        Group group;
        const Chain *chain = NULL;
        uint32_t length = 0;
        for (uint32_t most = can_be_member(fuser, instrs + first) ? MAX_MEMBERS : 0; most && !chain; most /= 2) {
            length = gather(fuser, &group, instrs + first, count - first, most);
            if (!is_worthwhile(fuser, &group)) break;
            chain = tly_compile_chain(fuser, &group);
        }
        if (!chain) {
            first++;
            continue;
        }
        /* What moved up may hold chains of another shape, so the search stays where it is. */
        uint32_t shorter = rewrite(fuser, &group, chain, instrs + first, length);
        memmove(instrs + first + shorter, instrs + first + length, (count - first - length) * sizeof *instrs);
        count -= length - shorter;
    }
    return count;
}
