/* Turns a chain's members into stages, as for a machine with one register: an op takes one operand from there and
 * the other through a port. A value is put into a spare strip only if it is displaced while still needed. */
#include "interp/chains/chain.h"
#include "interp/handlers.h"

enum { MAX_STAGES = 10 * MAX_MEMBERS };

typedef struct {
    uint32_t slot, uses; /* that are still to come */
    TlyElem elem;
    uint8_t port;   /* where it can be read, or NO_PORT */
    uint8_t result; /* the port that it leaves the chain by, or NO_PORT */
    Packing packing;
    bool is_number; /* a constant, and not a NaN */
} Value;

typedef struct {
    const Stages *isa;
    Chain chain;
    Outlet outlets[MAX_PORTS];
    uint32_t last_stage[MAX_PORTS]; /* that touches each port */
    uint32_t first_stage[MAX_PORTS];
    uint32_t free_spares; /* a bit for each port */
    bool overflows;
    Value values[4 * MAX_MEMBERS];
    uint32_t value_count;
    Stage stages[MAX_STAGES];
    uint32_t stage_count;
    Value *held;
    bool is_loose;     /* the registers' NaNs are not yet canonical */
    bool is_unrounded; /* they have more precision than the value's type */
} Compiler;

static bool is_narrow(TlyElem elem) { return elem == TLY_F16 || elem == TLY_BF16; }
static bool is_float(TlyElem elem) { return is_narrow(elem) || elem == TLY_F32; }
static bool is_word(TlyElem elem) { return elem == TLY_F32 || elem == TLY_I32; }

static Packing packing_of(TlyElem elem) {
    return elem == TLY_F16 ? AS_F16 : elem == TLY_BF16 ? AS_BF16 : elem == TLY_I1 ? AS_BYTES : AS_WORDS;
}

static bool changes_format(const TlyLaneOp *op) {
    return op->code == TLY_OP_EXTF || op->code == TLY_OP_TRUNCF || op->code == TLY_OP_FP_TO_FP;
}

/* These pass a NaN's bits on. */
static bool keeps_bits(TlyOpCode code) {
    return code == TLY_OP_SELECT || code == TLY_OP_BITCAST || code == TLY_OP_ABSF;
}

