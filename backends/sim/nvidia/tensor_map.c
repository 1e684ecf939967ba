#include "backends/sim/nvidia/tensor_map.h"

enum { PIECE = 16, MAX_BOX = 256, LOG2_MAX_STRIDE = 40, MAP_ALIGNMENT = 64 };
enum { U8, U16, U32, S32, U64, S64, F16, F32, F32_FTZ, F64, BF16, TF32, TF32_FTZ, TYPE_COUNT };

_Static_assert(sizeof(TensorMap) <= SIM_TENSOR_MAP_BYTES, "it must fit its parameter");

static const TensorType types[TYPE_COUNT] = {
    [U8] = {TLY_I8},
    [U16] = {TLY_I16},
    [U32] = {TLY_I32},
    [S32] = {TLY_I32, true},
    [U64] = {TLY_I64},
    [S64] = {TLY_I64, true},
    [F16] = {TLY_F16},
    [F32] = {TLY_F32},
    [F32_FTZ] = {TLY_F32},
    [F64] = {TLY_F64},
    [BF16] = {TLY_BF16},
    [TF32] = {TLY_F32, .is_tf32 = true},
    [TF32_FTZ] = {TLY_F32, .is_tf32 = true},
};

TensorType nvidia_tensor_type(const TensorMap *map) { return types[map->type]; }

/* The driver's rules for a tiled map. NULL if it keeps them. */
static const char *find_flaw(const TensorMap *map) {
    if (map->type >= TYPE_COUNT || map->last_axis >= TLY_MAX_DESCRIPTOR_RANK || map->swizzle > 3 || map->interleave ||
        map->atomicity)
        return "its type, rank, swizzle or interleave is not one that the simulator has";
    if (map->base % PIECE) return "its base is not aligned to 16 bytes";
    for (unsigned axis = 0; axis <= map->last_axis; axis++) {
        if (!map->extents[axis]) return "an extent is 0";
        if (!map->box[axis] || map->box[axis] > MAX_BOX) return "an extent of its box is not from 1 to 256";
        if (map->element_strides[axis] != 1) return "an element stride is not 1";
        if (axis && (map->strides[axis - 1] % PIECE || map->strides[axis - 1] >> LOG2_MAX_STRIDE))
            return "a stride is not a multiple of 16 bytes below 2^40";
    }
    unsigned row = map->box[0] * tly_elem_size(types[map->type].elem);
    if (row % PIECE) return "a row of its box is not a multiple of 16 bytes";
    if (map->swizzle && row != nvidia_swizzle_span(map)) return "a row of its box is not as wide as its swizzle";
    return map->fills_nan && !tly_elem_is_float(types[map->type].elem) ? "it fills integers with NaN" : NULL;
}

bool nvidia_read_tensor_map(SimWarp *warp, const SimInstr *instr, unsigned lane, uint64_t address, TensorMap *map) {
    if (!sim_transfer(warp, instr, lane, SIM_READ, address, map, sizeof *map)) return false;
    const char *flaw = address % MAP_ALIGNMENT ? "it is not aligned to 64 bytes" : find_flaw(map);
    if (map->origin > warp->cluster->kernel->param_count) map->origin = 0;
    return !flaw || sim_fail(warp, instr, lane, TLY_ERROR_PROGRAM, "invalid tensor map", "%s", flaw);
}

static uint8_t type_for(TlyElem elem, bool rounds_to_tf32) {
    if (elem == TLY_F32 && rounds_to_tf32) return TF32;
    for (unsigned type = U16; type < TYPE_COUNT; type++)
        if (types[type].elem == elem) return type;
    return U8;
}

bool nvidia_encode_tensor_map(const TlySimKernel *kernel, uint32_t index, const TlyLaunch *launch, void *bytes,
                              TlyError *error) {
    const TlyMapRecipe *recipe = &kernel->params[index].map;
    TlyTensorMap tensor;
    if (!tly_follow_recipe(recipe, launch->args, &tensor))
        return tly_fail(error, TLY_ERROR_ARGUMENT, NULL, "the arguments do not make parameter %u a tensor map", index);
    uint32_t rank = recipe->rank;
    TensorMap map = {tensor.base, .last_axis = TLY_MIN(rank - 1, TLY_MAX_DESCRIPTOR_RANK), .origin = index + 1,
                     .type = type_for(recipe->elem, tensor.rounds_to_tf32),
                     .swizzle = recipe->swizzle ? __builtin_ctz(recipe->swizzle) - 4 : 0};
    map.fills_nan = tensor.pads_with_nan;
    for (uint32_t axis = 0; axis < rank; axis++) {
        uint32_t outer = rank - 1 - axis;
        map.extents[axis] = (uint32_t)tensor.extents[outer];
        map.box[axis] = recipe->box[outer];
        map.element_strides[axis] = 1;
        if (axis) map.strides[axis - 1] = tensor.strides[outer];
    }
    memcpy(bytes, &map, sizeof map);
    const char *flaw = find_flaw(&map);
    return !flaw || tly_fail(error, TLY_ERROR_ARGUMENT, NULL, "parameter %u cannot be a tensor map: %s", index, flaw);
}

