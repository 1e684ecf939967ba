/* Loads, stores and atomics through tiles of pointers. */
#include "compiler/frontend/rules/rules.h"

static TlyAttrs access_attrs(TlyRules *rules, TlyAccess access, bool stores) {
    static const char *const load_caches[] = {[TLY_CACHE_CA] = ".ca", [TLY_CACHE_CG] = ".cg", [TLY_CACHE_CV] = ".cv"};
    static const char *const store_caches[] = {
        [TLY_CACHE_CG] = ".cg", [TLY_CACHE_WB] = ".wb", [TLY_CACHE_CS] = ".cs", [TLY_CACHE_WT] = ".wt"};
    static const char *const evictions[] = {[TLY_EVICT_FIRST] = "evict_first", [TLY_EVICT_LAST] = "evict_last"};
    TlyAttrs attrs = {.memory.is_volatile = access.is_volatile};
    attrs.memory.cache = stores ? TLY_CHOOSE(rules, "a store's cache_modifier", access.cache_modifier, store_caches)
                                : TLY_CHOOSE(rules, "a load's cache_modifier", access.cache_modifier, load_caches);
    attrs.memory.eviction = TLY_CHOOSE(rules, "eviction_policy", access.eviction_policy, evictions);
    return attrs;
}

static TlyAttrs atomic_attrs(TlyRules *rules, const char *sem, const char *scope) {
    static const char *const orderings[] = {
        [TLY_ACQ_REL] = "acq_rel", [TLY_RELAXED] = "relaxed", [TLY_ACQUIRE] = "acquire", [TLY_RELEASE] = "release"};
    static const char *const scopes[] = {[TLY_SCOPE_GPU] = "gpu", [TLY_SCOPE_CTA] = "cta", [TLY_SCOPE_SYS] = "sys"};
    TlyAttrs attrs = {0};
    attrs.atomic.ordering = TLY_CHOOSE(rules, "sem", sem, orderings);
    attrs.atomic.scope = TLY_CHOOSE(rules, "scope", scope, scopes);
    return attrs;
}

static bool check_pointer(TlyRules *rules, const char *action, TlyTerm pointer, bool writes) {
    if (!tly_is_pointer(pointer))
        tly_refuse(rules, "%s needs pointers, but got %s\nPass an array to the kernel, and add offsets to it.", action,
                   tly_lang_text(pointer.type).text);
    else if (writes && pointer.type.is_const)
        tly_refuse(rules, "Cannot store to a constant pointer\nIt comes from a parameter annotated with tl.const.");
    return !tly_rules_failed(rules);
}

TlyTerm tly_check_mask(TlyRules *rules, TlyTerm mask) {
    if (mask.type.ir.elem == TLY_I1) return mask;
    return tly_refuse(rules, "a mask must be boolean, not %s\nCompare it with `!= 0`.", tly_lang_text(mask.type).text);
}

/* Gives an operand the shape of the pointers, which do not grow to meet it. */
static TlyTerm fit(TlyRules *rules, const char *role, TlyTerm x, TlyTerm pointer) {
    if (!tly_same_shape(tly_common_shape(rules, x.type.ir, pointer.type.ir), pointer.type.ir))
        return tly_refuse(rules,
                          "the %s has shape %s, but the pointers have shape %s\n"
                          "Give the pointers an offset for every element.",
                          role, tly_shape_text(x.type.ir).text, tly_shape_text(pointer.type.ir).text);
    return tly_broadcast(rules, x, pointer.type.ir);
}

static TlyTerm fit_value(TlyRules *rules, const char *role, TlyTerm x, TlyTerm pointer) {
    return tly_is_present(x) ? fit(rules, role, tly_cast(rules, x, tly_lang_pointee(pointer.type)), pointer) : x;
}

TlyTerm tly_pointer_load(TlyRules *rules, TlyTerm pointer, TlyTerm mask, TlyTerm other, TlyAccess access) {
    if (!check_pointer(rules, "load", pointer, false)) return (TlyTerm){0};
    if (tly_is_present(other) && !tly_is_present(mask))
        return tly_refuse(rules, "`other` cannot be provided without `mask`\nAdd a mask, or leave `other` out.");
    TlyAttrs attrs = access_attrs(rules, access, false);
    if (pointer.type.ir.rank) {
        TlyType shape = tly_common_shape(rules, tly_common_shape(rules, pointer.type.ir, mask.type.ir), other.type.ir);
        pointer = tly_broadcast(rules, pointer, shape);
    }
    if (tly_rules_failed(rules)) return (TlyTerm){0};
    mask = fit(rules, "mask", tly_check_mask(rules, mask), pointer);
    other = fit_value(rules, "`other` value", other, pointer);
    return tly_emit(rules, TLY_OP_LOAD, tly_lang_pointee(pointer.type), &attrs,
                    TLY_OPERANDS(pointer.value, mask.value, other.value));
}

