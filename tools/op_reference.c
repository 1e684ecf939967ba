/* Prints docs/ops.md from the op table. Given that page's path, it checks that the page is current instead. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "compiler/ir/ops.h"

static const struct {
    const char *name, *meaning;
} accuracies[] = {
    [TLY_EXACT] = {"exact", "the same bits"},
    [TLY_CHOICE] = {"choice", "one of a few answers, because of contraction or flushing to zero"},
    [TLY_BOUNDED] = {"bounded", "an answer within the error that its vendor documents"},
    [TLY_ORDER_DEPENDENT] = {"order-dependent", "the answer of any order of evaluation"},
    [TLY_UNDEFINED] = {"undefined", "anything"},
};

static const char *effects_of(unsigned traits) {
    if (traits & TLY_TERMINATOR) return "ends a region";
    if (traits & TLY_EFFECT) return "stays in place";
    if (traits & TLY_WRITES) return traits & TLY_READS ? "reads, writes" : "writes";
    if (traits & TLY_READS) return "reads";
    return traits & TLY_PURE ? "none" : "varies";
}

static void put_cell(FILE *out, const char *text) {
    for (; *text; text++) fprintf(out, strchr("|*<", *text) ? "\\%c" : "%c", *text);
    fputs(" | ", out);
}

static void put_page(FILE *out) {
    fprintf(out,
            "# Ops\n\n"
            "The %d ops of the tile IR. [ir.md](ir.md) describes their text form.\n"
            "This page is generated from `compiler/ir/ops.def`: run `ninja -C build/release tools/op_reference`,\n"
            "then `build/release/tools/op_reference > docs/ops.md`.\n\n"
            "| Accuracy | Where the reference gives one answer, a GPU may give |\n|---|---|\n",
            TLY_OP_COUNT);
    for (size_t i = 0; i < sizeof accuracies / sizeof *accuracies; i++)
        fprintf(out, "| %s | %s |\n", accuracies[i].name, accuracies[i].meaning);
    fputs("\nIn an undefined case a GPU may give anything, and the reference gives the value in parentheses.\n"
          "Effects that vary are those of the op's regions, or depend on its `pure` attribute.\n\n"
          "| Op | Meaning | Undefined cases | Accuracy | Effects |\n|---|---|---|---|---|\n",
          out);
    for (const TlyOpInfo *op = tly_ops; op < tly_ops + TLY_OP_COUNT; op++) {
        fprintf(out, "| `%s` | ", op->name);
        put_cell(out, op->meaning);
        put_cell(out, op->undefined);
        put_cell(out, accuracies[op->accuracy].name);
        fprintf(out, "%s |\n", effects_of(op->traits));
    }
}

static bool is_current(const char *path) {
    FILE *page = fopen(path, "r"), *fresh = tmpfile();
    bool same = page && fresh;
    if (same) {
        put_page(fresh);
        rewind(fresh);
        for (int byte = 0; same && byte != EOF;) {
            byte = fgetc(fresh);
            same = byte == fgetc(page);
        }
    }
    if (page) fclose(page);
    if (fresh) fclose(fresh);
    return same;
}

int main(int argc, char **argv) {
    if (argc < 2) {
        put_page(stdout);
    } else if (!is_current(argv[1])) {
        fprintf(stderr, "%s is out of date; run: %s > %s\n", argv[1], argv[0], argv[1]);
        return EXIT_FAILURE;
    }
    return EXIT_SUCCESS;
}
