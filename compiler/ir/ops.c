#include "compiler/ir/ops.h"

#include <string.h>

const TlyOpInfo tly_ops[TLY_OP_COUNT] = {
#define OP(id, text, form, traits, accuracy, meaning, undefined) \
    {text, TLY_FORM_##form, traits, TLY_##accuracy, meaning, undefined},
#include "compiler/ir/ops.def"
};

static bool same_text(const char *a, const char *b) { return strcmp(a ? a : "", b ? b : "") == 0; }

bool tly_attrs_equal(const TlyAttrs *a, const TlyAttrs *b) {
#define SAME(field) (a->field == b->field)
    return SAME(bits) && SAME(start) && SAME(axis) && SAME(pack) && SAME(predicate) && SAME(rounding) &&
           SAME(precision) && SAME(max_imprecise_acc) && SAME(propagate_nan) && SAME(pure) && SAME(allow_reorder) &&
           SAME(reverse) && SAME(pad_with_nan) && SAME(hex) && SAME(elementwise) && SAME(unsigned_operands) &&
           SAME(callee) && SAME(memory.cache) && SAME(memory.eviction) && SAME(memory.is_volatile) &&
           SAME(atomic.kind) && SAME(atomic.ordering) && SAME(atomic.scope) && SAME(scaled.a_format) &&
           SAME(scaled.b_format) && SAME(scaled.a_packs_outer) && SAME(scaled.b_packs_outer) &&
           SAME(scaled.fast_math) && SAME(loop.num_stages) && SAME(loop.unroll_factor) && SAME(loop.flatten) &&
           SAME(loop.warp_specialize) && SAME(loop.disallow_acc_multi_buffer) && SAME(loop.disable_licm) &&
           memcmp(a->order, b->order, sizeof a->order) == 0 && same_text(a->text, b->text) &&
           same_text(a->constraints, b->constraints);
#undef SAME
}
