/* PTX with the call chains of inlined code, which let Nsight and compute-sanitizer go from a line of a library
 * function to the user's. LLVM 22 writes only the innermost line. So each such location is swapped for a number in
 * a marked column before the back end runs, and the `.loc` that has the number is written out in full afterwards. */
#include <llvm-c/DebugInfo.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "backends/cuda/codegen/codegen.h"
#include "compiler/gpu/mlir/unit.h"

enum { MARKED_COLUMN = UINT16_MAX, SUBPROGRAM_NAME_OPERAND = 2, MAX_SUBPROGRAM_OPERANDS = 32 };

#define LOC "\t.loc\t"
#define FILE_DIRECTIVE "\t.file\t"
#define NAME_LABEL "$L__inlined"

typedef struct {
    LLVMMetadataRef *items;
    size_t count, capacity;
} List;

typedef struct {
    TlyUnit *unit;
    List locations, files, functions;
    LLVMMetadataRef main_file; /* which LLVM numbers 1 */
    size_t files_of_llvm;
    LLVMMetadataRef written; /* the location that is in force, if it is one of ours */
    FILE *out;
} Lines;

static void add(Lines *lines, List *list, LLVMMetadataRef item) {
    if (list->count == list->capacity) {
        LLVMMetadataRef *items = realloc(list->items, (2 * list->capacity + 16) * sizeof *items);
        if (!items) {
            tly_fail_memory(lines->unit->error);
            return;
        }
        *list = (List){items, list->count, 2 * list->capacity + 16};
    }
    list->items[list->count++] = item;
}

static size_t index_in(Lines *lines, List *list, LLVMMetadataRef item) {
    size_t index = 0;
    while (index < list->count && list->items[index] != item) index++;
    if (index == list->count) add(lines, list, item);
    return index;
}

static void number_locations(Lines *lines, LLVMValueRef function) {
    LLVMMetadataRef subprogram = LLVMGetSubprogram(function), previous = NULL, number = NULL;
    if (!subprogram) return;
    if (!lines->main_file) lines->main_file = LLVMDIScopeGetFile(subprogram);
    for (LLVMBasicBlockRef block = LLVMGetFirstBasicBlock(function); block; block = LLVMGetNextBasicBlock(block))
        for (LLVMValueRef op = LLVMGetFirstInstruction(block); op; op = LLVMGetNextInstruction(op)) {
            LLVMMetadataRef location = LLVMInstructionGetDebugLoc(op);
            if (!location || !LLVMDILocationGetInlinedAt(location)) continue;
            if (location != previous) {
                add(lines, &lines->locations, previous = location);
                number = LLVMDIBuilderCreateDebugLocation(lines->unit->context, lines->locations.count, MARKED_COLUMN,
                                                          subprogram, NULL);
            }
            LLVMInstructionSetDebugLoc(op, number);
        }
}

static void write_place(Lines *lines, LLVMMetadataRef location) {
    LLVMMetadataRef file = LLVMDIScopeGetFile(LLVMDILocationGetScope(location));
    size_t number =
        !file || file == lines->main_file ? 1 : lines->files_of_llvm + 1 + index_in(lines, &lines->files, file);
    (void)fprintf(lines->out, "%zu %u %u", number, LLVMDILocationGetLine(location), LLVMDILocationGetColumn(location));
}

/* `inlined_at` means the latest `.loc` of that place, so callers come first. */
static void write_location(Lines *lines, LLVMMetadataRef location) {
    LLVMMetadataRef caller = LLVMDILocationGetInlinedAt(location), known = lines->written;
    while (known && known != caller) known = LLVMDILocationGetInlinedAt(known);
    if (caller && !known) write_location(lines, caller);
    (void)fputs(LOC, lines->out);
    write_place(lines, location);
    if (caller) {
        size_t function = index_in(lines, &lines->functions, LLVMDILocationGetScope(location));
        (void)fprintf(lines->out, ", function_name " NAME_LABEL "%zu, inlined_at ", function);
        write_place(lines, caller);
    }
    (void)fputc('\n', lines->out);
    lines->written = location;
}

