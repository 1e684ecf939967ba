/* Finds the row that a mnemonic names, and says what is wrong with it if there is none. */
#include "interp/libdevice/table.h"
#include "interp/ptx/program.h"

enum { MAX_TYPES = 3 };

typedef struct {
    const PtxType *types[MAX_TYPES];
    unsigned type_count;
    uint64_t modifiers;
} Suffixes;

const PtxType *tly_ptx_type_named(PtxText name) {
    for (size_t i = 0; i < PTX_TYPE_COUNT; i++)
        if (ptx_text_is(name, tly_ptx_types[i].name)) return &tly_ptx_types[i];
    return NULL;
}

static uint64_t modifier_named(PtxText name) {
#define X(word) #word,
    static const char *const modifiers[] = {PTX_MODIFIERS(X)};
#undef X
    static const char *const hints[] = {"global",  "to",      "nc",      "ca",   "cg",       "cs",   "lu",
                                        "cv",      "wb",      "wt",      "weak", "volatile", "mmio", "relaxed",
                                        "acquire", "release", "cluster", "cta",  "gpu",      "sys",  "fractional"};
    for (size_t i = 0; i < TLY_COUNT(modifiers); i++)
        if (ptx_text_is(name, modifiers[i])) return 1ULL << i;
    for (size_t i = 0; i < TLY_COUNT(hints); i++)
        if (ptx_text_is(name, hints[i])) return M(hint);
    return strncmp(name.begin, "L1::", 4) == 0 || strncmp(name.begin, "L2::", 4) == 0 ? M(hint) : 0;
}

/* `text` is empty or starts with a dot. Gives the first suffix that means nothing, or else no text. */
static PtxText read_suffixes(PtxText text, Suffixes *suffixes) {
    for (const char *at = text.begin, *end = at + text.length; at < end;) {
        PtxText word = {++at, 0};
        for (; at < end && *at != '.'; at++) word.length++;
        const PtxType *type = tly_ptx_type_named(word);
        uint64_t modifier = modifier_named(word);
        if (type && suffixes->type_count < MAX_TYPES)
            suffixes->types[suffixes->type_count++] = type;
        else if (!modifier)
            return word;
        suffixes->modifiers |= modifier;
    }
    return (PtxText){NULL};
}

static bool is_among(const PtxType *type, uint64_t set) { return type ? set >> (type - tly_ptx_types) & 1 : !set; }
static bool at_most_one(uint64_t set) { return !(set & (set - 1)); }

static bool takes_types(const PtxRow *row, const Suffixes *suffixes) {
    bool has_filler = row->run == tly_ptx_convert_pack && row->sources == 3;
    return is_among(suffixes->types[0], row->types) && is_among(suffixes->types[1], row->second_types) &&
           is_among(suffixes->types[2], has_filler ? T(b32) : 0);
}

static bool is_valid_conversion(const PtxType *to, const PtxType *from, uint64_t modifiers) {
    uint64_t rounding = modifiers & PTX_ROUNDING;
    if (!to || !from || to->parts < from->parts || (to->parts > from->parts && from->bits != 32)) return false;
    if (!ptx_is_float(from)) return ptx_is_float(to) ? to->parts == 1 && rounding & PTX_FLOAT_ROUNDING : !rounding;
    if (!ptx_is_float(to)) return rounding & PTX_INTEGER_ROUNDING;
    if (to->bits <= 8 && to->kind != PTX_SCALE && !(modifiers & M(satfinite))) return false;
    if (rounding & PTX_INTEGER_ROUNDING) return to == from;
    if (rounding & M(rna)) return to == &tly_ptx_types[PTX_TYPE_tf32];
    return rounding || to->bits > from->bits || to == from || (to->bits == 16 && from->bits == 16);
}

static bool takes_modifiers(const PtxRow *row, const Suffixes *suffixes) {
    uint64_t given = suffixes->modifiers, needed = given & row->needs;
    if (given & ~(row->needs | row->allows) || (row->needs && !needed) || !at_most_one(needed)) return false;
    if (!at_most_one(given & PTX_ROUNDING) || !at_most_one(given & (M(v2) | M(v4) | M(v8)))) return false;
    return row->form != PTX_CONVERT || is_valid_conversion(suffixes->types[0], suffixes->types[1], given);
}

static void adopt(PtxInstruction *instruction, const PtxRow *row, const Suffixes *suffixes) {
    instruction->row = row;
    instruction->type = suffixes->types[0];
    instruction->source_type = suffixes->types[suffixes->type_count > 1];
    instruction->modifiers = suffixes->modifiers;
    instruction->source_count = row->sources + ptx_has(instruction, PTX_BOOLEAN);
    if (row->form == PTX_CONVERT && suffixes->types[0] && suffixes->types[1])
        instruction->source_count = suffixes->types[0]->parts / suffixes->types[1]->parts;
    if (ptx_has(instruction, M(rz) | M(rzi))) instruction->direction = TLY_TO_ZERO;
    if (ptx_has(instruction, M(rm) | M(rmi))) instruction->direction = TLY_DOWNWARD;
    if (ptx_has(instruction, M(rp) | M(rpi))) instruction->direction = TLY_UPWARD;
    if (row->libdevice) instruction->function = tly_libdevice_builtin(row->libdevice);
}

static bool names(const PtxRow *row, PtxText mnemonic) {
    if (!mnemonic.length || row->name[0] != mnemonic.begin[0]) return false;
    int length = (int)strlen(row->name);
    return length <= mnemonic.length && strncmp(mnemonic.begin, row->name, length) == 0 &&
           (length == mnemonic.length || mnemonic.begin[length] == '.');
}

bool tly_ptx_computes(PtxText mnemonic) {
    const PtxRow *row = tly_ptx_rows;
    while (row->name && !names(row, mnemonic)) row++;
    return row->name && (row->form == PTX_BRANCH || (row->run && strcmp(row->name, "cvta") != 0));
}

bool tly_ptx_decode(PtxText mnemonic, PtxInstruction *instruction, const TlyLoc *loc, TlyError *error) {
    const char *fault = NULL;
    PtxText unknown = {NULL};
    for (const PtxRow *row = tly_ptx_rows; row->name; row++) {
        if (!names(row, mnemonic)) continue;
        int length = (int)strlen(row->name);
        Suffixes suffixes = {0};
        if (row->form != PTX_FENCE)
            unknown = read_suffixes((PtxText){mnemonic.begin + length, mnemonic.length - length}, &suffixes);
        if (unknown.begin) break;
        if (!takes_types(row, &suffixes)) {
            if (!fault) fault = "it does not take these types";
        } else if (!takes_modifiers(row, &suffixes)) {
            fault = "a modifier is missing, or does not belong";
        } else {
            adopt(instruction, row, &suffixes);
            return true;
        }
    }
    int shown = TLY_MIN(mnemonic.length, 100);
    if (unknown.begin)
        return tly_fail(error, TLY_ERROR_PROGRAM, loc, "inline assembly: cannot run '%.*s': '.%.*s' is not supported",
                        shown, mnemonic.begin, TLY_MIN(unknown.length, 100), unknown.begin);
    return tly_fail(error, TLY_ERROR_PROGRAM, loc, "inline assembly: cannot run '%.*s': %s", shown, mnemonic.begin,
                    fault ? fault : "the CPU interpreter does not know this instruction");
}
