#include "interp/merge.h"
#include "tests/c/ttir.h"

#define FLAT(body)                                   \
    KERNEL("%id = tt.get_program_id x : i32\n"       \
           "%block = arith.constant 512 : i32\n"     \
           "%first = arith.muli %id, %block : i32\n" \
           "%lanes = tt.make_range {end = 512 : i32, start = 0 : i32} : tensor<512xi32>\n" body)
#define STORE_FROM(pointer, value)                                             \
    "%s = tt.splat " pointer " : !tt.ptr<i32> -> tensor<512x!tt.ptr<i32>>\n"   \
    "%at = tt.addptr %s, %lanes : tensor<512x!tt.ptr<i32>>, tensor<512xi32>\n" \
    "%v = tt.splat " value " : i32 -> tensor<512xi32>\n"                       \
    "tt.store %at, %v : tensor<512x!tt.ptr<i32>>"
#define ADVANCE(by) "%q = tt.addptr %p, " by " : !tt.ptr<i32>, i32\n"

static Merger merger_of(const char *text) {
    TlyModule *module = read_ttir(text);
    TlyError error = {0};
    Merger merger = tly_find_merger(module->funcs, &error);
    merger.log2_programs = merger.heights.most;
    TlyModule *merged = merger.log2_programs ? tly_merge_programs(module->funcs, &merger, &error) : NULL;
    cr_assert(!error.kind && (!merged || tly_verify(merged, &error)), "%s", error.message);
    tly_module_destroy(merged);
    tly_module_destroy(module);
    return merger;
}

Test(merge, a_flat_kernel_merges_while_its_offsets_cannot_wrap) {
    Merger merger = merger_of(FLAT(ADVANCE("%first") STORE_FROM("%q", "%n")));
    cr_assert_eq(merger.log2_programs, 3);
    cr_assert_eq(merger.most_programs, INT32_MAX / 512);
}

static bool is_stacked(const char *text) {
    Merger merger = merger_of(text);
    return merger.log2_programs && merger.is_stacked;
}

Test(merge, one_that_sees_its_id_alone_is_stacked) {
    cr_assert(is_stacked(FLAT(ADVANCE("%first") STORE_FROM("%q", "%id"))));
}

Test(merge, so_is_one_whose_offset_may_wrap_between_two_programs) {
    cr_assert(is_stacked(FLAT("%sum = arith.addi %first, %n : i32\n" ADVANCE("%sum") STORE_FROM("%q", "%n"))));
}

Test(merge, a_loop_is_stacked_if_it_is_the_same_for_all) {
#define LOOP(upper) \
    FLAT("scf.for %i = %block to " upper " step %n : i32 {\n" ADVANCE("%first") STORE_FROM("%q", "%i") "\n}")
    cr_assert(is_stacked(LOOP("%n")));
    cr_assert_eq(merger_of(LOOP("%id")).log2_programs, 0);
}

Test(merge, order_shows_if_a_parameter_is_written_twice) {
    cr_assert(!merger_of(FLAT(STORE_FROM("%p", "%id"))).shows_order);
    cr_assert(merger_of(FLAT(STORE_FROM("%p", "%id") "\ntt.store %at, %lanes : tensor<512x!tt.ptr<i32>>")).shows_order);
}
