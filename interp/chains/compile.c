/* Turns a chain's members into stages, as for a machine with one register: an op takes one operand from there and
 * the other through a port. A value goes to a spare strip, as words, if it is displaced while still needed, or if the
 * op cannot read it where it is. */
#include "interp/chains/chain.h"
#include "interp/handlers.h"

enum { MAX_STAGES = 12 * MAX_MEMBERS };

typedef struct {
    uint32_t slot, uses; /* that are still to come */
    TlyElem elem;
    uint8_t port;   /* where it can be read, or NO_PORT */
    uint8_t home;   /* where it is in its own type, or NO_PORT */
    uint8_t result; /* the port that it leaves the chain by, or NO_PORT */
    Packing packing;
    bool is_number;  /* a constant, and not a NaN */
    bool hides_nans; /* nothing can see their bits */
} Value;

typedef struct {
    const Stages *isa;
    Chain chain;
    Outlet outlets[MAX_PORTS];
    uint32_t first_stage[MAX_PORTS], last_stage[MAX_PORTS]; /* that touches each port */
    uint32_t free_spares;                                   /* a bit for each port */
    bool overflows;
    Value values[4 * MAX_MEMBERS];
    uint32_t value_count;
    Stage stages[MAX_STAGES];
    uint32_t stage_count;
    Value *held;
    bool is_loose;     /* the registers' NaNs are not yet canonical */
    bool is_unrounded; /* they have more bits than the value's type */
} Compiler;

static bool is_half(TlyElem elem) { return elem == TLY_F16 || elem == TLY_BF16; }
static bool is_short_int(TlyElem elem) { return elem == TLY_I8 || elem == TLY_I16; }
static bool is_word(TlyElem elem) { return elem == TLY_F32 || elem == TLY_I32; }
static bool is_storable(TlyElem elem) {
    return is_word(elem) || is_half(elem) || is_short_int(elem) || elem == TLY_F8E4NV || elem == TLY_F8E5;
}

static Packing packing_of(TlyElem elem) {
    if (is_half(elem)) return elem == TLY_F16 ? AS_F16 : AS_BF16;
    return is_word(elem) ? AS_WORDS : elem == TLY_I16 ? AS_HALVES : AS_BYTES;
}

static bool is_cast(const TlyLaneOp *op) { return tly_ops[op->code].form == TLY_FORM_CAST; }
static bool is_logic(TlyOpCode code) { return code == TLY_OP_ANDI || code == TLY_OP_ORI || code == TLY_OP_XORI; }

/* These pass a NaN's bits on. */
static bool keeps_bits(TlyOpCode code) {
    return code == TLY_OP_SELECT || code == TLY_OP_BITCAST || code == TLY_OP_ABSF;
}

/* On zero-extended operands, these give a zero-extended result. */
static bool keeps_zeros(const TlyLaneOp *op) {
    TlyOpCode code = op->code;
    if (code == TLY_OP_CMPI) return op->predicate <= TLY_CMP_NE || op->predicate >= TLY_CMP_ULT;
    return is_logic(code) || code == TLY_OP_SHRUI || code == TLY_OP_MINUI || code == TLY_OP_MAXUI ||
           code == TLY_OP_SELECT || code == TLY_OP_EXTUI || code == TLY_OP_BITCAST;
}

static bool works_on_short_ints(const TlyLaneOp *op) {
    TlyOpCode code = op->code;
    return keeps_zeros(op) || code == TLY_OP_ADDI || code == TLY_OP_SUBI || code == TLY_OP_MULI ||
           code == TLY_OP_SHLI || code == TLY_OP_SHRSI;
}

bool tly_has_stages(const Isa *isa, const Instr *instr) {
    if (instr->run == tly_run_load || instr->run == tly_run_store) return is_storable(instr->elem);
    const TlyLaneOp *op = &instr->lanewise.op;
    if (!instr->lanewise.kernel || !tly_op_has(instr->op, TLY_LANEWISE)) return false;
    if (op->from == TLY_I1 && is_logic(op->code)) return true;
    if (op->code == TLY_OP_BITCAST)
        return is_storable(op->from) && is_storable(op->to) && !is_half(op->from) && !is_half(op->to);
    if (is_cast(op)) {
        StageCode codes[MAX_CONVERSION_STAGES];
        return (is_storable(op->from) || op->from == TLY_I1) && is_storable(op->to) &&
               isa->stages->convert(op, codes) != NO_CONVERSION;
    }
    if (op->code == TLY_OP_ADDPTR || !(is_word(op->from) || (is_half(op->from) && !keeps_bits(op->code)) ||
                                       (is_short_int(op->from) && works_on_short_ints(op))))
        return false;
    return op->code == TLY_OP_SELECT || op->code == TLY_OP_CLAMPF ||
           isa->stages->apply(op, instr->in_count == 1 ? AS_HELD : AS_WORDS, false);
}