/* Sources: the generic address and the value. The immediate is the field's offset, and `bits` its width. */
static SIM_HANDLES(replace_field) {
    SIM_EACH(lane, mask) {
        uint64_t address = sim_source(warp, instr, 0)[lane], value = sim_source(warp, instr, 1)[lane];
        if (!sim_transfer(warp, instr, lane, SIM_WRITE, address + instr->immediate, &value, instr->bits / 8))
            return SIM_FAILED;
        bool moves = instr->immediate == offsetof(TensorMap, base);
        if (moves && !sim_transfer(warp, instr, lane, SIM_WRITE, address + offsetof(TensorMap, origin), &(uint16_t){0},
                                   sizeof(uint16_t)))
            return SIM_FAILED;
    }
    return SIM_DONE;
}

#define FIELD_NAMES                                                                                                \
    "global_address global_stride global_dim box_dim element_stride rank elemtype interleave_layout swizzle_mode " \
    "swizzle_atomicity fill_mode"

static void translate_replacement(Statement *statement) {
#define FIELD(name, count) \
    { offsetof(TensorMap, name), sizeof(((TensorMap *)0)->name) / (count), count }
    static const struct {
        unsigned offset, size, count;
    } fields[] = {FIELD(base, 1),      FIELD(strides, 4),         FIELD(extents, 5),
                  FIELD(box, 5),       FIELD(element_strides, 5), FIELD(last_axis, 1),
                  FIELD(type, 1),      FIELD(interleave, 1),      FIELD(swizzle, 1),
                  FIELD(atomicity, 1), FIELD(fills_nan, 1)};
#undef FIELD
    SimBuilder *builder = statement->builder;
    int which = nvidia_which(statement, FIELD_NAMES);
    uint64_t axis = 0;
    if (which < 0 || statement->operand_count != 2U + (fields[which].count > 1) ||
        (fields[which].count > 1 && !sim_is_constant(builder, statement->operands[1].regs[0], &axis)) ||
        axis >= fields[which].count) {
        nvidia_refuse(statement, "it does not take these operands");
        return;
    }
    sim_note_shared(builder, 1);
    SimReg address = sim_plain_with(builder, SIM_OR, 64, nvidia_operand(statement, 0, SIM_ZERO),
                                    sim_window(nvidia_space(statement)));
    SimInstr *instr = sim_handle(builder, replace_field, NULL, 0,
                                 SIM_REGS(address, statement->operands[statement->operand_count - 1].regs[0]));
    instr->immediate = fields[which].offset + axis * fields[which].size;
    instr->bits = 8 * fields[which].size;
}

/* From shared memory to global. The warp does it together, which orders what its lanes wrote. */
static SIM_HANDLES(publish) {
    if (!sim_is_whole(warp, mask)) return SIM_BLOCKED;
    sim_release(warp, warp->clock);
    char bytes[SIM_TENSOR_MAP_BYTES];
    uint64_t from = (uint32_t)sim_source(warp, instr, 1)[0] | sim_window(SIM_SHARED);
    return sim_status(sim_transfer(warp, instr, 0, SIM_READ, from, bytes, sizeof bytes) &&
                      sim_transfer(warp, instr, 0, SIM_WRITE, sim_source(warp, instr, 0)[0], bytes, sizeof bytes));
}

const Opcode nvidia_tensor_map_opcodes[] = {
    {"tensormap.replace", "arR", "tile global shared::cta b1024 " FIELD_NAMES, 90, translate_replacement},
    {"tensormap.cp_fenceproxy", "aar", "global shared::cta tensormap::generic", 90, NULL, publish},
    {NULL},
};