void tly_pointer_store(TlyRules *rules, TlyTerm pointer, TlyTerm value, TlyTerm mask, TlyAccess access) {
    if (!check_pointer(rules, "store", pointer, true)) return;
    TlyAttrs attrs = access_attrs(rules, access, true);
    value = fit_value(rules, "value", value, pointer);
    mask = fit(rules, "mask", tly_check_mask(rules, mask), pointer);
    tly_emit_effect(rules, TLY_OP_STORE, &attrs, TLY_OPERANDS(pointer.value, value.value, mask.value));
}

TlyRmwKind tly_find_rmw(TlyRules *rules, const char *name, TlyLangType type) {
    static const char *const names[] = {
        [TLY_RMW_ADD] = "add", [TLY_RMW_AND] = "and", [TLY_RMW_OR] = "or",    [TLY_RMW_XOR] = "xor",
        [TLY_RMW_MIN] = "min", [TLY_RMW_MAX] = "max", [TLY_RMW_XCHG] = "xchg"};
    TlyRmwKind kind = TLY_CHOOSE(rules, "an atomic", name, names);
    if (!type.is_unsigned) return kind;
    return kind == TLY_RMW_MIN ? TLY_RMW_UMIN : kind == TLY_RMW_MAX ? TLY_RMW_UMAX : kind;
}

static bool supports_rmw(TlyRmwKind kind, TlyElem elem) {
    if (elem == TLY_F16 || elem == TLY_BF16) return kind == TLY_RMW_ADD;
    if (elem == TLY_F32 || elem == TLY_F64) return kind != TLY_RMW_AND && kind != TLY_RMW_OR && kind != TLY_RMW_XOR;
    return elem == TLY_I32 || elem == TLY_I64;
}

TlyTerm tly_atomic_rmw(TlyRules *rules, const char *name, TlyTerm pointer, TlyTerm value, TlyTerm mask, const char *sem,
                       const char *scope) {
    if (!check_pointer(rules, "an atomic", pointer, true)) return (TlyTerm){0};
    TlyLangType type = tly_lang_pointee(pointer.type);
    TlyAttrs attrs = atomic_attrs(rules, sem, scope);
    attrs.atomic.kind = tly_find_rmw(rules, name, type);
    if (!supports_rmw(attrs.atomic.kind, type.ir.elem))
        return tly_refuse(rules, "atomic_%s does not support %s\nUse a buffer of %s.", name, tly_lang_text(type).text,
                          supports_rmw(attrs.atomic.kind, TLY_F32) ? "32- or 64-bit elements"
                                                                   : "32- or 64-bit integers");
    value = fit_value(rules, "value", value, pointer);
    mask = fit(rules, "mask", tly_check_mask(rules, mask), pointer);
    return tly_emit(rules, TLY_OP_ATOMIC_RMW, type, &attrs, TLY_OPERANDS(pointer.value, value.value, mask.value));
}

TlyTerm tly_atomic_cas(TlyRules *rules, TlyTerm pointer, TlyTerm expected, TlyTerm value, const char *sem,
                       const char *scope) {
    if (!check_pointer(rules, "atomic_cas", pointer, true)) return (TlyTerm){0};
    TlyLangType type = tly_lang_pointee(pointer.type);
    if (tly_elem_bits(type.ir.elem) < 16 || type.ir.elem == TLY_PTR)
        return tly_refuse(rules, "atomic_cas does not support %s\nUse numbers of 16, 32 or 64 bits.",
                          tly_lang_text(type).text);
    TlyAttrs attrs = atomic_attrs(rules, sem, scope);
    expected = fit_value(rules, "compared value", expected, pointer);
    value = fit_value(rules, "value", value, pointer);
    return tly_emit(rules, TLY_OP_ATOMIC_CAS, type, &attrs, TLY_OPERANDS(pointer.value, expected.value, value.value));
}