static uint8_t add_port(Compiler *compiler, Outlet outlet) {
    compiler->overflows |= compiler->chain.ports == MAX_PORTS;
    if (compiler->overflows) return 0;
    outlet.size = (uint8_t)tly_elem_size(outlet.elem);
    outlet.overwrites = NO_PORT;
    compiler->outlets[compiler->chain.ports] = outlet;
    return compiler->chain.ports++;
}

static Value *find_value(Compiler *compiler, uint32_t slot) {
    for (uint32_t i = 0; i < compiler->value_count; i++)
        if (compiler->values[i].slot == slot) return &compiler->values[i];
    return NULL;
}

static Value new_value(uint32_t slot, TlyElem elem) {
    return (Value){slot, 0, elem, NO_PORT, NO_PORT, NO_PORT, AS_WORDS, .hides_nans = elem != TLY_F32};
}

static void settle(Value *value, uint8_t port) {
    value->port = value->home = port;
    value->packing = packing_of(value->elem);
}

static void emit(Compiler *compiler, StageCode code, uint8_t port, uint8_t condition) {
    compiler->overflows |= compiler->stage_count == MAX_STAGES;
    if (compiler->overflows) return;
    compiler->stages[compiler->stage_count++] =
        (Stage){code, port == NO_PORT ? 0 : port * sizeof(Port), condition * sizeof(Port)};
    if (port == NO_PORT) return;
    if (!compiler->last_stage[port]) compiler->first_stage[port] = compiler->stage_count;
    compiler->last_stage[port] = compiler->stage_count;
}

static bool is_spaced(const Compiler *compiler, uint8_t port) {
    return compiler->chain.geometry == SHORT_ROWS && port < compiler->chain.accesses;
}

static bool is_spare(const Compiler *compiler, uint8_t port) {
    return port != NO_PORT && port >= compiler->chain.constants;
}

static void fetch(Compiler *compiler, uint8_t port, Packing packing) {
    emit(compiler, compiler->isa->fetch[is_spaced(compiler, port)][packing], port, 0);
}

/* Of the held value. */
static void put(Compiler *compiler, uint8_t port, Packing packing) {
    if (packing == AS_WORDS && compiler->is_loose && !compiler->held->hides_nans) {
        packing = AS_F32;
        compiler->is_loose = false;
    }
    emit(compiler, compiler->isa->put[is_spaced(compiler, port)][packing], port, 0);
}

static void round_held(Compiler *compiler) {
    if (compiler->is_unrounded) emit(compiler, compiler->isa->round[packing_of(compiler->held->elem)], NO_PORT, 0);
    compiler->is_unrounded = false;
}

static void put_aside(Compiler *compiler) {
    Value *held = compiler->held;
    held->port =
        compiler->free_spares ? (uint8_t)__builtin_ctz(compiler->free_spares) : add_port(compiler, (Outlet){0});
    held->packing = AS_WORDS;
    compiler->free_spares &= ~(1U << held->port);
    round_held(compiler);
    put(compiler, held->port, AS_WORDS);
}

static void save_held(Compiler *compiler) {
    if (compiler->held && compiler->held->uses && compiler->held->port == NO_PORT) put_aside(compiler);
}

static void free_if_done(Compiler *compiler, const Value *value) {
    if (!value->uses && is_spare(compiler, value->port)) compiler->free_spares |= 1U << value->port;
}

static void hold(Compiler *compiler, Value *value) {
    if (compiler->held == value) return;
    save_held(compiler);
    fetch(compiler, value->port, value->packing);
    compiler->held = value;
    compiler->is_loose = value->packing == AS_F16 || value->packing == AS_BF16;
    compiler->is_unrounded = false;
}

