/* A libFuzzer target for the reader, the verifier, the passes and the printer. `run` builds and starts it.
 * Whatever is read must print to text that reads back the same, as it is and after each pass. */
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "compiler/ir/text/text.h"
#include "compiler/passes/index.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/prepare.h"

static void require(bool holds, const char *what, const TlyError *error, const char *text) {
    if (holds) return;
    fprintf(stderr, "%s\n%s: %s\n", text ? text : "", what, error->message);
    abort();
}

static void check_round_trip(const TlyModule *module, bool with_locations) {
    TlyError error = {0};
    require(tly_verify(module, &error), "the IR is invalid", &error, NULL);
    char *text = tly_print_module(module, with_locations, &error);
    require(text, "printing failed", &error, NULL);
    TlyModule *reread = tly_read_module(text, strlen(text), "printed", &error);
    require(reread, "the printed text is refused", &error, text);
    char *again = tly_print_module(reread, with_locations, &error);
    require(again && strcmp(text, again) == 0, "the printed text reads as other IR", &error, text);
    free(again);
    tly_module_destroy(reread);
    free(text);
}

static void check_preparation(TlyModule *module) {
    for (TlyOp *op = module->funcs->body->first, *next; op; op = next) {
        next = tly_op_walk_next(op);
        if (op->code == TLY_OP_MARK) tly_op_unlink(op); /* which a GPU refuses */
        if (op->code == TLY_OP_PYTHON) return;
    }
    TlyError error = {0};
    bool done = tly_prepare_for_gpu(module, &(TlyPreparation){.fuse_floats = true}, &error) &&
                tly_analyze_indices(module, &error);
    require(done, "preparing for a GPU failed", &error, NULL);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    TlyError error = {0};
    TlyModule *module = tly_read_module((const char *)data, size, "input", &error);
    if (!module) {
        require(strncmp(error.message, "input:", 6) == 0 && !error.loc, "the error has no position", &error, NULL);
        return 0;
    }
    check_round_trip(module, true);
    if (tly_inline(module, &error)) {
        check_round_trip(module, false);
        require(tly_optimize(module, &error), "optimizing failed", &error, NULL);
        check_round_trip(module, false);
        check_preparation(module);
    }
    tly_module_destroy(module);
    return 0;
}

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t capacity);

typedef struct {
    size_t begin, end;
} Range;

static bool is_in_line(uint8_t byte) { return byte != '\n'; }
static bool is_in_word(uint8_t byte) { return isalnum(byte) || byte == '%' || byte == '.' || byte == '_'; }

static Range pick(const uint8_t *data, size_t size, bool (*is_in)(uint8_t), unsigned *seed) {
    size_t at = (size_t)rand_r(seed) % size;
    Range range = {at, at};
    while (range.begin && is_in(data[range.begin - 1])) range.begin--;
    while (range.end < size && is_in(data[range.end])) range.end++;
    return range;
}

/* Changed bytes seldom get past the reader, so most mutations put a word or a line in place of a like one. */
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed) {
    int choice = rand_r(&seed) % 4;
    bool (*is_in)(uint8_t) = choice == 1 ? is_in_line : is_in_word;
    for (int tries = 0; choice && size && tries < 100; tries++) {
        Range from = pick(data, size, is_in, &seed), to = pick(data, size, is_in, &seed);
        uint8_t piece[256];
        size_t length = from.end - from.begin, new_size = size - (to.end - to.begin) + length;
        if (!length || to.begin == to.end || length > sizeof piece || new_size > capacity) continue;
        if (data[from.begin] != data[to.begin] && !(isdigit(data[from.begin]) && isdigit(data[to.begin]))) continue;
        memcpy(piece, data + from.begin, length);
        memmove(data + to.begin + length, data + to.end, size - to.end);
        memcpy(data + to.begin, piece, length);
        return new_size;
    }
    return LLVMFuzzerMutate(data, size, capacity);
}
