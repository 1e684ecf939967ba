/* The plan as text, for people to read. A layout lists the lane bit that each bit of a thread's index gives. */
#include <stdio.h>
#include <stdlib.h>

#include "compiler/gpu/steps.h"

typedef struct {
    FILE *out;
    unsigned log2_warp_size;
} Printer;

static void print_bases(FILE *out, const char *label, const LinearMap *map, unsigned begin, unsigned end) {
    fprintf(out, " %s=[", label);
    for (unsigned i = begin; i < end; i++) fprintf(out, i > begin ? " %u" : "%u", map->basis[i]);
    fputc(']', out);
}

static void print_place(const Printer *printer, const Held *tile) {
    FILE *out = printer->out;
    fprintf(out, "%s", tly_type_text(tile->type).text);
    if (tile->buffer) {
        fprintf(out, " shared=%u", tile->buffer->offset);
        if (tile->buffer->slots) fprintf(out, " slots=%u", tile->buffer->slots);
        if (tile->buffer->leader) fprintf(out, " signals_of=%u", tile->buffer->leader->offset);
        print_bases(out, "bytes", &tile->offsets, 0, tile->offsets.inputs);
    } else if (tly_log2_lanes(tile->type)) {
        print_bases(out, "lanes", &tile->layout.threads, 0, printer->log2_warp_size);
        print_bases(out, "warps", &tile->layout.threads, printer->log2_warp_size, tile->layout.threads.inputs);
    }
}

static void print_names(FILE *out, Held *const *tiles, uint32_t count) {
    for (uint32_t i = 0; i < count; i++) {
        if (i) fputs(", ", out);
        if (tiles[i])
            fprintf(out, "%%%u", tiles[i]->id);
        else
            fputc('_', out);
    }
}

static void print_block(const Printer *printer, const Block *block, int indent);

static void print_step(const Printer *printer, const Step *step, int indent) {
    static const char *const names[] = {
#define STEP(id, text) text,
#include "compiler/gpu/steps.def"
    };
    FILE *out = printer->out;
    if (step->follows_barrier) fprintf(out, "%*sbarrier\n", indent, "");
    fprintf(out, "%*s", indent, "");
    print_names(out, step->out, step->out_count);
    fprintf(out, "%s%s ", step->out_count ? " = " : "",
            step->kind == STEP_OP ? tly_ops[step->op->code].name : names[step->kind]);
    print_names(out, step->in, step->in_count);
    if (step->is_put_off) fputs(" put_off", out);
    if (step->is_fenced) fputs(" fenced", out);
    if (step->may_be_cut) fputs(" cut", out);
    if (step->bits) fprintf(out, " bits=%u", step->bits);
    if (step->lane) fprintf(out, " lane=%u", step->lane);
    if (step->kind == STEP_AWAIT) fprintf(out, " pending=%u", step->pending);
    if (step->product) fprintf(out, " by=%s", step->product->instruction ? step->product->instruction->name : "fma");
    for (uint32_t i = 0; i < step->out_count; i++) {
        fputs(i ? ", " : " : ", out);
        print_place(printer, step->out[i]);
    }
    if (step->op->loc) fprintf(out, "  // line %u", step->op->loc->line);
    fputc('\n', out);
    for (unsigned i = 0; i < 2; i++)
        if (step->regions[i]) print_block(printer, step->regions[i], indent + 2);
}

static void print_block(const Printer *printer, const Block *block, int indent) {
    fprintf(printer->out, "%*s^(", indent - 1, "");
    print_names(printer->out, block->args, block->arg_count);
    fputs(")\n", printer->out);
    for (const Step *step = block->first; step; step = step->next) print_step(printer, step, indent);
}

const char *tly_print_steps(const TlyGpuKernel *kernel, TlyArena *arena, TlyError *error) {
    char *text = NULL;
    size_t length = 0;
    FILE *out = open_memstream(&text, &length);
    const char *kept = NULL;
    if (out) {
        fprintf(out, "%s: target=%s threads=%u shared=%u live=%u\n", kernel->func->name, kernel->target->name,
                kernel->program->threads, kernel->program->shared_bytes, kernel->live_registers);
        print_block(&(Printer){out, kernel->target->log2_warp_size}, kernel->body, 2);
        if (kernel->producer) {
            fputs("producer:\n", out);
            print_block(&(Printer){out, kernel->target->log2_warp_size}, kernel->producer, 2);
        }
        if (fclose(out) == 0) kept = tly_arena_strndup(arena, text, length);
    }
    free(text);
    if (!kept) tly_fail_memory(error);
    return kept;
}
