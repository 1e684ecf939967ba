/* Finds the row for a symbol. AMD's symbols are other spellings of NVIDIA's rows. */
#include <string.h>

#include "interp/isa/isa.h"
#include "interp/libdevice/table.h"

static const TlyExternRow *table_for(const char *isa) {
    if (!isa) isa = tly_runnable_isa(0)->name;
#ifdef __x86_64__
    if (strcmp(isa, "avx512") == 0) return tly_libdevice_avx512;
    if (strcmp(isa, "avx2") == 0) return tly_libdevice_avx2;
#endif
    return tly_libdevice_portable;
}

TlyExternFn tly_libdevice_builtin(const char *symbol) {
    const TlyExternRow *row = table_for(NULL);
    while (row->symbol && strcmp(row->symbol, symbol) != 0) row++;
    return row->run;
}

static const char *after(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : NULL;
}

/* Whether two names differ only in how they say the type: NVIDIA adds a letter, AMD a suffix. */
static bool same_stem(const char *nvidia, const char *nvidia_stem, const char *amd, const char *amd_stem) {
    const char *letter = after(nvidia, nvidia_stem), *suffix = after(amd, amd_stem);
    return letter && suffix && (!*letter || strcmp(letter, "f") == 0 || strcmp(letter, "d") == 0) &&
           (!*suffix || strcmp(suffix, "_f32") == 0 || strcmp(suffix, "_f64") == 0);
}

static bool names_row(const char *symbol, const TlyExternRow *row) {
    static const struct {
        const char *nvidia, *amd;
    } renamed[] = {
        {"cyl_bessel_i0", "i0"}, {"cyl_bessel_i1", "i1"}, {"powi", "pown"},   {"abs", "iabs"},
        {"llabs", "iabs"},       {"isinf", "isinf"},      {"isnan", "isnan"}, {"signbit", "signbit"},
    };
    const char *name = after(symbol, "__nv_");
    if (name) return strcmp(name, row->symbol) == 0;
    name = after(symbol, "__ocml_");
    if (!name) name = after(symbol, "__triton_hip_");
    if (!name) return false;
    for (size_t i = 0; i < TLY_COUNT(renamed); i++)
        if (same_stem(row->symbol, renamed[i].nvidia, name, renamed[i].amd)) return true;
    size_t common = 0;
    while (name[common] && name[common] == row->symbol[common]) common++;
    return same_stem(row->symbol + common, "", name + common, "");
}

static bool has_types(const TlyOp *op, const TlyExternRow *row) {
    if (op->operand_count != row->arity || op->results[0]->type.elem != row->result) return false;
    for (uint32_t i = 0; i < op->operand_count; i++)
        if (op->operands[i]->type.elem != (i ? row->others : row->first)) return false;
    return true;
}

TlyExternFn tly_libdevice_find(const TlyOp *op, const char *isa, TlyError *error) {
    const char *symbol = op->attrs.text;
    const TlyExternRow *named = NULL;
    for (const TlyExternRow *row = table_for(isa); row->symbol; row++) {
        if (!names_row(symbol, row)) continue;
        if (has_types(op, row)) return row->run;
        named = row;
    }
    if (named)
        tly_fail(error, TLY_ERROR_PROGRAM, op->loc,
                 "'%.100s' is called with the wrong types: it takes %u operand(s), the first %s, and gives %s", symbol,
                 named->arity, tly_elem_name(named->first), tly_elem_name(named->result));
    else
        tly_fail(error, TLY_ERROR_PROGRAM, op->loc,
                 "unknown external function '%.100s': the CPU has libdevice's functions, and no other library", symbol);
    return NULL;
}
