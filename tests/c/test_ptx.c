/* Whatever the text, inline assembly is refused with a message or runs safely. The sanitizers do the judging;
 * tests/language/test_ptx.py checks the values. */
#include <criterion/criterion.h>
#include <stdio.h>

#include "interp/ptx/program.h"

static bool access_anything(void *context, uint64_t address, void *data, size_t size, bool is_write, size_t lane) {
    (void)context, (void)lane;
    if (!is_write) memset(data, (int)(address & 0xff), size);
    return true;
}

/* Runs text of one result and two operands on awkward values. False if it was refused. */
static bool try_text(const char *text) {
    static const uint64_t awkward[] = {
        0,          1,          31,         32,         64,         255,   0x7c007c00, 0x7f800000,
        0x7fffffff, 0x80000000, 0xffffffff, 0x7f7fffff, 1ULL << 63, ~0ULL, ~0ULL >> 1, 0x7fefffffffffffff};
    enum { COUNT = TLY_COUNT(awkward), LANES = COUNT * COUNT };
    TlyValue value = {.type = tly_scalar(TLY_I64)}, *values[] = {&value, &value};
    TlyOp op = {.operand_count = 2,
                .result_count = 1,
                .operands = values,
                .results = values,
                .attrs = {.text = text, .constraints = "=l,l,l", .pack = 1}};
    TlyArena arena = {0};
    TlyError error = {0};
    const TlyPtx *ptx = tly_ptx_parse(&op, &arena, &error);
    bool parsed = ptx != NULL;
    if (parsed == (error.kind != TLY_OK)) cr_assert_fail("the result and the error disagree: %s", text);
    if (parsed) {
        uint64_t a[LANES], b[LANES], out[LANES];
        for (size_t i = 0; i < LANES; i++) a[i] = awkward[i / COUNT], b[i] = awkward[i % COUNT];
        TlyPtxMachine machine = {.access = access_anything};
        if (!tly_ptx_run(ptx, (void *[]){out}, (const void *[]){a, b}, LANES, &machine)) cr_assert_fail("%s", text);
    }
    tly_arena_free(&arena);
    return parsed;
}

static bool try_operands(const char *mnemonic) {
    static const char *const lists[] = {"$0, $1", "$0, $1, $2", "$0, $1, $2, $2", "$0, $1, $2, $1, $2",
                                        "$0",     "$0, [$1]",   "[$1], $2"};
    for (size_t i = 0; i < TLY_COUNT(lists); i++) {
        char text[160];
        snprintf(text, sizeof text, "%s %s;", mnemonic, lists[i]);
        if (try_text(text)) return true;
    }
    return false;
}

/* Tries the types with no modifier, and with each one that the row knows. */
static bool try_modifiers(const PtxRow *row, const char *first, const char *second) {
#define X(word) "." #word,
    static const char *const names[] = {PTX_MODIFIERS(X) ""};
#undef X
    const char *needed = row->needs ? names[__builtin_ctzll(row->needs)] : "";
    bool ran = false;
    for (size_t i = 0; i < TLY_COUNT(names); i++) {
        if (*names[i] && !((row->needs | row->allows) >> i & 1)) continue;
        char mnemonic[96];
        snprintf(mnemonic, sizeof mnemonic, "%s%s%s%s.%s%s%s%s", row->name, row->needs >> i & 1 ? "" : needed, names[i],
                 row->form == PTX_CONVERT ? ".satfinite" : "", first, *second ? "." : "", second,
                 row->run == tly_ptx_convert_pack && row->sources == 3 ? ".b32" : "");
        ran |= try_operands(mnemonic);
    }
    return ran;
}

Test(ptx, every_row_runs_on_awkward_values) {
    for (const PtxRow *row = tly_ptx_rows; row->name; row++) {
        bool ran = !row->types;
        for (size_t a = 0; a < PTX_TYPE_COUNT; a++) {
            if (!(row->types >> a & 1)) continue;
            if (!row->second_types) ran |= try_modifiers(row, tly_ptx_types[a].name, "");
            for (size_t b = 0; b < PTX_TYPE_COUNT; b++)
                if (row->second_types >> b & 1) ran |= try_modifiers(row, tly_ptx_types[a].name, tly_ptx_types[b].name);
        }
        cr_expect(ran, "%s", row->name);
    }
}

Test(ptx, damaged_text_is_refused_or_runs) {
    static const char whole[] = "{ .reg .b32 a<2>; .reg .pred p, q; /* c */ mov.b64 {a0, a1}, ${1};"
                                "setp.lt.or.f32 p|q, a0, -1.5e0, !q; @!p bra E; ld.v2.b32 {a0, _}, [$2+-4];"
                                "lop3.b32 a1, a0, %tid.x, 0f3F800000, (3 << 1) / 2; E: mov.b64 $0, {a1, a0}; } // d";
    static const char replacements[] = "\0 {};,.$%@!|<>[]()-/*:09ax\xff";
    cr_assert(try_text(whole));
    for (size_t at = 0; whole[at]; at++) {
        for (size_t i = 0; i < sizeof replacements - 1; i++) {
            char text[sizeof whole];
            memcpy(text, whole, sizeof whole);
            text[at] = replacements[i];
            try_text(text);
        }
    }
}