static void move_to_spare(Compiler *compiler, Value *value) {
    hold(compiler, value);
    put_aside(compiler);
}

/* Brings an operand into the registers, where the op will destroy it. */
static void consume(Compiler *compiler, Value *value, uint32_t uses, bool shows_nans) {
    hold(compiler, value);
    round_held(compiler);
    value->uses -= uses;
    save_held(compiler);
    if (!compiler->is_loose || !shows_nans) return;
    emit(compiler, compiler->isa->round[AS_F32], NO_PORT, 0);
    compiler->is_loose = false;
}

static void compile_unary(Compiler *compiler, const TlyLaneOp *op, Value *source, const Value *result) {
    consume(compiler, source, 1, op->code == TLY_OP_BITCAST || (op->code == TLY_OP_ABSF && !result->hides_nans));
    StageCode codes[MAX_CONVERSION_STAGES] = {compiler->isa->apply(op, AS_HELD, false)};
    int count = op->code == TLY_OP_BITCAST ? 0 : is_cast(op) ? compiler->isa->convert(op, codes) : 1;
    for (int i = 0; i < count; i++) emit(compiler, codes[i], NO_PORT, 0);
    free_if_done(compiler, source);
}

/* An op on the registers and one port. */
typedef struct {
    const TlyLaneOp *op;
    const Value *condition; /* of a select */
} Binary;

static StageCode stage_for(const Compiler *compiler, Binary binary, Packing packing, bool reversed) {
    return binary.condition ? compiler->isa->select(binary.condition->packing, packing, reversed)
                            : compiler->isa->apply(binary.op, packing, reversed);
}

static bool can_read(const Compiler *compiler, Binary binary, const Value *value, bool reversed) {
    return value->port != NO_PORT && !is_spaced(compiler, value->port) &&
           stage_for(compiler, binary, value->packing, reversed);
}

static unsigned moves_needed(const Compiler *compiler, Binary binary, const Value *first, const Value *second,
                             bool reversed) {
    if (can_read(compiler, binary, second, reversed)) return compiler->held != first;
    return 3 + (compiler->held != second);
}

static void compile_binary(Compiler *compiler, Binary binary, Value *left, Value *right, const Value *result) {
    const TlyLaneOp *op = binary.op;
    if (left == right && stage_for(compiler, binary, AS_HELD, false)) {
        consume(compiler, left, 2, false);
        emit(compiler, stage_for(compiler, binary, AS_HELD, false), NO_PORT, 0);
        free_if_done(compiler, left);
        return;
    }
    bool reversed =
        stage_for(compiler, binary, AS_WORDS, true) &&
        moves_needed(compiler, binary, right, left, true) < moves_needed(compiler, binary, left, right, false);
    Value *first = reversed ? right : left, *second = reversed ? left : right;
    if (!can_read(compiler, binary, second, reversed)) move_to_spare(compiler, second);
    /* A select may leave NaNs loose if they can come only from the registers. */
    consume(compiler, first, 1, binary.condition && !second->is_number && !result->hides_nans);
    if (op->code == TLY_OP_SHRSI && is_short_int(op->from))
        emit(compiler, compiler->isa->sign_extend[packing_of(op->from)], NO_PORT, 0);
    emit(compiler, stage_for(compiler, binary, second->packing, reversed), second->port,
         binary.condition ? binary.condition->port : 0);
    second->uses--;
    free_if_done(compiler, first);
    free_if_done(compiler, second);
}

static void note_result(Compiler *compiler, const TlyLaneOp *op, Value *result) {
    compiler->held = result;
    if (!keeps_bits(op->code)) compiler->is_loose = tly_elem_is_float(op->to);
    compiler->is_unrounded = is_half(op->to) || (is_short_int(op->to) && !keeps_zeros(op));
}

static void compile_select(Compiler *compiler, const TlyLaneOp *op, Value *const *in, const Value *result) {
    if (in[0]->port == NO_PORT || in[0]->packing == AS_SCALAR) move_to_spare(compiler, in[0]);
    compile_binary(compiler, (Binary){op, in[0]}, in[1], in[2], result);
    in[0]->uses--;
    free_if_done(compiler, in[0]);
}