bool tly_has_stages(const Isa *isa, const Instr *instr) {
    if (instr->run == tly_run_load || instr->run == tly_run_store)
        return is_word(instr->elem) || is_narrow(instr->elem);
    const TlyLaneOp *op = &instr->lanewise.op;
    if (!instr->lanewise.kernel || !tly_op_has(instr->op, TLY_LANEWISE)) return false;
    if (changes_format(op)) return is_float(op->from) && is_float(op->to) && op->rounding == TLY_ROUND_NEAREST_EVEN;
    switch (op->code) {
    case TLY_OP_BITCAST: return is_word(op->from) && is_word(op->to);
    case TLY_OP_EXTUI: return op->from == TLY_I1 && op->to == TLY_I32;
    case TLY_OP_SITOFP: return op->from == TLY_I32 && op->to == TLY_F32;
    case TLY_OP_UITOFP: return (op->from == TLY_I32 || op->from == TLY_I1) && op->to == TLY_F32;
    case TLY_OP_ANDI:
    case TLY_OP_ORI:
    case TLY_OP_XORI: return op->from == TLY_I32 || op->from == TLY_I1;
    default:
        return (is_word(op->from) || (is_narrow(op->from) && !keeps_bits(op->code))) &&
               isa->stages->apply(op, instr->in_count == 1 ? AS_HELD : AS_WORDS, false);
    }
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

static Value *add_value(Compiler *compiler, uint32_t slot, TlyElem elem) {
    Value *value = &compiler->values[compiler->value_count++];
    *value = (Value){slot, 0, elem, NO_PORT, NO_PORT, packing_of(elem)};
    return value;
}

static void emit(Compiler *compiler, StageCode code, uint8_t port, uint8_t condition) {
    compiler->overflows |= compiler->stage_count == MAX_STAGES;
    if (compiler->overflows) return;
    compiler->stages[compiler->stage_count++] = (Stage){code, port == NO_PORT ? 0 : port, condition};
    if (port == NO_PORT) return;
    if (!compiler->last_stage[port]) compiler->first_stage[port] = compiler->stage_count;
    compiler->last_stage[port] = compiler->stage_count;
}

static void put(Compiler *compiler, uint8_t port, Packing packing) {
    emit(compiler, compiler->isa->put[packing == AS_WORDS && compiler->is_loose ? AS_F32 : packing], port, 0);
    compiler->is_loose = false;
}

static bool is_spare(const Compiler *compiler, uint8_t port) {
    return port != NO_PORT && port >= compiler->chain.results;
}

static void put_aside(Compiler *compiler, Value *value) {
    value->port =
        compiler->free_spares ? (uint8_t)__builtin_ctz(compiler->free_spares) : add_port(compiler, (Outlet){0});
    compiler->free_spares &= ~(1U << value->port);
    put(compiler, value->port, value->packing);
}

static void save_held(Compiler *compiler) {
    Value *held = compiler->held;
    if (held && held->uses && held->port == NO_PORT) put_aside(compiler, held);
}

static void free_if_done(Compiler *compiler, const Value *value) {
    if (!value->uses && is_spare(compiler, value->port)) compiler->free_spares |= 1U << value->port;
}

static void hold(Compiler *compiler, Value *value) {
    if (compiler->held != value) {
        save_held(compiler);
        emit(compiler, compiler->isa->fetch[value->packing], value->port, 0);
        compiler->held = value;
        compiler->is_loose = value->packing == AS_F16 || value->packing == AS_BF16;
    } else if (compiler->is_unrounded) {
        emit(compiler, compiler->isa->round[value->packing], NO_PORT, 0);
    }
    compiler->is_unrounded = false;
}

/* Brings an operand into the registers, where the op will destroy it. */
static void consume(Compiler *compiler, Value *value, uint32_t uses, bool shows_nans) {
    hold(compiler, value);
    value->uses -= uses;
    save_held(compiler);
    if (!compiler->is_loose || !shows_nans) return;
    emit(compiler, compiler->isa->round[AS_F32], NO_PORT, 0);
    compiler->is_loose = false;
}

static void compile_unary(Compiler *compiler, const TlyLaneOp *op, Value *source) {
    consume(compiler, source, 1, keeps_bits(op->code));
    StageCode code = compiler->isa->apply(op, AS_HELD, false);
    if (code) emit(compiler, code, NO_PORT, 0);
    free_if_done(compiler, source);
}

static void compile_binary(Compiler *compiler, const TlyLaneOp *op, Value *left, Value *right, uint8_t condition) {
    const Stages *isa = compiler->isa;
    if (left == right && isa->apply(op, AS_HELD, false)) {
        consume(compiler, left, 2, false);
        emit(compiler, isa->apply(op, AS_HELD, false), NO_PORT, 0);
        free_if_done(compiler, left);
        return;
    }
    bool reversed = compiler->held != left && isa->apply(op, left->packing, true) &&
                    (compiler->held == right || left->packing == AS_SCALAR || !isa->apply(op, right->packing, false));
    Value *first = reversed ? right : left, *second = reversed ? left : right, widened = {.packing = AS_WORDS};
    if (isa->apply(op, second->packing, reversed)) {
        if (second->port == NO_PORT) save_held(compiler);
    } else {
        hold(compiler, second);
        put_aside(compiler, &widened);
    }
    const Value *source = isa->apply(op, second->packing, reversed) ? second : &widened;
    /* A select may leave NaNs loose if they can come only from the registers. */
    consume(compiler, first, 1, keeps_bits(op->code) && !second->is_number);
    emit(compiler, isa->apply(op, source->packing, reversed), source->port, condition);
    second->uses--;
    free_if_done(compiler, first);
    free_if_done(compiler, second);
    free_if_done(compiler, source);
}

static void compile_op(Compiler *compiler, const Instr *instr) {
    const TlyLaneOp *op = &instr->lanewise.op;
    Value *first = find_value(compiler, instr->in[0]), *last = find_value(compiler, instr->in[instr->in_count - 1]),
          *result = find_value(compiler, instr->out[0]);
    if (changes_format(op) && op->to == TLY_F32 && is_narrow(op->from) && compiler->held != first &&
        !is_spare(compiler, first->port) && result->result == NO_PORT) {
        /* Whatever reads it can widen it. */
        result->port = first->port;
        result->packing = first->packing;
        first->uses--;
        return;
    }
    if (op->code == TLY_OP_SELECT) {
        if (first->port == NO_PORT) save_held(compiler);
        compile_binary(compiler, op, find_value(compiler, instr->in[1]), last, first->port);
        first->uses--;
        free_if_done(compiler, first);
    } else if (instr->in_count == 2) {
        compile_binary(compiler, op, first, last, 0);
    } else {
        compile_unary(compiler, op, first);
    }
    compiler->held = result;
    if (!keeps_bits(op->code)) compiler->is_loose = is_float(op->to);
    compiler->is_unrounded = is_narrow(op->to);
    if (result->result != NO_PORT) put(compiler, result->port = result->result, result->packing);
}

static void compile_store(Compiler *compiler, Value *value) {
    uint8_t port = compiler->chain.loads;
    if (is_narrow(value->elem) && value->port != NO_PORT) {
        emit(compiler, compiler->isa->fetch[AS_HALVES], value->port, 0);
        put(compiler, port, AS_HALVES);
        return;
    }
    if (compiler->held != value) hold(compiler, value);
    put(compiler, port, packing_of(value->elem));
}

static void add_inputs(Compiler *compiler, const Fuser *fuser, const Instr *member) {
    if (member->run == tly_run_load) return;
    for (uint32_t i = member->writes; i < (member->writes ? 2 : member->in_count); i++) {
        Value *value = find_value(compiler, member->in[i]);
        if (!value) {
            const TlyValue *source = member->op->operands[i];
            value = add_value(compiler, member->in[i], source->type.elem);
            bool is_scalar =
                is_word(value->elem) && !(~tly_traits_of(fuser, source).steady & (compiler->chain.columns - 1));
            if (is_scalar) value->packing = AS_SCALAR;
            const TlyOp *origin = tly_unaliased(source)->op;
            value->is_number =
                origin && origin->code == TLY_OP_CONSTANT && !isnan(tly_from_bitsf((uint32_t)origin->attrs.bits));
            value->port =
                add_port(compiler, (Outlet){.slot = value->slot, .elem = value->elem, .is_scalar = is_scalar});
        }
        value->uses++;
    }
}

static void lay_out_ports(Compiler *compiler, const Fuser *fuser, const Group *group) {
    Chain *chain = &compiler->chain;
    for (uint32_t i = 0; i < group->member_count; i++) {
        const Instr *member = group->members[i];
        Value *value = member->writes ? NULL : add_value(compiler, member->out[0], member->elem);
        uint8_t port = member->lanewise.kernel ? NO_PORT : add_port(compiler, (Outlet){member, .elem = member->elem});
        if (port != NO_PORT && !fuser->is_fixed[tly_unaliased(member->op->operands[0])->id])
            chain->streams |= 1U << port;
        if (value) value->port = port;
        if (value) chain->loads = chain->ports;
    }
    chain->accesses = chain->ports;
    uint32_t made = compiler->value_count;
    for (uint32_t i = 0; i < group->member_count; i++) add_inputs(compiler, fuser, group->members[i]);
    chain->inputs = chain->ports;
    for (Value *value = compiler->values; value < compiler->values + made; value++)
        if (!dies_in(group, value->slot))
            value->result = add_port(compiler, (Outlet){.slot = value->slot, .elem = value->elem});
    chain->results = chain->ports;
}

/* Masks are left alone, since the store may yet need them. */
static void choose_overwrites(Compiler *compiler, const Group *group) {
    const Chain *chain = &compiler->chain;
    for (uint8_t input = chain->accesses; input < chain->inputs; input++) {
        const Outlet *source = &compiler->outlets[input];
        if (source->is_scalar || source->elem == TLY_I1 || !dies_in(group, source->slot)) continue;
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

static Port usual_port(const Compiler *compiler, uint8_t port) {
    const Chain *chain = &compiler->chain;
    int64_t strip = compiler->isa->lanes, size = compiler->outlets[port].size;
    if (port >= chain->results) return (Port){.half = strip / 2 * (int64_t)sizeof(uint32_t)};
    if (compiler->outlets[port].is_scalar) return (Port){0};
    return (Port){NULL, chain->rows > 1 ? chain->columns * size : 0, size, strip / 2 * size};
}

static const Chain *keep(Compiler *compiler, Fuser *fuser) {
    TlyArena *arena = &fuser->plan->arena;
    Chain *chain = TLY_NEW(arena, Chain, 1);
    Outlet *outlets = TLY_NEW(arena, Outlet, compiler->chain.results);
    Stage *stages = TLY_NEW(arena, Stage, compiler->stage_count);
    Instr *accesses = TLY_NEW(arena, Instr, compiler->chain.accesses);
    Port *ports = TLY_NEW(arena, Port, compiler->chain.ports);
    if (!chain || !ports || !outlets || !stages || !accesses) return tly_fail_memory(fuser->error), NULL;
    *chain = compiler->chain;
    for (uint8_t port = 0; port < chain->ports; port++) ports[port] = usual_port(compiler, port);
    chain->usual_ports = ports;
    chain->stages = memcpy(stages, compiler->stages, compiler->stage_count * sizeof *stages);
    chain->outlets = memcpy(outlets, compiler->outlets, chain->results * sizeof *outlets);
    for (uint8_t port = 0; port < chain->accesses; port++) {
        accesses[port] = *chain->outlets[port].access;
        chain->outlets[port].access = accesses + port;
    }
    return chain;
}

const Chain *tly_compile_chain(Fuser *fuser, const Group *group) {
    Compiler compiler = {fuser->plan->isa->stages};
    const Shape *shape = &group->members[0]->shape;
    /* A tile whose rows are too short for a strip is taken as one row. */
    uint32_t lanes = (uint32_t)shape_lanes(shape), columns = (uint32_t)axis_extent(shape, shape->axes - 1);
    compiler.chain.columns = 2 * columns < compiler.isa->lanes ? lanes : columns;
    compiler.chain.rows = lanes / compiler.chain.columns;
    lay_out_ports(&compiler, fuser, group);
    for (uint32_t i = 0; i < group->member_count && !compiler.overflows; i++) {
        const Instr *member = group->members[i];
        if (member->writes)
            compile_store(&compiler, find_value(&compiler, member->in[1]));
        else if (member->run != tly_run_load)
            compile_op(&compiler, member);
    }
    emit(&compiler, compiler.isa->stop, NO_PORT, 0);
    if (compiler.overflows) return NULL;
    choose_overwrites(&compiler, group);
    return keep(&compiler, fuser);
}
