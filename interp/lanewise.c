/* Lanewise ops on lanes, one op at a time. An op computes only over the bits that its operands vary with. */
#include "interp/handlers.h"

enum { STAGE = 4 * BLOCK };

static void lane_by_lane(void *out, const Operand *in, size_t begin, size_t end, const Lanewise *lanewise) {
    for (size_t lane = begin; lane < end; lane++) {
        uint64_t args[3] = {0};
        for (unsigned i = 0; i < lanewise->arity; i++) {
            size_t size = lanewise->in_size[i];
            args[i] = read_lane(operand_block(in[i], lane / BLOCK * BLOCK, size), lane % BLOCK, size);
        }
        write_lane(out, lane - begin, lanewise->out_size, lanewise->scalar(lanewise, args[0], args[1], args[2]));
    }
}

static void through_f32(void *out, const Operand *in, size_t begin, size_t end, const Lanewise *lanewise) {
    _Alignas(64) float wide[3][STAGE];
    const Operand staged[3] = {dense_operand(wide[0]), dense_operand(wide[1]), dense_operand(wide[2])};
    for (size_t start = begin; start < end; start += STAGE) {
        size_t lanes = TLY_MIN(STAGE, end - start);
        char *to = (char *)out + (start - begin) * lanewise->out_size;
        for (unsigned i = 0; i < lanewise->arity; i++)
            lanewise->widen(wide[i], (Operand[]){in[i], in[i], in[i]}, start, start + lanes, lanewise);
        if (lanewise->wide) lanewise->wide(lanewise->narrow ? (char *)wide[0] : to, staged, 0, lanes, lanewise);
        if (lanewise->narrow) lanewise->narrow(to, staged, 0, lanes, lanewise);
    }
}

static LaneKernel direct_kernel(const Isa *isa, TlyLaneOp op) {
    if (tly_ops[op.code].form == TLY_FORM_CAST) return isa->cast(&op);
    return tly_lane_is_builtin(op.code) ? isa->arithmetic(&op) : isa->math(&op);
}

/* Stages an op through f32, if that rounds just as the op itself does. */
static bool stage_through_f32(const Isa *isa, Lanewise *lanewise) {
    TlyLaneOp op = lanewise->op;
    bool from_int = op.code == TLY_OP_SITOFP || op.code == TLY_OP_UITOFP;
    bool to_float = tly_elem_is_float(op.to), only_converts = to_float && tly_ops[op.code].form == TLY_FORM_CAST;
    if ((!from_int && !tly_elem_is_float(op.from)) || op.code == TLY_OP_FMA) return false;
    if (tly_elem_bits(op.from) <= 16)
        lanewise->widen = direct_kernel(isa, (TlyLaneOp){from_int ? op.code : TLY_OP_FP_TO_FP, op.from, TLY_F32});
    else if (only_converts && op.from != TLY_F32 && tly_elem_bits(op.to) <= 16)
        lanewise->widen = isa->cast_to_odd(&op);
    if (to_float)
        lanewise->narrow = direct_kernel(isa, (TlyLaneOp){TLY_OP_FP_TO_FP, TLY_F32, op.to, .rounding = op.rounding});
    op.from = TLY_F32;
    if (!only_converts) lanewise->wide = direct_kernel(isa, op);
    return lanewise->widen && (only_converts || lanewise->wide) && (!to_float || lanewise->narrow);
}

static unsigned arity_of(TlyForm form) {
    if (form == TLY_FORM_INT_UNARY || form == TLY_FORM_FLOAT_UNARY || form == TLY_FORM_CAST) return 1;
    return form == TLY_FORM_FLOAT_TERNARY || form == TLY_FORM_CLAMP || form == TLY_FORM_SELECT ? 3 : 2;
}

Lanewise tly_lanewise(const Isa *isa, TlyLaneOp op) {
    uint8_t size = tly_elem_size(op.from);
    uint8_t first_size = op.code == TLY_OP_SELECT ? 1 : op.code == TLY_OP_ADDPTR ? 8 : size;
    Lanewise lanewise = {
        op, direct_kernel(isa, op), arity_of(tly_ops[op.code].form), {first_size, size, size}, tly_elem_size(op.to)};
    lanewise.scalar = tly_scalar_kernel(&op);
    if (!lanewise.kernel) lanewise.kernel = stage_through_f32(isa, &lanewise) ? through_f32 : lane_by_lane;
    return lanewise;
}

void tly_apply_exactly(const Lanewise *lanewise, char *out, const char *a, const char *b, size_t lanes) {
    size_t size = lanewise->out_size, whole = lanes / BLOCK * BLOCK, rest = (lanes - whole) * size;
    lanewise->kernel(out, (Operand[]){dense_operand(a), dense_operand(b), dense_operand(b)}, 0, whole, lanewise);
    if (!rest) return;
    _Alignas(64) char left[BLOCK_BYTES], right[BLOCK_BYTES];
    memcpy(memset(left, 0, BLOCK * size), a + whole * size, rest);
    memcpy(memset(right, 0, BLOCK * size), b + whole * size, rest);
    Operand tail[3] = {dense_operand(left), dense_operand(right), dense_operand(right)};
    lanewise->kernel(left, tail, 0, lanes - whole, lanewise);
    memcpy(out + whole * size, left, rest);
}