static void compile_clamp(Compiler *compiler, const TlyLaneOp *op, Value *const *in, const Value *result) {
    TlyLaneOp raise = {op->propagate_nan ? TLY_OP_MAXIMUMF : TLY_OP_MAXNUMF, TLY_F32, TLY_F32},
              lower = {op->propagate_nan ? TLY_OP_MINIMUMF : TLY_OP_MINNUMF, TLY_F32, TLY_F32};
    Value raised = new_value(NO_SLOT, TLY_F32);
    raised.uses = 1;
    raised.hides_nans = true;
    compile_binary(compiler, (Binary){&raise}, in[0], in[1], &raised);
    note_result(compiler, &raise, &raised);
    compile_binary(compiler, (Binary){&lower}, &raised, in[2], result);
    compiler->held = NULL;
}

static void compile_op(Compiler *compiler, const Instr *instr) {
    const TlyLaneOp *op = &instr->lanewise.op;
    Value *in[3], *result = find_value(compiler, instr->out[0]);
    for (uint32_t i = 0; i < TLY_COUNT(in); i++)
        in[i] = find_value(compiler, instr->in[TLY_MIN(i, instr->in_count - 1)]);
    bool only_widens = op->code == TLY_OP_EXTUI || (is_cast(op) && op->to == TLY_F32 && is_half(op->from));
    if (only_widens && compiler->held != in[0] && !is_spare(compiler, in[0]->port) && result->result == NO_PORT) {
        /* Whatever reads it can widen it. */
        result->port = in[0]->port;
        result->packing = in[0]->packing;
        in[0]->uses--;
        return;
    }
    if (op->code == TLY_OP_SELECT)
        compile_select(compiler, op, in, result);
    else if (op->code == TLY_OP_CLAMPF)
        compile_clamp(compiler, op, in, result);
    else if (instr->in_count == 2)
        compile_binary(compiler, (Binary){op}, in[0], in[1], result);
    else
        compile_unary(compiler, op, in[0], result);
    note_result(compiler, op, result);
    if (result->result == NO_PORT) return;
    settle(result, result->result);
    put(compiler, result->port, result->packing);
}

static void compile_store(Compiler *compiler, Value *value, uint8_t port) {
    if (is_half(value->elem) && value->home != NO_PORT && !(compiler->held == value && value->home == value->result)) {
        /* Widening would change a NaN. */
        save_held(compiler);
        fetch(compiler, value->home, AS_HALVES);
        emit(compiler, compiler->isa->put[is_spaced(compiler, port)][AS_HALVES], port, 0);
        compiler->held = NULL;
    } else {
        hold(compiler, value);
        put(compiler, port, packing_of(value->elem));
    }
    value->uses--;
    free_if_done(compiler, value);
}

/* Gives the word that stands for a constant in the registers. False for a NaN, or what is not a constant. */
static bool constant_word(const TlyValue *source, uint32_t *word) {
    const TlyOp *origin = tly_unaliased(source)->op;
    if (!origin || origin->code != TLY_OP_CONSTANT) return false;
    TlyElem elem = source->type.elem;
    double real = tly_elem_is_float(elem) ? tly_float_decode(elem, origin->attrs.bits) : 0;
    *word = is_half(elem) ? tly_to_bitsf((float)real) : (uint32_t)origin->attrs.bits;
    return !isnan(real);
}

static void add_tile(Compiler *compiler, Value *value, uint32_t steady) {
    const Chain *chain = &compiler->chain;
    uint32_t row = compiler->chain.width - 1, strip = chain->geometry == SHORT_ROWS ? chain->columns - 1 : row;
    bool may_be_scalar = is_word(value->elem) || (is_short_int(value->elem) && steady == UINT32_MAX);
    Outlet outlet = {.slot = value->slot, .elem = value->elem};
    if (may_be_scalar) outlet.steady = !(~steady & strip) ? strip : !(~steady & row) ? row : 0;
    settle(value, add_port(compiler, outlet));
    if (outlet.steady) value->packing = outlet.steady == strip ? AS_SCALAR : AS_SCALARS;
}

