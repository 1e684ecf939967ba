/* A libFuzzer target for the reader, the verifier, the passes and the printer. `run` builds and starts it.
 * Whatever is read must print to text that reads back the same, as it is and after each pass. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "compiler/ir/text/text.h"
#include "compiler/passes/passes.h"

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
    }
    tly_module_destroy(module);
    return 0;
}