/* Lays a plain tile out so that a kernel over the bits of `varies` can read it by blocks. */
static bool broadcast_operand(Program *program, const Tile *source, uint32_t varies, size_t size, Operand *operand) {
    Tile tile;
    copy_tile(&tile, source);
    uint32_t all = bit_run(0, count_bits(varies));
    tile.varies = extract_bits(tile.varies, varies);
    uint32_t blocks = tile.varies >> LOG2_BLOCK, shift = blocks ? __builtin_ctz(blocks) : 0, run = blocks >> shift;
    bool is_one_run = (run & (run + 1)) == 0;
    if (!tly_spread(program, &tile, is_one_run ? (tile.varies | (BLOCK - 1)) & all : all, size)) return false;
    *operand = is_one_run ? (Operand){tile.buffer->data, shift, run << LOG2_BLOCK} : dense_operand(tile.buffer->data);
    return true;
}

bool tly_apply(Program *program, const Lanewise *lanewise, const Tile *const *in, unsigned overwritable, Tile *out) {
    unsigned arity = TLY_MIN(lanewise->arity, 3);
    uint32_t varies = in[0]->varies | in[1]->varies | in[2]->varies;
    if (!varies) {
        set_tile(out, PLAIN, lanewise->scalar(lanewise, in[0]->base, in[1]->base, in[2]->base), NULL, 0);
        return true;
    }
    size_t lanes = lanes_in(varies);
    Buffer *result = NULL;
    Operand operands[3];
    _Alignas(64) char splats[3][BLOCK_BYTES];
    for (unsigned i = 0; i < arity; i++) {
        if (in[i]->varies == varies) {
            operands[i] = dense_operand(in[i]->buffer->data);
            if (!result && overwritable >> i & 1 && lanewise->in_size[i] == lanewise->out_size) result = in[i]->buffer;
        } else if (!in[i]->buffer) {
            program->isa->fill(splats[i], in[i]->base, BLOCK, lanewise->in_size[i]);
            operands[i] = (Operand){splats[i]};
        } else if (!broadcast_operand(program, in[i], varies, lanewise->in_size[i], &operands[i])) {
            return false;
        }
    }
    for (unsigned i = arity; i < 3; i++) operands[i] = dense_operand(splats); /* any address: it is not read */
    if (!result && !(result = new_buffer(program, lanes * lanewise->out_size))) return false;
    lanewise->kernel(result->data, operands, 0, lanes, lanewise);
    set_tile(out, PLAIN, 0, result, varies);
    return true;
}

bool tly_apply_op(Program *program, TlyLaneOp op, Tile *tile, Tile other) {
    RecentOp *recent = &program->worker->pool->recent_ops[(op.code * 7 + op.from * 3 + op.to) % RECENT_OPS];
    const TlyLaneOp *known = &recent->lanewise.op;
    if (recent->isa != program->isa || known->code != op.code || known->from != op.from || known->to != op.to ||
        known->predicate != op.predicate || known->pointee_size != op.pointee_size)
        *recent = (RecentOp){program->isa, tly_lanewise(program->isa, op)};
    return tly_apply(program, &recent->lanewise, (const Tile *[]){tile, &other, &other}, 0, tile);
}

static bool apply_to_lanes(Program *program, const Instr *instr, const Tile *const *operands, Tile *out) {
    const Lanewise *lanewise = &instr->lanewise;
    const Tile *in[3] = {operands[0], operands[1], operands[2]};
    Tile dense[3];
    unsigned overwritable = 0;
    for (unsigned i = 0; i < TLY_MIN(instr->in_count, 3); i++) {
        if (in[i]->form == PLAIN) {
            overwritable |= (unsigned)may_overwrite(program, instr, i) << i;
            continue;
        }
        copy_tile(&dense[i], in[i]);
        in[i] = &dense[i];
        if (!tly_densify(program, &dense[i], &instr->shape, dense[i].form == BOX ? TLY_I1 : lanewise->op.from))
            return false;
        overwritable |= 1U << i;
    }
    for (unsigned i = instr->in_count; i < 3; i++) in[i] = in[0];
    return tly_apply(program, lanewise, in, overwritable, out);
}

/* where(in_range, x, constant) on one axis: if x dies here, only its edges need writing. */
static bool pad_in_place(Program *program, const Instr *instr, const Tile *const *in) {
    const Tile *box = in[0], *kept = in[1];
    size_t size = instr->lanewise.out_size, lanes = shape_lanes(&instr->shape);
    if (box->form != BOX || box->buffer || instr->shape.axes != 1 || !is_uniform(in[2]) || instr->elem == TLY_PTR ||
        kept->form != PLAIN || kept->varies != lanes - 1 || !may_overwrite(program, instr, 1))
        return false;
    program->isa->fill(kept->buffer->data, in[2]->base, box->low[0], size);
    program->isa->fill(kept->buffer->data + box->high[0] * size, in[2]->base, lanes - box->high[0], size);
    return true;
}

HANDLER(lanewise) {
    Tile *out = result_of(program, instr);
    const Tile *in[3] = {operand(program, instr, 0), operand(program, instr, 1), operand(program, instr, 2)};
    TlyOpCode code = instr->lanewise.op.code;
    if (code == TLY_OP_SELECT && is_uniform(in[0])) return set_result(program, instr, in[0]->base ? in[1] : in[2]);
    if (code == TLY_OP_SELECT && pad_in_place(program, instr, in)) return set_result(program, instr, in[1]);
    out->origin = result_origin(code, in);
    Outcome outcome = instr->may_be_symbolic ? tly_try_symbolic(program, instr, in, out) : NOT_SYMBOLIC;
    if (outcome == SYMBOLIC || (outcome == NOT_SYMBOLIC && apply_to_lanes(program, instr, in, out)))
        return keep_result(out);
    out->buffer = NULL;
    return false;
}
