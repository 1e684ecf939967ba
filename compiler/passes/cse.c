/* Common subexpressions. A hash table holds the pure ops in scope. It is a stack as well, so leaving
 * a region forgets that region's ops. */
#include <stdlib.h>
#include <string.h>

#include "compiler/passes/rewrite.h"

typedef struct {
    TlyOp *op;
    uint64_t hash;
    uint32_t below; /* the next entry of its bucket; entry 0 is none */
} Entry;

typedef struct {
    TlyRewriter rewriter;
    uint32_t *buckets, bucket_mask;
    Entry *entries;
    uint32_t top;
} Table;

static uint64_t mix(uint64_t hash, uint64_t value) {
    hash = (hash ^ value) * 0x9e3779b97f4a7c15ULL;
    return hash ^ (hash >> 32);
}

static uint64_t mix_bytes(uint64_t hash, const void *bytes, size_t size) {
    for (size_t at = 0; at < size; at += sizeof(uint64_t)) {
        uint64_t word = 0;
        memcpy(&word, (const char *)bytes + at, TLY_MIN(sizeof word, size - at));
        hash = mix(hash, word);
    }
    return hash;
}

static uint64_t hash_op(const TlyOp *op) {
    const TlyAttrs *attrs = &op->attrs;
    uint64_t hash = mix(mix(op->code, attrs->predicate), attrs->bits);
    hash = mix(hash, (uint64_t)(uint32_t)attrs->start << 32 | attrs->axis);
    hash = mix_bytes(hash, attrs->order, op->code == TLY_OP_TRANS ? sizeof attrs->order : 0);
    if (attrs->text) hash = mix_bytes(hash, attrs->text, strlen(attrs->text));
    hash = mix_bytes(hash, &op->results[0]->type, sizeof(TlyType));
    if (tly_op_has(op, TLY_COMMUTES)) {
        uint32_t a = op->operands[0]->id, b = op->operands[1]->id;
        return mix(hash, (uint64_t)TLY_MIN(a, b) << 32 | TLY_MAX(a, b));
    }
    for (uint32_t i = 0; i < op->operand_count; i++) hash = mix(hash, op->operands[i] ? op->operands[i]->id : ~0U);
    return hash;
}

static bool same_op(const TlyOp *a, const TlyOp *b) {
    if (a->code != b->code || a->operand_count != b->operand_count || a->result_count != b->result_count ||
        !tly_attrs_equal(&a->attrs, &b->attrs))
        return false;
    for (uint32_t i = 0; i < a->result_count; i++)
        if (!tly_type_equal(a->results[i]->type, b->results[i]->type)) return false;
    if (tly_op_has(a, TLY_COMMUTES) && a->operands[0] == b->operands[1] && a->operands[1] == b->operands[0])
        return true;
    for (uint32_t i = 0; i < a->operand_count; i++)
        if (a->operands[i] != b->operands[i]) return false;
    return true;
}

/* True if an earlier op now stands for this one; otherwise this one enters the table. */
static bool merge(Table *table, TlyOp *op) {
    uint64_t hash = hash_op(op);
    uint32_t *bucket = &table->buckets[hash & table->bucket_mask], at = *bucket;
    while (at && !(table->entries[at].hash == hash && same_op(table->entries[at].op, op)))
        at = table->entries[at].below;
    bool merged = at != 0;
    for (uint32_t i = 0; merged && i < op->result_count; i++)
        merged = tly_rewrite_try(&table->rewriter, op->results[i], table->entries[at].op->results[i]);
    if (!merged) {
        table->entries[++table->top] = (Entry){op, hash, *bucket};
        *bucket = table->top;
    }
    return merged;
}

static void merge_block(Table *table, const TlyBlock *block) {
    uint32_t outer_top = table->top;
    for (TlyOp *op = block->first, *next; op; op = next) {
        next = op->next;
        tly_rewrite_operands(&table->rewriter, op);
        for (uint32_t i = 0; i < op->region_count; i++) merge_block(table, op->regions[i]);
        if (op->result_count && !op->region_count && !tly_op_effects(op) && merge(table, op)) tly_op_unlink(op);
    }
    for (; table->top > outer_top; table->top--) {
        const Entry *entry = &table->entries[table->top];
        table->buckets[entry->hash & table->bucket_mask] = entry->below;
    }
}

bool tly_merge_common(TlyModule *module, TlyError *error) {
    uint32_t size = 1;
    while (size <= module->funcs->op_count) size *= 2;
    Table table = {.rewriter = tly_rewrite_begin(module, error),
                   .buckets = calloc(size, sizeof(uint32_t)),
                   .bucket_mask = size - 1,
                   .entries = calloc(size, sizeof(Entry))};
    if (table.buckets && table.entries)
        merge_block(&table, module->funcs->body);
    else
        tly_fail_memory(error);
    free(table.buckets);
    free(table.entries);
    return tly_rewrite_end(&table.rewriter);
}