/* False if the line is to be copied as it is. */
static bool rewrite_line(Lines *lines, const char *line) {
    if (strncmp(line, ".target ", strlen(".target ")) == 0) {
        /* With ", debug", which IR from elsewhere may bring about, ptxas would not optimize. */
        (void)fprintf(lines->out, "%.*s\n", (int)strcspn(line, ",\n"), line);
        return true;
    }
    if (strncmp(line, FILE_DIRECTIVE, strlen(FILE_DIRECTIVE)) == 0) {
        /* ptxas ends a string at an escaped quote too. */
        for (bool is_escaped = false; *line && *line != '\n'; is_escaped = !is_escaped && *line == '\\', line++)
            (void)fprintf(lines->out, is_escaped && *line == '"' ? "%03o" : "%c", *line);
        (void)fputc('\n', lines->out);
        return true;
    }
    if (strncmp(line, LOC, strlen(LOC)) != 0) return false;
    char *end;
    unsigned long file = strtoul(line + strlen(LOC), &end, 10), number = strtoul(end, &end, 10);
    bool is_marked = strtoul(end, &end, 10) == MARKED_COLUMN && number <= lines->locations.count;
    if (is_marked && number) {
        if (lines->locations.items[number - 1] != lines->written)
            write_location(lines, lines->locations.items[number - 1]);
        return true;
    }
    lines->written = NULL;
    if (is_marked) (void)fprintf(lines->out, LOC "%lu 0 0\n", file);
    return is_marked;
}

static void write_escaped(FILE *out, const char *text, unsigned length) {
    for (unsigned i = 0; i < length; i++)
        (void)fprintf(out, text[i] >= ' ' && text[i] <= '~' && !strchr("\"\\", text[i]) ? "%c" : "\\%03o",
                      (uint8_t)text[i]);
}

static void write_files(Lines *lines) {
    for (size_t i = 0; i < lines->files.count; i++) {
        unsigned directory_length, name_length;
        const char *directory = LLVMDIFileGetDirectory(lines->files.items[i], &directory_length),
                   *name = LLVMDIFileGetFilename(lines->files.items[i], &name_length);
        (void)fprintf(lines->out, FILE_DIRECTIVE "%zu \"", lines->files_of_llvm + 1 + i);
        write_escaped(lines->out, directory, directory_length);
        if (directory_length) (void)fputc('/', lines->out);
        write_escaped(lines->out, name, name_length);
        (void)fputs("\"\n", lines->out);
    }
}

/* LLVM's C API has no getter for it. */
static const char *function_name(const Lines *lines, LLVMMetadataRef scope, unsigned *length) {
    LLVMValueRef node = LLVMMetadataAsValue(lines->unit->context, scope), operands[MAX_SUBPROGRAM_OPERANDS] = {0};
    if (LLVMGetMetadataKind(scope) == LLVMDISubprogramMetadataKind &&
        LLVMGetMDNodeNumOperands(node) <= TLY_COUNT(operands))
        LLVMGetMDNodeOperands(node, operands);
    *length = 0;
    return operands[SUBPROGRAM_NAME_OPERAND] ? LLVMGetMDString(operands[SUBPROGRAM_NAME_OPERAND], length) : "";
}

static void write_function_names(Lines *lines) {
    if (!lines->functions.count) return;
    (void)fputs("\t.section\t.debug_str\n\t{\n", lines->out);
    for (size_t i = 0; i < lines->functions.count; i++) {
        unsigned length;
        const char *name = function_name(lines, lines->functions.items[i], &length);
        (void)fprintf(lines->out, NAME_LABEL "%zu:\n.b8 ", i);
        for (unsigned at = 0; at < length; at++) (void)fprintf(lines->out, "%u,", (uint8_t)name[at]);
        (void)fputs("0\n", lines->out);
    }
    (void)fputs("\t}\n", lines->out);
}

static void rewrite(Lines *lines, const char *ptx) {
    for (const char *line = ptx; *line; line += strcspn(line, "\n"), line += *line != 0)
        lines->files_of_llvm += strncmp(line, FILE_DIRECTIVE, strlen(FILE_DIRECTIVE)) == 0;
    for (size_t length; *ptx; ptx += length) {
        length = strcspn(ptx, "\n");
        length += ptx[length] != 0;
        if (!rewrite_line(lines, ptx) && !tly_cuda_mend_line(ptx, lines->out)) (void)fwrite(ptx, 1, length, lines->out);
    }
    write_files(lines);
    write_function_names(lines);
}

const char *tly_cuda_write_ptx(TlyUnit *unit, TlyArena *arena) {
    Lines lines = {unit};
    for (LLVMValueRef function = LLVMGetFirstFunction(unit->module); function;
         function = LLVMGetNextFunction(function)) {
        tly_cuda_mend_loops(function);
        number_locations(&lines, function);
    }
    TlyArena scratch = {0};
    char *text = NULL;
    size_t length = 0;
    const char *raw = tly_unit_run_back_end(unit, &scratch), *ptx = NULL;
    if (raw && (lines.out = open_memstream(&text, &length))) {
        rewrite(&lines, raw);
        if (fclose(lines.out) == 0) ptx = tly_arena_strndup(arena, text, length);
    }
    if (!ptx) tly_fail_memory(unit->error);
    free(text);
    free(lines.locations.items);
    free(lines.files.items);
    free(lines.functions.items);
    tly_arena_free(&scratch);
    return unit->error->kind ? NULL : ptx;
}