static void add_operands(Compiler *compiler, const Fuser *fuser, const Group *group, bool constants) {
    for (uint32_t index = 0; index < group->member_count; index++) {
        const Instr *member = group->members[index];
        for (uint32_t i = member->writes; member->run != tly_run_load && i < (member->writes ? 2 : member->in_count);
             i++) {
            const TlyValue *source = member->op->operands[i];
            uint32_t word = 0;
            if (constant_word(source, &word) != constants) continue;
            Value *value = find_value(compiler, member->in[i]);
            if (!value) {
                *(value = &compiler->values[compiler->value_count++]) = new_value(member->in[i], source->type.elem);
                value->is_number = constants;
                value->packing = AS_SCALAR;
                if (constants)
                    value->port = add_port(compiler, (Outlet){.word = word});
                else
                    add_tile(compiler, value, tly_traits_of(fuser, source).steady);
            }
            value->uses++;
        }
    }
}

static uint8_t add_access(Compiler *compiler, const Fuser *fuser, const Instr *access) {
    uint8_t port = add_port(compiler, (Outlet){access, .elem = access->elem});
    compiler->chain.accesses = compiler->chain.ports;
    if (access->writes || compiler->chain.geometry == ONE_ROW ||
        fuser->is_fixed[tly_unaliased(access->op->operands[0])->id])
        return port;
    Packing packing = is_spaced(compiler, port) || access->size == 4 ? AS_WORDS
                      : access->size == 2                            ? AS_HALVES
                                                                     : AS_BYTES;
    emit(compiler, compiler->isa->prefetch[is_spaced(compiler, port)][packing], port, 0);
    compiler->chain.streams |= 1U << port;
    compiler->chain.prefetches++;
    return port;
}

static void lay_out_ports(Compiler *compiler, const Fuser *fuser, const Group *group) {
    Chain *chain = &compiler->chain;
    for (uint32_t i = 0; i < group->member_count; i++) {
        const Instr *member = group->members[i];
        if (member->writes) continue;
        Value *value = &compiler->values[compiler->value_count++];
        *value = new_value(member->out[0], member->elem);
        value->hides_nans |= member->uses == USED_IN_ARITHMETIC;
        if (member->run == tly_run_load) settle(value, add_access(compiler, fuser, member));
    }
    chain->loads = chain->ports;
    for (uint32_t i = 0; i < group->member_count; i++)
        if (group->members[i]->writes) add_access(compiler, fuser, group->members[i]);
    uint32_t made = compiler->value_count;
    add_operands(compiler, fuser, group, false);
    chain->inputs = chain->ports;
    for (Value *value = compiler->values; value < compiler->values + made; value++)
        if (!dies_in(group, value->slot))
            value->result = add_port(compiler, (Outlet){.slot = value->slot, .elem = value->elem});
    chain->results = chain->ports;
    add_operands(compiler, fuser, group, true);
    chain->constants = chain->ports;
}

/* Masks are left alone, since a store may yet need them. */
static void choose_overwrites(Compiler *compiler, const Group *group) {
    const Chain *chain = &compiler->chain;
    for (uint8_t input = chain->accesses; input < chain->inputs; input++) {
        const Outlet *source = &compiler->outlets[input];
        if (source->steady || source->elem == TLY_I1 || !dies_in(group, source->slot)) continue;
        for (uint8_t port = chain->inputs; port < chain->results; port++) {
            Outlet *result = &compiler->outlets[port];
            if (result->overwrites != NO_PORT || result->size != source->size ||
                compiler->first_stage[port] < compiler->last_stage[input])
                continue;
            result->overwrites = input;
            break;
        }
    }
}

static void find_replaceable_loads(Compiler *compiler) {
    for (uint8_t store = compiler->chain.loads; store < compiler->chain.accesses; store++)
        for (uint8_t load = 0; load < compiler->chain.loads; load++)
            if (compiler->last_stage[load] < compiler->first_stage[store])
                compiler->outlets[store].may_replace |= 1U << load;
}

static void find_plain_row(Compiler *compiler, const Group *group) {
    Chain *chain = &compiler->chain;
    chain->is_plain_row = group->members[0]->shape.axes == 1;
    uint32_t mask = NO_SLOT;
    for (uint8_t port = 0; port < chain->results; port++) {
        Outlet *outlet = &compiler->outlets[port];
        const Instr *access = outlet->access;
        outlet->tile_at = offset_of(access ? access->in[0] : outlet->slot);
        if (!chain->accesses && port < chain->inputs && outlet->elem == TLY_I1 && mask == NO_SLOT) mask = outlet->slot;
        if (!access) continue;
        const TlyValue *other = access->writes ? NULL : access->op->operands[2];
        uint64_t bits = 0;
        uint32_t own = access->in[access->writes ? 2 : 1];
        chain->is_plain_row &= (!port || own == mask) && (!other || tly_value_constant(other, &bits));
        outlet->word = (uint32_t)bits;
        mask = own;
    }
    chain->mask_at = offset_of(mask);
    chain->knows_padding =
        chain->is_plain_row && mask != NO_SLOT &&
        tly_fold_padding(group, mask, compiler->outlets + chain->inputs, chain->results - chain->inputs);
}

static bool is_idle_where_live(const Compiler *compiler, const Stage *stage) {
    const Chain *chain = &compiler->chain;
    size_t condition = stage->condition / sizeof(Port);
    return (stage->code == compiler->isa->select(AS_BYTES, AS_WORDS, false) ||
            stage->code == compiler->isa->select(AS_BYTES, AS_SCALAR, false)) &&
           condition >= chain->accesses && condition < chain->inputs &&
           compiler->outlets[condition].tile_at == chain->mask_at;
}

static const Chain *keep(Compiler *compiler, Fuser *fuser) {
    TlyArena *arena = &fuser->plan->arena;
    Chain *chain = TLY_NEW(arena, Chain, 1);
    Outlet *outlets = TLY_NEW(arena, Outlet, compiler->chain.constants);
    Stage *stages = TLY_NEW(arena, Stage, compiler->stage_count), *live = TLY_NEW(arena, Stage, compiler->stage_count);
    Instr *accesses = TLY_NEW(arena, Instr, compiler->chain.accesses);
    if (!chain || !outlets || !stages || !live || !accesses) return tly_fail_memory(fuser->error), NULL;
    *chain = compiler->chain;
    chain->stages = memcpy(stages, compiler->stages, compiler->stage_count * sizeof *stages);
    chain->live_stages = live;
    for (const Stage *stage = stages; stage < stages + compiler->stage_count; stage++)
        if (!is_idle_where_live(compiler, stage)) *live++ = *stage;
    chain->run_live = compiler->isa->runner_for(chain->live_stages);
    chain->outlets = memcpy(outlets, compiler->outlets, chain->constants * sizeof *outlets);
    for (uint8_t port = 0; port < chain->accesses; port++) {
        accesses[port] = *outlets[port].access;
        tly_place_instr(fuser->plan, accesses + port, 0);
        outlets[port].access = accesses + port;
    }
    return chain;
}

static void choose_geometry(Compiler *compiler, const Shape *shape) {
    Chain *chain = &compiler->chain;
    uint32_t lanes = (uint32_t)shape_lanes(shape), width = (uint32_t)axis_extent(shape, shape->axes - 1),
             strip = compiler->isa->lanes;
    bool is_one_row = width == lanes || lanes < strip || width < strip / STRIP_VECTORS;
    chain->geometry = is_one_row ? ONE_ROW : width < strip ? SHORT_ROWS : LONG_ROWS;
    compiler->chain.width = is_one_row ? lanes : width;
    chain->columns = TLY_MAX(compiler->chain.width, strip);
    chain->rows = TLY_MAX(lanes / chain->columns, 1);
}

const Chain *tly_compile_chain(Fuser *fuser, const Group *group) {
    Compiler compiler = {fuser->plan->isa->stages};
    choose_geometry(&compiler, &group->members[0]->shape);
    lay_out_ports(&compiler, fuser, group);
    uint8_t next_store = compiler.chain.loads;
    for (uint32_t i = 0; i < group->member_count && !compiler.overflows; i++) {
        const Instr *member = group->members[i];
        if (member->writes)
            compile_store(&compiler, find_value(&compiler, member->in[1]), next_store++);
        else if (member->run != tly_run_load)
            compile_op(&compiler, member);
    }
    emit(&compiler, compiler.isa->stop, NO_PORT, 0);
    if (compiler.overflows) return NULL;
    choose_overwrites(&compiler, group);
    find_replaceable_loads(&compiler);
    find_plain_row(&compiler, group);
    return keep(&compiler, fuser);
}
